//! Generated DOT files mean to us what they mean to Graphviz.

use std::collections::BTreeMap;
use std::process::Command;

use fastrand::Rng;
use formats::{Format, Work};
use taskgraph::{Machine, Problem};

const FILES: u64 = 1500;
const NODES: usize = 40;

/// Makes Graphviz print each graph's nodes and edges, with the attributes that they end up with.
const LISTING: &str = r#"
    BEG_G { printf("graph\n"); }
    N { printf("%s||%s|%s|%s\n", name, aget($, "Weight"), aget($, "size"), aget($, "weight")); }
    E { printf("%s|%s|%s|%s|%s\n", tail.name, head.name, aget($, "Weight"), aget($, "size"), aget($, "weight")); }
"#;

/// Seconds under `(node, "")`, and bytes under `(tail, head)`.
type Figures = BTreeMap<(String, String), f64>;

struct Writer {
    random: Rng,
    is_strict: bool,
}

impl Writer {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.usize(..choices.len())]
    }

    fn several(&mut self, most: usize, joint: &str, mut one: impl FnMut(&mut Self) -> String) -> String {
        (0..self.random.usize(1..=most)).map(|_| one(self)).collect::<Vec<_>>().join(joint)
    }

    fn attributes(&mut self) -> String {
        let joint = self.pick(&[", ", "; ", " ", "]["]);
        let list = self.several(2, joint, |this| {
            let value = this.pick(&["1", "20", "\"3e9\"", ".5", "\"\"", "\"4\" + \"0\""]);
            format!("{} = {value}", this.pick(&["Weight", "size", "\"size\"", "weight", "color"]))
        });
        format!("[{list}]")
    }

    fn node(&mut self) -> String {
        let (number, quote) = (self.random.usize(..NODES), self.pick(&["", "\""]));
        format!("{quote}n{number}{quote}{}", self.pick(&["", "", ":port", ":port:n"]))
    }

    fn operand(&mut self, depth: usize) -> String {
        if depth == 3 || self.random.u8(..4) > 0 {
            return self.several(2, ", ", Self::node);
        }
        self.subgraph(depth)
    }

    fn subgraph(&mut self, depth: usize) -> String {
        let head = self.pick(&["", "subgraph", "subgraph s", "SubGraph \"s\"", "subgraph cluster_t"]);
        format!("{head} {{ {} }}", self.statements(3, depth + 1))
    }

    fn statements(&mut self, most: usize, depth: usize) -> String {
        let joint = self.pick(&["; ", "\n", " /* n1 -> n0 */ ", " // n1\n"]);
        self.several(most, joint, |this| {
            let attributes = if this.random.bool() { this.attributes() } else { String::new() };
            match this.random.u8(..8) {
                0 | 1 => format!("{} {}", this.pick(&["node", "edge", "NODE", "graph"]), this.attributes()),
                2 => "size = 7".to_owned(),
                3 | 4 if depth < 3 => format!("{} {attributes}", this.subgraph(depth)),
                5 => format!("{} {attributes}", this.several(2, ", ", Self::node)),
                _ => {
                    let key = if this.is_strict { "" } else { this.pick(&["", "[key=a]", "[key=b]"]) };
                    let edge = format!(
                        "{} -> {}",
                        this.operand(depth),
                        this.several(2, " -> ", |this| this.operand(depth))
                    );
                    // Stating an edge twice is how `strict` and `key` come to matter.
                    let again = if this.random.u8(..4) == 0 {
                        format!("; {edge} {key}{}", this.attributes())
                    } else {
                        String::new()
                    };
                    format!("{edge} {attributes}{key}{again}")
                }
            }
        })
    }
}

fn generated(seed: u64) -> String {
    let mut writer = Writer { random: Rng::with_seed(seed), is_strict: seed.is_multiple_of(3) };
    format!("{} digraph {{ {} }}\n", if writer.is_strict { "strict" } else { "" }, writer.statements(6, 0))
}

/// Applies the manual's order of attributes to what Graphviz found.
fn theirs(listing: &str) -> Figures {
    let mut figures = Figures::new();
    for line in listing.lines() {
        let fields: Vec<_> = line.split('|').collect();
        let [weight, size, layout_weight] = [2, 3, 4].map(|field| fields[field].parse::<f64>().ok());
        let size = if fields[1].is_empty() { size.map(|flop| flop / 1e9) } else { size };
        *figures.entry((fields[0].into(), fields[1].into())).or_default() +=
            weight.or(size).or(layout_weight).unwrap_or(0.0);
    }
    figures
}

/// `None` for a graph with a cycle.
fn ours(text: &str) -> Option<Figures> {
    let Work::Graph(graph) = formats::parse(text, Format::Dot).expect(text).work else {
        panic!("not a graph")
    };
    let problem = Problem::new(graph, Machine::identical(1)).ok()?;
    let name = |task| problem.task_name(task).to_owned();
    let nodes =
        problem.tasks().map(|task| ((name(task), String::new()), problem.costs(task).next().unwrap().1));
    Some(nodes.chain(problem.edges().map(|(from, to, bytes)| ((name(from), name(to)), bytes))).collect())
}

fn has_cycle(figures: &Figures) -> bool {
    let mut edges: Vec<_> = figures.keys().filter(|(_, head)| !head.is_empty()).collect();
    while let Some(first) = edges.iter().position(|(tail, _)| edges.iter().all(|(_, head)| head != tail)) {
        edges.swap_remove(first);
    }
    !edges.is_empty()
}

#[test]
#[ignore = "needs Graphviz's gvpr"]
fn attributes_and_subgraphs_agree_with_graphviz() {
    let (files, folder) = ((0..FILES).map(generated).collect::<Vec<_>>(), tempfile::tempdir().unwrap());
    let path = folder.path().join("graphs.dot");
    std::fs::write(&path, files.concat()).unwrap();
    let output = Command::new("gvpr").args(["-q", LISTING]).arg(path).output().expect("gvpr is installed");
    let printed = String::from_utf8(output.stdout).unwrap();
    let listings: Vec<_> = printed.split("graph\n").skip(1).collect();
    assert_eq!(listings.len(), files.len(), "{}", String::from_utf8_lossy(&output.stderr));

    let mut compared = 0;
    for (text, listing) in files.iter().zip(listings) {
        let theirs = theirs(listing);
        let expected = (!has_cycle(&theirs)).then_some(theirs);
        compared += u64::from(expected.is_some());
        assert_eq!(ours(text), expected, "{text}");
    }
    assert!(compared > FILES / 3, "only {compared} graphs had no cycle");
}
