//! Python text with holes, and the random choices that fill them.
//!
//! `$(a;b;c)` is one of those texts, which may have holes too. `$name` is an expression of that kind. `$name1`, with any
//! digit, is the same expression wherever it stands in one template.

use indexmap::IndexMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Generator, Scope};

impl Generator {
    pub(super) fn note(&mut self, feature: &str) {
        self.features.insert(xxh3_64(feature.as_bytes()));
    }

    pub(super) fn chance(&mut self, feature: &str, probability: f64) -> bool {
        let is_chosen = self.random.f64() < probability;
        self.features.insert(xxh3_64_with_seed(feature.as_bytes(), is_chosen.into()));
        is_chosen
    }

    pub(super) fn any<T: Clone>(&mut self, items: impl IntoIterator<Item = T>) -> T {
        let items = Vec::from_iter(items);
        items[self.random.usize(..items.len())].clone()
    }

    /// Fills one of the templates.
    pub(super) fn pick(&mut self, scope: &Scope, depth: i32, templates: &[&str]) -> String {
        let template = self.any(templates.iter().copied());
        self.fill(scope, depth, template)
    }

    pub(super) fn fill(&mut self, scope: &Scope, depth: i32, template: &str) -> String {
        // The digits are those of fresh names and columns, which say nothing about the kernel.
        let shape: Vec<u8> = template.bytes().filter(|byte| !byte.is_ascii_digit()).collect();
        let shape = xxh3_64(&shape);
        self.features.insert(shape);
        self.expand(scope, depth, template, shape, &mut IndexMap::new())
    }

    fn expand<'t>(
        &mut self,
        scope: &Scope,
        depth: i32,
        mut rest: &'t str,
        shape: u64,
        shared: &mut IndexMap<&'t str, String>,
    ) -> String {
        let mut text = String::new();
        while let Some((before, hole)) = rest.split_once('$') {
            text += before;
            if let Some(list) = hole.strip_prefix('(') {
                let (choices, after) = alternatives(list);
                let choice = self.any(choices);
                self.features.insert(xxh3_64_with_seed(choice.as_bytes(), shape));
                text += &self.expand(scope, depth, choice, shape, shared);
                rest = after;
                continue;
            }
            let name;
            (name, rest) = hole.split_at(hole.find(|it: char| !it.is_ascii_alphanumeric()).unwrap_or(hole.len()));
            let kind = name.trim_end_matches(|it: char| it.is_ascii_digit());
            let filling = shared.get(name).cloned().unwrap_or_else(|| self.expression(scope, depth, kind));
            text += &filling;
            if kind != name {
                shared.insert(name, filling);
            }
        }
        text + rest
    }
}

/// The texts between semicolons up to the closing bracket, and what follows that.
fn alternatives(list: &str) -> (Vec<&str>, &str) {
    let (mut choices, mut start, mut nesting) = (vec![], 0, 0);
    for (at, byte) in list.bytes().enumerate() {
        match byte {
            b';' | b')' if nesting == 0 => {
                choices.push(&list[start..at]);
                start = at + 1;
                if byte == b')' {
                    return (choices, &list[start..]);
                }
            }
            b'(' => nesting += 1,
            b')' => nesting -= 1,
            _ => {}
        }
    }
    panic!("a template's brackets do not match: {list}")
}
