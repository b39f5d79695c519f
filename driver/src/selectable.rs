//! What LLVM's back ends cannot make code for. Kernels in Python never come to this, but IR that is written by hand or
//! by another crate's pass may, and LLVM's own answer is a fatal error without a place.

use keelback_codegen::cuda::Arch;
use keelback_dialects::{arith, llvm};
use keelback_ir::{Diagnostic, Module, Op, Result, Type, Value};

/// NVPTX has no library to call for these.
const TRANSCENDENTAL: &str = "acos asin atan atan2 cosh exp exp10 frexp ldexp llrint llround log log10 lrint lround modf pow powi sincos sinh tan";
/// It has these only as approximations, and none for `f64`.
const APPROXIMATE: &str = "cos exp2 log2 sin tanh";
/// The prefixes of the intrinsics of other processors.
const FOREIGN: &str = "aarch64 amdgcn arm bpf dx hexagon loongarch mips nvvm ppc r600 riscv s390 spv ve wasm x86 xcore";
/// Generic, global, shared, constant, local, tensor, the cluster's shared, and parameters.
const ADDRESS_SPACES: [u32; 8] = [0, 1, 3, CONSTANT_SPACE, 5, 6, 7, 101];
const CONSTANT_SPACE: u32 = 4;
const REGISTERS: [&str; 8] = ["b", "c", "h", "r", "l", "q", "f", "d"];
const MOST_ALIGNMENT: i64 = 1 << 30;

/// Takes a module at stage `mlir`, for this GPU or else for the CPU.
pub(crate) fn check(module: &Module, gpu: Option<Arch>) -> Result<()> {
    for op in module.walk(module.root()) {
        if let Err(why) = check_op(module, op, gpu) {
            return Err(Diagnostic::error(module.loc(op), why).with_category("unsupported"));
        }
    }
    Ok(())
}

fn check_op(module: &Module, op: Op, gpu: Option<Arch>) -> Result<(), String> {
    let (def, on_cuda) = (module.def(op), gpu.is_some());
    let types = || module.operands(op).iter().chain(module.results(op)).map(|&value| module.ty(value));
    let intrinsic = if def == &llvm::CALL_INTRINSIC { module.str_attr(op, "intrin").unwrap_or_default() } else { "" };
    let family = intrinsic.split('.').nth(1);
    let is_among = |names: &str| family.is_some_and(|family| names.split(' ').any(|name| name == family));

    let converts = [&arith::SITOFP, &arith::UITOFP, &arith::FPTOSI, &arith::FPTOUI].contains(&def);
    if (converts || is_among("fptosi fptoui")) && types().any(|ty| matches!(ty, Type::Int(65..))) {
        return Err("floats convert only to and from integers of up to 64 bits".into());
    }
    if is_among(FOREIGN) && family != Some(if on_cuda { "nvvm" } else { "x86" }) {
        return Err(format!("'{intrinsic}' belongs to another kind of processor"));
    }
    let may_approximate = || {
        let flags = module.attr(op, "fastmathFlags").map(ToString::to_string).unwrap_or_default();
        (family == Some("exp2") || flags.contains("afn") || flags.contains("<fast>"))
            && types().all(|ty| ty != Type::F64)
    };
    if on_cuda && (is_among(TRANSCENDENTAL) || is_among(APPROXIMATE) && !may_approximate()) {
        return Err(format!("a GPU has no '{intrinsic}'; use the op of the math dialect, or kern.libdevice"));
    }
    if on_cuda && let Some(ty) = types().find(|ty| matches!(ty, Type::Plain(name) if ["f80", "f128"].contains(name))) {
        return Err(format!("a GPU has no {ty}"));
    }
    if def.dialect() != llvm::DIALECT.name {
        return Ok(());
    }
    let is_atomic = def == &llvm::CMPXCHG || module.int_attr(op, "ordering").is_some_and(|ordering| ordering > 0);
    if is_atomic && on_cuda && types().any(|ty| address_space(ty) == Some(CONSTANT_SPACE)) {
        return Err("constant memory has no atomic operations".into());
    }
    if module.str_attr(op, "syncscope") == Some("cluster") && gpu.is_some_and(|arch| arch.capability() < 90) {
        return Err("the scope 'cluster' needs sm_90".into());
    }
    if let Some(alignment) = module.int_attr(op, "alignment") {
        if alignment > MOST_ALIGNMENT {
            return Err(format!("an alignment of {alignment} bytes is beyond the limit of {MOST_ALIGNMENT}"));
        }
        if is_atomic && types().filter_map(Type::bits).any(|bits| i64::from(bits / 8) > alignment) {
            return Err("an atomic operation must be aligned to its size".into());
        }
    }
    if on_cuda && let Some(space) = types().filter_map(address_space).find(|space| !ADDRESS_SPACES.contains(space)) {
        return Err(format!("a GPU has no address space {space}"));
    }
    match def == &llvm::INLINE_ASM {
        true if on_cuda => check_assembly(module, op),
        true => Err("inline assembly cannot run on the CPU target".into()),
        false => Ok(()),
    }
}

fn address_space(ty: Type) -> Option<u32> {
    let Type::Parametric(ty) = ty else { return None };
    ty.body().parse().ok().filter(|_| ty.name() == "!llvm.ptr")
}

fn check_assembly(module: &Module, op: Op) -> Result<(), String> {
    let constraints = module.str_attr(op, "constraints").unwrap_or_default();
    let mut each = constraints.split(',').filter(|_| !constraints.is_empty());
    let results = match module.types(module.results(op))[..] {
        [] => 0,
        [Type::Parametric(ty)] if ty.name() == "!llvm.struct" => ty.body().split(',').count(),
        _ => 1,
    };
    let is_output = |text: &str| {
        text.strip_prefix('=').is_some_and(|register| REGISTERS.contains(&register.trim_start_matches('&')))
    };
    let suits = |text: &str, operand: Value| match text.parse::<usize>() {
        Ok(tied) => tied < results,
        Err(_) => REGISTERS.contains(&text) || text == "n" && module.constant(operand).is_some(),
    };
    let fits = (0..results).all(|_| each.next().is_some_and(is_output))
        && module.operands(op).iter().all(|&operand| each.next().is_some_and(|text| suits(text, operand)))
        && each.all(|text| text.starts_with("~{") && text.ends_with('}'));
    let operands = module.operands(op).len();
    if !fits {
        return Err(format!(
            "the constraints '{constraints}' do not name a register for each of {results} results and {operands} operands"
        ));
    }
    llvm::check_references(module.str_attr(op, "asm_string").unwrap_or_default(), results + operands)
}

/// Which of NVIDIA's intrinsics an architecture has is known only to LLVM, whose message then names it.
pub(crate) fn locate(module: &Module, message: &str) -> Option<Diagnostic> {
    let intrinsic = message.split_once("Cannot select: intrinsic %")?.1.trim();
    let becomes_it = |&op: &Op| {
        let name = module.str_attr(op, "intrin").unwrap_or(module.def(op).name);
        name.split('.').all(|word| intrinsic.split('.').any(|other| other == word))
    };
    let op = module.walk(module.root()).into_iter().find(becomes_it)?;
    let message = format!("the chosen architecture has no '{intrinsic}'");
    Some(Diagnostic::error(module.loc(op), message).with_category("unsupported"))
}
