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
fn convert_keeps_cores_as_they_are_stated() {
    let folder = Folder::with(
        "params = {most=300}",
        "{name='a', cores='auto', run='sleep 0.2'}, {name='b', cores={min=2, max='{params.most}'}, serial=0.5, run='true'},
         {name='c', cores=500, run='true'}",
    );
    folder.run(&["a", "--jobs", "1"]).exits(0);
    let converted = folder.call("convert", &[]).exits(0);
    let stated = Vec::from_iter(converted.tasks().iter().map(|task| [&task["cores"], &task["serial"]]));
    assert_eq!(
        serde_json::json!(stated),
        serde_json::json!([["auto", null], [{"min": 2, "max": 300}, 0.5], [500, null]])
    );
    assert!(converted.json["resources"].is_null());
}
