//! The table of a large sweep's results.

use std::fs;

use anyhow::{Result, ensure};
use bench_support::Row;

use crate::tool::{Tool, printed};
use crate::{Suite, compare};

const TRIALS: usize = 10_000;
const LIMIT_SECONDS: f64 = 1.0;
const PIPELINE: &str = r#"params = { epochs = 1 }
shell = ["sh", "-ec"]
[[tasks]]
name = "trial-{item.width}-{item.seed}"
each = { grid = { width = { from = 1, to = 100 }, seed = { from = 1, to = 100 } } }
metrics = ["runs/{item.width}-{item.seed}.json"]
run = '''echo '{"loss": 0.{item.seed}{item.width}, "val": {"f1": 0.{item.width}, "steps": {params.epochs}} }' > {outputs}'''
"#;

impl Suite {
    pub fn results(&self) -> Result<()> {
        let folder = self.empty("results")?;
        fs::write(folder.join("pipeline.toml"), PIPELINE)?;
        for (epochs, case) in [(1, "results"), (2, "results/earlier")] {
            Tool::hetsched(&self.binary, &format!("run --set epochs={epochs}")).run(&folder)?;
            let times = compare(9, 1, |_| {
                let seconds = Tool::hetsched(&self.binary, "results --sort loss").run(&folder)?.seconds;
                let table = printed(&folder)?;
                let restorable = table.lines().filter(|line| line.ends_with("yes")).count();
                ensure!(restorable == epochs * TRIALS, "{case}: {restorable} rows can be restored");
                Ok(seconds)
            })?;
            Row::new(case, "limit", times[0], LIMIT_SECONDS, "s").target(1.0).print();
        }
        Ok(())
    }
}
