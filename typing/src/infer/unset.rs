//! Variables that may be unset, but can otherwise hold only one function, type, string or `None`.
//!
//! Such a value has no part that `check-unset` could follow. A *token*, an `i1` beside it, stands in for one.

use keelback_dialects::{Ty, arith, cf, kern};
use keelback_ir::{Block, Rewriter, Type, Value};
use rustc_hash::FxHashMap;

use super::body::{Action, Body, Slot, Step};
use super::operation::Operation;
use super::solve::Typing;
use crate::builtins::kind;

/// By the slots of the block arguments that need one; `None` until the block is made.
pub(super) struct Tokens(FxHashMap<Slot, Option<Value>>);

/// The variable's name, if the slot holds nothing on any path.
fn unset_name(typing: &Typing, slot: Slot) -> Option<&str> {
    let Some(Ty::Object(kind::UNDEFINED, name)) = &typing.types[slot] else { return None };
    name[0].as_const()?.as_str()
}

impl Tokens {
    pub(super) fn plan(body: &Body, typing: &Typing) -> Tokens {
        let mut waiting: Vec<Slot> =
            (0..body.values.len()).filter(|&slot| unset_name(typing, slot).is_some()).collect();
        let mut tokens = FxHashMap::default();
        while let Some(slot) = waiting.pop() {
            for edge in body.values[slot].users.iter().flat_map(|&user| body.edges(body.steps[user].block)) {
                for (_, &to) in edge.passed.iter().zip(&body.blocks[edge.to].arguments).filter(|it| *it.0 == slot) {
                    let has_no_parts = typing.types[to].as_ref().is_some_and(|ty| ty.part_count() == 0);
                    if has_no_parts && unset_name(typing, to).is_none() && tokens.insert(to, None).is_none() {
                        waiting.push(to);
                    }
                }
            }
        }
        Tokens(tokens)
    }

    /// Gives the block that has this argument its token, if it needs one.
    pub(super) fn declare(&mut self, ir: &mut Rewriter, block: Block, slot: Slot) {
        self.0.entry(slot).and_modify(|token| *token = Some(ir.add_argument(block, Type::I1)));
    }

    /// The token that goes with a value along an edge, if the argument at its end has one.
    pub(super) fn pass(&self, ir: &mut Rewriter, typing: &Typing, from: Slot, to: Slot) -> Option<Value> {
        self.0.get(&to)?;
        self.0.get(&from).copied().unwrap_or_else(|| {
            let token = arith::constant(ir, false.into());
            if let Some((op, name)) = ir.producer(token).zip(unset_name(typing, from)) {
                ir.set_attr(op, kern::UNSET, name);
            }
            Some(token)
        })
    }

    /// Lets the tokens of the step's operands decide a branch, which leads on either way.
    pub(super) fn consult(&self, ir: &mut Rewriter, step: &Step) {
        if matches!(step.action, Action::Do(Operation::Closure(_) | Operation::Mark(_))) {
            return;
        }
        for token in step.operands.iter().filter_map(|slot| *self.0.get(slot)?) {
            let rest = ir.block_after(ir.current_block(), &[]);
            cf::cond_br(ir, token, (rest, &[]), (rest, &[]));
            ir.at_end(rest);
        }
    }
}
