//! Masks and arrays of indices, where they take a new array: to read through them, or to store from a copy.

use std::ops::Range;

use keelback_dialects::{Const, Ty};
use keelback_ir::{Result, Value};

use super::formula::Term;
use super::{array_type, plain_parts};
use crate::builtins::{Builtins, Emitter, Val, kind, refuse, types};

pub(super) fn define(builtins: &mut Builtins) {
    builtins.add_each("*.nonzero(a)", "numpy array", |em, call| match call[0].as_array() {
        Some(array) if array.rank > 0 => em.nonzero(&call[0]).map(Val::tuple),
        _ => Err(call.mismatch("an array")),
    });
    builtins.add("numpy.flatnonzero(a)", |em, call| match call[0].as_array() {
        Some(_) => em.library("making.positions", [Val::object(kind::FLAT, call.to_vec())]),
        None => Err(call.mismatch("an array")),
    });
}

fn is_mask(item: &Val) -> bool {
    item.as_array().is_some_and(|array| array.dtype == Ty::BOOL && array.rank > 0)
}

fn whole() -> Val {
    Val::object(kind::SLICE, [Val::none(), Val::none(), Val::none()])
}

impl Emitter<'_, '_> {
    /// For each axis, the indices of the elements that are true.
    fn nonzero(&self, array: &Val) -> Result<Vec<Val>> {
        let (flat, shape) = (self.builtin("numpy.flatnonzero", [array.clone()])?, self.shape(array));
        if shape.len() == 1 {
            return Ok(vec![flat]);
        }
        let index = |at: &[Value], axis: usize| Ok(Val::i64(self.unravel(self.load(&flat, at)?.value(), &shape)[axis]));
        (0..shape.len()).map(|axis| self.tabulate(&self.shape(&flat), |at| index(at, axis))).collect()
    }

    /// The items of an index, one for each axis or `None`, with arrays of indices in place of masks.
    fn spell_out(&self, array: &Val, index: &Val) -> Result<Vec<Val>> {
        let given = index.items_or_self().iter().map(|item| self.at_run_time(item)).collect::<Result<Vec<_>>>()?;
        let is_ellipsis = |item: &Val| item.as_const() == Some(&Const::Ellipsis);
        let width = |item: &Val| match is_mask(item) {
            true => array_type(item).rank,
            false => usize::from(!item.is_none() && !is_ellipsis(item)),
        };
        let spare = array_type(array).rank.checked_sub(given.iter().map(width).sum());
        let Some(mut spare) = spare.filter(|_| given.iter().filter(|item| is_ellipsis(item)).count() < 2) else {
            return refuse(format!("too many indices for {}", array.ty()));
        };
        let mut items: Vec<Val> = vec![];
        for item in given {
            if is_mask(&item) {
                let first = items.iter().filter(|item| !item.is_none()).count();
                for (axis, extent) in (first..).zip(self.shape(&item)) {
                    let differs = self.compare("ne", extent, self.extent(array, axis));
                    self.raise_if(differs, "IndexError", "the mask does not match the shape of the array");
                }
                items.extend(self.nonzero(&item)?);
            } else if is_ellipsis(&item) {
                items.extend(vec![whole(); std::mem::take(&mut spare)]);
            } else {
                items.push(item);
            }
        }
        items.extend(vec![whole(); spare]);
        Ok(items)
    }

    /// The arrays and integers of an index broadcast to axes that take their place if they stand together, and else come first.
    fn selection(&self, array: &Val, index: &Val) -> Result<Selection> {
        let picks = |item: &Val| types::general(item.ty()).as_array().is_some() || item.scalar().is_some();
        let written: Vec<bool> = index.items_or_self().iter().map(picks).collect();
        let stand_together = written.chunk_by(|a, b| a == b).filter(|run| run[0]).count() == 1;
        let items = self.spell_out(array, index)?;
        let view =
            self.view_at(array, &Val::tuple(items.iter().map(|it| if picks(it) { whole() } else { it.clone() })))?;
        let terms: Vec<Option<Term>> = items.iter().map(|item| picks(item).then(|| self.term(item))).collect();
        let picked = self.common_shape(terms.iter().flatten().map(Term::shape))?;
        let first = items.iter().position(picks).filter(|_| stand_together).unwrap_or(0);
        let kept = self.shape(&view).into_iter().zip(&terms).filter(|(_, term)| term.is_none());
        let mut shape: Vec<Value> = kept.map(|(extent, _)| extent).collect();
        shape.splice(first..first, picked.iter().copied());
        Ok(Selection { view, terms, shape, picked: first..first + picked.len() })
    }

    /// `array[index]`, where the index holds an array.
    pub(super) fn gather(&self, array: &Val, index: &Val) -> Result<Val> {
        let selection = self.selection(array, index)?;
        let (dtype, element) =
            (&array_type(array).dtype, |at: &[Value]| self.load(&selection.view, &selection.locate(self, at)?));
        if plain_parts(dtype).is_ok() || selection.shape.is_empty() {
            return self.tabulate(&selection.shape, element);
        }
        let made = self.allocate(dtype.clone(), &selection.shape, false)?;
        self.fill(&made, &selection.shape, element).map(|()| made)
    }

    /// `array[index] = value`, where the index holds an array. It works from copies, as either may overlap the target.
    pub(super) fn scatter_copies(&self, array: &Val, index: &Val, value: &Val) -> Result<()> {
        let copied = |val: &Val, is_copied: bool| if is_copied { self.array_of(val, None) } else { Ok(val.clone()) };
        let is_array = |val: &Val| types::general(val.ty()).as_array().is_some();
        let items = index.items_or_self().into_iter().map(|item| copied(&item, is_array(&item) && !is_mask(&item)));
        let selection = self.selection(array, &Val::tuple(items.collect::<Result<Vec<_>>>()?))?;
        let source = self.term(&copied(value, is_array(value) || value.ty().items().is_some())?);
        self.forget_formulas();
        self.require_fit(source.shape(), &selection.shape);
        self.for_each_index(&selection.shape, |at| {
            self.store(&selection.view, &selection.locate(self, at)?, &self.element(&source, at, &selection.shape)?)
        })
    }
}

/// The elements that an index with arrays names.
struct Selection {
    /// The array, with the slices of the index applied.
    view: Val,
    /// For each axis of the view, the indices along it, unless it is sliced.
    terms: Vec<Option<Term>>,
    shape: Vec<Value>,
    /// The axes of `shape` that the terms run along.
    picked: Range<usize>,
}

impl Selection {
    /// The indices in the view of the element `at`.
    fn locate(&self, em: &Emitter, at: &[Value]) -> Result<Vec<Value>> {
        let (within, shape) = (&at[self.picked.clone()], &self.shape[self.picked.clone()]);
        let mut kept = [&at[..self.picked.start], &at[self.picked.end..]].concat();
        let along = |(axis, term): (usize, &Option<Term>)| match term {
            Some(term) => em.position(&em.element(term, within, shape)?, || em.extent(&self.view, axis)),
            None => Ok(kept.remove(0)),
        };
        self.terms.iter().enumerate().map(along).collect()
    }
}
