//! The threads that one hardware block stands for.

use keelback_analysis::{Coordinate, LaunchShape};
use keelback_dialects::arith;
use keelback_ir::{Op, Rewriter, Type, Value};

use super::axes::{Launch, Span};
use crate::threads::build::{compare, cut, divide, int, move_here, plus, read, relaunch, scaled, when, with_constant};

/// `base * run + offset`: a place in a tile or the number of an iteration, as one of a run that differ in their offsets
/// alone. Kept apart, those still show after a division that their accesses lie side by side.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub base: Value,
    pub run: i64,
    pub offset: i64,
}

impl From<Value> for Place {
    fn from(base: Value) -> Place {
        Place { base, run: 1, offset: 0 }
    }
}

impl Place {
    pub(super) fn value(self, ir: &mut Rewriter) -> Value {
        let first = if self.run == 1 { self.base } else { with_constant(ir, &arith::MULI, self.base, self.run) };
        plus(ir, first, self.offset)
    }

    /// The same place in the piece with this number, of pieces whose size is a multiple of the run.
    pub(super) fn in_piece(self, ir: &mut Rewriter, number: Value, size: i64) -> Place {
        Place { base: scaled(ir, number, size / self.run, self.base), ..self }
    }

    /// One of its digits, of which these are the extents from the least significant. The last has no limit.
    pub(super) fn digit(self, ir: &mut Rewriter, extents: &[i64], position: usize) -> Value {
        if extents.len() > 1 && extents[0] % self.run != 0 {
            return Place::from(self.value(ir)).digit(ir, extents, position);
        }
        let (weight, run) = (extents[..position].iter().product::<i64>(), if position == 0 { self.run } else { 1 });
        let mut digit = if position == 0 { self.base } else { divide(ir, self.base, weight / self.run)[1] };
        if position + 1 < extents.len() {
            digit = divide(ir, digit, extents[position] / run)[0];
        }
        if position == 0 { Place { base: digit, ..self }.value(ir) } else { digit }
    }
}

pub(super) struct Tile<'a> {
    pub launch: &'a Launch,
    /// Along x and y.
    pub size: [i64; 2],
    /// How many hardware threads the block has. They lie along x, as the blocks do.
    pub threads: i64,
    /// Which tile along y this is, if the block goes through them all.
    pub number: Option<Value>,
}

impl Tile<'_> {
    /// Where this place in the tile lies along an axis of all tiles.
    pub(super) fn index(&self, ir: &mut Rewriter, axis: usize, place: &[Option<Place>]) -> Place {
        let tile = Place::from(read(ir, Coordinate::Block(0))).digit(ir, &self.launch.tiles(self.size), axis);
        let tile = self.number.filter(|_| axis == 1).unwrap_or(tile);
        match (self.size.get(axis), place.get(axis)) {
            (Some(&size), Some(&Some(place))) => place.in_piece(ir, tile, size),
            _ => tile.into(),
        }
    }

    /// What a span of whole digits is for the thread at this place.
    pub(super) fn span(&self, ir: &mut Rewriter, span: Span, place: &[Option<Place>]) -> Value {
        let mut sum = int(ir, 0);
        for (axis, digits) in self.launch.axes.iter().enumerate() {
            let extents: Vec<i64> = digits.iter().map(|digit| digit.extent).collect();
            for (position, digit) in digits.iter().enumerate().filter(|(_, digit)| span.holds(digit.span)) {
                let value = self.index(ir, axis, place).digit(ir, &extents, position);
                sum = scaled(ir, value, digit.span.start / span.start, sum);
            }
        }
        sum
    }

    /// What a `kern.position` gives that thread.
    pub(super) fn position(&self, ir: &mut Rewriter, op: Op, place: &[Option<Place>]) -> Value {
        let (launch, coordinate) = (self.launch, Coordinate::of(ir, op).expect("it is a position"));
        let value = match coordinate {
            Coordinate::BlockSize(axis) => int(ir, launch.block[axis]),
            Coordinate::GridSize(axis) => int(ir, launch.grid[axis]),
            Coordinate::Thread(axis) | Coordinate::Block(axis) => {
                let index = self.span(ir, Span::whole(axis), place);
                divide(ir, index, launch.block[axis])[usize::from(coordinate == Coordinate::Block(axis))]
            }
        };
        cut(ir, value, Type::I32)
    }

    /// Moves the kernel's own ops here, to run as the thread at this place, if the grid has such a thread.
    pub(super) fn run_as(&self, ir: &mut Rewriter, ops: &[Op], place: &[Option<Place>]) {
        let (position, launch, mut exists) = (ir.position(), self.launch, arith::constant(ir, true.into()));
        for axis in 0..3 {
            let indices = [self.index(ir, axis, place).value(ir), self.span(ir, Span::whole(axis), place)];
            for (index, extent) in indices.into_iter().zip([launch.extent(axis), launch.threads_along(axis)]) {
                let is_inside = compare(ir, "slt", index, extent);
                exists = ir.create(&arith::ANDI, [exists, is_inside]);
            }
        }
        let positions: Vec<Value> = launch.positions.iter().map(|&op| self.position(ir, op, place)).collect();
        let indices: Vec<_> = launch.indices.iter().map(|(&old, &span)| (old, self.span(ir, span, place))).collect();
        when(ir, exists, &[], |ir| {
            move_here(ir, ops);
            vec![]
        });
        launch.positions.iter().zip(positions).for_each(|(&op, new)| ir.replace_op(op, [new]));
        indices.into_iter().for_each(|(old, new)| ir.replace_all_uses(old, new));
        ir.set_position(position);
    }

    pub(super) fn relaunch(&self, ir: &mut Rewriter, function: Op, registers: Option<i64>) {
        let blocks = self.launch.blocks(self.size).expect("the tile was chosen for a grid that fits");
        let mut shape = LaunchShape::fixed([self.threads, 1, 1], [blocks, 1, 1]);
        shape.registers = registers;
        relaunch(ir, function, self.launch.facts.clone(), shape);
    }
}
