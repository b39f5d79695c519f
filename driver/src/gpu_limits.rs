//! What NVIDIA's GPUs cannot do, said at the user's line before LLVM or the driver fail over it.

use keelback_codegen::cuda::Arch;
use keelback_dialects::{func, gpu, llvm, nvvm};
use keelback_ir::{Diagnostic, Module, Op, Result, Type};

/// The bytes of a kernel's parameters. The higher limit needs sm_70 and PTX 8.1.
const PARAMETER_BYTES: u64 = 4096;
const LARGE_PARAMETER_BYTES: u64 = 32764;
const LOCAL_BYTES: u64 = 512 << 10;

/// Takes a module at stage `mlir`. Gives whether a kernel's parameters need the higher limit.
pub(crate) fn check(module: &Module, arch: Arch) -> Result<bool> {
    let (mut large_parameters, mut local_bytes) = (false, 0u64);
    for op in module.walk(module.root()) {
        let refuse = |message: String| Err(Diagnostic::error(module.loc(op), message).with_category("unsupported"));
        if let Some((what, least)) = requirement(module, op).filter(|&(_, least)| arch.capability() < least) {
            return refuse(format!("{what} needs sm_{least} or newer, not {arch}"));
        }
        if module.is(op, &func::FUNC) || module.is(op, &gpu::FUNC) {
            local_bytes = 0;
        }
        if module.is(op, &gpu::FUNC) {
            let sizes = func::type_of(module, op).inputs.iter().map(|ty| u64::from(ty.bits().unwrap_or(64) / 8).max(1));
            let bytes = sizes.fold(0u64, |end, size| end.next_multiple_of(size) + size);
            let limit = if arch.capability() >= 70 { LARGE_PARAMETER_BYTES } else { PARAMETER_BYTES };
            if bytes > limit {
                return refuse(format!(
                    "the kernel's parameters take {bytes} bytes, and the limit on {arch} is {limit}"
                ));
            }
            large_parameters |= bytes > PARAMETER_BYTES;
        }
        local_bytes = local_bytes.saturating_add(allocated_bytes(module, op).unwrap_or(0));
        if local_bytes > LOCAL_BYTES {
            return refuse(format!(
                "a thread's local arrays take more than the {} KiB that a GPU allows",
                LOCAL_BYTES >> 10
            ));
        }
    }
    Ok(large_parameters)
}

/// What the op is for, and the oldest architecture that has it.
fn requirement(module: &Module, op: Op) -> Option<(&'static str, u32)> {
    let newer = [
        (&nvvm::ENVREG1, "grid synchronization", 60),
        (&nvvm::MATCH, "matching across a warp", 70),
        (&nvvm::NANOSLEEP, "nanosleep", 70),
    ];
    if module.is(op, &llvm::INLINE_ASM)
        && module.str_attr(op, "asm_string").is_some_and(|code| code.starts_with("fma.rn.f16 "))
    {
        return Some(("a fused multiply-add of float16", 53));
    }
    newer.into_iter().find(|(def, ..)| module.is(op, def)).map(|(_, what, least)| (what, least))
}

fn allocated_bytes(module: &Module, op: Op) -> Option<u64> {
    let Type::Parametric(ty) = module.attr(op, "elem_type").filter(|_| module.is(op, &llvm::ALLOCA))?.as_type()? else {
        return None;
    };
    let size: u64 = ty.body().strip_suffix(" x i8")?.parse().ok()?;
    size.checked_next_multiple_of(module.int_attr(op, "alignment").unwrap_or(1) as u64)
}
