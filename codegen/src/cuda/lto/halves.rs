//! 16-bit floats, which libNVVM lacks. They are computed in `float`, which has bits enough that rounding twice is harmless.

use inkwell::llvm_sys::LLVMTypeKind;

use super::printer::Printer;
use super::values::Operand;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Half {
    Ieee,
    Brain,
}

impl Half {
    pub(super) fn of(kind: LLVMTypeKind) -> Option<Half> {
        match kind {
            LLVMTypeKind::LLVMHalfTypeKind => Some(Half::Ieee),
            LLVMTypeKind::LLVMBFloatTypeKind => Some(Half::Brain),
            _ => None,
        }
    }
}

impl Printer<'_> {
    /// A 16-bit float as a `float`, and any other value as it is.
    pub(super) fn widen(&mut self, value: &Operand) -> Operand {
        match value.half {
            None => value.clone(),
            Some(Half::Ieee) => {
                self.emit("float", format_args!("call float asm \"cvt.f32.f16 $0, $1;\", \"=f,h\"({value})"))
            }
            Some(Half::Brain) => {
                let bits = self.cast("zext", value, "i32");
                let bits = self.emit("i32", format_args!("shl {bits}, 16"));
                self.cast("bitcast", &bits, "float")
            }
        }
    }

    /// The instruction that rounds a `float` to the nearest 16-bit float.
    pub(super) fn narrow(&mut self, single: &Operand, half: Half) -> String {
        if half == Half::Ieee || self.options.arch.capability() >= 80 {
            let name = if half == Half::Ieee { "f16" } else { "bf16" };
            return format!("call i16 asm \"cvt.rn.{name}.f32 $0, $1;\", \"=h,f\"({single})");
        }
        let bits = self.cast("bitcast", single, "i32");
        let upper = self.emit("i32", format_args!("lshr {bits}, 16"));
        let is_odd = self.emit("i32", format_args!("and {upper}, 1"));
        let bias = self.emit("i32", format_args!("add {is_odd}, 32767"));
        let sum = self.emit("i32", format_args!("add {bits}, {}", bias.text));
        let rounded = self.emit("i32", format_args!("lshr {sum}, 16"));
        let rounded = self.cast("trunc", &rounded, "i16");
        let is_nan = self.emit("i1", format_args!("fcmp uno {single}, 0.0"));
        format!("select {is_nan}, i16 32767, {rounded}")
    }

    /// The instruction that converts any number to a 16-bit float. `word` is LLVM's for the conversion.
    pub(super) fn convert_to_half(&mut self, word: &str, value: &Operand, half: Half) -> String {
        let (source, wide) = match word {
            "sitofp" => ("ll2f", self.cast("sext", value, "i64")),
            "uitofp" => ("ull2f", self.cast("zext", value, "i64")),
            _ if value.ty == "double" => ("d2f", value.clone()),
            _ => return self.narrow(value, half),
        };
        // Of the two floats around a number, the odd one rounds as the number itself does.
        let [below, above] = ["rm", "rp"].map(|mode| {
            let call = self.intrinsic("float", &format!("nvvm.{source}.{mode}"), std::slice::from_ref(&wide));
            self.emit("float", call)
        });
        let bits = self.cast("bitcast", &below, "i32");
        let is_odd = self.cast("trunc", &bits, "i1");
        let odd = self.emit("float", format_args!("select {is_odd}, {below}, {above}"));
        self.narrow(&odd, half)
    }
}
