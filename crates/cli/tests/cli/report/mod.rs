//! `--report` and `--trace`.

mod browser;
#[cfg(target_os = "linux")]
mod failures;
mod limits;
mod names;
mod navigation;
mod page;
#[cfg(target_os = "linux")]
mod runs;
mod units;

use serde_json::{Value, json};

use crate::files::Folder;

const HOSTILE: [&str; 6] = [
    "</script><script>document.title='hacked'</script>",
    "=1+1",
    "<!--<script>",
    "<img src=x onerror=\"document.title='hacked'\">",
    "\"'`${1+1}`&amp;{{ 1+1 }}\\",
    "数据\u{2028}🎉",
];

/// A chain of tasks whose names, types and device are all markup.
fn hostile_chain() -> Value {
    let tasks = HOSTILE.map(|name| json!({ "name": name, "type": format!("{name}!") }));
    let edges: Vec<_> = HOSTILE.windows(2).map(|pair| json!({ "from": pair[0], "to": pair[1] })).collect();
    json!({ "devices": [{ "name": HOSTILE[3], "kind": HOSTILE[0] }], "tasks": tasks, "edges": edges })
}

fn between<'a>(text: &'a str, before: &str, after: &str) -> &'a str {
    text.split_once(before).and_then(|(_, rest)| rest.split_once(after)).expect(before).0
}

fn data(page: &str) -> Value {
    serde_json::from_str(between(page, r#"type="application/json">"#, "</script>")).unwrap()
}

/// The page, with plain spaces for those that do not break.
fn page_in(folder: &Folder) -> String {
    folder.read("page.html").replace('\u{a0}', " ")
}

fn sentence(page: &str) -> &str {
    between(page, r#"id="bottleneck">"#, "</p>")
}

/// The words of the card that has this title.
fn card(page: &str, title: &str) -> String {
    let markup = between(page, &format!("<h2>{title}"), "</section>").replace("&nbsp;", " ");
    let texts = markup.split('<').map(|part| part.split_once('>').map_or(part, |(_, text)| text));
    texts.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

/// A folder in which these tasks have run, and ended with this status.
#[cfg(target_os = "linux")]
#[track_caller]
fn reported(status: i32, tasks: &str, options: &str) -> Folder {
    let folder = Folder::new();
    folder.write("flow.toml", format!("tasks = [{tasks}]"));
    folder.run(status, format!("run flow.toml --report page.html {options}").trim_end());
    folder
}

/// The page for a problem in TOML, planned by HEFT.
fn page_for(problem: &str) -> String {
    let folder = Folder::new();
    folder.write("problem.toml", problem);
    folder.run(0, "plan problem.toml --algorithm heft --report page.html");
    page_in(&folder)
}

#[test]
fn one_command_writes_all_three_files_and_keeps_its_json() {
    let folder = Folder::new();
    let plan = folder.json("plan fork.dot --devices 2 --json --report a.HTML --report a.svg --trace a.json");
    let page = folder.read("a.HTML");
    assert!(page.contains("<h1>Makespan 6 s <small>optimal"));
    let starts: Vec<_> = plan["tasks"].as_array().unwrap().iter().map(|task| &task["start"]).collect();
    assert_eq!(data(&page)["views"][0]["start"], json!(starts));
    assert!(!page.contains("://") && !page.contains(" src=") && !page.contains(" href="));
    assert!(folder.read("a.svg").contains("<title>c: 2 s to 6 s</title>"));
    let trace: Value = serde_json::from_str(&folder.read("a.json")).unwrap();
    assert_eq!(trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X").count(), 3);
}

#[test]
fn a_bad_destination_is_refused_before_anything_is_written() {
    let folder = Folder::new();
    folder.write("old.html", "kept");
    let graph = folder.read("fork.dot");
    folder.assert_refuses("plan fork.dot --report a.png", "must end in .html or .svg");
    folder.assert_refuses("plan fork.dot --report old.html --report no/a.svg", "cannot write no/a.svg");
    folder
        .assert_refuses("plan fork.dot --report new.svg --trace ./fork.dot", "will not overwrite ./fork.dot");
    assert_eq!((folder.read("fork.dot"), folder.read("old.html")), (graph, "kept".into()));
    assert!(!folder.0.path().join("new.svg").exists());
}

#[test]
fn the_sentence_names_what_holds_the_plan_up() {
    let four = |keys: &str| {
        let tasks: Vec<_> = (0..4).map(|task| format!("{{ name = 't{task}', {keys} }}")).collect();
        format!("tasks = [{}]", tasks.join(", "))
    };
    let two = "devices = [{ name = 'big', cores = 2, memory = 10 }, { name = 'card', kind = 'gpu' }]
        network = { bandwidth = 1 }";
    let cases = [
        (four("cost.cpu = 1"), "is the cores of big: critical tasks that queue for them take 100%"),
        (four("cost.cpu = 1, memory = 6"), "is the memory of big:"),
        (four("cost.gpu = 1"), "is card:"),
        ("tasks = [{ name = 'long', cost = 9 }, { name = 'short' }]".into(), "is the task long: its 9 s"),
        (
            "tasks = [{ name = 'a', cost = 3 }, { name = 'b', after = ['a'] }]".into(),
            "The longest is a, at 3 s.",
        ),
        (
            "tasks = [{ name = 'a', cost.cpu = 1 }, { name = 'b', cost.gpu = 1 }]
            edges = [{ from = 'a', to = 'b', bytes = 8 }]"
                .into(),
            "is moving data: transfers between devices take 80%",
        ),
        ("tasks = [{ name = 'a', cost = 0 }]".into(), "no bottleneck"),
    ];
    for (tasks, expected) in cases {
        let page = page_for(&format!("{two}\n{tasks}"));
        let sentence = sentence(&page);
        assert!(sentence.contains(expected), "{sentence}\nwanted: {expected}");
    }
}

#[test]
fn the_cores_are_blamed_only_if_explain_agrees_that_more_would_help() {
    let folder = Folder::new();
    for (third, expected) in [(1, "is the task"), (100, "is the cores")] {
        folder
            .write("three.dot", format!("digraph {{ a [Weight=100]; b [Weight=100]; c [Weight={third}] }}"));
        let explained = folder.json("explain three.dot --devices 2 --json");
        let [makespan, unlimited] =
            [&explained["makespan"], &explained["critical_path"]["length"]].map(|it| it.as_f64().unwrap());
        let saving =
            format!("it would take {unlimited} s, or {:.0}% less.", 100.0 * (1.0 - unlimited / makespan));
        folder.run(0, "plan three.dot --devices 2 --report page.html");
        let page = page_in(&folder);
        let sentence = sentence(&page);
        assert!(sentence.contains(expected) && sentence.ends_with(&saving), "{sentence}");
    }
}

#[test]
fn the_task_that_the_sentence_names_is_on_the_chain_that_is_drawn() {
    let folder = Folder::new();
    folder.write("server.toml", include_str!("../../../examples/server.toml"));
    let mut named = 0;
    for algorithm in ["best", "heft", "cpop", "peft"] {
        folder.run(0, &format!("plan server.toml --algorithm {algorithm} --report page.html"));
        let (page, data) = (page_in(&folder), data(&page_in(&folder)));
        for (task, name) in data["names"].as_array().unwrap().iter().enumerate() {
            if sentence(&page).contains(name.as_str().unwrap()) {
                named += 1;
                let chain = data["views"][0]["chain"].as_array().unwrap();
                assert!(chain.iter().any(|step| step[0] == task), "{algorithm}: {}", sentence(&page));
            }
        }
    }
    assert!(named > 0);
}

#[test]
fn a_queue_beside_a_path_that_is_as_long_gets_no_task_named() {
    let page = page_for(
        "devices = [{ name = 'cpu' }, { name = 'card', kind = 'gpu' }]
        tasks = [{ name = 'long', cost.gpu = 29 },
          { name = 'x', cost.cpu = 10 }, { name = 'y', cost.cpu = 10 }, { name = 'z', cost.cpu = 10 }]",
    );
    assert!(
        sentence(&page).contains("beside the critical chain") && sentence(&page).contains("29 s, or 3% less")
    );
}

#[test]
fn a_stored_plan_gets_a_report_and_is_not_written_over() {
    let folder = Folder::new();
    let plan = folder.json("plan fork.dot --devices 2 --algorithm simple --json");
    folder.write("plan.json", &plan);
    folder.run(0, "check fork.dot plan.json --devices 2 --report page.html");
    assert!(folder.read("page.html").contains("planned by simple"));
    folder.assert_refuses("check fork.dot plan.json --devices 2 --trace plan.json", "will not overwrite");
}

#[test]
fn a_page_never_calls_assumed_costs_optimal() {
    let folder = Folder::new();
    folder.write("bare.dot", "digraph { a -> b }");
    folder.run(0, "plan bare.dot --devices 2 --cost 1 --report page.html");
    assert_eq!(
        between(&folder.read("page.html"), "<h1>", "</h1>"),
        "Makespan 2 s <small>on assumed costs</small>"
    );
}

#[test]
fn usage_counts_what_a_gpu_task_holds_on_its_host_and_resident_memory() {
    let page = page_for(
        "devices = [{ name = 'cpu', cores = 4 }, { name = 'gpu', kind = 'gpu', host = 'cpu' }]
        tasks = [
          { name = 'a', cost.cpu = 1, cores = 3, memory = 50 },
          { name = 'b', cost.gpu = 2, after = ['a'], cores.host = 2, memory = { gpu = 7, host = 20 }, resident = 1 },
        ]",
    );
    let data = data(&page);
    let gauges = data["gauges"].as_array().unwrap().iter();
    let gauges: Vec<_> =
        gauges.map(|it| format!("{} {} {}", it["name"], it["unit"], it["steps"][0])).collect();
    let expected = [
        r#""cpu" "cores" {"times":[0.0,1.0,3.0],"values":[3.0,2.0,0.0]}"#,
        r#""cpu" "memory" {"times":[0.0,1.0,3.0],"values":[50.0,20.0,0.0]}"#,
        r#""gpu" "memory" {"times":[0.0,1.0,3.0],"values":[1.0,8.0,0.0]}"#,
    ];
    assert_eq!(gauges, expected);
}

#[test]
fn names_stay_text_in_every_file() {
    let folder = Folder::new();
    folder.write("chain.json", hostile_chain());
    folder.run(0, "plan chain.json --report a.html --report a.svg --trace a.json");
    let (page, svg) = (folder.read("a.html"), folder.read("a.svg"));
    assert_eq!(data(&page)["names"], json!(HOSTILE));
    assert_eq!(page.matches("<script").count(), 3);
    assert!(!svg.contains("<script"));
    assert!([page, svg].iter().all(|text| !text.contains("<img") && !text.contains("<!--")));
    let trace: Value = serde_json::from_str(&folder.read("a.json")).unwrap();
    let slices = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X");
    assert_eq!(slices.map(|event| &event["name"]).collect::<Vec<_>>(), HOSTILE);
}

#[test]
fn an_emulation_is_shown_in_the_seconds_of_its_plan() {
    let folder = Folder::new();
    let run = folder.json("run fork.dot --devices 2 --emulate --time-scale 0.01 --json --report a.html");
    let shown = data(&folder.read("a.html"))["views"][0]["makespan"].as_f64().unwrap();
    assert!((shown * 0.01 - run["makespan"].as_f64().unwrap()).abs() < 1e-9);
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_is_reported_whether_it_is_dry_fails_or_has_nothing_to_do() {
    let folder = Folder::new();
    folder.write(
        "flow.toml",
        "tasks = [
          { name = 'make', run = 'touch made', outputs = ['made'] },
          { name = 'break', run = 'false', inputs = ['made'] },
          { name = 'last', run = 'true', after = ['break'] },
        ]",
    );
    folder.assert_refuses("run flow.toml --report no/a.html", "cannot write");
    folder.run(0, "run flow.toml --dry-run --report a.html");
    assert!(folder.read("a.html").contains("Plan for") && !folder.0.path().join("made").exists());

    folder.run(1, "run flow.toml --report a.html");
    let page = folder.read("a.html");
    assert!(page.contains("1 task failed, 1 task not run") && page.contains("Worst estimates"));
    assert_eq!(data(&page)["status"], json!(["succeeded", "failed", "not_run"]));
    assert_eq!(data(&page)["files"], json!([[[], ["made"]], [["made"], []], [[], []]]));

    folder.run(0, "run flow.toml make --report a.html --report a.svg --trace a.json");
    let page = folder.read("a.html");
    assert!(page.contains("1 task up to date") && page.contains("<h1>Nothing had to run"));
}
