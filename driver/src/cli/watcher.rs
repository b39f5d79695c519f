//! Runs compilations under the instruments that the flags ask for.

use std::io::Write;
use std::time::{Duration, Instant};

use keelback_dialects::Const;
use keelback_ir::text::print;
use keelback_ir::{Diagnostic, Loc, Result, Severity};
use keelback_passes::{INTERNAL_ERROR, Instrument, OutsideStep};

use super::console::{Console, write_output};
use super::flags::WatchFlags;
use super::input::{Input, Loaded, with_keywords};
use super::usage;
use crate::backend::CODEGEN_STEPS;
use crate::watch::{Dump, Passes, Remarks, Reproducer, Statistics, Timing};
use crate::workbench::Explain;
use crate::{Compilation, Compiler, Options};

/// The step that reads Python.
const FRONTEND: &str = "frontend";

pub(super) struct Watcher<'a> {
    compiler: &'a Compiler,
    flags: &'a WatchFlags,
    pub(super) options: Options,
    dump: Dump,
    timing: Timing,
    statistics: Statistics,
    remarks: Remarks,
    explain: Explain,
    /// Whether a compilation has stopped early, so that some patterns had no turn.
    failed: bool,
    /// Whether the files that the flags name may be written.
    has_started: bool,
    /// The warnings and remarks so far.
    pub(super) diagnostics: Vec<Diagnostic>,
}

impl<'a> Watcher<'a> {
    pub(super) fn new(
        compiler: &'a Compiler,
        console: &Console,
        flags: &'a WatchFlags,
        mut options: Options,
    ) -> Result<Self> {
        let target = usage(compiler.target(&options.target))?;
        for name in &options.disabled_passes {
            if !usage(compiler.check_optional(target, name))? {
                let message = format!("the pipeline for {} has no pass '{name}' to leave out", target.name());
                console.report(&Diagnostic::new(Severity::Warning, &Loc::UNKNOWN, message));
            }
        }
        let is_outside = |name: &str| {
            name == FRONTEND
                || CODEGEN_STEPS.contains(&name)
                || keelback_codegen::mlir::PASSES.iter().any(|pass| pass.name == name)
        };
        for name in flags.before.iter().chain(&flags.after).filter(|name| !is_outside(name)) {
            usage(compiler.passes().get(name))?;
        }
        let choose = |all, names: &Vec<String>| match names[..] {
            _ if all => Passes::All,
            [] => Passes::None,
            _ => Passes::Named(names.clone()),
        };
        // No flag needs another: each that says how to dump also asks for dumps.
        let asks = flags.before_all || !flags.before.is_empty() || flags.after_failure;
        let implied = flags.after_change || flags.diff || !asks && (flags.folder.is_some() || flags.module_scope);
        let mut dump = Dump::default();
        dump.before = choose(flags.before_all, &flags.before);
        dump.after = choose(flags.after_all || implied && flags.after.is_empty(), &flags.after);
        (dump.only_changes, dump.after_failure, dump.diff) = (flags.after_change, flags.after_failure, flags.diff);
        (dump.module_scope, dump.folder) = (flags.module_scope, flags.folder.clone());
        (dump.colour, dump.style) = (console.colour, flags.style());
        options.verify_each = flags.verify_each.unwrap_or(options.verify_each);
        options.remarks |= flags.remarks;
        let (timing, statistics, remarks, diagnostics) = Default::default();
        let explain = Explain::new(&flags.explain);
        Ok(Watcher {
            compiler,
            flags,
            options,
            dump,
            timing,
            statistics,
            remarks,
            explain,
            failed: false,
            has_started: false,
            diagnostics,
        })
    }

    /// Loads the input and does `job` with it. If a pass crashes, all is done again to catch it in a reproducer.
    pub(super) fn compile<T>(&mut self, input: &Input, job: impl Fn(&mut Compilation) -> Result<T>) -> Result<T> {
        input.spare_from(self.flags.remarks_json.as_deref())?;
        self.has_started = true;
        let started = Instant::now();
        let loaded = input.load(self.compiler, &self.options)?;
        let names_passes = loaded.entry.as_ref().and_then(|entry| entry.keyword("passes")) == Some(&Const::Ellipsis);
        if names_passes && !self.compiler.has_interpreted_passes() {
            let message = "the kernel's own passes do not run, as its file is only read; add them with --load";
            self.diagnostics.push(Diagnostic::new(Severity::Warning, &Loc::UNKNOWN, message));
        }
        if input.is_python() {
            let print = |style| print(&loaded.module, loaded.module.root(), style);
            let step = OutsideStep::new(FRONTEND, started.elapsed()).with_output("mlir", &print);
            self.dump.after_outside_step(&step);
            self.timing.after_outside_step(&step);
        } else {
            self.add_time("Parser", started.elapsed());
        }

        let mut reproducer = Reproducer::new(&self.options.target);
        let mut instruments: Vec<&mut dyn Instrument> = vec![&mut self.dump];
        instruments.extend(self.flags.timing.then_some(&mut self.timing as _));
        instruments.extend(self.flags.statistics.then_some(&mut self.statistics as _));
        instruments.extend(self.flags.reproducer.is_some().then_some(&mut reproducer as _));
        let explains = !self.flags.explain.is_empty();
        instruments.extend(explains.then_some(&mut self.explain as _));
        let records = self.flags.remarks_json.is_some();
        instruments.extend(records.then_some(&mut self.remarks as _));
        let options = Options { remarks: self.options.remarks || explains || records, ..self.options.clone() };
        let (outcome, mut diagnostics) = attempt(self.compiler, loaded, &options, instruments, &job)?;
        diagnostics.retain(|diagnostic| self.options.remarks || diagnostic.severity() != Severity::Remark);
        self.diagnostics.extend(diagnostics);
        self.diagnostics.extend(self.explain.take_verdicts(!self.options.remarks));
        self.failed |= outcome.is_err();
        let Err(mut error) = outcome else { return self.dump.finish().and(outcome) };

        if error.category() == Some(INTERNAL_ERROR) && (reproducer.text().is_none() || !self.options.verify_each) {
            let options = Options { verify_each: true, ..self.options.clone() };
            reproducer = Reproducer::new(&options.target);
            let (again, _) =
                attempt(self.compiler, input.load(self.compiler, &options)?, &options, vec![&mut reproducer], &job)?;
            error = again.err().unwrap_or(error);
        }
        Err(match reproducer.text().map(|text| self.save_reproducer(text)) {
            Some(Ok(path)) => error.with_note(format!("`opt --run-reproducer {path}` shows this again")),
            Some(Err(unsaved)) => error.with_note(format!("there is no reproducer: {}", unsaved.message())),
            None => error,
        })
    }

    fn save_reproducer(&self, text: &str) -> Result<String> {
        if let Some(path) = &self.flags.reproducer {
            return write_output(Some(path), text.as_bytes()).map(|()| path.display().to_string());
        }
        let file =
            tempfile::Builder::new().prefix("keelback-reproducer-").suffix(".mlir").disable_cleanup(true).tempfile();
        let saved =
            file.and_then(|mut file| file.write_all(text.as_bytes()).map(|()| file.path().display().to_string()));
        saved.map_err(|error| Diagnostic::plain(error.to_string()))
    }

    pub(super) fn add_time(&mut self, name: &str, elapsed: Duration) {
        self.timing.after_outside_step(&OutsideStep::new(name, elapsed));
    }

    /// Shows the warnings and the reports. Fails if `--explain` has a name that means nothing.
    pub(super) fn finish(self, console: &Console) -> Result<()> {
        self.diagnostics.iter().for_each(|diagnostic| console.report(diagnostic));
        if let Some(path) = self.flags.remarks_json.as_ref().filter(|_| self.has_started) {
            write_output(Some(path), self.remarks.json().as_bytes())?;
        }
        if self.flags.statistics {
            console.say(&self.statistics.to_string());
        }
        if self.flags.timing {
            console.say(&self.timing.to_string());
        }
        if !self.failed {
            usage(self.explain.silences(self.compiler))?.iter().for_each(|remark| console.report(remark));
        }
        Ok(())
    }
}

fn attempt<T>(
    compiler: &Compiler,
    Loaded { module, mut resolver, entry }: Loaded,
    options: &Options,
    instruments: Vec<&mut dyn Instrument>,
    job: impl Fn(&mut Compilation) -> Result<T>,
) -> Result<(Result<T>, Vec<Diagnostic>)> {
    let options = with_keywords(options, entry.as_ref());
    let mut compilation = compiler.start(module, &options)?;
    if let Some(resolver) = &mut resolver {
        compilation = compilation.resolver(&mut **resolver);
    }
    for instrument in instruments {
        compilation = compilation.instrument(instrument);
    }
    Ok((job(&mut compilation), compilation.take_diagnostics()))
}
