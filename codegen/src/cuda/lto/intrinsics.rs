//! LLVM 22's intrinsics, as libNVVM's own, as plain instructions or as inline PTX.

use super::halves::Half;
use super::printer::Printer;
use super::unsupported;
use super::values::Operand;
use crate::Error;

/// How the names start of those that libNVVM has as they are. NVVM IR's specification leaves out some, such as `fabs`
/// and `floor`, so the tests link them.
#[rustfmt::skip]
const UNCHANGED: &[&str] = &[
    "assume", "bitreverse.", "bswap.", "ceil.", "copysign.", "ctlz.", "ctpop.", "cttz.", "expect.i", "fabs.", "floor.",
    "fma.", "maxnum.", "minnum.", "sqrt.", "trap", "trunc.", "nvvm.bar.warp.sync", "nvvm.d2", "nvvm.f2", "nvvm.membar.",
    "nvvm.read.ptx.sreg.", "nvvm.sad.", "nvvm.shfl.sync.", "nvvm.vote.",
];

impl Printer<'_> {
    /// `name` follows `llvm.`, and the result is of type `ty`, which may stand for a `half`.
    pub(super) fn translate_intrinsic(
        &mut self,
        name: &str,
        ty: &str,
        half: Option<Half>,
        arguments: &[Operand],
    ) -> Result<String, Error> {
        let (stem, overload) = name.split_once('.').unwrap_or((name, ""));
        // Only a fused multiply-add would suffer from being rounded twice.
        if let Some(half) = half {
            if stem == "fma" {
                return unsupported(format!("`llvm.{name}`"));
            }
            let singles: Vec<Operand> = arguments.iter().map(|argument| self.widen(argument)).collect();
            let single = self.translate_intrinsic(&format!("{stem}.f32"), "float", None, &singles)?;
            let single = self.emit("float", single);
            return Ok(self.narrow(&single, half));
        }
        Ok(match (stem, arguments) {
            ("nvvm", _) if let Some(call) = self.translate_nvvm(overload, ty, arguments) => call,
            _ if UNCHANGED.iter().any(|start| name.starts_with(start)) => self.intrinsic(ty, name, arguments),
            ("roundeven", _) => self.intrinsic(ty, &format!("rint.{overload}"), arguments),
            ("memset", [address, _, length, _]) if address.ty == "i8*" => {
                self.intrinsic(ty, &format!("memset.p0i8.{}", length.ty), arguments)
            }
            ("tanh", [value]) => format!("call float asm \"tanh.approx.f32 $0, $1;\", \"=f,f\"({value})"),
            ("smax" | "smin" | "umax" | "umin", [lhs, rhs]) => self.extremum(stem, lhs, rhs),
            ("abs", [value, _]) => {
                let negated = self.emit(ty, format_args!("sub {ty} 0, {}", value.text));
                self.extremum("smax", value, &negated)
            }
            ("maximum" | "minimum", [lhs, rhs]) => {
                let number = self.intrinsic(ty, &format!("{}num.{overload}", &stem[..3]), arguments);
                let number = self.emit(ty, number);
                let has_nan = self.emit("i1", format_args!("fcmp uno {lhs}, {}", rhs.text));
                format!("select {has_nan}, {ty} 0x7FF8000000000000, {number}")
            }
            ("fptosi" | "fptoui", [value]) if let Ok(bits @ ..32) = ty[1..].parse() => {
                self.saturate(value, bits, stem == "fptosi")
            }
            ("ptrmask", [address, mask]) => {
                let bits = self.cast("ptrtoint", address, &mask.ty);
                let kept = self.emit(&mask.ty, format_args!("and {bits}, {}", mask.text));
                let step = self.emit(&mask.ty, format_args!("sub {kept}, {}", bits.text));
                format!("getelementptr i8, {address}, {step}")
            }
            _ => return unsupported(format!("`llvm.{name}`")),
        })
    }

    fn extremum(&mut self, name: &str, lhs: &Operand, rhs: &Operand) -> String {
        let order = if name.ends_with("max") { "gt" } else { "lt" };
        let is_first = self.emit("i1", format_args!("icmp {}{order} {lhs}, {}", &name[..1], rhs.text));
        format!("select {is_first}, {lhs}, {rhs}")
    }

    /// Converts to an integer so narrow that its limits are exact as floats. NaN gives 0.
    fn saturate(&mut self, value: &Operand, bits: u32, is_signed: bool) -> String {
        let least = if is_signed { -(1 << (bits - 1)) } else { 0i64 };
        let (mut value, ty) = (self.widen(value), format!("i{bits}"));
        let is_nan = self.emit("i1", format_args!("fcmp uno {value}, 0.0"));
        for (order, limit) in [("olt", least), ("ogt", least + (1 << bits) - 1)] {
            let is_beyond = self.emit("i1", format_args!("fcmp {order} {value}, {limit}.0"));
            value = self.emit(&value.ty, format_args!("select {is_beyond}, {} {limit}.0, {value}", value.ty));
        }
        let whole = self.cast("fptosi", &value, "i32");
        format!("select {is_nan}, {ty} 0, {}", self.cast("trunc", &whole, &ty))
    }

    /// Those after `llvm.nvvm.` that libNVVM lacks, or has under another name.
    fn translate_nvvm(&mut self, name: &str, ty: &str, arguments: &[Operand]) -> Option<String> {
        let words: Vec<&str> = name.split('.').collect();
        let register = |value: &Operand| if value.ty == "i64" { ("64", "l") } else { ("32", "r") };
        let (code, constraints) = match (&words[..], arguments) {
            (["barrier", "cta", "sync", "aligned", "all"], [number]) if number.text == "0" => {
                return Some(self.intrinsic(ty, "nvvm.barrier0", &[]));
            }
            (["barrier", "cta", "sync", "all"], _) => return Some(self.intrinsic(ty, "nvvm.barrier.sync", arguments)),
            (["barrier", "cta", "red", operation, scope @ ..], [_, _]) => {
                let barrier = if scope[0] == "aligned" { "bar" } else { "barrier" };
                let (result, constraint) = if *operation == "popc" { ("u32", "r") } else { ("pred", "b") };
                (format!("{barrier}.red.{operation}.{result} $0, $1, $2;"), format!("={constraint},r,b,~{{memory}}"))
            }
            (["match", "any", ..], [_, value]) => {
                let (bits, constraint) = register(value);
                (format!("match.any.sync.b{bits} $0, $2, $1;"), format!("=r,r,{constraint}"))
            }
            (["match", "all", ..], [_, value]) => {
                let (bits, constraint) = register(value);
                (format!("match.all.sync.b{bits} $0|$1, $3, $2;"), format!("=r,=b,r,{constraint}"))
            }
            (["activemask"], []) => ("activemask.b32 $0;".into(), "=r".into()),
            (["nanosleep"], [_]) => ("nanosleep.u32 $0;".into(), "r".into()),
            ([.., "dynamic_smem_size"], []) => ("mov.u32 $0, %dynamic_smem_size;".into(), "=r".into()),
            _ => return None,
        };
        Some(self.assembly(ty, code.as_bytes(), &format!("\"{constraints}\""), arguments))
    }
}
