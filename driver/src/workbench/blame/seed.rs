//! Makes up a launch from the signature.
//!
//! A kernel does not say what shapes and values it is meant for. So likely ones are tried in turn, and those are kept
//! on which a checked run finds no fault.

use std::time::Duration;

use fastrand::Rng;
use keelback_dialects::{Layout, Scalar, Ty, kern};
use keelback_ir::text::Separated;
use keelback_ir::{Diagnostic, Result, Type};
use keelback_runtime::LaunchConfig;

use super::build::{Baseline, Builder};
use super::case::{Case, CheckedRun, Ending, with_margins};
use super::compare::fields;
use crate::program::{Argument, ArrayArgument};
use crate::workbench::Launch;
use crate::workbench::launch::{Leaf, leaves};

/// The blocks to try, by how many axes the kernel asks about.
const BLOCKS: [&[[u32; 3]]; 3] = [
    &[[64, 1, 1], [256, 1, 1], [128, 1, 1], [32, 1, 1], [512, 1, 1], [1024, 1, 1], [16, 1, 1], [1, 1, 1]],
    &[[16, 16, 1], [32, 32, 1], [32, 8, 1], [8, 8, 1], [4, 4, 1]],
    &[[4, 4, 4], [8, 8, 8], [16, 16, 1]],
];
const MOST_ELEMENTS: u64 = 1 << 20;
/// Made-up numbers may be the bounds of a loop.
const TIME_LIMIT: Duration = Duration::from_millis(500);
/// After this many runs that reach the limit, no more are tried.
const MOST_TIMEOUTS: usize = 6;
const SPECIAL_FLOATS: [f64; 8] = [0.0, -0.0, 1.0, -1.0, 0.5, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Values {
    /// Of both signs, and good as indices.
    Signed,
    /// Positive, and small enough to be multiplied and still be indices.
    Small,
    /// Integers of the whole range, and floats with zeros, infinities and NaNs among them.
    Extreme,
}

#[derive(Clone, Copy)]
struct Recipe {
    config: LaunchConfig,
    /// Of each axis of each array, unless the array would be huge.
    extent: u64,
    values: Values,
    seed: u64,
}

pub(super) fn cases(
    builder: &Builder,
    baseline: &Baseline,
    seed: u64,
    grid: Option<[u32; 3]>,
    block: Option<[u32; 3]>,
    shared_bytes: Option<u32>,
) -> Result<Vec<Case>> {
    let typed = &baseline.typed.module;
    let positions = typed.find_all(typed.root(), &kern::POSITION);
    let asks = |axis| positions.iter().any(|&op| typed.str_attr(op, "axis") == Some(axis));
    let axes = if asks("z") { 3 } else { 1 + usize::from(asks("y")) };
    // Blocks that cannot tell themselves apart would race with each other.
    let has_blocks = positions.iter().any(|&op| typed.str_attr(op, "kind") == Some("block_idx"));
    let grid = grid.unwrap_or(std::array::from_fn(|axis| if axis < axes && has_blocks { 2 } else { 1 }));
    let has_dynamic_shared = !typed.find_all(typed.root(), &kern::DYNAMIC_SHARED).is_empty();
    let shared_bytes = shared_bytes.unwrap_or(if has_dynamic_shared { 32 << 10 } else { 0 });

    let (mut first_fault, mut timeouts) = (None, 0);
    let mut try_out = |recipe: Recipe| -> Result<Option<Case>> {
        if timeouts == MOST_TIMEOUTS {
            return Ok(None);
        }
        let launch = with_margins(recipe.launch(&builder.signature.arguments)?);
        let checked = CheckedRun::of(builder, baseline, &launch, TIME_LIMIT)?;
        let ending = checked.run.ending.clone();
        if ending == Ending::Finished {
            return Case::new(builder, baseline, launch, checked, recipe.to_string()).map(Some);
        }
        timeouts += usize::from(matches!(ending, Ending::Died(keelback_runtime::cpu::Death::OutOfTime)));
        first_fault.get_or_insert_with(|| format!("with {recipe}, the kernel {}", ending.words(TIME_LIMIT)));
        Ok(None)
    };
    for &block in block.as_ref().map_or(BLOCKS[axes - 1], std::slice::from_ref) {
        let config = LaunchConfig::new(grid, block).with_dynamic_shared_bytes(shared_bytes);
        let threads = (0..3).map(|axis| u64::from(grid[axis]) * u64::from(block[axis])).max().unwrap_or(1);
        let mut found = vec![];
        // Fewer elements than threads try the kernel's guards, and more try its strided loops.
        let extents = [threads - threads / 8, threads, 2 * threads + 3, threads.saturating_mul(threads.max(8)) + 3];
        for extent in extents {
            for values in [Values::Signed, Values::Small] {
                if found.len() < 2 && found.iter().all(|(recipe, _): &(Recipe, _)| recipe.extent != extent) {
                    let recipe = Recipe { config, extent, values, seed };
                    found.extend(try_out(recipe)?.map(|case| (recipe, case)));
                }
            }
        }
        if let Some(&(recipe, _)) = found.first() {
            // Fastmath promises that there are no infinities and NaNs.
            let extreme =
                if baseline.has_fastmath { None } else { try_out(Recipe { values: Values::Extreme, ..recipe })? };
            return Ok(found.into_iter().map(|(_, case)| case).chain(extreme).collect());
        }
    }
    let error = Diagnostic::plain("cannot judge: the kernel has a fault with all the arguments that were made up");
    Err(error.with_note(first_fault.unwrap_or_default()).with_note("give --grid, --block and arguments, as for `run`"))
}

impl Recipe {
    fn launch(&self, types: &[Ty]) -> Result<Launch> {
        let (mut rng, mut buffers) = (Rng::with_seed(self.seed), vec![]);
        let mut argument = |leaf| {
            let (ty, shape, fortran) = match &leaf {
                Leaf::Presence(is_there) => return Ok(Argument::Bits(u64::from(*is_there))),
                Leaf::Number(ty) => return Ok(Argument::Bits(self.parameter(fields(ty)[0].scalar, &mut rng))),
                Leaf::Address(ty) => (ty, vec![], false),
                Leaf::Array(array) => {
                    let most = (MOST_ELEMENTS as f64).powf(1.0 / array.rank.max(1) as f64) as u64;
                    (&array.dtype, vec![self.extent.min(most); array.rank], array.layout == Layout::F)
                }
            };
            let cannot = || Diagnostic::plain(format!("cannot make up an argument of type {ty}"));
            let (size, fields) = (ty.size().ok_or_else(cannot)?, fields(ty));
            let mut bytes = vec![0; (size * shape.iter().product::<u64>()) as usize];
            for element in bytes.chunks_exact_mut(size.max(1) as usize) {
                for field in &fields {
                    let size = field.scalar.bits() as usize / 8;
                    element[field.offset..][..size]
                        .copy_from_slice(&self.element(field.scalar, &mut rng).to_le_bytes()[..size]);
                }
            }
            buffers.push(bytes);
            Ok(match leaf {
                Leaf::Array(_) => Argument::Array(ArrayArgument::contiguous(buffers.len() - 1, size, &shape, fortran)),
                _ => Argument::Address(buffers.len() - 1),
            })
        };
        let arguments = types.iter().flat_map(leaves).map(&mut argument).collect::<Result<_>>()?;
        Ok(Launch { config: self.config, arguments, buffers })
    }

    /// An integer on its own is most often a count.
    fn parameter(&self, scalar: Scalar, rng: &mut Rng) -> u64 {
        match scalar.ir_type() {
            Type::Float(kind) => kind.encode(0.25 + 2.0 * rng.f64()),
            Type::I1 => 1,
            _ if self.values == Values::Small => rng.u64(3..8),
            _ => (self.extent - rng.u64(0..=self.extent / 8)).min(u64::MAX >> (65 - scalar.bits())),
        }
    }

    fn element(&self, scalar: Scalar, rng: &mut Rng) -> u64 {
        let largest = (self.extent - 1).min(u64::MAX >> (64 - scalar.bits() + u32::from(scalar.is_signed()))) as i64;
        match (scalar.ir_type(), self.values) {
            (Type::I1, _) => rng.bool().into(),
            (Type::Float(kind), Values::Small) => kind.encode(rng.f64()),
            (Type::Float(kind), Values::Extreme) if rng.u8(..4) == 0 => {
                kind.encode(SPECIAL_FLOATS[rng.usize(..SPECIAL_FLOATS.len())])
            }
            (Type::Float(kind), _) => kind.encode(8.0 * rng.f64() - 4.0),
            (_, Values::Extreme) => {
                (rng.i64(..) >> (64 - scalar.bits()) >> (rng.u32(..scalar.bits()) * u32::from(rng.bool()))) as u64
            }
            (_, Values::Signed) => rng.i64(if scalar.is_signed() { -largest } else { 0 }..=largest) as u64,
            (_, Values::Small) => rng.i64(0..=largest.min(7)) as u64,
        }
    }
}

impl std::fmt::Display for Recipe {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let values = match self.values {
            Values::Signed => "values of both signs",
            Values::Small => "small values",
            Values::Extreme => "extreme values",
        };
        let Recipe { config, extent, seed, .. } = self;
        let (grid, block) = (Separated(&config.grid), Separated(&config.block));
        write!(f, "made-up arguments (seed {seed}, {values}, extents up to {extent}, grid ({grid}), block ({block}))")
    }
}
