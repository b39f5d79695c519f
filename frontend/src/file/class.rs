//! Classes at the top level of a file: enums, namedtuples, exceptions and holders of constants.

use std::sync::Arc;

use keelback_dialects::{Const, EnumTy, Scalar, TupleClass, Ty};
use ruff_python_ast::{self as ast, Expr, Stmt};

use super::execute::{Interpreter, Outcome};
use super::numpy;
use super::value::{Namespace, Value};

impl<'f> Interpreter<'f> {
    pub(super) fn class(&mut self, class: &'f ast::StmtClassDef) -> Outcome {
        let refusal = self.unknown(&class.name, "this class would have to be made");
        let bases = self.items(class.bases())?;
        let is_inert = |decorator: Outcome| decorator.is_ok_and(|it| it.builtin() == Some("enum.unique"));
        if !class.keywords().is_empty()
            || !class.decorator_list.iter().all(|it| is_inert(self.expression(&it.expression)))
        {
            return Err(refusal);
        }
        self.locals.push(Namespace::default());
        let made = match &bases[..] {
            [Value::Const(Const::Exception(..))] => {
                Ok(Some(Const::Exception(class.name.as_str().into(), [].into()).into()))
            }
            [base] if base.builtin() == Some("typing.NamedTuple") => Ok(named_tuple(class).map(Value::Const)),
            [base] if let Some(kind @ ("enum.Enum" | "enum.IntEnum")) = base.builtin() => {
                self.enumeration(class, kind == "enum.IntEnum")
            }
            _ if bases.iter().all(|base| base.builtin() == Some("builtins.object")) => {
                self.statements(&class.body);
                Ok(self.locals.last().cloned().map(|names| Value::Class(Arc::new(names))))
            }
            _ => Ok(None),
        };
        self.locals.pop();
        self.within_limits(made?.ok_or(refusal)?, &class.name)
    }

    fn enumeration(&mut self, class: &ast::StmtClassDef, is_int: bool) -> Outcome<Option<Value>> {
        let mut members: Vec<(String, Const)> = vec![];
        for statement in &class.body {
            let assign = match statement {
                Stmt::Assign(assign) => assign,
                Stmt::Pass(_) | Stmt::Expr(_) => continue,
                Stmt::FunctionDef(def) if !def.name.starts_with('_') => continue,
                _ => return Ok(None),
            };
            let [Expr::Name(name)] = &assign.targets[..] else { return Ok(None) };
            let callee = assign.value.as_call_expr().map(|call| self.expression(&call.func)).transpose()?;
            let value = if callee.as_ref().and_then(Value::builtin) == Some("enum.auto") {
                Const::Int(members.iter().filter_map(|(_, value)| value.as_int()).max().unwrap_or(0).saturating_add(1))
                    .into()
            } else {
                self.expression(&assign.value)?
            };
            self.bind(&name.id, value.clone());
            let Value::Const(value) = value else { return Ok(None) };
            members.push((name.id.to_string(), value));
        }
        let described = || {
            let value = numpy::common_scalar(members.iter().map(|(_, value)| value)).filter(|it| !it.is_complex())?;
            let value = if is_int { Scalar::I64 } else { value };
            let member =
                |(name, number): &(String, Const)| Some((name.clone(), numpy::parts(number, value)?.remove(0)));
            let members = members.iter().map(member).collect::<Option<_>>()?;
            let ty = EnumTy::new(class.name.as_str(), value, members).int(is_int);
            Some(Const::of_type(Ty::Enum(Arc::new(ty))).into())
        };
        Ok(described())
    }
}

/// `None` if a field has a default.
fn named_tuple(class: &ast::StmtClassDef) -> Option<Const> {
    let field = |field: &ast::StmtAnnAssign| {
        Some(field.target.as_name_expr().filter(|_| field.value.is_none())?.id.to_string())
    };
    let fields = class.body.iter().filter_map(Stmt::as_ann_assign_stmt).map(field).collect::<Option<_>>()?;
    Some(Const::TupleClass(Arc::new(TupleClass::new(class.name.as_str(), fields))))
}
