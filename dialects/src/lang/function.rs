//! What is known of a Python function beside its body, and the attributes of `func.func` that hold it.

use keelback_ir::{Attr, Block, Module, Op, Rewriter};

use super::{Const, Signature};
use crate::{func, kern, py};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ParameterKind {
    Positional,
    /// `*args`, which arrives as one tuple.
    Rest,
    KeywordOnly,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    pub name: String,
    pub kind: ParameterKind,
    pub default: Option<Const>,
}

impl Parameter {
    pub fn new(name: impl Into<String>, kind: ParameterKind, default: Option<Const>) -> Parameter {
        Parameter { name: name.into(), kind, default }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Inline {
    #[default]
    Auto,
    Always,
    Never,
}

/// The options of `cuda.jit` that each function follows for itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct FunctionOptions {
    /// Division by zero raises; each launch of a kernel waits for its exceptions.
    pub debug: bool,
    pub fastmath: bool,
    /// Multiplications and additions are rounded one by one.
    pub no_fma: bool,
    /// Warns where float32 arithmetic silently becomes float64.
    pub warn_float64: bool,
    /// An index out of bounds raises. In a kernel, that holds for all that it calls too.
    pub boundscheck: bool,
    /// In a kernel: every fault that can be found is reported, and ends the launch.
    pub checked: bool,
    pub inline: Inline,
}

const PARAMETERS: &str = "py.parameters";
const DEFAULTS: &str = "py.defaults";
const SIGNATURES: &str = "py.signatures";

impl FunctionOptions {
    fn flags(&mut self) -> [(&'static str, &mut bool); 6] {
        let FunctionOptions { debug, fastmath, no_fma, warn_float64, boundscheck, checked, .. } = self;
        [
            ("kern.debug", debug),
            ("kern.fastmath", fastmath),
            ("kern.no_fma", no_fma),
            ("kern.warn_float64", warn_float64),
            ("kern.boundscheck", boundscheck),
            (kern::CHECKED, checked),
        ]
    }

    pub fn read(module: &Module, function: Op) -> FunctionOptions {
        let inline = match module.str_attr(function, kern::INLINE) {
            Some("always") => Inline::Always,
            Some("never") => Inline::Never,
            _ => Inline::Auto,
        };
        let mut options = FunctionOptions { inline, ..FunctionOptions::default() };
        for (name, flag) in options.flags() {
            *flag = module.attr(function, name).is_some();
        }
        options
    }

    pub fn write(mut self, rewriter: &mut Rewriter, function: Op) {
        for (name, _) in self.flags().into_iter().filter(|(_, flag)| **flag) {
            rewriter.set_attr(function, name, Attr::Unit);
        }
        match self.inline {
            Inline::Always => rewriter.set_attr(function, kern::INLINE, "always"),
            Inline::Never => rewriter.set_attr(function, kern::INLINE, "never"),
            Inline::Auto => {}
        }
    }
}

/// A function at stage `py` or `ssa`. Its arguments are what it captures, then its parameters.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FunctionInfo {
    /// How many variables of enclosing functions it uses.
    pub captures: usize,
    pub parameters: Vec<Parameter>,
    /// The signatures that its decorator gives. If there are any, a call is converted to the best of them.
    pub signatures: Vec<Signature>,
    pub options: FunctionOptions,
}

impl FunctionInfo {
    /// Adds a private function without a body to the end of the module, at the rewriter's current location.
    /// It takes a cell for each capture, and gives one object.
    pub fn declare(&self, rewriter: &mut Rewriter, name: &str) -> Op {
        let inputs = [vec![py::CELL; self.captures], vec![py::OBJECT; self.parameters.len()]].concat();
        let (position, body, name) = (rewriter.position(), rewriter.body(), rewriter.unique_symbol(name));
        let function = func::declare(rewriter.at_end(body), &name, &inputs, &[py::OBJECT]);
        rewriter.set_position(position);
        let written = |parameter: &Parameter| match parameter.kind {
            ParameterKind::Positional => parameter.name.clone(),
            ParameterKind::Rest => format!("*{}", parameter.name),
            ParameterKind::KeywordOnly => format!("{}=", parameter.name),
        };
        rewriter.set_attr(function, PARAMETERS, Attr::array(self.parameters.iter().map(written)));
        let defaults: Vec<_> =
            self.parameters.iter().filter_map(|it| Some((&*it.name, it.default.as_ref()?.to_attr()))).collect();
        if !defaults.is_empty() {
            rewriter.set_attr(function, DEFAULTS, Attr::dict(defaults));
        }
        if !self.signatures.is_empty() {
            rewriter.set_attr(function, SIGNATURES, Attr::array(self.signatures.iter().map(Signature::to_attr)));
        }
        self.options.write(rewriter, function);
        function
    }

    /// Gives a declared function its entry block, with the parameters named, and puts the rewriter there.
    pub fn start_body(&self, rewriter: &mut Rewriter, function: Op) -> Block {
        let entry = func::add_entry_block(rewriter, function);
        for (position, parameter) in self.parameters.iter().enumerate() {
            rewriter.set_name(rewriter.arguments(entry)[self.captures + position], &parameter.name);
        }
        rewriter.at_end(entry);
        entry
    }

    /// Reads what [`FunctionInfo::declare`] wrote. A function written by hand may leave its parameters unlisted.
    pub fn read(module: &Module, function: Op) -> FunctionInfo {
        let inputs = func::type_of(module, function).inputs.len();
        let listed = |name| module.attr(function, name).and_then(Attr::as_array);
        let parameter = |written: &str| {
            let (name, kind) = match (written.strip_prefix('*'), written.strip_suffix('=')) {
                (Some(name), _) => (name, ParameterKind::Rest),
                (_, Some(name)) => (name, ParameterKind::KeywordOnly),
                _ => (written, ParameterKind::Positional),
            };
            let default = module.attr(function, DEFAULTS).and_then(|defaults| Const::from_attr(defaults.get(name)?));
            Parameter::new(name, kind, default)
        };
        let parameters: Vec<Parameter> = match listed(PARAMETERS) {
            Some(names) => names.iter().filter_map(Attr::as_str).map(parameter).take(inputs).collect(),
            None => (0..inputs).map(|position| parameter(&format!("arg{position}"))).collect(),
        };
        let signatures =
            listed(SIGNATURES).unwrap_or_default().iter().filter_map(Signature::from_attr).cloned().collect();
        FunctionInfo {
            captures: inputs - parameters.len(),
            parameters,
            signatures,
            options: FunctionOptions::read(module, function),
        }
    }

    /// Matches a call's arguments to the parameters as Python does. `default` and `pack` make the argument for a
    /// parameter that was left out, and for `*args`.
    pub fn bind<T>(
        &self,
        positional: Vec<T>,
        mut keywords: Vec<(&str, T)>,
        mut default: impl FnMut(&Const) -> T,
        mut pack: impl FnMut(Vec<T>) -> T,
    ) -> Result<Vec<T>, String> {
        let given = positional.len();
        let mut positional = positional.into_iter();
        let mut bound = vec![];
        for parameter in &self.parameters {
            let by_position = match parameter.kind {
                ParameterKind::Positional => positional.next(),
                ParameterKind::Rest => Some(pack(positional.by_ref().collect())),
                ParameterKind::KeywordOnly => None,
            };
            let by_name = keywords.iter().position(|(name, _)| *name == parameter.name).map(|at| keywords.remove(at).1);
            bound.push(match (by_position, by_name, &parameter.default) {
                (Some(_), Some(_), _) => return Err(format!("got multiple values for argument '{}'", parameter.name)),
                (Some(argument), ..) | (_, Some(argument), _) => argument,
                (_, _, Some(constant)) => default(constant),
                _ => return Err(format!("is missing the argument '{}'", parameter.name)),
            });
        }
        match (positional.len(), keywords.first()) {
            (0, None) => Ok(bound),
            (0, Some((name, _))) => Err(format!("got an unexpected keyword argument '{name}'")),
            (extra, _) => Err(format!("takes {} positional arguments, but {given} were given", given - extra)),
        }
    }
}
