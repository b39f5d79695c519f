//! `cuda.atomic`.

use keelback_dialects::{Scalar, kern};
use keelback_ir::{Result, Value};

use crate::builtins::array::writable;
use crate::builtins::{Builtins, Call, Emitter, Val, refuse};

pub(super) fn define(builtins: &mut Builtins) {
    let updates = "add sub max min nanmax nanmin and_ or_ xor exch inc dec";
    builtins.add_each("cuda.atomic.*(ary, idx, val)", updates, update);
    builtins.add("cuda.atomic.cas(ary, idx, old, val)", |em, call| swap(em, call, &call[1]));
    builtins.add("cuda.atomic.compare_and_swap(ary, old, val)", |em, call| swap(em, call, &Val::int(0)));
}

/// The array's dtype, and the array followed by the element's indices.
fn element(em: &Emitter, call: &Call, index: &Val, takes: fn(Scalar) -> bool) -> Result<(Scalar, Vec<Value>)> {
    let array = writable(&call[0])?;
    let is_wide = |scalar: &Scalar| scalar.bits() >= 32 || scalar.is_float() && matches!(call.name(), "add" | "sub");
    let Some(scalar) = array.dtype.as_scalar().filter(|scalar| takes(*scalar) && is_wide(scalar)) else {
        return refuse(format!("{} does not work on an array of {}", call.path(), array.dtype));
    };
    if !array.aligned {
        return refuse(format!("{} needs aligned elements, and a packed record's may not be", call.path()));
    }
    let whole = |item: Val| match item.scalar() {
        Some(scalar) if !scalar.is_integer() => em.truncated(&item).map(Val::i64),
        _ => Ok(item),
    };
    let index = Val::tuple(index.items_or_self().into_iter().map(whole).collect::<Result<Vec<_>>>()?);
    Ok((scalar, [call[0].parts(), &em.element_indices(&call[0], &index)?].concat()))
}

/// Each part is updated atomically by itself, which is enough for sums.
fn update_complex(em: &Emitter, call: &Call, scalar: Scalar) -> Result<Val> {
    let value = em.cast(&call[2], &scalar.into())?;
    let part = |name| {
        let operands = [em.attribute(&call[0], name)?, call[1].clone(), em.attribute(&value, name)?];
        em.builtin(call.path(), operands).map(|old| old.value())
    };
    Ok(Val::new(scalar, [part("real")?, part("imag")?]))
}

fn update(em: &Emitter, call: &Call) -> Result<Val> {
    let complex = writable(&call[0])?.dtype.as_scalar().filter(|scalar| scalar.is_complex());
    if let (Some(scalar), "add" | "sub") = (complex, call.name()) {
        return update_complex(em, call, scalar);
    }
    let is_real = |scalar: Scalar| scalar.is_integer() || scalar.is_float();
    let (kind, takes): (_, fn(Scalar) -> bool) = match call.name().trim_end_matches('_') {
        kind @ ("and" | "or" | "xor") => (kind, Scalar::is_integer),
        kind @ ("inc" | "dec") => (kind, Scalar::is_unsigned),
        "exch" => ("exchange", is_real),
        kind => (kind, is_real),
    };
    let (scalar, place) = element(em, call, &call[1], takes)?;
    let (kind, value) =
        (if scalar.is_float() { kind } else { kind.trim_start_matches("nan") }, em.to(&call[2], scalar)?);
    let old = em.ir().build(&kern::ATOMIC).attr("kind", kind).operands(place).operands([value]).value();
    Ok(Val::new(scalar, [old]))
}

fn swap(em: &Emitter, call: &Call, index: &Val) -> Result<Val> {
    let (scalar, mut operands) = element(em, call, index, Scalar::is_integer)?;
    operands.extend([em.to(&call[call.len() - 2], scalar)?, em.to(&call[call.len() - 1], scalar)?]);
    Ok(Val::new(scalar, [em.op(&kern::COMPARE_AND_SWAP, operands)]))
}
