//! `plan` and `explain`.

use serde_json::{Value, json};

use crate::files::Folder;

fn with_paper() -> Folder {
    let folder = Folder::new();
    folder.write("paper.toml", include_str!("../../examples/heft-paper.toml"));
    folder
}

/// Uneven tasks in layers of ten, for which no plan is soon proven optimal.
fn layered(count: usize) -> Value {
    let mut rng = fastrand::Rng::with_seed(1);
    let task = |n: usize| {
        let after = n.checked_sub(10 + n % 10).map(|layer| format!("t{}", layer + rng.usize(..10)));
        json!({"name": format!("t{n}"), "cost": 1.0 + 9.0 * rng.f64(), "after": Vec::from_iter(after)})
    };
    json!({"tasks": (0..count).map(task).collect::<Vec<_>>()})
}

#[test]
fn each_algorithm_gives_its_published_makespan_and_a_plan_that_checks() {
    let folder = with_paper();
    for (algorithm, makespan) in [("heft", 80.0), ("cpop", 86.0), ("peft", 85.0), ("best", 73.0)] {
        let plan = folder.json(&format!("plan paper.toml --algorithm {algorithm} --json --timings"));
        assert_eq!((&plan["algorithm"], &plan["makespan"]), (&json!(algorithm), &json!(makespan)));
        assert!((54.0..=73.0).contains(&plan["lower_bound"].as_f64().unwrap()));
        assert!(plan["timings"]["read"].is_f64() && plan["timings"]["plan"].is_f64());
        folder.write("plan.json", plan);
        folder.run(0, "check paper.toml plan.json");
    }
    assert!(folder.run(0, "plan paper.toml").0.contains("makespan 73 s, optimal"));
}

#[test]
fn the_chart_fits_the_page_at_any_size() {
    let folder = Folder::new();
    for (tasks, devices) in [(1, 1), (12, 3), (3000, 5), (3000, 500)] {
        folder.write("graph.json", layered(tasks));
        let (text, _) = folder.run(0, &format!("plan graph.json --devices {devices} --algorithm heft"));
        assert!(text.contains('│') && text.lines().count() <= 60, "{text}");
        assert!(text.lines().all(|line| line.chars().count() <= 100), "{text}");
    }
}

#[test]
fn names_cannot_steer_the_terminal() {
    let folder = Folder::new();
    folder.write(
        "graph.json",
        json!({"devices": [{"name": "\u{1b}[2Jd"}], "tasks": [{"name": "\u{1b}[2J\n名前"}]}),
    );
    for command in ["plan", "explain"] {
        let (text, _) = folder.run(0, &format!("{command} graph.json"));
        assert!(text.contains("?[2J?名前") && !text.contains('\u{1b}'), "{text}");
    }
}

#[test]
fn no_plan_is_status_1_and_bad_input_is_status_2() {
    let folder = Folder::new();
    let tasks = ["a", "b"].map(|name| json!({"name": name, "resident": 6}));
    folder.write("full.json", json!({"devices": [{"name": "d", "memory": 10}], "tasks": tasks}));
    let (out, errors) = folder.run(1, "plan full.json --json");
    assert!(
        out.is_empty() && errors.contains("impossible: task `b` needs 6 bytes on `d`, which has 4 left"),
        "{errors}"
    );
    folder.assert_refuses("plan fork.dot --budget soon", "--budget");
    folder.assert_refuses("explain fork.dot --cost-error 200%", "from 0 to 100");
}

#[test]
fn explain_gives_the_path_the_chain_and_what_would_help() {
    let folder = with_paper();
    let why = folder.json("explain paper.toml --algorithm heft --json");
    let steps = ["t0", "t1", "t8", "t9"].map(|task| json!({"task": task, "device": "d1"}));
    assert_eq!(why["critical_path"], json!({"length": 54.0, "steps": steps}));
    let chain: Vec<_> = why["chain"].as_array().unwrap().iter().map(|step| &step["task"]).collect();
    assert_eq!(chain, ["t0", "t3", "t5", "t7", "t9"]);
    assert_eq!(
        (&why["chain"][1]["transfer"], &why["chain"][2]["waited_for_device"]),
        (&json!(9.0), &json!("d1"))
    );
    assert_eq!(why["tasks"][1]["slack"], 5.0);

    // `a` takes 2 s; then `b` and `c` take 3 and 4 s, and 1 s more on another device.
    let saving = |args: &str, at: usize| {
        folder.json(&format!("explain fork.dot --json {args}"))["what_if"][at]["saving"].clone()
    };
    assert_eq!(saving("--devices 1 --bandwidth 100", 0), 3.0);
    assert_eq!(saving("--devices 2 --bandwidth 50", 1), 1.0);
}

#[test]
fn explain_tells_a_lack_of_cores_from_a_lack_of_memory() {
    let folder = with_paper();
    let savings = |memory: &str| {
        let task = |n| json!({"name": format!("t{n}"), "cost": 10, "memory": memory});
        let devices = json!([{"name": "cpu0", "cores": 4, "memory": "16GB"}]);
        let problem = json!({"devices": devices, "tasks": (0..8).map(task).collect::<Vec<_>>()});
        folder.write("tasks.json", problem.to_string());
        let what_if = folder.json("explain tasks.json --json")["what_if"].clone();
        let line = |answer: &serde_json::Value| {
            format!("{}: {}", answer["change"].as_str().unwrap(), answer["saving"])
        };
        what_if.as_array().unwrap().iter().skip(1).map(line).collect::<Vec<_>>()
    };
    assert_eq!(savings("6GB"), ["twice the cores on cpu0: 0.0", "twice the memory on cpu0: 20.0"]);
    assert_eq!(savings("1GB"), ["twice the cores on cpu0: 10.0"]);
}

#[test]
fn explain_names_the_limit_that_tasks_queue_for() {
    let folder = Folder::new();
    let task = |n| json!({"name": format!("t{n}"), "cost": 0.5, "resources": {"db": 1}});
    let (devices, tasks) = (json!([{"name": "cpu0", "cores": 2}]), Vec::from_iter((0..6).map(task)));
    folder
        .write("tasks.json", json!({"devices": devices, "resources": {"db": 1}, "tasks": tasks}).to_string());
    let explained = folder.json("explain tasks.json --json");
    assert_eq!((&explained["makespan"], &explained["optimal"]), (&json!(3.0), &json!(true)));
    assert_eq!(explained["chain"][5]["waited_for_resource"], "db");
    let (text, _) = folder.run(0, "explain tasks.json");
    assert!(text.contains("has 3 s of tasks, 5 waits for the limit db:"), "{text}");
    assert_eq!(
        explained["what_if"][0],
        json!({"change": "twice the units of db", "makespan": 1.5, "saving": 1.5})
    );
    assert_eq!(folder.json("plan tasks.json --resource db=2 --json")["makespan"], 1.5);
}

#[test]
fn a_plan_gives_the_cores_that_it_chose_and_check_reads_them() {
    let folder = Folder::new();
    folder.write(
        "wide.toml",
        "devices = [{ name = 'cpu0', cores = 4 }]\ntasks = [{ name = 'a', cost = 8, cores = 'auto', serial = 0.5 }]",
    );
    let mut plan = folder.json("plan wide.toml --json --report plan.html");
    assert_eq!((&plan["tasks"][0]["cores"], &plan["makespan"]), (&json!(4), &json!(5.0)));
    folder.write("plan.json", plan.to_string());
    folder.run(0, "check wide.toml plan.json");
    plan["tasks"][0]["cores"] = json!(2);
    folder.write("plan.json", plan.to_string());
    folder.run(1, "check wide.toml plan.json");
}

#[cfg(target_os = "linux")]
#[test]
fn ctrl_c_during_a_long_budget_prints_the_best_plan_so_far() {
    use std::process::{Command, Stdio};
    use std::time::{Duration, Instant};

    use nix::sys::signal::{Signal, kill};

    let folder = Folder::new();
    folder.write("graph.json", layered(200));
    let mut command = Command::new(env!("CARGO_BIN_EXE_hetsched"));
    command.args("plan graph.json --devices 7 --budget 100s --json".split(' ')).current_dir(folder.0.path());
    let (child, started) = (command.stdout(Stdio::piped()).spawn().unwrap(), Instant::now());
    let catches_interrupt = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
        u64::from_str_radix(caught.trim(), 16).unwrap() & 2 != 0
    };
    while !catches_interrupt() {
        assert!(started.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(5));
    }
    std::thread::sleep(Duration::from_millis(200));
    kill(nix::unistd::Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.code() == Some(130) && started.elapsed() < Duration::from_secs(90));
    folder.write("plan.json", String::from_utf8(output.stdout).unwrap());
    folder.run(0, "check graph.json plan.json --devices 7");
}
