//! Finds NVIDIA's files, which may not be shipped with us: libdevice, ptxas and libNVVM.

use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use crate::Error;

/// One of the files that come from a CUDA toolkit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Component {
    Libdevice,
    Ptxas,
    Nvvm,
}

impl Component {
    fn name(self) -> &'static str {
        match self {
            Self::Libdevice => "libdevice",
            Self::Ptxas => "ptxas",
            Self::Nvvm => "libNVVM",
        }
    }

    /// The environment variable that names the file itself.
    fn variable(self) -> &'static str {
        match self {
            Self::Libdevice => "KEELBACK_LIBDEVICE",
            Self::Ptxas => "KEELBACK_PTXAS",
            Self::Nvvm => "KEELBACK_NVVM",
        }
    }

    /// Where it lies below a toolkit's root. The later ones are Debian's and older conda packages' places.
    fn places(self) -> &'static [&'static str] {
        match self {
            Self::Libdevice => &[
                "nvvm/libdevice/libdevice.10.bc",
                "lib/nvidia-cuda-toolkit/libdevice/libdevice.10.bc",
                "lib/libdevice.10.bc",
            ],
            Self::Ptxas => &["bin/ptxas"],
            Self::Nvvm => &[
                "nvvm/lib64/libnvvm.so",
                "nvvm/lib64/libnvvm.so.4",
                "lib/libnvvm.so.4",
                "lib/x86_64-linux-gnu/libnvvm.so.4",
            ],
        }
    }
}

/// Where to look for NVIDIA's files. Nothing is searched until a file is needed.
#[derive(Clone, Debug, Default)]
pub struct Toolkit {
    package_folders: Vec<PathBuf>,
}

impl Toolkit {
    /// Also looks for NVIDIA's wheels in these folders, such as those of Python's `sys.path`.
    #[doc(hidden)]
    pub fn with_package_folders(mut self, folders: impl IntoIterator<Item = PathBuf>) -> Self {
        self.package_folders.extend(folders);
        self
    }

    /// The file's path, or an error that says how to get it.
    pub fn find(&self, component: Component) -> Result<PathBuf, Error> {
        let (name, variable) = (component.name(), component.variable());
        if let Some(path) = path_in(variable) {
            let missing = || Error::Toolkit(format!("{variable} names `{}`, which is not a file", path.display()));
            return if path.is_file() { Ok(path) } else { Err(missing()) };
        }
        self.candidates(component).next().ok_or_else(|| {
            Error::Toolkit(format!(
                "{name} was not found. Run `pip install nvidia-cuda-nvcc-cu12` in the active Python environment, \
                 set CUDA_HOME to a CUDA toolkit, or set {variable} to the file"
            ))
        })
    }

    /// Every copy that is installed, best first. There are none when the user has named the file.
    pub(super) fn candidates(&self, component: Component) -> impl Iterator<Item = PathBuf> {
        let roots = self.roots().take_while(move |_| path_in(component.variable()).is_none());
        let paths = roots.flat_map(move |root| component.places().iter().map(move |place| root.join(place)));
        paths.filter(|path| path.is_file())
    }

    /// Toolkits that the user named, then those of Python environments, then the system's.
    fn roots(&self) -> impl Iterator<Item = PathBuf> {
        let prefixes_on_path = || {
            let folders = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>();
            folders.into_iter().filter_map(|folder| Some(folder.parent()?.to_owned()))
        };
        let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(path_in);
        let user = path_in("HOME").map(|home| home.join(".local"));
        (["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(path_in))
            .chain(self.package_folders.iter().flat_map(|folder| wheel_roots(folder)))
            .chain(active.flat_map(roots_in_prefix))
            .chain([PathBuf::from("/usr/local/cuda"), PathBuf::from("/opt/cuda")])
            .chain(prefixes_on_path().chain(user).flat_map(roots_in_prefix))
    }
}

/// The report for `keelback doctor`: a line for each file.
impl fmt::Display for Toolkit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let purposes = [
            (Component::Libdevice, "maths on CUDA"),
            (Component::Ptxas, "`--emit cubin`"),
            (Component::Nvvm, "LTO-IR"),
        ];
        for (component, purpose) in purposes {
            match self.find(component) {
                Ok(path) => writeln!(f, "{}: {}", component.name(), path.display())?,
                Err(error) => writeln!(f, "{}: missing, and needed only for {purpose}. {error}.", component.name())?,
            }
        }
        Ok(())
    }
}

fn path_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Where the wheels for CUDA 12 and for CUDA 13 unpack.
fn wheel_roots(packages: &Path) -> [PathBuf; 2] {
    ["nvidia/cuda_nvcc", "nvidia/cu13"].map(|root| packages.join(root))
}

/// The wheels of the Pythons that are installed under `prefix`, then the prefix itself.
fn roots_in_prefix(prefix: PathBuf) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten();
    let mut pythons = (entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python3")))
        .map(|entry| entry.path())
        .collect::<Vec<_>>();
    pythons.sort();
    let folders =
        pythons.into_iter().flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.join(name)));
    folders.flat_map(|folder| wheel_roots(&folder)).chain([prefix])
}
