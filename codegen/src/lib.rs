//! Everything below the `mlir` stage: MLIR's own conversions, LLVM, libdevice, PTX and host code.
//!
//! The input is MLIR text, so this crate knows nothing of Python, of our passes or of devices. Failures inside MLIR and
//! LLVM come back as an [`Error`]. Threads compile independently of each other.

pub mod cuda;
mod error;
mod fatal;
#[doc(hidden)]
pub mod host;
mod llvm;
#[doc(hidden)]
pub mod mlir;
mod observer;
mod pass_gate;
mod size;
mod spare;

pub use error::{Error, MlirDiagnostic, SourcePosition};
pub use observer::{Dump, DumpStyle, Observer, Stage};
