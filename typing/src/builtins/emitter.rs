//! What a builtin writes its code with.

use std::cell::{RefCell, RefMut};
use std::sync::Arc;

use keelback_dialects::{Const, FunctionInfo, FunctionOptions, Query, Target, Ty, arith, cf, kern};
use keelback_ir::{Attr, Block, Diagnostic, Loc, Op, OpDef, Result, Rewriter, Severity, Type, Value};

use super::{Builtins, Formulas, ListTypes, Val};

/// The program around the function being written.
pub(crate) trait Host {
    /// `None` for a function that is linked in.
    fn info(&mut self, function: &str) -> Result<Option<FunctionInfo>>;
    /// Types a function for `general` arguments or, if that fails, for the `exact` ones with their constants.
    fn callee(
        &mut self,
        function: &Arc<str>,
        general: Vec<Ty>,
        exact: Vec<Ty>,
        caller: FunctionOptions,
    ) -> Result<Callee>;
    fn ask(&mut self, query: Query) -> Result<Option<Const>>;
    /// Whether typing is over and has found users' overloads, each of which stands for a builtin that failed.
    fn replays_overloads(&self) -> bool;
    fn global(&mut self, global: Global) -> Arc<str>;
    fn warn(&mut self, warning: Diagnostic);
    /// `None` until typing is over.
    fn formulas(&mut self) -> Option<&mut Formulas>;
    fn lists(&mut self) -> &mut ListTypes;
}

pub(crate) struct Callee {
    pub(crate) symbol: Arc<str>,
    pub(crate) arguments: Vec<Ty>,
    pub(crate) result: Ty,
}

/// Constant memory if it has `bytes`, and shared memory if not.
pub(crate) struct Global {
    pub(crate) size: u64,
    pub(crate) alignment: u64,
    pub(crate) bytes: Option<Arc<[u8]>>,
    pub(crate) loc: Loc,
}

impl Global {
    pub(crate) fn space(&self) -> &'static str {
        if self.bytes.is_some() { "constant" } else { "shared" }
    }
}

impl PartialEq for Global {
    fn eq(&self, other: &Global) -> bool {
        (self.alignment, &self.bytes) == (other.alignment, &other.bytes)
    }
}

/// Writes typed ops at the end of a block. Its methods take `&self`, so that calls of them nest as formulas do.
pub struct Emitter<'e, 'm> {
    ir: RefCell<&'e mut Rewriter<'m>>,
    pub(super) host: RefCell<&'e mut dyn Host>,
    pub(super) builtins: &'e Builtins,
    pub(super) target: &'static Target,
    pub(super) options: FunctionOptions,
}

impl<'e, 'm> Emitter<'e, 'm> {
    pub(crate) fn new(
        ir: &'e mut Rewriter<'m>,
        host: &'e mut dyn Host,
        builtins: &'e Builtins,
        target: &'static Target,
        options: FunctionOptions,
    ) -> Self {
        Emitter { ir: RefCell::new(ir), host: RefCell::new(host), builtins, target, options }
    }

    /// The rewriter, placed where the builtin's ops go. Drop it before calling the emitter again.
    pub fn ir(&self) -> RefMut<'_, Rewriter<'m>> {
        RefMut::map(self.ir.borrow_mut(), |ir| &mut **ir)
    }

    /// Makes an op whose one result's type follows from its operands.
    pub fn op(&self, def: &'static OpDef, operands: impl AsRef<[Value]>) -> Value {
        self.ir().create(def, operands)
    }

    /// As [`Emitter::op`], with the liberties that the function's options allow on floats.
    pub(super) fn float_op(&self, def: &'static OpDef, operands: impl AsRef<[Value]>) -> Value {
        let fuses = [&arith::ADDF, &arith::SUBF, &arith::MULF].contains(&def);
        let flags = match (self.options.fastmath, self.options.no_fma) {
            _ if self.type_of(operands.as_ref()[0]).bits() == Some(16) => None,
            (true, false) => Some("fast"),
            (true, true) => Some("reassoc,nnan,ninf,nsz,arcp,afn"),
            (false, no_fma) => (fuses && !no_fma).then_some("contract"),
        };
        self.ir().build(def).operands(operands).optional_attr("fastmath", flags.map(arith::fastmath)).value()
    }

    pub(super) fn convert(&self, def: &'static OpDef, value: Value, to: Type) -> Value {
        self.ir().build(def).operands([value]).result(to).value()
    }

    pub(super) fn type_of(&self, value: Value) -> Type {
        self.ir().ty(value)
    }

    pub(super) fn number(&self, number: Attr) -> Value {
        arith::constant(&mut self.ir(), number)
    }

    pub(super) fn i64(&self, value: i64) -> Value {
        self.number(value.into())
    }

    pub(super) fn i32(&self, value: i64) -> Value {
        self.number(Attr::int(value, Type::I32))
    }

    pub(super) fn bool(&self, value: bool) -> Value {
        self.number(value.into())
    }

    /// `number` in the integer or float type of `model`.
    pub(super) fn like(&self, model: Value, number: f64) -> Value {
        self.number(match self.type_of(model) {
            Type::Float(kind) => Attr::float(number, kind),
            ty => Attr::int(number as i64, ty),
        })
    }

    pub(super) fn add(&self, a: Value, b: Value) -> Value {
        if self.type_of(a).is_float() { self.float_op(&arith::ADDF, [a, b]) } else { self.op(&arith::ADDI, [a, b]) }
    }

    pub(super) fn sub(&self, a: Value, b: Value) -> Value {
        if self.type_of(a).is_float() { self.float_op(&arith::SUBF, [a, b]) } else { self.op(&arith::SUBI, [a, b]) }
    }

    pub(super) fn mul(&self, a: Value, b: Value) -> Value {
        if self.type_of(a).is_float() { self.float_op(&arith::MULF, [a, b]) } else { self.op(&arith::MULI, [a, b]) }
    }

    pub(super) fn product(&self, factors: &[Value]) -> Value {
        factors.iter().copied().reduce(|a, b| self.mul(a, b)).unwrap_or_else(|| self.i64(1))
    }

    /// `arith.cmpi` or `arith.cmpf`, as the operands require.
    pub(super) fn compare(&self, predicate: &str, a: Value, b: Value) -> Value {
        let compare = if self.type_of(a).is_float() { arith::cmpf } else { arith::cmpi };
        compare(&mut self.ir(), predicate, a, b)
    }

    pub(super) fn compare_zero(&self, predicate: &str, value: Value) -> Value {
        self.compare(predicate, value, self.like(value, 0.0))
    }

    pub(super) fn select(&self, condition: Value, then: Value, otherwise: Value) -> Value {
        self.op(&arith::SELECT, [condition, then, otherwise])
    }

    pub(super) fn not(&self, truth: Value) -> Value {
        self.op(&arith::XORI, [truth, self.bool(true)])
    }

    pub(super) fn all(&self, truths: impl IntoIterator<Item = Value>) -> Value {
        truths.into_iter().reduce(|a, b| self.op(&arith::ANDI, [a, b])).unwrap_or_else(|| self.bool(true))
    }

    pub(super) fn any(&self, truths: impl IntoIterator<Item = Value>) -> Value {
        truths.into_iter().reduce(|a, b| self.op(&arith::ORI, [a, b])).unwrap_or_else(|| self.bool(false))
    }

    /// A new block after the current one.
    pub(super) fn block(&self, arguments: &[Type]) -> Block {
        let mut ir = self.ir();
        let current = ir.current_block();
        ir.block_after(current, arguments)
    }

    /// One of two values of one type.
    pub(super) fn choose(&self, condition: Value, then: &Val, otherwise: &Val) -> Val {
        let types = then.ty().parts();
        if types.iter().all(|&part| part.bits().is_some()) {
            let parts = then.parts().iter().zip(otherwise.parts()).map(|(&a, &b)| self.select(condition, a, b));
            return Val::new(then.ty().clone(), parts.collect::<Vec<_>>());
        }
        let (merge, detour) = (self.block(&types), self.block(&[]));
        let mut ir = self.ir();
        cf::cond_br(&mut ir, condition, (detour, &[]), (merge, otherwise.parts()));
        cf::br(ir.at_end(detour), merge, then.parts());
        Val::new(then.ty().clone(), ir.at_end(merge).arguments(merge))
    }

    /// Runs `then` or `otherwise`.
    pub(super) fn branch(
        &self,
        condition: Value,
        then: impl FnOnce() -> Result<()>,
        otherwise: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let (merge, second, first) = (self.block(&[]), self.block(&[]), self.block(&[]));
        cf::cond_br(&mut self.ir(), condition, (first, &[]), (second, &[]));
        self.ir().at_end(first);
        then()?;
        cf::br(&mut self.ir(), merge, &[]);
        self.ir().at_end(second);
        otherwise()?;
        cf::br(&mut self.ir(), merge, &[]);
        self.ir().at_end(merge);
        Ok(())
    }

    /// Runs `body` for each index within `extents`, the last one fastest.
    pub(super) fn for_each_index(&self, extents: &[Value], body: impl FnOnce(&[Value]) -> Result<()>) -> Result<()> {
        let mut loops = vec![];
        for &extent in extents {
            let (exit, inside, header) = (self.block(&[]), self.block(&[]), self.block(&[Type::I64]));
            let (zero, index) = (self.i64(0), self.ir().arguments(header)[0]);
            cf::br(&mut self.ir(), header, &[zero]);
            self.ir().at_end(header);
            let more = self.compare("slt", index, extent);
            cf::cond_br(&mut self.ir(), more, (inside, &[]), (exit, &[]));
            self.ir().at_end(inside);
            loops.push((header, exit, index));
        }
        body(&loops.iter().map(|&(.., index)| index).collect::<Vec<_>>())?;
        for (&(header, exit, index), &extent) in loops.iter().zip(extents).rev() {
            let next = self.op(&kern::RANGE_NEXT, [index, extent, self.i64(1)]);
            cf::br(&mut self.ir(), header, &[next]);
            self.ir().at_end(exit);
        }
        Ok(())
    }

    /// As [`Emitter::for_each_index`], with a value that each step hands to the next. `outer` begins each index.
    pub(super) fn fold_indices(
        &self,
        (extents, outer): (&[Value], &[Value]),
        start: Val,
        step: &dyn Fn(&[Value], Val) -> Result<Val>,
    ) -> Result<Val> {
        let Some((&extent, inner)) = extents.split_first() else {
            return self.cast(&step(outer, start.clone())?, start.ty());
        };
        let parts = start.ty().parts();
        let op = self.ir().build(&kern::REDUCE).operands([extent]).operands(start.parts()).results(&parts).create();
        self.write_region(op, &[&[Type::I64], &parts[..]].concat(), |given| {
            self.fold_indices((inner, &[outer, &given[..1]].concat()), Val::new(start.ty().clone(), &given[1..]), step)
        })?;
        Ok(Val::new(start.ty().clone(), self.ir().results(op)))
    }

    /// Makes the region of an array expression give what `body` makes of its arguments, and says of what type that is.
    pub(super) fn write_region(
        &self,
        op: Op,
        takes: &[Type],
        body: impl FnOnce(&[Value]) -> Result<Val>,
    ) -> Result<Ty> {
        let (position, region) = {
            let ir = self.ir();
            (ir.position(), ir.regions(op)[0])
        };
        let entry = self.ir().append_block(region, takes);
        let arguments = self.ir().at_end(entry).arguments(entry).to_vec();
        let value = body(&arguments).inspect(|value| _ = self.ir().build(&kern::GIVE).operands(value.parts()).create());
        self.ir().set_position(position);
        Ok(value?.ty().clone())
    }

    /// Ends the block.
    pub(crate) fn raise(&self, exception: &Const) {
        self.ir().build(&kern::RAISE).attr("exception", exception.to_attr()).create();
    }

    pub(super) fn raise_if(&self, condition: Value, class: &str, message: &str) {
        if self.ir().constant_int(condition) == Some(0) {
            return;
        }
        let (rest, failure) = (self.block(&[]), self.block(&[]));
        cf::cond_br(&mut self.ir(), condition, (failure, &[]), (rest, &[]));
        self.ir().at_end(failure);
        self.raise(&Const::Exception(class.into(), Arc::new([Const::Str(message.into())])));
        self.ir().at_end(rest);
    }

    /// The address of new shared memory, or of constant `bytes`.
    pub(super) fn global(&self, size: u64, alignment: u64, bytes: Option<Arc<[u8]>>) -> Value {
        let loc = self.ir().current_loc().clone();
        let name = self.host.borrow_mut().global(Global { size, alignment, bytes, loc });
        self.ir().build(&kern::ADDRESS_OF).attr("global", Attr::Symbol(name)).value()
    }

    /// Whether the code goes into a kernel itself, and not into a function that it calls.
    pub(super) fn is_in_kernel(&self) -> bool {
        let ir = self.ir();
        ir.attr(ir.owner(ir.region_of(ir.current_block())), keelback_dialects::kern::KERNEL).is_some()
    }

    pub(super) fn warn(&self, message: String, note: &str) {
        let warning = Diagnostic::new(Severity::Warning, self.ir().current_loc(), message).with_note(note);
        self.host.borrow_mut().warn(warning);
    }

    pub(super) fn ask(&self, query: Query) -> Result<Option<Const>> {
        self.host.borrow_mut().ask(query)
    }
}
