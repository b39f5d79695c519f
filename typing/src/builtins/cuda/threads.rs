//! A thread's place in the launch, barriers and warp operations.

use std::sync::Arc;

use keelback_dialects::Scalar::{self, I32, I64, U32};
use keelback_dialects::{TupleClass, Ty, arith, kern};
use keelback_ir::{OpDef, Result, Value};

use crate::builtins::{Builtins, Call, Emitter, Val, kind, refuse};

const AXES: [&str; 3] = ["x", "y", "z"];
const POSITIONS: [&str; 4] = ["threadIdx", "blockIdx", "blockDim", "gridDim"];

pub(super) fn define(builtins: &mut Builtins) {
    builtins.add_each("cuda.*", &POSITIONS.join(" "), |em, call| {
        let class = Arc::new(TupleClass::new("Dim3", AXES.map(String::from).into()));
        let coordinates = AXES.map(|axis| Val::new(I32, [position(em, call.name(), axis)]));
        Ok(Val::gather(coordinates, |items| Ty::NamedTuple(class, items)))
    });
    for declaration in ["cuda.*.x", "cuda.*.y", "cuda.*.z"] {
        builtins.add_each(declaration, &POSITIONS.join(" "), |em, call| {
            Ok(Val::new(I32, [position(em, call.path().split('.').nth(1).unwrap_or_default(), call.name())]))
        });
    }
    builtins.add_each("cuda.*(ndim)", "grid gridsize", grid);
    builtins.add("cuda.laneid", |em, _| Ok(Val::new(I32, [em.op(&kern::LANE_ID, [])])));
    builtins.add("cuda.warpsize", |em, _| Ok(Val::new(I32, [em.i32(32)])));

    builtins.add("cuda.syncthreads()", |em, _| effect(em, &kern::BARRIER, &[]));
    builtins.add_each("cuda.syncthreads_*(predicate)", "count and or", |em, call| {
        Ok(Val::new(
            I32,
            [of_kind(em, &kern::BARRIER_REDUCE, &call.name()["syncthreads_".len()..], &[em.truth(&call[0])?])],
        ))
    });
    builtins.add("cuda.syncwarp(mask=None)", |em, call| {
        effect(em, &kern::WARP_BARRIER, &[if call[0].is_none() { em.i32(-1) } else { word(em, &call[0])? }])
    });
    builtins.add_each("cuda.*()", "threadfence threadfence_block threadfence_system", |em, call| {
        em.ir()
            .build(&kern::FENCE)
            .attr("scope", call.name().split_once('_').map_or("device", |(_, scope)| scope))
            .create();
        Ok(Val::none())
    });
    builtins.add("cuda.nanosleep(ns)", |em, call| effect(em, &kern::SLEEP, &[word(em, &call[0])?]));
    builtins.add("cuda.cg.this_grid()", |_, _| Ok(Val::object(kind::GRID_GROUP, [])));
    builtins
        .add("grid_group.sync(self)", |em, _| effect(em, &kern::GRID_BARRIER, &[]).map(|_| Val::new(I32, [em.i32(0)])));

    builtins.add("cuda.shfl_sync(mask, value, src_lane)", |em, call| shuffle(em, call, "index"));
    builtins.add("cuda.shfl_up_sync(mask, value, delta)", |em, call| shuffle(em, call, "up"));
    builtins.add("cuda.shfl_down_sync(mask, value, delta)", |em, call| shuffle(em, call, "down"));
    builtins.add("cuda.shfl_xor_sync(mask, value, lane_mask)", |em, call| shuffle(em, call, "xor"));
    builtins.add_each("cuda.*_sync(mask, predicate)", "all any eq ballot", |em, call| {
        let kind = call.name().trim_end_matches("_sync").replace("eq", "uniform");
        let votes = of_kind(em, &kern::VOTE, &kind, &[word(em, &call[0])?, em.truth(&call[1])?]);
        Ok(if kind == "ballot" { Val::new(I32, [votes]) } else { Val::bool(em.compare_zero("ne", votes)) })
    });
    builtins.add("cuda.vote_sync_intrinsic(mask, mode, predicate)", |em, call| {
        let kind =
            call[1].as_int().and_then(|mode| ["all", "any", "uniform", "ballot"].get(usize::try_from(mode).ok()?));
        let kind = kind.ok_or_else(|| call.mismatch("a constant mode from 0 to 3"))?;
        let votes = of_kind(em, &kern::VOTE, kind, &[word(em, &call[0])?, em.truth(&call[2])?]);
        Ok(Val::tuple([Val::new(I32, [votes]), Val::bool(em.compare_zero("ne", votes))]))
    });
    builtins.add_each("cuda.match_*_sync(mask, value)", "any all", |em, call| {
        let scalar =
            call[1].scalar().filter(|it| !it.is_complex()).ok_or_else(|| call.mismatch("a mask and a real number"))?;
        let scalar = in_register(scalar);
        let bits = em.reinterpret(em.to(&call[1], scalar)?, if scalar.bits() == 64 { I64 } else { I32 });
        let kind = &call.name()["match_".len()..][..3];
        let lanes = Val::new(I32, [of_kind(em, &kern::MATCH, kind, &[word(em, &call[0])?, bits.value()])]);
        Ok(if kind == "any" { lanes } else { Val::tuple([lanes.clone(), Val::bool(em.truth(&lanes)?)]) })
    });
    builtins.add("cuda.activemask()", |em, _| Ok(Val::new(U32, [em.op(&kern::ACTIVE_MASK, [])])));
    builtins.add("cuda.lanemask_lt()", |em, _| {
        Ok(Val::new(U32, [em.sub(em.op(&arith::SHLI, [em.i32(1), em.op(&kern::LANE_ID, [])]), em.i32(1))]))
    });
}

fn position(em: &Emitter, name: &str, axis: &str) -> Value {
    let kind = kern::POSITIONS[POSITIONS.iter().position(|known| *known == name).unwrap_or(0)];
    em.ir().build(&kern::POSITION).attr("kind", kind).attr("axis", axis).value()
}

fn grid(em: &Emitter, call: &Call) -> Result<Val> {
    let rank =
        call[0].as_int().ok_or_else(|| call.mismatch("a constant 1, 2 or 3").with_category("RequireLiteralValue"))?;
    if !(1..=3).contains(&rank) {
        return refuse(format!("{} takes 1, 2 or 3, but was given {rank}", call.path()));
    }
    let coordinate = |axis: &&str| {
        let wide = |name| em.cast_real(position(em, name, axis), I32, I64);
        Val::i64(match call.name() {
            "grid" => em.add(em.mul(wide("blockIdx"), wide("blockDim")), wide("threadIdx")),
            _ => em.mul(wide("gridDim"), wide("blockDim")),
        })
    };
    Ok(if rank == 1 { coordinate(&AXES[0]) } else { Val::tuple(AXES[..rank as usize].iter().map(coordinate)) })
}

fn effect(em: &Emitter, def: &'static OpDef, operands: &[Value]) -> Result<Val> {
    em.ir().build(def).operands(operands).create();
    Ok(Val::none())
}

fn of_kind(em: &Emitter, def: &'static OpDef, kind: &str, operands: &[Value]) -> Value {
    em.ir().build(def).attr("kind", kind).operands(operands).value()
}

/// The low 32 bits of an integer.
fn word(em: &Emitter, val: &Val) -> Result<Value> {
    if val.scalar().is_some_and(Scalar::is_integer) {
        em.to(val, I32)
    } else {
        em.to(&Val::i64(em.truncated(val)?), I32)
    }
}

/// A type of 32 bits or more that holds every value of `scalar`.
fn in_register(scalar: Scalar) -> Scalar {
    match scalar {
        _ if scalar.bits() >= 32 => scalar,
        _ if scalar.is_float() => Scalar::F32,
        _ => I32,
    }
}

fn shuffle(em: &Emitter, call: &Call, kind: &str) -> Result<Val> {
    let scalar = call[1].scalar().ok_or_else(|| call.mismatch("a mask, a number and a lane"))?;
    let (mask, source, wide) = (word(em, &call[0])?, word(em, &call[2])?, Ty::from(in_register(scalar)));
    let moved = Vec::from_iter(
        em.cast(&call[1], &wide)?.parts().iter().map(|&it| of_kind(em, &kern::SHUFFLE, kind, &[mask, it, source])),
    );
    em.cast(&Val::new(wide, moved), &scalar.into())
}
