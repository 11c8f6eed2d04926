//! The serial algorithm, with each call made a task. The edges follow from the tiles that it reads and writes.

#[path = "kernels.rs"]
mod kernels;

use executor::{Graph, Tile};

/// A graph that factors a row-major matrix in place.
pub fn lu(matrix: &mut [f64], order: usize, side: usize) -> Graph<'_> {
    let mut graph = Graph::new();
    let matrix = graph.borrow(matrix);
    let bands = || (0..order).step_by(side).map(|start| start..order.min(start + side));
    let a: Vec<Vec<_>> = bands()
        .map(|rows| bands().map(|columns| graph.tile(matrix, order, rows.clone(), columns)).collect())
        .collect();
    for k in 0..a.len() {
        graph.try_add_with(a[k][k].write(), kernels::factor).name(format!("factor {k}"));
        for i in k + 1..a.len() {
            graph.add_with((a[k][k].read(), a[k][i].write()), |(lu, a)| kernels::solve_lower(lu, a));
            graph.add_with((a[k][k].read(), a[i][k].write()), |(lu, a)| kernels::solve_upper(lu, a));
        }
        for i in k + 1..a.len() {
            for j in k + 1..a.len() {
                graph.add_with((a[i][k].read(), a[k][j].read(), a[i][j].write()), |(a, b, c)| {
                    kernels::update(a, b, c)
                });
            }
        }
    }
    graph
}
