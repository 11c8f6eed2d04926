#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod choice;
mod evidence;
mod profile;
mod rivals;
mod speed_up;
#[cfg(test)]
mod tests;

pub use choice::{Choice, Room, Wish, waiting_slots};
pub use evidence::{Evidence, Run, Usage};
pub use profile::Profile;
pub use rivals::fair_shares;
pub use speed_up::SpeedUp;

/// The lower of the middle values.
fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
}
