use keelback_dialects::{FunctionOptions, arith, kern};
use keelback_ir::{Attr, Op, Result, Rewriter, Value};

use super::{branch_off, describe, entry_options, extents, is_access, raise};
use crate::{Context, Pass};

crate::pass! {
    /// Makes each access to an array raise an `IndexError` if an index is out of bounds. It acts on the functions marked
    /// `kern.boundscheck`, and on all if the kernel is, or is marked `kern.checked`.
    pub struct CheckBounds: "check-bounds" on Module {
        /// Also checks the index that picks a row or a record. Optimisation may work out such an address and never use it.
        views: bool = true,
    }
}

impl Pass for CheckBounds {
    fn run(&self, ir: &mut Rewriter, root: Op, cx: &mut Context) -> Result<()> {
        let kernel = entry_options(ir);
        for function in ir.functions(root) {
            if !(kernel.checked || kernel.boundscheck || FunctionOptions::read(ir, function).boundscheck) {
                continue;
            }
            // The last first, so that splitting a block moves only the ops up to the next access.
            for op in ir.walk(function).into_iter().rev() {
                if is_access(ir, op) || self.views && ir.is(op, &kern::ADDRESS) {
                    cx.count("accesses checked", check(ir, op).into());
                }
            }
        }
        Ok(())
    }
}

fn check(ir: &mut Rewriter, op: Op) -> bool {
    let indices = kern::indices(ir, op).to_vec();
    let must_exist: Vec<bool> = match ir.attr(op, kern::INDEXED_AXES).and_then(Attr::as_array) {
        Some(axes) => (0..indices.len() as i64).map(|axis| axes.contains(&axis.into())).collect(),
        None => vec![is_access(ir, op); indices.len()],
    };
    if !must_exist.contains(&true) {
        return false;
    }
    let extents = extents(ir.at(op), op);
    let checked = (0..indices.len()).filter(|&axis| must_exist[axis]);
    // Read as unsigned, a negative index is too large as well.
    let outside: Vec<Value> = checked.map(|axis| arith::cmpi(ir, "uge", indices[axis], extents[axis])).collect();
    let is_fault = outside[1..].iter().fold(outside[0], |any, &one| ir.create(&arith::ORI, [any, one]));
    branch_off(ir, op, is_fault);

    let as_written = |&index: &Value| ir.produced_by(index, &kern::WRAP).map_or(index, |wrap| ir.operand(wrap, 0));
    let details: Vec<Value> = indices.iter().map(as_written).chain(extents).collect();
    let (index, array) = describe(ir, op);
    raise(ir, "IndexError", [format!("{index} is out of bounds for {array}")], &details);
    true
}
