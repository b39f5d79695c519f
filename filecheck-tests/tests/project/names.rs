//! An edit of a kernel changes little of its text, and a pass changes no name.

use std::collections::HashSet;
use std::sync::LazyLock;

use keelback::frontend::Program;
use keelback::ir::text::{PrintOptions, print};
use keelback::ir::{Module, Op, Value};
use keelback::passes::{Instrument, PassRun};
use keelback::{Compiler, Options, Stage};

use crate::repository;

static COMPILER: LazyLock<Compiler> = LazyLock::new(Compiler::default);

/// Each example, and an element that it may write.
const EXAMPLES: [(&str, &str); 12] = [
    ("black_scholes", "out[0]"),
    ("block_sum", "out[0]"),
    ("histogram", "bins[0]"),
    ("mandelbrot", "image[0, 0]"),
    ("matmul_naive", "c[0, 0]"),
    ("matmul_tiled", "c[0, 0]"),
    ("nbody", "acc[0, 0]"),
    ("saxpy", "out[0]"),
    ("spmv", "out[0]"),
    ("stencil", "out[0, 0]"),
    ("stride_add", "out[0]"),
    ("transpose", "out[0, 0]"),
];

fn source(name: &str) -> String {
    std::fs::read_to_string(repository(&format!("examples/{name}.py"))).unwrap()
}

/// The text from `typed` to `mlir`.
fn texts(source: &str, instrument: Option<&mut dyn Instrument>) -> [String; 3] {
    let mut program = Program::parse("kernel.py", source).unwrap();
    let (entry, options) = (program.entry(None).unwrap(), Options::default());
    let module = program.translate(&entry, &entry.info.signatures[0], COMPILER.dialects()).unwrap();
    let mut compilation = COMPILER.start(module, &options).unwrap().resolver(&mut program);
    if let Some(instrument) = instrument {
        compilation = compilation.instrument(instrument);
    }
    [Stage::Typed, Stage::Loops, Stage::Mlir].map(|stage| compilation.text(stage).unwrap())
}

/// With the statement as the kernel's first, and as its last.
fn edited(name: &str, statement: &str) -> [String; 2] {
    let source = source(name);
    let header = source.find(&format!("def {name}(")).unwrap();
    let (head, body) = source.split_at(header + source[header..].find(":\n").unwrap() + 2);
    [format!("{head}    {statement}\n{body}"), format!("{source}    {statement}\n")]
}

#[test]
fn a_dead_statement_changes_no_line() {
    for (name, element) in EXAMPLES {
        let plain = texts(&source(name), None);
        for source in edited(name, &format!("unused = {element} * 2.0 + cuda.grid(1) // 3 + 1")) {
            assert_eq!(texts(&source, None), plain, "{source}");
        }
    }
}

#[test]
fn a_live_statement_changes_few_other_lines() {
    for (name, element) in EXAMPLES {
        let plain = texts(&source(name), None);
        for source in edited(name, &format!("{element} += 1")) {
            for (old, new) in plain.iter().zip(texts(&source, None)) {
                let kept: HashSet<&str> = new.lines().collect();
                let lost: Vec<&str> = old.lines().filter(|line| !kept.contains(line)).collect();
                assert!(new.lines().count() > old.lines().count());
                assert!(lost.len() * 20 < old.lines().count(), "{source}\nloses {lost:#?}");
            }
        }
    }
}

/// The line with `%` and `^` for the names of its values and blocks.
fn nameless(line: &str) -> String {
    let mut is_in_name = false;
    let keep = |&letter: &char| {
        let goes_on = is_in_name && (letter.is_ascii_alphanumeric() || "_.".contains(letter));
        is_in_name = goes_on || "%^".contains(letter);
        !goes_on
    };
    line.chars().filter(keep).collect()
}

/// A statement that stores may keep a load from being hoisted, and then the code itself changes. Names add little to that.
#[test]
fn a_live_statement_anywhere_renames_little() {
    let lost = |old: &str, new: &str, key: fn(&str) -> String| {
        let mut kept: Vec<String> = new.lines().map(key).collect();
        let mut take = |line| kept.iter().position(|it| *it == line).map(|at| kept.swap_remove(at));
        old.lines().filter(|line| take(key(line)).is_none()).count()
    };
    let mut noisy = vec![];
    for (name, element) in EXAMPLES {
        let (source, own) = (source(name), element.replacen('0', "cuda.grid(1)", 1));
        let (plain, lines) = (texts(&source, None), Vec::from_iter(source.lines()));
        let first = 1 + lines.iter().position(|line| line.starts_with(&format!("def {name}("))).unwrap();
        let last = lines.len() - 1;
        for (at, statement) in [
            (first, format!("{own} += 1")),
            (first.midpoint(last), format!("{element} += 1")),
            (last + 1, format!("if {element} > 1: {element} += 2")),
        ] {
            let indent = " ".repeat(lines[at.min(last)].chars().take_while(|&it| it == ' ').count());
            let edited = format!("{}\n{indent}{statement}\n{}\n", lines[..at].join("\n"), lines[at..].join("\n"));
            for (old, new) in plain.iter().zip(texts(&edited, None)) {
                let renamed = lost(old, &new, str::to_owned) - lost(old, &new, nameless);
                // Three lines change where the statement makes one value of two equal ones.
                if renamed > 3 && renamed * 20 >= old.lines().count() {
                    noisy.push(format!("{name}: `{statement}` renames in {renamed} of {} lines", old.lines().count()));
                }
            }
        }
    }
    assert!(noisy.is_empty(), "{noisy:#?}");
}

/// Checks that an op which a pass has left in place is named as it was.
#[derive(Default)]
struct NameWatch(Vec<(Op, Vec<Named>)>);

/// A value, its variable and its text.
type Named = (Value, Option<String>, String);

impl Instrument for NameWatch {
    fn after_pass(&mut self, module: &Module, run: &PassRun) {
        print(module, module.root(), PrintOptions::default());
        let names = |op| {
            let name = |&it| (it, module.name(it).map(str::to_owned), module.value_text(it));
            module.results(op).iter().map(name).collect::<Vec<_>>()
        };
        for (op, earlier) in self.0.iter().filter(|(op, _)| !module.is_erased(*op)) {
            let same_variable = earlier.iter().zip(names(*op)).filter(|(old, new)| (old.0, &old.1) == (new.0, &new.1));
            same_variable.for_each(|(old, new)| assert_eq!(old.2, new.2, "after {}", run.step.name()));
        }
        self.0 = module.walk(module.root()).into_iter().map(|op| (op, names(op))).collect();
    }
}

#[test]
fn dumps_keep_names_and_leave_the_output_alone() {
    for (name, _) in EXAMPLES {
        let source = source(name);
        assert_eq!(texts(&source, Some(&mut NameWatch::default())), texts(&source, None));
    }
}
