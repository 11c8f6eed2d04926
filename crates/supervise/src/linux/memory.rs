//! How much RAM a command holds, as the kernel charges it: a page counts once however many processes share it,
//! and shared memory counts. Pages of files do not, since the kernel can drop them.

use std::time::Instant;

use libc::pid_t;
use nix::sys::resource::{UsageWho, getrusage};
use procfs::process::Process;

/// Counting shares walks every page. The next count waits this many times as long as the last one took.
const REST: u32 = 20;

#[derive(Default)]
pub(super) struct Peak {
    bytes: u64,
    next_count: Option<Instant>,
}

impl Peak {
    pub fn sample(&mut self, members: &[pid_t]) {
        let resident: Vec<u64> = members.iter().map(|&pid| resident_bytes(pid).unwrap_or(0)).collect();
        // The truth lies between the largest process and the sum, which are both quick to read.
        self.bytes = resident.iter().copied().fold(self.bytes, u64::max);
        let start = Instant::now();
        if resident.iter().sum::<u64>() <= self.bytes || self.next_count.is_some_and(|next| start < next) {
            return;
        }
        let share = |&pid: &pid_t| share_bytes(pid).or_else(|| resident_bytes(pid));
        self.bytes = self.bytes.max(members.iter().filter_map(share).sum());
        self.next_count = Some(start + start.elapsed() * REST);
    }

    /// The peak, given the most that the kernel has seen any one of its processes hold.
    pub fn with_largest_process(&self, largest: u64) -> Option<u64> {
        let mut bytes = self.bytes;
        if largest > bytes {
            // A child shares this process's memory until it execs, and the kernel counts that as its own.
            let own =
                getrusage(UsageWho::RUSAGE_SELF).map_or(u64::MAX, |usage| usage.max_rss() as u64 * 1024);
            if largest > own.saturating_add(1 << 20) {
                bytes = largest;
            }
        }
        (bytes > 0).then_some(bytes)
    }
}

/// With each shared page counted whole.
fn resident_bytes(pid: pid_t) -> Option<u64> {
    let process = Process::new(pid).ok()?;
    match process.status() {
        Ok(status) => Some((status.rssanon? + status.rssshmem?) * 1024),
        // The kernel cuts a program's name short, even inside a character, and then the file does not parse.
        Err(_) => process.statm().ok().map(|pages| (pages.resident - pages.shared) * procfs::page_size()),
    }
}

/// With each shared page divided among those that have it.
fn share_bytes(pid: pid_t) -> Option<u64> {
    let rollup = Process::new(pid).ok()?.smaps_rollup().ok()?;
    let sizes = &rollup.memory_map_rollup.iter().next()?.extension.map;
    match (sizes.get("Pss_Anon"), sizes.get("Pss_Shmem")) {
        (Some(private), Some(shared)) => Some(private + shared),
        // Before Linux 5.3 the pages of files cannot be left out.
        _ => sizes.get("Pss").copied(),
    }
}
