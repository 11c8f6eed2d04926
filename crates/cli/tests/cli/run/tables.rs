//! Joins, settings files and optional files, through the command.

use serde_json::json;

use super::Folder;

#[test]
fn a_dry_run_shows_what_each_task_gathers_and_the_run_has_just_that() {
    let folder = Folder::with(
        "items = { plants = { csv = 'plants.csv' } }",
        "{ name = 'read', each = { csv = 'lanes.csv' }, outputs = ['{item.plant}{item.lane}'], run = 'echo {outputs} > {outputs}' },
         { name = '{item.soil}', each = { items = 'plants', by = 'soil' }, inputs = ['{item.plant}{item.lane}'],
           outputs = ['{item.soil}'], run = '(echo {item.plant}; cat {inputs}) > {outputs}' }",
    );
    folder.write("plants.csv", "plant,soil\nfern,wet\ncactus,dry\nmoss,wet\n");
    folder.write("lanes.csv", "Plant;Lane\r\nmoss;1\r\n#fern;0\r\nfern;1\r\ncactus;1\r\n");
    let dry = folder.run(&["--dry-run", "--gathers"]).exits(0).says("1 row that begins with # is skipped");
    let expected = json!([
        { "template": "{item.plant}{item.lane}", "values": ["moss1", "fern1"] },
        { "template": "{item.plant}", "values": ["moss", "fern"] },
    ]);
    assert_eq!(dry.task("wet")["gathers"], expected);
    folder.run(&[]).exits(0);
    assert_eq!(folder.read("wet"), "moss fern\nmoss1\nfern1\n");

    folder.write("plants.csv", "plant,soil\nfern,wet\ncactus,dry\nmoss,wet\nivy,dry\n");
    folder.run(&[]).exits(2).says("row 5 of plants.csv has no partner in lanes.csv");
}

#[test]
fn a_task_is_due_only_when_a_key_that_it_uses_changes() {
    let folder = Folder::with(
        "params_files = ['config.yaml']",
        "{ name = 'given', outputs = ['a'], run = 'echo {params.split.seed} > a' },
         { name = 'reads', params = ['train'], outputs = ['b'], run = 'grep depth config.yaml > b' },
         { name = 'plot', when = { 'params.plot' = true }, outputs = ['c'], run = 'touch c' }",
    );
    let config = |seed: &str, depth: &str, plot: &str| {
        folder.write(
            "config.yaml",
            &format!("split:\n  seed: {seed}\ntrain:\n  depth: {depth}\nplot: {plot}\n"),
        );
        folder.run(&[]).exits(0)
    };
    assert_eq!(config("007", "3", "no").with("succeeded"), "given reads");
    assert_eq!(folder.read("a"), "007\n");
    assert_eq!(config("007", "3", "True").with("succeeded"), "plot");
    for (seed, depth, task, key) in [("8", "3", "given", "split.seed"), ("8", "4", "reads", "train.depth")] {
        let ran = config(seed, depth, "True");
        assert_eq!(ran.with("succeeded"), task);
        assert!(ran.task(task)["reason"].as_str().unwrap().contains(key), "{}", ran.task(task));
    }
    folder.run(&["--set", "train.depth=5"]).exits(2).says("--set cannot reach");
    folder.write("more.json", r#"{"split": {"seed": 1e-5}}"#);
    let more = folder.path("more.json");
    assert_eq!(folder.run(&["--params", more.to_str().unwrap()]).exits(0).with("succeeded"), "given");
    assert_eq!(folder.read("a"), "1e-5\n");
}

const GATHER: &str =
    "{ name = 'all', inputs = ['{item.id}.n'], optional = ['{item.id}.n'], outputs = ['all'],
                        run = '(echo {item.id}; cat {inputs}) > all' }";

#[test]
fn an_optional_output_need_not_be_written() {
    let folder = Folder::new(&format!(
        "{{ name = 'w', each = [{{ id = 'a' }}, {{ id = 'b' }}], inputs = ['{{item.id}}.in'], outputs = ['{{item.id}}.n'],
            optional = ['{{item.id}}.n'], run = 'if [ -s {{inputs}} ]; then cp {{inputs}} {{outputs}}; fi' }}, {GATHER}"
    ));
    folder.write("a.in", "1\n");
    for (text, expected) in [("", "a\n1\n"), ("2\n", "a b\n1\n2\n"), ("", "a\n1\n")] {
        folder.write("b.in", text);
        folder.run(&[]).exits(0);
        assert_eq!(folder.read("all"), expected);
        assert_eq!(folder.run(&[]).exits(0).with("up_to_date"), "w[a] w[b] all");
    }
}

#[test]
fn with_keep_going_a_gather_goes_on_without_optional_inputs_whose_tasks_failed() {
    let folder = Folder::new(&format!(
        "{{ name = 'check', each = [{{ id = 'a' }}, {{ id = 'b' }}], inputs = ['{{item.id}}.in'], outputs = ['{{item.id}}.ok'],
            run = 'grep [0-9] {{inputs}} > {{outputs}}' }},
         {{ name = 'w', each = [{{ id = 'a' }}, {{ id = 'b' }}], inputs = ['{{item.id}}.ok'], outputs = ['{{item.id}}.n'],
            run = 'cp {{inputs}} {{outputs}}' }}, {GATHER}"
    ));
    folder.write("a.in", "1\n");
    folder.write("b.in", "bad\n");
    assert_eq!(folder.run(&[]).exits(1).task("all")["status"], "not_run");
    // The second failure leaves an old `b.n`, which must not be gathered.
    for (text, status, expected) in
        [("bad\n", 1, "a\n1\n"), ("2\n", 0, "a b\n1\n2\n"), ("bad\n", 1, "a\n1\n")]
    {
        folder.write("b.in", text);
        folder.run(&["-k"]).exits(status);
        assert_eq!(folder.read("all"), expected);
    }
}

#[test]
fn the_output_of_a_row_that_is_gone_is_no_input() {
    let folder = Folder::new(
        "{ name = 'map', each = { csv = 's.csv' }, outputs = ['o/{item.sample}'], run = 'touch {outputs}' },
         { name = 'peaks', each = { csv = 's.csv', where = { control = { not = '' } } },
           inputs = ['o/{item.control}'], outputs = ['p/{item.sample}'], run = 'cp {inputs} {outputs}' }",
    );
    folder.write("s.csv", "sample,control\nb,d\nd,\n");
    folder.run(&[]).exits(0);
    folder.write("s.csv", "sample,control\nb,d\n");
    folder.run(&[]).exits(2).says("`control` in row 2 of s.csv leads to `o/d`");
}

#[test]
fn a_dry_run_does_not_hold_a_new_row_against_a_sheet_that_is_due() {
    let folder = Folder::new(
        "{ name = 'list', inputs = ['source'], outputs = ['l.csv'], run = 'cp source l.csv' },
         { name = 'w', each = { csv = 'l.csv' }, outputs = ['o/{item.id}.{item.lane}.n'], run = 'touch {outputs}' },
         { name = 'r', each = { csv = 's.csv' }, inputs = ['o/{item.id}.{item.lane}.n'], outputs = ['r/{item.id}'],
           run = 'echo {inputs} > {outputs}' }",
    );
    for (samples, lanes) in [("id\na\n", "id,lane\na,1\n"), ("id\na\nb\n", "id,lane\na,1\nb,2\n")] {
        folder.write("s.csv", samples);
        folder.write("source", lanes);
        folder.run(&["--dry-run"]).exits(0);
        folder.run(&[]).exits(0);
    }
    assert_eq!(folder.read("r/b"), "o/b.2.n\n");
}
