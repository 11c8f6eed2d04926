//! What real sites do, played by a script that needs neither Slurm nor root.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use crate::run::{Folder, Ran, Started, eventually};

const ONE_TASK: &str = r#"{ name = "t", run = "env > seen" }"#;

/// `hetsched run --slurm` at a site that is described as `stand_in.sh` says.
fn at_site(folder: &Folder, site: &str) -> Command {
    std::fs::create_dir(folder.path("bin")).unwrap();
    for name in ["sbatch", "squeue", "scancel", "sinfo"] {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/run/slurm/stand_in.sh");
        symlink(script, folder.path("bin").join(name)).unwrap();
    }
    folder.write("bin/site", site);
    let mut command = folder.command("run", &["--slurm"]);
    command.env("PATH", format!("{}:{}", folder.path("bin").display(), std::env::var("PATH").unwrap()));
    command
}

fn run(folder: &Folder, site: &str) -> Ran {
    Started::new(&mut at_site(folder, site)).wait()
}

fn submissions(folder: &Folder) -> usize {
    folder.read("bin/calls").lines().count()
}

#[test]
fn a_job_that_is_pending_for_an_alarming_reason_is_told_of_once_and_left_to_start() {
    let folder = Folder::new(ONE_TASK);
    let site = r#"life() {
        list PENDING InvalidAccount
        for _ in $(seq 600); do test -e "$here/go" || sleep 0.1; done
        list RUNNING; work; list COMPLETED
    }"#;
    let run = Started::new(&mut at_site(&folder, site));
    eventually("a warning", || {
        std::fs::read_to_string(&run.printed[1]).unwrap().contains("(InvalidAccount)")
    });
    folder.write("bin/go", "");
    assert_eq!(run.wait().exits(0).stderr.matches("InvalidAccount").count(), 1);
    assert_eq!(submissions(&folder), 1);
}

#[test]
fn a_passing_error_and_a_failed_prolog_each_cost_one_more_job() {
    let folder = Folder::new(ONE_TASK);
    let site = r#"admit() { test "$job" != 1 || refuse "" "Unexpected message received"; }
        life() { if test "$job" = 2; then list CANCELLED; else list RUNNING; work; list COMPLETED; fi; }"#;
    run(&folder, site).exits(0).says("Slurm job 2 was cancelled before it started");
    assert_eq!(submissions(&folder), 3);
}

#[test]
fn a_refusal_that_lasts_fails_the_task_whatever_the_site_advises() {
    let folder = Folder::new(ONE_TASK);
    let site = r#"admit() { refuse "Name a project, and try again." "Access/permission denied"; }"#;
    run(&folder, site).exits(1).says("Name a project");
    assert_eq!(submissions(&folder), 3);
}

#[test]
fn a_limit_on_a_users_jobs_fails_the_task_if_the_user_has_none() {
    let site = r#"admit() { refuse AssocMaxSubmitJobLimit "Job violates accounting/QOS policy"; }"#;
    run(&Folder::new(ONE_TASK), site).exits(1).says("though you have none");
}

#[test]
fn a_task_of_unknown_length_runs_under_a_qos_with_little_time() {
    let folder = Folder::new(ONE_TASK);
    let site = r#"admit() { test "$minutes" -le 20 || refuse QOSMaxWallDurationPerJobLimit "Job violates policy"; }"#;
    run(&folder, site).exits(0);
    assert!(folder.read("bin/calls").lines().last().unwrap().contains("--time=15 "));
}

#[test]
fn a_failure_in_a_job_that_slurm_ends_for_memory_goes_again_with_more() {
    let folder = Folder::new(r#"{ name = "t", memory = "100MiB", run = "test $SLURM_MEM_PER_NODE = 200" }"#);
    let site = r#"life() { list RUNNING; work; if test "$job" = 1; then list OUT_OF_MEMORY; else list COMPLETED; fi; }"#;
    run(&folder, site).exits(0).says("ran out of memory; the next gets 200 MiB");
}

#[test]
fn commands_get_the_shells_variables_and_other_users_cannot_read_their_own() {
    let folder = Folder::new(
        r#"{ name = "t", env = { TOKEN = "secret" }, run = "env > seen; ls -d .hetsched/slurm/*/*/ > pool; until test -e go; do sleep 0.1; done" }"#,
    );
    let run = Started::new(at_site(&folder, "").env("SLURM_MPI_TYPE", "pmix").env("SBATCH_EXPORT", "NONE"));
    let mode = folder.path(folder.await_line("pool").trim()).metadata().unwrap().permissions().mode();
    folder.write("go", "");
    run.wait().exits(0);
    assert_eq!(mode & 0o077, 0);
    assert!(folder.read("seen").contains("SLURM_MPI_TYPE=pmix\n"));
    assert!(folder.read("bin/calls").contains("--export=ALL "));
}

/// A site whose jobs stay pending until `bin/go` exists.
const SLOW_QUEUE: &str = r#"life() {
    for _ in $(seq 600); do test -e "$here/go" || sleep 0.1; done
    list RUNNING; work; list COMPLETED
}"#;

#[test]
fn a_file_that_is_saved_at_an_output_while_its_task_is_queued_is_set_aside() {
    for (output, file) in [("out", "out"), ("out/", "out/file")] {
        let task =
            format!(r#"{{ name = "t", cost = "1h", outputs = ["{output}"], run = "echo made > {file}" }}"#);
        let folder = Folder::new(&task);
        let run = Started::new(&mut at_site(&folder, SLOW_QUEUE));
        folder.await_line("bin/calls");
        folder.write(file, "mine");
        folder.write("bin/go", "");
        let ran = run.wait().exits(0).says("it was saved while `t` waited to start");
        assert_eq!(folder.read(file), "made\n");
        let [path, place] = ["path", "place"].map(|key| ran.json["set_aside"][0][key].as_str().unwrap());
        assert_eq!(folder.read(&file.replacen(path, place, 1)), "mine");
    }
}

#[test]
fn such_a_file_is_set_aside_too_if_the_task_never_starts() {
    let folder = Folder::new(r#"{ name = "t", outputs = ["out"], run = "echo made > out" }"#);
    let run = Started::new(&mut at_site(&folder, SLOW_QUEUE));
    folder.await_line("bin/calls");
    folder.write("out", "mine");
    run.signal(nix::sys::signal::Signal::SIGINT);
    let ran = run.wait().exits(130);
    folder.write("bin/go", "");
    assert_eq!(folder.read(ran.json["set_aside"][0]["place"].as_str().unwrap()), "mine");
}

#[test]
fn each_task_is_seen_to_start_once_and_with_its_reason_however_short_it_is() {
    let folder = Folder::new(r#"{ name = "t", each = { from = 1, to = 20 }, cost = "1ms", run = ["true"] }"#);
    let ran = Started::new(at_site(&folder, "").arg("--why")).wait().exits(0);
    assert_eq!(ran.stderr.matches("on slurm: it has not run before").count(), 20, "{}", ran.stderr);
}
