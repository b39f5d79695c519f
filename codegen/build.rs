//! Compiles the one file of C++, with the flags that LLVM itself was built with.

use std::error::Error;
use std::path::Path;
use std::process::Command;

const PREFIX: &str = "MLIR_SYS_220_PREFIX";
const SOURCE: &str = "src/pass_gate.cpp";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SOURCE}");
    println!("cargo::rerun-if-env-changed={PREFIX}");
    // As for mlir-sys, which links LLVM, the one on the path serves if no prefix is named.
    let folder = std::env::var_os(PREFIX).map(|prefix| Path::new(&prefix).join("bin")).unwrap_or_default();
    let config = folder.join("llvm-config");
    let output = Command::new(&config).arg("--cxxflags").output();
    let flags = output.map_err(|error| format!("cannot run {}: {error}", config.display()))?.stdout;
    let mut build = cc::Build::new();
    for flag in std::str::from_utf8(&flags)?.split_whitespace() {
        build.flag(flag);
    }
    build.cpp(true).warnings(false).file(SOURCE).compile("keelback_pass_gate");
    Ok(())
}
