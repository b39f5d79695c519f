//! NumPy's scalars, dtypes and small arrays, as constants of a file. Promotion follows NumPy 2.

use std::sync::Arc;

use keelback_dialects::{Const, ConstArray, Field, RecordTy, Scalar, TupleClass, Ty};
use keelback_ir::{Attr, Type};
use ruff_python_ast::{Operator, UnaryOp};

use super::call::{Arguments, range, real_function, type_of};
use super::value::Value;
use crate::literal;

/// The elements of the largest array that is worked out. A larger one is data for a launch, and no constant.
const MOST_ELEMENTS: usize = 1 << 16;

pub(super) fn spend(fuel: &mut usize, elements: usize) -> Option<()> {
    *fuel = fuel.checked_sub(elements).filter(|_| elements <= MOST_ELEMENTS)?;
    Some(())
}

/// The Python number that a NumPy scalar of these parts equals.
pub(super) fn plain(scalar: Scalar, parts: &[Attr]) -> Option<Const> {
    Some(match parts {
        [real, imaginary] => Const::complex(real.as_float()?, imaginary.as_float()?),
        [only] if scalar == Scalar::Bool => Const::Bool(only.as_bool()?),
        [only] if scalar.is_float() => Const::float(only.as_float()?),
        [only] if scalar.is_signed() => Const::Int(only.as_int()?.into()),
        _ => Const::Int(parts.first()?.as_unsigned()?.into()),
    })
}

pub(super) fn to_python(value: &Const) -> Const {
    let Const::Typed(ty, parts) = value else { return value.clone() };
    ty.as_scalar().and_then(|scalar| plain(scalar, parts)).or(value.as_int().map(Const::Int)).unwrap_or(value.clone())
}

/// `None` where NumPy would raise or warn.
pub(super) fn parts(value: &Const, to: Scalar) -> Option<Vec<Attr>> {
    let number = to_python(value);
    Some(match to.real().ir_type() {
        Type::Float(kind) if to.is_complex() => {
            let (real, imaginary) = literal::complex(&number)?;
            vec![Attr::float(real, kind), Attr::float(imaginary, kind)]
        }
        Type::Float(kind) => vec![Attr::float(literal::float(&number)?, kind)],
        _ if to == Scalar::Bool => vec![literal::complex(&number).and(number.truth())?.into()],
        ty => {
            let truncated = || literal::float(&number).filter(|real| real.is_finite()).map(|real| real as i128);
            let (whole, (least, most)) = (literal::int(&number).or_else(truncated)?, integer_limits(to));
            let wraps = matches!(value, Const::Typed(..)) && value.as_int().is_some();
            (wraps || (least..=most).contains(&whole)).then(|| vec![Attr::int(whole as i64, ty)])?
        }
    })
}

fn integer_limits(scalar: Scalar) -> (i128, i128) {
    let values = 1i128 << scalar.bits();
    if scalar.is_signed() { (-values / 2, values / 2 - 1) } else { (0, values - 1) }
}

pub(super) fn cast(value: &Const, to: Scalar) -> Option<Const> {
    Some(Const::Typed(Arc::new(to.into()), parts(value, to)?.into()))
}

/// Booleans, integers, floats and complex numbers, in that order.
fn kind(scalar: Scalar) -> u8 {
    u8::from(scalar != Scalar::Bool) + u8::from(scalar.is_float()) + 2 * u8::from(scalar.is_complex())
}

/// The dtype of an array of these numbers.
pub(super) fn common_scalar<'c>(mut numbers: impl Iterator<Item = &'c Const>) -> Option<Scalar> {
    let first = numbers.next().map_or(Some(Scalar::F64), Const::scalar)?;
    numbers.try_fold(first, |common, number| Some(common.promote(number.scalar()?)))
}

fn array(elements: impl IntoIterator<Item = Const>, shape: Vec<u64>, scalar: Scalar) -> Option<Const> {
    let (mut bytes, width) = (vec![], scalar.real().bits() as usize / 8);
    for element in elements {
        for part in parts(&element, scalar)? {
            let bits = match (scalar.real(), part.as_float()) {
                (Scalar::F64, Some(real)) => real.to_bits(),
                (Scalar::F32, Some(real)) => (real as f32).to_bits().into(),
                _ => part.as_unsigned()?,
            };
            bytes.extend(&bits.to_le_bytes()[..width]);
        }
    }
    let array = ConstArray::new(scalar.into(), shape, bytes.into());
    Some(Const::Array(Arc::new(array)))
}

fn decode(scalar: Scalar, bytes: &[u8]) -> Const {
    let part = |bytes: &[u8]| {
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        match scalar.real().ir_type() {
            Type::Float(kind) if bytes.len() == 4 => Attr::float(f32::from_bits(bits as u32).into(), kind),
            Type::Float(kind) => Attr::float(f64::from_bits(bits), kind),
            ty => Attr::int(bits as i64, ty),
        }
    };
    Const::Typed(Arc::new(scalar.into()), bytes.chunks(scalar.real().bits() as usize / 8).map(part).collect())
}

/// The numbers in a number, an array or nested sequences, and their shape.
fn flatten(value: &Value, fuel: &mut usize) -> Option<(Vec<Const>, Vec<u64>)> {
    if let Value::Const(Const::Array(array)) = value {
        let scalar = array.dtype.as_scalar()?;
        let elements = array.bytes.chunks(scalar.bits() as usize / 8);
        spend(fuel, elements.len())?;
        return Some((elements.map(|bytes| decode(scalar, bytes)).collect(), array.shape.clone()));
    }
    let Some(rows) = value.items() else { return Some((vec![value.constant()?.clone()], vec![])) };
    let (mut all, mut inner) = (vec![], None);
    for row in &rows {
        let (elements, shape) = flatten(row, fuel)?;
        (*inner.get_or_insert_with(|| shape.clone()) == shape).then(|| all.extend(elements))?;
    }
    Some((all, [vec![rows.len() as u64], inner.unwrap_or_default()].concat()))
}

fn scalar_or_array(mut elements: Vec<Const>, shape: Vec<u64>, scalar: Scalar) -> Option<Const> {
    if shape.is_empty() { cast(&elements.pop()?, scalar) } else { array(elements, shape, scalar) }
}

/// The element type of a NumPy scalar or array; `None` for Python's own numbers.
fn own_scalar(value: &Const) -> Option<Scalar> {
    match value {
        Const::Array(array) => array.dtype.as_scalar(),
        Const::Typed(ty, _) => ty.as_scalar(),
        _ => None,
    }
}

pub(super) fn unary(op: UnaryOp, value: &Const, fuel: &mut usize) -> Option<Const> {
    let scalar = own_scalar(value).filter(|&scalar| scalar != Scalar::Bool && op != UnaryOp::Not)?;
    let (elements, shape) = flatten(&value.clone().into(), fuel)?;
    scalar_or_array(elements.iter().map(|it| literal::unary(op, &to_python(it))).collect::<Option<_>>()?, shape, scalar)
}

pub(super) fn binary(left: &Const, op: Operator, right: &Const, fuel: &mut usize) -> Option<Const> {
    let common = match (own_scalar(left), own_scalar(right)) {
        (Some(a), Some(b)) => a.promote(b),
        (Some(own), None) | (None, Some(own)) => {
            let other = if own_scalar(left).is_some() { right } else { left }.scalar()?;
            if kind(other) <= kind(own) { own } else { (kind(own) < 2).then_some(other)? }
        }
        (None, None) => return literal::binary(&to_python(left), op, &to_python(right)),
    };
    let common = if op == Operator::Div && kind(common) < 2 { Scalar::F64 } else { common };
    // Only where working in 64 bits and rounding afterwards gives what NumPy gives.
    let is_basic = matches!(op, Operator::Add | Operator::Sub | Operator::Mult | Operator::Div);
    (common.is_integer() || common == Scalar::F64 || common.is_float() && is_basic).then_some(())?;
    let ((a, a_shape), (b, b_shape)) = (flatten(&left.clone().into(), fuel)?, flatten(&right.clone().into(), fuel)?);
    let count = if a_shape.is_empty() { b.len() } else { a.len() };
    (a_shape == b_shape || a_shape.is_empty() || b_shape.is_empty()).then_some(())?;
    let operand = |numbers: &[Const], at: usize| Some(to_python(&cast(&numbers[at % numbers.len()], common)?));
    let apply = |at| {
        literal::binary(&operand(&a, at)?, op, &operand(&b, at)?)
            .filter(|it| common.is_float() || it.as_int().is_some())
    };
    scalar_or_array((0..count).map(apply).collect::<Option<_>>()?, a_shape.max(b_shape), common)
}

pub(super) fn attribute(object: &Const, name: &str) -> Option<Const> {
    let int = |count: u64| Const::Int(count.into());
    Some(match (object, name) {
        (Const::Array(array), "shape") => Const::Tuple(array.shape.iter().copied().map(int).collect()),
        (Const::Array(array), "size") => int(array.shape.iter().product()),
        (Const::Array(array), "ndim") => int(array.shape.len() as u64),
        (Const::Array(array), "dtype") => Const::of_type(array.dtype.clone()),
        (Const::Type(ty), "itemsize") => int(ty.size()?),
        (Const::Type(_), "type") => object.clone(),
        _ => return None,
    })
}

pub(super) fn element(array: &ConstArray, index: &Const) -> Option<Const> {
    let indices = if let Const::Tuple(indices) = index { indices } else { std::slice::from_ref(index) };
    let scalar = array.dtype.as_scalar().filter(|_| indices.len() == array.shape.len())?;
    let step = |flat: usize, (index, &extent): (&Const, &u64)| {
        Some(flat * extent as usize + literal::wrap(index.as_int()?, extent as usize)?)
    };
    let flat = indices.iter().zip(&array.shape).try_fold(0, step)?;
    Some(decode(scalar, array.bytes.chunks(scalar.bits() as usize / 8).nth(flat)?))
}

fn shape(value: &Value) -> Option<Vec<u64>> {
    let extents = value.items().unwrap_or_else(|| vec![value.clone()]);
    let extents: Vec<u64> = extents.iter().map(|it| it.constant()?.as_int()?.try_into().ok()).collect::<Option<_>>()?;
    extents.iter().try_fold(1u64, |count, &extent| count.checked_mul(extent.max(1)))?;
    (extents.len() <= 32).then_some(extents)
}

pub(super) fn method(old: &Arc<ConstArray>, name: &str, arguments: &Arguments, fuel: &mut usize) -> Option<Const> {
    let only = arguments.bind(["dtype"]).and_then(|[only]| only);
    if name == "astype" {
        let (elements, shape) = flatten(&Const::Array(old.clone()).into(), fuel)?;
        return array(elements, shape, dtype(only?, false)?.as_scalar()?);
    }
    let shape = shape(&only.cloned().unwrap_or_else(|| Value::tuple(arguments.positional.clone())))?;
    let fits = arguments.keywords.is_empty() && shape.iter().product::<u64>() == old.shape.iter().product::<u64>();
    let mut reshaped = ConstArray::clone(old);
    reshaped.shape = shape;
    fits.then(|| Const::Array(Arc::new(reshaped)))
}

pub(super) fn dtype(value: &Value, aligned: bool) -> Option<Ty> {
    if let Value::List(fields) = value {
        return record(fields, aligned);
    }
    let name = value.as_str().or_else(|| value.builtin()?.strip_prefix("builtins."));
    let Some(name) = name.map(|name| name.trim_start_matches(['<', '=', '|'])) else { return type_of(value) };
    let scalar = match name {
        "float" | "d" => Scalar::F64,
        "f" => Scalar::F32,
        "int" => Scalar::I64,
        "complex" => Scalar::C128,
        "byte" => Scalar::I8,
        "?" => Scalar::Bool,
        _ => Scalar::named(name)?,
    };
    Some(scalar.into())
}

fn record(entries: &[Value], aligned: bool) -> Option<Ty> {
    let (mut fields, mut end) = (vec![], 0u64);
    for entry in entries {
        let (name, ty) = match &entry.items()?[..] {
            [name, item] => (name.as_str()?.to_owned(), dtype(item, aligned)?),
            [name, item, extents] => {
                (name.as_str()?.into(), Ty::Nested(dtype(item, aligned)?.into(), shape(extents)?.into()))
            }
            _ => return None,
        };
        let offset = end.checked_next_multiple_of(if aligned { ty.alignment() } else { 1 })?;
        end = offset.checked_add(ty.size()?)?;
        fields.push(Field::new(name, offset, ty));
    }
    let alignment = fields.iter().map(|field| field.ty.alignment()).max().filter(|_| aligned).unwrap_or(1);
    let record = RecordTy::new(fields, end.checked_next_multiple_of(alignment)?, aligned);
    // Reading it back holds it to the limits of a type's text.
    Some(Ty::Record(Arc::new(record)).to_string()).filter(|text| text.len() <= MOST_ELEMENTS)?.parse().ok()
}

pub(super) fn function(name: &str, arguments: &Arguments, fuel: &mut usize) -> Option<Const> {
    let scalar = |given: Option<&Value>, otherwise| given.map_or(otherwise, |given| dtype(given, false)?.as_scalar());
    let mut filled = |extents: Option<&Value>, value: &Const, scalar| {
        let shape = shape(extents?)?;
        let count = shape.iter().product::<u64>().try_into().ok()?;
        spend(fuel, count)?;
        array(std::iter::repeat_n(value.clone(), count), shape, scalar)
    };
    match name {
        "dtype" => {
            let [given, aligned] = arguments.bind(["dtype", "align"])?;
            dtype(given?, aligned.map_or(Some(false), Value::truth)?).map(Const::of_type)
        }
        "finfo" | "iinfo" => limits(name, scalar(arguments.bind(["dtype"])?[0], None)?),
        "array" | "asarray" => {
            let [object, given] = arguments.bind(["object", "dtype"])?;
            // `asarray` of an array is that array, and changes with it.
            (name == "array" || !matches!(object, Some(Value::Const(Const::Array(_))))).then_some(())?;
            let (elements, shape) = flatten(object?, fuel)?;
            let scalar = scalar(given, common_scalar(elements.iter()))?;
            array(elements, shape, scalar)
        }
        "zeros" | "ones" => {
            let [extents, given] = arguments.bind(["shape", "dtype"])?;
            filled(extents, &Const::Int((name == "ones").into()), scalar(given, Some(Scalar::F64))?)
        }
        "full" => {
            let [extents, value, given] = arguments.bind(["shape", "fill_value", "dtype"])?;
            filled(extents, value?.constant()?, scalar(given, value?.constant()?.scalar())?)
        }
        "arange" => {
            let [start, stop, step, given] = arguments.bind(["", "", "", "dtype"])?;
            let bounds: Option<Vec<_>> =
                [start, stop, step].into_iter().flatten().map(|it| it.constant().cloned()).collect();
            let elements: Vec<Const> = range(&bounds?, fuel)?.map(Const::Int).collect();
            let shape = vec![elements.len() as u64];
            array(elements, shape, scalar(given, Some(Scalar::I64))?)
        }
        _ => {
            let (apply, (elements, shape)) = (real_function(name)?, flatten(arguments.bind([""])?[0]?, fuel)?);
            let common = common_scalar(elements.iter())?;
            let is_exact = matches!(name, "sqrt" | "fabs" | "floor" | "ceil" | "trunc");
            let result = match common {
                Scalar::F32 if is_exact => Scalar::F32,
                Scalar::I64 if !is_exact || name == "sqrt" => Scalar::F64,
                _ => (common == Scalar::F64).then_some(common)?,
            };
            let apply = |element| Some(Const::float(apply(literal::float(&to_python(element))?)));
            scalar_or_array(elements.iter().map(apply).collect::<Option<_>>()?, shape, result)
        }
    }
}

/// `np.finfo` or `np.iinfo`, as a namedtuple.
fn limits(name: &str, scalar: Scalar) -> Option<Const> {
    let floats = |max: f64, eps, tiny| [-max, max, eps, tiny].map(|value| cast(&Const::float(value), scalar));
    let values: Vec<Option<Const>> = match (name, scalar) {
        ("finfo", Scalar::F64) => floats(f64::MAX, f64::EPSILON, f64::MIN_POSITIVE).into(),
        ("finfo", Scalar::F32) => floats(f32::MAX.into(), f32::EPSILON.into(), f32::MIN_POSITIVE.into()).into(),
        ("finfo", Scalar::F16) => floats(65504.0, 0.5f64.powi(10), 0.5f64.powi(14)).into(),
        ("iinfo", _) if scalar.is_integer() => {
            <[i128; 2]>::from(integer_limits(scalar)).map(|it| Some(Const::Int(it))).into()
        }
        _ => return None,
    };
    let fields = ["min", "max", "eps", "tiny"][..values.len()].iter().map(|&field| field.into()).collect();
    Some(Const::NamedTuple(Arc::new(TupleClass::new(name, fields)), values.into_iter().collect::<Option<_>>()?))
}
