use formats::{Format, Work, parse, read, write};
use serde_json::{Value, json};
use taskgraph::{Device, DeviceId, Graph, Machine, Placement, Plan, Problem, Span, Status, TaskId};

use crate::{problem, round_trip, sample};

const AWKWARD: [&str; 8] = ["</script>", "=1+1", "a\"b\\", "line\nbreak", "\\N &lt; é", "node", "a,b", "'''"];

fn written(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

/// `a` feeds `b` and `c`. `a` and `b` run on `cpu0`, with `d` beside them, and `c` on `gpu0`.
fn planned(names: [&str; 4]) -> (Problem, Plan) {
    let mut graph = Graph::new();
    let [a, b, c, _] = names.map(|name| graph.task(name).cost(2.0).id());
    graph.edge(a, b, 10.0);
    graph.edge(a, c, 20.0);
    let machine =
        Machine::new().with_device(Device::cpu("cpu0").with_cores(2)).with_device(Device::gpu("gpu0"));
    let at = |(device, start): (usize, f64)| Placement::new(DeviceId::new(device), start, start + 2.0);
    let plan = Plan::new("by hand", [(0, 0.0), (0, 2.0), (1, 2.5), (0, 1.0)].map(at).into());
    (Problem::new(graph, machine).unwrap(), plan)
}

fn events(trace: &str, phase: &str, keys: &[&str]) -> Value {
    let trace: Value = serde_json::from_str(trace).unwrap();
    let events = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == phase);
    events
        .map(|event| keys.iter().map(|key| event.pointer(key).cloned()).collect::<Vec<_>>())
        .map(|row| json!(row))
        .collect()
}

#[test]
fn every_sample_survives_writing() {
    for name in ["version-1.toml", "triangle.txt", "diamond-saga.json", "diamond_task_connectivity.csv"] {
        assert!(round_trip::check(read(sample(name))), "{name}");
    }
    assert!(round_trip::check(parse("{}", Format::Json)));
}

#[test]
fn json_is_what_the_problem_serialises_as() {
    let problem = problem(read(sample("version-1.toml")));
    let text = written(|out| write::json(out, &problem, &[]));
    assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), json!(problem));
}

#[test]
fn names_stay_text_in_every_output() {
    for names in AWKWARD.chunks(4) {
        let (problem, plan) = planned(names.try_into().unwrap());
        assert!(round_trip::check(parse(&json!(problem).to_string(), Format::Json)));

        let trace = written(|out| write::plan_trace(out, &problem, &plan));
        assert_eq!(events(&trace, "X", &["/name"]), json!([0, 3, 1, 2].map(|task| [names[task]])));

        let table = written(|out| write::plan_csv(out, &problem, &plan));
        let rows = csv::Reader::from_reader(table.as_bytes()).into_records();
        let cells: Vec<_> = rows.map(|row| row.unwrap()[0].to_owned()).collect();
        assert_eq!(cells, names.iter().map(|name| name.replace("=1", "'=1")).collect::<Vec<_>>());
    }
    let (problem, _) = planned(["\\N &lt;", "b", "c", "d"]);
    assert!(written(|out| write::dot(out, &problem, None, &[])).contains(r#"label="\\N &amp;lt;""#));
}

#[test]
fn further_keys_are_written_with_their_task() {
    let (problem, _) = planned(["a", "b", "c", "d"]);
    let more = [json!({ "run": "ls" }).as_object().unwrap().clone()];
    let text = written(|out| write::toml(out, &problem, &more));
    assert!(text.contains(r#"{ name = "a", cost = 2.0, run = "ls" }"#), "{text}");
    assert!(matches!(parse(&text, Format::Toml).unwrap().work, Work::Pipeline(())));
}

#[test]
fn a_plan_as_csv() {
    let (problem, plan) = planned(["a", "b", "c", "d"]);
    let expected = "name,device,start,end\na,cpu0,0.0,2.0\nb,cpu0,2.0,4.0\nc,gpu0,2.5,4.5\nd,cpu0,1.0,3.0\n";
    assert_eq!(written(|out| write::plan_csv(out, &problem, &plan)), expected);
}

#[test]
fn dot_colours_by_device_and_marks_the_critical_path() {
    let (problem, plan) = planned(["a", "b", "c", "d"]);
    let text = written(|out| write::dot(out, &problem, Some(&plan), &[0, 2].map(TaskId::new)));
    let line = |start: &str| text.lines().find(|line| line.trim().starts_with(start)).unwrap();
    let fill = |start| &line(start).split_once("fillcolor=").unwrap().1[..9];
    assert_eq!(fill(r#""a" ["#), fill(r#""b" ["#));
    assert_ne!(fill(r#""a" ["#), fill(r#""c" ["#));
    let bold = [r#""a" ["#, r#""b" ["#, r#""c" ["#, r#""a" -> "b""#, r#""a" -> "c""#];
    assert_eq!(bold.map(|start| line(start).contains("penwidth")), [true, false, true, false, true]);
}

#[test]
fn a_trace_keeps_overlapping_tasks_apart_and_draws_transfers() {
    let (problem, plan) = planned(["a", "b", "c", "d"]);
    let trace = written(|out| write::plan_trace(out, &problem, &plan));
    let slices =
        json!([["a", 1, 3, 0.0, 2e6], ["d", 1, 4, 1e6, 2e6], ["b", 1, 3, 2e6, 2e6], ["c", 2, 5, 2.5e6, 2e6]]);
    assert_eq!(events(&trace, "X", &["/name", "/pid", "/tid", "/ts", "/dur"]), slices);
    assert_eq!(events(&trace, "s", &["/id", "/tid", "/ts", "/args/bytes"]), json!([[2, 3, 1.98e6, 20.0]]));
    assert_eq!(events(&trace, "f", &["/id", "/tid", "/ts", "/bp"]), json!([[2, 5, 2.5e6, "e"]]));
}

#[test]
fn a_run_shows_only_what_ran_and_how_it_ended() {
    let (problem, _) = planned(["a", "b", "c", "d"]);
    let mut spans = [0, 2].map(|task| Span::new(TaskId::new(task), DeviceId::new(task / 2), 0.0, 1.0));
    (spans[0].status, spans[0].peak_memory, spans[1].status) = (Status::Failed, Some(5.0), Status::NotRun);
    let trace = written(|out| write::run_trace(out, &problem, &spans.into_iter().collect()));
    assert_eq!(
        events(&trace, "X", &["/name", "/args/status", "/args/peak_memory"]),
        json!([["a", "failed", 5.0]])
    );
    assert_eq!(events(&trace, "s", &[]), json!([]));
}
