//! NumPy's functions that are neither ufuncs nor methods of arrays.

use keelback_dialects::{Const, Scalar, Ty};
use keelback_ir::Result;

use super::{Builtins, Call, Val, attributes, text, time};

pub(super) fn define(builtins: &mut Builtins) {
    builtins.add("numpy.isscalar(element)", |_, call| {
        Ok(Val::known(call[0].scalar().is_some() || time::is_time(&call[0]) || text::is_text(&call[0])))
    });
    builtins.add_each("numpy.*(x)", "iscomplexobj isrealobj", |_, call| {
        let scalar = call[0].as_array().map_or(call[0].scalar(), |array| array.dtype.as_scalar());
        let is_complex = scalar.ok_or_else(|| call.mismatch("a number or an array of them"))?.is_complex();
        Ok(Val::known(is_complex == (call.name() == "iscomplexobj")))
    });
    builtins.add("numpy.asarray(a, dtype=None)", |_, call| match call[0].as_array() {
        Some(array) if call[1].is_none() || attributes::dtype(&call[1])? == array.dtype => Ok(call[0].clone()),
        _ => Err(call.mismatch("an array that has that dtype already, as a kernel cannot make a new one")),
    });
    builtins.add("numpy.array_equal(a1, a2)", |em, call| match [call[0].as_array(), call[1].as_array()] {
        [Some(_), Some(_)] => em.library("arrays.equal", &call[..]),
        _ => em.builtin("operator.eq", numbers(call, &call[..])?),
    });
    builtins.add("numpy.trace(a, offset=None)", |em, call| {
        let offset = if call[1].is_none() { em.i64(0) } else { em.index(&call[1])? };
        em.library("arrays.trace", [of_rank(call, 2)?, Val::i64(offset)])
    });
    builtins.add("numpy.searchsorted(a, v, side=None)", |em, call| {
        let side = if call[2].is_none() { Some("left") } else { call[2].as_str() };
        if call[1].as_array().is_some() || !matches!(side, Some("left" | "right")) {
            return Err(call.mismatch("an array, one value, and 'left' or 'right'"));
        }
        em.library("arrays.searchsorted", [of_rank(call, 1)?, call[1].clone(), Val::known(side == Some("right"))])
    });
    builtins.add("numpy.isclose(a, b, rtol=None, atol=None, equal_nan=None)", |em, call| {
        let or = |val: &Val, default| if val.is_none() { Val::literal(Const::float(default)) } else { val.clone() };
        let operands = [call[0].clone(), call[1].clone(), or(&call[2], 1e-5), or(&call[3], 1e-8), or(&call[4], 0.0)];
        em.library("arrays.isclose", numbers(call, &operands)?)
    });
    builtins.add("numpy.nan_to_num(x)", |em, call| match call[0].scalar() {
        Some(scalar) if scalar.is_float() => em.library("arrays.nan_to_num", &call[..]),
        Some(scalar) if scalar.is_integer() || scalar == Scalar::Bool => em.cast(&call[0], &Ty::from(scalar)),
        _ => Err(call.mismatch("a real number")),
    });
    builtins.add("numpy.sinc(x)", |em, call| em.library("arrays.sinc", numbers(call, &call[..])?));
}

fn numbers<'v>(call: &Call, operands: &'v [Val]) -> Result<&'v [Val]> {
    if operands.iter().all(|operand| operand.scalar().is_some()) { Ok(operands) } else { Err(call.mismatch("numbers")) }
}

/// The first argument.
fn of_rank(call: &Call, rank: usize) -> Result<Val> {
    match call[0].as_array() {
        Some(array) if array.rank == rank => Ok(call[0].clone()),
        _ => Err(call.mismatch(&format!("a {rank}-dimensional array"))),
    }
}
