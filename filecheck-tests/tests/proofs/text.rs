//! Writing functions of ops on numbers.

use std::fmt::Write;

use keelback::ir::{Attr, Type};

#[derive(Clone)]
pub(crate) struct Number {
    pub(crate) name: String,
    pub(crate) ty: Type,
}

/// Functions with `// -----` between them. Each returns what its cases have made, so that nothing is dead.
#[derive(Default)]
pub(crate) struct Functions {
    text: String,
    body: String,
    parameters: Vec<Number>,
    results: Vec<Number>,
    count: usize,
}

/// Few enough that copying the module for each rewrite takes little time.
const CASES_IN_FUNCTION: usize = 12;

/// The text of an op without its result, and that result's type. `op` is its name and any words after that, then `|` and
/// any flags. `to` is the type of a cast's result.
pub(crate) fn spell(op: &str, operands: &[&Number], to: Option<Type>) -> (String, Type) {
    let ((head, flags), from) = (op.split_once('|').unwrap_or((op, "")), operands[operands.len() - 1].ty);
    let names = Vec::from_iter(operands.iter().map(|it| it.name.as_str())).join(", ");
    let is_test = ["arith.cmp", "math.is"].iter().any(|start| head.starts_with(start));
    let types = match to {
        Some(to) => format!(": {from} to {to}"),
        None if head.starts_with("kern.wrap") || head.starts_with("kern.range_next") => String::new(),
        None => format!(": {from}"),
    };
    (format!("{head} {names} {flags} {types}"), to.unwrap_or(if is_test { Type::I1 } else { from }))
}

impl Functions {
    fn fresh(&mut self, ty: Type) -> Number {
        self.count += 1;
        Number { name: format!("%v{}", self.count), ty }
    }

    pub(crate) fn variable(&mut self, ty: Type) -> Number {
        let parameter = self.fresh(ty);
        self.parameters.push_mut(parameter).clone()
    }

    pub(crate) fn line(&mut self, text: &str, ty: Type) -> Number {
        let result = self.fresh(ty);
        _ = writeln!(self.body, "  {} = {text}", result.name);
        result
    }

    pub(crate) fn constant(&mut self, number: &Attr) -> Number {
        self.line(&format!("arith.constant {number}"), number.ty().unwrap())
    }

    pub(crate) fn int(&mut self, value: i64, ty: Type) -> Number {
        self.constant(&Attr::int(value, ty))
    }

    pub(crate) fn op(&mut self, op: &str, operands: &[&Number]) -> Number {
        let (text, ty) = spell(op, operands, None);
        self.line(&text, ty)
    }

    pub(crate) fn cast(&mut self, op: &str, operand: &Number, to: Type) -> Number {
        self.line(&spell(op, &[operand], Some(to)).0, to)
    }

    /// Adds a case, which shares no value with the others.
    pub(crate) fn case(&mut self, make: impl FnOnce(&mut Functions) -> Number) {
        let result = make(self);
        self.results.push(result);
        if self.results.len() == CASES_IN_FUNCTION {
            self.end_function();
        }
    }

    fn end_function(&mut self) {
        let list = |all: &[Number], show: fn(&Number) -> String| Vec::from_iter(all.iter().map(show)).join(", ");
        let parameters = list(&std::mem::take(&mut self.parameters), |it| format!("{}: {}", it.name, it.ty));
        let (results, body) = (std::mem::take(&mut self.results), std::mem::take(&mut self.body));
        let (names, types) = (list(&results, |it| it.name.clone()), list(&results, |it| it.ty.to_string()));
        _ = writeln!(
            self.text,
            "func.func @f({parameters}) -> ({types}) {{\n{body}  return {names} : {types}\n}}\n// -----"
        );
    }

    pub(crate) fn finish(mut self) -> String {
        if !self.results.is_empty() {
            self.end_function();
        }
        self.text
    }
}
