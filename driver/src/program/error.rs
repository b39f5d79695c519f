use std::fmt;

use keelback_codegen::host::reported_fault;
use keelback_dialects::Const;
use keelback_dialects::check::FAULT_PLACEHOLDER;
use keelback_ir::text::Separated;
use keelback_ir::{Diagnostic, Loc};
use keelback_passes::lower::{ERROR_HEADER_BYTES, LaunchInfo};

/// The exception that a thread raised.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelError {
    /// A builtin class's name, or the one that the resolver chose.
    pub class: String,
    /// In a string, each `{}` has been replaced by the next operand of the `kern.raise`.
    pub arguments: Vec<Const>,
    pub loc: Loc,
    pub kernel: String,
    /// x, y and z.
    pub thread: [u32; 3],
    pub block: [u32; 3],
}

impl KernelError {
    /// What the bytes of a kernel's [error record](keelback_passes::lower::ERROR_RECORD) tell, if any thread raised.
    pub fn from_record(record: &[u8], info: &LaunchInfo) -> Option<KernelError> {
        let (header, details) = record.split_at_checked(ERROR_HEADER_BYTES)?;
        let word = |at: usize| u32::from_le_bytes(header.as_chunks().0[at]);
        let site = info.raise_sites.get((word(0) as usize).checked_sub(1)?)?;
        let Const::Exception(class, arguments) = &site.exception else { return None };
        let mut details = details.as_chunks().0.iter().take(site.details).map(|bytes| i64::from_le_bytes(*bytes));
        let mut arguments = arguments.to_vec();
        if let [Const::Str(message), files @ ..] = &arguments[..]
            && let Some(rest) = message.strip_prefix(FAULT_PLACEHOLDER)
        {
            let files: Vec<&str> = files.iter().filter_map(Const::as_str).collect();
            let fault = reported_fault(details.next()? as u64).describe(&files, details.by_ref());
            let rest = details.by_ref().fold(rest.to_owned(), |text, it| text.replacen("{}", &it.to_string(), 1));
            arguments = vec![Const::Str((fault + &rest).into())];
        }
        let fill = |argument: &Const| match argument {
            Const::Str(text) => {
                let holes = text.matches("{}").zip(details.by_ref());
                Const::Str(holes.fold(text.to_string(), |text, (_, it)| text.replacen("{}", &it.to_string(), 1)).into())
            }
            other => other.clone(),
        };
        Some(KernelError {
            class: class.to_string(),
            arguments: arguments.iter().map(fill).collect(),
            loc: site.loc.clone(),
            kernel: info.kernel.clone(),
            thread: [1, 2, 3].map(word),
            block: [4, 5, 6].map(word),
        })
    }

    fn summary(&self) -> String {
        match &self.arguments[..] {
            [] => self.class.clone(),
            [Const::Str(message)] => format!("{}: {message}", self.class),
            arguments => format!("{}: {}", self.class, Separated(arguments)),
        }
    }

    fn culprit(&self) -> String {
        format!(
            "thread ({}) of block ({}) of kernel '{}'",
            Separated(&self.thread),
            Separated(&self.block),
            self.kernel
        )
    }

    /// With the source line underlined.
    pub fn diagnostic(&self) -> Diagnostic {
        Diagnostic::error(&self.loc, self.summary()).with_note(format!("raised by {}", self.culprit()))
    }
}

impl fmt::Display for KernelError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}, in {}", self.loc, self.summary(), self.culprit())
    }
}

impl std::error::Error for KernelError {}
