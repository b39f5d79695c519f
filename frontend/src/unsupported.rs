//! The parts of Python that kernels cannot use, so that both frontends refuse them in the same words.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Construct {
    Async,
    Bytecode,
    Class,
    Comprehension,
    Del,
    Dict,
    FormatString,
    Generator,
    GlobalStore,
    HostStore,
    Import,
    LongInteger,
    KeywordParameters,
    KeywordSpread,
    NestedList,
    Pattern,
    Set,
    Try,
    With,
    YieldFrom,
    Other,
}

impl fmt::Display for Construct {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (what, advice) = match self {
            Construct::Async => ("`async` and `await`", ""),
            Construct::Bytecode => {
                ("this bytecode", "; without its source text, a function needs CPython 3.11 to 3.15")
            }
            Construct::Class => ("`class`", "; define it outside the function"),
            Construct::Comprehension => {
                ("generator expressions, or comprehensions of sets and dicts", "; write a list comprehension or a loop")
            }
            Construct::Del => ("`del`", ""),
            Construct::Dict => ("dicts", ""),
            Construct::FormatString => ("f-strings", "; give `print` each item as an argument"),
            Construct::Generator => ("`yield` in an inner function", "; make it a device function"),
            Construct::GlobalStore => ("assignment to a global", "; globals are constants, so store into an array"),
            Construct::HostStore => {
                ("assignment to a variable of the host", "; it is a constant, so store into an array")
            }
            Construct::Import => ("`import`", "; import outside the function"),
            Construct::LongInteger => ("integers of more than 64 bits", ""),
            Construct::KeywordParameters => ("`**` parameters", ""),
            Construct::KeywordSpread => ("`**` arguments", ""),
            Construct::NestedList => ("lists of lists", "; use tuples, or pass this to `np.array`"),
            Construct::Set => ("sets", "; use a tuple or a list"),
            Construct::Pattern => {
                ("sequence, mapping or class patterns", "; `match` takes literals and named constants")
            }
            Construct::Try => ("`try`", ""),
            Construct::With => ("`with`", ""),
            Construct::YieldFrom => ("`yield from`", "; write a loop that yields each item"),
            Construct::Other => ("this construct", ""),
        };
        write!(f, "kernels do not support {what}{advice}")
    }
}
