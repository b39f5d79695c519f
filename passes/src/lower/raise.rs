use keelback_dialects::kern::{self, POINTER};
use keelback_dialects::{Const, FunctionOptions, arith, cf, func};
use keelback_ir::{Attr, Block, Diagnostic, Module, Op, Result, Rewriter, Type, Value};
use rustc_hash::FxHashSet;

use super::build::{Build, MONOTONIC};
use super::legal::{definitions, is_kernel, set_function_type, users_loc};
use super::{ERROR_HEADER_BYTES, ERROR_RECORD, LaunchInfo, RaiseSite};
use crate::analysis::CallGraph;
use crate::{Context, Pass};

/// Marks a function whose first result says whether it raised.
pub(super) const RAISES: &str = "kern.raises";

crate::pass! {
    /// Makes a return of each `kern.raise`, of which none remains. A device function that can raise gets a first result
    /// that says so, on which its callers return too. In a kernel with `kern.debug`, the first thread to raise leaves a
    /// report in a global.
    pub struct LowerRaise: "lower-raise" on Module;
}

impl Pass for LowerRaise {
    fn run(&self, ir: &mut Rewriter, root: Op, cx: &mut Context) -> Result<()> {
        let raises = ir.find_all(root, &kern::RAISE);
        if raises.is_empty() {
            return Ok(());
        }
        let graph = cx.analysis::<CallGraph>(ir, root);
        let mut waiting: Vec<Op> = raises.iter().filter_map(|&op| ir.enclosing_function(op)).collect();
        let mut raising = FxHashSet::default();
        while let Some(function) = waiting.pop() {
            if raising.insert(function) {
                waiting.extend(graph.calls_of(function).into_iter().map(|(_, caller)| caller));
            }
        }
        let kernel = kern::entry_function(ir).filter(|&entry| is_kernel(ir, entry));
        let debug = kernel.is_some_and(|kernel| FunctionOptions::read(ir, kernel).debug);
        let mut sites = vec![];
        for function in definitions(ir).into_iter().filter(|function| raising.contains(function)) {
            let exit = add_exit(ir, function);
            // The last call first, so that splitting a block moves only the ops up to the next call.
            for (call, callee) in graph.calls_in(function).into_iter().rev() {
                if raising.contains(&callee) && !is_kernel(ir, callee) {
                    check_call(ir, call, exit);
                }
            }
            let (reported, silent): (Vec<Op>, Vec<Op>) = (ir.find_all(function, &kern::RAISE).into_iter())
                .partition(|&op| debug || kernel.is_some() && ir.attr(op, "always").is_some());
            for op in silent {
                cf::br(ir.at(op), exit, &[]);
                ir.erase(op);
            }
            report(ir, &reported, exit, &mut sites)?;
        }
        if !sites.is_empty() {
            let checked = kernel.is_some_and(|kernel| FunctionOptions::read(ir, kernel).checked);
            LaunchInfo::update(ir, |info| (info.raise_sites, info.checked) = (sites, checked));
            vacate_record_name(ir, root);
            let (body, size) = (ir.body(), LaunchInfo::read(ir).error_record_bytes().unwrap_or(0) as i64);
            let record = ir.at_start(body).build(&kern::GLOBAL).attr("sym_name", ERROR_RECORD).attr("space", "global");
            record.attr("size", size).attr("alignment", 8).create();
        }
        Ok(())
    }
}

/// Renames a function of the user's that has the record's name.
fn vacate_record_name(ir: &mut Rewriter, root: Op) {
    let Some(function) = ir.symbol(root, ERROR_RECORD) else { return };
    let name = ir.unique_symbol(ERROR_RECORD);
    ir.set_attr(function, "sym_name", &*name);
    for op in ir.walk(root) {
        if ir.str_attr(op, "callee") == Some(ERROR_RECORD) {
            ir.set_attr(op, "callee", Attr::symbol(&name));
        }
    }
}

/// Gives the function its first result, and a block that returns as having raised.
fn add_exit(ir: &mut Rewriter, function: Op) -> Block {
    let ty = func::type_of(ir, function);
    let mut results = vec![];
    if !is_kernel(ir, function) {
        for op in ir.find_all(function, &func::RETURN) {
            let operands = [&[ir.at(op).zero(Type::I1)], ir.operands(op)].concat();
            ir.set_operands(op, &operands);
        }
        set_function_type(ir, function, ty.inputs.clone(), [&[Type::I1], &ty.results[..]].concat());
        ir.set_attr(function, RAISES, Attr::Unit);
    }
    let exit = ir.append_block(ir.regions(function)[0], &[]);
    ir.set_block_name(exit, "raised");
    ir.at(function).at_end(exit);
    results.extend((!is_kernel(ir, function)).then(|| arith::int(ir, 1, Type::I1)));
    results.extend(ty.results.iter().map(|&ty| ir.zero(ty)));
    func::ret(ir, &results);
    exit
}

fn check_call(ir: &mut Rewriter, call: Op, exit: Block) {
    let (operands, types) = (ir.operands(call).to_vec(), ir.types(ir.results(call)));
    let builder = ir.at(call).build(&func::CALL).operands(operands).attrs_of(call);
    let results = builder.result(Type::I1).results(types).values();
    let rest = ir.split_here();
    ir.branch(results[0], exit, rest);
    ir.replace_op(call, &results[1..]);
}

fn site(module: &Module, op: Op) -> Result<RaiseSite> {
    let exception = module.attr(op, "exception").and_then(Const::from_attr);
    let exception = exception.filter(|exception| matches!(exception, Const::Exception(..)));
    let exception = exception.ok_or_else(|| Diagnostic::error(module.loc(op), "only an exception can be raised"))?;
    Ok(RaiseSite { exception, loc: users_loc(module.loc(op)).clone(), details: module.operands(op).len() })
}

/// Sends the raises of one function through one block that writes the report.
fn report(ir: &mut Rewriter, raises: &[Op], exit: Block, sites: &mut Vec<RaiseSite>) -> Result<()> {
    let Some(details) = raises.iter().map(|&op| ir.operands(op).len()).max() else { return Ok(()) };
    let claim = ir.block_after(exit, &[vec![Type::I32], vec![Type::I64; details]].concat());
    let write = ir.block_after(claim, &[]);
    ir.set_block_name(claim, "report");
    for &op in raises {
        sites.push(site(ir, op)?);
        let mut passed: Vec<Value> = [&[ir.at(op).i32(sites.len() as i64)], ir.operands(op)].concat();
        passed.resize_with(1 + details, || ir.i64(0));
        cf::br(ir, claim, &passed);
        ir.erase(op);
    }
    let received = ir.arguments(claim).to_vec();
    let builder = ir.at_end(claim).build(&kern::ADDRESS_OF).attr("global", Attr::symbol(ERROR_RECORD));
    let (record, unclaimed) = (builder.result(POINTER).value(), ir.i32(0));
    let (_, is_first) = ir.compare_and_swap(record, unclaimed, received[0], MONOTONIC);
    ir.branch(is_first, write, exit);

    ir.at_end(write);
    let coordinates = ["thread_idx", "block_idx"].into_iter().flat_map(|kind| ["x", "y", "z"].map(|axis| (kind, axis)));
    for (word, (kind, axis)) in (1..).zip(coordinates) {
        let coordinate = ir.position_of(kind, axis);
        ir.store_field(coordinate, record, 4 * word);
    }
    for (number, &detail) in (0..).zip(&received[1..]) {
        ir.store_field(detail, record, ERROR_HEADER_BYTES as u64 + 8 * number);
    }
    cf::br(ir, exit, &[]);
    Ok(())
}
