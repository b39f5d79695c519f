//! MLIR's own parser and passes, behind ours. The module goes to MLIR as text, and comes back in generic form.

use std::ops::Range;
use std::sync::Arc;

use keelback_codegen::mlir;
use keelback_ir::text::{MAX_NESTING, ParseOptions, PrintOptions, UNKNOWN_SYNTAX, parse, print};
use keelback_ir::{Diagnostic, Loc, Module, Op, Registry, Result, Rewriter, Source};
use keelback_passes::{Anchor, Context, Declared, OptionInfo, Pass, PassInfo, PassRegistry, Step};

use crate::backend::diagnose;

/// Those that share a name with one of ours get this before it.
const PREFIX: &str = "mlir-";

#[derive(Clone)]
struct Upstream {
    name: &'static str,
    pass: &'static mlir::UpstreamPass,
    options: String,
}

pub(crate) fn passes(ours: &PassRegistry) -> Vec<Step> {
    let step = |pass: &'static mlir::UpstreamPass| {
        let taken = ours.iter().any(|step| step.name() == pass.name);
        let name = if taken { keelback_ir::intern(&format!("{PREFIX}{}", pass.name)) } else { pass.name };
        Step::new(Upstream { name, pass, options: String::new() })
    };
    mlir::PASSES.iter().map(step).collect()
}

pub(crate) fn is_upstream(step: &Step) -> bool {
    step.info().options.iter().any(OptionInfo::is_passed_on)
}

impl Declared for Upstream {
    fn info(&self) -> PassInfo {
        PassInfo::new(self.name, self.pass.summary, Anchor::Module, &[OptionInfo::PASSED_ON])
    }

    fn option_values(&self) -> Vec<String> {
        vec![self.options.clone()]
    }

    fn with_option(&self, _: usize, text: &str) -> Result<Step, String> {
        Ok(Step::new(Upstream { options: text.to_owned(), ..*self }))
    }
}

impl Pass for Upstream {
    fn run(&self, ir: &mut Rewriter, op: Op, _: &mut Context) -> Result<()> {
        if op != ir.root() {
            return Err(Diagnostic::error(ir.loc(op), format!("'{}' runs only on the outermost module", self.name)));
        }
        let text = print(ir, op, PrintOptions::default().generic(true).names_in_locations());
        let spelling = format!("{}{{{}}}", self.pass.name, self.options);
        let result = mlir::run_passes(&text, &[spelling.trim_end_matches("{}")], &mut ()).map_err(diagnose)?;
        let source = Source::new(format!("<the output of {}>", self.name), result);
        ir.replace_module(parse(&source, ir.registry(), &ParseOptions::default().allow_unregistered(true))?);
        Ok(())
    }
}

/// Parses these bytes of `source`. If they hold an op in a syntax that only MLIR knows, MLIR reads them first;
/// unless the caller `accepts` that, it only improves the error.
pub(crate) fn parse_any_syntax(
    source: &Arc<Source>,
    part: Range<usize>,
    dialects: &Arc<Registry>,
    options: &ParseOptions,
    accepts: bool,
) -> Result<Module> {
    let error = match parse(source, dialects, &options.clone().range(part.clone())) {
        Err(error) if error.category() == Some(UNKNOWN_SYNTAX) => error,
        outcome => return outcome,
    };
    let whole = source.text().unwrap_or_default();
    // Blank lines stand for the parts before this one, so that lines keep their numbers.
    let text = "\n".repeat(whole[..part.start].matches('\n').count()) + &whole[part];
    let Some(generic) = is_shallow(&text).then(|| mlir::run_passes(&text, &[], &mut ()).ok()).flatten() else {
        return Err(error);
    };
    let parsed = accepts.then(|| parse(&Source::new(source.name(), generic), dialects, options));
    let Some(Ok(mut module)) = parsed else {
        // MLIR knows the op, so it is no misspelling.
        let message = error.message().split("; did you mean").next().unwrap_or_default();
        let error = Diagnostic::error(error.loc(), message);
        return Err(match parsed {
            Some(Err(later)) => error.with_note(format!("MLIR reads it, but in its generic form: {}", later.message())),
            _ => error.with_note("with --allow-unregistered-dialect, MLIR's own parser reads it"),
        });
    };
    // MLIR was given text without a name.
    let mut ir = Rewriter::new(&mut module);
    for op in ir.walk(ir.root()).into_iter().chain([ir.root()]) {
        if let Some(span) = ir.loc(op).span().filter(|_| ir.loc(op).source().is_some_and(|file| file.name() == "-")) {
            ir.set_loc(op, Loc::new(source, span));
        }
    }
    Ok(module)
}

/// MLIR's parser recurses without a limit.
fn is_shallow(text: &str) -> bool {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    let step = |depth: usize, byte| match byte {
        b'(' | b'[' | b'{' | b'<' => Some(depth + 1).filter(|&depth| depth <= 2 * MAX_NESTING),
        b')' | b']' | b'}' | b'>' => Some(depth.saturating_sub(1)),
        _ => Some(depth),
    };
    lines.flat_map(str::bytes).try_fold(0, step).is_some()
}
