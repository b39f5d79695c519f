//! The calls that can be worked out at the top level of a file: pure builtins, `math`, types and signatures.

use std::sync::Arc;

use keelback_dialects::{ArrayTy, Const, Layout, Signature, TupleClass, Ty};
use ruff_python_ast::{self as ast, Expr, Operator};
use ruff_text_size::{Ranged, TextRange};

use super::execute::{Interpreter, Outcome};
use super::value::Value;
use super::{jit, numpy};
use crate::literal;

pub(super) struct Arguments {
    pub(super) positional: Vec<Value>,
    pub(super) keywords: Vec<(String, Value)>,
}

impl Arguments {
    /// One entry for each of `names`; `None` if an argument has no place among them.
    pub(super) fn bind<const N: usize>(&self, names: [&str; N]) -> Option<[Option<&Value>; N]> {
        let later = names.get(self.positional.len()..)?;
        self.keywords.iter().all(|(name, _)| later.contains(&name.as_str())).then_some(())?;
        Some(std::array::from_fn(|at| self.positional.get(at).or_else(|| self.keyword(names[at]))))
    }

    fn keyword(&self, name: &str) -> Option<&Value> {
        self.keywords.iter().find(|(keyword, _)| keyword == name).map(|(_, value)| value)
    }

    fn constants(&self) -> Option<Vec<Const>> {
        self.keywords.is_empty().then(|| self.positional.iter().map(|value| value.constant().cloned()).collect())?
    }
}

impl Interpreter<'_> {
    pub(super) fn call(&mut self, call: &ast::ExprCall) -> Outcome {
        if let Expr::Attribute(method) = &*call.func
            && matches!(method.attr.as_str(), "astype" | "reshape")
            && let Value::Const(Const::Array(array)) = self.expression(&method.value)?
        {
            let arguments = self.arguments(&call.arguments)?;
            let result = numpy::method(&array, &method.attr, &arguments, &mut self.fuel);
            return result.map(Value::Const).ok_or_else(|| self.unknown(call, "this call would have to run"));
        }
        let callee = self.expression(&call.func)?;
        let Arguments { positional, keywords } = self.arguments(&call.arguments)?;
        self.apply(call.range(), &callee, positional, keywords)
    }

    fn arguments(&mut self, arguments: &ast::Arguments) -> Outcome<Arguments> {
        let (positional, mut keywords) = (self.items(&arguments.args)?, vec![]);
        for keyword in &arguments.keywords {
            let value = match &keyword.value {
                // Only whether a set of `fastmath` flags is empty matters.
                Expr::Set(flags) if keyword.arg.as_deref() == Some("fastmath") => {
                    Value::tuple(self.items(&flags.elts)?)
                }
                // Passes are functions that only Python can run, so `...` stands for them.
                value if keyword.arg.as_deref() == Some("passes") => {
                    self.expression(value).unwrap_or(Value::Const(Const::Ellipsis))
                }
                value => self.expression(value)?,
            };
            match (&keyword.arg, value) {
                (Some(name), value) => keywords.push((name.to_string(), value)),
                (None, Value::Dict(entries)) => {
                    keywords
                        .extend(entries.iter().filter_map(|(key, value)| Some((key.as_str()?.into(), value.clone()))));
                }
                _ => return Err(self.unknown(keyword, "this is not a dict")),
            }
        }
        Ok(Arguments { positional, keywords })
    }

    pub(super) fn apply(
        &mut self,
        at: TextRange,
        callee: &Value,
        positional: Vec<Value>,
        keywords: Vec<(String, Value)>,
    ) -> Outcome {
        let arguments = Arguments { positional, keywords };
        if let Some(decorated) = jit::apply(callee, &arguments) {
            return decorated.map_err(|why| self.unknown(at, &why));
        }
        let result = match callee.constant() {
            Some(Const::Builtin(path)) => builtin(path, &arguments, &mut self.fuel),
            Some(Const::Type(ty)) => call_type(ty, &arguments),
            Some(Const::TupleClass(class)) => named_tuple(class, &arguments).map(Value::Const),
            _ => None,
        };
        result.ok_or_else(|| self.unknown(at, "this call would have to run"))
    }
}

pub(super) fn type_of(value: &Value) -> Option<Ty> {
    if let Const::Type(ty) = value.constant()? { Some((**ty).clone()) } else { None }
}

/// A signature, a cast or an enum's member.
fn call_type(ty: &Arc<Ty>, arguments: &Arguments) -> Option<Value> {
    if let Some(types) = arguments.positional.iter().map(type_of).collect::<Option<Vec<_>>>() {
        return Some(Value::Signature(Signature::new(types, Some((**ty).clone()))));
    }
    let [value] = &arguments.constants()?[..] else { return None };
    let member = |class: &keelback_dialects::EnumTy| {
        let (_, found) = class
            .members
            .iter()
            .find(|(_, it)| numpy::plain(class.value, std::slice::from_ref(it)).as_ref() == Some(value))?;
        Some(Const::Typed(ty.clone(), [found.clone()].into()))
    };
    if let Ty::Enum(class) = &**ty { member(class) } else { numpy::cast(value, ty.as_scalar()?) }.map(Value::Const)
}

fn named_tuple(class: &Arc<TupleClass>, arguments: &Arguments) -> Option<Const> {
    (arguments.positional.len() + arguments.keywords.len() == class.fields.len()).then_some(())?;
    let field =
        |(at, name): (usize, &String)| arguments.positional.get(at).or(arguments.keyword(name))?.constant().cloned();
    Some(Const::NamedTuple(class.clone(), class.fields.iter().enumerate().map(field).collect::<Option<_>>()?))
}

fn builtin(path: &str, arguments: &Arguments, fuel: &mut usize) -> Option<Value> {
    let (module, name) = path.rsplit_once('.')?;
    let only = || arguments.bind([""])?[0];
    Some(match (module, name) {
        ("builtins", "tuple") => Value::tuple(only()?.items()?),
        ("builtins", "list") => Value::List(only()?.items()?.into()),
        ("builtins", "dict") if arguments.positional.is_empty() => {
            let entry = |(name, value): &(String, Value)| (Const::Str(name.as_str().into()), value.clone());
            Value::Dict(arguments.keywords.iter().map(entry).collect())
        }
        ("builtins", "staticmethod") => only()?.clone(),
        ("builtins", "range") => {
            Value::List(range(&arguments.constants()?, fuel)?.map(|it| Const::Int(it).into()).collect())
        }
        ("builtins", "len") => Const::Int(match only()? {
            Value::Const(Const::Array(array)) => (*array.shape.first()?).into(),
            Value::Const(Const::Str(text)) => text.chars().count() as i128,
            sequence => sequence.items()?.len() as i128,
        })
        .into(),
        ("builtins", "min" | "max" | "sum") => match only() {
            Some(items) => {
                reduce(name, &Arguments { positional: items.items()?, keywords: vec![] }.constants()?)?.into()
            }
            None => reduce(name, &arguments.constants().filter(|_| name != "sum")?)?.into(),
        },
        ("builtins", _) => conversion(name, &arguments.constants()?)?.into(),
        ("math", _) => math(name, &arguments.constants()?)?.into(),
        ("numpy", _) => numpy::function(name, arguments, fuel)?.into(),
        ("collections" | "typing", "namedtuple" | "NamedTuple") => tuple_class(arguments)?.into(),
        ("numba" | "numba.np.numpy_support", _) => Const::of_type(numba_type(name, arguments)?).into(),
        _ => return None,
    })
}

pub(super) fn range(bounds: &[Const], fuel: &mut usize) -> Option<impl Iterator<Item = i128> + use<>> {
    let narrow = |bound: &Const| i64::try_from(bound.as_int()?).ok().map(i128::from);
    let (start, stop, step) = match bounds.iter().map(narrow).collect::<Option<Vec<_>>>()?[..] {
        [stop] => (0, stop, 1),
        [start, stop] => (start, stop, 1),
        [start, stop, step] if step != 0 => (start, stop, step),
        _ => return None,
    };
    let count = ((stop - start + step - step.signum()) / step).max(0);
    numpy::spend(fuel, count.try_into().ok()?)?;
    Some((0..count).map(move |at| start + at * step))
}

fn reduce(name: &str, items: &[Const]) -> Option<Const> {
    if name == "sum" {
        // Python's versions round a sum of floats differently.
        return items.iter().try_fold(0i128, |sum, item| sum.checked_add(literal::int(item)?)).map(Const::Int);
    }
    let (first, rest) = items.split_first()?;
    let better = |best, item| {
        literal::compare(item, best).map(|it| if it.is_ne() && it.is_lt() == (name == "min") { item } else { best })
    };
    rest.iter().try_fold(first, better).cloned()
}

fn whole(value: f64) -> Option<Const> {
    (value.abs() < 1e38).then_some(Const::Int(value as i128))
}

fn conversion(name: &str, arguments: &[Const]) -> Option<Const> {
    let plain: Vec<Const> = arguments.iter().map(numpy::to_python).collect();
    match (name, &plain[..]) {
        ("bool", [value]) => value.truth().map(Const::Bool),
        ("int" | "round", [value]) if let Some(value) = literal::int(value) => Some(Const::Int(value)),
        ("int", [value]) => whole(literal::float(value)?),
        ("round", [value]) => whole(literal::float(value)?.round_ties_even()),
        ("float", [Const::Str(text)]) => text.trim().parse().ok().map(Const::float),
        ("float", [value]) => literal::float(value).map(Const::float),
        ("complex", [real, imaginary]) => Some(Const::complex(literal::float(real)?, literal::float(imaginary)?)),
        ("abs", [Const::Int(value)]) if plain == arguments => value.checked_abs().map(Const::Int),
        ("abs", [value @ Const::Float(_)]) if plain == arguments => Some(Const::float(literal::float(value)?.abs())),
        ("pow", [base, exponent]) if plain == arguments => literal::binary(base, Operator::Pow, exponent),
        _ => None,
    }
}

/// The functions that Python and NumPy take from the C library, as Rust does.
pub(super) fn real_function(name: &str) -> Option<fn(f64) -> f64> {
    Some(match name {
        "sqrt" => f64::sqrt,
        "exp" => f64::exp,
        "log" => f64::ln,
        "log2" => f64::log2,
        "log10" => f64::log10,
        "sin" => f64::sin,
        "cos" => f64::cos,
        "tan" => f64::tan,
        "asin" | "arcsin" => f64::asin,
        "acos" | "arccos" => f64::acos,
        "atan" | "arctan" => f64::atan,
        "sinh" => f64::sinh,
        "cosh" => f64::cosh,
        "tanh" => f64::tanh,
        "fabs" => f64::abs,
        "floor" => f64::floor,
        "ceil" => f64::ceil,
        "trunc" => f64::trunc,
        "radians" | "deg2rad" => |degrees| degrees * (std::f64::consts::PI / 180.0),
        "degrees" | "rad2deg" => |radians| radians * (180.0 / std::f64::consts::PI),
        _ => return None,
    })
}

fn math(name: &str, arguments: &[Const]) -> Option<Const> {
    let reals: Vec<f64> = arguments.iter().map(|it| literal::float(&numpy::to_python(it))).collect::<Option<_>>()?;
    let result = match (name, &reals[..]) {
        ("floor" | "ceil" | "trunc", &[x]) => {
            return arguments[0].as_int().map(Const::Int).or(whole(real_function(name)?(x)));
        }
        ("log", &[x, base]) => x.ln() / base.ln(),
        ("pow", &[x, y]) => x.powf(y),
        ("atan2", &[y, x]) => y.atan2(x),
        (_, &[x]) => real_function(name)?(x),
        _ => return None,
    };
    result.is_finite().then(|| Const::float(result))
}

fn tuple_class(arguments: &Arguments) -> Option<Const> {
    let [name, fields] = arguments.bind(["typename", "field_names"])?;
    let field =
        |field: &Value| field.as_str().map(str::to_owned).or_else(|| Some(field.items()?.first()?.as_str()?.into()));
    let fields = match fields?.as_str() {
        Some(text) => text.replace(',', " ").split_whitespace().map(str::to_owned).collect(),
        None => fields?.items()?.iter().map(field).collect::<Option<_>>()?,
    };
    Some(Const::TupleClass(Arc::new(TupleClass::new(name?.as_str()?, fields))))
}

fn numba_type(name: &str, arguments: &Arguments) -> Option<Ty> {
    let only = || arguments.bind(["dtype"])?[0];
    let count =
        |value: Option<&Value>, limit| usize::try_from(value?.constant()?.as_int()?).ok().filter(|&it| it <= limit);
    let ty = match name {
        "from_dtype" => numpy::dtype(only()?, false)?,
        "CPointer" => Ty::Pointer(type_of(only()?)?.into()),
        "Optional" | "optional" => Ty::optional(type_of(only()?)?),
        "Tuple" => Ty::Tuple(only()?.items()?.iter().map(type_of).collect::<Option<_>>()?),
        "UniTuple" => {
            let [item, length] = arguments.bind(["dtype", "count"])?;
            return format!("UniTuple({}, {})", type_of(item?)?, count(length, usize::MAX)?).parse().ok();
        }
        "NPDatetime" | "NPTimedelta" => return format!("{name}({:?})", only()?.as_str()?).parse().ok(),
        "Array" => {
            let [dtype, rank, layout, readonly] = arguments.bind(["dtype", "ndim", "layout", "readonly"])?;
            let layouts = [("C", Layout::C), ("F", Layout::F), ("A", Layout::A)];
            let (_, layout) = layouts.into_iter().find(|(name, _)| layout.and_then(Value::as_str) == Some(name))?;
            let dtype = type_of(dtype?).filter(|dtype| dtype.size().is_some())?;
            let array = ArrayTy::new(dtype, count(rank, ArrayTy::MAX_RANK)?, layout);
            array.readonly(readonly.map_or(Some(false), Value::truth)?).into()
        }
        _ => return None,
    };
    // Reading it back holds it to the limits of a type's text.
    ty.to_string().parse().ok()
}
