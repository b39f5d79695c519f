//! Calls: of builtins, of Python functions, of users' overloads and of types.

use std::sync::Arc;

use keelback_dialects::{Const, Fp8, FunctionInfo, Parameter, ParameterKind, Query, Ty, func, host_names};
use keelback_ir::{Attr, Diagnostic, Result, nearest_name};

use super::{Call, Definition, Emitter, Val, advice, attributes, kind, refuse, shown, structs, types, ufuncs};

pub(super) type Keywords<'k> = Vec<(&'k str, Val)>;

/// The builtins that look at whether an optional is there. All others take it for its value.
const SEE_OPTIONALS: &[&str] = &[
    "operator.is_",
    "operator.is_not",
    "operator.eq",
    "operator.ne",
    "operator.truth",
    "operator.not_",
    "builtins.bool",
    "builtins.slice",
    "builtins.print",
];

impl Emitter<'_, '_> {
    /// Calls a builtin, such as `operator.add`, or the user's overload of it if it fails.
    pub fn builtin(&self, path: &str, arguments: impl Into<Vec<Val>>) -> Result<Val> {
        self.call_builtin(path, arguments.into(), vec![])
    }

    /// Calls a function of the library that is written in the kernel language, such as `cmath.sqrt`.
    pub(super) fn library(&self, name: &str, arguments: impl Into<Vec<Val>>) -> Result<Val> {
        match self.ask(Query::Library { name })? {
            Some(Const::Function(function)) => self.call_function(&function, vec![], arguments.into(), vec![]),
            _ => refuse(format!("this needs the library function '{name}', which the resolver does not have")),
        }
    }

    pub(crate) fn call(&self, callee: &Val, mut positional: Vec<Val>, keywords: Keywords) -> Result<Val> {
        let mut members = callee.members();
        match (callee.ty(), callee.as_const()) {
            (Ty::Object(kind::METHOD, _), _) => {
                positional.insert(0, members.remove(1));
                self.call(&members[0], positional, keywords)
            }
            (Ty::Object(kind::CLOSURE, _), _) if let Some(Const::Function(name)) = members.remove(0).as_const() => {
                self.call_function(name, members, positional, keywords)
            }
            (Ty::Optional(_), _) => self.call(&self.present(callee), positional, keywords),
            (_, Some(Const::Builtin(path))) if &**path == structs::REPLACE => structs::replace(&positional, keywords),
            (_, Some(Const::Builtin(path))) => self.call_builtin(path, positional, keywords),
            (_, Some(Const::Function(name))) => self.call_function(name, vec![], positional, keywords),
            (_, Some(Const::Type(ty))) if let (Ty::Struct(class, types), None) = (&**ty, Fp8::of(ty)) => {
                let given = structs::bind_fields(class, positional, keywords)?;
                let members = given.iter().zip(&**types).map(|(member, ty)| self.cast(member, ty));
                Ok(Val::gather(members.collect::<Result<Vec<_>>>()?, |_| (**ty).clone()))
            }
            (_, Some(Const::Type(ty))) if let Ty::NamedTuple(class, _) = &**ty => {
                self.call(&Val::literal(Const::TupleClass(class.clone())), positional, keywords)
            }
            (_, Some(Const::Type(ty))) if keywords.is_empty() => self.construct(ty, &positional),
            (_, Some(constant @ Const::TupleClass(class))) => {
                // Only the program knows the defaults.
                if positional.len() + keywords.len() < class.fields.len()
                    && let Some(made) = self.overload(constant, &positional, &keywords)?
                {
                    return Ok(made);
                }
                let items = structs::bind_fields(class, positional, keywords)?;
                Ok(Val::gather(items, |items| Ty::NamedTuple(class.clone(), items)))
            }
            (_, Some(Const::Exception(class, _))) if keywords.is_empty() => {
                match positional.iter().map(|argument| types::to_constant(argument.ty())).collect() {
                    Some(arguments) => Ok(Val::literal(Const::Exception(class.clone(), arguments))),
                    None => refuse("the arguments of an exception must be constants"),
                }
            }
            (_, Some(object @ Const::Object(_))) => self.overload(object, &positional, &keywords)?.ok_or_else(|| {
                let given = keelback_ir::text::Separated(positional.iter().map(Val::ty));
                Diagnostic::plain(format!("'{object}' cannot be called in a kernel with ({given})")).with_note(
                    "it has no overload for these types and this target; a plain function needs @cuda.jit(device=True)",
                )
            }),
            (Ty::Object(kind::CHOICE, _), _) => self.call_chosen(callee, &positional, &keywords),
            _ if let Some(method) = self.special_method(callee, "call")? => self.call(&method, positional, keywords),
            (ty, _) => refuse(format!("{ty} cannot be called like this")),
        }
    }

    fn call_builtin(&self, path: &str, positional: Vec<Val>, keywords: Keywords) -> Result<Val> {
        let overloaded = || self.overload(&Const::Builtin(path.into()), &positional, &keywords);
        // A builtin that is about to fail must not leave half of its code behind.
        if self.host.borrow().replays_overloads()
            && let Some(result) = overloaded()?
        {
            return Ok(result);
        }
        if let Some(result) = self.call_special_method(path, &positional)? {
            return Ok(result);
        }
        let outcome = match self.builtins.find(path, self.target) {
            Some(definition @ Definition { parameters: Some(_), .. }) => {
                self.apply(path, definition, positional.clone(), keywords.clone())
            }
            Some(_) => refuse(format!("{path} is a value, and cannot be called")),
            None => Err(self.unknown(path)),
        };
        outcome.or_else(|error| overloaded()?.ok_or(error))
    }

    pub(super) fn unknown(&self, path: &str) -> Diagnostic {
        if self.builtins.paths().any(|known| known == path) {
            return Diagnostic::plain(format!("'{}' is not available on the target '{}'", shown(path), self.target));
        }
        let (module, name) = path.rsplit_once('.').unwrap_or(("", path));
        let error = Diagnostic::plain(format!("'{}' is not supported in kernels", shown(path)));
        match advice::instead_of(path) {
            Some(advice) => error.with_note(advice),
            None => self.with_spelling_hint(error, module, name),
        }
    }

    /// Adds the name that `owner.name` is a misspelling of, if it is one and a kernel could use that name here.
    pub(super) fn with_spelling_hint(&self, error: Diagnostic, owner: &str, name: &str) -> Diagnostic {
        let defined = self.builtins.paths().filter_map(|path| path.strip_prefix(owner)?.strip_prefix('.'));
        let is_usable = |nearest: &&str| match Const::named(&format!("{owner}.{nearest}")) {
            Const::Builtin(path) => self.builtins.find(&path, self.target).is_some(),
            _ => true,
        };
        // A real name is nearest to itself, and so gets no hint.
        match nearest_name(name, defined.chain(host_names(owner).map(|real| -> &str { real }))).filter(is_usable) {
            Some(nearest) => error.with_note(format!("did you mean '{nearest}'?")),
            None => error,
        }
    }

    pub(super) fn apply(
        &self,
        path: &str,
        definition: &Definition,
        positional: Vec<Val>,
        keywords: Keywords,
    ) -> Result<Val> {
        let written = definition.parameters.unwrap_or_default().split(", ").filter(|name| !name.is_empty());
        let is_plain =
            keywords.is_empty() && written.clone().filter(|it| !it.starts_with('*')).count() == positional.len();
        let mut arguments = match definition.parameters {
            Some(parameters) if !is_plain || parameters.contains('*') => {
                let mut info = FunctionInfo::default();
                for parameter in written {
                    let (parameter, default) = match parameter.split_once('=') {
                        Some((name, default)) => (name, Some(default.parse().map_or(Const::None, Const::Int))),
                        None => (parameter, None),
                    };
                    let kind = match parameter.starts_with('*') {
                        true => ParameterKind::Rest,
                        false if info.parameters.iter().any(|it| it.kind == ParameterKind::Rest) => {
                            ParameterKind::KeywordOnly
                        }
                        false => ParameterKind::Positional,
                    };
                    info.parameters.push(Parameter::new(parameter, kind, default));
                }
                bind(&info, shown(path), positional, keywords)?
            }
            _ => positional,
        };
        for argument in &mut arguments {
            match argument.ty() {
                Ty::Optional(_) if !SEE_OPTIONALS.contains(&path) => *argument = self.present(argument),
                Ty::Const(constant) | Ty::Folded(constant)
                    if matches!(constant, Const::Array(_) | Const::Captured(..)) =>
                {
                    *argument = self.at_run_time(argument)?
                }
                _ => {}
            }
        }
        if let Some(family) = attributes::family_of_path(path)
            && arguments.first().and_then(|receiver| attributes::family(&types::general(receiver.ty()))) != Some(family)
        {
            return refuse(format!("'{path}' needs a receiver of its kind"));
        }
        if let Some(result) = self.on_lists(path, &mut arguments)? {
            return Ok(result);
        }
        if let Some(ufunc) = ufuncs::for_operator(path, &arguments) {
            return ufuncs::on_arrays(self, ufunc, &arguments);
        }
        (definition.builtin)(self, &Call { path, arguments })
    }

    fn overload(&self, callee: &Const, positional: &[Val], keywords: &Keywords) -> Result<Option<Val>> {
        let (names, named): (Vec<&str>, Vec<&Val>) = keywords.iter().map(|(name, val)| (*name, val)).unzip();
        let arguments: Vec<Ty> = positional.iter().chain(named).map(|val| val.ty().clone()).collect();
        let found =
            self.ask(Query::Overload { callee, arguments: &arguments, keywords: &names, target: self.target })?;
        found.map(|found| self.call(&Val::literal(found), positional.to_vec(), keywords.clone())).transpose()
    }

    fn call_function(
        &self,
        name: &Arc<str>,
        captures: Vec<Val>,
        positional: Vec<Val>,
        keywords: Keywords,
    ) -> Result<Val> {
        let info = self.host.borrow_mut().info(name)?;
        self.forget_formulas();
        // Each argument, and the type that the callee is first tried with. Captures and defaults keep their constants.
        let general = |val: Val| (types::general(val.ty()), val);
        let exact = |val: Val| (val.ty().clone(), val);
        let positional = positional.into_iter().map(|val| general(self.share(&val))).collect();
        let bound: Vec<(Ty, Val)> = match info {
            Some(info) if info.captures == captures.len() => {
                let keywords = keywords.into_iter().map(|(name, val)| (name, general(self.share(&val)))).collect();
                let pack = |rest: Vec<(Ty, Val)>| general(Val::tuple(rest.into_iter().map(|(_, val)| val)));
                let bound = info.bind(positional, keywords, |default| exact(Val::literal(default.clone())), pack);
                let bound = bound.map_err(|why| Diagnostic::plain(format!("'{name}' {why}")))?;
                captures.into_iter().map(exact).chain(bound).collect()
            }
            Some(_) => return refuse(format!("'{name}' is called without the variables that it captures")),
            None if keywords.is_empty() => positional,
            None => return refuse(format!("'{name}' is linked in, and takes no keyword arguments")),
        };
        let (general, exact) = bound.iter().map(|(ty, val)| (ty.clone(), val.ty().clone())).unzip();
        let callee = self.host.borrow_mut().callee(name, general, exact, self.options)?;
        // It holds its variables' values as they are at this call, and the caller may go on to change them.
        let is_given = |closure: &&Ty| callee.arguments.iter().any(|ty| types::closures(ty).contains(closure));
        if types::closures(&callee.result).iter().any(is_given) {
            return refuse(format!("'{name}' returns an inner function that it was given, which is not supported"));
        }
        let mut operands = vec![];
        for ((_, argument), ty) in bound.iter().zip(&callee.arguments) {
            operands.extend(self.cast(argument, ty)?.parts());
        }
        let mut ir = self.ir();
        let call = ir.build(&func::CALL).attr("callee", Attr::Symbol(callee.symbol)).operands(operands);
        let results = call.results(callee.result.parts()).values();
        Ok(Val::new(callee.result, results))
    }

    /// `float32(x)` and its kin.
    fn construct(&self, ty: &Ty, arguments: &[Val]) -> Result<Val> {
        match (ty, arguments) {
            (_, [value]) if Fp8::of(value.ty()).is_some() => self.cast(value, ty),
            (_, []) if Fp8::of(ty).is_some() => Ok(self.zero(ty)),
            (Ty::Vector(scalar, count), _) => {
                let mut parts = vec![];
                for argument in arguments {
                    let items = match argument.ty() {
                        Ty::Vector(item, _) => argument.parts().iter().map(|&part| Val::new(*item, [part])).collect(),
                        _ => vec![argument.clone()],
                    };
                    parts.extend(items.iter().map(|item| self.to(item, *scalar)).collect::<Result<Vec<_>>>()?);
                }
                match parts.len() == usize::from(*count) {
                    true => Ok(Val::new(ty.clone(), parts)),
                    false => refuse(format!("{ty} takes {count} numbers, but was given {}", parts.len())),
                }
            }
            (Ty::Scalar(_), []) => self.cast(&Val::int(0), ty),
            (Ty::Scalar(scalar), [real, imaginary]) if scalar.is_complex() => {
                Ok(Val::new(*scalar, [self.to(real, scalar.real())?, self.to(imaginary, scalar.real())?]))
            }
            (Ty::Scalar(_), [time]) if matches!(types::general(time.ty()), Ty::Time(..)) => {
                self.cast(&Val::i64(self.at_run_time(time)?.value()), ty)
            }
            (Ty::Time(..), [count]) if count.scalar().is_some() => Ok(Val::new(ty.clone(), [self.index(count)?])),
            (Ty::Enum(class), [value]) if class.has_values => {
                let value = self.to(value, class.value)?;
                let is_member = |(_, member): &(_, Attr)| {
                    self.compare(if class.value.is_float() { "oeq" } else { "eq" }, value, self.number(member.clone()))
                };
                let is_stranger = self.not(self.any(class.members.iter().map(is_member)));
                self.raise_if(is_stranger, "ValueError", &format!("not a valid {}", class.name));
                Ok(Val::new(ty.clone(), [value]))
            }
            (_, [value]) => self.cast(value, ty),
            _ => refuse(format!("a conversion to {ty} takes one argument, but was given {}", arguments.len())),
        }
    }
}

pub(super) fn bind(info: &FunctionInfo, name: &str, positional: Vec<Val>, keywords: Keywords) -> Result<Vec<Val>> {
    let bound = info.bind(positional, keywords, |default| Val::literal(default.clone()), Val::tuple);
    bound.map_err(|why| Diagnostic::plain(format!("{name} {why}")))
}
