//! What a program asks for when it has a function compiled.

use keelback_codegen::cuda::Arch;
use keelback_codegen::cuda::{DebugInfo, LaunchBounds};
use keelback_dialects::{Signature, kern};
use keelback_ir::{Attr, Op, Rewriter};
use keelback_runtime::JitOptions;
use keelback_runtime::cuda::{Input, InputKind};

use crate::Options;

/// The keywords of `cuda.jit` that decide how code is made.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub optimize: bool,
    pub debug: bool,
    pub line_info: bool,
    pub force_inline: bool,
    /// Zero sets no limit.
    pub max_registers: u32,
    pub launch_bounds: Vec<u32>,
    /// Whether linked code is to be optimised together with the kernel. `None` leaves that open.
    pub lto: Option<bool>,
    /// In percent. `None` leaves it to the driver.
    pub shared_memory_carveout: Option<u8>,
}

impl Settings {
    /// Whether a debugger is to see the variables, and not just the lines.
    pub fn is_for_debugger(&self) -> bool {
        self.debug && !self.optimize
    }

    pub(super) fn options(&self, target: &str) -> Options {
        let mut options = Options { target: target.into(), optimize: self.optimize, ..Options::default() };
        if self.debug || self.line_info {
            options.cuda.debug_info = if self.debug { DebugInfo::Full } else { DebugInfo::Lines };
        }
        options.cuda.force_inline = self.force_inline;
        options.cuda.max_registers = self.for_device(options.cuda.arch).max_registers;
        options.cuda.launch_bounds = LaunchBounds::from_arguments(&self.launch_bounds);
        options
    }

    /// For the device's own compiler.
    pub(super) fn for_device(&self, arch: Arch) -> JitOptions {
        let mut jit = JitOptions::default();
        jit.debug_info = self.is_for_debugger();
        jit.line_info = !jit.debug_info && (self.debug || self.line_info);
        jit.max_registers = Some(self.max_registers).filter(|count| *count > 0);
        jit.shared_memory_carveout = self.shared_memory_carveout;
        jit.arch_suffix = arch.suffix();
        jit
    }

    /// Whether a kernel is to be linked as LTO-IR. By default one for a debugger is not, as it would lose its variables.
    pub(super) fn wants_lto(&self, links: &[Input]) -> bool {
        let can_gain = links.iter().any(|input| matches!(input.kind, InputKind::Source | InputKind::LtoIr));
        !links.is_empty() && self.lto.unwrap_or(can_gain && !self.is_for_debugger())
    }
}

/// What a function is compiled as.
#[derive(Clone, Copy)]
pub enum Role<'a> {
    Kernel,
    /// A kernel for a checked run.
    Checked,
    /// With its ABI, and the name to export it under if that is not its own.
    Device(&'a str, Option<&'a str>),
}

impl Role<'_> {
    /// Makes an untyped function the entry of its module.
    pub fn give(self, ir: &mut Rewriter, function: Op, signature: &Signature) {
        ir.remove_attr(function, "sym_visibility");
        ir.set_attr(function, kern::SIGNATURE, signature.to_attr());
        match self {
            Role::Kernel => ir.set_attr(function, kern::KERNEL, Attr::Unit),
            Role::Checked => {
                [kern::KERNEL, kern::CHECKED].into_iter().for_each(|name| ir.set_attr(function, name, Attr::Unit))
            }
            Role::Device(abi, name) => {
                ir.set_attr(function, kern::ABI, abi);
                name.inspect(|name| ir.set_attr(function, "sym_name", *name));
            }
        }
    }
}
