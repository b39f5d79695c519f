//! Choosing among a kernel's variants at a launch.

use std::sync::{Arc, Mutex, PoisonError};

use keelback::Artifact;
use keelback::variants::{self, Found, Generate, Variant, Variants};
use keelback_ir::Module;
use keelback_runtime::{Device, LaunchConfig, Stream, Target};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;

use super::generate::{Failure, Generated, Generator, URGENT};
use super::typing::Typed;
use crate::errors::OrRaise;

/// The variants of one signature on one device.
pub(super) struct Chooser {
    variants: Variants,
    generator: Recording,
}

/// Keeps what it makes for a launch, which then gives its warnings and counts it.
#[derive(Clone)]
struct Recording(Generator, Arc<Mutex<Vec<Generated>>>);

impl Generate for Recording {
    type Error = Failure;

    fn generate(&self, module: Module, for_later: bool) -> Result<Artifact, Failure> {
        let mut generator = self.0.clone();
        generator.can_wait = for_later;
        let mut generated = generator.generate(module)?;
        if for_later && self.0.device.target() == Target::Cuda && !generated.artifact.code().starts_with(b"\x7fELF") {
            generator.link(&mut generated)?;
        }
        let artifact = generated.artifact.clone();
        self.1.lock().unwrap_or_else(PoisonError::into_inner).extend((!for_later).then_some(generated));
        Ok(artifact)
    }

    fn is_cached(&self, module: Module) -> Option<bool> {
        self.0.is_cached(module)
    }
}

/// Returns once no hot variant is being compiled. The next launch of each kernel then loads its own.
#[pyfunction]
pub(super) fn wait_for_hot_variants(py: Python<'_>) {
    py.detach(variants::wait_for_hot_variants);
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
        let Some(variants) = Variants::new(&typed.module, &typed.options, device, &typed.jit) else { return Ok(None) };
        HOOKS.get_or_try_init(py, || wait_before_exit_and_fork(py))?;
        Ok(Some(Chooser { variants, generator: Recording(Generator::new(py, typed, vec![], device)?, Arc::default()) }))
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
                let variant = py.detach(|| {
                    let _urgent = URGENT.read();
                    self.variants.update(config, slots, &self.generator)
                });
                let generated = std::mem::take(&mut *self.generator.1.lock().unwrap_or_else(PoisonError::into_inner));
                generated.iter().try_for_each(made)?;
                variant.map_err(|failure| failure.raise(py))
            }
        }
    }

    pub(super) fn describe<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let describe = |variant: &Variant| {
            let (described, program) = (PyDict::new(py), variant.program());
            described.set_item("facts", variant.facts().to_string())?;
            described.set_item("hot", variant.facts().hot.is_some())?;
            described.set_item("rearranged", program.info().shape.is_some())?;
            described.set_item("registers", program.kernel().attributes().registers_per_thread)?;
            described.set_item("compile_seconds", variant.compile_time().as_secs_f64())?;
            Ok(described)
        };
        self.variants.all().map(describe).collect()
    }
}
