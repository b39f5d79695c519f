use keelback::prelude::*;

pass! {
    /// Peels the first iteration of each loop.
    pub struct PeelFirst: "peel-first" on Function;
}

impl Pass for PeelFirst {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        for op in transform::loops_inner_first(ir, function) {
            cx.count("loops peeled", transform::peel(ir, op).is_ok().into());
        }
        Ok(())
    }
}
