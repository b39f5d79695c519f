//! The OpenCL target, through the system's ICD loader, which is opened when a device is first asked for.
//!
//! It needs OpenCL 1.2. Buffers have no addresses there, so this module makes some up: see `buffers`.

mod api;
mod buffers;
mod device;
mod gate;
mod host_memory;
mod listing;
mod manifest;
mod program;
mod queues;
mod strided_copy;

pub use device::Accelerator;
pub(crate) use listing::devices;
pub use listing::{Description, DeviceKind, describe_all};
