//! The names that values and blocks are printed under.
//!
//! A name says what its value is (`%c0_i64`, `%x_item`), and values that want the same name are told apart by a tag
//! made of what they compute (`%x_item_k3`), not by counting. So a change to one statement leaves the other names alone.
//!
//! Names are made only when text is asked for. The module remembers them, so a value keeps its name from dump to dump.
//! What was read from text keeps its [label](crate::label).

mod describe;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::{FxHashMap, FxHashSet};

use self::describe::{Description, Subject};
use crate::label::{Label, Scope};
use crate::{Block, Definition, Module, Op, Traits, Value};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Labelled {
    Value(Value),
    Block(Block),
}

#[derive(Clone, Default)]
pub(crate) struct Names {
    /// Each name, and the stem of the label that its holder had then.
    known: FxHashMap<Labelled, (u32, Arc<str>)>,
    /// All names ever given in the functions of each symbol, so that none is recycled. Blocks' are marked.
    given: FxHashMap<Box<str>, FxHashSet<(bool, Arc<str>)>>,
    /// The next number to try after a name whose tags are taken too.
    counters: FxHashMap<(Box<str>, String), u32>,
    /// Whether names depend on the IR alone, and not on the values that it once had.
    is_canonical: bool,
}

/// The [`Names`] of a module, which printing adds to.
#[derive(Default)]
pub(crate) struct SharedNames(Mutex<Names>);

impl SharedNames {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Names> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Clone for SharedNames {
    fn clone(&self) -> SharedNames {
        SharedNames(Mutex::new(self.lock().clone()))
    }
}

impl Names {
    pub(crate) fn canonical() -> Names {
        Names { is_canonical: true, ..Names::default() }
    }

    /// The name of something that does not [keep its label](Module::keeps_label).
    pub(crate) fn of(&mut self, module: &Module, labelled: Labelled) -> Arc<str> {
        let stem = module.label(labelled).stem;
        let find = |holder| self.known.get(&holder).filter(|known| known.0 == stem).map(|known| known.1.clone());
        if let Some(name) = find(labelled) {
            return name;
        }
        let origin = module.origin(labelled);
        let is_constant = matches!(labelled, Labelled::Value(value) if module.constant(value).is_some());
        let inherited = find(origin).filter(|_| !self.is_canonical && (!is_constant || module.is_named(labelled)));
        let Some(name) = inherited else {
            let name = self.rename(module, labelled);
            self.known.entry(origin).or_insert_with(|| (stem, name.clone()));
            return name;
        };
        let given = self.given.entry(module.home(labelled).0.into()).or_default();
        given.insert((matches!(labelled, Labelled::Block(_)), name.clone()));
        self.known.insert(labelled, (stem, name.clone()));
        name
    }

    /// Gives a name that nothing in the function has had.
    pub(crate) fn rename(&mut self, module: &Module, labelled: Labelled) -> Arc<str> {
        let subject = Subject { module, labelled, is_canonical: self.is_canonical };
        let (function, scope) = module.home(labelled);
        let given = self.given.entry(function.into()).or_default();
        let mut take = |text: String| {
            let name = Arc::<str>::from(text);
            let is_block = matches!(labelled, Labelled::Block(_));
            let is_label = module.values_read.is_some() && scope.is_some_and(|it| module.labels.is_given(it, &name));
            (!is_label && given.insert((is_block, name.clone()))).then_some(name)
        };
        let Description { text, is_complete } = subject.description();
        let tagged = |hash: u64| format!("{text}_{}", tag(hash));
        let name = is_complete.then(|| take(text.clone())).flatten();
        let name = name.or_else(|| take(tagged(subject.fingerprint()))).unwrap_or_else(|| {
            let placed = tagged(subject.placed_fingerprint());
            take(placed.clone()).unwrap_or_else(|| {
                let counter = self.counters.entry((function.into(), placed.clone())).or_default();
                loop {
                    *counter += 1;
                    if let Some(name) = take(format!("{placed}_{counter}")) {
                        break name;
                    }
                }
            })
        });
        self.known.insert(labelled, (module.label(labelled).stem, name.clone()));
        name
    }
}

/// A letter, a digit and a letter, which reads as neither a word nor a count.
fn tag(hash: u64) -> String {
    let letter = |number: u64| char::from(b'a' + (number % 26) as u8);
    format!("{}{}{}", letter(hash >> 48), (hash >> 32) % 10, letter(hash >> 16))
}

impl Module {
    /// How `value` is written, such as `%total`.
    pub fn value_text(&self, value: Value) -> String {
        let (labelled, mut text) = (Labelled::Value(value), "%".to_owned());
        if self.keeps_label(labelled) {
            self.labels.write(&mut text, self.label(labelled));
        } else {
            text += &self.names.lock().of(self, labelled);
        }
        text
    }

    pub(crate) fn label(&self, labelled: Labelled) -> Label {
        match labelled {
            Labelled::Value(value) => self.values[value.index()].label,
            Labelled::Block(block) => self.blocks[block.index()].label,
        }
    }

    fn origin(&self, labelled: Labelled) -> Labelled {
        match labelled {
            Labelled::Value(value) => Labelled::Value(self.values[value.index()].origin),
            Labelled::Block(block) => Labelled::Block(self.blocks[block.index()].origin),
        }
    }

    fn is_named(&self, labelled: Labelled) -> bool {
        self.labels.name(self.label(labelled)).is_some()
    }

    /// In a module that was read from text, only the new values that have no name are described.
    #[inline]
    pub(crate) fn keeps_label(&self, labelled: Labelled) -> bool {
        self.values_read.is_some_and(|count| match labelled {
            Labelled::Value(value) => self.values[value.index()].origin.index() < count || self.is_named(labelled),
            Labelled::Block(_) => true,
        })
    }

    /// The block that holds it, unless it is erased.
    fn place(&self, labelled: Labelled) -> Option<Block> {
        let block = match labelled {
            Labelled::Block(block) => block,
            Labelled::Value(value) => match self.definition(value) {
                Definition::Result(op) => (!self.is_erased(op)).then(|| self.block_of(op))?,
                Definition::Argument(block) => block,
            },
        };
        (!self.is_block_erased(block)).then_some(block)
    }

    /// The symbol within which its name is unique, and the scope of its label.
    fn home(&self, labelled: Labelled) -> (&str, Option<Scope>) {
        let Some(block) = self.place(labelled) else { return ("", None) };
        let is_isolated = |&op: &Op| self.has(op, Traits::ISOLATED);
        let function = self.ancestors(self.owner(self.region_of(block))).find(is_isolated);
        (function.and_then(|op| self.symbol_name(op)).unwrap_or_default(), Some(self.scope(block)))
    }
}
