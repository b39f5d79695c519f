//! Drops what is not needed, nests no more than jumps require, and makes `while` loops of loops that start with a test.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Statement, ends_in_jump, walk, words};

pub(crate) fn tidy(body: &mut Vec<Statement>) {
    let live = live_names(body);
    prune(body, &live);
    reshape(body);
    drop_last_jump(body, &Statement::Return);
}

fn live_names(body: &[Statement]) -> FxHashSet<String> {
    let (mut values, mut pending) = (FxHashMap::<&str, Vec<&str>>::default(), vec![]);
    for statement in walk(body) {
        match statement {
            Statement::Assign { name, value, effect: false } => values.entry(name).or_default().push(value),
            Statement::Assign { value, .. } => pending.extend(words(value)),
            _ => pending.extend(statement.mentions()),
        }
    }
    let mut live = FxHashSet::default();
    while let Some(name) = pending.pop() {
        pending.extend(values.remove(name).into_iter().flatten().flat_map(words));
        live.insert(name);
    }
    live.into_iter().map(str::to_owned).collect()
}

fn prune(body: &mut Vec<Statement>, live: &FxHashSet<String>) {
    body.retain_mut(|statement| {
        statement.bodies_mut().for_each(|inner| prune(inner, live));
        if let Statement::Assign { name, value, effect } = statement
            && !live.contains(name)
        {
            if !*effect {
                return false;
            }
            *statement = Statement::Do(std::mem::take(value));
        }
        keep_branches(statement)
    });
}

pub(crate) fn reshape(body: &mut Vec<Statement>) {
    for mut statement in std::mem::take(body) {
        if statement.as_loop().is_some() {
            statement.bodies_mut().for_each(|inner| drop_last_jump(inner, &Statement::Continue));
        }
        statement.bodies_mut().for_each(reshape);
        let mut after = vec![];
        match &mut statement {
            Statement::While(test @ None, inner) => {
                if let Some(Statement::If(leave, then, _)) = inner.first()
                    && matches!(then[..], [Statement::Break])
                {
                    *test = Some(leave.clone().negated());
                    inner.remove(0);
                }
            }
            // A side that ends in a jump needs no `else`. If both do, the shorter one is nested.
            Statement::If(condition, then, otherwise) => {
                if ends_in_jump(otherwise) && (!ends_in_jump(then) || otherwise.len() < then.len()) {
                    std::mem::swap(then, otherwise);
                    *condition = condition.clone().negated();
                }
                if ends_in_jump(then) {
                    after = std::mem::take(otherwise);
                }
            }
            _ => {}
        }
        body.extend(keep_branches(&mut statement).then_some(statement));
        body.append(&mut after);
    }
}

/// Puts an empty branch last. False if both are empty.
fn keep_branches(statement: &mut Statement) -> bool {
    let Statement::If(condition, then, otherwise) = statement else { return true };
    if then.is_empty() {
        std::mem::swap(then, otherwise);
        *condition = condition.clone().negated();
    }
    !then.is_empty()
}

/// Drops a jump that goes where the end of `body` leads anyway.
pub(crate) fn drop_last_jump(body: &mut Vec<Statement>, jump: &Statement) {
    match body.last_mut() {
        Some(last @ Statement::If(..)) => {
            last.bodies_mut().for_each(|inner| drop_last_jump(inner, jump));
            if !keep_branches(last) {
                body.pop();
            }
        }
        Some(last) if std::mem::discriminant(last) == std::mem::discriminant(jump) => _ = body.pop(),
        _ => {}
    }
}
