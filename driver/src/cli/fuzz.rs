//! `keelback fuzz`

use std::cell::Cell;
use std::fmt::Write;
use std::io::IsTerminal;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use indexmap::IndexSet;
use keelback_ir::text::Separated;
use keelback_ir::{Diagnostic, Result};
use keelback_passes::Step;

use super::console::{Console, write_output};
use super::flags::seconds;
use super::{already_reported, usage};
use crate::workbench::RandomKernel;
use crate::workbench::fuzz::{Campaign, Found, Totals};
use crate::{Compiler, Place, Row};

/// Between two lines of progress, where they cannot replace each other.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Args)]
pub(super) struct Arguments {
    /// Steer towards kernels that this pass or pattern changes, and run only those
    #[arg(long, value_name = "NAME")]
    pass: Option<String>,
    /// How many kernels to try
    #[arg(long, value_name = "N", default_value = "1000")]
    count: NonZero<usize>,
    /// The first kernel's seed
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// The folder for the kernels that fail, and their tests
    #[arg(short, long, value_name = "DIR", default_value = "fuzz-failures")]
    output: PathBuf,
    /// The target whose passes are examined; kernels always run on the CPU [default: cuda and cpu]
    #[arg(long, value_name = "T")]
    target: Option<String>,
    /// How many kernels to try at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// Go on after a failure, and report each culprit once
    #[arg(long)]
    keep_going: bool,
    /// How long a failure's test is reduced for, at most
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "20")]
    reduce_for: Duration,
    /// Print the kernel of --seed, and try nothing
    #[arg(long)]
    show: bool,
}

/// Keeps the targets that run the pass. If none does, it has to be put into their pipelines.
fn find_pass(compiler: &Compiler, name: &str, targets: &mut Vec<&str>) -> Result<Option<(Step, Place)>> {
    let rows =
        |target: &str| compiler.target(target).into_iter().flat_map(|it| it.rows()).filter(|it| it.step.name() == name);
    let running: Vec<&str> = targets.iter().copied().filter(|target| rows(target).any(|row| !row.required)).collect();
    if !running.is_empty() {
        *targets = running;
        return Ok(None);
    }
    if targets.iter().any(|target| rows(target).next().is_some()) {
        let error = Diagnostic::plain(format!("'{name}' is untested: it is required, so no kernel runs without it"));
        return Err(error.with_note("`fuzz` compares with what the required passes alone give"));
    }
    Ok(compiler.passes().get(name).ok().map(|step| (step.clone(), Place::AfterTyping)))
}

/// `program` is the name that this command was started by.
pub(super) fn run(compiler: &Compiler, console: &Console, arguments: &Arguments, program: &str) -> Result<()> {
    if arguments.show {
        return write_output(None, RandomKernel::standalone(arguments.seed).source.as_bytes());
    }
    let mut targets = arguments.target.as_deref().map_or(vec!["cuda", "cpu"], |target| vec![target]);
    targets.iter().try_for_each(|target| usage(compiler.target(target)).map(drop))?;
    let focus = arguments.pass.as_deref();
    let guest = usage(focus.map_or(Ok(None), |name| find_pass(compiler, name, &mut targets)))?;
    if let Some((step, _)) = &guest {
        console.say(&format!("no pipeline runs '{}', so it is tried after typing\n", step.name()));
    }

    let (redraws, started) = (std::io::stderr().is_terminal(), Instant::now());
    let logged = Cell::new(started);
    let progress = |line: &str| {
        if redraws {
            console.say(&format!("\r\x1b[K{line}"));
        } else if !line.is_empty() && logged.get().elapsed() >= LOG_INTERVAL {
            logged.set(Instant::now());
            console.say(&format!("{line}\n"));
        }
    };
    let campaign = Campaign {
        compiler,
        focus,
        guest,
        targets,
        seed: arguments.seed,
        count: arguments.count.get(),
        jobs: arguments.jobs.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZero::get),
        reducing_time: arguments.reduce_for.min(Duration::from_secs(86_400)),
        folder: &arguments.output,
        program,
        colour: console.colour && std::io::stdout().is_terminal(),
        progress: &progress,
    };
    let totals = campaign.run(&mut |found| {
        progress("");
        keep(&found).map(|()| arguments.keep_going)
    });
    progress("");
    let totals = totals?;
    write_output(None, summary(&campaign, &totals, started.elapsed()).as_bytes())?;
    match focus {
        _ if !totals.failures.is_empty() => Err(already_reported()),
        Some(name) if totals.fired(name) == 0 => {
            let error = Diagnostic::plain(format!("'{name}' is untested: it changed no kernel"));
            usage(Err(match compiler.passes().get(name) {
                Ok(_) => error.with_note("try more with --count, or give `blame` a kernel of your own that it changes"),
                Err(unknown) => error.with_note(format!("if it is no pattern inside a pass: {}", unknown.message())),
            }))
        }
        _ => Ok(()),
    }
}

/// Reports a failure, and writes its files.
fn keep(Found { seed, failure, path, source, command }: &Found) -> Result<()> {
    write_output(None, format!("{}\nIt is the kernel of seed {seed}: {command}\n", failure.report).as_bytes())?;
    if let Some(folder) = path.parent() {
        std::fs::create_dir_all(folder)
            .map_err(|why| Diagnostic::plain(format!("cannot make the folder '{}': {why}", folder.display())))?;
    }
    let test = failure.test.as_ref().map(|test| ("test", path.with_extension("mlir"), test));
    for (kind, path, text) in [("kernel", path.clone(), source)].into_iter().chain(test) {
        write_output(Some(&path), text.as_bytes())?;
        write_output(None, format!("wrote the {kind} {}\n", path.display()).as_bytes())?;
    }
    write_output(None, b"\n")
}

fn summary(campaign: &Campaign, totals: &Totals, elapsed: Duration) -> String {
    let (kernels, seconds, jobs) = (totals.kernels, elapsed.as_secs_f64(), campaign.jobs.min(totals.kernels));
    let rate = kernels as f64 / seconds / jobs as f64;
    let mut text = format!("{kernels} kernels in {seconds:.1} s, {rate:.1} a second on each of {jobs} cores\n");
    let rows = campaign.targets.iter().flat_map(|target| campaign.compiler.target(target)).flat_map(|it| it.rows());
    let optional = rows.filter(|row| !row.required).map(|row: &Row| row.step.name());
    let names: IndexSet<&str> = campaign.focus.map_or_else(|| optional.collect(), |name| IndexSet::from([name]));
    for name in &names {
        _ = match totals.fired(name) {
            0 => writeln!(text, "  '{name}' never fired, so it is untested"),
            fired => writeln!(text, "  '{name}' fired on {fired} of {kernels} kernels"),
        };
    }
    if !totals.slow.is_empty() {
        _ = writeln!(
            text,
            "  these seeds took too long at first, and were then found right: {}",
            Separated(&totals.slow)
        );
    }
    for (culprit, count) in &totals.failures {
        _ = writeln!(text, "{count} failed: {}", culprit.as_deref().unwrap_or("no pass could be named"));
    }
    if totals.failures.is_empty() && names.iter().any(|name| totals.fired(name) > 0) {
        text += "no wrong rewrite was found\n";
    }
    text
}
