//! Taking results from the cache.

use std::cell::Cell;
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use bench_support::{Row, missing, peers};
use cache::{Cache, Content, Entry, Output, Settings};

use crate::examples::sweep_programs;
use crate::tool::{Tool, printed};
use crate::{Suite, compare};

const SAMPLES: [u32; 2] = [600, 700];
const ENTRIES: usize = 100_000;

impl Suite {
    pub fn going_back(&self) -> Result<()> {
        let installed = peers::pip("dvc", &["dvc"]).and_then(|dvc| Ok((dvc, sweep_programs()?)));
        let (dvc, programs) = match installed {
            Ok(found) => found,
            Err(why) => {
                missing("DVC", why);
                return Ok(());
            }
        };
        let dvc = |args| Tool::dvc(&dvc, args).with_programs(&programs);
        let folders = [self.sweep("restore")?, self.sweep("restore-dvc")?];
        fs::write(folders[1].join("dvc.yaml"), include_str!("../dvc.yaml"))?;
        fs::create_dir(folders[1].join("scores"))?;
        fs::create_dir(folders[1].join("means"))?;
        for args in ["init --no-scm", "config core.check_update false"] {
            dvc(args).run(&folders[1])?;
        }

        let turns = [Cell::new(0), Cell::new(0)];
        let switch = |who: usize| -> Result<f64> {
            let samples = SAMPLES[turns[who].replace(turns[who].get() + 1) % 2];
            fs::write(folders[who].join("params.yaml"), format!("samples: {samples}\n"))?;
            let ours = Tool::hetsched(&self.binary, &format!("run --set samples={samples}"));
            Ok([ours.with_programs(&programs), dvc("repro")][who].run(&folders[who])?.seconds)
        };
        for who in [0, 0, 1, 1] {
            switch(who)?;
        }
        let times = compare(5, 2, |who| {
            let seconds = switch(who)?;
            let said = printed(&folders[who])?;
            let [restored, ran] = [["restored", "succeeded"], ["is cached", "Running stage"]][who];
            ensure!(said.contains(restored) && !said.contains(ran), "not all was restored: {said}");
            Ok(seconds)
        })?;
        let [ours, theirs] = folders.map(|folder| fs::read(folder.join("ranking.txt")));
        ensure!(ours? == theirs?, "the two rankings differ");
        Row::new("restore", "dvc", times[0], times[1], "s").target(0.1).note(dvc("").version()?).print();
        Ok(())
    }

    pub fn large_cache(&self) -> Result<()> {
        let pipeline = "params = { value = 0 }\n[[tasks]]\nname = 't'\neach = { from = 1, to = 10 }\n\
                        outputs = ['out/{item}']\nrun = 'echo {params.value} > {outputs}'\n";
        let folders = [self.empty("cache-large")?, self.empty("cache-small")?];
        let run = |who: usize, value: usize| {
            Tool::hetsched(&self.binary, &format!("run --set value={value}")).run(&folders[who])
        };
        for (who, folder) in folders.iter().enumerate() {
            fs::write(folder.join("pipeline.toml"), pipeline)?;
            run(who, 0)?;
            run(who, 1)?;
        }
        fill_cache(&folders[0])?;
        let turns = [Cell::new(0), Cell::new(0)];
        let next_turn = |who: usize| turns[who].replace(turns[who].get() + 1);
        for (case, is_new, expected) in
            [("large-cache", false, "10 restored"), ("large-cache/miss", true, "10 succeeded")]
        {
            let times = compare(41, 2, |who| {
                let turn = next_turn(who);
                let seconds = run(who, if is_new { turn } else { turn % 2 })?.seconds;
                ensure!(printed(&folders[who])?.contains(expected), "{case}: not {expected}");
                Ok(seconds)
            })?;
            Row::new(case, "small cache", times[0], times[1], "s").target(1.1).print();
        }
        Ok(())
    }
}

/// Adds results as that many runs would, without the time that their commands take.
fn fill_cache(folder: &Path) -> Result<()> {
    let home = folder.join(".hetsched/cache");
    let cache = Cache::new(folder, &home, &Settings::default());
    let mut random = fastrand::Rng::with_seed(0);
    let scratch = folder.join("scratch");
    for number in 0..ENTRIES {
        let path = format!("earlier/{number}");
        let hash = std::array::from_fn(|_| random.u8(..));
        let file = Output { path: path.clone(), content: Content::File { hash, size: 0, mode: 0o644 } };
        let key = std::array::from_fn(|_| random.u8(..));
        cache.record(Entry { key, reads: vec![0; 100], seconds: 1.0, files: vec![file], ..Entry::default() });
        fs::write(&scratch, "")?;
        cache.keep(&scratch, &path, Some(hash))?;
    }
    cache.close();
    ensure!(cache::holdings(&cache::Store::local(&home)).results > ENTRIES, "the cache has too little room");
    Ok(())
}
