//! What type inference asks of the program around a kernel.

use std::fmt;

use keelback_ir::text::Separated;
use keelback_ir::{Result, Rewriter};

use crate::{Const, Target, Ty};

/// A question that cannot be put until types are known. Frontends resolve all other names as they translate.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Query<'q> {
    /// An attribute of a [`Const::Object`].
    Attribute { object: &'q str, name: &'q str },
    /// A function of the [library](crate::library), such as `cmath.sqrt`.
    Library { name: &'q str },
    /// A user's implementation of `callee` for these types. The last `keywords.len()` arguments have those names.
    Overload { callee: &'q Const, arguments: &'q [Ty], keywords: &'q [&'q str], target: &'q Target },
    /// Whether users have given `receiver` a method of that name; the answer is a callee for `Overload`, whose first
    /// argument is the receiver.
    Method { receiver: &'q Ty, name: &'q str },
    /// A user's implementation of an attribute: a function of the receiver.
    Getter { receiver: &'q Ty, name: &'q str, target: &'q Target },
    /// The [captured](Const::Captured) array in which `kern.count` counts, if the program keeps statistics of the heap.
    HeapCounters,
}

/// Answers what cannot be asked until types are known, such as which overload to call. The frontends implement it.
pub trait Resolver {
    /// `None` if there is no such thing. Functions that the answer names are added to the module at stage `py`.
    /// An error without a location is reported at the op that asked.
    fn answer(&mut self, rewriter: &mut Rewriter, query: Query) -> Result<Option<Const>>;
}

/// The key under which a module records the answer.
impl fmt::Display for Query<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Query::Attribute { object, name } => write!(f, "attribute {object}.{name}"),
            Query::Library { name } => write!(f, "library {name}"),
            Query::Overload { callee, arguments, keywords, target } => {
                let arguments = Separated(arguments.iter().map(with_literals));
                write!(f, "overload {callee}({arguments}) named ({}) on {target}", Separated(*keywords))
            }
            Query::Method { receiver, name } => write!(f, "method {receiver}.{name}"),
            Query::Getter { receiver, name, target } => write!(f, "getter {receiver}.{name} on {target}"),
            Query::HeapCounters => f.write_str("heap counters"),
        }
    }
}

/// A type's name leaves out the value of a constant number, on which the choice of an overload may depend.
fn with_literals(ty: &Ty) -> String {
    match (ty.as_const(), ty.items()) {
        (Some(constant @ (Const::Int(_) | Const::Bool(_))), _) => format!("{ty} = {constant}"),
        (_, Some(items)) => format!("{ty} of ({})", Separated(items.iter().map(with_literals))),
        _ => ty.to_string(),
    }
}
