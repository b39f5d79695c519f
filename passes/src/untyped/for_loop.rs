//! A `for` loop in the form that the frontends write, for the passes that replace one by copies of its body.

use keelback_dialects::{cf, func, py};
use keelback_ir::{Block, Dominance, Mapping, Module, Op, Rewriter, Value};

use super::known::erase_with_operands;

pub(super) struct ForLoop {
    /// The `py.iter`, and the store of its state.
    pub(super) start: Op,
    store: Op,
    pub(super) header: Block,
    /// The header's terminator.
    branch: Op,
    next: Op,
}

fn only(mut ops: impl Iterator<Item = Op>) -> Option<Op> {
    ops.next().filter(|_| ops.next().is_none())
}

/// Gives each call among `ops` a [`py::SITE`], before they are copied.
pub(super) fn name_sites(ir: &mut Rewriter, function: Op, ops: Vec<Op>) {
    let (stem, named) = (func::name_of(ir, function).to_owned(), |op: &Op| ir.attr(*op, py::SITE).is_some());
    let calls: Vec<Op> = ops.into_iter().filter(|op| ir.is(*op, &py::CALL) && !named(op)).collect();
    if calls.is_empty() {
        return;
    }
    let number = |op| ir.str_attr(op, py::SITE)?.rsplit('.').next()?.parse::<usize>().ok();
    let first = ir.walk(function).into_iter().filter_map(number).max().map_or(0, |last| last + 1);
    for (number, call) in (first..).zip(calls) {
        ir.set_attr(call, py::SITE, format!("{stem}.{number}"));
    }
}

impl ForLoop {
    /// The loop that `start` begins.
    pub(super) fn find(module: &Module, start: Op) -> Option<ForLoop> {
        let user = |value, def| only(module.users(value).filter(|&user| module.is(user, def)));
        let store = user(module.is(start, &py::ITER).then(|| module.result(start))?, &py::STORE)?;
        let load = user(module.operand(store, 0), &py::LOAD)?;
        let (test, next) = (user(module.result(load), &py::HAS_NEXT)?, user(module.result(load), &py::NEXT)?);
        let (branch, header) = (user(module.result(test), &cf::COND_BR)?, module.block_of(load));
        let body = module.successors(branch)[0];
        let is_plain = module.ops(header).eq([load, test, branch]) && module.arguments(header).is_empty();
        let only_advances = module.users(module.results(next)[1]).all(|user| module.is(user, &py::STORE));
        let is_entered_once = module.block_of(next) == body && module.predecessors(body).len() == 1;
        let found = ForLoop { start, store, header, branch, next };
        (is_plain && only_advances && is_entered_once && module.arguments(body).is_empty()).then_some(found)
    }

    /// The body's first block, and all that it dominates.
    pub(super) fn body(&self, module: &Module, dominance: &Dominance) -> Vec<Block> {
        let (mut blocks, mut visited) = (vec![module.block_of(self.next)], 0);
        while let Some(&block) = blocks.get(visited) {
            blocks.extend(dominance.children(block));
            visited += 1;
        }
        blocks[1..].sort_unstable();
        blocks
    }

    /// Erases the header's branch, which leaves the body unreachable, and gives the edge that led out of the loop.
    pub(super) fn open(&self, ir: &mut Rewriter) -> (Block, Vec<Value>) {
        let way_out = (ir.successors(self.branch)[1], ir.successor_arguments(self.branch, 1).to_vec());
        ir.at(self.branch).at_end(self.header);
        ir.erase(self.branch);
        way_out
    }

    /// Ends `from` with one iteration of the loop, a copy of `body` for the item that `make` gives, which goes on to `to`.
    pub(super) fn add_iteration(
        &self,
        ir: &mut Rewriter,
        body: &[Block],
        (from, to): (Block, Block),
        make: impl FnOnce(&mut Rewriter) -> Value,
    ) {
        let (function, ops) =
            (ir.owner(ir.region_of(self.header)), body.iter().flat_map(|&block| ir.ops(block)).collect());
        name_sites(ir, function, ops);
        let mut mapping = Mapping::default();
        mapping.map_block(self.header, to);
        let copies = ir.copy_blocks(body, ir.region_of(self.header), &mut mapping);
        copies.iter().rev().for_each(|&copy| ir.move_block_after(copy, from));
        cf::br(ir.at_end(from), copies[0], &[]);

        let [item, state] = [0, 1].map(|result| mapping.value(ir.results(self.next)[result]));
        let next = ir.producer(item).expect("it is a copy of a result");
        ir.users(state).collect::<Vec<_>>().into_iter().for_each(|store| ir.erase(store));
        let taken = make(ir.at(next));
        ir.inherit_name(taken, item);
        ir.replace_all_uses(item, taken);
        ir.erase(next);
    }

    /// Erases what an opened loop has left of its state, and the call that it ran over, once the body is erased.
    pub(super) fn clean_up(&self, ir: &mut Rewriter) {
        if !ir.is_erased(self.branch) || ir.is_erased(self.store) {
            return;
        }
        let cell = ir.operand(self.store, 0);
        let states: Vec<Value> =
            ir.users(cell).filter(|&op| ir.is(op, &py::LOAD)).map(|load| ir.result(load)).collect();
        let tests: Vec<Op> = states.into_iter().flat_map(|state| ir.users(state)).collect();
        if tests.iter().all(|&test| ir.is_dead(test)) && ir.uses(ir.result(self.start)).len() == 1 {
            let call = ir.produced_by(ir.operand(self.start, 0), &py::CALL);
            tests.into_iter().chain([self.store, self.start]).for_each(|op| erase_with_operands(ir, op));
            if let Some(call) = call.filter(|&call| !ir.is_used(ir.result(call))) {
                erase_with_operands(ir, call);
            }
        }
    }
}
