//! Keelback's dialects, and the vocabulary that the frontends, passes and back ends share: the kernel language's
//! types and constants, the target tree, the libdevice table and the [`Resolver`] trait.
//!
//! This crate must not know how Python is parsed, which passes exist, or anything of LLVM.

pub mod arith;
pub mod cf;
#[doc(hidden)]
pub mod check;
pub mod func;
pub mod gpu;
pub mod kern;
mod lang;
pub mod libdevice;
#[doc(hidden)]
pub mod library;
pub mod llvm;
pub mod math;
pub mod nvvm;
pub mod py;
mod resolver;
pub mod scf;
mod target;
pub mod ub;

use keelback_ir::text::{ParseOptions, parse};
use keelback_ir::{Attr, Registry, Source};

pub use lang::{
    ArrayTy, Const, ConstArray, Conversion, Cost, EnumTy, Field, Fp8, Fp8Format, FunctionInfo, FunctionOptions, Inline,
    Layout, Parameter, ParameterKind, RecordTy, Scalar, Signature, TimeKind, TimeUnit, TupleClass, Ty, host_names,
};
pub use resolver::{Query, Resolver};
pub use target::Target;

/// A registry with all of these dialects.
pub fn registry() -> Registry {
    let dialects = [&py::DIALECT, &kern::DIALECT, &func::DIALECT, &cf::DIALECT, &arith::DIALECT, &math::DIALECT];
    let structured = [&scf::DIALECT, &ub::DIALECT];
    let lowered = [&gpu::DIALECT, &llvm::DIALECT, &nvvm::DIALECT];
    dialects.into_iter().chain(structured).chain(lowered).fold(Registry::default(), Registry::with)
}

/// Reads one attribute of these dialects.
pub fn parse_attr(text: &str) -> Option<Attr> {
    let source = Source::new("<attribute>", format!("module attributes {{value = {text}}} {{}}"));
    let module = parse(&source, &registry().into(), &ParseOptions::default()).ok()?;
    module.attr(module.root(), "value").cloned()
}
