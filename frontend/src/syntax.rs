//! From the text of a file to its syntax tree, within stated limits.

use std::sync::Arc;

use keelback_ir::{Diagnostic, Loc, Result, Source, Span};
use ruff_python_ast::token::TokenKind;
use ruff_python_ast::{Stmt, Suite};
use ruff_python_parser::{Mode, lexer};
use ruff_text_size::TextRange;

/// The size of the largest Python file, in bytes.
pub const MAX_FILE_BYTES: usize = 8 << 20;
/// The most operators, calls and subscripts that one expression may stack on top of each other.
const MAX_EXPRESSION_DEPTH: usize = 5000;
/// The deepest nesting of brackets, as in CPython.
const MAX_BRACKETS: usize = 200;
/// The deepest indentation, as in CPython.
const MAX_INDENTS: usize = 100;

/// Runs one level of a recursive walk, on a new stack segment if this one is nearly full.
pub(crate) fn with_stack<T>(walk: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(128 << 10, 2 << 20, walk)
}

/// A parsed file.
pub(crate) struct Syntax {
    pub(crate) source: Arc<Source>,
    body: Suite,
}

impl Syntax {
    pub(crate) fn parse(name: &str, text: &str) -> Result<Syntax> {
        if text.len() > MAX_FILE_BYTES {
            let message = format!("{name} is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20);
            return Err(Diagnostic::plain(message));
        }
        let source = Source::normalized(name, text);
        let text = source.text().unwrap_or_default();
        check_limits(&source, text)?;
        // A tree that fails to parse is dropped inside the parser.
        match with_stack_for(text, || ruff_python_parser::parse_module(text)) {
            Ok(parsed) => Ok(Syntax { body: parsed.into_suite(), source }),
            Err(error) => {
                Err(Diagnostic::error(&source.loc(error.location.into()), format!("syntax error: {}", error.error)))
            }
        }
    }

    pub(crate) fn body(&self) -> &[Stmt] {
        &self.body
    }

    pub(crate) fn loc(&self, range: TextRange) -> Loc {
        self.source.loc(range.into())
    }

    /// The bytes of a span, whose columns may lie past the ends of their lines.
    pub(crate) fn range(&self, span: Span) -> Option<TextRange> {
        let offset = |line, column| self.source.offset(line, column)?.try_into().ok();
        let (start, end) = (offset(span.line, span.column)?, offset(span.end_line, span.end_column)?);
        (start <= end).then(|| TextRange::new(start, end))
    }
}

impl Drop for Syntax {
    fn drop(&mut self) {
        let body = std::mem::take(&mut self.body);
        with_stack_for(self.source.text().unwrap_or_default(), || drop(body));
    }
}

/// Makes room to drop the deepest tree that `text` may hold, which is a recursion that we cannot step into.
fn with_stack_for<T>(text: &str, work: impl FnOnce() -> T) -> T {
    let needed = (128 << 10) + 512 * text.len().min(MAX_EXPRESSION_DEPTH);
    stacker::maybe_grow(needed, needed, work)
}

fn check_limits(source: &Arc<Source>, text: &str) -> Result<()> {
    let Some((message, breaks)) = passed_limit(text) else { return Ok(()) };
    // The lexer does not say where it is, and hides the line breaks inside strings, so later lines may need a search.
    let line_ends: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).skip(breaks).collect();
    let is_fine = |&end: &usize| passed_limit(&text[..end]).is_none();
    let line = breaks + 1 + if line_ends.first().is_some_and(is_fine) { line_ends.partition_point(is_fine) } else { 0 };
    Err(Diagnostic::error(&Loc::new(source, Span::point(line as u32, 1)), message))
}

/// Bounds the depth of the tree from the tokens, since the parser would build a tree of any depth. With the message
/// comes the number of line breaks that were seen.
fn passed_limit(text: &str) -> Option<(String, usize)> {
    let mut lexer = lexer::lex(text, Mode::Module);
    // `depth` counts operators on the way to this token. A comma ends those since `floor`, where its bracket opened.
    let (mut depth, mut floor, mut indents) = (0usize, 0, 0usize);
    let (mut outer_floors, mut breaks) = (vec![], 0);
    loop {
        let token = lexer.next_token();
        breaks += usize::from(matches!(token, TokenKind::Newline | TokenKind::NonLogicalNewline));
        match token {
            TokenKind::EndOfFile => return None,
            TokenKind::Indent => indents += 1,
            TokenKind::Dedent => indents = indents.saturating_sub(1),
            TokenKind::Newline | TokenKind::Semi if outer_floors.is_empty() => (depth, floor) = (0, 0),
            TokenKind::Comma => depth = floor,
            TokenKind::Lpar | TokenKind::Lsqb | TokenKind::Lbrace => {
                outer_floors.push((floor, depth + 1));
                depth += 1;
                floor = depth;
            }
            TokenKind::Rpar | TokenKind::Rsqb | TokenKind::Rbrace => {
                // What the brackets held may still lie below the operators that follow.
                let inner = depth.saturating_sub(floor);
                let (outer_floor, outer_depth) = outer_floors.pop().unwrap_or_default();
                (floor, depth) = (outer_floor, outer_depth.max(inner));
            }
            TokenKind::Lambda | TokenKind::Yield => (depth, floor) = (depth + 1, depth + 1),
            TokenKind::If | TokenKind::Not | TokenKind::Await => depth += 1,
            kind if kind.is_operator() && !matches!(kind, TokenKind::And | TokenKind::Or) => depth += 1,
            _ => {}
        }
        if depth > MAX_EXPRESSION_DEPTH {
            return Some((
                format!("this expression chains more than the limit of {MAX_EXPRESSION_DEPTH} operations"),
                breaks,
            ));
        } else if outer_floors.len() > MAX_BRACKETS {
            return Some((format!("brackets are nested deeper than the limit of {MAX_BRACKETS}"), breaks));
        } else if indents > MAX_INDENTS {
            return Some((format!("blocks are nested deeper than the limit of {MAX_INDENTS}"), breaks));
        }
    }
}
