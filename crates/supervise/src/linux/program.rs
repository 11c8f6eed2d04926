//! From a command to a program, its arguments and its environment.

use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use super::spawn::{SpawnRequest, Spawner, Step};
use super::watchdog::Entry;
use crate::{Command, Error, Stream};

/// Starts a command, and returns its process id. `log_pipe` takes the place of its output and error.
pub(super) fn start(
    spawner: &mut Spawner,
    command: &mut Command<'_>,
    log_pipe: Option<&File>,
    entry: Entry<'_>,
) -> Result<libc::pid_t, Error> {
    // The shell also runs scripts that lack `#!`, and has its own words for what it cannot find.
    if let Some(words) = command.plain_words.take()
        && let Ok(pid) = start_words(spawner, command, &words, log_pipe, entry)
    {
        return Ok(pid);
    }
    let words = std::mem::take(&mut command.words);
    start_words(spawner, command, &words, log_pipe, entry)
}

fn start_words(
    spawner: &mut Spawner,
    command: &mut Command<'_>,
    words: &[OsString],
    log_pipe: Option<&File>,
    entry: Entry<'_>,
) -> Result<libc::pid_t, Error> {
    let program = &words[0];
    let folder = command.cwd.as_deref().unwrap_or(Path::new("."));
    let variable = |name: &str| match command.env.iter().find(|(own, _)| own == name) {
        Some((_, value)) => Some(value.clone()),
        None => spawner.inherited(name),
    };
    let programs = candidates(program, folder, variable("PATH"));
    let found = if let [only] = &programs[..] { only.as_os_str() } else { program };
    let for_trace = command.trace.as_mut().map(|trace| trace.variables(found, folder, &variable));
    let for_trace = for_trace.unwrap_or_default();
    let mut env = Vec::new();
    for (name, value) in &command.env {
        if for_trace.iter().all(|(replaced, _)| name != replaced) {
            env.push(assignment(name, value)?);
        }
    }
    for (name, value) in &for_trace {
        env.push(assignment(name.as_ref(), value)?);
    }

    let mut streams = command.streams;
    if let Some(pipe) = log_pipe {
        streams[1..].fill(Stream::File(pipe));
    }
    let request = SpawnRequest {
        programs: &programs
            .iter()
            .map(|path| c_string(path.as_os_str().as_bytes()))
            .collect::<Result<Vec<_>, _>>()?,
        args: &words.iter().map(|word| c_string(word.as_bytes())).collect::<Result<Vec<_>, _>>()?,
        env: &env,
        cwd: &c_string(folder.as_os_str().as_bytes())?,
        streams,
        cpu_mask: command.cpu_mask.as_deref(),
        entry,
    };
    spawner.spawn(&request).map_err(|(step, errno)| {
        let action = match step {
            Step::Create => "start a process".into(),
            Step::Bind => "bind it to its CPUs".into(),
            Step::EnterFolder => format!("enter {}", folder.display()),
            Step::Execute => format!("run `{}`", program.display()),
        };
        Error::Io { action, cause: errno.into() }
    })
}

/// The paths to try. Mostly that is one, since a failed `execve` costs more than a look.
fn candidates(program: &OsStr, folder: &Path, search_path: Option<OsString>) -> Vec<PathBuf> {
    if program.as_bytes().contains(&b'/') {
        return vec![program.into()];
    }
    let search_path = search_path.unwrap_or("/usr/bin:/bin".into());
    let paths = || std::env::split_paths(&search_path).map(|folder| folder.join(program));
    match paths().find(|path| access(&folder.join(path), AccessFlags::X_OK).is_ok()) {
        Some(found) if found.is_absolute() && found.is_file() => vec![found],
        _ => paths().collect(),
    }
}

fn assignment(name: &OsStr, value: &OsStr) -> Result<CString, Error> {
    c_string([name.as_bytes(), b"=", value.as_bytes()].concat())
}

fn c_string(bytes: impl Into<Vec<u8>>) -> Result<CString, Error> {
    CString::new(bytes).map_err(|_| Error::Nul)
}
