//! Products of vectors and matrices, and `numpy.linalg`.

use std::ops::RangeInclusive;

use keelback_dialects::Scalar::{self, Bool, F32, F64};
use keelback_dialects::{ArrayTy, Const, Ty};
use keelback_ir::{Result, Value};

use super::{array_type, element_scalar};
use crate::builtins::{Builtins, Call, Emitter, Val, kind, refuse};

pub(super) fn define(builtins: &mut Builtins) {
    builtins.add_each("*(a, b)", "numpy.dot array.dot numpy.matmul", product);
    builtins.add_each("numpy.*(a, b)", "inner vdot", |em, call| {
        let ([a, b], _) = operands(em, call, 1..=1, "vectors of numbers")?;
        em.builtin("numpy.dot", [if call.name() == "vdot" { em.builtin("numpy.conj", [a])? } else { a }, b])
    });
    builtins.add("numpy.outer(a, b)", |em, call| {
        let ([a, b], ty) = operands(em, call, 1..=ArrayTy::MAX_RANK, "arrays of numbers")?;
        let flat = |array: Val| if array_type(&array).rank == 1 { Ok(array) } else { em.flattened(&array) };
        let terms = [em.term(&flat(a)?), em.term(&flat(b)?)];
        let [a, b] = &terms;
        em.formula(&[a.shape()[0], b.shape()[0]], &terms, |at| {
            multiply(em, &em.element(a, &at[..1], a.shape())?, &em.element(b, &at[1..], b.shape())?, ty)
        })
    });
    builtins.add_each("*.cross(a, b)", "numpy numpy.linalg", cross);
    builtins.add("numpy.linalg.norm(x, ord=None, axis=None, keepdims=None)", |em, call| {
        let array = em.as_operand(&call[0])?;
        let scalar = element_scalar(&array).filter(|_| array.as_array().is_some());
        let ty = inexact(scalar.ok_or_else(|| call.mismatch("an array of numbers"))?);
        em.along_axes(&array, &call[2], &call[3], &|lane| norm(em, lane, &call[1], ty))
    });
    builtins.add_each("numpy.linalg.*(a)", "det inv", |em, call| {
        let ([matrix], ty) = operands(em, call, 2..=2, "a square matrix of numbers")?;
        let copy = square_copy(em, &matrix, inexact(ty))?;
        let result = em.library(&format!("linalg.{}", call.name()), [copy])?;
        // As an expression, the last step can be fused with the sum that takes it.
        if call.name() == "inv" { em.builtin("numpy.multiply", result.members()) } else { Ok(result) }
    });
    builtins.add("numpy.linalg.solve(a, b)", |em, call| {
        let ([matrix, sides], _) = operands(em, call, 1..=2, "a square matrix, and a vector or a matrix")?;
        let ty = [&matrix, &sides].into_iter().filter_map(element_scalar).map(inexact).fold(F32, Scalar::promote);
        let (matrix, sides) = (square_copy(em, &matrix, ty)?, em.array_of(&sides, Some(ty.into()))?);
        em.common_extent(em.term(&matrix).shape()[0], em.term(&sides).shape()[0], false, UNALIGNED)?;
        let whole = Val::object(kind::SLICE, [Val::none(), Val::none(), Val::none()]);
        let columns = match array_type(&sides).rank {
            1 => em.view_at(&sides, &Val::tuple([whole, Val::none()]))?,
            _ => sides.clone(),
        };
        em.library("linalg.solve_in_place", [matrix, columns]).map(|_| sides)
    });
}

const UNALIGNED: &str = "the shapes are not aligned";

fn inexact(scalar: Scalar) -> Scalar {
    if scalar.real().is_float() { scalar } else { F64 }
}

/// The arguments as arrays of numbers that have one of the `ranks`, and the type that holds the numbers of all.
fn operands<const N: usize>(
    em: &Emitter,
    call: &Call,
    ranks: RangeInclusive<usize>,
    wanted: &str,
) -> Result<([Val; N], Scalar)> {
    let arrays = call.iter().map(|operand| em.as_operand(operand)).collect::<Result<Vec<_>>>()?;
    let scalar = |array: &Val| array.as_array().filter(|it| ranks.contains(&it.rank))?.dtype.as_scalar();
    let common = arrays.iter().try_fold(Bool, |common, array| Some(common.promote(scalar(array)?)));
    arrays.try_into().ok().zip(common).ok_or_else(|| call.mismatch(wanted))
}

fn multiply(em: &Emitter, a: &Val, b: &Val, ty: Scalar) -> Result<Val> {
    em.builtin("numpy.multiply", [em.cast(a, &ty.into())?, em.cast(b, &ty.into())?])
}

fn square_copy(em: &Emitter, matrix: &Val, ty: Scalar) -> Result<Val> {
    let term = em.term(matrix);
    let &[rows, columns] = term.shape() else {
        return refuse(format!("expected a matrix, but this is {}", matrix.ty()));
    };
    em.raise_if(em.compare("ne", rows, columns), "LinAlgError", "the matrix must be square");
    let size = if em.ir().constant(columns).is_some() { columns } else { rows };
    em.tabulate(&[size, size], |at| em.cast(&em.element(&term, at, term.shape())?, &ty.promote(F32).into()))
}

fn product(em: &Emitter, call: &Call) -> Result<Val> {
    if call.name() == "dot" && call.iter().any(|operand| operand.scalar().is_some()) {
        return em.builtin("numpy.multiply", &call[..]);
    }
    let most = if call.name() == "dot" { 2 } else { ArrayTy::MAX_RANK };
    let ([a, b], ty) = operands(em, call, 1..=most, "vectors and matrices of numbers")?;
    let (a, b) = (em.term(&a), em.term(&b));
    // The axes before the last two hold a stack of matrices, and broadcast.
    let [(a_stack, a_own), (b_stack, b_own)] =
        [&a, &b].map(|it| it.shape().split_at(it.shape().len().saturating_sub(2)));
    let (stack, rows, columns) = (em.common_shape([a_stack, b_stack])?, &a_own[..a_own.len() - 1], &b_own[1..]);
    let inner = em.common_extent(a_own[rows.len()], b_own[0], false, UNALIGNED)?;
    let sum_type = if ty.is_float() { ty.promote(F32) } else { ty };
    em.tabulate(&[&stack, rows, columns].concat(), |at| {
        let (matrix, (row, column)) = (&at[..stack.len()], at[stack.len()..].split_at(rows.len()));
        let step = |k: &[Value], sum| {
            let x = em.element(&a, &[matrix, row, k].concat(), &[&stack, a_own].concat())?;
            let y = em.element(&b, &[matrix, k, column].concat(), &[&stack, b_own].concat())?;
            em.builtin("numpy.add", [sum, multiply(em, &x, &y, sum_type)?])
        };
        em.cast(&em.fold_indices((&[inner], &[]), em.zero(&sum_type.into()), &step)?, &ty.into())
    })
}

/// Along the last axis; the others broadcast.
fn cross(em: &Emitter, call: &Call) -> Result<Val> {
    let ([a, b], ty) = operands(em, call, 1..=ArrayTy::MAX_RANK, "vectors of three numbers")?;
    let (terms, three) = ([em.term(&a), em.term(&b)], em.i64(3));
    let [a, b] = terms.each_ref().map(|term| term.shape().split_at(term.shape().len() - 1));
    for extent in [a.1[0], b.1[0]] {
        em.common_extent(extent, three, false, "the cross product needs vectors of three numbers")?;
    }
    let stack = em.common_shape([a.0, b.0])?;
    let made = em.allocate(ty.into(), &[&stack[..], &[three]].concat(), false)?;
    em.for_each_index(&stack, |at| {
        let place = |position| [at, &[em.i64(position)]].concat();
        let [first, second] = [(&terms[0], a.1), (&terms[1], b.1)].map(|(term, last)| {
            (0..3)
                .map(|position| em.element(term, &place(position), &[&stack, last].concat()))
                .collect::<Result<Vec<_>>>()
        });
        let (first, second) = (first?, second?);
        (0..).zip([(1, 2), (2, 0), (0, 1)]).try_for_each(|(position, (i, j))| {
            let products = [multiply(em, &first[i], &second[j], ty)?, multiply(em, &first[j], &second[i], ty)?];
            em.store(&made, &place(position), &em.builtin("numpy.subtract", products)?)
        })
    })?;
    Ok(made)
}

fn norm(em: &Emitter, array: &Val, order: &Val, ty: Scalar) -> Result<Val> {
    let (rank, real) = (array_type(array).rank, Ty::from(ty.real()));
    let is_two = order.as_int() == Some(2) || order.as_const() == Some(&Const::float(2.0));
    if order.is_none() || rank == 1 && is_two || rank == 2 && order.as_str() == Some("fro") {
        let term = em.term(array);
        let step = |at: &[Value], sum: Val| {
            let element = em.cast(&em.element(&term, at, term.shape())?, &ty.into())?;
            Ok(Val::new(
                real.clone(),
                [element.parts().iter().fold(sum.value(), |sum, &it| em.add(sum, em.mul(it, it)))],
            ))
        };
        return em.builtin("numpy.sqrt", [em.fold_indices((term.shape(), &[]), em.zero(&real), &step)?]);
    }
    let number = match order.as_const() {
        Some(&Const::Float(bits)) => Some(f64::from_bits(bits)),
        _ => order.as_int().map(|it| it as f64),
    };
    if let Some(number) = number.filter(|it| rank == 2 && (it.abs() == 1.0 || it.is_infinite())) {
        let sizes =
            em.map(std::slice::from_ref(array), |em, it| em.builtin("builtins.abs", [em.cast(&it[0], &ty.into())?]))?;
        let sums = em.builtin("numpy.sum", [sizes, Val::int(number.is_infinite().into())])?;
        return em.builtin(if number > 0.0 { "numpy.max" } else { "numpy.min" }, [sums]);
    }
    if rank != 1 || order.scalar().is_none() {
        return refuse("the order of a vector's norm must be a number, and a matrix's 'fro', 1, -1, inf or -inf");
    }
    em.cast(&em.library("linalg.norm", [array.clone(), order.clone()])?, &real)
}
