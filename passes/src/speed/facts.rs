//! What a launcher has checked before it runs one variant of a kernel, and how that variant must be launched.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use keelback_dialects::kern;
use keelback_ir::{Attr, Diagnostic, Module, Op, Rewriter};

use super::Range;
use crate::{Context, Pass};

const FACTS: &str = "kern.facts";
const SHAPE: &str = "kern.shape";
pub(super) const AXES: [&str; 3] = ["x", "y", "z"];

/// A number that is fixed for the whole of a launch. Arguments are counted as the typed entry function has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Quantity {
    Grid(usize),
    Block(usize),
    /// An integer argument.
    Value(usize),
    /// The address of an array argument.
    Address(usize),
    /// Of an argument, along an axis.
    Extent(usize, usize),
    /// Of an argument, along an axis, in bytes.
    Stride(usize, usize),
}

/// Promises about a launch, kept in the entry function's `kern.facts` attribute.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Facts {
    pub ranges: BTreeMap<Quantity, Range>,
    /// The arrays of at most [`Facts::SMALL`] elements, or that span so many bytes if they are not contiguous.
    pub small: BTreeSet<usize>,
    /// The arrays that share no byte with another array argument.
    pub apart: BTreeSet<usize>,
    /// If the kernel runs long enough to repay the passes that multiply its code: how many threads fill the device.
    pub hot: Option<i64>,
}

impl Facts {
    /// The sum of two such numbers, less one, still fits 32 bits.
    pub const SMALL: i64 = 1 << 30;

    pub fn range(&self, quantity: Quantity) -> Range {
        self.ranges.get(&quantity).copied().unwrap_or(match quantity {
            Quantity::Grid(0) => Range::new(1, i32::MAX.into()),
            Quantity::Grid(_) => Range::new(1, 65535),
            Quantity::Block(2) => Range::new(1, 64),
            Quantity::Block(_) => Range::new(1, 1024),
            Quantity::Extent(..) => Range::new(0, i64::MAX),
            _ => Range::ANY,
        })
    }

    pub(super) fn block(&self) -> Option<[i64; 3]> {
        let [x, y, z] = [0, 1, 2].map(|axis| self.range(Quantity::Block(axis)).as_exact());
        Some([x?, y?, z?])
    }

    /// `None` if the function has none. Entries that are not understood promise nothing.
    pub fn read(module: &Module, function: Op) -> Option<Facts> {
        Facts::from_attr(module.attr(function, FACTS)?)
    }

    fn from_attr(attr: &Attr) -> Option<Facts> {
        let Attr::Dict(entries) = attr else { return None };
        let arguments = |name| integers(attr.get(name)).into_iter().map(|position| position as usize).collect();
        let ranges = entries.iter().filter_map(|(name, value)| {
            let quantity = Quantity::named(name)?;
            let range = match (quantity, value.as_int(), &*integers(Some(value))) {
                (Quantity::Address(_), Some(multiple), _) => Range::ANY.with_zeros(multiple.trailing_zeros()),
                (_, Some(exact), _) => Range::exact(exact),
                (_, _, &[least, most]) if least <= most => Range::new(least, most),
                (_, _, &[least, most, by]) if least <= most => Range::new(least, most).with_zeros(by.trailing_zeros()),
                _ => return None,
            };
            Some((quantity, range))
        });
        let hot = attr.get("hot").and_then(Attr::as_int);
        Some(Facts { ranges: ranges.collect(), small: arguments("small"), apart: arguments("apart"), hot })
    }

    pub fn write(&self, ir: &mut Rewriter, function: Op) {
        ir.set_attr(function, FACTS, self.to_attr());
    }

    fn to_attr(&self) -> Attr {
        let entry = |(quantity, range): (&Quantity, &Range)| {
            let multiple = 1i64 << range.zeros;
            let value = match (quantity, range.as_exact()) {
                (Quantity::Address(_), _) => multiple.into(),
                (_, Some(exact)) => exact.into(),
                _ => Attr::array([range.least, range.most].into_iter().chain((multiple != 1).then_some(multiple))),
            };
            (quantity.to_string(), value)
        };
        let arguments = |set: &BTreeSet<usize>| Attr::array(set.iter().map(|&position| position as i64));
        let mut entries: Vec<(String, Attr)> = self.ranges.iter().map(entry).collect();
        entries.extend([("small".into(), arguments(&self.small)), ("apart".into(), arguments(&self.apart))]);
        entries.extend(self.hot.map(|threads| ("hot".into(), threads.into())));
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        Attr::dict(entries.iter().map(|(name, value)| (&**name, value.clone())))
    }
}

/// As the attribute is written.
impl fmt::Display for Facts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.to_attr().fmt(f)
    }
}

impl FromStr for Facts {
    type Err = String;

    fn from_str(text: &str) -> Result<Facts, String> {
        let attr = keelback_dialects::parse_attr(text);
        let (Some(Attr::Dict(entries)), Some(facts)) = (&attr, attr.as_ref().and_then(Facts::from_attr)) else {
            return Err("expected a dictionary, such as {arg0.dim0 = [0, 4096], small = [0], apart = [0]}".into());
        };
        let is_known = |name: &str| {
            ["small", "apart", "hot"].contains(&name)
                || Quantity::named(name).is_some_and(|it| facts.ranges.contains_key(&it))
        };
        if let Some((name, _)) = entries.iter().find(|(name, _)| !is_known(name)) {
            return Err(format!("'{name}' is no fact"));
        }
        for (&quantity, range) in &facts.ranges {
            let possible = Facts::default().range(quantity);
            if range.most < possible.least || range.least > possible.most {
                return Err(format!("'{quantity}' must lie between {} and {}", possible.least, possible.most));
            }
        }
        Ok(facts)
    }
}

crate::pass! {
    /// Promises launch facts for the typed kernel, as the launcher does for each variant that it compiles.
    pub struct AssumeFacts: "assume-facts" on Module {
        /// The value of the `kern.facts` attribute.
        facts: Facts = Facts::default(),
    }
}

impl AssumeFacts {
    pub fn new(facts: Facts) -> AssumeFacts {
        AssumeFacts { facts }
    }
}

impl Pass for AssumeFacts {
    fn run(&self, ir: &mut Rewriter, _: Op, _: &mut Context) -> keelback_ir::Result<()> {
        let kernel = kern::entry_function(ir).filter(|&entry| ir.attr(entry, kern::KERNEL).is_some());
        let kernel = kernel.ok_or_else(|| Diagnostic::plain("only a kernel has launch facts"))?;
        let count = ir.entry_block(kernel).map_or(0, |entry| ir.arguments(entry).len());
        let measured = self.facts.ranges.keys().filter_map(|quantity| quantity.argument());
        let listed = self.facts.small.iter().chain(&self.facts.apart).copied();
        if let Some(position) = measured.chain(listed).find(|position| *position >= count) {
            return Err(Diagnostic::plain(format!("a fact names arg{position}, which the kernel does not have")));
        }
        self.facts.write(ir, kernel);
        Ok(())
    }
}

fn integers(attr: Option<&Attr>) -> Vec<i64> {
    attr.and_then(Attr::as_array).unwrap_or_default().iter().filter_map(Attr::as_int).collect()
}

impl Quantity {
    fn argument(self) -> Option<usize> {
        match self {
            Quantity::Grid(_) | Quantity::Block(_) => None,
            Quantity::Value(at) | Quantity::Address(at) | Quantity::Extent(at, _) | Quantity::Stride(at, _) => Some(at),
        }
    }

    fn named(name: &str) -> Option<Quantity> {
        let (owner, part) = name.split_once('.').unwrap_or((name, ""));
        let number = |text: &str, prefix| text.strip_prefix(prefix)?.parse::<usize>().ok();
        let axis = AXES.iter().position(|axis| *axis == part);
        match (owner, number(owner, "arg")) {
            ("grid", _) => axis.map(Quantity::Grid),
            ("block", _) => axis.map(Quantity::Block),
            (_, Some(argument)) if part.is_empty() => Some(Quantity::Value(argument)),
            (_, Some(argument)) if part == "alignment" => Some(Quantity::Address(argument)),
            (_, Some(argument)) => (number(part, "dim").map(|axis| Quantity::Extent(argument, axis)))
                .or(number(part, "stride").map(|axis| Quantity::Stride(argument, axis))),
            _ => None,
        }
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Quantity::Grid(axis) => write!(f, "grid.{}", AXES[axis]),
            Quantity::Block(axis) => write!(f, "block.{}", AXES[axis]),
            Quantity::Value(argument) => write!(f, "arg{argument}"),
            Quantity::Address(argument) => write!(f, "arg{argument}.alignment"),
            Quantity::Extent(argument, axis) => write!(f, "arg{argument}.dim{axis}"),
            Quantity::Stride(argument, axis) => write!(f, "arg{argument}.stride{axis}"),
        }
    }
}

/// How to launch a kernel whose threads a pass has rearranged. It is kept in the `kern.shape` attribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub(super) block: [i64; 3],
    /// For each axis of the grid to launch, the axis of the grid that was asked for.
    pub(super) axes: [i64; 3],
    /// For each axis of the grid to launch, how many of the blocks that were asked for one block stands for.
    pub(super) merged: [i64; 3],
}

impl Shape {
    pub(super) fn unchanged(block: [i64; 3]) -> Shape {
        Shape { block, axes: [0, 1, 2], merged: [1; 3] }
    }

    /// `None` if the kernel is launched as its author asks.
    pub fn read(module: &Module, function: Op) -> Option<Shape> {
        Shape::from_attr(module.attr(function, SHAPE)?)
    }

    pub(crate) fn from_attr(attr: &Attr) -> Option<Shape> {
        let triple = |name| <[i64; 3]>::try_from(integers(attr.get(name))).ok();
        let shape = Shape { block: triple("block")?, axes: triple("axes")?, merged: triple("merged")? };
        (0..3).all(|at| (0..3).contains(&shape.axes[at]) && (1..=1024).contains(&shape.merged[at])).then_some(shape)
    }

    pub(super) fn write(&self, ir: &mut Rewriter, function: Op) {
        ir.set_attr(function, SHAPE, self.to_attr());
    }

    pub(crate) fn to_attr(self) -> Attr {
        let entries = [("axes", self.axes), ("block", self.block), ("merged", self.merged)];
        Attr::dict(entries.map(|(name, triple)| (name, Attr::array(triple))))
    }

    pub fn block(&self) -> [u32; 3] {
        self.block.map(|size| size as u32)
    }

    #[inline]
    pub fn grid(&self, asked: [u32; 3]) -> [u32; 3] {
        [0, 1, 2].map(|axis| asked[self.axes[axis] as usize].div_ceil(self.merged[axis] as u32))
    }
}
