//! One module on its way through a target's pipeline.

use std::ops::Range;
use std::time::Duration;

use keelback_codegen::{self as codegen, DumpStyle, Observer};
use keelback_dialects::Resolver;
use keelback_ir::text::{PrintOptions, print};
use keelback_ir::{Diagnostic, Module, Result, verify};
use keelback_passes::analysis::Facts;
use keelback_passes::threads::AssumeFacts;
use keelback_passes::{Decision, INTERNAL_ERROR, Instrument, OutsideStep, Pipeline, Services, Step};

use crate::{Compiler, Stage, TargetDef};

pub(crate) const INFER_TYPES: &str = "infer-types";
pub(crate) const RAISE_LOOPS: &str = "raise-loops";

/// Start from `Options::default()` and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The name of a target; `cuda` by default.
    pub target: String,
    /// Without it, only the required passes run, and LLVM does not optimise.
    pub optimize: bool,
    /// The names of optional passes that are not to run.
    pub disabled_passes: Vec<String>,
    /// Verifies after each pass, as debug builds do by default. Otherwise the IR is verified once, before MLIR gets it.
    pub verify_each: bool,
    /// Keeps the passes' remarks beside their warnings.
    pub remarks: bool,
    pub cuda: codegen::cuda::Options,
    /// The CPU's code is run once, so making it must be quick.
    pub(crate) quick: bool,
}

impl Default for Options {
    fn default() -> Options {
        let verify_each = cfg!(debug_assertions);
        Options {
            target: "cuda".into(),
            optimize: true,
            disabled_passes: vec![],
            verify_each,
            remarks: false,
            cuda: Default::default(),
            quick: false,
        }
    }
}

/// Made by [`Compiler::start`]. It only moves forward, and is of no use after an error.
pub struct Compilation<'a> {
    compiler: &'a Compiler,
    pub(crate) target: &'a TargetDef,
    pub(crate) options: &'a Options,
    module: Module,
    /// How many rows of the target's pipeline lie behind.
    done: usize,
    resolver: Option<&'a mut dyn Resolver>,
    instruments: Vec<&'a mut dyn Instrument>,
    diagnostics: Vec<Diagnostic>,
    pub(crate) decisions: Vec<Decision>,
}

impl<'a> Compilation<'a> {
    pub(crate) fn new(compiler: &'a Compiler, module: Module, options: &'a Options) -> Result<Compilation<'a>> {
        let target = compiler.target(&options.target)?;
        for name in &options.disabled_passes {
            compiler.check_optional(target, name)?;
        }
        Ok(Compilation {
            compiler,
            target,
            options,
            module,
            done: 0,
            resolver: None,
            instruments: vec![],
            diagnostics: vec![],
            decisions: vec![],
        })
    }

    /// Sets what gives meaning to the names in the kernel.
    pub fn resolver(mut self, resolver: &'a mut dyn Resolver) -> Self {
        self.resolver = Some(resolver);
        self
    }

    pub fn instrument(mut self, instrument: &'a mut dyn Instrument) -> Self {
        self.instruments.push(instrument);
        self
    }

    /// Says that the module is already at `stage`.
    pub fn assume_stage(&mut self, stage: Stage) {
        self.done = self.end_of(stage);
    }

    /// Says that the module comes from a compilation that has [advanced past](Compilation::advance_past) this pass.
    ///
    /// A [`Module`] is `Send`, so this is how the rest of the work moves to another thread, without the resolver.
    pub(crate) fn assume_past(&mut self, pass: &str) -> Result<()> {
        self.row_after(pass).map(|end| self.done = end)
    }

    /// Makes the rest of the compilation rely on launch facts. The module is past type inference.
    pub(crate) fn assume_facts(&mut self, facts: Facts) -> Result<()> {
        self.run(&Pipeline::from_iter([Step::new(AssumeFacts::new(facts))]))
    }

    fn end_of(&self, stage: Stage) -> usize {
        self.target.rows.partition_point(|row| row.stage <= stage)
    }

    fn row_after(&self, pass: &str) -> Result<usize> {
        let found = self.target.rows.iter().position(|row| row.step.name() == pass).map(|at| at + 1);
        found.ok_or_else(|| Diagnostic::plain(format!("the pipeline for {} has no pass '{pass}'", self.target.name())))
    }

    pub fn module(&self) -> &Module {
        &self.module
    }

    pub fn into_module(self) -> Module {
        self.module
    }

    /// The warnings and remarks since the last call.
    pub fn take_diagnostics(&mut self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.diagnostics)
    }

    fn passes(&self, rows: Range<usize>) -> Pipeline {
        // Without optimisation, loops are raised only to be shown.
        let stops_at_loops = rows.end == self.end_of(Stage::Loops);
        self.target.rows[rows]
            .iter()
            .filter(|row| row.required || self.options.optimize || stops_at_loops && row.step.name() == RAISE_LOOPS)
            .flat_map(|row| crate::pipelines::with_debug_info(row, self.target.target, self.options))
            .collect()
    }

    /// Runs any passes, and leaves the stage as it is.
    pub fn run(&mut self, pipeline: &Pipeline) -> Result<()> {
        let front = self.passes(0..self.end_of(Stage::Ssa));
        let mut services = Services::new(self.target.target).front(&front);
        services = services.verify_each(self.options.verify_each).remarks(self.options.remarks);
        services = services.disable(&self.options.disabled_passes);
        services = self.compiler.shared.iter().fold(services, |services, value| services.share(&**value));
        if let Some(resolver) = &mut self.resolver {
            services = services.resolver(&mut **resolver);
        }
        let outcome = pipeline.run(&mut self.module, &mut services, &mut self.instruments);
        self.diagnostics.extend(services.take_diagnostics());
        self.decisions.extend(services.take_decisions());
        outcome
    }

    /// Runs the default passes up to `stage`, or up to `mlir` if that comes first.
    pub fn advance_to(&mut self, stage: Stage) -> Result<&Module> {
        self.advance(self.end_of(stage))
    }

    /// Runs the default passes up to and including the first run of `pass`.
    pub(crate) fn advance_past(&mut self, pass: &str) -> Result<&Module> {
        self.advance(self.row_after(pass)?)
    }

    /// Runs the default passes up to the last one that is [interpreted](keelback_passes::PassInfo::is_interpreted).
    pub(crate) fn advance_past_interpreted(&mut self) -> Result<&Module> {
        let last = self.target.rows.iter().rposition(|row| row.step.info().is_interpreted);
        self.advance(last.map_or(0, |at| at + 1).max(self.done))
    }

    fn advance(&mut self, end: usize) -> Result<&Module> {
        if end < self.done {
            return Err(Diagnostic::plain("the module is already past the stage that is asked for"));
        }
        if end > self.done {
            self.run(&self.passes(self.done..end))?;
            self.done = end;
            if end == self.target.rows.len() && !self.options.verify_each {
                let blame =
                    |error: Diagnostic| error.with_note("a pass left the IR invalid").with_category(INTERNAL_ERROR);
                verify(&self.module, self.module.root()).map_err(blame)?;
            }
        }
        Ok(&self.module)
    }

    /// The code at `stage`, or at the target's [own stage](TargetDef::own_stage) in its place.
    pub fn emit(&mut self, stage: Stage) -> Result<Vec<u8>> {
        let stage = self.target.own_stage(stage)?;
        let module = self.advance_to(stage)?;
        if stage <= Stage::Mlir {
            return Ok(print(module, module.root(), PrintOptions::default().canonical()).into());
        }
        let (emit, options) = (self.target.emit, self.options);
        self.with_observer(|module, observer| emit(module, options, stage, observer))
    }

    pub fn text(&mut self, stage: Stage) -> Result<String> {
        String::from_utf8(self.emit(stage)?).map_err(|_| Diagnostic::plain(format!("stage '{stage}' is not text")))
    }

    /// Lets the instruments see codegen's steps.
    pub(crate) fn with_observer<T>(&mut self, work: impl FnOnce(&Module, &mut dyn Observer) -> T) -> T {
        let assembly = if self.target.name() == "cuda" { "ptx" } else { "s" };
        work(&self.module, &mut Bridge { instruments: &mut self.instruments, assembly })
    }
}

struct Bridge<'i, 'a> {
    instruments: &'i mut [&'a mut dyn Instrument],
    assembly: &'static str,
}

impl Observer for Bridge<'_, '_> {
    fn wants_locations(&self) -> bool {
        !self.instruments.is_empty()
    }

    fn after_step(&mut self, name: &str, stage: codegen::Stage, elapsed: Duration, dump: codegen::Dump<'_>) {
        let print = |options: PrintOptions| {
            dump(DumpStyle::default().generic(options.is_generic()).locations(options.has_locations()))
        };
        let step = OutsideStep::new(name, elapsed);
        let step = match stage {
            codegen::Stage::Mlir | codegen::Stage::Nvvm => step.with_output("mlir", &print),
            codegen::Stage::Llvm => step.with_output("ll", &print),
            codegen::Stage::Assembly => step.with_output(self.assembly, &print),
            _ => step,
        };
        self.instruments.iter_mut().for_each(|instrument| instrument.after_outside_step(&step));
    }
}
