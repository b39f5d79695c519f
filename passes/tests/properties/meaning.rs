//! No fold, pattern or generic pass changes what a program computes.

use std::fmt::Write;

use fastrand::Rng;
use keelback_dialects::arith::{FLOAT_PREDICATES, INT_PREDICATES};
use keelback_ir::{Attr, Module, Traits, Type};

use crate::generate::{FLOAT_FUNCTIONS, FLOAT_OPS, INT_FUNCTIONS, INT_OPS, TYPES, casts, edges, number, program};
use crate::interpret::refines;
use crate::machine::run;
use crate::{read, seeds, transformed};

const FUEL: usize = 100;

/// Returns how many defined values were compared.
pub(crate) fn assert_same_meaning(before: &Module, after: &Module, arguments: &[Attr]) -> usize {
    let (old, new) = (run(before, arguments, FUEL), run(after, arguments, 4 * FUEL));
    let differs = (0..old.shown.len()).find(|&at| new.shown.get(at).is_none_or(|new| !refines(&old.shown[at], new)));
    if let Some(at) = differs {
        panic!(
            "value {at} was {:?} and is {:?} for {arguments:?}\n{before}\n{after}",
            old.shown[at],
            new.shown.get(at)
        );
    }
    assert!(!old.complete || new.complete && new.shown.len() == old.shown.len(), "{arguments:?}\n{before}\n{after}");
    old.shown.iter().flatten().count()
}

/// A function of `%x` and `%y` that shows the `%r` of each snippet, in which `%c0` and up are the constants.
fn showing(ty: Type, constants: &[Attr], snippets: impl IntoIterator<Item = (String, Type)>) -> Module {
    let mut text = String::from_iter(TYPES.iter().map(|ty| format!("func.func private @show_{ty}({ty})\n")));
    writeln!(text, "func.func @main(%x: {ty}, %y: {ty}) {{").unwrap();
    for (position, constant) in constants.iter().enumerate() {
        writeln!(text, "%c{position} = arith.constant {constant}").unwrap();
    }
    for (number, (snippet, ty)) in snippets.into_iter().enumerate() {
        let lines = format!("{snippet}\ncall @show_{ty}(%r) : ({ty}) -> ()\n");
        text += &lines.replace("%r", &format!("%r{number}")).replace("%t", &format!("%t{number}"));
    }
    read(&(text + "return\n}"))
}

fn binary_ops(ty: Type) -> Vec<(String, Type)> {
    let (names, compare, predicates) =
        if ty.is_int() { (INT_OPS, "cmpi", INT_PREDICATES) } else { (FLOAT_OPS, "cmpf", FLOAT_PREDICATES) };
    let comparisons = predicates.iter().map(|predicate| (format!("arith.{compare} {predicate},"), Type::I1));
    names.iter().map(|name| (format!("arith.{name}"), ty)).chain(comparisons).collect()
}

fn distinct_edges(ty: Type) -> Vec<Attr> {
    Vec::from_iter(indexmap::IndexSet::<Attr>::from_iter(edges(ty)))
}

#[test]
fn ops_on_constants_fold_to_their_true_values() {
    for &ty in TYPES {
        let (constants, mut snippets) = (distinct_edges(ty), vec![]);
        for a in 0..constants.len() {
            for (op, result) in binary_ops(ty) {
                let others = (0..constants.len()).filter(|b| ty.is_int() || result == ty || (a + b) % 4 == 0);
                snippets.extend(others.map(|b| (format!("%r = {op} %c{a}, %c{b} : {ty}"), result)));
            }
            let functions = if ty.is_int() { INT_FUNCTIONS } else { FLOAT_FUNCTIONS };
            snippets.extend(functions.iter().map(|name| (format!("%r = {name} %c{a} : {ty}"), ty)));
            for &to in TYPES {
                snippets
                    .extend(casts(ty, to).iter().map(|cast| (format!("%r = arith.{cast} %c{a} : {ty} to {to}"), to)));
            }
        }
        let before = showing(ty, &constants, snippets);
        let after = transformed(&before, "canonicalize");
        let compared = assert_same_meaning(&before, &after, &constants[..2]);
        let is_folded = |&op: &_| after.has(op, Traits::CALL) && after.constant(after.operand(op, 0)).is_some();
        let folded = after.walk(after.root()).into_iter().filter(is_folded).count();
        assert!(folded * 100 >= compared * 98, "only {folded} of {compared} ops on {ty} fold");
    }
}

#[test]
fn ops_with_one_constant_keep_their_values() {
    for ty in [Type::I1, Type::Int(3), Type::I64, Type::F32] {
        let (constants, mut snippets) = (distinct_edges(ty), vec![]);
        for (op, result) in binary_ops(ty) {
            let pairs = (0..constants.len()).flat_map(|at| [format!("%x, %c{at}"), format!("%c{at}, %x")]);
            snippets.extend(pairs.chain(["%x, %x".into()]).map(|pair| (format!("%r = {op} {pair} : {ty}"), result)));
        }
        let before = showing(ty, &constants, snippets);
        let after = transformed(&before, "canonicalize");
        for x in &constants {
            assert_same_meaning(&before, &after, &[x.clone(), x.clone()]);
        }
    }
}

#[test]
fn pairs_of_integer_ops_keep_their_values() {
    let ty = Type::Int(3);
    let all = Vec::from_iter((0..8).map(|number| Attr::int(number, ty)));
    let operands = ["%x", "%y", "%c3", "%c4", "%c7"];
    let mut snippets = vec![];
    for (first, second) in
        INT_OPS[..10].iter().flat_map(|first| INT_OPS[..10].iter().map(move |second| (first, second)))
    {
        let is_wrapping = INT_OPS[..3].contains(first) && INT_OPS[..3].contains(second);
        if first != second && !is_wrapping && !(INT_OPS[3..6].contains(first) && INT_OPS[3..6].contains(second)) {
            continue;
        }
        for flags in ["", "overflow<nsw>"].iter().take(1 + usize::from(is_wrapping)) {
            for inner in operands[1..].iter().flat_map(|other| [format!("%x, {other}"), format!("{other}, %x")]) {
                for outer in operands.iter().flat_map(|other| [format!("%t, {other}"), format!("{other}, %t")]) {
                    let text = format!(
                        "%t = arith.{first} {inner} {flags} : {ty}\n%r = arith.{second} {outer} {flags} : {ty}"
                    );
                    snippets.push((text, ty));
                }
            }
        }
    }
    let before = showing(ty, &all, snippets);
    let after = transformed(&before, "canonicalize");
    for (x, y) in all.iter().flat_map(|x| [2, 4, 7].map(|y| (x, &all[y]))) {
        assert_same_meaning(&before, &after, &[x.clone(), y.clone()]);
    }
}

#[test]
fn pairs_of_casts_keep_their_values() {
    for &from in TYPES {
        let mut snippets = vec![];
        for (&middle, &to) in TYPES.iter().flat_map(|middle| TYPES.iter().map(move |to| (middle, to))) {
            for first in casts(from, middle) {
                let text = |second| {
                    format!("%t = arith.{first} %x : {from} to {middle}\n%r = arith.{second} %t : {middle} to {to}")
                };
                snippets.extend(casts(middle, to).into_iter().map(|second| (text(second), to)));
            }
        }
        let before = showing(from, &[], snippets);
        let after = transformed(&before, "canonicalize");
        for x in distinct_edges(from) {
            assert_same_meaning(&before, &after, &[x.clone(), x]);
        }
    }
}

#[test]
fn passes_keep_the_meaning_of_random_programs() {
    let pipelines = [
        "canonicalize",
        "canonicalize{top-down=false max-num-rewrites=9},cse,dce",
        "sccp,canonicalize{region-simplify=disabled}",
        "inline,symbol-dce",
        "inline,sccp,canonicalize,cse,canonicalize",
    ];
    let mut compared = 0;
    for seed in seeds(100) {
        let (before, mut rng) = (read(&program(seed)), Rng::with_seed(seed));
        for after in pipelines.map(|pipeline| transformed(&before, pipeline)) {
            for _ in 0..3 {
                let arguments = Vec::from_iter(TYPES.iter().map(|&ty| number(&mut rng, ty)));
                compared += assert_same_meaning(&before, &after, &arguments);
            }
        }
    }
    assert!(compared > 5_000, "the programs show only {compared} values");
}

#[test]
fn canonicalize_leaves_nothing_for_a_second_run() {
    for seed in seeds(100) {
        let once = transformed(&read(&program(seed)), "canonicalize");
        let twice = transformed(&once, "canonicalize");
        assert!(twice.to_string() == once.to_string(), "seed {seed}\n{once}\n{twice}");
    }
}
