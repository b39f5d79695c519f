//! A staged loop: while one chunk of iterations is consumed from shared memory, the loads of the next are in flight.

use keelback_dialects::{arith, scf};
use keelback_ir::{Attr, Rewriter, Type, Value};

use super::consume::Consumer;
use super::reduction::{Reduction, Staged};
use super::replay::{Point, Replay};
use super::tile::Place;
use crate::threads::build::{
    SharedMemory, WIDEST, barrier, compare, divide, int, plus, repeat_rolled, scalar_of, scaled, store, with_constant,
};

/// What lies side by side in a buffer.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    Threads,
    Iterations,
    /// Whichever does where they are loaded from, and padded for tensor cores.
    AsLoaded,
}

/// How a block goes through one loop. All sizes are powers of two.
pub(super) struct Pipeline<'a> {
    pub reduction: &'a Reduction,
    /// How many iterations are staged at a time.
    pub chunk: i64,
    pub layout: Layout,
    /// Buffers of up to so many bytes come twice, which saves a barrier for each chunk.
    pub most_doubled: i64,
}

/// A staged value's place in shared memory.
pub(super) struct Buffer<'a> {
    pub staged: &'a Staged,
    pub array: Value,
    /// In elements: from one thread to the next, one iteration to the next, and one copy of the buffer to the other.
    pub strides: [i64; 3],
    /// The place along its axis and the iteration within a chunk of each value that this thread fetches.
    duties: Vec<[Place; 2]>,
}

impl Buffer<'_> {
    pub(super) fn index(&self, ir: &mut Rewriter, position: [Value; 3]) -> Value {
        let zero = int(ir, 0);
        position.into_iter().zip(self.strides).fold(zero, |sum, (at, stride)| scaled(ir, at, stride, sum))
    }
}

type Fetched<'a> = (&'a Buffer<'a>, [Place; 2], Point);

impl Pipeline<'_> {
    /// The bytes of one copy of all buffers.
    pub(super) fn bytes(&self, tile: [i64; 2]) -> i64 {
        self.reduction.staged.iter().map(|staged| self.strides(staged, tile)[2] * staged.bytes()).sum()
    }

    /// Rows are padded, so that the threads that reach a column reach different banks.
    fn strides(&self, staged: &Staged, tile: [i64; 2]) -> [i64; 3] {
        let (width, wide) = (staged.axis.map_or(1, |axis| tile[axis]), WIDEST / staged.bytes());
        let (is_across, padding) = match self.layout {
            Layout::AsLoaded => (!staged.follows_loop, wide.max(4)),
            layout => (layout == Layout::Threads && width > 1, wide),
        };
        match is_across {
            true => [1, width + padding, (width + padding) * self.chunk],
            false => [self.chunk + padding, 1, (self.chunk + padding) * width],
        }
    }

    /// Inserts the loop, and gives its results for each of the consumer's points, one after the other. The buffers are in
    /// use until the next barrier.
    pub(super) fn emit(
        &self,
        ir: &mut Rewriter,
        (replay, shared): (&Replay, &mut SharedMemory),
        thread: Value,
        consumer: &Consumer,
    ) -> Vec<Value> {
        let (reduction, tile, mut replay) = (self.reduction, replay.tile, replay.clone());
        // With a barrier between a load and its use in one block, ptxas would put the load last.
        let copies = if self.bytes(tile.size) <= self.most_doubled { 2 } else { 1 };
        let buffer = |staged| {
            let (strides, width) = (self.strides(staged, tile.size), staged.axis.map_or(1, |axis| tile.size[axis]));
            let (duties, scalar) = (self.duties(ir, staged, width, (thread, tile.threads)), scalar_of(staged.ty));
            let array = shared.array(ir, scalar.expect("only numbers are staged"), copies * strides[2]);
            Buffer { staged, array, strides, duties }
        };
        let buffers: Vec<Buffer> = reduction.staged.iter().map(buffer).collect();

        let (inits, mut state) = (scf::inits(ir, reduction.op).to_vec(), vec![]);
        for &point in &consumer.points {
            replay.prepare(ir, reduction.op, point);
            state.extend(inits.iter().map(|&init| replay.value(ir, init, point)));
        }
        let (zero, count) = (int(ir, 0), reduction.nest.count());
        let (last, is_padded) = ((count - 1) / self.chunk, count % consumer.step() != 0);
        let first = self.fetch(ir, &mut replay, &buffers, zero);
        self.publish(ir, &mut replay, &first, zero, is_padded);

        let state = repeat_rolled(ir, last, &state, |ir, number, state| {
            let (mut replay, next) = (replay.clone(), plus(ir, number, 1));
            let [copy, next_copy] = [number, next].map(|it| with_constant(ir, &arith::ANDI, it, copies - 1));
            let fetched = self.fetch(ir, &mut replay, &buffers, next);
            let state = consumer.run(ir, (self, &buffers, &replay), [number, copy], self.chunk, true, state);
            if copies == 1 {
                barrier(ir);
            }
            self.publish(ir, &mut replay, &fetched, next_copy, is_padded);
            state
        });
        let chunk = [last, last % copies].map(|it| int(ir, it));
        // A second copy of a long body would double the time to compile.
        let unrolls = consumer.points.len() == 1 || last == 0;
        consumer.run(ir, (self, &buffers, &replay), chunk, count - last * self.chunk, unrolls, &state)
    }

    /// Deals out a chunk so that neighbouring threads load neighbouring runs. Spare threads repeat the others' work.
    fn duties(
        &self,
        ir: &mut Rewriter,
        staged: &Staged,
        width: i64,
        (thread, threads): (Value, i64),
    ) -> Vec<[Place; 2]> {
        let (total, minor) = (width * self.chunk, if staged.follows_loop { self.chunk } else { width });
        let run = staged.run.min(minor).min((total / threads).max(1));
        let (total, minor) = (total / run, minor / run);
        let thread = if total < threads { divide(ir, thread, total)[0] } else { thread };
        // The digits of a nest's iteration take divisions, so each thread keeps to as few iterations as it can.
        let has_digits = self.reduction.nest.loops.len() > 1 && !staged.follows_loop;
        let lanes = minor.min(if has_digits { (threads / self.chunk).max(32) } else { threads });
        let ([along, across], mut duties) = (divide(ir, thread, lanes), vec![]);
        let rows = (0..total / minor).step_by((threads / lanes) as usize);
        for (row, first) in rows.flat_map(|row| (0..minor).step_by(lanes as usize).map(move |first| (row, first))) {
            let (base, across) = (plus(ir, along, first), plus(ir, across, row).into());
            let places = (0..run).map(|offset| Place { base, run, offset });
            duties.extend(places.map(|along| if staged.follows_loop { [across, along] } else { [along, across] }));
        }
        duties
    }

    /// Starts the loads for this thread's share of the chunk with this number.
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
                let mut point = [None, None, Some(iteration.in_piece(ir, number, self.chunk))];
                buffer.staged.axis.inspect(|&axis| point[axis] = Some(place));
                buffer.staged.loads.iter().for_each(|&load| _ = replay.value(ir, load, point));
                fetched.push((buffer, duty, point));
            }
        }
        fetched
    }

    /// Computes the staged values from their loads, and gives them to the block in one copy of the buffers. Iterations
    /// beyond the loop's end are read only if it `is_padded`, and then add `-0 * 0`, which changes no sum.
    fn publish(&self, ir: &mut Rewriter, replay: &mut Replay, fetched: &[Fetched], copy: Value, is_padded: bool) {
        for &(buffer @ Buffer { staged, .. }, duty, point) in fetched {
            let exists = point[2].filter(|_| is_padded).map(|iteration| iteration.value(ir));
            let exists = exists.map(|iteration| compare(ir, "slt", iteration, self.reduction.nest.count()));
            let value = staged.value.map(|value| replay.value(ir, value, point));
            let value = match (value, replay.holds(ir, &staged.guards, point, exists), staged.ty) {
                (Some(value), Some(holds), Type::Float(kind)) => {
                    let zero = arith::constant(ir, Attr::float(if staged.axis == Some(0) { -0.0 } else { 0.0 }, kind));
                    ir.create(&arith::SELECT, [holds, value, zero])
                }
                (None, Some(holds), ty) => ir.build(&arith::EXTUI).operands([holds]).result(ty).value(),
                _ => value.expect("there is a value or a guard"),
            };
            let [place, iteration] = duty.map(|it| it.value(ir));
            let index = buffer.index(ir, [place, iteration, copy]);
            store(ir, buffer.array, index, value);
        }
        barrier(ir);
    }
}
