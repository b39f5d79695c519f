//! The disk cache of compiled kernels, and of which among them proved fastest.
//!
//! An entry is one file, named by its key, that starts with a checksum and appears by a rename. So processes need no
//! lock, and whatever is damaged reads as missing. Entries are spread over folders that each hold a fixed share of the
//! limit, so that making room lists only one of them.

use std::env;
use std::fs::{self, DirBuilder, File};
use std::hash::{Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use keelback_codegen::cuda::Component;
use keelback_ir::text::{PrintOptions, print};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128_with_seed};

use crate::Compilation;

const MOST_BYTES: u64 = 512 << 20;
const FOLDERS: u64 = 32;
const ENTRY: &str = ".keelback";
/// What a writer that was killed leaves behind. It ages out as entries do.
const PARTIAL: &str = ".keelback-partial";

/// A digest of all that decides a kernel's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct CacheKey(u128);

impl CacheKey {
    /// A key that also depends on `more`.
    #[must_use]
    pub(super) fn with(self, more: impl Hash) -> CacheKey {
        let mut hasher = Xxh3Default::new();
        hasher.write_u128(self.0);
        more.hash(&mut hasher);
        CacheKey(hasher.digest128())
    }
}

impl Compilation<'_> {
    /// Covers the module as it is now, the options, the pipeline, this build of Keelback, and libdevice or the host's
    /// processor. Take it after `infer-types`, when the module holds every callee and every global's value.
    pub(super) fn cache_key(&self) -> CacheKey {
        let module = self.module();
        let text = print(module, module.root(), PrintOptions::default().generic(true).locations(true).numbered());
        let options = self.options;
        let passes: Vec<_> = self.target.rows.iter().map(|row| row.step.name()).collect();
        let key = CacheKey(0).with((env!("KEELBACK_BUILD"), text, format!("{options:?}"), passes));
        match self.target.name() {
            "cpu" => key.with(keelback_codegen::host::processor_description()),
            _ => {
                let libdevice =
                    options.cuda.toolkit.find(Component::Libdevice).ok().and_then(|path| path.metadata().ok());
                key.with(libdevice.map(|file| (file.len(), file.modified().ok())))
            }
        }
    }
}

/// A folder of compiled kernels, which any number of threads and processes may share.
#[derive(Clone, Debug)]
pub struct Cache {
    folder: PathBuf,
}

impl Cache {
    /// The folder is made when the first kernel is stored. It holds up to 512 MiB.
    fn new(folder: impl Into<PathBuf>) -> Cache {
        Cache { folder: folder.into() }
    }

    /// `KEELBACK_CACHE`, else `keelback` in `parent` or in the user's cache folder. `None` if the variable says off.
    pub fn from_environment(parent: Option<PathBuf>) -> Option<Cache> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        match (keelback_runtime::switch("KEELBACK_CACHE"), variable("KEELBACK_CACHE")) {
            (Some(false), _) => None,
            (None, Some(folder)) => Some(Cache::new(folder)),
            _ => {
                let users = || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
                Some(Cache::new(parent.or_else(users)?.join("keelback")))
            }
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn place_of(&self, key: CacheKey) -> (PathBuf, String) {
        (self.folder.join(format!("{:02x}", key.0 as u64 % FOLDERS)), format!("{:032x}{ENTRY}", key.0))
    }

    /// `None` if the entry is missing, unreadable or damaged.
    pub(super) fn get(&self, key: CacheKey) -> Option<Vec<u8>> {
        let (folder, name) = self.place_of(key);
        let (file, mut bytes) = (File::open(folder.join(name)).ok()?, vec![]);
        (&file).take(MOST_BYTES).read_to_end(&mut bytes).ok()?;
        let (_, content) = bytes.split_first_chunk().filter(|(stated, content)| **stated == checksum(key, content))?;
        // The time says when the entry was last used. A read-only cache loses nothing, so it needs none.
        _ = file.set_modified(SystemTime::now());
        Some(content.to_vec())
    }

    /// Stores an entry, and deletes those used longest ago to make room. A failure leaves the cache sound.
    pub(super) fn put(&self, key: CacheKey, content: &[u8]) -> io::Result<()> {
        let (folder, name) = self.place_of(key);
        let bytes = [&checksum(key, content)[..], content].concat();
        let room = (MOST_BYTES / FOLDERS).checked_sub(bytes.len() as u64).ok_or(io::ErrorKind::FileTooLarge)?;
        // The entries are run as code, so others must not be able to write them.
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        shrink(&folder, room)?;
        let mut file = tempfile::Builder::new().suffix(PARTIAL).tempfile_in(&folder)?;
        file.write_all(&bytes)?;
        file.persist(folder.join(name))?;
        Ok(())
    }
}

/// It depends on the key too, so that a file under another's name counts as damaged.
fn checksum(key: CacheKey, content: &[u8]) -> [u8; 16] {
    xxh3_128_with_seed(content, (key.0 >> 64) as u64).to_le_bytes()
}

/// Keeps the newest of our files that fit in `room`. Other processes may be deleting the same ones.
fn shrink(folder: &Path, room: u64) -> io::Result<()> {
    let is_ours = |name: &str| name.ends_with(ENTRY) || name.ends_with(PARTIAL);
    let describe = |entry: io::Result<fs::DirEntry>| {
        let entry = entry.ok().filter(|entry| entry.file_name().to_str().is_some_and(is_ours))?;
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len(), entry.path()))
    };
    let mut files: Vec<_> = fs::read_dir(folder)?.filter_map(describe).collect();
    files.sort_unstable();
    let mut used = 0;
    for (_, size, path) in files.into_iter().rev() {
        used += size;
        if used > room {
            _ = fs::remove_file(path);
        }
    }
    Ok(())
}
