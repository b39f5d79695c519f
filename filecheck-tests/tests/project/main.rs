//! Tests of the whole compiler on the examples, and of the manual.

mod examples;
mod manual;
mod names;

use std::path::PathBuf;

fn repository(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "..", path].iter().collect()
}
