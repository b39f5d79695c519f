//! One random kernel: screening it, and blaming what it shows.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use keelback_dialects::Resolver;
use keelback_frontend::Program;
use keelback_ir::{Diagnostic, Module, Result};
use keelback_passes::{Instrument, PassRun};
use keelback_runtime::cpu::{Death, isolate};

use super::Campaign;
use crate::Stage;
use crate::workbench::blame::{Firings, Inputs, Inquiry, Screening};
use crate::workbench::{Launch, RandomKernel};

/// Processor time for all that is done with one kernel, unless it fails.
pub(super) const SCREENING_LIMIT: Duration = Duration::from_secs(10);
const BLAMING_LIMIT: Duration = Duration::from_secs(300);
/// LLVM's optimisations take longer than all the rest, so they are run on one variant of one kernel in so many.
const OPTIMIZED_EVERY: u64 = 3;

pub(super) struct Subject<'a> {
    campaign: &'a Campaign<'a>,
    seed: u64,
    pub(super) kernel: RandomKernel,
    launches: [Launch; 2],
    path: &'a Path,
}

/// What is wrong with a kernel.
pub(crate) struct Failure {
    /// The pattern or pass, if one could be named.
    pub(crate) culprit: Option<String>,
    pub(crate) report: String,
    /// A FileCheck test.
    pub(crate) test: Option<String>,
}

/// Prints the name of each pass as it starts, so that the last one is known if the process dies.
struct Trail;

impl Instrument for Trail {
    fn before_pass(&mut self, _: &Module, run: &PassRun) {
        _ = writeln!(std::io::stdout(), "\n{}", run.step.name());
    }

    fn after_pass(&mut self, _: &Module, _: &PassRun) {
        _ = writeln!(std::io::stdout(), "\n-");
    }
}

impl<'a> Subject<'a> {
    /// `path` is what messages call its file.
    pub(super) fn new(campaign: &'a Campaign<'a>, seed: u64, path: &'a Path) -> Subject<'a> {
        let kernel = RandomKernel::standalone(seed);
        Subject { campaign, seed, launches: kernel.launches(seed), kernel, path }
    }

    /// The first target gets most kernels. The others take turns at half of those that LLVM optimises, as the CPU
    /// differs from CUDA only in how it lowers.
    fn target(&self) -> &'a str {
        let targets = &self.campaign.targets;
        let turn = if self.seed.is_multiple_of(OPTIMIZED_EVERY) { self.seed / OPTIMIZED_EVERY } else { 0 };
        targets[(turn % targets.len() as u64) as usize]
    }

    fn inquire<T>(&self, launch: usize, work: impl FnOnce(&Inquiry) -> T) -> T {
        let load = || {
            let mut program = Program::parse(&self.path.display().to_string(), &self.kernel.source)?;
            let entry = program.entry(None)?;
            let module = program.translate(&entry, &entry.info.signatures[0], self.campaign.compiler.dialects())?;
            Ok((module, Some(Box::new(program) as Box<dyn Resolver>)))
        };
        work(&Inquiry {
            compiler: self.campaign.compiler,
            load: &load,
            from: Stage::Py,
            inputs: Inputs::Given(self.launches[launch].clone()),
            tolerance: None,
            time_limit: SCREENING_LIMIT,
            guest: self.campaign.guest.clone(),
            with_variants: true,
            progress: self.campaign.progress,
        })
    }

    /// The number of a launch on which something goes wrong.
    pub(super) fn screen(&self, firings: &mut Firings) -> Option<usize> {
        let optimized = self.seed.is_multiple_of(OPTIMIZED_EVERY).then_some((self.seed / OPTIMIZED_EVERY % 3) as usize);
        let (target, focus, candidate) =
            (self.target(), self.campaign.focus, fastrand::Rng::with_seed(self.seed).usize(..));
        let checks_bounds = [false, self.seed.is_multiple_of(4), self.seed % 2 == 1, true];
        let screening = Screening { target, launches: &self.launches, focus, optimized, checks_bounds, candidate };
        self.inquire(0, |inquiry| inquiry.screen(&screening, firings)).unwrap_or(Some(0))
    }

    /// Looks into the kernel in a child process, as a pass may crash or never end. `None` if nothing is found.
    pub(super) fn blame(&self, launches: &[usize], is_known: &dyn Fn(&str) -> bool) -> Result<Option<Failure>> {
        let plain = |error: std::io::Error| Diagnostic::plain(format!("cannot start a process: {error}"));
        let compile = || {
            _ = self.inquire(0, |inquiry| inquiry.compile_variants(self.target(), &self.launches[0], &mut Trail));
            vec![]
        };
        let compiled = isolate(SCREENING_LIMIT, compile).map_err(plain)?;
        let printed = String::from_utf8_lossy(&compiled.printed);
        let pass = printed.lines().last().filter(|&name| name != "-").map(|name| format!("pass '{name}'"));
        let outcome = match compiled.result {
            Err(death) => Err((pass, death)),
            Ok(_) => {
                let work = || {
                    let failure = launches.iter().find_map(|&launch| self.examine(launch, is_known));
                    let texts = failure.map(|it| [it.culprit, Some(it.report), it.test]);
                    serde_json::to_vec(&texts).unwrap_or_default()
                };
                isolate(BLAMING_LIMIT + self.campaign.reducing_time, work)
                    .map_err(plain)?
                    .result
                    .map_err(|death| (None, death))
            }
        };
        Ok(match outcome {
            Ok(bytes) => (serde_json::from_slice::<Option<[Option<String>; 3]>>(&bytes).ok().flatten())
                .map(|[culprit, report, test]| Failure { culprit, report: report.unwrap_or_default(), test }),
            Err((culprit, death)) => {
                let harm =
                    if let Death::Crashed(how) = death { format!("crashes ({how})") } else { "never ends".into() };
                let error = Diagnostic::plain(format!("{} {harm}", culprit.as_deref().unwrap_or("the compiler")));
                Some(Failure { culprit, report: error.render(self.campaign.colour), test: None })
            }
        })
    }

    fn examine(&self, launch: usize, is_known: &dyn Fn(&str) -> bool) -> Option<Failure> {
        let Campaign { colour, program, .. } = *self.campaign;
        self.inquire(launch, |inquiry| match inquiry.examine(self.target()) {
            Err(error) => Some(Failure { culprit: None, report: error.render(colour), test: None }),
            Ok(verdict) if verdict.is_clean() => None,
            Ok(verdict) => {
                let mut failure = Failure { culprit: verdict.culprit(), report: verdict.report(colour), test: None };
                if !failure.culprit.as_deref().is_some_and(is_known) {
                    match verdict.regression_test(program, Some(Instant::now() + self.campaign.reducing_time)) {
                        Ok(test) => {
                            failure.test = test.map(|test| format!("// Found by `{}`.\n{test}", self.command()))
                        }
                        Err(error) => failure.report += &error.render(colour),
                    }
                }
                Some(failure)
            }
        })
    }

    /// What tries this kernel alone.
    pub(super) fn command(&self) -> String {
        let Campaign { program, focus, targets, .. } = self.campaign;
        let pass = focus.map(|name| format!(" --pass {name}")).unwrap_or_default();
        let target = if let [only] = targets[..] { format!(" --target {only}") } else { String::new() };
        format!("{program} fuzz{pass}{target} --seed {} --count 1", self.seed)
    }
}
