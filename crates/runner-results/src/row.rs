//! Reading a pipeline's results.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use ledger::state::StateLoader;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use serde_json::{Map, Value};
use workflow::suggestion;

use crate::contents::Contents;
use crate::standing::Folder;
use crate::store::Stored;

/// More would crowd out the metrics.
const MOST_SOURCES: usize = 4;

/// Why there is no table.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The stored state cannot be read.
    #[error(transparent)]
    Ledger(#[from] ledger::Error),
    /// The file of results cannot.
    #[error("cannot read {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, io::Error),
    /// A target or a column is unknown.
    #[error("{0}")]
    Unknown(String),
}

/// One result.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// The name of its task.
    pub task: String,
    /// Whether its files are in place, as its task's last result.
    pub current: bool,
    /// Whether they are, or a run could bring them back.
    pub restorable: bool,
    /// The parameters that it or a task before it used, as they were typed.
    pub params: Map<String, Value>,
    /// Its item's fields, likewise.
    pub item: Map<String, Value>,
    /// The start of the hash of each script or other source that results differ in.
    pub sources: Map<String, Value>,
    /// Flattened.
    pub metrics: Map<String, Value>,
    /// The seconds that its command took, if a run here has recorded that.
    pub time: Option<f64>,
    /// When the command ended, in UTC.
    pub date: String,
    /// The git commit that was checked out when its run began.
    pub commit: Option<String>,
    /// What is wrong with its files of metrics, or which file changed while it ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// The results of a pipeline file's tasks, or of those that `targets` name, oldest first. It takes no lock.
///
/// # Errors
/// The state cannot be read, or a target has no result though others have.
pub fn read(file: &Path, targets: &[String], cache: &cache::Settings) -> Result<Vec<Row>, Error> {
    let mut folder = Folder::open(StateLoader::of(file), cache)?;
    let layout = folder.layout();
    let Contents { records, lists, disturbances } =
        Contents::of(file, layout).map_err(|cause| Error::Unreadable(layout.results.clone(), cause))?;
    let records = select(latest(records), targets)?;
    let changed = changed_sources(&records, &lists);
    let row = |stored: Stored| {
        let current = folder.is_current(&stored);
        let disturbed_by = disturbances.get(&stored.mark);
        let hash_of = |name: &str| match disturbed_by {
            Some(file) if file == name => Some("?"),
            _ => stored.sources.iter().find_map(|id| lists.get(id)?.get(name)).map(String::as_str),
        };
        let doubt = disturbed_by.map(|file| format!("{file} changed while it ran"));
        let sources = changed.iter().filter_map(|&name| Some((name.into(), hash_of(name)?.into())));
        Row {
            current,
            restorable: current || folder.is_restorable(&stored),
            sources: sources.collect(),
            date: humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_nanos(stored.execution))
                .to_string(),
            task: stored.task,
            params: stored.params,
            item: stored.item,
            metrics: stored.metrics,
            time: stored.seconds,
            commit: stored.commit,
            error: doubt.into_iter().chain(stored.error).reduce(|doubt, error| format!("{doubt}; {error}")),
        }
    };
    Ok(records.into_iter().map(row).collect())
}

/// Each result's last record, in the place of its first.
fn latest(records: Vec<Stored>) -> Vec<Stored> {
    let mut places = FxHashMap::default();
    let mut latest = Vec::<Stored>::with_capacity(records.len());
    for mut record in records {
        let place = *places.entry(record.id.clone()).or_insert(latest.len());
        let Some(earlier) = latest.get_mut(place) else {
            latest.push(record);
            continue;
        };
        // It was restored, so its command ran back then.
        if earlier.execution == record.execution {
            record.seconds = earlier.seconds.or(record.seconds);
            record.commit = earlier.commit.take().or(record.commit);
        }
        *earlier = record;
    }
    latest
}

/// A target is matched against the rows, since its task may be gone from the pipeline.
fn select(mut records: Vec<Stored>, targets: &[String]) -> Result<Vec<Stored>, Error> {
    if targets.is_empty() || records.is_empty() {
        return Ok(records);
    }
    let mut is_chosen = vec![false; records.len()];
    for target in targets {
        let literal = Vec::from_iter(target.split('*').map(glob::Pattern::escape));
        let pattern = glob::Pattern::new(&literal.join("*")).unwrap_or_default();
        let is_output = |output: &String| Path::new(output).starts_with(target.trim_start_matches("./"));
        let mut is_any = false;
        for (record, is_chosen) in records.iter().zip(&mut is_chosen) {
            if pattern.matches(&record.task)
                || record.groups.contains(target)
                || record.outputs.iter().any(is_output)
            {
                *is_chosen = true;
                is_any = true;
            }
        }
        if !is_any {
            let hint = suggestion(target, records.iter().map(|record| record.task.as_str()));
            return Err(Error::Unknown(format!("there is no result of `{target}`{hint}")));
        }
    }
    let mut is_chosen = is_chosen.into_iter();
    records.retain(|_| is_chosen.next() == Some(true));
    Ok(records)
}

/// The sources of which one entry's results had several versions: first those that most results have.
fn changed_sources<'a>(
    records: &[Stored],
    lists: &'a FxHashMap<u64, BTreeMap<String, String>>,
) -> Vec<&'a str> {
    let mut uses = FxHashMap::<_, usize>::default();
    for record in records {
        for id in &record.sources {
            *uses.entry((record.groups.last(), id)).or_default() += 1;
        }
    }
    let mut versions = FxHashMap::<_, (FxHashSet<&str>, usize)>::default();
    for ((entry, id), count) in uses {
        for (name, hash) in lists.get(id).into_iter().flatten() {
            let (hashes, users) = versions.entry((entry, name.as_str())).or_default();
            hashes.insert(hash);
            *users += count;
        }
    }
    let changed = versions.into_iter().filter(|(_, (hashes, _))| hashes.len() > 1);
    let mut changed = Vec::from_iter(changed.map(|((_, name), (_, users))| (std::cmp::Reverse(users), name)));
    changed.sort_unstable();
    let mut seen = FxHashSet::default();
    changed.into_iter().map(|(_, name)| name).filter(|&name| seen.insert(name)).take(MOST_SOURCES).collect()
}
