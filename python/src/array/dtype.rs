//! Element types as small numbers, so that comparing the types of arguments needs no Python call.

use std::sync::OnceLock;

use pyo3::exceptions::{PyImportError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyList, PyType};

/// A NumPy dtype. Equal dtypes give equal elements.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Element {
    id: u32,
    pub(crate) itemsize: u32,
}

/// Every dtype seen so far: by dtype or name to its id and size, and by id.
fn tables(py: Python<'_>) -> (&Bound<'_, PyDict>, &Bound<'_, PyList>) {
    static TABLES: PyOnceLock<(Py<PyDict>, Py<PyList>)> = PyOnceLock::new();
    let (elements, dtypes) = TABLES.get_or_init(py, || (PyDict::new(py).unbind(), PyList::empty(py).unbind()));
    (elements.bind(py), dtypes.bind(py))
}

/// `numpy.dtype(like)`, which also takes Numba's scalar types and ours.
pub(crate) fn as_dtype<'py>(like: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    static DTYPE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let class = DTYPE.import(like.py(), "numpy", "dtype")?;
    if like.is_instance(class)? {
        return Ok(like.clone());
    }
    class.call1((like,)).or_else(|error| like.getattr("name").and_then(|name| class.call1((name,))).map_err(|_| error))
}

const BFLOAT16: &str = "bfloat16";
const DLPACK_BFLOAT16: (u8, u8) = (4, 16);

/// The dtype of bfloat16 arrays. NumPy has none, so it is that of ml_dtypes, or else two opaque bytes.
#[pyfunction]
pub(super) fn bfloat16_dtype(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
    static DTYPE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let find = || match py.import("ml_dtypes") {
        Err(error) if error.is_instance_of::<PyImportError>(py) => {
            as_dtype(PyList::new(py, [(BFLOAT16, "V2")])?.as_any())
        }
        package => as_dtype(&package?.getattr(BFLOAT16)?),
    };
    Ok(DTYPE.get_or_try_init(py, || find().map(Bound::unbind))?.bind(py).clone())
}

pub(super) fn is_opaque_bfloat16(dtype: &Bound<'_, PyAny>) -> PyResult<bool> {
    let names = dtype.getattr(intern!(dtype.py(), "names"))?;
    Ok(names.eq((BFLOAT16,))? && dtype.get_item(0)?.eq("V2")?)
}

pub(crate) fn is_bfloat16(dtype: &Bound<'_, PyAny>) -> PyResult<bool> {
    Ok(is_opaque_bfloat16(dtype)? || dtype.getattr("name")?.eq(BFLOAT16)?)
}

/// Whether another library's array calls its elements bfloat16.
pub(super) fn holds_bfloat16(array: &Bound<'_, PyAny>) -> PyResult<bool> {
    array.getattr_opt("dtype")?.map_or(Ok(false), |dtype| Ok(dtype.str()?.to_str()?.ends_with(BFLOAT16)))
}

/// DLPack's type codes and widths, and NumPy's names for them.
const DLPACK_TYPES: [(u8, u8, &str); 14] = [
    (2, 32, "float32"),
    (2, 64, "float64"),
    (0, 32, "int32"),
    (0, 64, "int64"),
    (2, 16, "float16"),
    (0, 8, "int8"),
    (0, 16, "int16"),
    (1, 8, "uint8"),
    (1, 16, "uint16"),
    (1, 32, "uint32"),
    (1, 64, "uint64"),
    (5, 64, "complex64"),
    (5, 128, "complex128"),
    (6, 8, "bool"),
];

impl Element {
    /// `dtype` is a `numpy.dtype`.
    pub(crate) fn of(dtype: &Bound<'_, PyAny>) -> PyResult<Element> {
        let py = dtype.py();
        let (elements, dtypes) = tables(py);
        if let Some(known) = elements.get_item(dtype)? {
            return known.extract().map(|(id, itemsize)| Element { id, itemsize });
        }
        // NumPy takes an aligned struct for equal to a packed one with the same offsets.
        let key = match dtype.getattr(intern!(py, "names"))?.is_none() {
            true => dtype.clone(),
            false => (dtype, dtype.getattr(intern!(py, "isalignedstruct"))?).into_pyobject(py)?.into_any(),
        };
        if let Some(known) = elements.get_item(&key)? {
            return known.extract().map(|(id, itemsize)| Element { id, itemsize });
        }
        if dtype.getattr(intern!(py, "hasobject"))?.is_truthy()? {
            return Err(PyTypeError::new_err(format!(
                "an array of dtype {dtype} holds Python objects, which a device cannot use"
            )));
        }
        let itemsize = dtype.getattr(intern!(py, "itemsize"))?.extract()?;
        let id = dtypes.len() as u32;
        dtypes.append(dtype)?;
        elements.set_item(key, (id, itemsize))?;
        Ok(Element { id, itemsize })
    }

    /// By a name such as `<f4`, which is parsed only once.
    pub(super) fn named(name: &Bound<'_, PyAny>) -> PyResult<Element> {
        let (elements, _) = tables(name.py());
        if !elements.contains(name)? {
            let Element { id, itemsize } = Element::of(&as_dtype(name)?)?;
            elements.set_item(name, (id, itemsize))?;
        }
        Element::of(name)
    }

    pub(crate) fn dtype(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        tables(py).1.get_item(self.id as usize)
    }

    fn dlpack_elements(py: Python<'_>) -> PyResult<&'static [Element]> {
        static ELEMENTS: OnceLock<Vec<Element>> = OnceLock::new();
        if ELEMENTS.get().is_none() {
            let element = |(_, _, name): &(u8, u8, &str)| Element::named(name.into_pyobject(py)?.as_any());
            _ = ELEMENTS.set(DLPACK_TYPES.iter().map(element).collect::<PyResult<_>>()?);
        }
        Ok(ELEMENTS.wait())
    }

    pub(super) fn from_dlpack(py: Python<'_>, code: u8, bits: u8) -> PyResult<Option<Element>> {
        if (code, bits) == DLPACK_BFLOAT16 {
            return Element::of(&bfloat16_dtype(py)?).map(Some);
        }
        let elements = Self::dlpack_elements(py)?;
        Ok(DLPACK_TYPES.iter().position(|known| (known.0, known.1) == (code, bits)).map(|row| elements[row]))
    }

    pub(super) fn to_dlpack(self, py: Python<'_>) -> PyResult<Option<(u8, u8)>> {
        let row = Self::dlpack_elements(py)?.iter().position(|&known| known == self);
        let Some(row) = row else { return Ok(is_bfloat16(&self.dtype(py)?)?.then_some(DLPACK_BFLOAT16)) };
        Ok(Some((DLPACK_TYPES[row].0, DLPACK_TYPES[row].1)))
    }
}
