//! What a program and the compiler that it has started say to each other.
//!
//! The compiler first sends its greeting. After that, a message is one line of JSON, and then as many raw bytes as its
//! `length` says. IR travels as generic text, which either side can read without the other's dialects.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use keelback_codegen::cuda::{DebugInfo, LaunchBounds};
use keelback_dialects::{Const, Query, Target, TupleClass, Ty};
use keelback_ir::text::{ParseOptions, PrintOptions, parse, parse_attribute, print};
use keelback_ir::{Diagnostic, Loc, Module, Registry, Result, Severity, Source, Span, intern};
use serde_json::{Value, json};

use crate::Options;
use crate::jit::job::Job;

pub(super) const GREETING: &str = "keelback compiler ";
/// Both sides must have the same. The last number changes with the messages, or with how kernels are launched.
pub(super) const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/1");

pub(super) struct Channel(pub(super) BufReader<UnixStream>);

pub(super) struct Message {
    pub(super) header: Value,
    pub(super) bytes: Vec<u8>,
}

impl Channel {
    pub(super) fn send(&mut self, mut header: Value, bytes: &[u8]) -> io::Result<()> {
        header["length"] = bytes.len().into();
        self.0.get_mut().write_all(&[format!("{header}\n").as_bytes(), bytes].concat())
    }

    pub(super) fn receive(&mut self) -> io::Result<Message> {
        let (mut line, mut bytes) = (String::new(), vec![]);
        self.0.read_line(&mut line)?;
        let header: Value = serde_json::from_str(&line)?;
        let length = header["length"].as_u64().ok_or(io::ErrorKind::InvalidData)?;
        match (&mut self.0).take(length).read_to_end(&mut bytes)? as u64 == length {
            true => Ok(Message { header, bytes }),
            false => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }
}

pub(super) fn module_text(module: &Module) -> String {
    print(module, module.root(), PrintOptions::default().generic(true).locations(true))
}

impl Message {
    pub(super) fn module(&self, dialects: &Arc<Registry>) -> Result<Module> {
        let source = Source::new("<the other process's IR>", String::from_utf8_lossy(&self.bytes));
        parse(&source, dialects, &ParseOptions::default().allow_unregistered(true))
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn strings(list: &Value) -> impl Iterator<Item = &str> {
    items(list).filter_map(Value::as_str)
}

fn number(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

pub(super) fn write_job(job: &Job) -> Value {
    let text = |facts: &Option<_>| facts.as_ref().map(ToString::to_string);
    match job {
        Job::Infer => json!(["infer"]),
        Job::Module(stage, facts) => json!(["module", stage.name(), text(facts)]),
        Job::Emit(stage) => json!(["emit", stage.name()]),
        Job::Artifact => json!(["artifact"]),
        Job::Explore(time, facts) => json!(["explore", time.as_micros() as u64, text(facts)]),
        Job::Bundle => json!(["bundle"]),
    }
}

pub(super) fn read_job(job: &Value) -> Option<Job> {
    let (stage, facts) = (|| job[1].as_str()?.parse().ok(), job[2].as_str().map(str::parse).transpose().ok()?);
    Some(match job[0].as_str()? {
        "infer" => Job::Infer,
        "module" => Job::Module(stage()?, facts),
        "emit" => Job::Emit(stage()?),
        "artifact" => Job::Artifact,
        "explore" => Job::Explore(Duration::from_micros(job[1].as_u64()?), facts),
        "bundle" => Job::Bundle,
        _ => return None,
    })
}

const DEBUG_INFO: [DebugInfo; 3] = [DebugInfo::None, DebugInfo::Lines, DebugInfo::Full];

/// Those that [`Settings`](crate::jit::Settings) and the device decide.
pub(super) fn write_options(options: &Options) -> Value {
    let cuda = &options.cuda;
    let bounds = cuda.launch_bounds.map(|bounds| {
        [Some(bounds.max_threads_per_block), bounds.min_blocks_per_multiprocessor, bounds.max_blocks_per_cluster]
    });
    json!({
        "target": options.target, "optimize": options.optimize, "remarks": options.remarks, "arch": cuda.arch.to_string(),
        "debug_info": DEBUG_INFO.iter().position(|known| *known == cuda.debug_info), "force_inline": cuda.force_inline,
        "max_registers": cuda.max_registers, "launch_bounds": bounds,
    })
}

pub(super) fn read_options(given: &Value) -> Option<Options> {
    let mut options = Options { target: given["target"].as_str()?.into(), ..Options::default() };
    (options.optimize, options.remarks) = (given["optimize"].as_bool()?, given["remarks"].as_bool()?);
    options.cuda.arch = given["arch"].as_str()?.parse().ok()?;
    options.cuda.debug_info = *DEBUG_INFO.get(number(&given["debug_info"])? as usize)?;
    options.cuda.force_inline = given["force_inline"].as_bool()?;
    options.cuda.max_registers = number(&given["max_registers"]);
    let bounds = Vec::from_iter(items(&given["launch_bounds"]).map_while(number));
    options.cuda.launch_bounds = LaunchBounds::from_arguments(&bounds);
    Some(options)
}

const SEVERITIES: [Severity; 3] = [Severity::Remark, Severity::Warning, Severity::Error];

pub(super) fn write_diagnostic(diagnostic: &Diagnostic) -> Value {
    let place = |loc: &Loc| {
        let frames = loc.frames().filter_map(|frame| frame.source().zip(frame.span()));
        Vec::from_iter(frames.map(|(file, at)| json!([file.name(), at.line, at.column, at.end_line, at.end_column])))
    };
    json!({
        "severity": diagnostic.severity().to_string(), "message": diagnostic.message(), "at": place(diagnostic.loc()),
        "labels": Vec::from_iter(diagnostic.labels().iter().map(|(loc, text)| json!([place(loc), text]))),
        "notes": diagnostic.notes(), "category": diagnostic.category(),
    })
}

/// It points at the sources of `module`, as some, such as a notebook's cells, are in no file.
pub(super) fn read_diagnostic(given: &Value, module: &Module) -> Diagnostic {
    let locs = module.walk(module.root()).into_iter().flat_map(|op| module.loc(op).frames());
    let sources: HashMap<_, _> = locs.filter_map(Loc::source).map(|source| (source.name(), source)).collect();
    let frame = |frame: &Value| {
        let (name, [line, column, end_line, end_column]) =
            (frame[0].as_str()?, [1, 2, 3, 4].map(|at| number(&frame[at])));
        let span = Span { line: line?, column: column?, end_line: end_line?, end_column: end_column? };
        Some(Loc::new(&sources.get(name).map_or_else(|| Source::named(name), |&source| source.clone()), span))
    };
    let place = |frames| {
        let frames = Vec::from_iter(items(frames).filter_map(frame));
        frames.into_iter().rfold(Loc::UNKNOWN, |caller, loc| loc.inlined_at(&caller))
    };
    let severity = SEVERITIES.into_iter().find(|known| given["severity"] == known.to_string());
    let message = given["message"].as_str().unwrap_or_default();
    let mut diagnostic = Diagnostic::new(severity.unwrap_or(Severity::Error), &place(&given["at"]), message);
    for label in items(&given["labels"]) {
        diagnostic = diagnostic.with_label(&place(&label[0]), label[1].as_str().unwrap_or_default());
    }
    diagnostic = strings(&given["notes"]).fold(diagnostic, Diagnostic::with_note);
    given["category"].as_str().map(intern).into_iter().fold(diagnostic, Diagnostic::with_category)
}

pub(super) fn write_constant(constant: &Const) -> Value {
    constant.to_attr().to_string().into()
}

pub(super) fn read_constant(given: &Value, dialects: &Arc<Registry>) -> Option<Const> {
    Const::from_attr(&parse_attribute(given.as_str()?, dialects).ok()?)
}

/// A type's text leaves out the values of constants, on which the choice of an overload may depend.
fn write_type(ty: &Ty) -> Value {
    let all = |items: &[Ty]| Vec::from_iter(items.iter().map(write_type));
    let named = |class: &Arc<TupleClass>| write_constant(&Const::TupleClass(class.clone()));
    match ty {
        Ty::Const(constant) => json!(["constant", write_constant(constant)]),
        Ty::Folded(constant) => json!(["folded", write_constant(constant)]),
        Ty::Optional(inner) => json!(["optional", write_type(inner)]),
        Ty::Tuple(items) => json!(["tuple", null, all(items)]),
        Ty::NamedTuple(class, items) => json!(["named", named(class), all(items)]),
        Ty::Struct(class, items) => json!(["struct", named(class), all(items)]),
        Ty::Object(kind, items) => json!(["object", kind, all(items)]),
        _ => json!(["plain", ty.to_attr().to_string()]),
    }
}

fn read_type(given: &Value, dialects: &Arc<Registry>) -> Option<Ty> {
    let all = || items(&given[2]).map(|item| read_type(item, dialects)).collect::<Option<Arc<[Ty]>>>();
    let constant = || read_constant(&given[1], dialects);
    let class = || if let Const::TupleClass(class) = constant()? { Some(class) } else { None };
    Some(match given[0].as_str()? {
        "constant" => Ty::Const(constant()?),
        "folded" => Ty::Folded(constant()?),
        "optional" => Ty::Optional(read_type(&given[1], dialects)?.into()),
        "tuple" => Ty::Tuple(all()?),
        "named" => Ty::NamedTuple(class()?, all()?),
        "struct" => Ty::Struct(class()?, all()?),
        "object" => Ty::Object(intern(given[1].as_str()?), all()?),
        _ => Ty::from_attr(&parse_attribute(given[1].as_str()?, dialects).ok()?)?.clone(),
    })
}

pub(super) fn write_query(query: Query) -> Value {
    let ty = write_type;
    // The program knows only the built-in targets, and overloads are inherited from those.
    let known = |target: &Target| target.ancestry().find_map(|it| Target::find(it.name()).ok()).map(Target::name);
    match query {
        Query::Attribute { object, name } => json!(["attribute", name, object]),
        Query::Library { name } => json!(["library", name]),
        Query::HeapCounters => json!(["counters", ""]),
        Query::Method { receiver, name } => json!(["method", name, ty(receiver)]),
        Query::Getter { receiver, name, target } => json!(["getter", name, ty(receiver), known(target)]),
        Query::Overload { callee, arguments, keywords, target } => {
            json!([
                "overload",
                write_constant(callee),
                Vec::from_iter(arguments.iter().map(ty)),
                known(target),
                keywords
            ])
        }
        _ => Value::Null,
    }
}

pub(super) fn with_query<T>(given: &Value, dialects: &Arc<Registry>, ask: impl FnOnce(Query) -> T) -> Option<T> {
    let ty = |given: &Value| read_type(given, dialects);
    let (name, target) = (given[1].as_str()?, || Target::find(given[3].as_str()?).ok());
    Some(match given[0].as_str()? {
        "attribute" => ask(Query::Attribute { object: given[2].as_str()?, name }),
        "library" => ask(Query::Library { name }),
        "counters" => ask(Query::HeapCounters),
        "method" => ask(Query::Method { receiver: &ty(&given[2])?, name }),
        "getter" => ask(Query::Getter { receiver: &ty(&given[2])?, name, target: target()? }),
        "overload" => ask(Query::Overload {
            callee: &read_constant(&given[1], dialects)?,
            arguments: &items(&given[2]).map(ty).collect::<Option<Vec<_>>>()?,
            keywords: &Vec::from_iter(strings(&given[4])),
            target: target()?,
        }),
        _ => return None,
    })
}

/// What changes whenever a file is written or replaced.
pub(super) fn stamp(path: &std::path::Path) -> Option<String> {
    use std::os::unix::fs::MetadataExt;
    let file = path.metadata().ok()?;
    // Cargo links its binary into place anew after each build, even one with nothing to do, which moves only `ctime`.
    Some(format!("{}:{}:{}:{}.{}", file.dev(), file.ino(), file.len(), file.mtime(), file.mtime_nsec()))
}
