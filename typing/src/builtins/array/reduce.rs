//! Reductions, scans and sorting, over a whole array or along its axes.

use keelback_dialects::Scalar::{self, Bool, F64, I64, U64};
use keelback_dialects::{Const, Layout, Ty};
use keelback_ir::{Result, Value};

use super::make::given_dtype;
use super::{array_type, element_scalar, writable};
use crate::builtins::{Builtins, Call, Emitter, Val, kind, refuse};

const METHODS: &str = "sum prod mean var std min max argmin argmax any all";
const FUNCTIONS: &str = "amin amax ptp count_nonzero median nanmedian nansum nanprod nanmean nanvar nanstd nanmin nanmax \
    nanargmin nanargmax";

pub(super) fn define(builtins: &mut Builtins) {
    builtins.add_each("array.*(a, axis=None, *rest, dtype=None, keepdims=None, ddof=None)", METHODS, reduce);
    for names in [METHODS, FUNCTIONS] {
        builtins.add_each("numpy.*(a, axis=None, *rest, dtype=None, keepdims=None, ddof=None)", names, reduce);
    }
    builtins.add("numpy.average(a, axis=None, weights=None)", average);
    let quantiles = "quantile nanquantile percentile nanpercentile";
    builtins.add_each("numpy.*(a, q, axis=None, *rest, keepdims=None)", quantiles, quantile);
    let scans = "array.cumsum array.cumprod numpy.cumsum numpy.cumprod numpy.nancumsum numpy.nancumprod";
    builtins.add_each("*(a, axis=None, dtype=None)", scans, |em, call| {
        let (array, axis) = em.lanes(call, &call[1])?;
        let own = element_scalar(&array).ok_or_else(|| call.mismatch("an array of numbers"))?;
        let out = em.allocate(given_dtype(&call[2])?.unwrap_or(sum_type(own).into()), &em.shape(&array), false)?;
        let how = [call.name().ends_with("prod"), call.name().starts_with("nan")].map(Val::known);
        em.for_each_lane("statistics.accumulate", &[&array, &out], axis, &how).map(|()| out)
    });
    // `None` as an axis flattens, so the default must be told from it.
    builtins.add_each("*(a, axis=-1, kind=None)", "numpy.sort array.sort numpy.argsort array.argsort", sort);
}

/// The type of a sum or a product.
pub(in crate::builtins) fn sum_type(scalar: Scalar) -> Scalar {
    match scalar {
        _ if scalar.is_unsigned() => U64,
        _ if scalar.is_signed() || scalar == Bool => I64,
        _ => scalar,
    }
}

pub(super) fn axes_of(array: &Val, axis: &Val) -> Result<Vec<usize>> {
    let (rank, mut axes) = (array_type(array).rank as i64, vec![]);
    for item in axis.items_or_self() {
        let Some(given) = item.as_int() else {
            return refuse(format!("an axis must be a constant, but this is {}", item.ty()));
        };
        if !(-rank..rank).contains(&given) || axes.contains(&(given.rem_euclid(rank) as usize)) {
            return refuse(format!("axis {given} is repeated, or out of bounds for an array of dimension {rank}"));
        }
        axes.push(given.rem_euclid(rank) as usize);
    }
    axes.sort_unstable();
    Ok(axes)
}

fn reduce(em: &Emitter, call: &Call) -> Result<Val> {
    let [_, axis, rest, dtype, keepdims, ddof] = &call[..] else { unreachable!("it has six parameters") };
    let name = if let "amin" | "amax" = call.name() { &call.name()[1..] } else { call.name() };
    let is_spread = name.ends_with("var") || name.ends_with("std");
    let is_sum = is_spread || ["sum", "prod", "mean"].contains(&name.trim_start_matches("nan"));
    if !rest.members().is_empty() || !ddof.is_none() && !is_spread || !dtype.is_none() && !is_sum {
        return refuse(format!(
            "{} takes an axis, and then only those of dtype=, keepdims= and ddof= that it has",
            call.path()
        ));
    }
    let mut array = em.array_in(call)?;
    let dtype = given_dtype(dtype)?;
    if let Some(dtype) = dtype.clone() {
        array = em.map(&[array], move |em, operands| em.cast(&operands[0], &dtype))?;
    }
    em.along_axes(&array, axis, keepdims, &|lane| {
        let result = reduce_all(em, name, lane, ddof)?;
        dtype.as_ref().map_or(Ok(result.clone()), |dtype| em.cast(&result, dtype))
    })
}

fn reduce_all(em: &Emitter, name: &str, array: &Val, ddof: &Val) -> Result<Val> {
    let (elements, scalar) = (Val::object(kind::FLAT, [array.clone()]), array_type(array).dtype.as_scalar());
    if let Some(fused) = scalar.map(|scalar| reduce_formula(em, name, array, scalar)).transpose()?.flatten() {
        return Ok(fused);
    }
    let statistic = |operands: &[Val]| em.library(&format!("statistics.{name}"), operands);
    let mean_type = |scalar| if sum_type(scalar).is_integer() { F64 } else { scalar };
    let (function, start, ty) = match (name.trim_start_matches("nan"), scalar) {
        ("any" | "all", _) => return em.library(&format!("reductions.{name}_true"), [elements]),
        ("min" | "max" | "argmin" | "argmax", _) if name.starts_with("nan") => return statistic(&[elements]),
        ("min" | "max" | "argmin" | "argmax", _) => return em.library(&format!("reductions.array_{name}"), [elements]),
        ("count_nonzero", _) => return statistic(&[elements]),
        ("ptp", _) => {
            return em
                .builtin("numpy.subtract", [reduce_all(em, "max", array, ddof)?, reduce_all(em, "min", array, ddof)?]);
        }
        ("median", Some(scalar)) => return em.cast(&statistic(&[em.flattened(array)?])?, &mean_type(scalar).into()),
        ("sum", Some(scalar)) => ("total", 0, sum_type(scalar)),
        ("prod", Some(scalar)) => ("product", 1, sum_type(scalar)),
        (_, Some(scalar)) => (name, 0, mean_type(scalar)),
        _ => return refuse(format!("'{name}' needs an array of numbers, but this is {}", array.ty())),
    };
    let (start, is_spread) = (em.cast(&Val::int(start), &ty.into())?, name.ends_with("var") || name.ends_with("std"));
    let result = match name.starts_with("nan") {
        _ if is_spread && !ddof.is_none() => statistic(&[elements, start, ddof.clone()])?,
        true => statistic(&[elements, start])?,
        false => em.library(&format!("reductions.{function}"), [elements, start])?,
    };
    em.cast(&result, &if is_spread { ty.real() } else { ty }.into())
}

/// Reduces an expression without storing it, if the array is one and the reduction takes one pass.
fn reduce_formula(em: &Emitter, name: &str, array: &Val, scalar: Scalar) -> Result<Option<Val>> {
    let term = em.term(array);
    let (ufunc, start, ty) = match name {
        _ if !term.is_formula() => return Ok(None),
        "sum" => ("add", 0, sum_type(scalar)),
        "mean" => ("add", 0, if sum_type(scalar).is_integer() { F64 } else { scalar }),
        "prod" => ("multiply", 1, sum_type(scalar)),
        "count_nonzero" => ("add", 0, I64),
        "any" => ("logical_or", 0, Bool),
        "all" => ("logical_and", 1, Bool),
        "min" => ("minimum", 0, scalar),
        "max" => ("maximum", 0, scalar),
        _ => return Ok(None),
    };
    let (shape, ty) = (term.shape(), Ty::from(ty));
    let (size, mut start) = (em.product(shape), em.cast(&Val::int(start), &ty)?);
    if let "min" | "max" = name {
        em.raise_if(
            em.compare_zero("eq", size),
            "ValueError",
            "zero-size array to reduction operation which has no identity",
        );
        start = em.element(&term, &vec![em.i64(0); shape.len()], shape)?;
    }
    let step = |at: &[Value], so_far| {
        let element = em.element(&term, at, shape)?;
        let element = if name == "count_nonzero" { Val::bool(em.truth(&element)?) } else { element };
        em.builtin(&format!("numpy.{ufunc}"), [so_far, em.cast(&element, &ty)?])
    };
    let result = em.fold_indices((shape, &[]), start, &step)?;
    let result = if name == "mean" { em.builtin("operator.truediv", [result, Val::i64(size)])? } else { result };
    em.cast(&result, &ty).map(Some)
}

fn average(em: &Emitter, call: &Call) -> Result<Val> {
    let (array, weights) = (em.array_in(call)?, em.as_operand(&call[2])?);
    if weights.is_none() {
        return em.builtin("numpy.mean", [array, call[1].clone()]);
    }
    let scalars = element_scalar(&array).zip(element_scalar(&weights)).filter(|_| weights.as_array().is_some());
    let (own, theirs) = scalars.ok_or_else(|| call.mismatch("arrays of numbers"))?;
    let ty = own.promote(theirs).promote(if own.real().is_float() { own } else { F64 });
    let mean = |lane: &Val, weights: &Val| {
        if array_type(lane).rank != array_type(weights).rank {
            return refuse("the weights must have the shape of the array, or of the axes that are averaged");
        }
        em.cast(&em.library("statistics.average", [lane.clone(), weights.clone(), em.zero(&ty.into())])?, &ty.into())
    };
    if call[1].is_none() || array_type(&weights).rank != array_type(&array).rank {
        return em.along_axes(&array, &call[1], &Val::none(), &|lane| mean(lane, &weights));
    }
    for (a, b) in em.shape(&array).into_iter().zip(em.shape(&weights)) {
        em.common_extent(a, b, false, "the weights must have the shape of the array")?;
    }
    let axes = axes_of(&array, &call[1])?;
    em.tabulate(&em.other_extents(&array, &axes), |at| mean(&em.lane(&array, &axes, at), &em.lane(&weights, &axes, at)))
}

fn quantile(em: &Emitter, call: &Call) -> Result<Val> {
    let array = em.array_in(call)?;
    let scalar = element_scalar(&array).filter(|it| it.is_integer() || it.is_float());
    let scalar = scalar.filter(|_| call[1].scalar().is_some_and(|it| !it.is_complex()) && call[3].members().is_empty());
    let scalar = scalar.ok_or_else(|| call.mismatch("an array of real numbers, one number and an axis"))?;
    let whole = Val::int(if call.name().ends_with("percentile") { 100 } else { 1 });
    let share = em.builtin("operator.truediv", [em.cast(&call[1], &Ty::F64)?, whole])?;
    em.along_axes(&array, &call[2], &call[4], &|lane| {
        let operands = [em.flattened(lane)?, share.clone(), Val::known(call.name().starts_with("nan"))];
        em.cast(&em.library("statistics.quantile", operands)?, &if scalar.is_float() { scalar } else { F64 }.into())
    })
}

fn sort(em: &Emitter, call: &Call) -> Result<Val> {
    let (array, axis) = em.lanes(call, &call[1])?;
    if call.name() == "argsort" {
        let order = em.allocate(Ty::I64, &em.shape(&array), false)?;
        return em.for_each_lane("statistics.argsort", &[&array, &order], axis, &[]).map(|()| order);
    }
    if call.path() == "numpy.sort" {
        let copy = em.array_of(&array, None)?;
        return em.for_each_lane("statistics.sort", &[&copy], axis, &[]).map(|()| copy);
    }
    writable(&call[0])?;
    if call[1].is_none() {
        return refuse("an array is sorted in place along one axis, not None");
    }
    em.for_each_lane("statistics.sort", &[&array], axis, &[]).map(|()| Val::none())
}

impl Emitter<'_, '_> {
    /// The first argument, as an array.
    pub(super) fn array_in(&self, call: &Call) -> Result<Val> {
        Some(self.as_operand(&call[0])?).filter(|it| it.as_array().is_some()).ok_or_else(|| call.mismatch("an array"))
    }

    fn other_extents(&self, array: &Val, axes: &[usize]) -> Vec<Value> {
        (0..array_type(array).rank).filter(|axis| !axes.contains(axis)).map(|axis| self.extent(array, axis)).collect()
    }

    /// The view along `axes` that has these indices along the others.
    pub(super) fn lane(&self, array: &Val, axes: &[usize], others: &[Value]) -> Val {
        let (ty, mut others) = (array_type(array), others.iter().copied());
        let start = |axis| if axes.contains(&axis) { None } else { others.next() }.unwrap_or_else(|| self.i64(0));
        let first: Vec<Value> = (0..ty.rank).map(start).collect();
        let along = |all: Vec<Value>| Vec::from_iter(axes.iter().map(|&axis| all[axis]));
        let lane = ty.view(ty.dtype.clone(), axes.len(), Layout::A);
        self.view(lane, self.address(array, &first, []), &along(self.shape(array)), &along(self.strides(array)))
    }

    /// The first argument and the one axis to work along. If that is `None`, the array is flattened.
    pub(super) fn lanes(&self, call: &Call, axis: &Val) -> Result<(Val, usize)> {
        let array = self.array_in(call)?;
        if axis.is_none() {
            return Ok((if array_type(&array).rank == 1 { array } else { self.flattened(&array)? }, 0));
        }
        match axes_of(&array, axis)?[..] {
            [axis] => Ok((array, axis)),
            _ => Err(call.mismatch("an array and one axis")),
        }
    }

    /// Calls a function of the library on each set of lanes of arrays that have one shape.
    fn for_each_lane(&self, function: &str, arrays: &[&Val], axis: usize, rest: &[Val]) -> Result<()> {
        self.for_each_index(&self.other_extents(arrays[0], &[axis]), |at| {
            let lanes = arrays.iter().map(|array| self.lane(array, &[axis], at));
            self.library(function, Vec::from_iter(lanes.chain(rest.iter().cloned()))).map(drop)
        })
    }

    /// What `reduce` makes of each view along the axes, which are all if `axis` is `None`.
    pub(super) fn along_axes(
        &self,
        array: &Val,
        axis: &Val,
        keepdims: &Val,
        reduce: &dyn Fn(&Val) -> Result<Val>,
    ) -> Result<Val> {
        let rank = array_type(array).rank;
        let axes = if axis.is_none() { (0..rank).collect() } else { axes_of(array, axis)? };
        let Some(keeps) = keepdims.as_const().and_then(Const::truth) else {
            return refuse("keepdims must be a constant");
        };
        if axes.len() == rank && !keeps {
            return reduce(array);
        }
        let mut shape = self.other_extents(array, &axes);
        axes.iter().filter(|_| keeps).for_each(|&axis| shape.insert(axis, self.i64(1)));
        self.tabulate(&shape, |at| {
            let others = at.iter().enumerate().filter(|(axis, _)| !keeps || !axes.contains(axis));
            reduce(&self.lane(array, &axes, &Vec::from_iter(others.map(|(_, &index)| index))))
        })
    }
}
