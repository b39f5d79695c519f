//! Writing `py` ops. Both frontends go through here, so that the same Python gives the same ops.

use keelback_dialects::{Const, FunctionInfo, FunctionOptions, Parameter, cf, func, py};
use keelback_ir::{Attr, Block, Loc, Op, Result, Rewriter, Value};
use ruff_python_ast::{CmpOp, Operator, UnaryOp};
use rustc_hash::FxHashMap;

use crate::unsupported::Construct;

/// What the names that a function does not bind stand for. An error is reported only if its code can be reached.
///
/// A function that an answer names is declared at once, and may get its body later.
pub trait Names {
    /// A global or a builtin.
    fn global(&mut self, rewriter: &mut Rewriter, name: &str) -> Result<Const>;

    /// A variable of a host function around this one, if there is such a one.
    fn enclosing(&mut self, _rewriter: &mut Rewriter, _name: &str) -> Option<Result<Const>> {
        None
    }

    /// What the dotted path of a [`Const::Builtin`] leads to, if the object there is known by another name.
    fn original(&mut self, _path: &str) -> Option<Const> {
        None
    }

    /// An attribute of a [`Const::Object`].
    fn attribute(&mut self, rewriter: &mut Rewriter, object: &str, name: &str) -> Result<Const>;
}

/// What an expression comes to. A constant gets its op when it is used, so `cuda.threadIdx.x` is one op and not three.
#[derive(Clone, PartialEq)]
pub(crate) enum Operand {
    Value(Value),
    /// Made of literals alone, so that CPython's compiler would fold it.
    Literal(Const, Loc),
    Named(Const, Loc),
}

impl Operand {
    pub(crate) fn constant(&self) -> Option<&Const> {
        match self {
            Operand::Value(_) => None,
            Operand::Literal(constant, _) | Operand::Named(constant, _) => Some(constant),
        }
    }

    /// Whether it is one of NumPy's functions, to which a list display is as good as a tuple.
    pub(crate) fn takes_lists(&self) -> bool {
        matches!(self.constant(), Some(Const::Builtin(path)) if path.starts_with("numpy."))
    }

    pub(crate) fn literal(&self) -> Option<&Const> {
        if let Operand::Literal(constant, _) = self { Some(constant) } else { None }
    }
}

/// An argument or an item of a tuple, after `""`, `"*"` or its keyword.
pub(crate) type Passed<'a> = (&'a str, Operand);

/// A `def` or `lambda` inside a function.
pub(crate) struct Inner<'a> {
    pub(crate) name: &'a str,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) defaults: Vec<(&'a str, Operand)>,
    /// The names that it does not bind.
    pub(crate) free: Vec<&'a str>,
}

/// Writes one function's body, at the rewriter's current location.
pub(crate) struct Emitter<'a, 'm> {
    pub(crate) ir: &'a mut Rewriter<'m>,
    names: &'a mut dyn Names,
    function: Op,
    entry: Block,
    /// The block that comes last in the text, of those that have been entered.
    last: Block,
    variables: FxHashMap<&'a str, Value>,
}

impl<'a, 'm> Emitter<'a, 'm> {
    /// Starts the body of a declared function, whose first arguments are the variables `captured`.
    pub(crate) fn start(
        ir: &'a mut Rewriter<'m>,
        names: &'a mut dyn Names,
        function: Op,
        captured: &[&'a str],
        locals: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let info = FunctionInfo::read(ir, function);
        ir.use_loc(ir.loc(function).clone());
        let entry = info.start_body(ir, function);
        let arguments = ir.arguments(entry).to_vec();
        let mut emitter = Emitter { ir, names, function, entry, last: entry, variables: FxHashMap::default() };
        for (&name, &cell) in captured.iter().zip(&arguments) {
            emitter.ir.set_name(cell, name);
            emitter.variables.insert(name, cell);
        }
        for name in locals {
            let cell = emitter.variable(name);
            emitter.variables.insert(name, cell);
        }
        for (parameter, &argument) in info.parameters.iter().zip(&arguments[info.captures..]) {
            emitter.store(&parameter.name, Operand::Value(argument));
        }
        emitter
    }

    /// Declares a variable in the entry block.
    pub(crate) fn variable(&mut self, name: &str) -> Value {
        let position = self.ir.position();
        if let Some(terminator) = self.ir.terminator(self.entry) {
            self.ir.set_position(keelback_ir::Position::Before(terminator));
        }
        let cell = py::variable(self.ir, name);
        self.ir.set_position(position);
        cell
    }

    pub(crate) fn literal(&self, constant: Const) -> Operand {
        Operand::Literal(constant, self.ir.current_loc().clone())
    }

    /// What a name or attribute was resolved to.
    pub(crate) fn named(&mut self, answer: Result<Const>) -> Operand {
        match answer {
            Ok(constant) => Operand::Named(constant, self.ir.current_loc().clone()),
            Err(error) => {
                let labels = error.labels().iter().map(|(loc, text)| format!("{loc}: {text}"));
                let parts = [error.message().to_owned()].into_iter().chain(labels).chain(error.notes().iter().cloned());
                Operand::Value(py::error(self.ir, &parts.collect::<Vec<_>>().join("; "), error.category()))
            }
        }
    }

    pub(crate) fn refuse(&mut self, construct: Construct) -> Operand {
        Operand::Value(py::error(self.ir, &construct.to_string(), Some(py::UNSUPPORTED)))
    }

    /// Ends the block with a refusal.
    pub(crate) fn give_up(&mut self, construct: Construct) {
        let error = self.refuse(construct);
        self.raise(error);
    }

    pub(crate) fn value(&mut self, operand: Operand) -> Value {
        match operand {
            Operand::Value(value) => value,
            Operand::Literal(constant, loc) | Operand::Named(constant, loc) => {
                let here = self.ir.current_loc().clone();
                let value = py::constant(self.ir.use_loc(loc), &constant);
                self.ir.use_loc(here);
                value
            }
        }
    }

    fn values<const N: usize>(&mut self, operands: [Operand; N]) -> [Value; N] {
        operands.map(|operand| self.value(operand))
    }

    pub(crate) fn global(&mut self, name: &str) -> Operand {
        let answer = self.names.global(self.ir, name);
        self.named(answer)
    }

    pub(crate) fn load(&mut self, name: &str) -> Operand {
        if let Some(&cell) = self.variables.get(name) {
            return Operand::Value(self.ir.create(&py::LOAD, [cell]));
        }
        match self.names.enclosing(self.ir, name) {
            Some(answer) => self.named(answer),
            None => self.global(name),
        }
    }

    pub(crate) fn store(&mut self, name: &str, operand: Operand) {
        let Some(&cell) = self.variables.get(name) else { return drop(self.refuse(Construct::HostStore)) };
        let value = self.value(operand);
        if self.ir.name(value).is_none() {
            self.ir.set_name(value, name);
        }
        py::store(self.ir, cell, value);
    }

    pub(crate) fn attribute(&mut self, object: Operand, name: &str) -> Operand {
        let answer = match object.constant() {
            Some(Const::Builtin(path)) => Ok(match Const::named(&format!("{path}.{name}")) {
                Const::Builtin(path) => self.names.original(&path).unwrap_or(Const::Builtin(path)),
                known => known,
            }),
            Some(Const::Object(object)) => self.names.attribute(self.ir, object, name),
            _ => {
                let object = self.values([object]);
                return Operand::Value(self.ir.build(&py::GETATTR).operands(object).attr("name", name).value());
            }
        };
        self.named(answer)
    }

    pub(crate) fn set_attribute(&mut self, object: Operand, name: &str, value: Operand) {
        let operands = self.values([object, value]);
        self.ir.build(&py::SETATTR).operands(operands).attr("name", name).create();
    }

    pub(crate) fn item(&mut self, object: Operand, index: Operand) -> Operand {
        let operands = self.values([object, index]);
        Operand::Value(self.ir.create(&py::GETITEM, operands))
    }

    pub(crate) fn set_item(&mut self, object: Operand, index: Operand, value: Operand) {
        let operands = self.values([object, index, value]);
        self.ir.build(&py::SETITEM).operands(operands).create();
    }

    pub(crate) fn slice(&mut self, parts: [Operand; 3]) -> Operand {
        let operands = self.values(parts);
        Operand::Value(self.ir.create(&py::SLICE, operands))
    }

    pub(crate) fn unary(&mut self, op: UnaryOp, operand: Operand) -> Operand {
        let operator = match op {
            UnaryOp::Invert => "invert",
            UnaryOp::Not => "not_",
            UnaryOp::UAdd => "pos",
            UnaryOp::USub => "neg",
        };
        let operands = self.values([operand]);
        Operand::Value(self.ir.build(&py::UNARY_OP).operands(operands).attr("operator", operator).value())
    }

    fn binop(&mut self, operator: &str, operands: [Operand; 2], in_place: bool) -> Operand {
        let operands = self.values(operands);
        let op = self.ir.build(&py::BINOP).operands(operands).attr("operator", operator).flag("inplace", in_place);
        Operand::Value(op.value())
    }

    pub(crate) fn binary(&mut self, left: Operand, op: Operator, right: Operand, in_place: bool) -> Operand {
        let operator = match op {
            Operator::Add => "add",
            Operator::Sub => "sub",
            Operator::Mult => "mul",
            Operator::MatMult => "matmul",
            Operator::Div => "truediv",
            Operator::Mod => "mod",
            Operator::Pow => "pow",
            Operator::LShift => "lshift",
            Operator::RShift => "rshift",
            Operator::BitOr => "or_",
            Operator::BitXor => "xor",
            Operator::BitAnd => "and_",
            Operator::FloorDiv => "floordiv",
        };
        self.binop(operator, [left, right], in_place)
    }

    pub(crate) fn compare(&mut self, left: Operand, op: CmpOp, right: Operand) -> Operand {
        let operator = match op {
            CmpOp::Eq => "eq",
            CmpOp::NotEq => "ne",
            CmpOp::Lt => "lt",
            CmpOp::LtE => "le",
            CmpOp::Gt => "gt",
            CmpOp::GtE => "ge",
            CmpOp::Is => "is_",
            CmpOp::IsNot => "is_not",
            CmpOp::In => return self.binop("contains", [right, left], false),
            CmpOp::NotIn => {
                let found = self.compare(left, CmpOp::In, right);
                return self.unary(UnaryOp::Not, found);
            }
        };
        self.binop(operator, [left, right], false)
    }

    pub(crate) fn tuple(&mut self, items: Vec<Passed>) -> Operand {
        let mut runs = vec![];
        for run in items.chunk_by(|a, b| a.0.is_empty() && b.0.is_empty()) {
            runs.push(if let [("*", sequence)] = run {
                self.unpack(sequence.clone(), 1, Some(0)).remove(0)
            } else if let Some(literals) = run.iter().map(|(_, item)| item.literal().cloned()).collect() {
                self.literal(Const::Tuple(literals))
            } else {
                let values: Vec<Value> = run.iter().map(|(_, item)| self.value(item.clone())).collect();
                Operand::Value(self.ir.create(&py::TUPLE, values))
            });
        }
        let joined = runs.into_iter().reduce(|left, right| self.binop("add", [left, right], false));
        joined.unwrap_or_else(|| self.literal(Const::Tuple([].into())))
    }

    pub(crate) fn list(&mut self, items: Vec<Passed>) -> Operand {
        let (items, list) = (self.tuple(items), self.named(Ok(Const::named("builtins.list"))));
        self.call(list, vec![("", items)])
    }

    pub(crate) fn append(&mut self, list: Operand, item: Operand) {
        let append = self.attribute(list, "append");
        self.call(append, vec![("", item)]);
    }

    /// Gives a name a new variable, as a comprehension does, and returns the one that it had.
    pub(crate) fn shadow(&mut self, name: &'a str) -> Option<Value> {
        let cell = self.variable(name);
        self.variables.insert(name, cell)
    }

    /// Undoes [`Emitter::shadow`].
    pub(crate) fn unshadow(&mut self, name: &'a str, earlier: Option<Value>) {
        match earlier {
            Some(cell) => self.variables.insert(name, cell),
            None => self.variables.remove(name),
        };
    }

    pub(crate) fn unpack(&mut self, sequence: Operand, count: usize, star: Option<usize>) -> Vec<Operand> {
        let operands = self.values([sequence]);
        let op = self.ir.build(&py::UNPACK).operands(operands).optional_attr("star", star.map(|star| star as i64));
        op.results(vec![py::OBJECT; count]).values().into_iter().map(Operand::Value).collect()
    }

    pub(crate) fn call(&mut self, callee: Operand, arguments: Vec<Passed>) -> Operand {
        let is_plain = arguments.iter().all(|(how, _)| how.is_empty());
        let passing = (!is_plain).then(|| Attr::array(arguments.iter().map(|(how, _)| *how)));
        let operands = [callee].into_iter().chain(arguments.into_iter().map(|(_, argument)| argument));
        let operands: Vec<Value> = operands.map(|operand| self.value(operand)).collect();
        Operand::Value(self.ir.build(&py::CALL).operands(operands).optional_attr("passing", passing).value())
    }

    /// Declares an inner function, has `body` write it given the names that it captures, and gives its closure.
    pub(crate) fn closure(
        &mut self,
        Inner { name, parameters, defaults, mut free }: Inner<'a>,
        body: impl FnOnce(&mut Rewriter<'m>, &mut dyn Names, Op, &[&'a str]),
    ) -> Operand {
        free.retain(|name| self.variables.contains_key(name));
        free.sort_unstable();
        let mut cells: Vec<Value> = free.iter().map(|name| self.variables[name]).collect();
        let (mut info, mut captured_defaults) = (FunctionInfo::default(), vec![]);
        info.parameters = parameters;
        for (name, default) in defaults {
            let parameter = info.parameters.iter_mut().find(|parameter| parameter.name == name);
            if let (Some(constant), Some(parameter)) = (default.constant(), parameter) {
                parameter.default = Some(constant.clone());
            } else {
                let (cell, value) = (self.variable(name), self.value(default));
                py::store(self.ir, cell, value);
                cells.push(cell);
                captured_defaults.push(name);
            }
        }
        (info.captures, info.options) = (cells.len(), FunctionOptions::read(self.ir, self.function));
        info.options.inline = Default::default();
        let symbol = format!("{}.{}", func::name_of(self.ir, self.function), name.trim_matches(['<', '>']));
        let function = info.declare(self.ir, &symbol);
        self.ir.set_attr(function, py::INNER, Attr::array(captured_defaults));

        let (position, loc) = (self.ir.position(), self.ir.current_loc().clone());
        body(self.ir, self.names, function, &free);
        let symbol = Attr::symbol(func::name_of(self.ir, function));
        let closure = self.ir.use_loc(loc).set_position(position).build(&py::CLOSURE);
        Operand::Value(closure.operands(cells).attr("function", symbol).value())
    }

    /// Starts a loop over `iterable`, and gives the variable that holds its state.
    pub(crate) fn iterate(&mut self, iterable: Operand) -> Value {
        let (cell, operands) = (self.variable("iterator"), self.values([iterable]));
        let state = self.ir.create(&py::ITER, operands);
        py::store(self.ir, cell, state);
        cell
    }

    /// Ends a loop's header, enters `body` and gives the next item.
    pub(crate) fn next(&mut self, cell: Value, body: Block, done: (Block, &[Value])) -> Operand {
        let state = self.ir.create(&py::LOAD, [cell]);
        let has_next = self.ir.create(&py::HAS_NEXT, [state]);
        cf::cond_br(self.ir, has_next, (body, &[]), done);
        self.enter(body);
        let next = self.ir.build(&py::NEXT).operands([state]).values();
        py::store(self.ir, cell, next[1]);
        Operand::Value(next[0])
    }

    pub(crate) fn truth(&mut self, operand: Operand) -> Value {
        let operands = self.values([operand]);
        self.ir.create(&py::TRUTH, operands)
    }

    pub(crate) fn ret(&mut self, operand: Operand) {
        let operands = self.values([operand]);
        func::ret(self.ir, &operands);
    }

    pub(crate) fn yield_item(&mut self, item: Operand) -> Operand {
        if self.ir.attr(self.function, py::INNER).is_some() {
            return self.refuse(Construct::Generator);
        }
        self.ir.set_attr(self.function, py::GENERATOR, Attr::Unit);
        let operands = self.values([item]);
        self.ir.build(&py::YIELD).operands(operands).create();
        self.literal(Const::None)
    }

    /// What a bare `raise` raises. A kernel has no `except`, so no exception is ever active.
    pub(crate) fn active_exception(&self) -> Operand {
        let message = Const::Str("No active exception to reraise".into());
        self.literal(Const::Exception("RuntimeError".into(), [message].into()))
    }

    pub(crate) fn raise(&mut self, exception: Operand) {
        let operands = self.values([exception]);
        self.ir.build(&py::RAISE).operands(operands).create();
    }

    pub(crate) fn block(&mut self, name: &str, arguments: usize) -> Block {
        let block = self.ir.append_block(self.ir.regions(self.function)[0], &vec![py::OBJECT; arguments]);
        self.ir.set_block_name(block, name);
        block
    }

    /// Goes on in `block`, which then follows the last one in the text. A block that nothing leads to is erased.
    pub(crate) fn enter(&mut self, block: Block) {
        if self.ir.predecessors(block).len() == 0 {
            return self.ir.erase_block(block);
        }
        self.ir.move_block_after(block, self.last);
        self.ir.at_end(block);
        self.last = block;
    }

    /// Whether ops that are written now can be reached.
    pub(crate) fn is_open(&self) -> bool {
        self.ir.terminator(self.last).is_none()
    }

    /// Branches to `block`, unless this place cannot be reached.
    pub(crate) fn jump(&mut self, block: Block, arguments: &[Value]) {
        if self.is_open() {
            cf::br(self.ir, block, arguments);
        }
    }
}
