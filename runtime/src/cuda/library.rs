//! Loads the libraries of a CUDA toolkit that linking needs.

use std::path::Path;
use std::sync::OnceLock;

use keelback_toolkit::{Component, RELEASES, Toolkit};
use libloading::Library;

use super::driver_version;
use crate::{Error, Result};

pub(super) const NEWEST_RELEASE: u32 = RELEASES[0];

/// The newest major version of CUDA that makes code for such a GPU, and that the driver, if there is one, can load.
pub(super) fn newest_release(compute_capability: (u32, u32)) -> u32 {
    let for_gpu = if compute_capability < (7, 5) { 12 } else { NEWEST_RELEASE };
    driver_version().map_or(for_gpu, |(major, _)| for_gpu.min(major.max(12)))
}

pub(super) type Loading<T> = std::result::Result<T, libloading::Error>;

/// What `load` makes of the first library that is no newer than `newest` and has all that we call. A failure is not
/// remembered, so that installing the wheel helps a running notebook.
pub(super) fn get<T>(
    component: Component,
    loaded: &Loaded<T>,
    newest: u32,
    load: fn(&Path) -> Loading<T>,
) -> Result<&T> {
    let slot = &loaded[RELEASES.iter().position(|&release| release == newest).unwrap_or(0)];
    if let Some(known) = slot.get() {
        return Ok(known);
    }
    let (toolkit, name) = (Toolkit::up_to(newest), component.name());
    let first = toolkit.find(component).map_err(|missing| Error::MissingComponent { name, remedy: missing.remedy })?;
    let library = load(&first).or_else(|error| match error {
        libloading::Error::DlSym { .. } => toolkit.candidates(component).find_map(|path| load(&path).ok()).ok_or(error),
        _ => Err(error),
    });
    let library = library.map_err(|error| {
        let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
        let wheel = component.wheel();
        let remedy = format!("the one there is damaged or too old ({cause}); run `pip install --upgrade {wheel}`");
        Error::MissingComponent { name, remedy }
    })?;
    Ok(slot.get_or_init(|| library))
}

pub(super) fn open(path: &Path) -> Loading<Library> {
    // SAFETY: NVIDIA's libraries run only their own initializers.
    unsafe { Library::new(path) }
}

/// A library for each bound on its release.
pub(super) type Loaded<T> = [OnceLock<T>; RELEASES.len()];

/// Declares a table of a library's functions, each of which returns a status, and `load`, which fills it.
macro_rules! function_table {
    ($table:ident, $($field:ident = $symbol:literal fn($($parameter:ty),*);)*) => {
        struct $table {
            $($field: unsafe extern "C" fn($($parameter),*) -> u32,)*
            _library: libloading::Library,
        }

        impl $table {
            fn load(path: &std::path::Path) -> super::library::Loading<Self> {
                let library = super::library::open(path)?;
                Ok(Self {
                    // SAFETY: the types are those of the library's header, and the table keeps it loaded.
                    $($field: *unsafe { library.get($symbol) }?,)*
                    _library: library,
                })
            }
        }
    };
}

pub(super) use function_table;

/// Reads a result that a library hands over in two calls, its size and then its bytes. `None` when either fails.
///
/// # Safety
/// `handle` is live, and the two functions are such a pair for it.
pub(super) unsafe fn read_output(
    handle: usize,
    size_of: unsafe extern "C" fn(usize, *mut usize) -> u32,
    bytes_of: unsafe extern "C" fn(usize, *mut u8) -> u32,
) -> Option<Vec<u8>> {
    let mut size = 0;
    // SAFETY: the buffer has the size that the library asked for, and one more byte for a log's NUL.
    unsafe {
        (size_of(handle, &raw mut size) == 0).then_some(())?;
        let mut bytes = vec![0; size + 1];
        (bytes_of(handle, bytes.as_mut_ptr()) == 0).then_some(())?;
        bytes.truncate(size);
        Some(bytes)
    }
}
