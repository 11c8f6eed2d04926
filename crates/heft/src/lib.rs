#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod best;
mod board;
mod chain;
mod cores;
mod limits;
mod list;
mod memory;
mod order;
mod random;
mod ranks;
mod replan;
mod spread;
mod timeline;

pub use best::Best;
pub use chain::{Chain, Step, Wait};
pub use list::{Cpop, Heft, Peft, Simple};
pub use ranks::Ranks;
pub use replan::Replan;
pub use spread::spread;
pub use taskgraph;

/// The greater of two times. Unlike `f64::max`, it is one instruction.
#[inline]
fn later(a: f64, b: f64) -> f64 {
    if b > a { b } else { a }
}

/// The time or 0, without a branch, for a condition that is as good as random.
#[inline]
fn zero_unless(condition: bool, time: f64) -> f64 {
    f64::from_bits(time.to_bits() & std::hint::black_box(u64::from(condition)).wrapping_neg())
}
