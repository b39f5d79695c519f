//! The language's types, as the C types that a debugger knows.

use indexmap::IndexMap;
use keelback_dialects::{Scalar, Ty};
use keelback_ir::Attr;

/// The room for the name of the type that a variable of several types holds at present.
pub(super) const TAG_BYTES: u64 = 16;

#[derive(Clone)]
pub(super) struct Layout {
    /// A type attribute of MLIR's debug information.
    pub(super) text: String,
    pub(super) size: u64,
    alignment: u64,
    /// Where each part of a value goes. An array has its address, then its extents, then its strides.
    pub(super) offsets: Vec<u64>,
}

impl Layout {
    /// How a variable holds a value.
    pub(super) fn of_value(ty: &Ty) -> Layout {
        let named = |names: &mut dyn Iterator<Item = String>, items: &[Ty]| {
            Layout::packed(ty, names.zip(items.iter().map(Layout::of_value)))
        };
        match ty {
            Ty::Optional(inner) => {
                named(&mut ["present", "value"].into_iter().map(String::from), &[Ty::BOOL, (**inner).clone()])
            }
            Ty::Tuple(items) if items.first().is_some_and(|first| items.iter().all(|item| item == first)) => {
                Layout::of_value(&items[0]).repeated(items.len() as u64)
            }
            Ty::Tuple(items) | Ty::Object(_, items) => named(&mut (0..).map(|position| format!("f{position}")), items),
            Ty::NamedTuple(class, items) => named(&mut class.fields.iter().cloned(), items),
            Ty::Array(array) => {
                let sizes = Layout::of_element(&Ty::I64).repeated(array.rank as u64);
                let members = [Layout::of_element(&array.dtype).pointer(), sizes.clone(), sizes];
                Layout::packed(ty, ["data", "shape", "strides"].into_iter().map(String::from).zip(members))
            }
            Ty::Pointer(element) => Layout::of_element(element).pointer(),
            Ty::Record(_) | Ty::Nested(..) | Ty::Chars { .. } => Layout::of_element(ty).pointer(),
            _ => Layout::of_element(ty),
        }
    }

    /// A variable that takes several types: the name of the present one, then all of them in one place. Also gives
    /// those names.
    pub(super) fn of_several(layouts: &IndexMap<&Ty, Layout>) -> (Layout, Vec<String>) {
        let mut tags: Vec<String> = vec![];
        for ty in layouts.keys() {
            let stem = match ty {
                Ty::Scalar(scalar) => scalar.name(),
                Ty::None => "None",
                Ty::Array(_) => "array",
                Ty::Tuple(_) | Ty::NamedTuple(..) => "tuple",
                Ty::Optional(_) => "optional",
                _ => "value",
            };
            let numbered = (2u64..).map(|number| format!("{stem}{number}"));
            tags.extend(std::iter::once(stem.to_owned()).chain(numbered).find(|tag| !tags.contains(tag)));
        }
        let tag = ("type".to_owned(), 0, Layout::of_element(&Ty::Chars { unicode: false, length: TAG_BYTES }));
        let values = tags.iter().zip(layouts.values()).map(|(tag, it)| (format!("_{tag}"), TAG_BYTES, it.clone()));
        let size = TAG_BYTES + layouts.values().map(|layout| layout.size).max().unwrap_or(0);
        let name = layouts.keys().map(|ty| ty.to_string()).collect::<Vec<_>>().join(" | ");
        (Layout::structure(&name, size, 8, std::iter::once(tag).chain(values)), tags)
    }

    /// How memory holds an element of an array.
    fn of_element(ty: &Ty) -> Layout {
        let components = |names: &[&str], scalar: Scalar| {
            Layout::packed(ty, names.iter().map(|&name| (name.to_owned(), Layout::of_element(&scalar.into()))))
        };
        match ty {
            Ty::Scalar(scalar) if scalar.is_complex() => components(&["real", "imag"], scalar.real()),
            // gdb tells the two kinds of 16-bit float apart by this name.
            Ty::Scalar(Scalar::BF16) => Layout::number("__bf16", Scalar::BF16),
            Ty::Scalar(scalar) => Layout::number(scalar.name(), *scalar),
            Ty::Vector(scalar, count) => components(&["x", "y", "z", "w"][..usize::from(*count).min(4)], *scalar),
            Ty::Time(..) => Layout::number(&ty.to_string(), Scalar::I64),
            Ty::Enum(class) if class.value.is_complex() => Layout::of_element(&class.value.into()),
            Ty::Enum(class) => Layout::number(&class.name, class.value),
            Ty::Record(record) => {
                let fields = record.fields.iter().map(|it| (it.name.clone(), it.offset, Layout::of_element(&it.ty)));
                Layout::structure("Record", record.size, ty.alignment(), fields)
            }
            Ty::Nested(item, shape) => shape.iter().rfold(Layout::of_element(item), |it, &extent| it.repeated(extent)),
            Ty::Chars { unicode: false, length } => Layout::basic("char", 1, "signed_char").repeated(*length),
            Ty::Chars { unicode: true, length } => Layout::basic("char32_t", 4, "UTF").repeated(*length),
            _ => Layout::structure(&ty.to_string(), 0, 1, []),
        }
    }

    fn number(name: &str, scalar: Scalar) -> Layout {
        let encoding = match scalar {
            Scalar::Bool => "boolean",
            _ if scalar.is_float() => "float",
            _ if scalar.is_signed() => "signed",
            _ => "unsigned",
        };
        Layout::basic(name, (scalar.bits() / 8).into(), encoding)
    }

    fn basic(name: &str, size: u64, encoding: &str) -> Layout {
        let (name, bits) = (Attr::from(name), 8 * size);
        let text = format!(
            "#llvm.di_basic_type<tag = DW_TAG_base_type, name = {name}, sizeInBits = {bits}, encoding = DW_ATE_{encoding}>"
        );
        Layout { text, size, alignment: size, offsets: vec![0] }
    }

    fn pointer(self) -> Layout {
        let text =
            format!("#llvm.di_derived_type<tag = DW_TAG_pointer_type, baseType = {}, sizeInBits = 64>", self.text);
        Layout { text, size: 8, alignment: 8, offsets: vec![0] }
    }

    fn repeated(self, count: u64) -> Layout {
        let size = self.size.saturating_mul(count);
        let text = format!(
            "#llvm.di_composite_type<tag = DW_TAG_array_type, baseType = {}, sizeInBits = {}, \
             elements = #llvm.di_subrange<count = {count} : i64>>",
            self.text,
            size.saturating_mul(8)
        );
        // No value has more parts, and an element that is longer is never stored.
        let starts = (0..count.min(1 << 16)).map(|position| position * self.size);
        let offsets =
            starts.flat_map(|start| self.offsets.iter().map(move |offset| start + offset)).take(1 << 20).collect();
        Layout { text, size, alignment: self.alignment, offsets }
    }

    /// A struct whose members follow each other as in C.
    fn packed(ty: &Ty, members: impl Iterator<Item = (String, Layout)>) -> Layout {
        let (mut end, mut alignment) = (0u64, 1);
        let place = |(name, member): (String, Layout)| {
            let offset = end.next_multiple_of(member.alignment);
            (end, alignment) = (offset + member.size, member.alignment.max(alignment));
            (name, offset, member)
        };
        let members: Vec<_> = members.map(place).collect();
        let name = if let Ty::NamedTuple(class, _) = ty { class.name.clone() } else { ty.to_string() };
        Layout::structure(&name, end.next_multiple_of(alignment), alignment, members)
    }

    /// Members that take no room are left out.
    fn structure(
        name: &str,
        size: u64,
        alignment: u64,
        members: impl IntoIterator<Item = (String, u64, Layout)>,
    ) -> Layout {
        let (name, mut offsets) = (Attr::from(name), vec![]);
        let mut text =
            format!("#llvm.di_composite_type<tag = DW_TAG_structure_type, name = {name}, sizeInBits = {}", 8 * size);
        let mut separator = ", elements = ";
        for (name, start, member) in members.into_iter().filter(|(.., member)| member.size > 0) {
            offsets.extend(member.offsets.iter().map(|offset| start + offset));
            text += &format!(
                "{}#llvm.di_derived_type<tag = DW_TAG_member, name = {}, baseType = {}, sizeInBits = {}, offsetInBits = {}>",
                std::mem::replace(&mut separator, ", "),
                Attr::from(&*name),
                member.text,
                8 * member.size,
                8 * start
            );
        }
        Layout { text: text + ">", size, alignment, offsets }
    }
}
