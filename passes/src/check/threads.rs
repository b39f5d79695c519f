use indexmap::IndexSet;
use keelback_analysis::UnderlyingObject;
use keelback_dialects::check::{self, FAULT_PLACEHOLDER, Site};
use keelback_dialects::kern::POINTER;
use keelback_dialects::{ArrayTy, Layout, Scalar, Target, arith, cf, func, kern};
use keelback_ir::{Attr, Definition, Module, Op, OpDef, Result, Rewriter, Type, Value};
use rustc_hash::FxHashMap;

use super::{as_bits, branch_off, combine, constant, describe, entry_options, extents, is_access, positions, raise};
use crate::{Context, Pass};

/// The shared global through which the checks find their records of a block.
const HANDLE: &str = "keelback_check";
/// Its 64-bit words are the checks' own, where shared memory starts, its size, and the address of a mark for each byte.
const HANDLE_WORDS: u64 = 4;
const BARRIERS: [&OpDef; 3] = [&kern::BARRIER, &kern::BARRIER_REDUCE, &kern::GRID_BARRIER];
/// Their first operand is the mask of the lanes that meet.
const WARP_OPERATIONS: [&OpDef; 4] = [&kern::WARP_BARRIER, &kern::SHUFFLE, &kern::VOTE, &kern::MATCH];

crate::pass! {
    /// Makes a kernel that is marked `kern.checked` raise at a race in shared memory, at a read of shared memory that
    /// nothing has written, and at a barrier when another thread waits at a different one. The checks are calls that
    /// only the CPU has.
    pub struct CheckThreads: "check-threads" on Module;
}

impl Pass for CheckThreads {
    fn run(&self, ir: &mut Rewriter, root: Op, cx: &mut Context) -> Result<()> {
        let Some(kernel) = kern::entry_function(ir).filter(|_| entry_options(ir).checked) else { return Ok(()) };
        if !cx.target().inherits(Target::CPU) {
            let message = format!(
                "on {}, only indices and exceptions are checked; shared memory and barriers need the cpu target",
                cx.target()
            );
            cx.warn(ir.loc(kernel), message);
            return Ok(());
        }
        let ops = ir.walk(root);
        let is_shared = |op| ir.is(op, &kern::GLOBAL) && ir.str_attr(op, "space") == Some("shared");
        let storage: Vec<Op> =
            ops.iter().copied().filter(|&op| is_shared(op) || ir.is(op, &kern::DYNAMIC_SHARED)).collect();
        let is_watched = |op| {
            !storage.is_empty() && is_access(ir, op) && is_shared_memory(ir, ir.operand(op, 0), kernel) != Some(false)
        };
        let watched: IndexSet<Op> = ops.iter().copied().filter(|&op| is_watched(op)).collect();
        let barriers: Vec<Op> = ops.iter().copied().filter(|&op| BARRIERS.contains(&ir.def(op))).collect();
        if watched.is_empty() && barriers.len() < 2 {
            return Ok(());
        }
        let files = watched.iter().chain(&barriers).filter_map(|&op| Some(ir.loc(op).source()?.name().to_owned()));
        let files = files.collect::<IndexSet<_>>().into_iter().take(Site::MOST_FILES).collect();
        let has_atomics = ops.iter().any(|&op| ir.is(op, &kern::ATOMIC) || ir.is(op, &kern::COMPARE_AND_SWAP));
        let alignment = |&op: &Op| if kern::array_of(ir, op).aligned { access_size(ir, op) } else { 1 };
        let cell_size = watched.iter().map(alignment).min().unwrap_or(8);
        let has_only_barriers =
            !ops.iter().any(|&op| may_take_lock(ir, op, has_atomics) || WARP_OPERATIONS.contains(&ir.def(op)));
        let mut checks =
            Checks { files, cell_size, has_only_barriers, distance_to_marks: None, callers: FxHashMap::default() };

        let body = ir.body();
        let handle = ir.at(kernel).at_start(body).build(&kern::GLOBAL).attr("sym_name", HANDLE).attr("space", "shared");
        handle.attr("size", 8 * HANDLE_WORDS as i64).attr("alignment", 8).create();
        checks.enter(ir, kernel, &storage);
        // The last first, so that splitting a block moves only the ops up to the next check.
        for (number, op) in ops.into_iter().enumerate().rev() {
            let def = ir.def(op);
            if may_take_lock(ir, op, has_atomics) {
                checks.call(ir.after(op), check::ACQUIRE, &[], &[]);
            }
            if watched.contains(&op) {
                checks.access(ir, op);
            } else if BARRIERS.contains(&def) {
                checks.barrier(ir, op, number);
            } else if WARP_OPERATIONS.contains(&def) {
                checks.call(ir.at(op), check::ARRIVE_IN_WARP, &[], &[]);
                let mask = ir.operand(op, 0);
                let mask = as_bits(ir.after(op), mask);
                checks.call(ir, check::DEPART_IN_WARP, &[mask], &[]);
            } else if def == &func::RETURN && ir.parent_op(op) == Some(kernel) {
                checks.call(ir.at(op), check::LEAVE, &[], &[]);
            }
        }
        cx.count("accesses checked", watched.len());
        Ok(())
    }
}

fn may_take_lock(module: &Module, op: Op, has_atomics: bool) -> bool {
    module.is(op, &kern::COMPARE_AND_SWAP)
        || module.is(op, &kern::ATOMIC) && module.str_attr(op, "kind") == Some("exchange")
        || module.is(op, &kern::FENCE) && has_atomics
}

/// The words of the handle after the first.
fn header(ir: &mut Rewriter) -> [Value; 3] {
    let handle = ir.build(&kern::ADDRESS_OF).attr("global", Attr::symbol(HANDLE)).value();
    [1, 2, 3].map(|word| load_at(ir, handle, Scalar::I64, HANDLE_WORDS, word))
}

fn load_at(ir: &mut Rewriter, data: Value, element: Scalar, count: u64, index: u64) -> Value {
    let (count, index) = (constant(ir, count), constant(ir, index));
    let ty = ArrayTy::new(element.into(), 1, Layout::C).ir_type();
    let array = ir.build(&kern::VIEW).operands([data, count]).result(ty).value();
    ir.create(&kern::LOAD, [array, index])
}

/// `None` unless the array is plainly a view of shared memory, a kernel's argument, a local array or a constant.
fn is_shared_memory(module: &Module, array: Value, kernel: Op) -> Option<bool> {
    match module.definition(UnderlyingObject::base(module, array)) {
        Definition::Argument(block) => (module.entry_block(kernel) == Some(block)).then_some(false),
        Definition::Result(op) if module.is(op, &kern::ADDRESS_OF) => {
            let global = module.str_attr(op, "global").and_then(|name| module.symbol(op, name));
            Some(global.is_some_and(|global| module.str_attr(global, "space") == Some("shared")))
        }
        Definition::Result(op) if module.is(op, &kern::DYNAMIC_SHARED) => Some(true),
        Definition::Result(op) => module.is(op, &kern::LOCAL).then_some(false),
    }
}

fn access_size(module: &Module, access: Op) -> u64 {
    let moved = module.results(access).first().or(module.operands(access).last());
    moved.and_then(|&value| module.ty(value).bits()).map_or(8, |bits| bits.div_ceil(8).into())
}

struct Checks {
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
        let (position, body) = (ir.position(), ir.body());
        let function =
            ir.enclosing_function(ir.owner(ir.region_of(ir.current_block()))).expect("checks are in functions");
        let arguments = [&self.identify(ir, function), arguments].concat();
        let (inputs, known) = (ir.types(&arguments), ir.symbol(ir.root(), name));
        let callee = known.unwrap_or_else(|| func::declare(ir.at_end(body), name, &inputs, results));
        func::call(ir.set_position(position), callee, &arguments)
    }

    fn ask(&mut self, ir: &mut Rewriter, name: &str, arguments: &[Value]) -> Value {
        let call = self.call(ir, name, arguments, &[Type::I64]);
        ir.result(call)
    }

    fn site(&self, ir: &mut Rewriter, op: Op) -> Value {
        let file = ir.loc(op).source().and_then(|source| self.files.get_index_of(source.name()));
        let site = Site::new(file.unwrap_or(Site::MOST_FILES), ir.loc(op).span().map_or(0, |span| span.line));
        constant(ir, site.to_bits())
    }

    fn raise(&self, ir: &mut Rewriter, more: &str, details: &[Value]) {
        let message = format!("{FAULT_PLACEHOLDER}{more}");
        raise(ir, "RuntimeError", [message].into_iter().chain(self.files.iter().cloned()), details);
    }

    /// Tells the checks the block's size and where its shared memory lies, which is all in one piece.
    fn enter(&mut self, ir: &mut Rewriter, kernel: Op, storage: &[Op]) {
        let [handle, _] = self.identify(ir.at(kernel), kernel);
        let ([width, height, depth], radix) = (positions(ir, "block_dim"), constant(ir, 1 << 16));
        let flag = constant(ir, self.has_only_barriers.into());
        let top = combine(ir, depth, radix, flag);
        let upper = combine(ir, height, radix, top);
        let size = combine(ir, width, radix, upper);
        let handle = as_bits(ir, handle);
        let (mut start, mut end) = (handle, handle);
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
        let shift = constant(ir, self.cell_size.ilog2().into());
        self.call(ir, check::ENTER, &[size, start, end, shift], &[]);
        let [start, _, marks] = header(ir);
        self.distance_to_marks = Some(ir.create(&arith::SUBI, [marks, start]));
    }

    fn branch_off_if(&self, ir: &mut Rewriter, op: Op, fault: Value) {
        let none = constant(ir, 0);
        let is_fault = arith::cmpi(ir, "ne", fault, none);
        branch_off(ir, op, is_fault);
    }

    /// Most reads are of what many threads read between two barriers. The checks mark those cells, and are not called.
    fn is_unsettled(&self, ir: &mut Rewriter, op: Op, address: Value) -> Value {
        let address = as_bits(ir, address);
        let kernel = ir.enclosing_function(op).filter(|&function| Some(function) == kern::entry_function(ir));
        let is_inside = kernel.is_some_and(|kernel| is_shared_memory(ir, ir.operand(op, 0), kernel) == Some(true));
        let mark = match self.distance_to_marks.filter(|_| is_inside) {
            Some(distance) => ir.create(&arith::ADDI, [address, distance]),
            None => {
                let [start, bytes, marks] = header(ir);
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

    fn access(&mut self, ir: &mut Rewriter, op: Op) {
        let (array, indices, size) = (ir.operand(op, 0), kern::indices(ir, op).to_vec(), access_size(ir, op));
        let mut address = ir.at(op).build(&kern::ADDRESS).operands([array]).operands(&indices).value();
        if let Some(part @ 1..) = ir.int_attr(op, "part") {
            let bytes = constant(ir, part as u64 * size);
            address = ir.create(&kern::OFFSET, [address, bytes]);
        }
        let mut arguments = vec![address, constant(ir, size), self.site(ir, op)];
        let name = match ir.def(op) {
            def if def == &kern::LOAD && ir.attr(op, check::MAY_BE_PADDING).is_some() => check::COPY,
            def if def == &kern::LOAD => check::READ,
            def if def == &kern::STORE => {
                let stored = ir.operand(op, 1 + indices.len());
                arguments.push(as_bits(ir, stored));
                check::WRITE
            }
            _ if ir.str_attr(op, "kind") == Some("exchange") && ir.uses(ir.result(op)).is_empty() => check::REPLACE,
            _ => check::UPDATE,
        };
        let may_skip = name == check::READ && self.has_only_barriers && size == self.cell_size;
        if may_skip {
            let is_unsettled = self.is_unsettled(ir, op, address);
            branch_off(ir, op, is_unsettled);
        }
        let fault = self.ask(ir, name, &arguments);
        if may_skip {
            let (none, rest) = (constant(ir, 0), ir.block_of(op));
            let (is_fault, faulty) = (arith::cmpi(ir, "ne", fault, none), ir.block_after(ir.current_block(), &[]));
            cf::cond_br(ir, is_fault, (faulty, &[]), (rest, &[]));
            ir.at_end(faulty);
        } else {
            self.branch_off_if(ir, op, fault);
        }
        let details = [vec![fault], indices, extents(ir, op)].concat();
        let (index, array) = describe(ir, op);
        self.raise(ir, &format!(" ({index} of {array})"), &details);
    }

    fn barrier(&mut self, ir: &mut Rewriter, op: Op, number: usize) {
        self.call(ir.after(op), check::DEPART, &[], &[]);
        let arguments = [constant(ir.at(op), number as u64), self.site(ir, op)];
        let fault = self.ask(ir, check::ARRIVE, &arguments);
        self.branch_off_if(ir, op, fault);
        self.raise(ir, "", &[fault]);
    }
}
