//! The part of `check-threads` that looks for races in global memory.
//!
//! Most loads are of arguments that the kernel never writes. Those call no check, unless the argument turns out to
//! overlap one that is written.

use indexmap::IndexMap;
use keelback_analysis::UnderlyingObject;
use keelback_dialects::check::{self, AccessKind, GlobalAccess};
use keelback_dialects::{ArrayTy, Layout, arith, kern};
use keelback_ir::{Module, Op, Rewriter, Value};
use rustc_hash::FxHashMap;

use super::threads::{Checks, Word, branch_off_if, call};
use super::{access_alignment, access_size, address_of, as_bits, branch_off, constant};

/// The kinds of atomic that kernels try after a plain look at the old value, to save most of them.
const CLAIMS: [&str; 7] = ["exchange", "max", "min", "nanmax", "nanmin", "and", "or"];

struct Argument {
    ty: &'static ArrayTy,
    cell_size: u64,
    is_written: bool,
    is_watched: bool,
}

#[derive(Default)]
pub(super) struct GlobalMemory {
    /// Each access that may be to global memory, with its place in `arguments` if that is known.
    accesses: FxHashMap<Op, Option<usize>>,
    arguments: IndexMap<Value, Argument>,
    /// The least alignment of any access.
    cell_size: u64,
    has_locals: bool,
    exposed: Option<Value>,
}

impl GlobalMemory {
    pub(super) fn new(
        module: &Module,
        kernel: Op,
        accesses: &[(Op, UnderlyingObject)],
        overlaps: bool,
    ) -> GlobalMemory {
        let may_be_global = |(_, object): &(Op, UnderlyingObject)| match *object {
            UnderlyingObject::Global(global) => module.str_attr(global, "space") == Some("global"),
            object => !object.is_local() && !object.is_shared(module),
        };
        let accesses: Vec<_> = accesses.iter().copied().filter(may_be_global).collect();
        let writes = |op: Op| !module.is(op, &kern::LOAD);
        let mut memory = GlobalMemory::default();
        let Some(entry) = module.entry_block(kernel).filter(|_| accesses.iter().any(|it| writes(it.0))) else {
            return memory;
        };
        memory.cell_size = accesses.iter().map(|it| access_alignment(module, it.0)).min().unwrap_or(1);
        memory.has_locals = [&kern::LOCAL, &kern::ALLOCATE, &kern::LIST]
            .iter()
            .any(|def| !module.find_all(module.root(), def).is_empty());
        let has_unknown = accesses.iter().any(|it| it.1 == UnderlyingObject::Unknown);
        for (position, &value) in module.arguments(entry).iter().enumerate() {
            let Some(ty) = ArrayTy::of(module.ty(value)) else { continue };
            let own = UnderlyingObject::Argument(position, ty);
            let reaching = accesses.iter().filter(|it| [own, UnderlyingObject::Unknown].contains(&it.1));
            let Some(cell_size) = reaching.clone().map(|it| access_alignment(module, it.0)).min() else { continue };
            let cell_size = if has_unknown { memory.cell_size } else { cell_size };
            let argument =
                Argument { ty, cell_size, is_written: reaching.clone().any(|it| writes(it.0)), is_watched: true };
            if memory.arguments.len() < GlobalAccess::MOST_ARGUMENTS.into() {
                let (number, _) = memory.arguments.insert_full(value, argument);
                memory.accesses.extend(reaching.filter(|it| it.1 == own).map(|it| (it.0, Some(number))));
            }
        }
        for (op, _) in accesses {
            memory.accesses.entry(op).or_insert(None);
        }
        if !overlaps {
            memory.accesses.retain(|_, argument| argument.is_none_or(|it| memory.arguments[it].is_written));
            memory.arguments.values_mut().for_each(|it| it.is_watched = it.is_written);
        }
        memory
    }

    pub(super) fn watches(&self, op: Op) -> bool {
        self.accesses.contains_key(&op)
    }

    pub(super) fn announce_arguments(&self, ir: &mut Rewriter, handle: Value) {
        for (&array, argument) in &self.arguments {
            let [start, end] = if argument.is_watched { span(ir, array, argument.ty) } else { [constant(ir, 0); 2] };
            let [cell_size, is_written] = [argument.cell_size, argument.is_written.into()].map(|it| constant(ir, it));
            call(ir, check::ARGUMENT, &[handle, start, end, cell_size, is_written], &[]);
        }
    }

    /// The rewriter is in the kernel, after the arguments have been announced.
    pub(super) fn note_exposed(&mut self, ir: &mut Rewriter) {
        self.exposed =
            self.arguments.values().any(|it| it.is_watched && !it.is_written).then(|| Word::Exposed.load(ir));
    }

    pub(super) fn check(&self, ir: &mut Rewriter, checks: &mut Checks, op: Op) {
        let Some(&argument) = self.accesses.get(&op) else { return };
        let none = constant(ir.at(op), 0);
        if let Some((number, exposed)) = argument.filter(|&it| !self.arguments[it].is_written).zip(self.exposed) {
            let bit = constant(ir, 1 << number);
            let bit = ir.create(&arith::ANDI, [exposed, bit]);
            let is_exposed = arith::cmpi(ir, "ne", bit, none);
            branch_off(ir, op, is_exposed);
        }
        let (kind, stored) = match *ir.operands(op) {
            _ if ir.is(op, &kern::LOAD) => (AccessKind::Read, none),
            [.., stored] if ir.is(op, &kern::STORE) => (AccessKind::Write, as_bits(ir, stored)),
            _ => (AccessKind::Update, none),
        };
        let access = GlobalAccess {
            site: checks.site(ir, op),
            kind,
            is_claim: kind == AccessKind::Update && ir.str_attr(op, "kind").is_none_or(|it| CLAIMS.contains(&it)),
            may_be_local: argument.is_none() && self.has_locals,
            size: access_size(ir, op) as u8,
            cell_size: self.cell_size as u8,
            argument: argument.map_or(GlobalAccess::MOST_ARGUMENTS, |number| number as u8),
        };
        let arguments = [address_of(ir, op), constant(ir, access.to_bits()), stored];
        let fault = checks.ask(ir, check::GLOBAL, &arguments);
        branch_off_if(ir, op, fault);
        let other_block = Word::OtherBlock.load(ir);
        checks.raise_at(ir, op, &[fault, other_block]);
    }
}

/// The address of an array's lowest byte, and that past its highest.
fn span(ir: &mut Rewriter, array: Value, ty: &ArrayTy) -> [Value; 2] {
    let data = ir.create(&kern::DATA, [array]);
    let (mut start, mut bytes) = (as_bits(ir, data), constant(ir, ty.item_size()));
    let mut end = start;
    for axis in 0..ty.rank as i64 {
        let extent = ir.build(&kern::DIM).operands([array]).attr("axis", axis).value();
        if ty.layout != Layout::A {
            bytes = ir.create(&arith::MULI, [bytes, extent]);
            continue;
        }
        let stride = ir.build(&kern::STRIDE).operands([array]).attr("axis", axis).value();
        let [zero, one] = [0, 1].map(|number| constant(ir, number));
        let last = ir.create(&arith::SUBI, [extent, one]);
        let reach = ir.create(&arith::MULI, [last, stride]);
        let [below, above] = [&arith::MINSI, &arith::MAXSI].map(|def| ir.create(def, [reach, zero]));
        (start, end) = (ir.create(&arith::ADDI, [start, below]), ir.create(&arith::ADDI, [end, above]));
    }
    [start, ir.create(&arith::ADDI, [end, bytes])]
}
