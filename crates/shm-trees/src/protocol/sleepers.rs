//! What sleeping ranks tell of themselves, so that a timeout blames the right one, and ranks that wait
//! for each other fail at once.

use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};

use super::event_count::{EventCount, WaitKey};
use super::layout::Memory;
use super::sync::{Edge, fence};

/// The ranks that can end a wait. That also says which event count they notify.
#[derive(Clone, Copy, Debug)]
pub(super) enum Awaited {
    /// One rank, in a collective.
    Peer(usize),
    /// Either of two, which may be the same, by posting or taking mail.
    Mail([usize; 2]),
}

impl Awaited {
    pub(super) fn ranks(self) -> [usize; 2] {
        match self {
            Self::Peer(peer) => [peer; 2],
            Self::Mail(ranks) => ranks,
        }
    }

    pub(super) fn wakeups(self, memory: &impl Memory, sleeper: usize) -> &EventCount {
        match self {
            Self::Peer(peer) => &memory.control(peer).wakeups,
            Self::Mail(_) => &memory.control(sleeper).mail_wakeups,
        }
    }
}

/// A rank that has found its wait not over after making `key`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sleeper {
    pub(super) rank: usize,
    pub(super) awaited: Awaited,
    pub(super) key: WaitKey,
}

const IS_MAIL: u64 = 1 << 63;

impl Sleeper {
    pub(super) fn announce(self, memory: &impl Memory) {
        let [first, second] = self.awaited.ranks().map(|rank| rank as u64);
        let is_mail = if matches!(self.awaited, Awaited::Mail(_)) { IS_MAIL } else { 0 };
        // A key is odd, so the word is not zero.
        let word = is_mail | first << 48 | second << 32 | u64::from(self.key.0);
        memory.control(self.rank).status.asleep.store(word, Release);
        // Of ranks that fall asleep at once, the last sees all the others.
        fence(Edge::Announce.needs(SeqCst));
    }

    pub(super) fn withdraw(memory: &impl Memory, rank: usize) {
        memory.control(rank).status.asleep.store(0, Release);
    }

    fn read(memory: &impl Memory, rank: usize) -> Option<Self> {
        let word = memory.control(rank).status.asleep.load(Acquire);
        if word == 0 {
            return None;
        }
        let ranks = [48, 32].map(|shift| usize::from(((word & !IS_MAIL) >> shift) as u16));
        let awaited = if word & IS_MAIL == 0 { Awaited::Peer(ranks[0]) } else { Awaited::Mail(ranks) };
        Some(Self { rank, awaited, key: WaitKey(word as u32) })
    }

    fn is_undisturbed(&self, memory: &impl Memory) -> bool {
        self.awaited.wakeups(memory, self.rank).is_still(self.key)
    }

    /// Follows the waits from this one to a rank that has no excuse. With none, they are deadlocked.
    pub(super) fn culprit(self, memory: &impl Memory) -> Option<usize> {
        let mut sleepers = vec![self];
        let mut next = 0;
        while let Some(sleeper) = sleepers.get(next) {
            for rank in sleeper.awaited.ranks() {
                if sleepers.iter().any(|known| known.rank == rank) {
                    continue;
                }
                match Self::read(memory, rank) {
                    Some(sleeper) => sleepers.push(sleeper),
                    None => return Some(rank),
                }
            }
            next += 1;
        }
        // Only now: whatever these ranks did before they fell asleep has changed the counts by now.
        sleepers.iter().rfind(|sleeper| !sleeper.is_undisturbed(memory)).map(|sleeper| sleeper.rank)
    }
}
