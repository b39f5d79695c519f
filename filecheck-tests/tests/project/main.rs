//! Tests of the whole compiler on the examples, of the manual, and of the layout of the code.

mod examples;
mod layout;
mod manual;
mod names;

use std::path::PathBuf;

fn repository(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "..", path].iter().collect()
}
