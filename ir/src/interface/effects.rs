//! What an op does to memory, for each operand.

use smallvec::SmallVec;

use crate::{Module, Op, OpDef, Traits, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EffectKind {
    Read,
    Write,
    /// It reads and writes in one step, which other threads may wait for.
    Atomic,
    /// It may do anything, such as wait, print or end the thread.
    Unknown,
}

/// One thing that an op does beside giving its results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Effect {
    pub op: Op,
    pub kind: EffectKind,
    /// The array or address whose allocation it reaches; `None` for any memory.
    pub memory: Option<Value>,
}

impl Effect {
    pub fn may_read(&self) -> bool {
        self.kind != EffectKind::Write
    }

    pub fn may_write(&self) -> bool {
        self.kind != EffectKind::Read
    }

    /// Whether other threads may act on it or be waited for, so that no access may pass it.
    pub fn may_synchronize(&self) -> bool {
        matches!(self.kind, EffectKind::Atomic | EffectKind::Unknown)
    }
}

/// Each mask has a bit for each operand.
#[derive(Clone, Copy)]
pub(super) struct Declared {
    reads: u32,
    writes: u32,
    updates: u32,
    fills_result: bool,
}

impl Declared {
    pub(super) const NONE: Declared = Declared { reads: 0, writes: 0, updates: 0, fills_result: false };

    const fn changes_memory(self) -> bool {
        self.writes | self.updates != 0 || self.fills_result
    }
}

/// An op that declares any of these does nothing else.
impl OpDef {
    /// It reads the memory of the operand at this position.
    pub const fn reads(mut self, operand: usize) -> OpDef {
        self.interfaces.effects.reads |= 1 << operand;
        self.with_read_trait()
    }

    /// It may write the memory of the operand at this position.
    pub const fn writes(mut self, operand: usize) -> OpDef {
        self.interfaces.effects.writes |= 1 << operand;
        self.with_read_trait()
    }

    /// It reads and writes the memory of the operand at this position atomically.
    pub const fn updates_atomically(mut self, operand: usize) -> OpDef {
        self.interfaces.effects.updates |= 1 << operand;
        self.with_read_trait()
    }

    /// It writes the memory that its result points to.
    pub const fn fills_result(mut self) -> OpDef {
        self.interfaces.effects.fills_result = true;
        self.with_read_trait()
    }

    const fn with_read_trait(mut self) -> OpDef {
        let only_reads = !self.interfaces.effects.changes_memory();
        self.traits = if only_reads { self.traits.union(Traits::READS) } else { self.traits.difference(Traits::READS) };
        self
    }
}

impl Module {
    /// What the op itself does. One that only runs its regions does nothing; see [`Module::effects_within`].
    pub fn effects(&self, op: Op) -> SmallVec<[Effect; 1]> {
        let def = self.def(op);
        let (declared, effect) = (def.interfaces.effects, |kind, memory| Effect { op, kind, memory });
        let mut found = SmallVec::new();
        if def.traits.intersects(Traits::CONVERGENT | Traits::EXITS) {
            found.push(effect(EffectKind::Unknown, None));
        } else if declared.reads != 0 || declared.changes_memory() {
            let masks = [declared.reads, declared.writes, declared.updates];
            for (kind, mask) in [EffectKind::Read, EffectKind::Write, EffectKind::Atomic].into_iter().zip(masks) {
                let reached = (0..u32::BITS).zip(self.operands(op)).filter(|(position, _)| mask >> position & 1 == 1);
                found.extend(reached.map(|(_, &operand)| effect(kind, Some(operand))));
            }
            found.extend(declared.fills_result.then(|| effect(EffectKind::Write, Some(self.result(op)))));
        } else if def.has(Traits::READS) {
            found.push(effect(EffectKind::Read, None));
        } else if !def.is_removable() && !def.has(Traits::TERMINATOR) && !self.is_structured(op) {
            found.push(effect(EffectKind::Unknown, None));
        }
        found
    }

    /// The effects of all ops inside `op`, in the order of the text.
    pub fn effects_within(&self, op: Op) -> Vec<Effect> {
        self.walk(op).into_iter().flat_map(|inner| self.effects(inner)).collect()
    }
}
