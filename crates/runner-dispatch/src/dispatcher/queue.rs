//! One device during a run: what is free on it, who holds the rest, and who waits.

use std::collections::BTreeSet;
use std::ops::{Add, Sub};

use taskgraph::{DeviceId, Needs, TaskId};

/// Cores and bytes. Bytes are whole numbers, so taking and giving back leaves no rounding error.
#[derive(Clone, Copy, Debug)]
pub struct Amount {
    pub cores: i64,
    memory: f64,
}

impl Amount {
    pub fn new(cores: u32, memory: f64) -> Self {
        Self { cores: cores.into(), memory: memory.floor() }
    }

    pub fn holds(self, other: Self) -> bool {
        self.cores >= other.cores && (self.memory >= other.memory || other.memory == 0.0)
    }
}

impl Add for Amount {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { cores: self.cores + other.cores, memory: self.memory + other.memory }
    }
}

impl Sub for Amount {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self { cores: self.cores - other.cores, memory: self.memory - other.memory }
    }
}

/// What a task holds on a device, and then on that device's host.
pub fn claims(
    needs: Needs,
    device: DeviceId,
    host: Option<DeviceId>,
) -> impl Iterator<Item = (usize, Amount)> {
    let host = host.filter(|_| needs.host_cores > 0 || needs.host_memory > 0.0);
    let on_host = host.map(|host| (host.index(), Amount::new(needs.host_cores, needs.host_memory)));
    [(device.index(), Amount::new(needs.cores, needs.memory))].into_iter().chain(on_host)
}

#[derive(Clone, Copy, Debug)]
pub struct Holder {
    pub task: TaskId,
    pub amount: Amount,
    /// When it should end.
    pub due: f64,
}

impl Holder {
    /// A task that is late is expected to take as long again as it is late.
    pub fn end(&self, now: f64) -> f64 {
        now + (self.due - now).abs()
    }
}

/// Room that must be free at some time, for a task that cannot start yet.
#[derive(Clone, Copy, Debug)]
pub struct Reservation {
    pub at: f64,
    pub amount: Amount,
}

#[derive(Debug)]
pub struct Queue {
    pub free: Amount,
    pub holders: Vec<Holder>,
    /// The plan's tasks for this device that have not started, as positions in the plan's order, last first.
    pub planned: Vec<usize>,
    /// Those of them whose predecessors are done.
    pub ready: BTreeSet<usize>,
    /// Lasts for one round of dispatching.
    pub reservation: Option<Reservation>,
}

impl Queue {
    pub fn new(free: Amount) -> Self {
        Self { free, holders: Vec::new(), planned: Vec::new(), ready: BTreeSet::new(), reservation: None }
    }

    /// When `amount` is expected to be free.
    pub fn room_at(&self, amount: Amount, now: f64) -> f64 {
        let mut holders: Vec<_> =
            self.holders.iter().map(|holder| (holder.end(now), holder.amount)).collect();
        holders.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        let mut at = now;
        let mut free = self.free;
        while !free.holds(amount)
            && let Some((end, held)) = holders.pop()
        {
            at = end;
            free = free + held;
        }
        at
    }

    /// Whether holding `amount` from now until `end` leaves a reservation its room.
    pub fn spares(&self, reservation: Reservation, amount: Amount, now: f64, end: f64) -> bool {
        let leaving = self.holders.iter().filter(|holder| holder.end(now) <= reservation.at);
        end <= reservation.at
            || leaving.fold(self.free - amount, |free, h| free + h.amount).holds(reservation.amount)
    }
}
