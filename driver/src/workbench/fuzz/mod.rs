//! Takes random kernels through the pipelines, until one shows a wrong rewrite.
//!
//! Kernels are tried in rounds, and each round's seeds follow from what the earlier ones showed. So a run gives the
//! same on any number of cores. The workers are processes, as a wrong rewrite may kill one, and a pass that is written
//! in Python would keep threads from running together.

mod steer;
mod subject;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc;
use std::time::Duration;

use indexmap::IndexMap;
use keelback_ir::{Diagnostic, Result};
use keelback_passes::Step;
use keelback_runtime::cpu::{Death, Worker};

use self::steer::Steering;
pub(crate) use self::subject::Failure;
use self::subject::{SCREENING_LIMIT, Subject};
use super::blame::Firings;
use crate::{Compiler, Place};

/// Rounds grow with the kernels so far, since steering has ever less to learn and each ends with idle cores.
const ROUND_SIZES: std::ops::RangeInclusive<usize> = 16..=4096;

pub(crate) struct Campaign<'a> {
    pub(crate) compiler: &'a Compiler,
    /// The pass or pattern to steer towards.
    pub(crate) focus: Option<&'a str>,
    /// Where it goes, if no pipeline has it.
    pub(crate) guest: Option<(Step, Place)>,
    pub(crate) targets: Vec<&'a str>,
    pub(crate) seed: u64,
    pub(crate) count: usize,
    pub(crate) jobs: usize,
    /// A test is written as small as it has become by then.
    pub(crate) reducing_time: Duration,
    /// Where the kernels that fail will be.
    pub(crate) folder: &'a Path,
    /// The name that the command was started by.
    pub(crate) program: &'a str,
    pub(crate) colour: bool,
    pub(crate) progress: &'a dyn Fn(&str),
}

#[derive(Default)]
pub(crate) struct Totals {
    pub(crate) kernels: usize,
    /// How many kernels each pass and pattern has changed.
    pub(crate) firings: IndexMap<String, usize>,
    /// How many kernels have failed, by the culprit if one was named.
    pub(crate) failures: IndexMap<Option<String>, usize>,
    /// The seeds of kernels that were given up for their time, and in which nothing was then found.
    pub(crate) slow: Vec<u64>,
}

impl Totals {
    pub(crate) fn fired(&self, name: &str) -> usize {
        self.firings.get(name).copied().unwrap_or(0)
    }
}

/// A failure whose culprit is new.
pub(crate) struct Found {
    pub(crate) seed: u64,
    pub(crate) failure: Failure,
    pub(crate) path: PathBuf,
    pub(crate) source: String,
    /// What finds it again.
    pub(crate) command: String,
}

/// What fired on a kernel, and the number of a launch that went wrong.
type Outcome = Result<(Vec<String>, Option<usize>), Death>;

fn is_clean(outcome: &Outcome) -> bool {
    matches!(outcome, Ok((_, None)))
}

impl Campaign<'_> {
    /// `found` says whether to go on.
    pub(crate) fn run(&self, found: &mut dyn FnMut(Found) -> Result<bool>) -> Result<Totals> {
        let (mut totals, mut waiting) = (Totals::default(), VecDeque::new());
        let mut steering = Steering::new(self.seed, self.focus.is_some());
        while totals.kernels < self.count {
            if waiting.is_empty() {
                let size = (totals.kernels / 2).clamp(*ROUND_SIZES.start(), *ROUND_SIZES.end());
                waiting.extend((0..size.min(self.count - totals.kernels)).map(|_| steering.choose()));
            }
            for outcome in self.screen(waiting.make_contiguous(), &totals)? {
                let seed = waiting.pop_front().expect("each outcome is a seed's");
                let fired = outcome.as_ref().map_or(&[][..], |(fired, _)| fired);
                steering.learn(seed, fired.iter().any(|name| Some(&**name) == self.focus));
                fired.iter().for_each(|name| *totals.firings.entry(name.clone()).or_default() += 1);
                totals.kernels += 1;
                if !is_clean(&outcome)
                    && let Some(new) = self.investigate(seed, &outcome, &mut totals)?
                    && !found(new)?
                {
                    return Ok(totals);
                }
            }
        }
        Ok(totals)
    }

    fn path(&self, seed: u64) -> PathBuf {
        self.folder.join(format!("seed-{seed}.py"))
    }

    /// The outcomes of the first so many seeds: all of them, or at least as far as one that is not clean.
    fn screen(&self, seeds: &[u64], totals: &Totals) -> Result<Vec<Outcome>> {
        let answer = |question: &str| {
            let (seed, mut firings) = (question.parse().unwrap_or_default(), Firings::default());
            let failing = Subject::new(self, seed, &self.path(seed)).screen(&mut firings);
            serde_json::json!([Vec::from_iter(firings.0), failing]).to_string()
        };
        // All are forked before any thread starts.
        let workers = (0..self.jobs.min(seeds.len())).map(|_| Worker::fork(SCREENING_LIMIT, answer));
        let workers: std::io::Result<Vec<Worker>> = workers.collect();
        let workers = workers.map_err(|error| Diagnostic::plain(format!("cannot start a process: {error}")))?;
        let (next, has_failed, (sender, receiver)) = (&AtomicUsize::new(0), &AtomicBool::new(false), mpsc::channel());
        let mut outcomes = std::thread::scope(|scope| {
            for (mut worker, sender) in workers.into_iter().zip(std::iter::repeat(sender)) {
                scope.spawn(move || {
                    while !has_failed.load(Relaxed) {
                        let number = next.fetch_add(1, Relaxed);
                        let Some(seed) = seeds.get(number) else { break };
                        let garbled = |_| Death::Crashed("it wrote over the memory of its process".to_owned());
                        let outcome =
                            worker.ask(&seed.to_string()).and_then(|it| serde_json::from_str(&it).map_err(garbled));
                        has_failed.fetch_or(!is_clean(&outcome), Relaxed);
                        _ = sender.send((number, outcome));
                    }
                });
            }
            let (mut outcomes, mut fired) = (vec![], self.focus.map_or(0, |name| totals.fired(name)));
            for (number, outcome) in receiver {
                let names = outcome.iter().flat_map(|(names, _)| names);
                fired += names.filter(|name| Some(name.as_str()) == self.focus).count();
                outcomes.push((number, outcome));
                let firings = self.focus.map(|name| format!(", '{name}' fired on {fired}")).unwrap_or_default();
                (self.progress)(&format!("{} of {} kernels{firings}", totals.kernels + outcomes.len(), self.count));
            }
            outcomes
        });
        outcomes.sort_by_key(|(number, _)| *number);
        Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect())
    }

    fn investigate(&self, seed: u64, outcome: &Outcome, totals: &mut Totals) -> Result<Option<Found>> {
        let path = self.path(seed);
        let subject = Subject::new(self, seed, &path);
        let launches = if let Ok((_, Some(launch))) = outcome { vec![*launch] } else { vec![0, 1] };
        let failure =
            match subject.blame(&launches, &|culprit| totals.failures.contains_key(&Some(culprit.to_owned())))? {
                Some(failure) => failure,
                None if *outcome == Err(Death::OutOfTime) => {
                    totals.slow.push(seed);
                    return Ok(None);
                }
                None => {
                    let error =
                        Diagnostic::plain("cannot judge: the kernel went wrong once, and not when it was looked into");
                    Failure { culprit: None, report: error.render(self.colour), test: None }
                }
            };
        let count = totals.failures.entry(failure.culprit.clone()).or_default();
        *count += 1;
        let (is_new, command) = (*count == 1 || failure.culprit.is_none(), subject.command());
        Ok(is_new.then(|| Found { seed, failure, source: subject.kernel.source, path: path.clone(), command }))
    }
}
