use formats::Format::Toml;
use pipeline::{Overrides, Pipeline};

use crate::pipeline;

/// A pipeline with one settings file, and values for `--set`.
fn settled(name: &str, settings: &str, rest: &str, set: &[&str]) -> Result<Pipeline, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), settings).unwrap();
    let mut read = pipeline(&format!("params_files = '{name}'\n{rest}"), Toml);
    let pairs = set.iter().map(|pair| pair.split_once('=').unwrap());
    let params = pairs.map(|(name, value)| (name.into(), value.into())).collect();
    let overrides = Overrides { params, ..Overrides::default() };
    overrides.apply(&mut read, folder.path()).map_err(|error| error.to_string())?;
    Ok(read)
}

fn leaves(pipeline: Result<Pipeline, String>) -> String {
    let leaves = pipeline.unwrap().params.leaves();
    Vec::from_iter(leaves.iter().map(|(name, value)| format!("{name}={value}"))).join(" ")
}

#[test]
fn values_stay_as_they_were_typed_in_every_syntax() {
    let files = [
        (
            "c.yaml",
            "\u{feff}---\r\nid: 007\r\ntrain:\r\n  rate: 1e-5 # small\r\n  fast: no\r\nks: [1.10, 2]\r\nday: 2024-01-02\r\n",
        ),
        ("c.toml", "id = '007'\ntrain = { rate = 1e-5, fast = 'no' }\nks = [1.10, 2]\nday = 2024-01-02"),
        (
            "c.JSON",
            r#"{"id": "007", "train": {"rate": 1e-5, "fast": "no"}, "ks": [1.10, 2], "day": "2024-01-02"}"#,
        ),
    ];
    for (name, text) in files {
        let expected = r#"id=007 train.rate=1e-5 train.fast=no ks=["1.10","2"] day=2024-01-02"#;
        assert_eq!(leaves(settled(name, text, "", &[])), expected, "{name}");
    }
}

#[test]
fn yaml_has_anchors_merges_and_nulls() {
    let text = "base: &b { a: 1, b: 2 }\nown:\n  b: 3\n  <<: *b\nnone:\nnull: ~\nword: 'null'";
    assert_eq!(
        leaves(settled("c.yml", text, "", &[])),
        "base.a=1 base.b=2 own.b=3 own.a=1 none= null= word=null"
    );
    assert_eq!(leaves(settled("c.yml", "# nothing yet\n", "", &[])), "");
}

#[test]
fn files_go_over_params_and_set_over_files() {
    let rest = "params = { t = { a = 1, b = 1, c = 1 }, ks = [1], 'x.y' = 1 }";
    let read = settled("c.yaml", "t: { b: 2, c: 2 }", rest, &["t.c=3", "ks=[4, 05]", "x.y=6"]);
    assert_eq!(leaves(read), r#"t.a=1 t.b=2 t.c=3 ks=["4","05"] x.y=6"#);
}

#[test]
fn when_keeps_only_the_entries_for_which_it_holds() {
    let rest = "tasks = [{ name = 'on', when = { 'params.trim' = true } }, { name = 'off', when.params.trim = false },
                         { name = 'among', when = { 'params.tool' = ['a', 'b'] } },
                         { name = 'not', when = { 'params.tool' = { not = 'a' } } }]";
    for (text, expected) in [("trim: True\ntool: a", "on among"), ("trim: no\ntool: c", "off not")] {
        let tasks = settled("c.yaml", text, rest, &[]).unwrap().tasks;
        assert_eq!(Vec::from_iter(tasks.into_iter().map(|task| task.name)).join(" "), expected);
    }
}

#[test]
fn mistakes_name_the_file_and_place() {
    let mut laughs = "a0: &a0 [x, x]\n".to_owned();
    laughs.extend((1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)));
    let own = "tasks = [{ name = 't', params = ['train'] }]";
    let cases: [(&str, &str, &[&str], &str); 12] = [
        ("é: 1\né: 2", "", &[], "c.yaml: line 2, column 1: the key `é` is given twice"),
        ("a:\n  - [1\nb: 2", "", &[], "c.yaml: line 3"),
        ("- 1", "", &[], "expected a table"),
        ("a: 1\n---\nb: 2", "", &[], "second document"),
        (&laughs, "", &[], "its aliases stand for too much"),
        (&format!("a: {}{}", "[".repeat(99), "]".repeat(99)), "", &[], "nested too deeply"),
        ("train: { depth: 1 }", "", &["train.dept=2"], "did you mean `train.depth`?"),
        ("ks: [1]", "", &["ks=1,2"], "give it in brackets"),
        ("train: { depth: 1 }", own, &["train.depth=2"], "which --set cannot reach"),
        ("trein: 1", own, &[], "there is no parameter `train`"),
        (
            "trim: ture",
            "tasks = [{ name = 't', when = { 'params.trim' = true } }]",
            &[],
            "must be true or false",
        ),
        (
            "trim: true",
            "tasks = [{ name = 't', when = { 'params.trm' = true } }]",
            &[],
            "did you mean `trim`?",
        ),
    ];
    for (text, rest, set, message) in cases {
        let error = settled("c.yaml", text, rest, set).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}
