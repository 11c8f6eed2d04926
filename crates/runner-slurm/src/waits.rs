//! How long jobs have lately waited in the queue, for each kind of device.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

const FILE: &str = "waits.json";
const VERSION: u32 = 1;
/// How many waits of each kind count.
const REMEMBERED: usize = 15;
/// A wait that is this many seconds old says nothing of today's queue. Without this, a kind of
/// device that once had a long queue would never be tried again.
const FORGOTTEN_AFTER: f64 = 7.0 * 24.0 * 3600.0;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Waits {
    version: u32,
    /// By kind: when each wait ended, and its seconds; oldest first.
    seen: BTreeMap<String, Vec<(f64, f64)>>,
}

impl Waits {
    /// They are only advice, so a file that cannot be read counts as none.
    pub fn read(folder: &Path, now: f64) -> Self {
        let stored =
            std::fs::read(folder.join(FILE)).ok().and_then(|text| serde_json::from_slice::<Self>(&text).ok());
        let mut seen =
            stored.filter(|waits| waits.version == VERSION).map(|waits| waits.seen).unwrap_or_default();
        seen.values_mut().for_each(|waits| waits.retain(|(at, _)| now - at < FORGOTTEN_AFTER));
        Self { version: VERSION, seen }
    }

    pub fn write(&self, folder: &Path) {
        let _ = serde_json::to_vec(self).map(|text| std::fs::write(folder.join(FILE), text));
    }

    pub fn add(&mut self, kind: &str, at: f64, seconds: f64) {
        let waits = self.seen.entry(kind.into()).or_default();
        waits.push((at, seconds.max(0.0)));
        waits.drain(..waits.len().saturating_sub(REMEMBERED));
    }

    /// The median, or no time for a kind that has had no job.
    pub fn typical(&self, kind: &str) -> f64 {
        let mut waits =
            Vec::from_iter(self.seen.get(kind).into_iter().flatten().map(|&(_, seconds)| seconds));
        waits.sort_by(f64::total_cmp);
        waits.get(waits.len() / 2).copied().unwrap_or(0.0)
    }
}
