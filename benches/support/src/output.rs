use serde::{Deserialize, Serialize};

use crate::Sample;

/// One line of a suite's standard output.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    /// A fact about this run that the suite's README cannot state.
    Setup(String),
    /// A comparison.
    Row(Row),
    /// What could not be measured, and why.
    Missing(String),
}

impl Line {
    fn print(&self) {
        println!("{}", serde_json::to_string(self).expect("lines are plain data"));
    }
}

/// Reports, in a sentence, what is known only at run time, such as the peers' versions or the GPU's name.
pub fn setup(text: impl Into<String>) {
    Line::Setup(text.into()).print();
}

/// Reports a peer or device that is not here.
pub fn missing(what: &str, why: impl std::fmt::Display) {
    Line::Missing(format!("{what}: {why:#}")).print();
}

/// Our figure beside a peer's. Lower is better.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    /// What was measured.
    pub case: String,
    /// Who or what it is compared with.
    pub peer: String,
    /// Our median.
    pub ours: f64,
    /// The peer's median.
    pub theirs: f64,
    /// The unit of both.
    pub unit: String,
    /// The larger of the two interquartile ranges, each relative to its median. Single runs have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spread: Option<f64>,
    /// Our lowest and highest figures, if there were several runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ours_range: Option<[f64; 2]>,
    /// The same for the peer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub theirs_range: Option<[f64; 2]>,
    /// The highest `ours / theirs` that meets the target, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<f64>,
    /// Anything else a reader needs.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
}

impl Row {
    /// A row from two samples, or two plain numbers.
    pub fn new(
        case: impl Into<String>,
        peer: impl Into<String>,
        ours: impl Into<Sample>,
        theirs: impl Into<Sample>,
        unit: &str,
    ) -> Self {
        let (ours, theirs) = (ours.into(), theirs.into());
        Self {
            case: case.into(),
            peer: peer.into(),
            ours: ours.median,
            theirs: theirs.median,
            unit: unit.into(),
            spread: [ours, theirs].iter().filter_map(|side| Some(side.variation?.spread)).reduce(f64::max),
            ours_range: ours.range(),
            theirs_range: theirs.range(),
            target: None,
            note: String::new(),
        }
    }

    /// Sets the highest `ours / theirs` that meets the target.
    pub fn target(self, ratio: f64) -> Self {
        Self { target: Some(ratio), ..self }
    }

    /// Adds a remark.
    pub fn note(self, note: impl Into<String>) -> Self {
        Self { note: note.into(), ..self }
    }

    /// Ours over theirs.
    pub fn ratio(&self) -> f64 {
        self.ours / self.theirs
    }

    /// Prints the row.
    pub fn print(self) {
        Line::Row(self).print();
    }
}
