//! The fast schedule. Each *stretch* of the kernel, from its start or a barrier to the next barriers, becomes a function,
//! which the entry calls for every thread before it goes on to the next stretch.

use keelback_dialects::kern::{self, POINTER};
use keelback_dialects::{arith, cf, func};
use keelback_ir::{Attr, Block, Mapping, Op, Position, Rewriter, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::context::Place;
use super::cuts::{Cut, cut, in_order, lasting_locals, split_after};
use super::entry::Entry;
use super::schedule::{LiveThreads, stretch};
use super::{ONE_CORE, is_wait, warps};
use crate::analysis::Loops;
use crate::generic::simplify_cfg;
use crate::lower::LaunchInfo;
use crate::lower::atomics::read_modify_write;
use crate::lower::build::{Build, MONOTONIC, size_of};
use crate::lower::storage::{Arena, extent};

/// Marks the call of a stretch. Its first two operands are the thread's x and the block's width, and the op after it
/// steps x.
pub(super) const EACH_THREAD: &str = "kern.each_thread";

const MOST_THREADS: u64 = 1024;
/// Between two columns, so that they do not fall on the same lines of the cache.
const COLUMN_GAP: u64 = 64;

/// The memory in which threads keep things while others run.
struct Keep<'a> {
    place: &'a Place,
    scratch: Value,
    columns: Arena,
    /// Holds the number of the next stretch, then the values on which all threads agree.
    common: Value,
    common_layout: Arena,
}

impl Keep<'_> {
    /// Room for a value of each thread.
    fn new_column(&mut self, ty: Type) -> u64 {
        self.columns.allocate((size_of(ty) * MOST_THREADS + COLUMN_GAP, COLUMN_GAP))
    }

    fn entry_address(&self, ir: &mut Rewriter, column: u64, number: Value, ty: Type) -> Value {
        let start = ir.field(self.scratch, column);
        ir.element(start, number, ty, true)
    }

    fn store_own(&self, ir: &mut Rewriter, column: u64, value: Value) {
        let value = if ir.ty(value) == Type::I1 { ir.bits(value, Type::I8) } else { value };
        let (number, ty) = (self.place.thread_number(ir), ir.ty(value));
        let address = self.entry_address(ir, column, number, ty);
        ir.store(value, address);
    }

    fn load_own(&self, ir: &mut Rewriter, column: u64, ty: Type) -> Value {
        let (number, stored) = (self.place.thread_number(ir), if ty == Type::I1 { Type::I8 } else { ty });
        let address = self.entry_address(ir, column, number, stored);
        let value = ir.load(address, stored);
        if ty == Type::I1 { ir.compare("ne", value, 0) } else { value }
    }

    /// Combines a word from each thread into the entry of this number, and gives the outcome.
    fn gather(&mut self, ir: &mut Rewriter, operation: &str, number: Value, word: Value) -> Value {
        let column = self.new_column(Type::I32);
        let (address, zero) = (self.entry_address(ir, column, number, Type::I32), ir.i32(0));
        ir.store(zero, address);
        ir.build(&kern::BARRIER).create();
        let old = read_modify_write(ir, operation, address, word, MONOTONIC);
        ir.producer(old).into_iter().for_each(|op| ir.set_attr(op, ONE_CORE, Attr::Unit));
        ir.build(&kern::BARRIER).create();
        ir.load(address, Type::I32)
    }

    /// All threads get here together, so plain barriers and memory do the work of every kind of wait.
    fn lower_wait(&mut self, ir: &mut Rewriter, op: Op) {
        let (place, operands) = (self.place, ir.operands(op).to_vec());
        let result = match ir.at(op).def(op).name {
            "kern.barrier_reduce" => Some(warps::reduce(ir, op, |ir, counts| {
                let (first, count) = (ir.i64(0), ir.bits(counts, Type::I32));
                self.gather(ir, "add", first, count)
            })),
            "kern.vote" => Some(warps::vote(ir, op, |ir, says| {
                let (number, lane, bit) = (place.thread_number(ir), place.lane(ir), ir.bits(says, Type::I32));
                let (warp, bit) = (ir.with_constant(&arith::SHRUI, number, 5), ir.create(&arith::SHLI, [bit, lane]));
                let lanes = self.gather(ir, "or", warp, bit);
                ir.create(&arith::ANDI, [lanes, operands[0]])
            })),
            "kern.shuffle" => {
                let ty = ir.ty(operands[1]);
                let column = self.new_column(ty);
                self.store_own(ir, column, operands[1]);
                ir.build(&kern::BARRIER).create();
                let (number, lane) = (place.thread_number(ir), warps::source_lane(ir, op, place));
                let first = ir.with_constant(&arith::ANDI, number, !31);
                let lane = ir.bits(lane, Type::I64);
                let source = ir.create(&arith::ORI, [first, lane]);
                let address = self.entry_address(ir, column, source, ty);
                Some(ir.load(address, ty))
            }
            _ => {
                ir.build(&kern::BARRIER).create();
                None
            }
        };
        ir.replace_op(op, result.as_slice());
    }

    /// Gives each thread its own memory for these `kern.local`s. Returns the constants that are still to be given the
    /// place at which that memory starts, and its layout.
    fn move_locals(&self, ir: &mut Rewriter, locals: &[Op]) -> (Vec<Op>, Arena) {
        let mut layout = Arena::default();
        let offsets: Vec<u64> = locals.iter().map(|&op| layout.allocate(extent(ir, op))).collect();
        let move_one = |(&op, offset): (&Op, u64)| {
            let (start, number) = (ir.at(op).i64(0), self.place.thread_number(ir));
            let own = ir.with_constant(&arith::MULI, number, layout.size() as i64);
            let address = [start, own].into_iter().fold(self.scratch, |base, by| ir.element(base, by, Type::I8, true));
            let (address, size) = (ir.field(address, offset), extent(ir, op).0);
            ir.clear(address, size);
            ir.replace_op(op, [address]);
            ir.producer(start).expect("it is a constant")
        };
        (locals.iter().zip(offsets).map(move_one).collect(), layout)
    }
}

struct Stretch {
    /// Its arguments are the values on which all threads agree.
    start: Block,
    /// Where each of those lies in [`Keep::common`].
    common: Vec<u64>,
}

pub(super) fn build(ir: &mut Rewriter, kernel: Op, place: &Place, loops: &Loops) {
    let (body, start) = (ir.regions(kernel)[0], ir.entry_block(kernel).expect("a kernel has a body"));
    let own = ir.arguments(start).len();
    let [scratch, common] = ["scratch", "common"].map(|name| {
        let parameter = ir.add_argument(start, POINTER);
        ir.set_name(parameter, name);
        parameter
    });
    let mut keep = Keep { place, scratch, columns: Arena::default(), common, common_layout: Arena::default() };
    keep.common_layout.allocate((4, 4));
    for op in in_order(ir, body, |op| is_wait(ir, op)) {
        // The next round must not overwrite what other threads have yet to read.
        if !ir.results(op).is_empty() && loops.around(ir.block_of(op)).next().is_some() {
            ir.after(op).build(&kern::BARRIER).create();
        }
        keep.lower_wait(ir, op);
    }
    let barriers = in_order(ir, body, |op| ir.is(op, &kern::BARRIER));
    let resumes = split_after(ir, &barriers);
    let lasting = lasting_locals(ir, body, &resumes);
    let (local_starts, locals) = keep.move_locals(ir, &lasting);
    let live = LiveThreads::new(ir, body, place, &barriers);
    let mut agreed = FxHashSet::default();
    for block in ir.blocks(body).filter(|_| !barriers.is_empty()) {
        let values = ir.arguments(block).iter().chain(ir.ops(block).flat_map(|op| ir.results(op)));
        agreed.extend(values.copied().filter(|&value| live.agree_on(ir, value)));
    }
    let alive = live.can_dwindle(ir).then(|| keep.new_column(Type::I8));
    barriers.into_iter().for_each(|op| ir.erase(op));
    if let Some(alive) = alive {
        for op in ir.find_all(kernel, &func::RETURN) {
            let no = ir.at(op).zero(Type::I8);
            keep.store_own(ir, alive, no);
        }
    }

    // Cutting copies these constants, and the mark with them.
    local_starts.iter().for_each(|&op| ir.set_attr(op, "kern.locals", Attr::Unit));
    let cuts = cut(ir, body, &resumes, &|value| agreed.contains(&value));
    let mut stretches = vec![Stretch { start, common: vec![] }];
    let (mut offsets, mut exits) = (FxHashMap::default(), FxHashMap::default());
    for (number, cut) in (1..).zip(&cuts) {
        exits.insert(ir.block_of(cut.jump), number);
        stretches.push(sever(ir, &mut keep, cut, number, alive, &agreed, &mut offsets));
    }
    let scratch_bytes = keep.columns.allocate((0, locals.alignment()));
    for op in ir.walk(kernel) {
        if ir.remove_attr(op, "kern.locals").is_some() {
            ir.set_attr(op, "value", scratch_bytes as i64);
        }
    }
    LaunchInfo::update(ir, |info| {
        (info.block_scratch_bytes, info.thread_scratch_bytes) = (scratch_bytes as usize, locals.size() as usize);
    });
    call_stretches(ir, kernel, own, &keep, &stretches, &exits);
}

/// Makes threads store their values and return at a cut, and load them again after it.
fn sever(
    ir: &mut Rewriter,
    keep: &mut Keep,
    cut: &Cut,
    number: usize,
    alive: Option<u64>,
    agreed: &FxHashSet<Value>,
    offsets: &mut FxHashMap<Value, u64>,
) -> Stretch {
    let (passed, received) = (ir.successor_arguments(cut.jump, 0).to_vec(), ir.arguments(cut.resume).to_vec());
    let mut common = vec![];
    for ((&original, passed), received) in cut.saved.iter().zip(passed).zip(received) {
        let ty = ir.at(cut.jump).ty(passed);
        if agreed.contains(&original) {
            let offset =
                *offsets.entry(original).or_insert_with(|| keep.common_layout.allocate((size_of(ty), size_of(ty))));
            ir.store_field(passed, keep.common, offset);
            common.push(offset);
        } else {
            let column = *offsets.entry(original).or_insert_with(|| keep.new_column(ty));
            keep.store_own(ir, column, passed);
            let loaded = keep.load_own(ir.at_start(cut.resume), column, ty);
            ir.replace_all_uses(received, loaded);
        }
    }
    let next = ir.at(cut.jump).i32(number as i64);
    ir.store(next, keep.common);
    if let Some(alive) = alive {
        let yes = arith::int(ir, 1, Type::I8);
        keep.store_own(ir, alive, yes);
    }
    func::ret(ir, &[]);
    ir.erase(cut.jump);
    ir.retain_arguments(cut.resume, |position| agreed.contains(&cut.saved[position]));
    if let Some(alive) = alive {
        let (rest, gone) = (ir.at_start(cut.resume).split_here(), ir.new_block(&[]));
        let is_alive = keep.load_own(ir, alive, Type::I1);
        ir.branch(is_alive, rest, gone);
        func::ret(ir.at_end(gone), &[]);
    }
    Stretch { start: cut.resume, common }
}

/// Makes the entry. `exits` has the number of the stretch that follows each block that ends at a cut.
fn call_stretches(
    ir: &mut Rewriter,
    kernel: Op,
    own: usize,
    keep: &Keep,
    stretches: &[Stretch],
    exits: &FxHashMap<Block, usize>,
) {
    let parameters = ir.arguments(stretches[0].start).to_vec();
    let entry = Entry::new(ir, kernel, own);
    let common = ir.alloca(keep.common_layout.size(), 8);
    let actual = entry.arguments.iter().copied().chain([entry.scratch, common]);
    let mut actual: FxHashMap<Value, Value> = parameters.iter().copied().zip(actual).collect();
    let size = keep.place.block_size().map(|size| actual[&size]);
    let region = ir.regions(entry.function)[0];
    let heads: Vec<Block> = stretches.iter().map(|_| ir.append_block(region, &[])).collect();
    let done = ir.append_block(region, &[]);
    cf::br(ir, heads[0], &[]);
    func::ret(ir.at_end(done), &[]);

    for (number, current) in stretches.iter().enumerate() {
        let blocks = stretch(ir, current.start, &FxHashSet::default());
        let types = ir.types(ir.arguments(current.start));
        let (function, taken) = outline(ir, kernel, (number, stretches.len()), &blocks, &parameters, keep.place);
        ir.at(kernel).at_end(heads[number]);
        let agreed: Vec<Value> =
            current.common.iter().zip(types).map(|(&at, ty)| ir.load_field(common, at, ty)).collect();
        let finished = ir.i32(0);
        ir.store(finished, common);
        each_thread(ir, &size, &mut vec![], &mut |ir, index| {
            actual.extend(keep.place.thread().into_iter().zip(index.iter().rev().copied()));
            let arguments: Vec<Value> = taken.iter().map(|parameter| actual[parameter]).chain(agreed.clone()).collect();
            let call = func::call(ir, function, &arguments);
            ir.set_attr(call, EACH_THREAD, Attr::Unit);
        });
        let next = ir.load(common, Type::I32);
        for &following in blocks.iter().filter_map(|block| exits.get(block)) {
            let (follows, otherwise) = (ir.compare("eq", next, following as i64), ir.new_block(&[]));
            ir.branch(follows, heads[following], otherwise);
            ir.at_end(otherwise);
        }
        cf::br(ir, done, &[]);
    }
    simplify_cfg(ir, region);
}

/// Nests a loop for each size, the last outermost. `body` is given the indices, the outermost first.
fn each_thread(
    ir: &mut Rewriter,
    sizes: &[Value],
    outer: &mut Vec<Value>,
    body: &mut dyn FnMut(&mut Rewriter, &[Value]),
) {
    let Some((&size, inner)) = sizes.split_last() else { return body(ir, outer) };
    let (zero, one, after, round) = (ir.i32(0), ir.i32(1), ir.new_block(&[]), ir.new_block(&[Type::I32]));
    cf::br(ir, round, &[zero]);
    let index = ir.arguments(round)[0];
    ir.set_name(index, ["x", "y", "z"][inner.len()]);
    outer.push(index);
    each_thread(ir.at_end(round), inner, outer, body);
    let next = ir.build(&arith::ADDI).operands([index, one]).attr("overflowFlags", arith::overflow("nsw, nuw")).value();
    let more = arith::cmpi(ir, "slt", next, size);
    cf::cond_br(ir, more, (round, &[next]), (after, &[]));
    ir.at_end(after);
}

/// Puts one of `count` stretches into a function, and gives the kernel's parameters that it takes before the stretch's own arguments.
fn outline(
    ir: &mut Rewriter,
    kernel: Op,
    (number, count): (usize, usize),
    blocks: &[Block],
    parameters: &[Value],
    place: &Place,
) -> (Op, Vec<Value>) {
    let used: FxHashSet<Value> =
        blocks.iter().flat_map(|&it| ir.ops(it)).flat_map(|op| ir.all_operands(op)).copied().collect();
    let first = [place.thread()[0], place.block_size()[0]];
    let others = parameters.iter().copied().filter(|parameter| used.contains(parameter) && !first.contains(parameter));
    let taken: Vec<Value> = first.into_iter().chain(others).collect();
    let own = if number == 0 { vec![] } else { ir.arguments(blocks[0]).to_vec() };
    let originals = [&taken[..], &own].concat();

    let (name, inputs) = (ir.unique_symbol(&format!("keelback_stretch_{number}")), ir.types(&originals));
    let function = func::declare(ir.at(kernel), &name, &inputs, &[]);
    ir.set_attr(function, "always_inline", Attr::Unit);
    if let Some(promises) = ir.attr(kernel, "arg_attrs").and_then(Attr::as_array) {
        let promise = |value: &Value| promises.get(parameters.iter().position(|it| it == value)?).cloned();
        let promises = Attr::array(originals.iter().map(|value| promise(value).unwrap_or_else(|| Attr::dict([]))));
        ir.set_attr(function, "arg_attrs", promises);
    }
    let (entry, region, mut mapping) =
        (func::add_entry_block(ir, function), ir.regions(function)[0], Mapping::default());
    let received: FxHashMap<Value, Value> = originals.iter().copied().zip(ir.arguments(entry).to_vec()).collect();
    for &original in &originals {
        mapping.map_value(original, received[&original]);
        if let Some(name) = ir.name(original).map(str::to_owned) {
            ir.set_name(received[&original], &name);
        }
    }
    // Several stretches may share blocks.
    let start = if count > 1 {
        ir.copy_blocks(blocks, region, &mut mapping)[0]
    } else {
        ir.move_blocks(ir.regions(kernel)[0], region);
        blocks.windows(2).for_each(|pair| ir.move_block_after(pair[1], pair[0]));
        blocks[0]
    };
    let first_value = received[&first[0]];
    let arguments: Vec<Value> =
        ir.arguments(blocks[0]).iter().map(|it| received.get(it).copied().unwrap_or(first_value)).collect();
    ir.merge_block(start, Position::End(entry), &arguments);
    let revision = ir.revision();
    simplify_cfg(ir, region);
    if ir.revision() != revision {
        simplify_cfg(ir, region);
    }
    (function, taken)
}
