//! What a pass is: a name, a doc line, typed options and one method.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use keelback_ir::{Op, Result, Rewriter, nearest_name};

use super::Context;

/// A change to the IR. Declare its name and options with [`pass!`](crate::pass).
pub trait Pass: Declared + Send + Sync {
    /// `op` is what the pass is anchored on. The pass changes nothing outside it.
    fn run(&self, ir: &mut Rewriter, op: Op, cx: &mut Context) -> Result<()>;
}

/// The half of a pass that [`pass!`](crate::pass) writes.
pub trait Declared {
    fn info(&self) -> PassInfo;

    /// The text of each option's value, in the order of [`PassInfo::options`].
    fn option_values(&self) -> Vec<String>;

    /// A copy in which the option at `position` has the value spelled `text`.
    fn with_option(&self, position: usize, text: &str) -> Result<Step, String>;
}

/// What a pass is given to work on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Anchor {
    Module,
    /// Each function that has a body, in turn.
    Function,
    /// Whatever its pipeline runs on.
    Any,
}

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PassInfo {
    pub name: &'static str,
    pub doc: &'static str,
    pub anchor: Anchor,
    pub options: &'static [OptionInfo],
    /// Whether its code is no part of the compiler's build, as for a pass in Python. The verifier then always runs after
    /// it, and the disk cache saves only the work that follows it.
    pub is_interpreted: bool,
}

impl PassInfo {
    pub const fn new(name: &'static str, doc: &'static str, anchor: Anchor, options: &'static [OptionInfo]) -> Self {
        PassInfo { name, doc: doc.trim_ascii(), anchor, options, is_interpreted: false }
    }

    #[must_use]
    pub const fn interpreted(self) -> Self {
        PassInfo { is_interpreted: true, ..self }
    }

    /// The first sentence of the doc.
    pub fn summary(&self) -> &'static str {
        self.doc.split_inclusive(". ").next().unwrap_or_default().trim_end()
    }
}

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct OptionInfo {
    field: &'static str,
    pub doc: &'static str,
}

impl OptionInfo {
    /// The only option of a pass that hands the whole text of its options to another tool.
    pub const PASSED_ON: OptionInfo = OptionInfo::new("", "");

    /// Whether it is [`OptionInfo::PASSED_ON`].
    pub fn is_passed_on(&self) -> bool {
        self.field.is_empty()
    }

    pub const fn new(field: &'static str, doc: &'static str) -> OptionInfo {
        OptionInfo { field, doc: doc.trim_ascii() }
    }

    /// As it is written in a pipeline: the field's name with hyphens.
    pub fn name(&self) -> String {
        self.field.replace('_', "-")
    }
}

/// A pass with its options set. It displays as it is written in a pipeline.
#[derive(Clone)]
pub struct Step(Arc<dyn Pass>);

impl Step {
    pub fn new(pass: impl Pass + 'static) -> Step {
        Step(Arc::new(pass))
    }

    /// The pass with its default options.
    pub fn of<P: Pass + Default + 'static>() -> Step {
        Step::new(P::default())
    }

    pub fn pass(&self) -> &dyn Pass {
        &*self.0
    }

    pub fn info(&self) -> PassInfo {
        self.0.info()
    }

    pub fn name(&self) -> &'static str {
        self.info().name
    }

    /// Sets one option from its text.
    pub fn with_option(&self, name: &str, text: &str) -> Result<Step, String> {
        let pass = self.name();
        let names: Vec<String> = self.info().options.iter().map(OptionInfo::name).collect();
        let Some(position) = names.iter().position(|known| known == name) else {
            let hint = match nearest_name(name, names.iter().map(String::as_str)) {
                Some(nearest) => format!("did you mean '{nearest}'?"),
                None if names.is_empty() => "it takes none".to_owned(),
                None => format!("it takes {}", names.join(", ")),
            };
            return Err(format!("pass '{pass}' has no option '{name}'; {hint}"));
        };
        self.0
            .with_option(position, text)
            .map_err(|why| format!("option '{name}' of '{pass}' cannot be '{text}': {why}"))
    }
}

impl<P: Pass + 'static> From<P> for Step {
    fn from(pass: P) -> Step {
        Step::new(pass)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.write(f, None)
    }
}

impl Step {
    /// Leaves out the options that are as in `usual`.
    pub(super) fn write(&self, f: &mut fmt::Formatter, usual: Option<&Step>) -> fmt::Result {
        let info = self.info();
        let spell = |(option, value): (&OptionInfo, String)| {
            let bare = !value.is_empty() && !value.contains(|letter: char| " \t\n{}\"".contains(letter));
            match () {
                _ if option.is_passed_on() => value,
                _ if bare => format!("{}={value}", option.name()),
                _ => format!("{}={{{value}}}", option.name()),
            }
        };
        let usual = usual.map(|step| step.0.option_values()).unwrap_or_default();
        let options = info.options.iter().zip(self.0.option_values()).enumerate();
        let unusual = options.filter(|(position, (_, value))| usual.get(*position) != Some(value));
        let options = Vec::from_iter(unusual.map(|(_, option)| spell(option))).join(" ");
        if options.is_empty() { f.write_str(info.name) } else { write!(f, "{}{{{options}}}", info.name) }
    }
}

pub fn parse_option<T: FromStr<Err: fmt::Display>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|why: T::Err| why.to_string())
}

/// Declares a pass as a struct whose fields are its options. An option's type is `Clone + FromStr + Display`.
///
/// ```
/// use keelback_ir::{Op, Result, Rewriter};
/// use keelback_passes::{Context, Pass, Step, pass};
///
/// pass! {
///     /// Marks large functions.
///     pub struct MarkLarge: "mark-large" on Function {
///         /// The most ops that a small function has.
///         most_ops: usize = 100,
///     }
/// }
///
/// impl Pass for MarkLarge {
///     fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
///         if ir.walk(function).len() > self.most_ops {
///             ir.set_attr(function, "large", true);
///             cx.count("marked", 1);
///         }
///         Ok(())
///     }
/// }
///
/// assert_eq!(Step::of::<MarkLarge>().to_string(), "mark-large{most-ops=100}");
/// ```
#[macro_export]
macro_rules! pass {
    ($(#[doc = $doc:literal])+ $visibility:vis struct $pass:ident: $name:literal on $anchor:ident;) => {
        $crate::pass! { $(#[doc = $doc])+ $visibility struct $pass: $name on $anchor {} }
    };
    (
        $(#[doc = $doc:literal])+
        $visibility:vis struct $pass:ident: $name:literal on $anchor:ident {
            $($(#[doc = $option_doc:literal])+ $option:ident: $ty:ty = $default:expr),* $(,)?
        }
    ) => {
        $(#[doc = $doc])+
        #[derive(Clone)]
        #[non_exhaustive]
        $visibility struct $pass {
            $($(#[doc = $option_doc])+ $visibility $option: $ty,)*
        }

        impl Default for $pass {
            fn default() -> Self {
                Self { $($option: $default,)* }
            }
        }

        impl $crate::Declared for $pass {
            fn info(&self) -> $crate::PassInfo {
                const OPTIONS: &[$crate::OptionInfo] =
                    &[$($crate::OptionInfo::new(stringify!($option), concat!($($option_doc),+))),*];
                const { $crate::PassInfo::new($name, concat!($($doc),+), $crate::Anchor::$anchor, OPTIONS) }
            }

            fn option_values(&self) -> Vec<String> {
                vec![$(self.$option.to_string()),*]
            }

            fn with_option(&self, position: usize, text: &str) -> ::std::result::Result<$crate::Step, String> {
                type Setter = fn(&mut $pass, &str) -> ::std::result::Result<(), String>;
                let setters: &[Setter] =
                    &[$(|pass, text| $crate::macro_support::parse_option(text).map(|value| pass.$option = value)),*];
                let mut pass = self.clone();
                setters[position](&mut pass, text)?;
                Ok($crate::Step::new(pass))
            }
        }
    };
}
