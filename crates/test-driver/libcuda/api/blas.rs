//! The three cuBLAS routines and the cuSOLVER one of a lower Cholesky factorisation, in the modes that it uses.
//! Matrices are in column order.

use super::{Out, put};
use crate::graphs::NodeKind;
use crate::memory::Memory;
use crate::state::{Handle, State};
use crate::status::{Result, Status, require};

const NOT_INITIALIZED: Status = 1;
const EXECUTION_FAILED: Status = 13;
const NOT_SUPPORTED: Status = 15;

const PLAIN: u32 = 0;
const TRANSPOSED: u32 = 1;
const LOWER: u32 = 0;
const RIGHT: u32 = 1;
const NON_UNIT: u32 = 0;

/// An address and the distance between columns.
#[derive(Clone, Copy)]
struct Matrix(u64, i32);

struct Elements<'a>(&'a mut Memory, usize);

impl Elements<'_> {
    fn at(&mut self, Matrix(address, stride): Matrix, row: i32, column: i32) -> Result<&mut [u8; 8]> {
        let bytes = self.0.bytes(self.1, address + 8 * (row + column * stride) as u64, 8)?;
        Ok(bytes.try_into().expect("8 bytes"))
    }

    fn get(&mut self, matrix: Matrix, row: i32, column: i32) -> Result<f64> {
        self.at(matrix, row, column).map(|bytes| f64::from_ne_bytes(*bytes))
    }

    /// Row `i` of `a` times row `j` of `b`, over their first `k` columns.
    fn dot(&mut self, (a, i): (Matrix, i32), (b, j): (Matrix, i32), k: i32) -> Result<f64> {
        (0..k).map(|l| Ok(self.get(a, i, l)? * self.get(b, j, l)?)).sum()
    }
}

impl State {
    /// Queues a pass over `result`, column by column, that replaces each element.
    fn update(
        &mut self,
        handle: Handle,
        (result, rows, columns): (Matrix, i32, i32),
        element: impl Fn(&mut Elements, i32, i32, f64) -> Result<f64> + Send + Sync + 'static,
    ) -> Result {
        let stream = *self.blas.get(&handle).ok_or(NOT_INITIALIZED)?;
        let work = move |memory: &mut Memory, device| {
            let mut elements = Elements(memory, device);
            for (i, j) in (0..columns).flat_map(|j| (0..rows).map(move |i| (i, j))) {
                let old = elements.get(result, i, j)?;
                *elements.at(result, i, j)? = element(&mut elements, i, j, old)?.to_ne_bytes();
            }
            Ok(())
        };
        self.enqueue(stream, NodeKind::Kernel, work).or(Err(EXECUTION_FAILED))
    }
}

export! {
    fn cublasCreate_v2(state, handle: Out<Handle>) {
        state.device().or(Err(NOT_INITIALIZED))?;
        let new = state.new_handle();
        state.blas.insert(new, 0);
        put(&mut handle, new)
    }

    fn cublasDestroy_v2(state, handle: Handle) {
        state.blas.remove(&handle).map(drop).ok_or(NOT_INITIALIZED)
    }

    fn cublasSetStream_v2(state, handle: Handle, stream: Handle) {
        *state.blas.get_mut(&handle).ok_or(NOT_INITIALIZED)? = stream;
        Ok(())
    }

    fn cusolverDnCreate(state, handle: Out<Handle>) {
        let new = state.new_handle();
        state.blas.insert(new, 0);
        put(&mut handle, new)
    }

    fn cusolverDnDestroy(state, handle: Handle) {
        state.blas.remove(&handle).map(drop).ok_or(NOT_INITIALIZED)
    }

    fn cusolverDnSetStream(state, handle: Handle, stream: Handle) {
        *state.blas.get_mut(&handle).ok_or(NOT_INITIALIZED)? = stream;
        Ok(())
    }

    fn cusolverDnDpotrf_bufferSize(_, _handle: Handle, _fill: u32, n: i32, _a: u64, _lda: i32, size: Out<i32>) {
        put(&mut size, n)
    }

    // It leaves the status word alone.
    fn cusolverDnDpotrf(
        state, handle: Handle, fill: u32, n: i32, a: u64, lda: i32, _workspace: u64, size: i32, _status: u64,
    ) {
        require(fill == LOWER && size >= n, NOT_SUPPORTED)?;
        let a = Matrix(a, lda);
        state.update(handle, (a, n, n), move |elements, i, j, old| {
            let rest = old - elements.dot((a, i), (a, j), j)?;
            Ok(if i < j { old } else if i == j { rest.sqrt() } else { rest / elements.get(a, j, j)? })
        })
    }

    fn cublasDgemm_v2(
        state, handle: Handle, op_a: u32, op_b: u32, m: i32, n: i32, k: i32,
        alpha: &f64, a: u64, lda: i32, b: u64, ldb: i32, beta: &f64, c: u64, ldc: i32,
    ) {
        require((op_a, op_b) == (PLAIN, TRANSPOSED), NOT_SUPPORTED)?;
        let (alpha, beta, a, b) = (*alpha, *beta, Matrix(a, lda), Matrix(b, ldb));
        state.update(handle, (Matrix(c, ldc), m, n), move |elements, i, j, old| {
            Ok(alpha * elements.dot((a, i), (b, j), k)? + beta * old)
        })
    }

    fn cublasDsyrk_v2(
        state, handle: Handle, fill: u32, op: u32, n: i32, k: i32,
        alpha: &f64, a: u64, lda: i32, beta: &f64, c: u64, ldc: i32,
    ) {
        require((fill, op) == (LOWER, PLAIN), NOT_SUPPORTED)?;
        let (alpha, beta, a) = (*alpha, *beta, Matrix(a, lda));
        state.update(handle, (Matrix(c, ldc), n, n), move |elements, i, j, old| {
            Ok(if i < j { old } else { alpha * elements.dot((a, i), (a, j), k)? + beta * old })
        })
    }

    fn cublasDtrsm_v2(
        state, handle: Handle, side: u32, fill: u32, op: u32, diagonal: u32, m: i32, n: i32,
        alpha: &f64, a: u64, lda: i32, b: u64, ldb: i32,
    ) {
        require((side, fill, op, diagonal) == (RIGHT, LOWER, TRANSPOSED, NON_UNIT), NOT_SUPPORTED)?;
        let (alpha, a, b) = (*alpha, Matrix(a, lda), Matrix(b, ldb));
        state.update(handle, (b, m, n), move |elements, i, j, old| {
            Ok((alpha * old - elements.dot((b, i), (a, j), j)?) / elements.get(a, j, j)?)
        })
    }
}
