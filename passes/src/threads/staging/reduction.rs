//! The loops that can be staged: they only read, and give results.

use keelback_analysis::{Affine, Along, Strides, cost};
use keelback_dialects::{kern, scf};
use keelback_ir::{Block, Declined, Meaning, Module, Op, Relation, Type, Value};
use rustc_hash::FxHashSet;

use super::replay::{CARRIED, ITERATION, Inputs, MEMORY, Replayable, X, Y, free_values};
use crate::threads::build::{WIDEST, bytes_of};

/// Each takes a buffer in shared memory, and registers on its way there.
const MOST_STAGED: usize = 5;

/// A value of the loop's body that is computed from loads, for an iteration and a place along at most one axis.
pub(super) struct Staged {
    pub value: Value,
    pub axis: Option<usize>,
    pub bytes: i64,
    /// The loads of that iteration that it is computed from.
    pub loads: Vec<Value>,
    /// Whether its loads lie side by side from one iteration to the next, rather than from one thread to the next.
    pub follows_loop: bool,
}

pub(super) struct Reduction {
    pub op: Op,
    pub count: i64,
    pub staged: Vec<Staged>,
    /// The cost of the rest of its body, which each thread does for itself in each iteration.
    pub cost: u64,
    pub has_slow_op: bool,
}

/// Finds them among the loops that lie in no other.
pub(super) struct Search<'a> {
    pub replayable: Replayable<'a>,
    pub affine: &'a Affine,
    pub strides: &'a Strides,
    /// Whether later loops can be given the results of earlier ones.
    pub publishes: bool,
    pub found: Vec<Result<Reduction, (Op, Declined)>>,
}

impl Search<'_> {
    /// `is_dense` unless data, or a test for equality, decides which threads come to the block.
    pub(super) fn block(&mut self, module: &Module, block: Block, is_dense: bool) {
        for op in module.ops(block) {
            if module.is(op, &scf::IF) {
                let test = module.operand(op, 0);
                let is_plain = self.replayable.of(&[test]).is_some_and(|inputs| inputs & MEMORY == 0);
                let is_dense = is_dense && is_plain && !tests_equality(module, test, 8);
                module.blocks_of(op).for_each(|side| self.block(module, side, is_dense));
            } else if module.is_structured(op) {
                let found = if is_dense { self.reduction(module, op) } else { Err("few threads may run it".into()) };
                if found.is_ok() && self.publishes {
                    self.replayable.inputs.extend(module.results(op).iter().map(|&result| (result, X | MEMORY)));
                }
                self.found.push(found.map_err(|why| (op, why)));
            }
            self.replayable.add(module, op);
        }
    }

    fn reduction(&mut self, module: &Module, op: Op) -> Result<Reduction, Declined> {
        let is_plain = module.is(op, &scf::FOR) && scf::early_exit(module, op).is_none();
        let induction = module.induction(op).filter(|_| is_plain).ok_or("it may stop early")?;
        let count = self.affine.trip_count(module, op).and_then(|count| count.exact()).filter(|&count| count > 0);
        let count = count.and_then(|count| i32::try_from(count).ok()).ok_or("its trip count is not known")?;
        if module.effects_within(op).iter().any(|effect| effect.may_write()) {
            return Err("it writes to memory".into());
        }
        let is_number = |&result: &Value| bytes_of(module.ty(result)).is_some();
        if module.results(op).is_empty() || !module.results(op).iter().all(is_number) {
            return Err("it gives no numbers".into());
        }
        let unknown = "it needs a value that cannot be computed ahead, such as one from memory that has been written";
        let bounds = self.replayable.of(&[induction.lower, induction.step]).ok_or(unknown)?;
        self.replayable
            .of(scf::inits(module, op))
            .filter(|_| module.ty(induction.variable) == Type::I64)
            .ok_or(unknown)?;

        let (body, inputs) = (scf::body(module, op), &mut self.replayable.inputs);
        inputs.insert(induction.variable, bounds | ITERATION);
        inputs.extend(scf::carried(module, op).iter().map(|&carried| (carried, CARRIED | X | Y | ITERATION)));
        module.ops(body).for_each(|inner| self.replayable.add(module, inner));
        self.replayable.of(scf::yielded(module, body)).ok_or(unknown)?;

        let mut reduction = Reduction { op, count: count.into(), staged: vec![], cost: 0, has_slow_op: false };
        let (mut waiting, mut seen) = (scf::yielded(module, body).to_vec(), FxHashSet::default());
        while let Some(value) = waiting.pop() {
            let inputs = self.replayable.inputs[&value];
            let Some(producer) = module.producer(value).filter(|_| inputs & ITERATION != 0 && seen.insert(value))
            else {
                continue;
            };
            // In shared memory, a widened integer would take more room and lose its range.
            let widens = matches!(module.meaning(producer), Some(Meaning::SignExtend | Meaning::ZeroExtend));
            match bytes_of(module.ty(value)).filter(|_| !widens) {
                Some(bytes) if inputs & MEMORY != 0 && inputs & (X | Y) != X | Y => {
                    let axis = [X, Y].iter().position(|&bit: &Inputs| inputs & bit != 0);
                    let loads = self.loads_behind(module, value);
                    let mut own = loads.iter().filter(|load| self.replayable.inputs[load] & (X | Y) != 0);
                    let stride = own.next().and_then(|&load| module.producer(load));
                    let stride = stride.map(|load| self.strides.of_access(module, load, Along::Loop(op)));
                    let follows_loop = stride.is_none_or(|stride| stride.is_within(WIDEST as u64));
                    reduction.staged.push(Staged { value, axis, bytes, loads, follows_loop });
                }
                _ if module.is(producer, &kern::LOAD) => return Err("no other thread can do one of its loads".into()),
                _ => {
                    reduction.cost += cost::size(module, producer);
                    reduction.has_slow_op |= cost::is_slow(module, producer);
                    waiting.extend(free_values(module, producer));
                }
            }
        }
        if reduction.staged.is_empty() || reduction.staged.len() > MOST_STAGED {
            return Err(format!("it loads nothing, or over {MOST_STAGED} values").into());
        }
        Ok(reduction)
    }

    fn loads_behind(&self, module: &Module, value: Value) -> Vec<Value> {
        let (mut loads, mut waiting, mut seen) = (vec![], vec![value], FxHashSet::default());
        while let Some(value) = waiting.pop() {
            match module.producer(value) {
                _ if self.replayable.inputs[&value] & ITERATION == 0 || !seen.insert(value) => {}
                Some(op) if module.is(op, &kern::LOAD) => loads.push(value),
                op => waiting.extend(op.into_iter().flat_map(|op| free_values(module, op))),
            }
        }
        loads
    }
}

fn tests_equality(module: &Module, test: Value, depth: u32) -> bool {
    let Some(op) = module.producer(test).filter(|_| depth > 0 && module.ty(test) == Type::I1) else { return false };
    module.meaning(op) == Some(Meaning::Compare) && keelback_dialects::arith::relation(module, op) == Relation::Eq
        || free_values(module, op).into_iter().any(|input| tests_equality(module, input, depth - 1))
}
