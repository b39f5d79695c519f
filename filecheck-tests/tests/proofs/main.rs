//! Proofs of our own patterns, folds and range rules, and tests of the formulas that they rest on. They need Z3.

mod cases;
mod compiled;
mod text;

use std::collections::BTreeSet;
use std::path::PathBuf;

use keelback::Compiler;

fn repository(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "..", path].iter().collect()
}

/// The exit status and the report of `keelback prove` on IR text, and on the files among `words`.
fn prove(compiler: &Compiler, text: &str, words: &[&str]) -> (u8, String) {
    let scratch = tempfile::tempdir().unwrap();
    let [input, output] = ["cases.mlir", "report"].map(|name| scratch.path().join(name).display().to_string());
    std::fs::write(&input, text).unwrap();
    // No query needs more than a few seconds, and the limit is for a machine that is very busy.
    let command = ["keelback", "prove", &input, "-o", &output, "--timeout", "400"];
    let status = compiler.run_command(command.iter().chain(words));
    (status, std::fs::read_to_string(output).expect("there is a report; without Z3, run `make setup`"))
}

/// Each rule of the report's table, and its counts.
fn table(report: &str) -> Vec<(&str, &str)> {
    let rows = report.lines().rev().skip(2).take_while(|line| !line.is_empty());
    rows.filter_map(|row| row.split_once("  ")).map(|(rule, counts)| (rule, counts.trim())).collect()
}

/// The rules that fired, none of which is wrong or too hard, without those that were never in scope.
fn proved_rules(text: &str, words: &[&str]) -> BTreeSet<String> {
    let (status, report) = prove(&Compiler::default(), text, words);
    assert!(status == 0 && !report.contains("timed out") && !report.contains("narrower"), "{report}");
    table(&report).into_iter().filter(|(_, counts)| counts.contains("proved")).map(|(rule, _)| rule.into()).collect()
}

/// The pass reference shows the list, which `INSTA_UPDATE=always` rewrites.
fn assert_listed(proved: BTreeSet<String>, is_of_this_kind: impl Fn(&str) -> bool) {
    static LIST: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let (path, _alone) = (repository("driver/src/workbench/prove/proved.txt"), LIST.lock());
    let text = std::fs::read_to_string(&path).unwrap();
    let (listed, others): (BTreeSet<String>, _) = text.lines().map(String::from).partition(|it| is_of_this_kind(it));
    if std::env::var_os("INSTA_UPDATE").is_some_and(|update| update == "always") {
        return std::fs::write(path, proved.union(&others).map(|rule| format!("{rule}\n")).collect::<String>())
            .unwrap();
    }
    assert_eq!(
        listed, proved,
        "proved.txt is out of date; run this test under INSTA_UPDATE=always, then `cargo refresh`"
    );
}

#[test]
fn patterns_and_folds() {
    let mut proved = proved_rules(&cases::for_rewrites(), &["--pass", "canonicalize,cse,fuse-multiply-add"]);
    proved.extend(proved_rules(&cases::with_ranges(), &["--pass", "simplify-ranges"]));
    proved.extend(proved_rules(&cases::for_lowering(), &["--pass", "lower-integers"]));
    let registry = keelback::dialects::registry();
    for name in ["arith", "kern", "math"] {
        for pattern in registry.dialect(name).unwrap().patterns {
            assert!(proved.contains(pattern.name), "no case in cases.rs makes '{}' fire", pattern.name);
        }
    }
    assert_listed(proved, |rule| !rule.starts_with("range of "));
}

#[test]
fn range_rules() {
    assert_listed(proved_rules(&cases::with_ranges(), &["--ranges"]), |rule| rule.starts_with("range of "));
}

#[test]
fn the_rewrites_of_the_examples() {
    let examples = std::fs::read_dir(repository("examples")).unwrap().map(|entry| entry.unwrap().path());
    let is_kernel = |path: &PathBuf| std::fs::read_to_string(path).is_ok_and(|text| text.contains("\n@cuda.jit(\""));
    let examples: Vec<String> = examples.filter(is_kernel).map(|path| path.display().to_string()).collect();
    assert!(examples.len() >= 12);
    let proved = proved_rules("", &Vec::from_iter(examples.iter().map(String::as_str)));
    assert!(proved.contains("remove-wrap") && proved.contains("fuse-multiply-add"));
}
