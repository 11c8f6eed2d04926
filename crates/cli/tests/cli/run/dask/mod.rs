//! `--dask`. The tests that are ignored by default start a real cluster.

mod cluster;

use std::net::TcpListener;
use std::os::unix::process::CommandExt;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use self::cluster::{Cluster, python};
use super::{Folder, Started, eventually, number};

/// `slow` writes half its output, notes its worker and a child of its own, and waits for `go`.
const INTERRUPTIBLE: &str = r#"
    { name = "first", run = "echo x >> first", outputs = ["first"] },
    { name = "slow", inputs = ["first"], outputs = ["slow"], run = """
        echo half >> slow
        test -e go || { sleep 300 & echo $WORKER $! > started; wait; }
        echo whole >> slow""" },
    { name = "last", run = "cp slow last", inputs = ["slow"], outputs = ["last"] },"#;

/// Waits for `slow` to start, and returns its worker and its child's process id.
fn await_slow(folder: &Folder) -> (String, String) {
    let line = folder.await_line("started");
    folder.remove("started");
    line.trim().split_once(' ').map(|(worker, pid)| (worker.into(), pid.into())).unwrap()
}

fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn options_that_describe_another_machine_are_refused() {
    let folder = Folder::new(r#"{ name = "a", run = "true" }"#);
    for other in [["--jobs", "1"], ["--devices", "2"], ["--bind", "core"]] {
        folder.run(&[["--dask", ""], other].concat()).exits(2).says("cannot be used with");
    }
    folder.run(&["--python", "python3"]).exits(2).says("--dask");
    folder.run(&["--dask", " "]).exits(2).says("address is empty");
}

#[test]
fn a_missing_python_is_named() {
    let folder = Folder::new(r#"{ name = "a", run = "true" }"#);
    let ran = folder.run(&["--dask", "scheduler.json", "--python", "/no/python"]);
    ran.exits(2).says("cannot run `/no/python`").says("--python");
}

#[test]
#[ignore = "needs Python with distributed"]
fn a_missing_package_or_a_silent_scheduler_gets_a_message() {
    let folder = Folder::new(r#"{ name = "a", run = "true" }"#);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, python) = (format!("tcp://{}", silent.local_addr().unwrap()), python());
    let mut command = folder.command("run", &["--dask", &address, "--python", &python]);
    Started::new(&mut command).wait().exits(2).says(&format!("cannot reach a Dask scheduler at {address}"));
    folder.write("hide/sitecustomize.py", "import sys; sys.modules['distributed'] = None");
    command.env("PYTHONPATH", folder.path("hide"));
    Started::new(&mut command).wait().exits(2).says("-m pip install distributed");
    folder.write("hide/sitecustomize.py", "import distributed; distributed.__version__ = '2022.12.1'");
    Started::new(&mut command)
        .wait()
        .exits(2)
        .says("has distributed 2022.12.1, and hetsched needs 2023.5 or later");
}

#[test]
#[ignore = "needs Python with distributed"]
fn a_pipeline_does_on_a_cluster_what_it_does_locally() {
    let tasks = r#"
        { name = "part", each = ["a b", "it's", "$HOME"], run = "echo {item} $V | tee {outputs}", env = { V = "é" }, outputs = ["out/{item}"] },
        { name = "many", each = { from = 1, to = 150 }, run = ["touch", "{outputs}"], outputs = ["many/{item}"] },
        { name = "join", run = "cat {inputs} > ../all; ls ../many >> ../all", cwd = "out", after = ["many"], inputs = ["out/*"], outputs = ["all"] },
        { name = "flaky", run = "echo try $HETSCHED_ATTEMPT; test $HETSCHED_ATTEMPT = 2 && touch flaky", retries = 1, outputs = ["flaky"] },
        { name = "hangs", run = "sleep 300", timeout = "200ms" },
        { name = "fails", run = "echo the reason >&2; exit 3" },
        { name = "absent", run = ["no-such-program"] },"#;
    let (cluster, here, there) = (Cluster::start(), Folder::new(tasks), Folder::new(tasks));
    let local = here.run(&["-k"]).exits(1);
    let report = there.path("report.html").display().to_string();
    let remote = there.run(&cluster.args(&["-k", "--report", &report])).exits(1);
    let remote = remote.says("timed out after 0.2 s").says("exit status 3").says("| the reason");
    let remote = remote.says("cannot run `no-such-program`: No such file");
    assert!(!remote.stderr.contains("warning"), "{}", remote.stderr);
    assert_eq!(remote.with("failed"), "hangs fails absent");
    assert_eq!(remote.with("succeeded"), local.with("succeeded"));
    assert!(there.read("all").contains("it's é\n"));
    assert_eq!(there.read("all"), here.read("all"));
    assert_eq!(there.read(remote.task("flaky")["log"].as_str().unwrap()), "try 1\ntry 2\n");
    assert!(there.read("report.html").contains("b/gpu1"));
    assert_eq!(there.run(&["join", "flaky"]).exits(0).with("succeeded"), "");

    let (file, python) = (cluster.scheduler_file(), python());
    let plan =
        Started::new(&mut there.command("plan", &["--dask", &file, "--python", &python])).wait().exits(0);
    let (predicted, measured) = (plan.task("join"), remote.task("join"));
    let length = |task| number(task, "end") - number(task, "start");
    assert!((length(predicted) - length(measured)).abs() < 1e-3, "{predicted} {measured}");
    assert!(plan.tasks().iter().all(|task| task["device"] == "a" || task["device"] == "b"));
}

#[test]
#[ignore = "needs Python with distributed"]
fn a_lone_task_gets_a_worker_s_cores_and_those_that_wait_spread_over_the_workers() {
    let folder = Folder::new(
        r#"{ name = "wait", each = { from = 1, to = 8 }, cores = "auto", run = "sleep 1" },
        { name = "last", after = ["wait"], cores = "auto", run = "echo {cores} > last" }"#,
    );
    let cluster = Cluster::start();
    let first = folder.run(&cluster.args(&[])).exits(0);
    assert_eq!((folder.read("last"), &first.task("last")["cores"]), ("2\n".into(), &2.into()));
    let second = folder.run(&cluster.args(&["wait"])).exits(0);
    assert!(second.tasks()[..8].iter().all(|task| task["cores"] == 0));
    assert_eq!([second.most_at_once("a"), second.most_at_once("b")], [4, 4]);
}

#[test]
#[ignore = "needs Python with distributed"]
fn cores_memory_and_gpus_are_respected_even_between_two_runs() {
    // `mkdir` fails if another task holds the same thing.
    let tasks = r#"
        { name = "wide-{item}", each = [1, 2, 3], cores = 2, run = "sh hold cores-$WORKER && test $OMP_NUM_THREADS = 2" },
        { name = "big-{item}", each = [1, 2, 3], memory = "600MB", run = 'sh hold memory-$WORKER && test -z "$CUDA_VISIBLE_DEVICES"' },"#;
    let (cluster, one, two) = (Cluster::start(), Folder::new(""), Folder::new(""));
    let held = one.path("held-").display().to_string();
    let gpu = r#"{ name = "gpu-{item}", each = [1, 2, 3, 4], run = { gpu = "sh hold $CUDA_VISIBLE_DEVICES && echo $HETSCHED_DEVICE $CUDA_VISIBLE_DEVICES >> cards" } }"#;
    one.describe(&format!("{tasks}{gpu}"));
    two.describe(tasks);
    let runs = [&one, &two].map(|folder| {
        folder.write("hold", &format!("mkdir {held}$1 && sleep 0.2 && rmdir {held}$1"));
        folder.start(&cluster.args(&[]))
    });
    runs.into_iter().for_each(|run| _ = run.wait().exits(0));
    let cards = one.read("cards");
    assert!(cards.lines().all(|line| line == "b/gpu0 X" || line == "b/gpu1 Y"), "{cards}");
    assert_eq!(cards.lines().count(), 4);
}

#[test]
#[ignore = "needs Python with distributed"]
fn tasks_get_several_cards_of_a_worker_and_wait_for_free_memory() {
    let mut cluster = Cluster::without_workers();
    cluster.set_gpu_memory([0, 900, 0]);
    cluster.add_worker("a", "cores=2 memory=1e9 GPU=3");
    cluster.await_worker("a");
    let folder = Folder::new(
        "{ name = 'two', gpus = 2, run = 'echo $CUDA_VISIBLE_DEVICES > two' },
         { name = 'three', gpus = 3, after = ['two'], run = 'echo $CUDA_VISIBLE_DEVICES > three' }",
    );
    let run = folder.start(&cluster.args(&[]));
    run.await_message("waiting for a/gpu1, as other programs hold 900 of its 1000 MiB");
    assert_eq!([folder.read("two"), folder.read("three")], ["X,Z\n", ""]);
    cluster.set_gpu_memory([0; 3]);
    run.wait().exits(0);
    assert_eq!(folder.read("three"), "X,Y,Z\n");
}

#[test]
#[ignore = "needs Python with distributed"]
fn the_task_of_a_killed_worker_starts_afresh_on_another_even_one_that_joins_later() {
    let (mut cluster, folder) = (Cluster::start(), Folder::new(INTERRUPTIBLE));
    let run = folder.start(&cluster.args(&[]));
    for _ in 0..2 {
        let (worker, child) = await_slow(&folder);
        cluster.kill(&worker);
        eventually("the orphan to be killed", || !is_alive(&child));
    }
    folder.write("go", "");
    cluster.add_worker("late", "");
    let ran = run.wait().exits(0).says("its worker has left").says("no worker is left");
    let ran = ran.says("a Dask worker (late) declares neither `cores` nor `memory`");
    assert_eq!(ran.task("slow")["device"], "late");
    assert_eq!([folder.read("first"), folder.read("last")], ["x\n", "half\nwhole\n"]);
}

#[test]
#[ignore = "needs Python with distributed"]
fn a_command_is_killed_even_if_its_worker_or_supervisor_dies_as_it_starts() {
    let cluster = Cluster::start();
    let worker = "$(cut -d ' ' -f 4 /proc/$PPID/stat)";
    for (victim, cause) in
        [("$PPID", "its supervisor on the worker was killed"), (worker, "its worker has left")]
    {
        let run = format!("test -e pid || {{ echo $$ > pid; kill -9 {victim}; exec sleep 300; }}");
        let folder = Folder::new(&format!(r#"{{ name = "t", run = "{run}" }}"#));
        folder.run(&cluster.args(&[])).exits(0).says(cause);
        eventually("the orphan to be killed", || !is_alive(folder.read("pid").trim()));
    }
}

#[test]
#[ignore = "needs Python with distributed"]
fn a_worker_without_hetsched_gets_it_through_the_shared_folder() {
    let mut cluster = Cluster::without_workers();
    cluster.add_worker("a", "cores=2 memory=1e9");
    cluster.await_worker("a");
    let folder = Folder::new(
        r#"{ name = "t", run = "ls .hetsched/for-dask/* > copied; readlink /proc/$PPID/exe > used" }"#,
    );
    cluster.mount_only_without_exec(&folder.path(""));
    folder.run(&cluster.args(&[])).exits(0);
    assert_eq!(folder.read("copied"), "hetsched\n");
    for left in [folder.path(".hetsched/for-dask"), folder.read("used").trim().into()] {
        assert!(left.is_absolute() && !left.exists(), "{left:?}");
    }
}

#[test]
#[ignore = "needs Python with distributed"]
fn short_tasks_that_wait_on_a_worker_survive_its_death_and_do_not_start_after_a_failure() {
    let tasks = r#"{ name = "t", each = { from = 1, to = 400 }, outputs = ["out/{item}"], run = "RUN" }"#;
    let (mut cluster, folder) = (Cluster::start(), Folder::new(&tasks.replace("RUN", "echo x >> {outputs}")));
    let run = folder.start(&cluster.args(&[]));
    eventually("a queue", || std::fs::read_dir(folder.path("out")).is_ok_and(|files| files.count() > 100));
    cluster.kill("a");
    run.wait().exits(0);
    (1..=400).for_each(|item| assert_eq!(folder.read(&format!("out/{item}")), "x\n", "{item}"));

    let folder = Folder::new(&tasks.replace("RUN", "touch {outputs}; test {item} != 100"));
    let ran = folder.run(&cluster.args(&[])).exits(1);
    let untouched = ran.tasks().iter().filter(|task| task["status"] == "not_run").count();
    assert!(untouched > 0);
    // What the failed task wrote has been moved away.
    assert_eq!(std::fs::read_dir(folder.path("out")).unwrap().count(), 399 - untouched);
}

#[test]
#[ignore = "needs Python with distributed"]
fn a_run_whose_scheduler_is_killed_resumes_on_another() {
    let (mut cluster, folder) = (Cluster::start(), Folder::new(INTERRUPTIBLE));
    let run = folder.start(&cluster.args(&[]));
    let (_, child) = await_slow(&folder);
    cluster.kill("scheduler");
    assert_eq!(run.wait().exits(1).says("lost the Dask scheduler").with("succeeded"), "first");
    eventually("the worker to kill its command", || !is_alive(&child));
    folder.write("go", "");
    let cluster = Cluster::start();
    assert_eq!(folder.run(&cluster.args(&[])).exits(0).with("succeeded"), "slow last");
    assert_eq!([folder.read("first"), folder.read("last")], ["x\n", "half\nwhole\n"]);
}

#[test]
#[ignore = "needs Python with distributed"]
fn neither_ctrl_c_nor_the_runners_death_leaves_a_command_on_a_worker() {
    let stubborn = INTERRUPTIBLE.replace("echo half", "trap '' TERM; echo half");
    let (cluster, folder) = (Cluster::start(), Folder::new(&stubborn));
    let start = || Started::new(folder.command("run", &cluster.args(&["--grace", "0.2"])).process_group(0));

    let run = start();
    let (_, child) = await_slow(&folder);
    // A terminal signals the whole group.
    killpg(Pid::from_raw(run.child.id() as i32), Signal::SIGINT).unwrap();
    assert_eq!(run.wait().exits(130).with("cancelled"), "slow");
    assert!(!is_alive(&child));

    let run = start();
    let (_, child) = await_slow(&folder);
    run.signal(Signal::SIGKILL);
    eventually("the bridge to stop the command", || !is_alive(&child));

    // The bridge dies too, as when the whole machine does.
    let run = start();
    let (_, child) = await_slow(&folder);
    let bridge = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", run.child.id())).unwrap();
    killpg(Pid::from_raw(bridge.trim().parse().unwrap()), Signal::SIGKILL).unwrap();
    run.wait().exits(1).says("has ended");
    eventually("the worker to give up the command", || !is_alive(&child));
}

#[test]
#[ignore = "needs Python with distributed"]
fn a_paused_worker_ends_what_it_has_begun_and_the_rest_goes_elsewhere() {
    let tasks = r#"
        { name = "long", run = "echo $WORKER > long; until test -e last; do sleep 0.1; done" },
        { name = "gate", run = "echo > gate; until test -e go; do sleep 0.1; done" },
        { name = "t", each = { from = 1, to = 8 }, after = ["gate"], run = "echo $WORKER > {outputs}", outputs = ["out/{item}"] },
        { name = "last", after = ["t"], run = "touch last" },"#;
    let (cluster, folder) = (Cluster::start(), Folder::new(tasks));
    let run = folder.start(&cluster.args(&[]));
    let (paused, _) = (folder.await_line("long"), folder.await_line("gate"));
    cluster.set_status(paused.trim(), "paused");
    folder.write("go", "");
    let ran = run.wait().exits(0).says("is paused");
    assert_eq!(ran.task("long")["device"], paused.trim());
    (1..=8).for_each(|item| assert_ne!(folder.read(&format!("out/{item}")), paused));
}

#[test]
#[ignore = "needs Python with distributed"]
fn what_a_nanny_sets_for_its_worker_does_not_reach_commands() {
    let (mut cluster, folder) =
        (Cluster::without_workers(), Folder::new(r#"{ name = "t", run = "env > env" }"#));
    cluster.add_worker_with_nanny("n");
    cluster.await_worker("n");
    folder.run(&cluster.args(&[])).exits(0);
    for name in ["MALLOC_TRIM_THRESHOLD_", "PYTHONHASHSEED", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"] {
        let given = folder.read("env").lines().any(|line| line.starts_with(name));
        assert_eq!(given, std::env::var_os(name).is_some(), "{name}");
    }
}

#[test]
#[ignore = "needs Python with distributed"]
fn every_feature_works_on_a_cluster() {
    let cluster = Cluster::start();
    super::everywhere::check(|folder, args| folder.run(&cluster.args(args)));
}

#[test]
#[ignore = "needs Python with distributed"]
fn commands_without_a_core_outnumber_a_workers_threads() {
    let (mut cluster, folder) = (Cluster::without_workers(), Folder::new(""));
    cluster.add_worker("a", "cores=2 memory=1e9");
    cluster.await_worker("a");
    folder.write(
        "p.toml",
        r#"resources = { net = 6 }
        tasks = [{ name = "t", each = { from = 1, to = 6 }, cores = 0, resources = { net = 1 }, run = """
            echo >> begun; until test $(wc -l < begun) = 6; do sleep 0.1; done""" }]"#,
    );
    folder.run(&cluster.args(&[])).exits(0);
}

#[test]
#[ignore = "needs Python with distributed, and bwa, samtools and bcftools"]
fn the_variant_calling_example_works_on_a_cluster() {
    let cluster = Cluster::start();
    super::examples::check_variants(|folder| folder.run(&cluster.args(&[])));
}

#[test]
#[ignore = "needs Python with distributed"]
fn a_sweep_on_a_cluster_is_steered_as_a_local_one_is() {
    let cluster = Cluster::start();
    let sweep = super::steering::Sweep::new("a");
    super::steering::add_and_cancel(&sweep, &cluster.args(&[]), |subcommand, args| {
        sweep.command(subcommand, args)
    });
}
