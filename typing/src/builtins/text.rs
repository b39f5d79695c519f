//! Strings. At run time every kind of string is an array of character codes.

use keelback_dialects::Scalar::{U8, U32};
use keelback_dialects::{ArrayTy, Const, ConstArray, Layout, Ty};
use keelback_ir::{Result, Value};

use super::{Builtins, Call, Emitter, Val, kind, refuse, types};

pub(super) fn define(builtins: &mut Builtins) {
    builtins.add("builtins.ord(c)", |em, call| {
        if !is_text(&call[0]) {
            return Err(call.mismatch("a string"));
        }
        if let Some([only]) = constant_codes(&call[0]).as_deref() {
            return Ok(Val::new(Ty::Folded(Const::Int((*only).into())), []));
        }
        let codes = em.characters(&call[0])?;
        em.raise_if(em.compare("ne", em.extent(&codes, 0), em.i64(1)), "TypeError", "ord() expected a character");
        em.cast(&em.load(&codes, &[em.i64(0)])?, &Ty::I64)
    });
    builtins.add("builtins.str(object)", |_, call| match call[0].as_const() {
        Some(number @ (Const::Int(_) | Const::Bool(_))) => Ok(Val::literal(Const::Str(number.to_string().into()))),
        _ if is_text(&call[0]) && !is_bytes(&call[0]) => Ok(call[0].clone()),
        _ => Err(call.mismatch("a string or a constant integer, as a kernel cannot make a new string")),
    });
    builtins.add_each("str.*(self, sub, start=None, end=None)", "find rfind index rindex", find);
    builtins.add_each("str.*(self, affix)", "startswith endswith", |em, call| {
        let has = |affix: &Val| {
            let is_last = Val::known(call.name() == "endswith");
            let affix = is_text(affix).then_some(affix).ok_or_else(|| call.mismatch("a string or a tuple of them"))?;
            em.truth(&em.library("sequences.has_end", [em.characters(&call[0])?, em.characters(affix)?, is_last])?)
        };
        Ok(Val::bool(em.any(call[1].items_or_self().iter().map(has).collect::<Result<Vec<_>>>()?)))
    });
    builtins.add("str.isascii(self)", |em, call| em.library("sequences.is_ascii", [em.characters(&call[0])?]));
    let classes =
        "isalpha isalnum isdigit isdecimal isnumeric isspace islower isupper istitle isprintable isidentifier";
    builtins.add_each("str.*(self)", classes, classify);
}

fn find(em: &Emitter, call: &Call) -> Result<Val> {
    if !is_text(&call[1]) {
        return Err(call.mismatch("a string"));
    }
    let bound = |val: &Val, default| if val.is_none() { Ok(Val::int(default)) } else { em.index(val).map(Val::i64) };
    let (start, stop, backwards) = (bound(&call[2], 0)?, bound(&call[3], i64::MAX)?, call.name().starts_with('r'));
    let operands = [em.characters(&call[0])?, em.characters(&call[1])?, start, stop, Val::known(backwards)];
    let found = em.library("sequences.find", operands)?;
    if call.name().ends_with("index") {
        em.raise_if(em.compare_zero("slt", em.index(&found)?), "ValueError", "substring not found");
    }
    Ok(found)
}

/// Beyond ASCII these would need Unicode's tables.
fn classify(_: &Emitter, call: &Call) -> Result<Val> {
    let text =
        call[0].as_str().filter(|text| text.is_ascii()).ok_or_else(|| call.mismatch("a constant ASCII string"))?;
    let all = |test: fn(&u8) -> bool| !text.is_empty() && text.as_bytes().iter().all(test);
    let has_letter = text.bytes().any(|it| it.is_ascii_alphabetic());
    let is_titled = |word: &str| word.bytes().enumerate().all(|(at, it)| it.is_ascii_uppercase() == (at == 0));
    Ok(Val::known(match call.name() {
        "isalpha" => all(u8::is_ascii_alphabetic),
        "isalnum" => all(u8::is_ascii_alphanumeric),
        "isspace" => all(|it| matches!(it, 9..=13 | 28..=32)),
        "islower" => has_letter && text == text.to_ascii_lowercase(),
        "isupper" => has_letter && text == text.to_ascii_uppercase(),
        "istitle" => has_letter && text.split(|it: char| !it.is_ascii_alphabetic()).all(is_titled),
        "isprintable" => !text.bytes().any(|it| it.is_ascii_control()),
        "isidentifier" => all(|it| it.is_ascii_alphanumeric() || *it == b'_') && !text.as_bytes()[0].is_ascii_digit(),
        _ => all(u8::is_ascii_digit),
    }))
}

pub(super) fn is_text(val: &Val) -> bool {
    matches!(val.ty(), Ty::Chars { .. } | Ty::Object(kind::TEXT, _))
        || matches!(val.as_const(), Some(Const::Str(_) | Const::Bytes(_)))
}

pub(super) fn is_bytes(val: &Val) -> bool {
    matches!(val.ty(), Ty::Chars { unicode: false, .. }) || matches!(val.as_const(), Some(Const::Bytes(_)))
}

fn constant_codes(val: &Val) -> Option<Vec<u32>> {
    match val.as_const()? {
        Const::Str(text) => Some(text.chars().map(u32::from).collect()),
        Const::Bytes(bytes) => Some(bytes.iter().map(|&byte| byte.into()).collect()),
        _ => None,
    }
}

pub(super) fn concatenate(a: &Val, b: &Val) -> Option<Val> {
    // Text that doubles in each statement would soon fill the memory.
    let joined = Some(format!("{}{}", a.as_str()?, b.as_str()?)).filter(|joined| joined.len() <= 1 << 20)?;
    Some(Val::literal(Const::Str(joined.into())))
}

pub(super) fn length(em: &Emitter, text: &Val) -> Result<Val> {
    match constant_codes(text) {
        Some(codes) => Ok(Val::int(codes.len() as i64)),
        None => Ok(Val::i64(em.extent(&em.characters(text)?, 0))),
    }
}

pub(super) fn compare(em: &Emitter, name: &str, a: &Val, b: &Val) -> Result<Val> {
    let order = match (constant_codes(a), constant_codes(b)) {
        _ if is_bytes(a) != is_bytes(b) && matches!(name, "eq" | "ne") => return Ok(Val::known(name == "ne")),
        _ if is_bytes(a) != is_bytes(b) => return refuse("bytes and a string cannot be ordered"),
        (Some(a), Some(b)) => Val::int(a.cmp(&b) as i64),
        _ => em.library("sequences.order", [em.characters(a)?, em.characters(b)?])?,
    };
    em.builtin(&format!("operator.{name}"), [order, Val::int(0)])
}

pub(super) fn contains(em: &Emitter, text: &Val, part: &Val) -> Result<Val> {
    match (text.as_str(), part.as_str()) {
        (Some(text), Some(part)) => Ok(Val::known(text.contains(part))),
        _ => em.builtin("operator.ge", [em.builtin("str.find", [text.clone(), part.clone()])?, Val::int(0)]),
    }
}

pub(super) fn item(em: &Emitter, text: &Val, position: Value) -> Result<Val> {
    if is_bytes(text) {
        let ty = if text.as_const().is_some() { U8.into() } else { Ty::I64 };
        return em.cast(&em.load(&em.characters(text)?, &[position])?, &ty);
    }
    slice(em, text, &Val::object(kind::SLICE, [Val::i64(position), Val::i64(em.add(position, em.i64(1))), Val::none()]))
}

pub(super) fn slice(em: &Emitter, text: &Val, slice: &Val) -> Result<Val> {
    let codes = Val::object(kind::TEXT, [em.index_array(&em.characters(text)?, slice)?]);
    em.cast(&codes, &types::text()).or_else(|_| refuse(format!("{} cannot be sliced like this", text.ty())))
}

impl Emitter<'_, '_> {
    /// The array of a string's character codes, without padding.
    pub(super) fn characters(&self, text: &Val) -> Result<Val> {
        if let Some(codes) = constant_codes(text) {
            let (shape, bytes) = (vec![codes.len() as u64], codes.iter().flat_map(|code| code.to_le_bytes()).collect());
            let array = ConstArray::new(U32.into(), shape, bytes);
            return self.at_run_time(&Val::literal(Const::Array(array.into())));
        }
        match text.ty() {
            Ty::Chars { .. } => self.library("sequences.unpadded", [self.padded(text)]),
            _ => Ok(text.members().swap_remove(0)),
        }
    }

    /// All the room of a string of fixed width.
    fn padded(&self, text: &Val) -> Val {
        let &Ty::Chars { unicode, length } = text.ty() else { unreachable!("only such strings are padded") };
        let ty = ArrayTy::new(if unicode { U32 } else { U8 }.into(), 1, Layout::C).aligned(!unicode);
        self.view(ty, text.value(), &[self.i64(length as i64)], &[])
    }

    /// Writes a string to one of fixed width, cut or padded to fit.
    pub(super) fn store_text(&self, target: &Val, text: &Val) -> Result<()> {
        if !is_text(text) || is_bytes(target) && !is_bytes(text) && !text.as_str().is_some_and(str::is_ascii) {
            return refuse(format!("cannot store {} as {}", text.ty(), target.ty()));
        }
        self.library("sequences.pad", [self.padded(target), self.characters(text)?]).map(drop)
    }
}
