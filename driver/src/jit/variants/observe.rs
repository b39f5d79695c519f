//! Reading facts off a launch, and checking later launches against them.

use keelback_dialects::{Layout, Signature, Ty};
use keelback_passes::analysis::{Facts, Quantity, Range};
use keelback_runtime::LaunchConfig;
use smallvec::SmallVec;

/// Each array is compared with each other at every launch, so a kernel with more gets no promise about overlap.
const MOST_ARRAYS: usize = 32;
/// An address that ends in so many zero bits allows the widest access.
const USEFUL_ZEROS: u32 = 4;
/// With up to so many blocks along x, a thread's place in the grid is small whatever the block's size.
const FEW_BLOCKS: i64 = Facts::SMALL >> 10;
/// In a launch of so many threads, an axis of up to [`SHORT`] items is likely part of the data's form: x, y and z, say.
const LARGE_LAUNCH: u64 = 1 << 15;
const SHORT: i64 = 8;

/// Where one [`Quantity`] lies among the launch's slots.
#[derive(Clone, Copy)]
enum Source {
    Grid(usize),
    Block(usize),
    /// With the number of its upper bits that mean nothing.
    Slot(usize, u32),
}

impl Source {
    #[inline]
    fn read(self, config: &LaunchConfig, slots: &[u64]) -> i64 {
        match self {
            Source::Grid(axis) => config.grid[axis].into(),
            Source::Block(axis) => config.block[axis].into(),
            Source::Slot(slot, unused) => (slots[slot] as i64) << unused >> unused,
        }
    }
}

#[derive(Clone, Copy)]
struct Array {
    argument: usize,
    /// That of its address, which the item count and size come before, and the extents and strides after.
    slot: usize,
    rank: usize,
    is_strided: bool,
}

/// The bytes from an array's lowest to past its highest, and whether it is small.
type Footprint = (i128, i128, bool);

impl Array {
    #[inline]
    fn footprint(&self, slots: &[u64]) -> Footprint {
        let number = |slot: usize| i128::from(slots[slot] as i64);
        let (count, item_size, address) = (number(self.slot - 2), number(self.slot - 1), number(self.slot));
        if !self.is_strided || count == 0 {
            return (address, address + count * item_size, count <= Facts::SMALL.into());
        }
        let (mut low, mut high) = (address, address + item_size);
        for axis in 1..=self.rank {
            let reach = (number(self.slot + axis) - 1) * number(self.slot + self.rank + axis);
            (low, high) = (low.saturating_add(reach.min(0)), high.saturating_add(reach.max(0)));
        }
        (low, high, high.saturating_sub(low).max(count) <= Facts::SMALL.into())
    }
}

/// The quantities and arrays of one signature.
pub(super) struct Parameters {
    quantities: Vec<(Quantity, Source)>,
    arrays: Vec<Array>,
}

/// Facts in the form that is quick to check.
pub(super) struct Checks {
    ranges: Vec<(Source, Range)>,
    /// Each array, whether it must be small, and whether it must be apart.
    arrays: Vec<(Array, bool, bool)>,
}

impl Parameters {
    pub(super) fn new(signature: &Signature) -> Parameters {
        let sizes = |axis| [(Quantity::Grid(axis), Source::Grid(axis)), (Quantity::Block(axis), Source::Block(axis))];
        let mut found = Parameters { quantities: (0..3).flat_map(sizes).collect(), arrays: vec![] };
        signature.arguments.iter().fold((0, 0), |(argument, slot), ty| found.add(ty, argument, slot));
        found
    }

    /// Returns the next argument and slot. See the table in [`crate::program`].
    fn add(&mut self, ty: &Ty, argument: usize, slot: usize) -> (usize, usize) {
        match ty {
            Ty::Array(array) => {
                let (rank, slot, is_strided) = (array.rank, slot + 4, array.layout == Layout::A);
                let extents = (0..rank).map(|axis| Quantity::Extent(argument, axis));
                let strides = (0..rank).filter(|_| is_strided).map(|axis| Quantity::Stride(argument, axis));
                let all = [Quantity::Address(argument)].into_iter().chain(extents).chain(strides);
                self.quantities.extend(all.zip(slot..).map(|(quantity, slot)| (quantity, Source::Slot(slot, 0))));
                self.arrays.push(Array { argument, slot, rank, is_strided });
                (argument + 1, slot + 1 + 2 * rank)
            }
            Ty::Scalar(scalar) if scalar.is_integer() => {
                self.quantities.push((Quantity::Value(argument), Source::Slot(slot, 64 - scalar.bits())));
                (argument + 1, slot + 1)
            }
            Ty::Optional(inner) => {
                let (argument, slot) = self.add(inner, argument + 1, slot);
                (argument, slot + 1)
            }
            Ty::None => (argument, slot + 1),
            _ => match ty.items() {
                Some(items) => {
                    items.iter().fold((argument, slot), |(argument, slot), item| self.add(item, argument, slot))
                }
                None => (argument + ty.part_count(), slot + ty.part_count()),
            },
        }
    }

    /// All that is true of one launch.
    pub(super) fn observe(&self, config: &LaunchConfig, slots: &[u64]) -> Facts {
        let mut facts = Facts::default();
        facts.ranges.extend(self.quantities.iter().map(|&(quantity, source)| {
            let value = source.read(config, slots);
            match quantity {
                Quantity::Address(_) => (quantity, Range::ANY.with_zeros(value.trailing_zeros().min(USEFUL_ZEROS))),
                _ => (quantity, Range::exact(value)),
            }
        }));
        let footprints: Vec<Footprint> = self.arrays.iter().map(|array| array.footprint(slots)).collect();
        for (at, array) in self.arrays.iter().enumerate() {
            facts.small.extend(footprints[at].2.then_some(array.argument));
            let is_apart = footprints.len() <= MOST_ARRAYS && is_apart(&footprints, at);
            facts.apart.extend(is_apart.then_some(array.argument));
        }
        facts
    }

    /// What is true of one launch, and likely to be true of the next.
    pub(super) fn observe_roughly(&self, config: &LaunchConfig, slots: &[u64]) -> Facts {
        let is_large = config.blocks().saturating_mul(config.threads_per_block()) >= LARGE_LAUNCH;
        let mut facts = self.observe(config, slots);
        let is_lasting = |quantity, range: Range| match quantity {
            Quantity::Extent(..) => is_large && Range::new(2, SHORT).join(range) == Range::new(2, SHORT),
            Quantity::Stride(argument, _) => {
                let array = self.arrays.iter().find(|array| array.argument == argument);
                array.is_some_and(|array| range.as_exact() == Some(slots[array.slot - 1] as i64))
            }
            _ => false,
        };
        facts.ranges.retain(|&quantity, range| is_lasting(quantity, *range) || loosen(quantity, range));
        let (grid, block) = (i64::from(config.grid[0]), i64::from(config.block[0].next_power_of_two()));
        if grid <= FEW_BLOCKS {
            facts.ranges.insert(Quantity::Grid(0), Range::new(1, FEW_BLOCKS));
        } else if grid * block <= Facts::SMALL {
            facts.ranges.insert(Quantity::Grid(0), Range::new(1, Facts::SMALL / block));
            facts.ranges.insert(Quantity::Block(0), Range::new(1, block));
        }
        facts
    }

    /// How many items the largest array has.
    pub(super) fn most_items(&self, slots: &[u64]) -> u64 {
        self.arrays.iter().map(|array| slots[array.slot - 2]).max().unwrap_or(0)
    }

    pub(super) fn checks(&self, facts: &Facts) -> Checks {
        let range = |(quantity, source): &(Quantity, Source)| Some((*source, *facts.ranges.get(quantity)?));
        let array =
            |array: &Array| (*array, facts.small.contains(&array.argument), facts.apart.contains(&array.argument));
        Checks {
            ranges: self.quantities.iter().filter_map(range).collect(),
            arrays: self.arrays.iter().map(array).collect(),
        }
    }
}

/// Widens the range to one that most values of its kind lie in, and says whether there is such a range.
fn loosen(quantity: Quantity, range: &mut Range) -> bool {
    let classes = [Range::new(0, Facts::SMALL), Range::new(-Facts::SMALL, Facts::SMALL)];
    let class = classes.into_iter().find(|&class| class.join(*range) == class);
    let class = class.filter(|_| matches!(quantity, Quantity::Value(_) | Quantity::Extent(..)));
    class.inspect(|class| *range = *class).is_some()
}

/// Facts that hold wherever either does. What differs is widened much, so that it need not be widened again.
pub(super) fn join(mut facts: Facts, other: &Facts) -> Facts {
    facts.ranges.retain(|&quantity, range| {
        let Some(&theirs) = other.ranges.get(&quantity) else { return false };
        let (is_same, was_exact) = (*range == theirs, range.as_exact().is_some() || theirs.as_exact().is_some());
        *range = range.join(theirs);
        match quantity {
            _ if is_same => true,
            Quantity::Grid(0) if was_exact && Range::new(1, FEW_BLOCKS).join(*range) == Range::new(1, FEW_BLOCKS) => {
                *range = Range::new(1, FEW_BLOCKS);
                true
            }
            Quantity::Grid(_) | Quantity::Block(_) => !was_exact,
            _ => loosen(quantity, range),
        }
    });
    facts.small.retain(|argument| other.small.contains(argument));
    facts.apart.retain(|argument| other.apart.contains(argument));
    facts
}

/// Whether two launches differ in their integer arguments at most.
pub(super) fn have_one_shape(a: &Facts, b: &Facts) -> bool {
    let is_shape = |(quantity, _): &(&Quantity, &Range)| !matches!(quantity, Quantity::Value(_));
    a.ranges.iter().filter(is_shape).eq(b.ranges.iter().filter(is_shape))
}

#[inline]
fn is_apart(footprints: &[Footprint], at: usize) -> bool {
    let (low, high, _) = footprints[at];
    footprints.iter().enumerate().all(|(other, theirs)| other == at || low.max(theirs.0) >= high.min(theirs.1))
}

impl Checks {
    #[inline]
    pub(super) fn hold(&self, config: &LaunchConfig, slots: &[u64]) -> bool {
        if !self.ranges.iter().all(|(source, range)| range.contains(source.read(config, slots))) {
            return false;
        }
        let footprints: SmallVec<[Footprint; MOST_ARRAYS]> =
            self.arrays.iter().map(|it| it.0.footprint(slots)).collect();
        let holds = |(at, &(_, small, apart)): (usize, &(Array, bool, bool))| {
            (!small || footprints[at].2) && (!apart || is_apart(&footprints, at))
        };
        self.arrays.iter().enumerate().all(holds)
    }
}
