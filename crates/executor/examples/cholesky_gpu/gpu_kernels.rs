//! Tile kernels for a GPU: cuBLAS where it is installed, and otherwise, or if `NO_CUBLAS` is set, plain PTX.
//! Tiles are square and in column order.

use std::rc::Rc;
use std::sync::LazyLock;

use cudarc::cublas::CudaBlas;
use cudarc::cublas::sys::cublasOperation_t::{CUBLAS_OP_N, CUBLAS_OP_T};
use cudarc::cublas::sys::{self, cublasDiagType_t, cublasFillMode_t, cublasSideMode_t};
use cudarc::cusolver::{self, DnHandle};
use cudarc::driver::{CudaView, CudaViewMut, DevicePtr, DevicePtrMut, LaunchConfig, PushKernelArg};
use executor::BoxError;
use executor::gpu::{Gpu, find_library};

const PTX: &str = include_str!("tiles.ptx");
const LOWER: cublasFillMode_t = cublasFillMode_t::CUBLAS_FILL_MODE_LOWER;

type Tile<'a> = CudaView<'a, f64>;
type TileMut<'a> = CudaViewMut<'a, f64>;

static HAS_CUBLAS: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("NO_CUBLAS").is_none() && find_library("cublas"));

/// Diagonal tiles have no plain kernel.
pub static HAS_CUSOLVER: LazyLock<bool> = LazyLock::new(|| *HAS_CUBLAS && find_library("cusolver"));

pub fn name() -> &'static str {
    match (*HAS_CUBLAS, *HAS_CUSOLVER) {
        (true, true) => "cuBLAS and cuSOLVER",
        (true, false) => "cuBLAS",
        _ => "plain PTX",
    }
}

fn cublas(gpu: &Gpu<'_>) -> Result<Option<Rc<CudaBlas>>, BoxError> {
    Ok(HAS_CUBLAS.then(|| gpu.per_stream(CudaBlas::new)).transpose()?)
}

/// The address and the side of the tile that is written, and the addresses of those that are read.
fn operands<const N: usize>(
    gpu: &Gpu<'_>,
    out: &mut TileMut<'_>,
    inputs: [&Tile<'_>; N],
) -> (u64, i32, [u64; N]) {
    assert!(!out.is_empty() && inputs.iter().all(|tile| tile.len() == out.len()));
    let side = out.len().isqrt() as i32;
    (out.device_ptr_mut(gpu.stream()).0, side, inputs.map(|tile| tile.device_ptr(gpu.stream()).0))
}

/// A thread for each of `rows` rows, in each of `columns` columns.
fn grid(rows: i32, columns: i32) -> LaunchConfig {
    let (rows, threads) = (rows as u32, rows.min(128) as u32);
    LaunchConfig {
        grid_dim: (rows.div_ceil(threads), columns as u32, 1),
        block_dim: (threads, 1, 1),
        shared_mem_bytes: 0,
    }
}

/// Replaces the lower triangle of `a` by its Cholesky factor. A matrix that has none shows in the residual.
pub fn potrf(gpu: &Gpu<'_>, a: &mut TileMut<'_>) -> Result<(), BoxError> {
    let ((a, n, []), solver) = (operands(gpu, a, []), gpu.per_stream(DnHandle::new)?);
    let (a, lower, mut length) = (a as *mut f64, cusolver::sys::cublasFillMode_t::CUBLAS_FILL_MODE_LOWER, 0);
    // SAFETY: the tile holds n by n numbers.
    unsafe { cusolver::sys::cusolverDnDpotrf_bufferSize(solver.cu(), lower, n, a, n, &mut length) }
        .result()?;
    let workspace =
        gpu.per_stream_keyed(length, |stream| stream.alloc_zeros::<f64>(length.max(1) as usize))?;
    let status = gpu.per_stream(|stream| stream.alloc_zeros::<i32>(1))?;
    let (workspace, status) =
        (workspace.device_ptr(gpu.stream()).0 as *mut f64, status.device_ptr(gpu.stream()).0 as *mut i32);
    // SAFETY: as above. The workspace has the length that was asked for, and only this stream uses it.
    Ok(unsafe { cusolver::sys::cusolverDnDpotrf(solver.cu(), lower, n, a, n, workspace, length, status) }
        .result()?)
}

/// `b = b · l⁻ᵀ`, where `l` is lower triangular.
pub fn trsm(gpu: &Gpu<'_>, l: &Tile<'_>, b: &mut TileMut<'_>) -> Result<(), BoxError> {
    let (b, n, [l]) = operands(gpu, b, [l]);
    if let Some(blas) = cublas(gpu)? {
        let (side, diagonal) = (cublasSideMode_t::CUBLAS_SIDE_RIGHT, cublasDiagType_t::CUBLAS_DIAG_NON_UNIT);
        let (l, b) = (l as *const f64, b as *mut f64);
        // SAFETY: both tiles hold n by n numbers.
        let status = unsafe {
            sys::cublasDtrsm_v2(*blas.handle(), side, LOWER, CUBLAS_OP_T, diagonal, n, n, &1.0, l, n, b, n)
        };
        return Ok(status.result()?);
    }
    let kernel = gpu.kernel(PTX, "trsm")?;
    // SAFETY: the arguments match the kernel's, and both tiles hold n by n numbers.
    unsafe { gpu.stream().launch_builder(&kernel).arg(&l).arg(&b).arg(&n).launch(grid(n, 1)) }?;
    Ok(())
}

/// `c -= a · bᵀ`.
pub fn gemm(gpu: &Gpu<'_>, a: &Tile<'_>, b: &Tile<'_>, c: &mut TileMut<'_>) -> Result<(), BoxError> {
    let (c, n, [a, b]) = operands(gpu, c, [a, b]);
    if let Some(blas) = cublas(gpu)? {
        let (a, b, c) = (a as *const f64, b as *const f64, c as *mut f64);
        // SAFETY: the tiles hold n by n numbers.
        let status = unsafe {
            sys::cublasDgemm_v2(
                *blas.handle(),
                CUBLAS_OP_N,
                CUBLAS_OP_T,
                n,
                n,
                n,
                &-1.0,
                a,
                n,
                b,
                n,
                &1.0,
                c,
                n,
            )
        };
        return Ok(status.result()?);
    }
    let kernel = gpu.kernel(PTX, "gemm")?;
    // SAFETY: the arguments match the kernel's, and the tiles hold n by n numbers.
    unsafe { gpu.stream().launch_builder(&kernel).arg(&a).arg(&b).arg(&c).arg(&n).launch(grid(n, n)) }?;
    Ok(())
}

/// `c -= a · aᵀ`, at least in the lower triangle.
pub fn syrk(gpu: &Gpu<'_>, a: &Tile<'_>, c: &mut TileMut<'_>) -> Result<(), BoxError> {
    let Some(blas) = cublas(gpu)? else { return gemm(gpu, a, a, c) };
    let (c, n, [a]) = operands(gpu, c, [a]);
    let (a, c) = (a as *const f64, c as *mut f64);
    // SAFETY: both tiles hold n by n numbers.
    let status =
        unsafe { sys::cublasDsyrk_v2(*blas.handle(), LOWER, CUBLAS_OP_N, n, n, &-1.0, a, n, &1.0, c, n) };
    Ok(status.result()?)
}
