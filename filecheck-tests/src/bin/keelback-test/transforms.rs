//! Passes that call the public transformations where a test asks for them.

use keelback::prelude::*;

pass! {
    /// Transforms each op whose attribute `test` names a transformation, and warns if that declines. The attribute
    /// `sizes` holds a factor, or the sizes of a tile.
    pub(crate) struct Transform: "test-transform" on Function;
}

impl Pass for Transform {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        for op in ir.walk(function).into_iter().rev() {
            let Some(how) = (!ir.is_erased(op)).then(|| ir.remove_attr(op, "test")).flatten() else { continue };
            let (sizes, loc) = (ir.remove_attr(op, "sizes").unwrap_or(Attr::array([2i64])), ir.loc(op).clone());
            let sizes: Vec<u64> = sizes.as_array().unwrap_or_default().iter().filter_map(Attr::as_unsigned).collect();
            if let Err(why) = apply(ir, cx, op, how.as_str().unwrap_or_default(), &sizes) {
                cx.warn(&loc, why.to_string());
            }
        }
        Ok(())
    }
}

fn apply(ir: &mut Rewriter, cx: &mut Context, op: Op, how: &str, sizes: &[u64]) -> Match {
    match how {
        "peel" => transform::peel(ir, op),
        "unroll" => transform::unroll(ir, cx, op, sizes[0]).map(drop),
        "unroll-fully" => transform::unroll_fully(ir, cx, op),
        "unroll-and-jam" => transform::unroll_and_jam(ir, cx, op, sizes[0]).map(drop),
        "interchange" => transform::interchange(ir, cx, op).map(drop),
        "tile" => transform::tile(ir, cx, op, sizes).map(drop),
        "hoist" => transform::hoist(ir, cx, op).map(drop),
        "promote" => transform::promote(ir, cx, op, &ir.find_all(op, &kern::STORE)),
        "fuse" => {
            let mut later = std::iter::successors(ir.next_op(op), |&it| ir.next_op(it));
            let next = later.find(|&it| ir.has(it, Traits::LOOP)).ok_or("no loop follows")?;
            transform::fuse(ir, cx, op, next)
        }
        _ => decline("there is no such transformation"),
    }
}

pass! {
    /// Takes `test.set` and `test.get` to write and read one variable of type `i64`, and replaces them by values.
    pub(crate) struct UpdateSsa: "test-update-ssa" on Function;
}

impl Pass for UpdateSsa {
    fn run(&self, ir: &mut Rewriter, function: Op, _: &mut Context) -> Result<()> {
        let [sets, gets] = ["test.set", "test.get"]
            .map(|name| Vec::from_iter(ir.walk(function).into_iter().filter(|&op| ir.def(op).name == name)));
        let mut updater = transform::SsaUpdater::new(Type::I64);
        sets.iter().for_each(|&op| updater.define(ir, op, ir.operand(op, 0)));
        let values: Vec<Value> = gets.iter().map(|&op| updater.value_before(ir, op)).collect();
        gets.into_iter().zip(values).rev().for_each(|(op, value)| ir.replace_op(op, [value]));
        sets.into_iter().for_each(|op| ir.erase(op));
        Ok(())
    }
}
