//! What a rewrite claims: that some new values may stand for old ones.

use keelback_ir::{Event, Module, Op, Traits, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// Why a rewrite is beyond the solver.
pub(super) type OutOfScope = String;

const CONTROL_FLOW: &str = "it changes control flow";
const EFFECTS: &str = "it adds, erases or changes an op that touches memory or has other effects";

/// That `new`, after the rewrite, refines `old`, before it, at the op `place`.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub(super) old: Value,
    pub(super) new: Value,
    pub(super) place: Op,
}

pub(super) struct Change<'m> {
    pub(super) before: &'m Module,
    pub(super) after: &'m Module,
    /// The ops that must be read from `after`, as `before` lacks them or has them otherwise.
    pub(super) changed: FxHashSet<Op>,
    pub(super) claims: Vec<Claim>,
}

pub(super) fn is_number(ty: Type) -> bool {
    ty.bits().is_some_and(|bits| (1..=64).contains(&bits))
}

pub(super) fn is_pure(module: &Module, op: Op) -> bool {
    module.def(op).is_deterministic() && module.regions(op).is_empty() && !module.has(op, Traits::TERMINATOR)
}

impl<'m> Change<'m> {
    /// From the events of one rewrite.
    pub(super) fn new(before: &'m Module, after: &'m Module, events: &[Event]) -> Result<Change<'m>, OutOfScope> {
        let (mut created, mut modified, mut replaced) = (FxHashSet::default(), vec![], vec![]);
        for &event in events {
            match event {
                Event::Created(op) | Event::Erased(op) if !is_pure(after, op) => {
                    let branches = !after.regions(op).is_empty() || after.has(op, Traits::TERMINATOR);
                    return Err(if branches { CONTROL_FLOW } else { EFFECTS }.into());
                }
                Event::Created(op) => _ = created.insert(op),
                Event::Modified(op) => modified.push(op),
                Event::Replaced { old, new } => replaced.push((old, new)),
                Event::Erased(_) | Event::Released(_) => {}
                Event::Moved(op) if created.contains(&op) => {}
                Event::Moved(_) => return Err("it moves ops".into()),
                _ => return Err(CONTROL_FLOW.into()),
            }
        }
        let mut last: FxHashMap<Value, Value> = FxHashMap::default();
        for &(old, new) in replaced.iter().rev() {
            last.insert(old, last.get(&new).copied().unwrap_or(new));
        }
        let mut claims = vec![];
        for &(old, _) in replaced.iter().filter(|(old, _)| after.producer(*old).is_none_or(|op| !created.contains(&op)))
        {
            let place = before.producer(old).ok_or("it replaces a block's argument")?;
            claims.push(Claim { old, new: last[&old], place });
        }
        modified.sort_unstable();
        modified.dedup();
        modified.retain(|&op| !created.contains(&op) && !after.is_erased(op));
        let expected = |op| before.all_operands(op).iter().map(|old| *last.get(old).unwrap_or(old));
        let has_same_form = |op| {
            before.attrs(op).eq(after.attrs(op))
                && before.types(before.results(op)) == after.types(after.results(op))
                && before.all_operands(op).len() == after.all_operands(op).len()
        };
        let is_edited = |&op: &Op| !has_same_form(op) || !expected(op).eq(after.all_operands(op).iter().copied());
        let edited: Vec<Op> = modified.iter().copied().filter(is_edited).collect();
        for &place in &edited {
            if is_pure(before, place) {
                // A value whose users are all rewritten too may become another.
                let is_rewritten = |user| after.is_erased(user) || edited.contains(&user);
                let is_seen = |&&it: &&Value| !before.is_used(it) || !before.users(it).all(is_rewritten);
                claims.extend(before.results(place).iter().filter(is_seen).map(|&it| Claim {
                    old: it,
                    new: it,
                    place,
                }));
            } else if has_same_form(place) && after.regions(place).is_empty() {
                let pairs = before.all_operands(place).iter().zip(after.all_operands(place));
                let differs = |(old, new): &(&Value, &Value)| {
                    old != new || after.producer(**new).is_some_and(|op| edited.contains(&op))
                };
                claims.extend(pairs.filter(differs).map(|(&old, &new)| Claim { old, new, place }));
            } else {
                return Err(EFFECTS.into());
            }
        }
        Change::checked(before, after, created.into_iter().chain(edited).collect(), claims)
    }

    /// For a replacement that is about to be made outside any named rewrite, by a pass that has `made` these ops so far.
    pub(super) fn of_replacement(
        module: &'m Module,
        [old, new]: [Value; 2],
        made: &FxHashSet<Op>,
    ) -> Result<Change<'m>, OutOfScope> {
        let place = module.producer(old).ok_or("it replaces a block's argument")?;
        let made_for = |value: Value, known: &FxHashSet<Op>| {
            let (mut found, mut waiting) = (FxHashSet::default(), vec![value]);
            while let Some(value) = waiting.pop() {
                let op =
                    module.producer(value).filter(|op| made.contains(op) && !known.contains(op) && found.insert(*op));
                waiting.extend(op.into_iter().flat_map(|op| module.operands(op)));
            }
            found
        };
        let changed = made_for(new, &made_for(old, &FxHashSet::default()));
        if !changed.iter().chain([&place]).all(|&op| is_pure(module, op)) {
            return Err(EFFECTS.into());
        }
        Change::checked(module, module, changed, vec![Claim { old, new, place }])
    }

    fn checked(
        before: &'m Module,
        after: &'m Module,
        changed: FxHashSet<Op>,
        claims: Vec<Claim>,
    ) -> Result<Change<'m>, OutOfScope> {
        for &Claim { old, new, place } in &claims {
            let is_elsewhere = |&op: &Op| !after.is_erased(op) && after.block_of(op) != before.block_of(place);
            match before.ty(old) {
                ty if !is_number(ty) => return Err(format!("it changes a value of type {ty}")),
                ty if ty != after.ty(new) => return Err("it changes a value's type".into()),
                _ if changed.iter().any(|op| after.has(*op, Traits::PARTIAL) && is_elsewhere(op)) => {
                    return Err("it puts an op that may be undefined in another block".into());
                }
                _ => {}
            }
        }
        if claims.is_empty() {
            Err("it replaces no number".into())
        } else {
            Ok(Change { before, after, changed, claims })
        }
    }
}
