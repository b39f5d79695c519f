//! Keelback with a dialect, patterns, a pass and a target from outside. It has the whole command line.

mod bits;
mod mobile;
mod slow_division;
mod small_code;

use keelback::prelude::*;

fn main() -> ExitCode {
    mobile::add_to(Compiler::builder())
        .dialect(&bits::DIALECT)
        .place(Pattern::new("drop-prints", &py::PRINT, |ir, op| ir.replace(op, [])), Place::BeforeTyping)
        .place(Pattern::new("find-rotations", &arith::ORI, bits::find_rotation), Place::AfterTyping)
        .place(generic::Canonicalize::default(), Place::AfterTyping)
        .place(slow_division::SlowDivision::default(), Place::AfterTyping)
        .place(Pattern::new("keep-rolled", &scf::FOR, small_code::keep_rolled), Place::OnLoops)
        .require(Pattern::new("lower-rotations", &bits::ROTATE, bits::lower_rotation), Place::BeforeLowering)
        .require(Pattern::new("lower-bit-reads", &bits::GET, bits::lower_get), Place::BeforeLowering)
        .main()
}
