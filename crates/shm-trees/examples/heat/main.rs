//! The heat equation on a plate that does not divide evenly among the ranks, with halo exchange.
//!
//! `hetsched launch -n 6 -- heat`, or `mpirun -n 6 heat`. Rank 0 checks the result against one rank's.

mod plate;

use plate::{Patch, rectangle};
use shm_trees::{Error, Group};

const PLATE: [usize; 2] = [101, 67];
const STEPS: usize = 500;

fn main() -> Result<(), Error> {
    let mut group = Group::from_env()?;
    assert!(group.size() <= PLATE[0], "the plate has too few rows for so many ranks");
    if let Some(plate) = solve(&mut group)? {
        let mean = plate.iter().sum::<f64>() / plate.len() as f64;
        println!("{} ranks: the mean temperature is {mean:.6}", group.size());
        assert!(Some(plate) == solve(&mut Group::join("heat-alone", 0, 1)?)?, "one rank finds other bits");
    }
    Ok(())
}

/// The whole plate, on rank 0.
fn solve(group: &mut Group) -> Result<Option<Vec<f64>>, Error> {
    let mut patch = Patch::new(PLATE, group.rank(), group.size());
    patch.solve(group, STEPS)?;

    let rectangles = Vec::from_iter((0..group.size()).map(|rank| rectangle(PLATE, rank, group.size())));
    let counts = Vec::from_iter(rectangles.iter().map(|[rows, columns]| rows.len() * columns.len()));
    let mut patches = vec![0.0; PLATE[0] * PLATE[1]];
    group.gather(&patch.cells(), &mut patches, &counts, 0)?;
    if group.rank() != 0 {
        return Ok(None);
    }
    let mut plate = vec![0.0; patches.len()];
    let mut rest = &patches[..];
    for [rows, columns] in rectangles {
        for row in rows {
            let cells = rest.split_off(..columns.len()).expect("the counts are of these rectangles");
            plate[row * PLATE[1]..][columns.clone()].copy_from_slice(cells);
        }
    }
    Ok(Some(plate))
}

#[cfg(all(test, target_os = "linux"))]
#[test]
fn any_number_of_ranks_finds_the_bits_of_a_serial_program() {
    let [rows, columns] = PLATE;
    let mut now = vec![vec![0.0; columns + 2]; rows + 2];
    now[0].fill(100.0);
    for _ in 0..STEPS {
        let old = now.clone();
        for y in 1..=rows {
            for x in 1..=columns {
                now[y][x] +=
                    0.2 * (old[y - 1][x] + old[y + 1][x] + old[y][x - 1] + old[y][x + 1] - 4.0 * old[y][x]);
            }
        }
    }
    let serial = Vec::from_iter(now[1..=rows].iter().flat_map(|row| &row[1..=columns]).copied());
    for size in [1, 3, 6] {
        let name = &format!("heat-{}", std::process::id());
        let builder = &Group::builder().timeout(std::time::Duration::from_secs(60));
        let rank = |rank| solve(&mut builder.join(name, rank, size).unwrap()).unwrap();
        std::thread::scope(|scope| {
            for other in 1..size {
                scope.spawn(move || rank(other));
            }
            assert!(rank(0).unwrap() == serial, "{size} ranks");
        });
    }
}
