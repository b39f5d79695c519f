//! The dominator tree of a region.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{Block, Definition, Module, Op, Region, Value};

/// Which blocks lie on every path from the entry to which others. Unreachable blocks are not in the tree. The block of
/// a structured op, such as a loop's body, lies below the block that holds the op.
#[derive(Clone, Debug, Default)]
pub struct Dominance {
    order: Vec<Block>,
    nodes: FxHashMap<Block, Node>,
}

#[derive(Clone, Debug, Default)]
struct Node {
    parent: Option<Block>,
    children: Vec<Block>,
    /// The preorder numbers of this node and those below it.
    subtree: std::ops::Range<u32>,
}

impl Dominance {
    pub fn new(module: &Module, region: Region) -> Dominance {
        let mut order = module.reverse_postorder(region);
        let mut parents = immediate_dominators(module, &order);
        let (outermost, mut next) = (order.len(), 0);
        while let Some(&block) = order.get(next) {
            let structured = module.ops(block).filter(|&op| module.is_structured(op));
            order.extend(structured.flat_map(|op| module.blocks_of(op)));
            parents.resize(order.len(), next);
            next += 1;
        }
        // A dominator comes before what it dominates, so two sweeps number the tree.
        let mut sizes = vec![1; order.len()];
        for at in (1..order.len()).rev() {
            sizes[parents[at]] += sizes[at];
        }
        let mut nodes = vec![Node::default(); order.len()];
        let mut next_free = vec![0; order.len()];
        for at in 0..order.len() {
            let start = next_free[parents[at]];
            if at > 0 {
                next_free[parents[at]] += sizes[at];
                nodes[at].parent = Some(order[parents[at]]);
                nodes[parents[at]].children.extend((at < outermost).then_some(order[at]));
            }
            nodes[at].subtree = start..start + sizes[at];
            next_free[at] = start + 1;
        }
        let nodes = order.iter().copied().zip(nodes).collect();
        order.truncate(outermost);
        Dominance { nodes, order }
    }

    /// The region's own reachable blocks, as [`Module::reverse_postorder`] gives them.
    pub fn reverse_postorder(&self) -> &[Block] {
        &self.order
    }

    pub fn is_reachable(&self, block: Block) -> bool {
        self.nodes.contains_key(&block)
    }

    pub fn immediate_dominator(&self, block: Block) -> Option<Block> {
        self.nodes.get(&block)?.parent
    }

    /// The blocks of the region itself that `block` immediately dominates.
    pub fn children(&self, block: Block) -> &[Block] {
        self.nodes.get(&block).map_or(&[], |node| &node.children)
    }

    /// A block dominates itself, and every block dominates one that cannot be reached.
    pub fn dominates(&self, above: Block, below: Block) -> bool {
        let Some(below) = self.nodes.get(&below) else { return true };
        self.nodes.get(&above).is_some_and(|above| above.subtree.contains(&below.subtree.start))
    }

    /// Whether `first` has always run by the time that `second` does, and lies in no region that has ended by then.
    fn precedes(&self, module: &Module, first: Op, second: Op) -> bool {
        let above = module.block_of(first);
        match module.ancestors(second).find(|&op| op != module.root() && module.block_of(op) == above) {
            Some(second) => {
                std::iter::successors(module.previous_op(second), |&op| module.previous_op(op)).any(|op| op == first)
            }
            None => self.dominates(above, module.block_of(second)),
        }
    }

    /// Whether `op` may use `value`.
    pub fn is_available(&self, module: &Module, value: Value, op: Op) -> bool {
        match module.definition(value) {
            Definition::Result(producer) => self.precedes(module, producer, op),
            Definition::Argument(block) => self.dominates(block, module.block_of(op)),
        }
    }
}

/// As positions in `order`, a reverse postorder. The entry is its own.
///
/// This is Cooper, Harvey and Kennedy's "A Simple, Fast Dominance Algorithm". It takes each block's predecessors from the
/// last to the first, so that many ways into one block cost one walk up the tree, and not one each as in petgraph.
fn immediate_dominators(module: &Module, order: &[Block]) -> Vec<usize> {
    const UNKNOWN: usize = usize::MAX;
    if order.len() <= 2 {
        return vec![0; order.len()];
    }
    let index: FxHashMap<Block, usize> = order.iter().copied().zip(0..).collect();
    let mut predecessors = vec![SmallVec::<[usize; 2]>::new(); order.len()];
    for (from, &block) in order.iter().enumerate().rev() {
        module.block_successors(block).iter().for_each(|to| predecessors[index[to]].push(from));
    }
    let (mut parents, mut has_changed) = (vec![UNKNOWN; order.len()], true);
    parents[0] = 0;
    while std::mem::take(&mut has_changed) {
        for at in 1..order.len() {
            let common_ancestor = |mut a: usize, mut b: usize| {
                while a != b {
                    (a, b) = (parents[a.max(b)], a.min(b));
                }
                a
            };
            let known = predecessors[at].iter().copied().filter(|&from| parents[from] != UNKNOWN);
            let parent = known.reduce(common_ancestor).expect("a predecessor comes earlier");
            has_changed |= std::mem::replace(&mut parents[at], parent) != parent;
        }
    }
    parents
}
