//! The page of a real run that fails, retries or beats its guesses.

use serde_json::{Value, json};

use super::browser::{DESKTOP, PHONE, evaluate, evaluate_at};
use super::{between, card, data, page_in, reported};
use crate::files::Folder;

const BROKEN: &str = "
    { name = 'fetch', run = 'true' },
    { name = 'align', run = 'echo no index; exit 3', after = ['fetch'], retries = 1 },
    { name = 'call', run = 'true', after = ['align'] },
    { name = 'plot', run = 'true', after = ['call'] }";

#[test]
fn every_attempt_is_drawn_and_retries_are_blamed() {
    let flaky = "{ name = 'flaky', run = 'test $HETSCHED_ATTEMPT = 3 || (sleep 0.5; false)', retries = 2 }";
    let folder = reported(0, flaky, "--report page.svg --trace trace.json");
    let page = folder.read("page.html");
    let names = ["flaky", "flaky (attempt 1)", "flaky (attempt 2)"];
    assert_eq!(data(&page)["names"], json!(names));
    assert_eq!(data(&page)["status"], json!(["succeeded", "failed", "failed"]));
    assert_eq!(data(&page)["views"][0]["chain"], json!([[1, null], [2, null], [0, null]]));
    assert!(between(&page, r#"id="bottleneck">"#, "</p>").starts_with("The bottleneck is retries"));
    assert!(
        page.contains("<h1>Makespan")
            && page.contains("1 task on")
            && page.contains("2 failed attempts retried")
    );
    assert!(names.iter().all(|name| folder.read("page.svg").contains(&format!("<title>{name}: "))));
    let trace: Value = serde_json::from_str(&folder.read("trace.json")).unwrap();
    assert_eq!(trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X").count(), 3);
}

#[test]
fn tasks_found_while_running_are_shown_in_a_plan_that_fits_the_machine() {
    let tasks = "
        { name = 'split', outputs = ['parts/'], run = 'cd parts; touch a b c' },
        { name = 'sum-{stem}', each = 'parts/*', run = 'true' }";
    let folder = Folder::new();
    folder.write("flow.toml", format!("tasks = [{tasks}]"));
    let run = folder.json("run flow.toml --jobs 1 --json --report page.html");
    let page = page_in(&folder);
    assert_eq!(data(&page)["names"], json!(["split", "sum-a", "sum-b", "sum-c"]));
    let planned_cores = data(&page)["gauges"][0]["steps"][1]["values"].take();
    let peak = planned_cores.as_array().unwrap().iter().filter_map(Value::as_f64).fold(0.0, f64::max);
    assert_eq!(peak, 1.0);
    assert_eq!(run["predicted_makespan"], 2.0);
    assert!(page.contains("planned anew") && page.contains("the first plan of 2 s was partly a guess"));
    // Four tasks in turn were last planned to take another time, but both charts mark the headline's.
    for view in [0, 1] {
        assert_eq!(data(&page)["views"][view]["mark"], json!(["first plan 2 s", 2.0]));
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_failed_run_says_what_failed_why_and_what_did_not_run() {
    let script = r##"
        const found = ["failed", "not run", "succeeded", "retried", "align"].map((status) => (type(status), text("#found")));
        return [visible("h1 .name, header .cause, #outcome"), visible(".log code"), visible("#not-run .name"), found];"##;
    let folder = reported(1, BROKEN, "");
    for width in [DESKTOP, PHONE] {
        let seen = evaluate_at(width, &folder, &[], script);
        let [name, cause, counts] = [0, 1, 2].map(|at| seen[0][at].as_str().unwrap());
        assert_eq!((name, counts), ("align", "1 task failed, 2 tasks not run, 1 failed attempt retried"));
        assert!(cause.starts_with("exit status 3") && cause.ends_with("the last of 2 attempts"), "{cause}");
        assert!(folder.read(seen[1][0].as_str().unwrap()).contains("no index"));
        assert_eq!(seen[2], json!(["call", "align", "plot", "align"]));
        assert_eq!(
            seen[3],
            json!(["1 task", "2 tasks", "1 task", "1 retried attempt", "1 task and 1 retried attempt"])
        );
    }
}

#[test]
#[ignore = "needs Chromium"]
fn an_earlier_attempt_has_its_own_cause_in_both_views() {
    let script = r##"
        type("align (attempt 1)");
        key("Enter");
        const facts = texts("#details dt").map((name, at) => `${name}: ${texts("#details dd")[at]}`);
        press("[data-view='1']");
        return [facts.filter((fact) => /^(status|attempt|cause)/.test(fact)), text("#details h3")];"##;
    let expected = json!([["status: retried", "attempt: 1", "cause: exit status 3"], "align (attempt 1)"]);
    assert_eq!(evaluate(&reported(1, BROKEN, ""), &[], script), expected);
}

#[test]
#[ignore = "needs Chromium"]
fn a_run_far_shorter_than_its_plan_fills_the_chart() {
    let script = r##"
        const share = () => Math.round((gantt.x(state.layout.view.makespan) - GUTTER) / gantt.span * 100);
        const measured = share();
        press("[data-view='1']");
        return [measured, share()];"##;
    let folder = reported(0, "{ name = 'quick', run = 'true', cost = '1h' }", "");
    assert_eq!(evaluate(&folder, &[], script), json!([100, 100]));
}

/// `a` and `b` have run for two values of `n`. The last run goes back to the first, and adds `c`.
fn partly_restored() -> Folder {
    let folder = Folder::new();
    let flow = |more: &str| {
        format!(
            "params = {{ n = 1 }}
            tasks = [{{ name = '<{{item}}>', each = ['a', 'b'], outputs = ['{{item}}.txt'], run = 'echo {{params.n}} > {{outputs}}' }}, {more}]"
        )
    };
    folder.write("flow.toml", flow(""));
    folder.run(0, "run flow.toml");
    folder.run(0, "run flow.toml --set n=2 --report changed.html");
    folder.write("flow.toml", flow("{ name = 'c', outputs = ['c'], run = 'touch c' }"));
    folder.run(0, "run flow.toml --dry-run --report dry.html");
    folder.run(0, "run flow.toml --report page.html");
    folder
}

#[test]
fn the_page_says_why_tasks_ran_and_lists_those_that_were_restored() {
    let folder = partly_restored();
    let changed = card(&folder.read("changed.html"), "Why tasks ran");
    assert!(changed.contains("n` was 1, and is 2 ") && changed.ends_with("and 1 more"), "{changed}");
    for (file, why, restored) in
        [("page.html", "ran", "Restored"), ("dry.html", "would run", "Would be restored")]
    {
        let page = folder.read(file);
        assert_eq!(card(&page, &format!("Why tasks {why}")), "it has not run before c");
        let restored = card(&page, &format!("{restored} from the cache"));
        assert_eq!(restored.matches("was 2, and is 1").count(), 2, "{restored}");
        assert!(restored.contains("&#60;a&#62;") && !page.contains("<a>"), "{restored}");
    }
    folder.run(0, "run flow.toml --set n=2 --report page.html");
    let page = folder.read("page.html");
    assert!(page.contains("<h1>Nothing had to run") && card(&page, "Restored").contains("was 1, and is 2"));
}

#[test]
#[ignore = "needs Chromium"]
fn a_task_s_panel_says_why_it_ran() {
    let script = r##"return [factsOf("c")["ran because"], visible("#restored li > span")];"##;
    let expected = json!(["it has not run before", ["<a>", "<b>"]]);
    assert_eq!(evaluate_at(PHONE, &partly_restored(), &[], script), expected);
}

/// The second run has nothing to do, and so no charts.
fn with_results() -> Folder {
    let run = r#"echo '{"loss": {item}, "<b>": "<i>{item}"}' > {outputs}"#;
    let task = format!(
        "{{ name = 't', each = ['10', 'NaN', '9'], metrics = ['{{item}}.json'], run = '''{run}''' }}"
    );
    let folder = reported(0, &task, "");
    folder.run(0, "run flow.toml --report page.html");
    folder
}

#[test]
fn the_page_has_the_results_as_text() {
    let page = with_results().read("page.html");
    let table = between(&page, r#"id="results">"#, "</table>");
    assert_eq!(table.matches("<tr").count(), 4);
    assert!(
        table.contains(r#"<td data-number="9">9</td>"#) && !table.contains("<b>") && !table.contains("<i>")
    );
}

#[test]
#[ignore = "needs Chromium"]
fn on_a_phone_each_result_stands_under_its_heading() {
    let script = r##"
        const edges = (row) => [...row.cells].map((cell) => cell.getBoundingClientRect().right);
        return [...document.querySelectorAll("#results tr")].slice(0, 2).map(edges);"##;
    let edges = evaluate_at(PHONE, &with_results(), &[], script);
    assert!(edges[0][1].is_number() && edges[0] == edges[1], "{edges}");
}

#[test]
#[ignore = "needs Chromium"]
fn a_click_sorts_the_results_by_value_with_empty_cells_last() {
    let script = r##"
        const column = texts("#results th").indexOf("loss");
        const sorted = () => {
            document.querySelectorAll("#results th")[column].click();
            return texts(`#results td:nth-child(${column + 1})`);
        };
        return [sorted(), sorted()];"##;
    assert_eq!(evaluate(&with_results(), &[], script), json!([["9", "10", ""], ["10", "9", ""]]));
}
