//! Upstream's `cf` dialect.

mod switch;

use keelback_ir::{Attr, AttrDef, AttrKind, Block, Constraint, Match, Op, Pattern, Rewriter, Type, Value, decline};

pub use switch::case_values;

use crate::arith;

const WEIGHTS: &[AttrDef] = &[AttrDef::new("branch_weights", AttrKind::DenseI32).optional()];
const CASES: &[AttrDef] = &[AttrDef::new(switch::CASE_VALUES, AttrKind::Any).optional()];
const MESSAGE: &[AttrDef] = &[AttrDef::new("msg", AttrKind::Str)];

const PATTERNS: &[Pattern] = &[
    Pattern::new("branch-on-constant", &COND_BR, branch_on_constant),
    Pattern::new("branch-to-select", &COND_BR, branch_to_select),
    Pattern::new("branch-on-not", &COND_BR, branch_on_not),
    Pattern::new("known-condition", &COND_BR, known_condition),
    Pattern::new("switch-on-constant", &SWITCH, switch::on_constant),
    Pattern::new("drop-default-cases", &SWITCH, switch::drop_default_cases),
    Pattern::new("assertion-holds", &ASSERT, assertion_holds),
];

keelback_ir::dialect! {
    /// Branches between blocks, as in MLIR.
    "cf" => |dialect| dialect.patterns(PATTERNS);
    /// Goes to a block.
    BR "br" () => |op| op.successors(1).syntax("successor");
    /// Goes to the first block if the condition holds, and to the second if not.
    COND_BR "cond_br" (condition: Constraint::I1) => |op| op
        .attrs(WEIGHTS).successors(2).syntax("$condition{? weights($branch_weights)}, successor, successor");
    /// Goes to the block of the first case that equals the flag, and to the first block, the default, if none does.
    SWITCH "switch" (flag: Constraint::new("an integer", |ty| matches!(ty, Type::Int(_)))) => |op| op
        .attrs(CASES).successors(1).more_successors("case_operand_segments")
        .custom_syntax(switch::parse, switch::print).verifier(switch::verify);
    /// Stops unless the condition holds. In a kernel it raises `AssertionError`.
    ASSERT "assert" (condition: Constraint::I1) => |op| op.attrs(MESSAGE).syntax("$condition, $msg");
}

pub fn br(rewriter: &mut Rewriter, to: Block, arguments: &[Value]) -> Op {
    rewriter.build(&BR).successor(to, arguments).create()
}

pub fn cond_br(rewriter: &mut Rewriter, condition: Value, then: (Block, &[Value]), otherwise: (Block, &[Value])) -> Op {
    rewriter
        .build(&COND_BR)
        .operands([condition])
        .successor(then.0, then.1)
        .successor(otherwise.0, otherwise.1)
        .create()
}

fn edge(ir: &Rewriter, op: Op, position: usize) -> (Block, Vec<Value>) {
    (ir.successors(op)[position], ir.successor_arguments(op, position).to_vec())
}

fn branch_on_constant(ir: &mut Rewriter, op: Op) -> Match {
    let holds = ir.constant(ir.operand(op, 0)).and_then(Attr::as_bool).ok_or("the condition is not a constant")?;
    let (target, passed) = edge(ir, op, usize::from(!holds));
    br(ir, target, &passed);
    ir.replace(op, [])
}

fn assertion_holds(ir: &mut Rewriter, op: Op) -> Match {
    match ir.constant(ir.operand(op, 0)).and_then(Attr::as_bool) {
        Some(true) => ir.replace(op, []),
        _ => decline("the condition is not the constant true"),
    }
}

/// Where both edges lead to one block, the condition only chooses its arguments.
fn branch_to_select(ir: &mut Rewriter, op: Op) -> Match {
    if ir.successors(op)[0] != ir.successors(op)[1] {
        return decline("the edges lead to two blocks");
    }
    let ((target, then), (_, otherwise), condition) = (edge(ir, op, 0), edge(ir, op, 1), ir.operand(op, 0));
    if then.iter().zip(&otherwise).any(|(&a, &b)| a != b && ir.ty(a).bits().is_none()) {
        return decline("only numbers are selected");
    }
    let mut passed = then;
    for (position, other) in otherwise.into_iter().enumerate() {
        if passed[position] != other {
            passed[position] = ir.create(&arith::SELECT, [condition, passed[position], other]);
            if let Some(name) = ir.name(ir.arguments(target)[position]).map(str::to_owned) {
                ir.set_name(passed[position], &name);
            }
        }
    }
    br(ir, target, &passed);
    ir.replace(op, [])
}

fn branch_on_not(ir: &mut Rewriter, op: Op) -> Match {
    let condition = arith::complemented(ir, ir.operand(op, 0)).ok_or("the condition is no negation")?;
    if ir.attrs(op).len() > 0 {
        return decline("its attributes may speak of the order of its edges");
    }
    let (then, otherwise) = (edge(ir, op, 0), edge(ir, op, 1));
    cond_br(ir, condition, (otherwise.0, &otherwise.1), (then.0, &then.1));
    ir.replace(op, [])
}

/// In a block that only this branch leads to, the condition is a constant.
fn known_condition(ir: &mut Rewriter, op: Op) -> Match {
    let condition = ir.operand(op, 0);
    for (target, holds) in [(ir.successors(op)[0], true), (ir.successors(op)[1], false)] {
        if ir.uses(condition).len() == 1 || ir.predecessors(target).len() > 1 || target == ir.block_of(op) {
            continue;
        }
        let uses = uses_in(ir, condition, target);
        if !uses.is_empty() {
            let known = arith::int(ir, holds.into(), Type::I1);
            uses.into_iter().for_each(|(user, position)| ir.set_operand(user, position, known));
            return Ok(());
        }
    }
    decline("no block that only this branch leads to uses the condition")
}

/// It searches the shorter of the two lists, as every branch of a function may have one condition.
fn uses_in(ir: &Rewriter, value: Value, block: Block) -> Vec<(Op, usize)> {
    if ir.ops(block).nth(ir.uses(value).len()).is_some() {
        let uses = ir.uses(value).iter().filter(|used| ir.block_of(used.op) == block);
        return uses.map(|used| (used.op, used.position as usize)).collect();
    }
    let positions = |op| (0..ir.all_operands(op).len()).map(move |position| (op, position));
    ir.ops(block).flat_map(positions).filter(|&(op, position)| ir.all_operands(op)[position] == value).collect()
}
