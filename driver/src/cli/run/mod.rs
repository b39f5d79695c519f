//! `keelback run`

mod npy;
mod values;

use std::path::{Path, PathBuf};

use clap::Args;
use keelback_codegen::cuda::Arch;
use keelback_dialects::{Conversion, Cost, FunctionInfo, ParameterKind, Signature, func, kern};
use keelback_ir::{Diagnostic, Loc, Result};
use keelback_runtime::{Device, JitOptions, LaunchConfig, Target, choose_target, wants_checks};

use self::values::Given;
use super::console::{Console, write_output};
use super::flags::{KernelFlags, WatchFlags};
use super::input::Input;
use super::usage;
use super::workbench::Workbench;
use crate::compilation::INFER_TYPES;
use crate::program::Argument;
use crate::variants::facts_for_one_run;
use crate::{Compiler, Options, Program, Stage};

#[derive(Args)]
pub(super) struct Arguments {
    /// A Python file, or IR text at the stage that --from names; `-` is standard input
    file: PathBuf,
    #[command(flatten)]
    kernel: KernelFlags,
    /// The number of blocks along each axis
    #[arg(long, value_name = "X[,Y[,Z]]", required = true, value_delimiter = ',', allow_negative_numbers = true)]
    grid: Vec<i64>,
    /// The number of threads in a block along each axis
    #[arg(long, value_name = "X[,Y[,Z]]", required = true, value_delimiter = ',', allow_negative_numbers = true)]
    block: Vec<i64>,
    /// The dynamic shared memory of each block
    #[arg(long, value_name = "BYTES", default_value = "0")]
    shared: u32,
    /// The target, such as cuda or cpu [default: KEELBACK_TARGET, else the GPU, else the CPU]
    #[arg(long, value_name = "T")]
    target: Option<String>,
    /// Afterwards, write each array to DIR/<parameter>.npy
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// The stage that IR text is at
    #[arg(long, value_name = "STAGE", default_value = "py")]
    from: Stage,
    /// Run only the required passes
    #[arg(long)]
    no_opt: bool,
    /// Stop at an index out of bounds, a race or an unwritten read in shared memory, a divergent barrier or a failed
    /// assert, as KEELBACK_CHECK=1 does. The default target is then the CPU
    #[arg(long)]
    check: bool,
    /// The kernel's arguments: .npy files and Python numbers. Put `--` before one such as -inf or -2j
    #[arg(value_name = "ARG", allow_negative_numbers = true)]
    arguments: Vec<PathBuf>,
    #[command(flatten)]
    watch: WatchFlags,
}

/// The kernel, as far as its arguments go.
struct Callee {
    name: String,
    loc: Loc,
    info: FunctionInfo,
}

fn plain(error: impl ToString) -> Diagnostic {
    Diagnostic::plain(error.to_string())
}

pub(super) fn run(compiler: &Compiler, console: &Console, flags: &Arguments) -> Result<()> {
    if let Some(target) = &flags.target {
        usage(compiler.target(target))?;
    }
    let config =
        LaunchConfig::from_sizes(&flags.grid, &flags.block).map_err(plain)?.with_dynamic_shared_bytes(flags.shared);
    let mut input = Input::read(&flags.file, &flags.kernel)?;
    if flags.from > Stage::Typed || flags.from != Stage::Py && input.is_python() {
        return usage(Err(plain("--from names the stage of IR text, which is at most typed")));
    }
    if flags.check && flags.from == Stage::Typed {
        return usage(Err(plain("--check needs the kernel at stage py or ssa")));
    }
    let callee = Callee::find(compiler, &input, &flags.kernel)?;
    let mut buffers = vec![];
    let given: Vec<Given> =
        flags.arguments.iter().map(|word| Given::read(word.clone(), &mut buffers)).collect::<Result<_>>()?;
    let (signature, arguments) = callee.fit(&given, &buffers)?;
    input.signature = Some(signature);
    let outputs = flags.save.as_deref().map(|folder| callee.outputs(folder, &given)).transpose()?;

    input.checked = flags.check || wants_checks();
    let choice = choose_target(flags.target.as_deref().or(flags.check.then_some("cpu"))).map_err(plain)?;
    let device = Device::open(choice.target, 0).map_err(plain)?;
    device.info().limits.check(&config).map_err(plain)?;
    let mut options = Options { target: choice.target.name().into(), optimize: !flags.no_opt, ..Options::default() };
    if choice.target == Target::Cuda {
        let (major, minor) = device.info().compute_capability;
        options.cuda.arch = Arch::for_device(major, minor).map_err(plain)?;
    }
    let mut workbench = Workbench::new(compiler, console, &flags.watch, options)?;
    let mut build = |with_facts: bool| {
        let artifact = workbench.compile(&input, |compilation| {
            compilation.assume_stage(flags.from);
            if with_facts && flags.from < Stage::Typed {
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
    workbench.finish(console)?;
    let program = program?;
    choice.notice.into_iter().for_each(|notice| console.say(&format!("keelback: {notice}\n")));
    if let Some(exception) = program.run(config, &arguments, &mut buffers).map_err(plain)? {
        return Err(exception.diagnostic());
    }

    let Some((folder, outputs)) = flags.save.as_ref().zip(outputs) else { return Ok(()) };
    std::fs::create_dir_all(folder)
        .map_err(|why| plain(format!("cannot make the folder '{}': {why}", folder.display())))?;
    given.iter().zip(outputs).try_for_each(|(given, path)| match given {
        Given::Array { file, buffer, .. } => {
            write_output(Some(&path), &file.with_elements(std::mem::take(&mut buffers[*buffer])))
        }
        Given::Number(_) => Ok(()),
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

    /// The file that each argument would be saved to.
    fn outputs(&self, folder: &Path, given: &[Given]) -> Result<Vec<PathBuf>> {
        let paths: Vec<PathBuf> =
            (0..given.len()).map(|at| folder.join(format!("{}.npy", self.parameter(at)))).collect();
        let arrays = || {
            paths.iter().zip(given).filter_map(|(output, given)| match given {
                Given::Array { path, .. } => Some((output, path)),
                Given::Number(_) => None,
            })
        };
        let inputs: Vec<PathBuf> = arrays().filter_map(|(_, input)| input.canonicalize().ok()).collect();
        match arrays().find(|(output, _)| output.canonicalize().is_ok_and(|output| inputs.contains(&output))) {
            Some((output, _)) => {
                Err(plain(format!("--save would overwrite the input '{}'; name another folder", output.display())))
            }
            None => Ok(paths),
        }
    }
}
