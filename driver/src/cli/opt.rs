//! `keelback opt`

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::{Arg, ArgAction, ArgMatches, Args, Command};
use keelback_ir::{Diagnostic, Result};
use keelback_passes::Pipeline;

use super::console::{Console, write_output};
use super::flags::{KernelFlags, OutputFlags, WatchFlags};
use super::input::Input;
use super::watcher::Watcher;
use super::{already_reported, expected, usage};
use crate::reference::sorted_passes;
use crate::watch::Reproducer;
use crate::{Compiler, Options, Stage};

const PIPELINE: &str = "pass_pipeline";

#[derive(Args)]
pub(super) struct Arguments {
    /// IR text or a Python file; `-` is standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Passes to run, such as "builtin.module(inline{limit=99},func.func(cse))"
    #[arg(short, long, value_name = "PIPELINE")]
    pass_pipeline: Vec<String>,
    /// First take a Python file to this stage, with the default passes
    #[arg(long, value_name = "STAGE", default_value = "py")]
    stage: Stage,
    #[command(flatten)]
    kernel: KernelFlags,
    /// The target that the passes work for [default: cuda]
    #[arg(long, value_name = "T")]
    target: Option<String>,
    /// Treat the parts between `// -----` lines as separate inputs
    #[arg(long)]
    split_input_file: bool,
    /// Check the diagnostics against the input's `expected-error {{text}}` comments
    #[arg(long)]
    verify_diagnostics: bool,
    /// Keep ops and types of unknown dialects, as opaque ones
    #[arg(long)]
    allow_unregistered_dialect: bool,
    /// Run the pipeline that the input names
    #[arg(long)]
    run_reproducer: bool,
    /// Write the IR, as it is before the passes, and the pipeline to this file
    #[arg(long = "mlir-generate-reproducer", value_name = "FILE", conflicts_with = "split_input_file")]
    generate_reproducer: Option<PathBuf>,
    /// Print the pipeline before it runs
    #[arg(long)]
    dump_pass_pipeline: bool,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    watch: WatchFlags,
}

fn flag_id(pass: &str) -> String {
    format!("pass {pass}")
}

/// Adds `--PASS[=OPTIONS]` for each pass whose name is no flag already.
pub(super) fn add_pass_flags(mut command: Command, compiler: &Compiler) -> Command {
    let (upstream, ours) = sorted_passes(compiler);
    for (heading, steps) in [("Passes", ours), ("MLIR's passes", upstream)] {
        for info in steps.iter().map(|step| step.info()) {
            let taken = command
                .get_arguments()
                .filter_map(Arg::get_long)
                .chain(["help", "color", "load"])
                .any(|long| long == info.name);
            if !taken {
                let flag = Arg::new(flag_id(info.name)).long(info.name).help(info.summary()).help_heading(heading);
                let flag = flag.value_name("OPTIONS").num_args(0..=1).require_equals(true).default_missing_value("");
                command = command.arg(flag.action(ArgAction::Append));
            }
        }
    }
    command
}

/// The passes of all flags, in the order of the command line.
fn pipeline(compiler: &Compiler, matches: &ArgMatches) -> Result<Pipeline> {
    let given = |id: &str| {
        let values = matches.try_get_many::<String>(id).ok().flatten();
        values.and_then(|values| Some(Vec::from_iter(matches.indices_of(id)?.zip(values)))).unwrap_or_default()
    };
    let mut parts = vec![];
    for (position, text) in given(PIPELINE) {
        parts.push((position, compiler.passes().parse(text, compiler.dialects())?));
    }
    for name in compiler.passes().iter().map(|step| step.name()) {
        for (position, options) in given(&flag_id(name)) {
            parts.push((position, compiler.passes().steps(name, options, compiler.dialects())?));
        }
    }
    parts.sort_by_key(|(position, _)| *position);
    let mut whole = Pipeline::default();
    parts.into_iter().for_each(|(_, part)| whole.append(part));
    Ok(whole)
}

pub(super) fn run(compiler: &Compiler, console: &Console, arguments: &Arguments, matches: &ArgMatches) -> Result<()> {
    let mut pipeline = usage(pipeline(compiler, matches))?;
    if arguments.stage > Stage::Mlir {
        return usage(Err(Diagnostic::plain(
            "passes run on the stages up to mlir; `compile --emit` writes the later ones",
        )));
    }
    let mut input = Input::read(&arguments.file, &arguments.kernel)?;
    input.spare_from(arguments.output.output.as_deref())?;
    input.spare_from(arguments.generate_reproducer.as_deref())?;
    input.allow_unregistered = arguments.allow_unregistered_dialect || arguments.run_reproducer;
    input.any_syntax = input.allow_unregistered;
    let mut options = Options { verify_each: true, remarks: arguments.verify_diagnostics, ..Options::default() };
    if arguments.run_reproducer {
        let settings = Reproducer::read(&input.source)?;
        let later = std::mem::replace(&mut pipeline, compiler.passes().parse(&settings.pipeline, compiler.dialects())?);
        pipeline.append(later);
        options.target = settings.target.unwrap_or(options.target);
    }
    options.target = arguments.target.as_deref().or(input.target()).unwrap_or(&options.target).to_owned();
    if arguments.dump_pass_pipeline {
        console.say(&format!("{pipeline}\n"));
    }

    let mut watcher = Watcher::new(compiler, console, &arguments.watch, options)?;
    let (mut texts, mut failed) = (vec![], false);
    for part in if arguments.split_input_file { input.split() } else { vec![input] } {
        let printed = watcher.compile(&part, |compilation| {
            compilation.advance_to(arguments.stage)?;
            if let Some(path) = &arguments.generate_reproducer {
                let passes = compiler.passes().shortest_text(&pipeline);
                let text = Reproducer::file(compilation.module(), &passes, &compilation.options.target);
                write_output(Some(path), text.as_bytes())?;
            }
            compilation.run(&pipeline)?;
            let started = Instant::now();
            Ok((arguments.output.render(compilation.module(), arguments.watch.style()), started.elapsed()))
        });
        let mut diagnostics = std::mem::take(&mut watcher.diagnostics);
        let (text, elapsed) = printed.unwrap_or_else(|error| {
            diagnostics.push(error);
            (String::new(), Duration::ZERO)
        });
        watcher.add_time("Output", elapsed);
        if arguments.verify_diagnostics {
            diagnostics = expected::mismatches(&part.source, part.part.clone(), diagnostics);
            failed |= !diagnostics.is_empty();
        } else {
            failed |= text.is_empty();
        }
        diagnostics.iter().for_each(|diagnostic| console.report(diagnostic));
        texts.push(text);
    }
    watcher.finish(console)?;
    // The parts that worked are shown, but never saved as if they were the whole.
    let path = arguments.output.output.as_deref().filter(|&path| path != "-");
    if !failed || path.is_none() {
        let text = if texts.len() == 1 { texts.remove(0) } else { texts.join("// -----\n") };
        write_output(path, text.as_bytes())?;
    }
    if failed { Err(already_reported()) } else { Ok(()) }
}
