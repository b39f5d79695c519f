//! A staged loop: while one chunk of iterations is consumed from shared memory, the loads of the next are in flight.

use keelback_dialects::{arith, scf};
use keelback_ir::{Rewriter, Value};

use super::reduction::{Reduction, Staged};
use super::replay::{Point, Replay, free_values};
use crate::threads::build::{
    MOST_SHARED, SharedMemory, WIDEST, barrier, divide, int, load, plus, repeat_rolled, scaled, store, when,
    with_constant,
};

/// Buffers of up to so many bytes come twice, which saves a barrier for each chunk.
const MOST_DOUBLED: i64 = 12 << 10;

/// How a block goes through one loop. All sizes are powers of two.
pub(super) struct Pipeline<'a> {
    pub reduction: &'a Reduction,
    /// How many iterations are staged at a time.
    pub chunk: i64,
    /// How many of those are consumed without a branch.
    pub unroll: i64,
    /// Whether a wide load from a buffer gives neighbouring threads' values, rather than those of the next iterations.
    pub loads_across: bool,
}

/// A staged value's place in shared memory.
struct Buffer<'a> {
    staged: &'a Staged,
    array: Value,
    /// In elements: from one thread to the next, one iteration to the next, and one copy of the buffer to the other.
    strides: [i64; 3],
    /// The place along its axis and the iteration within a chunk of each value that this thread fetches.
    duties: Vec<[Value; 2]>,
}

impl Buffer<'_> {
    fn index(&self, ir: &mut Rewriter, position: [Value; 3]) -> Value {
        let zero = int(ir, 0);
        position.into_iter().zip(self.strides).fold(zero, |sum, (at, stride)| scaled(ir, at, stride, sum))
    }
}

impl Pipeline<'_> {
    /// The bytes of one copy of all buffers.
    pub(super) fn bytes(&self, tile: [i64; 2]) -> i64 {
        self.reduction.staged.iter().map(|staged| self.strides(staged, tile)[2] * staged.bytes).sum()
    }

    /// Rows are padded, so that the threads that fill a column reach different banks.
    fn strides(&self, staged: &Staged, tile: [i64; 2]) -> [i64; 3] {
        let (width, padding) = (staged.axis.map_or(1, |axis| tile[axis]), WIDEST / staged.bytes);
        match self.loads_across && width > 1 {
            true => [1, width + padding, (width + padding) * self.chunk],
            false => [self.chunk + padding, 1, (self.chunk + padding) * width],
        }
    }

    /// Inserts the loop, and gives its results for each of the `points` that this thread stands for, one after the other.
    /// Only threads for which `consumes` holds have results. The buffers are in use until the next barrier.
    pub(super) fn emit(
        &self,
        ir: &mut Rewriter,
        (replay, shared): (&Replay, &mut SharedMemory),
        thread: Value,
        (points, consumes): (&[Point], Value),
    ) -> Vec<Value> {
        let (reduction, tile, mut replay) = (self.reduction, replay.tile, replay.clone());
        // With a barrier between a load and its use in one block, ptxas would put the load last.
        let room = if points.len() > 1 { MOST_SHARED / 2 } else { MOST_DOUBLED };
        let copies = if self.bytes(tile.size) <= room { 2 } else { 1 };
        let buffer = |staged| {
            let (strides, width) = (self.strides(staged, tile.size), staged.axis.map_or(1, |axis| tile.size[axis]));
            let duties = self.duties(ir, staged, width, (thread, tile.threads));
            Buffer { staged, array: shared.array_for(ir, staged.value, copies * strides[2]), strides, duties }
        };
        let buffers: Vec<Buffer> = reduction.staged.iter().map(buffer).collect();

        // What the loop takes from outside is made before it; what nothing turns out to use is erased later.
        let mut outside = free_values(ir, reduction.op);
        outside.retain(|&value| replay.can_make(value));
        let (inits, mut state) = (scf::inits(ir, reduction.op).to_vec(), vec![]);
        for &point in points {
            outside.iter().for_each(|&value| _ = replay.value(ir, value, point));
            state.extend(inits.iter().map(|&init| replay.value(ir, init, point)));
        }
        let zero = int(ir, 0);
        let first = self.fetch(ir, &mut replay, &buffers, zero);
        publish(ir, &mut replay, &first, zero);

        let (consumer, last) =
            (Consumer { pipeline: self, buffers: &buffers, points, consumes }, (reduction.count - 1) / self.chunk);
        let state = repeat_rolled(ir, last, &state, |ir, number, state| {
            let (mut replay, next) = (replay.clone(), plus(ir, number, 1));
            let [copy, next_copy] = [number, next].map(|it| with_constant(ir, &arith::ANDI, it, copies - 1));
            let fetched = self.fetch(ir, &mut replay, &buffers, next);
            let state = consumer.run(ir, &replay, [number, copy], (self.chunk, self.unroll), state);
            if copies == 1 {
                barrier(ir);
            }
            publish(ir, &mut replay, &fetched, next_copy);
            state
        });
        let chunk = [last, last % copies].map(|it| int(ir, it));
        // A second copy of a long body would double the time to compile.
        let unroll = if points.len() > 1 && last > 0 { 1 } else { self.unroll };
        consumer.run(ir, &replay, chunk, (reduction.count - last * self.chunk, unroll), &state)
    }

    /// Deals out a chunk so that neighbouring threads load neighbouring elements. Spare threads repeat the others' work.
    fn duties(
        &self,
        ir: &mut Rewriter,
        staged: &Staged,
        width: i64,
        (thread, threads): (Value, i64),
    ) -> Vec<[Value; 2]> {
        let (total, minor) = (width * self.chunk, if staged.follows_loop { self.chunk } else { width });
        let thread = if total < threads { divide(ir, thread, total)[0] } else { thread };
        let [along, across] = divide(ir, thread, minor);
        let duty = |first: i64| {
            let [along, across] = [plus(ir, along, first % minor), plus(ir, across, first / minor)];
            if staged.follows_loop { [across, along] } else { [along, across] }
        };
        (0..total).step_by(threads as usize).map(duty).collect()
    }

    /// Starts the loads for this thread's share of the chunk with this number. Iterations beyond the loop's end give values
    /// that nothing reads.
    fn fetch<'b>(
        &self,
        ir: &mut Rewriter,
        replay: &mut Replay,
        buffers: &'b [Buffer],
        number: Value,
    ) -> Vec<Fetched<'b>> {
        let mut fetched = vec![];
        for buffer in buffers {
            for &duty @ [place, iteration] in &buffer.duties {
                let mut point = [None, None, Some(scaled(ir, number, self.chunk, iteration))];
                buffer.staged.axis.inspect(|&axis| point[axis] = Some(place));
                buffer.staged.loads.iter().for_each(|&load| _ = replay.value(ir, load, point));
                fetched.push((buffer, duty, point));
            }
        }
        fetched
    }
}

type Fetched<'a> = (&'a Buffer<'a>, [Value; 2], Point);

/// Computes the staged values from their loads, and gives them to the block in one copy of the buffers.
fn publish(ir: &mut Rewriter, replay: &mut Replay, fetched: &[Fetched], copy: Value) {
    for &(buffer, [place, iteration], point) in fetched {
        let (value, index) = (replay.value(ir, buffer.staged.value, point), buffer.index(ir, [place, iteration, copy]));
        store(ir, buffer.array, index, value);
    }
    barrier(ir);
}

struct Consumer<'a> {
    pipeline: &'a Pipeline<'a>,
    buffers: &'a [Buffer<'a>],
    points: &'a [Point],
    consumes: Value,
}

impl Consumer<'_> {
    /// The first `count` iterations of a chunk, given by its number and the copy of the buffers that holds it.
    fn run(
        &self,
        ir: &mut Rewriter,
        replay: &Replay,
        chunk: [Value; 2],
        (count, unroll): (i64, i64),
        carried: &[Value],
    ) -> Vec<Value> {
        when(ir, self.consumes, carried, |ir| {
            let carried = repeat_rolled(ir, count / unroll, carried, |ir, group, carried| {
                let first = with_constant(ir, &arith::MULI, group, unroll);
                (0..unroll).fold(carried.to_vec(), |carried, at| {
                    let iteration = plus(ir, first, at);
                    self.iterate(ir, replay.clone(), chunk, iteration, &carried)
                })
            });
            repeat_rolled(ir, count % unroll, &carried, |ir, at, carried| {
                let iteration = plus(ir, at, count - count % unroll);
                self.iterate(ir, replay.clone(), chunk, iteration, carried)
            })
        })
    }

    fn iterate(
        &self,
        ir: &mut Rewriter,
        mut replay: Replay,
        [number, copy]: [Value; 2],
        iteration: Value,
        carried: &[Value],
    ) -> Vec<Value> {
        let (op, zero) = (self.pipeline.reduction.op, int(ir, 0));
        let overall = Some(scaled(ir, number, self.pipeline.chunk, iteration));
        for buffer in self.buffers {
            let mut loaded = vec![];
            for &[x, y, _] in self.points {
                let place = buffer.staged.axis.and_then(|axis| [x, y][axis]).unwrap_or(zero);
                if !loaded.contains(&place) {
                    let index = buffer.index(ir, [place, iteration, copy]);
                    replay.set(buffer.staged.value, [x, y, overall], load(ir, buffer.array, index));
                    loaded.push(place);
                }
            }
        }
        let (arguments, yielded) = (scf::carried(ir, op).to_vec(), scf::yielded(ir, scf::body(ir, op)).to_vec());
        let mut next = vec![];
        for (&[x, y, _], values) in self.points.iter().zip(carried.chunks(arguments.len())) {
            arguments.iter().zip(values).for_each(|(&argument, &value)| replay.set(argument, [x, y, overall], value));
            next.extend(yielded.iter().map(|&value| replay.value(ir, value, [x, y, overall])));
        }
        next
    }
}
