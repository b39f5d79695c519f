//! Changing the control-flow graph.

use super::{Event, Position, Rewriter};
use crate::{Block, Definition, Op, Region, Type, Value};

impl Rewriter<'_> {
    /// Adds a block at the end of `region`.
    pub fn append_block(&mut self, region: Region, arguments: &[Type]) -> Block {
        let block = self.module.append_new_block(region);
        self.notify(Event::BlockChanged(block));
        for &ty in arguments {
            self.add_argument(block, ty);
        }
        block
    }

    /// Adds a block that follows `previous` in the text.
    pub fn block_after(&mut self, previous: Block, arguments: &[Type]) -> Block {
        let block = self.append_block(self.region_of(previous), arguments);
        self.move_block_after(block, previous);
        block
    }

    pub fn move_block_after(&mut self, block: Block, previous: Block) {
        self.module.unlink_block(block);
        let (region, next) = (self.region_of(previous), self.next_block(previous));
        self.module.link_block(block, region, next);
        self.notify(Event::BlockChanged(block));
    }

    /// Moves all blocks of `from` to the end of `to`. Their values keep their names.
    pub fn move_blocks(&mut self, from: Region, to: Region) {
        let [scope, other] = [to, from].map(|region| self.module.regions[region.index()].scope);
        self.module.labels.continue_from(scope, other);
        for block in self.blocks(from).collect::<Vec<_>>() {
            self.module.unlink_block(block);
            self.module.link_block(block, to, None);
            self.notify(Event::BlockChanged(block));
        }
    }

    pub fn set_block_name(&mut self, block: Block, name: &str) {
        let (stem, scope) = (self.module.labels.stem_for(name), self.scope(block));
        self.module.blocks[block.index()].label = self.module.labels.fresh(scope, stem);
    }

    /// Makes `new` print exactly as `old` does, which is about to go or lives in another function.
    pub fn inherit_block_name(&mut self, new: Block, old: Block) {
        let (label, scope) = (self.module.blocks[old.index()].label, self.scope(new));
        self.module.blocks[new.index()].label = label;
        self.module.blocks[new.index()].origin = self.module.blocks[old.index()].origin;
        self.module.labels.reserve(scope, label);
    }

    /// Adds an argument. The caller passes a value for it along each edge.
    pub fn add_argument(&mut self, block: Block, ty: Type) -> Value {
        self.insert_argument(block, self.arguments(block).len(), ty)
    }

    pub fn insert_argument(&mut self, block: Block, position: usize, ty: Type) -> Value {
        let argument = self.new_unnamed_value(ty, Definition::Argument(block), block);
        self.module.blocks[block.index()].arguments.insert(position, argument);
        self.notify(Event::BlockChanged(block));
        argument
    }

    /// Keeps the arguments at the positions that `keep` accepts, in the block and along each edge into it.
    pub fn retain_arguments(&mut self, block: Block, keep: impl Fn(usize) -> bool) {
        let kept = |values: &[Value]| (0..values.len()).filter(|&at| keep(at)).map(|at| values[at]).collect::<Vec<_>>();
        for (branch, position) in self.incoming(block) {
            let passed = kept(self.successor_arguments(branch, position));
            self.set_successor(branch, position, block, &passed);
        }
        self.module.blocks[block.index()].arguments = kept(self.arguments(block));
        self.notify(Event::BlockChanged(block));
    }

    /// Redirects one edge of `op`.
    pub fn set_successor(&mut self, op: Op, position: usize, block: Block, arguments: &[Value]) {
        let (range, old) = (self.successor_range(op, position), self.successors(op)[position]);
        self.release_operands(op, range.clone());
        self.module.splice_operands(op, range, arguments);
        self.module.structure_mut(op).argument_counts[position] = arguments.len() as u32;
        self.module.write_successor(op, position, block);
        self.notify(Event::BlockChanged(old));
        self.notify(Event::Modified(op));
    }

    /// Passes one more value along an edge of `op`.
    pub fn append_successor_argument(&mut self, op: Op, position: usize, value: Value) {
        let end = self.successor_range(op, position).end;
        self.module.splice_operands(op, end..end, &[value]);
        self.module.structure_mut(op).argument_counts[position] += 1;
        self.notify(Event::Modified(op));
    }

    /// Moves `first` and the ops after it into a new block, and leaves the old one without a terminator.
    pub fn split_block(&mut self, first: Op) -> Block {
        let tail = self.block_after(self.block_of(first), &[]);
        let mut next = Some(first);
        while let Some(op) = next {
            next = self.next_op(op);
            self.move_op(op, Position::End(tail));
        }
        tail
    }

    /// Moves the ops of `block` to `to`, with `arguments` in place of its own, and erases it.
    pub fn merge_block(&mut self, block: Block, to: Position, arguments: &[Value]) {
        for (old, &new) in self.arguments(block).to_vec().into_iter().zip(arguments) {
            self.replace_all_uses(old, new);
        }
        for op in self.ops(block).collect::<Vec<_>>() {
            self.move_op(op, to);
        }
        self.erase_block(block);
    }

    /// Erases `block` and its ops. The verifier reports any branch to it that is left.
    pub fn erase_block(&mut self, block: Block) {
        while let Some(op) = self.last_op(block) {
            self.erase(op);
        }
        self.module.unlink_block(block);
        self.notify(Event::BlockChanged(block));
    }

    /// Erases the blocks that the region's entry does not reach, and returns how many they were.
    pub fn erase_unreachable_blocks(&mut self, region: Region) -> usize {
        let reached: rustc_hash::FxHashSet<Block> = self.reverse_postorder(region).into_iter().collect();
        let unreachable: Vec<Block> = self.blocks(region).filter(|block| !reached.contains(block)).collect();
        for &block in &unreachable {
            self.erase_block(block);
        }
        unreachable.len()
    }
}
