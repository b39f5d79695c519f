//! The arena that holds a module's ops, blocks, regions and values, and all the ways to read it.

mod edit;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::label::{Label, Labels, Scope};
use crate::naming::SharedNames;
use crate::{Attr, Loc, OpDef, Registry, Traits, Type};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub(crate) u32);

        impl $name {
            /// A dense index for side tables. Ids grow with age and are never reused.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// An operation.
    Op,
    /// An op's result or a block's argument.
    Value,
    /// A list of ops that ends in a terminator.
    Block,
    /// A list of blocks inside an op; the first is its entry.
    Region,
}

/// One operand slot of an op. The arguments passed to successors count as operands, after the op's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Use {
    pub op: Op,
    pub position: u32,
}

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Definition {
    Result(Op),
    Argument(Block),
}

#[derive(Clone)]
pub(crate) struct NamedAttr {
    pub(crate) name: &'static str,
    pub(crate) value: Attr,
    /// Whether generic form writes it between `<{` and `}>`.
    pub(crate) property: bool,
}

/// What few ops have, kept out of line.
#[derive(Clone, Default)]
pub(crate) struct Structure {
    pub(crate) successors: SmallVec<[Block; 2]>,
    /// Where each edge is among its target's `branches`.
    pub(crate) branch_slots: SmallVec<[u32; 2]>,
    pub(crate) argument_counts: SmallVec<[u32; 2]>,
    pub(crate) regions: SmallVec<[Region; 2]>,
}

#[derive(Clone)]
pub(crate) struct OpData {
    pub(crate) def: &'static OpDef,
    pub(crate) operands: SmallVec<[Value; 4]>,
    /// Where each operand's use stands in its value's list, so that dropping a use takes constant time.
    use_slots: SmallVec<[u32; 4]>,
    pub(crate) results: SmallVec<[Value; 4]>,
    /// Sorted by name.
    pub(crate) attrs: Vec<NamedAttr>,
    pub(crate) structure: Option<Box<Structure>>,
    pub(crate) loc: Loc,
    parent: Option<Block>,
    previous: Option<Op>,
    next: Option<Op>,
}

#[derive(Clone)]
pub(crate) struct ValueData {
    pub(crate) ty: Type,
    pub(crate) definition: Definition,
    pub(crate) label: Label,
    /// The first value to have had its label.
    pub(crate) origin: Value,
    uses: SmallVec<[Use; 2]>,
}

#[derive(Clone)]
pub(crate) struct BlockData {
    pub(crate) arguments: Vec<Value>,
    pub(crate) label: Label,
    /// The first block to have had its label.
    pub(crate) origin: Block,
    pub(crate) scope: Scope,
    /// The terminators that name this block, once for each time that they do.
    branches: Vec<(Op, u32)>,
    parent: Option<Region>,
    first: Option<Op>,
    last: Option<Op>,
    previous: Option<Block>,
    next: Option<Block>,
}

#[derive(Clone)]
pub(crate) struct RegionData {
    parent: Op,
    pub(crate) scope: Scope,
    first: Option<Block>,
    last: Option<Block>,
}

/// A `builtin.module` and everything in it. Change it through a [`Rewriter`](crate::Rewriter).
#[derive(Clone)]
pub struct Module {
    registry: Arc<Registry>,
    pub(crate) root: Op,
    pub(crate) ops: Vec<OpData>,
    pub(crate) values: Vec<ValueData>,
    pub(crate) blocks: Vec<BlockData>,
    pub(crate) regions: Vec<RegionData>,
    pub(crate) labels: Labels,
    pub(crate) names: SharedNames,
    /// If it was read from text, how many values that had.
    pub(crate) values_read: Option<usize>,
    /// Every op that has ever had each `sym_name`; look-ups skip the stale ones.
    symbols: FxHashMap<Arc<str>, SmallVec<[Op; 2]>>,
    pub(crate) revision: u64,
    pub(crate) generation: u32,
    /// The `dialect_resources` of the file that it was read from, as text.
    pub(crate) resources: Vec<Arc<str>>,
}

impl Module {
    pub fn registry(&self) -> &Arc<Registry> {
        &self.registry
    }

    /// The outermost `builtin.module`.
    pub fn root(&self) -> Op {
        self.root
    }

    /// The block that holds the functions.
    pub fn body(&self) -> Block {
        self.entry_block(self.root).expect("a module has a block")
    }

    /// A number that grows with every change.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// A number that changes when a pass [replaces the whole module](crate::Event::ModuleReplaced), and with it all ids.
    pub fn generation(&self) -> u32 {
        self.generation
    }

    #[inline]
    pub fn def(&self, op: Op) -> &'static OpDef {
        self.ops[op.index()].def
    }

    #[inline]
    pub fn is(&self, op: Op, def: &OpDef) -> bool {
        self.def(op) == def
    }

    #[inline]
    pub fn has(&self, op: Op, traits: Traits) -> bool {
        self.def(op).has(traits)
    }

    #[inline]
    pub fn loc(&self, op: Op) -> &Loc {
        &self.ops[op.index()].loc
    }

    #[inline]
    pub fn is_erased(&self, op: Op) -> bool {
        self.ops[op.index()].parent.is_none() && op != self.root
    }

    /// Whether the op can be erased: it has no effect, and its results are unused.
    #[inline]
    pub fn is_dead(&self, op: Op) -> bool {
        self.def(op).is_removable() && self.results(op).iter().all(|&result| !self.is_used(result))
    }

    /// The op's own operands, without the arguments that it passes to successors.
    #[inline]
    pub fn operands(&self, op: Op) -> &[Value] {
        let all = self.all_operands(op);
        let passed = self.structure(op).map_or(0, |structure| structure.argument_counts.iter().sum());
        &all[..all.len() - passed as usize]
    }

    /// The op's own operands, then the arguments for each successor.
    #[inline]
    pub fn all_operands(&self, op: Op) -> &[Value] {
        &self.ops[op.index()].operands
    }

    #[inline]
    pub fn operand(&self, op: Op, position: usize) -> Value {
        self.all_operands(op)[position]
    }

    /// The first `N` operands, for destructuring.
    pub fn first_operands<const N: usize>(&self, op: Op) -> [Value; N] {
        std::array::from_fn(|position| self.operand(op, position))
    }

    #[inline]
    pub fn results(&self, op: Op) -> &[Value] {
        &self.ops[op.index()].results
    }

    /// The first result.
    #[inline]
    pub fn result(&self, op: Op) -> Value {
        self.results(op)[0]
    }

    #[inline]
    pub fn attr(&self, op: Op, name: &str) -> Option<&Attr> {
        self.ops[op.index()].attrs.iter().find(|attr| attr.name == name).map(|attr| &attr.value)
    }

    pub fn int_attr(&self, op: Op, name: &str) -> Option<i64> {
        self.attr(op, name)?.as_int()
    }

    /// A string, word or symbol attribute.
    pub fn str_attr(&self, op: Op, name: &str) -> Option<&str> {
        self.attr(op, name)?.as_str()
    }

    /// Sorted by name.
    pub fn attrs(&self, op: Op) -> impl ExactSizeIterator<Item = (&'static str, &Attr)> + Clone {
        self.ops[op.index()].attrs.iter().map(|attr| (attr.name, &attr.value))
    }

    #[inline]
    fn structure(&self, op: Op) -> Option<&Structure> {
        self.ops[op.index()].structure.as_deref()
    }

    #[inline]
    pub fn successors(&self, op: Op) -> &[Block] {
        self.structure(op).map_or(&[], |structure| &structure.successors)
    }

    /// The values that `op` passes to its successor at `position`.
    pub fn successor_arguments(&self, op: Op, position: usize) -> &[Value] {
        &self.all_operands(op)[self.successor_range(op, position)]
    }

    pub(crate) fn successor_range(&self, op: Op, position: usize) -> std::ops::Range<usize> {
        let counts = self.structure(op).map_or(&[][..], |structure| &structure.argument_counts);
        let start = self.all_operands(op).len() - counts[position..].iter().sum::<u32>() as usize;
        start..start + counts[position] as usize
    }

    /// The block argument that a use is passed to, if it is not one of its op's own operands.
    pub fn forwarded_to(&self, used: Use) -> Option<Value> {
        self.successors(used.op).iter().enumerate().find_map(|(position, &block)| {
            let offset = self.successor_range(used.op, position).position(|at| at == used.position as usize)?;
            self.arguments(block).get(offset).copied()
        })
    }

    #[inline]
    pub fn regions(&self, op: Op) -> &[Region] {
        self.structure(op).map_or(&[], |structure| &structure.regions)
    }

    /// The first block of the op's first region.
    pub fn entry_block(&self, op: Op) -> Option<Block> {
        self.blocks(*self.regions(op).first()?).next()
    }

    /// The block that holds `op`, which is neither the root nor erased.
    #[inline]
    pub fn block_of(&self, op: Op) -> Block {
        self.ops[op.index()].parent.expect("the op is in a block")
    }

    pub fn parent_op(&self, op: Op) -> Option<Op> {
        Some(self.owner(self.blocks[self.ops[op.index()].parent?.index()].parent?))
    }

    /// The op itself, then the ops around it from the inside out.
    pub fn ancestors(&self, op: Op) -> impl Iterator<Item = Op> {
        std::iter::successors(Some(op), |&op| self.parent_op(op))
    }

    pub fn enclosing_function(&self, op: Op) -> Option<Op> {
        self.ancestors(op).find(|&op| self.has(op, Traits::FUNCTION))
    }

    #[inline]
    pub fn next_op(&self, op: Op) -> Option<Op> {
        self.ops[op.index()].next
    }

    #[inline]
    pub fn previous_op(&self, op: Op) -> Option<Op> {
        self.ops[op.index()].previous
    }

    /// Every op inside `op`, at any depth, parents before children. It is a list, so the module may change meanwhile.
    pub fn walk(&self, op: Op) -> Vec<Op> {
        fn visit(module: &Module, op: Op, found: &mut Vec<Op>) {
            for block in module.regions(op).iter().flat_map(|&region| module.blocks(region)) {
                for inner in module.ops(block) {
                    found.push(inner);
                    visit(module, inner, found);
                }
            }
        }
        let mut found = vec![];
        visit(self, op, &mut found);
        found
    }

    /// The ops of one kind inside `op`.
    pub fn find_all(&self, op: Op, def: &OpDef) -> Vec<Op> {
        let mut found = self.walk(op);
        found.retain(|&op| self.is(op, def));
        found
    }

    /// The functions directly inside `table`.
    pub fn functions(&self, table: Op) -> Vec<Op> {
        let ops = self.entry_block(table).into_iter().flat_map(|block| self.ops(block));
        ops.filter(|&op| self.has(op, Traits::FUNCTION)).collect()
    }

    /// The symbol called `name` in the nearest symbol table at or around `from`.
    pub fn symbol(&self, from: Op, name: &str) -> Option<Op> {
        let table = self.ancestors(from).find(|&op| self.has(op, Traits::SYMBOL_TABLE))?;
        let mut candidates = self.symbols.get(name)?.iter().copied();
        candidates.find(|&op| self.parent_op(op) == Some(table) && self.symbol_name(op) == Some(name))
    }

    pub fn symbol_name(&self, op: Op) -> Option<&str> {
        self.str_attr(op, "sym_name")
    }

    /// `name`, with a number added if a symbol of the root has it already.
    pub fn unique_symbol(&self, name: &str) -> String {
        let mut candidates = std::iter::once(name.to_owned()).chain((1u64..).map(|number| format!("{name}_{number}")));
        candidates.find(|name| self.symbol(self.root, name).is_none()).expect("some number is free")
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.values[value.index()].ty
    }

    pub fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.ty(value)).collect()
    }

    /// The value's name, without the number that makes it unique.
    pub fn name(&self, value: Value) -> Option<&str> {
        self.labels.name(self.values[value.index()].label)
    }

    #[inline]
    pub fn definition(&self, value: Value) -> Definition {
        self.values[value.index()].definition
    }

    /// The op whose result `value` is.
    #[inline]
    pub fn producer(&self, value: Value) -> Option<Op> {
        if let Definition::Result(op) = self.definition(value) { Some(op) } else { None }
    }

    /// The op whose result `value` is, if it is a `def`.
    #[inline]
    pub fn produced_by(&self, value: Value, def: &OpDef) -> Option<Op> {
        self.producer(value).filter(|&op| self.is(op, def))
    }

    pub fn defining_block(&self, value: Value) -> Block {
        match self.definition(value) {
            Definition::Result(op) => self.block_of(op),
            Definition::Argument(block) => block,
        }
    }

    /// The attribute that `value` equals, if a constant op makes it.
    #[inline]
    pub fn constant(&self, value: Value) -> Option<&Attr> {
        self.attr(self.producer(value).filter(|&op| self.has(op, Traits::CONSTANT))?, "value")
    }

    /// The integer that `value` equals, read as signed.
    #[inline]
    pub fn constant_int(&self, value: Value) -> Option<i64> {
        self.constant(value)?.as_int()
    }

    /// In no particular order.
    #[inline]
    pub fn uses(&self, value: Value) -> &[Use] {
        &self.values[value.index()].uses
    }

    pub fn users(&self, value: Value) -> impl Iterator<Item = Op> {
        self.uses(value).iter().map(|used| used.op)
    }

    #[inline]
    pub fn is_used(&self, value: Value) -> bool {
        !self.uses(value).is_empty()
    }

    #[inline]
    pub fn arguments(&self, block: Block) -> &[Value] {
        &self.blocks[block.index()].arguments
    }

    pub fn ops(&self, block: Block) -> impl Iterator<Item = Op> {
        std::iter::successors(self.blocks[block.index()].first, |&op| self.next_op(op))
    }

    #[inline]
    pub fn last_op(&self, block: Block) -> Option<Op> {
        self.blocks[block.index()].last
    }

    /// The block's last op, if that is or may be a terminator.
    pub fn terminator(&self, block: Block) -> Option<Op> {
        self.last_op(block).filter(|&op| self.has(op, Traits::TERMINATOR) || !self.def(op).registered)
    }

    pub fn block_successors(&self, block: Block) -> &[Block] {
        self.last_op(block).map_or(&[], |op| self.successors(op))
    }

    /// A block for each edge into `block`, so one may come twice.
    pub fn predecessors(&self, block: Block) -> impl ExactSizeIterator<Item = Block> {
        self.blocks[block.index()].branches.iter().map(|&(op, _)| self.block_of(op))
    }

    /// Each edge into `block`, as a terminator and the position among its successors.
    pub fn incoming(&self, block: Block) -> Vec<(Op, usize)> {
        let branches = self.blocks[block.index()].branches.iter();
        let mut edges: Vec<_> = branches.map(|&(op, position)| (op, position as usize)).collect();
        edges.sort_unstable();
        edges
    }

    pub fn is_block_erased(&self, block: Block) -> bool {
        self.blocks[block.index()].parent.is_none()
    }

    pub fn block_name(&self, block: Block) -> Option<&str> {
        self.labels.name(self.blocks[block.index()].label)
    }

    /// The region that holds `block`, which is not erased.
    pub fn region_of(&self, block: Block) -> Region {
        self.blocks[block.index()].parent.expect("the block is in a region")
    }

    pub fn is_entry(&self, block: Block) -> bool {
        self.blocks[block.index()].previous.is_none()
    }

    pub fn next_block(&self, block: Block) -> Option<Block> {
        self.blocks[block.index()].next
    }

    /// In the order of the text.
    pub fn blocks(&self, region: Region) -> impl Iterator<Item = Block> {
        std::iter::successors(self.regions[region.index()].first, |&block| self.next_block(block))
    }

    /// The blocks that the entry reaches, each before its successors except along back edges.
    pub fn reverse_postorder(&self, region: Region) -> Vec<Block> {
        let mut order = vec![];
        let mut seen: rustc_hash::FxHashSet<Block> = self.blocks(region).take(1).collect();
        let mut path: Vec<_> = self.blocks(region).take(1).map(|entry| (entry, self.block_successors(entry))).collect();
        while let Some((block, waiting)) = path.last_mut() {
            // Last successor first, so that the first comes first in the result.
            match waiting.split_off_last() {
                Some(&next) if seen.insert(next) => path.push((next, self.block_successors(next))),
                Some(_) => {}
                None => {
                    order.push(*block);
                    path.pop();
                }
            }
        }
        order.reverse();
        order
    }

    /// The op that holds `region`.
    pub fn owner(&self, region: Region) -> Op {
        self.regions[region.index()].parent
    }
}
