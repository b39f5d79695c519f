//! What PoCL cannot build. It copies the code that follows each barrier that may be skipped, which can take hours, can
//! make all threads take the first one's branches, and crashes on some loops of such barriers. Such a kernel gets a
//! second body, with all its barriers in one plain loop.

use super::{Wait, holds_wait, lift_waits};
use crate::c::{self, Statement};

const MOST_ORDERS: usize = 16;

pub(crate) fn overwhelms_pocl(body: &[Statement], waits: &[Wait]) -> bool {
    if waits.is_empty() || waits.iter().any(|wait| !wait.is_uniform) {
        return false;
    }
    let body = lift_waits(body.to_vec());
    has_early_return(&body) || is_tangled(&body) || orders(&body) > MOST_ORDERS
}

/// Whether a return passes by a wait, other than a bare one ahead of the first.
fn has_early_return(body: &[Statement]) -> bool {
    fn only_guards(statement: &Statement) -> bool {
        let is_guard = |side: &Vec<Statement>| matches!(side[..], [Statement::Return]) || side.iter().all(only_guards);
        match statement {
            Statement::If(..) => statement.bodies().all(is_guard),
            _ => !statement.may_return(),
        }
    }
    let (Some(first), Some(last)) = (body.iter().position(holds_wait), body.iter().rposition(holds_wait)) else {
        return false;
    };
    !body[..first].iter().all(only_guards) || body[first..=last].iter().any(Statement::may_return)
}

/// Whether a wait lies in a branch, or in a loop that has several exits or can go round early.
fn is_tangled(body: &[Statement]) -> bool {
    body.iter().filter(|statement| holds_wait(statement)).any(|statement| {
        let Some((test, inner)) = statement.as_loop() else { return matches!(statement, Statement::If(..)) };
        let (breaks, continues): (Vec<_>, Vec<_>) = c::own_jumps(inner).partition(|it| matches!(it, Statement::Break));
        usize::from(test.is_some()) + breaks.len() > 1 || !continues.is_empty() || is_tangled(inner)
    })
}

/// In how many orders the waits can follow each other, as some loops may be left before their first wait.
fn orders(body: &[Statement]) -> usize {
    let through = |(test, inner): (Option<&c::Condition>, &[Statement])| {
        let ahead = &inner[..inner.iter().position(holds_wait).unwrap_or(0)];
        orders(inner).saturating_add(usize::from(test.is_some() || c::own_jumps(ahead).next().is_some()))
    };
    let loops = body.iter().filter(|statement| holds_wait(statement)).filter_map(Statement::as_loop);
    loops.map(through).fold(1, usize::saturating_mul)
}
