//! CUDA C to PTX or LTO-IR, through NVRTC. It needs no GPU.

use std::ffi::c_char;
use std::path::PathBuf;
use std::ptr::null;
use std::sync::OnceLock;

use keelback_toolkit::{Component, Toolkit};

use super::Input;
use super::jit::{c_string, log_text, plain_text};
use super::library::{self, Loaded, NEWEST_RELEASE, function_table, newest_release, read_output};
use crate::{Error, Result};

function_table! {
    Functions,
    version = "nvrtcVersion" fn(*mut i32, *mut i32);
    create = "nvrtcCreateProgram" fn(*mut usize, *const c_char, *const c_char, i32, *const (), *const ());
    destroy = "nvrtcDestroyProgram" fn(*mut usize);
    compile = "nvrtcCompileProgram" fn(usize, i32, *const *const c_char);
    log_size = "nvrtcGetProgramLogSize" fn(usize, *mut usize);
    log = "nvrtcGetProgramLog" fn(usize, *mut u8);
    ptx_size = "nvrtcGetPTXSize" fn(usize, *mut usize);
    ptx = "nvrtcGetPTX" fn(usize, *mut u8);
    ltoir_size = "nvrtcGetLTOIRSize" fn(usize, *mut usize);
    ltoir = "nvrtcGetLTOIR" fn(usize, *mut u8);
    cubin_size = "nvrtcGetCUBINSize" fn(usize, *mut usize);
    cubin = "nvrtcGetCUBIN" fn(usize, *mut u8);
    arch_count = "nvrtcGetNumSupportedArchs" fn(*mut i32);
    archs = "nvrtcGetSupportedArchs" fn(*mut i32);
}

struct Nvrtc {
    functions: Functions,
    path: PathBuf,
}

impl Nvrtc {
    fn get(newest_release: u32) -> Result<&'static Nvrtc> {
        static LOADED: Loaded<Nvrtc> = [const { OnceLock::new() }; _];
        library::get(Component::Nvrtc, &LOADED, newest_release, |path| {
            let nvrtc = Nvrtc { functions: Functions::load(path)?, path: path.to_owned() };
            // NVRTC opens this library by name, which finds a wheel's copy only when it is loaded already.
            let (major, minor) = nvrtc.version();
            let builtins = path.with_file_name(format!("libnvrtc-builtins.so.{major}.{minor}"));
            if builtins.is_file() {
                std::mem::forget(library::open(&builtins)?);
            }
            Ok(nvrtc)
        })
    }

    /// For code that may never meet this machine's driver. One that suits the driver is only preferred.
    fn preferred(compute_capability: (u32, u32)) -> Result<&'static Nvrtc> {
        Self::get(newest_release(compute_capability)).or_else(|error| Self::get(NEWEST_RELEASE).map_err(|_| error))
    }

    fn version(&self) -> (u32, u32) {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: both pointers are to integers.
        unsafe { (self.functions.version)(&raw mut major, &raw mut minor) };
        (major as u32, minor as u32)
    }

    /// The newest architecture that NVRTC knows and that is no newer than `wanted`, both as in `sm_90`.
    fn nearest_arch(&self, wanted: i32) -> Option<i32> {
        let mut count = 0;
        // SAFETY: the list has the length that NVRTC asked for.
        unsafe {
            (self.functions.arch_count)(&raw mut count);
            let mut archs = vec![0; count as usize];
            (self.functions.archs)(archs.as_mut_ptr());
            archs.into_iter().filter(|&arch| arch <= wanted).max()
        }
    }
}

pub fn nvrtc_version() -> Result<(u32, u32)> {
    Ok(Nvrtc::preferred((u32::MAX, 0))?.version())
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SourceOptions {
    pub compute_capability: (u32, u32),
    /// The `a` of `sm_90a`. It is dropped if NVRTC does not know the compute capability.
    pub arch_suffix: Option<char>,
    /// Make LTO-IR, not PTX.
    pub ltoir: bool,
    /// Searched before the toolkit's headers.
    pub include_folders: Vec<PathBuf>,
    /// Further options, as NVRTC spells them.
    pub flags: Vec<String>,
}

impl SourceOptions {
    pub fn new(compute_capability: (u32, u32)) -> Self {
        Self { compute_capability, arch_suffix: None, ltoir: false, include_folders: Vec::new(), flags: Vec::new() }
    }
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct CompiledSource {
    /// Relocatable PTX with no final NUL, or LTO-IR.
    pub code: Vec<u8>,
    /// A relocatable cubin, when NVRTC knows the very architecture.
    pub(super) cubin: Option<Vec<u8>>,
    /// NVRTC's warnings.
    pub log: String,
}

/// `name` is the file name in diagnostics.
pub fn compile_source(source: &[u8], name: &str, options: &SourceOptions) -> Result<CompiledSource> {
    compile_with(Nvrtc::preferred(options.compute_capability)?, source, name, options)
}

/// As [`compile_source`], with an NVRTC of that major version or an earlier one.
pub(super) fn compile_for_release(release: u32, input: &Input, options: &SourceOptions) -> Result<CompiledSource> {
    compile_with(Nvrtc::get(release)?, &input.data, &input.name, options)
}

fn compile_with(nvrtc: &Nvrtc, source: &[u8], name: &str, options: &SourceOptions) -> Result<CompiledSource> {
    let (major, minor) = options.compute_capability;
    let wanted = (major * 10 + minor) as i32;
    let arch = nvrtc.nearest_arch(wanted).ok_or_else(|| {
        Error::Nvrtc(format!("GPU compute capability {major}.{minor} is not supported by the installed NVRTC"))
    })?;
    let native = arch == wanted && !options.ltoir;
    let kind = if native { "sm" } else { "compute" };
    let suffix = String::from_iter(options.arch_suffix.filter(|_| arch == wanted));
    let mut flags = vec![format!("-arch={kind}_{arch}{suffix}"), "-rdc=true".to_owned()];
    flags.extend(options.ltoir.then(|| "-dlto".to_owned()));
    let toolkit = Toolkit::up_to(nvrtc.version().0).include_folders(&nvrtc.path);
    let folders = options.include_folders.iter().chain(&toolkit);
    flags.extend(folders.map(|folder| format!("-I{}", folder.display())));
    flags.extend(options.flags.iter().cloned());
    let flags = flags.into_iter().map(c_string).collect::<Result<Vec<_>>>()?;
    let flag_pointers: Vec<_> = flags.iter().map(|flag| flag.as_ptr()).collect();
    let source = c_string(plain_text(source))?;
    let c_name = c_string(name)?;

    let nvrtc = &nvrtc.functions;
    // SAFETY: the strings outlive the calls, and the program is destroyed once, after its last use.
    let (code, cubin, log) = unsafe {
        let mut program = 0;
        if (nvrtc.create)(&raw mut program, source.as_ptr(), c_name.as_ptr(), 0, null(), null()) != 0 {
            return Err(Error::Nvrtc(format!("NVRTC could not take in {name}")));
        }
        let compiled = (nvrtc.compile)(program, flag_pointers.len() as i32, flag_pointers.as_ptr()) == 0;
        let log = log_text(&read_output(program, nvrtc.log_size, nvrtc.log).unwrap_or_default());
        let code = match (compiled, options.ltoir) {
            (false, _) => None,
            (true, true) => read_output(program, nvrtc.ltoir_size, nvrtc.ltoir),
            (true, false) => read_output(program, nvrtc.ptx_size, nvrtc.ptx).map(|ptx| (log_text(&ptx) + "\n").into()),
        };
        let cubin = (compiled && native).then(|| read_output(program, nvrtc.cubin_size, nvrtc.cubin)).flatten();
        (nvrtc.destroy)(&raw mut program);
        (code, cubin, log)
    };
    match code {
        Some(code) => Ok(CompiledSource { code, cubin: cubin.filter(|cubin| !cubin.is_empty()), log }),
        None => Err(Error::Nvrtc(format!("NVRTC Compilation failure whilst compiling {name}:\n\n{log}"))),
    }
}
