//! Running several copies of a block op by op, so that what is the same in all of them is done once.

use keelback_dialects::{arith, scf, ub};
use keelback_ir::{Block, Mapping, Meaning, Module, Op, Rewriter, Type, Use, Value};
use rustc_hash::FxHashSet;

/// The plan for copies of a block that differ in a few values, as iterations or threads do. It checks no legality:
/// the caller knows that the copies' effects may be interleaved.
pub struct Lockstep {
    block: Block,
    varying: FxHashSet<Value>,
    /// The branches and loops that the copies take differently, and so run one after the other.
    in_turn: FxHashSet<Op>,
    /// The branches that they may take differently but are expected not to.
    expected: FxHashSet<Op>,
}

/// A value of the original, in one of the copies.
type Slot = (usize, Value);

impl Lockstep {
    /// The copies differ in `seeds`. At each `scf.if` in `expected` they go on together if they agree, and else give up;
    /// no such op may lie in a loop or follow an effect.
    pub fn new(module: &Module, block: Block, seeds: &[Value], expected: &[Op]) -> Lockstep {
        let (varying, in_turn, mut agreed) = Default::default();
        let mut plan = Lockstep { block, varying, in_turn, expected: FxHashSet::default() };
        let inside: FxHashSet<Op> = module.ops(block).flat_map(|op| module.walk(op).into_iter().chain([op])).collect();
        let mut waiting = seeds.to_vec();
        waiting.extend(
            inside.iter().copied().filter(|&op| is_repeated_by_nature(module, op)).flat_map(|op| module.results(op)),
        );
        while let Some(value) = waiting.pop() {
            if !plan.varying.insert(value) {
                continue;
            }
            for &used in module.uses(value) {
                let (destinations, parent) = (module.destinations(used), module.parent_op(used.op));
                let ends_region = module.next_op(used.op).is_none() && module.block_of(used.op) != block;
                match if ends_region { parent } else { Some(used.op) } {
                    _ if !inside.contains(&used.op) || module.last_op(block) == Some(used.op) => {}
                    _ if !destinations.is_empty() => waiting.extend(destinations),
                    Some(op) if expected.contains(&op) => _ = FxHashSet::insert(&mut agreed, op),
                    Some(op) if module.is_structured(op) => {
                        let leaves = |outer: &Op| scf::early_exit(module, *outer).is_some_and(|exit| exit.guard == op);
                        for op in parent.filter(leaves).into_iter().chain([op]) {
                            plan.in_turn.insert(op);
                            waiting.extend(module.results(op));
                        }
                    }
                    op => waiting.extend(op.iter().flat_map(|&op| module.results(op))),
                }
            }
        }
        plan.expected = agreed.into_iter().filter(|&op| plan.runs_together(module, op)).collect();
        plan
    }

    pub fn is_varying(&self, value: Value) -> bool {
        self.varying.contains(&value)
    }

    /// Whether the copies come to the op together, and go through it together if it has regions.
    pub fn runs_together(&self, module: &Module, op: Op) -> bool {
        !module.ancestors(op).any(|around| self.in_turn.contains(&around))
    }

    /// Whether each copy does the op for itself.
    pub fn is_repeated(&self, module: &Module, op: Op) -> bool {
        let differs = || module.operands(op).iter().any(|&operand| self.is_varying(operand));
        !self.runs_together(module, op) || !module.is_structured(op) && (is_repeated_by_nature(module, op) || differs())
    }

    /// Inserts the code, but for the block's terminator. Each mapping says what the seeds are in its copy. If the copies
    /// may give up, this gives the `i1` that says whether they have.
    pub fn emit(&self, ir: &mut Rewriter, copies: &mut [Mapping]) -> Option<Value> {
        let first = ir.ops(self.block).next()?;
        self.emit_from(ir, first, copies, &[]).1
    }

    /// One slot for each value, or one in each copy if the value that `like` gives for its position varies.
    fn spread(&self, values: &[Value], copies: usize, like: impl Fn(usize) -> Option<Value>) -> Vec<Slot> {
        let count = |position| if like(position).is_some_and(|value| self.is_varying(value)) { copies } else { 1 };
        values.iter().enumerate().flat_map(|(at, &value)| (0..count(at)).map(move |copy| (copy, value))).collect()
    }

    fn operand_slots(&self, module: &Module, op: Op, copies: usize) -> Vec<Slot> {
        let destination = |position| module.destinations(Use { op, position: position as u32 }).first().copied();
        self.spread(module.operands(op), copies, destination)
    }

    /// Has each of `new` stand for its slot among `old`.
    fn bind(&self, copies: &mut [Mapping], old: &[Value], new: &[Value]) {
        for ((copy, old), &new) in self.spread(old, copies.len(), |at| Some(old[at])).into_iter().zip(new) {
            let sharers = if self.is_varying(old) { copy..copy + 1 } else { 0..copies.len() };
            copies[sharers].iter_mut().for_each(|mapping| mapping.map_value(old, new));
        }
    }

    fn types(&self, module: &Module, values: &[Value], copies: usize) -> Vec<Type> {
        self.spread(values, copies, |at| Some(values[at])).into_iter().map(|(_, value)| module.ty(value)).collect()
    }

    /// Emits the ops from `op` up to its block's terminator. Gives the `wanted` values, and whether the copies gave up.
    fn emit_from(
        &self,
        ir: &mut Rewriter,
        mut op: Op,
        copies: &mut [Mapping],
        wanted: &[Slot],
    ) -> (Vec<Value>, Option<Value>) {
        let mut gave_up = None;
        while let Some(mut next) = ir.next_op(op) {
            if let Some(gave_up) = gave_up {
                let types: Vec<Type> = wanted.iter().map(|slot| ir.ty(slot.1)).collect();
                let rest = |ir: &mut Rewriter, copies: &mut _| self.emit_from(ir, op, copies, wanted);
                return choose(ir, gave_up, &types, copies, &|ir, _| give_up(ir, &types), &rest);
            }
            if self.in_turn.contains(&op) {
                let group = self.group(ir, op);
                copies.iter_mut().for_each(|copy| group.iter().for_each(|&op| _ = ir.copy_op(op, copy)));
                next = ir.next_op(group[group.len() - 1]).expect("a terminator follows");
            } else if self.expected.iter().any(|&inner| ir.ancestors(inner).any(|around| around == op)) {
                gave_up = self.emit_expected(ir, op, copies);
            } else if ir.is_structured(op) {
                self.emit_structured(ir, op, copies);
            } else if self.is_repeated(ir, op) {
                copies.iter_mut().for_each(|copy| _ = ir.copy_op(op, copy));
            } else {
                let copy = ir.copy_op(op, &mut copies[0]);
                copies.iter_mut().for_each(|mapping| mapping.map_values(ir.results(op), ir.results(copy)));
            }
            op = next;
        }
        (wanted.iter().map(|&(copy, value)| copies[copy].value(value)).collect(), gave_up)
    }

    /// The op, with the branches on where it says that control goes next. Kept side by side, those cost nothing.
    fn group(&self, module: &Module, first: Op) -> Vec<Op> {
        let mut group = vec![first];
        while let Some(test) = module.next_op(group[group.len() - 1])
            && module.meaning(test) == Some(Meaning::Compare)
            && module.producer(module.operand(test, 0)).is_some_and(|producer| group.contains(&producer))
            && let Some(branch) = module.next_op(test).filter(|branch| self.in_turn.contains(branch))
            && module.operand(branch, 0) == module.result(test)
        {
            group.extend([test, branch]);
        }
        group
    }

    fn emit_structured(&self, ir: &mut Rewriter, op: Op, copies: &mut [Mapping]) {
        let (position, def, count) = (ir.position(), ir.def(op), copies.len());
        let operands: Vec<_> = self.operand_slots(ir, op, count).iter().map(|&(at, it)| copies[at].value(it)).collect();
        let (types, loc) = (self.types(ir, ir.results(op), count), ir.loc(op).clone());
        let new = ir.use_loc(loc).build(def).operands(operands).results(types).attrs_of(op).create();
        for (number, region) in ir.regions(op).to_vec().into_iter().enumerate() {
            let Some(old) = ir.blocks(region).next() else { continue };
            let block = ir.append_block(ir.regions(new)[number], &self.types(ir, ir.arguments(old), count));
            self.bind(copies, ir.arguments(old), ir.arguments(block));
            let (first, end) = (ir.ops(old).next().expect("a block has a terminator"), scf::end(ir, old));
            let wanted = self.operand_slots(ir, end, count);
            let (values, def) = (self.emit_from(ir.at_end(block), first, copies, &wanted).0, ir.def(end));
            ir.at_end(block).build(def).operands(values).create();
        }
        self.bind(copies, ir.results(op), ir.results(new));
        ir.set_position(position);
    }

    /// Emits an `scf.if` in which the copies may give up.
    fn emit_expected(&self, ir: &mut Rewriter, op: Op, copies: &mut [Mapping]) -> Option<Value> {
        let (types, loc) = (self.types(ir, ir.results(op), copies.len()), ir.loc(op).clone());
        let side = |side| {
            move |ir: &mut Rewriter, copies: &mut [Mapping]| {
                let Some(block) = scf::block(ir, op, side) else { return (vec![], None) };
                let wanted = self.operand_slots(ir, scf::end(ir, block), copies.len());
                let first = ir.ops(block).next().expect("a block has a terminator");
                self.emit_from(ir, first, copies, &wanted)
            }
        };
        let mut tests: Vec<Value> = copies.iter().map(|copy| copy.value(ir.operand(op, 0))).collect();
        tests.dedup();
        let combined = |ir: &mut Rewriter, def| tests[1..].iter().fold(tests[0], |a, &b| ir.create(def, [a, b]));
        let not_all = |ir: &mut Rewriter, copies: &mut [Mapping]| {
            if tests.len() == 1 {
                return side(1)(ir, copies);
            }
            let any = combined(ir, &arith::ORI);
            choose(ir, any, &types, copies, &|ir, _| give_up(ir, &types), &side(1))
        };
        let all = combined(ir.use_loc(loc), &arith::ANDI);
        let (values, gave_up) = choose(ir, all, &types, copies, &side(0), &not_all);
        self.bind(copies, ir.results(op), &values);
        gave_up
    }
}

/// Doing such an op twice is not the same as doing it once.
fn is_repeated_by_nature(module: &Module, op: Op) -> bool {
    let effects = module.effects(op);
    let updates = effects.iter().any(|it| it.may_write()) && effects.iter().any(|it| it.may_read());
    updates && !module.has(op, keelback_ir::Traits::CONVERGENT)
        || !module.regions(op).is_empty() && !module.is_structured(op)
}

type Side<'a> = &'a dyn Fn(&mut Rewriter, &mut [Mapping]) -> (Vec<Value>, Option<Value>);

fn give_up(ir: &mut Rewriter, types: &[Type]) -> (Vec<Value>, Option<Value>) {
    (types.iter().map(|&ty| ub::poison(ir, ty)).collect(), Some(arith::constant(ir, true.into())))
}

/// Makes an `scf.if` that gives values of `types`, and whether the copies have given up.
fn choose(
    ir: &mut Rewriter,
    condition: Value,
    types: &[Type],
    copies: &mut [Mapping],
    then: Side,
    otherwise: Side,
) -> (Vec<Value>, Option<Value>) {
    let position = ir.position();
    let (op, blocks) = scf::new_if(ir, condition, &[types, &[Type::I1]].concat());
    for (block, side) in blocks.into_iter().zip([then, otherwise]) {
        let (mut values, gave_up) = side(ir.at_end(block), copies);
        values.push(gave_up.unwrap_or_else(|| arith::constant(ir.at_end(block), false.into())));
        scf::yield_values(ir, block, &values);
    }
    ir.set_position(position);
    let mut results = ir.results(op).to_vec();
    let gave_up = results.pop();
    (results, gave_up)
}
