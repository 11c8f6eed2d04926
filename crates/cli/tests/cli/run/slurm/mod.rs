//! `--slurm`. The tests that are ignored by default each start a real Slurm.

mod adopting;
mod cluster;
mod setbacks;
mod sites;

use std::os::unix::process::CommandExt;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use self::cluster::Cluster;
use super::{Folder, Started};

/// A pipeline with these lines before its tasks.
fn pipeline(head: &str, tasks: &str) -> Folder {
    let folder = Folder::new("");
    folder.write("p.toml", &format!("{head}\ntasks = [{tasks}]"));
    folder
}

/// `hetsched run --slurm` where Slurm is not installed.
fn without_slurm(folder: &Folder, args: &[&str]) -> super::Ran {
    Started::new(folder.command("run", args).arg("--slurm").env("PATH", folder.path("none"))).wait()
}

#[test]
fn a_missing_slurm_and_options_that_cannot_work_are_refused_before_any_work() {
    let folder = Folder::new(r#"{ name = "a", run = "true" }"#);
    without_slurm(&folder, &[]).exits(2).says("`sbatch` is not on PATH");
    without_slurm(&folder, &["--jobs", "2"]).exits(2).says("cannot be used with");
    for (table, message) in [
        ("flags = ['--array=1-3']", "hetsched sets `--array` itself"),
        ("flags = ['--time', '5']", "use the key `time`"),
        ("acount = 'x'", "account"),
        ("max_jobs = 0", "at least 1"),
    ] {
        let folder = pipeline(&format!("slurm = {{ {table} }}"), r#"{ name = "a", run = "true" }"#);
        without_slurm(&folder, &["--dry-run"]).exits(2).says(message);
    }
}

#[test]
fn a_dry_run_shows_what_would_be_asked_of_sbatch_and_writes_nothing() {
    let folder = pipeline(
        "slurm = { account = 'lab', partition = { cpu = 'short', gpu = 'ai' }, flags = { gpu = ['-C', 'a 100'] } }",
        r#"{ name = "quick", each = { from = 1, to = 10000 }, cost = "1s", run = "true" },
        { name = "big-{item}", each = [1, 2, 3], cost = "1h", cores = 16, memory = "8GiB", run = "true", slurm = { partition = "long", flags = ["--qos=low"] } },
        { name = "train", timeout = "2h", cores = { host = 4 }, gpus = 2, run = { gpu = "true" }, slurm = { account = "other" } }"#,
    );
    let ran = without_slurm(&folder, &["--dry-run", "--grace", "0"]).exits(0);
    let lines =
        Vec::from_iter(ran.json["sbatch"].as_array().unwrap().iter().map(|line| line.as_str().unwrap()));
    let expected = [
        "--time=128 --cpus-per-task=16 --mem=8192M --account=lab --partition=long --qos=low --array=0-2 --job-name=big.",
        "--time=14 --cpus-per-task=1 --account=lab --partition=short --array=0-16 ",
        "--time=131 --cpus-per-task=4 --gres=gpu:2 --account=other --partition=ai -C 'a 100' --job-name",
    ];
    assert_eq!(lines.len(), 3, "{lines:#?}");
    assert!(lines[0].contains(expected[0]), "the most urgent comes first: {lines:#?}");
    assert!(expected.iter().all(|options| lines.iter().any(|line| line.contains(options))), "{lines:#?}");
    assert!(!folder.path(".hetsched").exists());
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_pipeline_does_under_slurm_what_it_does_locally() {
    let tasks = r#"
        { name = "part", each = ["a b", "it's", "$HOME"], run = "echo {item} $V | tee {outputs}", env = { V = "é" }, outputs = ["out/{item}"] },
        { name = "many", each = { from = 1, to = 500 }, run = ["touch", "{outputs}"], outputs = ["many/{item}"] },
        { name = "join", run = "cat {inputs} > ../all; ls ../many >> ../all", cwd = "out", after = ["many"], inputs = ["out/*"], outputs = ["all"] },
        { name = "flaky", run = "echo try $HETSCHED_ATTEMPT; test $HETSCHED_ATTEMPT = 2 && touch flaky", retries = 1, outputs = ["flaky"] },
        { name = "hangs", run = "sleep 300", timeout = "200ms" },
        { name = "killed", run = "kill -9 $$" },
        { name = "fails", run = "echo the reason >&2; exit 3" },
        { name = "absent", run = ["no-such-program"] },"#;
    let (cluster, here, there) = (Cluster::start(), Folder::new(tasks), Folder::new(tasks));
    let local = here.run(&["-k"]).exits(1);
    let remote = cluster.run(&there, &["-k"]).wait().exits(1);
    let remote =
        remote.says("timed out after 0.2 s").says("exit status 3").says("| the reason").says("signal 9");
    let remote = remote.says("cannot run `no-such-program`: No such file");
    assert_eq!(remote.with("failed"), "hangs killed fails absent");
    assert_eq!(remote.with("succeeded"), local.with("succeeded"));
    assert_eq!(there.read("all"), here.read("all"));
    assert!(there.read(remote.task("flaky")["log"].as_str().unwrap()).ends_with("try 2\n"));
    assert!(cluster.jobs_asked_for() <= 30, "{:#?}", cluster.calls("sbatch"));
    assert_eq!(there.run(&["join", "flaky"]).exits(0).with("succeeded"), "");
    cluster.await_empty_queue();
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_job_has_what_its_task_states_and_next_time_what_was_learned() {
    let folder = pipeline(
        "slurm = { partition = { gpu = 'other' } }",
        r#"{ name = "wide", cores = 3, memory = "700MiB", run = "echo $SLURM_CPUS_PER_TASK $OMP_NUM_THREADS $SLURM_MEM_PER_NODE $SLURM_JOB_PARTITION > wide" },
        { name = "card", run = { gpu = "echo $SLURM_GPUS_ON_NODE $SLURM_JOB_PARTITION > card" } },
        { name = "cards", gpus = 2, run = { gpu = "echo $SLURM_GPUS_ON_NODE > cards" } },
        { name = "plain", run = "echo $(printenv SLURM_MEM_PER_NODE) > plain" },"#,
    );
    let cluster = Cluster::start();
    cluster.run(&folder, &[]).wait().exits(0);
    assert_eq!(
        ["wide", "card", "cards", "plain"].map(|file| folder.read(file)),
        ["3 3 700 main\n", "1 other\n", "2\n", "\n"]
    );
    assert!(cluster.calls("sbatch").iter().any(|line| line.contains("--time=70")));
    cluster.run(&folder, &["plain"]).wait().exits(0);
    assert_eq!(folder.read("plain"), "256\n");
    assert!(cluster.calls("sbatch").last().unwrap().contains("--time=6 "));
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_job_for_a_range_of_cores_gets_no_more_than_it_has_kept_busy() {
    let folder = Folder::new(
        r#"{ name = "t", cores = { max = 2 }, run = "for i in $(seq 50000); do :; done; echo {cores} $SLURM_CPUS_PER_TASK > t" }"#,
    );
    let cluster = Cluster::start();
    let first = cluster.run(&folder, &[]).wait().exits(0);
    assert_eq!((folder.read("t"), &first.task("t")["cores"]), ("2 2\n".into(), &2.into()));
    // A node that is crowded with other programs shows nothing, and the task is tried again.
    let expected = if first.task("t")["cpu_seconds"].is_null() { "2 2\n" } else { "1 1\n" };
    cluster.run(&folder, &[]).wait().exits(0);
    assert_eq!(folder.read("t"), expected);
}

#[test]
#[ignore = "needs root, Slurm and Open MPI"]
fn mpirun_and_srun_start_a_process_for_each_core() {
    // A real node is named after its host. Otherwise Open MPI takes it for another machine.
    let folder = Folder::new(
        r#"{ name = "mpi", cores = 3, run = "SLURM_NODELIST=$(uname -n) SLURM_JOB_NODELIST=$(uname -n) mpirun --allow-run-as-root --bind-to none --mca oob_tcp_if_include lo -n {cores} echo rank > mpi" },
        { name = "ranks", cores = 3, run = "srun -n {cores} echo rank > ranks" },
        { name = "threads", cores = 3, run = "srun printenv OMP_NUM_THREADS > threads" }"#,
    );
    Cluster::start().run(&folder, &[]).wait().exits(0);
    assert_eq!(
        ["mpi", "ranks", "threads"].map(|file| folder.read(file)),
        ["rank\n".repeat(3), "rank\n".repeat(3), "3\n".into()]
    );
}

#[test]
#[ignore = "needs root and Slurm"]
fn what_the_steps_of_srun_read_is_traced() {
    let folder = Folder::new(r#"{ name = "t", outputs = ["out"], run = "srun sh script > out" }"#);
    folder.write("script", "cat unnamed; printenv LD_PRELOAD || true");
    let cluster = Cluster::start();
    for text in ["first", "second"] {
        folder.write("unnamed", text);
        cluster.run(&folder, &[]).wait().exits(0);
        assert_eq!(folder.read("out"), text);
    }
}

#[test]
#[ignore = "needs root and Slurm"]
fn jobs_on_two_nodes_pass_files_to_each_other() {
    let tasks = r#"{ name = "half", each = [1, 2], cores = 8, cost = "1h", outputs = ["half/{item}"], run = """
            echo $SLURMD_NODENAME > {outputs}; touch began{item}
            until test -e began1 -a -e began2; do sleep 0.1; done""" },
        { name = "whole", inputs = ["half/*"], outputs = ["whole"], run = "sort {inputs} > {outputs}" }"#;
    let folder = pipeline("slurm = { partition = 'pair' }", tasks);
    Cluster::start().run(&folder, &[]).wait().exits(0);
    assert_eq!(folder.read("whole"), "node\nspare\n");
}

#[test]
#[ignore = "needs root and Slurm"]
fn long_tasks_go_as_arrays_the_most_urgent_first_within_the_limit_of_jobs() {
    let task = |name, cost| {
        format!(
            r#"{{ name = "{name}", cost = "{cost}min", run = "squeue -hr -t pending,running | wc -l >> queued; echo {name} >> order", slurm = {{ time = "1h" }} }},"#
        )
    };
    let tasks = [task("c", 10), task("a", 30), task("d", 6), task("b", 20)].concat();
    let (cluster, folder) =
        (Cluster::start(), pipeline("slurm = { max_jobs = 2, flags = ['--exclusive'] }", &tasks));
    cluster.run(&folder, &[]).wait().exits(0);
    assert_eq!(folder.read("order"), "a\nb\nc\nd\n");
    assert!(
        folder.read("queued").lines().all(|count| count == "1" || count == "2"),
        "{}",
        folder.read("queued")
    );
    assert!(cluster.calls("sbatch")[0].contains("--array=0-1 "));
}

#[test]
#[ignore = "needs root and Slurm"]
fn an_array_that_is_too_large_for_the_site_is_split() {
    let folder = Folder::new(
        r#"{ name = "t", each = { from = 1, to = 8 }, cost = "1h", run = "echo $SLURM_JOB_ID >> ids" }"#,
    );
    Cluster::start().run(&folder, &[]).wait().exits(0);
    assert_eq!(std::collections::BTreeSet::from_iter(folder.read("ids").lines()).len(), 8);
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_slow_queue_for_gpus_sends_a_task_that_can_to_a_cpu() {
    let both = r#"{ name = "either", cost = { cpu = "5s", gpu = "1s" }, run = { cpu = "true", gpu = "true" } },
        { name = "card", run = { gpu = "true" } }"#;
    let (cluster, folder) =
        (Cluster::start(), pipeline("slurm = { flags = { gpu = ['--begin=now+9'] } }", both));
    let chosen =
        || cluster.run(&folder, &["either", "--dry-run"]).wait().exits(0).task("either")["device"].clone();
    assert_eq!(chosen(), "slurm/gpu");
    cluster.run(&folder, &["card"]).wait().exits(0);
    assert_eq!(chosen(), "slurm");
}

#[test]
#[ignore = "needs root and Slurm"]
fn ctrl_c_cancels_running_and_pending_jobs() {
    let tasks = r#"{ name = "t", each = [1, 2, 3], cores = 8, cost = "1h", run = "trap '' TERM; echo {item} >> began; sleep 300" }"#;
    let (cluster, folder) = (Cluster::start(), Folder::new(tasks));
    let run = Started::new(cluster.command(&folder, "run", &["--slurm", "--grace", "0.2"]).process_group(0));
    let first = folder.await_line("began");
    // A terminal signals the whole group.
    killpg(Pid::from_raw(run.child.id() as i32), Signal::SIGINT).unwrap();
    let ran = run.wait().exits(130);
    assert_eq!(ran.with("cancelled"), format!("t[{}]", first.trim()));
    cluster.await_empty_queue();
    assert_eq!(folder.read("began"), first);
}

#[test]
#[ignore = "needs root and Slurm"]
fn after_a_failure_queued_tasks_do_not_begin() {
    let tasks = r#"{ name = "bad", cores = 8, cost = "2h", run = "false" },
        { name = "t", each = [1, 2], cost = "1h", run = "touch began", slurm = { flags = ["--begin=now+600"] } }"#;
    let (cluster, folder) = (Cluster::start(), Folder::new(tasks));
    assert_eq!(cluster.run(&folder, &[]).wait().exits(1).with("not_run"), "t[1] t[2]");
    cluster.await_empty_queue();
    assert!(!folder.path("began").exists());
}

#[test]
#[ignore = "needs root and Slurm"]
fn every_feature_works_under_slurm() {
    let cluster = Cluster::start();
    super::everywhere::check(|folder, args| cluster.run(folder, args).wait());
}

#[test]
#[ignore = "needs Slurm and root, and bwa, samtools and bcftools"]
fn the_variant_calling_example_works_under_slurm() {
    let cluster = Cluster::start();
    super::examples::check_variants(|folder| cluster.run(folder, &[]).wait());
}

#[test]
#[ignore = "needs root and Slurm"]
fn a_sweep_under_slurm_is_steered_as_a_local_one_is() {
    let cluster = Cluster::start();
    let sweep = super::steering::Sweep::new("a");
    super::steering::add_and_cancel(&sweep, &["--slurm"], |subcommand, args| {
        cluster.command(&sweep, subcommand, args)
    });
    cluster.await_empty_queue();
}

#[test]
#[ignore = "needs root and Slurm"]
fn the_jobs_of_a_run_that_is_gone_can_be_cancelled() {
    let cluster = Cluster::start();
    let sweep = super::steering::Sweep::new("a");
    let run = cluster.run(&sweep, &[]);
    sweep.await_start("a");
    run.signal(Signal::SIGKILL);
    run.wait();
    let cancel = |args| Started::new(&mut cluster.command(&sweep, "cancel", args)).wait();
    cancel(&["t-a"]).exits(2).says("adopt them");
    assert_eq!(cancel(&[]).exits(0).json["cancelled"][0], "t-a");
    cluster.await_empty_queue();
    sweep.open("open");
    assert_eq!(cluster.run(&sweep, &[]).wait().exits(0).with("succeeded"), "t-a all");
}
