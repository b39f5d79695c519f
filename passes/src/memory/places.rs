//! Following a *place*, which is an array or an address, to where it comes from and where it goes.

use indexmap::IndexSet;
use keelback_dialects::{ArrayTy, func, kern};
use keelback_ir::{Module, Op, Use, Value};
use rustc_hash::FxBuildHasher;

pub(super) type Places = IndexSet<Value, FxBuildHasher>;

pub(super) fn is_place(module: &Module, value: Value) -> bool {
    module.ty(value) == kern::POINTER || ArrayTy::of(module.ty(value)).is_some()
}

/// `place`, and the places that ops make of it.
pub(super) fn views(module: &Module, place: Value) -> Places {
    follow(module, place, false, &mut vec![])
}

/// As [`views`], and also by way of block arguments.
pub(super) fn aliases(module: &Module, place: Value) -> Places {
    follow(module, place, true, &mut vec![])
}

/// A `func.return` that gives one of the places.
pub(super) fn return_of(module: &Module, places: &Places) -> Option<Op> {
    places.iter().flat_map(|&place| module.users(place)).find(|&op| module.is(op, &func::RETURN))
}

/// `open` holds the parameters that are being followed.
fn follow(module: &Module, place: Value, along_edges: bool, open: &mut Vec<Value>) -> Places {
    let (mut found, mut next) = (Places::from_iter([place]), 0);
    while let Some(&place) = found.get_index(next) {
        next += 1;
        for &used in module.uses(place) {
            found.extend(module.forwarded_to(used).filter(|_| along_edges));
            let mut made = module.results(used.op).iter().filter(|&&result| is_place(module, result)).peekable();
            if made.peek().is_some() && may_give_back(module, used, open) {
                found.extend(made);
            }
        }
    }
    found
}

fn may_give_back(module: &Module, used: Use, open: &mut Vec<Value>) -> bool {
    let callee = module.is(used.op, &func::CALL).then(|| func::callee(module, used.op)).flatten();
    let Some(entry) = callee.and_then(|callee| module.entry_block(callee)) else { return true };
    let parameter = module.arguments(entry)[used.position as usize];
    if open.contains(&parameter) {
        return false;
    }
    open.push(parameter);
    let is_returned = return_of(module, &follow(module, parameter, true, open)).is_some();
    open.pop();
    is_returned
}
