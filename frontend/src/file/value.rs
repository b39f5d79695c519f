//! What a name at the top level of a file stands for.

use std::sync::Arc;

use indexmap::IndexMap;
use keelback_dialects::{Const, Signature};
use keelback_ir::{Diagnostic, Loc};
use ruff_text_size::TextRange;
use rustc_hash::FxBuildHasher;

use super::jit::Jit;

#[derive(Clone)]
pub(super) enum Value {
    Const(Const),
    /// A tuple with an item that is no [`Const`].
    Tuple(Arc<[Value]>),
    List(Arc<[Value]>),
    Dict(Arc<[(Const, Value)]>),
    Function(Arc<Function>),
    Signature(Signature),
    /// From `declare_device`: a name, a signature and an ABI.
    External(Arc<(String, Signature, String)>),
    /// `cuda.jit(...)`, before it gets its function.
    Decorator(Jit),
    /// Another file, by its path.
    Module(Arc<str>),
    /// A name of another file, which is read only if the name is used.
    Imported(Arc<str>, Arc<str>),
    /// A class that only holds constants.
    Class(Arc<Namespace>),
    Unknown(Unknown),
}

/// What stands between the text and a value.
#[derive(Clone)]
pub(super) struct Unknown {
    pub(super) loc: Loc,
    pub(super) why: Arc<str>,
}

impl Unknown {
    pub(super) fn report(&self, name: &str) -> Diagnostic {
        Diagnostic::plain(format!("'{name}' is not known without running the file"))
            .with_label(&self.loc, &*self.why)
            .with_note("`python -m keelback FILE` runs it")
    }
}

#[derive(Clone)]
pub(super) struct Function {
    /// The path of its file.
    pub(super) file: Arc<str>,
    pub(super) range: TextRange,
    pub(super) defaults: Vec<(String, Value)>,
    pub(super) jit: Option<Jit>,
}

impl Function {
    pub(super) fn default(&self, parameter: &str) -> Option<&Value> {
        self.defaults.iter().find(|(name, _)| name == parameter).map(|(_, value)| value)
    }
}

impl From<Const> for Value {
    fn from(constant: Const) -> Value {
        Value::Const(constant)
    }
}

impl Value {
    pub(super) fn tuple(items: Vec<Value>) -> Value {
        let constants: Option<Arc<[Const]>> = items.iter().map(|item| item.constant().cloned()).collect();
        constants.map_or_else(|| Value::Tuple(items.into()), |items| Const::Tuple(items).into())
    }

    pub(super) fn constant(&self) -> Option<&Const> {
        if let Value::Const(constant) = self { Some(constant) } else { None }
    }

    pub(super) fn as_str(&self) -> Option<&str> {
        self.constant()?.as_str()
    }

    pub(super) fn builtin(&self) -> Option<&str> {
        if let Const::Builtin(path) = self.constant()? { Some(path) } else { None }
    }

    /// The items of a tuple or list.
    pub(super) fn items(&self) -> Option<Vec<Value>> {
        match self {
            Value::Const(Const::Tuple(items) | Const::NamedTuple(_, items)) => {
                Some(items.iter().cloned().map(Value::Const).collect())
            }
            Value::Tuple(items) | Value::List(items) => Some(items.to_vec()),
            _ => None,
        }
    }

    pub(super) fn truth(&self) -> Option<bool> {
        match self {
            Value::Const(constant) => constant.truth(),
            Value::Tuple(items) | Value::List(items) => Some(!items.is_empty()),
            Value::Dict(entries) => Some(!entries.is_empty()),
            _ => None,
        }
    }

    /// Whether both are one module or one class.
    pub(super) fn is(&self, other: &Value) -> bool {
        match (self, other) {
            (Value::Module(a), Value::Module(b)) => a == b,
            (Value::Class(a), Value::Class(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }

    /// Calls `visit` with the address of each thing in it that a running program could change.
    pub(super) fn visit_mutable(&self, visit: &mut dyn FnMut(usize)) {
        match self {
            Value::Const(constant) => visit_arrays(constant, visit),
            Value::Tuple(items) => items.iter().for_each(|item| item.visit_mutable(visit)),
            Value::List(items) => {
                visit(items.as_ptr().addr());
                items.iter().for_each(|item| item.visit_mutable(visit));
            }
            Value::Dict(entries) => {
                visit(entries.as_ptr().addr());
                entries.iter().for_each(|(_, item)| item.visit_mutable(visit));
            }
            Value::Class(class) => {
                visit(Arc::as_ptr(class).addr());
                class.values.values().for_each(|item| item.visit_mutable(visit));
            }
            _ => {}
        }
    }

    /// How many values it holds and how deeply they nest, if neither passes `limit`.
    pub(super) fn fits(&self, items_left: &mut usize, depth_left: usize) -> bool {
        let Some((items, depth)) = items_left.checked_sub(1).zip(depth_left.checked_sub(1)) else { return false };
        *items_left = items;
        let parts = match self {
            Value::Dict(entries) => entries.iter().map(|(_, item)| item.clone()).collect(),
            Value::Class(class) => class.values.values().cloned().collect(),
            Value::Function(function) => function.defaults.iter().map(|(_, item)| item.clone()).collect(),
            Value::Const(Const::Slice(parts)) => parts.iter().cloned().map(Value::Const).collect(),
            _ => self.items().unwrap_or_default(),
        };
        parts.iter().all(|part| part.fits(items_left, depth))
    }
}

fn visit_arrays(constant: &Const, visit: &mut dyn FnMut(usize)) {
    match constant {
        Const::Array(array) => visit(array.bytes.as_ptr().addr()),
        Const::Tuple(items) | Const::NamedTuple(_, items) => items.iter().for_each(|item| visit_arrays(item, visit)),
        _ => {}
    }
}

/// The names of a file or class, in the order in which they were first bound.
#[derive(Clone, Default)]
pub(super) struct Namespace {
    pub(super) values: IndexMap<String, Value, FxBuildHasher>,
    /// The modules of ours from which `*` was imported.
    pub(super) starred: Vec<Arc<str>>,
}

impl Namespace {
    pub(super) fn get(&self, name: &str) -> Option<&Value> {
        self.values.get(name)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }

    /// `from module import *`, for a module that the compiler defines.
    pub(super) fn import_all(&mut self, module: &str) {
        self.values.retain(|name, _| !exports(module, name));
        self.starred.retain(|earlier| **earlier != *module);
        self.starred.push(module.into());
    }

    /// A global or a builtin.
    pub(super) fn find(&self, name: &str) -> Option<Value> {
        if let Some(value) = self.get(name) {
            return Some(value.clone());
        }
        let module = self.starred.iter().rfind(|module| exports(module, name)).map_or("builtins", |module| module);
        let value = Const::named(&format!("{module}.{name}"));
        (module != "builtins" || is_among(BUILTINS, name) || !matches!(value, Const::Builtin(_))).then(|| value.into())
    }
}

fn is_among(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}

/// Whether `*` takes `name` from `module`, as far as kernels could use it.
fn exports(module: &str, name: &str) -> bool {
    let is_value = || name != "bool" && !matches!(Const::named(&format!("{module}.{name}")), Const::Builtin(_));
    match module {
        "math" => is_among(MATH, name),
        "cmath" => is_among(CMATH, name),
        "numpy" => is_among(NUMPY, name) || is_value(),
        "numba" => is_among(NUMBA, name) || is_value(),
        "cuda" => is_among(CUDA, name),
        _ => false,
    }
}

const CUDA: &str = "activemask all_sync any_sync atomic ballot_sync blockDim blockIdx brev cbrt cg clz const \
    declare_device eq_sync ffs fma grid gridDim gridsize jit laneid lanemask_lt libdevice local match_all_sync \
    match_any_sync nanosleep popc selp shared shfl_down_sync shfl_sync shfl_up_sync shfl_xor_sync syncthreads \
    syncthreads_and syncthreads_count syncthreads_or syncwarp threadIdx threadfence threadfence_block \
    threadfence_system warpsize";
const BUILTINS: &str = "abs all any ascii bin bool breakpoint bytearray bytes callable chr classmethod compile complex \
    delattr dict dir divmod enumerate eval exec filter float format frozenset getattr globals hasattr hash hex id input \
    int isinstance issubclass iter len list locals map max min next object oct open ord pow print property range repr \
    reversed round set setattr slice sorted staticmethod str sum super tuple type vars zip";
const MATH: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh degrees e erf erfc exp exp2 \
    expm1 fabs floor fmod frexp gamma gcd hypot inf isfinite isinf isnan ldexp lgamma log log10 log1p log2 modf nan \
    nextafter pi pow radians remainder sin sinh sqrt tan tanh tau trunc";
const CMATH: &str = "acos acosh asin asinh atan atanh cos cosh e exp inf infj isfinite isinf isnan log log10 nan nanj \
    phase pi polar rect sin sinh sqrt tan tanh tau";
const NUMPY: &str = "abs acos acosh asin asinh atan atan2 atanh \
    arange arccos arccosh arcsin arcsinh arctan arctan2 arctanh array asarray ceil cos cosh deg2rad \
    degrees dtype exp finfo floor fmax fmin full hypot iinfo isfinite isinf isnan log log10 log2 max maximum min minimum \
    ones rad2deg radians sin sinh sqrt sum tan tanh zeros";
const NUMBA: &str = "from_dtype jit literal_unroll njit types";
