//! Timing kernels, and telling a difference from noise.

use std::fmt;
use std::time::{Duration, Instant};

use keelback_ir::{Diagnostic, Result};

use super::Launch;
use crate::Program;

/// How long each program is launched for, if that gives enough launches.
pub(crate) const USUAL_BUDGET: Duration = Duration::from_millis(500);
/// With fewer, no difference could reach the confidence that [`Change::between`] asks for.
const FEWEST_LAUNCHES: usize = 9;
const MOST_LAUNCHES: usize = 1000;
/// The same code at another address differs by about this much, however often it is timed.
const LEAST_CHANGE: f64 = 0.02;
/// How many standard deviations hold 99% of a normal distribution.
const DEVIATIONS: f64 = 2.58;

/// The seconds that each launch took, in their order.
pub(crate) struct Times(Vec<f64>);

/// Launches the programs in turn, so that a machine which grows busy slows them alike. Every launch starts from the same
/// buffers, and the first of each program is not counted.
pub(crate) fn time<const N: usize>(programs: [&Program; N], launch: &Launch, budget: Duration) -> Result<[Times; N]> {
    let plain = |error: keelback_runtime::Error| Diagnostic::plain(error.to_string());
    let memories = programs[0].upload(&launch.buffers).map_err(plain)?;
    let once = |program: &Program| {
        memories.iter().zip(&launch.buffers).try_for_each(|(memory, bytes)| memory.write(0, bytes)).map_err(plain)?;
        let mut seconds = 0.0;
        let raised = program.run_on(launch.config, &launch.arguments, &memories, &mut |kernel, config, slots| {
            kernel.time(config, slots).map(|time| seconds = time.as_secs_f64())
        });
        raised.map_err(plain)?.map_or(Ok(seconds), |exception| Err(exception.diagnostic()))
    };
    programs.iter().try_for_each(|program| once(program).map(drop))?;
    let (mut times, started) = (programs.map(|_| Times(vec![])), Instant::now());
    for round in 0..MOST_LAUNCHES {
        if round >= FEWEST_LAUNCHES && started.elapsed() >= budget.saturating_mul(N as u32) {
            break;
        }
        // No program always goes first.
        for at in (0..N).map(|turn| (turn + round) % N) {
            times[at].0.push(once(programs[at])?);
        }
    }
    Ok(times)
}

fn sorted(numbers: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut numbers: Vec<f64> = numbers.collect();
    numbers.sort_by(f64::total_cmp);
    numbers
}

impl Times {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// The median, and half the distance between the quartiles.
    fn median_and_spread(&self) -> (f64, f64) {
        let (all, count) = (sorted(self.0.iter().copied()), self.len());
        (all[count / 2], (all[count - 1 - count / 4] - all[count / 4]) / 2.0)
    }

    /// `12.3 us ± 0.4`
    pub(crate) fn brief(&self) -> String {
        let (median, spread, unit) = self.in_unit();
        format!("{median:.2} {unit} ± {spread:.2}")
    }

    fn in_unit(&self) -> (f64, f64, &'static str) {
        let (median, spread) = self.median_and_spread();
        let (scale, unit) =
            [(1.0, "s"), (1e3, "ms")].into_iter().find(|it| median * it.0 >= 1.0).unwrap_or((1e6, "µs"));
        (median * scale, spread * scale, unit)
    }
}

impl fmt::Display for Times {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (median, spread, unit) = self.in_unit();
        write!(f, "median {median:.2} {unit}, spread ± {spread:.2} {unit}")
    }
}

/// How one program's time compares with another's.
pub(crate) struct Change {
    /// The median of the ratios of launches that were made side by side.
    pub(crate) ratio: f64,
    pub(crate) is_noise: bool,
}

impl Change {
    /// A sign test, which assumes nothing of how times are distributed: the change is real if the whole confidence
    /// interval of the median ratio lies to one side of 1, and the ratio is not within [`LEAST_CHANGE`] of it.
    pub(crate) fn between(old: &Times, new: &Times) -> Change {
        let ratios = sorted(new.0.iter().zip(&old.0).map(|(new, old)| new.max(1e-9) / old.max(1e-9)));
        let count = ratios.len();
        let outside = ((count as f64 - DEVIATIONS * (count as f64).sqrt()) / 2.0).max(0.0) as usize;
        let (low, ratio, high) = (ratios[outside], ratios[count / 2], ratios[count - 1 - outside]);
        Change { ratio, is_noise: low <= 1.0 && 1.0 <= high || (ratio - 1.0).abs() < LEAST_CHANGE }
    }
}

/// Counts the instructions in PTX or in the host's assembly.
pub(crate) fn count_instructions(assembly: &str) -> usize {
    let is_instruction = |line: &&str| {
        let text = line.trim_start();
        let first = text.split_whitespace().next().unwrap_or_default();
        // The arguments of a call in PTX have lines of their own.
        let is_argument = first.starts_with("param") || first.ends_with(',');
        text.len() < line.len()
            && first.starts_with(|letter: char| letter.is_ascii_lowercase() || letter == '@')
            && !first.ends_with(':')
            && !is_argument
    };
    assembly.lines().filter(is_instruction).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Around `mean`, with a long tail.
    fn times(mean: f64, count: usize, rng: &mut fastrand::Rng) -> Times {
        Times((0..count).map(|_| mean * (1.0 + 0.1 * rng.f64() + if rng.u8(..20) == 0 { 5.0 } else { 0.0 })).collect())
    }

    #[test]
    fn equal_programs_differ_by_noise() {
        let rng = &mut fastrand::Rng::with_seed(1);
        for count in [FEWEST_LAUNCHES, 50, MOST_LAUNCHES] {
            let alarms =
                (0..200).filter(|_| !Change::between(&times(1.0, count, rng), &times(1.0, count, rng)).is_noise);
            assert!(alarms.count() <= 4, "with {count} launches");
        }
    }

    #[test]
    fn a_tenth_is_no_noise_and_a_hundredth_is() {
        let rng = &mut fastrand::Rng::with_seed(2);
        let change = Change::between(&times(1.0, 100, rng), &times(0.9, 100, rng));
        assert!(!change.is_noise && (change.ratio - 0.9).abs() < 0.02);
        assert!(Change::between(&Times(vec![1.0; 100]), &Times(vec![1.01; 100])).is_noise);
    }

    #[test]
    fn the_spread_ignores_outliers() {
        let times = Times([1.0, 2.0, 3.0, 4.0, 500.0].map(|time| time * 1e-3).to_vec());
        assert_eq!(times.to_string(), "median 3.00 ms, spread ± 1.00 ms");
    }

    #[test]
    fn only_instructions_count() {
        let ptx = ".entry k(\n\t.param .u64 a\n)\n{\n\t.reg .b32 %r<2>;\n\t// no\n$L1:\n\tmov.u32 %r1, 0;\n\t@%p1 bra $L1;\n\tret;\n}";
        assert_eq!(count_instructions(ptx), 3);
        assert_eq!(count_instructions("k:\n\t.cfi_startproc\n\tmovq\t%rdi, %rax\n\t# no\n.LBB0:\n\tretq\n"), 2);
    }
}
