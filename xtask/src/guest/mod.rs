//! `cargo xtask guest`: tests on a real kernel, in an emulated machine that is larger than most hosts.
//!
//! It has two sockets of four cores with two threads each, and four NUMA nodes: CPUs 0-7 with 1 GiB, CPUs 8-11
//! with 1 GiB, CPUs 12-15 with no memory, and 1 GiB with no CPUs. It has a disk and no network, and needs no KVM.

mod built;
mod image;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bench_support::workspace::{root, run, target};

use self::built::Built;
use self::image::Image;

/// One thread emulates all CPUs. With one each, QEMU 7.2 can keep a translation of code that the kernel is just
/// patching, and then every CPU traps on the same breakpoint for ever.
const MACHINE: &str = "-accel tcg,thread=single -cpu Nehalem -nodefaults -display none -nic none -no-reboot \
    -smp 16,sockets=2,cores=4,threads=2 -m 3G \
    -object memory-backend-ram,id=a,size=1G -numa node,nodeid=0,cpus=0-7,memdev=a \
    -object memory-backend-ram,id=b,size=1G -numa node,nodeid=1,cpus=8-11,memdev=b \
    -numa node,nodeid=2,cpus=12-15 \
    -object memory-backend-ram,id=c,size=1G -numa node,nodeid=3,memdev=c";
/// On a busy host the check of the timer would fail. With fixed addresses, the emulator translates a program once and
/// not at each start. Tests that would harm another machine look for the last word.
const KERNEL_OPTIONS: &str = "console=ttyS0 quiet panic=-1 no_timer_check norandmaps mitigations=off \
    cryptomgr.notests hetsched-guest";
const DEADLINE: Duration = Duration::from_secs(900);

/// The tests of one test target that gain from this machine. Others would only be slow here.
struct Suite {
    target: &'static str,
    options: &'static str,
    /// Each must pick some test.
    filters: &'static str,
}

const SUITES: [Suite; 6] = [
    Suite { target: "topo", options: "", filters: "live::" },
    Suite { target: "affinity", options: "--include-ignored", filters: "binding::" },
    Suite { target: "shm", options: "--include-ignored", filters: "sockets::" },
    Suite {
        target: "executor",
        options: "--test-threads=1 --skip a_chain_leaves",
        filters: "pinning:: data::tasks_over_handles fork::recursion fork::each_way fork::a_scope_waits \
            failure::another_thread failure::an_error_stops handles::tasks_over order::every_worker \
            sharing::a_graph_ streams::a_stream_gives submit::a_future_yields",
    },
    Suite {
        target: "guest",
        options: "--ignored --test-threads=3",
        filters: "file_systems:: kills:: steering::",
    },
    // One of these takes a CPU from the others.
    Suite { target: "guest", options: "--ignored --test-threads=1", filters: "machine::" },
];

/// Run tests in an emulated machine with 2 sockets, 4 NUMA nodes, cgroups and NFS; it needs Debian on x86-64
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Build only this package's tests, and run the suites among them [default: the workspace's]
    #[arg(short, long)]
    package: Vec<String>,
    /// One of topo, affinity, shm, executor, guest and power-cut [default: all]
    suite: Option<String>,
    /// Arguments for that suite, in place of the usual ones
    #[arg(last = true, requires = "suite")]
    arguments: Vec<String>,
}

pub fn main(args: Args) -> Result<()> {
    let start = Instant::now();
    let built = Built::by_cargo(&args.package)?;
    let is_wanted = |suite: &str, target: &str| match &args.suite {
        Some(only) => only == suite,
        None => args.package.is_empty() || built.tests.contains_key(target),
    };
    let mut suites = Vec::from_iter(SUITES.iter().filter(|suite| is_wanted(suite.target, suite.target)));
    if !args.arguments.is_empty() {
        suites.truncate(1);
    }
    let cuts_power = is_wanted("power-cut", "guest");
    ensure!(!suites.is_empty() || cuts_power, "there is no such suite");
    let folder = std::env::var_os("HETSCHED_GUEST").map_or_else(|| target().join("guest"), PathBuf::from);
    let guest = Guest::new(Image::prepare(folder)?)?;
    if let Some(command) = &built.command {
        // Tests know it by this path.
        guest.add_program(command, command)?;
    }

    let mut script = String::from("status=0\n");
    for Suite { target, options, filters } in suites {
        built.check_filters(target, filters)?;
        guest.add_program(built.test(target)?, &Path::new("/tests").join(target))?;
        let arguments =
            if args.arguments.is_empty() { format!("{options} {filters}") } else { args.arguments.join(" ") };
        script += &format!("echo '== {target}'; /tests/{target} {arguments} || status=1\n");
    }
    if cuts_power {
        guest.add_program(built.test("guest")?, Path::new("/tests/guest"))?;
        // This ends the machine in mid-test, so the status so far is told first.
        let cut =
            "echo \"script ended with $status\" >/dev/console; /tests/guest --ignored power_cut::before";
        guest.boot(&format!("{script}{cut}; echo 'the power stayed on'; exit 1"))?;
        guest.boot("/tests/guest --ignored power_cut::after")?;
    } else {
        guest.boot(&format!("{script}exit $status"))?;
    }
    println!("guest: all passed in {} s", start.elapsed().as_secs());
    Ok(())
}

struct Guest {
    image: Image,
    /// Has its disk, and in `files` what it gets besides its system.
    folder: tempfile::TempDir,
}

impl Guest {
    fn new(image: Image) -> Result<Self> {
        let guest = Self { image, folder: tempfile::tempdir()? };
        File::create(guest.folder.path().join("disk"))?.set_len(256 << 20)?;
        fs::copy(root().join("xtask/src/guest/init.sh"), guest.place(Path::new("/init"))?)?;
        Ok(guest)
    }

    /// Where to put a file for the guest to have it at `path`.
    fn place(&self, path: &Path) -> Result<PathBuf> {
        let place = self.folder.path().join("files").join(path.strip_prefix("/")?);
        fs::create_dir_all(place.parent().context("a file has a folder")?)?;
        Ok(place)
    }

    fn add_program(&self, program: &Path, path: &Path) -> Result<()> {
        let place = self.place(path)?;
        if place.exists() {
            return Ok(());
        }
        run(Command::new("strip").arg(program).arg("-o").arg(place))
    }

    /// Runs a script, whose output is passed on, and fails unless it ends with 0.
    fn boot(&self, script: &str) -> Result<()> {
        let within = |name: &str| self.folder.path().join(name);
        fs::write(self.place(Path::new("/script"))?, script)?;
        // The kernel unpacks one archive after another.
        fs::copy(self.image.root(), within("initrd"))?;
        File::options()
            .append(true)
            .open(within("initrd"))?
            .write_all(&self.image.archive(&within("files"))?)?;

        let mut emulator = self.image.emulator();
        emulator.args(MACHINE.split_whitespace()).args(["-append", KERNEL_OPTIONS, "-initrd", "initrd"]);
        emulator.args([
            "-drive",
            "file=disk,format=raw,if=virtio",
            "-serial",
            "file:console",
            "-serial",
            "stdio",
        ]);
        let mut emulator = emulator.current_dir(self.folder.path()).stdin(Stdio::null()).spawn()?;
        let read_console =
            || fs::read(within("console")).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let start = Instant::now();
        while emulator.try_wait()?.is_none() {
            if start.elapsed() > DEADLINE {
                emulator.kill()?;
                emulator.wait()?;
                bail!(
                    "the guest did not end in {} s; its console has:\n{}",
                    DEADLINE.as_secs(),
                    read_console()?
                );
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        let console = read_console()?;
        match console.lines().rev().find_map(|line| line.split_once("script ended with ")) {
            Some((_, status)) if status.trim() == "0" => Ok(()),
            Some(_) => bail!("a test in the guest failed"),
            None => bail!("the guest stopped before its script ended:\n{console}"),
        }
    }
}
