//! What the analyses say of loops and integers holds in every thread that is run.

use std::collections::{BTreeSet, HashMap};

use fastrand::Rng;
use keelback_ir::{Block, Op, Range, Traits};
use keelback_passes::analysis::{
    Affine, Along, Atom, Divergence, Facts, Linear, Quantity, Stride, Strides, cost, element,
};

use crate::launch::{Case, Visit};
use crate::machine::{Machine, Stop};
use crate::seeds;

#[test]
fn a_loop_op_holds_what_lies_in_it_and_runs_as_often_as_its_trip_count_says() {
    let mut exact = 0;
    for case in Case::structured(30) {
        let module = &case.module;
        for op in module.walk(case.function) {
            let around = case.loops.around(module.block_of(op));
            assert!(around.map(|it| it.op.unwrap()).eq(module.loops_around(op)), "{}", case.describe(&[op]));
        }
        let mut counts: HashMap<Op, u64> = HashMap::new();
        case.watch(|_, op| {
            counts.remove(&op);
            *counts.entry(module.parent_op(op).unwrap()).or_default() += u64::from(module.previous_op(op).is_none());
            let ended = module.previous_op(op).and_then(|it| Some((it, case.affine.trip_count(module, it)?)));
            if let Some((ended, claimed)) = ended {
                let count = counts.get(&ended).copied().unwrap_or(0);
                assert!((claimed.least..=claimed.most).contains(&count), "{claimed:?} {}", case.describe(&[ended]));
                exact += usize::from(claimed.exact().is_some());
            }
        });
    }
    assert!(exact > 40, "only {exact} trip counts are exact");
}

#[test]
fn each_integer_lies_in_its_range() {
    let (mut all, mut narrow) = (0, 0);
    for case in Case::in_both_forms(30) {
        let (module, ranges) = (&case.module, case.affine.ranges());
        case.watch(|machine, op| {
            for &value in module.all_operands(op).iter().filter(|&&value| module.constant(value).is_none()) {
                let Some(number) = machine.integer(value) else { continue };
                for range in [ranges.of(module, value), ranges.at(module, value, module.block_of(op))] {
                    assert!(range.contains(number), "{number} is not in {range}: {}", case.describe(&[op]));
                    (all, narrow) = (all + 1, narrow + usize::from(range.lies_in(Range::I32)));
                }
            }
        });
    }
    assert!(narrow * 4 > all, "only {narrow} of {all} ranges are narrow");
}

fn evaluate(affine: &Affine, machine: &Machine, sum: &Linear) -> Option<i64> {
    let of = |sum: &Linear| evaluate(affine, machine, sum);
    sum.terms.iter().try_fold(sum.constant, |total, &(atom, factor)| {
        let number = match affine.atom(atom) {
            Atom::Value(value) => machine.integer(value)?,
            Atom::Coordinate(coordinate) => machine.coordinate(coordinate),
            Atom::Extent(array, axis) => machine.array(array)?[2 + axis],
            Atom::Stride(array, axis) => machine.array(array).map(|it| it[it.len() / 2 + 1 + axis])?,
            Atom::Product(a, b) => of(&Linear::of_terms(&a))?.wrapping_mul(of(&Linear::of_terms(&b))?),
            Atom::Wrap(index, extent) => of(&index)?.wrapping_add(if of(&index)? < 0 { of(&extent)? } else { 0 }),
        };
        assert!(affine.range_of_atom(atom).contains(number), "{:?} is {number}", affine.atom(atom));
        Some(total.wrapping_add(factor.wrapping_mul(number)))
    })
}

#[test]
fn affine_forms_equal_their_integers_and_addresses() {
    let mut accesses = 0;
    for case in Case::in_both_forms(30) {
        let (module, affine) = (&case.module, &*case.affine);
        case.watch(|machine, op| {
            for (value, number) in module.operands(op).iter().filter_map(|&it| Some((it, machine.integer(it)?))) {
                let found = evaluate(affine, machine, &affine.of(module, value));
                assert!(found.is_none_or(|found| found == number), "{}", case.describe(&[op]));
            }
            let Some(place) = machine.place(module, op) else { return };
            let (address, (array, subscripts)) =
                (affine.address(module, op).unwrap(), affine.subscripts(module, op).unwrap());
            let (base, array) = (machine.array(address.base).unwrap(), machine.array(array).unwrap());
            let offset = evaluate(affine, machine, &address.offset()).unwrap();
            assert_eq!((base[0], base[1] + offset), place, "{}", case.describe(&[op]));
            let steps = subscripts.iter().zip(&array[2 + subscripts.len()..]);
            let offset: i64 = steps.map(|(index, stride)| evaluate(affine, machine, index).unwrap() * stride).sum();
            assert_eq!((array[0], array[1] + offset), place, "{}", case.describe(&[op]));
            accesses += 1;
        });
    }
    assert!(accesses > 500, "only {accesses} accesses ran");
}

/// An op, in one iteration of each loop around it.
type Point<'a> = (Op, &'a [(Block, i64)]);

fn by_point(visits: &[Visit]) -> HashMap<Point<'_>, &Visit> {
    visits.iter().map(|visit| ((visit.op, &visit.iterations[..]), visit)).collect()
}

#[test]
fn threads_agree_on_what_is_uniform_and_on_where_they_go_together() {
    let (mut uniform, mut together) = (0, 0);
    for case in Case::in_both_forms(30) {
        let (module, divergence) = (&case.module, Divergence::new(&case.module, case.function));
        let [(ours, our_end), (theirs, their_end)] = [0, 2].map(|thread| case.visits(case.launch.threads[thread]));
        let theirs = by_point(&theirs);
        for visit in &ours {
            let block = module.block_of(visit.op);
            let Some(other) = theirs.get(&(visit.op, &visit.iterations[..])) else {
                let is_cut_short = [our_end, their_end].iter().any(|end| !matches!(end, None | Some(Stop::Raised)));
                assert!(is_cut_short || !divergence.is_reached_together(block), "{}", case.describe(&[visit.op]));
                continue;
            };
            together += usize::from(divergence.is_reached_together(block));
            for (at, &value) in module.operands(visit.op).iter().enumerate() {
                let is_inside =
                    case.loops.around(module.defining_block(value)).all(|it| case.loops.contains(it, block));
                let both =
                    visit.operands[at].zip(other.operands[at]).filter(|_| is_inside && divergence.is_uniform(value));
                assert!(both.is_none_or(|(a, b)| a == b), "operand {at}: {}", case.describe(&[visit.op]));
                uniform += usize::from(both.is_some() && module.constant(value).is_none());
            }
        }
    }
    assert!(uniform > 1000 && together > 1000, "only {uniform} operands are uniform, and {together} ops are together");
}

#[test]
fn an_exact_stride_is_the_distance_between_neighbours() {
    let mut moving = 0;
    for case in Case::in_both_forms(30) {
        let (module, strides) = (&case.module, Strides::new(case.affine.clone()));
        let mut check = |first: &Visit, second: &Visit, along| {
            for (at, &value) in module.operands(first.op).iter().enumerate() {
                if let Some((a, b)) = first.operands[at].zip(second.operands[at])
                    && let Stride::Exact(stride) = strides.of(module, value, along)
                {
                    assert_eq!(b.wrapping_sub(a), stride, "operand {at}, {along:?}: {}", case.describe(&[first.op]));
                }
            }
            if let Some((a, b)) = first.place.zip(second.place)
                && let Stride::Exact(stride) = strides.of_access(module, first.op, along)
            {
                assert_eq!(b.1 - a.1, stride, "{along:?}: {}", case.describe(&[first.op]));
                moving += usize::from(stride != 0);
            }
        };
        let [ours, theirs] = [0, 1].map(|thread| case.visits(case.launch.threads[thread]).0);
        let (own, theirs) = (by_point(&ours), by_point(&theirs));
        for visit in &ours {
            theirs.get(&(visit.op, &visit.iterations[..])).inspect(|other| check(visit, other, Along::Thread(0)));
            for (around, at) in module.loops_around(visit.op).zip((0..visit.iterations.len()).rev()) {
                let mut next = visit.iterations.clone();
                next[at].1 += 1;
                own.get(&(visit.op, &next[..])).inspect(|other| check(visit, other, Along::Loop(around)));
            }
        }
    }
    assert!(moving > 200, "only {moving} accesses have an exact stride");
}

#[test]
fn sizes_add_up_and_an_access_counts_for_one_instruction() {
    for case in Case::structured(10) {
        let module = &case.module;
        for op in module.walk(case.function).into_iter().chain([case.function]) {
            let inside: u64 = module.blocks_of(op).flat_map(|it| module.ops(it)).map(|it| cost::size(module, it)).sum();
            assert_eq!(cost::size(module, op), module.cost(op) + inside);
            assert!(element(module, op).is_none() || module.cost(op) == 1);
            let [outer, inner] = [Some(module.block_of(op)), module.entry_block(op)]
                .map(|block| block.map(|block| cost::frequency(&case.loops, block)));
            assert_eq!(inner > outer, module.has(op, Traits::LOOP));
        }
    }
}

#[test]
fn transactions_count_the_lines_sectors_and_banks_that_a_warp_reaches() {
    for mut rng in seeds(200).map(Rng::with_seed) {
        let (block, strides) =
            ([1 << rng.u8(..7), rng.i64(1..9), rng.i64(1..3)], [(); 3].map(|()| 4 * rng.i64(-3..70)));
        let threads =
            (0..block[2]).flat_map(|z| (0..block[1]).flat_map(move |y| (0..block[0]).map(move |x| [x, y, z])));
        let bytes = threads.take(32).map(|[x, y, z]| x * strides[0] + y * strides[1] + z * strides[2]);
        let reached = |size| BTreeSet::from_iter(bytes.clone().map(|byte: i64| byte.div_euclid(size)));
        let mut banks = [0; 32];
        reached(4).iter().for_each(|word| banks[word.rem_euclid(32) as usize] += 1);
        let [global, shared] =
            [false, true].map(|shared| cost::transactions(strides.map(Stride::Exact), block, shared));
        assert_eq!(8.0 * global, (4 * reached(128).len() + reached(32).len()) as f64);
        assert_eq!(shared, f64::from(banks.into_iter().max().unwrap()));
    }
}

#[test]
fn launch_facts_promise_the_same_numbers_after_they_are_written_and_read() {
    for mut rng in seeds(200).map(Rng::with_seed) {
        let mut facts = Facts::default();
        let (argument, axis) = (rng.usize(..12), rng.usize(..3));
        let quantities = [
            Quantity::Grid(axis),
            Quantity::Block(axis),
            Quantity::Value(argument),
            Quantity::Extent(argument, axis),
            Quantity::Stride(argument, axis),
        ];
        for quantity in quantities {
            let (zeros, least) = (rng.u32(..3), rng.i64(1..8));
            let range = Range::new(least << zeros, (least + rng.i64(0..4)) << zeros).with_zeros(zeros);
            facts.ranges.extend(rng.bool().then_some((quantity, range)));
        }
        facts.ranges.insert(Quantity::Address(argument), Range::ANY.with_zeros(rng.u32(..8)));
        facts.apart.extend(rng.bool().then_some(argument));
        facts.small.extend(rng.bool().then_some(axis));
        facts.hot = rng.bool().then_some(1024);
        assert_eq!(facts.to_string().parse(), Ok(facts));
    }
}
