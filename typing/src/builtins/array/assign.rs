//! Writing to every element of a view: `a[1:] = b`, `a += 1` and ufuncs with an output.

use keelback_dialects::{Layout, Ty, arith, kern};
use keelback_ir::{Result, Value};

use super::formula::Term;
use super::overlap::{Formula, Store};
use super::{array_type, writable};
use crate::builtins::{Emitter, Val, refuse};

const MISMATCH: &str = "cannot broadcast the source array to the shape of its target";

impl Emitter<'_, '_> {
    /// Stores a scalar, a tuple or an array to all of `target`, with NumPy's broadcasting.
    pub(in crate::builtins) fn assign(&self, target: &Val, value: &Val) -> Result<()> {
        let (ty, value) = (writable(target)?, &self.present(value));
        let depth = std::iter::successors(Some(value.ty()), |ty| ty.items()?.first()).count() - 1;
        let depth =
            depth.max(value.ty().items().map_or(0, |_| 1)).saturating_sub(matches!(ty.dtype, Ty::Record(_)).into());
        match depth {
            _ if ty.rank == 0 => self.store(target, &[], value),
            0 if value.ty().items().is_some() => {
                self.for_each_index(&self.shape(target), |index| self.store(target, index, value))
            }
            // `a[i:j] += x` ends by storing the view in itself. Passes see that, and drop the code for views that overlap.
            0 if value.as_array().is_some_and(|own| own.dtype == ty.dtype) && !self.term(value).is_formula() => {
                let may_overlap = self.op(&kern::MAY_OVERLAP, [target.value(), value.value()]);
                let is_itself = self.all([may_overlap, self.is_same_view(target, value)]);
                self.branch(is_itself, || Ok(()), || self.elementwise(target, &[self.at_run_time(value)?], None))
            }
            0 => self.elementwise(target, &[self.at_run_time(value)?], None),
            _ => self.assign_tuple(target, value, depth),
        }
    }

    /// `depth` tuples, one inside another, run along the last axes.
    fn assign_tuple(&self, target: &Val, tuple: &Val, depth: usize) -> Result<()> {
        let row = |position| self.item_view(target, position);
        let (items, extent) = (tuple.members(), self.extent(target, 0));
        let holds_rows =
            items.first().is_some_and(|item| item.as_array().is_some_and(|it| it.rank + 1 == array_type(target).rank));
        if depth < array_type(target).rank && !holds_rows {
            return self.for_each_index(&[extent], |index| self.assign(&row(index[0]), tuple));
        }
        if let [only] = &items[..] {
            return self.for_each_index(&[extent], |index| self.assign(&row(index[0]), only));
        }
        self.raise_if(self.compare("ne", extent, self.i64(items.len() as i64)), "ValueError", MISMATCH);
        items.iter().enumerate().try_for_each(|(position, item)| self.assign(&row(self.i64(position as i64)), item))
    }

    /// `array[position, ...]`
    fn item_view(&self, array: &Val, position: Value) -> Val {
        let ty = array_type(array);
        let mut first = vec![self.i64(0); ty.rank];
        first[0] = position;
        let row = ty.view(ty.dtype.clone(), ty.rank - 1, if ty.layout == Layout::C { Layout::C } else { Layout::A });
        self.view(row, self.address(array, &first, []), &self.shape(array)[1..], &self.strides(array)[1..])
    }

    pub(in crate::builtins) fn update_in_place(&self, operator: &str, array: &Val, operand: &Val) -> Result<Val> {
        self.elementwise(
            array,
            &[array.clone(), self.as_operand(operand)?],
            Some(&|operands| self.builtin(operator, operands)),
        )?;
        Ok(array.clone())
    }

    /// Sets each element of `out` to `compute` of the inputs there, or to the only input. As in NumPy, the inputs are read as they were
    /// before, though `out` may overlap them.
    pub(in crate::builtins) fn elementwise(&self, out: &Val, inputs: &[Val], compute: Option<Formula>) -> Result<()> {
        let terms: Vec<Term> = inputs.iter().map(|input| self.term(input)).collect();
        self.forget_formulas();
        if !terms.iter().any(Term::is_formula) || array_type(out).rank == 0 {
            return self.elementwise_from_memory(out, inputs, compute);
        }
        let shape = self.shape(out);
        for own in terms.iter().map(Term::shape) {
            self.require_fit(own, &shape);
        }
        let arrays: Vec<Val> = terms.iter().flat_map(Term::arrays).collect();
        let reorders = terms.iter().any(Term::reorders);
        let is_tangled = |array: &Val| match reorders {
            true => self.overlaps(out, array),
            false => self.all([self.overlaps(out, array), self.not(self.is_same_view(out, array))]),
        };
        let by_way_of_memory = || {
            let inputs = terms.iter().map(|term| self.evaluate(term)).collect::<Result<Vec<_>>>()?;
            self.elementwise_from_memory(out, &inputs, compute)
        };
        let element = |index: &[Value]| {
            let operands = terms.iter().map(|term| self.element(term, index, &shape)).collect::<Result<Vec<_>>>()?;
            compute.map_or(Ok(operands[0].clone()), |compute| compute(&operands))
        };
        self.branch(self.any(arrays.iter().map(is_tangled)), by_way_of_memory, || self.fill(out, &shape, element))
    }

    /// Whether each index means the same bytes in both.
    fn is_same_view(&self, a: &Val, b: &Val) -> Value {
        let [first, second] = [a, b].map(array_type);
        if (first.rank, first.item_size()) != (second.rank, second.item_size()) {
            return self.bool(false);
        }
        let describe = |array| [vec![self.address_of(array)], self.shape(array), self.strides(array)].concat();
        self.all(describe(a).into_iter().zip(describe(b)).map(|(a, b)| self.compare("eq", a, b)))
    }

    /// Raises unless one shape broadcasts to the other.
    pub(super) fn require_fit(&self, own: &[Value], shape: &[Value]) {
        let wanted = shape.iter().rev().copied().chain(std::iter::repeat(self.i64(1)));
        let fits = |(&own, wanted)| self.any([self.compare("eq", own, self.i64(1)), self.compare("eq", own, wanted)]);
        self.raise_if(self.not(self.all(own.iter().rev().zip(wanted).map(fits))), "ValueError", MISMATCH);
    }

    fn elementwise_from_memory(&self, out: &Val, inputs: &[Val], compute: Option<Formula>) -> Result<()> {
        let store = Store::new(self, out, inputs, compute)?;
        if store.sources().next().is_none() {
            return store.run(self);
        }
        let overlaps = self.any(store.sources().map(|at| self.overlaps(out, &store.inputs[at])));
        self.branch(overlaps, || store.run_overlapping(self, inputs), || store.run(self))
    }

    /// A view of `array` with that shape, which repeats it along axes of extent 1.
    pub(super) fn broadcast(&self, array: &Val, shape: &[Value]) -> Result<Val> {
        let (ty, one, zero) = (array_type(array), self.i64(1), self.i64(0));
        if ty.rank > shape.len() && shape.is_empty() {
            return refuse(format!("cannot store {} in one element", array.ty()));
        }
        let (own, own_strides) = (self.shape(array), self.strides(array));
        let mut strides = vec![zero; shape.len()];
        let mut fits = vec![];
        for (back, (&extent, &stride)) in own.iter().zip(&own_strides).rev().enumerate() {
            let repeats = self.compare("eq", extent, one);
            match shape.len().checked_sub(back + 1) {
                Some(axis) => {
                    fits.push(self.any([repeats, self.compare("eq", extent, shape[axis])]));
                    strides[axis] = self.select(repeats, zero, stride);
                }
                None => fits.push(repeats),
            }
        }
        self.raise_if(self.not(self.all(fits)), "ValueError", MISMATCH);
        Ok(self.view(ty.view(ty.dtype.clone(), shape.len(), Layout::A), self.data(array), shape, &strides))
    }

    /// Where the elements lie: the first one's address, the size of one, and the strides.
    pub(super) fn placement(&self, array: &Val) -> Val {
        let strides = Val::tuple(self.strides(array).into_iter().map(Val::i64));
        Val::tuple([
            Val::i64(self.address_of(array)),
            Val::i64(self.i64(array_type(array).item_size() as i64)),
            strides,
        ])
    }

    /// Whether the bytes from each array's lowest element to its highest have any in common.
    pub(super) fn overlaps(&self, a: &Val, b: &Val) -> Value {
        let bounds = |array: &Val| {
            let mut bounds = [self.address_of(array); 2];
            for (extent, stride) in self.shape(array).into_iter().zip(self.strides(array)) {
                let reach = self.mul(self.sub(extent, self.i64(1)), stride);
                bounds[0] = self.add(bounds[0], self.op(&arith::MINSI, [reach, self.i64(0)]));
                bounds[1] = self.add(bounds[1], self.op(&arith::MAXSI, [reach, self.i64(0)]));
            }
            (bounds[0], self.add(bounds[1], self.i64(array_type(array).item_size() as i64)))
        };
        let ((a_low, a_high), (b_low, b_high)) = (bounds(a), bounds(b));
        self.all([
            self.op(&kern::MAY_OVERLAP, [a.value(), b.value()]),
            self.compare("ult", a_low, b_high),
            self.compare("ult", b_low, a_high),
        ])
    }
}
