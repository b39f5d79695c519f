//! Keelback with three passes on loops and memory from outside.

mod interchange;
mod peel;
mod uncoalesced;

use keelback::prelude::*;

fn main() -> ExitCode {
    Compiler::builder()
        .place(uncoalesced::UncoalescedLoads::default(), Place::OnLoops)
        .place(interchange::MakeContiguous::default(), Place::OnLoops)
        .place(peel::PeelFirst::default(), Place::OnLoops)
        .main()
}
