//! Hands the blocks of a launch to the cores, in order. The launching thread is one of the workers.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::abi::{self, BlockContext};
use super::block::{Block, Progress};
use super::escape::{Worker, with_worker};
use super::scratch::Scratch;
use super::{CpuKernel, ExecError, Schedule, Watch};
use crate::cpu::isolate::is_isolated;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A worker claims more blocks at a time until a batch takes this long, so that claiming costs next to nothing.
const BATCH_TIME: Duration = Duration::from_micros(100);
/// How many rounds a block may run before its worker looks for an interrupt and at its other blocks.
const ROUNDS_PER_TURN: usize = 64;
/// How many blocks one worker starts because the earlier ones spin: more than any GPU holds at once.
const MAX_SPINNING_BLOCKS: usize = 8192;
const DEEP_STACK_BYTES: usize = 64 << 20;
/// Stack that is kept for frames between two checks, and for the maths library.
const STACK_RESERVE_BYTES: usize = 1 << 20;

/// The threads that help the launching one, and the process that they live in: a forked child has none of them.
static HELPERS: LazyLock<Option<(ThreadPool, u32)>> = LazyLock::new(|| {
    let helpers = std::thread::available_parallelism().ok()?.get() - 1;
    let builder = ThreadPoolBuilder::new().num_threads(helpers).thread_name(|index| format!("keelback-cpu-{index}"));
    (helpers > 0).then(|| builder.build().ok()).flatten().map(|pool| (pool, std::process::id()))
});

#[derive(Default)]
struct GridSync {
    waiting: u64,
    finished: u64,
    /// How many times the whole grid has been released.
    generation: u64,
}

impl GridSync {
    fn release_if_complete(&mut self, blocks: u64) {
        if self.waiting + self.finished == blocks {
            self.waiting = 0;
            self.generation += 1;
        }
    }
}

/// A block that has started and not finished.
struct Resident {
    block: Block,
    /// The generation of the grid at which it may go on.
    needs_generation: u64,
}

pub(super) struct Launch<'a> {
    kernel: &'a CpuKernel,
    context: BlockContext,
    blocks: u64,
    args: &'a [u64],
    next_block: AtomicU64,
    grid_sync: Mutex<GridSync>,
    failure: OnceLock<ExecError>,
    watch: Option<Watch>,
}

impl<'a> Launch<'a> {
    pub(super) fn new(kernel: &'a CpuKernel, context: BlockContext, blocks: u64, args: &'a [u64]) -> Self {
        let (next_block, grid_sync, failure) = Default::default();
        Self { kernel, context, blocks, args, next_block, grid_sync, failure, watch: kernel.watch.map(|watch| watch()) }
    }

    pub(super) fn run(self, interrupted: &mut dyn FnMut() -> bool) -> Result<(), ExecError> {
        let mut last_poll = Instant::now();
        let mut poll = || {
            if last_poll.elapsed() >= POLL_INTERVAL && self.failure.get().is_none() {
                last_poll = Instant::now();
                if interrupted() {
                    self.failure.get_or_init(|| ExecError::Interrupted);
                }
            }
        };
        let helpers = if self.blocks > 1 && !is_isolated() { HELPERS.as_ref() } else { None };
        match helpers.filter(|(_, process)| *process == std::process::id()) {
            None => self.work(1, &mut poll),
            Some((pool, _)) => pool.in_place_scope(|scope| {
                let workers = self.blocks.min(pool.current_num_threads() as u64 + 1);
                let (working, all_done) = mpsc::channel::<()>();
                for working in std::iter::repeat_n(working, workers as usize - 1) {
                    let launch = &self;
                    scope.spawn(move |_| {
                        launch.work(workers, &mut || {});
                        drop(working);
                    });
                }
                self.work(workers, &mut poll);
                while all_done.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    poll();
                }
            }),
        }
        // The threads that wait for one that has reported a fault would pass for deadlocked.
        if self.has_report() { Ok(()) } else { self.failure.into_inner().map_or(Ok(()), Err) }
    }

    fn has_report(&self) -> bool {
        let word = self.args.last().filter(|_| self.kernel.layout.stops_at_report);
        // SAFETY: the layout says what the slot is, and `launch`'s caller vouches for it.
        word.is_some_and(|&word| unsafe { AtomicU32::from_ptr(word as *mut u32) }.load(Ordering::Relaxed) != 0)
    }

    fn is_over(&self) -> bool {
        self.failure.get().is_some() || self.has_report()
    }

    fn work(&self, workers: u64, poll: &mut dyn FnMut()) {
        match &self.watch {
            Some(watch) => watch(&mut || self.run_blocks(workers, poll)),
            None => self.run_blocks(workers, poll),
        }
    }

    fn run_blocks(&self, workers: u64, poll: &mut dyn FnMut()) {
        if self.next_block.load(Ordering::Relaxed) >= self.blocks {
            return;
        }
        let poll = RefCell::new(poll);
        let should_stop = || {
            poll.borrow_mut()();
            self.is_over()
        };
        let run = |stack_limit| {
            let (context, poll) = (BlockContext { stack_limit, ..self.context }, &mut || poll.borrow_mut()());
            with_worker(&should_stop, |worker| match self.kernel.layout.schedule {
                Schedule::Loops => self.run_loops(worker, context, workers, poll),
                Schedule::StateMachines => self.run_state_machines(worker, context, poll),
            })
        };
        let result = if self.kernel.layout.deep_stack {
            stacker::grow(DEEP_STACK_BYTES, || {
                let top = 0u8;
                run((&raw const top as usize - DEEP_STACK_BYTES + STACK_RESERVE_BYTES) as u64)
            })
        } else {
            run(0)
        };
        if let Err(error) = result {
            self.failure.get_or_init(|| error);
        }
    }

    /// Takes up to `count` blocks that nobody has started, unless the launch has failed.
    fn claim(&self, count: u64) -> Option<Range<u64>> {
        if self.next_block.load(Ordering::Relaxed) >= self.blocks || self.is_over() {
            return None;
        }
        let first = self.next_block.fetch_add(count, Ordering::Relaxed);
        (first < self.blocks).then(|| first..self.blocks.min(first + count))
    }

    fn run_loops(
        &self,
        worker: &Worker,
        mut context: BlockContext,
        workers: u64,
        poll: &mut dyn FnMut(),
    ) -> Result<(), ExecError> {
        let scratch = Scratch::new(&self.kernel.layout, &context)?;
        let mut batch_size = 1;
        while let Some(batch) = self.claim(batch_size) {
            let started = Instant::now();
            // Batches shrink towards the end, so that the workers finish together.
            let fair_share = ((self.blocks - batch.end) / (4 * workers)).max(1);
            context.block_index = abi::unflatten(batch.start, context.grid_size);
            for _ in batch {
                // SAFETY: `launch`'s caller vouches for the arguments, and the scratch memory fits the kernel's layout.
                unsafe { worker.call(self.kernel.entry, self.args, &mut context, &scratch, std::ptr::null_mut()) }?;
                if context.stack_limit == BlockContext::OVERFLOWED {
                    return Err(ExecError::StackOverflow { block: context.block_index });
                }
                abi::advance(&mut context.block_index, context.grid_size);
            }
            batch_size = if started.elapsed() < BATCH_TIME { batch_size * 2 } else { batch_size.div_ceil(2) };
            batch_size = batch_size.min(fair_share);
            poll();
        }
        Ok(())
    }

    /// Runs one block at a time, and takes on more only while those that it has wait for others.
    fn run_state_machines(
        &self,
        worker: &Worker,
        context: BlockContext,
        poll: &mut dyn FnMut(),
    ) -> Result<(), ExecError> {
        let mut residents = Vec::<Resident>::new();
        let mut spare = None;
        let mut wanted = 1;
        while !self.is_over() {
            for claimed in std::iter::from_fn(|| self.claim(1)).take(wanted) {
                let mut block = match spare.take() {
                    Some(block) => block,
                    None => Block::new(context, Scratch::new(&self.kernel.layout, &context)?),
                };
                block.start(abi::unflatten(claimed.start, context.grid_size));
                residents.push(Resident { block, needs_generation: 0 });
            }
            if residents.is_empty() {
                break;
            }
            let (mut advanced, mut spinning) = (false, false);
            let generation = self.grid_sync().generation;
            let mut index = 0;
            while index < residents.len() && self.failure.get().is_none() {
                let resident = &mut residents[index];
                index += 1;
                if resident.needs_generation > generation {
                    continue;
                }
                match self.take_turn(worker, resident)? {
                    Progress::Finished => {
                        index -= 1;
                        spare = Some(residents.remove(index).block);
                        advanced = true;
                    }
                    Progress::Advanced => advanced = true,
                    Progress::Spinning => spinning = true,
                    Progress::AtGridSync => {}
                }
                poll();
            }
            wanted = match (advanced, spinning) {
                (true, _) => usize::from(residents.is_empty()),
                (false, true) => residents.len().min(MAX_SPINNING_BLOCKS.saturating_sub(residents.len())),
                (false, false) => 1,
            };
            if !advanced && self.next_block.load(Ordering::Relaxed) >= self.blocks {
                std::thread::yield_now();
                poll();
            }
        }
        Ok(())
    }

    fn take_turn(&self, worker: &Worker, resident: &mut Resident) -> Result<Progress, ExecError> {
        let mut turn = Progress::Advanced;
        for _ in 0..ROUNDS_PER_TURN {
            // SAFETY: `launch`'s caller vouches for the arguments, and the block was made for this kernel.
            match unsafe { resident.block.run_round(worker, self.kernel.entry, self.args) }? {
                Progress::Advanced => {}
                Progress::Spinning => turn = Progress::Spinning,
                arrival => {
                    let mut grid = self.grid_sync();
                    resident.needs_generation = grid.generation + 1;
                    *if arrival == Progress::Finished { &mut grid.finished } else { &mut grid.waiting } += 1;
                    grid.release_if_complete(self.blocks);
                    return Ok(arrival);
                }
            }
        }
        Ok(turn)
    }

    fn grid_sync(&self) -> MutexGuard<'_, GridSync> {
        self.grid_sync.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
