//! An array becomes its *parts*: an address, its extents and, if its layout is A, its strides.

use keelback_dialects::arith::{self, ADDI, EXTSI, MULI, TRUNCI};
use keelback_dialects::kern::{self, POINTER};
use keelback_dialects::{ArrayTy, Layout, func, llvm};
use keelback_ir::{Block, Module, Op, Result, Rewriter, Traits, Type, Value};

use super::build::{Build, bytes_type, size_of};
use super::legal::{require, set_function_type};
use crate::{Context, Pass};

/// On the product of an index and a stride: the stride that the array has if it is contiguous after all.
pub(super) const USUAL_STRIDE: &str = "kern.usual_stride";

crate::pass! {
    /// Replaces arrays by addresses, extents and strides, and their elements by LLVM's loads and stores. No value of
    /// type `!kern.array` remains.
    ///
    /// A load or store hands on its attributes `alignment`, `invariant` and `nontemporal`. The attribute `narrow` promises
    /// that the element's number in a contiguous array fits in 31 bits.
    pub struct LowerArrays: "lower-arrays" on Module;
}

impl Pass for LowerArrays {
    fn run(&self, ir: &mut Rewriter, root: Op, _: &mut Context) -> Result<()> {
        let mut blocks = vec![];
        for function in ir.functions(root) {
            let ty = func::type_of(ir, function);
            if ty.inputs.iter().chain(&ty.results).any(|&ty| ArrayTy::of(ty).is_some()) {
                set_function_type(ir, function, spread_types(&ty.inputs), spread_types(&ty.results));
                ["arg_attrs", "res_attrs"].into_iter().for_each(|name| _ = ir.remove_attr(function, name));
            }
            blocks.extend(ir.blocks(ir.regions(function)[0]));
        }
        // First each array comes to be made by a view, from which its users then take the parts.
        blocks.retain(|&block| any_array(ir, ir.arguments(block)));
        blocks.iter().for_each(|&block| spread_arguments(ir, block));
        for op in ir.walk(root) {
            if ir.has(op, Traits::CALL) && any_array(ir, ir.results(op)) {
                spread_results(ir, op);
            }
        }
        let is_view = |value: &Value| !is_array(ir, *value) || ir.produced_by(*value, &kern::VIEW).is_some();
        require(ir, "lower-arrays", |op| ir.results(op).iter().all(is_view))?;
        for block in blocks {
            spread_edges(ir, block);
        }
        for op in ir.walk(root) {
            lower(ir, op);
        }
        require(ir, "lower-arrays", |op| !any_array(ir, ir.all_operands(op)))?;
        ir.find_all(root, &kern::VIEW).into_iter().for_each(|view| ir.erase(view));
        Ok(())
    }
}

fn is_array(module: &Module, value: Value) -> bool {
    ArrayTy::of(module.ty(value)).is_some()
}

fn any_array(module: &Module, values: &[Value]) -> bool {
    values.iter().any(|&value| is_array(module, value))
}

fn spread_types(types: &[Type]) -> Vec<Type> {
    let spread = |&ty: &Type| match ArrayTy::of(ty) {
        Some(array) => {
            [vec![POINTER], vec![Type::I64; array.rank * (1 + usize::from(array.layout == Layout::A))]].concat()
        }
        None => vec![ty],
    };
    types.iter().flat_map(spread).collect()
}

/// An array's parts, or any other value itself.
fn parts(module: &Module, value: Value) -> Vec<Value> {
    module.produced_by(value, &kern::VIEW).map_or_else(|| vec![value], |view| module.operands(view).to_vec())
}

/// Makes the array `old` anew from its parts, which are named after it.
fn replace_by_view(ir: &mut Rewriter, old: Value, parts: &[Value]) {
    let ty = ir.ty(old);
    if let (Some(name), Some(array)) = (ir.name(old).map(str::to_owned), ArrayTy::of(ty)) {
        name_parts(ir, &name, array.rank, parts);
    }
    let view = ir.build(&kern::VIEW).operands(parts).result(ty).value();
    ir.replace_all_uses(old, view);
}

pub(super) fn name_parts(ir: &mut Rewriter, name: &str, rank: usize, parts: &[Value]) {
    let sizes = ["dim", "stride"].into_iter().flat_map(|kind| (0..rank).map(move |axis| format!("{kind}{axis}")));
    for (&part, suffix) in parts.iter().zip(["data".to_owned()].into_iter().chain(sizes)) {
        ir.set_name(part, &format!("{name}.{suffix}"));
    }
}

/// Adds each array's parts behind it. The arrays themselves stay until [`spread_edges`].
fn spread_arguments(ir: &mut Rewriter, block: Block) {
    for (position, argument) in ir.arguments(block).to_vec().into_iter().enumerate().rev() {
        if is_array(ir, argument) {
            let types = (position + 1..).zip(spread_types(&[ir.ty(argument)]));
            let parts: Vec<Value> = types.map(|(at, ty)| ir.insert_argument(block, at, ty)).collect();
            replace_by_view(ir.at_start(block), argument, &parts);
        }
    }
}

fn spread_edges(ir: &mut Rewriter, block: Block) {
    for (branch, edge) in ir.incoming(block) {
        let spread = |&value: &Value| [value].into_iter().filter(|&it| is_array(ir, it)).chain(parts(ir, value));
        let passed: Vec<Value> = ir.successor_arguments(branch, edge).iter().flat_map(spread).collect();
        ir.set_successor(branch, edge, block, &passed);
    }
    let kept: Vec<bool> = ir.arguments(block).iter().map(|&argument| !is_array(ir, argument)).collect();
    ir.retain_arguments(block, |position| kept[position]);
}

fn spread_results(ir: &mut Rewriter, call: Op) {
    let (def, operands, old) = (ir.def(call), ir.operands(call).to_vec(), ir.results(call).to_vec());
    let types = spread_types(&ir.types(&old));
    let mut new = ir.at(call).build(def).operands(operands).results(types).attrs_of(call).values().into_iter();
    for old in old {
        let parts: Vec<Value> = new.by_ref().take(spread_types(&[ir.ty(old)]).len()).collect();
        if is_array(ir, old) { replace_by_view(ir, old, &parts) } else { ir.replace_all_uses(old, parts[0]) }
    }
    ir.erase(call);
}

fn lower(ir: &mut Rewriter, op: Op) {
    let def = ir.def(op);
    if def.traits.intersects(Traits::CALL | Traits::RETURN) && any_array(ir, ir.operands(op)) {
        let operands: Vec<Value> = ir.operands(op).iter().flat_map(|&operand| parts(ir, operand)).collect();
        return ir.set_operands(op, &operands);
    }
    if def.dialect() != "kern" {
        return;
    }
    let axis = ir.at(op).int_attr(op, "axis").unwrap_or(0) as usize;
    let value = match def.name {
        "kern.data" => View::of(ir, op).data,
        "kern.dim" => View::of(ir, op).extents[axis],
        "kern.stride" => View::of(ir, op).stride(ir, axis),
        "kern.address" => View::of(ir, op).address(ir, op, false),
        "kern.offset" => {
            let [address, bytes] = ir.first_operands(op);
            ir.element(address, bytes, Type::I8, false)
        }
        "kern.address_cast" => {
            let (value, ty) = (ir.operand(op, 0), ir.ty(ir.result(op)));
            ir.cast(if ty == POINTER { &llvm::INTTOPTR } else { &llvm::PTRTOINT }, value, ty)
        }
        "kern.load" | "kern.store" => return access(ir, op),
        _ => return,
    };
    ir.replace_op(op, [value]);
}

/// A boolean is a byte in memory.
fn stored_type(ty: Type) -> Type {
    if ty == Type::I1 { Type::I8 } else { ty }
}

fn access(ir: &mut Rewriter, op: Op) {
    let view = View::of(ir, op);
    let stored = ir.operands(op).get(1 + view.ty.rank).copied();
    let ty = ir.ty(stored.unwrap_or_else(|| ir.result(op)));
    let address = view.address(ir, op, true);
    let address = ir.field(address, ir.int_attr(op, "part").unwrap_or(0) as u64 * size_of(ty));
    let access = if let Some(value) = stored {
        let value = ir.cast(&arith::EXTUI, value, stored_type(ty));
        ir.store(value, address)
    } else {
        ir.build(&llvm::LOAD).operands([address]).result(stored_type(ty)).create()
    };
    if !view.ty.aligned {
        ir.set_attr(access, "alignment", 1);
    } else if ty == Type::I64 {
        // MLIR would take it to be aligned to 4 bytes, and a GPU would then move it in halves.
        ir.set_attr(access, "alignment", 8);
    }
    for name in ["alignment", "invariant", "nontemporal"] {
        if let Some(value) = ir.attr(op, name).cloned() {
            ir.set_attr(access, name, value);
        }
    }
    let loaded = ir.results(access).first().copied();
    let loaded = loaded.map(|value| if ty == Type::I1 { ir.compare("ne", value, 0) } else { value });
    ir.replace_op(op, loaded.as_slice());
}

/// The array that is an op's first operand.
struct View {
    ty: &'static ArrayTy,
    data: Value,
    extents: Vec<Value>,
    strides: Vec<Value>,
}

impl View {
    fn of(module: &Module, op: Op) -> View {
        let (ty, parts) = (kern::array_of(module, op), parts(module, module.operand(op, 0)));
        let (extents, strides) = parts[1..].split_at(ty.rank);
        View { ty, data: parts[0], extents: extents.to_vec(), strides: strides.to_vec() }
    }

    fn stride(&self, ir: &mut Rewriter, axis: usize) -> Value {
        let faster = match self.ty.layout {
            Layout::A => return self.strides[axis],
            Layout::C => &self.extents[axis + 1..],
            Layout::F => &self.extents[..axis],
        };
        let item_size = ir.i64(self.ty.item_size() as i64);
        faster.iter().fold(item_size, |stride, &extent| ir.create(&MULI, [extent, stride]))
    }

    /// If the element `exists`, nothing overflows on the way to it.
    fn address(&self, ir: &mut Rewriter, op: Op, exists: bool) -> Value {
        let compute = |ir: &mut Rewriter, def, lhs, rhs| {
            if exists { ir.exact(def, lhs, rhs) } else { ir.create(def, [lhs, rhs]) }
        };
        let mut terms: Vec<(Value, Value)> = kern::indices(ir, op).iter().copied().zip(self.extents.clone()).collect();
        if self.ty.layout == Layout::A {
            let offsets: Vec<_> =
                terms.iter().zip(&self.strides).map(|(term, &by)| compute(ir, &MULI, term.0, by)).collect();
            if let Some(product) = offsets.last().and_then(|&last| ir.producer(last)) {
                ir.set_attr(product, USUAL_STRIDE, self.ty.item_size() as i64);
            }
            let bytes = offsets.into_iter().reduce(|sum, offset| compute(ir, &ADDI, sum, offset));
            return bytes.map_or(self.data, |bytes| ir.element(self.data, bytes, Type::I8, exists));
        }
        if self.ty.layout == Layout::F {
            terms.reverse();
        }
        let width = if ir.attr(op, "narrow").is_some() { Type::I32 } else { Type::I64 };
        let Some(&(slowest, _)) = terms.first() else { return self.data };
        let mut number = ir.cast(&TRUNCI, slowest, width);
        for &(index, extent) in &terms[1..] {
            let (index, extent) = (ir.cast(&TRUNCI, index, width), ir.cast(&TRUNCI, extent, width));
            let start = compute(ir, &MULI, number, extent);
            number = compute(ir, &ADDI, start, index);
        }
        let element = match self.ty.dtype.parts()[..] {
            [only] if only != POINTER => stored_type(only),
            _ => bytes_type(self.ty.item_size()),
        };
        let number = ir.cast(&EXTSI, number, Type::I64);
        ir.element(self.data, number, element, exists)
    }
}
