use std::hash::{Hash, Hasher};

use keelback_dialects::{arith, kern, math};
use keelback_ir::{Attr, Match, Module, Op, Result, Rewriter, Traits, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet, FxHasher};

use crate::{Context, Pass};

crate::pass! {
    /// Fuses a product that may be contracted into the sums that use it, as `math.fma`, and forbids any further contraction.
    /// A product that anything else uses, such as a comparison, is rounded for its sums too. The choice is made once, so
    /// that all variants of a kernel round alike however their code is arranged later.
    pub struct FuseMultiplyAdd: "fuse-multiply-add" on Function;
}

impl Pass for FuseMultiplyAdd {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        let mut ops = ir.walk(function);
        ops.retain(|&op| may_contract(ir, op));
        if ops.is_empty() {
            return Ok(());
        }
        for term in choose_terms(ir, function, &ops) {
            cx.count("sums fused", ir.attempt("fuse-multiply-add", term.sum, |ir| fuse(ir, &term)).is_ok().into());
        }
        for op in ops.into_iter().rev() {
            match () {
                _ if ir.is_erased(op) => {}
                _ if ir.is_dead(op) => ir.erase(op),
                _ => _ = ir.remove_attr(op, "fastmath"),
            }
        }
        Ok(())
    }
}

/// With more flags than `contract`, the author has asked for speed over repeatable rounding, and LLVM may do more.
fn may_contract(module: &Module, op: Op) -> bool {
    [&arith::ADDF, &arith::SUBF, &arith::MULF].contains(&module.def(op))
        && matches!(module.ty(module.result(op)), Type::F32 | Type::F64)
        && matches!(module.attr(op, "fastmath"), Some(Attr::Opaque(flags)) if flags.ends_with("<contract>"))
}

/// A multiplication, or the sum of a value and itself.
fn is_product(module: &Module, op: Op) -> bool {
    module.is(op, &arith::MULF) || module.is(op, &arith::ADDF) && module.operand(op, 0) == module.operand(op, 1)
}

/// A product as an operand of a sum or difference.
struct Term {
    product: Op,
    negated: bool,
    sum: Op,
    position: usize,
}

/// The uses of a product, if all of them are sums.
fn terms_of(module: &Module, product: Op) -> Option<Vec<Term>> {
    let (mut terms, mut waiting) = (vec![], vec![(module.result(product), false)]);
    while let Some((value, negated)) = waiting.pop() {
        for used in module.uses(value) {
            if module.is(used.op, &arith::NEGF) {
                waiting.push((module.result(used.op), !negated));
            } else if may_contract(module, used.op) && !is_product(module, used.op) {
                terms.push(Term { product, negated, sum: used.op, position: used.position as usize });
            } else {
                return None;
            }
        }
    }
    Some(terms)
}

/// A sum takes in one product, and a product goes into all of its sums or none. Those with fewer uses choose first.
fn choose_terms(module: &Module, function: Op, ops: &[Op]) -> Vec<Term> {
    let formulas = formulas(module, function);
    let formula = |product| formulas.get(&module.result(product));
    let (mut candidates, mut rounded) = (vec![], FxHashSet::default());
    for &product in ops.iter().filter(|&&op| is_product(module, op)) {
        match terms_of(module, product) {
            Some(terms) => candidates.push((product, terms)),
            None => _ = rounded.insert(formula(product)),
        }
    }
    candidates.retain(|&(product, _)| !rounded.contains(&formula(product)));
    candidates.sort_by_key(|(_, terms)| (terms.len(), terms.first().map(|term| term.position)));
    let (mut chosen, mut taken) = (vec![], FxHashSet::default());
    for (_, terms) in candidates {
        let sums: FxHashSet<Op> = terms.iter().map(|term| term.sum).collect();
        if sums.len() == terms.len() && sums.is_disjoint(&taken) {
            taken.extend(sums);
            chosen.extend(terms);
        }
    }
    chosen
}

/// A hash of how each value is computed, apart from signs and from what memory holds. `x[i] * y[i]` in a test and again
/// below it are two ops with one formula.
fn formulas(module: &Module, function: Op) -> FxHashMap<Value, u64> {
    let mut formulas = FxHashMap::default();
    let ops = module.reverse_postorder(module.regions(function)[0]).into_iter().flat_map(|block| module.ops(block));
    for op in ops.filter(|&op| module.def(op).is_deterministic() || module.is(op, &kern::LOAD)) {
        let of = |value: &Value| formulas.get(value).copied().unwrap_or_else(|| hash(value));
        let mut operands: Vec<u64> = module.operands(op).iter().map(of).collect();
        if module.has(op, Traits::COMMUTATIVE) {
            operands.sort_unstable();
        }
        if module.is(op, &arith::NEGF) || module.is(op, &math::ABSF) {
            formulas.insert(module.result(op), operands[0]);
            continue;
        }
        let attrs: Vec<&Attr> = module.attrs(op).map(|(_, value)| value).collect();
        for (position, &result) in module.results(op).iter().enumerate() {
            formulas.insert(result, hash((module.def(op), &operands, &attrs, position, module.ty(result))));
        }
    }
    formulas
}

fn hash(item: impl Hash) -> u64 {
    let mut hasher = FxHasher::default();
    item.hash(&mut hasher);
    hasher.finish()
}

fn fuse(ir: &mut Rewriter, term: &Term) -> Match {
    let (addend, subtracts) = (ir.operand(term.sum, 1 - term.position), ir.is(term.sum, &arith::SUBF));
    let [a, mut b] = ir.first_operands(term.product);
    if let (true, Type::Float(kind)) = (ir.is(term.product, &arith::ADDF), ir.ty(a)) {
        b = arith::constant(ir, Attr::float(2.0, kind));
    }
    let mut signed = |value, negated| if negated { ir.create(&arith::NEGF, [value]) } else { value };
    let a = signed(a, term.negated != (subtracts && term.position == 1));
    let operands = [a, b, signed(addend, subtracts && term.position == 0)];
    let fused = ir.create(&math::FMA, operands);
    ir.replace(term.sum, [fused])
}
