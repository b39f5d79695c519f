//! A thread's place in the launch, and the launch that a rearranged kernel needs.

use keelback_dialects::kern;
use keelback_ir::{Attr, Definition, Module, Op, Rewriter, Traits, Value};

use crate::facts::integers;

const SHAPE: &str = "kern.shape";
pub const AXES: [&str; 3] = ["x", "y", "z"];

/// What a `kern.position` reads, along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Coordinate {
    Thread(usize),
    Block(usize),
    BlockSize(usize),
    GridSize(usize),
}

impl Coordinate {
    /// In the order of [`kern::POSITIONS`].
    const KINDS: [fn(usize) -> Coordinate; 4] =
        [Coordinate::Thread, Coordinate::Block, Coordinate::BlockSize, Coordinate::GridSize];

    pub fn of(module: &Module, op: Op) -> Option<Coordinate> {
        let find = |words: &[&str], name| words.iter().position(|&word| Some(word) == module.str_attr(op, name));
        let kind = module.is(op, &kern::POSITION).then(|| find(kern::POSITIONS, "kind"))??;
        Some(Coordinate::KINDS[kind](find(&AXES, "axis")?))
    }

    pub fn axis(self) -> usize {
        use Coordinate::*;
        let (Thread(axis) | Block(axis) | BlockSize(axis) | GridSize(axis)) = self;
        axis
    }

    fn kind(self) -> &'static str {
        kern::POSITIONS[Coordinate::KINDS.iter().position(|kind| kind(self.axis()) == self).unwrap_or_default()]
    }

    /// Makes the `kern.position`.
    pub fn read(self, ir: &mut Rewriter) -> Value {
        ir.build(&kern::POSITION).attr("kind", self.kind()).attr("axis", AXES[self.axis()]).value()
    }
}

impl std::fmt::Display for Coordinate {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}.{}", self.kind(), AXES[self.axis()])
    }
}

/// Which of its function's parameters the value is.
pub fn parameter_position(module: &Module, value: Value) -> Option<usize> {
    let Definition::Argument(block) = module.definition(value) else { return None };
    let is_entry = module.is_entry(block) && module.has(module.block_owner(block), Traits::FUNCTION);
    module.arguments(block).iter().position(|&argument| argument == value).filter(|_| is_entry)
}

/// How to launch a kernel whose threads a pass has rearranged. It is kept in the `kern.shape` attribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LaunchShape {
    pub block: [i64; 3],
    /// For each axis of the grid to launch, the axis of the grid that was asked for.
    pub axes: [i64; 3],
    /// For each axis of the grid to launch, how many of the blocks that were asked for one block stands for.
    pub merged: [i64; 3],
    /// Stands for the grid that was asked for, in a kernel that is only ever launched with one.
    pub fixed_grid: Option<[i64; 3]>,
    /// The most registers of a thread that let as many blocks share a multiprocessor as the pass has planned for.
    pub registers: Option<i64>,
}

impl LaunchShape {
    pub fn unchanged(block: [i64; 3]) -> LaunchShape {
        LaunchShape { block, axes: [0, 1, 2], merged: [1; 3], fixed_grid: None, registers: None }
    }

    pub fn fixed(block: [i64; 3], grid: [i64; 3]) -> LaunchShape {
        LaunchShape { fixed_grid: Some(grid), ..LaunchShape::unchanged(block) }
    }

    /// `None` if the kernel is launched as its author asks.
    pub fn read(module: &Module, function: Op) -> Option<LaunchShape> {
        LaunchShape::from_attr(module.attr(function, SHAPE)?)
    }

    pub fn from_attr(attr: &Attr) -> Option<LaunchShape> {
        let triple = |name| <[i64; 3]>::try_from(integers(attr.get(name))).ok();
        let (block, axes, merged) = (triple("block")?, triple("axes")?, triple("merged")?);
        let registers = attr.get("registers").and_then(Attr::as_int);
        let shape = LaunchShape { block, axes, merged, fixed_grid: triple("grid"), registers };
        (0..3).all(|at| (0..3).contains(&shape.axes[at]) && (1..=1024).contains(&shape.merged[at])).then_some(shape)
    }

    pub fn write(&self, ir: &mut Rewriter, function: Op) {
        ir.set_attr(function, SHAPE, self.to_attr());
    }

    pub fn to_attr(self) -> Attr {
        let entries = [
            ("axes", Some(self.axes)),
            ("block", Some(self.block)),
            ("grid", self.fixed_grid),
            ("merged", Some(self.merged)),
        ];
        let entries = entries.into_iter().filter_map(|(name, triple)| Some((name, Attr::array(triple?))));
        Attr::dict(entries.chain(self.registers.map(|count| ("registers", count.into()))))
    }

    pub fn block(&self) -> [u32; 3] {
        self.block.map(|size| size as u32)
    }

    #[inline]
    pub fn grid(&self, asked: [u32; 3]) -> [u32; 3] {
        let asked = self.fixed_grid.map_or(asked, |grid| grid.map(|size| size as u32));
        [0, 1, 2].map(|axis| asked[self.axes[axis] as usize].div_ceil(self.merged[axis] as u32))
    }
}
