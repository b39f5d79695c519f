//! What Python holds in place of an id. Ids are never reused, so a handle can always tell that it is stale.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use keelback_ir::{Block, Definition, Module, Op, Region, Value};
use pyo3::prelude::*;

use super::holder::{Holder, View};
use super::{PyBlock, PyOp, PyRegion, PyValue};

#[derive(Clone)]
pub(crate) struct Handle<I> {
    pub(crate) holder: Arc<Holder>,
    pub(super) generation: u32,
    pub(super) id: I,
}

impl<I: Id> Handle<I> {
    pub(crate) fn new(holder: &Arc<Holder>, module: &Module, id: I) -> Handle<I> {
        Handle { holder: holder.clone(), generation: module.generation(), id }
    }

    pub(super) fn read<T>(&self, look: impl FnOnce(&View, I) -> T) -> PyResult<T> {
        Ok(self.holder.read(|view| Ok(look(view, view.get(self)?)))?)
    }

    /// A debugger or a traceback shows any object, so this never raises.
    pub(super) fn repr(&self, class: &str, describe: impl FnOnce(&View, I) -> String) -> String {
        let text = self.holder.read(|view| Ok(describe(view, view.get(self)?)));
        format!("<{class} {}>", text.unwrap_or_else(|misuse| format!("({})", misuse.0)))
    }
}

impl<I: PartialEq> PartialEq for Handle<I> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.holder, &other.holder) && self.generation == other.generation && self.id == other.id
    }
}

impl<I: Hash> Hash for Handle<I> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.id.hash(hasher);
    }
}

pub(crate) trait Id: Copy {
    const NAME: &str;
    /// Its class in Python.
    type Object;

    fn object(handle: Handle<Self>) -> Self::Object;
    fn handle_of(object: &Self::Object) -> &Handle<Self>;
    fn is_erased(self, module: &Module) -> bool;
    /// The op that it is, or is part of.
    fn op(self, module: &Module) -> Op;
}

macro_rules! ids {
    ($($id:ident $name:literal $object:ident |$it:ident, $module:ident| erased: $erased:expr, op: $op:expr;)*) => {$(
        impl Id for $id {
            const NAME: &str = $name;
            type Object = $object;

            fn object(handle: Handle<Self>) -> $object {
                $object(handle)
            }

            fn handle_of(object: &$object) -> &Handle<Self> {
                &object.0
            }

            fn is_erased(self, $module: &Module) -> bool {
                let $it = self;
                $erased
            }

            #[allow(unused_variables)]
            fn op(self, $module: &Module) -> Op {
                let $it = self;
                $op
            }
        }
    )*};
}

ids! {
    Op "op" PyOp |op, module| erased: module.is_erased(op), op: op;
    Block "block" PyBlock |block, module| erased: module.is_block_erased(block), op: module.block_owner(block);
    Region "region" PyRegion |region, module| erased: module.is_erased(module.owner(region)), op: module.owner(region);
    Value "value" PyValue |value, module|
        erased: match module.definition(value) {
            Definition::Result(op) => module.is_erased(op) || !module.results(op).contains(&value),
            Definition::Argument(block) => module.is_block_erased(block) || !module.arguments(block).contains(&value),
        },
        op: module.producer(value).unwrap_or_else(|| module.block_owner(module.defining_block(value)));
}
