use formats::Format::{Json, Toml};
use formats::{Work, parse, read};
use serde_json::json;
use taskgraph::{DeviceId, Link, Machine};

use crate::{assert_refused, outline, problem, sample, sample_text};

#[test]
fn version_1_is_read_in_both_syntaxes() {
    let [from_toml, from_json] = ["version-1.toml", "version-1.json"].map(|name| problem(read(sample(name))));
    assert_eq!(json!(from_toml), json!(from_json));

    let (problem, [cpu0, cpu1, gpu0]) = (from_toml, [0, 1, 2].map(DeviceId::new));
    let [decode, infer, summarise] =
        ["decode", "infer", "summarise"].map(|name| problem.task_id(name).unwrap());
    assert_eq!(problem.costs(decode).collect::<Vec<_>>(), [(cpu0, 40.0), (cpu1, 20.0)]);
    assert_eq!(problem.costs(infer).collect::<Vec<_>>(), [(cpu0, 540.0), (gpu0, 20.0)]);
    assert_eq!(problem.cost(summarise, gpu0), Some(1.0));
    assert_eq!(problem.edges().collect::<Vec<_>>(), [(decode, infer, 6e8), (infer, summarise, 0.0)]);
    assert_eq!(problem.task_type(infer), "model");
    let needs = problem.needs(infer, gpu0);
    assert_eq!((needs.cores, needs.host_cores, needs.resident), (1, 2, 1e9));
    assert_eq!((needs.memory, needs.host_memory), (6442450944.0, 2147483648.0));
    assert_eq!(problem.link(gpu0, cpu0), Link::new(25e9));
    assert_eq!(problem.link(gpu0, cpu1), Link::new(12e9).with_latency(1e-5));

    let plan = formats::read_plan(sample("version-1-plan.json")).unwrap().resolve(&problem).unwrap();
    assert_eq!((plan.validate(&problem), plan.makespan()), (Ok(()), 61.024));
}

#[test]
fn a_command_on_the_last_task_makes_all_of_it_a_pipeline() {
    let document = parse(r#"{"tasks": [{"name": "a", "cost": 2}, {"name": "b", "run": "true"}]}"#, Json);
    assert!(matches!(document.unwrap().work, Work::Pipeline(())));
    let text = "params = { a = 1 }\ndevices = [{ name = 'd' }]\ntasks = [{ name = 'a', cores = 0, temp = 'x', run = 'true' }]";
    assert_eq!(parse(text, Toml).unwrap().machine.unwrap().devices().len(), 1);
}

#[test]
fn limits_and_ranges_of_cores_leave_a_file_a_problem_and_are_written_back() {
    let text = r#"devices = [{ name = "cpu0", cores = 8 }]
        tasks = [
            { name = "a", cost = 8, cores = "auto", serial = 0.25, memory_per_core = "1kB" },
            { name = "b", cost = 8, cores = { min = 2, max = 4 } },
            { name = "c", cores = 0, resources = { db = 1 } },
        ]
        resources = { db = 2 }"#;
    let written = |problem: &taskgraph::Problem| {
        let mut text = Vec::new();
        formats::write::json(&mut text, problem, &[]).unwrap();
        String::from_utf8(text).unwrap()
    };
    let json = written(&problem(parse(text, Toml)));
    for part in [
        r#""resources": {"db":2}"#,
        r#"{"name":"a","cost":8.0,"cores":{"min":1},"serial":0.25,"memory_per_core":1000.0}"#,
        r#"{"name":"b","cost":8.0,"cores":{"max":4,"min":2}}"#,
        r#"{"name":"c","cost":1.0,"cores":0,"resources":{"db":1}}"#,
    ] {
        assert!(json.contains(part), "{json}");
    }
    assert_eq!(written(&problem(parse(&json, Json))), json);
    let error = parse(&text.replace("db = 1", "dbs = 1"), Toml).unwrap_err().to_string();
    assert!(error.contains("` holds `dbs`") && error.contains("did you mean `db`?"), "{error}");
}

#[test]
fn names_may_be_used_before_their_tasks_and_repeated_edges_add_up() {
    let text = r#"{"edges": [{"from": "\u00e9", "to": 7, "bytes": 1}, {"from": "é", "to": "7", "bytes": "1kB"}],
                   "tasks": [{"name": 7, "after": ["é"], "cores": 1.0}, {"name": "é", "cost": "1ms"}]}"#;
    assert_eq!(outline(parse(text, Json)), "7=1 é=0.001 é>7=1001");
}

#[test]
fn a_network_without_devices_serves_the_fallback_machine() {
    let problem = problem(parse("network = { latency = 2 }", Toml));
    assert_eq!(problem.machine(), &Machine::identical(2).with_network(Link::default().with_latency(2.0)));
}

#[test]
fn a_machine_file_must_list_devices() {
    assert_eq!(formats::read_machine(sample("version-1.toml")).unwrap().devices().len(), 3);
    let error = formats::read_machine(sample("diamond.dot")).unwrap_err().to_string();
    assert!(error.ends_with("diamond.dot: it lists no `devices`"), "{error}");
}

#[test]
fn an_error_shows_its_place() {
    let error = parse("[[tasks]]\r\nname = 'é'\r\ncost = { cpu = '-4s' }\r\n", Toml).unwrap_err();
    let expected = "line 3, column 16: `cost` of task `é`: `-4s` is negative
  | cost = { cpu = '-4s' }
  |                ^";
    assert_eq!(error.to_string(), expected);
}

#[test]
fn faults_in_a_task_name_their_line_and_cause() {
    let cases = [
        ("cots = 1", "unknown key `cots`; did you mean `cost`?"),
        ("Cost = 1", "did you mean `cost`?"),
        ("command = 'ls'", "did you mean `run`?"),
        ("zzz = 1", "the keys here are name, cost,"),
        ("cost = -1", "`cost` of task `a`: -1 is negative"),
        ("cost = nan", "not a finite number"),
        ("memory = inf", "not a finite number"),
        ("cost = '3 parsecs'", "is not a time"),
        ("cost = [1]", "expected a time"),
        ("cores = 1.5", "not a whole number"),
        ("cores = 'all'", "a whole number or \"auto\""),
        ("cores = { min = 0 }", "at least 1"),
        ("cores = { min = 4, max = 2 }", "`min` is above `max`"),
        ("cores = { cpu = 2, max = 4 }", "take the place of `cpu`"),
        ("cores = { gpu = 'auto' }", "only the cores on a CPU"),
        ("serial = 10", "10 is above 1"),
        ("resources = 1", "expected a table"),
        ("cores = 5000000000", "above the limit"),
        ("after = ['aa']", "`after` names `aa`, and no task is called that; did you mean `a`?"),
        ("[[tasks]]\nname = 'a'", "two tasks are called `a`"),
        ("[[tasks]]\ncost = 1", "this task has no `name`"),
    ];
    for (line, cause) in cases {
        assert_refused(&format!("[[tasks]]\nname = 'a'\n{line}\n"), Toml, 3, cause);
    }
}

#[test]
fn faults_elsewhere_name_their_line_and_cause() {
    let cases = [
        (r#""task": []"#, "did you mean `tasks`?"),
        (r#""version": 3"#, "this release reads versions 1 and 2"),
        (r#""tasks": [], "tasks": []"#, "`tasks` is given twice"),
        (r#""tasks": {"a": {}}"#, "expected a list of tasks"),
        (r#""tasks": [{"name": "a", "cost": {"cpu": 1, "cpu": 2}}]"#, "`cpu` is given twice"),
        (r#""tasks": [{"name": "a", "cost": 1e999}]"#, "out of range"),
        (r#""tasks": [{"name": "a"},]"#, "trailing comma"),
        (r#""edges": [{"from": "a", "to": "b", "bytes": -1}]"#, "`bytes` of edge from `a` to `b`: -1"),
        (r#""edges": [{"from": "a", "to": "b"}], "tasks": [{"name": "a"}]"#, "an edge names `b`"),
        (r#""network": {"bandwith": 1}"#, "did you mean `bandwidth`?"),
        (r#""network": {"bandwidth": 0}"#, "above 0"),
        (r#""devices": [{"name": "a"}, {"name": "a"}]"#, "two devices are called `a`"),
        (r#""devices": [{"name": "a", "speed": 0}]"#, "`speed` of device `a`"),
        (r#""devices": [{"name": "cpu0"}, {"name": "g", "host": "cpu"}]"#, "did you mean `cpu0`?"),
        (r#""devices": [{"name": "a"}], "links": [{"from": "a", "to": "b"}]"#, "no device is called that"),
        (r#""tasks": [{"name": "a", "cost": NaN}]"#, "not a finite number"),
        (r#""tasks": [{"name": "a", "cost": -Infinity}]"#, "not a finite number"),
        ("// tasks", "JSON has no comments"),
        ("} {", "trailing characters"),
    ];
    for (line, cause) in cases {
        assert_refused(&format!("{{\n{line}\n}}"), Json, 2, cause);
    }
}

#[test]
fn files_are_read_as_editors_save_them() {
    let folder = tempfile::tempdir().unwrap();
    let names =
        ["version-1.toml", "version-1.json", "diamond.dot", "diamond.xml", "diamond.stg", "triangle.txt"];
    for name in names.into_iter().chain(["diamond-saga.json", "diamond-wfformat-1.5.json"]) {
        let text = format!("\u{feff}{}\n", sample_text(name)).replace('\n', "\r\n");
        let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.into_bytes(), utf16] {
            let path = folder.path().join(name.to_uppercase());
            std::fs::write(&path, bytes).unwrap();
            assert_eq!(json!(problem(read(path))), json!(problem(read(sample(name)))), "{name}");
        }
    }
}

#[test]
fn files_that_cannot_be_read_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let cases: [(_, &[u8], _); 3] = [
        ("latin.toml", b"\n# caf\xe9", "latin.toml: line 2, column 6: this is not UTF-8"),
        ("empty.json", b"\n", "empty.json: the file is empty"),
        ("graph.yaml", b"", "graph.yaml: the extension does not tell the format"),
    ];
    for (name, bytes, expected) in cases {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        let error = read(folder.path().join(name)).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    assert!(read(folder.path().join("missing.json")).unwrap_err().path().unwrap().ends_with("missing.json"));
}
