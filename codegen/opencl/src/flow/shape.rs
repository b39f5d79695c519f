//! The order, dominators and loops of a graph.

use petgraph::algo::dominators;
use petgraph::graph::{DiGraph, NodeIndex};

use super::Graph;

/// Lists are by node. A loop is named by its header.
pub(super) struct Shape {
    /// The reachable nodes in reverse postorder, with a branch's first side before its second.
    pub(super) order: Vec<usize>,
    pub(super) rank: Vec<usize>,
    pub(super) dominator: Vec<usize>,
    /// One entry for each edge into the node that is not a loop's way back.
    pub(super) entrances: Vec<Vec<usize>>,
    /// The innermost loop around the node. For a header that is the next one out.
    pub(super) home: Vec<Option<usize>>,
    pub(super) is_header: Vec<bool>,
}

fn reverse_postorder(graph: &Graph) -> Vec<usize> {
    let (mut order, mut seen) = (vec![], vec![false; graph.len()]);
    let mut path = vec![(0, graph[0].successors())];
    seen[0] = true;
    while let Some((node, successors)) = path.last_mut() {
        match successors.next_back() {
            Some(next) if !std::mem::replace(&mut seen[next], true) => path.push((next, graph[next].successors())),
            Some(_) => {}
            None => {
                order.push(*node);
                path.pop();
            }
        }
    }
    order.reverse();
    order
}

impl Shape {
    /// `None` if a cycle has several ways in. Python makes none.
    pub(super) fn new(graph: &Graph) -> Option<Shape> {
        let (order, count) = (reverse_postorder(graph), graph.len());
        let mut rank = vec![usize::MAX; count];
        order.iter().enumerate().for_each(|(position, &node)| rank[node] = position);
        let edges = || order.iter().flat_map(|&from| graph[from].successors().map(move |to| (from, to)));

        let mut plain = DiGraph::<(), (), usize>::default();
        plain.add_node(());
        plain.extend_with_edges(edges());
        let tree = dominators::simple_fast(&plain, NodeIndex::new(0));
        let dominator = (0..count).map(|node| tree.immediate_dominator(node.into()).map_or(0, NodeIndex::index));

        let (mut entrances, mut latches) = (vec![vec![]; count], vec![vec![]; count]);
        for (from, to) in edges() {
            (if rank[to] > rank[from] { &mut entrances } else { &mut latches })[to].push(from);
        }
        let mut home = vec![None; count];
        for &header in order.iter().rev() {
            let mut pending = latches[header].clone();
            while let Some(node) = pending.pop() {
                let outermost = std::iter::successors(Some(node), |&inner| home[inner]).last()?;
                if rank[outermost] < rank[header] {
                    return None;
                }
                if outermost != header {
                    home[outermost] = Some(header);
                    pending.extend(&entrances[outermost]);
                }
            }
        }
        let is_header = latches.iter().map(|latches| !latches.is_empty()).collect();
        Some(Shape { order, rank, dominator: dominator.collect(), entrances, home, is_header })
    }

    /// The innermost loop whose body holds the node's code.
    pub(super) fn level(&self, node: usize) -> Option<usize> {
        if self.is_header[node] { Some(node) } else { self.home[node] }
    }

    /// The loops whose bodies hold the node's code, from the inside out.
    pub(super) fn loops_around(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.level(node), |&header| self.home[header])
    }

    /// For each node, whether it heads a loop that holds one of `nodes`.
    pub(super) fn loops_holding(&self, nodes: impl Iterator<Item = usize>) -> Vec<bool> {
        let mut holds = vec![false; self.rank.len()];
        nodes.flat_map(|node| self.loops_around(node)).for_each(|header| holds[header] = true);
        holds
    }
}
