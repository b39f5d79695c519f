//! What a thread knows of its launch becomes its function's last parameters.

use keelback_dialects::kern::{self, POINTER};
use keelback_dialects::{arith, func, llvm};
use keelback_ir::{Attr, Diagnostic, Module, Op, Result, Rewriter, Type, Value};
use rustc_hash::FxHashMap;

use super::entry::STACK_LIMIT;
use super::{ONE_CORE, is_wait};
use crate::analysis::CallGraph;
use crate::generic::inline_call;
use crate::lower::build::Build;
use crate::lower::legal::{definitions, refresh_inputs, with_callers};
use crate::lower::storage::{Arena, extent, used_globals};
use crate::lower::{ERROR_RECORD, LaunchInfo, coordinate};
use crate::{Context, Pass};

/// The runtime aligns shared and scratch memory so far.
const MOST_ALIGNMENT: u64 = 1024;
/// The ops that inlining functions with barriers may add.
const MOST_INLINED_OPS: usize = 500_000;

crate::pass! {
    /// Passes the thread's position, shared memory and the error record as parameters, so that no `kern.position`,
    /// `kern.lane_id`, `kern.dynamic_shared` or writable global remains. It inlines each function that waits for other
    /// threads, and makes recursive ones check the stack.
    pub struct LowerCpuContext: "lower-cpu-context" on Module;
}

/// The parameters that this pass adds.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// By [`kern::POSITIONS`], then by axis.
    pub(super) positions: [[Value; 3]; 4],
    pub(super) dynamic_shared_bytes: Value,
    pub(super) shared: Value,
    pub(super) block: Value,
    pub(super) error_record: Value,
}

impl Place {
    pub(super) const COUNT: usize = 16;

    pub(super) fn of(module: &Module, function: Op) -> Option<Place> {
        let all: &[Value; Place::COUNT] = module.arguments(module.entry_block(function)?).last_chunk()?;
        let [.., dynamic_shared_bytes, shared, block, error_record] = *all;
        let positions = std::array::from_fn(|kind| std::array::from_fn(|axis| all[3 * kind + axis]));
        (module.types(all) == Place::types()).then_some(Place {
            positions,
            dynamic_shared_bytes,
            shared,
            block,
            error_record,
        })
    }

    fn types() -> Vec<Type> {
        [vec![Type::I32; 13], vec![POINTER; 3]].concat()
    }

    fn add_to(ir: &mut Rewriter, function: Op) -> Option<Place> {
        let entry = ir.entry_block(function)?;
        let positions = kern::POSITIONS.iter().flat_map(|kind| ["x", "y", "z"].map(|axis| format!("{kind}.{axis}")));
        let names = positions.chain(["dynamic_shared_bytes", "shared", "block", "error_record"].map(str::to_owned));
        for (name, ty) in names.zip(Place::types()) {
            let parameter = ir.add_argument(entry, ty);
            ir.set_name(parameter, &name);
        }
        if let Some(listed) = ir.attr(function, "arg_attrs").and_then(Attr::as_array) {
            let padded = Attr::array(listed.iter().cloned().chain(vec![Attr::dict([]); Place::COUNT]));
            ir.set_attr(function, "arg_attrs", padded);
        }
        refresh_inputs(ir, function);
        Place::of(ir, function)
    }

    pub(super) fn values(&self) -> Vec<Value> {
        [self.positions.as_flattened(), &[self.dynamic_shared_bytes, self.shared, self.block, self.error_record]]
            .concat()
    }

    pub(super) fn thread(&self) -> [Value; 3] {
        self.positions[0]
    }

    pub(super) fn block_size(&self) -> [Value; 3] {
        self.positions[2]
    }

    /// The thread's number in its block, as an `i64`.
    pub(super) fn thread_number(&self, ir: &mut Rewriter) -> Value {
        let ([x, y, z], [width, height, _]) = (self.thread(), self.block_size());
        let [x, y, z, width, height] = [x, y, z, width, height].map(|value| ir.cast(&arith::EXTSI, value, Type::I64));
        [(height, y), (width, x)].into_iter().fold(z, |number, (size, index)| {
            let start = ir.exact(&arith::MULI, number, size);
            ir.exact(&arith::ADDI, start, index)
        })
    }

    /// As an `i32`.
    pub(super) fn lane(&self, ir: &mut Rewriter) -> Value {
        let number = self.thread_number(ir);
        let number = ir.bits(number, Type::I32);
        ir.with_constant(&arith::ANDI, number, 31)
    }
}

impl Pass for LowerCpuContext {
    fn run(&self, ir: &mut Rewriter, root: Op, cx: &mut Context) -> Result<()> {
        refuse_what_needs_cuda(ir)?;
        let graph = cx.analysis::<CallGraph>(ir, root);
        inline_waits(ir, &graph)?;
        let graph = cx.analysis::<CallGraph>(ir, root);
        let shared = SharedMemory::lay_out(ir);
        let asks = |op| {
            [&kern::POSITION, &kern::LANE_ID, &kern::DYNAMIC_SHARED].contains(&ir.def(op))
                || ir.is(op, &kern::ADDRESS_OF) && shared.holds(ir, op)
        };
        let entry = kern::entry_function(ir);
        let needs = |&function: &Op| {
            Some(function) == entry || graph.is_recursive(function) || ir.walk(function).into_iter().any(asks)
        };
        let needing = with_callers(&graph, definitions(ir).into_iter().filter(needs).collect());
        for function in definitions(ir).into_iter().filter(|function| needing.contains(function)) {
            let place = Place::add_to(ir, function).expect("the function has a body");
            for (call, _) in graph.calls_in(function).into_iter().filter(|(_, callee)| needing.contains(callee)) {
                ir.set_operands(call, &[ir.operands(call), &place.values()].concat());
            }
            for op in ir.walk(function) {
                if let Some(results) = shared.answer(ir.at(op), op, &place) {
                    ir.replace_op(op, results);
                }
            }
            for op in ir.find_all(function, &llvm::ATOMICRMW) {
                let base = |&address: &Value| Some(ir.operand(ir.produced_by(address, &llvm::GEP)?, 0));
                if std::iter::successors(Some(ir.operand(op, 0)), base).any(|address| address == place.shared) {
                    ir.set_attr(op, ONE_CORE, Attr::Unit);
                }
            }
            if graph.is_recursive(function) {
                check_stack(ir, function, &place);
                LaunchInfo::update(ir, |info| info.deep_stack = true);
            }
        }
        used_globals(ir);
        Ok(())
    }
}

fn refuse_what_needs_cuda(module: &Module) -> Result<()> {
    let externals = LaunchInfo::read(module).externals;
    for op in module.walk(module.root()) {
        let callee = module.str_attr(op, "callee").filter(|callee| externals.iter().any(|name| name == callee));
        let message = match callee {
            Some(name) => format!("'{name}' is external CUDA code, which cannot run on the CPU target"),
            None if module.is(op, &kern::PTX) => "inline PTX cannot run on the CPU target".to_owned(),
            None if module.def(op).dialect() == "kern"
                && module.int_attr(op, "alignment") > Some(MOST_ALIGNMENT as i64) =>
            {
                format!("the CPU target aligns arrays to at most {MOST_ALIGNMENT} bytes")
            }
            None => continue,
        };
        return Err(Diagnostic::error(module.loc(op), message).with_category("unsupported"));
    }
    Ok(())
}

/// A thread can stop only in the kernel's own frame.
fn inline_waits(ir: &mut Rewriter, graph: &CallGraph) -> Result<()> {
    let waits = ir.walk(ir.root()).into_iter().filter(|&op| is_wait(ir, op));
    let waiting = with_callers(graph, waits.filter_map(|op| ir.enclosing_function(op)).collect());
    // All is counted before anything is copied, so that a refusal is quick.
    let (mut added, mut sizes, mut calls) = (0, FxHashMap::default(), vec![]);
    for &function in graph.bottom_up().iter().filter(|function| waiting.contains(function)) {
        let mut size = ir.walk(function).len();
        for (call, callee) in graph.calls_in(function).into_iter().rev().filter(|(_, callee)| waiting.contains(callee))
        {
            let refuse = |why: &str| Err(Diagnostic::error(ir.loc(call), format!("on the CPU target, {why}")));
            if graph.is_recursive(callee) {
                return refuse("a recursive function cannot use barriers or warp operations");
            }
            (added, size) = (added + sizes[&callee], size + sizes[&callee]);
            if added > MOST_INLINED_OPS {
                return refuse(&format!(
                    "functions with barriers are inlined, which here passes the limit of {MOST_INLINED_OPS} ops"
                ));
            }
            calls.push((call, callee));
        }
        sizes.insert(function, size);
    }
    for (call, callee) in calls {
        inline_call(ir, call, callee);
    }
    for &function in graph.bottom_up().iter().filter(|function| waiting.contains(function)) {
        if func::is_private(ir, function) {
            ir.erase(function);
        }
    }
    Ok(())
}

struct SharedMemory {
    offsets: FxHashMap<String, u64>,
    dynamic_start: u64,
}

impl SharedMemory {
    fn lay_out(ir: &mut Rewriter) -> SharedMemory {
        let (mut arena, mut offsets) = (Arena::default(), FxHashMap::default());
        for op in used_globals(ir).into_iter().filter(|&op| ir.str_attr(op, "space") == Some("shared")) {
            offsets.insert(ir.symbol_name(op).unwrap_or_default().to_owned(), arena.allocate(extent(ir, op)));
        }
        let dynamic = ir.find_all(ir.root(), &kern::DYNAMIC_SHARED);
        let dynamic_start =
            arena.allocate((0, dynamic.into_iter().map(|op| extent(ir, op).1.max(16)).fold(1, u64::max)));
        if dynamic_start > 0 {
            LaunchInfo::update(ir, |info| info.shared_bytes = dynamic_start as usize);
        }
        SharedMemory { offsets, dynamic_start }
    }

    fn holds(&self, module: &Module, address_of: Op) -> bool {
        module
            .str_attr(address_of, "global")
            .is_some_and(|name| name == ERROR_RECORD || self.offsets.contains_key(name))
    }

    /// The results of an op that asks about the thread or its launch.
    fn answer(&self, ir: &mut Rewriter, op: Op, place: &Place) -> Option<Vec<Value>> {
        Some(match ir.def(op).name {
            "kern.position" => coordinate(ir, op).map(|(kind, axis)| vec![place.positions[kind][axis]])?,
            "kern.lane_id" => vec![place.lane(ir)],
            "kern.dynamic_shared" => {
                vec![ir.field(place.shared, self.dynamic_start), ir.bits(place.dynamic_shared_bytes, Type::I64)]
            }
            "kern.address_of" => match ir.str_attr(op, "global")? {
                ERROR_RECORD => vec![place.error_record],
                name => self.offsets.get(name).copied().map(|offset| vec![ir.field(place.shared, offset)])?,
            },
            _ => return None,
        })
    }
}

/// Once the stack is full, the limit is raised so that every further call returns at once.
fn check_stack(ir: &mut Rewriter, function: Op, place: &Place) {
    let entry = ir.entry_block(function).expect("the function has a body");
    let (body, full) = (ir.at(function).at_start(entry).split_here(), ir.new_block(&[]));
    let top = ir.intrinsic_value("llvm.stacksave", &[], POINTER);
    let (top, limit) = (ir.cast(&llvm::PTRTOINT, top, Type::I64), ir.load_field(place.block, STACK_LIMIT, Type::I64));
    let is_full = arith::cmpi(ir, "ult", top, limit);
    ir.branch(is_full, full, body);
    let overflowed = ir.at_end(full).i64(-1);
    ir.store_field(overflowed, place.block, STACK_LIMIT);
    let results: Vec<Value> = func::type_of(ir, function).results.iter().map(|&ty| ir.zero(ty)).collect();
    func::ret(ir, &results);
}
