//! What the threads that compile a kernel's hot variants share with its launches.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use keelback_ir::{Diagnostic, Module};
use keelback_passes::analysis::Facts;

use super::background;
use super::tournament::{Entrant, Standings};
use super::trial::Errand;
use super::variant::{Compiled, with_facts};
use crate::jit::{Failure, Generator};

pub(super) struct Workshop {
    /// Just past type inference.
    pub(super) module: Module,
    pub(super) generator: Generator,
    has_parcels: AtomicBool,
    parcels: Mutex<Vec<Parcel>>,
    /// Why a pass failed on a hot variant, until it is taken.
    error: Mutex<Option<Diagnostic>>,
}

/// What another thread has made, if anything, for the next launch to load.
pub(super) enum Parcel {
    /// The best that is known for a new shape.
    Leader(Standings, Option<Compiled>),
    Challenger {
        trial: usize,
        place: usize,
        compiled: Option<Compiled>,
    },
}

impl Workshop {
    pub(super) fn new(module: Module, generator: Generator) -> Arc<Workshop> {
        let (has_parcels, parcels, error) = Default::default();
        Arc::new(Workshop { module, generator, has_parcels, parcels, error })
    }

    /// What earlier processes have measured for these facts on this kind of device.
    pub(super) fn recall(&self, facts: &Facts) -> Standings {
        let text = self.generator.recall(|| with_facts(&self.module, facts));
        text.and_then(|text| text.parse().ok()).unwrap_or_default()
    }

    pub(super) fn order_leader(self: &Arc<Self>, facts: Facts) {
        let this = self.clone();
        background::spawn(move || {
            let standings = this.recall(&facts);
            let compiled = match standings.leader.clone() {
                Entrant::First => None,
                Entrant::Hot(choices) => this.compile(facts.with_choices(choices)),
            };
            this.send(Parcel::Leader(standings, compiled));
        });
    }

    /// For the trial of this number. `facts` are those of any of its candidates.
    pub(super) fn order(self: &Arc<Self>, trial: usize, facts: Facts, errand: Errand) {
        let this = self.clone();
        background::spawn(move || match errand {
            Errand::Compile(place, choices) => {
                this.send(Parcel::Challenger { trial, place, compiled: this.compile(facts.with_choices(choices)) });
            }
            Errand::Remember(standings) => {
                let facts = facts.with_choices(Default::default());
                this.generator.remember(|| with_facts(&this.module, &facts), &standings.to_string());
            }
        });
    }

    fn compile(&self, facts: Facts) -> Option<Compiled> {
        let compiled = Compiled::new(&self.module, facts, |module| self.generator.generate_for_later(module));
        compiled.map_err(|failure| self.note(failure)).ok()
    }

    fn send(&self, parcel: Parcel) {
        let mut parcels = self.parcels.lock().unwrap_or_else(PoisonError::into_inner);
        parcels.push(parcel);
        self.has_parcels.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub(super) fn has_parcels(&self) -> bool {
        self.has_parcels.load(Ordering::Relaxed)
    }

    pub(super) fn take_parcels(&self) -> Vec<Parcel> {
        let mut parcels = self.parcels.lock().unwrap_or_else(PoisonError::into_inner);
        self.has_parcels.store(false, Ordering::Relaxed);
        std::mem::take(&mut parcels)
    }

    /// A device may refuse a hot variant, but a pass that fails on one has a fault that its author must hear of.
    pub(super) fn note(&self, failure: Failure) {
        if let Failure::Compiler(error) = failure
            && error.category() == Some(keelback_passes::INTERNAL_ERROR)
        {
            *self.error.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
        }
    }

    pub(super) fn take_error(&self) -> Option<Diagnostic> {
        self.error.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}
