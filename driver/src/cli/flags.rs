//! The flags that several commands share.

use std::path::PathBuf;

use clap::{ArgAction, Args};
use keelback_ir::Module;
use keelback_ir::text::{PrintOptions, graphviz, print};

use crate::Options;

#[derive(Args)]
pub(super) struct KernelFlags {
    /// The function to compile, if the file has several kernels
    #[arg(long, value_name = "NAME")]
    pub(super) kernel: Option<String>,
    /// The kernel's signature, such as "void(float32[:, ::1], int64)", if its decorator has none
    #[arg(long, value_name = "SIG")]
    pub(super) sig: Option<String>,
}

#[derive(Args)]
pub(super) struct PipelineFlags {
    /// Run only the required passes
    #[arg(long)]
    no_opt: bool,
    /// Leave out these optional passes
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    disable_pass: Vec<String>,
}

impl PipelineFlags {
    pub(super) fn options(&self, target: &str) -> Options {
        let disabled_passes = self.disable_pass.clone();
        Options { target: target.to_owned(), optimize: !self.no_opt, disabled_passes, ..Options::default() }
    }
}

#[derive(Args)]
pub(super) struct OutputFlags {
    /// Write to this file, in place of standard output
    #[arg(short, long, value_name = "OUT")]
    pub(super) output: Option<PathBuf>,
    /// Write the control-flow graph for Graphviz, in place of IR text
    #[arg(long)]
    pub(super) graphviz: bool,
}

impl OutputFlags {
    pub(super) fn render(&self, module: &Module, style: PrintOptions) -> String {
        if self.graphviz { graphviz(module, module.root(), style) } else { print(module, module.root(), style) }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Watching the passes")]
pub(super) struct WatchFlags {
    /// Print the IR before these passes
    #[arg(long = "mlir-print-ir-before", value_name = "PASS", value_delimiter = ',')]
    pub(super) before: Vec<String>,
    /// Print the IR after these passes
    #[arg(long = "mlir-print-ir-after", value_name = "PASS", value_delimiter = ',')]
    pub(super) after: Vec<String>,
    /// Print the IR before each pass
    #[arg(long = "mlir-print-ir-before-all")]
    pub(super) before_all: bool,
    /// Print the IR after each pass, down to PTX
    #[arg(long = "mlir-print-ir-after-all")]
    pub(super) after_all: bool,
    /// Print the IR after a pass only if it has changed
    #[arg(long = "mlir-print-ir-after-change")]
    pub(super) after_change: bool,
    /// Print the IR after a pass that fails
    #[arg(long = "mlir-print-ir-after-failure")]
    pub(super) after_failure: bool,
    /// Print what each pass changed, as a diff
    #[arg(long = "print-ir-diff")]
    pub(super) diff: bool,
    /// Write each dump to a file under this folder
    #[arg(long = "mlir-print-ir-tree-dir", value_name = "DIR")]
    pub(super) folder: Option<PathBuf>,
    /// Print the whole module, even for a pass that is nested in a function
    #[arg(long = "mlir-print-ir-module-scope")]
    pub(super) module_scope: bool,
    /// Print every op in generic form
    #[arg(long = "mlir-print-op-generic")]
    generic: bool,
    /// Print each op's source location
    #[arg(long = "mlir-print-debuginfo")]
    locations: bool,
    /// Report the time of each pass
    #[arg(long = "mlir-timing")]
    pub(super) timing: bool,
    /// Report what each pass and pattern did
    #[arg(long = "mlir-pass-statistics")]
    pub(super) statistics: bool,
    /// Show the passes' remarks
    #[arg(long)]
    pub(super) remarks: bool,
    /// Write the passes' remarks and warnings to this file as JSON; `-` is standard output
    #[arg(long, value_name = "FILE")]
    pub(super) remarks_json: Option<PathBuf>,
    /// For each op that these patterns or passes look at, say whether they applied, and if not, why
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    pub(super) explain: Vec<String>,
    /// Verify the IR after each pass [default for `opt`: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(action = ArgAction::Set, value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    pub(super) verify_each: Option<bool>,
    /// If a pass fails, write it and the IR before it to this file
    #[arg(long = "mlir-pass-pipeline-crash-reproducer", value_name = "FILE")]
    pub(super) reproducer: Option<PathBuf>,
    /// Always so: passes run on one thread, locations are printed in place, and a reproducer holds one pass.
    #[arg(long = "mlir-disable-threading", hide = true)]
    _one_thread: bool,
    #[arg(long = "mlir-print-local-scope", hide = true)]
    _local_scope: bool,
    #[arg(long = "mlir-pass-pipeline-local-reproducer", hide = true)]
    _local_reproducer: bool,
}

impl WatchFlags {
    pub(super) fn style(&self) -> PrintOptions {
        PrintOptions::default().generic(self.generic).locations(self.locations)
    }
}

/// Reads a time limit.
pub(super) fn seconds(text: &str) -> Result<std::time::Duration, String> {
    let time = text.parse().ok().and_then(|seconds| std::time::Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or_else(|| "expected a number of seconds above zero".to_owned())
}
