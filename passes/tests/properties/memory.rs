//! Accesses that meet when a kernel runs are never said to be independent, and most that do not meet are.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use keelback_ir::{Effect, Module, Op};
use keelback_passes::analysis::{Alias, Dependences, Direction, Overlap, UnderlyingObject};

use crate::launch::{Case, Visit};
use crate::machine::{FIRST_LOCAL, Place, SHARED};

/// Beyond these, comparing each access with each takes long.
const MOST_ACCESSES: usize = 120;

fn accesses(case: &Case, thread: usize) -> Vec<Visit> {
    let visits = case.visits(case.launch.threads[thread]).0;
    visits.into_iter().filter(|visit| visit.place.is_some()).take(MOST_ACCESSES).collect()
}

fn effect(module: &Module, op: Op) -> Effect {
    module.effects(op)[0]
}

fn writes(module: &Module, ops: [Op; 2]) -> bool {
    ops.iter().any(|&op| effect(module, op).may_write())
}

/// How many iterations after the first the second runs, in each loop around both.
fn distances(first: &Visit, second: &Visit) -> Vec<i64> {
    first.iterations.iter().zip(&second.iterations).map_while(|(a, b)| (a.0 == b.0).then_some(b.1 - a.1)).collect()
}

fn direction(distance: i64) -> Direction {
    [Direction::Greater, Direction::Equal, Direction::Less][(distance.signum() + 1) as usize]
}

fn dependences(case: &Case) -> Dependences {
    Dependences::new(case.affine.clone(), Rc::new(Alias::new(&case.module, case.function)))
}

#[test]
fn accesses_lie_in_their_underlying_objects_and_overlap_as_they_are_said_to() {
    let (mut never, mut always) = (0, 0);
    for case in Case::in_both_forms(30) {
        let (module, alias, visits) = (&case.module, Alias::new(&case.module, case.function), accesses(&case, 1));
        let mut overlaps = HashMap::new();
        for (at, first) in visits.iter().enumerate() {
            let (object, _) = first.place.unwrap();
            let is_right = match UnderlyingObject::accessed_by(module, first.op) {
                UnderlyingObject::Argument(position, _) => object == position as i64 || (position, object) == (1, 0),
                UnderlyingObject::Global(_) => object == SHARED,
                UnderlyingObject::Local(_) => object >= FIRST_LOCAL,
                other => other == UnderlyingObject::Unknown,
            };
            assert!(is_right, "{}", case.describe(&[first.op]));
            for second in &visits[..at] {
                let (ops, effects) = ([first.op, second.op], [first.op, second.op].map(|op| effect(module, op)));
                let (may_alias, overlap) = *overlaps.entry(ops).or_insert_with(|| {
                    let may_alias = alias.may_reach(module, &effects[0], effects[1].memory.unwrap());
                    (may_alias, alias.overlap(module, &effects[0], &effects[1]))
                });
                assert!(may_alias || object != second.place.unwrap().0, "{}", case.describe(&ops));
                if overlap != Overlap::May && distances(first, second).iter().all(|&distance| distance == 0) {
                    assert_eq!(first.place == second.place, overlap == Overlap::Must, "{}", case.describe(&ops));
                    *if overlap == Overlap::Must { &mut always } else { &mut never } += 1;
                }
            }
        }
    }
    assert!(never > 400 && always > 100, "only {never} pairs never overlap, and {always} always do");
}

#[test]
fn accesses_that_meet_in_one_thread_may_conflict_in_those_directions() {
    let (mut unmet, mut independent) = (0, 0);
    for case in Case::structured(100) {
        let (module, dependences, visits) = (&case.module, dependences(&case), accesses(&case, 1));
        let (mut asked, mut met) = (HashSet::new(), HashSet::new());
        for (first, second) in visits.iter().flat_map(|first| visits.iter().map(move |second| (first, second))) {
            let ops = [first.op, second.op];
            if first.place.unwrap().0 != second.place.unwrap().0 || !writes(module, ops) {
                continue;
            }
            let distances = distances(first, second);
            let key = (ops, Vec::from_iter(distances.iter().map(|distance| distance.signum())));
            asked.insert(key.clone());
            if first.place == second.place {
                check_conflict(&case, &dependences, [first, second], met.insert(key));
            }
        }
        for (ops, signs) in asked.difference(&met) {
            let directions = Vec::from_iter(signs.iter().copied().map(direction));
            let [first, second] = ops.map(|op| effect(module, op));
            (unmet, independent) =
                (unmet + 1, independent + usize::from(!dependences.may_conflict(module, &first, &second, &directions)));
        }
    }
    // The others meet for other arguments, or have indices that are not affine.
    assert!(independent * 4 > unmet, "only {independent} of {unmet} pairs that do not meet are independent");
}

fn check_conflict(case: &Case, dependences: &Dependences, [first, second]: [&Visit; 2], is_new: bool) {
    let (module, ops, distances) = (&case.module, [first.op, second.op], distances(first, second));
    let (effects, common) = (ops.map(|op| effect(module, op)), Dependences::common_loops(module, ops[0], ops[1]));
    let (pair, directions) = ([&effects[0], &effects[1]], Vec::from_iter(distances.iter().copied().map(direction)));
    let failure = || format!("they meet at distances {distances:?}: {}", case.describe(&ops));
    for length in (0..=directions.len()).filter(|_| is_new) {
        assert!(dependences.may_conflict(module, pair[0], pair[1], &directions[..length]), "{}", failure());
        let inner = [&vec![Direction::Any; length][..], &directions[length..]].concat();
        assert!(dependences.may_conflict(module, pair[0], pair[1], &inner), "{}", failure());
    }
    if let Some(at) = distances.iter().position(|&distance| distance != 0) {
        assert!(dependences.distance(module, common[at], pair).is_none_or(|it| it == distances[at]), "{}", failure());
    } else if let Some((ours, theirs)) = first.iterations.get(common.len()).zip(second.iterations.get(common.len())) {
        let loops = [ours.0, theirs.0].map(|header| module.block_owner(header));
        assert!(dependences.may_conflict_across(module, loops, pair, direction(theirs.1 - ours.1)), "{}", failure());
    }
}

#[test]
fn accesses_that_meet_in_two_threads_may_conflict_between_threads() {
    let mut independent = 0;
    for case in Case::in_both_forms(30) {
        let (module, dependences) = (&case.module, dependences(&case));
        let mut reached: BTreeMap<(Place, i64), HashSet<(usize, Op)>> = BTreeMap::new();
        for (number, thread) in case.launch.threads.iter().enumerate() {
            for visit in accesses(&case, number).into_iter().filter(|visit| visit.place.unwrap().0 < FIRST_LOCAL) {
                let block = if visit.place.unwrap().0 == SHARED { thread[1][0] } else { 0 };
                reached.entry((visit.place.unwrap(), block)).or_default().insert((number, visit.op));
            }
        }
        let pairs = reached.values().flat_map(|all| all.iter().flat_map(move |a| all.iter().map(move |b| (a, b))));
        let met: HashSet<[Op; 2]> = pairs.filter(|(a, b)| a.0 != b.0).map(|(a, b)| [a.1, b.1]).collect();
        let may_conflict = |ops: [Op; 2]| {
            dependences.may_conflict_between_threads(module, &effect(module, ops[0]), &effect(module, ops[1]))
        };
        for ops in met.into_iter().filter(|&ops| writes(module, ops)) {
            assert!(may_conflict(ops), "{}", case.describe(&ops));
        }
        let stores = module.find_all(case.function, &keelback_dialects::kern::STORE);
        independent += stores.into_iter().filter(|&store| !may_conflict([store; 2])).count();
    }
    assert!(independent > 1, "only {independent} stores reach an element of each thread's own");
}
