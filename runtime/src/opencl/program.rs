//! Building programs, and launching their kernels.

use std::ffi::CString;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use cl3::error_codes as codes;
use cl3::kernel::{self, CL_KERNEL_LOCAL_MEM_SIZE, CL_KERNEL_PRIVATE_MEM_SIZE, CL_KERNEL_WORK_GROUP_SIZE};
use cl3::program::{self, CL_PROGRAM_BUILD_LOG};
use smallvec::SmallVec;

use super::api::{Named, has_status};
use super::gate;
use super::manifest::{Manifest, Parameter};
use super::{Accelerator, DeviceKind};
use crate::backend::{Allocator, Backend, Block, LoadedKernel, LoadedModule, RawStream};
use crate::{Error, JitOptions, KernelAttributes, LaunchConfig, Result};

const WARP_SIZE: usize = 32;
/// Occupancy is reported as for a multiprocessor that holds this many threads and blocks, since OpenCL does not say.
const RESIDENT_THREADS: u32 = 2048;
const RESIDENT_BLOCKS: u32 = 32;
const PREFERRED_BLOCK_SIZE: u32 = 256;

/// The stack of a new thread, less a little for the driver's own frames.
static STACK_ROOM: LazyLock<u64> = LazyLock::new(|| {
    let (mut attributes, mut bytes) = (std::mem::MaybeUninit::uninit(), 0);
    // SAFETY: the attributes are initialized first, and destroyed last.
    unsafe {
        libc::pthread_attr_init(attributes.as_mut_ptr());
        libc::pthread_attr_getstacksize(attributes.as_ptr(), &raw mut bytes);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    (bytes as u64).saturating_sub(32 << 10)
});

pub(super) struct Program {
    device: &'static Accelerator,
    handle: usize,
    manifest: Manifest,
    log: String,
}

impl Program {
    pub(super) fn build(device: &'static Accelerator, source: &str, options: &JitOptions) -> Result<Program> {
        let (manifest, description) = (Manifest::read(source)?, device.description());
        let name = &description.name;
        if let Some((extension, user)) = manifest.needs.iter().find(|(needed, _)| !description.has_extension(needed)) {
            return Err(Error::Link(format!("{user} needs {extension}, which the OpenCL device '{name}' lacks")));
        }
        let handle = program::create_program_with_source(device.queues()?.context(), &[source]);
        let handle = handle.named("clCreateProgramWithSource")?;
        let mut built = Program { device, handle: handle as usize, manifest, log: String::new() };

        // OpenCL C 1.2 has no fence that reaches beyond a work-group. NVIDIA's driver is given one in PTX.
        let needs_fence =
            source.contains("memory_scope_device") && !description.has_extension("cl_nv_compiler_options");
        let mut flags = format!("-cl-std={}", if needs_fence { description.newest_language } else { "CL1.2" });
        if description.exact_division {
            flags += " -cl-fp32-correctly-rounded-divide-sqrt";
        }
        if let Some(registers) = options.max_registers.filter(|_| description.has_extension("cl_nv_compiler_options")) {
            flags += &format!(" -cl-nv-maxrregcount={registers}");
        }
        let (flags, id) = (CString::new(flags).expect("the flags hold no NUL"), description.id as _);
        let outcome = program::build_program(handle, &[id], &flags, None, null_mut());
        let log = program::get_program_build_info(handle, id, CL_PROGRAM_BUILD_LOG);
        built.log = log.map(String::from).unwrap_or_default().trim().to_owned();
        match outcome {
            Err(status) if status == codes::CL_BUILD_PROGRAM_FAILURE || !built.log.is_empty() => {
                Err(Error::Link(format!("the OpenCL driver could not build the kernel for '{name}':\n{}", built.log)))
            }
            outcome => outcome.named("clBuildProgram").map(|()| built),
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let handle = self.handle;
        // SAFETY: this is our own reference; kernels hold theirs.
        _ = gate::release("clReleaseProgram", move || unsafe { program::release_program(handle as _) });
    }
}

impl LoadedModule for Program {
    fn kernel(&self, name: &str) -> Result<Box<dyn LoadedKernel>> {
        // A kernel is renamed when its name means something in OpenCL C, so a lone one answers to any name.
        let kernels = &self.manifest.kernels;
        let found = kernels.iter().find(|(known, _)| known == name || kernels.len() == 1);
        let missing = || Error::InvalidArgument(format!("the program has no kernel '{name}'"));
        let (name, parameters) = found.ok_or_else(missing)?;
        let handle = kernel::create_kernel(self.handle as _, &CString::new(name.as_str()).map_err(|_| missing())?);
        let (device, handle) = (self.device, handle.named("clCreateKernel")? as usize);
        let mut kernel = Kernel { device, handle, parameters: parameters.clone(), static_shared_bytes: 0 };
        kernel.static_shared_bytes = kernel.figure(CL_KERNEL_LOCAL_MEM_SIZE);
        Ok(Box::new(kernel))
    }

    fn global(&self, _: &str) -> Result<Block> {
        Err(self.device.unsupported("looking up a module's globals"))
    }

    fn log(&self) -> &str {
        &self.log
    }

    fn handle(&self) -> usize {
        self.handle
    }
}

struct Kernel {
    device: &'static Accelerator,
    handle: usize,
    parameters: Vec<Parameter>,
    /// From before the first launch, as the driver's figure then includes the arguments.
    static_shared_bytes: u32,
}

/// A size and the bytes of that size, or the size of local memory.
type Argument = (usize, Option<u64>);

impl Kernel {
    fn figure(&self, name: u32) -> u32 {
        let bytes = kernel::get_kernel_work_group_data(self.handle as _, self.device.description().id as _, name);
        bytes.ok().and_then(|bytes| bytes.first_chunk().copied()).map_or(0, u32::from_le_bytes)
    }

    /// PoCL puts the local arrays of a whole block on one thread's stack, and crashes if they do not fit.
    fn check_stack(&self, each: u64, threads: u64) -> Result<()> {
        let description = self.device.description();
        let is_pocl = description.kind == DeviceKind::Cpu && description.platform == "Portable Computing Language";
        if !is_pocl || each.saturating_mul(threads) <= *STACK_ROOM {
            return Ok(());
        }
        Err(Error::InvalidLaunch(format!(
            "the block's {threads} threads have {each} bytes of local arrays each, and PoCL has room for {} in all; \
             use a smaller block, or raise `ulimit -s`",
            *STACK_ROOM
        )))
    }

    fn arguments(&self, config: &LaunchConfig, slots: &[u64]) -> Result<SmallVec<[Argument; 32]>> {
        let (mut arguments, mut slots) = (SmallVec::new(), slots.iter());
        let too_few = || Error::InvalidLaunch("the kernel has more parameters than it was given".to_owned());
        let mut next = || slots.next().copied().ok_or_else(too_few);
        for parameter in &self.parameters {
            match *parameter {
                Parameter::Scalar(size) => arguments.push((size, Some(next()?))),
                Parameter::Buffer => {
                    let (buffer, offset) = self.device.locate(next()?)?;
                    arguments.extend([(size_of_val(&buffer), Some(buffer as u64)), (8, Some(offset as u64))]);
                }
                Parameter::Unused => _ = next()?,
                Parameter::Private(each) => self.check_stack(each, config.threads_per_block())?,
                // Local memory cannot be empty.
                Parameter::Shared => {
                    let size = config.dynamic_shared_bytes;
                    arguments.extend([(size.max(1) as usize, None), (8, Some(size.into()))]);
                }
                Parameter::Scratch(each) => {
                    arguments.push((each * (config.threads_per_block() as usize).next_multiple_of(WARP_SIZE), None));
                }
            }
        }
        Ok(arguments)
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        let handle = self.handle;
        // SAFETY: this is our own reference; the driver keeps the kernel until its launches are over.
        _ = gate::release("clReleaseKernel", move || unsafe { kernel::release_kernel(handle as _) });
    }
}

impl LoadedKernel for Kernel {
    fn attributes(&self) -> KernelAttributes {
        KernelAttributes {
            // NVIDIA's driver gives 256 for kernels that run with 1024, so only a launch can tell the real limit.
            max_threads_per_block: self.device.info().limits.threads_per_block,
            static_shared_bytes: self.static_shared_bytes,
            local_bytes_per_thread: self.figure(CL_KERNEL_PRIVATE_MEM_SIZE),
            ..KernelAttributes::default()
        }
    }

    unsafe fn launch(&self, config: &LaunchConfig, stream: RawStream, slots: &[u64]) -> Result<()> {
        if config.cooperative {
            return Err(self.device.unsupported("cooperative launches"));
        }
        let (arguments, handle) = (self.arguments(config, slots)?, self.handle as _);
        let block = config.block.map(|size| size as usize);
        let threads: [usize; 3] = std::array::from_fn(|axis| block[axis] * config.grid[axis] as usize);
        // SAFETY: each value is at least as large as its size, `submit` keeps other launches out, and the caller
        // vouches for what the kernel reaches.
        let outcome = unsafe {
            self.device.queues()?.submit(stream, "clEnqueueNDRangeKernel", |queue| {
                for (index, (size, value)) in arguments.iter().enumerate() {
                    let value = value.as_ref().map_or(null(), std::ptr::from_ref);
                    kernel::set_kernel_arg(handle, index as u32, *size, value.cast())?;
                }
                let (threads, block) = (threads.as_ptr(), block.as_ptr());
                cl3::command_queue::enqueue_nd_range_kernel(queue, handle, 3, null(), threads, block, 0, null())
            })
        };
        outcome.map(drop).map_err(|error| {
            if !has_status(&error, &[codes::CL_INVALID_WORK_GROUP_SIZE, codes::CL_OUT_OF_RESOURCES]) {
                return error;
            }
            let (threads, most) = (config.threads_per_block(), self.figure(CL_KERNEL_WORK_GROUP_SIZE));
            let (shared, room) =
                (self.figure(CL_KERNEL_LOCAL_MEM_SIZE), self.device.description().shared_bytes_per_block);
            if u64::from(shared) > room {
                Error::InvalidLaunch(format!("the block needs {shared} bytes of shared memory; the limit is {room}"))
            } else if threads > most.into() {
                Error::InvalidLaunch(format!("the block has {threads} threads, but this kernel allows {most} here"))
            } else {
                error
            }
        })
    }

    fn active_blocks_per_multiprocessor(&self, block_size: u32, dynamic_shared_bytes: u32) -> Result<u32> {
        let shared_bytes = self.static_shared_bytes.saturating_add(dynamic_shared_bytes);
        let by_shared = self.device.info().limits.shared_bytes_per_block / shared_bytes.max(1);
        Ok((RESIDENT_THREADS / block_size.max(1)).min(by_shared).min(RESIDENT_BLOCKS))
    }

    fn best_block_size(&self, dynamic_shared_bytes: u32, block_size_limit: u32) -> Result<(u32, u32)> {
        let limit = if block_size_limit == 0 { u32::MAX } else { block_size_limit };
        let block = PREFERRED_BLOCK_SIZE.min(limit).min(self.figure(CL_KERNEL_WORK_GROUP_SIZE)).max(1);
        let blocks = self.active_blocks_per_multiprocessor(block, dynamic_shared_bytes)?;
        Ok((blocks * self.device.info().multiprocessors, block))
    }

    fn handle(&self) -> usize {
        self.handle
    }
}
