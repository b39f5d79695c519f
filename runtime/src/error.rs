//! What can go wrong at run time. Each message is written to be shown to a user as it is.

use crate::Target;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("unknown target '{0}'; the targets are {names}", names = Target::names())]
    UnknownTarget(String),
    /// The target's driver or hardware is missing.
    #[error("the {target} target is not available: {reason}")]
    #[non_exhaustive]
    Unavailable { target: Target, reason: String },
    /// The target's driver is installed, does not say that it has no device, and cannot be used.
    #[error("the {target} target does not work: {reason}")]
    #[non_exhaustive]
    Broken { target: Target, reason: String },
    #[error("there is no {target} device {ordinal}; found {count}")]
    #[non_exhaustive]
    NoSuchDevice { target: Target, ordinal: usize, count: usize },
    #[error("the {target} target does not support {feature}")]
    Unsupported { target: Target, feature: &'static str },
    #[error("out of memory: cannot allocate {requested} bytes; {free} of {total} bytes are free")]
    #[non_exhaustive]
    OutOfMemory { requested: usize, free: usize, total: usize },
    /// A grid, block or shared-memory size that the device or the kernel cannot run.
    #[error("invalid launch: {0}")]
    InvalidLaunch(String),
    #[error("{0}")]
    InvalidArgument(String),
    /// A driver call failed. `name` is the driver's name for `code`.
    #[error("call to {call} results in {name}: {description}")]
    #[non_exhaustive]
    Driver { call: &'static str, code: u32, name: String, description: String },
    /// Loading or linking failed; the text holds the tool's log.
    #[error("{0}")]
    Link(String),
    /// CUDA C did not compile; the text holds NVRTC's log.
    #[error("{0}")]
    Nvrtc(String),
    #[error("{name} was not found; {remedy}")]
    #[non_exhaustive]
    MissingComponent { name: &'static str, remedy: String },
    /// A kernel stopped with a fault that the target could describe.
    #[error("{0}")]
    Kernel(std::sync::Arc<dyn std::error::Error + Send + Sync>),
    #[error(
        "the {0} target was initialized before this process forked, and cannot be used in the child; \
         start child processes with the 'spawn' or 'forkserver' method"
    )]
    Forked(Target),
}
