//! One run's part in the queue: what it tells the others, and what it has heard from them.

use std::io;
use std::path::PathBuf;

use super::queue::{Folder, HEARTBEAT, Locked, Others, QueuedRun, Ticket, wall_clock};

#[derive(Debug)]
pub(super) struct Turns {
    folder: Folder,
    ticket: Option<Ticket>,
    /// Held from a round's first look at the others until its bookings are published.
    locked: Option<Locked>,
    /// Whether this round has tried for the lock in vain.
    is_locked_out: bool,
    pub others: Others,
    published: QueuedRun,
}

impl Turns {
    /// Arrives in the queue.
    pub fn join(folder: Folder, run: QueuedRun) -> io::Result<Self> {
        folder.create()?;
        let mut turns = Self {
            folder,
            ticket: None,
            locked: None,
            is_locked_out: false,
            others: Others::default(),
            published: run.clone(),
        };
        turns.publish(run)?;
        Ok(turns)
    }

    /// Brings `others` up to date for the rest of this round, and tells whether that could be done.
    pub fn look(&mut self) -> io::Result<bool> {
        if self.locked.is_none() && !self.is_locked_out {
            let Some(locked) = self.folder.lock()? else {
                self.is_locked_out = true;
                return Ok(false);
            };
            let ticket = self.ticket.take().map_or_else(|| self.folder.join(&locked), Ok)?;
            self.others = self.ticket.insert(ticket).others(&locked)?;
            self.locked = Some(locked);
        }
        Ok(self.locked.is_some())
    }

    /// Ends a round, telling the others of whatever has changed.
    pub fn publish(&mut self, run: QueuedRun) -> io::Result<()> {
        let now = wall_clock();
        let run = QueuedRun { seen: self.published.seen, ..run };
        let is_due = run != self.published || !(0.0..HEARTBEAT).contains(&(now - run.seen));
        if is_due
            && self.look()?
            && let (Some(ticket), Some(locked)) = (&mut self.ticket, &self.locked)
        {
            self.published = QueuedRun { seen: now, ..run };
            ticket.publish(locked, &self.published)?;
        }
        self.locked = None;
        self.is_locked_out = false;
        Ok(())
    }

    pub fn folder_inside(&self, task: usize) -> Option<PathBuf> {
        Some(self.ticket.as_ref()?.folder_inside(task))
    }
}
