//! Labels: the name that text or the source gave a value or block, and a number that makes it unique.
//!
//! A label is given once, from counters that belong to the enclosing function, and is never recycled. It costs next to
//! nothing, and is what text for machines shows. Text for people shows [names](crate::naming).

use std::fmt::Write;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// A stem and a number: `%7` and `^bb7` have the stems below, `%x` is (x, 0) and `%x_2` is (x, 2).
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(crate) struct Label {
    pub(crate) stem: u32,
    pub(crate) number: u32,
}

pub(crate) const UNNAMED_VALUE: u32 = 0;
pub(crate) const UNNAMED_BLOCK: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Scope(u32);

#[derive(Clone)]
pub(crate) struct Labels {
    stems: IndexSet<Box<str>, FxBuildHasher>,
    /// For each scope, the next free number of each stem.
    counters: Vec<FxHashMap<u32, u32>>,
}

impl Labels {
    pub(crate) fn new() -> Labels {
        // Neither can be a real stem.
        Labels { stems: ["%", "^"].into_iter().map(Box::from).collect(), counters: vec![] }
    }

    pub(crate) fn new_scope(&mut self) -> Scope {
        self.counters.push(FxHashMap::default());
        Scope(self.counters.len() as u32 - 1)
    }

    /// Makes `scope` skip every label that `other` has given out.
    pub(crate) fn continue_from(&mut self, scope: Scope, other: Scope) {
        for (stem, next) in self.counters[other.0 as usize].clone() {
            let counter = self.counters[scope.0 as usize].entry(stem).or_default();
            *counter = next.max(*counter);
        }
    }

    pub(crate) fn next_number(&self, scope: Scope, stem: u32) -> u32 {
        self.counters[scope.0 as usize].get(&stem).copied().unwrap_or(0)
    }

    pub(crate) fn fresh(&mut self, scope: Scope, stem: u32) -> Label {
        let next = self.counters[scope.0 as usize].entry(stem).or_default();
        *next += 1;
        Label { stem, number: *next - 1 }
    }

    pub(crate) fn reserve(&mut self, scope: Scope, label: Label) {
        let next = self.counters[scope.0 as usize].entry(label.stem).or_default();
        *next = (label.number + 1).max(*next);
    }

    /// The named label that prints as `text`, if its stem is known.
    pub(crate) fn find(&self, text: &str) -> Option<Label> {
        let (stem, number) = split_number(text).unwrap_or((text, 0));
        Some(Label { stem: self.stems.get_index_of(stem)? as u32, number })
    }

    /// Whether a label of `scope` may print as `text`.
    pub(crate) fn is_given(&self, scope: Scope, text: &str) -> bool {
        self.find(text).is_some_and(|label| label.number < self.next_number(scope, label.stem))
    }

    fn stem(&mut self, text: &str) -> u32 {
        self.stems.get_index_of(text).unwrap_or_else(|| self.stems.insert_full(text.into()).0) as u32
    }

    /// The stem for a name of the user's, which may hold any characters.
    pub(crate) fn stem_for(&mut self, name: &str) -> u32 {
        let mut stem = String::with_capacity(name.len());
        if name.starts_with(|first: char| first.is_ascii_digit()) || name.is_empty() {
            stem.push('_');
        }
        for letter in name.chars() {
            if letter.is_ascii_alphanumeric() || matches!(letter, '_' | '.' | '$') {
                stem.push(letter);
            } else {
                _ = write!(stem, "u{:04x}", letter as u32);
            }
        }
        if split_number(&stem).is_some() || stem.strip_prefix("bb").and_then(number).is_some() {
            stem.push('_');
        }
        self.stem(&stem)
    }

    /// The label that prints as `text`. `unnamed` tells values from blocks.
    pub(crate) fn parse(&mut self, text: &str, unnamed: u32) -> Label {
        let digits = if unnamed == UNNAMED_BLOCK { text.strip_prefix("bb") } else { Some(text) };
        if let Some(number) = digits.and_then(number) {
            return Label { stem: unnamed, number };
        }
        if text.starts_with(|first: char| first.is_ascii_digit()) {
            return Label { stem: self.stem_for(text), number: 0 };
        }
        let (stem, number) = split_number(text).unwrap_or((text, 0));
        Label { stem: self.stem(stem), number }
    }

    pub(crate) fn name(&self, label: Label) -> Option<&str> {
        (label.stem > UNNAMED_BLOCK).then(|| &*self.stems[label.stem as usize])
    }

    pub(crate) fn write(&self, out: &mut String, label: Label) {
        match self.name(label) {
            Some(name) if label.number == 0 => return out.push_str(name),
            Some(name) => out.extend([name, "_"]),
            None if label.stem == UNNAMED_BLOCK => out.push_str("bb"),
            None => {}
        }
        push_digits(out, label.number);
    }
}

/// Most of a dump is labels, and `write!` takes several times as long.
fn push_digits(out: &mut String, number: u32) {
    if number >= 10 {
        push_digits(out, number / 10);
    }
    out.push(char::from(b'0' + (number % 10) as u8));
}

/// A number that prints back as `digits`, and leaves room to count on.
fn number(digits: &str) -> Option<u32> {
    let canonical = digits == "0" || digits.starts_with(|first| matches!(first, '1'..='9'));
    if canonical && digits.len() < 10 { digits.parse().ok() } else { None }
}

fn split_number(text: &str) -> Option<(&str, u32)> {
    let (stem, digits) = text.rsplit_once('_')?;
    number(digits).filter(|&number| number > 0 && !stem.is_empty()).map(|number| (stem, number))
}
