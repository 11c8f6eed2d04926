//! Settles a pipeline's parameters for one run, and with them which entries exist.

use std::path::{Path, PathBuf};

use formats::syntax::{Quoted, suggestion};

use crate::{Condition, Params, Pipeline, TaskSpec, Value, settings};

/// Why the parameters of a run cannot be settled.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A settings file cannot be read.
    #[error(transparent)]
    Settings(#[from] formats::Error),
    /// An option or a task names what is not there, or gives it a value that it cannot have.
    #[error("{0}")]
    Invalid(String),
}

/// Values from the command line.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// Settings files to put over the pipeline's own.
    pub params_files: Vec<PathBuf>,
    /// For parameters, each of which must exist.
    pub params: Vec<(String, String)>,
    /// For `[resources]`.
    pub resources: Vec<(String, u32)>,
}

impl Overrides {
    /// Puts the settings files and these values over `[params]`, and moves each entry whose `when`
    /// does not hold to [`Pipeline::skipped`]. `folder` is the pipeline's.
    ///
    /// # Errors
    /// If a file cannot be read, a name is unknown, or an override cannot reach a task that needs it.
    pub fn apply(&self, pipeline: &mut Pipeline, folder: &Path) -> Result<(), Error> {
        let mut in_files = Params::default();
        for file in &pipeline.params_files {
            in_files.merge(settings::read(&folder.join(file))?);
        }
        pipeline.params.merge(in_files.clone());
        for file in &self.params_files {
            pipeline.params.merge(settings::read(file)?);
        }
        let before_set = pipeline.params.clone();
        for (name, text) in &self.params {
            set(&mut pipeline.params, name, text)
                .map_err(|cause| Error::Invalid(format!("--set: {cause}")))?;
        }
        self.limit_resources(pipeline)?;
        skip_entries(pipeline)?;
        for task in &pipeline.tasks {
            for key in &task.extras().param_keys {
                let check = check_own_key(key, &in_files, &before_set, &pipeline.params);
                check.map_err(|cause| task_error(task, &cause))?;
            }
        }
        Ok(())
    }

    fn limit_resources(&self, pipeline: &mut Pipeline) -> Result<(), Error> {
        for (name, units) in &self.resources {
            let held = pipeline.tasks.iter().flat_map(|task| &task.extras().resources);
            let known = held.chain(&pipeline.resources).map(|(known, _)| known.as_str());
            if !known.clone().any(|known| known == name) {
                let hint = suggestion(name, known);
                return Err(Error::Invalid(format!("--resource: no task holds `{name}`{hint}")));
            }
            pipeline.resources.retain(|(known, _)| known != name);
            pipeline.resources.push((name.clone(), *units));
        }
        Ok(())
    }
}

fn task_error(task: &TaskSpec, cause: &str) -> Error {
    Error::Invalid(format!("task `{}`: {cause}", task.name))
}

fn set(params: &mut Params, name: &str, text: &str) -> Result<(), String> {
    let value = match params.find(name)? {
        Value::Text(_) => Value::Text(text.into()),
        Value::List(_) if text.starts_with('[') => {
            settings::parse_value(text).map_err(|error| format!("`{name}`: {}", error.message()))?
        }
        Value::List(_) if text.is_empty() || text.contains([',', ' ']) => {
            return Err(format!("`{name}` is a list; give it in brackets, as '{name}=[a, b]'"));
        }
        Value::List(_) => Value::List(vec![Value::Text(text.into())]),
        Value::Table(_) => {
            return Err(format!("`{name}` is a table; set one of its keys, as {name}.KEY=VALUE"));
        }
    };
    *params.get_mut(name).ok_or_else(|| format!("`{name}` lies in a list; set the whole list"))? = value;
    Ok(())
}

/// A command that reads a key by itself sees the pipeline's settings files, and nothing over them.
fn check_own_key(key: &str, in_files: &Params, before_set: &Params, last: &Params) -> Result<(), String> {
    let value = in_files.find(key).map_err(|cause| format!("`params`: in `params_files`, {cause}"))?;
    let option = if before_set.get(key) != last.get(key) {
        "--set"
    } else if value.leaves(key).iter().any(|(name, _)| in_files.get(name) != last.get(name)) {
        "--params"
    } else {
        return Ok(());
    };
    Err(format!(
        "it reads `{key}` from a settings file by itself, which {option} cannot reach; edit the file"
    ))
}

fn skip_entries(pipeline: &mut Pipeline) -> Result<(), Error> {
    if pipeline.tasks.iter().all(|task| task.extras().when.is_empty()) {
        return Ok(());
    }
    for task in std::mem::take(&mut pipeline.tasks) {
        let mut exists = true;
        for condition in &task.extras().when {
            exists &= holds(condition, &pipeline.params)
                .map_err(|cause| task_error(&task, &format!("`when`: {cause}")))?;
        }
        if exists {
            pipeline.tasks.push(task);
        } else {
            pipeline.skipped.push(task);
        }
    }
    Ok(())
}

/// A list has each of its entries as a value.
fn holds(condition: &Condition, params: &Params) -> Result<bool, String> {
    let name = &condition.name;
    let words =
        params.find(name)?.words().ok_or_else(|| format!("`{name}` is a table; name one of its keys"))?;
    let words = if words.is_empty() { vec![""] } else { words };
    let asks_truth = condition.values.iter().all(|value| value == "true" || value == "false");
    let mut is_among = false;
    for mut word in words {
        if asks_truth {
            word = truth(word)
                .ok_or_else(|| format!("`{name}` is {}, and must be true or false", Quoted(word)))?;
        }
        is_among |= condition.values.iter().any(|value| value == word);
    }
    Ok(is_among != condition.is_negated)
}

/// `true` or `false`, if a word means one. Values stay as they were typed, so `True` and `yes` would otherwise
/// turn a step off without a word.
pub fn truth(word: &str) -> Option<&'static str> {
    match word.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some("true"),
        "false" | "no" | "off" | "0" | "" => Some("false"),
        _ => None,
    }
}
