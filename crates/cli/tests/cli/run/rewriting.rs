//! Files that a command both reads and writes besides its outputs.

use super::*;

const TASK: &str = "{name='t', outputs=['o'], run='sh main.sh > o'}";
/// As SQLite does it, with no open that only reads.
const TRANSACTION: &str = "true <> f-journal; cat <> f; printf '' >> f; touch f; rm f-journal";

#[test]
fn a_file_of_the_user_s_counts_as_the_command_has_left_it() {
    let rewrites =
        ["touch f; cat f", "sed -i s/x/y/ f; cat f", "t=$(cat f); echo $t > f; echo $t", TRANSACTION];
    for script in rewrites {
        let folder = Folder::new(TASK);
        folder.write("main.sh", script);
        folder.write("f", "1\n");
        folder.reruns("it has not run before");
        for text in ["2\n", "3\n"] {
            folder.write("f", text);
            folder.reruns("`f` changed");
            assert_eq!(folder.read("o"), text, "{script}");
        }
        folder.write("f", "4\n");
        folder.run(&["--touch"]).exits(0);
        folder.is_settled();
        folder.write("f", "5\n");
        folder.reruns("`f` changed");
        folder.copy().is_settled();
    }
}

#[test]
fn so_does_an_empty_one_that_it_has_made() {
    let folder = Folder::new(TASK);
    folder.write("main.sh", "touch f; cat f");
    folder.reruns("it has not run before");
    folder.write("f", "mine");
    folder.reruns("`f` changed");
    assert_eq!(folder.read("o"), "mine");
}

#[test]
fn a_checkout_with_another_such_file_does_not_get_the_result() {
    let shared = tempfile::tempdir().unwrap();
    for (text, status) in [("a", "succeeded"), ("b", "succeeded"), ("a", "restored")] {
        let folder = Folder::new(TASK);
        folder.write("main.sh", "touch f; cat f");
        folder.write("f", text);
        let ran = folder.run(&["--cache", shared.path().to_str().unwrap()]).exits(0);
        assert_eq!([ran.with(status), folder.read("o")], ["t", text]);
    }
}

#[test]
fn one_that_it_keeps_for_itself_only_adds_to_or_ignores_does_not_count() {
    let ignoring = "{name='t', outputs=['o'], ignore=['f'], run='sh main.sh > o'}";
    let cases = [
        (TASK, "echo 1 >> f; cat f", false),
        (TASK, "echo 1 >> f", true),
        (ignoring, "touch f; cat f", true),
    ];
    for (task, script, is_users) in cases {
        let folder = Folder::new(task);
        folder.write("main.sh", script);
        if is_users {
            folder.write("f", "0");
        }
        folder.run(&[]).exits(0);
        folder.run(&["--force"]).exits(0);
        folder.write("f", "edited");
        folder.is_settled();
    }
}

#[test]
fn tasks_that_all_add_to_one_do_not_keep_each_other_due() {
    let folder =
        Folder::new("{name='t', each=[1, 2, 3], outputs=['o/{item}'], run='sh main.sh > {outputs}'}");
    folder.write("main.sh", "cat f; echo row >> f");
    folder.write("f", "header\n");
    folder.reruns("it has not run before");
    folder.run(&["--redo", "t[2]"]).exits(0);
    folder.is_settled();
}
