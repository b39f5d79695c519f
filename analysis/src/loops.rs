use keelback_ir::{Block, Dominance, Module, Op, Traits};
use rustc_hash::FxHashMap;

/// The loops of a function: its loop ops, and the natural loops among its blocks. A cycle with several entries is no
/// loop; Python makes none. [`Affine::trip_count`](crate::Affine::trip_count) says how often a loop op runs.
pub struct Loops {
    /// Each before the loops around it.
    loops: Vec<Loop>,
    innermost: FxHashMap<Block, usize>,
}

#[non_exhaustive]
pub struct Loop {
    /// The `scf.for` or other loop op; `None` for a loop of blocks and branches.
    pub op: Option<Op>,
    /// The one way in, which dominates all the loop's blocks.
    pub header: Block,
    /// The blocks that branch back to the header.
    pub latches: Vec<Block>,
    /// In reverse postorder, with those of inner loops and of structured ops.
    pub blocks: Vec<Block>,
    /// 1 for an outermost loop.
    pub depth: usize,
    parent: Option<usize>,
}

impl Loops {
    pub fn new(module: &Module, dominance: &Dominance) -> Loops {
        let (mut loops, mut innermost) = (Vec::<Loop>::new(), FxHashMap::default());
        let predecessors = |block| module.predecessors(block).filter(|&from| dominance.is_reachable(from));
        for &header in dominance.reverse_postorder().iter().rev() {
            let mut latches: Vec<Block> =
                predecessors(header).filter(|&from| dominance.dominates(header, from)).collect();
            latches.sort_unstable();
            latches.dedup();
            if latches.is_empty() {
                continue;
            }
            let (this, mut waiting) = (loops.len(), latches.clone());
            loops.push(Loop { op: None, header, latches, blocks: vec![], depth: 1, parent: None });
            innermost.insert(header, this);
            while let Some(block) = waiting.pop() {
                let Some(&inner) = innermost.get(&block) else {
                    innermost.insert(block, this);
                    waiting.extend(predecessors(block));
                    continue;
                };
                let outermost = std::iter::successors(Some(inner), |&at| loops[at].parent).last().unwrap_or(inner);
                if outermost != this {
                    loops[outermost].parent = Some(this);
                    waiting.extend(predecessors(loops[outermost].header));
                }
            }
        }
        // Meanwhile each loop comes before those inside it, so that loop ops can be added at the end.
        let mut found = Loops { loops, innermost };
        found.reverse();
        for &block in dominance.reverse_postorder() {
            found.add_block(module, block, found.innermost.get(&block).copied());
        }
        for at in 0..found.loops.len() {
            found.loops[at].depth = found.loops[at].parent.map_or(1, |parent| found.loops[parent].depth + 1);
        }
        found.reverse();
        found
    }

    /// Lists a block in the loops around it, and then the blocks and loops of its structured ops.
    fn add_block(&mut self, module: &Module, block: Block, innermost: Option<usize>) {
        self.innermost.extend(innermost.map(|at| (block, at)));
        let mut around = innermost;
        while let Some(at) = around {
            self.loops[at].blocks.push(block);
            around = self.loops[at].parent;
        }
        for op in module.ops(block).filter(|&op| module.is_structured(op)) {
            let mut inner = innermost;
            if let Some(header) = module.entry_block(op).filter(|_| module.has(op, Traits::LOOP)) {
                let latches = module.blocks_of(op).last().into_iter().collect();
                inner = Some(self.loops.len());
                self.loops.push(Loop { op: Some(op), header, latches, blocks: vec![], depth: 1, parent: innermost });
            }
            module.blocks_of(op).for_each(|block| self.add_block(module, block, inner));
        }
    }

    fn reverse(&mut self) {
        let count = self.loops.len();
        self.loops.reverse();
        let parents = self.loops.iter_mut().filter_map(|it| it.parent.as_mut());
        parents.chain(self.innermost.values_mut()).for_each(|at| *at = count - 1 - *at);
    }

    /// Each loop comes before those around it.
    pub fn inner_first(&self) -> &[Loop] {
        &self.loops
    }

    /// The loops that hold `block`, from the inside out.
    pub fn around(&self, block: Block) -> impl Iterator<Item = &Loop> {
        std::iter::successors(self.innermost.get(&block).map(|&at| &self.loops[at]), |inner| self.parent(inner))
    }

    pub fn parent(&self, inner: &Loop) -> Option<&Loop> {
        inner.parent.map(|at| &self.loops[at])
    }

    pub fn contains(&self, outer: &Loop, block: Block) -> bool {
        self.around(block).any(|found| found.header == outer.header)
    }

    /// The edges that leave a loop of blocks, each as the blocks at its two ends.
    pub fn exits(&self, module: &Module, inner: &Loop) -> Vec<(Block, Block)> {
        let edges =
            inner.blocks.iter().flat_map(|&from| module.block_successors(from).iter().map(move |&to| (from, to)));
        edges.filter(|&(_, to)| !self.contains(inner, to)).collect()
    }
}
