//! Statements.

use keelback_dialects::{Const, cf, py};
use keelback_ir::Block;
use ruff_python_ast::{self as ast, CmpOp, Expr, Pattern, Singleton, Stmt};

use super::Translator;
use super::scope::Definition;
use crate::emit::Operand;
use crate::literal;
use crate::syntax::with_stack;
use crate::unsupported::Construct;

impl<'a> Translator<'a, '_> {
    pub(super) fn statements(&mut self, statements: &'a [Stmt]) {
        for statement in statements {
            if self.out.is_open() {
                self.at(statement);
                with_stack(|| self.statement(statement));
            }
        }
    }

    fn statement(&mut self, statement: &'a Stmt) {
        match statement {
            Stmt::Pass(_) | Stmt::Global(_) | Stmt::Nonlocal(_) => {}
            Stmt::Expr(line) => {
                // A name must exist even if nothing is done with it.
                if let named @ Operand::Named(..) = self.expression(&line.value) {
                    self.out.value(named);
                }
            }
            Stmt::Assign(assign) => self.assignment(&assign.targets, &assign.value),
            Stmt::AnnAssign(assign) => {
                assign.value.iter().for_each(|value| self.assignment(std::slice::from_ref(&assign.target), value));
            }
            Stmt::AugAssign(assign) => self.augmented(assign),
            Stmt::If(chain) => self.if_chain(chain),
            Stmt::While(repeat) => self.while_loop(repeat),
            Stmt::For(repeat) if !repeat.is_async => self.for_loop(repeat),
            Stmt::Break(_) | Stmt::Continue(_) => match self.loops.last() {
                Some(&(header, end)) => self.out.jump(if statement.is_break_stmt() { end } else { header }, &[]),
                None => _ = py::error(self.out.ir, "syntax error: this is outside any loop", None),
            },
            Stmt::Return(ret) => {
                let result = match &ret.value {
                    Some(value) => self.expression(value),
                    None => self.out.literal(Const::None),
                };
                self.at(statement).ret(result);
            }
            Stmt::Raise(raise) => {
                let exception = match &raise.exc {
                    Some(exception) => self.expression(exception),
                    None => self.out.active_exception(),
                };
                self.at(statement).raise(exception);
            }
            Stmt::Assert(assert) => self.assertion(assert),
            Stmt::Match(choice) => self.match_cases(choice),
            Stmt::FunctionDef(def) => {
                let decorators: Vec<_> = def.decorator_list.iter().map(|it| self.expression(&it.expression)).collect();
                let mut function = self.closure(Definition::Def(def));
                for (decorator, node) in decorators.into_iter().zip(&def.decorator_list).rev() {
                    function = self.at(node).call(decorator, vec![("", function)]);
                }
                self.store(&def.name, function);
            }
            _ => drop(self.out.refuse(match statement {
                Stmt::For(_) => Construct::Async,
                Stmt::ClassDef(_) => Construct::Class,
                Stmt::Delete(_) => Construct::Del,
                Stmt::Import(_) | Stmt::ImportFrom(_) => Construct::Import,
                Stmt::Try(_) => Construct::Try,
                Stmt::With(_) => Construct::With,
                _ => Construct::Other,
            })),
        }
    }

    fn assignment(&mut self, targets: &'a [Expr], value: &'a Expr) {
        // `a, b = b, a` needs no tuple.
        if let ([Expr::Tuple(targets)], Expr::Tuple(values)) = (targets, value)
            && targets.len() == values.len()
            && !targets.iter().chain(values).any(Expr::is_starred_expr)
        {
            let values: Vec<_> = values.iter().map(|value| self.expression(value)).collect();
            return targets.iter().zip(values).for_each(|(target, value)| self.assign(target, value));
        }
        let unpacks = targets.iter().all(|target| target.is_tuple_expr() || target.is_list_expr());
        let value = if unpacks { self.sequence(value) } else { self.expression(value) };
        targets.iter().for_each(|target| self.assign(target, value.clone()));
    }

    fn store(&mut self, name: &str, value: Operand) {
        if self.scope.globals.contains(name) {
            self.out.refuse(Construct::GlobalStore);
        } else {
            self.out.store(name, value);
        }
    }

    pub(super) fn assign(&mut self, target: &'a Expr, value: Operand) {
        match target {
            Expr::Name(name) => {
                self.at(target);
                self.store(&name.id, value);
            }
            Expr::Attribute(attribute) => {
                let object = self.expression(&attribute.value);
                self.at(target).set_attribute(object, &attribute.attr, value);
            }
            Expr::Subscript(subscript) => {
                let (object, index) = (self.expression(&subscript.value), self.expression(&subscript.slice));
                self.at(target).set_item(object, index, value);
            }
            Expr::Starred(starred) => self.assign(&starred.value, value),
            Expr::Tuple(ast::ExprTuple { elts, .. }) | Expr::List(ast::ExprList { elts, .. }) => {
                let items = self.at(target).unpack(value, elts.len(), elts.iter().position(Expr::is_starred_expr));
                with_stack(|| elts.iter().zip(items).for_each(|(target, item)| self.assign(target, item)));
            }
            _ => drop(self.at(target).refuse(Construct::Other)),
        }
    }

    fn augmented(&mut self, assign: &'a ast::StmtAugAssign) {
        let target = &*assign.target;
        let update = |this: &mut Self, old| {
            let operand = this.expression(&assign.value);
            this.at(assign).binary(old, assign.op, operand, true)
        };
        match target {
            Expr::Attribute(attribute) => {
                let object = self.expression(&attribute.value);
                let old = self.at(target).attribute(object.clone(), &attribute.attr);
                let new = update(self, old);
                self.at(target).set_attribute(object, &attribute.attr, new);
            }
            Expr::Subscript(subscript) => {
                let (object, index) = (self.expression(&subscript.value), self.expression(&subscript.slice));
                let old = self.at(target).item(object.clone(), index.clone());
                let new = update(self, old);
                self.at(target).set_item(object, index, new);
            }
            _ => {
                let old = self.expression(target);
                let new = update(self, old);
                self.assign(target, new);
            }
        }
    }

    /// Goes on in `start`, with `body`, and from there to `next`.
    fn suite(&mut self, start: Block, body: &'a [Stmt], next: Block) {
        self.out.enter(start);
        self.statements(body);
        self.out.jump(next, &[]);
    }

    fn if_chain(&mut self, chain: &'a ast::StmtIf) {
        let end = self.out.block("endif", 0);
        let later = chain.elif_else_clauses.iter().map(|clause| (clause.test.as_ref(), &clause.body));
        for (number, (test, body)) in [(Some(&*chain.test), &chain.body)].into_iter().chain(later).enumerate() {
            let Some(test) = test else {
                self.statements(body);
                self.out.jump(end, &[]);
                break;
            };
            let is_last = number == chain.elif_else_clauses.len();
            let (then, otherwise) = (self.out.block("then", 0), if is_last { end } else { self.out.block("else", 0) });
            self.condition(test, then, otherwise);
            self.suite(then, body, end);
            if !is_last {
                self.out.enter(otherwise);
            }
        }
        self.out.enter(end);
    }

    /// `test` ends the header by entering its first block, and may leave for its second.
    fn repeat(&mut self, name: &str, body: &'a [Stmt], orelse: &'a [Stmt], test: impl FnOnce(&mut Self, Block, Block)) {
        let (header, start) = (self.out.block(name, 0), self.out.block("body", 0));
        let end = self.out.block(&format!("end{name}"), 0);
        let done = if orelse.is_empty() { end } else { self.out.block("else", 0) };
        self.out.jump(header, &[]);
        self.out.enter(header);
        test(self, start, done);
        self.loops.push((header, end));
        self.statements(body);
        self.loops.pop();
        self.out.jump(header, &[]);
        if done != end {
            self.suite(done, orelse, end);
        }
        self.out.enter(end);
    }

    fn while_loop(&mut self, repeat: &'a ast::StmtWhile) {
        self.repeat("while", &repeat.body, &repeat.orelse, |this, body, done| {
            match literal::atom(&repeat.test).and_then(|test| test.truth()) {
                Some(true) => this.out.jump(body, &[]),
                _ => this.condition(&repeat.test, body, done),
            }
            this.out.enter(body);
        });
    }

    fn for_loop(&mut self, repeat: &'a ast::StmtFor) {
        let iterable = self.sequence(&repeat.iter);
        let state = self.at(&*repeat.iter).iterate(iterable);
        self.repeat("for", &repeat.body, &repeat.orelse, |this, body, done| {
            let item = this.out.next(state, body, (done, &[]));
            this.assign(&repeat.target, item);
        });
    }

    fn assertion(&mut self, assert: &'a ast::StmtAssert) {
        let (holds, fails) = (self.out.block("holds", 0), self.out.block("fails", 0));
        self.condition(&assert.test, holds, fails);
        self.out.enter(fails);
        let mut exception = self.at(assert).named(Ok(Const::named("builtins.AssertionError")));
        if let Some(message) = &assert.msg {
            let message = self.expression(message);
            exception = self.at(assert).call(exception, vec![("", message)]);
        }
        self.out.raise(exception);
        self.out.enter(holds);
    }

    fn match_cases(&mut self, choice: &'a ast::StmtMatch) {
        let (subject, end) = (self.expression(&choice.subject), self.out.block("endmatch", 0));
        for case in &choice.cases {
            if !self.out.is_open() {
                break;
            }
            let otherwise = self.out.block("else", 0);
            self.pattern(&case.pattern, &subject, otherwise);
            if let Some(guard) = &case.guard {
                let then = self.out.block("then", 0);
                self.condition(guard, then, otherwise);
                self.out.enter(then);
            }
            self.statements(&case.body);
            self.out.jump(end, &[]);
            self.out.enter(otherwise);
        }
        self.out.jump(end, &[]);
        self.out.enter(end);
    }

    /// Goes on if `subject` matches, and leaves for `otherwise` if not.
    fn pattern(&mut self, pattern: &'a Pattern, subject: &Operand, otherwise: Block) {
        let (op, wanted) = match pattern {
            Pattern::MatchValue(value) => (CmpOp::Eq, self.expression(&value.value)),
            Pattern::MatchSingleton(singleton) => {
                let value = singleton.value;
                let wanted = if value == Singleton::None { Const::None } else { Const::Bool(value == Singleton::True) };
                (CmpOp::Is, self.at(pattern).literal(wanted))
            }
            Pattern::MatchAs(capture) => {
                capture.pattern.iter().for_each(|inner| with_stack(|| self.pattern(inner, subject, otherwise)));
                self.at(pattern);
                return capture.name.iter().for_each(|name| self.store(name, subject.clone()));
            }
            Pattern::MatchOr(choices) => {
                let matched = self.out.block("case", 0);
                for choice in &choices.patterns {
                    if self.out.is_open() {
                        let next = self.out.block("or", 0);
                        with_stack(|| self.pattern(choice, subject, next));
                        self.out.jump(matched, &[]);
                        self.out.enter(next);
                    }
                }
                self.out.jump(otherwise, &[]);
                return self.out.enter(matched);
            }
            _ => return drop(self.at(pattern).refuse(Construct::Pattern)),
        };
        let outcome = self.at(pattern).compare(subject.clone(), op, wanted);
        let (test, matched) = (self.out.truth(outcome), self.out.block("case", 0));
        cf::cond_br(self.out.ir, test, (matched, &[]), (otherwise, &[]));
        self.out.enter(matched);
    }
}
