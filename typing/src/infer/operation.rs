//! What each `py` op does, in terms of builtins.

use keelback_dialects::{Const, Ty, py};
use keelback_ir::{Attr, Diagnostic, Module, Op, Result, Traits, intern};
use smallvec::{SmallVec, smallvec};

use crate::builtins::{Emitter, Val, kind, refuse};

pub(super) enum Operation {
    Constant(Const),
    /// A variable's name, and whether it counts as an integer.
    Undefined(String, bool),
    Error(String, Option<&'static str>),
    /// A builtin by its path, with a constant put among the operands at a position.
    Builtin(String, Option<(usize, Const)>),
    Attribute(String),
    SetAttribute(String),
    Tuple,
    Slice,
    Unpack {
        count: usize,
        star: Option<usize>,
    },
    /// How each argument is passed, as in [`py::passing`].
    Call(Vec<String>),
    Closure(Const),
    Iter,
    HasNext,
    Next,
    Raise(Option<Const>),
    /// With the op's attributes.
    Mark(Vec<(&'static str, Attr)>),
}

pub(super) type Vals = SmallVec<[Val; 1]>;

impl Operation {
    pub(super) fn read(module: &Module, op: Op) -> Result<Operation, String> {
        let text = |name| module.str_attr(op, name).unwrap_or_default().to_owned();
        let constant = |name| py::constant_attr(module, op, name).ok_or("the op's constant is malformed");
        let operator = |prefix: &str| format!("operator.{prefix}{}", text("operator"));
        let builtin = |path: &str| Operation::Builtin(path.into(), None);
        let name = module.def(op).name;
        Ok(match name {
            "py.const" | "arith.constant" => Operation::Constant(constant("value")?),
            "py.undef" => Operation::Undefined(text("name"), module.attr(op, "integer").is_some()),
            "py.error" => Operation::Error(text("message"), module.str_attr(op, "category").map(intern)),
            "py.binop" if module.attr(op, "inplace").is_some() => builtin(operator("i").trim_end_matches('_')),
            "py.binop" | "py.unary" => builtin(&operator("")),
            "py.static_binop" => Operation::Builtin(operator(""), Some((1, constant("value")?))),
            "py.truth" => builtin("operator.truth"),
            "py.getattr" => Operation::Attribute(text("name")),
            "py.setattr" => Operation::SetAttribute(text("name")),
            "py.getitem" => builtin("operator.getitem"),
            "py.setitem" => builtin("operator.setitem"),
            "py.static_getitem" => Operation::Builtin("operator.getitem".into(), Some((1, constant("index")?))),
            "py.static_setitem" => Operation::Builtin("operator.setitem".into(), Some((1, constant("index")?))),
            "py.tuple" => Operation::Tuple,
            "py.slice" => Operation::Slice,
            "py.unpack" => {
                let star = module.int_attr(op, "star").map(|star| star as usize);
                Operation::Unpack { count: module.results(op).len(), star }
            }
            "py.call" => Operation::Call(py::passing(module, op).map(str::to_owned).collect()),
            "py.closure" => Operation::Closure(constant("function")?),
            "py.iter" => Operation::Iter,
            "py.has_next" => Operation::HasNext,
            "py.next" => Operation::Next,
            "py.print" => builtin("builtins.print"),
            "py.raise" => Operation::Raise(None),
            "py.static_raise" => Operation::Raise(Some(constant("value")?)),
            "py.mark" => Operation::Mark(module.attrs(op).map(|(name, attr)| (name, attr.clone())).collect()),
            "py.var" | "py.load" | "py.store" => return Err("variables must go first: run 'reconstruct-ssa'".into()),
            // An op of another dialect means what the builtin of its name does.
            _ if module.results(op).iter().all(|&result| module.ty(result) == py::OBJECT)
                && module.results(op).len() <= 1
                && module.regions(op).is_empty()
                && !module.has(op, Traits::TERMINATOR)
                && module.next_op(op).is_some() =>
            {
                builtin(name)
            }
            _ => return Err(format!("'{name}' has no place in an untyped function")),
        })
    }

    /// Whether it only compares, so that constant operands give a result that may rule out a branch.
    pub(super) fn is_test(&self) -> bool {
        let tests = ["lt", "le", "gt", "ge", "eq", "ne", "truth", "not_", "contains"];
        matches!(self, Operation::Builtin(path, _) if path.strip_prefix("operator.").is_some_and(|it| tests.contains(&it)))
    }

    /// Whether constant operands may give a result that is worth working out.
    pub(super) fn may_fold(&self) -> bool {
        matches!(self, Operation::Builtin(..) | Operation::Call(_) | Operation::Attribute(_))
    }

    pub(super) fn evaluate(&self, em: &Emitter, mut operands: Vec<Val>) -> Result<Vals> {
        if !matches!(self, Operation::Closure(_) | Operation::Mark(_)) {
            operands.iter().try_for_each(|operand| require_defined(operand.ty()))?;
        }
        let result = match self {
            Operation::Constant(constant) => em.constant(constant)?,
            Operation::Undefined(name, is_integer) => {
                let unset = Val::object(kind::UNDEFINED, [Val::literal(Const::Str(name.as_str().into()))]);
                if *is_integer { em.cast(&unset, &Ty::I64)? } else { unset }
            }
            Operation::Error(message, category) => {
                return Err(category.iter().fold(Diagnostic::plain(message), |error, it| error.with_category(it)));
            }
            Operation::Builtin(path, constant) => {
                if let Some((position, constant)) = constant {
                    operands.insert(*position, em.constant(constant)?);
                }
                em.builtin(path, operands)?
            }
            Operation::Attribute(name) => em.attribute(&operands[0], name)?,
            Operation::SetAttribute(name) => em.set_attribute(&operands[0], name, &operands[1])?,
            Operation::Tuple => Val::tuple(operands),
            Operation::Slice => Val::object(kind::SLICE, operands),
            Operation::Unpack { count, star } => return Ok(em.unpack(&operands[0], *count, *star)?.into()),
            Operation::Call(passing) => {
                let (callee, mut positional, mut keywords) = (operands.remove(0), vec![], vec![]);
                for (how, argument) in passing.iter().zip(operands) {
                    match how.as_str() {
                        "" => positional.push(argument),
                        "*" if argument.ty().items().is_some() => positional.extend(argument.members()),
                        "*" => return refuse(format!("only a tuple can be passed with '*', not {}", argument.ty())),
                        name => keywords.push((name, argument)),
                    }
                }
                em.call(&callee, positional, keywords)?
            }
            Operation::Closure(function) => {
                Val::object(kind::CLOSURE, std::iter::once(Val::literal(function.clone())).chain(operands))
            }
            Operation::Mark(attrs) => super::mark::write(em, &operands[0], attrs).map(|()| Val::none())?,
            Operation::Iter => em.iterate(&operands[0])?,
            Operation::HasNext => Val::bool(em.has_next(&operands[0])?),
            Operation::Next => return em.next(&operands[0]).map(|(item, state)| smallvec![item, state]),
            Operation::Raise(constant) => match constant.as_ref().or_else(|| operands[0].as_const()) {
                Some(exception @ Const::Exception(..)) => {
                    em.raise(exception);
                    Val::none()
                }
                _ => return refuse("only an exception class, or an exception with constant arguments, can be raised"),
            },
        };
        Ok(smallvec![result])
    }
}

pub(super) fn require_defined(ty: &Ty) -> Result<()> {
    match ty {
        Ty::Object(kind::UNDEFINED, name) => refuse(format!("variable {} is used before it is assigned", name[0])),
        _ => Ok(()),
    }
}
