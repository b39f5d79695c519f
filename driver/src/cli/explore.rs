//! `keelback explore`

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;
use keelback_codegen::cuda::Arch;
use keelback_dialects::{Target, kern};
use keelback_ir::{Diagnostic, Result};
use keelback_passes::analysis::Facts;

use super::console::{Console, write_output};
use super::flags::KernelFlags;
use super::input::{Input, with_keywords};
use super::origin::Origin;
use super::{USAGE, usage};
use crate::workbench::Explorer;
use crate::{Compiler, Options, Stage};

#[derive(Args)]
pub(super) struct Arguments {
    /// A Python file, a bundle, or IR text
    file: PathBuf,
    #[command(flatten)]
    kernel: KernelFlags,
    /// The target, such as cuda or cpu [default: the bundle's, or cuda]
    #[arg(long, value_name = "T")]
    target: Option<String>,
    /// The GPU's architecture, such as sm_90
    #[arg(long)]
    arch: Option<Arch>,
    /// The stage that IR text is at [default: told from the text]
    #[arg(long, value_name = "STAGE")]
    from: Option<Stage>,
    /// Run these passes in place of the default pipeline
    #[arg(short, long, value_name = "PIPELINE")]
    pass_pipeline: Option<String>,
    /// Show the variant for these launch facts [default: for a bundle's launch on cuda, the first variant]
    #[arg(long)]
    facts: Option<Facts>,
    /// Run only the required passes
    #[arg(long)]
    no_opt: bool,
    /// The page to write
    #[arg(short, long, value_name = "OUT.html")]
    output: Option<PathBuf>,
}

pub(super) fn run(compiler: &Compiler, console: &Console, arguments: &Arguments) -> Result<()> {
    let output = arguments.output.as_deref();
    if output.is_none() && std::io::stdout().is_terminal() {
        return usage(Err(Diagnostic::plain("name a file for the page, such as -o kernel.html")));
    }
    let (page, outcome) = match explore(compiler, arguments) {
        Ok(explored) => explored,
        // A page from an earlier run would pass for this one's.
        Err(error)
            if error.category() != Some(USAGE) && output.is_some_and(|it| !is_same_file(it, &arguments.file)) =>
        {
            (Explorer::error_page(&arguments.file.to_string_lossy(), &error), Err(error))
        }
        Err(error) => return Err(error),
    };
    write_output(output, page.as_bytes())?;
    if let Some(path) = output.filter(|_| outcome.is_ok() && std::io::stderr().is_terminal()) {
        console.say(&format!("wrote {}\n", path.display()));
    }
    outcome.map_err(|error| error.with_note("the page shows the passes up to this error"))
}

fn is_same_file(first: &Path, second: &Path) -> bool {
    first == second || first.canonicalize().is_ok_and(|first| second.canonicalize().is_ok_and(|second| first == second))
}

/// The page and how the compilation ended, or an error if none could start.
fn explore(compiler: &Compiler, arguments: &Arguments) -> Result<(String, Result<()>)> {
    let pipeline = arguments.pass_pipeline.as_ref().map(|text| compiler.passes().parse(text, compiler.dialects()));
    let pipeline = usage(pipeline.transpose())?;
    let mut input = Input::read(&arguments.file, &arguments.kernel)?;
    input.spare_from(arguments.output.as_deref())?;
    input.allow_unregistered = pipeline.is_some();
    let origin = match (&pipeline, arguments.from) {
        // Chosen passes run on any IR, with or without a kernel.
        (Some(_), stated) if stated <= Some(Stage::Mlir) => Origin { stage: stated.unwrap_or(Stage::Py), target: None },
        (_, stated) => input.origin(compiler, stated, Stage::Mlir)?,
    };
    let named = arguments.target.as_deref().or(input.target());
    let mut options = Options { optimize: !arguments.no_opt, ..Options::default() };
    options.target = named.or(origin.target.map(Target::name)).unwrap_or(&options.target).to_owned();
    options.cuda.arch = arguments.arch.unwrap_or(options.cuda.arch);
    origin.check_target(usage(compiler.target(&options.target))?.target, input.source.name())?;

    let started = Instant::now();
    let mut loaded = input.load(compiler, &options)?;
    let reading_time = started.elapsed();
    let options = with_keywords(&options, loaded.entry.as_ref());
    let has_variants = options.target == "cuda" && options.optimize && pipeline.is_none();
    let launch = input.bundle.as_ref().filter(|_| has_variants).map_or(Ok(None), |bundle| bundle.launch())?;
    let signature = kern::entry_function(&loaded.module).and_then(|entry| kern::signature(&loaded.module, entry));
    let facts = arguments.facts.clone().or_else(|| launch?.facts(signature?, false));
    let explorer = Explorer { from: origin.stage, pipeline, reading_time, facts };
    let resolver = loaded.resolver.as_mut().map(|resolver| &mut **resolver as _);
    Ok(explorer.page(compiler, loaded.module, resolver, &options))
}
