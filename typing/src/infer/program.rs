//! All that is known of the functions of a module: their bodies, their typed instances and the resolver's answers.

use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use keelback_dialects::{Const, FunctionInfo, FunctionOptions, Query, Signature, Target, Ty};
use keelback_ir::text::Separated;
use keelback_ir::{Attr, Diagnostic, Loc, Op, Registry, Result, Rewriter};
use keelback_passes::{Context, INTERNAL_ERROR};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::body::{Body, is_library};
use super::emit::Output;
use super::solve::{Typing, solve};
use crate::builtins::{Builtins, Callee, Formulas, Global, Host, ListTypes, refuse, types};

/// The module's attribute that holds the resolver's answers.
pub(super) const ANSWERS: &str = "py.answers";
/// The category of the failure of a recursive call whose result has no type yet.
pub(super) const PENDING: &str = "recursion";
const DEEPEST_CALL: usize = 2000;
const MOST_INSTANCES: usize = 50_000;
/// How often a recursive function's result may widen.
const MOST_ROUNDS: usize = 16;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) function: Arc<str>,
    pub(super) arguments: Vec<Ty>,
    /// The result type, if a signature states it.
    pub(super) result: Option<Ty>,
    pub(super) options: FunctionOptions,
}

enum Instance {
    /// It is being typed. `assumed` is what calls from inside it take its result to be.
    Open {
        assumed: Option<Ty>,
        is_recursive: bool,
    },
    Done(Result<Rc<Typing>>),
}

pub(super) struct Program<'b> {
    pub(super) table: Op,
    pub(super) builtins: &'b Builtins,
    pub(super) target: &'static Target,
    /// The functions that are at stage `ssa`.
    prepared: FxHashSet<Op>,
    bodies: FxHashMap<Arc<str>, Rc<Body>>,
    instances: IndexMap<Key, Instance, FxBuildHasher>,
    /// The functions being typed, outermost first.
    open: Vec<Arc<str>>,
    answers: IndexMap<String, Option<Const>, FxBuildHasher>,
    has_overloads: bool,
    pub(super) lists: ListTypes,
}

impl<'b> Program<'b> {
    pub(super) fn new(ir: &Rewriter, table: Op, builtins: &'b Builtins, target: &'static Target) -> Program<'b> {
        let recorded = if let Some(Attr::Dict(entries)) = ir.attr(table, ANSWERS) { &entries[..] } else { &[] };
        Program {
            table,
            builtins,
            target,
            prepared: ir.functions(table).into_iter().collect(),
            bodies: Default::default(),
            instances: Default::default(),
            open: vec![],
            answers: recorded.iter().map(|(query, answer)| (query.to_string(), Const::from_attr(answer))).collect(),
            has_overloads: false,
            lists: ListTypes::default(),
        }
    }

    /// Forgets all typings if one may rest on the type of a list that has widened since, and says whether it did.
    pub(super) fn forget_if_stale(&mut self) -> bool {
        if self.lists.has_widened {
            self.instances.clear();
        }
        std::mem::take(&mut self.lists.has_widened)
    }

    pub(super) fn record_answers(&self, ir: &mut Rewriter) {
        let answers = self.answers.iter().filter_map(|(query, answer)| Some((&**query, answer.as_ref()?.to_attr())));
        let answers: Vec<_> = answers.collect();
        if !answers.is_empty() {
            ir.set_attr(self.table, ANSWERS, Attr::dict(answers));
        }
    }

    pub(super) fn key(&self, instance: usize) -> &Key {
        self.instances.get_index(instance).expect("the instance exists").0
    }

    pub(super) fn body_of(&self, instance: usize) -> Rc<Body> {
        self.bodies[&self.key(instance).function].clone()
    }

    pub(super) fn typing(&self, instance: usize) -> Rc<Typing> {
        match &self.instances[instance] {
            Instance::Done(Ok(typing)) => typing.clone(),
            _ => unreachable!("only an instance that has been typed is asked for"),
        }
    }
}

/// What builtins see of the program. While solving it can add to the module; while emitting it only looks things up.
pub(super) struct Inference<'i, 'b, 'm, 'c> {
    program: &'i mut Program<'b>,
    phase: Phase<'i, 'm, 'c>,
}

enum Phase<'i, 'm, 'c> {
    Solving(&'i mut Rewriter<'m>, &'i mut Context<'c>),
    Emitting(&'i mut Output),
}

impl<'i, 'b, 'm, 'c> Inference<'i, 'b, 'm, 'c> {
    pub(super) fn live(program: &'i mut Program<'b>, ir: &'i mut Rewriter<'m>, cx: &'i mut Context<'c>) -> Self {
        Inference { program, phase: Phase::Solving(ir, cx) }
    }

    pub(super) fn replay(program: &'i mut Program<'b>, output: &'i mut Output) -> Self {
        Inference { program, phase: Phase::Emitting(output) }
    }

    pub(super) fn builtins(&self) -> (&'b Builtins, &'static Target) {
        (self.program.builtins, self.program.target)
    }

    pub(super) fn registry(&self) -> Arc<Registry> {
        let Phase::Solving(ir, _) = &self.phase else { unreachable!("nothing is typed while emitting") };
        ir.registry().clone()
    }

    pub(super) fn body(&mut self, name: &str) -> Result<Rc<Body>> {
        if let Some(body) = self.program.bodies.get(name) {
            return Ok(body.clone());
        }
        let Phase::Solving(ir, cx) = &mut self.phase else { return Err(unrehearsed()) };
        let found = ir.symbol(self.program.table, name).filter(|&op| ir.is(op, &keelback_dialects::func::FUNC));
        let function = found.ok_or_else(|| Diagnostic::plain(format!("the module has no function '{name}'")))?;
        if self.program.prepared.insert(function) {
            cx.run_front(ir, function)?;
        }
        let body = Rc::new(Body::read(ir, function)?);
        self.program.bodies.insert(name.into(), body.clone());
        Ok(body)
    }

    /// Types a function unless that is done or under way, and gives the instance's number.
    pub(super) fn instantiate(&mut self, key: Key) -> Result<usize> {
        if let Some((number, _, instance)) = self.program.instances.get_full(&key) {
            return if let Instance::Done(Err(error)) = instance { Err(error.clone()) } else { Ok(number) };
        }
        if matches!(self.phase, Phase::Emitting(_)) {
            return Err(unrehearsed());
        }
        if self.program.open.len() >= DEEPEST_CALL || self.program.instances.len() >= MOST_INSTANCES {
            let limits = format!("calls may nest {DEEPEST_CALL} deep and need {MOST_INSTANCES} typed functions");
            return refuse(format!("too many calls to type: {limits}; does a recursion change its argument types?"));
        }
        let body = self.body(&key.function)?;
        let opened = Instance::Open { assumed: key.result.clone(), is_recursive: false };
        let number = self.program.instances.insert_full(key.clone(), opened).0;
        self.program.open.push(key.function.clone());
        let lists = &mut self.program.lists;
        let caller = (lists.function.replace((key.function.clone(), key.arguments.clone())), lists.step);
        let typing = stacker::maybe_grow(256 << 10, 4 << 20, || self.settle(&body, &key, number));
        (self.program.lists.function, self.program.lists.step) = caller;
        self.program.open.pop();
        self.program.instances[number] = Instance::Done(typing.clone());
        typing.map(|_| number)
    }

    /// Solves until the result is what recursive calls took it to be.
    fn settle(&mut self, body: &Body, key: &Key, number: usize) -> Result<Rc<Typing>> {
        if body.linked.is_some() {
            let result = key.result.clone().unwrap_or(Ty::None);
            return Ok(Rc::new(Typing {
                types: vec![],
                reached: vec![],
                folded: vec![],
                result,
                result_loc: Loc::UNKNOWN,
            }));
        }
        for _ in 0..MOST_ROUNDS {
            let (typing, found) = solve(self, body, key);
            let Instance::Open { assumed, is_recursive: true } = &mut self.program.instances[number] else {
                return typing.map(Rc::new);
            };
            let found = found.as_ref().map(types::general);
            let widened =
                assumed.as_ref().zip(found.as_ref()).map_or(found.clone(), |(old, new)| types::join(old, new));
            if key.result.is_some() || widened.is_none() || widened == *assumed {
                let result = assumed.clone().unwrap_or(Ty::None);
                return typing.map(|typing| Rc::new(Typing { result, ..typing }));
            }
            *assumed = widened;
            // What was typed since may rest on the old assumption.
            self.program.instances.truncate(number + 1);
        }
        Err(Diagnostic::error(&body.loc, format!("the result type of recursive '{}' never settles", key.function)))
    }

    fn call(&mut self, key: Key) -> Result<Callee> {
        let (name, arguments) = (key.function.clone(), key.arguments.clone());
        let number = self.instantiate(key)?;
        let result = match &mut self.program.instances[number] {
            Instance::Open { assumed, is_recursive } => {
                *is_recursive = true;
                let unknown = format!("cannot infer the result type of '{name}': every path to a return recurses");
                assumed.clone().ok_or_else(|| Diagnostic::plain(unknown).with_category(PENDING))?
            }
            Instance::Done(typing) => typing.clone()?.result.clone(),
        };
        let symbol = match &mut self.phase {
            Phase::Emitting(output) => output.symbol_of(number, &name),
            Phase::Solving(..) => name,
        };
        Ok(Callee { symbol, arguments, result })
    }
}

impl Host for Inference<'_, '_, '_, '_> {
    fn info(&mut self, function: &str) -> Result<Option<FunctionInfo>> {
        self.body(function).map(|body| body.linked.is_none().then(|| body.info.clone()))
    }

    fn callee(
        &mut self,
        function: &Arc<str>,
        general: Vec<Ty>,
        exact: Vec<Ty>,
        caller: FunctionOptions,
    ) -> Result<Callee> {
        let body = self.body(function)?;
        let mut options = body.info.options;
        if is_library(&body.loc) {
            (options.fastmath, options.no_fma) = (caller.fastmath, caller.no_fma);
        }
        let key = |arguments, result| Key { function: function.clone(), arguments, result, options };
        let signatures = body.linked.map_or(&body.info.signatures[..], std::slice::from_ref);
        if !signatures.is_empty() {
            let Some(Signature { arguments, result, .. }) = types::best_signature(signatures, &exact) else {
                let (given, known) = (Separated(&general), Separated(signatures));
                return refuse(format!("'{function}' cannot be called with ({given}); it is declared as {known}"));
            };
            return self.call(key(arguments.clone(), result.clone()));
        }
        // A callee may need an argument to be a constant, as for the shape of a local array.
        let may_retry = general != exact && !self.program.open.contains(function);
        self.call(key(general, None)).or_else(|error| match error.category() {
            Some(PENDING) => Err(error),
            _ if may_retry => self.call(key(exact, None)),
            _ => Err(error),
        })
    }

    fn ask(&mut self, query: Query) -> Result<Option<Const>> {
        let key = query.to_string();
        let answer = match (self.program.answers.get(&key), &mut self.phase) {
            (Some(answer), _) => answer.clone(),
            (None, Phase::Emitting(_)) => None,
            (None, Phase::Solving(ir, cx)) => {
                let answer = match cx.resolver() {
                    Ok(resolver) => resolver.answer(ir, query)?,
                    Err(error) if matches!(query, Query::Library { .. }) => return Err(error),
                    Err(_) => None,
                };
                self.program.answers.entry(key).or_insert(answer).clone()
            }
        };
        self.program.has_overloads |= answer.is_some() && matches!(query, Query::Overload { .. });
        Ok(answer)
    }

    fn replays_overloads(&self) -> bool {
        self.program.has_overloads && matches!(self.phase, Phase::Emitting(_))
    }

    fn global(&mut self, global: Global) -> Arc<str> {
        if let Phase::Emitting(output) = &mut self.phase { output.add_global(global) } else { "".into() }
    }

    fn formulas(&mut self) -> Option<&mut Formulas> {
        if let Phase::Emitting(output) = &mut self.phase { Some(&mut output.formulas) } else { None }
    }

    fn lists(&mut self) -> &mut ListTypes {
        &mut self.program.lists
    }

    fn warn(&mut self, warning: Diagnostic) {
        if let Phase::Emitting(output) = &mut self.phase {
            output.warnings.push(warning);
        }
    }
}

fn unrehearsed() -> Diagnostic {
    Diagnostic::plain("a builtin asked for a function that it did not ask for when it was typed")
        .with_category(INTERNAL_ERROR)
}
