//! What all sequences share: `len`, indexing, `in` and unpacking. Tuples and slices.

use keelback_dialects::Scalar::{Bool, I64};
use keelback_dialects::{ArrayTy, Const, ConstArray, Layout, Ty, arith, kern};
use keelback_ir::{Attr, Result, Value};

use super::{Builtins, Call, Emitter, Val, kind, refuse, text, types};

/// A longer tuple of constants is looked up in memory, not by comparing the index with each position.
const LONGEST_CHAIN: usize = 8;

pub(super) fn define(builtins: &mut Builtins) {
    builtins.add("builtins.len(obj)", |em, call| em.length(&call[0]));
    builtins.add("operator.getitem(a, b)", get_item);
    builtins.add("operator.setitem(a, b, c)", |em, call| {
        let [object, index, value] = [&call[0], &call[1], &call[2]];
        match object.ty() {
            Ty::Array(_) => em.set_in_array(object, index, value)?,
            Ty::Record(_) => return em.set_field(object, &em.field_name(object, index)?, value),
            Ty::Pointer(target) => em.store(&em.pointee(object, target, index)?, &[], value)?,
            Ty::Object(kind::FLAT, _) => {
                let array = &object.members()[0];
                let position = em.position(index, || em.product(&em.shape(array)))?;
                let (array, indices) = em.locate_flat(array, position);
                em.store(&array, &indices, value)?;
            }
            ty => return refuse(format!("{ty} does not support item assignment")),
        }
        Ok(Val::none())
    });
    builtins.add("operator.contains(a, b)", |em, call| match call[0].ty() {
        Ty::Tuple(_) | Ty::NamedTuple(..) => {
            let matches =
                call[0].members().iter().map(|item| em.test("eq", item, &call[1])).collect::<Result<Vec<_>>>();
            Ok(Val::bool(em.any(matches?)))
        }
        Ty::Object(kind::RANGE, _) if call[1].scalar().is_some_and(|it| it.is_integer()) => {
            let mut operands = call[0].members();
            operands[3] = call[1].clone();
            em.library("sequences.in_range", operands)
        }
        Ty::Array(_) => {
            em.library("reductions.contains", [Val::object(kind::FLAT, [call[0].clone()]), call[1].clone()])
        }
        _ if call.iter().all(text::is_text) => text::contains(em, &call[0], &call[1]),
        _ => em.library("reductions.contains", &call[..]),
    });
    builtins.add("builtins.slice(*bounds)", |_, call| match &call[0].members()[..] {
        [stop] => Ok(Val::object(kind::SLICE, [Val::none(), stop.clone(), Val::none()])),
        [start, stop] => Ok(Val::object(kind::SLICE, [start.clone(), stop.clone(), Val::none()])),
        bounds @ [_, _, _] => Ok(Val::object(kind::SLICE, bounds.to_vec())),
        _ => Err(call.mismatch("one to three bounds")),
    });
    builtins.add_each("slice.*", "start stop step", slice_bound);
    builtins.add("slice.indices(self, length)", |em, call| {
        let bounds = call[0].open(kind::SLICE).ok_or_else(|| call.mismatch("a slice"))?;
        Ok(Val::tuple(em.resolve_slice(&bounds, em.index(&call[1])?)?[..3].iter().copied().map(Val::i64)))
    });
    builtins.add("numba.cpython.unsafe.tuple.tuple_setitem(tup, idx, val)", |em, call| {
        let ty = item_type(&call[0].members()).ok_or_else(|| call.mismatch("a tuple of one type"))?;
        let (position, new) = (em.index(&call[1])?, em.cast(&call[2], &ty)?);
        let item = |(at, old)| Ok(em.choose(em.compare("eq", position, em.i64(at)), &new, &em.cast(&old, &ty)?));
        (0..).zip(call[0].members()).map(item).collect::<Result<Vec<_>>>().map(Val::tuple)
    });
    builtins.add("numba.np.unsafe.ndarray.to_fixed_tuple(array, length)", |em, call| {
        let length = call[1].as_int().filter(|length| (0..=1000).contains(length) && call[0].as_array().is_some());
        let length = length.ok_or_else(|| call.mismatch("an array and a constant length up to 1000"))?;
        (0..length).map(|at| em.item_at(&call[0], em.i64(at))).collect::<Result<Vec<_>>>().map(Val::tuple)
    });
    builtins.add("builtins.tuple(iterable=None)", |_, call| match call[0].ty() {
        Ty::None | Ty::Tuple(_) | Ty::NamedTuple(..) => Ok(Val::tuple(call[0].members())),
        _ => Err(call.mismatch("a tuple, as its length must be known when compiling")),
    });
    builtins.add("tuple.index(self, value)", |em, call| {
        let mut found = em.i64(-1);
        for (position, item) in call[0].members().iter().enumerate().rev() {
            found = em.select(em.test("eq", item, &call[1])?, em.i64(position as i64), found);
        }
        em.raise_if(em.compare_zero("slt", found), "ValueError", "tuple.index(x): x not in tuple");
        Ok(Val::i64(found))
    });
}

/// The start, stop or step of a slice or range.
pub(super) fn bound_named(call: &Call) -> Val {
    call[0].members().swap_remove(["start", "stop"].iter().position(|name| *name == call.name()).unwrap_or(2))
}

/// As in Numba, a bound that was left out reads as the number that has its effect.
fn slice_bound(em: &Emitter, call: &Call) -> Result<Val> {
    let (bound, step) = (bound_named(call), call[0].members().swap_remove(2));
    let (forward, backward) = match call.name() {
        _ if !bound.is_none() => return Ok(bound),
        "start" => (0, i64::MAX),
        "stop" => (i64::MAX, i64::MIN),
        _ => (1, 1),
    };
    let backwards = if step.is_none() { em.bool(false) } else { em.compare_zero("slt", em.index(&step)?) };
    Ok(Val::i64(em.select(backwards, em.i64(backward), em.i64(forward))))
}

fn get_item(em: &Emitter, call: &Call) -> Result<Val> {
    let [object, index] = [&call[0], &call[1]];
    match object.ty() {
        Ty::Array(_) => em.index_array(object, index),
        Ty::Record(_) => em.attribute(object, &em.field_name(object, index)?),
        Ty::Const(Const::Function(name)) => Err(super::advice::launch_from_kernel(name)),
        Ty::Pointer(target) => em.load(&em.pointee(object, target, index)?, &[]),
        Ty::Tuple(items) | Ty::NamedTuple(_, items)
            if index.as_int().is_some() || index.open::<3>(kind::SLICE).is_some() =>
        {
            let members = object.members();
            let mut picked = constant_positions(index, items.len())?.into_iter().map(|at| members[at].clone());
            Ok(if index.as_int().is_some() { picked.next().unwrap_or_else(Val::none) } else { Val::tuple(picked) })
        }
        _ if let (Some(text), Ok(positions)) =
            (object.as_str(), constant_positions(index, object.as_str().map_or(0, |it| it.chars().count()))) =>
        {
            let letters: Vec<char> = text.chars().collect();
            Ok(Val::literal(Const::Str(positions.into_iter().map(|at| letters[at]).collect::<String>().into())))
        }
        _ if text::is_text(object) && index.open::<3>(kind::SLICE).is_some() => text::slice(em, object, index),
        Ty::Const(Const::Type(class)) if let (Ty::Enum(_), Some(name)) = (&**class, index.as_str()) => {
            em.attribute(object, name)
        }
        ty => {
            let Ok(length) = em.length(object) else { return refuse(format!("{ty} cannot be indexed")) };
            let length = em.index(&length)?;
            let position = if index.scalar() == Some(Bool) { em.index(index)? } else { em.position(index, || length)? };
            let message = match ty {
                Ty::Tuple(_) | Ty::NamedTuple(..) => "tuple index out of range",
                Ty::Object(kind::LIST, _) => "list index out of range",
                _ => "index out of range",
            };
            if !matches!(ty, Ty::Object(kind::FLAT, _)) {
                em.raise_if(em.compare("uge", position, length), "IndexError", message);
            }
            em.item_at(object, position)
        }
    }
}

/// The positions that a constant index or slice picks from so many items.
fn constant_positions(index: &Val, length: usize) -> Result<Vec<usize>> {
    let length = length as i64;
    let wrap = |position: i64| if position < 0 { position + length } else { position };
    let Some(bounds) = index.open::<3>(kind::SLICE) else {
        return match index.as_int() {
            Some(position) if (0..length).contains(&wrap(position)) => Ok(vec![wrap(position) as usize]),
            Some(position) => refuse(format!("index {position} is out of range for {length} items")),
            None => refuse("the index is not a constant"),
        };
    };
    if bounds.iter().any(|bound| !bound.is_none() && bound.as_int().is_none()) {
        return refuse("the bounds of a tuple's slice must be constants");
    }
    let [start, stop, step] = bounds.map(|bound| bound.as_int());
    let (step, backwards) = (step.unwrap_or(1), step.is_some_and(|step| step < 0));
    let (least, greatest) = if backwards { (-1, length - 1) } else { (0, length) };
    let clamp = |bound: Option<i64>, default| bound.map_or(default, |bound| wrap(bound).clamp(least, greatest));
    let stride = step.unsigned_abs() as usize;
    match step {
        0 => refuse("slice step cannot be zero"),
        1.. => Ok((clamp(start, least)..clamp(stop, greatest)).step_by(stride).map(|at| at as usize).collect()),
        _ => {
            Ok((clamp(stop, least) + 1..=clamp(start, greatest)).rev().step_by(stride).map(|at| at as usize).collect())
        }
    }
}

impl Emitter<'_, '_> {
    pub(super) fn length(&self, sequence: &Val) -> Result<Val> {
        Ok(match sequence.ty() {
            Ty::Tuple(items) | Ty::NamedTuple(_, items) => Val::int(items.len() as i64),
            Ty::Array(array) if array.rank > 0 => Val::i64(self.extent(sequence, 0)),
            Ty::Object(kind::FLAT, _) => Val::i64(self.product(&self.shape(&sequence.members()[0]))),
            Ty::Object(kind::LIST, _) => Val::i64(self.list_length(sequence)?),
            Ty::Object(kind::INDICES, _) => Val::i64(self.product(sequence.parts())),
            Ty::Object(kind::RANGE, _) => self.library("sequences.range_length", &sequence.members()[..3])?,
            _ if text::is_text(sequence) => text::length(self, sequence)?,
            ty => return refuse(format!("{ty} has no length")),
        })
    }

    /// An integer index as an `i64`, counted from the end if it is negative.
    pub(super) fn position(&self, index: &Val, extent: impl FnOnce() -> Value) -> Result<Value> {
        let index = &self.present(index);
        match index.scalar() {
            None if index.as_array().is_some_and(|array| array.rank == 0) => {
                self.position(&self.load(index, &[])?, extent)
            }
            Some(scalar) if scalar.is_unsigned() || index.as_int().is_some_and(|it| it >= 0) => self.index(index),
            Some(scalar) if scalar.is_signed() => Ok(self.op(&kern::WRAP, [self.index(index)?, extent()])),
            scalar => {
                let error =
                    keelback_ir::Diagnostic::plain(format!("an index must be an integer, but this is {}", index.ty()));
                Err(if scalar.is_some() {
                    error.with_note("convert it with 'int(...)'; '/' and 'math.floor' give floats")
                } else {
                    error
                })
            }
        }
    }

    /// The item at a position that is known to exist.
    pub(super) fn item_at(&self, sequence: &Val, position: Value) -> Result<Val> {
        match sequence.ty() {
            Ty::Array(_) => self.index_array(sequence, &Val::new(keelback_dialects::Scalar::U64, [position])),
            Ty::Object(kind::FLAT, _) => self.flat_element(&sequence.members()[0], position),
            Ty::Object(kind::LIST, _) => self.list_item(sequence, position),
            Ty::Object(kind::INDICES, _) => {
                Ok(Val::tuple(self.unravel(position, sequence.parts()).into_iter().map(Val::i64)))
            }
            Ty::Object(kind::RANGE, _) => {
                let [start, _, step, item] = &sequence.members()[..] else { unreachable!("a range has four members") };
                let value = self.add(self.index(start)?, self.mul(position, self.index(step)?));
                self.call(item, vec![Val::i64(value)], vec![])
            }
            _ if text::is_text(sequence) => text::item(self, sequence, position),
            _ => self.tuple_item(sequence, position),
        }
    }

    fn tuple_item(&self, tuple: &Val, position: Value) -> Result<Val> {
        let members = tuple.members();
        let Some(ty) = item_type(&members) else {
            let why = if members.is_empty() { "it is empty" } else { "its items differ in type" };
            return Err(keelback_ir::Diagnostic::plain(format!("{} needs a constant index, as {why}", tuple.ty()))
                .with_note("a loop over 'literal_unroll(items)' is compiled once for each item"));
        };
        if let Some(table) = constant_table(&members, &ty).filter(|_| members.len() > LONGEST_CHAIN) {
            return self.load(&self.at_run_time(&Val::literal(table))?, &[position]);
        }
        let mut chosen = self.cast(&members[0], &ty)?;
        for (at, member) in members.iter().enumerate().skip(1) {
            chosen = self.choose(self.compare("eq", position, self.i64(at as i64)), &self.cast(member, &ty)?, &chosen);
        }
        Ok(chosen)
    }

    /// The 0-dimensional array that `pointer[index]` names.
    pub(super) fn pointee(&self, pointer: &Val, target: &Ty, index: &Val) -> Result<Val> {
        let Some(size) = target.size() else { return refuse(format!("cannot read or write through {}", pointer.ty())) };
        let bytes = self.op(&arith::MULI, [self.index(index)?, self.i64(size as i64)]);
        Ok(self.view(
            ArrayTy::new(target.clone(), 0, Layout::C),
            self.op(&kern::OFFSET, [pointer.value(), bytes]),
            &[],
            &[],
        ))
    }

    /// The items for `a, b, *c = sequence`.
    pub(crate) fn unpack(&self, sequence: &Val, count: usize, star: Option<usize>) -> Result<Vec<Val>> {
        let sequence = &self.present(sequence);
        if types::is_iterator(sequence.ty()) && star.is_none() {
            return self.take_all(sequence, count);
        }
        if sequence.ty().items().is_none() {
            let sequence = &self.at_run_time(sequence)?;
            let (Ok(length), None) = (self.length(sequence), star) else {
                return refuse(format!("{} cannot be unpacked like this", sequence.ty()));
            };
            let differs = self.compare("ne", self.index(&length)?, self.i64(count as i64));
            self.raise_if(differs, "ValueError", &format!("expected {count} values to unpack"));
            return (0..count).map(|at| self.item_at(sequence, self.i64(at as i64))).collect();
        }
        let mut items = sequence.members();
        match star {
            None if items.len() == count => {}
            Some(star) if items.len() + 1 >= count => {
                let rest = Val::tuple(items.drain(star..star + items.len() + 1 - count).collect::<Vec<_>>());
                items.insert(star, rest);
            }
            _ => return refuse(format!("cannot unpack {} values into {count} variables", items.len())),
        }
        Ok(items)
    }
}

/// The one type that a tuple's items can take without changing what arithmetic on them means.
fn item_type(items: &[Val]) -> Option<Ty> {
    let family = |ty: &Ty| ty.as_scalar().map(|it| (it == Bool, it.is_float(), it.is_complex()));
    let mut each = items.iter().map(|item| types::general(item.ty()));
    let first = each.next()?;
    each.try_fold(first, |so_far, ty| {
        types::join(&so_far, &ty).filter(|joined| family(joined) == family(&ty) && family(joined) == family(&so_far))
    })
}

fn constant_table(items: &[Val], ty: &Ty) -> Option<Const> {
    let bits = |item: &Val| match (item.as_const()?, ty.as_scalar()?) {
        (Const::Int(number), I64) => Some(*number as u64),
        (Const::Float(bits), _) => Some(*bits),
        (Const::Typed(own, parts), _) if **own == *ty => match parts[..] {
            [Attr::Int(number, _)] => Some(number as u64),
            [Attr::Float(bits, _)] => Some(bits),
            _ => None,
        },
        _ => None,
    };
    let size = ty.size()? as usize;
    let bytes = items
        .iter()
        .map(bits)
        .collect::<Option<Vec<_>>>()?
        .into_iter()
        .flat_map(|it| it.to_le_bytes().into_iter().take(size));
    let array = ConstArray::new(ty.clone(), vec![items.len() as u64], bytes.collect());
    Some(Const::Array(array.into()))
}
