//! Python's builtin functions on numbers and types.

use keelback_dialects::Scalar::{self, Bool, C64, C128, F32, F64, I64, U64};
use keelback_dialects::{Const, TimeKind, Ty, arith, math};
use keelback_ir::Result;

use super::arithmetic::note_widening;
use super::{Builtins, Call, Emitter, Val, attributes, kind, refuse, text, time, types};

pub(super) fn define(builtins: &mut Builtins) {
    builtins.add_each("*(x)", "builtins.abs operator.abs", absolute);
    builtins.add("builtins.int(x=None)", |em, call| match call[0].scalar() {
        Some(scalar) if scalar.is_integer() => em.cast(&call[0], &scalar.into()),
        _ => em.call(&Val::literal(Const::of_type(I64)), given(call), vec![]),
    });
    builtins.add("builtins.float(x=None)", |em, call| match (call[0].scalar(), call[0].as_str()) {
        (Some(scalar), _) if scalar.is_float() => em.cast(&call[0], &scalar.into()),
        (_, Some(text)) => match text.trim().parse() {
            Ok(number) => em.at_run_time(&Val::literal(Const::float(number))),
            Err(_) => refuse(format!("could not convert string to float: '{text}'")),
        },
        _ => em.call(&Val::literal(Const::of_type(F64)), given(call), vec![]),
    });
    builtins.add("builtins.complex(real=None, imag=None)", |em, call| {
        let is_single = |part: &Val| part.scalar() == Some(F32);
        if !call[1].is_none() && call.iter().any(|part| part.scalar().is_some_and(Scalar::is_complex)) {
            let turned = em.builtin("operator.mul", [call[1].clone(), Val::literal(Const::complex(0.0, 1.0))])?;
            return em.builtin("operator.add", [call[0].clone(), turned]);
        }
        let ty = if !call[0].is_none() && given(call).iter().all(is_single) { C64 } else { C128 };
        em.call(&Val::literal(Const::of_type(ty)), given(call), vec![])
    });
    builtins.add("operator.index(a)", |em, call| em.index(&call[0]).map(Val::i64));
    builtins.add("builtins.round(number, ndigits=None)", round);
    builtins.add_each("builtins.*(*items)", "min max", |em, call| {
        let items = match &call[0].members()[..] {
            [only] if only.ty().items().is_some() => only.members(),
            [only] => return em.reduce(call.name(), only),
            items => items.to_vec(),
        };
        let Some((first, rest)) = items.split_first() else { return Err(call.mismatch("at least one item")) };
        rest.iter().try_fold(first.clone(), |best, item| em.extreme(call.name(), &best, item))
    });
    builtins.add("builtins.sum(iterable, start=None)", |em, call| {
        let start = if call[1].is_none() { Val::int(0) } else { call[1].clone() };
        match call[0].ty().items() {
            Some(_) => {
                call[0].members().into_iter().try_fold(start, |sum, item| em.builtin("operator.add", [sum, item]))
            }
            None => em.library("reductions.total", [call[0].clone(), start]),
        }
    });
    builtins.add_each("builtins.*(iterable)", "any all", |em, call| {
        if call[0].ty().items().is_none() {
            return em.library(&format!("reductions.{}_true", call.name()), &call[..]);
        }
        let truths = call[0].members().iter().map(|item| em.truth(item)).collect::<Result<Vec<_>>>()?;
        Ok(Val::bool(if call.name() == "any" { em.any(truths) } else { em.all(truths) }))
    });
    builtins.add("builtins.isinstance(object, classinfo)", |_, call| {
        let each = call[1].items_or_self().into_iter().map(|class| is_instance(&call[0], &class));
        Ok(Val::known(each.collect::<Result<Vec<_>>>()?.contains(&true)))
    });
    builtins.add("builtins.type(object)", |_, call| Ok(Val::literal(Const::of_type(types::general(call[0].ty())))));
    builtins.add("builtins.hasattr(object, name)", |em, call| {
        let name = call[1].as_str().ok_or_else(|| call.mismatch("an object and a constant string"))?;
        Ok(Val::known(em.attribute(&call[0], name).is_ok()))
    });
    builtins.add("builtins.getattr(object, name)", |em, call| {
        em.attribute(&call[0], call[1].as_str().ok_or_else(|| call.mismatch("an object and a constant string"))?)
    });
    builtins.add("numba.literal_unroll(iterable)", |_, call| Ok(call[0].clone()));
    builtins.add("numba.literally(value)", |_, call| match types::to_constant(call[0].ty()) {
        Some(_) => Ok(call[0].clone()),
        None => Err(call.mismatch("a constant")),
    });
}

/// The arguments that were not left out.
fn given(call: &Call) -> Vec<Val> {
    call.iter().filter(|argument| !argument.is_none()).cloned().collect()
}

fn absolute(em: &Emitter, call: &Call) -> Result<Val> {
    if time::is_time(&call[0]) {
        return time::arithmetic(em, call);
    }
    let scalar = call[0].scalar().ok_or_else(|| call.mismatch("a number"))?;
    let scalar = if scalar == Bool { I64 } else { scalar };
    let number = em.cast(&call[0], &scalar.into())?;
    let magnitude = match scalar {
        _ if scalar.is_complex() => em.libdevice_real("hypot", scalar.real(), number.parts())[0],
        _ if scalar.is_signed() => em.op(&math::ABSI, number.parts()),
        _ if scalar.is_float() => return em.builtin("math.fabs", [number]),
        _ => number.value(),
    };
    Ok(Val::new(scalar.real(), [magnitude]))
}

fn round(em: &Emitter, call: &Call) -> Result<Val> {
    let scalar =
        call[0].scalar().filter(|scalar| !scalar.is_complex()).ok_or_else(|| call.mismatch("a real number"))?;
    let wide = scalar.promote(F32);
    match (scalar.is_float(), call[1].is_none()) {
        (false, true) => em.cast(&call[0], &Ty::I64),
        (true, true) => em.cast(&Val::new(wide, [em.op(&math::ROUNDEVEN, [em.to(&call[0], wide)?])]), &Ty::I64),
        (is_float, false) => {
            let (function, ty) = if is_float { ("numbers.round_float", F64) } else { ("numbers.round_integer", I64) };
            let rounded = em.library(function, [em.cast(&call[0], &ty.into())?, Val::i64(em.truncated(&call[1])?)])?;
            em.cast(&rounded, &if is_float { scalar } else { I64 }.into())
        }
    }
}

impl Emitter<'_, '_> {
    /// The `min` or `max` of two values. A NaN is ignored.
    pub(super) fn extreme(&self, name: &str, a: &Val, b: &Val) -> Result<Val> {
        let (a, b) = (&self.present(a), &self.present(b));
        if a.scalar().zip(b.scalar()).is_some_and(|(a, b)| types::share_no_integer(a, b)) {
            let (unsigned, signed) = if a.scalar() == Some(U64) { (a, b) } else { (b, a) };
            let (unsigned, signed) = (self.to(unsigned, U64)?, self.to(signed, I64)?);
            // The lesser always fits `int64`, and the greater `uint64`.
            return Ok(match name {
                "min" => {
                    Val::i64(self.op(&arith::MINSI, [signed, self.op(&arith::MINUI, [unsigned, self.i64(i64::MAX)])]))
                }
                _ => Val::new(U64, [self.op(&arith::MAXUI, [unsigned, self.op(&arith::MAXSI, [signed, self.i64(0)])])]),
            });
        }
        let Some(ty) = types::join(&types::general(a.ty()), &types::general(b.ty())) else {
            return refuse(format!("{name} cannot compare {} and {}", a.ty(), b.ty()));
        };
        let (first, second) = (self.cast(a, &ty)?, self.cast(b, &ty)?);
        let Some(scalar) = ty.as_scalar().filter(|scalar| !scalar.is_complex()) else {
            return Ok(self.choose(
                self.test(if name == "min" { "lt" } else { "gt" }, &second, &first)?,
                &second,
                &first,
            ));
        };
        note_widening(self, &[a.clone(), b.clone()], scalar);
        let [least, greatest] = match scalar {
            _ if scalar.is_float() => [&arith::MINNUMF, &arith::MAXNUMF],
            _ if scalar.is_signed() => [&arith::MINSI, &arith::MAXSI],
            Bool => [&arith::ANDI, &arith::ORI],
            _ => [&arith::MINUI, &arith::MAXUI],
        };
        Ok(Val::new(ty, [self.op(if name == "min" { least } else { greatest }, [first.value(), second.value()])]))
    }
}

fn is_instance(object: &Val, class: &Val) -> Result<bool> {
    let ty = types::general(object.ty());
    let is = |test: fn(Scalar) -> bool| object.scalar().is_some_and(test);
    Ok(match class.as_const() {
        Some(Const::Builtin(path)) => match path.rsplit('.').next().unwrap_or_default() {
            "bool" | "Boolean" => is(|it| it == Bool),
            // Python's classes stand for one type each, as NumPy's scalars of other widths are no instances of them.
            "int" => is(|it| matches!(it, I64 | Bool)),
            "float" => is(|it| it == F64),
            "complex" => is(|it| it == C128),
            "datetime64" | "NPDatetime" => matches!(ty, Ty::Time(TimeKind::Datetime, _)),
            "timedelta64" | "NPTimedelta" => matches!(ty, Ty::Time(TimeKind::Timedelta, _)),
            "integer" | "Integer" => is(Scalar::is_integer),
            "signedinteger" => is(Scalar::is_signed),
            "unsignedinteger" => is(Scalar::is_unsigned),
            "floating" | "Float" => is(Scalar::is_float),
            "complexfloating" | "Complex" => is(Scalar::is_complex),
            "number" | "Number" => is(|it| it != Bool),
            "tuple" | "BaseTuple" => ty.items().is_some(),
            "str" => text::is_text(object) && !text::is_bytes(object),
            "bytes" => text::is_bytes(object),
            "ndarray" | "Array" => ty.as_array().is_some(),
            "range" => matches!(ty, Ty::Object(kind::RANGE, _)),
            "slice" => matches!(ty, Ty::Object(kind::SLICE, _)),
            "list" => matches!(ty, Ty::Object(kind::LIST, _)),
            "dict" | "set" => false,
            _ => return refuse(format!("isinstance cannot test for {path}")),
        },
        Some(Const::TupleClass(class)) => matches!(&ty, Ty::NamedTuple(own, _) if own == class),
        _ => attributes::dtype(class)? == ty,
    })
}
