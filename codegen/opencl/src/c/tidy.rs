//! Drops what is not needed, and makes `while` loops of loops that start with a test.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Statement, walk, words};

pub(crate) fn tidy(body: &mut Vec<Statement>) {
    let live = live_names(body);
    simplify(body, &live);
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

fn simplify(body: &mut Vec<Statement>, live: &FxHashSet<String>) {
    body.retain_mut(|statement| {
        statement.bodies_mut().for_each(|inner| simplify(inner, live));
        match statement {
            Statement::Assign { name, value, effect } if !live.contains(name) => {
                if !*effect {
                    return false;
                }
                *statement = Statement::Do(std::mem::take(value));
            }
            Statement::While(test, inner) => {
                drop_last_jump(inner, &Statement::Continue);
                if let Some(Statement::If(leave, then, otherwise)) = inner.first_mut()
                    && matches!(then[..], [Statement::Break])
                {
                    *test = Some(std::mem::take(&mut leave.fails));
                    let rest = std::mem::take(otherwise);
                    inner.splice(..1, rest);
                }
            }
            _ => {}
        }
        keep_branches(statement)
    });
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
fn drop_last_jump(body: &mut Vec<Statement>, jump: &Statement) {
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
