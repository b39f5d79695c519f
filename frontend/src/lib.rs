//! Python to the `py` dialect, from source text or from CPython's bytecode, and the resolver for files.
//!
//! This crate never runs Python and knows nothing of types' rules, passes or targets. What a function's globals mean is
//! asked of `Names`: a [`Program`] answers from a file's text, and the Python package from live objects.

mod bytecode;
mod emit;
mod external;
mod file;
mod literal;
mod source;
mod syntax;
mod unsupported;

#[doc(hidden)]
pub use bytecode::{Code, CodeConstant, Version};
#[doc(hidden)]
pub use emit::Names;
#[doc(hidden)]
pub use external::declare_external;
pub use file::{Entry, Program};
pub use syntax::MAX_FILE_BYTES;
