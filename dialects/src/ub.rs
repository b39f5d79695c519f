//! Upstream's `ub` dialect.

use keelback_ir::{AttrDef, AttrKind, Constraint, Formula, Module, Results, Rewriter, Term, Traits, Type, Value};

const POISON_ATTRS: &[AttrDef] = &[AttrDef::new("value", AttrKind::Any).optional()];

keelback_ir::dialect! {
    /// Values without a meaning, as in MLIR.
    "ub";
    /// A value that nothing may depend on. It fills the results of a region op on paths that do not set them.
    POISON "poison" () => |op| op
        .attrs(POISON_ATTRS).results(Results::Given(Constraint::ANY)).is(Traits::PURE).cost(0)
        .formula(|_, _, _, ty| Some(Formula::from_bits(Term::bit_vector(0, ty.bits()?), ty).poison_if("true")))
        .syntax("attr-dict {?<$value>} : type(results)");
}

pub fn poison(rewriter: &mut Rewriter, ty: Type) -> Value {
    rewriter.build(&POISON).result(ty).value()
}

pub fn is_poison(module: &Module, value: Value) -> bool {
    module.produced_by(value, &POISON).is_some()
}
