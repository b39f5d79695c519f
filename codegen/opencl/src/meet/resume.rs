//! The general way to meet. The kernel is cut at its waits into numbered pieces. Each thread runs pieces until it waits
//! or returns, notes where to resume, and meets the others at the end of one loop.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashMap;

use super::{Wait, WaitKind, holds_wait, leave_loops, variable};
use crate::c::{self, Condition, Expr, Names, Statement};

/// The code for each way out of some statements.
#[derive(Clone, Copy)]
struct Ways<'a> {
    at_end: &'a [Statement],
    on_break: &'a [Statement],
    on_continue: &'a [Statement],
}

struct Cutter<'a> {
    waits: &'a [Wait],
    names: &'a mut Names,
    /// The number of the thread's next piece, and what it waits for.
    place: Expr,
    state: Expr,
    mask: Expr,
    value: Expr,
    /// By number, in the order of the source.
    pieces: IndexMap<usize, Vec<Statement>>,
    count: usize,
    /// The variables for how many threads offered a true predicate, and whether any offered a false one.
    tallies: Option<[String; 2]>,
    warp_kinds: IndexSet<(&'a WaitKind, Option<usize>)>,
}

pub(super) fn in_one_loop(body: &[Statement], waits: &[Wait], names: &mut Names) -> Vec<Statement> {
    let mut code = vec![];
    let place = variable(names, "resume", "int", &mut code, "0");
    let state = variable(names, "waiting_for", "int", &mut code, "kb_by_thread(true) ? KB_NOTHING : KB_EXIT");
    let mask = variable(names, "lane_mask", "uint", &mut code, "0");
    let value = variable(names, "offered", "ulong", &mut code, "0");
    let (pieces, count, tallies, warp_kinds) = Default::default();
    let mut cutter = Cutter { waits, names, place, state, mask, value, pieces, count, tallies, warp_kinds };
    let (first, exit) = (cutter.new_piece(), cutter.exit());
    let mut body = body.to_vec();
    c::drop_last_jump(&mut body, &Statement::Return);
    cutter.cut(first, None, &body, Ways { at_end: &exit, on_break: &[], on_continue: &[] });

    let meeting = cutter.meeting();
    let started: Vec<String> = code.iter().flat_map(Statement::mentions).map(str::to_owned).collect();
    let lasting = shared_variables(cutter.pieces.values().chain([&meeting]), cutter.names);
    code.extend(
        lasting.into_iter().filter(|name| !started.iter().any(|it| it == name)).map(|it| Statement::assign(it, 0)),
    );
    code.push(Statement::While(None, [vec![cutter.dispatch()], meeting].concat()));
    code
}

/// The variables that several pieces use, and that may therefore have to last from one round to the next.
fn shared_variables<'a>(pieces: impl Iterator<Item = &'a Vec<Statement>>, names: &Names) -> IndexSet<&'a str> {
    let (mut users, mut shared) = (FxHashMap::default(), IndexSet::new());
    for (number, piece) in pieces.enumerate() {
        let variables = c::walk(piece).flat_map(Statement::mentions).filter(|name| names.type_of(name).is_some());
        shared.extend(variables.filter(|&name| *users.entry(name).or_insert(number) != number));
    }
    shared
}

fn equals(variable: &Expr, value: impl ToString) -> Condition {
    variable.compare(["==", "!="], &Expr::atom(value.to_string())).condition()
}

fn set(variable: &Expr, value: impl ToString) -> Statement {
    Statement::assign(&variable.to_string(), value)
}

impl Cutter<'_> {
    fn new_piece(&mut self) -> usize {
        self.count += 1;
        self.count - 1
    }

    fn go_to(&self, piece: usize) -> Vec<Statement> {
        vec![set(&self.place, piece), Statement::Continue]
    }

    fn exit(&self) -> Vec<Statement> {
        vec![set(&self.state, "KB_EXIT"), Statement::Break]
    }

    /// Makes a piece of `opening` and the statements up to the first that holds a wait, and further pieces of the rest.
    fn cut(&mut self, piece: usize, opening: Option<Statement>, body: &[Statement], ways: Ways) {
        self.pieces.insert(piece, Vec::from_iter(opening));
        let code = self.start_of(body, ways);
        self.pieces[&piece].extend(code);
    }

    fn start_of(&mut self, body: &[Statement], ways: Ways) -> Vec<Statement> {
        stacker::maybe_grow(64 << 10, 1 << 20, || {
            let (plain, rest) = body.split_at(body.iter().position(holds_wait).unwrap_or(body.len()));
            let mut code = self.redirect(plain, ways);
            match rest {
                [] if c::ends_in_jump(plain) => {}
                [] => code.extend_from_slice(ways.at_end),
                [Statement::Wait(number), rest @ ..] => code.extend(self.wait(*number, rest, ways)),
                [last] => code.extend(self.enter(last, ways)),
                [statement, rest @ ..] => {
                    let after = self.new_piece();
                    code.extend(self.enter(statement, Ways { at_end: &self.go_to(after), ..ways }));
                    self.cut(after, None, rest, ways);
                }
            }
            code
        })
    }

    /// Starts on a branch or a loop that holds a wait.
    fn enter(&mut self, statement: &Statement, ways: Ways) -> Vec<Statement> {
        if let Statement::If(condition, then, otherwise) = statement {
            return vec![Statement::If(condition.clone(), self.start_of(then, ways), self.start_of(otherwise, ways))];
        }
        let ((test, body), head) = (statement.as_loop().expect("only branches and loops hold waits"), self.new_piece());
        let (mut entry, mut again) = (self.go_to(head), self.go_to(head));
        if let Statement::For(counter, ..) = statement {
            entry.insert(0, Statement::assign(&counter.name, &counter.start));
            again.insert(0, Statement::Do(counter.step.clone()));
        }
        let leave = test.map(|test| Statement::If(test.clone().negated(), ways.at_end.to_vec(), vec![]));
        self.cut(head, leave, body, Ways { at_end: &again, on_break: ways.at_end, on_continue: &again });
        entry
    }

    fn wait(&mut self, number: usize, rest: &[Statement], ways: Ways) -> Vec<Statement> {
        let (wait, resume) = (&self.waits[number], self.new_piece());
        let awaited = match &wait.kind {
            WaitKind::Barrier | WaitKind::Tally { .. } => "KB_BLOCK".to_owned(),
            kind => {
                let place = (*kind == WaitKind::ActiveLanes).then_some(number);
                format!("KB_WARP + {}", self.warp_kinds.insert_full((kind, place)).0)
            }
        };
        let mut code = vec![set(&self.place, resume), set(&self.state, awaited)];
        code.extend(wait.note_operands(&self.mask, &self.value));
        code.extend((wait.kind == WaitKind::ActiveLanes).then(|| set(&self.mask, 0)));
        code.push(Statement::Break);
        let mut opening = None;
        if let WaitKind::Tally { kind, result } = &wait.kind {
            let [ayes, noes] =
                &*self.tallies.get_or_insert_with(|| ["ayes", "noes"].map(|name| self.names.variable(name, "int")));
            let tally = match kind.as_str() {
                "or" => format!("{ayes} != 0"),
                "and" => format!("!{noes}"),
                _ => ayes.clone(),
            };
            opening = Some(Statement::assign(result, tally));
        }
        self.cut(resume, opening, rest, ways);
        code
    }

    /// Statements without a wait, with their jumps sent where they now lead.
    fn redirect(&self, body: &[Statement], ways: Ways) -> Vec<Statement> {
        let redirected = |statement: &Statement| match statement {
            Statement::Break => ways.on_break.to_vec(),
            Statement::Continue => ways.on_continue.to_vec(),
            Statement::If(condition, then, otherwise) => {
                vec![Statement::If(condition.clone(), self.redirect(then, ways), self.redirect(otherwise, ways))]
            }
            _ => leave_loops(vec![statement.clone()], &self.exit()[0], &equals(&self.state, "KB_EXIT")),
        };
        body.iter().flat_map(redirected).collect()
    }

    /// The end of a round, which all threads reach together.
    fn meeting(&mut self) -> Vec<Statement> {
        let (Cutter { state, mask, value, .. }, mut code) = (&*self, vec![]);
        if let Some([ayes, noes]) = &self.tallies {
            let tally = |name: &String, function, test| Statement::Assign {
                name: name.clone(),
                value: format!("{function}(kb_votes, {state} == KB_BLOCK && {value} {test} 0)"),
                effect: true,
            };
            code.extend([tally(ayes, "kb_block_count", "!="), tally(noes, "kb_block_any", "==")]);
        }
        let meet = match self.warp_kinds.is_empty() {
            true => format!("kb_meet(kb_votes, &{state})"),
            false => format!("kb_meet_in_warps(kb_lanes, kb_votes, &{state}, {mask}, {value})"),
        };
        let unfinished = self.names.variable("unfinished", "bool");
        code.push(Statement::Assign { name: unfinished.clone(), value: meet, effect: true });
        code.push(Statement::If(Condition::flag(&unfinished).negated(), vec![Statement::Break], vec![]));
        code
    }

    /// The loop in which a thread goes from piece to piece.
    fn dispatch(self) -> Statement {
        let guarded = |(number, mut piece)| {
            // Running on leads to the right piece too, and sooner if that is a later one.
            c::drop_last_jump(&mut piece, &Statement::Continue);
            Statement::If(equals(&self.place, number), piece, vec![])
        };
        Statement::While(Some(equals(&self.state, "KB_NOTHING")), self.pieces.into_iter().map(guarded).collect())
    }
}
