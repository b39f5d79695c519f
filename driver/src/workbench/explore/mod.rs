//! The explorer: one HTML file with the source, the code after each step, and the history of each op.
//!
//! `recording` watches the compilation, with `history` for the ops, `listing` for the texts and `foreign` for the source
//! positions in what MLIR and LLVM print. The page's script gets it all as JSON.

mod foreign;
mod history;
mod listing;
mod recording;

use std::time::{Duration, Instant};

use keelback_codegen::cuda::DebugInfo;
use keelback_dialects::{Resolver, kern};
use keelback_ir::{Diagnostic, Module, Result};
use keelback_passes::Pipeline;
use keelback_passes::analysis::Facts;
use serde_json::{Value, json};

use self::recording::Recording;
use crate::compilation::INFER_TYPES;
use crate::{Compiler, Options, Stage};

const SCRIPT: &str = concat!(
    include_str!("page/model.js"),
    include_str!("page/diff.js"),
    include_str!("page/absence.js"),
    include_str!("page/blocks.js"),
    include_str!("page/graph.js"),
    include_str!("page/pane.js"),
    include_str!("page/layout.js"),
    include_str!("page/search.js"),
    include_str!("page/app.js"),
);

/// Writes the page of `keelback explore`.
pub struct Explorer {
    /// The stage that the module is at.
    pub(crate) from: Stage,
    /// What to run in place of the default pipeline.
    pub(crate) pipeline: Option<Pipeline>,
    pub(crate) reading_time: Duration,
    pub(crate) facts: Option<Facts>,
}

impl Explorer {
    /// For a module at stage `py` that took so long to read, and the default pipeline. With `facts`, the page shows that variant.
    pub fn new(reading_time: Duration, facts: Option<Facts>) -> Explorer {
        Explorer { from: Stage::Py, pipeline: None, reading_time, facts }
    }

    /// Compiles the module. If that fails, the page goes as far as the error.
    pub fn page(
        &self,
        compiler: &Compiler,
        module: Module,
        resolver: Option<&mut dyn Resolver>,
        options: &Options,
    ) -> (String, Result<()>) {
        let mut options = Options { remarks: true, verify_each: true, ..options.clone() };
        if options.cuda.debug_info == DebugInfo::None {
            options.cuda.debug_info = DebugInfo::Lines;
        }
        let entry = kern::entry_function(&module).or_else(|| module.functions(module.root()).first().copied());
        let title = entry.and_then(|entry| module.symbol_name(entry)).unwrap_or("module").to_owned();
        let signature = entry.and_then(|entry| kern::signature(&module, entry)).map(ToString::to_string);
        let rows = compiler.target(&options.target).map_or(&[][..], |target| target.rows());
        let mut recording = Recording::new(&module, self.from, self.reading_time, rows);
        let outcome = compiler.start(module, &options).and_then(|compilation| {
            let mut compilation = compilation.instrument(&mut recording);
            if let Some(resolver) = resolver {
                compilation = compilation.resolver(resolver);
            }
            compilation.assume_stage(self.from);
            if let Some(facts) = self.facts.clone() {
                if self.from < Stage::Typed {
                    compilation.advance_past(INFER_TYPES)?;
                }
                compilation.assume_facts(facts)?;
            }
            match &self.pipeline {
                Some(pipeline) => compilation.run(pipeline).map(|()| None),
                None => {
                    compilation.advance_to(Stage::Mlir)?;
                    let started = Instant::now();
                    Ok(Some((compilation.text(compilation.target.code)?, started.elapsed())))
                }
            }
        });
        let outcome = outcome.map(|code| code.into_iter().for_each(|(text, time)| recording.end_with(&text, time)));
        let mut data = recording.finish(outcome.as_ref().err());
        data["kernel"] = json!({ "name": title, "signature": signature, "target": options.target });
        (html(&data), outcome)
    }

    /// The page for a file that gave no module, as it has a syntax error.
    pub(crate) fn error_page(file: &str, error: &Diagnostic) -> String {
        let mut data = Recording::of_failed_reading().finish(Some(error));
        data["kernel"] = json!({ "name": file });
        html(&data)
    }
}

fn html(data: &Value) -> String {
    // No text of the user's can then end the script element or open a comment in it.
    let data = data.to_string().replace('<', "\\u003c");
    let (style, body) = (include_str!("page/page.css"), include_str!("page/body.html"));
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n<title>Keelback explorer</title>\n\
         <link rel=\"icon\" href=\"data:,\">\n<style>\n{style}</style>\n{body}\
         <script id=\"data\" type=\"application/json\">{data}</script>\n\
         <script>\n\"use strict\";\n{SCRIPT}</script>\n</html>\n"
    )
}
