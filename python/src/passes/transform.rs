//! What the transformations of loops give back to Python.

use keelback::passes::transform::Unrolled;
use keelback_ir::{Declined, Op};
use pyo3::prelude::*;

use crate::ir::PyOp;
use crate::ir::holder::View;

/// Why a pattern or a transformation changed nothing. It is false.
#[pyclass(frozen, name = "Declined", module = "keelback.passes")]
pub(super) struct PyDeclined {
    #[pyo3(get)]
    pub(super) reason: String,
}

#[pymethods]
impl PyDeclined {
    #[new]
    fn new(reason: String) -> Self {
        PyDeclined { reason }
    }

    fn __bool__(&self) -> bool {
        false
    }

    fn __str__(&self) -> &str {
        &self.reason
    }

    fn __repr__(&self) -> String {
        format!("Declined({:?})", self.reason)
    }
}

#[derive(IntoPyObject)]
pub(super) enum Outcome {
    Done(bool),
    Count(usize),
    Loop(PyOp),
    Loops(Vec<PyOp>),
    /// The main loop, and the one for the iterations that are left.
    Unrolled((PyOp, Option<PyOp>)),
    Declined(PyDeclined),
}

impl From<Declined> for Outcome {
    fn from(reason: Declined) -> Outcome {
        Outcome::Declined(PyDeclined { reason: reason.to_string() })
    }
}

/// What a transformation gives when it applies.
pub(super) trait Made {
    fn outcome(self, view: &View) -> Outcome;
}

impl Made for () {
    fn outcome(self, _: &View) -> Outcome {
        Outcome::Done(true)
    }
}

impl Made for usize {
    fn outcome(self, _: &View) -> Outcome {
        Outcome::Count(self)
    }
}

impl Made for Op {
    fn outcome(self, view: &View) -> Outcome {
        Outcome::Loop(view.wrap(self))
    }
}

impl Made for Vec<Op> {
    fn outcome(self, view: &View) -> Outcome {
        Outcome::Loops(view.wrap_all::<Op>(self))
    }
}

impl Made for Unrolled {
    fn outcome(self, view: &View) -> Outcome {
        Outcome::Unrolled((view.wrap(self.main), self.rest.map(|rest| view.wrap(rest))))
    }
}
