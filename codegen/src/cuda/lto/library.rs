//! Calls libNVVM, which is loaded when it is first needed and then kept.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use libloading::Library;

use crate::Error;

type Program = *mut std::ffi::c_void;
type Add = unsafe extern "C" fn(Program, *const u8, usize, *const c_char) -> c_int;
type Output = (unsafe extern "C" fn(Program, *mut usize) -> c_int, unsafe extern "C" fn(Program, *mut u8) -> c_int);

#[derive(Clone, Copy)]
struct Nvvm {
    create: unsafe extern "C" fn(*mut Program) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    add: Add,
    add_lazily: Add,
    compile: unsafe extern "C" fn(Program, c_int, *const *const c_char) -> c_int,
    result: Output,
    log: Output,
}

fn load(path: &Path) -> Result<Nvvm, libloading::Error> {
    static LOADED: Mutex<BTreeMap<PathBuf, Nvvm>> = Mutex::new(BTreeMap::new());
    let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&nvvm) = loaded.get(path) {
        return Ok(nvvm);
    }
    // SAFETY: the types are those of `nvvm.h`, and the library is never unloaded.
    let nvvm = unsafe {
        let library = std::mem::ManuallyDrop::new(Library::new(path)?);
        Nvvm {
            create: *library.get("nvvmCreateProgram")?,
            destroy: *library.get("nvvmDestroyProgram")?,
            add: *library.get("nvvmAddModuleToProgram")?,
            add_lazily: *library.get("nvvmLazyAddModuleToProgram")?,
            compile: *library.get("nvvmCompileProgram")?,
            result: (*library.get("nvvmGetCompiledResultSize")?, *library.get("nvvmGetCompiledResult")?),
            log: (*library.get("nvvmGetProgramLogSize")?, *library.get("nvvmGetProgramLog")?),
        }
    };
    Ok(*loaded.entry(path.to_owned()).or_insert(nvvm))
}

pub(super) fn compile(path: &Path, source: &str, libdevice: &Path, flags: &[String]) -> Result<Vec<u8>, Error> {
    let unusable = |path: &Path, why: String| Error::Toolkit(format!("cannot use `{}`: {why}", path.display()));
    let nvvm =
        load(path).map_err(|error| unusable(path, std::error::Error::source(&error).unwrap_or(&error).to_string()))?;
    let bitcode = std::fs::read(libdevice).map_err(|error| unusable(libdevice, error.to_string()))?;
    let flags: Vec<CString> = flags.iter().filter_map(|flag| CString::new(flag.as_str()).ok()).collect();
    let pointers: Vec<_> = flags.iter().map(|flag| flag.as_ptr()).collect();
    let source = [source.as_bytes(), b"\0"].concat();
    // SAFETY: all that is passed outlives the program, each buffer has the size that libNVVM asks for, and the program is
    // destroyed once, after its last use.
    unsafe {
        let mut program = std::ptr::null_mut();
        if (nvvm.create)(&raw mut program) != 0 {
            return Err(unusable(path, "it cannot start a compilation".into()));
        }
        let succeeded = (nvvm.add)(program, source.as_ptr(), source.len() - 1, c"kernel".as_ptr()) == 0
            && (nvvm.add_lazily)(program, bitcode.as_ptr(), bitcode.len(), c"libdevice".as_ptr()) == 0
            && (nvvm.compile)(program, pointers.len() as c_int, pointers.as_ptr()) == 0;
        let ((measure, read), mut size) = (if succeeded { nvvm.result } else { nvvm.log }, 0);
        measure(program, &raw mut size);
        let mut output = vec![0; size.max(1)];
        read(program, output.as_mut_ptr());
        (nvvm.destroy)(&raw mut program);
        let failure = |log: &[u8]| String::from_utf8_lossy(log).trim_matches(['\0', '\n', ' ']).to_owned();
        if succeeded { Ok(output) } else { Err(Error::Nvvm(failure(&output))) }
    }
}
