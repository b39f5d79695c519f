//! A Python function as a step of a pipeline.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use keelback::passes::{
    Anchor, Context, ContextPattern, Declared, INTERNAL_ERROR, OptionInfo, Pass, PassInfo, PatternSet, Step,
};
use keelback_ir::{Diagnostic, Loc, Match, Op, OpDef, Result, Rewriter, decline, intern};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::context::PyContext;
use super::rewriter::PyRewriter;
use super::transform::PyDeclined;
use crate::ir::handle::Handle;
use crate::ir::holder::Holder;
use crate::ir::op_def;

thread_local! {
    /// The holder that Python already has for the module that passes are running on.
    static KNOWN_HOLDER: Cell<Option<Arc<Holder>>> = const { Cell::new(None) };
    /// What a pass last raised, with the message of the error that stands for it.
    static RAISED: RefCell<Option<(String, PyErr)>> = const { RefCell::new(None) };
}

/// Runs passes on the module of `holder`, so that the handles in them and those outside are the same.
pub(crate) fn on_module_of<T>(holder: &Arc<Holder>, work: impl FnOnce() -> T) -> T {
    let outer = KNOWN_HOLDER.replace(Some(holder.clone()));
    let outcome = work();
    KNOWN_HOLDER.set(outer);
    outcome
}

/// The exception behind an error of a pass that ran on this thread.
pub(crate) fn take_raised(error: &Diagnostic) -> Option<PyErr> {
    RAISED.take().filter(|(message, _)| message == error.message()).map(|(_, raised)| raised)
}

/// One run of a pass, which its rewriter and context share.
pub(super) struct Run {
    pub(super) holder: Arc<Holder>,
    pub(super) number: u64,
    /// What the pass runs on.
    pub(super) anchor: Handle<Op>,
    /// An error that the pass has had Python raise, and that is to be reported as it is.
    pub(super) rejection: Mutex<Option<Diagnostic>>,
}

pub(super) struct Interpreted {
    info: PassInfo,
    /// The `keelback.passes.Pass`.
    pass: Py<PyAny>,
    option_values: Vec<String>,
    /// Empty unless it is a pattern.
    roots: Vec<&'static OpDef>,
}

/// Passes are declared again for each kernel, so equal lists share one allocation that is never freed.
fn interned_options(names: Vec<String>) -> &'static [OptionInfo] {
    type Lists = std::collections::HashMap<Vec<String>, &'static [OptionInfo]>;
    static LISTS: LazyLock<Mutex<Lists>> = LazyLock::new(Mutex::default);
    let leak =
        |names: &Vec<String>| &*Vec::from_iter(names.iter().map(|name| OptionInfo::new(intern(name), ""))).leak();
    LISTS.lock().unwrap_or_else(PoisonError::into_inner).entry(names).or_insert_with_key(leak)
}

impl Interpreted {
    pub(super) fn new(pass: &Bound<'_, PyAny>) -> PyResult<Interpreted> {
        let Some(declare) = pass.getattr_opt("_declaration")? else {
            return Err(PyTypeError::new_err(format!(
                "{pass:?} is no pass; make one with a decorator of keelback.passes"
            )));
        };
        let (name, doc, kind, roots, options): (String, String, String, Vec<String>, Vec<(String, String)>) =
            declare.call0()?.extract()?;
        let anchor = match &*kind {
            "function" => Anchor::Function,
            "module" => Anchor::Module,
            _ => Anchor::Any,
        };
        let (names, option_values) = options.into_iter().unzip();
        let info = PassInfo::new(intern(&name), intern(&doc), anchor, interned_options(names)).interpreted();
        let roots = roots.iter().map(|root| op_def(root)).collect::<PyResult<_>>()?;
        Ok(Interpreted { info, pass: pass.clone().unbind(), option_values, roots })
    }

    fn run_attached(
        &self,
        py: Python<'_>,
        ir: &mut Rewriter,
        op: Op,
        cx: &mut Context,
        holder: Arc<Holder>,
    ) -> Result<()> {
        static RUNS: AtomicU64 = AtomicU64::new(0);
        let (number, loc) = (RUNS.fetch_add(1, Relaxed), ir.loc(op).clone());
        let run = Arc::new(Run { anchor: Handle::new(&holder, ir, op), holder, number, rejection: Mutex::default() });
        let body = || {
            let (rewriter, context) = (PyRewriter(run.clone()), PyContext(run.clone()));
            self.pass.call_method1(py, "_bind", (rewriter, context))
        };
        let body = body().map_err(|raised| self.failure(py, &run, &loc, raised))?;
        if self.roots.is_empty() {
            let body_block = ir.entry_block(op).expect("functions with bodies and modules have a block");
            ir.at(op).at_start(body_block);
            let outcome = run.holder.lend(ir, cx, number, || body.call1(py, (crate::ir::PyOp(run.anchor.clone()),)));
            return outcome.map(drop).map_err(|raised| self.failure(py, &run, &loc, raised));
        }

        let (body, raised) = (Arc::new(body), Arc::new(Mutex::new(None)));
        let patterns = self.roots.iter().fold(PatternSet::default(), |patterns, root| {
            let (run, body, raised) = (run.clone(), body.clone(), raised.clone());
            patterns.with(ContextPattern::new(self.info.name, root, move |ir, op, cx| {
                let mut raised = raised.lock().unwrap_or_else(PoisonError::into_inner);
                if raised.is_some() {
                    return decline("it has raised an exception");
                }
                let outcome = Python::attach(|py| try_pattern(body.bind(py), &run, ir, op, cx));
                outcome.unwrap_or_else(|error| {
                    *raised = Some((ir.loc(op).clone(), error));
                    decline("it has raised an exception")
                })
            }))
        });
        let rewrites = cx.apply_patterns(ir, op, &patterns);
        let raised = raised.lock().unwrap_or_else(PoisonError::into_inner).take();
        raised.map_or(Ok(()), |(loc, raised)| Err(self.failure(py, &run, &loc, raised)))?;
        cx.count("rewrites", rewrites?);
        Ok(())
    }

    fn failure(&self, py: Python<'_>, run: &Run, loc: &Loc, raised: PyErr) -> Diagnostic {
        let rejection = run.rejection.lock().unwrap_or_else(PoisonError::into_inner).take();
        let is_rejection = |error: &Diagnostic| raised.value(py).to_string().contains(error.message());
        if let Some(error) = rejection.filter(is_rejection) {
            return error.with_note(format!("reported by pass '{}'", self.info.name));
        }
        let error = Diagnostic::error(loc, format!("pass '{}' raised {raised}", self.info.name));
        let error = error.with_note(traceback(py, &raised)).with_category(INTERNAL_ERROR);
        RAISED.set(Some((error.message().to_owned(), raised)));
        error
    }
}

pub(crate) fn traceback(py: Python<'_>, raised: &PyErr) -> String {
    let lines = || {
        let exception = raised.clone_ref(py).into_value(py);
        py.import("traceback")?.call_method1("format_exception", (exception,))?.extract::<Vec<String>>()
    };
    lines().map_or_else(|_: PyErr| raised.to_string(), |lines| lines.concat().trim_end().to_owned())
}

fn try_pattern(body: &Bound<'_, PyAny>, run: &Run, ir: &mut Rewriter, op: Op, cx: &mut Context) -> PyResult<Match> {
    let (revision, handle) = (ir.revision(), crate::ir::PyOp(Handle::new(&run.holder, ir, op)));
    let returned = run.holder.lend(ir, cx, run.number, || body.call1((handle,)))?;
    match_of(&returned, ir.revision() != revision)
}

/// What the function of a pattern, or of `rewriter.attempt`, means by its result.
pub(super) fn match_of(returned: &Bound<'_, PyAny>, has_changed: bool) -> PyResult<Match> {
    match returned.cast::<PyDeclined>() {
        Ok(declined) => Ok(decline(declined.get().reason.clone())),
        Err(_) if has_changed => Ok(Ok(())),
        Err(_) if returned.is_instance_of::<crate::ir::PyValue>() => {
            Err(PyTypeError::new_err("a pattern does not return its op's new value; call rewriter.replace(op, value)"))
        }
        Err(_) => Ok(decline("it changed nothing")),
    }
}

impl Declared for Interpreted {
    fn info(&self) -> PassInfo {
        self.info
    }

    fn option_values(&self) -> Vec<String> {
        self.option_values.clone()
    }

    fn with_option(&self, position: usize, text: &str) -> Result<Step, String> {
        Python::attach(|py| {
            let changed = self.pass.bind(py).call_method1("_with_text", (position, text));
            changed.and_then(|pass| Interpreted::new(&pass)).map(Step::new).map_err(|error| error.value(py).to_string())
        })
    }
}

impl Pass for Interpreted {
    fn run(&self, ir: &mut Rewriter, op: Op, cx: &mut Context) -> Result<()> {
        // It is taken, as the pass may compile other kernels.
        let known = KNOWN_HOLDER.take();
        let holder = known.clone().unwrap_or_else(|| Holder::borrowing(cx.target()));
        let outcome = Python::try_attach(|py| self.run_attached(py, ir, op, cx, holder));
        KNOWN_HOLDER.set(known);
        outcome.unwrap_or_else(|| Err(Diagnostic::plain("Python is shutting down")))
    }
}
