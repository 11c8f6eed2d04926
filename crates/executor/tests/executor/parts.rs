//! Ranges, tiles, and buffers that outlive a graph.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;

use executor::{Graph, Shared};

use crate::support::*;

/// Its result depends on the order of the calls for each element.
fn stir(element: &mut u64, salt: u64) {
    *element = element.wrapping_mul(31).wrapping_add(salt);
}

#[test]
fn random_ranges_and_tiles_give_the_serial_result() {
    let executor = executor::Executor::builder().workers(3).inline(false).build().unwrap();
    for seed in 0..if cfg!(miri) { 1 } else { 30 } {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut graph = Graph::new();
        let mut expected = vec![1; 130];
        let buffer = graph.buffer(expected.clone());
        let matrix = graph.part(buffer, 5..125);
        for salt in 0..if cfg!(miri) { 12 } else { 60 } {
            let width = rng.choice([4, 10, 10, 12]).unwrap();
            let mut range = |length: usize| {
                let start = rng.usize(..length);
                start..rng.usize(start + 1..=length.min(start + 6))
            };
            if salt % 3 == 0 {
                let range = range(130);
                expected[range.clone()].iter_mut().for_each(|element| stir(element, salt));
                let part = graph.part(buffer, range);
                graph.add_with(part.write(), move |part| {
                    part.iter_mut().for_each(|element| stir(element, salt))
                });
                continue;
            }
            let rows = range(120 / width);
            let columns = range(width);
            for row in expected[5..125].chunks_mut(width).take(rows.end).skip(rows.start) {
                row[columns.clone()].iter_mut().for_each(|element| stir(element, salt));
            }
            let tile = graph.tile(matrix, width, rows, columns);
            // The longest goes first, so only the edges keep the order.
            let task = graph.add_with(tile.write(), move |tile| {
                tile.rows_mut().flatten().for_each(|element| stir(element, salt))
            });
            task.cost(ms(salt));
        }
        executor.run(&mut graph).unwrap();
        assert_eq!(graph.get(buffer), expected, "seed {seed}");
    }
}

#[test]
fn tiles_of_the_same_rows_run_at_once_and_are_one_handle_each() {
    let arrived = AtomicUsize::new(0);
    let mut graph = Graph::new();
    let matrix = graph.buffer(vec![0; 8]);
    for column in [0, 2] {
        let tile = graph.tile(matrix, 4, 0..2, column..column + 2);
        let arrived = &arrived;
        graph.add_with(tile.write(), move |tile| {
            meet(arrived, 2);
            tile[1][0] = column + 1;
        });
    }
    let again = graph.tile(matrix, 4, 0..2, 2..4);
    workers(2).run(&mut graph).unwrap();
    assert_eq!(format!("{graph:?}"), "Graph { tasks: 2, edges: 0, handles: 3, .. }");
    assert_eq!(format!("{:?}", graph.get(again)), "[[0, 0], [3, 0]]");
    assert_eq!(graph.take(matrix), [0, 0, 0, 0, 1, 0, 3, 0]);
}

#[test]
fn a_part_or_tile_that_is_not_within_its_buffer_or_overlaps_what_its_task_writes_is_refused() {
    let mut graph = Graph::new();
    let matrix = graph.buffer(vec![0; 12]);
    let mut message = |call: &dyn Fn(&mut Graph<'_>)| {
        *catch_unwind(AssertUnwindSafe(|| call(&mut graph))).unwrap_err().downcast::<String>().unwrap()
    };
    assert_eq!(message(&|graph| _ = graph.part(matrix, 4..13)), "Data(0) of 12 elements has no part 4..13");
    assert_eq!(
        message(&|graph| _ = graph.tile(matrix, 5, 0..1, 0..1)),
        "Data(0) of 12 elements cannot have rows of 5"
    );
    assert_eq!(
        message(&|graph| _ = graph.tile(matrix, 4, 0..2, 3..5)),
        "Data(0) of 3 rows and 4 columns has no tile of rows 0..2 and columns 3..5"
    );

    let tile = graph.tile(matrix, 4, 0..2, 2..4);
    let row = graph.part(matrix, 4..7);
    graph.add_with((tile.write(), row.read()), |_| ()).name("t");
    let error = workers(1).run(graph).unwrap_err();
    assert_eq!(error.to_string(), "task `t` lists two handles that overlap, and writes one of them");
}

#[test]
fn a_shared_buffer_outlives_its_graphs_and_they_its_owner() {
    let executor = workers(2);
    let shared = Shared::new(vec![1, 2]);
    let doubling = || {
        let mut graph = Graph::new();
        let whole = graph.share(&shared);
        for part in graph.split(whole, 1) {
            graph.add_with(part.write(), |part| part[0] *= 2);
        }
        graph
    };
    executor.run(doubling()).unwrap();
    shared.write(|values| values[0] += 1).unwrap();
    block_on(executor.submit(doubling())).1.unwrap();
    assert_eq!(shared.read(<[i32]>::to_vec).unwrap(), [6, 8]);

    let mut graph = Graph::new();
    let values = graph.share(&shared);
    let same = graph.share(&shared.clone());
    drop(shared);
    graph.add_with(values.write(), |values| values[0] = 0);
    graph.add_with(same.read(), |values| assert_eq!(values, [0, 8]));
    executor.run(&mut graph).unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| graph.get(values).len())).is_err());
}

#[test]
fn readers_use_a_shared_buffer_together_and_a_writer_is_refused_beside_them() {
    let executor = workers(2);
    let other = Shared::new(vec![0]);
    let shared = Shared::new(vec![7]);
    let mut writing = Graph::new();
    let handles = [writing.share(&other).write(), writing.share(&shared).write()];
    writing.add_with(handles, |[_, values]| values[0] = 8);
    let mut reading = Graph::new();
    let values = reading.share(&shared);
    reading.add_with(values.read(), |values| assert_eq!(values, [7]));

    let outcome = shared.read(|_| {
        executor.run(&mut reading).unwrap();
        assert!(shared.write(|_| ()).is_err());
        executor.run(&mut writing)
    });
    assert!(matches!(outcome, Ok(Err(executor::Error::InUse))));
    assert!(shared.write(|_| executor.run(&mut reading)).unwrap().is_err());
    executor.run(&mut writing).unwrap();
    assert_eq!(shared.read(|values| values[0]).unwrap(), 8);
}
