//! The frontend for CPython's bytecode. [`version`] decodes each version's to one [`instruction`] set, [`graph`] undoes
//! CPython's copies of code, [`flow`] finds the blocks, and [`stack`] turns each instruction into ops.

mod flow;
mod graph;
mod instruction;
mod stack;
mod version;

use std::sync::Arc;

use keelback_dialects::{Const, Parameter, ParameterKind};
use keelback_ir::{Loc, Op, Rewriter, Source, Span};
pub use version::Version;

use crate::emit::{Emitter, Names};
use crate::source::{self, scope::Definition};
use crate::syntax::Syntax;
use crate::unsupported::Construct;

const HAS_REST: u32 = 0x4;
const HAS_KEYWORDS: u32 = 0x8;
const IS_ASYNC: u32 = 0x80 | 0x200;

/// A copy of one of CPython's code objects. Make it with [`Code::new`], and set the fields from the `co_` attributes.
#[non_exhaustive]
pub struct Code {
    /// `None` for a version whose bytecode cannot be read.
    pub version: Option<Version>,
    pub file: Arc<Source>,
    pub name: String,
    pub first_line: u32,
    pub flags: u32,
    pub argument_count: usize,
    pub keyword_only_count: usize,
    pub bytes: Vec<u8>,
    pub exception_table: Vec<u8>,
    /// One for each pair of bytes.
    pub positions: Vec<Option<Span>>,
    pub constants: Vec<CodeConstant>,
    pub names: Vec<String>,
    pub variables: Vec<String>,
    pub cells: Vec<String>,
    pub free: Vec<String>,
}

#[non_exhaustive]
pub enum CodeConstant {
    /// A frozen set is given as a tuple.
    Value(Const),
    Code(Box<Code>),
    /// It is or holds an integer that is too long for a [`Const`].
    TooLong,
}

impl Code {
    pub fn new(version: Option<Version>, file: Arc<Source>) -> Code {
        let (name, first_line, flags, argument_count, keyword_only_count, bytes, exception_table) = Default::default();
        let (positions, constants, names, variables, cells, free) = Default::default();
        Code {
            version,
            file,
            name,
            first_line,
            flags,
            argument_count,
            keyword_only_count,
            bytes,
            exception_table,
            positions,
            constants,
            names,
            variables,
            cells,
            free,
        }
    }

    pub fn loc(&self) -> Loc {
        Loc::new(&self.file, Span::point(self.first_line, 1))
    }

    /// Without their defaults.
    pub fn parameters(&self) -> Vec<Parameter> {
        let named = self.argument_count + self.keyword_only_count;
        let positional = (0..self.argument_count).map(|at| (at, ParameterKind::Positional));
        let rest = (self.flags & HAS_REST != 0).then_some((named, ParameterKind::Rest));
        let all = positional.chain(rest).chain((self.argument_count..named).map(|at| (at, ParameterKind::KeywordOnly)));
        all.filter_map(|(at, kind)| Some(Parameter::new(self.variables.get(at)?, kind, None))).collect()
    }

    /// Whether pytest has rewritten an `assert` in it, to code that only the host could run.
    pub fn is_rewritten(&self) -> bool {
        self.names.iter().any(|name| name == "@pytest_ar")
            || self
                .constants
                .iter()
                .any(|constant| matches!(constant, CodeConstant::Code(inner) if inner.is_rewritten()))
    }

    /// Writes the body of `function`, which was declared with these [parameters](Code::parameters).
    pub fn translate(&self, rewriter: &mut Rewriter, names: &mut dyn Names, function: Op) {
        self.translate_inner(rewriter, names, function, &[]);
    }

    /// As [`Code::translate`], from the text of the file, which the caller knows to compile to this code.
    /// `false` if the function cannot be found in it.
    pub fn translate_text(&self, text: &str, rewriter: &mut Rewriter, names: &mut dyn Names, function: Op) -> bool {
        let Ok(syntax) = Syntax::parse(self.file.name(), text) else { return false };
        let Some(definition) = self.definition(&syntax) else { return false };
        source::translate(rewriter, names, &syntax, definition, function);
        true
    }

    fn definition<'s>(&self, syntax: &'s Syntax) -> Option<Definition<'s>> {
        // A line may hold several lambdas, but only this one has the first instruction in its body.
        let has_width = |span: &Span| (span.line, span.column) != (span.end_line, span.end_column);
        let first = self.positions.iter().flatten().copied().find(has_width);
        let line_end = Span::point(self.first_line, u32::MAX);
        let inside = syntax.range(if self.name == "<lambda>" { first? } else { first.unwrap_or(line_end) })?;
        Definition::around(syntax.body(), inside).into_iter().rfind(|&definition| {
            let starts_here = syntax.loc(definition.range()).span().is_some_and(|span| span.line == self.first_line);
            starts_here && definition.name() == self.name && definition.body_holds(inside)
        })
    }

    fn translate_inner<'a>(
        &'a self,
        ir: &'a mut Rewriter,
        names: &'a mut dyn Names,
        function: Op,
        captured: &[&'a str],
    ) {
        let slots = self.slots();
        // A comprehension's variable may have the name of a free one.
        let (own, free) = slots.split_at(slots.len() - self.free.len());
        let locals = own.iter().copied().filter(|name| !free.contains(name));
        let mut out = Emitter::start(ir, names, function, captured, locals);
        let kinds = [(IS_ASYNC, Construct::Async), (HAS_KEYWORDS, Construct::KeywordParameters)];
        match (kinds.into_iter().find(|(flag, _)| self.flags & flag != 0), graph::build(self)) {
            (None, Some(nodes)) => flow::translate(stack::Machine::new(out, self, slots), &nodes),
            (kind, _) => out.give_up(kind.map_or(Construct::Bytecode, |(_, construct)| construct)),
        }
    }

    /// The names of the variables, as instructions number them.
    fn slots(&self) -> Vec<&str> {
        let cells = self.cells.iter().filter(|cell| !self.variables.contains(cell));
        self.variables.iter().chain(cells).chain(&self.free).map(String::as_str).collect()
    }

    /// For each slot, whether it holds a cell.
    fn cell_slots(&self) -> Vec<bool> {
        let cells: rustc_hash::FxHashSet<&str> = self.cells.iter().chain(&self.free).map(String::as_str).collect();
        self.slots().into_iter().map(|name| cells.contains(name)).collect()
    }

    fn is_none(&self, constant: u32) -> bool {
        matches!(self.constants.get(constant as usize), Some(CodeConstant::Value(Const::None)))
    }
}
