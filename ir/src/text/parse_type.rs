//! Parsing types.

use super::Separated;
use super::parser::Parser;
use crate::attr::Terse;
use crate::types::WIDEST_INT;
use crate::{Attr, Result, Type, nearest_name};

/// MLIR's own types that hold others.
const CONTAINERS: &[&str] = &["complex", "memref", "tensor", "tuple", "vector"];

impl Parser<'_> {
    pub(super) fn ty(&mut self) -> Result<Type> {
        let start = self.cursor.offset();
        match self.cursor.byte() {
            Some(b'(') => self.nested(|parser| {
                parser.cursor.expect("(")?;
                let inputs = parser.list(")", Self::ty)?;
                parser.cursor.expect("->")?;
                Ok(Type::function(inputs, parser.result_types()?))
            }),
            Some(b'!') => self.dialect_type(),
            _ => {
                let word = self.cursor.word().ok_or_else(|| self.cursor.expected("a type"))?;
                match Type::builtin(word) {
                    Some(Type::Plain(_)) if word.starts_with('i') && !self.options.allow_unregistered => {
                        Err(self.cursor.error_since(start, format!("an integer has 1 to {WIDEST_INT} bits")))
                    }
                    Some(ty) => Ok(ty),
                    None if CONTAINERS.contains(&word) && self.cursor.peek("<") => {
                        let opening = self.cursor.offset();
                        self.cursor.bracketed()?;
                        self.cursor.seek(opening + 1);
                        Ok(Type::parametric(word, self.nested(|parser| parser.contents(word))?))
                    }
                    None => Err(self.cursor.error_since(start, format!("unknown type '{word}'"))),
                }
            }
        }
    }

    /// What follows the `<` of one of the [`CONTAINERS`], spelled as MLIR prints it, so that equal types compare equal.
    fn contents(&mut self, container: &str) -> Result<String> {
        if matches!(container, "complex" | "tuple") {
            return Ok(Separated(self.list(">", Self::ty)?).to_string());
        }
        let mut text = String::new();
        while let Some(extent) = self.cursor.extent()? {
            text += &format!("{extent}x");
        }
        text += &self.ty()?.to_string();
        while self.cursor.eat(",") {
            let attr = self.attr()?;
            if container != "memref" || !(attr.as_int() == Some(0) || is_identity_map(&attr)) {
                text += &format!(", {}", Terse(&attr));
            }
        }
        self.cursor.expect(">").map(|()| text)
    }

    /// One type, or any number in parentheses.
    pub(super) fn result_types(&mut self) -> Result<Vec<Type>> {
        if self.cursor.eat("(") { self.list(")", Self::ty) } else { Ok(vec![self.ty()?]) }
    }

    pub(super) fn has_body(&self) -> bool {
        self.cursor.peek("<") && self.cursor.is_adjacent()
    }

    fn dialect_type(&mut self) -> Result<Type> {
        let start = self.cursor.offset();
        let name = self.cursor.signed_name(b'!', "a type")?;
        let body = if self.has_body() { Some(self.body()?) } else { None };
        if body.is_none() && !name.contains('.') {
            return self.alias(name, start, Self::ty);
        }
        let dialect = self.module.registry().dialect(name[1..].split('.').next().unwrap_or_default());
        let declared = dialect.map_or(&[][..], |dialect| dialect.types);
        let parsed = match (declared.iter().find(|def| def.name == name).map(|def| def.parse), body) {
            (Some(Some(parse)), Some(body)) => parse(&body),
            (Some(Some(_)), None) => Err(format!("'{name}' needs parameters")),
            (Some(None), None) => Ok(Type::plain(name)),
            (_, body) if self.options.allow_unregistered || dialect.is_some_and(|dialect| dialect.open) => {
                Ok(body.map_or_else(|| Type::plain(name), |body| Type::parametric(name, body)))
            }
            (Some(None), Some(_)) => Err(format!("'{name}' takes no parameters")),
            (None, _) => Err(match nearest_name(name, declared.iter().map(|def| def.name)) {
                Some(nearest) => format!("unknown type '{name}'; did you mean '{nearest}'?"),
                None => format!("unknown type '{name}'; --allow-unregistered-dialect keeps it opaque"),
            }),
        };
        parsed.map_err(|why| self.cursor.error_since(start, why))
    }
}

/// The layout that a memref has if it states none.
fn is_identity_map(attr: &Attr) -> bool {
    let Attr::Opaque(text) = attr else { return false };
    let text = text.replace(char::is_whitespace, "");
    let sides = text.strip_prefix("affine_map<").and_then(|map| map.strip_suffix('>')?.split_once("->"));
    sides.is_some_and(|(from, to)| from == to)
}
