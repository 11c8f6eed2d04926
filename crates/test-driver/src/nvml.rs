use std::fs;
use std::process::Command;
use std::sync::Mutex;

use tempfile::TempDir;

use crate::{Installed, Setup};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/nvml.so"));

/// Stand-in cards that several processes see together, through NVML and CUDA, with a queue of their own.
///
/// A shell command takes memory on its card with `sh "$ALLOCATE" MIB [BUSY]`, and holds it until it ends.
#[derive(Debug)]
pub struct Nvml {
    folder: TempDir,
    driver: Setup,
    /// Keeps the CUDA driver on disk for the commands that have been given it.
    installed: Mutex<Vec<Installed>>,
}

impl Nvml {
    /// So many cards, with so many MiB each.
    pub fn new(cards: usize, mebibytes: usize) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("processes")).unwrap();
        fs::write(folder.path().join("libnvidia-ml.so.1"), LIBRARY).unwrap();
        fs::write(folder.path().join("allocate.sh"), include_str!("allocate.sh")).unwrap();
        fs::write(folder.path().join("machine"), format!("cards {cards}\nmemory {}\n", mebibytes << 20))
            .unwrap();
        Self {
            folder,
            driver: Setup::new().devices(cards).memory(mebibytes << 20),
            installed: Mutex::default(),
        }
    }

    fn with(self, setting: &str) -> Self {
        let file = self.folder.path().join("machine");
        fs::write(&file, fs::read_to_string(&file).unwrap() + setting + "\n").unwrap();
        self
    }

    /// Puts every card in exclusive-process mode.
    pub fn exclusive(self) -> Self {
        self.with("exclusive")
    }

    /// Lists processes under the ids that they have outside a container.
    pub fn with_outside_ids(self) -> Self {
        self.with("ids outside")
    }

    /// Lists no process, as in some containers.
    pub fn with_no_ids(self) -> Self {
        self.with("ids none")
    }

    /// Joins two cards by an NVLink.
    pub fn with_nvlink(self, a: usize, b: usize) -> Self {
        self.with(&format!("nvlink {a} {b}"))
    }

    /// Makes NVML fail to start, while CUDA still works.
    pub fn broken(self) -> Self {
        self.with("cards 0")
    }

    /// A card's UUID.
    pub fn uuid(card: usize) -> String {
        format!("GPU-{}", [4, 2, 2, 2, 6].map(|bytes| format!("{:02x}", 0xa0 + card).repeat(bytes)).join("-"))
    }

    /// Has a process hold so many MiB of a card for as long as it lives.
    pub fn hold(&self, pid: u32, card: usize, mebibytes: u64) {
        let file = self.folder.path().join(format!("processes/{pid}"));
        fs::write(file, format!("{} {} 0", Self::uuid(card), mebibytes << 20)).unwrap();
    }

    /// Makes any program see these cards.
    pub fn install(&self, command: &mut Command) {
        self.installed.lock().unwrap().push(self.driver.install(command));
        let set = command.get_envs().find(|(name, _)| *name == "LD_LIBRARY_PATH").and_then(|(_, path)| path);
        let path = [self.folder.path().into()].into_iter().chain(std::env::split_paths(set.unwrap()));
        command.env("LD_LIBRARY_PATH", std::env::join_paths(Vec::from_iter(path)).unwrap());
        command
            .env("HETSCHED_TEST_NVML", self.folder.path())
            .env("ALLOCATE", self.folder.path().join("allocate.sh"));
        command.env("HETSCHED_QUEUE", self.folder.path().join("queue")).env("HETSCHED_BOOKING", "");
    }
}
