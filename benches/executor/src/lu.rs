//! The `lu` example beside OpenMP tasks, which call the same kernels on the same layout.

#[allow(clippy::duplicate_mod, reason = "the same kernels for another type of tile")]
#[path = "../../../crates/executor/examples/lu/kernels.rs"]
mod kernels;
#[path = "../../../crates/executor/examples/lu/tiled.rs"]
mod tiled;

use std::cell::OnceCell;
use std::marker::PhantomData;
use std::time::Duration;

use anyhow::{Result, ensure};
use bench_support::{Row, interleave, missing, seconds};
use executor::Executor;

use crate::native;

pub const CASE: &str = "lu";
const ORDER: usize = 2048;
const SIDE: usize = 128;

/// What the kernels need of a tile, for one that OpenMP hands over by its first element.
/// Its task's dependencies give it the access that the kernel's signature asks for.
#[repr(transparent)]
struct Tile<T>(*mut f64, PhantomData<T>);

impl Tile<f64> {
    fn height(&self) -> usize {
        std::hint::black_box(SIDE)
    }

    fn width(&self) -> usize {
        self.height()
    }

    fn stride(&self) -> usize {
        ORDER
    }

    fn as_ptr(&self) -> *const f64 {
        self.0
    }

    fn as_mut_ptr(&mut self) -> *mut f64 {
        self.0
    }

    fn rows(&self) -> impl Iterator<Item = &[f64]> {
        let width = self.width();
        // SAFETY: each row lies within the matrix, and nothing writes the tile.
        (0..self.height())
            .map(move |row| unsafe { std::slice::from_raw_parts(self.0.add(row * ORDER), width) })
    }

    fn rows_mut(&mut self) -> impl Iterator<Item = &mut [f64]> {
        let width = self.width();
        // SAFETY: each row lies within the matrix and is lent once, and nothing else uses the tile.
        (0..self.height())
            .map(move |row| unsafe { std::slice::from_raw_parts_mut(self.0.add(row * ORDER), width) })
    }
}

type Block = Tile<f64>;

/// As in `peers/openmp-lu.cpp`.
#[repr(C)]
struct Kernels(
    extern "C" fn(Block),
    extern "C" fn(Block, Block),
    extern "C" fn(Block, Block),
    extern "C" fn(Block, Block, Block),
);

extern "C" fn factor(mut a: Block) {
    kernels::factor(&mut a).expect("the diagonal is large");
}

extern "C" fn solve_lower(lu: Block, mut a: Block) {
    kernels::solve_lower(&lu, &mut a);
}

extern "C" fn solve_upper(lu: Block, mut a: Block) {
    kernels::solve_upper(&lu, &mut a);
}

extern "C" fn update(a: Block, b: Block, mut c: Block) {
    kernels::update(&a, &b, &mut c);
}

type TiledLu = unsafe extern "C" fn(*mut f64, usize, usize, std::ffi::c_int, &Kernels);

fn load_peer() -> Result<TiledLu> {
    // SAFETY: the library is our own, and has this function. It is never unloaded, since OpenMP's threads live on.
    unsafe {
        let library = Box::leak(Box::new(libloading::Library::new(native::compile(native::OPENMP_LU)?)?));
        Ok(*library.get(b"tiled_lu")?)
    }
}

pub fn compare() -> Result<()> {
    let Ok(openmp) = load_peer().inspect_err(|why| missing("openmp", why)) else { return Ok(()) };
    let executor = Executor::new()?;
    let mut rng = fastrand::Rng::with_seed(1);
    let mut matrix: Vec<f64> = (0..ORDER * ORDER).map(|_| rng.f64() - 0.5).collect();
    matrix.iter_mut().step_by(ORDER + 1).for_each(|element| *element += ORDER as f64);

    let expected = OnceCell::new();
    let time = |factorise: &dyn Fn(&mut [f64]) -> Result<()>| {
        let mut factors = matrix.clone();
        // Lets the previous contender's threads fall asleep.
        std::thread::sleep(Duration::from_millis(30));
        let took = seconds(|| factorise(&mut factors))?;
        ensure!(*expected.get_or_init(|| factors.clone()) == factors, "the factors differ");
        Ok(took * 1e3)
    };
    let mut ours = || time(&|matrix| Ok(executor.run(tiled::lu(matrix, ORDER, SIDE)).map(drop)?));
    let mut theirs = || {
        time(&|matrix| {
            let kernels = Kernels(factor, solve_lower, solve_upper, update);
            // SAFETY: the matrix has this order, which the side divides.
            unsafe { openmp(matrix.as_mut_ptr(), ORDER, SIDE, executor.workers().try_into()?, &kernels) };
            Ok(())
        })
    };
    interleave(1, &mut [&mut ours, &mut theirs])?;
    let samples = interleave(15, &mut [&mut ours, &mut theirs])?;
    Row::new(CASE, "openmp", samples[0], samples[1], "ms").target(1.0).print();
    Ok(())
}
