//! The primitive edits, which keep lists and def-use consistent. The rewriter and the parser are built on them.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{BlockData, NamedAttr, OpData, RegionData, Structure, ValueData};
use crate::label::{Label, Labels, Scope, UNNAMED_BLOCK};
use crate::{Attr, Block, Definition, Loc, Module, Op, OpDef, Position, Region, Registry, Traits, Type, Use, Value};

impl Module {
    /// An empty module.
    pub fn new(registry: Arc<Registry>) -> Module {
        let mut module = Module {
            registry,
            root: Op(0),
            ops: vec![],
            values: vec![],
            blocks: vec![],
            regions: vec![],
            labels: Labels::new(),
            names: Default::default(),
            values_read: None,
            symbols: Default::default(),
            revision: 0,
            generation: 0,
            resources: vec![],
        };
        let root = module.new_op(&crate::builtin::MODULE, Loc::UNKNOWN);
        let region = module.new_region(root);
        module.append_new_block(region);
        module
    }

    pub(crate) fn new_op(&mut self, def: &'static OpDef, loc: Loc) -> Op {
        self.ops.push(OpData {
            def,
            operands: SmallVec::new(),
            use_slots: SmallVec::new(),
            results: SmallVec::new(),
            attrs: vec![],
            structure: None,
            loc,
            parent: None,
            previous: None,
            next: None,
        });
        Op(self.ops.len() as u32 - 1)
    }

    pub(crate) fn new_value(&mut self, ty: Type, definition: Definition, label: Label) -> Value {
        let value = Value(self.values.len() as u32);
        self.values.push(ValueData { ty, definition, label, origin: value, uses: SmallVec::new() });
        value
    }

    /// Whether the op's regions number their values afresh.
    pub(crate) fn opens_scope(&self, op: Op) -> bool {
        self.has(op, Traits::ISOLATED) || !self.def(op).registered && self.symbol_name(op).is_some()
    }

    pub(crate) fn new_region(&mut self, op: Op) -> Region {
        let scope = if self.opens_scope(op) { self.labels.new_scope() } else { self.scope(self.block_of(op)) };
        self.regions.push(RegionData { parent: op, scope, first: None, last: None });
        let region = Region(self.regions.len() as u32 - 1);
        self.structure_mut(op).regions.push(region);
        region
    }

    /// A block that is not yet in any region's list.
    pub(crate) fn new_block(&mut self, scope: Scope, label: Label) -> Block {
        self.blocks.push(BlockData {
            arguments: vec![],
            label,
            origin: Block(self.blocks.len() as u32),
            scope,
            branches: vec![],
            parent: None,
            first: None,
            last: None,
            previous: None,
            next: None,
        });
        Block(self.blocks.len() as u32 - 1)
    }

    pub(crate) fn append_new_block(&mut self, region: Region) -> Block {
        let scope = self.regions[region.index()].scope;
        let label = self.labels.fresh(scope, UNNAMED_BLOCK);
        let block = self.new_block(scope, label);
        self.link_block(block, region, None);
        block
    }

    pub(crate) fn scope(&self, block: Block) -> Scope {
        self.blocks[block.index()].scope
    }

    pub(crate) fn structure_mut(&mut self, op: Op) -> &mut Structure {
        self.ops[op.index()].structure.get_or_insert_default()
    }

    pub(crate) fn link_op(&mut self, op: Op, position: Position) {
        let (block, next) = match position {
            Position::Before(next) => (self.block_of(next), Some(next)),
            Position::End(block) => (block, None),
        };
        let previous = match next {
            Some(next) => self.ops[next.index()].previous.replace(op),
            None => self.blocks[block.index()].last.replace(op),
        };
        match previous {
            Some(previous) => self.ops[previous.index()].next = Some(op),
            None => self.blocks[block.index()].first = Some(op),
        }
        let data = &mut self.ops[op.index()];
        (data.parent, data.previous, data.next) = (Some(block), previous, next);
    }

    pub(crate) fn unlink_op(&mut self, op: Op) {
        let data = &mut self.ops[op.index()];
        let (Some(block), previous, next) = (data.parent.take(), data.previous.take(), data.next.take()) else {
            return;
        };
        match previous {
            Some(previous) => self.ops[previous.index()].next = next,
            None => self.blocks[block.index()].first = next,
        }
        match next {
            Some(next) => self.ops[next.index()].previous = previous,
            None => self.blocks[block.index()].last = previous,
        }
    }

    /// Puts `block` before `next`, or at the end.
    pub(crate) fn link_block(&mut self, block: Block, region: Region, next: Option<Block>) {
        let previous = match next {
            Some(next) => self.blocks[next.index()].previous.replace(block),
            None => self.regions[region.index()].last.replace(block),
        };
        match previous {
            Some(previous) => self.blocks[previous.index()].next = Some(block),
            None => self.regions[region.index()].first = Some(block),
        }
        let data = &mut self.blocks[block.index()];
        (data.parent, data.previous, data.next) = (Some(region), previous, next);
        data.scope = self.regions[region.index()].scope;
    }

    pub(crate) fn unlink_block(&mut self, block: Block) {
        let data = &mut self.blocks[block.index()];
        let (Some(region), previous, next) = (data.parent.take(), data.previous.take(), data.next.take()) else {
            return;
        };
        match previous {
            Some(previous) => self.blocks[previous.index()].next = next,
            None => self.regions[region.index()].first = next,
        }
        match next {
            Some(next) => self.blocks[next.index()].previous = previous,
            None => self.regions[region.index()].last = previous,
        }
    }

    fn add_use(&mut self, value: Value, op: Op, position: usize) -> u32 {
        let uses = &mut self.values[value.index()].uses;
        uses.push(Use { op, position: position as u32 });
        uses.len() as u32 - 1
    }

    fn drop_use(&mut self, op: Op, position: usize) {
        let data = &self.ops[op.index()];
        let slot = data.use_slots[position];
        let uses = &mut self.values[data.operands[position].index()].uses;
        uses.swap_remove(slot as usize);
        if let Some(moved) = uses.get(slot as usize) {
            self.ops[moved.op.index()].use_slots[moved.position as usize] = slot;
        }
    }

    pub(crate) fn write_operand(&mut self, op: Op, position: usize, value: Value) {
        self.drop_use(op, position);
        let slot = self.add_use(value, op, position);
        let data = &mut self.ops[op.index()];
        (data.operands[position], data.use_slots[position]) = (value, slot);
    }

    /// Replaces a range of operands. Those before it keep their uses, so appending is cheap.
    pub(crate) fn splice_operands(&mut self, op: Op, range: std::ops::Range<usize>, values: &[Value]) {
        let tail: SmallVec<[Value; 8]> = self.all_operands(op)[range.end..].into();
        for position in range.start..self.all_operands(op).len() {
            self.drop_use(op, position);
        }
        let data = &mut self.ops[op.index()];
        data.operands.truncate(range.start);
        data.use_slots.truncate(range.start);
        for (position, &value) in (range.start..).zip(values.iter().chain(&tail)) {
            let slot = self.add_use(value, op, position);
            let data = &mut self.ops[op.index()];
            data.operands.push(value);
            data.use_slots.push(slot);
        }
    }

    /// Adds an edge that takes the `argument_count` operands after those of the edges before it.
    pub(crate) fn push_successor(&mut self, op: Op, block: Block, argument_count: usize) {
        let slot = self.add_branch(block, op, self.successors(op).len());
        let structure = self.structure_mut(op);
        structure.successors.push(block);
        structure.branch_slots.push(slot);
        structure.argument_counts.push(argument_count as u32);
    }

    pub(crate) fn write_successor(&mut self, op: Op, position: usize, block: Block) {
        if self.successors(op)[position] != block {
            self.drop_branch(op, position);
            let slot = self.add_branch(block, op, position);
            let structure = self.structure_mut(op);
            (structure.successors[position], structure.branch_slots[position]) = (block, slot);
        }
    }

    fn add_branch(&mut self, block: Block, op: Op, position: usize) -> u32 {
        let branches = &mut self.blocks[block.index()].branches;
        branches.push((op, position as u32));
        branches.len() as u32 - 1
    }

    fn drop_branch(&mut self, op: Op, position: usize) {
        let structure = self.structure_mut(op);
        let (block, slot) = (structure.successors[position], structure.branch_slots[position]);
        let branches = &mut self.blocks[block.index()].branches;
        branches.swap_remove(slot as usize);
        if let Some(&(moved, position)) = branches.get(slot as usize) {
            self.structure_mut(moved).branch_slots[position as usize] = slot;
        }
    }

    /// Drops the op's uses of values and blocks.
    pub(crate) fn drop_references(&mut self, op: Op) {
        self.splice_operands(op, 0..self.all_operands(op).len(), &[]);
        (0..self.successors(op).len()).for_each(|position| self.drop_branch(op, position));
        if let Some(structure) = &mut self.ops[op.index()].structure {
            structure.successors.clear();
            structure.branch_slots.clear();
            structure.argument_counts.clear();
        }
    }

    pub(crate) fn write_attr(&mut self, op: Op, name: &'static str, value: Attr, property: bool) {
        if let ("sym_name", Attr::Str(symbol)) = (name, &value) {
            self.symbols.entry(symbol.clone()).or_default().push(op);
        }
        let data = &mut self.ops[op.index()];
        let property = property || data.def.attrs.iter().any(|attr| attr.name == name);
        match data.attrs.binary_search_by_key(&name, |attr| attr.name) {
            Ok(at) => data.attrs[at].value = value,
            Err(at) => {
                data.attrs.reserve_exact(1);
                data.attrs.insert(at, NamedAttr { name, value, property });
            }
        }
    }
}
