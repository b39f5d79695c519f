//! Passes that make typed kernels faster and change no result.
//!
//! Most rely on [`Facts`]: what the launcher has checked before it runs the variant that is being compiled. All take
//! the kernel to have no data race and no access out of bounds, as CUDA C's compiler does.

mod addresses;
mod batch;
mod cost;
mod counted;
mod facts;
mod fuse;
mod gather;
mod hoist;
mod latches;
mod linear;
mod memory;
mod narrow;
mod overlaps;
mod promote;
mod range {
    pub(super) use keelback_ir::{Range, Relation};
}
mod ranges;
mod simplify_ranges;
mod threads;
mod transfer;
mod unroll;

pub use addresses::NarrowAddresses;
pub use batch::BatchIterations;
pub use cost::LoopProfile;
pub use facts::{AssumeFacts, Facts, Quantity, Shape};
pub use fuse::FuseMultiplyAdd;
pub use gather::GatherLoads;
pub use hoist::HoistInvariants;
use keelback_dialects::{arith, kern};
pub use keelback_ir::Range;
use keelback_ir::{Definition, Module, Op, OpDef, Result, Rewriter, Traits, Type, Value};
pub use latches::UnifyLatches;
pub use memory::MarkArrays;
pub use narrow::NarrowIntegers;
pub use overlaps::ResolveOverlaps;
pub use promote::PromoteCells;
pub use simplify_ranges::SimplifyRanges;
pub use threads::{MergeThreads, SwapAxes};
pub use unroll::UnrollLoops;

use crate::generic::{Canonicalize, Cse};
use crate::{Context, Step};

/// What a `kern.position` reads, along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Position {
    Thread(usize),
    Block(usize),
    BlockSize(usize),
    GridSize(usize),
}

impl Position {
    const KINDS: [fn(usize) -> Position; 4] =
        [Position::Thread, Position::Block, Position::BlockSize, Position::GridSize];

    fn of(module: &Module, op: Op) -> Option<Position> {
        let find = |words: &[&str], name| words.iter().position(|&word| Some(word) == module.str_attr(op, name));
        let kind = module.is(op, &kern::POSITION).then(|| find(kern::POSITIONS, "kind"))??;
        Some(Position::KINDS[kind](find(&facts::AXES, "axis")?))
    }

    fn axis(self) -> usize {
        let (Position::Thread(axis) | Position::Block(axis) | Position::BlockSize(axis) | Position::GridSize(axis)) =
            self;
        axis
    }

    fn read(self, ir: &mut Rewriter) -> Value {
        let kind = Position::KINDS.iter().position(|kind| kind(self.axis()) == self).unwrap_or_default();
        ir.build(&kern::POSITION).attr("kind", kern::POSITIONS[kind]).attr("axis", facts::AXES[self.axis()]).value()
    }
}

/// Which of its function's arguments the value is.
fn entry_argument(module: &Module, value: Value) -> Option<usize> {
    let Definition::Argument(block) = module.definition(value) else { return None };
    module.arguments(block).iter().position(|&argument| argument == value).filter(|_| module.is_entry(block))
}

fn without_wrapping(ir: &mut Rewriter, def: &'static OpDef, operands: [Value; 2]) -> Value {
    ir.build(def).operands(operands).attr("overflowFlags", arith::overflow("nsw")).value()
}

/// The lower 32 bits of an integer that has at least so many.
fn low_half(ir: &mut Rewriter, value: Value) -> Value {
    let widening = ir.producer(value).filter(|&op| ir.is(op, &arith::EXTSI) || ir.is(op, &arith::EXTUI));
    let narrower =
        widening.map(|op| (ir.def(op), ir.operand(op, 0))).filter(|(_, from)| ir.ty(*from).bits() <= Some(32));
    match (ir.constant_int(value), narrower.unwrap_or((&arith::TRUNCI, value))) {
        _ if ir.ty(value) == Type::I32 => value,
        (Some(constant), _) => arith::int(ir, constant, Type::I32),
        (_, (_, from)) if ir.ty(from) == Type::I32 => from,
        (_, (cast, from)) => ir.build(cast).operands([from]).result(Type::I32).value(),
    }
}

/// Roughly how many machine instructions the op becomes.
fn weight(module: &Module, op: Op) -> u64 {
    let def = module.def(op);
    match def.name {
        _ if def.has(Traits::CONSTANT) || def.has(Traits::TERMINATOR) => 0,
        "arith.extsi" | "arith.extui" | "arith.trunci" | "kern.view" | "kern.dim" | "kern.data" | "kern.position" => 0,
        "math.fma" | "math.absf" | "math.absi" | "math.floor" | "math.ceil" | "math.trunc" | "math.copysign" => 1,
        "arith.divf" | "math.sqrt" | "arith.divui" | "arith.remui" | "kern.floordiv" | "kern.mod" => 10,
        "kern.libdevice" | "arith.remf" | "kern.print" => 30,
        _ if def.dialect() == "math" || def.has(Traits::CALL) => 30,
        _ => 1,
    }
}

/// Folds what a pass has left behind, for the next one to see through.
fn tidy(ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
    cx.run(ir, function, &[Step::of::<Canonicalize>(), Step::of::<Cse>()].into_iter().collect())
}
