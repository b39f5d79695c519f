//! Dataflow solvers: a sparse one here, and a [`dense`] one.
//!
//! This is a sparse, forward, optimistic dataflow solver, after Wegman and Zadeck's conditional constant propagation.
//!
//! A value has no fact until a path reaches its definition, and facts only grow from there. `sccp` is an example.

pub mod dense;

use std::collections::VecDeque;

use keelback_ir::{Block, Module, Op, Region, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// A lattice of facts about values, and what each op does to them.
pub trait Transfer {
    type Fact: Clone + PartialEq;

    /// What holds for any value of its type.
    fn unknown(&mut self, module: &Module, value: Value) -> Self::Fact;

    /// What holds for a value that may be as either fact says. Repeated joins must stop growing.
    fn join(&mut self, old: &Self::Fact, new: &Self::Fact) -> Self::Fact;

    /// What holds for `result` of `op`, given the facts about the op's own operands.
    fn result(&mut self, module: &Module, op: Op, result: Value, operands: &[Self::Fact]) -> Self::Fact;

    /// Whether the branch may go to its successor at `edge`.
    fn may_take(&mut self, _module: &Module, _branch: Op, _edge: usize, _operands: &[Self::Fact]) -> bool {
        true
    }

    /// Whether a structured op's condition, of which `fact` is known, may be `value`.
    fn may_be(&mut self, _fact: &Self::Fact, _value: bool) -> bool {
        true
    }
}

pub struct Solution<F> {
    facts: FxHashMap<Value, F>,
    reached: FxHashSet<Block>,
}

impl<F> Solution<F> {
    /// `None` for a value that no path reaches.
    pub fn fact(&self, value: Value) -> Option<&F> {
        self.facts.get(&value)
    }

    pub fn is_reached(&self, block: Block) -> bool {
        self.reached.contains(&block)
    }
}

/// Finds the facts about the values defined in `region`, and in its structured ops.
pub fn solve<T: Transfer>(module: &Module, region: Region, transfer: &mut T) -> Solution<T::Fact> {
    let solution = Solution { facts: FxHashMap::default(), reached: FxHashSet::default() };
    let mut solver = Solver { module, transfer, solution, waiting: VecDeque::new(), queued: FxHashSet::default() };
    if let Some(entry) = module.blocks(region).next() {
        solver.reach(entry, 0, &[]);
    }
    while let Some(op) = solver.waiting.pop_front() {
        solver.queued.remove(&op);
        solver.visit(op);
    }
    solver.solution
}

struct Solver<'a, T: Transfer> {
    module: &'a Module,
    transfer: &'a mut T,
    solution: Solution<T::Fact>,
    waiting: VecDeque<Op>,
    queued: FxHashSet<Op>,
}

impl<T: Transfer> Solver<'_, T> {
    fn push(&mut self, op: Op) {
        if self.solution.is_reached(self.module.block_of(op)) && self.queued.insert(op) {
            self.waiting.push_back(op);
        }
    }

    /// Only a value from outside the region has no fact by now.
    fn facts(&mut self, values: &[Value]) -> Vec<T::Fact> {
        let fact =
            |&value| self.solution.fact(value).cloned().unwrap_or_else(|| self.transfer.unknown(self.module, value));
        values.iter().map(fact).collect()
    }

    fn update(&mut self, value: Value, new: T::Fact) {
        let old = self.solution.fact(value);
        let joined = old.map(|old| self.transfer.join(old, &new)).unwrap_or(new);
        if old != Some(&joined) {
            self.solution.facts.insert(value, joined);
            self.module.users(value).for_each(|user| self.push(user));
        }
    }

    /// The arguments from `first` on receive `passed`.
    fn reach(&mut self, block: Block, first: usize, passed: &[T::Fact]) {
        for (position, &argument) in self.module.arguments(block).iter().enumerate() {
            let fact = position.checked_sub(first).and_then(|position| passed.get(position)).cloned();
            let fact = fact.unwrap_or_else(|| self.transfer.unknown(self.module, argument));
            self.update(argument, fact);
        }
        if self.solution.reached.insert(block) {
            self.module.ops(block).for_each(|op| self.push(op));
        }
    }

    fn visit(&mut self, op: Op) {
        let module = self.module;
        // The results of a structured op, and what is made of them, come only once one of its regions has ended.
        let is_awaited = |&value: &Value| {
            self.solution.fact(value).is_none() && self.solution.is_reached(module.defining_block(value))
        };
        if module.all_operands(op).iter().any(is_awaited) {
            return;
        }
        let operands = self.facts(module.operands(op));
        let owner = if module.next_op(op).is_none() { module.block_owner(module.block_of(op)) } else { op };
        for edge in module.region_edges(owner).into_iter().filter(|edge| edge.from == op) {
            let guard = edge.guard.map(|(condition, value)| (self.facts(&[condition]).remove(0), value));
            let passed = &operands[edge.first_operand..];
            match edge.to {
                _ if guard.is_some_and(|(fact, value)| !self.transfer.may_be(&fact, value)) => {}
                Some(block) => self.reach(block, edge.first_input, passed),
                None => {
                    edge.inputs(module, owner).iter().zip(passed).for_each(|(&it, fact)| self.update(it, fact.clone()))
                }
            }
        }
        for &result in module.results(op).iter().filter(|_| !module.is_structured(op)) {
            let fact = self.transfer.result(module, op, result, &operands);
            self.update(result, fact);
        }
        for (edge, &target) in module.successors(op).iter().enumerate() {
            if self.transfer.may_take(module, op, edge, &operands) {
                let passed = self.facts(module.successor_arguments(op, edge));
                self.reach(target, 0, &passed);
            }
        }
    }
}
