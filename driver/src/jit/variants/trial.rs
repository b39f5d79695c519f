//! The hot variants for one shape, and the events that time a few of the user's own launches to choose among them.
//!
//! No kernel runs an extra time, and no launch waits for a result.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, MutexGuard, OnceLock};

use keelback_runtime::{Event, LaunchConfig, Result, Stream};

use super::Variant;
use super::observe::Checks;
use super::tournament::{Choices, Entrant, MOST_CANDIDATES, Standings, Step, Tournament};

/// The place of the leader, when that is the first variant.
const FIRST: usize = MOST_CANDIDATES;

pub(super) struct Trial {
    pub(super) checks: Checks,
    /// In the order in which they were asked for. `None` for one that failed to compile or load.
    candidates: [OnceLock<Option<Variant>>; MOST_CANDIDATES],
    leader: AtomicUsize,
    is_open: AtomicBool,
    progress: Mutex<Progress>,
}

struct Progress {
    tournament: Tournament,
    /// The start and end of each launch of the heat so far.
    laps: Vec<[Event; 2]>,
    /// How many candidates the tournament has been told of.
    entered: usize,
    /// Whether the standings have changed since they were last remembered.
    has_news: bool,
    /// The device could not time a launch.
    has_failed: bool,
}

/// Work for another thread.
pub(super) enum Errand {
    /// For [`Trial::deliver`], at this place.
    Compile(usize, Choices),
    Remember(Standings),
}

/// A launch that is being timed. No other launch of the shape is, until this is dropped.
pub struct Lap<'a> {
    progress: MutexGuard<'a, Progress>,
    queue: &'a Stream,
}

impl Trial {
    /// `variant` is the leader of `standings`. Unless `is_open`, nothing challenges it.
    pub(super) fn new(checks: Checks, variant: Variant, standings: Standings, is_open: bool) -> Trial {
        let mut tournament = Tournament::new(standings, variant.decisions(), variant.compile_time());
        if variant.is_dropped() {
            tournament.replace_leader(Entrant::First);
        }
        let progress = Progress { tournament, laps: vec![], entered: 1, has_news: false, has_failed: false };
        let trial = Trial {
            checks,
            candidates: Default::default(),
            leader: AtomicUsize::new(if variant.is_dropped() { FIRST } else { 0 }),
            is_open: is_open.into(),
            progress: progress.into(),
        };
        trial.deliver(0, Some(variant));
        trial
    }

    /// `None` if that is the first variant.
    #[inline]
    pub(super) fn leader(&self) -> Option<&Variant> {
        self.candidates.get(self.leader.load(Acquire))?.get()?.as_ref()
    }

    /// From the leader on.
    pub(super) fn all(&self) -> impl Iterator<Item = &Variant> {
        let leader = self.leader();
        let others = self.candidates().filter(move |&it| leader.is_none_or(|leader| !std::ptr::eq(leader, it)));
        leader.into_iter().chain(others)
    }

    fn candidates(&self) -> impl Iterator<Item = &Variant> {
        self.candidates.iter().map_while(OnceLock::get).flatten()
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    pub(super) fn deliver(&self, place: usize, candidate: Option<Variant>) {
        _ = self.candidates[place].set(candidate);
    }

    /// Counts a launch, and gives its variant and lap if it is to be timed. `first` is the first variant that it could use.
    pub(super) fn next_lap<'a: 'q, 'q>(
        &'a self,
        first: Option<&'a Variant>,
        (config, queue): (&LaunchConfig, &'q Stream),
        run: impl Fn(Errand),
    ) -> Option<(&'a Variant, Lap<'q>)> {
        let mut progress = self.progress.try_lock().ok()?;
        self.enter_delivered(&mut progress);
        let step = progress.tournament.next(first.is_some());
        if progress.has_failed || step == Step::Finish {
            self.is_open.store(false, Relaxed);
        }
        // A later process compiles nothing for a first variant that leads, and so could not go on with the tournament.
        let standings = progress.tournament.standings();
        if progress.has_news && (standings.leader != Entrant::First || step == Step::Finish) {
            run(Errand::Remember(standings.clone()));
            progress.has_news = false;
        }
        match step {
            Step::Compile(choices) => run(Errand::Compile(progress.entered, choices)),
            // A graph would keep the challenger and the events.
            Step::Time if !progress.has_failed && !queue.is_capturing().unwrap_or(true) => {
                let next = progress.tournament.heat().nth(progress.laps.len()).map(|it| self.variant_of(it, first));
                if let Some(variant) = next {
                    return variant.filter(|it| it.program().fits(config)).map(|it| (it, Lap { progress, queue }));
                }
                // A failure of the device is the launch's own to report.
                progress.has_failed = self.collect(&mut progress, first).is_err();
            }
            _ => {}
        }
        None
    }

    fn enter_delivered(&self, progress: &mut Progress) {
        let Some(delivered) = self.candidates.get(progress.entered).and_then(OnceLock::get) else { return };
        progress.entered += 1;
        match delivered.as_ref().filter(|candidate| !candidate.is_dropped()) {
            Some(candidate) => progress.tournament.enter(candidate.decisions(), candidate.compile_time()),
            None => {
                progress.tournament.refuse();
                progress.has_news = true;
            }
        }
    }

    fn place_of(&self, entrant: &Entrant) -> usize {
        let Entrant::Hot(choices) = entrant else { return FIRST };
        let is_it = |candidate: &Option<Variant>| candidate.as_ref().is_some_and(|it| it.facts().choices == *choices);
        self.candidates.iter().map_while(OnceLock::get).position(is_it).unwrap_or(FIRST)
    }

    fn variant_of<'a>(&'a self, entrant: &Entrant, first: Option<&'a Variant>) -> Option<&'a Variant> {
        self.candidates.get(self.place_of(entrant)).map_or(first, |place| place.get()?.as_ref())
    }

    /// Reports the heat's times, if the device has run all of it.
    fn collect(&self, progress: &mut Progress, first: Option<&Variant>) -> Result<()> {
        for [_, end] in progress.laps.iter().rev() {
            if !end.is_done()? {
                return Ok(());
            }
        }
        let times = progress.laps.drain(..).map(|[start, end]| start.elapsed_milliseconds(&end));
        let times = times.collect::<Result<Vec<f32>>>()?;
        for (entrant, &milliseconds) in progress.tournament.heat().zip(&times) {
            self.variant_of(entrant, first).inspect(|variant| variant.note_time(milliseconds));
        }
        if progress.tournament.report(&times) {
            let Standings { leader, beaten } = progress.tournament.standings();
            self.leader.store(self.place_of(leader), Release);
            let is_beaten = |variant: &&Variant| beaten.contains(&Entrant::Hot(variant.facts().choices.clone()));
            self.candidates().filter(is_beaten).for_each(Variant::mark_dropped);
            progress.has_news = true;
        }
        Ok(())
    }
}

impl Lap<'_> {
    /// Puts an event before and after what `launch` puts in the stream.
    pub fn time<T, E>(mut self, launch: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let events = [(); 2].map(|()| self.queue.device().create_event(true));
        let [Ok(start), Ok(end)] = events else {
            self.progress.has_failed = true;
            return launch();
        };
        let (started, launched) = (start.record(self.queue), launch()?);
        match started.and_then(|()| end.record(self.queue)) {
            Ok(()) => self.progress.laps.push([start, end]),
            Err(_) => self.progress.has_failed = true,
        }
        Ok(launched)
    }
}
