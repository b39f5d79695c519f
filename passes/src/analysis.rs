//! Analyses for pass authors. Ask for one with [`Context::analysis`], which caches it.

pub use keelback_analysis::*;
use keelback_ir::{Module, Op};

use crate::{Analysis, Anchor, Context};

/// Says for each analysis what it is of, and how it is made from others.
macro_rules! analyses {
    (|$module:ident, $op:ident, $cx:ident| $($analysis:ty: $anchor:ident = $compute:expr;)*) => {$(
        impl Analysis for $analysis {
            const ANCHOR: Anchor = Anchor::$anchor;

            #[allow(unused_variables)]
            fn compute($module: &Module, $op: Op, $cx: &mut Context) -> Self {
                $compute
            }
        }
    )*};
}

analyses! { |module, op, cx|
    Affine: Function = Affine::new(cx.analysis(module, op));
    Alias: Function = Alias::new(module, op);
    CallGraph: Module = CallGraph::new(module, op);
    Dependences: Function = Dependences::new(cx.analysis(module, op), cx.analysis(module, op));
    Divergence: Function = Divergence::new(module, op);
    Dominance: Function = Dominance::new(module, module.regions(op)[0]);
    Liveness: Function = Liveness::new(module, module.regions(op)[0]);
    Loops: Function = Loops::new(module, &cx.analysis(module, op));
    Ranges: Function = Ranges::new(module, op, cx.analysis(module, op), &cx.analysis(module, op));
    Strides: Function = Strides::new(cx.analysis(module, op));
}
