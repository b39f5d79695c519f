//! `datetime64` and `timedelta64`.

use keelback_dialects::Scalar::{F64, I64};
use keelback_dialects::TimeKind::{self, Datetime, Timedelta};
use keelback_dialects::{TimeUnit, Ty, kern, math};
use keelback_ir::{Result, Value};

use super::arithmetic::unsupported;
use super::{Call, Emitter, Val, refuse, types};

const NOT_A_TIME: i64 = i64::MIN;

fn kind_and_unit(val: &Val) -> Option<(TimeKind, TimeUnit)> {
    if let Ty::Time(kind, unit) = types::general(val.ty()) { Some((kind, unit)) } else { None }
}

pub(super) fn is_time(val: &Val) -> bool {
    kind_and_unit(val).is_some()
}

/// Whether a count of one unit is a whole count of the other. A date in months is one of days; a span is not.
pub(super) fn converts(kind: TimeKind, from: TimeUnit, to: TimeUnit) -> bool {
    from.factor_to(to).is_some()
        || kind == Datetime && from <= TimeUnit::MONTH && to >= TimeUnit::DAY && TimeUnit::DAY.factor_to(to).is_some()
}

pub(super) fn common_unit(a: (TimeKind, TimeUnit), b: (TimeKind, TimeUnit)) -> Option<TimeUnit> {
    let finest = a.1.max(b.1);
    [finest, finest.max(TimeUnit::DAY)].into_iter().find(|&unit| converts(a.0, a.1, unit) && converts(b.0, b.1, unit))
}

impl Emitter<'_, '_> {
    pub(super) fn is_nat(&self, count: Value) -> Value {
        self.compare("eq", count, self.i64(NOT_A_TIME))
    }

    /// Converts to a unit that it [`converts`] to.
    pub(super) fn rescale(&self, time: &Val, to: &Ty) -> Result<Val> {
        let (Some((_, from)), &Ty::Time(_, unit)) = (kind_and_unit(time), to) else { return refuse("expected a time") };
        let count = self.at_run_time(time)?.value();
        let scaled = match from.factor_to(unit) {
            Some(factor) => self.mul(count, self.i64(factor)),
            None => {
                let months = self.mul(count, self.i64(from.factor_to(TimeUnit::MONTH).unwrap_or(1)));
                let days = self.index(&self.library("numbers.days_before_month", [Val::i64(months)])?)?;
                self.mul(days, self.i64(TimeUnit::DAY.factor_to(unit).unwrap_or(1)))
            }
        };
        Ok(Val::new(to.clone(), [self.select(self.is_nat(count), count, scaled)]))
    }
}

/// Both operands' counts of their common unit, that unit, and whether either is NaT.
fn aligned(em: &Emitter, call: &Call) -> Result<(Value, Value, TimeUnit, Value)> {
    let (a, b) = kind_and_unit(&call[0]).zip(kind_and_unit(&call[1])).ok_or_else(|| unsupported(call))?;
    let unit = common_unit(a, b).ok_or_else(|| unsupported(call))?;
    let (a, b) = (em.cast(&call[0], &Ty::Time(a.0, unit))?.value(), em.cast(&call[1], &Ty::Time(b.0, unit))?.value());
    Ok((a, b, unit, em.any([em.is_nat(a), em.is_nat(b)])))
}

pub(super) fn compare(em: &Emitter, call: &Call) -> Result<Val> {
    if kind_and_unit(&call[0]).map(|it| it.0) != kind_and_unit(&call[1]).map(|it| it.0) {
        return Err(unsupported(call));
    }
    let (a, b, _, missing) = aligned(em, call)?;
    Ok(Val::bool(em.select(missing, em.bool(call.name() == "ne"), em.test(call.name(), &Val::i64(a), &Val::i64(b))?)))
}

pub(super) fn arithmetic(em: &Emitter, call: &Call) -> Result<Val> {
    let kinds: Vec<_> = call.iter().map(|operand| kind_and_unit(operand).map(|it| it.0)).collect();
    let or_nat = |missing, count| em.select(missing, em.i64(NOT_A_TIME), count);
    match (call.name(), &kinds[..]) {
        (name @ ("neg" | "pos" | "abs"), [Some(Timedelta)]) => {
            // NaT is its own negation.
            let span = em.at_run_time(&call[0])?;
            let count = match name {
                "neg" => em.sub(em.i64(0), span.value()),
                "abs" => em.op(&math::ABSI, span.parts()),
                _ => span.value(),
            };
            Ok(Val::new(span.ty().clone(), [count]))
        }
        ("add", &[Some(kind), Some(Timedelta)] | &[Some(Timedelta), Some(kind)])
        | ("sub", &[Some(kind), Some(Timedelta)]) => {
            let (a, b, unit, missing) = aligned(em, call)?;
            Ok(Val::new(
                Ty::Time(kind, unit),
                [or_nat(missing, if call.name() == "add" { em.add(a, b) } else { em.sub(a, b) })],
            ))
        }
        ("sub", [Some(Datetime), Some(Datetime)]) => {
            let (a, b, unit, missing) = aligned(em, call)?;
            Ok(Val::new(Ty::Time(Timedelta, unit), [or_nat(missing, em.sub(a, b))]))
        }
        (name @ ("truediv" | "floordiv" | "mod"), [Some(Timedelta), Some(Timedelta)]) => {
            let (a, b, unit, missing) = aligned(em, call)?;
            let result = em.builtin(call.path(), [Val::i64(a), Val::i64(b)])?.value();
            Ok(match name {
                "truediv" => Val::new(F64, [em.select(missing, em.like(result, f64::NAN), result)]),
                "floordiv" => Val::i64(em.select(missing, em.i64(0), result)),
                _ => Val::new(Ty::Time(Timedelta, unit), [or_nat(em.any([missing, em.compare_zero("eq", b)]), result)]),
            })
        }
        ("mul" | "truediv" | "floordiv", [Some(Timedelta), None]) => scale(em, call, &call[0], &call[1]),
        ("mul", [None, Some(Timedelta)]) => scale(em, call, &call[1], &call[0]),
        _ => Err(unsupported(call)),
    }
}

/// A span times or over a number, rounded towards zero.
fn scale(em: &Emitter, call: &Call, span: &Val, factor: &Val) -> Result<Val> {
    let scalar = factor.scalar().filter(|scalar| !scalar.is_complex()).ok_or_else(|| unsupported(call))?;
    let span = em.at_run_time(span)?;
    let (count, multiplies) = (span.value(), call.name() == "mul");
    let (scaled, is_lost) = if scalar.is_float() {
        let (count, factor) = (em.cast_real(count, I64, F64), em.to(factor, F64)?);
        let exact = if multiplies { em.mul(count, factor) } else { em.divide(count, factor, F64) };
        (em.cast_real(exact, F64, I64), em.not(em.op(&math::ISFINITE, [exact])))
    } else if multiplies {
        (em.mul(count, em.index(factor)?), em.bool(false))
    } else {
        let divisor = em.index(factor)?;
        let magnitude = em.op(&kern::FLOORDIV, [em.op(&math::ABSI, [count]), em.op(&math::ABSI, [divisor])]);
        let is_negative = em.compare("ne", em.compare_zero("slt", count), em.compare_zero("slt", divisor));
        (em.select(is_negative, em.sub(em.i64(0), magnitude), magnitude), em.compare_zero("eq", divisor))
    };
    Ok(Val::new(span.ty().clone(), [em.select(em.any([em.is_nat(count), is_lost]), em.i64(NOT_A_TIME), scaled)]))
}
