//! Sets of patterns, and the passes that apply them.

use std::sync::Arc;

use keelback_ir::{Match, Op, OpDef, Pattern, Result, Rewriter};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{Anchor, Context, Declared, Pass, PassInfo, Step};

type Rewrite = dyn Fn(&mut Rewriter, Op, &mut Context) -> Match + Send + Sync;

/// A pattern that is a closure, so that it can hold a pass's options, and is given the [`Context`], so that it can ask
/// for analyses and the target. It goes wherever a [`Pattern`] does, but for `canonicalize`.
#[derive(Clone)]
pub struct ContextPattern {
    pub(super) name: &'static str,
    root: &'static OpDef,
    pub(super) rewrite: Arc<Rewrite>,
}

impl ContextPattern {
    pub fn new(
        name: &'static str,
        root: &'static OpDef,
        rewrite: impl Fn(&mut Rewriter, Op, &mut Context) -> Match + Send + Sync + 'static,
    ) -> ContextPattern {
        ContextPattern { name, root, rewrite: Arc::new(rewrite) }
    }
}

/// Patterns, found by the kind of op that they are tried on. Those for one op are tried in the order given.
#[derive(Clone, Default)]
pub struct PatternSet {
    pub(super) by_root: FxHashMap<usize, SmallVec<[Pattern; 2]>>,
    pub(super) on_any_op: Vec<Pattern>,
    pub(super) with_context: FxHashMap<usize, Vec<ContextPattern>>,
    pub(super) simplifies: bool,
    pub(super) limits: Limits,
}

/// What `canonicalize`'s options can change about the driver.
#[derive(Clone, Copy, Default)]
pub(super) struct Limits {
    pub(super) bottom_up: bool,
    pub(super) keeps_blocks: bool,
    pub(super) most_sweeps: Option<usize>,
    pub(super) most_rewrites: Option<usize>,
    /// Whether reaching a limit is an error.
    pub(super) must_settle: bool,
}

pub(super) fn address(def: &OpDef) -> usize {
    std::ptr::from_ref(def).addr()
}

impl FromIterator<Pattern> for PatternSet {
    fn from_iter<I: IntoIterator<Item = Pattern>>(patterns: I) -> PatternSet {
        let mut set = PatternSet::default();
        for pattern in patterns {
            match pattern.root {
                Some(root) => set.by_root.entry(address(root)).or_default().push(pattern),
                None => set.on_any_op.push(pattern),
            }
        }
        set
    }
}

impl PatternSet {
    /// Adds a pattern, which is tried after those that need no context. [`Context::apply_patterns`] runs such a set.
    #[must_use]
    pub fn with(mut self, pattern: ContextPattern) -> PatternSet {
        self.with_context.entry(address(pattern.root)).or_default().push(pattern);
        self
    }

    /// Also folds, merges equal constants, erases all dead ops and simplifies control flow, as `canonicalize` does.
    pub(super) fn simplifying(mut self) -> PatternSet {
        self.simplifies = true;
        self
    }

    pub(super) fn simplifies_cfg(&self) -> bool {
        self.simplifies && !self.limits.keeps_blocks
    }
}

/// A pass that does nothing but apply patterns.
#[derive(Clone)]
pub struct PatternPass {
    info: PassInfo,
    patterns: PatternSet,
}

impl PatternPass {
    pub fn new(name: &'static str, doc: &'static str, patterns: impl IntoIterator<Item = Pattern>) -> PatternPass {
        PatternPass { info: PassInfo::new(name, doc, Anchor::Any, &[]), patterns: patterns.into_iter().collect() }
    }

    #[must_use]
    pub fn with(self, pattern: ContextPattern) -> PatternPass {
        PatternPass { patterns: self.patterns.with(pattern), ..self }
    }
}

/// A pattern is a pass of its own name.
impl From<Pattern> for Step {
    fn from(pattern: Pattern) -> Step {
        Step::new(PatternPass::new(pattern.name, "Applies the pattern of this name.", [pattern]))
    }
}

impl From<ContextPattern> for Step {
    fn from(pattern: ContextPattern) -> Step {
        Step::new(PatternPass::new(pattern.name, "Applies the pattern of this name.", []).with(pattern))
    }
}

impl Declared for PatternPass {
    fn info(&self) -> PassInfo {
        self.info
    }

    fn option_values(&self) -> Vec<String> {
        vec![]
    }

    fn with_option(&self, _: usize, _: &str) -> Result<Step, String> {
        Err("the pass has no options".into())
    }
}

impl Pass for PatternPass {
    fn run(&self, ir: &mut Rewriter, op: Op, cx: &mut Context) -> Result<()> {
        let rewrites = cx.apply_patterns(ir, op, &self.patterns)?;
        cx.count("rewrites", rewrites);
        Ok(())
    }
}
