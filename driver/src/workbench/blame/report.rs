//! A verdict in words.

use std::fmt::Write;

use keelback_ir::text::Separated;
use keelback_ir::{Diagnostic, Loc, Module, Op, Rewriter};

use super::bisect::Rewrite;
use super::case::{Order, ROUNDING, Symptom};
use super::{Finding, Verdict};
use crate::watch::diff;
use crate::workbench::shortened;

const MOST_DIFF_LINES: usize = 80;

impl Rewrite {
    pub(super) fn culprit(&self, pass: &str) -> String {
        match (self.name.as_deref(), self.op) {
            (Some(Rewriter::FOLD), Some(op)) => format!("the fold of '{}' in pass '{pass}'", self.before.def(op).name),
            (Some(name), _) => format!("pattern '{name}' in pass '{pass}'"),
            (None, _) => format!("pass '{pass}'"),
        }
    }

    /// The place of the rewritten op, or else of the first op that is new.
    pub(super) fn loc(&self) -> Loc {
        let newest = self.before.walk(self.before.root()).into_iter().max();
        let new = |after: &Module| {
            let first: Option<Op> = after.walk(after.root()).into_iter().filter(|&op| Some(op) > newest).min();
            first.map(|op| after.loc(op).clone())
        };
        self.op.map(|op| self.before.loc(op).clone()).or_else(|| new(self.after.as_ref()?)).unwrap_or_default()
    }
}

impl Symptom {
    fn section(&self, colour: bool) -> String {
        let text = match self {
            Symptom::DoesNotCompile(error) => format!("the kernel no longer compiles:\n{}", error.render(colour)),
            Symptom::Fault(lines) | Symptom::Differs { lines, .. } => lines.join("\n"),
        };
        text.lines().fold("\nWhat differs:\n".to_owned(), |all, line| all + "  " + line + "\n")
    }
}

impl Verdict<'_> {
    pub(crate) fn report(&self, colour: bool) -> String {
        let (target, pass) = (self.builder.name(), |row: usize| self.builder.rows[row].step.name());
        match &self.finding {
            Finding::Clean => self.acquittal(),
            Finding::Unjudged { row, symptom } => {
                let message =
                    format!("cannot judge: the results change at pass '{}', but the kernel is racy", pass(*row));
                let error = Diagnostic::plain(message).with_note(
                    self.race()
                        .unwrap_or("they also change with the order of its threads, which a pass is free to change"),
                );
                error.render(colour) + &symptom.section(colour)
            }
            Finding::Llvm(symptom) => {
                let error = Diagnostic::plain("the results change at 'llvm-optimize', with the required passes alone")
                    .with_note("a required pass gives LLVM code whose meaning is undefined, or the kernel does");
                error.render(colour) + &symptom.section(colour)
            }
            Finding::Pass { row, llvm, rewrite, symptom } => {
                let harm =
                    if matches!(symptom, Symptom::Fault(_)) { "introduces a fault" } else { "changes the results" };
                let message = format!("{} {harm}", rewrite.culprit(pass(*row)));
                let mut error =
                    Diagnostic::error(&rewrite.loc(), message).with_note(match (&rewrite.name, rewrite.position) {
                        (Some(_), (number, count)) => {
                            format!("it is rewrite {number} of {count} in that pass, for {target}")
                        }
                        (None, (0, _)) => {
                            "no single change could be told apart; `Rewriter::attempt` marks each one".to_owned()
                        }
                        (None, (number, count)) => format!("it is edit {number} of {count} in that pass, for {target}"),
                    });
                if let Some(facts) = self.variants.last() {
                    error = error.with_note(format!("it is in the variant for --facts '{facts}'"));
                }
                if *llvm {
                    error =
                        error.with_note("the harm shows only when LLVM optimises, so look for a promise that is false");
                }
                let mut text = error.render(colour);
                if let Some(after) = &rewrite.after {
                    let changes = diff(&rewrite.before.to_string(), &after.to_string(), colour);
                    text += "\nThe IR before (-) and after (+):\n";
                    changes.lines().take(MOST_DIFF_LINES).for_each(|line| _ = writeln!(text, "  {}", shortened(line)));
                    if let more @ 1.. = changes.lines().count().saturating_sub(MOST_DIFF_LINES) {
                        _ = writeln!(text, "  and {more} more lines");
                    }
                }
                text + &symptom.section(colour)
            }
        }
    }

    /// The pattern or pass that is to blame, if any is.
    pub(crate) fn culprit(&self) -> Option<String> {
        let Finding::Pass { row, rewrite, .. } = &self.finding else { return None };
        Some(rewrite.culprit(self.builder.rows[*row].step.name()))
    }

    fn race(&self) -> Option<&str> {
        self.cases.iter().find_map(|case| case.race.as_deref())
    }

    fn acquittal(&self) -> String {
        let (target, passes) =
            (self.builder.name(), self.builder.optional_rows().count() - usize::from(!self.variants.is_empty()));
        let mut text = format!(
            "{target}: nothing is wrong: none of {passes} optional passes, nor LLVM, changes the results or introduces a fault\n"
        );
        for case in &self.cases {
            let idle = if case.shows_anything() { "" } else { ", on which the kernel changes nothing" };
            _ = writeln!(text, "  with {}{idle}", case.description);
        }
        if !self.variants.is_empty() {
            text += "  in the general code, and in the first and the hot variant for the launch\n";
        }
        for (order, words) in [
            (Order::Rounds, format!("rounds with the order of the threads, so it was compared to within {ROUNDING:e}")),
            (
                Order::Matters,
                "depends on the order of the threads (a race, or atomics), so other orders cannot be judged".into(),
            ),
        ] {
            let outputs = self.cases.iter().flat_map(|case| &case.outputs).filter(|output| output.1 == order);
            let names: indexmap::IndexSet<&str> = outputs.map(|(output, _)| &*output.name).collect();
            if !names.is_empty() {
                _ = writeln!(text, "  {}: {words}", Separated(&names));
            }
        }
        if let Some(race) = self.race() {
            _ = writeln!(text, "  but the kernel has a race: {race}");
        }
        if let Some(case) = self.cases.iter().find(|case| case.tolerance > 0.0) {
            _ = writeln!(text, "  floats were compared to within {:e}, and printed text not at all", case.tolerance);
        }
        text
    }
}
