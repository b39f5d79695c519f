//! Enum and namedtuple classes. Types describe them by content, so the classes are remembered for the way back.

use std::sync::Arc;

use keelback_dialects::{Const, EnumTy, Scalar, TupleClass, Ty};
use keelback_ir::{Attr, Type};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyComplex, PyDict, PyTuple, PyType};

use crate::errors;

/// The latest class, or type object of a struct, seen for each description.
fn remembered(py: Python<'_>) -> &Bound<'_, PyDict> {
    static CLASSES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    CLASSES.get_or_init(py, || PyDict::new(py).unbind()).bind(py)
}

/// What `class` is, if it is a namedtuple class.
pub(crate) fn tuple_class(class: &Bound<'_, PyAny>) -> Option<Arc<TupleClass>> {
    let class = class.cast::<PyType>().ok().filter(|class| class.is_subclass_of::<PyTuple>().unwrap_or(false))?;
    let fields: Vec<String> = class.getattr("_fields").ok()?.extract().ok()?;
    let name = class.py().import("keelback._classes").ok()?.call_method1("name_of", (class, &fields)).ok()?;
    let described = TupleClass::new(name.to_string(), fields);
    remembered(class.py()).set_item(format!("{described:?}"), class).ok()?;
    Some(Arc::new(described))
}

pub(super) fn python_tuple_class<'py>(py: Python<'py>, class: &TupleClass) -> PyResult<Bound<'py, PyAny>> {
    match remembered(py).get_item(format!("{class:?}"))? {
        Some(known) => Ok(known),
        None => py.import("collections")?.call_method1("namedtuple", (&class.name, &class.fields)),
    }
}

fn is_number(value: &Bound<'_, PyAny>) -> bool {
    value.hasattr(pyo3::intern!(value.py(), "imag")).unwrap_or(false) && !value.is_instance_of::<PyComplex>()
}

/// A Python literal, or tuples of them nested at most so deep.
fn plain_value(value: &Bound<'_, PyAny>, levels: usize) -> Option<Const> {
    let Ok(items) = value.cast_exact::<PyTuple>() else {
        return crate::live::literal(value).ok()?.filter(|it| !matches!(it, Const::Bytes(_) | Const::Ellipsis));
    };
    items.iter().map(|item| plain_value(&item, levels.checked_sub(1)?)).collect::<Option<_>>().map(Const::Tuple)
}

/// What stands for an enum's member in a kernel: its value or, if that is no number, its position.
pub(crate) fn enum_number<'py>(member: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let value = member.getattr(pyo3::intern!(member.py(), "_value_"))?;
    if is_number(&value) {
        return Ok(value);
    }
    member.get_type().getattr("_member_names_")?.call_method1("index", (member.getattr("_name_")?,))
}

/// The type of the members of `class`, if it is an enum class.
pub(super) fn enum_ty(class: &Bound<'_, PyType>) -> PyResult<Option<Ty>> {
    let (py, name) = (class.py(), class.name()?.to_string());
    if !class.is_subclass(&py.import("enum")?.getattr("Enum")?)? {
        return Ok(None);
    }
    let (mut named, mut has_values) = (vec![], false);
    for member in class.getattr("__members__")?.call_method0("items")?.try_iter()? {
        let (name, member): (String, Bound<'_, PyAny>) = member?.extract()?;
        has_values |= is_number(&member.getattr("_value_")?);
        named.push((name, enum_number(&member)?));
    }
    let members = class.getattr("__members__")?.call_method0("values")?;
    let values = members.try_iter()?.map(|member| member?.getattr("_value_")).collect::<PyResult<Vec<_>>>()?;
    let values = if has_values { values } else { named.iter().map(|(_, position)| position.clone()).collect() };
    let common = py.import("numpy")?.call_method1("array", (values,)).ok();
    let common = common.filter(|array| array.getattr("ndim").is_ok_and(|rank| rank.eq(1).unwrap_or(false)));
    let value = common.and_then(|array| super::ty_of_dtype(&array.getattr("dtype").ok()?).ok()?.as_scalar());
    let Some(value) = value.filter(|scalar| !scalar.is_complex()) else {
        let message =
            format!("the members of the enum {name} must be real numbers, all or none, to be used in a kernel");
        return Err(errors::exception(py, "NumbaTypeError", (message,)));
    };
    let attr = |number: &Bound<'_, PyAny>| -> PyResult<Attr> {
        Ok(match value.ir_type() {
            Type::Float(kind) => Attr::float(number.extract()?, kind),
            ty if value == Scalar::Bool => Attr::int(number.is_truthy()?.into(), ty),
            ty => Attr::int(number.extract::<i128>()? as i64, ty),
        })
    };
    let members = named.iter().map(|(name, number)| Ok((name.clone(), attr(number)?))).collect::<PyResult<_>>()?;
    let is_int = class.is_subclass_of::<pyo3::types::PyInt>()?;
    let object = |member: PyResult<Bound<'_, PyAny>>| plain_value(&member.ok()?.getattr("_value_").ok()?, 8);
    let objects = class.try_iter()?.map(object).collect::<Option<_>>().filter(|_| !has_values).unwrap_or_default();
    let described = EnumTy::new(name, value, members).int(is_int).with_values(has_values).with_objects(objects);
    let ty = Ty::Enum(Arc::new(described));
    remembered(py).set_item(ty.to_string(), class)?;
    Ok(Some(ty))
}

/// The struct that a user's type object stands for, if a model is registered for it.
pub(super) fn struct_ty(
    object: &Bound<'_, PyAny>,
    read: impl Fn(&Bound<'_, PyAny>) -> PyResult<Ty>,
) -> PyResult<Option<Ty>> {
    let members = object.py().import("keelback._models")?.call_method1("members", (object,))?;
    let Some(members) = members.extract::<Option<Vec<(String, Bound<'_, PyAny>)>>>()? else { return Ok(None) };
    let types = members.iter().map(|(_, ty)| read(ty)).collect::<PyResult<_>>()?;
    let class = TupleClass::new(object.getattr("name")?.to_string(), members.into_iter().map(|it| it.0).collect());
    let ty = Ty::Struct(Arc::new(class), types);
    remembered(object.py()).set_item(ty.to_string(), object)?;
    Ok(Some(ty))
}

/// The class of an enum's members, or the type object of a struct.
pub(super) fn python_class_of<'py>(py: Python<'py>, ty: &Ty) -> PyResult<Option<Bound<'py, PyAny>>> {
    remembered(py).get_item(ty.to_string())
}
