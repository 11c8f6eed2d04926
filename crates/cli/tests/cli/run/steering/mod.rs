//! Reaching a run while it goes on.

mod cancelling;
mod detaching;
mod joining;
mod owners;

use nix::sys::signal::Signal;

use super::*;

/// Tasks that hold this in place of a core run side by side on any machine.
const ROOM: &str = "resources = { any = 9 }";
/// Each trial notes its start, and waits until the folder `open` or `open-ITEM` is there. It fails if its item is `bad`.
const TRIALS: &str = r#"{ name = "t-{item}", each = "{params.values}", outputs = ["out/{item}"], cores = 0, resources = { any = 1 }, ignore = ["open*"], run = """
    echo {item} >> starts; echo {params.tag}{item} > {outputs}; echo epoch of {item}; echo $$ > pid-{item}
    until [ -d open ] || [ -d open-{item} ]; do sleep 0.02; done; [ {item} != bad ]""" }"#;
const GATHER: &str =
    r#"{ name = "all", inputs = ["out/{item}"], outputs = ["all"], run = "cat {inputs} > all" }"#;

/// Ends what is left of a detached run, even if the test fails.
pub(super) struct Sweep(pub Folder);

impl std::ops::Deref for Sweep {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.0
    }
}

impl Drop for Sweep {
    fn drop(&mut self) {
        self.call("cancel", &[]);
    }
}

impl Sweep {
    pub fn new(values: &str) -> Self {
        let sweep = Self(Folder::new(""));
        sweep.set_values(values);
        sweep
    }

    pub fn set_values(&self, values: &str) {
        let values = Vec::from_iter(values.split(' '));
        self.describe_with(
            &format!("{ROOM}\nparams = {{ tag = '', values = {values:?} }}"),
            &format!("{TRIALS}, {GATHER}"),
        );
    }

    pub fn open(&self, gate: &str) {
        fs::create_dir(self.path(gate)).unwrap();
    }

    pub fn await_start(&self, item: &str) {
        self.await_line(&format!("pid-{item}"));
    }

    /// By its folder and its words, since Slurm's processes have other ids inside their namespace.
    fn is_running(&self, item: &str) -> bool {
        let folder = self.path("").canonicalize().unwrap();
        fs::read_dir("/proc").unwrap().flatten().any(|process| {
            let words = || fs::read_to_string(process.path().join("cmdline")).unwrap_or_default();
            fs::read_link(process.path().join("cwd")).is_ok_and(|cwd| cwd == folder)
                && words().contains(&format!("pid-{item}"))
        })
    }

    fn starts(&self) -> String {
        let mut starts = Vec::from_iter(self.read("starts").lines().map(String::from));
        starts.sort();
        starts.join(" ")
    }
}

/// What holds wherever commands run: `site` has the options of `run` that say where.
pub(super) fn add_and_cancel(sweep: &Sweep, site: &[&str], command: impl Fn(&str, &[&str]) -> Command) {
    let call = |subcommand, args: &[&str]| Started::new(&mut command(subcommand, args)).wait();
    let detached = [site, &["--detach"]].concat();
    call("run", &detached).exits(0);
    sweep.await_start("a");
    assert!(sweep.is_running("a"));
    sweep.set_values("a b c");
    call("run", &detached).exits(0).says("adding 2 tasks");
    assert_eq!(call("cancel", &["t-a", "t-b"]).exits(0).json["cancelled"], serde_json::json!(["t-a", "t-b"]));
    assert!(!sweep.is_running("a"));
    sweep.open("open");
    let ended = call("wait", &[]).exits(1);
    assert_eq!(
        [ended.with("cancelled"), ended.with("succeeded"), ended.with("not_run")],
        ["t-a t-b", "t-c", "all"]
    );
    assert!(!sweep.path("out/a").exists());
    assert_eq!(call("run", site).exits(0).with("succeeded"), "t-a t-b all");
}

#[test]
fn a_detached_sweep_takes_more_values_and_loses_some() {
    let sweep = Sweep::new("a");
    add_and_cancel(&sweep, &[], |subcommand, args| sweep.command(subcommand, args));
}
