//! The search for NVIDIA's files, which may not be shipped with us. The compiler and the runtime share it, so it links
//! neither LLVM nor a driver.

mod component;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{env, fmt, fs};

pub use component::Component;

/// The major versions of CUDA whose files we can use, newest first.
pub const RELEASES: [u32; 2] = [13, 12];
const SYSTEM_TOOLKITS: [&str; 2] = ["/usr/local/cuda", "/opt/cuda"];

static PACKAGE_FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Adds a `site-packages` folder to those that are searched for NVIDIA's wheels. A relative one is never searched.
pub fn add_package_folder(folder: PathBuf) {
    let mut folders = PACKAGE_FOLDERS.lock().unwrap_or_else(PoisonError::into_inner);
    if !folders.contains(&folder) {
        folders.push(folder);
    }
}

/// Those that have been [added](add_package_folder).
pub fn package_folders() -> Vec<PathBuf> {
    PACKAGE_FOLDERS.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

enum Installation {
    /// The root of a toolkit, or a prefix that one is installed under.
    Prefix(PathBuf),
    /// A folder of Python packages.
    Wheels(PathBuf),
}

impl Installation {
    fn files(&self, component: Component, newest: u32) -> Vec<PathBuf> {
        let mut releases = Vec::from_iter(RELEASES.into_iter().filter(|&release| release <= newest));
        if component.prefers_oldest() {
            releases.reverse();
        }
        let mut files = vec![];
        for release in releases {
            let root = match self {
                Installation::Prefix(root) => root.clone(),
                Installation::Wheels(folder) if release == 12 => {
                    folder.join("nvidia").join(component.description().wheel_folder)
                }
                Installation::Wheels(folder) => folder.join(format!("nvidia/cu{release}")),
            };
            for path in component.places(release).into_iter().map(|place| root.join(place)) {
                if path.is_absolute() && !files.contains(&path) && path.is_file() {
                    files.push(path);
                }
            }
        }
        files
    }
}

/// Toolkits that the user named, then those of Python's environments, then the system's.
fn installations() -> impl Iterator<Item = Installation> {
    let named = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(path_in).flat_map(std::path::absolute);
    let packages = PACKAGE_FOLDERS.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(path_in);
    let on_path = program_folders().into_iter().filter_map(|folder| Some(folder.parent()?.to_owned()));
    let others = on_path.chain(path_in("HOME").map(|home| home.join(".local"))).chain(["/usr".into()]);
    (named.map(Installation::Prefix))
        .chain(packages.into_iter().map(Installation::Wheels))
        .chain(active.flat_map(installations_under))
        .chain(SYSTEM_TOOLKITS.map(|root| Installation::Prefix(root.into())))
        .chain(others.flat_map(installations_under))
}

/// The wheels of the Pythons that are installed under `prefix`, then the prefix itself.
fn installations_under(prefix: PathBuf) -> impl Iterator<Item = Installation> {
    let entries = fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten();
    let mut pythons = (entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python3")))
        .map(|entry| entry.path())
        .collect::<Vec<_>>();
    pythons.sort();
    let folders =
        pythons.into_iter().flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.join(name)));
    folders.map(Installation::Wheels).chain([Installation::Prefix(prefix)])
}

fn path_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn program_folders() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).filter(|folder| folder.is_absolute()).collect()
}

/// Finds NVIDIA's files. Nothing is searched until a file is needed.
#[derive(Clone, Debug)]
pub struct Toolkit {
    newest: u32,
}

impl Default for Toolkit {
    fn default() -> Toolkit {
        Toolkit::up_to(RELEASES[0])
    }
}

/// A file that was not found. Its text says how to get it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Missing {
    pub component: Component,
    pub remedy: String,
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} was not found; {}", self.component.name(), self.remedy)
    }
}

impl std::error::Error for Missing {}

impl Toolkit {
    /// Passes over the files that are known to belong to a later major version of CUDA.
    pub fn up_to(newest: u32) -> Toolkit {
        Toolkit { newest }
    }

    /// The best copy.
    pub fn find(&self, component: Component) -> Result<PathBuf, Missing> {
        let variable = component.description().variable;
        if let Some((variable, path)) = variable.zip(variable.and_then(path_in)) {
            let remedy = format!("{variable} names `{}`, which is not a file", path.display());
            return if path.is_file() { Ok(path) } else { Err(Missing { component, remedy }) };
        }
        self.candidates(component).next().ok_or_else(|| {
            let too_new = Toolkit::default().candidates(component).next().map(|path| {
                format!("{} is for CUDA 13, which needs its own driver and sm_75 or newer; ", path.display())
            });
            let (too_new, wheel) = (too_new.unwrap_or_default(), component.wheel());
            let or_name = variable.map(|variable| format!(", or set {variable} to the file")).unwrap_or_default();
            let remedy = format!("{too_new}run `pip install {wheel}`, or set CUDA_HOME to a CUDA toolkit{or_name}");
            Missing { component, remedy }
        })
    }

    /// Every copy that is installed, best first. There are none when the user has named the file.
    pub fn candidates(&self, component: Component) -> impl Iterator<Item = PathBuf> + use<> {
        let (newest, is_named) = (self.newest, component.description().variable.and_then(path_in).is_some());
        let installed = installations().flat_map(move |installation| installation.files(component, newest));
        let is_program = matches!(component, Component::Ptxas | Component::Nvdisasm);
        let folders = if is_program { program_folders() } else { vec![] };
        let on_path = folders.into_iter().map(move |folder| folder.join(component.name()));
        installed.chain(on_path.filter(|path| path.is_file())).take(if is_named { 0 } else { usize::MAX })
    }

    /// The folders of headers for the NVRTC at this path. Those that were installed with it come first.
    pub fn include_folders(&self, nvrtc: &Path) -> Vec<PathBuf> {
        let mut installations = Vec::from_iter(installations());
        installations
            .sort_by_cached_key(|it| !it.files(Component::Nvrtc, self.newest).iter().any(|file| file == nvrtc));
        let folder_of = |component: Component| {
            let depth = component.included_as()?.split('/').count();
            let file = installations.iter().find_map(|it| it.files(component, self.newest).into_iter().next())?;
            file.ancestors().nth(depth).map(Path::to_owned)
        };
        // Wheels hold only some of the headers; those of cuRAND and other libraries may be in a whole toolkit.
        let whole = installations.iter().find_map(|installation| match installation {
            Installation::Prefix(_) => {
                Some(installation.files(Component::Headers, self.newest).first()?.parent()?.into())
            }
            Installation::Wheels(_) => None,
        });
        let mut folders = Vec::from_iter(Component::ALL.into_iter().filter_map(folder_of).chain(whole));
        folders.dedup();
        folders
    }
}

/// The report for `keelback doctor`: a line for each file.
impl fmt::Display for Toolkit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for component in Component::ALL {
            let (name, purpose) = (component.name(), component.description().purpose);
            match self.find(component) {
                Ok(path) => writeln!(f, "{name}: {}", path.display())?,
                Err(Missing { remedy, .. }) => writeln!(f, "{name}: missing, and needed only for {purpose}; {remedy}")?,
            }
        }
        Ok(())
    }
}
