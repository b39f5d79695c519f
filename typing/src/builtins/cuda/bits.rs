//! The scalar intrinsics: bit counts, `selp`, `fma` and `cbrt`.

use keelback_dialects::Scalar::{self, U32, U64};
use keelback_dialects::math;
use keelback_ir::{Result, Value};

use crate::builtins::{Builtins, Call, Emitter, Val, types};

pub(super) fn define(builtins: &mut Builtins) {
    builtins.add_each("cuda.*(x)", "popc clz", |em, call| {
        let (scalar, bits) = integer(em, call)?;
        Ok(Val::new(scalar, [em.op(if call.name() == "popc" { &math::CTPOP } else { &math::CTLZ }, [bits])]))
    });
    builtins.add("cuda.ffs(x)", |em, call| {
        let (scalar, bits) = integer(em, call)?;
        let position = em.add(em.cast_real(em.op(&math::CTTZ, [bits]), scalar, U32), em.i32(1));
        Ok(Val::new(U32, [em.select(em.compare_zero("eq", bits), em.i32(0), position)]))
    });
    builtins.add("cuda.brev(x)", |em, call| {
        // As in Numba, an `int64` such as a thread's position is reversed in 32 bits.
        let (ty, name) = if integer(em, call)?.0 == U64 { (U64, "brevll") } else { (U32, "brev") };
        Ok(Val::new(ty, em.libdevice(name, &[em.to(&call[0], ty)?])))
    });
    builtins.add_each("numba.cpython.unsafe.numbers.*(src)", "leading_zeros trailing_zeros", |em, call| {
        let (scalar, bits) = integer(em, call)?;
        Ok(Val::new(scalar, [em.op(if call.name() == "leading_zeros" { &math::CTLZ } else { &math::CTTZ }, [bits])]))
    });
    builtins.add("cuda.selp(predicate, a, b)", |em, call| {
        let [a, b] = [&call[1], &call[2]].map(|val| types::general(val.ty()));
        let ty = types::join(&a, &b).ok_or_else(|| call.mismatch("a predicate and two values of one type"))?;
        Ok(em.choose(em.truth(&call[0])?, &em.cast(&call[1], &ty)?, &em.cast(&call[2], &ty)?))
    });
    builtins.add("cuda.fma(a, b, c)", |em, call| em.builtin("math.fma", &call[..]));
    builtins.add("cuda.cbrt(a)", |em, call| em.builtin("math.cbrt", &call[..]));
}

fn integer(em: &Emitter, call: &Call) -> Result<(Scalar, Value)> {
    let scalar = match call[0].scalar().ok_or_else(|| call.mismatch("an integer"))? {
        Scalar::Bool => Scalar::I8,
        scalar if scalar.is_integer() => scalar,
        _ => return Err(call.mismatch("an integer")),
    };
    Ok((scalar, em.to(&call[0], scalar)?))
}
