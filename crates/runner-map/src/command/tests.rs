use super::*;
use crate::state::{Folder, Record};

fn bytes(values: &[&str]) -> Vec<Vec<u8>> {
    values.iter().map(|value| value.as_bytes().into()).collect()
}

fn filled(line: &str, share: Share, values: &[&str]) -> String {
    let filling = Filling { values: &bytes(values), number: 7, slot: 2, cores: 4 };
    Template::command(line, &[], share).unwrap().fill(filling).unwrap()
}

fn refusal(line: &str, columns: &[String]) -> String {
    let template = Template::command(line, columns, Share::One);
    template.and_then(|template| template.check_numbers(Some(2))).unwrap_err().to_string()
}

#[test]
fn each_form_gives_its_part_of_a_path() {
    let cases = [
        ("d/a.b.c", "d/a.b a.b.c d a.b a.b d"),
        ("d.e/a", "d.e/a a d.e a a d.e"),
        ("/a", "/a a / a a /"),
        (".rc", "'' .rc . '' .rc ."),
        ("d/e.f//", "d/e.f// '' d '' e d"),
        ("/", "/ '' / '' / /"),
    ];
    for (path, parts) in cases {
        assert_eq!(filled("{.} {/} {//} {/.} {stem} {dir}", Share::One, &[path]), parts);
    }
    assert_eq!(
        filled("{2/.} {-2//} {#} {%} {cores} {}", Share::One, &["d/a", "e/b.c"]),
        "b d 7 2 4 d/a e/b.c"
    );
}

#[test]
fn the_item_goes_last_unless_a_placeholder_tells_commands_apart() {
    assert_eq!(filled("xz -T{cores} ", Share::One, &["a b"]), "xz -T4 'a b'");
    assert_eq!(filled("echo {#}", Share::One, &["a"]), "echo 7");
    assert_eq!(filled("wc -l", Share::Block(1), &[]), "wc -l");
}

#[test]
fn other_braces_are_left_alone_and_doubled_ones_give_the_text() {
    for text in ["${1} ${#} ${HOME}", "awk '{print $1}'", "cp a{,.bak} {1..3} {x}", "{ :; } { } {é", "{+1}"]
    {
        assert_eq!(filled(text, Share::One, &["v"]), format!("{text} v"));
    }
    assert_eq!(
        filled("{{}} {{2}} {{..}} {{= x =}} {{.} {a:{}}", Share::One, &["v"]),
        "{} {2} {..} {= x =} {v {a:v}"
    );
}

#[test]
fn with_many_items_the_word_around_a_placeholder_is_repeated() {
    let cases = [
        ("cp -t d in/{}.x|cat", "cp -t d in/a.x in/b.x|cat"),
        ("echo \"({})\" {1}", "echo \"(a)\" \"(b)\" a"),
        ("sh -c 'ls {}'", "sh -c 'ls a b'"),
    ];
    for (line, result) in cases {
        assert_eq!(filled(line, Share::Fitting, &["a", "b"]), result);
    }
    assert_eq!(filled("x{}y {3}", Share::Items { count: 3, repeats_words: false }, &["a", "b"]), "xa by ");
}

#[test]
fn what_cannot_be_filled_is_refused_by_name() {
    for placeholder in
        ["{= s/a{2}// =}", "{=1 uc =}", "{..}", "{+/}", "{##}", "{2..}", "{1#}", "{3}", "{-3}", "{0}"]
    {
        assert!(refusal(&format!("echo {placeholder}"), &[]).contains(placeholder), "{placeholder}");
    }
    assert!(refusal("echo {smaple}", &["sample".into()]).contains("no column for {smaple}; it has `sample`"));
    assert!(Template::command("cat {}", &[], Share::Lines(1)).is_err());
}

#[test]
fn a_header_names_values_even_where_the_name_is_taken() {
    let columns = ["File", "dir", "read 1"].map(String::from);
    let template = Template::command("{file/.} {dir} {read 1} '{print}'", &columns, Share::One).unwrap();
    let filling = Filling { values: &bytes(&["d/a.b", "e", "f"]), ..Filling::default() };
    assert_eq!(template.fill(filling).unwrap(), "a e f '{print}'");
}

#[test]
fn only_a_last_and_only_pipeline_may_close_early() {
    let may = |line| Template::plain(line, &[]).unwrap().ends_in_its_only_pipeline();
    for line in ["zcat {} | head", "a; b 2>&1 | awk '{x; exit}' | c > d"] {
        assert!(may(line), "{line}");
    }
    for line in ["a", "a | b; c", "a | b && c", "a || b", "echo $(a | b)", "a | b\nc"] {
        assert!(!may(line), "{line}");
    }
}

#[test]
fn two_items_clash_only_where_they_would_write_one_name() {
    let clash = |line: &str, first: &[&str], second: &[&str]| {
        let record = Record::temporary(&Folder::current().unwrap()).unwrap();
        let mut clashes =
            Clashes::new(&Template::command(line, &[], Share::One).unwrap(), record.into(), false);
        assert_eq!(clashes.claim(&bytes(first)).unwrap().clash, None);
        clashes.claim(&bytes(second)).unwrap().clash.is_some()
    };
    let writing = [
        "cp {} {stem}.out",
        "cd {//} && cp {/} ../{/}",
        "cat {} > \"$D\"/{/}",
        "echo {} 2>&1 >{/.}",
        "echo {//}; if tool -o{/.}; then :; fi",
    ];
    for line in writing {
        assert!(clash(line, &["a/x.txt"], &["b/x.txt"]), "{line}");
        assert!(!clash(line, &["a/x.txt"], &["a/x.txt"]), "{line}");
    }
    let apart = [
        "echo {stem}",
        "mv {} {.}.o",
        "cp {} {dir}/{stem}.o",
        "cd {//} && cc {/}",
        "t <{/} >>{/}.log",
        "t {#}{/}",
    ];
    for line in apart {
        assert!(!clash(line, &["a/x.txt"], &["b/x.txt"]), "{line}");
    }
    assert!(clash("mv {} {.}.jpg", &["./x.jpeg"], &["x.png"]));
    assert!(clash("t {2} > {1}.o", &["x", "1"], &["x", "2"]));
    assert!(!clash("t {1/.}.model {2}", &["a/x", "1"], &["a/x", "2"]));
    assert!(!clash("t > {1/.}-{2}", &["a/x", "1"], &["b/x", "2"]));
}
