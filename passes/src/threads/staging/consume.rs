//! The iterations of one chunk of a staged loop.

use keelback_dialects::arith;
use keelback_dialects::kern::{self, MatrixProduct};
use keelback_ir::{Rewriter, Type, Value};

use super::pipeline::{Buffer, Pipeline};
use super::replay::{Point, Replay};
use super::tile::Place;
use crate::threads::build::{int, load, plus, repeat_rolled, when, with_constant};

pub(super) struct Consumer {
    /// The threads that this hardware thread stands for.
    pub points: Vec<Point>,
    pub method: Method,
}

pub(super) enum Method {
    /// The loop's own body, so many iterations without a branch. Only threads for which `runs` holds have results.
    Body { unroll: i64, runs: Value },
    /// On tensor cores, for a warp's piece of the tile: its first place and its size, along x and y.
    Product { element: Type, origin: [Value; 2], size: [i64; 2] },
}

type Stage<'a> = (&'a Pipeline<'a>, &'a [Buffer<'a>], &'a Replay<'a>);

impl Consumer {
    /// How many iterations it does at once.
    pub(super) fn step(&self) -> i64 {
        if let Method::Product { element, .. } = self.method { MatrixProduct::depth_of(element) } else { 1 }
    }

    /// The first `count` iterations of a chunk, given by its number and the copy of the buffers that holds it.
    pub(super) fn run(
        &self,
        ir: &mut Rewriter,
        stage: Stage,
        chunk: [Value; 2],
        count: i64,
        unrolls: bool,
        carried: &[Value],
    ) -> Vec<Value> {
        let (unroll, runs) = match self.method {
            Method::Body { unroll, runs } => (if unrolls { unroll } else { 1 }, runs),
            Method::Product { element, origin, size: [width, height] } => {
                let [x, y] = [0, 1].map(|axis| stage.1.iter().find(|it| it.staged.axis == Some(axis)));
                let factors = [(y, origin[1]), (x, origin[0])].map(|(it, at)| (it.expect("a product has both"), at));
                let strides = factors.map(|(buffer, _)| [buffer.strides[0], buffer.strides[1]]);
                let product = MatrixProduct::new(element, [height, width], strides);
                return (0..count).step_by(self.step() as usize).fold(carried.to_vec(), |sums, first| {
                    let addresses = factors.map(|(buffer, origin)| {
                        let first = int(ir, first);
                        let index = buffer.index(ir, [origin, first, chunk[1]]);
                        ir.create(&kern::ADDRESS, [buffer.array, index])
                    });
                    product.create(ir, addresses, &sums)
                });
            }
        };
        when(ir, runs, carried, |ir| {
            let carried = repeat_rolled(ir, count / unroll, carried, |ir, group, carried| {
                let first = with_constant(ir, &arith::MULI, group, unroll);
                (0..unroll).fold(carried.to_vec(), |carried, at| {
                    let iteration = plus(ir, first, at);
                    self.iterate(ir, stage, chunk, iteration, &carried)
                })
            });
            repeat_rolled(ir, count % unroll, &carried, |ir, at, carried| {
                let iteration = plus(ir, at, count - count % unroll);
                self.iterate(ir, stage, chunk, iteration, carried)
            })
        })
    }

    fn iterate(
        &self,
        ir: &mut Rewriter,
        (pipeline, buffers, replay): Stage,
        [number, copy]: [Value; 2],
        iteration: Value,
        carried: &[Value],
    ) -> Vec<Value> {
        let (nest, zero, mut replay) = (&pipeline.reduction.nest, int(ir, 0), replay.clone());
        let overall = Some(Place::from(iteration).in_piece(ir, number, pipeline.chunk));
        let mut guards: Vec<Option<Value>> = vec![None; self.points.len()];
        for buffer in buffers {
            let mut loaded: Vec<(Value, Value)> = vec![];
            for (&[x, y, _], guard) in self.points.iter().zip(&mut guards) {
                let place = buffer.staged.axis.and_then(|axis| [x, y][axis]).map_or(zero, |place| place.value(ir));
                if loaded.iter().all(|known| known.0 != place) {
                    let index = buffer.index(ir, [place, iteration, copy]);
                    loaded.push((place, load(ir, buffer.array, index)));
                }
                let new = loaded.iter().find(|known| known.0 == place).expect("it has been loaded").1;
                if let Some(value) = buffer.staged.value {
                    replay.set(value, [x, y, overall], new);
                } else {
                    let never = arith::int(ir, 0, buffer.staged.ty);
                    let holds = arith::cmpi(ir, "ne", new, never);
                    *guard = Some(guard.map_or(holds, |other| ir.create(&arith::ANDI, [other, holds])));
                }
            }
        }
        let mut next = vec![];
        for ((&[x, y, _], values), guard) in self.points.iter().zip(carried.chunks(nest.carried.len())).zip(guards) {
            next.extend(replay.iterate(ir, nest, [x, y, overall], guard, values));
        }
        next
    }
}
