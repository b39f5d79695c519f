//! `object.name`, and the attributes of numbers and types.

use std::sync::Arc;

use keelback_dialects::Scalar::{self, F64, I64};
use keelback_dialects::{Const, Query, TimeKind, TimeUnit, Ty, arith};
use keelback_ir::{Diagnostic, Result};

use super::{Builtins, Call, Definition, Emitter, Val, kind, refuse, types};

pub(super) fn define(builtins: &mut Builtins) {
    builtins.add_each("number.*", "real imag", |em, call| {
        let number = em.at_run_time(&call[0])?;
        let ty = Ty::from(number.scalar().unwrap_or(I64).real());
        let part = number.parts().get(usize::from(call.name() == "imag"));
        Ok(part.map_or_else(|| em.zero(&ty), |&part| Val::new(ty.clone(), [part])))
    });
    builtins.add("number.conjugate(self)", |em, call| {
        let number = em.at_run_time(&call[0])?;
        let &[real, imaginary] = number.parts() else { return Ok(number) };
        Ok(Val::new(number.ty().clone(), [real, em.op(&arith::NEGF, [imaginary])]))
    });
    builtins.add("number.bit_count(self)", |em, call| {
        let magnitude = em.builtin("builtins.abs", &call[..])?;
        em.cast(&em.builtin("cuda.popc", [magnitude])?, &Ty::I64)
    });
    builtins.add("number.bit_length(self)", |em, call| {
        let magnitude = em.builtin("builtins.abs", [Val::i64(em.index(&call[0])?)])?;
        let bits = if call[0].scalar() == Some(Scalar::U64) { Val::i64(em.index(&call[0])?) } else { magnitude };
        em.builtin("operator.sub", [Val::int(64), em.builtin("cuda.clz", [bits])?])
    });
    builtins.add("number.item(self)", |_, call| Ok(call[0].clone()));
    builtins.add("number.dtype", |_, call| Ok(Val::literal(Const::of_type(types::general(call[0].ty())))));
    builtins.add("number.view(self, dtype)", |em, call| {
        let is_plain = |scalar: &Scalar| scalar.is_integer() || scalar.is_float();
        match (call[0].scalar().filter(is_plain), dtype(&call[1])?.as_scalar().filter(is_plain)) {
            (Some(from), Some(to)) if from.bits() == to.bits() => Ok(em.reinterpret(em.to(&call[0], from)?, to)),
            _ => Err(call.mismatch("a real number and a real type of the same width")),
        }
    });
    builtins.add("number.astype(self, dtype)", |em, call| em.cast(&call[0], &dtype(&call[1])?));
    builtins.add("numpy.dtype(dtype)", |_, call| dtype(&call[0]).map(|ty| Val::literal(Const::of_type(ty))));
    builtins.add_each("numpy.*(dtype)", "finfo iinfo", |_, call| {
        let scalar = call[0].scalar().map_or_else(|| dtype(&call[0]).map(|ty| ty.as_scalar()), |it| Ok(Some(it)))?;
        let fits = |scalar: &Scalar| if call.name() == "iinfo" { scalar.is_integer() } else { scalar.is_float() };
        let scalar = scalar.map(Scalar::real).filter(fits).ok_or_else(|| call.mismatch("a number type of its kind"))?;
        Ok(Val::object(kind::LIMITS, [Val::literal(Const::of_type(scalar))]))
    });
    builtins.add_each("limits.*", "bits min max eps epsneg tiny smallest_normal resolution", limit);
    builtins.add_each("limits.*", "nmant nexp iexp maxexp minexp machep negep precision", limit);
}

/// The type that a Numba type, a NumPy type, a dtype, a Python number class or a string names.
pub(super) fn dtype(val: &Val) -> Result<Ty> {
    let class = |path: &str| match path.strip_prefix("builtins.")? {
        "int" => Some(I64),
        "float" => Some(F64),
        "bool" => Some(Scalar::Bool),
        "complex" => Some(Scalar::C128),
        _ => None,
    };
    match val.as_const() {
        Some(Const::Type(ty)) => Ok((**ty).clone()),
        Some(Const::Builtin(path)) if let Some(scalar) = class(path) => Ok(scalar.into()),
        Some(Const::Str(name)) => {
            let named = class(&format!("builtins.{name}")).map(Ty::from).or_else(|| dtype_code(name));
            named.ok_or_else(|| Diagnostic::plain(format!("Invalid NumPy dtype specified: '{name}'")))
        }
        _ => refuse(format!("expected a dtype, but this is {}", val.ty())),
    }
}

/// The type that `numpy.dtype` makes of a name or a code, such as `"<f4"`, `"d"`, `"U8"` or `"M8[s]"`.
fn dtype_code(text: &str) -> Option<Ty> {
    const LETTERS: &str = "? b1 b i1 B u1 h i2 H u2 i i4 I u4 l i8 L u8 q i8 Q u8 e f2 f f4 d f8 F c8 D c16";
    let code = text.strip_prefix(['<', '=', '|']).unwrap_or(text);
    let name = LETTERS.split(' ').skip_while(|word| code.len() != 1 || *word != code).nth(1).unwrap_or(code);
    if let Some((kind, unit)) = code.strip_suffix(']').and_then(|it| it.split_once('[')) {
        let kind = match kind {
            "M8" | "datetime64" => TimeKind::Datetime,
            "m8" | "timedelta64" => TimeKind::Timedelta,
            _ => return None,
        };
        return Some(Ty::Time(kind, TimeUnit::named(unit)?));
    }
    let text =
        || Some(Ty::Chars { unicode: code.starts_with('U'), length: code.strip_prefix(['S', 'U'])?.parse().ok()? });
    Scalar::named(name).map(Ty::Scalar).or_else(text)
}

fn limit(em: &Emitter, call: &Call) -> Result<Val> {
    let scalar = dtype(&call[0].members()[0])?.as_scalar().unwrap_or(I64);
    let (bits, name) = (scalar.bits() as i32, call.name());
    let fraction = match scalar {
        Scalar::F16 => 10,
        Scalar::BF16 => 7,
        Scalar::F32 => 23,
        _ => 52,
    };
    let digits = (f64::from(fraction) * std::f64::consts::LOG10_2) as i32;
    let top = || (1 << (bits - fraction - 2)) - 1;
    let largest = || (2.0 - 2f64.powi(-fraction)) * 2f64.powi(top());
    // The limits of integers are Python's integers, whatever the width.
    let whole = |number| Ok(Val::new(Ty::Folded(Const::Int(number)), []));
    let constant = match name {
        "bits" => return Ok(Val::int(bits.into())),
        "min" if scalar.is_integer() => return whole(-i128::from(scalar.is_signed()) << (bits - 1)),
        "max" if scalar.is_integer() => return whole((1 << (bits - i32::from(scalar.is_signed()))) - 1),
        _ if scalar.is_integer() => return refuse(format!("iinfo has no attribute '{name}'")),
        "nmant" => return Ok(Val::int(fraction.into())),
        "nexp" | "iexp" => return Ok(Val::int((bits - fraction - 1).into())),
        "maxexp" => return Ok(Val::int((top() + 1).into())),
        "minexp" => return Ok(Val::int((1 - top()).into())),
        "machep" => return Ok(Val::int((-fraction).into())),
        "negep" => return Ok(Val::int((-fraction - 1).into())),
        "precision" => return Ok(Val::int(digits.into())),
        "resolution" => Const::float(1.0 / 10f64.powi(digits)),
        "min" => Const::float(-largest()),
        "max" => Const::float(largest()),
        "eps" => Const::float(2f64.powi(-fraction)),
        "epsneg" => Const::float(2f64.powi(-fraction - 1)),
        _ => Const::float(2f64.powi(1 - top())),
    };
    em.cast(&Val::literal(constant), &scalar.into())
}

/// What the paths of a type's methods and attributes start with.
pub(super) fn family(ty: &Ty) -> Option<&'static str> {
    match ty {
        Ty::Scalar(_) => Some("number"),
        Ty::Array(_) => Some("array"),
        Ty::Record(_) => Some("record"),
        Ty::Tuple(_) | Ty::NamedTuple(..) => Some("tuple"),
        Ty::Chars { .. } | Ty::Const(Const::Str(_) | Const::Bytes(_)) | Ty::Folded(Const::Str(_)) => Some(kind::TEXT),
        Ty::Object(kind, _) => Some(kind),
        _ => None,
    }
}

impl Emitter<'_, '_> {
    /// A constant's value. Some, such as `cuda.laneid`, are only names for values that differ at run time.
    pub(crate) fn constant(&self, constant: &Const) -> Result<Val> {
        if let Const::Builtin(path) = constant
            && family_of_path(path).is_none()
        {
            // The path may go on past a value, as `cuda.laneid.real` does.
            let mut ends = std::iter::once(path.len()).chain(path.rmatch_indices('.').map(|(at, _)| at));
            let found = ends.find_map(|end| Some((end, self.builtins.find(&path[..end], self.target)?)));
            if let Some((end, definition @ Definition { parameters: None, .. })) = found {
                let value = self.apply(&path[..end], definition, vec![], vec![])?;
                return path[end..].split('.').skip(1).try_fold(value, |value, name| self.attribute(&value, name));
            }
        }
        let each = |items: &[Const]| items.iter().map(|item| self.constant(item)).collect::<Result<Vec<_>>>();
        match constant {
            Const::Tuple(items) => each(items).map(Val::tuple),
            Const::Slice(bounds) => Ok(Val::object(kind::SLICE, each(&**bounds)?)),
            Const::NamedTuple(class, items) if items.iter().any(|item| matches!(item, Const::Captured(..))) => {
                Ok(Val::gather(each(items)?, |items| Ty::NamedTuple(class.clone(), items)))
            }
            Const::Captured(..) => self.at_run_time(&Val::literal(constant.clone())),
            _ => Ok(Val::literal(constant.clone())),
        }
    }

    pub(crate) fn attribute(&self, object: &Val, name: &str) -> Result<Val> {
        let object = &self.present(object);
        if let Some(found) = self.own_attribute(object, name)? {
            return Ok(found);
        }
        let receiver = &types::general(object.ty());
        let family = family(receiver).unwrap_or("?");
        let path = format!("{family}.{name}");
        let method = |callee| Val::object(kind::METHOD, [Val::literal(callee), object.clone()]);
        match self.builtins.find(&path, self.target) {
            Some(Definition { parameters: Some(_), .. }) => return Ok(method(Const::Builtin(path.into()))),
            Some(definition) => return self.apply(&path, definition, vec![object.clone()], vec![]),
            None => {}
        }
        if let Some(getter) = self.ask(Query::Getter { receiver, name, target: self.target })? {
            return self.call(&Val::literal(getter), vec![object.clone()], vec![]);
        }
        self.ask(Query::Method { receiver, name })?.map(method).ok_or_else(|| {
            let error = Diagnostic::plain(format!("{receiver} has no attribute '{name}' in a kernel"));
            self.with_spelling_hint(error, family, name)
        })
    }

    /// The attributes that depend on more than the kind of the object: fields, members and the names in modules.
    fn own_attribute(&self, object: &Val, name: &str) -> Result<Option<Val>> {
        Ok(match (object.as_const(), &types::general(object.ty())) {
            (Some(Const::Builtin(path)), _) => Some(self.constant(&Const::named(&format!("{path}.{name}")))?),
            (Some(Const::Object(object)), _) => {
                self.ask(Query::Attribute { object, name })?.map(|found| self.constant(&found)).transpose()?
            }
            (Some(Const::Function(function)), _) if matches!(name, "forall" | "configure") => {
                return Err(super::advice::launch_from_kernel(function));
            }
            (Some(Const::Type(ty)), _) => type_attribute(ty, name).map(Val::literal),
            (Some(Const::Array(array)), _) if name == "shape" && !array.is_record => {
                let extent = |&extent: &u64| Val::new(Ty::Folded(Const::Int(extent.into())), []);
                Some(Val::tuple(array.shape.iter().map(extent)))
            }
            (_, Ty::NamedTuple(..)) if name == "_replace" => Some(Val::object(
                kind::METHOD,
                [Val::literal(Const::Builtin(super::structs::REPLACE.into())), object.clone()],
            )),
            (_, Ty::NamedTuple(class, _) | Ty::Struct(class, _)) => {
                class.fields.iter().position(|field| field == name).map(|at| object.members().swap_remove(at))
            }
            (_, Ty::Vector(scalar, _)) => {
                let part = ["x", "y", "z", "w"].iter().zip(object.parts()).find(|(axis, _)| **axis == name);
                part.map(|(_, &part)| Val::new(*scalar, [part]))
            }
            (_, Ty::Enum(class)) if name == "value" && class.has_values => {
                Some(Val::new(class.value, self.at_run_time(object)?.parts()))
            }
            (_, Ty::Enum(class)) if name == "value" && !class.objects.is_empty() => {
                let position = object
                    .as_const()
                    .and_then(|it| if let Const::Typed(_, parts) = it { parts[0].as_int() } else { None });
                let position = position.map_or_else(|| Val::new(Scalar::U64, object.parts()), Val::int);
                let values = Val::literal(Const::Tuple(class.objects[..].into()));
                Some(self.builtin("operator.getitem", [values, position])?)
            }
            (_, ty) if name == "__class__" => Some(Val::literal(Const::of_type(ty.clone()))),
            (_, Ty::Array(_)) if self.builtins.find(&format!("array.{name}"), self.target).is_some() => None,
            (_, Ty::Record(_) | Ty::Array(_)) => self.field(object, name)?,
            _ => None,
        })
    }

    pub(crate) fn set_attribute(&self, object: &Val, name: &str, value: &Val) -> Result<Val> {
        match self.present(object) {
            record if matches!(record.ty(), Ty::Record(_)) => self.set_field(&record, name, value),
            value if matches!(value.ty(), Ty::Struct(..) | Ty::NamedTuple(..)) => {
                let error = Diagnostic::plain(format!("cannot assign to attribute '{name}' of {}", object.ty()));
                Err(error.with_note("it is a value, which cannot change; make a new one, or use a NumPy record"))
            }
            _ => refuse(format!("cannot assign to attribute '{name}' of {}", object.ty())),
        }
    }
}

/// The family that a path starts with, if it names an attribute that needs a receiver.
pub(super) fn family_of_path(path: &str) -> Option<&str> {
    let families = [
        "number",
        "array",
        "record",
        "tuple",
        kind::RANGE,
        kind::SLICE,
        kind::LIMITS,
        kind::LIST,
        kind::CTYPES,
        kind::FLAGS,
        kind::TEXT,
    ];
    path.split('.').next().filter(|first| families.contains(first))
}

fn type_attribute(ty: &Arc<Ty>, name: &str) -> Option<Const> {
    match (&**ty, name) {
        (Ty::Enum(class), _) => {
            let (_, value) = class.members.iter().find(|(member, _)| member == name)?;
            Some(Const::Typed(ty.clone(), Arc::new([value.clone()])))
        }
        (_, "type") => Some(Const::Type(ty.clone())),
        (_, "itemsize") => ty.size().map(|size| Const::Int(size.into())),
        (Ty::Scalar(scalar), "bitwidth") => Some(Const::Int(scalar.bits().into())),
        (Ty::Scalar(scalar), "kind") => {
            let kinds = [
                (scalar.is_signed(), "i"),
                (scalar.is_unsigned(), "u"),
                (scalar.is_float(), "f"),
                (scalar.is_complex(), "c"),
            ];
            Some(Const::Str(kinds.iter().find(|(is, _)| *is).map_or("b", |(_, kind)| *kind).into()))
        }
        _ => None,
    }
}
