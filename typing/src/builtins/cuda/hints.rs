//! Loads and stores with a cache hint. Only CUDA has the caches; elsewhere they are plain accesses.

use keelback_dialects::{Scalar, Target, kern};
use keelback_ir::{Result, Value};

use crate::builtins::array::writable;
use crate::builtins::{Builtins, Call, Emitter, Val};

const LOADS: [&str; 5] =
    ["cuda.ldca(array, i)", "cuda.ldcg(array, i)", "cuda.ldcs(array, i)", "cuda.ldlu(array, i)", "cuda.ldcv(array, i)"];
const STORES: [&str; 4] = [
    "cuda.stcg(array, i, value)",
    "cuda.stcs(array, i, value)",
    "cuda.stwb(array, i, value)",
    "cuda.stwt(array, i, value)",
];

pub(super) fn define(builtins: &mut Builtins) {
    for declaration in LOADS {
        builtins.add(declaration, |em, call| {
            let (_, indices) = element(em, call)?;
            // These two must see what other threads have written since the last load.
            if matches!(call.name(), "ldcg" | "ldcv") {
                em.ir().build(&kern::FENCE).attr("scope", "device").create();
            }
            em.load(&call[0], &indices)
        });
        builtins.define(declaration, Target::CUDA, |em, call| {
            let (scalar, indices) = element(em, call)?;
            let (register, letter) = register(scalar);
            let code = format!("ld.{}.b{} $0, [$1];", &call.name()[2..], scalar.bits());
            let address = em.address(&call[0], &indices, 0..indices.len());
            let bits = em.ptx(&code, &format!("={letter},l,~{{memory}}"), &[address], &[register.ir_type()])[0];
            Ok(if scalar.is_float() {
                em.reinterpret(bits, scalar)
            } else {
                Val::new(scalar, [em.cast_real(bits, register, scalar)])
            })
        });
    }
    for declaration in STORES {
        builtins.add(declaration, |em, call| em.store(&call[0], &element(em, call)?.1, &call[2]).map(|()| Val::none()));
        builtins.define(declaration, Target::CUDA, |em, call| {
            let ((scalar, indices), _) = (element(em, call)?, writable(&call[0])?);
            let ((register, letter), value) = (register(scalar), em.to(&call[2], scalar)?);
            let bits = if scalar.is_float() {
                em.reinterpret(value, register).value()
            } else {
                em.cast_real(value, scalar, register)
            };
            let code = format!("st.{}.b{} [$0], $1;", &call.name()[2..], scalar.bits());
            em.ptx(
                &code,
                &format!("l,{letter},~{{memory}}"),
                &[em.address(&call[0], &indices, 0..indices.len()), bits],
                &[],
            );
            Ok(Val::none())
        });
    }
}

fn element(em: &Emitter, call: &Call) -> Result<(Scalar, Vec<Value>)> {
    let scalar = call[0].as_array().filter(|array| array.aligned).and_then(|array| array.dtype.as_scalar());
    let scalar = scalar
        .filter(|it| it.is_integer() || it.is_float())
        .ok_or_else(|| call.mismatch("an array of real numbers"))?;
    Ok((scalar, em.element_indices(&call[0], &call[1])?))
}

/// The narrowest register that holds the type, and its letter in a constraint.
fn register(scalar: Scalar) -> (Scalar, char) {
    match scalar.bits() {
        64 => (Scalar::U64, 'l'),
        32 => (Scalar::U32, 'r'),
        _ => (Scalar::U16, 'h'),
    }
}
