//! Making the threads of a block meet.
//!
//! OpenCL needs every thread of a block to pass the same barriers, and warp operations are built on those. The kernel
//! language asks less: a thread that has returned counts as arrived, and a warp operation involves only the lanes in
//! its mask. There are three ways to bridge that, and the first that fits is taken:
//!
//! 1. If all threads provably reach each wait together, it is done where it stands.
//! 2. If the waits form one chain outside any loop, a thread that returns skips the code but attends the waits.
//! 3. Otherwise each thread runs until it waits, notes where to resume, and meets the others at the end of one loop.

mod pocl;
mod resume;

pub(crate) use pocl::overwhelms_pocl;

use crate::c::{self, Condition, Expr, Names, Statement};

const BARRIER: &str = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)";

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum WaitKind {
    Barrier,
    /// A barrier that tallies a predicate into the variable `result`: `count`, `and` or `or`.
    Tally {
        kind: String,
        result: String,
    },
    /// Lanes meet if they have the same mask, and exchange nothing.
    WarpBarrier,
    /// Lanes meet if they wait with the same text and the same mask. Then they can read each other's values.
    Warp(String),
    /// The lanes that are at this very place meet, and wait for no others.
    ActiveLanes,
}

/// What a [`Statement::Wait`] stands for.
pub(crate) struct Wait {
    pub(crate) kind: WaitKind,
    pub(crate) mask: Expr,
    pub(crate) value: Expr,
    /// All threads of the block get here together.
    pub(crate) is_uniform: bool,
}

impl Wait {
    /// Waits in place. `present` says whether the thread takes part.
    fn statement(&self, present: Option<&Expr>, mask: &Expr, value: &Expr) -> Statement {
        let counted = |test: Expr| present.map_or(test.clone(), |present| present.binary("&&", &test));
        let any = |test| Expr::call("kb_block_any", [Expr::atom("kb_votes"), counted(test)]);
        match &self.kind {
            WaitKind::Barrier | WaitKind::WarpBarrier => Statement::Do(BARRIER.to_owned()),
            WaitKind::Tally { kind, result } => {
                let tally = match kind.as_str() {
                    "or" => any(value.clone()),
                    "and" => any(value.not()).not(),
                    _ => Expr::call("kb_block_count", [Expr::atom("kb_votes"), counted(value.clone())]),
                };
                Statement::Assign { name: result.clone(), value: tally.to_string(), effect: true }
            }
            WaitKind::Warp(_) | WaitKind::ActiveLanes => {
                let present = present.map_or("true".to_owned(), Expr::to_string);
                Statement::Do(format!("kb_offer(kb_lanes, {present}, {mask}, {value})"))
            }
        }
    }

    /// Keeps the operands for a wait that is done elsewhere.
    fn note_operands(&self, mask: &Expr, value: &Expr) -> Vec<Statement> {
        vec![Statement::assign(&mask.to_string(), &self.mask), Statement::assign(&value.to_string(), &self.value)]
    }
}

fn variable(names: &mut Names, name: &str, ty: &str, start: &mut Vec<Statement>, value: &str) -> Expr {
    let name = names.variable(name, ty);
    start.push(Statement::assign(&name, value));
    Expr::atom(name)
}

fn holds_wait(statement: &Statement) -> bool {
    c::walk(std::slice::from_ref(statement)).any(|inner| matches!(inner, Statement::Wait(_)))
}

/// The body with code for its waits. `one_loop` asks for the third way.
pub(crate) fn arrange(body: &[Statement], waits: &[Wait], one_loop: bool, names: &mut Names) -> Vec<Statement> {
    if !one_loop && waits.iter().all(|wait| wait.is_uniform) {
        let mut body = body.to_vec();
        wait_in_place(&mut body, waits);
        return body;
    }
    let lifted = lift_waits(body.to_vec());
    let is_chain = lifted.iter().all(|statement| matches!(statement, Statement::Wait(_)) || !holds_wait(statement));
    if is_chain && !one_loop { chain(&lifted, waits, names) } else { resume::in_one_loop(body, waits, names) }
}

fn wait_in_place(body: &mut [Statement], waits: &[Wait]) {
    for statement in body {
        if let Statement::Wait(number) = *statement {
            *statement = waits[number].statement(None, &waits[number].mask, &waits[number].value);
        }
        statement.bodies_mut().for_each(|inner| wait_in_place(inner, waits));
    }
}

/// Takes waits out of the branches of a kernel's body in which the threads that go the other way never wait again.
fn lift_waits(mut body: Vec<Statement>) -> Vec<Statement> {
    let mut at = 0;
    while at < body.len() {
        let (statement, rest) = body[at..].split_first_mut().expect("it is in range");
        at += 1;
        let Statement::If(condition, then, otherwise) = statement else { continue };
        match [&*then, &*otherwise].map(|side| side.iter().any(holds_wait)) {
            [true, false] => {
                std::mem::swap(then, otherwise);
                *condition = condition.clone().negated();
            }
            [false, true] => {}
            _ => continue,
        }
        if c::ends_in_jump(then) {
            let waiting = std::mem::take(otherwise);
            body.splice(at..at, waiting);
        } else if rest.is_empty() || c::ends_in_jump(otherwise) && !rest.iter().any(holds_wait) {
            then.extend_from_slice(rest);
            then.extend((!c::ends_in_jump(then)).then_some(Statement::Return));
            let waiting = std::mem::take(otherwise);
            body.splice(at.., waiting);
        }
    }
    body
}

/// The second way, for a body whose waits lie in no other statement.
fn chain(body: &[Statement], waits: &[Wait], names: &mut Names) -> Vec<Statement> {
    let mut code = vec![];
    let running = variable(names, "running", "bool", &mut code, "kb_by_thread(true)");
    let mask = variable(names, "lane_mask", "uint", &mut code, "0");
    let value = variable(names, "offered", "ulong", &mut code, "0");
    for (position, stretch) in body.split_inclusive(holds_wait).enumerate() {
        let [work @ .., Statement::Wait(number)] = stretch else {
            code.push(Statement::If(running.condition(), stretch.to_vec(), vec![]));
            break;
        };
        let work = stop_at_returns(&[work, &waits[*number].note_operands(&mask, &value)].concat(), &running);
        code.extend(if position == 0 { work } else { vec![Statement::If(running.condition(), work, vec![])] });
        code.push(waits[*number].statement(Some(&running), &mask, &value));
    }
    code
}

/// Has each return clear `running` and skip the rest of the statements, which lie in no loop.
fn stop_at_returns(body: &[Statement], running: &Expr) -> Vec<Statement> {
    let (stop, mut code) = (Statement::assign(&running.to_string(), false), vec![]);
    for (position, run) in body.split_inclusive(Statement::may_return).enumerate() {
        let mut run = run.to_vec();
        match run.last_mut().filter(|last| last.may_return()) {
            Some(last @ Statement::Return) => *last = stop.clone(),
            Some(last @ Statement::If(..)) => last.bodies_mut().for_each(|side| *side = stop_at_returns(side, running)),
            Some(last) => last.bodies_mut().for_each(|inner| {
                *inner = leave_loops(std::mem::take(inner), &stop, &running.condition().negated());
            }),
            None => {}
        }
        code.extend(if position == 0 { run } else { vec![Statement::If(running.condition(), run, vec![])] });
    }
    code
}

/// Has each return among statements in a loop do `note` and leave that loop, with any others on the way.
fn leave_loops(body: Vec<Statement>, note: &Statement, is_noted: &Condition) -> Vec<Statement> {
    let mut code = vec![];
    for mut statement in body {
        if matches!(statement, Statement::Return) {
            code.extend([note.clone(), Statement::Break]);
            continue;
        }
        let is_left = statement.as_loop().is_some() && statement.may_return();
        statement.bodies_mut().for_each(|inner| *inner = leave_loops(std::mem::take(inner), note, is_noted));
        code.push(statement);
        code.extend(is_left.then(|| Statement::If(is_noted.clone(), vec![Statement::Break], vec![])));
    }
    code
}
