//! `keelback prove`

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use clap::Args;
use keelback_ir::{Diagnostic, Module, Result, Rewriter, nearest_name};
use keelback_passes::analysis::Facts;
use keelback_passes::generic::ExtraCanonicalizations;
use keelback_passes::{Pipeline, Step};
use rustc_hash::FxHashSet;

use super::console::{Console, write_output};
use super::flags::{KernelFlags, seconds};
use super::input::{Input, Loaded, with_keywords};
use super::{already_reported, usage};
use crate::compilation::INFER_TYPES;
use crate::workbench::prove::{Finding, Prover, Solver, Verdict, find_z3, report};
use crate::{Compilation, Compiler, Options, Stage};

/// As much as a main thread has, which the passes' limits on nesting assume.
const STACK_BYTES: usize = 8 << 20;

#[derive(Args)]
pub(super) struct Arguments {
    /// Python files, bundles or IR text; the parts between `// -----` lines are separate inputs
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Prove only these passes or patterns, and list every verdict; `fold` stands for the folds
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pass: Vec<String>,
    #[command(flatten)]
    kernel: KernelFlags,
    /// The target whose passes run [default: the bundle's, or cuda]
    #[arg(long, value_name = "T")]
    target: Option<String>,
    /// Compile the variant for these launch facts, written as the kern.facts attribute is
    #[arg(long)]
    facts: Option<Facts>,
    /// In place of the rewrites, prove the range that each op's own rule gives it
    #[arg(long, conflicts_with = "pass")]
    ranges: bool,
    /// The solver's time for one query
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "10")]
    timeout: Duration,
    /// List every verdict
    #[arg(long)]
    all: bool,
    /// Write the report to this file, in place of standard output
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
}

/// What one input gave, even if it failed on the way.
struct Proofs {
    findings: Vec<Finding>,
    seen: FxHashSet<String>,
    error: Option<Diagnostic>,
}

pub(super) fn run(compiler: &Compiler, console: &Console, flags: &Arguments) -> Result<()> {
    flags.target.iter().try_for_each(|target| usage(compiler.target(target)).map(drop))?;
    let z3 = usage(find_z3())?;
    let mut inputs = vec![];
    for file in &flags.files {
        let input = Input::read(file, &flags.kernel)?;
        input.spare_from(flags.output.as_deref())?;
        inputs.extend(if input.bundle.is_some() { vec![input] } else { input.split() });
    }
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(inputs.len());
    let solvers = usage((0..threads).map(|_| Solver::start(&z3)).collect::<Result<Vec<_>>>())?;
    let next = AtomicUsize::new(0);
    let work = |mut solver: Solver| {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&it| it < inputs.len());
        Vec::from_iter(numbers.map(|number| {
            let mut prover = Prover::new(&mut solver, flags.timeout, &flags.pass);
            let error = prove(compiler, flags, &inputs[number], &mut prover).err();
            (number, Proofs { findings: prover.findings, seen: prover.seen, error })
        }))
    };
    let mut done: Vec<(usize, Proofs)> = std::thread::scope(|scope| {
        let spawn = |solver| std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || work(solver));
        let workers = solvers.into_iter().map(spawn).collect::<std::io::Result<Vec<_>>>();
        let workers = workers.map_err(|why| Diagnostic::plain(format!("cannot start a thread: {why}")))?;
        Ok(workers
            .into_iter()
            .flat_map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect())
    })?;
    done.sort_by_key(|(number, _)| *number);

    let (mut findings, mut seen, mut failed) = (vec![], FxHashSet::default(), false);
    for (_, proofs) in done {
        findings.extend(proofs.findings);
        seen.extend(proofs.seen);
        failed |= proofs.error.inspect(|error| console.report(error)).is_some();
    }
    if !failed {
        usage(flags.pass.iter().try_for_each(|name| check_name(compiler, name, &seen)))?;
    }
    let colour = console.colour && flags.output.is_none() && std::io::stdout().is_terminal();
    let mut text = String::new();
    if !findings.is_empty() {
        text = report(&findings, flags.all || !flags.pass.is_empty(), colour);
    } else if flags.pass.is_empty() && !failed {
        text += "untested: there was nothing to prove in these files\n";
    }
    let has_fired = |name: &str| {
        let is_fold = |finding: &Finding| name == Rewriter::FOLD && finding.rule.starts_with("fold of ");
        findings.iter().any(|finding| finding.rule == name || finding.pass == Some(name) || is_fold(finding))
    };
    for name in flags.pass.iter().filter(|name| !failed && !has_fired(name)) {
        text += &format!("untested: '{name}' replaced no value in these files\n");
    }
    write_output(flags.output.as_deref(), text.as_bytes())?;
    let is_refuted = findings.iter().any(|finding| matches!(finding.verdict, Verdict::Refuted(_)));
    if failed || is_refuted { Err(already_reported()) } else { Ok(()) }
}

fn check_name(compiler: &Compiler, name: &str, seen: &FxHashSet<String>) -> Result<()> {
    let declared = compiler.dialects().dialects().flat_map(|dialect| dialect.patterns);
    let extra = compiler.shared::<ExtraCanonicalizations>().into_iter().flat_map(|extra| &extra.0);
    let known = declared.chain(extra).map(|pattern| pattern.name).chain(compiler.passes().iter().map(Step::name));
    let known = known.chain([Rewriter::FOLD]).map(|name| name as &str).chain(seen.iter().map(String::as_str));
    match nearest_name(name, known) {
        Some(nearest) if nearest == name => Ok(()),
        Some(nearest) => Err(Diagnostic::plain(format!("unknown pass or pattern '{name}'; did you mean '{nearest}'?"))),
        None => Err(Diagnostic::plain(format!("no pass or pattern called '{name}' was tried"))),
    }
}

fn is_typed(module: &Module) -> bool {
    let ops = module.walk(module.root());
    !ops.into_iter().any(|op| module.def(op).dialect() == "py")
}

/// Runs the passes on one input while the prover watches.
fn prove(compiler: &Compiler, flags: &Arguments, input: &Input, prover: &mut Prover) -> Result<()> {
    let target = compiler.target(flags.target.as_deref().or(input.target()).unwrap_or("cuda"))?;
    let options = Options { target: target.name().to_owned(), verify_each: true, ..Options::default() };
    let Loaded { module, mut resolver, entry } = input.load(compiler, &options)?;
    let (options, is_typed) = (with_keywords(&options, entry.as_ref()), is_typed(&module));
    let mut compilation = compiler.start(module, &options)?;
    if let Some(resolver) = &mut resolver {
        compilation = compilation.resolver(&mut **resolver);
    }
    let to_typed = |compilation: &mut Compilation| {
        if !is_typed {
            compilation.advance_past(INFER_TYPES)?;
        }
        flags.facts.clone().map_or(Ok(()), |facts| compilation.assume_facts(facts))?;
        if is_typed { Ok(()) } else { compilation.advance_to(Stage::Typed).map(drop) }
    };
    if flags.ranges {
        return to_typed(&mut compilation).map(|()| prover.prove_range_rules(compilation.module()));
    }
    let mut compilation = compilation.instrument(prover);
    to_typed(&mut compilation)?;
    let named = flags.pass.iter().filter_map(|name| compiler.passes().get(name).ok()).cloned();
    let is_placed = |step: &Step| target.rows().iter().any(|row| row.step.name() == step.name());
    if !is_typed {
        compilation.run(&named.filter(|step| !is_placed(step)).collect())?;
        return compilation.advance_to(Stage::Mlir).map(drop);
    }
    // Typed text need be no kernel, so it gets the passes that are named, or else those that only optimise.
    let mut pipeline: Pipeline = named.clone().collect();
    if flags.pass.is_empty() || named.count() < flags.pass.len() {
        let rows = target.rows().iter().filter(|row| row.stage >= Stage::Typed && row.is_portable && !row.required);
        rows.for_each(|row| pipeline.push(row.step.clone()));
    }
    compilation.run(&pipeline)
}
