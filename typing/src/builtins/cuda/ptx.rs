//! Inline PTX.

use keelback_dialects::{Scalar, Target, Ty, kern, llvm};
use keelback_ir::{Result, Type, Value};

use crate::builtins::{Builtins, Call, Emitter, Val, attributes, refuse, types};

pub(super) fn define(builtins: &mut Builtins) {
    builtins.define("cuda.inline_ptx(code, result, *arguments)", Target::CUDA, inline_ptx);
    builtins.define("builtins.breakpoint()", Target::CUDA, |em, _| {
        em.ptx("brkpt;", "", &[], &[]);
        Ok(Val::none())
    });
}

impl Emitter<'_, '_> {
    pub(super) fn ptx(&self, code: &str, constraints: &str, operands: &[Value], results: &[Type]) -> Vec<Value> {
        let mut ir = self.ir();
        ir.build(&kern::PTX)
            .attr("code", code)
            .attr("constraints", constraints)
            .operands(operands)
            .results(results)
            .values()
    }
}

/// The letter for the register that holds a value of this type.
fn register(ty: &Ty) -> Result<&'static str> {
    Ok(match (ty, ty.as_scalar().map(|scalar| (scalar, scalar.bits()))) {
        (Ty::Pointer(_), _) => "l",
        (_, Some((Scalar::Bool, _))) => "b",
        (_, Some((Scalar::F32, _))) => "f",
        (_, Some((Scalar::F64, _))) => "d",
        (_, Some((_, 16))) => "h",
        (_, Some((_, 32))) => "r",
        (_, Some((scalar, 64))) if scalar.is_integer() => "l",
        _ => return refuse(format!("no PTX register holds {ty}")),
    })
}

/// PTX keeps a 16-bit float in an untyped register.
fn carrier(ty: &Ty) -> Ty {
    if ty.as_scalar().is_some_and(|scalar| scalar.bits() == 16) { Scalar::U16.into() } else { ty.clone() }
}

fn inline_ptx(em: &Emitter, call: &Call) -> Result<Val> {
    let code = call[0].as_str().ok_or_else(|| call.mismatch("a constant string, the result type and the operands"))?;
    let gives_nothing = call[1].is_none() || attributes::dtype(&call[1]).is_ok_and(|ty| ty == Ty::None);
    let results = if gives_nothing { vec![] } else { call[1].items_or_self() };
    let results = results.iter().map(attributes::dtype).collect::<Result<Vec<_>>>()?;
    let mut constraints = results.iter().map(|ty| Ok(format!("={}", register(ty)?))).collect::<Result<Vec<_>>>()?;
    let mut operands = vec![];
    for argument in call[2].members() {
        let ty = types::general(argument.ty());
        constraints.push(register(&ty)?.into());
        let value = em.cast(&argument, &ty)?.value();
        operands.push(carrier(&ty).as_scalar().map_or(value, |carrier| em.reinterpret(value, carrier).value()));
    }
    llvm::check_references(code, constraints.len()).or_else(refuse)?;
    constraints.push("~{memory}".into());
    let carriers: Vec<_> = results.iter().flat_map(|ty| carrier(ty).parts()).collect();
    let values = em.ptx(code, &constraints.join(","), &operands, &carriers);
    let typed = |(ty, value): (&Ty, _)| {
        ty.as_scalar().map_or_else(|| Val::new(ty.clone(), [value]), |it| em.reinterpret(value, it))
    };
    let mut results = results.iter().zip(values).map(typed);
    Ok(if call[1].ty().items().is_some() { Val::tuple(results) } else { results.next().unwrap_or_else(Val::none) })
}
