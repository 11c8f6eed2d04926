//! `--jobs`: how many commands run at a time.

use std::str::FromStr;

/// A number of commands at a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Jobs {
    /// This many, whatever the CPUs.
    Count(u32),
    /// This share of the CPUs.
    Percent(f64),
    /// This many more than there are CPUs.
    Beyond(i32),
    /// As many as can be.
    Most,
}

/// Beyond this, `-j0` would gain little and might use up the user's processes.
const MOST: usize = 1000;

impl Jobs {
    pub(crate) fn count(self, cpus: usize) -> usize {
        let count = match self {
            Self::Count(count) => count as usize,
            Self::Percent(percent) => (cpus as f64 * percent / 100.0).ceil() as usize,
            Self::Beyond(more) => cpus.saturating_add_signed(more as isize),
            Self::Most => MOST,
        };
        count.max(1)
    }
}

impl FromStr for Jobs {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let jobs = if let Some(percent) = text.strip_suffix('%') {
            let is_unsigned = percent.starts_with(|c: char| c.is_ascii_digit());
            percent.parse().ok().filter(|it: &f64| is_unsigned && it.is_finite()).map(Self::Percent)
        } else if text.starts_with(['+', '-']) {
            text.parse().ok().map(Self::Beyond)
        } else {
            text.parse().ok().map(|count| if count == 0 { Self::Most } else { Self::Count(count) })
        };
        jobs.ok_or("give a number, 0 for as many as can be, or a share of the CPUs such as 200%, +2 or -1")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_ignores_the_cpus_and_the_other_forms_follow_them() {
        let cases =
            [("8", 8), ("0", MOST), ("50%", 3), ("200%", 12), ("1%", 1), ("+2", 8), ("-1", 5), ("-9", 1)];
        for (text, count) in cases {
            assert_eq!(text.parse::<Jobs>().unwrap().count(6), count, "{text}");
        }
        for text in ["", "many", "1.5", "+50%", "inf%"] {
            assert!(text.parse::<Jobs>().is_err(), "{text}");
        }
    }
}
