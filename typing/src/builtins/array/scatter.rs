//! Stores through a mask or an array of positions.

use keelback_dialects::Ty;
use keelback_ir::{Result, Value};

use super::array_type;
use crate::builtins::{Emitter, Val, types};

/// `array[items]`, where the item `at` is `list`: an array of positions, or a mask.
struct Targets<'v> {
    array: &'v Val,
    items: &'v [Val],
    at: usize,
    list: &'v Val,
}

impl Targets<'_> {
    fn is_mask(&self) -> bool {
        array_type(self.list).dtype == Ty::BOOL
    }

    /// Runs `visit` on each place in the list that selects something, with the plain index that it stands for.
    fn for_each(&self, em: &Emitter, visit: impl Fn(&[Value], &Val) -> Result<()>) -> Result<()> {
        em.for_each_index(&em.shape(self.list), |place| {
            let entry = em.load(self.list, place)?;
            let select = |positions: &[Val]| {
                visit(place, &Val::tuple([&self.items[..self.at], positions, &self.items[self.at + 1..]].concat()))
            };
            if self.is_mask() {
                em.branch(entry.value(), || select(&Vec::from_iter(place.iter().copied().map(Val::i64))), || Ok(()))
            } else {
                select(&[entry])
            }
        })
    }

    /// Raises if a store would change an entry of the list that is still to be read, as all are if `is_reread`.
    fn protect_list(&self, em: &Emitter, is_reread: Value) -> Result<()> {
        if self.is_mask() && self.list.parts() == self.array.parts() {
            return Ok(());
        }
        let shape = em.shape(self.list);
        let position = |place: &[Value]| {
            place.iter().zip(&shape).fold(em.i64(0), |sum, (&index, &extent)| em.add(em.mul(sum, extent), index))
        };
        let check = |place: &[Value], index: &Val| {
            let target = em.view_at(self.array, index)?;
            em.for_each_index(&shape, |other| {
                let entry = em.view_at(self.list, &Val::tuple(other.iter().copied().map(Val::i64)))?;
                let is_needed = em.any([is_reread, em.compare("sgt", position(other), position(place))]);
                let is_lost = em.all([is_needed, em.overlaps(&target, &entry)]);
                em.raise_if(is_lost, "ValueError", "the store would change its own index, which needs a copy");
                Ok(())
            })
        };
        em.branch(em.overlaps(self.array, self.list), || self.for_each(em, check), || Ok(()))
    }
}

impl Emitter<'_, '_> {
    /// `array[items] = value`, where the item `at` is an array of positions or a mask. As in NumPy, the value is read
    /// as it was before, though it may overlap the array.
    pub(super) fn set_at_each(&self, array: &Val, items: &[Val], at: usize, value: &Val) -> Result<()> {
        let list = &self.at_run_time(&items[at])?;
        let targets = Targets { array, items, at, list };
        if value.ty().items().is_none() && types::general(value.ty()).as_array().is_none() {
            let value = &self.at_run_time(value)?;
            targets.protect_list(self, self.bool(false))?;
            return targets.for_each(self, |_, index| self.set_in_array(array, index, value));
        }
        if targets.is_mask() || (array_type(array).rank, array_type(list).rank) != (1, 1) {
            return self.scatter_copies(array, &Val::tuple(items.to_vec()), value);
        }
        let value = &self.at_run_time(value)?;
        let count = self.index(&self.length(value)?)?;
        let repeats = self.compare("eq", count, self.i64(1));
        let fits = self.any([repeats, self.compare("eq", count, self.extent(list, 0))]);
        self.raise_if(self.not(fits), "ValueError", "the values and their positions differ in number");
        let in_order = || {
            targets.for_each(self, |place, index| {
                self.set_in_array(array, index, &self.item_at(value, self.select(repeats, self.i64(0), place[0]))?)
            })
        };
        let Some(source) = value.as_array().filter(|source| source.rank == 1) else {
            return targets.protect_list(self, self.bool(false)).and_then(|()| in_order());
        };
        let is_tangled = self.overlaps(array, value);
        targets.protect_list(self, is_tangled)?;
        let untangle = || {
            let spread = self.broadcast(value, &self.shape(list))?;
            let operands =
                [array.clone(), list.clone(), spread.clone(), self.placement(array), self.placement(&spread)];
            let is_safe = self.library("overlap.can_scatter_in_order", operands.clone())?;
            let is_safe = self.cast(&is_safe, &Ty::BOOL)?.value();
            if source.dtype == array_type(array).dtype && !matches!(source.dtype, Ty::Record(_) | Ty::Chars { .. }) {
                return self.branch(is_safe, in_order, || self.library("overlap.scatter", operands).map(drop));
            }
            let message = "the source and its target overlap in a way that needs a copy";
            self.raise_if(self.not(is_safe), "ValueError", message);
            in_order()
        };
        self.branch(is_tangled, untangle, in_order)
    }
}
