//! A thread's place in the launch, barriers, and warp operations, which go through local memory.

use keelback_dialects::scf;
use keelback_ir::{Op, Result, Traits, Type, Value};

use super::Translator;
use super::scalar::c_type;
use crate::c::{Condition, Expr, Precedence, Statement};
use crate::meet::{Wait, WaitKind};

fn lane() -> Expr {
    Expr::new(Precedence::Product, "kb_thread() % 32").unsigned(true)
}

fn of_lanes(function: &str) -> Expr {
    Expr::call(function, ["kb_lanes"]).unsigned(true)
}

impl Translator<'_> {
    /// A `kern.position`, as a number of the C type `ty`.
    fn position(&self, op: Op, ty: &str) -> Expr {
        let function = match self.module.str_attr(op, "kind") {
            Some("thread_idx") => "get_local_id",
            Some("block_idx") => "get_group_id",
            Some("block_dim") => "get_local_size",
            _ => "get_num_groups",
        };
        let axis = ["x", "y", "z"].iter().position(|&axis| self.module.str_attr(op, "axis") == Some(axis));
        Expr::call(function, axis).relabel(ty)
    }

    /// The test of a branch or loop. In a kernel with waits, PoCL must not see that all threads take a way together on
    /// which they then part.
    pub(super) fn test_of(&self, op: Op, test: Expr) -> Condition {
        let module = self.module;
        let Some(divergence) = &self.divergence else { return test.condition() };
        let is_together = |block| divergence.is_reached_together(block);
        let parts = |&inner: &Op| module.blocks_of(inner).any(|block| !is_together(block));
        let may_mislead = module.blocks_of(op).all(is_together)
            && (module.is(op, &scf::IF) || scf::early_exit(module, op).is_some_and(|exit| parts(&exit.guard)))
            && module.walk(op).iter().any(parts)
            && !module.walk(op).into_iter().any(|inner| module.has(inner, Traits::CONVERGENT));
        if may_mislead { Expr::call("kb_by_thread", [test]) } else { test }.condition()
    }

    fn wait(&mut self, op: Op, kind: WaitKind, mask: Expr, value: Expr) {
        let is_uniform = self.divergence.as_ref().is_some_and(|it| it.is_reached_together(self.module.block_of(op)));
        self.push(Statement::Wait(self.waits.len()));
        self.waits.push(Wait { kind, mask, value, is_uniform });
    }

    /// A number's bits, padded with zeros.
    fn offered(&mut self, value: Value) -> Expr {
        match self.module.ty(value) {
            Type::F32 => Expr::call("as_uint", [self.get(value)]),
            Type::F64 => Expr::call("as_ulong", [self.get(value)]),
            Type::I1 => self.get(value),
            _ => self.int(value, true),
        }
    }

    fn warp_op(&mut self, op: Op) -> Result<()> {
        let module = self.module;
        let (operands, name, kind) = (module.operands(op), module.def(op).name, module.str_attr(op, "kind"));
        let mask = operands.first().map_or(Expr::atom("~0U"), |&mask| self.get(mask));
        let value = operands.get(1).map_or(Expr::atom("0"), |&value| self.offered(value));
        let meeting = match name {
            "kern.active_mask" => WaitKind::ActiveLanes,
            "kern.warp_barrier" => WaitKind::WarpBarrier,
            _ => WaitKind::Warp(format!("{name} {kind:?}")),
        };
        self.wait(op, meeting, mask.clone(), value);
        let ballot_is = |other: &Expr| of_lanes("kb_ballot").compare(["==", "!="], other);
        let (active, none) = (of_lanes("kb_active"), Expr::atom("0"));
        let result = match (name, kind.unwrap_or_default()) {
            ("kern.warp_barrier", _) => return Ok(()),
            ("kern.active_mask", _) => active,
            ("kern.vote", "all") => ballot_is(&active),
            ("kern.vote", "any") => ballot_is(&none).not(),
            ("kern.vote", "uniform") => ballot_is(&none).binary("||", &ballot_is(&active)),
            ("kern.vote", _) => of_lanes("kb_ballot"),
            ("kern.match", "any") => of_lanes("kb_match"),
            ("kern.match", _) => of_lanes("kb_match").binary("==", &active).choose(&mask, &none),
            (_, kind) => {
                let step = self.get(operands[2]).binary("&", &Expr::atom("31"));
                let source = match kind {
                    "up" => lane().binary("-", &step),
                    "down" => lane().binary("+", &step),
                    "xor" => lane().binary("^", &step),
                    _ => step,
                };
                let bits = Expr::call("kb_shuffle", [Expr::atom("kb_lanes"), source]);
                match module.ty(operands[1]) {
                    Type::F32 => Expr::call("as_float", [bits.cast("uint")]),
                    ty => {
                        Expr::call(&format!("as_{}", c_type(ty).filter(|_| ty != Type::I32).unwrap_or("long")), [bits])
                    }
                }
            }
        };
        self.keep(module.result(op), &result, op, false)
    }

    /// False if the op is not about threads.
    pub(super) fn thread_op(&mut self, op: Op) -> Result<bool> {
        let (module, nothing) = (self.module, || Expr::atom("0"));
        if module.has(op, Traits::CONVERGENT) {
            self.finish_reading(op)?;
        }
        match module.def(op).name {
            "kern.position" => _ = self.values.insert(module.result(op), vec![self.position(op, "int")]),
            "kern.lane_id" => self.define(op, lane())?,
            "kern.barrier" => self.wait(op, WaitKind::Barrier, nothing(), nothing()),
            "kern.barrier_reduce" => {
                let (predicate, result) = (self.operand(op, 0), self.declare(module.result(op), op)?);
                let kind = module.str_attr(op, "kind").unwrap_or_default().to_owned();
                self.wait(op, WaitKind::Tally { kind, result: result[0].to_string() }, nothing(), predicate);
                self.values.insert(module.result(op), result);
            }
            "kern.warp_barrier" | "kern.shuffle" | "kern.vote" | "kern.match" | "kern.active_mask" => {
                self.warp_op(op)?
            }
            "kern.fence" if module.str_attr(op, "scope") == Some("block") => {
                self.act(op, "mem_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)")?;
            }
            "kern.fence" => self.act(op, "kb_device_fence()")?,
            // A pause is only a hint, and may be as short as nothing.
            "kern.sleep" => {}
            "llvm.freeze" => {
                let same = self.operand(op, 0);
                self.define(op, same)?;
            }
            "llvm.extractvalue" => {
                let second = module.attr(op, "position").is_some_and(|position| position.to_string().contains(": 1"));
                let field = self.parts(module.operand(op, 0)).swap_remove(second.into());
                self.define(op, field)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}
