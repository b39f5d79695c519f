//! Running a pipeline.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use keelback_ir::{Diagnostic, Module, Op, Result, Rewriter, Traits, verify};

use super::instrument::{Instruments, Relay};
use super::panics::{self, Panic};
use super::pipeline::PipelineItem;
use super::{Anchor, Context, Instrument, PassRun, Pipeline, Services, Step};

/// The [category](Diagnostic::category) of the error for a pass that panicked, broke the IR or never settled.
pub const INTERNAL_ERROR: &str = "internal";

impl Pipeline {
    /// Runs on the whole module. After an error the module may be invalid.
    pub fn run(
        &self,
        module: &mut Module,
        services: &mut Services,
        instruments: &mut [&mut dyn Instrument],
    ) -> Result<()> {
        let listens = instruments.iter_mut().any(|instrument| instrument.listener().is_some());
        let instruments = RefCell::new(instruments);
        let (root, mut relay) = (module.root(), Relay(&instruments));
        let mut ir = if listens { Rewriter::new(module).with_listener(&mut relay) } else { Rewriter::new(module) };
        services.context(&instruments).run(&mut ir, root, self)
    }
}

impl Services<'_> {
    /// Gives `work` a context outside any pass, to ask for analyses.
    pub fn with_context<T>(&mut self, work: impl FnOnce(&mut Context) -> T) -> T {
        let none: &mut [&mut dyn Instrument] = &mut [];
        work(&mut self.context(&RefCell::new(none)))
    }

    fn context<'c>(&'c mut self, instruments: &'c dyn Instruments) -> Context<'c> {
        Context {
            target: self.target,
            resolver: self.resolver.as_mut().map(|resolver| &mut **resolver as _),
            front: self.front,
            shared: &self.shared,
            verify_each: self.verify_each,
            remarks: self.remarks,
            disabled: self.disabled,
            diagnostics: &mut self.diagnostics,
            decisions: &mut self.decisions,
            instruments,
            analyses: Default::default(),
            depth: 0,
            preserved: vec![],
        }
    }
}

impl Context<'_> {
    /// Runs a pipeline on `op` from inside a pass, with the same instruments.
    pub fn run(&mut self, ir: &mut Rewriter, op: Op, pipeline: &Pipeline) -> Result<()> {
        let on_root = op == ir.root();
        for item in pipeline.items() {
            // One of MLIR's passes gives a new module, with a new root.
            let op = if on_root { ir.root() } else { op };
            match item {
                PipelineItem::Pass(step) if self.disabled.iter().any(|name| name == step.name()) => {}
                PipelineItem::Pass(step) => self.run_step(ir, op, step)?,
                PipelineItem::Nested(anchor, nested) => {
                    let is_anchor = |&inner: &Op| match anchor.as_str() {
                        "any" => ir.has(inner, Traits::ISOLATED),
                        name => ir.def(inner).name == name,
                    };
                    let children = ir.entry_block(op).into_iter().flat_map(|block| ir.ops(block));
                    for inner in children.filter(is_anchor).collect::<Vec<_>>() {
                        self.run(ir, inner, nested)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn run_step(&mut self, ir: &mut Rewriter, op: Op, step: &Step) -> Result<()> {
        let info = step.info();
        let op = match info.anchor {
            Anchor::Module => ir.ancestors(op).find(|&op| ir.has(op, Traits::SYMBOL_TABLE)).unwrap_or(op),
            _ => op,
        };
        let mut run = PassRun { step, op, depth: self.depth, changed: false, elapsed: Duration::ZERO };
        self.instruments.each(&mut |instrument| instrument.before_pass(ir, &run));

        let (on_root, revision, started) = (op == ir.root(), ir.revision(), Instant::now());
        let outer_preserved = std::mem::take(&mut self.preserved);
        self.depth += 1;
        let mut current = op;
        let outcome = panics::catch(|| {
            let targets = if info.anchor == Anchor::Function { defined_functions(ir, op) } else { vec![op] };
            targets.into_iter().try_for_each(|target| {
                current = target;
                if ir.is_erased(target) { Ok(()) } else { step.pass().run(ir, target, self) }
            })
        });
        self.depth = run.depth;
        let preserved = std::mem::replace(&mut self.preserved, outer_preserved);
        (run.changed, run.elapsed) = (ir.revision() != revision, started.elapsed());
        if on_root {
            run.op = ir.root();
        }
        if run.changed {
            self.analyses.keep_only(&preserved, revision..ir.revision());
        }

        let outcome = outcome.unwrap_or_else(|panic| Err(panicked(ir, current, info.name, panic))).and_then(|()| {
            let checked =
                if (self.verify_each || info.is_interpreted) && run.changed { verify(ir, run.op) } else { Ok(()) };
            checked.map_err(|error| {
                error.with_note(format!("pass '{}' left the IR invalid", info.name)).with_category(INTERNAL_ERROR)
            })
        });
        self.instruments.each(&mut |instrument| match &outcome {
            Ok(()) => instrument.after_pass(ir, &run),
            Err(error) => instrument.after_failure(ir, &run, error),
        });
        outcome
    }
}

/// The functions with bodies at or inside `op`, through nested modules.
fn defined_functions(module: &Module, op: Op) -> Vec<Op> {
    match module.entry_block(op) {
        Some(_) if module.has(op, Traits::FUNCTION) => vec![op],
        Some(block) => module.ops(block).flat_map(|inner| defined_functions(module, inner)).collect(),
        None => vec![],
    }
}

fn panicked(module: &Module, op: Op, pass: &str, panic: Panic) -> Diagnostic {
    if let Some(error) = panic.error {
        return error.with_note(format!("in pass '{pass}'")).with_category(INTERNAL_ERROR);
    }
    let function = module.symbol_name(op).map(|name| format!(" in '{name}'")).unwrap_or_default();
    let message = format!("pass '{pass}' panicked{function}: {}", panic.message);
    let error = Diagnostic::error(module.loc(op), message).with_category(INTERNAL_ERROR);
    panic.place.into_iter().fold(error, |error, place| error.with_note(format!("the panic is at {place}")))
}
