//! Fan-out, gathering and linking, through the public API.

#![cfg(unix)]

mod fan_out;
mod settings;
mod sql;
mod tables;

use std::path::Path;

use formats::{Format, Work};
use ledger::files::Files;
use pipeline::{Command, Overrides, Pipeline};
use tempfile::TempDir;
use workflow::{Invocation, Origin, TaskIndex, Workflow};

fn open(pipeline: Pipeline, folder: &Path) -> Result<Workflow, workflow::Error> {
    let mut files = Files::new(folder.canonicalize().unwrap());
    let file = Some(files.path("p.toml"));
    Workflow::new(pipeline, files, Origin { file, ..Origin::default() })
}

/// Expands `tasks = [TASKS]` in a folder that holds these files. Top-level keys may follow a `]` and
/// a line break. A file is empty unless its text follows a colon.
fn expand(files: &[&str], tasks: &str) -> Result<(Workflow, TempDir), String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files.iter().map(|file| file.split_once(':').unwrap_or((file, ""))) {
        std::fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let text =
        if tasks.contains("}]\n") { format!("tasks = [{tasks}") } else { format!("tasks = [{tasks}]") };
    let Work::Pipeline(mut pipeline) = pipeline::parse(&text, Format::Toml).unwrap().work else {
        panic!("no pipeline")
    };
    Overrides::default().apply(&mut pipeline, folder.path()).map_err(|error| error.to_string())?;
    Ok((open(pipeline, folder.path()).map_err(|error| error.to_string())?, folder))
}

/// Each task as `name` or `name<predecessor,predecessor`.
fn shape(files: &[&str], tasks: &str) -> String {
    let (workflow, _folder) = expand(files, tasks).unwrap();
    let describe = |task| {
        let before: Vec<_> = workflow.predecessors(task).map(|before| workflow.name(before)).collect();
        format!("{}<{}", workflow.name(task), before.join(",")).trim_end_matches('<').to_owned()
    };
    workflow.in_file_order().map(describe).collect::<Vec<_>>().join(" ")
}

fn invocation(workflow: &mut Workflow, task: usize) -> Invocation {
    workflow.commands().invocation(TaskIndex::new(task), "cpu", 3, Path::new("log")).unwrap().unwrap()
}

/// Each task's command as the file has it, filled in.
fn commands(files: &[&str], tasks: &str) -> Vec<String> {
    let (mut workflow, _folder) = expand(files, tasks).unwrap();
    let running: Vec<_> = workflow.tasks().filter(|&task| !workflow.spec(task).run.is_empty()).collect();
    running.into_iter().map(|task| display(&invocation(&mut workflow, task.index()).written)).collect()
}

/// A command as it would be typed into a shell.
fn display(command: &Command) -> String {
    match command {
        Command::Shell(line) => line.trim_end().into(),
        Command::Args(args) => args.iter().map(|arg| shell::quote(arg)).collect::<Vec<_>>().join(" "),
    }
}

#[track_caller]
fn assert_refused(files: &[&str], tasks: &str, message: &str) {
    let error = expand(files, tasks).expect_err(tasks);
    assert!(error.contains(message), "{error}");
}
