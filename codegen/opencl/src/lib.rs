//! The OpenCL back end: from typed IR to structured OpenCL C 1.2.
//!
//! It knows nothing of LLVM or of devices. What a program needs of its device is written at its top, and checked when
//! it is loaded.
//!
//! - `translate` turns ops into C expressions and statements.
//! - `flow` makes the threads of a block meet at the same barriers, and finds loops and ifs in the graph of blocks.
//! - `c` holds the statements, places the declarations, and prints.

mod c;
mod flow;
mod inline;
mod translate;

pub use inline::InlineAll;
pub use translate::emit;
