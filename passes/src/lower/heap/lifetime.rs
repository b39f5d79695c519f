//! Where the memory that an op gives is last used.

use keelback_analysis::Liveness;
use keelback_dialects::{func, kern};
use keelback_ir::{Block, Module, Op, Traits, Type, Value};
use rustc_hash::FxHashSet;

use crate::places::{Places, is_place};

#[derive(Clone, Copy)]
pub(super) enum Point {
    Before(Op),
    /// A branch, and the position of its successor.
    Edge(Op, usize),
}

/// A point beyond which nothing uses the memory.
pub(super) struct End {
    pub(super) point: Point,
    /// Whether the op may run again. If so, there are also ends where that is no longer true.
    pub(super) may_repeat: bool,
}

pub(super) struct Lifetimes {
    blocks: Vec<Block>,
    liveness: Liveness,
}

impl Lifetimes {
    pub(super) fn new(module: &Module, function: Op) -> Lifetimes {
        Lifetimes {
            blocks: module.blocks_of(function).collect(),
            liveness: Liveness::new(module, module.regions(function)[0]),
        }
    }

    /// All but those that a return follows at once. It has none if its address is put where it cannot be followed.
    pub(super) fn ends(&self, module: &Module, site: Op) -> Vec<End> {
        let is_flat = |&block: &Block| module.ops(block).all(|op| module.regions(op).is_empty());
        let Some(names) = names_of(module, module.result(site)).filter(|_| self.blocks.iter().all(is_flat)) else {
            return vec![];
        };
        let holds = |values: &[Value]| values.iter().any(|value| names.contains(value));
        let is_held_in = |block| holds(self.liveness.live_in(block)) || holds(module.arguments(block));
        let home = module.block_of(site);
        let mut later = reached(home, |block| module.block_successors(block).to_vec());
        let earlier = reached(home, |block| module.predecessors(block).collect());
        later.insert(home);
        let only_returns = |first: Op| {
            let mut rest = std::iter::successors(Some(first), |&op| module.next_op(op));
            rest.find(|&op| {
                module.has(op, Traits::TERMINATOR) || module.has(op, Traits::CALL) || module.has(op, Traits::ALLOCATES)
            })
            .is_some_and(|op| module.is(op, &func::RETURN))
        };
        let mut ends = vec![];
        for &block in self.blocks.iter().filter(|block| later.contains(block)) {
            let (Some(first), Some(branch)) = (module.ops(block).next(), module.last_op(block)) else { continue };
            let successors = module.block_successors(block);
            let (is_held_out, may_repeat) = (successors.iter().any(|&to| is_held_in(to)), earlier.contains(&block));
            if !is_held_out {
                let last_use =
                    module.ops(block).filter(|&op| holds(module.all_operands(op)) || holds(module.results(op))).last();
                let next = last_use.map_or(is_held_in(block).then_some(first), |op| module.next_op(op));
                ends.extend(
                    next.filter(|&op| !only_returns(op)).map(|op| End { point: Point::Before(op), may_repeat }),
                );
            }
            for (edge, &to) in successors.iter().enumerate().filter(|&(_, &to)| !is_held_in(to)) {
                let still_repeats = earlier.contains(&to);
                if (is_held_out || may_repeat && !still_repeats) && !module.ops(to).next().is_some_and(only_returns) {
                    ends.push(End { point: Point::Edge(branch, edge), may_repeat: still_repeats });
                }
            }
        }
        ends
    }
}

/// The blocks that are one or more steps from `start`.
fn reached(start: Block, step: impl Fn(Block) -> Vec<Block>) -> FxHashSet<Block> {
    let (mut found, mut waiting) = (FxHashSet::default(), step(start));
    while let Some(block) = waiting.pop() {
        if found.insert(block) {
            waiting.extend(step(block));
        }
    }
    found
}

/// The values that may lead to some memory: arrays, addresses, and the numbers that are computed from an address.
fn names_of(module: &Module, memory: Value) -> Option<Places> {
    let (mut found, mut next) = (Places::from_iter([memory]), 0);
    while let Some(&name) = found.get_index(next) {
        next += 1;
        for &used in module.uses(name) {
            let (op, def) = (used.op, module.def(used.op));
            let is_passed = module.has(op, Traits::CALL) || def == &kern::ADDRESS_CAST;
            let is_reached = used.position == 0
                && (module.has(op, Traits::INDEXED) || [&kern::GROW, &kern::ITEMS, &kern::COUNT].contains(&def));
            let is_index = module.has(op, Traits::INDEXED) && used.position as usize <= kern::array_of(module, op).rank;
            if let Some(argument) = module.forwarded_to(used) {
                found.insert(argument);
            } else if is_passed || def.is_deterministic() || is_reached || is_index || def == &kern::PRINT {
                let makes_numbers = is_passed || !is_place(module, name) && def.is_deterministic();
                let may_lead = |&&result: &&Value| {
                    is_place(module, result)
                        || makes_numbers && module.ty(result) != Type::I1 && !module.ty(result).is_float()
                };
                found.extend(module.results(op).iter().filter(may_lead));
            } else if !module.has(op, Traits::TERMINATOR) {
                return None;
            }
        }
    }
    Some(found)
}
