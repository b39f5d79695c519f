//! Finds the rewrite that changes a kernel's results.
//!
//! The reference is the kernel compiled with the required passes alone. Each trial allows one more optional pass, runs
//! on the CPU with checks, and is compared with the reference. Within the first pass that differs, trials allow so many rewrites.
//!
//! `build` compiles a trial, which `shrink` makes quick to do. `case` runs and compares it, `bisect` looks inside a pass, `seed` makes up arguments,
//! `overlap` makes them share memory, and `regression` writes a test. `screen` only asks, quickly, whether there is
//! anything to find.

mod bisect;
mod build;
mod case;
mod compare;
mod overlap;
mod regression;
mod report;
mod screen;
mod seed;
mod shrink;

use std::time::Duration;

use keelback_dialects::{Resolver, kern};
use keelback_ir::{Module, Result};
use keelback_passes::Step;
use keelback_passes::analysis::Facts;

use self::bisect::Rewrite;
use self::build::{Builder, Partial, Trial, Twist};
use self::case::{Case, Symptom};
pub(crate) use self::screen::{Firings, Screening};
use super::Launch;
use crate::{Compiler, Place, Stage};

/// A resolver remembers what it has added to a module, so each trial starts from a fresh pair.
pub(crate) type Load<'a> = &'a dyn Fn() -> Result<(Module, Option<Box<dyn Resolver>>)>;

pub(crate) enum Inputs {
    Given(Launch),
    /// Made up from the signature, for as much of a launch shape as is given.
    Seeded {
        seed: u64,
        grid: Option<[u32; 3]>,
        block: Option<[u32; 3]>,
        shared_bytes: Option<u32>,
    },
}

pub(crate) struct Inquiry<'a> {
    pub(crate) compiler: &'a Compiler,
    pub(crate) load: Load<'a>,
    /// The stage that the module is at.
    pub(crate) from: Stage,
    pub(crate) inputs: Inputs,
    /// The relative difference that floats may show. By default there is none, unless the kernel has fastmath.
    pub(crate) tolerance: Option<f64>,
    /// For the reference. A trial gets a multiple of what the reference took.
    pub(crate) time_limit: Duration,
    /// A pass that no pipeline has, and where to put it.
    pub(crate) guest: Option<(Step, Place)>,
    /// Whether launch variants are examined on all targets, and not only on `cuda`.
    pub(crate) with_variants: bool,
    pub(crate) progress: &'a dyn Fn(&str),
}

/// What the passes of one target were found to do.
pub(crate) struct Verdict<'a> {
    builder: Builder<'a>,
    cases: Vec<Case>,
    finding: Finding,
    /// The launch facts that have been tried. A finding is about the last.
    variants: Vec<Facts>,
}

enum Finding {
    Clean,
    /// Only values that depend on the order of the threads differ, from this row on.
    Unjudged {
        row: usize,
        symptom: Symptom,
    },
    Pass {
        row: usize,
        llvm: bool,
        rewrite: Box<Rewrite>,
        symptom: Symptom,
    },
    /// The results change when LLVM optimises, even with the required passes alone.
    Llvm(Symptom),
}

impl<'a> Inquiry<'a> {
    /// Examines the passes that `target` runs up to stage `typed`, and the CPU's from there on.
    pub(crate) fn examine(&'a self, target: &str) -> Result<Verdict<'a>> {
        let builder = Builder::new(self, target)?;
        (self.progress)(&format!("{target}: running with the required passes alone"));
        let baseline = builder.baseline()?;
        let mut cases = match &self.inputs {
            Inputs::Given(launch) => vec![Case::given(&builder, &baseline, launch)?],
            &Inputs::Seeded { seed, grid, block, shared_bytes } => {
                seed::cases(&builder, &baseline, seed, grid, block, shared_bytes)?
            }
        };
        cases.extend(overlap::cases(&builder, &baseline, &cases[0])?);
        let mut verdict = Verdict { builder, cases, finding: Finding::Clean, variants: vec![] };
        verdict.finding = verdict.find()?;
        let typed = &baseline.typed.module;
        let is_cooperative = !typed.find_all(typed.root(), &kern::GRID_BARRIER).is_empty();
        if verdict.is_clean() && (target == "cuda" || self.with_variants) && !is_cooperative {
            verdict.examine_variants()?;
        }
        Ok(verdict)
    }
}

impl Verdict<'_> {
    pub(crate) fn is_clean(&self) -> bool {
        matches!(self.finding, Finding::Clean)
    }

    /// Most of the speed passes act only on a variant, and a variant is right for one launch alone.
    fn examine_variants(&mut self) -> Result<()> {
        let overlapping = self.cases.iter().position(|case| case.overlaps).filter(|&number| number > 1);
        for (number, is_hot) in [(0, false), (0, true), (1, true)].into_iter().chain(overlapping.map(|it| (it, true))) {
            let facts = self.cases.get(number).and_then(|case| case.launch.facts(&self.builder.signature, is_hot));
            let Some(facts) = facts else { continue };
            let own = vec![self.cases.remove(number)];
            let mut others = std::mem::replace(&mut self.cases, own);
            self.examine_variant(facts.clone())?;
            for candidate in self.builder.candidates(&facts).into_iter().filter(|_| number == 0) {
                if self.is_clean() {
                    self.examine_variant(candidate)?;
                }
            }
            if !self.is_clean() {
                break;
            }
            others.insert(number, self.cases.remove(0));
            self.cases = others;
        }
        Ok(())
    }

    fn examine_variant(&mut self, facts: Facts) -> Result<()> {
        if self.builder.assume(facts.clone()) {
            self.variants.push(facts);
            let checked = Trial { optional_before: self.builder.lowering, ..Trial::REFERENCE };
            for trial in [self.builder.with_indices(), checked, Trial::EVERYTHING] {
                if self.symptom(trial)?.is_some() {
                    self.finding = self.find()?;
                    break;
                }
            }
        }
        Ok(())
    }

    fn find(&self) -> Result<Finding> {
        let finding = self.scan(false)?;
        if !matches!(finding, Finding::Clean) || self.symptom(Trial::EVERYTHING)?.is_none() {
            return Ok(finding);
        }
        // A pass may have made a false promise, such as `nsw`, that does harm only when LLVM relies on it.
        match self.symptom(Trial { llvm: true, ..Trial::REFERENCE })?.filter(Symptom::is_certain) {
            Some(symptom) => Ok(Finding::Llvm(symptom)),
            None => self.scan(true),
        }
    }

    fn scan(&self, llvm: bool) -> Result<Finding> {
        let mut finding = Finding::Clean;
        for (row, step) in self.builder.optional_rows() {
            (self.builder.inquiry.progress)(&format!(
                "{}: trying the passes up to '{}'",
                self.builder.name(),
                step.name()
            ));
            let trial = Trial { optional_before: row + 1, llvm, ..Trial::REFERENCE };
            match self.symptom(trial)? {
                Some(symptom) if symptom.is_certain() => {
                    let (rewrite, symptom) = self.bisect(row, trial, symptom)?;
                    return Ok(Finding::Pass { row, llvm, rewrite: Box::new(rewrite), symptom });
                }
                Some(symptom) if matches!(finding, Finding::Clean) => finding = Finding::Unjudged { row, symptom },
                _ => {}
            }
        }
        Ok(finding)
    }

    /// How the trial differs from the reference. A difference that is certain comes before any other.
    fn symptom(&self, trial: Trial) -> Result<Option<Symptom>> {
        self.symptom_of(self.builder.examine(self.builder.start()?, trial, None), trial)
    }

    fn symptom_of(&self, examined: Result<Partial>, trial: Trial) -> Result<Option<Symptom>> {
        let examined = match examined {
            Ok(examined) => examined,
            Err(error) => return Ok(Some(Symptom::DoesNotCompile(error))),
        };
        let mut doubt = None;
        for case in &self.cases {
            let twist = if self.builder.can_check(&examined, trial) { case.checks() } else { Twist::None };
            let program = match self.builder.program(&examined, Trial { twist, ..trial }) {
                Ok(program) => program,
                Err(error) => return Ok(Some(Symptom::DoesNotCompile(error))),
            };
            match case.try_on(&program, twist)? {
                Some(symptom) if symptom.is_certain() => return Ok(Some(symptom)),
                symptom => doubt = doubt.or(symptom),
            }
        }
        Ok(doubt)
    }
}
