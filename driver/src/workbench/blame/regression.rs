//! Turns a finding into a small FileCheck test, which fails until the rewrite leaves its input alone.

use std::fmt::Write;
use std::time::Instant;

use keelback_ir::{Diagnostic, Module, Result, Rewriter};

use super::bisect::{Ration, Rewrite};
use super::build::{Partial, Trial, Twist};
use super::case::{Ending, Run};
use super::{Finding, Verdict};
use crate::program::Program;
use crate::workbench::bundle::resolved;
use crate::workbench::{Judge, count_ops, reduce};
use crate::{Options, Stage};

struct Miscompile<'a> {
    verdict: &'a Verdict<'a>,
    row: usize,
    llvm: bool,
    rewrite: &'a Rewrite,
    /// The cases that still show it.
    cases: Vec<usize>,
    /// When to make do with the best so far.
    deadline: Option<Instant>,
}

impl Miscompile<'_> {
    /// What the pass makes of `module`, with the wrong rewrite or without it.
    fn apply(&self, module: &Module, with_rewrite: bool) -> Result<Module> {
        let builder = &self.verdict.builder;
        let mut ration = Ration::new(&builder.rows[self.row].step, if with_rewrite { usize::MAX } else { 0 });
        match &self.rewrite.name {
            None if !with_rewrite => return Ok(module.clone()),
            None => {}
            Some(name) => {
                let folded = self.rewrite.op.filter(|_| name == Rewriter::FOLD);
                ration.only = Some((name, folded.map(|op| self.rewrite.before.def(op).name)));
            }
        }
        let start = Partial { module: module.clone(), resolver: None, next: self.row };
        let trial = Trial { optional_before: self.row + 1, ..Trial::REFERENCE };
        Ok(builder.advance(start, self.row + 1, trial, Some(&mut ration))?.module)
    }

    fn shows_in(&self, candidate: &Module) -> Result<Vec<usize>> {
        let builder = &self.verdict.builder;
        let trial = Trial { llvm: self.llvm, ..Trial::REFERENCE };
        let finish = |module| builder.examine(Partial { module, resolver: None, next: self.row + 1 }, trial, None);
        let (Ok(right), wrong) = (self.apply(candidate, false), self.apply(candidate, true)) else { return Ok(vec![]) };
        if wrong.as_ref().is_ok_and(|wrong| wrong.to_string() == right.to_string()) {
            return Ok(vec![]);
        }
        let (Ok(right), wrong) = (finish(right), wrong.and_then(finish)) else { return Ok(vec![]) };
        let mut shown = vec![];
        for &number in &self.cases {
            let case = &self.verdict.cases[number];
            let twist = if builder.can_check(&right, trial) { case.checks() } else { Twist::None };
            // The reference's own faults are judged as a trial's, since passes have been through it.
            let program = |examined| builder.program(examined, Trial { twist, optional_before: 1, ..trial });
            let run = |program: &Program| Run::of(program, &case.launch, case.limit(twist));
            let Ok(right) = program(&right) else { continue };
            let reference = run(&right)?;
            if reference.ending != Ending::Finished {
                continue;
            }
            let wrong =
                wrong.as_ref().ok().and_then(|wrong| program(wrong).ok()).map(|wrong| run(&wrong)).transpose()?;
            if wrong.is_none_or(|wrong| case.contrast(&reference, &wrong, twist).is_some()) {
                shown.push(number);
            }
        }
        Ok(shown)
    }
}

impl Judge for Miscompile<'_> {
    fn is_interesting(&mut self, candidate: &Module) -> Result<bool> {
        if self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
            return Ok(false);
        }
        let shown = self.shows_in(candidate)?;
        Ok(shown.first().map(|&case| self.cases = vec![case]).is_some())
    }

    fn improved(&mut self, best: &Module, how: &str) -> Result<()> {
        (self.verdict.builder.inquiry.progress)(&format!("reducing the test: {} ops after {how}", count_ops(best)));
        Ok(())
    }
}

impl Verdict<'_> {
    /// `None` if no pass is to blame. `program` is the command that the test runs. Reduction ends at the deadline.
    pub(crate) fn regression_test(&self, program: &str, deadline: Option<Instant>) -> Result<Option<String>> {
        let Finding::Pass { row, llvm, rewrite, .. } = &self.finding else { return Ok(None) };
        let (builder, step) = (&self.builder, &self.builder.rows[*row].step);
        let trial = Trial { optional_before: *row, ..Trial::REFERENCE };
        let Partial { mut module, mut resolver, .. } = builder.advance(builder.start()?, *row, trial, None)?;
        if builder.rows[*row].stage <= Stage::Ssa {
            let options = Options { target: builder.name().to_owned(), optimize: false, ..Options::default() };
            module = resolved(
                builder.inquiry.compiler,
                (module, Stage::Py),
                resolver.as_mut().map(|it| &mut **it as _),
                &options,
            )?;
        }
        let mut judge = Miscompile {
            verdict: self,
            row: *row,
            llvm: *llvm,
            rewrite,
            cases: (0..self.cases.len()).collect(),
            deadline: None,
        };
        if !judge.is_interesting(&module)? {
            return Err(Diagnostic::plain(format!(
                "no test was written: '{}' does no harm when it runs alone",
                step.name()
            )));
        }
        judge.deadline = deadline;
        reduce(&mut module, &mut judge)?;

        // The names in the test are those that its reader will parse.
        let input = module.to_string();
        let options = keelback_ir::text::ParseOptions::default();
        let module = keelback_ir::text::parse(&keelback_ir::Source::new("test", &input), module.registry(), &options)?;
        let target = if builder.rows[*row].is_portable { builder.name() } else { "cpu" };
        let pipeline = step.to_string().replace('\'', r"'\''").replace('%', "%%");
        let mut text =
            format!("// RUN: {program} opt %s --target {target} --pass-pipeline='{pipeline}' | FileCheck %s\n\n");
        let culprit = rewrite.culprit(step.name());
        _ = writeln!(
            text,
            "// What this kernel does was changed by {culprit}.\n// The checks hold what the pass gives without that change.\n"
        );
        for (number, line) in judge.apply(&module, false)?.to_string().lines().enumerate() {
            let literal = if line.contains("[[") || line.contains("{{") { "{LITERAL}" } else { "" };
            _ = writeln!(text, "// CHECK{}{literal}: {line}", if number == 0 { "" } else { "-NEXT" });
        }
        Ok(Some(text + "\n" + &input))
    }
}
