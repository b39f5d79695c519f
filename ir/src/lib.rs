//! Keelback's IR: ops, blocks, regions and values in one arena, with def-use, types, attributes, locations,
//! MLIR-syntax text, a verifier, dominance, the rewriter and diagnostics.
//!
//! This crate knows no dialect but `builtin`, and nothing of Python, passes, targets or LLVM.
//!
//! A [`Module`] is read through its methods and changed only through a [`Rewriter`]. Ops are declared with
//! [`dialect!`].

mod attr;
pub mod builtin;
mod declare;
mod diagnostic;
mod dominance;
mod elementwise;
mod interface;
mod intern;
mod label;
mod location;
mod module;
mod naming;
mod range;
mod registry;
mod rewrite;
pub mod text;
mod types;
mod verify;

pub use attr::{Attr, DialectAttr};
pub use declare::{AttrDef, AttrKind, Constraint, Dialect, Folded, OpDef, Results, Traits, TypeDef};
pub use diagnostic::{Diagnostic, Severity, nearest_name};
pub use dominance::Dominance;
pub use interface::{Effect, EffectKind, Formula, Induction, Meaning, RegionEdge, Term};
pub use intern::intern;
pub use location::{Loc, Source, Span};
pub use module::{Block, Definition, Module, Op, Region, Use, Value};
pub use range::{Range, Relation};
pub use registry::Registry;
pub use rewrite::{Declined, Event, Listener, Mapping, Match, OpBuilder, Pattern, Position, Rewriter, decline};
pub use types::{FloatKind, FunctionType, ParametricType, Type};
pub use verify::verify;

/// A result whose error points into the user's source.
pub type Result<T, E = Diagnostic> = std::result::Result<T, E>;
