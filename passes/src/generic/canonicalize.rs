use std::fmt;
use std::str::FromStr;

use keelback_ir::{Diagnostic, Match, Op, Pattern, Result, Rewriter, Traits, decline, nearest_name};

use super::patterns::Limits;
use super::{PatternSet, apply_patterns};
use crate::{Context, Pass};

crate::pass! {
    /// Applies folds and each dialect's patterns until none applies. It also keeps one op for each constant, at the
    /// start of its function, erases dead ops and simplifies control flow. No floating-point result changes.
    pub struct Canonicalize: "canonicalize" on Any {
        /// Visits the ops in the order of the text, and not from the end.
        top_down: bool = true,
        /// `disabled` leaves all blocks and their arguments. `aggressive` is `normal`.
        region_simplify: RegionSimplify = RegionSimplify::Normal,
        /// The most sweeps over a function, each followed by simplifying its blocks; -1 for no limit.
        max_iterations: i64 = -1,
        /// The most rewrites; -1 for no limit.
        max_num_rewrites: i64 = -1,
        /// Makes it an error to reach a limit.
        test_convergence: bool = false,
        /// The patterns to leave out, with commas between them.
        disable_patterns: String = String::new(),
        /// If any are named, the only patterns to apply.
        enable_patterns: String = String::new(),
    }
}

/// Whether `canonicalize` simplifies the control-flow graph.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RegionSimplify {
    Disabled,
    Normal,
}

impl FromStr for RegionSimplify {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<RegionSimplify, &'static str> {
        match text {
            "disabled" | "false" => Ok(RegionSimplify::Disabled),
            "normal" | "aggressive" | "true" => Ok(RegionSimplify::Normal),
            _ => Err("it is one of disabled, normal, aggressive"),
        }
    }
}

impl fmt::Display for RegionSimplify {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == RegionSimplify::Disabled { "disabled" } else { "normal" })
    }
}

/// More patterns for `canonicalize`, which finds them among the [shared values](crate::Services::share).
#[derive(Clone, Default)]
pub struct ExtraCanonicalizations(pub Vec<Pattern>);

impl Pass for Canonicalize {
    fn run(&self, ir: &mut Rewriter, op: Op, cx: &mut Context) -> Result<()> {
        let registry = ir.registry().clone();
        let commutative =
            registry.dialects().flat_map(|dialect| dialect.ops).filter(|def| def.has(Traits::COMMUTATIVE));
        let swaps = commutative.map(|def| Pattern::new("constant-to-the-right", def, constant_to_the_right));
        let declared = registry.dialects().flat_map(|dialect| dialect.patterns);
        let extra = cx.shared::<ExtraCanonicalizations>().into_iter().flat_map(|extra| &extra.0);
        let all: Vec<Pattern> = swaps.chain(declared.chain(extra).copied()).collect();
        let (disabled, enabled) = (named(&self.disable_patterns, &all)?, named(&self.enable_patterns, &all)?);
        let is_wanted = |name| !disabled.contains(&name) && (enabled.is_empty() || enabled.contains(&name));
        let mut patterns: PatternSet = all.into_iter().filter(|pattern| is_wanted(pattern.name)).collect();
        patterns.limits = Limits {
            bottom_up: !self.top_down,
            keeps_blocks: self.region_simplify == RegionSimplify::Disabled,
            most_sweeps: self.max_iterations.try_into().ok(),
            most_rewrites: self.max_num_rewrites.try_into().ok(),
            must_settle: self.test_convergence,
        };
        let rewrites = apply_patterns(ir, op, &patterns.simplifying())?;
        cx.count("rewrites", rewrites);
        Ok(())
    }
}

/// The names in a list, each of which must be a pattern's.
fn named<'t>(list: &'t str, patterns: &[Pattern]) -> Result<Vec<&'t str>> {
    let check = |name| match nearest_name(name, patterns.iter().map(|pattern| pattern.name)) {
        Some(nearest) if nearest == name => Ok(name),
        Some(nearest) => Err(Diagnostic::plain(format!("unknown pattern '{name}'; did you mean '{nearest}'?"))),
        None => Err(Diagnostic::plain(format!("unknown pattern '{name}'; the `dialects` command lists them"))),
    };
    list.split(',').map(str::trim).filter(|name| !name.is_empty()).map(check).collect()
}

fn constant_to_the_right(ir: &mut Rewriter, op: Op) -> Match {
    match *ir.operands(op) {
        [left, right] if ir.constant(left).is_some() && ir.constant(right).is_none() => {
            ir.set_operands(op, &[right, left]);
            Ok(())
        }
        _ => decline("no constant stands to the left of a variable"),
    }
}
