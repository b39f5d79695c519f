//! The worklist driver, which applies patterns and folds until none applies.

use std::collections::VecDeque;

use keelback_ir::{Attr, Block, Diagnostic, Event, Module, Op, Position, Result, Rewriter, Traits, Type};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::cfg::{Pruner, skip_if_forwarding};
use super::patterns::{PatternSet, address};
use super::{erase_dead_code, simplify_cfg};
use crate::{Context, INTERNAL_ERROR};

/// How many rewrites may follow from one op, beyond one for each op of its function, before they count as a cycle.
const SPARE_GENERATIONS: u32 = 256;
/// How many of the last rewrites a cycle's error draws its names from.
const REMEMBERED_REWRITES: usize = 64;

/// After so many sweeps, each block that is emptied is likely to empty the next. Blocks are then skipped as soon as they
/// only jump, which is linear but keeps fewer of their names.
const PATIENT_SWEEPS: usize = 4;

/// Rewrites the ops inside `op` until no pattern applies, erases what that leaves unused, and counts the rewrites.
///
/// Patterns that undo each other end in an error that names them.
pub fn apply_patterns(ir: &mut Rewriter, op: Op, patterns: &PatternSet) -> Result<usize> {
    if !patterns.with_context.is_empty() {
        return Err(Diagnostic::plain("these patterns need a context, so `Context::apply_patterns` must apply them"));
    }
    drive(ir, op, patterns, None)
}

impl Context<'_> {
    /// As [`apply_patterns`], for a set that may hold [`ContextPattern`](super::ContextPattern)s.
    pub fn apply_patterns(&mut self, ir: &mut Rewriter, op: Op, patterns: &PatternSet) -> Result<usize> {
        drive(ir, op, patterns, Some(self))
    }
}

fn drive(ir: &mut Rewriter, op: Op, patterns: &PatternSet, cx: Option<&mut Context>) -> Result<usize> {
    let mut driver = Driver {
        patterns,
        cx,
        waiting: vec![],
        states: FxHashMap::default(),
        pruner: Pruner::default(),
        skips_at_once: false,
        events: vec![],
        constants: FxHashMap::default(),
        last_hoisted: None,
        recent: VecDeque::new(),
        most_generations: 0,
        rewrites: 0,
    };
    ir.keep_events(true);
    let mut scopes = VecDeque::from([op]);
    let mut outcome = Ok(());
    while let Some(scope) = scopes.pop_front().filter(|_| outcome.is_ok()) {
        outcome = driver.settle(ir, scope, &mut scopes);
    }
    ir.keep_events(false);
    outcome.map(|()| driver.rewrites)
}

#[derive(Clone, Copy, Default)]
struct State {
    waiting: bool,
    /// Whether a rewrite has made it or taken a use from it.
    touched: bool,
    /// How many rewrites lie between an op of the input and this one.
    generation: u32,
}

struct Driver<'p, 'c> {
    patterns: &'p PatternSet,
    cx: Option<&'p mut Context<'c>>,
    waiting: Vec<Op>,
    states: FxHashMap<Op, State>,
    pruner: Pruner,
    skips_at_once: bool,
    events: Vec<Event>,
    constants: FxHashMap<(Block, usize, Attr, Type), Op>,
    last_hoisted: Option<Op>,
    recent: VecDeque<&'static str>,
    most_generations: u32,
    rewrites: usize,
}

impl Driver<'_, '_> {
    fn state(&mut self, op: Op) -> &mut State {
        self.states.entry(op).or_default()
    }

    fn push(&mut self, op: Op) {
        if !std::mem::replace(&mut self.state(op).waiting, true) {
            self.waiting.push(op);
        }
    }

    /// Works on the inside of `scope`, and adds the isolated ops there to `inner_scopes`.
    fn settle(&mut self, ir: &mut Rewriter, scope: Op, inner_scopes: &mut VecDeque<Op>) -> Result<()> {
        let (mut owners, mut regions, mut ops) = (vec![scope], vec![], vec![]);
        // The outermost regions that hold structured ops.
        let mut structured = vec![];
        while let Some(owner) = owners.pop() {
            for position in 0..ir.regions(owner).len() {
                let region = ir.regions(owner)[position];
                let branches = ir.blocks(region).nth(1).is_some();
                if branches && self.patterns.simplifies_cfg() {
                    ir.erase_unreachable_blocks(region);
                }
                let is_outermost = owner == scope || !ir.is_structured(owner);
                let blocks = if branches { ir.reverse_postorder(region) } else { ir.blocks(region).collect() };
                if branches {
                    self.pruner.add_region(ir, region, &blocks);
                }
                for op in blocks.into_iter().flat_map(|block| ir.ops(block)) {
                    ops.push(op);
                    match ir.regions(op) {
                        [] => {}
                        _ if ir.has(op, Traits::ISOLATED) => inner_scopes.push_back(op),
                        _ => owners.push(op),
                    }
                    if is_outermost && ir.is_structured(op) && structured.last() != Some(&region) {
                        structured.push(region);
                    }
                }
                regions.push(region);
            }
        }
        self.most_generations = SPARE_GENERATIONS + ops.len() as u32;
        self.constants.clear();
        self.states.clear();
        // Clearing takes as long as the table is large, so one large function must not slow all after it.
        self.states.shrink_to(4 * ops.len());
        self.constants.shrink_to(ops.len());
        self.states.reserve(ops.len());
        let limits = self.patterns.limits;
        if !limits.bottom_up {
            ops.reverse();
        }
        ops.into_iter().for_each(|op| self.push(op));
        for sweep in 0..limits.most_sweeps.unwrap_or(usize::MAX) {
            self.skips_at_once = sweep >= PATIENT_SWEEPS && self.patterns.simplifies_cfg();
            self.take_events(ir, 0);
            while let Some(op) = self.waiting.pop_if(|_| limits.most_rewrites != Some(self.rewrites)) {
                let state = self.state(op);
                state.waiting = false;
                let state = *state;
                if !ir.is_erased(op) && op != ir.root() && !self.pruner.has_cut_off(ir.block_of(op)) {
                    self.visit(ir, op, state)?;
                }
            }
            let revision = ir.revision();
            for &region in regions.iter().filter(|_| self.patterns.simplifies_cfg()) {
                simplify_cfg(ir, region);
            }
            for &region in structured.iter().filter(|_| self.patterns.simplifies_cfg()) {
                erase_dead_code(ir, region);
            }
            if !self.waiting.is_empty() {
                break;
            } else if ir.revision() == revision {
                return Ok(());
            }
            // A pattern on a branch looks at the blocks around it.
            let blocks = regions.iter().flat_map(|&region| ir.blocks(region));
            blocks.filter_map(|block| ir.last_op(block)).for_each(|branch| self.push(branch));
        }
        self.waiting.clear();
        if limits.must_settle {
            return Err(Diagnostic::error(ir.loc(scope), "the rewrites did not settle within their limit"));
        }
        Ok(())
    }

    fn visit(&mut self, ir: &mut Rewriter, op: Op, state: State) -> Result<()> {
        let (patterns, revision) = (self.patterns, ir.revision());
        if (patterns.simplifies || state.touched) && ir.is_dead(op) {
            let next = ir.next_op(op).filter(|_| self.skips_at_once);
            ir.erase(op);
            next.into_iter().filter(|&next| !ir.successors(next).is_empty()).for_each(|branch| self.push(branch));
        } else if self.skips_at_once && skip_if_forwarding(ir, op) {
            self.take_events(ir, 0);
            return Ok(());
        } else if patterns.simplifies && ir.has(op, Traits::CONSTANT) {
            self.share_constant(ir, op);
        }
        if ir.revision() != revision {
            self.take_events(ir, state.generation);
            if ir.is_erased(op) {
                return Ok(());
            }
        }
        if patterns.simplifies && ir.fold(op) {
            return self.rewritten(ir, op, Rewriter::FOLD);
        }
        let own = patterns.by_root.get(&address(ir.def(op))).into_iter().flatten();
        let targets = SmallVec::<[Block; 2]>::from_slice(ir.successors(op));
        let closures = patterns.with_context.get(&address(ir.def(op))).into_iter().flatten();
        for pattern in patterns.on_any_op.iter().chain(own).map(Ok).chain(closures.map(Err)) {
            let revision = ir.revision();
            let (name, outcome) = match (pattern, &mut self.cx) {
                (Ok(plain), _) => (plain.name, ir.apply(plain, op)),
                (Err(closure), Some(cx)) => {
                    (closure.name, ir.attempt(closure.name, op, |ir| (closure.rewrite)(ir, op, cx)))
                }
                (Err(_), None) => continue,
            };
            match outcome {
                _ if ir.revision() == revision => {}
                Ok(()) => {
                    if patterns.simplifies_cfg() && !targets.is_empty() {
                        self.pruner.follow_lost_edges(ir, targets.to_vec());
                    }
                    return self.rewritten(ir, op, name);
                }
                Err(reason) => {
                    let message = format!("pattern '{name}' changed the IR, and then declined: {reason}");
                    return Err(Diagnostic::error(ir.loc(op), message).with_category(INTERNAL_ERROR));
                }
            }
        }
        Ok(())
    }

    fn rewritten(&mut self, ir: &mut Rewriter, op: Op, name: &'static str) -> Result<()> {
        self.rewrites += 1;
        if self.recent.len() == REMEMBERED_REWRITES {
            self.recent.pop_front();
        }
        self.recent.push_back(name);
        self.state(op).generation += 1;
        let generation = self.state(op).generation;
        if generation > self.most_generations {
            let names: std::collections::BTreeSet<_> = self.recent.iter().map(|name| format!("'{name}'")).collect();
            let message =
                format!("the rewrites never settle: {} apply again and again", Vec::from_iter(names).join(", "));
            return Err(Diagnostic::error(ir.loc(op), message).with_category(INTERNAL_ERROR));
        }
        self.push(op);
        self.take_events(ir, generation);
        Ok(())
    }

    fn take_events(&mut self, ir: &mut Rewriter, generation: u32) {
        let mut events = std::mem::take(&mut self.events);
        ir.take_events(&mut events);
        // Last first, so that new ops are visited in the order of their making.
        for event in events.drain(..).rev() {
            match event {
                Event::Created(op) => {
                    (self.state(op).generation, self.state(op).touched) = (generation, true);
                    self.push(op);
                }
                Event::Modified(op) if !ir.is_erased(op) => {
                    self.push(op);
                    // One on a structured op looks at what its regions yield.
                    if let Some(owner) = ir.next_op(op).is_none().then(|| ir.parent_op(op)).flatten()
                        && ir.is_structured(owner)
                    {
                        self.push(owner);
                    }
                    // A pattern looks at the producers of its op's operands.
                    ir.results(op).iter().flat_map(|&result| ir.users(result)).for_each(|user| self.push_behind(user));
                }
                Event::Released(value) => {
                    if let Some(producer) = ir.producer(value).filter(|_| !ir.is_used(value)) {
                        self.state(producer).touched = true;
                        self.push(producer);
                    } else if let [only] = ir.uses(value) {
                        // A pattern may ask that its op be a value's only user.
                        self.push(only.op);
                    }
                }
                _ => {}
            }
        }
        self.events = events;
    }

    /// Visits `op` after the op that was pushed last.
    fn push_behind(&mut self, op: Op) {
        let count = self.waiting.len();
        self.push(op);
        if self.waiting.len() > count && count > 0 {
            self.waiting.swap(count - 1, count);
        }
    }

    /// Keeps one op for each constant, at the start of the function.
    fn share_constant(&mut self, ir: &mut Rewriter, op: Op) {
        let Some(value) = ir.attr(op, "value").filter(|_| ir.attrs(op).len() == 1) else { return };
        let home = home_of_constant(ir, op);
        let key = (home, address(ir.def(op)), value.clone(), ir.ty(ir.result(op)));
        match self.constants.get(&key) {
            Some(&known) if known == op => {}
            Some(&known) if !ir.is_erased(known) && ir.attr(known, "value") == Some(&key.2) => {
                let shared = ir.result(known);
                ir.at(op).replace_op(op, [shared]);
            }
            _ => {
                self.constants.insert(key, op);
                let last =
                    self.last_hoisted.replace(op).filter(|&last| !ir.is_erased(last) && ir.block_of(last) == home);
                let in_place =
                    ir.block_of(op) == home && ir.previous_op(op).is_none_or(|previous| Some(previous) == last);
                if !in_place {
                    let next = last.map_or_else(|| ir.ops(home).next(), |last| ir.next_op(last));
                    ir.move_op(op, next.map_or(Position::End(home), Position::Before));
                }
            }
        }
    }
}

/// The entry of the nearest region around `op` that may not see values from further out.
fn home_of_constant(module: &Module, op: Op) -> Block {
    let mut region = module.region_of(module.block_of(op));
    while module.def(module.owner(region)).registered && !module.has(module.owner(region), Traits::ISOLATED) {
        region = module.region_of(module.block_of(module.owner(region)));
    }
    module.blocks(region).next().expect("the region holds the op")
}
