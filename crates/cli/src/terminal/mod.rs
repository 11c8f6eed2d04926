//! Plans, as a person at a terminal reads them.

mod cores;
mod gantt;
mod limits;
mod summary;

use std::io::{BufWriter, Write};

pub use cores::learned_cores;
pub use gantt::gantt;
pub use summary::{headline, summary};

/// Prints a value as JSON, on one line.
pub fn print_json(value: &impl serde::Serialize) -> std::io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
    serde_json::to_writer(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}

/// The line for a warning, which may quote the user's names.
pub fn warning(text: &str) -> String {
    format!("warning: {}\n", label(text, 2000))
}

pub fn warn(text: &str) {
    eprint!("{}", warning(text));
}

/// A time to about three figures, with its unit.
pub fn seconds(seconds: f64) -> String {
    let (value, unit) = match seconds {
        0.0 => (0.0, "s"),
        ..1e-6 => (seconds * 1e9, "ns"),
        ..1e-3 => (seconds * 1e6, "µs"),
        ..1.0 => (seconds * 1e3, "ms"),
        ..600.0 => (seconds, "s"),
        ..7200.0 => (seconds / 60.0, "min"),
        ..360_000.0 => (seconds / 3600.0, "h"),
        ..1e10 => (seconds / 86400.0, "d"),
        _ => return format!("{seconds:.2e} s"),
    };
    let scale = if value < 10.0 { 100.0 } else { 10.0 };
    format!("{} {unit}", (value * scale).round() / scale)
}

/// A number of bytes to about three figures, with its unit.
pub fn size(bytes: u64) -> String {
    indicatif::BinaryBytes(bytes).to_string()
}

/// A count with its noun, which takes an s.
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A user's name in at most `width` columns, with nothing in it that a terminal would obey.
pub fn label(name: &str, width: usize) -> String {
    console::truncate_str(&name.replace(char::is_control, "?"), width, "…").into_owned()
}

/// A name for a column of this width. A long one loses its middle, since names differ at their ends.
pub fn padded(name: &str, width: usize) -> String {
    let mut shown = name.replace(char::is_control, "?");
    if console::measure_text_width(&shown) > width {
        let reversed = |text: &str| text.chars().rev().collect::<String>();
        let tail = reversed(&console::truncate_str(&reversed(&shown), width / 2, ""));
        shown = label(&shown, width - width / 2) + &tail;
    }
    console::pad_str(&shown, width, console::Alignment::Left, None).into_owned()
}

/// The columns that the widest of these names takes, up to `most`.
pub fn widest<'a>(names: impl Iterator<Item = &'a str>, most: usize) -> usize {
    names.map(|name| console::measure_text_width(&label(name, most))).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::padded;

    #[test]
    fn a_long_name_keeps_both_ends_and_its_column() {
        assert_eq!(padded("BISMARK.BISMARK_ALIGN_16", 12), "BISMA…IGN_16");
        assert_eq!(padded("数据数据数据数据", 7), "数…据  ");
        assert_eq!(padded("a\x1bb", 4), "a?b ");
    }
}
