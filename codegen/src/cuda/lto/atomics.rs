//! Atomic operations. Those of libNVVM order nothing, and take only generic addresses.

use inkwell::llvm_sys::prelude::LLVMValueRef;
use inkwell::llvm_sys::{LLVMAtomicOrdering, LLVMAtomicRMWBinOp, core};

use super::halves::Half;
use super::instructions::suffix;
use super::printer::Printer;
use super::unsupported;
use super::values::Operand;
use crate::Error;

/// Whether an access is atomic at all. One that also orders others is refused.
pub(super) fn is_relaxed(ordering: LLVMAtomicOrdering) -> Result<bool, Error> {
    match ordering {
        LLVMAtomicOrdering::LLVMAtomicOrderingNotAtomic => Ok(false),
        LLVMAtomicOrdering::LLVMAtomicOrderingUnordered | LLVMAtomicOrdering::LLVMAtomicOrderingMonotonic => Ok(true),
        _ => unsupported("an atomic operation that orders other accesses"),
    }
}

impl Printer<'_> {
    /// # Safety
    /// `it` must be a live `cmpxchg` or `atomicrmw`, with these operands and a result of type `ty`.
    pub(super) unsafe fn atomic(&mut self, it: LLVMValueRef, ty: &str, operands: &[Operand]) -> Result<String, Error> {
        // SAFETY: both start with an address, and only `cmpxchg` has two further operands.
        unsafe {
            let address = self.cast("addrspacecast", &operands[0], "i8*");
            if let [_, expected, new] = operands {
                is_relaxed(core::LLVMGetCmpXchgSuccessOrdering(it))?;
                is_relaxed(core::LLVMGetCmpXchgFailureOrdering(it))?;
                return Ok(self.compare_and_swap(ty, &address, expected, new));
            }
            is_relaxed(core::LLVMGetOrdering(it))?;
            self.update(core::LLVMGetAtomicRMWBinOp(it), &address, &operands[1])
        }
    }

    fn compare_and_swap(&mut self, ty: &str, address: &Operand, expected: &Operand, new: &Operand) -> String {
        if expected.ty != "i16" {
            return format!("cmpxchg {}, {expected}, {new} monotonic monotonic", self.typed(address, &new.ty));
        }
        let (code, arguments) = (b"atom.cas.b16 $0, [$1], $2, $3;", [address, expected, new].map(Operand::clone));
        let swap = self.assembly("i16", code, "\"=h,l,h,h,~{memory}\"", &arguments);
        let old = self.emit("i16", swap);
        let is_swapped = self.emit("i1", format_args!("icmp eq {old}, {}", expected.text));
        let first = self.emit(ty, format_args!("insertvalue {ty} undef, {old}, 0"));
        format!("insertvalue {first}, {is_swapped}, 1")
    }

    fn update(&mut self, operation: LLVMAtomicRMWBinOp, address: &Operand, value: &Operand) -> Result<String, Error> {
        let (name, ty) = (suffix(operation, "LLVMAtomicRMWBinOp"), &*value.ty);
        let width = if ty == "double" { 64 } else { 32 };
        let intrinsic = match (&*name, value.half) {
            ("fadd", Some(half)) => {
                let code = format!("atom.add.noftz.{} $0, [$1], $2;", if half == Half::Ieee { "f16" } else { "bf16" });
                return Ok(self.assembly(
                    ty,
                    code.as_bytes(),
                    "\"=h,l,h,~{memory}\"",
                    &[address.clone(), value.clone()],
                ));
            }
            ("fadd", None) => format!("add.f{width}.p0f{width}"),
            ("uincwrap" | "udecwrap", _) if ty == "i32" => format!("{}.32.p0i32", &name[1..4]),
            ("xchg", None) if ty == "float" || ty == "double" => {
                let bits = self.cast("bitcast", value, &format!("i{width}"));
                let exchange = self.update(operation, address, &bits)?;
                return Ok(format!("bitcast {} to {ty}", self.emit(&bits.ty, exchange)));
            }
            ("xchg" | "add" | "sub" | "and" | "or" | "xor" | "max" | "min" | "umax" | "umin", None) => {
                return Ok(format!("atomicrmw {name} {}, {value} monotonic", self.typed(address, ty)));
            }
            _ => return unsupported(format!("the atomic operation `{name}` on {ty}")),
        };
        let arguments = [self.typed(address, ty), value.clone()];
        Ok(self.intrinsic(ty, &format!("nvvm.atomic.load.{intrinsic}"), &arguments))
    }
}
