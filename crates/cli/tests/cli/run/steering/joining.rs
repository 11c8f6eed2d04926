//! A second run in a folder that is in use.

use super::*;

/// A sweep of `a` whose run has begun.
fn running() -> (Sweep, Started) {
    let sweep = Sweep::new("a");
    let first = sweep.start(&[]);
    sweep.await_start("a");
    (sweep, first)
}

#[test]
fn added_values_run_at_once_and_the_gather_has_them_all() {
    let (sweep, first) = running();
    let second = sweep.start(&["--set", "values=[b, a]"]);
    sweep.await_start("b");
    sweep.open("open");
    assert_eq!(second.wait().exits(0).says("adding 1 task").with("succeeded"), "t-b t-a all");
    assert_eq!(first.wait().exits(0).with("succeeded"), "t-b t-a all");
    assert_eq!([sweep.starts(), sweep.read("all")], ["a b", "b\na\n"]);
    assert_eq!(sweep.run(&["--set", "values=[b, a]"]).exits(0).with("up_to_date"), "t-b t-a all");
}

#[test]
fn a_second_run_ends_with_its_own_targets_and_their_failure_stops_nothing_else() {
    let sweep = Sweep(Folder::with(&format!("{ROOM}\nparams = {{ tag = '', values = ['a'] }}"), TRIALS));
    let first = sweep.start(&["t-a"]);
    sweep.await_start("a");
    sweep.open("open-b");
    sweep.open("open-bad");
    let more = ["--set", "values=[a, b, bad, unwanted]"];
    assert_eq!(sweep.run(&[&more[..], &["t-bad"]].concat()).exits(1).says("failed").with("failed"), "t-bad");
    let ran = sweep.run(&[&more[..], &["t-b"]].concat()).exits(0);
    assert_eq!((ran.tasks().len(), ran.with("succeeded").as_str()), (1, "t-b"));
    sweep.open("open");
    first.wait().exits(0);
    assert_eq!(sweep.starts(), "a b bad");
}

#[test]
fn ending_a_second_run_takes_back_only_what_it_added() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let (sweep, first) = running();
        sweep.set_values("a b");
        let second = sweep.start(&[]);
        sweep.await_start("b");
        second.signal(signal);
        assert_eq!(second.wait().code, (signal == Signal::SIGINT).then_some(130));
        eventually("b to end", || !sweep.is_running("b"));
        assert!(sweep.is_running("a"));
        sweep.open("open");
        assert_eq!(first.wait().exits(0).with("succeeded"), "t-a all");
        assert_eq!(sweep.read("all"), "a\n");
        assert_eq!(sweep.run(&[]).exits(0).with("succeeded"), "t-b all");
    }
}

#[test]
fn a_third_run_that_leaves_spares_what_the_second_added() {
    let (sweep, first) = running();
    sweep.set_values("a b");
    let second = sweep.start(&[]);
    sweep.await_start("b");
    sweep.set_values("a b c");
    let third = sweep.start(&[]);
    sweep.await_start("c");
    third.signal(Signal::SIGINT);
    third.wait().exits(130);
    assert!(!sweep.is_running("c"));
    sweep.open("open");
    first.wait().exits(0);
    second.wait().exits(0);
    assert_eq!(sweep.read("all"), "a\nb\n");
}

#[test]
fn runs_that_do_more_than_add_say_why_and_take_their_turns_in_order() {
    let (sweep, first) = running();
    let second = sweep.start(&["--set", "tag=x"]);
    second.await_text(&format!("waiting for the run of p.toml (process {} on", first.child.id()));
    let third = sweep.start(&["--set", "values=[b]"]);
    third.await_text("waiting for");
    let fourth = sweep.start(&["--force"]);
    fourth.await_text("--force needs a run of its own");
    fourth.signal(Signal::SIGINT);
    fourth.wait().exits(130);
    sweep.open("open");
    first.wait().exits(0);
    second.wait().exits(0).says("`t-a` has changed");
    third.wait().exits(0).says("`t-a` is gone");
    assert_eq!([sweep.read("starts"), sweep.read("all")], ["a\na\nb\n", "b\n"]);
}

#[test]
fn a_script_that_changes_before_or_after_the_second_run_joins_is_run_anew() {
    for is_before in [true, false] {
        let sweep = Sweep(Folder::new(r#"{ name = "t", outputs = ["out"], run = "sh run.sh > out" }"#));
        let script = |word| {
            sweep.write(
                "new",
                &format!("echo {word}; echo $$ > pid-t; until [ -d open ]; do sleep 0.02; done"),
            );
            fs::rename(sweep.path("new"), sweep.path("run.sh")).unwrap();
        };
        script("one");
        let first = sweep.start(&[]);
        sweep.await_start("t");
        if is_before {
            script("two");
        }
        let second = sweep.start(&[]);
        second.await_text(if is_before { "`run.sh` changed" } else { "joined" });
        script("two");
        sweep.open("open");
        first.wait().exits(1);
        second.wait().exits(0);
        assert_eq!(sweep.read("out"), "two\n");
    }
}

#[test]
fn a_variable_that_a_command_names_must_be_the_same_to_join() {
    let run = "echo $$ > pid-t; until [ -d open ]; do sleep 0.02; done; echo $SEED > out";
    let sweep = Sweep(Folder::new(&format!(r#"{{ name = "t", outputs = ["out"], run = "{run}" }}"#)));
    let first = Started::new(sweep.command("run", &[]).env("SEED", "1"));
    sweep.await_start("t");
    let second = Started::new(sweep.command("run", &[]).env("SEED", "2"));
    second.await_text("another value of `$SEED`");
    sweep.open("open");
    first.wait().exits(0);
    second.wait().exits(0);
    assert_eq!(sweep.read("out"), "2\n");
}

#[test]
fn a_second_run_goes_on_alone_when_the_first_is_interrupted_or_killed() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let (sweep, first) = running();
        sweep.set_values("a b");
        let second = sweep.start(&[]);
        sweep.await_start("b");
        first.signal(signal);
        first.wait();
        sweep.open("open");
        second.wait().exits(0);
        assert_eq!(sweep.read("all"), "a\nb\n");
    }
}

#[test]
fn a_gather_that_is_running_ends_first_and_then_runs_again_with_a_temporary_file_brought_back() {
    let tasks = r#"{ name = "data", temp = ["data"], run = "echo d > data" },
        { name = "t-{item}", each = "{params.values}", inputs = ["data"], outputs = ["out/{item}"], run = "echo $(cat data){item} > {outputs}" },
        { name = "all", inputs = ["out/{item}"], outputs = ["all"], cores = 0, resources = { any = 1 }, run = """
          echo $$ > pid-all; until [ -d open-all ]; do sleep 0.02; done; cat {inputs} > all""" },
        { name = "long", outputs = ["long"], cores = 0, resources = { any = 1 }, run = "until [ -d open ]; do sleep 0.02; done; touch long" }"#;
    let sweep = Sweep(Folder::with(&format!("{ROOM}\nparams = {{ values = ['a'] }}"), tasks));
    let first = sweep.start(&[]);
    sweep.await_start("all");
    let second = sweep.start(&["all", "--set", "values=[a, b]"]);
    second.await_text("`all` is running");
    sweep.open("open-all");
    second.wait().exits(0).says("joined");
    assert_eq!(sweep.read("all"), "da\ndb\n");
    sweep.open("open");
    first.wait().exits(0);
    assert!(!sweep.path("data").exists());
}

#[test]
fn a_cancelled_task_stays_so_when_others_are_added_and_runs_when_it_is_asked_for() {
    let sweep = Sweep::new("a b");
    let first = sweep.start(&[]);
    sweep.await_start("a");
    sweep.await_start("b");
    sweep.call("cancel", &["t-b"]).exits(0);
    sweep.set_values("a b c");
    sweep.run(&["--detach"]).exits(0).says("adding 1 task");
    sweep.await_start("c");
    assert_eq!(sweep.starts(), "a b c");
    sweep.open("open-b");
    sweep.run(&["t-b"]).exits(0);
    sweep.open("open");
    first.wait().exits(0);
    assert_eq!(sweep.read("all"), "a\nb\nc\n");
}

#[test]
fn a_run_inside_a_task_of_the_same_folder_is_refused_since_it_would_wait_for_ever() {
    let program = env!("CARGO_BIN_EXE_hetsched");
    let folder =
        Folder::new(&format!(r#"{{ name = "outer", trace = false, run = "'{program}' run q.toml" }}"#));
    folder.write("q.toml", "tasks = [{ name = 'inner', run = 'true' }]");
    folder.run(&[]).exits(1).says("whose task `outer` has started it");
}

#[test]
fn a_task_that_has_failed_is_tried_again_and_an_added_one_may_be_restored() {
    let tasks = r#"{ name = "t-{item}", each = "{params.values}", outputs = ["out/{item}"], run = "echo {item} > {outputs}" },
        { name = "flaky", outputs = ["flaky"], retries = 1, run = "[ -d mended ] && touch flaky" },
        { name = "all", inputs = ["out/{item}", "flaky"], outputs = ["all"], run = "cat {inputs} > all" },
        { name = "long", outputs = ["long"], cores = 0, resources = { any = 1 }, run = "until [ -d open ]; do sleep 0.02; done; touch long" }"#;
    let sweep = Sweep(Folder::with(&format!("{ROOM}\nparams = {{ values = ['a'] }}"), tasks));
    let shared = tempfile::tempdir().unwrap();
    let cache = ["--cache", shared.path().to_str().unwrap()];
    sweep.run(&[&cache[..], &["t-b", "--set", "values=[b]"]].concat()).exits(0);
    sweep.remove("out/b");
    let first = sweep.start(&[&cache[..], &["-k"]].concat());
    first.await_text("failed: flaky");
    sweep.open("mended");
    let second = sweep.run(&["all", "--set", "values=[a, b]"]).exits(0).says("joined");
    assert_eq!([second.with("restored"), second.with("succeeded")], ["t-b", "t-a flaky all"]);
    sweep.open("open");
    assert_eq!(first.wait().exits(0).task("flaky")["attempts"], 3);
    assert_eq!(sweep.read("all"), "a\nb\n");
}

#[test]
fn while_items_are_unknown_only_a_run_with_the_same_values_joins() {
    let tasks = r#"{ name = "split", outputs = ["sh/"], run = "echo $$ > pid-split; until [ -d open ]; do sleep 0.02; done; echo 1 > sh/1" },
        { name = "t-{item.x}-{item.n}", each = { match = "sh/{n}", grid = { x = "{params.xs}" } }, outputs = ["m/{item.x}-{item.n}"], run = "echo {item.x} >> starts; touch {outputs}" }"#;
    let sweep = Sweep(Folder::with("params = { xs = ['a'] }", tasks));
    let first = sweep.start(&[]);
    sweep.await_start("split");
    let same = sweep.start(&[]);
    same.await_text("joined");
    let other = sweep.start(&["--set", "xs=[c]"]);
    other.await_text("some items are not known yet");
    sweep.open("open");
    assert_eq!(first.wait().exits(0).with("succeeded"), "split t-a-1");
    same.wait().exits(0);
    other.wait().exits(0);
    assert_eq!(sweep.starts(), "a c");
}

#[test]
fn a_gather_may_get_more_but_no_other_parameter_or_field() {
    let tasks = r#"{ name = "t-{item.x}", each = { csv = "rows.csv" }, outputs = ["out/{item.x}"], cores = 0, resources = { any = 1 }, run = """
          echo $$ > pid-{item.x}; until [ -d open ]; do sleep 0.02; done; touch {outputs}""" },
        { name = "all", inputs = ["out/{item.x}"], outputs = ["all"], run = "echo {params.top} {item.y} | tee all >> starts" }"#;
    for (rows, top, said, gathered) in [
        ("a,p\nb,q", "top=1", "joined", "1 p q\n"),
        ("a,p\nb,q", "top=5", "`all` has changed", "1 p\n5 p q\n"),
        ("a,q\nb,p", "top=1", "`all` has changed", "1 p\n1 q p\n"),
    ] {
        let sweep = Sweep(Folder::with(&format!("{ROOM}\nparams = {{ top = 1 }}"), tasks));
        sweep.write("rows.csv", "x,y\na,p\n");
        let first = sweep.start(&[]);
        sweep.await_start("a");
        sweep.write("rows.csv", &format!("x,y\n{rows}\n"));
        let second = sweep.start(&["--set", top]);
        second.await_text(said);
        sweep.open("open");
        first.wait().exits(0);
        second.wait().exits(0);
        assert_eq!(sweep.read("starts"), gathered);
    }
}

#[test]
fn a_run_that_leaves_takes_back_even_the_trials_that_have_ended() {
    let (sweep, first) = running();
    let second = sweep.start(&["--set", "values=[a, b]"]);
    sweep.await_start("b");
    sweep.open("open-c");
    let third = sweep.start(&["--set", "values=[a, b, c]"]);
    eventually("c to end", || sweep.call("status", &["--set", "values=[c]"]).with("up_to_date") == "t-c");
    third.signal(Signal::SIGTERM);
    third.wait().exits(130);
    sweep.open("open");
    first.wait().exits(0);
    second.wait().exits(0);
    assert_eq!(sweep.read("all"), "a\nb\n");
}

#[test]
fn a_run_with_another_umask_waits_so_that_its_files_stay_private() {
    use std::os::unix::fs::PermissionsExt;
    let sweep = Sweep::new("a");
    let start = |umask: &str, values: &str| {
        let run = sweep.command("run", &["--set", values]);
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"umask $0; exec "$@""#, umask]).arg(run.get_program()).args(run.get_args());
        Started::new(shell.env("CUDA_VISIBLE_DEVICES", "").env_remove("HETSCHED_CACHE"))
    };
    let first = start("022", "values=[a]");
    sweep.await_start("a");
    let second = start("077", "values=[a, b]");
    second.await_text("its umask is 022, not 077");
    sweep.open("open");
    first.wait().exits(0);
    second.wait().exits(0);
    assert_eq!(fs::metadata(sweep.path("out/b")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn an_added_trial_that_fails_does_not_cost_the_first_run_its_gather() {
    for targets in [&["t-bad"][..], &[]] {
        let (sweep, first) = running();
        sweep.open("open-bad");
        let second = sweep.start(&[&["--set", "values=[a, bad]"], targets].concat());
        second.await_text("failed: t-bad");
        sweep.open("open");
        assert_eq!(second.wait().exits(1).with("failed"), "t-bad");
        assert_eq!(first.wait().exits(0).with("succeeded"), "t-a all");
        assert_eq!(sweep.read("all"), "a\n");
    }
}

#[test]
fn those_who_ask_a_suspended_run_say_so_and_are_answered_when_it_goes_on() {
    let (sweep, first) = running();
    first.signal(Signal::SIGSTOP);
    let cancel = Started::new(&mut sweep.command("cancel", &["all"]));
    // Or else it could find the second run too, which would then wait for that reason.
    cancel.await_text("has yet to answer");
    sweep.run(&["--detach", "t-a"]).exits(0).says("busy or suspended");
    first.signal(Signal::SIGCONT);
    cancel.wait().exits(0);
    sweep.open("open");
    assert_eq!(first.wait().exits(1).with("cancelled"), "all");
}

#[test]
fn status_has_the_trials_of_the_runs_that_have_joined_for_as_long_as_they_stay() {
    let sweep = Sweep::new("a");
    let first = sweep.start(&["--set", "values=[a, b]"]);
    let running = |args| sweep.call("status", args).exits(0).with("running");
    eventually("two trials", || running(&[]) == "t-a t-b");
    let second = sweep.start(&["--set", "values=[a, b, c]"]);
    eventually("three trials", || running(&[]) == "t-a t-b t-c");
    assert_eq!(running(&["--set", "values=[b]"]), "t-b");
    second.signal(Signal::SIGINT);
    second.wait().exits(130);
    eventually("c to go", || sweep.call("status", &[]).tasks().len() == 3);
    let watcher = Started::new(&mut sweep.command("status", &["--watch"]));
    watcher.await_text("start t-a");
    sweep.open("open");
    first.wait().exits(0);
    assert_eq!(watcher.wait().exits(0).with("up_to_date"), "t-a t-b all");
    assert_eq!(sweep.call("status", &[]).tasks().len(), 2);
}
