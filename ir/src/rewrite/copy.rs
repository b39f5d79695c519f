//! Copying ops and blocks.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Position, Rewriter};
use crate::module::NamedAttr;
use crate::{Block, Module, Op, Region, Value};

/// What stands for each value and block in a copy. Anything absent stands for itself.
#[derive(Clone, Debug, Default)]
pub struct Mapping {
    values: FxHashMap<Value, Value>,
    blocks: FxHashMap<Block, Block>,
}

impl Mapping {
    pub fn map_value(&mut self, old: Value, new: Value) {
        self.values.insert(old, new);
    }

    pub fn map_values(&mut self, old: &[Value], new: &[Value]) {
        self.values.extend(old.iter().copied().zip(new.iter().copied()));
    }

    pub fn map_block(&mut self, old: Block, new: Block) {
        self.blocks.insert(old, new);
    }

    pub fn value(&self, old: Value) -> Value {
        self.values.get(&old).copied().unwrap_or(old)
    }

    pub fn block(&self, old: Block) -> Block {
        self.blocks.get(&old).copied().unwrap_or(old)
    }

    pub fn values(&self, old: &[Value]) -> SmallVec<[Value; 6]> {
        old.iter().map(|&value| self.value(value)).collect()
    }
}

impl Rewriter<'_> {
    /// Inserts a copy of `op` and all inside it, and adds its results to `mapping`.
    pub fn copy_op(&mut self, op: Op, mapping: &mut Mapping) -> Op {
        let (operands, types) = (mapping.values(self.operands(op)), self.types(self.results(op)));
        let edge = |(at, &block)| (mapping.block(block), mapping.values(self.successor_arguments(op, at)));
        let edges: SmallVec<[_; 2]> = self.successors(op).iter().enumerate().map(edge).collect();
        let (def, regions) = (self.def(op), self.regions(op).to_vec());
        let outer_loc = std::mem::replace(&mut self.loc, self.module.loc(op).clone());
        let builder = self.build(def).operands(operands).results(types).attrs_of(op).regions(regions.len());
        let copy = edges.iter().fold(builder, |builder, (block, passed)| builder.successor(*block, passed)).create();
        self.loc = outer_loc;
        for position in 0..self.results(op).len() {
            self.map_copied(self.results(op)[position], self.results(copy)[position], mapping);
        }
        for (position, region) in regions.into_iter().enumerate() {
            let blocks: Vec<Block> = self.blocks(region).collect();
            self.copy_blocks(&blocks, self.regions(copy)[position], mapping);
        }
        copy
    }

    /// Adds copies of `blocks` at the end of `region`, and returns them in the same order.
    pub fn copy_blocks(&mut self, blocks: &[Block], region: Region, mapping: &mut Mapping) -> Vec<Block> {
        let position = self.position;
        let mut copies = vec![];
        for &block in blocks {
            let copy = self.append_block(region, &self.types(self.arguments(block)));
            if let Some(name) = self.block_name(block).map(str::to_owned) {
                self.set_block_name(copy, &name);
            }
            for at in 0..self.arguments(block).len() {
                self.map_copied(self.arguments(block)[at], self.arguments(copy)[at], mapping);
            }
            mapping.map_block(block, copy);
            copies.push(copy);
        }
        let mut copied = vec![];
        for (&block, &copy) in blocks.iter().zip(&copies) {
            self.position = Position::End(copy);
            for op in self.ops(block).collect::<Vec<_>>() {
                copied.push((op, self.copy_op(op, mapping)));
            }
        }
        // Among several blocks, a use may stand before its definition in the text.
        for (op, copy) in copied.into_iter().filter(|_| blocks.len() > 1) {
            let inner = self.walk(op).into_iter().zip(self.walk(copy));
            for (op, copy) in std::iter::once((op, copy)).chain(inner) {
                for at in 0..self.all_operands(op).len() {
                    let wanted = mapping.value(self.operand(op, at));
                    if self.operand(copy, at) != wanted {
                        self.set_operand(copy, at, wanted);
                    }
                }
            }
        }
        self.position = position;
        copies
    }

    /// Inserts a copy of an op of another module, such as a function. It uses no value from outside itself.
    pub fn import_op(&mut self, from: &Module, op: Op) -> Op {
        let (position, loc, mut mapping, mut copies) = (self.position, self.loc.clone(), Mapping::default(), vec![]);
        self.import_without_operands(from, op, &mut mapping, &mut copies);
        for &(op, copy) in &copies {
            self.set_operands(copy, &mapping.values(from.operands(op)));
            for (edge, &block) in from.successors(op).iter().enumerate() {
                self.set_successor(
                    copy,
                    edge,
                    mapping.block(block),
                    &mapping.values(from.successor_arguments(op, edge)),
                );
            }
        }
        self.use_loc(loc).set_position(position);
        copies[0].1
    }

    fn import_without_operands(&mut self, from: &Module, op: Op, mapping: &mut Mapping, copies: &mut Vec<(Op, Op)>) {
        let mut builder = self.use_loc(from.loc(op).clone()).build(from.def(op)).results(from.types(from.results(op)));
        for NamedAttr { name, value, property } in from.ops[op.index()].attrs.iter().cloned() {
            builder = if property { builder.property(name, value) } else { builder.attr(name, value) };
        }
        let edges = from.successors(op).iter().map(|&block| mapping.block(block));
        let copy = edges
            .fold(builder, |builder, block| builder.successor(block, &[]))
            .regions(from.regions(op).len())
            .create();
        copies.push((op, copy));
        let mut values = Vec::from_iter(from.results(op).iter().copied().zip(self.results(copy).to_vec()));
        for (&region, new_region) in from.regions(op).iter().zip(self.regions(copy).to_vec()) {
            for block in from.blocks(region) {
                let new = self.append_block(new_region, &from.types(from.arguments(block)));
                from.block_name(block).inspect(|name| self.set_block_name(new, name));
                values.extend(from.arguments(block).iter().copied().zip(self.arguments(new).to_vec()));
                mapping.map_block(block, new);
            }
            for (block, inner) in from.blocks(region).flat_map(|block| from.ops(block).map(move |inner| (block, inner)))
            {
                self.at_end(mapping.block(block)).import_without_operands(from, inner, mapping, copies);
            }
        }
        for (old, new) in values {
            from.name(old).inspect(|name| self.set_name(new, name));
            mapping.map_value(old, new);
        }
    }

    fn map_copied(&mut self, old: Value, new: Value, mapping: &mut Mapping) {
        if self.name(old).is_some() {
            let (stem, scope) = (self.module.values[old.index()].label.stem, self.scope(self.defining_block(new)));
            self.module.values[new.index()].label = self.module.labels.fresh(scope, stem);
        }
        mapping.map_value(old, new);
    }
}
