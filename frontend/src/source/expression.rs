//! Expressions and conditions.

use keelback_dialects::{Const, cf};
use keelback_ir::Block;
use ruff_python_ast::{self as ast, BoolOp, CmpOp, Expr, UnaryOp};

use super::Translator;
use super::scope::{Definition, Scope};
use crate::emit::{Operand, Passed};
use crate::literal;
use crate::syntax::with_stack;
use crate::unsupported::Construct;

impl<'a> Translator<'a, '_> {
    pub(super) fn expression(&mut self, expr: &'a Expr) -> Operand {
        with_stack(|| self.unguarded_expression(expr))
    }

    fn unguarded_expression(&mut self, expr: &'a Expr) -> Operand {
        match expr {
            Expr::Name(name) if self.scope.globals.contains(name.id.as_str()) => self.at(expr).global(&name.id),
            Expr::Name(name) if name.id == "__debug__" => self.at(expr).literal(Const::Bool(true)),
            Expr::Name(name) => self.at(expr).load(&name.id),
            Expr::Attribute(attribute) => {
                let object = self.expression(&attribute.value);
                self.at(expr).attribute(object, &attribute.attr)
            }
            Expr::Subscript(subscript) => {
                let (object, index) = (self.expression(&subscript.value), self.expression(&subscript.slice));
                match object.literal().zip(index.literal()).and_then(|(object, index)| literal::item(object, index)) {
                    Some(item) => self.at(expr).literal(item),
                    None => self.at(expr).item(object, index),
                }
            }
            Expr::Slice(slice) => {
                let parts = [&slice.lower, &slice.upper, &slice.step].map(|part| match part {
                    Some(part) => self.expression(part),
                    None => self.at(expr).literal(Const::None),
                });
                self.at(expr).slice(parts)
            }
            Expr::UnaryOp(unary) => {
                let operand = self.expression(&unary.operand);
                match operand.literal().and_then(|operand| literal::unary(unary.op, operand)) {
                    Some(folded) => self.at(expr).literal(folded),
                    None => self.at(expr).unary(unary.op, operand),
                }
            }
            Expr::BinOp(binary) => {
                let (left, right) = (self.expression(&binary.left), self.expression(&binary.right));
                match left.literal().zip(right.literal()).and_then(|(a, b)| literal::binary(a, binary.op, b)) {
                    Some(folded) => self.at(expr).literal(folded),
                    None => self.at(expr).binary(left, binary.op, right, false),
                }
            }
            Expr::BoolOp(chain) => self.first_deciding(chain),
            Expr::Compare(chain) if chain.ops.len() == 1 => self.comparisons(chain, None),
            Expr::Compare(chain) => {
                let join = self.out.block("compared", 1);
                let last = self.comparisons(chain, Some(join));
                self.join(join, last)
            }
            Expr::If(choice) => {
                let (then, otherwise) = (self.out.block("then", 0), self.out.block("else", 0));
                let join = self.out.block("chosen", 1);
                self.condition(&choice.test, then, otherwise);
                self.out.enter(then);
                let first = self.expression(&choice.body);
                let first = self.at(&*choice.body).value(first);
                self.out.jump(join, &[first]);
                self.out.enter(otherwise);
                let second = self.expression(&choice.orelse);
                self.join(join, second)
            }
            Expr::Named(named) => {
                let value = self.expression(&named.value);
                self.assign(&named.target, value.clone());
                value
            }
            Expr::Tuple(tuple) => self.tuple(expr, &tuple.elts),
            Expr::List(list) if !list.elts.iter().any(Expr::is_list_expr) => {
                let items = self.items(&list.elts, Self::expression);
                self.at(expr).list(items)
            }
            Expr::ListComp(list) if list.generators.iter().all(|it| !it.is_async) => self.comprehension(list),
            Expr::Call(call) => self.call(call),
            Expr::Lambda(lambda) => self.closure(Definition::Lambda(lambda)),
            Expr::Yield(given) => {
                let item = match &given.value {
                    Some(item) => self.expression(item),
                    None => self.at(expr).literal(Const::None),
                };
                self.at(expr).yield_item(item)
            }
            _ if let Some(atom) = literal::atom(expr) => self.at(expr).literal(atom),
            _ => self.at(expr).refuse(match expr {
                Expr::NumberLiteral(_) => Construct::LongInteger,
                Expr::List(_) => Construct::NestedList,
                Expr::Set(_) => Construct::Set,
                Expr::ListComp(_) => Construct::Async,
                Expr::Dict(_) => Construct::Dict,
                Expr::SetComp(_) | Expr::DictComp(_) | Expr::Generator(_) => Construct::Comprehension,
                Expr::YieldFrom(_) => Construct::YieldFrom,
                Expr::Await(_) => Construct::Async,
                Expr::FString(_) | Expr::TString(_) => Construct::FormatString,
                _ => Construct::Other,
            }),
        }
    }

    fn comprehension(&mut self, list: &'a ast::ExprListComp) -> Operand {
        // The first iterable alone belongs to the scope around.
        let mut first = list.generators.first().map(|clause| self.sequence(&clause.iter));
        let targets = Scope::of_targets(&list.generators).locals;
        let hidden: Vec<_> = targets.into_iter().map(|name| (name, self.out.shadow(name))).collect();
        let (made, end) = (self.at(list).list(vec![]), self.out.block("endfor", 0));
        let mut header = end;
        for clause in &list.generators {
            let iterable = first.take().unwrap_or_else(|| self.sequence(&clause.iter));
            let (state, done) = (self.at(&clause.iter).iterate(iterable), header);
            header = self.out.block("for", 0);
            self.out.jump(header, &[]);
            self.out.enter(header);
            let body = self.out.block("body", 0);
            let item = self.out.next(state, body, (done, &[]));
            self.assign(&clause.target, item);
            for test in &clause.ifs {
                let then = self.out.block("then", 0);
                self.condition(test, then, header);
                self.out.enter(then);
            }
        }
        let item = self.expression(&list.elt);
        self.at(&*list.elt).append(made.clone(), item);
        self.out.jump(header, &[]);
        self.out.enter(end);
        hidden.into_iter().for_each(|(name, earlier)| self.out.unshadow(name, earlier));
        made
    }

    /// An expression that is only gone through, where a list display is as good as a tuple.
    pub(super) fn sequence(&mut self, expr: &'a Expr) -> Operand {
        match expr {
            Expr::List(list) => self.tuple(expr, &list.elts),
            _ => self.expression(expr),
        }
    }

    /// As [`Self::sequence`], at any depth.
    fn table(&mut self, expr: &'a Expr) -> Operand {
        let Expr::List(list) = expr else { return self.expression(expr) };
        let items = with_stack(|| self.items(&list.elts, Self::table));
        self.at(expr).tuple(items)
    }

    fn tuple(&mut self, expr: &Expr, items: &'a [Expr]) -> Operand {
        let items = self.items(items, Self::expression);
        self.at(expr).tuple(items)
    }

    fn items(&mut self, items: &'a [Expr], read: fn(&mut Self, &'a Expr) -> Operand) -> Vec<Passed<'a>> {
        let item = |item: &'a Expr| match item {
            Expr::Starred(starred) => ("*", self.sequence(&starred.value)),
            _ => ("", read(self, item)),
        };
        items.iter().map(item).collect()
    }

    fn call(&mut self, call: &'a ast::ExprCall) -> Operand {
        let callee = self.expression(&call.func);
        let read = if callee.takes_lists() { Self::table } else { Self::expression };
        let mut arguments = self.items(&call.arguments.args, read);
        for keyword in &call.arguments.keywords {
            let Some(name) = &keyword.arg else { return self.at(keyword).refuse(Construct::KeywordSpread) };
            arguments.push((name.as_str(), read(self, &keyword.value)));
        }
        self.at(call).call(callee, arguments)
    }

    /// Passes `last` to `join`, and goes on there with whichever value has arrived.
    fn join(&mut self, join: Block, last: Operand) -> Operand {
        let last = self.out.value(last);
        self.out.jump(join, &[last]);
        self.out.enter(join);
        Operand::Value(self.out.ir.arguments(join)[0])
    }

    /// Leaves for `exit` if the operand's truth is `when`, taking the operand along if `exit` has an argument.
    fn leave_if(&mut self, operand: Operand, when: bool, exit: Block) {
        let value = [self.out.value(operand)];
        let (test, rest) =
            (self.out.truth(Operand::Value(value[0])), self.out.block(if when { "or" } else { "and" }, 0));
        let (exit, stay) = ((exit, &value[..self.out.ir.arguments(exit).len()]), (rest, &[][..]));
        let (then, otherwise) = if when { (exit, stay) } else { (stay, exit) };
        cf::cond_br(self.out.ir, test, then, otherwise);
        self.out.enter(rest);
    }

    /// `and` or `or` as a value.
    fn first_deciding(&mut self, chain: &'a ast::ExprBoolOp) -> Operand {
        let join = self.out.block("decided", 1);
        let mut operand = self.expression(&chain.values[0]);
        for pair in chain.values.windows(2) {
            self.at(&pair[0]);
            self.leave_if(operand, chain.op == BoolOp::Or, join);
            operand = self.expression(&pair[1]);
        }
        self.join(join, operand)
    }

    /// The last comparison of a chain. One before it that is false leaves for `exit`.
    fn comparisons(&mut self, chain: &'a ast::ExprCompare, exit: Option<Block>) -> Operand {
        let (mut left, mut outcome) = (self.expression(&chain.left), None);
        for (&op, right) in chain.ops.iter().zip(&chain.comparators) {
            if let Some((outcome, exit)) = outcome.zip(exit) {
                self.leave_if(outcome, false, exit);
            }
            let right = match (op, right) {
                (CmpOp::In | CmpOp::NotIn, Expr::Set(set)) => self.tuple(right, &set.elts),
                (CmpOp::In | CmpOp::NotIn, _) => self.sequence(right),
                _ => self.expression(right),
            };
            outcome = Some(self.at(chain).compare(left, op, right.clone()));
            left = right;
        }
        outcome.unwrap_or(left)
    }

    /// Ends the block by branching on `test`. The operands of `and` and `or` need no common type here.
    pub(super) fn condition(&mut self, test: &'a Expr, then: Block, otherwise: Block) {
        with_stack(|| match test {
            Expr::UnaryOp(unary) if unary.op == UnaryOp::Not => self.condition(&unary.operand, otherwise, then),
            Expr::BoolOp(chain) if let Some((last, first)) = chain.values.split_last() => {
                for operand in first {
                    let rest = self.out.block(chain.op.as_str(), 0);
                    match chain.op {
                        BoolOp::And => self.condition(operand, rest, otherwise),
                        BoolOp::Or => self.condition(operand, then, rest),
                    }
                    self.out.enter(rest);
                }
                self.condition(last, then, otherwise);
            }
            Expr::If(choice) => {
                let arms = [self.out.block("then", 0), self.out.block("else", 0)];
                self.condition(&choice.test, arms[0], arms[1]);
                for (block, arm) in arms.into_iter().zip([&choice.body, &choice.orelse]) {
                    self.out.enter(block);
                    self.condition(arm, then, otherwise);
                }
            }
            _ => {
                let operand = match test {
                    Expr::Compare(chain) => self.comparisons(chain, Some(otherwise)),
                    _ => self.expression(test),
                };
                let truth = self.at(test).truth(operand);
                cf::cond_br(self.out.ir, truth, (then, &[]), (otherwise, &[]));
            }
        });
    }
}
