//! Named limits in plans, and cores that the plan chooses.

use test_driver::Setup;

use super::placing::run_with_gpus;
use super::*;

fn cores_of(ran: &Ran, prefix: &str) -> Vec<u64> {
    let tasks = ran.tasks().iter().filter(|task| task["name"].as_str().unwrap().starts_with(prefix));
    tasks.map(|task| task["cores"].as_u64().unwrap()).collect()
}

#[test]
fn plans_predictions_and_emulation_know_a_limit() {
    let folder = Folder::with(
        "resources = {db=1}",
        "{name='t', each={from=1, to=6}, cost=0.4, resources={db=1}, run='true'}",
    );
    let explained = folder.call("explain", &["--devices", "4"]).exits(0).json;
    assert_eq!(explained["chain"][1]["waited_for_resource"], "db");
    let emulated = folder.run(&["--emulate", "--devices", "4", "--time-scale", "0.1"]).exits(0);
    assert_eq!(emulated.most_at_once(""), 1);
    let predicted = number(&folder.run(&["--dry-run"]).exits(0).json, "predicted_makespan");
    for seconds in [number(&explained, "makespan"), number(&explained, "lower_bound"), predicted] {
        assert!((seconds - 2.4).abs() < 1e-9, "{seconds}");
    }
}

#[test]
fn a_problem_s_limits_and_ranges_hold_when_it_is_emulated() {
    let folder = Folder::with(
        "devices = [{name='cpu', cores=8}]\nresources = {db=1}",
        "{name='a', cores=0, resources={db=1}}, {name='b', cores=0, resources={db=1}},
         {name='last', after=['a', 'b'], cost=8, cores={min=2, max=4}, serial=0.5}",
    );
    let ran = folder.run(&["--emulate", "--time-scale", "0.01"]).exits(0);
    assert_eq!((cores_of(&ran, ""), ran.most_at_once("")), (vec![0, 0, 4], 1));
    assert!((number(&ran.json, "predicted_makespan") - 0.07).abs() < 1e-9);
}

#[test]
fn a_command_is_told_the_chosen_cores_and_another_choice_reruns_nothing() {
    let task = |cores| {
        format!("{{name='t', cores={cores}, outputs=['n'], run='echo {{cores}} $OMP_NUM_THREADS > n'}}")
    };
    let folder = Folder::new(&task("'auto'"));
    let all = cpus() as u64;
    assert_eq!(cores_of(&folder.run(&["--dry-run"]).exits(0), "t"), [all]);
    let trace = folder.path("trace.json");
    assert_eq!(cores_of(&folder.run(&["--trace", trace.to_str().unwrap()]).exits(0), "t"), [all]);
    assert_eq!(folder.read("n"), format!("{all} {all}\n"));
    assert!(folder.read("trace.json").contains(&format!("\"cores\":{all}")));
    for cores in ["1", "{min=1, max=1}", "'auto'"] {
        folder.describe(&task(cores));
        assert_eq!(folder.run(&["--jobs", "1"]).exits(0).with("up_to_date"), "t");
    }
}

#[test]
fn more_cores_than_the_machine_has_are_lowered_to_it() {
    let folder = Folder::new(
        "{name='fixed', cores=100000, run='true'}, {name='range', cores={min=100000}, run='true'}",
    );
    assert_eq!(cores_of(&folder.run(&[]).exits(0), ""), [cpus() as u64; 2]);
    assert_eq!(cores_of(&folder.call("plan", &["--devices", "3"]).exits(0), ""), [1; 2]);
}

#[test]
fn a_program_without_threads_gets_one_core_once_that_is_known() {
    let folder =
        Folder::new("{name='t', cores='auto', run='i=0; while ((i < 50000)); do i=$((i + 1)); done'}");
    let first = folder.run(&[]).exits(0);
    assert_eq!(cores_of(&first, "t"), [cpus() as u64]);
    // A machine that is crowded with other programs shows nothing, and the task is tried again.
    let fewest = if first.task("t")["cpu_seconds"].is_null() { cpus() as u64 } else { 1 };
    assert_eq!(cores_of(&folder.run(&[]).exits(0), "t"), [fewest]);
    let learned = &folder.call("history", &[]).exits(0).json["types"][0];
    assert_eq!(learned["cores_tried"], serde_json::json!([fewest, cpus()]));
    assert_eq!(&folder.call("explain", &[]).exits(0).json["learned"][0], learned);
}

#[test]
fn tasks_that_wait_share_a_core_within_every_stated_limit() {
    let task = |keys| format!("{{name='t', each={{from=1, to=6}}, {keys}, run='sleep 0.3'}}");
    let folder = Folder::with("resources = {net=2}", &task("cores='auto'"));
    folder.run(&["t[1]", "--jobs", "1"]).exits(0);
    let cases = [("cores='auto'", 4, 0), ("cores='auto', resources={net=1}", 2, 0), ("cores={min=1}", 1, 1)];
    for (keys, at_once, cores) in cases {
        folder.describe_with("resources = {net=2}", &task(keys));
        let ran = folder.run(&["--jobs", "1"]).exits(0);
        assert_eq!((ran.most_at_once("cpu"), cores_of(&ran, "t")), (at_once, vec![cores; 6]), "{keys}");
    }
}

#[test]
fn a_range_gives_a_command_on_a_gpu_its_fewest_cores() {
    let folder = Folder::with(
        "defaults = {cores='auto'}",
        "{name='a', gpus=1, run='echo {cores} > a'}, {name='b', gpus=1, cores={min=2}, run='echo {cores} > b'}",
    );
    run_with_gpus(&folder, &Setup::new().devices(1), &[]).exits(0);
    assert_eq!([folder.read("a"), folder.read("b")], ["1\n".into(), format!("{}\n", cpus().min(2))]);
}

#[test]
fn a_stated_cost_gets_a_task_the_cores_for_its_timeout() {
    // On one core each, the plan would be shortest, and every task would time out.
    let cases = [
        ("cost=8, serial=0.1", 1.0, 3),
        ("cost={cpu=8}, serial=0.1", 1.0, 3),
        ("cost={c=8}, serial=0.1", 0.5, 3),
        ("cost=4, serial=0.1", 0.5, 3),
        ("cost=8", 1.0, 4),
        ("cost=80, serial=0.1", 1.0, 12),
    ];
    for (keys, speed, cores) in cases {
        let folder = Folder::with(
            &format!("devices = [{{name='c', cores=12, speed={speed}}}]"),
            &format!("{{name='t', each={{from=1, to=12}}, cores='auto', {keys}, timeout=7.5, run='true'}}"),
        );
        let planned = folder.call("plan", &[]).exits(0);
        assert_eq!(cores_of(&planned, "t").into_iter().min(), Some(cores), "{keys}");
    }
}

#[test]
fn a_misspelt_range_and_a_needless_serial_share_are_warned_of() {
    let warning = |keys: &str| {
        let devices = "devices = [{name='c', cores=8}, {name='f', kind='fpga'}]";
        Folder::with(devices, &format!("{{name='a', {keys}}}")).call("plan", &[]).exits(0).stderr
    };
    let misspelt = warning("cores={mn=2, max=8}");
    assert!(misspelt.contains("`mn` in `cores` of task `a`") && misspelt.contains("`min`"), "{misspelt}");
    assert!(warning("memory={gup=1}").contains("`gup` in `memory`"));
    assert!(warning("cores=4, serial=0.5").contains("`serial` is ignored"));
    assert_eq!(warning("cores={min=2, max=8, fpga=1}, serial=0.5, memory={gpu=1}"), "");
}

/// Converts the pipeline, and checks that the result plans alike and that both take the pipeline's plan.
fn converted_alike(folder: &Folder, args: &[&str]) -> Ran {
    let planned = folder.call("plan", args).exits(0);
    folder.write("plan.json", &planned.json.to_string());
    let [plan, csv] = ["plan.json", "plan.csv"].map(|file| folder.path(file).display().to_string());
    folder.call("convert", &[args, &["--plan", &plan, "-o", &csv]].concat()).exits(0);

    let copy = Folder::new("");
    folder.call("convert", &[args, &["-o", copy.path("p.toml").to_str().unwrap()]].concat()).exits(0);
    copy.call("check", &[&plan]).exits(0);
    let again = copy.call("plan", &[]).exits(0);
    assert!((number(&again.json, "makespan") - number(&planned.json, "makespan")).abs() < 1e-9);
    folder.call("convert", args).exits(0)
}

#[test]
fn convert_spells_out_ranges_as_the_plan_has_them() {
    let folder = Folder::with(
        "devices = [{name='cpu0', cores=8}]\nparams = {most=300}",
        "{name='a', cores='auto', cost=8, run='true'},
         {name='b', after=['a'], cores={min=2, max='{params.most}'}, serial=0, run='true'},
         {name='c', after=['b'], cores={min=16}, serial=0.5, run='true'},
         {name='d', after=['c'], cores=500, run='true'}",
    );
    let converted = converted_alike(&folder, &[]);
    let written = Vec::from_iter(converted.tasks().iter().map(|task| [&task["cores"], &task["serial"]]));
    let expected = serde_json::json!([
        [{"min": 1, "max": 8}, 0.25],
        [{"min": 2, "max": 8}, 0.0],
        [{"min": 8, "max": 8}, 0.5],
        [500, null]
    ]);
    assert_eq!(serde_json::json!(written), expected);
}

#[test]
fn convert_and_explain_know_that_tasks_mostly_wait() {
    let folder = Folder::with(
        "resources = {net=20}",
        "{name='t', each={from=1, to=8}, cores='auto', resources={net=1}, run='sleep 0.3'}",
    );
    folder.run(&["t[1]", "--jobs", "1"]).exits(0);
    let converted = converted_alike(&folder, &["--devices", "1"]);
    assert_eq!(cores_of(&converted, "t"), [0; 8]);
    assert_eq!(converted.json["resources"], serde_json::json!({"net": 20, "waiting on d0": 4}));

    // Either change makes one round of two.
    let explained = folder.call("explain", &["--devices", "1"]).exits(0).json;
    let what_ifs = explained["what_if"].as_array().unwrap();
    let changes = Vec::from_iter(what_ifs.iter().map(|it| it["change"].as_str().unwrap()));
    assert_eq!(changes, ["one more device like d0", "twice the cores on d0"]);
    for what_if in what_ifs {
        assert!((number(what_if, "saving") / number(&explained, "makespan") - 0.5).abs() < 1e-6, "{what_if}");
    }
}

#[test]
fn a_task_that_times_out_gets_more_cores_on_its_retry_and_in_the_next_run() {
    // Beside so many others, a plan would give each task one core. `last` has `t` start while they are still to run.
    let folder = |retries: u32| {
        Folder::with(
            "devices = [{name='c', cores=4}]",
            &format!(
                "{{name='t', cores='auto', timeout=1, retries={retries}, run='echo {{cores}} >> seen; [ $HETSCHED_ATTEMPT = 2 ] || sleep 30'}},
                 {{name='last', after=['t'], cost=600, run='true'}},
                 {{name='other', each={{from=1, to=8}}, cost=60, run='true'}}"
            ),
        )
    };
    let retried = folder(1);
    retried.run(&[]).exits(0);
    assert_eq!(retried.read("seen"), format!("1\n{}\n", cpus().min(3)));
    let resumed = folder(0);
    resumed.run(&[]).exits(1);
    assert_eq!(cores_of(&resumed.call("plan", &[]).exits(0), "t"), [3]);
}

#[test]
fn a_range_under_cpu_is_refused_with_the_form_that_works() {
    for rest in ["cost=1", "run='true'"] {
        let folder = Folder::new(&format!("{{name='a', cores={{cpu={{min=2, max=8}}}}, {rest}}}"));
        folder.call("plan", &[]).exits(2).says("`cores` of task `a`").says("write cores = { min = 2");
    }
}

#[test]
fn a_machine_file_s_limits_come_over_the_file_s_and_under_the_option() {
    for rest in ["", ", run='true'"] {
        let task = |name| format!("{{name='{name}', cost=1, resources={{db=1}}{rest}}}");
        let folder = Folder::with("resources = {db=4}", &["a", "b", "c", "d"].map(task).join(","));
        folder.write("m.toml", "devices = [{name='c', cores=8}]\nresources = {db=1, other=1}");
        let machine = folder.path("m.toml").display().to_string();
        let makespan = |more: &[&str]| {
            number(&folder.call("plan", &[&["--machine", &machine], more].concat()).exits(0).json, "makespan")
        };
        assert_eq!([makespan(&[]), makespan(&["--resource", "db=2"])], [4.0, 2.0]);
    }
}

#[test]
fn memory_per_core_may_be_a_placeholder_also_in_the_defaults() {
    let folder = Folder::with(
        "devices = [{name='c', cores=8, memory='12GB'}]\nparams = {m=4}\ndefaults = {memory_per_core='{params.m}GB'}",
        "{name='t', cores='auto', cost=8, serial='0', run='true'}",
    );
    assert_eq!(cores_of(&folder.call("plan", &[]).exits(0), "t"), [3]);
    assert_eq!(cores_of(&folder.call("plan", &["--set", "m=2"]).exits(0), "t"), [6]);
    folder.call("plan", &["--set", "m=x"]).exits(2).says("`memory_per_core` is {params.m}GB");
}
