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
pub(crate) use tidy::tidy;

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
    While(Option<String>, Vec<Statement>),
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
        let texts: [&str; 2] = match self {
            Statement::Assign { name, value, .. } => [name, value],
            Statement::Do(text) | Statement::While(Some(text), _) => [text, ""],
            Statement::If(condition, ..) => [&condition.holds, ""],
            _ => ["", ""],
        };
        texts.into_iter().flat_map(words)
    }

    fn bodies(&self) -> impl Iterator<Item = &Vec<Statement>> {
        let (first, second) = match self {
            Statement::If(_, then, otherwise) => (Some(then), Some(otherwise)),
            Statement::While(_, body) => (Some(body), None),
            _ => (None, None),
        };
        first.into_iter().chain(second)
    }

    fn bodies_mut(&mut self) -> impl Iterator<Item = &mut Vec<Statement>> {
        let (first, second) = match self {
            Statement::If(_, then, otherwise) => (Some(then), Some(otherwise)),
            Statement::While(_, body) => (Some(body), None),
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

/// How deep the statements nest.
pub(crate) fn depth(body: &[Statement]) -> usize {
    let (mut deepest, mut pending) = (0, vec![(body, 1)]);
    while let Some((body, depth)) = pending.pop() {
        deepest = deepest.max(depth);
        pending.extend(body.iter().flat_map(Statement::bodies).map(|inner| (&inner[..], depth + 1)));
    }
    deepest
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
