//! The comments at the top of a program, which say how to launch it.
//!
//! ```text
//! // keelback-opencl 1
//! // kernel scale: buffer _ 8 4 shared scratch=16 private=400
//! // needs cl_khr_fp64: scale.py:7:5: float64
//! ```

use crate::{Error, Result};

const VERSION: &str = "// keelback-opencl 1";

/// One word of a `kernel` line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Parameter {
    /// A number of that many bytes, from one slot.
    Scalar(usize),
    /// A buffer and a `long` offset in bytes, from the address in one slot.
    Buffer,
    /// The launch's dynamic shared memory, and its size as a `long`.
    Shared,
    /// Local memory of that many bytes for each thread, with the block rounded up to whole warps.
    Scratch(usize),
    /// No parameter, but the size of each thread's local arrays.
    Private(u64),
    /// A slot that the kernel has no parameter for.
    Unused,
}

#[derive(Default)]
pub(super) struct Manifest {
    pub(super) kernels: Vec<(String, Vec<Parameter>)>,
    /// An extension, and where and for what it is first needed.
    pub(super) needs: Vec<(String, String)>,
}

impl Manifest {
    pub(super) fn read(source: &str) -> Result<Manifest> {
        let mut lines = source.lines().take_while(|line| line.starts_with("//"));
        if lines.next() != Some(VERSION) {
            return Err(Error::Link(format!("an OpenCL program must start with '{VERSION}'")));
        }
        let mut manifest = Manifest::default();
        for line in lines {
            manifest.add(line).ok_or_else(|| Error::Link(format!("cannot read the program's line '{line}'")))?;
        }
        Ok(manifest)
    }

    fn add(&mut self, line: &str) -> Option<()> {
        let (head, rest) = line.split_once(':')?;
        let (keyword, name) = head.strip_prefix("// ")?.split_once(' ')?;
        match keyword {
            "kernel" => {
                self.kernels.push((name.into(), rest.split_whitespace().map(parameter).collect::<Option<_>>()?))
            }
            "needs" => self.needs.push((name.into(), rest.trim().into())),
            _ => return None,
        }
        Some(())
    }
}

fn parameter(word: &str) -> Option<Parameter> {
    Some(match word.split_once('=') {
        Some(("scratch", bytes)) => Parameter::Scratch(bytes.parse().ok()?),
        Some(("private", bytes)) => Parameter::Private(bytes.parse().ok()?),
        None if word == "_" => Parameter::Unused,
        None if word == "buffer" => Parameter::Buffer,
        None if word == "shared" => Parameter::Shared,
        _ => Parameter::Scalar(word.parse().ok().filter(|bytes| [1, 2, 4, 8].contains(bytes))?),
    })
}
