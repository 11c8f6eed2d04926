//! `--halt`: ending a map once enough commands have failed or succeeded.

use std::str::FromStr;

use crate::Counts;

/// When to start no more commands. The default is never.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Halt(Option<Condition>);

#[derive(Clone, Copy, Debug, PartialEq)]
struct Condition {
    stops_running: bool,
    counted: Counted,
    threshold: Threshold,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Counted {
    Failures,
    Successes,
    Both,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Threshold {
    Count(u64),
    Percent(f64),
}

impl Halt {
    pub(crate) fn is_never(self) -> bool {
        self.0.is_none()
    }

    /// Whether the commands that are running are stopped too.
    pub(crate) fn stops_running(self) -> bool {
        self.0.is_some_and(|condition| condition.stops_running)
    }

    /// Whether meeting the condition is what the user hopes for, whatever has failed on the way.
    pub(crate) fn is_goal(self) -> bool {
        self.0.is_some_and(|condition| condition.counted == Counted::Successes)
    }

    /// `total` is the number of commands, once that is known.
    pub(crate) fn is_met(self, counts: &Counts, total: Option<u64>) -> bool {
        let Some(condition) = self.0 else { return false };
        let count = match condition.counted {
            Counted::Failures => counts.failed,
            Counted::Successes => counts.succeeded,
            Counted::Both => counts.failed + counts.succeeded,
        };
        match condition.threshold {
            Threshold::Count(least) => count >= least,
            Threshold::Percent(percent) => {
                count > 0 && total.is_some_and(|total| 100.0 * count as f64 >= percent * total as f64)
            }
        }
    }
}

impl FromStr for Halt {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = match text {
            "never" | "0" => return Ok(Self(None)),
            "1" => "soon,fail=1".into(),
            "2" => "now,fail=1".into(),
            "-1" => "soon,success=1".into(),
            "-2" => "now,success=1".into(),
            _ if text.ends_with('%') && !text.contains(',') => format!("soon,fail={text}"),
            _ => text.to_owned(),
        };
        let condition = parse(&text).ok_or("write it like now,fail=1 or soon,fail=10% or now,success=1")?;
        Ok(Self(Some(condition)))
    }
}

fn parse(text: &str) -> Option<Condition> {
    let (when, why) = text.split_once(',')?;
    let (counted, threshold) = why.split_once('=')?;
    let stops_running = match when {
        "now" => true,
        "soon" => false,
        _ => return None,
    };
    let counted = match counted {
        "fail" => Counted::Failures,
        "success" => Counted::Successes,
        "done" => Counted::Both,
        _ => return None,
    };
    let threshold = match threshold.strip_suffix('%') {
        Some(percent) => Threshold::Percent(percent.parse().ok().filter(|it| *it > 0.0 && *it <= 100.0)?),
        None => Threshold::Count(threshold.parse().ok().filter(|it| *it > 0)?),
    };
    Some(Condition { stops_running, counted, threshold })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_condition_counts_what_it_names_and_a_share_waits_for_the_total() {
        let counts = Counts { succeeded: 3, failed: 2, ..Counts::default() };
        let is_met = |text: &str, total| text.parse::<Halt>().unwrap().is_met(&counts, total);
        for text in ["now,fail=2", "soon,success=3", "now,done=5", "1", "-2", "soon,fail=20%", "20%"] {
            assert!(is_met(text, Some(10)), "{text}");
        }
        for text in ["never", "now,fail=3", "soon,success=4", "now,done=6", "soon,fail=21%"] {
            assert!(!is_met(text, Some(10)), "{text}");
        }
        assert!(!is_met("soon,fail=1%", None));
    }

    #[test]
    fn half_a_condition_is_refused() {
        for text in
            ["now", "fail=1", "now,fail", "now,fail=0", "now,fail=101%", "later,fail=1", "now,fail=NaN%"]
        {
            assert!(text.parse::<Halt>().is_err(), "{text}");
        }
    }
}
