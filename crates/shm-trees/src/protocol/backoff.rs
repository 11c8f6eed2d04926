//! What a rank does before it goes to sleep: spin, then yield.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// The head start that a stream's sender is given.
const HEAD_START: Duration = Duration::from_micros(2);
/// The same, from a reader that may neither spin nor yield.
const HEAD_START_ASLEEP: Duration = Duration::from_micros(20);
/// How long a rank with a CPU of its own spins. It outlasts a wake-up, or else two ranks could
/// each fall asleep waiting for the other to wake, call after call.
const SPIN: Duration = Duration::from_micros(200);
/// How long a rank stays awake. A wake-up costs tens of microseconds, which is small beside this.
const AWAKE: Duration = Duration::from_millis(2);
/// A yield this slow gave the CPU to someone who kept it for a time slice.
const SLOW_YIELD: Duration = Duration::from_micros(500);
/// Sleeping instead pays only if fewer yields than this come between two slow ones.
const QUICK_YIELDS: u32 = 24;
/// The bounds on how long yielding is then given up.
const SHORTEST_BAN: Duration = Duration::from_millis(2);
const LONGEST_BAN: Duration = Duration::from_millis(128);

#[derive(Debug)]
pub(super) struct Backoff {
    /// Ranks outnumber their CPUs, so the one we wait for may need ours.
    pub(super) crowded: bool,
    /// For short calls and long ones, whose yields may be slow only because the peers have work.
    bans: [Ban; 2],
}

impl Backoff {
    pub(super) fn new() -> Self {
        Self { crowded: true, bans: [Ban::new(), Ban::new()] }
    }

    /// Lets the sender of a stream get ahead. A reader on its heels takes each line away just
    /// before it is written, or on a shared CPU has to be woken for every message.
    pub(super) fn fall_behind(&self) {
        let start = Instant::now();
        if !self.crowded {
            while start.elapsed() < HEAD_START {}
        } else if start < self.bans[0].ends.get() {
            std::thread::sleep(HEAD_START_ASLEEP);
        }
    }

    /// Polls `is_over` for as long as that is cheaper than sleeping.
    #[inline]
    #[cfg_attr(all(test, loom), expect(dead_code))]
    pub(super) fn poll(&self, is_long: bool, is_over: impl Fn() -> bool) -> bool {
        let spin = || {
            (0..128).any(|_| {
                std::hint::spin_loop();
                is_over()
            })
        };
        // Most waits end before the clock is worth reading.
        if !self.crowded && spin() {
            return true;
        }
        let start = Instant::now();
        let mut now = start;
        while !self.crowded && now - start < SPIN {
            if spin() {
                return true;
            }
            now = Instant::now();
        }
        let ban = &self.bans[usize::from(is_long)];
        while now - start < AWAKE && now >= ban.ends.get() {
            std::thread::yield_now();
            let before = std::mem::replace(&mut now, Instant::now());
            ban.record_yield(now - before, now);
            if is_over() {
                return true;
            }
        }
        false
    }
}

/// Beside a busy process most yields lose a time slice, whereas a sleeper runs as soon as it is
/// woken. So yielding is banned, for longer each time that trying it again fails.
#[derive(Debug)]
struct Ban {
    ends: Cell<Instant>,
    length: Cell<Duration>,
    /// Since the last slow one.
    quick_yields: Cell<u32>,
}

impl Ban {
    fn new() -> Self {
        Self { ends: Instant::now().into(), length: Cell::default(), quick_yields: QUICK_YIELDS.into() }
    }

    fn record_yield(&self, took: Duration, now: Instant) {
        if took <= SLOW_YIELD {
            return self.quick_yields.set(self.quick_yields.get().saturating_add(1));
        }
        let keeps_failing = self.quick_yields.take() < QUICK_YIELDS;
        let longer = (4 * self.length.get()).clamp(SHORTEST_BAN, LONGEST_BAN);
        self.length.set(if keeps_failing { longer } else { Duration::ZERO });
        self.ends.set(now + self.length.get());
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn only_frequent_slow_yields_are_banned_and_for_a_bounded_time() {
        let (ban, now) = (Ban::new(), Instant::now());
        let after = |quick_yields| {
            (0..quick_yields).for_each(|_| ban.record_yield(Duration::ZERO, now));
            ban.record_yield(2 * SLOW_YIELD, now);
            (ban.ends.get() - now).as_millis()
        };
        assert_eq!([100, 2, 2, 2, 100].map(after), [0, 2, 8, 32, 0]);
        assert_eq!([0; 20].map(after)[19], LONGEST_BAN.as_millis());
    }
}
