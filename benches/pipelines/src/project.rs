//! One set of commands, written out for each tool.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::Result;
use serde_json::json;

/// A command per item. It reads `INPUT/ITEM` if it has an input, and writes `NAME/ITEM`.
pub struct Stage {
    pub name: &'static str,
    pub input: Option<&'static str>,
    /// With `OUT` for the output and `ARG` for the item's argument.
    pub command: &'static str,
    /// One per item, or none.
    pub args: Vec<String>,
}

pub struct Project {
    /// Lines for the top of hetsched's `each.toml`.
    pub head: &'static str,
    pub items: usize,
    pub stages: Vec<Stage>,
}

struct Step {
    name: String,
    input: Option<String>,
    output: String,
    command: String,
}

impl Project {
    /// Independent commands.
    pub fn flat(items: usize, command: &'static str) -> Self {
        Self { head: "", items, stages: vec![Stage { name: "out", input: None, command, args: Vec::new() }] }
    }

    /// Two stages, the first of which reads a source.
    pub fn chained(tasks: usize) -> Self {
        let stage = |name, input| Stage { name, input: Some(input), command: "touch OUT", args: Vec::new() };
        Self { head: "", items: tasks / 2, stages: vec![stage("mid", "src"), stage("out", "mid")] }
    }

    pub fn outputs(&self) -> impl Iterator<Item = String> {
        self.steps().map(|step| step.output)
    }

    fn steps(&self) -> impl Iterator<Item = Step> {
        self.stages.iter().flat_map(|stage| {
            (0..self.items).map(move |item| {
                let output = format!("{}/{item}", stage.name);
                let arg = stage.args.get(item).map_or("", String::as_str);
                Step {
                    name: format!("{}-{item}", stage.name),
                    input: stage.input.map(|folder| format!("{folder}/{item}")),
                    command: stage.command.replace("OUT", &output).replace("ARG", arg),
                    output,
                }
            })
        })
    }

    /// Writes the files of every tool into `folder`, with the sources and the folders for outputs.
    pub fn write(&self, folder: &Path) -> Result<PathBuf> {
        for stage in &self.stages {
            fs::create_dir_all(folder.join(stage.name))?;
        }
        if let Some(sources) =
            self.stages[0].input.map(|name| folder.join(name)).filter(|path| !path.exists())
        {
            fs::create_dir(&sources)?;
            (0..self.items).try_for_each(|item| fs::write(sources.join(item.to_string()), ""))?;
        }
        fs::write(folder.join("each.toml"), self.fanned_out()?)?;
        fs::write(folder.join("listed.toml"), self.listed_toml()?)?;
        fs::write(folder.join("listed.json"), self.listed_json())?;
        fs::write(folder.join("build.ninja"), self.ninja()?)?;
        fs::write(folder.join("Makefile"), self.makefile()?)?;
        fs::write(folder.join("Snakefile"), self.snakefile()?)?;
        Ok(folder.into())
    }

    /// Removes the outputs, and returns how many there were.
    pub fn clear(&self, folder: &Path) -> usize {
        self.outputs().filter(|output| fs::remove_file(folder.join(output)).is_ok()).count()
    }

    /// Has ninja accept outputs that another tool made, with a log that begins as `sample` does.
    pub fn pass_for_ninja(&self, folder: &Path, sample: &str) -> Result<()> {
        let mut log = format!("{}\n", sample.lines().next().unwrap_or_default());
        for output in self.outputs() {
            let time = fs::metadata(folder.join(&output))?.modified()?.duration_since(UNIX_EPOCH)?;
            writeln!(log, "0\t1\t{}\t{output}\t{:x}", time.as_nanos(), u64::MAX)?;
        }
        fs::write(folder.join(".ninja_log"), log)?;
        let rules = self.ninja()?.replace("  command =", "  generator = 1\n  command =");
        Ok(fs::write(folder.join("build.ninja"), rules)?)
    }

    pub fn commands(&self) -> usize {
        self.items * self.stages.len()
    }

    fn fanned_out(&self) -> Result<String> {
        let mut text = format!("{}\n", self.head);
        for Stage { name, input, command, .. } in &self.stages {
            writeln!(
                text,
                "[[tasks]]\nname = '{name}-{{item}}'\neach = {{ from = 0, to = {} }}",
                self.items - 1
            )?;
            input.iter().try_for_each(|folder| writeln!(text, "inputs = ['{folder}/{{item}}']"))?;
            writeln!(text, "outputs = ['{name}/{{item}}']\nrun = '{}'", command.replace("OUT", "{outputs}"))?;
        }
        Ok(text)
    }

    fn listed_toml(&self) -> Result<String> {
        let mut text = String::new();
        for Step { name, input, output, command } in self.steps() {
            writeln!(text, "[[tasks]]\nname = '{name}'\noutputs = ['{output}']\nrun = '{command}'")?;
            input.iter().try_for_each(|input| writeln!(text, "inputs = ['{input}']"))?;
        }
        Ok(text)
    }

    fn listed_json(&self) -> String {
        let task = |s: Step| json!({"name": s.name, "inputs": s.input.as_slice(), "outputs": [s.output], "run": s.command});
        format!(
            "{{\"tasks\": [{}]}}",
            Vec::from_iter(self.steps().map(|step| task(step).to_string())).join(",\n")
        )
    }

    fn ninja(&self) -> Result<String> {
        let mut text = String::new();
        for Stage { name, command, .. } in &self.stages {
            writeln!(
                text,
                "rule {name}\n  command = {}",
                command.replace("OUT", "$out").replace("ARG", "$arg")
            )?;
        }
        for Stage { name, input, args, .. } in &self.stages {
            for item in 0..self.items {
                let input = input.map(|folder| format!(" {folder}/{item}")).unwrap_or_default();
                writeln!(text, "build {name}/{item}: {name}{input}")?;
                args.get(item).iter().try_for_each(|arg| writeln!(text, "  arg = {arg}"))?;
            }
        }
        Ok(text)
    }

    fn makefile(&self) -> Result<String> {
        let last = self.steps().skip(self.commands() - self.items);
        let mut text = format!("all: {}\n", Vec::from_iter(last.map(|step| step.output)).join(" "));
        for Step { input, output, command, .. } in self.steps() {
            writeln!(text, "{output}: {}\n\t{command}", input.unwrap_or_default())?;
        }
        Ok(text)
    }

    fn snakefile(&self) -> Result<String> {
        let last = self.stages.last().map_or("", |stage| stage.name);
        let mut text = format!("rule all:\n  input: expand('{last}/{{i}}', i=range({}))\n", self.items);
        for Stage { name, input, command, args } in &self.stages {
            writeln!(text, "rule {name}:")?;
            input.iter().try_for_each(|folder| writeln!(text, "  input: '{folder}/{{i}}'"))?;
            writeln!(text, "  output: '{name}/{{i}}'")?;
            if !args.is_empty() {
                writeln!(text, "  params: arg=lambda w: {args:?}[int(w.i)]")?;
            }
            writeln!(
                text,
                "  shell: '{}'",
                command.replace("OUT", "{output}").replace("ARG", "{params.arg}")
            )?;
        }
        Ok(text)
    }
}
