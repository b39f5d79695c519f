//! Whether linear constraints on bounded integers can all hold. "No" is certain; "yes" may be wrong.

use smallvec::SmallVec;

/// Bounds that have not met after so many rounds are taken to leave a solution.
const MOST_ROUNDS: usize = 24;
/// Stands for no bound. A sum that reaches it is not used.
const HUGE: i128 = 1 << 100;

/// A constant plus multiples of variables, by their numbers.
#[derive(Clone, Default)]
pub(super) struct Sum {
    pub(super) terms: SmallVec<[(usize, i128); 6]>,
    pub(super) constant: i128,
}

impl Sum {
    pub(super) fn variable(number: usize) -> Sum {
        Sum { terms: [(number, 1)].into_iter().collect(), constant: 0 }
    }

    /// `self + factor * other`, modulo 2**64.
    pub(super) fn plus(mut self, factor: i64, other: &Sum) -> Sum {
        let add = |to: i128, times: i128| i128::from((to as i64).wrapping_add(factor.wrapping_mul(times as i64)));
        self.constant = add(self.constant, other.constant);
        for &(variable, times) in &other.terms {
            match self.terms.iter_mut().find(|term| term.0 == variable) {
                Some(term) => term.1 = add(term.1, times),
                None => self.terms.push((variable, add(0, times))),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self
    }
}

#[derive(Clone, Default)]
pub(super) struct System {
    pub(super) bounds: Vec<(i128, i128)>,
    /// Each sum is equal, modulo 2**64, to a number between the two that follow it.
    constraints: Vec<(Sum, i128, i128)>,
}

fn greatest_common_divisor(a: i128, b: i128) -> i128 {
    if b == 0 { a.abs() } else { greatest_common_divisor(b, a % b) }
}

impl System {
    pub(super) fn add_variable(&mut self, bounds: (i128, i128)) -> usize {
        self.bounds.push(bounds);
        self.bounds.len() - 1
    }

    pub(super) fn require(&mut self, sum: Sum, least: i128, most: i128) {
        self.constraints.push((sum, least, most));
    }

    fn term_bounds(&self, &(variable, factor): &(usize, i128)) -> (i128, i128) {
        let (least, most) = self.bounds[variable];
        let [a, b] = [least, most].map(|bound| bound.saturating_mul(factor).clamp(-HUGE, HUGE));
        (a.min(b), a.max(b))
    }

    /// Narrows the bounds to what the constraints allow, and says whether anything is left.
    pub(super) fn may_be_satisfied(&mut self) -> bool {
        let constraints = std::mem::take(&mut self.constraints);
        for _ in 0..MOST_ROUNDS {
            let before = self.bounds.clone();
            if before.iter().any(|(least, most)| least > most) || !constraints.iter().all(|it| self.narrow(it)) {
                return false;
            }
            if before == self.bounds {
                break;
            }
        }
        true
    }

    fn narrow(&mut self, (sum, least, most): &(Sum, i128, i128)) -> bool {
        let terms = sum.terms.iter().map(|term| self.term_bounds(term));
        let is_unbounded = terms.clone().any(|(low, high)| low.abs() == HUGE || high.abs() == HUGE);
        let (low, high) = terms.fold((sum.constant, sum.constant), |sum, term| (sum.0 + term.0, sum.1 + term.1));
        let may_wrap = is_unbounded || low <= most - (1 << 64) || high >= least + (1 << 64);
        // The sum moves in steps of this from `fixed`.
        let (mut step, mut fixed) = (if may_wrap { 1 << 64 } else { 0 }, sum.constant);
        for &(variable, factor) in &sum.terms {
            match self.bounds[variable] {
                (least, most) if least == most && !may_wrap => fixed += least * factor,
                _ => step = greatest_common_divisor(step, factor),
            }
        }
        if step != 0 && least + (fixed - least).rem_euclid(step) > *most {
            return false;
        }
        if may_wrap {
            return true;
        }
        for term @ &(variable, factor) in &sum.terms {
            // Each variable is in one term, so its bounds are still those that went into the sum's.
            let (own_low, own_high) = self.term_bounds(term);
            let (from, to) = (least - (high - own_high), most - (low - own_low));
            let (from, to) = if factor > 0 { (from, to) } else { (-to, -from) };
            let bounds = &mut self.bounds[variable];
            *bounds = (bounds.0.max(-(-from).div_euclid(factor.abs())), bounds.1.min(to.div_euclid(factor.abs())));
            if bounds.0 > bounds.1 {
                return false;
            }
        }
        low <= *most && high >= *least
    }
}
