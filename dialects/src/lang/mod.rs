//! The kernel language's types, constants and function descriptions, and how the IR stores them.

mod constant;
mod conversion;
mod fp8;
mod function;
mod names;
mod scalar;
mod ty;
mod type_syntax;

pub(crate) use constant::ATTRS as CONSTANT_ATTRS;
pub use constant::{Const, ConstArray};
pub use conversion::{Conversion, Cost};
pub use fp8::{Fp8, Fp8Format};
pub use function::{FunctionInfo, FunctionOptions, Inline, Parameter, ParameterKind};
pub use names::host_names;
pub use scalar::{Scalar, TimeKind, TimeUnit};
pub use ty::{ArrayTy, EnumTy, Field, Layout, RecordTy, Signature, TupleClass, Ty};
