//! The barrier of a whole grid.

use keelback_dialects::kern::POINTER;
use keelback_dialects::{arith, cf, func, llvm, nvvm};
use keelback_ir::{Block, Rewriter, Type, Value};

use super::threads::{REGISTERS, barrier, fence, join};
use crate::lower::atomics::{atomic_load, read_modify_write};
use crate::lower::build::{Build, MONOTONIC};

/// How often a block looks at the counter before it looks at the error record, which is slow. It is about a millisecond.
const PATIENCE: i64 = 4096;

/// The driver gives a cooperative launch a counter. One thread of each block adds to it, in such a way that its top bit
/// flips when the last one has, and waits for that.
///
/// In a kernel with an error `record`, that thread may have raised. Its block then ends here, and so do the others.
pub(super) fn synchronize(ir: &mut Rewriter, record: Option<Value>) {
    let combine = |ir: &mut Rewriter, def, kind: usize| {
        let [x, y, z] = REGISTERS[kind].map(|register| ir.create(register, []));
        let xy = ir.create(def, [x, y]);
        ir.create(def, [xy, z])
    };
    let [done, released, wait, arrive] = [(); 4].map(|()| ir.new_block(&[]));
    barrier(ir);
    let thread = combine(ir, &arith::ORI, 0);
    let leads_block = ir.compare("eq", thread, 0);
    ir.branch(leads_block, arrive, done);

    let halves = [&nvvm::ENVREG1, &nvvm::ENVREG2].map(|register| ir.at_end(arrive).create(register, []));
    let workspace = join(ir, halves);
    let workspace = ir.cast(&llvm::INTTOPTR, workspace, POINTER);
    let counter = ir.field(workspace, 4);
    let (block, blocks) = (combine(ir, &arith::ORI, 1), combine(ir, &arith::MULI, 3));
    let (leads_grid, one, whole) = (ir.compare("eq", block, 0), ir.i32(1), ir.i32((1 << 31) + 1));
    let remainder = ir.create(&arith::SUBI, [whole, blocks]);
    let share = ir.select(leads_grid, remainder, one);
    fence(ir, "gpu");
    let before = read_modify_write(ir, "add", counter, share, MONOTONIC);
    cf::br(ir, wait, record.map(|_| one).as_slice());

    let now = atomic_load(ir.at_end(wait), counter, Type::I32);
    let changed = ir.create(&arith::XORI, [before, now]);
    let flipped = ir.compare("slt", changed, 0);
    fence(ir.at_end(released), "gpu");
    cf::br(ir, done, &[]);
    let Some(record) = record else {
        ir.at_end(wait).branch(flipped, released, wait);
        barrier(ir.at_end(done));
        func::ret(ir, &[]);
        return;
    };

    let [end, go_on, withdraw, look, count] = [(); 5].map(|()| ir.at_end(wait).new_block(&[]));
    let looks = ir.add_argument(wait, Type::I32);
    let next = ir.with_constant(&arith::ADDI, looks, 1);
    let wait_unless =
        |ir: &mut Rewriter, condition, to: Block| _ = cf::cond_br(ir, condition, (to, &[]), (wait, &[next]));
    ir.branch(flipped, released, count);
    let phase = ir.at_end(count).with_constant(&arith::ANDI, looks, PATIENCE - 1);
    let is_due = ir.compare("eq", phase, 0);
    wait_unless(ir, is_due, look);
    let site = atomic_load(ir.at_end(look), record, Type::I32);
    let has_raised = ir.compare("ne", site, 0);
    wait_unless(ir, has_raised, withdraw);
    // The counter serves later launches too.
    let without = ir.at_end(withdraw).create(&arith::SUBI, [now, share]);
    let (_, has_left) = ir.compare_and_swap(counter, now, without, MONOTONIC);
    wait_unless(ir, has_left, end);

    let number = ir.at_end(done).i32(0);
    let has_leader = ir.intrinsic_value("llvm.nvvm.barrier.cta.red.or.all", &[number, leads_block], Type::I1);
    ir.branch(has_leader, go_on, end);
    func::ret(ir.at_end(go_on), &[]);
    let exit = ir.at_end(end).build(&llvm::INLINE_ASM).flag("has_side_effects", true);
    exit.attr("asm_string", "exit;").attr("constraints", "").create();
    func::ret(ir, &[]);
}
