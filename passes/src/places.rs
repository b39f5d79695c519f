//! Following a *place*, which is an array or an address, to where it comes from and where it goes.

use indexmap::IndexSet;
use keelback_analysis::{Liveness, UnderlyingObject};
use keelback_dialects::{ArrayTy, func, kern};
use keelback_ir::{Module, Op, OpDef, Use, Value};
use rustc_hash::FxBuildHasher;

pub(crate) type Places = IndexSet<Value, FxBuildHasher>;

pub(crate) fn is_place(module: &Module, value: Value) -> bool {
    module.ty(value) == kern::POINTER || ArrayTy::of(module.ty(value)).is_some()
}

/// `place`, and the places that ops make of it.
pub(crate) fn views(module: &Module, place: Value) -> Places {
    follow(module, place, false, &mut vec![])
}

/// As [`views`], and also by way of block arguments.
pub(crate) fn aliases(module: &Module, place: Value) -> Places {
    follow(module, place, true, &mut vec![])
}

/// A `func.return` that gives one of the places.
pub(crate) fn return_of(module: &Module, places: &Places) -> Option<Op> {
    places.iter().flat_map(|&place| module.users(place)).find(|&op| module.is(op, &func::RETURN))
}

/// The array in which the memory that an op gives is counted, if it is.
pub(crate) fn counters_of(module: &Module, op: Op) -> Option<Value> {
    let users = views(module, module.result(op)).into_iter().flat_map(|view| module.users(view));
    let mut counts = users.filter(|&user| module.is(user, &kern::COUNT));
    counts
        .find(|&it| UnderlyingObject::base(module, module.operand(it, 0)) == module.result(op))
        .map(|it| module.operand(it, 1))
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

/// An op that gives memory, and the places that may still hold what it gave before when it runs again.
type Carried = (Op, Vec<Value>);

/// The ops of one kind whose memory reaches a block argument.
pub(crate) fn carried(module: &Module, function: Op, def: &'static OpDef) -> Option<(Liveness, Vec<Carried>)> {
    let locals = module.find_all(function, def).into_iter();
    let mut locals: Vec<(Op, Places)> = locals.map(|local| (local, aliases(module, module.result(local)))).collect();
    locals.retain(|(_, places)| places.iter().any(|&place| module.producer(place).is_none()));
    if locals.is_empty() {
        return None;
    }
    let liveness = Liveness::of_some(module, module.regions(function)[0], |value| module.constant(value).is_none());
    let held = |(local, places): (Op, Places)| {
        let live = liveness.live_after(module, local).into_iter();
        let older = live.filter(|place| places.contains(place) && *place != module.result(local));
        let holders: Places = older.map(|place| UnderlyingObject::base(module, place)).collect();
        (local, holders.into_iter().collect())
    };
    let carried = locals.into_iter().map(held).collect();
    Some((liveness, carried))
}
