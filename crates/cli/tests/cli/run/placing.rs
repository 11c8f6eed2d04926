use test_driver::Setup;
use topo::CpuSet;

use super::*;

const REPORT_CPUS: &str = "sed -n s/^Cpus_allowed_list:.//p /proc/self/status > $HETSCHED_TASK.cpus";

fn cpus_of(folder: &Folder, task: &str) -> CpuSet {
    folder.read(&format!("{task}.cpus")).trim().parse().unwrap()
}

pub(super) fn run_with_gpus(folder: &Folder, setup: &Setup, args: &[&str]) -> Ran {
    let mut command = folder.command("run", args);
    let _driver = setup.install(command.env_remove("CUDA_VISIBLE_DEVICES"));
    Started::new(&mut command).wait()
}

#[test]
fn commands_that_run_together_have_cpus_of_their_own() {
    let count = cpus();
    let meet = format!("until [ $(ls *.cpus | wc -l) -ge {count} ]; do sleep 0.01; done");
    let folder = Folder::new(&format!(
        "{{name='t{{item}}', each={{from=1, to={count}}}, run='{REPORT_CPUS}; {meet}'}},
         {{name='wide', after=['t*'], cores={count}, run='{REPORT_CPUS}; echo {{cores}} $OMP_NUM_THREADS > share'}}"
    ));
    folder.run(&["--bind", "core"]).exits(0);
    let own: Vec<_> = (1..=count).map(|n| cpus_of(&folder, &format!("t{n}"))).collect();
    assert!(own.iter().all(|cpus| cpus.len() == 1));
    assert_eq!(own.iter().fold(CpuSet::default(), |all, cpus| all.union(cpus)).len(), count);
    assert_eq!((cpus_of(&folder, "wide").len(), folder.read("share")), (count, format!("{count} {count}\n")));
}

#[test]
fn by_default_only_a_run_that_fills_the_machine_is_bound() {
    let allowed = topo::process_cpus();
    let tasks = |count| format!("{{name='t{{item}}', each={{from=1, to={count}}}, run='{REPORT_CPUS}'}}");
    let full = if cpus() == allowed.len() { 1 } else { allowed.len() };
    let cases: [(_, &[&str], _); 4] = [
        (1, &[], allowed.len()),
        (cpus(), &["--jobs", "1"], allowed.len()),
        (cpus(), &["--bind", "none"], allowed.len()),
        (cpus(), &[], full),
    ];
    for (count, args, expected) in cases {
        let folder = Folder::new(&tasks(count));
        folder.run(args).exits(0);
        assert_eq!(cpus_of(&folder, "t1").len(), expected, "{count} tasks with {args:?}");
    }
}

#[test]
fn jobs_and_memory_narrow_the_machine() {
    let tasks = "{name='t', each=[1, 2, 3], memory='600MB', run='sleep 0.02'}";
    for args in [["--jobs", "1"], ["--memory", "1GB"]] {
        assert_eq!(Folder::new(tasks).run(&args).exits(0).most_at_once("cpu"), 1);
    }
    let folder = Folder::new("{name='t', cores=64, run='echo {cores} > share'}");
    folder.run(&["--jobs", "1"]).exits(0);
    assert_eq!(folder.read("share"), "1\n");
}

#[test]
fn a_file_for_a_larger_machine_is_planned_for_this_one() {
    let folder = Folder::new("");
    let file = |cores| {
        format!(
            "devices = [{{name='big', cores={cores}}}]\ntasks = [{{name='t', cost={{big=3}}, run='true'}}]"
        )
    };
    folder.write("p.toml", &file(100_000));
    let ran = folder.run(&[]).exits(0).says("warning: planning for this machine");
    assert_eq!((&ran.task("t")["device"], number(&ran.json, "predicted_makespan")), (&"cpu0".into(), 3.0));
    folder.write("p.toml", &file(1));
    assert_eq!(folder.run(&[]).exits(0).task("t")["device"], "big");
}

#[test]
fn eight_commands_on_four_gpus_each_have_one_card_to_themselves() {
    let folder = Folder::new(
        r#"{name='g{item}', each={from=1, to=8}, cores={host=0}, run={gpu='echo $CUDA_VISIBLE_DEVICES > {item}; sleep 0.1'}},
           {name='c', run='echo "[${CUDA_VISIBLE_DEVICES-unset}]" > c'}"#,
    );
    let ran = run_with_gpus(&folder, &Setup::new().devices(4), &[]).exits(0);
    let mut cards = std::collections::BTreeSet::new();
    for item in 1..=8 {
        let (device, seen) =
            (ran.task(&format!("g{item}"))["device"].as_str().unwrap(), folder.read(&item.to_string()));
        assert!(seen.trim().parse::<u32>().is_ok(), "{seen}");
        assert_eq!(ran.most_at_once(device), 1);
        cards.insert((device, seen));
    }
    assert_eq!((cards.len(), ran.most_at_once("gpu")), (4, 4));
    assert_eq!(cards.iter().map(|(_, seen)| seen).collect::<std::collections::BTreeSet<_>>().len(), 4);
    assert_eq!(folder.read("c"), "[]\n");
}

#[test]
fn small_commands_share_a_gpu_by_memory() {
    let folder = Folder::new(
        "{name='t', each={from=1, to=7}, cores={host=0}, memory={gpu='300MiB'}, run={gpu='sleep 0.05'}}",
    );
    let ran = run_with_gpus(&folder, &Setup::new().devices(2).memory(1 << 30), &["--gpus", "1"]).exits(0);
    assert_eq!((ran.most_at_once("gpu0"), ran.most_at_once("gpu1")), (3, 0));
}

#[test]
fn a_command_on_a_gpu_holds_a_host_core() {
    let folder = Folder::new("{name='t', each=[1, 2, 3], run={gpu='sleep 0.02'}}");
    assert_eq!(
        run_with_gpus(&folder, &Setup::new().devices(3), &["--jobs", "1"]).exits(0).most_at_once("gpu"),
        1
    );
}
