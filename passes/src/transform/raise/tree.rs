//! Where each block is written: the dominator tree, with the blocks that follow a loop moved out of it.

use keelback_analysis::{Dominance, Loops};
use keelback_ir::{Block, Module, Region, Rewriter, Traits, Use, Value};
use rustc_hash::FxHashMap;

use super::{Form, last};
use crate::transform::copy_name;

/// A block that would lie in more regions is written at the top of its loop instead. Text may nest 128 levels deep,
/// and C compilers accept 256.
const MOST_NESTING: usize = 48;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Place {
    /// A block's ops, with the branches that its terminator becomes.
    Code(Block),
    /// The loop with this header.
    Loop(Block),
}

struct Node {
    parent: Option<Place>,
    depth: usize,
    /// Roughly how many regions lie around it.
    nesting: usize,
    /// The blocks that are written after it, in that order.
    followers: Vec<Block>,
    /// The preorder numbers of this node and those below it.
    subtree: std::ops::Range<usize>,
}

pub(super) struct Tree {
    order: Vec<Block>,
    ranks: FxHashMap<Block, usize>,
    pub(super) loops: Loops,
    nodes: FxHashMap<Place, Node>,
    /// Each node after its parent.
    places: Vec<Place>,
    /// For each block, whether it is written on its one edge.
    inline: Vec<bool>,
    pub(super) exits_inside: bool,
}

impl Tree {
    pub(super) fn new(module: &Module, region: Region, forms: &FxHashMap<Block, Form>, exits_inside: bool) -> Tree {
        let dominance = Dominance::new(module, region);
        let (order, loops) = (dominance.reverse_postorder().to_vec(), Loops::new(module, &dominance));
        let (ranks, inline) = (order.iter().copied().zip(0..).collect(), vec![false; order.len()]);
        let mut tree = Tree {
            order: order.clone(),
            ranks,
            loops,
            nodes: FxHashMap::default(),
            places: vec![],
            inline,
            exits_inside,
        };
        let reaches: Vec<usize> = order.iter().map(|&block| tree.reach(module, block)).collect();
        tree.add(Place::Code(order[0]), None, 0);
        for (rank, &block) in order.iter().enumerate().skip(1) {
            let entries: Vec<Block> = module.predecessors(block).filter(|&from| tree.is_forward(from, block)).collect();
            if matches!(forms.get(&entries[0]), Some(&Form::TestFirst { body }) if body == block) {
                tree.add(Place::Code(block), Some(Place::Loop(entries[0])), 1);
                continue;
            }
            let mut parent = match entries[..] {
                [only] if exits_inside && tree.is_side_exit(module, forms, only, block) => Place::Code(only),
                _ => tree.parent_for(block, &entries),
            };
            tree.inline[rank] = entries.len() == 1 && parent == Place::Code(entries[0]);
            let (Place::Code(above) | Place::Loop(above)) = parent;
            let mut is_nested = match tree.inline[rank] {
                true => module.block_successors(entries[0]).len() > 1,
                false => reaches[tree.ranks[&above]..rank].iter().any(|&reach| reach > rank),
            };
            if tree.nodes[&parent].nesting >= MOST_NESTING && is_nested {
                let top = tree.loops.around(block).next().map_or(order[0], |around| match forms[&around.header] {
                    Form::TestFirst { body } => body,
                    _ => around.header,
                });
                (parent, tree.inline[rank], is_nested) = (Place::Code(top), false, true);
            }
            if !tree.inline[rank] {
                tree.nodes.get_mut(&parent).expect("a parent comes first").followers.push(block);
            }
            if forms.contains_key(&block) {
                tree.add(Place::Loop(block), Some(parent), 0);
                parent = Place::Loop(block);
            }
            tree.add(Place::Code(block), Some(parent), usize::from(is_nested || forms.contains_key(&block)));
        }
        tree.number();
        tree
    }

    pub(super) fn is_forward(&self, from: Block, to: Block) -> bool {
        self.ranks[&from] < self.ranks[&to]
    }

    pub(super) fn is_inline(&self, block: Block) -> bool {
        self.inline[self.ranks[&block]]
    }

    pub(super) fn followers(&self, place: Place) -> &[Block] {
        &self.nodes[&place].followers
    }

    /// Whether `block`, which only `from` leads to, is all the code on one of several ways out of a loop in which no
    /// thread waits for another.
    fn is_side_exit(&self, module: &Module, forms: &FxHashMap<Block, Form>, from: Block, block: Block) -> bool {
        let Some(left) = self.loops.around(from).next().filter(|it| !self.loops.contains(it, block)) else {
            return false;
        };
        let is_join = |&to: &Block| module.predecessors(to).any(|other| other != block) && !forms.contains_key(&to);
        let waits = |&inner: &Block| module.ops(inner).any(|op| module.has(op, Traits::CONVERGENT));
        from != left.header
            && !module.has(last(module, block), Traits::EXITS)
            && module.block_successors(block).iter().all(|to| is_join(to) || !self.is_forward(block, *to))
            && self.loops.exits(module, left).len() > 1
            && !left.blocks.iter().chain([&block]).any(waits)
    }

    /// The greatest rank that control passes by if it leaves this block by a jump.
    fn reach(&self, module: &Module, block: Block) -> usize {
        let rank = |&to: &Block| match self.loops.around(to).next().filter(|_| !self.is_forward(block, to)) {
            Some(around) => around.blocks.iter().filter_map(|it| self.ranks.get(it)).max().map_or(0, |rank| rank + 1),
            None => self.ranks[&to],
        };
        let returns = module.has(last(module, block), Traits::RETURN);
        module.block_successors(block).iter().map(rank).max().unwrap_or(if returns { usize::MAX } else { 0 })
    }

    fn add(&mut self, place: Place, parent: Option<Place>, regions: usize) {
        let (depth, nesting) =
            parent.map_or((0, 0), |it| (self.nodes[&it].depth + 1, self.nodes[&it].nesting + regions));
        self.nodes.insert(place, Node { parent, depth, nesting, followers: vec![], subtree: 0..1 });
        self.places.push(place);
    }

    fn parent(&self, place: Place) -> Place {
        self.nodes[&place].parent.expect("only the entry has none")
    }

    /// The deepest place that holds all the ways in, outside the loops that do not hold `block`.
    fn parent_for(&self, block: Block, entries: &[Block]) -> Place {
        let common = |mut a: Place, mut b: Place| {
            while a != b {
                if self.nodes[&a].depth < self.nodes[&b].depth { b = self.parent(b) } else { a = self.parent(a) }
            }
            a
        };
        let parent = entries.iter().map(|&from| Place::Code(from)).reduce(common).expect("it is reachable");
        let (Place::Code(above) | Place::Loop(above)) = parent;
        let left = self.loops.around(above).take_while(|around| !self.loops.contains(around, block)).last();
        left.map_or(parent, |around| Place::Loop(around.header))
    }

    fn number(&mut self) {
        for &place in self.places.iter().rev() {
            let (size, parent) = (self.nodes[&place].subtree.end, self.nodes[&place].parent);
            parent.and_then(|parent| self.nodes.get_mut(&parent)).into_iter().for_each(|it| it.subtree.end += size);
        }
        let mut next_free: FxHashMap<Place, usize> = FxHashMap::default();
        for &place in &self.places {
            let node = self.nodes.get_mut(&place).expect("it was added");
            let (size, free) = (node.subtree.end, node.parent.and_then(|parent| next_free.get_mut(&parent)));
            let start = free.map_or(0, |free| std::mem::replace(free, *free + size));
            node.subtree = start..start + size;
            next_free.insert(place, start + 1);
        }
    }

    fn holds(&self, place: Place, block: Block) -> bool {
        self.nodes[&place].subtree.contains(&self.nodes[&Place::Code(block)].subtree.start)
    }

    /// Passes each value as an argument to the blocks that use it and will be written outside the region that has it.
    pub(super) fn pass_values_explicitly(&self, ir: &mut Rewriter) {
        for &home in &self.order[1..] {
            let results = ir.ops(home).flat_map(|op| ir.results(op));
            for value in ir.arguments(home).iter().chain(results).copied().collect::<Vec<_>>() {
                self.pass_explicitly(ir, home, value);
            }
        }
    }

    fn pass_explicitly(&self, ir: &mut Rewriter, home: Block, value: Value) {
        let mut arguments: FxHashMap<Block, Value> = FxHashMap::default();
        loop {
            let receiver = |used: &Use| {
                let block =
                    ir.ancestors(used.op).map(|op| ir.block_of(op)).find(|block| self.ranks.contains_key(block))?;
                let outside = (!self.holds(Place::Code(home), block)).then_some(Place::Code(block));
                let places =
                    std::iter::successors(outside, |&it| Some(self.parent(it)).filter(|&it| !self.holds(it, home)));
                places.last().map(|(Place::Code(block) | Place::Loop(block))| (*used, block))
            };
            let (uses, mut new) = (ir.uses(value).iter().filter_map(receiver).collect::<Vec<_>>(), vec![]);
            if uses.is_empty() {
                return;
            }
            for (used, block) in uses {
                let argument = *arguments.entry(block).or_insert_with(|| {
                    new.push(block);
                    let argument = ir.add_argument(block, ir.ty(value));
                    copy_name(ir, argument, value);
                    argument
                });
                ir.set_operand(used.op, used.position as usize, argument);
            }
            for (branch, edge) in new.into_iter().flat_map(|block| ir.incoming(block)).collect::<Vec<_>>() {
                ir.append_successor_argument(branch, edge, value);
            }
        }
    }
}
