use keelback_dialects::kern::{self, POINTER};
use keelback_dialects::{arith, cf, func};
use keelback_ir::{Op, Result, Rewriter, Type, Value};

use super::build::Build;
use super::legal::{definitions, users_loc};
use crate::places::carried;
use crate::{Context, Pass};

/// The local memory that the slots of a function share among them, and the least and most that each one gets.
const ROOM_IN_ALL: u64 = 4 << 10;
const LEAST_ROOM: u64 = 32;
const MOST_ROOM: u64 = 1 << 10;
/// No array may take so many bytes. The product of two such numbers does not overflow.
const TOO_MANY_BYTES: i64 = 1 << 31;
/// A slot's record: the address of its block of the heap, and that block's size.
const RECORD_BYTES: u64 = 16;

crate::pass! {
    /// Gives each `kern.allocate` one slot more than there are earlier arrays of its own that may still be in use. A slot has some
    /// local memory, and takes a block from `malloc` only for an array that does not fit there. It keeps the block for the next
    /// array, and frees it when the function returns, which after `lower-raise` is the only way out.
    pub struct LowerHeap: "lower-heap" on Module;
}

#[derive(Clone, Copy)]
struct Slot {
    record: Value,
    room: Value,
}

impl Pass for LowerHeap {
    fn run(&self, ir: &mut Rewriter, root: Op, cx: &mut Context) -> Result<()> {
        if !ir.find_all(root, &kern::ALLOCATE).is_empty() {
            definitions(ir).into_iter().for_each(|function| lower(ir, function, cx));
        }
        Ok(())
    }
}

fn lower(ir: &mut Rewriter, function: Op, cx: &mut Context) {
    let (sites, entry) = (ir.find_all(function, &kern::ALLOCATE), ir.entry_block(function));
    let Some(entry) = entry.filter(|_| !sites.is_empty()) else { return };
    let carried = carried(ir, function, &kern::ALLOCATE).map(|(_, carried)| carried).unwrap_or_default();
    let count = sites.len() + carried.iter().map(|(_, holders)| holders.len()).sum::<usize>();
    let room_bytes = (ROOM_IN_ALL / count.next_power_of_two() as u64).clamp(LEAST_ROOM, MOST_ROOM);
    let (mut all, mut replacements) = (vec![], vec![]);
    for op in sites {
        let why = if ir.operands(op).iter().all(|&it| ir.constant(it).is_some()) {
            "it is large"
        } else {
            "its size has no small bound"
        };
        cx.remark(users_loc(ir.loc(op)), || format!("this array uses the heap beyond {room_bytes} bytes, as {why}"));
        cx.count("arrays on the heap", 1);
        let holders = carried.iter().find(|(site, _)| *site == op).map_or(&[][..], |(_, holders)| holders);
        ir.at(op).at_start(entry);
        let slots: Vec<Slot> = (0..=holders.len()).map(|_| Slot::new(ir, room_bytes)).collect();
        let slot = free_slot(ir.at(op), &slots, holders, room_bytes);
        let arguments = [slot.record, slot.room, ir.i64(room_bytes as i64), bytes_asked(ir, op)];
        replacements.push((op, ir.call_helper("reserve", &arguments, &[POINTER], reserve)));
        all.extend(slots);
    }
    // One site's address may be a holder of another's.
    replacements.into_iter().for_each(|(op, address)| ir.replace_op(op, address));
    for exit in ir.find_all(function, &func::RETURN) {
        all.iter().for_each(|slot| release(ir.at(exit), slot.record));
    }
}

/// The size of a `kern.allocate`, or [`TOO_MANY_BYTES`].
pub(crate) fn bytes_asked(ir: &mut Rewriter, op: Op) -> Value {
    let item_size = ir.int_attr(op, "item_size").unwrap_or(1).min(TOO_MANY_BYTES);
    let mut bytes = ir.i64(item_size);
    for extent in ir.operands(op).to_vec() {
        let extent = ir.with_constant(&arith::MINUI, extent, TOO_MANY_BYTES);
        let product = ir.create(&arith::MULI, [bytes, extent]);
        bytes = ir.with_constant(&arith::MINUI, product, TOO_MANY_BYTES);
    }
    bytes
}

impl Slot {
    fn new(ir: &mut Rewriter, room_bytes: u64) -> Slot {
        let mut local = |bytes: u64, uninitialized| {
            let builder = ir.build(&kern::LOCAL).attr("size", bytes as i64).attr("alignment", 16);
            builder.flag("uninitialized", uninitialized).value()
        };
        Slot { record: local(RECORD_BYTES, false), room: local(room_bytes, true) }
    }
}

/// One that none of the `holders` points into.
fn free_slot(ir: &mut Rewriter, slots: &[Slot], holders: &[Value], room_bytes: u64) -> Slot {
    let number = |ir: &mut Rewriter, place: Value| {
        let pointer = if ir.ty(place) == POINTER { place } else { ir.create(&kern::DATA, [place]) };
        ir.cast(&kern::ADDRESS_CAST, pointer, Type::I64)
    };
    let held: Vec<Value> = holders.iter().map(|&holder| number(ir, holder)).collect();
    let mut chosen = slots[0];
    for slot in &slots[1..] {
        let block = ir.load(slot.record, POINTER);
        let spans = [(slot.room, ir.i64(room_bytes as i64)), (block, ir.load_field(slot.record, 8, Type::I64))];
        let mut is_free = arith::int(ir, 1, Type::I1);
        for ((start, size), &held) in spans.into_iter().flat_map(|span| held.iter().map(move |held| (span, held))) {
            let start = number(ir, start);
            let offset = ir.create(&arith::SUBI, [held, start]);
            let is_outside = arith::cmpi(ir, "uge", offset, size);
            is_free = ir.create(&arith::ANDI, [is_free, is_outside]);
        }
        let record = ir.select(is_free, slot.record, chosen.record);
        chosen = Slot { record, room: ir.select(is_free, slot.room, chosen.room) };
    }
    chosen
}

/// The body of a function that gives so many bytes of a slot, or a null address.
fn reserve(ir: &mut Rewriter, parameters: &[Value]) {
    let &[record, room, room_bytes, bytes] = parameters else { unreachable!("it has four parameters") };
    let (done, null) = (ir.new_block(&[POINTER]), ir.zero(POINTER));
    let (grow, possible, large) = (ir.new_block(&[]), ir.new_block(&[]), ir.new_block(&[]));
    let fits = arith::cmpi(ir, "ule", bytes, room_bytes);
    cf::cond_br(ir, fits, (done, &[room]), (large, &[]));

    let is_possible = ir.at_end(large).compare("ult", bytes, TOO_MANY_BYTES);
    cf::cond_br(ir, is_possible, (possible, &[]), (done, &[null]));

    let (block, size) = (ir.at_end(possible).load(record, POINTER), ir.load_field(record, 8, Type::I64));
    let fits = arith::cmpi(ir, "ule", bytes, size);
    cf::cond_br(ir, fits, (done, &[block]), (grow, &[]));

    // After a failure the thread only returns, so the size need not be right then.
    release(ir.at_end(grow), record);
    let malloc = ir.declared("malloc", &[Type::I64], &[POINTER]);
    let call = func::call(ir, malloc, &[bytes]);
    let block = ir.result(call);
    ir.store(block, record);
    ir.store_field(bytes, record, 8);
    cf::br(ir, done, &[block]);

    let address = ir.arguments(done)[0];
    func::ret(ir.at_end(done), &[address]);
}

fn release(ir: &mut Rewriter, record: Value) {
    ir.call_helper("release", &[record], &[], |ir, parameters| {
        let (done, held) = (ir.new_block(&[]), ir.new_block(&[]));
        let (block, size) = (ir.load(parameters[0], POINTER), ir.load_field(parameters[0], 8, Type::I64));
        let has_block = ir.compare("ne", size, 0);
        ir.branch(has_block, held, done);
        let free = ir.at_end(held).declared("free", &[POINTER], &[]);
        func::call(ir, free, &[block]);
        cf::br(ir, done, &[]);
        func::ret(ir.at_end(done), &[]);
    });
}
