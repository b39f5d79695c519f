//! Who refers to which symbol.

use keelback_ir::{Attr, Module, Op};

/// The symbols that the attributes of `op` name, once for each mention.
pub fn referenced_symbols(module: &Module, op: Op) -> Vec<Op> {
    let mut found = vec![];
    module.attrs(op).for_each(|(_, attr)| each_name(attr, &mut |name| found.extend(module.symbol(op, name))));
    found
}

fn each_name(attr: &Attr, visit: &mut dyn FnMut(&str)) {
    match attr {
        Attr::Symbol(name) => visit(name),
        Attr::Array(items) => items.iter().for_each(|item| each_name(item, visit)),
        Attr::Dict(entries) => entries.iter().for_each(|(_, value)| each_name(value, visit)),
        Attr::Dialect(attr) => attr.params.iter().for_each(|param| each_name(param, visit)),
        Attr::Opaque(text) => {
            for after in text.split('@').skip(1) {
                let name = match after.strip_prefix('"') {
                    Some(quoted) => quoted.split('"').next(),
                    None => {
                        after.split(|letter: char| !letter.is_ascii_alphanumeric() && !"_$.".contains(letter)).next()
                    }
                };
                visit(name.unwrap_or_default());
            }
        }
        _ => {}
    }
}
