//! Type inference.
//!
//! Each untyped function is read once into a [`Body`](body::Body). [`solve`] finds its types for one set of argument
//! types, meeting callees on the way, and [`emit`] writes a typed function for each set that the result calls.
//! Both give each op to the same builtin; while solving, its code goes to a scratch module.

mod body;
mod captures;
mod emit;
mod mark;
mod operation;
mod program;
mod solve;
mod unset;

use keelback_dialects::{ParameterKind, Signature, Ty, func, kern, py};
use keelback_ir::{Diagnostic, Module, Op, Result, Rewriter};
use keelback_passes::{Context, Pass, pass};

use self::program::{Inference, Key, Program};
use crate::builtins::{Builtins, TYPING_ERROR, types};

/// How often inference may start again because the items of a list have widened.
const MOST_LIST_ROUNDS: usize = 256;

pass! {
    /// Replaces the `py` functions by typed ones, starting from those that have a `kern.signature`. Each callee is
    /// typed once for each set of argument types, and a branch that types or constants rule out is never typed.
    pub struct InferTypes: "infer-types" on Module {
        /// Leaves the functions untyped, but with every callee and every answer of the resolver in the module, which
        /// then compiles without its program.
        resolve_only: bool = false,
    }
}

impl Pass for InferTypes {
    fn run(&self, ir: &mut Rewriter, table: Op, cx: &mut Context) -> Result<()> {
        let untyped: Vec<Op> = ir.functions(table).into_iter().filter(|&function| is_untyped(ir, function)).collect();
        let is_entry = |&op: &Op| ir.entry_block(op).is_some() && kern::signature(ir, op).is_some();
        let entries: Vec<Op> = untyped.iter().copied().filter(is_entry).collect();
        if entries.is_empty() {
            let missing = |&op| Err(Diagnostic::error(ir.loc(op), "no function has a signature to start typing from"));
            return untyped.iter().find(|&&op| ir.entry_block(op).is_some()).map_or(Ok(()), missing);
        }
        let standard = Builtins::default();
        let mut program = Program::new(ir, table, cx.shared().unwrap_or(&standard), cx.target());
        let mut rounds = 0..MOST_LIST_ROUNDS;
        let typed = loop {
            let typed: Result<Vec<Entry>> = entries.iter().map(|&it| type_entry(&mut program, ir, cx, it)).collect();
            if !program.forget_if_stale() {
                break typed;
            } else if rounds.next().is_none() {
                break Err(Diagnostic::error(ir.loc(entries[0]), "the types of the lists never settle"));
            }
        };
        let typed = typed.map_err(|error| match error.category() {
            Some(_) => error,
            None => error.with_category(TYPING_ERROR),
        })?;
        if self.resolve_only {
            program.record_answers(ir);
            return Ok(());
        }
        emit::program(program, &typed, ir, cx)
    }
}

fn is_untyped(module: &Module, function: Op) -> bool {
    module.is(function, &func::FUNC) && func::type_of(module, function).results == [py::OBJECT]
}

/// A function that is called from outside: its instance, and its signature with the result filled in.
struct Entry {
    instance: usize,
    signature: Signature,
}

fn type_entry(program: &mut Program, ir: &mut Rewriter, cx: &mut Context, function: Op) -> Result<Entry> {
    let (name, loc) = (func::name_of(ir, function).to_owned(), ir.loc(function).clone());
    let stated = kern::signature(ir, function).expect("an entry has a signature");
    let is_kernel = ir.attr(function, kern::KERNEL).is_some();
    let wrong = |message: String| Diagnostic::error(&loc, message).with_category("TypeError");
    if is_kernel && stated.result.as_ref().is_some_and(|result| *result != Ty::None) {
        return Err(wrong(format!("a kernel must have void return type, but the signature of '{name}' is {stated}")));
    }
    let mut inference = Inference::live(program, ir, cx);
    let body = inference.body(&name)?;
    // A signature lists keyword-only parameters like the others.
    let mut info = body.info.clone();
    for parameter in info.parameters.iter_mut().take_while(|parameter| parameter.kind != ParameterKind::Rest) {
        parameter.kind = ParameterKind::Positional;
    }
    let arguments = info.bind(stated.arguments.clone(), vec![], types::of_constant, Ty::tuple);
    let arguments = arguments.map_err(|why| wrong(format!("'{name}' {why} (the signature is {stated})")))?;
    if body.info.captures != 0 {
        return Err(wrong(format!("'{name}' is an inner function, and cannot be compiled alone")));
    }
    let result = stated.result.clone().filter(|_| !is_kernel);
    let instance =
        inference.instantiate(Key { function: name.as_str().into(), arguments, result, options: body.info.options })?;
    let typing = program.typing(instance);
    let result = types::general(&typing.result);
    if is_kernel && result != Ty::None {
        let message = format!("a kernel must have void return type, but '{name}' returns {result}");
        return Err(wrong(message).at(&typing.result_loc).with_note("store results in an array argument"));
    }
    if !types::can_be_stated(&result) {
        return Err(Diagnostic::error(&typing.result_loc, format!("{result} cannot be returned to outside code")));
    }
    Ok(Entry { instance, signature: Signature::new(stated.arguments.clone(), Some(result)) })
}
