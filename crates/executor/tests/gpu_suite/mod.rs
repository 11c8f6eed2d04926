//! The tests that every backend passes. The crate that includes them supplies the machine, and tasks with its own bodies.

pub mod failures;
pub mod ordering;
pub mod parts;
pub mod planning;
pub mod residence;
pub mod sharing;
pub mod workload;

use executor::{Data, Executor, Graph, Overwrite, Read, Tile, Write};

use crate::add_mix;

pub type Words = Data<[u32]>;
pub type MixAccess = (Write<[u32]>, Read<[u32]>);
pub type CopyAccess = (Overwrite<[u32]>, Read<[u32]>);
pub type TileAccess = (Write<Tile<u32>>, Read<Tile<u32>>);

/// Declares each of the tests, with these attributes. One that is left out here is reported as dead code.
macro_rules! suite {
    (@one [$(#[$attribute:meta])*] $module:ident $name:ident) => {
        $(#[$attribute])*
        fn $name() {
            crate::suite::$module::$name();
        }
    };
    (@all $attributes:tt $($module:ident: $($name:ident)*;)*) => {
        mod any_backend {
            $($(suite!(@one $attributes $module $name);)*)*
        }
    };
    ($($attributes:tt)*) => {
        suite! {
            @all [$($attributes)*]
            ordering: random_graphs_on_cpus_and_gpus_match_a_serial_run
                strict_replay_matches_a_serial_run
                eviction_keeps_results_right_with_room_for_three_handles_or_two
                random_graphs_with_every_kind_of_handle_match_a_serial_program_over_many_runs;
            failures: an_error_or_panic_names_its_task_stops_dependents_and_keeps_earlier_results
                cancelling_issues_no_more_and_brings_home_what_has_run;
            parts: a_buffer_ten_times_the_gpus_memory_passes_through_it_in_parts
                tiles_on_gpus_and_any_parts_on_cpus_give_the_serial_result
                a_cpus_tile_of_what_a_gpu_has_written_sees_it_and_is_seen
                graphs_that_cut_a_shared_buffer_differently_give_the_serial_result;
            residence: a_resident_value_survives_eviction_its_executor_and_its_graph
                an_executor_without_gpus_takes_over_a_resident_value
                a_loop_passes_values_through_scratch_memory_until_its_test_holds;
            planning: the_plan_takes_the_faster_body_and_uses_every_gpu
                a_task_stays_on_the_cpu_if_its_data_is_too_large_or_too_slow_to_move
                gpu_tasks_reach_the_trace_and_but_for_compiling_the_cost_model;
            sharing: several_threads_run_gpu_graphs_at_once_even_in_little_memory
                a_cpu_task_of_a_gpu_graph_runs_another_gpu_graph
                a_gpu_body_that_would_wait_for_its_own_gpu_gets_an_error
                a_gpu_graph_is_submitted_and_outlives_its_executor;
        }
    };
}

/// Each run turns every word `w` of the first handle into `31 w + 1`.
pub fn counter(words: usize) -> (Graph<'static>, Words, Words) {
    let mut graph = Graph::new();
    let (value, one) = (graph.buffer(vec![0; words]), graph.buffer(vec![1; words]));
    add_mix(&mut graph, value, one, 0).on("gpu0");
    (graph, value, one)
}

/// The device on which each task of a traced run ran.
pub fn places(executor: &Executor, graph: &Graph<'_>) -> Vec<String> {
    let trace = graph.trace().unwrap();
    trace.spans().iter().map(|span| executor.machine()[span.device].name().to_owned()).collect()
}
