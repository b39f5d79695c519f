//! Printing an op in generic form.

use super::op_parser::{SEGMENTS, WHOLE_PROPERTY};
use super::{Printer, Quoted, Separated};
use crate::{Attr, Module, Op};

impl Printer<'_> {
    pub(super) fn generic(&mut self, op: Op) {
        let (module, def) = (self.module(), self.module().def(op));
        self.write(format_args!("{}(", Quoted(def.name.as_bytes())));
        self.values(module.all_operands(op));
        self.text(")");
        let successors = module.successors(op);
        if !successors.is_empty() {
            self.text("[");
            self.separated(successors, |printer, &block| printer.block_label(block));
            self.text("]");
        }
        let segments = segments(module, op);
        let attrs = |property| {
            let all = module.ops[op.index()].attrs.iter();
            all.filter(move |attr| attr.property == property).map(|attr| (attr.name, &attr.value))
        };
        match module.attr(op, WHOLE_PROPERTY) {
            Some(whole) => self.write(format_args!(" <{whole}>")),
            None => self.entries(" <", attrs(true).chain(segments.iter().map(|(name, sizes)| (*name, sizes))), ">"),
        }
        if !module.regions(op).is_empty() {
            self.text(" (");
            self.separated(module.regions(op), |printer, &region| printer.region(region, true));
            self.text(")");
        }
        self.entries(" ", attrs(false), "");
        self.text(" : ");
        self.signature(module.all_operands(op), module.results(op));
    }
}

/// The attributes by which generic form divides a declared op's operands among its successors.
fn segments(module: &Module, op: Op) -> Vec<(&'static str, Attr)> {
    let (def, successors) = (module.def(op), module.successors(op).len());
    if !def.registered || successors < 2 && def.more_successors.is_none() {
        return vec![];
    }
    let array = |sizes: &[usize]| match sizes {
        [] => Attr::opaque("array<i32>"),
        _ => Attr::opaque(format!("array<i32: {}>", Separated(sizes))),
    };
    let (mut sizes, mut attrs) = (vec![1; module.operands(op).len()], vec![]);
    sizes.extend((0..successors).map(|position| module.successor_arguments(op, position).len()));
    if let Some(name) = def.more_successors {
        let further = sizes.split_off(module.operands(op).len() + def.successors.min(successors));
        sizes.push(further.iter().sum());
        attrs.push((name, array(&further)));
    }
    attrs.push((SEGMENTS, array(&sizes)));
    attrs
}
