//! Zooming and panning by keys and touch, and the lists of a task's panel.

use serde_json::json;

use super::browser::{PHONE, evaluate, evaluate_at};
use crate::files::Folder;

/// `all` gathers 230 tasks, which fill 80 thin lanes.
fn crowded() -> Folder {
    let folder = Folder::new();
    let edges = Vec::from_iter((0..230).map(|task| format!("t{task}x [Weight=1]; t{task}x -> all")));
    folder.write("wide.dot", format!("digraph {{ all [Weight=20]; {} }}", edges.join("\n")));
    folder.run(0, "plan wide.dot --devices 80 --algorithm heft --report page.html");
    folder
}

#[test]
#[ignore = "needs Chromium"]
fn zooming_keeps_the_task_that_was_found_in_view() {
    let script = r##"
        const ways = [[], ["Enter"], ["Enter", "Escape"]];
        return ways.map((keys) => {
          press("#fit");
          type("t7x");
          keys.forEach(key);
          const [before, length] = [middleOf("t7x"), state.to - state.from];
          for (const _ of [1, 2, 3]) chartKey("+");
          press("#taller");
          const [{ start, end }, task] = [state.layout.view, DATA.names.indexOf("t7x")];
          const isWhole = start[task] >= state.from && end[task] <= state.to;
          return [Math.round(length / (state.to - state.from)), isWhole && Math.abs(middleOf("t7x")[1] - before[1]) < 1];
        });"##;
    assert_eq!(evaluate(&crowded(), &[], script), json!([[8, true], [8, true], [8, true]]));
}

#[test]
#[ignore = "needs Chromium"]
fn thick_lanes_pan_by_arrows_and_by_touch_and_thin_ones_leave_both_to_the_page() {
    let script = r##"
        const touch = () => getComputedStyle(gantt.canvas).touchAction;
        const thin = [chartKey("ArrowDown"), touch()];
        press("#taller");
        const moves = (act) => {
          const [, before] = middleOf("t7x");
          act();
          return Math.sign(middleOf("t7x")[1] - before);
        };
        const finger = { buttons: 1, pointerType: "touch" };
        const drag = () => [mouse("pointerdown", [200, 200], finger), mouse("pointermove", [200, 150], finger)];
        const thick = [moves(() => chartKey("ArrowDown")), moves(() => chartKey("ArrowUp")), moves(drag), touch()];
        const presses = Array.from({ length: 9 }, () => chartKey("ArrowUp"));
        return [thin, thick, presses[0], presses[8]];"##;
    let expected = json!([[false, "pan-y"], [-1, 1, -1, "none"], true, false]);
    assert_eq!(evaluate_at(PHONE, &crowded(), &[], script), expected);
}

#[test]
#[ignore = "needs Chromium"]
fn a_list_of_inputs_says_how_many_there_are() {
    let script = r##"factsOf("all"); return texts("#details h3").map((title) => title.trim());"##;
    assert_eq!(evaluate(&crowded(), &[], script), json!(["all", "Inputs 230 tasks", "Outputs"]));
}

#[test]
#[ignore = "needs Chromium"]
fn a_phone_has_a_time_on_its_axis_besides_0() {
    for seconds in [2.1, 4.2, 11.0, 130.0] {
        let folder = Folder::new();
        folder.write("one.dot", format!("digraph {{ a [Weight={seconds}] }}"));
        folder.run(0, "plan one.dot --devices 1 --report page.html");
        assert_eq!(evaluate_at(PHONE, &folder, &[], "return gantt.ticks().length > 1;"), json!(true));
    }
}
