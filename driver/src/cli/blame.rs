//! `keelback blame`

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use keelback_ir::{Diagnostic, Result};
use keelback_runtime::LaunchConfig;

use super::console::{Console, write_output};
use super::flags::{KernelFlags, seconds};
use super::input::{Input, Loaded};
use super::run::read_arguments;
use super::{already_reported, usage};
use crate::workbench::Launch;
use crate::workbench::blame::{Inputs, Inquiry};
use crate::{Compiler, Options, Stage};

#[derive(Args)]
pub(super) struct Arguments {
    /// A Python file, a bundle, or IR text
    file: PathBuf,
    #[command(flatten)]
    kernel: KernelFlags,
    /// The number of blocks [default: the bundle's, or 2 along each axis]
    #[arg(long, value_name = "X[,Y[,Z]]", value_delimiter = ',')]
    grid: Vec<i64>,
    /// The number of threads in a block [default: the bundle's, or one that the kernel runs well with]
    #[arg(long, value_name = "X[,Y[,Z]]", value_delimiter = ',')]
    block: Vec<i64>,
    /// The dynamic shared memory of a block
    #[arg(long, value_name = "BYTES")]
    shared: Option<u32>,
    /// Make up arguments from this seed, even if the bundle has some [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The target whose passes are examined; the kernel always runs on the CPU [default: the bundle's, or cpu and cuda]
    #[arg(long, value_name = "T")]
    target: Option<String>,
    /// The stage that IR text is at [default: told from the text]
    #[arg(long, value_name = "STAGE")]
    from: Option<Stage>,
    /// How far floats may differ, relative to the largest in their array [default: 0, or 1e-4 with fastmath]
    #[arg(long, value_name = "R", value_parser = tolerance)]
    tolerance: Option<f64>,
    /// The processor time that the kernel may take without optimisation
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "60")]
    timeout: Duration,
    /// Reduce the kernel, and write a FileCheck test that fails until the rewrite is fixed
    #[arg(short = 'o', long, value_name = "OUT.mlir")]
    write_test: Option<PathBuf>,
    /// The kernel's arguments, as for `run` [default: the bundle's, or made up from the signature]
    #[arg(value_name = "ARG", allow_negative_numbers = true, conflicts_with = "seed")]
    arguments: Vec<PathBuf>,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|ratio| (0.0..1.0).contains(ratio)).ok_or("expected a number from 0 to below 1")
}

impl Arguments {
    fn inputs(&self, compiler: &Compiler, input: &mut Input) -> Result<Inputs> {
        let or_one = |sizes: &[i64]| if sizes.is_empty() { vec![1] } else { sizes.to_vec() };
        let shape = LaunchConfig::from_sizes(&or_one(&self.grid), &or_one(&self.block));
        let shape = shape.and_then(|shape| keelback_runtime::Limits::CUDA.check(&shape).map(|()| shape));
        let shape = usage(shape.map_err(|error| Diagnostic::plain(error.to_string())))?;
        let (grid, block) = (self.grid.first().map(|_| shape.grid), self.block.first().map(|_| shape.block));
        let recorded = input.launch()?;
        let config = recorded.as_ref().map(|launch| launch.config);
        let (grid, block) = (grid.or(config.map(|it| it.grid)), block.or(config.map(|it| it.block)));
        let shared_bytes = self.shared.or(config.map(|it| it.dynamic_shared_bytes));
        let data = match &self.arguments[..] {
            [] => recorded.filter(|_| self.seed.is_none()).map(|launch| (launch.arguments, launch.buffers)),
            words => Some(read_arguments(compiler, input, &self.kernel, words)?),
        };
        Ok(match (data, grid.zip(block)) {
            (Some((arguments, buffers)), Some((grid, block))) => {
                let config = LaunchConfig::new(grid, block).with_dynamic_shared_bytes(shared_bytes.unwrap_or(0));
                Inputs::Given(Launch { config, arguments, buffers })
            }
            (Some(_), None) => return usage(Err(Diagnostic::plain("arguments need --grid and --block, as for `run`"))),
            _ => Inputs::Seeded { seed: self.seed.unwrap_or(0), grid, block, shared_bytes },
        })
    }
}

/// `program` is the name that this command was started by.
pub(super) fn run(compiler: &Compiler, console: &Console, arguments: &Arguments, program: &str) -> Result<()> {
    let mut input = Input::read(&arguments.file, &arguments.kernel)?;
    input.spare_from(arguments.write_test.as_deref())?;
    let from = input.origin(compiler, arguments.from, Stage::Loops)?.stage;
    let inputs = arguments.inputs(compiler, &mut input)?;
    let named = arguments.target.as_deref().or(input.target());
    let targets = named.map_or(vec!["cpu", "cuda"], |target| vec![target]);
    targets.iter().try_for_each(|target| usage(compiler.target(target)).map(drop))?;

    let redraws = std::io::stderr().is_terminal();
    let progress = |line: &str| console.say(&if redraws { format!("\r\x1b[K{line}") } else { String::new() });
    let load = || input.load(compiler, &Options::default()).map(|Loaded { module, resolver, .. }| (module, resolver));
    let inquiry = Inquiry {
        compiler,
        load: &load,
        from,
        inputs,
        tolerance: arguments.tolerance,
        time_limit: arguments.timeout,
        guest: None,
        with_variants: std::env::var("KEELBACK_SPECIALIZE")
            .is_ok_and(|mode| ["first", "hot", "measure"].contains(&&*mode)),
        progress: &progress,
    };
    for target in targets {
        let verdict = inquiry.examine(target);
        progress("");
        let verdict = verdict?;
        write_output(None, verdict.report(console.colour && std::io::stdout().is_terminal()).as_bytes())?;
        if verdict.is_clean() {
            continue;
        }
        if let Some(path) = &arguments.write_test {
            let test = verdict.regression_test(program, None);
            progress("");
            if let Some(test) = test? {
                write_output(Some(path), test.as_bytes())?;
                console.say(&format!("\nwrote the test {}\n", path.display()));
            }
        }
        return Err(already_reported());
    }
    Ok(())
}
