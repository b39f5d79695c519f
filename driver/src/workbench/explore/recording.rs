//! The instrument that gathers all that the page shows.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use keelback_ir::text::{PrintOptions, print_with_offsets};
use keelback_ir::{Diagnostic, Event, Listener, Loc, Match, Module, Op};
use keelback_passes::{Instrument, OutsideStep, PassRun};
use serde_json::{Value, json};

use super::foreign::located_lines;
use super::history::History;
use super::listing::{Listing, NONE, Runs};
use crate::{Row, Stage};

/// The heading of passes that are in no default pipeline.
const NO_STAGE: &str = "passes";

struct Step {
    name: String,
    stage: &'static str,
    language: String,
    /// The function, if the pass ran on just one.
    function: Option<String>,
    depth: usize,
    elapsed: Duration,
    /// `None` if the step changed nothing.
    rows: Option<Runs>,
    /// The function before the pass. Any other step starts from the one before it.
    base: Option<Runs>,
    counts: BTreeMap<String, usize>,
    failed: bool,
}

#[derive(Default)]
pub(super) struct Recording<'a> {
    pipeline: &'a [Row],
    steps: Vec<Step>,
    /// The steps that are running, each with the `overhead` at its start.
    running: Vec<(usize, Duration)>,
    /// The time spent here, which is no pass's.
    overhead: Duration,
    listing: Listing,
    history: History,
    notes: Vec<Value>,
}

impl<'a> Recording<'a> {
    pub(super) fn new(module: &Module, stage: Stage, reading_time: Duration, pipeline: &'a [Row]) -> Recording<'a> {
        let mut recording = Recording { pipeline, ..Recording::default() };
        recording.history.adopt(module, &mut recording.listing);
        recording.history.end_step(module, &mut recording.listing);
        let rows = recording.rows(module, module.root());
        let step = recording.add_step("input", stage.name(), "mlir");
        (step.rows, step.elapsed) = (Some(rows), reading_time);
        recording
    }

    pub(super) fn of_failed_reading() -> Recording<'a> {
        let mut recording = Recording::default();
        recording.add_step("input", Stage::Py.name(), "mlir").failed = true;
        recording
    }

    fn add_step(&mut self, name: &str, stage: &'static str, language: &str) -> &mut Step {
        let (function, elapsed, rows, base, counts, failed) = Default::default();
        let (name, language, depth) = (name.to_owned(), language.to_owned(), self.running.len());
        self.steps.push_mut(Step { name, stage, language, function, depth, elapsed, rows, base, counts, failed })
    }

    fn rows(&mut self, module: &Module, root: Op) -> Runs {
        let (text, ops) = print_with_offsets(module, root, PrintOptions::default());
        let (mut ops, mut runs, mut offset) = (ops.into_iter().peekable(), vec![], 0);
        for line in text.split_terminator('\n') {
            match ops.next_if(|&(_, start)| start <= offset) {
                Some((op, _)) => self.listing.add_row(&mut runs, line, self.history.number(op), module.loc(op)),
                None => self.listing.add_row(&mut runs, line, NONE, &Loc::UNKNOWN),
            }
            offset += line.len() + 1;
        }
        runs
    }

    fn off_the_clock(&mut self, work: impl FnOnce(&mut Self)) {
        let started = Instant::now();
        work(self);
        self.overhead += started.elapsed();
    }

    fn end_pass(&mut self, module: &Module, run: &PassRun, failed: bool) {
        let Some((number, overhead)) = self.running.pop() else { return };
        let elapsed = run.elapsed.saturating_sub(self.overhead - overhead);
        self.off_the_clock(|this| {
            this.history.end_step(module, &mut this.listing);
            this.history.step = this.running.last().map_or(number, |(outer, _)| *outer);
            let rows = (run.changed && !module.is_erased(run.op)).then(|| this.rows(module, run.op));
            let step = &mut this.steps[number];
            (step.rows, step.elapsed, step.failed) = (rows, elapsed, failed);
        });
    }

    fn add_count(&mut self, name: &str, amount: usize) {
        *self.steps[self.history.step].counts.entry(name.to_owned()).or_default() += amount;
    }

    /// Adds the target's code, unless its back end has reported steps of its own.
    pub(super) fn end_with(&mut self, code: &str, elapsed: Duration) {
        if self.steps.last().is_some_and(|step| step.language == "mlir") {
            let print = |_| code.to_owned();
            self.after_outside_step(&OutsideStep::new("emit", elapsed).with_output("text", &print));
        }
    }

    pub(super) fn finish(mut self, error: Option<&Diagnostic>) -> Value {
        error.inspect(|error| self.diagnostic(error));
        let step = |step: Step| {
            json!({
                "name": step.name, "stage": step.stage, "language": step.language, "function": step.function,
                "depth": step.depth, "ms": step.elapsed.as_secs_f64() * 1e3, "runs": step.rows, "baseRuns": step.base,
                "counts": step.counts, "failed": step.failed,
            })
        };
        let mut data = self.listing.to_json();
        data["steps"] = self.steps.into_iter().map(step).collect();
        data["history"] = self.history.to_json();
        data["notes"] = self.notes.into();
        data["error"] = error.map(|error| error.render(false)).into();
        data
    }
}

impl Instrument for Recording<'_> {
    fn before_pass(&mut self, module: &Module, run: &PassRun) {
        self.off_the_clock(|this| {
            this.history.end_step(module, &mut this.listing);
            this.history.step = this.steps.len();
            let row = this.pipeline.iter().find(|row| std::ptr::addr_eq(row.step.pass(), run.step.pass()));
            let stage = match this.running.first() {
                Some(&(outermost, _)) => this.steps[outermost].stage,
                None if let Some(row) = row => row.stage.name(),
                None => this.steps.last().map(|last| last.stage).filter(|_| this.steps.len() > 1).unwrap_or(NO_STAGE),
            };
            // What debug information adds ahead of the first row belongs to that row's stage.
            this.steps.iter_mut().filter(|step| step.stage == NO_STAGE).for_each(|step| step.stage = stage);
            let base = (run.op != module.root()).then(|| this.rows(module, run.op));
            let step = this.add_step(run.step.name(), stage, "mlir");
            (step.function, step.base) = (module.symbol_name(run.op).filter(|_| base.is_some()).map(Into::into), base);
        });
        self.running.push((self.history.step, self.overhead));
    }

    fn after_pass(&mut self, module: &Module, run: &PassRun) {
        self.end_pass(module, run, false);
    }

    fn after_failure(&mut self, module: &Module, run: &PassRun, _: &Diagnostic) {
        self.end_pass(module, run, true);
    }

    fn after_outside_step(&mut self, outside: &OutsideStep) {
        let language = outside.output.map_or("", |(language, _)| language);
        let rows = outside.output.map(|(_, print)| {
            let (text, mut runs) = (print(PrintOptions::default().locations(true)), vec![]);
            for (line, loc) in located_lines(language, &text, &self.listing) {
                self.listing.add_row(&mut runs, &line, NONE, &loc);
            }
            runs
        });
        let stage = match language {
            "mlir" => "nvvm",
            "ll" => "llvm",
            "ptx" => "ptx",
            _ => "code",
        };
        let step = self.add_step(outside.name, stage, language);
        (step.rows, step.elapsed) = (rows, outside.elapsed);
    }

    fn count(&mut self, statistic: &'static str, amount: usize) {
        if amount > 0 {
            self.add_count(statistic, amount);
        }
    }

    fn diagnostic(&mut self, diagnostic: &Diagnostic) {
        let (place, severity) = (self.listing.place(diagnostic.loc()), diagnostic.severity().to_string());
        let note =
            json!({ "step": self.history.step, "place": place, "severity": severity, "text": diagnostic.message() });
        self.notes.push(note);
    }

    fn listener(&mut self) -> Option<&mut dyn Listener> {
        Some(self)
    }
}

impl Listener for Recording<'_> {
    fn notify(&mut self, module: &Module, event: Event) {
        if !matches!(event, Event::Released(_) | Event::BlockChanged(_)) {
            self.off_the_clock(|this| this.history.notify(module, &mut this.listing, event));
        }
    }

    fn before_rewrite(&mut self, module: &Module, name: &str, op: Op) -> bool {
        self.off_the_clock(|this| this.history.start_rewrite(module, &mut this.listing, name, op));
        true
    }

    fn after_rewrite(&mut self, module: &Module, name: &str, _: Op, outcome: &Match) {
        self.off_the_clock(|this| {
            this.history.end_rewrite(module, &mut this.listing);
            if outcome.is_ok() {
                this.add_count(&format!("by {name}"), 1);
            }
        });
    }
}
