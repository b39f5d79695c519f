//! Finds the one change in a pass after which the results differ.

use keelback_ir::{Diagnostic, Event, Listener, Match, Module, Op, Result, Rewriter, verify};
use keelback_passes::{Instrument, PassRun, Step};

use super::Verdict;
use super::build::{Partial, Trial};
use super::case::Symptom;

pub(super) struct Rewrite {
    /// The pattern, unless the pass made the change outside any.
    pub(super) name: Option<String>,
    /// Its number from 1, and how many such changes the pass makes.
    pub(super) position: (usize, usize),
    /// The op of `before` that was rewritten. Without one, the pass is to blame as a whole.
    pub(super) op: Option<Op>,
    pub(super) before: Module,
    pub(super) after: Option<Module>,
}

/// The least number up to `most` that has a symptom, given that 0 has none and `most` has this one.
fn first_with_symptom(
    most: usize,
    mut symptom: Symptom,
    mut test: impl FnMut(usize) -> Result<Option<Symptom>>,
) -> Result<(usize, Symptom)> {
    let (mut good, mut bad) = (0, most);
    while bad - good > 1 {
        let middle = good.midpoint(bad);
        match test(middle)? {
            Some(found) => (bad, symptom) = (middle, found),
            None => good = middle,
        }
    }
    Ok((bad, symptom))
}

impl Verdict<'_> {
    /// `trial` runs the pass of `row` as its last optional one, and has `symptom`.
    pub(super) fn bisect(&self, row: usize, trial: Trial, symptom: Symptom) -> Result<(Rewrite, Symptom)> {
        let (builder, step) = (&self.builder, &self.builder.rows[row].step);
        let test = |allowed| {
            (builder.inquiry.progress)(&format!("{}: trying {allowed} rewrites of '{}'", builder.name(), step.name()));
            let examined = builder.examine(builder.start()?, trial, Some(&mut Ration::new(step, allowed)));
            Ok(self.symptom_of(examined, trial)?.filter(Symptom::is_certain))
        };
        let mut all = Ration::new(step, usize::MAX);
        _ = builder.examine(builder.start()?, trial, Some(&mut all));
        // A pattern that panics has begun and never ended.
        all.applied.extend((all.nesting > 0).then_some(all.tries));
        if all.applied.is_empty() || test(0)?.is_some() {
            return self.bisect_edits(row, trial, symptom);
        }
        let (number, symptom) = first_with_symptom(all.applied.len(), symptom, test)?;
        let mut witness = Ration { watched: all.applied[number - 1], ..Ration::new(step, number) };
        _ = builder.examine(builder.start()?, trial, Some(&mut witness));
        let unsteady = || Diagnostic::plain(format!("cannot judge: '{}' does something else each time", step.name()));
        let (name, op, before) = witness.before.ok_or_else(unsteady)?;
        let position = (number, all.applied.len());
        Ok((Rewrite { name: Some(name), position, op: Some(op), before, after: witness.after }, symptom))
    }

    /// Edits outside named rewrites cannot be refused, so the compilation goes on from copies taken between them.
    fn bisect_edits(&self, row: usize, trial: Trial, symptom: Symptom) -> Result<(Rewrite, Symptom)> {
        let builder = &self.builder;
        let stop_at = |edit| -> Result<(Module, Snapshot, Option<Partial>)> {
            let start = builder.advance(builder.start()?, row, trial, None)?;
            let (before, mut snapshot) = (start.module.clone(), Snapshot { wanted: edit, ..Snapshot::default() });
            let end = builder.advance(start, row + 1, trial, Some(&mut snapshot)).ok();
            Ok((before, snapshot, end))
        };
        let test = |edit| {
            let (_, Snapshot { taken: Some((module, _)), .. }, Some(end)) = stop_at(edit)? else {
                return Ok(Some(symptom.clone()));
            };
            let rest = Trial { optional_before: row, ..trial };
            let examined = builder.examine(Partial { module, ..end }, rest, None);
            Ok(self.symptom_of(examined, rest)?.filter(Symptom::is_certain))
        };
        let (before, Snapshot { edits, .. }, end) = stop_at(usize::MAX)?;
        let mut rewrite =
            Rewrite { name: None, position: (0, edits), op: None, before, after: end.map(|end| end.module) };
        if edits == 0 || rewrite.after.is_none() {
            return Ok((rewrite, symptom));
        }
        let (number, symptom) = first_with_symptom(edits + 1, symptom.clone(), test)?;
        if let Some((after, op)) = stop_at(number)?.1.taken {
            if let Some((before, _)) = stop_at(number - 1)?.1.taken.filter(|_| number > 1) {
                rewrite.before = before;
            }
            let was_there = rewrite.before.walk(rewrite.before.root()).contains(&op);
            (rewrite.position.0, rewrite.op, rewrite.after) = (number, was_there.then_some(op), Some(after));
        }
        Ok((rewrite, symptom))
    }
}

/// Lets one pass make so many rewrites, and refuses the rest.
pub(super) struct Ration<'a> {
    step: &'a Step,
    allowed: usize,
    /// The only rewrites that are counted and refused, if not all: a name, and the kind of op for a fold.
    pub(super) only: Option<(&'a str, Option<&'static str>)>,
    /// For each running pass, whether it is the one.
    running: Vec<bool>,
    /// A rewrite inside another is part of it.
    nesting: usize,
    tries: usize,
    /// The numbers of the tries that changed the IR.
    applied: Vec<usize>,
    /// The try to keep the module before and after.
    watched: usize,
    before: Option<(String, Op, Module)>,
    after: Option<Module>,
}

impl<'a> Ration<'a> {
    pub(super) fn new(step: &'a Step, allowed: usize) -> Ration<'a> {
        let (only, running, nesting, tries, applied, watched, before, after) = Default::default();
        Ration { step, allowed, only, running, nesting, tries, applied, watched, before, after }
    }
}

impl Instrument for Ration<'_> {
    fn before_pass(&mut self, _: &Module, run: &PassRun) {
        self.running.push(std::ptr::addr_eq(run.step.pass(), self.step.pass()));
    }

    fn after_pass(&mut self, _: &Module, _: &PassRun) {
        self.running.pop();
    }

    fn listener(&mut self) -> Option<&mut dyn Listener> {
        Some(self)
    }
}

impl Listener for Ration<'_> {
    fn before_rewrite(&mut self, module: &Module, name: &str, op: Op) -> bool {
        let is_meant =
            |(only, kind): (&str, Option<&str>)| only == name && kind.is_none_or(|it| it == module.def(op).name);
        if self.nesting == 0 {
            if !self.running.contains(&true) || !self.only.is_none_or(is_meant) {
                return true;
            }
            if self.applied.len() >= self.allowed {
                return false;
            }
            self.tries += 1;
            if self.tries == self.watched {
                self.before = Some((name.to_owned(), op, module.clone()));
            }
        }
        self.nesting += 1;
        true
    }

    fn after_rewrite(&mut self, module: &Module, _: &str, _: Op, outcome: &Match) {
        if self.nesting == 1 && outcome.is_ok() {
            self.applied.push(self.tries);
            if self.tries == self.watched {
                self.after = Some(module.clone());
            }
        }
        self.nesting = self.nesting.saturating_sub(1);
    }
}

/// Copies the module after the `wanted`th edit, or after the first one from there on that leaves it valid.
#[derive(Default)]
struct Snapshot {
    wanted: usize,
    edits: usize,
    /// The op whose uses are being moved to another, and which is what its users' edits are about.
    replaced: Option<Op>,
    /// With the op that the `wanted`th edit was about.
    taken: Option<(Module, Op)>,
    subject: Option<Op>,
}

impl Instrument for Snapshot {
    fn listener(&mut self) -> Option<&mut dyn Listener> {
        Some(self)
    }
}

impl Listener for Snapshot {
    fn notify(&mut self, module: &Module, event: Event) {
        let replaced = self.replaced.take();
        let op = match event {
            Event::Replaced { old, .. } => return self.replaced = module.producer(old),
            Event::Modified(op) => {
                self.replaced =
                    replaced.filter(|&old| module.results(old).iter().any(|&result| module.is_used(result)));
                replaced.unwrap_or(op)
            }
            Event::Created(op) if module.def(op).is_removable() => return,
            Event::Created(op) | Event::Moved(op) | Event::Erased(op) => op,
            _ => return,
        };
        self.edits += 1;
        if self.edits >= self.wanted && self.taken.is_none() {
            let subject = *self.subject.get_or_insert(op);
            let mut copy = module.clone();
            if event == Event::Erased(op) {
                Rewriter::new(&mut copy).erase(op);
            }
            self.taken = verify(&copy, copy.root()).is_ok().then_some((copy, subject));
        }
    }
}
