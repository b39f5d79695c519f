//! A little of C: expressions as text, and statements as a tree.
//!
//! Each variable has a name of its own, so what a piece of text reads is found by looking for names in it.

mod expr;
mod names;
mod print;
mod tidy;

pub(crate) use expr::{Expr, Precedence, string_literal};
pub(crate) use names::Names;
pub(crate) use print::print_body;
pub(crate) use tidy::{drop_last_jump, reshape, tidy};

/// A test, and the same test negated.
#[derive(Clone)]
pub(crate) struct Condition {
    pub(crate) holds: String,
    pub(crate) fails: String,
}

impl Condition {
    pub(crate) fn flag(name: &str) -> Condition {
        Condition { holds: name.to_owned(), fails: format!("!{name}") }
    }

    pub(crate) fn negated(self) -> Condition {
        Condition { holds: self.fails, fails: self.holds }
    }
}

/// The variable of a `for`, its first value, and the expression that moves it on.
#[derive(Clone)]
pub(crate) struct Counter {
    pub(crate) name: String,
    pub(crate) start: String,
    pub(crate) step: String,
}

#[derive(Clone)]
pub(crate) enum Statement {
    /// Dropped if nothing reads the variable, unless it has an `effect`.
    Assign {
        name: String,
        value: String,
        effect: bool,
    },
    /// Any other statement, without its semicolon.
    Do(String),
    If(Condition, Vec<Statement>, Vec<Statement>),
    /// Without a condition, it ends only by a jump.
    While(Option<Condition>, Vec<Statement>),
    For(Counter, Condition, Vec<Statement>),
    /// The barrier or warp operation with this number, until `meet` has made code for it.
    Wait(usize),
    Break,
    Continue,
    Return,
}

impl Statement {
    pub(crate) fn assign(name: &str, value: impl ToString) -> Statement {
        Statement::Assign { name: name.to_owned(), value: value.to_string(), effect: false }
    }

    /// The names in the statement, apart from those in its bodies.
    pub(crate) fn mentions(&self) -> impl Iterator<Item = &str> {
        let texts: [&str; 3] = match self {
            Statement::Assign { name, value, .. } => [name, value, ""],
            Statement::Do(text) => [text, "", ""],
            Statement::If(test, ..) | Statement::While(Some(test), _) => [&test.holds, "", ""],
            Statement::For(counter, test, _) => [&counter.start, &test.holds, &counter.step],
            _ => ["", "", ""],
        };
        texts.into_iter().flat_map(words)
    }

    /// The test and the body of a loop.
    pub(crate) fn as_loop(&self) -> Option<(Option<&Condition>, &[Statement])> {
        match self {
            Statement::While(test, body) => Some((test.as_ref(), body)),
            Statement::For(_, test, body) => Some((Some(test), body)),
            _ => None,
        }
    }

    pub(crate) fn may_return(&self) -> bool {
        walk(std::slice::from_ref(self)).any(|inner| matches!(inner, Statement::Return))
    }

    pub(crate) fn bodies(&self) -> impl Iterator<Item = &Vec<Statement>> {
        let (first, second) = match self {
            Statement::If(_, then, otherwise) => (Some(then), Some(otherwise)),
            Statement::While(_, body) | Statement::For(_, _, body) => (Some(body), None),
            _ => (None, None),
        };
        first.into_iter().chain(second)
    }

    pub(crate) fn bodies_mut(&mut self) -> impl Iterator<Item = &mut Vec<Statement>> {
        let (first, second) = match self {
            Statement::If(_, then, otherwise) => (Some(then), Some(otherwise)),
            Statement::While(_, body) | Statement::For(_, _, body) => (Some(body), None),
            _ => (None, None),
        };
        first.into_iter().chain(second)
    }
}

/// The identifiers in a piece of C.
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    let pieces = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    pieces.filter(|word| word.starts_with(|first: char| !first.is_ascii_digit()))
}

/// Every statement, at any depth, in no particular order.
pub(crate) fn walk(body: &[Statement]) -> impl Iterator<Item = &Statement> {
    let mut pending: Vec<&Statement> = body.iter().collect();
    std::iter::from_fn(move || pending.pop().inspect(|statement| pending.extend(statement.bodies().flatten())))
}

/// The `break` and `continue` statements that belong to the loop around `body`.
pub(crate) fn own_jumps(body: &[Statement]) -> impl Iterator<Item = &Statement> {
    let mut pending: Vec<&Statement> = body.iter().collect();
    let outside_loops = std::iter::from_fn(move || {
        pending.pop().inspect(|it| pending.extend(it.bodies().flatten().filter(|_| it.as_loop().is_none())))
    });
    outside_loops.filter(|statement| matches!(statement, Statement::Break | Statement::Continue))
}

/// Whether control never runs off the end of the statements.
pub(crate) fn ends_in_jump(body: &[Statement]) -> bool {
    match body.last() {
        Some(Statement::If(_, then, otherwise)) => ends_in_jump(then) && ends_in_jump(otherwise),
        last => matches!(last, Some(Statement::Break | Statement::Continue | Statement::Return)),
    }
}

/// Assignments that take effect at once, as a branch's arguments do. `spare` gives a new variable like another.
pub(crate) fn assign_together(
    mut copies: Vec<(String, String)>,
    mut spare: impl FnMut(&str) -> String,
) -> Vec<Statement> {
    copies.retain(|(name, value)| name != value);
    let (mut now, mut later) = (vec![], vec![]);
    let mut last_reader = rustc_hash::FxHashMap::default();
    for (position, (_, value)) in copies.iter().enumerate() {
        last_reader.extend(words(value).map(|word| (word, position)));
    }
    for (position, (name, value)) in copies.iter().enumerate() {
        if last_reader.get(name.as_str()).is_some_and(|&reader| reader > position) {
            let held = spare(name);
            now.push(Statement::assign(&held, value));
            later.push(Statement::assign(name, held));
        } else {
            now.push(Statement::assign(name, value));
        }
    }
    now.extend(later);
    now
}
