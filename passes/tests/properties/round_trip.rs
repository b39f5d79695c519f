//! Printing and parsing undo each other.

use fastrand::Rng;
use keelback_dialects::func;
use keelback_ir::text::{ParseOptions, PrintOptions, parse, print};
use keelback_ir::{Attr, Loc, Module, Rewriter, Source, Span, Type};

use crate::generate::{TYPES, number, program};
use crate::{DIALECTS, read, seeds, transformed};

/// Generic form with locations shows all that a module holds.
fn everything(module: &Module) -> String {
    print(module, module.root(), PrintOptions::default().generic(true).locations(true))
}

fn assert_round_trips(module: &Module) {
    for generic in [false, true] {
        let style = PrintOptions::default().generic(generic);
        assert_eq!(everything(&read(&print(module, module.root(), style.locations(true)))), everything(module));
        assert_eq!(read(&print(module, module.root(), style)).to_string(), module.to_string());
    }
}

#[test]
fn programs_round_trip_before_and_after_passes() {
    for seed in seeds(40) {
        let module = read(&program(seed));
        assert_round_trips(&module);
        assert_round_trips(&transformed(&module, "inline,canonicalize"));
    }
}

#[test]
fn files_as_editors_save_them_parse_alike() {
    let text = read(&program(1)).to_string();
    for saved in [
        text.replace('\n', "\r\n"),
        format!("// A comment.\n{text}").replace('\n', "\r"),
        format!("\u{feff}{text}"),
        text.replace("  ", "\t"),
        text.trim_end().into(),
    ] {
        assert_eq!(read(&saved).to_string(), text);
    }
}

fn text(rng: &mut Rng) -> String {
    let pieces =
        ["x", "bb", "1", "0", "_", ".", "-", "$", " ", "\"", "\\", "\n", "\0", "é", "名", "%", "//", ">", "{-#", "loc"];
    (0..rng.usize(..4)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

fn any_type(rng: &mut Rng, depth: u8) -> Type {
    let list = |rng: &mut Rng| Vec::from_iter((0..rng.u8(..3)).map(|_| any_type(rng, depth - 1)));
    match rng.u8(..8) {
        0 | 1 if depth > 0 => Type::function(list(rng), list(rng)),
        2 => Type::parametric("!other.type", "(a) -> [\">\"]"),
        3 => rng.choice([Type::Index, Type::Int(128), Type::plain("!llvm.ptr"), Type::plain("ui8")]).unwrap(),
        _ => TYPES[rng.usize(..TYPES.len())],
    }
}

fn attribute(rng: &mut Rng, depth: u8) -> Attr {
    match rng.u8(..10) {
        0 | 1 if depth > 0 => Attr::array((0..rng.u8(..4)).map(|_| attribute(rng, depth - 1)).collect::<Vec<_>>()),
        2 if depth > 0 => Attr::Dict(
            (0..rng.u8(..3)).map(|at| (format!("{}{at}", text(rng)).into(), attribute(rng, depth - 1))).collect(),
        ),
        3 => text(rng).into(),
        4 => Attr::bytes(&rng.u32(..).to_le_bytes()),
        5 => Attr::symbol(&text(rng)),
        6 => any_type(rng, 2).into(),
        7 => rng.choice([Attr::Unit, Attr::opaque("array<i32: 1, 2>"), Attr::int(-5, Type::Int(128))]).unwrap(),
        _ => {
            let ty = TYPES[rng.usize(..TYPES.len())];
            number(rng, ty)
        }
    }
}

#[test]
fn any_attributes_names_and_locations_round_trip() {
    for seed in seeds(40) {
        let (mut module, mut rng) = (read(&program(seed)), Rng::with_seed(seed));
        let mut ir = Rewriter::new(&mut module);
        let (inputs, name) = ([any_type(&mut rng, 2), any_type(&mut rng, 2)], text(&mut rng));
        func::declare(&mut ir, &name, &inputs, &inputs[rng.usize(..3)..]);
        let ops = ir.walk(ir.root());
        for &op in &ops {
            ir.set_attr(op, "test.extra", attribute(&mut rng, 2));
            let mut place = || {
                let [line, column, end_line, end_column] = [(); 4].map(|()| rng.u32(1..4));
                Loc::new(&Source::named(text(&mut rng)), Span { line, column, end_line, end_column })
            };
            ir.set_loc(op, [Loc::UNKNOWN, place(), place().inlined_at(&place())][op.index() % 3].clone());
            for value in ir.results(op).to_vec() {
                ir.set_name(value, &text(&mut rng));
            }
            for block in ir.successors(op).to_vec() {
                ir.set_block_name(block, &text(&mut rng));
            }
        }
        assert_round_trips(&module);
        let back = read(&module.to_string());
        assert!(module.to_string().is_ascii());
        for (op, copy) in ops.into_iter().zip(back.walk(back.root())) {
            assert!(module.attrs(op).eq(back.attrs(copy)), "seed {seed}: {:?}", Vec::from_iter(module.attrs(op)));
        }
    }
}

#[test]
fn text_that_would_exhaust_the_stack_or_memory_is_refused() {
    let calls = format!("module {{}} loc({}unknown{})", "callsite(\"f\":1:1 at ".repeat(50_000), ")".repeat(50_000));
    let regions = "module {".repeat(50_000);
    let doubling = String::from_iter((0..40).map(|at| format!("#a{} = [#a{at}, #a{at}]\n", at + 1)));
    let aliases = format!("#a0 = \"{}\"\n{doubling}", "x".repeat(5000));
    for (text, refusal) in [(calls, "more than 2048 calls"), (regions, "nests more than"), (aliases, "too much text")] {
        let error = parse(&Source::new("test.mlir", text), &DIALECTS, &ParseOptions::default()).err().unwrap();
        assert!(error.message().contains(refusal), "{error}");
    }
}
