use test_driver::Setup;

use super::placing::run_with_gpus;
use super::*;

#[test]
fn a_long_task_listed_last_starts_in_the_first_wave() {
    let tasks = |cost| {
        format!(
            "{{name='short', each={{from=1, to=400}}, cores={{host=0}}, run={{gpu='true'}}}},
             {{name='long', cores={{host=0}}, run={{gpu='sleep 1'}} {cost}}}"
        )
    };
    let rank = |folder: &Folder| {
        let ran = run_with_gpus(folder, &Setup::new().devices(2), &[]).exits(0);
        ran.tasks().iter().filter(|task| number(task, "start") < number(ran.task("long"), "start")).count()
    };
    assert!(rank(&Folder::new(&tasks(", cost=600"))) < 2);
    let folder = Folder::new(&tasks(""));
    rank(&folder);
    assert!(rank(&folder) < 2);
}

#[test]
fn plan_and_run_predict_from_what_was_measured() {
    let folder =
        Folder::new("{name='a', cost='1h', run='sleep 0.1'}, {name='b', after=['a'], run='sleep 0.05'}");
    let first = folder.run(&[]).exits(0);
    assert_eq!(first.json["predicted_makespan"], 3601.0);
    let measured: f64 = first.tasks().iter().map(|task| number(task, "end") - number(task, "start")).sum();
    let planned = number(&Started::new(&mut folder.command("plan", &[])).wait().exits(0).json, "makespan");
    assert!((planned - measured).abs() < 1e-4);
    assert_eq!(folder.run(&[]).exits(0).json["predicted_makespan"], planned);
}

#[test]
fn a_new_item_is_estimated_from_its_siblings_and_its_size() {
    let folder = Folder::new(
        "{name='{stem}', each='*.in', inputs=['{item}'], outputs=['{stem}'], run='cp {item} {stem}'}",
    );
    folder.write("old.in", "1234");
    let old = folder.run(&[]).exits(0).task("old").clone();
    folder.write("new.in", "123456789012");
    let predicted = number(&folder.run(&["--dry-run"]).exits(0).json, "predicted_makespan");
    assert!((predicted / (number(&old, "end") - number(&old, "start")) - 3.0).abs() < 1e-3);
}

#[test]
fn each_variant_is_tried_and_the_faster_one_kept() {
    let folder = Folder::new("{name='t', run={cpu='sleep 1', gpu='true'}}");
    let devices = [(); 3]
        .map(|()| run_with_gpus(&folder, &Setup::new().devices(1), &[]).exits(0).task("t")["device"].clone());
    assert_ne!(devices[0], devices[1]);
    assert_eq!(devices[2], "gpu0");
}

#[test]
fn measured_memory_is_booked_from_then_on() {
    let folder = Folder::new("{name='t', each=[1, 2], run='dd if=/dev/zero of=/dev/null bs=100M count=1'}");
    let peak = number(folder.run(&[]).exits(0).task("t[1]"), "peak_memory");
    assert!((100e6..130e6).contains(&peak), "{peak}");
    assert_eq!(folder.run(&["--memory", "150MB"]).exits(0).most_at_once("cpu"), 1);
}

#[test]
fn a_run_that_drifts_is_replanned_off_the_slow_device() {
    // The plan gives each device six. The CPU's first ends only once the GPU has taken over one of the others.
    let slow = "until [ $(wc -l < quick) -ge 7 ]; do sleep 0.01; done";
    let folder = Folder::new(&format!(
        "{{name='t', each={{from=1, to=12}}, cost={{cpu=0.01, gpu=0.01}}, cores={{host=0}},
           run={{cpu='{slow}', gpu='sleep 0.15; echo >> quick'}}}}"
    ));
    folder.write("quick", "");
    let ran = run_with_gpus(&folder, &Setup::new().devices(1), &["--jobs", "1"]).exits(0);
    assert!(number(&ran.json, "replans") >= 1.0);
    assert!(ran.tasks().iter().filter(|task| task["device"] == "cpu0").count() < 6);
}
