//! `keelback reduce`

use std::io::{IsTerminal, Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use clap::Args;
use keelback_ir::text::{PrintOptions, print};
use keelback_ir::{Diagnostic, Module, Result};
use rustc_hash::FxHashSet;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::console::{Console, write_output};
use super::flags::{KernelFlags, seconds};
use super::input::Input;
use super::usage;
use crate::workbench::{Judge, count_ops, reduce};
use crate::{Compiler, Options};

/// A candidate may take this many times as long as the input did, or [`LEAST_TIME_LIMIT`] if that is more.
const TIME_LIMIT_FACTOR: u32 = 10;
const LEAST_TIME_LIMIT: Duration = Duration::from_secs(5);
/// How many of the last lines of a failed command's output are shown.
const SHOWN_LINES: usize = 10;

#[derive(Args)]
pub(super) struct Arguments {
    /// IR text, a reproducer or a bundle
    file: PathBuf,
    /// A shell command that gets a candidate's path as its last argument, and exits with 0 to keep it
    #[arg(long, value_name = "COMMAND")]
    test: String,
    /// Write to this file after each improvement, in place of standard output at the end
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Reject a candidate on which the command takes longer [default: 10 times as long as on the input, at least 5]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
}

pub(super) fn run(compiler: &Compiler, console: &Console, arguments: &Arguments) -> Result<()> {
    let no_kernel = KernelFlags { kernel: None, sig: None };
    let mut input = Input::read(&arguments.file, &no_kernel)?;
    if input.is_python() {
        let message = "reduce works on IR; write some with `compile --emit typed`, or with --emit py";
        return usage(Err(Diagnostic::plain(message)));
    }
    if arguments.test.trim().is_empty() {
        return usage(Err(Diagnostic::plain("the command after --test is empty")));
    }
    input.allow_unregistered = true;
    let mut best = input.load(compiler, &Options::default())?.module;
    let text = input.source.text().unwrap_or_default();
    let folder = tempfile::tempdir().map_err(|error| Diagnostic::plain(format!("no temporary folder: {error}")))?;
    let mut tester = Tester {
        console,
        command: arguments.test.trim(),
        path: folder
            .path()
            .join(arguments.file.file_name().filter(|&name| name != "-").unwrap_or("input.mlir".as_ref())),
        output: arguments.output.as_deref().filter(|&path| path != "-"),
        metadata: text.rfind("\n{-#").map_or("", |start| &text[start..]),
        style: PrintOptions::default(),
        time_limit: arguments.timeout,
        stop: Arc::default(),
        rejected: FxHashSet::default(),
        tests: 0,
        redraws: std::io::stderr().is_terminal(),
    };
    let handlers = [SIGINT, SIGTERM].map(|signal| signal_hook::flag::register(signal, tester.stop.clone()));
    let outcome = tester.begin(text, &best, input.bundle.is_some()).and_then(|()| {
        let (ops, started) = (count_ops(&best), Instant::now());
        let outcome = reduce(&mut best, &mut tester);
        let (left, tests, time) = (count_ops(&best), tester.tests, started.elapsed().as_secs_f64());
        tester.show(&format!("{ops} ops reduced to {left}, with {tests} tests in {time:.1} s"));
        console.say(if tester.redraws { "\n" } else { "" });
        write_output(tester.output, tester.text(&best).as_bytes())?;
        outcome.map_err(|error| error.with_note("the best reduction so far is written"))
    });
    handlers.into_iter().flatten().for_each(|handler| _ = signal_hook::low_level::unregister(handler));
    outcome
}

struct Tester<'a> {
    console: &'a Console,
    command: &'a str,
    /// Where each candidate is written.
    path: PathBuf,
    output: Option<&'a Path>,
    /// What follows the IR in a reproducer or bundle, and so in each candidate.
    metadata: &'a str,
    style: PrintOptions,
    time_limit: Option<Duration>,
    stop: Arc<AtomicBool>,
    /// Hashes of texts, as several mutators often arrive at one.
    rejected: FxHashSet<u64>,
    tests: usize,
    redraws: bool,
}

impl Tester<'_> {
    fn text(&self, module: &Module) -> String {
        print(module, module.root(), self.style) + self.metadata
    }

    fn show(&self, line: &str) {
        self.console.say(&if self.redraws { format!("\r\x1b[K{line}") } else { format!("{line}\n") });
    }

    /// Checks that the command succeeds on the input, and finds the plainest way to print it that the command accepts.
    fn begin(&mut self, text: &str, module: &Module, is_bundle: bool) -> Result<()> {
        let started = Instant::now();
        let mut log = tempfile::tempfile().map_err(|error| self.cannot_run(error))?;
        let status = self.test(text, Some(&log))?;
        if !status.is_some_and(|status| status.success()) {
            let how = status.map_or("it ran out of time".to_owned(), |status| status.to_string());
            let error =
                Diagnostic::plain(format!("the test fails on the original input ({how}), so nothing is reduced"))
                    .with_note(format!("`{} FILE` must exit with 0 while FILE is still of interest", self.command));
            let mut bytes = vec![];
            _ = log.rewind().and_then(|()| log.read_to_end(&mut bytes));
            let said = String::from_utf8_lossy(&bytes);
            let lines: Vec<&str> = said.lines().collect();
            let last = lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n");
            return Err(if last.is_empty() { error } else { error.with_note(format!("it said:\n{last}")) });
        }
        self.time_limit.get_or_insert((started.elapsed() * TIME_LIMIT_FACTOR).max(LEAST_TIME_LIMIT));
        // A bundle keeps its locations if it can, as its sources are of no use without them.
        for (generic, locations) in [(false, false), (false, true), (true, false), (true, true)] {
            self.style = PrintOptions::default().generic(generic).locations(locations != is_bundle);
            if self.is_interesting(module)? {
                return self.improved(module, "reading the input");
            }
        }
        Err(Diagnostic::plain("the test succeeds on the input, but not on the same IR printed again")
            .with_note("it must not depend on comments or layout, and must give the same answer each time"))
    }

    fn cannot_run(&self, error: std::io::Error) -> Diagnostic {
        Diagnostic::plain(format!("cannot run `{}`: {error}", self.command))
    }

    /// `None` if the command ran out of time.
    fn test(&mut self, text: &str, log: Option<&std::fs::File>) -> Result<Option<ExitStatus>> {
        self.tests += 1;
        let run = || {
            std::fs::write(&self.path, text)?;
            let sink = || log.map_or(Ok(Stdio::null()), |log| log.try_clone().map(Stdio::from));
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("{} \"$1\"", self.command), "sh"]).arg(&self.path);
            // In a group of its own, all that the command starts can be ended with it.
            let mut child = shell.stdin(Stdio::null()).stdout(sink()?).stderr(sink()?).process_group(0).spawn()?;
            let started = Instant::now();
            while !self.stop.load(Ordering::Relaxed) && self.time_limit.is_none_or(|limit| started.elapsed() < limit) {
                if let Some(status) = child.try_wait()? {
                    return Ok(Some(status));
                }
                std::thread::sleep((started.elapsed() / 8).min(Duration::from_millis(20)));
            }
            Command::new("sh").args(["-c", &format!("kill -s KILL -- -{}", child.id())]).output()?;
            child.wait().map(|_| None)
        };
        let status = run().map_err(|error| self.cannot_run(error))?;
        if self.stop.load(Ordering::Relaxed) { Err(Diagnostic::plain("interrupted")) } else { Ok(status) }
    }
}

impl Judge for Tester<'_> {
    fn is_interesting(&mut self, candidate: &Module) -> Result<bool> {
        use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
        let text = self.text(candidate);
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&text);
        let kept = !self.rejected.contains(&hash) && self.test(&text, None)?.is_some_and(|status| status.success());
        if !kept {
            self.rejected.insert(hash);
        }
        Ok(kept)
    }

    fn improved(&mut self, best: &Module, how: &str) -> Result<()> {
        self.show(&format!("test {}: {} ops after {how}", self.tests, count_ops(best)));
        self.output.map_or(Ok(()), |path| write_output(Some(path), self.text(best).as_bytes()))
    }
}
