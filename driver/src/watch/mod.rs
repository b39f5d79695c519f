//! Instruments that watch a compilation: dumps, remarks, timing, statistics and reproducers.

mod dump;
mod remarks;
mod reproducer;
mod statistics;
mod timing;

pub(crate) use dump::diff;
pub(crate) use dump::{Dump, Passes};
pub(crate) use remarks::Remarks;
pub(crate) use reproducer::Reproducer;
pub(crate) use statistics::Statistics;
pub use timing::Timing;

/// The heading of a report, as MLIR draws it.
fn banner(title: &str) -> String {
    let rule = format!("==={}===", "-".repeat(73));
    format!("{rule}\n{}\n{rule}\n", format!("{:^79}", format!("... {title} ...")).trim_end())
}
