use keelback_ir::Result;
use keelback_passes::lower::LaunchInfo;

use crate::{Compilation, Stage};

/// The first line of the stored form. Bytes that another version wrote are not read.
const VERSION: &str = concat!("keelback artifact 2 ", env!("CARGO_PKG_VERSION"));

/// A compiled kernel or device function, as plain data.
#[derive(Clone, Debug, PartialEq)]
pub struct Artifact {
    target: String,
    info: LaunchInfo,
    code: Vec<u8>,
}

impl Compilation<'_> {
    /// Finishes the compilation.
    pub fn artifact(&mut self) -> Result<Artifact> {
        let target = self.target.name();
        let code = self.emit(if target == "cpu" { Stage::Object } else { self.target.code })?;
        Ok(Artifact { target: target.to_owned(), info: LaunchInfo::read(self.module()), code })
    }
}

impl Artifact {
    pub fn target(&self) -> &str {
        &self.target
    }

    pub fn info(&self) -> &LaunchInfo {
        &self.info
    }

    /// PTX or the cubin that linking made of it, OpenCL C, or the host's object file.
    pub fn code(&self) -> &[u8] {
        &self.code
    }

    /// The same kernel in another form, such as the cubin that linking made of it.
    #[must_use]
    pub(crate) fn with_code(&self, code: Vec<u8>) -> Artifact {
        Artifact { target: self.target.clone(), info: self.info.clone(), code }
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let header = format!("{VERSION}\n{}\n{}\n{}\n", self.target, self.info.to_text(), self.code.len());
        [header.as_bytes(), &self.code].concat()
    }

    /// `None` for bytes of another version, or that are cut short. The code itself is not checked.
    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Artifact> {
        let mut parts = bytes.splitn(5, |&byte| byte == b'\n');
        let mut line = || std::str::from_utf8(parts.next()?).ok();
        line().filter(|version| *version == VERSION)?;
        let (target, info, length) =
            (line()?.to_owned(), LaunchInfo::from_text(line()?)?, line()?.parse::<usize>().ok()?);
        let code = parts.next().filter(|code| code.len() == length)?.to_vec();
        Some(Artifact { target, info, code })
    }
}
