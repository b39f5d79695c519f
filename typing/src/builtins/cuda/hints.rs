//! Loads and stores with a cache hint. Only CUDA has the caches; elsewhere they are plain accesses.

use keelback_dialects::{Scalar, Target, Ty, kern};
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
            let (array, _, indices) = element(em, call)?;
            // These two must see what other threads have written since the last load.
            if matches!(call.name(), "ldcg" | "ldcv") {
                em.ir().build(&kern::FENCE).attr("scope", "device").create();
            }
            em.load(&array, &indices)
        });
        builtins.define(declaration, Target::CUDA, |em, call| {
            let (array, scalar, indices) = element(em, call)?;
            let (register, letter) = register(scalar);
            let code = format!("ld.{}.b{} $0, [$1];", &call.name()[2..], scalar.bits());
            let address = em.address(&array, &indices, 0..indices.len());
            let bits = em.ptx(&code, &format!("={letter},l,~{{memory}}"), &[address], &[register.ir_type()])[0];
            Ok(if scalar.is_float() {
                em.reinterpret(bits, scalar)
            } else {
                Val::new(scalar, [em.cast_real(bits, register, scalar)])
            })
        });
    }
    for declaration in STORES {
        builtins.add(declaration, |em, call| {
            let (array, _, indices) = element(em, call)?;
            em.store(&array, &indices, &call[2]).map(|()| Val::none())
        });
        builtins.define(declaration, Target::CUDA, |em, call| {
            let (array, scalar, indices) = element(em, call)?;
            writable(&array)?;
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
                &[em.address(&array, &indices, 0..indices.len()), bits],
                &[],
            );
            Ok(Val::none())
        });
    }
}

/// The array that is accessed, the type of its elements, and the indices.
fn element(em: &Emitter, call: &Call) -> Result<(Val, Scalar, Vec<Value>)> {
    let (array, index) = match call[0].ty() {
        Ty::Pointer(target) => (em.pointee(&call[0], target, &call[1])?, Val::tuple([])),
        _ => (call[0].clone(), call[1].clone()),
    };
    let scalar = array.as_array().filter(|array| array.aligned).and_then(|array| array.dtype.as_scalar());
    let scalar = scalar
        .filter(|it| it.is_integer() || it.is_float())
        .ok_or_else(|| call.mismatch("an array of real numbers, or a pointer to them"))?;
    let indices = em.element_indices(&array, &index)?;
    Ok((array, scalar, indices))
}

/// The narrowest register that holds the type, and its letter in a constraint.
fn register(scalar: Scalar) -> (Scalar, char) {
    match scalar.bits() {
        64 => (Scalar::U64, 'l'),
        32 => (Scalar::U32, 'r'),
        _ => (Scalar::U16, 'h'),
    }
}
