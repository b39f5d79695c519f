//! From variables to SSA form.
//!
//! A variable may need a block argument at the iterated dominance frontier of its stores (Cytron et al., 1991). Only
//! the arguments that some load asks for are made, which gives pruned SSA without a liveness analysis.

use keelback_dialects::py;
use keelback_ir::{Attr, Block, Diagnostic, Dominance, Module, Op, Result, Rewriter, Severity, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::known::erase_with_operands;
use crate::{Context, Pass};

crate::pass! {
    /// Replaces variables by SSA values and block arguments. Where a variable is unset, its value is `py.undef`.
    /// As in Numba, a read that no store reaches is an integer if one stands above it in the text; that gives a warning.
    pub struct ReconstructSsa: "reconstruct-ssa" on Function;
}

impl Pass for ReconstructSsa {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        if ir.attr(function, py::INNER).is_some() || ir.find_all(function, &py::VAR).is_empty() {
            return Ok(());
        }
        ir.erase_unreachable_blocks(ir.regions(function)[0]);
        let tree = Tree::new(ir, &cx.analysis::<Dominance>(ir, function));
        let variables = accesses(ir, &tree);
        let mut arguments = 0;
        let mut incoming = FxHashMap::default();
        for accesses in &variables {
            arguments += promote(ir, &tree, accesses, &mut incoming, cx);
        }
        cx.count("variables promoted", variables.len());
        cx.count("block arguments added", arguments);
        Ok(())
    }
}

/// The dominator tree, with blocks numbered in preorder.
struct Tree {
    blocks: Vec<Block>,
    numbers: FxHashMap<Block, usize>,
    /// The first number past each block's subtree.
    ends: Vec<usize>,
    frontiers: Vec<SmallVec<[usize; 2]>>,
}

impl Tree {
    fn new(module: &Module, dominance: &Dominance) -> Tree {
        let (mut blocks, mut waiting) = (vec![], dominance.reverse_postorder()[..1].to_vec());
        while let Some(block) = waiting.pop() {
            blocks.push(block);
            waiting.extend(dominance.children(block).iter().rev());
        }
        let numbers: FxHashMap<Block, usize> = blocks.iter().copied().zip(0..).collect();
        let parents: Vec<usize> = blocks
            .iter()
            .map(|&block| dominance.immediate_dominator(block).map_or(0, |above| numbers[&above]))
            .collect();
        let mut ends: Vec<usize> = (1..=blocks.len()).collect();
        let mut frontiers = vec![SmallVec::new(); blocks.len()];
        for join in (1..blocks.len()).rev() {
            ends[parents[join]] = ends[parents[join]].max(ends[join]);
            for predecessor in module.predecessors(blocks[join]) {
                let mut at = numbers[&predecessor];
                while at != parents[join] && frontiers[at].last() != Some(&join) {
                    frontiers[at].push(join);
                    at = parents[at];
                }
            }
        }
        Tree { blocks, numbers, ends, frontiers }
    }

    fn iterated_frontier(&self, blocks: impl Iterator<Item = usize>) -> FxHashSet<usize> {
        let (mut found, mut waiting) = (FxHashSet::default(), blocks.collect::<Vec<_>>());
        while let Some(block) = waiting.pop() {
            waiting.extend(self.frontiers[block].iter().filter(|&&join| found.insert(join)));
        }
        found
    }
}

/// A variable's declaration, loads and stores in the tree's order, each with its block's number.
type Accesses = Vec<(usize, Op)>;

/// The variables that are only loaded and stored. One that a closure still holds must stay.
fn accesses(module: &Module, tree: &Tree) -> Vec<Accesses> {
    let (mut variables, mut positions) = (Vec::<Accesses>::new(), FxHashMap::default());
    let is_access = |op| module.is(op, &py::LOAD) || module.is(op, &py::STORE);
    for (number, &block) in tree.blocks.iter().enumerate() {
        for op in module.ops(block) {
            if module.is(op, &py::VAR) && module.users(module.result(op)).all(is_access) {
                positions.insert(module.result(op), variables.len());
                variables.push(vec![(number, op)]);
            } else if is_access(op)
                && let Some(&position) = positions.get(&module.operand(op, 0))
            {
                variables[position].push((number, op));
            }
        }
    }
    variables
}

/// What gave a variable its value.
#[derive(Clone, Copy)]
enum Source {
    Unset,
    Store(Op),
    /// The paths into the block with that number.
    Join(usize),
}

/// What a variable holds at the edges of each block.
struct Sources {
    joins: FxHashSet<usize>,
    /// From each block number on, up to the next entry's: what holds at the end of the block, and at the end of the
    /// nearest block above it that has a source of its own.
    steps: Vec<(usize, Source)>,
    inherited: FxHashMap<usize, Source>,
}

impl Sources {
    /// `last` is the last source in each block that has any.
    fn new(tree: &Tree, mut last: Vec<(usize, Source)>) -> Sources {
        let joins = tree.iterated_frontier(last.iter().map(|&(block, _)| block));
        last.extend(joins.iter().map(|&join| (join, Source::Join(join))));
        last.sort_by_key(|&(block, _)| block);
        last.dedup_by_key(|&mut (block, _)| block);
        let (mut steps, mut inherited) = (vec![(0, Source::Unset)], FxHashMap::default());
        let mut open = vec![(usize::MAX, Source::Unset)];
        for (block, source) in last.into_iter().chain([(tree.blocks.len(), Source::Unset)]) {
            while let Some((end, _)) = open.pop_if(|(end, _)| *end <= block) {
                steps.push((end, open[open.len() - 1].1));
            }
            inherited.insert(block, open[open.len() - 1].1);
            steps.push((block, source));
            open.extend(tree.ends.get(block).map(|&end| (end, source)));
        }
        Sources { joins, steps, inherited }
    }

    fn at_end(&self, block: usize) -> Source {
        self.steps[self.steps.partition_point(|&(from, _)| from <= block) - 1].1
    }

    fn at_start(&self, block: usize) -> Source {
        if self.joins.contains(&block) {
            return Source::Join(block);
        }
        self.inherited.get(&block).copied().unwrap_or_else(|| self.at_end(block))
    }
}

/// Removes one variable, and returns how many block arguments took its place.
fn promote(
    ir: &mut Rewriter,
    tree: &Tree,
    accesses: &Accesses,
    incoming: &mut FxHashMap<Block, Vec<(Op, usize)>>,
    cx: &mut Context,
) -> usize {
    let declaration = accesses[0].1;
    let (mut last, mut loads) = (Vec::<(usize, Source)>::new(), vec![]);
    // A load whose only use was a store into an earlier variable has gone with that.
    for &(block, op) in accesses.iter().filter(|&&(_, op)| !ir.is_erased(op)) {
        if ir.is(op, &py::LOAD) {
            loads.push((block, op, last.last().filter(|last| last.0 == block).map(|last| last.1)));
        } else {
            last.pop_if(|last| last.0 == block);
            last.push((block, if op == declaration { Source::Unset } else { Source::Store(op) }));
        }
    }
    let crosses_blocks = loads.iter().any(|(.., source)| source.is_none());
    let sources = Sources::new(tree, if crosses_blocks { last } else { vec![] });

    let name = ir.str_attr(declaration, "name").unwrap_or_default().to_owned();
    let mut values =
        Values { name: &name, declaration, arguments: FxHashMap::default(), unfilled: vec![], unset: None };
    for (block, load, source) in loads {
        let value = match source.unwrap_or_else(|| sources.at_start(block)) {
            Source::Unset if is_stored_above(ir, accesses, load) => {
                let message = format!("Detected uninitialized variable {name}: no path to here sets it");
                cx.report(Diagnostic::new(Severity::Warning, ir.loc(load), message).with_category("NumbaWarning"));
                ir.at(load).build(&py::UNDEF).attr("name", &*name).attr("integer", Attr::Unit).value()
            }
            // An error about it should point at this use.
            Source::Unset => undef(ir.at(load), &name),
            source => values.of(ir, tree, source),
        };
        ir.replace_all_uses(ir.result(load), value);
        ir.erase(load);
    }
    while let Some(join) = values.unfilled.pop() {
        for &(branch, edge) in incoming.entry(join).or_insert_with(|| ir.incoming(join)).iter() {
            let value = values.of(ir, tree, sources.at_end(tree.numbers[&ir.block_of(branch)]));
            ir.append_successor_argument(branch, edge, value);
        }
    }
    for &(_, op) in accesses.iter().rev().filter(|&&(_, op)| !ir.is_erased(op)).collect::<Vec<_>>() {
        erase_with_operands(ir, op);
    }
    values.arguments.len()
}

/// Whether a store lies in a block that comes before that of `load` in the text.
fn is_stored_above(module: &Module, accesses: &Accesses, load: Op) -> bool {
    let stores = accesses.iter().filter(|&&(_, op)| !module.is_erased(op) && module.is(op, &py::STORE));
    let mut earlier: FxHashSet<Block> = stores.map(|&(_, op)| module.block_of(op)).collect();
    for block in std::iter::successors(Some(module.block_of(load)), |&block| module.next_block(block)) {
        earlier.remove(&block);
    }
    !earlier.is_empty()
}

/// The SSA values of one variable, made on demand.
struct Values<'a> {
    name: &'a str,
    declaration: Op,
    arguments: FxHashMap<usize, Value>,
    /// The blocks whose newest argument is not yet passed along their edges.
    unfilled: Vec<Block>,
    unset: Option<Value>,
}

impl Values<'_> {
    fn of(&mut self, ir: &mut Rewriter, tree: &Tree, source: Source) -> Value {
        match source {
            Source::Store(store) => ir.operand(store, 1),
            Source::Unset => *self.unset.get_or_insert_with(|| undef(ir.at(self.declaration), self.name)),
            Source::Join(join) => *self.arguments.entry(join).or_insert_with(|| {
                let argument = ir.add_argument(tree.blocks[join], py::OBJECT);
                ir.set_name(argument, self.name);
                self.unfilled.push(tree.blocks[join]);
                argument
            }),
        }
    }
}

fn undef(ir: &mut Rewriter, name: &str) -> Value {
    ir.build(&py::UNDEF).attr("name", name).value()
}
