//! Reading tokens. There is no token stream, because dialects own the text inside angle brackets.

use std::cell::Cell;
use std::sync::Arc;

use crate::{Diagnostic, Loc, Result, Source};

pub(super) fn starts_word(byte: &u8) -> bool {
    byte.is_ascii_alphabetic() || *byte == b'_'
}

pub(super) fn continues_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'.')
}

/// Always rests at the start of a token, or at the end.
pub(super) struct Cursor<'s> {
    source: &'s Arc<Source>,
    text: &'s str,
    at: usize,
    /// Where the last token ended.
    last_end: usize,
    /// The line of the last location made.
    line: Cell<u32>,
}

impl<'s> Cursor<'s> {
    pub(super) fn new(source: &'s Arc<Source>, range: std::ops::Range<usize>) -> Cursor<'s> {
        let text = &source.text().unwrap_or_default()[..range.end];
        let mark = if text[range.start..].starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 };
        let mut cursor = Cursor { source, text, at: range.start, last_end: 0, line: Cell::new(1) };
        cursor.advance(mark);
        cursor
    }

    pub(super) fn offset(&self) -> usize {
        self.at
    }

    pub(super) fn seek(&mut self, offset: usize) {
        self.at = offset;
        self.advance(0);
    }

    pub(super) fn rest(&self) -> &'s str {
        &self.text[self.at..]
    }

    /// The text from `start` to the end of the last token.
    pub(super) fn since(&self, start: usize) -> &'s str {
        &self.text[start..self.last_end.max(start)]
    }

    pub(super) fn loc_since(&self, start: usize) -> Loc {
        let loc = self.source.loc_near(start..self.last_end.max(start), self.line.get());
        self.line.set(loc.span().map_or(1, |span| span.line));
        loc
    }

    pub(super) fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    /// Whether the next token follows the last with no space.
    pub(super) fn is_adjacent(&self) -> bool {
        self.at == self.last_end
    }

    pub(super) fn advance(&mut self, bytes: usize) -> &'s str {
        let token = &self.text[self.at..self.at + bytes];
        self.at += bytes;
        self.last_end = self.at;
        loop {
            match self.text.as_bytes()[self.at..] {
                [b' ' | b'\n' | b'\t' | b'\r', ..] => self.at += 1,
                [b'/', b'/', ..] => self.at += self.span(0, |byte| !matches!(byte, b'\n' | b'\r')),
                _ => return token,
            }
        }
    }

    fn span(&self, skip: usize, accepts: impl Fn(&u8) -> bool) -> usize {
        skip + self.text.as_bytes()[self.at + skip..].iter().take_while(|byte| accepts(byte)).count()
    }

    /// Whether punctuation or a whole word comes next.
    #[inline]
    pub(super) fn peek(&self, token: &str) -> bool {
        let (rest, token) = (&self.text.as_bytes()[self.at..], token.as_bytes());
        // Most tokens are one byte, for which a call of `memcmp` costs more than the comparison.
        let starts = rest.len() >= token.len() && token.iter().zip(rest).all(|(wanted, found)| wanted == found);
        starts && !(token.last().is_some_and(continues_word) && rest.get(token.len()).is_some_and(continues_word))
    }

    #[inline]
    pub(super) fn eat(&mut self, token: &str) -> bool {
        let found = self.peek(token);
        if found {
            self.advance(token.len());
        }
        found
    }

    pub(super) fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("'{token}'"))) }
    }

    /// Points just after the last token if the next is on another line, since that is where something is missing.
    pub(super) fn expected(&self, what: &str) -> Diagnostic {
        let gap = &self.text[self.last_end.min(self.at)..self.at];
        let at = if self.last_end > 0 && gap.contains(['\n', '\r']) { self.last_end } else { self.at };
        Diagnostic::error(&self.source.loc(at..at), format!("expected {what}"))
    }

    pub(super) fn error_since(&self, start: usize, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(&self.loc_since(start), message)
    }

    pub(super) fn word(&mut self) -> Option<&'s str> {
        self.byte().filter(starts_word).map(|_| self.advance(self.span(0, continues_word)))
    }

    /// A name after `%`, `^`, `#` or `!`, with that sign.
    pub(super) fn signed_name(&mut self, sign: u8, what: &str) -> Result<&'s str> {
        let length = match self.text.as_bytes()[self.at..] {
            [first, b'0'..=b'9', ..] if first == sign => self.span(1, u8::is_ascii_digit),
            [first, ..] if first == sign => self.span(1, |byte| continues_word(byte) || *byte == b'-'),
            _ => 0,
        };
        // `!a.b->c` holds an arrow.
        let length = length - usize::from(length > 1 && self.rest().as_bytes()[length - 1..].starts_with(b"->"));
        if length < 2 { Err(self.expected(what)) } else { Ok(self.advance(length)) }
    }

    /// The text of a number, without its sign.
    pub(super) fn number(&mut self) -> Result<&'s str> {
        let bytes = self.rest().as_bytes();
        let mut length = self.span(0, u8::is_ascii_digit);
        if length == 0 {
            return Err(self.expected("a number"));
        }
        if bytes.starts_with(b"0x") && bytes.get(2).is_some_and(u8::is_ascii_hexdigit) {
            length = self.span(2, u8::is_ascii_hexdigit);
        } else if bytes.get(length) == Some(&b'.') {
            length = self.span(length + 1, u8::is_ascii_digit);
            match bytes[length..] {
                [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => {
                    length = self.span(length + 2, u8::is_ascii_digit);
                }
                _ => {}
            }
        }
        Ok(self.advance(length))
    }

    /// One extent of a shaped type and the `x` after it, if that comes next: `4`, `?`, `*` or the scalable `[4]`.
    pub(super) fn extent(&mut self) -> Result<Option<String>> {
        let extent = match self.byte() {
            Some(b'?' | b'*') => self.advance(1).to_owned(),
            Some(b'0'..=b'9') => self.advance(self.span(0, u8::is_ascii_digit)).to_owned(),
            _ if self.eat("[") => {
                let count = self.number()?;
                self.expect("]").map(|()| format!("[{count}]"))?
            }
            _ => return Ok(None),
        };
        if self.byte() != Some(b'x') {
            return Err(self.expected("'x'"));
        }
        self.advance(1);
        Ok(Some(extent))
    }

    pub(super) fn count(&mut self) -> Result<u32> {
        let start = self.at;
        self.number()?.parse().map_err(|_| self.error_since(start, "expected a 32-bit whole number"))
    }

    /// The bytes of the string literal that starts `from` bytes ahead, and where it ends.
    fn scan_string(&self, from: usize) -> Result<(Vec<u8>, usize)> {
        let bytes = self.rest().as_bytes();
        let (mut at, mut string) = (from + 1, vec![]);
        loop {
            let (byte, length) = match bytes[at..] {
                [b'"', ..] => return Ok((string, at + 1)),
                [b'\\', b'n', ..] => (Some(b'\n'), 2),
                [b'\\', b't', ..] => (Some(b'\t'), 2),
                [b'\\', escaped @ (b'\\' | b'"'), ..] => (Some(escaped), 2),
                [b'\\', high, low, ..] => (hex::decode([high, low]).ok().map(|decoded| decoded[0]), 3),
                [b'\n' | b'\\', ..] | [] => (None, 0),
                [byte, ..] => (Some(byte), 1),
            };
            let Some(byte) = byte else {
                let message = if length == 0 { "the string does not end" } else { "unknown escape in the string" };
                return Err(Diagnostic::error(&self.source.loc(self.at + from..self.at + at), message));
            };
            string.push(byte);
            at += length;
        }
    }

    pub(super) fn bytes(&mut self) -> Result<Vec<u8>> {
        if self.byte() != Some(b'"') {
            return Err(self.expected("a string"));
        }
        let (string, end) = self.scan_string(0)?;
        self.advance(end);
        Ok(string)
    }

    pub(super) fn string(&mut self) -> Result<String> {
        let start = self.at;
        String::from_utf8(self.bytes()?).map_err(|_| self.error_since(start, "the name is not UTF-8"))
    }

    /// A bare or quoted name.
    pub(super) fn identifier(&mut self, what: &str) -> Result<std::borrow::Cow<'s, str>> {
        match self.word() {
            Some(word) => Ok(word.into()),
            None if self.byte() == Some(b'"') => Ok(self.string()?.into()),
            None => Err(self.expected(what)),
        }
    }

    /// The text inside the bracket that comes next.
    pub(super) fn bracketed(&mut self) -> Result<&'s str> {
        let bytes = self.rest().as_bytes();
        let (mut at, mut open) = (0, vec![]);
        loop {
            match bytes[at..] {
                [b'"', ..] => at = self.scan_string(at)?.1 - 1,
                [b'-', b'>', ..] => at += 1,
                // A comparison in an affine set.
                [b'>' | b'<', b'=', ..] if open.last() == Some(&b')') => {}
                [b'<', ..] => open.push(b'>'),
                [b'(', ..] => open.push(b')'),
                [b'[', ..] => open.push(b']'),
                [b'{', ..] => open.push(b'}'),
                [close @ (b'>' | b')' | b']' | b'}'), ..] if open.last() == Some(&close) => _ = open.pop(),
                [b'>' | b')' | b']' | b'}', ..] | [] => {
                    return Err(Diagnostic::error(
                        &self.source.loc(self.at..self.at + 1),
                        "this bracket is not closed",
                    ));
                }
                _ => {}
            }
            at += 1;
            if open.is_empty() {
                return Ok(&self.advance(at)[1..at - 1]);
            }
        }
    }

    /// Each `#name =` or `!name =` that starts a line ahead, with the offset of its value.
    pub(super) fn alias_definitions(&self) -> impl Iterator<Item = (&'s str, usize)> {
        let starts = self.source.line_starts().iter().copied().filter(|&start| start > self.at);
        starts.filter_map(|start| {
            let sign = *self.text.as_bytes().get(start).filter(|byte| matches!(byte, b'#' | b'!'))?;
            let mut line = Cursor { at: start, last_end: 0, line: Cell::new(1), ..*self };
            let name = line.signed_name(sign, "").ok()?;
            line.eat("=").then_some((name, line.at))
        })
    }
}
