//! Which values and blocks are the same for all threads.
//!
//! A value is *uniform* if all threads that compute it together get the same result. Threads *part* at a branch whose
//! condition is not uniform, and are together again at the first block that all paths from there reach. The kernel is
//! taken to have no data race, so threads that read one address between two barriers see one value.

use keelback_dialects::{kern, llvm};
use keelback_ir::{Block, Dominance, Module, Op, Region, Traits, Use, Value};
use petgraph::algo::dominators;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Loop, Loops};

/// Of a function, for the threads of one block. Only a kernel's parameters are taken to be uniform.
#[derive(Default)]
pub struct Divergence {
    varying: FxHashSet<Value>,
    /// The values that threads bring together from different ways or iterations.
    mixed: FxHashSet<Value>,
    apart: FxHashSet<Block>,
    /// The blocks at whose end threads part.
    forks: FxHashSet<Block>,
    /// The headers of the loops that threads leave at different times.
    uneven_loops: FxHashSet<Block>,
    meeting_points: FxHashMap<Block, Block>,
}

impl Divergence {
    pub fn new(module: &Module, function: Op) -> Divergence {
        let is_kernel = module.attr(function, kern::KERNEL).is_some();
        let entry = module.entry_block(function).filter(|_| !is_kernel);
        let parameters = entry.map_or(&[][..], |entry| module.arguments(entry));
        let mut found = Divergence::from_sources(module, module.regions(function)[0], parameters, &|_| true);
        if !is_kernel {
            found.apart.extend(blocks_within(module, function));
        }
        found
    }

    /// `sources` vary, beside the results of the ops that do so by nature. Threads that go to a block that does not
    /// `matter` are left out of account from there on.
    pub fn from_sources(
        module: &Module,
        body: Region,
        sources: &[Value],
        matters: &dyn Fn(Block) -> bool,
    ) -> Divergence {
        let dominance = Dominance::new(module, body);
        let blocks: Vec<Block> =
            dominance.reverse_postorder().iter().copied().filter(|&block| matters(block)).collect();
        let ops =
            blocks.iter().flat_map(|&block| module.ops(block)).flat_map(|op| module.walk(op).into_iter().chain([op]));
        let natural = ops
            .filter(|&op| !module.is_structured(op) && varies_by_nature(module, op))
            .flat_map(|op| module.results(op));
        let pending = natural.chain(sources).copied().collect();
        let order = blocks.iter().copied().zip(0..).collect();
        let loops = Loops::new(module, &dominance);
        let mut search =
            Search { module, order, loops: &loops, reducible: true, pending, found: Divergence::default() };
        search.reducible = blocks.iter().all(|&from| {
            search.successors(from).all(|to| search.order[&to] > search.order[&from] || dominance.dominates(to, from))
        });
        search.found.meeting_points = search.meeting_points(&blocks);
        while let Some(value) = search.pending.pop() {
            if search.found.varying.insert(value) {
                module.uses(value).iter().for_each(|&used| search.spread(used));
            }
        }
        for op in blocks.iter().flat_map(|&block| module.ops(block)).filter(|&op| module.is_structured(op)) {
            let exits = module.walk(op).into_iter().filter(|&inner| module.has(inner, Traits::EXITS));
            // A block is one in this analysis, so once some threads have left it, none of it is reached together.
            if exits.map(|exit| module.block_of(exit)).any(|block| search.found.apart.contains(&block)) {
                search.found.apart.extend(blocks_within(module, module.owner(body)));
            } else if search.found.apart.contains(&module.block_of(op)) {
                search.found.apart.extend(blocks_within(module, op));
            }
        }
        search.found
    }

    /// After a loop that threads leave at different times, its values differ even though they are uniform inside it.
    pub fn is_uniform(&self, value: Value) -> bool {
        !self.varying.contains(&value)
    }

    /// Whether threads come to the value by different ways, or from different iterations of a loop.
    pub fn is_mixed(&self, value: Value) -> bool {
        self.mixed.contains(&value)
    }

    /// Whether, each time, either all threads run the block or none does.
    pub fn is_reached_together(&self, block: Block) -> bool {
        !self.apart.contains(&block)
    }

    /// Whether threads may take different ways at the end of the block.
    pub fn forks_at(&self, block: Block) -> bool {
        self.forks.contains(&block)
    }

    /// Whether threads may leave the loop of blocks with this header after different numbers of iterations.
    pub fn is_uneven_loop(&self, header: Block) -> bool {
        self.uneven_loops.contains(&header)
    }

    /// The first block that all paths from the end of `block` reach; none if they meet only by returning.
    pub fn meeting_point(&self, block: Block) -> Option<Block> {
        self.meeting_points.get(&block).copied()
    }
}

fn blocks_within(module: &Module, op: Op) -> Vec<Block> {
    module.walk(op).into_iter().chain([op]).flat_map(|op| module.blocks_of(op)).collect()
}

fn varies_by_nature(module: &Module, op: Op) -> bool {
    if module.is(op, &kern::POSITION) {
        return module.str_attr(op, "kind") == Some("thread_idx");
    }
    let def = module.def(op);
    let follows_operands = def.is_deterministic() || def.has(Traits::READS) && module.attr(op, "ordering").is_none();
    def == &kern::LANE_ID || def == &llvm::ALLOCA || !follows_operands && def != &kern::BARRIER_REDUCE
}

struct Search<'a> {
    module: &'a Module,
    /// The place in reverse postorder of each block that matters.
    order: FxHashMap<Block, usize>,
    loops: &'a Loops,
    reducible: bool,
    pending: Vec<Value>,
    found: Divergence,
}

impl Search<'_> {
    fn successors(&self, block: Block) -> impl Iterator<Item = Block> {
        self.module.block_successors(block).iter().copied().filter(|to| self.order.contains_key(to))
    }

    /// Immediate post-dominators. An endless loop counts as ending at its header.
    fn meeting_points(&self, blocks: &[Block]) -> FxHashMap<Block, Block> {
        let (node, end) = (|block| NodeIndex::new(self.order[&block]), NodeIndex::new(blocks.len()));
        let mut reversed = DiGraph::<(), ()>::new();
        (0..=blocks.len()).for_each(|_| _ = reversed.add_node(()));
        for &from in blocks {
            self.successors(from).for_each(|to| _ = reversed.add_edge(node(to), node(from), ()));
        }
        let last_blocks = blocks.iter().copied().filter(|&block| self.successors(block).next().is_none());
        let headers = self.loops.inner_first().iter().rev().map(|found| found.header);
        let mut can_end = FxHashSet::default();
        for last in last_blocks.chain(headers.filter(|header| self.order.contains_key(header))).map(node) {
            if !can_end.contains(&last) {
                reversed.add_edge(end, last, ());
                let mut waiting = vec![last];
                while let Some(next) = waiting.pop() {
                    if can_end.insert(next) {
                        waiting.extend(reversed.neighbors(next));
                    }
                }
            }
        }
        let tree = dominators::simple_fast(&reversed, end);
        let meeting = |block| blocks.get(tree.immediate_dominator(node(block))?.index()).copied();
        blocks.iter().filter_map(|&block| Some((block, meeting(block)?))).collect()
    }

    /// Follows a use whose operand differs between threads.
    fn spread(&mut self, used: Use) {
        let (module, block) = (self.module, self.module.block_of(used.op));
        let (destinations, parent) = (module.destinations(used), module.block_owner(block));
        if !destinations.is_empty() {
            self.pending.extend(destinations);
        } else if module.is_structured(used.op) {
            self.part_in(used.op, module.operand(used.op, used.position as usize));
        } else if module.is_structured(parent) && module.next_op(used.op).is_none() {
            self.part_in(parent, module.operand(used.op, used.position as usize));
        } else if module.successors(used.op).is_empty() {
            self.pending.extend(module.results(used.op).iter().filter(|_| !module.is(used.op, &kern::BARRIER_REDUCE)));
        } else if self.order.contains_key(&block)
            && self.successors(block).count() > 1
            && self.found.forks.insert(block)
        {
            self.part_at(block);
        }
    }

    /// Threads take different ways through a structured op, as `cause` differs between them.
    fn part_in(&mut self, op: Op, cause: Value) {
        let module = self.module;
        self.found.apart.extend(blocks_within(module, op));
        self.found.mixed.extend(module.results(op));
        self.pending.extend(module.results(op));
        self.pending
            .extend(module.induction(op).filter(|it| [it.lower, it.step].contains(&cause)).map(|it| it.variable));
    }

    fn part_at(&mut self, fork: Block) {
        let (module, loops, meeting) = (self.module, self.loops, self.found.meeting_point(fork));
        let mut apart = FxHashSet::default();
        let mut waiting: Vec<Block> = self.successors(fork).collect();
        while let Some(block) = waiting.pop() {
            if Some(block) != meeting && apart.insert(block) {
                waiting.extend(self.successors(block));
            }
        }
        let uneven: Vec<&Loop> = loops.around(fork).filter(|around| apart.contains(&around.header)).collect();
        let mut affected: Vec<Block> = apart.iter().copied().chain(meeting).collect();
        affected.sort_by_key(|block| self.order[block]);
        if self.reducible {
            self.find_joins(fork, &affected, &apart, &uneven);
        } else {
            self.pending.extend(affected.iter().flat_map(|&block| module.arguments(block)));
            self.pending.extend(apart.iter().flat_map(|&block| module.ops(block)).flat_map(|op| module.results(op)));
        }
        for around in uneven {
            if self.found.uneven_loops.insert(around.header) {
                self.leave_unevenly(&around.blocks.iter().copied().collect());
            }
        }
        // Threads that go round again may meet the others inside the loop.
        if apart.contains(&fork)
            && meeting.is_some_and(|it| loops.around(it).any(|around| apart.contains(&around.header)))
        {
            self.leave_unevenly(&apart);
        }
        self.found.apart.extend(apart);
    }

    /// Finds the blocks that threads from `fork` can reach by separate ways. Each way is named by the edge, or the
    /// earlier such block, at which it starts.
    fn find_joins(&mut self, fork: Block, affected: &[Block], apart: &FxHashSet<Block>, uneven: &[&Loop]) {
        let (module, loops) = (self.module, self.loops);
        let mut ways: FxHashMap<Block, (Block, usize)> = FxHashMap::default();
        let (headers, others): (Vec<Block>, Vec<Block>) =
            affected.iter().partition(|&&block| loops.around(fork).any(|around| around.header == block));
        for block in others.into_iter().chain(headers) {
            let mut arrivals = vec![];
            for (branch, edge) in module.incoming(block) {
                let from = module.block_of(branch);
                let leaves = |around: &&Loop| loops.contains(around, from) && !loops.contains(around, block);
                if from == fork || apart.contains(&from) && uneven.iter().any(leaves) {
                    arrivals.push(((from, edge), module.successor_arguments(branch, edge)));
                } else if let Some(&way) = ways.get(&from).filter(|_| apart.contains(&from)) {
                    arrivals.push((way, module.successor_arguments(branch, edge)));
                }
            }
            let Some(&(way, passed)) = arrivals.first() else { continue };
            let joins = arrivals.iter().any(|arrival| arrival.0 != way);
            ways.insert(block, if joins { (block, usize::MAX) } else { way });
            let differs = |at: &usize| joins && arrivals.iter().any(|arrival| arrival.1[*at] != passed[*at]);
            (0..passed.len()).filter(differs).for_each(|at| self.mix(module.arguments(block)[at]));
        }
    }

    fn mix(&mut self, value: Value) {
        self.found.mixed.insert(value);
        self.pending.push(value);
    }

    /// Threads leave these blocks after different numbers of iterations, and each then sees the values of its own last one.
    fn leave_unevenly(&mut self, blocks: &FxHashSet<Block>) {
        let module = self.module;
        for &block in blocks {
            let values = module.arguments(block).iter().chain(module.ops(block).flat_map(|op| module.results(op)));
            for &used in values.filter(|&&value| module.constant(value).is_none()).flat_map(|&it| module.uses(it)) {
                let argument = module.forwarded_to(used);
                let is_inside = blocks.contains(&module.block_of(used.op));
                if !is_inside || argument.is_some_and(|argument| !blocks.contains(&module.defining_block(argument))) {
                    self.found.mixed.extend(argument.iter().chain(module.results(used.op)));
                    self.spread(used);
                }
            }
        }
    }
}
