//! From types to Python objects: ours or Numba's, as `keelback._types.family` says.

use keelback_dialects::{Const, Scalar, TimeKind, Ty};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyTuple};

use super::classes::{python_class_of, python_tuple_class};

struct Writer<'py> {
    ours: Bound<'py, PyModule>,
    family: Bound<'py, PyAny>,
    literals: bool,
}

/// A constant is given the type that it has at run time.
pub(crate) fn to_object<'py>(py: Python<'py>, ty: &Ty) -> PyResult<Bound<'py, PyAny>> {
    Writer::new(py, false)?.write(ty)
}

pub(crate) fn to_objects<'py>(py: Python<'py>, types: &[Ty]) -> PyResult<Bound<'py, PyTuple>> {
    Writer::new(py, false)?.write_all(types)
}

/// A constant integer, boolean or string is given a literal type.
pub(crate) fn to_literal_object<'py>(py: Python<'py>, ty: &Ty) -> PyResult<Bound<'py, PyAny>> {
    Writer::new(py, true)?.write(ty)
}

impl<'py> Writer<'py> {
    fn new(py: Python<'py>, literals: bool) -> PyResult<Self> {
        let ours = py.import("keelback._types")?;
        Ok(Self { family: ours.call_method0("family")?, ours, literals })
    }

    fn write_all(&self, types: &[Ty]) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(self.ours.py(), types.iter().map(|ty| self.write(ty)).collect::<PyResult<Vec<_>>>()?)
    }

    fn opaque(&self, ty: &Ty) -> PyResult<Bound<'py, PyAny>> {
        self.family.call_method1("Opaque", (ty.to_string(),))
    }

    fn write(&self, ty: &Ty) -> PyResult<Bound<'py, PyAny>> {
        let (py, family) = (self.ours.py(), &self.family);
        match ty {
            Ty::Scalar(Scalar::BF16) => self.ours.getattr("bfloat16"),
            Ty::Scalar(scalar) => family.getattr(scalar.name()),
            Ty::None => family.getattr("none"),
            Ty::Optional(inner) => family.call_method1("Optional", (self.write(inner)?,)),
            Ty::Tuple(items) => family.call_method1("Tuple", (self.write_all(items)?,)),
            Ty::NamedTuple(class, items) => {
                let arguments = (self.write_all(items)?, python_tuple_class(py, class)?);
                family.getattr("BaseTuple")?.call_method1("from_types", arguments)
            }
            Ty::Vector(scalar, count) => self.ours.call_method1("VectorType", (self.write(&(*scalar).into())?, count)),
            Ty::Time(TimeKind::Datetime, unit) => family.call_method1("NPDatetime", (unit.name(),)),
            Ty::Time(TimeKind::Timedelta, unit) => family.call_method1("NPTimedelta", (unit.name(),)),
            Ty::Enum(class) if let Some(python_class) = python_class_of(py, ty)? => {
                let kind = if class.is_int { "IntEnumMember" } else { "EnumMember" };
                family.call_method1(kind, (python_class, self.write(&class.value.into())?))
            }
            Ty::Struct(..) if let Some(known) = python_class_of(py, ty)? => Ok(known),
            Ty::Object("str", _) => family.getattr("unicode_type"),
            Ty::Array(array) => {
                let flags = [("readonly", array.readonly), ("aligned", array.aligned)].into_py_dict(py)?;
                let arguments = (self.write(&array.dtype)?, array.rank, format!("{:?}", array.layout));
                family.call_method("Array", arguments, Some(&flags))
            }
            Ty::Record(record) => {
                let mut fields = vec![];
                for field in &record.fields {
                    let entry = PyDict::new(py);
                    entry.set_item("type", self.write(&field.ty)?)?;
                    entry.set_item("offset", field.offset)?;
                    fields.push((&field.name, entry));
                }
                family.call_method1("Record", (fields, record.size, record.aligned))
            }
            Ty::Nested(item, shape) => {
                family.call_method1("NestedArray", (self.write(item)?, PyTuple::new(py, &**shape)?))
            }
            Ty::Chars { unicode: true, length } => family.call_method1("UnicodeCharSeq", (length,)),
            Ty::Chars { unicode: false, length } => family.call_method1("CharSeq", (length,)),
            Ty::Pointer(target) if **target == Ty::None => family.getattr("voidptr"),
            Ty::Pointer(target) => family.call_method1("CPointer", (self.write(target)?,)),
            Ty::Const(constant) | Ty::Folded(constant) => match constant {
                Const::Int(value) if self.literals => family.call_method1("IntegerLiteral", (value,)),
                Const::Bool(value) if self.literals => family.call_method1("BooleanLiteral", (value,)),
                Const::Str(text) if self.literals => family.call_method1("StringLiteral", (&**text,)),
                Const::Str(_) => family.getattr("unicode_type"),
                Const::None => self.write(&Ty::None),
                Const::Type(inner) => family.call_method1("NumberClass", (self.write(inner)?,)),
                Const::Tuple(items) => self.write(&Ty::tuple(items.iter().cloned().map(Ty::Const))),
                _ => constant.runtime_type().map_or_else(|| self.opaque(ty), |plain| self.write(&plain)),
            },
            _ => self.opaque(ty),
        }
    }
}
