//! `prove`: asks a solver whether the values that each rewrite makes refine those that it replaces.
//!
//! A new value *refines* an old one if, for all inputs, the old ops are undefined or give poison, or else the new ones are
//! defined and give a value that the old ones may. The method is that of Alive2 (Lopes et al., PLDI 2021), for ops on
//! numbers alone.

mod change;
mod context;
mod decide;
mod encode;
mod report;
mod script;
mod solver;

use std::time::Duration;

use keelback_ir::text::{PrintOptions, print};
use keelback_ir::{Diagnostic, Event, Listener, Match, Module, Op, Range, Rewriter, Traits, Value};
use keelback_passes::analysis::Ranges;
use keelback_passes::{Instrument, PassRun};
use rustc_hash::FxHashSet;

use self::change::{Change, Claim, OutOfScope};
use self::context::{Analysed, Context, Start};
use self::decide::{Outcome, Witness, decide, settle};
pub(crate) use self::report::{Finding, Verdict, report};
pub(crate) use self::solver::{Solver, find_z3};
use super::op_line;

/// Our own rewrites that rest on an analysis whose findings the solver is not told.
const UNTOLD: &[&str] = &["sccp"];

/// The outermost rewrite that is being tried.
struct Attempt {
    depth: usize,
    events: Vec<Event>,
}

pub(crate) struct Prover<'a> {
    solver: &'a mut Solver,
    limit: Duration,
    /// The patterns and passes to prove; all if there is none.
    wanted: &'a [String],
    /// Each running pass, and the module that it started from, unless that has been replaced.
    running: Vec<(&'static str, Option<Start>)>,
    /// The module as it was before the attempt.
    before: Option<Module>,
    attempt: Option<Attempt>,
    /// The ops that the running pass has made outside any attempt.
    made: FxHashSet<Op>,
    /// The name of every pass that has run and every rewrite that was tried.
    pub(crate) seen: FxHashSet<String>,
    pub(crate) findings: Vec<Finding>,
}

impl<'a> Prover<'a> {
    pub(crate) fn new(solver: &'a mut Solver, limit: Duration, wanted: &'a [String]) -> Prover<'a> {
        let (running, made, seen, findings) = Default::default();
        Prover { solver, limit, wanted, running, before: None, attempt: None, made, seen, findings }
    }

    fn is_named(&self, name: &str) -> bool {
        self.wanted.iter().any(|wanted| wanted == name)
    }

    fn wants(&self, rewrite: &str) -> bool {
        self.wanted.is_empty()
            || self.is_named(rewrite)
            || self.running.last().is_some_and(|pass| self.is_named(pass.0))
    }

    /// The worst verdict on any claim of the change.
    fn judge(&mut self, change: Result<Change, OutOfScope>) -> Verdict {
        let change = match change {
            Ok(change) => change,
            Err(why) => return Verdict::OutOfScope(why),
        };
        let start = self.running.last().and_then(|pass| pass.1.as_ref());
        let verdicts = change.claims.iter().map(|&claim| {
            let context = Context::new(change.before, claim.place, start);
            match decide(self.solver, self.limit, &|reach, width| change.query(claim, &context, reach, width)) {
                Outcome::Refuted(Witness { inputs, doubt: Some(doubt), .. }) if !inputs.is_empty() => {
                    Verdict::OutOfScope(format!(
                        "{doubt} (the results may differ for {})",
                        values(&change, inputs).join(", ")
                    ))
                }
                Outcome::Refuted(Witness { doubt: Some(doubt), .. }) => Verdict::OutOfScope(doubt),
                Outcome::Refuted(witness) => Verdict::Refuted(refutation(&change, claim, witness)),
                _ if let Some(flag) = change.new_licence(claim) => {
                    Verdict::OutOfScope(format!("it adds the flag '{flag}', which allows other results"))
                }
                other => Verdict::from(other),
            }
        });
        verdicts.max().unwrap_or(Verdict::Proved)
    }

    fn record(&mut self, rule: String, (module, op): (&Module, Op), verdict: Verdict) {
        let ty = module.results(op).first().map(|&result| format!(" : {}", module.ty(result))).unwrap_or_default();
        let (pass, subject) = (self.running.last().map(|pass| pass.0), format!("{}{ty}", module.def(op).name));
        self.findings.push(Finding { rule, pass, subject, loc: module.loc(op).clone(), verdict });
    }

    /// Proves, for each op that has a rule for its range, the range that the rule gives it in this module.
    pub(crate) fn prove_range_rules(&mut self, module: &Module) {
        let functions = module.walk(module.root()).into_iter();
        for function in functions.filter(|&op| module.has(op, Traits::FUNCTION) && module.entry_block(op).is_some()) {
            let ranges = Analysed::new(module, function).ranges;
            for op in module.walk(function) {
                let is_tracked = |&value| !module.ty(value).is_int() || Ranges::tracks(module.ty(value));
                let &[result] = module.results(op) else { continue };
                if module.operands(op).is_empty() || !module.operands(op).iter().chain([&result]).all(is_tracked) {
                    continue;
                }
                let range_of =
                    |(at, &it)| if module.ty(it).is_int() { ranges.operand(module, op, at) } else { Range::ANY };
                let operands: Vec<Range> = module.operands(op).iter().enumerate().map(range_of).collect();
                let all = Range::of_type(module.ty(result));
                let Some(claimed) = module.result_range(op, &operands).filter(|it| it.lies_in(all)) else { continue };
                let query = encode::range_query(module, op, &operands, claimed);
                let verdict = match query.map(|query| settle(self.solver, self.limit, &query)) {
                    None => Verdict::OutOfScope(format!("'{}' does not say what it computes", module.def(op).name)),
                    Some(Outcome::Refuted(Witness { inputs, results, .. })) => {
                        let input = |((value, _, number), range): ((_, _, String), &Range)| {
                            format!("  {} = {number}, of {range}\n", module.value_text(value))
                        };
                        let inputs: String = inputs.into_iter().zip(&operands).map(input).collect();
                        let line = op_line(module, op);
                        Verdict::Refuted(format!(
                            "  {line}\n\nWith\n{inputs}it gives {}, not one of {claimed}.\n",
                            results[0]
                        ))
                    }
                    Some(other) => Verdict::from(other),
                };
                self.record(format!("range of {}", module.def(op).name), (module, op), verdict);
            }
        }
    }
}

impl From<Outcome> for Verdict {
    fn from(outcome: Outcome) -> Verdict {
        match outcome {
            Outcome::Proved => Verdict::Proved,
            Outcome::Narrower(bits) => Verdict::Narrower(bits),
            Outcome::TimedOut => Verdict::TimedOut,
            Outcome::OutOfScope(why) => Verdict::OutOfScope(why),
            Outcome::Refuted(witness) => Verdict::Refuted(witness.results.join(" becomes ")),
        }
    }
}

/// `%x = 3` for each input.
fn values(change: &Change, inputs: Vec<(Value, bool, String)>) -> Vec<String> {
    let module = |is_new| if is_new { change.after } else { change.before };
    inputs
        .into_iter()
        .map(|(value, is_new, number)| format!("{} = {number}", module(is_new).value_text(value)))
        .collect()
}

/// The ops on both sides, the inputs and both results.
fn refutation(change: &Change, claim: Claim, Witness { inputs, results, .. }: Witness) -> String {
    let Change { before, after, .. } = change;
    // Printing gives the names in the order of the text, so that both modules agree on them.
    for module in [before, after] {
        print(module, module.root(), PrintOptions::default());
    }
    let mut made: Vec<Op> = change.changed.iter().copied().filter(|&op| !after.is_erased(op)).collect();
    made.sort_unstable();
    let mut text = format!("  - {}\n", op_line(before, claim.place));
    text.extend(made.iter().map(|&op| format!("  + {}\n", op_line(after, op))));
    if after.producer(claim.new).is_none_or(|op| !made.contains(&op)) {
        text += &format!("  + {}\n", after.value_text(claim.new));
    }
    text += if inputs.is_empty() { "\n" } else { "\nWith\n" };
    text.extend(values(change, inputs).iter().map(|input| format!("  {input}\n")));
    text + &format!("the old result is {}, and the new one is {}.\n", results[0], results[1])
}

impl Instrument for Prover<'_> {
    fn before_pass(&mut self, module: &Module, run: &PassRun) {
        self.seen.insert(run.step.name().to_owned());
        if run.depth == 0 {
            self.made.clear();
        }
        self.running.push((run.step.name(), Some(Start::new(module))));
    }

    fn after_pass(&mut self, _: &Module, _: &PassRun) {
        self.running.pop();
    }

    fn after_failure(&mut self, _: &Module, _: &PassRun, _: &Diagnostic) {
        self.running.pop();
        self.attempt = None;
    }

    fn listener(&mut self) -> Option<&mut dyn Listener> {
        Some(self)
    }
}

impl Listener for Prover<'_> {
    fn notify(&mut self, module: &Module, event: Event) {
        if let Some(attempt) = &mut self.attempt {
            attempt.events.push(event);
        }
        match (event, self.running.last()) {
            (Event::Created(op), _) if self.attempt.is_none() => _ = self.made.insert(op),
            (Event::ModuleReplaced, _) => self.running.iter_mut().for_each(|pass| pass.1 = None),
            // A lowering's values are often no numbers yet, so only a pass that is asked for is held to its replacements.
            (Event::Replaced { old, new }, Some(&(pass, _))) if self.attempt.is_none() && self.is_named(pass) => {
                if let Some(op) = module.producer(old).filter(|&op| !module.has(op, Traits::CONSTANT)) {
                    let verdict = self.judge(Change::of_replacement(module, [old, new], &self.made));
                    self.record(pass.to_owned(), (module, op), verdict);
                }
            }
            _ => {}
        }
    }

    fn before_rewrite(&mut self, module: &Module, name: &str, _: Op) -> bool {
        if !self.seen.contains(name) {
            self.seen.insert(name.to_owned());
        }
        if let Some(attempt) = &mut self.attempt {
            attempt.depth += 1;
        } else if self.wants(name) {
            // Most attempts decline, and leave the copy as good as it was.
            if self.before.as_ref().is_none_or(|before| before.revision() != module.revision()) {
                self.before = Some(module.clone());
            }
            self.attempt = Some(Attempt { depth: 0, events: vec![] });
        }
        true
    }

    fn after_rewrite(&mut self, module: &Module, name: &str, op: Op, outcome: &Match) {
        let Some(Attempt { events, .. }) = self.attempt.take_if(|attempt| attempt.depth == 0) else {
            return self.attempt.iter_mut().for_each(|attempt| attempt.depth -= 1);
        };
        let Some(before) = self.before.take_if(|_| outcome.is_ok() && !events.is_empty()) else { return };
        let verdict = self.judge(match () {
            _ if UNTOLD.contains(&name) => Err("it rests on an analysis that the solver is not told of".into()),
            _ if !before.regions(op).is_empty() => Err("it rewrites a whole loop, branch or function".into()),
            _ => Change::new(&before, module, &events),
        });
        let rule = if name == Rewriter::FOLD { format!("fold of {}", before.def(op).name) } else { name.to_owned() };
        if let (Verdict::Proved, Some((_, Some(start)))) = (&verdict, self.running.last_mut()) {
            let replaced =
                |event: &Event| if let Event::Replaced { old, new } = *event { Some((new, old)) } else { None };
            start.ancestors.extend(events.iter().filter_map(replaced));
        }
        self.record(rule, (&before, op), verdict);
    }
}
