//! Trades speed for the size of the code.

use keelback::prelude::*;

pub fn keep_rolled(ir: &mut Rewriter, op: Op) -> Match {
    if transform::is_kept_rolled(ir, op) {
        return decline("it is kept rolled already");
    }
    transform::keep_rolled(ir, op);
    Ok(())
}
