//! The graph of a tiled Cholesky factorisation, with CPU and GPU bodies.

use std::time::{Duration, Instant};

use executor::{BoxError, Data, Executor, Graph, TaskMut};

use crate::tiles::Tiles;
use crate::{gpu_kernels, kernels};

/// A guess at one core's operations in a second, for the first plan.
const CORE_SPEED: f64 = 20e9;

/// It is built once, so that each run is planned with what the earlier ones measured.
pub struct Factorisation<'a> {
    matrix: &'a Tiles,
    graph: Graph<'static>,
    handles: Vec<Vec<Data<[f64]>>>,
}

impl<'a> Factorisation<'a> {
    /// `place` confines the tasks that have both bodies. Without cuSOLVER, diagonal tiles are factored on a CPU.
    pub fn new(executor: &Executor, matrix: &'a Tiles, place: Option<&str>) -> Self {
        let mut graph = Graph::new();
        let a: Vec<Vec<_>> = matrix
            .rows
            .iter()
            .map(|row| row.iter().map(|tile| graph.pinned_buffer(executor, tile.len())).collect())
            .collect();
        let unit = Duration::from_secs_f64((matrix.side as f64).powi(3) / CORE_SPEED);
        for k in 0..a.len() {
            let potrf = graph.try_add_with(a[k][k].write(), kernels::potrf);
            match *gpu_kernels::HAS_CUSOLVER {
                true => describe(
                    potrf.gpu(|gpu, mut a| gpu_kernels::potrf(gpu, &mut a)),
                    "potrf",
                    unit / 3,
                    place,
                ),
                false => describe(potrf, "potrf", unit / 3, None),
            }
            for i in k + 1..a.len() {
                let trsm = graph
                    .add_with((a[k][k].read(), a[i][k].write()), |(l, b)| kernels::trsm(l, b))
                    .gpu(|gpu, (l, mut b)| gpu_kernels::trsm(gpu, &l, &mut b));
                describe(trsm, "trsm", unit, place);
                let syrk = graph
                    .add_with((a[i][k].read(), a[i][i].write()), |(a, c)| kernels::syrk(a, c))
                    .gpu(|gpu, (a, mut c)| gpu_kernels::syrk(gpu, &a, &mut c));
                describe(syrk, "syrk", unit, place);
                for j in k + 1..i {
                    let gemm = graph
                        .add_with((a[i][k].read(), a[j][k].read(), a[i][j].write()), |(a, b, c)| {
                            kernels::gemm(a, b, c)
                        })
                        .gpu(|gpu, (a, b, mut c)| gpu_kernels::gemm(gpu, &a, &b, &mut c));
                    describe(gemm, "gemm", 2 * unit, place);
                }
            }
        }
        Self { matrix, graph, handles: a }
    }

    /// Factors the matrix, checks the residual, and returns the seconds that it took, with all copies.
    pub fn run(&mut self, executor: &Executor) -> Result<f64, BoxError> {
        for (&handle, tile) in self.handles.iter().flatten().zip(self.matrix.rows.iter().flatten()) {
            self.graph.get_mut(handle).copy_from_slice(tile);
        }
        let start = Instant::now();
        executor.run(&mut self.graph)?;
        let seconds = start.elapsed().as_secs_f64();

        let rows =
            self.handles.iter().map(|row| row.iter().map(|&tile| self.graph.get(tile).to_vec()).collect());
        let residual = self.matrix.residual(&Tiles { side: self.matrix.side, rows: rows.collect() });
        if residual < 1e-12 { Ok(seconds) } else { Err(format!("the residual is {residual:.1e}").into()) }
    }
}

fn describe<A>(task: TaskMut<'_, '_, A>, task_type: &str, cost: Duration, place: Option<&str>) {
    let task = task.task_type(task_type).cost(cost);
    if let Some(place) = place {
        task.on(place);
    }
}
