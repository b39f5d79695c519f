//! Each op's formula agrees with the op's compiled code.
//!
//! The op runs on the CPU, on operands that it loads. Then a pattern replaces the same op on those constants by what the
//! run gave, and `prove` must find that right, and the same with one bit changed wrong.

use std::fmt::Write;

use fastrand::Rng;
use keelback::ir::Source;
use keelback::ir::text::{ParseOptions, parse};
use keelback::prelude::*;
use keelback::runtime::{Device, JitOptions, LaunchConfig};
use keelback::{Argument, ArrayArgument, Options, Program, Stage};

use crate::cases::{ON_BITS, ON_ONE_FLOAT, casts, edge, on_two_floats, on_two_integers};
use crate::text::{Functions, Number, spell};
use crate::{prove, table};

const SAMPLES: usize = 10;

struct Subject {
    op: String,
    operands: Vec<Type>,
    to: Option<Type>,
}

fn subjects() -> Vec<Subject> {
    let mut all = vec![];
    let mut add = |op: &str, operands: &[Type], to| all.push(Subject { op: op.into(), operands: operands.into(), to });
    for ty in [Type::I8, Type::I64] {
        on_two_integers().iter().for_each(|op| add(op, &[ty; 2], None));
        for op in ["addi", "subi", "muli", "shli"] {
            ["nsw", "nuw"].iter().for_each(|flag| add(&format!("arith.{op}|overflow<{flag}>"), &[ty; 2], None));
        }
        add("arith.select", &[Type::I1, ty, ty], None);
    }
    for ty in [Type::I32, Type::I64] {
        ON_BITS.iter().for_each(|op| add(op, &[ty], None));
    }
    for ty in [Type::F32, Type::F64] {
        on_two_floats()
            .iter()
            .filter(|op| ty == Type::F32 || !op.contains("cmp"))
            .for_each(|op| add(op, &[ty; 2], None));
        ON_ONE_FLOAT.iter().chain(&["math.isnan", "math.isinf", "math.isfinite"]).for_each(|op| add(op, &[ty], None));
        add("math.copysign", &[ty; 2], None);
        add("math.fma", &[ty; 3], None);
    }
    add("kern.wrap", &[Type::I64; 2], None);
    ["kern.range_next", "kern.range_next unsigned"].iter().for_each(|op| add(op, &[Type::I64; 3], None));
    casts().into_iter().for_each(|(op, from, to)| add(op, &[from], Some(to)));
    all
}

fn bits(number: &Attr) -> u64 {
    if let Attr::Float(bits, _) = number { *bits } else { number.as_unsigned().unwrap() }
}

fn number(bits: u64, ty: Type) -> Attr {
    if let Type::Float(kind) = ty { Attr::Float(bits, kind) } else { Attr::int(bits as i64, ty) }
}

/// Operands on which the op does not stop the process. The first are plain ones, on which no op gives poison.
fn samples(subject: &Subject, rng: &mut Rng) -> Vec<Vec<Attr>> {
    let plain = |(&ty, value): (&Type, i64)| match ty {
        Type::Float(kind) => Attr::float(value as f64, kind),
        _ => Attr::int(value, ty),
    };
    let first = if subject.op.contains("range_next") { [3, 9, 2] } else { [9, 2, 3] };
    let mut all = vec![subject.operands.iter().zip(first).map(plain).collect()];
    while all.len() < SAMPLES {
        let sample: Vec<Attr> = subject.operands.iter().map(|&ty| edge(ty, rng)).collect();
        let divides = subject.op.starts_with("arith") && ["div", "rem"].iter().any(|part| subject.op.contains(part));
        let traps = |[a, b]: [i64; 2]| b == 0 || b == -1 && a == Range::of_type(subject.operands[0]).least;
        if !divides || !sample[0].as_int().zip(sample[1].as_int()).is_some_and(|(a, b)| traps([a, b])) {
            all.push(sample);
        }
    }
    all
}

/// The ops that take a value from one type to another through an integer, keeping its low bits.
fn convert(kernel: &mut String, name: &str, value: &str, from: Type, to: Type) {
    let integer = |ty: Type| Type::Int(ty.bits().unwrap());
    let (mut value, mut ty) = (value.to_owned(), from);
    for (step, next) in [integer(from), integer(to), to].into_iter().enumerate() {
        let op = match () {
            _ if ty == next => continue,
            _ if ty == Type::Index || next == Type::Index => "index_cast",
            _ if ty.bits() == next.bits() => "bitcast",
            _ if ty.bits() < next.bits() => "extui",
            _ => "trunci",
        };
        _ = writeln!(kernel, "  {name}.{step} = arith.{op} {value} : {ty} to {next}");
        (value, ty) = (format!("{name}.{step}"), next);
    }
    _ = writeln!(kernel, "  {name} = arith.select %yes, {value}, {value} : {to}");
}

/// One kernel for all subjects. Thread `t` does sample `t` of each, in a row of four words.
fn run(subjects: &[Subject], samples: &[Vec<Vec<Attr>>]) -> Vec<Vec<Attr>> {
    let array = "int64[:, :, ::1]";
    let mut kernel = format!(
        "func.func @all(%a: !kern.array<{array}>) attributes {{kern.kernel, kern.signature = !py.signature<void({array})>}} {{
          %yes = arith.constant true\n  %thread = kern.position thread_idx x\n  %t = arith.extsi %thread : i32 to i64\n"
    );
    (0..subjects.len().max(4)).for_each(|at| _ = writeln!(kernel, "  %c{at} = arith.constant {at} : i64"));
    let mut types = vec![];
    for (row, subject) in subjects.iter().enumerate() {
        let operand = |(at, &ty): (usize, &Type)| {
            let name = format!("%x{row}.{at}");
            _ = writeln!(kernel, "  {name}.word = kern.load %a[%c{row}, %t, %c{at}] : i64");
            convert(&mut kernel, &name, &format!("{name}.word"), Type::I64, ty);
            Number { name, ty }
        };
        let operands: Vec<Number> = subject.operands.iter().enumerate().map(operand).collect();
        let (text, ty) = spell(&subject.op, &Vec::from_iter(&operands), subject.to);
        _ = writeln!(kernel, "  %r{row} = {text}");
        convert(&mut kernel, &format!("%w{row}"), &format!("%r{row}"), ty, Type::I64);
        _ = writeln!(kernel, "  kern.store %a[%c{row}, %t, %c3] = %w{row} : i64");
        types.push(ty);
    }
    let (compiler, mut options) = (Compiler::default(), Options::default());
    (options.target, options.optimize) = ("cpu".into(), false);
    let source = Source::new("all", kernel + "  return\n}\n");
    let module = parse(&source, compiler.dialects(), &ParseOptions::default())
        .unwrap_or_else(|it| panic!("{}", it.render(false)));
    let mut compilation = compiler.start(module, &options).unwrap();
    compilation.assume_stage(Stage::Typed);
    let device = Device::open(keelback::runtime::Target::Cpu, 0).unwrap();
    let program = Program::load(&compilation.artifact().unwrap(), device, &JitOptions::default()).unwrap();
    let words = samples.iter().flatten().flat_map(|sample| (0..4).map(|at| sample.get(at).map_or(0, bits)));
    let mut buffers = [words.flat_map(u64::to_le_bytes).collect::<Vec<u8>>()];
    let array = ArrayArgument::contiguous(0, 8, &[subjects.len() as u64, SAMPLES as u64, 4], false);
    program.run(LaunchConfig::new([1; 3], [SAMPLES as u32, 1, 1]), &[Argument::Array(array)], &mut buffers).unwrap();
    let result = |row: &[u8], ty| number(u64::from_le_bytes(row[24..].try_into().unwrap()), ty);
    let rows = buffers[0].chunks(32 * SAMPLES).zip(types);
    rows.map(|(rows, ty)| rows.chunks(32).map(|row| result(row, ty)).collect()).collect()
}

/// Takes the constant that stands just before an op to be its result.
fn as_compiled(ir: &mut Rewriter, op: Op) -> Match {
    ir.operands(op).first().filter(|_| ir.results(op).len() == 1).ok_or("it computes nothing")?;
    let result = ir.result(ir.previous_op(op).ok_or("it is the first op")?);
    ir.replace(op, [result])
}

#[test]
fn formulas_agree_with_compiled_code() {
    let (subjects, rng) = (subjects(), &mut Rng::with_seed(3));
    let samples: Vec<_> = subjects.iter().map(|subject| samples(subject, rng)).collect();
    let (mut right, mut wrong) = (Functions::default(), Functions::default());
    for ((subject, samples), results) in subjects.iter().zip(&samples).zip(run(&subjects, &samples)) {
        let claim = |f: &mut Functions, sample: &[Attr], result: &Attr| {
            let operands = Vec::from_iter(sample.iter().map(|number| f.constant(number)));
            let (text, ty) = spell(&subject.op, &Vec::from_iter(&operands), subject.to);
            f.constant(result);
            f.line(&text, ty)
        };
        samples.iter().zip(&results).for_each(|(sample, result)| right.case(|f| claim(f, sample, result)));
        wrong.case(|f| claim(f, &samples[0], &number(bits(&results[0]) ^ 1, results[0].ty().unwrap())));
    }
    let compiler = Compiler::builder().pass(Pattern::on_any_op("as-compiled", as_compiled)).build().unwrap();
    for (cases, count, verdict) in [(right, subjects.len() * SAMPLES, "proved"), (wrong, subjects.len(), "refuted")] {
        let report = prove(&compiler, &cases.finish(), &["--pass", "as-compiled"]).1;
        let surprises = Vec::from_iter(report.lines().filter(|line| !line.ends_with(&format!(": {verdict}"))));
        assert_eq!(table(&report), [("as-compiled", &*format!("{count} {verdict}"))], "{}", surprises.join("\n"));
    }
    for def in ["arith", "kern", "math"].iter().flat_map(|name| compiler.dialects().dialect(name).unwrap().ops) {
        let is_tested = subjects.iter().any(|subject| subject.op.split([' ', '|']).next() == Some(def.name));
        assert!(is_tested || !def.declares_formula(), "the formula of '{}' has no test", def.name);
    }
}
