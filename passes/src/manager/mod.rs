//! Declaring passes, naming them in pipelines, and running them.

mod analyses;
mod choose;
mod context;
mod instrument;
mod panics;
mod pass;
mod pipeline;
mod run;

pub use analyses::Analysis;
pub use choose::Decision;
pub use context::{Context, Services};
pub use instrument::{Instrument, OutsideStep, PassRun};
pub use pass::{Anchor, Declared, OptionInfo, Pass, PassInfo, Step, parse_option};
pub use pipeline::{PassRegistry, Pipeline};
pub use run::INTERNAL_ERROR;
