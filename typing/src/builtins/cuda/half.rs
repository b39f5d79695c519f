//! `cuda.fp16` and `cuda.bf16`: the same operations on the two 16-bit floats, under two sets of names.

use keelback_dialects::Scalar::{self, BF16, F16, F32, F64, I16, I32, I64, U16, U64};
use keelback_dialects::{Target, Ty, arith, kern, math};
use keelback_ir::{Result, Value};

use crate::builtins::{Builtins, Call, Emitter, Val};

const FUNCTIONS: &str = "ceil cos exp exp10 exp2 floor log log10 log2 rcp rint rsqrt sin sqrt tanh tanh_approx trunc";
const UNARY: &str = "abs neg isinf isnan";
const BINARY: &str = "add sub mul div add_rn sub_rn mul_rn add_sat sub_sat mul_sat max min max_nan min_nan \
    eq ne ge gt le lt equ neu geu gtu leu ltu";
const FUSED: &str = "fma fma_sat fma_relu";
/// CUDA C's name for each type that converts, and Numba's.
const C_NAMES: &[(&str, &str)] = &[
    ("char", "int8"),
    ("uchar", "uint8"),
    ("short", "int16"),
    ("ushort", "uint16"),
    ("int", "int32"),
    ("uint", "uint32"),
    ("ll", "int64"),
    ("ull", "uint64"),
    ("float", "float32"),
    ("double", "float64"),
];

pub(super) fn define(builtins: &mut Builtins) {
    let families = [
        ["cuda.fp16.h*(a)", "cuda.fp16.h*(a, b)", "cuda.fp16.h*(a, b, c)"],
        ["cuda.fp16.__h*(a)", "cuda.fp16.__h*(a, b)", "cuda.fp16.__h*(a, b, c)"],
        ["cuda.bf16.h*(a)", "cuda.bf16.h*(a, b)", "cuda.bf16.h*(a, b, c)"],
    ];
    for [unary, binary, ternary] in families {
        for (declaration, names) in [(unary, FUNCTIONS), (unary, UNARY), (binary, BINARY), (ternary, FUSED)] {
            builtins.add_each(declaration, names, operate);
        }
    }
    for declaration in ["cuda.fp16.hfma(a, b, c)", "cuda.fp16.__hfma(a, b, c)"] {
        builtins.define(declaration, Target::CUDA, |em, call| {
            let bits = operands(em, call)?.into_iter().map(|half| em.reinterpret(half, U16).value());
            let result = em.ptx("fma.rn.f16 $0, $1, $2, $3;", "=h,h,h,h", &bits.collect::<Vec<_>>(), &[U16.ir_type()]);
            Ok(em.reinterpret(result[0], F16))
        });
    }
    let (mut halves, mut brains) = (String::new(), String::new());
    for (c_name, name) in C_NAMES {
        for mode in ["", "_rn", "_rz", "_rd", "_ru"] {
            halves += &format!("__{c_name}2half{mode} __half2{c_name}{mode} ");
            brains += &format!("{name}_to_bfloat16{mode} bfloat16_to_{name}{mode} ");
        }
    }
    builtins.add_each("cuda.fp16.*(a)", &halves, convert);
    builtins.add_each("cuda.bf16.*(a)", &brains, convert);
    builtins.add_each("cuda.fp16.__*(a)", "short_as_half ushort_as_half half_as_short half_as_ushort", reinterpret);
    let bit_casts = "int16_as_bfloat16 uint16_as_bfloat16 bfloat16_as_int16 bfloat16_as_uint16";
    builtins.add_each("cuda.bf16.*(a)", bit_casts, reinterpret);
    builtins.add("cuda.fp16.atomicAdd(address, val)", |em, call| {
        let Ty::Pointer(target) = call[0].ty() else { return Err(call.mismatch("a pointer and a float16")) };
        em.builtin("cuda.atomic.add", [em.pointee(&call[0], target, &Val::int(0))?, Val::tuple([]), call[1].clone()])
    });
}

fn half_of(call: &Call) -> Scalar {
    if call.path().starts_with("cuda.bf16") { BF16 } else { F16 }
}

fn operands(em: &Emitter, call: &Call) -> Result<Vec<Value>> {
    call.iter().map(|operand| em.to(operand, half_of(call))).collect()
}

fn operate(em: &Emitter, call: &Call) -> Result<Val> {
    let (ty, halves) = (half_of(call), operands(em, call)?);
    let name = &call.name().trim_start_matches('_')[1..];
    let (name, variant) = name.split_once('_').unwrap_or((name, ""));
    let (a, b) = (halves[0], halves[halves.len() - 1]);
    let singles = || halves.iter().map(|&half| em.cast_real(half, ty, F32)).collect::<Vec<_>>();
    let narrow = |single| em.cast_real(single, F32, ty);
    let result = match name {
        "eq" | "ne" | "ge" | "gt" | "le" | "lt" => return Ok(Val::bool(em.compare(&format!("o{name}"), a, b))),
        "equ" | "neu" | "geu" | "gtu" | "leu" | "ltu" => {
            return Ok(Val::bool(em.compare(&format!("u{}", &name[..2]), a, b)));
        }
        "isnan" => return Ok(Val::bool(em.compare("uno", a, a))),
        "isinf" => {
            let equals = |infinity| em.cast_real(em.compare("oeq", a, em.like(a, infinity)), Scalar::Bool, I32);
            return Ok(Val::new(I32, [em.sub(equals(f64::INFINITY), equals(f64::NEG_INFINITY))]));
        }
        "add" => em.add(a, b),
        "sub" => em.sub(a, b),
        "mul" => em.mul(a, b),
        "div" => em.divide(a, b, ty),
        "rcp" => em.divide(em.like(a, 1.0), a, ty),
        "neg" => em.op(&arith::NEGF, [a]),
        "max" if variant == "nan" => em.op(&arith::MAXIMUMF, [a, b]),
        "min" if variant == "nan" => em.op(&arith::MINIMUMF, [a, b]),
        "max" => em.op(&arith::MAXNUMF, [a, b]),
        "min" => em.op(&arith::MINNUMF, [a, b]),
        "fma" => narrow(rounded_to_odd(em, "fmaf", &singles())),
        "abs" => narrow(em.op(&math::ABSF, singles())),
        "rint" => narrow(em.op(&math::ROUNDEVEN, singles())),
        _ => narrow(em.real_function(name, F32, &singles())),
    };
    let zero = em.like(result, 0.0);
    let limited = match variant {
        "sat" => em.op(&arith::MINNUMF, [em.select(em.compare("ogt", result, zero), result, zero), em.like(zero, 1.0)]),
        "relu" => em.select(em.compare("olt", result, zero), zero, result),
        _ => result,
    };
    Ok(Val::new(ty, [limited]))
}

/// A libdevice function's exact result or, failing that, whichever `float32` beside it is odd. Rounding that again to
/// fewer bits, in any direction, gives what rounding the exact result would.
fn rounded_to_odd(em: &Emitter, function: &str, arguments: &[Value]) -> Value {
    let [below, above] = ["rd", "ru"].map(|mode| em.libdevice(&format!("{function}_{mode}"), arguments)[0]);
    let is_odd = em.compare_zero("ne", em.op(&arith::ANDI, [em.reinterpret(below, I32).value(), em.i32(1)]));
    em.select(is_odd, below, above)
}

/// The two types that a name such as `__half2int` or `int16_as_bfloat16` joins by one of `links`.
fn ends(call: &Call, name: &str, links: [&str; 2]) -> [Scalar; 2] {
    let (from, to) = links.iter().find_map(|link| name.trim_start_matches('_').split_once(link)).unwrap_or_default();
    [from, to].map(|name| {
        let name = C_NAMES.iter().find(|(c_name, _)| *c_name == name).map_or(name, |(_, name)| name);
        Scalar::named(name).unwrap_or(half_of(call))
    })
}

fn reinterpret(em: &Emitter, call: &Call) -> Result<Val> {
    let [from, to] = ends(call, call.name(), ["_as_"; 2]);
    Ok(em.reinterpret(em.to(&call[0], from)?, to))
}

fn convert(em: &Emitter, call: &Call) -> Result<Val> {
    let (name, mode) = call.name().rsplit_once("_r").filter(|(_, mode)| mode.len() == 1).unwrap_or((call.name(), "n"));
    let [from, to] = ends(call, name, ["_to_", "2"]);
    let value = em.to(&call[0], from)?;
    if to != half_of(call) {
        return Ok(Val::new(to, [widen(em, em.cast_real(value, from, F32), to, mode)]));
    }
    let single = match from {
        F64 => rounded_to_odd(em, "double2float", &[value]),
        U64 => rounded_to_odd(em, "ull2float", &[value]),
        _ if from.is_integer() && from.bits() > 16 => rounded_to_odd(em, "ll2float", &[em.cast_real(value, from, I64)]),
        _ => em.cast_real(value, from, F32),
    };
    let nearest = em.cast_real(single, F32, to);
    let (near, is_negative) = (em.cast_real(nearest, to, F32), em.compare_zero("olt", single));
    let (is_above, is_below) = (em.compare("ogt", near, single), em.compare("olt", near, single));
    let (is_wrong, must_grow) = match mode {
        "d" => (is_above, is_negative),
        "u" => (is_below, em.not(is_negative)),
        "z" => (em.select(is_negative, is_below, is_above), em.bool(false)),
        _ => return Ok(Val::new(to, [nearest])),
    };
    // Floats of one sign are ordered as their bits are.
    let bits = em.reinterpret(nearest, I16).value();
    let step = em.select(must_grow, em.like(bits, 1.0), em.like(bits, -1.0));
    Ok(em.reinterpret(em.select(is_wrong, em.add(bits, step), bits), to))
}

fn widen(em: &Emitter, single: Value, to: Scalar, mode: &str) -> Value {
    if to.is_float() {
        return em.cast_real(single, F32, to);
    }
    let rounding = match mode {
        "d" => &math::FLOOR,
        "u" => &math::CEIL,
        "z" => &math::TRUNC,
        _ => &math::ROUNDEVEN,
    };
    let whole = em.op(rounding, [single]);
    if to.bits() > 8 {
        return em.cast_real(whole, F32, to);
    }
    let word = em.convert(&kern::TO_INT, whole, I32.ir_type());
    let least = if to.is_signed() { -128 } else { 0 };
    em.cast_real(em.op(&arith::MINSI, [em.op(&arith::MAXSI, [word, em.i32(least)]), em.i32(least + 255)]), I32, to)
}
