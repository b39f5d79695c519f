//! Arrays, addresses and storage.
//!
//! A contiguous array's data is a pointer to its numbers, and any other address is a `char` pointer. One that may point
//! into several kinds of memory is a `ulong2`: the address as a number, and its [`Space`].

use keelback_dialects::{ArrayTy, Layout, kern};
use keelback_ir::{Attr, FloatKind, Op, Result, Type, Value};

use super::Translator;
use super::space::{Space, global_of, is_address};
use crate::c::{Expr, Precedence};

const MIXED: &str = "ulong2";
/// The alignment of `ulong16`, OpenCL C's widest type.
const WIDEST_ALIGNMENT: i64 = 128;

/// The type that memory is read as. Kernels may view the same bytes as several types, so these may alias.
pub(super) fn memory_type(ty: Type, aligned: bool) -> String {
    let name = match ty {
        Type::I1 | Type::I8 => return "i8".to_owned(),
        Type::Float(FloatKind::F16 | FloatKind::BF16) => "u16".to_owned(),
        _ => ty.to_string(),
    };
    if aligned { name } else { format!("unaligned_{name}") }
}

fn size_of(ty: Type) -> u64 {
    ty.bits().map_or(8, |bits| bits.div_ceil(8).into())
}

/// The type of the numbers that a contiguous array is made of.
fn number_type(array: &ArrayTy) -> Option<Type> {
    array.dtype.parts().first().copied().filter(|&part| part != kern::POINTER && array.layout != Layout::A)
}

fn pointee(ty: Type) -> String {
    let typed = ArrayTy::of(ty).and_then(|array| Some(memory_type(number_type(array)?, array.aligned)));
    typed.unwrap_or_else(|| "char".to_owned())
}

fn number(value: u64) -> Expr {
    Expr::atom(value.to_string())
}

fn scaled(index: &Expr, factor: u64) -> Expr {
    if factor == 1 { index.clone() } else { index.binary("*", &number(factor)) }
}

fn as_number(address: &Expr, space: Space) -> Expr {
    if space == Space::Local { Expr::call("kb_local_address", [address]) } else { address.cast("size_t") }
}

/// An address and a distance from it.
pub(super) struct Place {
    /// Says which spaces `base` may point into, and to what type.
    owner: Value,
    base: Expr,
    /// In units of `unit` bytes, which is the size of what `base` points to.
    distance: Option<Expr>,
    unit: u64,
}

impl Place {
    fn advance(&mut self, step: Expr) {
        self.distance = Some(self.distance.take().map_or(step.clone(), |so_far| so_far.binary("+", &step)));
    }
}

impl Translator<'_> {
    pub(super) fn pointer_type(&self, value: Value) -> String {
        self.spaces.only(value).map_or(MIXED.to_owned(), |space| space.pointer_to(&pointee(self.module.ty(value))))
    }

    /// `expr`, which stands for `from`, as the kind of address that `to` is. Numbers stay as they are.
    pub(super) fn convert_pointer(&self, expr: &Expr, from: Value, to: Value) -> Expr {
        if !is_address(self.module.ty(to)) {
            return expr.clone();
        }
        match (self.pointer_type(to), self.spaces.only(from)) {
            (ty, _) if ty == self.pointer_type(from) => expr.clone(),
            (ty, Some(space)) if ty == MIXED => {
                Expr::new(Precedence::Prefix, format!("({MIXED})({}, {})", as_number(expr, space), space as u8))
            }
            (ty, _) if self.spaces.is_null(from) => number(0).cast(&ty),
            (ty, _) => expr.relabel(&ty),
        }
    }

    pub(super) fn place(&mut self, address: Value) -> Place {
        Place { owner: address, base: self.get(address), distance: None, unit: 1 }
    }

    /// The element, or the part of one, that an op addresses.
    pub(super) fn element(&mut self, op: Op) -> Place {
        let (owner, array) = (self.module.operand(op, 0), kern::array_of(self.module, op));
        let (parts, unit) = (self.parts(owner), number_type(array).map_or(1, size_of));
        let indices: Vec<Expr> = kern::indices(self.module, op).iter().map(|&index| self.get(index)).collect();
        let (extents, strides) = parts[1..].split_at(array.rank);
        let mut place = Place { owner, base: parts[0].clone(), distance: None, unit };
        if array.layout == Layout::A {
            indices.iter().zip(strides).for_each(|(index, stride)| place.advance(index.binary("*", stride)));
        } else {
            let mut axes: Vec<(&Expr, &Expr)> = indices.iter().zip(extents).collect();
            if array.layout == Layout::F {
                axes.reverse();
            }
            let count = axes.into_iter().fold(None, |before: Option<Expr>, (index, extent)| {
                Some(before.map_or(index.clone(), |before| before.binary("*", extent).binary("+", index)))
            });
            place.distance = count.map(|count| scaled(&count, array.item_size() / unit));
        }
        if let Some(part @ 1..) = self.module.int_attr(op, "part") {
            place.advance(number(part as u64 * size_of(array.dtype.parts()[0]) / unit));
        }
        place
    }

    /// The place as an address of the same kind as its owner.
    fn address(&self, place: &Place) -> Expr {
        match (&place.distance, self.spaces.only(place.owner)) {
            (None, _) => place.base.clone(),
            (Some(distance), Some(_)) => place.base.binary("+", distance),
            (Some(distance), None) => {
                let step = format!("({MIXED})({}, 0)", scaled(distance, place.unit));
                place.base.binary("+", &Expr::new(Precedence::Prefix, step))
            }
        }
    }

    /// An expression that does `access` to the place, as an lvalue of type `ty`, in whichever space it lies.
    pub(super) fn reach(
        &mut self,
        op: Op,
        place: &Place,
        ty: &str,
        mut access: impl FnMut(&mut Self, Space, Expr) -> Expr,
    ) -> Result<Expr> {
        let mut spaces = self.spaces.of(place.owner);
        let is_mixed = spaces.len() > 1;
        spaces.retain(|&space| space != Space::Constant || self.module.has(op, keelback_ir::Traits::READS));
        let mut chosen: Option<Expr> = None;
        for space in spaces.into_iter().rev() {
            let (address, pointer) = (self.address(place), space.pointer_to(ty));
            let field = |expr: &Expr, name| Expr::atom(format!("{}.{name}", expr.within(Precedence::Atom)));
            let target = match &place.distance {
                _ if is_mixed => field(&address, "x").cast(&pointer).prefixed("*"),
                _ if pointee(self.module.ty(place.owner)) != ty => address.cast(&pointer).prefixed("*"),
                Some(distance) => place.base.index(distance),
                None => place.base.prefixed("*"),
            };
            let (done, is_here) =
                (access(self, space, target), field(&place.base, "y").binary("==", &number(space as u64)));
            chosen = Some(chosen.map_or(done.clone(), |otherwise| is_here.choose(&done, &otherwise)));
        }
        chosen.ok_or_else(|| self.refuse(op, "writing to constant memory"))
    }

    fn load(&mut self, op: Op, place: &Place, aligned: bool) -> Result<Expr> {
        let ty = self.module.ty(self.module.result(op));
        if is_address(ty) {
            return Err(self.refuse(op, "addresses that are stored in memory"));
        }
        let loaded = self.reach(op, place, &memory_type(ty, aligned), |_, _, target| target)?;
        Ok(if ty == Type::I1 { loaded.compare(["!=", "=="], &number(0)) } else { loaded })
    }

    fn store(&mut self, op: Op, place: &Place, aligned: bool, value: Value) -> Result<()> {
        if is_address(self.module.ty(value)) {
            return Err(self.refuse(op, "addresses that are stored in memory"));
        }
        let (ty, value) = (memory_type(self.module.ty(value), aligned), self.get(value));
        let stored =
            self.reach(op, place, &ty, |_, _, target| Expr::new(Precedence::Choice, format!("{target} = {value}")))?;
        self.act(op, stored)
    }

    /// Declares the storage of a `kern.local` or `kern.global`, in words as wide as its alignment allows.
    fn reserve(&mut self, op: Op, name: &str, space: Space) -> (String, u64) {
        let [size, alignment] = ["size", "alignment"].map(|name| self.module.int_attr(op, name).unwrap_or(1) as u64);
        let (width, name) = (alignment.min(8), self.names.fresh(&format!("{name}_storage")));
        let (word, count) = (["uchar", "ushort", "uint", "ulong"][width.ilog2() as usize], size.div_ceil(width).max(1));
        self.private_bytes += if space == Space::Private { count * width } else { 0 };
        let aligned = if alignment > width { format!(" __attribute__((aligned({alignment})))") } else { String::new() };
        let declaration = format!("__{} {word} {name}[{count}]{aligned}", space.name());
        match self.module.attr(op, "bytes").and_then(Attr::as_bytes) {
            Some(bytes) => {
                let word =
                    |bytes: &[u8]| format!("{:#x},", bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
                let line = |bytes: &[u8]| bytes.chunks(width as usize).map(word).collect::<Vec<_>>().join(" ");
                let lines: Vec<String> = bytes.chunks(16 + 4 * width as usize).map(line).collect();
                let content = if lines.is_empty() { "0".to_owned() } else { lines.join("\n    ") };
                self.constants.push(format!("{declaration} = {{\n    {content}\n}};\n"));
            }
            None => self.storage.push(format!("{declaration};")),
        }
        (name, count)
    }

    fn stride(&mut self, op: Op, axis: usize) -> Expr {
        let (array, parts) = (kern::array_of(self.module, op), self.parts(self.module.operand(op, 0)));
        let (extents, strides) = parts[1..].split_at(array.rank);
        let faster = match array.layout {
            Layout::A => return strides[axis].clone(),
            Layout::C => &extents[axis + 1..],
            Layout::F => &extents[..axis],
        };
        faster.iter().fold(Expr::atom(format!("{}L", array.item_size())), |stride, extent| stride.binary("*", extent))
    }

    /// False if the op is not about memory.
    pub(super) fn memory_op(&mut self, op: Op) -> Result<bool> {
        let module = self.module;
        let (operands, axis) = (module.operands(op), module.int_attr(op, "axis").unwrap_or(0) as usize);
        let as_result = |this: &Self, expr: Expr| this.convert_pointer(&expr, operands[0], module.result(op));
        let is_aligned = module.int_attr(op, "alignment") != Some(1);
        let result = match module.def(op).name {
            "kern.view" => {
                let (view, data) = (module.result(op), self.get(operands[0]));
                self.keep(view, &as_result(self, data), op, false)?;
                let sizes: Vec<Expr> = operands[1..].iter().map(|&size| self.get(size)).collect();
                self.values.entry(view).or_default().splice(1.., sizes);
                return Ok(true);
            }
            "kern.dim" => self.parts(operands[0]).swap_remove(1 + axis),
            "kern.stride" => self.stride(op, axis),
            "kern.data" => {
                let data = self.get(operands[0]);
                as_result(self, data)
            }
            "kern.address" => {
                let place = self.element(op);
                as_result(self, self.address(&place))
            }
            "kern.offset" | "llvm.getelementptr" => {
                let element = module.attr(op, "elem_type").and_then(Attr::as_type).unwrap_or(Type::I8);
                if operands.len() != 2 || element.bits().is_none() {
                    return Ok(false);
                }
                let mut place = self.place(operands[0]);
                place.advance(scaled(&self.get(operands[1]), size_of(element)));
                self.address(&place)
            }
            "kern.address_cast" if module.ty(operands[0]) == kern::POINTER => match self.spaces.only(operands[0]) {
                Some(space) => as_number(&self.get(operands[0]), space).cast("long"),
                None => Expr::atom(format!("{}.x", self.get(operands[0]).within(Precedence::Atom))).unsigned(true),
            },
            "kern.address_cast" if module.constant_int(operands[0]) != Some(0) => {
                return Err(self.refuse(op, "making an address from an integer"));
            }
            "kern.address_cast" | "llvm.mlir.zero" => number(0).cast(&Space::Global.pointer_to("char")),
            "kern.load" => {
                let place = self.element(op);
                self.load(op, &place, kern::array_of(module, op).aligned)?
            }
            "llvm.load" => {
                let place = self.place(operands[0]);
                self.load(op, &place, is_aligned)?
            }
            "kern.store" => {
                let (place, array) = (self.element(op), kern::array_of(module, op));
                return self.store(op, &place, array.aligned, operands[1 + array.rank]).map(|()| true);
            }
            "llvm.store" => {
                let place = self.place(operands[1]);
                return self.store(op, &place, is_aligned, operands[0]).map(|()| true);
            }
            "kern.address_of" => {
                let global = global_of(module, op).ok_or_else(|| self.refuse(op, "an unknown global"))?;
                if !self.globals.contains_key(&global) {
                    let space = Space::of_global(module, global);
                    let (name, _) = self.reserve(global, module.symbol_name(global).unwrap_or_default(), space);
                    self.globals.insert(global, Expr::atom(name).relabel(&space.pointer_to("char")));
                }
                self.values.insert(module.result(op), vec![self.globals[&global].clone()]);
                return Ok(true);
            }
            "kern.local" => {
                let (name, count) = self.reserve(op, module.name(module.result(op)).unwrap_or("array"), Space::Private);
                if module.attr(op, "uninitialized").is_none() {
                    self.act(op, format!("for (int kb_word = 0; kb_word < {count}; kb_word++) {name}[kb_word] = 0"))?;
                }
                self.values
                    .insert(module.result(op), vec![Expr::atom(name).relabel(&Space::Private.pointer_to("char"))]);
                return Ok(true);
            }
            "kern.dynamic_shared" => {
                if module.int_attr(op, "alignment") > Some(WIDEST_ALIGNMENT) {
                    return Err(self.refuse(op, "dynamic shared memory that is aligned to more than 128 bytes"));
                }
                let parts =
                    [Expr::atom("kb_shared").relabel(&Space::Local.pointer_to("char")), Expr::atom("kb_shared_size")];
                self.values.extend(module.results(op).iter().copied().zip(parts.map(|part| vec![part])));
                return Ok(true);
            }
            _ => return Ok(false),
        };
        self.define(op, result).map(|()| true)
    }
}
