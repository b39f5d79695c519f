//! Which of its arguments a typed function writes, directly or through views and the functions that it calls.

use std::collections::{HashMap, HashSet};

use keelback_dialects::{ArrayTy, Ty, func, kern};
use keelback_ir::{Diagnostic, Module, Op, Traits, Use, Value};

use super::given;

/// The most that a function does to some memory.
#[derive(Clone, Copy)]
pub(super) enum Write {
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

    pub(super) fn name(self) -> Option<&'static str> {
        [None, Some("unknown"), Some("atomic"), Some("store")][usize::from(self.rank())]
    }

    /// What the module's entry does through the argument of its first block at that position.
    pub(super) fn through(module: &Module, position: usize) -> Write {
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
        if def == &kern::STORE || def == &kern::PTX && results.is_empty() {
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

/// For each array and record among a launch's arguments, whether the kernel may write it. One that is read-only and
/// that it does write is an error. The values must fit the `parameters`.
pub(super) fn check(module: &Module, values: &[given::Value], parameters: &[Ty]) -> Result<Vec<bool>, Diagnostic> {
    let (mut written, mut position) = (vec![], 0);
    for (number, (value, ty)) in (1..).zip(values.iter().zip(parameters)) {
        let mut arrays = vec![];
        find_arrays(value, ty, position, &mut arrays);
        position += ty.part_count();
        for (array, position) in arrays {
            match Write::through(module, position) {
                Write::Store(op) | Write::Atomic(op) if let Some(note) = array.write_refusal => {
                    let message = format!("cannot modify a readonly array: argument {number} is read-only");
                    return Err(Diagnostic::error(module.loc(op), message).with_note(note).with_category("TypeError"));
                }
                write => written.push(!matches!(write, Write::None)),
            }
        }
    }
    Ok(written)
}

/// Adds the arrays and records in a value, each with its position among the parts. The value's start at `position`.
fn find_arrays<'v>(value: &'v given::Value, ty: &Ty, mut position: usize, found: &mut Vec<(&'v given::Value, usize)>) {
    match ty {
        _ if value.ty == Ty::None => {}
        Ty::Optional(inner) => find_arrays(value, inner, position + 1, found),
        Ty::Struct(_, members) => find_arrays(&value.items[0], &Ty::Tuple(members.clone()), position, found),
        _ if value.is_memory => found.push((value, position)),
        _ => {
            for (item, ty) in value.items.iter().zip(ty.items().unwrap_or_default()) {
                find_arrays(item, ty, position, found);
                position += ty.part_count();
            }
        }
    }
}
