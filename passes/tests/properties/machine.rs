//! Runs one thread of a program: its branches, structured ops, calls and arrays of `int64`.

use std::collections::BTreeMap;

use keelback_dialects::{ArrayTy, Layout, func};
use keelback_ir::{Attr, Block, Module, Op, Type, Value};
use keelback_passes::analysis::Coordinate;
use rustc_hash::FxHashMap;

use crate::interpret::{Datum, evaluate, signed, unsigned, wrap};

/// The number of an allocation, and a byte in it.
pub(crate) type Place = (i64, i64);

pub(crate) const SHARED: i64 = 10;
/// Each run of a `kern.local` makes the next allocation after this one.
pub(crate) const FIRST_LOCAL: i64 = 100;
/// A loop that has ended early idles through its other iterations, which may be too many to wait for.
const MOST_ITERATIONS: i128 = 300;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stop {
    Raised,
    /// Undefined behaviour, or the end of the fuel.
    Failed,
    TooLong,
}

/// The coordinates of a thread, in the order of `kern::POSITIONS`.
pub(crate) type Thread = [[i64; 3]; 4];

#[derive(Default)]
pub(crate) struct Machine {
    /// An address is held as an array of its [`Place`], and an array also has its extents and then its strides there.
    pub(crate) known: FxHashMap<Value, Datum>,
    pub(crate) thread: Thread,
    /// What has been written.
    pub(crate) memory: BTreeMap<Place, i64>,
    /// Stores are then dropped, so that no thread races with another.
    pub(crate) is_read_only: bool,
    pub(crate) shown: Vec<Datum>,
    pub(crate) fuel: usize,
    locals: i64,
}

/// All that a run shows, and then returns.
pub(crate) struct Trace {
    pub(crate) shown: Vec<Datum>,
    /// False if the run met undefined behaviour or ran out of fuel.
    pub(crate) complete: bool,
}

pub(crate) fn run(module: &Module, arguments: &[Attr], fuel: usize) -> Trace {
    let mut machine = Machine { fuel, ..Machine::default() };
    let results = machine.run(module, arguments, &mut |_, _| {});
    Trace { complete: results.is_ok(), shown: machine.shown.into_iter().chain(results.into_iter().flatten()).collect() }
}

pub(crate) fn main_function(module: &Module) -> Op {
    module.symbol(module.root(), "main").unwrap()
}

/// It is called before each op runs.
type Watch<'a> = &'a mut dyn FnMut(&Machine, Op);
type Outcome = Result<Vec<Datum>, Stop>;

fn numbers(datum: &Datum) -> Option<Vec<i64>> {
    datum.as_ref()?.as_array()?.iter().map(Attr::as_int).collect()
}

fn truth(datum: &Datum) -> Result<bool, Stop> {
    datum.as_ref().and_then(Attr::as_bool).ok_or(Stop::Failed)
}

fn unwritten((object, byte): Place) -> i64 {
    if object >= FIRST_LOCAL { 0 } else { (object * 5 + byte / 8 * 7) % 11 - 3 }
}

impl Machine {
    pub(crate) fn run(&mut self, module: &Module, arguments: &[Attr], watch: Watch) -> Outcome {
        self.call(module, main_function(module), arguments.iter().cloned().map(Some).collect(), watch)
    }

    pub(crate) fn integer(&self, value: Value) -> Option<i64> {
        self.known.get(&value)?.as_ref()?.as_int()
    }

    /// What [`Machine::known`] holds for an array or address.
    pub(crate) fn array(&self, value: Value) -> Option<Vec<i64>> {
        numbers(self.known.get(&value)?)
    }

    pub(crate) fn coordinate(&self, coordinate: Coordinate) -> i64 {
        match coordinate {
            Coordinate::Thread(axis) => self.thread[0][axis],
            Coordinate::Block(axis) => self.thread[1][axis],
            Coordinate::BlockSize(axis) => self.thread[2][axis],
            Coordinate::GridSize(axis) => self.thread[3][axis],
        }
    }

    /// The element that a load or store is about to reach. `None` for another op, and out of bounds.
    pub(crate) fn place(&self, module: &Module, op: Op) -> Option<Place> {
        ["kern.load", "kern.store"].contains(&module.def(op).name).then(|| self.address(module, op, true))?
    }

    /// What has changed outside the local arrays.
    pub(crate) fn changes(&self) -> Vec<(Place, i64)> {
        let all = self.memory.iter().map(|(&place, &value)| (place, value));
        all.filter(|&(place, value)| place.0 < FIRST_LOCAL && value != unwritten(place)).collect()
    }

    fn address(&self, module: &Module, op: Op, must_exist: bool) -> Option<Place> {
        let array = self.array(module.operand(op, 0))?;
        let (extents, strides) = array[2..].split_at(array.len() / 2 - 1);
        let mut byte = array[1];
        for (axis, (&extent, stride)) in extents.iter().zip(strides).enumerate() {
            let index =
                self.integer(module.operand(op, 1 + axis)).filter(|it| !must_exist || (0..extent).contains(it))?;
            byte = byte.checked_add(index.checked_mul(*stride)?)?;
        }
        Some((array[0], byte))
    }

    fn read(&self, values: &[Value]) -> Vec<Datum> {
        values.iter().map(|value| self.known[value].clone()).collect()
    }

    fn call(&mut self, module: &Module, function: Op, passed: Vec<Datum>, watch: Watch) -> Outcome {
        match module.entry_block(function) {
            Some(entry) => self.region(module, entry, passed, watch),
            None => {
                self.shown.extend(passed);
                Ok(vec![])
            }
        }
    }

    /// Gives the operands of the op that ends the region.
    fn region(&mut self, module: &Module, mut block: Block, mut passed: Vec<Datum>, watch: Watch) -> Outcome {
        loop {
            self.fuel = self.fuel.checked_sub(1).ok_or(Stop::Failed)?;
            self.known.extend(module.arguments(block).iter().copied().zip(passed.drain(..)));
            for op in module.ops(block) {
                watch(self, op);
                let operands = self.read(module.operands(op));
                let results = match module.def(op).name {
                    "func.return" | "scf.yield" | "scf.condition" => return Ok(operands),
                    "kern.raise" => return Err(Stop::Raised),
                    "func.call" => self.call(module, func::callee(module, op).unwrap(), operands, watch)?,
                    "cf.br" | "cf.cond_br" => {
                        let edge = if operands.is_empty() { 0 } else { usize::from(!truth(&operands[0])?) };
                        (block, passed) =
                            (module.successors(op)[edge], self.read(module.successor_arguments(op, edge)));
                        continue;
                    }
                    "scf.if" | "scf.for" | "scf.while" => self.structured(module, op, operands, watch)?,
                    "kern.load" | "kern.store" => self.access(module, op).ok_or(Stop::Failed)?,
                    "ub.poison" => vec![None],
                    name if name.starts_with("kern.") => vec![self.kern(module, op, &operands)],
                    _ => vec![evaluate(module, op, &operands)],
                };
                self.known.extend(module.results(op).iter().copied().zip(results));
            }
        }
    }

    fn structured(&mut self, module: &Module, op: Op, mut values: Vec<Datum>, watch: Watch) -> Outcome {
        let block = |position: usize| module.blocks(module.regions(op)[position]).next();
        match module.def(op).name {
            "scf.if" => match block(usize::from(!truth(&values[0])?)) {
                Some(side) => self.region(module, side, vec![], watch),
                None => Ok(vec![]),
            },
            "scf.while" => loop {
                values = self.region(module, block(0).unwrap(), values, watch)?;
                if !truth(&values.remove(0))? {
                    return Ok(values);
                }
                values = self.region(module, block(1).unwrap(), values, watch)?;
            },
            _ => {
                let number = if module.attr(op, "unsignedCmp").is_some() { unsigned } else { signed };
                let bounds: Option<Vec<i128>> = values.drain(..3).map(|bound| Some(number(&bound?))).collect();
                let [mut at, upper, step] = *bounds.ok_or(Stop::Failed)? else { unreachable!() };
                if at < upper && (step <= 0 || (upper - at) / step > MOST_ITERATIONS) {
                    return Err(if step <= 0 { Stop::Failed } else { Stop::TooLong });
                }
                while at < upper {
                    values.insert(0, Some(wrap(at, module.ty(module.operand(op, 0)))));
                    values = self.region(module, block(0).unwrap(), values, watch)?;
                    at += step;
                }
                Ok(values)
            }
        }
    }

    fn access(&mut self, module: &Module, op: Op) -> Option<Vec<Datum>> {
        let place = self.place(module, op)?;
        if !module.results(op).is_empty() {
            return Some(vec![Some(self.memory.get(&place).copied().unwrap_or(unwritten(place)).into())]);
        }
        let value = self.integer(*module.operands(op).last()?)?;
        if !self.is_read_only || place.0 >= FIRST_LOCAL {
            self.memory.insert(place, value);
        }
        Some(vec![])
    }

    fn kern(&mut self, module: &Module, op: Op, operands: &[Datum]) -> Datum {
        let (integer, axis) = (|at: usize| operands[at].as_ref()?.as_int(), module.int_attr(op, "axis").unwrap_or(0));
        let address = |(object, byte): Place| Attr::array([object, byte]);
        Some(match module.def(op).name {
            "kern.position" => Attr::int(self.coordinate(Coordinate::of(module, op)?), Type::I32),
            "kern.address_of" => address((SHARED, 0)),
            "kern.local" => {
                self.locals += 1;
                address((FIRST_LOCAL + self.locals, 0))
            }
            "kern.address" => address(self.address(module, op, false)?),
            "kern.data" => Attr::array(numbers(&operands[0])?.into_iter().take(2)),
            "kern.dim" => numbers(&operands[0])?[2 + axis as usize].into(),
            "kern.view" => {
                let sizes = (1..operands.len()).map(integer).collect::<Option<Vec<i64>>>()?;
                let is_contiguous = ArrayTy::of(module.ty(module.result(op)))?.layout != Layout::A;
                let strides =
                    (1..=sizes.len()).filter(|_| is_contiguous).map(|at| 8 * sizes[at..].iter().product::<i64>());
                Attr::array([numbers(&operands[0])?, sizes.clone(), strides.collect()].concat())
            }
            "kern.wrap" => integer(0)?.wrapping_add(if integer(0)? < 0 { integer(1)? } else { 0 }).into(),
            "kern.range_next" => {
                let (index, step) = (integer(0)?, integer(2)?);
                let sum = match module.attr(op, "unsigned") {
                    Some(_) => (index as u64).checked_add(step as u64).map(|sum| sum as i64),
                    None => index.checked_add(step),
                };
                sum.unwrap_or(integer(1)?).into()
            }
            name => panic!("'{name}' has no meaning here"),
        })
    }
}
