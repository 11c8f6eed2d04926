//! Plans, as a person at a terminal reads them.

mod cores;
mod gantt;
mod limits;
mod summary;

use std::io::{BufWriter, Write};

pub use ::report::text::{count, label, seconds};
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

/// A number of bytes to about three figures, with its unit.
pub fn size(bytes: u64) -> String {
    indicatif::BinaryBytes(bytes).to_string()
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
