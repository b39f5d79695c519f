//! LLVM's description of a GPU, which takes as long to make as a small kernel does to optimise.

use inkwell::OptimizationLevel;
use inkwell::targets::{CodeModel, RelocMode, Target, TargetMachine, TargetTriple};

use super::{Arch, Options};
use crate::Error;
use crate::llvm::Backend;
use crate::spare::{Left, Spare};

/// A machine never frees the name of a parameter, so it is replaced after so many compilations.
const MOST_USES: u32 = 64;

type Settings = (Arch, bool, bool);

struct Used {
    machine: TargetMachine,
    settings: Settings,
    uses: u32,
}

// SAFETY: a machine has no tie to a thread.
static LEFT: Left<Used> = unsafe { Left::new() };
thread_local!(static SPARE: Spare<Used> = const { Spare::new(&LEFT) });

pub(super) fn with_backend<T>(options: &Options, work: impl FnOnce(&Backend) -> Result<T, Error>) -> Result<T, Error> {
    let settings = (options.arch, options.optimize, options.large_parameters);
    let (machine, uses) = match SPARE.with(Spare::take) {
        Some(used) if used.settings == settings && used.uses < MOST_USES => (used.machine, used.uses),
        _ => (target_machine(options)?, 0),
    };
    let backend = Backend::new(machine);
    let result = work(&backend);
    if let Some(machine) = backend.into_machine() {
        SPARE.with(|spare| spare.put(Used { machine, settings, uses: uses + 1 }));
    }
    result
}

pub(super) fn target_machine(options: &Options) -> Result<TargetMachine, Error> {
    crate::llvm::initialize_targets();
    let triple = TargetTriple::create("nvptx64-nvidia-cuda");
    let target = Target::from_triple(&triple).map_err(|error| Error::Llvm(error.to_string()))?;
    let level = if options.optimize { OptimizationLevel::Default } else { OptimizationLevel::None };
    let (cpu, features) =
        (options.arch.to_string(), options.arch.llvm_features(if options.large_parameters { 81 } else { 0 }));
    let machine = target.create_target_machine(&triple, &cpu, &features, level, RelocMode::Default, CodeModel::Default);
    machine.ok_or_else(|| Error::Llvm(format!("no back end for {cpu}")))
}
