use keelback_dialects::kern::{self, POINTER};
use keelback_dialects::{Scalar, Target, arith, func, libdevice, math};
use keelback_ir::{Attr, Diagnostic, Module, Op, OpDef, Result, Rewriter, Type, Value};

use super::build::{Build, size_of};
use crate::{Context, Pass};

/// The ops that every processor computes exactly, and LLVM's intrinsics for them.
const EXACT: &[(&str, &str)] = &[
    ("math.absf", "llvm.fabs"),
    ("math.absi", "llvm.abs"),
    ("math.ceil", "llvm.ceil"),
    ("math.copysign", "llvm.copysign"),
    ("math.ctlz", "llvm.ctlz"),
    ("math.ctpop", "llvm.ctpop"),
    ("math.cttz", "llvm.cttz"),
    ("math.floor", "llvm.floor"),
    ("math.fma", "llvm.fma"),
    ("math.roundeven", "llvm.roundeven"),
    ("math.sqrt", "llvm.sqrt"),
    ("math.trunc", "llvm.trunc"),
];

crate::pass! {
    /// Makes calls of libdevice and of LLVM's intrinsics. No `math` op, `arith.remf`, `kern.libdevice` or `kern.to_int`
    /// remains. On CUDA, float32 ops that may be approximate take libdevice's fast functions.
    pub struct LowerMath: "lower-math" on Module;
}

impl Pass for LowerMath {
    fn run(&self, ir: &mut Rewriter, root: Op, cx: &mut Context) -> Result<()> {
        let on_cuda = cx.target().inherits(Target::CUDA);
        for op in ir.walk(root) {
            let def = ir.def(op);
            let results = if def == &kern::LIBDEVICE {
                let function = libdevice::find(ir.str_attr(op, "name").unwrap_or_default());
                let arguments = ir.operands(op).to_vec();
                call(ir.at(op), function.expect("the verifier has found it"), &arguments)
            } else if def == &kern::TO_INT {
                vec![to_int(ir.at(op), op, on_cuda)]
            } else if extremum_intrinsic(def).is_some() && !on_cuda {
                vec![extremum(ir.at(op), op)]
            } else if def.dialect() == "math" || def == &arith::REMF {
                vec![lower(ir.at(op), op, on_cuda)?]
            } else {
                continue;
            };
            ir.replace_op(op, results);
        }
        Ok(())
    }
}

/// Also says whether the intrinsic takes a last flag, which would let some operand give poison.
pub(super) fn exact_intrinsic(def: &OpDef) -> Option<(&'static str, bool)> {
    let intrinsic = EXACT.iter().find(|(name, _)| *name == def.name).map(|&(_, intrinsic)| intrinsic);
    Some((intrinsic.or_else(|| extremum_intrinsic(def))?, [&math::ABSI, &math::CTLZ, &math::CTTZ].contains(&def)))
}

/// These take -0 to be less than 0, as PTX and the folders do. On x86, `llvm.minnum` gives either.
fn extremum_intrinsic(def: &OpDef) -> Option<&'static str> {
    match def.name {
        "arith.minnumf" => Some("llvm.minimumnum"),
        "arith.maxnumf" => Some("llvm.maximumnum"),
        _ => None,
    }
}

/// With AVX-512, LLVM's code for the intrinsic on one number gives a NaN whenever the other operand is known to be none.
fn extremum(ir: &mut Rewriter, op: Op) -> Value {
    let ([a, b], is_min, ty) = (ir.first_operands(op), ir.is(op, &arith::MINNUMF), ir.ty(ir.result(op)));
    let (wins, b_is_nan) = (arith::cmpf(ir, if is_min { "olt" } else { "ogt" }, a, b), arith::cmpf(ir, "uno", b, b));
    let takes_first = ir.create(&arith::ORI, [wins, b_is_nan]);
    let chosen = ir.create(&arith::SELECT, [takes_first, a, b]);
    // Equal numbers differ at most in the sign of zero.
    let bits = [a, b].map(|it| ir.bits(it, Type::Int(ty.bits().unwrap_or(64))));
    let joined = ir.create(if is_min { &arith::ORI } else { &arith::ANDI }, bits);
    let (joined, are_equal) = (ir.number(joined, ty), arith::cmpf(ir, "oeq", a, b));
    ir.create(&arith::SELECT, [are_equal, joined, chosen])
}

fn may_approximate(module: &Module, op: Op) -> bool {
    let flags = module.attr(op, "fastmath").map(Attr::to_string).unwrap_or_default();
    flags.ends_with("<fast>") || flags.contains("afn")
}

fn lower(ir: &mut Rewriter, op: Op, on_cuda: bool) -> Result<Value> {
    let (def, mut operands) = (ir.def(op), ir.operands(op).to_vec());
    let ty = ir.ty(operands[0]);
    let approximate = on_cuda && ty == Type::F32 && may_approximate(ir, op);
    if let Some((intrinsic, takes_flag)) = exact_intrinsic(def) {
        operands.extend(takes_flag.then(|| ir.zero(Type::I1)));
        let call = ir.intrinsic(intrinsic, &operands, &[ty]);
        if approximate {
            ir.set_attr(call, "fastmathFlags", Attr::opaque("#llvm.fastmath<afn>"));
        }
        return Ok(ir.result(call));
    }
    if let Type::Float(kind) = ty
        && [&math::ISNAN, &math::ISINF, &math::ISFINITE].contains(&def)
    {
        if def == &math::ISNAN {
            return Ok(arith::cmpf(ir, "uno", operands[0], operands[0]));
        }
        let magnitude = ir.intrinsic_value("llvm.fabs", &operands, ty);
        let infinity = arith::constant(ir, Attr::float(f64::INFINITY, kind));
        return Ok(arith::cmpf(ir, if def == &math::ISINF { "oeq" } else { "olt" }, magnitude, infinity));
    }
    let name = match def.name {
        "math.powf" => "pow",
        "arith.remf" => "fmod",
        name => name.trim_start_matches("math."),
    };
    let (name, computed) = if ty == Type::F64 { (name.to_owned(), ty) } else { (format!("{name}f"), Type::F32) };
    let fast = libdevice::find(&format!("fast_{name}")).filter(|_| approximate);
    let missing = || Diagnostic::error(ir.loc(op), format!("'{}' on {ty} is not in libdevice", def.name));
    let function = fast.or(libdevice::find(&name)).filter(|_| ty.is_float()).ok_or_else(missing)?;
    let operands: Vec<Value> = operands.into_iter().map(|operand| ir.cast(&arith::EXTF, operand, computed)).collect();
    let result = call(ir, function, &operands)[0];
    Ok(ir.cast(&arith::TRUNCF, result, ty))
}

fn call(ir: &mut Rewriter, function: &libdevice::Function, arguments: &[Value]) -> Vec<Value> {
    let ir_type = |&scalar: &libdevice::Scalar| Scalar::from(scalar).ir_type();
    let outputs = function.outputs.iter().map(ir_type);
    let outputs: Vec<(Value, Type)> = outputs.map(|ty| (ir.alloca(size_of(ty), size_of(ty)), ty)).collect();
    let inputs: Vec<Type> = function.arguments.iter().map(ir_type).chain(outputs.iter().map(|_| POINTER)).collect();
    let callee = ir.declared(&function.symbol(), &inputs, &Vec::from_iter(function.returns.iter().map(ir_type)));
    let arguments: Vec<Value> = arguments.iter().copied().chain(outputs.iter().map(|output| output.0)).collect();
    let call = func::call(ir, callee, &arguments);
    let mut results = ir.results(call).to_vec();
    results.extend(outputs.into_iter().map(|(address, ty)| ir.load(address, ty)));
    results
}

fn to_int(ir: &mut Rewriter, op: Op, on_cuda: bool) -> Value {
    let (value, ty, unsigned) = (ir.operand(op, 0), ir.ty(ir.result(op)), ir.attr(op, "unsigned").is_some());
    let (from, prefix) = if ir.ty(value) == Type::F64 { (Type::F64, "d") } else { (Type::F32, "f") };
    let value = ir.cast(&arith::EXTF, value, from);
    // One instruction does this in PTX, but LLVM's own saturating conversion does not use it.
    let name = match (ty, unsigned) {
        (Type::I32, false) if on_cuda => format!("llvm.nvvm.{prefix}2i.rz"),
        (Type::I32, true) if on_cuda => format!("llvm.nvvm.{prefix}2ui.rz"),
        (Type::I64, false) if on_cuda => format!("llvm.nvvm.{prefix}2ll.rz"),
        (Type::I64, true) if on_cuda => format!("llvm.nvvm.{prefix}2ull.rz"),
        (_, false) => "llvm.fptosi.sat".to_owned(),
        (_, true) => "llvm.fptoui.sat".to_owned(),
    };
    ir.intrinsic_value(&name, &[value], ty)
}
