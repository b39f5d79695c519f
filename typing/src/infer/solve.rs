//! Finds the types of one function for one set of argument types.
//!
//! As in sparse conditional constant propagation, a block is typed only once an edge into it can be taken, and an op
//! again whenever an operand's type changes. Only block arguments widen, which is why it ends. An op that fails may
//! succeed on wider types, so failures count only if they still stand at the end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use keelback_dialects::{Const, Scalar, Ty, func};
use keelback_ir::{Attr, Diagnostic, Loc, Module, Result, Rewriter};

use super::body::{Action, Body, Edge, Slot, Step, is_library};
use super::operation::{Operation, require_defined};
use super::program::{Inference, Key, PENDING};
use crate::builtins::{Emitter, Host, Val, kind, refuse, types};

/// A diagnostic names the calls that led to it up to this many.
const MOST_CALLERS: usize = 8;
/// The most scalars and arrays that one value may hold.
const MOST_PARTS: usize = 1 << 16;

pub(super) struct Typing {
    /// By slot; `None` in blocks that are never reached.
    pub(super) types: Vec<Option<Ty>>,
    pub(super) reached: Vec<bool>,
    /// By step: whether its result is worked out already, so that it needs no code.
    pub(super) folded: Vec<bool>,
    pub(super) result: Ty,
    pub(super) result_loc: Loc,
}

struct Solver<'s> {
    body: &'s Body,
    key: &'s Key,
    types: Vec<Option<Ty>>,
    /// For each value, where its type was decided.
    origins: Vec<Loc>,
    reached: Vec<bool>,
    folded: Vec<bool>,
    /// The steps to type again. Lowest first settles a loop before what follows it.
    waiting: BTreeSet<usize>,
    /// Branches whose condition has no type yet.
    stalled: BTreeSet<usize>,
    /// By block: its edges that have been followed. They stay open, so that all that lies beyond keeps a type.
    open: Vec<std::ops::Range<usize>>,
    failures: BTreeMap<usize, Diagnostic>,
    result: Option<(Ty, Loc)>,
}

/// The typing, and what the returns that could be typed give: a recursive call may need that to be typed itself.
pub(super) fn solve(inference: &mut Inference, body: &Body, key: &Key) -> (Result<Typing>, Option<Ty>) {
    let mut solver = Solver {
        body,
        key,
        types: vec![None; body.values.len()],
        origins: body.values.iter().map(|variable| variable.loc.clone()).collect(),
        reached: vec![false; body.blocks.len()],
        folded: vec![false; body.steps.len()],
        waiting: BTreeSet::new(),
        stalled: BTreeSet::new(),
        open: vec![0..0; body.blocks.len()],
        failures: BTreeMap::new(),
        result: None,
    };
    for (&slot, ty) in body.blocks[0].arguments.iter().zip(&key.arguments) {
        solver.types[slot] = Some(ty.clone());
    }
    solver.reach(0);
    loop {
        let (number, outcome) = match solver.waiting.pop_first() {
            Some(number) => (number, solver.step(inference, number)),
            None if let Some(number) = solver.stalled.pop_first() => {
                (number, solver.follow(number, taken(body.edges(body.steps[number].block), None)))
            }
            None => break,
        };
        match outcome {
            Ok(()) => _ = solver.failures.remove(&number),
            Err(error) => _ = solver.failures.insert(number, error),
        }
    }
    let so_far = solver.result.as_ref().map(|(ty, _)| types::returned(ty));
    let unified = solver.types.iter().flatten().chain(&so_far).try_for_each(|ty| inference.lists().unify(ty));
    (solver.finish().and_then(|typing| unified.map(|()| typing).map_err(|error| error.at(&body.loc))), so_far)
}

impl Solver<'_> {
    fn finish(self) -> Result<Typing> {
        let real = self.failures.iter().find(|(_, error)| error.category() != Some(PENDING));
        if let Some((&number, error)) = real.or(self.failures.first_key_value()) {
            return Err(self.place(error.clone(), &self.body.steps[number]));
        }
        let (found, result_loc) = self.result.unwrap_or((Ty::None, self.body.loc.clone()));
        let result = self.key.result.clone().unwrap_or_else(|| types::returned(&found));
        Ok(Typing { types: self.types, reached: self.reached, folded: self.folded, result, result_loc })
    }

    /// Puts an error at the user's line, and says where the operands got their types.
    fn place(&self, error: Diagnostic, step: &Step) -> Diagnostic {
        if is_library(error.loc()) {
            let moved = error.category().iter().fold(Diagnostic::plain(error.message()), |it, c| it.with_category(c));
            return self.place(moved, step);
        }
        if error.loc().is_known() {
            let is_own = !matches!(step.action, Action::Do(_)) || is_library(&step.loc);
            let loc = error.loc().clone();
            return if is_own || loc.frames().count() > MOST_CALLERS {
                error
            } else {
                error.at(&loc.inlined_at(&step.loc))
            };
        }
        let mut parameters = vec![];
        let mut error = error.at(&step.loc);
        for &slot in step.operands.iter().take(4) {
            let shown = |ty: &&Ty| !matches!(ty, Ty::Object(kind::UNDEFINED | kind::METHOD | kind::CLOSURE, _));
            let Some(ty) = self.types[slot].as_ref().filter(shown) else { continue };
            if ty.as_const().is_some_and(|constant| constant.runtime_type().is_none()) {
                continue;
            }
            match (&self.body.values[slot].name, &self.origins[slot]) {
                (Some(name), origin) if *origin == self.body.loc => parameters.push(format!("'{name}' is {ty}")),
                (_, origin) if origin.is_known() && *origin != step.loc => {
                    error = error.with_label(origin, format!("this is {ty}"));
                }
                _ => {}
            }
        }
        parameters.dedup();
        if parameters.is_empty() { error } else { error.with_label(&self.body.loc, parameters.join(", ")) }
    }

    fn reach(&mut self, block: usize) {
        if !std::mem::replace(&mut self.reached[block], true) {
            self.waiting.extend(self.body.blocks[block].steps.clone());
        }
    }

    fn assign(&mut self, slot: Slot, ty: Ty) {
        if self.types[slot].as_ref() != Some(&ty) {
            self.types[slot] = Some(ty);
            let users = self.body.values[slot].users.iter();
            self.waiting.extend(users.filter(|&&user| self.reached[self.body.steps[user].block]));
        }
    }

    fn step(&mut self, inference: &mut Inference, number: usize) -> Result<()> {
        let step = &self.body.steps[number];
        let operands: Option<Vec<Ty>> = step.operands.iter().map(|&slot| self.types[slot].clone()).collect();
        match (&step.action, operands) {
            (Action::Branch(edges), Some(condition)) => {
                self.stalled.remove(&number);
                self.follow(number, taken(edges, condition.first()))
            }
            (Action::Branch(_), None) => {
                self.stalled.insert(number);
                Ok(())
            }
            (_, None) => Ok(()),
            (Action::Return, Some(returned)) => self.give(step, returned.first().unwrap_or(&Ty::None)),
            (Action::Do(operation), Some(operands)) => {
                inference.lists().step = number;
                let (results, folded) = self.rehearse(inference, operation, operands)?;
                self.folded[number] = folded && !step.results.is_empty();
                step.results.iter().zip(results).for_each(|(&slot, ty)| self.assign(slot, self.body.held_as(slot, ty)));
                Ok(())
            }
        }
    }

    /// Runs an operation into a scratch module, for its result types and whether they were worked out by folding.
    fn rehearse(&self, inference: &mut Inference, operation: &Operation, operands: Vec<Ty>) -> Result<(Vec<Ty>, bool)> {
        let mut scratch = Module::new(inference.registry());
        let mut ir = Rewriter::new(&mut scratch);
        let block = ir.body();
        let is_constant = operation.may_fold() && operands.iter().all(|ty| ty.part_count() == 0);
        let decides = operation.is_test() && !operands.iter().any(types::is_folded);
        let stand_in = |ty: Ty| {
            let parts: Vec<_> = ty.parts().into_iter().map(|part| ir.add_argument(block, part)).collect();
            Val::new(ty, parts)
        };
        let operands = operands.into_iter().map(stand_in).collect();
        let (builtins, target) = inference.builtins();
        let results =
            operation.evaluate(&Emitter::new(&mut ir, inference, builtins, target, self.key.options), operands)?;
        if is_constant && let Some(constant) = fold(&mut ir, &results[0]) {
            return Ok((vec![if decides { Ty::Const(constant) } else { Ty::Folded(constant) }], true));
        }
        if results.iter().any(|result| types::weight(result.ty(), MOST_PARTS).is_none()) {
            return refuse(format!("a value may hold at most {MOST_PARTS} items"));
        }
        Ok((results.iter().map(|result| result.ty().clone()).collect(), false))
    }

    fn follow(&mut self, number: usize, taken: std::ops::Range<usize>) -> Result<()> {
        let block = self.body.steps[number].block;
        let open = &mut self.open[block];
        *open = if open.start == open.end { taken } else { open.start.min(taken.start)..open.end.max(taken.end) };
        let edges = &self.body.edges(block)[open.clone()];
        let mut outcome = Ok(());
        for edge in edges {
            for (&from, &to) in edge.passed.iter().zip(&self.body.blocks[edge.to].arguments) {
                let Some(arriving) = &self.types[from].clone().map(|ty| self.body.held_as(to, ty)) else { continue };
                let Some(joined) =
                    self.types[to].as_ref().map_or(Some(arriving.clone()), |it| types::join(it, arriving))
                else {
                    let name = self.body.values[to].name.as_ref();
                    let subject = name.map_or("this expression".into(), |name| format!("'{name}'"));
                    let earlier = (self.types[to].as_ref().unwrap_or(arriving), &self.origins[to]);
                    outcome =
                        Err(clash(&subject, earlier, (arriving, &self.origins[from]), &self.body.steps[number].loc));
                    continue;
                };
                if self.types[to].as_ref() != Some(&joined) {
                    self.origins[to] = self.origins[from].clone();
                    self.assign(to, joined);
                }
            }
            self.reach(edge.to);
        }
        outcome
    }

    fn give(&mut self, step: &Step, returned: &Ty) -> Result<()> {
        require_defined(returned)?;
        if let Some(stated) = &self.key.result {
            let fits = types::conversion(returned, stated).is_some();
            return if fits {
                Ok(())
            } else {
                refuse(format!("cannot return {returned}: the signature says {stated}"))
            };
        }
        self.result = Some(match &self.result {
            None => (returned.clone(), step.loc.clone()),
            Some((earlier, loc)) => {
                let clash = || clash("the result", (earlier, loc), (returned, &step.loc), &step.loc);
                let joined = types::join(earlier, returned).ok_or_else(clash)?;
                (joined, if *earlier == Ty::None { step.loc.clone() } else { loc.clone() })
            }
        });
        Ok(())
    }
}

/// The edges of a branch that can be taken.
pub(super) fn taken(edges: &[Edge], condition: Option<&Ty>) -> std::ops::Range<usize> {
    match condition {
        Some(Ty::Const(Const::Bool(true))) => 0..1,
        Some(Ty::Const(Const::Bool(false))) => 1..2,
        _ => 0..edges.len(),
    }
}

fn clash(subject: &str, earlier: (&Ty, &Loc), later: (&Ty, &Loc), branch: &Loc) -> Diagnostic {
    let message = format!("cannot unify {} and {} for {subject}", earlier.0, later.0);
    let loc = if later.1.is_known() { later.1 } else { branch };
    let error = Diagnostic::error(loc, message).with_label(earlier.1, format!("on one path it is {}", earlier.0));
    error.with_label(loc, format!("on another it is {}", later.0))
}

/// The number that `result` is, if all the code that was just written folds away.
fn fold(ir: &mut Rewriter, result: &Val) -> Option<Const> {
    let (Ty::Scalar(scalar), block) = (result.ty(), ir.body()) else { return None };
    let ops: Vec<_> = ir.ops(block).collect();
    if ir.next_block(block).is_some() || !ops.iter().all(|&op| ir.def(op).is_removable()) {
        return None;
    }
    let holder = func::ret(ir, result.parts());
    for op in ops {
        ir.fold(op);
    }
    let parts: Vec<Attr> = ir.operands(holder).iter().map(|&part| ir.constant(part).cloned()).collect::<Option<_>>()?;
    Some(match scalar {
        Scalar::Bool => Const::Bool(parts[0].as_bool()?),
        Scalar::I64 => Const::Int(parts[0].as_int()?.into()),
        Scalar::F64 => Const::float(parts[0].as_float()?),
        _ => Const::Typed(Arc::new(result.ty().clone()), parts.into()),
    })
}
