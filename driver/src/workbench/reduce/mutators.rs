//! The ways to make a module smaller. They ask about traits, so they work on the dialects of other crates.

use keelback_dialects::{cf, func, scf};
use keelback_ir::{Module, Op, Rewriter, Traits, Value};
use keelback_passes::generic::{erase_dead_code, inline_call, simplify_cfg};
use rustc_hash::FxHashSet;

use super::stand_in::{StandIn, mentions, retype};

/// An op, and which of its edges, operands or attributes is meant.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub(super) op: Op,
    part: usize,
}

pub(super) struct Mutator {
    pub(super) name: &'static str,
    pub(super) sites: fn(&Module) -> Vec<Site>,
    /// It may do nothing, as when an earlier change has taken its chance away.
    pub(super) apply: fn(&mut Rewriter, Site),
}

const fn mutator(name: &'static str, sites: fn(&Module) -> Vec<Site>, apply: fn(&mut Rewriter, Site)) -> Mutator {
    Mutator { name, sites, apply }
}

/// Those that take away the most come first, and those that change a function's type last.
pub(super) const MUTATORS: &[Mutator] = &[
    mutator("erasing symbols", unused_symbols, |ir, site| ir.erase(site.op)),
    mutator("erasing ops", plain_ops, |ir, site| erase(ir, site.op, &[StandIn::Parameter, StandIn::Operand])),
    mutator("taking first branches", branches, |ir, site| take_edge(ir, site.op, 0)),
    mutator("taking last branches", branches, |ir, site| take_edge(ir, site.op, ir.successors(site.op).len() - 1)),
    mutator("running regions once", regions, run_region_once),
    mutator("erasing dead values", owners, |ir, site| {
        ir.regions(site.op).to_vec().into_iter().for_each(|region| _ = erase_dead_code(ir, region))
    }),
    mutator("returning early", jumps, return_early),
    mutator("merging blocks", owners, |ir, site| {
        ir.regions(site.op).to_vec().into_iter().for_each(|region| simplify_cfg(ir, region))
    }),
    mutator("skipping ops", used_ops, |ir, site| erase(ir, site.op, &[StandIn::Operand])),
    mutator("using zeros", used_ops, |ir, site| erase(ir, site.op, &[StandIn::Constant(0)])),
    mutator("using ones", used_ops, |ir, site| erase(ir, site.op, &[StandIn::Constant(1)])),
    mutator("erasing block arguments", block_arguments, erase_block_argument),
    mutator("inlining", only_calls, inline),
    mutator("making parameters", used_ops, |ir, site| erase(ir, site.op, &[StandIn::NewParameter])),
    mutator("erasing results", free_functions, erase_results),
    mutator("erasing parameters", free_functions, erase_unused_parameters),
    mutator("erasing attributes", attributes, erase_attribute),
];

fn ops_where(module: &Module, keep: impl Fn(Op) -> bool) -> Vec<Site> {
    module.walk(module.root()).into_iter().filter(|&op| keep(op)).map(|op| Site { op, part: 0 }).collect()
}

fn parts(module: &Module, count: impl Fn(Op) -> usize) -> Vec<Site> {
    let ops = std::iter::once(module.root()).chain(module.walk(module.root()));
    ops.flat_map(|op| (0..count(op)).map(move |part| Site { op, part })).collect()
}

fn unused_symbols(module: &Module) -> Vec<Site> {
    let used: FxHashSet<Op> = mentions(module).into_iter().collect();
    ops_where(module, |op| module.symbol_name(op).is_some() && !used.contains(&op))
}

fn is_plain(module: &Module, op: Op) -> bool {
    let in_table = module.parent_op(op).is_some_and(|parent| module.has(parent, Traits::SYMBOL_TABLE));
    module.symbol_name(op).is_none() && (in_table || module.terminator(module.block_of(op)) != Some(op))
}

fn plain_ops(module: &Module) -> Vec<Site> {
    ops_where(module, |op| is_plain(module, op))
}

fn used_ops(module: &Module) -> Vec<Site> {
    ops_where(module, |op| is_plain(module, op) && module.results(op).iter().any(|&result| module.is_used(result)))
}

fn branches(module: &Module) -> Vec<Site> {
    ops_where(module, |op| module.successors(op).len() > 1)
}

/// The terminators of functions' blocks, other than returns.
fn jumps(module: &Module) -> Vec<Site> {
    ops_where(module, |op| {
        let in_function = module.parent_op(op).is_some_and(|parent| module.is(parent, &func::FUNC));
        in_function && module.next_op(op).is_none() && !module.has(op, Traits::RETURN)
    })
}

fn owners(module: &Module) -> Vec<Site> {
    ops_where(module, |op| !module.regions(op).is_empty() && !module.is_structured(op))
}

/// The regions of structured ops that may be entered directly.
fn regions(module: &Module) -> Vec<Site> {
    parts(module, |op| module.region_edges(op).iter().filter(|edge| edge.from == op && edge.to.is_some()).count())
}

/// A block is named by its last op.
fn block_arguments(module: &Module) -> Vec<Site> {
    parts(module, |op| match op != module.root() && module.next_op(op).is_none() {
        true if !module.is_entry(module.block_of(op)) => module.arguments(module.block_of(op)).len(),
        _ => 0,
    })
}

fn only_calls(module: &Module) -> Vec<Site> {
    let mentioned = mentions(module);
    let is_only = |callee: Op| mentioned.iter().filter(|&&symbol| symbol == callee).count() == 1;
    ops_where(module, |op| module.is(op, &func::CALL) && func::callee(module, op).is_some_and(is_only))
}

/// The functions whose types no call depends on.
fn free_functions(module: &Module) -> Vec<Site> {
    let mut sites = unused_symbols(module);
    sites.retain(|site| module.is(site.op, &func::FUNC) && module.entry_block(site.op).is_some());
    sites
}

fn attributes(module: &Module) -> Vec<Site> {
    parts(module, |op| module.attrs(op).len())
}

/// Gives each used result the first kind of stand-in that can be had. An op with a result that gets none stays.
fn erase(ir: &mut Rewriter, op: Op, kinds: &[StandIn]) {
    for result in ir.results(op).to_vec() {
        let ty = ir.ty(result);
        if ir.is_used(result) {
            let Some(stand_in) = kinds.iter().find_map(|kind| kind.find(ir, op, ty)) else { return };
            ir.replace_all_uses(result, stand_in);
        }
    }
    ir.erase(op);
}

/// Erases a terminator that has a new one before it, and the blocks that only it led to.
fn retire(ir: &mut Rewriter, terminator: Op) {
    let region = ir.region_of(ir.block_of(terminator));
    ir.erase(terminator);
    ir.erase_unreachable_blocks(region);
}

fn take_edge(ir: &mut Rewriter, branch: Op, edge: usize) {
    let (target, passed) = (ir.successors(branch)[edge], ir.successor_arguments(branch, edge).to_vec());
    cf::br(ir.at(branch), target, &passed);
    retire(ir, branch);
}

/// Replaces a loop or branch by one run of a region.
fn run_region_once(ir: &mut Rewriter, Site { op, part }: Site) {
    let edges = ir.region_edges(op);
    let Some((entry, block)) =
        edges.iter().filter(|edge| edge.from == op).filter_map(|it| Some((it, it.to?))).nth(part)
    else {
        return;
    };
    let exit = edges.iter().find(|edge| edge.from == scf::end(ir, block) && edge.to.is_none());
    if let Some(exit) = exit.filter(|_| !scf::exits(ir, block)) {
        let arguments: Vec<Value> =
            ir.induction(op).map(|it| it.lower).iter().chain(entry.passed(ir)).copied().collect();
        let values = scf::inline_before(ir, block, op, &arguments);
        ir.replace_op(op, &values[exit.first_operand..]);
    }
}

fn return_early(ir: &mut Rewriter, Site { op, .. }: Site) {
    let Some(function) = ir.parent_op(op) else { return };
    let results = func::type_of(ir, function).results.iter().map(|&ty| StandIn::Parameter.find(ir, op, ty));
    if let Some(results) = results.collect::<Option<Vec<Value>>>() {
        func::ret(ir.at(op), &results);
        retire(ir, op);
    }
}

fn erase_block_argument(ir: &mut Rewriter, Site { op, part }: Site) {
    let block = ir.block_of(op);
    let Some(&argument) = ir.arguments(block).get(part) else { return };
    if ir.incoming(block).iter().any(|&(branch, edge)| ir.successor_arguments(branch, edge).len() <= part) {
        return;
    }
    if ir.is_used(argument) {
        let Some(stand_in) = StandIn::Parameter.find(ir, op, ir.ty(argument)) else { return };
        ir.replace_all_uses(argument, stand_in);
    }
    ir.retain_arguments(block, |position| position != part);
}

fn inline(ir: &mut Rewriter, Site { op, .. }: Site) {
    let has_other_body =
        |&callee: &Op| ir.entry_block(callee).is_some() && ir.ancestors(op).all(|around| around != callee);
    if let Some(callee) = func::callee(ir, op).filter(has_other_body) {
        inline_call(ir, op, callee);
        ir.erase(callee);
    }
}

fn erase_results(ir: &mut Rewriter, Site { op: function, .. }: Site) {
    if func::type_of(ir, function).results.is_empty() {
        return;
    }
    for op in ir.find_all(function, &func::RETURN) {
        ir.set_operands(op, &[]);
    }
    retype(ir, function, &[]);
}

fn erase_unused_parameters(ir: &mut Rewriter, Site { op: function, .. }: Site) {
    let Some(entry) = ir.entry_block(function) else { return };
    let used: Vec<bool> = ir.arguments(entry).iter().map(|&parameter| ir.is_used(parameter)).collect();
    if used.contains(&false) {
        ir.retain_arguments(entry, |position| used[position]);
        retype(ir, function, &func::type_of(ir, function).results);
    }
}

fn erase_attribute(ir: &mut Rewriter, Site { op, part }: Site) {
    let is_required = |name| ir.def(op).attrs.iter().any(|attr| attr.name == name && attr.required);
    let name = ir.attrs(op).nth(part).map(|(name, _)| name);
    if let Some(name) = name.filter(|&name| !is_required(name)) {
        ir.remove_attr(op, name);
    }
}
