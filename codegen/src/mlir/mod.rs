//! Runs MLIR's own passes on text.

mod registry;

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::rc::Rc;

use inkwell::llvm_sys::prelude::{LLVMContextRef, LLVMModuleRef};
use melior::diagnostic::DiagnosticSeverity;
use melior::ir::operation::{OperationLike, OperationPrintingFlags};
use melior::ir::{BlockLike, Location};
use melior::pass::PassManager;
use melior::{Context, StringRef};
use mlir_sys::{MlirLogicalResult, MlirOperation, MlirPassManager, MlirStringRef};
pub use registry::{PASSES, UpstreamPass};

use crate::fatal::{LeakOnFatal, guard};
use crate::observer::step;
use crate::spare::{Left, Spare};
use crate::{DumpStyle, Error, MlirDiagnostic, Observer, SourcePosition, Stage};

/// A context never frees an attribute or a location, so it is replaced once it has read this much text.
const CONTEXT_LIFETIME_BYTES: usize = 4 << 20;

unsafe extern "C-unwind" {
    fn mlirPassManagerRunOnOp(manager: MlirPassManager, op: MlirOperation) -> MlirLogicalResult;
    fn mlirTranslateModuleToLLVMIR(op: MlirOperation, context: LLVMContextRef) -> LLVMModuleRef;
}

/// Runs passes from [`PASSES`], each spelled as for `mlir-opt` (`name` or `name{option=value}`), and returns the module
/// in generic form with locations. Ops of unknown dialects are kept as they are.
pub fn run_passes(text: &str, passes: &[&str], observer: &mut dyn Observer) -> Result<String, Error> {
    with_session(|session| {
        session.context.set_allow_unregistered_dialects(true);
        let module = session.parse(text, observer)?;
        for pass in passes {
            module.run(pass, Stage::Mlir, observer)?;
        }
        module.verify()?;
        Ok(module.print(DumpStyle { generic: true, locations: true }))
    })
}

/// This thread's context, and the errors that it has reported.
pub(crate) struct Session {
    context: Context,
    errors: Rc<RefCell<Vec<MlirDiagnostic>>>,
    bytes_read: Cell<usize>,
}

pub(crate) fn with_session<T>(work: impl FnOnce(&Session) -> T) -> T {
    // SAFETY: the context runs no threads, and owns the only other reference to `errors`.
    static LEFT: Left<Session> = unsafe { Left::new() };
    thread_local!(static SPARE: Spare<Session> = const { Spare::new(&LEFT) });
    let session = LeakOnFatal::new(SPARE.with(Spare::take).unwrap_or_else(Session::new));
    session.context.set_allow_unregistered_dialects(false);
    let result = work(&session);
    session.errors.take();
    if let Some(session) = session.into_sound().filter(|session| session.bytes_read.get() < CONTEXT_LIFETIME_BYTES) {
        SPARE.with(|spare| spare.put(session));
    }
    result
}

impl Session {
    fn new() -> Self {
        let context = registry::new_context();
        let errors = Rc::new(RefCell::new(Vec::new()));
        let sink = Rc::clone(&errors);
        context.attach_diagnostic_handler(move |diagnostic| {
            if matches!(diagnostic.severity(), DiagnosticSeverity::Error) {
                let position = source_position(diagnostic.location());
                sink.borrow_mut().push(MlirDiagnostic { message: diagnostic.to_string(), position });
            }
            true
        });
        Self { context, errors, bytes_read: Cell::new(0) }
    }

    pub(crate) fn parse(&self, text: &str, observer: &mut dyn Observer) -> Result<Module<'_>, Error> {
        self.bytes_read.set(self.bytes_read.get() + text.len());
        let parse = || {
            let module = (!text.contains('\0')).then(|| melior::ir::Module::parse(&self.context, text)).flatten();
            let module = module.ok_or_else(|| self.failure("import-to-mlir"))?;
            Ok(Module { session: self, module: LeakOnFatal::new(module) })
        };
        step(observer, "import-to-mlir", Stage::Mlir, parse, Module::print)
    }

    fn failure(&self, step: &str) -> Error {
        Error::Mlir { step: step.to_owned(), diagnostics: self.errors.take() }
    }
}

fn source_position(location: Location<'_>) -> Option<SourcePosition> {
    if location.is_file_line_col_range() {
        Some(SourcePosition {
            file: location.file_line_col_range_filename().as_string_ref().as_str().ok()?.to_owned(),
            line: location.file_line_col_range_start_line(),
            column: location.file_line_col_range_start_column(),
        })
    } else if location.is_name() {
        source_position(location.name_child_location())
    } else if location.is_call_site() {
        source_position(location.call_site_callee())
    } else if location.is_fused() {
        (0..location.fused_num_locations()).find_map(|index| source_position(location.fused_location(index)))
    } else {
        None
    }
}

pub(crate) struct Module<'s> {
    session: &'s Session,
    module: LeakOnFatal<melior::ir::Module<'s>>,
}

impl Module<'_> {
    /// Runs one pass, spelled `name` or `name{options}`.
    pub(crate) fn run(&self, spelling: &str, stage: Stage, observer: &mut dyn Observer) -> Result<(), Error> {
        let name = spelling.split('{').next().unwrap_or_default();
        let Some(pass) = PASSES.iter().find(|pass| pass.name == name) else {
            return Err(Error::Option(format!("`{name}` is not one of the MLIR passes that are built in")));
        };
        let run = || {
            let manager = LeakOnFatal::new(PassManager::new(&self.session.context));
            manager.enable_verifier(false);
            add_pipeline(&manager, &pass.anchor.map_or(spelling.to_owned(), |op| format!("{op}({spelling})")))?;
            // SAFETY: both belong to this thread's context, and nothing else refers into the module.
            let result = guard(|| unsafe { mlirPassManagerRunOnOp(manager.to_raw(), self.operation()) })?;
            if result.value == 0 { Err(self.session.failure(name)) } else { Ok(()) }
        };
        step(observer, name, stage, run, |(), style| self.print(style))
    }

    fn operation(&self) -> MlirOperation {
        self.module.as_operation().to_raw()
    }

    fn verify(&self) -> Result<(), Error> {
        if self.module.as_operation().verify() { Ok(()) } else { Err(self.session.failure("verify")) }
    }

    pub(crate) fn print(&self, style: DumpStyle) -> String {
        let flags = OperationPrintingFlags::new().enable_debug_info(style.locations, false);
        let flags = if style.generic { flags.print_generic_operation_form() } else { flags };
        self.module.as_operation().to_string_with_flags(flags).unwrap_or_default()
    }

    /// Translates the `gpu.module` inside, or the whole module if it has none.
    pub(crate) fn translate<'c>(
        &self,
        context: &'c inkwell::context::Context,
    ) -> Result<inkwell::module::Module<'c>, Error> {
        let inner = std::iter::successors(self.module.body().first_operation(), |op| op.next_in_block())
            .find(|op| op.name().as_string_ref().as_str() == Ok("gpu.module"));
        let op = inner.map_or(self.operation(), |op| op.to_raw());
        // SAFETY: the op and the LLVM context are alive.
        let module = guard(|| unsafe { mlirTranslateModuleToLLVMIR(op, context.raw()) })?;
        if module.is_null() {
            return Err(self.session.failure("translate-to-llvm"));
        }
        // SAFETY: the new module is ours to own.
        Ok(unsafe { inkwell::module::Module::new(module) })
    }
}

fn add_pipeline(manager: &PassManager<'_>, pipeline: &str) -> Result<(), Error> {
    unsafe extern "C" fn append(part: MlirStringRef, message: *mut c_void) {
        // SAFETY: `message` is the string below, and MLIR passes valid text.
        unsafe { (*message.cast::<String>()).push_str(StringRef::from_raw(part).as_str().unwrap_or_default()) }
    }
    let mut message = String::new();
    let (manager, text) = (manager.as_operation_pass_manager().to_raw(), StringRef::new(pipeline).to_raw());
    // SAFETY: everything passed outlives the call.
    let result =
        unsafe { mlir_sys::mlirOpPassManagerAddPipeline(manager, text, Some(append), (&raw mut message).cast()) };
    if result.value == 0 { Err(Error::Option(format!("cannot run `{pipeline}`: {}", message.trim()))) } else { Ok(()) }
}
