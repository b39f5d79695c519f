use keelback_analysis::{
    AXES, Along, Coordinate, Facts, LaunchShape, Loops, Quantity, Strides, UnderlyingObject, cost, element,
};
use keelback_dialects::kern;
use keelback_ir::{Declined, Module, Op, Result, Rewriter};

use super::{check_movable, hot_launch};
use crate::{Context, Pass};

crate::pass! {
    /// Exchanges the x axis of a hot kernel's launch with y or z, if a warp's accesses then lie much closer together,
    /// as they do after `i, j = cuda.grid(2)` and `a[i, j]`.
    pub struct SwapAxes: "swap-axes" on Function;
}

/// The most that the cost after may be, as a share of the cost before.
const WORTHWHILE: f64 = 0.7;

impl Pass for SwapAxes {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        let Some((mut facts, block)) = hot_launch(ir, function) else { return Ok(()) };
        let mut shape = LaunchShape::read(ir, function).unwrap_or(LaunchShape::unchanged(block));
        if block[1..] == [1, 1] || (shape.axes, shape.merged) != ([0, 1, 2], [1; 3]) {
            return Ok(());
        }
        let choice = best_axis(ir, function, &facts, block, cx);
        let swapped = ir.attempt("swap-axes", function, |ir| {
            let axis = choice?;
            shape.block.swap(0, axis);
            shape.axes.swap(0, axis);
            for op in ir.find_all(function, &kern::POSITION) {
                let old = Coordinate::of(ir, op).map_or(0, Coordinate::axis);
                ir.set_attr(op, "axis", AXES[shape.axes[old] as usize]);
            }
            for size in [Quantity::Block, Quantity::Grid] {
                let (x, other) = (facts.range(size(0)), facts.range(size(axis)));
                facts.ranges.extend([(size(0), other), (size(axis), x)]);
            }
            facts.write(ir, function);
            shape.write(ir, function);
            Ok(())
        });
        cx.remark(ir.loc(function), || match &swapped {
            Ok(()) => "the launch's axes are exchanged, so that a warp's accesses lie together".into(),
            Err(why) => format!("the launch keeps its axes, because {why}"),
        });
        Ok(())
    }
}

fn best_axis(
    module: &Module,
    function: Op,
    facts: &Facts,
    block: [i64; 3],
    cx: &mut Context,
) -> Result<usize, Declined> {
    check_movable(module, function)?;
    let (strides, loops) = (cx.analysis::<Strides>(module, function), cx.analysis::<Loops>(module, function));
    let mut accesses = module.walk(function);
    accesses.retain(|&op| element(module, op).is_some() && !UnderlyingObject::accessed_by(module, op).is_local());
    let cost = |axis: usize| -> f64 {
        let cost = |&op: &Op| {
            let (mut strides, mut block) =
                ([0, 1, 2].map(|it| strides.of_access(module, op, Along::Thread(it))), block);
            strides.swap(0, axis);
            block.swap(0, axis);
            cost::transactions(strides, block, UnderlyingObject::accessed_by(module, op).is_shared(module))
                * cost::frequency(&loops, module.block_of(op))
        };
        accesses.iter().map(cost).sum()
    };
    let limit = |size: fn(usize) -> Quantity, axis| Facts::default().range(size(axis)).most;
    let fits = |&axis: &usize| {
        [Quantity::Block, Quantity::Grid].iter().all(|&size| facts.range(size(0)).most <= limit(size, axis))
    };
    let costs = (1..3).filter(fits).filter(|&axis| block[axis] > 1).map(|axis| (axis, cost(axis)));
    let best = costs.min_by(|a, b| a.1.total_cmp(&b.1)).filter(|best| best.1 < WORTHWHILE * cost(0));
    Ok(best.ok_or("no other order brings a warp's accesses much closer")?.0)
}
