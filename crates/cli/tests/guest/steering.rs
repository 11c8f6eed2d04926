//! Reaching a run from another host.

use super::file_systems::on_two_hosts;

/// A trial for each row of `trials.csv`, which waits until the test lets it end, and a gather of those that have.
const SWEEP: &str = r#"
    { name = "t-{item.x}", each = { csv = "trials.csv" }, metrics = ["out/{item.x}"], run = """
      touch /tmp/began-{item.x}; until [ -d /tmp/open ]; do sleep 0.5; done; echo '{"x": "{item.x}"}' > {outputs}""" },
    { name = "all", inputs = ["out/{item.x}"], optional = ["out/{item.x}"], outputs = ["all"], run = "cat {inputs} > all" }"#;

fn until_begun(trial: &str) -> String {
    format!("timeout 120 sh -c 'until [ -e /tmp/began-{trial} ]; do sleep 0.5; done'")
}

#[test]
#[ignore = "needs cargo xtask guest"]
fn another_host_joins_a_run_cancels_a_trial_and_waits_for_the_end() {
    let [here, there] = on_two_hosts("steering", SWEEP);
    here.sh("printf 'x\\na\\nb\\n' >trials.csv");
    // These leave that host remembering that there is no state, and no output.
    there.sh("hetsched status; hetsched results; ! hetsched cancel");
    here.sh(&format!("hetsched run --detach; {}; {}", until_begun("a"), until_begun("b")));
    assert!(there.sh("hetsched status").contains("2 running"));

    there.sh("echo c >>trials.csv; timeout 120 hetsched run --detach");
    there.sh(&until_begun("c"));
    assert_eq!(there.sh("timeout 120 hetsched cancel pipeline.toml t-a"), "cancelled t-a");

    let ended = there.sh("mkdir /tmp/open; timeout 120 hetsched wait || echo status $?");
    assert!(ended.contains("3 succeeded, 1 cancelled") && ended.ends_with("status 1"), "{ended}");
    assert_eq!(there.sh("grep -o '[abc]' all | xargs"), "b c");
    assert_eq!(there.sh("hetsched results --sort task --csv | cut -d, -f1 | xargs"), "task t-b t-c");
}
