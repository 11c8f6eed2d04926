//! Kernels from CUDA C, PTX or cubins, and their cache on each GPU.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::CUresult;
use cudarc::driver::{CudaContext, CudaFunction, CudaModule, DriverError};
use cudarc::nvrtc::Ptx;
use offload::lock;
use pool::BoxError;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::fault::during;
use crate::nvrtc::compile;

/// The code of some kernels, for [`Gpu::kernel_from`](crate::Gpu::kernel_from). Clones are cheap.
///
/// Each GPU loads a module when a body first asks for it. Modules with the same contents are one module.
#[derive(Clone)]
pub struct Module(Arc<Contents>);

struct Contents {
    code: Code,
    hash: u64,
    /// By compute capability.
    compiled: Mutex<BTreeMap<(i32, i32), Ptx>>,
}

#[derive(PartialEq, Hash)]
enum Code {
    CudaC(String),
    Ptx(String),
    Cubin(Vec<u8>),
}

impl Module {
    /// CUDA C source, which NVRTC compiles for each kind of GPU. Declare its kernels `extern "C"`.
    pub fn from_cuda(source: impl Into<String>) -> Self {
        Self::new(Code::CudaC(clean(&source.into())))
    }

    /// PTX text.
    pub fn from_ptx(ptx: impl Into<String>) -> Self {
        Self::new(Code::Ptx(clean(&ptx.into())))
    }

    /// The contents of a cubin or fatbin file.
    pub fn from_cubin(image: impl Into<Vec<u8>>) -> Self {
        Self::new(Code::Cubin(image.into()))
    }

    /// Finds the module by the address of its text, which spares hashing all of that at each launch.
    pub(crate) fn of_static_ptx(ptx: &'static str) -> Self {
        thread_local!(static MODULES: RefCell<FxHashMap<*const str, Module>> = RefCell::default());
        MODULES.with_borrow_mut(|modules| modules.entry(ptx).or_insert_with(|| Self::from_ptx(ptx)).clone())
    }

    fn new(code: Code) -> Self {
        Self(Arc::new(Contents { hash: FxBuildHasher.hash_one(&code), code, compiled: Mutex::default() }))
    }

    fn load(&self, context: &Arc<CudaContext>) -> Result<Arc<CudaModule>, BoxError> {
        let image = match &self.0.code {
            Code::CudaC(text) | Code::Ptx(text) if text.contains('\0') => {
                return Err("its text has a NUL byte; a binary image goes to `Module::from_cubin`".into());
            }
            Code::CudaC(source) => {
                let capability = context.compute_capability().map_err(during("describe the GPU"))?;
                let mut compiled = lock(&self.0.compiled);
                let image =
                    compiled.get(&capability).cloned().map_or_else(|| compile(source, capability), Ok)?;
                compiled.entry(capability).or_insert(image).clone()
            }
            Code::Ptx(ptx) => Ptx::from_src(ptx),
            // The driver reads what it does not recognise as text, up to a NUL.
            Code::Cubin(image) => Ptx::from_binary([&image[..], &[0]].concat()),
        };
        Ok(context.load_module(image).map_err(during("load it"))?)
    }
}

/// Editors may begin a file with a byte order mark, and NVRTC ends its PTX with a NUL.
fn clean(text: &str) -> String {
    text.trim_start_matches('\u{feff}').trim_end_matches('\0').to_owned()
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").finish_non_exhaustive()
    }
}

struct ByContents(Module);

impl Hash for ByContents {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.0.0.hash);
    }
}

impl PartialEq for ByContents {
    fn eq(&self, Self(other): &Self) -> bool {
        Arc::ptr_eq(&self.0.0, &other.0) || self.0.0.code == other.0.code
    }
}

impl Eq for ByContents {}

/// Why a kernel could not be had.
#[derive(Debug, thiserror::Error)]
#[error("{}", match .source.downcast_ref() {
    Some(DriverError(CUresult::CUDA_ERROR_NOT_FOUND)) => format!("the module has no kernel `{}`", .name),
    _ => format!("the module of kernel `{}` is not usable: {}", .name, .source),
})]
pub(crate) struct KernelError {
    pub name: String,
    pub source: BoxError,
}

/// What bodies have loaded onto one GPU.
#[derive(Default)]
pub(crate) struct Kernels {
    modules: FxHashMap<ByContents, (Arc<CudaModule>, FxHashMap<String, CudaFunction>)>,
}

impl Kernels {
    pub fn find(&self, module: &Module, name: &str) -> Option<CudaFunction> {
        self.modules.get(&ByContents(module.clone()))?.1.get(name).cloned()
    }

    pub fn load(
        &mut self,
        context: &Arc<CudaContext>,
        module: &Module,
        name: &str,
    ) -> Result<CudaFunction, BoxError> {
        let (loaded, kernels) = match self.modules.entry(ByContents(module.clone())) {
            std::collections::hash_map::Entry::Occupied(entry) => entry.into_mut(),
            std::collections::hash_map::Entry::Vacant(entry) => {
                entry.insert((module.load(context)?, FxHashMap::default()))
            }
        };
        let kernel = function(loaded, name)?;
        Ok(kernels.entry(name.to_owned()).or_insert(kernel).clone())
    }
}

fn function(module: &Arc<CudaModule>, name: &str) -> Result<CudaFunction, DriverError> {
    // cudarc would panic.
    if name.contains('\0') {
        Err(DriverError(CUresult::CUDA_ERROR_NOT_FOUND))
    } else {
        module.load_function(name)
    }
}
