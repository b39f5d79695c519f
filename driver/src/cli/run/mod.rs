//! `keelback run`

mod npy;
mod recorded;
mod values;

use std::path::{Path, PathBuf};

use clap::Args;
use keelback_codegen::cuda::Arch;
use keelback_dialects::{Conversion, Cost, FunctionInfo, ParameterKind, Signature, func, kern};
use keelback_ir::{Diagnostic, Loc, Result};
use keelback_passes::checked::InsertChecks;
use keelback_passes::{Pipeline, Step};
use keelback_runtime::{Device, JitOptions, LaunchConfig, Target, choose_target, wants_checks};

use self::npy::Npy;
use self::values::Given;
use super::console::{Console, write_output};
use super::flags::{KernelFlags, PipelineFlags, WatchFlags};
use super::input::Input;
use super::usage;
use super::watcher::Watcher;
use crate::compilation::INFER_TYPES;
use crate::jit::variants::facts_for_one_run;
use crate::program::{Argument, ArrayArgument};
use crate::workbench::{Launch, measure};
use crate::{Compiler, Options, Program, Stage};

#[derive(Args)]
pub(super) struct Arguments {
    /// A Python file, a bundle, or IR text; `-` is standard input
    file: PathBuf,
    #[command(flatten)]
    kernel: KernelFlags,
    #[command(flatten)]
    launch: LaunchFlags,
    /// The target, such as cuda or cpu [default: KEELBACK_TARGET, else the GPU, else the CPU]
    #[arg(long, value_name = "T")]
    target: Option<String>,
    /// Afterwards, write each array to DIR/<parameter>.npy
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// The stage that IR text is at [default: told from the text]
    #[arg(long, value_name = "STAGE")]
    from: Option<Stage>,
    #[command(flatten)]
    pipeline: PipelineFlags,
    /// Afterwards, launch it again and again on the same arguments, and print the kernel's own time
    #[arg(long, conflicts_with = "check")]
    time: bool,
    /// Stop at an index out of bounds, a race or an unwritten read in shared memory, a divergent barrier or a failed
    /// assert, as KEELBACK_CHECK=1 does. The default target is then the CPU
    #[arg(long)]
    check: bool,
    /// The kernel's arguments: .npy files and Python numbers. Put `--` before one such as -inf or -2j [default: the bundle's]
    #[arg(value_name = "ARG", allow_negative_numbers = true)]
    arguments: Vec<PathBuf>,
    #[command(flatten)]
    watch: WatchFlags,
}

#[derive(Args)]
pub(super) struct LaunchFlags {
    /// The number of blocks along each axis [default: the bundle's]
    #[arg(long, value_name = "X[,Y[,Z]]", value_delimiter = ',', allow_negative_numbers = true)]
    grid: Vec<i64>,
    /// The number of threads in a block along each axis [default: the bundle's]
    #[arg(long, value_name = "X[,Y[,Z]]", value_delimiter = ',', allow_negative_numbers = true)]
    block: Vec<i64>,
    /// The dynamic shared memory of each block [default: the bundle's, or 0]
    #[arg(long, value_name = "BYTES")]
    shared: Option<u32>,
}

/// The kernel, as far as its arguments go.
struct Callee {
    name: String,
    loc: Loc,
    info: FunctionInfo,
}

/// An array that `--save` writes.
struct Output {
    path: PathBuf,
    file: Npy,
    view: ArrayArgument,
}

fn plain(error: impl ToString) -> Diagnostic {
    Diagnostic::plain(error.to_string())
}

impl LaunchFlags {
    pub(super) fn is_given(&self) -> bool {
        !self.grid.is_empty() || !self.block.is_empty()
    }

    /// What the flags leave open is as in the `recorded` launch.
    pub(super) fn config(&self, recorded: Option<LaunchConfig>) -> Result<LaunchConfig> {
        let sizes = |given: &[i64], recorded: Option<[u32; 3]>| match given {
            [] => recorded.map(|sizes| sizes.map(i64::from).to_vec()),
            given => Some(given.to_vec()),
        };
        let (grid, block) = (recorded.map(|it| it.grid), recorded.map(|it| it.block));
        let Some((grid, block)) = sizes(&self.grid, grid).zip(sizes(&self.block, block)) else {
            return usage(Err(plain("--grid and --block are required, except for a bundle that holds a launch")));
        };
        let shared = self.shared.or(recorded.map(|it| it.dynamic_shared_bytes)).unwrap_or(0);
        Ok(LaunchConfig::from_sizes(&grid, &block).map_err(plain)?.with_dynamic_shared_bytes(shared))
    }
}

pub(super) fn run(compiler: &Compiler, console: &Console, flags: &Arguments) -> Result<()> {
    if let Some(target) = &flags.target {
        usage(compiler.target(target))?;
    }
    let mut input = Input::read(&flags.file, &flags.kernel)?;
    let recorded = input.launch()?;
    let config = flags.launch.config(recorded.as_ref().map(|launch| launch.config))?;
    let from = input.origin(compiler, flags.from, Stage::Loops)?.stage;
    let callee = Callee::find(compiler, &input, &flags.kernel)?;
    let (arguments, mut buffers, outputs) = match recorded.filter(|_| flags.arguments.is_empty()) {
        Some(launch) => {
            let outputs = flags.save.as_deref().map(|folder| recorded::outputs(folder, &callee, &launch));
            (launch.arguments, launch.buffers, outputs.transpose()?)
        }
        None => {
            let mut buffers = vec![];
            let given = flags.arguments.iter().map(|word| Given::read(word.clone(), &mut buffers));
            let given: Vec<Given> = given.collect::<Result<_>>()?;
            let (signature, arguments) = callee.fit(&given, &buffers)?;
            input.signature = Some(signature);
            (arguments, buffers, flags.save.as_deref().map(|folder| callee.outputs(folder, given)).transpose()?)
        }
    };

    input.checked = flags.check || wants_checks();
    let choice = choose_target(flags.target.as_deref().or(flags.check.then_some("cpu"))).map_err(plain)?;
    let device = Device::open(choice.target, 0).map_err(plain)?;
    device.info().limits.check(&config).map_err(plain)?;
    let mut options = flags.pipeline.options(choice.target.name());
    if choice.target == Target::Cuda {
        let (major, minor) = device.info().compute_capability;
        options.cuda.arch = Arch::for_device(major, minor).map_err(plain)?;
    }
    let mut watcher = Watcher::new(compiler, console, &flags.watch, options)?;
    let mut build = |with_facts: bool| {
        let artifact = watcher.compile(&input, |compilation| {
            compilation.assume_stage(from);
            if input.checked && from >= Stage::Typed {
                compilation.run(&Pipeline::from_iter([Step::of::<InsertChecks>()]))?;
            }
            if with_facts && from < Stage::Typed {
                let options = compilation.options;
                let kernel = (compilation.advance_past(INFER_TYPES)?, options, device);
                if let Some(facts) = facts_for_one_run(kernel, &config, &arguments, &buffers) {
                    compilation.assume_facts(facts)?;
                }
            }
            compilation.artifact()
        });
        Program::load(&artifact?, device, &JitOptions::default()).map_err(plain)
    };
    let program = build(true).and_then(|program| if program.fits(&config) { Ok(program) } else { build(false) });
    watcher.finish(console)?;
    let program = program?;
    choice.notice.into_iter().for_each(|notice| console.say(&format!("keelback: {notice}\n")));
    let timed = flags.time.then(|| Launch { config, arguments: arguments.clone(), buffers: buffers.clone() });
    if let Some(exception) = program.run(config, &arguments, &mut buffers).map_err(plain)? {
        return Err(exception.diagnostic());
    }
    if let Some(launch) = timed {
        let [times] = measure::time([&program], &launch, measure::USUAL_BUDGET)?;
        let (name, target, launches) = (&callee.name, choice.target.name(), times.len());
        write_output(None, format!("{name} on {target}: {times}, over {launches} launches\n").as_bytes())?;
    }

    let Some((folder, outputs)) = flags.save.as_ref().zip(outputs) else { return Ok(()) };
    std::fs::create_dir_all(folder)
        .map_err(|why| plain(format!("cannot make the folder '{}': {why}", folder.display())))?;
    outputs.iter().try_for_each(|Output { path, file, view }| {
        write_output(Some(path), &file.with_elements(recorded::elements(view, &buffers)))
    })
}

/// Reads the arguments for another command, and gives the input the signature that they fit.
pub(super) fn read_arguments(
    compiler: &Compiler,
    input: &mut Input,
    flags: &KernelFlags,
    words: &[PathBuf],
) -> Result<(Vec<Argument>, Vec<Vec<u8>>)> {
    let (callee, mut buffers) = (Callee::find(compiler, input, flags)?, vec![]);
    let given: Vec<Given> = words.iter().map(|word| Given::read(word.clone(), &mut buffers)).collect::<Result<_>>()?;
    let (signature, arguments) = callee.fit(&given, &buffers)?;
    input.signature = Some(signature);
    Ok((arguments, buffers))
}

impl Callee {
    fn find(compiler: &Compiler, input: &Input, flags: &KernelFlags) -> Result<Callee> {
        let not_a_kernel =
            |loc: &Loc, name: &str| Diagnostic::error(loc, format!("'{name}' is a device function, not a kernel"));
        if input.is_python() {
            let mut entry = input.program()?.1;
            if entry.is_device {
                return Err(not_a_kernel(&entry.loc, &entry.name));
            }
            if flags.sig.is_some() {
                entry.info.signatures = vec![input.signature(&entry)?];
            }
            return Ok(Callee { name: entry.name, loc: entry.loc, info: entry.info });
        }
        let module = input.load(compiler, &Options::default())?.module;
        let function = kern::entry_function(&module).ok_or_else(|| plain("no function has a 'kern.signature'"))?;
        let (name, loc) = (func::name_of(&module, function).to_owned(), module.loc(function).clone());
        if module.attr(function, kern::KERNEL).is_none() {
            return Err(not_a_kernel(&loc, &name));
        }
        let mut info = FunctionInfo::read(&module, function);
        info.signatures = kern::signature(&module, function).into_iter().cloned().collect();
        Ok(Callee { name, loc, info })
    }

    /// The parameter that takes the argument at `position`. Those that `*args` takes are numbered.
    fn parameter(&self, position: usize) -> String {
        let rest = self.info.parameters.iter().position(|parameter| parameter.kind == ParameterKind::Rest);
        match (rest.filter(|&rest| rest <= position), self.info.parameters.get(position)) {
            (Some(rest), _) => format!("{}{}", self.info.parameters[rest].name, position - rest),
            (None, Some(parameter)) => parameter.name.clone(),
            (None, None) => format!("arg{position}"),
        }
    }

    /// Takes the arguments' own types unless signatures are stated, and then the one that they fit at least cost.
    fn fit(&self, given: &[Given], buffers: &[Vec<u8>]) -> Result<(Signature, Vec<Argument>)> {
        let own = Signature::new(Vec::from_iter(given.iter().map(Given::ty)), None);
        let pass = |signature: &Signature| {
            let (wanted, count) = (signature.arguments.len(), given.len());
            if wanted != count {
                let noun = if wanted == 1 { "argument" } else { "arguments" };
                return Err(format!("'{}' takes {wanted} {noun}, but is given {count}", self.name));
            }
            let pass_one = |(position, (given, ty)): (usize, (&Given, _))| {
                let blame = |why| format!("the parameter '{}' has type {ty}, but {why}", self.parameter(position));
                given.pass_as(ty, buffers).map_err(blame)
            };
            Ok(given
                .iter()
                .zip(&signature.arguments)
                .enumerate()
                .map(pass_one)
                .collect::<Result<Vec<_>, _>>()?
                .concat())
        };
        let mut candidates =
            if self.info.signatures.is_empty() { vec![own.clone()] } else { self.info.signatures.clone() };
        candidates.sort_by_cached_key(|signature| {
            let mut cost = Cost::default();
            for (from, to) in own.arguments.iter().zip(&signature.arguments).filter(|(from, to)| from != to) {
                match from.as_scalar().zip(to.as_scalar()) {
                    Some((from, to)) => cost.add_number(from, to),
                    None => cost.add(Conversion::Safe),
                }
            }
            cost
        });
        let mut reasons = vec![];
        for signature in candidates {
            match pass(&signature) {
                Ok(arguments) => return Ok((signature, arguments)),
                Err(why) => reasons.push((signature, why)),
            }
        }
        Err(match &reasons[..] {
            [(_, why)] => Diagnostic::error(&self.loc, why),
            _ => reasons.iter().fold(
                Diagnostic::error(&self.loc, format!("the arguments fit no signature of '{}'", self.name)),
                |error, (signature, why)| error.with_note(format!("in {signature}, {why}")),
            ),
        })
    }

    /// Where and how each array would be saved.
    fn outputs(&self, folder: &Path, given: Vec<Given>) -> Result<Vec<Output>> {
        let (mut outputs, mut inputs) = (vec![], vec![]);
        for (position, given) in given.into_iter().enumerate() {
            if let Given::Array { path, file, buffer } = given {
                inputs.extend(path.canonicalize());
                // The buffer is in the file's order already.
                let view = ArrayArgument::contiguous(buffer, file.ty.item_size(), &file.shape, false);
                outputs.push(Output { path: folder.join(format!("{}.npy", self.parameter(position))), file, view });
            }
        }
        match outputs.iter().find(|output| output.path.canonicalize().is_ok_and(|path| inputs.contains(&path))) {
            Some(Output { path, .. }) => {
                Err(plain(format!("--save would overwrite the input '{}'; name another folder", path.display())))
            }
            None => Ok(outputs),
        }
    }
}
