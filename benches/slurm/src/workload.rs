//! The same work, written for both tools.

use std::fmt::Write;

use serde_json::{Value, json};

/// For each item, a chain of stages that sleep; then one task that gathers them.
pub struct Workload {
    /// The seconds of each stage, for each item.
    stages: Vec<Vec<f64>>,
}

impl Workload {
    pub fn short() -> Self {
        Self { stages: vec![vec![0.5; 200]] }
    }

    /// Most items are quick, and a few take many times as long, at every stage.
    pub fn uneven() -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        let sizes = Vec::from_iter((0..24).map(|_| (1.0 - random.f64()).powf(-0.9).min(20.0)));
        let stage = |seconds: f64| sizes.iter().map(|size| (size * seconds * 10.0).round() / 10.0).collect();
        Self { stages: [0.3, 1.0, 0.2].map(stage).into() }
    }

    pub fn items(&self) -> usize {
        self.stages[0].len()
    }

    pub fn tasks(&self) -> usize {
        self.stages.len() * self.items() + 1
    }

    /// No cost is given.
    pub fn for_hetsched(&self) -> String {
        let mut tasks = Vec::<Value>::new();
        for (stage, times) in self.stages.iter().enumerate() {
            for (item, seconds) in times.iter().enumerate() {
                let inputs = Vec::from_iter(stage.checked_sub(1).map(|before| format!("s{before}/{item}")));
                let (name, output) = (format!("s{stage}-{item}"), format!("s{stage}/{item}"));
                let run = format!("sleep {seconds}; echo {item} > {output}");
                tasks.push(json!({ "name": name, "type": format!("s{stage}"), "run": run, "inputs": inputs, "outputs": [output] }));
            }
        }
        let last = format!("s{}/*", self.stages.len() - 1);
        tasks.push(
            json!({ "name": "all", "run": "cat {inputs} > all", "inputs": [last], "outputs": ["all"] }),
        );
        json!({ "tasks": tasks }).to_string()
    }

    pub fn for_snakemake(&self) -> String {
        let (last, items) = (self.stages.len() - 1, self.items());
        let mut text = format!(
            "SECONDS = {:?}\n\nrule all:\n    input: expand('s{last}/{{item}}', item=range({items}))\n    \
             output: 'all'\n    shell: 'cat {{input}} > all'\n",
            self.stages
        );
        for stage in 0..=last {
            let input = stage
                .checked_sub(1)
                .map_or(String::new(), |before| format!("    input: 's{before}/{{item}}'\n"));
            let _ = write!(
                text,
                "\nrule s{stage}:\n{input}    output: 's{stage}/{{item}}'\n    \
                 params: seconds=lambda wildcards: SECONDS[{stage}][int(wildcards.item)]\n    \
                 shell: 'sleep {{params.seconds}}; echo {{wildcards.item}} > {{output}}'\n"
            );
        }
        text
    }

    /// Snakemake's options that put all the items' chains into eight jobs, one for each of the node's CPUs.
    pub fn snakemake_groups(&self) -> Vec<String> {
        let groups = (0..self.stages.len()).map(|stage| format!("s{stage}=g"));
        let components = ["--group-components".into(), format!("g={}", self.items().div_ceil(8))];
        ["--cores", "1", "--groups"].map(String::from).into_iter().chain(groups).chain(components).collect()
    }
}
