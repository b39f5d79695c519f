//! The special methods of namedtuples and frozen dataclasses, such as `__add__`.

use keelback_dialects::{Const, Query, Ty};
use keelback_ir::Result;

use super::{Emitter, Val, kind, types};

impl Emitter<'_, '_> {
    /// `object.__name__`, if its class defines that.
    pub(super) fn special_method(&self, object: &Val, name: &str) -> Result<Option<Val>> {
        if !matches!(object.ty(), Ty::NamedTuple(..)) {
            return Ok(None);
        }
        let found = self.ask(Query::Method { receiver: &types::general(object.ty()), name: &format!("__{name}__") })?;
        let function = found.filter(|found| matches!(found, Const::Function(_)));
        Ok(function.map(|function| Val::object(kind::METHOD, [Val::literal(function), object.clone()])))
    }

    /// The result of an operator, `len`, `abs` or `bool`, if an operand's class says what it is.
    pub(super) fn call_special_method(&self, path: &str, operands: &[Val]) -> Result<Option<Val>> {
        if !operands.iter().any(|operand| matches!(operand.ty(), Ty::NamedTuple(..))) {
            return Ok(None);
        }
        let name = match path.split_once('.') {
            Some(("operator", "truth")) => "bool",
            Some(("operator", name) | ("builtins", name @ ("len" | "abs" | "bool"))) => name.trim_end_matches('_'),
            _ => return Ok(None),
        };
        if let Some(method) = self.special_method(&operands[0], name)? {
            return self.call(&method, operands[1..].to_vec(), vec![]).map(Some);
        }
        let [left, right] = operands else { return Ok(None) };
        let reflected = match name {
            "lt" | "le" => name.replace('l', "g"),
            "gt" | "ge" => name.replace('g', "l"),
            _ => format!("r{name}"),
        };
        self.special_method(right, &reflected)?.map(|it| self.call(&it, vec![left.clone()], vec![])).transpose()
    }
}
