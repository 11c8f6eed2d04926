//! The readers and writers, through the public API.

mod csv;
mod dot;
mod fuzz;
mod graphviz;
mod hostile;
mod native;
mod round_trip;
mod svg;
mod units;
mod workflows;
mod write;

use std::path::{Path, PathBuf};

use formats::{Document, Error, Format};
use taskgraph::{Machine, Problem};

/// What every `diamond` sample holds, on its first device.
const DIAMOND: &str =
    "split=2 left=3.5 right=4 join=1 split>left=100 split>right=2000 left>join=30 right>join=0.5";

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples").join(name)
}

fn sample_text(name: &str) -> String {
    std::fs::read_to_string(sample(name)).unwrap().replace("\r\n", "\n")
}

#[track_caller]
fn problem(document: Result<Document, Error>) -> Problem {
    match document.and_then(|document| document.into_problem(|| Machine::identical(2))) {
        Ok(problem) => problem,
        Err(error) => panic!("{error}"),
    }
}

/// Each task with its first cost, then each edge with its bytes.
#[track_caller]
fn outline(document: Result<Document, Error>) -> String {
    let problem = problem(document);
    let name = |task| problem.task_name(task);
    let tasks =
        problem.tasks().map(|task| format!("{}={}", name(task), problem.costs(task).next().unwrap().1));
    let edges = problem.edges().map(|(from, to, bytes)| format!("{}>{}={bytes}", name(from), name(to)));
    tasks.chain(edges).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_refused(text: &str, format: Format, line: usize, cause: &str) {
    let error = formats::parse(text, format).expect_err(text);
    assert!(
        error.line() == Some(line) && error.message().contains(cause),
        "{error}\nwanted line {line}: {cause}"
    );
}
