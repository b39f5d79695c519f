//! NumPy's ways to make an array.

use keelback_dialects::Scalar::{self, F64};
use keelback_dialects::{Const, Layout, Ty};
use keelback_ir::{Diagnostic, Result, Value};

use super::array_type;
use crate::builtins::{Builtins, Call, Emitter, Val, attributes, refuse, types};

const RAGGED: &str = "the items of an array must all have one shape";

pub(super) fn define(builtins: &mut Builtins) {
    builtins.add_each("numpy.*(shape, dtype=None, order=None)", "empty zeros ones", |em, call| {
        require_c_order(&call[2])?;
        filled(em, call, &em.extents(&call[0])?, dtype_or(&call[1], Ty::F64)?)
    });
    builtins.add("numpy.full(shape, fill_value, dtype=None, order=None)", |em, call| {
        require_c_order(&call[3])?;
        let value = em.as_operand(&call[1])?;
        let own = value.as_array().map_or_else(|| types::general(value.ty()), |array| array.dtype.clone());
        filled(em, call, &em.extents(&call[0])?, dtype_or(&call[2], own)?)
    });
    builtins.add_each("numpy.*_like(a, dtype=None, *rest, shape=None)", "empty zeros ones", like);
    builtins.add("numpy.full_like(a, fill_value, dtype=None, *rest, shape=None)", like);
    builtins.add("numpy.array(object, dtype=None, *rest, copy=1, order=None)", |em, call| {
        require_c_order(&call[4])?;
        converted(em, call, given_dtype(&call[1])?)
    });
    builtins.add_each("numpy.*(a, dtype=None)", "asarray ascontiguousarray", |em, call| {
        let dtype = given_dtype(&call[1])?;
        let will_do = call[0].as_array().is_some_and(|array| {
            dtype.as_ref().is_none_or(|it| *it == array.dtype)
                && (call.name() == "asarray" || array.layout == Layout::C)
        });
        if will_do { Ok(call[0].clone()) } else { em.array_of(&call[0], dtype) }
    });
    builtins.add_each("*.copy(a, order=None)", "numpy array", |em, call| {
        require_c_order(&call[1]).and_then(|()| em.array_of(&call[0], None))
    });
    builtins.add_each("*.astype(a, dtype, *rest, copy=1)", "numpy array", |em, call| {
        converted(em, call, Some(attributes::dtype(&call[1])?))
    });
    builtins.add("array.flatten(self)", |em, call| em.flattened(&call[0]));
    builtins.add("numpy.arange(start, stop=None, step=None, dtype=None)", arange);
    builtins.add("numpy.linspace(start, stop, num=None, endpoint=None, *rest, dtype=None)", linspace);
    builtins.add("numpy.eye(N, M=None, k=None, dtype=None)", |em, call| {
        let shape = em.extents(&Val::tuple([call[0].clone(), or(&call[1], call[0].clone())]))?;
        let (offset, dtype) = (em.index(&or(&call[2], Val::int(0)))?, dtype_or(&call[3], Ty::F64)?);
        em.formula(&shape, &[], |at| em.cast(&Val::bool(em.compare("eq", em.add(at[0], offset), at[1])), &dtype))
    });
    builtins.add("numpy.identity(n, dtype=None)", |em, call| {
        em.builtin("numpy.eye", [call[0].clone(), Val::none(), Val::none(), call[1].clone()])
    });
    builtins.add("numpy.diag(v)", |em, call| match call[0].as_array().map(|array| array.rank) {
        Some(1 | 2) => em.library("making.diag", &call[..]),
        _ => Err(call.mismatch("a vector or a matrix")),
    });
}

pub(super) fn given_dtype(dtype: &Val) -> Result<Option<Ty>> {
    (!dtype.is_none()).then(|| attributes::dtype(dtype)).transpose()
}

fn dtype_or(dtype: &Val, default: Ty) -> Result<Ty> {
    Ok(given_dtype(dtype)?.unwrap_or(default))
}

fn or(given: &Val, default: Val) -> Val {
    if given.is_none() { default } else { given.clone() }
}

fn like(em: &Emitter, call: &Call) -> Result<Val> {
    let model = em.as_operand(&call[0])?;
    let own = model.as_array().ok_or_else(|| call.mismatch("an array"))?.dtype.clone();
    let [.., dtype, rest, shape] = &call[..] else { unreachable!("it has these parameters") };
    if !rest.members().is_empty() {
        return Err(call.mismatch("its shape by keyword"));
    }
    let shape = if shape.is_none() { em.term(&model).shape().to_vec() } else { em.extents(shape)? };
    filled(em, call, &shape, dtype_or(dtype, own)?)
}

fn require_c_order(order: &Val) -> Result<()> {
    if order.is_none() || order.as_str() == Some("C") { Ok(()) } else { refuse("a new array is always in order 'C'") }
}

/// For the parameters `a, dtype, *rest, copy`.
fn converted(em: &Emitter, call: &Call, dtype: Option<Ty>) -> Result<Val> {
    match call[3].as_const().and_then(Const::truth).filter(|_| call[2].members().is_empty()) {
        Some(true) => em.array_of(&call[0], dtype),
        Some(false) => em.builtin("numpy.asarray", &call[..2]),
        None => Err(call.mismatch("an array, a dtype, and a constant as copy=")),
    }
}

fn filled(em: &Emitter, call: &Call, shape: &[Value], dtype: Ty) -> Result<Val> {
    let array = em.allocate(dtype.clone(), shape, !call.name().ends_with("_like") && !em.is_in_library())?;
    match call.name().trim_end_matches("_like") {
        "zeros" if matches!(dtype, Ty::Record(_) | Ty::Chars { .. }) => {
            em.assign(
                &em.builtin("array.view", [array.clone(), Val::literal(Const::of_type(Scalar::U8))])?,
                &Val::int(0),
            )?;
        }
        "zeros" => em.assign(&array, &em.zero(&dtype))?,
        "ones" => em.assign(&array, &Val::int(1))?,
        "full" => em.assign(&array, &call[1])?,
        _ => {}
    }
    Ok(array)
}

fn arange(em: &Emitter, call: &Call) -> Result<Val> {
    let (start, stop) =
        if call[1].is_none() { (Val::int(0), call[0].clone()) } else { (call[0].clone(), call[1].clone()) };
    let bounds = [start, stop, or(&call[2], Val::int(1))];
    let scalars: Option<Vec<Scalar>> =
        bounds.iter().map(|bound| bound.scalar().filter(|it| !it.is_complex())).collect();
    let is_whole = scalars.ok_or_else(|| call.mismatch("real numbers"))?.iter().all(|it| !it.is_float());
    let own = if is_whole { Ty::I64 } else { Ty::F64 };
    let bounds = bounds.iter().map(|bound| em.cast(bound, &own)).collect::<Result<Vec<_>>>()?;
    em.raise_if(em.not(em.truth(&bounds[2])?), "ZeroDivisionError", "division by zero");
    let count = em.library(if is_whole { "making.whole_steps" } else { "making.steps" }, &bounds[..])?;
    let dtype = dtype_or(&call[3], own)?;
    // As in NumPy, the first two elements are converted, and give the step.
    let first = em.cast(&bounds[0], &dtype)?;
    let second = em.cast(&em.builtin("operator.add", [bounds[0].clone(), bounds[2].clone()])?, &dtype)?;
    let step = em.builtin("operator.sub", [second, first.clone()])?;
    em.formula(&[em.index(&count)?], &[], |at| {
        let offset = em.builtin("operator.mul", [Val::i64(at[0]), step.clone()])?;
        em.cast(&em.builtin("operator.add", [first.clone(), offset])?, &dtype)
    })
}

fn linspace(em: &Emitter, call: &Call) -> Result<Val> {
    let ends = super::result_type(&call[..2])?.filter(|_| call[..2].iter().all(|end| end.scalar().is_some()));
    let ends = ends.filter(|_| call[4].members().is_empty()).ok_or_else(|| call.mismatch("two numbers and a count"))?;
    let own = Ty::from(if ends.real().is_float() { ends } else { F64 });
    let (count, dtype) = (or(&call[2], Val::int(50)), dtype_or(&call[5], own.clone())?);
    let given = [em.cast(&call[0], &own)?, em.cast(&call[1], &own)?, count.clone(), or(&call[3], Val::known(true))];
    em.tabulate(&em.extents(&count)?, |at| {
        let value = em.library("making.spaced", [&given[..], &[Val::i64(at[0])]].concat())?;
        let is_whole = dtype.as_scalar().is_some_and(Scalar::is_integer);
        em.cast(&if is_whole { em.builtin("math.floor", [value])? } else { value }, &dtype)
    })
}

/// What lies within nested tuples, each with its positions in them, and the lengths of the tuples around it.
fn leaves(val: &Val, positions: &[i64], lengths: &[i64], found: &mut Vec<(Val, Vec<i64>, Vec<i64>)>) {
    let Some(items) = val.ty().items() else { return found.push((val.clone(), positions.into(), lengths.into())) };
    for (at, item) in (0..).zip(val.members()) {
        leaves(&item, &[positions, &[at]].concat(), &[lengths, &[items.len() as i64]].concat(), found);
    }
}

impl Emitter<'_, '_> {
    /// `np.array(source, dtype)`
    pub(in crate::builtins) fn array_of(&self, source: &Val, dtype: Option<Ty>) -> Result<Val> {
        let mut found = vec![];
        leaves(source, &[], &[], &mut found);
        if found.is_empty() && source.members().is_empty() {
            return self.allocate(dtype.unwrap_or(Ty::F64), &[self.i64(0)], false);
        }
        let (mut items, mut common) = (vec![], None::<(Ty, Vec<Value>)>);
        for (leaf, positions, lengths) in found {
            let leaf = self.at_run_time(&self.present(&leaf))?;
            let (term, own) = (self.term(&leaf), leaf.as_array().map_or(leaf.ty(), |array| &array.dtype));
            let shape =
                [Vec::from_iter(lengths.iter().map(|&length| self.i64(length))), term.shape().to_vec()].concat();
            common = Some(match common {
                None => (own.clone(), shape),
                Some((_, so_far)) if so_far.len() != shape.len() => return refuse(RAGGED),
                Some((ty, so_far)) => {
                    let clash = || Diagnostic::plain(format!("an array cannot hold both {ty} and {own}"));
                    let extents = so_far.into_iter().zip(shape).map(|(a, b)| self.common_extent(a, b, false, RAGGED));
                    (types::join(&ty, own).ok_or_else(clash)?, extents.collect::<Result<_>>()?)
                }
            });
            items.push((term, positions));
        }
        let Some((own, shape)) = common.filter(|_| !has_empty_tuple(source.ty())) else { return refuse(RAGGED) };
        let array = self.allocate(dtype.unwrap_or(own), &shape, false)?;
        for (term, positions) in items {
            let (outer, inner) = (Vec::from_iter(positions.iter().map(|&at| self.i64(at))), &shape[positions.len()..]);
            let own = term.shape();
            self.for_each_index(inner, |at| {
                self.store(&array, &[&outer, at].concat(), &self.element(&term, at, own)?)
            })?;
        }
        Ok(array)
    }

    /// A copy with one axis.
    pub(super) fn flattened(&self, array: &Val) -> Result<Val> {
        let (copy, ty) = (self.array_of(array, None)?, array_type(array));
        let flat = array_type(&copy).view(ty.dtype.clone(), 1, Layout::C);
        Ok(self.view(flat, self.data(&copy), &[self.product(&self.shape(&copy))], &[]))
    }
}

fn has_empty_tuple(ty: &Ty) -> bool {
    ty.items().is_some_and(|items| items.is_empty() || items.iter().any(has_empty_tuple))
}
