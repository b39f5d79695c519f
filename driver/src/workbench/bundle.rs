//! Bundles: one file with all that the tools need of a kernel from a running program.
//!
//! A bundle is IR text at stage `ssa`, with every callee and constant, so any command that reads IR opens it. The rest
//! is in the file's metadata. Each blob there is base64 of gzip of one line of JSON, and then any raw bytes.
//!
//! | key | version 1 |
//! |---|---|
//! | `bundle` | the version |
//! | `target` | the target that the program compiled for |
//! | `sources` | a blob: `{file name: text}` |
//! | `launch` | a blob, or absent: `{grid, block, shared_bytes, arguments, buffers}`; `buffers` has the sizes of the bytes |
//!
//! An argument is `{bits}`, `{address}` with a buffer's number, or `{buffer, offset, item_size, shape, strides}`.
//! Readers skip keys that they do not know, so the version changes only when an older reader would go wrong.

use std::io::{Read, Write};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use indexmap::IndexMap;
use keelback_dialects::Resolver;
use keelback_ir::text::{PrintOptions, Quoted, metadata_string, print};
use keelback_ir::{Diagnostic, Loc, Module, Result, Rewriter, Source};
use keelback_passes::Pipeline;
use keelback_runtime::LaunchConfig;
use serde_json::{Map, Value, json};

use super::{Launch, source_text};
use crate::program::{Argument, ArrayArgument};
use crate::{Compiler, Options, Stage};

const VERSION: u32 = 1;

/// A kernel that stands alone, without the program that made it.
pub struct Bundle {
    pub(crate) module: Module,
    pub(crate) target: String,
}

impl Bundle {
    /// `module` is at stage `py`. A kernel that fails to type is bundled too, and fails in the same way from there.
    pub fn new(compiler: &Compiler, mut module: Module, resolver: &mut dyn Resolver, target: &str) -> Result<Bundle> {
        // Overloads differ by target, and `blame` runs on the CPU whatever the program ran on.
        for (target, from) in [(target, Stage::Py), ("cpu", Stage::Ssa), ("cuda", Stage::Ssa)] {
            let options = Options { target: target.to_owned(), optimize: false, ..Options::default() };
            module = resolved(compiler, (module, from), Some(resolver), &options)?;
        }
        Ok(Bundle { module, target: target.to_owned() })
    }

    /// The text of the file. Without a launch, `blame` makes up arguments.
    pub fn to_text(&self, launch: Option<&Launch>) -> String {
        let module = &self.module;
        let mut sources = Map::new();
        for source in
            module.walk(module.root()).into_iter().flat_map(|op| module.loc(op).frames()).filter_map(Loc::source)
        {
            sources.entry(source.name()).or_insert_with(|| source_text(source).into());
        }
        let mut entries = vec![
            format!("bundle: \"{VERSION}\""),
            format!("target: {}", Quoted(self.target.as_bytes())),
            format!("sources: \"{}\"", pack(&sources.into(), &[])),
        ];
        entries.extend(launch.map(|launch| format!("launch: \"{}\"", pack(&describe(launch), &launch.buffers))));
        format!(
            "// A Keelback bundle: open it with `keelback run`, `explore`, `blame`, `reduce`, `opt` or `compile`.\n\
             {}\n{{-#\n  external_resources: {{\n    keelback: {{\n      {}\n    }}\n  }}\n#-}}\n",
            print(module, module.root(), PrintOptions::default().locations(true).numbered()),
            entries.join(",\n      ")
        )
    }
}

/// The module at stage `ssa`, with every callee and every answer of the resolver in it.
pub(super) fn resolved(
    compiler: &Compiler,
    (module, from): (Module, Stage),
    resolver: Option<&mut dyn Resolver>,
    options: &Options,
) -> Result<Module> {
    let mut compilation = compiler.start(module, options)?;
    if let Some(resolver) = resolver {
        compilation = compilation.resolver(resolver);
    }
    compilation.assume_stage(from);
    compilation.advance_to(Stage::Ssa)?;
    // The error is the kernel's own, and whoever compiles the result meets it again.
    _ = compilation.run(&Pipeline::from_iter([compiler.passes().step("infer-types", "resolve-only")?]));
    Ok(compilation.into_module())
}

fn pack(header: &Value, buffers: &[Vec<u8>]) -> String {
    let mut encoder = GzEncoder::new(vec![], Compression::fast());
    let written = writeln!(encoder, "{header}").and_then(|()| buffers.iter().try_for_each(|it| encoder.write_all(it)));
    BASE64.encode(written.and_then(|()| encoder.finish()).expect("writing to memory does not fail"))
}

fn unpack(blob: &str) -> Option<(Value, Vec<u8>)> {
    let mut bytes = vec![];
    GzDecoder::new(&BASE64.decode(blob).ok()?[..]).read_to_end(&mut bytes).ok()?;
    let raw = bytes.split_off(bytes.iter().position(|&byte| byte == b'\n')? + 1);
    Some((serde_json::from_slice(&bytes).ok()?, raw))
}

fn describe(Launch { config, arguments, buffers }: &Launch) -> Value {
    let argument = |argument: &Argument| match argument {
        Argument::Bits(bits) => json!({ "bits": bits }),
        Argument::Address(buffer) => json!({ "address": buffer }),
        Argument::Array(ArrayArgument { buffer, offset, item_size, shape, strides }) => {
            json!({ "buffer": buffer, "offset": offset, "item_size": item_size, "shape": shape, "strides": strides })
        }
    };
    json!({
        "grid": config.grid, "block": config.block, "shared_bytes": config.dynamic_shared_bytes,
        "arguments": Vec::from_iter(arguments.iter().map(argument)),
        "buffers": Vec::from_iter(buffers.iter().map(Vec::len)),
    })
}

fn read_launch((header, raw): (Value, Vec<u8>)) -> Option<Launch> {
    macro_rules! field {
        ($object:expr, $key:literal) => {
            serde_json::from_value($object.get($key)?.clone()).ok()?
        };
    }
    let argument = |it: &Value| {
        Some(match (it.get("bits"), it.get("address")) {
            (Some(_), _) => Argument::Bits(field!(it, "bits")),
            (_, Some(_)) => Argument::Address(field!(it, "address")),
            _ => Argument::Array(ArrayArgument {
                buffer: field!(it, "buffer"),
                offset: field!(it, "offset"),
                item_size: field!(it, "item_size"),
                shape: field!(it, "shape"),
                strides: field!(it, "strides"),
            }),
        })
    };
    let (sizes, mut raw): (Vec<usize>, _) = (field!(header, "buffers"), &raw[..]);
    let config = LaunchConfig::new(field!(header, "grid"), field!(header, "block"));
    Some(Launch {
        config: config.with_dynamic_shared_bytes(field!(header, "shared_bytes")),
        arguments: header.get("arguments")?.as_array()?.iter().map(argument).collect::<Option<_>>()?,
        buffers: sizes.into_iter().map(|size| Some(raw.split_off(..size)?.to_vec())).collect::<Option<_>>()?,
    })
}

/// The metadata of a file that is a bundle.
#[derive(Clone)]
pub(crate) struct BundleFile {
    source: Arc<Source>,
    pub(crate) target: Option<String>,
}

impl BundleFile {
    /// `None` if the file is no bundle.
    pub(crate) fn open(source: &Arc<Source>) -> Result<Option<BundleFile>> {
        let Some(version) = metadata_string(source, "bundle")? else { return Ok(None) };
        if !version.parse().is_ok_and(|version: u32| (1..=VERSION).contains(&version)) {
            let name = source.name();
            return Err(Diagnostic::plain(format!(
                "'{name}' is a bundle of version {version}, and this release reads up to version {VERSION}"
            ))
            .with_note("open it with the release that wrote it, or a later one"));
        }
        Ok(Some(BundleFile { source: source.clone(), target: metadata_string(source, "target")? }))
    }

    fn blob<T>(&self, key: &str, read: impl FnOnce((Value, Vec<u8>)) -> Option<T>) -> Result<Option<T>> {
        let damaged = || Diagnostic::plain(format!("the bundle '{}' is damaged in its '{key}'", self.source.name()));
        metadata_string(&self.source, key)?.map(|blob| unpack(&blob).and_then(read).ok_or_else(damaged)).transpose()
    }

    pub(crate) fn launch(&self) -> Result<Option<Launch>> {
        self.blob("launch", read_launch)
    }

    /// Points the module's locations at the texts in the bundle, as the files may have changed or be elsewhere.
    pub(crate) fn attach_sources(&self, module: &mut Module) -> Result<()> {
        let read = |(header, _): (Value, _)| {
            let source = |(name, text): (&String, &Value)| Some((name.clone(), Source::new(name, text.as_str()?)));
            Some(header.as_object()?.iter().filter_map(source).collect::<IndexMap<_, _>>())
        };
        let (sources, mut ir) = (self.blob("sources", read)?.unwrap_or_default(), Rewriter::new(module));
        for op in ir.walk(ir.root()) {
            let frames: Vec<_> = ir.loc(op).frames().filter_map(|frame| frame.source().zip(frame.span())).collect();
            let loc = frames.into_iter().rfold(Loc::UNKNOWN, |caller, (source, span)| {
                Loc::new(sources.get(source.name()).unwrap_or(source), span).inlined_at(&caller)
            });
            ir.set_loc(op, loc);
        }
        Ok(())
    }
}
