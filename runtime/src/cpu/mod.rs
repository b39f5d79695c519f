//! The CPU target. Device memory is host memory, and all work has finished when the call that submits it returns.

mod device;
mod exec;
mod isolate;
mod kernel;
mod memory;

pub(crate) use device::devices;
pub use exec::{CpuKernel, CpuLayout, Schedule, Watch};
pub use isolate::{Death, Isolated, Worker, isolate};
pub use kernel::set_interrupt_check;
pub(crate) use memory::SLACK_BYTES;
