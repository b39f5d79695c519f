//! From Python objects to types.

use std::sync::Arc;

use keelback_dialects::{ArrayTy, Field, Layout, RecordTy, Scalar, Signature, TimeKind, TimeUnit, Ty};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString, PyTuple, PyType};

use super::classes::{enum_ty, struct_ty, tuple_class};
use crate::errors;

const MAX_DEPTH: usize = 32;

/// The names of the classes of a type object, its own first; none if it is not a type object.
pub(super) fn kinds_of(object: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
    let (mut kinds, mut is_type) = (vec![], false);
    for class in object.get_type().mro() {
        let class = class.cast_into::<PyType>()?;
        let name = class.name()?.to_string();
        if name == "Type" {
            let module = class.module()?;
            is_type |= ["keelback._types", "numba."].iter().any(|home| module.to_string().starts_with(home));
        }
        kinds.push(name);
    }
    Ok(if is_type { kinds } else { vec![] })
}

/// The type that a type object, a dtype, or a class of NumPy scalars, enum members or packed structs
/// stands for. `None` for all else.
pub(crate) fn ty_of_object(object: &Bound<'_, PyAny>) -> PyResult<Option<Ty>> {
    let numpy = object.py().import("numpy")?;
    if let Ok(class) = object.cast::<PyType>() {
        if let Some(ty) = class.getattr_opt("__keelback_struct__")? {
            return read(&ty, 0).map(Some);
        }
        // `ml_dtypes.bfloat16` is no `numpy.number`. Abstract classes have no name in common with a dtype.
        let is_number = class.is_subclass(&numpy.getattr("generic")?)?;
        let scalar = is_number.then(|| class.name()).transpose()?.and_then(|name| Scalar::named(&name.to_string()));
        return scalar.map_or_else(|| enum_ty(class), |scalar| Ok(Some(scalar.into())));
    }
    if object.is_instance(&numpy.getattr("dtype")?)? {
        return ty_of_dtype(object).map(Some);
    }
    if kinds_of(object)?.is_empty() { Ok(None) } else { read(object, 0).map(Some) }
}

pub(super) fn required_ty(object: &Bound<'_, PyAny>) -> PyResult<Ty> {
    read(object, 0)
}

fn unsupported(object: &Bound<'_, PyAny>) -> PyErr {
    errors::exception(object.py(), "NumbaNotImplementedError", (format!("kernels cannot use the type {object}"),))
}

fn read(object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Ty> {
    let kinds = kinds_of(object)?;
    if kinds.is_empty() {
        let class = object.get_type();
        return Err(PyTypeError::new_err(format!(
            "invalid type in signature: expected a type instance, got {object:?} of {class}"
        )));
    }
    if depth > MAX_DEPTH {
        return Err(PyTypeError::new_err(format!("the type nests more than {MAX_DEPTH} levels deep")));
    }
    let inner = |name: &str| read(&object.getattr(name)?, depth + 1);
    let element = || inner("dtype").and_then(|ty| ty.size().map(|_| ty).ok_or_else(|| unsupported(object)));
    let text = |name: &str| object.getattr(name)?.extract::<String>();
    let items = || object.getattr("types")?.try_iter()?.map(|item| read(&item?, depth + 1)).collect::<PyResult<_>>();
    let time = |kind| Ok(Ty::Time(kind, TimeUnit::named(&text("unit")?).ok_or_else(|| unsupported(object))?));
    let home = object.get_type().module()?.to_string();
    if !["keelback._types", "numba.core.types"].iter().any(|ours| home.starts_with(ours))
        && let Some(ty) = struct_ty(object, |member| read(member, depth + 1))?
    {
        return Ok(ty);
    }
    for kind in &kinds {
        return match kind.as_str() {
            "IntegerLiteral" => Ok(Ty::I64),
            "BooleanLiteral" => Ok(Ty::BOOL),
            "Boolean" | "Number" | "NoneType" | "VectorType" => {
                Ty::named(&text("name")?).ok_or_else(|| unsupported(object))
            }
            "RawPointer" => Ok(Ty::Pointer(Arc::new(Ty::None))),
            "CPointer" => Ok(Ty::Pointer(Arc::new(inner("dtype")?))),
            "NumberClass" => Ok(Ty::Const(keelback_dialects::Const::of_type(inner("instance_type")?))),
            "Optional" => Ok(Ty::optional(inner("type")?)),
            "NPDatetime" => time(TimeKind::Datetime),
            "NPTimedelta" => time(TimeKind::Timedelta),
            "CharSeq" | "UnicodeCharSeq" => {
                Ok(Ty::Chars { unicode: kind != "CharSeq", length: object.getattr("count")?.extract()? })
            }
            "NestedArray" => Ok(Ty::Nested(element()?.into(), object.getattr("shape")?.extract::<Vec<u64>>()?.into())),
            "Array" => read_array(object, element()?),
            "BaseNamedTuple" => {
                let class = tuple_class(&object.getattr("instance_class")?).ok_or_else(|| unsupported(object))?;
                Ok(Ty::NamedTuple(class, items()?))
            }
            "BaseTuple" => Ok(Ty::Tuple(items()?)),
            "EnumMember" => enum_ty(object.getattr("instance_class")?.cast()?)?.ok_or_else(|| unsupported(object)),
            "Record" => ty_of_dtype(&object.getattr("dtype")?),
            _ => continue,
        };
    }
    Err(unsupported(object))
}

fn read_array(array: &Bound<'_, PyAny>, dtype: Ty) -> PyResult<Ty> {
    let layout = match &*array.getattr("layout")?.extract::<String>()? {
        "C" => Layout::C,
        "F" => Layout::F,
        _ => Layout::A,
    };
    let rank = array.getattr("ndim")?.extract().ok().filter(|rank| *rank <= ArrayTy::MAX_RANK);
    // A packed record is aligned at any address, although Numba calls arrays of them unaligned.
    let aligned = array.getattr("aligned")?.is_truthy()? || dtype.alignment() == 1;
    let ty = ArrayTy::new(dtype, rank.ok_or_else(|| unsupported(array))?, layout);
    Ok(ty.readonly(!array.getattr("mutable")?.is_truthy()?).aligned(aligned).into())
}

/// The type of an array element. `dtype` is anything that `numpy.dtype` takes.
pub(crate) fn ty_of_dtype(dtype: &Bound<'_, PyAny>) -> PyResult<Ty> {
    let numpy = dtype.py().import("numpy")?;
    let dtype = &numpy.call_method1("dtype", (dtype,))?;
    let refuse = || errors::exception(dtype.py(), "NumbaNotImplementedError", (format!("Unsupported dtype: {dtype}"),));
    let size: u64 = dtype.getattr("itemsize")?.extract()?;
    if size == 2 && crate::array::is_bfloat16(dtype)? {
        return Ok(Scalar::BF16.into());
    }
    if let Some((item, shape)) = dtype.getattr("subdtype")?.extract::<Option<(Bound<'_, PyAny>, Vec<u64>)>>()? {
        return Ok(match ty_of_dtype(&item)? {
            Ty::Nested(item, inner) => Ty::Nested(item, [&shape, &*inner].concat().into()),
            item => Ty::Nested(item.into(), shape.into()),
        });
    }
    if let Some(names) = dtype.getattr("names")?.extract::<Option<Vec<String>>>()? {
        let field = |name: String| {
            let entry = dtype.getattr("fields")?.get_item(&name)?;
            Ok(Field::new(name, entry.get_item(1)?.extract()?, ty_of_dtype(&entry.get_item(0)?)?))
        };
        let fields = names.into_iter().map(field).collect::<PyResult<_>>()?;
        let aligned = dtype.getattr("isalignedstruct")?.extract()?;
        return Ok(Ty::Record(Arc::new(RecordTy::new(fields, size, aligned))));
    }
    if !dtype.getattr("isnative")?.is_truthy()? {
        return Err(refuse());
    }
    let time = |kind| -> PyResult<Option<Ty>> {
        let (unit, count): (String, i64) = numpy.call_method1("datetime_data", (dtype,))?.extract()?;
        let unit = if unit == "generic" { Some(TimeUnit::GENERIC) } else { TimeUnit::named(&unit) };
        Ok(unit.filter(|_| count == 1).map(|unit| Ty::Time(kind, unit)))
    };
    match dtype.getattr("kind")?.extract()? {
        'M' => time(TimeKind::Datetime)?,
        'm' => time(TimeKind::Timedelta)?,
        'S' => Some(Ty::Chars { unicode: false, length: size }),
        'U' => Some(Ty::Chars { unicode: true, length: size / 4 }),
        _ => Scalar::named(&dtype.getattr("name")?.extract::<String>()?).map(Ty::Scalar),
    }
    .ok_or_else(refuse)
}

/// A signature in any of its forms: text, `result(arguments)`, or a tuple of argument types.
pub(crate) fn signature_of(object: &Bound<'_, PyAny>) -> PyResult<Signature> {
    let all = |types: &Bound<'_, PyAny>| types.try_iter()?.map(|ty| required_ty(&ty?)).collect::<PyResult<Vec<_>>>();
    if let Ok(text) = object.cast::<PyString>() {
        return text
            .to_str()?
            .parse()
            .map_err(|why| PyTypeError::new_err(format!("invalid signature {text:?}: {why}")));
    }
    if object.is_instance_of::<PyTuple>() || object.is_instance_of::<PyList>() {
        return Ok(Signature::new(all(object)?, None));
    }
    let (Some(arguments), Some(result)) = (object.getattr_opt("args")?, object.getattr_opt("return_type")?) else {
        return Err(PyTypeError::new_err(format!(
            "invalid signature: {object:?} is not a string, a tuple of types, or a call such as void(float32[:])"
        )));
    };
    Ok(Signature::new(all(&arguments)?, (!result.is_none()).then(|| required_ty(&result)).transpose()?))
}
