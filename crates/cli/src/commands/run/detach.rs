//! `run --detach`: starting the same command again, away from the terminal.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, ExitCode, Stdio};

use anyhow::Context;
use runner::Signals;
use steering::{Desk, POLL, Phase};

use super::Args;
use crate::exit::{self, Outcome};
use crate::terminal;

/// How the lines of the log begin that say more than how far the run has come.
const NOTABLE: [&str; 3] = ["warning: ", "waiting for ", "joined "];

pub fn start(args: &Args, signals: &Signals, json: bool) -> Outcome {
    if !args.input.file.is_file() {
        args.read()?;
        anyhow::bail!(
            "--detach needs a file that can be read again, and {} is none",
            args.input.file.display()
        );
    }
    let desk = Desk::of(&args.input.file);
    let id = desk.reserve()?;
    let path = desk.log_of(&id);
    let log = File::options().create(true).append(true).open(&path);
    let log = log.with_context(|| format!("cannot write {}", path.display()))?;
    let mut words = Vec::from_iter(std::env::args_os().skip(1));
    if let Some(word) = words.iter_mut().find(|word| *word == "--detach") {
        *word = OsString::from(format!("--detached-as={id}"));
    }
    signals.defer();
    let mut command = Command::new(std::env::current_exe().context("cannot find this program")?);
    command.args(words).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    let mut child = command.spawn().context("cannot start the run")?;
    loop {
        let ended = child.try_wait()?;
        let run = desk.run(&id).filter(|run| *run.last_activity() != Phase::Starting);
        let printed = || String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).into_owned();
        if let Some(run) = run {
            for line in printed().lines().filter(|line| NOTABLE.iter().any(|start| line.starts_with(start))) {
                eprintln!("{line}");
            }
            if json {
                let (process, host, log) = (run.about.process, &run.about.host, path.to_string_lossy());
                terminal::print_json(
                    &serde_json::json!({ "version": 1, "process": process, "host": host, "log": log }),
                )?;
            } else {
                let file = args.input.file.display();
                writeln!(
                    std::io::stdout(),
                    "detached; see `hetsched status {file} --watch`, `wait` and `cancel`"
                )?;
            }
            return Ok(ExitCode::SUCCESS);
        }
        if let Some(ended) = ended {
            eprint!("{}", printed());
            desk.forget(&id);
            return Ok(ended.code().map_or(exit::FAILED, |code| code as u8).into());
        }
        if signals.interrupts() > 0 {
            // It has started no command yet, and a run is safe to kill at any moment.
            let _ = child.kill().and_then(|()| child.wait());
            desk.forget(&id);
            return Ok(exit::INTERRUPTED.into());
        }
        std::thread::sleep(POLL / 10);
    }
}
