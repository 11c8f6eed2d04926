//! From a job to a command with its pipes, and back to what it printed.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use backend::{Command, Streams};
use runner::{Launch, Start};
use tempfile::NamedTempFile;

use super::job::Job;
use crate::command::Template;
use crate::locked;
use crate::output::{Capture, Pump, Token};
use crate::spool::{Spool, Spooled};

/// The shell of pipelines too.
const SHELL: [&str; 4] = ["bash", "-euo", "pipefail", "-c"];
/// Ends the line well if its pipeline failed only because the last program, such as `head`, had read enough.
const ALLOW_EARLY_CLOSE: &str = r#"trap '[ "$?,${PIPESTATUS[*]: -1}" != 141,0 ] || exit 0' ERR; "#;
/// The memory for output that is not printed yet.
const OUTPUT_MEMORY: usize = 8 << 20;

pub(super) struct Launcher {
    template: Arc<Template>,
    folder: PathBuf,
    /// What goes ahead of each line.
    preamble: &'static str,
    /// Whether the environment has functions for bash, which take the place of programs.
    has_functions: bool,
    by_line: bool,
    retries: u32,
    pump: Pump,
    spool: Arc<Spool>,
    slots: usize,
    free_slots: BTreeSet<usize>,
}

/// What an attempt holds while it runs.
#[derive(Debug)]
pub(super) struct Underway {
    pub slot: usize,
    pub cores: u32,
    pub line: String,
    pub output: Arc<Mutex<Capture>>,
    pub errors: Arc<Mutex<Capture>>,
    pipes: Vec<Token>,
    /// Has the line, if that is too long for an argument.
    script: Option<NamedTempFile>,
}

#[derive(Debug, Default)]
pub(super) struct Printed {
    pub output: Spooled,
    pub errors: Spooled,
    /// The length of all the output, with the lines that have been passed on already.
    pub output_bytes: u64,
}

impl Launcher {
    pub fn new(template: Arc<Template>, folder: PathBuf, by_line: bool, retries: u32) -> io::Result<Self> {
        Ok(Self {
            preamble: if template.ends_in_its_only_pipeline() { ALLOW_EARLY_CLOSE } else { "" },
            has_functions: std::env::vars_os()
                .any(|(name, _)| name.as_encoded_bytes().starts_with(b"BASH_FUNC_")),
            template,
            folder,
            by_line,
            retries,
            pump: Pump::start()?,
            spool: Spool::new(OUTPUT_MEMORY),
            slots: 0,
            free_slots: BTreeSet::new(),
        })
    }

    /// Takes the lowest slot that is free. [`Launcher::end`] gives it back.
    pub fn begin(&mut self, start: Start<'_>) -> Underway {
        let slot = self.free_slots.pop_first().unwrap_or(self.slots + 1);
        self.slots = self.slots.max(slot);
        // What has been printed cannot be taken back if the attempt fails.
        let is_last = start.attempt > self.retries;
        let capture = |by_line| Arc::new(Mutex::new(Capture::new(&self.spool, by_line)));
        Underway {
            slot,
            cores: start.cores,
            line: String::new(),
            output: capture(self.by_line && is_last),
            errors: capture(self.by_line),
            pipes: Vec::new(),
            script: None,
        }
    }

    /// The error says why the job cannot run.
    pub fn launch(&mut self, job: &Job, underway: &mut Underway) -> Result<Box<Launch>, String> {
        let line = self.template.fill(job.filling(underway.slot, underway.cores));
        underway.line = line.map_err(|error| error.to_string())?;
        if let Some(clash) = &job.claims.clash {
            return Err(clash.clone());
        }
        let mut script = [self.preamble, &underway.line].concat();
        if script.len() > shell::LONGEST_ARGUMENT {
            let file = saved(&script).map_err(|error| format!("cannot save its long line: {error}"))?;
            script = format!(". {}", shell::quote(&file.path().to_string_lossy()));
            underway.script = Some(file);
        }
        let streams =
            self.streams(job, underway).map_err(|error| format!("cannot make its pipes: {error}"))?;
        Ok(Box::new(Launch {
            command: Command::Args(SHELL.into_iter().map(String::from).chain([script]).collect()),
            written: Command::Shell(underway.line.clone()),
            may_skip_shell: !self.has_functions,
            cwd: self.folder.clone(),
            env: vec![
                ("PARALLEL_SEQ".into(), job.number.to_string()),
                ("PARALLEL_JOBSLOT".into(), underway.slot.to_string()),
            ],
            log: PathBuf::new(),
            log_offset: None,
            streams: Some(streams),
            outputs: Vec::new(),
            trace: Vec::new(),
            trace_file: None,
            input_bytes: 0,
        }))
    }

    fn streams(&mut self, job: &Job, underway: &mut Underway) -> io::Result<Streams> {
        let mut keep = |(token, end)| {
            underway.pipes.push(token);
            end
        };
        let input = job.portion.block.as_ref().map(|block| self.pump.feed(block.clone())).transpose()?;
        Ok(Streams {
            input: input.map(&mut keep),
            output: keep(self.pump.empty_into(underway.output.clone())?),
            errors: keep(self.pump.empty_into(underway.errors.clone())?),
        })
    }

    /// Fails if the spool has lost any of the attempt's data.
    pub fn end(&mut self, underway: &mut Underway) -> io::Result<Printed> {
        self.free_slots.insert(underway.slot);
        let closed = Vec::from_iter(underway.pipes.drain(..).map(|token| self.pump.close(token)));
        closed.into_iter().collect::<io::Result<()>>()?;
        let errors = locked(&underway.errors).take_all()?;
        let mut output = locked(&underway.output);
        Ok(Printed { output: output.take_all()?, errors, output_bytes: output.total() })
    }
}

fn saved(script: &str) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new()?;
    file.write_all(script.as_bytes())?;
    Ok(file)
}
