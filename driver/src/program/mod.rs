//! Compiled kernels: storing them, loading them on a device, and running them.
//!
//! # Parameters
//!
//! A launch has one 8-byte slot for each parameter, with the value in its low bytes. The parameters are Numba's:
//!
//! | argument | slots |
//! |---|---|
//! | array of rank n | 0, 0, item count, item size, address, n extents, n strides in bytes |
//! | boolean | 0 or 1 |
//! | other real number, time, enum | its bits |
//! | complex number, vector, tuple | those of its items in turn |
//! | record, text, pointer | its address |
//! | `None` | 0 |
//! | optional | those of its value, then 1 if it is there |
//! | constant | none |
//!
//! [`Program::last_slot`] may add one more.

mod artifact;
mod error;
mod host;

use std::sync::Arc;

pub use artifact::Artifact;
pub use error::KernelError;
pub(crate) use host::slots;
pub use host::{Argument, ArrayArgument};
use keelback_codegen::host::LoadedCode;
use keelback_passes::lower::{ERROR_RECORD, LaunchInfo};
use keelback_runtime::{
    Code, CpuKernel, CpuLayout, Device, Error, JitOptions, Kernel, LaunchConfig, Memory, Result, Schedule, Stream,
    Target,
};

/// A kernel on a device, ready to launch.
pub struct Program {
    kernel: Kernel,
    info: LaunchInfo,
    error_record: Option<Memory>,
    last_slot: Option<u64>,
    extra_shared_bytes: u32,
}

impl Program {
    pub fn load(artifact: &Artifact, device: Device, options: &JitOptions) -> Result<Program> {
        let (info, target) = (artifact.info().clone(), device.target());
        if artifact.target() != target.name() {
            let compiled = artifact.target();
            return Err(Error::InvalidArgument(format!("the kernel is compiled for {compiled}, not for {target}")));
        }
        let code = match target {
            Target::Cuda => Code::Cuda(artifact.code()),
            Target::Cpu => Code::Cpu(native_kernel(artifact)?),
            Target::OpenCl => Code::OpenCl(artifact.code()),
            _ => return Err(Error::Unsupported { target, feature: "loading this kernel" }),
        };
        let module = device.load(code, options)?;
        let error_record = info.error_record_bytes().map(|bytes| match target {
            Target::Cuda => module.global(ERROR_RECORD),
            _ => device.upload(&vec![0; bytes]),
        });
        let error_record = error_record.transpose()?;
        let last_slot = error_record.as_ref().filter(|_| target != Target::Cuda).map(Memory::address);
        let extra_shared_bytes =
            if target == Target::Cuda { info.shared_bytes.try_into().unwrap_or(u32::MAX) } else { 0 };
        Ok(Program { kernel: module.kernel(&info.entry)?, info, error_record, last_slot, extra_shared_bytes })
    }

    /// Launch it with a [configured](Program::configure) shape, and the slots that the [module](self) describes.
    #[doc(hidden)]
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    pub fn info(&self) -> &LaunchInfo {
        &self.info
    }

    /// The user's launch shape, with what this kernel needs beside it.
    #[inline]
    #[doc(hidden)]
    pub fn configure(&self, mut config: LaunchConfig) -> LaunchConfig {
        if let Some(shape) = &self.info.shape {
            (config.grid, config.block) = (shape.grid(config.grid), shape.block());
        }
        let shared_bytes = config.dynamic_shared_bytes.saturating_add(self.extra_shared_bytes);
        config.with_cooperative(self.info.cooperative).with_dynamic_shared_bytes(shared_bytes)
    }

    /// Whether the kernel's registers allow the block. Those of a variant may allow less than the general code's.
    #[inline]
    pub(crate) fn fits(&self, config: &LaunchConfig) -> bool {
        self.configure(*config).threads_per_block() <= self.kernel.attributes().max_threads_per_block.into()
    }

    /// A slot that follows those of the arguments.
    #[inline]
    #[doc(hidden)]
    pub fn last_slot(&self) -> Option<u64> {
        self.last_slot
    }

    /// Whether [`Program::take_exception`] should follow each launch.
    #[inline]
    #[doc(hidden)]
    pub fn can_raise(&self) -> bool {
        self.error_record.is_some()
    }

    /// Waits for the stream if the kernel can raise, and gives the first exception since the last call.
    #[doc(hidden)]
    pub fn take_exception(&self, stream: &Stream) -> Result<Option<KernelError>> {
        let Some(memory) = &self.error_record else { return Ok(None) };
        stream.synchronize()?;
        let record = memory.to_vec()?;
        let error = KernelError::from_record(&record, &self.info.raise_sites);
        if error.is_some() {
            memory.write(0, &vec![0; record.len()])?;
        }
        Ok(error)
    }
}

fn native_kernel(artifact: &Artifact) -> Result<CpuKernel> {
    let info = artifact.info();
    let code = LoadedCode::load(artifact.code(), &info.entry).map_err(|error| Error::Link(error.to_string()))?;
    let layout = CpuLayout {
        schedule: if info.state_machines { Schedule::StateMachines } else { Schedule::Loops },
        parameter_slots: info.slots + usize::from(info.error_record_bytes().is_some()),
        shared_bytes: info.shared_bytes,
        block_scratch_bytes: info.block_scratch_bytes,
        thread_scratch_bytes: info.thread_scratch_bytes,
        deep_stack: info.deep_stack,
        stops_at_report: info.checked,
    };
    Ok(CpuKernel::new(code.entry(), layout, Arc::new(code)))
}
