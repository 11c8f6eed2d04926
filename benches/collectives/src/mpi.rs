//! An MPI, reached through `shim.c`.

use std::ffi::c_int;
use std::path::Path;

use anyhow::Result;

use crate::call::Call;
use crate::case::Collective;

/// A call's counts as MPI takes them: those sent, where each starts, those received, and where each starts.
pub struct Counts(Vec<c_int>);

impl Counts {
    pub fn of(call: &Call) -> Self {
        let mut table = Vec::new();
        for counts in [&call.counts, &call.received] {
            table.extend(counts.iter().map(|&count| count as c_int));
            table.extend((0..counts.len()).map(|rank| counts[..rank].iter().sum::<usize>() as c_int));
        }
        Self(table)
    }
}

/// An initialised MPI.
pub struct Mpi {
    call: unsafe extern "C" fn(c_int, *mut f32, *mut f32, c_int, c_int, *const c_int),
    exchange: unsafe extern "C" fn(*const f64, c_int, c_int, *mut f64, c_int, c_int),
    max: unsafe extern "C" fn(f64) -> f64,
    finalize: unsafe extern "C" fn(),
}

impl Mpi {
    pub fn init(shim: &Path) -> Result<Self> {
        // SAFETY: the library is built from `shim.c`, whose functions have these types. It is
        // never unloaded.
        unsafe {
            let library = Box::leak(Box::new(libloading::Library::new(shim)?));
            library.get::<unsafe extern "C" fn()>(b"shim_init")?();
            Ok(Self {
                call: *library.get(b"shim_call")?,
                exchange: *library.get(b"shim_exchange")?,
                max: *library.get(b"shim_max")?,
                finalize: *library.get(b"shim_finalize")?,
            })
        }
    }

    /// # Safety
    /// The slices have the lengths that `call` gives, and `counts` are of that call.
    pub unsafe fn call(&self, call: &Call, counts: &Counts, input: &mut [f32], output: &mut [f32]) {
        let [kind, len, root] = [call.collective as usize, call.len, call.root].map(|number| number as c_int);
        // SAFETY: MPI is initialised, and the caller vouches for the lengths.
        unsafe { (self.call)(kind, input.as_mut_ptr(), output.as_mut_ptr(), len, root, counts.0.as_ptr()) }
    }

    pub fn barrier(&self) {
        let nothing = std::ptr::null_mut();
        // SAFETY: MPI is initialised, and a barrier uses no argument.
        unsafe { (self.call)(Collective::Barrier as c_int, nothing, nothing, 0, 0, std::ptr::null()) }
    }

    pub fn exchange(&self, input: &[f64], to: Option<usize>, output: &mut [f64], from: Option<usize>) {
        let [to, from] = [to, from].map(|rank| rank.map_or(-1, |rank| rank as c_int));
        let [sent, received] = [input.len(), output.len()].map(|len| len as c_int);
        // SAFETY: MPI is initialised, and each slice comes with its length.
        unsafe { (self.exchange)(input.as_ptr(), sent, to, output.as_mut_ptr(), received, from) }
    }

    pub fn max(&self, value: f64) -> f64 {
        // SAFETY: MPI is initialised.
        unsafe { (self.max)(value) }
    }

    pub fn finalize(self) {
        // SAFETY: MPI is initialised, and this consumes the only way to call it.
        unsafe { (self.finalize)() }
    }
}
