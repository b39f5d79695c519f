//! The parameters of random kernels, and values for them.

use fastrand::Rng;
use keelback_runtime::LaunchConfig;

use super::{COLUMNS, RESULTS, RandomKernel, SIDE, THREADS};
use crate::program::{Argument, ArrayArgument};
use crate::workbench::Launch;

const SPECIAL_FLOATS: [f64; 12] =
    [0.0, 0.0, -0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, f64::NAN, 3e38, 1e-40];

/// A number if it has no shape, and else an array.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Parameter {
    pub name: &'static str,
    /// As NumPy calls it.
    pub dtype: &'static str,
    pub shape: Vec<u64>,
    /// Whether any thread may read any of it. The kernel writes only the others.
    pub is_input: bool,
    pub(super) is_fortran: bool,
    /// Whether its type leaves the strides open.
    pub(super) is_strided: bool,
    /// Along its fastest axis, how many elements apart its own lie, and how many unused ones follow them.
    pub(super) step: u64,
    pub(super) padding: u64,
    pub(super) values: Values,
    /// The parameter in whose memory it lies, and how many elements in.
    pub(super) host: Option<(&'static str, u64)>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Values {
    Any,
    Zeros,
    /// So few are extreme that most long sums have none.
    Tame,
    /// Small, whole and positive.
    Counts,
}

fn zeros(name: &'static str, dtype: &'static str, shape: &[u64]) -> Parameter {
    Parameter { values: Values::Zeros, ..parameter(name, dtype, shape, false) }
}

pub(super) fn parameter(name: &'static str, dtype: &'static str, shape: &[u64], is_input: bool) -> Parameter {
    let (shape, values) = (shape.to_vec(), Values::Any);
    Parameter {
        name,
        dtype,
        shape,
        is_input,
        is_fortran: false,
        is_strided: false,
        step: 1,
        padding: 0,
        values,
        host: None,
    }
}

fn common(threads: u64, columns: usize) -> Vec<Parameter> {
    vec![
        parameter("bytes_", "uint8", &[37], true),
        parameter("words", "int32", &[threads], true),
        parameter("grid", "int16", &[7, 5], true),
        parameter("singles", "float32", &[threads], true),
        parameter("doubles", "float64", &[4, 3, 5], true),
        parameter("n", "int32", &[], true),
        parameter("x", "float32", &[], true),
        // Each thread has a row, and the last is for atomics.
        zeros("ints", "int64", &[threads + 1, columns as u64]),
        zeros("floats", "float64", &[threads + 1, columns as u64]),
    ]
}

pub(super) fn portable(threads: u64) -> Vec<Parameter> {
    common(threads, RESULTS)
}

pub(super) fn standalone(random: &mut Rng) -> Vec<Parameter> {
    let (threads, side, inner) = (THREADS as u64, SIDE as u64, [3, 4, 8, 13, 32][random.usize(..5)]);
    let mut all = common(threads, COLUMNS);
    all.extend([
        parameter("m", "int64", &[], true),
        parameter("longs", "int64", &[threads], true),
        parameter("reals", "float64", &[threads], true),
        parameter("left", "float32", &[side, inner], true),
        parameter("right", "float32", &[inner, side], true),
        parameter("image", "float32", &[side + 3, side + 3], true),
        parameter("product", "float32", &[side - random.u64(..2), side - 3 * random.u64(..2)], false),
        parameter("mail", "int64", &[threads], false),
        parameter("counts", "int64", &[16], false),
        parameter("tallies", "int32", &[16], false),
        parameter("marks", "uint32", &[16], false),
        zeros("sums", "float32", &[4]),
    ]);
    for parameter in &mut all {
        (parameter.is_fortran, parameter.is_strided) = (random.u8(..5) == 0, random.u8(..5) == 0);
    }
    // A thread has eight elements of each of these, and leaves the last alone. So they can overlap without a race.
    let shift = [None, Some(0), Some(0), Some(1)][random.usize(..4)];
    for ([first, second], dtype, shape, step) in
        [(["p", "q"], "int64", &[8 * threads][..], threads), (["g", "h"], "float32", &[threads, 8], 1)]
    {
        let host = shift.map(|shift| (first, shift * step));
        all.extend([
            parameter(first, dtype, shape, false),
            Parameter { host, ..parameter(second, dtype, shape, false) },
        ]);
    }
    all
}

impl Parameter {
    pub(super) fn holds_floats(&self) -> bool {
        self.dtype.starts_with("float")
    }

    fn bits(&self) -> u32 {
        match self.dtype.as_bytes() {
            [.., b'6', b'4'] => 64,
            [.., b'3', b'2'] => 32,
            [.., b'1', b'6'] => 16,
            _ => 8,
        }
    }

    /// As in a signature.
    pub(super) fn spelled_type(&self) -> String {
        let mut axes = vec![":"; self.shape.len()];
        let Some(fastest) = (if self.is_fortran { axes.first_mut() } else { axes.last_mut() }) else {
            return self.dtype.to_owned();
        };
        *fastest = if self.is_strided { ":" } else { "::1" };
        format!("{}[{}]", self.dtype, axes.join(", "))
    }

    /// The array in its buffer, and the bytes that this needs.
    fn view(&self, buffer: usize) -> (ArrayArgument, usize) {
        let (size, mut extents) = (u64::from(self.bits() / 8), self.shape.clone());
        let fastest = if self.is_fortran { 0 } else { extents.len() - 1 };
        extents[fastest] = extents[fastest] * self.step + self.padding;
        let mut array = ArrayArgument::contiguous(buffer, size, &extents, self.is_fortran);
        array.strides[fastest] *= self.step as i64;
        (array.shape, array.offset) = (self.shape.clone(), size * self.host.map_or(0, |(_, shift)| shift));
        let bytes = array.offset + size * extents.iter().product::<u64>();
        (array, bytes as usize)
    }

    fn element(&self, random: &mut Rng, is_extreme: bool) -> u64 {
        match self.values {
            Values::Any => self.value(random, is_extreme),
            Values::Zeros => 0,
            Values::Tame => {
                let is_extreme = is_extreme && random.u8(..) == 0;
                self.value(random, is_extreme)
            }
            Values::Counts if self.holds_floats() => self.float_bits(random.u8(1..20).into()),
            Values::Counts => random.u64(1..20),
        }
    }

    fn float_bits(&self, number: f64) -> u64 {
        if self.bits() == 32 { (number as f32).to_bits().into() } else { number.to_bits() }
    }

    /// Small numbers are frequent, so that two values are often equal, or equal to a constant of the kernel's.
    fn value(&self, random: &mut Rng, is_extreme: bool) -> u64 {
        let (kind, bits) = (random.u8(..if is_extreme { 4 } else { 2 }), self.bits());
        if !self.holds_floats() {
            let power = 1u64 << [6, 7, 8, 15, 16, 31, 31, 32, 62, 63, 63, 63][random.usize(..12)].min(bits - 1);
            let near_power =
                (power.wrapping_add_signed(random.i64(-1..=1)) as i64).wrapping_mul([1, -1][random.usize(..2)]);
            let any_width = random.i64(..) >> (64 - random.u32(1..=bits));
            return [random.i64(-4..=8), random.i64(-300..=300), near_power, any_width][usize::from(kind)] as u64;
        }
        let (unit, special) = (2.0 * random.f64() - 1.0, SPECIAL_FLOATS[random.usize(..SPECIAL_FLOATS.len())]);
        let any_size = unit * 2f64.powi(random.i32(-120..120));
        let number = [f64::from(random.i8(-4..=8)) / 2.0, 10.0 * unit, special, any_size][usize::from(kind)];
        self.float_bits(number)
    }
}

impl RandomKernel {
    /// Two launches of a standalone kernel that differ only within the arrays: one has moderate values, and one has
    /// extreme ones among them.
    pub fn launches(&self, seed: u64) -> [Launch; 2] {
        [false, true].map(|is_extreme| {
            let (mut numbers, mut elements) =
                (Rng::with_seed(!seed), Rng::with_seed(seed ^ u64::from(is_extreme) << 63));
            let (mut arguments, mut buffers): (Vec<Argument>, Vec<Vec<u8>>) = (vec![], vec![]);
            for parameter in &self.parameters {
                let size = u64::from(parameter.bits() / 8);
                if parameter.shape.is_empty() {
                    let count = [numbers.i32(-3..4), numbers.i32(1..12), numbers.i32(4..50)][numbers.usize(..3)];
                    let bits =
                        if parameter.name == "n" { count as u64 } else { parameter.value(&mut numbers, size == 8) };
                    arguments.push(Argument::Bits(bits & u64::MAX >> (64 - parameter.bits())));
                    continue;
                }
                let (host, _) = parameter.host.unwrap_or_default();
                let shared = self.parameters.iter().zip(&arguments).find_map(|(other, argument)| match argument {
                    Argument::Array(array) if other.name == host => Some(array.buffer),
                    _ => None,
                });
                let buffer = shared.unwrap_or(buffers.len());
                buffers.resize(buffers.len().max(buffer + 1), vec![]);
                let (array, bytes) = parameter.view(buffer);
                if let Values::Zeros = parameter.values {
                    buffers[buffer] = vec![0; bytes];
                }
                while buffers[buffer].len() < bytes {
                    buffers[buffer]
                        .extend(&parameter.element(&mut elements, is_extreme).to_le_bytes()[..size as usize]);
                }
                arguments.push(Argument::Array(array));
            }
            Launch { config: LaunchConfig::new(self.grid, self.block), arguments, buffers }
        })
    }
}
