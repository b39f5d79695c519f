//! Which allocation an array lies in, and whether two may share a byte.

use keelback_dialects::{ArrayTy, Layout, kern, ub};
use keelback_ir::{Effect, Meaning, Module, Op, Traits, Value};
use smallvec::{SmallVec, smallvec};

use crate::{Facts, Quantity, parameter_position};

/// How many selects and block arguments are looked through for one value.
const MOST_CHOICES: usize = 16;

/// The allocation that an array or an address lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum UnderlyingObject {
    /// The array that is the function's parameter at this position.
    Argument(usize, &'static ArrayTy),
    /// A `kern.global`.
    Global(Op),
    DynamicShared,
    /// What a `kern.local`, or another op that allocates, gives the thread.
    Local(Op),
    Unknown,
}

impl UnderlyingObject {
    /// It sees through views, and through choices among values that all lie in one allocation.
    pub fn of(module: &Module, value: Value) -> UnderlyingObject {
        let (mut seen, mut next, mut found): (SmallVec<[Value; 4]>, _, _) = (smallvec![value], 0, None);
        while let Some(&value) = seen.get(next) {
            next += 1;
            let base = UnderlyingObject::base(module, value);
            let choices: SmallVec<[Value; 2]> = match (module.producer(base), module.sources(base)) {
                (_, Some(sources)) => sources.iter().map(|it| module.operand(it.op, it.position as usize)).collect(),
                (Some(op), _) if module.meaning(op) == Some(Meaning::Select) => module.operands(op)[1..].into(),
                _ if ub::is_poison(module, base) => continue,
                _ if *found.get_or_insert(Self::made_by(module, base)) == Self::made_by(module, base) => continue,
                _ => return UnderlyingObject::Unknown,
            };
            for choice in choices {
                if !seen.contains(&choice) {
                    seen.push(choice);
                }
            }
            if seen.len() > MOST_CHOICES {
                return UnderlyingObject::Unknown;
            }
        }
        found.unwrap_or(UnderlyingObject::Unknown)
    }

    /// The value that `value` is a view of, at any depth.
    pub fn base(module: &Module, mut value: Value) -> Value {
        while let Some(view) = module.producer(value).filter(|&op| module.has(op, Traits::VIEW)) {
            value = module.operand(view, 0);
        }
        value
    }

    /// The allocation that starts at `base`.
    pub fn made_by(module: &Module, base: Value) -> UnderlyingObject {
        let found = match module.producer(base) {
            Some(op) if module.is(op, &kern::ADDRESS_OF) => {
                module.str_attr(op, "global").and_then(|name| module.symbol(op, name)).map(UnderlyingObject::Global)
            }
            Some(op) if module.is(op, &kern::DYNAMIC_SHARED) => Some(UnderlyingObject::DynamicShared),
            Some(op) => (module.is(op, &kern::LOCAL) || module.has(op, Traits::ALLOCATES)).then_some(Self::Local(op)),
            None => (parameter_position(module, base).zip(ArrayTy::of(module.ty(base))))
                .map(|(position, array)| UnderlyingObject::Argument(position, array)),
        };
        found.unwrap_or(UnderlyingObject::Unknown)
    }

    /// Of the op's first operand.
    pub fn accessed_by(module: &Module, op: Op) -> UnderlyingObject {
        UnderlyingObject::of(module, module.operand(op, 0))
    }

    pub fn of_effect(module: &Module, effect: &Effect) -> UnderlyingObject {
        effect.memory.map_or(UnderlyingObject::Unknown, |memory| UnderlyingObject::of(module, memory))
    }

    /// Whether it lies in a block's shared memory.
    pub fn is_shared(self, module: &Module) -> bool {
        match self {
            UnderlyingObject::Global(global) => module.str_attr(global, "space") == Some("shared"),
            _ => self == UnderlyingObject::DynamicShared,
        }
    }

    pub fn is_local(self) -> bool {
        matches!(self, UnderlyingObject::Local(_))
    }

    /// Whether any two places in it are at most [`Facts::SMALL`] steps of `unit` bytes apart.
    pub fn is_small(self, facts: &Facts, unit: u64) -> bool {
        match self {
            UnderlyingObject::Argument(position, array) => {
                facts.small.contains(&position) && (array.layout == Layout::A || unit >= array.item_size())
            }
            UnderlyingObject::Unknown => false,
            _ => true,
        }
    }
}

/// The array and the indices of an op that reads or writes one element. `None` for any other op.
pub fn element(module: &Module, op: Op) -> Option<&[Value]> {
    let is_access = module.has(op, Traits::INDEXED) && !module.def(op).is_deterministic();
    let array = is_access.then(|| ArrayTy::of(module.ty(*module.operands(op).first()?)))??;
    module.operands(op).get(..=array.rank)
}

/// The ops inside `op` that read or write one [`element`].
pub fn accesses(module: &Module, op: Op) -> Vec<Op> {
    module.walk(op).into_iter().filter(|&inner| element(module, inner).is_some()).collect()
}

/// Whether two accesses reach the same bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    No,
    May,
    /// All of them.
    Must,
}

/// Which memory may be which, in one function. Two array arguments are distinct only if the launch facts say so.
#[derive(Clone)]
pub struct Alias {
    facts: Facts,
    is_kernel: bool,
}

impl Alias {
    pub fn new(module: &Module, function: Op) -> Alias {
        let facts = Facts::read(module, function);
        Alias {
            is_kernel: facts.is_some() || module.attr(function, kern::KERNEL).is_some(),
            facts: facts.unwrap_or_default(),
        }
    }

    pub fn objects_may_alias(&self, first: UnderlyingObject, second: UnderlyingObject) -> bool {
        use UnderlyingObject::*;
        match (first, second) {
            (Unknown, _) | (_, Unknown) => true,
            (Argument(a, _), Argument(b, _)) => {
                a == b || !self.facts.apart.contains(&a) && !self.facts.apart.contains(&b)
            }
            // A device function may be given a shared array that it also names.
            (Argument(..), Global(_) | DynamicShared) | (Global(_) | DynamicShared, Argument(..)) => !self.is_kernel,
            _ => first == second,
        }
    }

    /// Whether two arrays or addresses may lie in one allocation.
    pub fn may_alias(&self, module: &Module, first: Value, second: Value) -> bool {
        self.objects_may_alias(UnderlyingObject::of(module, first), UnderlyingObject::of(module, second))
    }

    /// Whether an effect may reach the allocation of an array or address.
    pub fn may_reach(&self, module: &Module, effect: &Effect, memory: Value) -> bool {
        effect.memory.is_none_or(|reached| self.may_alias(module, reached, memory))
    }

    /// Whether different indices of the array are different bytes. With strides, that takes the launch facts.
    pub fn has_distinct_elements(&self, module: &Module, array: Value) -> bool {
        let Some(ty) = ArrayTy::of(module.ty(array)) else { return false };
        let spans = |position| {
            let axis = |axis| {
                let stride = self.facts.range(Quantity::Stride(position, axis)).as_exact()?;
                Some((i128::from(stride).abs(), i128::from(self.facts.range(Quantity::Extent(position, axis)).most)))
            };
            let mut axes = (0..ty.rank).map(axis).collect::<Option<Vec<_>>>()?;
            axes.sort_unstable();
            axes.into_iter().try_fold(i128::from(ty.item_size()), |span, (stride, extent)| {
                (stride >= span || extent <= 1).then(|| span.saturating_add(stride * (extent - 1).max(0)))
            })
        };
        ty.layout != Layout::A || ty.rank == 0 || parameter_position(module, array).and_then(spans).is_some()
    }

    /// What two effects have in common if each value is the same for both. Across iterations or threads, ask
    /// [`Dependences`](crate::Dependences).
    pub fn overlap(&self, module: &Module, first: &Effect, second: &Effect) -> Overlap {
        let place = |effect: &Effect| element(module, effect.op).filter(|place| Some(place[0]) == effect.memory);
        match (place(first), place(second)) {
            (Some(ours), Some(theirs)) if ours[0] == theirs[0] => {
                let [part, other] = [first, second].map(|effect| module.int_attr(effect.op, "part"));
                let is_whole = |part: Option<i64>, effect: &Effect| {
                    part.is_none() && !module.is(effect.op, &kern::LOAD) && !module.is(effect.op, &kern::STORE)
                };
                let is_split = !is_whole(part, first) && !is_whole(other, second);
                let differs = |(&a, &b): (&Value, &Value)| {
                    let ((a, a_plus), (b, b_plus)) = (split_constant(module, a), split_constant(module, b));
                    a == b && a_plus != b_plus
                };
                match (ours == theirs, part.unwrap_or(0) == other.unwrap_or(0)) {
                    (true, true) if is_split => Overlap::Must,
                    (true, false) if is_split => Overlap::No,
                    _ if ours.iter().zip(theirs).any(differs) && self.has_distinct_elements(module, ours[0]) => {
                        Overlap::No
                    }
                    _ => Overlap::May,
                }
            }
            _ if second.memory.is_none_or(|memory| self.may_reach(module, first, memory)) => Overlap::May,
            _ => Overlap::No,
        }
    }
}

/// A value as another, or as none, plus a constant that wraps around.
fn split_constant(module: &Module, value: Value) -> (Option<Value>, i64) {
    let sum = module.producer(value).filter(|&op| module.meaning(op) == Some(Meaning::Add));
    let split = sum.and_then(|op| Some((Some(module.operand(op, 0)), module.constant_int(module.operand(op, 1))?)));
    module.constant_int(value).map(|constant| (None, constant)).or(split).unwrap_or((Some(value), 0))
}
