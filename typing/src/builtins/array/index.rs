//! `array[index]`.

use keelback_dialects::{Const, Layout, Ty, arith, kern};
use keelback_ir::{Result, Value};

use super::array_type;
use crate::builtins::{Emitter, Val, kind, records, refuse, types};

/// What one item of an index does.
enum Pick {
    Position(Val),
    Slice([Val; 3]),
    Whole,
    NewAxis,
}

/// An index with one item for each axis that it takes or adds, and whether it means one element.
fn picks(array: &Val, index: &Val) -> Result<(Vec<Pick>, bool)> {
    let (rank, items) = (array_type(array).rank, index.items_or_self());
    let is_ellipsis = |item: &&Val| item.as_const() == Some(&Const::Ellipsis);
    let taken = items.iter().filter(|item| !item.is_none() && !is_ellipsis(item)).count();
    let Some(spare) = rank.checked_sub(taken) else {
        return refuse(format!("too many indices: {} has {rank} dimensions, but {taken} were indexed", array.ty()));
    };
    let ellipses = items.iter().filter(is_ellipsis).count();
    if ellipses > 1 {
        return refuse("an index can only have a single ellipsis ('...')");
    }
    let mut picks = vec![];
    for item in &items {
        match item.open(kind::SLICE) {
            Some(bounds) if bounds.iter().all(Val::is_none) => picks.push(Pick::Whole),
            Some(bounds) => picks.push(Pick::Slice(bounds)),
            None if item.is_none() => picks.push(Pick::NewAxis),
            None if is_ellipsis(&item) => picks.extend((0..spare).map(|_| Pick::Whole)),
            None if item.as_array().is_some_and(|array| array.rank == 0) => picks.push(Pick::Position(item.clone())),
            None if item.as_array().is_some() || matches!(item.as_const(), Some(Const::Array(_))) => {
                return refuse(format!("an array cannot be indexed by {}", item.ty()));
            }
            None => picks.push(Pick::Position(item.clone())),
        }
    }
    picks.extend((0..if ellipses == 0 { spare } else { 0 }).map(|_| Pick::Whole));
    if picks.iter().filter(|pick| !matches!(pick, Pick::Position(_))).count() > keelback_dialects::ArrayTy::MAX_RANK {
        return refuse("the view would have too many dimensions");
    }
    let is_element = ellipses == 0 && picks.iter().all(|pick| matches!(pick, Pick::Position(_)));
    Ok((picks, is_element))
}

/// Whether a view is contiguous if its array is: positions, one slice without a step, then whole axes.
fn stays_contiguous<'p>(slowest_first: impl Iterator<Item = &'p Pick>) -> bool {
    let axes = slowest_first.filter(|pick| !matches!(pick, Pick::NewAxis));
    let mut kept = axes.skip_while(|pick| matches!(pick, Pick::Position(_)));
    let is_dense = |pick: &Pick| {
        if let Pick::Slice([.., step]) = pick { step.is_none() || step.as_int() == Some(1) } else { true }
    };
    kept.next().is_none_or(is_dense) && kept.all(|pick| matches!(pick, Pick::Whole))
}

impl Emitter<'_, '_> {
    pub(in crate::builtins) fn index_array(&self, array: &Val, index: &Val) -> Result<Val> {
        if let Some(name) = index.as_str() {
            return self.field(array, name)?.ok_or_else(|| records::no_field(&array_type(array).dtype, name));
        }
        if index.items_or_self().iter().any(|item| types::general(item.ty()).as_array().is_some_and(|it| it.rank > 0)) {
            return self.gather(array, index);
        }
        match picks(array, index)? {
            (_, true) => self.load(array, &self.element_indices(array, index)?),
            (picks, false) => self.select_view(array, &picks),
        }
    }

    pub(in crate::builtins) fn set_in_array(&self, array: &Val, index: &Val, value: &Val) -> Result<()> {
        let items = index.items_or_self();
        let is_list = |item: &Val| types::general(item.ty()).as_array().is_some_and(|array| array.rank > 0);
        if let [at] = Vec::from_iter((0..items.len()).filter(|&at| is_list(&items[at])))[..] {
            return self.set_at_each(array, &items, at, &self.present(value));
        }
        if items.iter().any(is_list) {
            return self.scatter_copies(array, index, &self.present(value));
        }
        if index.as_str().is_none() && picks(array, index)?.1 {
            return self.store(array, &self.element_indices(array, index)?, value);
        }
        self.assign(&self.index_array(array, index)?, value)
    }

    /// `array[index]` as a view, also where that is one element.
    pub(super) fn view_at(&self, array: &Val, index: &Val) -> Result<Val> {
        self.select_view(array, &picks(array, index)?.0)
    }

    /// The wrapped indices of one element.
    pub(in crate::builtins) fn element_indices(&self, array: &Val, index: &Val) -> Result<Vec<Value>> {
        let (rank, items) = (array_type(array).rank, index.items_or_self());
        if items.len() != rank {
            return refuse(format!(
                "an element of {} needs one index for each axis, but has {}",
                array.ty(),
                items.len()
            ));
        }
        items.iter().enumerate().map(|(axis, item)| self.position(item, || self.extent(array, axis))).collect()
    }

    fn select_view(&self, array: &Val, picks: &[Pick]) -> Result<Val> {
        let ty = array_type(array);
        let layout = match ty.layout {
            Layout::C if stays_contiguous(picks.iter()) => Layout::C,
            Layout::F if stays_contiguous(picks.iter().rev()) => Layout::F,
            _ => Layout::A,
        };
        let (mut first, mut indexed, mut shape, mut strides) = (vec![], vec![], vec![], vec![]);
        for pick in picks {
            let axis = first.len();
            let (extent, stride) = match pick {
                Pick::NewAxis => (self.i64(1), self.i64(0)),
                Pick::Position(position) => {
                    first.push(self.position(position, || self.extent(array, axis))?);
                    indexed.push(axis);
                    continue;
                }
                Pick::Whole => {
                    first.push(self.i64(0));
                    (self.extent(array, axis), self.stride(array, axis))
                }
                Pick::Slice(bounds) => {
                    let [start, _, step, count] = self.resolve_slice(bounds, self.extent(array, axis))?;
                    first.push(start);
                    (count, self.mul(self.stride(array, axis), step))
                }
            };
            shape.push(extent);
            strides.push(stride);
        }
        Ok(self.view(
            ty.view(ty.dtype.clone(), shape.len(), layout),
            self.address(array, &first, indexed),
            &shape,
            &strides,
        ))
    }

    /// The start, stop and step of a slice of so many items, and how many it picks.
    pub(in crate::builtins) fn resolve_slice(
        &self,
        [start, stop, step]: &[Val; 3],
        extent: Value,
    ) -> Result<[Value; 4]> {
        let known_step = if step.is_none() { Some(1) } else { step.as_int() };
        let step = self.slice_bound(step, self.i64(1), |step| step)?;
        match known_step {
            Some(0) => return refuse("slice step cannot be zero"),
            Some(_) => {}
            None => self.raise_if(self.compare_zero("eq", step), "ValueError", "slice step cannot be zero"),
        }
        let backwards = known_step.is_none().then(|| self.compare_zero("slt", step));
        let by_direction = |forward, backward| match backwards {
            Some(backwards) => self.select(backwards, backward, forward),
            None if known_step < Some(0) => backward,
            None => forward,
        };
        let least = by_direction(self.i64(0), self.i64(-1));
        let greatest = by_direction(extent, self.sub(extent, self.i64(1)));
        let clamp = |bound| {
            self.op(&arith::MINSI, [self.op(&arith::MAXSI, [self.op(&kern::WRAP, [bound, extent]), least]), greatest])
        };
        let start = self.slice_bound(start, by_direction(least, greatest), clamp)?;
        let stop = self.slice_bound(stop, by_direction(greatest, least), clamp)?;
        let span = self.op(&arith::MAXSI, [by_direction(self.sub(stop, start), self.sub(start, stop)), self.i64(0)]);
        let count = match known_step {
            Some(1 | -1) => span,
            _ => {
                let steps = self.op(&kern::FLOORDIV, [by_direction(self.sub(self.i64(0), span), span), step]);
                self.sub(self.i64(0), steps)
            }
        };
        Ok([start, stop, step, count])
    }

    fn slice_bound(&self, bound: &Val, default: Value, adjust: impl Fn(Value) -> Value) -> Result<Value> {
        match bound.ty() {
            Ty::None => Ok(default),
            Ty::Optional(inner) => {
                let given = self.slice_bound(&Val::new((**inner).clone(), &bound.parts()[1..]), default, adjust)?;
                Ok(self.select(bound.value(), given, default))
            }
            _ if bound.scalar() == Some(keelback_dialects::Scalar::U64) => {
                Ok(adjust(self.op(&arith::MINUI, [self.index(bound)?, self.i64(i64::MAX)])))
            }
            _ => self.truncated(bound).map(adjust),
        }
    }
}
