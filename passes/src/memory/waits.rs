//! A *test* is a condition that has a say in whether a loop ends. It is *steady* if it gives the same at each iteration for as
//! long as no other thread writes memory.

use keelback_analysis::UnderlyingObject;
use keelback_dialects::{arith, func, kern};
use keelback_ir::{Block, Definition, Dominance, Module, Op, OpDef, Result, Rewriter, Traits, Type, Value};
use rustc_hash::FxHashSet;

use crate::analysis::{Loop, Loops};
use crate::places::is_place;
use crate::{Context, Pass};

/// Room for a few flags, a count of iterations and their tests. A longer loop does work of its own.
const MOST_IDLE_OPS: usize = 40;

/// A value that goes round a loop through these alone soon stops changing.
static SETTLING: [&OpDef; 7] =
    [&arith::SELECT, &arith::ORI, &arith::ANDI, &arith::MAXSI, &arith::MAXUI, &arith::MINSI, &arith::MINUI];

crate::pass! {
    /// Puts a fence before each load with which a loop waits for another thread, and after each pause. Without one, the
    /// load is moved out of the loop or served from a cache. A loop waits if it could not end otherwise; if it does nothing
    /// but count its iterations; or if it has an atomic, a fence or a load with a cache hint, and tests memory that it leaves to
    /// others to write.
    pub struct FenceWaits: "fence-waits" on Function;
}

impl Pass for FenceWaits {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        let (loops, dominance) = (cx.analysis::<Loops>(ir, function), cx.analysis::<Dominance>(ir, function));
        let (ops, mut sites) = (ir.walk(function), vec![]);
        for &pause in ops.iter().filter(|&&op| ir.is(op, &kern::SLEEP)) {
            // Backing off between atomics needs none.
            let loads = |around: &Loop| ops_of(ir, around).any(|op| read_by(ir, op).is_some());
            if loops.around(ir.block_of(pause)).next().is_none_or(loads) {
                sites.extend(ir.next_op(pause).filter(|&next| !is_wide_fence(ir, next)));
            }
        }
        let written = written_by(ir, ops.into_iter());
        for shape in loops.inner_first() {
            let is_each_iteration = |op| shape.latches.iter().all(|&latch| dominance.dominates(ir.block_of(op), latch));
            let is_fenced = |op| (is_wide_fence(ir, op) || sites.contains(&op)) && is_each_iteration(op);
            if !ops_of(ir, shape).any(is_fenced) {
                sites.extend(Iteration { module: ir, loops: &loops, dominance: &dominance, shape }.polls(&written));
            }
        }
        sites.sort_unstable();
        sites.dedup();
        for site in sites {
            if !ir.previous_op(site).is_some_and(|op| is_wide_fence(ir, op)) {
                cx.remark(ir.loc(site), || "this may wait for another thread, so it gets a fence".into());
                cx.count("fences", 1);
                ir.at(site).build(&kern::FENCE).attr("scope", "device").create();
            }
        }
        cx.preserve::<Dominance>();
        cx.preserve::<Loops>();
        Ok(())
    }
}

fn is_wide_fence(module: &Module, op: Op) -> bool {
    module.is(op, &kern::FENCE) && module.str_attr(op, "scope") != Some("block")
}

fn ops_of<'a>(module: &'a Module, shape: &'a Loop) -> impl Iterator<Item = Op> + 'a {
    shape.blocks.iter().flat_map(|&block| module.ops(block))
}

/// Inline PTX, or a call of a function of the user's.
fn is_opaque(module: &Module, op: Op) -> bool {
    let has_body = || func::callee(module, op).is_some_and(|callee| module.entry_block(callee).is_some());
    module.is(op, &kern::PTX) || module.is(op, &func::CALL) && has_body()
}

fn memory_of(module: &Module, op: Op) -> impl Iterator<Item = Value> {
    module.operands(op).iter().filter(|&&it| is_place(module, it)).map(|&place| UnderlyingObject::base(module, place))
}

/// The memory that an op reads without an atomic, unless it is the thread's own.
fn read_by(module: &Module, op: Op) -> Option<Value> {
    let reads = module.is(op, &kern::LOAD) || is_opaque(module, op) && !module.results(op).is_empty();
    reads.then(|| memory_of(module, op).find(|&memory| module.produced_by(memory, &kern::LOCAL).is_none()))?
}

fn written_by(module: &Module, ops: impl Iterator<Item = Op>) -> FxHashSet<Value> {
    let writes = |&op: &Op| {
        [&kern::STORE, &kern::ATOMIC, &kern::COMPARE_AND_SWAP].contains(&module.def(op))
            || is_opaque(module, op) && module.results(op).is_empty()
    };
    ops.filter(writes).flat_map(|op| memory_of(module, op)).collect()
}

/// How the values of one iteration of a loop depend on each other.
struct Iteration<'a> {
    module: &'a Module,
    loops: &'a Loops,
    dominance: &'a Dominance,
    shape: &'a Loop,
}

struct Test {
    reads: Vec<Op>,
    is_steady: bool,
}

impl Iteration<'_> {
    /// The reads that wait for another thread. `written` is what the whole function writes.
    fn polls(&self, written: &FxHashSet<Value>) -> Vec<Op> {
        let (module, ops) = (self.module, Vec::from_iter(ops_of(self.module, self.shape)));
        if ops.iter().all(|&op| read_by(module, op).is_none()) {
            return vec![];
        }
        let tests: Vec<Test> = self.conditions().into_iter().map(|condition| self.test(condition, &ops)).collect();
        let steady: Vec<Op> = tests.iter().filter(|test| test.is_steady).flat_map(|test| test.reads.clone()).collect();
        let synchronises = ops.iter().any(|&op| {
            [&kern::ATOMIC, &kern::COMPARE_AND_SWAP, &kern::FENCE, &kern::SLEEP].contains(&module.def(op))
                || module.is(op, &func::CALL) && is_opaque(module, op)
        });
        let works = |op: &Op| {
            let on_floats = module.results(*op).iter().any(|&result| module.ty(result).is_float());
            !steady.contains(op) && (read_by(module, *op).is_some() || on_floats && !module.operands(*op).is_empty())
        };
        let is_idle = ops.len() <= MOST_IDLE_OPS && !ops.iter().any(works);
        let (is_endless, written_here) = (tests.iter().all(|it| it.is_steady), written_by(module, ops.iter().copied()));
        let is_left_to_others = |memory| written.contains(&memory) && !written_here.contains(&memory);
        let waits = |&read: &Op| match (steady.contains(&read), synchronises || is_opaque(module, read)) {
            (true, is_meant) => is_meant || is_endless || is_idle,
            (false, is_meant) => is_meant && read_by(module, read).is_some_and(is_left_to_others),
        };
        tests.iter().flat_map(|test| test.reads.clone()).filter(waits).collect()
    }

    fn holds(&self, block: Block) -> bool {
        self.loops.contains(self.shape, block)
    }

    fn condition(&self, block: Block) -> Option<Value> {
        self.module.last_op(block).and_then(|branch| self.module.operands(branch).first().copied())
    }

    /// The loop's tests, with each `and`, `or` and `not` taken apart. Raising is no way to end a wait.
    fn conditions(&self) -> Vec<Value> {
        let (module, mut waiting) = (self.module, vec![]);
        for (from, to) in self.loops.exits(module, self.shape) {
            if !module.last_op(to).is_some_and(|op| module.is(op, &kern::RAISE)) {
                waiting.extend(self.condition(from));
                if !self.shape.latches.iter().all(|&latch| self.dominance.dominates(from, latch)) {
                    waiting.extend(self.choices(from, self.shape.header));
                }
            }
        }
        let (mut leaves, mut seen) = (vec![], FxHashSet::default());
        while let Some(value) = waiting.pop() {
            let is_logic = |op| [&arith::ANDI, &arith::ORI, &arith::XORI, &arith::SELECT].contains(&module.def(op));
            match module.definition(value) {
                _ if !self.holds(module.defining_block(value)) || !seen.insert(value) => {}
                Definition::Result(op) if !is_logic(op) => leaves.push(value),
                _ => waiting.extend(self.sources(value, true)),
            }
        }
        leaves
    }

    /// The conditions that choose among the ways from `above`, which dominates `block`, to it.
    fn choices(&self, block: Block, above: Block) -> Vec<Value> {
        let inside = |block| self.module.predecessors(block).filter(|&from| self.holds(from));
        let (mut waiting, mut seen, mut conditions) = (Vec::from_iter(inside(block)), FxHashSet::default(), vec![]);
        while let Some(block) = waiting.pop() {
            if seen.insert(block) {
                let stays = self.module.block_successors(block).iter().all(|&to| self.holds(to));
                conditions.extend(self.condition(block).filter(|_| stays));
                waiting.extend(inside(block).filter(|_| block != above));
            }
        }
        conditions
    }

    /// What a value is made of, or what the loop passes for it; and, `with_choices`, what picks among those.
    fn sources(&self, value: Value, with_choices: bool) -> Vec<Value> {
        let module = self.module;
        let block = match module.definition(value) {
            Definition::Result(op) if module.is(op, &arith::SELECT) && !with_choices => {
                return module.operands(op)[1..].to_vec();
            }
            Definition::Result(op) => return module.operands(op).to_vec(),
            Definition::Argument(block) => block,
        };
        let position = module.arguments(block).iter().position(|&argument| argument == value).unwrap_or(0);
        let edges = module.incoming(block).into_iter().filter(|&(branch, _)| self.holds(module.block_of(branch)));
        let mut passed: Vec<Value> = edges.map(|(op, edge)| module.successor_arguments(op, edge)[position]).collect();
        if with_choices && passed.iter().any(|&other| other != passed[0]) {
            let above = self.dominance.immediate_dominator(block).filter(|&above| self.holds(above));
            passed.extend(self.choices(block, above.unwrap_or(block)));
        }
        passed
    }

    /// All that the loop computes `start` from, with those values themselves.
    fn slice(&self, start: Vec<Value>, follows: impl Fn(Value) -> bool, with_choices: bool) -> FxHashSet<Value> {
        let (mut waiting, mut found) = (start, FxHashSet::default());
        while let Some(value) = waiting.pop() {
            if self.holds(self.module.defining_block(value)) && found.insert(value) && follows(value) {
                waiting.extend(self.sources(value, with_choices));
            }
        }
        found
    }

    /// Whether each iteration computes a number from its own earlier value, and so may never settle.
    fn advances(&self, value: Value) -> bool {
        let module = self.module;
        if !module.arguments(self.shape.header).contains(&value) || module.ty(value) == Type::I1 {
            return false;
        }
        let hands_on = |value| module.producer(value).is_none_or(|op| SETTLING.contains(&module.def(op)));
        let computed = self.slice(vec![value], hands_on, false).into_iter().filter(|&it| !hands_on(it));
        self.slice(computed.collect(), |_| true, false).contains(&value)
    }

    fn test(&self, condition: Value, ops: &[Op]) -> Test {
        let module = self.module;
        let slice = self.slice(vec![condition], |_| true, true);
        let effects = slice.iter().filter_map(|&value| module.producer(value));
        let effects: Vec<Op> = effects.filter(|&op| !module.def(op).is_deterministic()).collect();
        let reads: Vec<Op> = effects.iter().copied().filter(|&op| read_by(module, op).is_some()).collect();
        let is_stored = |read| ops.iter().any(|&op| module.is(op, &kern::STORE) && may_store(module, op, read));
        let stays = |&op: &Op| match read_by(module, op) {
            Some(_) => !is_stored(op),
            None => module.has(op, Traits::CONVERGENT) && !is_opaque(module, op),
        };
        Test { is_steady: effects.iter().all(stays) && !slice.iter().any(|&value| self.advances(value)), reads }
    }
}

/// Whether a store may reach what `read` reads through the same array.
fn may_store(module: &Module, store: Op, read: Op) -> bool {
    let array = module.operand(store, 0);
    let differ =
        |(&a, &b): (&Value, &Value)| module.constant_int(a).zip(module.constant_int(b)).is_some_and(|(a, b)| a != b);
    let is_beside = module.is(read, &kern::LOAD)
        && module.operand(read, 0) == array
        && kern::indices(module, store).iter().zip(kern::indices(module, read)).any(differ);
    read_by(module, read) == Some(UnderlyingObject::base(module, array)) && !is_beside
}
