//! What the CUDA and host back ends share: an LLVM module on its way through passes to machine code.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr;
use std::sync::Once;

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::llvm_sys::core::{
    LLVMContextSetDiagnosticHandler, LLVMDisposeMessage, LLVMGetDiagInfoDescription, LLVMGetDiagInfoSeverity,
};
use inkwell::llvm_sys::error::{LLVMDisposeErrorMessage, LLVMErrorRef, LLVMGetErrorMessage};
use inkwell::llvm_sys::linker::LLVMLinkModules2;
use inkwell::llvm_sys::prelude::{LLVMBool, LLVMDiagnosticInfoRef, LLVMMemoryBufferRef, LLVMModuleRef};
use inkwell::llvm_sys::target_machine::{LLVMCodeGenFileType, LLVMTargetMachineRef};
use inkwell::llvm_sys::transforms::pass_builder::LLVMPassBuilderOptionsRef;
use inkwell::llvm_sys::{LLVMDiagnosticSeverity, core};
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{FileType, InitializationConfig, Target, TargetMachine};
use inkwell::values::FunctionValue;

use crate::fatal::{LeakOnFatal, guard};
use crate::observer::step;
use crate::{Error, Observer, Stage, mlir};

unsafe extern "C-unwind" {
    fn LLVMRunPasses(
        module: LLVMModuleRef,
        passes: *const c_char,
        machine: LLVMTargetMachineRef,
        options: LLVMPassBuilderOptionsRef,
    ) -> LLVMErrorRef;
    fn LLVMTargetMachineEmitToMemoryBuffer(
        machine: LLVMTargetMachineRef,
        module: LLVMModuleRef,
        kind: LLVMCodeGenFileType,
        message: *mut *mut c_char,
        output: *mut LLVMMemoryBufferRef,
    ) -> LLVMBool;
}

/// Registers all back ends at once, because LLVM reads its list of them without a lock.
pub(crate) fn initialize_targets() {
    static INITIALIZE: Once = Once::new();
    INITIALIZE.call_once(|| {
        let parts = InitializationConfig { disassembler: false, ..InitializationConfig::default() };
        Target::initialize_nvptx(&parts);
        // LLVM's search for CRC loops takes time exponential in the length of a chain of selects.
        let arguments = [c"keelback".as_ptr(), c"-disable-loop-idiom-hashrecognize".as_ptr()];
        // SAFETY: the strings are static, and no pass has run yet.
        unsafe { inkwell::llvm_sys::support::LLVMParseCommandLineOptions(2, arguments.as_ptr(), c"".as_ptr()) };
        // A host without a back end is reported when its target is looked up.
        let _ = Target::initialize_native(&parts);
    });
}

/// An LLVM context for one compilation, so that memory stays flat. It collects errors that would end the process.
pub(crate) struct Backend {
    pub context: LeakOnFatal<inkwell::context::Context>,
    machine: LeakOnFatal<TargetMachine>,
    errors: Box<RefCell<Vec<String>>>,
}

extern "C" fn collect_error(diagnostic: LLVMDiagnosticInfoRef, errors: *mut c_void) {
    // SAFETY: LLVM passes a live diagnostic, and the pointer that `Backend::new` gave it.
    unsafe {
        if LLVMGetDiagInfoSeverity(diagnostic) == LLVMDiagnosticSeverity::LLVMDSError {
            let message = take_message(LLVMGetDiagInfoDescription(diagnostic));
            (*errors.cast::<RefCell<Vec<String>>>()).borrow_mut().push(message);
        }
    }
}

/// # Safety
/// `message` must be a string that LLVM handed over.
unsafe fn take_message(message: *mut c_char) -> String {
    // SAFETY: it is read, then freed once.
    unsafe {
        let text = CStr::from_ptr(message).to_string_lossy().trim().to_owned();
        LLVMDisposeMessage(message);
        text
    }
}

/// # Safety
/// `error` must be null, or an error that LLVM handed over.
pub(crate) unsafe fn check(error: LLVMErrorRef) -> Result<(), String> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: taking the message consumes the error, and the message is freed once.
    unsafe {
        let message = LLVMGetErrorMessage(error);
        let text = CStr::from_ptr(message).to_string_lossy().into_owned();
        LLVMDisposeErrorMessage(message);
        Err(text)
    }
}

impl Backend {
    pub(crate) fn new(machine: TargetMachine) -> Self {
        let context = inkwell::context::Context::create();
        let errors = Box::<RefCell<Vec<String>>>::default();
        let sink = ptr::from_ref(&*errors).cast_mut().cast();
        // SAFETY: the box does not move, and is dropped after the context.
        unsafe { LLVMContextSetDiagnosticHandler(context.raw(), Some(collect_error), sink) };
        Self { context: LeakOnFatal::new(context), machine: LeakOnFatal::new(machine), errors }
    }

    /// `None` if a fatal error may have damaged it.
    pub(crate) fn into_machine(self) -> Option<TargetMachine> {
        drop(self.context);
        self.machine.into_sound()
    }

    pub(crate) fn translate(&self, source: &mlir::Module<'_>, observer: &mut dyn Observer) -> Result<Unit<'_>, Error> {
        let translate = || Ok(self.adopt(source.translate(&self.context)?));
        step(observer, "translate-to-llvm", Stage::Llvm, translate, |unit, _| unit.print())
    }

    pub(crate) fn adopt<'b>(&'b self, module: Module<'b>) -> Unit<'b> {
        module.set_triple(&self.machine.get_triple());
        module.set_data_layout(&self.machine.get_target_data().get_data_layout());
        Unit { backend: self, module: LeakOnFatal::new(module) }
    }

    /// Reads bitcode, leaving each function's body unread until it is linked. Gives `None` if it is not bitcode.
    pub(crate) fn read_lazily<'b>(&'b self, bitcode: &'b [u8]) -> Option<Module<'b>> {
        let mut module = ptr::null_mut();
        // SAFETY: the bytes outlive the module, which owns the buffer that refers to them.
        unsafe {
            let buffer =
                core::LLVMCreateMemoryBufferWithMemoryRange(bitcode.as_ptr().cast(), bitcode.len(), c"".as_ptr(), 0);
            inkwell::llvm_sys::bit_reader::LLVMGetBitcodeModuleInContext2(self.context.raw(), buffer, &mut module);
            (self.reported_errors().is_ok() && !module.is_null()).then(|| Module::new(module))
        }
    }

    fn reported_errors(&self) -> Result<(), Error> {
        let errors = self.errors.take();
        if errors.is_empty() { Ok(()) } else { Err(Error::Llvm(errors.join("\n"))) }
    }
}

/// A module, and the back end that it is compiled for.
pub(crate) struct Unit<'b> {
    pub backend: &'b Backend,
    pub module: LeakOnFatal<Module<'b>>,
}

impl<'b> Unit<'b> {
    pub(crate) fn print(&self) -> String {
        self.module.print_to_string().to_string_lossy().into_owned()
    }

    pub(crate) fn definitions(&self) -> impl Iterator<Item = FunctionValue<'b>> {
        self.module.get_functions().filter(|function| function.count_basic_blocks() > 0)
    }

    pub(crate) fn set_option(&self, function: FunctionValue<'b>, key: &str, value: &str) {
        function.add_attribute(AttributeLoc::Function, self.backend.context.create_string_attribute(key, value));
    }

    pub(crate) fn flag(&self, name: &str) -> Attribute {
        self.backend.context.create_enum_attribute(Attribute::get_named_enum_kind_id(name), 0)
    }

    pub(crate) fn set_flag(&self, function: FunctionValue<'b>, name: &str) {
        function.add_attribute(AttributeLoc::Function, self.flag(name));
    }

    pub(crate) fn link(&self, other: Module<'b>) -> Result<(), Error> {
        other.set_triple(&self.module.get_triple());
        other.set_data_layout(&self.module.get_data_layout());
        // SAFETY: both are in one context, and the linker consumes `other`.
        unsafe { LLVMLinkModules2(self.module.as_mut_ptr(), std::mem::ManuallyDrop::new(other).as_mut_ptr()) };
        self.backend.reported_errors()
    }

    pub(crate) fn link_bitcode(&self, bitcode: &[u8]) -> Result<(), Error> {
        // SAFETY: linking consumes the module that borrows the bytes, so nothing refers to them afterwards.
        let bitcode = unsafe { &*ptr::from_ref(bitcode) };
        self.link(self.backend.read_lazily(bitcode).ok_or_else(|| Error::Llvm("damaged bitcode".to_owned()))?)
    }

    pub(crate) fn run_passes(&self, pipeline: &str) -> Result<(), Error> {
        let pipeline = CString::new(pipeline).map_err(|error| Error::Option(error.to_string()))?;
        let options = PassBuilderOptions::create();
        let (module, machine) = (self.module.as_mut_ptr(), self.backend.machine.as_mut_ptr());
        // SAFETY: all four are alive.
        let error = guard(|| unsafe { LLVMRunPasses(module, pipeline.as_ptr(), machine, options.as_mut_ptr()) })?;
        // SAFETY: LLVM has just handed it over.
        unsafe { check(error) }.map_err(Error::Llvm)?;
        self.backend.reported_errors()
    }

    pub(crate) fn optimize(&self, pipeline: &str, observer: &mut dyn Observer) -> Result<(), Error> {
        step(observer, "llvm-optimize", Stage::Llvm, || self.run_passes(pipeline), |(), _| self.print())
    }

    pub(crate) fn emit(&self, kind: FileType) -> Result<Vec<u8>, Error> {
        self.emit_with(&self.backend.machine, kind)
    }

    /// `machine` differs from the back end's own in its level of optimisation at most.
    pub(crate) fn emit_with(&self, machine: &TargetMachine, kind: FileType) -> Result<Vec<u8>, Error> {
        let kind = match kind {
            FileType::Assembly => LLVMCodeGenFileType::LLVMAssemblyFile,
            FileType::Object => LLVMCodeGenFileType::LLVMObjectFile,
        };
        let (mut message, mut output) = (ptr::null_mut(), ptr::null_mut());
        let (module, machine) = (self.module.as_mut_ptr(), machine.as_mut_ptr());
        // SAFETY: both are alive. LLVM hands over the buffer, and the message if it fails.
        unsafe {
            if guard(|| LLVMTargetMachineEmitToMemoryBuffer(machine, module, kind, &mut message, &mut output))? != 0 {
                return Err(Error::Llvm(take_message(message)));
            }
            let bytes = contents(&MemoryBuffer::new(output));
            self.backend.reported_errors().map(|()| bytes)
        }
    }

    pub(crate) fn emit_assembly(&self) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(&self.emit(FileType::Assembly)?).into_owned())
    }
}

/// The buffer's bytes, without the zero that inkwell counts at its end.
pub(crate) fn contents(buffer: &MemoryBuffer<'_>) -> Vec<u8> {
    let buffer = buffer.as_mut_ptr();
    // SAFETY: LLVM says where the live buffer starts and how long it is.
    unsafe { std::slice::from_raw_parts(core::LLVMGetBufferStart(buffer).cast(), core::LLVMGetBufferSize(buffer)) }
        .to_vec()
}
