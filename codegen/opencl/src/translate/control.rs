//! `scf.if`, `scf.for` and `scf.while` as C's statements.
//!
//! What a loop carries lives in variables that its results share. The results of a branch get variables only if
//! several sides reach its end.

use std::rc::Rc;

use keelback_dialects::{ArrayTy, Layout, scf, ub};
use keelback_ir::{Block, Dominance, Induction, Op, Result, Traits, Value};
use keelback_passes::analysis::{Loops, Ranges};
use keelback_passes::transform::last_step_may_wrap;

use super::Translator;
use super::jump::{Choices, Jump};
use super::scalar::integer_type;
use crate::c::{self, Counter, Expr, Statement};

/// One side of a branch, with the values that it yields unless it jumps away.
struct Side {
    code: Vec<Statement>,
    yielded: Option<Vec<Value>>,
}

impl Translator<'_> {
    /// Writes a block, and gives its terminator if control reaches that and no jump stands for it.
    pub(super) fn block(&mut self, block: Block) -> Result<Option<Op>> {
        let module = self.module;
        for op in module.ops(block).filter(|&op| !self.is_literal(op)).collect::<Vec<_>>() {
            self.has_read = false;
            let goes_on = stacker::maybe_grow(64 << 10, 1 << 20, || match module.def(op) {
                def if def == &scf::IF => self.branch(op),
                def if def == &scf::FOR => self.counted_loop(op),
                def if def == &scf::WHILE => self.while_loop(op),
                def if def.has(Traits::TERMINATOR) && !def.has(Traits::EXITS) => Ok(true),
                _ => self.translate_op(op).map(|()| true),
            })?;
            if !goes_on {
                return Ok(None);
            }
        }
        // Only the terminator is left to use these, and it writes no memory.
        self.reading.clear();
        let end = scf::end(module, block);
        Ok(self.jump_from(end).map(|jump| self.jump(jump)).is_none().then_some(end))
    }

    /// Whether the op is written wherever it is used.
    pub(super) fn is_literal(&self, op: Op) -> bool {
        self.module.has(op, Traits::CONSTANT) || self.module.is(op, &ub::POISON)
    }

    pub(super) fn poison(&mut self, op: Op) -> Result<()> {
        let value = self.module.result(op);
        let sizes = ArrayTy::of(self.module.ty(value)).map_or(0, |it| it.rank << usize::from(it.layout == Layout::A));
        let mut parts = vec![Expr::atom("0").cast(&self.c_type(value, op)?)];
        parts.resize(1 + sizes, Expr::atom("0L"));
        self.values.insert(value, parts);
        Ok(())
    }

    /// The statements that `write` adds.
    fn nested<T>(&mut self, write: impl FnOnce(&mut Self) -> Result<T>) -> Result<(Vec<Statement>, T)> {
        let outer = std::mem::take(&mut self.code);
        let outcome = write(self)?;
        Ok((std::mem::replace(&mut self.code, outer), outcome))
    }

    /// Whether the value's expressions can be written again later, at no cost.
    fn is_settled(&self, value: Value) -> bool {
        self.module.producer(value).is_some_and(|op| self.is_literal(op))
            || self.values[&value].iter().all(Expr::is_variable)
    }

    fn settle(&mut self, value: Value, op: Op) -> Result<()> {
        if self.is_settled(value) || self.values[&value].len() > 1 {
            return Ok(());
        }
        let expr = self.get(value);
        self.keep(value, &expr, op, false)
    }

    /// Assigns values to the variables of their receivers, all at once.
    fn assign(&mut self, pairs: impl IntoIterator<Item = (Value, Value)>) -> Vec<Statement> {
        let mut copies = vec![];
        for (receiver, value) in pairs {
            let mut parts = self.parts(value);
            parts[0] = self.convert_pointer(&parts[0], value, receiver);
            copies.extend(self.homes[&receiver].iter().zip(parts).map(|(to, from)| (to.to_string(), from.to_string())));
        }
        c::assign_together(copies, |name| self.names.spare(name))
    }

    /// Like [`Self::assign`], but anything will do for poison.
    fn pass(&mut self, receivers: &[Value], values: &[Value]) -> Vec<Statement> {
        let is_needed = |&(receiver, value): &(Value, Value)| {
            self.homes.contains_key(&receiver) && !ub::is_poison(self.module, value)
        };
        self.assign(receivers.iter().copied().zip(values.iter().copied()).filter(is_needed).collect::<Vec<_>>())
    }

    fn jump(&mut self, jump: Jump) {
        let module = self.module;
        let (copies, statement) = match jump {
            Jump::Return => (vec![], Statement::Return),
            Jump::Break(op, values) => {
                let known = self.choices_of_each(&values);
                self.exits.entry(op).or_default().push(known);
                (self.pass(module.results(op), &values), Statement::Break)
            }
            Jump::Continue(op, mut values) => {
                let carried = scf::carried(module, op);
                self.early_exits.get(&op).inspect(|exit| values[exit.position] = carried[exit.position]);
                (self.pass(carried, &values), Statement::Continue)
            }
        };
        self.code.extend(copies);
        self.push(statement);
    }

    /// Notes the integers that the results may be, by all the ways that reach them. False if there is no way.
    fn arrive(&mut self, op: Op, ways: &[Vec<Option<Choices>>]) -> bool {
        for (position, &result) in self.module.results(op).iter().enumerate() {
            let each: Option<Vec<&Choices>> = ways.iter().map(|way| way[position].as_ref()).collect();
            self.choices.extend(each.map(|each| (result, each.into_iter().flatten().copied().collect())));
        }
        !ways.is_empty()
    }

    /// Like the two loops below, it says whether control goes on after the op.
    fn branch(&mut self, op: Op) -> Result<bool> {
        let (module, known) = (self.module, self.known(self.module.operand(op, 0)));
        let test = self.operand(op, 0);
        let (mut sides, mut choices) = (vec![], vec![]);
        for side in (0..2).filter(|&side| known.is_none_or(|holds| side == usize::from(holds == 0))) {
            let forgotten = self.assume(module.operand(op, 0), side == 0);
            let (code, yielded) = self.nested(|this| match scf::block(module, op, side) {
                Some(block) => Ok(this.block(block)?.map(|end| module.operands(end).to_vec())),
                None => Ok(this.jump_after(op).map(|jump| this.jump(jump)).is_none().then(Vec::new)),
            })?;
            choices.extend(yielded.iter().map(|values| self.choices_of_each(values)));
            self.choices.extend(forgotten);
            sides.push(Side { code, yielded });
        }
        let ways: Vec<Vec<Value>> = sides.iter().filter_map(|side| side.yielded.clone()).collect();
        let goes_on = self.arrive(op, &choices);
        for (position, &result) in module.results(op).iter().enumerate().filter(|_| goes_on) {
            let value = ways[0][position];
            let is_same = ways.iter().all(|way| way[position] == value);
            let parts = if is_same && self.is_settled(value) && self.c_type(value, op)? == self.c_type(result, op)? {
                self.parts(value)
            } else {
                let variables = self.variables_of_branch(result, op)?;
                for Side { code, yielded } in &mut sides {
                    code.extend(yielded.iter().flat_map(|values| self.pass(&[result], &[values[position]])));
                }
                variables
            };
            self.values.insert(result, parts);
        }
        let then = sides.remove(0).code;
        match sides.pop() {
            Some(otherwise) => self.push(Statement::If(self.test_of(op, test), then, otherwise.code)),
            None => self.code.extend(then),
        }
        Ok(goes_on)
    }

    /// A result that is only yielded to the branch around its own shares the variables of that one's result.
    fn variables_of_branch(&mut self, result: Value, op: Op) -> Result<Vec<Expr>> {
        if let Some(variables) = self.homes.get(&result) {
            return Ok(variables.clone());
        }
        let module = self.module;
        let outer = match (module.uses(result), module.parent_op(op)) {
            ([only], Some(outer)) if module.is(outer, &scf::IF) && only.op == scf::end(module, module.block_of(op)) => {
                Some((module.results(outer)[only.position as usize], outer))
            }
            _ => None,
        };
        let variables = match outer {
            Some((received, outer)) if self.c_type(received, op)? == self.c_type(result, op)? => {
                self.variables_of_branch(received, outer)?
            }
            _ => self.declare(result, op)?,
        };
        self.homes.insert(result, variables.clone());
        Ok(variables)
    }

    /// Gives what the loop carries its variables and their first values.
    fn start_loop(&mut self, op: Op) -> Result<()> {
        let carried = scf::carried(self.module, op);
        for &value in carried {
            let variables = self.declare(value, op)?;
            self.homes.insert(value, variables.clone());
            self.values.insert(value, variables);
        }
        // Even poison is assigned, so that its variable is declared outside the loop.
        let copies = self.assign(carried.iter().copied().zip(scf::inits(self.module, op).iter().copied()));
        self.code.extend(copies);
        Ok(())
    }

    fn end_loop(&mut self, op: Op, statement: Statement) -> bool {
        self.push(statement);
        self.values.extend(self.module.results(op).iter().map(|result| (*result, self.homes[result].clone())));
        let exits = self.exits.remove(&op).unwrap_or_default();
        self.arrive(op, &exits)
    }

    fn counted_loop(&mut self, op: Op) -> Result<bool> {
        let (module, results) = (self.module, self.module.results(op));
        let (induction, carried) = (module.induction(op).expect("it counts"), scf::carried(module, op));
        let start = self.get(induction.lower).to_string();
        [induction.upper, induction.step].into_iter().try_for_each(|bound| self.settle(bound, op))?;
        self.start_loop(op)?;
        for (&result, value) in results.iter().zip(carried) {
            self.homes.insert(result, self.homes[value].clone());
        }
        let variable = self.declare(induction.variable, op)?;
        let name = variable[0].to_string();
        self.values.insert(induction.variable, variable);
        let [counter, upper] = [induction.variable, induction.upper].map(|value| self.int(value, induction.unsigned));
        let test = self.test_of(op, counter.compare(["<", ">="], &upper));
        let step = self.step(op, &induction);

        let mut when_exhausted = vec![None; results.len()];
        let starts_running =
            |exit: &scf::EarlyExit| self.known(scf::inits(module, op)[exit.position]) == Some(exit.running);
        let exit = scf::early_exit(module, op).filter(starts_running);
        if let Some(exit) = exit {
            self.early_exits.insert(op, exit);
            self.choices.insert(carried[exit.position], [exit.running].into());
            when_exhausted[exit.position] = Some([exit.running].into());
        }
        self.exits.insert(op, vec![when_exhausted]);
        let (mut body, end) = self.nested(|this| this.block(scf::body(module, op)))?;
        if let Some(end) = end {
            body.extend(self.pass(carried, module.operands(end)));
            if let Some(exit) = exit {
                let [state, running] = [carried, scf::inits(module, op)].map(|values| self.get(values[exit.position]));
                let has_ended = state.compare(["!=", "=="], &running).condition();
                body.push(Statement::If(has_ended, vec![Statement::Break], vec![]));
                self.exits.entry(op).or_default().push(vec![None; results.len()]);
            }
        }
        Ok(self.end_loop(op, Statement::For(Counter { name, start, step }, test, body)))
    }

    /// The expression that moves the induction variable on, with no overflow that C leaves undefined.
    fn step(&mut self, op: Op, induction: &Induction) -> String {
        let (module, kernel, variable) = (self.module, self.kernel, self.get(induction.variable));
        let is_one = module.constant_int(induction.step) == Some(1);
        let ranges = || {
            let dominance = Rc::new(Dominance::new(module, module.regions(kernel)[0]));
            Ranges::new(module, kernel, dominance.clone(), &Loops::new(module, &dominance))
        };
        if !is_one && last_step_may_wrap(module, self.ranges.get_or_insert_with(ranges), op) {
            let bits = module.ty(induction.step).bits().unwrap_or(64);
            let [c, unsigned] = [false, true].map(|is_unsigned| integer_type(bits, is_unsigned));
            let parameters = format!("{unsigned} at, {unsigned} stop, {unsigned} step");
            let body = format!("return step < ({unsigned})(stop - at) ? at + step : stop;");
            let function = self.function(format!("kb_next_{c}"), c, &parameters, &body);
            let arguments = [induction.variable, induction.upper, induction.step].map(|value| self.get(value));
            return format!("{variable} = {}", Expr::call(&function, arguments));
        }
        match is_one && !induction.unsigned {
            true => format!("{variable}++"),
            false => format!("{variable} += {}", self.int(induction.step, induction.unsigned)),
        }
    }

    fn while_loop(&mut self, op: Op) -> Result<bool> {
        let (module, before) = (self.module, scf::body(self.module, op));
        let (carried, after) = (scf::carried(module, op), scf::block(module, op, 1).expect("it has two regions"));
        self.start_loop(op)?;
        self.place_results_of_while(op, after)?;
        let (body, ()) = self.nested(|this| {
            let Some(test) = this.block(before)? else { return Ok(()) };
            let (condition, values) = (module.operand(test, 0), &module.operands(test)[1..]);
            values.iter().try_for_each(|&value| this.settle(value, test))?;
            if this.known(condition).is_none_or(|holds| holds == 0) {
                let (leave, ()) = this.nested(|this| {
                    this.jump(Jump::Break(op, values.to_vec()));
                    Ok(())
                })?;
                let fails = this.get(condition).condition().negated();
                this.push(Statement::If(fails, leave, vec![]));
            }
            for (&argument, value) in module.arguments(after).iter().zip(values) {
                this.values.insert(argument, this.values[value].clone());
            }
            if let Some(end) = this.block(after)? {
                let copies = this.pass(carried, module.operands(end));
                this.code.extend(copies);
            }
            Ok(())
        })?;
        Ok(self.end_loop(op, Statement::While(None, body)))
    }

    /// A result shares the variables of the carried value that it is, or else of the one that it would have become.
    fn place_results_of_while(&mut self, op: Op, after: Block) -> Result<()> {
        let (module, carried) = (self.module, scf::carried(self.module, op));
        let (results, forwarded) = (module.results(op), &scf::yielded(module, scf::body(module, op))[1..]);
        let mut is_free = vec![true; carried.len()];
        for (candidates, wanted) in [(carried, forwarded), (scf::yielded(module, after), module.arguments(after))] {
            for (&result, value) in results.iter().zip(wanted).filter(|&(&result, _)| module.is_used(result)) {
                let Some(at) = candidates.iter().position(|it| it == value).filter(|&at| is_free[at]) else { continue };
                if !self.homes.contains_key(&result) && self.c_type(carried[at], op)? == self.c_type(result, op)? {
                    is_free[at] = false;
                    self.homes.insert(result, self.homes[&carried[at]].clone());
                }
            }
        }
        for &result in results {
            if !self.homes.contains_key(&result) {
                let variables = self.declare(result, op)?;
                self.homes.insert(result, variables);
            }
        }
        Ok(())
    }
}
