use indexmap::IndexSet;
use keelback_analysis::{LaunchShape, Loops, UnderlyingObject};
use keelback_dialects::check::{self, FAULT_PLACEHOLDER, Site};
use keelback_dialects::kern::POINTER;
use keelback_dialects::{ArrayTy, Layout, Scalar, Target, arith, cf, func, kern};
use keelback_ir::{Attr, Module, Op, OpDef, Result, Rewriter, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::global::GlobalMemory;
use super::{
    access_alignment, access_size, address_of, as_bits, branch_off, combine, constant, describe, entry_options,
    extents, is_access, positions, raise,
};
use crate::{Context, Pass};

/// The shared global through which the checks find their records of a block.
const HANDLE: &str = "keelback_check";
const BARRIERS: [&OpDef; 3] = [&kern::BARRIER, &kern::BARRIER_REDUCE, &kern::GRID_BARRIER];
/// Their first operand is the mask of the lanes that meet.
const WARP_OPERATIONS: [&OpDef; 4] = [&kern::WARP_BARRIER, &kern::SHUFFLE, &kern::VOTE, &kern::MATCH];

/// The 64-bit words of the handle, after one that is the checks' own.
#[derive(Clone, Copy)]
pub(super) enum Word {
    SharedStart = 1,
    SharedBytes,
    /// The address of a mark for each byte of shared memory.
    Marks,
    /// A bit for each argument that overlaps one that is written.
    Exposed,
    OtherBlock,
}

impl Word {
    const COUNT: u64 = Word::OtherBlock as u64 + 1;

    pub(super) fn load(self, ir: &mut Rewriter) -> Value {
        let handle = ir.build(&kern::ADDRESS_OF).attr("global", Attr::symbol(HANDLE)).value();
        load_at(ir, handle, Scalar::I64, Word::COUNT, self as u64)
    }
}

crate::pass! {
    /// Makes a kernel that is marked `kern.checked` raise at a race in shared or global memory, at a read of shared
    /// memory that nothing has written, and at a barrier when another thread waits at a different one. The checks are
    /// calls that only the CPU has.
    pub struct CheckThreads: "check-threads" on Module {
        /// Whether races in global memory count.
        global: bool = true,
        /// Whether arguments may overlap. If not, reads of one that the kernel never writes need no check.
        overlaps: bool = true,
    }
}

impl Pass for CheckThreads {
    fn run(&self, ir: &mut Rewriter, root: Op, cx: &mut Context) -> Result<()> {
        let Some(kernel) = kern::entry_function(ir).filter(|_| entry_options(ir).checked) else { return Ok(()) };
        if !cx.target().inherits(Target::CPU) {
            let message = format!(
                "on {}, only indices and exceptions are checked; races and barriers need the cpu target",
                cx.target()
            );
            cx.warn(ir.loc(kernel), message);
            return Ok(());
        }
        if ir.symbol(root, check::ENTER).is_some() {
            return Ok(());
        }
        let ops = ir.walk(root);
        let is_shared = |op| ir.is(op, &kern::GLOBAL) && ir.str_attr(op, "space") == Some("shared");
        let storage: Vec<Op> =
            ops.iter().copied().filter(|&op| is_shared(op) || ir.is(op, &kern::DYNAMIC_SHARED)).collect();
        let accesses = ops.iter().filter(|&&op| is_access(ir, op)).map(|&op| (op, object_of(ir, op, kernel)));
        let accesses: Vec<(Op, UnderlyingObject)> = accesses.collect();
        let may_be_shared = |object: UnderlyingObject| object.is_shared(ir) || object == UnderlyingObject::Unknown;
        let shared = accesses.iter().copied().filter(|(_, object)| !storage.is_empty() && may_be_shared(*object));
        let shared: FxHashMap<Op, UnderlyingObject> = shared.collect();
        // A kernel that a pass has put on a grid of its own loads ahead, also for threads that never use the value.
        let loads_ahead = LaunchShape::read(ir, kernel).is_some_and(|shape| shape.fixed_grid.is_some());
        let may_race = |&(op, _): &(Op, _)| self.global && !(loads_ahead && ir.is(op, &kern::LOAD));
        let mut global =
            GlobalMemory::new(ir, kernel, &Vec::from_iter(accesses.into_iter().filter(may_race)), self.overlaps);
        let is_watched = |op: &Op| shared.contains_key(op) || global.watches(*op);
        let watched = ops.iter().filter(|op| is_watched(op)).count();
        if watched == 0 && ops.iter().filter(|&&op| BARRIERS.contains(&ir.def(op))).count() < 2 {
            return Ok(());
        }
        let sites = ops.iter().filter(|op| is_watched(op) || BARRIERS.contains(&ir.def(**op)));
        let files: IndexSet<String> = sites.filter_map(|&op| Some(ir.loc(op).source()?.name().to_owned())).collect();
        let files = files.into_iter().take(Site::MOST_FILES).collect();
        let cell_size = shared.keys().map(|&op| access_alignment(ir, op)).min().unwrap_or(8);
        let locks = locks(ir, &ops, cx);
        let has_only_barriers = locks.is_empty() && !ops.iter().any(|&op| WARP_OPERATIONS.contains(&ir.def(op)));
        let mut checks =
            Checks { files, cell_size, has_only_barriers, distance_to_marks: None, callers: FxHashMap::default() };

        let body = ir.body();
        let handle = ir.at(kernel).at_start(body).build(&kern::GLOBAL).attr("sym_name", HANDLE).attr("space", "shared");
        handle.attr("size", 8 * Word::COUNT as i64).attr("alignment", 8).create();
        checks.enter(ir, kernel, &storage, &mut global);
        // The last first, so that splitting a block moves only the ops up to the next check.
        for (number, op) in ops.into_iter().enumerate().rev() {
            let def = ir.def(op);
            if locks.contains(&op) {
                checks.call(ir.after(op), check::ACQUIRE, &[], &[]);
            }
            if let Some(object) = shared.get(&op) {
                checks.shared_access(ir, op, object.is_shared(ir));
            }
            global.check(ir, &mut checks, op);
            if BARRIERS.contains(&def) {
                checks.barrier(ir, op, number);
            } else if WARP_OPERATIONS.contains(&def) {
                checks.call(ir.at(op), check::ARRIVE_IN_WARP, &[], &[]);
                let mask = ir.operand(op, 0);
                let mask = as_bits(ir.after(op), mask);
                checks.call(ir, check::DEPART_IN_WARP, &[mask], &[]);
            }
        }
        cx.count("accesses checked", watched);
        Ok(())
    }
}

/// Another function's argument may be any memory.
fn object_of(module: &Module, access: Op, kernel: Op) -> UnderlyingObject {
    match UnderlyingObject::accessed_by(module, access) {
        UnderlyingObject::Argument(..) if module.enclosing_function(access) != Some(kernel) => {
            UnderlyingObject::Unknown
        }
        object => object,
    }
}

/// The ops by which a thread may take a lock, or learn that others have finished.
fn locks(module: &Module, ops: &[Op], cx: &mut Context) -> FxHashSet<Op> {
    let has = |def| ops.iter().any(|&op| module.is(op, def));
    let (has_atomics, has_fences) = (has(&kern::ATOMIC) || has(&kern::COMPARE_AND_SWAP), has(&kern::FENCE));
    let mut is_in_loop = |op| {
        let loops = module.enclosing_function(op).map(|function| cx.analysis::<Loops>(module, function));
        loops.is_some_and(|loops| loops.around(module.block_of(op)).next().is_some())
    };
    let may_lock = |&op: &Op| match module.def(op) {
        def if def == &kern::ATOMIC => {
            module.str_attr(op, "kind") == Some("exchange") || has_fences && module.is_used(module.result(op))
        }
        def if def == &kern::FENCE => has_atomics || is_in_loop(op),
        def => def == &kern::COMPARE_AND_SWAP,
    };
    ops.iter().copied().filter(may_lock).collect()
}

/// The three coordinates of a block or a grid, as `check::pack_block` packs them.
fn packed(ir: &mut Rewriter, kind: &str) -> Value {
    let ([x, y, z], [short, long]) = (positions(ir, kind), [1 << 16, 1 << 32].map(|radix| constant(ir, radix)));
    let upper = combine(ir, y, short, z);
    combine(ir, x, long, upper)
}

/// Calls one of the checks, and declares it if need be.
pub(super) fn call(ir: &mut Rewriter, name: &str, arguments: &[Value], results: &[Type]) -> Op {
    let (position, body) = (ir.position(), ir.body());
    let (inputs, known) = (ir.types(arguments), ir.symbol(ir.root(), name));
    let callee = known.unwrap_or_else(|| func::declare(ir.at_end(body), name, &inputs, results));
    func::call(ir.set_position(position), callee, arguments)
}

fn load_at(ir: &mut Rewriter, data: Value, element: Scalar, count: u64, index: u64) -> Value {
    let (count, index) = (constant(ir, count), constant(ir, index));
    let ty = ArrayTy::new(element.into(), 1, Layout::C).ir_type();
    let array = ir.build(&kern::VIEW).operands([data, count]).result(ty).value();
    ir.create(&kern::LOAD, [array, index])
}

pub(super) struct Checks {
    files: IndexSet<String>,
    /// The bytes that are tracked as one.
    cell_size: u64,
    has_only_barriers: bool,
    /// In the kernel, from a byte of shared memory to its mark.
    distance_to_marks: Option<Value>,
    /// For each function, the first two arguments of every check: the handle and the thread's number in its block.
    callers: FxHashMap<Op, [Value; 2]>,
}

impl Checks {
    /// Puts the rewriter after the ops that work out the two, if it has to make them.
    fn identify(&mut self, ir: &mut Rewriter, function: Op) -> [Value; 2] {
        *self.callers.entry(function).or_insert_with(|| {
            let entry = ir.entry_block(function).expect("a function with ops has a body");
            let handle = ir.at_start(entry).build(&kern::ADDRESS_OF).attr("global", Attr::symbol(HANDLE)).value();
            let ([x, y, z], [width, height, _]) = (positions(ir, "thread_idx"), positions(ir, "block_dim"));
            let row = combine(ir, y, height, z);
            [handle, combine(ir, x, width, row)]
        })
    }

    fn call(&mut self, ir: &mut Rewriter, name: &str, arguments: &[Value], results: &[Type]) -> Op {
        let position = ir.position();
        let function =
            ir.enclosing_function(ir.owner(ir.region_of(ir.current_block()))).expect("checks are in functions");
        let arguments = [&self.identify(ir, function), arguments].concat();
        call(ir.set_position(position), name, &arguments, results)
    }

    pub(super) fn ask(&mut self, ir: &mut Rewriter, name: &str, arguments: &[Value]) -> Value {
        let call = self.call(ir, name, arguments, &[Type::I64]);
        ir.result(call)
    }

    pub(super) fn site(&self, module: &Module, op: Op) -> Site {
        let file = module.loc(op).source().and_then(|source| self.files.get_index_of(source.name()));
        Site::new(file.unwrap_or(Site::MOST_FILES), module.loc(op).span().map_or(0, |span| span.line))
    }

    fn raise(&self, ir: &mut Rewriter, more: &str, details: &[Value]) {
        let message = format!("{FAULT_PLACEHOLDER}{more}");
        raise(ir, "RuntimeError", [message].into_iter().chain(self.files.iter().cloned()), details);
    }

    /// Ends the block with the report of a fault in an access.
    pub(super) fn raise_at(&self, ir: &mut Rewriter, access: Op, fault: &[Value]) {
        let details = [fault.to_vec(), kern::indices(ir, access).to_vec(), extents(ir, access)].concat();
        let (index, array) = describe(ir, access);
        let element = if details.len() == fault.len() { String::new() } else { format!(" ({index} of {array})") };
        self.raise(ir, &element, &details);
    }

    /// The block's first thread tells the checks where it is, where its shared memory lies, which is all in one piece,
    /// and where the arguments do.
    fn enter(&mut self, ir: &mut Rewriter, kernel: Op, storage: &[Op], global: &mut GlobalMemory) {
        let first_op = ir.entry_block(kernel).and_then(|entry| ir.ops(entry).next()).expect("a kernel has a body");
        let [handle, thread] = self.identify(ir.at(kernel), kernel);
        let zero = constant(ir, 0);
        let is_first = arith::cmpi(ir, "eq", thread, zero);
        let (head, rest) = (ir.current_block(), ir.split_block(first_op));
        let block = ir.block_after(head, &[]);
        ir.set_block_name(block, "first_thread");
        cf::cond_br(ir.at_end(head), is_first, (block, &[]), (rest, &[]));
        let ([width, height, depth], radix) = (positions(ir.at_end(block), "block_dim"), constant(ir, 1 << 16));
        let flags = constant(ir, u64::from(self.cell_size.ilog2()) << 8 | u64::from(self.has_only_barriers));
        let shape = [depth, height, width].into_iter().fold(flags, |high, low| combine(ir, low, radix, high));
        let mut start = as_bits(ir, handle);
        let mut end = start;
        for &op in storage {
            let [address, bytes] = match ir.symbol_name(op).map(Attr::symbol) {
                Some(name) => {
                    let bytes = ir.int_attr(op, "size").unwrap_or(0) as u64;
                    [ir.build(&kern::ADDRESS_OF).attr("global", name).value(), constant(ir, bytes)]
                }
                None => {
                    let dynamic = ir.build(&kern::DYNAMIC_SHARED).attrs_of(op).values();
                    [dynamic[0], dynamic[1]]
                }
            };
            let first = as_bits(ir, address);
            let last = ir.create(&arith::ADDI, [first, bytes]);
            (start, end) = (ir.create(&arith::MINUI, [start, first]), ir.create(&arith::MAXUI, [end, last]));
        }
        let arguments = [handle, shape, start, end, packed(ir, "block_idx"), packed(ir, "grid_dim")];
        call(ir, check::ENTER, &arguments, &[]);
        global.announce_arguments(ir, handle);
        cf::br(ir, rest, &[]);
        global.note_exposed(ir.at_start(rest));
        if !storage.is_empty() {
            let operands = [Word::Marks.load(ir), Word::SharedStart.load(ir)];
            self.distance_to_marks = Some(ir.create(&arith::SUBI, operands));
        }
    }

    /// Most reads are of what many threads read between two barriers. The checks mark those cells, and are not called.
    fn is_unsettled(&self, ir: &mut Rewriter, op: Op, address: Value, is_surely_shared: bool) -> Value {
        let address = as_bits(ir, address);
        let is_in_kernel = ir.enclosing_function(op) == kern::entry_function(ir);
        let mark = match self.distance_to_marks.filter(|_| is_surely_shared && is_in_kernel) {
            Some(distance) => ir.create(&arith::ADDI, [address, distance]),
            None => {
                let [start, bytes, marks] =
                    [Word::SharedStart, Word::SharedBytes, Word::Marks].map(|word| word.load(ir));
                let offset = ir.create(&arith::SUBI, [address, start]);
                // The mark after the last stands for all other memory.
                let offset = ir.create(&arith::MINUI, [offset, bytes]);
                ir.create(&arith::ADDI, [marks, offset])
            }
        };
        let mark = ir.build(&kern::ADDRESS_CAST).operands([mark]).result(POINTER).value();
        let (mark, unset) = (load_at(ir, mark, Scalar::U8, 1, 0), arith::int(ir, 0, Type::I8));
        arith::cmpi(ir, "eq", mark, unset)
    }

    fn shared_access(&mut self, ir: &mut Rewriter, op: Op, is_surely_shared: bool) {
        let (address, size, site) = (address_of(ir.at(op), op), access_size(ir, op), self.site(ir, op));
        let mut arguments = vec![address, constant(ir, size), constant(ir, site.to_bits())];
        let name = match ir.def(op) {
            def if def == &kern::LOAD && ir.attr(op, check::MAY_BE_PADDING).is_some() => check::COPY,
            def if def == &kern::LOAD => check::READ,
            def if def == &kern::STORE => {
                let stored = ir.operand(op, 1 + kern::indices(ir, op).len());
                arguments.push(as_bits(ir, stored));
                check::WRITE
            }
            _ if ir.str_attr(op, "kind") == Some("exchange") && ir.uses(ir.result(op)).is_empty() => check::REPLACE,
            _ => check::UPDATE,
        };
        let may_skip = name == check::READ && self.has_only_barriers && size == self.cell_size;
        if may_skip {
            let is_unsettled = self.is_unsettled(ir, op, address, is_surely_shared);
            branch_off(ir, op, is_unsettled);
        }
        let fault = self.ask(ir, name, &arguments);
        branch_off_if(ir, op, fault);
        self.raise_at(ir, op, &[fault]);
    }

    fn barrier(&mut self, ir: &mut Rewriter, op: Op, number: usize) {
        let depart = if ir.is(op, &kern::GRID_BARRIER) { check::DEPART_IN_GRID } else { check::DEPART };
        self.call(ir.after(op), depart, &[], &[]);
        let arguments = [number as u64, self.site(ir, op).to_bits()].map(|number| constant(ir.at(op), number));
        let fault = self.ask(ir, check::ARRIVE, &arguments);
        branch_off_if(ir, op, fault);
        self.raise(ir, "", &[fault]);
    }
}

/// Goes on to `op` unless a check has answered with a fault, and leaves the rewriter in the block for that case. The
/// rewriter is just before `op`, or in a block that has been [branched off](branch_off) there.
pub(super) fn branch_off_if(ir: &mut Rewriter, op: Op, fault: Value) {
    let (none, rest) = (constant(ir, 0), ir.block_of(op));
    let is_fault = arith::cmpi(ir, "ne", fault, none);
    if ir.current_block() == rest {
        branch_off(ir, op, is_fault);
    } else {
        let faulty = ir.block_after(ir.current_block(), &[]);
        cf::cond_br(ir, is_fault, (faulty, &[]), (rest, &[]));
        ir.at_end(faulty);
    }
}
