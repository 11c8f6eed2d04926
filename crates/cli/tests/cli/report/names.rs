//! Long names, on a desktop and on a phone.

use serde_json::json;

use super::browser::{DESKTOP, PHONE, evaluate_at};
use crate::files::Folder;

const PREFIX: &str = "NFCORE_METHYLSEQ.METHYLSEQ.";
const STEP: &str = "BISMARK.EXTRACT_THE_METHYLATION_CALLS_FROM_EVERY_DEDUPLICATED_ALIGNMENT_OF_THE_SAMPLE_";

/// An emulated run of `TRIM`, and then of enough long-named tasks to fill a window with their lanes.
fn emulated() -> Folder {
    let trim = format!("{PREFIX}TRIM");
    let others = (10..26).map(|number| json!({ "name": format!("{PREFIX}{STEP}{number}"), "after": [trim] }));
    let folder = Folder::new();
    folder.write(
        "long.json",
        json!({ "tasks": Vec::from_iter([json!({ "name": trim })].into_iter().chain(others)) }),
    );
    folder.run(0, "run long.json --devices 16 --emulate --time-scale 0.02 --report page.html");
    folder
}

#[test]
#[ignore = "needs Chromium"]
fn long_names_lose_their_prefix_and_their_middle_and_stay_clickable() {
    let script = r##"
        const link = [...document.querySelectorAll("table [data-task]")].find((it) => it.innerText !== "TRIM");
        link.scrollIntoView();
        const { x, y, width, height } = link.getBoundingClientRect();
        document.elementFromPoint(x + width / 2, y + height / 2).click();
        const opened = text("#details h3") === link.title;
        type("trim");
        key("Enter");
        const names = visible("table [data-task], #details .name");
        const others = visible("table span.name, .legend .name, h1, #bottleneck, td");
        return [names, others, opened, document.documentElement.scrollWidth <= innerWidth, text("#prefix")];"##;
    let folder = emulated();
    for width in [DESKTOP, PHONE] {
        let seen = evaluate_at(width, &folder, &[], script);
        let texts = |at: usize| seen[at].as_array().unwrap().iter().map(|text| text.as_str().unwrap());
        assert_eq!(texts(0).count(), 10 + 16);
        for name in texts(0).filter(|&name| name != "TRIM") {
            let (head, tail) = name.split_once('…').expect(name);
            assert!(head.len() >= 8 && STEP.starts_with(head), "{name} at {width}");
            assert!(tail.len() >= 8 && STEP.ends_with(&tail[..tail.len() - 2]), "{name} at {width}");
        }
        assert!(texts(1).all(|text| !text.starts_with("clipped") && text != "…"), "{} at {width}", seen[1]);
        assert_eq!([&seen[2], &seen[3]], [true, true], "at {width}");
        assert!(seen[4].as_str().unwrap().contains(PREFIX));
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_selected_task_is_in_view_and_its_panel_covers_nothing() {
    let script = r##"
        return DATA.names.filter((name) => {
          type(name);
          key("Enter");
          const [[x, y], { left, top, bottom }] = [middleOf(name), gantt.canvas.getBoundingClientRect()];
          const panel = byId("details").getBoundingClientRect();
          return document.elementFromPoint(left + x, top + y) !== gantt.canvas || panel.top < bottom || panel.top > innerHeight;
        });"##;
    let folder = emulated();
    for width in [DESKTOP, PHONE] {
        assert_eq!(evaluate_at(width, &folder, &[], script), json!([]), "at {width}");
    }
}
