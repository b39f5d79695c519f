//! How long a list can grow.

use keelback_analysis::{Dominance, Loop, Loops, Ranges};
use keelback_dialects::{arith, kern};
use keelback_ir::{Block, Meaning, Module, Op, Rewriter, Type, Value};

use crate::Context;

/// Makes a `kern.allocate` of each list that is bounded by `most_bytes`, and says how many they were.
pub(super) fn allocate_bounded(ir: &mut Rewriter, function: Op, most_bytes: i64, cx: &mut Context) -> usize {
    let lists = ir.find_all(function, &kern::LIST);
    if lists.is_empty() || !has_only_natural_loops(ir, &cx.analysis(ir, function)) {
        return 0;
    }
    let (loops, ranges) = (cx.analysis::<Loops>(ir, function), cx.analysis::<Ranges>(ir, function));
    let bound = |list| {
        let (length, item_size) = (most_items(ir, &loops, &ranges, list)?, ir.int_attr(list, "item_size")?);
        (length.checked_mul(item_size)? <= most_bytes).then_some((list, length, item_size))
    };
    let bounded: Vec<_> = lists.into_iter().filter_map(bound).collect();
    for &(list, length, item_size) in &bounded {
        let length = arith::int(ir.at(list), length, Type::I64);
        let items = ir.build(&kern::ALLOCATE).operands([length]).attr("item_size", item_size).value();
        let has_room = arith::constant(ir, true.into());
        for op in ir.users(ir.result(list)).collect::<Vec<_>>() {
            let answers = [(&kern::ITEMS, items), (&kern::CAPACITY, length), (&kern::GROW, has_room)];
            if let Some((_, answer)) = answers.into_iter().find(|(def, _)| ir.is(op, def)) {
                ir.replace_op(op, [answer]);
            }
        }
        ir.replace_op(list, [items]);
    }
    bounded.len()
}

fn has_only_natural_loops(module: &Module, dominance: &Dominance) -> bool {
    let mut seen = rustc_hash::FxHashSet::default();
    dominance.reverse_postorder().iter().all(|&block| {
        seen.insert(block);
        module.block_successors(block).iter().all(|&to| !seen.contains(&to) || dominance.dominates(to, block))
    })
}

/// How often the list can grow by one. `None` if it is handed on, or grows in a loop that has no bound.
fn most_items(module: &Module, loops: &Loops, ranges: &Ranges, list: Op) -> Option<i64> {
    module.users(module.result(list)).try_fold(0i64, |total, op| {
        if [&kern::ITEMS, &kern::CAPACITY, &kern::MARK].contains(&module.def(op)) {
            return Some(total);
        }
        let block = module.is(op, &kern::GROW).then(|| module.block_of(op))?;
        let mut repeating = loops.around(block).filter(|around| !loops.contains(around, module.block_of(list)));
        total.checked_add(
            repeating.try_fold(1i64, |count, it| count.checked_mul(most_visits(module, ranges, it, block)?))?,
        )
    })
}

/// In how many iterations of a loop a block can run, going by the values that a counter has there.
fn most_visits(module: &Module, ranges: &Ranges, around: &Loop, block: Block) -> Option<i64> {
    let bound = |(position, &counter): (usize, &Value)| {
        let mut steps = module
            .incoming(around.header)
            .into_iter()
            .filter(|&(branch, _)| around.latches.contains(&module.block_of(branch)))
            .map(|(branch, edge)| step(module, counter, module.successor_arguments(branch, edge)[position]));
        let first = steps.next()?.filter(|&step| step != 0)?;
        let (least, most) =
            steps.all(|other| other == Some(first)).then(|| ranges.at(module, counter, block))?.bounds();
        i64::try_from((most - least) / i128::from(first).abs() + 1).ok()
    };
    module.arguments(around.header).iter().enumerate().filter_map(bound).min()
}

/// The constant by which `next` passes a 64-bit counter.
fn step(module: &Module, counter: Value, next: Value) -> Option<i64> {
    let op = module.producer(next).filter(|_| module.ty(counter) == Type::I64)?;
    let by = module.constant_int(*module.operands(op).last()?).filter(|_| module.operand(op, 0) == counter)?;
    match module.meaning(op) {
        Some(Meaning::Add) => Some(by),
        Some(Meaning::Subtract) => by.checked_neg(),
        _ => module.is(op, &kern::RANGE_NEXT).then_some(by),
    }
    .filter(|by| by.unsigned_abs() < 1 << 32)
}
