//! Commands on stand-in cards of 1,000 MiB, which NVML shows to the real program.

mod queueing;
mod sharing;
mod whole_cards;

use test_driver::Nvml;

use super::*;

const MIB: u64 = 1 << 20;

/// Shell functions for commands. Tasks wait for files, so no test depends on how fast the machine is.
const FUNCTIONS: &str = r#"
allocate() { sh "$ALLOCATE" "$@"; }
await() { until [ -e "$1" ]; do sleep 0.02; done; }
await_count() { until [ "$(ls | grep -c "^$1")" -ge "$2" ]; do sleep 0.02; done; }
"#;

/// A folder whose commands see stand-in cards.
struct Server {
    folder: Folder,
    cards: Nvml,
}

impl Server {
    fn new(cards: Nvml) -> Self {
        let folder = Folder::new("");
        folder.write("functions", FUNCTIONS);
        Self { folder, cards }
    }

    fn with_cards(count: usize) -> Self {
        Self::new(Nvml::new(count, 1000))
    }

    /// Writes a pipeline whose tasks hold no core, so that the machine's cores do not limit them.
    fn describe(&self, tasks: &str) -> &Self {
        let shell = "shell = ['bash', '-euc']\nenv = { BASH_ENV = 'functions' }";
        let text = format!("tasks = [{tasks}]\n[defaults]\ncores = {{ host = 0 }}\n{shell}");
        self.folder.write("p.toml", &text);
        self
    }

    fn start(&self, args: &[&str]) -> Started {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hetsched"));
        command.args(args).current_dir(self.folder.path(".")).env("BASH_ENV", self.folder.path("functions"));
        command
            .env("HETSCHED", env!("CARGO_BIN_EXE_hetsched"))
            .env("XDG_STATE_HOME", self.folder.path("state"));
        self.cards.install(&mut command);
        Started::new(&mut command)
    }

    fn run(&self) -> Ran {
        self.start(&["run", "p.toml", "--json"]).wait()
    }

    /// What `hetsched queue --json` prints.
    fn queue(&self) -> Value {
        self.start(&["queue", "--json"]).wait().exits(0).json
    }

    fn await_file(&self, file: &str) {
        eventually(file, || self.folder.path(file).exists());
    }
}

impl Started {
    pub(super) fn await_message(&self, text: &str) {
        eventually(text, || fs::read_to_string(&self.printed[1]).unwrap().contains(text));
    }

    /// The standard output of a command that must succeed.
    pub(super) fn output(mut self) -> String {
        eventually("hetsched to end", || self.child.try_wait().unwrap().is_some());
        let output = fs::read_to_string(&self.printed[0]).unwrap();
        self.wait().exits(0);
        output
    }
}

/// Another user's program, which holds memory on the first card until it is dropped.
fn other_program(server: &Server, mebibytes: u64) -> Started {
    let program = Started::new(Command::new("sleep").arg("600"));
    server.cards.hold(program.child.id(), 0, mebibytes);
    program
}
