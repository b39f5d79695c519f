use keelback_dialects::kern;
use keelback_ir::{Op, Result, Rewriter};
use keelback_passes::analysis::CallGraph;
use keelback_passes::generic::Inline;
use keelback_passes::{Context, Pass};

use crate::translate::refusal;

keelback_passes::pass! {
    /// Inlines every call, whatever its callee asks for, and refuses recursion. OpenCL C 1.2 has no recursion, and a
    /// function's pointers must each name one kind of memory.
    pub struct InlineAll: "opencl-inline-all" on Module;
}

const MOST_OPS: usize = 500_000;

impl Pass for InlineAll {
    fn run(&self, ir: &mut Rewriter, table: Op, cx: &mut Context) -> Result<()> {
        let graph = cx.analysis::<CallGraph>(ir, table);
        for &function in graph.bottom_up() {
            let mut calls = graph.calls_in(function).into_iter().filter(|_| graph.is_recursive(function));
            if let Some((call, _)) = calls.find(|&(_, callee)| graph.is_recursive(callee)) {
                return Err(
                    refusal(ir, call, "recursion").with_note("OpenCL C forbids it; write the function as a loop")
                );
            }
            ir.remove_attr(function, kern::INLINE);
            ir.remove_attr(function, "no_inline");
        }
        let mut inline = Inline::default();
        inline.limit = MOST_OPS;
        inline.run(ir, table, cx)
    }
}
