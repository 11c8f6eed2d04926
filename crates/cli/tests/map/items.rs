//! Sources, placeholders, and what is refused.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use super::*;

const SHOW: &str = "printf '<%s>'";

#[test]
fn a_list_as_people_save_it_gives_its_items_and_nothing_is_left_behind() {
    let folder = Folder::new();
    folder.feed("-k", SHOW, "\u{feff}a b\r\n\n$(touch hit)\na b").gives("<a b><$(touch hit)><a b>");
    folder.feed("-0", "printf '<%s>' {item} {stem} {dir}", "d/x\ny.z\0").gives("<d/x\ny.z><x\ny><d>");
    folder.feed("", "true", "").gives("");
    folder.feed("--dry-run", "touch {}.x", "a\nb c\n").gives("touch a.x\ntouch 'b c'.x\n");
    for leftovers in ["", "../tmp"] {
        assert_eq!(fs::read_dir(folder.path(leftovers)).unwrap().count(), 0);
    }
}

#[test]
fn sources_are_combined_or_paired() {
    let folder = Folder::new();
    folder.write("xy", "x\ny\n");
    folder.write("gap", "\n2\n");
    folder.write("table", "Name, n\r\n\r\nd/a.b ,1\r\n , \r\n");
    let cases = [
        ("", "printf '<%s>' {2}{1}", "::: a -b ::: 1 2", "<1a><2a><1-b><2-b>"),
        ("", "printf %s%s.", "::: a b c :::+ 1 2", "a1.b2."),
        ("-a xy", "printf %s%s%s.", "::: 1 :::: xy", "x1x.x1y.y1x.y1y."),
        ("", SHOW, ":::: xy ::::+ gap", "<x><><y><2>"),
        ("", SHOW, "::: a ::: ::: b", ""),
        ("--colsep , --header :", "printf '<%s>' {name/.} {n} {1//}", ":::: table", "<a><1><d>"),
        ("-N2", "printf '<%s>' {#} {2} p{}", "::: a b c", "<1><b><pa><pb><2><pc>"),
        ("-j2 -X", "echo {.}.o", "::: a.c b.c c.c", "a.o b.o\nc.o\n"),
    ];
    for (options, line, sources, printed) in cases {
        folder.run(&format!("-k {options}"), line, sources).gives(printed);
    }
}

#[test]
fn a_name_that_is_not_utf8_reaches_its_command() {
    let folder = Folder::new();
    let name = OsStr::from_bytes(b"b\xe9'.txt");
    fs::write(folder.path("").join(name), "text").unwrap();
    folder.feed("", "cat", name.as_bytes()).gives("text");
    let ran = Started::new(folder.map("--tag", "printf %s \"{.}\"", ":::").arg(name)).wait();
    assert_eq!(ran.output, b"b\xe9'.txt\tb\xe9'");
}

#[test]
fn very_many_items_fit_on_the_lines_of_their_commands() {
    let folder = Folder::new();
    let items = numbers(30_000);
    for options in ["-k -X", "-k -N 25000"] {
        folder.feed(options, "printf '%s\\n'", &items).gives(&items);
    }
}

#[test]
fn what_map_does_not_have_is_refused_by_name_and_nothing_runs() {
    let folder = Folder::new();
    let cases = [
        ("--sshlogin host", "touch", "::: a", "--sshlogin"),
        ("-- --link", "touch", "::: a", "`--link` is neither"),
        ("--plus", "touch", "::: a", "--plus"),
        ("-n", "touch", "::: a", "--dry-run"),
        ("", "touch {= s/a/b/ =}", "::: a", "{= =}"),
        ("", "touch {..}", "::: a", "{..}"),
        ("", "touch {} {2}", "::: a", "no value for {2}"),
        ("", "touch", ":::+ a", ":::+ pairs"),
        ("", "touch", ":::: absent", "absent: No such file"),
        ("--colsep |", "touch", "::: a", "write | as \\|"),
        ("--pipe", "touch a", "::: a", "no items"),
    ];
    for (options, line, sources, message) in cases {
        folder.run(options, line, sources).exits(2).says(message);
    }
    folder.feed("", "touch", "a\rb\r").exits(2).says("has carriage returns");
    folder.feed("", "touch", "a\0b\0").exits(2).says("standard input: item 1 has a NUL byte; give -0");
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 0);
}

#[test]
fn an_item_that_would_overwrite_the_result_of_another_fails() {
    let folder = Folder::new();
    folder.write("a/x.txt", "A");
    folder.write("b/x.txt", "B");
    for line in ["cp {} {stem}.out", "cat {} > {/.}.out"] {
        folder.run("", line, "::: a/x.txt b/x.txt").exits(1).says("b/x.txt").says("would overwrite `x.out`");
        assert_eq!(folder.read("x.out"), "A");
    }
    folder.run("", "cp {} {dir}/{stem}.out; echo {stem}", "::: a/x.txt b/x.txt").gives("x\nx\n");
    folder.run("-j1 --shared-names", "sed '' {stem}.out", "::: a/x.txt b/x.txt").gives("AA");
    folder.run("", "mv {} {.}.out", "::: b/x.txt b/x.out").exits(1).says("2 failed");
}

#[test]
fn an_item_stays_one_word_in_a_line_for_another_shell() {
    let folder = Folder::new();
    let item = "it's \"$x\" \\; echo `X`";
    let lines = [
        r#"sh -c "printf %s {}""#,
        r#"env bash -ec 'printf %s {}'"#,
        r#"sh -c "printf %s '{}'""#,
        r#"sh -c "printf %s \"{}\"""#,
        r#"sh -c 'printf %s "{}"'"#,
        r#"sh -c 'printf %s "${1#a }"' _ "a {}""#,
        r#"ssh() { sh -c "$2"; }; ssh host "printf %s {}""#,
        r#"sh -c true; printf %.0s%s -c "{}""#,
    ];
    for line in lines {
        Started::new(folder.map("", line, ":::").arg(item)).wait().gives(item);
    }
    Started::new(folder.map("", "sh -c '{}'", ":::").arg("echo a")).wait().gives("a\n");
}

#[test]
fn commands_start_before_the_input_ends() {
    let folder = Folder::new();
    let mut started = Started::new(folder.map("", "echo", "").stdin(Stdio::piped()));
    for (item, printed) in [("a", "a\n"), ("b", "a\nb\n")] {
        writeln!(started.child.stdin.as_ref().unwrap(), "{item}").unwrap();
        started.await_output(printed);
    }
    drop(started.child.stdin.take());
    started.wait().exits(0);
}

#[test]
fn a_long_input_is_read_only_a_little_ahead() {
    let folder = Folder::new();
    let items = numbers(1_000_000);
    let mut input = folder.input(&items);
    let started = Started::new(
        folder.map("-j1", "[ {} != 20 ] || wait_for go; echo {}", "").stdin(input.try_clone().unwrap()),
    );
    started.await_output(&numbers(19));
    let read = std::io::Seek::stream_position(&mut input).unwrap();
    assert!(read < items.len() as u64 / 20, "{read}");
    assert!(started.peak_memory() < 100);
}

#[test]
fn blocks_reach_their_commands_whole_even_if_some_read_only_the_start() {
    let folder = Folder::new();
    let lines = numbers(100_000);
    folder.feed("--pipe -k --block 100k", "cat", &lines).gives(&lines);
    folder.feed("--pipe -k -N 40000", "head -n 1", &lines).gives("1\n40001\n80001\n");
    folder.feed("--pipe -k --header : --block 4", "xargs echo {#}", "h\na\nb\nc").gives("1 h a b\n2 h c\n");
}
