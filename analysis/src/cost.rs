//! Estimates of what code costs on a GPU. They guide choices, and no result depends on them.

use keelback_dialects::kern;
use keelback_ir::{Block, Dominance, EffectKind, Module, Op, Traits};

use crate::{CallGraph, Loops, Stride};

/// The widest access that a GPU has, in bytes.
pub const WIDEST: i64 = 16;
/// How often a loop is taken to run.
const USUAL_TRIP_COUNT: f64 = 32.0;
/// Stands for an unknown stride along each axis, in bytes. Each is an odd number of words, so that it suggests no bank
/// conflict, and no two lanes of a warp meet by adding them.
const FAR: [f64; 3] = [4004.0, 4004.0 * 33.0, 4004.0 * 33.0 * 33.0];

/// Roughly how many machine instructions the op and all inside it become.
pub fn size(module: &Module, op: Op) -> u64 {
    module.walk(op).into_iter().chain([op]).map(|op| module.cost(op)).sum()
}

/// Whether the op is a division, square root or library call on floats.
pub fn is_slow(module: &Module, op: Op) -> bool {
    let is_float = |&result| module.ty(result).is_float();
    module.cost(op) > 1 && !module.is_structured(op) && module.results(op).iter().any(is_float)
}

/// A guess at how often a thread runs the block.
pub fn frequency(loops: &Loops, block: Block) -> f64 {
    USUAL_TRIP_COUNT.powi(loops.around(block).count() as i32)
}

/// Roughly how many passes through the memory pipeline one warp's access takes, given its stride in bytes along each
/// axis of a block of this shape.
pub fn transactions(strides: [Stride; 3], [x, y, z]: [i64; 3], is_shared: bool) -> f64 {
    let address = |lane: i64| {
        let place = [lane % x, lane / x % y, lane / (x * y)];
        (0..3).map(|axis| place[axis] as f64 * strides[axis].estimate().unwrap_or(FAR[axis])).sum::<f64>()
    };
    let distinct = |bytes: f64| {
        let mut places: Vec<i64> =
            (0..(x * y * z).min(32)).map(|lane| (address(lane) / bytes).floor() as i64).collect();
        places.sort_unstable();
        places.dedup();
        places
    };
    if is_shared {
        let words = distinct(4.0);
        (0..32).map(|bank| words.iter().filter(|word| word.rem_euclid(32) == bank).count()).max().unwrap_or(1) as f64
    } else {
        (distinct(128.0).len() as f64 + distinct(32.0).len() as f64 / 4.0) / 2.0
    }
}

/// What the loops of a typed module are like.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoopProfile {
    /// How deep they nest within one function.
    pub depth: usize,
    /// They read memory and do no slow arithmetic.
    pub is_mostly_loads: bool,
}

impl LoopProfile {
    pub fn of(module: &Module) -> LoopProfile {
        let (mut depth, mut repeated) = (0, vec![]);
        for function in module.functions(module.root()) {
            let loops = Loops::new(module, &Dominance::new(module, module.regions(function)[0]));
            depth = loops.inner_first().iter().map(|inner| inner.depth).fold(depth, usize::max);
            let outermost = loops.inner_first().iter().filter(|inner| inner.depth == 1);
            repeated.extend(outermost.flat_map(|outer| &outer.blocks).flat_map(|&block| module.ops(block)));
            // An array expression is to become a loop.
            for op in module.walk(function).into_iter().filter(|&op| module.is(op, &kern::GIVE)) {
                let around: Vec<Op> = module.ancestors(op).skip(1).take_while(|&it| it != function).collect();
                let outer = around.last().map_or(0, |&outer| loops.around(module.block_of(outer)).count());
                depth = depth.max(outer + around.len());
                repeated.extend(module.walk(around[0]));
            }
        }
        // What a loop calls is repeated too.
        let (mut callees, mut next): (Vec<Op>, usize) = (vec![], 0);
        while let Some(&op) = repeated.get(next) {
            next += 1;
            if let Some(callee) = CallGraph::callee(module, op).filter(|callee| !callees.contains(callee)) {
                callees.push(callee);
                repeated.extend(module.walk(callee));
            }
        }
        let has_loads = repeated.iter().flat_map(|&op| module.effects(op)).any(|it| it.kind == EffectKind::Read);
        let has_slow_ops = repeated.iter().any(|&op| !module.has(op, Traits::CALL) && is_slow(module, op));
        LoopProfile { depth, is_mostly_loads: has_loads && !has_slow_ops }
    }
}
