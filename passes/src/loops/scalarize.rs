use std::collections::BTreeMap;

use keelback_analysis::Affine;
use keelback_dialects::{arith, kern};
use keelback_ir::{Attr, Module, Op, Result, Rewriter, Traits, Type, Value};
use rustc_hash::FxHashMap;

use super::HoistInvariants;
use crate::generic::tidy;
use crate::places::views;
use crate::transform::SsaUpdater;
use crate::{Context, Pass, Step};

crate::pass! {
    /// Makes a variable of each element of a local array whose indices are all constants, as they are once its loops are
    /// unrolled. The later passes then see array expressions as they would the same code on scalars.
    pub struct ScalarizeLocals: "scalarize-locals" on Function;
}

/// More would not fit in registers.
const MOST_CELLS: usize = 64;

/// One number in a local array, and the loads and stores of it.
struct Cell {
    ty: Type,
    accesses: Vec<Op>,
}

impl Pass for ScalarizeLocals {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        if ir.attr(function, kern::MAKES_ARRAYS).is_none() {
            return Ok(());
        }
        let affine = cx.analysis::<Affine>(ir, function);
        let locals = ir.find_all(function, &kern::LOCAL).into_iter();
        let mut found: Vec<_> = locals.filter_map(|local| Some((local, cells(ir, &affine, local)?))).collect();
        found.retain(|(local, cells)| {
            let rewrite = |ir: &mut Rewriter| {
                cells.iter().for_each(|cell| cell.replace_accesses(ir, *local));
                Ok(())
            };
            ir.attempt("scalarize-local", *local, rewrite).is_ok()
        });
        if found.is_empty() {
            return Ok(());
        }
        cx.count("arrays made variables", found.len());
        tidy(ir, function, cx)?;
        for (local, _) in found {
            if !ir.is_erased(local) && ir.uses(ir.result(local)).is_empty() {
                ir.erase(local);
            }
        }
        cx.run(ir, function, &[Step::of::<HoistInvariants>()].into_iter().collect())
    }
}

/// `None` unless only loads and stores reach the array, and any two reach the same bytes as one type, or none of the same.
fn cells(module: &Module, affine: &Affine, local: Op) -> Option<Vec<Cell>> {
    let (memory, mut cells) = (module.result(local), BTreeMap::new());
    let bytes = |ty: Type| ty.bits().map(|bits| i64::from(bits.div_ceil(8)));
    for op in views(module, memory).into_iter().flat_map(|view| module.users(view)) {
        if module.has(op, Traits::VIEW) || [&kern::DIM, &kern::STRIDE].contains(&module.def(op)) {
            continue;
        }
        let value = match module.is(op, &kern::LOAD) {
            true => module.result(op),
            false => *module.operands(op).last().filter(|_| module.is(op, &kern::STORE))?,
        };
        let (ty, address) = (module.ty(value), affine.address(module, op).filter(|address| address.base == memory)?);
        let start =
            address.offset().as_constant()?.checked_add(module.int_attr(op, "part").unwrap_or(0) * bytes(ty)?)?;
        let cell = cells.entry(start).or_insert(Cell { ty, accesses: vec![] });
        (cell.ty == ty).then(|| cell.accesses.push(op))?;
    }
    let end =
        cells.iter().try_fold(0, |end, (&start, cell)| start.checked_add(bytes(cell.ty)?).filter(|_| start >= end))?;
    (cells.len() <= MOST_CELLS && end <= module.int_attr(local, "size")?).then(|| cells.into_values().collect())
}

impl Cell {
    fn replace_accesses(&self, ir: &mut Rewriter, local: Op) {
        let zero = if let Type::Float(kind) = self.ty { Attr::float(0.0, kind) } else { Attr::int(0, self.ty) };
        let (zero, mut variable) = (arith::constant(ir.at(local), zero), SsaUpdater::new(self.ty));
        variable.define(ir, local, zero);
        let (loads, stores): (Vec<Op>, Vec<Op>) = self.accesses.iter().partition(|&&op| ir.is(op, &kern::LOAD));
        for &store in &stores {
            variable.define(ir, store, *ir.operands(store).last().expect("a store has a value"));
        }
        let found: Vec<Value> = loads.iter().map(|&load| variable.value_before(ir, load)).collect();
        // What one load finds may be another.
        let meant: FxHashMap<Value, Value> = loads.iter().map(|&load| ir.result(load)).zip(found).collect();
        for &load in &loads {
            let chain = std::iter::successors(Some(ir.result(load)), |value| meant.get(value).copied());
            let value = chain.take(meant.len() + 1).last().filter(|value| !meant.contains_key(value));
            ir.replace_op(load, [value.unwrap_or(zero)]);
        }
        stores.into_iter().for_each(|store| ir.erase(store));
    }
}
