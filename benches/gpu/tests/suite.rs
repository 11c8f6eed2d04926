//! The suite's code, against the test driver.
#![cfg(target_os = "linux")]

use std::process::Command;

use test_driver::Setup;

fn output(arguments: &[&str]) -> String {
    let mut suite = Command::new(env!("CARGO_BIN_EXE_bench-gpu"));
    let _driver = Setup::new().memory(1 << 20).with_cublas().install(suite.args(arguments));
    bench_support::workspace::output(&mut suite).unwrap()
}

#[test]
fn every_case_and_its_peer_give_right_results() {
    assert_eq!(output(&["--check"]).lines().filter(|line| line.ends_with(": right")).count(), 11);
}

#[test]
fn no_figure_comes_from_the_test_driver() {
    let lines = output(&[]);
    assert!(
        lines.contains(r#"{"missing":"a GPU: the test driver gives no timings"}"#)
            && !lines.contains(r#""row""#)
    );
}
