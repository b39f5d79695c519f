//! Products of vectors and matrices, and `numpy.linalg`.

use keelback_dialects::Scalar::{self, Bool, F32, F64};
use keelback_dialects::{Const, Ty};
use keelback_ir::{Result, Value};

use super::{array_type, element_scalar};
use crate::builtins::{Builtins, Call, Emitter, Val, kind, refuse};

pub(super) fn define(builtins: &mut Builtins) {
    builtins.add_each("*(a, b)", "numpy.dot array.dot numpy.matmul", product);
    builtins.add_each("numpy.*(a, b)", "inner vdot", |em, call| {
        let ([a, b], _) = operands(em, call, &[1], "vectors of numbers")?;
        em.builtin("numpy.dot", [if call.name() == "vdot" { em.builtin("numpy.conj", [a])? } else { a }, b])
    });
    builtins.add("numpy.outer(a, b)", |em, call| {
        let ([a, b], ty) = operands(em, call, &[1], "vectors of numbers")?;
        let terms = [em.term(&a), em.term(&b)];
        let [a, b] = &terms;
        em.formula(&[a.shape()[0], b.shape()[0]], &terms, |at| {
            multiply(em, &em.element(a, &at[..1], a.shape())?, &em.element(b, &at[1..], b.shape())?, ty)
        })
    });
    builtins.add_each("*.cross(a, b)", "numpy numpy.linalg", |em, call| {
        let ([a, b], ty) = operands(em, call, &[1], "vectors of three numbers")?;
        let (a, b) = (em.term(&a), em.term(&b));
        for extent in [a.shape()[0], b.shape()[0]] {
            em.common_extent(extent, em.i64(3), false, "the cross product needs vectors of three numbers")?;
        }
        let term = |i, j| {
            multiply(em, &em.element(&a, &[em.i64(i)], a.shape())?, &em.element(&b, &[em.i64(j)], b.shape())?, ty)
        };
        let parts =
            [(1, 2), (2, 0), (0, 1)].into_iter().map(|(i, j)| em.builtin("numpy.subtract", [term(i, j)?, term(j, i)?]));
        em.array_of(&Val::tuple(parts.collect::<Result<Vec<_>>>()?), None)
    });
    builtins.add("numpy.linalg.norm(x, ord=None, axis=None, keepdims=None)", |em, call| {
        let array = em.as_operand(&call[0])?;
        let scalar = element_scalar(&array).filter(|_| array.as_array().is_some());
        let ty = inexact(scalar.ok_or_else(|| call.mismatch("an array of numbers"))?);
        em.along_axes(&array, &call[2], &call[3], &|lane| norm(em, lane, &call[1], ty))
    });
    builtins.add_each("numpy.linalg.*(a)", "det inv", |em, call| {
        let ([matrix], ty) = operands(em, call, &[2], "a square matrix of numbers")?;
        let copy = square_copy(em, &matrix, inexact(ty))?;
        em.library(&format!("linalg.{}", call.name()), [copy])
    });
    builtins.add("numpy.linalg.solve(a, b)", |em, call| {
        let ([matrix, sides], _) = operands(em, call, &[1, 2], "a square matrix, and a vector or a matrix")?;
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
fn operands<const N: usize>(em: &Emitter, call: &Call, ranks: &[usize], wanted: &str) -> Result<([Val; N], Scalar)> {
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
    let ([a, b], ty) = operands(em, call, &[1, 2], "vectors and matrices of numbers")?;
    let (a, b) = (em.term(&a), em.term(&b));
    let (rows, columns) = (&a.shape()[..a.shape().len() - 1], &b.shape()[1..]);
    let inner = em.common_extent(a.shape()[rows.len()], b.shape()[0], false, UNALIGNED)?;
    let sum_type = if ty.is_float() { ty.promote(F32) } else { ty };
    em.tabulate(&[rows, columns].concat(), |at| {
        let (row, column) = at.split_at(rows.len());
        let step = |k: &[Value], sum| {
            let x = em.element(&a, &[row, k].concat(), a.shape())?;
            let y = em.element(&b, &[k, column].concat(), b.shape())?;
            em.builtin("numpy.add", [sum, multiply(em, &x, &y, sum_type)?])
        };
        em.cast(&em.fold_indices((&[inner], &[]), em.zero(&sum_type.into()), &step)?, &ty.into())
    })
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
    if rank != 1 || order.scalar().is_none() {
        return refuse("the norm of a matrix must be Frobenius', and the order of a vector's must be a number");
    }
    em.cast(&em.library("linalg.norm", [array.clone(), order.clone()])?, &real)
}
