//! Random pipelines, and what a first run of one leaves. This knows nothing of the runner.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use fastrand::Rng;

/// Text by path.
pub type Tree = BTreeMap<String, String>;

/// How many files a split makes at most.
const SHARDS: usize = 3;

#[derive(Clone, Debug)]
pub enum Kind {
    /// A task for each of these items, all reading one file.
    List(BTreeSet<String>),
    /// A task for each file of a folder.
    Each,
    /// A folder with a file for each of the first lines of one file.
    Split,
    /// One file from all of a folder's, which it names in one of several ways.
    Gather(usize),
    Link,
    /// Puts a source of its own in capitals.
    InPlace,
}

#[derive(Clone, Debug)]
pub struct Stage {
    pub kind: Kind,
    /// A file, or a folder of `.txt` files.
    pub input: String,
    /// Goes into its command and its outputs.
    pub tag: u32,
    pub is_temp: bool,
}

#[derive(Clone, Debug)]
pub struct Model {
    pub stages: Vec<Stage>,
    /// The user's files.
    pub sources: Tree,
}

pub fn lines(random: &mut Rng) -> String {
    (0..random.usize(1..4)).map(|_| format!("{}\n", random.char('a'..='e'))).collect()
}

impl Model {
    pub fn random(random: &mut Rng) -> Self {
        let mut sources =
            Tree::from(["one.txt", "src/a.txt", "src/b.txt"].map(|path| (path.into(), lines(random))));
        let (mut files, mut folders, mut stages) =
            (vec!["one.txt".to_owned()], vec!["src".to_owned()], Vec::new());
        for at in 0..random.usize(2..6) {
            // The latest are the likeliest, which makes chains.
            let mut pick =
                |from: &[String]| from[random.usize(..from.len()).max(random.usize(..from.len()))].clone();
            let (file, folder) = (pick(&files), pick(&folders));
            let (kind, input) = match random.u32(0..10) {
                0 => (Kind::List(["x", "y"].map(String::from).into()), file),
                1 | 2 => (Kind::Each, folder),
                3 | 4 => (Kind::Split, file),
                5..=7 => (Kind::Gather(random.usize(0..4)), folder),
                8 => (Kind::Link, file),
                _ => (Kind::InPlace, format!("s{at}.txt")),
            };
            let makes_folder = matches!(kind, Kind::List(_) | Kind::Each | Kind::Split);
            if makes_folder {
                folders.push(format!("s{at}"))
            } else {
                files.push(format!("s{at}.txt"))
            }
            sources.extend(matches!(kind, Kind::InPlace).then(|| (input.clone(), lines(random))));
            stages.push(Stage { kind, input, tag: 0, is_temp: makes_folder && random.u32(0..3) == 0 });
        }
        Self { stages, sources }
    }

    /// Halfway through, each command fails or kills the run if a file beside the folder says so.
    pub fn toml(&self) -> String {
        let mut text = String::from("defaults = { env = { LC_ALL = 'C' } }\n");
        for (at, Stage { kind, input, tag, is_temp }) in self.stages.iter().enumerate() {
            let trouble = format!(
                "[ ! -e ../fail{at} ] || exit 1; [ ! -e ../kill{at} ] || {{ kill -9 $PPID; sleep 60; }}"
            );
            let begin = |label: &str| format!("echo t{tag}{label} >> {{outputs}}; {trouble}");
            let (each, inputs, output, run) = match kind {
                Kind::List(items) => {
                    let run = format!("{}; cat {{inputs}} >> {{outputs}}", begin("{item}"));
                    (
                        format!("each = {:?}", Vec::from_iter(items)),
                        input.clone(),
                        format!("s{at}/{{item}}.txt"),
                        run,
                    )
                }
                Kind::Each => {
                    let run = format!("{}; cat {{item}} >> {{outputs}}", begin(""));
                    (format!("each = '{input}/*.txt'"), "p.lib".into(), format!("s{at}/{{stem}}.txt"), run)
                }
                Kind::Split => {
                    let write = format!("echo t{tag}$line >> s{at}/$line.txt; {trouble}");
                    let run =
                        format!("for line in $(sort -u {{inputs}} | sed -n 1,{SHARDS}p); do {write}; done");
                    (String::new(), input.clone(), format!("s{at}/"), run)
                }
                Kind::Gather(way) => {
                    let pattern = format!("{input}/*.txt");
                    let ways = [
                        pattern.clone(),
                        input.clone(),
                        format!("src/../{pattern}"),
                        format!("here/{pattern}"),
                    ];
                    let run = format!("{}; cat {pattern} >> {{outputs}}", begin(""));
                    (String::new(), ways[*way].clone(), format!("s{at}.txt"), run)
                }
                Kind::Link => {
                    let run = format!(": {tag}; ln -s {{inputs}} {{outputs}}; {trouble}");
                    (String::new(), input.clone(), format!("s{at}.txt"), run)
                }
                Kind::InPlace => {
                    let run =
                        format!(": {tag}; sed -i y/abc/ABC/ {input}; {trouble}; sed -i y/de/DE/ {input}");
                    (String::new(), format!("./{input}"), input.clone(), run)
                }
            };
            let temp = if *is_temp { format!("temp = '{output}'") } else { String::new() };
            let keys = format!("name = 's{at}'\n{each}\ninputs = '{inputs}'\noutputs = '{output}'\n{temp}");
            writeln!(text, "[[tasks]]\n{keys}\nrun = '{run}'").unwrap();
        }
        text
    }

    /// The sources and outputs after a first run, with `None` for those that are temporary.
    pub fn expected(&self) -> BTreeMap<String, Option<String>> {
        let (mut tree, mut temps) = (self.sources.clone(), BTreeSet::new());
        for (at, Stage { kind, input, tag, is_temp }) in self.stages.iter().enumerate() {
            let folder = format!("{input}/");
            let files = tree.iter().filter_map(|(path, text)| Some((path.strip_prefix(&folder)?, text)));
            let made: Vec<(String, String)> = match kind {
                Kind::List(items) => items
                    .iter()
                    .map(|item| (format!("s{at}/{item}.txt"), format!("t{tag}{item}\n{}", tree[input])))
                    .collect(),
                Kind::Each => {
                    files.map(|(name, text)| (format!("s{at}/{name}"), format!("t{tag}\n{text}"))).collect()
                }
                Kind::Split => (BTreeSet::from_iter(tree[input].lines()).into_iter().take(SHARDS))
                    .map(|line| (format!("s{at}/{line}.txt"), format!("t{tag}{line}\n")))
                    .collect(),
                Kind::Gather(_) => {
                    vec![(format!("s{at}.txt"), files.fold(format!("t{tag}\n"), |all, it| all + it.1))]
                }
                Kind::Link => vec![(format!("s{at}.txt"), tree[input].clone())],
                Kind::InPlace => vec![(input.clone(), tree[input].to_uppercase())],
            };
            temps.extend(made.iter().filter(|_| *is_temp).map(|(path, _)| path.clone()));
            tree.extend(made);
        }
        tree.into_iter()
            .map(|(path, text)| (path.clone(), (!temps.contains(&path)).then_some(text)))
            .collect()
    }
}
