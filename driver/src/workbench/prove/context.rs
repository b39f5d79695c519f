//! What is known at an op: the ranges of integers, and the conditions that lead there.

use std::cell::OnceCell;
use std::rc::Rc;

use keelback_dialects::cf;
use keelback_ir::{Block, Dominance, Induction, Module, Op, Range, Traits, Value};
use keelback_passes::analysis::{Loops, Ranges};
use rustc_hash::{FxHashMap, FxHashSet};

/// The nearest conditions are the likeliest to matter.
const MOST_CONDITIONS: usize = 16;

/// The analyses of one function.
pub(super) struct Analysed {
    dominance: Rc<Dominance>,
    pub(super) ranges: Ranges,
}

impl Analysed {
    pub(super) fn new(module: &Module, function: Op) -> Analysed {
        let dominance = Rc::new(Dominance::new(module, module.regions(function)[0]));
        let ranges = Ranges::new(module, function, dominance.clone(), &Loops::new(module, &dominance));
        Analysed { dominance, ranges }
    }
}

/// The module as a pass found it. A pass may rely on ranges from then, which its own rewrites have since made
/// impossible to work out.
pub(super) struct Start {
    module: Module,
    ops: FxHashSet<Op>,
    blocks: FxHashSet<Block>,
    functions: FxHashMap<Op, OnceCell<Analysed>>,
    /// The value that each new one has replaced.
    pub(super) ancestors: FxHashMap<Value, Value>,
}

impl Start {
    pub(super) fn new(module: &Module) -> Start {
        let ops = module.walk(module.root());
        let is_function = |&&op: &&Op| module.has(op, Traits::FUNCTION) && module.entry_block(op).is_some();
        Start {
            functions: ops.iter().filter(is_function).map(|&op| (op, OnceCell::new())).collect(),
            blocks: ops.iter().map(|&op| module.block_of(op)).collect(),
            ops: ops.into_iter().collect(),
            module: module.clone(),
            ancestors: FxHashMap::default(),
        }
    }

    fn range(&self, now: &Module, value: Value, place: Op) -> Option<Range> {
        let (block, function) = (now.block_of(place), now.enclosing_function(place)?);
        let is_old = |&value: &Value| match now.producer(value) {
            Some(op) => self.ops.contains(&op),
            None => self.blocks.contains(&now.defining_block(value)),
        };
        let value = std::iter::successors(Some(value), |it| self.ancestors.get(it).copied()).take(8).find(is_old)?;
        let siblings = match now.producer(value) {
            Some(op) => self.module.results(op),
            None => self.module.arguments(now.defining_block(value)),
        };
        if !siblings.contains(&value) || self.module.ty(value) != now.ty(value) {
            return None;
        }
        let ranges = &self.functions.get(&function)?.get_or_init(|| Analysed::new(&self.module, function)).ranges;
        let is_in_place = self.ops.contains(&place) && self.module.block_of(place) == block;
        Some(if is_in_place { ranges.at(&self.module, value, block) } else { ranges.of(&self.module, value) })
    }
}

pub(super) enum Condition {
    Is(Value, bool),
    Counts(Induction),
}

/// Its analyses are made only if a proof needs them.
pub(super) struct Context<'m> {
    module: &'m Module,
    place: Op,
    start: Option<&'m Start>,
    analysed: OnceCell<Option<Analysed>>,
}

impl<'m> Context<'m> {
    pub(super) fn new(module: &'m Module, place: Op, start: Option<&'m Start>) -> Context<'m> {
        Context { module, place, start, analysed: OnceCell::new() }
    }

    /// `None` in the middle of a pass that has left the function invalid.
    fn analysed(&self) -> Option<&Analysed> {
        let function =
            || self.module.enclosing_function(self.place).filter(|&it| keelback_ir::verify(self.module, it).is_ok());
        self.analysed.get_or_init(|| function().map(|function| Analysed::new(self.module, function))).as_ref()
    }

    /// Each holds unless the value is poison.
    pub(super) fn ranges(&self, value: Value) -> Vec<Range> {
        let (module, ty) = (self.module, self.module.ty(value));
        if !Ranges::tracks(ty) {
            return vec![];
        }
        let now = self.analysed().map(|it| it.ranges.at(module, value, module.block_of(self.place)));
        let mut found: Vec<Range> =
            now.into_iter().chain(self.start.and_then(|it| it.range(module, value, self.place))).collect();
        found.dedup();
        found.retain(|&range| range != Range::of_type(ty));
        found
    }

    pub(super) fn conditions(&self) -> Vec<Condition> {
        let (module, mut found) = (self.module, vec![]);
        let Some(analysed) = self.analysed() else { return found };
        let mut next = Some(module.block_of(self.place)).filter(|&block| analysed.dominance.is_reachable(block));
        while let Some(block) = next.filter(|_| found.len() < MOST_CONDITIONS) {
            let owner = module.block_owner(block);
            next = if !module.is_entry(block) {
                if let [(branch, edge)] = module.incoming(block)[..]
                    && module.is(branch, &cf::COND_BR)
                {
                    found.push(Condition::Is(module.operand(branch, 0), edge == 0));
                }
                analysed.dominance.immediate_dominator(block)
            } else if module.is_structured(owner) {
                let edges = module.region_edges(owner);
                if let [only] = Vec::from_iter(edges.iter().filter(|edge| edge.to == Some(block)))[..] {
                    found.extend(only.guard.map(|(test, holds)| Condition::Is(test, holds)));
                }
                found.extend(module.induction(owner).map(Condition::Counts));
                Some(module.block_of(owner))
            } else {
                None
            };
        }
        found
    }
}
