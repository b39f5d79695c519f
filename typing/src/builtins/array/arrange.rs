//! Joining arrays, and taking them in another order.

use keelback_dialects::{Layout, Scalar, arith};
use keelback_ir::Result;

use super::formula::Term;
use super::reduce::axes_of;
use super::{array_type, element_scalar};
use crate::builtins::{Builtins, Call, Emitter, Val, kind};

pub(super) fn define(builtins: &mut Builtins) {
    builtins.add_each("numpy.*(arrays, axis=0)", "concatenate stack", |em, call| {
        let parts = each(&call[0].members(), |part| em.as_operand(part))?;
        match call.name() {
            "stack" => {
                let stacked = em.array_of(&Val::tuple(parts), None)?;
                let mut order: Vec<usize> = (1..array_type(&stacked).rank).collect();
                order.insert(one_axis(call, &stacked, &call[1])?, 0);
                if order[0] == 0 { Ok(stacked) } else { em.array_of(&em.lane(&stacked, &order, &[]), None) }
            }
            _ => concatenate(em, call, &parts, &call[1]),
        }
    });
    builtins.add("numpy.append(arr, values, axis=None)", |em, call| concatenate(em, call, &call[..2], &call[2]));
    builtins.add_each("numpy.*(tup)", "hstack vstack", |em, call| {
        let least = if call.name() == "hstack" { 1 } else { 2 };
        let parts = each(&call[0].members(), |part| {
            let part = em.builtin("numpy.asarray", [part.clone()])?;
            em.view_at(&part, &Val::tuple(vec![Val::none(); least - array_type(&part).rank.min(least)]))
        })?;
        let has_columns = least == 1 && parts.first().is_some_and(|first| array_type(first).rank > 1);
        concatenate(em, call, &parts, &Val::int(has_columns.into()))
    });
    builtins.add_each("*.take(a, indices, axis=None)", "numpy array", |em, call| {
        let (array, axis) = em.lanes(call, &call[2])?;
        em.index_array(&array, &along(axis, em.as_operand(&call[1])?))
    });
    builtins.add("numpy.flip(m, axis=None)", |em, call| {
        let array = em.array_in(call)?;
        let all = 0..array_type(&array).rank;
        let axes = if call[1].is_none() { all.clone().collect() } else { axes_of(&array, &call[1])? };
        em.view_at(&array, &Val::tuple(all.map(|axis| slice([None, None, axes.contains(&axis).then_some(-1)]))))
    });
    builtins.add("numpy.diff(a, *rest, axis=-1)", |em, call| {
        if !call[1].members().is_empty() {
            return Err(call.mismatch("an array, and an axis by keyword"));
        }
        let (array, axis) = em.lanes(call, &call[2])?;
        let ends =
            [[Some(1), None, None], [None, Some(-1), None]].map(|it| em.view_at(&array, &along(axis, slice(it))));
        let ufunc = if element_scalar(&array) == Some(Scalar::Bool) { "numpy.not_equal" } else { "numpy.subtract" };
        em.builtin(ufunc, ends.into_iter().collect::<Result<Vec<_>>>()?)
    });
    builtins.add_each("*.diagonal(a)", "numpy array", |em, call| {
        let ty = call[0].as_array().filter(|array| array.rank == 2).ok_or_else(|| call.mismatch("a matrix"))?;
        let (extent, strides) = (em.op(&arith::MINSI, em.shape(&call[0])), em.strides(&call[0]));
        let ty = ty.view(ty.dtype.clone(), 1, Layout::A).readonly(true);
        Ok(em.view(ty, em.data(&call[0]), &[extent], &[em.add(strides[0], strides[1])]))
    });
}

fn each(parts: &[Val], change: impl Fn(&Val) -> Result<Val>) -> Result<Vec<Val>> {
    parts.iter().map(change).collect()
}

fn slice(bounds: [Option<i64>; 3]) -> Val {
    Val::object(kind::SLICE, bounds.map(|bound| bound.map_or(Val::none(), Val::int)))
}

/// An index that leaves the axes before `axis` whole.
fn along(axis: usize, item: Val) -> Val {
    Val::tuple([vec![slice([None; 3]); axis], vec![item]].concat())
}

fn one_axis(call: &Call, array: &Val, axis: &Val) -> Result<usize> {
    if let [only] = axes_of(array, axis)?[..] { Ok(only) } else { Err(call.mismatch("arrays and one axis")) }
}

/// `None` as the axis flattens the parts.
fn concatenate(em: &Emitter, call: &Call, parts: &[Val], axis: &Val) -> Result<Val> {
    let rank = |part: &Val| part.as_array().map_or(0, |array| array.rank);
    let parts = each(parts, |part| match em.builtin("numpy.asarray", [part.clone()])? {
        part if axis.is_none() && rank(&part) != 1 => em.flattened(&part),
        part => Ok(part),
    })?;
    let dtype = parts.iter().map(element_scalar).reduce(|a, b| Some(a?.promote(b?))).flatten();
    let dtype = dtype.filter(|_| parts.iter().all(|part| rank(part) > 0 && rank(part) == rank(&parts[0])));
    let dtype = dtype.ok_or_else(|| call.mismatch("a tuple of arrays of numbers, all of one rank"))?;
    let axis = if axis.is_none() { 0 } else { one_axis(call, &parts[0], axis)? };
    let terms: Vec<Term> = parts.iter().map(|part| em.term(part)).collect();
    let (mut shape, mut starts) = (terms[0].shape().to_vec(), vec![em.i64(0)]);
    for own in terms[1..].iter().map(Term::shape) {
        starts.push(shape[axis]);
        for (at, extent) in shape.iter_mut().enumerate() {
            *extent = match at == axis {
                true => em.add(*extent, own[at]),
                false => em.common_extent(*extent, own[at], false, "the arrays must match along their other axes")?,
            };
        }
    }
    let array = em.allocate(dtype.into(), &shape, false)?;
    for (term, start) in terms.iter().zip(starts) {
        em.for_each_index(term.shape(), |at| {
            let mut place = at.to_vec();
            place[axis] = em.add(start, at[axis]);
            em.store(&array, &place, &em.element(term, at, term.shape())?)
        })?;
    }
    Ok(array)
}
