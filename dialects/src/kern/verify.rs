//! The verifiers of `kern`.

use keelback_ir::text::Separated;
use keelback_ir::{Attr, Module, Op, Traits, Type};

use super::{ASSIGN, GIVE, GLOBAL, POINTER, REDUCE, TABULATE, array_of};
use crate::{ArrayTy, Layout, Ty, libdevice};

type Verdict = Result<(), String>;

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise()) }
}

pub(super) fn view(module: &Module, op: Op) -> Verdict {
    let array = ArrayTy::of(module.ty(module.result(op))).ok_or("must give an array")?;
    let expected = array.rank * if array.layout == Layout::A { 2 } else { 1 };
    require(module.operands(op).len() == 1 + expected, || format!("needs {expected} sizes for {array}"))
}

pub(super) fn axis(module: &Module, op: Op) -> Verdict {
    let (array, axis) = (array_of(module, op), module.int_attr(op, "axis").unwrap_or(-1));
    require((0..array.rank as i64).contains(&axis), || format!("has no axis {axis} in {array}"))
}

pub(super) fn indices(module: &Module, op: Op) -> Verdict {
    let array = array_of(module, op);
    let given = module.operands(op).len() + 1 - module.def(op).operands.len();
    require(given == array.rank, || format!("needs {} indices for {array}, but has {given}", array.rank))
}

pub(super) fn access(module: &Module, op: Op) -> Verdict {
    indices(module, op)?;
    let array = array_of(module, op);
    let parts = array.dtype.parts();
    let part = usize::try_from(module.int_attr(op, "part").unwrap_or(0)).ok().and_then(|part| parts.get(part));
    let part =
        *part.filter(|&&part| part != POINTER).ok_or_else(|| format!("cannot access that part of {}", array.dtype))?;
    let mut values = module.operands(op)[1 + array.rank..].iter();
    require(values.all(|&value| module.ty(value) == part), || format!("needs a value of type '{part}' for {array}"))
}

pub(super) fn element(module: &Module, op: Op) -> Verdict {
    indices(module, op)?;
    let dtype = &array_of(module, op).dtype;
    require(module.types(module.results(op)) == dtype.parts(), || format!("must give the parts of {dtype}"))
}

pub(super) fn tabulate(module: &Module, op: Op) -> Verdict {
    let array = ArrayTy::of(module.ty(module.result(op))).ok_or("must give an array")?;
    let fits = array.layout == Layout::C && array.rank == module.operands(op).len();
    require(fits, || "must give an array in C order with one axis for each extent".into())?;
    expression(module, op, &vec![Type::I64; array.rank], &array.dtype.parts())
}

pub(super) fn assign(module: &Module, op: Op) -> Verdict {
    let array = array_of(module, op);
    expression(module, op, &vec![Type::I64; array.rank], &array.dtype.parts())
}

pub(super) fn reduce(module: &Module, op: Op) -> Verdict {
    let types = module.types(module.operands(op));
    require(module.types(module.results(op)) == types[1..], || "must give the types of its inits".into())?;
    expression(module, op, &types, &types[1..])
}

fn expression(module: &Module, op: Op, takes: &[Type], gives: &[Type]) -> Verdict {
    let is_taken = module.entry_block(op).is_some_and(|entry| module.types(module.arguments(entry)) == takes);
    require(is_taken, || format!("needs a region that takes ({})", Separated(takes)))?;
    require(!gives.contains(&POINTER), || "needs elements that are numbers".into())?;
    let mut ends = module.blocks_of(op).filter_map(|block| module.last_op(block));
    let is_given = ends.all(|end| {
        !module.has(end, Traits::RETURN) && (!module.is(end, &GIVE) || module.types(module.operands(end)) == gives)
    });
    require(is_given, || format!("needs a region that gives ({})", Separated(gives)))
}

pub(super) fn give(module: &Module, op: Op) -> Verdict {
    let owner = module.def(module.block_owner(module.block_of(op)));
    require([&TABULATE, &ASSIGN, &REDUCE].contains(&owner), || "must end the region of an array expression".into())
}

pub(super) fn atomic(module: &Module, op: Op) -> Verdict {
    access(module, op)?;
    let (dtype, kind) = (&array_of(module, op).dtype, module.str_attr(op, "kind").unwrap_or_default());
    let fits = matches!(dtype, Ty::Scalar(scalar) if match kind {
        "and" | "or" | "xor" => scalar.is_integer(),
        "inc" | "dec" => scalar.is_unsigned(),
        _ => scalar.is_integer() || scalar.is_float(),
    });
    require(fits, || format!("cannot do '{kind}' on {dtype}"))
}

pub(super) fn address_cast(module: &Module, op: Op) -> Verdict {
    let types = (module.ty(module.operand(op, 0)), module.ty(module.result(op)));
    require(types == (POINTER, Type::I64) || types == (Type::I64, POINTER), || "casts between i64 and !llvm.ptr".into())
}

pub(super) fn storage(module: &Module, op: Op) -> Verdict {
    let [size, alignment] = ["size", "alignment"].map(|name| module.int_attr(op, name).unwrap_or(-1));
    require(size >= 0, || "has a negative size".into())?;
    require(alignment > 0 && alignment.count_ones() == 1, || "needs an alignment that is a power of two".into())?;
    let bytes = module.attr(op, "bytes").and_then(Attr::as_bytes).map(|bytes| bytes.len() as i64);
    let expected = (module.str_attr(op, "space") == Some("constant")).then_some(size);
    require(bytes == expected, || "needs 'size' bytes if it is constant, and none if it is not".into())
}

pub(super) fn address_of(module: &Module, op: Op) -> Verdict {
    let name = module.str_attr(op, "global").unwrap_or_default();
    require(module.symbol(op, name).is_some_and(|found| module.is(found, &GLOBAL)), || {
        format!("'{name}' is not a kern.global")
    })
}

pub(super) fn libdevice(module: &Module, op: Op) -> Verdict {
    let name = module.str_attr(op, "name").unwrap_or_default();
    let function = libdevice::find(name).ok_or_else(|| format!("'{name}' is not in libdevice"))?;
    let ir_type = |scalar| crate::Scalar::from(scalar).ir_type();
    let inputs: Vec<Type> = function.arguments.iter().copied().map(ir_type).collect();
    let results: Vec<Type> = function.results().map(ir_type).collect();
    let fits = module.types(module.operands(op)) == inputs && module.types(module.results(op)) == results;
    require(fits, || format!("'{name}' has type ({}) -> ({})", Separated(&inputs), Separated(&results)))
}

pub(super) fn mark(module: &Module, op: Op) -> Result<(), String> {
    let ty = module.attr(op, "type").and_then(crate::Ty::from_attr);
    let fits = ty.is_some_and(|ty| ty.parts() == module.types(module.operands(op)));
    if fits { Ok(()) } else { Err("needs a '!py.type' whose parts are its operands".into()) }
}
