//! Inlining. What to inline is decided bottom-up, from sizes alone. Bodies are then copied top-down, only into the
//! functions that stay, so the work is linear in the output however long the chains of calls are.

use keelback_dialects::func::is_private;
use keelback_dialects::{cf, kern};
use keelback_ir::{Block, Loc, Mapping, Module, Op, Position, Result, Rewriter, Traits};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::{CallGraph, referenced_symbols};
use crate::{Context, Pass};

/// A location keeps the outermost calls that led to it, up to this many.
const MOST_CALL_SITES: usize = 16;

crate::pass! {
    /// Replaces calls by their callees' bodies, and erases the private functions that this leaves unused. Recursive
    /// functions and those marked `kern.inline = "never"` stay calls, and so do those of several blocks in an `scf` region.
    pub struct Inline: "inline" on Module {
        /// The number of ops beyond which a function takes in only private functions that have no other caller. Where
        /// copying every callee would add ten times as many, only callees of a hundredth that size are copied.
        limit: usize = 50_000,
    }
}

impl Pass for Inline {
    fn run(&self, ir: &mut Rewriter, table: Op, cx: &mut Context) -> Result<()> {
        for function in ir.functions(table) {
            // In an unreachable block a call may use its own result, for which no body can stand.
            if ir.walk(function).into_iter().any(|op| ir.has(op, Traits::CALL)) {
                ir.erase_unreachable_blocks(ir.regions(function)[0]);
            }
        }
        let graph = cx.analysis::<CallGraph>(ir, table);
        let mut mentions: FxHashMap<Op, usize> = FxHashMap::default();
        for symbol in ir.walk(table).into_iter().chain([table]).flat_map(|op| referenced_symbols(ir, op)) {
            *mentions.entry(symbol).or_default() += 1;
        }
        let chosen = self.choose(ir, &graph, &mentions, cx);
        let mut absorbed: FxHashSet<Op> = FxHashSet::default();
        for &function in graph.bottom_up().iter().filter(|&&function| is_private(ir, function)) {
            let inlined = graph.calls_of(function).iter().filter(|(call, _)| chosen.contains(call)).count();
            if mentions.get(&function) == Some(&inlined) {
                absorbed.insert(function);
            }
        }
        let mut all_inlined = true;
        for &function in graph.bottom_up().iter().filter(|function| !absorbed.contains(function)) {
            // The last call first, so that splitting a block moves only the ops up to the next call.
            let mut calls = graph.calls_in(function);
            calls.retain(|(call, _)| chosen.contains(call));
            while let Some((call, callee)) = calls.pop() {
                let mut copies = vec![];
                let outcome = ir.attempt("inline", call, |ir| {
                    copies = inline_call(ir, call, callee);
                    Ok(())
                });
                all_inlined &= outcome.is_ok();
                cx.count("calls inlined", outcome.is_ok().into());
                let inner = copies.into_iter().filter(|(original, _)| chosen.contains(original));
                calls.extend(inner.filter_map(|(_, copy)| Some((copy, CallGraph::callee(ir, copy)?))));
            }
        }
        // A listener may have kept a call, and its callee with it.
        for &function in graph.bottom_up().iter().filter(|function| all_inlined && absorbed.contains(function)) {
            ir.erase(function);
        }
        Ok(())
    }
}

impl Inline {
    /// The calls to inline. A copy of one is inlined too.
    fn choose(
        &self,
        module: &Module,
        graph: &CallGraph,
        mentions: &FxHashMap<Op, usize>,
        cx: &mut Context,
    ) -> FxHashSet<Op> {
        let mut chosen = FxHashSet::default();
        // Calls that multiply at each level would otherwise fill every function up to the limit.
        let multiplies = full_growth(module, graph) / 10 > self.limit;
        let largest_copy = if multiplies { self.limit / 100 } else { self.limit };
        // The size that each function will have, if it can be inlined.
        let mut sizes: FxHashMap<Op, usize> = FxHashMap::default();
        // The functions that will be one block that returns, which is all that a structured op's region can take in.
        let mut straight: FxHashSet<Op> = FxHashSet::default();
        for &function in graph.bottom_up() {
            let (mut size, mut is_straight) = (module.walk(function).len(), is_one_returning_block(module, function));
            for (call, callee) in graph.calls_in(function) {
                let mut around = module.ancestors(call).skip(1).take_while(|&op| op != function);
                let has_room = around.all(|op| module.is_structured(op) && straight.contains(&callee));
                let Some(&added) = sizes.get(&callee).filter(|_| has_room) else { continue };
                let only_moves = is_private(module, callee) && mentions.get(&callee) == Some(&1);
                if only_moves || added <= largest_copy && size.saturating_add(added) <= self.limit {
                    size = size.saturating_add(added);
                    chosen.insert(call);
                    is_straight &= straight.contains(&callee);
                } else {
                    cx.remark(module.loc(call), || {
                        format!("this stays a call, as its caller would pass {} ops", self.limit)
                    });
                }
            }
            let refuses = module.str_attr(function, kern::INLINE) == Some("never")
                || module.attr(function, "no_inline").is_some();
            if !refuses && !graph.is_recursive(function) && has_plain_body(module, function) {
                sizes.insert(function, size);
                straight.extend(is_straight.then_some(function));
            }
        }
        chosen
    }
}

/// The most ops that any function would gain if all of its calls were inlined, at every depth.
fn full_growth(module: &Module, graph: &CallGraph) -> usize {
    let (mut sizes, mut most) = (FxHashMap::<Op, usize>::default(), 0);
    for &function in graph.bottom_up() {
        let callees = graph.calls_in(function).into_iter().filter_map(|(_, callee)| sizes.get(&callee).copied());
        let growth = callees.fold(0, usize::saturating_add);
        most = most.max(growth);
        if !graph.is_recursive(function) {
            sizes.insert(function, growth.saturating_add(module.walk(function).len()));
        }
    }
    most
}

/// Whether the function has a body, and we know all the ways out of it.
fn has_plain_body(module: &Module, function: Op) -> bool {
    let ends_plainly =
        |block| module.last_op(block).is_some_and(|op| module.def(op).registered || !module.successors(op).is_empty());
    module.entry_block(function).is_some() && module.blocks(module.regions(function)[0]).all(ends_plainly)
}

fn is_one_returning_block(module: &Module, function: Op) -> bool {
    let only = module.entry_block(function).filter(|&entry| module.next_block(entry).is_none());
    only.and_then(|block| module.last_op(block)).is_some_and(|last| module.has(last, Traits::RETURN))
}

/// Replaces `call` by a copy of the body of `callee`, which is not the caller. Returns each op of the body and its copy.
///
/// In the region of a structured op, the body must be one block that returns.
pub fn inline_call(ir: &mut Rewriter, call: Op, callee: Op) -> Vec<(Op, Op)> {
    let (head, blocks) = (ir.block_of(call), ir.blocks(ir.regions(callee)[0]).collect::<Vec<Block>>());
    ir.at(call);
    let copies = ir.copy_blocks(&blocks, ir.region_of(head), &mut Mapping::default());
    let with_inner = |op| [op].into_iter().chain(ir.walk(op));
    let ops = |blocks: &[Block]| blocks.iter().flat_map(|&it| ir.ops(it)).flat_map(with_inner).collect::<Vec<Op>>();
    let pairs: Vec<(Op, Op)> = ops(&blocks).into_iter().zip(ops(&copies)).collect();

    let site = call_site(ir.loc(call));
    for &(_, copy) in &pairs {
        ir.set_loc(copy, ir.loc(copy).inlined_at(&site));
    }
    let returns: Vec<Op> =
        copies.iter().filter_map(|&block| ir.last_op(block)).filter(|&op| ir.has(op, Traits::RETURN)).collect();
    let arguments = ir.operands(call).to_vec();
    if let ([entry], &[only]) = (&copies[..], &returns[..]) {
        ir.merge_block(*entry, Position::Before(call), &arguments);
        let results = ir.operands(only).to_vec();
        ir.erase(only);
        ir.replace_op(call, results);
        return pairs;
    }
    let tail = ir.split_block(call);
    let results: Vec<_> = ir.types(ir.results(call)).into_iter().map(|ty| ir.add_argument(tail, ty)).collect();
    for &copy in copies.iter().rev() {
        ir.move_block_after(copy, head);
    }
    ir.merge_block(copies[0], Position::End(head), &arguments);
    ir.replace_op(call, results);
    for op in returns {
        let returned = ir.operands(op).to_vec();
        cf::br(ir.at(op), tail, &returned);
        ir.erase(op);
    }
    pairs
}

fn call_site(call: &Loc) -> Loc {
    call.frames().nth(call.frames().count().saturating_sub(MOST_CALL_SITES)).cloned().unwrap_or_default()
}
