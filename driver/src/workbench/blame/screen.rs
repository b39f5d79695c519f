//! Asks whether a kernel shows anything to blame, with as few compilations as can tell.
//!
//! Kernels run in this process, so the caller should be one that may die.

use indexmap::IndexSet;
use keelback_ir::{Listener, Match, Module, Op, Result, verify};
use keelback_passes::{Instrument, PassRun, Step};

use super::Inquiry;
use super::build::{Builder, Partial, Trial, Twist};
use super::compare::outputs;
use crate::program::Program;
use crate::workbench::Launch;

/// The general code, and whether each variant is hot.
const VARIANTS: [Option<bool>; 3] = [None, Some(false), Some(true)];

impl Builder<'_> {
    fn specialize(&mut self, launch: &Launch, is_hot: Option<bool>) {
        if let Some(facts) = is_hot.and_then(|is_hot| launch.facts(&self.signature, is_hot)) {
            self.assume(facts);
        }
    }
}

/// The names of the passes and patterns that have changed something.
#[derive(Default)]
pub(crate) struct Firings(pub(crate) IndexSet<String>);

impl Firings {
    fn note(&mut self, name: &str) {
        if !self.0.contains(name) {
            self.0.insert(name.to_owned());
        }
    }
}

impl Instrument for Firings {
    fn after_pass(&mut self, _: &Module, run: &PassRun) {
        if run.changed {
            self.note(run.step.name());
        }
    }

    fn listener(&mut self) -> Option<&mut dyn Listener> {
        Some(self)
    }
}

impl Listener for Firings {
    fn after_rewrite(&mut self, _: &Module, name: &str, _: Op, outcome: &Match) {
        if outcome.is_ok() {
            self.note(name);
        }
    }
}

pub(crate) struct Screening<'a> {
    pub(crate) target: &'a str,
    /// They have the same launch facts. On each, the kernel finishes, and the order of its threads does not matter.
    pub(crate) launches: &'a [Launch],
    /// Code that this pass or pattern has not changed is not run.
    pub(crate) focus: Option<&'a str>,
    /// The variant that is also optimised by LLVM: 0 for the general code, 1 for the first variant and 2 for the hot one.
    pub(crate) optimized: Option<usize>,
    /// For those three and the candidate, whether it stops before its addresses are narrowed, so that its indices are checked.
    pub(crate) checks_bounds: [bool; 4],
    /// Picks one of the hot variant's other candidates, if it has any.
    pub(crate) candidate: usize,
}

impl Inquiry<'_> {
    /// Runs all passes on the general code and on the launch's variants, and no kernel.
    pub(crate) fn compile_variants(&self, target: &str, launch: &Launch, watcher: &mut dyn Instrument) -> Result<()> {
        let mut builder = Builder::new(self, target)?;
        for is_hot in VARIANTS {
            builder.specialize(launch, is_hot);
            builder.advance(builder.start()?, builder.rows.len(), Trial::EVERYTHING, Some(watcher))?;
        }
        Ok(())
    }

    /// The number of a launch on which the general code or a variant differs from the reference, or fails a check. An
    /// error may be a pass's.
    pub(crate) fn screen(&self, screening: &Screening, firings: &mut Firings) -> Result<Option<usize>> {
        let mut builder = Builder::new(self, screening.target)?;
        builder.verifies_each = false;
        builder.overlaps = screening.launches.iter().any(Launch::shares_buffers);
        let typing = builder.typing().map_or(0, |row| row + 1);
        let mut early = Firings::default();
        let front = builder.advance(builder.start()?, typing, Trial::EVERYTHING, Some(&mut early))?;
        let is_front_required = builder.optional_rows().all(|(row, _)| row >= typing);
        let focus_lowers =
            builder.optional_rows().any(|(row, step)| row >= builder.lowering && Some(step.name()) == screening.focus);
        let mut expected: Option<Vec<Option<Vec<Vec<u8>>>>> = None;
        for variant in 0..=VARIANTS.len() {
            if let Some(&is_hot) = VARIANTS.get(variant) {
                builder.specialize(&screening.launches[0], is_hot);
            } else {
                let hot = screening.launches[0].facts(&builder.signature, true);
                let mut candidates = hot.map(|facts| builder.candidates(&facts)).unwrap_or_default();
                let Some(number) = screening.candidate.checked_rem(candidates.len()) else { break };
                builder.assume(candidates.swap_remove(number));
            }
            let mut fired = Firings(early.0.clone());
            let is_focus = |(_, step): &(usize, &Step)| Some(step.name()) == screening.focus;
            let decided = builder.optional_rows().filter(is_focus).last().map(|(row, _)| (row + 1).max(typing));
            let decided = decided.filter(|_| !focus_lowers);
            let partial =
                builder.advance(front.copy(), decided.unwrap_or(typing), Trial::EVERYTHING, Some(&mut fired))?;
            if decided.is_some() && screening.focus.is_some_and(|focus| !fired.0.contains(focus)) {
                continue;
            }
            let with_indices = builder.with_indices();
            let keeps_indices = screening.checks_bounds[variant]
                && screening.optimized != Some(variant)
                && !focus_lowers
                && partial.next <= with_indices.optional_before;
            let passes = if keeps_indices { with_indices } else { Trial::EVERYTHING };
            let typed = builder.advance(partial, builder.lowering, passes, Some(&mut fired))?;
            verify(&typed.module, typed.module.root())?;
            let mut trials = vec![];
            if focus_lowers || screening.optimized == Some(variant) {
                let lowered = builder.advance(typed.copy(), builder.rows.len(), Trial::EVERYTHING, Some(&mut fired))?;
                trials.push((lowered, Trial { llvm: screening.optimized == Some(variant), ..Trial::EVERYTHING }));
            }
            if !focus_lowers {
                trials.insert(0, (typed, Trial { optional_before: 1, llvm: false, twist: Twist::Screened }));
            }
            let is_wanted = screening.focus.is_none_or(|focus| fired.0.contains(focus));
            firings.0.extend(fired.0);
            for (partial, trial) in trials.into_iter().filter(|_| is_wanted) {
                if expected.is_none() {
                    let start: Partial = if is_front_required { front.copy() } else { builder.start()? };
                    let reference = builder.finish(start, Trial::REFERENCE)?;
                    expected = Some(screening.launches.iter().map(|launch| results(&reference, launch)).collect());
                }
                let program = builder.finish(partial, trial)?;
                let differs = |(launch, expected): (&Launch, &Option<Vec<Vec<u8>>>)| {
                    let Some((before, now)) = expected.as_ref().zip(results(&program, launch)) else { return true };
                    let outputs = outputs(&builder.signature.arguments, &builder.parameter_names, &launch.arguments);
                    outputs.iter().any(|output| output.compare(before, &now, 0.0).is_some())
                };
                if let found @ Some(_) = screening.launches.iter().zip(expected.iter().flatten()).position(differs) {
                    return Ok(found);
                }
            }
        }
        Ok(None)
    }
}

/// The buffers after the launch, if it finishes.
fn results(program: &Program, launch: &Launch) -> Option<Vec<Vec<u8>>> {
    let mut buffers = launch.buffers.clone();
    matches!(program.run(launch.config, &launch.arguments, &mut buffers), Ok(None)).then_some(buffers)
}
