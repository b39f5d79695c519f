//! Globals and printing, which the targets lower alike.

use keelback_dialects::kern::{self, POINTER};
use keelback_dialects::{func, llvm};
use keelback_ir::{Attr, Module, Op, Rewriter, Type, Value};
use rustc_hash::FxHashSet;

use super::build::{Build, bytes_type};

/// The size and alignment of a `kern.global` or `kern.local`.
pub(super) fn extent(module: &Module, op: Op) -> (u64, u64) {
    let [size, alignment] = ["size", "alignment"].map(|name| module.int_attr(op, name).unwrap_or(1) as u64);
    (size, alignment)
}

/// Erases the `kern.global`s whose address is never taken, and gives the others.
pub(super) fn used_globals(ir: &mut Rewriter) -> Vec<Op> {
    let addresses = ir.find_all(ir.root(), &kern::ADDRESS_OF);
    let used: FxHashSet<Op> =
        addresses.into_iter().filter_map(|op| ir.symbol(op, ir.str_attr(op, "global")?)).collect();
    let (used, unused) = ir.find_all(ir.root(), &kern::GLOBAL).into_iter().partition(|op| used.contains(op));
    Vec::into_iter(unused).for_each(|op| ir.erase(op));
    used
}

/// Hands out the bytes of one piece of memory.
#[derive(Default)]
pub(super) struct Arena {
    end: u64,
    alignment: u64,
}

impl Arena {
    /// Gives the offset. Sizes too great for any device stop growing, and fail at launch.
    pub(super) fn allocate(&mut self, (size, alignment): (u64, u64)) -> u64 {
        let offset = self.end.next_multiple_of(alignment);
        (self.end, self.alignment) = (offset.saturating_add(size).min(1 << 60), self.alignment.max(alignment));
        offset
    }

    pub(super) fn alignment(&self) -> u64 {
        self.alignment.max(1)
    }

    pub(super) fn size(&self) -> u64 {
        self.end.next_multiple_of(self.alignment())
    }
}

pub(super) enum Contents<'a> {
    Constant(&'a [u8]),
    /// So many bytes that hold anything at first.
    Unset(u64),
    /// So many zeros, which the host can look up. Modules that are linked together share them.
    Exported(u64),
    /// Memory that the launch provides.
    External,
}

/// Adds a global to the module.
pub(super) fn define_global(ir: &mut Rewriter, name: &str, space: u32, alignment: u64, contents: Contents) {
    let (size, linkage, value) = match contents {
        Contents::Constant(bytes) => (bytes.len() as u64, "internal", Some(Attr::bytes(bytes))),
        Contents::Unset(size) => (size, "internal", None),
        Contents::Exported(size) => (size, "weak", Some(Attr::opaque("#llvm.zero"))),
        Contents::External => (0, "external", None),
    };
    let (position, body) = (ir.position(), ir.body());
    let builder = ir.at_start(body).build(&llvm::GLOBAL).attr("sym_name", name).attr("global_type", bytes_type(size));
    let builder =
        builder.attr("linkage", Attr::opaque(format!("#llvm.linkage<{linkage}>"))).optional_attr("value", value);
    let builder = builder.attr("addr_space", Attr::int(space.into(), Type::I32)).attr("alignment", alignment as i64);
    builder.flag("constant", matches!(contents, Contents::Constant(_))).create();
    ir.set_position(position);
}

/// A global's address in the generic address space.
pub(super) fn address_of(ir: &mut Rewriter, name: &str, space: u32) -> Value {
    let address =
        ir.build(&llvm::ADDRESSOF).attr("global_name", Attr::symbol(name)).result(llvm::pointer_in(space)).value();
    ir.cast(&llvm::ADDRSPACECAST, address, POINTER)
}

/// A function like `vprintf`, which takes each argument in 8 bytes of a buffer.
pub(super) struct Printer {
    function: &'static str,
    most_arguments: usize,
    /// The address space of the formats.
    space: u32,
    formats: usize,
}

impl Printer {
    pub(super) fn new(function: &'static str, most_arguments: usize, space: u32) -> Printer {
        Printer { function, most_arguments, space, formats: 0 }
    }

    pub(super) fn lower(&mut self, ir: &mut Rewriter, print: Op) {
        let format = ir.attr(print, "format").and_then(Attr::as_bytes).unwrap_or_default().to_vec();
        let (arguments, function) =
            (ir.operands(print).to_vec(), ir.declared(self.function, &[POINTER; 2], &[Type::I32]));
        let mut batches = arguments.chunks(self.most_arguments);
        for piece in pieces(&format, self.most_arguments) {
            let (name, batch) = (format!("keelback_format_{}", self.formats), batches.next().unwrap_or_default());
            self.formats += 1;
            define_global(ir, &name, self.space, 1, Contents::Constant(&[piece, b"\0"].concat()));
            let buffer = if batch.is_empty() { ir.zero(POINTER) } else { ir.alloca(8 * batch.len() as u64, 8) };
            (0..).zip(batch).for_each(|(number, &argument)| ir.store_field(argument, buffer, 8 * number));
            let format = address_of(ir, &name, self.space);
            func::call(ir, function, &[format, buffer]);
        }
    }
}

/// Cuts a format so that each piece has at most so many conversions.
fn pieces(format: &[u8], most: usize) -> Vec<&[u8]> {
    let (mut starts, mut conversions, mut at) = (vec![0], 0, 0);
    while at < format.len() {
        if format[at] == b'%' && format.get(at + 1) != Some(&b'%') {
            starts.extend((conversions > 0 && conversions % most == 0).then_some(at));
            conversions += 1;
        }
        at += if format[at] == b'%' { 2 } else { 1 };
    }
    starts.push(format.len());
    starts.windows(2).map(|bounds| &format[bounds[0]..bounds[1]]).collect()
}
