//! How a test steers the driver: text commands, from the environment or through one extra symbol.

use std::collections::HashMap;
use std::ffi::{CStr, c_char};
use std::ops::Range;

use crate::state::{State, lock};
use crate::status::Status;

#[derive(Default)]
pub struct Script {
    pub cards: usize,
    pub paused: bool,
    /// The PCI address and the name that every card gives in place of its own.
    pub pose: Option<(String, String)>,
    pub has_no_peer_access: bool,
    /// The bytes that copies were asked to move up, down, and between devices directly.
    pub bytes_moved: [u64; 3],
    calls: HashMap<&'static str, u64>,
    overrides: Vec<Override>,
}

/// Some calls of a function return `status` and do nothing.
struct Override {
    function: String,
    calls: Range<u64>,
    status: Status,
}

impl Script {
    /// Counts a call, and gives the status that replaces it, if any.
    pub fn intercept(&mut self, symbol: &'static str) -> Option<Status> {
        let function = symbol.trim_end_matches("_v2");
        let call = self.calls(function);
        self.calls.insert(function, call + 1);
        let applies = |rule: &&Override| rule.function == function && rule.calls.contains(&call);
        self.overrides.iter().find(applies).map(|rule| rule.status)
    }

    pub fn calls(&self, function: &str) -> u64 {
        self.calls.get(function).copied().unwrap_or(0)
    }
}

impl State {
    pub fn obey(&mut self, command: &str) -> u64 {
        let number = |word: &str| word.parse::<u64>().expect("a number");
        match *command.split_whitespace().collect::<Vec<_>>() {
            ["devices", count] => self.script.cards = number(count) as usize,
            ["memory", bytes] => self.memory.capacity = number(bytes) as usize,
            ["prohibited"] => self.compute_mode = 2,
            ["no-peer-access"] => self.script.has_no_peer_access = true,
            ["local-faults"] => self.queues.faults_are_local = true,
            ["pose", pci, ref name @ ..] => self.script.pose = Some((pci.into(), name.join(" "))),
            ["moved", way] => return self.script.bytes_moved[number(way) as usize],
            ["graph-width"] => return self.graphs.last_width as u64,
            ["seed", seed] => self.queues.seed = number(seed),
            ["pause"] => self.script.paused = true,
            ["resume"] => self.script.paused = false,
            ["override", function, from, to, status] => {
                let made = self.script.calls(function);
                let calls = made + number(from)..made.saturating_add(number(to));
                let status = number(status) as Status;
                self.script.overrides.push(Override { function: function.into(), calls, status });
            }
            ["restore"] => self.script.overrides.clear(),
            ["calls"] => return self.script.calls.values().sum(),
            ["calls", function] => return self.script.calls(function),
            ["queued", stream] => return self.queues.queued(number(stream) as usize) as u64,
            ["allocated", device] => return self.memory.allocated(number(device) as usize) as u64,
            ["pinned"] => return self.memory.pinned_bytes() as u64,
            _ => panic!("unknown test driver command `{command}`"),
        }
        0
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hetsched_test_driver(command: *const c_char) -> u64 {
    // SAFETY: the caller passes a C string.
    lock().obey(&unsafe { CStr::from_ptr(command) }.to_string_lossy())
}
