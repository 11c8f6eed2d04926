//! Random pipelines, and what a first run of one leaves. This knows nothing of the runner.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use fastrand::Rng;

/// Text by path.
pub type Tree = BTreeMap<String, String>;

/// How many files a split makes at most.
const SHARDS: usize = 3;

/// Files that never change. The scripts read what no task lists or names.
pub const FIXED: [(&str, &str); 6] = [
    ("p.lib", ""),
    ("lib/main.sh", "cd lib; cat $(cat which)\n"),
    ("lib/all.sh", "cat extra/*.txt\n"),
    ("lib/has.sh", "for x in a b c; do if [ -e extra/$x.txt ]; then echo has$x; fi; done\n"),
    ("lib/show.sh", "cat s$1.txt\n"),
    ("lib/peek.sh", "cat s$1.txt || true\n"),
];

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// A task for each of these items, all reading one file.
    List(BTreeSet<String>),
    /// A task for each file of a folder.
    Each,
    /// A folder with a file for each of the first lines of one file.
    Split,
    /// One file from all of a folder's, which it names in one of several ways.
    Gather(usize),
    Copy,
    /// A copy by way of a checkpoint, which it trusts if that is there.
    Keep,
    Link,
    /// Puts a source of its own in capitals.
    InPlace,
    /// Moves the files of a folder of its own into its output.
    Consume,
}

/// What a command reads besides its inputs, and adds to its output.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unlisted {
    Nothing,
    Named,
    Variable,
    /// One of two files, which a third chooses.
    Module,
    Folder,
    /// Which files of that folder exist, by a test for each.
    Presence,
    /// The output of this stage.
    Output(usize),
    /// The same, but it succeeds if that is missing.
    OptionalOutput(usize),
}

#[derive(Clone, Debug)]
pub struct Stage {
    /// Its output is `sID.txt`, or lies in `sID/`.
    pub id: usize,
    pub kind: Kind,
    /// A file, or a folder of `.txt` files.
    pub input: String,
    pub unlisted: Unlisted,
    /// The file's value of its parameter, which goes into its outputs.
    pub value: u32,
    /// The value from `--set`.
    pub set: Option<u32>,
    pub is_temp: bool,
    /// Whether its output has a line `nLABEL=NUMBER`, with another number each time.
    pub is_noisy: bool,
    /// Whether its folder is the user's link.
    pub is_elsewhere: bool,
}

#[derive(Clone, Debug)]
pub struct Model {
    pub stages: Vec<Stage>,
    /// The user's files.
    pub sources: Tree,
    /// The source that the link `one.txt` leads to.
    pub current: &'static str,
    pub variable: u32,
    /// What the tasks' names begin with.
    pub prefix: char,
}

pub fn lines(random: &mut Rng) -> String {
    (0..random.usize(1..4)).map(|_| format!("{}\n", random.char('a'..='e'))).collect()
}

impl Stage {
    pub fn makes_folder(&self) -> bool {
        matches!(self.kind, Kind::List(_) | Kind::Each | Kind::Split)
    }

    /// Its file or folder.
    pub fn output(&self) -> String {
        if self.makes_folder() { format!("s{}", self.id) } else { format!("s{}.txt", self.id) }
    }

    pub fn needs(&self, other: &Stage) -> bool {
        let unlisted = [Unlisted::Output(other.id), Unlisted::OptionalOutput(other.id)];
        (self.id != other.id && self.input == other.output()) || unlisted.contains(&self.unlisted)
    }

    fn random(id: usize, earlier: &[Stage], random: &mut Rng) -> Self {
        let mut pick = |source: &str, is_folder: bool| {
            let made = earlier.iter().filter(|stage| stage.makes_folder() == is_folder).map(Stage::output);
            let from = Vec::from_iter([source.to_owned()].into_iter().chain(made));
            // The latest are the likeliest, which makes chains.
            from[random.usize(..from.len()).max(random.usize(..from.len()))].clone()
        };
        let file = pick("one.txt", false);
        let folder = pick("src", true);
        let (kind, input) = match random.u32(0..16) {
            0 | 1 => (Kind::List(["x", "y"].map(String::from).into()), file),
            2..=4 => (Kind::Each, folder),
            5 | 6 => (Kind::Split, file),
            7..=9 => (Kind::Gather(random.usize(0..4)), folder),
            10 | 11 => (Kind::Copy, file),
            12 => (Kind::Keep, file),
            13 => (Kind::Link, file),
            14 => (Kind::InPlace, format!("s{id}.txt")),
            _ => (Kind::Consume, format!("inbox{id}")),
        };
        let is_plain = !matches!(kind, Kind::Link | Kind::InPlace | Kind::Consume);
        let lasting =
            earlier.iter().filter(|it| !it.makes_folder() && !it.is_temp && it.kind != Kind::InPlace);
        let other = random.choice(Vec::from_iter(lasting.map(|stage| stage.id)));
        let unlisted = match (random.u32(0..12), other) {
            _ if !is_plain => Unlisted::Nothing,
            (0, _) => Unlisted::Named,
            (1, _) => Unlisted::Variable,
            (2 | 3, _) => Unlisted::Module,
            (4, _) => Unlisted::Folder,
            (5, Some(other)) => Unlisted::Output(other),
            (6, Some(other)) => Unlisted::OptionalOutput(other),
            (7, _) => Unlisted::Presence,
            _ => Unlisted::Nothing,
        };
        let is_temp = is_plain && random.u32(0..4) == 0;
        let is_noisy = is_plain && random.u32(0..4) == 0;
        let mut stage =
            Self { id, kind, input, unlisted, value: 0, set: None, is_temp, is_noisy, is_elsewhere: false };
        stage.is_elsewhere = stage.makes_folder() && random.u32(0..6) == 0;
        stage
    }

    /// Its entry in the file. Each command passes a gate before it reads its inputs, and one after.
    fn toml(&self, prefix: char) -> String {
        let Self { id, input, .. } = self;
        let gates = |middle: &str| format!(". ../../gate {id} before; {middle}; . ../../gate {id} after");
        let head = |label: &str, noise: &str| {
            let noise = if self.is_noisy { format!("; echo n{id}{noise}=$$") } else { String::new() };
            format!("echo t{id}_{{params.p{id}}}{label}{noise}")
        };
        let unlisted = match self.unlisted {
            Unlisted::Nothing => ":".into(),
            Unlisted::Named => "cat lib/a.txt".into(),
            Unlisted::Variable => "echo v$FLAVOUR".into(),
            Unlisted::Module => "sh lib/main.sh".into(),
            Unlisted::Folder => "sh lib/all.sh".into(),
            Unlisted::Presence => "sh lib/has.sh".into(),
            Unlisted::Output(other) => format!("sh lib/show.sh {other}"),
            Unlisted::OptionalOutput(other) => format!("sh lib/peek.sh {other}"),
        };
        let append = |label: &str, body: &str| {
            format!("{{ {}; {}; }} >> {{outputs}}", head(label, label), gates(&format!("{body}; {unlisted}")))
        };
        let mut keys = String::new();
        let mut inputs = input.clone();
        let mut output = self.output();
        let run = match &self.kind {
            Kind::List(items) => {
                keys = format!("each = {:?}\n", Vec::from_iter(items));
                output += "/{item}.txt";
                append("{item}", "cat {inputs}")
            }
            Kind::Each => {
                keys = format!("each = '{input}/*.txt'\n");
                inputs = "p.lib".into();
                output += "/{stem}.txt";
                append("{stem}", "cat {item}")
            }
            Kind::Split => {
                output += "/";
                let shards = format!("$(sed /^n/d {{inputs}} | sort -u | sed -n 1,{SHARDS}p)");
                let write = format!("{{ {}; {unlisted}; }} >> s{id}/$line.txt", head("$line", ""));
                gates(&format!("for line in {shards}; do {write}; done"))
            }
            Kind::Gather(way) => {
                let pattern = format!("{input}/*.txt");
                let ways = [&*pattern, input, &format!("src/../{pattern}"), &format!("here/{pattern}")];
                inputs = ways[*way].into();
                append("", &format!("cat {pattern}"))
            }
            Kind::Copy => append("", "cat {inputs}"),
            Kind::Keep => {
                keys = format!("keep = 'k{id}'\n");
                append("", &format!("[ -s k{id} ] || cat {{inputs}} > k{id}; cat k{id}"))
            }
            Kind::Link => gates(&format!(": {{params.p{id}}}; ln -s {{inputs}} {{outputs}}")),
            Kind::InPlace => {
                inputs = format!("./{input}");
                let rest = gates(&format!("sed -i y/de/DE/ {input}"));
                format!(": {{params.p{id}}}; sed -i y/abc/ABC/ {input}; {rest}")
            }
            Kind::Consume => {
                inputs += "/*.txt";
                writeln!(keys, "optional = ['{inputs}']").unwrap();
                append("", "for file in {inputs}; do cat $file; rm $file; done")
            }
        };
        if self.is_temp {
            writeln!(keys, "temp = '{output}'").unwrap();
        }
        format!(
            "[[tasks]]\nname = '{prefix}{id}'\n{keys}inputs = '{inputs}'\noutputs = '{output}'\nrun = '{run}'\n"
        )
    }
}

impl Model {
    pub fn random(random: &mut Rng) -> Self {
        let paths =
            ["pool/x.txt", "pool/y.txt", "src/a.txt", "src/b.txt", "lib/a.txt", "lib/b.txt", "extra/a.txt"];
        let mut sources = Tree::from(paths.map(|path| (path.into(), lines(random))));
        sources.insert("lib/which".into(), "a.txt".into());
        let mut stages = Vec::new();
        for id in 0..random.usize(2..6) {
            let stage = Stage::random(id, &stages, random);
            if stage.kind == Kind::InPlace {
                sources.insert(stage.input.clone(), lines(random));
            }
            stages.push(stage);
        }
        Self { stages, sources, current: "pool/x.txt", variable: 0, prefix: 's' }
    }

    pub fn has(&self, kind: &Kind) -> bool {
        self.stages.iter().any(|stage| stage.kind == *kind)
    }

    pub fn toml(&self) -> String {
        let values = self.stages.iter().map(|stage| format!("p{} = {}", stage.id, stage.value));
        let values = Vec::from_iter(values).join(", ");
        let tasks = String::from_iter(self.stages.iter().map(|stage| stage.toml(self.prefix)));
        format!("params = {{ {values} }}\ndefaults = {{ env = {{ LC_ALL = 'C' }} }}\n{tasks}")
    }

    /// The sources and outputs after a first run with no file in any inbox, with `None` for those that are
    /// temporary. Noisy lines end at their `=`.
    pub fn expected(&self) -> BTreeMap<String, Option<String>> {
        let mut tree = self.sources.clone();
        tree.insert("one.txt".into(), tree[self.current].clone());
        let mut temps = BTreeSet::new();
        for stage in &self.stages {
            let made = self.made_by(stage, &tree);
            if stage.is_temp {
                temps.extend(made.keys().cloned());
            }
            if stage.kind == Kind::Link {
                temps.remove(&stage.input);
            }
            tree.extend(made);
        }
        tree.into_iter()
            .map(|(path, text)| (path.clone(), (!temps.contains(&path)).then_some(text)))
            .collect()
    }

    fn made_by(&self, stage: &Stage, tree: &Tree) -> Tree {
        let Stage { id, input, .. } = stage;
        let files_in = |folder: &str| {
            let folder = format!("{folder}/");
            tree.iter().filter_map(move |(path, text)| Some((path.strip_prefix(&folder)?, &**text)))
        };
        let joined = |folder: &str| String::from_iter(files_in(folder).map(|(_, text)| text));
        let unlisted = match stage.unlisted {
            Unlisted::Nothing => String::new(),
            Unlisted::Named => tree["lib/a.txt"].clone(),
            Unlisted::Variable => format!("v{}\n", self.variable),
            Unlisted::Module => tree[&format!("lib/{}", tree["lib/which"])].clone(),
            Unlisted::Folder => joined("extra"),
            Unlisted::Presence => files_in("extra").map(|(name, _)| format!("has{}\n", &name[..1])).collect(),
            Unlisted::Output(other) | Unlisted::OptionalOutput(other) => {
                tree[&format!("s{other}.txt")].clone()
            }
        };
        let text = |label: &str, noise: &str, body: &str| {
            let noise = if stage.is_noisy { format!("n{id}{noise}=\n") } else { String::new() };
            format!("t{id}_{}{label}\n{noise}{body}{unlisted}", stage.set.unwrap_or(stage.value))
        };
        let in_folder = |name: &str, text: String| (format!("s{id}/{name}.txt"), text);
        let one_file = |text: String| Tree::from([(stage.output(), text)]);
        match &stage.kind {
            Kind::List(items) => {
                items.iter().map(|item| in_folder(item, text(item, item, &tree[input]))).collect()
            }
            Kind::Each => {
                let stems = files_in(input).map(|(name, body)| (name.trim_end_matches(".txt"), body));
                stems.map(|(stem, body)| in_folder(stem, text(stem, stem, body))).collect()
            }
            Kind::Split => {
                let shards = BTreeSet::from_iter(tree[input].lines().filter(|line| !line.starts_with('n')));
                shards.into_iter().take(SHARDS).map(|line| in_folder(line, text(line, "", ""))).collect()
            }
            Kind::Gather(_) => one_file(text("", "", &joined(input))),
            Kind::Copy | Kind::Keep => one_file(text("", "", &tree[input])),
            Kind::Link => one_file(tree[input].clone()),
            Kind::InPlace => one_file(tree[input].to_uppercase()),
            Kind::Consume => one_file(text("", "", "")),
        }
    }
}
