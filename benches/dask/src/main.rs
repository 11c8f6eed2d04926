//! `hetsched run --dask` beside submitting the same commands to Dask, and planning for large clusters.

mod cluster;
mod simulation;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use bench_support::{Row, interleave, missing, peers, seconds, workspace};
use heft::Ranks;
use serde_json::{Value, json};
use taskgraph::{Device, Graph, Problem};

use crate::cluster::{Cluster, Worker};

const TRIVIAL_TASKS: usize = 2000;
const EVEN: [Worker; 2] = [Worker { cores: 2, slowness: 1 }; 2];
const UNEVEN: [Worker; 3] =
    [Worker { cores: 4, slowness: 1 }, Worker { cores: 2, slowness: 1 }, Worker { cores: 2, slowness: 3 }];
const WORKFLOWS: [&str; 2] = ["montage", "methylseq"];
/// A workflow's times are scaled to a lower bound of this many seconds.
const BOUND: f64 = 3.0;

fn main() -> Result<()> {
    let filter = std::env::args().nth(1).unwrap_or_default();
    let wanted = |case: &str| case.contains(&filter);
    let workflows = WORKFLOWS.map(|name| (format!("workflow/{name}"), name));
    let workflows: Vec<_> = workflows.iter().filter(|(case, _)| wanted(case)).collect();
    if wanted("trivial") || !workflows.is_empty() {
        match peers::pip("distributed", &["distributed"]) {
            Err(why) => missing("Dask", why),
            Ok(prefix) => {
                let (python, folder) = (prefix.join("bin/python"), workspace::target().join("bench-dask"));
                let binary = workspace::release_binary()?;
                let suite = |workers| -> Result<Suite> {
                    let cluster = Cluster::start(&python, &folder.join("cluster"), workers)?;
                    Ok(Suite { binary: binary.clone(), folder: folder.join("work"), cluster })
                };
                if wanted("trivial") {
                    suite(&EVEN)?.trivial()?;
                }
                for (case, name) in workflows {
                    suite(&UNEVEN)?.workflow(case, name)?;
                }
            }
        }
    }
    for workers in [64, 1024] {
        let case = format!("simulated/{workers}");
        if wanted(&case) {
            simulation::run(&case, workers)?;
        }
    }
    Ok(())
}

struct Suite {
    binary: PathBuf,
    folder: PathBuf,
    cluster: Cluster,
}

impl Suite {
    fn ours(&self, tasks: &Value) -> Result<f64> {
        let file = self.folder.join("pipeline.json");
        fs::write(&file, json!({ "tasks": tasks }).to_string())?;
        let mut command = Command::new(&self.binary);
        command.arg("run").arg(file).args(["--quiet", "--dask"]).arg(&self.cluster.scheduler_file);
        time(command.arg("--python").arg(&self.cluster.python))
    }

    fn direct(&self, way: &str, tasks: &Value) -> Result<f64> {
        let file = self.folder.join("direct.json");
        fs::write(&file, json!({ "cwd": self.folder, "tasks": tasks }).to_string())?;
        let mut command = Command::new(&self.cluster.python);
        command.arg(workspace::root().join("benches/dask/direct.py")).arg(&self.cluster.scheduler_file);
        time(command.arg(way).arg(file))
    }

    fn trivial(&self) -> Result<()> {
        let each = json!({ "from": 1, "to": TRIVIAL_TASKS });
        let ours =
            json!([{ "name": "t", "each": each, "run": ["touch", "out/{item}"], "outputs": ["out/{item}"] }]);
        let theirs =
            (1..=TRIVIAL_TASKS).map(|item| json!({ "run": ["touch", format!("out/{item}")] })).collect();
        let checked = |run: &dyn Fn() -> Result<f64>| {
            empty(&self.folder)?;
            fs::create_dir(self.folder.join("out"))?;
            let took = run()?;
            ensure!(fs::read_dir(self.folder.join("out"))?.count() == TRIVIAL_TASKS, "outputs are missing");
            Ok(took)
        };
        let times = interleave(
            3,
            &mut [&mut || checked(&|| self.ours(&ours)), &mut || checked(&|| self.direct("map", &theirs))],
        )?;
        let version = "import distributed; print(distributed.__version__)";
        let version = workspace::output(Command::new(&self.cluster.python).args(["-c", version]))?;
        let row = Row::new("trivial", "dask", times[0], times[1], "s").target(1.1);
        row.note(format!("distributed {}", version.trim())).print();
        Ok(())
    }

    fn workflow(&self, case: &str, name: &str) -> Result<()> {
        let problem = self.recorded(name)?;
        let (scale, ranks) = (BOUND / critical_path::lower_bound(&problem), Ranks::new(&problem));
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for &task in problem.topological_order() {
            let cost = problem.costs(task).map(|(_, cost)| cost).fold(f64::INFINITY, f64::min);
            let run = format!("sleep $(({:.0} * SLOWNESS))e-6", cost * scale * 1e6);
            let after: Vec<_> = problem.predecessors(task).map(|(task, _)| problem.task_name(task)).collect();
            let name = problem.task_name(task);
            ours.push(json!({ "name": name, "run": run, "after": after }));
            theirs.push(json!({ "name": name, "run": run, "after": after, "rank": ranks.rank(task) }));
        }
        let (ours, theirs) = (ours.into(), theirs.into());
        empty(&self.folder)?;
        let first = self.ours(&ours)?;
        let times = interleave(
            3,
            &mut [&mut || self.ours(&ours), &mut || self.direct("graph", &theirs), &mut || {
                self.direct("priorities", &theirs)
            }],
        )?;
        let size = format!("{} tasks", problem.task_count());
        Row::new(case, "dask", times[0], times[1], "s").note(size).print();
        Row::new(case, "dask with priorities", times[0], times[2], "s").print();
        Row::new(format!("{case}/first"), "dask", first, times[1], "s").note("one run").print();
        Ok(())
    }

    /// A recorded workflow's tasks, each on one core of the uneven workers.
    fn recorded(&self, name: &str) -> Result<Problem> {
        let file = workspace::cases()?.join(format!("graphs/wfformat/{name}.json"));
        let mut convert = Command::new(&self.binary);
        let read: Value = serde_json::from_str(&workspace::output(
            convert.arg("convert").arg(file).args(["--devices", "1"]),
        )?)?;
        let text = |value: &Value| value.as_str().map(String::from).context("a name is missing");
        let mut graph = Graph::new();
        for task in read["tasks"].as_array().context("there are no tasks")? {
            let cost = task["cost"].as_f64();
            graph.task(text(&task["name"])?).cost(cost.context("a cost is missing")?);
        }
        for edge in read["edges"].as_array().context("there are no edges")? {
            graph.edge(text(&edge["from"])?.as_str(), text(&edge["to"])?.as_str(), 0.0);
        }
        let device = |(index, worker): (usize, &Worker)| {
            Device::cpu(index.to_string())
                .with_cores(worker.cores)
                .with_speed(1.0 / f64::from(worker.slowness))
        };
        Ok(Problem::new(graph, UNEVEN.iter().enumerate().map(device).collect())?)
    }
}

fn time(command: &mut Command) -> Result<f64> {
    seconds(|| workspace::output(command.stdout(Stdio::null())))
}

fn empty(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    Ok(fs::create_dir_all(folder)?)
}
