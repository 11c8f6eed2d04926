//! Two users in one folder.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use super::*;

const OWNER: u32 = 60001;
const OTHER: u32 = 60002;

#[test]
#[ignore = "needs root"]
fn only_its_owner_reaches_a_run_and_another_user_waits_for_it() {
    let sweep = Sweep::new("a");
    // The build's folder may be closed to them.
    let programs = Folder::new("");
    fs::copy(env!("CARGO_BIN_EXE_hetsched"), programs.path("hetsched")).unwrap();
    for folder in [&*sweep, &programs] {
        fs::set_permissions(folder.path(""), fs::Permissions::from_mode(0o777)).unwrap();
    }
    let start = |user: u32, line: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("umask 0; exec {line}")]).current_dir(sweep.path("")).uid(user).gid(user);
        shell.env("PATH", format!("{}:/usr/bin:/bin", programs.path("").display()));
        Started::new(shell.env("CUDA_VISIBLE_DEVICES", "").env_remove("HETSCHED_CACHE"))
    };
    let first = start(OWNER, "hetsched run p.toml --json");
    sweep.await_start("a");
    for line in ["hetsched cancel p.toml", "hetsched cancel p.toml t-a", "hetsched wait p.toml"] {
        start(OTHER, line).wait().exits(1).says("which is no run of yours");
    }
    assert_ne!(start(OTHER, &format!("ls .hetsched/runs-{OWNER}")).wait().code, Some(0));
    assert_eq!(start(OTHER, "hetsched status p.toml --json").wait().exits(0).with("running"), "t-a");
    let second = start(OTHER, "hetsched run p.toml t-b --json --set 'values=[a, b]'");
    second.await_text("which is using the folder");
    assert!(sweep.is_running("a"));
    assert_eq!(sweep.starts(), "a");

    start(OWNER, "hetsched cancel p.toml").wait().exits(0);
    assert_eq!(first.wait().exits(1).with("cancelled"), "t-a all");
    sweep.open("open");
    assert_eq!(second.wait().exits(0).with("succeeded"), "t-b");
}
