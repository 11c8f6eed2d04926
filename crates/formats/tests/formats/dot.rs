use formats::Format::Dot;
use formats::{parse, read};
use taskgraph::TaskId;

use crate::{DIAMOND, assert_refused, outline, problem, sample};

#[test]
fn weights_are_seconds_and_bytes() {
    assert_eq!(outline(read(sample("diamond.dot"))), DIAMOND);
}

#[test]
fn the_whole_language_is_understood() {
    let cases = [
        (r#"1 [size="2e9", alpha="0.1"] 1 -> 2 [size ="5"] 1 -> 2 [size=1e+1]"#, "1=2 2=0 1>2=15"),
        ("a -> b -> c [Weight=2]; b [Weight=3]", "a=0 b=3 c=0 a>b=2 b>c=2"),
        ("a -> {b c b} -> d", "a=0 b=0 c=0 d=0 a>b=0 a>c=0 b>d=0 c>d=0"),
        ("a, b -> subgraph s {c -> d}", "a=0 b=0 c=0 d=0 a>c=0 a>d=0 b>c=0 b>d=0 c>d=0"),
        ("a; NODE [Weight=2]; b; {node [size=3e9] c} d; a", "a=0 b=2 c=2 d=2"),
        ("edge [Weight=4] a -> b; a -> c [size=1]", "a=0 b=0 c=0 a>b=4 a>c=4"),
        ("node [size=2e9]; edge [size=1e6]; a -> b [weight=10]", "a=2 b=2 a>b=1000000"),
        (r#"node [Weight=2]; a [Weight="", size=3e9]; b"#, "a=3 b=2"),
        ("subgraph s {node [Weight=2] a} b -> subgraph s {c}", "a=2 b=0 c=2 b>a=0 b>c=0"),
        ("a -> b [key=x, size=1]; a -> b [key=x, size=2]; a -> b [size=4]", "a=0 b=0 a>b=6"),
        (r#"graph [size="7,7"]; size="7,7"; a [label=<<b>x</b>>][Weight=.5; shape=box]"#, "a=0.5"),
        ("a:out:n -> b:in [weight=9, size=1]; a [weight=2]", "a=2 b=0 a>b=1"),
        ("/* a -> b */ größe // c\n# d\n \"größe\" -> 解码", "größe=0 解码=0 größe>解码=0"),
        (
            "\"say \\\"hi\\\"\"; \"a\" + \"b\"; \"c\\\r\nd\"; \"node\"; \"e\\\\\"",
            r#"say "hi"=0 ab=0 cd=0 node=0 e\=0"#,
        ),
    ];
    for (body, expected) in cases {
        assert_eq!(outline(parse(&format!("digraph \"g\" {{ {body} }}"), Dot)), expected, "{body}");
    }
}

#[test]
fn a_graph_with_no_weights_gets_a_warning() {
    assert!(parse("digraph { a -> b }", Dot).unwrap().warning.unwrap().contains("all cost 0"));
    assert_eq!(read(sample("diamond.dot")).unwrap().warning, None);
}

#[test]
fn a_strict_graph_changes_a_repeated_edge() {
    let text = "strict digraph { a -> b [size=1]; a -> b [size=2]; a -> b }";
    assert_eq!(outline(parse(text, Dot)), "a=0 b=0 a>b=2");
}

#[test]
fn an_edge_with_a_negative_size_only_orders_its_tasks() {
    let document = parse(r#"digraph { a [size="2e9"]; a -> b [size="-1."] }"#, Dot).unwrap();
    assert!(document.warning.as_ref().unwrap().contains("negative edge sizes count as 0"));
    assert_eq!(outline(Ok(document)), "a=2 b=0 a>b=0");
}

fn names(text: &str) -> Vec<String> {
    let problem = problem(parse(text, Dot));
    problem.tasks().map(|task| problem.task_name(task).to_owned()).collect()
}

#[test]
fn other_tools_drawings_are_named_by_their_labels() {
    let cases: [(&str, &[&str]); 8] = [
        (
            r#"0 [label = "map\nsample: A"]; 1 [label = "sort"]; 2 [label = "sort"]"#,
            &["map sample: A", "sort #1", "sort #2"],
        ),
        (
            r#"v0 [label="", xlabel="fromPath"]; v1 [label="QC:TRIM"]; v2 [label=""]"#,
            &["fromPath", "QC:TRIM", "v2"],
        ),
        (
            r#""0x559842d92af0" -> "0x559842d908e0" [label=" cc"] "0x559842d92af0" [label="a.c"]"#,
            &["a.c", "task"],
        ),
        (
            r#"p0x556d7b241bc0 [label="p0x556d7b241bc0"]; p0x556d7b241cb0 [label="p0x556d7b241cb0"]"#,
            &["task #1", "task #2"],
        ),
        ("graph_1_node_0 [label=\"0\n_Z5saxpyPf\n\"]", &["_Z5saxpyPf"]),
        (
            r#"a [label="{KERNEL | {ID | 0 | add\<\<\<1,128,0\>\>\>}}"]; b [label="{ MEMCPY | {ID | 1}}"]"#,
            &["add", "MEMCPY"],
        ),
        (
            r#"a [label=<<b>R&amp;D</b><br/>two>]; node [label="step \N"]; b; c [label="x\\n"]"#,
            &["R&D two", "step b", r"x\n"],
        ),
        (r##"a [label=b]; b; c [label="b #1"]"##, &["b #2", "b #3", "b #1"]),
    ];
    for (body, expected) in cases {
        assert_eq!(names(&format!("digraph {{ {body} }}")), expected, "{body}");
    }
}

#[test]
fn a_file_with_costs_keeps_the_ids_that_stored_plans_refer_to() {
    let body = r#"{ 0 [Weight=1, label="map\nsample: A"]; "0x559842d92af0" [label=link] }"#;
    assert_eq!(names(&format!("digraph {body}")), ["0", "link"]);
    assert_eq!(names(&format!("digraph snakemake_dag {body}")), ["map sample: A", "link"]);
    assert_eq!(problem(parse(&format!("digraph {body}"), Dot)).task_type(TaskId::new(0)), "map");
}

#[test]
fn a_cost_can_be_assumed_only_where_the_file_gives_none() {
    let mut document = parse("digraph { a -> b }", Dot).unwrap();
    document.assume_costs(3.0);
    assert_eq!(document.warning, None);
    assert!(problem(Ok(document.clone())).costs_are_assumed());
    assert_eq!(outline(Ok(document)), "a=3 b=3 a>b=0");

    let mut document = read(sample("diamond.dot")).unwrap();
    document.assume_costs(3.0);
    assert!(document.warning.as_ref().unwrap().contains("ignored"));
    assert_eq!(outline(Ok(document)), DIAMOND);
}

#[test]
fn faults_name_their_line_and_cause() {
    let cases = [
        ("a -> ; }", "expected a node after `->`, found `;`"),
        ("a -- b }", "no direction"),
        ("a [Weight=-1] }", "`Weight` is negative"),
        ("a [size=big] }", "`size` is `big`, which is not a number"),
        ("a [size=\"inf\"] }", "not finite"),
        ("a [Weight 1] }", "expected `=`"),
        ("a-b }", "needs double quotes"),
        ("\"a }\n\n", "never closed"),
        ("/*/ }\n\n", "never closed"),
        ("a [label=<<b>] }", "never closed"),
        ("a", "found the end of the file"),
        ("} digraph {}", "the end of the file after the graph"),
    ];
    for (body, cause) in cases {
        assert_refused(&format!("digraph {{\n{body}"), Dot, 2, cause);
    }
    assert_refused("graph { a -- b }", Dot, 1, "undirected");
}
