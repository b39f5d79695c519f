//! `keelback`, with passes that exist only to be tested.

mod planted;
mod transforms;

use keelback::prelude::*;

pass! {
    /// Fails in functions called `bad`.
    struct Fail: "test-fail" on Function {
        /// `error`, `panic` or `break`, which leaves the IR invalid.
        how: String = "error".into(),
    }
}

impl Pass for Fail {
    fn run(&self, ir: &mut Rewriter, function: Op, _: &mut Context) -> Result<()> {
        match self.how.as_str() {
            _ if ir.symbol_name(function) != Some("bad") => {}
            "panic" => panic!("it was asked to"),
            "break" => ir.erase(ir.walk(function)[0]),
            _ => return Err(Diagnostic::error(ir.loc(function), "this function is bad")),
        }
        Ok(())
    }
}

pass! {
    /// Warns of each function, and remarks on its loops.
    struct Report: "test-report" on Function;
}

impl Pass for Report {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        cx.warn(ir.loc(function), "this is a function");
        let loops = cx.analysis::<analysis::Loops>(ir, function).inner_first().len();
        cx.remark(ir.loc(function), || format!("it has {loops} loops"));
        Ok(())
    }
}

pass! {
    /// Asks for an analysis of the wrong kind of op.
    struct Misask: "test-misask" on Function {
        /// Whether to ask for one of a module, and not one of a function.
        module: bool = false,
    }
}

impl Pass for Misask {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        if self.module {
            cx.analysis::<analysis::CallGraph>(ir, function);
        } else {
            cx.analysis::<analysis::Divergence>(ir, ir.root());
        }
        Ok(())
    }
}

pass! {
    /// On the CPU, erases each mask of low bits that changes nothing.
    struct DropMasks: "test-drop-masks" on Function {
        /// The mask to look for.
        mask: i64 = 255,
    }
}

impl Pass for DropMasks {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        let mask = self.mask;
        let pattern = ContextPattern::new("drop-mask", &arith::ANDI, move |ir, op, cx| {
            let ([value, bits], ranges) = (ir.first_operands(op), cx.analysis::<analysis::Ranges>(ir, function));
            if !cx.target().inherits(Target::CPU) || ir.constant_int(bits) != Some(mask) {
                return decline("it is another target or mask");
            }
            if !ranges.operand(ir, op, 0).lies_in(Range::new(0, mask)) {
                return decline("it may clear a bit");
            }
            ir.replace(op, [value])
        });
        cx.apply_patterns(ir, function, &PatternSet::default().with(pattern)).map(drop)
    }
}

fn swap_kind(ir: &mut Rewriter, op: Op) -> Match {
    let operands = ir.first_operands::<2>(op);
    let other = ir.create(if ir.is(op, &arith::ADDI) { &arith::SUBI } else { &arith::ADDI }, operands);
    ir.replace(op, [other])
}

fn change_and_decline(ir: &mut Rewriter, op: Op) -> Match {
    ir.set_attr(op, "changed", true);
    decline("it thought better of it")
}

fn main() -> ExitCode {
    let [to_sub, to_add] = [("add-to-sub", &arith::ADDI), ("sub-to-add", &arith::SUBI)]
        .map(|(name, root)| Pattern::new(name, root, swap_kind));
    planted::plant(Compiler::builder())
        .pass(Fail::default())
        .pass(Report::default())
        .pass(Misask::default())
        .pass(DropMasks::default())
        .pass(transforms::Transform::default())
        .pass(transforms::UpdateSsa::default())
        .pass(PatternPass::new("test-add-to-sub", "Turns additions into subtractions.", [to_sub]))
        .pass(PatternPass::new("test-cycle", "Applies patterns that undo each other.", [to_sub, to_add]))
        .pass(Pattern::new("test-fickle", &arith::ADDI, change_and_decline))
        .main()
}
