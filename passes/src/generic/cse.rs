use std::hash::{Hash, Hasher};

use keelback_ir::{Block, Dominance, Module, Op, Region, Result, Rewriter, Traits, Value};
use rustc_hash::{FxHashMap, FxHasher};
use smallvec::SmallVec;

use super::regions_within;
use crate::{Context, Pass};

crate::pass! {
    /// Replaces an op by an equal one that dominates it, and erases unused ops. Two reads of memory are equal if they
    /// lie in one block with no effect between them.
    pub struct Cse: "cse" on Any;
}

impl Pass for Cse {
    fn run(&self, ir: &mut Rewriter, op: Op, cx: &mut Context) -> Result<()> {
        let mut merger = Merger::default();
        for region in regions_within(ir, op) {
            merger.region(ir, region);
        }
        cx.count("ops replaced", merger.replaced);
        cx.preserve::<Dominance>();
        Ok(())
    }
}

#[derive(Default)]
struct Merger {
    /// The last op with each hash, and for a read, the number of effects and blocks before it.
    known: FxHashMap<u64, (Op, u32)>,
    effects: u32,
    replaced: usize,
    kept: Vec<Op>,
}

impl Merger {
    fn region(&mut self, ir: &mut Rewriter, region: Region) {
        self.known.clear();
        let dominance = Dominance::new(ir, region);
        let mut blocks: Vec<_> = ir.blocks(region).take(1).collect();
        // In the tree's preorder, an op that does not dominate this one will dominate no later one either.
        while let Some(block) = blocks.pop() {
            blocks.extend(dominance.children(block).iter().rev());
            self.block(ir, &dominance, block);
        }
        while let Some(op) = self.kept.pop() {
            if ir.is_dead(op) {
                ir.erase(op);
            }
        }
    }

    fn block(&mut self, ir: &mut Rewriter, dominance: &Dominance, block: Block) {
        self.effects += 1;
        let mut next = ir.ops(block).next();
        while let Some(op) = next {
            next = ir.next_op(op);
            let def = ir.def(op);
            if ir.is_structured(op) {
                ir.blocks_of(op).collect::<Vec<_>>().into_iter().for_each(|inner| self.block(ir, dominance, inner));
            }
            if !def.is_removable() || def.has(Traits::CONVERGENT) || !ir.regions(op).is_empty() {
                self.effects += 1;
                continue;
            }
            self.kept.push(op);
            if def.has(Traits::ALLOCATES) {
                continue;
            }
            let memory = if def.is_deterministic() { 0 } else { self.effects };
            let entry = self.known.entry(hash(ir, op)).or_insert((op, memory));
            let dominates = |earlier| ir.block_of(earlier) == block || dominance.dominates(ir.block_of(earlier), block);
            if entry.0 == op || entry.1 != memory || !dominates(entry.0) || !are_equal(ir, entry.0, op) {
                *entry = (op, memory);
                continue;
            }
            let results = SmallVec::<[Value; 4]>::from(ir.results(entry.0));
            let merge = |ir: &mut Rewriter| {
                // A variable keeps its name when an earlier statement happens to compute the same.
                for (&kept, gone) in results.iter().zip(SmallVec::<[Value; 4]>::from(ir.results(op))) {
                    if ir.name(kept).is_none() && ir.name(gone).is_some() && !def.has(Traits::CONSTANT) {
                        ir.inherit_name(kept, gone);
                    }
                }
                ir.replace(op, &results)
            };
            self.replaced += usize::from(ir.attempt("cse", op, merge).is_ok());
        }
    }
}

fn ordered_operands(module: &Module, op: Op) -> SmallVec<[Value; 4]> {
    let mut operands = SmallVec::from(module.operands(op));
    if module.has(op, Traits::COMMUTATIVE) {
        operands.sort_unstable();
    }
    operands
}

fn hash(module: &Module, op: Op) -> u64 {
    let mut hasher = FxHasher::default();
    (module.def(op), ordered_operands(module, op).as_slice()).hash(&mut hasher);
    module.attrs(op).for_each(|(_, value)| value.hash(&mut hasher));
    module.results(op).iter().for_each(|&result| module.ty(result).hash(&mut hasher));
    hasher.finish()
}

fn are_equal(module: &Module, first: Op, second: Op) -> bool {
    let types = |op| module.results(op).iter().map(|&result| module.ty(result));
    module.def(first) == module.def(second)
        && ordered_operands(module, first) == ordered_operands(module, second)
        && module.attrs(first).eq(module.attrs(second))
        && types(first).eq(types(second))
}
