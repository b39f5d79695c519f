use std::fmt;
use std::str::FromStr;

use keelback_ir::text::Separated;

/// The forms that a kernel takes, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Stage {
    /// A control-flow graph with loads and stores of variables.
    Py,
    /// Block arguments in place of variables. Only the parameters have types.
    Ssa,
    /// One function for each set of argument types, inlined and canonical.
    Typed,
    /// Loops and branches are `scf` ops, and the passes on loops have run.
    Loops,
    /// Upstream's dialects only. The last stage that is a [`Module`](keelback_ir::Module).
    Mlir,
    /// MLIR's `llvm` dialect, with `nvvm` ops on CUDA.
    Nvvm,
    Llvm,
    /// The host's assembly.
    Assembly,
    /// OpenCL C.
    OpenCl,
    Ptx,
    /// What ptxas makes of PTX. It is not text.
    Cubin,
    /// The host's object file. It is not text.
    Object,
    /// What nvJitLink optimises together with CUDA C. It is made from `nvvm`, in place of the stages since. It is not text.
    LtoIr,
}

impl Stage {
    /// All that a kernel for CUDA has. Other targets have [their own](crate::TargetDef::own_stage) in place of the last ones.
    pub const ALL: &[Stage] = &[
        Stage::Py,
        Stage::Ssa,
        Stage::Typed,
        Stage::Loops,
        Stage::Mlir,
        Stage::Nvvm,
        Stage::Llvm,
        Stage::Ptx,
        Stage::Cubin,
        Stage::LtoIr,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Stage::Py => "py",
            Stage::Ssa => "ssa",
            Stage::Typed => "typed",
            Stage::Loops => "loops",
            Stage::Mlir => "mlir",
            Stage::Nvvm => "nvvm",
            Stage::Llvm => "llvm",
            Stage::Assembly => "asm",
            Stage::OpenCl => "opencl",
            Stage::Ptx => "ptx",
            Stage::Cubin => "cubin",
            Stage::Object => "object",
            Stage::LtoIr => "ltoir",
        }
    }

    pub fn is_text(self) -> bool {
        self < Stage::Cubin
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Stage {
    type Err = String;

    fn from_str(name: &str) -> Result<Stage, String> {
        let stages = Stage::ALL.iter().chain(&[Stage::Assembly, Stage::Object, Stage::OpenCl]);
        let found = stages.clone().find(|stage| stage.name() == name);
        found.copied().ok_or_else(|| format!("unknown stage '{name}'; the stages are {}", Separated(stages)))
    }
}
