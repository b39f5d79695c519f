//! NumPy's functions that are neither ufuncs nor methods of arrays.

use keelback_dialects::{Const, Scalar, Ty};
use keelback_ir::Result;

use super::array::{element_scalar, sum_type};
use super::{Builtins, Call, Val, text, time};

pub(super) fn define(builtins: &mut Builtins) {
    builtins.add("numpy.isscalar(element)", |_, call| {
        Ok(Val::known(call[0].scalar().is_some() || time::is_time(&call[0]) || text::is_text(&call[0])))
    });
    builtins.add_each("numpy.*(x)", "iscomplexobj isrealobj", |_, call| {
        let scalar = call[0].as_array().map_or(call[0].scalar(), |array| array.dtype.as_scalar());
        let is_complex = scalar.ok_or_else(|| call.mismatch("a number or an array of them"))?.is_complex();
        Ok(Val::known(is_complex == (call.name() == "iscomplexobj")))
    });
    builtins.add("numpy.array_equal(a1, a2)", |em, call| match [call[0].as_array(), call[1].as_array()] {
        [Some(_), Some(_)] => em.library("arrays.equal", &call[..]),
        _ => em.builtin("operator.eq", numbers(call, &call[..])?),
    });
    builtins.add_each("*.trace(a, offset=None)", "numpy array", |em, call| {
        let offset = if call[1].is_none() { em.i64(0) } else { em.index(&call[1])? };
        let matrix = of_rank(call, 2)?;
        let zero = em.zero(&element_scalar(&matrix).map_or(Ty::I64, |scalar| sum_type(scalar).into()));
        em.cast(&em.library("arrays.trace", [matrix, Val::i64(offset), zero.clone()])?, zero.ty())
    });
    builtins.add_each("*.searchsorted(a, v, side=None)", "numpy array", |em, call| {
        let side = if call[2].is_none() { Some("left") } else { call[2].as_str() };
        if !matches!(side, Some("left" | "right")) {
            return Err(call.mismatch("an array, values, and 'left' or 'right'"));
        }
        let (sorted, wanted) = (of_rank(call, 1)?, em.as_operand(&call[1])?);
        let find = |item| em.library("arrays.searchsorted", [sorted.clone(), item, Val::known(side == Some("right"))]);
        match wanted.as_array() {
            Some(_) => em.tabulate(&em.shape(&wanted), |index| find(em.load(&wanted, index)?)),
            None => find(wanted),
        }
    });
    builtins.add("numpy.isclose(a, b, rtol=None, atol=None, equal_nan=None)", |em, call| {
        if call.iter().any(|operand| operand.as_array().is_some()) {
            return em.map_call(call);
        }
        let or = |val: &Val, default| if val.is_none() { Val::literal(Const::float(default)) } else { val.clone() };
        let operands = [call[0].clone(), call[1].clone(), or(&call[2], 1e-5), or(&call[3], 1e-8), or(&call[4], 0.0)];
        em.library("arrays.isclose", numbers(call, &operands)?)
    });
    builtins.add("numpy.allclose(a, b, rtol=None, atol=None, equal_nan=None)", |em, call| {
        let close = em.builtin("numpy.isclose", &call[..])?;
        if close.as_array().is_some() { em.builtin("numpy.all", [close]) } else { Ok(close) }
    });
    builtins.add("numpy.nan_to_num(x)", |em, call| match call[0].scalar() {
        None if call[0].as_array().is_some() => em.map_call(call),
        Some(scalar) if scalar.is_float() => em.library("arrays.nan_to_num", &call[..]),
        Some(scalar) if scalar.is_integer() || scalar == Scalar::Bool => em.cast(&call[0], &Ty::from(scalar)),
        _ => Err(call.mismatch("a real number")),
    });
    builtins.add("numpy.sinc(x)", |em, call| match call[0].as_array() {
        Some(_) => em.map_call(call),
        None => em.library("arrays.sinc", numbers(call, &call[..])?),
    });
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
