use keelback_analysis::{Affine, Alias, Along, Coordinate, Dependences, Direction, Strides, element};
use keelback_dialects::{arith, kern, scf};
use keelback_ir::{Declined, Effect, Match, Module, Op, Position, Result, Rewriter, Type, Value, decline};

use super::axes::Launch;
use super::consume::{Consumer, Method};
use super::pipeline::{Layout, Pipeline};
use super::reduction::{Reduction, Search};
use super::replay::{Known, Replay};
use super::split::{Split, Team};
use super::tile::Tile;
use super::{is_loop, stage};
use crate::threads::build::{
    MOST_SHARED, SharedMemory, WIDEST, barrier, compare, divide, load, original_ops, read, store, when, with_constant,
};
use crate::threads::is_forced;
use crate::{Context, Pass};

crate::pass! {
    /// Gives helpers to the threads of a hot kernel that each walk a row, or that are few and each walk a column. The
    /// helpers load, and compute what needs no earlier iteration, into shared memory, where the row's own thread adds
    /// up in the original order. A loop whose iterations are independent, or may be joined in any order, is dealt out
    /// among them. No bit of a result changes, except where `fastmath` lets a sum be split.
    pub struct StageRows: "stage-rows" on Module;
}

/// The most instructions, roughly, of an iteration that a row's own thread is left with while its helpers wait.
const MOST_COST: u64 = 12;
/// The most loops, each of which keeps results in shared memory.
const MOST_LOOPS: usize = 6;
/// A larger buffer comes once, so that more blocks share a multiprocessor.
const MOST_DOUBLED: i64 = 12 << 10;

struct Plan {
    launch: Launch,
    reductions: Vec<(Reduction, Option<Split>)>,
    /// The loops whose iterations are dealt out. One that is a reduction too is left with its stores.
    parallel: Vec<Op>,
    known: Known,
    /// Whether a thread's accesses lie side by side from one iteration to the next.
    walks_rows: bool,
    /// How many of the kernel's threads a block stands for, and how many hardware threads it has for them.
    rows: i64,
    threads: i64,
}

impl Pass for StageRows {
    fn run(&self, ir: &mut Rewriter, module: Op, cx: &mut Context) -> Result<()> {
        stage(ir, (module, cx), (is_loop, "stage-rows", "threads get no helpers"), &plan, Plan::apply)
    }
}

fn plan(module: &Module, function: Op, block: [i64; 3], cx: &mut Context) -> Result<Plan, Declined> {
    let (affine, alias) = (cx.analysis::<Affine>(module, function), cx.analysis::<Alias>(module, function));
    let (launch, strides) = (Launch::new(module, function, &affine, block)?, cx.analysis::<Strides>(module, function));
    let search = Search::run(module, function, &launch, (1, None), cx);
    let (known, mut reductions, mut parallel, mut loops) = (search.replayable.known, vec![], vec![], vec![]);
    for found in search.found {
        match found {
            Ok(reduction) => match Split::of(module, &known, &reduction) {
                None if reduction.cost > MOST_COST => return Err("a loop does much that needs its order".into()),
                _ if reduction.stores && !is_parallel(module, &cx.analysis(module, function), reduction.op) => {
                    return Err("a loop comes back to memory that it has written".into());
                }
                split => {
                    parallel.extend(reduction.stores.then_some(reduction.op));
                    reductions.push((reduction, split));
                }
            },
            Err((op, _))
                if module.results(op).is_empty() && is_parallel(module, &cx.analysis(module, function), op) =>
            {
                parallel.push(op)
            }
            Err((_, why)) => return Err(format!("a loop cannot be staged: {why}").into()),
        }
    }
    loops.extend(reductions.iter().map(|(reduction, _)| reduction.op).chain(parallel.iter().copied()));
    let count = |&op: &Op| affine.trip_count(module, op).and_then(|count| count.exact()).unwrap_or(0);
    let counts =
        reductions.iter().map(|(reduction, _)| reduction.nest.count() as u64).chain(parallel.iter().map(count));
    let shortest = counts.min().filter(|_| loops.len() <= MOST_LOOPS);
    let shortest = shortest.ok_or("the kernel has too many loops")?.min(1 << 20) as i64;
    if !parallel.is_empty() {
        check_shareable(module, function, &alias, &loops, &parallel)?;
    }

    let innermost = reductions.iter().filter_map(|(reduction, _)| Some(reduction.nest.loops.last()?.0));
    let innermost: Vec<Op> = innermost.chain(parallel.iter().copied()).collect();
    let (walks_rows, busy) = (walks_rows(module, &strides, &innermost)?, launch.facts.hot.unwrap_or(0));
    let pays = if walks_rows { shortest >= 32 } else { shortest >= 256 && launch.threads() <= busy / 4 };
    if !pays && !is_forced(&launch.facts) {
        return Err("its loops are short, or its threads keep memory busy by themselves".into());
    }
    let rows = match walks_rows {
        // Few rows fill the device only with a block for each. That leaves a sum in order no faster.
        true if launch.threads() * 64 < busy && shortest >= 4096 && reductions.iter().all(|it| it.1.is_some()) => 1,
        true => (2048 / (shortest as u64).next_power_of_two() as i64).clamp(8, 32),
        false if launch.threads() * 16 < busy => 16,
        false => 32,
    };
    let others = [8, 16, 32].into_iter().filter(|&it| (walks_rows || it > 8) && launch.blocks([it, 1]).is_some());
    let rows = cx.choose_or_decline((module, function), "rows", rows, others)?;
    let blocks = launch.blocks([rows, 1]).ok_or("its grid would be too large")?;
    let threads = if blocks < busy / 512 && shortest >= 512 { 512 } else { 256 };
    Ok(Plan { launch, reductions, parallel, known, walks_rows, rows, threads })
}

fn is_parallel(module: &Module, dependences: &Dependences, op: Op) -> bool {
    let is_short_step = |step| module.ty(step) == Type::I64 && module.constant_int(step).is_some_and(|it| it < 1 << 20);
    module.is(op, &scf::FOR)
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
        let keeps_order = ours == theirs && (ours.is_some() || other.may_write())
            || ours.zip(theirs).is_some_and(|loops| has_one_helper(module, alias, loops.into(), [write.op, other.op]));
        !keeps_order && other.memory.is_none_or(|memory| alias.may_reach(module, write, memory))
    };
    let is_plain = |write: &Effect| [&kern::STORE, &kern::ATOMIC, &kern::REPORT].contains(&module.def(write.op));
    let is_safe = |write: &Effect| is_plain(write) && !effects.iter().any(|other| clash(write, other));
    let has_local = !module.find_all(function, &kern::LOCAL).is_empty();
    match effects.iter().filter(|effect| effect.may_write()).all(is_safe) && !has_local {
        true => Ok(()),
        false => decline("a thread comes back to memory that it has written"),
    }
}

/// Whether accesses in two parallel loops meet only in iterations that are dealt to the same helper.
fn has_one_helper(module: &Module, alias: &Alias, loops: [Op; 2], ops: [Op; 2]) -> bool {
    let ([Some(ours), Some(theirs)], [Some(a), Some(b)]) =
        (ops.map(|op| element(module, op)), loops.map(|op| module.induction(op)))
    else {
        return false;
    };
    let counts = |pair| pair == (&a.variable, &b.variable);
    (ours[0], a.lower, a.step) == (theirs[0], b.lower, b.step)
        && alias.has_distinct_elements(module, ours[0])
        && ours.iter().zip(theirs).any(counts)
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
        let chunk = (self.threads * self.threads / 32 / self.rows)
            .min((reduction.nest.count() as u64).next_power_of_two() as i64);
        let mut pipeline = Pipeline { reduction, chunk, layout: Layout::Iterations, most_doubled: MOST_DOUBLED };
        while pipeline.bytes([self.rows, 1]) > MOST_SHARED - (4 << 10) {
            pipeline.chunk /= 2;
        }
        pipeline
    }

    fn apply(&self, ir: &mut Rewriter, function: Op) -> String {
        let (tile, ops) = (
            Tile { launch: &self.launch, size: [self.rows, 1], threads: self.threads, number: None },
            original_ops(ir, function),
        );
        let within_loops = |op| ir.ancestors(op).any(|around| self.parallel.contains(&around));
        let mut writes: Vec<Op> =
            ir.effects_within(function).iter().filter(|it| it.may_write()).map(|it| it.op).collect();
        writes.retain(|&op| !within_loops(op));
        let (thread, mut replay) = (read(ir, Coordinate::Thread(0)), Replay::new(&tile, &self.known));
        let ([own, helper], is_own) = (divide(ir, thread, self.rows), compare(ir, "slt", thread, self.rows));
        let helpers = self.threads / self.rows;
        let team = if self.walks_rows { divide(ir, thread, helpers) } else { [helper, own] };
        if !self.reductions.is_empty() {
            let team = Team { rows: self.rows, helpers, helper: team[0], row: team[1], walks_rows: self.walks_rows };
            self.reduce(ir, &mut replay, &team, [thread, own, is_own]);
        }

        let [helper, row] = if self.parallel.is_empty() { [helper, own] } else { team };
        let is_first = compare(ir, "eq", helper, 0);
        let runs = if self.parallel.is_empty() { is_first } else { arith::constant(ir, true.into()) };
        when(ir, runs, &[], |ir| {
            let mut results = vec![];
            for (reduction, _) in &self.reductions {
                let old = ir.results(reduction.op).to_vec();
                results.push(old.iter().map(|result| load(ir, replay.published[result], row)).collect::<Vec<_>>());
            }
            tile.run_as(ir, &ops, &[Some(row.into())]);
            for ((reduction, _), new) in self.reductions.iter().zip(results) {
                ir.results(reduction.op)
                    .to_vec()
                    .into_iter()
                    .zip(new)
                    .for_each(|(old, new)| ir.replace_all_uses(old, new));
                if !reduction.stores {
                    ir.erase(reduction.op);
                }
            }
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
        format!("{} threads share the work of each {}", self.threads, self.rows)
    }

    /// Works out the loops that give results, and leaves those in shared memory.
    fn reduce(&self, ir: &mut Rewriter, replay: &mut Replay, team: &Team, [thread, own, is_own]: [Value; 3]) {
        let mut shared = SharedMemory::new(ir, "rows");
        for (reduction, split) in &self.reductions {
            let old = ir.results(reduction.op).to_vec();
            let arrays: Vec<Value> = old.iter().map(|&result| shared.array_for(ir, result, self.rows)).collect();
            let (kept, method) = (shared.used, Method::Body { unroll: 32, runs: is_own });
            let consumer = Consumer { points: vec![[Some(own.into()), None, None]], method };
            let new = match split {
                Some(split) => split.emit(ir, (replay, &mut shared), (reduction, team), [own, is_own]),
                None => self.pipeline(reduction).emit(ir, (replay, &mut shared), thread, &consumer),
            };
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
    bounds.into_iter().enumerate().for_each(|(position, bound)| ir.set_operand(op, position, bound));
}
