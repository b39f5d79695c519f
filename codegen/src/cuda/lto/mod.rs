//! LTO-IR, which nvJitLink optimises together with CUDA C.
//!
//! Only NVIDIA's libNVVM writes it, and before Blackwell that reads the IR of LLVM 7. So the module is printed in that
//! dialect before LLVM 22 has optimised it, while it holds only what our lowerings make, and libNVVM links libdevice.

mod atomics;
mod halves;
mod instructions;
mod intrinsics;
mod library;
mod lines;
mod printer;
mod values;

use super::machine::target_machine;
use super::{Component, Options, annotate_functions, conversions, libdevice};
use crate::llvm::Backend;
use crate::observer::step;
use crate::{Error, Observer, Stage, mlir};

/// Atomics that the GPU lacks become loops here, as libNVVM has no way to say most of them.
const PREPARE: &str = "always-inline,globaldce,function(atomic-expand)";

/// Compiles the text of the `mlir` stage to LTO-IR. Of debug information, it holds only the lines.
pub fn compile_to_lto_ir(text: &str, options: &Options, observer: &mut dyn Observer) -> Result<Vec<u8>, Error> {
    let (nvvm, libdevice) = (options.toolkit.find(Component::Nvvm)?, options.toolkit.find(Component::Libdevice)?);
    let source = match source_of(text, options, options.emission_kind().is_some(), observer) {
        // Only debug information tells where an instruction came from.
        Err(Error::Inexpressible { position: None, what }) => {
            let placed = source_of(text, options, true, &mut ()).err();
            let placed = placed.filter(|error| matches!(error, Error::Inexpressible { .. }));
            return Err(placed.unwrap_or(Error::Inexpressible { position: None, what }));
        }
        source => source?,
    };
    let mut flags = vec!["-gen-lto".to_owned(), options.arch.to_string().replace("sm_", "-arch=compute_")];
    flags.extend((!options.optimize).then(|| "-opt=0".to_owned()));
    flags.extend(["-ftz=1", "-prec-div=0", "-prec-sqrt=0"].into_iter().filter(|_| options.fastmath).map(String::from));
    step(
        observer,
        "libnvvm",
        Stage::Binary,
        || library::compile(&nvvm, &source, &libdevice, &flags),
        |_, _| String::new(),
    )
}

/// The text that libNVVM is given.
fn source_of(text: &str, options: &Options, with_lines: bool, observer: &mut dyn Observer) -> Result<String, Error> {
    mlir::with_session(|session| {
        let module = session.parse(text, observer)?;
        for pass in conversions(text, with_lines.then_some("DebugDirectivesOnly")) {
            module.run(&pass, Stage::Nvvm, observer)?;
        }
        let backend = Backend::new(target_machine(options)?);
        let unit = backend.translate(&module, observer)?;
        libdevice::define_fast_tanh(&unit, options)?;
        annotate_functions(&unit, options)?;
        unit.optimize(PREPARE, observer)?;
        step(observer, "print-for-libnvvm", Stage::Llvm, || printer::print(&unit, options), |text, _| text.clone())
    })
}

fn unsupported<T>(what: impl ToString) -> Result<T, Error> {
    Err(Error::Inexpressible { what: what.to_string(), position: None })
}
