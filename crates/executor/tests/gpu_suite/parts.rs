//! Parts and tiles of buffers.

use executor::{Executor, Graph, Shared};

use crate::{add_mix, add_mix_of_tiles, builder, machine};

/// One GPU with room for this many words.
fn with_room(words: u64) -> Executor {
    builder().gpus([0]).gpu_memory(4 * words).build().unwrap()
}

pub fn a_buffer_ten_times_the_gpus_memory_passes_through_it_in_parts() {
    machine().run_on_any_driver(|| {
        let mut expected = Vec::from_iter(0..1000);
        let mut graph = Graph::new();
        let whole = graph.buffer(expected.clone());
        let one = graph.buffer(vec![1; 50]);
        for (part, words) in graph.split(whole, 50).into_iter().zip(expected.chunks_mut(50)) {
            add_mix(&mut graph, part, one, 3).on("gpu");
            test_driver::mix(words, &[1; 50], 3);
        }
        graph.add_with(whole.write(), |whole| whole.reverse());
        expected.reverse();
        with_room(100).run(&mut graph).unwrap();
        assert_eq!(graph.get(whole), expected);
    });
}

pub fn tiles_on_gpus_and_any_parts_on_cpus_give_the_serial_result() {
    machine().devices(2).run_on_any_driver(|| {
        for seed in 0..12 {
            let executor = builder().gpu_memory(4 * 3 * 6).build().unwrap();
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut expected = Vec::from_iter((0..54).map(|_| rng.u32(..)));
            let mut graph = Graph::new();
            let matrix = graph.buffer(expected.clone());
            if seed % 2 == 0 {
                graph.make_resident(matrix);
            }
            // Nine tiles of 2 by 3, in rows of 9.
            let corner = |tile: usize| (tile / 3 * 2, tile % 3 * 3);
            let elements =
                |tile| (0..6).map(move |place| (corner(tile).0 + place / 3) * 9 + corner(tile).1 + place % 3);
            let tiles =
                Vec::from_iter((0..9).map(corner).map(|(y, x)| graph.tile(matrix, 9, y..y + 2, x..x + 3)));
            let steps = Vec::from_iter((0..40).map(|_| (rng.u8(..4) == 0, rng.usize(..9), rng.usize(1..9))));
            for &(is_on_cpu, to, offset) in &steps {
                if is_on_cpu {
                    let part = graph.part(matrix, 5 * to..5 * to + offset);
                    graph.add_with(part.write(), |part| part.reverse());
                } else {
                    let access = (tiles[to].write(), tiles[(to + offset) % 9].read());
                    add_mix_of_tiles(&mut graph, access, 1)
                        .on(&format!("gpu{}", offset % (executor.machine().devices().len() - 1)));
                }
            }
            for _ in 0..2 {
                executor.run(&mut graph).unwrap();
                for &(is_on_cpu, to, offset) in &steps {
                    if is_on_cpu {
                        expected[5 * to..5 * to + offset].reverse();
                        continue;
                    }
                    let pack = |tile| Vec::from_iter(elements(tile).map(|element| expected[element]));
                    let mut words = pack(to);
                    test_driver::mix(&mut words, &pack((to + offset) % 9), 1);
                    elements(to).zip(words).for_each(|(element, word)| expected[element] = word);
                }
            }
            drop(executor);
            assert_eq!(graph.get(matrix), expected, "seed {seed}");
        }
    });
}

pub fn a_cpus_tile_of_what_a_gpu_has_written_sees_it_and_is_seen() {
    machine().run_on_any_driver(|| {
        let mut graph = Graph::new();
        let matrix = graph.buffer(vec![1; 4]);
        let one = graph.buffer(vec![1; 4]);
        let column = graph.tile(matrix, 2, 0..2, 1..2);
        add_mix(&mut graph, matrix, one, 0).on("gpu");
        graph.add_with(column.write(), |column| column.rows_mut().for_each(|row| row[0] -= 32));
        add_mix(&mut graph, matrix, one, 0).on("gpu");
        with_room(8).run(&mut graph).unwrap();
        assert_eq!(graph.get(matrix), [993, 1, 993, 1]);
    });
}

pub fn graphs_that_cut_a_shared_buffer_differently_give_the_serial_result() {
    machine().devices(2).run_on_any_driver(|| {
        let executors = [builder().build().unwrap(), builder().gpus([0]).gpu_memory(4 * 48).build().unwrap()];
        for seed in 0..6 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut expected = Vec::from_iter(0..24);
            let shared = Shared::new(expected.clone());
            let mut graphs = Vec::from_iter((0..5).map(|index| {
                let mut graph = Graph::new();
                graph.set_replay(index == 4);
                let whole = graph.share(&shared);
                let one = graph.buffer(vec![1; 24]);
                let ranges = [(); 3].map(|()| rng.choice([0..24, 0..8, 4..12, 12..24, 16..20]).unwrap());
                for range in ranges.clone() {
                    let part = graph.part(whole, range);
                    add_mix(&mut graph, part, one, index).on(if index == 0 || rng.u8(..4) == 0 {
                        "cpu"
                    } else {
                        "gpu"
                    });
                }
                (graph, ranges, index)
            }));
            for step in 0..30 {
                let (graph, ranges, salt) = &mut graphs[rng.usize(..5)];
                executors[usize::from(*salt == 3)].run(graph).unwrap();
                ranges
                    .iter()
                    .for_each(|range| test_driver::mix(&mut expected[range.clone()], &[1; 24], *salt));
                if step % 10 == 9 {
                    assert_eq!(shared.read(<[u32]>::to_vec).unwrap(), expected, "seed {seed}");
                }
            }
        }
    });
}
