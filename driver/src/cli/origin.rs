//! Where in a pipeline IR text comes from, as far as the text itself says.

use keelback_dialects::{Target, func, gpu, kern, py};
use keelback_ir::{Diagnostic, Module, Op, Result, Traits};
use keelback_passes::lower::LaunchInfo;

use super::usage;
use crate::Stage;

pub(super) struct Origin {
    pub(super) stage: Stage,
    /// The target that it has been lowered for.
    pub(super) target: Option<&'static Target>,
}

impl Origin {
    pub(super) const PYTHON: Origin = Origin { stage: Stage::Py, target: None };

    /// `stated` is what `--from` says. Fails if the text contradicts that, or has nothing to compile.
    pub(super) fn of(module: &Module, stated: Option<Stage>, file: &str) -> Result<Origin> {
        let ops = module.walk(module.root());
        let has_dialect = |name| ops.iter().any(|&op| module.def(op).dialect() == name);
        let functions = Vec::from_iter(ops.iter().copied().filter(|&op| is_definition(module, op)));
        let is_untyped = has_dialect("py") || functions.iter().any(|&function| returns_object(module, function));
        let is_reshaped = functions.iter().any(|&function| module.attr(function, "kern.shape").is_some());
        let target = match LaunchInfo::read(module).entry.is_empty() {
            _ if ops.iter().any(|&op| module.is(op, &gpu::MODULE)) => Some(Target::CUDA),
            true => None,
            false if functions.iter().any(|&function| module.attr(function, kern::SIGNATURE).is_some()) => {
                Some(Target::OPENCL)
            }
            false => Some(Target::CPU),
        };
        let evident = match target {
            Some(_) => Stage::Mlir,
            // The passes that lead to `ssa` leave SSA form as it is.
            None if is_untyped => Stage::Py,
            // A dump from between type inference and the end of its stage.
            None if ops.iter().any(|&op| module.is(op, &kern::MAY_OVERLAP)) => Stage::Ssa,
            // The passes that change the shape of a launch must not run twice.
            None if has_dialect("scf") || is_reshaped => Stage::Loops,
            None => Stage::Typed,
        };
        let stage = stated.unwrap_or(evident);
        if is_untyped && stage > Stage::Ssa || target.is_some() && stage < Stage::Mlir {
            let found = if is_untyped { "py or ssa" } else { "mlir" };
            return usage(Err(Diagnostic::plain(format!("'{file}' is at stage {found}, but --from says {stage}"))));
        }
        let is_exported = |&function: &Op| module.str_attr(function, "sym_visibility") != Some("private");
        if !functions.iter().any(is_exported) {
            return Err(Diagnostic::plain(format!("'{file}' holds no kernel, and no other public function")));
        }
        Ok(Origin { stage, target })
    }

    /// Lowered IR holds one target's conventions and ops, so it goes on only to that target or one below it.
    pub(super) fn check_target(&self, chosen: &Target, file: &str) -> Result<()> {
        let is_built_in = [Target::CUDA, Target::CPU, Target::OPENCL].iter().any(|target| chosen.inherits(target));
        match self.target.filter(|&own| is_built_in && !chosen.inherits(own)) {
            Some(own) => usage(Err(Diagnostic::plain(format!("'{file}' is lowered for {own}, not for {chosen}")))),
            None => Ok(()),
        }
    }
}

fn is_definition(module: &Module, op: Op) -> bool {
    (module.has(op, Traits::FUNCTION) || module.def(op).name == "llvm.func") && module.entry_block(op).is_some()
}

fn returns_object(module: &Module, function: Op) -> bool {
    module.is(function, &func::FUNC) && func::type_of(module, function).results == [py::OBJECT]
}

/// The stage of a dump that comes after `nvvm`, and so cannot be read back.
pub(super) fn late_stage(text: &str) -> Option<&'static str> {
    let openings = [("target triple", "llvm"), (".target ", "ptx"), ("__kernel ", "opencl")];
    let stage_of = |line: &str| openings.iter().find(|(opening, _)| line.trim_start().starts_with(opening));
    text.lines().find_map(stage_of).map(|(_, stage)| *stage)
}
