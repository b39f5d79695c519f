//! Making a checked kernel of one at any stage, which takes the checks and some passes that prepare for them.

use keelback_dialects::{kern, py};
use keelback_ir::{Attr, Op, Result, Rewriter};

use crate::check::{CheckBounds, CheckThreads};
use crate::loops::LowerLoops;
use crate::memory::FenceWaits;
use crate::{Context, Pass, Pipeline, Step};

crate::pass! {
    /// Gives a kernel all the checks of a checked run, after any pass that leaves it its arrays. It marks the kernel
    /// `kern.checked`. If that is typed, it also lowers structured loops, and runs `check-bounds` and `check-threads`.
    pub struct InsertChecks: "insert-checks" on Module {
        /// Whether races in global memory count.
        global: bool = true,
        /// As for `check-threads`.
        overlaps: bool = true,
        /// As for `check-bounds`. It is for a kernel that has not been optimised.
        views: bool = false,
    }
}

impl Pass for InsertChecks {
    fn run(&self, ir: &mut Rewriter, root: Op, cx: &mut Context) -> Result<()> {
        let Some(kernel) = kern::entry_function(ir).filter(|&it| ir.attr(it, kern::KERNEL).is_some()) else {
            return Ok(());
        };
        ir.set_attr(kernel, kern::CHECKED, Attr::Unit);
        if ir.walk(kernel).into_iter().any(|op| ir.def(op).dialect() == py::DIALECT.name) {
            return Ok(());
        }
        let (bounds, threads) =
            (CheckBounds { views: self.views }, CheckThreads { global: self.global, overlaps: self.overlaps });
        let steps = [Step::of::<LowerLoops>(), Step::of::<FenceWaits>(), Step::new(bounds), Step::new(threads)];
        cx.run(ir, root, &Pipeline::from_iter(steps))
    }
}
