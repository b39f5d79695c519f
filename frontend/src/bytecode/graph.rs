//! A code object as a graph of instructions, with CPython's copies of code undone.
//!
//! CPython repeats a `while` loop's test at the bottom of the loop, and copies short tails into each branch that leads
//! to them. A barrier in such code would become two barriers, and threads that wait at different ones never meet.

use keelback_ir::Span;
use rustc_hash::FxHashMap;

use super::Code;
use super::instruction::{Instruction, Step};
use super::version::Word;
use crate::unsupported::Construct;

#[derive(Clone, Copy)]
pub(super) struct Node {
    pub(super) instruction: Instruction,
    pub(super) span: Option<Span>,
    next: [usize; 2],
}

impl Node {
    pub(super) fn successors(&self) -> &[usize] {
        &self.next[..self.instruction.successors()]
    }

    fn successors_mut(&mut self) -> &mut [usize] {
        &mut self.next[..self.instruction.successors()]
    }
}

/// The first node is the entry. `None` if the bytes are not code.
pub(super) fn build(code: &Code) -> Option<Vec<Node>> {
    let mut nodes = decode(code)?;
    skip_jumps(&mut nodes);
    let exact = positions_are_exact(&nodes);
    while merge_copies(code, &mut nodes, exact) {}
    Some(nodes)
}

fn decode(code: &Code) -> Option<Vec<Node>> {
    let version = code.version?;
    // For each instruction: where its prefixes start, where its opcode stands, its name and its argument.
    let mut words = vec![];
    let (mut start, mut extension) = (None, 0u32);
    for (unit, pair) in code.bytes.chunks_exact(2).enumerate() {
        let argument = extension << 8 | u32::from(pair[1]);
        match version.opcode_name(pair[0]) {
            "CACHE" => {}
            "EXTENDED_ARG" => (start, extension) = (start.or(Some(unit)), argument),
            name => {
                words.push((start.take().unwrap_or(unit), unit, name, argument));
                extension = 0;
            }
        }
    }
    // From 3.12 on, CPython has handlers of its own: a generator's turns `StopIteration` into an error, and a
    // comprehension's restores its variables.
    let is_hidden = |handler| {
        words.iter().any(|word| word.0 == handler && matches!((word.2, word.3), ("CALL_INTRINSIC_1", 3) | ("SWAP", _)))
    };
    let protected: Vec<usize> =
        protected_ranges(&code.exception_table).filter(|range| !is_hidden(range.1)).map(|range| range.0).collect();
    let cells = code.cell_slots();
    let mut nodes = vec![Node { instruction: Instruction::Nothing, span: None, next: [1; 2] }];
    let (mut first_nodes, mut jumps) = (vec![None; code.bytes.len() / 2], vec![]);
    let mut previous = "";
    for (at, &(start, unit, name, argument)) in words.iter().enumerate() {
        let (end, next) = words.get(at + 1).map_or((first_nodes.len(), ""), |word| (word.0, word.2));
        first_nodes[start] = Some(nodes.len());
        let mut emit = |step| {
            let (instruction, jump) = match step {
                Step::Do(instruction) => (instruction, None),
                Step::Jump(distance) => (Instruction::Nothing, Some((0, distance))),
                Step::JumpIf(when, distance) => (Instruction::Branch, Some((usize::from(!when), distance))),
                Step::Next(distance) => (Instruction::Next, Some((1, distance))),
            };
            jumps.extend(jump.map(|(edge, distance)| (nodes.len(), edge, end as i64 + distance)));
            nodes.push(Node {
                instruction,
                span: code.positions.get(unit).copied().flatten(),
                next: [nodes.len() + 1; 2],
            });
        };
        if protected.binary_search(&start).is_ok() {
            emit(Step::Do(Instruction::Unsupported(Construct::Try)));
        }
        // A comprehension's plain variable may have the slot of a cell, which is loaded only to make a closure.
        let makes_closure = || {
            let rest = words[at..].iter().map(|word| word.2).skip_while(|name| name.contains("LOAD_FAST"));
            rest.take(3).eq(["BUILD_TUPLE", "LOAD_CONST", "MAKE_FUNCTION"])
        };
        let is_cell = |slot: u32| cells.get(slot as usize) == Some(&true) && makes_closure();
        version.expand(Word { name, argument, previous, next }, is_cell, &mut emit);
        if name != "PRECALL" {
            previous = name;
        }
    }
    nodes.push(Node { instruction: Instruction::Unsupported(Construct::Other), span: None, next: [0; 2] });
    for (node, edge, target) in jumps {
        nodes[node].next[edge] = (*first_nodes.get(usize::try_from(target).ok()?)?)?;
    }
    Some(nodes)
}

/// Where each range of the exception table begins, and where its handler does. An entry is four numbers, in six-bit
/// groups; its first byte is marked.
fn protected_ranges(table: &[u8]) -> impl Iterator<Item = (usize, usize)> {
    table.chunk_by(|_, next| next & 128 == 0).filter_map(|entry| {
        let value = |groups: &[u8]| groups.iter().fold(0, |number, byte| number << 6 | usize::from(byte & 63));
        let mut numbers = entry.split_inclusive(|byte| byte & 64 == 0).map(value);
        numbers.next().zip(numbers.nth(1))
    })
}

/// Points each edge past the nodes that do nothing. An empty endless loop keeps one.
fn skip_jumps(nodes: &mut [Node]) {
    let mut resolved: Vec<Option<usize>> = vec![None; nodes.len()];
    let mut path = vec![];
    for start in 0..nodes.len() {
        let mut at = start;
        while resolved[at].is_none() && nodes[at].instruction == Instruction::Nothing {
            resolved[at] = Some(at);
            path.push(at);
            at = nodes[at].next[0];
        }
        let end = *resolved[at].get_or_insert(at);
        path.drain(..).for_each(|passed| resolved[passed] = Some(end));
    }
    redirect(nodes, |target| resolved[target].unwrap_or(target));
}

fn redirect(nodes: &mut [Node], to: impl Fn(usize) -> usize) -> bool {
    let mut changed = false;
    for target in nodes.iter_mut().flat_map(Node::successors_mut) {
        changed |= to(*target) != *target;
        *target = to(*target);
    }
    changed
}

/// Joins nodes that come from the same text, do the same and go on to the same, and says whether it found any.
///
/// Joining such nodes never changes what Python would compute. The text matters only for typing: values of different
/// types may pass through two statements that merely look alike.
fn merge_copies(code: &Code, nodes: &mut [Node], exact: bool) -> bool {
    let returns_none = |at: usize| {
        let instruction = nodes[at].instruction;
        (instruction == Instruction::NoneValue
            || matches!(instruction, Instruction::Constant(index) if code.is_none(index)))
            && nodes[nodes[at].next[0]].instruction == Instruction::Return
    };
    let mut class: Vec<usize> = (0..nodes.len()).collect();
    let mut seen: FxHashMap<_, usize> = FxHashMap::default();
    for at in (1..nodes.len()).rev() {
        let node = &nodes[at];
        let next: [usize; 2] = std::array::from_fn(|edge| node.successors().get(edge).map_or(0, |&next| class[next]));
        let key = match node.instruction {
            Instruction::Nothing => continue,
            _ if returns_none(at) => (Instruction::NoneValue, None, [0; 2]),
            // A jump's own position depends on the version and the copy, but that of its condition does not.
            Instruction::Branch => (node.instruction, nodes[at - 1].span, next),
            _ => (node.instruction, node.span, next),
        };
        let later = *seen.entry(key).or_insert(at);
        // Without positions, only a loop's test is known for a copy: it ends in a jump backwards.
        let repeats_test = || {
            let edges = node.successors().iter().zip(nodes[later].successors());
            let mut edges = edges.filter(|&(&next, _)| !returns_none(next));
            edges.any(|(&mine, &other)| {
                mine != other || node.instruction == Instruction::Branch && at < mine && other < later
            })
        };
        if exact && node.span.is_some() || returns_none(at) || repeats_test() {
            class[at] = later;
        }
    }
    // The first copy stands for the others, so that blocks keep the order of the text.
    let mut first = vec![usize::MAX; nodes.len()];
    class.iter().enumerate().rev().for_each(|(at, &class)| first[class] = at);
    let changed = redirect(nodes, |target| first[class[target]]);
    // A copy that stayed would hide the first from the jumps back to it, in the next round.
    (0..nodes.len()).filter(|&at| first[class[at]] != at).for_each(|at| nodes[at].instruction = Instruction::Nothing);
    changed
}

/// Whether positions tell expressions apart. Those of a tree that a program has put together often do not.
fn positions_are_exact(nodes: &[Node]) -> bool {
    let mut readers = FxHashMap::default();
    let reads = |node: &Node| matches!(node.instruction, Instruction::Load(_) | Instruction::Global(_));
    // Fused instructions give the second variable the position of the first.
    let fused = |pair: &[Node]| {
        pair[0].span == pair[1].span && matches!(pair[0].instruction, Instruction::Load(_) | Instruction::Store(_))
    };
    nodes.windows(2).filter(|pair| reads(&pair[1]) && !fused(pair)).all(|pair| {
        let has_columns = pair[1].span.is_some_and(|span| (span.line, span.column) != (span.end_line, span.end_column));
        has_columns && *readers.entry(pair[1].span).or_insert(pair[1].instruction) == pair[1].instruction
    })
}
