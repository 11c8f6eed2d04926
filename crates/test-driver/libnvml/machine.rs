//! The cards and their processes, as the files in the folder `HETSCHED_TEST_NVML` describe them.
//!
//! `machine` has a setting on each line. Each file in `processes` is named by a process id, and holds a
//! card's UUID, bytes and a percentage of busy time. It counts for as long as that process lives.

use std::fs;
use std::path::{Path, PathBuf};

/// Added to the ids that a container is shown. No process has so high an id.
const OUTSIDE_IDS: u32 = 1 << 23;

pub struct Process {
    pid: u32,
    card: String,
    pub bytes: u64,
    pub busy: u32,
}

#[derive(Default)]
pub struct Machine {
    pub cards: usize,
    pub memory: u64,
    pub is_exclusive: bool,
    ids: String,
    nvlinks: Vec<[usize; 2]>,
    processes: Vec<Process>,
}

/// The same as the stand-in CUDA driver gives.
pub fn uuid(card: usize) -> String {
    format!("GPU-{}", [4, 2, 2, 2, 6].map(|bytes| format!("{:02x}", 0xa0 + card).repeat(bytes)).join("-"))
}

pub fn bus(card: usize) -> u32 {
    0xf0 - 0x10 * card as u32
}

pub fn address(card: usize) -> String {
    format!("00000000:{:02X}:00.0", bus(card))
}

impl Process {
    fn read(file: &Path) -> Option<Self> {
        let pid = file.file_name()?.to_str()?.parse().ok()?;
        // A zombie has no program, and has given up its memory.
        fs::read_link(format!("/proc/{pid}/exe")).ok()?;
        let text = fs::read_to_string(file).ok()?;
        let [card, bytes, busy] = Vec::from_iter(text.split_whitespace())[..] else { return None };
        Some(Self { pid, card: card.into(), bytes: bytes.parse().ok()?, busy: busy.parse().ok()? })
    }
}

impl Machine {
    pub fn read() -> Option<Self> {
        let (folder, mut machine) = (PathBuf::from(std::env::var_os("HETSCHED_TEST_NVML")?), Self::default());
        for line in fs::read_to_string(folder.join("machine")).ok()?.lines() {
            match Vec::from_iter(line.split(' '))[..] {
                ["cards", count] => machine.cards = count.parse().ok()?,
                ["memory", bytes] => machine.memory = bytes.parse().ok()?,
                ["exclusive"] => machine.is_exclusive = true,
                ["ids", ids] => machine.ids = ids.into(),
                ["nvlink", a, b] => machine.nvlinks.push([a.parse().ok()?, b.parse().ok()?]),
                _ => return None,
            }
        }
        let files = fs::read_dir(folder.join("processes")).ok()?.flatten();
        machine.processes = files.filter_map(|file| Process::read(&file.path())).collect();
        Some(machine)
    }

    pub fn processes(&self, card: usize) -> impl Iterator<Item = &Process> {
        self.processes.iter().filter(move |process| process.card == uuid(card))
    }

    /// The id and bytes of each process, as the caller is shown them.
    pub fn listed(&self, card: usize) -> Vec<(u32, u64)> {
        let offset = if self.ids == "outside" { OUTSIDE_IDS } else { 0 };
        let shown = self.processes(card).filter(|_| self.ids != "none");
        shown.map(|process| (process.pid + offset, process.bytes)).collect()
    }

    /// The card at the far end of each of a card's links.
    pub fn nvlinks(&self, card: usize) -> Vec<usize> {
        self.nvlinks.iter().filter(|link| link.contains(&card)).map(|[a, b]| a + b - card).collect()
    }
}
