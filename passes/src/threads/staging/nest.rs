//! Loops and branches, one inside the other, that all pass on the same values. They are staged as one loop.

use keelback_analysis::{Affine, accesses};
use keelback_dialects::scf;
use keelback_ir::{Block, Declined, Induction, Module, Op, Traits, Type, Value};

/// The test of an `scf.if`, and what it must be for the body to run.
pub(super) type Guard = (Value, bool);

pub(super) struct Nest {
    /// From the outermost, with their trip counts.
    pub loops: Vec<(Op, Induction, i64)>,
    pub guards: Vec<Guard>,
    /// The outermost loop's body, and each block within it down to the innermost.
    pub blocks: Vec<Block>,
    /// What the innermost loop carries, and what the innermost block makes of that.
    pub carried: Vec<Value>,
    pub yielded: Vec<Value>,
}

impl Nest {
    pub(super) fn of(module: &Module, affine: &Affine, op: Op) -> Result<Nest, Declined> {
        let mut nest = Nest { loops: vec![], guards: vec![], blocks: vec![], carried: vec![], yielded: vec![] };
        nest.enter_loop(module, affine, op)?;
        while let Some(inner) = nest.yielded.first().and_then(|&first| module.producer(first))
            && module.results(inner) == nest.yielded
            && nest.blocks.last() == Some(&module.block_of(inner))
            && !accesses(module, inner).is_empty()
        {
            let sides: Vec<Block> = module.blocks_of(inner).collect();
            match sides.iter().position(|&side| scf::yielded(module, side) == nest.carried) {
                Some(idle) if module.is(inner, &scf::IF) => {
                    nest.guards.push((module.operand(inner, 0), idle == 1));
                    nest.enter(module, sides[1 - idle]);
                }
                _ if module.is(inner, &scf::FOR) && scf::inits(module, inner) == nest.carried => {
                    nest.enter_loop(module, affine, inner)?;
                }
                _ => break,
            }
        }
        if nest.count() > i32::MAX.into() { Err("it is too long".into()) } else { Ok(nest) }
    }

    /// How often the innermost loop's body is come to.
    pub(super) fn count(&self) -> i64 {
        self.loops.iter().fold(1, |all, level| level.2.saturating_mul(all))
    }

    /// The loop in its innermost block, if there is just one.
    pub(super) fn inner_loop(&self, module: &Module) -> Option<Op> {
        let loops: Vec<Op> = module.ops(*self.blocks.last()?).filter(|&op| module.has(op, Traits::LOOP)).collect();
        loops.first().copied().filter(|_| loops.len() == 1)
    }

    fn enter_loop(&mut self, module: &Module, affine: &Affine, op: Op) -> Result<(), Declined> {
        let is_plain = module.is(op, &scf::FOR) && scf::early_exit(module, op).is_none();
        let induction = module.induction(op).filter(|_| is_plain).ok_or("it may stop early")?;
        let count = affine.trip_count(module, op).and_then(|count| count.exact());
        let count = count.and_then(|count| i64::try_from(count).ok());
        let count = count.filter(|&count| count > 0 && module.ty(induction.variable) == Type::I64);
        self.loops.push((op, induction, count.ok_or("its trip count is not known")?));
        self.carried = scf::carried(module, op).to_vec();
        self.enter(module, scf::body(module, op));
        Ok(())
    }

    fn enter(&mut self, module: &Module, block: Block) {
        self.blocks.push(block);
        self.yielded = scf::yielded(module, block).to_vec();
    }
}
