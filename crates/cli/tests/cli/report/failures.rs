//! The page of a run that did not finish.

use super::{between, card, data, page_in, reported};

#[test]
fn a_sheet_that_lacks_a_column_fails_the_headline_and_its_step_is_listed() {
    let make = "{ name = 'make', outputs = ['s.csv'], run = '(echo a; echo 1) > s.csv' }";
    // The first is found wanting before it has tasks, and the second after.
    for (keys, step) in
        [("run = 'echo {item.b}'", "use-{item.a}"), ("inputs = ['{item.b}'], run = 'true'", "use-1")]
    {
        let tasks = format!("{make}, {{ name = 'use-{{item.a}}', each = {{ csv = 's.csv' }}, {keys} }}");
        let page = page_in(&reported(1, &tasks, ""));
        assert!(between(&page, "<h1", "</h1>").starts_with(r#" class="failed">Failed after"#));
        assert!(between(&page, "<title>", "</title>").contains("unfinished"));
        assert!(page.contains("there is no column `b`") && page.contains("1 task not run"));
        assert_eq!(card(&page, "Did not run"), format!("1 {step} the error above is its own"));
        assert!(!page.contains("The bottleneck"));
    }
}

#[test]
fn a_task_that_no_target_needs_is_not_listed() {
    let tasks = "{ name = 'wanted', run = 'false' }, { name = 'other', run = 'true' }";
    assert!(!page_in(&reported(1, tasks, "wanted")).contains("Did not run"));
}

#[test]
fn a_failed_run_gives_no_advice_and_lists_first_what_was_blocked() {
    let tasks =
        "{ name = 'idle', each = { from = 1, to = 210 }, after = ['gate'], run = 'true', cost = 0.001 },
        { name = 'gate', run = 'true', cost = 0.001 },
        { name = 'break', run = 'false', cost = 100 },
        { name = 'blocked', run = 'true', after = ['break'], cost = 100 }";
    let page = page_in(&reported(1, tasks, "--jobs 1"));
    let listed = card(&page, "Did not run");
    assert!(listed.starts_with("212 blocked needs break idle[1] the run ended first"), "{listed}");
    assert!(listed.contains("and 12 more") && !page.contains("The bottleneck"));
    assert!(page.find("Did not run") < page.find("<canvas"));
}

#[test]
fn a_cancelled_task_is_called_so_and_blocks_what_needs_it() {
    let hetsched = env!("CARGO_BIN_EXE_hetsched");
    let tasks = format!(
        "{{ name = 'first', run = '\"{hetsched}\" cancel flow.toml second' }},
        {{ name = 'second', run = 'true', after = ['first'] }},
        {{ name = 'third', run = 'true', after = ['second'] }}"
    );
    let page = page_in(&reported(1, &tasks, ""));
    assert!(page.contains("<h1>Stopped after") && page.contains("1 task cancelled, 1 task not run"));
    assert_eq!(card(&page, "Did not run"), "2 third needs second second it was cancelled");
    assert_eq!(data(&page)["status"], serde_json::json!(["succeeded", "cancelled", "not_run"]));
    assert!(!page.contains("The bottleneck"));
}
