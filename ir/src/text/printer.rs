//! Printing ops, blocks and regions.

use std::fmt::{self, Write};

use super::labeller::{Labeller, Naming};
use super::{Quoted, Separated};
use crate::attr::Entry;
use crate::naming::Labelled;
use crate::{Attr, Block, Loc, Module, Op, Region, Value, builtin};

#[derive(Clone, Copy, Debug, Default)]
pub struct PrintOptions {
    generic: bool,
    locations: bool,
    names: bool,
    naming: Naming,
}

impl PrintOptions {
    /// Writes every op in generic form, which needs no dialect to be read.
    pub fn generic(mut self, generic: bool) -> PrintOptions {
        self.generic = generic;
        self
    }

    pub fn locations(mut self, locations: bool) -> PrintOptions {
        self.locations = locations;
        self
    }

    /// Writes locations that also hold the values' names, so that these survive a trip through MLIR.
    pub fn names_in_locations(mut self) -> PrintOptions {
        (self.locations, self.names) = (true, true);
        self
    }

    /// Makes the text depend on the IR alone: names are chosen without regard to earlier dumps, and constants that
    /// stand together are sorted. It is for text that is compared with that of another run.
    pub fn canonical(mut self) -> PrintOptions {
        self.naming = Naming::Canonical;
        self
    }

    /// Numbers the values in place of describing them, which is faster. It is for text that only a program reads.
    pub fn numbered(mut self) -> PrintOptions {
        self.naming = Naming::Numbered;
        self
    }

    pub fn is_generic(self) -> bool {
        self.generic
    }

    pub fn has_locations(self) -> bool {
        self.locations
    }
}

/// The text of `op` and all inside it, ending in a newline. An op that breaks its declaration is written generically.
pub fn print(module: &Module, op: Op, options: PrintOptions) -> String {
    let mut printer = Printer { scopes: Some(Default::default()), ..Printer::new(module, options) };
    printer.op(op);
    let aliases =
        printer.scopes.iter().flatten().enumerate().map(|(number, text)| format!("#scope{number} = {text}\n"));
    printer.out.insert_str(0, &aliases.collect::<String>());
    if op == module.root() && !module.resources.is_empty() {
        let resources = Separated(&module.resources);
        printer.write(format_args!("\n{{-#\n  dialect_resources: {{\n    {resources}\n  }}\n#-}}\n"));
    }
    printer.out
}

/// As [`print`], with each op and the byte offset of the line that it starts on, in the order of the text.
pub fn print_with_offsets(module: &Module, op: Op, options: PrintOptions) -> (String, Vec<(Op, usize)>) {
    let mut printer = Printer { offsets: Some(vec![]), ..Printer::new(module, options) };
    printer.op(op);
    (printer.out, printer.offsets.unwrap_or_default())
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&print(self, self.root(), PrintOptions::default()))
    }
}

/// Writes ops. A custom syntax is handed one just after the op's name.
pub struct Printer<'m> {
    module: &'m Module,
    options: PrintOptions,
    out: String,
    indent: usize,
    /// Whether a space goes before the next text.
    space: bool,
    labeller: Labeller<'m>,
    offsets: Option<Vec<(Op, usize)>>,
    /// The long scopes of locations, if they may be written once each, as aliases.
    scopes: Option<indexmap::IndexSet<Attr, rustc_hash::FxBuildHasher>>,
}

impl<'m> Printer<'m> {
    pub(super) fn new(module: &'m Module, options: PrintOptions) -> Printer<'m> {
        Printer {
            module,
            options,
            out: String::new(),
            indent: 0,
            space: false,
            labeller: Labeller::new(module, options.naming),
            offsets: None,
            scopes: None,
        }
    }

    pub fn module(&self) -> &'m Module {
        self.module
    }

    pub fn write(&mut self, text: impl fmt::Display) {
        self.text("");
        _ = write!(self.out, "{text}");
    }

    pub(super) fn text(&mut self, text: &str) {
        if std::mem::take(&mut self.space) {
            self.out.push(' ');
        }
        self.out.push_str(text);
    }

    pub(super) fn space(&mut self) {
        self.space = true;
    }

    pub(super) fn drop_space(&mut self) {
        self.space = false;
    }

    pub(super) fn separated<T>(&mut self, items: impl IntoIterator<Item = T>, mut each: impl FnMut(&mut Self, T)) {
        for (position, item) in items.into_iter().enumerate() {
            if position > 0 {
                self.text(", ");
            }
            each(self, item);
        }
    }

    fn label(&mut self, sign: &str, labelled: Labelled) {
        self.text(sign);
        self.labeller.write(&mut self.out, labelled);
    }

    pub(super) fn block_label(&mut self, block: Block) {
        self.label("^", Labelled::Block(block));
    }

    /// Names all in the scope that `op` opens.
    pub(super) fn resolve_clashes(&mut self, op: Op) {
        self.labeller.enter(op);
    }

    /// Writes the ops of a block that `keep` accepts.
    fn ops(&mut self, block: Block, keep: impl Fn(Op) -> bool) {
        let module = self.module;
        if self.options.naming != Naming::Canonical {
            return module.ops(block).filter(|&op| keep(op)).for_each(|op| self.op(op));
        }
        let number = |op| {
            let attr = module.attr(op, "value").filter(|_| module.has(op, crate::Traits::CONSTANT))?;
            let ty = attr.ty().filter(|&ty| module.types(module.results(op)) == [ty])?;
            Some((ty.is_float(), ty.bits(), attr.as_int(), attr.as_float().map(f64::to_bits)))
        };
        let mut ops: Vec<Op> = module.ops(block).filter(|&op| keep(op)).collect();
        ops.split_mut(|&op| number(op).is_none()).for_each(|constants| constants.sort_by_key(|&op| number(op)));
        ops.into_iter().for_each(|op| self.op(op));
    }

    pub fn value(&mut self, value: Value) {
        self.label("%", Labelled::Value(value));
    }

    pub fn values(&mut self, values: &[Value]) {
        self.separated(values, |printer, &value| printer.value(value));
    }

    pub fn types_of(&mut self, values: &[Value]) {
        self.separated(values, |printer, &value| printer.write(printer.module.ty(value)));
    }

    /// `%name: type`
    pub fn argument(&mut self, value: Value) {
        self.value(value);
        self.write(format_args!(": {}", self.module.ty(value)));
        if self.options.names {
            self.loc(&Loc::UNKNOWN, Some(value));
        }
    }

    pub(super) fn signature(&mut self, operands: &[Value], results: &[Value]) {
        self.write(crate::FunctionType { inputs: self.module.types(operands), results: self.module.types(results) });
    }

    /// `^block(values : types)`
    pub fn successor(&mut self, op: Op, position: usize) {
        self.label("^", Labelled::Block(self.module.successors(op)[position]));
        let passed = self.module.successor_arguments(op, position);
        if !passed.is_empty() {
            self.text("(");
            self.values(passed);
            self.text(" : ");
            self.types_of(passed);
            self.text(")");
        }
    }

    /// Writes `prefix` and the attributes not in `elided`, if there are any.
    pub fn attr_dict(&mut self, op: Op, prefix: &str, elided: &[&str]) {
        self.entries(prefix, self.module.attrs(op).filter(|(name, _)| !elided.contains(name)), "");
    }

    pub(super) fn entries<'a>(
        &mut self,
        prefix: &str,
        entries: impl Iterator<Item = (&'static str, &'a Attr)> + Clone,
        suffix: &str,
    ) {
        if entries.clone().next().is_some() {
            self.write(format_args!(
                "{prefix}{{{}}}{suffix}",
                Separated(entries.map(|(name, value)| Entry(name, value)))
            ));
        }
    }

    /// Goes on in a new line, indented so many levels deeper than the op.
    pub fn new_line(&mut self, deeper: usize) {
        self.out.push('\n');
        self.out.extend(std::iter::repeat_n("  ", self.indent + deeper));
    }

    fn start_line(&mut self) {
        self.out.extend(std::iter::repeat_n("  ", self.indent));
    }

    /// `{ blocks }`. Without `entry_header`, the op's syntax has declared the entry block's arguments.
    pub fn region(&mut self, region: Region, entry_header: bool) {
        let module = self.module;
        self.text("{\n");
        for block in module.blocks(region) {
            let arguments = module.arguments(block);
            let is_table = module.has(module.owner(region), crate::Traits::SYMBOL_TABLE);
            let would_vanish = module.last_op(block).is_none() && (self.options.generic || !is_table);
            self.block(block, !module.is_entry(block) || entry_header && (!arguments.is_empty() || would_vanish));
        }
        self.start_line();
        self.text("}");
    }

    /// `{ ops }` of one block, whose terminator is left out if nothing but its name would be written.
    pub fn region_without_bare_end(&mut self, region: Region) {
        let (module, locations) = (self.module, self.options.locations);
        let is_bare = |op| module.next_op(op).is_none() && module.operands(op).len() + module.attrs(op).len() == 0;
        self.text("{\n");
        self.indent += 1;
        module.blocks(region).for_each(|block| self.ops(block, |op| locations || !is_bare(op)));
        self.indent -= 1;
        self.start_line();
        self.text("}");
    }

    fn block(&mut self, block: Block, header: bool) {
        let arguments = self.module.arguments(block);
        if header {
            self.start_line();
            self.label("^", Labelled::Block(block));
            if !arguments.is_empty() {
                self.text("(");
                self.separated(arguments, |printer, &value| printer.argument(value));
                self.text(")");
            }
            self.text(":\n");
        }
        self.indent += 1;
        self.ops(block, |_| true);
        self.indent -= 1;
    }

    pub(super) fn block_alone(&mut self, block: Block) -> String {
        self.block(block, true);
        std::mem::take(&mut self.out)
    }

    fn op(&mut self, op: Op) {
        let (module, def) = (self.module, self.module.def(op));
        if !module.regions(op).is_empty() && (self.indent == 0 || def.has(crate::Traits::ISOLATED)) {
            self.resolve_clashes(op);
        }
        if let Some(offsets) = &mut self.offsets {
            offsets.push((op, self.out.len()));
        }
        self.start_line();
        if !module.results(op).is_empty() {
            self.values(module.results(op));
            self.text(" = ");
        }
        let has_syntax = def.syntax.is_some() || def.custom_syntax.is_some();
        if self.options.generic || !has_syntax || crate::verify::declared(module, op).is_err() {
            self.generic(op);
        } else {
            self.text(self.short_name(op));
            match def.custom_syntax {
                Some((_, print)) => print(self, op),
                None => self.template(op),
            }
        }
        if self.options.locations {
            self.loc(module.loc(op), module.results(op).first().copied());
        }
        self.text("\n");
    }

    /// As in MLIR, `func` is implied directly inside a `func.func`, and `builtin` directly inside a module.
    fn short_name(&self, op: Op) -> &'static str {
        let def = self.module.def(op);
        match def.name.strip_prefix("func.") {
            Some(short)
                if self.module.parent_op(op).is_some_and(|parent| self.module.def(parent).name == "func.func") =>
            {
                short
            }
            _ if def == &builtin::MODULE
                && self.module.parent_op(op).is_none_or(|parent| self.module.is(parent, def)) =>
            {
                "module"
            }
            _ => def.name,
        }
    }

    fn loc(&mut self, loc: &Loc, value: Option<Value>) {
        self.text(" loc(");
        let mut open = 1;
        if let Some(value) = value.filter(|_| self.options.names) {
            self.text("\"");
            self.value(value);
            self.text("\"(");
            open += 1;
        }
        self.text(if loc.is_known() { "" } else { "unknown" });
        for frame in loc.frames() {
            let (Some(source), Some(span)) = (frame.source(), frame.span()) else { break };
            let is_callee = frame.caller().is_some();
            self.text(if is_callee { "callsite(" } else { "" });
            match (frame.scope(), &mut self.scopes) {
                (Some(scope @ Attr::Opaque(_)), Some(scopes)) => {
                    let number = scopes.insert_full(scope.clone()).0;
                    self.write(format_args!("fused<#scope{number}>["));
                }
                (Some(scope), _) => self.write(format_args!("fused<{scope}>[")),
                (None, _) => {}
            }
            self.write(format_args!("{}:{}:{}", Quoted(source.name().as_bytes()), span.line, span.column));
            if span.end_line != span.line {
                self.write(format_args!(" to {}:{}", span.end_line, span.end_column));
            } else if span.end_column != span.column {
                self.write(format_args!(" to :{}", span.end_column));
            }
            self.text(if frame.scope().is_some() { "]" } else { "" });
            self.text(if is_callee { " at " } else { "" });
            open += usize::from(is_callee);
        }
        self.out.extend(std::iter::repeat_n(')', open));
    }
}
