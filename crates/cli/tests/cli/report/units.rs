//! Times and labels, as a person reads them.

use serde_json::json;

use super::browser::{DESKTOP, PHONE, evaluate, evaluate_at};
use crate::files::Folder;

/// An emulated run of `long` and then `brief`.
fn emulated(costs: [f64; 2], scale: f64) -> Folder {
    let folder = Folder::new();
    let [long, brief] = costs;
    let tasks = json!([
        { "name": "long", "cost": long, "memory": "3GiB" },
        { "name": "brief", "cost": brief, "after": ["long"] }
    ]);
    folder.write("two.json", json!({ "tasks": tasks }));
    folder.run(0, &format!("run two.json --devices 1 --emulate --time-scale {scale} --report page.html"));
    folder
}

#[test]
#[ignore = "needs Chromium"]
fn late_times_read_as_on_a_clock_and_no_number_parts_from_its_unit() {
    let script = r##"
        press("[data-view='1']");
        const { time } = factsOf("brief");
        const ticks = [];
        for (let level = 0; level < 16; level++, chartKey("-")) ticks.push(...gantt.ticks().map(({ label }) => plain(label)));
        factsOf("long");
        const words = [...document.querySelectorAll("h1 small, #bottleneck, td, dd")].map((it) => it.textContent).join("\n");
        const joined = (space) => new RegExp(`\\d${space}(ms|s|min|h|GiB)\\b`).test(words);
        return [time, ticks.filter((tick) => /\.\d+ (min|h)/.test(tick)), ticks.includes("1 h 1 min"), joined(" "), joined("\u00a0")];"##;
    let expected = json!(["2.5 s, from 1 h 1 min 2.5 s to 1 h 1 min 5 s", [], true, false, true]);
    assert_eq!(evaluate(&emulated([3662.5, 2.5], 1e-5), &[], script), expected);
}

#[test]
#[ignore = "needs Chromium"]
fn no_labels_of_a_chart_print_over_each_other() {
    let script = r##"
        const clashes = (surface) => {
          const labels = labelsOf(surface);
          const clash = (a, b) => a !== b && Math.abs(a.y - b.y) < 12 && a.left < b.right && b.left < a.right;
          return labels.filter((a) => labels.some((b) => clash(a, b))).map(({ text }) => text);
        };
        const across = labelsOf(scatter).filter(({ y }) => y === PLOT.top + PLOT.height + 12);
        const found = [scatter, gantt, gauges].flatMap(clashes);
        factsOf("brief");
        for (let level = 0; level < 12; level++, chartKey("+")) found.push(...clashes(gantt));
        return [found, across.length >= 3];"##;
    // The first has the most ticks on the axes of its estimates, and the second the longest on its time axis.
    for folder in [emulated([1.0, 0.01], 0.5), emulated([90_000.0, 2.5], 1e-6)] {
        for width in [DESKTOP, PHONE] {
            assert_eq!(evaluate_at(width, &folder, &[], script), json!([[], true]), "at {width}");
        }
    }
}
