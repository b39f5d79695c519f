//! Parsing types, attributes, locations and their aliases.

use std::borrow::Cow;
use std::sync::Arc;

use super::cursor::continues_word;
use super::parser::Parser;
use crate::{Attr, FloatKind, Loc, Result, Source, Span, Type, nearest_name};

/// MLIR's own types that are kept as text.
const SHAPED_TYPES: &[&str] = &["complex", "memref", "tensor", "tuple", "vector"];
/// MLIR's own attributes that are kept as text.
const BRACKETED_ATTRS: &[&str] = &["affine_map", "affine_set", "array", "dense", "dense_resource", "sparse", "strided"];
/// MLIR allows wider ones, on which LLVM can take hours.
const WIDEST_INT: u32 = 4096;
/// Aliases that use each other can grow without bound.
const MOST_ALIAS_BYTES: usize = 1 << 24;
/// The most calls that one location may have been inlined at.
const MOST_CALLS: usize = 2048;

impl<'s> Parser<'s> {
    /// Items with commas between them, up to and including `close`.
    pub(super) fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![];
        while !self.cursor.eat(close) {
            if !items.is_empty() && !self.cursor.eat(",") {
                return Err(self.cursor.expected(&format!("',' or '{close}'")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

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
                let width = |prefix| word.strip_prefix(prefix)?.parse::<u32>().ok();
                Ok(match word {
                    "f32" => Type::F32,
                    "f64" => Type::F64,
                    "f16" => Type::F16,
                    "bf16" => Type::BF16,
                    "index" => Type::Index,
                    _ if let Some(bits @ 1..=WIDEST_INT) = width("i") => Type::Int(bits),
                    _ if width("i").is_some() => {
                        return Err(self.cursor.error_since(start, format!("an integer has 1 to {WIDEST_INT} bits")));
                    }
                    _ if width("si").or(width("ui")).is_some() => Type::plain(word),
                    "none" | "f80" | "f128" | "tf32" => Type::plain(word),
                    _ if ["f8E", "f6E", "f4E"].iter().any(|prefix| word.starts_with(prefix)) => Type::plain(word),
                    _ if SHAPED_TYPES.contains(&word) && self.cursor.peek("<") => Type::parametric(word, self.body()?),
                    _ => return Err(self.cursor.error_since(start, format!("unknown type '{word}'"))),
                })
            }
        }
    }

    /// One type, or any number in parentheses.
    pub(super) fn result_types(&mut self) -> Result<Vec<Type>> {
        if self.cursor.eat("(") { self.list(")", Self::ty) } else { Ok(vec![self.ty()?]) }
    }

    fn has_body(&self) -> bool {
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

    /// The text in the brackets that come next, with aliases written out.
    fn body(&mut self) -> Result<Cow<'s, str>> {
        let start = self.cursor.offset();
        let text = self.cursor.bracketed()?;
        if self.aliases.is_empty() || !text.contains(['#', '!']) {
            return Ok(text.into());
        }
        let (mut expanded, mut copied, mut in_string, mut escaped) = (String::new(), 0, false, false);
        for (at, byte) in text.bytes().enumerate() {
            in_string ^= byte == b'"' && !escaped;
            escaped = byte == b'\\' && !escaped;
            if in_string || !matches!(byte, b'#' | b'!') {
                continue;
            }
            let name = &text[at..at + 1 + text.bytes().skip(at + 1).take_while(continues_word).count()];
            if self.aliases.contains_key(name) {
                expanded += &text[copied..at];
                expanded += &self.alias(name, start, Self::attr)?.to_string();
                copied = at + name.len();
            }
        }
        Ok((expanded + &text[copied..]).into())
    }

    /// Parses the definition of an alias in place of its use.
    fn alias<T>(&mut self, name: &str, start: usize, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        // Locations are defined after their uses.
        if !self.aliases.contains_key(name) && !std::mem::replace(&mut self.looked_ahead, true) {
            self.aliases.extend(self.cursor.alias_definitions());
        }
        let Some(&definition) = self.aliases.get(name) else {
            return Err(self.cursor.error_since(start, format!("undefined alias '{name}'")));
        };
        let after_use = start + self.cursor.since(start).len();
        self.cursor.seek(definition);
        let parsed = self.nested(parse)?;
        self.alias_bytes += self.cursor.since(definition).len();
        self.cursor.seek(after_use);
        if self.alias_bytes > MOST_ALIAS_BYTES + 16 * after_use {
            return Err(self.cursor.error_since(start, "the aliases expand to too much text"));
        }
        Ok(parsed)
    }

    pub(super) fn attr(&mut self) -> Result<Attr> {
        let start = self.cursor.offset();
        match self.cursor.byte() {
            Some(b'"') => Ok(Attr::bytes(&self.cursor.bytes()?)),
            Some(b'-' | b'0'..=b'9') => self.number(true),
            Some(b'@') => {
                let name = self.symbol()?;
                if !self.cursor.peek("::") {
                    return Ok(Attr::symbol(&name));
                }
                while self.cursor.eat("::") {
                    self.symbol()?;
                }
                Ok(Attr::opaque(self.cursor.since(start)))
            }
            Some(b'[') => self.nested(|parser| {
                parser.cursor.expect("[")?;
                Ok(Attr::array(parser.list("]", Self::attr)?))
            }),
            Some(b'{') => Ok(Attr::Dict(self.dict()?.into_iter().map(|(name, value)| (name.into(), value)).collect())),
            Some(b'#') => self.dialect_attr(),
            _ if self.cursor.eat("true") => Ok(true.into()),
            _ if self.cursor.eat("false") => Ok(false.into()),
            _ if self.cursor.eat("unit") => Ok(Attr::Unit),
            _ if self.cursor.eat("loc") && self.cursor.peek("(") => Ok(Attr::opaque(format!("loc({})", self.body()?))),
            _ if self.cursor.eat("distinct") && self.cursor.peek("[") => {
                let id = self.body()?;
                self.opaque_with_body(&format!("distinct[{id}]"))
            }
            _ if let Some(word) = BRACKETED_ATTRS.iter().find(|word| self.cursor.eat(word)) => {
                self.opaque_with_body(word)
            }
            Some(b'(' | b'!' | b'a'..=b'z') => Ok(Attr::Type(self.ty()?)),
            _ => Err(self.cursor.expected("an attribute")),
        }
    }

    fn opaque_with_body(&mut self, head: &str) -> Result<Attr> {
        if !self.cursor.peek("<") {
            return Err(self.cursor.expected("'<'"));
        }
        let text = format!("{head}<{}>", self.body()?);
        Ok(Attr::opaque(if self.cursor.eat(":") { format!("{text} : {}", self.ty()?) } else { text }))
    }

    fn dialect_attr(&mut self) -> Result<Attr> {
        let start = self.cursor.offset();
        let name = self.cursor.signed_name(b'#', "an attribute")?;
        let dialect = name[1..].split_once('.').and_then(|(dialect, _)| self.module.registry().dialect(dialect));
        match dialect.and_then(|dialect| dialect.attrs.iter().find(|(declared, _)| *declared == &name[1..])) {
            Some((declared, _)) if self.has_body() => self.nested(|parser| {
                parser.cursor.expect("<")?;
                Ok(Attr::dialect(declared, parser.list(">", Self::attr)?))
            }),
            Some((declared, _)) => Ok(Attr::dialect(declared, [])),
            None if self.has_body() => self.opaque_with_body(name),
            None if name.contains('.') => Ok(Attr::opaque(name)),
            None => self.alias(name, start, Self::attr),
        }
    }

    /// A number, with `: type` after it if `typed` allows.
    pub(super) fn number(&mut self, typed: bool) -> Result<Attr> {
        let start = self.cursor.offset();
        let negative = self.cursor.eat("-");
        let digits = self.cursor.number()?;
        let default = if digits.contains('.') { Type::F64 } else { Type::I64 };
        let ty = if typed && self.cursor.eat(":") { self.ty()? } else { default };
        let hex = digits.strip_prefix("0x");
        let whole = u64::from_str_radix(hex.unwrap_or(digits), if hex.is_some() { 16 } else { 10 }).ok();
        let float = |kind: FloatKind| match whole {
            Some(bits) if hex.is_some() && !negative && u128::from(bits) >> kind.bits() == 0 => {
                Some(Attr::Float(bits, kind))
            }
            None if digits.contains('.') => {
                digits.parse().ok().map(|x: f64| Attr::float(if negative { -x } else { x }, kind))
            }
            _ => None,
        };
        let signed = whole.map(|whole| if negative { -i128::from(whole) } else { i128::from(whole) });
        let parsed = match (ty, ty.bits()) {
            (Type::Float(kind), _) => float(kind),
            (_, Some(bits @ ..=64)) => signed
                .filter(|value| (-1 << (bits - 1)..1 << bits).contains(value))
                .map(|value| Attr::int(value as i64, ty)),
            (Type::Int(_), _) if let Some(Ok(value)) = signed.map(i64::try_from) => Some(Attr::int(value, ty)),
            _ => Some(Attr::opaque(format!("{}{digits} : {ty}", if negative { "-" } else { "" }))),
        };
        let hint = if ty.is_float() && !digits.contains('.') { "; a float needs a decimal point" } else { "" };
        parsed.ok_or_else(|| self.cursor.error_since(start, format!("the number does not fit type '{ty}'{hint}")))
    }

    pub(super) fn symbol(&mut self) -> Result<Cow<'s, str>> {
        self.cursor.expect("@")?;
        self.cursor.identifier("a symbol name")
    }

    pub(super) fn dict(&mut self) -> Result<Vec<(Cow<'s, str>, Attr)>> {
        self.cursor.expect("{")?;
        let mut names = rustc_hash::FxHashSet::default();
        self.nested(|parser| {
            parser.list("}", |parser| {
                let start = parser.cursor.offset();
                let name = parser.cursor.identifier("an attribute name")?;
                if !names.insert(name.clone()) {
                    return Err(parser.cursor.error_since(start, format!("duplicate key '{name}' in dictionary")));
                }
                Ok((name, if parser.cursor.eat("=") { parser.attr()? } else { Attr::Unit }))
            })
        })
    }

    /// A `loc(...)`, if one comes next.
    pub(super) fn trailing_loc(&mut self) -> Result<Option<Loc>> {
        if !self.cursor.eat("loc") {
            return Ok(None);
        }
        self.cursor.expect("(")?;
        self.carried_name = None;
        let loc = self.loc()?;
        self.cursor.expect(")")?;
        Ok(Some(loc))
    }

    /// Of a named or fused location, the first file position is kept.
    fn loc(&mut self) -> Result<Loc> {
        let start = self.cursor.offset();
        if self.cursor.eat("unknown") {
            Ok(Loc::UNKNOWN)
        } else if self.cursor.peek("#") {
            let name = self.cursor.signed_name(b'#', "a location")?;
            self.alias(name, start, |parser| parser.trailing_loc()?.ok_or_else(|| parser.cursor.expected("a location")))
        } else if self.cursor.eat("callsite") {
            // Inlining nests the callers deeply, so they are read in a loop.
            let mut callees = vec![];
            while callees.is_empty() || self.cursor.eat("callsite") {
                self.cursor.expect("(")?;
                callees.push(self.nested(Self::loc)?);
                self.cursor.expect("at")?;
            }
            let outermost = self.nested(Self::loc)?;
            if callees.iter().chain([&outermost]).flat_map(Loc::frames).nth(MOST_CALLS).is_some() {
                return Err(self.cursor.error_since(start, format!("the location holds more than {MOST_CALLS} calls")));
            }
            callees
                .iter()
                .try_rfold(outermost, |call, callee| self.cursor.expect(")").map(|()| callee.inlined_at(&call)))
        } else if self.cursor.eat("fused") {
            let scope =
                if self.cursor.eat("<") { self.nested(|parser| parser.list(">", Self::attr))?.pop() } else { None };
            self.cursor.expect("[")?;
            let parts = self.nested(|parser| parser.list("]", Self::loc))?;
            Ok(match (scope, &parts[..]) {
                (Some(scope), [only]) => only.in_scope(scope, only.caller().cloned().unwrap_or_default()),
                _ => parts.into_iter().find(Loc::is_known).unwrap_or_default(),
            })
        } else {
            let name = self.cursor.string()?;
            if self.cursor.eat(":") {
                let span = self.span()?;
                let source: &Arc<Source> = self.files.entry(name).or_insert_with_key(|name| Source::named(name));
                return Ok(Loc::new(source, span));
            }
            let inner = if self.cursor.eat("(") { self.nested(|parser| parser.list(")", Self::loc))? } else { vec![] };
            if let Some(name) = name.strip_prefix('%').filter(|name| is_value_name(name)) {
                self.carried_name.get_or_insert_with(|| name.to_owned());
            }
            Ok(inner.into_iter().next().unwrap_or_default())
        }
    }

    fn span(&mut self) -> Result<Span> {
        let line = self.cursor.count()?;
        let mut span = Span::point(line, if self.cursor.eat(":") { self.cursor.count()? } else { 0 });
        if self.cursor.eat("to") {
            span.end_line = if self.cursor.peek(":") { line } else { self.cursor.count()? };
            self.cursor.expect(":")?;
            span.end_column = self.cursor.count()?;
        }
        Ok(span)
    }
}

fn is_value_name(name: &str) -> bool {
    !name.is_empty() && name.as_bytes().iter().all(continues_word)
}
