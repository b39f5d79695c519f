//! Moving the blocks' ops into structured ones.

mod loops;

use keelback_dialects::{arith, cf, func, scf, ub};
use keelback_ir::{Attr, Block, Loc, Module, Op, Position, Rewriter, Traits, Type, Value};
use rustc_hash::FxHashMap;

use super::tree::{Place, Tree};
use super::{Form, last};
use crate::transform::ANNOTATION;

/// The name of the values that say where control goes next.
const SELECTOR: &str = "exit";

/// Where control goes next.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Goal {
    Block(Block),
    /// The next iteration of the loop with this header.
    Repeat(Block),
    Return,
}

/// Where control may be going at the end of some ops. With no goal, it never comes there.
#[derive(Default)]
struct Outcome {
    /// Each with the values that it is passed.
    goals: Vec<(Goal, Vec<Value>)>,
    /// With several goals, the code of the one that is taken.
    selector: Option<Value>,
}

impl Outcome {
    fn of(goal: Goal, values: &[Value]) -> Outcome {
        Outcome { goals: vec![(goal, values.to_vec())], selector: None }
    }

    fn take(&mut self, goal: Goal) -> Option<Vec<Value>> {
        self.goals.iter().position(|(other, _)| *other == goal).map(|at| self.goals.remove(at).1)
    }

    fn leads_to(&self, goal: Goal) -> bool {
        self.goals.iter().any(|(other, _)| *other == goal)
    }

    fn passed(&self, goal: Goal, position: usize) -> Option<Value> {
        self.goals.iter().find(|(other, _)| *other == goal).map(|(_, values)| values[position])
    }
}

/// A result of an `scf.if`. Only one goal is taken, so the values of one name share a result.
struct Slot {
    name: Option<String>,
    sides: [Option<Value>; 2],
    result: Value,
}

struct Emitter<'a> {
    tree: &'a Tree,
    forms: &'a FxHashMap<Block, Form>,
    entry: Block,
    codes: FxHashMap<Goal, Value>,
    poisons: FxHashMap<Type, Value>,
    /// For the loops that can be left from their middle, and those whose way back has an annotation.
    ends_early: FxHashMap<Block, bool>,
    annotations: FxHashMap<Block, Attr>,
    return_loc: Option<Loc>,
}

pub(super) fn emit(ir: &mut Rewriter, function: Op, tree: &Tree, forms: &FxHashMap<Block, Form>) {
    let (entry, natural) = (scf::body(ir, function), tree.loops.inner_first().iter().filter(|it| it.op.is_none()));
    let ends_early = natural.clone().map(|shape| (shape.header, tree.loops.exits(ir, shape).len() > 1)).collect();
    let annotation =
        |latches: &[Block]| latches.iter().find_map(|&latch| ir.attr(last(ir, latch), ANNOTATION).cloned());
    let annotations = natural.filter_map(|shape| Some((shape.header, annotation(&shape.latches)?))).collect();
    let (codes, poisons) = Default::default();
    let mut emitter = Emitter { tree, forms, entry, codes, poisons, ends_early, annotations, return_loc: None };
    let returned = emitter.leave(ir, entry, last(ir, entry)).take(Goal::Return);
    if !ir.last_op(entry).is_some_and(|op| ir.has(op, Traits::EXITS)) {
        let results = &func::type_of(ir, function).results;
        let values = returned.unwrap_or_else(|| results.iter().map(|&ty| emitter.poison(ir, ty)).collect());
        let loc = emitter.return_loc.unwrap_or_else(|| ir.loc(function).clone());
        func::ret(ir.at_end(entry).use_loc(loc), &values);
    }
}

impl Emitter<'_> {
    fn at_entry(&self, ir: &mut Rewriter, make: impl FnOnce(&mut Rewriter) -> Value) -> Value {
        let position = ir.position();
        let value = make(ir.at_start(self.entry));
        ir.set_position(position);
        value
    }

    fn poison(&mut self, ir: &mut Rewriter, ty: Type) -> Value {
        let poison = self.poisons.get(&ty).copied().unwrap_or_else(|| self.at_entry(ir, |ir| ub::poison(ir, ty)));
        *self.poisons.entry(ty).or_insert(poison)
    }

    /// The constant that stands for a goal.
    fn code(&mut self, ir: &mut Rewriter, goal: Goal) -> Value {
        let number = self.codes.len() as i64;
        let code =
            self.codes.get(&goal).copied().unwrap_or_else(|| self.at_entry(ir, |ir| arith::int(ir, number, Type::I32)));
        *self.codes.entry(goal).or_insert(code)
    }

    fn selector(&mut self, ir: &mut Rewriter, outcome: &Outcome) -> Option<Value> {
        match &outcome.goals[..] {
            [] => None,
            [(only, _)] => Some(self.code(ir, *only)),
            _ => outcome.selector,
        }
    }

    fn is_taken(&mut self, ir: &mut Rewriter, selector: Value, goal: Goal) -> Value {
        let code = self.code(ir, goal);
        arith::cmpi(ir, "eq", selector, code)
    }

    /// Writes a block, with its loop if it heads one, and all that is written after it.
    fn place(&mut self, ir: &mut Rewriter, block: Block, arguments: &[Value]) -> Outcome {
        stacker::maybe_grow(64 << 10, 1 << 20, || {
            let Some(&form) = self.forms.get(&block) else { return self.code_of(ir, block, arguments) };
            let here = ir.current_block();
            let (op, outcome) = match form {
                Form::Counted { op, counter, item, exhausted } => {
                    (op, self.counted_loop(ir, (op, block), arguments, (counter, item), exhausted))
                }
                _ => self.while_loop(ir, block, arguments, form),
            };
            self.annotations.remove(&block).inspect(|annotation| ir.set_attr(op, ANNOTATION, annotation.clone()));
            self.follow(ir.at(op).at_end(here), Place::Loop(block), outcome)
        })
    }

    /// Moves a block's ops to the end of the rewriter's block, and gives its terminator.
    fn take_ops(ir: &mut Rewriter, block: Block, arguments: &[Value]) -> Op {
        let (terminator, here) = (last(ir, block), ir.current_block());
        for (old, &new) in ir.arguments(block).to_vec().into_iter().zip(arguments) {
            let is_structural = ir.producer(new).is_none_or(|op| ir.is_structured(op));
            if ir.name(new).is_none() && is_structural {
                ir.inherit_name(new, old);
            }
        }
        ir.merge_block(block, Position::End(here), arguments);
        terminator
    }

    fn code_of(&mut self, ir: &mut Rewriter, block: Block, arguments: &[Value]) -> Outcome {
        let terminator = Emitter::take_ops(ir, block, arguments);
        self.leave(ir, block, terminator)
    }

    /// Replaces the terminator that was `block`'s.
    fn leave(&mut self, ir: &mut Rewriter, block: Block, terminator: Op) -> Outcome {
        let (here, loc) = (ir.block_of(terminator), ir.loc(terminator).clone());
        if ir.has(terminator, Traits::EXITS) {
            return Outcome::default();
        }
        let (operands, edges) = (ir.operands(terminator).to_vec(), edges(ir, terminator));
        let attrs: Vec<_> =
            ir.attrs(terminator).filter(|it| it.0 != ANNOTATION).map(|(name, it)| (name, it.clone())).collect();
        let branches = ir.is(terminator, &cf::COND_BR) && !matches!(self.forms.get(&block), Some(Form::Counted { .. }));
        ir.erase(terminator);
        ir.at_end(here).use_loc(loc.clone());
        let outcome = if branches {
            let (op, blocks) = scf::new_if(ir, operands[0], &[]);
            attrs.into_iter().for_each(|(name, value)| ir.set_attr(op, name, value));
            let sides = [0, 1].map(|side| self.go(ir.at_end(blocks[side]), block, &edges[side]));
            self.merge(ir, op, sides)
        } else if let Some(edge) = edges.first() {
            self.go(ir, block, edge)
        } else {
            self.return_loc = Some(loc);
            Outcome::of(Goal::Return, &operands)
        };
        self.follow(ir.at_end(here), Place::Code(block), outcome)
    }

    fn go(&mut self, ir: &mut Rewriter, from: Block, (to, passed): &(Block, Vec<Value>)) -> Outcome {
        match () {
            _ if !self.tree.is_forward(from, *to) => Outcome::of(Goal::Repeat(*to), passed),
            _ if self.tree.is_inline(*to) => self.place(ir, *to, passed),
            _ => Outcome::of(Goal::Block(*to), passed),
        }
    }

    fn follow(&mut self, ir: &mut Rewriter, place: Place, mut outcome: Outcome) -> Outcome {
        let here = ir.current_block();
        let followers = self.tree.followers(place);
        for (at, &block) in followers.iter().enumerate() {
            let Some(passed) = outcome.take(Goal::Block(block)) else { continue };
            outcome = match outcome.selector.filter(|_| !outcome.goals.is_empty()) {
                None => self.place(ir.at_end(here), block, &passed),
                Some(selector) => {
                    let loc = ir.ops(block).next().map_or(Loc::UNKNOWN, |first| ir.loc(first).clone());
                    let is_taken = self.is_taken(ir.at_end(here).use_loc(loc), selector, Goal::Block(block));
                    let (op, [then, otherwise]) = scf::new_if(ir, is_taken, &[]);
                    let taken = self.place(ir.at_end(then), block, &passed);
                    // The next follower needs no test of its own if it is the one other way, and has no other way in.
                    let is_alone = |&&next: &&Block| outcome.goals.len() == 1 && !taken.leads_to(Goal::Block(next));
                    if let Some(&next) = followers.get(at + 1).filter(is_alone)
                        && let Some(passed) = outcome.take(Goal::Block(next))
                    {
                        outcome = self.place(ir.at_end(otherwise), next, &passed);
                    }
                    self.merge(ir, op, [taken, outcome])
                }
            };
        }
        ir.at_end(here);
        outcome
    }

    /// Ends both regions of an `scf.if`, with what the goals of either need.
    fn merge(&mut self, ir: &mut Rewriter, op: Op, sides: [Outcome; 2]) -> Outcome {
        let (mut slots, mut merged) = (vec![], Outcome::default());
        for (goal, values) in sides.iter().flat_map(|side| &side.goals) {
            if !merged.leads_to(*goal) {
                let through = |position: usize| {
                    let name = match *goal {
                        Goal::Block(to) | Goal::Repeat(to) => ir.name(ir.arguments(to)[position]).map(str::to_owned),
                        Goal::Return => None,
                    };
                    slot_for(ir, op, &mut slots, name, [0, 1].map(|side| sides[side].passed(*goal, position)))
                };
                merged.goals.push((*goal, (0..values.len()).map(through).collect()));
            }
        }
        if merged.goals.len() > 1 {
            let selectors = [0, 1].map(|side| self.selector(ir, &sides[side]));
            merged.selector = Some(slot_for(ir, op, &mut slots, Some(SELECTOR.into()), selectors));
        }
        for (side, block) in ir.blocks_of(op).enumerate().collect::<Vec<_>>() {
            let value = |slot: &Slot| slot.sides[side].unwrap_or_else(|| self.poison(ir, ir.ty(slot.result)));
            let values: Vec<Value> = slots.iter().map(value).collect();
            scf::yield_values(ir.at(op), block, &values);
        }
        merged
    }
}

fn edges(module: &Module, branch: Op) -> Vec<(Block, Vec<Value>)> {
    module
        .successors(branch)
        .iter()
        .enumerate()
        .map(|(at, &to)| (to, module.successor_arguments(branch, at).to_vec()))
        .collect()
}

/// The value that is, after the `scf.if`, what each of its sides has for it. A side without one does not need it.
fn slot_for(
    ir: &mut Rewriter,
    op: Op,
    slots: &mut Vec<Slot>,
    name: Option<String>,
    sides: [Option<Value>; 2],
) -> Value {
    let any = sides[0].or(sides[1]).expect("some side has the value");
    if sides.iter().flatten().all(|&value| value == any) && !ir.is_defined_in(any, op) {
        return any;
    }
    let agrees = |slot: &Slot, side: usize| sides[side].is_none() || slot.sides[side] == sides[side];
    let has_room = |slot: &Slot, side: usize| agrees(slot, side) || slot.sides[side].is_none() && slot.name == name;
    let fits = |slot: &Slot| ir.ty(slot.result) == ir.ty(any) && has_room(slot, 0) && has_room(slot, 1);
    if let Some(at) = slots.iter().position(fits) {
        slots[at].sides = [0, 1].map(|side| slots[at].sides[side].or(sides[side]));
        return slots[at].result;
    }
    let result = ir.add_result(op, ir.ty(any));
    name.as_ref().inspect(|name| ir.set_name(result, name));
    slots.push(Slot { name, sides, result });
    result
}
