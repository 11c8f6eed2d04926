use formats::Format::{Json, Toml};
use formats::Work;
use pipeline::{Command, CoreRange, Each, PerKind, Pipeline, Source, TaskSpec, parse};
use serde_json::{Value, json};
use taskgraph::{Graph, Machine, Problem};

use crate::pipeline;

#[test]
fn a_pipeline_is_handed_over_as_written() {
    let text = include_str!("../samples/version-1-pipeline.toml").replace("\r\n", "\n");
    let as_json = json!(toml::from_str::<toml::Value>(&text).unwrap()).to_string();
    let [from_toml, from_json] =
        [parse(&text, Toml), parse(&as_json, Json)].map(|read| match read.unwrap().work {
            Work::Pipeline(pipeline) => pipeline,
            Work::Graph(_) => panic!("not read as a pipeline"),
        });
    assert_eq!(from_toml, from_json);
    let [list, pack, count] = &from_toml.tasks[..] else { panic!("{from_toml:?}") };
    assert_eq!(list.each(), Some(&Source::Plain(Each::List(vec!["a".into(), "2".into()])).into()));
    assert_eq!(pack.each(), Some(&Source::Plain(Each::Glob("in/*.txt".into())).into()));
    assert_eq!(count.each(), Some(&Source::Plain(Each::Range { from: 1, to: 10, step: 3 }).into()));
    assert_eq!(count.run, [("cpu".into(), Command::Shell("seq {item}".into()))]);
    assert_eq!(pack.run[1], ("gpu".into(), Command::Args(vec!["pack".into(), "--level".into(), "9".into()])));
    assert_eq!(json!([pack.inputs, pack.outputs]), json!([["{item}"], ["{stem}.gz"]]));
    assert_eq!(json!(pack.env), json!([["LANG", "C"], ["LEVEL", "9"], ["FAST", "true"]]));
    assert_eq!((pack.cwd.as_deref(), pack.timeout, pack.retries), (Some("work"), Some(120.0), 3));
    assert_eq!(from_toml.edges[0].bytes, 1000.0);
}

#[test]
fn the_schema_and_the_reader_know_the_same_keys() {
    let schema: Value = serde_json::from_str(pipeline::JSON_SCHEMA).unwrap();
    let tables = [
        ("", "zzz = 1"),
        ("/definitions/task", "tasks = [{ zzz = 1 }]"),
        ("/definitions/edge", "edges = [{ zzz = 1 }]"),
        ("/definitions/device", "devices = [{ zzz = 1 }]"),
        ("/definitions/link", "links = [{ zzz = 1 }]"),
        ("/definitions/network", "network = { zzz = 1 }"),
        ("/definitions/set", "tasks = [{ each = { zzz = 1 } }]"),
    ];
    for (pointer, text) in tables {
        let error = parse(text, Toml).unwrap_err();
        let mut read: Vec<_> = error.message().split_once("here are ").unwrap().1.split(", ").collect();
        let mut described: Vec<_> =
            schema.pointer(pointer).unwrap()["properties"].as_object().unwrap().keys().collect();
        read.sort();
        described.sort();
        assert_eq!(read, described);
    }
}

#[test]
fn numbers_in_parameters_and_fields_read_as_they_were_typed() {
    let toml = "params = { rate = 1e-3 }
                tasks = [{ name = 'a', each = { grid = { lr = [0.10, 1E-5], seed = { from = 1, to = 2 } } } },
                         { name = 'b', each = [{ x = 2.50 }], cost = 1.50 },
                         { name = 'c', each = [1e-3] }]";
    let json = r#"{"params": {"rate": 1e-3},
                   "tasks": [{"name": "a", "each": {"grid": {"lr": [0.10, 1E-5], "seed": {"from": 1, "to": 2}}}},
                             {"name": "b", "each": [{"x": 2.50}], "cost": 1.50},
                             {"name": "c", "each": [1e-3]}]}"#;
    let read = pipeline(toml, Toml);
    assert_eq!(read, pipeline(json, Json));
    assert_eq!(read.params.leaves(), [("rate".into(), "1e-3".into())]);
    let source = |task: usize| read.tasks[task].extras().items.clone().unwrap().source;
    let Source::Grid(axes) = source(0) else { panic!("not a grid") };
    assert_eq!(axes[0].1, Each::List(vec!["0.10".into(), "1E-5".into()]));
    assert_eq!(source(1), Source::Tables(vec![vec![("x".into(), "2.50".into())]]));
    // The items of a plain list name stored tasks, so they read as they always have.
    assert_eq!(read.tasks[2].each(), Some(&Source::Plain(Each::List(vec!["0.001".into()])).into()));
}

#[test]
fn defaults_fill_only_the_keys_that_a_task_leaves_out() {
    let read = pipeline(
        "tasks = [{ name = 'a', cores = 0 }, { name = 'b', retries = 0, env = { A = 'own' } }]
         defaults = { retries = 2, env = { A = 'x', B = 'y' }, resources = { net = 1 } }",
        Toml,
    );
    assert_eq!([read.tasks[0].retries, read.tasks[1].retries], [2, 0]);
    assert_eq!(read.tasks[1].env, [("A".into(), "own".into()), ("B".into(), "y".into())]);
    assert_eq!(read.tasks[0].extras().resources, [("net".into(), 1)]);
}

#[test]
fn a_range_of_cores_is_inherited_whole_or_not_at_all() {
    let read = pipeline(
        "tasks = [{ name = 'a' }, { name = 'b', cores = 3 }, { name = 'c', cores = { cpu = 'Auto', host = 2 } }]
         defaults = { cores = { max = 8 } }",
        Toml,
    );
    let ranges = Vec::from_iter(read.tasks.iter().map(|task| task.extras().core_range));
    assert_eq!(ranges, [Some(CoreRange { min: None, max: Some(8) }), None, Some(CoreRange::default())]);
    assert_eq!(read.tasks[2].cores, Some(PerKind::Table(vec![("host".into(), 2)])));
}

#[test]
fn deps_and_ignore_of_the_defaults_add_to_a_task_s_own() {
    let read = pipeline(
        "tasks = [{ name = 'a', deps = ['own', 'lib'], ignore = '$TOKEN', cache = true }, { name = 'b' }]
         defaults = { deps = 'lib', ignore = '*.log', cache = false, trace = false }",
        Toml,
    );
    let [a, b] = [0, 1].map(|task| read.tasks[task].extras());
    assert_eq!(json!([a.deps, b.deps, a.ignore]), json!([["own", "lib"], ["lib"], ["$TOKEN", "*.log"]]));
    assert!(read.tasks[0].may_restore() && !read.tasks[1].may_restore() && !read.tasks[0].is_traced());
}

#[test]
fn faults_in_a_task_name_their_line_and_cause() {
    let cases = [
        ("run = []", "names no program"),
        ("run = {}", "no command"),
        ("timeout = 0", "above 0"),
        ("env = 'A=1'", "expected a table"),
        ("each = { from = 2, to = 1 }", "before it starts"),
        ("each = { from = 1, to = 2, step = 0 }", "at least 1"),
        ("each = { from = 1 }", "this range has no `to`"),
        ("each = { csv = 's', join = { set = 'a' } }", "expected the name of a set"),
        ("each = { csv = 's', where = { a = { no = 1 } } }", "{ not = VALUE }"),
        ("when = { 'item.a' = 1 }", "`where` in `each` chooses items"),
        ("cores = { min = 0 }", "must be above 0"),
        ("cores = { max = 2, min = 3 }", "`min` is above `max`"),
        ("cores = { cpu = 2, max = 3 }", "both a number"),
        ("cores = { host = 'auto' }", "only `cores` on a CPU"),
        ("serial = 10", "10 is above 1"),
        ("cache = 'no'", "expected a boolean"),
    ];
    for (line, cause) in cases {
        let error = parse(&format!("[[tasks]]\nname = 'a'\n{line}\nretries = 1\n"), Toml).unwrap_err();
        assert!(error.line() == Some(3) && error.message().contains(cause), "{error}");
    }
}

#[test]
fn commands_are_written_as_they_are_read() {
    let mut graph = Graph::new();
    let mut whole = Pipeline::default();
    for name in ["a", "b"] {
        graph.task(name).cost(2.0);
        whole.tasks.push(TaskSpec::new(name));
        whole.tasks.last_mut().unwrap().cost = Some(PerKind::Plain(2.0));
    }
    let problem = Problem::new(graph, Machine::identical(1)).unwrap();
    let first = &mut whole.tasks[0];
    first.run = vec![("cpu".into(), Command::Shell("echo 'hi'\necho \"$X\"".into()))];
    first.env = vec![("X".into(), "1".into())];
    first.inputs = vec!["in".into()];
    first.outputs = vec!["out".into()];
    first.cwd = Some("work".into());
    first.timeout = Some(5.0);
    first.retries = 2;
    let extras = first.extras_mut();
    extras.optional = vec!["in".into()];
    extras.param_keys = vec!["train".into()];
    extras.cache = Some(false);
    whole.params_files = vec!["config.yaml".into()];
    whole.tasks[1].run = vec![("gpu".into(), Command::Args(vec!["infer".into(), "a b".into()]))];
    whole.tasks[1].cores = Some(PerKind::Table(vec![("host".into(), 0)]));
    whole.tasks[1].memory = Some(PerKind::Table(Vec::new()));
    whole.tasks[1].extras_mut().auto_gpu_memory = true;
    for format in [Json, Toml] {
        let mut bytes = Vec::new();
        pipeline::write(&mut bytes, format, &problem, &whole).unwrap();
        assert_eq!(pipeline(str::from_utf8(&bytes).unwrap(), format), whole);
    }
}
