//! Variables. Each gets a copy on the stack that only debuggers read, so its value is there on every line.

use indexmap::IndexMap;
use keelback_dialects::{ArrayTy, Target, Ty, arith, kern, llvm};
use keelback_ir::{Attr, Loc, Module, Op, Result, Rewriter, Type, Value};

use super::layout::{Layout, TAG_BYTES};
use super::{Instance, visible_frames};
use crate::lower::build::Build;
use crate::lower::legal::definitions;
use crate::{Context, Pass};

crate::pass! {
    /// Stores the value of each `kern.mark` where a debugger finds it, or on targets other than CUDA just erases the op.
    /// It runs only for debuggers.
    pub struct LowerMarks: "lower-marks" on Module;
}

impl Pass for LowerMarks {
    fn run(&self, ir: &mut Rewriter, _: Op, cx: &mut Context) -> Result<()> {
        for function in definitions(ir) {
            let marks = ir.find_all(function, &kern::MARK);
            let mut variables: IndexMap<_, Vec<Op>> = IndexMap::new();
            for &mark in marks.iter().filter(|_| cx.target().inherits(Target::CUDA)) {
                let instance = Instance::of(&visible_frames(home(ir, mark)));
                variables.entry((instance, ir.attr(mark, "name").cloned())).or_default().push(mark);
            }
            // Each goes before the last, at the function's start.
            variables.values().rev().for_each(|marks| lower(ir, function, marks));
            marks.into_iter().for_each(|mark| ir.erase(mark));
        }
        Ok(())
    }
}

/// Where the assignment is, as seen from the function that owns the variable.
fn home(module: &Module, mark: Op) -> &Loc {
    let (loc, depth) = (module.loc(mark), module.int_attr(mark, "depth").unwrap_or(0));
    loc.frames().nth(depth as usize).unwrap_or(loc)
}

fn type_of(module: &Module, mark: Op) -> &'static Ty {
    module.attr(mark, "type").and_then(Ty::from_attr).expect("the verifier has found it")
}

/// Lowers the marks of one variable.
fn lower(ir: &mut Rewriter, function: Op, marks: &[Op]) {
    if marks.iter().all(|&mark| ir.operands(mark).is_empty()) {
        return;
    }
    let types = marks.iter().map(|&mark| type_of(ir, mark));
    let layouts: IndexMap<&Ty, Layout> = types.map(|ty| (ty, Layout::of_value(ty))).collect();
    let (whole, tags) = if layouts.len() == 1 { (layouts[0].clone(), vec![]) } else { Layout::of_several(&layouts) };
    let argument = marks.iter().find_map(|&mark| ir.int_attr(mark, "argument"));

    let entry = ir.entry_block(function).expect("it has a body");
    let (start, size) = (ir.ops(entry).next().expect("a block is not empty"), whole.size.next_multiple_of(8));
    let own = ir.loc(function).clone();
    let address = ir.at(start).use_loc(own).alloca(size, 8);
    if argument.is_none() {
        let zero = ir.i64(0);
        (0..size).step_by(8).for_each(|offset| ir.store_field(zero, address, offset));
    }
    let name = ir.attr(marks[0], "name").cloned().unwrap_or(Attr::Unit);
    let variable = [("argument", argument.unwrap_or(0).into()), ("name", name), ("type", Attr::opaque(whole.text))];
    let declared = home(ir, marks[0]).clone();
    ir.use_loc(declared).build(&llvm::DECLARE).operands([address]).attr("varInfo", Attr::dict(variable)).create();

    for &mark in marks {
        // A breakpoint on an inlined function stops at its first instruction, so the caller fills in the parameters.
        let caller = ir.loc(mark).caller().filter(|_| ir.attr(mark, "argument").is_some());
        let loc = caller.unwrap_or(ir.loc(mark)).clone();
        ir.at(mark).use_loc(loc);
        let (position, _, layout) = layouts.get_full(type_of(ir, mark)).expect("each type is there");
        let mut base = 0;
        if let Some(tag) = tags.get(position) {
            let mut bytes = tag.clone().into_bytes();
            bytes.resize(TAG_BYTES as usize, 0);
            for (number, word) in (0..).zip(bytes.as_chunks().0) {
                let word = ir.i64(i64::from_le_bytes(*word));
                ir.store_field(word, address, 8 * number);
            }
            base = TAG_BYTES;
        }
        let words: Vec<Value> = ir.operands(mark).to_vec().into_iter().flat_map(|part| words(ir, part)).collect();
        words.into_iter().zip(&layout.offsets).for_each(|(word, offset)| ir.store_field(word, address, base + offset));
    }
}

/// What is stored for one part of a value, in the order of [`Layout::offsets`].
fn words(ir: &mut Rewriter, part: Value) -> Vec<Value> {
    let Some(array) = ArrayTy::of(ir.ty(part)) else {
        return vec![if ir.ty(part) == Type::I1 { ir.cast(&arith::EXTUI, part, Type::I8) } else { part }];
    };
    let mut words = vec![ir.create(&kern::DATA, [part])];
    for def in [&kern::DIM, &kern::STRIDE] {
        words.extend((0..array.rank as i64).map(|axis| ir.build(def).operands([part]).attr("axis", axis).value()));
    }
    words
}
