//! Writes the typed functions, and erases the untyped ones.

use std::sync::Arc;

use keelback_dialects::{Const, Ty, cf, func, kern};
use keelback_ir::{Attr, Block, Diagnostic, Op, Result, Rewriter, Type, Value};
use keelback_passes::Context;
use rustc_hash::{FxHashMap, FxHashSet};

use super::body::{Action, Body, Edge, Slot, Step};
use super::operation::Operation;
use super::program::{ANSWERS, Inference, Program};
use super::solve::{Typing, taken};
use super::unset::Tokens;
use super::{Entry, is_untyped};
use crate::builtins::{Emitter, Formulas, Global, Val, types};

/// A place in the source that may declare shared memory, which is one however often the compiler has copied the place.
/// As in Numba, a function has its own for each set of argument types.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Declaration {
    function: Arc<str>,
    /// Without their constants.
    arguments: Arc<[Ty]>,
    /// The step's site, or else its number.
    site: Result<String, usize>,
    result: Option<Ty>,
    /// How many the step has declared before.
    count: usize,
}

/// What emitting has asked for so far.
#[derive(Default)]
pub(super) struct Output {
    /// For each name, how many symbols were named after it.
    names: FxHashMap<Arc<str>, usize>,
    symbols: FxHashMap<usize, Arc<str>>,
    /// The instances that are called, in the order met.
    called: Vec<usize>,
    globals: Vec<(Arc<str>, Global)>,
    /// The variable being assigned, after which a global is named.
    assigning: Option<String>,
    declaring: Option<Declaration>,
    /// With its size and alignment, the name of each shared global.
    declared: FxHashMap<(Option<Declaration>, u64, u64), Arc<str>>,
    pub(super) warnings: Vec<Diagnostic>,
    pub(super) formulas: Formulas,
}

impl Output {
    fn fresh(&mut self, stem: &str) -> Arc<str> {
        let mut name: Arc<str> = stem.into();
        while self.names.contains_key(&name) {
            let count = self.names.entry(stem.into()).or_default();
            *count += 1;
            name = format!("{stem}_{count}").into();
        }
        self.names.insert(name.clone(), 0);
        name
    }

    pub(super) fn symbol_of(&mut self, instance: usize, function: &str) -> Arc<str> {
        if !self.symbols.contains_key(&instance) {
            let symbol = self.fresh(function);
            self.symbols.insert(instance, symbol);
            self.called.push(instance);
        }
        self.symbols[&instance].clone()
    }

    pub(super) fn add_global(&mut self, global: Global) -> Arc<str> {
        if let Some((name, _)) = self.globals.iter().find(|(_, known)| global.bytes.is_some() && *known == global) {
            return name.clone();
        }
        let key = global.bytes.is_none().then(|| (self.declaring.clone(), global.size, global.alignment));
        self.declaring.iter_mut().for_each(|declaring| declaring.count += usize::from(key.is_some()));
        if let Some(name) = key.as_ref().and_then(|key| self.declared.get(key)) {
            return name.clone();
        }
        let stem = self.assigning.clone().filter(|_| global.bytes.is_none());
        let name = self.fresh(&format!("{}_{}", global.space(), stem.as_deref().unwrap_or("data")));
        self.globals.push((name.clone(), global));
        self.declared.extend(key.map(|key| (key, name.clone())));
        name
    }
}

pub(super) fn program(mut program: Program, entries: &[Entry], ir: &mut Rewriter, cx: &mut Context) -> Result<()> {
    let table = program.table;
    let block = ir.entry_block(table).expect("a module has a block");
    let (untyped, kept): (Vec<Op>, Vec<Op>) = ir.ops(block).partition(|&op| is_untyped(ir, op));
    let mut output = Output::default();
    let mut finished = FxHashSet::default();
    for &op in &kept {
        // A typed function that is linked in is called as it stands.
        let is_linked = kern::signature(ir, op).is_some() && ir.symbol_name(op).is_some();
        if is_linked {
            finished.insert(op);
        } else if let Some(name) = ir.symbol_name(op) {
            output.fresh(name);
        }
    }
    let names: Vec<_> = entries.iter().map(|entry| output.fresh(&program.key(entry.instance).function)).collect();
    for (entry, name) in entries.iter().zip(names) {
        let result = entry.signature.result.as_ref().unwrap_or(&Ty::None);
        let function = function(&mut program, &mut output, ir, entry.instance, &name, result)?;
        ir.set_attr(function, kern::SIGNATURE, entry.signature.to_attr());
    }
    let mut next = 0;
    while let Some(&instance) = output.called.get(next) {
        next += 1;
        let (name, body) = (output.symbols[&instance].clone(), program.body_of(instance));
        if finished.contains(&body.function) {
            continue;
        }
        let result = program.typing(instance).result.clone();
        let function = function(&mut program, &mut output, ir, instance, &name, &result)?;
        ir.set_attr(function, "sym_visibility", "private");
        for name in [kern::KERNEL, kern::SIGNATURE, kern::ABI].into_iter().filter(|_| body.linked.is_none()) {
            ir.remove_attr(function, name);
        }
    }
    for (name, global) in output.globals.iter().rev() {
        let builder = ir.at_start(block).use_loc(global.loc.clone()).build(&kern::GLOBAL);
        let builder = builder.attr("sym_name", Attr::Str(name.clone())).attr("space", global.space());
        let builder = builder.attr("size", global.size as i64).attr("alignment", global.alignment as i64);
        builder.optional_attr("bytes", global.bytes.as_deref().map(Attr::bytes)).create();
    }
    untyped.into_iter().for_each(|function| ir.erase(function));
    ir.remove_attr(table, ANSWERS);
    super::captures::pass_as_arguments(ir, table);
    cx.count("functions typed", entries.len() + output.called.len());
    let mut seen = FxHashSet::default();
    for warning in output.warnings {
        let line =
            warning.loc().source().map(|source| source.name().to_owned()).zip(warning.loc().span().map(|at| at.line));
        if seen.insert((line, warning.message().to_owned())) {
            cx.report(warning);
        }
    }
    Ok(())
}

fn function(
    program: &mut Program,
    output: &mut Output,
    ir: &mut Rewriter,
    instance: usize,
    name: &str,
    result: &Ty,
) -> Result<Op> {
    let (body, typing, key) = (program.body_of(instance), program.typing(instance), program.key(instance).clone());
    let inputs: Vec<Type> = key.arguments.iter().flat_map(Ty::parts).collect();
    let end = ir.block_of(body.function);
    let function = func::declare(ir.at_end(end).use_loc(body.loc.clone()), name, &inputs, &result.parts());
    ir.remove_attr(function, "sym_visibility");
    let is_own =
        |name: &str| ["sym_name", "function_type", "arg_attrs", "res_attrs"].contains(&name) || name.starts_with("py.");
    let attrs: Vec<_> =
        ir.attrs(body.function).filter(|(name, _)| !is_own(name)).map(|(name, attr)| (name, attr.clone())).collect();
    attrs.into_iter().for_each(|(name, attr)| ir.set_attr(function, name, attr));
    if body.linked.is_some() {
        return Ok(function);
    }
    ir.continue_names(function, body.function);
    let mut writer = Writer {
        body: &body,
        typing: &typing,
        vals: vec![None; body.values.len()],
        blocks: FxHashMap::default(),
        tokens: Tokens::plan(&body, &typing),
    };
    writer.add_blocks(ir, function);
    program.lists.function = Some((key.function.clone(), key.arguments.clone()));
    let arguments: Arc<[Ty]> = key.arguments.iter().map(types::general).collect();
    for (number, node) in body.blocks.iter().enumerate().filter(|(number, _)| typing.reached[*number]) {
        ir.at_end(writer.blocks[&number]);
        for at in node.steps.clone() {
            let step = &body.steps[at];
            output.assigning = step.results.first().and_then(|&slot| body.values[slot].name.clone());
            output.declaring = Some(Declaration {
                function: key.function.clone(),
                arguments: arguments.clone(),
                site: step.site.clone().ok_or(at),
                result: step.results.first().and_then(|&slot| typing.types[slot].clone()),
                count: 0,
            });
            program.lists.step = at;
            let mut inference = Inference::replay(program, output);
            let (builtins, target) = inference.builtins();
            let em = Emitter::new(ir.use_loc(step.loc.clone()), &mut inference, builtins, target, key.options);
            writer.step(&em, step, typing.folded[at], result).map_err(|error| error.at(&step.loc))?;
            writer.forget_stale(&mut output.formulas, step);
        }
    }
    // A branch that was left open while its condition had no type may have been ruled out since.
    ir.erase_unreachable_blocks(ir.regions(function)[0]);
    Ok(function)
}

struct Writer<'w> {
    body: &'w Body,
    typing: &'w Typing,
    vals: Vec<Option<Val>>,
    blocks: FxHashMap<usize, Block>,
    tokens: Tokens,
}

impl Writer<'_> {
    fn ty(&self, slot: Slot) -> &Ty {
        self.typing.types[slot].as_ref().expect("each value in a reached block has a type")
    }

    fn val(&self, slot: Slot) -> Val {
        self.vals[slot].clone().expect("blocks are written after those that dominate them")
    }

    fn add_blocks(&mut self, ir: &mut Rewriter, function: Op) {
        let reached = self.body.blocks.iter().enumerate().filter(|(number, _)| self.typing.reached[*number]);
        let numbers: FxHashMap<Block, usize> = reached.map(|(number, node)| (node.block, number)).collect();
        let in_text_order =
            ir.blocks(ir.regions(self.body.function)[0]).filter_map(|block| numbers.get(&block).copied());
        for number in in_text_order.collect::<Vec<_>>() {
            let (node, block) = (&self.body.blocks[number], ir.append_block(ir.regions(function)[0], &[]));
            ir.inherit_block_name(block, node.block);
            self.blocks.insert(number, block);
            for &slot in &node.arguments {
                let ty = self.ty(slot).clone();
                let parts: Vec<Value> = ty.parts().into_iter().map(|part| ir.add_argument(block, part)).collect();
                self.bind(ir, slot, Val::new(ty, parts), &[]);
                self.tokens.declare(ir, block, slot);
            }
        }
    }

    /// Gives the parts that are new the name of the value that they stand for.
    fn bind(&mut self, ir: &mut Rewriter, slot: Slot, val: Val, older: &[Value]) {
        let variable = &self.body.values[slot];
        for (position, &part) in val.parts().iter().enumerate() {
            // The item of a range is its counter, and the user's name for it says more than the frontend's.
            let is_counter = ir.name(part).is_some_and(|name| name.split('.').next() == Some("iterator"));
            match &variable.name {
                Some(name) if is_counter && name != "iterator" && val.parts().len() == 1 => {
                    ir.inherit_name(part, variable.value)
                }
                _ if ir.name(part).is_some() || older.contains(&part) => {}
                _ if val.parts().len() == 1 => ir.inherit_name(part, variable.value),
                Some(name) => ir.set_name(part, &format!("{name}.{position}")),
                None => {}
            }
        }
        self.vals[slot] = Some(val);
    }

    fn step(&mut self, em: &Emitter, step: &Step, folded: bool, result: &Ty) -> Result<()> {
        let operands: Vec<Val> = step.operands.iter().map(|&slot| self.val(slot)).collect();
        self.tokens.consult(&mut em.ir(), step);
        match &step.action {
            Action::Do(_) if folded => {
                self.vals[step.results[0]] = Some(Val::new(self.ty(step.results[0]).clone(), []))
            }
            Action::Do(operation) => {
                let mut older: Vec<Value> = operands.iter().flat_map(Val::parts).copied().collect();
                for (&slot, val) in step.results.iter().zip(operation.evaluate(em, operands)?) {
                    let val = if val.ty() == self.ty(slot) { val } else { em.share(&val) };
                    debug_assert!(val.ty() == self.ty(slot), "typed as {} but written as {}", self.ty(slot), val.ty());
                    // A tuple's parts are all older, and there may be thousands.
                    if val.parts().len() > 8 {
                        self.vals[slot] = Some(val);
                        continue;
                    }
                    self.bind(&mut em.ir(), slot, val.clone(), &older);
                    older.extend(val.parts());
                }
            }
            Action::Return => {
                let returned = em.cast(operands.first().unwrap_or(&Val::none()), result)?;
                func::ret(&mut em.ir(), returned.parts());
            }
            Action::Branch(edges) => match &edges[taken(edges, operands.first().map(Val::ty))] {
                [then, otherwise] => {
                    let condition = em.truth(&operands[0])?;
                    let (then, otherwise) = (self.edge(em, then)?, self.edge(em, otherwise)?);
                    cf::cond_br(&mut em.ir(), condition, (then.0, &then.1), (otherwise.0, &otherwise.1));
                }
                only => {
                    let (to, passed) = self.edge(em, &only[0])?;
                    cf::br(&mut em.ir(), to, &passed);
                }
            },
        }
        Ok(())
    }

    /// A formula stands for its array only until memory may change. A variable's array is read, not computed again.
    fn forget_stale(&self, formulas: &mut Formulas, step: &Step) {
        let result = step.results.first().and_then(|&slot| Some((self.vals[slot].as_ref()?, &self.body.values[slot])));
        let (Action::Do(operation), Some((val, variable)), false) = (&step.action, result, formulas.is_empty()) else {
            return formulas.clear();
        };
        let is_formula = val.parts().first().is_some_and(|array| formulas.contains_key(array));
        let is_arithmetic = || is_formula || val.ty().as_scalar().is_some();
        let writes_nothing = match operation {
            Operation::Constant(_) | Operation::Attribute(_) | Operation::Tuple | Operation::Slice => true,
            Operation::Builtin(path, _) => {
                path == "operator.getitem" || path.starts_with("operator.") && is_arithmetic()
            }
            Operation::Call(_) => match self.ty(step.operands[0]) {
                Ty::Const(Const::Builtin(path)) => {
                    (path.starts_with("numpy.") || path.starts_with("math.")) && is_arithmetic()
                }
                Ty::Const(Const::Type(_)) => true,
                _ => false,
            },
            _ => false,
        };
        if !writes_nothing {
            formulas.clear();
        } else if variable.name.is_some() {
            formulas.retain(|array, _| !val.parts().contains(array));
        }
    }

    fn edge(&self, em: &Emitter, edge: &Edge) -> Result<(Block, Vec<Value>)> {
        let mut passed = vec![];
        for (&from, &to) in edge.passed.iter().zip(&self.body.blocks[edge.to].arguments) {
            passed.extend(em.cast(&self.val(from), self.ty(to))?.parts());
            passed.extend(self.tokens.pass(&mut em.ir(), self.typing, from, to));
        }
        Ok((self.blocks[&edge.to], passed))
    }
}
