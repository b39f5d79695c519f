//! Shrinks a module for as long as a judge finds it interesting.
//!
//! Each [`Mutator`] lists the places where it could act. It is tried on all of them at once, then on halves, quarters
//! and so on, as in delta debugging. The judge sees only candidates that verify and are smaller.

mod mutators;
mod stand_in;

use keelback_ir::{Module, Result, Rewriter, Traits, verify};

use self::mutators::{MUTATORS, Mutator};

pub(crate) trait Judge {
    /// An error ends the reduction.
    fn is_interesting(&mut self, candidate: &Module) -> Result<bool>;

    /// The last candidate is the best so far.
    fn improved(&mut self, _best: &Module, _how: &str) -> Result<()> {
        Ok(())
    }
}

/// The ops in the module, not counting the module itself.
pub(crate) fn count_ops(module: &Module) -> usize {
    module.walk(module.root()).len()
}

/// What every accepted candidate lowers, so that the search ends. Constants count last, as they stand in for ops.
fn size(module: &Module) -> [usize; 3] {
    let ops = module.walk(module.root());
    let details = ops.iter().map(|&op| {
        let blocks = module.regions(op).iter().flat_map(|&region| module.blocks(region));
        let inside: usize = blocks.map(|block| 1 + module.arguments(block).len()).sum();
        // A constant is simpler than any other op, even one without operands.
        let own = if module.has(op, Traits::CONSTANT) { 0 } else { 1 + module.attrs(op).len() };
        inside + own + module.all_operands(op).len() + module.successors(op).len()
    });
    let working = ops.iter().filter(|&&op| !module.has(op, Traits::CONSTANT)).count();
    [working, ops.len(), details.sum()]
}

/// Leaves the smallest interesting module that was found in `best`, even after an error.
pub(crate) fn reduce(best: &mut Module, judge: &mut dyn Judge) -> Result<()> {
    loop {
        let before = size(best);
        for mutator in MUTATORS {
            sweep(best, mutator, judge)?;
        }
        if size(best) == before {
            return Ok(());
        }
    }
}

fn sweep(best: &mut Module, mutator: &Mutator, judge: &mut dyn Judge) -> Result<()> {
    let mut at_once = usize::MAX;
    while at_once > 1 {
        // Ids are the same in a clone, so the sites stay meaningful as candidates are accepted.
        let sites = (mutator.sites)(best);
        at_once = at_once.div_ceil(2).min(sites.len()).max(1);
        // Last first: a user goes before what it uses.
        for chunk in sites.rchunks(at_once) {
            let mut candidate = best.clone();
            let mut ir = Rewriter::new(&mut candidate);
            for &site in chunk.iter().rev() {
                if !ir.is_erased(site.op) {
                    (mutator.apply)(&mut ir, site);
                }
            }
            let is_valid = |candidate: &Module| verify(candidate, candidate.root()).is_ok();
            if size(&candidate) < size(best) && is_valid(&candidate) && judge.is_interesting(&candidate)? {
                *best = candidate;
                judge.improved(best, mutator.name)?;
            }
        }
    }
    Ok(())
}
