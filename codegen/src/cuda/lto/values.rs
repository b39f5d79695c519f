//! Types and constants. Every pointer is an `i8*` that is cast where it is used, and a 16-bit float is an `i16`.

use std::fmt;

use inkwell::llvm_sys::prelude::{LLVMTypeRef, LLVMValueRef};
use inkwell::llvm_sys::{LLVMOpcode, LLVMTypeKind, LLVMValueKind, core};

use super::halves::Half;
use super::printer::Printer;
use super::unsupported;
use crate::Error;

/// A value as an instruction names it.
#[derive(Clone)]
pub(super) struct Operand {
    pub(super) ty: String,
    pub(super) text: String,
    /// What an `i16` stands for.
    pub(super) half: Option<Half>,
}

impl Operand {
    pub(super) fn new(ty: impl Into<String>, text: impl ToString) -> Operand {
        Operand { ty: ty.into(), text: text.to_string(), half: None }
    }

    /// The type of a pointer to `element` in the address space of this pointer.
    pub(super) fn pointing_to(&self, element: &str) -> String {
        format!("{element}{}", self.ty.trim_start_matches("i8"))
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.ty, self.text)
    }
}

pub(super) fn joined<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

pub(super) fn quoted(bytes: &[u8]) -> String {
    let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) && !b"\"\\".contains(&byte);
    let spell = |&byte: &u8| if is_plain(byte) { char::from(byte).to_string() } else { format!("\\{byte:02X}") };
    format!("\"{}\"", bytes.iter().map(spell).collect::<String>())
}

/// # Safety
/// `read` must give a string of the length that it writes.
pub(super) unsafe fn bytes<'a>(read: impl FnOnce(*mut usize) -> *const std::ffi::c_char) -> &'a [u8] {
    let mut length = 0;
    let start = read(&raw mut length);
    // SAFETY: as the caller promises.
    if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start.cast(), length) } }
}

/// The word for a cast or for arithmetic, which is the same in both dialects.
pub(super) fn word(opcode: LLVMOpcode) -> String {
    format!("{opcode:?}").trim_start_matches("LLVM").to_lowercase()
}

/// # Safety
/// `ty` must be alive.
pub(super) unsafe fn type_text(ty: LLVMTypeRef) -> Result<String, Error> {
    use LLVMTypeKind as Kind;
    // SAFETY: the kind is checked before the type is used as that kind.
    unsafe {
        Ok(match core::LLVMGetTypeKind(ty) {
            Kind::LLVMVoidTypeKind => "void".into(),
            Kind::LLVMHalfTypeKind | Kind::LLVMBFloatTypeKind => "i16".into(),
            Kind::LLVMFloatTypeKind => "float".into(),
            Kind::LLVMDoubleTypeKind => "double".into(),
            Kind::LLVMIntegerTypeKind => format!("i{}", core::LLVMGetIntTypeWidth(ty)),
            Kind::LLVMPointerTypeKind => match core::LLVMGetPointerAddressSpace(ty) {
                0 => "i8*".into(),
                space => format!("i8 addrspace({space})*"),
            },
            Kind::LLVMArrayTypeKind => {
                format!("[{} x {}]", core::LLVMGetArrayLength2(ty), type_text(core::LLVMGetElementType(ty))?)
            }
            Kind::LLVMStructTypeKind if core::LLVMIsPackedStruct(ty) == 0 => {
                let field = |position| type_text(core::LLVMStructGetTypeAtIndex(ty, position));
                format!(
                    "{{ {} }}",
                    joined((0..core::LLVMCountStructElementTypes(ty)).map(field).collect::<Result<Vec<_>, _>>()?)
                )
            }
            _ => return unsupported("a vector or a packed struct"),
        })
    }
}

/// # Safety
/// `global` must be a live function or global variable.
pub(super) unsafe fn symbol(global: LLVMValueRef) -> String {
    // SAFETY: LLVM gives the name and its length.
    format!("@{}", quoted(unsafe { bytes(|length| core::LLVMGetValueName2(global, length)) }))
}

impl Printer<'_> {
    /// # Safety
    /// `user` must be a live instruction or constant expression.
    pub(super) unsafe fn operands(&self, user: LLVMValueRef, count: u32) -> Result<Vec<Operand>, Error> {
        // SAFETY: the operands of a live value are alive.
        (0..count).map(|position| unsafe { self.operand(core::LLVMGetOperand(user, position)) }).collect()
    }

    /// # Safety
    /// `value` must be alive.
    pub(super) unsafe fn operand(&self, value: LLVMValueRef) -> Result<Operand, Error> {
        // SAFETY: a live value has a live type.
        unsafe {
            let ty = core::LLVMTypeOf(value);
            let is_block = core::LLVMValueIsBasicBlock(value) != 0;
            let own = if is_block { "label".into() } else { type_text(ty)? };
            let text = match self.numbers.get(&value) {
                Some(number) => format!("%v{number}"),
                None => self.constant(value, &own)?,
            };
            Ok(Operand { ty: own, text, half: Half::of(core::LLVMGetTypeKind(ty)) })
        }
    }

    /// # Safety
    /// `value` must be alive.
    unsafe fn constant(&self, value: LLVMValueRef, ty: &str) -> Result<String, Error> {
        use LLVMValueKind as Kind;
        // SAFETY: the kind is checked before the value is used as that kind.
        unsafe {
            Ok(match core::LLVMGetValueKind(value) {
                Kind::LLVMUndefValueValueKind | Kind::LLVMPoisonValueKind => "undef".into(),
                Kind::LLVMConstantAggregateZeroValueKind | Kind::LLVMConstantPointerNullValueKind => {
                    "zeroinitializer".into()
                }
                Kind::LLVMConstantIntValueKind => {
                    let printed = inkwell::values::AnyValue::print_to_string(&inkwell::values::IntValue::new(value));
                    printed.to_string_lossy().rsplit(' ').next().unwrap_or_default().to_owned()
                }
                // By its bits, so that a NaN keeps them.
                Kind::LLVMConstantFPValueKind => {
                    let width = [("float", 32), ("double", 64)].into_iter().find(|it| it.0 == ty).map_or(16, |it| it.1);
                    let context = core::LLVMGetTypeContext(core::LLVMTypeOf(value));
                    let bits = core::LLVMConstBitCast(value, core::LLVMIntTypeInContext(context, width));
                    format!("bitcast ({} to {ty})", self.operand(bits)?)
                }
                Kind::LLVMConstantDataArrayValueKind if core::LLVMIsConstantString(value) != 0 => {
                    format!("c{}", quoted(bytes(|length| core::LLVMGetAsString(value, length))))
                }
                Kind::LLVMConstantStructValueKind => {
                    format!("{{ {} }}", joined(self.operands(value, core::LLVMGetNumOperands(value) as u32)?))
                }
                Kind::LLVMGlobalVariableValueKind => {
                    let own = Operand::new(ty, "").pointing_to(&type_text(core::LLVMGlobalGetValueType(value))?);
                    format!("bitcast ({own} {} to {ty})", symbol(value))
                }
                Kind::LLVMConstantExprValueKind => {
                    let operands = self.operands(value, core::LLVMGetNumOperands(value) as u32)?;
                    match (core::LLVMGetConstOpcode(value), &operands[..]) {
                        (LLVMOpcode::LLVMGetElementPtr, [base, index]) => {
                            let element = type_text(core::LLVMGetGEPSourceElementType(value))?;
                            let typed = base.pointing_to(&element);
                            let base = format!("{typed} bitcast ({base} to {typed})");
                            format!("bitcast ({typed} getelementptr ({element}, {base}, {index}) to {ty})")
                        }
                        (opcode, [only]) => format!("{} ({only} to {ty})", word(opcode)),
                        (opcode, [lhs, rhs]) => format!("{} ({lhs}, {rhs})", word(opcode)),
                        _ => return unsupported("an address with several indices"),
                    }
                }
                _ => return unsupported(format!("a constant of type {ty}")),
            })
        }
    }
}
