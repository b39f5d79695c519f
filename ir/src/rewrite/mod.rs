//! The rewriter: the one way to change a module. It keeps def-use, names and locations, and tells listeners.

mod blocks;
mod builder;
mod copy;
mod pattern;

use std::ops::Deref;

pub use builder::OpBuilder;
pub(crate) use builder::infer_results;
pub use copy::Mapping;
pub use pattern::{Declined, Match, Pattern, decline};

use crate::label::UNNAMED_VALUE;
use crate::{Attr, Block, Definition, Loc, Module, Op, OpDef, Type, Value};

/// Where new ops go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Before(Op),
    End(Block),
}

/// One change to a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    Created(Op),
    /// Its operands, successors, attributes or types have changed.
    Modified(Op),
    Moved(Op),
    /// Sent just before the op goes, while it can still be read.
    Erased(Op),
    /// Sent just before all uses of `old` move to `new`.
    Replaced {
        old: Value,
        new: Value,
    },
    /// The value has lost a use, so its producer may be dead.
    Released(Value),
    /// The block was made, moved or erased, or its arguments have changed.
    BlockChanged(Block),
    /// The whole module is a new one, in which no earlier id means anything.
    ModuleReplaced,
}

/// Watches a rewriter: statistics, op history and bisection are listeners.
pub trait Listener {
    fn notify(&mut self, _module: &Module, _event: Event) {}

    /// Called before a pattern or fold is tried on `op`; `false` skips it.
    fn before_rewrite(&mut self, _module: &Module, _name: &str, _op: Op) -> bool {
        true
    }

    /// Called after each try that was not skipped. `op` may be erased by now.
    fn after_rewrite(&mut self, _module: &Module, _name: &str, _op: Op, _outcome: &Match) {}
}

/// Changes a module, and reads it as the [`Module`] that it dereferences to.
pub struct Rewriter<'m> {
    module: &'m mut Module,
    listener: Option<&'m mut dyn Listener>,
    journal: Option<Vec<Event>>,
    position: Position,
    loc: Loc,
    /// Values from this index up were made for the op last passed to [`Rewriter::at`], and may take over its names.
    first_fresh_value: usize,
}

impl Deref for Rewriter<'_> {
    type Target = Module;

    fn deref(&self) -> &Module {
        self.module
    }
}

impl<'m> Rewriter<'m> {
    /// A rewriter that inserts at the end of the module.
    pub fn new(module: &'m mut Module) -> Rewriter<'m> {
        let (position, first_fresh_value) = (Position::End(module.body()), module.values.len());
        Rewriter { module, listener: None, journal: None, position, loc: Loc::UNKNOWN, first_fresh_value }
    }

    pub fn with_listener(mut self, listener: &'m mut dyn Listener) -> Rewriter<'m> {
        self.listener = Some(listener);
        self
    }

    /// Starts or stops keeping events for [`Rewriter::take_events`], which is how a worklist is fed.
    pub fn keep_events(&mut self, keep: bool) {
        self.journal = keep.then(Vec::new);
    }

    /// Moves the events kept since the last call to the end of `into`.
    #[inline]
    pub fn take_events(&mut self, into: &mut Vec<Event>) {
        if let Some(journal) = &mut self.journal {
            into.append(journal);
        }
    }

    fn notify(&mut self, event: Event) {
        self.module.revision += 1;
        if let Some(listener) = &mut self.listener {
            listener.notify(self.module, event);
        }
        if let Some(journal) = &mut self.journal {
            journal.push(event);
        }
    }

    /// Prepares to rewrite `op`: new ops go before it and get its location.
    pub fn at(&mut self, op: Op) -> &mut Self {
        self.loc.assign(self.module.loc(op));
        self.first_fresh_value = self.module.values.len();
        self.set_position(Position::Before(op))
    }

    /// New ops go after `op` and get its location.
    pub fn after(&mut self, op: Op) -> &mut Self {
        let position = self.position_after(op);
        self.at(op).set_position(position)
    }

    pub fn at_start(&mut self, block: Block) -> &mut Self {
        let first = self.ops(block).next();
        self.set_position(first.map_or(Position::End(block), Position::Before))
    }

    pub fn at_end(&mut self, block: Block) -> &mut Self {
        self.set_position(Position::End(block))
    }

    fn position_after(&self, op: Op) -> Position {
        self.next_op(op).map_or(Position::End(self.block_of(op)), Position::Before)
    }

    pub fn position(&self) -> Position {
        self.position
    }

    pub fn set_position(&mut self, position: Position) -> &mut Self {
        self.position = position;
        self
    }

    /// The block that new ops go into.
    pub fn current_block(&self) -> Block {
        match self.position {
            Position::Before(op) => self.block_of(op),
            Position::End(block) => block,
        }
    }

    /// The location that new ops get.
    pub fn current_loc(&self) -> &Loc {
        &self.loc
    }

    pub fn use_loc(&mut self, loc: Loc) -> &mut Self {
        self.loc = loc;
        self
    }

    /// Starts an op; finish it with [`OpBuilder::create`] or [`OpBuilder::value`].
    pub fn build(&mut self, def: &'static OpDef) -> OpBuilder<'_, 'm> {
        OpBuilder::new(self, def)
    }

    /// Makes an op whose one result's type follows from its operands.
    pub fn create(&mut self, def: &'static OpDef, operands: impl AsRef<[Value]>) -> Value {
        self.build(def).operands(operands).value()
    }

    /// Replaces the results of `op` and erases it. Values made since [`Rewriter::at`] take over the results' names.
    ///
    /// It returns a [`Match`], so that a pattern can end with it.
    pub fn replace(&mut self, op: Op, values: impl AsRef<[Value]>) -> Match {
        self.replace_op(op, values.as_ref());
        Ok(())
    }

    /// [`Rewriter::replace`] for use outside patterns.
    pub fn replace_op(&mut self, op: Op, values: impl AsRef<[Value]>) {
        let values = values.as_ref();
        assert_eq!(self.results(op).len(), values.len(), "'{}' needs one new value for each result", self.def(op).name);
        for (position, &new) in values.iter().enumerate() {
            let old = self.results(op)[position];
            if new.index() >= self.first_fresh_value && self.name(new).is_none() {
                self.inherit_name(new, old);
            }
            self.replace_all_uses(old, new);
        }
        self.erase(op);
    }

    pub fn replace_all_uses(&mut self, old: Value, new: Value) {
        if old == new {
            return;
        }
        self.notify(Event::Replaced { old, new });
        while let Some(&used) = self.uses(old).last() {
            self.module.write_operand(used.op, used.position as usize, new);
            self.notify(Event::Modified(used.op));
        }
    }

    /// Erases `op` and all inside it. The verifier reports any use of its results that is left.
    pub fn erase(&mut self, op: Op) {
        if self.is_erased(op) {
            return;
        }
        for position in 0..self.regions(op).len() {
            for block in self.blocks(self.regions(op)[position]).collect::<Vec<_>>() {
                self.erase_block(block);
            }
        }
        self.notify(Event::Erased(op));
        if self.position == Position::Before(op) {
            self.position = self.position_after(op);
        }
        self.release_operands(op, 0..self.all_operands(op).len());
        self.module.drop_references(op);
        self.module.unlink_op(op);
    }

    fn release_operands(&mut self, op: Op, range: std::ops::Range<usize>) {
        for position in range {
            self.notify(Event::Released(self.operand(op, position)));
        }
    }

    /// Puts another module in place of this one, for a pass that works outside this IR.
    pub fn replace_module(&mut self, mut module: Module) {
        module.revision = module.revision.max(self.module.revision);
        module.generation = self.module.generation + 1;
        (self.position, self.first_fresh_value) = (Position::End(module.body()), module.values.len());
        *self.module = module;
        self.notify(Event::ModuleReplaced);
    }

    pub fn move_op(&mut self, op: Op, to: Position) {
        if to == Position::Before(op) {
            return;
        }
        self.module.unlink_op(op);
        self.module.link_op(op, to);
        self.notify(Event::Moved(op));
    }

    /// Sets one of [`Module::all_operands`].
    pub fn set_operand(&mut self, op: Op, position: usize, value: Value) {
        self.release_operands(op, position..position + 1);
        self.module.write_operand(op, position, value);
        self.notify(Event::Modified(op));
    }

    /// Replaces the op's own operands.
    pub fn set_operands(&mut self, op: Op, values: &[Value]) {
        let range = 0..self.operands(op).len();
        self.release_operands(op, range.clone());
        self.module.splice_operands(op, range, values);
        self.notify(Event::Modified(op));
    }

    /// Adds an operand after the op's own.
    pub fn append_operand(&mut self, op: Op, value: Value) {
        let end = self.operands(op).len();
        self.module.splice_operands(op, end..end, &[value]);
        self.notify(Event::Modified(op));
    }

    /// Adds a result, to an op whose regions the caller makes give one more.
    pub fn add_result(&mut self, op: Op, ty: Type) -> Value {
        let result = self.new_unnamed_value(ty, Definition::Result(op), self.block_of(op));
        self.module.ops[op.index()].results.push(result);
        self.notify(Event::Modified(op));
        result
    }

    /// Keeps the results at the positions that `keep` accepts. The others must lose their uses.
    pub fn retain_results(&mut self, op: Op, keep: impl Fn(usize) -> bool) {
        let mut positions = 0..;
        self.module.ops[op.index()].results.retain(|_| positions.next().is_some_and(&keep));
        self.notify(Event::Modified(op));
    }

    pub fn set_attr(&mut self, op: Op, name: &'static str, value: impl Into<Attr>) {
        self.module.write_attr(op, name, value.into(), false);
        self.notify(Event::Modified(op));
    }

    pub fn remove_attr(&mut self, op: Op, name: &str) -> Option<Attr> {
        let attrs = &mut self.module.ops[op.index()].attrs;
        let removed = attrs.remove(attrs.iter().position(|attr| attr.name == name)?);
        self.notify(Event::Modified(op));
        Some(removed.value)
    }

    pub fn set_loc(&mut self, op: Op, loc: Loc) {
        self.module.ops[op.index()].loc = loc;
        self.notify(Event::Modified(op));
    }

    pub fn set_type(&mut self, value: Value, ty: Type) {
        self.module.values[value.index()].ty = ty;
        self.notify(match self.definition(value) {
            Definition::Result(op) => Event::Modified(op),
            Definition::Argument(block) => Event::BlockChanged(block),
        });
    }

    /// Names a value. It is printed in ASCII, with a suffix if the name is taken.
    pub fn set_name(&mut self, value: Value, name: &str) {
        let (stem, scope) = (self.module.labels.stem_for(name), self.scope(self.defining_block(value)));
        if self.module.values[value.index()].label.stem != stem {
            self.module.values[value.index()].label = self.module.labels.fresh(scope, stem);
            self.module.values[value.index()].origin = value;
            self.module.revision += 1;
        }
    }

    /// Makes `new` print exactly as `old` does, which is about to go or lives in another function.
    pub fn inherit_name(&mut self, new: Value, old: Value) {
        let (label, scope) = (self.module.values[old.index()].label, self.scope(self.defining_block(new)));
        self.module.values[new.index()].label = label;
        self.module.values[new.index()].origin = self.module.values[old.index()].origin;
        self.module.labels.reserve(scope, label);
    }

    /// Makes the new values of `function` avoid the names of `original`, so that they can be inherited.
    pub fn continue_names(&mut self, function: Op, original: Op) {
        let [scope, other] = [function, original].map(|op| self.module.regions[self.regions(op)[0].index()].scope);
        self.module.labels.continue_from(scope, other);
    }

    fn new_unnamed_value(&mut self, ty: Type, definition: Definition, block: Block) -> Value {
        let scope = self.scope(block);
        let label = self.module.labels.fresh(scope, UNNAMED_VALUE);
        self.module.new_value(ty, definition, label)
    }
}
