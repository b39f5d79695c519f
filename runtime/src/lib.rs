//! Devices, memory, streams, events, and the loading and launching of compiled kernels.
//!
//! This crate knows nothing of the IR or of Python: it takes finished code and raw arguments. Each target is one
//! module behind the `Backend` trait. What the targets share (the pool, deferred frees, launch-shape checks) is
//! written once, above it.
//!
//! Dropping a resource never calls a driver and never blocks. The resource is queued, and is reused or released only
//! once the work that might touch it has finished.
//!
//! ```
//! use keelback_runtime::{Device, MemoryKind, Target};
//!
//! let device = Device::open(Target::Cpu, 0)?;
//! let memory = device.allocate(MemoryKind::Device, 4)?;
//! memory.write(0, &[1, 2, 3, 4])?;
//! assert_eq!(memory.to_vec()?, [1, 2, 3, 4]);
//! # Ok::<(), keelback_runtime::Error>(())
//! ```

mod backend;
#[doc(hidden)]
pub mod cpu;
#[doc(hidden)]
pub mod cuda;
mod device;
mod error;
mod fork;
mod launch;
mod memory;
mod module;
#[doc(hidden)]
pub mod opencl;
mod pool;
mod reports;
mod stream;
mod strided;
mod target;

#[doc(hidden)]
pub use self::{
    cpu::{CpuKernel, CpuLayout, Schedule},
    module::Code,
    pool::PoolStatistics,
    reports::{Origin, Report, Reports, Waited, Watch},
    target::{switch, wants_checks},
};
pub use device::{Device, DeviceInfo, MemoryUsage};
pub use error::{Error, Result};
pub use launch::{LaunchConfig, Limits};
pub use memory::{IpcHandle, Memory, MemoryKind};
pub use module::{JitOptions, Kernel, KernelAttributes, Module};
pub use stream::{Event, Stream};
pub use strided::{Axis, StridedCopy};
pub use target::{Choice, Target, choose_target};
