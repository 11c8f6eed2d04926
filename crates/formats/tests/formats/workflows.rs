//! WfFormat, DAX, SAGA, STG and matrix text.

use formats::Format::{Dax, Json, Matrix, Stg};
use formats::{parse, read};
use serde_json::{Value, json};
use taskgraph::{DeviceId, Link, TaskId};

use crate::{DIAMOND, assert_refused, outline, problem, sample, sample_text};

/// In each workflow sample `split` writes `a` and `b`, and `left` reads `a` and a file that no task writes.
#[test]
fn an_edge_carries_only_what_its_parent_writes_and_its_child_reads() {
    for name in ["diamond-wfformat-1.5.json", "diamond-wfformat-1.2.json", "diamond.xml"] {
        assert_eq!(outline(read(sample(name))), DIAMOND, "{name}");
    }
}

#[test]
fn wfformat_sizes_without_a_unit_are_bytes_with_a_warning() {
    let v1_3 = sample_text("diamond-wfformat-1.2.json").replace("1.2", "1.3").replace("jobs", "tasks");
    let v1_4 =
        v1_3.replace("1.3", "1.4").replace("runtime", "runtimeInSeconds").replace("size", "sizeInBytes");
    for (text, warns) in [(v1_3, true), (v1_4, false)] {
        let document = parse(&text, Json).unwrap();
        assert_eq!(document.warning.as_ref().map(|warning| warning.contains("bytes")), warns.then_some(true));
        assert_eq!(outline(Ok(document)), DIAMOND);
    }
}

#[test]
fn a_parent_listed_twice_sends_its_files_once() {
    let text = sample_text("diamond-wfformat-1.5.json").replace(r#"["split"]"#, r#"["split", "split"]"#);
    assert_eq!(outline(parse(&text, Json)), DIAMOND);
}

#[test]
fn broken_wfformat() {
    let text = sample_text("diamond-wfformat-1.5.json");
    assert_refused(&text.replace("1.5", "2.0"), Json, 3, "versions 1.0 to 1.5");
    assert_refused(&text.replace(r#"["left", "#, r#"["lift", "#), Json, 10, "did you mean `left`?");
    assert_refused(&text.replace(r#""right", "parents""#, r#""left", "parents""#), Json, 9, "two tasks");
    assert_refused(&text.replace("3.5", r#""soon""#), Json, 23, "expected a number");
}

/// A version 1.4 task, whose files are `>written` or `<read`, with their folders.
fn traced(name: &str, id: u32, parents: &[&str], files: &[&str]) -> Value {
    let file = |file: &&str| {
        let (folder, name) = file[1..].split_once('/').unwrap();
        let link = if file.starts_with('>') { "output" } else { "input" };
        json!({"link": link, "path": folder, "name": name, "sizeInBytes": 10})
    };
    let files: Vec<_> = files.iter().map(file).collect();
    json!({"name": name, "id": id.to_string(), "parents": parents, "files": files, "runtimeInSeconds": 1})
}

fn edges_of_trace(tasks: &[Value]) -> String {
    let text = json!({"schemaVersion": "1.4", "wms": {"name": "Nextflow"}, "workflow": {"tasks": tasks}});
    let outline = outline(parse(&text.to_string(), Json));
    outline.split(' ').filter(|part| part.contains('>')).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_reader_follows_the_writer_of_the_same_path() {
    let tasks =
        [traced("a", 1, &[], &[">x/f"]), traced("b", 2, &[], &[">y/f"]), traced("c", 3, &[], &["<y/f"])];
    assert_eq!(edges_of_trace(&tasks), "b>c=10");
}

#[test]
fn of_several_writers_a_listed_parent_is_enough_and_otherwise_all_count() {
    let tasks = |parents| {
        [traced("a", 1, &[], &[">x/f"]), traced("b", 2, &[], &[">x/f"]), traced("c", 3, parents, &["<x/f"])]
    };
    assert_eq!(edges_of_trace(&tasks(&["a"])), "a>c=10");
    assert_eq!(edges_of_trace(&tasks(&[])), "a>c=10 b>c=10");
}

#[test]
fn tasks_that_change_a_file_in_place_take_turns() {
    let tasks = ["a", "b", "c"].map(|name| traced(name, 1, &[], &["<x/f", ">x/f"]));
    assert_eq!(edges_of_trace(&tasks), "a>b=10 b>c=10");
}

#[test]
fn a_file_does_not_overturn_a_listed_order() {
    let tasks =
        [traced("a", 1, &[], &["<x/f"]), traced("b", 2, &["a"], &[">x/f"]), traced("c", 3, &[], &["<x/f"])];
    assert_eq!(edges_of_trace(&tasks), "a>b=0 b>c=10");
}

#[test]
fn a_shared_name_means_the_task_that_passes_a_file_or_else_all() {
    let tasks = [
        traced("trim", 1, &[], &[">x/f"]),
        traced("trim", 2, &[], &[">y/f"]),
        traced("align", 3, &["trim", "never_ran"], &["<y/f"]),
        traced("report", 4, &["trim", "3"], &[]),
    ];
    assert_eq!(edges_of_trace(&tasks), "trim_1>report=0 trim_2>align=10 trim_2>report=0 align>report=0");
}

#[test]
fn children_count_where_nothing_else_orders_the_tasks() {
    let mut tasks = [traced("a", 1, &[], &[]), traced("b", 2, &[], &[])];
    tasks[0]["children"] = json!(["b", "never_ran"]);
    assert_eq!(edges_of_trace(&tasks), "a>b=0");
}

#[test]
fn dax_3_has_its_figures_in_profiles_and_its_edges_in_files() {
    let text = r#"<adag version="3.6">
        <executable name="post"><profile namespace="pegasus" key="runtime">7</profile></executable>
        <job id="b" name="post"><uses name="f" link="input"/></job>
        <job id="a" name="post"><profile namespace="pegasus" key="runtime"> 10 </profile>
          <uses name="f" link="output"><metadata key="size">100</metadata></uses></job></adag>"#;
    assert_eq!(outline(parse(text, Dax)), "b=7 a=10 a>b=100");
    assert_refused(&text.replace(" 10 ", "soon"), Dax, 4, "this runtime is `soon`");
}

#[test]
fn a_workflow_with_no_runtime_at_all_has_assumed_costs() {
    let costs_are_assumed = |jobs| problem(parse(&format!("<adag>{jobs}</adag>"), Dax)).costs_are_assumed();
    assert!(costs_are_assumed(r#"<job id="a"/><job id="b"/>"#));
    assert!(!costs_are_assumed(r#"<job id="a"/><job id="b" runtime="0"/>"#));
}

#[test]
fn repairs_are_summed_up_in_one_warning() {
    let text = sample_text("diamond.xml").replace(r#"runtime=""#, r#"runtime="-"#).replace("\"30", "\"-30");
    let document = parse(&text, Dax).unwrap();
    let expected =
        "negative file sizes count as 0 (1, at `c`); negative runtimes count as 0 (4, the first at `split`)";
    assert_eq!(document.warning.as_deref(), Some(expected));
    assert!(outline(Ok(document)).starts_with("split=0 left=0 right=0 join=0 split>left=100"));
}

#[test]
fn dax_may_have_prefixes_escapes_and_edges_before_jobs() {
    let text = r#"<!DOCTYPE adag><p:adag xmlns:p="x"><p:child ref="b"><p:parent ref="a&amp;&#233;"/></p:child>
        <p:job id="a&amp;é" runtime="1"><argument><job id="not a job"/></argument></p:job>
        <p:job id="b" runtime=" 2e1 "/></p:adag>"#;
    assert_eq!(outline(parse(text, Dax)), "a&é=1 b=20 a&é>b=0");
}

#[test]
fn broken_dax() {
    let text = sample_text("diamond.xml");
    assert_refused(&text.replace("3.5", "soon"), Dax, 9, "the runtime of job `left` is `soon`");
    assert_refused(&text.replace("3.5", "NaN"), Dax, 9, "not finite");
    assert_refused(&text.replace(r#"id="right""#, r#"id="left""#), Dax, 14, "two tasks are called `left`");
    assert_refused(&text.replace(r#"id="right""#, ""), Dax, 14, "no `id`");
    assert_refused(&text.replace(r#"parent ref="left""#, r#"parent ref="x""#), Dax, 25, "`ref` names `x`");
    assert_refused(&text.replacen("</job>", "</jab>", 1), Dax, 8, "</jab>");
    assert_refused(text.replace("</adag>", "").trim_end(), Dax, 25, "ends before `</adag>`");
    assert_refused("\n<topology/>", Dax, 2, "starts with `<adag>`");
    assert_refused("<adag/>\n<adag/>", Dax, 2, "follows `</adag>`");
}

#[test]
fn saga_nodes_are_devices_with_two_way_links() {
    let text = sample_text("diamond-saga.json");
    assert_eq!(outline(parse(&text, Json)), DIAMOND);
    let (problem, [slow, fast]) = (problem(parse(&text, Json)), [0, 1].map(DeviceId::new));
    assert_eq!(problem.cost(TaskId::new(0), fast), Some(1.0));
    assert_eq!([problem.link(slow, fast), problem.link(fast, slow)], [Link::new(50.0); 2]);

    assert_refused(&text.replace(r#", "cost": 3.5"#, ""), Json, 9, "missing field `cost`");
    assert_refused(&text.replace("50", "0"), Json, 4, "must be above 0");
    assert_refused(&text.replace("3.5", "-3.5"), Json, 9, "-3.5 is negative");
    assert_refused(&text.replace(r#""target": "left""#, r#""target": "x""#), Json, 14, "`target` names `x`");
}

#[test]
fn saga_as_python_writes_it_may_have_infinite_speeds() {
    let [slow, fast] = [0, 1].map(DeviceId::new);
    for infinite in [" Infinity", "Infinity", "\n\tInfinity", "null"] {
        let text = sample_text("diamond-saga.json")
            .replace(" 50", infinite)
            .replace("join", r#"\"speed\": Infinity"#);
        let problem = problem(parse(&text, Json));
        assert_eq!(problem.link(slow, fast), Link::default());
        assert_eq!(problem.task_name(TaskId::new(3)), r#""speed": Infinity"#);
    }
    assert_refused(&sample_text("diamond-saga.json").replace("50", "NaN"), Json, 4, "must be above 0");
    assert_refused(&sample_text("diamond-saga.json").replace("3.5", "Infinity"), Json, 9, "Infinity");
}

#[test]
fn saga_nodes_with_no_link_get_the_slowest_and_a_warning() {
    let text = sample_text("diamond-saga.json").replace(r#"2}],"#, r#"2}, {"name": "far", "speed": 1}],"#);
    let document = parse(&text, Json).unwrap();
    assert!(document.warning.unwrap().contains("slowest link (2)"));
    assert_eq!(document.machine.unwrap().network(), Link::new(50.0));
}

#[test]
fn stg_keeps_its_entry_and_exit() {
    let text = sample_text("diamond.stg");
    assert_eq!(outline(parse(&text, Stg)), "0=0 1=3 2=4 3=0 0>1=0 0>2=0 1>3=0 2>3=0");
    assert_refused(&text.replace("2 4 1 0", "2 4 1 9"), Stg, 4, "a predecessor of task 2 is `9`");
    assert_refused(&text.replace("2 4 1 0", "1 4 1 0"), Stg, 4, "task 1 is listed twice");
    assert_refused(&text.replace("2 4 1 0", "2 -4 1 0"), Stg, 4, "the cost of task 2 is negative");
    assert_refused(&text.replace("2 1 2", "2 1"), Stg, 5, "ends before a predecessor of task 3");
    assert_refused(&text.replace("2 1 2", "2 1 2 7"), Stg, 5, "where the file should end");
}

#[test]
fn an_stg_count_may_include_the_entry_and_exit() {
    let document = parse("3\n0 0 0\n1 3 1 0\n2 0 1 1\n# end", Stg).unwrap();
    assert!(document.warning.as_ref().unwrap().contains("3 records where the standard has 5"));
    assert_eq!(outline(Ok(document)), "0=0 1=3 2=0 0>1=0 1>2=0");
    assert_refused("2\n1 1 0\n2 1 1 0", Stg, 3, "task 0 is a predecessor, but has no record");
    assert_refused("2\n0 0 0\n1 1 0\n2 1 1 0", Stg, 4, "the file ends before");
}

#[test]
fn matrix_text_has_every_part_in_order() {
    let text = sample_text("triangle.txt");
    assert_eq!(outline(parse(&text, Matrix)), "t0=2 t1=3.5 t2=4 t0>t1=100 t0>t2=20 t1>t2=30");
    let (problem, [d0, d1]) = (problem(parse(&text, Matrix)), [0, 1].map(DeviceId::new));
    let [t0, t2] = [0, 2].map(TaskId::new);
    assert_eq!([problem.cost(t0, d1), problem.cost(t2, d1)], [None, Some(8.0)]);
    assert_eq!([problem.link(d0, d1), problem.link(d1, d0)], [Link::new(2.0), Link::new(4.0)]);
    assert_eq!((problem.machine()[d0].cores(), problem.machine()[d1].memory()), (4, 32.0));
    assert_eq!((problem.needs(t0, d0).cores, problem.needs(t2, d0).resident), (2, 8.0));

    assert_refused(&text.replace("3.5", "3,5"), Matrix, 6, "the cost of t1 on d0 is `3,5`");
    assert_refused(&text.replace("2 -1", "-1 -1"), Matrix, 5, "`t0` fits on no device");
    assert_refused(&text.replace("1 0 8", "1 0"), Matrix, 17, "ends before the resident memory of t2");
}
