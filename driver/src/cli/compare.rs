//! `keelback compare`

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, ValueEnum};
use keelback_codegen::cuda::{Arch, count_registers};
use keelback_dialects::{func, kern};
use keelback_ir::{Diagnostic, Result};
use keelback_runtime::{Device, JitOptions, Target, choose_target};

use super::console::{Console, write_output};
use super::flags::{KernelFlags, seconds};
use super::input::{Input, Loaded, with_keywords};
use super::run::{LaunchFlags, read_arguments};
use super::{already_reported, usage};
use crate::compilation::INFER_TYPES;
use crate::workbench::Launch;
use crate::workbench::measure::{self, Change, count_instructions};
use crate::{Artifact, Compilation, Compiler, Options, Program, Stage};

#[derive(Args)]
pub(super) struct Arguments {
    /// A Python file, a bundle, IR text, or a folder of bundles
    file: PathBuf,
    /// The optional pass to compile with and without; several are left out together
    #[arg(long, value_name = "NAME", value_delimiter = ',', required = true)]
    pass: Vec<String>,
    #[command(flatten)]
    kernel: KernelFlags,
    #[command(flatten)]
    launch: LaunchFlags,
    /// Where to time it: cuda, cpu or opencl [default: KEELBACK_TARGET, else the GPU, else the CPU]
    #[arg(long, value_name = "T")]
    target: Option<String>,
    /// The GPU to count registers and PTX for, where none runs the kernel
    #[arg(long)]
    arch: Option<Arch>,
    /// The code to compare, of a kernel that has a launch [default: hot on cuda, and general elsewhere]
    #[arg(long)]
    variant: Option<Variant>,
    /// How long to go on launching each of the two [default: 0.5]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    duration: Option<Duration>,
    /// The kernel's arguments, as for `run` [default: the bundle's]
    #[arg(value_name = "ARG", allow_negative_numbers = true)]
    arguments: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Variant {
    General,
    First,
    Hot,
}

/// One kernel, ready to be compiled either way.
struct Subject<'a> {
    compiler: &'a Compiler,
    flags: &'a Arguments,
    input: Input<'a>,
    from: Stage,
    launch: Option<Launch>,
}

/// What is measured, then its figure with the pass and without, and then what the pass does to it.
type Row = [String; 4];

fn plain(error: impl ToString) -> Diagnostic {
    Diagnostic::plain(error.to_string())
}

pub(super) fn run(compiler: &Compiler, console: &Console, flags: &Arguments) -> Result<()> {
    let choice = usage(choose_target(flags.target.as_deref()).map_err(plain))?;
    for name in &flags.pass {
        let has = |target| compiler.check_optional(compiler.target(target)?, name);
        if !(usage(has(choice.target.name()))? | usage(has("cuda"))?) {
            return usage(Err(plain(format!("the pipeline for {} has no pass '{name}'", choice.target.name()))));
        }
    }
    choice.notice.iter().for_each(|notice| console.say(&format!("keelback: {notice}\n")));
    let (files, mut changes, mut failed) = (files(&flags.file)?, vec![], false);
    for file in &files {
        match Subject::read(compiler, flags, file).and_then(|subject| subject.compare(choice.target)) {
            Ok((report, change)) => {
                write_output(None, report.as_bytes())?;
                changes.extend(change);
            }
            Err(error) if files.len() == 1 => return Err(error),
            Err(error) => {
                console.report(&error.with_note(format!("'{}' is left out", file.display())));
                failed = true;
            }
        }
    }
    if changes.len() > 1 {
        write_output(None, summary(&changes).as_bytes())?;
    }
    if failed { Err(already_reported()) } else { Ok(()) }
}

fn files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = path.read_dir().map_err(|why| plain(format!("cannot read '{}': {why}", path.display())))?;
    let mut files: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "mlir"));
    files.sort();
    if files.is_empty() { Err(plain(format!("'{}' holds no bundle (*.mlir)", path.display()))) } else { Ok(files) }
}

fn summary(changes: &[Change]) -> String {
    let real = || changes.iter().filter(|change| !change.is_noise);
    let (faster, slower) = (real().filter(|it| it.ratio < 1.0).count(), real().filter(|it| it.ratio > 1.0).count());
    let mean = (real().map(|it| it.ratio.ln()).sum::<f64>() / changes.len() as f64).exp();
    let (count, noise) = (changes.len(), changes.len() - faster - slower);
    format!(
        "{count} kernels: {faster} faster, {slower} slower, {noise} within noise. \
         With the pass they take {mean:.2} of the time (geometric mean, noise counted as 1).\n"
    )
}

fn counts(what: impl Into<String>, [with, without]: [usize; 2]) -> Row {
    let change = if with == without { "same".to_owned() } else { format!("{:+}", with as i64 - without as i64) };
    [what.into(), with.to_string(), without.to_string(), change]
}

fn both<T>(each: impl Fn(bool) -> Result<T>) -> Result<[T; 2]> {
    Ok([each(true)?, each(false)?])
}

impl<'a> Subject<'a> {
    fn read(compiler: &'a Compiler, flags: &'a Arguments, file: &Path) -> Result<Subject<'a>> {
        let mut input = Input::read(file, &flags.kernel)?;
        let (mut launch, from) = (input.launch()?, input.origin(compiler, None, Stage::Loops)?.stage);
        if launch.is_some() || flags.launch.is_given() || !flags.arguments.is_empty() {
            let config = flags.launch.config(launch.as_ref().map(|launch| launch.config))?;
            let (arguments, buffers) = match launch.filter(|_| flags.arguments.is_empty()) {
                Some(launch) => (launch.arguments, launch.buffers),
                None => read_arguments(compiler, &mut input, &flags.kernel, &flags.arguments)?,
            };
            launch = Some(Launch { config, arguments, buffers });
        }
        Ok(Subject { compiler, flags, input, from, launch })
    }

    fn variant(&self, target: Target) -> Variant {
        let usual = if target == Target::Cuda { Variant::Hot } else { Variant::General };
        let can_vary = self.launch.is_some() && self.from < Stage::Typed;
        if can_vary { self.flags.variant.unwrap_or(usual) } else { Variant::General }
    }

    fn compile<T>(
        &self,
        (target, arch, variant): (Target, Arch, Variant),
        has_pass: bool,
        finish: impl Fn(&mut Compilation) -> Result<T>,
    ) -> Result<T> {
        let disabled_passes = if has_pass { vec![] } else { self.flags.pass.clone() };
        let mut options = Options { target: target.name().to_owned(), disabled_passes, ..Options::default() };
        options.cuda.arch = arch;
        let Loaded { module, mut resolver, entry } = self.input.load(self.compiler, &options)?;
        let options = with_keywords(&options, entry.as_ref());
        let mut compilation = self.compiler.start(module, &options)?;
        if let Some(resolver) = &mut resolver {
            compilation = compilation.resolver(&mut **resolver);
        }
        compilation.assume_stage(self.from);
        if let Some(launch) = self.launch.as_ref().filter(|_| variant != Variant::General) {
            let module = compilation.advance_past(INFER_TYPES)?;
            // A cooperative grid is sized for the general code.
            let kernel =
                kern::entry_function(module).filter(|_| module.find_all(module.root(), &kern::GRID_BARRIER).is_empty());
            let signature = kernel.and_then(|kernel| kern::signature(module, kernel));
            if let Some(facts) = signature.and_then(|signature| launch.facts(signature, variant == Variant::Hot)) {
                compilation.assume_facts(facts)?;
            }
        }
        finish(&mut compilation)
    }

    fn compare(&self, target: Target) -> Result<(String, Option<Change>)> {
        let (mut rows, mut notes, mut change) = (vec![], vec![], None);
        let device = self.launch.as_ref().map(|_| Device::open(target, 0)).transpose().map_err(plain)?;
        let arch = match device.filter(|_| target == Target::Cuda).map(|gpu| gpu.info().compute_capability) {
            Some((major, minor)) => Arch::for_device(major, minor).map_err(plain)?,
            None => self.flags.arch.unwrap_or_default(),
        };
        let (variant, mut registers) = (self.variant(target), None);
        match device.zip(self.launch.as_ref()) {
            Some((device, launch)) => {
                let artifacts = both(|has| self.compile((target, arch, variant), has, |it| it.artifact()))?;
                let programs = both(|has| load(&artifacts[usize::from(!has)], device, launch))?;
                let (row, found) = self.time(&programs, artifacts[0] == artifacts[1], launch, &mut notes)?;
                rows.push(row);
                change = Some(found);
                registers = (target == Target::Cuda)
                    .then(|| programs.each_ref().map(|it| it.kernel().attributes().registers_per_thread));
            }
            None => notes.push("it is not timed, as it has no launch: give --grid, --block and arguments".to_owned()),
        }
        if target == Target::Cpu {
            let assembly = both(|has| self.compile((target, arch, variant), has, |it| it.text(Stage::Assembly)))?;
            rows.push(counts("CPU instructions", assembly.map(|text| count_instructions(&text))));
        }
        let for_gpu = (Target::Cuda, arch, self.variant(Target::Cuda));
        match both(|has| self.compile(for_gpu, has, |it| Ok((it.text(Stage::Ptx)?, it.options.cuda.clone())))) {
            Ok(ptx) => {
                let by_ptxas = |has: bool| count_registers(&ptx[usize::from(!has)].0, &ptx[0].1).map_err(plain);
                match registers.map_or_else(|| both(by_ptxas), Ok) {
                    Ok(both) => rows.push(counts(format!("registers on {arch}"), both.map(|count| count as usize))),
                    Err(error) => notes.push(format!("registers are not counted: {}", error.message())),
                }
                rows.push(counts("PTX instructions", ptx.map(|(text, _)| count_instructions(&text))));
            }
            Err(error) if target == Target::Cuda => return Err(error),
            Err(error) => notes.push(format!("it does not compile for CUDA here: {}", error.message())),
        }
        Ok((self.report(target, &rows, &notes)?, change))
    }

    fn time(
        &self,
        programs: &[Program; 2],
        is_same_code: bool,
        launch: &Launch,
        notes: &mut Vec<String>,
    ) -> Result<(Row, Change)> {
        let results = both(|has| {
            let mut buffers = launch.buffers.clone();
            let raised = programs[usize::from(!has)].run(launch.config, &launch.arguments, &mut buffers);
            raised.map_err(plain)?.map_or(Ok(buffers), |exception| Err(exception.diagnostic()))
        })?;
        if results[0] != results[1] && !is_same_code {
            notes.push(
                "the results differ; unless that comes from rounding or the order of threads, try `blame`".into(),
            );
        }
        if is_same_code && self.flags.variant.is_none() {
            notes.push("a pass that needs launch facts changes only the code of --variant first or hot".to_owned());
        }
        let budget = self.flags.duration.unwrap_or(measure::USUAL_BUDGET);
        let [with, without] = measure::time(programs.each_ref(), launch, budget)?;
        let mut change = Change::between(&without, &with);
        change.is_noise |= is_same_code;
        let verdict = match () {
            _ if is_same_code => "noise: the code is the same",
            _ if change.is_noise => "noise",
            _ if change.ratio < 1.0 => "faster",
            _ => "slower",
        };
        let verdict = format!("{:+.1}%, {verdict}", (change.ratio - 1.0) * 100.0);
        Ok((["time".to_owned(), with.brief(), without.brief(), verdict], change))
    }

    fn report(&self, target: Target, rows: &[Row], notes: &[String]) -> Result<String> {
        let module = self.input.load(self.compiler, &Options::default())?.module;
        let kernel = kern::entry_function(&module).map_or("", |kernel| func::name_of(&module, kernel));
        let code = ["general code", "first variant", "hot variant"][self.variant(target) as usize];
        let mut out = format!("{kernel} in {}, {code} on {}\n", self.input.source.name(), target.name());
        let heading =
            [String::new(), format!("with {}", self.flags.pass.join(", ")), "without".into(), "change".into()];
        let all = || [&heading].into_iter().chain(rows);
        let [first, second, third] = [0, 1, 2].map(|at| all().map(|row| row[at].chars().count()).max().unwrap_or(0));
        for [what, with, without, change] in all() {
            _ = writeln!(out, "  {what:first$}  {with:>second$}  {without:>third$}  {change}");
        }
        notes.iter().for_each(|note| _ = writeln!(out, "  = {note}"));
        Ok(out + "\n")
    }
}

fn load(artifact: &Artifact, device: Device, launch: &Launch) -> Result<Program> {
    let program = Program::load(artifact, device, &JitOptions::default()).map_err(plain)?;
    if !program.fits(&launch.config) {
        return Err(plain("the block is too large for this code's registers; try a smaller one, or --variant general"));
    }
    Ok(program)
}
