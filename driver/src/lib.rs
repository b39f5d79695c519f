//! Keelback compiles GPU kernels written in Python. This crate puts its parts together: each target's pipeline, the
//! [`Compiler`] that other crates extend, and the command line.
//!
//! It knows nothing of a running Python interpreter.
//!
//! What this documentation shows keeps working in later releases. Items marked `#[doc(hidden)]` are there for
//! Keelback's own crates, and may change in any release.
//!
//! ```no_run
//! use keelback::prelude::*;
//!
//! fn main() -> ExitCode {
//!     Compiler::builder().main()
//! }
//! ```

mod backend;
mod cli;
mod compilation;
mod compiler;
mod gpu_limits;
#[doc(hidden)]
pub mod jit;
mod pipelines;
mod program;
#[doc(hidden)]
pub mod reference;
mod selectable;
mod stage;
mod upstream;
#[doc(hidden)]
pub mod watch;
#[doc(hidden)]
pub mod workbench;

pub use backend::TargetDef;
pub use compilation::{Compilation, Options};
pub use compiler::{Compiler, CompilerBuilder, Place};
pub use keelback_codegen as codegen;
pub use keelback_dialects as dialects;
pub use keelback_frontend as frontend;
pub use keelback_ir as ir;
pub use keelback_opencl as opencl;
pub use keelback_runtime as runtime;
pub use pipelines::Row;
pub use program::{Argument, ArrayArgument, Artifact, KernelError, Program};
pub use stage::Stage;

/// The pass manager, analyses, type inference and its builtins, rewrites and lowerings.
pub mod passes {
    pub use keelback_passes::*;
    pub use keelback_typing::{InferTypes, builtins};

    /// Every pass of this module, with its default options.
    pub fn registry() -> PassRegistry {
        [Step::of::<InferTypes>()].into_iter().chain(keelback_passes::registry().iter().cloned()).collect()
    }
}

/// What most patterns, passes and dialects need.
pub mod prelude {
    pub use std::process::ExitCode;

    pub use keelback_dialects::{ArrayTy, Layout, Target, arith, cf, func, kern, math, py, scf, ub};
    pub use keelback_ir::{
        Attr, Block, Declined, Diagnostic, Loc, Mapping, Match, Module, Op, Pattern, Position, Region, Result,
        Rewriter, Type, Use, Value, decline,
    };
    pub use keelback_ir::{AttrDef, AttrKind, Constraint, Folded, OpDef, Results, Traits, dialect};
    pub use keelback_ir::{Effect, EffectKind, Formula, Induction, Meaning, Range, RegionEdge, Term};
    pub use keelback_passes::analysis::{Along, Direction, Overlap, Stride, UnderlyingObject};
    pub use keelback_passes::{Analysis, Anchor, Context, ContextPattern, Pass, PatternPass, PatternSet};
    pub use keelback_passes::{analysis, generic, pass, transform};

    pub use crate::{Compiler, CompilerBuilder, Place};
}
