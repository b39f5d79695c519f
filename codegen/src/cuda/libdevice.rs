//! Links the libdevice functions that a kernel calls.
//!
//! Opening libdevice costs more than compiling a small kernel, so each function is cut out, specialised and simplified
//! once per process, and kept as a small module of its own.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use inkwell::builder::BuilderError;
use inkwell::llvm_sys::{LLVMFastMathApproxFunc, core};
use inkwell::module::Linkage;
use inkwell::values::{AsValueRef, FunctionValue};
use keelback_dialects::libdevice::SYMBOL_PREFIX;

use super::contraction::{allow_contraction, contract};
use super::{Component, Options};
use crate::Error;
use crate::llvm::{Backend, Unit, contents};

const FLATTEN: &str = "globaldce,always-inline,globaldce,function(sroa,instsimplify,simplifycfg)";
/// This makes plain arithmetic of the intrinsics that must not be fused, so what may be is marked before it.
const SIMPLIFY: &str = "function(instcombine<no-verify-fixpoint>,simplifycfg),cgscc(function-attrs),globaldce";

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    library: PathBuf,
    symbol: String,
    capability: u32,
    fastmath: bool,
}

static EXTRACTED: LazyLock<RwLock<HashMap<Key, Arc<[u8]>>>> = LazyLock::new(RwLock::default);

fn name_of(function: FunctionValue<'_>) -> String {
    function.get_name().to_string_lossy().into_owned()
}

/// From sm_75 on, one instruction approximates `tanh`. libdevice does not use it.
pub(super) fn define_fast_tanh(unit: &Unit<'_>, options: &Options) -> Result<(), Error> {
    let function =
        unit.module.get_function("__nv_tanhf").filter(|_| options.fastmath && options.arch.capability() >= 75);
    let Some((function, argument)) = function.and_then(|it| Some((it, it.get_first_param()?))) else { return Ok(()) };
    let (context, failed) = (&unit.backend.context, |error: BuilderError| Error::Llvm(error.to_string()));
    let (intrinsic, builder) =
        (unit.module.add_function("llvm.tanh.f32", function.get_type(), None), context.create_builder());
    builder.position_at_end(context.append_basic_block(function, ""));
    let result =
        builder.build_call(intrinsic, &[argument.into()], "").map_err(failed)?.try_as_basic_value().unwrap_basic();
    // SAFETY: a call that gives a float carries fast-math flags.
    unsafe { core::LLVMSetFastMathFlags(result.as_value_ref(), LLVMFastMathApproxFunc) };
    builder.build_return(Some(&result)).map_err(failed)?;
    function.set_linkage(Linkage::Internal);
    unit.set_flag(function, "alwaysinline");
    Ok(())
}

pub(super) fn called_symbols(unit: &Unit<'_>) -> Vec<String> {
    let declarations = unit.module.get_functions().filter(|function| function.count_basic_blocks() == 0);
    declarations.map(name_of).filter(|name| name.starts_with(SYMBOL_PREFIX)).collect()
}

pub(super) fn link(unit: &Unit<'_>, symbols: &[String], options: &Options) -> Result<(), Error> {
    let library = options.toolkit.find(Component::Libdevice)?;
    let (capability, fastmath) = (options.arch.capability(), options.fastmath);
    let key = |symbol: &String| Key { library: library.clone(), symbol: symbol.clone(), capability, fastmath };
    let extracted = || EXTRACTED.read().unwrap_or_else(PoisonError::into_inner);
    let missing = symbols.iter().filter(|symbol| !extracted().contains_key(&key(symbol))).collect::<Vec<_>>();
    if !missing.is_empty() {
        let modules = extract(&library, &missing, options)?;
        EXTRACTED.write().unwrap_or_else(PoisonError::into_inner).extend(missing.into_iter().map(key).zip(modules));
    }
    let own = unit.definitions().collect::<Vec<_>>();
    for symbol in symbols {
        let bitcode = Arc::clone(&extracted()[&key(symbol)]);
        unit.link_bitcode(&bitcode)?;
    }
    for function in unit.definitions().filter(|function| !own.contains(function)) {
        function.set_linkage(Linkage::Internal);
    }
    for global in unit.module.get_globals().filter(|global| global.get_linkage() == Linkage::LinkOnceODR) {
        global.set_linkage(Linkage::Internal);
    }
    Ok(())
}

/// Makes a module for each symbol. Everything in it is `linkonce_odr`, so that shared helpers are linked once.
fn extract(path: &Path, symbols: &[&String], options: &Options) -> Result<Vec<Arc<[u8]>>, Error> {
    let unusable = |why: &str| Error::Toolkit(format!("cannot use `{}` as libdevice: {why}", path.display()));
    let bitcode = std::fs::read(path).map_err(|error| unusable(&error.to_string()))?;
    let backend = Backend::new(super::machine::target_machine(options)?);
    let library = backend.read_lazily(&bitcode).ok_or_else(|| unusable("it is not LLVM bitcode"))?;
    let functions = library.get_functions().map(FunctionValue::as_global_value);
    for definition in functions.chain(library.get_globals()).filter(|global| !global.is_declaration()) {
        definition.set_linkage(Linkage::LinkOnceODR);
    }
    let all = backend.adopt(backend.context.create_module("libdevice"));
    for symbol in symbols {
        let function = library.get_function(symbol).ok_or_else(|| unusable(&format!("it has no `{symbol}`")))?;
        all.module.add_function(symbol, function.get_type(), None);
    }
    all.link(library)?;
    answer_reflection(&all, options);
    let extract_one = |symbol: &&String| {
        let one = backend.adopt((*all.module).clone());
        let root = one.module.get_function(symbol).ok_or_else(|| unusable("it is damaged"))?;
        root.set_linkage(Linkage::External);
        one.run_passes(FLATTEN)?;
        // Which of two added products NVIDIA's compiler fuses follows no rule that we know, and in `y0` it is not LLVM's.
        let prefers_nearer = symbol.strip_prefix(SYMBOL_PREFIX) == Some("y0");
        one.definitions().for_each(|function| allow_contraction(function, prefers_nearer));
        one.run_passes(SIMPLIFY)?;
        one.definitions().try_for_each(|function| contract(&one, function))?;
        root.set_linkage(Linkage::LinkOnceODR);
        Ok(contents(&one.module.write_bitcode_to_memory()).into())
    };
    symbols.iter().map(extract_one).collect()
}

/// Replaces each `__nvvm_reflect("QUESTION")` with its answer. LLVM's own pass can be told only about flushing to zero,
/// and would choose the approximate square root and division.
fn answer_reflection(unit: &Unit<'_>, options: &Options) {
    let Some(reflect) = unit.module.get_function("__nvvm_reflect") else { return };
    let answer = |question: &[u8]| match question {
        b"__CUDA_ARCH\0" => options.arch.capability() * 10,
        b"__CUDA_FTZ\0" => options.fastmath.into(),
        b"__CUDA_PREC_DIV\0" | b"__CUDA_PREC_SQRT\0" => (!options.fastmath).into(),
        _ => 0,
    };
    // SAFETY: each value's kind is checked before it is used as that kind, and a call is erased once it has no uses.
    unsafe {
        let mut next = core::LLVMGetFirstUse(reflect.as_value_ref());
        while !next.is_null() {
            let call = core::LLVMGetUser(next);
            next = core::LLVMGetNextUse(next);
            let mut question = call;
            while !core::LLVMIsAUser(question).is_null() && core::LLVMGetNumOperands(question) > 0 {
                question = core::LLVMGetOperand(question, 0);
            }
            if core::LLVMIsACallInst(call).is_null() || core::LLVMIsAConstantDataArray(question).is_null() {
                continue;
            }
            let mut length = 0;
            let text = core::LLVMGetAsString(question, &mut length);
            let answer = answer(std::slice::from_raw_parts(text.cast(), length));
            core::LLVMReplaceAllUsesWith(call, core::LLVMConstInt(core::LLVMTypeOf(call), answer.into(), 0));
            core::LLVMInstructionEraseFromParent(call);
        }
    }
}
