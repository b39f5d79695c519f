//! Seeded property tests of the IR's text, the passes, the transformations and the analyses, on random programs.

mod analyses;
mod dataflow;
mod generate;
mod integers;
mod interpret;
mod kernels;
mod launch;
mod machine;
mod meaning;
mod memory;
mod round_trip;
mod transformations;

use std::sync::{Arc, LazyLock};

use keelback_dialects::Target;
use keelback_ir::text::{ParseOptions, parse};
use keelback_ir::{Module, Registry, Source};
use keelback_passes::Services;

static DIALECTS: LazyLock<Arc<Registry>> = LazyLock::new(|| Arc::new(keelback_dialects::registry()));

/// `count` seeds, or `KEELBACK_TEST_SCALE` times as many for a long run.
fn seeds(count: u64) -> std::ops::Range<u64> {
    0..count * std::env::var("KEELBACK_TEST_SCALE").map_or(1, |scale| scale.parse().expect("the scale is a number"))
}

fn read(text: &str) -> Module {
    let options = ParseOptions::default().allow_unregistered(true);
    parse(&Source::new("test.mlir", text), &DIALECTS, &options).unwrap_or_else(|error| panic!("{error}\nin\n{text}"))
}

fn transformed(module: &Module, pipeline: &str) -> Module {
    let (mut result, passes) = (module.clone(), keelback_passes::registry().parse(pipeline, &DIALECTS).unwrap());
    let outcome = passes.run(&mut result, &mut Services::new(Target::CPU).verify_each(true), &mut []);
    outcome.unwrap_or_else(|error| panic!("{error}\nfrom {pipeline} on\n{module}"));
    result
}
