//! Finds out whether a hot variant is slower than the first, by timing a few of the user's own launches with events.
//!
//! No kernel runs an extra time, and no launch waits for a result.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use keelback_runtime::{Event, Result, Stream};

/// How often the hot variant runs before a launch is given to the first, which may take many times as long.
const HEAD_START: u32 = 8;
/// How many pairs of launches must each find the hot variant slower, as a kernel's time may depend on its data.
const PAIRS: usize = 3;
/// The least that counts as slower: as a ratio, and in milliseconds.
const SLOWER: (f32, f32) = (1.03, 0.003);

const OPEN: u8 = 0;
const KEPT: u8 = 1;
const DROPPED: u8 = 2;

pub(super) struct Trial {
    verdict: AtomicU8,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    launches: u32,
    /// The start and end of a launch of the hot variant, and then of one of the first.
    events: Vec<Event>,
    /// The hot variant's time over the first's, for each pair.
    ratios: Vec<f32>,
}

/// A launch that is being timed. No other launch of the variant is, until this is dropped.
pub struct Lap<'a> {
    record: MutexGuard<'a, Record>,
    queue: &'a Stream,
}

impl Trial {
    pub(super) fn new(is_open: bool) -> Trial {
        Trial { verdict: AtomicU8::new(if is_open { OPEN } else { KEPT }), record: Mutex::default() }
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.verdict.load(Relaxed) == OPEN
    }

    #[inline]
    pub(super) fn is_lost(&self) -> bool {
        self.verdict.load(Relaxed) == DROPPED
    }

    pub(super) fn ratios(&self) -> Vec<f32> {
        self.record.try_lock().map(|record| record.ratios.clone()).unwrap_or_default()
    }

    /// The lap that the next launch is to be, if any. A failure of the device is the launch's own to report.
    pub(super) fn next_lap<'a>(&'a self, queue: &'a Stream) -> Option<Lap<'a>> {
        let mut record = self.record.try_lock().ok()?;
        record.launches = record.launches.saturating_add(1);
        if record.launches <= HEAD_START || queue.is_capturing().unwrap_or(true) {
            return None;
        }
        if let [hot_start, hot_end, first_start, first_end] = &record.events[..] {
            if !hot_end.is_done().unwrap_or(true) || !first_end.is_done().unwrap_or(true) {
                return None;
            }
            let times =
                hot_start.elapsed_milliseconds(hot_end).ok().zip(first_start.elapsed_milliseconds(first_end).ok());
            self.verdict.store(times.map_or(KEPT, |(hot, first)| record.judge(hot, first)), Relaxed);
            record.events.clear();
        }
        self.is_open().then_some(Lap { record, queue })
    }
}

impl Record {
    fn judge(&mut self, hot: f32, first: f32) -> u8 {
        self.ratios.push(hot / first);
        match hot > first * SLOWER.0 && hot - first > SLOWER.1 {
            false => KEPT,
            true if self.ratios.len() < PAIRS => OPEN,
            true => DROPPED,
        }
    }
}

impl Lap<'_> {
    pub(super) fn is_of_first_variant(&self) -> bool {
        self.record.events.len() == 2
    }

    /// Puts an event before and after what `launch` puts in the stream.
    pub fn time<T>(mut self, launch: impl FnOnce() -> T) -> T {
        let mark = || -> Result<Event> {
            let event = self.queue.device().create_event(true)?;
            event.record(self.queue).map(|()| event)
        };
        let (start, outcome) = (mark(), launch());
        if let (Ok(start), Ok(end)) = (start, mark()) {
            self.record.events.extend([start, end]);
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdicts(pairs: &[(f32, f32)]) -> Vec<u8> {
        let mut record = Record::default();
        pairs.iter().map(|&(hot, first)| record.judge(hot, first)).collect()
    }

    #[test]
    fn a_hot_variant_is_dropped_only_if_every_pair_finds_it_slower() {
        assert_eq!(verdicts(&[(1.4, 1.0), (2.8, 2.0), (0.7, 0.5)]), [OPEN, OPEN, DROPPED]);
        assert_eq!(verdicts(&[(1.4, 1.0), (1.0, 1.0)]), [OPEN, KEPT]);
        assert_eq!(verdicts(&[(0.006, 0.004)]), [KEPT]);
    }
}
