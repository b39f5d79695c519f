//! Inner functions. Calls of them are inlined, so that they share the variables that they capture. One that is handed
//! on takes the values that those variables have at that point.

mod escape;

use keelback_dialects::{Const, FunctionInfo, func, py};
use keelback_ir::{Attr, Diagnostic, Module, Op, Result, Rewriter, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use self::escape::Snapshots;
use super::MOST_GROWTH;
use super::known::{Known, closure_function, erase_with_operands, replace};
use crate::generic::inline_call;
use crate::{Context, Pass};

/// How long a chain of inner functions may be, each calling or capturing the next.
const MOST_ROUNDS: usize = 128;

crate::pass! {
    /// Inlines the calls of inner functions and lambdas. Those that are passed elsewhere capture values, not variables.
    pub struct InlineClosures: "inline-closures" on Function {
        /// The number of ops that inlining may add to a function.
        limit: usize = MOST_GROWTH,
    }
}

impl Pass for InlineClosures {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        if ir.attr(function, py::INNER).is_some() {
            return Ok(());
        }
        let inner = inner_functions(ir, function)?;
        if inner.is_empty() {
            return Ok(());
        }
        let mut work = Work {
            sizes: inner,
            ops_left: self.limit,
            limit: self.limit,
            copies: FxHashMap::default(),
            waiting: vec![function],
        };
        while let Some(function) = work.waiting.pop() {
            work.remove_closures(ir, function, cx)?;
        }
        let mut finished: Vec<Op> = work.sizes.into_keys().collect();
        finished.sort_unstable();
        finished.into_iter().for_each(|inner| ir.erase(inner));
        Ok(())
    }
}

/// The function of a closure that still captures variables.
fn inner_of(module: &Module, op: Op) -> Option<Op> {
    closure_function(module, op).filter(|&inner| module.attr(inner, py::INNER).is_some())
}

/// The functions inside `function` at any depth, and the size of each.
fn inner_functions(module: &Module, function: Op) -> Result<FxHashMap<Op, usize>> {
    let (mut sizes, mut waiting) = (FxHashMap::default(), vec![function]);
    while let Some(outer) = waiting.pop() {
        for (closure, inner) in module.walk(outer).into_iter().filter_map(|op| Some((op, inner_of(module, op)?))) {
            let (types, captures) =
                (module.types(module.operands(closure)), FunctionInfo::read(module, inner).captures);
            let is_whole = module.entry_block(inner).is_some() && captured_defaults(module, inner).len() <= captures;
            if !is_whole
                || types != vec![py::CELL; captures]
                || func::type_of(module, inner).inputs[..captures] != types
            {
                return Err(Diagnostic::error(module.loc(closure), "this closure does not fit its function"));
            }
            sizes.entry(inner).or_insert_with(|| module.walk(*waiting.push_mut(inner)).len());
        }
    }
    Ok(sizes)
}

fn captured_defaults(module: &Module, inner: Op) -> &[Attr] {
    module.attr(inner, py::INNER).and_then(Attr::as_array).unwrap_or_default()
}

/// As its author wrote it.
fn short_name(module: &Module, inner: Op) -> &str {
    func::name_of(module, inner).rsplit('.').next().unwrap_or_default()
}

struct Work {
    sizes: FxHashMap<Op, usize>,
    ops_left: usize,
    limit: usize,
    /// For each inner function that is handed on, its copy that captures values.
    copies: FxHashMap<Op, Op>,
    waiting: Vec<Op>,
}

impl Work {
    fn remove_closures(&mut self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        let mut snapshots = Snapshots::default();
        for round in 0.. {
            ir.erase_unreachable_blocks(ir.regions(function)[0]);
            let known = Known::new(ir, function, cx);
            let closure_at =
                |ir: &Module, value| ir.producer(known.source(value)).filter(|&op| inner_of(ir, op).is_some());
            let calls = ir.find_all(function, &py::CALL).into_iter();
            let calls: Vec<(Op, Op)> =
                calls.filter_map(|call| Some((call, closure_at(ir, ir.operand(call, 0))?))).collect();
            let mut changed = None;
            // The last call first, so that splitting a block moves only the ops up to the next call.
            for (call, closure) in calls.into_iter().rev() {
                if self.inline(ir, call, closure, &known)? {
                    cx.count("calls inlined", 1);
                    changed = Some(closure);
                }
            }
            if changed.is_none() {
                for (place, closure) in escape::places(ir, function, |value| closure_at(ir, value)) {
                    self.spend(ir, closure, ir.operands(closure).len() + 1)?;
                    let copy = self.copy_of(ir, closure);
                    snapshots.take(ir, place, closure, copy);
                    changed = Some(closure);
                }
            }
            match changed {
                None => break,
                Some(closure) if round == MOST_ROUNDS => {
                    return Err(too_much(ir, closure, format!("the limit of {MOST_ROUNDS} levels")));
                }
                Some(_) => {}
            }
        }
        snapshots.check(ir)?;
        // Nothing reads these any more, though a variable may still hold one.
        for closure in ir.walk(function).into_iter().filter(|&op| inner_of(ir, op).is_some()).collect::<Vec<_>>() {
            let none = py::constant(ir.at(closure), &Const::None);
            ir.replace_op(closure, [none]);
        }
        Ok(())
    }

    fn spend(&mut self, module: &Module, closure: Op, ops: usize) -> Result<()> {
        let left = self.ops_left.checked_sub(ops);
        self.ops_left = left.ok_or_else(|| too_much(module, closure, format!("the limit of {} ops", self.limit)))?;
        Ok(())
    }

    /// `false` if a `*` argument has a length that is not plain.
    fn inline(&mut self, ir: &mut Rewriter, call: Op, closure: Op, known: &Known) -> Result<bool> {
        let inner = inner_of(ir, closure).expect("only such closures are inlined");
        let Some(bound) = bind(ir, call, ir.operands(closure), inner, known) else { return Ok(false) };
        self.spend(ir, closure, self.sizes[&inner])?;
        ir.at(call);
        match bound {
            Ok(arguments) => {
                let mut operands = ir.operands(closure).to_vec();
                operands.extend(arguments.into_iter().map(|argument| argument.make(ir)));
                let direct = func::call(ir, inner, &operands);
                ir.replace_all_uses(ir.result(call), ir.result(direct));
                erase_with_operands(ir, call);
                inline_call(ir, direct, inner);
            }
            Err(why) => {
                let message = format!("'{}' {why}", short_name(ir, inner));
                let error = py::error(ir, &message, None);
                replace(ir, call, error);
            }
        }
        Ok(true)
    }

    fn copy_of(&mut self, ir: &mut Rewriter, closure: Op) -> Op {
        let inner = inner_of(ir, closure).expect("only such closures are copied");
        *self.copies.entry(inner).or_insert_with(|| *self.waiting.push_mut(escape::copy_by_value(ir, inner)))
    }
}

fn too_much(module: &Module, closure: Op, limit: String) -> Diagnostic {
    Diagnostic::error(module.loc(closure), format!("inlining this inner function passes {limit}"))
        .with_note("a function that calls itself must stand outside the kernel, as a device function")
}

pub(super) enum Argument {
    Given(Value),
    Constant(Const),
    /// A default that was worked out when the function was defined.
    Captured(Value),
    Rest(Vec<Argument>),
}

impl Argument {
    pub(super) fn make(self, ir: &mut Rewriter) -> Value {
        match self {
            Argument::Given(value) => value,
            Argument::Constant(constant) => py::constant(ir, &constant),
            Argument::Captured(cell) => ir.create(&py::LOAD, [cell]),
            Argument::Rest(items) => {
                let items: Vec<Value> = items.into_iter().map(|item| item.make(ir)).collect();
                ir.create(&py::TUPLE, items)
            }
        }
    }
}

/// The arguments of a call of `inner`, which captures `cells`. `None` if a `*` argument has a length that is not plain.
pub(super) fn bind(
    module: &Module,
    call: Op,
    cells: &[Value],
    inner: Op,
    known: &Known,
) -> Option<Result<Vec<Argument>, String>> {
    let (mut positional, mut keywords) = (vec![], vec![]);
    for (how, &value) in py::passing(module, call).zip(&module.operands(call)[1..]) {
        match how {
            "" => positional.push(Argument::Given(value)),
            "*" => match (module.produced_by(known.source(value), &py::TUPLE), known.constant(module, value)) {
                (Some(tuple), _) => positional.extend(module.operands(tuple).iter().copied().map(Argument::Given)),
                (_, Some(Const::Tuple(items))) => positional.extend(items.iter().cloned().map(Argument::Constant)),
                _ => return None,
            },
            keyword => keywords.push((keyword, Argument::Given(value))),
        }
    }
    let (info, defaults) = (FunctionInfo::read(module, inner), captured_defaults(module, inner));
    let by_position = info.parameters.iter().take_while(|it| it.kind == keelback_dialects::ParameterKind::Positional);
    let given: FxHashSet<&str> =
        by_position.take(positional.len()).map(|it| &*it.name).chain(keywords.iter().map(|(name, _)| *name)).collect();
    for (name, &cell) in defaults.iter().rev().zip(cells.iter().rev()) {
        keywords
            .extend(name.as_str().filter(|name| !given.contains(name)).map(|name| (name, Argument::Captured(cell))));
    }
    Some(info.bind(positional, keywords, |default| Argument::Constant(default.clone()), Argument::Rest))
}
