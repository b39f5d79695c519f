//! Verdicts, and the text that `prove` prints.

use std::collections::BTreeMap;
use std::fmt::Write;

use keelback_ir::{Diagnostic, Loc};

/// From the best to the worst.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Verdict {
    Proved,
    /// With an `i64` of so many bits.
    Narrower(u32),
    TimedOut,
    OutOfScope(String),
    /// With the counterexample.
    Refuted(String),
}

/// The verdict on one rewrite, or on one use of a range rule.
pub(crate) struct Finding {
    /// A pattern's name, `fold of OP` or `range of OP`.
    pub(crate) rule: String,
    pub(crate) pass: Option<&'static str>,
    /// The op's name and type.
    pub(crate) subject: String,
    pub(crate) loc: Loc,
    pub(crate) verdict: Verdict,
}

const WORDS: [&str; 5] = ["proved", "proved at a narrower width", "timed out", "out of scope", "refuted"];

impl Verdict {
    fn kind(&self) -> usize {
        match self {
            Verdict::Proved => 0,
            Verdict::Narrower(_) => 1,
            Verdict::TimedOut => 2,
            Verdict::OutOfScope(_) => 3,
            Verdict::Refuted(_) => 4,
        }
    }
}

impl Finding {
    fn line(&self) -> String {
        let place = self.loc.source().zip(self.loc.span());
        let place = place.map(|(source, span)| format!("{}:{}:{}: ", source.name(), span.line, span.column));
        let detail = match &self.verdict {
            Verdict::Narrower(bits) => format!(" (i64 as i{bits}, floats as f16), after a timeout at its own"),
            Verdict::OutOfScope(why) => format!(", as {why}"),
            _ => String::new(),
        };
        let Finding { rule, subject, verdict, .. } = self;
        let rule = rule.split(" of ").next().unwrap_or(rule);
        format!("{}{rule} on {subject}: {}{detail}\n", place.unwrap_or_default(), WORDS[verdict.kind()])
    }

    fn error(&self, colour: bool) -> Option<String> {
        let Verdict::Refuted(counterexample) = &self.verdict else { return None };
        let rule = if self.rule.contains(" of ") { format!("the {}", self.rule) } else { format!("'{}'", self.rule) };
        let pass = self.pass.filter(|&pass| pass != self.rule).map(|pass| format!(" in pass '{pass}'"));
        let error = Diagnostic::error(&self.loc, format!("{rule}{} is refuted", pass.unwrap_or_default()));
        Some(format!("{}\n\n{counterexample}\n", error.render(colour).trim_end()))
    }
}

/// `3 proved, 1 timed out`
fn tally<'f>(findings: impl IntoIterator<Item = &'f Finding>) -> String {
    let mut counts = [0; WORDS.len()];
    findings.into_iter().for_each(|finding| counts[finding.verdict.kind()] += 1);
    let said = counts.iter().zip(WORDS).filter(|(count, _)| **count > 0).map(|(count, word)| format!("{count} {word}"));
    Vec::from_iter(said).join(", ")
}

/// The first counterexample to each rule, a line for each verdict that is asked for or unsettled, and the counts.
pub(crate) fn report(findings: &[Finding], lists_all: bool, colour: bool) -> String {
    let (mut out, mut by_rule) = (String::new(), BTreeMap::<&str, Vec<&Finding>>::new());
    findings.iter().for_each(|finding| by_rule.entry(&finding.rule).or_default().push(finding));
    out.extend(by_rule.values().filter_map(|all| all.iter().find_map(|finding| finding.error(colour))));
    let is_listed = |it: &&Finding| lists_all || !matches!(it.verdict, Verdict::Proved | Verdict::OutOfScope(_));
    let lines: String = findings.iter().filter(is_listed).map(Finding::line).collect();
    out += &if lines.is_empty() { lines } else { lines + "\n" };
    let width = by_rule.keys().map(|rule| rule.len()).max().unwrap_or(0);
    for (rule, all) in &by_rule {
        _ = writeln!(out, "{rule:width$}  {}", tally(all.iter().copied()));
    }
    out + &format!("\n{} in all: {}\n", findings.len(), tally(findings))
}
