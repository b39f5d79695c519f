//! Interfaces: what an op declares about itself, so that passes and analyses need not know its name.

mod effects;
mod flow;
mod formula;

pub use effects::{Effect, EffectKind};
pub use flow::{Induction, RegionEdge};
pub use formula::{Formula, Term};
use smallvec::SmallVec;

use crate::{Module, Op, OpDef, Range, Traits};

type InferRange = fn(&Module, Op, &[Range]) -> Option<Range>;
type RegionEdges = fn(&Module, Op) -> SmallVec<[RegionEdge; 4]>;

/// The answers that an [`OpDef`] holds.
#[derive(Clone, Copy)]
pub(crate) struct Interfaces {
    effects: effects::Declared,
    range: Option<InferRange>,
    cost: Option<u32>,
    name_template: Option<&'static str>,
    meaning: Option<Meaning>,
    formula: Option<formula::Define>,
    region_edges: Option<RegionEdges>,
    induction: Option<fn(&Module, Op) -> Induction>,
}

impl Interfaces {
    pub(crate) const NONE: Interfaces = Interfaces {
        effects: effects::Declared::NONE,
        range: None,
        cost: None,
        name_template: None,
        meaning: None,
        formula: None,
        region_edges: None,
        induction: None,
    };
}

/// The operation on integers that an op stands for. Results wrap around at the width of their type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Meaning {
    Add,
    Subtract,
    Multiply,
    ShiftLeft,
    /// Signed or not.
    ShiftRight,
    /// However it rounds, and signed or not.
    Divide,
    /// Of either sign.
    Remainder,
    And,
    Or,
    Xor,
    /// Of signed numbers.
    Min,
    /// Of signed numbers.
    Max,
    /// By the [`Relation`](crate::Relation) that its `predicate` attribute numbers.
    Compare,
    /// The second operand if the first holds, and else the third.
    Select,
    SignExtend,
    ZeroExtend,
    Truncate,
}

impl OpDef {
    /// The range of its first result, given that of each operand. `None` means any value. An operand that is no
    /// integer has [`Range::ANY`].
    pub const fn range(mut self, infer: InferRange) -> OpDef {
        self.interfaces.range = Some(infer);
        self
    }

    /// Roughly how many machine instructions it becomes. The default is 1.
    pub const fn cost(mut self, instructions: u32) -> OpDef {
        self.interfaces.cost = Some(instructions);
        self
    }

    /// What its result is called in text, such as `{0}_dim{axis}`. Braces hold an operand's position or an attribute's
    /// name. By default the name is made of the op's and its operands'.
    pub const fn names_result(mut self, template: &'static str) -> OpDef {
        self.interfaces.name_template = Some(template);
        self
    }

    pub(crate) fn name_template(&self) -> Option<&'static str> {
        self.interfaces.name_template
    }

    pub fn meaning(&self) -> Option<Meaning> {
        self.interfaces.meaning
    }

    pub fn declares_range(&self) -> bool {
        self.interfaces.range.is_some()
    }

    /// Lets the analyses of indices see through it.
    pub const fn means(mut self, meaning: Meaning) -> OpDef {
        self.interfaces.meaning = Some(meaning);
        self
    }
}

impl Module {
    /// The range of the op's first result if its operands lie in `operands`. `None` if the op does not say.
    pub fn result_range(&self, op: Op, operands: &[Range]) -> Option<Range> {
        self.def(op).interfaces.range?(self, op, operands)
    }

    /// Roughly how many machine instructions the op becomes, apart from the ops inside it.
    pub fn cost(&self, op: Op) -> u64 {
        let def = self.def(op);
        let usual = match () {
            _ if def.traits.intersects(Traits::CONSTANT | Traits::TERMINATOR) => 0,
            _ if def.has(Traits::CALL) => 30,
            _ => 1,
        };
        def.interfaces.cost.unwrap_or(usual).into()
    }

    #[inline]
    pub fn meaning(&self, op: Op) -> Option<Meaning> {
        self.def(op).interfaces.meaning
    }
}
