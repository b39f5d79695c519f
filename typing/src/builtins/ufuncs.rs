//! NumPy's ufuncs: on scalars, or on arrays as a loop in the calling thread.

use keelback_dialects::Scalar::{self, Bool, F32, F64, I8};
use keelback_dialects::{Const, Ty, math};
use keelback_ir::{Diagnostic, Result};

use super::array::{element_scalar, result_type};
use super::{Builtins, Call, Emitter, Val, time};

const REAL_UNARY: &str = "sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh exp exp2 expm1 log log2 \
    log10 log1p sqrt cbrt deg2rad radians rad2deg degrees fabs floor ceil trunc rint";
const REAL_BINARY: &str = "arctan2 hypot copysign nextafter logaddexp logaddexp2 heaviside";
const OTHER_UNARY: &str = "negative positive invert bitwise_not absolute abs square sign reciprocal conj conjugate \
    logical_not isnan isinf isfinite signbit isnat";
const OTHER_BINARY: &str = "maximum minimum fmax fmin logical_and logical_or logical_xor fmod gcd lcm";
/// The ufuncs that are operators, each with its name in `operator`.
const OPERATORS: &[(&str, &str)] = &[
    ("add", "add"),
    ("subtract", "sub"),
    ("multiply", "mul"),
    ("divide", "truediv"),
    ("true_divide", "truediv"),
    ("floor_divide", "floordiv"),
    ("remainder", "mod"),
    ("mod", "mod"),
    ("power", "pow"),
    ("bitwise_and", "and_"),
    ("bitwise_or", "or_"),
    ("bitwise_xor", "xor"),
    ("left_shift", "lshift"),
    ("right_shift", "rshift"),
    ("greater", "gt"),
    ("greater_equal", "ge"),
    ("less", "lt"),
    ("less_equal", "le"),
    ("equal", "eq"),
    ("not_equal", "ne"),
];

pub(super) fn define(builtins: &mut Builtins) {
    for names in [REAL_UNARY, OTHER_UNARY] {
        builtins.add_each("numpy.*(x, out=None)", names, apply);
    }
    for names in [REAL_BINARY, OTHER_BINARY].into_iter().chain(OPERATORS.iter().map(|(name, _)| *name)) {
        builtins.add_each("numpy.*(x1, x2, out=None)", names, apply);
    }
    builtins.add_each("numpy.*(val)", "real imag", |em, call| em.attribute(&call[0], call.name()));
    builtins.add("numpy.where(condition, x=None, y=None)", |em, call| {
        match call.iter().any(|it| it.as_array().is_some()) {
            true if call[1].is_none() && call[2].is_none() => em.builtin("numpy.nonzero", &call[..1]),
            true => {
                let operands = call.iter().map(|operand| em.as_operand(operand)).collect::<Result<Vec<_>>>()?;
                let ty = result_type(&operands[1..])?.ok_or_else(|| call.mismatch("numbers"))?.into();
                em.map(&operands, move |em, it| {
                    Ok(em.choose(em.truth(&it[0])?, &em.cast(&it[1], &ty)?, &em.cast(&it[2], &ty)?))
                })
            }
            false => em.builtin("cuda.selp", &call[..]),
        }
    });
    builtins.add("numpy.angle(z, deg=None)", |em, call| {
        if call[0].as_array().is_some() {
            return em.map_call(call);
        }
        let radians = em.builtin("cmath.phase", &call[..1])?;
        Ok(em.choose(em.truth(&call[1])?, &em.builtin("math.degrees", [radians.clone()])?, &radians))
    });
    builtins.add("numpy.divmod(x1, x2)", |em, call| {
        Ok(Val::tuple([em.builtin("numpy.floor_divide", &call[..])?, em.builtin("numpy.remainder", &call[..])?]))
    });
    builtins.add_each("numpy.*(x1, x2)", "float_power ldexp", |em, call| {
        let operands = call.iter().map(|operand| em.as_operand(operand)).collect::<Result<Vec<_>>>()?;
        let scalars = element_scalar(&operands[0]).zip(element_scalar(&operands[1]));
        let (path, ty) = match scalars.ok_or_else(|| call.mismatch("numbers"))? {
            (a, _) if call.name() == "ldexp" => ("math.ldexp", a.promote(Scalar::F16)),
            (a, b) => ("operator.pow", a.promote(b).promote(F64)),
        };
        em.map(&operands, |em, it| {
            em.cast(&em.builtin(path, [em.cast(&it[0], &ty.into())?, it[1].clone()])?, &ty.into())
        })
    });
    builtins.add_each("*.clip(a, a_min=None, a_max=None, *rest, min=None, max=None)", "numpy array", |em, call| {
        if !call[3].members().is_empty() {
            return Err(call.mismatch("an array and two bounds"));
        }
        let limit = |name, value: Val, bound: &Val| {
            if bound.is_none() { Ok(value) } else { em.builtin(name, [value, bound.clone()]) }
        };
        let raised = [1, 4].into_iter().try_fold(call[0].clone(), |it, at| limit("numpy.maximum", it, &call[at]))?;
        [2, 5].into_iter().try_fold(raised, |it, at| limit("numpy.minimum", it, &call[at]))
    });
    builtins.add_each("array.*(self)", "conj conjugate", |em, call| em.builtin("numpy.conj", &call[..]));
    builtins.add_each("*(a, decimals=None)", "numpy.round numpy.around array.round", |em, call| {
        match call[1].is_none() {
            _ if let Some(array) = call[0].as_array() => {
                let dtype = array.dtype.clone();
                em.map(call, move |em, operands| em.cast(&em.builtin("numpy.round", operands)?, &dtype))
            }
            true if call[0].scalar().is_some_and(Scalar::is_float) => em.builtin("numpy.rint", &call[..1]),
            _ => em.builtin("builtins.round", &call[..]),
        }
    });
}

fn apply(em: &Emitter, call: &Call) -> Result<Val> {
    let Some((out, inputs)) = call.split_last() else { return Ok(Val::none()) };
    let each = |operands: &[Val]| on_scalars(em, &Call { path: call.path, arguments: operands.to_vec() });
    match out.as_array() {
        Some(_) => em.elementwise(out, inputs, Some(&each)).map(|()| out.clone()),
        None if !out.is_none() => Err(call.mismatch("an array for its output")),
        None if inputs
            .iter()
            .any(|it| it.as_array().is_some_and(|array| array.rank > 0) || it.ty().items().is_some()) =>
        {
            on_arrays(em, call.name(), inputs)
        }
        None => {
            let number = |input: &Val| if input.as_array().is_some() { em.load(input, &[]) } else { Ok(input.clone()) };
            each(&inputs.iter().map(number).collect::<Result<Vec<_>>>()?)
        }
    }
}

/// The ufunc that an operator is on these operands, if one is an array and none is `None`.
pub(super) fn for_operator(path: &str, operands: &[Val]) -> Option<&'static str> {
    if operands.iter().all(|operand| operand.as_array().is_none()) || operands.iter().any(Val::is_none) {
        return None;
    }
    let unary =
        [("negative", "neg"), ("positive", "pos"), ("invert", "invert"), ("invert", "inv"), ("absolute", "abs")];
    let name = if path == "builtins.abs" { "abs" } else { path.strip_prefix("operator.")? };
    OPERATORS.iter().chain(&unary).find(|(_, operator)| *operator == name).map(|(ufunc, _)| *ufunc)
}

/// A new array, whose dtype is NumPy's and not that of the same formula on scalars.
pub(super) fn on_arrays(em: &Emitter, name: &str, operands: &[Val]) -> Result<Val> {
    let operands = operands.iter().map(|operand| em.as_operand(operand)).collect::<Result<Vec<_>>>()?;
    let is_whole = |scalar: Scalar| scalar.is_integer() || scalar == Bool;
    let compares = ["greater", "less", "equal", "logical"].iter().any(|word| name.contains(word));
    let are_whole = operands.iter().all(|operand| element_scalar(operand).is_some_and(is_whole));
    let common = match name {
        "floor" | "ceil" | "trunc" if are_whole => return em.map(&operands, |_, operands| Ok(operands[0].clone())),
        // Integers compare exactly, whatever their types.
        _ if compares && are_whole || name.starts_with("logical") => None,
        "divide" | "true_divide" if are_whole => Some(F64),
        _ if is_real_only(name) => {
            result_type(&operands)?.map(|ty| if is_whole(ty) { ty.promote(Scalar::F16) } else { ty })
        }
        "square" | "reciprocal" | "conj" | "conjugate" | "fmod" => {
            result_type(&operands)?.map(|ty| if ty == Bool { I8 } else { ty })
        }
        _ => result_type(&operands)?,
    };
    let (path, is_absolute) = (format!("numpy.{name}"), matches!(name, "absolute" | "abs"));
    let exponent = operands.get(1).filter(|_| name == "power" && !common.is_some_and(is_whole)).and_then(Val::as_int);
    em.map(&operands, move |em, operands| {
        let Some(common) = common else { return em.builtin(&path, operands) };
        let operands = operands.iter().map(|it| em.cast(it, &common.into())).collect::<Result<Vec<_>>>()?;
        match exponent {
            Some(exponent) => {
                em.cast(&em.builtin("operator.pow", [operands[0].clone(), Val::int(exponent)])?, &common.into())
            }
            None if is_absolute => em.cast(&em.builtin(&path, operands)?, &common.real().into()),
            None => em.builtin(&path, operands),
        }
    })
}

fn is_real_only(name: &str) -> bool {
    REAL_UNARY.split_whitespace().chain(REAL_BINARY.split(' ')).any(|real| real == name)
}

fn on_scalars(em: &Emitter, call: &Call) -> Result<Val> {
    let name = call.name();
    let operator = OPERATORS.iter().find(|(ufunc, _)| *ufunc == name).map(|(_, it)| format!("operator.{it}"));
    if call.iter().any(time::is_time) {
        return on_times(em, call, operator);
    }
    let scalars: Option<Vec<Scalar>> = call.iter().map(Val::scalar).collect();
    let mut scalars = scalars.ok_or_else(|| call.mismatch("numbers"))?;
    // Numba's loops take any integer for the float beside it.
    if scalars.iter().any(|scalar| matches!(scalar.real(), F32 | F64)) {
        scalars.retain(|scalar| scalar.real().is_float());
    }
    let common = scalars.into_iter().fold(Bool, Scalar::promote);
    let as_type = |ty: Scalar| call.iter().map(|operand| em.cast(operand, &ty.into())).collect::<Result<Vec<_>>>();
    let is_whole = common.is_integer() || common == Bool;
    if is_real_only(name) {
        let ty = if is_whole { common.promote(F32) } else { common };
        let operands = as_type(ty)?;
        let result = match name {
            "rint" if !ty.is_complex() => {
                let wide = ty.promote(F32);
                Val::new(wide, [em.op(&math::ROUNDEVEN, [em.to(&operands[0], wide)?])])
            }
            "log2" if ty.is_complex() => em.library("cmath.log2", [em.cast(&operands[0], &Scalar::C128.into())?])?,
            "logaddexp" | "logaddexp2" | "heaviside" if !ty.is_complex() => {
                em.library(&format!("numbers.{name}"), operands)?
            }
            "deg2rad" => em.builtin("math.radians", operands)?,
            "rad2deg" => em.builtin("math.degrees", operands)?,
            _ => em.builtin(
                &format!("{}math.{}", if ty.is_complex() { "c" } else { "" }, name.replace("arc", "a")),
                operands,
            )?,
        };
        return em.cast(&result, &ty.into());
    }
    let operands = as_type(common)?;
    let (a, b) = (&operands[0], &operands[operands.len() - 1]);
    let test = |name| em.builtin(&format!("{}math.{name}", if common.is_complex() { "c" } else { "" }), [a.clone()]);
    let truths = || Ok::<_, Diagnostic>([em.truth(&call[0])?, em.truth(&call[call.len() - 1])?]);
    let result = match (name, operator) {
        ("greater" | "greater_equal" | "less" | "less_equal", Some(path)) if common.is_complex() => {
            let pair = |z: &Val| Val::tuple(z.parts().iter().map(|&part| Val::new(common.real(), [part])));
            return em.builtin(&path, [pair(a), pair(b)]);
        }
        ("greater" | "greater_equal" | "less" | "less_equal" | "equal" | "not_equal", Some(path)) => {
            return em.builtin(&path, &call[..]);
        }
        ("divide" | "true_divide", Some(path)) => return em.builtin(&path, operands),
        ("left_shift" | "right_shift" | "floor_divide" | "remainder" | "mod" | "power", Some(path))
            if common == Bool =>
        {
            return em.cast(&em.builtin(&path, operands)?, &I8.into());
        }
        (_, Some(path)) => em.builtin(&path, operands)?,
        ("logical_and", _) => return Ok(Val::bool(em.all(truths()?))),
        ("logical_or", _) => return Ok(Val::bool(em.any(truths()?))),
        ("logical_xor", _) => return truths().map(|[a, b]| Val::bool(em.compare("ne", a, b))),
        ("logical_not", _) => return em.builtin("operator.not_", operands),
        ("isnan" | "isinf" | "isfinite", _) => return test(name),
        ("signbit", _) => {
            return em.builtin(
                "operator.lt",
                [em.builtin("math.copysign", [Val::literal(Const::float(1.0)), a.clone()])?, Val::int(0)],
            );
        }
        ("absolute" | "abs", _) => return em.builtin("builtins.abs", operands),
        ("negative", _) => em.builtin("operator.neg", operands)?,
        ("positive", _) => a.clone(),
        ("invert" | "bitwise_not", _) => em.builtin("operator.invert", operands)?,
        ("conj" | "conjugate", _) => em.builtin("number.conjugate", operands)?,
        ("square", _) => em.builtin("operator.mul", [a.clone(), a.clone()])?,
        ("reciprocal", _) => em.builtin("operator.truediv", [em.cast(&Val::int(1), a.ty())?, a.clone()])?,
        ("sign", _) if !common.is_complex() => em.library("numbers.sign", operands)?,
        ("gcd" | "lcm", _) => em.builtin(&format!("math.{name}"), operands)?,
        ("fmod", _) if is_whole => em.library("numbers.truncated_remainder", operands)?,
        ("fmod", _) => em.builtin("math.fmod", operands)?,
        ("maximum" | "minimum" | "fmax" | "fmin", _) => {
            let (ufunc, extreme) =
                if name.contains("max") { ("numpy.greater_equal", "max") } else { ("numpy.less_equal", "min") };
            if is_whole {
                return em.extreme(extreme, a, b);
            }
            let (a_is_nan, b_is_nan) = (em.test("ne", a, a)?, em.test("ne", b, b)?);
            let leads = em.truth(&em.builtin(ufunc, [a.clone(), b.clone()])?)?;
            let (wins, loses) = if name.starts_with('f') { (b_is_nan, a_is_nan) } else { (a_is_nan, b_is_nan) };
            em.choose(em.any([wins, em.all([leads, em.not(loses)])]), a, b)
        }
        _ => return Err(call.mismatch("other types")),
    };
    em.cast(&result, &common.into())
}

fn on_times(em: &Emitter, call: &Call, operator: Option<String>) -> Result<Val> {
    let is_nat = |time| em.at_run_time(time).map(|time| em.is_nat(time.value()));
    match (call.name(), operator) {
        (_, Some(path)) => em.builtin(&path, &call[..]),
        ("isnat" | "isnan", _) => is_nat(&call[0]).map(Val::bool),
        ("negative", _) => em.builtin("operator.neg", &call[..]),
        ("absolute" | "abs", _) => em.builtin("builtins.abs", &call[..]),
        (name @ ("maximum" | "minimum" | "fmax" | "fmin"), _) => {
            let plain = em.extreme(if name.contains("max") { "max" } else { "min" }, &call[0], &call[1])?;
            let ty: &Ty = plain.ty();
            // `extreme` keeps its first operand if either is NaT.
            let takes_second = is_nat(&call[usize::from(!name.starts_with('f'))])?;
            Ok(em.choose(takes_second, &em.cast(&call[1], ty)?, &plain))
        }
        _ => Err(call.mismatch("numbers")),
    }
}
