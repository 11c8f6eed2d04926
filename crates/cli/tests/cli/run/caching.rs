//! Results that come back from the cache, and `gc`.

use super::*;

const TASKS: &str =
    "{name='fit', inputs=['data'], outputs=['model'], run='echo {params.rate} | cat - data > model'},
    {name='score', inputs=['model'], outputs=['scores/'], run='cp model scores/a; cp model scores/b'}";

fn project() -> Folder {
    let folder = Folder::with("params={rate=1}", TASKS);
    folder.write("data", "data\n");
    folder
}

impl Ran {
    /// The tasks that ran, and those that were restored.
    pub(super) fn did(&self) -> [String; 2] {
        [self.with("succeeded"), self.with("restored")]
    }
}

/// What a command prints without `--json`.
fn printed(folder: &Folder, args: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hetsched"));
    command.args(args).current_dir(folder.path("")).env("CUDA_VISIBLE_DEVICES", "");
    Started::new(&mut command).output()
}

/// A project that has the first result in its cache.
fn after_a_second_experiment() -> Folder {
    let folder = project();
    folder.run(&[]).exits(0);
    assert_eq!(folder.run(&["--set", "rate=2"]).exits(0).did(), ["fit score", ""]);
    folder
}

#[test]
fn going_back_runs_nothing_and_every_view_says_so() {
    let folder = after_a_second_experiment();
    let reason = "`rate` was 2, and is 1";
    let status = folder.call("status", &[]).exits(0);
    assert_eq!([&status.task("fit")["status"], &status.task("fit")["reason"]], ["due", reason]);
    assert_eq!([&status.task("fit")["restorable"], &status.task("score")["restorable"]], [true, true]);
    assert!(printed(&folder, &["status", "p.toml"]).contains("2 tasks: 2 restorable"));
    assert_eq!(folder.run(&["--dry-run"]).exits(0).did(), ["", "fit score"]);
    let intentions = printed(&folder, &["run", "p.toml", "-n"]);
    assert!(intentions.contains(&format!("would be restored: {reason}")), "{intentions}");
    assert!(intentions.contains("0 tasks would run, 2 would be restored"), "{intentions}");
    assert_eq!(folder.read("model"), "2\ndata\n");

    let report = folder.path("report.html").display().to_string();
    let ran = folder.run(&["--why", "--report", &report]).exits(0).says(&format!("restored fit: {reason}"));
    assert_eq!(ran.did(), ["", "fit score"]);
    assert_eq!(ran.task("score")["reason"], "`model` changed");
    assert_eq!(["model", "scores/a", "scores/b"].map(|path| folder.read(path)), ["1\ndata\n"; 3]);
    assert!(folder.read("report.html").contains("2 tasks restored from the cache"));
    assert_eq!(printed(&folder, &["run", "p.toml", "--set", "rate=2"]), "2 tasks: 2 restored\n");
    let history = folder.call("history", &[]).json;
    assert_eq!([&history["types"][0]["runs"], &history["runs"][3]["restored"]], [2, 2]);
}

#[test]
fn force_redo_and_cache_false_never_restore() {
    assert_eq!(after_a_second_experiment().run(&["--force"]).exits(0).did(), ["fit score", ""]);
    assert_eq!(after_a_second_experiment().run(&["--redo", "fit"]).exits(0).did(), ["fit", "score"]);
    let folder = after_a_second_experiment();
    folder.describe_with("params={rate=1}\ndefaults={cache=false}", TASKS);
    assert_eq!(folder.run(&[]).exits(0).did(), ["fit score", ""]);
}

#[test]
fn a_cache_of_no_size_keeps_nothing() {
    let folder = after_a_second_experiment();
    folder.run(&["--set", "rate=2", "--cache-size", "0"]).exits(0);
    assert_eq!(folder.call("gc", &[]).exits(0).json["cache"]["files"], 0);
    assert_eq!(folder.run(&[]).exits(0).did(), ["fit score", ""]);
}

#[test]
fn a_second_checkout_takes_results_from_the_cache_that_an_option_or_the_environment_names() {
    let shared = Folder::new("");
    let cache = shared.path("new/cache").display().to_string();
    project().run(&["--cache", &cache]).exits(0);
    let by_variable = |folder: &Folder, subcommand, args| {
        Started::new(folder.command(subcommand, args).env("HETSCHED_CACHE", &cache)).wait().exits(0)
    };
    let second = project();
    assert_eq!(by_variable(&second, "status", &[]).task("score")["restorable"], true);
    assert_eq!(by_variable(&second, "run", &[]).did(), ["", "fit score"]);
    assert_eq!(second.read("scores/b"), "1\ndata\n");
    assert_eq!(by_variable(&project(), "run", &["--cache", ""]).did(), ["fit score", ""]);

    assert_eq!(by_variable(&second, "gc", &["--cache"]).json["shared_cache"]["results"], 2);
    assert_eq!(
        second.call("gc", &["--shared", &cache]).exits(0).json["shared_cache"]["deleted"]["results"],
        2
    );
    assert_eq!(project().run(&["--cache", &cache]).exits(0).did(), ["fit score", ""]);
    second.run(&["--cache", shared.path("p.toml").to_str().unwrap()]).exits(2).says("must be a folder");
}

#[test]
fn a_shared_cache_holds_no_value_of_a_parameter_or_variable() {
    let shared = Folder::new("");
    let task = "{name='t', env={A='stated-secret'}, outputs=['o'], run='test {params.token} != $TOKEN; echo done > o'}";
    let folder = Folder::with("params={token=''}", task);
    let mut command = folder.command("run", &["--set", "token=set-secret", "--cache"]);
    Started::new(command.arg(shared.path("cache")).env("TOKEN", "named-secret")).wait().exits(0);
    let holds =
        |text| Command::new("grep").args(["-rq", text]).arg(shared.path("cache")).status().unwrap().success();
    assert_eq!([holds("done"), holds("secret")], [true, false]);
}

#[test]
fn gc_shows_and_deletes_only_what_it_is_asked_to() {
    let folder = after_a_second_experiment();
    folder.write("model", "by hand");
    folder.run(&["--set", "rate=3"]).exits(0);
    let held = || {
        let json = folder.call("gc", &[]).exits(0).json;
        [&json["cache"]["files"], &json["set_aside"]["files"]].map(|files| files.as_u64().unwrap())
    };
    assert_eq!(held(), [5, 1]);
    assert!(printed(&folder, &["gc"]).contains("1 file, 7 B: model"));
    folder.call("gc", &["--older-than", "1d"]).exits(2).says("--cache");
    folder.call("gc", &["--cache", "--set-aside", "--older-than", "1d"]).exits(0);
    assert!(
        printed(&folder, &["gc", "--cache", "--set-aside", "--dry-run"]).contains("would delete 5 files")
    );
    assert_eq!(held(), [5, 1]);

    let lock = fs::File::open(folder.path(".hetsched/lock")).unwrap();
    lock.lock().unwrap();
    folder.call("gc", &["--set-aside"]).exits(2).says("a run is using");
    lock.unlock().unwrap();
    folder.call("gc", &["--cache"]).exits(0);
    assert_eq!(held(), [0, 1]);
    folder.call("gc", &["--set-aside"]).exits(0);
    assert_eq!(held(), [0, 0]);

    // The current result is still known, so it can come back.
    folder.run(&[]).exits(0);
    assert_eq!(folder.run(&["--set", "rate=3"]).exits(0).did(), ["", "fit score"]);
}

#[test]
fn gc_spares_the_old_outputs_of_a_run_that_was_killed() {
    let folder = Folder::new(
        "{name='t', inputs=['in'], outputs=['o'], run='cat in > o; . ./then'}, {name='other', run='true'}",
    );
    folder.write("in", "old\n");
    folder.write("then", "");
    folder.run(&[]).exits(0);
    folder.write("in", "new\n");
    folder.write("then", "echo > began; sleep 100");
    let started = folder.start(&[]);
    folder.await_line("began");
    drop(started);
    eventually("the lock", || folder.call("gc", &["--set-aside"]).code == Some(0));
    assert_eq!(folder.call("gc", &[]).json["set_aside"]["runs"][0]["awaited"], true);
    folder.run(&["other"]).exits(0);
    assert_eq!(folder.read("o"), "old\n");
}

#[test]
fn a_run_mentions_gc_once_much_is_set_aside() {
    let folder = project();
    assert!(!folder.run(&[]).exits(0).stderr.contains("gc"));
    folder.write(".hetsched/set-aside/run/sparse", "");
    let file = fs::File::create(folder.path(".hetsched/set-aside/run/sparse")).unwrap();
    file.set_len((1 << 30) + 1).unwrap();
    folder.run(&[]).exits(0).says("more than 1 GiB; `hetsched gc`");
}

#[test]
fn status_lists_the_manifest_of_a_task_that_it_is_given() {
    let folder = Folder::new("{name='t', inputs=['data'], outputs=['o'], run='sh main.sh data > o'}");
    folder.write("data", "");
    folder.write("main.sh", "cat module");
    folder.write("module", "");
    folder.run(&[]).exits(0);
    assert!(!printed(&folder, &["status", "p.toml"]).contains("main.sh"));
    let listed = printed(&folder, &["status", "p.toml", "t"]);
    // BLAKE3 of no bytes begins like this.
    for text in ["main.sh", "af1349b9", "module"] {
        assert!(listed.contains(text), "no `{text}` in {listed}");
    }
    assert!(folder.call("status", &["t"]).task("t")["manifest"].to_string().contains("module"));
}

/// Runs with a rate of 1, of 2 and of 1 again, and gives what the last run did.
fn go_back(folder: &Folder) -> [String; 2] {
    folder.run(&[]).exits(0);
    folder.run(&["--set", "rate=2"]).exits(0);
    folder.run(&[]).exits(0).did()
}

#[test]
fn a_result_with_a_file_that_is_not_listed_is_made_again_unless_that_is_a_log_or_the_user_says_so() {
    let task = |name: &str, more: &str, keys: &str| {
        format!(
            "{{name='{name}', outputs=['{name}'], run='echo {{params.rate}} | tee {name} {more}', {keys}}},"
        )
    };
    let tasks = [
        task("indexed", "> indexed.idx", "cost=1"),
        task("appending", ">> count", "cost=1"),
        task("ignoring", "> notes", "ignore='notes'"),
        task("logging", "logs/out > one.log", "cost=1"),
        task("scratch", "> tmp; rm tmp", "cost=1"),
        task("vouched", "> side", "cache=true"),
    ];
    let folder = Folder::with("params={rate=1}", &tasks.concat());
    folder.write("logs/earlier", "");
    assert_eq!(go_back(&folder), ["indexed", "appending ignoring logging scratch vouched"]);
    assert_eq!([folder.read("indexed"), folder.read("indexed.idx")], ["1\n"; 2]);
    folder.run(&["--force"]).exits(0).says("`indexed` also wrote `indexed.idx`, so its result is not cached");
}

#[test]
fn a_result_is_not_restored_if_a_program_could_not_be_traced_unless_the_user_says_so() {
    let task = |name: &str, keys: &str| {
        format!("{{name='{name}', outputs=['{name}'], run='sh show.sh {{params.rate}} > {name}', {keys}}},")
    };
    let tasks = [task("unseen", "cost=1"), task("vouched", "cache=true"), task("untraced", "trace=false")];
    let folder = Folder::with("params={rate=1}", &tasks.concat());
    // No trace follows a program of this name, since its work is done elsewhere.
    folder.write("ssh", "#!/bin/sh\necho $1");
    folder.write("show.sh", "./ssh $1");
    fs::set_permissions(folder.path("ssh"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    assert_eq!(go_back(&folder), ["unseen", "vouched untraced"]);
    folder.run(&["--force"]).exits(0).says("`unseen` ran `./ssh`, which cannot be traced");
}
