//! `keelback serve`: the compiler's side.

use std::io::{self, BufReader, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use keelback_dialects::{Const, Query, Resolver};
use keelback_ir::{Diagnostic, Module, Op, Position, Result, Rewriter, intern};
use keelback_passes::{Anchor, Context, Declared, Instrument, Pass, PassInfo, PassRun, Pipeline, Step};
use serde_json::{Value, json};

use super::wire::{self, Channel, GREETING, Message, VERSION};
use crate::Compiler;
use crate::jit::job::{Done, Output};
use crate::watch::Reproducer;

/// The program that has started this process.
#[derive(Clone)]
struct Program(Arc<Mutex<Channel>>);

/// Does the jobs that come on standard input, which is a socket, until it is closed.
pub(crate) fn serve(compiler: &Compiler) -> Result<()> {
    // One binary may choose its passes and their options as it starts.
    let steps = compiler.targets().iter().flat_map(|target| target.rows()).map(|row| row.step.to_string());
    let pipelines = xxhash_rust::xxh3::xxh3_64(Vec::from_iter(steps).join(",").as_bytes());
    let connect = || -> io::Result<Program> {
        let mut socket = std::os::unix::net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        socket.local_addr()?;
        let build = wire::stamp("/proc/self/exe".as_ref()).unwrap_or_default();
        // A program that compiles nothing may have ended already, which the first read finds.
        _ = socket
            .write_all(format!("{GREETING}{VERSION} {} {build} {pipelines:x}\n", env!("KEELBACK_BUILD")).as_bytes());
        Ok(Program(Arc::new(Mutex::new(Channel(BufReader::new(socket))))))
    };
    let program = connect().map_err(|_| {
        Diagnostic::plain(format!("`serve` is started by a Python program whose {} names this file", super::VARIABLE))
    })?;
    warm_up();
    loop {
        let Ok(request) = program.channel().receive() else { return Ok(()) };
        let (header, bytes) = match program.perform(compiler, &request) {
            Ok(Done { output, diagnostics }) => {
                let diagnostics = Vec::from_iter(diagnostics.iter().map(wire::write_diagnostic));
                match output {
                    Output::Module(module) => {
                        (json!({ "diagnostics": diagnostics, "is_module": true }), wire::module_text(&module).into())
                    }
                    Output::Bytes(bytes) => (json!({ "diagnostics": diagnostics }), bytes),
                }
            }
            Err(error) => (json!({ "error": wire::write_diagnostic(&error) }), vec![]),
        };
        _ = io::stdout().flush();
        _ = program.channel().send(header, &bytes);
    }
}

/// Has MLIR and LLVM set themselves up while the program is still starting. None of the compiler's own passes runs.
fn warm_up() {
    use keelback_codegen::{Stage, cuda};
    const KERNEL: &str = "module attributes {gpu.container_module} { gpu.module @warm {
        func.func @up(%address: !llvm.ptr) {
            %thread = nvvm.read.ptx.sreg.tid.x : i32
            %square = arith.muli %thread, %thread : i32
            llvm.store %square, %address : i32, !llvm.ptr
            return
        }
    } }";
    let compiled = cuda::compile(KERNEL, &cuda::Options::default(), Stage::Assembly, &mut ());
    debug_assert!(compiled.is_ok(), "{compiled:?}");
}

fn not_understood() -> Diagnostic {
    Diagnostic::plain("the compiler does not understand the program's message")
}

impl Program {
    fn channel(&self) -> MutexGuard<'_, Channel> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn perform(&self, compiler: &Compiler, request: &Message) -> Result<Done> {
        let header = &request.header;
        wire::strings(&header["folders"]).map(PathBuf::from).for_each(keelback_runtime::cuda::add_package_folder);
        let job = wire::read_job(&header["job"]).ok_or_else(not_understood)?;
        let mut options = wire::read_options(&header["options"]).ok_or_else(not_understood)?;
        let place = |(number, pass): (usize, &Value)| {
            let step = Step::new(ProgramsPass { program: self.clone(), number, name: intern(pass[0].as_str()?) });
            Some((step, pass[1].as_str()?.parse().ok()?, pass[2].as_bool()?))
        };
        let placed = header["passes"].as_array().into_iter().flatten().enumerate().map(place);
        let compiler = compiler.with_placed(placed.collect::<Option<_>>().ok_or_else(not_understood)?)?;
        let target = options.target.clone();
        let mut trail = header["reproducer"].as_str().map(|path| Trail { path: path.into(), target, running: vec![] });
        options.verify_each |= trail.is_some();
        let module = request.module(compiler.dialects())?;
        job.perform(&compiler, (module, &options), &mut self.clone(), trail.as_mut().map(|trail| trail as _))
    }

    fn ask(&self, header: Value, text: &str, module: &Module) -> Result<Message> {
        let mut channel = self.channel();
        let answer = channel.send(header, text.as_bytes()).and_then(|()| channel.receive());
        let answer = answer.map_err(|error| Diagnostic::plain(format!("the program does not answer: {error}")))?;
        answer.header.get("error").map(|error| wire::read_diagnostic(error, module)).map_or(Ok(answer), Err)
    }
}

/// Copies the symbol `name` to the end of the rewriter's module.
fn import(ir: &mut Rewriter, from: &Module, name: &str) -> Result<Op> {
    let (position, body) = (ir.position(), ir.body());
    let op = ir
        .set_position(Position::End(body))
        .import_op(from, from.symbol(from.root(), name).ok_or_else(not_understood)?);
    ir.set_position(position);
    Ok(op)
}

impl Resolver for Program {
    fn answer(&mut self, ir: &mut Rewriter, query: Query) -> Result<Option<Const>> {
        let answer = self.ask(json!({ "query": wire::write_query(query) }), "", ir)?;
        if !answer.bytes.is_empty() {
            let theirs = answer.module(ir.registry())?;
            wire::strings(&answer.header["added"]).try_for_each(|name| import(ir, &theirs, name).map(drop))?;
        }
        let constant = Some(&answer.header["answer"]).filter(|constant| !constant.is_null());
        constant.map(|constant| wire::read_constant(constant, ir.registry()).ok_or_else(not_understood)).transpose()
    }
}

/// Stands for a pass in Python, which the program runs.
struct ProgramsPass {
    program: Program,
    number: usize,
    name: &'static str,
}

impl Declared for ProgramsPass {
    fn info(&self) -> PassInfo {
        PassInfo::new(self.name, "A pass of the program's.", Anchor::Any, &[]).interpreted()
    }

    fn option_values(&self) -> Vec<String> {
        vec![]
    }

    fn with_option(&self, _: usize, _: &str) -> Result<Step, String> {
        Err("the program sets its options".into())
    }
}

impl Pass for ProgramsPass {
    fn run(&self, ir: &mut Rewriter, op: Op, _: &mut Context) -> Result<()> {
        let function = ir.symbol_name(op).filter(|_| op != ir.root()).map(str::to_owned);
        let header = json!({ "pass": self.number, "function": function });
        let changed = self.program.ask(header, &wire::module_text(ir), ir)?.module(ir.registry())?;
        let Some(name) = function else {
            ir.replace_module(changed);
            return Ok(());
        };
        // Type inference is under way, and holds on to the other functions.
        let (new, body) = (import(ir, &changed, &name)?, ir.regions(op)[0]);
        ir.blocks(body).collect::<Vec<_>>().into_iter().for_each(|block| ir.erase_block(block));
        ir.move_blocks(ir.regions(new)[0], body);
        ir.erase(new);
        Ok(())
    }
}

/// Keeps a reproducer of the running pass in a file, where it outlasts any crash.
struct Trail {
    path: PathBuf,
    target: String,
    running: Vec<String>,
}

impl Trail {
    fn write(&self) {
        _ = std::fs::write(&self.path, self.running.last().map_or("", String::as_str));
    }
}

impl Instrument for Trail {
    fn before_pass(&mut self, module: &Module, run: &PassRun) {
        self.running.push(Reproducer::file(module, &Pipeline::from_iter([run.step.clone()]).to_string(), &self.target));
        self.write();
    }

    fn after_pass(&mut self, _: &Module, _: &PassRun) {
        self.running.pop();
        self.write();
    }
}
