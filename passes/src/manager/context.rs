//! What a running pass can ask for.

use std::any::{Any, TypeId};
use std::rc::Rc;

use keelback_dialects::{Resolver, Target};
use keelback_ir::{Diagnostic, Loc, Module, Op, Result, Rewriter, Severity, Traits};

use super::analyses::Cache;
use super::instrument::Instruments;
use super::{Analysis, Anchor, Decision, Pipeline};

/// What the passes of one compilation share. Hand it to [`Pipeline::run`].
pub struct Services<'a> {
    pub(super) target: &'static Target,
    pub(super) resolver: Option<&'a mut dyn Resolver>,
    pub(super) front: Option<&'a Pipeline>,
    pub(super) shared: Vec<&'a dyn Any>,
    pub(super) verify_each: bool,
    pub(super) remarks: bool,
    pub(super) disabled: &'a [String],
    pub(super) diagnostics: Vec<Diagnostic>,
    pub(super) decisions: Vec<Decision>,
}

impl<'a> Services<'a> {
    pub fn new(target: &'static Target) -> Services<'a> {
        let verify_each = cfg!(debug_assertions);
        Services {
            target,
            resolver: None,
            front: None,
            shared: vec![],
            verify_each,
            remarks: false,
            disabled: &[],
            diagnostics: vec![],
            decisions: vec![],
        }
    }

    pub fn resolver(mut self, resolver: &'a mut dyn Resolver) -> Self {
        self.resolver = Some(resolver);
        self
    }

    /// The passes that take a function from stage `py` to `ssa`, for [`Context::run_front`].
    pub fn front(mut self, pipeline: &'a Pipeline) -> Self {
        self.front = Some(pipeline);
        self
    }

    /// Adds a value that passes find by its type, with [`Context::shared`].
    pub fn share(mut self, value: &'a dyn Any) -> Self {
        self.shared.push(value);
        self
    }

    /// Verifies after each pass that changed something. The default is to do so in debug builds.
    pub fn verify_each(mut self, verify: bool) -> Self {
        self.verify_each = verify;
        self
    }

    /// Keeps the passes' remarks, which are otherwise never worded.
    pub fn remarks(mut self, keep: bool) -> Self {
        self.remarks = keep;
        self
    }

    /// Skips the passes of these names, also where another pass runs them.
    pub fn disable(mut self, passes: &'a [String]) -> Self {
        self.disabled = passes;
        self
    }

    /// The warnings and remarks since the last call.
    pub fn take_diagnostics(&mut self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.diagnostics)
    }

    /// Where passes have had to [choose](Context::choose) since the last call.
    pub fn take_decisions(&mut self) -> Vec<Decision> {
        std::mem::take(&mut self.decisions)
    }
}

/// A running pass's view of the compilation.
pub struct Context<'a> {
    pub(super) target: &'static Target,
    pub(super) resolver: Option<&'a mut dyn Resolver>,
    pub(super) front: Option<&'a Pipeline>,
    pub(super) shared: &'a [&'a dyn Any],
    pub(super) verify_each: bool,
    pub(super) remarks: bool,
    pub(super) disabled: &'a [String],
    pub(super) diagnostics: &'a mut Vec<Diagnostic>,
    pub(super) decisions: &'a mut Vec<Decision>,
    pub(super) instruments: &'a dyn Instruments,
    pub(super) analyses: Cache,
    /// How many passes are running.
    pub(super) depth: usize,
    pub(super) preserved: Vec<TypeId>,
}

impl<'a> Context<'a> {
    pub fn target(&self) -> &'static Target {
        self.target
    }

    /// What gives meaning to the kernel's names. An error if the compilation has none, as when its input is IR text.
    pub fn resolver(&mut self) -> Result<&mut dyn Resolver> {
        match &mut self.resolver {
            Some(resolver) => Ok(*resolver),
            None => Err(Diagnostic::plain("a name must be resolved, but the input is not a Python program")),
        }
    }

    /// The value of type `T` given to [`Services::share`], such as the builtins.
    pub fn shared<T: Any>(&self) -> Option<&'a T> {
        self.shared.iter().rev().find_map(|value| value.downcast_ref())
    }

    /// Takes `function` from stage `py` to `ssa`, with any passes that other crates have placed there.
    pub fn run_front(&mut self, ir: &mut Rewriter, function: Op) -> Result<()> {
        self.front.map_or(Ok(()), |front| self.run(ir, function, front))
    }

    /// The analysis of `op`, computed only if the module has changed since it was last asked for.
    pub fn analysis<A: Analysis>(&mut self, module: &Module, op: Op) -> Rc<A> {
        self.analyses.get(op, module.revision()).unwrap_or_else(|| {
            check_anchor::<A>(module, op);
            let analysis = Rc::new(A::compute(module, op, self));
            self.analyses.insert(op, module.revision(), analysis.clone());
            analysis
        })
    }

    /// Promises that nothing that the running pass does, to any function, makes an `A` wrong.
    pub fn preserve<A: Analysis>(&mut self) {
        if !self.preserved.contains(&TypeId::of::<A>()) {
            self.preserved.push(TypeId::of::<A>());
        }
    }

    /// Adds to a statistic of the running pass.
    pub fn count(&mut self, statistic: &'static str, amount: usize) {
        self.instruments.each(&mut |instrument| instrument.count(statistic, amount));
    }

    /// Reports a warning or a remark. An error is returned from [`Pass::run`](crate::Pass::run) instead.
    pub fn report(&mut self, diagnostic: Diagnostic) {
        if self.remarks || diagnostic.severity() != Severity::Remark {
            self.instruments.each(&mut |instrument| instrument.diagnostic(&diagnostic));
            self.diagnostics.push(diagnostic);
        }
    }

    pub fn warn(&mut self, loc: &Loc, message: impl Into<String>) {
        self.report(Diagnostic::new(Severity::Warning, loc, message));
    }

    /// Tells the kernel's author what the pass did or could not do, if remarks are wanted.
    pub fn remark(&mut self, loc: &Loc, message: impl FnOnce() -> String) {
        if self.remarks {
            self.report(Diagnostic::new(Severity::Remark, loc, message()));
        }
    }
}

/// [`Context::analysis`] gives no `Result`, so the error unwinds to the pass manager.
fn check_anchor<A: Analysis>(module: &Module, op: Op) {
    let wanted = match A::ANCHOR {
        Anchor::Function if !module.has(op, Traits::FUNCTION) => "a function",
        Anchor::Module if !module.has(op, Traits::SYMBOL_TABLE) => "a module",
        _ => return,
    };
    let name = std::any::type_name::<A>().rsplit("::").next().unwrap_or_default();
    let message = format!("the analysis '{name}' is of {wanted}, but was asked of '{}'", module.def(op).name);
    std::panic::resume_unwind(Box::new(Diagnostic::error(module.loc(op), message)));
}
