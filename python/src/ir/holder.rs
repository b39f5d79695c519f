//! Where the module behind Python's handles is, if anywhere: Python's own, or lent by a running pass.
//!
//! No Python code runs while a module is borrowed, so no handle can be used in the middle of a change.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use keelback::passes::{Analysis, Context, Services};
use keelback_dialects::Target;
use keelback_ir::{Diagnostic, Module, Op, Rewriter, verify};
use pyo3::prelude::*;

use super::handle::{Handle, Id};
use crate::errors;

/// Why a handle cannot be used. It becomes an `IRError` once the module is no longer borrowed.
pub(crate) struct Misuse(pub(crate) String);

impl<T: Into<String>> From<T> for Misuse {
    fn from(message: T) -> Misuse {
        Misuse(message.into())
    }
}

impl From<Misuse> for PyErr {
    fn from(misuse: Misuse) -> PyErr {
        Python::attach(|py| errors::exception(py, "IRError", (misuse.0,)))
    }
}

pub(crate) type Checked<T> = Result<T, Misuse>;

pub(crate) struct Holder {
    state: Mutex<State>,
    pub(crate) target: &'static Target,
}

enum State {
    Owned(Box<Owned>),
    Lent(Loan),
    /// Rust is at work on it.
    Busy,
    /// It was lent by a compilation, which has gone on.
    Returned,
}

struct Owned {
    module: Module,
    analyses: HashMap<(TypeId, Op), Rc<dyn Any>>,
    verified: Verified,
}

/// The op that the verifier last accepted, and at which revision.
type Verified = Option<(Op, u64)>;

struct Loan {
    ir: NonNull<Rewriter<'static>>,
    cx: NonNull<Context<'static>>,
    thread: ThreadId,
    /// Tells this run of a pass from all others.
    run: u64,
    verified: Verified,
}

// SAFETY: a loan's pointers are followed only on its own thread. No clone of an `Rc` in `Owned` outlives the borrow that
// made it, so they all move together.
unsafe impl Send for State {}

/// Puts a state back, however the work ends.
struct Restore<'h>(&'h Holder, State);

impl Drop for Restore<'_> {
    fn drop(&mut self) {
        std::mem::swap(&mut *self.0.lock(), &mut self.1);
    }
}

impl Holder {
    pub(crate) fn owning(module: Module, target: &'static Target) -> Arc<Holder> {
        Arc::new(Holder { state: Mutex::new(State::owned(module)), target })
    }

    /// For the module of a compilation, which can be reached only while it is [lent](Holder::lend).
    pub(crate) fn borrowing(target: &'static Target) -> Arc<Holder> {
        Arc::new(Holder { state: Mutex::new(State::Returned), target })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lets handles reach the module of a running pass for as long as `work` runs.
    pub(crate) fn lend<T>(&self, ir: &mut Rewriter, cx: &mut Context, run: u64, work: impl FnOnce() -> T) -> T {
        let (ir, cx) = (NonNull::from(ir).cast(), NonNull::from(cx).cast());
        let loan = State::Lent(Loan { ir, cx, thread: thread::current().id(), run, verified: None });
        let _restore = Restore(self, std::mem::replace(&mut *self.lock(), loan));
        work()
    }

    /// Takes the state out, so that `work` may run passes which lend the module again.
    fn take(&self) -> Checked<Restore<'_>> {
        let mut state = self.lock();
        match &*state {
            State::Returned => Err("the pass that this came from has ended; keep `str(op)` or other plain data".into()),
            State::Busy => Err("the module is in use by a running pass".into()),
            State::Lent(loan) if loan.thread != thread::current().id() => {
                Err("the module is in use by a pass on another thread".into())
            }
            _ => Ok(Restore(self, std::mem::replace(&mut *state, State::Busy))),
        }
    }

    pub(crate) fn read<T>(self: &Arc<Self>, look: impl FnOnce(&View) -> Checked<T>) -> Checked<T> {
        let taken = self.take()?;
        let module: &Module = match &taken.1 {
            State::Owned(owned) => &owned.module,
            // SAFETY: `lend` is waiting further up this thread's stack, and the loan is taken out of the holder.
            State::Lent(loan) => unsafe { loan.ir.as_ref() },
            State::Busy | State::Returned => unreachable!("`take` refuses these"),
        };
        caught(|| look(&View { module, holder: self }))
    }

    /// Asks the analysis of an op, which is computed again whenever the module has changed.
    pub(crate) fn analyse<A: Analysis, T>(
        self: &Arc<Self>,
        op: &Handle<Op>,
        ask: impl FnOnce(&View, &A) -> Checked<T>,
    ) -> Checked<T> {
        let mut taken = self.take()?;
        caught(|| match &mut taken.1 {
            State::Owned(owned) => {
                let Owned { module, analyses, verified } = &mut **owned;
                let view = View { module, holder: self };
                let op = view.valid(view.get(op)?, verified)?;
                let compute = || Services::new(self.target).with_context(|cx| cx.analysis::<A>(module, op)) as _;
                let analysis = analyses.entry((TypeId::of::<A>(), op)).or_insert_with(compute);
                ask(&view, analysis.downcast_ref().expect("it is kept by its type"))
            }
            State::Lent(loan) => {
                // SAFETY: as in `read`.
                let (module, cx): (&Module, _) = unsafe { (loan.ir.as_ref(), loan.cx.as_mut()) };
                let view = View { module, holder: self };
                let op = view.valid(view.get(op)?, &mut loan.verified)?;
                ask(&view, &cx.analysis::<A>(module, op))
            }
            State::Busy | State::Returned => unreachable!("`take` refuses these"),
        })
    }

    /// Changes the module, if that run of a pass is the one that has lent it.
    pub(crate) fn edit<T>(self: &Arc<Self>, run: u64, change: impl FnOnce(&mut Editor) -> Checked<T>) -> Checked<T> {
        let ended = || Misuse::from("the pass that this rewriter or context was given to has ended, or is not running");
        let is_own = matches!(&*self.lock(), State::Lent(loan) if loan.run == run);
        let mut taken = if is_own { self.take()? } else { return Err(ended()) };
        let State::Lent(loan) = &mut taken.1 else { return Err(ended()) };
        // SAFETY: as in `read`. The lifetimes are hidden again behind those of `change`.
        let (ir, cx) = unsafe { (loan.ir.cast().as_mut(), loan.cx.cast().as_mut()) };
        caught(|| change(&mut Editor { ir, cx, holder: self, verified: &mut loan.verified }))
    }

    /// Hands Python's own module to `work`, which gives it back.
    pub(crate) fn with_own<T>(&self, work: impl FnOnce(Module) -> (Module, T)) -> Checked<T> {
        let mut taken = self.take()?;
        match std::mem::replace(&mut taken.1, State::Returned) {
            State::Owned(owned) => {
                let (module, outcome) = work(owned.module);
                taken.1 = State::owned(module);
                Ok(outcome)
            }
            lent => {
                taken.1 = lent;
                Err("a pass is running on the module; it can run others with `context.run`".into())
            }
        }
    }
}

impl State {
    fn owned(module: Module) -> State {
        State::Owned(Box::new(Owned { module, analyses: HashMap::new(), verified: None }))
    }
}

/// Rust's functions take the IR to be valid and an op to be of the right kind, and panic if not.
fn caught<T>(work: impl FnOnce() -> Checked<T>) -> Checked<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        let text = text.or(payload.downcast_ref::<Diagnostic>().map(Diagnostic::message)).unwrap_or("no message");
        Err(format!("the IR is not as this call needs it: {text}").into())
    })
}

/// A borrowed module, which turns handles into ids and back.
pub(crate) struct View<'a> {
    module: &'a Module,
    holder: &'a Arc<Holder>,
}

impl Deref for View<'_> {
    type Target = Module;

    fn deref(&self) -> &Module {
        self.module
    }
}

impl View<'_> {
    pub(crate) fn get<I: Id>(&self, handle: &Handle<I>) -> Checked<I> {
        match () {
            _ if !Arc::ptr_eq(&handle.holder, self.holder) => {
                Err(format!("the {} belongs to another module", I::NAME).into())
            }
            _ if handle.generation != self.generation() => {
                Err(format!("the {} was erased when one of MLIR's passes replaced the module", I::NAME).into())
            }
            _ if handle.id.is_erased(self) => Err(format!("the {} has been erased", I::NAME).into()),
            _ => Ok(handle.id),
        }
    }

    pub(crate) fn get_all<I: Id>(&self, handles: &[I::Object]) -> Checked<Vec<I>> {
        handles.iter().map(|object| self.get(I::handle_of(object))).collect()
    }

    pub(crate) fn wrap<I: Id>(&self, id: I) -> I::Object {
        I::object(Handle::new(self.holder, self, id))
    }

    pub(crate) fn wrap_all<I: Id>(&self, ids: impl IntoIterator<Item = impl std::borrow::Borrow<I>>) -> Vec<I::Object> {
        ids.into_iter().map(|id| self.wrap(*id.borrow())).collect()
    }

    fn valid(&self, op: Op, verified: &mut Verified) -> Checked<Op> {
        if *verified != Some((op, self.revision())) {
            verify(self, op).map_err(|error| format!("the IR must be valid for this, but {}", error.message()))?;
            *verified = Some((op, self.revision()));
        }
        Ok(op)
    }
}

/// What a running pass has lent.
pub(crate) struct Editor<'a, 'm, 'c> {
    pub(crate) ir: &'a mut Rewriter<'m>,
    pub(crate) cx: &'a mut Context<'c>,
    holder: &'a Arc<Holder>,
    verified: &'a mut Verified,
}

impl Editor<'_, '_, '_> {
    pub(crate) fn view(&self) -> View<'_> {
        View { module: self.ir, holder: self.holder }
    }

    pub(crate) fn get<I: Id>(&self, handle: &Handle<I>) -> Checked<I> {
        self.view().get(handle)
    }

    /// An op whose function, or which itself if it lies in none, the verifier accepts.
    pub(crate) fn get_valid(&mut self, handle: &Handle<Op>) -> Checked<Op> {
        let view = View { module: self.ir, holder: self.holder };
        let op = view.get(handle)?;
        view.valid(view.enclosing_function(op).unwrap_or(op), self.verified).and(Ok(op))
    }
}
