//! What each instruction does to a stack of operands.

use keelback_dialects::{Const, ParameterKind};
use keelback_ir::{Loc, Value};
use ruff_python_ast::CmpOp;

use super::instruction::{FunctionPart, Instruction};
use super::{Code, CodeConstant};
use crate::emit::{Emitter, Inner, Operand, Passed};
use crate::syntax::with_stack;
use crate::unsupported::Construct;

const COMPREHENSION: &str = "<listcomp>";

/// Containers get their ops when they are used, as most only carry arguments or defaults.
#[derive(Clone, PartialEq)]
pub(super) enum Slot<'a> {
    Operand(Operand),
    Null,
    /// Cells on their way into a closure, or annotations.
    Ignored,
    /// A loop's variable.
    Iterator(Value),
    Tuple(Vec<Passed<'a>>, Loc),
    List(Vec<Passed<'a>>, Loc),
    /// A list that holds lists, which have become tuples.
    Table(Vec<Passed<'a>>, Loc),
    Set(Vec<Passed<'a>>, Loc),
    Map(Vec<Passed<'a>>, Loc),
    /// The variable that a name has outside a comprehension.
    Shadowed(Option<Value>),
    /// The function that is a list comprehension in 3.11.
    Comprehension(Operand),
    /// A constant that is a string or a tuple of strings, which may turn out to be keywords.
    Words(Vec<&'a str>, Operand),
    /// The position of a code object among the constants.
    Code(usize),
    /// The same, with the defaults so far.
    Function(usize, Vec<Passed<'a>>),
}

impl<'a> Slot<'a> {
    fn as_keyword(&self) -> Option<&'a str> {
        if let Slot::Words(words, _) = self { words.first().copied() } else { None }
    }
}

pub(super) struct Machine<'a, 'm> {
    pub(super) out: Emitter<'a, 'm>,
    pub(super) code: &'a Code,
    pub(super) stack: Vec<Slot<'a>>,
    variables: Vec<&'a str>,
}

impl<'a, 'm> Machine<'a, 'm> {
    pub(super) fn new(out: Emitter<'a, 'm>, code: &'a Code, variables: Vec<&'a str>) -> Self {
        Machine { out, code, stack: vec![], variables }
    }

    fn here(&self) -> Loc {
        self.out.ir.current_loc().clone()
    }

    fn at<T>(&mut self, loc: Loc, write: impl FnOnce(&mut Emitter<'a, 'm>) -> T) -> T {
        let here = self.here();
        self.out.ir.use_loc(loc);
        let written = write(&mut self.out);
        self.out.ir.use_loc(here);
        written
    }

    pub(super) fn operand(&mut self, slot: Slot<'a>) -> Operand {
        match slot {
            Slot::Operand(operand) | Slot::Words(_, operand) | Slot::Comprehension(operand) => operand,
            Slot::Tuple(items, loc) => self.at(loc, |out| out.tuple(items)),
            Slot::List(items, loc) => self.at(loc, |out| out.list(items)),
            Slot::Table(_, loc) => self.at(loc, |out| out.refuse(Construct::NestedList)),
            Slot::Set(_, loc) => self.at(loc, |out| out.refuse(Construct::Set)),
            Slot::Map(_, loc) => self.at(loc, |out| out.refuse(Construct::Dict)),
            _ => self.out.refuse(Construct::Other),
        }
    }

    pub(super) fn pop_operand(&mut self) -> Option<Operand> {
        let slot = self.stack.pop()?;
        Some(self.operand(slot))
    }

    /// Pops what is only gone through, where a list is as good as a tuple.
    fn pop_sequence(&mut self) -> Option<Operand> {
        Some(match self.stack.pop()? {
            Slot::List(items, loc) | Slot::Set(items, loc) => self.operand(Slot::Tuple(items, loc)),
            slot => self.operand(slot),
        })
    }

    /// Pops a sequence as the items that `*` makes of it.
    fn pop_spread(&mut self) -> Option<Vec<Passed<'a>>> {
        let sequence = match self.stack.pop()? {
            Slot::Tuple(items, _) | Slot::List(items, _) => return Some(items),
            slot => self.operand(slot),
        };
        Some(match sequence {
            Operand::Literal(Const::Tuple(items), loc) => {
                items.iter().map(|item| ("", Operand::Literal(item.clone(), loc.clone()))).collect()
            }
            sequence => vec![("*", sequence)],
        })
    }

    /// Makes a tuple of each list among so many slots at the top, and says whether there was one.
    fn lists_to_tuples(&mut self, count: u32) -> Option<bool> {
        let (first, mut found) = (self.stack.len().checked_sub(count as usize)?, false);
        for slot in &mut self.stack[first..] {
            if let Slot::List(items, loc) | Slot::Table(items, loc) = slot {
                (*slot, found) = (Slot::Tuple(std::mem::take(items), loc.clone()), true);
            }
        }
        Some(found)
    }

    fn pop_slots(&mut self, count: u32) -> Option<Vec<Slot<'a>>> {
        Some(self.stack.split_off(self.stack.len().checked_sub(count as usize)?))
    }

    fn pop_items(&mut self, count: u32) -> Option<Vec<Passed<'a>>> {
        Some(self.pop_slots(count)?.into_iter().map(|slot| ("", self.operand(slot))).collect())
    }

    /// The deepest first.
    fn pop_operands<const N: usize>(&mut self) -> Option<[Operand; N]> {
        self.pop_items(N as u32)?.into_iter().map(|(_, operand)| operand).collect::<Vec<_>>().try_into().ok()
    }

    /// Pops `count` items, the last of which get the names on top of the stack if there are `keywords`.
    fn pop_named(&mut self, count: u32, keywords: bool) -> Option<Vec<Passed<'a>>> {
        let names = match keywords.then(|| self.stack.pop()) {
            None => vec![],
            Some(Some(Slot::Words(names, _))) => names,
            _ => return None,
        };
        let mut items = self.pop_items(count)?;
        items.iter_mut().rev().zip(names.into_iter().rev()).for_each(|(item, name)| item.0 = name);
        Some(items)
    }

    fn call(&mut self, mut arguments: Vec<Passed<'a>>) -> Option<Operand> {
        // Of the two slots below the arguments, the first that is not empty is called, and another is an argument.
        let mut below = self.pop_slots(2)?.into_iter().filter(|slot| *slot != Slot::Null);
        let callee = self.operand(below.next()?);
        arguments.splice(0..0, below.map(|first| ("", self.operand(first))));
        Some(self.out.call(callee, arguments))
    }

    fn constant(&mut self, position: usize) -> Option<Slot<'a>> {
        let constant = match self.code.constants.get(position)? {
            CodeConstant::Value(constant) => constant,
            CodeConstant::Code(_) => return Some(Slot::Code(position)),
            CodeConstant::TooLong => return Some(Slot::Operand(self.out.refuse(Construct::LongInteger))),
        };
        let items = if let Const::Tuple(items) = constant { items } else { std::slice::from_ref(constant) };
        let operand = self.out.literal(constant.clone());
        Some(match items.iter().map(Const::as_str).collect() {
            Some(words) => Slot::Words(words, operand),
            None => Slot::Operand(operand),
        })
    }

    fn inner(&self, position: usize) -> &'a Code {
        let CodeConstant::Code(inner) = &self.code.constants[position] else { unreachable!("a slot says it is code") };
        inner
    }

    fn set_function_part(&mut self, part: FunctionPart) -> Option<Slot<'a>> {
        let Slot::Function(position, mut defaults) = self.stack.pop()? else { return None };
        match part {
            FunctionPart::Defaults => {
                let inner = self.inner(position);
                let names = inner.variables.get(..inner.argument_count)?.iter().rev();
                defaults
                    .extend(names.zip(self.pop_spread()?.into_iter().rev()).map(|(name, (_, value))| (&**name, value)));
            }
            FunctionPart::KeywordDefaults => {
                let Slot::Map(entries, _) = self.stack.pop()? else { return None };
                defaults.extend(entries);
            }
            FunctionPart::Ignored => drop(self.stack.pop()?),
        }
        Some(Slot::Function(position, defaults))
    }

    /// Makes the closure of a function on top of the stack, which has now got all of its parts.
    pub(super) fn finish_function(&mut self) {
        let Some(Slot::Function(position, mut defaults)) = self.stack.pop_if(|top| matches!(top, Slot::Function(..)))
        else {
            return;
        };
        let code = self.inner(position);
        let made = match &*code.name {
            "__annotate__" => Slot::Ignored,
            "<setcomp>" | "<dictcomp>" | "<genexpr>" => Slot::Operand(self.out.refuse(Construct::Comprehension)),
            name => {
                let parameters = code.parameters();
                let place = |name| parameters.iter().position(|it| it.kind != ParameterKind::Rest && it.name == name);
                defaults.sort_by_key(|&(name, _)| place(name));
                let inner = Inner { name, parameters, defaults, free: code.free.iter().map(String::as_str).collect() };
                let closure = self.out.closure(inner, |ir, names, function, captured| {
                    with_stack(|| code.translate_inner(ir, names, function, captured));
                });
                if name == COMPREHENSION { Slot::Comprehension(closure) } else { Slot::Operand(closure) }
            }
        };
        self.stack.push(made);
    }

    /// Any instruction but those that branch. `None` if the stack does not fit it.
    pub(super) fn step(&mut self, instruction: Instruction) -> Option<()> {
        use Instruction as I;
        let code = self.code;
        let depth = |from_top: u32| self.stack.len().checked_sub(from_top as usize).filter(|_| from_top > 0);
        match instruction {
            I::Nothing => {}
            I::Pop => match self.stack.pop()? {
                // A name must exist even if nothing is done with it.
                Slot::Operand(named @ Operand::Named(..)) => _ = self.out.value(named),
                list @ (Slot::List(..) | Slot::Table(..) | Slot::Set(..) | Slot::Map(..)) => _ = self.operand(list),
                _ => {}
            },
            I::Swap(from_top) => {
                let (other, top) = (depth(from_top)?, depth(1)?);
                self.stack.swap(other, top);
            }
            I::Copy(from_top) => {
                let at = depth(from_top)?;
                // Both must be one list.
                if let list @ Slot::List(..) = self.stack[at].clone() {
                    self.stack[at] = Slot::Operand(self.operand(list));
                }
                self.stack.push(self.stack[at].clone());
            }
            I::Store(slot) if let Some(&Slot::Shadowed(earlier)) = self.stack.last() => {
                self.stack.pop();
                self.out.unshadow(self.variables.get(slot as usize)?, earlier);
            }
            I::AppendTo(from_top) => {
                let Slot::Operand(list) = self.stack[depth(from_top + 1)?].clone() else { return None };
                let item = self.pop_operand()?;
                self.out.append(list, item);
            }
            // The function gets the iterable as it is, and some versions ask twice.
            I::Iterate if matches!(self.stack[..], [.., Slot::Comprehension(_), _]) => {
                let iterable = self.pop_sequence()?;
                self.stack.push(Slot::Operand(iterable));
            }
            I::Iterate if matches!(self.stack.last()?, Slot::Iterator(_)) => {}
            I::Store(slot) => {
                let value = self.pop_operand()?;
                self.out.store(self.variables.get(slot as usize)?, value);
            }
            I::SetAttr(name) => {
                let [value, object] = self.pop_operands()?;
                self.out.set_attribute(object, code.names.get(name as usize)?, value);
            }
            I::SetItem => {
                let [value, object, index] = self.pop_operands()?;
                self.out.set_item(object, index, value);
            }
            I::Append { spread } => {
                let added = if spread { self.pop_spread()? } else { self.pop_items(1)? };
                let (Slot::List(items, _) | Slot::Set(items, _)) = self.stack.last_mut()? else { return None };
                items.extend(added);
            }
            I::Insert => {
                let value = self.pop_operand()?;
                let key = self.stack.pop()?.as_keyword();
                let map = match self.stack.pop()? {
                    Slot::Map(mut entries, loc) if let Some(key) = key => {
                        entries.push((key, value));
                        Slot::Map(entries, loc)
                    }
                    refused => Slot::Operand(self.operand(refused)),
                };
                self.stack.push(map);
            }
            I::Unpack { before, after } => {
                let count = (before + after.map_or(0, |after| after + 1)) as usize;
                let fits = |items: &[Passed]| {
                    after.is_none() && items.len() == count && items.iter().all(|it| it.0.is_empty())
                };
                let items = match self.stack.last()? {
                    Slot::Tuple(items, _) if fits(items) => {
                        self.pop_spread()?.into_iter().map(|(_, item)| item).collect()
                    }
                    _ => {
                        let sequence = self.pop_sequence()?;
                        self.out.unpack(sequence, count, after.map(|_| before as usize))
                    }
                };
                self.stack.extend(items.into_iter().rev().map(Slot::Operand));
            }
            I::Yield => {
                let item = self.pop_operand()?;
                self.stack.push(Slot::Operand(self.out.yield_item(item)));
            }
            I::Return => {
                let result = self.pop_operand()?;
                self.out.ret(result);
            }
            I::Raise(0) => {
                let exception = self.out.active_exception();
                self.out.raise(exception);
            }
            I::Raise(count) => {
                let (_, exception) = self.pop_items(count)?.swap_remove(0);
                self.out.raise(exception);
            }
            I::Unsupported(construct) => self.out.give_up(construct),
            _ => {
                let made = self.make(instruction)?;
                self.stack.push(made);
            }
        }
        Some(())
    }

    /// The one slot that `instruction` pushes.
    fn make(&mut self, instruction: Instruction) -> Option<Slot<'a>> {
        use Instruction as I;
        Some(match instruction {
            I::Null => Slot::Null,
            I::Cell => Slot::Ignored,
            I::Constant(position) => self.constant(position as usize)?,
            I::Tuple(count) if count > 0 && self.stack.last() == Some(&Slot::Ignored) => {
                self.pop_slots(count).and(Some(Slot::Ignored))?
            }
            I::Tuple(count) => Slot::Tuple(self.pop_items(count)?, self.here()),
            I::NewList => Slot::Operand(self.out.list(vec![])),
            I::List(0) if self.code.name == COMPREHENSION && self.stack.is_empty() => {
                Slot::Operand(self.out.list(vec![]))
            }
            I::Load(0) if self.code.name == COMPREHENSION => {
                let iterable = self.evaluate(instruction)?;
                Slot::Iterator(self.out.iterate(iterable))
            }
            I::Shadow(slot) => Slot::Shadowed(self.out.shadow(self.variables.get(slot as usize)?)),
            I::Set(count) => Slot::Set(self.pop_items(count)?, self.here()),
            I::List(count) if self.lists_to_tuples(count)? => Slot::Table(self.pop_items(count)?, self.here()),
            I::List(count) => Slot::List(self.pop_items(count)?, self.here()),
            I::ListToTuple => Slot::Tuple(self.pop_spread()?, self.here()),
            I::Map(count) => {
                let slots = self.pop_slots(count.checked_mul(2)?)?;
                let entries =
                    slots.chunks(2).map(|pair| Some((pair[0].as_keyword()?, self.operand(pair[1].clone())))).collect();
                self.map(entries)
            }
            I::ConstantKeyMap(count) if !matches!(self.stack.last()?, Slot::Words(..)) => {
                self.pop_slots(count + 1)?;
                self.map(None)
            }
            I::ConstantKeyMap(count) => Slot::Map(self.pop_named(count, true)?, self.here()),
            I::MakeFunction => {
                let Slot::Code(position) = self.stack.pop()? else { return None };
                Slot::Function(position, vec![])
            }
            I::SetFunctionPart(part) => self.set_function_part(part)?,
            I::Iterate => {
                let iterable = self.pop_sequence()?;
                Slot::Iterator(self.out.iterate(iterable))
            }
            _ => Slot::Operand(self.evaluate(instruction)?),
        })
    }

    /// Only a map with strings for keys may yet turn out to hold keywords.
    fn map(&mut self, entries: Option<Vec<Passed<'a>>>) -> Slot<'a> {
        match entries {
            Some(entries) => Slot::Map(entries, self.here()),
            None => Slot::Operand(self.out.refuse(Construct::Dict)),
        }
    }

    fn evaluate(&mut self, instruction: Instruction) -> Option<Operand> {
        use Instruction as I;
        let name = |position: u32| self.code.names.get(position as usize);
        Some(match instruction {
            I::NoneValue => self.out.literal(Const::None),
            I::SmallInt(value) => self.out.literal(Const::Int(value.into())),
            I::Bool(value) => self.out.literal(Const::Bool(value)),
            I::EmptyString => self.out.literal(Const::Str("".into())),
            I::AssertionError => self.out.named(Ok(Const::named("builtins.AssertionError"))),
            I::Load(slot) => self.out.load(self.variables.get(slot as usize)?),
            I::Global(position) => self.out.global(name(position)?),
            I::GetAttr(position) => {
                let (name, object) = (name(position)?, self.pop_operand()?);
                self.out.attribute(object, name)
            }
            I::GetItem => {
                let [object, index] = self.pop_operands()?;
                self.out.item(object, index)
            }
            I::Slice(count) => {
                let step = if count == 3 { self.pop_operand()? } else { self.out.literal(Const::None) };
                let [start, stop] = self.pop_operands()?;
                self.out.slice([start, stop, step])
            }
            I::Unary(op) => {
                let operand = self.pop_operand()?;
                self.out.unary(op, operand)
            }
            I::Binary { op, in_place } => {
                let [left, right] = self.pop_operands()?;
                self.out.binary(left, op, right, in_place)
            }
            I::Compare(op) => {
                let right =
                    if matches!(op, CmpOp::In | CmpOp::NotIn) { self.pop_sequence()? } else { self.pop_operand()? };
                let left = self.pop_operand()?;
                self.out.compare(left, op, right)
            }
            // The function of a generator expression is called with an iterator, and has been refused already.
            I::Call { count: 0, .. } if matches!(self.stack.last()?, Slot::Iterator(_)) => {
                self.stack.pop();
                self.pop_operand()?
            }
            I::Call { count, keywords } => {
                let above = count + u32::from(keywords);
                let below = &self.stack[self.stack.len().checked_sub(above as usize + 2)?..][..2];
                if below.iter().any(|slot| matches!(slot, Slot::Operand(callee) if callee.takes_lists())) {
                    self.lists_to_tuples(above)?;
                }
                let arguments = self.pop_named(count, keywords)?;
                self.call(arguments)?
            }
            I::CallSpread => {
                let keywords = match self.stack.pop()? {
                    Slot::Null => vec![],
                    Slot::Map(entries, _) => entries,
                    _ => return None,
                };
                let arguments = [self.pop_spread()?, keywords].concat();
                self.call(arguments)?
            }
            _ => return None,
        })
    }
}
