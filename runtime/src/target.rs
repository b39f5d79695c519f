//! The targets by name, and the choice among them.

use std::fmt;
use std::str::FromStr;

use crate::{Device, Error, Result, cpu, cuda, opencl};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    Cuda,
    Cpu,
    OpenCl,
}

impl Target {
    pub const ALL: &[Target] = &[Target::Cuda, Target::Cpu, Target::OpenCl];

    pub fn name(self) -> &'static str {
        match self {
            Target::Cuda => "cuda",
            Target::Cpu => "cpu",
            Target::OpenCl => "opencl",
        }
    }

    /// The target's devices, or why it has none. The first call loads the driver; no context is created.
    pub fn devices(self) -> Result<&'static [Device]> {
        match self {
            Target::Cuda => cuda::devices(),
            Target::Cpu => Ok(cpu::devices()),
            Target::OpenCl => opencl::devices(),
        }
    }

    pub(crate) fn names() -> String {
        Self::ALL.iter().map(|target| target.name()).collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.iter().find(|target| target.name().eq_ignore_ascii_case(name.trim()));
        found.copied().ok_or_else(|| Error::UnknownTarget(name.to_owned()))
    }
}

/// The result of [`choose_target`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Choice {
    pub target: Target,
    /// One line for the user, when nothing was asked for and the CPU stands in for a missing GPU.
    pub notice: Option<String>,
}

/// What an environment variable says, if it is a word for on or off.
pub fn switch(variable: &str) -> Option<bool> {
    match &*std::env::var(variable).ok()?.trim().to_ascii_lowercase() {
        "1" | "on" | "true" | "yes" => Some(true),
        "0" | "off" | "false" | "no" => Some(false),
        _ => None,
    }
}

/// Whether `KEELBACK_CHECK` asks for checked runs.
pub fn wants_checks() -> bool {
    switch("KEELBACK_CHECK").unwrap_or_else(|| std::env::var_os("KEELBACK_CHECK").is_some_and(|it| !it.is_empty()))
}

/// Takes `requested`, else `KEELBACK_TARGET`, else the CPU for checked runs, else the GPU, else the CPU. A target that
/// was asked for is never replaced by another, and nor is a GPU whose driver fails.
pub fn choose_target(requested: Option<&str>) -> Result<Choice> {
    let variable = std::env::var_os("KEELBACK_TARGET").filter(|value| !value.is_empty());
    let variable = variable.as_ref().map(|value| value.to_string_lossy());
    if let Some(name) = requested.or(variable.as_deref()).or(wants_checks().then_some("cpu")) {
        let target: Target = name.parse()?;
        target.devices()?;
        return Ok(Choice { target, notice: None });
    }
    match Target::Cuda.devices() {
        Ok(_) => Ok(Choice { target: Target::Cuda, notice: None }),
        Err(Error::Unavailable { reason, .. }) => {
            let notice = format!("running on the CPU, as {reason} (KEELBACK_TARGET=cpu hides this line)");
            Ok(Choice { target: Target::Cpu, notice: Some(notice) })
        }
        Err(error) => Err(error),
    }
}
