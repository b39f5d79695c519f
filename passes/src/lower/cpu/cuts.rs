//! Taking a kernel apart at its barriers, so that each thread can stop at one and go on later.

use keelback_dialects::{cf, kern};
use keelback_ir::{Block, Mapping, Module, Op, Region, Rewriter, Traits, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::Liveness;
use crate::lower::LaunchInfo;

/// A value that takes more ops than this to work out again is stored instead.
const MOST_RECOMPUTED_OPS: usize = 32;

/// A place where threads stop.
pub(super) struct Cut {
    /// A branch to `resume`, which passes all that the thread needs afterwards.
    pub(super) jump: Op,
    pub(super) resume: Block,
    /// What each of those values was before the kernel was cut.
    pub(super) saved: Vec<Value>,
}

/// Ends a block after each of these ops, and gives the blocks that follow.
pub(super) fn split_after(ir: &mut Rewriter, ops: &[Op]) -> Vec<Block> {
    let split = |&op: &Op| {
        let (head, next) = (ir.block_of(op), ir.next_op(op).expect("a block ends in a terminator"));
        let tail = ir.split_block(next);
        cf::br(ir.at(op).at_end(head), tail, &[]);
        tail
    };
    // The last first, so that each op moves once.
    let mut tails: Vec<Block> = ops.iter().rev().map(split).collect();
    tails.reverse();
    tails
}

/// The ops of the body that `wanted` accepts, earlier ones first.
pub(super) fn in_order(module: &Module, body: Region, wanted: impl Fn(Op) -> bool) -> Vec<Op> {
    module.reverse_postorder(body).into_iter().flat_map(|block| module.ops(block)).filter(|&op| wanted(op)).collect()
}

fn crossing_values(liveness: &Liveness, resumes: &[Block]) -> Vec<Value> {
    let mut values: Vec<Value> = resumes.iter().flat_map(|&resume| liveness.live_in(resume)).copied().collect();
    values.sort_unstable();
    values.dedup();
    values
}

fn is_entry_constant(module: &Module, op: Op) -> bool {
    module.has(op, Traits::CONSTANT) && is_cheap(module, op) && module.is_entry(module.block_of(op))
}

fn liveness_of_variables(module: &Module, body: Region) -> Liveness {
    Liveness::of_some(module, body, |value| module.producer(value).is_none_or(|op| !is_entry_constant(module, op)))
}

/// Those of the values that [`liveness_of_variables`] leaves out which are used beyond a cut.
fn crossing_constants(module: &Module, body: Region, resumes: &[Block]) -> Vec<Value> {
    let (mut beyond, mut waiting) = (FxHashSet::default(), resumes.to_vec());
    while let Some(block) = waiting.pop() {
        if beyond.insert(block) {
            waiting.extend(module.block_successors(block));
        }
    }
    let first_ops = module.blocks(body).take(1).flat_map(|entry| module.ops(entry));
    let constants = first_ops.filter(|&op| is_entry_constant(module, op)).map(|op| module.result(op));
    constants.filter(|&value| module.users(value).any(|user| beyond.contains(&module.block_of(user)))).collect()
}

/// The `kern.local`s whose memory may be used on both sides of a cut.
pub(super) fn lasting_locals(module: &Module, body: Region, resumes: &[Block]) -> Vec<Op> {
    let mut locals = in_order(module, body, |op| module.is(op, &kern::LOCAL));
    if locals.is_empty() || resumes.is_empty() {
        return vec![];
    }
    let crossing = crossing_values(&liveness_of_variables(module, body), resumes);
    locals.retain(|&local| {
        let (mut seen, mut waiting) = (FxHashSet::default(), vec![module.result(local)]);
        while let Some(address) = waiting.pop() {
            if crossing.binary_search(&address).is_ok() {
                return true;
            }
            for &used in module.uses(address).iter().filter(|_| !seen.contains(&address)) {
                let carries = module.has(used.op, Traits::PURE) || module.has(used.op, Traits::CALL);
                waiting.extend(module.forwarded_to(used));
                waiting.extend(module.results(used.op).iter().filter(|_| carries));
            }
            seen.insert(address);
        }
        false
    });
    locals
}

/// Sees to it that no value but a parameter is used beyond the start of a block in `resumes`, unless it is passed to it.
///
/// Indices and addresses that follow cheaply from parameters and uniform values are worked out again where they are used.
pub(super) fn cut(ir: &mut Rewriter, body: Region, resumes: &[Block], is_uniform: &dyn Fn(Value) -> bool) -> Vec<Cut> {
    if resumes.is_empty() {
        return vec![];
    }
    let is_parameter =
        |module: &Module, value| module.producer(value).is_none() && module.is_entry(module.defining_block(value));
    let mut costs: FxHashMap<Value, usize> = FxHashMap::default();
    for op in in_order(ir, body, |op| is_cheap(ir, op)) {
        let cost = |&operand: &Value| {
            costs.get(&operand).copied().or((is_parameter(ir, operand) || is_uniform(operand)).then_some(0))
        };
        if let Some(sum) =
            ir.operands(op).iter().map(cost).sum::<Option<usize>>().filter(|&sum| sum < MOST_RECOMPUTED_OPS)
        {
            costs.insert(ir.result(op), sum + 1);
        }
    }
    let mut copies: FxHashMap<Block, (Op, Mapping)> = FxHashMap::default();
    // Checks split a kernel into many small blocks, and each of them needs the thread's number.
    let leaders = if LaunchInfo::read(ir).checked { leaders(ir, body, resumes) } else { FxHashMap::default() };
    let leader = |block| leaders.get(&block).copied().unwrap_or(block);
    let mut crossing = crossing_values(&liveness_of_variables(ir, body), resumes);
    crossing.extend(crossing_constants(ir, body, resumes));
    crossing.sort_unstable();
    for value in crossing.into_iter().filter(|it| costs.contains_key(it)) {
        for used in ir.uses(value).to_vec() {
            let block = leader(ir.block_of(used.op));
            if block != leader(ir.defining_block(value)) {
                let first = ir.ops(block).next().unwrap_or(used.op);
                let (first, mapping) = copies.entry(block).or_insert_with(|| (first, Mapping::default()));
                let copy = recompute(ir.at(*first), value, &costs, mapping);
                ir.set_operand(used.op, used.position as usize, copy);
            }
        }
    }
    let liveness = liveness_of_variables(ir, body);
    let mut crossing = crossing_values(&liveness, resumes);
    crossing.retain(|&value| !is_parameter(ir, value));
    pass_explicitly(ir, body, &liveness, &crossing);
    let describe = |&resume: &Block| {
        let saved = liveness.live_in(resume).iter().copied().filter(|value| crossing.binary_search(value).is_ok());
        Cut { jump: ir.incoming(resume)[0].0, resume, saved: saved.collect() }
    };
    resumes.iter().map(describe).collect()
}

/// For each block, one that dominates it, with no cut and no loop header on any way from there.
fn leaders(module: &Module, body: Region, resumes: &[Block]) -> FxHashMap<Block, Block> {
    let mut leaders: FxHashMap<Block, Block> = resumes.iter().map(|&resume| (resume, resume)).collect();
    for block in module.reverse_postorder(body) {
        let common = module.predecessors(block).map(|from| leaders.get(&from).copied());
        let common = common.reduce(|ours, theirs| ours.filter(|_| ours == theirs)).flatten();
        leaders.entry(block).or_insert(common.unwrap_or(block));
    }
    leaders
}

/// Floats are not worked out twice, as the copies might be fused differently.
fn is_cheap(module: &Module, op: Op) -> bool {
    let divides = module.is(op, &kern::FLOORDIV) || module.is(op, &kern::MOD) || module.is(op, &kern::LIBDEVICE);
    let on_floats = module.operands(op).iter().any(|&operand| module.ty(operand).is_float());
    module.has(op, Traits::PURE) && module.results(op).len() == 1 && !on_floats && !divides
}

fn recompute(ir: &mut Rewriter, value: Value, costs: &FxHashMap<Value, usize>, mapping: &mut Mapping) -> Value {
    if let Some(op) = ir.producer(value).filter(|_| costs.contains_key(&value) && mapping.value(value) == value) {
        for operand in ir.operands(op).to_vec() {
            recompute(ir, operand, costs, mapping);
        }
        ir.copy_op(op, mapping);
    }
    mapping.value(value)
}

/// Makes each of the sorted `values` an argument of every block at whose start it is live.
pub(super) fn pass_explicitly(ir: &mut Rewriter, body: Region, liveness: &Liveness, values: &[Value]) {
    let mut arguments: FxHashMap<(Block, Value), Value> = FxHashMap::default();
    for block in ir.blocks(body).collect::<Vec<_>>() {
        let edges = ir.incoming(block);
        for &value in liveness.live_in(block).iter().filter(|value| values.binary_search(value).is_ok()) {
            let argument = ir.add_argument(block, ir.ty(value));
            if let Some(name) = ir.name(value).map(str::to_owned) {
                ir.set_name(argument, &name);
            }
            arguments.insert((block, value), argument);
            edges.iter().for_each(|&(branch, edge)| ir.append_successor_argument(branch, edge, value));
        }
    }
    for &value in values {
        for used in ir.uses(value).to_vec() {
            if let Some(&argument) = arguments.get(&(ir.block_of(used.op), value)) {
                ir.set_operand(used.op, used.position as usize, argument);
            }
        }
    }
}
