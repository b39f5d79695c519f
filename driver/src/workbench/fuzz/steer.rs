//! Chooses seeds whose kernels are likely to make a pass fire.
//!
//! A kernel is a function of its seed alone, so that a failure can be repeated. Writing one costs far less than
//! compiling it, so several are written, and the one is kept whose choices have most often gone with a firing.

use rustc_hash::FxHashMap;

use crate::workbench::RandomKernel;

const CANDIDATES: u64 = 24;
/// One kernel in so many is taken as it comes, or the first way to fire that is found would be the only one.
const UNSTEERED_EVERY: usize = 4;
/// Some of those are loop nests, which are too rare to be met by chance in a short run.
const NEST_EVERY: usize = 2 * UNSTEERED_EVERY;
/// A kernel is judged by so many of its features, the most promising.
const TELLING_FEATURES: usize = 6;
/// A feature starts out as if it had been in so many kernels of the usual kind.
const PRIOR_KERNELS: f64 = 3.0;

#[derive(Clone, Copy, Default)]
struct Tally {
    kernels: f64,
    firings: f64,
}

pub(super) struct Steering {
    is_on: bool,
    next_seed: u64,
    chosen: usize,
    all: Tally,
    features: FxHashMap<u64, Tally>,
}

impl Steering {
    /// If it is off, the seeds are consecutive. Either way, `seed` is the first.
    pub(super) fn new(seed: u64, is_on: bool) -> Steering {
        Steering { is_on, next_seed: seed, chosen: 0, all: Tally::default(), features: FxHashMap::default() }
    }

    pub(super) fn choose(&mut self) -> u64 {
        if self.is_on && self.chosen % NEST_EVERY == NEST_EVERY / 2 {
            self.next_seed = RandomKernel::next_nest(self.next_seed);
        }
        let (first, is_steered) = (self.next_seed, self.is_on && !self.chosen.is_multiple_of(UNSTEERED_EVERY));
        self.chosen += 1;
        self.next_seed = first.wrapping_add(if is_steered { CANDIDATES } else { 1 });
        let seeds = (0..CANDIDATES).filter(|_| is_steered).map(|offset| first.wrapping_add(offset));
        seeds.map(|seed| (seed, self.promise(seed))).max_by(|a, b| a.1.total_cmp(&b.1)).map_or(first, |best| best.0)
    }

    /// Until the pass has fired, the features that have been tried least are the most promising.
    fn promise(&self, seed: u64) -> f64 {
        let usual = (self.all.firings + 0.5) / (self.all.kernels + 1.0);
        let rate = |feature| {
            let Tally { kernels, firings } = self.features.get(feature).copied().unwrap_or_default();
            (firings + PRIOR_KERNELS * usual) / (kernels + PRIOR_KERNELS)
        };
        let mut rates: Vec<f64> = RandomKernel::standalone(seed).features.iter().map(rate).collect();
        rates.sort_unstable_by(|a, b| b.total_cmp(a));
        rates.iter().take(TELLING_FEATURES).sum()
    }

    pub(super) fn learn(&mut self, seed: u64, has_fired: bool) {
        if !self.is_on {
            return;
        }
        let add = |tally: &mut Tally| {
            (tally.kernels, tally.firings) = (tally.kernels + 1.0, tally.firings + f64::from(has_fired))
        };
        add(&mut self.all);
        for feature in RandomKernel::standalone(seed).features {
            add(self.features.entry(feature).or_default());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{RandomKernel, Steering};

    #[test]
    fn a_rare_construct_becomes_common() {
        let fires = |seed| RandomKernel::standalone(seed).source.contains("cuda.popc(");
        let count = |is_on| {
            let mut steering = Steering::new(0, is_on);
            let mut step = || {
                let seed = steering.choose();
                steering.learn(seed, fires(seed));
                fires(seed)
            };
            (0..200).filter(|_| step()).count()
        };
        assert!(count(true) > 3 * count(false).max(1), "{} against {}", count(true), count(false));
    }
}
