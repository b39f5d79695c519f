//! Choosing among a kernel's variants at a launch.

use keelback::jit::{self, Found, Generated, Lap, Typed, Variant, Variants};
use keelback_runtime::{Device, LaunchConfig, Stream};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{IntoPyDict, PyDict};

use super::generate;
use crate::errors::{self, OrRaise};

/// The variants of one signature on one device.
pub(super) struct Chooser {
    variants: Variants,
}

/// Returns once no hot variant is being compiled. The next launch of each kernel then loads its own.
#[pyfunction]
pub(super) fn wait_for_hot_variants(py: Python<'_>) {
    py.detach(jit::wait_for_hot_variants);
}

fn wait_before_exit_and_fork(py: Python<'_>) -> PyResult<()> {
    let (wait, keywords) = (wrap_pyfunction!(wait_for_hot_variants, py)?, PyDict::new(py));
    keywords.set_item("before", &wait)?;
    py.import("os")?.call_method("register_at_fork", (), Some(&keywords))?;
    py.import("atexit")?.call_method1("register", (wait,)).map(drop)
}

impl Chooser {
    pub(super) fn new(py: Python<'_>, typed: &Typed, device: Device) -> PyResult<Option<Chooser>> {
        static HOOKS: PyOnceLock<()> = PyOnceLock::new();
        let generator = generate::generator(py, typed, vec![], device)?;
        let Some(variants) = Variants::new(typed, generator) else { return Ok(None) };
        HOOKS.get_or_try_init(py, || wait_before_exit_and_fork(py))?;
        Ok(Some(Chooser { variants }))
    }

    /// `None` for the general code. `made` is told of any code that is generated meanwhile.
    #[inline]
    pub(super) fn choose(
        &self,
        py: Python<'_>,
        (config, slots, queue): (&LaunchConfig, &[u64], &Stream),
        made: impl Fn(&Generated) -> PyResult<()>,
    ) -> PyResult<Option<&Variant>> {
        match self.variants.find(config, slots) {
            Found::Variant(variant) => Ok(Some(variant)),
            Found::General => Ok(None),
            // Loading a module may wait for the device, which would end the recording of a graph.
            Found::Unknown if queue.is_capturing().or_raise(py)? && self.variants.loaded(config, slots).is_some() => {
                Ok(self.variants.loaded(config, slots))
            }
            Found::Unknown => {
                let variant = py.detach(|| self.variants.update(config, slots));
                self.variants.take_generated().iter().try_for_each(made)?;
                if let Some(error) = self.variants.take_hot_error() {
                    errors::warn(py, "NumbaWarning", &format!("the kernel goes on without its hot variant\n{error}"))?;
                }
                variant.map_err(|failure| generate::exception(py, failure))
            }
        }
    }

    #[inline]
    pub(super) fn with_trial<'a: 'q, 'q>(
        &'a self,
        found: &'a Variant,
        launch: (&LaunchConfig, &[u64], &'q Stream),
    ) -> (&'a Variant, Option<Lap<'q>>) {
        self.variants.with_trial(found, launch)
    }

    pub(super) fn describe<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let describe = |variant: &Variant| {
            let (described, program) = (PyDict::new(py), variant.program());
            described.set_item("facts", variant.facts().to_string())?;
            described.set_item("hot", variant.facts().hot.is_some())?;
            described.set_item("rearranged", program.info().shape.is_some())?;
            described.set_item("registers", program.kernel().attributes().registers_per_thread)?;
            described.set_item("compile_seconds", variant.compile_time().as_secs_f64())?;
            described.set_item("choices", choices(variant).into_py_dict(py)?)?;
            let times = variant.launch_times().into_iter().map(|time| time.as_secs_f64());
            described.set_item("launch_seconds", Vec::from_iter(times))?;
            described.set_item("dropped", variant.is_dropped())?;
            Ok(described)
        };
        self.variants.all().map(describe).collect()
    }
}

/// The option that each decision came to.
fn choices(variant: &Variant) -> impl Iterator<Item = (&String, Option<&String>)> {
    variant.decisions().iter().map(|it| (&it.name, variant.facts().choices.get(&it.name).or(it.options.first())))
}
