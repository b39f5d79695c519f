//! Loading the driver, and turning its status codes into errors.
//!
//! cudarc supplies the types, but its functions are never called: they return the status as an enum, which is undefined
//! behaviour for a code that a later driver adds, and they panic when the driver lacks one.

use std::ffi::{CStr, c_char};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cudarc::driver::sys::CUresult;
use libloading::Library;

use crate::fork::ForkGuard;
use crate::{Error, Result, Target};

/// The first that reads our PTX. It has every function that this crate calls.
const OLDEST_DRIVER: (u32, u32) = (12, 0);

pub(super) static PROCESS: ForkGuard = ForkGuard::new(Target::Cuda);

fn library() -> Result<&'static Library> {
    // The bare name comes last, as it is often a toolkit's stub, which only serves for linking.
    // SAFETY: loading the driver library runs only its own initializers.
    static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| {
        ["libcuda.so.1", "libcuda.so"].into_iter().find_map(|name| unsafe { Library::new(name) }.ok())
    });
    LIBRARY.as_ref().ok_or_else(|| unavailable("NVIDIA's driver library libcuda.so.1 was not found"))
}

/// The type of one of cudarc's functions.
pub(super) trait Declaration {
    /// The driver's own function, which may return any number.
    type Raw;
}

macro_rules! declarations {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$($rest),*> Declaration for unsafe fn($($rest),*) -> CUresult {
            type Raw = unsafe extern "C" fn($($rest),*) -> u32;
        }
        declarations!($($rest)*);
    };
}

declarations!(A B C D E F G H I J K L);

/// A function of the driver, which is looked up on first use.
pub(super) struct Symbol {
    name: &'static str,
    address: AtomicUsize,
}

impl Symbol {
    pub(super) const fn new(name: &'static str) -> Self {
        Self { name, address: AtomicUsize::new(0) }
    }

    /// # Safety
    /// The argument is cudarc's function of the same name.
    #[inline]
    pub(super) unsafe fn like<D: Declaration>(&self, _: D) -> Result<D::Raw> {
        let address = match self.address.load(Relaxed) {
            0 => self.look_up()?,
            address => address,
        };
        // SAFETY: `Raw` is a function pointer with the parameters of the driver's header.
        Ok(unsafe { std::mem::transmute_copy(&address) })
    }

    #[cold]
    fn look_up(&self) -> Result<usize> {
        // SAFETY: only the address is taken.
        let address = unsafe { library()?.get::<usize>(self.name) };
        let address = *address.map_err(|_| broken(format!("NVIDIA's driver has no function {}", self.name)))?;
        self.address.store(address, Relaxed);
        Ok(address)
    }
}

macro_rules! inferred {
    ($argument:expr) => {
        _
    };
}

/// Calls the driver, and gives its status as a number. The caller supplies the `unsafe`.
macro_rules! status {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        static SYMBOL: $crate::cuda::api::Symbol = $crate::cuda::api::Symbol::new(stringify!($function));
        let declared: unsafe fn($($crate::cuda::api::inferred!($argument)),*) -> _ = cudarc::driver::sys::$function;
        SYMBOL.like(declared).map(|function| function($($argument),*))
    }};
}

/// Like `status!`, but a failure is an error that names the call.
macro_rules! call {
    ($function:ident $arguments:tt) => {
        $crate::cuda::api::status!($function $arguments)
            .and_then(|status| $crate::cuda::api::check(stringify!($function), status))
    };
}

/// Like `call!`, for a function whose first parameter receives the result.
macro_rules! fetch {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        let mut result = std::mem::zeroed();
        $crate::cuda::api::call!($function(&raw mut result, $($argument),*)).map(|()| result)
    }};
}

pub(super) use {call, fetch, inferred, status};

#[inline]
pub(super) fn check(call: &'static str, status: u32) -> Result<()> {
    if status == CUresult::CUDA_SUCCESS as u32 { Ok(()) } else { Err(failure(call, status)) }
}

#[cold]
fn failure(call: &'static str, code: u32) -> Error {
    // SAFETY: both functions have this type, and store null or the address of a static string.
    let text = |function: &str| unsafe {
        let lookup = library().ok()?.get::<unsafe extern "C" fn(u32, *mut *const c_char) -> u32>(function).ok()?;
        let mut text = std::ptr::null();
        lookup(code, &raw mut text);
        (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
    };
    let name = text("cuGetErrorName").unwrap_or_else(|| format!("error {code}"));
    let description = text("cuGetErrorString").unwrap_or_else(|| "the driver gives no description".to_owned());
    Error::Driver { call: call.trim_end_matches("_v2"), code, name, description }
}

pub(super) fn has_status(error: &Error, status: CUresult) -> bool {
    matches!(error, Error::Driver { code, .. } if *code == status as u32)
}

pub(super) fn unavailable(reason: impl Into<String>) -> Error {
    Error::Unavailable { target: Target::Cuda, reason: reason.into() }
}

fn broken(reason: String) -> Error {
    Error::Broken { target: Target::Cuda, reason }
}

/// The newest CUDA version that the installed driver supports, as major and minor. It needs no GPU.
pub fn driver_version() -> Result<(u32, u32)> {
    static VERSION: LazyLock<Result<(u32, u32)>> = LazyLock::new(|| {
        library()?;
        // SAFETY: this call needs no initialization.
        let version = unsafe { fetch!(cuDriverGetVersion()) };
        let version =
            version.map_err(|error| unavailable(format!("NVIDIA's driver does not answer ({error})")))? as u32;
        Ok((version / 1000, version % 1000 / 10))
    });
    VERSION.clone()
}

pub(super) fn initialize() -> Result<()> {
    let (major, minor) = driver_version()?;
    // SAFETY: the flags must be zero.
    match unsafe { call!(cuInit(0)) } {
        Err(error) if has_status(&error, CUresult::CUDA_ERROR_NO_DEVICE) => {
            Err(unavailable("NVIDIA's driver sees no GPU (CUDA_ERROR_NO_DEVICE)"))
        }
        Err(error) if has_status(&error, CUresult::CUDA_ERROR_STUB_LIBRARY) => {
            Err(unavailable("libcuda is a toolkit's stub, and not NVIDIA's driver"))
        }
        // This is its answer in a child that was forked after any library had started it.
        Err(error) if has_status(&error, CUresult::CUDA_ERROR_NOT_INITIALIZED) => Err(Error::Forked(Target::Cuda)),
        Err(error) => {
            Err(broken(format!("NVIDIA's driver did not start ({error}); KEELBACK_TARGET=cpu does without it")))
        }
        Ok(()) if (major, minor) < OLDEST_DRIVER => {
            let (oldest_major, oldest_minor) = OLDEST_DRIVER;
            let needed = format!("{oldest_major}.{oldest_minor} or later is needed");
            Err(broken(format!("NVIDIA's driver supports CUDA {major}.{minor}, and {needed}")))
        }
        Ok(()) => PROCESS.check(),
    }
}
