//! The kernel language's builtins: operators, functions, attributes and methods.
//!
//! A builtin is one Rust function that checks its arguments' types and writes typed ops. Type inference runs it to
//! learn its result type and again to get its code, so a typing rule cannot disagree with its lowering.
//!
//! ```
//! use keelback_dialects::{Scalar, Target, math};
//! use keelback_typing::builtins::{Builtins, Val};
//!
//! let mut builtins = Builtins::default();
//! builtins.define("cuda.rsqrt(x)", Target::GPU, |em, call| {
//!     let x = em.cast(&call[0], &Scalar::F32.into())?;
//!     Ok(Val::new(Scalar::F32, [em.op(&math::RSQRT, x.parts())]))
//! });
//! ```

mod advice;
mod arithmetic;
mod array;
mod attributes;
mod call;
mod cast;
mod choice;
mod classes;
mod compare;
mod cuda;
mod emitter;
mod iteration;
mod list;
mod math;
mod numpy;
mod power;
mod print;
mod python;
mod records;
mod sequences;
mod structs;
mod text;
mod time;
pub(crate) mod types;
mod ufuncs;
mod val;

use std::borrow::Cow;
use std::sync::LazyLock;

pub(crate) use array::Formulas;
pub use emitter::Emitter;
pub(crate) use emitter::{Callee, Global, Host};
use keelback_dialects::Target;
use keelback_ir::text::Separated;
use keelback_ir::{Diagnostic, Result};
pub(crate) use list::ListTypes;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
pub use val::Val;
pub(crate) use val::kind;

/// The [category](Diagnostic::category) of an error in the types of a kernel.
pub(crate) const TYPING_ERROR: &str = "TypingError";

/// Checks the arguments and writes the code. Given the same types it must do the same, and it must fail, if at all,
/// for the types alone. An error without a location is reported at the call.
pub type Builtin = fn(&Emitter, &Call) -> Result<Val>;

/// The arguments of a builtin, one for each parameter. It dereferences to them.
pub struct Call<'c> {
    path: &'c str,
    arguments: Vec<Val>,
}

impl std::ops::Deref for Call<'_> {
    type Target = [Val];

    fn deref(&self) -> &[Val] {
        &self.arguments
    }
}

impl Call<'_> {
    /// The dotted path that was called, for a function that serves several.
    pub fn path(&self) -> &str {
        self.path
    }

    /// The path's last name.
    fn name(&self) -> &str {
        self.path.rsplit('.').next().unwrap_or_default()
    }

    /// The error for arguments of the wrong types; `wanted` says what they should be.
    pub fn mismatch(&self, wanted: &str) -> Diagnostic {
        let given = Separated(self.iter().filter(|argument| !argument.is_none() || self.len() == 1).map(Val::ty));
        Diagnostic::plain(format!("{} takes {wanted}, but was given ({given})", shown(self.path)))
    }
}

/// A path as users write it.
fn shown(path: &str) -> &str {
    path.strip_prefix("builtins.").unwrap_or(path)
}

pub(crate) fn refuse<T>(message: impl Into<String>) -> Result<T> {
    Err(Diagnostic::plain(message))
}

#[derive(Clone)]
struct Definition {
    target: &'static Target,
    /// `None` for a value that is read, not called.
    parameters: Option<&'static str>,
    builtin: Builtin,
}

/// Definitions by dotted path and target. One that is added wins over Keelback's own for the same target.
#[derive(Clone, Default)]
pub struct Builtins(FxHashMap<Cow<'static, str>, SmallVec<[Definition; 1]>>);

static STANDARD: LazyLock<Builtins> = LazyLock::new(|| {
    let mut builtins = Builtins::default();
    let modules = [
        arithmetic::define,
        array::define,
        attributes::define,
        compare::define,
        cuda::define,
        iteration::define,
        list::define,
        math::define,
        numpy::define,
        power::define,
        print::define,
        python::define,
        sequences::define,
        text::define,
        ufuncs::define,
    ];
    modules.into_iter().for_each(|define| define(&mut builtins));
    builtins
});

impl Builtins {
    /// Defines a builtin for `target` and the targets below it, unless one of those has its own.
    ///
    /// `"math.log(x, base=None)"` declares a function, whose defaults are `None` or integers; `*rest` gathers arguments into a tuple.
    /// A path without
    /// parentheses, such as `"cuda.laneid"`, declares a value. A path that starts with `array`, `number`, `tuple` or
    /// `record` declares a method or attribute, whose first argument is the receiver.
    pub fn define(&mut self, declaration: &'static str, target: &'static Target, builtin: Builtin) {
        let (path, parameters) = split(declaration);
        self.0.entry(path.into()).or_default().push(Definition { target, parameters, builtin });
    }

    fn add(&mut self, declaration: &'static str, builtin: Builtin) {
        self.define(declaration, Target::GENERIC, builtin);
    }

    /// Defines each of the space-separated `names` as `declaration` does `*`.
    fn add_each(&mut self, declaration: &'static str, names: &str, builtin: Builtin) {
        let (pattern, parameters) = split(declaration);
        for name in names.split_whitespace() {
            let definition = Definition { target: Target::GENERIC, parameters, builtin };
            self.0.entry(pattern.replace('*', name).into()).or_default().push(definition);
        }
    }

    fn find(&self, path: &str, target: &Target) -> Option<&Definition> {
        let known = [self.0.get(path), STANDARD.0.get(path)];
        let defined_for = |target| known.iter().flatten().flat_map(|it| it.iter().rev()).find(|it| it.target == target);
        target.ancestry().find_map(defined_for)
    }

    fn paths(&self) -> impl Iterator<Item = &str> {
        self.0.keys().chain(STANDARD.0.keys()).map(|path| &**path)
    }
}

fn split(declaration: &'static str) -> (&'static str, Option<&'static str>) {
    declaration.split_once('(').map_or((declaration, None), |(path, rest)| (path, Some(rest.trim_end_matches(')'))))
}
