//! What debug information must know of the source, written down before inlining and SSA form lose it.

use keelback_dialects::{FunctionInfo, func, library, py};
use keelback_ir::{Attr, Loc, Op, Result, Rewriter};

use super::generators::generator_named_by;
use super::known::closure_function;
use crate::{Context, Pass};

crate::pass! {
    /// Gives each location its function's name and line as a scope, which stays with it through inlining. It runs only
    /// for debug information.
    pub struct MarkScopes: "mark-scopes" on Function;
}

crate::pass! {
    /// Follows each store into a variable by a `py.mark`, except in the library's functions. It runs only for debuggers.
    pub struct MarkVariables: "mark-variables" on Function;
}

impl Pass for MarkScopes {
    fn run(&self, ir: &mut Rewriter, function: Op, _: &mut Context) -> Result<()> {
        // Inner functions and generators come along, as they are inlined before any pass runs on them.
        let mut waiting = vec![function];
        while let Some(function) = waiting.pop() {
            let Some(span) = ir.loc(function).span().filter(|_| ir.loc(function).scope().is_none()) else { continue };
            let name = func::name_of(ir, function).rsplit('.').next().unwrap_or_default();
            let scope = Attr::dict([("line", i64::from(span.line).into()), ("name", name.into())]);
            for op in ir.walk(function).into_iter().chain([function]) {
                if ir.loc(op).caller().is_none() {
                    ir.set_loc(op, ir.loc(op).in_scope(scope.clone(), Loc::UNKNOWN));
                }
                waiting.extend(closure_function(ir, op).or_else(|| generator_named_by(ir, op)));
            }
        }
        Ok(())
    }
}

impl Pass for MarkVariables {
    fn run(&self, ir: &mut Rewriter, function: Op, _: &mut Context) -> Result<()> {
        let is_library = ir.loc(function).source().is_some_and(|it| it.name().starts_with(library::FILE_PREFIX));
        let Some(entry) = ir.entry_block(function).filter(|_| !is_library) else { return Ok(()) };
        let info = FunctionInfo::read(ir, function);
        for store in ir.find_all(function, &py::STORE) {
            let [cell, value] = ir.first_operands(store);
            let Some(variable) = ir.produced_by(cell, &py::VAR) else { continue };
            let name = ir.str_attr(variable, "name").unwrap_or_default().to_owned();
            let depth = ir.loc(store).frames().count().saturating_sub(ir.loc(variable).frames().count());
            let mut parameters = info.parameters.iter().zip(&ir.arguments(entry)[info.captures..]);
            let position = parameters.position(|(parameter, &given)| given == value && parameter.name == name);
            let argument = position.filter(|_| ir.loc(store) == ir.loc(function)).map(|at| at as i64 + 1);
            let builder = ir.at(store).build(&py::MARK).operands([value]).attr("name", &*name);
            builder
                .optional_attr("argument", argument)
                .optional_attr("depth", (depth > 0).then_some(depth as i64))
                .create();
        }
        Ok(())
    }
}
