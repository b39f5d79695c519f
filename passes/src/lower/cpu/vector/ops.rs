//! Widening the ops that compute.

use keelback_dialects::{arith, cf, kern, llvm};
use keelback_ir::{Attr, Mapping, Op, Rewriter, Type, Value};

use super::Widening;
use super::lanes::{llvm_op, same};
use super::shape::{Guess, Shape};
use crate::lower::arrays::USUAL_STRIDE;
use crate::lower::build::{Build, size_of};
use crate::lower::math::exact_intrinsic;

/// Ops of `arith`, and LLVM's names for them.
#[rustfmt::skip]
const TWINS: &[(&str, &str)] = &[
    ("addi", "add"), ("subi", "sub"), ("muli", "mul"), ("andi", "and"), ("ori", "or"), ("xori", "xor"),
    ("shli", "shl"), ("shrsi", "ashr"), ("shrui", "lshr"), ("cmpi", "icmp"), ("select", "select"),
    ("maxsi", "intr.smax"), ("maxui", "intr.umax"), ("minsi", "intr.smin"), ("minui", "intr.umin"),
    ("addf", "fadd"), ("subf", "fsub"), ("mulf", "fmul"), ("divf", "fdiv"), ("negf", "fneg"), ("cmpf", "fcmp"),
    ("maximumf", "intr.maximum"), ("minimumf", "intr.minimum"),
    ("extsi", "sext"), ("extui", "zext"), ("trunci", "trunc"), ("extf", "fpext"), ("truncf", "fptrunc"),
    ("sitofp", "sitofp"), ("uitofp", "uitofp"), ("fptosi", "fptosi"), ("fptoui", "fptoui"), ("bitcast", "bitcast"),
];

impl Widening<'_> {
    pub(super) fn scalar(&self, value: Value) -> Value {
        self.scalars.value(value)
    }

    /// All lanes of a value, computed here unless they are known.
    pub(super) fn vector(&self, ir: &mut Rewriter, value: Value) -> Value {
        match self.shapes.of(value) {
            Shape::Linear(stride) => self.lanes.ramp(ir, self.scalar(value), stride),
            Shape::Likely(..) => {
                let op = ir.producer(value).expect("only an op's result is likely linear");
                self.elementwise(ir, op).expect("each op that keeps a stride has a vector form")
            }
            _ => self.vectors[&value],
        }
    }

    /// The scalar or the vector, whichever is always computed.
    pub(super) fn form(&self, ir: &mut Rewriter, value: Value, like: Value) -> Value {
        if self.shapes.of(like).is_vector() { self.vector(ir, value) } else { self.scalar(value) }
    }

    pub(super) fn define(&mut self, ir: &mut Rewriter, value: Value, form: Value, mask: Value) {
        let shape = self.shapes.of(value);
        if !shape.is_vector() {
            return self.scalars.map_value(value, form);
        }
        self.vectors.insert(value, form);
        if let Shape::Perhaps(stride) = shape {
            let (frozen, zero, ty) = (same(ir, "freeze", &[form]), ir.i32(0), ir.ty(value));
            let first = self.lanes.lane(ir, frozen, zero, ty);
            let expected = self.lanes.ramp(ir, first, stride);
            let differs = self.lanes.compare(ir, "ne", frozen, expected);
            let differs = self.lanes.narrow(ir, mask, differs);
            let bits = self.lanes.bits(ir, differs);
            self.scalars.map_value(value, first);
            self.holds.insert(value, ir.compare("eq", bits, 0));
        }
    }

    /// At least one lane of `mask` is active.
    pub(super) fn widen(&mut self, ir: &mut Rewriter, op: Op, mask: Value) {
        ir.use_loc(ir.loc(op).clone());
        let shape = ir.results(op).first().map(|&result| self.shapes.of(result));
        let is_uniform = |&operand: &Value| self.shapes.of(operand) == Shape::UNIFORM;
        let once_is_enough =
            [&llvm::STORE, &kern::FENCE, &kern::SLEEP].contains(&ir.def(op)) && ir.operands(op).iter().all(is_uniform);
        match shape {
            _ if once_is_enough => _ = ir.copy_op(op, &mut self.scalars),
            Some(Shape::UNIFORM) if ir.operands(op).iter().all(is_uniform) => _ = ir.copy_op(op, &mut self.scalars),
            Some(shape) if !shape.is_vector() => self.follow_first_lane(ir, op),
            _ if ir.is(op, &llvm::STORE) => self.store(ir, op, mask),
            _ => {
                let results = match self.elementwise(ir, op) {
                    Some(vector) => vec![vector],
                    None if ir.is(op, &llvm::LOAD) && ir.attr(op, "ordering").is_none() => {
                        vec![self.load(ir, op, mask)]
                    }
                    None => self.lane_by_lane(ir, op, mask),
                };
                for (result, vector) in ir.results(op).to_vec().into_iter().zip(results) {
                    self.define(ir, result, vector, mask);
                }
            }
        }
    }

    /// The first lane may be idle, so nothing is promised about overflow.
    fn follow_first_lane(&mut self, ir: &mut Rewriter, op: Op) {
        let (result, mut operands) = (ir.result(op), ir.operands(op).to_vec());
        let own = if self.shapes.guess(result) == Some(Guess::NotNegative) {
            operands.drain(..2);
            self.scalars.map_value(result, self.scalar(operands[0]));
            Some(self.stays_within(ir, operands[0], 0, i64::MAX))
        } else {
            let copy = ir.copy_op(op, &mut self.scalars);
            ir.remove_attr(copy, "overflowFlags");
            if ir.is(op, &llvm::GEP) {
                ir.set_attr(copy, "noWrapFlags", Attr::int(0, Type::I32));
            }
            match (ir.def(op).name, ir.int_attr(op, USUAL_STRIDE)) {
                ("arith.extsi" | "arith.extui", _) if self.shapes.is_small(operands[0]) => None,
                ("arith.extsi", _) => Some(self.stays_within(ir, operands[0], i32::MIN.into(), i32::MAX.into())),
                ("arith.extui", _) => Some(self.stays_within(ir, operands[0], 0, i32::MAX.into())),
                (_, Some(usual))
                    if operands.iter().all(|&it| ir.constant(it).is_none())
                        && self.shapes.of(operands[0]).stride() != Some(0) =>
                {
                    Some(ir.compare("eq", self.scalar(operands[1]), usual))
                }
                _ => None,
            }
        };
        let conditions: Vec<Value> =
            operands.iter().filter_map(|operand| self.holds.get(operand).copied()).chain(own).collect();
        if let Some(all) = conditions.into_iter().reduce(|all, next| ir.create(&arith::ANDI, [all, next])) {
            self.holds.insert(result, all);
        } else if matches!(self.shapes.of(result), Shape::Likely(..)) {
            self.holds.insert(result, arith::int(ir, 1, Type::I1));
        }
    }

    /// Whether all lanes of a value with a stride lie between these bounds.
    fn stays_within(&self, ir: &mut Rewriter, value: Value, least: i64, most: i64) -> Value {
        let reach = self.shapes.of(value).stride().unwrap_or(0) * i64::from(self.lanes.0 - 1);
        let first = self.scalar(value);
        let both = [ir.compare("sge", first, least - reach.min(0)), ir.compare("sle", first, most - reach.max(0))];
        ir.create(&arith::ANDI, both)
    }

    /// The op on vectors, if LLVM has it so.
    fn elementwise(&self, ir: &mut Rewriter, op: Op) -> Option<Value> {
        let (def, operands) = (ir.def(op), ir.operands(op).to_vec());
        let ty = self.lanes.of(ir.ty(*ir.results(op).first()?));
        let vectors = |ir: &mut Rewriter| operands.iter().map(|&operand| self.vector(ir, operand)).collect::<Vec<_>>();
        if def == &llvm::GEP && operands.len() == 2 {
            let base = if self.shapes.of(operands[0]) == Shape::UNIFORM {
                self.scalar(operands[0])
            } else {
                self.vector(ir, operands[0])
            };
            let (indices, element) = (self.vector(ir, operands[1]), ir.attr(op, "elem_type")?.as_type()?);
            let addresses = ir.element(base, indices, element, false);
            ir.set_type(addresses, ty);
            return Some(addresses);
        }
        if let Some((name, takes_flag)) = exact_intrinsic(def) {
            let mut arguments = vectors(ir);
            arguments.extend(takes_flag.then(|| ir.zero(Type::I1)));
            return Some(ir.intrinsic_value(name, &arguments, ty));
        }
        let name = match def.name.split_once('.')? {
            ("arith", name) => TWINS.iter().find(|twin| twin.0 == name)?.1,
            ("llvm", name @ ("ptrtoint" | "inttoptr")) => name,
            _ => return None,
        };
        let (arguments, predicate) = (vectors(ir), ir.attr(op, "predicate").cloned());
        let flags = ir.attr(op, "fastmath").filter(|_| !matches!(name, "fpext" | "fptrunc"));
        let flags = flags.map(|flags| Attr::opaque(flags.to_string().replace("#arith", "#llvm")));
        let properties = [("predicate", predicate), ("fastmathFlags", flags)].into_iter();
        let properties = properties.filter_map(|(name, value)| Some((name, value?)));
        Some(
            properties
                .fold(llvm_op(ir, name, &arguments), |op, (name, value)| op.property(name, value))
                .result(ty)
                .value(),
        )
    }

    /// Runs the op for each active lane in turn, the first first.
    fn lane_by_lane(&self, ir: &mut Rewriter, op: Op, mask: Value) -> Vec<Value> {
        let (lanes, operands, types) = (self.lanes, ir.operands(op).to_vec(), ir.types(ir.results(op)));
        let stored = |ty| if ty == Type::I1 { Type::I8 } else { ty };
        let room = |ir: &mut Rewriter, ty| ir.alloca(size_of(ty) * u64::from(lanes.0), 64);
        let outputs: Vec<Value> = types.iter().map(|&ty| room(ir, ty)).collect();
        // Memory is the quickest way to a lane whose number is not a constant.
        let spill = |ir: &mut Rewriter, operand: Value| {
            let (ty, mut vector) = (ir.ty(operand), self.vector(ir, operand));
            if ty == Type::I1 {
                vector = llvm_op(ir, "zext", &[vector]).result(lanes.of(Type::I8)).value();
            }
            let address = room(ir, ty);
            let store = ir.store(vector, address);
            ir.set_attr(store, "alignment", 64);
            address
        };
        let inputs: Vec<_> =
            operands.iter().map(|&it| (self.shapes.of(it) != Shape::UNIFORM).then(|| spill(ir, it))).collect();
        let active = lanes.bits(ir, mask);
        let (active, done, each) = (ir.bits(active, Type::I64), ir.new_block(&[]), ir.new_block(&[Type::I64]));
        cf::br(ir, each, &[active]);

        let waiting = ir.arguments(each)[0];
        let is_not_zero = arith::int(ir.at_end(each), 1, Type::I1);
        let lane = ir.intrinsic_value("llvm.cttz", &[waiting, is_not_zero], Type::I64);
        let mut mapping = Mapping::default();
        for (&operand, input) in operands.iter().zip(inputs) {
            let ty = ir.ty(operand);
            let value = input.map_or(self.scalar(operand), |input| {
                let address = ir.element(input, lane, stored(ty), true);
                let value = ir.load(address, stored(ty));
                ir.cast(&arith::TRUNCI, value, ty)
            });
            mapping.map_value(operand, value);
        }
        let copy = ir.copy_op(op, &mut mapping);
        for ((result, &output), &ty) in ir.results(copy).to_vec().into_iter().zip(&outputs).zip(&types) {
            let (value, address) =
                (ir.cast(&arith::EXTUI, result, stored(ty)), ir.element(output, lane, stored(ty), true));
            ir.store(value, address);
        }
        let below = ir.with_constant(&arith::SUBI, waiting, 1);
        let rest = ir.create(&arith::ANDI, [waiting, below]);
        let more = ir.compare("ne", rest, 0);
        cf::cond_br(ir, more, (each, &[rest]), (done, &[]));

        ir.at_end(done);
        let read = |(output, ty)| {
            let vector =
                ir.build(&llvm::LOAD).operands([output]).attr("alignment", 64).result(lanes.of(stored(ty))).value();
            if ty == Type::I1 { llvm_op(ir, "trunc", &[vector]).result(lanes.of(ty)).value() } else { vector }
        };
        outputs.into_iter().zip(types).map(read).collect()
    }
}
