//! Any array as a kernel argument, with the copies and the stream ordering that it needs around the launch.

use std::borrow::Cow;
use std::ops::Range;

use keelback_runtime::cuda::Gpu;
use keelback_runtime::{Device, Stream, Target};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyType;
use pyo3::{PyTraverseError, PyVisit, intern};
use smallvec::SmallVec;

use super::dlpack::{self, Imported};
use super::transfer::{self, HostArray};
use super::{ArrayView, DeviceArray, Element, cupy, host, interface, opencl, staging, torch};
use crate::config;
use crate::errors::waiting;
use crate::stream::{self, StreamArgument};

/// Says which way a host array is copied around a launch. The base of `In`, `Out` and `InOut`.
#[pyclass(frozen, subclass, module = "keelback.cuda.args")]
pub(super) struct ArgHint {
    #[pyo3(get)]
    value: Py<PyAny>,
}

#[pymethods]
impl ArgHint {
    #[new]
    fn new(value: Py<PyAny>) -> Self {
        Self { value }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.value)
    }
}

#[derive(Clone, Copy)]
struct Direction {
    is_input: bool,
    copy_out: bool,
}

/// A host array or record among the arguments.
struct Guest<'py> {
    object: Bound<'py, PyAny>,
    array: HostArray<'py>,
    copy_out: bool,
    /// `None` until it is placed, and if the kernel uses it where it is.
    stand_in: Option<DeviceArray>,
}

/// Something to do once the kernel is queued.
enum Afterwards<'py> {
    /// Another library's stream, whose later work must see what the kernel writes.
    Resume(Stream),
    /// Another library's memory, on no known stream.
    KeepAlive(Bound<'py, PyAny>),
}

/// The array arguments of one launch: call [`Self::array`] for each, [`Self::place_guests`] if there are any, launch on
/// [`Self::queue`], then [`Self::finish`].
pub(crate) struct Arguments<'a, 'py> {
    py: Python<'py>,
    stream: &'a StreamArgument,
    queue: Stream,
    afterwards: SmallVec<[Afterwards<'py>; 4]>,
    guests: Vec<Guest<'py>>,
    /// The class and device of the latest array that was read without Python code. Its library's stream is dealt with.
    latest: Option<(Bound<'py, PyType>, Device)>,
    /// Whether host arrays are copied to the device.
    uploads: bool,
}

impl<'a, 'py> Arguments<'a, 'py> {
    #[inline]
    pub(crate) fn new(py: Python<'py>, device: Device, stream: &'a StreamArgument) -> PyResult<Self> {
        Ok(Self {
            py,
            stream,
            queue: stream.on(py, device)?,
            afterwards: SmallVec::new(),
            guests: Vec::new(),
            latest: None,
            uploads: true,
        })
    }

    /// For when no launch will follow.
    pub(crate) fn for_types_only(self) -> Self {
        Self { uploads: false, ..self }
    }

    #[inline]
    pub(crate) fn queue(&self) -> &Stream {
        &self.queue
    }

    /// `None` when `object` is neither an array nor a record. Try scalars first: this is slow to say no. One of our
    /// own arrays costs a type check, with no Python call and no allocation. A host array becomes a guest, and its
    /// view is still on the host.
    #[inline]
    pub(crate) fn array<'o>(&mut self, object: &'o Bound<'py, PyAny>) -> PyResult<Option<Cow<'o, ArrayView>>> {
        match object.cast::<DeviceArray>() {
            Ok(array) => Ok(Some(Cow::Borrowed(&array.get().view))),
            Err(_) => Ok(self.other_array(object, Direction { is_input: true, copy_out: true })?.map(Cow::Owned)),
        }
    }

    /// An array's copies run on its own stream. If that is external, a launch that names none must keep in order with it.
    #[inline]
    pub(crate) fn follow_stream_of(&mut self, array: &DeviceArray) -> PyResult<()> {
        match array.stream.external_handle() {
            Some(handle) if !self.stream.is_given() => self.order_after(&array.view, handle),
            _ => Ok(()),
        }
    }

    fn other_array(&mut self, object: &Bound<'py, PyAny>, direction: Direction) -> PyResult<Option<ArrayView>> {
        let py = self.py;
        if let Ok(hint) = object.cast::<ArgHint>() {
            let (is_input, copy_out) = (hint.getattr("is_input")?.is_truthy()?, hint.getattr("copy_out")?.is_truthy()?);
            let value = hint.get().value.bind(py);
            return match value.cast::<DeviceArray>() {
                Ok(array) => self.follow_stream_of(array.get()).map(|()| Some(array.get().view.clone())),
                Err(_) => self.other_array(value, Direction { is_input, copy_out }),
            };
        }
        let (class, ndarray) = (object.get_type(), host::ndarray_type(py)?);
        if let Some(view) = self.known_library(object, &class)? {
            return Ok(Some(view));
        }
        if class.is(ndarray) || host::is_record(object)? {
            return self.receive(object, direction).map(Some);
        }
        if let Some(values) = torch::resolved(object)? {
            let mut view = self.other_array(&values, direction)?;
            view.iter_mut().for_each(|view| view.key.is_marked_readonly = true);
            self.afterwards.push(Afterwards::KeepAlive(values));
            return Ok(view);
        }
        if let Some(description) = interface::description_of(object)? {
            cupy::notice(&class)?;
            let (view, producer) = interface::parse(&description, Some(object))?;
            match producer {
                Some(producer) => self.order_after(&view, producer)?,
                None if self.queue.is_default() => {}
                None => self.afterwards.push(Afterwards::KeepAlive(object.clone())),
            }
            return Ok(Some(view));
        }
        if class.is_subclass(ndarray)? {
            return self.receive(object, direction).map(Some);
        }
        if opencl::is_pyopencl_array(object)? {
            let array = opencl::from_pyopencl(object, self.stream.clone_ref(py))?;
            let view = array.get().view.clone();
            let theirs = opencl::queue_of(object)?.map(|queue| stream::borrow(py, view.device, queue)).transpose()?;
            self.afterwards.extend(theirs.map(Afterwards::Resume));
            self.afterwards.push(Afterwards::KeepAlive(array.into_any()));
            return Ok(Some(view));
        }
        if !object.hasattr(intern!(py, "__dlpack__"))? {
            return Ok(None);
        }
        match dlpack::import(object, &self.queue)? {
            Imported::Device(view, capsule) => {
                self.afterwards.push(Afterwards::KeepAlive(capsule));
                Ok(Some(view))
            }
            Imported::Host => self.receive(&torch::on_host(object)?, direction).map(Some),
        }
    }

    /// Whether `object` is of the class of an earlier array from PyTorch or CuPy, and so is no scalar.
    #[inline]
    pub(crate) fn has_seen_class_of(&self, object: &Bound<'py, PyAny>) -> bool {
        self.latest.as_ref().is_some_and(|(class, _)| class.as_type_ptr() == object.get_type_ptr())
    }

    /// An array of a library that can be read quickly. Its stream is asked for only once in a row.
    #[inline]
    fn known_library(&mut self, object: &Bound<'py, PyAny>, class: &Bound<'py, PyType>) -> PyResult<Option<ArrayView>> {
        let ordered = self.latest.as_ref().filter(|(latest, _)| latest.is(class)).map(|(_, device)| *device);
        let described = match cupy::describe(object, ordered)? {
            None if !class.is(host::ndarray_type(self.py)?) => dlpack::describe_quickly(object, ordered)?,
            described => described,
        };
        let Some((view, producer)) = described else { return Ok(None) };
        if let Some(producer) = producer {
            self.order_after(&view, producer)?;
            self.latest = Some((class.clone(), view.device));
        }
        Ok(Some(view))
    }

    /// Orders the kernel after the work on another library's stream, and that stream's later work after the kernel.
    /// That also stops the library from reusing the memory too early.
    fn order_after(&mut self, view: &ArrayView, producer: usize) -> PyResult<()> {
        let producer = stream::borrow(self.py, view.device, producer)?;
        let is_known = |step: &Afterwards<'_>| matches!(step, Afterwards::Resume(known) if known.is_same_as(&producer));
        if producer.is_same_as(&self.queue)
            || self.afterwards.iter().any(is_known)
            || !config::is_set(self.py, "CUDA_ARRAY_INTERFACE_SYNC")?
        {
            return Ok(());
        }
        let queue = &self.queue;
        // A graph cannot depend on work outside it.
        let ordered = waiting(self.py, || match queue.is_capturing()? && !producer.is_capturing().unwrap_or(false) {
            true => Ok(false),
            false => queue.wait_for(&producer).map(|()| true),
        })?;
        self.afterwards.extend(ordered.then_some(Afterwards::Resume(producer)));
        Ok(())
    }

    fn receive(&mut self, object: &Bound<'py, PyAny>, direction: Direction) -> PyResult<ArrayView> {
        if object.hasattr(intern!(self.py, "mask"))?
            && object.is_instance(&self.py.import("numpy.ma")?.getattr("MaskedArray")?)?
        {
            return Err(crate::errors::exception(
                self.py,
                "NumbaTypeError",
                ("Unsupported array type: numpy.ma.MaskedArray",),
            ));
        }
        let (array, is_record) = (HostArray::of(object, None)?, host::is_record(object)?);
        if !is_record && direction.is_input && self.uploads {
            let message = "Host array used in CUDA kernel will incur copy overhead to/from device.";
            config::warn_of_performance(self.py, "CUDA_WARN_ON_IMPLICIT_COPY", message)?;
        }
        let (buffer, element) = (&array.buffer, Element::of(&array.dtype)?);
        let mut view = ArrayView::new(self.queue.device(), buffer.address, buffer.layout.clone(), element);
        (view.key.readonly, view.key.is_record) = (buffer.readonly && !is_record, is_record);
        view.key.is_marked_readonly = is_record && !object.getattr("flags")?.getattr("writeable")?.is_truthy()?;
        let copy_out = direction.copy_out && !view.key.is_readonly();
        self.guests.push(Guest { object: object.clone(), array, copy_out, stand_in: None });
        Ok(view)
    }

    #[inline]
    pub(crate) fn guest_count(&self) -> usize {
        self.guests.len()
    }

    /// Brings the host arrays within the device's reach, and gives for each the view that replaces its own, if any does.
    /// `others` are the bytes of the launch's other arrays.
    pub(crate) fn place_guests(&mut self, others: &[Range<u64>]) -> PyResult<Vec<Option<&ArrayView>>> {
        let arrays: Vec<_> = self.guests.iter().map(|guest| guest.array.clone()).collect();
        let target = self.queue.device().target();
        for group in staging::groups(&arrays)? {
            let members: Vec<_> = group.iter().map(|&position| &arrays[position]).collect();
            let bytes = staging::bytes_of(&members);
            // Another argument is this very memory, mapped. OpenCL's addresses are not the host's.
            if target != Target::OpenCl && others.iter().any(|other| staging::intersect(other, &bytes)) {
                if target == Target::Cuda && [bytes.start, bytes.end - 1].map(Gpu::owning).contains(&None) {
                    return Err(PyValueError::new_err(
                        "a host array overlaps a mapped argument, and is not all mapped",
                    ));
                }
                continue;
            }
            for (position, stand_in) in
                group.into_iter().zip(staging::stage(&members, self.uploads.then_some(&self.queue))?)
            {
                self.guests[position].stand_in = Some(stand_in);
            }
        }
        Ok(self.guests.iter().map(|guest| guest.stand_in.as_ref().map(|array| &array.view)).collect())
    }

    /// Whether [`Self::finish`] waits for the kernel.
    #[inline]
    pub(crate) fn will_wait(&self) -> bool {
        self.guests.iter().any(|guest| guest.copy_out || guest.stand_in.is_none())
    }

    /// Call this after a launch that succeeded. It waits for the kernel if host arrays are due to be copied back.
    /// `is_written` tells whether the kernel may have changed the guest with that number.
    #[inline]
    pub(crate) fn finish(self, is_written: impl Fn(usize) -> bool) -> PyResult<()> {
        if self.afterwards.is_empty() && self.guests.is_empty() { Ok(()) } else { self.run_afterwards(&is_written) }
    }

    fn run_afterwards(self, is_written: &dyn Fn(usize) -> bool) -> PyResult<()> {
        let waits = self.will_wait();
        let Self { py, stream, queue, afterwards, guests, .. } = self;
        afterwards.iter().try_for_each(|step| match step {
            Afterwards::Resume(producer) => waiting(py, || producer.wait_for(&queue)),
            Afterwards::KeepAlive(object) => stream::keep_alive(object, &queue),
        })?;
        for (number, guest) in guests.iter().enumerate() {
            if let Some(stand_in) = guest.stand_in.as_ref().filter(|_| guest.copy_out && is_written(number)) {
                transfer::copy_to_host(py, stand_in, Some(&guest.object), stream)?;
            }
        }
        if waits {
            waiting(py, || queue.synchronize())?;
            crate::raised::check(py, queue.device(), keelback_runtime::Waited::Stream(&queue))?;
        }
        Ok(())
    }
}

/// Makes later work by the libraries that own these device arrays wait for what is now on `stream`.
#[pyfunction]
pub(super) fn hand_back<'py>(py: Python<'py>, arrays: Vec<Bound<'py, PyAny>>, stream: StreamArgument) -> PyResult<()> {
    let mut arguments = Arguments::new(py, crate::device::current(py)?, &stream)?;
    arrays.iter().try_for_each(|array| arguments.array(array).map(drop))?;
    arguments.finish(|_| false)
}
