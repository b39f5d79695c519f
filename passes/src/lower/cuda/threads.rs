//! Positions, barriers and warp operations.

use keelback_dialects::{arith, kern, nvvm};
use keelback_ir::{Attr, Block, Module, Op, OpDef, Rewriter, Type, Value};
use rustc_hash::FxHashSet;

use crate::Context;
use crate::analysis::{Divergence, Loops};
use crate::lower::build::{Build, struct_type};

pub(super) const ACTIVE_MASK: &str = "llvm.nvvm.activemask";

/// By [`kern::POSITIONS`], then by axis.
pub(super) static REGISTERS: [[&OpDef; 3]; 4] = [
    [&nvvm::TID_X, &nvvm::TID_Y, &nvvm::TID_Z],
    [&nvvm::CTAID_X, &nvvm::CTAID_Y, &nvvm::CTAID_Z],
    [&nvvm::NTID_X, &nvvm::NTID_Y, &nvvm::NTID_Z],
    [&nvvm::NCTAID_X, &nvvm::NCTAID_Y, &nvvm::NCTAID_Z],
];

/// The barriers that may use PTX's faster form, which all threads of a warp must execute at once.
///
/// Threads that come back to a loop's start by different edges need not have met again by then.
pub(super) fn aligned_barriers(module: &Module, function: Op, cx: &mut Context) -> FxHashSet<Op> {
    let mut barriers = module.walk(function);
    barriers.retain(|&op| module.is(op, &kern::BARRIER) || module.is(op, &kern::BARRIER_REDUCE));
    if barriers.is_empty() {
        return FxHashSet::default();
    }
    let (divergence, loops) = (cx.analysis::<Divergence>(module, function), cx.analysis::<Loops>(module, function));
    let is_aligned = |op: &Op| {
        let block = module.block_of(*op);
        let comes_back_together = |latches: &[Block]| {
            latches.iter().all(|&latch| divergence.is_reached_together(latch) && !divergence.forks_at(latch))
        };
        divergence.is_reached_together(block) && loops.around(block).all(|around| comes_back_together(&around.latches))
    };
    barriers.into_iter().filter(is_aligned).collect()
}

pub(super) fn lower(ir: &mut Rewriter, op: Op, aligned: bool) -> Option<Vec<Value>> {
    let (operands, kind) = (ir.operands(op).to_vec(), ir.str_attr(op, "kind").unwrap_or_default().to_owned());
    let same_as = |ir: &mut Rewriter, def| ir.build(def).operands(&operands).values();
    Some(match ir.def(op).name {
        "kern.position" => {
            let (kind, axis) = crate::lower::coordinate(ir, op)?;
            same_as(ir, REGISTERS[kind][axis])
        }
        "kern.lane_id" => same_as(ir, &nvvm::LANEID),
        "kern.barrier" if aligned => same_as(ir, &nvvm::BARRIER0),
        "kern.barrier" => {
            barrier(ir);
            vec![]
        }
        "kern.barrier_reduce" => {
            let (operation, ty) = if kind == "count" { ("popc", Type::I32) } else { (&*kind, Type::I1) };
            let name = format!("llvm.nvvm.barrier.cta.red.{operation}{}.all", if aligned { ".aligned" } else { "" });
            let number = ir.i32(0);
            let result = ir.intrinsic_value(&name, &[number, operands[0]], ty);
            vec![ir.bits(result, Type::I32)]
        }
        "kern.grid_barrier" => ir.call_helper("grid_barrier", &operands, &[], |ir, record| {
            super::grid::synchronize(ir, record.first().copied())
        }),
        "kern.warp_barrier" => same_as(ir, &nvvm::SYNC_WARP),
        "kern.shuffle" => vec![shuffle(ir, &kind, ir.first_operands(op))],
        "kern.vote" => {
            let ty = if kind == "ballot" { Type::I32 } else { Type::I1 };
            let kind = Attr::opaque(format!("#nvvm<vote_sync_kind {}>", kind.replace("uniform", "uni")));
            let result = ir.build(&nvvm::VOTE).operands(&operands).attr("kind", kind).result(ty).value();
            vec![ir.bits(result, Type::I32)]
        }
        "kern.match" => {
            let value = ir.bits(operands[1], if ir.ty(operands[1]) == Type::I64 { Type::I64 } else { Type::I32 });
            let ty = if kind == "all" { struct_type(&[Type::I32, Type::I1]) } else { Type::I32 };
            let builder = ir.build(&nvvm::MATCH).operands([operands[0], value]).result(ty);
            let result = builder.attr("kind", Attr::opaque(format!("#nvvm<match_sync_kind {kind}>"))).value();
            vec![if kind == "all" { ir.extract(result, 0, Type::I32) } else { result }]
        }
        "kern.active_mask" => vec![ir.intrinsic_value(ACTIVE_MASK, &[], Type::I32)],
        "kern.fence" => {
            let scope = match ir.str_attr(op, "scope")? {
                "block" => "cta",
                "device" => "gpu",
                _ => "sys",
            };
            fence(ir, scope);
            vec![]
        }
        "kern.sleep" => same_as(ir, &nvvm::NANOSLEEP),
        _ => return None,
    })
}

/// A barrier that threads may reach at any time, and at any place.
pub(super) fn barrier(ir: &mut Rewriter) {
    let number = ir.i32(0);
    ir.intrinsic("llvm.nvvm.barrier.cta.sync.all", &[number], &[]);
}

pub(super) fn fence(ir: &mut Rewriter, scope: &str) {
    ir.build(&nvvm::MEMORY_BARRIER).attr("scope", Attr::opaque(format!("#nvvm.mem_scope<{scope}>"))).create();
}

fn shuffle(ir: &mut Rewriter, kind: &str, [mask, value, source]: [Value; 3]) -> Value {
    let (kind, last_lane) = match kind {
        "index" => ("idx", 31),
        "up" => ("up", 0),
        "down" => ("down", 31),
        _ => ("bfly", 31),
    };
    let (ty, last_lane) = (ir.ty(value), ir.i32(last_lane));
    let exchange = |ir: &mut Rewriter, word| {
        let (kind, ty) = (Attr::opaque(format!("#nvvm<shfl_kind {kind}>")), ir.ty(word));
        ir.build(&nvvm::SHUFFLE).operands([mask, word, source, last_lane]).attr("kind", kind).result(ty).value()
    };
    if ty.bits() == Some(32) {
        return exchange(ir, value);
    }
    let bits = ir.bits(value, Type::I64);
    let halves = [ir.with_constant(&arith::SHRUI, bits, 32), bits].map(|half| {
        let word = ir.bits(half, Type::I32);
        exchange(ir, word)
    });
    let bits = join(ir, halves);
    ir.number(bits, ty)
}

/// An `i64` of its upper and lower halves.
pub(super) fn join(ir: &mut Rewriter, halves: [Value; 2]) -> Value {
    let [upper, lower] = halves.map(|half| ir.bits(half, Type::I64));
    let upper = ir.with_constant(&arith::SHLI, upper, 32);
    ir.create(&arith::ORI, [upper, lower])
}
