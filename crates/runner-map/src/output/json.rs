//! `--json`: a document that is written item by item.

use std::io::{self, BufWriter, Write};

use runner::Attempt;
use serde::Serialize;
use taskgraph::Status;

/// An item, with the keys that a task has in the JSON of a run.
#[derive(Debug, Default, Serialize)]
pub(crate) struct JsonItem<'a> {
    name: &'a str,
    device: Option<&'a str>,
    start: f64,
    end: f64,
    status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    peak_memory: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    peak_gpu_memory: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu_busy: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempts: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// Null if its command never ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code: Option<Option<i32>>,
}

impl<'a> JsonItem<'a> {
    pub fn unstarted(name: &'a str, status: Status) -> Self {
        Self { name, status: Some(status), ..Self::default() }
    }

    pub fn ended(name: &'a str, device: &'a str, last: &Attempt, attempts: u32) -> Self {
        Self {
            name,
            device: Some(device),
            start: last.start,
            end: last.end,
            status: Some(last.status),
            peak_memory: last.peak_memory,
            peak_gpu_memory: last.gpu.and_then(|usage| usage.peak),
            gpu_busy: last.gpu.and_then(|usage| usage.busy),
            attempts: Some(attempts),
            error: last.failure.as_ref().map(|failure| failure.cause.to_string()),
            exit_code: last.failure.as_ref().map(|failure| failure.exit_code),
        }
    }

    pub fn written(&self) -> WrittenItem {
        WrittenItem { text: serde_json::to_string(self).expect("every field can be written"), end: self.end }
    }
}

#[derive(Debug)]
pub(crate) struct WrittenItem {
    pub text: String,
    end: f64,
}

pub(crate) struct JsonDocument {
    out: BufWriter<Box<dyn Write + Send>>,
    separator: &'static str,
    makespan: f64,
}

impl JsonDocument {
    const OPENING: &str = r#"{"version":1,"tasks":["#;

    /// Nothing is written before the first item, so that a map that is refused prints no JSON.
    pub fn new(out: Box<dyn Write + Send>) -> Self {
        Self { out: BufWriter::new(out), separator: Self::OPENING, makespan: 0.0 }
    }

    pub fn add(&mut self, item: &WrittenItem) -> io::Result<()> {
        self.makespan = self.makespan.max(item.end);
        write!(self.out, "{}{}", std::mem::replace(&mut self.separator, ","), item.text)
    }

    pub fn finish(mut self) -> io::Result<()> {
        writeln!(
            self.out,
            r#"{}],"makespan":{:?}}}"#,
            self.separator.trim_start_matches(','),
            self.makespan
        )?;
        self.out.flush()
    }
}
