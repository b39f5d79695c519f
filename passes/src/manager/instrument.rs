//! Hooks around passes. Dumps, timing, statistics and reproducers are instruments.

use std::cell::RefCell;
use std::time::Duration;

use keelback_ir::text::PrintOptions;
use keelback_ir::{Diagnostic, Event, Listener, Match, Module, Op};

use super::Step;

/// One run of a pass.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct PassRun<'a> {
    pub step: &'a Step,
    /// The module, or the function if the pipeline is nested.
    pub op: Op,
    /// How many passes are running around this one: `infer-types` runs others.
    pub depth: usize,
    /// False before the pass.
    pub changed: bool,
    /// Zero before the pass.
    pub elapsed: Duration,
}

/// A finished step that is no pass of ours: the frontend, one of MLIR's conversions, LLVM.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct OutsideStep<'a> {
    pub name: &'a str,
    pub elapsed: Duration,
    /// If it gives text: the extension for a file of it, and what prints it.
    pub output: Option<(&'a str, &'a dyn Fn(PrintOptions) -> String)>,
}

impl<'a> OutsideStep<'a> {
    /// A step of that name that took so long.
    pub fn new(name: &'a str, elapsed: Duration) -> OutsideStep<'a> {
        OutsideStep { name, elapsed, output: None }
    }

    /// Lets instruments print what the step made, to a file with that extension.
    pub fn with_output(self, extension: &'a str, print: &'a dyn Fn(PrintOptions) -> String) -> OutsideStep<'a> {
        OutsideStep { output: Some((extension, print)), ..self }
    }
}

/// Watches a compilation.
pub trait Instrument {
    fn before_pass(&mut self, _module: &Module, _run: &PassRun) {}

    fn after_pass(&mut self, _module: &Module, _run: &PassRun) {}

    /// Called in place of `after_pass`. The module may be invalid.
    fn after_failure(&mut self, _module: &Module, _run: &PassRun, _error: &Diagnostic) {}

    fn after_outside_step(&mut self, _step: &OutsideStep) {}

    /// The running pass has added to one of its statistics.
    fn count(&mut self, _statistic: &'static str, _amount: usize) {}

    /// The running pass has made a warning, or a remark while remarks are kept.
    fn diagnostic(&mut self, _diagnostic: &Diagnostic) {}

    /// What is to be told of every change, pattern and fold.
    fn listener(&mut self) -> Option<&mut dyn Listener> {
        None
    }
}

/// The manager and the rewriter both call the instruments, never at once.
pub(super) trait Instruments {
    fn each(&self, call: &mut dyn FnMut(&mut dyn Instrument));
}

impl Instruments for RefCell<&mut [&mut dyn Instrument]> {
    fn each(&self, call: &mut dyn FnMut(&mut dyn Instrument)) {
        self.borrow_mut().iter_mut().for_each(|instrument| call(*instrument));
    }
}

/// Hands the rewriter's events to the instruments that listen.
pub(super) struct Relay<'a>(pub(super) &'a dyn Instruments);

impl Relay<'_> {
    fn each(&self, mut call: impl FnMut(&mut dyn Listener)) {
        self.0.each(&mut |instrument| {
            if let Some(listener) = instrument.listener() {
                call(listener);
            }
        });
    }
}

impl Listener for Relay<'_> {
    fn notify(&mut self, module: &Module, event: Event) {
        self.each(|listener| listener.notify(module, event));
    }

    fn before_rewrite(&mut self, module: &Module, name: &str, op: Op) -> bool {
        let mut allowed = true;
        self.each(|listener| allowed &= listener.before_rewrite(module, name, op));
        allowed
    }

    fn after_rewrite(&mut self, module: &Module, name: &str, op: Op, outcome: &Match) {
        self.each(|listener| listener.after_rewrite(module, name, op, outcome));
    }
}
