//! The cache of analyses.

use std::any::{Any, TypeId};
use std::rc::Rc;

use keelback_ir::{Module, Op};
use rustc_hash::FxHashMap;

use super::{Anchor, Context};

/// Facts about one op and all inside it. Ask for them with [`Context::analysis`].
pub trait Analysis: Any {
    /// The kind of op that it is of. Asking it of another ends the pass with an error.
    const ANCHOR: Anchor = Anchor::Any;

    fn compute(module: &Module, op: Op, cx: &mut Context) -> Self;
}

#[derive(Default)]
pub(super) struct Cache {
    /// Each result, with the last revision of the module that it is known to hold for.
    entries: FxHashMap<(TypeId, Op), (u64, Rc<dyn Any>)>,
}

impl Cache {
    pub(super) fn get<A: Analysis>(&self, op: Op, revision: u64) -> Option<Rc<A>> {
        let (_, found) = self.entries.get(&(TypeId::of::<A>(), op)).filter(|(known, _)| *known == revision)?;
        found.clone().downcast().ok()
    }

    pub(super) fn insert<A: Analysis>(&mut self, op: Op, revision: u64, analysis: Rc<A>) {
        self.entries.insert((TypeId::of::<A>(), op), (revision, analysis));
    }

    /// Ends a pass that took the module through `revisions`.
    pub(super) fn keep_only(&mut self, preserved: &[TypeId], revisions: std::ops::Range<u64>) {
        self.entries.retain(|(kind, _), (known, _)| {
            if *known >= revisions.start && preserved.contains(kind) {
                *known = revisions.end;
            }
            *known == revisions.end
        });
    }
}
