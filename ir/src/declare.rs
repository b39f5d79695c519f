//! Declarations of dialects, ops and types. One [`OpDef`] holds all that is known about an op.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::OnceLock;

use crate::interface::Interfaces;
use crate::text::{Element, OpParser, Printer};
use crate::{Attr, Module, Op, Pattern, Result, Type, Value};

bitflags::bitflags! {
    /// What generic passes may assume about an op. With no effect trait, an op may do anything.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Traits: u32 {
        /// Its results depend on its operands alone, and it may run where it did not before.
        const PURE = 1;
        /// As `PURE`, but undefined for some operands, so it must not be hoisted past a guard.
        const PARTIAL = 1 << 1;
        /// Its only effect is to read memory.
        const READS = 1 << 2;
        /// Its only effect is to make storage that is distinct from all other.
        const ALLOCATES = 1 << 3;
        /// It waits for other threads, so the set of threads that reach it must not change.
        const CONVERGENT = 1 << 4;
        /// Its two operands may be swapped.
        const COMMUTATIVE = 1 << 5;
        /// Its result is its `value` attribute.
        const CONSTANT = 1 << 6;
        /// Its operands and results all have one type.
        const SAME_TYPE = 1 << 7;
        /// It ends a block.
        const TERMINATOR = 1 << 8;
        /// It hands its operands to the caller.
        const RETURN = 1 << 9;
        /// It calls the symbol in its `callee` attribute.
        const CALL = 1 << 10;
        /// Its regions use no value from outside.
        const ISOLATED = 1 << 11;
        /// Others refer to it by its `sym_name` attribute.
        const SYMBOL = 1 << 12;
        /// Its region is one block of symbols, with no terminator.
        const SYMBOL_TABLE = 1 << 13;
        /// It has a body and a `function_type` attribute.
        const FUNCTION = 1 << 14;
        /// It may run its regions many times.
        const LOOP = 1 << 15;
        /// It is a terminator that ends the thread. In a structured op, it stands just before the region's own.
        const EXITS = 1 << 16;
        /// Its result points into the allocation of its first operand.
        const VIEW = 1 << 17;
        /// Its first operand is an array, and it reaches only the element that the next ones index.
        const INDEXED = 1 << 18;
        /// In text it may also apply to each element of vectors and tensors; see [`OpDef::scalar_form`].
        const ELEMENTWISE = 1 << 24;
    }
}

/// The types that an operand or result may have, and how many values it stands for.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Constraint {
    pub description: &'static str,
    pub accepts: fn(Type) -> bool,
    pub variadic: bool,
}

impl Constraint {
    pub const ANY: Constraint = Constraint::new("any type", |_| true);
    pub const INT: Constraint = Constraint::new("an integer", Type::is_int);
    pub const FLOAT: Constraint = Constraint::new("a float", Type::is_float);
    pub const I1: Constraint = Constraint::new("i1", |ty| ty == Type::I1);
    pub const I32: Constraint = Constraint::new("i32", |ty| ty == Type::I32);
    pub const I64: Constraint = Constraint::new("i64", |ty| ty == Type::I64);

    pub const fn new(description: &'static str, accepts: fn(Type) -> bool) -> Constraint {
        Constraint { description, accepts, variadic: false }
    }

    /// Any number of such values. An op has at most one variadic operand.
    pub const fn many(mut self) -> Constraint {
        self.variadic = true;
        self
    }
}

/// An op's results. Builders and the parser fill in the types of all but `Given`.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Results {
    Fixed(&'static [Type]),
    /// One result, with the type of the operand at that position.
    Like(usize),
    /// Computed from the operands' types; `None` if these are wrong.
    Inferred(fn(&[Type]) -> Option<Vec<Type>>),
    Given(Constraint),
}

/// An attribute that belongs to an op's meaning (a property, in MLIR's words).
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct AttrDef {
    pub name: &'static str,
    pub kind: AttrKind,
    pub required: bool,
}

#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum AttrKind {
    /// Written with its type.
    Any,
    /// Any attribute; `i64` and `f64` numbers are written without their type.
    Terse,
    Int,
    Str,
    Symbol,
    Type,
    Array,
    Dictionary,
    /// `array<i32: 1, 2>`, written as `[1, 2]`.
    DenseI32,
    /// Present or absent, and written as its name.
    Unit,
    /// Present or absent, and written as this word.
    Keyword(&'static str),
    /// One of these words, stored as a string.
    Word(&'static [&'static str]),
    /// One of these words, stored as its position, as upstream stores predicates.
    Enum(&'static [&'static str]),
    /// As `Enum`, but stored as an `i32`.
    Enum32(&'static [&'static str]),
    /// `#dialect.keyword<flags>` with this prefix, written as `keyword<flags>`, the flags being among these words.
    Flags(&'static str, &'static [&'static str]),
}

impl AttrDef {
    pub const fn new(name: &'static str, kind: AttrKind) -> AttrDef {
        AttrDef { name, kind, required: !matches!(kind, AttrKind::Unit | AttrKind::Keyword(_) | AttrKind::Flags(..)) }
    }

    pub const fn optional(mut self) -> AttrDef {
        self.required = false;
        self
    }
}

impl AttrKind {
    pub(crate) fn accepts(self, attr: &Attr) -> bool {
        match (self, attr) {
            (AttrKind::Word(words), Attr::Str(word)) => words.contains(&&**word),
            (AttrKind::Enum(words), Attr::Int(position, Type::Int(64)))
            | (AttrKind::Enum32(words), Attr::Int(position, Type::Int(32))) => {
                (0..words.len() as i64).contains(position)
            }
            (AttrKind::Flags(prefix, words), Attr::Opaque(text)) => text
                .strip_prefix(prefix)
                .and_then(|rest| rest.strip_prefix('<')?.strip_suffix('>'))
                .is_some_and(|flags| flags.split(',').all(|flag| words.contains(&flag.trim()))),
            (AttrKind::DenseI32, Attr::Opaque(text)) => dense_i32_items(text).is_some(),
            (AttrKind::Any | AttrKind::Terse, _)
            | (AttrKind::Int, Attr::Int(..))
            | (AttrKind::Str, Attr::Str(_) | Attr::Bytes(_))
            | (AttrKind::Symbol, Attr::Symbol(_))
            | (AttrKind::Type, Attr::Type(_))
            | (AttrKind::Array, Attr::Array(_))
            | (AttrKind::Dictionary, Attr::Dict(_))
            | (AttrKind::Unit | AttrKind::Keyword(_), Attr::Unit) => true,
            _ => false,
        }
    }
}

/// `1, 2` of `array<i32: 1, 2>`.
pub(crate) fn dense_i32_items(text: &str) -> Option<&str> {
    let items = text.strip_prefix("array<i32:")?.strip_suffix('>')?.trim();
    items.split(',').all(|item| item.trim().parse::<i32>().is_ok()).then_some(items)
}

/// What a folder found its op's one result to be.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Folded {
    Value(Value),
    Constant(Attr),
}

type Verifier = fn(&Module, Op) -> Result<(), String>;
type Folder = fn(&Module, Op) -> Option<Folded>;
type CustomSyntax = (fn(&mut OpParser) -> Result<()>, fn(&mut Printer, Op));

/// The declaration of an op. Declarations are statics and compare by address.
#[non_exhaustive]
pub struct OpDef {
    pub name: &'static str,
    pub doc: &'static str,
    pub operands: &'static [(&'static str, Constraint)],
    pub attrs: &'static [AttrDef],
    pub results: Results,
    pub traits: Traits,
    pub successors: usize,
    pub regions: usize,
    /// The template given to [`OpDef::syntax`].
    pub syntax: Option<&'static str>,
    /// False for an op that no dialect declares.
    pub registered: bool,
    pub(crate) custom_syntax: Option<CustomSyntax>,
    pub(crate) verifier: Option<Verifier>,
    pub(crate) folder: Option<Folder>,
    pub(crate) scalar_form: Option<&'static OpDef>,
    /// If any number of successors may follow the fixed ones, the attribute that divides their arguments in generic form.
    pub(crate) more_successors: Option<&'static str>,
    pub(crate) interfaces: Interfaces,
    pub(crate) format: OnceLock<Vec<Element>>,
}

impl OpDef {
    pub const fn new(name: &'static str, doc: &'static str, operands: &'static [(&'static str, Constraint)]) -> OpDef {
        OpDef {
            name,
            doc,
            operands,
            attrs: &[],
            results: Results::Fixed(&[]),
            traits: Traits::empty(),
            successors: 0,
            regions: 0,
            syntax: None,
            registered: true,
            custom_syntax: None,
            verifier: None,
            folder: None,
            scalar_form: None,
            more_successors: None,
            interfaces: Interfaces::NONE,
            format: OnceLock::new(),
        }
    }

    pub const fn attrs(mut self, attrs: &'static [AttrDef]) -> OpDef {
        self.attrs = attrs;
        self
    }

    pub const fn results(mut self, results: Results) -> OpDef {
        self.results = results;
        self
    }

    /// Adds traits.
    pub const fn is(mut self, traits: Traits) -> OpDef {
        self.traits = self.traits.union(traits);
        self
    }

    pub const fn successors(mut self, count: usize) -> OpDef {
        self.successors = count;
        self.is(Traits::TERMINATOR)
    }

    /// Lets any number of successors follow. In generic form, the attribute `segments` counts the arguments of each.
    pub const fn more_successors(mut self, segments: &'static str) -> OpDef {
        self.more_successors = Some(segments);
        self.is(Traits::TERMINATOR)
    }

    pub const fn regions(mut self, count: usize) -> OpDef {
        self.regions = count;
        self
    }

    /// What follows the op's name in text. Without a syntax, an op is written in generic form.
    ///
    /// | element | stands for |
    /// |---|---|
    /// | `$name` | an operand or attribute |
    /// | `type($name)`, `type(results)` | types |
    /// | `signature` | `(operand types) -> result types` |
    /// | `successor`, `region` | the next one |
    /// | `attr-dict` | all other attributes; at the end unless placed |
    /// | `{? ... }` | a group, written only if its first `$name` or its `type(results)` is there |
    /// | anything else | itself |
    pub const fn syntax(mut self, template: &'static str) -> OpDef {
        self.syntax = Some(template);
        self
    }

    /// A syntax that no template expresses.
    pub const fn custom_syntax(mut self, parse: fn(&mut OpParser) -> Result<()>, print: fn(&mut Printer, Op)) -> OpDef {
        self.custom_syntax = Some((parse, print));
        self
    }

    /// Checks beyond the declaration's own, run once those hold.
    pub const fn verifier(mut self, verifier: Verifier) -> OpDef {
        self.verifier = Some(verifier);
        self
    }

    pub const fn folder(mut self, folder: Folder) -> OpDef {
        self.folder = Some(folder);
        self
    }

    pub fn declares_folder(&self) -> bool {
        self.folder.is_some()
    }

    pub fn dialect(&self) -> &'static str {
        self.name.split_once('.').map_or("", |(dialect, _)| dialect)
    }

    pub fn has(&self, traits: Traits) -> bool {
        self.traits.contains(traits)
    }

    /// Whether two such ops with equal operands and attributes give equal results, and do nothing else.
    pub fn is_deterministic(&self) -> bool {
        self.traits.intersects(Traits::PURE | Traits::PARTIAL)
    }

    /// Whether such an op may be erased when its results are unused.
    pub fn is_removable(&self) -> bool {
        self.traits.intersects(Traits::PURE | Traits::PARTIAL | Traits::READS | Traits::ALLOCATES)
    }

    /// Which of `count` operands the declared operand at `position` stands for.
    pub(crate) fn operand_range(&self, position: usize, count: usize) -> std::ops::Range<usize> {
        let variadic = self.operands.iter().position(|(_, constraint)| constraint.variadic);
        let spread = (count + 1).saturating_sub(self.operands.len());
        let start = |position| if variadic.is_some_and(|at| at < position) { position + spread - 1 } else { position };
        start(position).min(count)..start(position + 1).min(count)
    }
}

impl PartialEq for OpDef {
    fn eq(&self, other: &OpDef) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for OpDef {}

impl Hash for OpDef {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for OpDef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// The declaration of a dialect's type.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct TypeDef {
    /// With its `!`.
    pub name: &'static str,
    pub doc: &'static str,
    pub(crate) parse: Option<TypeParser>,
}

type TypeParser = fn(&str) -> Result<Type, String>;

impl TypeDef {
    pub const fn plain(name: &'static str, doc: &'static str) -> TypeDef {
        TypeDef { name, doc, parse: None }
    }

    /// `parse` is given the text between the angle brackets.
    pub const fn parametric(name: &'static str, doc: &'static str, parse: TypeParser) -> TypeDef {
        TypeDef { name, doc, parse: Some(parse) }
    }
}

/// A namespace of ops, types and attributes. Declare one with [`dialect!`](crate::dialect).
#[non_exhaustive]
pub struct Dialect {
    pub name: &'static str,
    pub doc: &'static str,
    pub ops: &'static [&'static OpDef],
    pub types: &'static [TypeDef],
    /// Names and doc lines of the attributes whose parameters are attributes.
    pub attrs: &'static [(&'static str, &'static str)],
    /// The attributes named `dialect.name` that any op may have, with their doc lines. If there are any, the verifier
    /// refuses all others of this dialect.
    pub op_attrs: &'static [(AttrDef, &'static str)],
    /// What `canonicalize` applies beside the folders.
    pub patterns: &'static [Pattern],
    /// The op that stands for a constant found by this dialect's folders.
    pub constant: Option<&'static OpDef>,
    /// Whether undeclared ops and types are accepted, and kept opaque.
    pub open: bool,
}

impl Dialect {
    pub const fn new(name: &'static str, doc: &'static str, ops: &'static [&'static OpDef]) -> Dialect {
        Dialect { name, doc, ops, types: &[], attrs: &[], op_attrs: &[], patterns: &[], constant: None, open: false }
    }

    pub const fn types(mut self, types: &'static [TypeDef]) -> Dialect {
        self.types = types;
        self
    }

    pub const fn attrs(mut self, attrs: &'static [(&'static str, &'static str)]) -> Dialect {
        self.attrs = attrs;
        self
    }

    pub const fn op_attrs(mut self, attrs: &'static [(AttrDef, &'static str)]) -> Dialect {
        self.op_attrs = attrs;
        self
    }

    pub const fn patterns(mut self, patterns: &'static [Pattern]) -> Dialect {
        self.patterns = patterns;
        self
    }

    pub const fn constant(mut self, op: &'static OpDef) -> Dialect {
        self.constant = Some(op);
        self
    }

    pub const fn open(mut self) -> Dialect {
        self.open = true;
        self
    }
}

/// Declares a static [`OpDef`] for each op, and a static `DIALECT` that lists them.
///
/// The dialect and each op may be followed by `=>` and a closure-like expression that refines the declaration.
///
/// ```
/// use keelback_ir::{Constraint, Results, Traits, dialect};
///
/// dialect! {
///     /// Operations on bits.
///     "bits";
///     /// Reverses the order of the bits.
///     REVERSE "reverse" (value: Constraint::INT) => |op| op
///         .results(Results::Like(0))
///         .is(Traits::PURE)
///         .syntax("$value attr-dict : type($value)");
/// }
/// assert_eq!(DIALECT.ops[0].name, "bits.reverse");
/// ```
#[macro_export]
macro_rules! dialect {
    (
        $(#[doc = $doc:literal])+
        $dialect:literal $(=> |$dialect_binding:ident| $dialect_refined:expr)?;
        $(
            $(#[doc = $op_doc:literal])+
            $static:ident $name:literal ($($operand:ident: $constraint:expr),*) $(=> |$binding:ident| $refined:expr)?;
        )*
    ) => {
        $(#[doc = $doc])+
        pub static DIALECT: $crate::Dialect = {
            let dialect = $crate::Dialect::new($dialect, concat!($($doc),+).trim_ascii(), &[$(&$static),*]);
            $(let $dialect_binding = dialect; let dialect = $dialect_refined;)?
            dialect
        };
        $(
            $(#[doc = $op_doc])+
            pub static $static: $crate::OpDef = {
                const OPERANDS: &[(&str, $crate::Constraint)] = &[$((stringify!($operand), $constraint)),*];
                let op = $crate::OpDef::new(concat!($dialect, ".", $name), concat!($($op_doc),+).trim_ascii(), OPERANDS);
                $(let $binding = op; let op = $refined;)?
                op
            };
        )*
    };
}
