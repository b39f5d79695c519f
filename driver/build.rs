//! Fingerprints the compiler's source, so that a kernel that one build has cached is never used by another.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{fs, io};

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| !path.ends_with("__pycache__"));
    paths.sort();
    Ok(paths)
}

fn add(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_dir() {
        return entries(path)?.iter().try_for_each(|inner| add(inner, hasher));
    }
    fs::read(path).map(|bytes| bytes.hash(hasher))
}

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    // What comes before the IR needs no fingerprint, as the IR is part of each key.
    let crates =
        ["ir", "dialects", "analysis", "passes", "typing", "codegen", "codegen/opencl", "codegen/toolkit", "driver"];
    let parts = crates.map(|folder| format!("{folder}/src")).into_iter().chain(["Cargo.lock".into()]);
    for path in parts.map(|part| Path::new("..").join(part)).filter(|path| path.exists()) {
        println!("cargo::rerun-if-changed={}", path.display());
        add(&path, &mut hasher)?;
    }
    println!("cargo::rustc-env=KEELBACK_BUILD={:016x}", hasher.finish());
    Ok(())
}
