//! From structured ops back to blocks and branches.
//!
//! Control that parts is not joined again until an op needs it to be. Until then each path knows its own values of the
//! results before it, so a branch on a result that is a constant along each path costs nothing. That is how the flags
//! of [`raise_loops`](super::raise_loops) go again.

use keelback_analysis::Ranges;
use keelback_dialects::{arith, cf, scf};
use keelback_ir::{Block, Meaning, Module, Op, Position, Range, Relation, Rewriter, Traits, Type, Use, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{ANNOTATION, copy_name, is_below_upper, next_variable};
use crate::Context;
use crate::generic::{erase_dead_code, simplify_cfg};

/// Each later op looks at every path, so beyond this many, those that no flag tells apart are joined.
const MOST_PATHS: usize = 32;

/// Replaces the function's `scf.for`, `scf.while` and `scf.if` ops by blocks and branches, and says whether it had any.
pub fn lower_loops(ir: &mut Rewriter, cx: &mut Context, function: Op) -> bool {
    let region = ir.regions(function)[0];
    let first_in = |module: &Module, block| module.ops(block).find(|&op| is_scf(module, op));
    if ir.blocks(region).all(|block| first_in(ir, block).is_none()) {
        return false;
    }
    ir.erase_unreachable_blocks(region);
    let firsts: Vec<Op> = ir.reverse_postorder(region).into_iter().filter_map(|block| first_in(ir, block)).collect();
    let may_wrap = loops_that_may_wrap(ir, cx, function);
    let mut lowering = Lowering { variables: vec![], deferred: FxHashSet::default(), may_wrap };
    // A block that is never left takes its values with it, so those that it dominates go first.
    for first in firsts.into_iter().rev() {
        let block = ir.block_of(first);
        let rest = ir.split_block(first);
        let (paths, last) = (lowering.block(ir, rest, vec![Path { block, values: vec![] }]), scf::end(ir, rest));
        if !paths.is_empty() {
            let mut path = lowering.join(ir, paths);
            lowering.settle(ir, &mut path, 0);
            ir.move_op(last, Position::End(path.block));
        }
        lowering.variables.clear();
        ir.erase_block(rest);
    }
    ir.erase_unreachable_blocks(region);
    erase_dead_code(ir, region);
    simplify_cfg(ir, region);
    for pair in ir.reverse_postorder(region).windows(2) {
        if ir.next_block(pair[0]) != Some(pair[1]) {
            ir.move_block_after(pair[1], pair[0]);
        }
    }
    true
}

fn is_scf(module: &Module, op: Op) -> bool {
    [&scf::IF, &scf::FOR, &scf::WHILE].contains(&module.def(op))
}

fn may_be_flag(module: &Module, value: Value) -> bool {
    matches!(module.ty(value), Type::I1 | Type::I32)
}

/// Whether the last step of a counted loop may take the induction variable beyond its type.
pub fn last_step_may_wrap(module: &Module, ranges: &Ranges, op: Op) -> bool {
    let Some(induction) = module.induction(op).filter(|it| Ranges::tracks(module.ty(it.step))) else { return false };
    let (upper, step) = (ranges.operand(module, op, 1), ranges.operand(module, op, 2));
    let beyond = upper.bounds().1 - 1 + step.bounds().1;
    induction.unsigned && !(upper.is_natural() && step.is_natural())
        || Range::fitting(beyond, beyond, module.ty(induction.step)).is_none()
}

fn loops_that_may_wrap(module: &Module, cx: &mut Context, function: Op) -> FxHashSet<Op> {
    let mut may_wrap = |&op: &Op| {
        module.constant_int(module.operand(op, 2)) != Some(1)
            && last_step_may_wrap(module, &cx.analysis(module, function), op)
    };
    module.find_all(function, &scf::FOR).into_iter().filter(&mut may_wrap).collect()
}

/// One way that control may have come.
#[derive(Clone)]
struct Path {
    /// It has no terminator yet.
    block: Block,
    /// Those of [`Lowering::variables`].
    values: Vec<Value>,
}

struct Lowering {
    /// The results and arguments whose values depend on the path, oldest first.
    variables: Vec<Value>,
    /// The comparisons of variables with constants that are made where a branch needs them, if at all.
    deferred: FxHashSet<Op>,
    may_wrap: FxHashSet<Op>,
}

impl Lowering {
    fn resolve(&self, path: &Path, value: Value) -> Value {
        self.variables.iter().rposition(|&variable| variable == value).map_or(value, |at| path.values[at])
    }

    fn resolve_all(&self, path: &Path, values: &[Value]) -> Vec<Value> {
        values.iter().map(|&value| self.resolve(path, value)).collect()
    }

    fn new_block(&self, ir: &mut Rewriter, beside: Block, name: &str) -> Block {
        let block = ir.append_block(ir.region_of(beside), &[]);
        ir.set_block_name(block, name);
        block
    }

    /// Makes one path of several, and puts the rewriter at its end.
    fn join(&self, ir: &mut Rewriter, mut paths: Vec<Path>) -> Path {
        if paths.len() > 1 {
            let (block, mut values) = (self.new_block(ir, paths[0].block, "join"), paths[0].values.clone());
            let differs = |&at: &usize| paths.iter().any(|path| path.values[at] != paths[0].values[at]);
            let differing: Vec<usize> = (0..values.len()).filter(differs).collect();
            for &at in &differing {
                values[at] = ir.add_argument(block, ir.ty(values[at]));
                self.variables.get(at).inspect(|&&variable| copy_name(ir, values[at], variable));
            }
            for path in &paths {
                cf::br(ir.at_end(path.block), block, &differing.iter().map(|&at| path.values[at]).collect::<Vec<_>>());
            }
            paths = vec![Path { block, values }];
        }
        ir.at_end(paths[0].block);
        paths.swap_remove(0)
    }

    fn join_alike(&self, ir: &mut Rewriter, paths: Vec<Path>) -> Vec<Path> {
        let (mut groups, mut places) = (Vec::<Vec<Path>>::new(), FxHashMap::default());
        for path in paths {
            let flag = |&value: &Value| (may_be_flag(ir, value) && ir.constant(value).is_some()).then_some(value);
            let place = *places.entry(Vec::from_iter(path.values.iter().map(flag))).or_insert(groups.len());
            groups.resize(groups.len().max(place + 1), vec![]);
            groups[place].push(path);
        }
        groups.into_iter().map(|alike| self.join(ir, alike)).collect()
    }

    /// Where one path is all that is left, the variables from `first` on are its values for good.
    fn settle(&mut self, ir: &mut Rewriter, path: &mut Path, first: usize) {
        for (variable, value) in self.variables.drain(first..).zip(path.values.drain(first..)) {
            if ir.is_used(variable) {
                ir.replace_all_uses(variable, value);
            }
        }
    }

    /// Divides the paths into those on which `value` is `wanted` and the others, with a branch where that is not known.
    fn divide(&self, ir: &mut Rewriter, op: Op, paths: Vec<Path>, (value, wanted): (Value, i64)) -> [Vec<Path>; 2] {
        if let Some(test) = ir.producer(value).filter(|test| self.deferred.contains(test)) {
            let constant = ir.constant_int(ir.operand(test, 1)).expect("a deferred test has a constant");
            let [equal, unequal] = self.divide(ir, op, paths, (ir.operand(test, 0), constant));
            return if arith::relation(ir, test) == Relation::Eq { [equal, unequal] } else { [unequal, equal] };
        }
        let (mut sides, mut unknown) = ([vec![], vec![]], vec![]);
        for path in paths {
            match ir.constant_int(self.resolve(&path, value)) {
                Some(constant) => sides[usize::from(constant != wanted)].push(path),
                None => unknown.push(path),
            }
        }
        if !unknown.is_empty() {
            let path = self.join(ir.at(op), unknown);
            let mut condition = self.resolve(&path, value);
            if ir.ty(condition) != Type::I1 || wanted == 0 {
                let wanted = arith::int(ir, wanted, ir.ty(condition));
                condition = arith::cmpi(ir, "eq", condition, wanted);
            }
            let names = if ir.is(op, &scf::IF) { ["then", "else"] } else { ["body", "done"] };
            let blocks = names.map(|name| self.new_block(ir, path.block, name));
            let branch = cf::cond_br(ir, condition, (blocks[0], &[]), (blocks[1], &[]));
            let attrs: Vec<_> =
                ir.attrs(op).filter(|_| ir.is(op, &scf::IF)).map(|(name, it)| (name, it.clone())).collect();
            attrs.into_iter().for_each(|(name, value)| ir.set_attr(branch, name, value));
            sides.iter_mut().zip(blocks).for_each(|(side, block)| side.push(Path { block, ..path.clone() }));
        }
        sides
    }

    /// Lowers a block's ops but for its terminator. The variables that it adds stay, for the caller to drop.
    fn block(&mut self, ir: &mut Rewriter, block: Block, mut paths: Vec<Path>) -> Vec<Path> {
        // `anchor` is the last block that all the paths have come through.
        let (first, mut anchor) = (self.variables.len(), None);
        for op in ir.ops(block).filter(|&op| ir.next_op(op).is_some()).collect::<Vec<_>>() {
            match &mut paths[..] {
                [] => break,
                [only] => {
                    self.settle(ir, only, first);
                    anchor = Some(only.block);
                }
                _ => {}
            }
            if is_scf(ir, op) {
                paths = match () {
                    _ if ir.is(op, &scf::IF) => self.branch(ir, op, paths),
                    _ if ir.is(op, &scf::FOR) => self.counted_loop(ir, op, paths),
                    _ => self.while_loop(ir, op, paths),
                };
                self.variables.extend(ir.results(op));
                if paths.len() > MOST_PATHS {
                    paths = self.join_alike(ir.at(op), paths);
                }
            } else if self.is_test_of_flag(ir, op, &paths) {
                self.deferred.insert(op);
            } else if let Some(anchor) = anchor.filter(|_| self.stands_between_flag_and_test(ir, op, &paths)) {
                ir.move_op(op, Position::Before(scf::end(ir, anchor)));
            } else {
                let mut path = self.join(ir.at(op), paths);
                self.settle(ir, &mut path, first);
                self.place(ir, op, &path);
                paths = if ir.has(op, Traits::EXITS) { vec![] } else { vec![path] };
            }
        }
        paths
    }

    fn place(&self, ir: &mut Rewriter, op: Op, path: &Path) {
        for user in if self.variables.is_empty() { vec![] } else { ir.walk(op).into_iter().chain([op]).collect() } {
            for position in 0..ir.all_operands(user).len() {
                let value = self.resolve(path, ir.operand(user, position));
                if value != ir.operand(user, position) {
                    ir.set_operand(user, position, value);
                }
            }
        }
        ir.move_op(op, Position::End(path.block));
    }

    fn is_test_of_flag(&self, module: &Module, op: Op, paths: &[Path]) -> bool {
        let decides = |used: &Use| {
            used.position == 0
                && [&scf::IF, &scf::CONDITION].contains(&module.def(used.op))
                && module.ancestors(used.op).any(|around| module.block_of(around) == module.block_of(op))
        };
        module.meaning(op) == Some(Meaning::Compare)
            && matches!(arith::relation(module, op), Relation::Eq | Relation::Ne)
            && module.constant_int(module.operand(op, 1)).is_some()
            && paths.iter().any(|path| module.constant_int(self.resolve(path, module.operand(op, 0))).is_some())
            && module.uses(module.result(op)).iter().all(decides)
    }

    /// Whether the op can run before the paths parted, and joining them for it would lose a flag's values.
    fn stands_between_flag_and_test(&self, module: &Module, op: Op, paths: &[Path]) -> bool {
        let is_flag = |at: usize| {
            may_be_flag(module, self.variables[at])
                && paths.iter().all(|path| module.constant(path.values[at]).is_some())
                && paths.iter().any(|path| path.values[at] != paths[0].values[at])
        };
        module.has(op, Traits::PURE)
            && module.regions(op).is_empty()
            && !module.operands(op).iter().any(|operand| self.variables.contains(operand))
            && (0..self.variables.len()).any(is_flag)
    }

    /// Lowers a block, and puts what its terminator passes in place of the variables from `first` on.
    fn region(&mut self, ir: &mut Rewriter, block: Block, first: usize, paths: Vec<Path>) -> Vec<Path> {
        let mut paths = self.block(ir, block, paths);
        self.pass(scf::yielded(ir, block), first, &mut paths);
        self.variables.truncate(first);
        paths
    }

    fn pass(&self, values: &[Value], first: usize, paths: &mut [Path]) {
        for path in paths {
            let values = self.resolve_all(path, values);
            path.values.splice(first.., values);
        }
    }

    /// Like the two below, it leaves the op's results at the end of each path's values.
    fn branch(&mut self, ir: &mut Rewriter, op: Op, paths: Vec<Path>) -> Vec<Path> {
        let (first, mut after) = (self.variables.len(), vec![]);
        for (side, paths) in self.divide(ir, op, paths, (ir.operand(op, 0), -1)).into_iter().enumerate() {
            match scf::block(ir, op, side) {
                Some(block) => after.extend(self.region(ir, block, first, paths)),
                None => after.extend(paths),
            }
        }
        after
    }

    /// Starts a loop with a header that takes the place of the arguments of its first block.
    fn header(&self, ir: &mut Rewriter, op: Op, entries: Vec<Path>, inits: &[Value]) -> Path {
        let entry = self.join(ir.at(op), entries);
        let header = self.new_block(ir, entry.block, if ir.is(op, &scf::FOR) { "for" } else { "while" });
        cf::br(ir, header, &self.resolve_all(&entry, inits));
        for old in ir.arguments(scf::body(ir, op)).to_vec() {
            let new = ir.add_argument(header, ir.ty(old));
            ir.inherit_name(new, old);
            ir.replace_all_uses(old, new);
        }
        ir.at_end(header);
        Path { block: header, ..entry }
    }

    fn close(&self, ir: &mut Rewriter, op: Op, header: Block, passed: &[Value]) {
        let back = cf::br(ir, header, passed);
        ir.attr(op, ANNOTATION).cloned().inspect(|annotation| ir.set_attr(back, ANNOTATION, annotation.clone()));
    }

    fn counted_loop(&mut self, ir: &mut Rewriter, op: Op, mut paths: Vec<Path>) -> Vec<Path> {
        let (first, exit, inits) = (self.variables.len(), scf::early_exit(ir, op), scf::inits(ir, op).to_vec());
        let (mut induction, mut done) = (ir.induction(op).expect("it counts"), vec![]);
        if let Some(exit) = exit {
            [paths, done] = self.divide(ir, op, paths, (inits[exit.position], exit.running));
            self.pass(&inits, first, &mut done);
        }
        if paths.is_empty() {
            return done;
        }
        let header = self.header(ir, op, paths, &[&[induction.lower], &inits[..]].concat());
        let mut arguments = ir.arguments(header.block).to_vec();
        if let Some(exit) = exit {
            let state = &mut arguments[1 + exit.position];
            let running = arith::int(ir, exit.running, ir.ty(*state));
            ir.replace_all_uses(std::mem::replace(state, running), running);
        }
        (induction.upper, induction.step) =
            (self.resolve(&header, induction.upper), self.resolve(&header, induction.step));
        let goes_on = is_below_upper(ir, &induction, arguments[0]);
        let [body, mut exhausted] = self.divide(ir, op, vec![header.clone()], (goes_on, -1));
        self.pass(&arguments[1..], first, &mut exhausted);

        let mut again = self.region(ir, scf::body(ir, op), first, body);
        self.variables.extend(ir.results(op));
        if let Some(exit) = exit {
            let [running, ended] = self.divide(ir, op, again, (ir.results(op)[exit.position], exit.running));
            again = running;
            done.extend(ended);
        }
        if !again.is_empty() {
            let carried = self.join(ir.at(op), again).values.split_off(first);
            let (sum, flags) =
                ([arguments[0], induction.step], arith::overflow(if induction.unsigned { "nuw" } else { "nsw" }));
            // A carried value that follows the induction variable is then seen to be the same.
            let is_sum = |&value: &Value| ir.produced_by(value, &arith::ADDI).is_some_and(|it| ir.operands(it) == sum);
            let next = match carried.iter().copied().find(is_sum) {
                Some(next) if !induction.unsigned && ir.producer(next).is_some_and(|it| arith::never_wraps(ir, it)) => {
                    next
                }
                _ if self.may_wrap.contains(&op) => next_variable(ir, &induction, sum[0], sum[1]),
                Some(next) => next,
                None => ir.build(&arith::ADDI).operands(sum).attr("overflowFlags", flags).value(),
            };
            self.close(ir, op, header.block, &[&[next], &carried[..]].concat());
        }
        self.variables.truncate(first);
        [exhausted, done].concat()
    }

    fn while_loop(&mut self, ir: &mut Rewriter, op: Op, paths: Vec<Path>) -> Vec<Path> {
        let (first, inits, before) = (self.variables.len(), scf::inits(ir, op).to_vec(), scf::body(ir, op));
        let header = self.header(ir, op, paths, &inits);
        let paths = self.block(ir, before, vec![header.clone()]);
        let (tested, after) = (scf::yielded(ir, before).to_vec(), scf::block(ir, op, 1).expect("it has two regions"));
        let [mut again, mut done] = self.divide(ir, scf::end(ir, before), paths, (tested[0], -1));
        [&mut again, &mut done].into_iter().for_each(|paths| self.pass(&tested[1..], first, paths));
        self.variables.splice(first.., ir.arguments(after).iter().copied());
        let again = self.region(ir, after, first, again);
        if !again.is_empty() {
            let carried = self.join(ir.at(op), again).values.split_off(first);
            self.close(ir, op, header.block, &carried);
        }
        done
    }
}
