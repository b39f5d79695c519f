//! Converts a launch's arguments to the types of a declared signature.

use half::{bf16, f16};
use keelback_dialects::{ArrayTy, Conversion, Cost, Layout, Scalar, Ty};
use pyo3::prelude::*;

use super::given::{Slots, Value};
use crate::errors;

/// Where one slot of the kernel comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Copy(usize),
    Constant(u64),
    /// Between real types.
    Cast(usize, Scalar, Scalar),
    /// To a finer unit of time.
    Scale(usize, i64),
}

/// Makes a kernel's slots of those that were given.
#[derive(Debug, Default)]
pub(super) struct Plan {
    steps: Vec<Step>,
    pub(super) cost: Cost,
    /// Whether the given slots will do as they are.
    pub(super) is_identity: bool,
}

impl Plan {
    /// The error says which argument does not fit.
    pub(super) fn new(values: &[Value], parameters: &[Ty]) -> Result<Plan, String> {
        if values.len() != parameters.len() {
            return Err(format!("it takes {} arguments, but {} were given", parameters.len(), values.len()));
        }
        let mut plan = Plan::default();
        for (number, (value, ty)) in (1..).zip(values.iter().zip(parameters)) {
            plan.add(value, ty).ok_or_else(|| match ty {
                Ty::Struct(_, members) if value.ty == *ty => {
                    format!(
                        "the members of argument {number} are {}, not {}",
                        value.items[0].ty,
                        Ty::Tuple(members.clone())
                    )
                }
                _ => format!("argument {number} is {}, not {ty}", value.ty),
            })?;
        }
        let given = values.last().map_or(0, |value| value.slots.end);
        plan.is_identity = plan.steps.iter().copied().eq((0..given).map(Step::Copy));
        Ok(plan)
    }

    fn add(&mut self, value: &Value, to: &Ty) -> Option<()> {
        let first = value.slots.start;
        match (&value.ty, to) {
            (Ty::None, Ty::Optional(inner)) => {
                self.cost.add(Conversion::Safe);
                self.steps.extend(vec![Step::Constant(0); slot_count(inner) + 1]);
            }
            (_, Ty::Optional(inner)) => {
                self.cost.add(Conversion::Safe);
                self.add(value, inner)?;
                self.steps.push(Step::Constant(1));
            }
            (Ty::Enum(from), Ty::Enum(class)) if from == class => self.add(&value.items[0], &class.value.into())?,
            (Ty::Struct(_, members), _) if value.ty == *to => {
                // The types of its members are fixed.
                let members = Ty::Tuple(members.clone());
                self.add(&value.items[0], &members)
                    .filter(|()| with_own_types(&value.items[0], &members, None) == members)?;
            }
            (Ty::Enum(from), Ty::Scalar(_)) if from.is_int => {
                self.cost.add(Conversion::Safe);
                self.add(&value.items[0], to)?;
            }
            (Ty::Tuple(_) | Ty::NamedTuple(..), _) => {
                let types = to.items().filter(|types| types.len() == value.items.len())?;
                value.items.iter().zip(types).try_for_each(|(item, ty)| self.add(item, ty))?;
            }
            (from, _) if from == to => self.steps.extend(value.slots.clone().map(Step::Copy)),
            (Ty::Scalar(from), Ty::Scalar(to)) => self.number(first, *from, *to)?,
            (Ty::Scalar(from), Ty::Pointer(_)) if from.is_integer() => self.number(first, *from, Scalar::U64)?,
            (Ty::Time(kind, from), Ty::Time(same, unit)) if kind == same => {
                self.cost.add(Conversion::Safe);
                self.steps.push(Step::Scale(first, from.factor_to(*unit)?));
            }
            (Ty::Array(from), Ty::Array(to)) => {
                self.array(from, to, value.is_c_and_f)?;
                self.steps.extend(value.slots.clone().map(Step::Copy));
            }
            _ => return None,
        }
        Some(())
    }

    fn number(&mut self, slot: usize, from: Scalar, to: Scalar) -> Option<()> {
        if from.is_complex() && !to.is_complex() || from.is_float() && to.is_integer() {
            return None;
        }
        let (source, target) = (from.real(), to.real());
        self.cost.add_number(from, to);
        let part = |slot| if source == target { Step::Copy(slot) } else { Step::Cast(slot, source, target) };
        self.steps.push(part(slot));
        self.steps.extend(to.is_complex().then(|| if from.is_complex() { part(slot + 1) } else { Step::Constant(0) }));
        Some(())
    }

    fn array(&mut self, from: &ArrayTy, to: &ArrayTy, is_c_and_f: bool) -> Option<()> {
        let layout_fits = to.layout == from.layout || to.layout == Layout::A || is_c_and_f;
        // Programs written for Numba mix up integers of one width. See `with_own_types`.
        let width =
            |dtype: &Ty| dtype.as_scalar().filter(|it| it.is_integer() || *it == Scalar::Bool).map(Scalar::bits);
        let dtype_fits =
            from.dtype == to.dtype || width(&from.dtype).is_some_and(|bits| width(&to.dtype) == Some(bits));
        (from.rank == to.rank && layout_fits && dtype_fits && (from.aligned || !to.aligned)).then_some(())?;
        // A signature seldom says that an input is read-only. The launch is refused if the kernel writes it.
        let differences = [
            (from.readonly && !to.readonly, Conversion::Unsafe),
            (from.dtype != to.dtype, Conversion::Unsafe),
            (from.layout != to.layout, Conversion::Safe),
        ];
        differences.into_iter().filter(|(differs, _)| *differs).for_each(|(_, conversion)| self.cost.add(conversion));
        Some(())
    }

    #[inline]
    pub(super) fn apply(&self, py: Python<'_>, given: &[u64]) -> PyResult<Slots> {
        let slot = |step: &Step| match *step {
            Step::Copy(slot) => Some(given[slot]),
            Step::Constant(bits) => Some(bits),
            Step::Cast(slot, from, to) => cast(given[slot], from, to),
            // The least value is NaT.
            Step::Scale(slot, _) if given[slot] as i64 == i64::MIN => Some(given[slot]),
            Step::Scale(slot, factor) => (given[slot] as i64).checked_mul(factor).map(|count| count as u64),
        };
        let mut slots = Slots::new();
        for step in &self.steps {
            slots.push(slot(step).ok_or_else(|| out_of_range(py, *step, given))?);
        }
        Ok(slots)
    }
}

#[cold]
fn out_of_range(py: Python<'_>, step: Step, given: &[u64]) -> PyErr {
    let what = match step {
        Step::Cast(slot, from, to) if from.is_float() => {
            format!("{:e} does not fit in {}", float(given[slot], from), to.name())
        }
        Step::Cast(slot, from, to) => format!("{} does not fit in {}", integer(given[slot], from), to.name()),
        _ => "does not fit in the unit of time".into(),
    };
    errors::exception(
        py,
        "ArgumentRangeError",
        (format!("the argument {what}, which the kernel's signature declares"),),
    )
}

/// A declared type, changed so that the argument is read by its own values. Each array has the dtype of the one that was
/// given. With the launch's `slots`, an integer that needs the other sign gets it.
pub(super) fn with_own_types(value: &Value, declared: &Ty, slots: Option<&[u64]>) -> Ty {
    let items =
        |types: &[Ty]| value.items.iter().zip(types).map(|(item, ty)| with_own_types(item, ty, slots)).collect();
    match (declared, &value.ty, slots) {
        (Ty::Optional(inner), own, _) if *own != Ty::None => Ty::optional(with_own_types(value, inner, slots)),
        (Ty::Array(array), Ty::Array(own), _) => array.view(own.dtype.clone(), array.rank, array.layout).into(),
        (&Ty::Scalar(to), &Ty::Scalar(from), Some(slots)) if to.is_integer() => {
            let mut choices = [Some(to), Scalar::integer(to.bits(), !to.is_signed())].into_iter().flatten();
            choices.find(|&choice| cast(slots[value.slots.start], from, choice).is_some()).unwrap_or(to).into()
        }
        (Ty::Tuple(types), ..) => Ty::Tuple(items(types)),
        (Ty::NamedTuple(class, types), ..) => Ty::NamedTuple(class.clone(), items(types)),
        _ => declared.clone(),
    }
}

fn slot_count(ty: &Ty) -> usize {
    match ty {
        Ty::None => 1,
        Ty::Array(array) => 5 + 2 * array.rank,
        Ty::Optional(inner) => slot_count(inner) + 1,
        _ => ty.items().map_or_else(|| ty.part_count(), |items| items.iter().map(slot_count).sum()),
    }
}

fn integer(bits: u64, ty: Scalar) -> i128 {
    let unused = 64 - ty.bits();
    if ty.is_signed() { i128::from((bits << unused) as i64 >> unused) } else { bits.into() }
}

fn float(bits: u64, ty: Scalar) -> f64 {
    match ty {
        Scalar::F16 => f16::from_bits(bits as u16).to_f64(),
        Scalar::BF16 => bf16::from_bits(bits as u16).to_f64(),
        Scalar::F32 => f32::from_bits(bits as u32).into(),
        Scalar::F64 => f64::from_bits(bits),
        _ => integer(bits, ty) as f64,
    }
}

/// `None` if the value is beyond the range of its new type. A float is rounded.
#[inline]
fn cast(bits: u64, from: Scalar, to: Scalar) -> Option<u64> {
    if to.is_integer() {
        let value = integer(bits, from);
        return Some(value as u64 & u64::MAX >> (64 - to.bits())).filter(|&narrow| integer(narrow, to) == value);
    }
    let value = float(bits, from);
    let rounded = match to {
        Scalar::Bool => return Some((value != 0.0).into()),
        Scalar::F16 => f16::from_f32(round_to_odd(value)).to_bits().into(),
        Scalar::BF16 => bf16::from_f32(round_to_odd(value)).to_bits().into(),
        Scalar::F32 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    };
    (float(rounded, to).is_finite() || !value.is_finite()).then_some(rounded)
}

/// A float32 that rounds to the same 16-bit float as `value` does, which the nearest one need not.
fn round_to_odd(value: f64) -> f32 {
    let near = value as f32;
    if !near.is_finite() || f64::from(near) == value {
        return near;
    }
    f32::from_bits((near.to_bits() - u32::from(f64::from(near).abs() > value.abs())) | 1)
}
