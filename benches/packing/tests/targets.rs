//! The policy against its targets. The clock is simulated, so these give the same on any machine.

use bench_packing::{TARGET_TO_BEST_FIXED, TARGET_TO_ONE_PER_CARD, sweeps};

#[test]
fn no_task_is_lost_and_no_sweep_is_much_slower_than_one_job_per_card() {
    let mut repeated = 0;
    for (name, sweep) in (0..3).flat_map(|seed| sweeps(12, seed)) {
        let packed = sweep.packed();
        assert_eq!(packed.lost, 0, "{name}");
        assert!(packed.seconds <= TARGET_TO_ONE_PER_CARD * sweep.fixed(1).seconds, "{name}");
        repeated += packed.repeated;
    }
    assert!(repeated > 0, "some sweeps are meant to run out of memory");
}

#[test]
fn from_no_history_it_comes_close_to_the_best_fixed_number() {
    let kinds = ["launches", "launches-container", "compute", "growing-steadily", "mixed", "foreign"];
    let chosen = Vec::from_iter(sweeps(48, 1).into_iter().filter(|(name, _)| kinds.contains(name)));
    assert_eq!(chosen.len(), kinds.len());
    for (name, sweep) in chosen {
        let ratio = sweep.packed().seconds / sweep.best_fixed().1;
        assert!(ratio <= TARGET_TO_BEST_FIXED, "{name}: {ratio}");
    }
}
