//! Types and signatures as text: Numba's string form, which is a small part of Python's expressions.

use std::fmt::{self, Write};
use std::str::FromStr;
use std::sync::Arc;

use keelback_ir::text::{Quoted, Separated};
use keelback_ir::{Attr, Type, nearest_name};

use super::{ArrayTy, Const, EnumTy, Field, Layout, RecordTy, Scalar, Signature, TimeKind, TimeUnit, TupleClass, Ty};

const MAX_DEPTH: usize = 32;
/// The most IR values that one type may spread over.
const MAX_PARTS: usize = 1 << 16;
/// The most terms in one text, once each `UniTuple` is written out.
const MAX_TERMS: usize = 4 * MAX_PARTS;

type Result<T> = std::result::Result<T, String>;

/// What an expression in a type comes to.
#[derive(Clone)]
enum Term {
    Type(Ty),
    Signature(Signature),
    Int(i128),
    Str(String),
    List(Vec<Term>),
    Keyword(String, Box<Term>),
}

struct Reader<'t> {
    rest: &'t str,
    depth: usize,
    /// How many terms have been read, with each `UniTuple` written out.
    terms: usize,
}

impl<'t> Reader<'t> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn unexpected(&self, wanted: &str) -> String {
        match self.rest.trim_start().chars().next() {
            Some(found) => format!("expected {wanted}, but found '{found}'"),
            None => format!("expected {wanted}, but the text ends"),
        }
    }

    fn word(&mut self) -> &'t str {
        let text = self.rest.trim_start();
        let end = text.find(|letter: char| !letter.is_alphanumeric() && !"_.-".contains(letter));
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        self.rest = rest;
        word
    }

    /// Terms up to `close`, or to the end of the text if that is empty.
    fn list(&mut self, close: &str) -> Result<Vec<Term>> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(format!("the type nests more than {MAX_DEPTH} levels deep"));
        }
        let closes =
            |reader: &mut Self| if close.is_empty() { reader.rest.trim().is_empty() } else { reader.eat(close) };
        let mut terms = vec![];
        while !closes(self) {
            terms.push(self.term()?);
            if !self.eat(",") {
                if !closes(self) {
                    return Err(self.unexpected(&if close.is_empty() {
                        "the end".into()
                    } else {
                        format!("',' or '{close}'")
                    }));
                }
                break;
            }
        }
        self.depth -= 1;
        Ok(terms)
    }

    fn string(&mut self, quote: char) -> Result<Term> {
        let (text, rest) = self.rest.split_once(quote).ok_or("a string does not end")?;
        self.rest = rest;
        let (mut bytes, mut text) = (vec![], text.as_bytes());
        loop {
            let (byte, rest) = match text {
                [] => return String::from_utf8(bytes).map(Term::Str).map_err(|error| error.to_string()),
                [b'\\', b'\\', rest @ ..] => (Some(b'\\'), rest),
                [b'\\', high, low, rest @ ..] => (hex::decode([*high, *low]).ok().map(|byte| byte[0]), rest),
                [byte, rest @ ..] => (Some(*byte), rest),
            };
            bytes.push(byte.ok_or("a string holds an unknown escape")?);
            text = rest;
        }
    }

    fn term(&mut self) -> Result<Term> {
        self.terms += 1;
        let before = self.rest;
        let name = self.word();
        if !name.is_empty() && self.eat("=") {
            return Ok(Term::Keyword(name.into(), Box::new(self.value()?)));
        }
        self.rest = before;
        self.value()
    }

    fn value(&mut self) -> Result<Term> {
        if let Some(quote) = ['"', '\''].into_iter().find(|quote| self.eat(&quote.to_string())) {
            return self.string(quote);
        }
        if let Some((_, close)) = [("(", ")"), ("[", "]")].into_iter().find(|(open, _)| self.eat(open)) {
            return self.list(close).map(Term::List);
        }
        let word = self.word();
        let name =
            ["numba.", "nb.", "types."].iter().fold(word, |name, prefix| name.strip_prefix(prefix).unwrap_or(name));
        let mut ty = match name {
            "" => return Err(self.unexpected("a type")),
            "True" | "False" => return Ok(Term::Int((name == "True").into())),
            _ if let Ok(number) = name.parse() => return Ok(Term::Int(number)),
            _ if let Some(ty) = Ty::named(name) => ty,
            _ if self.eat("(") => self.call(name)?,
            _ => return Err(unknown(name)),
        };
        if self.eat("[") {
            ty = self.array_of(ty)?;
        }
        if self.eat("(") {
            return Ok(Term::Signature(Signature::new(types(&self.list(")")?)?, Some(ty))));
        }
        Ok(Term::Type(ty))
    }

    fn call(&mut self, name: &str) -> Result<Ty> {
        let before = self.terms;
        let arguments = self.list(")")?;
        if let ("UniTuple", [_, Term::Int(length)]) = (name, &arguments[..]) {
            // The length is a term too, but is not repeated.
            self.terms = (self.terms - before - 1).saturating_mul(count(*length)? as usize).saturating_add(before);
            if self.terms > MAX_TERMS {
                return Err("the tuple is too long".into());
            }
        }
        construct(name, &arguments)
    }

    fn array_of(&mut self, dtype: Ty) -> Result<Ty> {
        let mut contiguous = vec![];
        while contiguous.is_empty() || self.eat(",") {
            if !self.eat(":") {
                return Err(self.unexpected("':' or '::1'"));
            }
            contiguous.push(self.eat(":") && self.eat("1"));
        }
        if !self.eat("]") {
            return Err(self.unexpected("',' or ']'"));
        }
        let layout = match contiguous[..] {
            [.., true] => Layout::C,
            [true, ..] => Layout::F,
            _ => Layout::A,
        };
        Ok(array(&dtype, contiguous.len() as i128, layout)?.into())
    }
}

fn unknown(name: &str) -> String {
    let is_numpys = super::host_names("numpy").any(|real| real == name);
    match nearest_name(name, Scalar::all().map(Scalar::name)).filter(|_| !is_numpys) {
        Some(nearest) => format!("unknown type '{name}'; did you mean '{nearest}'?"),
        None => format!("unknown type '{name}'"),
    }
}

fn types(terms: &[Term]) -> Result<Vec<Ty>> {
    let ty = |term: &Term| if let Term::Type(ty) = term { Ok(ty.clone()) } else { Err("expected a type".to_owned()) };
    terms.iter().map(ty).collect()
}

fn count(number: i128) -> Result<u64> {
    u32::try_from(number).map(u64::from).map_err(|_| format!("{number} is out of range for a size"))
}

fn element(ty: &Ty) -> Result<Ty> {
    ty.size().map(|_| ty.clone()).ok_or_else(|| format!("an array or record cannot hold {ty}"))
}

fn array(dtype: &Ty, rank: i128, layout: Layout) -> Result<ArrayTy> {
    let rank = usize::try_from(rank).ok().filter(|rank| *rank <= ArrayTy::MAX_RANK);
    let rank = rank.ok_or_else(|| format!("an array has 0 to {} dimensions", ArrayTy::MAX_RANK))?;
    Ok(ArrayTy::new(element(dtype)?, rank, layout))
}

/// The type written `name(arguments)`.
fn construct(name: &str, arguments: &[Term]) -> Result<Ty> {
    use Term::{Int, Keyword, List, Str, Type as Of};
    let wrong = || format!("wrong arguments for '{name}'");
    let named = |term: &Term| if let List(pair) = term { Ok(pair.clone()) } else { Err(wrong()) };
    Ok(match (name, arguments) {
        ("Array" | "array", [Of(dtype), Int(rank), Str(layout), flags @ ..]) => {
            let layouts = [("C", Layout::C), ("F", Layout::F), ("A", Layout::A)];
            let layout = layouts.iter().find(|(name, _)| name == layout).ok_or_else(wrong)?.1;
            let with_flag = |array: ArrayTy, (position, flag): (usize, &Term)| match flag {
                Keyword(name, on) if let ("readonly", Int(on)) = (&**name, &**on) => Ok(array.readonly(*on != 0)),
                Keyword(name, on) if let ("aligned", Int(on)) = (&**name, &**on) => Ok(array.aligned(*on != 0)),
                Int(on) if position == 0 => Ok(array.readonly(*on != 0)),
                _ => Err(wrong()),
            };
            flags.iter().enumerate().try_fold(array(dtype, *rank, layout)?, with_flag)?.into()
        }
        ("UniTuple", [Of(item), Int(length)]) => Ty::tuple(std::iter::repeat_n(item.clone(), count(*length)? as usize)),
        ("Tuple", [List(items)]) => Ty::tuple(types(items)?),
        ("NamedTuple" | "Struct", [Str(class), fields @ ..]) => {
            let field = |term| match &named(term)?[..] {
                [Str(name), Of(ty)] => Ok((name.clone(), ty.clone())),
                _ => Err(wrong()),
            };
            let (fields, items): (Vec<_>, Vec<_>) = fields.iter().map(field).collect::<Result<_>>()?;
            let make = if name == "Struct" { Ty::Struct } else { Ty::NamedTuple };
            make(Arc::new(TupleClass { name: class.clone(), fields }), items.into())
        }
        ("Optional" | "optional", [Of(inner)]) => Ty::optional(inner.clone()),
        ("type", [Of(Ty::Scalar(scalar))]) => Ty::Const(Const::of_type(*scalar)),
        ("CPointer", [Of(target)]) => Ty::Pointer(Arc::new(target.clone())),
        ("NPDatetime" | "NPTimedelta", [Str(unit)]) => {
            let kind = if name == "NPDatetime" { TimeKind::Datetime } else { TimeKind::Timedelta };
            Ty::Time(kind, TimeUnit::named(unit).ok_or_else(|| format!("unknown time unit '{unit}'"))?)
        }
        ("CharSeq" | "UnicodeCharSeq", [Int(length)]) => {
            Ty::Chars { unicode: name != "CharSeq", length: count(*length)? }
        }
        ("NestedArray", [Of(item), List(shape)]) => {
            let extent = |term: &Term| if let Int(extent) = term { count(*extent) } else { Err(wrong()) };
            element(&Ty::Nested(Arc::new(element(item)?), shape.iter().map(extent).collect::<Result<_>>()?))?
        }
        ("Record", [List(fields), Int(size), Int(aligned)]) => {
            let size = count(*size)?;
            let field = |term| match &named(term)?[..] {
                [Str(name), Of(ty), Int(offset)] if element(ty)?.size() <= size.checked_sub(count(*offset)?) => {
                    Ok(Field { name: name.clone(), offset: *offset as u64, ty: ty.clone() })
                }
                _ => Err(wrong()),
            };
            Ty::Record(Arc::new(RecordTy {
                fields: fields.iter().map(field).collect::<Result<_>>()?,
                size,
                aligned: *aligned != 0,
            }))
        }
        ("Enum" | "IntEnum" | "OpaqueEnum", [Str(class), Of(Ty::Scalar(value)), members @ ..])
            if !value.is_complex() =>
        {
            let (objects, members) = match members {
                [members @ .., Keyword(key, objects)] if key == "objects" => (named(objects)?, members),
                _ => (vec![], members),
            };
            let member = |term| match (&named(term)?[..], value.ir_type()) {
                ([Str(name), Int(bits)], Type::Float(kind)) => Ok((name.clone(), Attr::Float(*bits as u64, kind))),
                ([Str(name), Int(number)], ty) => Ok((name.clone(), Attr::int(*number as i64, ty))),
                _ => Err(wrong()),
            };
            let members = members.iter().map(member).collect::<Result<_>>()?;
            Ty::Enum(Arc::new(EnumTy {
                name: class.clone(),
                is_int: name == "IntEnum",
                has_values: name != "OpaqueEnum",
                value: *value,
                members,
                objects: objects.iter().map(literal).collect::<Option<_>>().ok_or_else(wrong)?,
            }))
        }
        (
            "Array" | "UniTuple" | "Tuple" | "NamedTuple" | "Optional" | "CPointer" | "NPDatetime" | "NPTimedelta"
            | "CharSeq" | "UnicodeCharSeq" | "NestedArray" | "Record" | "Enum" | "IntEnum" | "OpaqueEnum" | "Struct",
            _,
        ) => return Err(wrong()),
        _ => return Err(unknown(name)),
    })
}

/// What [`literal_text`] wrote.
fn literal(term: &Term) -> Option<Const> {
    Some(match term {
        Term::Type(Ty::None) => Const::None,
        Term::Int(number) => Const::Int(*number),
        Term::Str(text) => Const::Str(text.as_str().into()),
        Term::List(items) => Const::Tuple(items.iter().map(literal).collect::<Option<_>>()?),
        Term::Keyword(kind, bits) => match (&**kind, literal(bits)?) {
            ("bool", Const::Int(truth)) => Const::Bool(truth != 0),
            ("float", Const::Int(bits)) => Const::Float(bits as u64),
            ("complex", Const::Int(bits)) => Const::Complex((bits >> 64) as u64, bits as u64),
            _ => return None,
        },
        _ => return None,
    })
}

/// Floats are written as their bits.
fn literal_text(constant: &Const) -> String {
    match constant {
        Const::Bool(truth) => format!("bool={}", u8::from(*truth)),
        Const::Float(bits) => format!("float={bits}"),
        Const::Complex(real, imaginary) => format!("complex={}", i128::from(*real) << 64 | i128::from(*imaginary)),
        Const::Str(text) => quoted(text).to_string(),
        Const::Tuple(items) => format!("({})", Separated(items.iter().map(literal_text))),
        _ => constant.to_string(),
    }
}

impl Ty {
    /// The type that Numba calls `name`, such as `f4`, `void` or `float32x4`.
    pub fn named(name: &str) -> Option<Ty> {
        let vector = || {
            let (scalar, count) = name.split_once('x')?;
            let scalar = Scalar::named(scalar)
                .filter(|scalar| scalar.is_integer() || matches!(scalar, Scalar::F32 | Scalar::F64));
            Some(Ty::Vector(scalar?, count.parse().ok().filter(|count| (1..=4).contains(count))?))
        };
        match name {
            "void" | "none" | "None" => Some(Ty::None),
            "voidptr" => Some(Ty::Pointer(Arc::new(Ty::None))),
            _ => Scalar::named(name).map(Ty::Scalar).or_else(vector),
        }
    }
}

impl FromStr for Ty {
    type Err = String;

    fn from_str(text: &str) -> Result<Ty> {
        match &(Reader { rest: text, depth: 0, terms: 0 }).list("")?[..] {
            [Term::Type(ty)] if ty.part_count() <= MAX_PARTS => Ok(ty.clone()),
            _ => Err("expected one type".into()),
        }
    }
}

impl FromStr for Signature {
    type Err = String;

    /// Reads `result(a, b)`, `(a, b)` or `a, b`.
    fn from_str(text: &str) -> Result<Signature> {
        match &(Reader { rest: text, depth: 0, terms: 0 }).list("")?[..] {
            [] => Err("the signature is empty".into()),
            [Term::Signature(signature)] => Ok(signature.clone()),
            [Term::List(arguments)] => Ok(Signature::new(types(arguments)?, None)),
            arguments => Ok(Signature::new(types(arguments)?, None)),
        }
    }
}

fn python_bool(value: bool) -> &'static str {
    if value { "True" } else { "False" }
}

fn quoted(text: &str) -> Quoted<'_> {
    Quoted(text.as_bytes())
}

impl fmt::Display for ArrayTy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.rank == 0 || self.readonly || !self.aligned {
            let readonly = if self.readonly { ", readonly=True" } else { "" };
            let aligned = if self.aligned { "" } else { ", aligned=False" };
            return write!(f, "Array({}, {}, \"{:?}\"{readonly}{aligned})", self.dtype, self.rank, self.layout);
        }
        let contiguous =
            |axis| self.layout == Layout::C && axis + 1 == self.rank || self.layout == Layout::F && axis == 0;
        write!(
            f,
            "{}[{}]",
            self.dtype,
            Separated((0..self.rank).map(|axis| if contiguous(axis) { "::1" } else { ":" }))
        )
    }
}

/// All but constants and the objects inside kernels can be read back.
impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Ty::Scalar(scalar) => scalar.fmt(f),
            Ty::None => f.write_str("none"),
            Ty::Optional(inner) => write!(f, "Optional({inner})"),
            Ty::Tuple(items) => match &items[..] {
                [first, rest @ ..] if rest.iter().all(|item| item == first) => {
                    write!(f, "UniTuple({first}, {})", items.len())
                }
                items => write!(f, "Tuple(({}))", Separated(items)),
            },
            Ty::NamedTuple(class, items) | Ty::Struct(class, items) => {
                let kind = if let Ty::Struct(..) = self { "Struct" } else { "NamedTuple" };
                write!(f, "{kind}({}", quoted(&class.name))?;
                class.fields.iter().zip(&**items).try_for_each(|(name, ty)| write!(f, ", ({}, {ty})", quoted(name)))?;
                f.write_char(')')
            }
            Ty::Vector(scalar, count) => write!(f, "{scalar}x{count}"),
            Ty::Time(kind, unit) => write!(f, "NP{kind:?}({})", quoted(unit.name())),
            Ty::Enum(class) => {
                write!(
                    f,
                    "{}Enum({}, {}",
                    if class.is_int {
                        "Int"
                    } else if class.has_values {
                        ""
                    } else {
                        "Opaque"
                    },
                    quoted(&class.name),
                    class.value
                )?;
                for (name, value) in &class.members {
                    match value {
                        Attr::Float(bits, _) => write!(f, ", ({}, {bits})", quoted(name))?,
                        _ => write!(f, ", ({}, {})", quoted(name), value.as_int().unwrap_or(0))?,
                    }
                }
                if !class.objects.is_empty() {
                    write!(f, ", objects=({})", Separated(class.objects.iter().map(literal_text)))?;
                }
                f.write_char(')')
            }
            Ty::Array(array) => array.fmt(f),
            Ty::Record(record) => {
                let field = |field: &Field| format!("({}, {}, {})", quoted(&field.name), field.ty, field.offset);
                write!(
                    f,
                    "Record([{}], {}, {})",
                    Separated(record.fields.iter().map(field)),
                    record.size,
                    python_bool(record.aligned)
                )
            }
            Ty::Nested(item, shape) => write!(f, "NestedArray({item}, ({}))", Separated(&**shape)),
            Ty::Chars { unicode, length } => write!(f, "{}CharSeq({length})", if *unicode { "Unicode" } else { "" }),
            Ty::Pointer(target) => write!(f, "CPointer({target})"),
            Ty::Const(constant) | Ty::Folded(constant) => match constant.runtime_type() {
                Some(ty) => ty.fmt(f),
                None => constant.fmt(f),
            },
            Ty::Object("list", members) => match members.first() {
                Some(Ty::Const(Const::Type(item))) => write!(f, "list({item})"),
                _ => f.write_str("list"),
            },
            Ty::Object(kind, members) if members.is_empty() => f.write_str(kind),
            Ty::Object(kind, members) => write!(f, "{kind}({})", Separated(&**members)),
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.result {
            Some(Ty::None) => f.write_str("void")?,
            Some(result) => result.fmt(f)?,
            None => {}
        }
        write!(f, "({})", Separated(&self.arguments))
    }
}

impl fmt::Debug for Ty {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Debug for Signature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
