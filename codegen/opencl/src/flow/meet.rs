//! Making the threads of a block meet.
//!
//! OpenCL needs every thread of a block to pass the same barriers, and warp operations are built on those. The kernel
//! language asks less: a thread that has returned counts as arrived, and a warp operation involves only the lanes in
//! its mask. There are three ways to bridge that, and the first that fits is taken:
//!
//! 1. If all threads provably reach each wait together, it is done where it stands.
//! 2. If the waits form one chain outside any loop, a thread that returns skips the code but attends the waits.
//! 3. Otherwise each thread runs until it waits, notes where to resume, and meets the others at the end of one loop.

use rustc_hash::FxHashMap;

use super::shape::Shape;
use super::{Edge, Exit, Graph, Node};
use crate::c::{self, Condition, Expr, Names, Statement};

const BARRIER: &str = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)";

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum WaitKind {
    Barrier,
    /// A barrier that tallies a predicate into the variable `result`: `count`, `and` or `or`.
    Tally {
        kind: String,
        result: String,
    },
    /// Lanes meet if they have the same mask, and exchange nothing.
    WarpBarrier,
    /// Lanes meet if they wait with the same text and the same mask. Then they can read each other's values.
    Warp(String),
    /// The lanes that are at this very place meet, and wait for no others.
    ActiveLanes,
}

/// A wait at the end of a node, whose exit is a jump.
pub(crate) struct Wait {
    pub(crate) node: usize,
    pub(crate) kind: WaitKind,
    pub(crate) mask: Expr,
    pub(crate) value: Expr,
    /// All threads of the block get here together.
    pub(crate) is_uniform: bool,
}

impl Wait {
    /// Waits in place. `present` says whether the thread takes part.
    fn statement(&self, present: Option<&Expr>, mask: &Expr, value: &Expr) -> Statement {
        let counted = |test: Expr| present.map_or(test.clone(), |present| present.binary("&&", &test));
        let any = |test| Expr::call("kb_block_any", [Expr::atom("kb_votes"), counted(test)]);
        match &self.kind {
            WaitKind::Barrier | WaitKind::WarpBarrier => Statement::Do(BARRIER.to_owned()),
            WaitKind::Tally { kind, result } => {
                let tally = match kind.as_str() {
                    "or" => any(value.clone()),
                    "and" => any(value.not()).not(),
                    _ => Expr::call("kb_block_count", [Expr::atom("kb_votes"), counted(value.clone())]),
                };
                Statement::Assign { name: result.clone(), value: tally.to_string(), effect: true }
            }
            WaitKind::Warp(_) | WaitKind::ActiveLanes => {
                let present = present.map_or("true".to_owned(), Expr::to_string);
                Statement::Do(format!("kb_offer(kb_lanes, {present}, {mask}, {value})"))
            }
        }
    }

    /// Keeps the operands for a wait that is done elsewhere.
    fn note_operands(&self, mask: &Expr, value: &Expr) -> Vec<Statement> {
        vec![Statement::assign(&mask.to_string(), &self.mask), Statement::assign(&value.to_string(), &self.value)]
    }
}

fn add(graph: &mut Graph, node: Node) -> usize {
    graph.push(node);
    graph.len() - 1
}

/// Sends a node that ends in a wait to `to`, and gives the node that it went to before.
fn divert(graph: &mut Graph, wait: &Wait, code: Vec<Statement>, to: usize) -> usize {
    let resume = graph[wait.node].successors().next().expect("a wait is followed by a jump");
    graph[wait.node].exit = Exit::Jump(Edge { code, to });
    resume
}

fn variable(names: &mut Names, name: &str, ty: &str, start: &mut Node, value: &str) -> Expr {
    let name = names.variable(name, ty);
    start.code.push(Statement::assign(&name, value));
    Expr::atom(name)
}

/// Puts the waits into the graph. Its first node only jumps to the kernel's own first. `one_loop` asks
/// for the third way. `None` if a cycle has several
/// ways in.
pub(crate) fn arrange(graph: &mut Graph, waits: &[Wait], one_loop: bool, names: &mut Names) -> Option<()> {
    if one_loop {
        schedule(graph, waits, names)?;
    } else if waits.iter().all(|wait| wait.is_uniform) {
        for wait in waits {
            graph[wait.node].code.push(wait.statement(None, &wait.mask, &wait.value));
            graph[wait.node].has_barrier = true;
        }
    } else if let Some(stretches) = stretches(graph, waits) {
        chain(graph, waits, &stretches, names);
    } else {
        schedule(graph, waits, names)?;
    }
    Some(())
}

/// If every thread passes a first part of the waits in order, how many lie before each node.
fn stretches(graph: &Graph, waits: &[Wait]) -> Option<Vec<Option<usize>>> {
    let numbers: FxHashMap<usize, usize> = waits.iter().enumerate().map(|(number, wait)| (wait.node, number)).collect();
    let (mut stretches, mut pending) = (vec![None; graph.len()], vec![(0, 0)]);
    while let Some((node, passed)) = pending.pop() {
        match (stretches[node].replace(passed), numbers.get(&node)) {
            _ if graph[node].only_returns() => {}
            (Some(before), _) if before == passed => {}
            (None, Some(&number)) if number == passed => {
                pending.extend(graph[node].successors().map(|to| (to, passed + 1)))
            }
            (None, None) => pending.extend(graph[node].successors().map(|to| (to, passed))),
            _ => return None,
        }
    }
    Some(stretches)
}

fn chain(graph: &mut Graph, waits: &[Wait], stretches: &[Option<usize>], names: &mut Names) {
    let running = variable(names, "running", "bool", &mut graph[0], "true");
    let mask = variable(names, "lane_mask", "uint", &mut graph[0], "0");
    let value = variable(names, "offered", "ulong", &mut graph[0], "0");
    let first_meeting = graph.len();
    let leave =
        |passed| Edge { code: vec![Statement::assign(&running.to_string(), false)], to: first_meeting + passed };
    let returns: Vec<bool> = graph.iter().map(Node::only_returns).collect();
    for (number, node) in graph.iter_mut().enumerate().filter(|(_, node)| !node.only_returns()) {
        let is_before_wait = |&passed: &usize| waits.get(passed).is_some_and(|wait| wait.node != number);
        let Some(passed) = stretches[number].filter(is_before_wait) else { continue };
        node.edges_mut().filter(|edge| returns[edge.to]).for_each(|edge| *edge = leave(passed));
        if matches!(node.exit, Exit::Return) {
            node.exit = Exit::Jump(leave(passed));
        }
    }
    for (number, wait) in waits.iter().enumerate() {
        let resume = divert(graph, wait, wait.note_operands(&mask, &value), first_meeting + number);
        let onwards = if returns[resume] && number + 1 < waits.len() { leave(number + 1) } else { Edge::to(resume) };
        let exit = Exit::Branch(running.condition(), onwards, Edge::to(first_meeting + number + 1));
        graph.push(Node { code: vec![wait.statement(Some(&running), &mask, &value)], exit, has_barrier: true });
    }
    graph.push(Node::new(vec![], Exit::Return));
}

/// The variables that several nodes use, and that may therefore have to last from one round to the next.
fn shared_variables(graph: &Graph, names: &Names) -> Vec<String> {
    let (mut users, mut shared) = (FxHashMap::default(), indexmap::IndexSet::new());
    for (number, node) in graph.iter().enumerate() {
        let code = c::walk(&node.code).chain(node.edges().flat_map(|edge| &edge.code)).flat_map(Statement::mentions);
        let test = if let Exit::Branch(condition, ..) = &node.exit { &condition.holds } else { "" };
        let variables = code.chain(c::words(test)).filter(|name| names.type_of(name).is_some());
        shared.extend(variables.filter(|&name| *users.entry(name).or_insert(number) != number));
    }
    shared.into_iter().map(str::to_owned).collect()
}

/// The ways back of the loops that hold a wait, but can also go round without one. A thread that resumes inside such a
/// loop would give it a second way in.
fn idle_rounds(graph: &Graph, waits: &[Wait]) -> Option<Vec<(usize, usize)>> {
    let shape = Shape::new(graph)?;
    let holds_wait = shape.loops_holding(waits.iter().map(|wait| wait.node));
    let mut is_wait = vec![false; graph.len()];
    waits.iter().for_each(|wait| is_wait[wait.node] = true);
    let mut found = vec![];
    for header in (0..graph.len()).filter(|&header| holds_wait[header]) {
        let (mut pending, mut seen) = (vec![header], vec![false; graph.len()]);
        while let Some(node) = pending.pop() {
            if !is_wait[node] && !std::mem::replace(&mut seen[node], true) {
                found.extend(graph[node].successors().find(|&to| to == header).map(|_| (node, header)));
                pending.extend(graph[node].successors().filter(|&to| shape.loops_around(to).any(|it| it == header)));
            }
        }
    }
    Some(found)
}

fn schedule(graph: &mut Graph, waits: &[Wait], names: &mut Names) -> Option<()> {
    let idle_rounds = idle_rounds(graph, waits)?;
    let place = variable(names, "resume", "int", &mut graph[0], "0");
    let state = variable(names, "waiting_for", "int", &mut graph[0], "KB_NOTHING");
    let mask = variable(names, "lane_mask", "uint", &mut graph[0], "0");
    let value = variable(names, "offered", "ulong", &mut graph[0], "0");
    let set = |variable: &Expr, value: String| Statement::assign(&variable.to_string(), value);
    let (own_nodes, mut places) = (graph.len(), vec![graph[0].successors().next()?]);
    let (round, meeting, dispatch) = (own_nodes, own_nodes + 1, own_nodes + 2);

    for node in graph.iter_mut().filter(|node| matches!(node.exit, Exit::Return)) {
        node.exit = Exit::Jump(Edge { code: vec![set(&state, "KB_EXIT".into())], to: meeting });
    }
    let (mut tallies, mut warp_kinds) = (None, indexmap::IndexSet::new());
    for wait in waits {
        let awaited = match &wait.kind {
            WaitKind::Barrier | WaitKind::Tally { .. } => "KB_BLOCK".to_owned(),
            kind => {
                let place = (*kind == WaitKind::ActiveLanes).then_some(wait.node);
                format!("KB_WARP + {}", warp_kinds.insert_full((kind, place)).0)
            }
        };
        let mut code = vec![set(&place, places.len().to_string()), set(&state, awaited)];
        code.extend(wait.note_operands(&mask, &value));
        code.extend((wait.kind == WaitKind::ActiveLanes).then(|| set(&mask, "0".into())));
        let resume = divert(graph, wait, code, meeting);
        places.push(resume);
        if let WaitKind::Tally { kind, result } = &wait.kind {
            let [ayes, noes] =
                &*tallies.get_or_insert_with(|| ["ayes", "noes"].map(|name| names.variable(name, "int")));
            let tally = match kind.as_str() {
                "or" => format!("{ayes} != 0"),
                "and" => format!("!{noes}"),
                _ => ayes.clone(),
            };
            graph[resume].code.insert(0, Statement::assign(result, tally));
        }
    }
    for (latch, header) in idle_rounds {
        for edge in graph[latch].edges_mut().filter(|edge| edge.to == header) {
            edge.code.push(set(&place, places.len().to_string()));
            edge.to = dispatch;
        }
        places.push(header);
    }

    let mut code = vec![];
    if let Some([ayes, noes]) = &tallies {
        let tally = |name: &String, function, test| Statement::Assign {
            name: name.clone(),
            value: format!("{function}(kb_votes, {state} == KB_BLOCK && {value} {test} 0)"),
            effect: true,
        };
        code.extend([tally(ayes, "kb_block_count", "!="), tally(noes, "kb_block_any", "==")]);
    }
    let unfinished = names.variable("unfinished", "bool");
    let meet = match warp_kinds.is_empty() {
        true => format!("kb_meet(kb_votes, &{state})"),
        false => format!("kb_meet_in_warps(kb_lanes, kb_votes, &{state}, {mask}, {value})"),
    };
    code.push(Statement::Assign { name: unfinished.clone(), value: meet, effect: true });

    let is_free = state.compare(["==", "!="], &Expr::atom("KB_NOTHING"));
    add(graph, Node::new(vec![], Exit::Branch(is_free.condition(), Edge::to(dispatch), Edge::to(meeting))));
    let again = Exit::Branch(Condition::flag(&unfinished), Edge::to(round), Edge::to(dispatch + places.len()));
    add(graph, Node { code, exit: again, has_barrier: true });
    for (number, &node) in places.iter().enumerate() {
        let is_here = place.compare(["==", "!="], &Expr::atom(number.to_string()));
        let exit = match number + 1 == places.len() {
            true => Exit::Jump(Edge::to(node)),
            false => Exit::Branch(is_here.condition(), Edge::to(node), Edge::to(dispatch + number + 1)),
        };
        add(graph, Node::new(vec![], exit));
    }
    add(graph, Node::new(vec![], Exit::Return));
    graph[0].exit = Exit::Jump(Edge::to(round));

    let started: Vec<String> = graph[0].code.iter().flat_map(Statement::mentions).map(str::to_owned).collect();
    let lasting = shared_variables(graph, names).into_iter().filter(|name| !started.contains(name));
    graph[0].code.extend(lasting.map(|name| Statement::assign(&name, 0)));
    Some(())
}
