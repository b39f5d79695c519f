//! Source locations. A location owns a handle to its file, so a diagnostic can be rendered wherever it ends up.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use crate::Attr;

/// A named text that locations point into.
#[derive(Debug)]
pub struct Source {
    name: String,
    text: Option<String>,
    line_starts: OnceLock<Vec<usize>>,
}

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Source> {
        Arc::new(Source { name: name.into(), text: Some(text.into()), line_starts: OnceLock::new() })
    }

    /// As [`Source::new`], without a byte order mark and with every line ending in `\n`.
    pub fn normalized(name: impl Into<String>, text: impl Into<String>) -> Arc<Source> {
        let mut text = text.into();
        if text.starts_with('\u{feff}') || text.contains('\r') {
            text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        }
        Source::new(name, text)
    }

    /// This source [normalized](Source::normalized), with the text of the file of its name if it has none of its own.
    pub fn with_text(self: &Arc<Self>) -> Option<Arc<Source>> {
        match self.text() {
            Some(text) => Some(Source::normalized(&self.name, text)),
            None if Path::new(&self.name).is_file() => {
                Some(Source::normalized(&self.name, std::fs::read_to_string(&self.name).ok()?))
            }
            None => None,
        }
    }

    /// A file known only by name. Diagnostics show its lines if it can be read when they are rendered.
    pub fn named(name: impl Into<String>) -> Arc<Source> {
        Arc::new(Source { name: name.into(), text: None, line_starts: OnceLock::new() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn text(&self) -> Option<&str> {
        self.text.as_deref()
    }

    /// The location of a range of bytes in the text.
    pub fn loc(self: &Arc<Self>, bytes: std::ops::Range<usize>) -> Loc {
        self.loc_near(bytes, 1)
    }

    /// Quicker if the range starts on line `near` or the next.
    pub(crate) fn loc_near(self: &Arc<Self>, bytes: std::ops::Range<usize>, near: u32) -> Loc {
        let (line, column) = self.position(bytes.start, near);
        let (end_line, end_column) = self.position(bytes.end, line);
        Loc::new(self, Span { line, column, end_line, end_column })
    }

    pub(crate) fn line_starts(&self) -> &[usize] {
        self.line_starts.get_or_init(|| {
            let text = self.text().unwrap_or_default();
            let mut starts: Vec<usize> =
                std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
            starts.extend(text.match_indices('\r').map(|(at, _)| at + 1).filter(|&at| !text[at..].starts_with('\n')));
            starts.sort();
            starts
        })
    }

    fn position(&self, offset: usize, near: u32) -> (u32, u32) {
        let (starts, near) = (self.line_starts(), near as usize);
        let line = match starts.get(near - 1..near + 2) {
            Some(&[this, next, beyond]) if (this..beyond).contains(&offset) => near + usize::from(offset >= next),
            _ => starts.partition_point(|&start| start <= offset),
        };
        (line as u32, (offset - starts[line - 1] + 1) as u32)
    }

    /// The byte offset of a position, clamped to its line; `None` if the text has no such line.
    pub fn offset(&self, line: u32, column: u32) -> Option<usize> {
        let start = *self.line_starts().get((line as usize).checked_sub(1)?)?;
        let rest = self.text()?[start..].split(['\n', '\r']).next().unwrap_or_default();
        Some(start + rest.floor_char_boundary(column.saturating_sub(1) as usize))
    }
}

/// Lines and byte columns, counted from 1. The end is exclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub line: u32,
    pub column: u32,
    pub end_line: u32,
    pub end_column: u32,
}

impl Span {
    pub fn point(line: u32, column: u32) -> Span {
        Span { line, column, end_line: line, end_column: column }
    }
}

/// Where an op came from: a span of a file and, after inlining, the calls that led there. Cheap to clone.
#[derive(Clone, Default)]
pub struct Loc(Option<Arc<Place>>);

struct Place {
    source: Arc<Source>,
    span: Span,
    caller: Loc,
    scope: Option<Attr>,
}

impl Loc {
    pub const UNKNOWN: Loc = Loc(None);

    pub fn new(source: &Arc<Source>, span: Span) -> Loc {
        Loc(Some(Arc::new(Place { source: source.clone(), span, caller: Loc::UNKNOWN, scope: None })))
    }

    pub fn source(&self) -> Option<&Arc<Source>> {
        self.0.as_ref().map(|place| &place.source)
    }

    pub fn span(&self) -> Option<Span> {
        self.0.as_ref().map(|place| place.span)
    }

    pub fn is_known(&self) -> bool {
        self.0.is_some()
    }

    /// Becomes `other`, without touching the count of references if it is that already.
    pub(crate) fn assign(&mut self, other: &Loc) {
        if self.0.as_ref().map(Arc::as_ptr) != other.0.as_ref().map(Arc::as_ptr) {
            *self = other.clone();
        }
    }

    /// The call that this location was inlined at.
    pub fn caller(&self) -> Option<&Loc> {
        self.0.as_ref().map(|place| &place.caller).filter(|caller| caller.is_known())
    }

    /// What debug information says of the function that the span lies in. In text it is the metadata of a `fused`
    /// location. Locations that differ in nothing else are equal.
    pub fn scope(&self) -> Option<&Attr> {
        self.0.as_ref()?.scope.as_ref()
    }

    /// The same span in `scope`, inlined at `caller` if that is known.
    pub fn in_scope(&self, scope: Attr, caller: Loc) -> Loc {
        let scoped =
            |place: &Place| Place { source: place.source.clone(), span: place.span, caller, scope: Some(scope) };
        Loc(self.0.as_deref().map(scoped).map(Arc::new))
    }

    /// This location, then each call that it was inlined at, innermost first.
    pub fn frames(&self) -> impl Iterator<Item = &Loc> {
        std::iter::successors(Some(self).filter(|loc| loc.is_known()), |loc| loc.caller())
    }

    /// This location as it is after inlining at `call`.
    pub fn inlined_at(&self, call: &Loc) -> Loc {
        let frames: Vec<_> = self.frames().filter_map(|frame| frame.0.as_ref()).collect();
        frames.into_iter().rfold(call.clone(), |caller, place| {
            Loc(Some(Arc::new(Place {
                source: place.source.clone(),
                span: place.span,
                caller,
                scope: place.scope.clone(),
            })))
        })
    }
}

impl PartialEq for Loc {
    fn eq(&self, other: &Loc) -> bool {
        fn key(loc: &Loc) -> (Option<&str>, Option<Span>) {
            (loc.source().map(|source| source.name()), loc.span())
        }
        self.frames().map(key).eq(other.frames().map(key))
    }
}

impl Eq for Loc {}

impl fmt::Display for Loc {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.0 {
            Some(place) => write!(f, "{}:{}:{}", place.source.name, place.span.line, place.span.column),
            None => f.write_str("<unknown>"),
        }
    }
}

impl fmt::Debug for Loc {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
