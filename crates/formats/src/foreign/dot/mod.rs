//! Graphviz DOT: DAGGEN's (`size`), Sinnen's (`Weight`), and the drawings of build and workflow tools.
//!
//! The parser is our own: the published ones are under the GPL, or refuse names outside ASCII and
//! `a -> {b c}`, or panic or overflow the stack on broken input. This one builds no syntax tree.

mod attributes;
mod label;
mod lexer;
mod parser;

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};
use taskgraph::TaskId;

use self::parser::{Digraph, Node};
use crate::Document;
use crate::draft::Draft;
use crate::error::Fault;

/// Snakemake numbers its nodes anew each time that it draws a workflow.
const SNAKEMAKE_GRAPH: &str = "snakemake_dag";
/// A memory address has at least this many hexadecimal digits after its `0x`.
const ADDRESS_DIGITS: usize = 6;

pub(crate) fn read(text: &str) -> Result<Document, Fault> {
    let graph = parser::parse(text)?;
    let has_costs = graph.nodes.iter().any(|node| node.attributes.seconds().is_some());
    let mut draft = Draft::default();
    for (node, name) in graph.nodes.iter().zip(names(&graph, has_costs)) {
        let task_type = node.attributes.label(&graph.labels).map(|label| label.first_line(&node.id));
        let task_type = task_type.filter(|task_type| *task_type != node.id);
        draft.task(&name, node.attributes.seconds().unwrap_or(0.0), task_type.as_deref())?;
    }
    let Digraph { nodes, edges, mut repairs, .. } = graph;
    drop(nodes);
    for (from, to, bytes) in edges {
        draft.edge(TaskId::new(from as usize), TaskId::new(to as usize), bytes)?;
    }
    if !has_costs {
        repairs.no_costs(&mut draft);
    }
    Ok(draft.finish(None, repairs.summary()))
}

/// Each node's name. Those that would share one are numbered.
fn names<'g>(graph: &'g Digraph<'_>, has_costs: bool) -> Vec<Cow<'g, str>> {
    let shown = graph.nodes.iter().map(|node| shown_name(graph, node, has_costs));
    if shown.clone().all(|name| name.is_none()) {
        return graph.nodes.iter().map(|node| Cow::Borrowed(&*node.id)).collect();
    }
    let shown: Vec<_> = shown.collect();
    let wanted = || graph.nodes.iter().zip(&shown).map(|(node, shown)| shown.as_deref().unwrap_or(&node.id));
    let mut taken = FxHashSet::default();
    let repeated = wanted().filter(|name| !taken.insert(*name));
    let mut last_numbers: FxHashMap<_, _> = repeated.map(|name| (name, 0)).collect();
    let unique = |name: &str| {
        let Some(number) = last_numbers.get_mut(name) else { return name.to_owned() };
        loop {
            *number += 1;
            let numbered = format!("{name} #{number}");
            if !taken.contains(&*numbered) {
                return numbered;
            }
        }
    };
    wanted().map(unique).map(Cow::Owned).collect()
}

/// What to call a node in place of its id. A file with costs was written to be planned, and plans
/// refer to its ids, so it keeps those that last from one export to the next.
fn shown_name(graph: &Digraph<'_>, Node { id, attributes }: &Node<'_>, has_costs: bool) -> Option<String> {
    if has_costs && !is_address(id) && graph.name != SNAKEMAKE_GRAPH {
        return None;
    }
    match attributes.label(&graph.labels).filter(|label| label.first_line(id) != *id) {
        Some(label) => Some(label.on_one_line(id)),
        None => (!has_costs && is_address(id)).then(|| "task".to_owned()),
    }
}

fn is_address(id: &str) -> bool {
    let digits = id.rsplit_once("0x").map_or("", |(_, digits)| digits);
    digits.len() >= ADDRESS_DIGITS && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
}
