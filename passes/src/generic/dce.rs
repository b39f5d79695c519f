use keelback_ir::{Block, Module, Op, Region, Result, Rewriter, Traits, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{has_known_edges, regions_within};
use crate::{Context, Pass};

crate::pass! {
    /// Erases unreachable blocks, and every op, block argument and result of a loop or branch that no effect depends on. That includes values that
    /// only feed themselves around a loop.
    pub struct Dce: "dce" on Any;
}

impl Pass for Dce {
    fn run(&self, ir: &mut Rewriter, op: Op, cx: &mut Context) -> Result<()> {
        for region in regions_within(ir, op).into_iter().rev() {
            cx.count("blocks erased", ir.erase_unreachable_blocks(region));
            cx.count("ops erased", erase_dead_code(ir, region));
        }
        Ok(())
    }
}

/// What `dce` does to one region. It takes all to be dead until it is shown to be needed. Returns the number of ops erased.
pub fn erase_dead_code(ir: &mut Rewriter, region: Region) -> usize {
    let (mut blocks, mut ops): (Vec<Block>, Vec<Op>) = (ir.blocks(region).collect(), vec![]);
    let mut search = Search::new(ir, region);
    let mut next = 0;
    while let Some(&block) = blocks.get(next) {
        next += 1;
        if ir.region_of(block) == region && !has_known_edges(ir, block) {
            search.needed.extend(ir.arguments(block));
        }
        for op in ir.ops(block) {
            ops.push(op);
            search.note(op);
            blocks.extend(ir.blocks_of(op).filter(|_| ir.is_structured(op)));
        }
    }
    for &op in &ops {
        let is_required = match () {
            // A loop that does not count may never end.
            _ if ir.is_structured(op) => ir.has(op, Traits::LOOP) && ir.induction(op).is_none(),
            _ if ir.next_op(op).is_none() && ir.region_of(ir.block_of(op)) != region => false,
            _ => !ir.def(op).is_removable() || ir.terminator(ir.block_of(op)) == Some(op),
        };
        if is_required {
            search.keep(op);
        }
    }
    let (live, kept) = search.finish();

    for &op in ops.iter().filter(|&&op| kept.contains(&op)) {
        if ir.is_structured(op) {
            drop_dead_values(ir, op, &live);
        }
    }
    for &block in &blocks {
        let kept: Vec<bool> = ir.arguments(block).iter().map(|argument| live.contains(argument)).collect();
        if kept.contains(&false) && ir.region_of(block) == region {
            ir.retain_arguments(block, |position| kept[position]);
        }
    }
    let mut erased = 0;
    for op in ops.into_iter().rev().filter(|op| !kept.contains(op)) {
        ir.erase(op);
        erased += 1;
    }
    erased
}

/// Drops the results and arguments of a structured op that are not live, with what is passed to them.
fn drop_dead_values(ir: &mut Rewriter, op: Op, live: &FxHashSet<Value>) {
    let is_live = |values: &[Value]| values.iter().map(|value| live.contains(value)).collect::<Vec<bool>>();
    let edges: Vec<_> = ir.region_edges(op).into_iter().map(|edge| (edge, is_live(edge.inputs(ir, op)))).collect();
    for (number, (edge, kept)) in edges.iter().enumerate().filter(|(_, (_, kept))| kept.contains(&false)) {
        let (earlier, keeps) = (&edges[..number], |first, at: usize| at < first || kept[at - first]);
        if earlier.iter().all(|(other, _)| other.from != edge.from) {
            let operands = ir.operands(edge.from).iter().enumerate().filter(|(at, _)| keeps(edge.first_operand, *at));
            let operands: Vec<Value> = operands.map(|(_, &operand)| operand).collect();
            ir.set_operands(edge.from, &operands);
        }
        match edge.to {
            _ if earlier.iter().any(|(other, _)| other.to == edge.to) => {}
            Some(block) => ir.retain_arguments(block, |at| keeps(edge.first_input, at)),
            None => ir.retain_results(op, |at| keeps(edge.first_input, at)),
        }
    }
}

struct Search<'m> {
    module: &'m Module,
    region: Region,
    /// For each argument and result that is passed its value: what else must be live with it.
    received: FxHashMap<Value, SmallVec<[Value; 2]>>,
    needed: Vec<Value>,
    noted: FxHashSet<Op>,
    kept: FxHashSet<Op>,
}

impl<'m> Search<'m> {
    fn new(module: &'m Module, region: Region) -> Search<'m> {
        let (received, needed, noted, kept) = Default::default();
        Search { module, region, received, needed, noted, kept }
    }

    fn note(&mut self, op: Op) {
        let module = self.module;
        self.noted.insert(op);
        for (edge, &target) in module.successors(op).iter().enumerate() {
            for (&argument, &passed) in module.arguments(target).iter().zip(module.successor_arguments(op, edge)) {
                self.received.entry(argument).or_default().push(passed);
            }
        }
        let edges = module.region_edges(op);
        for edge in &edges {
            for (at, (&input, &passed)) in edge.inputs(module, op).iter().zip(edge.passed(module)).enumerate() {
                // One operand may go two ways, and stays for both or neither.
                let twins = edges.iter().filter(|other| other.from == edge.from && other.to != edge.to);
                let twins = twins.map(|other| other.inputs(module, op)[at]);
                self.received.entry(input).or_default().extend(twins.chain([passed]));
            }
        }
    }

    /// Keeps the op, and the structured ops around it.
    fn keep(&mut self, op: Op) {
        let module = self.module;
        for op in module.ancestors(op).take_while(|&op| op != module.owner(self.region)) {
            if !self.kept.insert(op) {
                break;
            }
            for edge in module.region_edges(op) {
                self.kept.insert(edge.from);
                self.needed.extend(&module.operands(edge.from)[..edge.first_operand]);
            }
            if !module.is_structured(op) {
                self.needed.extend(module.operands(op));
                self.needed.extend(module.walk(op).into_iter().flat_map(|inner| module.all_operands(inner)));
            }
        }
    }

    /// The live values, and the ops to keep.
    fn finish(mut self) -> (FxHashSet<Value>, FxHashSet<Op>) {
        let (module, mut live) = (self.module, FxHashSet::default());
        while let Some(value) = self.needed.pop() {
            if live.insert(value) {
                self.needed.extend(self.received.remove(&value).unwrap_or_default());
                if let Some(producer) = module.producer(value).filter(|producer| self.noted.contains(producer)) {
                    self.keep(producer);
                }
            }
        }
        (live, self.kept)
    }
}
