//! The suite's code, at a tiny size.

use std::process::Command;

#[test]
#[ignore = "needs a wgpu adapter"]
fn every_case_and_its_peer_give_right_results_on_a_wgpu_adapter() {
    let mut suite = Command::new(env!("CARGO_BIN_EXE_bench-wgpu"));
    suite.arg("--check").env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    assert_eq!(
        bench_support::workspace::output(&mut suite).unwrap(),
        "jacobi: right\noverhead/chain: right\n"
    );
}
