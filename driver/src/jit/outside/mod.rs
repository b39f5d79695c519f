//! `KEELBACK_COMPILER`: another crate's binary compiles a program's kernels, as a child process.
//!
//! The program still translates Python, answers the questions of type inference, runs any passes in Python, caches,
//! links and launches. It keeps the ops of the compiler's own dialects as opaque ones.

mod process;
mod serve;
mod wire;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use keelback_dialects::Resolver;
use keelback_ir::{Diagnostic, Module, Result, Rewriter, Source};
use keelback_passes::{INTERNAL_ERROR, Pipeline, Services};
use serde_json::{Value, json};
use signal_hook::consts::{SIGINT, SIGTERM};

use self::process::Process;
pub(crate) use self::serve::serve;
use self::wire::{Channel, Message};
use super::job::{Done, Job, Output};
use crate::watch::Reproducer;
use crate::{Compiler, Options};

const VARIABLE: &str = "KEELBACK_COMPILER";

#[derive(Clone)]
pub(super) struct Outside {
    path: PathBuf,
    /// Tells its build from all others.
    pub(super) identity: String,
}

/// The program's side of one job.
struct Session<'a> {
    /// The program's own, with any passes in Python.
    compiler: &'a Compiler,
    options: &'a Options,
    resolver: &'a mut dyn Resolver,
    /// What was sent, and the functions that the resolver has added since.
    module: Module,
    diagnostics: Vec<Diagnostic>,
    /// An error that arose on this side, and that the other only passes on.
    error: Option<Diagnostic>,
}

enum Ending {
    Answered(Result<Done>),
    /// A pass panicked or broke the IR, or the process died.
    Crashed(Diagnostic),
}

fn named_path() -> Option<PathBuf> {
    let named = std::env::var_os(VARIABLE).filter(|path| !path.is_empty());
    named.filter(|_| keelback_runtime::switch(VARIABLE) != Some(false)).map(PathBuf::from)
}

/// Starts the compiler that `KEELBACK_COMPILER` names, if any, so that it is ready by the program's first kernel.
pub fn start_outside_compiler() {
    named_path().inspect(|path| Process::start_early(path));
}

impl Outside {
    pub(super) fn from_environment() -> Result<Option<Outside>> {
        let Some(path) = named_path() else { return Ok(None) };
        let process = Process::take(&path)?;
        let outside = Outside { path, identity: process.identity.clone() };
        process.put_back();
        Ok(Some(outside))
    }

    /// After a crash it does the job again, more carefully, to catch the pass in a reproducer.
    pub(super) fn perform(
        &self,
        job: &Job,
        compiler: &Compiler,
        (module, options): (Module, &Options),
        resolver: &mut dyn Resolver,
    ) -> Result<Done> {
        let mut session = Session { compiler, options, resolver, module, diagnostics: vec![], error: None };
        let first = match self.attempt(job, &mut session, None)? {
            Ending::Answered(outcome) => return outcome,
            Ending::Crashed(error) => error,
        };
        let Ok(mut file) = tempfile::Builder::new().prefix("keelback-reproducer-").suffix(".mlir").tempfile() else {
            return Err(first);
        };
        let Ok(Ending::Crashed(error)) = self.attempt(job, &mut session, Some(file.path())) else { return Err(first) };
        let text = std::fs::read_to_string(file.path()).unwrap_or_default();
        let Ok(settings) = Reproducer::read(&Source::new("", text)) else { return Err(error) };
        file.disable_cleanup(true);
        let command = format!("{} opt --run-reproducer {}", self.path.display(), file.path().display());
        Err(error.with_note(format!("it was running {}; `{command}` shows this again", settings.pipeline)))
    }

    fn attempt(&self, job: &Job, session: &mut Session, reproducer: Option<&Path>) -> Result<Ending> {
        let mut process = Process::take(&self.path)?;
        let passes = session
            .compiler
            .placed
            .iter()
            .map(|(step, place, required)| json!([step.name(), place.to_string(), required]));
        let folders = keelback_runtime::cuda::package_folders();
        let request = json!({
            "job": wire::write_job(job), "options": wire::write_options(session.options), "passes": Vec::from_iter(passes),
            "reproducer": reproducer.and_then(Path::to_str), "folders": Vec::from_iter(folders.iter().map(|it| it.to_str())),
        });
        let Ok(reply) = session.converse(&mut process.channel, request) else {
            let status = process.ending();
            let how = status.map_or("it broke off its answer".into(), |status| status.to_string());
            let error = Diagnostic::plain(format!("the compiler '{}' crashed: {how}", self.path.display()));
            let error = error.at(session.kernel_loc()).with_category(INTERNAL_ERROR);
            let was_stopped = matches!(status.and_then(|status| status.signal()), Some(SIGINT | SIGTERM));
            return if was_stopped { Err(error) } else { Ok(Ending::Crashed(error)) };
        };
        process.put_back();
        let read = |given| wire::read_diagnostic(given, &session.module);
        if let Some(error) = reply.header.get("error").map(read) {
            return Ok(match session.error.take() {
                Some(own) if own.category() == Some(INTERNAL_ERROR) => Ending::Answered(Err(own)),
                _ if error.category() == Some(INTERNAL_ERROR) => Ending::Crashed(error),
                _ => Ending::Answered(Err(error)),
            });
        }
        let theirs = reply.header["diagnostics"].as_array().into_iter().flatten().map(read);
        let diagnostics = theirs.chain(session.diagnostics.drain(..)).collect();
        let output = match reply.header["is_module"] == true {
            true => Output::Module(reply.module(session.compiler.dialects())?.into()),
            false => Output::Bytes(reply.bytes),
        };
        Ok(Ending::Answered(Ok(Done { output, diagnostics })))
    }
}

impl Session<'_> {
    fn kernel_loc(&self) -> &keelback_ir::Loc {
        self.module.loc(keelback_dialects::kern::entry_function(&self.module).unwrap_or(self.module.root()))
    }

    /// Sends the request, and answers the compiler's questions until it replies.
    fn converse(&mut self, channel: &mut Channel, request: Value) -> io::Result<Message> {
        channel.send(request, wire::module_text(&self.module).as_bytes())?;
        loop {
            let message = channel.receive()?;
            let answer = match (message.header.get("query"), message.header.get("pass")) {
                (Some(query), _) => self.resolve(query),
                (_, Some(_)) => self.run_pass(&message),
                _ => return Ok(message),
            };
            match answer {
                Ok((header, text)) => channel.send(header, text.as_bytes())?,
                Err(error) => {
                    channel.send(json!({ "error": wire::write_diagnostic(self.error.insert(error)) }), &[])?
                }
            }
        }
    }

    fn resolve(&mut self, query: &Value) -> Result<(Value, String)> {
        let (module, resolver) = (&mut self.module, &mut *self.resolver);
        let newest = module.ops(module.body()).max();
        let ask = |query: keelback_dialects::Query| resolver.answer(&mut Rewriter::new(module), query);
        let answer = wire::with_query(query, self.compiler.dialects(), ask);
        let answer =
            answer.ok_or_else(|| Diagnostic::plain(format!("the compiler's question {query} is not understood")))??;
        let added = module.ops(module.body()).filter(|&op| Some(op) > newest).filter_map(|op| module.symbol_name(op));
        let added = Vec::from_iter(added);
        let text = if added.is_empty() { String::new() } else { wire::module_text(module) };
        Ok((json!({ "answer": answer.as_ref().map(wire::write_constant), "added": added }), text))
    }

    /// Runs one of the program's own passes, on the module or on one of its functions.
    fn run_pass(&mut self, message: &Message) -> Result<(Value, String)> {
        let placed = message.header["pass"].as_u64().and_then(|number| self.compiler.placed.get(number as usize));
        let (step, ..) = placed.ok_or_else(|| Diagnostic::plain("the compiler asks for a pass that there is not"))?;
        let mut module = message.module(self.compiler.dialects())?;
        let function = message.header["function"].as_str().and_then(|name| module.symbol(module.root(), name));
        let (op, pipeline) = (function.unwrap_or(module.root()), Pipeline::from_iter([step.clone()]));
        let mut services =
            Services::new(self.compiler.target(&self.options.target)?.target).remarks(self.options.remarks);
        services.with_context(|cx| cx.run(&mut Rewriter::new(&mut module), op, &pipeline))?;
        self.diagnostics.extend(services.take_diagnostics());
        Ok((json!({}), wire::module_text(&module)))
    }
}
