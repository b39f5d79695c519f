//! DLPack, both ways: the capsules of versions 0.8 and 1.x, and the table of C functions that 1.2 added.

use std::ffi::{CStr, c_int, c_void};
use std::mem::offset_of;
use std::ptr::null_mut;

use keelback_runtime::{Device, Stream, Target};
use pyo3::exceptions::{PyBufferError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use pyo3::{ffi, intern};

use super::layout::Dims;
use super::{ArrayView, DeviceArray, Element, Layout, Order, interface, opencl, torch, transfer};
use crate::device;
use crate::errors::waiting;
use crate::stream::{self, LEGACY_DEFAULT, StreamArgument};

const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_HOST: i32 = 3;
const OPENCL: i32 = 4;
const CUDA_MANAGED: i32 = 13;
const COMPLEX: u8 = 5;
const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 2;
/// In place of a stream, asks for no ordering.
const UNORDERED: isize = -1;
const VERSION: [u32; 2] = [1, 0];
const PLAIN: &CStr = c"dltensor";
const VERSIONED: &CStr = c"dltensor_versioned";
const USED_PLAIN: &CStr = c"used_dltensor";
const USED_VERSIONED: &CStr = c"used_dltensor_versioned";

#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// In elements.
    strides: *const i64,
    byte_offset: u64,
}

#[repr(C)]
struct Plain {
    tensor: Tensor,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Plain)>,
}

#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Versioned)>,
    flags: u64,
    tensor: Tensor,
}

#[repr(C)]
struct ExchangeApi {
    version: [u32; 2],
    previous: *const c_void,
    allocate: *const c_void,
    export_managed: unsafe extern "C" fn(*mut ffi::PyObject, *mut *mut Versioned) -> c_int,
    import_managed: *const c_void,
    describe: Option<unsafe extern "C" fn(*mut ffi::PyObject, *mut Tensor) -> c_int>,
    current_stream: unsafe extern "C" fn(i32, i32, *mut usize) -> c_int,
}

/// An exported tensor, followed by what its pointers point into.
#[repr(C)]
struct Exported<Header> {
    header: Header,
    _lists: Vec<i64>,
    _array: Py<DeviceArray>,
}

unsafe extern "C" fn delete<Header>(header: *mut Header) {
    // SAFETY: `into_capsule` boxed it, and DLPack calls a deleter once.
    let exported = unsafe { Box::from_raw(header.cast::<Exported<Header>>()) };
    // PyTorch releases the GIL before it calls a deleter, even from within one of our own drops, where PyO3 would
    // believe that this thread still holds it. So the interpreter itself is asked.
    // SAFETY: the interpreter is running, and the state is given back once.
    unsafe {
        if ffi::Py_IsInitialized() == 0 {
            return std::mem::forget(exported);
        }
        let state = ffi::PyGILState_Ensure();
        Python::try_attach(|_| drop(exported));
        ffi::PyGILState_Release(state);
    }
}

/// A consumer renames the capsule when it takes the tensor over.
unsafe extern "C" fn delete_unless_taken(capsule: *mut ffi::PyObject) {
    // SAFETY: the name tells which kind of header `into_capsule` put there.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, PLAIN.as_ptr()) == 1 {
            delete::<Plain>(ffi::PyCapsule_GetPointer(capsule, PLAIN.as_ptr()).cast());
        } else if ffi::PyCapsule_IsValid(capsule, VERSIONED.as_ptr()) == 1 {
            delete::<Versioned>(ffi::PyCapsule_GetPointer(capsule, VERSIONED.as_ptr()).cast());
        }
    }
}

fn into_capsule<'py, Header>(
    py: Python<'py>,
    name: &'static CStr,
    exported: Exported<Header>,
) -> PyResult<Bound<'py, PyAny>> {
    let pointer = Box::into_raw(Box::new(exported)).cast();
    // SAFETY: the name is static, and the destructor matches the pointer.
    unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyCapsule_New(pointer, name.as_ptr(), Some(delete_unless_taken))) }
}

pub(super) fn device_of(device: Device) -> (i32, i32) {
    let kind = match device.target() {
        Target::Cuda => CUDA,
        Target::OpenCl => OPENCL,
        _ => CPU,
    };
    (kind, device.info().ordinal as i32)
}

/// Orders the consumer's stream, if it names one, after the array's. A copy is made on the consumer's.
fn hand_over<'py>(
    array: &Bound<'py, DeviceArray>,
    consumer: Option<usize>,
    copied: bool,
) -> PyResult<Bound<'py, DeviceArray>> {
    let (py, DeviceArray { view, stream, .. }) = (array.py(), array.get());
    let ours = stream.on(py, view.device)?;
    let theirs = stream::borrow(py, view.device, consumer.unwrap_or(ours.handle()))?;
    // A graph cannot depend on work outside it.
    let order = |later: &Stream, earlier: &Stream| {
        waiting(
            py,
            || if later.is_same_as(earlier) || theirs.is_capturing()? { Ok(()) } else { later.wait_for(earlier) },
        )
    };
    order(&theirs, &ours)?;
    if !copied {
        return Ok(array.clone());
    }
    let copy = transfer::packed_on(py, array.get(), &theirs)?;
    // Later writes to the array must not reach the copy.
    order(&ours, &theirs)?;
    copy.into_object(py)
}

pub(super) fn export<'py>(
    array: &Bound<'py, DeviceArray>,
    consumer: Option<isize>,
    max_version: Option<(u32, u32)>,
    wanted_device: Option<(i32, i32)>,
    copy: Option<bool>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, device) = (array.py(), array.get().view.device);
    if let Some(stream @ ..UNORDERED) = consumer {
        return Err(PyValueError::new_err(format!("DLPack's stream must be None, -1 or a handle, not {stream}")));
    }
    match wanted_device.filter(|&wanted| wanted != device_of(device)) {
        Some((CPU, 0)) if copy != Some(false) => {
            let options = max_version.map(|version| [("max_version", version)].into_py_dict(py)).transpose()?;
            // Only so does NumPy mark the tensor as a copy, which the protocol demands.
            options.as_ref().map(|options| options.set_item("copy", true)).transpose()?;
            let host = transfer::read(py, array.get(), &array.get().stream)?;
            return match host.call_method("__dlpack__", (), options.as_ref()) {
                // NumPy before 2.1 knows no versions, and the protocol allows an older capsule.
                Err(error) if error.is_instance_of::<PyTypeError>(py) => host.call_method0("__dlpack__"),
                capsule => capsule,
            };
        }
        Some(wanted) => {
            return Err(PyBufferError::new_err(format!("an array on {device:?} cannot go to device {wanted:?}")));
        }
        None => {}
    }
    let copied = copy == Some(true);
    waiting(py, || device.expect_foreign_streams())?;
    // DLPack has no name for an OpenCL queue.
    let handle =
        usize::try_from(consumer.unwrap_or(LEGACY_DEFAULT as isize)).ok().filter(|_| !opencl::is_opencl(device));
    let array = hand_over(array, handle, copied)?;
    let (view, versioned) = (&array.get().view, max_version.is_some_and(|(major, _)| major >= 1));
    let Some((code, bits)) = view.key.element.to_dlpack(py)? else {
        return Err(PyBufferError::new_err(format!("DLPack has no type for {}", array.get().dtype)));
    };
    let itemsize = view.layout.itemsize;
    if view.layout.axes().any(|(extent, stride)| extent > 1 && stride % itemsize != 0) {
        return Err(PyBufferError::new_err("DLPack needs strides that are multiples of the element size"));
    }
    if view.key.readonly && !versioned {
        return Err(PyBufferError::new_err("DLPack before version 1.0 cannot mark an array as read-only"));
    }
    if opencl::is_opencl(device) && consumer != Some(UNORDERED) {
        waiting(py, || device.synchronize())?;
    }

    let strides = view.layout.strides.iter().map(|stride| stride / itemsize);
    let lists: Vec<i64> = view.layout.shape.iter().copied().chain(strides).collect();
    let ((device_type, device_id), (shape, strides)) = (device_of(device), lists.split_at(view.key.rank.into()));
    let (data, byte_offset) = match view.layout.size() {
        0 => (0, 0),
        _ if device_type == OPENCL => opencl::export(py, view)?,
        _ => (view.address as usize, 0),
    };
    let (data, byte_offset) = (data as *mut c_void, byte_offset as u64);
    let (ndim, shape, strides) = (shape.len() as i32, shape.as_ptr(), strides.as_ptr());
    let tensor = Tensor { data, device_type, device_id, ndim, code, bits, lanes: 1, shape, strides, byte_offset };
    let flags = if view.key.is_readonly() { READ_ONLY } else { 0 } | if copied { IS_COPIED } else { 0 };
    if versioned {
        let header = Versioned { version: VERSION, context: null_mut(), deleter: Some(delete), flags, tensor };
        into_capsule(py, VERSIONED, Exported { header, _lists: lists, _array: array.unbind() })
    } else {
        let header = Plain { tensor, context: null_mut(), deleter: Some(delete) };
        into_capsule(py, PLAIN, Exported { header, _lists: lists, _array: array.unbind() })
    }
}

/// The device of the target that reaches memory of that DLPack device, if any does.
fn reaching_device(py: Python<'_>, device_type: i32, device_id: i32) -> PyResult<Option<Device>> {
    let current = device::current(py)?;
    Ok(match (current.target(), device_type) {
        (Target::Cuda, CUDA) => device::devices(py)?.get(device_id as usize).copied(),
        (Target::Cuda, CUDA_HOST | CUDA_MANAGED) | (Target::Cpu, CPU | CUDA_HOST) => Some(current),
        (Target::OpenCl, OPENCL) => Some(current),
        _ => None,
    })
}

/// Also gives what must be kept beside the tensor, which is `None` off OpenCL.
///
/// # Safety
/// A producer filled `tensor` in, and its lists are still valid.
unsafe fn view_of(py: Python<'_>, tensor: &Tensor, device: Device) -> PyResult<(ArrayView, Py<PyAny>)> {
    let Some(element) = Element::from_dlpack(py, tensor.code, tensor.bits)?.filter(|_| tensor.lanes == 1) else {
        let Tensor { code, bits, lanes, .. } = tensor;
        return Err(PyTypeError::new_err(format!(
            "NumPy has no dtype for DLPack's type {code} of {lanes} x {bits} bits"
        )));
    };
    let itemsize = i64::from(element.itemsize);
    // SAFETY: each list that is not null has `ndim` entries.
    let list = |items: *const i64, unit: i64| -> Dims {
        (0..tensor.ndim.max(0) as usize).map(|axis| unsafe { *items.add(axis) }.saturating_mul(unit)).collect()
    };
    let strides = (!tensor.strides.is_null()).then(|| list(tensor.strides, itemsize));
    let layout = Layout::new(list(tensor.shape, 1), strides, itemsize, Order::C)?;
    if tensor.data.is_null() && layout.nbytes() > 0 {
        return Err(PyBufferError::new_err("the tensor has no memory behind it"));
    }
    if tensor.device_type == OPENCL {
        // SAFETY: on OpenCL a tensor's data is a buffer.
        return unsafe { opencl::view_of_buffer(py, (tensor.data as usize, tensor.byte_offset), layout, element) };
    }
    Ok((ArrayView::new(device, (tensor.data as u64).wrapping_add(tensor.byte_offset), layout, element), py.None()))
}

/// An object's memory through its type's table of C functions, and the stream that its library is working on unless
/// that is `known` for its device. `None` when there is no such table, or it is not for this case.
pub(super) fn describe_quickly(
    object: &Bound<'_, PyAny>,
    known: Option<Device>,
) -> PyResult<Option<(ArrayView, Option<usize>)>> {
    let py = object.py();
    let Some(capsule) = object.get_type().getattr_opt(intern!(py, "__dlpack_c_exchange_api__"))? else {
        return Ok(None);
    };
    let name = c"dlpack_exchange_api".as_ptr();
    // SAFETY: a capsule of this name holds a static table, whose layout is fixed within a major version. Its functions
    // need the GIL, and return -1 with an exception set.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule.as_ptr(), name) != 1 {
            return Ok(None);
        }
        let api = ffi::PyCapsule_GetPointer(capsule.as_ptr(), name).cast::<ExchangeApi>();
        let Some(describe) = ((*api).version[0] == VERSION[0]).then(|| (*api).describe).flatten() else {
            return Ok(None);
        };
        let (mut tensor, mut stream) = (std::mem::zeroed::<Tensor>(), 0);
        if describe(object.as_ptr(), &raw mut tensor) != 0 {
            return Err(PyErr::fetch(py));
        }
        let (is_torch, is_complex) = (torch::is_tensor(object)?, tensor.code == COMPLEX);
        // A complex tensor may be a lazy conjugate, which only the library's own export checks for.
        let may_be_lazy = if is_torch { torch::is_lazy(object, is_complex)? } else { is_complex };
        let device = reaching_device(py, tensor.device_type, tensor.device_id)?.filter(|_| !may_be_lazy);
        let Some(device) = device.filter(|_| tensor.device_type != OPENCL) else { return Ok(None) };
        let (mut view, _) = view_of(py, &tensor, device)?;
        // Only a managed tensor has flags, and PyTorch has no read-only ones.
        if !is_torch {
            let mut managed = null_mut();
            if ((*api).export_managed)(object.as_ptr(), &raw mut managed) != 0 {
                return Err(PyErr::fetch(py));
            }
            view.key.is_marked_readonly = (*managed).flags & READ_ONLY != 0;
            (*managed).deleter.inspect(|delete| delete(managed));
        }
        if known == Some(device) || tensor.device_type != CUDA {
            return Ok(Some((view, None)));
        }
        if ((*api).current_stream)(CUDA, tensor.device_id, &raw mut stream) != 0 {
            return Err(PyErr::fetch(py));
        }
        Ok(Some((view, Some(stream))))
    }
}

/// Another library's tensor, which is ours to delete.
#[pyclass(frozen, module = "keelback._native")]
struct Taken {
    header: usize,
    deleter: Option<unsafe extern "C" fn(usize)>,
}

impl Taken {
    /// Takes the tensor over if the capsule has that name, and renames the capsule to say so.
    ///
    /// # Safety
    /// A capsule of that name holds a header whose deleter lies at that offset.
    unsafe fn from(capsule: &Bound<'_, PyAny>, [name, used]: [&'static CStr; 2], deleter: usize) -> Option<Taken> {
        // SAFETY: the caller's promise, and the new name is static.
        unsafe {
            (ffi::PyCapsule_IsValid(capsule.as_ptr(), name.as_ptr()) == 1).then(|| {
                let header = ffi::PyCapsule_GetPointer(capsule.as_ptr(), name.as_ptr());
                ffi::PyCapsule_SetName(capsule.as_ptr(), used.as_ptr());
                Taken { header: header as usize, deleter: *header.byte_add(deleter).cast() }
            })
        }
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        let Some(delete) = self.deleter else { return };
        let [mut class, mut value, mut traceback] = [null_mut(); 3];
        // A deleter may run Python, which must not see an exception that is on its way up.
        // SAFETY: the capsule was renamed, so nothing else calls the deleter. Our owners hold the GIL as they drop.
        unsafe {
            ffi::PyErr_Fetch(&mut class, &mut value, &mut traceback);
            delete(self.header);
            ffi::PyErr_Restore(class, value, traceback);
        }
    }
}

pub(super) enum Imported<'py> {
    /// The object owns the memory.
    Device(ArrayView, Bound<'py, PyAny>),
    /// Host memory that the target cannot reach.
    Host,
}

/// Asks `object` for its memory, ready for work on `queue`.
pub(super) fn import<'py>(object: &Bound<'py, PyAny>, queue: &Stream) -> PyResult<Imported<'py>> {
    let py = object.py();
    let (device_type, device_id) = object.call_method0(intern!(py, "__dlpack_device__"))?.extract()?;
    let Some(device) = reaching_device(py, device_type, device_id)? else {
        return match device_type {
            CPU | CUDA_HOST => Ok(Imported::Host),
            _ => Err(PyBufferError::new_err(interface::on_other_target(queue.device()))),
        };
    };
    let options = PyDict::new(py);
    if matches!(device_type, CUDA | CUDA_MANAGED) {
        options.set_item("stream", queue.handle().max(LEGACY_DEFAULT))?;
    }
    options.set_item("max_version", (VERSION[0], VERSION[1]))?;
    let capsule = match object.call_method("__dlpack__", (), Some(&options)) {
        Err(error) if error.is_instance_of::<PyTypeError>(py) => {
            options.del_item("max_version")?;
            object.call_method("__dlpack__", (), Some(&options))?
        }
        outcome => outcome?,
    };
    let unknown = || PyBufferError::new_err("__dlpack__ did not return an unused tensor of a known version");
    // SAFETY: the name tells what the capsule holds. Every version has its number and its deleter in the same place,
    // and the number is read before the rest.
    let (taken, (view, buffer)) = unsafe {
        if let Some(taken) = Taken::from(&capsule, [VERSIONED, USED_VERSIONED], offset_of!(Versioned, deleter)) {
            let header = taken.header as *const Versioned;
            if (*header).version[0] != VERSION[0] {
                return Err(unknown());
            }
            let (mut view, buffer) = view_of(py, &(*header).tensor, device)?;
            view.key.readonly |= (*header).flags & READ_ONLY != 0;
            (taken, (view, buffer))
        } else {
            let taken = Taken::from(&capsule, [PLAIN, USED_PLAIN], offset_of!(Plain, deleter)).ok_or_else(unknown)?;
            let described = view_of(py, &(*(taken.header as *const Plain)).tensor, device)?;
            (taken, described)
        }
    };
    Ok(Imported::Device(view, (taken, buffer).into_pyobject(py)?.into_any()))
}

/// A device array on the memory of `obj`, which has `__dlpack__`, ready for work on `stream`. Nothing is copied.
#[pyfunction]
#[pyo3(signature = (obj, stream=StreamArgument(None)))]
pub(super) fn from_dlpack<'py>(obj: &Bound<'py, PyAny>, stream: StreamArgument) -> PyResult<Bound<'py, DeviceArray>> {
    let py = obj.py();
    if !obj.hasattr("__dlpack__")? {
        return Err(PyTypeError::new_err(format!("{} does not have __dlpack__", obj.get_type())));
    }
    torch::refuse_lazy(obj)?;
    match import(obj, &stream.on(py, device::current(py)?)?)? {
        Imported::Device(view, owner) => {
            DeviceArray { dtype: view.key.element.dtype(py)?.unbind(), view, owner: Some(owner.unbind()), stream }
                .into_object(py)
        }
        Imported::Host => Err(PyBufferError::new_err("the array is in host memory; copy it with cuda.to_device")),
    }
}
