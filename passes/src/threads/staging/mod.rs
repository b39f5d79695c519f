//! Staging: the threads of a block load what a loop needs together, through shared memory.
//!
//! A hardware block stands for a *tile* of the kernel's threads. A loop that only reads is a function of a thread's
//! place, so the block works it out for the whole tile first, whatever branches lie around it. Every index is clamped
//! into its array for that, and each thread's iterations keep their order, so no bit of a result changes. The kernel's
//! own code then runs with the results in place of the loop.

mod pipeline;
mod reduction;
mod replay;
mod rows;
mod tiles;

use keelback_analysis::{Affine, Atom, Coordinate, Facts, LaunchShape, Quantity};
use keelback_dialects::{arith, kern};
use keelback_ir::{Declined, Module, Op, Rewriter, Type, Value};
pub use rows::StageRows;
use rustc_hash::FxHashMap;
pub use tiles::TileThreads;

use super::build::{compare, cut, divide, int, move_here, read, relaunch, scaled, when};
use super::{check_movable, cooperates, exact_grid};

/// A kernel with more ops has other work to do than wait for its loads.
const MOST_OPS: usize = 1500;

/// The launch as the kernel's author sees it.
struct Launch {
    facts: Facts,
    block: [i64; 3],
    grid: [i64; 3],
    /// The kernel's `kern.position` ops.
    positions: Vec<Op>,
    /// The values that are a thread's index in the whole grid, with their axes.
    indices: FxHashMap<Value, usize>,
}

impl Launch {
    fn new(module: &Module, function: Op, affine: &Affine, block: [i64; 3]) -> Result<Launch, Declined> {
        check_movable(module, function)?;
        let (facts, ops) = (affine.ranges().facts().clone(), module.walk(function));
        let grid = exact_grid(&facts)?;
        if cooperates(module, function) || ops.len() > MOST_OPS {
            return Err("the kernel uses shared memory or barriers itself, or is too large".into());
        }
        let index_axis = |value: Value| {
            let sum = affine.of(module, value);
            let has = |coordinate, factor| {
                sum.terms.iter().any(|&(atom, it)| it == factor && affine.atom(atom) == Atom::Coordinate(coordinate))
            };
            let is_index =
                |&axis: &usize| has(Coordinate::Thread(axis), 1) && has(Coordinate::Block(axis), block[axis]);
            (0..3).find(is_index).filter(|_| sum.constant == 0 && sum.terms.len() == 2).map(|axis| (value, axis))
        };
        let sums = ops.iter().filter(|&&op| module.is(op, &arith::ADDI)).map(|&op| module.result(op));
        let indices = sums.filter(|&sum| module.ty(sum) == Type::I64).filter_map(index_axis).collect();
        Ok(Launch { facts, block, grid, positions: module.find_all(function, &kern::POSITION), indices })
    }

    /// How many threads the grid has along an axis.
    fn extent(&self, axis: usize) -> i64 {
        self.block[axis] * self.grid[axis]
    }

    fn threads(&self) -> i64 {
        (0..3).fold(1, |all, axis| self.extent(axis).saturating_mul(all))
    }

    /// The grid whose blocks each stand for a tile of this size, if a GPU can launch it.
    fn grid_of(&self, size: [i64; 2]) -> Option<[i64; 3]> {
        let grid = [0, 1, 2].map(|axis| (self.extent(axis) - 1) / size.get(axis).unwrap_or(&1) + 1);
        (0..3).all(|axis| Facts::default().range(Quantity::Grid(axis)).contains(grid[axis])).then_some(grid)
    }
}

/// The threads that one hardware block stands for.
struct Tile<'a> {
    launch: &'a Launch,
    /// Along x and y.
    size: [i64; 2],
    /// How many hardware threads the block has, all along x.
    threads: i64,
}

impl Tile<'_> {
    /// The index in the whole grid of the thread at this place in the tile.
    fn index(&self, ir: &mut Rewriter, axis: usize, place: &[Option<Value>]) -> Value {
        let block = read(ir, Coordinate::Block(axis));
        match (self.size.get(axis), place.get(axis)) {
            (Some(&size), Some(&Some(place))) => scaled(ir, block, size, place),
            _ => block,
        }
    }

    /// What a `kern.position` gives that thread.
    fn position(&self, ir: &mut Rewriter, op: Op, place: &[Option<Value>]) -> Value {
        let (launch, coordinate) = (self.launch, Coordinate::of(ir, op).expect("it is a position"));
        let value = match coordinate {
            Coordinate::BlockSize(axis) => int(ir, launch.block[axis]),
            Coordinate::GridSize(axis) => int(ir, launch.grid[axis]),
            Coordinate::Thread(axis) | Coordinate::Block(axis) => {
                let index = self.index(ir, axis, place);
                divide(ir, index, launch.block[axis])[usize::from(coordinate == Coordinate::Block(axis))]
            }
        };
        cut(ir, value, Type::I32)
    }

    /// Moves the kernel's own ops here, to run as the thread at this place, if the grid has such a thread.
    fn run_as(&self, ir: &mut Rewriter, ops: &[Op], place: &[Option<Value>]) {
        let position = ir.position();
        let indices = [0, 1, 2].map(|axis| self.index(ir, axis, place));
        let [x, y] = [0, 1].map(|axis| compare(ir, "slt", indices[axis], self.launch.extent(axis)));
        let exists = ir.create(&arith::ANDI, [x, y]);
        let positions: Vec<Value> = self.launch.positions.iter().map(|&op| self.position(ir, op, place)).collect();
        when(ir, exists, &[], |ir| {
            move_here(ir, ops);
            vec![]
        });
        self.launch.positions.iter().zip(positions).for_each(|(&op, new)| ir.replace_op(op, [new]));
        for (&old, &axis) in &self.launch.indices {
            ir.replace_all_uses(old, indices[axis]);
        }
        ir.set_position(position);
    }

    fn relaunch(&self, ir: &mut Rewriter, function: Op, registers: Option<i64>) {
        let grid = self.launch.grid_of(self.size).expect("the tile was chosen for a grid that fits");
        let mut shape = LaunchShape::fixed([self.threads, 1, 1], grid);
        shape.registers = registers;
        relaunch(ir, function, self.launch.facts.clone(), shape);
    }
}
