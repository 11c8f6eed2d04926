//! `cancel`.

use super::*;

#[test]
fn a_cancelled_task_s_files_are_set_aside_its_checkpoint_stays_and_it_is_not_retried() {
    let sweep = Sweep(Folder::with(
        ROOM,
        r#"{ name = "t", outputs = ["model"], keep = ["state"], retries = 3, run = """
             echo x >> state; echo half > model; echo $$ > pid-t; until [ -d open ]; do sleep 0.02; done""" },
           { name = "after", inputs = ["model"], outputs = ["copy"], run = "cp model copy" },
           { name = "other", outputs = ["other"], cores = 0, resources = { any = 1 }, run = "until [ -d open ]; do sleep 0.02; done; touch other" }"#,
    ));
    let run = sweep.start(&[]);
    sweep.await_start("t");
    sweep.call("cancel", &["tt"]).exits(2).says("did you mean `t`?");
    sweep.call("cancel", &["model"]).exits(0);
    assert!(!sweep.is_running("t") && !sweep.path("model").exists());
    assert_eq!(sweep.call("status", &[]).with("cancelled"), "t");
    sweep.open("open");
    let ran = run.wait().exits(1);
    assert_eq!([ran.with("cancelled"), ran.with("not_run"), ran.with("succeeded")], ["t", "after", "other"]);
    assert_eq!(sweep.read(ran.json["set_aside"][0]["place"].as_str().unwrap()), "half\n");
    sweep.call("cancel", &[]).exits(1).says("the last has ended");
    sweep.run(&[]).exits(0);
    assert_eq!(sweep.read("state"), "x\nx\n");
}

#[test]
fn with_no_target_all_tasks_are_cancelled_and_the_runs_that_wait() {
    let sweep = Sweep::new("a b");
    let first = sweep.start(&[]);
    sweep.await_start("b");
    let second = sweep.start(&["--force"]);
    second.await_text("waiting for");
    assert_eq!(sweep.call("cancel", &[]).exits(0).json["waiting_runs"], 1);
    assert_eq!(first.wait().exits(1).with("cancelled"), "t-a t-b all");
    second.wait().exits(1);
}

#[test]
fn a_command_that_will_not_end_is_killed_after_the_grace_time() {
    let sweep = Sweep(Folder::new(
        r#"{ name = "t", run = "trap '' TERM; echo $$ > pid-t; while :; do sleep 0.02; done" }"#,
    ));
    let run = sweep.start(&["--grace", "0.1"]);
    sweep.await_start("t");
    sweep.call("cancel", &["t"]).exits(0);
    assert!(!sweep.is_running("t"));
    assert_eq!(run.wait().exits(1).with("cancelled"), "t");
}

#[test]
fn a_task_is_cancelled_before_its_item_is_known_and_an_optional_gather_goes_on() {
    let sweep = Sweep(Folder::new(
        r#"{ name = "split", outputs = ["parts/"], run = """
             echo $$ > pid-split; until [ -d open ]; do sleep 0.02; done; echo a > parts/a; echo b > parts/b""" },
           { name = "t-{stem}", each = "parts/*", outputs = ["out/{stem}"], run = "cp {item} {outputs}" },
           { name = "all", inputs = ["out/{stem}"], optional = ["out/{stem}"], outputs = ["all"], run = "cat {inputs} > all" }"#,
    ));
    let run = sweep.start(&[]);
    sweep.await_start("split");
    sweep.call("cancel", &["t-a"]).exits(0);
    sweep.open("open");
    let ran = run.wait().exits(1);
    assert_eq!([ran.with("cancelled"), ran.with("succeeded")], ["t-a", "split t-b all"]);
    assert_eq!(sweep.read("all"), "b\n");
}

#[test]
fn a_task_is_cancelled_in_a_run_that_waits_for_another_pipeline() {
    let sweep = Sweep::new("a");
    sweep.write(
        "q.toml",
        "tasks = [{ name = 'q', run = 'echo $$ > pid-q; until [ -d open ]; do sleep 0.02; done' }]",
    );
    let mut other = Command::new(env!("CARGO_BIN_EXE_hetsched"));
    let first = Started::new(other.arg("run").arg(sweep.path("q.toml")).env("CUDA_VISIBLE_DEVICES", ""));
    sweep.await_start("q");
    sweep.run(&["--detach", "--set", "values=[a, b]"]).exits(0).says("waiting for");
    sweep.call("cancel", &["t-a", "t-z"]).exits(2).says("there is no task `t-z`");
    assert_eq!(sweep.call("cancel", &["out/b"]).exits(0).json["cancelled"], serde_json::json!(["t-b"]));
    sweep.open("open");
    first.wait().exits(0);
    let ended = sweep.call("wait", &[]).exits(1);
    assert_eq!([ended.with("cancelled"), ended.with("succeeded"), sweep.starts()], ["t-b", "t-a", "a"]);
}

#[test]
fn targets_are_cancelled_in_whichever_runs_have_them_unless_one_is_misspelt() {
    let sweep = Sweep::new("a both stays");
    let first = sweep.start(&[]);
    ["a", "both", "stays"].into_iter().for_each(|item| sweep.await_start(item));
    let second = sweep.start(&["--set", "values=[b, both, c]"]);
    second.await_text("waiting for");
    sweep.call("cancel", &["t-c", "t-stays", "t-z"]).exits(2).says("there is no task `t-z`");
    let cancelled = sweep.call("cancel", &["t-a", "t-b", "t-both"]).exits(0);
    assert_eq!(cancelled.json["cancelled"], serde_json::json!(["t-a", "t-b", "t-both"]));
    sweep.open("open");
    assert_eq!(first.wait().exits(1).with("cancelled"), "t-a t-both");
    assert_eq!(second.wait().exits(1).with("cancelled"), "t-b t-both");
    assert_eq!(sweep.starts(), "a both c stays");
}

#[test]
fn a_task_that_was_cancelled_while_its_run_could_not_yet_join_is_not_added_later() {
    let gather = r#"{ name = "all", inputs = ["out/{item}"], outputs = ["all"], run = """
        echo $$ > pid-all; until [ -d open-all ]; do sleep 0.02; done; cat {inputs} > all""" }"#;
    let long = r#"{ name = "long", outputs = ["long"], cores = 0, resources = { any = 1 }, run = """
        until [ -d open ]; do sleep 0.02; done; touch long""" }"#;
    let top = format!("{ROOM}\nparams = {{ tag = '', values = ['a'] }}");
    let sweep = Sweep(Folder::with(&top, &format!("{TRIALS}, {gather}, {long}")));
    sweep.open("open-a");
    let first = sweep.start(&[]);
    sweep.await_start("all");
    let second = sweep.start(&["--set", "values=[a, b, c]"]);
    second.await_text("`all` is running");
    sweep.call("cancel", &["t-b"]).exits(0);
    second.await_text("some of the tasks to add are cancelled");
    sweep.open("open-all");
    eventually("the gather", || sweep.read("all") == "a\n");
    sweep.open("open");
    first.wait().exits(0);
    assert_eq!(second.wait().exits(1).with("cancelled"), "t-b");
    assert_eq!(sweep.starts(), "a c");
}

#[test]
fn a_cancelled_task_stays_so_when_the_first_run_is_killed_and_the_second_goes_on() {
    let sweep = Sweep::new("a c d");
    let first = sweep.start(&[]);
    sweep.await_start("c");
    sweep.await_start("d");
    sweep.call("cancel", &["t-c"]).exits(0);
    let second = sweep.start(&["--set", "values=[a, b, c, d]"]);
    sweep.await_start("b");
    sweep.call("cancel", &["t-d"]).exits(0);
    first.signal(Signal::SIGKILL);
    first.wait();
    sweep.open("open");
    assert_eq!(second.wait().exits(1).with("cancelled"), "t-c t-d");
    assert_eq!(sweep.starts().matches(['c', 'd']).count(), 2);
}
