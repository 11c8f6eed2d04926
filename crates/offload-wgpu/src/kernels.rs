//! Shaders, compiled once for each device, and their bind groups.

use std::time::Instant;

use pool::BoxError;
use rustc_hash::FxHashMap;
use wgpu::naga::valid::{Capabilities, GlobalUse, ModuleInfo, ValidationFlags, Validator};
use wgpu::naga::{self, AddressSpace, ShaderStage, StorageAccess};
use wgpu::{BindGroup, BindGroupEntry, ComputePipeline};

use crate::batch::Batches;
use crate::binding::Binding;
use crate::checked::Device;

/// How many bind groups are kept for each kernel.
const MOST_GROUPS: usize = 1 << 14;

struct Shader {
    compiled: wgpu::ShaderModule,
    parsed: naga::Module,
    analysis: ModuleInfo,
    kernels: FxHashMap<String, Kernel>,
}

struct Kernel {
    pipeline: ComputePipeline,
    workgroup: [u32; 3],
    /// The bindings that it uses. A layout that wgpu derives has no others.
    slots: Vec<Slot>,
    /// By the block, offset and size of each slot.
    groups: FxHashMap<Box<[[u64; 3]]>, BindGroup>,
}

struct Slot {
    number: usize,
    is_declared_writable: bool,
    is_written: bool,
}

pub struct Kernels {
    device: Device,
    limits: wgpu::Limits,
    /// Indices into `shaders`.
    by_source: FxHashMap<String, usize>,
    shaders: Vec<Shader>,
    key: Vec<[u64; 3]>,
    /// When a kernel was last compiled.
    pub compiled_at: Option<Instant>,
}

impl Kernels {
    pub fn new(device: Device) -> Self {
        let limits = device.wgpu.limits();
        Self {
            device,
            limits,
            by_source: FxHashMap::default(),
            shaders: Vec::new(),
            key: Vec::new(),
            compiled_at: None,
        }
    }

    /// What the offset of any binding must be a multiple of.
    pub fn alignment(&self) -> usize {
        self.limits.min_storage_buffer_offset_alignment.max(self.limits.min_uniform_buffer_offset_alignment)
            as usize
    }

    pub fn pipeline(&mut self, source: &str, entry: &str) -> Result<ComputePipeline, BoxError> {
        let shader = self.compile(source, entry)?;
        Ok(self.shaders[shader].kernels[entry].pipeline.clone())
    }

    /// Adds a dispatch of at least so many invocations, unless wgpu would refuse it.
    pub fn dispatch(
        &mut self,
        batches: &mut Batches,
        source: &str,
        entry: &str,
        size: [usize; 3],
        bindings: &[Binding<'_>],
    ) -> Result<(), BoxError> {
        let shader = self.compile(source, entry)?;
        let kernel = self.shaders[shader].kernels.get_mut(entry).expect("it is compiled");
        let counts: [usize; 3] =
            std::array::from_fn(|axis| size[axis].div_ceil(kernel.workgroup[axis] as usize));
        if counts.contains(&0) || kernel.slots.is_empty() {
            return Ok(());
        }
        let most = self.limits.max_compute_workgroups_per_dimension as usize;
        if counts.iter().any(|&count| count > most) {
            let problem = format!(
                "`{entry}` would need {counts:?} workgroups, and the adapter allows {most} along an axis"
            );
            return Err(format!("{problem}; make them larger, or use another axis").into());
        }
        let counts = counts.map(|count| count as u32);
        kernel.check(bindings).map_err(|problem| format!("`{entry}` {problem}"))?;

        // A user's buffer must not be kept alive, so its group is made each time.
        let used = || kernel.slots.iter().map(|slot| &bindings[slot.number]);
        self.key.clear();
        self.key
            .extend(used().filter_map(|binding| Some([binding.block?, binding.offset(), binding.size()])));
        let is_kept = self.key.len() == kernel.slots.len();
        if is_kept && let Some(group) = kernel.groups.get(&self.key[..]) {
            batches.dispatch(&kernel.pipeline, group, counts);
            return Ok(());
        }
        let group =
            self.device.checked("bind the task's handles", || kernel.bind(&self.device.wgpu, bindings))?;
        batches.dispatch(&kernel.pipeline, &group, counts);
        if is_kept {
            if kernel.groups.len() == MOST_GROUPS {
                kernel.groups.clear();
            }
            kernel.groups.insert(self.key[..].into(), group);
        }
        Ok(())
    }

    /// Compiles an entry point if that has not been done, and returns the index of its shader.
    fn compile(&mut self, source: &str, entry: &str) -> Result<usize, BoxError> {
        let index = match self.by_source.get(source) {
            Some(&index) => index,
            None => {
                self.shaders.push(Shader::new(&self.device, source)?);
                self.by_source.insert(source.to_owned(), self.shaders.len() - 1);
                self.shaders.len() - 1
            }
        };
        let shader = &mut self.shaders[index];
        if !shader.kernels.contains_key(entry) {
            let kernel = shader.kernel(&self.device, entry)?;
            shader.kernels.insert(entry.to_owned(), kernel);
            self.compiled_at = Some(Instant::now());
        }
        Ok(index)
    }
}

impl Shader {
    fn new(device: &Device, source: &str) -> Result<Self, BoxError> {
        // Editors may begin a file with a byte order mark.
        let source = source.trim_start_matches('\u{feff}');
        let wrong = |report: String| format!("its shader does not compile:\n{}", report.trim_end());
        let parsed =
            naga::front::wgsl::parse_str(source).map_err(|error| wrong(error.emit_to_string(source)))?;
        let analysis = Validator::new(ValidationFlags::all(), Capabilities::all())
            .validate(&parsed)
            .map_err(|error| wrong(error.emit_to_string(source)))?;
        let descriptor =
            wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(source.into()) };
        let compiled =
            device.checked("compile its shader", || device.wgpu.create_shader_module(descriptor))?;
        Ok(Self { compiled, parsed, analysis, kernels: FxHashMap::default() })
    }

    fn kernel(&self, device: &Device, entry: &str) -> Result<Kernel, BoxError> {
        let entry_points = &self.parsed.entry_points;
        let Some(index) =
            entry_points.iter().position(|point| point.name == entry && point.stage == ShaderStage::Compute)
        else {
            return Err(format!("its shader has no `@compute` function `{entry}`").into());
        };
        if entry_points[index].workgroup_size_overrides.is_some() {
            return Err(format!("the workgroup size of `{entry}` is an `override`; make it a `const`").into());
        }
        let mut slots = Vec::new();
        for (handle, variable) in self.parsed.global_variables.iter() {
            let usage = self.analysis.get_entry_point(index)[handle];
            if usage.is_empty() || matches!(variable.space, AddressSpace::Private | AddressSpace::WorkGroup) {
                continue;
            }
            let is_declared_writable = matches!(variable.space, AddressSpace::Storage { access } if access.contains(StorageAccess::STORE));
            // What is not a binding of group 0 gets a number that no handle has.
            let number = variable
                .binding
                .filter(|binding| binding.group == 0)
                .map_or(usize::MAX, |binding| binding.binding as usize);
            slots.push(Slot {
                number,
                is_declared_writable,
                is_written: usage.intersects(GlobalUse::WRITE | GlobalUse::ATOMIC),
            });
        }
        let descriptor = wgpu::ComputePipelineDescriptor {
            label: Some(entry),
            layout: None,
            module: &self.compiled,
            entry_point: Some(entry),
            compilation_options: Default::default(),
            cache: None,
        };
        let pipeline =
            device.checked("compile its shader", || device.wgpu.create_compute_pipeline(&descriptor))?;
        Ok(Kernel {
            pipeline,
            workgroup: entry_points[index].workgroup_size,
            slots,
            groups: FxHashMap::default(),
        })
    }
}

impl Kernel {
    /// Finds what wgpu would not notice, or only when the pass has ended.
    fn check(&self, bindings: &[Binding<'_>]) -> Result<(), String> {
        for (place, slot) in self.slots.iter().enumerate() {
            let number = slot.number;
            if number == usize::MAX {
                return Err(
                    "uses a variable outside `@group(0)`, which only a pass of your own can set".into()
                );
            }
            let Some(binding) = bindings.get(number) else {
                return Err(format!(
                    "uses `@binding({number})`, and is given {} handles, counted from 0",
                    bindings.len()
                ));
            };
            if binding.size() == 0 {
                return Err(format!("uses `@binding({number})`, whose handle is empty"));
            }
            if slot.is_written && !binding.is_written {
                return Err(format!(
                    "writes `@binding({number})`, whose handle the task lists with `read()`"
                ));
            }
            let conflicts = |earlier: &&Slot| {
                (slot.is_declared_writable || earlier.is_declared_writable)
                    && bindings[earlier.number].buffer() == binding.buffer()
            };
            if let Some(Slot { number: earlier, .. }) = self.slots[..place].iter().find(conflicts) {
                return Err(format!(
                    "gets one buffer as bindings {earlier} and {number}, so neither may be `read_write`"
                ));
            }
        }
        Ok(())
    }

    fn bind(&self, device: &wgpu::Device, bindings: &[Binding<'_>]) -> BindGroup {
        let entry = |slot: &Slot| BindGroupEntry {
            binding: slot.number as u32,
            resource: bindings[slot.number].resource(),
        };
        let entries: Vec<_> = self.slots.iter().map(entry).collect();
        let layout = &self.pipeline.get_bind_group_layout(0);
        device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
    }
}
