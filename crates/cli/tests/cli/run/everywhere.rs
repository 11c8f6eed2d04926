//! One pipeline that must do the same on this machine, on Dask and under Slurm.

use super::{Folder, Ran};

const PIPELINE: &str = r#"
params = { word = "one" }
resources = { net = 1 }
items.rows = { csv = "rows.csv" }

[[tasks]]
name = "split"
inputs = ["source"]
outputs = ["parts/"]
run = "for part in $(cat {inputs}); do echo $part > parts/$part.txt; done"

[[tasks]]
name = "upper-{item.part}"
each = { match = "parts/{part}.txt" }
inputs = { text = "parts/{item.part}.txt" }
outputs = { text = "upper/{item.part}" }
temp = ["upper/{item.part}"]
run = "tr a-z A-Z < {inputs.text} > {outputs.text}"

[[tasks]]
name = "join"
inputs = ["upper/{item.part}"]
outputs = ["joined"]
run = "xargs cat < {inputs_file} >> joined; echo {params.word} >> joined"

[[tasks]]
name = "fetch-{item.id}"
each = { items = "rows" }
cores = 0
resources = { net = 1 }
outputs = ["fetched/{item.id}"]
run = "mkdir line; sleep 0.2; rmdir line; echo {item.text} > {outputs}"

[[tasks]]
name = "wrapped"
prefix = ["env", "WRAPPER=it's {params.word}"]
shell = ["sh", "-c"]
outputs = ["wrapped"]
run = 'echo "$0 $WRAPPER" > wrapped'

[[tasks]]
name = "train"
retries = 1
keep = ["checkpoint"]
outputs = ["model"]
run = "echo step >> checkpoint; echo half >> model; test $HETSCHED_ATTEMPT = 2"

[[tasks]]
name = "import"
outputs = ["imported"]
run = "sh main.sh > imported"

[[tasks]]
name = "strict"
inputs = ["setting"]
outputs = ["strict"]
run = "grep good setting | cat >> strict"
"#;

/// `run` is `hetsched run` with more arguments.
pub fn check(run: impl Fn(&Folder, &[&str]) -> Ran) {
    let folder = Folder::new("");
    let sheet = "id,text\n007,a  b\n8,$HOME\n9,\"x, y\"\n";
    for (file, text) in [("p.toml", PIPELINE), ("rows.csv", sheet), ("source", "a b"), ("setting", "good\n")]
    {
        folder.write(file, text);
    }
    folder.write("main.sh", "cat module");
    folder.write("module", "first\n");
    run(&folder, &[]).exits(0);
    assert_eq!(folder.read("joined"), "A\nB\none\n");
    assert!(!folder.path("upper/a").exists(), "temporary outputs are deleted");
    assert_eq!(
        ["007", "8", "9"].map(|id| folder.read(&format!("fetched/{id}"))),
        ["a  b\n", "$HOME\n", "x, y\n"]
    );
    assert_eq!(folder.read("wrapped"), "sh it's one\n");
    assert_eq!([folder.read("checkpoint"), folder.read("model")], ["step\nstep\n", "half\n"]);
    assert_eq!(run(&folder, &[]).exits(0).with("succeeded"), "");

    assert_eq!(
        run(&folder, &["--set", "word=two"]).exits(0).with("succeeded"),
        "upper-a upper-b join wrapped"
    );
    assert_eq!(folder.read("joined"), "A\nB\ntwo\n");

    let back = run(&folder, &[]).exits(0);
    assert_eq!(back.did(), ["", "join wrapped"]);
    assert_eq!(back.task("join")["reason"], "`word` was two, and is one");
    assert_eq!(folder.read("joined"), "A\nB\none\n");

    // Nothing lists or names this file.
    folder.write("module", "second\n");
    let traced = run(&folder, &[]).exits(0);
    assert_eq!([traced.with("succeeded"), folder.read("imported")], ["import", "second\n"]);
    assert_eq!(traced.task("import")["reason"], "`module` changed");

    folder.write("source", "a c");
    assert_eq!(run(&folder, &["join"]).exits(0).with("succeeded"), "split upper-a upper-c join");
    assert_eq!(folder.read("joined"), "A\nC\none\n");

    // The pipe fails only under `pipefail`, and then the old output comes back.
    folder.write("setting", "bad\n");
    assert_eq!(run(&folder, &["strict"]).exits(1).task("strict")["exit_code"], 1);
    assert_eq!(folder.read("strict"), "good\n");

    check_supervision(run);
}

/// What no line names is traced, a late writer is waited for, and `/dev/stderr` erases nothing.
fn check_supervision(run: impl Fn(&Folder, &[&str]) -> Ran) {
    let line =
        "echo first; echo second > /dev/stderr; sh script | tee >( (sleep 1.5; sort) > sorted) > /dev/null";
    let folder = Folder::new(&format!("{{ name = 't', outputs = ['sorted'], run = '{line}' }}"));
    folder.write("script", "cd data; cat unlisted");
    for (unlisted, sorted) in [("b\na\n", "a\nb\n"), ("d\nc\n", "c\nd\n")] {
        folder.write("data/unlisted", unlisted);
        let ran = run(&folder, &[]).exits(0);
        assert_eq!(folder.read("sorted"), sorted);
        assert_eq!(folder.read(ran.task("t")["log"].as_str().unwrap()), "first\nsecond\n");
    }
    assert_eq!(run(&folder, &[]).exits(0).with("succeeded"), "");
}

#[test]
fn every_feature_works_on_this_machine() {
    check(Folder::run);
}
