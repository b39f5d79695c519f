//! Expressions on which our rewrites fire. Products and quotients are of 8 bits, on which a solver is quick.

use fastrand::Rng;
use keelback::dialects::arith::{FLOAT_PREDICATES, INT_PREDICATES};
use keelback::ir::{Attr, Range, Type};

use crate::text::{Functions, Number};

const I8: Type = Type::I8;
const I64: Type = Type::I64;
const SUMS: [&str; 3] = ["arith.addi", "arith.subi", "arith.muli"];
const LOGIC: [&str; 3] = ["arith.andi", "arith.ori", "arith.xori"];
const EXTREMES: [&str; 4] = ["arith.maxsi", "arith.maxui", "arith.minsi", "arith.minui"];
const SHIFTS: [&str; 3] = ["arith.shli", "arith.shrsi", "arith.shrui"];
const PYTHON_DIVISIONS: [&str; 4] = ["kern.floordiv", "kern.floordiv unsigned", "kern.mod", "kern.mod unsigned"];
const DIVISIONS: [&str; 7] = [
    "arith.divsi",
    "arith.divui",
    "arith.floordivsi",
    "arith.ceildivsi",
    "arith.ceildivui",
    "arith.remsi",
    "arith.remui",
];
const WRAPPING: [&str; 3] = ["", "|overflow<nsw>", "|overflow<nuw>"];
pub(crate) const ON_BITS: [&str; 4] = ["math.absi", "math.ctlz", "math.cttz", "math.ctpop"];
pub(crate) const ON_ONE_FLOAT: [&str; 8] =
    ["arith.negf", "math.absf", "math.ceil", "math.floor", "math.trunc", "math.round", "math.roundeven", "math.sqrt"];

pub(crate) fn on_two_integers() -> Vec<String> {
    let plain = [&SUMS[..], &LOGIC, &EXTREMES, &SHIFTS, &DIVISIONS, &PYTHON_DIVISIONS].concat();
    let comparisons = INT_PREDICATES.iter().map(|predicate| format!("arith.cmpi {predicate},"));
    plain.into_iter().map(String::from).chain(comparisons).collect()
}

pub(crate) fn on_two_floats() -> Vec<String> {
    let names = ["addf", "subf", "mulf", "divf", "remf", "maxnumf", "minnumf", "maximumf", "minimumf"];
    let comparisons = FLOAT_PREDICATES.iter().map(|predicate| format!("arith.cmpf {predicate},"));
    names.into_iter().map(|name| format!("arith.{name}")).chain(comparisons).collect()
}

/// Each cast, with the types that it takes and gives.
pub(crate) fn casts() -> Vec<(&'static str, Type, Type)> {
    let (integers, floats) = ([Type::I1, I8, Type::I32, I64], [Type::F16, Type::F32, Type::F64]);
    let all = || integers.into_iter().chain(floats);
    let names = |from: Type, to: Type| match (from.is_int(), to.is_int(), from.bits().cmp(&to.bits())) {
        (true, true, std::cmp::Ordering::Less) => vec!["arith.extsi", "arith.extui"],
        (true, true, _) => vec!["arith.trunci"],
        (false, false, std::cmp::Ordering::Less) => vec!["arith.extf"],
        (false, false, _) => vec!["arith.truncf"],
        (true, false, _) => vec!["arith.sitofp", "arith.uitofp"],
        _ if to.bits() < Some(32) => vec![],
        _ => vec!["arith.fptosi", "arith.fptoui", "kern.to_int", "kern.to_int unsigned"],
    };
    let mut found = vec![];
    for (from, to) in all().flat_map(|from| all().map(move |to| (from, to))).filter(|(from, to)| from != to) {
        found.extend(names(from, to).into_iter().map(|name| (name, from, to)));
        found.extend((from.bits() == to.bits()).then_some(("arith.bitcast", from, to)));
    }
    for name in ["arith.index_cast", "arith.index_castui"] {
        found.extend([(name, Type::I32, Type::Index), (name, Type::Index, Type::I32)]);
    }
    found
}

/// The numbers at which rules change.
pub(crate) fn edges(ty: Type) -> Vec<Attr> {
    let Type::Float(kind) = ty else {
        let Range { least, most, .. } = Range::of_type(ty);
        return [0, 1, -1, least, most, 2, 7, -7, 8, 100].map(|value| Attr::int(value, ty)).to_vec();
    };
    let numbers =
        [0.0, -0.0, 1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -1.0, 2.5, -3.5, 0.1, 1e-7, 3e9, -0.5, 7.0];
    numbers.map(|value| Attr::float(value, kind)).to_vec()
}

pub(crate) fn edge(ty: Type, rng: &mut Rng) -> Attr {
    rng.choice(edges(ty)).unwrap()
}

fn type_for(ops: &[&str], rng: &mut Rng) -> Type {
    let is_slow = ops.iter().any(|op| ["mul", "div", "rem", "mod"].iter().any(|part| op.contains(part)));
    if is_slow { I8 } else { [I8, Type::I32, I64][rng.usize(..3)] }
}

/// The op on a variable and each edge on either side, on one variable twice, and on constants.
fn single(all: &mut Functions, op: &str, ty: Type, rng: &mut Rng) {
    for (number, is_left) in
        edges(ty).iter().take(if op.contains("cmp") { 6 } else { 9 }).flat_map(|it| [(it, true), (it, false)])
    {
        all.case(|f| {
            let (x, c) = (f.variable(ty), f.constant(number));
            f.op(op, &if is_left { [&c, &x] } else { [&x, &c] })
        });
    }
    all.case(|f| {
        let x = f.variable(ty);
        f.op(op, &[&x, &x])
    });
    for _ in 0..6 {
        all.case(|f| {
            let [a, b] = [(); 2].map(|()| f.constant(&edge(ty, rng)));
            f.op(op, &[&a, &b])
        });
    }
}

/// `outer` on the result of `inner`, in every arrangement of two variables and constants.
fn nested(all: &mut Functions, outer: &str, inner: &str, rng: &mut Rng) {
    let ty = type_for(&[outer, inner], rng);
    for ([p, q], r) in [[0, 1], [0, 2], [2, 0]].into_iter().flat_map(|pair| [0, 1, 3].map(|other| (pair, other))) {
        for is_left in [true, false] {
            all.case(|f| {
                let first = if rng.bool() { f.int(-1, ty) } else { f.constant(&edge(ty, rng)) };
                let leaves = [f.variable(ty), f.variable(ty), first, f.constant(&edge(ty, rng))];
                let inner = f.op(inner, &[&leaves[p], &leaves[q]]);
                f.op(outer, &if is_left { [&inner, &leaves[r]] } else { [&leaves[r], &inner] })
            });
        }
    }
}

fn integers(all: &mut Functions, rng: &mut Rng) {
    for op in on_two_integers() {
        single(all, &op, type_for(&[&op], rng), rng);
    }
    for family in [SUMS, LOGIC] {
        for (outer, inner) in family.into_iter().flat_map(|outer| family.map(|inner| (outer, inner))) {
            for flags in &WRAPPING[..if family == SUMS { 3 } else { 1 }] {
                nested(all, &format!("{outer}{flags}"), &format!("{inner}{flags}"), rng);
            }
        }
    }
    EXTREMES.into_iter().for_each(|op| nested(all, op, op, rng));
    for (op, number) in ON_BITS.into_iter().flat_map(|op| edges(Type::I32).into_iter().map(move |it| (op, it))) {
        all.case(|f| {
            let c = f.constant(&number);
            f.op(op, &[&c])
        });
    }
}

fn floats(all: &mut Functions, rng: &mut Rng) {
    for op in on_two_floats() {
        let is_slow = ["mul", "div", "rem", "add", "sub"].iter().any(|part| op.contains(part));
        single(all, &op, if is_slow { Type::F16 } else { Type::F64 }, rng);
    }
    for (op, number) in ON_ONE_FLOAT.into_iter().flat_map(|op| edges(Type::F32).into_iter().map(move |it| (op, it))) {
        all.case(|f| {
            let c = f.constant(&number);
            f.op(op, &[&c])
        });
    }
    for op in ["arith.mulf", "arith.divf", "arith.negf"] {
        all.case(|f| {
            let [x, y] = [(); 2].map(|()| f.variable(Type::F16)).map(|it| f.op("arith.negf", &[&it]));
            f.op(op, &[&x, &y][..if op == "arith.negf" { 1 } else { 2 }])
        });
    }
    for shape in 0..16 {
        let [subtracts, is_left, negates, doubles] = [1, 2, 4, 8].map(|bit| shape & bit != 0);
        all.case(|f| {
            let [a, b, c] = [(); 3].map(|()| f.variable(Type::F64));
            let (op, b) = if doubles { ("addf", &a) } else { ("mulf", &b) };
            let product = f.op(&format!("arith.{op}|fastmath<contract>"), &[&a, b]);
            let term = if negates { f.op("arith.negf", &[&product]) } else { product };
            let op = if subtracts { "arith.subf|fastmath<contract>" } else { "arith.addf|fastmath<contract>" };
            f.op(op, &if is_left { [&term, &c] } else { [&c, &term] })
        });
    }
}

fn conversions(all: &mut Functions, rng: &mut Rng) {
    for (op, from, to) in casts() {
        for _ in 0..3 {
            all.case(|f| {
                let c = f.constant(&edge(from, rng));
                f.cast(op, &c, to)
            });
        }
        for (second, _, last) in casts().into_iter().filter(|second| second.1 == to && !op.contains("to")) {
            all.case(|f| {
                let x = f.variable(from);
                let first = f.cast(op, &x, to);
                f.cast(second, &first, last)
            });
        }
    }
    let comparisons = on_two_integers().into_iter().filter(|op| op.contains("cmp"));
    for op in comparisons.chain(LOGIC.map(String::from)) {
        for extension in ["arith.extsi", "arith.extui"] {
            all.case(|f| {
                let [x, y] = [(); 2].map(|()| f.variable(I8)).map(|it| f.cast(extension, &it, I64));
                f.op(&op, &[&x, &y])
            });
            for number in [0, 1, -1] {
                all.case(|f| {
                    let (flag, c) = (f.variable(Type::I1), f.int(number, Type::I32));
                    let wide = f.cast(extension, &flag, Type::I32);
                    f.op(&op, &[&wide, &c])
                });
            }
        }
    }
}

fn choices(all: &mut Functions) {
    for op in on_two_integers().into_iter().chain(on_two_floats()).filter(|op| op.contains("cmp")) {
        let ty = if op.contains("cmpf") { Type::F32 } else { I64 };
        for selects in [true, false] {
            all.case(|f| {
                let (x, y, yes) = (f.variable(ty), f.variable(ty), f.int(1, Type::I1));
                let test = f.op(&op, &[&x, &y]);
                if selects { f.op("arith.select", &[&test, &x, &y]) } else { f.op("arith.xori", &[&test, &yes]) }
            });
        }
    }
    for ty in [Type::I1, I64] {
        for shape in 0..4 * 5 * 5 {
            all.case(|f| {
                let (c, yes, x, y) = (f.variable(Type::I1), f.int(1, Type::I1), f.variable(ty), f.variable(ty));
                let conditions = [f.op("arith.xori", &[&c, &yes]), f.int(0, Type::I1), yes, c.clone()];
                let sides = [f.op("arith.select", &[&c, &x, &y]), f.int(0, ty), f.int(1, ty), x, y];
                f.op("arith.select", &[&conditions[shape % 4], &sides[shape / 4 % 5], &sides[shape / 20]])
            });
        }
    }
}

/// The values that the quick bounds of `kern.wrap` and `kern.range_next` know of.
fn index(f: &mut Functions, kind: usize) -> Number {
    let widened = |f: &mut Functions, op, ty| {
        let narrow = f.variable(ty);
        f.cast(op, &narrow, I64)
    };
    match kind {
        0 => f.variable(I64),
        1 => widened(f, "arith.extsi", Type::I32),
        2 => widened(f, "arith.extui", Type::I32),
        3 => {
            let (thread, c) = (f.line("kern.position thread_idx x", Type::I32), f.int(3, I64));
            let wide = f.cast("arith.extsi", &thread, I64);
            f.op("arith.addi", &[&wide, &c])
        }
        _ => f.int([1, -1, 5, -5, i64::MAX][kind - 4], I64),
    }
}

pub(crate) fn for_rewrites() -> String {
    let (mut all, rng) = (Functions::default(), &mut Rng::with_seed(1));
    integers(&mut all, rng);
    floats(&mut all, rng);
    conversions(&mut all, rng);
    choices(&mut all);
    for (first, second) in (0..9).flat_map(|first| (0..9).map(move |second| (first, second))) {
        for op in ["kern.wrap", "kern.range_next", "kern.range_next unsigned"] {
            all.case(|f| {
                let operands = [f.variable(I64), index(f, first), index(f, second)];
                f.op(op, &operands.each_ref()[usize::from(op == "kern.wrap")..])
            });
        }
    }
    all.finish()
}

/// A variable that is clamped, and may end in zeros.
fn bounded(f: &mut Functions, ty: Type, rng: &mut Rng) -> Number {
    let all = Range::of_type(ty);
    let mut ends = [(); 2].map(|()| rng.choice([all.least, -20, -3, -1, 0, 0, 1, 1, 2, 4, 7, 20, all.most]).unwrap());
    ends.sort_unstable();
    let (x, least, most, zeros) = (f.variable(ty), f.int(ends[0], ty), f.int(ends[1], ty), f.int(rng.i64(1..3), ty));
    let x = f.op("arith.maxsi", &[&x, &least]);
    let x = f.op("arith.minsi", &[&x, &most]);
    if rng.u8(..4) == 0 { f.op("arith.shli", &[&x, &zeros]) } else { x }
}

pub(crate) fn with_ranges() -> String {
    let (mut all, rng) = (Functions::default(), &mut Rng::with_seed(2));
    let flagged = SUMS.into_iter().chain(["arith.shli"]).map(|op| format!("{op}|overflow<nsw>"));
    let others =
        ["kern.wrap", "kern.range_next", "kern.range_next unsigned"].into_iter().chain(ON_BITS).map(String::from);
    for op in on_two_integers().into_iter().chain(flagged).chain(others) {
        let count = if op.contains("range_next") { 3 } else { 2 - usize::from(op.starts_with("math")) };
        for _ in 0..if op.contains("cmp") { 8 } else { 24 } {
            let ty = if op.contains("kern.wrap") || count == 3 { I64 } else { type_for(&[&op], rng) };
            all.case(|f| {
                let operands = Vec::from_iter((0..count).map(|_| bounded(f, ty, rng)));
                f.op(&op, &Vec::from_iter(&operands))
            });
        }
    }
    for extension in ["arith.extsi", "arith.extui"].repeat(16) {
        all.case(|f| {
            let x = bounded(f, Type::I32, rng);
            let cut = f.cast("arith.trunci", &x, I8);
            f.cast(extension, &cut, Type::I32)
        });
    }
    all.finish()
}

pub(crate) fn for_lowering() -> String {
    let mut all = Functions::default();
    for op in PYTHON_DIVISIONS {
        for divisor in [None, Some(3), Some(-3), Some(127)] {
            all.case(|f| {
                let operands =
                    [f.variable(I8), if let Some(number) = divisor { f.int(number, I8) } else { f.variable(I8) }];
                f.op(op, &operands.each_ref())
            });
        }
    }
    for (op, count) in [("kern.wrap", 2), ("kern.range_next", 3), ("kern.range_next unsigned", 3)] {
        all.case(|f| {
            let operands = [(); 3].map(|()| f.variable(I64));
            f.op(op, &operands.each_ref()[..count])
        });
    }
    all.finish()
}
