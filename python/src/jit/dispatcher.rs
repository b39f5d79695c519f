//! Finds the specialization for a launch's arguments, and compiles it if there is none.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use keelback_dialects::{Signature, Ty};
use keelback_ir::text::Separated;
use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple, PyType};
use pyo3::{PyTraverseError, PyVisit};

use super::configured::{self, Configured};
use super::convert::{self, Plan};
use super::given::{Given, Key, Value};
use super::specialization::{Specialization, signature_object};
use super::{typing, writes};
use crate::array::Arguments;
use crate::stream::StreamArgument;
use crate::{config, device, types};

/// The base of `CUDADispatcher`, which gives it the attributes `py_func` and `targetoptions`.
#[pyclass(frozen, subclass, mapping, module = "keelback._native")]
pub(crate) struct Dispatcher {
    /// No Python code runs while this is held.
    state: Mutex<State>,
    /// Handlers whose `prepare_args` see each argument.
    #[pyo3(get)]
    pub(super) extensions: Py<PyList>,
    /// One bit for each small grid size that has been warned of.
    warned_grids: [AtomicU64; 2],
    /// Whether each launch goes through [`super::launchconfig`].
    is_watched: AtomicBool,
}

#[derive(Default)]
struct State {
    routes: Vec<Arc<Route>>,
    /// Each signature that was asked for, and what was compiled of it so far.
    entries: Vec<(Signature, Option<Py<Specialization>>)>,
    /// For arguments that an entry would misread. They are kept apart, so that the signatures stay as declared.
    undeclared: Vec<Py<Specialization>>,
    /// Whether arguments must be converted to one of the entries.
    is_closed: bool,
}

/// What to do with arguments that have certain keys.
pub(super) struct Route {
    keys: Box<[Key]>,
    /// Keeps the addresses in the keys from being reused.
    classes: Vec<Py<PyType>>,
    pub(super) specialization: Py<Specialization>,
    pub(super) plan: Plan,
    /// For each array and record, whether the kernel may write it.
    pub(super) written: Vec<bool>,
}

impl Dispatcher {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    fn known_route(&self, given: &Given<'_>) -> Option<Arc<Route>> {
        self.state().routes.iter().find(|route| *route.keys == *given.keys).cloned()
    }

    /// The route, if a launch can take it without running any Python code.
    #[inline]
    pub(super) fn quick_route(&self, given: &Given<'_>) -> Option<Arc<Route>> {
        self.known_route(given).filter(|_| !self.is_watched.load(Relaxed))
    }

    pub(super) fn route<'py>(this: &Bound<'py, Self>, given: &Given<'py>) -> PyResult<Arc<Route>> {
        this.get().known_route(given).map_or_else(|| Self::add_route(this, given), Ok)
    }

    #[cold]
    fn add_route<'py>(this: &Bound<'py, Self>, given: &Given<'py>) -> PyResult<Arc<Route>> {
        let route = Self::make_route(this, given, None)?;
        this.get().state().routes.push(route.clone());
        Ok(route)
    }

    /// With `slots`, the route suits their values too, and so serves this launch alone.
    #[cold]
    pub(super) fn make_route<'py>(
        this: &Bound<'py, Self>,
        given: &Given<'py>,
        slots: Option<&[u64]>,
    ) -> PyResult<Arc<Route>> {
        let values = given.values(this.py())?;
        let signature = match this.get().declared() {
            Some(declared) => Self::best_of(this, declared, &values)?,
            None => Signature::new(types_of(&values), None),
        };
        if Self::is_device_function(this)? {
            return Err(PyRuntimeError::new_err("Cannot compile a device function as a kernel"));
        }
        let pairs = values.iter().zip(&signature.arguments);
        let own =
            Signature::new(Vec::from_iter(pairs.map(|(value, ty)| convert::with_own_types(value, ty, slots))), None);
        let plan = Plan::new(&values, &own.arguments).map_err(PyTypeError::new_err)?;
        let specialization = match own.arguments == signature.arguments {
            true => Self::specialization(this, &signature)?,
            false => Self::undeclared(this, &own)?,
        };
        let written = writes::check(&specialization.get().typed, &values, &own.arguments);
        Ok(Arc::new(Route {
            keys: given.keys[..].into(),
            classes: given.classes.iter().map(|class| class.clone().unbind()).collect(),
            written: written.map_err(|error| typing::exception(this.py(), &error, None))?,
            specialization,
            plan,
        }))
    }

    /// The only signatures, if no more may be added.
    fn declared(&self) -> Option<Vec<Signature>> {
        let state = self.state();
        state.is_closed.then(|| state.entries.iter().map(|(signature, _)| signature.clone()).collect())
    }

    fn best_of(this: &Bound<'_, Self>, declared: Vec<Signature>, values: &[Value]) -> PyResult<Signature> {
        let plans: Vec<_> = declared.iter().map(|signature| Plan::new(values, &signature.arguments)).collect();
        let least = plans.iter().flatten().map(|plan| plan.cost).min();
        let is_best = |plan: &Result<Plan, String>| plan.as_ref().is_ok_and(|plan| Some(plan.cost) == least);
        let best: Vec<_> = declared.iter().zip(&plans).filter(|(_, plan)| is_best(plan)).map(|pair| pair.0).collect();
        if let [only] = best[..] {
            return Ok(only.clone());
        }
        let (py, given) = (this.py(), types_of(values));
        let mut lines = vec![];
        if best.is_empty() {
            lines.push(format!("No matching definition for argument type(s) {}", Separated(&given)));
            let reasons = declared.iter().zip(&plans).filter_map(|(each, plan)| Some((each, plan.as_ref().err()?)));
            lines.extend(reasons.map(|(each, why)| format!("  ({}): {why}", Separated(&each.arguments))));
        } else {
            let (function, given) = (this.getattr("py_func")?, types::to_objects(py, &given)?);
            lines.push(format!("Ambiguous overloading for {function} {given}:"));
            for signature in best {
                lines.push(signature_object(py, &Signature::new(&*signature.arguments, Some(Ty::None)))?.to_string());
            }
        }
        Err(PyTypeError::new_err(lines.join("\n")))
    }

    fn is_device_function(this: &Bound<'_, Self>) -> PyResult<bool> {
        this.getattr("targetoptions")?.get_item("device")?.is_truthy()
    }

    /// Threads that ask for the same one at once each infer its types, and all go on with the first one's.
    fn specialization(this: &Bound<'_, Self>, signature: &Signature) -> PyResult<Py<Specialization>> {
        let py = this.py();
        let known = this.get().state().compiled(py, signature);
        if let Some(known) = known {
            return Ok(known);
        }
        let made = Self::infer(this, signature)?;
        let mut state = this.get().state();
        let position = state.declare(signature);
        Ok(state.entries[position].1.get_or_insert_with(|| made.clone_ref(py)).clone_ref(py))
    }

    fn undeclared(this: &Bound<'_, Self>, signature: &Signature) -> PyResult<Py<Specialization>> {
        let is_it = |each: &&Py<Specialization>| each.get().typed.stated_signature().arguments == signature.arguments;
        let known = this.get().state().undeclared.iter().find(is_it).map(|each| each.clone_ref(this.py()));
        let keep = |made: &Py<Specialization>| this.get().state().undeclared.push(made.clone_ref(this.py()));
        known.map_or_else(|| Self::infer(this, signature).inspect(keep), Ok)
    }

    fn infer(this: &Bound<'_, Self>, signature: &Signature) -> PyResult<Py<Specialization>> {
        let is_kernel = !Self::is_device_function(this)?;
        let wanted = if is_kernel { &Signature::new(&*signature.arguments, Some(Ty::None)) } else { signature };
        let (function, keywords) = (this.getattr("py_func")?, this.getattr("targetoptions")?);
        Py::new(this.py(), Specialization::new(&function, keywords.cast()?, wanted, is_kernel)?)
    }

    /// Warns once for each size, so that launches with a small grid stay quick.
    #[inline]
    pub(super) fn warn_of_small_grid(&self, py: Python<'_>, blocks: i64) -> PyResult<()> {
        let Some(word) = self.warned_grids.get(blocks as usize / 64).filter(|_| blocks > 0) else { return Ok(()) };
        let bit = 1 << (blocks % 64);
        if word.load(Relaxed) & bit == 0 {
            let message =
                format!("Grid size {blocks} will likely result in GPU under-utilization due to low occupancy.");
            config::warn_of_performance(py, "CUDA_LOW_OCCUPANCY_WARNINGS", &message)?;
            word.fetch_or(bit, Relaxed);
        }
        Ok(())
    }
}

impl State {
    fn position(&self, signature: &Signature) -> Option<usize> {
        self.entries.iter().position(|(known, _)| known.arguments == signature.arguments)
    }

    fn compiled(&self, py: Python<'_>, signature: &Signature) -> Option<Py<Specialization>> {
        Some(self.entries[self.position(signature)?].1.as_ref()?.clone_ref(py))
    }

    fn declare(&mut self, signature: &Signature) -> usize {
        self.position(signature).unwrap_or_else(|| {
            self.entries.push((signature.clone(), None));
            self.entries.len() - 1
        })
    }
}

fn types_of(values: &[Value]) -> Vec<Ty> {
    values.iter().map(|value| value.ty.clone()).collect()
}

#[pymethods]
impl Dispatcher {
    #[new]
    #[pyo3(signature = (*_args, **_keywords))]
    fn new(py: Python<'_>, _args: &Bound<'_, PyTuple>, _keywords: Option<&Bound<'_, PyDict>>) -> Self {
        Self {
            state: Mutex::default(),
            extensions: PyList::empty(py).unbind(),
            warned_grids: Default::default(),
            is_watched: false.into(),
        }
    }

    fn __getitem__(this: &Bound<'_, Self>, sizes: &Bound<'_, PyAny>) -> PyResult<Configured> {
        let sizes = sizes.cast::<PyTuple>().ok().filter(|sizes| (2..=4).contains(&sizes.len()));
        let sizes = sizes.ok_or_else(|| {
            PyValueError::new_err("must specify at least the griddim and blockdim: kernel[griddim, blockdim]")
        })?;
        let count = sizes.len();
        let stream = if count > 2 { sizes.get_borrowed_item(2)?.extract()? } else { StreamArgument(None) };
        let sharedmem = if count > 3 { sizes.get_borrowed_item(3)?.extract()? } else { 0 };
        Configured::new(this, &*sizes.get_borrowed_item(0)?, &*sizes.get_borrowed_item(1)?, stream, sharedmem)
    }

    /// The same as `kernel[griddim, blockdim, stream, sharedmem]`.
    #[pyo3(signature = (griddim, blockdim, stream=StreamArgument(None), sharedmem=0))]
    fn configure(
        this: &Bound<'_, Self>,
        griddim: &Bound<'_, PyAny>,
        blockdim: &Bound<'_, PyAny>,
        stream: StreamArgument,
        sharedmem: i64,
    ) -> PyResult<Configured> {
        Configured::new(this, griddim, blockdim, stream, sharedmem)
    }

    /// A launch of at least `ntasks` threads along x, in blocks of `tpb`, or of a size that fills the device.
    #[pyo3(signature = (ntasks, tpb=0, stream=StreamArgument(None), sharedmem=0))]
    fn forall(
        this: &Bound<'_, Self>,
        ntasks: i64,
        tpb: i64,
        stream: StreamArgument,
        sharedmem: i64,
    ) -> PyResult<Configured> {
        Configured::for_tasks(this, ntasks, tpb, stream, sharedmem)
    }

    #[pyo3(signature = (*_args, **_keywords))]
    fn __call__(&self, _args: &Bound<'_, PyTuple>, _keywords: Option<&Bound<'_, PyDict>>) -> PyResult<()> {
        Err(configured::not_configured())
    }

    /// Infers types for a signature, unless that has been done.
    fn _specialization(this: &Bound<'_, Self>, signature: &Bound<'_, PyAny>) -> PyResult<Py<Specialization>> {
        let signature = types::signature_of(signature)?;
        let signature = match this.get().declared() {
            Some(declared) => (declared.into_iter().find(|each| each.arguments == signature.arguments))
                .ok_or_else(|| PyRuntimeError::new_err("Compilation disabled"))?,
            None => signature,
        };
        Self::specialization(this, &signature)
    }

    /// Adds a signature, to be compiled when it is needed.
    fn _declare(&self, signature: &Bound<'_, PyAny>) -> PyResult<()> {
        let signature = types::signature_of(signature)?;
        self.state().declare(&signature);
        Ok(())
    }

    fn _specializations(this: &Bound<'_, Self>) -> PyResult<Vec<Py<Specialization>>> {
        let signatures: Vec<_> = this.get().state().entries.iter().map(|(signature, _)| signature.clone()).collect();
        signatures.iter().map(|signature| Self::specialization(this, signature)).collect()
    }

    fn _watch_launches(&self) {
        self.is_watched.store(true, Relaxed);
    }

    /// Drops all code, and keeps the signatures.
    fn _forget(&self) {
        let mut state = self.state();
        let entries: Vec<_> = state.entries.iter_mut().map(|(_, compiled)| compiled.take()).collect();
        let (routes, undeclared) = (std::mem::take(&mut state.routes), std::mem::take(&mut state.undeclared));
        drop((state, entries, routes, undeclared));
    }

    /// From now on, converts arguments to the signatures that there are; or, given `False`, compiles new ones again.
    #[pyo3(signature = (val=true))]
    fn disable_compile(&self, val: bool) -> PyResult<()> {
        let mut state = self.state();
        if val && state.entries.is_empty() {
            return Err(PyRuntimeError::new_err("compilation cannot be disabled before any signature is compiled"));
        }
        state.is_closed = val;
        let routes = std::mem::take(&mut state.routes);
        drop((state, routes));
        Ok(())
    }

    /// The signatures that arguments are converted to; none while new ones may be compiled.
    #[getter]
    fn declared_signatures<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        self.declared().unwrap_or_default().iter().map(|signature| signature_object(py, signature)).collect()
    }

    /// The type that `value` has as an argument.
    fn typeof_pyval<'py>(&self, value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, stream, mut given) = (value.py(), StreamArgument(None), Given::default());
        given.read(
            &PyTuple::new(py, [value])?,
            &mut Arguments::new(py, device::current(py)?, &stream)?.for_types_only(),
        )?;
        types::to_object(py, &given.values(py)?[0].ty)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.extensions)?;
        let state = self.state();
        for route in &state.routes {
            visit.call(&route.specialization)?;
            route.classes.iter().try_for_each(|class| visit.call(class))?;
        }
        state.undeclared.iter().try_for_each(|each| visit.call(each))?;
        state.entries.iter().try_for_each(|(_, compiled)| visit.call(compiled))
    }
}
