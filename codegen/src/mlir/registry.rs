//! The dialects and passes that we take from MLIR. Whatever is not named here stays out of the binary.

use std::ffi::c_void;
use std::sync::Once;

use melior::Context;
use melior::dialect::DialectRegistry;
use mlir_sys as sys;

/// One of MLIR's own passes.
#[derive(Debug)]
#[non_exhaustive]
pub struct UpstreamPass {
    /// The name that `mlir-opt` knows it by.
    pub name: &'static str,
    pub summary: &'static str,
    /// The op that it runs on, if that is not the outermost module.
    pub anchor: Option<&'static str>,
    register: unsafe extern "C" fn(),
}

const fn pass(name: &'static str, summary: &'static str, register: unsafe extern "C" fn()) -> UpstreamPass {
    UpstreamPass { name, summary, anchor: None, register }
}

/// The passes that [`run_passes`](super::run_passes) accepts.
#[rustfmt::skip]
pub static PASSES: &[UpstreamPass] = &[
    pass("arith-expand", "Expands arith ops that LLVM lacks", sys::mlirRegisterArithArithExpandOpsPass),
    pass("arith-unsigned-when-equivalent", "Uses unsigned ops where no value is negative", sys::mlirRegisterArithArithUnsignedWhenEquivalentPass),
    pass("canonicalize", "Applies every op's folds and canonical forms", sys::mlirRegisterTransformsCanonicalizer),
    pass("control-flow-sink", "Moves ops into the one branch that uses them", sys::mlirRegisterTransformsControlFlowSink),
    pass("convert-arith-to-llvm", "Converts arith to the llvm dialect", sys::mlirRegisterConversionArithToLLVMConversionPass),
    pass("convert-cf-to-llvm", "Converts cf to the llvm dialect", sys::mlirRegisterConversionConvertControlFlowToLLVMPass),
    pass("convert-func-to-llvm", "Converts func to the llvm dialect", sys::mlirRegisterConversionConvertFuncToLLVMPass),
    UpstreamPass {
        anchor: Some("gpu.module"),
        ..pass("convert-gpu-to-nvvm", "Converts a gpu.module's contents to nvvm and llvm", sys::mlirRegisterConversionConvertGpuOpsToNVVMOps)
    },
    pass("convert-math-to-llvm", "Converts math to LLVM's intrinsics", sys::mlirRegisterConversionConvertMathToLLVMPass),
    pass("convert-scf-to-cf", "Converts structured loops and conditions to branches", sys::mlirRegisterConversionSCFToControlFlowPass),
    pass("cse", "Merges equal ops", sys::mlirRegisterTransformsCSE),
    pass("ensure-debug-info-scope-on-llvm-func", "Makes locations into debug information", sys::mlirRegisterLLVMDIScopeForLLVMFuncOpPass),
    pass("int-range-optimizations", "Folds what integer ranges decide", sys::mlirRegisterArithArithIntRangeOpts),
    pass("lift-cf-to-scf", "Converts branches to structured loops and conditions", sys::mlirRegisterConversionLiftControlFlowToSCFPass),
    pass("loop-invariant-code-motion", "Hoists invariant ops out of structured loops", sys::mlirRegisterTransformsLoopInvariantCodeMotion),
    pass("math-uplift-to-fma", "Fuses multiplies and adds that allow contraction", sys::mlirRegisterMathMathUpliftToFMA),
    pass("mem2reg", "Promotes memory slots to values", sys::mlirRegisterTransformsMem2Reg),
    pass("reconcile-unrealized-casts", "Removes casts that conversions left", sys::mlirRegisterConversionReconcileUnrealizedCastsPass),
    pass("sccp", "Propagates constants through branches", sys::mlirRegisterTransformsSCCP),
    pass("sroa", "Splits aggregate memory slots", sys::mlirRegisterTransformsSROA),
    pass("strip-debuginfo", "Removes all locations", sys::mlirRegisterTransformsStripDebugInfo),
    pass("symbol-dce", "Removes unused private symbols", sys::mlirRegisterTransformsSymbolDCE),
    pass("symbol-privatize", "Makes symbols private", sys::mlirRegisterTransformsSymbolPrivatize),
];

/// Declares C++ functions that take a `DialectRegistry &`, and a function that calls them all. The C API offers these
/// only together with every other dialect of MLIR.
macro_rules! extensions {
    ($($name:ident = $symbol:literal,)*) => {
        unsafe extern "C" {
            $(#[link_name = concat!("_ZN4mlir", $symbol, "ERNS_15DialectRegistryE")] fn $name(registry: *mut c_void);)*
        }

        fn add_extensions(registry: &DialectRegistry) {
            // SAFETY: the C handle is a pointer to the C++ registry, and these functions only add to it.
            unsafe { $($name(registry.to_raw().ptr);)* }
        }
    };
}

extensions! {
    arith_to_llvm = "5arith35registerConvertArithToLLVMInterface",
    cf_to_llvm = "2cf41registerConvertControlFlowToLLVMInterface",
    func_to_llvm = "34registerConvertFuncToLLVMInterface",
    math_to_llvm = "34registerConvertMathToLLVMInterface",
    memref_to_llvm = "36registerConvertMemRefToLLVMInterface",
    nvvm_to_llvm = "34registerConvertNVVMToLLVMInterface",
    ub_to_llvm = "2ub32registerConvertUBToLLVMInterface",
    vector_to_llvm = "6vector36registerConvertVectorToLLVMInterface",
    translate_builtin = "33registerBuiltinDialectTranslation",
    translate_gpu = "29registerGPUDialectTranslation",
    translate_llvm = "30registerLLVMDialectTranslation",
    translate_nvvm = "30registerNVVMDialectTranslation",
}

pub(super) fn new_context() -> Context {
    static REGISTER_PASSES: Once = Once::new();
    // SAFETY: the global table of passes is written once, before any pipeline is parsed.
    REGISTER_PASSES.call_once(|| PASSES.iter().for_each(|pass| unsafe { (pass.register)() }));
    let registry = DialectRegistry::new();
    for dialect in [
        sys::mlirGetDialectHandle__affine__,
        sys::mlirGetDialectHandle__arith__,
        sys::mlirGetDialectHandle__cf__,
        sys::mlirGetDialectHandle__func__,
        sys::mlirGetDialectHandle__gpu__,
        sys::mlirGetDialectHandle__llvm__,
        sys::mlirGetDialectHandle__math__,
        sys::mlirGetDialectHandle__memref__,
        sys::mlirGetDialectHandle__nvvm__,
        sys::mlirGetDialectHandle__scf__,
        sys::mlirGetDialectHandle__tensor__,
        sys::mlirGetDialectHandle__ub__,
        sys::mlirGetDialectHandle__vector__,
    ] {
        // SAFETY: handles are static, and the registry is alive.
        unsafe { sys::mlirDialectHandleInsertDialect(dialect(), registry.to_raw()) };
    }
    add_extensions(&registry);
    Context::new_with_registry(&registry, false)
}
