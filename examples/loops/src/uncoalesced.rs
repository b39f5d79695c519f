use keelback::prelude::*;

pass! {
    /// Warns of loads from an argument at which the lanes of a warp may not read neighbouring elements.
    pub struct UncoalescedLoads: "uncoalesced-loads" on Function;
}

impl Pass for UncoalescedLoads {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        let strides = cx.analysis::<analysis::Strides>(ir, function);
        for load in ir.find_all(function, &kern::LOAD) {
            let is_argument = matches!(UnderlyingObject::accessed_by(ir, load), UnderlyingObject::Argument(..));
            if is_argument && !strides.is_contiguous(ir, load, Along::Thread(0)) {
                let stride = strides.of_access(ir, load, Along::Thread(0));
                cx.warn(ir.loc(load), format!("this load may not coalesce: its stride in bytes is {stride}"));
            }
        }
        Ok(())
    }
}
