//! Writing the names of values and blocks, so that none stands twice in a function.

use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::label::{Label, Scope};
use crate::naming::{Labelled, Names};
use crate::{Module, Op, Traits};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Naming {
    /// By the names that the module remembers.
    #[default]
    Lasting,
    Canonical,
    Numbered,
}

pub(super) struct Labeller<'m> {
    module: &'m Module,
    naming: Naming,
    /// In place of the module's.
    canonical: Option<Names>,
    /// New labels for the few values and blocks whose own are taken.
    renamed: FxHashMap<Labelled, Label>,
}

impl<'m> Labeller<'m> {
    pub(super) fn new(module: &'m Module, naming: Naming) -> Labeller<'m> {
        let canonical = (naming == Naming::Canonical).then(Names::canonical);
        Labeller { module, naming, canonical, renamed: Default::default() }
    }

    fn shows_label(&self, labelled: Labelled) -> bool {
        self.naming == Naming::Numbered || self.module.keeps_label(labelled)
    }

    fn with_names<T>(&mut self, work: impl FnOnce(&mut Names) -> T) -> T {
        match &mut self.canonical {
            Some(names) => work(names),
            None => work(&mut self.module.names.lock()),
        }
    }

    pub(super) fn write(&mut self, out: &mut String, labelled: Labelled) {
        let module = self.module;
        if self.shows_label(labelled) {
            module.labels.write(out, self.renamed.get(&labelled).copied().unwrap_or_else(|| module.label(labelled)));
        } else {
            out.push_str(&self.with_names(|names| names.of(module, labelled)));
        }
    }

    /// Settles the names in the scope that `op` opens.
    pub(super) fn enter(&mut self, op: Op) {
        let (module, mut all) = (self.module, vec![]);
        collect(module, op, &mut all);
        let mut taken = FxHashSet::with_capacity_and_hasher(all.len() + all.len() / 4, FxBuildHasher);
        let is_block = |labelled| matches!(labelled, Labelled::Block(_));
        let (mut clashes, mut described) = (vec![], vec![]);
        for (labelled, scope) in all {
            if !self.shows_label(labelled) {
                described.push(labelled);
            } else if !taken.insert((is_block(labelled), module.label(labelled))) {
                clashes.push((labelled, scope));
            }
        }
        let mut next = FxHashMap::default();
        for (labelled, scope) in clashes {
            let stem = module.label(labelled).stem;
            let number = next.entry(stem).or_insert_with(|| module.labels.next_number(scope, stem));
            while !taken.insert((is_block(labelled), Label { stem, number: *number })) {
                *number += 1;
            }
            self.renamed.insert(labelled, Label { stem, number: *number });
        }
        if described.is_empty() {
            return;
        }
        let is_label = |text: &str| module.labels.find(text).is_some_and(|label| taken.contains(&(false, label)));
        let mut shown = FxHashSet::<(bool, Arc<str>)>::default();
        self.with_names(|names| {
            for labelled in described {
                let mut name = names.of(module, labelled);
                while is_label(&name) || !shown.insert((is_block(labelled), name)) {
                    name = names.rename(module, labelled);
                }
            }
        });
    }
}

/// The blocks and values inside `op` but outside any isolated op, in the order of the text.
fn collect(module: &Module, op: Op, found: &mut Vec<(Labelled, Scope)>) {
    for block in module.regions(op).iter().flat_map(|&region| module.blocks(region)) {
        let scope = module.scope(block);
        found.push((Labelled::Block(block), scope));
        found.extend(module.arguments(block).iter().map(|&value| (Labelled::Value(value), scope)));
        for inner in module.ops(block) {
            found.extend(module.results(inner).iter().map(|&value| (Labelled::Value(value), scope)));
            if !module.regions(inner).is_empty() && !module.has(inner, Traits::ISOLATED) {
                collect(module, inner, found);
            }
        }
    }
}
