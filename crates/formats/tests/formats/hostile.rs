//! Input made to exhaust time, memory or the stack.

use formats::Format::{self, Dax, Dot, Json, Matrix, Stg, Toml};
use formats::parse;
use taskgraph::Machine;

use crate::{assert_refused, problem};

fn on_a_small_stack(work: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(256 << 10).spawn(work).unwrap().join().unwrap();
}

#[test]
fn declared_sizes_are_checked_against_the_file() {
    assert_refused("19000000 4000 1 1", Matrix, 1, "too short for 19000000 tasks on 4000 devices");
    assert_refused("1e18 1", Matrix, 1, "above the limit of 20000000");
    assert_refused("1 5000", Matrix, 1, "above the limit of 4096");
    assert_refused("19000000\n0 0 0", Stg, 1, "too short");
    assert_refused("0\n0 0 0\n1 0 19000000 0", Stg, 3, "the file ends");
    let devices: String = (0..5000).map(|device| format!(r#"{{"name": "d{device}"}},"#)).collect();
    assert_refused(&format!(r#"{{"devices": [{devices}"#), Json, 1, "the limit of 4096");
}

#[test]
fn entities_are_not_expanded() {
    let laughs = r#"<!DOCTYPE adag [<!ENTITY a "ha"><!ENTITY b "&a;&a;">]><adag><job id="&b;"/></adag>"#;
    assert_refused(laughs, Dax, 1, "entity declarations are not read");
    assert_refused(r#"<adag><job id="&b;"/></adag>"#, Dax, 1, "entity");
}

#[test]
fn subgraphs_do_not_multiply_out_without_bound() {
    let side = |prefix: char| (0..10_000).map(|node| format!("{prefix}{node} ")).collect::<String>();
    assert_refused(
        &format!("digraph {{ {{{}}} -> {{{}}} }}", side('a'), side('b')),
        Dot,
        1,
        "100000000 edges",
    );
}

#[test]
fn deep_nesting_is_refused() {
    let deep = |start: &str, level: &str| format!("{start}{}", level.repeat(100_000));
    on_a_small_stack(move || {
        let cases: [(_, Format, _); 7] = [
            (deep("digraph {", "{"), Dot, "nested"),
            (deep("digraph {", "a -> subgraph {"), Dot, "nested"),
            (deep("<adag>", "<a>"), Dax, "nested"),
            (deep(r#"{"tasks": "#, "["), Json, "expected a table"),
            (deep(r#"{"tasks": [{"cost": "#, r#"{"a":"#), Json, "expected a time"),
            (deep(r#"{"workflow": {"extra": "#, "["), Json, "EOF"),
            (deep(r#"{"task_graph": {"tasks": [{"name": "#, "["), Json, "expected a string"),
        ];
        cases.iter().for_each(|(text, format, cause)| assert_refused(text, *format, 1, cause));
    });
    assert_refused(&deep("tasks = ", "["), Toml, 1, "max recursion depth");
    assert_refused(&deep("tasks = ", &"[".repeat(50)), Toml, 1, "nested");
}

#[test]
fn a_message_stays_short_and_free_of_control_characters() {
    let name = "\u{1b}[2J".repeat(10_000);
    let error = parse(&format!("digraph {{ a [size=\"{name}\"] }}"), Dot).unwrap_err().to_string();
    assert!(error.len() < 600 && !error.contains('\u{1b}'), "{error:?}");
}

#[test]
fn a_chain_of_a_million_tasks_needs_no_stack_and_its_cycle_is_brief() {
    on_a_small_stack(|| {
        let rest = (1..1_000_000).map(|task| format!(r#",{{"name":"{task}","after":"{}"}}"#, task - 1));
        let text = format!(r#"{{"tasks":[{{"name":"0"}}{}]}}"#, rest.collect::<String>());
        let mut document = parse(&text, Json).unwrap();
        assert_eq!(problem(Ok(document.clone())).edge_count(), 999_999);

        let formats::Work::Graph(graph) = &mut document.work else { panic!("not a graph") };
        graph.edge("999999", "0", 0.0);
        let error = document.into_problem(|| Machine::identical(1)).unwrap_err().to_string();
        assert!(error.contains("wait for each other") && error.len() < 200, "{error}");
    });
}
