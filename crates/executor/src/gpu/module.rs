//! Kernels from CUDA C, PTX or cubins, and their cache on each GPU.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::CUresult;
use cudarc::driver::{CudaContext, CudaFunction, CudaModule, DriverError};
use cudarc::nvrtc::{CompileError, CompileOptions, Ptx, compile_ptx_with_opts};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Fault, lock};
use crate::BoxError;

/// The code of some kernels, for [`Gpu::kernel_from`](super::Gpu::kernel_from). Clones are cheap.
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
    pub(super) fn of_static_ptx(ptx: &'static str) -> Self {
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
                let capability = context.compute_capability().map_err(Fault::during("describe the GPU"))?;
                let mut compiled = lock(&self.0.compiled);
                let ptx =
                    compiled.get(&capability).cloned().map_or_else(|| compile(source, capability), Ok)?;
                compiled.entry(capability).or_insert(ptx).clone()
            }
            Code::Ptx(ptx) => Ptx::from_src(ptx),
            // The driver reads what it does not recognise as text, up to a NUL.
            Code::Cubin(image) => Ptx::from_binary([&image[..], &[0]].concat()),
        };
        Ok(context.load_module(image).map_err(Fault::during("load it"))?)
    }
}

/// Editors may begin a file with a byte order mark, and NVRTC ends its PTX with a NUL.
fn clean(text: &str) -> String {
    let (text, _) = encoding_rs::UTF_8.decode_with_bom_removal(text.as_bytes());
    text.trim_end_matches('\0').to_owned()
}

fn compile(source: &str, (major, minor): (i32, i32)) -> Result<Ptx, BoxError> {
    const MISSING: &str = "CUDA C needs NVRTC (libnvrtc), which is not installed; PTX and cubins do not";
    // SAFETY: it loads NVIDIA's library, whose initialisers are sound.
    #[cfg(feature = "cuda")]
    if !unsafe { cudarc::nvrtc::sys::is_culib_present() } {
        return Err(MISSING.into());
    }
    let attempt =
        |options| compile_ptx_with_opts(source, CompileOptions { options, ..CompileOptions::default() });
    // An NVRTC that is older than the GPU does not know its architecture. Its default one is upward compatible.
    let compiled = std::panic::catch_unwind(|| {
        attempt(vec![format!("--gpu-architecture=compute_{major}{minor}")]).or_else(|error| match &error {
            CompileError::CompileError { nvrtc, .. }
                if nvrtc.0 == cudarc::nvrtc::sys::nvrtcResult::NVRTC_ERROR_INVALID_OPTION =>
            {
                attempt(Vec::new())
            }
            _ => Err(error),
        })
    });
    compiled.map_err(|_| MISSING)?.map_err(|error| match error {
        CompileError::CompileError { log, .. } => {
            format!("it does not compile:\n{}", log.to_string_lossy().trim_end()).into()
        }
        other => other.into(),
    })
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
pub(super) struct KernelError {
    pub name: String,
    pub source: BoxError,
}

/// What bodies have loaded onto one GPU.
#[derive(Default)]
pub(super) struct Kernels {
    modules: FxHashMap<ByContents, (Arc<CudaModule>, FxHashMap<String, CudaFunction>)>,
}

impl Kernels {
    pub fn get(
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
        if let Some(kernel) = kernels.get(name) {
            return Ok(kernel.clone());
        }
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
