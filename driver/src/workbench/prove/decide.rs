//! From queries to a verdict.

use std::time::Duration;

use keelback_ir::{Range, Type, Value};

use super::encode::Reach;
use super::script::{FALSE, Input, Query, Width};
use super::solver::{Answer, Solver};

/// How many sets of telling values are tried before the solver searches, which on floats and division is slow.
const PROBES: u64 = 24;
/// The bits of an `i64` in the narrow queries. The second is for constants that do not fit the first.
const NARROW_WIDTHS: [u32; 2] = [8, 16];

pub(super) enum Outcome {
    Proved,
    Refuted(Witness),
    /// With an `i64` of so many bits, and floats as `f16`.
    Narrower(u32),
    TimedOut,
    OutOfScope(String),
}

/// A counterexample, in words.
pub(super) struct Witness {
    /// Each value, whether only the new module has it, and what it is.
    pub(super) inputs: Vec<(Value, bool, String)>,
    /// Those of [`Query::results`].
    pub(super) results: Vec<String>,
    /// Why the program may not be able to do as it says.
    pub(super) doubt: Option<String>,
}

/// `limit` is for one query, of which a verdict takes up to about two.
pub(super) fn decide(solver: &mut Solver, limit: Duration, query: &dyn Fn(Reach, Width) -> Option<Query>) -> Outcome {
    let mut slow = vec![];
    for reach in Reach::PARTS {
        match query(reach, Width::Full).map(|part| solver.check(&part.script.text, &[], limit / 8)) {
            Some(Answer::Impossible) => return Outcome::Proved,
            Some(Answer::Unknown) => slow.push(reach),
            _ => {}
        }
    }
    match query(Reach::WHOLE, Width::Full).map_or(Outcome::TimedOut, |whole| settle(solver, limit, &whole)) {
        Outcome::TimedOut => {}
        settled => return settled,
    }
    for reach in slow.into_iter().rev().take(1).chain([Reach::WHOLE]) {
        let narrow = NARROW_WIDTHS.into_iter().find_map(|bits| Some((bits, query(reach, Width::Narrow(bits))?)));
        if let Some((bits, narrow)) = narrow
            && solver.check(&narrow.script.text, &[], limit / 2) == Answer::Impossible
        {
            return Outcome::Narrower(bits);
        }
    }
    Outcome::TimedOut
}

/// For a query that holds all that is known, so that a counterexample is one.
pub(super) fn settle(solver: &mut Solver, limit: Duration, query: &Query) -> Outcome {
    let (inputs, text) = (&query.script.inputs, &query.script.text);
    let terms = || inputs.iter().map(|input| &input.term).chain(&query.results);
    let parts = terms().flat_map(|term| [term.bits.clone(), term.poison.clone()]);
    let wanted: Vec<String> = parts.chain([query.undefined.clone()]).collect();
    let poisons = inputs.iter().map(|input| &input.term.poison).filter(|&poison| poison != FALSE);
    let plain: String = [text.clone()].into_iter().chain(poisons.map(|it| format!("(assert (not {it}))\n"))).collect();
    let probe = |solver: &mut Solver| {
        (0..PROBES).find_map(|seed| {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let choose = |input: &Input| {
                format!("(assert (= {} {}))", input.term.bits, input.term.int(telling(input, seed, rng)))
            };
            let script = plain.clone() + &inputs.iter().map(choose).collect::<String>();
            Some(solver.check(&script, &wanted, limit / 8)).filter(|it| matches!(it, Answer::Possible(_)))
        })
    };
    let answer = match solver.check(text, &wanted, limit / 8) {
        settled @ (Answer::Impossible | Answer::Refused(_)) => settled,
        // Small numbers and no poison make a plainer counterexample.
        Answer::Possible(values) => probe(solver).unwrap_or_else(|| match solver.check(&plain, &wanted, limit / 2) {
            plainer @ Answer::Possible(_) => plainer,
            _ => Answer::Possible(values),
        }),
        Answer::Unknown => probe(solver).unwrap_or_else(|| solver.check(text, &wanted, limit)),
    };
    let values = match answer {
        Answer::Impossible => return Outcome::Proved,
        Answer::Unknown => return Outcome::TimedOut,
        Answer::Refused(why) => return Outcome::OutOfScope(format!("the solver refuses a formula: {why}")),
        Answer::Possible(values) => values,
    };
    let mut shown: Vec<String> =
        terms().zip(values.chunks(2)).map(|(term, it)| number(term.ty, it[0], it[1] != 0)).collect();
    if let (Some(1), Some(new)) = (values.last(), shown.last_mut()) {
        *new = "undefined behaviour".to_owned();
    }
    let results = shown.split_off(inputs.len());
    Outcome::Refuted(Witness {
        inputs: inputs.iter().zip(shown).map(|(it, text)| (it.value, it.is_new, text)).collect(),
        results,
        doubt: query.doubt.clone(),
    })
}

/// The bits of a value at which rewrites often go wrong. The first seeds give the plainest.
fn telling(input: &Input, seed: u64, rng: &mut fastrand::Rng) -> i128 {
    let is_early = seed < PROBES / 2;
    if let Type::Float(kind) = input.term.ty {
        let plain = [0.0, -0.0, 1.0, -1.0, 3.0, 5.0, 7.0, 10.0, 0.1, -2.5];
        let odd = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1e30, 1e-30, rng.f64(), rng.f64() * 1e4];
        let choices: &[f64] = if is_early { &plain } else { &odd };
        return kind.encode(choices[rng.usize(..choices.len())]).into();
    }
    let Range { least, most, zeros, .. } = input.range.unwrap_or(Range::of_type(input.term.ty));
    let value = match rng.u8(..4) {
        _ if is_early => rng.i64(-9..=9),
        0 => least,
        1 => most,
        2 => rng.i64(-300..=300),
        _ => rng.i64(least..=most),
    };
    (value.clamp(least, most) >> zeros << zeros).into()
}

fn number(ty: Type, bits: u64, is_poison: bool) -> String {
    match ty {
        _ if is_poison => "poison".to_owned(),
        Type::I1 => (bits != 0).to_string(),
        Type::F64 => format!("{:?}", f64::from_bits(bits)),
        Type::Float(kind) => format!("{:?}", kind.decode(bits) as f32),
        _ => keelback_ir::Attr::int(bits as i64, ty).as_int().unwrap_or_default().to_string(),
    }
}
