//! One kernel, compiled several times over for what is true of its launches.
//!
//! The first launch compiles a variant for facts that seldom change: sizes fit 32 bits, arrays do not overlap. A launch
//! that breaks them gets a variant that promises less, and after a few such the general code. Once a kernel has run
//! much, another thread compiles a *hot* variant for its exact sizes; no launch waits for that. A large first launch of
//! a few threads with long loops starts with the hot variant instead. Where passes have left decisions to measurement,
//! a trial then times further candidates on the user's launches.

mod background;
mod observe;
mod tournament;
mod trial;
mod variant;
mod workshop;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

pub use background::wait_for_hot_variants;
use keelback_dialects::kern;
use keelback_ir::{Diagnostic, Module};
use keelback_passes::analysis::Facts;
use keelback_passes::analysis::cost::LoopProfile;
use keelback_runtime::{Device, LaunchConfig, Stream, Target};
use observe::{Checks, Parameters};
use tournament::{Entrant, Standings};
pub use trial::Lap;
use trial::Trial;
pub use variant::Variant;
use variant::{Compiled, with_facts};
use workshop::{Parcel, Workshop};

use super::generate::URGENT;
use super::{Failure, Generated, Generator, Typed};
use crate::Options;
use crate::program::Argument;

/// Of each kind, for one signature and device.
const MOST_VARIANTS: usize = 4;
/// A hot variant that spills no more bytes than these may still be many times as fast, so timing judges it.
const MOST_SPILLED: u32 = 128;
/// How many threads a kernel must have run to be hot. Each further hot variant takes eight times as many.
const HOT_THREADS: u64 = 1 << 21;
/// How many threads one counts for, by how deep the kernel's loops nest.
const LOOP_WEIGHTS: [u64; 3] = [1, 128, 1024];

/// What `KEELBACK_SPECIALIZE` asks for, unless it is `0`.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// On CUDA, or with `measure` on any target.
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
            Ok("measure") => Some(Mode::Normal),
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

/// What [`Variants::find`] gives.
pub enum Found<'a> {
    Variant(&'a Variant),
    /// The launch is to use the code that was compiled without facts.
    General,
    /// [`Variants::update`] has work to do first.
    Unknown,
}

/// The variants of one signature on one device.
pub struct Variants {
    mode: Mode,
    workshop: Arc<Workshop>,
    /// What launches have waited for, until it is taken.
    generated: Mutex<Vec<Generated>>,
    parameters: Parameters,
    loops: LoopProfile,
    rough: [OnceLock<(Checks, Variant)>; MOST_VARIANTS],
    hot: [OnceLock<Box<Trial>>; MOST_VARIANTS],
    /// How many more threads may run in rough variants before a hot one is compiled.
    fuel: AtomicU64,
    /// The facts of every hot variant that was asked for, kept or not. Locked while variants are added.
    tried: Mutex<Vec<Facts>>,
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
            workshop: Workshop::new(module.clone(), generator),
            generated: Mutex::default(),
            rough: Default::default(),
            hot: Default::default(),
            fuel: AtomicU64::new(match mode {
                Mode::Eager => 0,
                Mode::First => u64::MAX,
                _ => HOT_THREADS,
            }),
            tried: Mutex::default(),
        })
    }

    /// Those compiled so far: the hot ones, with each shape's best first, and then the others.
    pub fn all(&self) -> impl Iterator<Item = &Variant> {
        self.trials().flat_map(Trial::all).chain(self.rough().map(|(_, variant)| variant))
    }

    #[inline]
    fn trials(&self) -> impl Iterator<Item = &Trial> {
        self.hot.iter().map_while(OnceLock::get).map(|trial| &**trial)
    }

    #[inline]
    fn rough(&self) -> impl Iterator<Item = &(Checks, Variant)> {
        self.rough.iter().map_while(OnceLock::get)
    }

    /// The variant for a launch among those that are loaded, for when [`Variants::update`] must not use the device.
    pub fn loaded(&self, config: &LaunchConfig, slots: &[u64]) -> Option<&Variant> {
        self.matching(config, slots).filter(|variant| variant.program().fits(config))
    }

    #[inline]
    fn matching(&self, config: &LaunchConfig, slots: &[u64]) -> Option<&Variant> {
        let hot = self.trials().filter(|trial| trial.checks.hold(config, slots)).find_map(Trial::leader);
        hot.or_else(|| self.matching_rough(config, slots))
    }

    #[inline]
    fn matching_rough(&self, config: &LaunchConfig, slots: &[u64]) -> Option<&Variant> {
        self.rough().find(|(checks, _)| checks.hold(config, slots)).map(|(_, variant)| variant)
    }

    /// The variant to launch in place of the one that was found, and the lap if that launch is to be timed.
    #[inline]
    pub fn with_trial<'a: 'q, 'q>(
        &'a self,
        found: &'a Variant,
        (config, slots, queue): (&LaunchConfig, &[u64], &'q Stream),
    ) -> (&'a Variant, Option<Lap<'q>>) {
        let open = self.trials().enumerate().find(|(_, trial)| trial.is_open() && trial.checks.hold(config, slots));
        let Some((number, trial)) = open else { return (found, None) };
        let first = self.matching_rough(config, slots).filter(|first| first.program().fits(config));
        let order = |errand| {
            let any = trial.all().next().expect("a trial starts with a candidate");
            self.workshop.order(number, any.facts().clone(), errand);
        };
        trial.next_lap(first, (config, queue), order).map_or((found, None), |(variant, lap)| (variant, Some(lap)))
    }

    /// The code for a launch. It takes no lock, and for up to 32 arrays allocates nothing.
    #[inline]
    pub fn find(&self, config: &LaunchConfig, slots: &[u64]) -> Found<'_> {
        let Some(variant) = self.matching(config, slots) else {
            return if self.rough[MOST_VARIANTS - 1].get().is_some() { Found::General } else { Found::Unknown };
        };
        if self.workshop.has_parcels() {
            return Found::Unknown;
        }
        if is_cold(variant) {
            // Launches on several threads may miss each other's counts, which only delays the hot variant.
            let fuel = self.fuel.load(Ordering::Relaxed).saturating_sub(self.work(config));
            if fuel == 0 {
                return Found::Unknown;
            }
            self.fuel.store(fuel, Ordering::Relaxed);
        }
        if variant.program().fits(config) { Found::Variant(variant) } else { Found::General }
    }

    fn work(&self, config: &LaunchConfig) -> u64 {
        let weight = LOOP_WEIGHTS[self.loops.depth.min(LOOP_WEIGHTS.len() - 1)];
        config.blocks().saturating_mul(config.threads_per_block() * weight).min(u64::from(u32::MAX))
    }

    fn busy_threads(&self) -> i64 {
        Facts::BUSY_THREADS * i64::from(self.workshop.generator.device.info().multiprocessors)
    }

    /// Compiles or loads what the launch needs, and gives its variant, or `None` for the general code.
    #[cold]
    pub fn update(&self, config: &LaunchConfig, slots: &[u64]) -> Result<Option<&Variant>, Failure> {
        let _urgent = URGENT.read();
        self.workshop.generator.device.info().limits.check(config)?;
        let mut tried = self.tried.lock().unwrap_or_else(PoisonError::into_inner);
        for parcel in self.workshop.take_parcels() {
            // What serves now goes on serving if the new variant cannot be had.
            let load = |compiled: Option<Compiled>| self.load(compiled?).ok();
            match parcel {
                Parcel::Leader(standings, compiled) => {
                    load(compiled).into_iter().for_each(|leader| self.add_hot(leader, standings.clone()));
                    self.fuel.store(HOT_THREADS << (3 * tried.len()), Ordering::Relaxed);
                }
                Parcel::Challenger { trial, place, compiled } => {
                    let trial = self.trials().nth(trial).expect("a trial asked for it");
                    trial.deliver(place, load(compiled).inspect(|it| self.drop_if_short_of_registers(it)));
                }
            }
        }
        if self.mode == Mode::Eager && tried.len() < MOST_VARIANTS && self.matching(config, slots).is_none_or(is_cold) {
            let facts = self.hot_facts(&mut tried, config, slots);
            self.add_hot(self.load(self.compile(facts)?)?, Standings::default());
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
                self.workshop.order_leader(self.hot_facts(&mut tried, config, slots));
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
        let rough = with_facts(&self.workshop.module, &self.parameters.observe_roughly(config, slots));
        let is_cached = self.workshop.generator.is_cached(rough.clone());
        if is_cached == Some(true) {
            return Ok(());
        }
        let facts = self.hot_facts(tried, config, slots);
        self.fuel.store(HOT_THREADS << 3, Ordering::Relaxed);
        let standings = self.workshop.recall(&facts);
        let Entrant::Hot(choices) = standings.leader.clone() else { return Ok(()) };
        // The rough variant serves if the hot one cannot be had, and reports any error that is the kernel's.
        let Ok(hot) = self.compile(facts.with_choices(choices)).map_err(|failure| self.workshop.note(failure)) else {
            return Ok(());
        };
        let Ok(hot) = self.load(hot) else { return Ok(()) };
        if hot.local_bytes() > MOST_SPILLED {
            self.add_rough(launch)?;
        } else if is_cached.is_some() {
            // A later process may have other sizes.
            let generator = self.workshop.generator.clone();
            background::spawn(move || drop(generator.generate_for_later(rough)));
        }
        self.add_hot(hot, standings);
        Ok(())
    }

    fn add_rough(&self, (config, slots): (&LaunchConfig, &[u64])) -> Result<(), Failure> {
        if let Some(free) = self.rough.iter().find(|place| place.get().is_none()) {
            let earlier = self.rough().map(|(_, variant)| variant.facts());
            let facts = earlier.fold(self.parameters.observe_roughly(config, slots), observe::join);
            _ = free.set((self.parameters.checks(&facts), self.load(self.compile(facts)?)?));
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
        facts.capability = self.workshop.generator.capability();
        tried.push(facts.clone());
        facts
    }

    fn add_hot(&self, leader: Variant, standings: Standings) {
        self.drop_if_short_of_registers(&leader);
        if let Some(free) = self.hot.iter().find(|place| place.get().is_none()) {
            let checks = self.parameters.checks(leader.facts());
            _ = free.set(Box::new(Trial::new(checks, leader, standings, self.mode == Mode::Normal)));
        }
    }

    /// A hot variant that needs more registers than it can have would be slower, or fail to launch.
    fn drop_if_short_of_registers(&self, variant: &Variant) {
        let usual = self.rough().map(|(_, first)| first).chain(self.all()).next();
        let spills = usual.is_some_and(|usual| variant.local_bytes() > usual.local_bytes() + MOST_SPILLED);
        let block = variant.facts().block().map(|block| LaunchConfig::new([1; 3], block.map(|size| size as u32)));
        if spills || block.is_some_and(|config| !variant.program().fits(&config)) {
            variant.mark_dropped();
        }
    }

    /// For a launch that waits.
    fn compile(&self, facts: Facts) -> Result<Compiled, Failure> {
        let compiled = Compiled::new(&self.workshop.module, facts, |module| self.workshop.generator.generate(module))?;
        self.generated.lock().unwrap_or_else(PoisonError::into_inner).push(compiled.generated.clone());
        Ok(compiled)
    }

    /// What launches have waited for since the last call, so that its warnings can be given.
    pub fn take_generated(&self) -> Vec<Generated> {
        std::mem::take(&mut self.generated.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The error of a pass, if one has cost the kernel a hot variant since the last call.
    pub fn take_hot_error(&self) -> Option<Diagnostic> {
        self.workshop.take_error()
    }

    fn load(&self, compiled: Compiled) -> keelback_runtime::Result<Variant> {
        compiled.load(&self.workshop.generator)
    }
}

fn is_cold(variant: &Variant) -> bool {
    variant.facts().hot.is_none()
}
