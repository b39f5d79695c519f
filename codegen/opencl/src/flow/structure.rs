//! Loops and ifs from a graph, without `goto`, which defeats the vectorisers of OpenCL's CPU drivers.
//!
//! As in Ramsey's "Beyond Relooper", a node with one way in is written on that edge, and any other after its
//! dominator. C cannot leave several statements at once, so where control may reach a node's place on its way to a
//! later one, the node is guarded by a flag. Every jump sets its flag; tidying drops the flags that nothing reads.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::shape::Shape;
use super::{Edge, Exit, Graph};
use crate::c::{self, Condition, Names, Statement};

/// Compilers accept 256 levels of brackets. Past this, nothing nests but loops.
const DEEPEST: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Goal {
    Node(usize),
    /// The next round of the loop with this header.
    Repeat(usize),
}

/// Where control may be going when it runs off the end of some statements.
type Goals = BTreeSet<Goal>;

struct Structurer<'a> {
    graph: &'a Graph,
    shape: &'a Shape,
    names: &'a mut Names,
    holds_barrier: Vec<bool>,
    is_inline: Vec<bool>,
    /// The nodes that are written after a node's code, and after a header's loop.
    followers: Vec<Vec<usize>>,
    exits: Vec<Vec<usize>>,
    /// The goals for which each loop is left.
    breaks: Vec<Goals>,
    flags: FxHashMap<Goal, String>,
}

/// `None` if a cycle has several ways in.
pub(crate) fn structure(graph: &Graph, names: &mut Names) -> Option<Vec<Statement>> {
    let mut shape = Shape::new(graph)?;
    let holds_barrier = shape.loops_holding((0..graph.len()).filter(|&node| graph[node].has_barrier));
    keep_side_exits_inside(graph, &mut shape, &holds_barrier);
    let mut write = |nest| Structurer::new(graph, &shape, names, holds_barrier.clone(), nest).write();
    Some(Some(write(true)).filter(|body| c::depth(body) <= DEEPEST).unwrap_or_else(|| write(false)))
}

/// Counts the code before a `break` or `return` as part of its loop, where its author wrote it.
fn keep_side_exits_inside(graph: &Graph, shape: &mut Shape, holds_barrier: &[bool]) {
    let mut main_exits = FxHashMap::default();
    for &from in &shape.order {
        let Some(header) = shape.level(from) else { continue };
        for to in graph[from].successors().filter(|&to| shape.loops_around(to).all(|around| around != header)) {
            let main = main_exits.entry(header).or_insert((from, to));
            if main.0 != header && shape.rank[to] > shape.rank[main.1] {
                *main = (from, to);
            }
        }
    }
    for node in shape.order.clone() {
        let Some(header) = shape.level(shape.dominator[node]).filter(|&header| !holds_barrier[header]) else {
            continue;
        };
        let is_outside = shape.loops_around(node).all(|around| around != header);
        let only_from_inside = shape.entrances[node].iter().all(|&from| shape.level(from) == Some(header));
        let is_main = main_exits.get(&header).is_some_and(|&(_, main)| main == node);
        if is_outside && only_from_inside && !is_main && !shape.is_header[node] && !graph[node].has_barrier {
            shape.home[node] = Some(header);
        }
    }
}

impl<'a> Structurer<'a> {
    fn new(graph: &'a Graph, shape: &'a Shape, names: &'a mut Names, holds_barrier: Vec<bool>, nest: bool) -> Self {
        let count = graph.len();
        let (mut is_inline, mut followers, mut exits) = (vec![false; count], vec![vec![]; count], vec![vec![]; count]);
        for &node in &shape.order[1..] {
            let (above, home) = (shape.dominator[node], shape.home[node]);
            let left = shape.loops_around(above).take_while(|&header| Some(header) != home).last();
            match left {
                _ if !nest => followers[home.unwrap_or(0)].push(node),
                Some(header) => exits[header].push(node),
                None if shape.entrances[node].len() == 1 => is_inline[node] = true,
                None => followers[above].push(node),
            }
        }
        let (breaks, flags) = (vec![Goals::new(); count], FxHashMap::default());
        Structurer { graph, shape, names, holds_barrier, is_inline, followers, exits, breaks, flags }
    }

    fn write(mut self) -> Vec<Statement> {
        let mut body = vec![];
        self.place(0, &mut body);
        body
    }

    fn flag(&mut self, goal: Goal) -> &str {
        let wanted = if matches!(goal, Goal::Node(_)) { "taken" } else { "repeat" };
        self.flags.entry(goal).or_insert_with(|| self.names.variable(wanted, "bool"))
    }

    fn set_flag(&mut self, goal: Goal, value: bool, out: &mut Vec<Statement>) {
        out.push(Statement::assign(self.flag(goal), value));
    }

    /// Writes a node, with its loop if it heads one, and all that it dominates.
    fn place(&mut self, node: usize, out: &mut Vec<Statement>) -> Goals {
        stacker::maybe_grow(64 << 10, 1 << 20, || {
            if self.shape.is_header[node] { self.place_loop(node, out) } else { self.place_plain(node, out) }
        })
    }

    fn place_loop(&mut self, header: usize, out: &mut Vec<Statement>) -> Goals {
        let (exits, mut body) = (std::mem::take(&mut self.exits[header]), vec![]);
        exits.iter().for_each(|&exit| self.set_flag(Goal::Node(exit), false, out));
        self.set_flag(Goal::Repeat(header), false, &mut body);
        self.place_plain(header, &mut body);
        out.push(Statement::While(None, body));

        let (left_for, mut goals) = (std::mem::take(&mut self.breaks[header]), Goals::new());
        for (position, &goal) in left_for.iter().enumerate() {
            match self.jump(self.shape.home[header], goal) {
                None => _ = goals.insert(goal),
                Some(jump) if goals.is_empty() && position + 1 == left_for.len() => out.push(jump),
                Some(jump) => out.push(Statement::If(Condition::flag(self.flag(goal)), vec![jump], vec![])),
            }
        }
        self.follow(&exits, goals, out)
    }

    fn place_plain(&mut self, node: usize, out: &mut Vec<Statement>) -> Goals {
        let (followers, graph) = (std::mem::take(&mut self.followers[node]), self.graph);
        out.extend(graph[node].code.iter().cloned());
        followers.iter().for_each(|&follower| self.set_flag(Goal::Node(follower), false, out));
        let goals = match &graph[node].exit {
            Exit::Return => {
                out.push(Statement::Return);
                Goals::new()
            }
            Exit::Jump(edge) => self.take(node, edge, out),
            Exit::Branch(condition, then, otherwise) => {
                let [mut first, mut second] = [then, otherwise].map(|edge| {
                    let mut side = vec![];
                    (self.take(node, edge, &mut side), side)
                });
                let mut condition = condition.clone();
                // A side that ends in a jump needs no `else`. If both do, the shorter one is nested.
                if second.0.is_empty() && (!first.0.is_empty() || second.1.len() < first.1.len()) {
                    (first, second, condition) = (second, first, condition.negated());
                }
                if first.0.is_empty() {
                    out.push(Statement::If(condition, first.1, vec![]));
                    out.extend(second.1);
                } else {
                    out.push(Statement::If(condition, first.1, second.1));
                }
                second.0.append(&mut first.0);
                second.0
            }
        };
        self.follow(&followers, goals, out)
    }

    fn follow(&mut self, nodes: &[usize], mut goals: Goals, out: &mut Vec<Statement>) -> Goals {
        for &node in nodes {
            if !goals.remove(&Goal::Node(node)) {
                continue;
            }
            if goals.is_empty() {
                goals = self.place(node, out);
            } else {
                let mut guarded = vec![];
                goals.extend(self.place(node, &mut guarded));
                out.push(Statement::If(Condition::flag(self.flag(Goal::Node(node))), guarded, vec![]));
            }
        }
        goals
    }

    fn take(&mut self, from: usize, edge: &Edge, out: &mut Vec<Statement>) -> Goals {
        out.extend(edge.code.iter().cloned());
        let level = self.shape.level(from);
        // A loop's own test ends it with `break`, to become a `while`. So does any exit from a loop of barriers.
        if self.graph[edge.to].only_returns()
            && level.is_none_or(|header| header != from && !self.holds_barrier[header])
        {
            out.push(Statement::Return);
            return Goals::new();
        }
        let is_forward = self.shape.rank[edge.to] > self.shape.rank[from];
        if is_forward && self.is_inline[edge.to] {
            return self.place(edge.to, out);
        }
        let goal = if is_forward { Goal::Node(edge.to) } else { Goal::Repeat(edge.to) };
        if Some(goal) != level.map(Goal::Repeat) {
            self.set_flag(goal, true, out);
        }
        let jump = self.jump(level, goal);
        let goals = jump.is_none().then_some(goal).into_iter().collect();
        out.extend(jump);
        goals
    }

    /// How to start towards `goal` from the body of the loop `level`. `None` means by running on.
    fn jump(&mut self, level: Option<usize>, goal: Goal) -> Option<Statement> {
        let header = level?;
        match goal {
            // Threads that part must join again before the end of a loop of barriers.
            Goal::Repeat(repeated) if repeated == header => {
                (!self.holds_barrier[header]).then_some(Statement::Continue)
            }
            Goal::Node(node) if self.shape.home[node] == level => None,
            _ => {
                self.breaks[header].insert(goal);
                Some(Statement::Break)
            }
        }
    }
}
