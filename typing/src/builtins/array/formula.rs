//! Expressions on whole arrays.
//!
//! Each is written as a loop that fills a new array, and is also kept as a formula. A consumer that comes before memory may
//! change computes the elements that it needs from the formula, and `place-arrays` then drops the array, which nothing reads.

use std::rc::Rc;

use keelback_dialects::{ArrayTy, Const, Layout, Scalar, Ty, kern, library};
use keelback_ir::{Diagnostic, Result, Value};
use rustc_hash::FxHashMap;

use crate::builtins::{Call, Emitter, TYPING_ERROR, Val, refuse, types};

/// Each step of an expression writes all the steps before it again, so a longer one goes through memory now and then.
const MOST_STEPS: usize = 16;

/// By the array that each has filled.
pub(crate) type Formulas = FxHashMap<Value, Rc<Formula>>;

type Compute = dyn Fn(&Emitter, &[Val]) -> Result<Val>;

pub(crate) struct Formula {
    shape: Vec<Value>,
    operands: Vec<Term>,
    compute: Box<Compute>,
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
            Term::Formula(formula) => formula.operands.iter().flat_map(Term::arrays).collect(),
        }
    }

    fn steps(&self) -> usize {
        if let Term::Formula(formula) = self { 1 + formula.operands.iter().map(Term::steps).sum::<usize>() } else { 0 }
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
        let view = self.ir().produced_by(val.value(), &kern::VIEW);
        let known = view.map(|view| self.ir().operands(view)[1..=array.rank].to_vec());
        Term::Array(val.clone(), known.unwrap_or_else(|| self.shape(val)))
    }

    /// The element at `index` once the term is broadcast to `shape`.
    pub(super) fn element(&self, term: &Term, index: &[Value], shape: &[Value]) -> Result<Val> {
        let along = |(back, &own): (usize, &Value)| match shape.len().checked_sub(back + 1) {
            Some(axis) if shape[axis] == own => index[axis],
            Some(axis) => self.select(self.compare("eq", own, self.i64(1)), self.i64(0), index[axis]),
            None => self.i64(0),
        };
        match term {
            Term::Scalar(val) => Ok(val.clone()),
            Term::Array(array, own) => {
                self.load(array, &own.iter().rev().enumerate().map(along).rev().collect::<Vec<_>>())
            }
            Term::Formula(formula) => {
                let operands = formula.operands.iter().map(|operand| self.element(operand, index, shape));
                self.at_run_time(&(formula.compute)(self, &operands.collect::<Result<Vec<_>>>()?)?)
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
        Ok(self.view(ArrayTy::new(dtype, shape.len(), Layout::C), data, shape, &[]))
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
        // The dtype is known only once the loop is written, so the array is made afterwards, before the branch to it.
        let head = self.ir().current_block();
        let (stand_in, mut made) = (self.bool(true), None);
        let fill = |index: &[Value]| {
            let value = self.at_run_time(&element(index)?)?;
            let inside = self.ir().position();
            let branch = self.ir().last_op(head).expect("the head has its branch");
            self.ir().at(branch);
            let array = made.insert(self.allocate(value.ty().clone(), shape, false)?);
            let is_read = self.op(&kern::IS_READ, [self.data(array)]);
            self.ir().set_position(inside).set_operand(branch, 0, is_read);
            self.store(array, index, &value)
        };
        self.branch(stand_in, || self.for_each_index(shape, fill), || Ok(()))?;
        Ok(made.expect("the loop's body has been written"))
    }

    /// A new array of what `compute` makes of the operands' elements, with broadcasting. It must not read or write memory.
    pub(in crate::builtins) fn map(
        &self,
        operands: &[Val],
        compute: impl Fn(&Emitter, &[Val]) -> Result<Val> + 'static,
    ) -> Result<Val> {
        let operands: Vec<Term> = operands.iter().map(|operand| self.term(operand)).collect();
        let shape = self.common_shape(operands.iter().map(Term::shape))?;
        let formula = Rc::new(Formula { shape, operands, compute: Box::new(compute) });
        let term = Term::Formula(formula.clone());
        let result = self.evaluate(&term)?;
        if let Some(formulas) = self.host.borrow_mut().formulas()
            && result.as_array().is_some()
            && term.steps() < MOST_STEPS
        {
            formulas.insert(result.value(), formula);
        }
        Ok(result)
    }

    /// The same call on each element.
    pub(in crate::builtins) fn map_call(&self, call: &Call) -> Result<Val> {
        let path = call.path().to_owned();
        self.map(call, move |em, operands| em.builtin(&path, operands))
    }
}
