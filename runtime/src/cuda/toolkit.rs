//! Finds the parts of a CUDA toolkit that linking needs, in an installed toolkit or in NVIDIA's wheels.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

use libloading::Library;

use super::driver_version;
use crate::{Error, Result};

static PACKAGE_FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Adds a `site-packages` folder, to be searched for NVIDIA's wheels before any toolkit.
pub fn add_package_folder(folder: PathBuf) {
    let mut folders = PACKAGE_FOLDERS.lock().unwrap_or_else(PoisonError::into_inner);
    if !folders.contains(&folder) {
        folders.push(folder);
    }
}

/// The major versions of CUDA whose libraries we can use, newest first.
const RELEASES: [u32; 2] = [13, 12];
pub(super) const NEWEST_RELEASE: u32 = RELEASES[0];

/// The newest major version of CUDA that makes code for such a GPU, and that the driver, if there is one, can load.
pub(super) fn newest_release(compute_capability: (u32, u32)) -> u32 {
    let for_gpu = if compute_capability < (7, 5) { 12 } else { NEWEST_RELEASE };
    driver_version().map_or(for_gpu, |(major, _)| for_gpu.min(major.max(12)))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Component {
    Nvrtc,
    NvJitLink,
    /// `cuda_fp16.h`, which stands for the headers beside it.
    Headers,
    /// `cuda/std/type_traits`, which stands for the C++ library that many of those headers need.
    CppHeaders,
}

impl Component {
    /// Its name, and the folder and name of its wheel for CUDA 12.
    fn description(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Nvrtc => ("NVRTC", "cuda_nvrtc", "nvidia-cuda-nvrtc-cu12"),
            Self::NvJitLink => ("nvJitLink", "nvjitlink", "nvidia-nvjitlink-cu12"),
            Self::Headers => ("cuda_fp16.h", "cuda_runtime", "nvidia-cuda-runtime-cu12"),
            Self::CppHeaders => ("libcu++", "cuda_cccl", "nvidia-cuda-cccl-cu12"),
        }
    }

    fn file_name(self, release: u32) -> String {
        match self {
            Self::Nvrtc => format!("libnvrtc.so.{release}"),
            Self::NvJitLink => format!("libnvJitLink.so.{release}"),
            Self::Headers => "cuda_fp16.h".to_owned(),
            Self::CppHeaders => format!("{}cuda/std/type_traits", if release >= 13 { "cccl/" } else { "" }),
        }
    }

    /// Looks in the package folders, `CUDA_HOME`, `CUDA_PATH`, `CONDA_PREFIX`, `/usr/local/cuda` and `/usr`, passing
    /// over releases after `newest`.
    pub(super) fn search(self, newest: u32) -> Option<PathBuf> {
        let releases = || RELEASES.into_iter().filter(move |&release| release <= newest);
        let wheel = |release| if release == 12 { self.description().1.to_owned() } else { format!("cu{release}") };
        let packages = PACKAGE_FOLDERS.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let wheels = packages
            .iter()
            .flat_map(|folder| releases().map(move |release| folder.join("nvidia").join(wheel(release))));
        let variables = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(std::env::var_os);
        let roots = wheels.chain(variables.map(PathBuf::from)).chain(["/usr/local/cuda", "/usr"].map(PathBuf::from));
        let arch = std::env::consts::ARCH;
        let (target, debian) = (format!("targets/{arch}-linux"), format!("lib/{arch}-linux-gnu"));
        let folders = ["lib64", "lib", "include", &format!("{target}/lib"), &format!("{target}/include"), &debian];
        roots.filter(|root| root.is_absolute()).find_map(|root| {
            let places = |release| folders.map(|folder| root.join(folder).join(self.file_name(release)));
            releases().flat_map(places).find(|path| path.is_file())
        })
    }

    fn find(self, newest: u32) -> Result<PathBuf> {
        self.search(newest).ok_or_else(|| {
            let (name, _, wheel) = self.description();
            let too_new = self.search(NEWEST_RELEASE).map(|path| {
                format!("{} is for CUDA 13, which needs its own driver and sm_75 or newer; ", path.display())
            });
            let remedy = format!("run `pip install {wheel}`, or set CUDA_HOME to a CUDA toolkit");
            Error::MissingComponent { name, remedy: too_new.unwrap_or_default() + &remedy }
        })
    }

    /// What `load` makes of the first library that is no newer than `newest`. A failure is not remembered, so that
    /// installing the wheel helps a running notebook.
    pub(super) fn get<T>(self, loaded: &Loaded<T>, newest: u32, load: fn(&Path) -> Result<T>) -> Result<&T> {
        let slot = &loaded[RELEASES.iter().position(|&release| release == newest).unwrap_or(0)];
        if slot.get().is_none() {
            _ = slot.set(load(&self.find(newest)?)?);
        }
        Ok(slot.wait())
    }

    pub(super) fn load(self, path: &Path) -> Result<Library> {
        // SAFETY: NVIDIA's libraries run only their own initializers.
        unsafe { Library::new(path) }.map_err(|error| self.unusable(&error))
    }

    pub(super) fn unusable(self, error: &libloading::Error) -> Error {
        let cause = std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string);
        let (name, _, wheel) = self.description();
        let remedy = format!("the one there is damaged or too old ({cause}); run `pip install --upgrade {wheel}`");
        Error::MissingComponent { name, remedy }
    }
}

/// A library for each bound on its release.
pub(super) type Loaded<T> = [OnceLock<T>; RELEASES.len()];

/// Declares a table of a library's functions, each of which returns a status, and `load`, which fills it.
macro_rules! function_table {
    ($table:ident in $component:expr, $($field:ident = $symbol:literal fn($($parameter:ty),*);)*) => {
        struct $table {
            $($field: unsafe extern "C" fn($($parameter),*) -> u32,)*
            _library: libloading::Library,
        }

        impl $table {
            fn load(path: &std::path::Path) -> Result<Self> {
                let library = $component.load(path)?;
                Ok(Self {
                    // SAFETY: the types are those of the library's header, and the table keeps it loaded.
                    $($field: *unsafe { library.get($symbol) }.map_err(|error| $component.unusable(&error))?,)*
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
