//! A kernel with its launch shape, and the launch itself.
//!
//! Once a kernel has run with arguments of the same types, launching it on device arrays and Python numbers runs no
//! Python code and calls no allocator.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use keelback_runtime::{Error, LaunchConfig, Waited, Watch};
use pyo3::exceptions::{PyException, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt, PyList, PyTuple};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};

use super::debug::{Pending, bundle_folder};
use super::dispatcher::Dispatcher;
use super::given::Given;
use super::launchconfig;
use super::specialization::Specialization;
use crate::array::Arguments;
use crate::errors::{OrRaise, waiting};
use crate::stream::StreamArgument;
use crate::{device, launch, raised};

#[derive(Clone, Copy)]
enum Shape {
    Fixed([i64; 3], [i64; 3]),
    /// So many threads, in blocks of a size that depends on the kernel.
    Tasks(i64),
}

/// What `kernel[griddim, blockdim]` and `kernel.forall(n)` give. Calling it launches the kernel.
#[pyclass(frozen, name = "LaunchConfiguration", module = "keelback.cuda.dispatcher")]
pub(super) struct Configured {
    #[pyo3(get)]
    dispatcher: Py<Dispatcher>,
    shape: Shape,
    stream: StreamArgument,
    #[pyo3(get)]
    sharedmem: u32,
}

pub(super) fn not_configured() -> PyErr {
    PyValueError::new_err(
        "Kernel launch configuration was not specified. Launch a kernel as kernel[blocks, threads_per_block](...); \
         a device function can be called only from a kernel",
    )
}

/// An integer, or a tuple or list of up to three.
#[inline]
pub(super) fn sizes(object: &Bound<'_, PyAny>, what: &str) -> PyResult<[i64; 3]> {
    if object.is_instance_of::<PyInt>() {
        return Ok([object.extract()?, 1, 1]);
    }
    let made;
    let items = match (object.cast::<PyTuple>(), object.cast::<PyList>()) {
        (Ok(tuple), _) => tuple,
        _ if object.is_none() => return Err(not_configured()),
        (_, list) => {
            made = list.map_or_else(|_| PyTuple::new(object.py(), [object]), |list| Ok(list.to_tuple()))?;
            &made
        }
    };
    if items.len() > 3 {
        let message = format!("{what} must be a sequence of 1, 2 or 3 integers, got {}", items.to_list());
        return Err(PyValueError::new_err(message));
    }
    let mut sizes = [1; 3];
    for (size, item) in sizes.iter_mut().zip(items.iter_borrowed()) {
        let wrong = |_| PyTypeError::new_err(format!("{what} must be a sequence of integers, got {}", items.to_list()));
        *size = item.extract::<i64>().map_err(wrong)?;
    }
    Ok(sizes)
}

fn blocks_for(tasks: i64, block_size: i64) -> ([i64; 3], [i64; 3]) {
    ([(tasks - 1) / block_size + 1, 1, 1], [block_size, 1, 1])
}

impl Configured {
    #[inline]
    pub(super) fn new(
        dispatcher: &Bound<'_, Dispatcher>,
        grid: &Bound<'_, PyAny>,
        block: &Bound<'_, PyAny>,
        stream: StreamArgument,
        sharedmem: i64,
    ) -> PyResult<Self> {
        let (grid, block) = (sizes(grid, "griddim")?, sizes(block, "blockdim")?);
        dispatcher.get().warn_of_small_grid(dispatcher.py(), grid.into_iter().fold(1, i64::saturating_mul))?;
        Self::with_shape(dispatcher, Shape::Fixed(grid, block), stream, sharedmem)
    }

    pub(super) fn for_tasks(
        dispatcher: &Bound<'_, Dispatcher>,
        tasks: i64,
        block_size: i64,
        stream: StreamArgument,
        sharedmem: i64,
    ) -> PyResult<Self> {
        let shape = match (tasks, block_size) {
            (..0, _) => {
                return Err(PyValueError::new_err(format!("Can't create ForAll with negative task count: {tasks}")));
            }
            (_, ..0) => return Err(PyValueError::new_err(format!("tpb must not be negative, but is {block_size}"))),
            (0, _) | (_, 0) => Shape::Tasks(tasks),
            _ => {
                let (grid, block) = blocks_for(tasks, block_size);
                Shape::Fixed(grid, block)
            }
        };
        Self::with_shape(dispatcher, shape, stream, sharedmem)
    }

    #[inline]
    fn with_shape(
        dispatcher: &Bound<'_, Dispatcher>,
        shape: Shape,
        stream: StreamArgument,
        sharedmem: i64,
    ) -> PyResult<Self> {
        let impossible = |_| format!("a block cannot have {sharedmem} bytes of shared memory");
        let sharedmem = u32::try_from(sharedmem).map_err(impossible).map_err(Error::InvalidLaunch);
        Ok(Self {
            dispatcher: dispatcher.clone().unbind(),
            shape,
            stream,
            sharedmem: sharedmem.or_raise(dispatcher.py())?,
        })
    }

    /// With a path for a `bundle`, writes the launch there and does not start it.
    #[inline]
    fn launch<'py>(&self, this: &Bound<'py, Self>, args: &Bound<'py, PyTuple>, bundle: Option<&Path>) -> PyResult<()> {
        let py = args.py();
        let (dispatcher, device) = (self.dispatcher.bind(py), device::current(py)?);
        let (mut arrays, mut given) = (Arguments::new(py, device, &self.stream)?, Given::default());
        given.read(args, &mut arrays)?;
        let (ref dispatcher, mut route) = match dispatcher.get().quick_route(&given) {
            Some(route) => (dispatcher.clone(), route),
            None => launchconfig::route(this, args, &given)?,
        };
        let mut converted;
        let slots = if route.plan.is_identity {
            &mut given.slots
        } else {
            converted = route.plan.apply(py, &given.slots).or_else(|_| {
                route = Dispatcher::make_route(dispatcher, &given, Some(&given.slots))?;
                route.plan.apply(py, &given.slots)
            })?;
            &mut converted
        };

        let specialization = route.specialization.bind(py);
        if !specialization.get().captured.is_empty() {
            slots.extend(Given::captured(&specialization.get().captured, &mut arrays)?);
        }
        let queue = arrays.queue();
        let (grid, block) = match self.shape {
            Shape::Fixed(grid, block) => (grid, block),
            Shape::Tasks(tasks) => blocks_for(
                tasks,
                Specialization::block_size(specialization, queue.device(), tasks, self.sharedmem)?.into(),
            ),
        };
        let config = LaunchConfig::from_sizes(&grid, &block).or_raise(py)?.with_dynamic_shared_bytes(self.sharedmem);
        let (threads, bound) = (config.threads_per_block(), specialization.get().typed.max_threads());
        if threads > bound.into() {
            let message = format!("the block has {threads} threads, but the kernel's launch bounds allow {bound}");
            return Err(Error::InvalidLaunch(message)).or_raise(py);
        }
        let wants_bundle = &specialization.get().wants_bundle;
        if bundle.is_some() || wants_bundle.load(Relaxed) && !queue.is_capturing().or_raise(py)? {
            let pending = Pending { dispatcher, typed: &specialization.get().typed, config, slots, queue };
            if let Some(path) = bundle {
                return pending.write(path);
            }
            let folder = bundle_folder().filter(|_| wants_bundle.swap(false, Relaxed));
            folder.map_or(Ok(()), |folder| pending.write_into(&folder))?;
        }
        let (program, lap) = Specialization::for_launch(specialization, (&config, slots, queue))?;
        assert_eq!(slots.len(), program.info().slots, "the arguments fill the kernel's slots");
        raised::check(py, queue.device(), Waited::NotYet(queue))?;
        let own = specialization.get();
        let watch = raised::watch(py, program, queue, |py| own.wording(py))?;
        slots.extend(watch.as_ref().map(Watch::address));
        let mut config = program.configure(config);
        config.cooperative |= specialization.get().links_are_cooperative;
        // SAFETY: the slots are of the types that the kernel was compiled for, and `arrays` keeps their memory valid.
        let launch = || unsafe { launch::launch(py, program.kernel(), &config, queue, slots) };
        let launched = lap.map_or_else(launch, |lap| lap.time(launch));
        let is_written = |guest: usize| route.written[given.guests[guest]];
        let Some(watch) = watch else { return launched.and_then(|()| arrays.finish(is_written)) };
        if launched.is_ok() && !program.info().waits && !arrays.will_wait() {
            return arrays.finish(is_written);
        }
        // The record is held until here, so that no other thread's wait takes what is this call's to raise.
        let queue = self.stream.on(py, device)?;
        let outcome = launched.and_then(|()| arrays.finish(is_written)).and_then(|()| {
            // A kernel that is being recorded into a graph has not run yet.
            let waits = program.info().waits && !queue.is_capturing().or_raise(py)?;
            if waits { waiting(py, || queue.synchronize()) } else { Ok(()) }
        });
        if outcome.as_ref().is_err_and(|error| !error.is_instance_of::<PyException>(py)) {
            return outcome;
        }
        // A deadlock or a fault may follow from a thread's having raised.
        let raised = raised::check(py, queue.device(), Waited::Launch(&queue, &watch));
        raised.inspect_err(|error| error.set_cause(py, outcome.as_ref().err().map(|it| it.clone_ref(py)))).and(outcome)
    }

    #[cold]
    fn launch_with_extensions<'py>(
        &self,
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        bundle: Option<&Path>,
    ) -> PyResult<()> {
        let py = args.py();
        let afterwards = PyList::empty(py);
        let details = (args, self.stream.to_object(py), &afterwards);
        self.launch(this, self.dispatcher.bind(py).call_method1("_prepare", details)?.cast()?, bundle)?;
        afterwards.iter().try_for_each(|step| step.call0().map(drop))
    }

    fn fixed(&self) -> Option<[(i64, i64, i64); 2]> {
        if let Shape::Fixed(grid, block) = self.shape { Some([grid.into(), block.into()]) } else { None }
    }
}

#[pymethods]
impl Configured {
    #[pyo3(signature = (*args, **keywords))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<()> {
        let (own, dispatcher) = (this.get(), this.get().dispatcher.bind(args.py()));
        if let Some(keywords) = keywords.filter(|keywords| !keywords.is_empty()) {
            return Self::__call__(this, dispatcher.call_method1("_bind", (args, keywords))?.cast()?, None);
        }
        match own.shape {
            Shape::Tasks(0) => Ok(()),
            _ if dispatcher.get().extensions.bind(args.py()).is_empty() => own.launch(this, args, None),
            _ => own.launch_with_extensions(this, args, None),
        }
    }

    /// Writes the kernel, this launch shape and a copy of the arguments to a file, and launches nothing.
    #[pyo3(signature = (path, *args))]
    fn bundle<'py>(this: &Bound<'py, Self>, path: PathBuf, args: &Bound<'py, PyTuple>) -> PyResult<()> {
        this.get().launch_with_extensions(this, args, Some(&path))
    }

    /// The arguments of the launch that this thread is compiling for, or running callbacks for; otherwise `None`.
    #[getter]
    fn args<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        launchconfig::module(py)?.call_method0("_arguments")
    }

    /// Each is called with the specialization and the configuration, before each of the kernel's launches like this.
    #[getter]
    fn pre_launch_callbacks<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        launchconfig::module(this.py())?.call_method1("_callbacks", (this,))
    }

    #[getter]
    fn griddim(&self) -> Option<(i64, i64, i64)> {
        self.fixed().map(|[grid, _]| grid)
    }

    #[getter]
    fn blockdim(&self) -> Option<(i64, i64, i64)> {
        self.fixed().map(|[_, block]| block)
    }

    #[getter]
    fn stream<'py>(&self, py: Python<'py>) -> Bound<'py, PyAny> {
        self.stream.to_object(py)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let (py, own) = (this.py(), this.get());
        launchconfig::module(py)?.call_method1("_check_picklable", (this,))?;
        let (dispatcher, stream) = (own.dispatcher.bind(py), own.stream(py));
        match own.shape {
            Shape::Fixed(grid, block) => {
                (dispatcher.getattr("configure")?, (grid, block, stream, own.sharedmem)).into_bound_py_any(py)
            }
            Shape::Tasks(tasks) => {
                (dispatcher.getattr("forall")?, (tasks, 0, stream, own.sharedmem)).into_bound_py_any(py)
            }
        }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.dispatcher)
    }
}
