//! A graph of straight runs of C, and how it becomes loops and ifs.

mod meet;
mod pocl;
mod shape;
mod structure;

pub(crate) use meet::{Wait, WaitKind, arrange};
pub(crate) use pocl::overwhelms_pocl;
pub(crate) use structure::structure;

use crate::c::{Condition, Statement};

/// The first node is the entry.
pub(crate) type Graph = Vec<Node>;

#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) code: Vec<Statement>,
    pub(crate) exit: Exit,
    /// The code holds a barrier.
    pub(crate) has_barrier: bool,
}

#[derive(Clone)]
pub(crate) enum Exit {
    Return,
    Jump(Edge),
    Branch(Condition, Edge, Edge),
}

#[derive(Clone)]
pub(crate) struct Edge {
    /// Runs on the way.
    pub(crate) code: Vec<Statement>,
    pub(crate) to: usize,
}

impl Edge {
    pub(crate) fn to(to: usize) -> Edge {
        Edge { code: vec![], to }
    }
}

impl Node {
    pub(crate) fn new(code: Vec<Statement>, exit: Exit) -> Node {
        Node { code, exit, has_barrier: false }
    }

    fn only_returns(&self) -> bool {
        self.code.is_empty() && matches!(self.exit, Exit::Return)
    }

    fn edges(&self) -> impl DoubleEndedIterator<Item = &Edge> {
        let (first, second) = match &self.exit {
            Exit::Return => (None, None),
            Exit::Jump(edge) => (Some(edge), None),
            Exit::Branch(_, then, otherwise) => (Some(then), Some(otherwise)),
        };
        first.into_iter().chain(second)
    }

    fn edges_mut(&mut self) -> impl Iterator<Item = &mut Edge> {
        let (first, second) = match &mut self.exit {
            Exit::Return => (None, None),
            Exit::Jump(edge) => (Some(edge), None),
            Exit::Branch(_, then, otherwise) => (Some(then), Some(otherwise)),
        };
        first.into_iter().chain(second)
    }

    fn successors(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.edges().map(|edge| edge.to)
    }
}
