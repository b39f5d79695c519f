//! A dense dataflow solver: one state for each point of a function, through branches and structured ops alike.

use std::collections::BTreeSet;

use keelback_ir::{Block, Module, Op, Region, Traits};
use rustc_hash::{FxHashMap, FxHashSet};

/// A lattice of states, and what each op does to them.
pub trait Transfer {
    type State: Clone + PartialEq;

    /// Whether states flow from the end of the function towards its start.
    const BACKWARD: bool = false;

    /// What holds where the flow starts: at the function's entry or, going backward, wherever it ends.
    fn boundary(&self) -> Self::State;

    /// Makes `state` hold for paths with `other` too. Repeated joins must stop changing it.
    fn join(&self, module: &Module, state: &mut Self::State, other: &Self::State);

    /// Takes the state past the op. The ops inside a structured op come by themselves.
    fn apply(&self, module: &Module, op: Op, state: &mut Self::State);

    /// Takes the state past the start of a block, where its arguments are given their values.
    fn apply_arguments(&self, _module: &Module, _block: Block, _state: &mut Self::State) {}
}

/// Ops that always run one after the other, in the order of the flow.
struct Run {
    ops: Vec<Op>,
    next: Vec<usize>,
}

pub struct Solution<S> {
    runs: Vec<Run>,
    /// What holds as the flow enters each run.
    states: Vec<Option<S>>,
}

/// The ops that may run right after `op`.
fn following(module: &Module, op: Op) -> Vec<Op> {
    let first = |block| module.ops(block).next();
    let owner = match module.next_op(op) {
        _ if module.has(op, Traits::EXITS) => return vec![],
        _ if module.is_structured(op) => op,
        Some(next) => return vec![next],
        None => module.block_owner(module.block_of(op)),
    };
    let edges = module.region_edges(owner).into_iter().filter(|edge| edge.from == op);
    let inner = edges.filter_map(|edge| edge.to.map_or(module.next_op(owner), first));
    inner.chain(module.successors(op).iter().filter_map(|&block| first(block))).collect()
}

fn add_runs(module: &Module, block: Block, runs: &mut Vec<Run>) {
    let mut ops = vec![];
    for op in module.ops(block) {
        ops.push(op);
        if module.is_structured(op) || module.has(op, Traits::EXITS) || module.next_op(op).is_none() {
            runs.push(Run { ops: std::mem::take(&mut ops), next: vec![] });
            module.blocks_of(op).filter(|_| module.is_structured(op)).for_each(|inner| add_runs(module, inner, runs));
        }
    }
}

/// The region's runs, joined and ordered in the direction of the flow.
fn runs(module: &Module, region: Region, backward: bool) -> Vec<Run> {
    let mut runs = vec![];
    module.reverse_postorder(region).into_iter().for_each(|block| add_runs(module, block, &mut runs));
    if backward {
        runs.reverse();
    }
    let starts: FxHashMap<Op, usize> = runs.iter().map(|run| run.ops[0]).zip(0..).collect();
    for at in 0..runs.len() {
        for next in following(module, runs[at].ops[runs[at].ops.len() - 1]) {
            let (from, to) = if backward { (starts[&next], at) } else { (at, starts[&next]) };
            runs[from].next.push(to);
        }
    }
    runs.iter_mut().filter(|_| backward).for_each(|run| run.ops.reverse());
    runs
}

fn pass<T: Transfer>(
    module: &Module,
    transfer: &T,
    run: &Run,
    state: &mut T::State,
    visit: &mut dyn FnMut(Op, &T::State),
) {
    for &op in &run.ops {
        let block = module.previous_op(op).is_none().then(|| module.block_of(op));
        block.filter(|_| !T::BACKWARD).inspect(|&block| transfer.apply_arguments(module, block, state));
        visit(op, state);
        transfer.apply(module, op, state);
        block.filter(|_| T::BACKWARD).inspect(|&block| transfer.apply_arguments(module, block, state));
    }
}

/// Finds the state at each op in `region`, and in its structured ops.
pub fn solve<T: Transfer>(module: &Module, region: Region, transfer: &T) -> Solution<T::State> {
    let runs = runs(module, region, T::BACKWARD);
    let mut states: Vec<Option<T::State>> = vec![None; runs.len()];
    // Going backward, each end of the function is a start, and after those each loop that has none.
    let entered: FxHashSet<usize> = runs.iter().flat_map(|run| run.next.iter().copied()).collect();
    let mut starts: Vec<usize> = (0..runs.len()).take(if T::BACKWARD { runs.len() } else { 1 }).collect();
    starts.sort_by_key(|start| entered.contains(start));
    for start in starts {
        let mut waiting = BTreeSet::from_iter(states[start].is_none().then_some(start));
        states[start].get_or_insert_with(|| transfer.boundary());
        while let Some(at) = waiting.pop_first() {
            let mut state = states[at].clone().expect("a run waits once it has a state");
            pass(module, transfer, &runs[at], &mut state, &mut |_, _| {});
            for &next in &runs[at].next {
                let mut joined = states[next].clone().unwrap_or_else(|| state.clone());
                transfer.join(module, &mut joined, &state);
                if states[next].as_ref() != Some(&joined) {
                    states[next] = Some(joined);
                    waiting.insert(next);
                }
            }
        }
    }
    Solution { runs, states }
}

impl<S: Clone> Solution<S> {
    /// Calls `visit` with each op that the flow reaches, and the state before it or, going backward, after it.
    pub fn for_each<T: Transfer<State = S>>(&self, module: &Module, transfer: &T, mut visit: impl FnMut(Op, &S)) {
        for (run, state) in self.runs.iter().zip(&self.states) {
            state.clone().into_iter().for_each(|mut state| pass(module, transfer, run, &mut state, &mut visit));
        }
    }
}
