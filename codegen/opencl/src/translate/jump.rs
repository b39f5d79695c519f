//! Where the end of a region leads.
//!
//! A region cannot jump, so `raise-loops` has it yield a number that says which of the code after it is to run. Where
//! those numbers show that none is, as far as the end of a loop or of the kernel, C can jump there.

use std::collections::BTreeSet;

use keelback_dialects::{arith, func, scf};
use keelback_ir::{Module, Op, Relation, Value};
use rustc_hash::FxHashMap;

use super::Translator;

/// How many ops are followed. Beyond that, the numbers stay in the C.
const MOST_STEPS: usize = 4096;

/// The integers that a value may be.
pub(super) type Choices = BTreeSet<i64>;

/// Each loop comes with its results, or with what its next iteration receives.
pub(super) enum Jump {
    Return,
    Break(Op, Vec<Value>),
    Continue(Op, Vec<Value>),
}

/// What the results and arguments along one path are.
#[derive(Default)]
struct Path(FxHashMap<Value, Value>);

impl Path {
    fn resolve(&self, value: Value) -> Value {
        self.0.get(&value).copied().unwrap_or(value)
    }

    fn bind(&mut self, receivers: &[Value], values: &[Value]) {
        self.0.extend(receivers.iter().copied().zip(values.iter().copied()));
    }
}

fn first_op(module: &Module, op: Op, region: usize) -> Option<Op> {
    module.ops(scf::block(module, op, region)?).next()
}

/// A test for equality as the value that it asks about, the constant, and whether it holds if they are equal.
fn equality(module: &Module, condition: Value) -> Option<(Value, i64, bool)> {
    let test = module.produced_by(condition, &arith::CMPI)?;
    let relation = Some(arith::relation(module, test)).filter(|it| matches!(it, Relation::Eq | Relation::Ne))?;
    Some((module.operand(test, 0), module.constant_int(module.operand(test, 1))?, relation == Relation::Eq))
}

impl Translator<'_> {
    /// The integer that a value is on all paths that have not jumped away.
    pub(super) fn known(&self, value: Value) -> Option<i64> {
        self.known_along(&Path::default(), value)
    }

    fn known_along(&self, path: &Path, value: Value) -> Option<i64> {
        let value = path.resolve(value);
        match equality(self.module, value) {
            Some((asked, number, if_equal)) => Some(-i64::from(self.equals(path.resolve(asked), number)? == if_equal)),
            None => self.choices_of(value).filter(|choices| choices.len() == 1)?.pop_first(),
        }
    }

    fn choices_of(&self, value: Value) -> Option<Choices> {
        self.module.constant_int(value).map(|number| [number].into()).or_else(|| self.choices.get(&value).cloned())
    }

    pub(super) fn choices_of_each(&self, values: &[Value]) -> Vec<Option<Choices>> {
        values.iter().map(|&value| self.choices_of(value)).collect()
    }

    fn equals(&self, value: Value, number: i64) -> Option<bool> {
        let Some(choices) = self.choices.get(&value) else { return Some(self.module.constant_int(value)? == number) };
        Some(choices.contains(&number)).filter(|&may| !may || choices.len() == 1)
    }

    /// Narrows the choices of the value that a condition asks about, and gives those that it had.
    pub(super) fn assume(&mut self, condition: Value, holds: bool) -> Option<(Value, Choices)> {
        let (asked, number, if_equal) = equality(self.module, condition)?;
        let choices = self.choices.get_mut(&asked)?;
        let before = choices.clone();
        choices.retain(|&choice| (choice == number) == (holds == if_equal));
        Some((asked, before))
    }

    /// The jump that does what follows the terminator `end`, if there is one.
    pub(super) fn jump_from(&self, end: Op) -> Option<Jump> {
        let ends_body = self.module.parent_op(end).is_some_and(|owner| !self.module.is(owner, &scf::IF));
        self.jump_to_end(end, ends_body && self.module.is(end, &scf::YIELD))
    }

    /// The same for the side of an `scf.if` that has no block.
    pub(super) fn jump_after(&self, branch: Op) -> Option<Jump> {
        self.jump_to_end(self.module.next_op(branch)?, false)
    }

    fn jump_to_end(&self, start: Op, ends_body: bool) -> Option<Jump> {
        let mut first_exit = None;
        let are_ready = |values: &[Value]| values.iter().all(|value| self.values.contains_key(value));
        match self.follow(start, &mut first_exit).or(first_exit)? {
            // Threads that part must join again before the end of a loop of waits.
            Jump::Continue(op, _) if self.waiting_loops.contains(&op) && !ends_body => None,
            Jump::Break(_, values) | Jump::Continue(_, values) if !are_ready(&values) => None,
            jump => Some(jump),
        }
    }

    /// Goes on from `op` for as long as nothing happens and the way is known.
    fn follow(&self, mut op: Op, first_exit: &mut Option<Jump>) -> Option<Jump> {
        let (module, mut path, mut skips_code) = (self.module, Path::default(), false);
        for _ in 0..MOST_STEPS {
            let owner = module.parent_op(op)?;
            let mut values: Vec<Value> = module.operands(op).iter().map(|&value| path.resolve(value)).collect();
            op = if module.is(op, &func::RETURN) {
                return (first_exit.is_none() || skips_code).then_some(Jump::Return);
            } else if module.is(op, &scf::IF) {
                skips_code |= first_exit.is_some();
                first_op(module, op, usize::from(self.known_along(&path, values[0])? == 0)).or(module.next_op(op))?
            } else if let Some(next) = module.next_op(op) {
                module.def(op).is_removable().then_some(next)?
            } else if module.is(owner, &scf::IF) {
                path.bind(module.results(owner), &values);
                module.next_op(owner)?
            } else {
                let stays = match self.early_exits.get(&owner) {
                    _ if module.is(op, &scf::CONDITION) => self.known_along(&path, values.remove(0))? != 0,
                    Some(exit) => self.equals(values[exit.position], exit.running)?,
                    None => true,
                };
                if !stays {
                    path.bind(module.results(owner), &values);
                    first_exit.get_or_insert(Jump::Break(owner, values));
                    // A loop of waits is left at its end alone.
                    module.next_op(owner).filter(|_| !self.waiting_loops.contains(&owner))?
                } else if first_exit.is_some() {
                    return None;
                } else if module.is(op, &scf::YIELD) {
                    return Some(Jump::Continue(owner, values));
                } else {
                    path.bind(module.arguments(scf::block(module, owner, 1)?), &values);
                    first_op(module, owner, 1)?
                }
            };
        }
        None
    }
}
