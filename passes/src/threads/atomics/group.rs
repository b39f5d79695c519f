//! Atomics that are combined with each other.

use keelback_analysis::{Facts, Quantity, parameter_position};
use keelback_dialects::{Scalar, arith, kern, scf};
use keelback_ir::{Attr, Block, Module, Op, Rewriter, Traits, Type, Value};

use crate::threads::build::{MOST_SHARED, cut, int, scaled, when};

/// Atomics that may be done in any order and grouping.
pub(super) struct Group {
    pub array: Value,
    pub kind: &'static str,
    pub scalar: Scalar,
    pub place: Place,
    pub ops: Vec<Op>,
}

#[derive(PartialEq)]
pub(super) enum Place {
    /// One element, by its indices.
    Element(Vec<i64>),
    /// Any element of an array with these extents.
    Any(Vec<i64>),
    /// Any element, but seldom another than the thread's last.
    Steady,
}

/// The kind of atomic that joins the results of atomics like this one.
pub(super) fn joining_kind(module: &Module, op: Op) -> Option<&'static str> {
    let kind = module.str_attr(op, "kind").filter(|_| module.is(op, &kern::ATOMIC))?;
    ["add", "and", "or", "xor", "max", "min"].into_iter().find(|&it| it == kind || it == "add" && kind == "sub")
}

pub(super) fn constant_indices(module: &Module, op: Op) -> Option<Vec<i64>> {
    kern::indices(module, op).iter().map(|&index| module.constant_int(index)).collect()
}

impl Group {
    pub(super) fn of(module: &Module, facts: &Facts, op: Op) -> Option<Group> {
        let (array, ty) = (module.operand(op, 0), kern::array_of(module, op));
        let scalar = ty.dtype.as_scalar().filter(|it| it.bits() >= 32 && !it.is_complex())?;
        let position = parameter_position(module, array)?;
        let place = match constant_indices(module, op) {
            Some(indices) => Place::Element(indices),
            None => {
                let extent = |axis| facts.range(Quantity::Extent(position, axis)).as_exact();
                let size = |extents: &Vec<i64>| extents.iter().fold(1, |size, &extent| extent.saturating_mul(size));
                let extents = (0..ty.rank).map(extent).collect::<Option<Vec<i64>>>();
                extents.filter(|it| (1..MOST_SHARED).contains(&size(it))).map_or(Place::Steady, Place::Any)
            }
        };
        Some(Group { array, kind: joining_kind(module, op)?, scalar, place, ops: vec![op] })
    }

    pub(super) fn bins(&self) -> i64 {
        if let Place::Any(extents) = &self.place { extents.iter().product() } else { 0 }
    }

    /// The value that changes nothing, not even the sign of a zero.
    pub(super) fn identity(&self, ir: &mut Rewriter) -> Value {
        let (ty, signed) = (self.scalar.ir_type(), self.scalar.is_signed());
        if let Type::Float(float) = ty {
            let number = [("max", f64::NEG_INFINITY), ("min", f64::INFINITY)].into_iter().find(|it| it.0 == self.kind);
            return arith::constant(ir, Attr::float(number.map_or(-0.0, |it| it.1), float));
        }
        let all = keelback_ir::Range::of_type(ty);
        let number = match self.kind {
            "max" if signed => all.least,
            "min" if signed => all.most,
            "min" | "and" => -1,
            _ => 0,
        };
        arith::int(ir, number, ty)
    }

    /// What an atomic of that kind leaves in place of `old`.
    pub(super) fn combine(&self, ir: &mut Rewriter, kind: &str, old: Value, value: Value) -> Value {
        let (is_float, is_signed) = (self.scalar.is_float(), self.scalar.is_signed());
        let def = match kind {
            "max" | "min" if is_float => {
                let replaces = arith::cmpf(ir, if kind == "max" { "olt" } else { "ogt" }, old, value);
                return ir.create(&arith::SELECT, [replaces, value, old]);
            }
            "add" => [&arith::ADDI, &arith::ADDF][usize::from(is_float)],
            "sub" => [&arith::SUBI, &arith::SUBF][usize::from(is_float)],
            "max" => [&arith::MAXUI, &arith::MAXSI][usize::from(is_signed)],
            "min" => [&arith::MINUI, &arith::MINSI][usize::from(is_signed)],
            "and" => &arith::ANDI,
            "or" => &arith::ORI,
            _ => &arith::XORI,
        };
        ir.create(def, [old, value])
    }

    /// The one atomic that is left of a block's. There is none if they came to nothing.
    pub(super) fn flush(&self, ir: &mut Rewriter, indices: &[Value], value: Value) {
        let (identity, bits) = (self.identity(ir), Type::Int(self.scalar.bits()));
        let [ours, nothing] = [value, identity].map(|number| match self.scalar.is_float() {
            true => ir.build(&arith::BITCAST).operands([number]).result(bits).value(),
            false => number,
        });
        let matters = arith::cmpi(ir, "ne", ours, nothing);
        when(ir, matters, &[], |ir| {
            ir.build(&kern::ATOMIC)
                .operands([&[self.array], indices, &[value]].concat())
                .attr("kind", self.kind)
                .create();
            vec![]
        });
    }

    /// What a thread starts with: its partial result, and then the indices of the element if those may change.
    pub(super) fn start(&self, ir: &mut Rewriter) -> Vec<Value> {
        let rank = if self.place == Place::Steady { kern::array_of(ir, self.ops[0]).rank } else { 0 };
        [vec![self.identity(ir)], vec![int(ir, 0); rank]].concat()
    }

    /// Has the atomics in a block update such values instead, and gives what they are at the block's end.
    pub(super) fn accumulate(&self, ir: &mut Rewriter, block: Block, mut values: Vec<Value>) -> Vec<Value> {
        for op in ir.ops(block).collect::<Vec<_>>() {
            if self.ops.contains(&op) {
                let (kind, operand) = (ir.str_attr(op, "kind").unwrap_or_default().to_owned(), ir.operands(op).last());
                let (operand, indices) = (*operand.expect("an atomic has a value"), kern::indices(ir, op).to_vec());
                if self.place == Place::Steady {
                    values = [vec![self.flush_unless_at(ir.at(op), &values, &indices)], indices].concat();
                }
                values[0] = self.combine(ir.at(op), &kind, values[0], operand);
                ir.erase(op);
            } else if ir.is_structured(op) && ir.walk(op).iter().any(|inner| self.ops.contains(inner)) {
                let (is_loop, types) = (ir.has(op, Traits::LOOP), ir.types(&values));
                if is_loop {
                    values.iter().for_each(|&value| ir.append_operand(op, value));
                } else {
                    scf::else_block(ir, op);
                }
                for inner in ir.blocks_of(op).collect::<Vec<_>>() {
                    let first = if is_loop {
                        types.iter().map(|&ty| ir.add_argument(inner, ty)).collect()
                    } else {
                        values.clone()
                    };
                    let (last, end) = (self.accumulate(ir, inner, first), scf::end(ir, inner));
                    last.into_iter().for_each(|value| ir.append_operand(end, value));
                }
                values = types.into_iter().map(|ty| ir.add_result(op, ty)).collect();
            }
        }
        values
    }

    /// Gives the partial result to go on with at these indices.
    fn flush_unless_at(&self, ir: &mut Rewriter, values: &[Value], indices: &[Value]) -> Value {
        let moves = values[1..].iter().zip(indices).fold(arith::constant(ir, false.into()), |any, (&old, &new)| {
            let differs = arith::cmpi(ir, "ne", old, new);
            ir.create(&arith::ORI, [any, differs])
        });
        when(ir, moves, &values[..1], |ir| {
            self.flush(ir, &values[1..], values[0]);
            vec![self.identity(ir)]
        })[0]
    }

    /// Sends the atomics to bins. An index beyond the array goes to a spare bin, rather than beyond shared memory.
    pub(super) fn redirect(&self, ir: &mut Rewriter, extents: &[i64], bins: Value) {
        for &op in &self.ops {
            let (operands, zero) = (ir.operands(op).to_vec(), int(ir.at(op), 0));
            let index =
                operands[1..].iter().zip(extents).fold(zero, |sum, (&index, &extent)| scaled(ir, sum, extent, index));
            let (index, spare) = (cut(ir, index, Type::I32), arith::int(ir, self.bins(), Type::I32));
            let index = ir.create(&arith::MINUI, [index, spare]);
            let index = ir.build(&arith::EXTUI).operands([index]).result(Type::I64).value();
            ir.set_operands(op, &[bins, index, operands[operands.len() - 1]]);
        }
    }
}
