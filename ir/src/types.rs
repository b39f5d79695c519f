//! Types. All are `Copy` and compare cheaply; the compound ones are interned.

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::sync::OnceLock;

use crate::intern::Interner;
use crate::text::Separated;

/// MLIR allows wider ones, on which LLVM can take hours.
pub(crate) const WIDEST_INT: u32 = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// A signless integer of that many bits.
    Int(u32),
    Index,
    Float(FloatKind),
    Function(&'static FunctionType),
    /// A type without parameters, by its spelling: `!llvm.ptr`, `none`, `si32`.
    Plain(&'static &'static str),
    /// A type with parameters: `!kern.array<...>`, `vector<...>`.
    Parametric(&'static ParametricType),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FloatKind {
    F16,
    BF16,
    F32,
    F64,
}

#[derive(Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct FunctionType {
    pub inputs: Vec<Type>,
    pub results: Vec<Type>,
}

/// A name and the text between its angle brackets, which the owning dialect decodes once.
pub struct ParametricType {
    name: Box<str>,
    body: Box<str>,
    decoded: OnceLock<Option<Box<dyn Any + Send + Sync>>>,
}

impl Type {
    pub const I1: Type = Type::Int(1);
    pub const I8: Type = Type::Int(8);
    pub const I16: Type = Type::Int(16);
    pub const I32: Type = Type::Int(32);
    pub const I64: Type = Type::Int(64);
    pub const F16: Type = Type::Float(FloatKind::F16);
    pub const BF16: Type = Type::Float(FloatKind::BF16);
    pub const F32: Type = Type::Float(FloatKind::F32);
    pub const F64: Type = Type::Float(FloatKind::F64);

    pub fn function(inputs: impl Into<Vec<Type>>, results: impl Into<Vec<Type>>) -> Type {
        static TYPES: Interner<FunctionType, FunctionType> = Interner::new();
        let key = FunctionType { inputs: inputs.into(), results: results.into() };
        Type::Function(TYPES.get(&key, || Box::new(key.clone())))
    }

    /// The type spelled `name`, with its `!` if it belongs to a dialect.
    pub fn plain(name: &str) -> Type {
        static TYPES: Interner<String, &'static str> = Interner::new();
        Type::Plain(TYPES.get(name, || Box::new(crate::intern::intern(name))))
    }

    /// One of MLIR's own types that is a single word. A number that we do not compute with is kept by its name.
    pub(crate) fn builtin(word: &str) -> Option<Type> {
        let width = |prefix| word.strip_prefix(prefix)?.parse::<u32>().ok();
        Some(match word {
            "f32" => Type::F32,
            "f64" => Type::F64,
            "f16" => Type::F16,
            "bf16" => Type::BF16,
            "index" => Type::Index,
            _ if let Some(bits @ 1..=WIDEST_INT) = width("i") => Type::Int(bits),
            _ if width("i").or(width("si")).or(width("ui")).is_some() => Type::plain(word),
            "none" | "f80" | "f128" | "tf32" => Type::plain(word),
            _ if ["f8E", "f6E", "f4E"].iter().any(|prefix| word.starts_with(prefix)) => Type::plain(word),
            _ => return None,
        })
    }

    /// The type spelled `name<body>`.
    pub fn parametric(name: &str, body: impl fmt::Display) -> Type {
        static TYPES: Interner<(String, String), ParametricType> = Interner::new();
        let key = (name.to_owned(), body.to_string());
        let make = || Box::new(ParametricType { name: name.into(), body: (*key.1).into(), decoded: OnceLock::new() });
        Type::Parametric(TYPES.get(&key, make))
    }

    /// The parameters of a type spelled `name<...>`, parsed as a `T`.
    pub fn decode<T: FromStr + Any + Send + Sync>(self, name: &str) -> Option<&'static T> {
        let Type::Parametric(ty) = self else { return None };
        let parse = || ty.body.parse::<T>().ok().map(|decoded| Box::new(decoded) as _);
        if *ty.name == *name { ty.decoded.get_or_init(parse).as_ref()?.downcast_ref() } else { None }
    }

    pub fn as_function(self) -> Option<&'static FunctionType> {
        if let Type::Function(function) = self { Some(function) } else { None }
    }

    /// Whether this is a signless integer or `index`.
    pub fn is_int(self) -> bool {
        matches!(self, Type::Int(_) | Type::Index)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Type::Float(_))
    }

    /// The width of an integer or float.
    pub fn bits(self) -> Option<u32> {
        match self {
            Type::Int(bits) => Some(bits),
            Type::Index => Some(64),
            Type::Float(kind) => Some(kind.bits()),
            _ => None,
        }
    }
}

impl FloatKind {
    pub fn bits(self) -> u32 {
        match self {
            FloatKind::F16 | FloatKind::BF16 => 16,
            FloatKind::F32 => 32,
            FloatKind::F64 => 64,
        }
    }

    /// The bits of the nearest number in this format, ties to even.
    pub fn encode(self, value: f64) -> u64 {
        // Rounding to odd on the way keeps the second rounding from going wrong.
        let odd_f32 = || {
            let near = value as f32;
            if !near.is_finite() || f64::from(near) == value || near.to_bits() & 1 == 1 {
                near
            } else if f64::from(near) < value {
                near.next_up()
            } else {
                near.next_down()
            }
        };
        match self {
            FloatKind::F16 => half::f16::from_f32(odd_f32()).to_bits().into(),
            FloatKind::BF16 => half::bf16::from_f32(odd_f32()).to_bits().into(),
            FloatKind::F32 => (value as f32).to_bits().into(),
            FloatKind::F64 => value.to_bits(),
        }
    }

    pub fn decode(self, bits: u64) -> f64 {
        match self {
            FloatKind::F16 => half::f16::from_bits(bits as u16).to_f64(),
            FloatKind::BF16 => half::bf16::from_bits(bits as u16).to_f64(),
            FloatKind::F32 => f32::from_bits(bits as u32).into(),
            FloatKind::F64 => f64::from_bits(bits),
        }
    }
}

impl ParametricType {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn body(&self) -> &str {
        &self.body
    }
}

impl PartialEq for ParametricType {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for ParametricType {}

impl Hash for ParametricType {
    // By content, so that no table's order depends on addresses.
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.body.hash(state);
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Type::Int(32) => f.write_str("i32"),
            Type::Int(64) => f.write_str("i64"),
            Type::Int(bits) => write!(f, "i{bits}"),
            Type::Index => f.write_str("index"),
            Type::Float(FloatKind::BF16) => f.write_str("bf16"),
            Type::Float(FloatKind::F16) => f.write_str("f16"),
            Type::Float(FloatKind::F32) => f.write_str("f32"),
            Type::Float(FloatKind::F64) => f.write_str("f64"),
            Type::Function(function) => function.fmt(f),
            Type::Plain(name) => f.write_str(name),
            Type::Parametric(ty) => write!(f, "{}<{}>", ty.name, ty.body),
        }
    }
}

impl fmt::Display for FunctionType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "({}) -> ", Separated(&self.inputs))?;
        match self.results[..] {
            [only] if only.as_function().is_none() => only.fmt(f),
            _ => write!(f, "({})", Separated(&self.results)),
        }
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
