use keelback_analysis::{Affine, Alias, Coordinate, Facts, Strides};
use keelback_dialects::{arith, scf};
use keelback_ir::{Declined, Module, Op, Result, Rewriter, Value};
use rustc_hash::FxHashMap;

use super::pipeline::Pipeline;
use super::reduction::{Reduction, Search};
use super::replay::{Inputs, Point, Replay, Replayable};
use super::{Launch, Tile};
use crate::threads::build::{
    MOST_SHARED, SharedMemory, WIDEST, barrier, bytes_of, compare, divide, int, load, original_ops, read, repeat,
    repeat_rolled, scaled, store, when,
};
use crate::threads::{is_forced, rearrange};
use crate::{Context, Pass};

crate::pass! {
    /// Tiles a contraction: a loop of a hot kernel each of whose loads depends on the thread's x or its y, but not on
    /// both, as in a matrix product or a table of distances. Each hardware thread keeps the results of up to 8 by 8
    /// threads in registers, and the block stages their loads through shared memory. No bit of a result changes.
    pub struct TileThreads: "tile-threads" on Module;
}

/// Hardware threads along x and y, and how many threads each stands for along x and y; the most efficient first.
const SHAPES: [[i64; 4]; 4] = [[16, 16, 8, 8], [16, 16, 8, 4], [16, 16, 4, 4], [8, 8, 4, 4]];
/// How long each of those takes for the same work, and last, how long threads take that are not tiled.
const TIMES: [f64; 5] = [1.0, 1.2, 1.5, 1.7, 3.5];
/// The most bytes of results that a hardware thread keeps in registers.
const MOST_CARRIED: i64 = 512;
/// The most instructions, roughly, that one iteration may come to for all of those.
const MOST_COST: i64 = 192;
const FEWEST_ITERATIONS: i64 = 16;

struct Plan {
    launch: Launch,
    reduction: Reduction,
    inputs: FxHashMap<Value, Inputs>,
    shape: [i64; 4],
    registers: Option<i64>,
}

impl Pass for TileThreads {
    fn run(&self, ir: &mut Rewriter, module: Op, cx: &mut Context) -> Result<()> {
        rearrange(ir, module, cx, (&scf::FOR, "tile-threads", "threads are not tiled"), &plan, &|ir, function, plan| {
            plan.apply(ir, function);
            let ([.., x, y], [width, height]) = (plan.shape, size(plan.shape));
            format!("each block does the work of {width} by {height} threads, and each thread that of {x} by {y}")
        })
    }
}

fn size([threads_x, threads_y, each_x, each_y]: [i64; 4]) -> [i64; 2] {
    [threads_x * each_x, threads_y * each_y]
}

fn pipeline(reduction: &Reduction, [.., each_x, each_y]: [i64; 4]) -> Pipeline<'_> {
    let chunk = if each_x * each_y > 16 { 8 } else { 16 };
    Pipeline { reduction, chunk, unroll: chunk, loads_across: true }
}

fn plan(module: &Module, function: Op, block: [i64; 3], cx: &mut Context) -> Result<Plan, Declined> {
    let (affine, alias) = (cx.analysis::<Affine>(module, function), cx.analysis::<Alias>(module, function));
    let (launch, strides) = (Launch::new(module, function, &affine, block)?, cx.analysis::<Strides>(module, function));
    let replayable = Replayable::new(module, function, &affine, &alias, 2);
    let mut search = Search { replayable, affine: &affine, strides: &strides, publishes: false, found: vec![] };
    search.block(module, scf::body(module, function), true);
    let [found] = <[_; 1]>::try_from(search.found).map_err(|_| "the kernel has several loops")?;
    let reduction = found.map_err(|(_, why)| format!("its loop cannot be staged: {why}"))?;
    if !(0..2).all(|axis| reduction.staged.iter().any(|staged| staged.axis == Some(axis))) {
        return Err("its loop does not load both by x and by y".into());
    }
    let is_forced = is_forced(&launch.facts);
    if reduction.has_slow_op || reduction.count < FEWEST_ITERATIONS && !is_forced {
        return Err("its loop is short, or waits for arithmetic rather than for loads".into());
    }
    if reduction.staged.iter().any(|staged| staged.bytes == 1) && !is_forced {
        return Err("merged threads load its bytes many at a time".into());
    }
    let carried: i64 =
        module.results(reduction.op).iter().filter_map(|&it| bytes_of(module.ty(it))).map(|it| it.max(4)).sum();
    let fits = |&shape: &[i64; 4]| {
        let [.., x, y] = shape;
        x * y * carried <= MOST_CARRIED
            && x * y * reduction.cost as i64 <= MOST_COST
            && pipeline(&reduction, shape).bytes(size(shape)) <= MOST_SHARED
            && size(shape)[0] * shape[1] * carried <= MOST_SHARED
    };
    // The busiest multiprocessor decides. With one block it idles at barriers, and a tile may hang over the grid's edge.
    let processors = (launch.facts.hot.unwrap_or(0) as f64 / Facts::BUSY_THREADS as f64).max(1.0);
    let time = |(shape, time): ([i64; 4], f64)| {
        let blocks = (launch.grid_of(size(shape))?.iter().map(|&it| it as f64).product::<f64>() / processors).ceil();
        let least_blocks = if is_forced { 0.0 } else { 320.0 / (shape[0] * shape[1]) as f64 };
        Some((shape, blocks.max(least_blocks) * size(shape).iter().product::<i64>() as f64 * time))
    };
    let best = SHAPES
        .into_iter()
        .zip(TIMES)
        .filter(|(shape, _)| fits(shape))
        .filter_map(time)
        .min_by(|a, b| a.1.total_cmp(&b.1));
    let pays = |&(_, time): &(_, f64)| is_forced || time < launch.threads() as f64 / processors * TIMES[SHAPES.len()];
    let (shape, _) = best.filter(pays).ok_or("no tile suits both its loop and its grid")?;
    let others = SHAPES.into_iter().filter(|shape| fits(shape) && launch.grid_of(size(*shape)).is_some());
    let shape = cx.choose_or_decline((module, function), "tile", shape, others)?;
    // With a second block, a multiprocessor has work during a barrier. More values than these would spill for that.
    let is_light = reduction.staged.iter().map(|staged| staged.bytes).sum::<i64>() <= 8 && carried == 4;
    let registers = (is_light && shape == SHAPES[0]).then_some(128);
    Ok(Plan { launch, reduction, inputs: search.replayable.inputs, shape, registers })
}

impl Plan {
    fn apply(&self, ir: &mut Rewriter, function: Op) {
        let [threads_x, threads_y, each_x, each_y] = self.shape;
        let tile = Tile { launch: &self.launch, size: size(self.shape), threads: threads_x * threads_y };
        let (ops, op) = (original_ops(ir, function), self.reduction.op);
        let (mut shared, thread) = (SharedMemory::new(ir, "tiles"), read(ir, Coordinate::Thread(0)));
        let [column, row] = divide(ir, thread, threads_x);

        // Along x a thread has runs of one wide load each, so that a warp's loads cover neighbouring banks.
        let along_x = self.reduction.staged.iter().filter(|staged| staged.axis == Some(0));
        let run = along_x.map(|staged| WIDEST / staged.bytes).fold(4, i64::min);
        let mut places = |first: Value, stride: i64, offset: i64| {
            let offset = int(ir, offset);
            scaled(ir, first, stride, offset)
        };
        let xs: Vec<Value> = (0..each_x).map(|at| places(column, run, at / run * run * threads_x + at % run)).collect();
        let ys: Vec<Value> = (0..each_y).map(|at| places(row, each_y, at)).collect();
        let points: Vec<Point> = ys.iter().flat_map(|&y| xs.iter().map(move |&x| [Some(x), Some(y), None])).collect();
        let (replay, always) = (Replay::new(&tile, &self.inputs), arith::constant(ir, true.into()));
        let results = pipeline(&self.reduction, self.shape).emit(ir, (&replay, &mut shared), thread, (&points, always));

        // The results go through shared memory, one row of each thread's at a time. The rest of the kernel is then
        // there only once, however long it is, and neighbouring threads store neighbouring elements.
        let old = ir.results(op).to_vec();
        shared.used = 0;
        let arrays: Vec<Value> = old.iter().map(|&it| shared.array_for(ir, it, tile.size[0] * threads_y)).collect();
        repeat_rolled(ir, each_y, &[], |ir, number, _| {
            barrier(ir);
            for (at, results) in (0..).zip(results.chunks(xs.len() * old.len())) {
                let is_turn = compare(ir, "eq", number, at);
                when(ir, is_turn, &[], |ir| {
                    for (&x, results) in xs.iter().zip(results.chunks(old.len())) {
                        let index = scaled(ir, row, tile.size[0], x);
                        arrays.iter().zip(results).for_each(|(&array, &result)| store(ir, array, index, result));
                    }
                    vec![]
                });
            }
            barrier(ir);
            let ([x, first], zero) = (divide(ir, thread, tile.size[0]), int(ir, 0));
            repeat(ir, (zero, threads_y, tile.threads / tile.size[0]), &[], |ir, later, _| {
                let row = ir.create(&arith::ADDI, [first, later]);
                let (index, y) = (scaled(ir, row, tile.size[0], x), scaled(ir, row, each_y, number));
                let new: Vec<Value> = arrays.iter().map(|&array| load(ir, array, index)).collect();
                tile.run_as(ir, &ops, &[Some(x), Some(y)]);
                ir.replace_op(op, new);
                vec![]
            });
            vec![]
        });
        tile.relaunch(ir, function, self.registers);
    }
}
