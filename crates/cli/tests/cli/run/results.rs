//! `metrics` and `hetsched results`.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::*;

const TASKS: &str = r#"
    { name = "data", outputs = ["data"], run = "echo {params.size} > data" },
    { name = "t-{item.k}", each = { grid = { k = "{params.ks}", same = ["x"] } }, inputs = ["data"], outputs = ["{item.k}.model"],
      metrics = ["{item.k}.json"], env = { T = "{params.api_token}" }, run = "sh train.sh {item.k} {outputs}" }"#;

fn train(folder: &Folder, bonus: u32) {
    let score = format!(r#"echo "{{\"val\": {{\"score\": $(($1 * $(cat data) + {bonus}))}}}}" > $1.json"#);
    folder.write("train.sh", &format!("[ $# = 2 ] && echo $1 {bonus} > $2 && {score}\n"));
}

fn sweep() -> Folder {
    let folder = Folder::with("params = { size = 10, ks = [1, 2], unused = 0, api_token = 'hush' }", TASKS);
    train(&folder, 0);
    folder.run(&[]).exits(0);
    folder
}

fn rows(folder: &Folder, args: &[&str]) -> Vec<Value> {
    folder.call("results", args).exits(0).json["rows"].as_array().unwrap().clone()
}

/// Each row's score, with `*` if it is current and `-` if it cannot be restored.
fn scores(folder: &Folder, args: &[&str]) -> String {
    let mark = |row: &Value| match (row["current"] == true, row["restorable"] == true) {
        (true, _) => "*",
        (false, true) => "",
        (false, false) => "-",
    };
    let rows = rows(folder, &[args, &["--sort", "val.score"]].concat());
    Vec::from_iter(rows.iter().map(|row| format!("{}{}", row["metrics"]["val.score"], mark(row)))).join(" ")
}

fn printed(folder: &Folder, args: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hetsched"));
    String::from_utf8(command.arg("results").arg(folder.path("p.toml")).args(args).output().unwrap().stdout)
        .unwrap()
}

#[test]
fn rows_outlast_their_files_and_say_which_can_be_restored() {
    let folder = sweep();
    assert_eq!(scores(&folder, &[]), "10* 20*");
    folder.run(&["--set", "size=100"]).exits(0);
    assert_eq!(scores(&folder, &[]), "10 20 100* 200*");
    assert_eq!(folder.run(&[]).exits(0).with("restored"), "data t-1 t-2");
    folder.run(&["--redo", "t-1"]).exits(0);
    assert_eq!(scores(&folder, &[]), "10* 20* 100 200");
    assert!(rows(&folder, &[]).iter().all(|row| row["time"].is_f64()));
    folder.run(&["--set", "ks=[1]"]).exits(0);
    assert_eq!(scores(&folder, &["t-2"]), "20 200");
    folder.call("gc", &["--cache"]).exits(0);
    folder.write("1.model", "mine");
    assert_eq!(scores(&folder, &["t-*"]), "10- 20 100- 200-");
    folder.call("results", &["t-3"]).exits(2).says("there is no result of `t-3`");
}

#[test]
fn a_row_has_the_parameters_and_scripts_of_the_tasks_before_it_and_only_what_differs_is_shown() {
    let folder = sweep();
    let head = |folder: &Folder| printed(folder, &["--csv"]).lines().next().unwrap().to_owned();
    assert_eq!(head(&folder), "task,k,val.score,time,date,current,restorable");
    train(&folder, 1);
    folder.run(&["--set", "size=100"]).exits(0);
    assert_eq!(head(&folder), "task,k,size,train.sh,val.score,time,date,current,restorable");
    let best = &rows(&folder, &["--sort", "-val.score"])[0];
    assert_eq!(best["params"], json!({"api_token": "(hidden)", "size": "100"}));
    assert_eq!(best["item"], json!({"k": "2", "same": "x"}));
    assert!(printed(&folder, &["--sort=-val.score"]).lines().nth(1).unwrap().starts_with("t-2   2  100 "));
    let stored = folder.path(".hetsched/p.toml.results");
    assert_eq!(fs::metadata(&stored).unwrap().permissions().mode() & 0o077, 0);
    assert!(!fs::read_to_string(stored).unwrap().contains("hush"));
}

#[test]
fn a_current_row_has_today_s_labels_though_nothing_ran() {
    let tasks = r#"{ name = "data", when = { "params.on" = true }, outputs = ["data"], run = "seq 2 | sed -n 1,{params.most}p > data" },
        { name = "t-{item.id}", each = { csv = "sheet.csv" }, inputs = ["data"], metrics = ["train/{item.id}.json", "val/{item.id}.json"],
          run = "sh score.sh {item.id}" }"#;
    let folder = Folder::with("params = { most = 5, on = true }", tasks);
    folder.write("score.sh", r#"echo '{"loss": 1}' > train/$1.json; echo '{"loss": 2}' > val/$1.json"#);
    for (group, most) in [("control", "5"), ("treated", "5"), ("treated", "6"), ("control", "5")] {
        folder.write("sheet.csv", &format!("id,group\na,{group}\n"));
        folder.run(&["--set", &format!("most={most}")]).exits(0);
        let [row] = &rows(&folder, &[])[..] else { panic!("there is one result") };
        assert_eq!(row["item"]["group"], group);
        assert_eq!(row["params"], json!({"most": most, "on": "true"}));
        assert_eq!(row["metrics"], json!({"loss": 1, "val.loss": 2}));
        assert!(row["time"].is_f64());
    }
}

#[test]
fn rows_show_a_changed_command_before_them_and_a_file_that_has_come() {
    let describe = |number: u32| {
        format!(
            "{{name='data', outputs=['data'], run='echo {number} > data'}},
             {{name='t', inputs=['data'], metrics=['m.json'], run='sh score.sh > m.json'}}"
        )
    };
    let folder = Folder::new(&describe(1));
    folder.write("score.sh", r#"echo "{\"n\": $(cat data; cat digit 2> /dev/null)}" | tr -d '\n'"#);
    folder.run(&[]).exits(0);
    folder.describe_with("", &describe(2));
    folder.write("digit", "0");
    folder.run(&[]).exits(0);
    let [old, new] = &rows(&folder, &[])[..] else { panic!("there are two results") };
    assert_eq!(old["sources"]["digit"], "absent");
    assert_ne!(new["sources"]["digit"], "absent");
    assert_ne!(old["sources"]["command of data"], new["sources"]["command of data"]);
}

#[test]
fn a_file_that_is_no_object_or_holds_nan_spoils_only_its_own_row() {
    let folder = Folder::new(
        r#"{ name = "{stem}", each = "in/*", metrics = ["out/{stem}"], run = "cp {item} {outputs}" }"#,
    );
    for (name, text) in
        [("a", r#"{"loss": NaN, "n": 1}"#), ("b", "[1]"), ("c", r#"{"loss": 0.5, "n": 2}"#), ("d", "{")]
    {
        folder.write(&format!("in/{name}"), text);
    }
    folder.run(&[]).exits(0);
    let rows = rows(&folder, &["--sort", "-loss", "--sort", "task"]);
    assert_eq!(rows[0]["item"], json!({"item": "in/c"}));
    let metrics = Vec::from_iter(rows.iter().map(|row| row["metrics"].clone()));
    assert_eq!(metrics, [json!({"loss": 0.5, "n": 2}), json!({"loss": null, "n": 1}), json!({}), json!({})]);
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row["error"].is_string())), [false, true, true, true]);
}

#[test]
fn metrics_may_be_temporary_lie_in_an_output_folder_or_be_named_after_the_run() {
    let tasks = |metrics| {
        format!(
            r#"{{ name = "a", outputs = ["a/"], {metrics} run = "echo '{{\"x\": 1}}' > a/m.json" }},
               {{ name = "b", temp = ["b.json"], metrics = ["b.json"], run = "echo '{{\"x\": 2}}' > b.json" }},
               {{ name = "c", inputs = ["b.json"], outputs = ["c"], run = "cp b.json c" }}"#
        )
    };
    let folder = Folder::new(&tasks(""));
    folder.run(&[]).exits(0);
    folder.describe(&tasks("metrics = ['a/m.json'],"));
    assert_eq!(folder.run(&[]).exits(0).with("up_to_date"), "a b c");
    let rows = rows(&folder, &["--sort", "x"]);
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| json!([row["metrics"]["x"], row["current"]]))),
        [json!([1, true]), json!([2, true])]
    );
    folder.describe(r#"{ name = "d", metrics = ["d.json"], run = "true" }"#);
    folder.run(&[]).exits(1).says("did not write its output `d.json`");
}

#[test]
fn version_1_of_the_file_opens_and_a_torn_line_spoils_no_other() {
    let folder = Folder::new("");
    let stored = include_str!("results-v1.jsonl");
    folder.write(".hetsched/p.toml.results", &format!("{}{stored}", &stored[..stored.len() / 2]));
    assert_eq!(scores(&folder, &[]), "10- 20-");
    folder.write(".hetsched/p.toml.results", "{\"version\": 2, \"row\": 1}");
    folder.call("results", &[]).exits(2).says("a later hetsched has written it");
}

#[test]
fn a_trial_whose_script_is_edited_keeps_its_score_and_the_run_does_not_succeed() {
    let folder = steering::Sweep(Folder::new(
        r#"{ name = "t", metrics = ["m.json"], run = "sh train.sh" },
           { name = "copy", inputs = ["m.json"], metrics = ["n.json"], run = "cp m.json n.json" }"#,
    ));
    let score = |score: u32| format!(r#"echo '{{"val": {{"score": {score}}}}}' > m.json"#);
    folder.write(
        "train.sh",
        &format!("echo $$ > pid-t; until [ -d open ]; do sleep 0.02; done; {}", score(99)),
    );
    folder.run(&["--detach"]).exits(0);
    folder.await_start("t");
    folder.write("new", &score(50));
    fs::rename(folder.path("new"), folder.path("train.sh")).unwrap();
    folder.open("open");
    folder.call("wait", &[]).exits(1).says("`train.sh` changed while `t` ran");
    folder.run(&[]).exits(0);
    assert_eq!(scores(&folder, &["t"]), "50* 99-");
    let errors = Vec::from_iter(rows(&folder, &[]).iter().map(|row| row["error"].clone()));
    let doubts = ["train.sh changed while it ran", "train.sh changed while a task before it ran"];
    assert_eq!(json!(errors), json!([doubts[0], doubts[1], null, null]));
}

#[test]
fn a_row_is_marked_if_its_shared_input_is_found_changed_only_as_the_run_ends() {
    let folder = Folder::new(
        r#"{ name = "a", inputs = ["data/"], metrics = ["a.json"], run = "cp data/x a.json" },
           { name = "b", inputs = ["data/"], after = ["a"], metrics = ["b.json"], run = "cp data/x b.json" },
           { name = "last", after = ["b"], run = "echo $$ > pid; until [ -d open ]; do sleep 0.02; done" }"#,
    );
    for at in 0..300 {
        folder.write(&format!("data/{at}"), "");
    }
    folder.write("data/x", r#"{"x": 1}"#);
    let run = folder.start(&[]);
    folder.await_line("pid");
    assert!(rows(&folder, &["b"])[0]["error"].is_null());
    folder.write("data/x", r#"{"x": 22}"#);
    fs::create_dir(folder.path("open")).unwrap();
    run.wait().exits(1).says("changed while `b` ran");
    let row = &rows(&folder, &["b"])[0];
    assert_eq!(json!([row["metrics"]["x"], row["error"]]), json!([1, "data/x changed while it ran"]));
}

#[test]
fn passwords_in_urls_and_secrets_among_metrics_are_hidden() {
    let folder = Folder::with(
        "params = { db = 'postgres://u:hush@x:1/y@z' }",
        r#"{ name = "t", metrics = ["m.json"], env = { DB = "{params.db}" }, run = "cp in m.json" }"#,
    );
    folder.write("in", r#"{"api_token": "hush", "per_token": 2}"#);
    folder.run(&[]).exits(0);
    let row = &rows(&folder, &[])[0];
    assert_eq!(row["params"]["db"], "postgres://u:(hidden)@x:1/y@z");
    assert_eq!(row["metrics"], json!({"api_token": "(hidden)", "per_token": 2}));
}

#[test]
fn rows_are_found_under_the_old_name_of_a_renamed_pipeline() {
    let folder = sweep();
    fs::rename(folder.path("p.toml"), folder.path("new.toml")).unwrap();
    assert_eq!(rows(&folder, &[]).len(), 2);
    folder.remove(".hetsched/p.toml.results");
    folder.call("results", &[]).exits(2);
}

#[test]
fn rows_follow_a_renamed_pipeline_and_no_other() {
    let folder = sweep();
    folder.run(&["--set", "size=100"]).exits(0);
    folder.describe_with("params = { size = 7, ks = [1], api_token = 'hush' }", TASKS);
    let rename = |from, to| fs::rename(folder.path(from), folder.path(to)).unwrap();
    let run = |file| drop(folder.run_file(file).exits(0));
    rename("p.toml", "new.toml");
    run("new.toml");
    rename("new.toml", "newer.toml");
    run("newer.toml");
    rename("newer.toml", "new.toml");
    folder.write("other.toml", "tasks = [{ name = 'x', metrics = ['x.json'], run = 'echo {} > x.json' }]");
    run("other.toml");
    folder.remove("other.toml");
    rename("new.toml", "p.toml");
    assert_eq!(folder.run(&["--set", "size=10"]).exits(0).with("restored"), "data t-1");
    assert_eq!(scores(&folder, &[]), "7 10* 20 100 200");
    assert!(rows(&folder, &[]).iter().all(|row| row["time"].is_f64()));
}

#[test]
fn a_renamed_pipeline_has_its_rows_before_it_has_run_and_a_copy_has_none() {
    let (first, second) = (sweep(), Folder::new(""));
    fs::rename(first.path(".hetsched"), second.path(".hetsched")).unwrap();
    for extension in ["results", "journal"] {
        let place = |name| second.path(&format!(".hetsched/{name}.toml.{extension}"));
        fs::rename(place("p"), place("old")).unwrap();
    }
    assert_eq!(rows(&second, &[]).len(), 2);
    second.write("old.toml", "");
    assert_eq!(rows(&second, &[]).len(), 0);
}
