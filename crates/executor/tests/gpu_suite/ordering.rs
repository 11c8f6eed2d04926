//! Results against those of running the tasks one by one.

use super::workload::{Options, Workload, check_random_graphs};
use crate::{builder, machine};

pub fn random_graphs_on_cpus_and_gpus_match_a_serial_run() {
    machine().devices(3).orders(4).run_on_any_driver(|| {
        check_random_graphs(&builder().build().unwrap(), &[8, 8, 8, 40, 1, 0]);
    });
}

pub fn strict_replay_matches_a_serial_run() {
    machine().devices(2).orders(2).run_on_any_driver(|| {
        check_random_graphs(&builder().strict(true).build().unwrap(), &[8; 5]);
    });
}

pub fn eviction_keeps_results_right_with_room_for_three_handles_or_two() {
    machine().devices(2).orders(4).run_on_any_driver(|| {
        check_random_graphs(&builder().gpu_memory(3 * 64).build().unwrap(), &[16; 8]);
        check_random_graphs(&builder().gpu_memory(2 * 64).build().unwrap(), &[16, 16, 15, 9, 7, 3, 1]);
    });
}

pub fn random_graphs_with_every_kind_of_handle_match_a_serial_program_over_many_runs() {
    machine().devices(2).orders(4).run_on_any_driver(|| {
        for memory in [1 << 19, 3 * 64] {
            let executor = builder().gpu_memory(memory).build().unwrap();
            // Several graphs take turns, and so evict each other.
            let options = |seed| Options { varied: true, replays: seed % 3 == 0 };
            let mut workloads: Vec<_> = (0..12)
                .map(|seed| Workload::with(seed, &executor, &[16, 16, 16, 12, 8], 25, options(seed)))
                .collect();
            for round in 0..5 {
                for (seed, workload) in workloads.iter_mut().enumerate() {
                    assert!(
                        workload.run_on(&executor, round).unwrap(),
                        "seed {seed}, round {round}, {memory} bytes"
                    );
                }
            }
        }
    });
}
