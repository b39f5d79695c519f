//! NVIDIA's libdevice, in terms of OpenCL's built-in functions.

use keelback_dialects::libdevice::{self, Function};
use keelback_ir::{Op, Result};

use super::Translator;
use super::scalar::c_type;
use crate::c::{Expr, Statement};

/// OpenCL has these under the same name, for both kinds of float.
const SAME_NAME: &str = "
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh cospi erf erfc exp exp10 exp2 expm1 fabs fdim
    floor fma fmax fmin fmod hypot ldexp lgamma log log10 log1p log2 logb nextafter pow remainder rint round rsqrt sin
    sinh sinpi sqrt tan tanh tgamma trunc abs max min hadd rhadd clz";

/// Each result of a function, in terms of its arguments `a`, `b` and `c`. `T` is the type of the first argument.
/// A name stands for its `float` twin too.
const FORMULAS: &[(&str, &[&str])] = &[
    ("brev", &["kb_reverse_bits((uint)a) >> 32"]),
    ("brevll", &["kb_reverse_bits(a)"]),
    ("byte_perm", &["kb_permute_bytes(a, b, c)"]),
    ("clzll", &["clz(a)"]),
    ("double2hiint", &["as_long(a) >> 32"]),
    ("double2loint", &["as_long(a)"]),
    ("double_as_longlong", &["as_long(a)"]),
    ("fast_fdividef", &["a / b"]),
    ("fast_sincosf", &["sin(a)", "cos(a)"]),
    ("ffs ffsll", &["a == 0 ? 0 : popcount(a ^ (T)((ulong)a - 1))"]),
    ("finitef isfinited", &["isfinite(a)"]),
    ("float2half_rn", &["kb_to_f16(a)"]),
    ("float_as_int", &["as_int(a)"]),
    ("frexp", &["frexp(a, &n)", "(frexp(a, &n), n)"]),
    ("frsqrt_rn", &["1 / sqrt((double)a)"]),
    ("half2float", &["kb_from_f16(a)"]),
    ("hiloint2double", &["as_double((ulong)a << 32 | (uint)b)"]),
    ("ilogb", &["a == 0 || isnan(a) ? INT_MIN : ilogb(a)"]),
    ("int_as_float", &["as_float(a)"]),
    ("isinf isinfd", &["isinf(a)"]),
    ("isnan isnand", &["isnan(a)"]),
    ("llabs", &["abs(a)"]),
    ("llmax", &["max(a, b)"]),
    ("llmin", &["min(a, b)"]),
    ("longlong_as_double", &["as_double(a)"]),
    ("modf", &["copysign(isinf(a) ? 0 : a - trunc(a), a)", "trunc(a)"]),
    ("mul24", &["(uint)((int)((uint)a << 8) >> 8) * ((int)((uint)b << 8) >> 8)"]),
    ("mul64hi mulhi", &["mul_hi(a, b)"]),
    ("nearbyint", &["rint(a)"]),
    ("normcdf", &["erfc(a * -(T)0.7071067811865476) / 2"]),
    ("popc popcll", &["popcount(a)"]),
    ("powi", &["pown(a, b)"]),
    ("rcbrt", &["1 / cbrt(a)"]),
    ("remquo", &["remquo(a, b, &n)", "(remquo(a, b, &n), n % 8)"]),
    ("sad", &["abs_diff(a, b) + c"]),
    ("saturatef", &["a > 0 ? fmin(a, 1.0f) : 0"]),
    ("scalbn", &["ldexp(a, b)"]),
    ("signbit signbitd", &["signbit(a)"]),
    ("sincos", &["sin(a)", "cos(a)"]),
    ("sincospi", &["sinpi(a)", "cospi(a)"]),
    ("uhadd", &["hadd((uint)a, (uint)b)"]),
    ("ullmax", &["max((ulong)a, (ulong)b)"]),
    ("ullmin", &["min((ulong)a, (ulong)b)"]),
    ("umax", &["max((uint)a, (uint)b)"]),
    ("umin", &["min((uint)a, (uint)b)"]),
    ("umul24", &["(uint)(a & 0xffffff) * (b & 0xffffff)"]),
    ("umul64hi", &["mul_hi((ulong)a, (ulong)b)"]),
    ("umulhi", &["mul_hi((uint)a, (uint)b)"]),
    ("urhadd", &["rhadd((uint)a, (uint)b)"]),
    ("usad", &["abs_diff((uint)a, (uint)b) + c"]),
];

/// An operation, its nearest result `r`, and code for an `error` with the sign of the exact result less `r`. Operands are
/// scaled where the error could underflow. It is NaN where `r` is exactly infinite.
const ERRORS: &[(&str, &str, &str)] = &[
    ("add", "a + b", "T error = fabs(a) >= fabs(b) ? b - (r - a) : a - (r - b);\n"),
    ("mul", "a * b", "int m, n;\nT x = frexp(a, &m), y = frexp(b, &n), error = fma(x, y, -ldexp(r, -m - n));\n"),
    ("div", "a / b", "int m, n;\nT x = frexp(a, &m), y = frexp(b, &n), error = y * fma(-ldexp(r, n - m), y, x);\n"),
    ("sqrt", "sqrt(a)", "T scale = a < 1 ? 0x1p60f : 1, x = r * scale, error = fma(-x, x, a * scale * scale);\n"),
    (
        "fma",
        "fma(a, b, c)",
        "double product = (double)a * b, sum = product + c;\n\
         double error = sum - r + (fabs(product) >= fabs(c) ? c - (sum - product) : product - (sum - c));\n",
    ),
];

fn with_type(code: &str, c: &str) -> String {
    code.replace("(T)", &format!("({c})")).replace("T ", &format!("{c} "))
}

/// Whether `name`, or `name` without a last `f`, is in the list.
fn find<'a>(list: &'a str, name: &str) -> Option<&'a str> {
    let listed = |name| list.split_whitespace().find(|&known| known == name);
    listed(name).or_else(|| listed(name.strip_suffix('f')?))
}

fn c_name(scalar: libdevice::Scalar) -> &'static str {
    c_type(keelback_dialects::Scalar::from(scalar).ir_type()).unwrap_or_default()
}

impl Translator<'_> {
    /// The functions whose names end in a way of rounding.
    fn rounding_formula(&mut self, function: &Function) -> Option<String> {
        let (stem, mode) = match function.name {
            "llrint" | "llrintf" => ("2ll", "rn"),
            "llround" | "llroundf" => ("2ll", "away"),
            name => name.rsplit_once('_')?,
        };
        let (from, returned) = (c_name(function.arguments[0]), c_name(function.returns?));
        let (whole, suffix) = match mode {
            "rn" => ("rint", "rte"),
            "rz" => ("trunc", "rtz"),
            "ru" => ("ceil", "rtp"),
            "rd" => ("floor", "rtn"),
            "away" => ("round", ""),
            _ => return None,
        };
        Some(match stem.split_once('2') {
            Some((source, "float" | "double")) => {
                let sign = if source.starts_with('u') { "u" } else { "" };
                format!("convert_{returned}_{suffix}(({sign}{from})a)")
            }
            Some((_, target)) => {
                let width = if target.ends_with("ll") { 64 } else { 32 };
                let converted =
                    format!("{}({whole}(a))", self.saturating_conversion(from, width, target.starts_with('u')));
                // NVIDIA's GPUs mark a NaN with the top bit, except from 32 bits to 32.
                match (from, width) {
                    ("float", 32) => converted,
                    _ => format!("isnan(a) ? {} : {converted}", if width == 64 { "LONG_MIN" } else { "INT_MIN" }),
                }
            }
            None => self.rounded_arithmetic(if stem.starts_with("fma") { "fma" } else { &stem[1..] }, mode, from)?,
        })
    }

    /// OpenCL C rounds only to nearest. For any other way, the sign of the error says whether to take the next float.
    fn rounded_arithmetic(&mut self, operation: &str, mode: &str, c: &str) -> Option<String> {
        self.contracts = false;
        let (kind, operands) = match operation {
            "sub" => ("add", vec!["a", "-b"]),
            "rcp" => ("div", vec!["1", "a"]),
            "sqrt" => ("sqrt", vec!["a"]),
            "fma" => ("fma", vec!["a", "b", "c"]),
            _ => (operation, vec!["a", "b"]),
        };
        let &(_, nearest, error) = ERRORS.iter().find(|(name, ..)| *name == kind)?;
        // An exact sum of zero is negative only when rounding down, so that is done as rounding up with signs changed.
        let is_mirrored = mode == "rd" && ["add", "fma"].contains(&kind);
        let result = match mode {
            "rn" => "r",
            _ if (kind, c) == ("fma", "double") => return None,
            "rz" => "(r > 0 && error < 0) || (r < 0 && error > 0) ? nextafter(r, (T)0) : r",
            "rd" if !is_mirrored => "error < 0 ? nextafter(r, -(T)INFINITY) : r",
            _ => "error > 0 ? nextafter(r, (T)INFINITY) : r",
        };
        let body = format!("T r = {nearest};\n{}return {result};", if mode == "rn" { "" } else { error });
        let parameters: Vec<String> =
            ["a", "b", "c"][..operands.len()].iter().map(|name| format!("{c} {name}")).collect();
        let name = format!("kb_{kind}_{}_{c}", if is_mirrored { "ru" } else { mode });
        let function = self.function(name, c, &parameters.join(", "), &with_type(&body, c));
        Some(match (is_mirrored, kind) {
            (false, _) => format!("{function}({})", operands.join(", ")),
            (true, "fma") => format!("-{function}(-a, b, -c)"),
            (true, _) => format!("-{function}(-a, -({}))", operands[1]),
        })
    }

    pub(super) fn libdevice(&mut self, op: Op) -> Result<()> {
        let module = self.module;
        let name = module.str_attr(op, "name").unwrap_or_default();
        let unsupported = super::refusal(module, op, &format!("libdevice's function {name}"));
        let Some(function) = libdevice::find(name) else { return Err(unsupported) };
        let operand = |&value| if module.ty(value).is_int() { self.int(value, false) } else { self.get(value) };
        let arguments: Vec<Expr> = module.operands(op).iter().map(operand).collect();
        if let Some(builtin) = find(SAME_NAME, name.trim_start_matches("fast_")) {
            return self.define(op, Expr::call(builtin, arguments).unsigned(builtin == "abs"));
        }
        let listed = FORMULAS.iter().find(|(names, _)| find(names, name).is_some());
        let formulas = match listed {
            Some((_, formulas)) => formulas.iter().map(|&formula| formula.to_owned()).collect(),
            None => vec![self.rounding_formula(function).ok_or(unsupported)?],
        };
        if ["frsqrt_rn", "fmaf_rd", "fmaf_ru", "fmaf_rz"].contains(&name) {
            self.need("cl_khr_fp64", op, name);
        }
        let parameters =
            function.arguments.iter().zip(["a", "b", "c"]).map(|(&ty, name)| format!("{} {name}", c_name(ty)));
        let (parameters, first) = (parameters.collect::<Vec<_>>().join(", "), c_name(function.arguments[0]));
        for (number, (formula, ty)) in formulas.iter().zip(function.results()).enumerate() {
            let spare = if formula.contains("&n") { "int n;\n" } else { "" };
            let body = format!("{spare}return {};", with_type(formula, first));
            let name = if number == 0 { format!("kb_{name}") } else { format!("kb_{name}_{number}") };
            let (call, result) = (
                Expr::call(&self.function(name, c_name(ty), &parameters, &body), &arguments),
                module.results(op)[number],
            );
            let variable = self.declare(result, op)?;
            self.push(Statement::assign(&variable[0].to_string(), call));
            self.values.insert(result, variable);
        }
        Ok(())
    }
}
