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
fn it_still_counts_once_the_task_has_another_name() {
    let folder = Folder::new(TASK);
    folder.write("main.sh", TRANSACTION);
    folder.write("f", "1");
    folder.reruns("it has not run before");
    folder.describe_with("", &TASK.replace("'t'", "'u'"));
    folder.reruns("");
    folder.write("f", "2");
    folder.reruns("`f` changed");
    assert_eq!(folder.read("o"), "2");
}

#[test]
fn no_checkout_gets_the_result_since_it_was_made_from_other_bytes() {
    let shared = tempfile::tempdir().unwrap();
    for text in ["a", "aa"] {
        let folder = Folder::new(TASK);
        folder.write("main.sh", "cat f; printf a >> f");
        folder.write("f", text);
        folder.run(&["--cache", shared.path().to_str().unwrap()]).exits(0).says("also wrote `f`");
        assert_eq!(folder.read("o"), text);
    }
}

#[test]
fn a_log_that_the_command_names_does_not_cost_a_killed_task_its_checkpoint() {
    let folder =
        Folder::new("{name='t', outputs=['o'], keep=['steps'], ignore=['go'], run='sh main.sh notes'}");
    let script = "echo line >> $1; echo step >> steps; test -e go || sleep 60; cp steps o";
    folder.write("main.sh", script);
    folder.write("notes", "");
    let started = folder.start(&[]);
    folder.await_line("steps");
    eventually("the trace to be saved", || {
        let mut saved = fs::read_dir(folder.path(".hetsched/logs/p.toml/t.reads")).unwrap().flatten();
        saved.any(|file| {
            file.path().extension().is_some_and(|ending| ending == "json")
                && fs::read_to_string(file.path()).is_ok_and(|text| text.contains("notes"))
        })
    });
    drop(started);
    folder.await_watchdog();
    folder.write("go", "");
    folder.run(&[]).exits(0);
    assert_eq!(folder.read("o"), "step\nstep\n");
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
