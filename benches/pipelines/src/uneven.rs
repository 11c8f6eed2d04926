//! Tasks of very different lengths, where the order decides the time.

use anyhow::Result;
use bench_support::{Row, Sample};

use crate::project::{Project, Stage};
use crate::tool::{Tool, cores};
use crate::{Suite, build};

const SEEDS: u64 = 5;
/// The total sleep over the CPUs.
const SECONDS: f64 = 3.0;
const LONGEST_ITEM: f64 = 0.8 * SECONDS;
const ITEMS_PER_CPU: usize = 8;

fn project(seed: u64) -> Project {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut sizes: Vec<_> = (1..ITEMS_PER_CPU * cores()).map(|_| 1.0 / (0.15 + random.f64())).collect();
    let scale = (SECONDS * cores() as f64 - LONGEST_ITEM) / sizes.iter().sum::<f64>();
    sizes.iter_mut().for_each(|size| *size *= scale);
    sizes.push(LONGEST_ITEM);
    random.shuffle(&mut sizes);
    let stage = |name, input, share: f64| {
        let args = sizes.iter().map(|size| format!("{:.4}", size * share)).collect();
        Stage { name, input, command: "sleep ARG && : > OUT", args }
    };
    Project {
        head: "",
        items: sizes.len(),
        stages: vec![stage("mid", None, 0.3), stage("out", Some("mid"), 0.7)],
    }
}

impl Suite {
    pub fn uneven(&self, peers: &[Tool]) -> Result<()> {
        let tools = self.with_ours("listed.toml", peers);
        let (mut first, mut learned) = (vec![Vec::new(); tools.len()], vec![Vec::new(); tools.len()]);
        for project in (0..SEEDS).map(project) {
            let folder = self.fresh(&project)?;
            for (who, tool) in tools.iter().enumerate() {
                first[who].push(build(tool, &project, &folder, false)?);
                learned[who].push(build(tool, &project, &folder, true)?);
            }
        }
        Row::new("uneven", "lower bound", Sample::of(learned[0].clone()), SECONDS, "s").target(1.05).print();
        for (case, times) in [("uneven", learned), ("uneven/first", first)] {
            let times: Vec<_> = times.into_iter().map(Sample::of).collect();
            for (peer, &theirs) in peers.iter().zip(&times[1..]) {
                Row::new(case, peer.name, times[0], theirs, "s").print();
            }
        }
        Ok(())
    }
}
