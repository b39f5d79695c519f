//! Passes that make a kernel report its own faults. All but `check-unset` need an option that asks for them.

mod bounds;
mod global;
mod threads;
mod unset;

pub use bounds::CheckBounds;
use keelback_dialects::{Const, FunctionOptions, arith, cf, kern};
use keelback_ir::{Block, Module, Op, Rewriter, Type, Value};
pub use threads::CheckThreads;
pub use unset::CheckUnset;

/// The ops whose first operands are an array and the indices of an element that they use.
fn is_access(module: &Module, op: Op) -> bool {
    [&kern::LOAD, &kern::STORE, &kern::ATOMIC, &kern::COMPARE_AND_SWAP].contains(&module.def(op))
}

fn entry_options(module: &Module) -> FunctionOptions {
    kern::entry_function(module).map(|entry| FunctionOptions::read(module, entry)).unwrap_or_default()
}

/// Branches off just before `op` if `is_fault`, and leaves the rewriter in the block for that case.
fn branch_off(ir: &mut Rewriter, op: Op, is_fault: Value) -> Block {
    let head = ir.block_of(op);
    let rest = ir.split_block(op);
    let fault = ir.append_block(ir.region_of(head), &[]);
    ir.set_block_name(fault, "fault");
    cf::cond_br(ir.at(op).at_end(head), is_fault, (fault, &[]), (rest, &[]));
    ir.at_end(fault);
    fault
}

fn raise(ir: &mut Rewriter, class: &str, arguments: impl IntoIterator<Item = String>, details: &[Value]) {
    let exception = Const::Exception(class.into(), arguments.into_iter().map(|text| Const::Str(text.into())).collect());
    ir.build(&kern::RAISE).attr("exception", exception.to_attr()).flag("always", true).operands(details).create();
}

fn extents(ir: &mut Rewriter, access: Op) -> Vec<Value> {
    let (array, rank) = (ir.operand(access, 0), kern::array_of(ir, access).rank);
    (0..rank as i64).map(|axis| ir.build(&kern::DIM).operands([array]).attr("axis", axis).value()).collect()
}

/// Words for an access's index and for its array, with a `{}` for each index and then for each extent.
fn describe(module: &Module, access: Op) -> (String, String) {
    let holes = vec!["{}"; kern::array_of(module, access).rank].join(", ");
    let (index, shape) =
        if holes == "{}" { (holes, "({},)".to_owned()) } else { (format!("({holes})"), format!("({holes})")) };
    let array = module.name(module.operand(access, 0)).map_or("an array".to_owned(), |name| format!("array '{name}'"));
    (format!("index {index}"), format!("{array} of shape {shape}"))
}

fn constant(ir: &mut Rewriter, number: u64) -> Value {
    arith::int(ir, number as i64, Type::I64)
}

/// A number or an address as an `i64`.
fn as_bits(ir: &mut Rewriter, value: Value) -> Value {
    let (def, ty) = match ir.ty(value) {
        Type::I64 => return value,
        Type::Float(kind) => (&arith::BITCAST, Type::Int(kind.bits())),
        kern::POINTER => (&kern::ADDRESS_CAST, Type::I64),
        _ => (&arith::EXTUI, Type::I64),
    };
    let cast = ir.build(def).operands([value]).result(ty).value();
    as_bits(ir, cast)
}

fn positions(ir: &mut Rewriter, kind: &str) -> [Value; 3] {
    ["x", "y", "z"].map(|axis| {
        let position = ir.build(&kern::POSITION).attr("kind", kind).attr("axis", axis).value();
        as_bits(ir, position)
    })
}

/// `low + radix * high`
fn combine(ir: &mut Rewriter, low: Value, radix: Value, high: Value) -> Value {
    let scaled = ir.create(&arith::MULI, [radix, high]);
    ir.create(&arith::ADDI, [low, scaled])
}

/// The address of the bytes that an access uses.
fn address_of(ir: &mut Rewriter, access: Op) -> Value {
    let (array, indices) = (ir.operand(access, 0), kern::indices(ir, access).to_vec());
    let element = ir.build(&kern::ADDRESS).operands([array]).operands(&indices).value();
    let Some(part @ 1..) = ir.int_attr(access, "part") else { return element };
    let bytes = constant(ir, part as u64 * access_size(ir, access));
    ir.create(&kern::OFFSET, [element, bytes])
}

fn access_size(module: &Module, access: Op) -> u64 {
    let moved = module.results(access).first().or(module.operands(access).last());
    moved.and_then(|&value| module.ty(value).bits()).map_or(8, |bits| bits.div_ceil(8).into())
}

/// A power of two that divides the access's size and address.
fn access_alignment(module: &Module, access: Op) -> u64 {
    if kern::array_of(module, access).aligned { access_size(module, access) } else { 1 }
}
