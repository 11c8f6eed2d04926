//! The same command lines through GNU parallel and through `map`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use super::*;

/// Scripts in which `P` is either program. They leave out where docs/map.md says that the two differ.
const SCRIPTS: &str = r#"
P -k echo ::: a 'b c' '' "it's" '$x' '*' -- '{}'
P -k echo {.} {/} {//} {/.} {#} ::: a.b/c a/b.c.d .rc a/.rc a/ / /a a//b a. .. a/b// ./a
P -k echo {2} {1} {-1} {1/.} ::: d/a.x d/b.y ::: 1 2
P -k echo ::: a b c :::+ 1 2 ::: X Y :::+ p q
seq 3 > a; seq 5 6 > b; P -k echo :::: a b; P -k echo :::: a ::::+ b; P -k -a a -a b echo {2}{1}
seq 2 | P -k echo :::: - ::: x y
printf 'a\0b c\0d\ne\0' | P -0 -k printf '[%s]'
printf 'a,b\n 3 , 4 ,5\n6\n,x\n' | P -k --colsep , printf '[%s]' {1} {2} {3}
printf 'a\tb  c\n' | P --colsep '\t' echo {2}; printf 'a  b\tc\n' | P -C '\s+' echo {3} {2}
printf 'name,n\nd/a.x,1\nb.y,2\n' | P -k --colsep , --header : echo {n} {name/.} {name//} {1}
P -k --header : echo {a}{b} ::: a 1 2 ::: b 3 4; printf 'a\tb\n1\t2\n' | P --header : echo {b}
P -k -N2 echo a{}b {1} {2.} {#} ::: 1 2.x 3; P -k -n2 echo a{}b ::: 1 2 3; P -N0 echo x ::: a b
P -k -N3 echo ::: a b ::: 1 2
for j in 1 2 4; do P -k -j$j -X echo a{}b{.} ::: 1.x 2 3 4 5; done
seq 20000 | P -k -X echo | tr ' ' '\n' | cksum
P -j1 echo {%} {#} '$PARALLEL_SEQ' ::: c a b
P -k --tag 'echo {}; printf "x\n\ny\rz"' ::: 'a b' c ::: d; P --tag -N2 echo ::: a b
P -k --tagstring '{#}\t{.}' echo ::: a.b c.d; P --tag --dry-run echo ::: a
P -k --lb --tag 'seq {}' ::: 3 2
P -k --dry-run 'mv {} {.}.jpg' ::: a.jpeg 'b c.jpeg'
touch a.jpeg 'b c.jpeg'; P 'mv {} {.}.jpg' ::: *.jpeg; ls
P -k -q printf '[%s]' '$a {}' ';' ::: 'b c'
P -k 'bash -c "echo {}"' ::: 'a;echo X' 'b  c'
f() { echo "[$1]"; }; export -f f; P -k f ::: 'a b'
P -k 'echo {}; exit {}' ::: 0 1 0; echo $?
for h in now,fail=1 soon,fail=2 now,success=2 soon,done=3 1; do P -j1 --halt $h 'echo {}; exit {}' ::: 0 1 1 0 0; done
P -j1 --halt now,success=1 'exit {}' ::: 1 0 1; echo $?
P -j1 --joblog log 'echo {}; exit {}' ::: 0 3; P --joblog +log 'kill -9 $$; : {}' ::: a; cut -f 1,2,5- log
P -k --delay 0.01 -j0 echo ::: a b; P -k -j 200% echo ::: a b
for size in 1k 1K 101; do seq 600 | P -k --pipe --block $size wc -c; done
seq 400000 | P -k --pipe wc
printf 'a\nb\nc' | P -k --pipe -N2 'cat; echo ={#}'; P --pipe wc < /dev/null
seq 12 | P -k --pipe --header : --block 8 xargs; seq 7 | P -k --pipe --header : -N2 xargs
seq 3 | P --pipe --joblog log cat; cut -f 1,5- log
P 'seq 300000 | head -n {}' ::: 2; echo $?
"#;

fn programs() -> [&'static str; 2] {
    [r#"SHELL=bash PARALLEL_HOME=$TMPDIR parallel --will-cite "$@""#, r#""$HETSCHED" map "$@""#]
}

#[test]
#[ignore = "needs GNU parallel"]
fn documented_command_lines_print_the_same() {
    for script in SCRIPTS.trim().lines() {
        let [theirs, ours] =
            programs().map(|program| Folder::new().script(&format!("P() {{ {program}; }}; {script}")));
        assert!(!theirs.output.is_empty(), "{script}\n{}", theirs.errors);
        let [expected, printed] = [&theirs, &ours].map(|ran| ran.output.escape_ascii().to_string());
        assert_eq!(printed, expected, "{script}\n{}", ours.errors);
    }
}

#[test]
#[ignore = "needs GNU parallel"]
fn generated_command_lines_with_odd_items_print_the_same() {
    for seed in 0..80 {
        let folder = Folder::new();
        let arguments = generated(&mut fastrand::Rng::with_seed(seed), &folder);
        let [theirs, ours] = programs().map(|program| {
            Started::new(folder.command("bash").args(["-c", program, "-"]).args(&arguments)).wait()
        });
        let [expected, printed] =
            [&theirs, &ours].map(|ran| (ran.code, ran.output.escape_ascii().to_string()));
        assert_eq!(printed, expected, "seed {seed}: {arguments:?}\n{}\n{}", ours.errors, theirs.errors);
        assert!(theirs.code == Some(0) && !theirs.output.is_empty(), "seed {seed}: {}", theirs.errors);
    }
}

fn generated(random: &mut fastrand::Rng, folder: &Folder) -> Vec<OsString> {
    let sources = random.usize(1..=3);
    let (grouping, width) =
        [("-j3", sources), ("-j1", sources), ("-N2", 2 * sources), ("-n3", sources), ("-Xj1", sources)]
            [random.usize(..5)];
    let mut arguments = Vec::from_iter(["-k", grouping].map(OsString::from));
    if random.bool() {
        arguments.push("--tag".into());
    }
    let mut line = String::from("printf '[%s]\\n' {#}");
    for _ in 0..random.usize(1..=3) {
        let number = if random.bool() { random.usize(1..=width).to_string() } else { String::new() };
        let form = ["", ".", "/", "//", "/."][random.usize(..5)];
        let (before, after) = [("", ""), ("in/", ""), ("-", ".x")][random.usize(..3)];
        line += &format!(" {before}{{{number}{form}}}{after}");
    }
    arguments.push(line.into());
    for source in 0..sources {
        let items = Vec::from_iter((0..random.usize(1..=3)).map(|_| odd_item(random)));
        let link = if source > 0 && random.bool() { "+" } else { "" };
        if random.bool() {
            folder.write(&source.to_string(), items.join(&b'\n'));
            arguments.extend([format!("::::{link}").into(), source.to_string().into()]);
        } else {
            arguments.push(format!(":::{link}").into());
            arguments.extend(items.into_iter().map(OsString::from_vec));
        }
    }
    arguments
}

fn odd_item(random: &mut fastrand::Rng) -> Vec<u8> {
    const PARTS: &[u8] = b"a|b.c|.|/|/| |\t|'|\"|$x|`|\\|*|;|&|#|~|-n|{}|{a,b}|%s|(|>|!|=|\xc3\xa9|\xe9";
    let parts = Vec::from_iter(PARTS.split(|&byte| byte == b'|'));
    (0..random.usize(1..=5)).flat_map(|_| parts[random.usize(..parts.len())]).copied().collect()
}
