//! `map` beside GNU parallel and xargs.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use bench_support::{Row, Sample};

use crate::project::Project;
use crate::tool::{ITEMS, Tool, printed};
use crate::{Suite, build, compare, remove};

const ROUNDS: usize = 5;
const COMMANDS: usize = 2000;
const LINES: usize = 30_000_000;
const UNEVEN_ITEMS: usize = 200;
const MOST_MEBIBYTES: f64 = 100.0;

impl Suite {
    /// `wanted` tells which cases to run, by name.
    pub fn map(&self, peers: &[Tool], wanted: &dyn Fn(&str) -> bool) -> Result<()> {
        if wanted("map") {
            self.trivial_items(peers)?;
        }
        let parallel = peers.iter().find(|peer| peer.name == "parallel");
        if let Some(parallel) = parallel
            && wanted("map/keep-order")
        {
            self.uneven_items(parallel)?;
        }
        if !wanted("map/pipe") && !wanted("map/memory") {
            return Ok(());
        }
        let folder = self.empty("scratch")?;
        let mut lines = BufWriter::new(File::create(folder.join(ITEMS))?);
        (1..=LINES).try_for_each(|number| writeln!(lines, "{number}"))?;
        lines.flush()?;
        // First, since a child's peak begins at this process's, which checking the blocks raises.
        if wanted("map/memory") {
            self.map_memory(&folder)?;
        }
        if let Some(parallel) = parallel
            && wanted("map/pipe")
        {
            self.blocks(parallel, &folder)?;
        }
        Ok(())
    }

    fn ours(&self, args: &str) -> Tool {
        Tool::hetsched(&self.binary, &format!("map {args}"))
    }

    fn trivial_items(&self, peers: &[Tool]) -> Result<()> {
        let project = Project::flat(COMMANDS, "touch OUT");
        let folder = self.fresh(&project)?;
        fs::write(folder.join(ITEMS), String::from_iter(project.outputs().map(|output| output + "\n")))?;
        let tools = [&[self.ours("touch")], peers].concat();
        let times = compare(ROUNDS, tools.len(), |who| build(&tools[who], &project, &folder, false))?;
        for (peer, &theirs) in peers.iter().zip(&times[1..]) {
            let target = if peer.name == "xargs" { 1.0 } else { 1.0 / 6.0 };
            Row::new("map", peer.name, times[0], theirs, "s").target(target).print();
        }
        Ok(())
    }

    fn uneven_items(&self, parallel: &Tool) -> Result<()> {
        let folder = self.empty("scratch")?;
        let mut random = fastrand::Rng::with_seed(0);
        let items =
            String::from_iter((0..UNEVEN_ITEMS).map(|_| format!("{:.3}\n", 0.02 / (0.02 + random.f64()))));
        fs::write(folder.join(ITEMS), &items)?;
        let times =
            self.against(parallel, "-j8 -k sleep {}; echo {}", &folder, &|| Ok(printed(&folder)? == items))?;
        Row::new("map/keep-order", parallel.name, times[0], times[1], "s").target(1.0).print();
        Ok(())
    }

    fn blocks(&self, parallel: &Tool, folder: &Path) -> Result<()> {
        let is_counted = || Ok(sum(folder)? == LINES);
        let is_whole = || Ok(printed(folder)? == fs::read_to_string(folder.join(ITEMS))?);
        let cases: [(_, _, &dyn Fn() -> Result<bool>); 3] = [
            ("map/pipe", "--pipe wc -l", &is_counted),
            ("map/pipe/10M", "--pipe --block 10M wc -l", &is_counted),
            ("map/pipe/back", "--pipe -k cat", &is_whole),
        ];
        for (case, args, is_right) in cases {
            let times = self.against(parallel, args, folder, is_right)?;
            Row::new(case, parallel.name, times[0], times[1], "s").target(1.0 / 3.0).print();
        }
        Ok(())
    }

    fn map_memory(&self, folder: &Path) -> Result<()> {
        let blocks = folder.join(ITEMS).metadata()?.len() >> 20;
        let first_waits =
            format!("[ {{#}} != 1 ] || until [ -e {blocks} ]; do sleep 0.1; done; cat; : > {{#}}");
        let row = |case, args: &str| -> Result<Row> {
            let peak = self.ours(args).run(folder)?.mebibytes;
            Ok(Row::new(case, "limit", peak, MOST_MEBIBYTES, "MiB").target(1.0))
        };
        let listed = row("map/memory", "-X echo {} | wc -w")?;
        ensure!(sum(folder)? == LINES, "not every item was passed on");
        listed.print();
        row("map/memory/waiting", &format!("-j2 --pipe -k {first_waits}"))?.print();
        Ok(())
    }

    /// Our times and GNU parallel's for the same arguments, each checked by `is_right`.
    fn against(
        &self,
        parallel: &Tool,
        args: &str,
        folder: &Path,
        is_right: &dyn Fn() -> Result<bool>,
    ) -> Result<Vec<Sample>> {
        let tools = [self.ours(args), parallel.with_args(args)];
        compare(ROUNDS, tools.len(), |who| {
            remove(&folder.join(tools[who].state));
            let seconds = tools[who].run(folder)?.seconds;
            ensure!(is_right()?, "{} printed something else", tools[who].name);
            Ok(seconds)
        })
    }
}

/// Of the numbers that were printed.
fn sum(folder: &Path) -> Result<usize> {
    printed(folder)?.split_whitespace().map(|number| Ok(number.parse::<usize>()?)).sum()
}
