//! Reads a launch's arguments in one pass: their values as slots, and their types as keys that are quick to compare.

use std::ops::Range;

use keelback_dialects::{ArrayTy, Const, Layout, Scalar, Ty};
use pyo3::exceptions::PyOverflowError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PyTuple, PyType};
use smallvec::SmallVec;

use crate::array::{Arguments, ArrayKey, ArrayView, DeviceArray, Element, HostBuffer, Order};
use crate::{errors, types};

const MAX_NESTING: usize = 32;
/// The slots of an array before its extents and strides.
const ARRAY_HEADER: usize = 5;

pub(super) type Slots = SmallVec<[u64; 192]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Key {
    Array {
        key: ArrayKey,
        /// The bytes, up to 8, that its elements are aligned to.
        alignment: u8,
        /// Whether it is contiguous in both orders, as a matrix of one column is.
        is_c_and_f: bool,
    },
    Number(Scalar),
    NumPy(Element),
    None,
    /// A number type itself, as in `kernel[1, 1](a, np.float32)`. It has no slot.
    Type(Scalar),
    /// The keys of so many items follow.
    Tuple(usize),
    /// The next of [`Given::classes`], by its address. The key of the tuple, or of the member's value, follows.
    Class(usize),
}

/// The arguments of one launch, laid out for a kernel that takes exactly their types.
#[derive(Default)]
pub(super) struct Given<'py> {
    pub(super) keys: SmallVec<[Key; 32]>,
    pub(super) slots: Slots,
    /// Of namedtuples, enums and packed structs.
    pub(super) classes: SmallVec<[Bound<'py, PyType>; 4]>,
    /// Where the key and the slots of each array and record start.
    arrays: SmallVec<[(u32, u32); 32]>,
    /// The positions among those of the ones that come from the host.
    pub(super) guests: Vec<usize>,
}

/// One argument's type, and where its value is.
pub(super) struct Value {
    pub(super) ty: Ty,
    pub(super) slots: Range<usize>,
    /// A tuple's items, or an enum member's value.
    pub(super) items: Vec<Value>,
    pub(super) is_c_and_f: bool,
    /// Whether it is an array or a record.
    pub(super) is_memory: bool,
    pub(super) write_refusal: Option<&'static str>,
}

macro_rules! class {
    ($py:expr, $module:literal, $name:literal) => {{
        static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        CLASS.import($py, $module, $name)?
    }};
}

/// Unlike `isinstance`, this runs no Python code.
#[inline]
fn is_a(object: &Bound<'_, PyAny>, class: &Bound<'_, PyType>) -> bool {
    // SAFETY: both objects are live.
    unsafe { pyo3::ffi::PyObject_TypeCheck(object.as_ptr(), class.as_type_ptr()) != 0 }
}

impl<'py> Given<'py> {
    #[inline]
    pub(super) fn read(&mut self, objects: &Bound<'py, PyTuple>, arrays: &mut Arguments<'_, 'py>) -> PyResult<()> {
        objects.iter_borrowed().try_for_each(|object| self.read_nested(&object, arrays, 0))?;
        if self.guests.is_empty() { Ok(()) } else { self.place_guests(arrays) }
    }

    /// Where a host array goes depends on all the others, so its key and slots are replaced once they are known.
    #[cold]
    fn place_guests(&mut self, arrays: &mut Arguments<'_, 'py>) -> PyResult<()> {
        let others = (0..self.arrays.len()).filter(|position| !self.guests.contains(position));
        let others: Vec<_> = others.map(|position| self.bytes_of(position)).collect();
        for (&position, view) in self.guests.iter().zip(arrays.place_guests(&others)?) {
            let (Some(view), (old, key, slot)) = (view, self.locate(position)) else { continue };
            let mut placed = Given::default();
            placed.array(&ArrayView { key: ArrayKey { order: view.key.order, ..old }, ..view.clone() });
            self.keys[key] = placed.keys[0];
            self.slots[slot..][..placed.slots.len()].copy_from_slice(&placed.slots);
        }
        Ok(())
    }

    /// An array's key, and where that and its slots are.
    fn locate(&self, position: usize) -> (ArrayKey, usize, usize) {
        let (at, slot) = self.arrays[position];
        let Key::Array { key, .. } = self.keys[at as usize] else { unreachable!("only arrays are listed") };
        (key, at as usize, slot as usize)
    }

    fn bytes_of(&self, position: usize) -> Range<u64> {
        let (key, _, slot) = self.locate(position);
        let (address, rank) = (if key.is_record { slot } else { slot + ARRAY_HEADER - 1 }, usize::from(key.rank));
        let list = |start: usize| self.slots[start..][..rank].iter().map(|&size| size as i64).collect();
        let (shape, strides) = (list(address + 1), list(address + 1 + rank));
        crate::array::Layout { shape, strides, itemsize: key.element.itemsize.into() }.bytes_from(self.slots[address])
    }

    fn read_nested(
        &mut self,
        object: &Bound<'py, PyAny>,
        arrays: &mut Arguments<'_, 'py>,
        depth: usize,
    ) -> PyResult<()> {
        let py = object.py();
        if object.is_exact_instance_of::<PyInt>() {
            self.integer(object)?;
        } else if arrays.has_seen_class_of(object)
            && let Some(view) = arrays.array(object)?
        {
            self.guests.resize(arrays.guest_count(), self.arrays.len());
            self.array(&view);
        } else if let Ok(array) = object.cast::<DeviceArray>() {
            arrays.follow_stream_of(array.get())?;
            self.array(&array.get().view);
        } else if let Ok(number) = object.cast_exact::<PyFloat>() {
            self.push(Key::Number(Scalar::F64), &[number.value().to_bits()]);
        } else if let Ok(truth) = object.cast::<PyBool>() {
            self.push(Key::Number(Scalar::Bool), &[truth.is_true().into()]);
        } else if object.is_none() {
            self.push(Key::None, &[0]);
        } else if depth > MAX_NESTING {
            let message = format!("a kernel's argument nests more than {MAX_NESTING} levels deep");
            return Err(errors::exception(py, "NumbaValueError", (message,)));
        } else if is_a(object, class!(py, "enum", "Enum")) {
            self.class(object.get_type());
            self.read_nested(&crate::types::enum_number(object)?, arrays, depth + 1)?;
        } else if let Ok(tuple) = object.cast::<PyTuple>() {
            if !object.is_exact_instance_of::<PyTuple>() {
                self.class(object.get_type());
            }
            self.keys.push(Key::Tuple(tuple.len()));
            tuple.iter_borrowed().try_for_each(|item| self.read_nested(&item, arrays, depth + 1))?;
        } else if is_a(object, class!(py, "numpy", "generic")) && !is_a(object, class!(py, "numpy", "flexible")) {
            self.numpy_scalar(object)?;
        } else if let Ok(number) = object.cast::<PyComplex>() {
            self.push(Key::Number(Scalar::C128), &[number.real().to_bits(), number.imag().to_bits()]);
        } else if let Ok(number) = object.cast::<PyFloat>() {
            self.push(Key::Number(Scalar::F64), &[number.value().to_bits()]);
        } else if object.is_instance_of::<PyInt>() {
            self.integer(object)?;
        } else if let Some(view) = arrays.array(object)? {
            self.guests.resize(arrays.guest_count(), self.arrays.len());
            self.array(&view);
        } else if let Some(scalar) = types::ty_of_object(object)?.and_then(|ty| ty.as_scalar()) {
            self.keys.push(Key::Type(scalar));
        } else {
            let packed = py.import("keelback._models")?.call_method1("pack", (object,))?;
            let packed = Some(packed).filter(|it| !it.is_none()).ok_or_else(|| unsupported(object))?;
            self.read_nested(&packed, arrays, depth + 1)?;
        }
        Ok(())
    }

    #[inline]
    fn push(&mut self, key: Key, slots: &[u64]) {
        self.keys.push(key);
        self.slots.extend_from_slice(slots);
    }

    fn class(&mut self, class: Bound<'py, PyType>) {
        self.keys.push(Key::Class(class.as_ptr() as usize));
        self.classes.push(class);
    }

    #[inline]
    fn integer(&mut self, object: &Bound<'py, PyAny>) -> PyResult<()> {
        let (scalar, bits) = match object.extract::<i64>() {
            Ok(value) => (Scalar::I64, value as u64),
            Err(_) => {
                let too_large = |_| PyOverflowError::new_err("an integer passed to a kernel must fit in 64 bits");
                (Scalar::U64, object.extract().map_err(too_large)?)
            }
        };
        self.push(Key::Number(scalar), &[bits]);
        Ok(())
    }

    fn numpy_scalar(&mut self, object: &Bound<'py, PyAny>) -> PyResult<()> {
        let py = object.py();
        let (element, buffer) = (Element::of(&object.getattr(intern!(py, "dtype"))?)?, HostBuffer::of(object)?);
        let parts = if is_a(object, class!(py, "numpy", "complexfloating")) { 2 } else { 1 };
        // SAFETY: the scalar is live and immutable, and its buffer is contiguous.
        let bytes = unsafe { std::slice::from_raw_parts(buffer.address as *const u8, buffer.layout.nbytes()) };
        self.keys.push(Key::NumPy(element));
        // A part of more than 8 bytes is of no type that a kernel has, which is found out before any launch.
        let bits = |part: &[u8]| part.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        self.slots.extend(bytes.chunks((bytes.len() / parts).max(1)).map(bits));
        Ok(())
    }

    #[inline]
    fn array(&mut self, view: &ArrayView) {
        let layout = &view.layout;
        let mut offsets = view.address | layout.itemsize as u64 | 8;
        if view.key.order == Order::Strided {
            offsets = layout.axes().filter(|axis| axis.0 > 1).fold(offsets, |all, (_, stride)| all | stride as u64);
        }
        let is_c_and_f = view.key.rank > 1 && view.key.order == Order::C && layout.is_contiguous(Order::F);
        let key = Key::Array { key: view.key, alignment: 1 << offsets.trailing_zeros(), is_c_and_f };
        self.arrays.push((self.keys.len() as u32, self.slots.len() as u32));
        if view.key.is_record {
            return self.push(key, &[view.address]);
        }
        self.push(key, &[0, 0, layout.size() as u64, layout.itemsize as u64, view.address]);
        for list in [&layout.shape, &layout.strides] {
            self.slots.extend(list.iter().map(|&size| size as u64));
        }
    }

    /// The slots of the arrays that a kernel has captured.
    #[cold]
    pub(super) fn captured(captured: &[Py<DeviceArray>], arrays: &mut Arguments<'_, 'py>) -> PyResult<Slots> {
        let mut given = Given::default();
        for array in captured {
            arrays.follow_stream_of(array.get())?;
            given.array(&array.get().view);
        }
        Ok(given.slots)
    }

    /// What the keys stand for. This is slow.
    pub(super) fn values(&self, py: Python<'py>) -> PyResult<Vec<Value>> {
        let mut decoder = Decoder { py, keys: &self.keys, classes: &self.classes, slot: 0 };
        std::iter::from_fn(|| (!decoder.keys.is_empty()).then(|| decoder.next())).collect()
    }
}

#[cold]
fn unsupported(object: &Bound<'_, PyAny>) -> PyErr {
    let class = object.get_type().fully_qualified_name().map_or_else(|_| "?".into(), |name| name.to_string());
    let message = format!(
        "a kernel cannot take an argument of type {class}; it takes numbers, arrays, records, enums, None, and tuples \
         and frozen dataclasses of those"
    );
    errors::exception(object.py(), "ArgumentError", (message,))
}

struct Decoder<'a, 'py> {
    py: Python<'py>,
    keys: &'a [Key],
    classes: &'a [Bound<'py, PyType>],
    slot: usize,
}

impl Decoder<'_, '_> {
    fn next(&mut self) -> PyResult<Value> {
        let (first, key) = (self.slot, *self.keys.split_off_first().expect("each value has a key"));
        let number = |ty: Ty| (ty.part_count(), ty, vec![]);
        let (slots, ty, items) = match key {
            Key::Number(scalar) => number(scalar.into()),
            Key::NumPy(element) => number(types::ty_of_dtype(&element.dtype(self.py)?)?),
            Key::Type(scalar) => (0, Ty::Const(Const::of_type(scalar)), vec![]),
            Key::None => (1, Ty::None, vec![]),
            Key::Array { key, .. } if key.is_record => (1, types::ty_of_dtype(&key.element.dtype(self.py)?)?, vec![]),
            Key::Array { key, alignment, .. } => {
                (ARRAY_HEADER + 2 * usize::from(key.rank), array_type(self.py, key, alignment)?, vec![])
            }
            Key::Tuple(count) => {
                let items = (0..count).map(|_| self.next()).collect::<PyResult<Vec<_>>>()?;
                (0, Ty::tuple(items.iter().map(|item| item.ty.clone())), items)
            }
            Key::Class(_) => {
                let (class, inner) = (self.classes.split_off_first().expect("each class is kept"), self.next()?);
                match (types::ty_of_object(class)?, types::tuple_class(class), &inner.ty) {
                    (Some(member), ..) => (0, member, vec![inner]),
                    (_, Some(class), Ty::Tuple(items)) => (0, Ty::NamedTuple(class, items.clone()), inner.items),
                    _ => (0, inner.ty, inner.items),
                }
            }
        };
        self.slot += slots;
        Ok(Value {
            ty,
            slots: first..self.slot,
            items,
            is_c_and_f: matches!(key, Key::Array { is_c_and_f: true, .. }),
            is_memory: matches!(key, Key::Array { .. }),
            write_refusal: if let Key::Array { key, .. } = key { key.write_refusal() } else { None },
        })
    }
}

pub(crate) fn type_of_array(array: &Bound<'_, DeviceArray>) -> PyResult<Ty> {
    let mut given = Given::default();
    given.array(&array.get().view);
    Ok(given.values(array.py())?.remove(0).ty)
}

fn array_type(py: Python<'_>, key: ArrayKey, alignment: u8) -> PyResult<Ty> {
    let dtype = types::ty_of_dtype(&key.element.dtype(py)?)?;
    let aligned = u64::from(alignment) >= dtype.alignment();
    let layout = match key.order {
        Order::C => Layout::C,
        Order::F => Layout::F,
        Order::Strided => Layout::A,
    };
    Ok(ArrayTy::new(dtype, key.rank.into(), layout).readonly(key.readonly).aligned(aligned).into())
}
