//! What a value or block is, in words and as a hash. Neither looks past a variable, or at an id or a position.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;

use super::Labelled;
use crate::{Attr, AttrKind, Block, Definition, Module, Op, Traits, Type, Value};

/// A longer description gives way to the op's name.
const LONGEST: usize = 26;
/// How many ops away from a value its name may look.
const REACH: u32 = 5;
/// How many of an op's operands count, which with [`REACH`] bounds the work for one name.
const MOST_OPERANDS: usize = 3;
/// A block with more predecessors is known by its name alone.
const MOST_WAYS_IN: usize = 16;

pub(super) struct Description {
    pub(super) text: String,
    /// Whether the text leaves out nothing but variables, so that few other values have it.
    pub(super) is_complete: bool,
}

impl Description {
    fn complete(text: impl Into<String>) -> Description {
        Description { text: text.into(), is_complete: true }
    }

    fn partial(text: impl Into<String>) -> Description {
        Description { text: text.into(), is_complete: false }
    }
}

pub(super) struct Subject<'m> {
    pub(super) module: &'m Module,
    pub(super) labelled: Labelled,
    /// Whether its name is to outlast edits of the source, even if that makes it longer.
    pub(super) is_canonical: bool,
}

impl Subject<'_> {
    pub(super) fn description(&self) -> Description {
        let Subject { module, is_canonical, .. } = *self;
        let found = match self.labelled {
            Labelled::Block(block) => match module.block_name(block) {
                Some(name) => return Description { text: name.into(), is_complete: !is_canonical },
                None if !module.is_block_erased(block) && module.is_entry(block) => Description::complete("entry"),
                None => Description::partial("block"),
            },
            Labelled::Value(value) => match (module.name(value), module.definition(value)) {
                // Equal constants are shared, so the variable that one is named after is an accident.
                (Some(name), _) if !is_canonical || !is_number(module, value) => return Description::complete(name),
                (_, Definition::Result(op)) => result(module, op, value),
                (_, Definition::Argument(block)) => argument(module, block, value),
            },
        };
        Description { text: identifier(&found.text), is_complete: found.is_complete && self.served_op().is_none() }
    }

    /// The one user of a constant that was made for it, and so is one of many that are equal.
    fn served_op(&self) -> Option<Op> {
        let (module, Labelled::Value(value)) = (self.module, self.labelled) else { return None };
        let op = module.producer(value).filter(|&op| self.is_canonical && !module.is_erased(op))?;
        let is_shared = module.is_entry(module.block_of(op))
            && module.parent_op(op).is_some_and(|parent| module.has(parent, Traits::FUNCTION))
            && module.previous_op(op).is_none_or(|previous| module.has(previous, Traits::CONSTANT));
        if let ([only], true) = (module.uses(value), is_number(module, value) && !is_shared) {
            Some(only.op)
        } else {
            None
        }
    }

    pub(super) fn fingerprint(&self) -> u64 {
        let module = self.module;
        match self.labelled {
            _ if let Some(user) = self.served_op() => op_hash(module, user, REACH),
            Labelled::Block(block) => block_hash(module, block, REACH),
            Labelled::Value(value) => definition_hash(module, value, REACH),
        }
    }

    /// Tells apart equal values by their one user or else by their blocks, and blocks that follow equal conditions.
    pub(super) fn placed_fingerprint(&self) -> u64 {
        let module = self.module;
        let place = module.place(self.labelled).map(|block| match self.labelled {
            Labelled::Value(value) if let [only] = module.uses(value) => op_hash(module, only.op, REACH),
            Labelled::Value(_) => block_hash(module, block, REACH),
            Labelled::Block(_) => module.ops(block).next().map_or(0, |op| op_hash(module, op, REACH)),
        });
        hash((self.fingerprint(), place))
    }
}

fn is_number(module: &Module, value: Value) -> bool {
    module.constant(value).is_some_and(|attr| attr.ty() == Some(module.ty(value)))
}

fn variable(module: &Module, value: Value) -> Option<&str> {
    module.name(value).filter(|_| !is_number(module, value))
}

fn identifier(text: &str) -> String {
    let keep = |letter: char| if letter.is_ascii_alphanumeric() || letter == '.' { letter } else { '_' };
    let text: String = text.chars().take(2 * LONGEST).map(keep).collect();
    if text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') { text } else { format!("v{text}") }
}

fn argument(module: &Module, block: Block, value: Value) -> Description {
    let position = module.arguments(block).iter().position(|&it| it == value).unwrap_or_default();
    let is_parameter = !module.is_block_erased(block)
        && module.is_entry(block)
        && module.has(module.owner(module.region_of(block)), Traits::FUNCTION);
    if is_parameter { Description::complete(format!("arg{position}")) } else { Description::partial("arg") }
}

fn result(module: &Module, op: Op, value: Value) -> Description {
    if let Some(attr) = module.constant(value) {
        let Description { text, is_complete } = constant(attr);
        let is_typed = is_number(module, value) && module.ty(value) != Type::I1;
        return Description { text: if is_typed { format!("{text}_{}", module.ty(value)) } else { text }, is_complete };
    }
    let found = phrase(module, op, REACH).filter(|found| found.text.len() <= LONGEST);
    found.unwrap_or_else(|| Description::partial(verb(module, op)))
}

fn constant(attr: &Attr) -> Description {
    let number = |digits: String| match digits.replace('-', "m").replace('.', "p") {
        digits if digits.len() <= 10 => Description::complete(format!("c{digits}")),
        _ => Description::partial("cst"),
    };
    let last_word = |path: &str| path.rsplit('.').next().unwrap_or_default().to_owned();
    match attr {
        _ if let Some(truth) = attr.as_bool() => Description::complete(truth.to_string()),
        Attr::Int(value, _) => number(value.to_string()),
        Attr::Float(bits, kind) => match kind.decode(*bits) {
            value if Type::Float(*kind) != Type::F64 => number((value as f32).to_string()),
            value => number(value.to_string()),
        },
        Attr::Dialect(attr) => match &attr.params[..] {
            [] => Description::complete(last_word(attr.name)),
            [Attr::Str(path)] if (1..=LONGEST).contains(&last_word(path).len()) => {
                Description::complete(last_word(path))
            }
            _ => Description::partial(last_word(attr.name)),
        },
        _ => Description::partial("cst"),
    }
}

/// The words of the op's attributes, such as `slt` or `block_idx_x`, or else the end of its name.
fn verb(module: &Module, op: Op) -> String {
    let def = module.def(op);
    let words: Vec<_> = def.attrs.iter().filter_map(|attr| word(module, op, attr.name, true)).collect();
    let parts: Vec<_> = def.name.split('.').skip(1).collect();
    match parts.len() {
        _ if !words.is_empty() && module.operands(op).len() <= 2 => words.join("_"),
        0 => def.name.to_owned(),
        count => parts[count.saturating_sub(2)..].join("_"),
    }
}

fn word(module: &Module, op: Op, name: &str, only_keywords: bool) -> Option<String> {
    let kind = module.def(op).attrs.iter().find(|attr| attr.name == name)?.kind;
    match (kind, module.attr(op, name)?) {
        (AttrKind::Word(_), attr) => attr.as_str().map(str::to_owned),
        (AttrKind::Enum(words), attr) => words.get(attr.as_int()? as usize).map(|&word| word.to_owned()),
        _ if only_keywords => None,
        (_, Attr::Int(number, _)) => Some(number.to_string()),
        (_, attr) => attr.as_str().map(str::to_owned),
    }
}

/// A cast or a step from a pointer, which others describe as they do its first operand.
fn is_transparent(module: &Module, op: Op) -> bool {
    let (&[first, ref rest @ ..], &[result]) = (module.operands(op), module.results(op)) else { return false };
    let (from, to) = (module.ty(first), module.ty(result));
    let is_cast = rest.is_empty() && from.bits().is_some() && to.bits().is_some() && from != to && to != Type::I1;
    module.has(op, Traits::PURE) && (is_cast || from == to && matches!(to, Type::Plain(&"!llvm.ptr")))
}

/// The op's result in words, if its operands can be said briefly.
fn phrase(module: &Module, op: Op, reach: u32) -> Option<Description> {
    let (def, operands) = (module.def(op), module.operands(op));
    let template = match (def.name_template(), operands) {
        _ if module.results(op).len() != 1 || !module.regions(op).is_empty() => return None,
        (Some(template), _) => template.to_owned(),
        (_, []) => verb(module, op),
        (_, [_]) if is_transparent(module, op) && module.ty(module.result(op)).bits().is_some() => {
            format!("{{0}}_{}", module.ty(module.result(op)))
        }
        (_, [_]) => format!("{{0}}_{}", verb(module, op)),
        (_, [_, _]) if reach == REACH => format!("{{0}}_{}_{{1}}", verb(module, op)),
        _ => return None,
    };
    let (mut found, mut said) = (Description::complete(""), vec![]);
    for piece in template.split_inclusive('}') {
        let (literal, hole) = piece.strip_suffix('}').and_then(|it| it.split_once('{')).unwrap_or((piece, ""));
        found.text += literal;
        if let Ok(position) = hole.parse::<usize>() {
            let operand = mention(module, *operands.get(position)?, reach)?;
            // What is loaded from the cell of a Python variable is that variable.
            found.text += operand.text.trim_end_matches(".var");
            found.is_complete &= operand.is_complete;
            said.push(position);
        } else if !hole.is_empty() {
            found.text += &word(module, op, hole, false)?;
        }
    }
    let mut unsaid = (0..operands.len()).filter(|at| !said.contains(at));
    found.is_complete &= unsaid.all(|at| is_variable(module, operands[at], reach));
    Some(found)
}

fn is_variable(module: &Module, value: Value, reach: u32) -> bool {
    let cast = module.producer(value).filter(|&op| reach > 0 && is_transparent(module, op));
    variable(module, value).is_some() || cast.is_some_and(|op| is_variable(module, module.operand(op, 0), reach - 1))
}

/// An operand within another value's name.
fn mention(module: &Module, value: Value, reach: u32) -> Option<Description> {
    if let Some(name) = variable(module, value) {
        return Some(Description::complete(name));
    }
    if let Some(attr) = module.constant(value) {
        return Some(constant(attr));
    }
    let (op, reach) = (module.producer(value)?, reach.checked_sub(1)?);
    if !is_transparent(module, op) {
        return phrase(module, op, reach);
    }
    let found = mention(module, module.operand(op, 0), reach)?;
    let is_complete = found.is_complete && module.operands(op)[1..].iter().all(|&it| is_variable(module, it, reach));
    Some(Description { is_complete, ..found })
}

/// The multiplication spreads what the hasher leaves in the low bits.
fn hash(item: impl Hash) -> u64 {
    let mut hasher = FxHasher::default();
    item.hash(&mut hasher);
    hasher.finish().wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Types and attributes are hashed as text, as some hash their addresses.
fn attr_hash(attr: &Attr) -> u64 {
    match attr {
        Attr::Int(value, _) => hash(value),
        Attr::Float(bits, _) => hash(bits),
        Attr::Str(text) | Attr::Symbol(text) | Attr::Opaque(text) => hash(text.as_bytes().chunks(256).next()),
        Attr::Dialect(attr) => attr.params.iter().take(8).fold(hash(attr.name), |all, it| hash((all, attr_hash(it)))),
        Attr::Array(items) => items.iter().take(8).fold(0, |all, it| hash((all, attr_hash(it)))),
        Attr::Type(ty) => hash(ty.to_string()),
        _ => 0,
    }
}

fn op_hash(module: &Module, op: Op, reach: u32) -> u64 {
    let attrs = module.attrs(op).fold(hash(module.def(op).name), |all, (_, attr)| hash((all, attr_hash(attr))));
    let operands = module.operands(op).iter().take(if reach > 0 { MOST_OPERANDS } else { 0 });
    operands.fold(attrs, |all, &operand| hash((all, operand_hash(module, operand, reach - 1))))
}

fn operand_hash(module: &Module, value: Value, reach: u32) -> u64 {
    variable(module, value).map_or_else(|| definition_hash(module, value, reach), hash)
}

fn definition_hash(module: &Module, value: Value, reach: u32) -> u64 {
    // Variables have their names to tell them from the others of their op or block.
    let position = |all: &[Value]| all.iter().position(|&it| it == value).filter(|_| variable(module, value).is_none());
    let origin = match module.definition(value) {
        Definition::Result(op) => (op_hash(module, op, reach), position(module.results(op))),
        Definition::Argument(block) => (block_hash(module, block, reach), position(module.arguments(block))),
    };
    hash((origin, module.ty(value).bits()))
}

/// A block is known by the condition that leads to it, and the head of a loop by its own.
fn block_hash(module: &Module, block: Block, reach: u32) -> u64 {
    let (name, Some(reach)) = (module.block_name(block), reach.checked_sub(1)) else { return 0 };
    if module.is_block_erased(block) {
        return 0;
    }
    let branch = |block| module.last_op(block).filter(|&op| module.successors(op).len() > 1);
    let own = branch(block).filter(|_| matches!(name, Some("for" | "while")));
    let way_in = |from| branch(from).map_or_else(|| block_hash(module, from, reach), |op| op_hash(module, op, reach));
    let cause = match own {
        Some(op) => op_hash(module, op, reach),
        None if module.is_entry(block) => {
            let owner = module.owner(module.region_of(block));
            if module.has(owner, Traits::ISOLATED) { 0 } else { op_hash(module, owner, reach) }
        }
        None if module.predecessors(block).len() > MOST_WAYS_IN => 0,
        // The first branch that skips an `if` stays the same, whatever is added to its body.
        None if let Some(from) = module.predecessors(block).filter(|&it| branch(it).is_some()).min() => way_in(from),
        None if module.predecessors(block).len() > MOST_OPERANDS => 0,
        None => module.predecessors(block).map(way_in).min().unwrap_or(0),
    };
    hash((name, cause))
}
