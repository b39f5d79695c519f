//! Links device code into one cubin: with the driver's linker, or with nvJitLink when there is LTO-IR or the driver
//! is older than the code.

use std::borrow::Cow;
use std::ffi::c_char;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::OnceLock;

use cudarc::driver::sys::{CUjit_option, CUjitInputType};

use keelback_toolkit::Component;

use super::api::call;
use super::jit::plain_text;
use super::jit::{JitSession, c_string, log_text, terminated};
use super::library::{self, Loaded, function_table, newest_release, read_output};
use super::nvrtc::compile_for_release;
use super::{Gpu, SourceOptions, driver_version};
use crate::{Device, Error, JitOptions, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum InputKind {
    Ptx,
    /// CUDA C, which goes through NVRTC first.
    Source,
    Cubin,
    Fatbin,
    /// A host object that holds device code.
    Object,
    /// An archive of such objects.
    Archive,
    LtoIr,
}

impl InputKind {
    /// By a file's extension, without its dot.
    pub fn from_extension(extension: &str) -> Option<Self> {
        Some(match extension {
            "ptx" => Self::Ptx,
            "cu" => Self::Source,
            "cubin" => Self::Cubin,
            "fatbin" => Self::Fatbin,
            "o" => Self::Object,
            "a" => Self::Archive,
            "ltoir" => Self::LtoIr,
            _ => return None,
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Input {
    pub kind: InputKind,
    /// Shown in logs.
    pub name: String,
    pub data: Vec<u8>,
    /// Where CUDA C looks for its headers.
    pub include_folders: Vec<PathBuf>,
}

impl Input {
    pub fn new(kind: InputKind, name: impl Into<String>, data: impl Into<Vec<u8>>) -> Self {
        Self { kind, name: name.into(), data: data.into(), include_folders: Vec::new() }
    }

    /// Reads a file, whose extension gives its kind.
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let kind = path.extension().and_then(|extension| InputKind::from_extension(extension.to_str()?));
        let kind = kind.ok_or_else(|| {
            let known = ".ptx, .cu, .cubin, .fatbin, .o, .a or .ltoir";
            Error::InvalidArgument(format!("cannot link {name}: its name must end in {known}"))
        })?;
        let data =
            std::fs::read(path).map_err(|error| Error::InvalidArgument(format!("cannot read {name}: {error}")))?;
        Ok(Self {
            include_folders: path.parent().map(Path::to_owned).into_iter().collect(),
            ..Self::new(kind, name, data)
        })
    }
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Linked {
    /// For [`crate::Code::Cuda`].
    pub cubin: Vec<u8>,
    pub log: String,
    /// What NVRTC said of each source file that it warned about.
    pub warnings: Vec<String>,
}

/// Links `inputs` for `device`. A failure is [`Error::Link`] or [`Error::Nvrtc`], with the tool's log.
pub fn link(device: Device, inputs: &[Input], options: &JitOptions) -> Result<Linked> {
    let gpu = Gpu::of(device).map_err(|_| device.backend().unsupported("linking external CUDA code"))?;
    let compute_capability = device.info().compute_capability;
    let lto = inputs.iter().any(|input| input.kind == InputKind::LtoIr);
    let linker = || NvJitLink::get(newest_release(compute_capability));
    let (inputs, warnings) = prepare(compute_capability, inputs, options)?;
    let (cubin, log) = match lto {
        true => linker()?.link(compute_capability, &inputs, options, Product::Cubin),
        false => link_with_driver(gpu, compute_capability, &inputs, options).or_else(|error| {
            // The driver refuses code from a later minor release, but loads what a newer nvJitLink makes of it.
            let is_newer = |linker: &&NvJitLink| driver_version().is_ok_and(|driver| linker.version() > driver);
            let Some(linker) = linker().ok().filter(is_newer) else { return Err(error) };
            let linked = linker.link(compute_capability, &inputs, options, Product::Cubin);
            linked.map_err(|second| Error::Link(format!("{error}\n{second}")))
        }),
    }?;
    Ok(Linked { cubin, log, warnings })
}

/// The PTX that nvJitLink makes of the LTO-IR and the CUDA C among `inputs`, of which one must be LTO-IR. It needs no GPU.
pub fn link_to_ptx(compute_capability: (u32, u32), inputs: &[Input], options: &JitOptions) -> Result<String> {
    let (mut inputs, _) = prepare(compute_capability, inputs, options)?;
    inputs.retain(|input| input.kind == InputKind::LtoIr);
    let linker = NvJitLink::get(newest_release(compute_capability))?;
    linker.link(compute_capability, &inputs, options, Product::Ptx).map(|(ptx, _)| log_text(&ptx))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Product {
    Cubin,
    Ptx,
}

/// The inputs as a linker takes them, and NVRTC's warnings. Beside LTO-IR, CUDA C becomes LTO-IR too.
fn prepare<'a>(
    compute_capability: (u32, u32),
    inputs: &'a [Input],
    options: &JitOptions,
) -> Result<(Vec<Cow<'a, Input>>, Vec<String>)> {
    let (lto, newest) = (inputs.iter().any(|input| input.kind == InputKind::LtoIr), newest_release(compute_capability));
    // No linker reads code of a later release than its own.
    let release = if lto { NvJitLink::get(newest)?.version().0 } else { newest };
    let mut warnings = Vec::new();
    let mut compile = |input: &Input| {
        let mut source_options = SourceOptions::new(compute_capability);
        source_options.ltoir = lto;
        source_options.arch_suffix = options.arch_suffix;
        source_options.include_folders.clone_from(&input.include_folders);
        source_options.flags.extend(options.max_registers.map(|count| format!("-maxrregcount={count}")));
        source_options.flags.extend(options.line_info.then(|| "-lineinfo".to_owned()));
        let compiled = compile_for_release(release, input, &source_options)?;
        if !compiled.log.is_empty() {
            warnings.push(format!("NVRTC log messages whilst compiling {}:\n\n{}", input.name, compiled.log));
        }
        Ok(match compiled.cubin {
            Some(cubin) => Input::new(InputKind::Cubin, &input.name, cubin),
            None => Input::new(if lto { InputKind::LtoIr } else { InputKind::Ptx }, &input.name, compiled.code),
        })
    };
    let prepare = |input: &'a Input| match input.kind {
        InputKind::Source => compile(input).map(Cow::Owned),
        InputKind::Ptx => Ok(Cow::Owned(Input::new(InputKind::Ptx, &input.name, terminated(&plain_text(&input.data))))),
        _ => Ok(Cow::Borrowed(input)),
    };
    let inputs = inputs.iter().map(prepare).collect::<Result<_>>()?;
    Ok((inputs, warnings))
}

fn link_with_driver(
    gpu: &Gpu,
    (major, minor): (u32, u32),
    inputs: &[Cow<'_, Input>],
    options: &JitOptions,
) -> Result<(Vec<u8>, String)> {
    let _entered = gpu.enter()?;
    let mut jit = JitSession::new(options);
    if let Some(suffix) = options.arch_suffix {
        // `CU_COMPUTE_ACCELERATED_TARGET_BASE` and `CU_COMPUTE_FAMILY_TARGET_BASE`.
        let base = if suffix == 'a' { 0x10000 } else { 0x20000 };
        jit.keys.push(CUjit_option::CU_JIT_TARGET);
        jit.values.push(std::ptr::without_provenance_mut((base + major * 10 + minor) as usize));
    }
    let mut state = null_mut();
    // SAFETY: a context is current, and `jit` outlives the link state.
    unsafe {
        call!(cuLinkCreate_v2(jit.keys.len() as u32, jit.keys.as_mut_ptr(), jit.values.as_mut_ptr(), &raw mut state))
    }?;
    let add = |input: &Cow<'_, Input>| {
        let kind = match input.kind {
            InputKind::Cubin => CUjitInputType::CU_JIT_INPUT_CUBIN,
            InputKind::Fatbin => CUjitInputType::CU_JIT_INPUT_FATBINARY,
            InputKind::Object => CUjitInputType::CU_JIT_INPUT_OBJECT,
            InputKind::Archive => CUjitInputType::CU_JIT_INPUT_LIBRARY,
            _ => CUjitInputType::CU_JIT_INPUT_PTX,
        };
        let (name, data, size) = (c_string(input.name.as_str())?, input.data.as_ptr().cast_mut(), input.data.len());
        // SAFETY: the state is live, and the driver only reads the data.
        unsafe { call!(cuLinkAddData_v2(state, kind, data.cast(), size, name.as_ptr(), 0, null_mut(), null_mut())) }
    };
    let cubin = inputs.iter().try_for_each(add).and_then(|()| {
        let (mut cubin, mut size) = (null_mut(), 0);
        // SAFETY: the state is live, and owns the cubin until it is destroyed below.
        unsafe {
            call!(cuLinkComplete(state, &raw mut cubin, &raw mut size))?;
            Ok(std::slice::from_raw_parts(cubin.cast::<u8>(), size).to_vec())
        }
    });
    // SAFETY: this is the state's last use.
    _ = unsafe { call!(cuLinkDestroy(state)) };
    match cubin.map_err(|error| jit.explain(error)) {
        Ok(cubin) => Ok((cubin, jit.info_log())),
        Err(error) => Err(Error::Link(error.to_string())),
    }
}

function_table! {
    NvJitLink,
    version = "nvJitLinkVersion" fn(*mut u32, *mut u32);
    create = "nvJitLinkCreate" fn(*mut usize, u32, *const *const c_char);
    destroy = "nvJitLinkDestroy" fn(*mut usize);
    add = "nvJitLinkAddData" fn(usize, u32, *const u8, usize, *const c_char);
    complete = "nvJitLinkComplete" fn(usize);
    cubin_size = "nvJitLinkGetLinkedCubinSize" fn(usize, *mut usize);
    cubin = "nvJitLinkGetLinkedCubin" fn(usize, *mut u8);
    ptx_size = "nvJitLinkGetLinkedPtxSize" fn(usize, *mut usize);
    ptx = "nvJitLinkGetLinkedPtx" fn(usize, *mut u8);
    error_log_size = "nvJitLinkGetErrorLogSize" fn(usize, *mut usize);
    error_log = "nvJitLinkGetErrorLog" fn(usize, *mut u8);
    info_log_size = "nvJitLinkGetInfoLogSize" fn(usize, *mut usize);
    info_log = "nvJitLinkGetInfoLog" fn(usize, *mut u8);
}

impl NvJitLink {
    fn get(newest_release: u32) -> Result<&'static Self> {
        static LOADED: Loaded<NvJitLink> = [const { OnceLock::new() }; _];
        library::get(Component::NvJitLink, &LOADED, newest_release, Self::load)
    }

    fn version(&self) -> (u32, u32) {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: both pointers are to integers.
        unsafe { (self.version)(&raw mut major, &raw mut minor) };
        (major, minor)
    }

    fn link(
        &self,
        (major, minor): (u32, u32),
        inputs: &[Cow<'_, Input>],
        options: &JitOptions,
        product: Product,
    ) -> Result<(Vec<u8>, String)> {
        let arch = format!("sm_{major}{minor}{}", String::from_iter(options.arch_suffix));
        let flags = [
            Some(format!("-arch={arch}")),
            inputs.iter().any(|input| input.kind == InputKind::LtoIr).then(|| "-lto".to_owned()),
            options.max_registers.map(|count| format!("-maxrregcount={count}")),
            // It has no levels in between.
            options.optimization_level.map(|level| if level == 0 { "-O0" } else { "-O3" }.to_owned()),
            options.debug_info.then(|| "-g".to_owned()),
            options.line_info.then(|| "-lineinfo".to_owned()),
            (product == Product::Ptx).then(|| "-ptx".to_owned()),
            options.verbose.then(|| "-verbose".to_owned()),
        ];
        let flags = flags.into_iter().flatten().map(c_string).collect::<Result<Vec<_>>>()?;
        let flag_pointers: Vec<_> = flags.iter().map(|flag| flag.as_ptr()).collect();
        let names = inputs.iter().map(|input| c_string(input.name.as_str())).collect::<Result<Vec<_>>>()?;
        // The values of `nvJitLinkInputType`.
        let kind_of = |input: &Input| match input.kind {
            InputKind::Cubin => 1,
            InputKind::Ptx | InputKind::Source => 2,
            InputKind::LtoIr => 3,
            InputKind::Fatbin => 4,
            InputKind::Object => 5,
            InputKind::Archive => 6,
        };
        // SAFETY: the strings and data outlive the calls, and the handle is destroyed once, after its last use.
        unsafe {
            let mut handle = 0;
            let created = (self.create)(&raw mut handle, flag_pointers.len() as u32, flag_pointers.as_ptr()) == 0;
            if !created {
                if handle != 0 {
                    (self.destroy)(&raw mut handle);
                }
                let (release, update) = self.version();
                let problem = format!("nvJitLink {release}.{update} cannot link for {arch}");
                return Err(Error::Link(format!("{problem}; install one that knows this GPU")));
            }
            let add = |(input, name): (&Cow<'_, Input>, &std::ffi::CString)| {
                (self.add)(handle, kind_of(input), input.data.as_ptr(), input.data.len(), name.as_ptr()) == 0
            };
            let linked = inputs.iter().zip(&names).all(add) && (self.complete)(handle) == 0;
            let (size, code) =
                if product == Product::Ptx { (self.ptx_size, self.ptx) } else { (self.cubin_size, self.cubin) };
            let code = linked.then(|| read_output(handle, size, code)).flatten();
            let log = |size, text| log_text(&read_output(handle, size, text).unwrap_or_default());
            let (errors, info) = (log(self.error_log_size, self.error_log), log(self.info_log_size, self.info_log));
            (self.destroy)(&raw mut handle);
            code.map(|code| (code, info)).ok_or_else(|| Error::Link(format!("nvJitLink failed:\n{errors}")))
        }
    }
}
