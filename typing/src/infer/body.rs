//! An untyped function, read out of the module so that it can be typed while the module grows.

use keelback_dialects::{FunctionInfo, Signature, Ty, cf, func, kern, library, py};
use keelback_ir::{Block, Diagnostic, Loc, Module, Op, Result, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::operation::Operation;
use crate::builtins::types;

/// A value's position in [`Body::values`].
pub(super) type Slot = usize;
pub(super) type Slots = SmallVec<[Slot; 3]>;

pub(super) struct Body {
    pub(super) function: Op,
    pub(super) loc: Loc,
    pub(super) info: FunctionInfo,
    /// The signature of a function that is linked in. It has no blocks.
    pub(super) linked: Option<&'static Signature>,
    /// In reverse postorder.
    pub(super) blocks: Vec<Node>,
    pub(super) steps: Vec<Step>,
    pub(super) values: Vec<Variable>,
}

pub(super) struct Node {
    pub(super) block: Block,
    pub(super) arguments: Slots,
    pub(super) steps: std::ops::Range<usize>,
}

pub(super) struct Variable {
    pub(super) value: Value,
    pub(super) name: Option<String>,
    /// Where it is computed; unknown for a value that several paths give.
    pub(super) loc: Loc,
    pub(super) block: usize,
    /// The steps that use it.
    pub(super) users: Vec<usize>,
}

pub(super) struct Step {
    pub(super) action: Action,
    pub(super) operands: Slots,
    pub(super) results: Slots,
    pub(super) block: usize,
    pub(super) loc: Loc,
    /// Its [`py::SITE`], if it is one of several copies.
    pub(super) site: Option<String>,
}

pub(super) enum Action {
    Do(Operation),
    /// One edge, or two of which the operand chooses.
    Branch(Vec<Edge>),
    Return,
}

pub(super) struct Edge {
    pub(super) to: usize,
    pub(super) passed: Slots,
}

pub(super) fn is_library(loc: &Loc) -> bool {
    loc.source().is_some_and(|source| source.name().starts_with(library::FILE_PREFIX))
}

impl Body {
    pub(super) fn read(module: &Module, function: Op) -> Result<Body> {
        let (loc, info) = (module.loc(function).clone(), FunctionInfo::read(module, function));
        let mut body = Body { function, loc, info, linked: None, blocks: vec![], steps: vec![], values: vec![] };
        if module.entry_block(function).is_none() || !super::is_untyped(module, function) {
            let name = func::name_of(module, function);
            let unknown = || Diagnostic::plain(format!("'{name}' has neither a Python body nor a signature"));
            body.linked = Some(kern::signature(module, function).ok_or_else(unknown)?);
            return Ok(body);
        }
        if module.attr(function, py::GENERATOR).is_some() {
            let message = "a generator can only be called in the head of a `for` statement, and by its own name";
            return Err(Diagnostic::error(&body.loc, message).with_category(py::UNSUPPORTED));
        }
        let order = module.reverse_postorder(module.regions(function)[0]);
        let numbers: FxHashMap<Block, usize> = order.iter().enumerate().map(|(at, &block)| (block, at)).collect();
        let mut slots: FxHashMap<Value, Slot> = FxHashMap::default();
        for (number, &block) in order.iter().enumerate() {
            let loc = if number == 0 { body.loc.clone() } else { Loc::UNKNOWN };
            let arguments = body.declare(module, module.arguments(block), &loc, number, &mut slots);
            let first = body.steps.len();
            for op in module.ops(block) {
                let loc = module.loc(op).clone();
                let find = |values: &[Value]| values.iter().map(|value| slots[value]).collect::<Slots>();
                let edge = |(at, to)| Edge { to: numbers[to], passed: find(module.successor_arguments(op, at)) };
                let action = if module.is(op, &cf::BR) || module.is(op, &cf::COND_BR) {
                    Action::Branch(module.successors(op).iter().enumerate().map(edge).collect())
                } else if module.is(op, &func::RETURN) {
                    Action::Return
                } else {
                    Action::Do(Operation::read(module, op).map_err(|why| Diagnostic::error(&loc, why))?)
                };
                for slot in find(module.all_operands(op)) {
                    body.values[slot].users.push(body.steps.len());
                }
                let operands = find(module.operands(op));
                let results = body.declare(module, module.results(op), &loc, number, &mut slots);
                let site = module.str_attr(op, py::SITE).map(str::to_owned);
                body.steps.push(Step { action, operands, results, block: number, loc, site });
            }
            body.blocks.push(Node { block, arguments, steps: first..body.steps.len() });
        }
        Ok(body)
    }

    fn declare(
        &mut self,
        module: &Module,
        values: &[Value],
        loc: &Loc,
        block: usize,
        slots: &mut FxHashMap<Value, Slot>,
    ) -> Slots {
        let declare = |&value: &Value| {
            slots.insert(value, self.values.len());
            let name = module.name(value).map(str::to_owned);
            self.values.push(Variable { value, name, loc: loc.clone(), block, users: vec![] });
            self.values.len() - 1
        };
        values.iter().map(declare).collect()
    }

    pub(super) fn edges(&self, block: usize) -> &[Edge] {
        match self.steps[self.blocks[block].steps.clone()].last() {
            Some(Step { action: Action::Branch(edges), .. }) => edges,
            _ => &[],
        }
    }

    /// The type that `slot` has if it is given a `ty`: an iterator with several users is [`types::shared`].
    pub(super) fn held_as(&self, slot: Slot, ty: Ty) -> Ty {
        let shared = types::shared(&ty);
        if shared != ty && self.may_be_used_twice(slot) { shared } else { ty }
    }

    /// A loop's own state does not count: it is handed on from one iteration to the next.
    fn may_be_used_twice(&self, slot: Slot) -> bool {
        let Variable { block: home, users, .. } = &self.values[slot];
        let iterates = |step: &Step| matches!(step.action, Action::Do(Operation::Iter | Operation::Next));
        let own_steps = &self.steps[self.blocks[*home].steps.clone()];
        let is_state = own_steps.iter().any(|step| iterates(step) && step.results.last() == Some(&slot))
            || users.iter().any(|&user| matches!(self.steps[user].action, Action::Do(Operation::Next)));
        let block = match users[..] {
            _ if is_state => return false,
            [only] if self.steps[only].block != *home => self.steps[only].block,
            _ => return users.len() > 1,
        };
        let (mut waiting, mut seen) = (vec![block], FxHashSet::from_iter([*home]));
        while let Some(next) = waiting.pop() {
            waiting.extend(self.edges(next).iter().map(|edge| edge.to).filter(|&to| seen.insert(to)));
        }
        seen.contains(&block)
    }
}
