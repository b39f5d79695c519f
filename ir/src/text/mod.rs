//! The IR as text, in MLIR's syntax.

mod cursor;
mod format;
mod graphviz;
mod labeller;
mod metadata;
mod op_parser;
mod parse_attr;
mod parse_type;
mod parser;
mod print_generic;
mod printer;

use std::fmt::{self, Write};

pub(crate) use format::Element;
pub use graphviz::graphviz;
pub use metadata::metadata_string;
pub use op_parser::{Argument, OpParser};
pub use parser::{MAX_NESTING, ParseOptions, UNKNOWN_SYNTAX, parse, parse_attribute};
pub use printer::print_with_offsets;
pub use printer::{PrintOptions, Printer, print};

use crate::{Op, Result};

/// Displays items with commas between them.
pub struct Separated<I>(pub I);

impl<I: IntoIterator<Item: fmt::Display> + Clone> fmt::Display for Separated<I> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (position, item) in self.0.clone().into_iter().enumerate() {
            f.write_str(if position == 0 { "" } else { ", " })?;
            item.fmt(f)?;
        }
        Ok(())
    }
}

/// Displays a string literal, in ASCII.
pub struct Quoted<'a>(pub &'a [u8]);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_char('"')?;
        for &byte in self.0 {
            match byte {
                b'\\' => f.write_str("\\\\")?,
                b' '..=b'~' if byte != b'"' => f.write_char(byte.into())?,
                _ => write!(f, "\\{byte:02X}")?,
            }
        }
        f.write_char('"')
    }
}

/// Displays a name bare if the syntax allows, and quoted otherwise.
pub(crate) struct Identifier<'a>(pub(crate) &'a str);

impl fmt::Display for Identifier<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let bytes = self.0.as_bytes();
        let bare = bytes.first().is_some_and(cursor::starts_word) && bytes.iter().all(cursor::continues_word);
        if bare { f.write_str(self.0) } else { Quoted(bytes).fmt(f) }
    }
}

pub(crate) fn parse_module(parser: &mut OpParser) -> Result<()> {
    if parser.peek("@") {
        let name = parser.symbol()?;
        parser.set_attr("sym_name", name);
    }
    if parser.eat("attributes") {
        parser.attr_dict()?;
    }
    parser.region(vec![])
}

pub(crate) fn print_module(printer: &mut Printer, op: Op) {
    let module = printer.module();
    if let Some(name) = module.symbol_name(op) {
        printer.write(format_args!(" @{}", Identifier(name)));
    }
    printer.attr_dict(op, " attributes ", &["sym_name"]);
    printer.write(" ");
    printer.region(module.regions(op)[0], true);
}
