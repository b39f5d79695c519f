//! Bundles, the explorer's page and remarks, for a live kernel.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use keelback::jit::{Role, Typed};
use keelback::passes::analysis::Facts;
use keelback::workbench::Launch;
use keelback_ir::Diagnostic;
use keelback_runtime::{LaunchConfig, Stream};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::specialization::Specialization;
use super::typing;
use crate::live::Live;
use crate::{device, errors};

/// The folder that each kernel's first launch is written to.
const BUNDLE_VARIABLE: &str = "KEELBACK_BUNDLE";
const LONGEST_FILE_STEM: usize = 50;

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(write_bundle, module)?)?;
    module.add_function(wrap_pyfunction!(explorer_page, module)?)?;
    module.add_function(wrap_pyfunction!(remarks, module)?)
}

pub(super) fn bundle_folder() -> Option<PathBuf> {
    let folder = std::env::var_os(BUNDLE_VARIABLE).filter(|folder| !folder.is_empty())?;
    (keelback_runtime::switch(BUNDLE_VARIABLE) != Some(false)).then(|| folder.into())
}

/// A resolver for `typed.untyped`. Translating again makes one; the module that has the frozen globals is the old one.
fn resolver(dispatcher: &Bound<'_, PyAny>, typed: &Typed) -> PyResult<Live> {
    let (function, keywords) = (dispatcher.getattr("py_func")?, dispatcher.getattr("targetoptions")?);
    Ok(typing::translate(&function, keywords.cast()?, &typed.signature, Role::Kernel)?.1)
}

fn bundle_text(dispatcher: &Bound<'_, PyAny>, typed: &Typed, launch: Option<&Launch>) -> PyResult<String> {
    let (py, mut live) = (dispatcher.py(), resolver(dispatcher, typed)?);
    let bundle = || Ok(typed.bundle(&mut live)?.to_text(launch));
    py.detach(bundle).map_err(|error| typing::exception(py, &error, None))
}

/// A launch that is about to start.
pub(super) struct Pending<'a, 'py> {
    pub(super) dispatcher: &'a Bound<'py, PyAny>,
    pub(super) typed: &'a Typed,
    pub(super) config: LaunchConfig,
    pub(super) slots: &'a [u64],
    pub(super) queue: &'a Stream,
}

impl Pending<'_, '_> {
    fn text(&self) -> PyResult<String> {
        let &Pending { dispatcher, typed, config, slots, queue } = self;
        let read = |address, bytes: &mut [u8]| {
            // SAFETY: the range is that of an argument, which the launch keeps valid, and the wait ends the copy.
            let copied = unsafe { queue.download(bytes.as_mut_ptr(), address, bytes.len()) };
            copied.and_then(|()| queue.synchronize()).map_err(|error| Diagnostic::plain(error.to_string()))
        };
        let launch = dispatcher.py().detach(|| Launch::capture(&typed.signature.arguments, config, slots, read));
        let launch =
            launch.map_err(|error| PyValueError::new_err(format!("cannot copy the arguments: {}", error.message())))?;
        bundle_text(dispatcher, typed, Some(&launch))
    }

    #[cold]
    pub(super) fn write(&self, path: &Path) -> PyResult<()> {
        write_file(path, &self.text()?)
    }

    /// Writes `NAME.mlir`, or `NAME-2.mlir` and so on if that is taken. A failure is only a warning.
    #[cold]
    pub(super) fn write_into(&self, folder: &Path) -> PyResult<()> {
        let write = || -> PyResult<()> {
            let name: String = self.dispatcher.getattr("py_func")?.getattr("__name__")?.extract()?;
            let stem: String =
                name.chars().take(LONGEST_FILE_STEM).map(|it| if it.is_alphanumeric() { it } else { '_' }).collect();
            let text = self.text()?;
            std::fs::create_dir_all(folder)?;
            let names =
                std::iter::once(format!("{stem}.mlir")).chain((2u64..).map(|number| format!("{stem}-{number}.mlir")));
            let is_taken = |file: &std::io::Result<_>| {
                file.as_ref().is_err_and(|it| it.kind() == std::io::ErrorKind::AlreadyExists)
            };
            let file = names.map(|name| std::fs::File::create_new(folder.join(name))).find(|file| !is_taken(file));
            Ok(file.expect("some number is free")?.write_all(text.as_bytes())?)
        };
        write().or_else(|error| {
            let message = format!("{BUNDLE_VARIABLE}: no bundle was written to '{}': {error}", folder.display());
            errors::warn(self.dispatcher.py(), "NumbaWarning", &message)
        })
    }
}

#[pyfunction]
fn write_bundle(dispatcher: &Bound<'_, PyAny>, specialization: &Specialization, path: PathBuf) -> PyResult<()> {
    write_file(&path, &bundle_text(dispatcher, &specialization.typed, None)?)
}

fn write_file(path: &Path, text: &str) -> PyResult<()> {
    let named = |error: io::Error| io::Error::new(error.kind(), format!("cannot write '{}': {error}", path.display()));
    Ok(std::fs::write(path, text).map_err(named)?)
}

pub(super) fn options_for(py: Python<'_>, typed: &Typed, target: &str) -> PyResult<keelback::Options> {
    typed.compiler.target(target).map_err(|error| PyValueError::new_err(error.message().to_owned()))?;
    Ok(typed.options_for(target, super::generate::arch_of(py, device::current(py)?, typed, false)?))
}

fn parse_facts(text: Option<&str>) -> PyResult<Option<Facts>> {
    text.map(|text| text.parse().map_err(|why| PyValueError::new_err(format!("invalid facts: {why}")))).transpose()
}

/// If the compilation fails, the page shows the error.
#[pyfunction]
fn explorer_page(
    dispatcher: &Bound<'_, PyAny>,
    specialization: &Specialization,
    target: &str,
    facts: Option<&str>,
) -> PyResult<String> {
    let (py, typed, started) = (dispatcher.py(), &specialization.typed, Instant::now());
    let mut live = resolver(dispatcher, typed)?;
    let (page, options) = ((started.elapsed(), parse_facts(facts)?), options_for(py, typed, target)?);
    py.detach(|| typed.explore(page, &options, &mut live)).map_err(|error| typing::exception(py, &error, None))
}

#[pyfunction]
fn remarks(
    py: Python<'_>,
    specialization: &Specialization,
    target: &str,
    facts: Option<&str>,
) -> PyResult<Vec<String>> {
    let (typed, options) = (&specialization.typed, options_for(py, &specialization.typed, target)?);
    let facts = parse_facts(facts)?;
    let remarks = py.detach(|| typed.remarks(&options, facts)).map_err(|error| typing::exception(py, &error, None))?;
    Ok(remarks.iter().map(|remark| format!("{}: {}", remark.loc(), remark.message())).collect())
}
