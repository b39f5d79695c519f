//! The dataflow solvers find what a naive search finds, and all that a run can do.

use std::collections::{BTreeSet, HashMap};

use keelback_dialects::kern;
use keelback_ir::{Module, Op, Traits, Value};
use keelback_passes::analysis::dataflow::{self, dense};

use crate::launch::{Case, Launch};
use crate::machine::Stop;

/// A fact is the loads that a value is computed from.
struct Loads;

impl dataflow::Transfer for Loads {
    type Fact = BTreeSet<Op>;

    fn unknown(&mut self, _: &Module, _: Value) -> Self::Fact {
        BTreeSet::new()
    }

    fn join(&mut self, old: &Self::Fact, new: &Self::Fact) -> Self::Fact {
        old | new
    }

    fn result(&mut self, module: &Module, op: Op, _: Value, operands: &[Self::Fact]) -> Self::Fact {
        operands.iter().flatten().copied().chain(module.is(op, &kern::LOAD).then_some(op)).collect()
    }
}

#[test]
fn the_sparse_solver_finds_what_following_each_value_back_finds() {
    for case in Case::in_both_forms(15) {
        let module = &case.module;
        let solution = dataflow::solve(module, module.regions(case.function)[0], &mut Loads);
        for op in module.find_all(case.function, &kern::STORE) {
            let stored = *module.operands(op).last().unwrap();
            let (mut seen, mut waiting) = (BTreeSet::new(), vec![stored]);
            while let Some(value) = waiting.pop() {
                match module.sources(value) {
                    _ if !seen.insert(value) => {}
                    Some(sources) => {
                        waiting.extend(sources.iter().map(|it| module.operand(it.op, it.position as usize)))
                    }
                    None => waiting.extend(module.producer(value).iter().flat_map(|&it| module.operands(it))),
                }
            }
            let loads = seen.into_iter().filter_map(|value| module.produced_by(value, &kern::LOAD)).collect();
            assert_eq!(solution.fact(stored), Some(&loads), "{}", case.describe(&[op]));
        }
    }
}

/// A state is the stores that may be the nearest one against the flow. `None` stands for there being none.
struct NearestStore<const BACKWARD: bool>;

impl<const BACKWARD: bool> dense::Transfer for NearestStore<BACKWARD> {
    type State = BTreeSet<Option<Op>>;

    const BACKWARD: bool = BACKWARD;

    fn boundary(&self) -> Self::State {
        [None].into()
    }

    fn join(&self, _: &Module, state: &mut Self::State, other: &Self::State) {
        state.extend(other);
    }

    fn apply(&self, module: &Module, op: Op, state: &mut Self::State) {
        if module.is(op, &kern::STORE) {
            *state = [Some(op)].into();
        }
    }
}

fn nearest_stores<const BACKWARD: bool>(case: &Case) -> HashMap<Op, BTreeSet<Option<Op>>> {
    let (module, mut states) = (&case.module, HashMap::new());
    let solution = dense::solve(module, module.regions(case.function)[0], &NearestStore::<BACKWARD>);
    solution.for_each(module, &NearestStore::<BACKWARD>, |op, state| _ = states.insert(op, state.clone()));
    states
}

#[test]
fn the_dense_solver_allows_for_every_run_in_both_directions() {
    for case in Case::in_both_forms(15) {
        let (module, mut run) = (&case.module, vec![]);
        let stop = case.launch.run(module, &mut Launch::machine(case.launch.threads[1]), &mut |_, op| run.push(op));
        let backwards = run.iter().rev().copied().filter(|_| matches!(stop, None | Some(Stop::Raised))).collect();
        for (states, ops) in [(nearest_stores::<false>(&case), run), (nearest_stores::<true>(&case), backwards)] {
            let mut nearest = None;
            for op in ops {
                assert!(states[&op].contains(&nearest), "{}", case.describe(&[op]));
                nearest = module.is(op, &kern::STORE).then_some(op).or(nearest);
            }
        }
    }
}

#[test]
fn the_dense_solver_finds_no_more_than_the_paths_between_blocks() {
    for case in Case::in_both_forms(15) {
        let module = &case.module;
        if module.walk(case.function).into_iter().any(|op| module.is_structured(op) || module.has(op, Traits::EXITS)) {
            continue;
        }
        let before = |op| match module.previous_op(op) {
            Some(previous) => vec![Some(previous)],
            None if module.is_entry(module.block_of(op)) => vec![None],
            None => module.predecessors(module.block_of(op)).map(|from| module.last_op(from)).collect(),
        };
        for (op, state) in nearest_stores::<false>(&case) {
            let (mut seen, mut waiting) = (BTreeSet::new(), before(op));
            while let Some(point) = waiting.pop() {
                if seen.insert(point) {
                    waiting.extend(point.filter(|&it| !module.is(it, &kern::STORE)).into_iter().flat_map(before));
                }
            }
            seen.retain(|point| point.is_none_or(|it| module.is(it, &kern::STORE)));
            assert_eq!(state, seen, "{}", case.describe(&[op]));
        }
    }
}
