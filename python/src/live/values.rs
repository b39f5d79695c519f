//! From Python's values to the constants of kernels.

use std::sync::Arc;

use keelback_dialects::{Const, ConstArray, Scalar, Ty};
use keelback_ir::{Attr, Type};
use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyComplex, PyDict, PyFloat, PyInt, PyString, PyType};

use crate::types;

/// The modules whose attributes the compiler knows by name. Those of all others are looked at.
const KNOWN_MODULES: &[&str] =
    &["builtins", "math", "cmath", "operator", "numpy", "numpy.linalg", "keelback.cuda", "numba.cuda"];

/// `None`, `...`, or one of Python's own numbers and strings.
pub(crate) fn literal(object: &Bound<'_, PyAny>) -> PyResult<Option<Const>> {
    Ok(Some(if object.is_none() {
        Const::None
    } else if let Ok(truth) = object.cast::<PyBool>() {
        Const::Bool(truth.is_true())
    } else if object.is_instance_of::<PyInt>() {
        Const::Int(object.extract().map_err(|_| PyOverflowError::new_err("it has more than 64 bits"))?)
    } else if let Ok(real) = object.cast::<PyFloat>() {
        Const::float(real.value())
    } else if let Ok(number) = object.cast::<PyComplex>() {
        Const::complex(number.real(), number.imag())
    } else if let Ok(text) = object.cast::<PyString>() {
        Const::Str(text.to_string_lossy().into())
    } else if let Ok(bytes) = object.cast::<PyBytes>() {
        Const::Bytes(bytes.as_bytes().into())
    } else if object.is(object.py().Ellipsis()) {
        Const::Ellipsis
    } else {
        return Ok(None);
    }))
}

/// An array in managed or mapped memory is one, although it is NumPy's too.
pub(super) fn is_device_array(object: &Bound<'_, PyAny>) -> bool {
    let name = intern!(object.py(), "__cuda_array_interface__");
    let has_interface = |holder: &Bound<'_, PyAny>| holder.hasattr(name).unwrap_or(false);
    !object.is_instance_of::<PyType>() && (has_interface(&object.get_type()) || has_interface(object))
}

/// A number, a string, an enum's member, an array or a record.
pub(super) fn data(object: &Bound<'_, PyAny>) -> PyResult<Option<Const>> {
    if object.is_exact_instance_of::<PyInt>() || object.is_exact_instance_of::<PyFloat>() {
        return literal(object);
    }
    let numpy = object.py().import(intern!(object.py(), "numpy"))?;
    let is_a = |class| object.get_type().is_subclass(&numpy.getattr(class)?);
    if is_a("ndarray")? || is_a("void")? {
        return array(&numpy.call_method1("asarray", (object,))?, is_a("void")?).map(Some);
    }
    if is_a("generic")? && !is_a("character")? {
        let ty = types::ty_of_dtype(&object.getattr("dtype")?)?;
        let number = if let Ty::Time(..) = ty { object.call_method1("astype", ("int64",))? } else { object.clone() };
        let parts = parts(&number.call_method0("item")?, ty.as_scalar().unwrap_or(Scalar::I64))?;
        return Ok(Some(Const::Typed(Arc::new(ty), parts.into())));
    }
    if let Some(ty) = types::ty_of_object(&object.get_type())?
        && let Ty::Enum(class) = &ty
    {
        let parts = parts(&types::enum_number(object)?, class.value)?;
        return Ok(Some(Const::Typed(Arc::new(ty), parts.into())));
    }
    literal(object)
}

fn parts(number: &Bound<'_, PyAny>, scalar: Scalar) -> PyResult<Vec<Attr>> {
    Ok(match scalar.real().ir_type() {
        Type::Float(kind) if scalar.is_complex() => {
            let number = number.cast::<PyComplex>()?;
            vec![Attr::float(number.real(), kind), Attr::float(number.imag(), kind)]
        }
        Type::Float(kind) => vec![Attr::float(number.extract()?, kind)],
        _ if scalar == Scalar::Bool => vec![number.is_truthy()?.into()],
        ty => vec![Attr::int(number.extract::<i128>()? as i64, ty)],
    })
}

fn array(array: &Bound<'_, PyAny>, is_record: bool) -> PyResult<Const> {
    let native = array.getattr("dtype")?.call_method1("newbyteorder", ("=",))?;
    let (dtype, flags) = (types::ty_of_dtype(&native)?, array.getattr("flags")?);
    if is_record && !matches!(dtype, Ty::Record(_)) {
        return Err(PyTypeError::new_err("it is raw bytes without fields"));
    }
    let fortran = flags.getattr("f_contiguous")?.is_truthy()? && !flags.getattr("c_contiguous")?.is_truthy()?;
    // A copy of a record would leave its padding unset, so an array that is in order is read as it is.
    let array =
        if native.eq(array.getattr("dtype")?)? { array.clone() } else { array.call_method1("astype", (native,))? };
    let bytes = array.call_method1("tobytes", (if fortran { "F" } else { "C" },))?;
    let (shape, bytes) = (array.getattr("shape")?.extract()?, bytes.cast::<PyBytes>()?.as_bytes().into());
    let mut constant = ConstArray::new(dtype, shape, bytes);
    (constant.fortran, constant.is_record) = (fortran, is_record);
    Ok(Const::Array(Arc::new(constant)))
}

/// One of our stubs, a module that the compiler knows, or a function or class of such a module.
pub(super) fn builtin(object: &Bound<'_, PyAny>) -> PyResult<Option<Const>> {
    let py = object.py();
    let text = |name| object.getattr(name).ok()?.extract::<String>().ok();
    if let Some(path) = text(intern!(py, "__keelback_path__")) {
        return Ok(Some(Const::named(&path)));
    }
    let Some(name) = text(intern!(py, "__name__")) else { return Ok(None) };
    if name == "from_buffer" && object.getattr(intern!(py, "__self__")).is_ok_and(|owner| is_cffi(&owner)) {
        return Ok(Some(Const::Builtin("cffi.from_buffer".into())));
    }
    if let Some(module) = object.getattr(intern!(py, "__self__")).ok().and_then(|owner| random_module(&owner)) {
        return Ok(Some(Const::Builtin(format!("{module}.{name}").into())));
    }
    let modules = py.import(intern!(py, "sys"))?.getattr(intern!(py, "modules"))?.cast_into::<PyDict>()?;
    if KNOWN_MODULES.contains(&&*name) && modules.get_item(&name)?.is_some_and(|module| module.is(object)) {
        return Ok(Some(Const::named(&name)));
    }
    // Of Numba's own, only the few functions that mean something in a kernel.
    let numba = match &*name {
        "literal_unroll" | "literally" | "prange" | "carray" | "farray" => Some("numba"),
        "tuple_setitem" => Some("numba.cpython.unsafe.tuple"),
        "leading_zeros" | "trailing_zeros" => Some("numba.cpython.unsafe.numbers"),
        "to_fixed_tuple" => Some("numba.np.unsafe.ndarray"),
        _ => None,
    };
    for home in KNOWN_MODULES[..6].iter().copied().chain(numba) {
        if let Some(module) = modules.get_item(home)?
            && let Ok(names) = module.getattr(intern!(py, "__dict__"))?.cast::<PyDict>()
            && names.get_item(&name)?.is_some_and(|found| found.is(object))
        {
            return Ok(Some(Const::named(&format!("{home}.{name}"))));
        }
    }
    Ok(None)
}

/// The functions of both modules of random numbers are methods of a generator.
fn random_module(owner: &Bound<'_, PyAny>) -> Option<&'static str> {
    let home = format!("{}.", owner.get_type().module().ok()?);
    ["random", "numpy.random"].into_iter().find(|module| home.starts_with(&format!("{module}.")))
}

fn is_cffi(object: &Bound<'_, PyAny>) -> bool {
    object.get_type().module().is_ok_and(|module| module == "cffi.api" || module == "_cffi_backend")
}

/// A Numba type, a dtype, or a class of NumPy scalars, enum members or namedtuples.
pub(super) fn class(object: &Bound<'_, PyAny>) -> PyResult<Option<Const>> {
    if let Some(ty) = types::ty_of_object(object)? {
        return Ok(Some(Const::of_type(ty)));
    }
    Ok(object.is_instance_of::<PyType>().then(|| types::tuple_class(object)).flatten().map(Const::TupleClass))
}
