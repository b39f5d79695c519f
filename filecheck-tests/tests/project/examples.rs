//! Every stage of every example.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use keelback::ir::Source;
use keelback::ir::text::{ParseOptions, PrintOptions, parse, print};
use keelback::{Compiler, Stage};
use keelback_filecheck::{snapshot_stages, stages};

use crate::repository;

static COMPILER: LazyLock<Compiler> = LazyLock::new(Compiler::default);

fn example(name: &str) -> String {
    repository(&format!("examples/{name}.py")).display().to_string()
}

#[test]
fn saxpy_snapshots() {
    snapshot_stages!(&COMPILER, "saxpy", &example("saxpy"));
}

#[test]
fn block_sum_snapshots() {
    snapshot_stages!(&COMPILER, "block_sum", &example("block_sum"));
}

#[test]
fn mandelbrot_snapshots() {
    snapshot_stages!(&COMPILER, "mandelbrot", &example("mandelbrot"));
}

fn output(command: &mut Command, input: &str) -> Vec<u8> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input.as_bytes()).unwrap();
    let done = command.stdin(Stdio::from(file.reopen().unwrap())).output().unwrap();
    assert!(done.status.success(), "{command:?} fails:\n{}\n{input}", String::from_utf8_lossy(&done.stderr));
    done.stdout
}

fn mlir_opt(input: &str, flags: &[&str]) -> String {
    let llvm = PathBuf::from(std::env::var_os("MLIR_SYS_220_PREFIX").expect("cargo's configuration sets it"));
    String::from_utf8(output(Command::new(llvm.join("bin/mlir-opt")).args(flags), input)).unwrap()
}

/// What another process writes, so that no address or hash seed is shared.
fn compile(arguments: &[&str], input: &str) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_keelback-test"));
    String::from_utf8(output(command.arg("compile").args(arguments), input)).unwrap()
}

fn check_stages(name: &str) {
    let path = example(name);
    for target in ["cuda", "cpu"] {
        let texts = stages(&COMPILER, &[&path, "--target", target]);
        let (_, assembly) = texts.last().unwrap();
        let at = |wanted| &texts.iter().find(|(stage, _)| *stage == wanted).unwrap().1;
        assert_eq!(&compile(&[&path, "--target", target], ""), assembly, "the output differs from run to run");
        for (stage, text) in texts.iter().filter(|(stage, _)| *stage <= Stage::Mlir) {
            let module =
                parse(&Source::new(stage.name(), text), COMPILER.dialects(), &ParseOptions::default()).unwrap();
            assert_eq!(&module.to_string(), text, "stage {stage} does not parse back as it was");
            let generic = print(&module, module.root(), PrintOptions::default().generic(true).locations(true));
            let is_upstream = *stage == Stage::Mlir;
            mlir_opt(
                if is_upstream { text } else { &generic },
                &["--allow-unregistered-dialect"][usize::from(is_upstream)..],
            );
            let resumed = compile(&["-", "--target", target, "--from", stage.name(), "--emit", "mlir"], text);
            assert_eq!(
                resumed.lines().count(),
                at(Stage::Mlir).lines().count(),
                "the dump of stage {stage} does not stand alone"
            );
        }
        mlir_opt(at(Stage::Nvvm), &[]);
    }
    let cubin = tempfile::NamedTempFile::new().unwrap();
    compile(&[&path, "--emit", "cubin", "-o", &cubin.path().display().to_string()], "");
    assert!(std::fs::read(cubin.path()).unwrap().starts_with(b"\x7fELF"), "ptxas gave no cubin");
}

macro_rules! examples {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            check_stages(stringify!($name));
        }
    )*};
}

examples! {
    black_scholes block_sum histogram mandelbrot matmul_naive matmul_tiled nbody saxpy spmv stencil stride_add transpose
}
