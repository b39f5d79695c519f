//! A slot holds one array or list at a time: in its room, which is local memory, or else in a block of the heap.

use keelback_dialects::kern::{self, POINTER};
use keelback_dialects::{arith, cf, func};
use keelback_ir::{Op, Rewriter, Type, Value};

use super::blocks::Heap;
use super::{TOO_MANY_BYTES, as_number, is_null};
use crate::lower::atomics::read_modify_write;
use crate::lower::build::{Build, MONOTONIC};

// The fields of a slot's record. A list is the address of its record, which alone has the last two.
const BLOCK: u64 = 0;
/// Zero if there is no block.
const BLOCK_BYTES: u64 = 8;
/// Null unless its blocks are counted.
const COUNTERS: u64 = 16;
const ROOM: u64 = 24;
const ROOM_BYTES: u64 = 32;
const RECORD_BYTES: u64 = 40;

// The fields of the counters, as `kern.count` has them.
const TAKEN: u64 = 0;
const FREED: u64 = 8;
const INCREMENT: u64 = 16;

#[derive(Clone, Copy)]
pub(super) struct Slot {
    record: Value,
    room: Value,
    room_bytes: u64,
}

impl Slot {
    pub(super) fn new(ir: &mut Rewriter, room_bytes: u64) -> Slot {
        let mut local = |bytes: u64, uninitialized| {
            let builder = ir.build(&kern::LOCAL).attr("size", bytes as i64).attr("alignment", 16);
            builder.flag("uninitialized", uninitialized).value()
        };
        Slot { record: local(RECORD_BYTES, false), room: local(room_bytes.max(1), true), room_bytes }
    }

    /// One that none of the `holders` points into.
    pub(super) fn free_among(ir: &mut Rewriter, slots: &[Slot], holders: &[Value]) -> Slot {
        let held: Vec<Value> = holders.iter().map(|&holder| as_number(ir, holder)).collect();
        let mut chosen = slots[0];
        for slot in &slots[1..] {
            let block =
                (ir.load_field(slot.record, BLOCK, POINTER), ir.load_field(slot.record, BLOCK_BYTES, Type::I64));
            let spans = [(slot.room, ir.i64(slot.room_bytes as i64)), block, (slot.record, ir.i64(1))];
            let mut is_free = arith::int(ir, 1, Type::I1);
            for ((start, size), &held) in spans.into_iter().flat_map(|span| held.iter().map(move |held| (span, held))) {
                let start = as_number(ir, start);
                let offset = ir.create(&arith::SUBI, [held, start]);
                let is_outside = arith::cmpi(ir, "uge", offset, size);
                is_free = ir.create(&arith::ANDI, [is_free, is_outside]);
            }
            chosen.record = ir.select(is_free, slot.record, chosen.record);
            chosen.room = ir.select(is_free, slot.room, chosen.room);
        }
        chosen
    }

    /// Has what comes next take a block of its own, which is counted.
    pub(super) fn count_in(self, ir: &mut Rewriter, counters: Value, heap: Heap) {
        self.release(ir, 0, heap);
        let counters = ir.create(&kern::DATA, [counters]);
        ir.store_field(counters, self.record, COUNTERS);
    }

    /// So many bytes, or a null address.
    pub(super) fn reserve(self, ir: &mut Rewriter, mut bytes: Value, heap: Heap) -> Value {
        if self.room_bytes == 0 {
            bytes = ir.with_constant(&arith::MAXUI, bytes, 1);
        }
        let arguments = [self.record, self.room, ir.i64(self.room_bytes as i64), bytes];
        ir.call_helper("reserve", &arguments, &[POINTER], |ir, parameters| reserve(ir, parameters, heap))[0]
    }

    pub(super) fn start_list(self, ir: &mut Rewriter) -> Value {
        let room_bytes = ir.i64(self.room_bytes as i64);
        ir.store_field(self.room, self.record, ROOM);
        ir.store_field(room_bytes, self.record, ROOM_BYTES);
        self.record
    }

    /// Frees its block, if that has more than `kept_bytes`.
    pub(super) fn release(self, ir: &mut Rewriter, kept_bytes: i64, heap: Heap) {
        release(ir, self.record, kept_bytes, heap);
    }
}

/// Of a `kern.items` or a `kern.grow`.
pub(super) fn lower_list_op(ir: &mut Rewriter, op: Op, heap: Heap) {
    let record = ir.operand(op, 0);
    let result = match ir.int_attr(op, "item_size").filter(|_| ir.is(op, &kern::GROW)) {
        Some(item_size) => {
            let arguments = [record, ir.operand(op, 1), ir.at(op).i64(item_size)];
            ir.call_helper("grow", &arguments, &[Type::I1], |ir, parameters| grow(ir, parameters, heap))[0]
        }
        None => storage(ir.at(op), record).0,
    };
    ir.replace_op(op, [result]);
}

/// Where a list's items are, and how many bytes they may take there.
fn storage(ir: &mut Rewriter, record: Value) -> (Value, Value) {
    let [block, room] = [BLOCK, ROOM].map(|field| ir.load_field(record, field, POINTER));
    let [block_bytes, room_bytes] = [BLOCK_BYTES, ROOM_BYTES].map(|field| ir.load_field(record, field, Type::I64));
    let has_block = ir.compare("ne", block_bytes, 0);
    (ir.select(has_block, block, room), ir.select(has_block, block_bytes, room_bytes))
}

fn reserve(ir: &mut Rewriter, parameters: &[Value], heap: Heap) {
    let &[record, room, room_bytes, bytes] = parameters else { unreachable!("it has four parameters") };
    let (done, null) = (ir.new_block(&[POINTER]), ir.zero(POINTER));
    let [taken, renew, possible, large] = [(); 4].map(|()| ir.new_block(&[]));
    let fits = arith::cmpi(ir, "ule", bytes, room_bytes);
    cf::cond_br(ir, fits, (done, &[room]), (large, &[]));

    let is_possible = ir.at_end(large).compare("ult", bytes, TOO_MANY_BYTES);
    cf::cond_br(ir, is_possible, (possible, &[]), (done, &[null]));

    let block = ir.at_end(possible).load_field(record, BLOCK, POINTER);
    let block_bytes = ir.load_field(record, BLOCK_BYTES, Type::I64);
    let fits = arith::cmpi(ir, "ule", bytes, block_bytes);
    cf::cond_br(ir, fits, (done, &[block]), (renew, &[]));

    release(ir.at_end(renew), record, 0, heap);
    let block = heap.take(ir, bytes);
    let has_failed = is_null(ir, block);
    cf::cond_br(ir, has_failed, (done, &[null]), (taken, &[]));

    hold(ir.at_end(taken), record, (block, bytes), heap);
    cf::br(ir, done, &[block]);

    let address = ir.arguments(done)[0];
    func::ret(ir.at_end(done), &[address]);
}

/// A full list moves to a block of twice the size, a word at a time.
fn grow(ir: &mut Rewriter, parameters: &[Value], heap: Heap) {
    let &[record, length, item_size] = parameters else { unreachable!("it has three parameters") };
    let (done, [no, yes]) = (ir.new_block(&[Type::I1]), [false, true].map(|it| arith::constant(ir, it.into())));
    let (copied, copy, next_word) = (ir.new_block(&[]), ir.new_block(&[]), ir.new_block(&[Type::I64]));
    let [possible, full] = [(); 2].map(|()| ir.new_block(&[]));
    let ((items, capacity), used) = (storage(ir, record), ir.create(&arith::MULI, [length, item_size]));
    let needed = ir.create(&arith::ADDI, [used, item_size]);
    let fits = arith::cmpi(ir, "ule", needed, capacity);
    cf::cond_br(ir, fits, (done, &[yes]), (full, &[]));

    let doubled = ir.at_end(full).with_constant(&arith::MULI, needed, 2);
    let bytes = ir.with_constant(&arith::ORI, doubled, 63);
    let bytes = ir.with_constant(&arith::ADDI, bytes, 1);
    let is_possible = ir.compare("ult", bytes, TOO_MANY_BYTES);
    cf::cond_br(ir, is_possible, (possible, &[]), (done, &[no]));

    let (block, zero) = (heap.take(ir.at_end(possible), bytes), ir.i64(0));
    let has_failed = is_null(ir, block);
    cf::cond_br(ir, has_failed, (done, &[no]), (next_word, &[zero]));

    let offset = ir.arguments(next_word)[0];
    let has_more = arith::cmpi(ir.at_end(next_word), "ult", offset, used);
    ir.branch(has_more, copy, copied);

    let [from, to] = [items, block].map(|start| ir.at_end(copy).element(start, offset, Type::I8, true));
    let (word, offset) = (ir.load(from, Type::I64), ir.with_constant(&arith::ADDI, offset, 8));
    ir.store(word, to);
    cf::br(ir, next_word, &[offset]);

    release(ir.at_end(copied), record, 0, heap);
    hold(ir, record, (block, bytes), heap);
    cf::br(ir, done, &[yes]);

    let has_room = ir.arguments(done)[0];
    func::ret(ir.at_end(done), &[has_room]);
}

fn hold(ir: &mut Rewriter, record: Value, (block, bytes): (Value, Value), heap: Heap) {
    ir.store_field(block, record, BLOCK);
    ir.store_field(bytes, record, BLOCK_BYTES);
    count(ir, record, TAKEN, heap);
}

fn release(ir: &mut Rewriter, record: Value, kept_bytes: i64, heap: Heap) {
    let arguments = [record, ir.i64(kept_bytes)];
    ir.call_helper("release", &arguments, &[], |ir, parameters| {
        let (record, [done, held]) = (parameters[0], [(); 2].map(|()| ir.new_block(&[])));
        let block_bytes = ir.load_field(record, BLOCK_BYTES, Type::I64);
        let is_freed = arith::cmpi(ir, "ugt", block_bytes, parameters[1]);
        ir.branch(is_freed, held, done);

        let (block, zero) = (ir.at_end(held).load_field(record, BLOCK, POINTER), ir.i64(0));
        heap.give_back(ir, block);
        ir.store_field(zero, record, BLOCK_BYTES);
        count(ir, record, FREED, heap);
        cf::br(ir, done, &[]);
        func::ret(ir.at_end(done), &[]);
    });
}

fn count(ir: &mut Rewriter, record: Value, counter: u64, heap: Heap) {
    if !heap.is_counted {
        return;
    }
    let (counters, [done, counted]) = (ir.load_field(record, COUNTERS, POINTER), [(); 2].map(|()| ir.new_block(&[])));
    let is_left_out = is_null(ir, counters);
    ir.branch(is_left_out, done, counted);
    let (counter, increment) =
        (ir.at_end(counted).field(counters, counter), ir.load_field(counters, INCREMENT, Type::I64));
    read_modify_write(ir, "add", counter, increment, MONOTONIC);
    cf::br(ir, done, &[]);
    ir.at_end(done);
}
