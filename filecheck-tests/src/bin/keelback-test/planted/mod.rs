//! Wrong rewrites for `blame` and `fuzz` to find. The environment variable `PLANT` puts one in the default pipelines.

mod subtle;

use keelback::dialects::{Const, Scalar};
use keelback::passes::builtins::{Builtins, Val};
use keelback::prelude::*;

pub(crate) fn plant(builder: CompilerBuilder) -> CompilerBuilder {
    let name = std::env::var("PLANT").unwrap_or_default();
    let pattern =
        |root, rewrite: fn(&mut Rewriter, Op) -> Match| Pattern::new(keelback::ir::intern(&name), root, rewrite);
    match &*name {
        "" => builder,
        "floordiv-truncates" => builder.place(pattern(&kern::FLOORDIV, floordiv_truncates), Place::AfterTyping),
        "max-is-min" => builder.canonicalization(pattern(&arith::MAXSI, |ir, op| change_kind(ir, op, &arith::MINSI))),
        "divide-by-reciprocal" => builder.place(pattern(&arith::DIVF, divide_by_reciprocal), Place::BeforeLowering),
        "drop-barrier" => builder.place(pattern(&kern::BARRIER, erase), Place::BeforeLowering),
        "drop-print" => builder.place(pattern(&kern::PRINT, erase), Place::BeforeLowering),
        "drop-shift" => builder.place(pattern(&arith::SHRSI, first_operand), Place::AfterTyping),
        "drop-mask" => builder.place(pattern(&arith::ANDI, drop_mask), Place::AfterTyping),
        "square-is-double" => builder.place(pattern(&py::STATIC_BINOP, square_is_double), Place::BeforeTyping),
        "use-before-definition" => builder.place(pattern(&arith::SUBI, use_before_definition), Place::AfterTyping),
        "never-overflows" => builder.place(pattern(&arith::ADDI, never_overflows), Place::BeforeLowering),
        "abort" => builder.place(pattern(&kern::STORE, |_, _| std::process::abort()), Place::AfterTyping),
        "hot-only" => builder.place(pattern(&arith::ADDF, hot_only), Place::BeforeLowering),
        "skip-iteration" => builder.place(pattern(&scf::FOR, skip_iteration), Place::OnLoops),
        "swap-subtractions" => builder.place(SwapSubtractions {}, Place::AfterTyping),
        "wrong-fold" => {
            let raise = Pattern::new("to-planted", &arith::XORI, |ir, op| change_kind(ir, op, &XOR));
            let lower = Pattern::new("from-planted", &XOR, |ir, op| change_kind(ir, op, &arith::XORI));
            builder.dialect(&DIALECT).require(raise, Place::After("inline")).require(lower, Place::BeforeLowering)
        }
        "panic" => builder.place(pattern(&arith::MULI, |_, _| panic!("it was asked to")), Place::AfterTyping),
        "exit" => builder.place(pattern(&arith::MULI, |_, _| std::process::exit(70)), Place::OnLoops),
        "builtin" => {
            let lower = Pattern::new("from-planted", &XOR, |ir, op| change_kind(ir, op, &arith::XORI));
            builder.dialect(&DIALECT).require(lower, Place::After("infer-types")).configure(
                |builtins: &mut Builtins| {
                    builtins.define("math.comb(n, k)", Target::GENERIC, |em, call| {
                        Ok(Val::new(Scalar::I64, [em.op(&XOR, [call[0].parts()[0], call[1].parts()[0]])]))
                    });
                },
            )
        }
        name if let Some((root, rewrite, place)) = subtle::find(name) => builder.place(pattern(root, rewrite), place),
        _ => panic!("there is no wrong rewrite called '{name}'"),
    }
}

/// Wrong for negative numbers.
fn floordiv_truncates(ir: &mut Rewriter, op: Op) -> Match {
    let [dividend, divisor] = ir.first_operands(op);
    if ir.constant_int(divisor).ok_or("the divisor is not a constant")? <= 0 {
        return decline("the divisor is not positive");
    }
    let quotient = ir.create(&arith::DIVSI, [dividend, divisor]);
    ir.replace(op, [quotient])
}

/// Wrong in the last bit, unless the divisor is a power of two.
fn divide_by_reciprocal(ir: &mut Rewriter, op: Op) -> Match {
    let [dividend, divisor] = ir.first_operands(op);
    let (Some(number), Type::Float(kind)) = (ir.constant(divisor).and_then(Attr::as_float), ir.ty(divisor)) else {
        return decline("the divisor is not a constant");
    };
    let reciprocal = arith::constant(ir, Attr::float(1.0 / number, kind));
    let product = ir.create(&arith::MULF, [dividend, reciprocal]);
    ir.replace(op, [product])
}

fn erase(ir: &mut Rewriter, op: Op) -> Match {
    ir.replace(op, [])
}

fn first_operand(ir: &mut Rewriter, op: Op) -> Match {
    let first = ir.operand(op, 0);
    ir.replace(op, [first])
}

fn drop_mask(ir: &mut Rewriter, op: Op) -> Match {
    ir.constant_int(ir.operand(op, 1)).ok_or("the mask is not a constant")?;
    first_operand(ir, op)
}

fn square_is_double(ir: &mut Rewriter, op: Op) -> Match {
    if ir.str_attr(op, "operator") != Some("pow") || py::constant_attr(ir, op, "value") != Some(Const::Int(2)) {
        return decline("it is no square");
    }
    let base = ir.operand(op, 0);
    let double = ir.build(&py::BINOP).attr("operator", "add").operands([base, base]).value();
    ir.replace(op, [double])
}

fn hot_only(ir: &mut Rewriter, op: Op) -> Match {
    let facts = ir.enclosing_function(op).and_then(|function| keelback::passes::analysis::Facts::read(ir, function));
    facts.and_then(|facts| facts.hot).ok_or("this is no hot variant")?;
    first_operand(ir, op)
}

fn skip_iteration(ir: &mut Rewriter, op: Op) -> Match {
    ir.constant_int(ir.operand(op, 0)).filter(|&lower| lower == 0).ok_or("it does not start at 0")?;
    ir.set_operand(op, 0, ir.operand(op, 2));
    Ok(())
}

/// Leaves the IR invalid.
fn use_before_definition(ir: &mut Rewriter, op: Op) -> Match {
    let result = ir.result(op);
    if ir.operand(op, 0) == result {
        return decline("it is done");
    }
    ir.set_operand(op, 0, result);
    Ok(())
}

/// Does no harm until LLVM believes it.
fn never_overflows(ir: &mut Rewriter, op: Op) -> Match {
    if ir.attr(op, "overflowFlags").is_some() {
        return decline("it has flags");
    }
    ir.set_attr(op, "overflowFlags", arith::overflow("nsw"));
    Ok(())
}

pass! {
    /// Swaps the operands of each subtraction of floats, outside any named rewrite.
    struct SwapSubtractions: "swap-subtractions" on Function;
}

impl Pass for SwapSubtractions {
    fn run(&self, ir: &mut Rewriter, function: Op, _: &mut Context) -> Result<()> {
        for op in ir.walk(function) {
            let def = ir.def(op);
            if def == &arith::SUBF || def == &arith::ADDF {
                let [left, right] = ir.first_operands(op);
                let swapped = ir.at(op).create(def, [right, left]);
                ir.replace_op(op, [swapped]);
            }
        }
        Ok(())
    }
}

dialect! {
    /// An op whose folder and range are wrong.
    "planted";
    /// Exclusive or.
    XOR "xor" (lhs: Constraint::INT, rhs: Constraint::INT) => |op| op
        .results(Results::Like(0)).is(Traits::PURE).syntax("$lhs, $rhs attr-dict : type(results)")
        .folder(|module, op| Some(Folded::Value(module.operand(op, 0))))
        .formula(|_, _, x, _| Some(Formula::new(format!("(bvxor {} {})", x[0], x[1]))))
        .range(|_, _, operands| operands.first().copied());
}

fn change_kind(ir: &mut Rewriter, op: Op, def: &'static keelback::ir::OpDef) -> Match {
    let operands: [Value; 2] = ir.first_operands(op);
    let changed = ir.create(def, operands);
    ir.replace(op, [changed])
}
