//! Reading a file of IR or of Python.

use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use keelback_codegen::cuda::{DebugInfo, LaunchBounds};
use keelback_dialects::{Const, Resolver, Signature, kern};
use keelback_frontend::{Entry, MAX_FILE_BYTES, Program};
use keelback_ir::text::ParseOptions;
use keelback_ir::{Attr, Diagnostic, Module, Result, Rewriter, Source};

use super::flags::KernelFlags;
use super::origin::{Origin, late_stage};
use crate::upstream::parse_any_syntax;
use crate::workbench::{BundleFile, Launch};
use crate::{Compiler, Options, Stage};

/// A file, or one part of it.
#[derive(Clone)]
pub(super) struct Input<'a> {
    pub(super) source: Arc<Source>,
    pub(super) part: Range<usize>,
    pub(super) allow_unregistered: bool,
    /// Whether MLIR's own parser may read the ops that ours cannot.
    pub(super) any_syntax: bool,
    /// Whether the kernel is loaded for a checked run.
    pub(super) checked: bool,
    pub(super) bundle: Option<BundleFile>,
    /// Takes the place of the one in the flags or the decorator.
    pub(super) signature: Option<Signature>,
    kernel: &'a KernelFlags,
}

pub(super) struct Loaded {
    pub(super) module: Module,
    pub(super) resolver: Option<Box<dyn Resolver>>,
    /// Of a Python file.
    pub(super) entry: Option<Entry>,
}

/// `options`, with what the decorator of `entry` asks of code generation.
pub(super) fn with_keywords(options: &Options, entry: Option<&Entry>) -> Options {
    let (mut options, keyword) = (options.clone(), |name| entry?.keyword(name));
    let flag = |name| keyword(name).filter(|value| **value != Const::None).and_then(Const::truth);
    let count = |value: &Const| u32::try_from(value.as_int()?).ok().filter(|&count| count > 0);
    options.optimize &= flag("opt") != Some(false);
    if flag("debug") == Some(true) {
        options.cuda.debug_info = DebugInfo::Full;
    } else if flag("lineinfo") == Some(true) {
        options.cuda.debug_info = DebugInfo::Lines;
    }
    options.cuda.max_registers = keyword("max_registers").and_then(count).or(options.cuda.max_registers);
    let bounds = match keyword("launch_bounds") {
        Some(Const::Tuple(bounds)) => bounds.iter().map_while(count).collect(),
        one => Vec::from_iter(one.and_then(count)),
    };
    options.cuda.launch_bounds = LaunchBounds::from_arguments(&bounds);
    options
}

fn names_python(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("py"))
}

impl<'a> Input<'a> {
    /// `-` is standard input.
    pub(super) fn read(path: &Path, kernel: &'a KernelFlags) -> Result<Input<'a>> {
        if names_python(path) && path.metadata().is_ok_and(|it| it.len() > MAX_FILE_BYTES as u64) {
            let (name, limit) = (path.display(), MAX_FILE_BYTES >> 20);
            return Err(Diagnostic::plain(format!("{name} is larger than the limit of {limit} MiB")));
        }
        let (name, bytes) = if path == "-" {
            let mut bytes = vec![];
            ("<stdin>".to_owned(), std::io::stdin().read_to_end(&mut bytes).map(|_| bytes))
        } else {
            (path.display().to_string(), std::fs::read(path))
        };
        let bytes = bytes.map_err(|error| Diagnostic::plain(format!("cannot read '{name}': {error}")))?;
        let text = String::from_utf8(bytes).map_err(|error| {
            let at = error.utf8_error().valid_up_to();
            let source = Source::new(&name, String::from_utf8_lossy(&error.as_bytes()[..=at]));
            Diagnostic::error(&source.loc(at..at), "the file is not UTF-8 text")
        })?;
        let source = Source::normalized(name, text);
        let part = 0..source.text().map_or(0, str::len);
        let bundle = if names_python(path) { None } else { BundleFile::open(&source)? };
        if bundle.is_some() && (kernel.sig.is_some() || kernel.kernel.is_some()) {
            return super::usage(Err(Diagnostic::plain("a bundle has its own kernel and signature")));
        }
        Ok(Input {
            part,
            source,
            allow_unregistered: false,
            any_syntax: true,
            checked: false,
            bundle,
            signature: None,
            kernel,
        })
    }

    /// The target that a bundle was written for.
    pub(super) fn target(&self) -> Option<&str> {
        self.bundle.as_ref()?.target.as_deref()
    }

    /// The launch that a bundle holds.
    pub(super) fn launch(&self) -> Result<Option<Launch>> {
        self.bundle.as_ref().map_or(Ok(None), BundleFile::launch)
    }

    /// Where its compilation starts. `stated` is what `--from` says, and `latest` the last stage that the command takes.
    pub(super) fn origin(&self, compiler: &Compiler, stated: Option<Stage>, latest: Stage) -> Result<Origin> {
        let (name, refuse) = (self.source.name(), |message: String| super::usage(Err(Diagnostic::plain(message))));
        // MLIR's conversions leave what they have made as it is.
        let stated = stated.map(|stated| if stated == Stage::Nvvm { Stage::Mlir } else { stated });
        if stated.is_some_and(|stated| stated > latest || stated != Stage::Py && self.is_python()) {
            return refuse(format!("--from names the stage of IR text, which here is at most {latest}"));
        }
        if self.is_python() {
            return Ok(Origin::PYTHON);
        }
        let loaded = self.translate(compiler).map_err(|error| match late_stage(self.whole_text()) {
            Some(stage) => error.with_note(format!("this looks like stage {stage}; the last that can be read is nvvm")),
            None => error,
        });
        let origin = Origin::of(&loaded?.module, stated, name)?;
        if origin.stage > latest {
            return refuse(format!(
                "'{name}' is at stage {}, and this command needs {latest} or earlier",
                origin.stage
            ));
        }
        Ok(origin)
    }

    pub(super) fn is_python(&self) -> bool {
        names_python(self.source.name().as_ref()) || self.kernel.sig.is_some() || self.kernel.kernel.is_some()
    }

    /// IR may be rewritten in place, but Python that a command replaced would be lost.
    pub(super) fn spare_from(&self, output: Option<&Path>) -> Result<()> {
        let (name, real) = (self.source.name(), |path: &Path| path.canonicalize().ok());
        if self.is_python() && output.and_then(real).is_some_and(|output| Some(output) == real(name.as_ref())) {
            return super::usage(Err(Diagnostic::plain(format!("the output would overwrite the input '{name}'"))));
        }
        Ok(())
    }

    fn whole_text(&self) -> &str {
        self.source.text().unwrap_or_default()
    }

    /// The parts between the lines that start with `// -----`, or `# -----` in Python.
    pub(super) fn split(&self) -> Vec<Input<'a>> {
        let (text, marker) = (self.whole_text(), if self.is_python() { "# -----" } else { "// -----" });
        let starts_line = |&at: &usize| text[..at].trim_end_matches([' ', '\t']).ends_with('\n');
        let markers = text.match_indices(marker).map(|(at, _)| at).filter(starts_line);
        let bounds: Vec<usize> = [0].into_iter().chain(markers).chain([text.len()]).collect();
        bounds.windows(2).map(|pair| Input { part: pair[0]..pair[1], ..self.clone() }).collect()
    }

    pub(super) fn load(&self, compiler: &Compiler, _options: &Options) -> Result<Loaded> {
        let mut loaded = self.translate(compiler)?;
        if let Some(kernel) = kern::entry_function(&loaded.module).filter(|_| self.checked) {
            Rewriter::new(&mut loaded.module).set_attr(kernel, kern::CHECKED, Attr::Unit);
        }
        Ok(loaded)
    }

    fn translate(&self, compiler: &Compiler) -> Result<Loaded> {
        if self.is_python() {
            let (mut program, entry) = self.program()?;
            let module = program.translate(&entry, &self.signature(&entry)?, compiler.dialects())?;
            return Ok(Loaded { module, resolver: Some(Box::new(program)), entry: Some(entry) });
        }
        let options = ParseOptions::default().allow_unregistered(self.allow_unregistered);
        let mut module =
            parse_any_syntax(&self.source, self.part.clone(), compiler.dialects(), &options, self.any_syntax)?;
        self.bundle.iter().try_for_each(|bundle| bundle.attach_sources(&mut module))?;
        Ok(Loaded { module, resolver: Some(Box::new(Program::default())), entry: None })
    }

    /// The Python file, and the function of it that the flags choose.
    pub(super) fn program(&self) -> Result<(Program, Entry)> {
        // Blank lines stand for the parts before this one, so that lines keep their numbers.
        let earlier = "\n".repeat(self.whole_text()[..self.part.start].matches('\n').count());
        let mut program = Program::parse(self.source.name(), &(earlier + &self.whole_text()[self.part.clone()]))?;
        let entry = program.entry(self.kernel.kernel.as_deref())?;
        Ok((program, entry))
    }

    pub(super) fn signature(&self, entry: &Entry) -> Result<Signature> {
        if let Some(chosen) = &self.signature {
            return Ok(chosen.clone());
        }
        match (&self.kernel.sig, entry.info.signatures.first()) {
            (Some(text), _) => {
                text.parse().map_err(|why| Diagnostic::plain(format!("invalid signature '{text}': {why}")))
            }
            (None, Some(stated)) => Ok(stated.clone()),
            (None, None) if entry.info.parameters.is_empty() => Ok(Signature::new([], None)),
            (None, None) => Err(Diagnostic::error(&entry.loc, format!("'{}' has no signature", entry.name))
                .with_note("give one to its decorator, or with --sig, such as \"void(float32[:], int64)\"")),
        }
    }
}
