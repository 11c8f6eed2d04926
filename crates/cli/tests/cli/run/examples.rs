//! The pipelines in `examples/`, with the real programs.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use super::{Folder, Ran, Started};

/// On a loaded machine, real programs take longer than the usual deadline.
const PATIENCE: Duration = Duration::from_secs(300);

/// A copy of an example's own files, without anything that a run in the checkout has made.
fn example(name: &str, files: &[&str]) -> Folder {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(name);
    let folder = Folder::new("");
    fs::copy(source.join("pipeline.toml"), folder.path("p.toml")).unwrap();
    for file in files {
        fs::copy(source.join(file), folder.path(file)).unwrap();
    }
    folder
}

/// The names of the tasks that a run runs.
fn ran(folder: &Folder, args: &[&str]) -> String {
    run(folder, args).with("succeeded")
}

/// `HETSCHED_TEST_PYTHON`'s folder comes first on it.
fn path_with_python() -> String {
    let path = std::env::var("PATH").unwrap();
    let Some(python) = std::env::var_os("HETSCHED_TEST_PYTHON") else { return path };
    format!("{}:{path}", Path::new(&python).parent().unwrap().display())
}

fn run(folder: &Folder, args: &[&str]) -> Ran {
    finish(folder.command("run", args).env("PATH", path_with_python())).exits(0)
}

fn finish(command: &mut Command) -> Ran {
    let mut started = Started::new(command);
    let start = Instant::now();
    while started.child.try_wait().unwrap().is_none() && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(20));
    }
    started.wait()
}

fn replace(folder: &Folder, file: &str, old: &str, new: &str) {
    let text = folder.read(file);
    assert!(text.contains(old), "no `{old}` in {file}");
    folder.write(file, &text.replace(old, new));
}

#[test]
fn the_first_tutorial_prints_what_it_shows() {
    let folder = Folder::new("");
    let programs = Path::new(env!("CARGO_BIN_EXE_hetsched")).parent().unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    let page = include_str!("../../../../../docs/tutorial.md");
    let tutorial = page.split("\n## ").nth(1).unwrap();
    let blocks = |language| tutorial.split("```").filter_map(move |block| block.strip_prefix(language));
    folder.write("pipeline.toml", blocks("toml").next().unwrap());
    for step in blocks("console").flat_map(|block| block.split("\n$ ").skip(1)) {
        let (line, shown) = step.split_once('\n').unwrap_or((step, ""));
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("exec 1>&2; {line}")]).current_dir(folder.path(""));
        shell.env("PATH", &path).env("CUDA_VISIBLE_DEVICES", "").env_remove("HETSCHED_CACHE");
        let mut ran = finish(&mut shell).exits(i32::from(shown.contains("failed")));
        for expected in shown.lines().filter(|&expected| expected != "...") {
            ran = ran.says(expected.split("; took").next().unwrap());
        }
    }
    assert_eq!(folder.read("words/c.txt"), "the\nend\n");
}

fn variants() -> Folder {
    example(
        "variants",
        &["config.yaml", "samples.csv", "lanes.csv", "make-data.sh", "trim.sh", "tabulate.sh"],
    )
}

/// Has `run` see the variant-calling example through, and then find it up to date.
pub fn check_variants(run: impl Fn(&Folder) -> Ran) {
    let folder = variants();
    make_reads(&folder);
    run(&folder).exits(0);
    assert_the_table_has_just_what_was_planted(&folder, &["control", "treated"]);
    assert_eq!(run(&folder).exits(0).with("succeeded"), "");
}

fn make_reads(folder: &Folder) {
    assert!(Command::new("bash").arg(folder.path("make-data.sh")).status().unwrap().success());
}

#[track_caller]
fn assert_the_table_has_just_what_was_planted(folder: &Folder, conditions: &[&str]) {
    let mut planted = BTreeSet::new();
    for condition in conditions {
        let list = folder.read(&format!("data/planted/{condition}.tsv"));
        planted.extend(list.lines().map(|variant| format!("{condition}\t{variant}")));
    }
    assert_eq!(planted.len(), 10 * conditions.len());
    let table = folder.read("variants.tsv");
    let rows = Vec::from_iter(table.lines().map(|row| Vec::from_iter(row.split('\t'))));
    assert_eq!(rows[0][4..], *conditions);
    let mut called = BTreeSet::new();
    for row in &rows[1..] {
        let columns = (4..row.len()).filter(|&column| row[column] != ".");
        called.extend(columns.map(|column| format!("{}\t{}", rows[0][column], row[..4].join("\t"))));
    }
    assert_eq!(called, planted);
    for scratch in ["trimmed", "mapped", "deduped"] {
        assert_eq!(fs::read_dir(folder.path(scratch)).map_or(0, Iterator::count), 0, "{scratch} has files");
    }
}

#[test]
#[ignore = "needs bwa, samtools and bcftools"]
fn variants_are_found_and_a_change_runs_only_what_it_affects() {
    let folder = variants();
    let add_row = |sample: &str, condition: &str| {
        folder.write("samples.csv", &format!("{}{sample},{condition}\n", folder.read("samples.csv")));
        folder.write(
            "lanes.csv",
            &format!("{}{sample},1,{sample}_R1.fq,{sample}_R2.fq\n", folder.read("lanes.csv")),
        );
        make_reads(&folder);
    };
    let bams = "map-c1-1 map-c2-1 map-t1-1 map-t2-1 map-c1-2 map-t1-2 dedup-c1 dedup-t1 dedup-c2 dedup-t2";
    make_reads(&folder);
    assert_eq!(ran(&folder, &[]), format!("index {bams} call-control call-treated table"));
    assert_the_table_has_just_what_was_planted(&folder, &["control", "treated"]);
    assert_eq!(ran(&folder, &[]), "");

    assert_eq!(ran(&folder, &["--set", "quality=100000"]), "table");
    assert_eq!(folder.read("variants.tsv").lines().count(), 1);
    assert_eq!(run(&folder, &[]).did(), ["", "table"]);
    replace(&folder, "tabulate.sh", "chromosome", "contig");
    assert_eq!(ran(&folder, &[]), "table");

    // The calls need their temporary inputs again. No read maps as surely as this.
    assert_eq!(ran(&folder, &["--set", "mapq=61"]), format!("{bams} call-control call-treated table"));
    assert_eq!(folder.read("variants.tsv").lines().count(), 1);
    assert_eq!(run(&folder, &[]).did(), ["", "call-control call-treated table"]);
    // These calls come out the same, so the table stays.
    assert_eq!(ran(&folder, &["--set", "mapq=21"]), format!("{bams} call-control call-treated"));
    replace(&folder, "config.yaml", "mapq: 20", "mapq: 21");

    add_row("t3", "treated");
    assert_eq!(
        ran(&folder, &[]),
        "map-t1-1 map-t2-1 map-t1-2 map-t3-1 dedup-t1 dedup-t2 dedup-t3 call-treated table"
    );
    add_row("r1", "recovered");
    assert_eq!(ran(&folder, &[]), "map-r1-1 dedup-r1 call-recovered table");
    assert_the_table_has_just_what_was_planted(&folder, &["control", "treated", "recovered"]);
    assert_eq!(ran(&folder, &[]), "");

    replace(&folder, "config.yaml", "active: false", "active: true");
    assert_eq!(ran(&folder, &[]).matches("trim-").count(), 8);
    assert_the_table_has_just_what_was_planted(&folder, &["control", "treated", "recovered"]);
}

#[test]
#[ignore = "needs Python with scikit-learn"]
fn a_sweep_retrains_only_when_other_settings_win() {
    let folder = example("sweep", &["make_data.py", "model.py"]);
    let trials = |settings: [&str; 2]| {
        let scores = settings.map(|both| format!("score-{both}-1 score-{both}-2 score-{both}-3")).join(" ");
        format!("{scores} mean-{} mean-{} pick", settings[0], settings[1])
    };
    replace(&folder, "p.toml", "C = [0.1, 10]", "C = [0.1]");
    assert_eq!(ran(&folder, &[]), format!("data {} retrain", trials(["0.1-0.01", "0.1-1"])));
    assert_eq!(folder.read("best.txt"), "0.1 1\n");
    let score = |seed| folder.read(&format!("scores/0.1-1-{seed}.txt")).trim().parse::<f64>().unwrap();
    let mean: f64 = folder.read("ranking.txt").split(' ').next().unwrap().parse().unwrap();
    assert!((mean - (1..=3).map(score).sum::<f64>() / 3.0).abs() < 1e-5);
    let first_model = fs::read(folder.path("model.pickle")).unwrap();

    replace(&folder, "p.toml", "C = [0.1]", "C = [0.1, 10]");
    assert_eq!(ran(&folder, &[]), format!("{} retrain", trials(["10-0.01", "10-1"])));
    assert_eq!(folder.read("best.txt"), "10 1\n");
    assert_ne!(fs::read(folder.path("model.pickle")).unwrap(), first_model);

    replace(&folder, "p.toml", "C = [0.1, 10]", "C = [0.1, 10, 1e-3]");
    assert_eq!(ran(&folder, &[]), trials(["1e-3-0.01", "1e-3-1"]));
    assert_eq!(folder.read("ranking.txt").lines().count(), 6);
}

#[test]
#[ignore = "needs Python with scikit-learn"]
fn a_sweep_goes_back_to_an_earlier_parameter_and_serves_a_second_checkout_without_running() {
    let checkout = || {
        let folder = example("sweep", &["make_data.py", "model.py"]);
        replace(&folder, "p.toml", "C = [0.1, 10], gamma = [0.01, 1]", "C = [10], gamma = [1]");
        folder
    };
    let results = |folder: &Folder| {
        ["data.npz", "scores/10-1-3.txt", "ranking.txt", "model.pickle"]
            .map(|path| fs::read(folder.path(path)).unwrap())
    };
    let shared = tempfile::tempdir().unwrap();
    let sharing = ["--cache", shared.path().to_str().unwrap()];
    let all = "data score-10-1-1 score-10-1-2 score-10-1-3 mean-10-1 pick retrain";

    let first = checkout();
    assert_eq!(run(&first, &sharing).did(), [all, ""]);
    let first_results = results(&first);
    assert_eq!(run(&first, &["--set", "samples=200"]).did(), [all, ""]);
    assert!(results(&first) != first_results);
    assert_eq!(run(&first, &[]).did(), ["", all]);
    assert!(results(&first) == first_results);

    let second = checkout();
    assert_eq!(run(&second, &sharing).did(), ["", all]);
    assert!(results(&second) == first_results);

    // No task lists the script.
    replace(&second, "model.py", "import pickle", "import pickle  # edited");
    assert_eq!(ran(&second, &sharing), "score-10-1-1 score-10-1-2 score-10-1-3 retrain");
}

#[test]
#[ignore = "needs Python with scikit-learn"]
fn the_day_in_the_sweep_s_readme_ends_with_the_best_of_both_versions_in_one_table() {
    let folder = example("sweep", &["make_data.py", "model.py", "pipeline.toml", "README.md"]);
    replace(&folder, "pipeline.toml", "to = 3", "to = 1");
    let readme = folder.read("README.md");
    let day = readme.split("```sh\n").nth(2).unwrap().split("```").next().unwrap();
    // No trial ends before the user has come to `wait`, however slowly the commands start.
    let programs = Folder::new("");
    let (open, path) = (programs.path("open").display().to_string(), path_with_python());
    let hetsched = env!("CARGO_BIN_EXE_hetsched");
    let gate = format!("for _ in $(seq 1200); do [ -d '{open}' ] || sleep 0.05; done");
    let noted = format!("'{hetsched}' \"$@\" --json > last.json; echo $1 $? >> statuses");
    for (name, script) in [
        ("python3", format!("{gate}; PATH='{path}' exec python3 \"$@\"")),
        ("hetsched", format!("[ $1 != wait ] || mkdir '{open}'; {noted}")),
    ] {
        programs.write(name, &format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(programs.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let mut shell = Command::new("sh");
    shell.args(["-ec", &format!("{day}cat last.json")]).current_dir(folder.path(""));
    shell.env("PATH", format!("{}:{path}", programs.path("").display())).env_remove("HETSCHED_CACHE");
    let ran = finish(shell.env("CUDA_VISIBLE_DEVICES", "")).exits(0).says("adding 4 tasks");
    assert_eq!(folder.read("statuses"), "run 0\nrun 0\ncancel 0\nwait 1\nrun 0\nresults 0\n");

    let rows = ran.json["rows"].as_array().unwrap();
    let of_version = |is_current| Vec::from_iter(rows.iter().filter(|row| row["current"] == is_current));
    let (first, second) = (of_version(false), of_version(true));
    assert_eq!((first.len(), second.len()), (5, 6));
    assert!(first.iter().all(|row| row["task"] != "mean-0.1-0.01" && row["restorable"] == true));
    assert_ne!(first[0]["sources"]["model.py"], second[0]["sources"]["model.py"]);
    let accuracy = |row: &serde_json::Value| row["metrics"]["accuracy"].as_f64().unwrap();
    assert!(rows.is_sorted_by(|a, b| accuracy(a) >= accuracy(b)));
    assert!(folder.read("ranking.txt").starts_with(&format!("{} ", accuracy(second[0]))));
}
