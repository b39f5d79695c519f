//! The attributes and methods of arrays.

use std::sync::Arc;

use keelback_dialects::Scalar::U64;
use keelback_dialects::{Const, Layout, Ty, kern};
use keelback_ir::{Result, Value};

use super::array_type;
use crate::builtins::{Builtins, Call, Emitter, Val, attributes, kind, refuse, types};

pub(in crate::builtins) fn define(builtins: &mut Builtins) {
    fn integers(values: Vec<Value>) -> Result<Val> {
        Ok(Val::tuple(values.into_iter().map(Val::i64)))
    }
    builtins.add("array.shape", |em, call| integers(em.shape(&call[0])));
    builtins.add("array.strides", |em, call| integers(em.strides(&call[0])));
    builtins.add("array.size", |em, call| Ok(Val::i64(em.product(&em.shape(&call[0])))));
    builtins.add("array.ndim", |_, call| Ok(Val::int(array_type(&call[0]).rank as i64)));
    builtins.add("array.dtype", |_, call| Ok(Val::literal(Const::of_type(array_type(&call[0]).dtype.clone()))));
    builtins.add("array.itemsize", |em, call| Ok(Val::i64(item_size(em, &call[0]))));
    builtins
        .add("array.nbytes", |em, call| Ok(Val::i64(em.mul(em.product(&em.shape(&call[0])), item_size(em, &call[0])))));
    builtins.add("array.T", |em, call| transpose(em, &call[0], &[]).inspect(|it| em.note_transpose(&call[0], it)));
    builtins.add("array.transpose(self, *axes)", |em, call| transpose(em, &call[0], &spread(&call[1])));
    builtins.add("array.reshape(self, *shape)", |em, call| reshape(em, &call[0], &spread(&call[1])));
    builtins.add("array.ravel(self)", |em, call| match array_type(&call[0]).rank {
        1 => Ok(call[0].clone()),
        _ => reshape(em, &call[0], &[Val::int(-1)]),
    });
    builtins.add("array.view(self, dtype=None)", reinterpret);
    builtins.add_each("array.*", "real imag", complex_part);
    builtins.add("array.fill(self, value)", |em, call| em.assign(&call[0], &call[1]).map(|()| Val::none()));
    builtins.add("array.item(self)", |em, call| {
        let several = em.compare("ne", em.product(&em.shape(&call[0])), em.i64(1));
        em.raise_if(several, "ValueError", "can only convert an array of size 1 to a Python scalar");
        em.flat_element(&call[0], em.i64(0))
    });

    builtins.add("array.flat", |_, call| Ok(Val::object(kind::FLAT, call.to_vec())));
    builtins.add("array.ctypes", |_, call| Ok(Val::object(kind::CTYPES, call.to_vec())));
    builtins.add("array.flags", |_, call| Ok(Val::object(kind::FLAGS, call.to_vec())));
    builtins.add("ctypes.data", |em, call| Ok(Val::new(U64, [em.address_of(&call[0].members()[0])])));
    builtins.add_each("flags.*", "contiguous c_contiguous f_contiguous", |em, call| {
        Ok(Val::bool(is_dense(
            em,
            &call[0].members()[0],
            if call.name() == "f_contiguous" { Layout::F } else { Layout::C },
        )))
    });
    builtins.add("cffi.from_buffer(array)", |em, call| match call[0].as_array() {
        Some(ty) if ty.layout != Layout::A => {
            Ok(Val::new(Ty::Pointer(Arc::new(ty.dtype.clone())), [em.data(&call[0])]))
        }
        _ => Err(call.mismatch("a contiguous array")),
    });

    builtins.add_each("numpy.*(a)", "shape size ndim", |em, call| em.attribute(&call[0], call.name()));
    builtins.add_each("numpy.*(a, *rest)", "transpose reshape ravel", |em, call| {
        em.call(&em.attribute(&call[0], call.name())?, call[1].members(), vec![])
    });
}

fn item_size(em: &Emitter, array: &Val) -> Value {
    em.i64(array_type(array).item_size() as i64)
}

/// Arguments that may be given one by one or as one tuple.
fn spread(arguments: &Val) -> Vec<Val> {
    arguments.members().iter().flat_map(Val::items_or_self).collect()
}

/// Whether the elements lie one after another in that order.
fn is_dense(em: &Emitter, array: &Val, order: Layout) -> Value {
    if array_type(array).layout == order {
        return em.bool(true);
    }
    let shape = em.shape(array);
    let mut axes: Vec<_> = shape.iter().copied().zip(em.strides(array)).collect();
    if order == Layout::C {
        axes.reverse();
    }
    let (mut expected, mut fits) = (item_size(em, array), vec![]);
    for (extent, stride) in axes {
        fits.push(em.any([em.compare("eq", extent, em.i64(1)), em.compare("eq", stride, expected)]));
        expected = em.mul(expected, extent);
    }
    em.any([em.all(fits), em.compare_zero("eq", em.product(&shape))])
}

fn transpose(em: &Emitter, array: &Val, axes: &[Val]) -> Result<Val> {
    let (ty, rank) = (array_type(array), array_type(array).rank as i64);
    let reversed: Vec<i64> = (0..rank).rev().collect();
    let given: Option<Vec<i64>> =
        axes.iter().map(|axis| axis.as_int().map(|it| if it < 0 { it + rank } else { it })).collect();
    let order = if axes.is_empty() { reversed.clone() } else { given.unwrap_or_default() };
    if order.len() != ty.rank || !reversed.iter().all(|axis| order.contains(axis)) {
        return refuse(format!("the axes of transpose must be constants that name each of the {rank} axes once"));
    }
    let layout = match ty.layout {
        Layout::C if order == reversed => Layout::F,
        Layout::F if order == reversed => Layout::C,
        _ => Layout::A,
    };
    let reorder = |values: Vec<Value>| order.iter().map(|&axis| values[axis as usize]).collect::<Vec<_>>();
    Ok(em.view(
        ty.view(ty.dtype.clone(), ty.rank, layout),
        em.data(array),
        &reorder(em.shape(array)),
        &reorder(em.strides(array)),
    ))
}

fn reshape(em: &Emitter, array: &Val, extents: &[Val]) -> Result<Val> {
    let ty = array_type(array);
    if ty.layout == Layout::A || extents.len() > keelback_dialects::ArrayTy::MAX_RANK {
        return refuse(format!("reshape() supports contiguous arrays only, and this is {}", array.ty()));
    }
    let needs_copy = em.not(is_dense(em, array, Layout::C));
    em.raise_if(needs_copy, "NotImplementedError", "reshaping this array would need a copy");
    let asked = extents.iter().map(|extent| em.index(extent)).collect::<Result<Vec<_>>>()?;
    let unknown: Vec<Value> = asked.iter().map(|&extent| em.compare_zero("slt", extent)).collect();
    let with_unknown =
        |stand_in| Vec::from_iter(asked.iter().zip(&unknown).map(|(&extent, &is)| em.select(is, stand_in, extent)));
    let size = em.product(&em.shape(array));
    let shape = with_unknown(em.op(&kern::FLOORDIV, [size, em.product(&with_unknown(em.i64(1)))]));
    em.raise_if(em.compare("ne", em.product(&shape), size), "ValueError", "total size of new array must be unchanged");
    Ok(em.view(ty.view(ty.dtype.clone(), shape.len(), Layout::C), em.data(array), &shape, &[]))
}

/// The same bytes as elements of another type.
fn reinterpret(em: &Emitter, call: &Call) -> Result<Val> {
    let (array, ty) = (&call[0], array_type(&call[0]));
    let dtype = if call[1].is_none() { ty.dtype.clone() } else { attributes::dtype(&call[1])? };
    let size = dtype.size().filter(|size| *size > 0).ok_or_else(|| call.mismatch("a dtype"))?;
    let (mut shape, mut strides) = (em.shape(array), em.strides(array));
    if size != ty.item_size() {
        let Some(last) = ty.rank.checked_sub(1) else { return refuse("the item size of a 0-d array cannot change") };
        let (axis, size) = (if ty.layout == Layout::F { 0 } else { last }, em.i64(size as i64));
        let bytes = em.mul(shape[axis], item_size(em, array));
        let is_gapped =
            em.all([em.compare("ne", strides[axis], item_size(em, array)), em.compare("sgt", shape[axis], em.i64(1))]);
        let is_uneven = em.compare_zero("ne", em.op(&kern::MOD, [bytes, size]));
        em.raise_if(em.any([is_gapped, is_uneven]), "ValueError", "new type not compatible with array");
        (shape[axis], strides[axis]) = (em.op(&kern::FLOORDIV, [bytes, size]), size);
    }
    Ok(em.view(ty.view(dtype, ty.rank, ty.layout), em.data(array), &shape, &strides))
}

fn complex_part(em: &Emitter, call: &Call) -> Result<Val> {
    let (array, ty, is_real) = (&call[0], array_type(&call[0]), call.name() == "real");
    let scalar = ty.dtype.as_scalar().ok_or_else(|| call.mismatch("an array of numbers"))?;
    let (part, size) = (ty.view(scalar.real().into(), ty.rank, Layout::A), u64::from(scalar.real().bits() / 8));
    if scalar.is_complex() {
        let data = em.op(&kern::OFFSET, [em.data(array), em.i64(if is_real { 0 } else { size as i64 })]);
        return Ok(em.view(part, data, &em.shape(array), &em.strides(array)));
    }
    if is_real {
        return Ok(array.clone());
    }
    let zero = em.global(8, 8, Some(Arc::new([0; 8])));
    Ok(em.view(part.readonly(true), zero, &em.shape(array), &vec![em.i64(0); ty.rank]))
}

impl Emitter<'_, '_> {
    /// The builtin `min` or `max` of a sequence.
    pub(in crate::builtins) fn reduce(&self, name: &str, sequence: &Val) -> Result<Val> {
        if types::is_iterator(sequence.ty()) {
            let choose = Val::literal(Const::named(&format!("builtins.{name}")));
            return self.library("reductions.folded_iterator", [choose, sequence.clone()]);
        }
        self.library(
            &format!("reductions.{}", if name == "min" { "least" } else { "greatest" }),
            [self.at_run_time(sequence)?],
        )
    }
}
