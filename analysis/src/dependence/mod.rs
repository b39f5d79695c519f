//! Whether two accesses may reach the same bytes, in given iterations or in different threads.

mod question;
mod system;

use std::rc::Rc;

use keelback_ir::{Effect, EffectKind, Module, Op};
use question::{Common, FARTHEST, Question};

use crate::{Affine, Alias, Coordinate, UnderlyingObject, element};

/// How the iteration in which the first access runs compares with that of the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// The first access runs in an earlier iteration.
    Less,
    Equal,
    Greater,
    Any,
}

impl Direction {
    /// The bounds of the second's iteration less the first's.
    fn distances(self) -> (i128, i128) {
        match self {
            Direction::Less => (1, FARTHEST),
            Direction::Equal => (0, 0),
            Direction::Greater => (-FARTHEST, -1),
            Direction::Any => (-FARTHEST, FARTHEST),
        }
    }
}

impl std::fmt::Display for Direction {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(["<", "=", ">", "*"][*self as usize])
    }
}

/// The dependences among a function's [effects](Effect). Two effects *conflict* if they may reach one byte and one of
/// them writes it, so that their order matters. Each answer errs towards a conflict.
///
/// Iterations are those of loop ops, counted from 0. A cycle of blocks is not looked across.
pub struct Dependences {
    affine: Rc<Affine>,
    alias: Rc<Alias>,
}

impl Dependences {
    pub fn new(affine: Rc<Affine>, alias: Rc<Alias>) -> Dependences {
        Dependences { affine, alias }
    }

    /// The loop ops around both, from the outside in.
    pub fn common_loops(module: &Module, first: Op, second: Op) -> Vec<Op> {
        let mut common: Vec<Op> = module.loops_around(first).collect();
        common.retain(|&around| module.loops_around(second).any(|other| other == around));
        common.reverse();
        common
    }

    /// Whether they conflict in one thread, with these directions in their [common loops](Dependences::common_loops).
    /// Loops beyond the list may have any.
    pub fn may_conflict(&self, module: &Module, first: &Effect, second: &Effect, directions: &[Direction]) -> bool {
        let common = Dependences::common_loops(module, first.op, second.op);
        let loops: Vec<_> =
            common.iter().zip(directions).map(|(&op, direction)| ([op; 2], direction.distances())).collect();
        self.solve(module, [first, second], &loops).is_some()
    }

    /// Whether they conflict within one run of the loop `op`, with these directions in it and in their common loops
    /// inside it.
    pub fn may_conflict_in(
        &self,
        module: &Module,
        op: Op,
        [first, second]: [&Effect; 2],
        directions: &[Direction],
    ) -> bool {
        let outer = module.loops_around(op).map(|_| Direction::Equal);
        self.may_conflict(module, first, second, &outer.chain(directions.iter().copied()).collect::<Vec<_>>())
    }

    /// Whether `first` in an iteration of `loops[0]` conflicts with `second` in one of `loops[1]`, which stands beside it.
    pub fn may_conflict_across(
        &self,
        module: &Module,
        loops: [Op; 2],
        effects: [&Effect; 2],
        direction: Direction,
    ) -> bool {
        let outer = Dependences::common_loops(module, loops[0], loops[1]).into_iter().map(|op| ([op; 2], (0, 0)));
        self.solve(module, effects, &outer.chain([(loops, direction.distances())]).collect::<Vec<_>>()).is_some()
    }

    /// Each way in which they may conflict, as a direction for each of their common loops.
    pub fn directions(&self, module: &Module, first: &Effect, second: &Effect) -> Vec<Vec<Direction>> {
        let mut found = vec![vec![]];
        found.retain(|directions| self.may_conflict(module, first, second, directions));
        for _ in Dependences::common_loops(module, first.op, second.op) {
            let longer = |start: &Vec<Direction>| {
                [Direction::Less, Direction::Equal, Direction::Greater].map(|next| [&start[..], &[next]].concat())
            };
            found = found.iter().flat_map(longer).filter(|it| self.may_conflict(module, first, second, it)).collect();
        }
        found
    }

    /// How many iterations of the loop `op` after `first` a conflicting `second` runs, if that is always the same.
    pub fn distance(&self, module: &Module, op: Op, effects: [&Effect; 2]) -> Option<i64> {
        let mut loops: Vec<_> = module.loops_around(op).map(|outer| ([outer; 2], (0, 0))).collect();
        loops.reverse();
        loops.push(([op; 2], Direction::Any.distances()));
        let (least, most) = self.solve(module, effects, &loops)??;
        i64::try_from(least).ok().filter(|_| least == most)
    }

    /// Two effects in the loop `op` that may conflict with these directions in it and in the loops inside it.
    /// With `[Direction::Less]`, `None` means that its iterations may run in any order, as far as memory goes.
    pub fn find_conflict(&self, module: &Module, op: Op, directions: &[Direction]) -> Option<[Effect; 2]> {
        let effects = module.effects_within(op);
        let mut pairs = effects.iter().flat_map(|first| effects.iter().map(move |second| [*first, *second]));
        pairs.find(|[first, second]| self.may_conflict_in(module, op, [first, second], directions))
    }

    /// Whether they conflict in two different threads of a launch, whatever barriers lie between them.
    pub fn may_conflict_between_threads(&self, module: &Module, first: &Effect, second: &Effect) -> bool {
        let objects = [first, second].map(|effect| UnderlyingObject::of_effect(module, effect));
        if !self.may_meet(module, first, second) || objects.iter().any(|object| object.is_local()) {
            return false;
        }
        // Only the threads of one block share its memory.
        let blocks = if objects.iter().any(|object| object.is_shared(module)) { 3 } else { 0 };
        let coordinates = [0, 1, 2].map(Coordinate::Block).into_iter().chain([0, 1, 2].map(Coordinate::Thread));
        // The threads differ first in one of these, one way or the other.
        let differs = |at: usize, direction: Direction| {
            let mut question = Question::new(module, &self.affine, Common::Launch);
            for (position, coordinate) in coordinates.clone().enumerate().take(at + 1) {
                question.pair_coordinates(coordinate, if position == at { direction.distances() } else { (0, 0) });
            }
            self.require_overlap(module, &mut question, [first, second]);
            question.system.may_be_satisfied()
        };
        (blocks..6).any(|at| differs(at, Direction::Less) || differs(at, Direction::Greater))
    }

    fn may_meet(&self, module: &Module, first: &Effect, second: &Effect) -> bool {
        let is_unknown = first.kind == EffectKind::Unknown || second.kind == EffectKind::Unknown;
        let may_alias = || second.memory.is_none_or(|memory| self.alias.may_reach(module, first, memory));
        is_unknown || (first.may_write() || second.may_write()) && may_alias()
    }

    fn require_overlap(&self, module: &Module, question: &mut Question, effects: [&Effect; 2]) {
        if effects.iter().all(|effect| element(module, effect.op).is_some_and(|place| Some(place[0]) == effect.memory))
        {
            question.require_overlap(&self.alias, effects.map(|effect| effect.op));
        }
    }

    /// `None` if they cannot conflict with each pair of loops so far apart. Otherwise the bounds of the last distance.
    fn solve(
        &self,
        module: &Module,
        effects: [&Effect; 2],
        loops: &[([Op; 2], (i128, i128))],
    ) -> Option<Option<(i128, i128)>> {
        self.may_meet(module, effects[0], effects[1]).then_some(())?;
        let same: Vec<Op> =
            loops.iter().map_while(|&([a, b], apart)| (a == b && apart == (0, 0)).then_some(a)).collect();
        let mut question = Question::new(module, &self.affine, Common::Iterations(&same));
        let distances: Vec<_> =
            loops[same.len()..].iter().map(|&(loops, apart)| question.pair_loops(loops, apart)).collect();
        self.require_overlap(module, &mut question, effects);
        let system = &mut question.system;
        system.may_be_satisfied().then(|| distances.last().copied().flatten().map(|distance| system.bounds[distance]))
    }
}
