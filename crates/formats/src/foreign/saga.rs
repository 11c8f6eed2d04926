//! The JSON of SAGA and DAGBench.

use jiter::serde::JiterDeserializer;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use taskgraph::{Device, Link, Machine, limits};

use super::repairs::Repairs;
use crate::Document;
use crate::draft::Draft;
use crate::error::{Fault, Quoted};
use crate::values::{Bytes, Positive, Seconds, Text};

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a SAGA object")]
struct Instance<'a> {
    task_graph: TaskGraph<'a>,
    network: Option<Network<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a task graph object")]
struct TaskGraph<'a> {
    tasks: Vec<Task<'a>>,
    #[serde(default)]
    dependencies: Vec<Dependency<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a task object")]
struct Task<'a> {
    name: Text<'a>,
    cost: Seconds,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a dependency object")]
struct Dependency<'a> {
    source: Text<'a>,
    target: Text<'a>,
    size: Bytes,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a network object")]
struct Network<'a> {
    nodes: Vec<Node<'a>>,
    #[serde(default)]
    edges: Vec<Edge<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a node object")]
struct Node<'a> {
    name: Text<'a>,
    speed: Positive,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "an edge object")]
struct Edge<'a> {
    source: Text<'a>,
    target: Text<'a>,
    /// Python writes an infinite speed as `Infinity`, which arrives as text, or as `null`.
    #[serde(deserialize_with = "Option::deserialize")]
    speed: Option<Text<'a>>,
}

pub(crate) fn read(text: &str) -> Result<Document, Fault> {
    let mut json = JiterDeserializer::new(text.as_bytes()).with_allow_inf_nan();
    let Instance { task_graph, network } =
        Instance::deserialize(&mut json).map_err(|error| match error.index() {
            Some(_) => Fault::from(error),
            // An error about a whole object has no place, but the parser has stopped there.
            None => Fault::at_offset(json.finish().err().and_then(|rest| rest.index()).unwrap_or(0), error),
        })?;
    json.finish()?;
    let (mut draft, mut repairs) = (Draft::default(), Repairs::default());
    for task in task_graph.tasks {
        draft.task(&task.name, task.cost.0, None)?;
    }
    for Dependency { source, target, size } in task_graph.dependencies {
        draft.edge(draft.find(&source, "`source`")?, draft.find(&target, "`target`")?, size.0)?;
    }
    let network = network.filter(|network| !network.nodes.is_empty());
    let machine = network.map(|network| machine(&network, &mut repairs)).transpose()?;
    Ok(draft.finish(machine, repairs.summary()))
}

fn machine(network: &Network<'_>, repairs: &mut Repairs) -> Result<Machine, Fault> {
    let nodes = &network.nodes;
    limits::check(0, 0, nodes.len()).map_err(Fault::new)?;
    let mut ids = FxHashMap::default();
    for (id, Node { name, .. }) in nodes.iter().enumerate() {
        if ids.insert(&**name, id).is_some() {
            return Err(Fault::at(name, format!("two nodes are called {}", Quoted(name))));
        }
    }
    let find = |name: &str| {
        let unknown =
            || Fault::at(name, format!("a link names {}, and no node is called that", Quoted(name)));
        ids.get(name).copied().ok_or_else(unknown)
    };

    let mut machine: Machine =
        nodes.iter().map(|node| Device::cpu(&*node.name).with_speed(node.speed.0)).collect();
    let (mut listed, mut slowest) = (FxHashMap::default(), f64::INFINITY);
    for Edge { source, target, speed } in network.edges.iter().filter(|edge| edge.source != edge.target) {
        let (from, to, written) = (find(source)?, find(target)?, speed.as_deref().unwrap_or("Infinity"));
        let speed = written.trim().parse::<f64>().ok().filter(|&speed| speed > 0.0).ok_or_else(|| {
            let link = format!("the link from {} to {}", Quoted(source), Quoted(target));
            Fault::at(source, format!("{link} has speed {}; it must be above 0", Quoted(written)))
        })?;
        if *listed.entry((from, to)).or_insert_with(|| {
            machine = std::mem::take(&mut machine).with_link(&**source, &**target, Link::new(speed));
            slowest = slowest.min(speed);
            speed
        }) != speed
        {
            repairs.count("links listed twice keep their first speed", source);
        }
    }
    let linked = listed.keys().filter(|&&(from, to)| from < to || !listed.contains_key(&(to, from))).count();
    let unlinked = nodes.len() * (nodes.len() - 1) / 2 - linked;
    if unlinked > 0 {
        let speed = if slowest.is_finite() { "the speed of the slowest link" } else { "free transfers" };
        repairs.remark(format!("pairs of nodes with no link get {speed} ({unlinked})"));
        machine = machine.with_network(Link::new(slowest));
    }
    Ok(machine)
}
