use std::fmt;

/// Why code could not be generated.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{}", describe_mlir_failure(step, diagnostics))]
    #[non_exhaustive]
    Mlir { step: String, diagnostics: Vec<MlirDiagnostic> },
    #[error("LLVM failed: {0}")]
    Llvm(String),
    #[error("{0}")]
    Option(String),
    /// libdevice, ptxas or libNVVM is missing or unusable.
    #[error("{0}")]
    Toolkit(String),
    #[error("ptxas failed:\n{0}")]
    Ptxas(String),
    #[error("libNVVM failed:\n{0}")]
    Nvvm(String),
    #[error("{what} cannot be written as LTO-IR; ask for PTX, which links with LTO-IR too")]
    #[non_exhaustive]
    Inexpressible { what: String, position: Option<SourcePosition> },
    #[error("cannot load the compiled kernel: {0}")]
    Load(String),
}

/// An error that MLIR reported.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MlirDiagnostic {
    pub message: String,
    /// Where the op came from, if its location names a file.
    pub position: Option<SourcePosition>,
}

/// A place in a file. Lines and columns start at 1.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourcePosition {
    pub file: String,
    pub line: usize,
    pub column: usize,
}

impl fmt::Display for MlirDiagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(SourcePosition { file, line, column }) = &self.position {
            write!(f, "{file}:{line}:{column}: ")?;
        }
        f.write_str(&self.message)
    }
}

fn describe_mlir_failure(step: &str, diagnostics: &[MlirDiagnostic]) -> String {
    diagnostics.iter().fold(format!("MLIR failed in `{step}`"), |text, diagnostic| format!("{text}\n{diagnostic}"))
}

impl From<keelback_toolkit::Missing> for Error {
    fn from(missing: keelback_toolkit::Missing) -> Error {
        Error::Toolkit(missing.to_string())
    }
}
