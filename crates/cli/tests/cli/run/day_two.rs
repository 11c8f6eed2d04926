//! `status`, `logs`, `history`, `clean`, `--touch` and `--redo`.

use serde_json::json;

use super::*;

const TASKS: &str = "{name='a', outputs=['a'], run='echo made > a'},
    {name='b', inputs=['a'], outputs=['b'], retries=1, run='echo try $HETSCHED_ATTEMPT; . ./then; cp a b'},
    {name='c', inputs=['b'], outputs=['c'], run='cp b c'}";

#[test]
fn status_and_logs_follow_a_run_and_keep_its_failures() {
    let folder = Folder::new(TASKS);
    let statuses = || {
        Vec::from_iter(folder.call("status", &[]).exits(0).tasks().iter().map(|task| task["status"].clone()))
    };
    folder.write("then", "exit 7");
    let failed = folder.run(&[]).exits(1).task("b").clone();
    assert_eq!(
        [&failed["attempts"], &failed["exit_code"], &failed["error"]],
        [&json!(2), &json!(7), &json!("exit status 7")]
    );
    assert_eq!(statuses(), ["up_to_date", "failed", "due"]);
    folder.write("then", "echo > began; until [ -e go ]; do sleep 0.01; done; echo end");
    let started = folder.start(&[]);
    folder.await_line("began");
    assert_eq!(statuses(), ["up_to_date", "running", "due"]);
    let follower = Started::new(&mut folder.command("logs", &["b", "--follow"]));
    folder.write("go", "");
    started.wait().exits(0);
    assert_eq!(follower.wait().exits(0).json["text"], "try 1\nend\n");
    let log = |attempt| folder.call("logs", &["b", "--attempt", attempt]);
    assert_eq!(
        ["1", "2", "3"].map(|attempt| log(attempt).json["text"].clone()),
        ["try 1\n", "try 2\n", "try 1\nend\n"]
    );
    log("4").exits(2).says("the last is 3");
    let history = folder.call("history", &[]).exits(0).json;
    assert_eq!(
        [&history["runs"][0]["ending"], &history["runs"][1]["succeeded"]],
        [&json!("failed"), &json!(2)]
    );
    assert_eq!([&history["types"][1]["type"], &history["types"][1]["runs"]], [&json!("b"), &json!(1)]);
}

#[test]
fn a_target_given_in_place_of_the_file_gets_a_hint_and_changes_nothing() {
    let folder = Folder::new(TASKS);
    fs::rename(folder.path("p.toml"), folder.path("pipeline.toml")).unwrap();
    folder.write("b", "an output");
    for subcommand in ["run", "status", "clean"] {
        for target in ["a", "b"] {
            let mut command = Command::new(env!("CARGO_BIN_EXE_hetsched"));
            let started = Started::new(command.args([subcommand, target]).current_dir(folder.path("")));
            started
                .wait()
                .exits(2)
                .says(&format!("if `{target}` is a target, put `pipeline.toml` before it"));
        }
    }
    assert!(!folder.path("a").exists() && folder.read("b") == "an output");
}

#[test]
fn clean_removes_only_what_tasks_made_and_nobody_changed() {
    let folder = Folder::new(TASKS);
    folder.write("then", "");
    folder.run(&[]).exits(0);
    assert_eq!(folder.run(&["--redo", "b"]).exits(0).with("succeeded"), "b");
    folder.write("a", "edited");
    folder.describe(&TASKS[..TASKS.rfind(",\n").unwrap()]);
    assert_eq!(folder.call("clean", &["--dry-run"]).json, json!({"removed": ["b", "c"], "kept": ["a"]}));
    assert_eq!(folder.call("clean", &["b"]).json["removed"], json!(["b"]));
    // What `c` was made from has gone.
    assert_eq!(folder.call("clean", &[]).json, json!({"removed": [], "kept": ["a", "c"]}));
    assert_eq!(["a", "b", "c"].map(|path| folder.path(path).exists()), [false; 3]);
    assert_eq!(safety::set_aside(&folder), "editedmade\n");
}

#[test]
fn touch_records_what_is_there_and_runs_nothing() {
    let folder = Folder::new(TASKS);
    ["a", "b"].into_iter().for_each(|path| folder.write(path, "by hand"));
    folder.run(&["--touch"]).exits(0).says("`c` stays due");
    assert_eq!((&*folder.run(&[]).exits(0).with("succeeded"), &*folder.read("c")), ("c", "by hand"));
    assert_eq!(folder.call("clean", &[]).json["kept"], json!(["a", "b"]));
}
