//! Which pass and pattern made, changed and erased each op, and which earlier op it continues.

use indexmap::IndexMap;
use keelback_ir::{Event, Module, Op};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::{Value, json};

use super::listing::{Listing, NONE};
use crate::workbench::op_line;

/// The page's script lists these in the same order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    Moved,
    Changed,
    Made,
    Erased,
}

#[derive(Clone, Copy)]
struct Links {
    /// The op that this one was made of.
    origin: i64,
    /// The op whose result took over the uses of this one's.
    heir: i64,
}

/// What tells the ops of one place apart, from the most telling to the least.
#[derive(PartialEq, Eq, Hash)]
enum Likeness {
    ResultName(String),
    Kind(&'static str),
    HasResult(bool),
}

#[derive(Default)]
pub(super) struct History {
    /// The step that changes are put down to.
    pub(super) step: usize,
    /// Ops are numbered on from here, as a module that comes back from MLIR starts its ids afresh.
    first_number: usize,
    links: Vec<Links>,
    /// An op, a step, the text of a pattern's name, a change and the op's text.
    entries: Vec<[i64; 5]>,
    /// The rewrites under way, and the ops that they were tried on.
    rewrites: Vec<(String, Op)>,
    /// A rewrite touches an op many times, and gets one entry when it is done.
    pending: IndexMap<Op, Change, FxBuildHasher>,
    /// The ops made in this step, each with its place at that moment.
    newcomers: Vec<(Op, i64)>,
    /// The last op of each place and likeness, as of the start of this step.
    elders: FxHashMap<(i64, Likeness), i64>,
}

impl History {
    pub(super) fn number(&mut self, op: Op) -> i64 {
        let number = self.first_number + op.index();
        if self.links.len() <= number {
            self.links.resize(number + 1, Links { origin: NONE, heir: NONE });
        }
        number as i64
    }

    fn links(&mut self, op: Op) -> &mut Links {
        let number = self.number(op);
        &mut self.links[number as usize]
    }

    /// Takes all ops of a module that nobody saw being made.
    pub(super) fn adopt(&mut self, module: &Module, listing: &mut Listing) {
        module.walk(module.root()).into_iter().for_each(|op| self.notify(module, listing, Event::Created(op)));
    }

    pub(super) fn notify(&mut self, module: &Module, listing: &mut Listing, event: Event) {
        let mut touch = |op, change: Change| {
            let pending = self.pending.entry(op).or_insert(change);
            *pending = change.max(*pending);
        };
        match event {
            Event::Modified(op) => touch(op, Change::Changed),
            Event::Moved(op) => touch(op, Change::Moved),
            Event::Created(op) => {
                touch(op, Change::Made);
                self.number(op);
                self.newcomers.push((op, listing.place(module.loc(op))));
                if let Some(&(_, root)) = self.rewrites.last().filter(|(_, root)| module.loc(*root) == module.loc(op)) {
                    self.links(op).origin = self.number(root);
                }
            }
            Event::Erased(op) => {
                if self.pending.get(&op) == Some(&Change::Made) {
                    self.write(module, listing, op, Change::Made);
                }
                self.write(module, listing, op, Change::Erased);
                // A lowering makes the new ops in the place of the old one, and then erases that.
                let (place, number) = (listing.place(module.loc(op)), self.number(op));
                let is_orphan = |&&(new, at): &&(Op, i64)| {
                    at == place && new != op && self.links[self.first_number + new.index()].origin == NONE
                };
                let orphans: Vec<Op> = self.newcomers.iter().rev().take_while(is_orphan).map(|it| it.0).collect();
                orphans.into_iter().filter(|_| place != NONE).for_each(|new| self.links(new).origin = number);
            }
            Event::Replaced { old, new } => {
                if let (Some(old), Some(new)) = (module.producer(old), module.producer(new)) {
                    self.links(old).heir = self.number(new);
                }
            }
            Event::ModuleReplaced => {
                self.first_number = self.links.len();
                (self.pending, self.newcomers) = Default::default();
                self.adopt(module, listing);
            }
            _ => {}
        }
    }

    pub(super) fn start_rewrite(&mut self, module: &Module, listing: &mut Listing, name: &str, op: Op) {
        self.flush(module, listing);
        self.rewrites.push((name.to_owned(), op));
    }

    pub(super) fn end_rewrite(&mut self, module: &Module, listing: &mut Listing) {
        self.flush(module, listing);
        self.rewrites.pop();
    }

    /// Ends the changes of this step, and finds the origins of the ops that no rewrite claims.
    pub(super) fn end_step(&mut self, module: &Module, listing: &mut Listing) {
        self.flush(module, listing);
        let newcomers = std::mem::take(&mut self.newcomers);
        for &(op, place) in &newcomers {
            let elder = |likeness| self.elders.get(&(place, likeness)).copied();
            let origin =
                likenesses(module, op).chain([Likeness::HasResult(module.results(op).is_empty())]).find_map(elder);
            if let Some(origin) = origin.filter(|_| place != NONE && self.links(op).origin == NONE) {
                self.links(op).origin = origin;
            }
        }
        for (op, _) in newcomers.into_iter().filter(|&(op, _)| !module.is_erased(op)) {
            let (place, number) = (listing.place(module.loc(op)), self.number(op));
            self.elders.extend(likenesses(module, op).map(|likeness| ((place, likeness), number)));
        }
    }

    fn flush(&mut self, module: &Module, listing: &mut Listing) {
        for (op, change) in std::mem::take(&mut self.pending) {
            if !module.is_erased(op) {
                self.write(module, listing, op, change);
            }
        }
    }

    fn write(&mut self, module: &Module, listing: &mut Listing, op: Op, change: Change) {
        let pattern = self.rewrites.last().map_or(NONE, |(name, _)| listing.text(name) as i64);
        let entry =
            [self.number(op), self.step as i64, pattern, change as i64, listing.text(&op_line(module, op)) as i64];
        self.entries.push(entry);
    }

    pub(super) fn to_json(&self) -> Value {
        json!({
            "origin": Vec::from_iter(self.links.iter().map(|links| links.origin)),
            "heir": Vec::from_iter(self.links.iter().map(|links| links.heir)),
            "entries": self.entries.as_flattened(),
        })
    }
}

fn likenesses(module: &Module, op: Op) -> impl Iterator<Item = Likeness> {
    let name = module.results(op).first().map(|&result| Likeness::ResultName(module.value_text(result)));
    name.into_iter().chain([Likeness::Kind(module.def(op).name), Likeness::HasResult(!module.results(op).is_empty())])
}
