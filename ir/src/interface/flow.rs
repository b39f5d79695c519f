//! How control and values pass into, between and out of an op's regions, and which ops are loops.

use smallvec::SmallVec;

use super::RegionEdges;
use crate::{Block, Definition, Module, Op, OpDef, Traits, Use, Value};

/// One way that control may go in an op with regions, and the values that go with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RegionEdge {
    /// The op itself, or the terminator of one of its regions.
    pub from: Op,
    /// The operands of `from` are passed from this position on.
    pub first_operand: usize,
    /// The entry of a region; `None` for the op's results.
    pub to: Option<Block>,
    /// The arguments or results receive them from this position on.
    pub first_input: usize,
    /// A condition, and the value that it has along this edge.
    pub guard: Option<(Value, bool)>,
}

impl RegionEdge {
    pub fn new((from, first_operand): (Op, usize), (to, first_input): (Option<Block>, usize)) -> RegionEdge {
        RegionEdge { from, first_operand, to, first_input, guard: None }
    }

    #[must_use]
    pub fn guarded(self, condition: Value, holds: bool) -> RegionEdge {
        RegionEdge { guard: Some((condition, holds)), ..self }
    }

    pub fn passed<'m>(&self, module: &'m Module) -> &'m [Value] {
        module.operands(self.from).get(self.first_operand..).unwrap_or_default()
    }

    /// What receives [`RegionEdge::passed`], for an edge of `owner`.
    pub fn inputs<'m>(&self, module: &'m Module, owner: Op) -> &'m [Value] {
        let all = self.to.map_or(module.results(owner), |block| module.arguments(block));
        all.get(self.first_input..).unwrap_or_default()
    }
}

/// How a counted loop counts: `variable` takes the values `lower`, `lower + step` and so on that are below `upper`.
/// The step is positive, and the count never wraps around.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Induction {
    pub variable: Value,
    pub lower: Value,
    pub upper: Value,
    pub step: Value,
    /// Whether the four are read as unsigned.
    pub unsigned: bool,
}

impl Induction {
    pub fn new(variable: Value, [lower, upper, step]: [Value; 3], unsigned: bool) -> Induction {
        Induction { variable, lower, upper, step, unsigned }
    }

    pub fn bounds(&self) -> [Value; 3] {
        [self.lower, self.upper, self.step]
    }
}

impl OpDef {
    /// It does nothing but run its regions, each one block, along these edges.
    pub const fn region_edges(mut self, edges: RegionEdges) -> OpDef {
        self.interfaces.region_edges = Some(edges);
        self
    }

    /// It is a [loop](Traits::LOOP) that counts so.
    pub const fn counts(mut self, induction: fn(&Module, Op) -> Induction) -> OpDef {
        self.interfaces.induction = Some(induction);
        self.is(Traits::LOOP)
    }
}

impl Module {
    /// Whether the op declares [`OpDef::region_edges`], as `scf.if`, `scf.for` and `scf.while` do.
    #[inline]
    pub fn is_structured(&self, op: Op) -> bool {
        self.def(op).interfaces.region_edges.is_some()
    }

    /// Those from the op itself come first.
    pub fn region_edges(&self, op: Op) -> SmallVec<[RegionEdge; 4]> {
        self.def(op).interfaces.region_edges.map(|edges| edges(self, op)).unwrap_or_default()
    }

    /// `None` unless the op is a counted loop.
    pub fn induction(&self, op: Op) -> Option<Induction> {
        self.def(op).interfaces.induction.map(|induction| induction(self, op))
    }

    /// The op that holds `block`.
    pub fn block_owner(&self, block: Block) -> Op {
        self.owner(self.region_of(block))
    }

    /// The blocks directly in the op's regions.
    pub fn blocks_of(&self, op: Op) -> impl Iterator<Item = Block> {
        self.regions(op).iter().flat_map(|&region| self.blocks(region))
    }

    /// Whether `value` is an argument or a result somewhere in the regions of `op`.
    pub fn is_defined_in(&self, value: Value, op: Op) -> bool {
        self.ancestors(self.block_owner(self.defining_block(value))).any(|around| around == op)
    }

    /// The loop ops around `op`, from the inside out.
    pub fn loops_around(&self, op: Op) -> impl Iterator<Item = Op> {
        self.ancestors(op).skip(1).filter(|&around| self.has(around, Traits::LOOP))
    }

    /// The operands that branches and region edges pass to `value`. `None` if it is computed, or comes from elsewhere.
    pub fn sources(&self, value: Value) -> Option<SmallVec<[Use; 2]>> {
        let place = |values: &[Value]| values.iter().position(|&other| other == value);
        let (owner, to) = match self.definition(value) {
            Definition::Result(op) => (op, None),
            Definition::Argument(block) if self.is_entry(block) => (self.block_owner(block), Some(block)),
            Definition::Argument(block) => {
                let position = place(self.arguments(block))?;
                let source = |(op, edge)| {
                    let position = (self.successor_range(op, edge).start + position) as u32;
                    self.def(op).registered.then_some(Use { op, position })
                };
                return self.incoming(block).into_iter().map(source).collect();
            }
        };
        let source = |edge: RegionEdge| {
            Some(Use { op: edge.from, position: (edge.first_operand + place(edge.inputs(self, owner))?) as u32 })
        };
        self.is_structured(owner)
            .then(|| self.region_edges(owner).into_iter().filter(|it| it.to == to).map(source).collect())?
    }

    /// The block arguments and results that an operand is passed to. None if its op computes with it.
    pub fn destinations(&self, used: Use) -> SmallVec<[Value; 2]> {
        let ends_region = self.has(used.op, Traits::TERMINATOR) && self.successors(used.op).is_empty();
        let owner = if ends_region { self.parent_op(used.op).unwrap_or(used.op) } else { used.op };
        let destination = |edge: RegionEdge| {
            let position = (used.position as usize).checked_sub(edge.first_operand).filter(|_| edge.from == used.op)?;
            edge.inputs(self, owner).get(position).copied()
        };
        self.region_edges(owner).into_iter().filter_map(destination).chain(self.forwarded_to(used)).collect()
    }
}
