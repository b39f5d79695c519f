//! The query for a claim: are there inputs for which the old value is defined, and the new one is not or differs?

use std::collections::VecDeque;

use keelback_dialects::arith::{self, has_fast_flag};
use keelback_dialects::kern;
use keelback_ir::{Attr, Formula, Module, Op, Range, Term, Traits, Type, Value};
use keelback_passes::analysis::parameter_position;
use rustc_hash::{FxHashMap, FxHashSet};

use super::change::{Change, Claim, is_number, is_pure};
use super::context::{Condition, Context};
use super::script::{FALSE, Query, Script, Width, any, lies_in};

/// The most ops that a query holds, beside those that the rewrite has made.
const MOST_OPS: usize = 200;
/// How many ops back a pattern is taken to have looked, and so to know more of an op than that it gives some number.
const SIGHT: u32 = 2;
/// The fast-math flags that allow other roundings.
const LICENCES: [&str; 4] = ["reassoc", "arcp", "afn", "contract"];

/// How much of the program a query holds. The less, the sooner a proof, but only the whole can refute.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Reach {
    /// How many ops back from the rewritten values it goes.
    depth: u32,
    /// Whether what both sides use may be any value.
    stops_at_shared: bool,
    has_ranges: bool,
}

impl Reach {
    pub(super) const PARTS: [Reach; 3] = [
        Reach { depth: 3, stops_at_shared: true, has_ranges: false },
        Reach { depth: 2, stops_at_shared: false, has_ranges: false },
        Reach { depth: 3, stops_at_shared: true, has_ranges: true },
    ];
    pub(super) const WHOLE: Reach = Reach { depth: 12, stops_at_shared: false, has_ranges: true };
}

/// A value, and whether it is read from the module after the rewrite.
type Node = (Value, bool);

/// The op that makes `value`, if it says how.
fn defining_op(module: &Module, value: Value) -> Option<Op> {
    let op = module.producer(value).filter(|&op| is_pure(module, op) && module.def(op).declares_formula())?;
    let mut values = module.operands(op).iter().chain(module.results(op));
    (module.results(op).len() == 1 && values.all(|&it| is_number(module.ty(it)))).then_some(op)
}

struct Encoder<'a> {
    change: &'a Change<'a>,
    script: Script,
    expanded: FxHashSet<Node>,
    terms: FxHashMap<Node, Term>,
    formulas: FxHashMap<Node, Formula>,
    /// The results of pure ops that do not say what they compute, by the op's text.
    opaque: FxHashMap<String, Term>,
    /// The values of the old module, in the order in which they were met.
    old: Vec<Value>,
    undefined: [Vec<String>; 2],
}

impl Change<'_> {
    fn module(&self, (_, is_new): Node) -> &Module {
        if is_new { self.after } else { self.before }
    }

    fn new_node(&self, value: Value) -> Node {
        (value, self.after.producer(value).is_some_and(|op| self.changed.contains(&op)))
    }

    fn operands(&self, node: Node, op: Op) -> impl Iterator<Item = Node> {
        self.module(node).operands(op).iter().map(move |&it| if node.1 { self.new_node(it) } else { (it, false) })
    }

    /// The nodes that `roots` are computed from, nearest first, and whether each is looked into.
    fn cone(&self, roots: &[Node], depth: u32, stops: &dyn Fn(Node) -> bool) -> Vec<(Node, bool)> {
        let (mut found, mut seen) = (vec![], FxHashSet::default());
        let mut waiting: VecDeque<(Node, u32)> = roots.iter().map(|&root| (root, 0)).collect();
        while let Some((node, distance)) = waiting.pop_front() {
            if !seen.insert(node) {
                continue;
            }
            let is_near = node.1 || distance < depth && found.len() < MOST_OPS && !stops(node);
            let op = defining_op(self.module(node), node.0).filter(|_| is_near);
            found.push((node, op.is_some()));
            let distance = distance + u32::from(!node.1);
            waiting.extend(op.into_iter().flat_map(|op| self.operands(node, op)).map(|operand| (operand, distance)));
        }
        found
    }

    /// `None` if a constant has no counterpart at that width.
    pub(super) fn query(&self, claim: Claim, context: &Context, reach: Reach, width: Width) -> Option<Query> {
        let roots = [(claim.old, false), self.new_node(claim.new)];
        let nodes = |cone: Vec<(Node, bool)>| cone.into_iter().map(|(node, _)| node).collect::<FxHashSet<Node>>();
        let [old_side, new_side] = roots.map(|root| nodes(self.cone(&[root], reach.depth, &|_| false)));
        let is_shared = |node| old_side.contains(&node) && new_side.contains(&node);
        let cone = self.cone(&roots, reach.depth, &|node| reach.stops_at_shared && is_shared(node));
        let mut encoder = Encoder::new(self, width, &cone);
        let [old, new] = [encoder.term(roots[0])?, encoder.term(roots[1])?];
        let allowed = encoder.allowed(roots[0], &old);
        let in_sight = nodes(self.cone(&roots, SIGHT, &|_| false));
        let doubt = encoder.doubt(roots[0], &cone, &is_shared, &in_sight);
        if reach == Reach::WHOLE {
            encoder.assume_conditions(context)?;
        }
        for value in std::mem::take(&mut encoder.old).into_iter().filter(|_| reach.has_ranges) {
            // The range of the rewritten value is often the very thing that is to be proved.
            if value != claim.old || !encoder.formulas.contains_key(&roots[0]) {
                let term = &encoder.terms[&(value, false)];
                context.ranges(value).into_iter().for_each(|range| encoder.script.assume_range(term, range));
            }
        }
        let Encoder { mut script, undefined: [was_undefined, undefined], .. } = encoder;
        let (undefined, is_allowed) = (any(undefined), any(allowed.iter().map(|value| format!("(= {new} {value})"))));
        script.assert(format_args!("(not {})", any(was_undefined)));
        script
            .assert(format_args!("(or {undefined} (and (not {}) (or {} (not {is_allowed}))))", old.poison, new.poison));
        Some(Query { script, results: vec![old, new], undefined, doubt })
    }

    /// A flag that allows other roundings, which a new op has and the old ones did not.
    pub(super) fn new_licence(&self, claim: Claim) -> Option<&'static str> {
        let has = |root: Node, flag| {
            let cone = self.cone(&[root], Reach::WHOLE.depth, &|_| false).into_iter().map(|(node, _)| node);
            let mut own = cone.filter(|node| node.1 == root.1);
            own.any(|node| {
                self.module(node).producer(node.0).is_some_and(|op| has_fast_flag(self.module(node), op, flag))
            })
        };
        let new = Some(self.new_node(claim.new)).filter(|node| node.1)?;
        LICENCES.into_iter().find(|flag| has(new, flag) && !has((claim.old, false), flag))
    }
}

impl<'a> Encoder<'a> {
    fn new(change: &'a Change<'a>, width: Width, cone: &[(Node, bool)]) -> Encoder<'a> {
        let expanded = cone.iter().filter(|(_, is_expanded)| *is_expanded).map(|(node, _)| *node).collect();
        let (terms, formulas, opaque, old, undefined) = Default::default();
        Encoder { change, script: Script::new(width), expanded, terms, formulas, opaque, old, undefined }
    }

    fn term(&mut self, node: Node) -> Option<Term> {
        if let Some(known) = self.terms.get(&node) {
            return Some(known.clone());
        }
        let (change, (value, is_new)) = (self.change, node);
        let module = change.module(node);
        if let Some(number) = module.constant(value).filter(|attr| attr.ty() == Some(module.ty(value))) {
            return self.script.constant(number);
        }
        let (ty, mut term) = (self.script.width.of(module.ty(value)), None);
        if let Some(op) = module.producer(value).filter(|_| self.expanded.contains(&node)) {
            let operands = change.operands(node, op).map(|operand| self.term(operand)).collect::<Option<Vec<_>>>()?;
            if let Some(mut formula) = module.formula(op, &operands, ty) {
                // A new op may give any of its values, and an old one is held to its first.
                for alternative in formula.alternatives.iter().filter(|_| is_new) {
                    formula.value = format!("(ite {} {alternative} {})", self.script.declare("Bool"), formula.value);
                    formula.bits = None;
                }
                self.undefined[usize::from(is_new)].extend(formula.undefined.iter().cloned());
                term = Some(self.script.result(&formula, &operands, ty));
                self.formulas.insert(node, formula);
            }
        }
        let term = term.unwrap_or_else(|| self.input(node));
        self.terms.insert(node, term.clone());
        self.old.extend((!is_new).then_some(value));
        Some(term)
    }

    fn input(&mut self, node: Node) -> Term {
        let (module, value) = (self.change.module(node), node.0);
        let Some(op) = module.producer(value).filter(|&op| is_pure(module, op)) else {
            let is_launched = parameter_position(module, value).is_some()
                && module.attr(module.block_owner(module.defining_block(value)), kern::KERNEL).is_some();
            return self.script.input(node, module.ty(value), !is_launched);
        };
        let operands = Vec::from_iter(self.change.operands(node, op));
        let attrs = Vec::from_iter(module.attrs(op).map(|(name, attr)| format!("{name}={attr}")));
        let position = module.results(op).iter().position(|&result| result == value);
        let key = format!("{} {operands:?} {attrs:?} {position:?} {}", module.def(op).name, module.ty(value));
        let may_be_poison = takes_numbers(module, op);
        self.opaque.entry(key).or_insert_with(|| self.script.input(node, module.ty(value), may_be_poison)).clone()
    }

    /// Every value that the old op may give.
    fn allowed(&mut self, root: Node, old: &Term) -> Vec<String> {
        let mut allowed = vec![old.value.clone()];
        let Some(formula) = self.formulas.get(&root) else { return allowed };
        allowed.extend(formula.alternatives.iter().cloned());
        let module = self.change.before;
        for fusion in module.producer(root.0).into_iter().flat_map(|op| fusions(module, op)) {
            let signed = |term: Term, negated: bool| if negated { format!("(fp.neg {term})") } else { term.value };
            let other = match (fusion.other_factor, module.ty(root.0)) {
                (Some(other), _) => self.term((other, false)),
                (None, Type::Float(kind)) => self.script.constant(&Attr::float(2.0, kind)),
                (None, _) => None,
            };
            let [factor, addend] = [fusion.factor, fusion.addend].map(|value| self.term((value, false)));
            if let (Some(factor), Some(other), Some(addend)) = (factor, other, addend) {
                let [factor, addend] = [signed(factor, fusion.negated[0]), signed(addend, fusion.negated[1])];
                allowed.push(format!("(fp.fma RNE {factor} {other} {addend})"));
            }
        }
        allowed
    }

    /// Why the old ops may give results that their terms do not, or the new ones not give some that theirs do.
    fn doubt(
        &self,
        root: Node,
        cone: &[(Node, bool)],
        is_shared: &dyn Fn(Node) -> bool,
        in_sight: &FxHashSet<Node>,
    ) -> Option<String> {
        cone.iter().find_map(|&(node, _)| {
            let module = self.change.module(node);
            let op = module.producer(node.0).filter(|&op| is_pure(module, op) && !module.has(op, Traits::CONSTANT))?;
            let name = module.def(op).name;
            let Some(formula) = self.formulas.get(&node) else {
                let matters = node == root || takes_numbers(module, op) && (node.1 || in_sight.contains(&node));
                return matters.then(|| format!("'{name}' does not say what it computes"));
            };
            let has_choice = !formula.alternatives.is_empty() || !fusions(module, op).is_empty();
            match LICENCES[..3].iter().find(|flag| has_fast_flag(module, op, flag)) {
                _ if node.1 || is_shared(node) => None,
                Some(flag) => Some(format!("the flag '{flag}' allows other results")),
                None => {
                    (has_choice && node != root).then(|| format!("an earlier '{name}' may give more than one result"))
                }
            }
        })
    }

    /// A condition on floats is slow to solve, so it counts only if it is about a value that the claim holds.
    fn assume_conditions(&mut self, context: &Context) -> Option<()> {
        let module = self.change.before;
        for condition in context.conditions() {
            let values = match &condition {
                Condition::Is(test, _) => vec![*test],
                Condition::Counts(induction) => vec![induction.variable, induction.lower, induction.upper],
            };
            let is_known = |&value: &Value| self.terms.contains_key(&(value, false));
            let stops = |(value, _): Node| {
                let operands = module.producer(value).map_or(&[][..], |op| module.operands(op));
                let mut floats = operands.iter().filter(|&&it| module.ty(it).is_float());
                floats.clone().next().is_some() && !floats.any(is_known)
            };
            let roots = Vec::from_iter(values.iter().map(|&value| (value, false)));
            let cone = self.change.cone(&roots, Reach::WHOLE.depth, &stops);
            if !values.iter().all(|&value| is_number(module.ty(value))) {
                continue;
            }
            self.expanded.extend(cone.into_iter().filter(|(_, is_expanded)| *is_expanded).map(|(node, _)| node));
            let terms = roots.into_iter().map(|root| self.term(root)).collect::<Option<Vec<_>>>()?;
            // To branch on poison is undefined.
            self.script.assert(format_args!("(not {})", any(terms.iter().map(|term| term.poison.clone()))));
            self.script.assert(match (condition, &terms[..]) {
                (Condition::Counts(induction), [variable, lower, upper]) => {
                    let sign = if induction.unsigned { 'u' } else { 's' };
                    format!("(and (bv{sign}le {lower} {variable}) (bv{sign}lt {variable} {upper}))")
                }
                (condition, _) => {
                    format!("(= {} #b{})", terms[0], u8::from(matches!(condition, Condition::Is(_, true))))
                }
            });
        }
        Some(())
    }
}

/// Whether it computes, rather than tells of the launch or of an array.
fn takes_numbers(module: &Module, op: Op) -> bool {
    module.operands(op).iter().any(|&operand| is_number(module.ty(operand)))
}

/// A sum as one `math.fma`, which `contract` allows.
struct Fusion {
    factor: Value,
    /// `None` for 2, where the product is the sum of a value and itself.
    other_factor: Option<Value>,
    addend: Value,
    /// Of the product and of the addend.
    negated: [bool; 2],
}

fn fusions(module: &Module, sum: Op) -> Vec<Fusion> {
    let may_contract = |op, def| module.is(op, def) && has_fast_flag(module, op, "contract");
    let subtracts = may_contract(sum, &arith::SUBF);
    let fusion = |position: usize| {
        let (mut term, mut negated) = (module.operand(sum, position), subtracts && position == 1);
        while let Some(negation) = module.produced_by(term, &arith::NEGF).filter(|&op| module.operand(op, 0) != term) {
            (term, negated) = (module.operand(negation, 0), !negated);
        }
        let product = module.producer(term)?;
        let &[factor, other] = module.operands(product).first_chunk()?;
        let doubles = may_contract(product, &arith::ADDF) && factor == other;
        (doubles || may_contract(product, &arith::MULF)).then(|| Fusion {
            factor,
            other_factor: (!doubles).then_some(other),
            addend: module.operand(sum, 1 - position),
            negated: [negated, subtracts && position == 0],
        })
    };
    if subtracts || may_contract(sum, &arith::ADDF) { (0..2).filter_map(fusion).collect() } else { vec![] }
}

/// The query for whether the op's result can lie outside `claimed` while its operands lie in their ranges.
pub(super) fn range_query(module: &Module, op: Op, operands: &[Range], claimed: Range) -> Option<Query> {
    let (mut script, mut terms) = (Script::new(Width::Full), vec![]);
    defining_op(module, module.result(op))?;
    for (&operand, &range) in module.operands(op).iter().zip(operands) {
        let term = terms.push_mut(script.input((operand, false), module.ty(operand), false));
        if term.ty.is_int() {
            script.assume_range(term, range);
        }
    }
    let ty = module.ty(module.result(op));
    let formula = module.formula(op, &terms, ty)?;
    let result = script.result(&formula, &terms, ty);
    let excuses = formula.undefined.into_iter().chain([result.poison.clone(), lies_in(&result, claimed)]);
    script.assert(format_args!("(not {})", any(excuses)));
    Some(Query { script, results: vec![result], undefined: FALSE.to_owned(), doubt: None })
}
