//! All that a running program asks of a compiler, so that another process can do it as well as this one.

use std::time::Duration;

use keelback_dialects::{Const, Query, Resolver};
use keelback_ir::{Diagnostic, Module, Result, Rewriter};
use keelback_passes::Instrument;
use keelback_passes::analysis::Facts;

use super::typed::resume;
use crate::compilation::INFER_TYPES;
use crate::workbench::{Bundle, Explorer};
use crate::{Artifact, Compiler, Options, Stage};

#[derive(Clone)]
pub(super) enum Job {
    /// Gives the module just past type inference.
    Infer,
    Module(Stage, Option<Facts>),
    Emit(Stage),
    Artifact,
    Explore(Duration, Option<Facts>),
    Bundle,
}

pub(super) enum Output {
    Module(Box<Module>),
    Bytes(Vec<u8>),
}

pub(super) struct Done {
    pub(super) output: Output,
    pub(super) diagnostics: Vec<Diagnostic>,
}

impl Done {
    pub(super) fn module(self) -> Module {
        let Output::Module(module) = self.output else { unreachable!("this job gives a module") };
        *module
    }

    pub(super) fn bytes(self) -> Vec<u8> {
        let Output::Bytes(bytes) = self.output else { unreachable!("this job gives bytes") };
        bytes
    }

    pub(super) fn artifact(self) -> Result<Artifact> {
        Artifact::from_bytes(&self.bytes())
            .ok_or_else(|| Diagnostic::plain("the compiler's code is of another version"))
    }
}

impl Job {
    /// Whether it takes a module at stage `py`, rather than one just past type inference.
    pub(super) fn is_untyped(&self) -> bool {
        match self {
            Job::Module(stage, _) | Job::Emit(stage) => *stage < Stage::Typed,
            Job::Artifact => false,
            Job::Infer | Job::Explore(..) | Job::Bundle => true,
        }
    }

    pub(super) fn perform(
        &self,
        compiler: &Compiler,
        (module, options): (Module, &Options),
        resolver: &mut dyn Resolver,
        instrument: Option<&mut dyn Instrument>,
    ) -> Result<Done> {
        let silent = |output| Ok(Done { output, diagnostics: vec![] });
        let mut compilation = match self {
            Job::Bundle => {
                return silent(Output::Module(Bundle::new(compiler, module, resolver, &options.target)?.module.into()));
            }
            Job::Explore(reading_time, facts) => {
                let (page, _) =
                    Explorer::new(*reading_time, facts.clone()).page(compiler, module, Some(resolver), options);
                return silent(Output::Bytes(page.into()));
            }
            _ if self.is_untyped() => compiler.start(module, options)?.resolver(resolver),
            _ => resume(compiler, module, options)?,
        };
        if let Some(instrument) = instrument {
            compilation = compilation.instrument(instrument);
        }
        let bytes = match self {
            Job::Emit(stage) => Some(compilation.emit(*stage)?),
            Job::Artifact => Some(compilation.artifact()?.to_bytes()),
            Job::Module(stage, facts) => {
                facts.clone().map_or(Ok(()), |facts| compilation.assume_facts(facts))?;
                compilation.advance_to(*stage).and(Ok(None))?
            }
            _ => compilation.advance_past(INFER_TYPES).and(Ok(None))?,
        };
        let diagnostics = compilation.take_diagnostics();
        Ok(Done {
            output: bytes.map_or_else(|| Output::Module(compilation.into_module().into()), Output::Bytes),
            diagnostics,
        })
    }
}

/// For the jobs on a typed module, which ask nothing.
pub(super) struct NoResolver;

impl Resolver for NoResolver {
    fn answer(&mut self, _: &mut Rewriter, _: Query) -> Result<Option<Const>> {
        Ok(None)
    }
}
