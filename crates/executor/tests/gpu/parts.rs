//! Tiles that are refused, and buffers that stay on a GPU from graph to graph.

use executor::{Graph, Shared};

use crate::residence::moved;
use crate::{builder, machine, mix};

#[test]
fn a_tile_that_a_gpu_would_also_reach_another_way_is_refused() {
    machine().run(|_| {
        let executor = builder().build().unwrap();
        let mut graph = Graph::new();
        let matrix = graph.buffer(vec![0u32; 4]);
        let tile = graph.tile(matrix, 2, 0..2, 0..1);
        graph.add_gpu(tile.write(), |_, _| Ok(())).name("column");
        graph.add_gpu(matrix.read(), |_, _| Ok(())).name("all");
        let message = executor.run(&mut graph).unwrap_err().to_string();
        assert!(
            message
                .starts_with("task `column` has a GPU body for a tile that overlaps another handle of `all`")
        );

        let mut inner = Graph::new();
        let borrowed = inner.borrow(graph.get_mut(tile));
        inner.add_gpu(((), [borrowed.overwrite()]), |_, _| Ok(()));
        assert!(
            executor.run(inner).unwrap_err().to_string().ends_with("does not come from this graph's `tile`")
        );
    });
}

#[test]
fn weights_stay_on_the_gpu_between_a_training_and_an_evaluation_graph() {
    machine().run(|driver| {
        let executor = builder().build().unwrap();
        let weights = Shared::new(vec![1u32; 10]);
        let training = || {
            let mut graph = Graph::new();
            let trained = graph.share(&weights);
            graph.add_gpu(trained.write(), |gpu, trained| mix(gpu, &trained, &trained, 0));
            graph
        };
        let mut evaluation = Graph::new();
        let tested = evaluation.share(&weights);
        let score = evaluation.data(0u32);
        evaluation.add_gpu((tested.read(), score.overwrite()), |gpu, (tested, mut score)| {
            Ok(gpu.stream().memcpy_dtod(&tested.slice(..1), &mut score)?)
        });
        for (uploaded, expected) in [(40, 32), (0, 1024)] {
            assert_eq!(moved(driver, || executor.run(training()).unwrap())[..2], [uploaded, 0]);
            assert_eq!(moved(driver, || executor.run(&mut evaluation).unwrap())[..2], [0, 4]);
            assert_eq!(*evaluation.get(score), expected);
        }
        assert_eq!(moved(driver, || weights.write(|weights| weights[0] += 1).unwrap())[..2], [0, 40]);
        assert_eq!(moved(driver, || executor.run(&mut evaluation).unwrap())[..2], [40, 4]);
        assert_eq!(*evaluation.get(score), 1025);
    });
}
