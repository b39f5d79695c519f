//! Lists of numbers, or of tuples of them. A list is a `kern.list` that holds its items, and a cell that holds its length.

mod types;

use keelback_dialects::{ArrayTy, Const, Layout, Ty, arith, kern};
use keelback_ir::{Diagnostic, Result, Value};

pub(super) use self::types::ListTy;
pub(crate) use self::types::ListTypes;
use super::{Builtins, Emitter, Val, kind, refuse};

/// A longer tuple of one type is copied by a loop.
const LONGEST_WRITTEN_OUT: usize = 32;

pub(super) fn define(builtins: &mut Builtins) {
    builtins.add_each("*(iterable=None)", "builtins.list list.copy", |em, call| em.list_of(&call[0]));
    builtins.add("builtins.sorted(iterable, *rest, reverse=None)", |em, call| match call[1].members().is_empty() {
        true => em.list_of(&call[0]).and_then(|made| em.sort_list(&made, &call[2]).map(|_| made)),
        false => Err(call.mismatch("one iterable")),
    });
    builtins.add("list.sort(self, reverse=None)", |em, call| em.sort_list(&call[0], &call[1]));
    builtins.add("list.append(self, object)", |em, call| em.append(&call[0], &call[1]).map(|()| Val::none()));
    builtins.add("list.extend(self, iterable)", |em, call| em.extend(&call[0], &call[1]).map(|()| Val::none()));
    builtins.add("list.clear(self)", |em, call| em.set_length(&call[0], em.i64(0)).map(|()| Val::none()));
    builtins.add("list.pop(self, index=None)", |em, call| {
        if !call[1].is_none() {
            return em.library("lists.pop_at", [call[0].clone(), Val::i64(em.index(&call[1])?)]);
        }
        let length = em.list_length(&call[0])?;
        em.raise_if(em.compare_zero("eq", length), "IndexError", "pop from empty list");
        let last = em.sub(length, em.i64(1));
        em.set_length(&call[0], last)?;
        em.list_item(&call[0], last)
    });
    builtins.add("list.insert(self, index, object)", |em, call| {
        em.library("lists.insert", [call[0].clone(), Val::i64(em.index(&call[1])?), call[2].clone()])
    });
    builtins.add("list.reverse(self)", |em, call| em.library("lists.reverse", &call[..]));
    builtins.add_each("list.*(self, value)", "index count remove", |em, call| {
        em.library(&format!("lists.{}", call.name()), &call[..])
    });
}

pub(super) fn is_list(val: &Val) -> bool {
    matches!(val.ty(), Ty::Object(kind::LIST, _))
}

fn holds_list(val: &Val) -> bool {
    is_list(val) || val.ty().items().is_some() && val.members().iter().any(holds_list)
}

fn list_type(list: &Val) -> ListTy {
    ListTy::of(list.ty()).expect("the value is a list")
}

fn item_type(list: &Val) -> Result<Ty> {
    list_type(list).item.ok_or_else(|| Diagnostic::plain("nothing is put in this list, so its items have no type"))
}

/// The numbers in an item with their offsets, and the bytes from one item to the next.
fn layout(item: &Ty) -> (Vec<(Ty, u64)>, u64) {
    let (mut waiting, mut fields, mut end, mut alignment) = (vec![item], vec![], 0u64, 1);
    while let Some(ty) = waiting.pop() {
        if let Some(items) = ty.items() {
            waiting.extend(items.iter().rev());
            continue;
        }
        let offset = end.next_multiple_of(ty.alignment());
        (end, alignment) = (offset + ty.size().unwrap_or(0), alignment.max(ty.alignment()));
        fields.push((ty.clone(), offset));
    }
    (fields, end.max(1).next_multiple_of(alignment))
}

impl Emitter<'_, '_> {
    /// An operator on lists, if this is one. Beside an array, and for NumPy, each list becomes an array instead.
    pub(super) fn on_lists(&self, path: &str, arguments: &mut [Val]) -> Result<Option<Val>> {
        if !arguments.iter().any(holds_list) {
            return Ok(None);
        }
        let operator = path.strip_prefix("operator.").unwrap_or_default();
        let is_own = is_list(&arguments[0]) && ["getitem", "setitem", "contains", "iadd"].contains(&operator);
        let has_array = arguments.iter().any(|argument| argument.as_array().is_some());
        let is_numpy = path.starts_with("numpy.") || path.starts_with("array.");
        if is_numpy || has_array && !is_own && !operator.is_empty() && !operator.starts_with("is_") {
            let is_copied_anyway = path == "numpy.array" && arguments[3].as_int() == Some(1);
            for argument in arguments {
                // NumPy may give back a view, which must not see the list change.
                *argument = self.lists_as_arrays(argument, is_numpy && !is_copied_anyway)?;
            }
            return Ok(None);
        }
        let are_lists = arguments.iter().all(is_list);
        Ok(Some(match (operator, &*arguments) {
            ("getitem", [list, index]) if is_own && let Some(bounds) = index.open(kind::SLICE) => {
                let [start, _, step, count] = self.resolve_slice(&bounds, self.list_length(list)?)?.map(Val::i64);
                let made = self.list_like(list)?;
                self.library("lists.take", [made.clone(), list.clone(), start, step, count]).map(|_| made)?
            }
            ("setitem", [list, index, value]) if is_own => {
                let length = self.list_length(list)?;
                let position = self.position(index, || length)?;
                self.raise_if(
                    self.compare("uge", position, length),
                    "IndexError",
                    "list assignment index out of range",
                );
                self.set_list_item(list, position, value).map(|()| Val::none())?
            }
            ("iadd", [list, more]) if is_own => self.extend(list, more).map(|()| list.clone())?,
            ("add", [first, second]) if are_lists => {
                self.list_of(first).and_then(|made| self.extend(&made, second).map(|()| made))?
            }
            ("mul", [list, times] | [times, list]) if is_list(list) => {
                let (made, times) = (self.list_like(list)?, Val::i64(self.index(times)?));
                self.library("lists.repeat", [made.clone(), list.clone(), times]).map(|_| made)?
            }
            ("imul", [list, times]) if is_list(list) => {
                let times = self.index(times)?;
                self.set_length(
                    list,
                    self.select(self.compare_zero("sgt", times), self.list_length(list)?, self.i64(0)),
                )?;
                let more = self.sub(self.op(&arith::MAXSI, [times, self.i64(1)]), self.i64(1));
                self.library("lists.repeat", [list.clone(), list.clone(), Val::i64(more)]).map(|_| list.clone())?
            }
            ("eq" | "ne" | "lt" | "le" | "gt" | "ge", [first, second]) if are_lists => {
                let is_empty = |list: &Val| list_type(list).item.is_none();
                if is_empty(first) || is_empty(second) {
                    return self.builtin(path, [self.length(first)?, self.length(second)?]).map(Some);
                }
                self.library("lists.compare", [Val::literal(Const::named(path)), first.clone(), second.clone()])?
            }
            ("is_" | "is_not", [first, second]) if are_lists => {
                let [a, b] = [first, second].map(|list| self.address_of(&length_cell(list)));
                Val::bool(self.compare(if operator == "is_" { "eq" } else { "ne" }, a, b))
            }
            _ => return Ok(None),
        }))
    }

    /// A list of tuples is a matrix.
    fn lists_as_arrays(&self, val: &Val, is_copied: bool) -> Result<Val> {
        if !is_list(val) {
            let members = val.members().into_iter().filter(|_| holds_list(val));
            let members = members.map(|it| self.lists_as_arrays(&it, is_copied)).collect::<Result<Vec<_>>>()?;
            return Ok(if members.is_empty() { val.clone() } else { Val::tuple(members) });
        }
        let (mut dtype, mut shape) = (list_type(val).item.unwrap_or(Ty::F64), vec![self.list_length(val)?]);
        while let Some(items) = dtype.items() {
            let Some(first) = items.first().filter(|&first| items.iter().all(|item| item == first)) else {
                return refuse(format!("{} is no array, as the members of its tuples differ in type", val.ty()));
            };
            shape.push(self.i64(items.len() as i64));
            dtype = first.clone();
        }
        let items = self.op(&kern::ITEMS, [val.value()]);
        let view = self.view(ArrayTy::new(dtype, shape.len(), Layout::C), items, &shape, &[]);
        if is_copied { self.array_of(&view, None) } else { Ok(view) }
    }

    /// An empty list that can hold these.
    fn new_list(&self, items: &[Ty]) -> Result<Val> {
        let ty = self.host.borrow_mut().lists().make(items)?;
        let item_size = ty.item.as_ref().map_or(1, |item| layout(item).1);
        let storage = self.ir().build(&kern::LIST).attr("item_size", item_size as i64).value();
        self.count_allocation(storage)?;
        let cell = self.ir().build(&kern::ALLOCATE).attr("item_size", 8i64).value();
        let list = Val::new(ty.ty(), [storage, self.view(types::length_type(), cell, &[], &[]).value()]);
        self.set_length(&list, self.i64(0)).map(|()| list)
    }

    fn list_like(&self, list: &Val) -> Result<Val> {
        self.new_list(list_type(list).item.as_slice())
    }

    fn list_of(&self, iterable: &Val) -> Result<Val> {
        let made = match iterable.ty().items() {
            None if is_list(iterable) => self.list_like(iterable)?,
            items => self.new_list(items.unwrap_or_default())?,
        };
        if iterable.is_none() { Ok(made) } else { self.extend(&made, iterable).map(|()| made) }
    }

    fn extend(&self, list: &Val, more: &Val) -> Result<()> {
        let is_uniform =
            |items: &[Ty]| items.iter().all(|it| super::types::general(it) == super::types::general(&items[0]));
        match more.ty().items() {
            Some(items) if items.len() <= LONGEST_WRITTEN_OUT || !is_uniform(items) => {
                more.members().iter().try_for_each(|item| self.append(list, item))
            }
            _ if ListTy::of(more.ty()).is_some_and(|more| more.item.is_none()) => Ok(()),
            _ => self.library("lists.extend", [list.clone(), more.clone()]).map(drop),
        }
    }

    fn sort_list(&self, list: &Val, reverse: &Val) -> Result<Val> {
        self.library("statistics.sort", [list.clone()])?;
        if !reverse.is_none() {
            self.branch(self.truth(reverse)?, || self.library("lists.reverse", [list.clone()]).map(drop), || Ok(()))?;
        }
        Ok(Val::none())
    }

    pub(super) fn list_length(&self, list: &Val) -> Result<Value> {
        // The bound may spare the heap for what is made of the list.
        let length = self.load(&length_cell(list), &[])?.value();
        Ok(self.op(&arith::MINSI, [length, self.op(&kern::CAPACITY, [list.value()])]))
    }

    fn set_length(&self, list: &Val, length: Value) -> Result<()> {
        self.store(&length_cell(list), &[], &Val::i64(length))
    }

    fn append(&self, list: &Val, value: &Val) -> Result<()> {
        let length = self.load(&length_cell(list), &[])?.value();
        let item_size = list_type(list).item.map_or(1, |item| layout(&item).1);
        self.ir().build(&kern::GROW).operands([list.value(), length]).attr("item_size", item_size as i64).create();
        self.set_list_item(list, length, value)?;
        self.set_length(list, self.add(length, self.i64(1)))
    }

    /// For each number in an item, an array of those that reaches as far as `position`.
    fn columns(&self, list: &Val, item: &Ty, position: Value) -> Vec<Val> {
        let ((fields, item_size), items) = (layout(item), self.op(&kern::ITEMS, [list.value()]));
        let (extent, stride) = (self.add(position, self.i64(1)), self.i64(item_size as i64));
        let column = |(ty, offset): (Ty, u64)| {
            let layout = if ty.size() == Some(item_size) { Layout::C } else { Layout::A };
            let start = self.op(&kern::OFFSET, [items, self.i64(offset as i64)]);
            self.view(ArrayTy::new(ty, 1, layout), start, &[extent], &[stride])
        };
        fields.into_iter().map(column).collect()
    }

    /// The item at a position that is known to exist.
    pub(super) fn list_item(&self, list: &Val, position: Value) -> Result<Val> {
        let (item, mut parts) = (item_type(list)?, vec![]);
        for column in self.columns(list, &item, position) {
            parts.extend(self.load(&column, &[position])?.parts());
        }
        Ok(Val::new(item, parts))
    }

    fn set_list_item(&self, list: &Val, position: Value, value: &Val) -> Result<()> {
        let ListTy { item, sites } = list_type(list);
        let widened = self.host.borrow_mut().lists().widen(&sites, value.ty())?;
        // If the list's type has proved too narrow, it will be typed again before any code is kept.
        let Some(item) = item.filter(|item| Some(item) == widened.as_ref()) else { return Ok(()) };
        let value = self.cast(value, &item)?;
        let mut parts = value.parts();
        for column in self.columns(list, &item, position) {
            let dtype = column.as_array().map_or(Ty::None, |array| array.dtype.clone());
            let own = parts.split_off(..dtype.part_count()).unwrap_or_default();
            self.store(&column, &[position], &Val::new(dtype, own))?;
        }
        Ok(())
    }
}

fn length_cell(list: &Val) -> Val {
    Val::new(types::length_type(), &list.parts()[1..])
}
