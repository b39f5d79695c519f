//! Which of a hot kernel's candidates to compile, time and keep. It knows no device: it is told times, and says what to do.
//!
//! The *leader* serves the launches. One *challenger* at a time is timed against it, in pairs of launches: the first
//! variant, and then the candidates that differ from the leader in one [`Decision`].

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use keelback_passes::Decision;
use keelback_passes::analysis::Facts;

/// The most that are compiled for one shape, by all the processes that share a cache.
pub(super) const MOST_CANDIDATES: usize = 6;
/// How often the leader runs before a launch is given to the first variant, which may take many times as long.
const HEAD_START: u64 = 8;
/// Another candidate is compiled only once the kernel has run for this share of the time that compiling has taken.
const EARNED: f32 = 0.1;
/// How many pairs a challenger must win, as a kernel's time may depend on its data.
const WINS: usize = 3;
/// How many pairs put it out. Its first launch may be slow for its cold caches.
const LOSSES: usize = 2;
/// The least that counts as slower: as a ratio, and in milliseconds. Events around one launch are off by a microsecond or two.
const SLOWER: (f32, f32) = (1.03, 0.002);
/// What no cold cache explains, so that one pair is enough.
const FAR_SLOWER: (f32, f32) = (1.2, 0.05);

/// As in [`Facts::choices`].
pub(super) type Choices = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Entrant {
    First,
    Hot(Choices),
}

/// What is known so far. The disk cache keeps it as text.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Standings {
    pub(super) leader: Entrant,
    pub(super) beaten: Vec<Entrant>,
}

impl Default for Standings {
    fn default() -> Standings {
        Standings { leader: Entrant::Hot(Choices::new()), beaten: vec![] }
    }
}

/// What a launch is to do.
#[derive(Debug, PartialEq)]
pub(super) enum Step {
    /// Only run the leader.
    Run,
    /// Have this compiled, and [`Tournament::enter`] it or [`Tournament::refuse`] it once it is there.
    Compile(Choices),
    /// Time a launch of each of the [`Tournament::heat`], and [`Tournament::report`] the times once they are known.
    Time,
    Finish,
}

enum Phase {
    Idle,
    Compiling(Choices),
    /// With no rival, the leader's time is not known yet.
    Clocking,
    Duel(Duel),
}

struct Duel {
    challenger: Entrant,
    /// The candidates to try next if it wins.
    neighbours: Vec<Choices>,
    wins: usize,
    losses: usize,
}

pub(super) struct Tournament {
    standings: Standings,
    /// Those of the last hot leader.
    neighbours: Vec<Choices>,
    phase: Phase,
    launches: u64,
    leader_milliseconds: Option<f32>,
    compile_time: Duration,
}

impl Tournament {
    /// The leader of `standings` has been compiled, and its passes came to `decisions`.
    pub(super) fn new(standings: Standings, decisions: &[Decision], compile_time: Duration) -> Tournament {
        let neighbours = match &standings.leader {
            Entrant::Hot(choices) => neighbours(choices, decisions),
            Entrant::First => vec![],
        };
        Tournament { standings, neighbours, phase: Phase::Idle, launches: 0, leader_milliseconds: None, compile_time }
    }

    pub(super) fn standings(&self) -> &Standings {
        &self.standings
    }

    pub(super) fn replace_leader(&mut self, leader: Entrant) {
        self.standings.beaten.retain(|beaten| *beaten != leader);
        self.standings.beaten.push(std::mem::replace(&mut self.standings.leader, leader));
    }

    /// Counts a launch. `has_first` says whether a first variant could serve it.
    pub(super) fn next(&mut self, has_first: bool) -> Step {
        self.launches += 1;
        match self.phase {
            _ if self.launches <= HEAD_START => Step::Run,
            Phase::Compiling(_) => Step::Run,
            Phase::Clocking | Phase::Duel(_) => Step::Time,
            Phase::Idle if has_first && self.entrants().all(|entrant| *entrant != Entrant::First) => {
                self.challenge(Entrant::First, self.neighbours.clone());
                Step::Time
            }
            Phase::Idle => self.next_candidate(),
        }
    }

    fn next_candidate(&mut self) -> Step {
        let tried =
            || self.entrants().filter_map(|it| if let Entrant::Hot(choices) = it { Some(choices) } else { None });
        let untried = self.neighbours.iter().find(|&choices| tried().all(|other| other != choices));
        let Some(choices) = untried.filter(|_| tried().count() < MOST_CANDIDATES) else { return Step::Finish };
        let Some(milliseconds) = self.leader_milliseconds else {
            self.phase = Phase::Clocking;
            return Step::Time;
        };
        if self.launches as f32 * milliseconds < EARNED * 1e3 * self.compile_time.as_secs_f32() {
            return Step::Run;
        }
        self.phase = Phase::Compiling(choices.clone());
        Step::Compile(choices.clone())
    }

    fn entrants(&self) -> impl Iterator<Item = &Entrant> {
        [&self.standings.leader].into_iter().chain(&self.standings.beaten)
    }

    fn challenge(&mut self, challenger: Entrant, neighbours: Vec<Choices>) {
        self.phase = Phase::Duel(Duel { challenger, neighbours, wins: 0, losses: 0 });
    }

    /// The candidate that was asked for is ready.
    pub(super) fn enter(&mut self, decisions: &[Decision], compile_time: Duration) {
        if let Phase::Compiling(choices) = &self.phase {
            self.compile_time += compile_time;
            self.challenge(Entrant::Hot(choices.clone()), neighbours(choices, decisions));
        }
    }

    /// The candidate that was asked for cannot run.
    pub(super) fn refuse(&mut self) {
        if let Phase::Compiling(choices) = std::mem::replace(&mut self.phase, Phase::Idle) {
            self.standings.beaten.push(Entrant::Hot(choices));
        }
    }

    /// Those to be timed, in order. They take turns to go first, so that work that grows or shrinks favours neither.
    pub(super) fn heat(&self) -> impl Iterator<Item = &Entrant> {
        let leader = Some(&self.standings.leader);
        let pair = match &self.phase {
            Phase::Duel(duel) if duel.goes_first() => [Some(&duel.challenger), leader],
            Phase::Duel(duel) => [leader, Some(&duel.challenger)],
            _ => [leader, None],
        };
        pair.into_iter().flatten()
    }

    /// Takes the heat's times in milliseconds, and says whether the standings have changed.
    pub(super) fn report(&mut self, times: &[f32]) -> bool {
        let (Phase::Duel(mut duel), &[early, late]) = (std::mem::replace(&mut self.phase, Phase::Idle), times) else {
            self.leader_milliseconds = times.first().copied();
            return false;
        };
        let (leader, challenger) = if duel.goes_first() { (late, early) } else { (early, late) };
        self.leader_milliseconds = Some(leader.min(challenger));
        let exceeds = |slow: f32, fast: f32, (ratio, margin): (f32, f32)| slow > fast * ratio && slow - fast > margin;
        if exceeds(leader, challenger, SLOWER) {
            duel.wins += 1;
        } else {
            duel.losses += if exceeds(challenger, leader, FAR_SLOWER) { LOSSES } else { 1 };
        }
        if duel.wins == WINS {
            self.neighbours = duel.neighbours;
            self.replace_leader(duel.challenger);
        } else if duel.losses >= LOSSES {
            self.standings.beaten.push(duel.challenger);
        } else {
            self.phase = Phase::Duel(duel);
        }
        matches!(self.phase, Phase::Idle)
    }
}

impl Duel {
    fn goes_first(&self) -> bool {
        (self.wins + self.losses) % 2 == 1
    }
}

/// The choices that differ in one decision. The decisions after it may be others then, so they are left to the passes.
fn neighbours(choices: &Choices, decisions: &[Decision]) -> Vec<Choices> {
    let (mut earlier, mut found) = (Choices::new(), vec![]);
    for Decision { name, options, .. } in decisions {
        let with = |position: usize| {
            let unusual = (position > 0).then(|| (name.clone(), options[position].clone()));
            earlier.clone().into_iter().chain(unusual).collect::<Choices>()
        };
        let taken = options.iter().position(|option| Some(option) == choices.get(name)).unwrap_or(0);
        found.extend((0..options.len()).filter(|&position| position != taken).map(with));
        earlier = with(taken);
    }
    found
}

const FIRST: &str = "first";

/// A line for each entrant, from the leader on.
impl fmt::Display for Standings {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        [&self.leader].into_iter().chain(&self.beaten).try_for_each(|entrant| match entrant {
            Entrant::First => writeln!(f, "{FIRST}"),
            Entrant::Hot(choices) => writeln!(f, "{}", Facts::default().with_choices(choices.clone())),
        })
    }
}

impl FromStr for Standings {
    type Err = String;

    fn from_str(text: &str) -> Result<Standings, String> {
        let mut entrants = text.lines().map(|line| match line {
            FIRST => Ok(Entrant::First),
            _ => line.parse().map(|facts: Facts| Entrant::Hot(facts.choices)),
        });
        let leader = entrants.next().ok_or("there is no leader")??;
        Ok(Standings { leader, beaten: entrants.collect::<Result<_, _>>()? })
    }
}

#[cfg(test)]
mod tests;
