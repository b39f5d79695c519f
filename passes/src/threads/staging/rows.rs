use keelback_analysis::{Affine, Alias, Along, Coordinate, Dependences, Direction, Strides, element};
use keelback_dialects::{arith, kern, scf};
use keelback_ir::{Declined, Effect, Match, Module, Op, Position, Result, Rewriter, Type, Value, decline};
use rustc_hash::FxHashMap;

use super::pipeline::Pipeline;
use super::reduction::{Reduction, Search};
use super::replay::{Inputs, Replay, Replayable};
use super::{Launch, Tile};
use crate::threads::build::{
    MOST_SHARED, SharedMemory, WIDEST, barrier, compare, divide, load, original_ops, read, store, when, with_constant,
};
use crate::threads::{is_forced, rearrange};
use crate::{Context, Pass};

crate::pass! {
    /// Gives helpers to the threads of a hot kernel that each walk a row, or that are few and each walk a column. The
    /// helpers load, and compute what needs no earlier iteration, into shared memory, where the row's own thread adds
    /// up in the original order. A loop with independent iterations is dealt out among them. No bit of a result changes.
    pub struct StageRows: "stage-rows" on Module;
}

/// The most instructions, roughly, of an iteration that a row's own thread is left with while its helpers wait.
const MOST_COST: u64 = 12;
/// The most loops, each of which keeps results in shared memory.
const MOST_LOOPS: usize = 6;

struct Plan {
    launch: Launch,
    reductions: Vec<Reduction>,
    /// The loops whose iterations are dealt out.
    parallel: Vec<Op>,
    inputs: FxHashMap<Value, Inputs>,
    /// Whether a thread's accesses lie side by side from one iteration to the next.
    walks_rows: bool,
    /// How many of the kernel's threads a block stands for, and how many hardware threads it has for them.
    rows: i64,
    threads: i64,
}

impl Pass for StageRows {
    fn run(&self, ir: &mut Rewriter, module: Op, cx: &mut Context) -> Result<()> {
        rearrange(ir, module, cx, (&scf::FOR, "stage-rows", "threads get no helpers"), &plan, &|ir, function, plan| {
            plan.apply(ir, function);
            format!("{} threads share the work of each {}", plan.threads, plan.rows)
        })
    }
}

fn plan(module: &Module, function: Op, block: [i64; 3], cx: &mut Context) -> Result<Plan, Declined> {
    let (affine, alias) = (cx.analysis::<Affine>(module, function), cx.analysis::<Alias>(module, function));
    let (launch, strides) = (Launch::new(module, function, &affine, block)?, cx.analysis::<Strides>(module, function));
    let replayable = Replayable::new(module, function, &affine, &alias, 1);
    let mut search = Search { replayable, affine: &affine, strides: &strides, publishes: true, found: vec![] };
    search.block(module, scf::body(module, function), true);

    let (mut reductions, mut parallel, mut loops) = (vec![], vec![], vec![]);
    for found in search.found {
        match found {
            Ok(reduction) if reduction.cost > MOST_COST => return Err("a loop does much that needs its order".into()),
            Ok(reduction) => reductions.push(reduction),
            Err((op, _)) if is_parallel(module, &cx.analysis(module, function), op) => parallel.push(op),
            Err((_, why)) => return Err(format!("a loop cannot be staged: {why}").into()),
        }
    }
    loops.extend(reductions.iter().map(|reduction| reduction.op).chain(parallel.iter().copied()));
    let count = |&op: &Op| affine.trip_count(module, op).and_then(|count| count.exact()).unwrap_or(0);
    let shortest = loops.iter().map(count).min().filter(|_| loops.len() <= MOST_LOOPS);
    let shortest = shortest.ok_or("the kernel has too many loops")?.min(1 << 20) as i64;
    if !parallel.is_empty() {
        check_shareable(module, function, &alias, &loops, &parallel)?;
    }

    let (walks_rows, busy) = (walks_rows(module, &strides, &loops)?, launch.facts.hot.unwrap_or(0));
    let pays = if walks_rows {
        shortest >= if launch.threads() < busy / 2 { 64 } else { 128 }
    } else {
        shortest >= 256 && launch.threads() <= busy / 4
    };
    if !pays && !is_forced(&launch.facts) {
        return Err("its loops are short, or its threads keep memory busy by themselves".into());
    }
    let rows = match walks_rows {
        true => (2048 / (shortest as u64).next_power_of_two() as i64).clamp(8, 32),
        false if launch.threads() * 16 < busy => 16,
        false => 32,
    };
    let others = [8, 16, 32].into_iter().filter(|&it| (walks_rows || it > 8) && launch.grid_of([it, 1]).is_some());
    let rows = cx.choose_or_decline((module, function), "rows", rows, others)?;
    let blocks =
        launch.grid_of([rows, 1]).ok_or("its grid would be too large")?.into_iter().fold(1, i64::saturating_mul);
    let threads = if blocks < busy / 512 && shortest >= 512 { 512 } else { 256 };
    Ok(Plan { launch, reductions, parallel, inputs: search.replayable.inputs, walks_rows, rows, threads })
}

fn is_parallel(module: &Module, dependences: &Dependences, op: Op) -> bool {
    let is_short_step = |step| module.ty(step) == Type::I64 && module.constant_int(step).is_some_and(|it| it < 1 << 20);
    module.is(op, &scf::FOR)
        && module.results(op).is_empty()
        && module.induction(op).is_some_and(|it| !it.unsigned && is_short_step(it.step))
        && crate::transform::is_innermost(module, op)
        && dependences.find_conflict(module, op, &[Direction::Less]).is_none()
}

/// Helpers run all of the kernel but its writes outside the parallel loops, with no barrier anywhere.
fn check_shareable(module: &Module, function: Op, alias: &Alias, loops: &[Op], parallel: &[Op]) -> Match {
    let within = |op: Op, loops: &[Op]| module.ancestors(op).find(|around| loops.contains(around));
    let is_staged = |op: Op| within(op, loops).is_some_and(|around| !parallel.contains(&around));
    let only_feeds_staged = |op: Op| module.is(op, &kern::LOAD) && module.users(module.result(op)).all(is_staged);
    let mut effects = module.effects_within(function);
    effects.retain(|effect| !is_staged(effect.op) && !only_feeds_staged(effect.op));
    let clash = |write: &Effect, other: &Effect| {
        let [ours, theirs] = [write, other].map(|effect| within(effect.op, parallel));
        let keeps_order = ours == theirs && (ours.is_some() || other.may_write());
        !keeps_order && other.memory.is_none_or(|memory| alias.may_reach(module, write, memory))
    };
    let is_plain = |write: &Effect| module.is(write.op, &kern::STORE) || module.is(write.op, &kern::ATOMIC);
    let is_safe = |write: &Effect| is_plain(write) && !effects.iter().any(|other| clash(write, other));
    let has_local = !module.find_all(function, &kern::LOCAL).is_empty();
    match effects.iter().filter(|effect| effect.may_write()).all(is_safe) && !has_local {
        true => Ok(()),
        false => decline("a thread comes back to memory that it has written"),
    }
}

/// Whether the loops walk rows, or else columns. Accesses that all threads or all iterations share say nothing.
fn walks_rows(module: &Module, strides: &Strides, loops: &[Op]) -> Result<bool, Declined> {
    let mut kinds = vec![];
    for &op in loops {
        for access in module.walk(op).into_iter().filter(|&inner| element(module, inner).is_some()) {
            let both = [Along::Loop(op), Along::Thread(0)].map(|along| strides.of_access(module, access, along));
            if !both.iter().any(|stride| stride.is_within(0)) {
                kinds.push(both.map(|stride| stride.is_within(WIDEST as u64)));
            }
        }
    }
    kinds.dedup();
    match kinds[..] {
        [[along_loop, along_threads]] if along_loop != along_threads => Ok(along_loop),
        _ => Err("its loops walk neither rows nor columns of their own".into()),
    }
}

impl Plan {
    /// A chunk gives each thread several loads to have in flight, and more where the blocks are few.
    fn pipeline<'a>(&self, reduction: &'a Reduction) -> Pipeline<'a> {
        let chunk =
            (self.threads * self.threads / 32 / self.rows).min((reduction.count as u64).next_power_of_two() as i64);
        let mut pipeline = Pipeline { reduction, chunk, unroll: 32, loads_across: false };
        while pipeline.bytes([self.rows, 1]) > MOST_SHARED - (4 << 10) {
            pipeline.chunk /= 2;
        }
        pipeline
    }

    fn apply(&self, ir: &mut Rewriter, function: Op) {
        let (tile, ops) =
            (Tile { launch: &self.launch, size: [self.rows, 1], threads: self.threads }, original_ops(ir, function));
        let within_loops = |op| ir.ancestors(op).any(|around| self.parallel.contains(&around));
        let mut writes: Vec<Op> =
            ir.effects_within(function).iter().filter(|it| it.may_write()).map(|it| it.op).collect();
        writes.retain(|&op| !within_loops(op));
        let (thread, mut replay) = (read(ir, Coordinate::Thread(0)), Replay::new(&tile, &self.inputs));
        let ([own, helper], is_own) = (divide(ir, thread, self.rows), compare(ir, "slt", thread, self.rows));
        if !self.reductions.is_empty() {
            self.reduce(ir, &mut replay, [thread, own, is_own]);
        }

        let helpers = self.threads / self.rows;
        let [helper, row] =
            if self.walks_rows && !self.parallel.is_empty() { divide(ir, thread, helpers) } else { [helper, own] };
        let is_first = compare(ir, "eq", helper, 0);
        let runs = if self.parallel.is_empty() { is_first } else { arith::constant(ir, true.into()) };
        when(ir, runs, &[], |ir| {
            let mut results = vec![];
            for reduction in &self.reductions {
                let old = ir.results(reduction.op).to_vec();
                results.push(old.iter().map(|result| load(ir, replay.published[result], row)).collect::<Vec<_>>());
            }
            tile.run_as(ir, &ops, &[Some(row)]);
            self.reductions.iter().zip(results).for_each(|(reduction, new)| ir.replace_op(reduction.op, new));
            vec![]
        });
        for &op in &self.parallel {
            deal_out(ir.at(op), op, helper, helpers);
        }
        for op in writes.into_iter().filter(|_| !self.parallel.is_empty()) {
            let (_, [then, otherwise]) = scf::new_if(ir.at(op), is_first, &[]);
            ir.move_op(op, Position::End(then));
            [then, otherwise].into_iter().for_each(|block| _ = scf::yield_values(ir, block, &[]));
        }
        tile.relaunch(ir, function, None);
    }

    /// Works out the loops that give results, and leaves those in shared memory.
    fn reduce(&self, ir: &mut Rewriter, replay: &mut Replay, [thread, own, is_own]: [Value; 3]) {
        let mut shared = SharedMemory::new(ir, "rows");
        for reduction in &self.reductions {
            let old = ir.results(reduction.op).to_vec();
            let arrays: Vec<Value> = old.iter().map(|&result| shared.array_for(ir, result, self.rows)).collect();
            let (kept, points) = (shared.used, [[Some(own), None, None]]);
            let new = self.pipeline(reduction).emit(ir, (replay, &mut shared), thread, (&points, is_own));
            when(ir, is_own, &[], |ir| {
                arrays.iter().zip(new).for_each(|(&array, value)| store(ir, array, own, value));
                vec![]
            });
            barrier(ir);
            shared.used = kept;
            replay.published.extend(old.into_iter().zip(arrays));
        }
    }
}

/// Has each helper run every so many iterations of a loop.
fn deal_out(ir: &mut Rewriter, op: Op, helper: Value, helpers: i64) {
    let [lower, upper, step] = ir.first_operands(op);
    let distance = ir.create(&arith::MULI, [helper, step]);
    let bounds = [ir.create(&arith::ADDI, [lower, distance]), upper, with_constant(ir, &arith::MULI, step, helpers)];
    ir.set_operands(op, &bounds);
}
