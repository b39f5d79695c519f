//! The OpenCL back end: from typed IR to structured OpenCL C 1.2.
//!
//! It knows nothing of LLVM or of devices. What a program needs of its device is written at its top, and checked when
//! it is loaded.
//!
//! - `translate` turns ops into C expressions and statements. Loops and ifs come from those of `raise-loops`.
//! - `meet` makes the threads of a block meet at the same barriers.
//! - `c` holds the statements, places the declarations, and prints.

mod c;
mod inline;
mod meet;
mod translate;

pub use inline::InlineAll;
pub use translate::{emit, raising};
