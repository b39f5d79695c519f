//! Shared, local and constant arrays.

use keelback_dialects::{ArrayTy, Layout, Ty, arith, kern};
use keelback_ir::{Diagnostic, Result};

use crate::builtins::{Builtins, Call, Emitter, Val, attributes, refuse};

/// CUDA gives a thread no more.
const MOST_LOCAL_BYTES: u64 = 512 << 10;
/// Beyond any device's; each refuses what it cannot give.
const MOST_SHARED_BYTES: u64 = 1 << 30;
/// Wide enough for any view of the array, and for vector loads.
const USUAL_ALIGNMENT: u64 = 16;

pub(super) fn define(builtins: &mut Builtins) {
    builtins.add_each("cuda.*.array(shape, dtype, alignment=None)", "shared local", allocate);
    builtins.add("cuda.const.array_like(ndarray)", |_, call| match call[0].as_array() {
        Some(_) => Ok(call[0].clone()),
        _ => Err(call.mismatch("an array")),
    });
    builtins.add_each("numba.*(ptr, shape, dtype=None)", "carray farray", view_pointer);
}

fn view_pointer(em: &Emitter, call: &Call) -> Result<Val> {
    let Ty::Pointer(target) = call[0].ty() else { return Err(call.mismatch("a pointer and a shape")) };
    let dtype = if call[2].is_none() { (**target).clone() } else { attributes::dtype(&call[2])? };
    if dtype.size().is_none() {
        return refuse(format!("{} needs a dtype for a {}", call.name(), call[0].ty()));
    }
    if **target != Ty::None && **target != dtype {
        return refuse(format!("mismatching dtype '{dtype}' for pointer type '{}'", call[0].ty()));
    }
    let shape = em.extents(&call[1])?;
    let layout = if call.name() == "carray" { Layout::C } else { Layout::F };
    Ok(em.view(ArrayTy::new(dtype, shape.len(), layout), call[0].value(), &shape, &[]))
}

fn allocate(em: &Emitter, call: &Call) -> Result<Val> {
    let is_shared = call.path().contains("shared");
    if let Some(extent) = call[0].items_or_self().iter().filter_map(Val::as_int).find(|extent| *extent < 0) {
        return refuse(format!("the shape of {} cannot hold the negative number {extent}", call.path()));
    }
    let extents: Option<Vec<u64>> = call[0].items_or_self().iter().map(|it| it.as_int()?.try_into().ok()).collect();
    let Some(extents) = extents.filter(|extents| extents.len() <= ArrayTy::MAX_RANK) else {
        let message = format!("the shape of {} must be constant integers, but this is {}", call.path(), call[0].ty());
        return Err(Diagnostic::plain(message).with_note("literals, globals and arithmetic on them are constant"));
    };
    let dtype = attributes::dtype(&call[1])?;
    let Some(item_size) = dtype.size().filter(|size| *size > 0 && !matches!(dtype, Ty::Nested(..))) else {
        return refuse(format!("an array cannot hold {dtype}"));
    };
    let alignment = match call[2].as_int() {
        _ if call[2].is_none() => USUAL_ALIGNMENT,
        Some(bytes @ 1..=0x1000_0000) if bytes.count_ones() == 1 && bytes % 8 == 0 => bytes as u64,
        Some(_) => {
            let message = "Alignment must be positive, a power of 2, and a multiple of 8";
            return Err(Diagnostic::plain(message).with_category("ValueError"));
        }
        None => {
            return Err(Diagnostic::plain("alignment must be a constant integer").with_category("RequireLiteralValue"));
        }
    };
    let ty = ArrayTy::new(dtype, extents.len(), Layout::C);
    let limit = if is_shared { MOST_SHARED_BYTES } else { MOST_LOCAL_BYTES };
    let size =
        extents.iter().try_fold(item_size, |size, extent| size.checked_mul(*extent)).filter(|size| *size <= limit);
    let Some(size) = size else { return refuse(format!("{} may take at most {limit} bytes", call.path())) };
    if is_shared && extents == [0] {
        let memory = em.ir().build(&kern::DYNAMIC_SHARED).attr("alignment", alignment as i64).values();
        return Ok(em.view(ty, memory[0], &[em.op(&arith::DIVUI, [memory[1], em.i64(item_size as i64)])], &[]));
    }
    let data = match is_shared {
        true => em.global(size.max(1), alignment, None),
        false => {
            em.ir().build(&kern::LOCAL).attr("size", size.max(1) as i64).attr("alignment", alignment as i64).value()
        }
    };
    Ok(em.view(ty, data, &Vec::from_iter(extents.iter().map(|&extent| em.i64(extent as i64))), &[]))
}
