use keelback_analysis::Facts;
use keelback_dialects::kern;
use keelback_ir::{Diagnostic, Op, Result, Rewriter};

use crate::{Context, Pass};

crate::pass! {
    /// Promises launch facts for the typed kernel, as the launcher does for each variant that it compiles.
    pub struct AssumeFacts: "assume-facts" on Module {
        /// The value of the `kern.facts` attribute.
        facts: Facts = Facts::default(),
    }
}

impl AssumeFacts {
    pub fn new(facts: Facts) -> AssumeFacts {
        AssumeFacts { facts }
    }
}

impl Pass for AssumeFacts {
    fn run(&self, ir: &mut Rewriter, _: Op, _: &mut Context) -> Result<()> {
        let kernel = kern::entry_function(ir).filter(|&entry| ir.attr(entry, kern::KERNEL).is_some());
        let kernel = kernel.ok_or_else(|| Diagnostic::plain("only a kernel has launch facts"))?;
        let count = ir.entry_block(kernel).map_or(0, |entry| ir.arguments(entry).len());
        let measured = self.facts.ranges.keys().filter_map(|quantity| quantity.argument());
        let listed = self.facts.small.iter().chain(&self.facts.apart).copied();
        if let Some(position) = measured.chain(listed).find(|position| *position >= count) {
            return Err(Diagnostic::plain(format!("a fact names arg{position}, which the kernel does not have")));
        }
        self.facts.write(ir, kernel);
        Ok(())
    }
}
