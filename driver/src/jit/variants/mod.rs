//! One kernel, compiled several times over for what is true of its launches.
//!
//! The first launch compiles a variant for facts that seldom change: sizes fit 32 bits, arrays do not overlap. A launch
//! that breaks them gets a variant that promises less, and after a few such the general code. Once a kernel has run
//! much, another thread compiles a *hot* variant for its exact sizes; no launch waits for that. A large first launch of
//! a few threads with long loops starts with the hot variant instead.

mod background;
mod observe;
mod trial;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

pub use background::wait_for_hot_variants;
use keelback_dialects::kern;
use keelback_ir::{Diagnostic, Module, Rewriter};
use keelback_passes::analysis::Facts;
use keelback_passes::analysis::cost::LoopProfile;
use keelback_runtime::{Device, LaunchConfig, Stream, Target};
use observe::{Checks, Parameters};
pub use trial::Lap;
use trial::Trial;

use super::generate::URGENT;
use super::{Failure, Generated, Generator, Typed};
use crate::program::Argument;
use crate::{Options, Program};

/// Of each kind, for one signature and device.
const MOST_VARIANTS: usize = 4;
/// How many threads a kernel must have run to be hot. Each further hot variant takes eight times as many.
const HOT_THREADS: u64 = 1 << 21;
/// How many threads one counts for, by how deep the kernel's loops nest.
const LOOP_WEIGHTS: [u64; 3] = [1, 128, 1024];

/// What `KEELBACK_SPECIALIZE` asks for, unless it is `0`.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// On CUDA alone.
    Normal,
    /// `first`: on any target, but with no hot variants.
    First,
    /// `hot`: on any target, each launch waits for a hot variant, however small it is.
    Eager,
}

impl Mode {
    fn of(module: &Module, options: &Options, device: Device) -> Option<Mode> {
        let mode = match std::env::var("KEELBACK_SPECIALIZE").as_deref() {
            _ if keelback_runtime::switch("KEELBACK_SPECIALIZE") == Some(false) => None,
            Ok("first") => Some(Mode::First),
            Ok("hot") => Some(Mode::Eager),
            _ => (device.target() == Target::Cuda).then_some(Mode::Normal),
        };
        // Whoever sizes a cooperative grid asks the general code how many blocks fit.
        mode.filter(|_| options.optimize && module.find_all(module.root(), &kern::GRID_BARRIER).is_empty())
    }
}

/// The facts to compile a typed kernel for, if it is to be launched once by [`Program::run`].
pub(crate) fn facts_for_one_run(
    (module, options, device): (&Module, &Options, Device),
    config: &LaunchConfig,
    arguments: &[Argument],
    buffers: &[Vec<u8>],
) -> Option<Facts> {
    let is_hot = Mode::of(module, options, device)? == Mode::Eager;
    facts_of(kern::signature(module, kern::entry_function(module)?)?, config, (arguments, buffers), is_hot)
}

/// The facts of the first variant for a launch on plain data, or of the hot one.
pub(crate) fn facts_of(
    signature: &keelback_dialects::Signature,
    config: &LaunchConfig,
    (arguments, buffers): (&[Argument], &[Vec<u8>]),
    is_hot: bool,
) -> Option<Facts> {
    let parameters = Parameters::new(signature);
    // Each buffer will be an allocation of its own, so these addresses are as aligned and as far apart as the real ones.
    let places: Vec<_> = (1..).zip(buffers).map(|(number, bytes)| (number << 44, bytes.len())).collect();
    let slots = crate::program::slots(arguments, &places).ok()?;
    if !is_hot {
        return Some(parameters.observe_roughly(config, &slots));
    }
    let mut facts = parameters.observe(config, &slots);
    facts.hot = Some(1);
    Some(facts)
}

/// The kernel's code for the launches that some facts hold for.
pub struct Variant {
    checks: Checks,
    facts: Facts,
    program: Program,
    compile_time: Duration,
    trial: Trial,
}

impl Variant {
    pub fn program(&self) -> &Program {
        &self.program
    }

    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    /// From typed IR to code for the device.
    pub fn compile_time(&self) -> Duration {
        self.compile_time
    }

    /// For each pair of launches that was timed, this hot variant's time over the first variant's.
    pub fn time_ratios(&self) -> Vec<f32> {
        self.trial.ratios()
    }

    /// Whether it has proved slower than the first variant, and so no longer runs.
    pub fn is_dropped(&self) -> bool {
        self.trial.is_lost()
    }

    fn local_bytes(&self) -> u32 {
        self.program.kernel().attributes().local_bytes_per_thread
    }
}

/// What [`Variants::find`] gives.
pub enum Found<'a> {
    Variant(&'a Variant),
    /// The launch is to use the code that was compiled without facts.
    General,
    /// [`Variants::update`] has work to do first.
    Unknown,
}

type Compiled = (Facts, Generated, Duration);

/// The variants of one signature on one device.
pub struct Variants {
    mode: Mode,
    module: Module,
    generator: Generator,
    /// What launches have waited for, until it is taken.
    generated: Mutex<Vec<Generated>>,
    parameters: Parameters,
    loops: LoopProfile,
    rough: [OnceLock<Variant>; MOST_VARIANTS],
    hot: [OnceLock<Variant>; MOST_VARIANTS],
    /// How many more threads may run in rough variants before a hot one is compiled.
    fuel: AtomicU64,
    /// The facts of every hot variant that was asked for, kept or not. Locked while variants are added.
    tried: Mutex<Vec<Facts>>,
    delivery: Arc<Delivery>,
}

#[derive(Default)]
struct Delivery {
    has_come: AtomicBool,
    compiled: Mutex<Option<Compiled>>,
    /// Why a pass failed on the other thread, until it is taken.
    error: Mutex<Option<Diagnostic>>,
}

impl Delivery {
    /// A device may refuse a hot variant, but a pass that fails on one has a fault that its author must hear of.
    fn note(&self, failure: Failure) {
        if let Failure::Compiler(error) = failure
            && error.category() == Some(keelback_passes::INTERNAL_ERROR)
        {
            *self.error.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
        }
    }
}

impl Variants {
    /// `None` if the function is to have no variants.
    pub fn new(typed: &Typed, generator: Generator) -> Option<Variants> {
        let module = &typed.module;
        let mode = Mode::of(module, &typed.options, generator.device).filter(|_| typed.may_have_variants())?;
        Some(Variants {
            mode,
            parameters: Parameters::new(&typed.signature),
            loops: LoopProfile::of(module),
            module: module.clone(),
            generator,
            generated: Mutex::default(),
            rough: Default::default(),
            hot: Default::default(),
            fuel: AtomicU64::new(match mode {
                Mode::Eager => 0,
                Mode::First => u64::MAX,
                _ => HOT_THREADS,
            }),
            tried: Mutex::default(),
            delivery: Arc::default(),
        })
    }

    /// Those compiled so far, the hot ones first.
    pub fn all(&self) -> impl Iterator<Item = &Variant> {
        self.hot.iter().map_while(OnceLock::get).chain(self.rough.iter().map_while(OnceLock::get))
    }

    /// The variant for a launch among those that are loaded, for when [`Variants::update`] must not use the device.
    pub fn loaded(&self, config: &LaunchConfig, slots: &[u64]) -> Option<&Variant> {
        self.matching(config, slots).filter(|variant| variant.program.fits(config))
    }

    #[inline]
    fn matching(&self, config: &LaunchConfig, slots: &[u64]) -> Option<&Variant> {
        self.all().find(|variant| variant.checks.hold(config, slots) && !variant.is_dropped())
    }

    /// The variant to launch in place of the one that was found, and the lap if that launch is to be timed.
    #[inline]
    pub fn with_trial<'a: 'q, 'q>(
        &'a self,
        found: &'a Variant,
        (config, slots, queue): (&LaunchConfig, &[u64], &'q Stream),
    ) -> (&'a Variant, Option<Lap<'q>>) {
        if !found.trial.is_open() {
            return (found, None);
        }
        let mut rough = self.rough.iter().map_while(OnceLock::get);
        let first = rough.find(|first| first.checks.hold(config, slots) && first.program.fits(config));
        match first.and_then(|first| Some((first, found.trial.next_lap(queue)?))) {
            Some((first, lap)) if lap.is_of_first_variant() => (first, Some(lap)),
            chosen => (found, chosen.map(|(_, lap)| lap)),
        }
    }

    /// The code for a launch. It takes no lock, and for up to 32 arrays allocates nothing.
    #[inline]
    pub fn find(&self, config: &LaunchConfig, slots: &[u64]) -> Found<'_> {
        let Some(variant) = self.matching(config, slots) else {
            return if self.rough[MOST_VARIANTS - 1].get().is_some() { Found::General } else { Found::Unknown };
        };
        if variant.facts.hot.is_none() {
            // Launches on several threads may miss each other's counts, which only delays the hot variant.
            let fuel = self.fuel.load(Ordering::Relaxed).saturating_sub(self.work(config));
            if fuel == 0 || self.delivery.has_come.load(Ordering::Acquire) {
                return Found::Unknown;
            }
            self.fuel.store(fuel, Ordering::Relaxed);
        }
        if variant.program.fits(config) { Found::Variant(variant) } else { Found::General }
    }

    fn work(&self, config: &LaunchConfig) -> u64 {
        let weight = LOOP_WEIGHTS[self.loops.depth.min(LOOP_WEIGHTS.len() - 1)];
        config.blocks().saturating_mul(config.threads_per_block() * weight).min(u64::from(u32::MAX))
    }

    fn busy_threads(&self) -> i64 {
        Facts::BUSY_THREADS * i64::from(self.generator.device.info().multiprocessors)
    }

    /// Compiles or loads what the launch needs, and gives its variant, or `None` for the general code.
    #[cold]
    pub fn update(&self, config: &LaunchConfig, slots: &[u64]) -> Result<Option<&Variant>, Failure> {
        let _urgent = URGENT.read();
        self.generator.device.info().limits.check(config)?;
        let mut tried = self.tried.lock().unwrap_or_else(PoisonError::into_inner);
        if self.delivery.has_come.swap(false, Ordering::Acquire) {
            let compiled = self.delivery.compiled.lock().unwrap_or_else(PoisonError::into_inner).take();
            // The rough variant goes on serving if the hot one cannot be had.
            _ = compiled.map(|compiled| self.load(compiled).map(|hot| self.add_hot(hot, config)));
            self.fuel.store(HOT_THREADS << (3 * tried.len()), Ordering::Relaxed);
        }
        let is_cold = |variant: &Variant| variant.facts.hot.is_none();
        if self.mode == Mode::Eager && tried.len() < MOST_VARIANTS && self.matching(config, slots).is_none_or(is_cold) {
            let facts = self.hot_facts(&mut tried, config, slots);
            self.add_hot(self.load(self.compile(facts)?)?, config);
        }
        // A few threads with loops may go through a large array.
        let work = self.work(config).max(if self.loops.depth > 0 { self.parameters.most_items(slots) } else { 0 });
        let has_run_much = || self.fuel.load(Ordering::Relaxed) <= work;
        let is_first = tried.is_empty() && self.all().next().is_none();
        let has_few_threads = config.blocks().saturating_mul(config.threads_per_block()) < self.busy_threads() as u64;
        if is_first && has_few_threads && self.loops.is_mostly_loads && has_run_much() {
            self.start_hot(&mut tried, (config, slots))?;
        }
        // Any other first launch that is hot by itself has both variants compiled side by side.
        if self.matching(config, slots).is_none_or(is_cold) && has_run_much() {
            self.fuel.store(u64::MAX, Ordering::Relaxed);
            if tried.iter().any(|facts| self.parameters.checks(facts).hold(config, slots)) {
                // Its hot variant was not worth keeping, but that of another shape may be.
                self.fuel.store(HOT_THREADS << (3 * MOST_VARIANTS), Ordering::Relaxed);
            } else if tried.len() < MOST_VARIANTS {
                let (facts, module) = (self.hot_facts(&mut tried, config, slots), self.module.clone());
                let (generator, delivery) = (self.generator.clone(), self.delivery.clone());
                background::spawn(move || {
                    let compiled = compile(module, facts, |module| generator.generate_for_later(module));
                    let compiled = compiled.map_err(|failure| delivery.note(failure)).ok();
                    *delivery.compiled.lock().unwrap_or_else(PoisonError::into_inner) = compiled;
                    delivery.has_come.store(true, Ordering::Release);
                });
            }
        }
        if self.matching(config, slots).is_none() {
            self.add_rough((config, slots))?;
        }
        Ok(self.loaded(config, slots))
    }

    /// Has the first launch wait for a hot variant in place of a rough one, unless that is in the cache. Few threads
    /// with long loops need its deep batches to keep memory busy, and as they are not merged, it is quick to compile.
    fn start_hot(
        &self,
        tried: &mut Vec<Facts>,
        launch @ (config, slots): (&LaunchConfig, &[u64]),
    ) -> Result<(), Failure> {
        let rough = with_facts(self.module.clone(), &self.parameters.observe_roughly(config, slots));
        let is_cached = self.generator.is_cached(rough.clone());
        if is_cached == Some(true) {
            return Ok(());
        }
        let facts = self.hot_facts(tried, config, slots);
        self.fuel.store(HOT_THREADS << 3, Ordering::Relaxed);
        // The rough variant serves if the hot one cannot be had, and reports any error that is the kernel's.
        let Ok(hot) = self.compile(facts).map_err(|failure| self.delivery.note(failure)) else { return Ok(()) };
        let Ok(hot) = self.load(hot) else { return Ok(()) };
        if hot.local_bytes() > 0 {
            self.add_rough(launch)?;
        } else if is_cached.is_some() {
            // A later process may have other sizes.
            let generator = self.generator.clone();
            background::spawn(move || drop(generator.generate_for_later(rough)));
        }
        self.add_hot(hot, config);
        Ok(())
    }

    fn add_rough(&self, (config, slots): (&LaunchConfig, &[u64])) -> Result<(), Failure> {
        if let Some(free) = self.rough.iter().find(|place| place.get().is_none()) {
            let earlier = self.rough.iter().map_while(OnceLock::get).map(Variant::facts);
            let facts = earlier.fold(self.parameters.observe_roughly(config, slots), observe::join);
            _ = free.set(self.load(self.compile(facts)?)?);
        }
        Ok(())
    }

    /// A new shape gets exact facts, but an integer argument that has been seen to change stays a variable. The last
    /// hot variant serves every shape that came before.
    fn hot_facts(&self, tried: &mut Vec<Facts>, config: &LaunchConfig, slots: &[u64]) -> Facts {
        let (exact, is_last) = (self.parameters.observe(config, slots), tried.len() + 1 == MOST_VARIANTS);
        let related = tried.iter().filter(|earlier| is_last || observe::have_one_shape(earlier, &exact));
        let mut facts = related.fold(exact.clone(), observe::join);
        facts.hot = Some(if self.mode == Mode::Eager { 1 } else { self.busy_threads() });
        tried.push(facts.clone());
        facts
    }

    /// One that needs more registers than it can have would be slower, or fail to launch.
    fn add_hot(&self, variant: Variant, config: &LaunchConfig) {
        let spills = self.rough[0].get().is_some_and(|rough| variant.local_bytes() > rough.local_bytes());
        if let Some(free) =
            self.hot.iter().find(|place| place.get().is_none()).filter(|_| !spills && variant.program.fits(config))
        {
            _ = free.set(variant);
        }
    }

    /// For a launch that waits.
    fn compile(&self, facts: Facts) -> Result<Compiled, Failure> {
        let compiled = compile(self.module.clone(), facts, |module| self.generator.generate(module))?;
        self.generated.lock().unwrap_or_else(PoisonError::into_inner).push(compiled.1.clone());
        Ok(compiled)
    }

    /// What launches have waited for since the last call, so that its warnings can be given.
    pub fn take_generated(&self) -> Vec<Generated> {
        std::mem::take(&mut self.generated.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The error of a pass, if one has cost the kernel a hot variant since the last call.
    pub fn take_hot_error(&self) -> Option<Diagnostic> {
        self.delivery.error.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    fn load(&self, (facts, generated, compile_time): Compiled) -> keelback_runtime::Result<Variant> {
        let (started, program) = (Instant::now(), self.generator.load(&generated)?);
        let compile_time = compile_time + started.elapsed();
        let trial = Trial::new(facts.hot.is_some() && self.mode == Mode::Normal && self.rough[0].get().is_some());
        Ok(Variant { checks: self.parameters.checks(&facts), facts, program, compile_time, trial })
    }
}

fn with_facts(mut module: Module, facts: &Facts) -> Module {
    let entry = kern::entry_function(&module).expect("the module has a kernel");
    facts.write(&mut Rewriter::new(&mut module), entry);
    module
}

fn compile(
    module: Module,
    facts: Facts,
    generate: impl FnOnce(Module) -> Result<Generated, Failure>,
) -> Result<Compiled, Failure> {
    let started = Instant::now();
    let generated = generate(with_facts(module, &facts))?;
    Ok((facts, generated, started.elapsed()))
}
