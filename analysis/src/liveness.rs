use keelback_ir::{Block, Module, Op, Region, Value};
use rustc_hash::FxHashMap;

/// Which values of a function may still be used. A value passed along an edge is used by the branch.
pub struct Liveness {
    /// Sorted.
    live_in: FxHashMap<Block, Vec<Value>>,
}

impl Liveness {
    /// Walks back from each use to its definition, so the work is the size of the answer.
    pub fn new(module: &Module, region: Region) -> Liveness {
        Liveness::of_some(module, region, |_| true)
    }

    /// Answers only for the `wanted` values. A function's constants lie at its start, so each is live in many blocks.
    pub fn of_some(module: &Module, region: Region, wanted: impl Fn(Value) -> bool) -> Liveness {
        let mut live_in: FxHashMap<Block, Vec<Value>> = FxHashMap::default();
        let block_in_region = |user| {
            module.ancestors(user).map(|op| module.block_of(op)).find(|&block| module.region_of(block) == region)
        };
        let mut waiting = vec![];
        for home in module.blocks(region) {
            for &value in module.arguments(home).iter().chain(module.ops(home).flat_map(|op| module.results(op))) {
                waiting.extend(
                    wanted(value).then(|| module.users(value)).into_iter().flatten().filter_map(block_in_region),
                );
                while let Some(block) = waiting.pop() {
                    if block != home && live_in.get(&block).and_then(|live| live.last()) != Some(&value) {
                        live_in.entry(block).or_default().push(value);
                        waiting.extend(module.predecessors(block));
                    }
                }
            }
        }
        live_in.values_mut().for_each(|live| live.sort_unstable());
        Liveness { live_in }
    }

    /// What is live as the block starts, without its own arguments. Sorted, like the other answers.
    pub fn live_in(&self, block: Block) -> &[Value] {
        self.live_in.get(&block).map_or(&[], Vec::as_slice)
    }

    /// What is live once the block's terminator has run.
    pub fn live_out(&self, module: &Module, block: Block) -> Vec<Value> {
        let mut live: Vec<_> =
            module.block_successors(block).iter().flat_map(|&to| self.live_in(to)).copied().collect();
        live.sort_unstable();
        live.dedup();
        live
    }

    /// What is live just after `op`, its own results included.
    pub fn live_after(&self, module: &Module, op: Op) -> Vec<Value> {
        let block = module.block_of(op);
        let mut live: std::collections::BTreeSet<Value> = self.live_out(module, block).into_iter().collect();
        let backwards = std::iter::successors(module.last_op(block), |&later| module.previous_op(later));
        for later in backwards.take_while(|&later| later != op) {
            module.results(later).iter().for_each(|result| _ = live.remove(result));
            let users = module.walk(later).into_iter().chain([later]);
            let is_ours = |value: &&Value| module.region_of(module.defining_block(**value)) == module.region_of(block);
            live.extend(users.flat_map(|user| module.all_operands(user)).filter(is_ours));
        }
        live.into_iter().collect()
    }
}
