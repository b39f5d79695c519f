//! Instructions. Each function gives the text of the last of those that stand for one.

use inkwell::llvm_sys::prelude::LLVMValueRef;
use inkwell::llvm_sys::{self as sys, LLVMOpcode, core};

use super::atomics::is_relaxed;
use super::halves::Half;
use super::printer::Printer;
use super::unsupported;
use super::values::{Operand, bytes, joined, quoted, symbol, type_text, word};
use crate::Error;

const FAST_MATH: [(sys::LLVMFastMathFlags, &str); 7] = [
    (sys::LLVMFastMathAllowReassoc, "reassoc "),
    (sys::LLVMFastMathNoNaNs, "nnan "),
    (sys::LLVMFastMathNoInfs, "ninf "),
    (sys::LLVMFastMathNoSignedZeros, "nsz "),
    (sys::LLVMFastMathAllowReciprocal, "arcp "),
    (sys::LLVMFastMathAllowContract, "contract "),
    (sys::LLVMFastMathApproxFunc, "afn "),
];

/// The last word of the name of one of the C API's constants, such as `slt` for `LLVMIntSLT`.
pub(super) fn suffix(constant: impl std::fmt::Debug, prefix: &str) -> String {
    format!("{constant:?}").trim_start_matches(prefix).trim_start_matches("Predicate").to_lowercase()
}

/// # Safety
/// `call` must be a live call that gives a float.
unsafe fn is_approximate_root(call: LLVMValueRef) -> bool {
    // SAFETY: such a call carries fast-math flags, and any value has a name.
    unsafe {
        core::LLVMGetFastMathFlags(call) & sys::LLVMFastMathApproxFunc != 0
            && bytes(|length| core::LLVMGetValueName2(core::LLVMGetCalledValue(call), length)) == b"llvm.sqrt.f32"
    }
}

impl Printer<'_> {
    /// # Safety
    /// `it` must be a live instruction.
    pub(super) unsafe fn instruction(&mut self, it: LLVMValueRef) -> Result<String, Error> {
        use LLVMOpcode::*;
        // SAFETY: the opcode is checked before the instruction is used as that kind.
        unsafe {
            let (opcode, ty) = (core::LLVMGetInstructionOpcode(it), type_text(core::LLVMTypeOf(it))?);
            let (word, half) = (word(opcode), Half::of(core::LLVMGetTypeKind(core::LLVMTypeOf(it))));
            let operands = self.operands(it, core::LLVMGetNumOperands(it) as u32 - u32::from(opcode == LLVMCall))?;
            let flag = |is_set: sys::prelude::LLVMBool, name| if is_set != 0 { name } else { "" };
            let block = |printer: &Self, block| printer.operand(core::LLVMBasicBlockAsValue(block));
            // libNVVM has no atomic loads and stores, and a volatile one is the same as a relaxed one.
            let volatile = || {
                is_relaxed(core::LLVMGetOrdering(it))
                    .map(|relaxed| flag(core::LLVMGetVolatile(it) | i32::from(relaxed), "volatile "))
            };
            Ok(match (opcode, &operands[..]) {
                (LLVMRet, []) => "ret void".into(),
                (LLVMBr, [condition, ..]) if operands.len() > 1 => {
                    let [then, otherwise] = [0, 1].map(|edge| block(self, core::LLVMGetSuccessor(it, edge)));
                    format!("br {condition}, {}, {}", then?, otherwise?)
                }
                (LLVMRet | LLVMBr | LLVMUnreachable | LLVMSelect, _) => format!("{word} {}", joined(&operands)),
                (LLVMPHI, _) => {
                    let incoming = |(value, edge): (&Operand, _)| {
                        Ok(format!("[{}, {}]", value.text, block(self, core::LLVMGetIncomingBlock(it, edge))?.text))
                    };
                    format!(
                        "phi {ty} {}",
                        joined(operands.iter().zip(0..).map(incoming).collect::<Result<Vec<_>, Error>>()?)
                    )
                }
                (LLVMAdd | LLVMSub | LLVMMul | LLVMShl, [lhs, rhs]) => {
                    let flags = [flag(core::LLVMGetNUW(it), "nuw "), flag(core::LLVMGetNSW(it), "nsw ")].concat();
                    format!("{word} {flags}{lhs}, {}", rhs.text)
                }
                (
                    LLVMUDiv | LLVMSDiv | LLVMURem | LLVMSRem | LLVMLShr | LLVMAShr | LLVMAnd | LLVMOr | LLVMXor,
                    [lhs, rhs],
                ) => {
                    format!("{word} {lhs}, {}", rhs.text)
                }
                (LLVMFAdd | LLVMFSub | LLVMFMul | LLVMFDiv, [lhs, rhs]) => {
                    self.arithmetic(&word, core::LLVMGetFastMathFlags(it), lhs, rhs)
                }
                (LLVMFNeg, [value]) if half.is_some() => format!("xor {value}, -32768"),
                (LLVMFNeg, [value]) => format!("fsub {ty} -0.0, {}", value.text),
                (LLVMICmp, [lhs, rhs]) => {
                    format!("icmp {} {lhs}, {}", suffix(core::LLVMGetICmpPredicate(it), "LLVMInt"), rhs.text)
                }
                (LLVMFCmp, [lhs, rhs]) => {
                    let predicate = suffix(core::LLVMGetFCmpPredicate(it), "LLVMReal");
                    format!("fcmp {predicate} {}, {}", self.widen(lhs), self.widen(rhs).text)
                }
                (LLVMSIToFP | LLVMUIToFP | LLVMFPTrunc, [value]) if let Some(half) = half => {
                    self.convert_to_half(&word, value, half)
                }
                (LLVMFPExt | LLVMFPToSI | LLVMFPToUI, [value]) => {
                    let value = self.widen(value);
                    format!("{} {value} to {ty}", if value.ty == ty { "bitcast" } else { &word })
                }
                (LLVMBitCast | LLVMFreeze, [value]) => format!("bitcast {value} to {ty}"),
                (
                    LLVMTrunc | LLVMZExt | LLVMSExt | LLVMSIToFP | LLVMUIToFP | LLVMFPTrunc | LLVMPtrToInt
                    | LLVMIntToPtr | LLVMAddrSpaceCast,
                    [value],
                ) => format!("{word} {value} to {ty}"),
                (LLVMExtractValue | LLVMInsertValue, _) => {
                    let path =
                        std::slice::from_raw_parts(core::LLVMGetIndices(it), core::LLVMGetNumIndices(it) as usize);
                    format!("{word} {}, {}", joined(&operands), joined(path))
                }
                (LLVMAlloca, [count]) => {
                    let (element, alignment) = (type_text(core::LLVMGetAllocatedType(it))?, core::LLVMGetAlignment(it));
                    let room =
                        self.emit(&format!("{element}*"), format_args!("alloca {element}, {count}, align {alignment}"));
                    format!("bitcast {room} to {ty}")
                }
                (LLVMGetElementPtr, [base, index]) => {
                    let element = type_text(core::LLVMGetGEPSourceElementType(it))?;
                    let (base, inbounds) = (self.typed(base, &element), flag(core::LLVMIsInBounds(it), "inbounds "));
                    let found = self.emit(&base.ty, format_args!("getelementptr {inbounds}{element}, {base}, {index}"));
                    format!("bitcast {found} to {ty}")
                }
                (LLVMLoad, [address]) => {
                    format!(
                        "load {}{ty}, {}, align {}",
                        volatile()?,
                        self.typed(address, &ty),
                        core::LLVMGetAlignment(it)
                    )
                }
                (LLVMStore, [value, address]) => {
                    let address = self.typed(address, &value.ty);
                    format!("store {}{value}, {address}, align {}", volatile()?, core::LLVMGetAlignment(it))
                }
                (LLVMAtomicCmpXchg | LLVMAtomicRMW, _) => self.atomic(it, &ty, &operands)?,
                (LLVMFence, _) => self.intrinsic("void", "nvvm.membar.sys", &[]),
                (LLVMCall, [_]) if ty == "float" && is_approximate_root(it) => self.approximate("sqrt", &operands),
                (LLVMCall, _) => self.call(core::LLVMGetCalledValue(it), &ty, half, &operands)?,
                _ => return unsupported(format!("LLVM's instruction `{word}`")),
            })
        }
    }

    /// # Safety
    /// `callee` must be alive.
    unsafe fn call(
        &mut self,
        callee: LLVMValueRef,
        ty: &str,
        half: Option<Half>,
        arguments: &[Operand],
    ) -> Result<String, Error> {
        // SAFETY: the kind is checked before the callee is used as that kind.
        unsafe {
            if !core::LLVMIsAInlineAsm(callee).is_null() {
                let code = bytes(|length| core::LLVMGetInlineAsmAsmString(callee, length));
                let constraints = bytes(|length| core::LLVMGetInlineAsmConstraintString(callee, length));
                return Ok(self.assembly(ty, code, &quoted(constraints), arguments));
            }
            if core::LLVMIsAFunction(callee).is_null() {
                return unsupported("a call through a pointer");
            }
            match String::from_utf8_lossy(bytes(|length| core::LLVMGetValueName2(callee, length))).strip_prefix("llvm.")
            {
                Some(name) => self.translate_intrinsic(name, ty, half, arguments),
                None => Ok(format!("call {ty} {}({})", symbol(callee), joined(arguments))),
            }
        }
    }

    /// Inline PTX that stays in its place. Each gets a comment of its own, as libNVVM would merge two that look alike.
    pub(super) fn assembly(&mut self, ty: &str, code: &[u8], constraints: &str, arguments: &[Operand]) -> String {
        let code = quoted(&[code, format!(" // {}", self.fresh_number()).as_bytes()].concat());
        format!("call {ty} asm sideeffect {code}, {constraints}({}) convergent", joined(arguments))
    }

    /// Spelled out, as libNVVM would leave the choice to whoever links the code.
    fn approximate(&mut self, name: &str, arguments: &[Operand]) -> String {
        let flush = if self.options.fastmath { "ftz." } else { "" };
        self.intrinsic("float", &format!("nvvm.{name}.approx.{flush}f"), arguments)
    }

    pub(super) fn typed(&mut self, address: &Operand, element: &str) -> Operand {
        self.cast("bitcast", address, &address.pointing_to(element))
    }

    fn arithmetic(&mut self, word: &str, flags: sys::LLVMFastMathFlags, lhs: &Operand, rhs: &Operand) -> String {
        match lhs.half {
            Some(Half::Ieee) if word != "fdiv" && self.options.arch.capability() >= 53 => {
                format!("call i16 asm \"{}.rn.f16 $0, $1, $2;\", \"=h,h,h\"({lhs}, {rhs})", &word[1..])
            }
            Some(half) => {
                let (lhs, rhs) = (self.widen(lhs), self.widen(rhs));
                let exact = self.emit("float", format_args!("{word} {lhs}, {}", rhs.text));
                self.narrow(&exact, half)
            }
            // libNVVM fuses any plain product and sum, also with those of libdevice, but that has been decided.
            None if word != "fdiv" && flags & sys::LLVMFastMathAllowContract == 0 => {
                let kind = match () {
                    () if lhs.ty == "double" => "d",
                    () if self.options.fastmath => "ftz.f",
                    () => "f",
                };
                let (name, rhs) = match word {
                    "fsub" => ("add", self.emit(&rhs.ty, format_args!("fsub {} -0.0, {}", rhs.ty, rhs.text))),
                    _ => (&word[1..], rhs.clone()),
                };
                self.intrinsic(&lhs.ty, &format!("nvvm.{name}.rn.{kind}"), &[lhs.clone(), rhs])
            }
            None if word == "fdiv" && lhs.ty == "float" && flags & sys::LLVMFastMathApproxFunc != 0 => {
                self.approximate("div", &[lhs.clone(), rhs.clone()])
            }
            None => {
                let flags: String =
                    FAST_MATH.iter().filter(|(bit, _)| flags & bit != 0).map(|(_, name)| *name).collect();
                format!("{word} {flags}{lhs}, {}", rhs.text)
            }
        }
    }
}
