//! `math`, `cmath` and libdevice.

use keelback_dialects::Scalar::{self, C128, F32, F64, I32};
use keelback_dialects::{Const, Ty, kern, libdevice, math};
use keelback_ir::{OpDef, Result, Value};

use super::arithmetic::note_widening;
use super::{Builtins, Call, Emitter, Val, types};

/// The functions that give a 16-bit float for one; the others give a `float32`.
const KEEP_HALF: &[&str] =
    &["sin", "cos", "tanh", "exp", "exp2", "log", "log2", "log10", "sqrt", "floor", "ceil", "trunc", "fabs"];

pub(super) fn define(builtins: &mut Builtins) {
    let unary = "acos acosh asin asinh atan atanh cbrt ceil cos cosh degrees erf erfc exp exp2 expm1 fabs floor gamma \
        lgamma log10 log1p log2 radians sin sinh sqrt tan tanh trunc";
    builtins.add_each("math.*(x)", unary, |em, call| function(em, call, call.name(), &call[..]));
    let binary = "atan2 copysign fmod hypot nextafter remainder";
    builtins.add_each("math.*(x, y)", binary, |em, call| function(em, call, call.name(), &call[..]));
    builtins.add("math.fma(x, y, z)", |em, call| function(em, call, "fma", &call[..]));
    builtins.add("math.log(x, base=None)", |em, call| {
        let log = |at| function(em, call, "log", &call[at..=at]);
        if call[1].is_none() { log(0) } else { em.builtin("operator.truediv", [log(0)?, log(1)?]) }
    });
    builtins.add_each("math.*(x)", "isnan isinf isfinite", |em, call| {
        let ty = float_type(call, &call[..])?.promote(F32);
        Ok(Val::bool(em.op(op_named(call.name()).expect("math has these tests"), [em.to(&call[0], ty)?])))
    });
    builtins.add_each("math.*(x)", "frexp modf", |em, call| {
        let ty = float_type(call, &call[..])?.promote(F32);
        let results = em.libdevice_real(call.name(), ty, &[em.to(&call[0], ty)?]);
        Ok(Val::new(Ty::tuple([ty.into(), if call.name() == "frexp" { I32 } else { ty }.into()]), results))
    });
    builtins.add("math.ldexp(x, i)", |em, call| {
        let ty = float_type(call, &call[..1])?.promote(F32);
        // Beyond this every result is zero or infinite.
        let limited =
            em.extreme("min", &em.extreme("max", &em.cast(&call[1], &Ty::I64)?, &Val::int(-9999))?, &Val::int(9999))?;
        Ok(Val::new(ty, em.libdevice_real("ldexp", ty, &[em.to(&call[0], ty)?, em.to(&limited, I32)?])))
    });
    builtins.add_each("math.*(a, b)", "gcd lcm", |em, call| {
        let operands = [Val::i64(em.index(&call[0])?), Val::i64(em.index(&call[1])?)];
        em.library(&format!("numbers.{}", call.name()), operands)
    });
    builtins.add("math.isclose(a, b, rel_tol=None, abs_tol=None)", |em, call| {
        let or = |val: &Val, default| if val.is_none() { Val::literal(Const::float(default)) } else { val.clone() };
        let operands = [call[0].clone(), call[1].clone(), or(&call[2], 1e-9), or(&call[3], 0.0)];
        em.library("numbers.isclose", operands.iter().map(|it| em.cast(it, &Ty::F64)).collect::<Result<Vec<_>>>()?)
    });

    let complex =
        "acos acosh asin asinh atan atanh cos cosh exp isfinite isinf isnan log10 phase polar sin sinh sqrt tan tanh";
    builtins.add_each("cmath.*(z)", complex, |em, call| complex_function(em, call, &call[0]));
    builtins.add("cmath.log(z, base=None)", |em, call| {
        let log = |at: usize| complex_function(em, call, &call[at]);
        if call[1].is_none() { log(0) } else { em.builtin("operator.truediv", [log(0)?, log(1)?]) }
    });
    builtins.add("cmath.rect(r, phi)", |em, call| {
        let ty = types::complex_of(float_type(call, &call[..])?);
        let polar = call.iter().map(|part| em.cast(part, &ty.real().into())).collect::<Result<Vec<_>>>()?;
        em.cast(&em.library("cmath.rect", polar)?, &ty.into())
    });

    let names = libdevice::FUNCTIONS.iter().map(|function| function.name).collect::<Vec<_>>().join(" ");
    builtins.add_each("cuda.libdevice.*(*arguments)", &names, |em, call| {
        let (function, given) = (libdevice::find(call.name()).expect("it came from the table"), call[0].members());
        if given.len() != function.arguments.len() {
            let wanted = keelback_ir::text::Separated(function.arguments.iter().map(|&it| Scalar::from(it)));
            return Err(Call { path: call.path, arguments: given }.mismatch(&format!("({wanted})")));
        }
        let arguments = given.iter().zip(function.arguments).map(|(argument, &ty)| em.to(argument, ty.into()));
        let values = em.libdevice(function.name, &arguments.collect::<Result<Vec<_>>>()?);
        let mut results: Vec<_> =
            function.results().zip(values).map(|(ty, value)| Val::new(Scalar::from(ty), [value])).collect();
        Ok(if results.len() == 1 { results.remove(0) } else { Val::tuple(results) })
    });
}

/// The float type that a `math` function works in.
fn float_type(call: &Call, arguments: &[Val]) -> Result<Scalar> {
    let scalars: Option<Vec<Scalar>> = arguments.iter().map(|it| it.scalar().filter(|it| !it.is_complex())).collect();
    let scalars = scalars.ok_or_else(|| call.mismatch("real numbers"))?;
    Ok(scalars.into_iter().reduce(types::arithmetic).filter(|ty| ty.is_float()).unwrap_or(F64))
}

fn op_named(name: &str) -> Option<&'static OpDef> {
    let name = if name == "fabs" { "absf" } else { name };
    math::DIALECT.ops.iter().copied().find(|def| def.name.strip_prefix("math.") == Some(name))
}

fn function(em: &Emitter, call: &Call, name: &str, arguments: &[Val]) -> Result<Val> {
    let ty = float_type(call, arguments)?;
    note_widening(em, arguments, ty);
    let wide = ty.promote(F32);
    let values = arguments.iter().map(|argument| em.to(argument, wide)).collect::<Result<Vec<_>>>()?;
    let result = Val::new(wide, [em.real_function(name, wide, &values)]);
    em.cast(&result, &if KEEP_HALF.contains(&name) { ty } else { wide }.into())
}

/// Single precision is worked out in double, unless the formula loses nothing without.
fn complex_function(em: &Emitter, call: &Call, z: &Val) -> Result<Val> {
    let scalar = z.scalar().ok_or_else(|| call.mismatch("a number"))?;
    let ty = if scalar.is_integer() || scalar == Scalar::Bool { C128 } else { types::complex_of(scalar.real()) };
    let keeps_precision = matches!(call.name(), "exp" | "phase" | "polar" | "isfinite" | "isinf" | "isnan");
    let z = em.cast(z, &if keeps_precision { ty } else { C128 }.into())?;
    let result = em.library(&format!("cmath.{}", call.name()), [z])?;
    let real = Ty::from(ty.real());
    match call.name() {
        "isfinite" | "isinf" | "isnan" => Ok(result),
        "phase" => em.cast(&result, &real),
        "polar" => em.cast(&result, &Ty::tuple([real.clone(), real])),
        _ => em.cast(&result, &ty.into()),
    }
}

impl Emitter<'_, '_> {
    /// A function of `math` or libdevice on `float32` or `float64` values.
    pub(super) fn real_function(&self, name: &str, ty: Scalar, values: &[Value]) -> Value {
        match (name, op_named(name)) {
            ("degrees", _) => self.mul(values[0], self.like(values[0], 1f64.to_degrees())),
            ("radians", _) => self.mul(values[0], self.like(values[0], 1f64.to_radians())),
            ("gamma", _) => self.libdevice_real("tgamma", ty, values)[0],
            (_, Some(def)) => self.float_op(def, values),
            (_, None) => self.libdevice_real(name, ty, values)[0],
        }
    }

    pub(super) fn libdevice(&self, name: &str, arguments: &[Value]) -> Vec<Value> {
        let function = libdevice::find(name).unwrap_or_else(|| panic!("libdevice has no '{name}'"));
        let results: Vec<_> = function.results().map(|ty| Scalar::from(ty).ir_type()).collect();
        self.ir().build(&kern::LIBDEVICE).attr("name", name).operands(arguments).results(results).values()
    }

    /// The `float32` or `float64` form of a libdevice function.
    pub(super) fn libdevice_real(&self, name: &str, ty: Scalar, arguments: &[Value]) -> Vec<Value> {
        self.libdevice(&format!("{name}{}", if ty == F32 { "f" } else { "" }), arguments)
    }
}
