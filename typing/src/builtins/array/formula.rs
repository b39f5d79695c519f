//! Expressions on whole arrays.
//!
//! Each is a `kern.tabulate`, and is also noted as a formula. A consumer that comes before memory may change takes the
//! elements that it needs with `kern.element`, and `fuse-arrays` then drops the array, which nothing else reads.

use std::rc::Rc;

use keelback_dialects::{ArrayTy, Const, Layout, Query, Scalar, Target, Ty, kern, library};
use keelback_ir::{Diagnostic, Result, Type, Value};
use rustc_hash::FxHashMap;

use super::{array_type, plain_parts, writable};
use crate::builtins::{Call, Emitter, TYPING_ERROR, Val, refuse, types};

/// Fusing a step of an expression copies all the steps before it, so a longer one goes through memory now and then.
const MOST_STEPS: usize = 16;

/// By the array that each has filled.
pub(crate) type Formulas = FxHashMap<Value, Rc<Formula>>;

#[derive(Clone)]
pub(crate) struct Formula {
    array: Val,
    /// Whether it stands for the array's transpose.
    is_transposed: bool,
    shape: Vec<Value>,
    /// The arrays in memory that its elements are computed from.
    sources: Vec<Val>,
    /// Whether any step is a transpose, and so reads its sources at other indices than its own.
    reorders: bool,
    steps: usize,
}

pub(super) enum Term {
    Scalar(Val),
    /// With its shape.
    Array(Val, Vec<Value>),
    Formula(Rc<Formula>),
}

impl Term {
    pub(super) fn is_formula(&self) -> bool {
        matches!(self, Term::Formula(_))
    }

    pub(super) fn shape(&self) -> &[Value] {
        match self {
            Term::Scalar(_) => &[],
            Term::Array(_, shape) => shape,
            Term::Formula(formula) => &formula.shape,
        }
    }

    /// All that it reads.
    pub(super) fn arrays(&self) -> Vec<Val> {
        match self {
            Term::Scalar(_) => vec![],
            Term::Array(array, _) => vec![array.clone()],
            Term::Formula(formula) => formula.sources.clone(),
        }
    }

    pub(super) fn reorders(&self) -> bool {
        matches!(self, Term::Formula(formula) if formula.reorders)
    }

    fn steps(&self) -> usize {
        if let Term::Formula(formula) = self { formula.steps } else { 0 }
    }
}

/// The type of a number, or of the numbers in an array.
pub(in crate::builtins) fn element_scalar(operand: &Val) -> Option<Scalar> {
    operand.as_array().map_or(operand.scalar(), |array| types::scalar(&array.dtype))
}

/// The type that NumPy computes in; `None` unless all hold numbers. A literal takes the arrays' type if that is of its
/// kind or a higher one, and so does an `int64`, which stands for Python's `int`, beside floats.
pub(in crate::builtins) fn result_type(operands: &[Val]) -> Result<Option<Scalar>> {
    let Some(scalars) = operands.iter().map(element_scalar).collect::<Option<Vec<_>>>() else { return Ok(None) };
    let kind = |it: Scalar| [it.is_integer(), it.is_float(), it.is_complex()].iter().rposition(|is| *is);
    let has_floats = scalars.iter().any(|scalar| scalar.real().is_float());
    let is_weak = |operand: &Val| {
        matches!(operand.as_const(), Some(Const::Int(_) | Const::Float(_) | Const::Complex(..)))
            || has_floats && *operand.ty() == Ty::I64
    };
    let (weak, strong): (Vec<_>, Vec<_>) = operands.iter().zip(scalars).partition(|(operand, _)| is_weak(operand));
    let mut common = strong.iter().fold(Scalar::Bool, |common, (_, scalar)| common.promote(*scalar));
    for &(_, scalar) in &weak {
        if kind(scalar) > kind(common) {
            common = common.promote(if common.is_float() { Scalar::C64 } else { scalar });
        }
    }
    for number in weak.iter().filter_map(|(operand, _)| operand.as_const()?.as_int()).filter(|_| common.is_integer()) {
        let least = -i128::from(common.is_signed()) << (common.bits() - 1);
        if !(least..least + (1 << common.bits())).contains(&number) {
            return refuse(format!("the integer {number} is out of bounds for {}", common.name()));
        }
    }
    Ok(Some(common))
}

impl Emitter<'_, '_> {
    pub(in crate::builtins) fn forget_formulas(&self) {
        self.host.borrow_mut().formulas().into_iter().for_each(Formulas::clear);
    }

    pub(super) fn is_in_library(&self) -> bool {
        self.ir().current_loc().source().is_some_and(|source| source.name().starts_with(library::FILE_PREFIX))
    }

    /// An operand of a function on arrays, for which a tuple stands for an array.
    pub(in crate::builtins) fn as_operand(&self, val: &Val) -> Result<Val> {
        if val.ty().items().is_some() { self.array_of(val, None) } else { Ok(val.clone()) }
    }

    pub(super) fn term(&self, val: &Val) -> Term {
        let Some(array) = val.as_array() else { return Term::Scalar(val.clone()) };
        if let Some(formula) = self.host.borrow_mut().formulas().and_then(|all| all.get(&val.value())) {
            return Term::Formula(formula.clone());
        }
        let ir = self.ir();
        let known = match ir.producer(val.value()) {
            Some(op) if ir.is(op, &kern::VIEW) => Some(ir.operands(op)[1..=array.rank].to_vec()),
            Some(op) if ir.is(op, &kern::TABULATE) => Some(ir.operands(op).to_vec()),
            _ => None,
        };
        drop(ir);
        Term::Array(val.clone(), known.unwrap_or_else(|| self.shape(val)))
    }

    /// The element at `index` once the term is broadcast to `shape`.
    pub(super) fn element(&self, term: &Term, index: &[Value], shape: &[Value]) -> Result<Val> {
        let along = |(back, &own): (usize, &Value)| match shape.len().checked_sub(back + 1) {
            Some(axis) if shape[axis] == own => index[axis],
            Some(axis) => self.select(self.compare("eq", own, self.i64(1)), self.i64(0), index[axis]),
            None => self.i64(0),
        };
        let mut own: Vec<Value> = term.shape().iter().rev().enumerate().map(along).rev().collect();
        match term {
            Term::Scalar(val) => Ok(val.clone()),
            Term::Array(array, _) => self.load(array, &own),
            Term::Formula(formula) => {
                if formula.is_transposed {
                    own.reverse();
                }
                let (dtype, mut ir) = (&array_type(&formula.array).dtype, self.ir());
                let element = ir.build(&kern::ELEMENT_OF).operands(formula.array.parts()).operands(own);
                Ok(Val::new(dtype.clone(), element.results(dtype.parts()).values()))
            }
        }
    }

    /// The term's value in memory.
    pub(super) fn evaluate(&self, term: &Term) -> Result<Val> {
        match term {
            Term::Scalar(val) | Term::Array(val, _) => Ok(val.clone()),
            Term::Formula(formula) => self.tabulate(&formula.shape, |index| self.element(term, index, &formula.shape)),
        }
    }

    /// The extent that two share. They must be equal, unless one `may_repeat` and is 1.
    pub(super) fn common_extent(&self, a: Value, b: Value, may_repeat: bool, message: &str) -> Result<Value> {
        if a == b {
            return Ok(a);
        }
        let known = [a, b].map(|extent| self.ir().constant_int(extent));
        if let [Some(first), Some(second)] = known {
            if first == second || may_repeat && (first == 1 || second == 1) {
                return Ok(if first == 1 { b } else { a });
            } else if !self.is_in_library() {
                return Err(
                    Diagnostic::plain(format!("{message}: {first} is not {second}")).with_category(TYPING_ERROR)
                );
            }
        }
        let repeats = [a, b].into_iter().filter(|_| may_repeat).map(|extent| self.compare("eq", extent, self.i64(1)));
        self.raise_if(self.not(self.any(repeats.chain([self.compare("eq", a, b)]))), "ValueError", message);
        Ok(match known {
            [Some(extent), _] if !may_repeat || extent != 1 => a,
            [_, Some(extent)] if !may_repeat || extent != 1 => b,
            _ => self.op(&kern::BROADCAST, [a, b]),
        })
    }

    pub(super) fn common_shape<'s>(&self, shapes: impl IntoIterator<Item = &'s [Value]>) -> Result<Vec<Value>> {
        let mut backwards: Vec<Value> = vec![];
        for (back, &extent) in shapes.into_iter().flat_map(|shape| shape.iter().rev().enumerate()) {
            match backwards.get_mut(back) {
                Some(so_far) => {
                    *so_far = self.common_extent(*so_far, extent, true, "operands could not be broadcast together")?
                }
                None => backwards.push(extent),
            }
        }
        backwards.reverse();
        Ok(backwards)
    }

    /// A new array in C order, whose elements are not set.
    pub(super) fn allocate(&self, dtype: Ty, shape: &[Value], is_explicit: bool) -> Result<Val> {
        let Some(size) = dtype.size().filter(|size| *size > 0 && !matches!(dtype, Ty::Nested(..))) else {
            return refuse(format!("an array cannot hold {dtype}"));
        };
        let mut ir = self.ir();
        let data = ir
            .build(&kern::ALLOCATE)
            .operands(shape)
            .attr("item_size", size as i64)
            .flag("explicit", is_explicit)
            .value();
        drop(ir);
        let array = self.view(ArrayTy::new(dtype, shape.len(), Layout::C), data, shape, &[]);
        self.count_allocation(array.value()).map(|()| array)
    }

    pub(super) fn has_heap(&self) -> bool {
        !self.target.inherits(Target::OPENCL)
    }

    /// Adds a new array or list to the program's statistics, if it keeps any.
    pub(in crate::builtins) fn count_allocation(&self, memory: Value) -> Result<()> {
        if self.has_heap()
            && let Some(counters) = self.ask(Query::HeapCounters)?
        {
            let counters = self.constant(&counters)?.value();
            self.ir().build(&kern::COUNT).operands([memory, counters]).create();
        }
        Ok(())
    }

    /// A new array of what `element` gives for each index; without axes, the one element itself.
    pub(in crate::builtins) fn tabulate(
        &self,
        shape: &[Value],
        element: impl FnOnce(&[Value]) -> Result<Val>,
    ) -> Result<Val> {
        if shape.is_empty() {
            return element(&[]);
        }
        let op = self.ir().build(&kern::TABULATE).operands(shape).results([]).create();
        let dtype = self.write_region(op, &vec![Type::I64; shape.len()], |index| self.at_run_time(&element(index)?))?;
        plain_parts(&dtype)?;
        let ty = ArrayTy::new(dtype, shape.len(), Layout::C);
        let array = self.ir().add_result(op, ty.ir_type());
        self.count_allocation(array).map(|()| Val::new(ty, [array]))
    }

    /// Stores what `element` gives for each index of an array, whose shape is given.
    pub(super) fn fill(
        &self,
        array: &Val,
        shape: &[Value],
        element: impl FnOnce(&[Value]) -> Result<Val>,
    ) -> Result<()> {
        let dtype = &writable(array)?.dtype;
        if plain_parts(dtype).is_err() {
            return self.for_each_index(shape, |index| self.store(array, index, &element(index)?));
        }
        let op = self.ir().build(&kern::ASSIGN).operands(array.parts()).create();
        self.write_region(op, &vec![Type::I64; shape.len()], |index| self.cast(&element(index)?, dtype)).map(drop)
    }

    /// As [`Emitter::tabulate`], for elements that are quick to compute from the `operands` alone, so that a consumer may.
    pub(super) fn formula(
        &self,
        shape: &[Value],
        operands: &[Term],
        element: impl FnOnce(&[Value]) -> Result<Val>,
    ) -> Result<Val> {
        let (array, steps) = (self.tabulate(shape, element)?, 1 + operands.iter().map(Term::steps).sum::<usize>());
        if let Some(formulas) = self.host.borrow_mut().formulas().filter(|_| !shape.is_empty() && steps < MOST_STEPS) {
            let (sources, reorders) =
                (operands.iter().flat_map(Term::arrays).collect(), operands.iter().any(Term::reorders));
            let formula =
                Formula { array: array.clone(), is_transposed: false, shape: shape.to_vec(), sources, reorders, steps };
            formulas.insert(array.value(), Rc::new(formula));
        }
        Ok(array)
    }

    /// Lets consumers compute the transpose of an array that they could compute.
    pub(super) fn note_transpose(&self, array: &Val, transpose: &Val) {
        if let Some(formulas) = self.host.borrow_mut().formulas()
            && let Some(formula) = formulas.get(&array.value())
        {
            let (is_transposed, shape) = (!formula.is_transposed, formula.shape.iter().rev().copied().collect());
            formulas.insert(
                transpose.value(),
                Rc::new(Formula { is_transposed, shape, reorders: true, ..(**formula).clone() }),
            );
        }
    }

    /// A new array of what `compute` makes of the operands' elements, with broadcasting. It must not read or write memory.
    pub(in crate::builtins) fn map(
        &self,
        operands: &[Val],
        compute: impl FnOnce(&Emitter, &[Val]) -> Result<Val>,
    ) -> Result<Val> {
        let operands: Vec<Term> = operands.iter().map(|operand| self.term(operand)).collect();
        let shape = self.common_shape(operands.iter().map(Term::shape))?;
        self.formula(&shape, &operands, |index| {
            let elements = operands.iter().map(|operand| self.element(operand, index, &shape));
            compute(self, &elements.collect::<Result<Vec<_>>>()?)
        })
    }

    /// The same call on each element.
    pub(in crate::builtins) fn map_call(&self, call: &Call) -> Result<Val> {
        self.map(call, |em, operands| em.builtin(call.path(), operands))
    }
}
