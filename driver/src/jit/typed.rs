//! From stage `py` to typed IR: the half of compiling that asks the program questions.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use keelback_codegen::cuda::Arch;
use keelback_dialects::{Const, Resolver, Signature, kern, py};
use keelback_ir::{Diagnostic, Module, Result, Severity};
use keelback_passes::analysis::Facts;
use keelback_runtime::{Device, Target};

use super::Settings;
use super::job::{Done, Job, NoResolver};
use super::outside::Outside;
use crate::compilation::INFER_TYPES;
use crate::workbench::Bundle;
use crate::{Compilation, Compiler, Options, Stage};

/// Every kernel can have so many threads in a block, whatever its registers, and they can fill any GPU.
const USUAL_BLOCK: u32 = 256;

/// A function compiled as far as it needs its program, for one signature. The values of its globals are frozen in it.
pub struct Typed {
    pub compiler: Arc<Compiler>,
    /// What compiles in its place, if `KEELBACK_COMPILER` is set.
    pub(super) outside: Option<Outside>,
    /// At stage `py`.
    pub untyped: Module,
    /// Just past type inference.
    pub module: Module,
    pub options: Options,
    /// With its result.
    pub signature: Signature,
    pub(super) settings: Settings,
    /// Whether it is linked with other code.
    is_linked: bool,
    /// What the passes before typing said.
    early_remarks: Vec<Diagnostic>,
    suits_any_block: OnceLock<bool>,
}

impl Typed {
    /// Types a module whose entry has been given its [role](super::Role), and gives the warnings too.
    pub fn infer(
        compiler: &Arc<Compiler>,
        untyped: Module,
        resolver: &mut dyn Resolver,
        settings: Settings,
        target: &str,
    ) -> Result<(Typed, Vec<Diagnostic>)> {
        let options = settings.options(target);
        let outside = Outside::from_environment()?;
        let first_options =
            Options { remarks: outside.is_some() || compiler.has_interpreted_passes(), ..options.clone() };
        let mut done = perform(&Job::Infer, (compiler, outside.as_ref()), (untyped.clone(), &first_options), resolver)?;
        let (early_remarks, warnings) = std::mem::take(&mut done.diagnostics).into_iter().partition(is_remark);
        let module = done.module();
        let entry = kern::entry_function(&module).and_then(|entry| kern::signature(&module, entry));
        let signature = entry.expect("type inference keeps the entry").clone();
        let (compiler, suits_any_block) = (compiler.clone(), OnceLock::new());
        let typed = Typed {
            compiler,
            outside,
            untyped,
            module,
            options,
            signature,
            settings,
            is_linked: false,
            early_remarks,
            suits_any_block,
        };
        Ok((typed, warnings))
    }

    /// Says whether other code will be linked with it, which is known only once its callees are.
    #[must_use]
    pub fn linked(self, is_linked: bool) -> Typed {
        Typed { is_linked, ..self }
    }

    /// The resolver's numbers for the captured device arrays, which are the last arguments of its signature.
    pub fn captures(&self) -> Vec<usize> {
        let listed = kern::entry_function(&self.module).and_then(|entry| self.module.attr(entry, kern::CAPTURES));
        let listed = listed.and_then(|numbers| numbers.as_array()).unwrap_or_default();
        listed.iter().filter_map(|number| number.as_int()?.try_into().ok()).collect()
    }

    /// Its signature as its callers know it, without the captured arrays.
    pub fn stated_signature(&self) -> Signature {
        let Signature { arguments, result, .. } = &self.signature;
        Signature::new(&arguments[..arguments.len() - self.captures().len()], result.clone())
    }

    /// Its options, for another target or architecture.
    pub fn options_for(&self, target: &str, arch: Arch) -> Options {
        let mut options = Options { target: target.into(), ..self.options.clone() };
        options.cuda.arch = arch;
        options
    }

    fn perform(&self, job: Job, options: &Options, resolver: &mut dyn Resolver) -> Result<Done> {
        let module = if job.is_untyped() { &self.untyped } else { &self.module };
        perform(&job, (&self.compiler, self.outside.as_ref()), (module.clone(), options), resolver)
    }

    /// The general code at a stage. Only the stages before `typed` use the resolver.
    pub fn emit(&self, stage: Stage, options: &Options, resolver: &mut dyn Resolver) -> Result<Vec<u8>> {
        self.perform(Job::Emit(stage), options, resolver).map(Done::bytes)
    }

    /// As [`Typed::emit`], for a stage up to `mlir`.
    pub fn module_at(&self, stage: Stage, options: &Options, resolver: &mut dyn Resolver) -> Result<Module> {
        self.perform(Job::Module(stage, None), options, resolver).map(Done::module)
    }

    /// What the passes say of the general code, or of the variant for `facts`.
    pub fn remarks(&self, options: &Options, facts: Option<Facts>) -> Result<Vec<Diagnostic>> {
        let options = Options { remarks: true, ..options.clone() };
        let done = self.perform(Job::Module(Stage::Mlir, facts), &options, &mut NoResolver)?;
        Ok(self.early_remarks.iter().cloned().chain(done.diagnostics).filter(is_remark).collect())
    }

    /// The page of an [`Explorer`](crate::workbench::Explorer) that is made with `reading_time` and `facts`.
    pub fn explore(
        &self,
        (reading_time, facts): (Duration, Option<Facts>),
        options: &Options,
        resolver: &mut dyn Resolver,
    ) -> Result<String> {
        let page = self.perform(Job::Explore(reading_time, facts), options, resolver)?.bytes();
        Ok(String::from_utf8_lossy(&page).into())
    }

    pub fn bundle(&self, resolver: &mut dyn Resolver) -> Result<Bundle> {
        let module = self.perform(Job::Bundle, &self.options, resolver)?.module();
        Ok(Bundle { module, target: self.options.target.clone() })
    }

    /// Whether passes that are not Keelback's own are still to run, which may write what [`Typed::module`] only reads.
    pub fn has_foreign_passes(&self) -> bool {
        self.outside.is_some() || self.compiler.has_interpreted_passes()
    }

    /// The most threads that `launch_bounds` allows in a block.
    #[inline]
    pub fn max_threads(&self) -> u32 {
        self.options.cuda.launch_bounds.map_or(u32::MAX, |bounds| bounds.max_threads_per_block)
    }

    /// Linked code may keep state in its module, so there must be only one.
    pub(super) fn may_have_variants(&self) -> bool {
        let is_kernel = |entry| self.module.attr(entry, kern::KERNEL).is_some();
        !self.is_linked && kern::entry_function(&self.module).is_some_and(is_kernel)
    }

    /// The size of `forall`'s blocks, if it is known without asking the driver. That takes the general code, which a
    /// launch seldom needs otherwise.
    #[inline]
    pub fn usual_block_size(&self, device: Device, tasks: i64, shared_bytes: u32) -> Option<u32> {
        // A program may count on few tasks being one block.
        let could_be_one_block = (i64::from(USUAL_BLOCK) + 1..=1024).contains(&tasks);
        let is_usual = device.target() == Target::Cuda && shared_bytes == 0 && !could_be_one_block;
        (is_usual && self.suits_any_block()).then_some(USUAL_BLOCK)
    }

    fn suits_any_block(&self) -> bool {
        *self.suits_any_block.get_or_init(|| {
            let has = |def| !self.module.find_all(self.module.root(), def).is_empty();
            let cooperates =
                [&kern::BARRIER, &kern::BARRIER_REDUCE, &kern::GRID_BARRIER, &kern::PTX].into_iter().any(has);
            !cooperates && self.max_threads() == u32::MAX && !self.is_linked
        })
    }

    /// Whether it names its grid's group, or synchronizes it.
    pub fn uses_grid_group(&self) -> bool {
        let Typed { untyped, module, .. } = self;
        let names_group = |op| py::constant_attr(untyped, op, "value") == Some(Const::named("cuda.cg.this_grid"));
        !module.find_all(module.root(), &kern::GRID_BARRIER).is_empty()
            || untyped.find_all(untyped.root(), &py::CONST).into_iter().any(names_group)
    }
}

fn perform(
    job: &Job,
    (compiler, outside): (&Compiler, Option<&Outside>),
    input: (Module, &Options),
    resolver: &mut dyn Resolver,
) -> Result<Done> {
    match outside {
        Some(outside) => outside.perform(job, compiler, input, resolver),
        None => job.perform(compiler, input, resolver, None),
    }
}

fn is_remark(diagnostic: &Diagnostic) -> bool {
    diagnostic.severity() == Severity::Remark
}

/// Goes on with a module that is just past type inference.
pub(super) fn resume<'a>(compiler: &'a Compiler, module: Module, options: &'a Options) -> Result<Compilation<'a>> {
    let mut compilation = compiler.start(module, options)?;
    compilation.assume_past(INFER_TYPES)?;
    Ok(compilation)
}
