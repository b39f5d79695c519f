//! Which names a function binds, and which it takes from the functions around it.

use indexmap::IndexSet;
use ruff_python_ast::visitor::{self, Visitor};
use ruff_python_ast::{self as ast, ExceptHandler, Expr, ExprContext, Parameters, Pattern, Stmt};
use ruff_text_size::{Ranged, TextRange};
use rustc_hash::FxBuildHasher;

use crate::syntax::with_stack;

/// A `def` or a `lambda`.
#[derive(Clone, Copy)]
pub(crate) enum Definition<'a> {
    Def(&'a ast::StmtFunctionDef),
    Lambda(&'a ast::ExprLambda),
}

impl<'a> Definition<'a> {
    pub(crate) fn name(self) -> &'a str {
        match self {
            Definition::Def(def) => def.name.as_str(),
            Definition::Lambda(_) => "<lambda>",
        }
    }

    pub(crate) fn parameters(self) -> Option<&'a Parameters> {
        match self {
            Definition::Def(def) => Some(&def.parameters),
            Definition::Lambda(lambda) => lambda.parameters.as_deref(),
        }
    }

    /// With the decorators.
    pub(crate) fn range(self) -> TextRange {
        match self {
            Definition::Def(def) => def.range,
            Definition::Lambda(lambda) => lambda.range,
        }
    }

    /// Whether `range` lies in the body, not among the decorators or defaults.
    pub(crate) fn body_holds(self, range: TextRange) -> bool {
        match self {
            Definition::Def(def) => range.start() >= def.parameters.end() || range.is_empty(),
            Definition::Lambda(lambda) => lambda.body.range().contains_range(range),
        }
    }

    /// The definitions in `body` that hold all of `range`, from the outside in.
    pub(crate) fn around(body: &'a [Stmt], range: TextRange) -> Vec<Definition<'a>> {
        let mut search = Search { range, found: vec![] };
        search.visit_body(body);
        search.found
    }

    /// What a message about the whole function underlines.
    pub(crate) fn heading(self) -> TextRange {
        match self {
            Definition::Def(def) => def.name.range,
            Definition::Lambda(lambda) => lambda.range,
        }
    }

    /// The default values, in the order in which Python evaluates them, each with its parameter's name.
    pub(crate) fn defaults(self) -> impl Iterator<Item = (&'a str, &'a Expr)> {
        let parameters = self.parameters().into_iter().flat_map(Parameters::iter_non_variadic_params);
        parameters.filter_map(|parameter| Some((parameter.name().as_str(), parameter.default()?)))
    }
}

struct Search<'a> {
    range: TextRange,
    found: Vec<Definition<'a>>,
}

impl<'a> Visitor<'a> for Search<'a> {
    fn visit_body(&mut self, body: &'a [Stmt]) {
        if let Some(stmt) = body.get(body.partition_point(|stmt| stmt.end() < self.range.end()))
            && stmt.range().contains_range(self.range)
        {
            self.found.extend(stmt.as_function_def_stmt().map(Definition::Def));
            with_stack(|| visitor::walk_stmt(self, stmt));
        }
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        if expr.range().contains_range(self.range) {
            self.found.extend(expr.as_lambda_expr().map(Definition::Lambda));
            with_stack(|| visitor::walk_expr(self, expr));
        }
    }
}

pub(crate) type NameSet<'a> = IndexSet<&'a str, FxBuildHasher>;

#[derive(Default)]
pub(crate) struct Scope<'a> {
    /// The parameters, then the other variables in the order of the text.
    pub(crate) locals: NameSet<'a>,
    /// The names declared `global`.
    pub(crate) globals: NameSet<'a>,
    /// The names declared `nonlocal`.
    pub(crate) nonlocals: NameSet<'a>,
    /// The names that it or an inner function mentions, and that it neither binds nor declares `global`.
    pub(crate) free: NameSet<'a>,
    /// The names that it or an inner function declares `global` or `nonlocal`, and so may assign.
    pub(crate) assigned_outside: NameSet<'a>,
}

impl<'a> Scope<'a> {
    pub(crate) fn of(definition: Definition<'a>) -> Scope<'a> {
        let mut scope = Scope::default();
        scope.locals.extend(definition.parameters().into_iter().flatten().map(|parameter| parameter.name().as_str()));
        match definition {
            Definition::Def(def) => scope.visit_body(&def.body),
            Definition::Lambda(lambda) => scope.visit_expr(&lambda.body),
        }
        scope.locals.retain(|name| !scope.globals.contains(name) && !scope.nonlocals.contains(name));
        scope.free.retain(|name| !scope.locals.contains(name) && !scope.globals.contains(name));
        scope
    }

    /// What a run of statements binds and mentions.
    pub(crate) fn of_statements(statements: &'a [Stmt]) -> Scope<'a> {
        let mut scope = Scope::default();
        scope.visit_body(statements);
        scope
    }

    /// What the clauses of a comprehension bind.
    pub(crate) fn of_targets(clauses: &'a [ast::Comprehension]) -> Scope<'a> {
        let mut scope = Scope::default();
        clauses.iter().for_each(|clause| scope.visit_expr(&clause.target));
        scope
    }

    fn enclose(&mut self, inner: Definition<'a>) {
        for (_, default) in inner.defaults() {
            self.visit_expr(default);
        }
        let inner = Scope::of(inner);
        self.free.extend(inner.free);
        self.assigned_outside.extend(inner.assigned_outside);
    }
}

impl<'a> Visitor<'a> for Scope<'a> {
    fn visit_stmt(&mut self, stmt: &'a Stmt) {
        let names = |names: &'a [ast::Identifier]| names.iter().map(ast::Identifier::as_str);
        with_stack(|| match stmt {
            Stmt::FunctionDef(def) => {
                def.decorator_list.iter().for_each(|decorator| self.visit_decorator(decorator));
                self.locals.insert(def.name.as_str());
                self.enclose(Definition::Def(def));
            }
            Stmt::ClassDef(class) => {
                self.locals.insert(class.name.as_str());
                let inner = Scope::of_statements(&class.body);
                self.free.extend(inner.free);
                self.assigned_outside.extend(inner.assigned_outside);
            }
            Stmt::Global(global) => {
                self.globals.extend(names(&global.names));
                self.assigned_outside.extend(names(&global.names));
            }
            Stmt::Nonlocal(nonlocal) => {
                self.nonlocals.extend(names(&nonlocal.names));
                self.free.extend(names(&nonlocal.names));
                self.assigned_outside.extend(names(&nonlocal.names));
            }
            _ => visitor::walk_stmt(self, stmt),
        });
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        with_stack(|| match expr {
            Expr::Name(name) if name.ctx == ExprContext::Load => _ = self.free.insert(name.id.as_str()),
            Expr::Name(name) => _ = self.locals.insert(name.id.as_str()),
            Expr::Lambda(lambda) => self.enclose(Definition::Lambda(lambda)),
            _ => visitor::walk_expr(self, expr),
        });
    }

    fn visit_annotation(&mut self, _: &'a Expr) {}

    // A comprehension's targets belong to the comprehension.
    fn visit_comprehension(&mut self, comprehension: &'a ast::Comprehension) {
        std::iter::once(&comprehension.iter).chain(&comprehension.ifs).for_each(|expr| self.visit_expr(expr));
    }

    fn visit_alias(&mut self, alias: &'a ast::Alias) {
        self.locals.extend(alias.asname.as_ref().unwrap_or(&alias.name).as_str().split('.').next());
    }

    fn visit_except_handler(&mut self, handler: &'a ExceptHandler) {
        let ExceptHandler::ExceptHandler(clause) = handler;
        self.locals.extend(clause.name.as_ref().map(ast::Identifier::as_str));
        visitor::walk_except_handler(self, handler);
    }

    fn visit_pattern(&mut self, pattern: &'a Pattern) {
        if let Pattern::MatchAs(ast::PatternMatchAs { name: Some(name), .. })
        | Pattern::MatchStar(ast::PatternMatchStar { name: Some(name), .. })
        | Pattern::MatchMapping(ast::PatternMatchMapping { rest: Some(name), .. }) = pattern
        {
            self.locals.insert(name.as_str());
        }
        with_stack(|| visitor::walk_pattern(self, pattern));
    }
}
