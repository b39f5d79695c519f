//! Moving a loop's blocks into an `scf.for` or `scf.while`.

use keelback_dialects::{arith, cf, scf};
use keelback_ir::{Block, Op, Rewriter, Value};

use super::{Emitter, Goal, Outcome, SELECTOR, edges};
use crate::transform::copy_name;
use crate::transform::raise::{Form, last};

/// Has an `scf.for` carry one more value, and gives that as an iteration receives it.
fn carry(ir: &mut Rewriter, op: Op, init: Value) -> Value {
    ir.append_operand(op, init);
    ir.add_result(op, ir.ty(init));
    ir.add_argument(scf::body(ir, op), ir.ty(init))
}

impl Emitter<'_> {
    pub(super) fn counted_loop(
        &mut self,
        ir: &mut Rewriter,
        (op, header): (Op, Block),
        inits: &[Value],
        (counter, item): (usize, Value),
        exhausted: Block,
    ) -> Outcome {
        let (body, old) = (scf::body(ir, op), ir.arguments(header).to_vec());
        let mut arguments: Vec<Value> = inits.iter().map(|&init| carry(ir, op, init)).collect();
        arguments[counter] = item;
        (0..old.len()).for_each(|at| copy_name(ir, ir.results(op)[at], old[at]));
        let at_end = |&value: &Value| old.iter().position(|&it| it == value).map_or(value, |at| ir.results(op)[at]);
        let when_exhausted: Vec<Value> = ir.successor_arguments(last(ir, header), 1).iter().map(at_end).collect();
        let mut after = Outcome::of(Goal::Block(exhausted), &when_exhausted);
        if !self.ends_early[&header] {
            let next = self.code_of(ir.at_end(body), header, &arguments).take(Goal::Repeat(header));
            scf::yield_values(ir.at(op), body, &next.expect("a loop has a way back"));
            return after;
        }

        // A loop that is still running at its end is exhausted.
        let running = self.code(ir, Goal::Repeat(header));
        self.codes.insert(Goal::Block(exhausted), running);
        let state = carry(ir, op, running);
        after.selector = ir.results(op).last().copied();
        [state, ir.results(op)[old.len()]].into_iter().for_each(|value| ir.set_name(value, SELECTOR));
        let is_running = self.is_taken(ir.at(op).at_end(body), state, Goal::Repeat(header));
        let (guard, [then, otherwise]) = scf::new_if(ir, is_running, &[]);
        let mut inside = self.code_of(ir.at_end(then), header, &arguments);
        let mut next = inside.take(Goal::Repeat(header)).expect("a loop has a way back");
        next.extend(inside.selector);
        let jump = last(ir, exhausted);
        let join = (self.tree.exits_inside && ir.is(jump, &cf::BR)).then(|| Goal::Block(ir.successors(jump)[0]));
        if let Some((join, at_break)) = join.and_then(|join| Some((join, inside.take(join)?))) {
            let received = |&value: &Value| {
                ir.arguments(exhausted).iter().position(|&it| it == value).map_or(value, |at| when_exhausted[at])
            };
            let at_end: Vec<Value> = ir.successor_arguments(jump, 0).iter().map(received).collect();
            let names = ir.arguments(ir.successors(jump)[0]).to_vec();
            ir.erase_block(exhausted);
            let breaks = self.is_taken(ir.at(op).at_end(then), next[old.len()], join);
            after.goals = vec![(join, share_results(ir, op, breaks, [&at_break, &at_end, &names], &mut next))];
            let (state, code) = (ir.results(op)[old.len()], self.code(ir, join));
            let is_exhausted = self.is_taken(ir.after(op), state, Goal::Repeat(header));
            after.selector = Some(choose(ir, is_exhausted, [code, state]));
        }
        for (goal, values) in inside.goals {
            let mut outside = |&value: &Value| {
                if !ir.is_defined_in(value, op) {
                    return value;
                }
                if !next.contains(&value) {
                    let poison = self.poison(ir, ir.ty(value));
                    let argument = carry(ir, op, poison);
                    copy_name(ir, argument, value);
                    next.push(value);
                }
                ir.results(op)[next.iter().position(|&it| it == value).expect("it is yielded")]
            };
            after.goals.push((goal, values.iter().map(&mut outside).collect()));
        }
        let carried = scf::carried(ir, op).to_vec();
        let results: Vec<Value> = carried.iter().map(|&value| ir.add_result(guard, ir.ty(value))).collect();
        results.iter().zip(&carried).for_each(|(&result, &value)| copy_name(ir, result, value));
        for (block, values) in [(then, &next), (otherwise, &carried), (body, &results)] {
            scf::yield_values(ir.at(op), block, values);
        }
        after
    }

    pub(super) fn while_loop(
        &mut self,
        ir: &mut Rewriter,
        header: Block,
        inits: &[Value],
        form: Form,
    ) -> (Op, Outcome) {
        let loc = ir.loc(last(ir, header)).clone();
        let op = ir.use_loc(loc).build(&scf::WHILE).operands(inits).results([]).create();
        let (before, after) =
            (ir.append_block(ir.regions(op)[0], &ir.types(inits)), ir.append_block(ir.regions(op)[1], &[]));
        ir.set_block_name(after, "next");
        let arguments = ir.arguments(before).to_vec();
        ir.at_end(before);
        let (condition, onwards, mut exits) = if let Form::TestFirst { body } = form {
            let branch = Emitter::take_ops(ir, header, &arguments);
            let (mut edges, mut condition) = (edges(ir, branch), ir.operand(branch, 0));
            if edges[0].0 != body {
                let all = arith::constant(ir.at(branch), true.into());
                condition = ir.create(&arith::XORI, [condition, all]);
                edges.swap(0, 1);
            }
            ir.erase(branch);
            (condition, edges[0].1.clone(), self.go(ir, header, &edges[1]))
        } else {
            let mut inside = self.code_of(ir, header, &arguments);
            let next = inside.take(Goal::Repeat(header)).expect("a loop has a way back");
            ir.at(op).at_end(before);
            let condition = match inside.selector {
                Some(selector) => self.is_taken(ir, selector, Goal::Repeat(header)),
                None => arith::constant(ir, true.into()),
            };
            (condition, next, inside)
        };

        let mut forwarded = vec![];
        let mut forward = |ir: &mut Rewriter, value: Value, to: Option<Block>| {
            if !ir.is_defined_in(value, op) {
                return value;
            }
            if !forwarded.contains(&value) {
                forwarded.push(value);
                [ir.add_result(op, ir.ty(value)), ir.add_argument(after, ir.ty(value))]
                    .into_iter()
                    .for_each(|it| copy_name(ir, it, value));
            }
            to.map_or(ir.results(op), |block| ir.arguments(block))
                [forwarded.iter().position(|&it| it == value).expect("it is")]
        };
        let mut next: Vec<Value> = onwards.iter().map(|&value| forward(ir, value, Some(after))).collect();
        exits.selector.take_if(|_| exits.goals.len() < 2);
        for value in exits.goals.iter_mut().flat_map(|(_, values)| values).chain(&mut exits.selector) {
            *value = forward(ir, *value, None);
        }
        ir.at(op).at_end(before).build(&scf::CONDITION).operands([condition]).operands(forwarded).create();
        if let Form::TestFirst { body } = form {
            next =
                self.code_of(ir.at_end(after), body, &next).take(Goal::Repeat(header)).expect("a loop has a way back");
        }
        scf::yield_values(ir.at(op), after, &next);
        (op, exits)
    }
}

/// An `scf.if` that gives one of two values. Unlike a select, it shows what each path has.
fn choose(ir: &mut Rewriter, condition: Value, values: [Value; 2]) -> Value {
    let position = ir.position();
    let (op, blocks) = scf::new_if(ir, condition, &[ir.ty(values[0])]);
    blocks.into_iter().zip(values).for_each(|(block, value)| _ = scf::yield_values(ir, block, &[value]));
    ir.set_position(position).result(op)
}

/// Gives results of the loop that are `at_break` if it `breaks`, and `at_end` if it runs out, by changing and adding to
/// the `next` values that it carries. Those are called after `names`.
fn share_results(
    ir: &mut Rewriter,
    op: Op,
    breaks: Value,
    [at_break, at_end, names]: [&[Value]; 3],
    next: &mut Vec<Value>,
) -> Vec<Value> {
    let (unchanged, mut shared) = (next.clone(), vec![]);
    for ((&at_break, &at_end), &name) in at_break.iter().zip(at_end).zip(names) {
        let own = ir.results(op).iter().position(|&result| result == at_end);
        let position = own.filter(|_| !shared.contains(&at_end)).unwrap_or_else(|| {
            let argument = carry(ir, op, own.map_or(at_end, |at| scf::inits(ir, op)[at]));
            next.push(own.map_or(argument, |at| unchanged[at]));
            next.len() - 1
        });
        copy_name(ir, scf::carried(ir, op)[position], name);
        next[position] = choose(ir, breaks, [at_break, next[position]]);
        shared.push(ir.results(op)[position]);
    }
    shared
}
