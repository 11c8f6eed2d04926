//! The cost of starting a command.

use anyhow::Result;
use bench_support::Row;

use crate::project::Project;
use crate::tool::Tool;
use crate::{Suite, build, compare};

const COMMANDS: usize = 2000;
const ROUNDS: usize = 5;

pub struct Case {
    pub name: &'static str,
    head: &'static str,
    items: usize,
    command: &'static str,
    keeps_state: bool,
    /// The highest ratio to each peer that meets the target.
    targets: &'static [(&'static str, f64)],
}

const PLAIN: Case = Case {
    name: "trivial",
    head: "",
    items: COMMANDS,
    command: "touch OUT",
    keeps_state: false,
    targets: &[("ninja", 1.0), ("make", 1.25)],
};
const SHELL: Case = Case { name: "trivial/shell", command: "echo > OUT", targets: &[], ..PLAIN };

pub const FEW: Case = Case { name: "trivial/100", items: 100, ..PLAIN };
pub const CASES: [Case; 5] = [
    PLAIN,
    Case {
        name: "trivial/untraced",
        head: "defaults = { trace = false }",
        targets: &[("make", 1.15)],
        ..PLAIN
    },
    SHELL,
    Case { name: "trivial/shell/sh", head: "shell = ['/bin/sh', '-c']", targets: &[("ninja", 1.0)], ..SHELL },
    Case { name: "trivial/learned", keeps_state: true, ..PLAIN },
];

impl Suite {
    pub fn trivial(&self, case: &Case, peers: &[Tool]) -> Result<()> {
        let project = Project { head: case.head, ..Project::flat(case.items, case.command) };
        let (folder, tools) = (self.fresh(&project)?, self.with_ours("each.toml", peers));
        build(&tools[0], &project, &folder, false)?;
        let times =
            compare(ROUNDS, tools.len(), |who| build(&tools[who], &project, &folder, case.keeps_state))?;
        for (peer, &theirs) in peers.iter().zip(&times[1..]) {
            let row = Row::new(case.name, peer.name, times[0], theirs, "s");
            let target = case.targets.iter().find(|(name, _)| *name == peer.name);
            Row { target: target.map(|(_, ratio)| *ratio), ..row }.print();
        }
        Ok(())
    }
}
