//! Kernels from source, PTX and cubins.

use executor::gpu::Module;
use executor::gpu::cudarc::driver::{LaunchConfig, PushKernelArg};
use executor::{Executor, Graph};

use crate::{builder, machine};

const PTX: &str = ".version 7.0\n.target sm_52\n.address_size 64
.visible .entry seven(.param .u64 to) { .reg .u64 %to; ld.param.u64 %to, [to]; st.global.u32 [%to], 7; ret; }";

/// A real NVRTC compiles the code, and the stand-in takes the comment.
fn source() -> String {
    format!("extern \"C\" __global__ void seven(unsigned* to) {{ *to = 7; }}\n/*PTX{PTX}*/")
}

/// Launches the kernel on every GPU three times, each time from a module made anew.
fn launch(executor: &Executor, module: impl Fn() -> Module + Sync, name: &str) -> Result<(), String> {
    let mut graph = Graph::new();
    let gpus = executor.machine().devices().iter().filter(|device| device.kind() == "gpu");
    let outputs = Vec::from_iter(gpus.flat_map(|gpu| [gpu; 3]).map(|device| {
        let output = graph.data(0u32);
        let task = graph.add_gpu(output.overwrite(), |gpu, mut output| {
            let kernel = gpu.kernel_from(&module(), name)?;
            let one_thread = LaunchConfig { block_dim: (1, 1, 1), ..LaunchConfig::for_num_elems(1) };
            // SAFETY: the kernel writes one word.
            unsafe { gpu.stream().launch_builder(&kernel).arg(&mut output).launch(one_thread) }?;
            Ok(())
        });
        task.name("t").on(device.name());
        output
    }));
    executor.run(&mut graph).map_err(|error| error.to_string())?;
    assert!(outputs.iter().all(|&output| *graph.get(output) == 7));
    Ok(())
}

#[test]
fn each_kind_of_module_is_compiled_once_and_loaded_once_on_each_gpu() {
    machine().devices(2).with_nvrtc().run(|driver| {
        let (executor, compiled) =
            (builder().build().unwrap(), Module::from_cuda(format!("\u{feff}{}", source())));
        launch(&executor, || compiled.clone(), "seven").unwrap();
        launch(&executor, || Module::from_ptx(PTX.replace('\n', "\r\n") + "\0"), "seven").unwrap();
        launch(&executor, || Module::from_cubin(format!("\x7fELF{PTX}")), "seven").unwrap();
        let calls = ["nvrtcCompileProgram", "cuModuleLoadData", "cuModuleGetFunction"]
            .map(|function| driver.calls(function));
        assert_eq!(calls, [1, 6, 6]);
    });
}

#[test]
fn a_kernel_that_cannot_be_had_is_named_with_the_reason() {
    machine().with_nvrtc().run(|_| {
        let executor = builder().build().unwrap();
        let why = |module: Module, name| launch(&executor, || module.clone(), name).unwrap_err();
        assert_eq!(why(Module::from_ptx(PTX), "eight"), "task `t` failed: the module has no kernel `eight`");
        let unusable = "task `t` failed: the module of kernel `seven` is not usable: ";
        assert_eq!(
            why(Module::from_cubin([1, 2]), "seven"),
            format!("{unusable}cannot load it: CUDA_ERROR_INVALID_PTX")
        );
        assert!(
            why(Module::from_cuda("oops"), "seven")
                .starts_with(&format!("{unusable}it does not compile:\ndefault_program(1): error"))
        );
        assert!(why(Module::from_ptx("a\0b"), "seven").contains("NUL"));

        let mut graph = Graph::new();
        graph.add_gpu((), |gpu, ()| gpu.kernel(PTX, "nine").map(drop)).name("t");
        assert_eq!(
            executor.run(graph).unwrap_err().to_string(),
            "task `t` failed: the module has no kernel `nine`"
        );
    });
}

#[test]
fn source_is_compiled_where_nvrtc_is_installed_and_is_otherwise_an_error_that_says_so() {
    machine().run_on_any_driver(|| {
        let outcome = launch(&builder().gpus([0]).build().unwrap(), || Module::from_cuda(source()), "seven");
        match executor::gpu::find_library("nvrtc") {
            true => outcome.unwrap(),
            false => assert!(outcome.unwrap_err().contains("needs NVRTC")),
        }
    });
}

#[test]
fn loading_a_module_is_not_learned_as_its_tasks_time() {
    machine().run(|_| {
        let executor = builder().build().unwrap();
        let mut graph = Graph::new();
        graph.add_gpu((), |gpu, ()| gpu.kernel(PTX, "seven").map(drop)).task_type("t");
        executor.run(&mut graph).unwrap();
        assert_eq!(executor.costs().estimate("t", "gpu"), None);
        graph.set_tracing(true);
        (0..2).for_each(|_| _ = executor.run(&mut graph).unwrap());
        assert!(executor.costs().estimate("t", "gpu").unwrap() < 1e-3);
    });
}
