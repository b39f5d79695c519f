use std::sync::Arc;

use keelback_ir::text::{PrintOptions, Quoted, metadata_string, print};
use keelback_ir::{Diagnostic, Module, Result, Source};
use keelback_passes::{Instrument, PassRun, Pipeline};

const VERSION: &str = "1";

/// Makes one file of the pass that fails and the IR before it, in the format of `mlir-opt`.
pub(crate) struct Reproducer {
    target: String,
    /// The module before each running pass.
    earlier: Vec<Module>,
    text: Option<String>,
}

/// What a reproducer says beside its IR.
pub(crate) struct Settings {
    pub(crate) pipeline: String,
    pub(crate) target: Option<String>,
}

impl Reproducer {
    pub(crate) fn new(target: &str) -> Reproducer {
        Reproducer { target: target.to_owned(), earlier: vec![], text: None }
    }

    /// The file, if a pass has failed.
    pub(crate) fn text(&self) -> Option<&str> {
        self.text.as_deref()
    }

    /// The text of a reproducer.
    pub(crate) fn file(module: &Module, pipeline: &str, target: &str) -> String {
        let ours = format!(
            ",\n    keelback: {{\n      version: \"{VERSION}\",\n      target: {}\n    }}",
            Quoted(target.as_bytes())
        );
        format!(
            "{}\n{{-#\n  external_resources: {{\n    mlir_reproducer: {{\n      pipeline: {},\n      \
            disable_threading: true,\n      verify_each: true\n    }}{ours}\n  }}\n#-}}\n",
            print(module, module.root(), PrintOptions::default().locations(true)),
            Quoted(pipeline.as_bytes()),
        )
    }

    pub(crate) fn read(source: &Arc<Source>) -> Result<Settings> {
        let missing = || Diagnostic::plain(format!("'{}' is no reproducer: it names no pipeline", source.name()));
        let pipeline = metadata_string(source, "pipeline")?.ok_or_else(missing)?;
        if let Some(version) = metadata_string(source, "version")?.filter(|version| version != VERSION) {
            let name = source.name();
            return Err(Diagnostic::plain(format!(
                "'{name}' is a reproducer of version {version}; it needs a newer Keelback"
            )));
        }
        Ok(Settings { pipeline, target: metadata_string(source, "target")? })
    }
}

impl Instrument for Reproducer {
    fn before_pass(&mut self, module: &Module, _: &PassRun) {
        self.earlier.push(module.clone());
    }

    fn after_pass(&mut self, _: &Module, _: &PassRun) {
        self.earlier.pop();
    }

    /// The innermost pass fails first, and is the one that is kept.
    fn after_failure(&mut self, _: &Module, run: &PassRun, _: &Diagnostic) {
        let Some(module) = self.earlier.pop().filter(|_| self.text.is_none()) else { return };
        let pipeline = Pipeline::from_iter([run.step.clone()]).to_string();
        self.text = Some(Reproducer::file(&module, &pipeline, &self.target));
    }
}
