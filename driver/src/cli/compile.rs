//! `keelback compile`

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::Args;
use keelback_codegen::cuda::Arch;
use keelback_dialects::Target;
use keelback_ir::{Diagnostic, Result};
use keelback_passes::analysis::Facts;

use super::console::{Console, write_output};
use super::flags::{KernelFlags, OutputFlags, PipelineFlags, WatchFlags};
use super::input::Input;
use super::usage;
use super::watcher::Watcher;
use crate::compilation::INFER_TYPES;
use crate::{Compiler, Stage};

#[derive(Args)]
pub(super) struct Arguments {
    /// A Python file, or IR text; `-` is standard input
    file: PathBuf,
    #[command(flatten)]
    kernel: KernelFlags,
    /// The target, such as cuda, cpu or opencl [default: the one that IR text is lowered for, or cuda]
    #[arg(long, value_name = "T", default_value_if("emit", "opencl", "opencl"))]
    target: Option<String>,
    /// The GPU's architecture, such as sm_90
    #[arg(long)]
    arch: Option<Arch>,
    /// The stage to write: py, ssa, typed, mlir, nvvm, llvm, ptx, cubin or ltoir; on the CPU, asm or object; or opencl
    #[arg(long, value_name = "STAGE", default_value = "ptx")]
    emit: Stage,
    /// The stage that IR text is at [default: told from the text]
    #[arg(long, value_name = "STAGE")]
    from: Option<Stage>,
    #[command(flatten)]
    pipeline: PipelineFlags,
    /// Compile the variant for these launch facts, written as the kern.facts attribute is
    #[arg(long)]
    facts: Option<Facts>,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    watch: WatchFlags,
}

pub(super) fn run(compiler: &Compiler, console: &Console, arguments: &Arguments) -> Result<()> {
    let Arguments { emit, output, watch, .. } = arguments;
    let refuse = |message: &str| usage(Err(Diagnostic::plain(message)));
    if output.graphviz && *emit > Stage::Mlir {
        return refuse("--graphviz draws the stages up to mlir; add one, such as --emit typed");
    }
    if !emit.is_text() && output.output.is_none() && std::io::stdout().is_terminal() {
        return refuse("this stage is binary; name a file for it with -o");
    }
    if let Some(target) = &arguments.target {
        usage(compiler.target(target).and_then(|target| target.own_stage(*emit)))?;
    }
    let input = Input::read(&arguments.file, &arguments.kernel)?;
    input.spare_from(output.output.as_deref())?;
    let origin = input.origin(compiler, arguments.from, Stage::Mlir.min(*emit))?;
    let target = arguments.target.as_deref().or(origin.target.map(Target::name)).unwrap_or("cuda");
    origin.check_target(usage(compiler.target(target))?.target, input.source.name())?;
    let from = origin.stage;
    let mut options = arguments.pipeline.options(target);
    options.cuda.arch = arguments.arch.unwrap_or_default();
    let mut watcher = Watcher::new(compiler, console, watch, options)?;
    let code = watcher.compile(&input, |compilation| {
        compilation.assume_stage(from);
        if let Some(facts) = arguments.facts.clone().filter(|_| *emit >= Stage::Typed) {
            if from < Stage::Typed {
                compilation.advance_past(INFER_TYPES)?;
            }
            compilation.assume_facts(facts)?;
        }
        match emit {
            stage if *stage <= Stage::Mlir => {
                Ok(output.render(compilation.advance_to(*stage)?, watch.style().canonical()).into())
            }
            stage => compilation.emit(*stage),
        }
    });
    watcher.finish(console)?;
    write_output(output.output.as_deref(), &code?)
}
