//! What a launcher has checked before it runs one variant of a kernel.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use keelback_ir::{Attr, Module, Op, Range, Rewriter};

use crate::AXES;

const FACTS: &str = "kern.facts";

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
    /// The compute capability of the GPU that a hot kernel runs on, as one number: 90 for `sm_90`.
    pub capability: Option<i64>,
    /// The option to take at each decision that a pass leaves to measurement, where that is not the usual one.
    pub choices: BTreeMap<String, String>,
}

impl Facts {
    /// The sum of two such numbers, less one, still fits 32 bits.
    pub const SMALL: i64 = 1 << 30;
    /// How many threads keep one multiprocessor busy.
    pub const BUSY_THREADS: i64 = 1536;

    #[must_use]
    pub fn with_choices(self, choices: BTreeMap<String, String>) -> Facts {
        Facts { choices, ..self }
    }

    /// What the facts say of it, or else what any launch allows.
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

    /// The shape of a block, if that is known exactly.
    pub fn block(&self) -> Option<[i64; 3]> {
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
        let [hot, capability] = ["hot", "capability"].map(|name| attr.get(name).and_then(Attr::as_int));
        let choices = attr.get("choices").and_then(choices).unwrap_or_default();
        Some(Facts {
            ranges: ranges.collect(),
            small: arguments("small"),
            apart: arguments("apart"),
            hot,
            capability,
            choices,
        })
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
        entries.extend(self.capability.map(|number| ("capability".into(), number.into())));
        let choices = self.choices.iter().map(|(name, option)| (&**name, Attr::from(&**option)));
        entries.extend((!self.choices.is_empty()).then(|| ("choices".into(), Attr::dict(choices))));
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
        if entries.iter().any(|(name, value)| &**name == "choices" && choices(value).is_none()) {
            return Err("'choices' must be a dictionary of strings, such as {tile = \"off\"}".into());
        }
        let is_known = |name: &str| {
            ["small", "apart", "hot", "capability", "choices"].contains(&name)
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

fn choices(attr: &Attr) -> Option<BTreeMap<String, String>> {
    let Attr::Dict(entries) = attr else { return None };
    entries.iter().map(|(name, option)| Some((name.to_string(), option.as_str()?.to_owned()))).collect()
}

pub(crate) fn integers(attr: Option<&Attr>) -> Vec<i64> {
    attr.and_then(Attr::as_array).unwrap_or_default().iter().filter_map(Attr::as_int).collect()
}

impl Quantity {
    /// The argument that it measures.
    pub fn argument(self) -> Option<usize> {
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
