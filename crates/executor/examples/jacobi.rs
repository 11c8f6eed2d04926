//! Finds the steady heat of a plate whose top edge is hot, by Jacobi sweeps until nothing changes much.

use executor::{Error, Executor, Graph};

const TOLERANCE: f64 = 1e-6;
const ROWS_IN_A_BAND: usize = 16;

/// Averages the neighbours of each inner cell of a band that starts at `first_row`. Returns the largest change.
fn sweep(old: &[f64], band: &mut [f64], first_row: usize, side: usize) -> f64 {
    let mut change = 0.0_f64;
    for (row, cells) in (first_row..).zip(band.chunks_mut(side)).filter(|&(row, _)| 0 < row && row < side - 1)
    {
        for (column, cell) in cells.iter_mut().enumerate().take(side - 1).skip(1) {
            let at = row * side + column;
            *cell = (old[at - 1] + old[at + 1] + old[at - side] + old[at + side]) / 4.0;
            change = change.max((*cell - old[at]).abs());
        }
    }
    change
}

/// Returns the plate, and the number of sweeps.
fn solve(executor: &Executor, side: usize) -> Result<(Vec<f64>, u64), Error> {
    let mut plate = vec![0.0; side * side];
    plate[..side].fill(1.0);
    let mut graph = Graph::new();
    let (even, odd, residual) = (graph.buffer(plate.clone()), graph.buffer(plate), graph.data(0.0));
    let largest =
        graph.reduction(residual, || 0.0, |residual: &mut f64, change| *residual = residual.max(change));

    graph.add_with(residual.overwrite(), |residual| *residual = 0.0);
    for (old, new) in [(even, odd), (odd, even)] {
        for (index, band) in graph.split(new, ROWS_IN_A_BAND * side).into_iter().enumerate() {
            graph.add_with((old.read(), band.write(), largest), move |(old, band, largest)| {
                *largest = sweep(old, band, index * ROWS_IN_A_BAND, side).max(*largest);
            });
        }
    }
    let runs = executor.repeat(&mut graph, residual, |&residual| residual < TOLERANCE)?;
    Ok((graph.take(even), 2 * runs))
}

fn main() -> Result<(), Error> {
    let side = 257;
    let (plate, sweeps) = solve(&Executor::new()?, side)?;
    println!("after {sweeps} sweeps the centre is at {:.3}", plate[plate.len() / 2]);
    Ok(())
}

/// Four such plates, each turned by a quarter, add up to one that is hot all over.
#[test]
fn the_centre_is_at_a_quarter() {
    let (plate, _) = solve(&Executor::new().unwrap(), 21).unwrap();
    assert!((plate[plate.len() / 2] - 0.25).abs() < 1e-3);
}
