//! LU factorisation of one row-major matrix, with a handle for each tile.
//!
//! `cargo run --release -p hetsched-executor --example lu -- [ORDER [TILE_SIZE]]`

mod tiled;

use std::num::NonZeroUsize;

use executor::{BoxError, Executor};

const TOLERANCE: f64 = 1e-12;

/// Its large diagonal makes pivoting needless.
fn random_matrix(order: usize) -> Vec<f64> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut matrix: Vec<f64> = (0..order * order).map(|_| rng.f64() - 0.5).collect();
    matrix.iter_mut().step_by(order + 1).for_each(|element| *element += order as f64);
    matrix
}

/// `|A x - L U x| / |A x|` for a random `x`. It uses none of the kernels.
fn residual(matrix: &[f64], factors: &[f64], order: usize) -> f64 {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let mut rng = fastrand::Rng::with_seed(2);
    let x: Vec<f64> = (0..order).map(|_| rng.f64() - 0.5).collect();
    let ax: Vec<f64> = matrix.chunks(order).map(|row| dot(row, &x)).collect();
    let ux: Vec<f64> = factors.chunks(order).enumerate().map(|(i, row)| dot(&row[i..], &x[i..])).collect();
    let lux = factors.chunks(order).enumerate().map(|(i, row)| dot(&row[..i], &ux) + ux[i]);
    let error: f64 = lux.zip(&ax).map(|(lux, ax)| (lux - ax).powi(2)).sum();
    (error / dot(&ax, &ax)).sqrt()
}

fn main() -> Result<(), BoxError> {
    let mut sizes = [2048, 128];
    for (size, text) in sizes.iter_mut().zip(std::env::args().skip(1)) {
        *size = text.parse::<NonZeroUsize>().map_err(|_| format!("`{text}` is not a positive number"))?.get();
    }
    let [order, side] = sizes;
    let matrix = random_matrix(order);
    let mut factors = matrix.clone();
    let graph = tiled::lu(&mut factors, order, side);
    println!("{graph:?}");
    let seconds = Executor::new()?.run(graph)?.elapsed.as_secs_f64();
    let residual = residual(&matrix, &factors, order);
    println!("{:.1} GFLOP/s, residual {residual:.1e}", 2.0 / 3.0 * (order as f64).powi(3) / seconds / 1e9);
    if residual < TOLERANCE { Ok(()) } else { Err("the factors are wrong".into()) }
}

#[test]
fn it_factors_a_matrix_with_a_handle_a_tile_and_a_wrong_factor_or_matrix_is_noticed() {
    let executor = Executor::new().unwrap();
    let matrix = random_matrix(61);
    let mut factors = matrix.clone();
    let graph = tiled::lu(&mut factors, 61, 4);
    // Sixteen tiles a side, as with the default sizes.
    assert_eq!(format!("{graph:?}"), "Graph { tasks: 1496, edges: 3960, handles: 257, .. }");
    executor.run(graph).unwrap();
    assert!(residual(&matrix, &factors, 61) < TOLERANCE);
    factors[100] += 1e-6;
    assert!(residual(&matrix, &factors, 61) > TOLERANCE);

    let error = executor.run(tiled::lu(&mut [1.0; 4], 2, 1)).unwrap_err();
    assert_eq!(error.to_string(), "task `factor 1` failed: a pivot is zero");
}
