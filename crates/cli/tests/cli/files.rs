//! FILE and its options, `convert` and `check`.

use std::process::Command;

use serde_json::{Value, json};

const FORK: &str = "digraph { a [Weight=2]; b [Weight=3]; c [Weight=4]; a -> {b c} [Weight=100] }";
const TWO_CPUS: &str = "--devices 2 --bandwidth 100B/s";

pub struct Folder(pub tempfile::TempDir);

impl Folder {
    /// A folder that holds `fork.dot`.
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("fork.dot", FORK);
        folder
    }

    pub fn write(&self, name: &str, text: impl ToString) {
        std::fs::write(self.0.path().join(name), text.to_string()).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// Runs `hetsched`, checks its status, and returns its standard output and error.
    #[track_caller]
    pub fn run(&self, status: i32, args: &str) -> (String, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hetsched"));
        let output = command.args(args.split(' ')).current_dir(self.0.path()).output().unwrap();
        let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "hetsched {args}\n{out}{errors}");
        (out, errors)
    }

    #[track_caller]
    pub fn json(&self, args: &str) -> Value {
        serde_json::from_str(&self.run(0, args).0).unwrap()
    }

    #[track_caller]
    pub fn assert_refuses(&self, args: &str, cause: &str) {
        let (out, errors) = self.run(2, args);
        assert!(out.is_empty() && errors.contains(cause), "hetsched {args}\n{out}{errors}");
    }
}

#[test]
fn options_replace_the_files_devices() {
    let folder = Folder::new();
    folder.write(
        "own.toml",
        "devices = [{ name = 'own' }]\nnetwork = { latency = 3 }\ntasks = [{ name = 'a' }]",
    );
    folder.write("machine.toml", "devices = [{ name = 'big', cores = 64 }]");
    let machine = |options: &str| {
        let problem = folder.json(format!("convert own.toml {options}").trim());
        let names: Vec<_> =
            problem["devices"].as_array().unwrap().iter().map(|device| &device["name"]).collect();
        json!([names, problem["network"]])
    };
    assert_eq!(machine(""), json!([["own"], { "latency": 3.0 }]));
    assert_eq!(machine("--machine machine.toml"), json!([["big"], null]));
    assert_eq!(machine("--devices 2"), json!([["d0", "d1"], { "latency": 3.0 }]));
    assert_eq!(
        machine("--devices 1 --bandwidth 1kB/s"),
        json!([["d0"], { "bandwidth": 1e3, "latency": 0.0 }])
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_with_no_devices_is_for_this_machine() {
    let cpu = &Folder::new().json("convert fork.dot")["devices"][0];
    assert_eq!(cpu["kind"], "cpu");
    assert!(cpu["memory"].as_f64().unwrap() > 1e6);
}

#[test]
fn bad_usage_and_bad_input_exit_with_2() {
    let folder = Folder::new();
    folder.write("fork", FORK);
    folder.write("cycle.dot", "digraph { a -> b -> a }");
    folder.write("typo.toml", "\ntask = []");
    folder.assert_refuses("convert fork", "give --format");
    folder.assert_refuses("convert gone.json", "gone.json");
    folder.assert_refuses("convert cycle.dot --devices 1", "cycle.dot: these tasks wait for each other");
    folder.assert_refuses("plan typo.toml --json", "typo.toml: line 2, column 1: unknown key `task`");
    folder.assert_refuses("convert fork.dot --devices 0", "--devices");
    folder.assert_refuses("convert fork.dot --devices 4097", "--devices");
    folder.assert_refuses("convert fork.dot --bandwidth 1GB/s", "--devices");
    folder.assert_refuses("convert fork.dot --devices 2 --bandwidth fast", "`fast` is not a bandwidth");
    folder.assert_refuses("convert fork.dot --machine fork.dot", "lists no `devices`");
    assert_eq!(
        folder.json("convert fork --format DOT --devices 1"),
        folder.json("convert fork.dot --devices 1")
    );
}

#[test]
fn a_warning_is_one_line_on_standard_error() {
    let folder = Folder::new();
    folder.write(
        "odd.xml",
        r#"<adag><job id="a" runtime="-1"/><job id="b" runtime="-2"/><job id="c"/></adag>"#,
    );
    let (out, errors) = folder.run(0, "convert odd.xml --devices 1 --json");
    assert_eq!(serde_json::from_str::<Value>(&out).unwrap()["tasks"][0]["cost"], 0.0);
    assert!(
        errors.starts_with("warning: odd.xml: negative runtimes") && errors.lines().count() == 1,
        "{errors}"
    );
}

#[test]
fn convert_picks_the_format_by_extension() {
    let folder = Folder::new();
    let problem = folder.json(&format!("convert fork.dot {TWO_CPUS}"));
    for name in ["out.json", "out.TOML", "out.dot"] {
        assert_eq!(folder.json(&format!("convert fork.dot {TWO_CPUS} -o {name} --json"))["output"], name);
        assert_eq!(folder.json(&format!("convert {name} {TWO_CPUS}")), problem, "{name}");
    }
    assert!(folder.read("out.dot").contains(r#""a" -> "c" [Weight="100.0", color=black, penwidth=3]"#));

    folder.run(0, "convert out.json -o plan.csv --algorithm heft");
    assert_eq!(folder.read("plan.csv"), "name,device,start,end\na,d0,0.0,2.0\nb,d1,3.0,6.0\nc,d0,2.0,6.0\n");
    folder.write("plan.json", folder.json("plan out.json --algorithm heft --json"));
    folder.run(0, "convert out.json --plan plan.json -o stored.csv");
    assert_eq!(folder.read("stored.csv"), folder.read("plan.csv"));
}

#[test]
fn convert_destroys_nothing_when_it_fails() {
    let folder = Folder::new();
    folder.write("old.json", "kept");
    folder.write("cycle.dot", "digraph { a -> a }");
    folder.assert_refuses("convert fork.dot -o ./fork.dot", "is the input");
    folder.assert_refuses("convert cycle.dot --devices 1 -o old.json", "wait for each other");
    folder.assert_refuses("convert fork.dot -o out.stg", "must end in");
    folder.assert_refuses("convert fork.dot --devices 1 -o gone/out.json", "cannot write gone/out.json");
    assert_eq!([folder.read("fork.dot"), folder.read("old.json")], [FORK, "kept"]);
}

#[test]
fn no_output_replaces_a_machine_file_or_any_part_of_a_csv_graph() {
    let folder = Folder::new();
    let files = [
        ("m.toml", "devices = [{ name = 'p' }]"),
        ("g_task_connectivity.csv", "T,a\na,0"),
        ("g_task_exe_time.csv", "T,p\na,1"),
        ("g_resource_BW.csv", "P,p\np,0"),
    ];
    files.iter().for_each(|(name, text)| folder.write(name, text));
    folder.assert_refuses("convert fork.dot --machine m.toml -o m.toml", "is the input");
    folder.assert_refuses("convert g_task_connectivity.csv -o g_task_exe_time.csv", "is the input");
    folder.assert_refuses("plan g_task_connectivity.csv --trace g_resource_BW.csv", "will not overwrite");
    files.iter().for_each(|(name, text)| assert_eq!(folder.read(name), *text));
}

#[test]
fn a_kind_of_device_that_nothing_has_gets_a_warning() {
    let folder = Folder::new();
    folder.write("p.toml", "tasks = [{ name = 'a', run = { cpu = 'x', GPU = 'y' }, cores = { cpus = 4 } }]");
    let (_, errors) = folder.run(0, "plan p.toml --devices 1");
    assert!(errors.contains("`GPU` in `run` of task `a`, `cpus` in `cores` of task `a`"), "{errors}");
    folder.write("m.toml", "devices = [{ name = 'c' }, { name = 'f', kind = 'fpga' }]");
    folder
        .write("p.toml", "tasks = [{ name = 'a', run = { gpu = 'x', fpga = 'y' }, memory = { host = 0 } }]");
    assert_eq!(folder.run(0, "plan p.toml --machine m.toml").1, "");
}

#[test]
fn check_judges_a_plan_from_any_source() {
    let folder = Folder::new();
    let check = format!("check fork.dot plan.json {TWO_CPUS}");
    let slot =
        |name, device, start, end| json!({ "name": name, "device": device, "start": start, "end": end });
    let with = |last| json!({ "by": "hand", "tasks": [slot("c", "d0", 2, 6), slot("a", "d0", 0, 2), last] });

    folder.write("plan.json", with(slot("b", "d1", 3, 6)));
    assert_eq!(folder.run(0, &check).0, "valid, makespan 6\n");
    assert_eq!(
        folder.json(&format!("{check} --json")),
        json!({ "valid": true, "makespan": 6.0, "violations": [] })
    );

    let wrong = [
        (slot("b", "d1", 2, 5), "arrives at 3"),
        (slot("b", "d0", 2, 5), "the plan uses 2"),
        (slot("b", "d9", 3, 6), "no device is called that"),
        (slot("a", "d1", 3, 5), "twice"),
    ];
    for (last, cause) in wrong {
        folder.write("plan.json", with(last));
        assert!(folder.run(1, &check).0.contains(cause), "{cause}");
        let verdict: Value = serde_json::from_str(&folder.run(1, &format!("{check} --json")).0).unwrap();
        assert!(verdict["valid"] == false && verdict["violations"][0].as_str().unwrap().contains(cause));
    }

    folder.write("plan.json", "{}");
    folder.assert_refuses(&check, "plan.json: line 1, column 2: not a plan: missing field `tasks`");
}

#[test]
#[cfg(target_os = "linux")]
fn bombs_are_refused_under_a_256_mib_cap() {
    let folder = Folder::new();
    let entity = |level: u32| format!("<!ENTITY e{level} '{}'>", format!("&e{};", level - 1).repeat(10));
    let entities: String = (1..12).map(entity).collect();
    let nodes = |prefix: char| (0..20_000).map(|node| format!("{prefix}{node} ")).collect::<String>();
    let bombs = [
        (
            "laughs.xml",
            format!("<!DOCTYPE adag [<!ENTITY e0 'ha'>{entities}]><adag><job id='&e11;'/></adag>"),
        ),
        ("deep.xml", format!("<adag>{}", "<a>".repeat(200_000))),
        ("deep.json", format!(r#"{{"tasks": {}"#, "[".repeat(200_000))),
        ("deep.toml", format!("tasks = {}", "[".repeat(200_000))),
        ("deep.dot", format!("digraph {}", "{".repeat(200_000))),
        ("product.dot", format!("digraph {{ {{{}}} -> {{{}}} }}", nodes('a'), nodes('b'))),
        ("huge.txt", "19999999 4096 1".into()),
        ("huge.stg", "19999990 0 0 0".into()),
    ];
    for (name, text) in bombs {
        folder.write(name, text);
        let capped =
            ["-c", r#"ulimit -v 262144 && exec "$0" convert "$1""#, env!("CARGO_BIN_EXE_hetsched"), name];
        let output = Command::new("sh").args(capped).current_dir(folder.0.path()).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && errors.contains(&format!("{name}: line 1")),
            "{name}: {errors}"
        );
    }
}

#[test]
fn a_plan_for_a_pipeline_is_called_optimal_only_once_its_costs_are_known() {
    let folder = Folder::new();
    for (cost, verdict, is_assumed) in [("", "on assumed costs", true), (", cost = 1", "optimal", false)] {
        folder.write("flow.toml", format!("tasks = [{{ name = 'a', run = 'true'{cost} }}]"));
        let out = folder.run(0, "plan flow.toml --devices 1").0;
        assert!(out.contains(&format!("makespan 1 s, {verdict}")), "{out}");
        assert_eq!(folder.json("plan flow.toml --devices 1 --json")["costs_are_assumed"] == true, is_assumed);
        assert_eq!(folder.json("explain flow.toml --devices 1 --json")["optimal"], !is_assumed);
    }
}

#[test]
fn a_plan_for_a_graph_with_no_costs_is_never_called_optimal() {
    let folder = Folder::new();
    folder.write("bare.dot", r#"digraph { "0x555d8c0f0ce0" [label=link]; compile -> "0x555d8c0f0ce0" }"#);
    let (out, warning) = folder.run(0, "plan bare.dot --devices 2");
    assert!(out.contains("makespan 0 s, on assumed costs") && warning.contains("--cost"), "{out}{warning}");

    let (out, warning) = folder.run(0, "plan bare.dot --devices 2 --cost 30s --report a.svg");
    assert!(out.contains("makespan 60 s, on assumed costs") && out.contains("link"), "{out}");
    assert!(!warning.contains("warning") && !folder.read("a.svg").contains("optimal"));
    assert_eq!(folder.json("explain bare.dot --devices 2 --cost 30s --json")["optimal"], false);
    assert!(folder.run(0, "plan fork.dot --devices 2 --cost 30s").1.contains("ignored"));
}
