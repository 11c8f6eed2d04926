//! Named limits, and cores that the plan chooses.

use serde_json::json;

use super::browser::evaluate;
use super::{card, page_for, page_in, sentence};
use crate::files::Folder;

/// Downloads of a second each on two cores, of which eight may run at once.
fn downloads(count: usize) -> String {
    let tasks = (0..count).map(|n| format!("{{ name = 'fetch-{n}', cores = 0, resources.net = 1 }}"));
    let tasks = Vec::from_iter(tasks).join(", ");
    format!("devices = [{{ name = 'cpu0', cores = 2 }}]\nresources.net = 8\ntasks = [{tasks}]")
}

#[test]
fn a_limit_is_the_bottleneck_and_the_cores_are_idle() {
    let page = page_for(&downloads(24));
    assert_eq!(
        sentence(&page),
        "The bottleneck is the limit “net”: critical tasks that queue for its 8 units take 100% of the makespan. \
         With unlimited cores, memory and resources it would take 1 s, or 67% less."
    );
    assert!(card(&page, "Devices").ends_with("cpu0 24 0% 0 of 2 –"));
    assert!(card(&page, "Limits").ends_with("net 24 100% 8 of 8"));
}

#[test]
fn lanes_of_tasks_with_no_cores_are_not_called_cores() {
    let folder = Folder::new();
    folder.write("net.toml", downloads(24));
    folder.run(0, "plan net.toml --algorithm heft --report chart.svg");
    assert!(folder.read("chart.svg").contains(">8 lanes<"));
}

#[test]
fn the_terminal_shows_the_limit_in_bars_and_in_loads() {
    let folder = Folder::new();
    for (count, last_of_cpu) in [(24, '━'), (800, '▁')] {
        folder.write("net.toml", downloads(count));
        let (out, _) = folder.run(0, "plan net.toml --algorithm heft");
        let words = out.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(
            words.contains(&format!("cpu0 {count} tasks 0% busy limit net {count} tasks 100% busy")),
            "{out}"
        );
        let row = out.lines().find_map(|line| line.strip_prefix("limit net │")).expect(&out);
        assert!(row.trim_end_matches('│').chars().all(|cell| cell == '█'), "{out}");
        assert!(out.contains(&format!("{last_of_cpu}│")), "{out}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_blames_the_limit_that_its_tasks_and_their_retries_queued_for() {
    let folder = Folder::new();
    folder.write(
        "flow.toml",
        "resources.db = 1
        [[tasks]]
        name = 'load'
        each = { from = 1, to = 4 }
        cores = 0
        resources.db = 1
        retries = 1
        run = 'sleep 0.3; test {item}$HETSCHED_ATTEMPT != 21'",
    );
    folder.run(0, "run flow.toml --report page.html");
    let page = page_in(&folder);
    assert!(sentence(&page).starts_with("The bottleneck is the limit “db”"), "{}", sentence(&page));
    assert_eq!(super::data(&page)["views"][0]["chain"].as_array().unwrap().len(), 5);
    assert!(card(&page, "Limits").ends_with("1 of 1"));
}

#[test]
#[cfg(target_os = "linux")]
fn tasks_that_were_given_no_core_queue_for_their_places() {
    let folder = super::reported(0, "{ name = 't', cores = 'auto', run = 'sleep 0.3' }", "--jobs 1");
    folder.write(
        "flow.toml",
        "tasks = [{ name = 't', each = { from = 1, to = 12 }, cores = 'auto', run = 'sleep 0.3' }]",
    );
    folder.run(0, "run flow.toml --jobs 1 --report page.html");
    let page = page_in(&folder);
    assert!(
        sentence(&page).starts_with("The bottleneck is the limit “waiting on cpu0”"),
        "{}",
        sentence(&page)
    );
    assert!(card(&page, "Chosen cores").contains(" 12 any 0"), "{}", card(&page, "Chosen cores"));
}

const RANGES: &str = "devices = [{ name = 'cpu', cores = 8 }]
    resources.db = 1
    tasks = [
      { name = 'fixed', cores = 2, resources.db = 1, cost = 2 },
      { name = 'queued', cores = 0, resources.db = 1 },
      { name = 'ranged', after = ['fixed', 'queued'], cost = 8, cores = { min = 2, max = 4 } },
      { name = 'free', after = ['ranged'], cost = 8, cores = 'auto' },
    ]";

#[test]
fn the_cores_that_were_chosen_are_listed() {
    let listed = card(&page_for(RANGES), "Chosen cores");
    assert_eq!(listed, "type tasks allowed chosen mean time free 1 any 8 1 s ranged 1 2–4 4 2 s");
}

#[test]
#[ignore = "needs Chromium"]
fn a_task_s_panel_has_its_limits_and_its_chosen_cores() {
    let folder = Folder::new();
    folder.write("ranges.toml", RANGES);
    folder.run(0, "plan ranges.toml --algorithm heft --report page.html");
    let script = r##"
        const [queued, ranged] = [factsOf("queued"), factsOf("ranged")];
        const gauge = labelsOf(gauges).map(({ text }) => text).slice(-2);
        return [queued.holds, queued["critical chain"], ranged.on, ranged.cores, gauge];"##;
    let expected = json!([
        "1 unit of db",
        "waited for fixed to give back db",
        "cpu, 4 cores",
        "chosen by the plan; allowed: 2–4",
        ["db", "0–1 unit"]
    ]);
    assert_eq!(evaluate(&folder, &[], script), expected);
}
