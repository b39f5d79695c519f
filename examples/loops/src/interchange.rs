use keelback::prelude::*;

pass! {
    /// Exchanges two nested loops if more accesses then go from one element to the next.
    pub struct MakeContiguous: "make-contiguous" on Function;
}

impl Pass for MakeContiguous {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        for outer in ir.find_all(function, &scf::FOR) {
            let Some(inner) = transform::inner_loop(ir, outer) else { continue };
            let strides = cx.analysis::<analysis::Strides>(ir, function);
            let scattered = |along| {
                let accesses = analysis::accesses(ir, inner).into_iter();
                accesses.filter(|&op| !strides.is_contiguous(ir, op, Along::Loop(along))).count()
            };
            if scattered(outer) < scattered(inner) {
                match transform::interchange(ir, cx, outer) {
                    Ok(_) => cx.count("loops exchanged", 1),
                    Err(why) => cx.remark(ir.loc(outer), || format!("these loops keep their order, as {why}")),
                }
            }
        }
        Ok(())
    }
}
