//! Parsing attributes, locations and their aliases.

use std::borrow::Cow;
use std::sync::Arc;

use super::cursor::continues_word;
use super::parser::Parser;
use crate::{Attr, FloatKind, Loc, Result, Source, Span, Type};

/// MLIR's own attributes that are kept as text.
const BRACKETED_ATTRS: &[&str] = &["affine_map", "affine_set", "array", "dense", "dense_resource", "sparse", "strided"];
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

    /// The text in the brackets that come next, with aliases written out.
    pub(super) fn body(&mut self) -> Result<Cow<'s, str>> {
        self.expanded(false)
    }

    /// Inside a location, another is written without its `loc(...)`, except as the metadata of a `fused`.
    fn expanded(&mut self, in_location: bool) -> Result<Cow<'s, str>> {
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
                let value = self.alias(name, start, Self::attr)?.to_string();
                let inner = value.strip_prefix("loc(").and_then(|rest| rest.strip_suffix(')'));
                expanded += inner.filter(|_| in_location && !text[..at].ends_with('<')).unwrap_or(&value);
                copied = at + name.len();
            }
        }
        Ok((expanded + &text[copied..]).into())
    }

    /// Parses the definition of an alias in place of its use.
    pub(super) fn alias<T>(
        &mut self,
        name: &str,
        start: usize,
        parse: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        // Locations are defined after their uses.
        if !self.aliases.contains_key(name) && !std::mem::replace(&mut self.looked_ahead, true) {
            self.aliases.extend(self.cursor.alias_definitions());
        }
        let Some(&definition) = self.aliases.get(name) else {
            return Err(self.cursor.error_since(start, format!("undefined alias '{name}'")));
        };
        let after_use = start + self.cursor.since(start).len();
        self.cursor.seek(definition);
        let parsed = self.contained(parse)?;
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
            Some(b'"') => {
                let string = Attr::bytes(&self.cursor.bytes()?);
                if self.type_follows() { self.with_type(string.to_string()) } else { Ok(string) }
            }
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
            Some(b'[') => self.contained(|parser| {
                parser.cursor.expect("[")?;
                Ok(Attr::array(parser.list("]", Self::attr)?))
            }),
            Some(b'{') => Ok(Attr::Dict(self.dict()?.into_iter().map(|(name, value)| (name.into(), value)).collect())),
            Some(b'#') => self.dialect_attr(),
            _ if self.cursor.eat("true") => Ok(true.into()),
            _ if self.cursor.eat("false") => Ok(false.into()),
            _ if self.cursor.eat("unit") => Ok(Attr::Unit),
            _ if self.cursor.eat("loc") && self.cursor.peek("(") => {
                Ok(Attr::opaque(format!("loc({})", self.expanded(true)?)))
            }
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
        self.with_type(text)
    }

    /// Keeps `text`, and the `: type` that may follow, as an opaque attribute.
    fn with_type(&mut self, text: String) -> Result<Attr> {
        self.opaque_type = if self.cursor.eat(":") { Some(self.ty()?) } else { None };
        Ok(Attr::opaque(match self.opaque_type {
            Some(ty) => format!("{text} : {ty}"),
            None => text,
        }))
    }

    /// In an op's own syntax, a colon after a string or a bare name is the op's.
    fn type_follows(&self) -> bool {
        self.in_container && self.cursor.peek(":")
    }

    /// Reads the items of an array or a dictionary, or the value of an alias.
    pub(super) fn contained<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = std::mem::replace(&mut self.in_container, true);
        let parsed = self.nested(parse);
        self.in_container = outer;
        parsed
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
            None if name.contains('.') && self.type_follows() => self.with_type(name.to_owned()),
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
        self.opaque_type = Some(ty);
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
        self.contained(|parser| {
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
