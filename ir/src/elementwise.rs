//! Elementwise ops on what is not one of our scalars: vectors, tensors, and numbers such as `f8E5M2` or `i0`.
//!
//! Such an op gets a declaration of its own, with the name, syntax and traits of the one for scalars, but no folder
//! and no interfaces. So it is verified, merged and erased like any other, and no pattern for scalars ever sees it.

use std::str::FromStr;

use crate::intern::Interner;
use crate::{Constraint, Module, Op, OpDef, Results, Type};

/// The inside of `vector<4x[2]xf32>` or `tensor<?xi8, #encoding>`.
struct Shaped {
    extents: Vec<String>,
    element: Type,
    /// With its comma.
    attributes: String,
}

impl FromStr for Shaped {
    type Err = ();

    fn from_str(mut body: &str) -> Result<Shaped, ()> {
        let is_extent = |text: &str| !text.is_empty() && text.bytes().all(|byte| b"0123456789?*[]".contains(&byte));
        let mut extents = vec![];
        while let Some((extent, rest)) = body.split_once('x').filter(|(extent, _)| is_extent(extent)) {
            extents.push(extent.to_owned());
            body = rest;
        }
        let (element, attributes) = body.split_at(body.find(',').unwrap_or(body.len()));
        Ok(Shaped { extents, element: Type::builtin(element).ok_or(())?, attributes: attributes.to_owned() })
    }
}

impl Type {
    fn shaped(self) -> Option<(&'static str, &'static Shaped)> {
        ["vector", "tensor", "memref"].into_iter().find_map(|kind| Some((kind, self.decode(kind)?)))
    }

    /// The element of a vector, tensor or memref of numbers, and otherwise the type itself.
    pub fn element(self) -> Type {
        self.shaped().map_or(self, |(_, shaped)| shaped.element)
    }

    fn with_element(self, element: Type) -> Type {
        let Some((kind, Shaped { extents, attributes, .. })) = self.shaped() else { return element };
        let extents = String::from_iter(extents.iter().flat_map(|extent| [extent, "x"]));
        Type::parametric(kind, format_args!("{extents}{element}{attributes}"))
    }

    /// A scalar that satisfies the same constraints as this type's elements do.
    fn stand_in(self) -> Type {
        match self.element() {
            Type::Plain(name) if name.starts_with('i') => Type::I32,
            Type::Plain(name) if name.starts_with(['f', 't']) => Type::F32,
            element => element,
        }
    }
}

/// Whether both are scalars, or may have one shape at run time.
fn have_one_shape(first: Type, second: Type) -> bool {
    let (Some((kind, first)), Some((other_kind, second))) = (first.shaped(), second.shaped()) else {
        return first.shaped().is_none() && second.shaped().is_none();
    };
    let (first, second) = (&first.extents, &second.extents);
    let agree = |(a, b): (&String, &String)| a == b || a == "?" || b == "?";
    let is_unranked = first == &["*"] || second == &["*"];
    kind == other_kind && (is_unranked || first.len() == second.len() && first.iter().zip(second).all(agree))
}

impl OpDef {
    /// If this declares an elementwise op for vectors, tensors or unusual numbers, the declaration for scalars.
    pub fn scalar_form(&self) -> Option<&'static OpDef> {
        self.scalar_form
    }

    /// Each operand's type, and then each result's if those are given, with its constraint.
    fn constrained(&self, operands: &[Type], results: &[Type]) -> impl Iterator<Item = (Constraint, Type)> {
        let given = if let Results::Given(constraint) = self.results { Some(constraint) } else { None };
        let operands = self.operands.iter().map(|(_, constraint)| *constraint).zip(operands.iter().copied());
        operands.chain(given.zip(results.first().copied()))
    }

    /// The declaration of this elementwise op for these types.
    pub(crate) fn form_for(&'static self, operands: &[Type], results: &[Type]) -> &'static OpDef {
        let only_elements_fit =
            |(Constraint { accepts, .. }, ty): (Constraint, Type)| !accepts(ty) && accepts(ty.stand_in());
        if self.constrained(operands, results).any(only_elements_fit) { self.general_form() } else { self }
    }

    fn general_form(&'static self) -> &'static OpDef {
        static FORMS: Interner<usize, OpDef> = Interner::new();
        FORMS.get(&std::ptr::from_ref(self).addr(), || {
            let operands = Vec::from_iter(self.operands.iter().map(|&(name, _)| (name, Constraint::ANY)));
            let mut def = OpDef::new(self.name, self.doc, operands.leak()).attrs(self.attrs).is(self.traits);
            def.results = match self.results {
                Results::Given(_) => Results::Given(Constraint::ANY),
                Results::Fixed([Type::I1]) => {
                    Results::Inferred(|types| Some(vec![types.first()?.with_element(Type::I1)]))
                }
                same => same,
            };
            (def.syntax, def.custom_syntax, def.verifier) = (self.syntax, self.custom_syntax, self.verifier);
            def.scalar_form = Some(self);
            Box::new(def)
        })
    }
}

/// Checks the elements against the declaration for scalars.
pub(crate) fn verify(module: &Module, op: Op, scalar_form: &OpDef) -> Result<(), String> {
    let (operands, results) = (module.types(module.operands(op)), module.types(module.results(op)));
    let mut constrained = scalar_form.constrained(&operands, &results);
    if let Some((constraint, ty)) = constrained.find(|(constraint, ty)| !(constraint.accepts)(ty.stand_in())) {
        return Err(format!("needs {} in each element, but got '{ty}'", constraint.description));
    }
    let types = [&operands[..], &results].concat();
    match types.windows(2).find(|pair| !have_one_shape(pair[0], pair[1])) {
        Some(pair) => Err(format!("requires one shape, but has '{}' and '{}'", pair[0], pair[1])),
        None => Ok(()),
    }
}
