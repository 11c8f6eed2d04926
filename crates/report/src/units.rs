//! Figures for the page. A no-break space joins each to its unit.

use indicatif::HumanBytes;

use crate::text;

fn unbroken(figure: &str) -> String {
    figure.replace(' ', "\u{a0}")
}

pub fn seconds(seconds: f64) -> String {
    unbroken(&text::seconds(seconds))
}

pub fn bytes(bytes: f64) -> String {
    unbroken(&HumanBytes(bytes as u64).to_string().replace(".00", ""))
}

pub fn percent(part: f64, whole: f64) -> String {
    format!("{:.0}%", if whole > 0.0 { 100.0 * part / whole } else { 0.0 })
}
