//! Which of its arguments a typed function writes, directly or through views and the functions that it calls.

use std::collections::{HashMap, HashSet};

use keelback_dialects::{ArrayTy, func, kern};
use keelback_ir::{Module, Op, Traits, Use, Value};

/// The most that a function does to some memory.
#[derive(Clone, Copy)]
pub enum Write {
    None,
    /// Its address reaches code that cannot be seen.
    Unknown,
    Atomic(Op),
    Store(Op),
}

impl Write {
    fn rank(self) -> u8 {
        match self {
            Write::None => 0,
            Write::Unknown => 1,
            Write::Atomic(_) => 2,
            Write::Store(_) => 3,
        }
    }

    pub fn name(self) -> Option<&'static str> {
        [None, Some("unknown"), Some("atomic"), Some("store")][usize::from(self.rank())]
    }

    /// What the module's entry does through the argument of its first block at that position.
    pub fn through(module: &Module, position: usize) -> Write {
        let block = kern::entry_function(module).and_then(|entry| module.entry_block(entry));
        let mut search = Search { module, found: Write::None, returned: HashMap::new() };
        search.follow(module.arguments(block.expect("type inference keeps the entry"))[position]);
        search.found
    }
}

fn is_memory(module: &Module, value: Value) -> bool {
    module.ty(value) == kern::POINTER || ArrayTy::of(module.ty(value)).is_some()
}

/// Whether anything could write through an address that is held as an integer.
fn uses_raw_addresses(module: &Module) -> bool {
    module.walk(module.root()).into_iter().any(|op| {
        module.is(op, &kern::PTX)
            || module.is(op, &func::FUNC) && module.entry_block(op).is_none()
            || module.is(op, &kern::ADDRESS_CAST) && is_memory(module, module.result(op))
    })
}

struct Search<'m> {
    module: &'m Module,
    found: Write,
    /// By a function's parameter, the results that may be views of it. `None` while that is being found out.
    returned: HashMap<Value, Option<Vec<usize>>>,
}

impl Search<'_> {
    fn note(&mut self, write: Write) {
        if write.rank() > self.found.rank() {
            self.found = write;
        }
    }

    /// Visits the uses of a parameter and of its views, and gives the positions at which its function returns them.
    fn follow(&mut self, parameter: Value) -> Option<Vec<usize>> {
        if let Some(known) = self.returned.get(&parameter) {
            return known.clone();
        }
        self.returned.insert(parameter, None);
        let (module, mut returned) = (self.module, vec![]);
        let (mut seen, mut pending) = (HashSet::from([parameter]), vec![parameter]);
        while let Some(value) = pending.pop() {
            for &used in module.uses(value) {
                if module.is(used.op, &func::RETURN) {
                    returned.push(used.position as usize);
                }
                let views = module.forwarded_to(used).map_or_else(|| self.visit(used), |argument| vec![argument]);
                pending.extend(views.into_iter().filter(|&view| is_memory(module, view) && seen.insert(view)));
            }
        }
        self.returned.insert(parameter, Some(returned.clone()));
        Some(returned)
    }

    /// Notes what the op writes, and gives the results that may be views of the operand.
    fn visit(&mut self, Use { op, position }: Use) -> Vec<Value> {
        let (module, def) = (self.module, self.module.def(op));
        let results = module.results(op);
        let body = module.is(op, &func::CALL).then(|| module.entry_block(func::callee(module, op)?)).flatten();
        if let Some(body) = body {
            let returned = self.follow(module.arguments(body)[position as usize]);
            return returned.map_or_else(|| results.to_vec(), |all| all.iter().map(|&at| results[at]).collect());
        }
        // A store with a cache hint is PTX with no result.
        if def == &kern::STORE || def == &kern::ASSIGN || def == &kern::PTX && results.is_empty() {
            self.note(Write::Store(op));
        } else if def == &kern::ATOMIC || def == &kern::COMPARE_AND_SWAP {
            self.note(Write::Atomic(op));
        } else if def == &kern::ADDRESS_CAST {
            if matches!(self.found, Write::None) && uses_raw_addresses(module) {
                self.note(Write::Unknown);
            }
        } else if !def.has(Traits::PURE) && ![&kern::LOAD, &kern::PRINT, &kern::MARK, &func::RETURN].contains(&def) {
            self.note(Write::Unknown);
        }
        results.to_vec()
    }
}
