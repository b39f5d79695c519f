use keelback_dialects::{arith, cf, func, kern};
use keelback_ir::{Block, Declined, Dominance, Module, Op, Result, Rewriter, Type, Value};

use super::lockstep::{Fork, Kernel, Lockstep, redirect_returns};
use super::{check_movable, frequency, hot_launch};
use crate::analysis::{Divergence, Loops};
use crate::speed::counted::keep_rolled;
use crate::speed::facts::AXES;
use crate::speed::memory::{Root, is_access};
use crate::speed::ranges::Ranges;
use crate::speed::{Facts, Position, Quantity, Range, Shape, simplify_ranges, tidy, weight};
use crate::{Context, Pass};

crate::pass! {
    /// Lets each hardware thread of a hot kernel do the work of several neighbouring threads in lockstep. What they all
    /// load or compute is done once, and their other loads are in flight together.
    pub struct MergeThreads: "merge-threads" on Function {
        /// The most instructions, roughly, that the merged code may come to.
        budget: u64 = 1200,
    }
}

/// The share of a looping kernel's loads that merging must make needless.
const WORTHWHILE: f64 = 0.15;
/// A thread with more accesses than this keeps memory busy by itself.
const FEW_ACCESSES: f64 = 24.0;

/// One way to merge threads.
struct Choice {
    /// `Thread` for neighbours in one block, `Block` for the same thread of neighbouring blocks.
    differing: Position,
    factor: i64,
    /// Whether a block must stay one block, for its shared memory and barriers.
    keeps_blocks: bool,
    /// The size of the grid along the axis.
    grid: i64,
    lockstep: Lockstep,
    /// The share of the loads that become needless.
    saving: f64,
}

impl Pass for MergeThreads {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        let Some((facts, block)) = hot_launch(ir, function) else { return Ok(()) };
        let choice = self.choose(ir, function, &facts, block, cx);
        let summary = choice.as_ref().map(|it| (it.factor, AXES[it.differing.axis()])).ok();
        let merged =
            ir.attempt("merge-threads", function, |ir| choice.map(|choice| choice.apply(ir, function, facts, block)));
        match (merged, summary) {
            (Err(why), _) => cx.remark(ir.loc(function), || format!("threads are not merged, because {why}")),
            (Ok(()), Some((factor, axis))) => {
                cx.remark(ir.loc(function), || format!("each thread does the work of {factor} along {axis}"));
                tidy(ir, function, cx)?;
                simplify_ranges::simplify(ir, function, cx)?;
            }
            (Ok(()), None) => {}
        }
        Ok(())
    }
}

impl MergeThreads {
    fn choose(
        &self,
        module: &Module,
        function: Op,
        facts: &Facts,
        block: [i64; 3],
        cx: &mut Context,
    ) -> Result<Choice, Declined> {
        check_movable(module, function)?;
        let ops = module.walk(function);
        if ops.iter().map(|&op| weight(module, op)).sum::<u64>() > self.budget
            || ops.iter().any(|&op| module.is(op, &kern::LOCAL))
        {
            return Err("each needs too many registers already".into());
        }
        let has_barrier = ops.iter().any(|&op| module.is(op, &kern::BARRIER));
        let shares =
            |&op: &Op| module.results(op).first().is_some_and(|&result| Root::of(module, result).is_shared(module));
        let keeps_blocks = has_barrier || ops.iter().any(shares);
        let (dominance, loops) = (cx.analysis::<Dominance>(module, function), cx.analysis::<Loops>(module, function));
        let (ranges, divergence) =
            (cx.analysis::<Ranges>(module, function), cx.analysis::<Divergence>(module, function));
        let kernel = Kernel {
            module,
            dominance: &dominance,
            divergence: &divergence,
            loops: &loops,
            ranges: &ranges,
            has_barrier,
        };
        let block_threads: i64 = block.iter().product();
        let threads =
            (0..3).fold(block_threads, |all, axis| all.saturating_mul(facts.range(Quantity::Grid(axis)).least));

        let (mut best, mut why): (Option<Choice>, Declined) =
            (None, "too few would be left, or the grid varies".into());
        for factor in [4, 2].into_iter().filter(|&factor| Some(threads / factor) >= facts.hot) {
            for axis in [1, 2, 0] {
                let Some(grid) = facts.range(Quantity::Grid(axis)).as_exact() else { continue };
                // Threads that are neighbours along x make up a warp, whose accesses must stay side by side.
                let differing = match () {
                    _ if axis > 0 && block[axis] % factor == 0 => Position::Thread(axis),
                    _ if keeps_blocks => continue,
                    _ => Position::Block(axis),
                };
                let is_roomy =
                    if keeps_blocks { block_threads / factor >= 64 } else { grid % factor == 0 || grid >= 4 * factor };
                if !is_roomy {
                    continue;
                }
                match Lockstep::new(&kernel, differing).and_then(|it| Ok((self.saving(&kernel, &it, factor)?, it))) {
                    Ok((saving, _)) if best.as_ref().is_some_and(|best| best.saving >= saving) => {}
                    Ok((saving, lockstep)) => {
                        best = Some(Choice { differing, factor, keeps_blocks, grid, lockstep, saving })
                    }
                    Err(reason) => why = reason,
                }
            }
            if best.is_some() {
                break;
            }
        }
        best.ok_or(why)
    }

    fn saving(&self, kernel: &Kernel, lockstep: &Lockstep, factor: i64) -> Result<f64, Declined> {
        let module = kernel.module;
        let ops = |blocks: &[Block]| blocks.iter().flat_map(|&block| module.ops(block)).collect::<Vec<Op>>();
        let together = ops(&lockstep.together);
        let in_turn = lockstep
            .forks
            .values()
            .flat_map(|fork| if let Fork::InTurn(blocks, _) = fork { ops(blocks) } else { vec![] });
        let repeated = together.iter().copied().filter(|&op| lockstep.is_repeated(module, op)).chain(in_turn);
        if repeated.map(|op| weight(module, op)).sum::<u64>() * factor as u64 > self.budget {
            return Err("the code would grow too large".into());
        }
        let runs = |ops: &[Op], test: &dyn Fn(Op) -> bool| -> f64 {
            ops.iter().filter(|&&op| test(op)).map(|&op| frequency(kernel.loops, module.block_of(op))).sum()
        };
        let (all, is_access) = (ops(kernel.dominance.reverse_postorder()), |op| is_access(module, op));
        let accesses = runs(&all, &is_access);
        let saving = runs(&together, &|op| is_access(op) && !lockstep.is_repeated(module, op)) / accesses;
        // Atomics get no faster.
        let streams = kernel.loops.inner_first().is_empty()
            && accesses <= FEW_ACCESSES
            && runs(&together, &is_access) * 3.0 >= accesses
            && !all.iter().any(|&op| module.is(op, &kern::ATOMIC))
            && !kernel.has_barrier;
        if accesses > 0.0 && (streams || saving >= WORTHWHILE) {
            Ok(saving)
        } else {
            Err("they would share too few loads".into())
        }
    }
}

impl Choice {
    fn apply(self, ir: &mut Rewriter, function: Op, mut facts: Facts, block: [i64; 3]) {
        let (axis, factor) = (self.differing.axis(), self.factor);
        let entry = ir.entry_block(function).expect("a function pass has a body");
        let first = ir.ops(entry).next().expect("a block has a terminator");
        let body = ir.split_block(first);
        let [thread, block_index] = [(); 2].map(|()| ir.add_argument(body, Type::I32));
        let originals: Vec<Block> = ir.blocks(ir.regions(function)[0]).skip(1).collect();
        for op in ir.find_all(function, &kern::POSITION) {
            let new = match Position::of(ir, op).filter(|position| position.axis() == axis) {
                Some(Position::Thread(_)) => thread,
                Some(Position::Block(_)) => block_index,
                Some(Position::BlockSize(_)) => int(ir.at(function).at_start(entry), block[axis]),
                Some(Position::GridSize(_)) => int(ir.at(function).at_start(entry), self.grid),
                None => continue,
            };
            ir.at(op).replace_op(op, [new]);
        }

        let first = self.first_thread(ir.at(function).at_end(entry), block[axis]);
        let numbers: Vec<Value> = (0..factor).map(|number| int(ir, number)).collect();
        let threads: Vec<Vec<Value>> = numbers.iter().map(|&number| self.nth_thread(ir, first, number)).collect();
        let all_exist = self.exists(ir, &threads[threads.len() - 1]);
        let restart = ir.append_block(ir.region_of(entry), &[]);
        let (differing, keeps_blocks, grid) = (self.differing, self.keeps_blocks, self.grid);
        let one_by_one = self.loop_over_threads(ir, first, body, restart);
        let (merged, passed) = self.lockstep.emit(ir, body, &threads, restart);
        redirect_returns(ir, &originals, one_by_one);
        cf::cond_br(ir.at(function).at_end(entry), all_exist, (merged, &passed), (restart, &[]));

        let mut shape = Shape::read(ir, function).unwrap_or(Shape::unchanged(block));
        if keeps_blocks {
            shape.block[differing.axis()] /= factor;
            facts.ranges.insert(Quantity::Block(axis), Range::exact(block[axis] / factor));
        } else {
            shape.merged[axis] *= factor;
            facts.ranges.insert(Quantity::Grid(axis), Range::exact((grid + factor - 1) / factor));
        }
        facts.write(ir, function);
        shape.write(ir, function);
    }

    /// The thread and block index of the first of the threads that a hardware thread runs.
    fn first_thread(&self, ir: &mut Rewriter, block_size: i64) -> [Value; 2] {
        let (axis, factor) = (self.differing.axis(), int(ir, self.factor));
        let (thread, block) = (Position::Thread(axis).read(ir), Position::Block(axis).read(ir));
        let [threads, blocks] = [thread, block].map(|index| ir.create(&arith::MULI, [index, factor]));
        match self.differing {
            Position::Block(_) => [thread, blocks],
            _ if self.keeps_blocks => [threads, block],
            _ => {
                let size = int(ir, block_size);
                let [thread, later] = [&arith::REMUI, &arith::DIVUI].map(|def| ir.create(def, [threads, size]));
                [thread, ir.create(&arith::ADDI, [blocks, later])]
            }
        }
    }

    fn nth_thread(&self, ir: &mut Rewriter, mut indices: [Value; 2], number: Value) -> Vec<Value> {
        let differing = usize::from(matches!(self.differing, Position::Block(_)));
        indices[differing] = ir.create(&arith::ADDI, [indices[differing], number]);
        indices.to_vec()
    }

    /// The last block of a grid that is not a multiple of the factor stands for fewer blocks than the others.
    fn exists(&self, ir: &mut Rewriter, thread: &[Value]) -> Value {
        if self.keeps_blocks || self.grid % self.factor == 0 {
            return arith::constant(ir, true.into());
        }
        let grid = int(ir, self.grid);
        arith::cmpi(ir, "ult", thread[1], grid)
    }

    /// Makes `restart` run `body` for each thread in turn, and returns the block to go to when one has ended.
    fn loop_over_threads(&self, ir: &mut Rewriter, first: [Value; 2], body: Block, restart: Block) -> Block {
        let region = ir.region_of(body);
        let [header, run, next, done] = [&[Type::I32][..], &[], &[], &[]].map(|types| ir.append_block(region, types));
        let (number, [zero, one, factor]) =
            (ir.arguments(header)[0], [0, 1, self.factor].map(|it| int(ir.at_end(restart), it)));
        cf::br(ir, header, &[zero]);
        let more = arith::cmpi(ir.at_end(header), "slt", number, factor);
        cf::cond_br(ir, more, (run, &[]), (done, &[]));
        let thread = self.nth_thread(ir.at_end(run), first, number);
        let exists = self.exists(ir, &thread);
        cf::cond_br(ir, exists, (body, &thread), (next, &[]));
        let following = ir.at_end(next).create(&arith::ADDI, [number, one]);
        let back = cf::br(ir, header, &[following]);
        keep_rolled(ir, back);
        func::ret(ir.at_end(done), &[]);
        next
    }
}

fn int(ir: &mut Rewriter, value: i64) -> Value {
    arith::int(ir, value, Type::I32)
}
