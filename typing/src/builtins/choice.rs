//! A function that is chosen at run time. Its type lists all that it may be, so a call is a branch to one direct call.

use keelback_dialects::{Const, Ty, cf};
use keelback_ir::{Diagnostic, Result, Value};

use super::call::Keywords;
use super::{Emitter, Val, kind, types};

/// The functions that a value of this type may be. None captures a variable.
pub(super) fn candidates(ty: &Ty) -> Option<&[Ty]> {
    match ty {
        Ty::Object(kind::CHOICE, members) => Some(&members[1..]),
        Ty::Object(kind::CLOSURE, members) if members.len() == 1 => Some(std::slice::from_ref(ty)),
        Ty::Const(Const::Function(_) | Const::Builtin(_)) => Some(std::slice::from_ref(ty)),
        _ => None,
    }
}

/// The type of a value that is one of some functions on one path, and one of others on another.
pub(super) fn join(a: &Ty, b: &Ty) -> Option<Ty> {
    let (first, second) = (candidates(a)?, candidates(b)?);
    let added = second.iter().filter(|function| !first.contains(function));
    Some(Ty::Object(kind::CHOICE, [&Ty::I64].into_iter().chain(first).chain(added).cloned().collect()))
}

impl Emitter<'_, '_> {
    /// The position of `function` among the candidates of `choice`, or -1.
    pub(super) fn position_among(&self, function: &Val, choice: &Ty) -> Option<Value> {
        let (own, all) = (candidates(function.ty())?, candidates(choice)?);
        let position = |ty| self.i64(all.iter().position(|it| it == ty).map_or(-1, |at| at as i64));
        let choose =
            |found, (at, ty)| self.select(self.compare("eq", function.value(), self.i64(at)), position(ty), found);
        Some((1..).zip(&own[1..]).fold(position(&own[0]), choose))
    }

    /// Whether they are the same function, if either is chosen at run time.
    pub(super) fn same_function(&self, a: &Val, b: &Val) -> Option<Val> {
        let choice = [a, b].into_iter().find(|it| matches!(it.ty(), Ty::Object(kind::CHOICE, _)))?.ty();
        Some(Val::bool(self.compare("eq", self.position_among(a, choice)?, self.position_among(b, choice)?)))
    }

    pub(super) fn call_chosen(&self, choice: &Val, positional: &[Val], keywords: &Keywords) -> Result<Val> {
        let (functions, mut outcomes) = (&choice.members()[1..], vec![]);
        for (at, function) in functions.iter().enumerate() {
            let rest = self.block(&[]);
            if at + 1 < functions.len() {
                let (call, is_it) = (self.block(&[]), self.compare("eq", choice.value(), self.i64(at as i64)));
                cf::cond_br(&mut self.ir(), is_it, (call, &[]), (rest, &[]));
                self.ir().at_end(call);
            }
            let result = self.call(function, positional.to_vec(), keywords.clone())?;
            outcomes.push((self.ir().current_block(), result));
            self.ir().at_end(rest);
        }
        let mut ty = types::general(outcomes[0].1.ty());
        for (_, result) in &outcomes {
            let clash =
                || format!("cannot unify {ty} and {} for the results of the functions called here", result.ty());
            ty = types::join(&ty, result.ty()).ok_or_else(|| Diagnostic::plain(clash()))?;
        }
        let merge = self.ir().current_block();
        let parts: Vec<Value> = ty.parts().into_iter().map(|part| self.ir().add_argument(merge, part)).collect();
        for (block, result) in outcomes {
            self.ir().at_end(block);
            let result = self.cast(&result, &ty)?;
            cf::br(&mut self.ir(), merge, result.parts());
        }
        self.ir().at_end(merge);
        Ok(Val::new(ty, parts))
    }
}
