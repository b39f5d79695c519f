//! Python values that are known when a kernel is compiled: literals, and the globals that it names.

use std::fmt;
use std::sync::Arc;

use keelback_ir::text::Separated;
use keelback_ir::{Attr, FloatKind, Type};

use super::{ArrayTy, Layout, Scalar, TupleClass, Ty};

#[derive(Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Const {
    None,
    Ellipsis,
    Bool(bool),
    Int(i128),
    /// The bits of an `f64`; see [`Const::float`].
    Float(u64),
    Complex(u64, u64),
    Str(Arc<str>),
    Bytes(Arc<[u8]>),
    /// A NumPy scalar, datetime or enum member: its type, and an attribute for each of that type's parts.
    Typed(Arc<Ty>, Arc<[Attr]>),
    Tuple(Arc<[Const]>),
    NamedTuple(Arc<TupleClass>, Arc<[Const]>),
    Slice(Arc<[Const; 3]>),
    /// A frozen NumPy array. A NumPy record is an array of rank 0 with `is_record` set.
    Array(Arc<ConstArray>),
    /// A device array that a function names, by a number that the resolver chose. Each launch passes it.
    Captured(usize, Arc<Ty>),
    /// Something that the compiler defines, by its dotted path; see [`Const::named`].
    Builtin(Arc<str>),
    /// A Numba type, NumPy scalar class, dtype or enum class.
    Type(Arc<Ty>),
    TupleClass(Arc<TupleClass>),
    /// The `func.func` of this name.
    Function(Arc<str>),
    /// An exception class by name, or an instance of it with arguments.
    Exception(Arc<str>, Arc<[Const]>),
    /// Any other object, by a name that the resolver chose. It can be asked for attributes and overloads.
    Object(Arc<str>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ConstArray {
    pub dtype: Ty,
    pub shape: Vec<u64>,
    /// Whether `bytes` is in Fortran order, not C order.
    pub fortran: bool,
    pub is_record: bool,
    pub bytes: Arc<[u8]>,
}

impl ConstArray {
    /// An array in C order.
    pub fn new(dtype: Ty, shape: Vec<u64>, bytes: Arc<[u8]>) -> ConstArray {
        ConstArray { dtype, shape, fortran: false, is_record: false, bytes }
    }

    pub fn ty(&self) -> ArrayTy {
        ArrayTy::new(self.dtype.clone(), self.shape.len(), if self.fortran { Layout::F } else { Layout::C })
            .readonly(true)
    }
}

pub(crate) const ATTRS: &[(&str, &str)] = &[
    ("py.none", "`None`."),
    ("py.ellipsis", "`...`."),
    ("py.int", "An integer beyond 64 signed bits, as a string of digits."),
    ("py.complex", "A complex number: its real and imaginary parts."),
    ("py.bytes", "A bytes literal."),
    ("py.scalar", "A NumPy scalar or enum member: its type, then its parts."),
    ("py.namedtuple", "A namedtuple: its class, then its items."),
    ("py.tuple_class", "A namedtuple class: its name, then its fields' names."),
    ("py.slice", "A slice object: start, stop and step."),
    ("py.array", "A frozen array: dtype, shape, whether it is in Fortran order, whether it is one record, bytes."),
    ("py.captured", "A device array that a function names: its number and its type."),
    ("py.builtin", "Something that the compiler defines, by its dotted path."),
    ("py.exception", "An exception: its class's name, then its arguments."),
    ("py.host", "An object of the host program, by a name that the resolver chose."),
];

const EXCEPTIONS: &[&str] = &[
    "ArithmeticError",
    "AssertionError",
    "AttributeError",
    "BaseException",
    "Exception",
    "FloatingPointError",
    "IndexError",
    "KeyError",
    "LookupError",
    "MemoryError",
    "NameError",
    "NotImplementedError",
    "OSError",
    "OverflowError",
    "RuntimeError",
    "StopIteration",
    "SystemError",
    "TypeError",
    "ValueError",
    "ZeroDivisionError",
];

impl Const {
    pub fn float(value: f64) -> Const {
        Const::Float(value.to_bits())
    }

    pub fn complex(real: f64, imaginary: f64) -> Const {
        Const::Complex(real.to_bits(), imaginary.to_bits())
    }

    pub fn of_type(ty: impl Into<Ty>) -> Const {
        Const::Type(Arc::new(ty.into()))
    }

    /// What a dotted path into `builtins`, `math`, `cmath`, `operator`, `numpy`, `numba` or `keelback` stands for.
    ///
    /// Types, numbers and exception classes are recognised. All else is a `Builtin` under its usual spelling
    /// (`cuda.grid`, `math.sqrt`, `builtins.abs`), and whether it exists is found out when it is used.
    pub fn named(path: &str) -> Const {
        let path = super::names::usual_path(path);
        match path.rsplit_once('.').unwrap_or(("", &path)) {
            ("math" | "cmath" | "numpy", "pi") => Const::float(std::f64::consts::PI),
            ("math" | "cmath" | "numpy", "e") => Const::float(std::f64::consts::E),
            ("math" | "cmath", "tau") => Const::float(std::f64::consts::TAU),
            ("math" | "cmath" | "numpy", "inf") => Const::float(f64::INFINITY),
            ("math" | "cmath" | "numpy", "nan") => Const::float(f64::NAN),
            ("cmath", "infj") => Const::complex(0.0, f64::INFINITY),
            ("cmath", "nanj") => Const::complex(0.0, f64::NAN),
            ("numpy", "euler_gamma") => Const::float(std::f64::consts::EULER_GAMMA),
            ("numpy", "newaxis") => Const::None,
            ("numpy", name @ ("True_" | "False_")) => Const::Bool(name == "True_"),
            ("numpy.linalg", name @ "LinAlgError") => Const::Exception(name.into(), Arc::new([])),
            ("numpy", "NINF") => Const::float(f64::NEG_INFINITY),
            ("numpy", "PZERO") => Const::float(0.0),
            ("numpy", "NZERO") => Const::float(-0.0),
            ("numpy", name) if let Some(scalar) = Scalar::named(name) => Const::of_type(scalar),
            ("numba" | "cuda", name) if let Some(ty) = Ty::named(name) => Const::of_type(ty),
            ("cuda", name) if let Some(ty) = c_vector(name) => Const::of_type(ty),
            ("cuda.bf16", "bfloat16") => Const::of_type(Scalar::BF16),
            ("cuda.fp8", name) if let Some(fp8) = super::Fp8::named(name) => Const::of_type(fp8.ty()),
            ("cuda.fp8.saturation_t", "NOSAT") | ("cuda.fp8.fp8_interpretation_t", "E4M3") => Const::Int(0),
            ("cuda.fp8.saturation_t", "SATFINITE") | ("cuda.fp8.fp8_interpretation_t", "E5M2") => Const::Int(1),
            ("cuda.fp16", "half") => Const::of_type(Scalar::F16),
            ("builtins", "Ellipsis") => Const::Ellipsis,
            ("builtins", name) if EXCEPTIONS.contains(&name) => Const::Exception(name.into(), Arc::new([])),
            _ => Const::Builtin(path.into()),
        }
    }

    /// The number type that this takes at run time, if it is a number that fits one.
    pub fn scalar(&self) -> Option<Scalar> {
        match self {
            Const::Bool(_) => Some(Scalar::Bool),
            Const::Int(value) if i64::try_from(*value).is_ok() => Some(Scalar::I64),
            Const::Int(value) if u64::try_from(*value).is_ok() => Some(Scalar::U64),
            Const::Float(_) => Some(Scalar::F64),
            Const::Complex(..) => Some(Scalar::C128),
            Const::Typed(ty, _) => ty.as_scalar(),
            _ => None,
        }
    }

    /// The type that a number, enum member, datetime or array takes at run time.
    pub fn runtime_type(&self) -> Option<Ty> {
        match self {
            Const::Typed(ty, _) | Const::Captured(_, ty) => Some((**ty).clone()),
            Const::Array(array) if array.is_record => Some(array.dtype.clone()),
            Const::Array(array) => Some(array.ty().into()),
            _ => self.scalar().map(Ty::Scalar),
        }
    }

    /// The value of an integer of any type, `IntEnum` members included and `bool` not.
    pub fn as_int(&self) -> Option<i128> {
        match self {
            Const::Int(value) => Some(*value),
            Const::Typed(ty, parts) => {
                let scalar =
                    if let Ty::Enum(class) = &**ty { class.is_int.then_some(class.value) } else { ty.as_scalar() };
                let signed = scalar.filter(|scalar| scalar.is_integer())?.is_signed();
                if signed { parts[0].as_int().map(i128::from) } else { parts[0].as_unsigned().map(i128::from) }
            }
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Const::Str(text) = self { Some(text) } else { None }
    }

    /// What Python's `bool` makes of it, where that is plain.
    pub fn truth(&self) -> Option<bool> {
        let nonzero = |part: &Attr| part.as_float().map_or(part.as_int() != Some(0), |value| value != 0.0);
        match self {
            Const::None => Some(false),
            Const::Bool(value) => Some(*value),
            Const::Int(value) => Some(*value != 0),
            Const::Float(bits) => Some(f64::from_bits(*bits) != 0.0),
            Const::Complex(real, imaginary) => Some([real, imaginary].iter().any(|bits| f64::from_bits(**bits) != 0.0)),
            Const::Str(text) => Some(!text.is_empty()),
            Const::Bytes(bytes) => Some(!bytes.is_empty()),
            Const::Typed(ty, parts) if ty.as_scalar().is_some() => Some(parts.iter().any(nonzero)),
            Const::Tuple(items) | Const::NamedTuple(_, items) => Some(!items.is_empty()),
            Const::Function(_) | Const::Type(_) => Some(true),
            _ => None,
        }
    }

    pub fn to_attr(&self) -> Attr {
        let tagged = |name, head: Attr, rest: &[Const]| {
            Attr::dialect(name, std::iter::once(head).chain(rest.iter().map(Const::to_attr)).collect::<Vec<_>>())
        };
        let float = |bits: &u64| Attr::Float(*bits, FloatKind::F64);
        match self {
            Const::None => Attr::dialect("py.none", []),
            Const::Ellipsis => Attr::dialect("py.ellipsis", []),
            Const::Bool(value) => (*value).into(),
            Const::Int(value) => {
                i64::try_from(*value).map_or_else(|_| tagged("py.int", value.to_string().into(), &[]), Attr::from)
            }
            Const::Float(bits) => float(bits),
            Const::Complex(real, imaginary) => Attr::dialect("py.complex", [float(real), float(imaginary)]),
            Const::Str(text) => Attr::Str(text.clone()),
            Const::Bytes(bytes) => tagged("py.bytes", Attr::bytes(bytes), &[]),
            Const::Typed(ty, parts) => Attr::dialect("py.scalar", [&[ty.to_attr()], &**parts].concat()),
            Const::Tuple(items) => Attr::array(items.iter().map(Const::to_attr)),
            Const::NamedTuple(class, items) => {
                tagged("py.namedtuple", Const::TupleClass(class.clone()).to_attr(), items)
            }
            Const::TupleClass(class) => {
                let names = std::iter::once(&class.name).chain(&class.fields);
                Attr::dialect("py.tuple_class", names.map(|name| name.as_str().into()).collect::<Vec<_>>())
            }
            Const::Slice(parts) => Attr::dialect("py.slice", parts.each_ref().map(Const::to_attr)),
            Const::Array(array) => {
                let shape = Attr::array(array.shape.iter().map(|&extent| extent as i64));
                let (fortran, is_record) = (array.fortran.into(), array.is_record.into());
                Attr::dialect("py.array", [array.dtype.to_attr(), shape, fortran, is_record, Attr::bytes(&array.bytes)])
            }
            Const::Captured(number, ty) => Attr::dialect("py.captured", [(*number as i64).into(), ty.to_attr()]),
            Const::Builtin(path) => tagged("py.builtin", Attr::Str(path.clone()), &[]),
            Const::Type(ty) => ty.to_attr(),
            Const::Function(name) => Attr::Symbol(name.clone()),
            Const::Exception(class, arguments) => tagged("py.exception", Attr::Str(class.clone()), arguments),
            Const::Object(name) => tagged("py.host", Attr::Str(name.clone()), &[]),
        }
    }

    /// `None` if the attribute is not a well-formed constant.
    pub fn from_attr(attr: &Attr) -> Option<Const> {
        let all = |attrs: &[Attr]| attrs.iter().map(Const::from_attr).collect::<Option<Arc<[Const]>>>();
        let dialect = match attr {
            Attr::Int(value, Type::Int(1)) => return Some(Const::Bool(*value != 0)),
            Attr::Int(value, Type::Int(64)) => return Some(Const::Int((*value).into())),
            Attr::Float(bits, FloatKind::F64) => return Some(Const::Float(*bits)),
            Attr::Str(text) => return Some(Const::Str(text.clone())),
            Attr::Symbol(name) => return Some(Const::Function(name.clone())),
            Attr::Type(_) => return Ty::from_attr(attr).cloned().map(Const::of_type),
            Attr::Array(items) => return all(items).map(Const::Tuple),
            Attr::Dialect(dialect) => dialect,
            _ => return None,
        };
        Some(match (dialect.name, &dialect.params[..]) {
            ("py.none", []) => Const::None,
            ("py.ellipsis", []) => Const::Ellipsis,
            ("py.int", [Attr::Str(digits)]) => Const::Int(digits.parse().ok()?),
            ("py.complex", [real, imaginary]) => Const::complex(real.as_float()?, imaginary.as_float()?),
            ("py.bytes", [bytes]) => Const::Bytes(bytes.as_bytes()?.into()),
            ("py.scalar", [ty, parts @ ..]) => {
                let ty = Ty::from_attr(ty).filter(|ty| matches!(ty, Ty::Scalar(_) | Ty::Time(..) | Ty::Enum(_)))?;
                parts.iter().map(Attr::ty).eq(ty.parts().into_iter().map(Some)).then_some(())?;
                Const::Typed(Arc::new(ty.clone()), parts.into())
            }
            ("py.namedtuple", [class, items @ ..]) => match Const::from_attr(class)? {
                Const::TupleClass(class) if class.fields.len() == items.len() => Const::NamedTuple(class, all(items)?),
                _ => return None,
            },
            ("py.tuple_class", [Attr::Str(name), fields @ ..]) => {
                let fields = fields.iter().map(|field| field.as_str().map(str::to_owned)).collect::<Option<_>>()?;
                Const::TupleClass(Arc::new(TupleClass { name: name.to_string(), fields }))
            }
            ("py.slice", parts) => Const::Slice(all(parts)?.try_into().ok()?),
            ("py.array", [dtype, Attr::Array(shape), fortran, is_record, bytes]) => {
                let shape: Vec<u64> =
                    shape.iter().map(|extent| extent.as_int()?.try_into().ok()).collect::<Option<_>>()?;
                let (dtype, bytes) = (Ty::from_attr(dtype)?.clone(), bytes.as_bytes()?);
                let size = shape.iter().try_fold(dtype.size()?, |size, extent| size.checked_mul(*extent))?;
                let (fortran, is_record) = (fortran.as_bool()?, is_record.as_bool()?);
                (size == bytes.len() as u64 && (!is_record || matches!(dtype, Ty::Record(_)) && shape.is_empty()))
                    .then_some(())?;
                Const::Array(Arc::new(ConstArray { dtype, shape, fortran, is_record, bytes: bytes.into() }))
            }
            ("py.captured", [number, ty]) => {
                let ty = Ty::from_attr(ty).filter(|ty| ty.as_array().is_some())?;
                Const::Captured(number.as_int()?.try_into().ok()?, Arc::new(ty.clone()))
            }
            ("py.builtin", [Attr::Str(path)]) => Const::Builtin(path.clone()),
            ("py.exception", [Attr::Str(class), arguments @ ..]) => Const::Exception(class.clone(), all(arguments)?),
            ("py.host", [Attr::Str(name)]) => Const::Object(name.clone()),
            _ => return None,
        })
    }
}

/// A vector type under its CUDA C name, such as `float4`.
fn c_vector(name: &str) -> Option<Ty> {
    let (element, count) = name.split_at_checked(name.len().checked_sub(1)?)?;
    let element = match element {
        "int" => "int32",
        "uint" => "uint32",
        "long" => "int64",
        "float" => "float32",
        "char" | "uchar" | "short" | "ushort" | "ulong" | "longlong" | "ulonglong" | "double" => element,
        _ => return None,
    };
    Ty::named(&format!("{element}x{count}"))
}

/// Roughly as Python would write it.
impl fmt::Display for Const {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Const::None => f.write_str("None"),
            Const::Ellipsis => f.write_str("..."),
            Const::Bool(value) => f.write_str(if *value { "True" } else { "False" }),
            Const::Int(value) => value.fmt(f),
            Const::Float(bits) => write!(f, "{:?}", f64::from_bits(*bits)),
            Const::Complex(real, imaginary) => {
                write!(f, "({}{:+}j)", f64::from_bits(*real), f64::from_bits(*imaginary))
            }
            Const::Str(text) => write!(f, "'{}'", text.escape_debug()),
            Const::Bytes(bytes) => write!(f, "b'{}'", bytes.escape_ascii()),
            Const::Typed(ty, parts) => write!(f, "{ty}({})", Separated(&**parts)),
            Const::Tuple(items) => write!(f, "({}{})", Separated(&**items), if items.len() == 1 { "," } else { "" }),
            Const::NamedTuple(class, items) => write!(f, "{}({})", class.name, Separated(&**items)),
            Const::Slice(parts) => write!(f, "slice({})", Separated(&**parts)),
            Const::Array(array) => array.ty().fmt(f),
            Const::Captured(_, ty) => ty.fmt(f),
            Const::Builtin(path) => f.write_str(path.strip_prefix("builtins.").unwrap_or(path)),
            Const::Type(ty) => write!(f, "type({ty})"),
            Const::TupleClass(class) => f.write_str(&class.name),
            Const::Function(name) | Const::Object(name) => f.write_str(name),
            Const::Exception(class, arguments) => write!(f, "{class}({})", Separated(&**arguments)),
        }
    }
}

impl fmt::Debug for Const {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
