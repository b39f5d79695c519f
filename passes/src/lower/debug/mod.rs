//! Debug information on CUDA, as the attributes of MLIR's `llvm` dialect.
//!
//! Calls are inlined as they always are, so that a kernel behaves alike under a debugger. Each inlined call is described
//! as a function of its own, with its own variables.

mod layout;
mod scopes;
mod variables;

use keelback_dialects::library;
use keelback_ir::{Attr, Loc};
pub use scopes::DescribeScopes;
pub use variables::LowerMarks;

/// The frames of a location that the user sees, outermost first.
fn visible_frames(loc: &Loc) -> Vec<&Loc> {
    let is_library = |frame: &Loc| frame.source().is_some_and(|source| source.name().starts_with(library::FILE_PREFIX));
    let mut frames: Vec<&Loc> = loc.frames().filter(|frame| frame.caller().is_none() || !is_library(frame)).collect();
    frames.reverse();
    frames
}

/// Tells the calls that were inlined into one function apart: the place of each call on the way, and its callee.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Instance(Vec<(Option<keelback_ir::Span>, Option<Attr>)>);

impl Instance {
    /// The one that the last of `frames` lies in.
    fn of(frames: &[&Loc]) -> Instance {
        Instance(frames.windows(2).map(|call| (call[0].span(), call[1].scope().cloned())).collect())
    }
}
