//! The debugging tools: why a pattern declined, the explorer's page, the reducer, the search for a wrong rewrite, the
//! random kernels to search with, and the bundles that bring them a kernel from a running program.
//!
//! They watch passes as instruments and listeners, so no pass knows of them and they cost nothing when they are off.

pub(crate) mod blame;
mod bundle;
mod explain;
mod explore;
pub(crate) mod fuzz;
mod generate;
mod launch;
pub(crate) mod measure;
pub(crate) mod prove;
mod reduce;

use std::sync::Arc;

pub use bundle::Bundle;
pub(crate) use bundle::BundleFile;
pub(crate) use explain::Explain;
pub use explore::Explorer;
pub use generate::{Parameter, RandomKernel};
use keelback_ir::text::{PrintOptions, print};
use keelback_ir::{Module, Op, Source};
pub use launch::Launch;
pub(crate) use launch::{Leaf, leaves};
pub(crate) use reduce::{Judge, count_ops, reduce};

/// A longer line holds a table of constants.
const LONGEST_LINE: usize = 2000;

/// An op on one line, without what is inside it.
fn op_line(module: &Module, op: Op) -> String {
    if module.regions(op).is_empty() {
        return shortened(print(module, op, PrintOptions::default()).trim()).into_owned();
    }
    let name = module.def(op).name;
    let results: Vec<String> = module.results(op).iter().map(|&result| module.value_text(result)).collect();
    match module.symbol_name(op) {
        Some(symbol) => format!("{name} @{symbol}"),
        None if results.is_empty() => name.to_owned(),
        None => format!("{} = {name}", results.join(", ")),
    }
}

fn shortened(line: &str) -> std::borrow::Cow<'_, str> {
    if line.len() <= LONGEST_LINE {
        return line.into();
    }
    let (head, tail) = (line.floor_char_boundary(LONGEST_LINE - 200), line.ceil_char_boundary(line.len() - 100));
    format!("{} ...{} more bytes... {}", &line[..head], tail - head, &line[tail..]).into()
}

/// The text of a file, from the disk if only its name is known.
fn source_text(source: &Arc<Source>) -> Option<String> {
    source.with_text()?.text().map(str::to_owned)
}
