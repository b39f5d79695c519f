use keelback_dialects::parse_attr;
use keelback_ir::{Attr, Result};
use keelback_passes::Decision;
use keelback_passes::lower::LaunchInfo;

use crate::{Compilation, Stage};

/// The first line of the stored form. Bytes that another version wrote are not read.
const VERSION: &str = concat!("keelback artifact 3 ", env!("CARGO_PKG_VERSION"));

/// A compiled kernel or device function, as plain data.
#[derive(Clone, Debug, PartialEq)]
pub struct Artifact {
    target: String,
    info: LaunchInfo,
    decisions: Vec<Decision>,
    code: Vec<u8>,
}

impl Compilation<'_> {
    /// Finishes the compilation.
    pub fn artifact(&mut self) -> Result<Artifact> {
        let target = self.target.name();
        let code = self.emit(if target == "cpu" { Stage::Object } else { self.target.code })?;
        let (info, decisions) = (LaunchInfo::read(self.module()), self.decisions.clone());
        Ok(Artifact { target: target.to_owned(), info, decisions, code })
    }
}

impl Artifact {
    pub fn target(&self) -> &str {
        &self.target
    }

    pub fn info(&self) -> &LaunchInfo {
        &self.info
    }

    pub(crate) fn decisions(&self) -> &[Decision] {
        &self.decisions
    }

    /// PTX or the cubin that linking made of it, OpenCL C, or the host's object file.
    pub fn code(&self) -> &[u8] {
        &self.code
    }

    /// The same kernel in another form, such as the cubin that linking made of it.
    #[must_use]
    pub(crate) fn with_code(&self, code: Vec<u8>) -> Artifact {
        Artifact { target: self.target.clone(), info: self.info.clone(), decisions: self.decisions.clone(), code }
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let words = |it: &Decision| Attr::array([&it.name].into_iter().chain(&it.options).map(String::as_str));
        let (info, decisions) = (self.info.to_text(), Attr::array(self.decisions.iter().map(words)));
        let header = format!("{VERSION}\n{}\n{info}\n{decisions}\n{}\n", self.target, self.code.len());
        [header.as_bytes(), &self.code].concat()
    }

    /// `None` for bytes of another version, or that are cut short. The code itself is not checked.
    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Artifact> {
        let mut parts = bytes.splitn(6, |&byte| byte == b'\n');
        let mut line = || std::str::from_utf8(parts.next()?).ok();
        line().filter(|version| *version == VERSION)?;
        let (target, info) = (line()?.to_owned(), LaunchInfo::from_text(line()?)?);
        let decisions = parse_attr(line()?)?.as_array()?.iter().map(read_decision).collect::<Option<_>>()?;
        let length = line()?.parse::<usize>().ok()?;
        let code = parts.next().filter(|code| code.len() == length)?.to_vec();
        Some(Artifact { target, info, decisions, code })
    }
}

fn read_decision(words: &Attr) -> Option<Decision> {
    let mut words = words.as_array()?.iter().map(|word| word.as_str().map(str::to_owned));
    Some(Decision::new(words.next()??, words.collect::<Option<_>>()?))
}
