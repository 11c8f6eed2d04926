//! The page, in a browser.

use serde_json::json;

use super::browser::evaluate;
use super::{HOSTILE, hostile_chain};
use crate::files::Folder;

/// `a` feeds `b` and `c`; `a` and `c` are critical.
fn fork(command: &str) -> Folder {
    let folder = Folder::new();
    folder.run(0, &format!("{command} fork.dot --devices 2 --bandwidth 200B/s --report page.html"));
    folder
}

#[test]
#[ignore = "needs Chromium"]
fn hovering_and_clicking_show_a_task_and_its_neighbours() {
    let script = r##"
        hover("b");
        const tip = texts("#tip h3, #tip dd");
        click("a");
        const lists = texts("#details li > *");
        press("#details .link");
        const followed = [text("#details h3"), ["a", "b", "c"].map(isLit)];
        key("Escape");
        return [tip, lists, followed, byId("details").hidden, isLit("c")];"##;
    let expected = json!([
        ["b", "d1, 1 core", "3 s, from 2.5 s to 5.5 s", "500 ms"],
        ["none", "b", "100 B · d1", "c", "100 B · d0"],
        ["b", [true, true, false]],
        true,
        true
    ]);
    assert_eq!(evaluate(&fork("plan --algorithm heft"), &[], script), expected);
}

#[test]
#[ignore = "needs Chromium"]
fn the_chart_zooms_about_the_pointer_pans_and_filters() {
    let script = r##"
        const lit = () => ["a", "b", "c"].filter(isLit).join("");
        const home = middleOf("b");
        const width = () => gantt.x(1) - gantt.x(0);
        const [before, moved] = [width(), () => Math.round((gantt.x(4) - home[0]) / 10) * 10];
        mouse("wheel", home, { deltaY: -100 });
        const zoomed = [width() > 1.2 * before, moved()];
        mouse("pointerdown", home, { buttons: 1 });
        mouse("pointermove", [home[0] + 40, home[1]], { buttons: 1 });
        mouse("pointerup", [home[0] + 40, home[1]]);
        const panned = [moved(), byId("details").hidden];
        press("#fit");
        type("B");
        const found = [text("#found"), lit()];
        type("");
        press("#chain");
        return [zoomed, panned, width() === before, found, lit()];"##;
    let expected = json!([[true, 0], [40, true], true, ["1 task", "b"], "ac"]);
    assert_eq!(evaluate(&fork("plan"), &[], script), expected);
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_follows_a_dark_system_and_the_chain_stays_outlined() {
    let script = r##"
        const outline = (name) => {
          const [x, y] = middleOf(name);
          const reds = [-14, -13, -12, -11].map((down) => pixel([x, y + down])).filter((it) => it[3] === 255).map(([red]) => red);
          return reds.includes(0xf5) ? "white" : reds.includes(0x1b) ? "black" : "none";
        };
        const look = () => [getComputedStyle(document.body).backgroundColor, outline("c"), outline("b")];
        const first = look();
        press("#theme");
        return [first, look()];"##;
    let expected = json!([["rgb(12, 14, 18)", "white", "none"], ["rgb(246, 247, 249)", "black", "none"]]);
    assert_eq!(evaluate(&fork("plan"), &["--blink-settings=preferredColorScheme=0"], script), expected);
}

#[test]
#[ignore = "needs Chromium"]
fn a_run_is_compared_with_its_plan() {
    let script = r##"
        press("button[data-task]");
        const measured = texts("#details dt").includes("planned");
        press("[data-view='1']");
        const { task, planned, measured: took } = scatter.points[2];
        const picked = scatter.taskAt(scatter.x(planned), scatter.y(took)) === task;
        return [texts("[data-task]:not(#details *)").sort(), measured, state.layout.view.makespan, picked];"##;
    let folder = fork("run --emulate --time-scale 0.02");
    assert_eq!(evaluate(&folder, &[], script), json!([["a", "b", "c"], true, 6, true]));
}

#[test]
#[ignore = "needs Chromium"]
fn names_stay_text_wherever_the_page_shows_them() {
    let folder = Folder::new();
    folder.write("chain.json", hostile_chain());
    folder.run(0, "run chain.json --emulate --time-scale 0.02 --report page.html");
    let script = r##"
        const seen = DATA.names.map((name) => {
          type(name);
          key("Enter");
          hover(name);
          return [texts("#tip h3")[0], texts("#details h3")[0], document.images.length];
        });
        return [seen, buttonsWith("entry").map((entry) => entry.title), document.title.startsWith("chain.json"), document.scripts.length];"##;
    let seen = HOSTILE.map(|name| json!([name, name, 0]));
    // The page has three scripts, and the test adds two.
    assert_eq!(
        evaluate(&folder, &[], script),
        json!([seen, HOSTILE.map(|name| format!("{name}!")), true, 5])
    );
}

#[test]
#[ignore = "needs Chromium"]
fn a_hundred_thousand_tasks_take_few_canvas_calls_and_each_can_be_found() {
    let folder = Folder::new();
    let tasks: Vec<_> = (0..100_000).map(|task| format!("t{task}x [Weight={}]", 1 + task % 7)).collect();
    folder.write("big.dot", format!("digraph {{ {} }}", tasks.join("\n")));
    folder.run(0, "plan big.dot --devices 40 --algorithm simple --report page.html");
    let script = r##"
        let [calls, most] = [0, 0];
        for (const name of ["fill", "fillRect", "stroke", "fillText"]) {
          const original = gantt.pen[name];
          gantt.pen[name] = (...all) => (calls++, original.apply(gantt.pen, all));
        }
        const painted = pixel(middleOf("t50000x")).slice(0, 3);
        for (let level = 0; level < 12; level++, calls = 0) {
          press("#in");
          most = Math.max(most, calls);
        }
        press("#fit");
        type("t77777x");
        key("Enter");
        hover("t77777x");
        return [painted, most > 0 && most < 5000, text("#tip h3")];"##;
    assert_eq!(evaluate(&folder, &[], script), json!([[0x77, 0xaa, 0xdd], true, "t77777x"]));
}

#[test]
#[ignore = "needs Chromium"]
fn the_search_finds_any_type_and_an_exact_name_first() {
    let mut tasks: Vec<_> = (0..12)
        .map(|n| json!({ "name": format!("step{n}"), "type": format!("kind{n}x"), "cost": 20 - n }))
        .collect();
    tasks.push(json!({ "name": "step", "after": ["step0"] }));
    let folder = Folder::new();
    folder.write("many.json", json!({ "tasks": tasks }));
    folder.run(0, "plan many.json --devices 4 --algorithm heft --report page.html");
    let script = r##"
        const first = (wanted) => (type(wanted), key("Enter"), [text("#found"), text("#details h3")]);
        return [first("KIND11X"), texts("#details dd")[0], first("Step")];"##;
    let expected = json!([["1 of 1 task", "step11"], "kind11x", ["1 of 13 tasks", "step"]]);
    assert_eq!(evaluate(&folder, &[], script), expected);
}

#[test]
#[ignore = "needs Chromium"]
fn the_focus_and_the_selection_go_where_a_person_expects() {
    let script = r##"
        searchBox.focus();
        key("Escape");
        const left = document.activeElement !== searchBox;
        click("b");
        document.querySelector("#details .link").focus();
        press("#details .link");
        const followed = [text("#details h3"), byId("details").contains(document.activeElement)];
        doubleClick("c");
        return [left, followed, byId("details").hidden, ["a", "b", "c"].every(isLit)];"##;
    assert_eq!(evaluate(&fork("plan"), &[], script), json!([true, ["a", true], true, true]));
}
