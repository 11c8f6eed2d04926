//! Three CSV matrices that lie side by side: connectivity, execution times and bandwidths.

mod grid;
mod labels;

use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;
use taskgraph::{Device, Link, Machine, TaskId, limits};

use self::grid::Grid;
use super::repairs::Repairs;
use crate::draft::Draft;
use crate::error::{Fault, Quoted};
use crate::{Document, Error, text};

const CONNECTIVITY: &str = "task_connectivity";
const TIMES: &str = "task_exe_time";
const BANDWIDTHS: &str = "resource_BW";

pub(crate) fn read(path: &Path) -> Result<Document, Error> {
    let [times, bandwidths] = siblings(path).ok_or_else(|| {
        let files =
            format!("NAME_{CONNECTIVITY}.csv, with NAME_{TIMES}.csv and NAME_{BANDWIDTHS}.csv beside it");
        Error::new(format!("a CSV graph is three files; name {files}")).in_file(path)
    })?;
    let (mut draft, mut repairs) = (Draft::default(), Repairs::default());
    let tasks = with_grid(path, |grid| read_edges(grid, &mut draft, &mut repairs))?;
    let devices = with_grid(&times, |grid| read_costs(grid, &tasks, &mut draft, &mut repairs))?;
    let machine = with_grid(&bandwidths, |grid| read_links(grid, &devices, &mut repairs))?;
    Ok(draft.finish(Some(machine), repairs.summary()))
}

/// The files of execution times and bandwidths that go with a connectivity file.
pub(crate) fn siblings(path: &Path) -> Option<[PathBuf; 2]> {
    Some([sibling(path, TIMES)?, sibling(path, BANDWIDTHS)?])
}

fn sibling(path: &Path, part: &str) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?;
    let at = name.to_ascii_lowercase().rfind(CONNECTIVITY)?;
    let wanted = format!("{}{part}{}", &name[..at], &name[at + CONNECTIVITY.len()..]);
    let exact = path.with_file_name(&wanted);
    let in_another_case = || {
        let folder = path.with_file_name(".").read_dir().ok()?;
        let found = folder.flatten().find(|entry| entry.file_name().eq_ignore_ascii_case(&wanted))?;
        Some(path.with_file_name(found.file_name()))
    };
    Some(if exact.exists() { exact } else { in_another_case().unwrap_or(exact) })
}

fn with_grid<T>(path: &Path, read: impl FnOnce(&Grid<'_>) -> Result<T, Fault>) -> Result<T, Error> {
    text::with_file(path, |text| {
        Grid::new(text).and_then(|grid| read(&grid)).map_err(|fault| fault.locate(text))
    })
}

/// The columns' labels or, if they do not tell the columns apart, numbered names.
fn names(grid: &Grid<'_>, prefix: char, repairs: &mut Repairs) -> Vec<String> {
    let mut seen = FxHashSet::default();
    if grid.columns.iter().all(|label| !label.is_empty() && seen.insert(label)) {
        return grid.columns.clone();
    }
    repairs.remark(format!("labels are repeated or empty, so {prefix}0, {prefix}1 and so on replace them"));
    (0..grid.columns.len()).map(|column| format!("{prefix}{column}")).collect()
}

fn read_edges(grid: &Grid<'_>, draft: &mut Draft, repairs: &mut Repairs) -> Result<Vec<String>, Fault> {
    let tasks = names(grid, 't', repairs);
    tasks.iter().try_for_each(|name| draft.describe(name).map(drop))?;
    grid.rows((&tasks, "task"), None, repairs, |from, row| {
        for to in 0..tasks.len() {
            if let Some(bytes) = row.optional(to)?.filter(|&bytes| bytes > 0.0) {
                draft.edge(TaskId::new(from), TaskId::new(to), bytes)?;
            }
        }
        Ok(())
    })?;
    Ok(tasks)
}

fn read_costs(
    grid: &Grid<'_>,
    tasks: &[String],
    draft: &mut Draft,
    repairs: &mut Repairs,
) -> Result<Vec<String>, Fault> {
    limits::check(tasks.len(), 0, grid.columns.len()).map_err(|error| grid.fault(error))?;
    let devices = names(grid, 'd', repairs);
    grid.rows((tasks, "task"), None, repairs, |task, row| {
        let (mut task, mut mean) = (draft.graph.edit(TaskId::new(task)), 0.0);
        for (column, device) in devices.iter().enumerate() {
            let cost = row.number(column)?;
            task.cost_on(device, cost);
            mean += cost / devices.len() as f64;
        }
        // For the devices of another machine.
        task.cost(mean);
        Ok(())
    })?;
    Ok(devices)
}

fn read_links(grid: &Grid<'_>, devices: &[String], repairs: &mut Repairs) -> Result<Machine, Fault> {
    let (count, columns) = (devices.len(), grid.columns.len());
    if columns != count {
        return Err(
            grid.fault(format!("there are {columns} devices here, but {count} in the execution times"))
        );
    }
    let headings: Vec<_> = grid.columns.iter().map(String::as_str).collect();
    let device_of_column = labels::positions(&headings, devices, "device", repairs);
    let mut links = vec![Link::default(); count * count];
    let startup = grid.rows((devices, "device"), Some("Startup"), repairs, |from, row| {
        for (column, &to) in device_of_column.iter().enumerate().filter(|&(_, &to)| to != from) {
            let bandwidth = row.number(column)?;
            if bandwidth == 0.0 {
                return Err(row.fault(format!("the bandwidth to {} must be above 0", Quoted(&devices[to]))));
            }
            links[from * count + to] = Link::new(bandwidth);
        }
        Ok(())
    })?;
    if let Some(row) = startup {
        for (column, &sender) in device_of_column.iter().enumerate() {
            let latency = row.number(column)?;
            links[sender * count..][..count].iter_mut().for_each(|link| *link = link.with_latency(latency));
        }
    }
    Ok(super::with_link_matrix(devices.iter().map(Device::cpu).collect(), devices, &links))
}
