//! A segment on the heap, and ranks as loom threads.

use std::array::from_fn;
use std::rc::Rc;
use std::time::Duration;

use super::primitives::{AtomicU32, AtomicU64, Bytes, POLLING, WEAKENED};
use crate::Location;
use crate::protocol::layout::{
    BLOCKS, Common, Control, Head, Health, Lane, Memory, Outbox, Slot, Status, presence,
};
use crate::protocol::sync::Edge;
use crate::protocol::{Endpoint, Mailbox};
use crate::routes::{Routes, TreeSettings};

pub(super) struct Heap {
    common: Common,
    ranks: Vec<(Control, Outbox)>,
    lanes: Vec<Lane>,
}

impl Heap {
    fn new(size: usize) -> Self {
        let word = AtomicU64::default;
        let rank = |_| {
            let status = Status {
                presence: AtomicU32::new(presence::JOINED),
                finished: word(),
                waiting: word(),
                asleep: word(),
                waiting_in: word(),
                evidence: Default::default(),
            };
            let control = Control {
                wakeups: Default::default(),
                released: Default::default(),
                mail_wakeups: Default::default(),
                started: Default::default(),
                status: status.into(),
                claimed: Default::default(),
            };
            let slots = from_fn(|_| Slot { flag: word(), signature: word(), payload: Bytes::new() });
            (control, Outbox { cells: Bytes::new(), slots, ring: Bytes::new() })
        };
        let health = Health { fault: word(), locks_tested_at: word(), shrunk: AtomicU32::default() };
        let lane = |_| Lane {
            heads: from_fn(|_| Head { flag: word(), signature: word(), payload: Bytes::new() }),
            taken: word(),
            refuses_offers: AtomicU32::default(),
        };
        Self {
            lanes: (0..size * size).map(lane).collect(),
            common: Common { health: health.into(), claims: Default::default() },
            ranks: (0..size).map(rank).collect(),
        }
    }
}

impl Memory for Rc<Heap> {
    fn size(&self) -> usize {
        self.ranks.len()
    }

    fn common(&self) -> &Common {
        &self.common
    }

    fn control(&self, rank: usize) -> &Control {
        &self.ranks[rank].0
    }

    fn outbox(&self, rank: usize) -> &Outbox {
        &self.ranks[rank].1
    }

    fn lane(&self, from: usize, to: usize) -> &Lane {
        &self.lanes[from * self.size() + to]
    }

    fn blocks(&self) -> usize {
        BLOCKS
    }

    fn is_alive(&self, _: usize) -> bool {
        true
    }
}

pub(super) struct Rank {
    pub(super) at: Endpoint<Rc<Heap>>,
    pub(super) routes: Routes,
    pub(super) mailbox: Mailbox,
}

pub(super) struct Model {
    size: usize,
    preemptions: usize,
    polling: bool,
    pub(super) trees: TreeSettings,
    weakened: Option<Edge>,
}

impl Model {
    /// Ranks that sleep as soon as they have to wait.
    pub(super) fn sleeping(size: usize, preemptions: usize) -> Self {
        Self { size, preemptions, polling: false, trees: TreeSettings::default(), weakened: None }
    }

    /// Ranks that never sleep, which leaves loom time for longer runs.
    pub(super) fn polling(size: usize, preemptions: usize) -> Self {
        Self { polling: true, ..Self::sleeping(size, preemptions) }
    }

    pub(super) fn without(self, weakened: Option<Edge>) -> Self {
        Self { weakened, ..self }
    }

    /// Runs `body` on every rank in every interleaving, and has `judge` look at what they return.
    pub(super) fn check<R: 'static>(self, body: fn(&mut Rank) -> R, judge: fn(Vec<R>)) {
        WEAKENED.set(self.weakened);
        POLLING.set(self.polling);
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound = Some(self.preemptions);
        builder.max_branches = 10_000;
        builder.check(move || {
            let Self { size, ref trees, .. } = self;
            let heap = Rc::new(Heap::new(size));
            let mut ranks = (0..size).map(|rank| Rank {
                // SAFETY: the heap is new, and each rank comes up once.
                at: unsafe { Endpoint::new(heap.clone(), rank, Duration::MAX) },
                // SAFETY: it is this endpoint's only one.
                mailbox: unsafe { Mailbox::new(size) },
                routes: Routes::new(trees.clone(), vec![Location::unbound(); size], rank),
            });
            let mut first = ranks.next().unwrap();
            let others: Vec<_> = ranks.map(|mut rank| loom::thread::spawn(move || body(&mut rank))).collect();
            let results = [body(&mut first)].into_iter();
            judge(results.chain(others.into_iter().map(|rank| rank.join().unwrap())).collect());
        });
    }
}
