//! Taking in a second run's tasks, if it only adds tasks.

use formats::{Format, Work};
use ledger::state::record::key;
use pipeline::Pipeline;
use rerun::switch::{self, Refusal, Wishes};
use rerun::{PipelineRun, State, steer};
use runner::{Model, Options, check_fit};
use rustc_hash::FxHashSet;
use steering::{Join, Presence};
use taskgraph::{CPU, TaskIndex};
use workflow::Shelved;

use crate::values::{overrides_of, values_of};

/// Why a second run does not join.
pub(crate) enum Obstacle {
    /// It would be refused in a free folder too, or would wait for ever.
    Wrong(String),
    /// It does more than add tasks.
    Lasting(String),
    /// It can once the task with this key has ended.
    Passing(u64, String),
}

/// What has changed now that a second run has joined.
pub(crate) struct Joined {
    /// The tasks from before.
    pub former: Shelved,
    /// The keys of the tasks that would not run but for it.
    pub added: FxHashSet<u64>,
}

/// What a run of the pipeline file with this name asks of one that holds its folder.
pub fn request_to_join(options: &Options<'_>, file: &str) -> Join {
    let own_options = [
        (options.selection.force, "--force"),
        (!options.selection.redo.is_empty(), "--redo"),
        (options.touch, "--touch"),
        (options.picture.is_some(), "a report"),
    ];
    Join {
        file: file.into(),
        targets: options.selection.targets.clone(),
        values: values_of(&options.overrides),
        keep_going: options.keep_going,
        cluster: options.site.cluster(),
        cache: options.cache.shared.clone(),
        variables: steering::variable_hashes(),
        umask: steering::umask(),
        own_option: own_options.iter().find(|(is_given, _)| *is_given).map(|&(_, name)| name.into()),
        inside: std::env::var("HETSCHED_TASK").ok(),
    }
}

/// Checks what can be told without reading the second run's pipeline.
pub(crate) fn check_request(
    work: &PipelineRun,
    options: &Options<'_>,
    own: &Presence,
    join: &Join,
) -> Result<(), Obstacle> {
    let workflow = work.workflow();
    if let Some(name) = &join.inside
        && workflow.tasks().any(|task| workflow.name(task) == name && work.state(task) == State::Running)
    {
        let cause = format!(
            "it would wait for the run whose task `{name}` has started it; give it a folder of its own"
        );
        return Err(Obstacle::Wrong(cause));
    }
    let cause = if join.file != work.stored().layout.name {
        "it is of another pipeline".into()
    } else if let Some(option) = &join.own_option {
        format!("{option} needs a run of its own")
    } else if join.umask != own.umask {
        format!("its umask is {}, not {}", own.umask, join.umask)
    } else if let Some(cluster) = join.cluster.as_ref().filter(|_| join.cluster != options.site.cluster()) {
        format!("it does not use {cluster}")
    } else if let Some(cache) = join.cache.as_ref().filter(|_| join.cache != options.cache.shared) {
        format!("it does not use the cache {}", cache.display())
    } else {
        return Ok(());
    };
    Err(Obstacle::Lasting(cause))
}

/// Switches the run to the second one's pipeline. `before` has the targets of those that have joined so far.
pub(crate) fn join(
    work: &mut PipelineRun,
    model: &Model,
    join: &Join,
    before: Wishes<'_>,
) -> Result<Joined, Obstacle> {
    let pipeline = read(work, &join.file).map_err(Obstacle::Lasting)?;
    let running = work.workflow().pipeline.clone();
    let wanted = work.workflow().tasks().filter(|&task| work.state(task) != State::Unwanted);
    let wanted = FxHashSet::from_iter(wanted.map(|task| work.workflow()[task].key));
    let overrides = overrides_of(&join.values).map_err(Obstacle::Lasting)?;
    let joined = [before.joined, &[&join.targets[..]]].concat();
    let mut former = switch::extend(work, pipeline, &overrides, Wishes { joined: &joined, ..before })
        .map_err(|refusal| match &refusal {
            Refusal::UnderWay(name) => Obstacle::Passing(key(name), refusal.to_string()),
            _ => Obstacle::Lasting(refusal.to_string()),
        })?;
    let mut added = work.open_tasks();
    added.retain(|&task| !wanted.contains(&work.workflow()[task].key));
    match check_tasks(work, model, join, &running, &added) {
        Ok(needed) => {
            added.extend(revive(work, join, &needed, added.is_empty()));
            Ok(Joined { former, added: added.into_iter().map(|task| work.workflow()[task].key).collect() })
        }
        Err(obstacle) => {
            // If even that fails, the run goes on with more tasks than it needs, and the second one still waits.
            let _ = switch::go_back(work, &mut former, before);
            Err(obstacle)
        }
    }
}

fn read(work: &PipelineRun, name: &str) -> Result<Pipeline, String> {
    let file = work.workflow().folder().join(name);
    // It may have just been saved on another host.
    fresh::expire();
    fresh::folder(work.workflow().folder());
    let format = Format::of_path(&file).filter(|_| file.is_file()).ok_or("its file cannot be read twice")?;
    match pipeline::read_as(&file, format).map_err(|error| error.to_string())?.work {
        Work::Pipeline(pipeline) => Ok(pipeline),
        Work::Graph(_) => Err("no task has a command now".into()),
    }
}

/// Whether any task has a command for another device than CPUs, only such commands, and several cards. A run
/// gets ready for those as it begins.
fn use_of_cards(pipeline: &Pipeline) -> [bool; 3] {
    let on_cards = || pipeline.tasks.iter().filter(|spec| spec.run.iter().any(|(kind, _)| kind != CPU));
    [
        on_cards().next().is_some(),
        on_cards().any(|spec| spec.run.iter().all(|(kind, _)| kind != CPU)),
        on_cards().any(|spec| spec.extras().gpus > 1),
    ]
}

/// Checks that the run can give the second one what a run of its own would, and gives the tasks that this takes.
fn check_tasks(
    work: &mut PipelineRun,
    model: &Model,
    join: &Join,
    running: &Pipeline,
    added: &[TaskIndex],
) -> Result<Vec<TaskIndex>, Obstacle> {
    let pipeline = &work.workflow().pipeline;
    if pipeline.resources != running.resources
        || pipeline.slurm != running.slurm
        || use_of_cards(pipeline) != use_of_cards(running)
    {
        return Err(Obstacle::Lasting("it has other limits, Slurm options or GPUs".into()));
    }
    let wrong = |error: rerun::Error| Obstacle::Wrong(error.to_string());
    let needed = steer::needed_by(work, &join.targets).map_err(wrong)?;
    for &task in added {
        steer::check_inputs(work, task).map_err(wrong)?;
    }
    if let Some(cause) = why_outdated(work, &needed) {
        return Err(Obstacle::Lasting(cause));
    }
    if let Some(name) = differing_variable(work, join, &needed) {
        return Err(Obstacle::Lasting(format!("it has another value of `${name}`")));
    }
    let open = work.open_tasks();
    check_fit(work, &open, model).map_err(|error| Obstacle::Lasting(error.to_string()))?;
    Ok(needed)
}

/// Why a new run would not take the results that these tasks have, or are making.
pub(crate) fn why_outdated(work: &mut PipelineRun, tasks: &[TaskIndex]) -> Option<String> {
    let (task, reason) = steer::first_outdated(work, tasks)?;
    Some(format!("`{}` must run again, as {reason}", work.workflow().name(task)))
}

/// A variable that one of the tasks names, and that has another value in the second run.
fn differing_variable(work: &mut PipelineRun, join: &Join, tasks: &[TaskIndex]) -> Option<String> {
    let own = steering::variable_hashes();
    let mut entries = FxHashSet::default();
    for &task in tasks {
        // The tasks of one entry have one command.
        if !entries.insert(work.workflow().position(task)) {
            continue;
        }
        for name in steer::variables(work, task) {
            if own.get(&*name) != join.variables.get(&*name) {
                return Some(name.into());
            }
        }
    }
    None
}

/// Tries failed tasks again, as any run does. Cancelled ones stay so if the second run has come to add others, and
/// does not name them. Gives those that are revived.
fn revive(work: &mut PipelineRun, join: &Join, needed: &[TaskIndex], adds_none: bool) -> Vec<TaskIndex> {
    let named = join.targets.iter().flat_map(|target| work.workflow_mut().target(target).unwrap_or_default());
    let named = FxHashSet::from_iter(named);
    let is_revived = |task: &TaskIndex| match work.state(*task) {
        State::Failed => true,
        State::Cancelled => adds_none || named.contains(task),
        _ => false,
    };
    let revived = Vec::from_iter(needed.iter().copied().filter(is_revived));
    for &task in &revived {
        steer::revive(work, task);
    }
    revived
}
