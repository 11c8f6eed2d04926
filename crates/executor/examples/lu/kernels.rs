//! The four tile operations of an LU factorisation without pivoting, each on one thread.

use executor::BoxError;

use super::Tile;

/// Replaces `a` with `l` below its diagonal and `u` on and above it. The diagonal of `l` is all ones.
pub fn factor(a: &mut Tile<f64>) -> Result<(), BoxError> {
    for k in 0..a.height() {
        let mut rows = a.rows_mut().skip(k);
        let pivot_row = rows.next().expect("the tile has this row");
        if pivot_row[k] == 0.0 {
            return Err("a pivot is zero".into());
        }
        for row in rows {
            row[k] /= pivot_row[k];
            let weight = row[k];
            subtract_multiple(&mut row[k + 1..], weight, &pivot_row[k + 1..]);
        }
    }
    Ok(())
}

/// `a = l⁻¹ · a`, for the `l` of a factored tile.
pub fn solve_lower(lu: &Tile<f64>, a: &mut Tile<f64>) {
    for k in 0..a.height() {
        let mut rows = a.rows_mut().zip(lu.rows()).skip(k);
        let (solved, _) = rows.next().expect("the tiles have this row");
        rows.for_each(|(row, l)| subtract_multiple(row, l[k], solved));
    }
}

/// `a = a · u⁻¹`, for the `u` of a factored tile.
pub fn solve_upper(lu: &Tile<f64>, a: &mut Tile<f64>) {
    for row in a.rows_mut() {
        for (k, u) in lu.rows().enumerate() {
            row[k] /= u[k];
            let weight = row[k];
            subtract_multiple(&mut row[k + 1..], weight, &u[k + 1..]);
        }
    }
}

/// `c -= a · b`.
pub fn update(a: &Tile<f64>, b: &Tile<f64>, c: &mut Tile<f64>) {
    assert!(a.height() == c.height() && a.width() == b.height() && b.width() == c.width());
    let [m, k, n] = [a.height(), a.width(), b.width()];
    let [lda, ldb, ldc] = [a.stride(), b.stride(), c.stride()].map(|stride| stride as isize);
    // SAFETY: the call touches only the elements of the three tiles, and `c` is exclusive.
    unsafe {
        matrixmultiply::dgemm(
            m,
            k,
            n,
            -1.0,
            a.as_ptr(),
            lda,
            1,
            b.as_ptr(),
            ldb,
            1,
            1.0,
            c.as_mut_ptr(),
            ldc,
            1,
        )
    }
}

fn subtract_multiple(row: &mut [f64], weight: f64, other: &[f64]) {
    row.iter_mut().zip(other).for_each(|(x, y)| *x -= weight * y);
}
