//! A store to a view from arrays that may share its memory. As in NumPy, they are read as they were before.

use keelback_dialects::Ty;
use keelback_ir::{Result, Value};

use super::{array_type, plain_parts, writable};
use crate::builtins::{Emitter, Val, kind};

pub(super) type Formula<'f> = &'f dyn Fn(&[Val]) -> Result<Val>;

/// Sets each element of `out` to `compute` of the inputs there, or to the only input.
pub(super) struct Store<'s> {
    out: &'s Val,
    shape: Vec<Value>,
    /// Numbers, and arrays that have been broadcast to the shape.
    pub(super) inputs: Vec<Val>,
    compute: Option<Formula<'s>>,
}

impl<'s> Store<'s> {
    pub(super) fn new(em: &Emitter, out: &'s Val, inputs: &[Val], compute: Option<Formula<'s>>) -> Result<Store<'s>> {
        writable(out)?;
        let shape = em.shape(out);
        let spread = |input: &Val| match input.as_array() {
            Some(_) if compute.is_some() && input.parts() == out.parts() => Ok(input.clone()),
            Some(own) if own.rank == 0 => em.load(input, &[]),
            Some(_) => em.broadcast(input, &shape),
            None => Ok(input.clone()),
        };
        let inputs = inputs.iter().map(spread).collect::<Result<Vec<_>>>()?;
        Ok(Store { out, shape, inputs, compute })
    }

    /// The positions of the inputs that are arrays, other than `out` itself.
    pub(super) fn sources(&self) -> impl Iterator<Item = usize> {
        let is_source = |input: &Val| input.as_array().is_some() && input.parts() != self.out.parts();
        (0..self.inputs.len()).filter(move |&at| is_source(&self.inputs[at]))
    }

    fn operands(&self, em: &Emitter, index: &[Value]) -> Result<Vec<Val>> {
        let read = |input: &Val| if input.as_array().is_some() { em.load(input, index) } else { Ok(input.clone()) };
        self.inputs.iter().map(read).collect()
    }

    fn value(&self, operands: &[Val]) -> Result<Val> {
        self.compute.map_or(Ok(operands[0].clone()), |compute| compute(operands))
    }

    pub(super) fn run(&self, em: &Emitter) -> Result<()> {
        em.fill(self.out, &self.shape, |index| self.value(&self.operands(em, index)?))
    }

    /// `adjust` may change the operands of each element.
    fn run_in_order(&self, em: &Emitter, backwards: Value, adjust: impl FnOnce(&mut [Val])) -> Result<()> {
        let size = em.product(&self.shape);
        let last = em.sub(size, em.i64(1));
        em.for_each_index(&[size], |at| {
            let index = em.unravel(em.select(backwards, em.sub(last, at[0]), at[0]), &self.shape);
            let mut operands = self.operands(em, &index)?;
            adjust(&mut operands);
            em.store(self.out, &index, &self.value(&operands)?)
        })
    }

    /// `given` are the inputs before they were broadcast. A source that is `out` shifted needs only the right order.
    pub(super) fn run_overlapping(&self, em: &Emitter, given: &[Val]) -> Result<()> {
        let otherwise = || if em.has_heap() { self.run_from_copies(em, given) } else { self.run_in_place(em) };
        let is_like_out = |&at: &usize| {
            let (source, out) = (array_type(&given[at]), array_type(self.out));
            source.rank == 1 && out.rank == 1 && source.item_size() == out.item_size()
        };
        match Vec::from_iter(self.sources())[..] {
            // This test folds for two rows or two columns of a matrix, which then need no heap.
            [at] if is_like_out(&at) => {
                let (source, stride) = (&given[at], em.stride(self.out, 0));
                let repeats = em.compare("eq", em.extent(source, 0), em.i64(1));
                let is_shifted = em.any([em.compare("eq", em.stride(source, 0), stride), repeats]);
                let shifted = || {
                    let is_ahead = em.compare("ugt", em.address_of(self.out), em.address_of(source));
                    let backwards = em.compare("eq", is_ahead, em.compare_zero("sgt", stride));
                    let first = em.load(source, &[em.i64(0)])?;
                    self.run_in_order(em, backwards, |operands| {
                        operands[at] = em.choose(repeats, &first, &operands[at])
                    })
                };
                let has_elements = em.compare_zero("sgt", self.shape[0]);
                em.branch(has_elements, || em.branch(is_shifted, shifted, otherwise), || Ok(()))
            }
            _ if !em.has_heap() => otherwise(),
            _ => {
                let operands = [self.extents(), em.placement(self.out), self.places(em)];
                let order = em.index(&em.library("overlap.shift_order", operands)?)?;
                let in_order = || self.run_in_order(em, em.compare_zero("slt", order), |_| {});
                em.branch(em.compare_zero("eq", order), otherwise, in_order)
            }
        }
    }

    fn run_from_copies(&self, em: &Emitter, given: &[Val]) -> Result<()> {
        let mut copies = given.to_vec();
        for at in self.sources() {
            copies[at] = em.array_of(&given[at], None)?;
        }
        Store::new(em, self.out, &copies, self.compute)?.run(em)
    }

    /// Looks for an order, and failing that moves the elements round their cycles.
    fn run_in_place(&self, em: &Emitter) -> Result<()> {
        let (target, source, size) = (em.placement(self.out), &self.inputs[0], Val::i64(em.product(&self.shape)));
        let order = em.library("overlap.safe_order", [self.extents(), size, target.clone(), self.places(em)])?;
        let (order, dtype) = (em.index(&order)?, &array_type(self.out).dtype);
        let in_order = || self.run_in_order(em, em.compare_zero("slt", order), |_| {});
        let (is_stuck, is_value) =
            (em.compare_zero("eq", order), plain_parts(dtype).is_ok() || matches!(dtype, Ty::Struct(..)));
        if self.compute.is_some() || array_type(source).dtype != *dtype || !is_value {
            em.raise_if(is_stuck, "ValueError", "the source and its target overlap in a way that needs a copy");
            return in_order();
        }
        let flat = |array: &Val| Val::object(kind::FLAT, [array.clone()]);
        let operands = [flat(self.out), flat(source), self.extents(), target, em.placement(source)];
        em.branch(is_stuck, || em.library("overlap.permute", operands).map(drop), in_order)
    }

    fn extents(&self) -> Val {
        Val::tuple(self.shape.iter().copied().map(Val::i64))
    }

    fn places(&self, em: &Emitter) -> Val {
        Val::tuple(self.sources().map(|at| em.placement(&self.inputs[at])).collect::<Vec<_>>())
    }
}
