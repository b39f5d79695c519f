use std::fmt;
use std::str::FromStr;

use crate::Error;

/// Every architecture that LLVM knows from Maxwell on, with the PTX version that we write for it: that of CUDA 12.0, or
/// the first that has the architecture. An older driver refuses a newer version.
#[rustfmt::skip]
const ARCHITECTURES: &[(u32, &str, u32)] = &[
    (50, "", 80), (52, "", 80), (53, "", 80), (60, "", 80), (61, "", 80), (62, "", 80), (70, "", 80), (72, "", 80),
    (75, "", 80), (80, "", 80), (86, "", 80), (87, "", 80), (88, "", 90), (89, "", 80), (90, "", 80), (90, "a", 80),
    (100, "", 86), (100, "a", 86), (100, "f", 88), (101, "", 86), (101, "a", 86), (101, "f", 88),
    (103, "", 88), (103, "a", 88), (103, "f", 88), (110, "", 90), (110, "a", 90), (110, "f", 90),
    (120, "", 87), (120, "a", 87), (120, "f", 88), (121, "", 88), (121, "a", 88), (121, "f", 88),
];

/// A GPU architecture, such as `sm_90`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Arch {
    capability: u32,
    suffix: &'static str,
    ptx_version: u32,
}

impl Arch {
    fn all() -> impl DoubleEndedIterator<Item = Self> {
        ARCHITECTURES.iter().map(|&(capability, suffix, ptx_version)| Self { capability, suffix, ptx_version })
    }

    /// The newest architecture whose PTX runs on a GPU of this compute capability.
    pub fn for_device(major: u32, minor: u32) -> Result<Self, Error> {
        let capability = major.saturating_mul(10).saturating_add(minor);
        Self::all().rfind(|arch| arch.suffix.is_empty() && arch.capability <= capability).ok_or_else(|| {
            Error::Option(format!("compute capability {major}.{minor} is too old: the oldest supported is 5.0"))
        })
    }

    /// The architecture with all the instructions of this compute capability, whose code runs on no other: `sm_90a`.
    pub fn specific_to(major: u32, minor: u32) -> Option<Self> {
        format!("sm_{major}{minor}a").parse().ok()
    }

    /// The `a` of `sm_90a`, or the `f` of `sm_100f`.
    pub fn suffix(self) -> Option<char> {
        self.suffix.chars().next()
    }

    /// The compute capability as one number: 90 for `sm_90`.
    pub fn capability(self) -> u32 {
        self.capability
    }

    pub(super) fn llvm_features(self, least_ptx_version: u32) -> String {
        format!("+ptx{}", self.ptx_version.max(least_ptx_version))
    }
}

/// `sm_75`, the oldest that CUDA 13 supports.
impl Default for Arch {
    fn default() -> Self {
        Self { capability: 75, suffix: "", ptx_version: 80 }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}{}", self.capability, self.suffix)
    }
}

impl FromStr for Arch {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::all().find(|arch| arch.to_string() == name).ok_or_else(|| {
            let known = Self::all().map(|arch| arch.to_string()).collect::<Vec<_>>().join(", ");
            Error::Option(format!("unknown GPU architecture `{name}`; the known ones are {known}"))
        })
    }
}
