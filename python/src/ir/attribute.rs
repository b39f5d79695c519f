//! Types and attributes, and their conversion to and from Python's own values.

use keelback_dialects::{ArrayTy, Const};
use keelback_ir::text::parse_attribute;
use keelback_ir::{Attr, AttrKind, Module, Op, OpDef, Type};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyComplex, PyDict, PyFloat, PyList, PyString, PyTuple};

use crate::passes::BUILT_IN;

/// Lists and dictionaries nest no deeper in an attribute.
const MOST_LEVELS: usize = 32;

fn parse(text: &str) -> PyResult<Attr> {
    parse_attribute(text, BUILT_IN.dialects())
        .map_err(|error| PyValueError::new_err(format!("'{text}': {}", error.message())))
}

/// The type of a value. It equals its own text, which serves wherever a type is asked for.
#[pyclass(frozen, name = "Type", module = "keelback.ir")]
pub(crate) struct PyIrType(pub(crate) Type);

/// A `Type`, or its text.
pub(crate) fn type_of(object: &Bound<'_, PyAny>) -> PyResult<Type> {
    if let Ok(ty) = object.cast::<PyIrType>() {
        return Ok(ty.get().0);
    }
    let text =
        object.cast::<PyString>().map_err(|_| PyTypeError::new_err(format!("{object:?} is no type of the IR")))?;
    parse(text.to_str()?)?.as_type().ok_or_else(|| PyValueError::new_err(format!("{object:?} is no type of the IR")))
}

#[pymethods]
impl PyIrType {
    #[new]
    fn new(text: &Bound<'_, PyAny>) -> PyResult<Self> {
        type_of(text).map(PyIrType)
    }

    #[getter]
    fn is_integer(&self) -> bool {
        self.0.is_int()
    }

    #[getter]
    fn is_float(&self) -> bool {
        self.0.is_float()
    }

    #[getter]
    fn is_array(&self) -> bool {
        ArrayTy::of(self.0).is_some()
    }

    /// The width of a number.
    #[getter]
    fn bits(&self) -> Option<u32> {
        self.0.bits()
    }

    /// An array's number of axes.
    #[getter]
    fn rank(&self) -> Option<usize> {
        ArrayTy::of(self.0).map(|array| array.rank)
    }

    /// The type that a load from an array gives.
    #[getter]
    fn element_type(&self) -> Option<PyIrType> {
        ArrayTy::of(self.0)?.dtype.parts().first().copied().map(PyIrType)
    }

    /// The name of an array's dtype, such as `uint8`.
    #[getter]
    fn dtype(&self) -> Option<String> {
        ArrayTy::of(self.0).map(|array| array.dtype.to_string())
    }

    fn __eq__(&self, other: &Bound<'_, PyAny>) -> PyResult<bool> {
        other.cast::<PyIrType>().map_or_else(|_| other.eq(self.0.to_string()), |other| Ok(other.get().0 == self.0))
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        PyString::new(py, &self.0.to_string()).hash()
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> (Bound<'py, PyAny>, (String,)) {
        (this.get_type().into_any(), (this.get().0.to_string(),))
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("Type('{}')", self.0)
    }
}

/// An attribute as MLIR writes it, for those that no value of Python stands for exactly.
#[pyclass(frozen, eq, hash, name = "Attribute", module = "keelback.ir")]
#[derive(PartialEq, Hash)]
pub(crate) struct PyAttribute(pub(super) Attr);

#[pymethods]
impl PyAttribute {
    #[new]
    fn new(text: &str) -> PyResult<Self> {
        parse(text).map(PyAttribute)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> (Bound<'py, PyAny>, (String,)) {
        (this.get_type().into_any(), (this.get().0.to_string(),))
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("Attribute('{}')", self.0)
    }
}

fn kind_of(def: &OpDef, name: &str) -> Option<AttrKind> {
    def.attrs.iter().find(|attr| attr.name == name).map(|attr| attr.kind)
}

/// The op's attributes, with a predicate as its word.
pub(super) fn readable(module: &Module, op: Op) -> Vec<(&'static str, Attr)> {
    let worded = |(name, attr): (&'static str, &Attr)| match (kind_of(module.def(op), name), attr.as_int()) {
        (Some(AttrKind::Enum(words) | AttrKind::Enum32(words)), Some(at))
            if let Some(word) = words.get(at as usize) =>
        {
            (name, Attr::from(*word))
        }
        _ => (name, attr.clone()),
    };
    module.attrs(op).map(worded).collect()
}

pub(super) fn to_python<'py>(py: Python<'py>, attr: &Attr) -> PyResult<Bound<'py, PyAny>> {
    match attr {
        Attr::Unit => true.into_bound_py_any(py),
        Attr::Int(value, Type::Int(1)) => (*value != 0).into_bound_py_any(py),
        Attr::Int(value, _) => value.into_bound_py_any(py),
        Attr::Float(..) => attr.as_float().into_bound_py_any(py),
        Attr::Str(text) | Attr::Symbol(text) => text.into_bound_py_any(py),
        Attr::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
        Attr::Type(ty) => PyIrType(*ty).into_bound_py_any(py),
        Attr::Array(items) => {
            items.iter().map(|item| to_python(py, item)).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        Attr::Dict(entries) => {
            let dict = PyDict::new(py);
            entries.iter().try_for_each(|(name, value)| dict.set_item(&**name, to_python(py, value)?))?;
            Ok(dict.into_any())
        }
        _ => PyAttribute(attr.clone()).into_bound_py_any(py),
    }
}

/// A constant of an untyped function.
pub(super) fn constant_to_python<'py>(py: Python<'py>, constant: &Const) -> PyResult<Bound<'py, PyAny>> {
    match constant {
        Const::Bool(value) => value.into_bound_py_any(py),
        Const::Int(value) => value.into_bound_py_any(py),
        Const::Float(bits) => f64::from_bits(*bits).into_bound_py_any(py),
        Const::Complex(real, imag) => {
            Ok(PyComplex::from_doubles(py, f64::from_bits(*real), f64::from_bits(*imag)).into_any())
        }
        Const::Str(text) => text.into_bound_py_any(py),
        Const::Tuple(items) => {
            let items = items.iter().map(|item| constant_to_python(py, item)).collect::<PyResult<Vec<_>>>()?;
            Ok(PyTuple::new(py, items)?.into_any())
        }
        other => PyAttribute(other.to_attr()).into_bound_py_any(py),
    }
}

pub(crate) fn constant_from_python(object: &Bound<'_, PyAny>) -> PyResult<Const> {
    let attr = match () {
        _ if object.is_none() => return Ok(Const::None),
        _ if object.is_instance_of::<PyBool>() => return Ok(Const::Bool(object.is_truthy()?)),
        _ if let Ok(value) = object.extract::<i128>() => return Ok(Const::Int(value)),
        _ => from_python(object, 0)?,
    };
    Const::from_attr(&attr).ok_or_else(|| PyTypeError::new_err(format!("{object:?} is no constant of a kernel")))
}

/// A number of a type. An integer may be given as signed or as unsigned.
pub(crate) fn number(object: &Bound<'_, PyAny>, ty: Type) -> PyResult<Attr> {
    match ty {
        _ if object.is_instance_of::<PyAttribute>() => from_python(object, 0),
        Type::Float(kind) => Ok(Attr::float(object.extract()?, kind)),
        Type::Int(_) | Type::Index => {
            let (value, bits): (i128, _) = (object.extract()?, ty.bits().unwrap_or(64).max(1));
            let most = if bits > 64 { 1 << 63 } else { 1i128 << bits };
            match (-(1i128 << (bits.min(64) - 1))..most).contains(&value) {
                true => Ok(Attr::int(value as i64, ty)),
                false => Err(PyOverflowError::new_err(format!("{value} does not fit {ty}"))),
            }
        }
        _ => Err(PyTypeError::new_err(format!("there are no constants of type {ty}"))),
    }
}

pub(crate) fn from_python(object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Attr> {
    Ok(match () {
        _ if depth > MOST_LEVELS => return Err(PyValueError::new_err("the attribute nests too deeply")),
        _ if let Ok(attr) = object.cast::<PyAttribute>() => attr.get().0.clone(),
        _ if let Ok(ty) = object.cast::<PyIrType>() => ty.get().0.into(),
        _ if let Ok(text) = object.cast::<PyString>() => text.to_str()?.into(),
        _ if let Ok(bytes) = object.cast::<PyBytes>() => Attr::bytes(bytes.as_bytes()),
        _ if object.is_instance_of::<PyBool>() => object.is_truthy()?.into(),
        _ if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() => {
            Attr::array(object.try_iter()?.map(|item| from_python(&item?, depth + 1)).collect::<PyResult<Vec<_>>>()?)
        }
        _ if let Ok(dict) = object.cast::<PyDict>() => {
            let entry = |(name, value): (Bound<'_, PyAny>, _)| {
                Ok((name.extract::<String>()?.into(), from_python(&value, depth + 1)?))
            };
            Attr::Dict(dict.copy()?.iter().map(entry).collect::<PyResult<_>>()?)
        }
        _ if object.is_instance_of::<PyFloat>() => object.extract::<f64>()?.into(),
        _ if object.hasattr("__index__")? => number(object, Type::I64)?,
        _ => return Err(PyTypeError::new_err(format!("{object:?} cannot be an attribute"))),
    })
}

/// The attribute `name` of an op, in the form that its declaration asks for. `None` leaves it out.
pub(crate) fn declared(def: &OpDef, name: &str, object: &Bound<'_, PyAny>) -> PyResult<Option<Attr>> {
    if object.is_none() {
        return Ok(None);
    }
    Ok(Some(match (kind_of(def, name), from_python(object, 0)?) {
        (Some(AttrKind::Unit | AttrKind::Keyword(_)), attr) if let Some(is_set) = attr.as_bool() => {
            return Ok(is_set.then_some(Attr::Unit));
        }
        (Some(kind @ (AttrKind::Enum(words) | AttrKind::Enum32(words))), Attr::Str(word)) => {
            let unknown =
                || PyValueError::new_err(format!("'{name}' cannot be '{word}'; it is one of {}", words.join(", ")));
            let position = words.iter().position(|known| **known == *word).ok_or_else(unknown)?;
            Attr::int(position as i64, if matches!(kind, AttrKind::Enum(_)) { Type::I64 } else { Type::I32 })
        }
        (Some(AttrKind::Flags(prefix, _)), Attr::Str(flags)) => Attr::opaque(format!("{prefix}<{flags}>")),
        (Some(AttrKind::Symbol), Attr::Str(name)) => Attr::Symbol(name),
        (Some(AttrKind::Type), Attr::Str(_)) => type_of(object)?.into(),
        (_, attr) => attr,
    }))
}
