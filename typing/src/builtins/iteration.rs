//! Ranges and iterators. An iterator is a value: taking an item gives a new one, which a loop carries round.
//! Only one that has several users, or is passed to a function, is [shared](types::shared) through memory.

use keelback_dialects::Scalar::{self, I32, I64, U64};
use keelback_dialects::{ArrayTy, Const, Layout, Ty, arith, kern};
use keelback_ir::{Result, Value};

use super::list::is_list;
use super::{Builtins, Call, Emitter, Val, advice, kind, refuse, sequences, types};

pub(super) fn define(builtins: &mut Builtins) {
    builtins.add("builtins.range(*bounds)", range);
    builtins.add("numba.prange(*bounds)", |em, call| {
        // In a function that the host may also call, it has a purpose.
        if em.is_in_kernel() {
            em.warn(advice::PRANGE.into(), advice::INSTEAD_OF_PRANGE);
        }
        range(em, call)
    });
    builtins.add_each("range.*", "start stop step", |_, call| Ok(sequences::bound_named(call)));
    builtins.add("builtins.iter(iterable)", |em, call| em.iterate(&call[0]));
    builtins.add("builtins.next(iterator, *default)", |em, call| match &call[1].members()[..] {
        _ if !types::is_iterator(call[0].ty()) => Err(call.mismatch("an iterator, such as 'iter' gives")),
        [] => {
            em.raise_if(em.not(em.has_next(&call[0])?), "StopIteration", "the iterator has no item left");
            Ok(em.next(&call[0])?.0)
        }
        [default] => em.library("sequences.next_or", [call[0].clone(), default.clone()]),
        _ => Err(call.mismatch("an iterator and at most one default")),
    });
    builtins.add("builtins.map(function, *iterables)", |em, call| {
        Ok(Val::object(kind::MAP, [call[0].clone(), em.builtin("builtins.zip", call[1].members())?]))
    });
    builtins.add("builtins.enumerate(iterable, start=None)", |em, call| {
        let start = if call[1].is_none() { em.i64(0) } else { em.index(&call[1])? };
        Ok(Val::object(kind::ENUMERATE, [em.iterate(&call[0])?, Val::i64(start)]))
    });
    builtins.add("builtins.zip(*iterables)", |em, call| {
        Ok(Val::object(kind::ZIP, call[0].members().iter().map(|it| em.iterate(it)).collect::<Result<Vec<_>>>()?))
    });
    builtins.add("builtins.reversed(sequence)", |em, call| {
        let last = em.sub(em.index(&em.length(&call[0])?)?, em.i64(1));
        Ok(over_positions(&call[0], Val::i64(last), Val::int(-1), -1))
    });
    builtins.add("numpy.ndindex(*shape)", |em, call| {
        let extents = call[0].members().iter().flat_map(Val::items_or_self).collect::<Vec<_>>();
        let extent = |extent| Ok(Val::i64(em.op(&arith::MAXSI, [em.index(extent)?, em.i64(0)])));
        Ok(Val::object(kind::INDICES, extents.iter().map(extent).collect::<Result<Vec<_>>>()?))
    });
    builtins.add("numpy.ndenumerate(arr)", |em, call| {
        call[0].as_array().ok_or_else(|| call.mismatch("an array"))?;
        let indices = Val::object(kind::INDICES, em.shape(&call[0]).into_iter().map(Val::i64));
        em.builtin("builtins.zip", [indices, Val::object(kind::FLAT, [call[0].clone()])])
    });
}

fn range(em: &Emitter, call: &Call) -> Result<Val> {
    let given: Vec<Val> = call[0].members().iter().map(|bound| em.present(bound)).collect();
    let scalars: Option<Vec<Scalar>> = given.iter().map(|bound| bound.scalar().filter(|it| !it.is_complex())).collect();
    let Some(scalars) = scalars.filter(|scalars| (1..=3).contains(&scalars.len())) else {
        return Err(Call { path: call.path, arguments: given }.mismatch("one to three integers"));
    };
    let item = match () {
        _ if scalars.iter().all(|it| it.is_unsigned()) => U64,
        _ if scalars.iter().all(|it| it.is_float() || it.bits() <= 32 && !it.is_unsigned()) => I32,
        _ => I64,
    };
    // The counter has 64 bits whatever the item has, so that the last step cannot overflow sooner.
    let counter = if item == U64 { U64 } else { I64 };
    let mut bounds = vec![];
    for bound in &given {
        bounds.push(match bound.as_int() {
            Some(number) if counter == I64 => Val::new(Ty::Folded(Const::Int(number.into())), []),
            _ => em.cast(&em.cast(bound, &item.into())?, &counter.into())?,
        });
    }
    if let [_, _, step] = &bounds[..] {
        if step.as_int().is_none_or(|step| step == 0) {
            em.raise_if(em.compare_zero("eq", em.index(step)?), "ValueError", "range() arg 3 must not be zero");
        }
    } else {
        let whole =
            |number| if counter == I64 { Ok(Val::int(number)) } else { em.cast(&Val::int(number), &U64.into()) };
        if bounds.len() == 1 {
            bounds.insert(0, whole(0)?);
        }
        bounds.push(whole(1)?);
    }
    bounds.push(Val::literal(Const::of_type(item)));
    Ok(Val::object(kind::RANGE, bounds))
}

fn over_positions(sequence: &Val, start: Val, stop: Val, step: i64) -> Val {
    let positions = Val::object(kind::RANGE_ITERATOR, [start, stop, Val::int(step), Val::literal(Const::of_type(I64))]);
    Val::object(kind::SEQUENCE_ITERATOR, [sequence.clone(), positions])
}

/// The positions of the parts of an iterator that taking an item changes. Their number is the same whichever bounds are
/// constants, so iterators that meet at a join lay out their memory alike.
fn counters(iterator: &Ty) -> Vec<usize> {
    let Ty::Object(kind, members) = iterator else { return vec![] };
    let (mut found, mut start) = (vec![], 0);
    for (position, member) in members.iter().enumerate() {
        match (*kind, position) {
            (kind::RANGE_ITERATOR, 0) | (kind::ENUMERATE, 1) => found.push(start),
            (kind::ENUMERATE, 0) | (kind::SEQUENCE_ITERATOR | kind::MAP, 1) | (kind::ZIP, _) => {
                found.extend(counters(member).into_iter().map(|at| start + at));
            }
            _ => {}
        }
        start += member.part_count();
    }
    found
}

impl Emitter<'_, '_> {
    /// The value, with its [`types::shared`] type.
    pub(crate) fn share(&self, val: &Val) -> Val {
        match val.ty() {
            ty if types::shared(ty) == *ty => val.clone(),
            Ty::Optional(inner) => {
                let held = self.share(&Val::new((**inner).clone(), &val.parts()[1..]));
                Val::new(types::shared(val.ty()), [&[val.value()], held.parts()].concat())
            }
            ty if !types::is_iterator(ty) => {
                let members: Vec<Val> = val.members().iter().map(|member| self.share(member)).collect();
                Val::gather(members, |_| types::shared(ty))
            }
            ty => {
                let count = counters(ty).len() as i64;
                let data = self.ir().build(&kern::LOCAL).attr("size", 8 * count.max(1)).attr("alignment", 8i64).value();
                let cell = self.view(ArrayTy::new(Ty::I64, 1, Layout::C), data, &[self.i64(count)], &[]);
                self.save_state(val, &cell);
                Val::object(kind::SHARED_ITERATOR, [val.clone(), cell])
            }
        }
    }

    fn save_state(&self, iterator: &Val, cell: &Val) {
        for (slot, at) in (0..).zip(counters(iterator.ty())) {
            let operands = [cell.value(), self.i64(slot), iterator.parts()[at]];
            self.ir().build(&kern::STORE).operands(operands).create();
        }
    }

    fn current_state(&self, first: &Val, cell: &Val) -> Val {
        let mut parts = first.parts().to_vec();
        for (slot, at) in (0..).zip(counters(first.ty())) {
            parts[at] = self.op(&kern::LOAD, [cell.value(), self.i64(slot)]);
        }
        Val::new(first.ty().clone(), parts)
    }

    /// Exactly `count` items of an iterator.
    pub(super) fn take_all(&self, iterator: &Val, count: usize) -> Result<Vec<Val>> {
        let (mut iterator, message) = (iterator.clone(), format!("expected {count} values to unpack"));
        let take = |_| {
            self.raise_if(self.not(self.has_next(&iterator)?), "ValueError", &message);
            self.advance(&mut iterator)
        };
        let items = (0..count).map(take).collect();
        self.raise_if(self.has_next(&iterator)?, "ValueError", &message);
        items
    }

    pub(crate) fn iterate(&self, iterable: &Val) -> Result<Val> {
        let iterable = &self.present(iterable);
        match iterable.ty() {
            ty if types::is_iterator(ty) => Ok(iterable.clone()),
            Ty::Object(kind::RANGE, _) => {
                let mut members = iterable.members();
                members[0] = self.at_run_time(&members[0])?;
                Ok(Val::object(kind::RANGE_ITERATOR, members))
            }
            Ty::Object(kind::LIST, _) => Ok(over_positions(iterable, Val::i64(self.i64(0)), Val::int(i64::MAX), 1)),
            ty => {
                // A tuple keeps its constants, which may then be looked up in a table.
                let sequence = if ty.items().is_some() { iterable.clone() } else { self.at_run_time(iterable)? };
                let Ok(length) = self.length(&sequence) else { return refuse(format!("{ty} cannot be iterated over")) };
                Ok(over_positions(&sequence, Val::i64(self.i64(0)), length, 1))
            }
        }
    }

    pub(crate) fn has_next(&self, iterator: &Val) -> Result<Value> {
        let Ty::Object(kind, _) = iterator.ty() else { return refuse(format!("{} is not an iterator", iterator.ty())) };
        match (*kind, &iterator.members()[..]) {
            (kind::RANGE_ITERATOR, [counter, stop, step, _]) => {
                let (next, stop) = (self.index(counter)?, self.index(stop)?);
                let before = |predicate| self.compare(predicate, next, stop);
                Ok(match step.as_int() {
                    _ if counter.scalar() == Some(U64) => before("ult"),
                    Some(0..) => before("slt"),
                    Some(_) => before("sgt"),
                    None => self.select(self.compare_zero("sgt", self.index(step)?), before("slt"), before("sgt")),
                })
            }
            (kind::SEQUENCE_ITERATOR, [sequence, _]) if sequence.ty().items() == Some(&[]) => Ok(self.bool(false)),
            // As in Python, a loop sees a list grow and shrink. Going backwards it ends at -1, which is no position.
            (kind::SEQUENCE_ITERATOR, [list, positions]) if is_list(list) => {
                let is_forwards = positions.members()[2].as_int() == Some(1);
                Ok(self.compare(if is_forwards { "slt" } else { "ult" }, positions.value(), self.list_length(list)?))
            }
            (kind::SEQUENCE_ITERATOR | kind::MAP, [_, inner]) | (kind::ENUMERATE, [inner, _]) => self.has_next(inner),
            (kind::SHARED_ITERATOR, [first, cell]) => self.has_next(&self.current_state(first, cell)),
            (kind::ZIP, []) => Ok(self.bool(false)),
            (kind::ZIP, each) if types::holds_shared_iterator(iterator.ty()) => self.has_next_in_turn(each),
            (kind::ZIP, each) => Ok(self.all(each.iter().map(|it| self.has_next(it)).collect::<Result<Vec<_>>>()?)),
            _ => refuse(format!("{} is not an iterator", iterator.ty())),
        }
    }

    /// Taking from one of a zip's iterators may use up the next, so that is tried out. As in Python, what was taken
    /// stays taken if there is no whole item.
    fn has_next_in_turn(&self, iterators: &[Val]) -> Result<Value> {
        let (mut waiting, mut before, mut has_item) = (iterators.to_vec(), vec![], self.bool(true));
        while let Some(val) = waiting.pop() {
            before
                .extend(val.open(kind::SHARED_ITERATOR).map(|[first, cell]| (self.current_state(&first, &cell), cell)));
            waiting.extend(val.members());
        }
        for iterator in iterators {
            has_item = self.all([has_item, self.has_next(iterator)?]);
            self.branch(has_item, || self.next(iterator).map(drop), || Ok(()))?;
        }
        let undo = || {
            before.iter().for_each(|(state, cell)| self.save_state(state, cell));
            Ok(())
        };
        self.branch(has_item, undo, || Ok(())).map(|()| has_item)
    }

    /// The next item, which must exist, and the iterator after it.
    pub(crate) fn next(&self, iterator: &Val) -> Result<(Val, Val)> {
        let Ty::Object(kind, _) = iterator.ty() else { return refuse(format!("{} is not an iterator", iterator.ty())) };
        let mut members = iterator.members();
        let item = match (*kind, &mut members[..]) {
            (kind::RANGE_ITERATOR, [counter, stop, step, item]) => {
                let operands = [self.index(counter)?, self.index(stop)?, self.index(step)?];
                let item = self.call(item, vec![counter.clone()], vec![])?;
                let next = self
                    .ir()
                    .build(&kern::RANGE_NEXT)
                    .operands(operands)
                    .flag("unsigned", counter.scalar() == Some(U64))
                    .value();
                *counter = Val::new(types::general(counter.ty()), [next]);
                item
            }
            (kind::SEQUENCE_ITERATOR, [sequence, positions]) => {
                let position = self.advance(positions)?.value();
                // A loop over an empty tuple never runs, and is typed as if the items were integers.
                if sequence.ty().items() == Some(&[]) { Val::i64(position) } else { self.item_at(sequence, position)? }
            }
            (kind::ENUMERATE, [inner, count]) => {
                let following = Val::i64(self.add(count.value(), self.i64(1)));
                Val::tuple([std::mem::replace(count, following), self.advance(inner)?])
            }
            (kind::MAP, [function, arguments]) => self.call(function, self.advance(arguments)?.members(), vec![])?,
            (kind::SHARED_ITERATOR, [first, cell]) => {
                let (item, after) = self.next(&self.current_state(first, cell))?;
                self.save_state(&after, cell);
                item
            }
            (kind::ZIP, each) => Val::tuple(each.iter_mut().map(|it| self.advance(it)).collect::<Result<Vec<_>>>()?),
            _ => return refuse(format!("{} is not an iterator", iterator.ty())),
        };
        Ok((item, Val::object(kind, members)))
    }

    fn advance(&self, iterator: &mut Val) -> Result<Val> {
        let (item, after) = self.next(iterator)?;
        *iterator = after;
        Ok(item)
    }
}
