//! Which arrays of a launch its kernel may write.

use keelback::jit::{Typed, Write};
use keelback_dialects::Ty;
use keelback_ir::Diagnostic;

use super::given;

/// For each array and record among a launch's arguments, whether the kernel may write it. One that is read-only and
/// that it does write is an error. The values must fit the `parameters`.
pub(super) fn check(typed: &Typed, values: &[given::Value], parameters: &[Ty]) -> Result<Vec<bool>, Diagnostic> {
    let (module, mut written, mut position) = (&typed.module, vec![], 0);
    for (number, (value, ty)) in (1..).zip(values.iter().zip(parameters)) {
        let mut arrays = vec![];
        find_arrays(value, ty, position, &mut arrays);
        position += ty.part_count();
        for (array, position) in arrays {
            match Write::through(module, position) {
                Write::Store(op) | Write::Atomic(op) if let Some(note) = array.write_refusal => {
                    let message = format!("cannot modify a readonly array: argument {number} is read-only");
                    return Err(Diagnostic::error(module.loc(op), message).with_note(note).with_category("TypeError"));
                }
                Write::None => written.push(array.write_refusal.is_none() && typed.has_foreign_passes()),
                _ => written.push(true),
            }
        }
    }
    Ok(written)
}

/// Adds the arrays and records in a value, each with its position among the parts. The value's start at `position`.
fn find_arrays<'v>(value: &'v given::Value, ty: &Ty, mut position: usize, found: &mut Vec<(&'v given::Value, usize)>) {
    match ty {
        _ if value.ty == Ty::None => {}
        Ty::Optional(inner) => find_arrays(value, inner, position + 1, found),
        Ty::Struct(_, members) => find_arrays(&value.items[0], &Ty::Tuple(members.clone()), position, found),
        _ if value.is_memory => found.push((value, position)),
        _ => {
            for (item, ty) in value.items.iter().zip(ty.items().unwrap_or_default()) {
                find_arrays(item, ty, position, found);
                position += ty.part_count();
            }
        }
    }
}
