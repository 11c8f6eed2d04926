//! From an assignment to a program, its arguments and its environment.

use std::ffi::{CString, OsStr, OsString, c_ulong};
use std::fs::File;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::SHELL;
use super::spawn::{Request, Spawner, Step};
use super::watchdog::Entry;
use crate::{Assignment, Command};

/// Linux takes no longer argument.
const LONGEST_ARGUMENT: usize = (128 << 10) - 1;

/// Whether the shell reads this as one word, with no special meaning in any position.
fn is_plain(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-./+,:@%".contains(c))
}

/// Words that mean something else to the shell than a program of that name would.
const SHELL_WORDS: &str = ". : alias bg break case cd command continue do done echo elif else esac eval exec \
    exit export fc fg fi for getopts hash if jobs kill local printf pwd read readonly return set shift source \
    test then time times trap type ulimit umask unalias unset until wait while \
    builtin caller coproc declare enable function help history let logout select shopt suspend typeset";

/// Starts an assignment and returns its process id, or says why not.
pub(super) fn start(
    spawner: &mut Spawner,
    assignment: &Assignment<'_>,
    device_env: &[(String, String)],
    cpus: Option<&[c_ulong]>,
    entry: Entry<'_>,
) -> Result<libc::pid_t, String> {
    let mut options = File::options();
    options.write(true).create(true).truncate(assignment.attempt == 1).custom_flags(libc::O_APPEND);
    let open =
        |path: &Path| options.open(path).map_err(|error| format!("cannot write {}: {error}", path.display()));
    let log;
    let (output, errors) = match assignment.streams {
        Some(streams) => (&streams.output, &streams.errors),
        None => {
            log = open(assignment.log)?;
            (&log, &log)
        }
    };
    let named =
        device_env.iter().chain(assignment.env).map(|(name, value)| (name.as_str(), OsStr::new(value)));
    let mut variables: Vec<(&str, &OsStr)> = Vec::new();
    for (name, value) in [("PWD", assignment.cwd.as_os_str())].into_iter().chain(named) {
        variables.retain(|&(earlier, _)| earlier != name);
        variables.push((name, value));
    }
    let env =
        &c_strings(variables.iter().map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat()))?;
    let cwd = &c_strings([assignment.cwd.as_os_str().as_bytes()])?[0];
    let path = variables.iter().find(|(name, _)| *name == "PATH").map(|(_, path)| path.to_os_string());
    let path = path.or_else(|| std::env::var_os("PATH")).unwrap_or("/usr/bin:/bin".into());
    let mut attempt = |args: &[&OsStr]| {
        let programs = &c_strings(candidates(args[0], &path))?;
        let request = Request {
            programs,
            args: &c_strings(args.iter().map(|arg| arg.as_bytes()))?,
            env,
            cwd,
            output,
            errors,
            cpus,
            entry,
        };
        spawner.spawn(&request).map_err(|(step, errno)| {
            let action = match step {
                Step::Create => "start a process".into(),
                Step::Bind => "bind it to its CPUs".into(),
                Step::EnterFolder => format!("enter {}", assignment.cwd.display()),
                Step::Execute => format!("run `{}`", args[0].display()),
            };
            format!("cannot {action}: {}", errno.desc())
        })
    };
    // The shell also runs scripts that lack `#!`, and has its own words for what it cannot find.
    let is_bash = matches!(assignment.command, Command::Args(_));
    if let Some(Ok(pid)) =
        assignment.line.and_then(|line| bare_words(line, is_bash)).map(|words| attempt(&words))
    {
        return Ok(pid);
    }
    match assignment.command {
        Command::Args(args) => attempt(&Vec::from_iter(args.iter().map(OsStr::new))),
        Command::Shell(line) if line.len() > LONGEST_ARGUMENT => {
            let script = assignment.log.with_extension("sh");
            std::fs::write(&script, line)
                .map_err(|error| format!("cannot write {}: {error}", script.display()))?;
            attempt(&[SHELL.as_ref(), script.as_ref()])
        }
        Command::Shell(line) => attempt(&[SHELL, "-c", line].map(OsStr::new)),
    }
}

/// The words of a line that the shell would only split and run. Skipping the shell halves the
/// cost of a short command.
fn bare_words(line: &str, is_bash: bool) -> Option<Vec<&OsStr>> {
    let words: Vec<_> = line.trim_matches([' ', '\n']).split(' ').filter(|word| !word.is_empty()).collect();
    let (program, args) = words.split_first()?;
    // Bash's `echo` and the program differ only in their options.
    let is_plain_echo = is_bash && *program == "echo" && !args.iter().any(|arg| arg.starts_with('-'));
    let bare = is_plain(program)
        && (is_plain_echo || !SHELL_WORDS.split_whitespace().any(|word| word == *program))
        && args.iter().all(|arg| arg.split('=').all(|part| part.is_empty() || is_plain(part)));
    bare.then(|| words.into_iter().map(OsStr::new).collect())
}

fn candidates(program: &OsStr, path: &OsString) -> Vec<Vec<u8>> {
    match program.as_bytes().contains(&b'/') {
        true => vec![program.as_bytes().into()],
        false => std::env::split_paths(path)
            .map(|folder| folder.join(program).into_os_string().into_vec())
            .collect(),
    }
}

fn c_strings(texts: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Result<Vec<CString>, String> {
    let strings: Result<_, _> = texts.into_iter().map(CString::new).collect();
    strings.map_err(|_| "its command, folder or environment holds a NUL character".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_with_no_shell_syntax_skips_the_shell() {
        assert_eq!(bare_words(" dd  if=a of=b/c.txt\n", false).unwrap(), ["dd", "if=a", "of=b/c.txt"]);
        for line in ["", "A=1 env", "cd x", "echo -e x", "a > b", "a\nb", "a $X", "a ~", "a *", "a #b", "! a"]
        {
            assert_eq!(bare_words(line, true), None, "{line}");
        }
    }
}
