use std::time::{Duration, Instant};

/// The forms that code takes in this crate, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Stage {
    Mlir,
    /// MLIR's `llvm` dialect, with `nvvm` ops on CUDA.
    Nvvm,
    Llvm,
    /// PTX, or the host's assembly.
    Assembly,
    /// A cubin, or the host's object file. It has no text.
    Binary,
}

/// How to print MLIR. LLVM IR and assembly have only one form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DumpStyle {
    pub generic: bool,
    pub locations: bool,
}

impl DumpStyle {
    pub fn generic(self, generic: bool) -> DumpStyle {
        DumpStyle { generic, ..self }
    }

    pub fn locations(self, locations: bool) -> DumpStyle {
        DumpStyle { locations, ..self }
    }
}

/// Prints the code as it is now. It costs nothing unless it is called.
pub type Dump<'a> = &'a dyn Fn(DumpStyle) -> String;

/// Is told of each step: an MLIR pass, a translation, LLVM's pipeline, a back end.
pub trait Observer {
    /// `stage` is the form that the code is on its way to.
    fn after_step(&mut self, name: &str, stage: Stage, elapsed: Duration, dump: Dump<'_>);

    /// Whether it may ask for a dump with locations.
    fn wants_locations(&self) -> bool {
        true
    }
}

/// Observes nothing.
impl Observer for () {
    fn after_step(&mut self, _: &str, _: Stage, _: Duration, _: Dump<'_>) {}
}

/// Runs and times one step, and reports it if it succeeds.
pub(crate) fn step<T, E>(
    observer: &mut dyn Observer,
    name: &str,
    stage: Stage,
    run: impl FnOnce() -> Result<T, E>,
    dump: impl Fn(&T, DumpStyle) -> String,
) -> Result<T, E> {
    let started = Instant::now();
    let result = run()?;
    observer.after_step(name, stage, started.elapsed(), &|style| dump(&result, style));
    Ok(result)
}
