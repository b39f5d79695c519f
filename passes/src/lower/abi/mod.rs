//! How kernels are launched and device functions are called from outside, and how we call what is linked in.
//!
//! All three follow Numba. Under its own convention a device function returns a status, and writes its result through
//! a first parameter. Under C's it returns the result.

mod names;
mod values;

use keelback_dialects::kern::{self, POINTER};
use keelback_dialects::{ArrayTy, Const, FunctionOptions, Signature, Ty, arith, func};
use keelback_ir::{Attr, Diagnostic, Mapping, Module, Op, Result, Rewriter, Type, Value};

use self::values::Shape;
use super::LaunchInfo;
use super::build::Build;
use super::legal::{is_kernel, set_function_type};
use super::raise::RAISES;
use crate::analysis::CallGraph;
use crate::{Context, Pass};

/// Beside 0, the status by which Numba's functions say that they returned `None`.
const RETURNED_NONE: i64 = -2;

crate::pass! {
    /// Calls the functions that are linked in by their own conventions. A failing status becomes a `kern.raise`.
    pub struct LowerExternalCalls: "lower-external-calls" on Module;
}

crate::pass! {
    /// Gives the function that is compiled Numba's parameters and, unless it is a kernel, the result of its `kern.abi`.
    /// It also makes every symbol a plain identifier.
    ///
    /// The function's attributes `kern.distinct` and `kern.unwritten` list the positions of arguments whose memory no other
    /// reaches, and whose memory is only read.
    pub struct LowerAbi: "lower-abi" on Module;
}

fn follows_c(module: &Module, function: Op) -> bool {
    module.str_attr(function, kern::ABI) == Some("c")
}

fn result_of(signature: &Signature) -> &Ty {
    signature.result.as_ref().unwrap_or(&Ty::None)
}

/// The signature, checked against the function's type.
fn signature_of(module: &Module, function: Op) -> Result<&'static Signature> {
    let ty = func::type_of(module, function);
    let results = &ty.results[usize::from(module.attr(function, RAISES).is_some()).min(ty.results.len())..];
    let fits = |signature: &&Signature| {
        signature.arguments.iter().flat_map(Ty::parts).eq(ty.inputs.iter().copied())
            && result_of(signature).parts() == results
    };
    let mismatch = || Diagnostic::error(module.loc(function), "the function's type does not follow from its signature");
    kern::signature(module, function).filter(fits).ok_or_else(mismatch)
}

fn set_value_attrs(ir: &mut Rewriter, function: Op, name: &'static str, flags: Vec<Vec<&str>>) {
    ir.remove_attr(function, name);
    if flags.iter().any(|flags| !flags.is_empty()) {
        let dictionary = |flags: Vec<&str>| Attr::dict(flags.into_iter().map(|flag| (flag, Attr::Unit)));
        ir.set_attr(function, name, Attr::array(flags.into_iter().map(dictionary)));
    }
}

/// Gives a device function the type that its callers see.
fn set_outer_type(ir: &mut Rewriter, function: Op, arguments: &Shape, result: &Shape) {
    let (mut inputs, mut flags) = (arguments.types(), arguments.extensions());
    let results = if follows_c(ir, function) {
        set_value_attrs(
            ir,
            function,
            "res_attrs",
            Some(result.extensions()).filter(|all| all.len() == 1).unwrap_or_default(),
        );
        result.types()
    } else {
        inputs.insert(0, POINTER);
        flags.insert(0, vec![]);
        vec![Type::I32]
    };
    set_function_type(ir, function, inputs, results);
    set_value_attrs(ir, function, "arg_attrs", flags);
}

impl Pass for LowerExternalCalls {
    fn run(&self, ir: &mut Rewriter, root: Op, cx: &mut Context) -> Result<()> {
        let mut externals = ir.functions(root);
        externals
            .retain(|&function| ir.entry_block(function).is_none() && ir.attr(function, kern::SIGNATURE).is_some());
        if externals.is_empty() {
            return Ok(());
        }
        let graph = cx.analysis::<CallGraph>(ir, root);
        for function in externals {
            let (signature, calls) = (signature_of(ir, function)?, graph.calls_of(function));
            let returned = Some(result_of(signature)).filter(|ty| **ty != Ty::None || !follows_c(ir, function));
            let (arguments, result) = (Shape::new(&signature.arguments), Shape::new(returned));
            set_outer_type(ir, function, &arguments, &result);
            ir.remove_attr(function, kern::SIGNATURE);
            calls.iter().rev().for_each(|&(call, _)| call_external(ir, call, function, &arguments, &result));
            if calls.is_empty() {
                ir.erase(function);
            } else {
                let name = func::name_of(ir, function).to_owned();
                LaunchInfo::update(ir, |info| info.externals.push(name));
            }
        }
        Ok(())
    }
}

fn call_external(ir: &mut Rewriter, call: Op, function: Op, arguments: &Shape, result: &Shape) {
    let parts = ir.operands(call).to_vec();
    let passed = arguments.pack(ir.at(call), &parts);
    let returned = if follows_c(ir, function) {
        let new = func::call(ir, function, &passed);
        ir.results(new).to_vec()
    } else {
        let room = ir.build(&kern::LOCAL).attr("size", result.size() as i64).attr("alignment", 16).value();
        let new = func::call(ir, function, &[&[room], &passed[..]].concat());
        let status = ir.result(new);
        let either = [ir.compare("eq", status, 0), ir.compare("eq", status, RETURNED_NONE)];
        let succeeded = ir.create(&arith::ORI, either);
        let (rest, failed) = (ir.split_here(), ir.new_block(&[]));
        ir.branch(succeeded, rest, failed);
        let message = format!("the device function '{}' failed with status {{}}", func::name_of(ir, function));
        let exception = Const::Exception("RuntimeError".into(), [Const::Str(message.into())].into());
        let status = ir.at_end(failed).cast(&arith::EXTSI, status, Type::I64);
        ir.build(&kern::RAISE).attr("exception", exception.to_attr()).operands([status]).create();
        result.load(ir.at(call), room)
    };
    let results = result.unpack(ir, &returned);
    ir.replace_op(call, results);
}

impl Pass for LowerAbi {
    fn run(&self, ir: &mut Rewriter, root: Op, cx: &mut Context) -> Result<()> {
        let Some(function) = kern::entry_function(ir) else { return Ok(()) };
        let signature = signature_of(ir, function)?;
        if is_kernel(ir, function) && !result_of(signature).parts().is_empty() {
            return Err(Diagnostic::error(ir.loc(function), "a kernel cannot return a value"));
        }
        if !cx.analysis::<CallGraph>(ir, root).calls_of(function).is_empty() {
            redirect_calls(ir, function);
        }
        let (arguments, result) = (Shape::new(&signature.arguments), Shape::new([result_of(signature)]));
        let promises = lower_parameters(ir, function, &arguments);
        if is_kernel(ir, function) {
            set_function_type(ir, function, arguments.types(), vec![]);
            set_value_attrs(ir, function, "arg_attrs", promises);
        } else {
            lower_returns(ir, function, &result);
            set_outer_type(ir, function, &arguments, &result);
        }
        ir.remove_attr(function, "sym_visibility");
        names::make_plain(ir, function);
        let (entry, fastmath) = (func::name_of(ir, function).to_owned(), FunctionOptions::read(ir, function).fastmath);
        let (shape, facts) =
            (crate::analysis::LaunchShape::read(ir, function), crate::analysis::Facts::read(ir, function));
        LaunchInfo::update(ir, |info| {
            (info.entry, info.signature, info.shape) = (entry, Some(signature.clone()), shape);
            (info.slots, info.fastmath) = (arguments.types().len(), fastmath);
            (info.specialized, info.hot) = (facts.is_some(), facts.is_some_and(|facts| facts.hot.is_some()));
        });
        Ok(())
    }
}

/// Makes calls from within the module go to a private copy, which keeps the function's type.
fn redirect_calls(ir: &mut Rewriter, function: Op) {
    let (name, root) = (func::name_of(ir, function).to_owned(), ir.root());
    let (inner, copy) = (ir.unique_symbol(&name), ir.after(function).copy_op(function, &mut Mapping::default()));
    ir.set_attr(copy, "sym_name", &*inner);
    ir.set_attr(copy, "sym_visibility", "private");
    [kern::SIGNATURE, kern::KERNEL, kern::ABI].into_iter().for_each(|name| _ = ir.remove_attr(copy, name));
    for call in ir.find_all(root, &func::CALL) {
        if ir.str_attr(call, "callee") == Some(&name) {
            ir.set_attr(call, "callee", Attr::symbol(&inner));
        }
    }
}

/// Returns what is promised of each new parameter.
fn lower_parameters(ir: &mut Rewriter, function: Op, arguments: &Shape) -> Vec<Vec<&'static str>> {
    let entry = ir.entry_block(function).expect("the function that is compiled has a body");
    let old = ir.arguments(entry).to_vec();
    let parameters: Vec<Value> = arguments.types().into_iter().map(|ty| ir.add_argument(entry, ty)).collect();
    let new = arguments.unpack(ir.at(function).at_start(entry), &parameters);
    let mut promises = vec![vec![]; parameters.len()];
    for (position, (&old, &new)) in old.iter().zip(&new).enumerate() {
        let view = ir.produced_by(new, &kern::VIEW);
        match (view, ir.name(old).map(str::to_owned)) {
            (Some(view), Some(name)) => {
                let (parts, rank) = (ir.operands(view).to_vec(), ArrayTy::of(ir.ty(new)).map_or(0, |it| it.rank));
                super::arrays::name_parts(ir, &name, rank, &parts);
                ir.inherit_name(new, old);
            }
            (None, Some(_)) => ir.inherit_name(new, old),
            _ => {}
        }
        let address = view.map_or(new, |view| ir.operand(view, 0));
        for (list, promise) in [("kern.distinct", "llvm.noalias"), ("kern.unwritten", "llvm.readonly")] {
            let listed = ir.attr(function, list).and_then(Attr::as_array).unwrap_or_default();
            if ir.ty(address) == POINTER
                && listed.iter().any(|at| at.as_int() == Some(position as i64))
                && let Some(at) = parameters.iter().position(|&parameter| parameter == address)
            {
                promises[at].push(promise);
            }
        }
        ir.replace_all_uses(old, new);
    }
    ir.retain_arguments(entry, |position| position >= old.len());
    promises
}

fn lower_returns(ir: &mut Rewriter, function: Op, result: &Shape) {
    let entry = ir.entry_block(function).expect("the function that is compiled has a body");
    let destination = (!follows_c(ir, function)).then(|| ir.insert_argument(entry, 0, POINTER));
    let can_raise = ir.remove_attr(function, RAISES).is_some();
    for op in ir.find_all(function, &func::RETURN) {
        let operands = ir.operands(op).to_vec();
        let (raised, parts) = operands.split_at(can_raise.into());
        let mut returned = result.pack(ir.at(op), parts);
        if let Some(destination) = destination {
            result.store(ir, &returned, destination);
            returned = vec![match raised.first() {
                Some(&raised) => ir.cast(&arith::EXTUI, raised, Type::I32),
                None => ir.i32(0),
            }];
        }
        ir.set_operands(op, &returned);
    }
}
