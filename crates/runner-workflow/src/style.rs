//! Putting values into a command so that they stay data.

use std::borrow::Cow;

use pipeline::{Command, TaskSpec};
use shell::Part;

use crate::template::{Piece, Scope, Slot};

const DEFAULT_SHELL: [&str; 4] = ["bash", "-euo", "pipefail", "-c"];

/// The words that a task's `run` line follows.
pub(crate) fn shell_of(spec: &TaskSpec) -> Vec<&str> {
    match &spec.extras().shell[..] {
        [] => DEFAULT_SHELL.into(),
        own => own.iter().map(String::as_str).collect(),
    }
}

/// What goes in a placeholder's place.
pub(crate) enum Filling {
    Values(Vec<String>),
    /// Text for the command itself.
    Verbatim(String),
}

/// Gives the filling of a placeholder, which comes with its text.
pub(crate) type Fill<'f> = dyn for<'a> FnMut(Slot<'a>, &'a str) -> Result<Filling, String> + 'f;

/// How one task's command is filled in.
#[derive(Clone, Copy)]
pub(crate) struct Style {
    scope: Scope,
    /// `None` for a shell that does not read lines as `sh` does.
    is_bash: Option<bool>,
}

impl Style {
    pub fn new(spec: &TaskSpec, scope: Scope) -> Self {
        // In `["env", "bash", "-c"]` it is not the first word.
        let program = shell_of(spec).into_iter().find(|word| shell::is_like_sh(word));
        let is_bash =
            program.map(|program| ["bash", "zsh", "ksh"].iter().any(|name| program.ends_with(name)));
        Self { scope, is_bash }
    }

    pub fn is_like_sh(self) -> bool {
        self.is_bash.is_some()
    }

    fn parts<'a>(self, template: &'a str, fill: &mut Fill<'_>) -> Result<Vec<Part<'a, String>>, String> {
        let part = |piece| match piece {
            Piece::Text(text) => Ok(Part::Text(Cow::from(text))),
            Piece::Slot(slot, text) => fill(slot, text).map(|filling| match filling {
                Filling::Values(values) => Part::Values(values),
                Filling::Verbatim(text) => Part::Text(text.into()),
            }),
        };
        self.scope.pieces(template).map(part).collect()
    }

    pub fn joined(self, template: &str, fill: &mut Fill<'_>) -> Result<String, String> {
        self.parts(template, fill).map(join)
    }

    /// An argument that is a placeholder and nothing else becomes one argument per value.
    pub fn arguments(self, templates: &[String], fill: &mut Fill<'_>) -> Result<Vec<String>, String> {
        let mut arguments = Vec::new();
        for template in templates {
            match self.scope.lone_slot(template).map(|slot| fill(slot, template)).transpose()? {
                Some(Filling::Values(values)) => arguments.extend(values),
                Some(Filling::Verbatim(text)) => arguments.push(text),
                None => arguments.push(self.joined(template, fill)?),
            }
        }
        Ok(arguments)
    }

    pub fn command(self, template: &Command, fill: &mut Fill<'_>) -> Result<Command, String> {
        let parts = match template {
            Command::Args(args) => return self.arguments(args, fill).map(Command::Args),
            Command::Shell(line) if !line.contains('{') => return Ok(template.clone()),
            Command::Shell(line) => self.parts(line, fill)?,
        };
        if let Some(is_bash) = self.is_bash {
            return shell::fill(&parts, is_bash).map(Command::Shell).map_err(|error| error.to_string());
        }
        for part in &parts {
            if let Part::Values(values) = part
                && let Some(odd) = values.iter().find(|value| !shell::is_plain(value))
            {
                return Err(format!("{odd:?} cannot be quoted for this `shell`; pass it through `env`"));
            }
        }
        Ok(Command::Shell(join(parts)))
    }
}

fn join(parts: Vec<Part<'_, String>>) -> String {
    let text = |part| match part {
        Part::Text(text) => text,
        Part::Values(values) => Cow::from(Vec::<String>::as_slice(&values).join(" ")),
    };
    parts.into_iter().map(text).collect()
}
