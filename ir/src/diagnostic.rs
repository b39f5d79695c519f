//! Messages for users, rendered with the source line underlined.

use std::fmt::{self, Write};
use std::sync::Arc;

use codespan_reporting::diagnostic as codespan;
use codespan_reporting::files::SimpleFiles;
use codespan_reporting::term::{self, termcolor::Buffer};

use crate::{Loc, Source};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Severity {
    Remark,
    Warning,
    Error,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Severity::Remark => "remark",
            Severity::Warning => "warning",
            Severity::Error => "error",
        })
    }
}

/// An error, warning or remark at a location, with related places and closing notes.
#[derive(Clone, PartialEq, Eq)]
pub struct Diagnostic(Box<Parts>);

#[derive(Clone, PartialEq, Eq)]
struct Parts {
    severity: Severity,
    message: String,
    loc: Loc,
    labels: Vec<(Loc, String)>,
    notes: Vec<String>,
    category: Option<&'static str>,
}

impl Diagnostic {
    pub fn new(severity: Severity, loc: &Loc, message: impl Into<String>) -> Diagnostic {
        let (message, loc) = (message.into(), loc.clone());
        Diagnostic(Box::new(Parts { severity, message, loc, labels: vec![], notes: vec![], category: None }))
    }

    pub fn error(loc: &Loc, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(Severity::Error, loc, message)
    }

    /// An error that has no place in any source.
    pub fn plain(message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(&Loc::UNKNOWN, message)
    }

    /// Adds a related place.
    pub fn with_label(mut self, loc: &Loc, text: impl Into<String>) -> Diagnostic {
        self.0.labels.push((loc.clone(), text.into()));
        self
    }

    pub fn with_note(mut self, note: impl Into<String>) -> Diagnostic {
        self.0.notes.push(note.into());
        self
    }

    /// Names the class of fault, by which an embedding chooses its exception.
    pub fn with_category(mut self, category: &'static str) -> Diagnostic {
        self.0.category = Some(category);
        self
    }

    /// Moves the diagnostic to another location.
    pub fn at(mut self, loc: &Loc) -> Diagnostic {
        self.0.loc = loc.clone();
        self
    }

    pub fn severity(&self) -> Severity {
        self.0.severity
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn loc(&self) -> &Loc {
        &self.0.loc
    }

    pub fn labels(&self) -> &[(Loc, String)] {
        &self.0.labels
    }

    pub fn notes(&self) -> &[String] {
        &self.0.notes
    }

    pub fn category(&self) -> Option<&'static str> {
        self.0.category
    }

    /// The whole text, ending in a newline, with ANSI colours if asked.
    pub fn render(&self, colour: bool) -> String {
        let parts = &self.0;
        let mut excerpts = Excerpts { files: SimpleFiles::new(), sources: vec![] };
        let mut report = codespan::Diagnostic::new(match parts.severity {
            Severity::Remark => codespan::Severity::Note,
            Severity::Warning => codespan::Severity::Warning,
            Severity::Error => codespan::Severity::Error,
        });
        report.message.clone_from(&parts.message);
        let mut out = String::new();
        match excerpts.find(&parts.loc) {
            Some((file, bytes)) => report.labels.push(codespan::Label::primary(file, bytes)),
            None if parts.loc.is_known() => _ = write!(out, "{}: ", parts.loc),
            None => {}
        }
        let callers = parts.loc.frames().skip(1).take(MOST_CALLERS).map(|call| (call, "called here"));
        for (loc, text) in parts.labels.iter().map(|(loc, text)| (loc, text.as_str())).chain(callers) {
            match excerpts.find(loc) {
                Some((file, bytes)) => report.labels.push(codespan::Label::secondary(file, bytes).with_message(text)),
                None if loc.is_known() => report.notes.push(format!("{loc}: {text}")),
                None => report.notes.push(text.to_owned()),
            }
        }
        report.notes.extend(parts.notes.iter().cloned());
        let mut buffer = if colour { Buffer::ansi() } else { Buffer::no_color() };
        if term::emit_to_write_style(&mut buffer, &term::Config::default(), &excerpts.files, &report).is_err() {
            return format!("{}: {}: {}\n", parts.loc, parts.severity, parts.message);
        }
        // codespan has no remarks, so one is drawn as a note.
        let text = String::from_utf8_lossy(buffer.as_slice());
        out + text.replacen("note", "remark", usize::from(parts.severity == Severity::Remark)).trim_end() + "\n"
    }
}

const MOST_CALLERS: usize = 4;
/// A longer line is generated text, and would bury the message.
const LONGEST_EXCERPT: usize = 2000;

struct Excerpts {
    files: SimpleFiles<String, String>,
    sources: Vec<Arc<Source>>,
}

impl Excerpts {
    fn find(&mut self, loc: &Loc) -> Option<(usize, std::ops::Range<usize>)> {
        let (source, span) = (loc.source()?, loc.span()?);
        let file = match self.sources.iter().position(|known| known.name() == source.name()) {
            Some(file) => file,
            None => {
                let read = self.sources.push_mut(source.with_text()?);
                self.files.add(source.name().to_owned(), read.text()?.to_owned())
            }
        };
        let source = &self.sources[file];
        let (start, line_end) = (source.offset(span.line, span.column)?, source.offset(span.line, u32::MAX)?);
        // Only the first line of a long statement is underlined.
        let end = if span.end_line > span.line { line_end } else { source.offset(span.line, span.end_column)? };
        (line_end - source.offset(span.line, 1)? <= LONGEST_EXCERPT).then_some((file, start..end.max(start)))
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.render(false).trim_end())
    }
}

impl fmt::Debug for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Diagnostic {}

/// The candidate that `name` is most likely a slip for.
pub fn nearest_name<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let scored = candidates.into_iter().map(|candidate| (strsim::damerau_levenshtein(name, candidate), candidate));
    scored.min().filter(|(distance, _)| *distance <= name.len().div_ceil(3)).map(|(_, candidate)| candidate)
}
