//! Compiles the kernel for the CPU, with a chosen part of its optional passes.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use keelback_dialects::{FunctionInfo, Resolver, Signature, arith, kern, math};
use keelback_ir::text::{PrintOptions, print};
use keelback_ir::{Diagnostic, Module, Result, Rewriter};
use keelback_passes::analysis::Facts;
use keelback_passes::checked::InsertChecks;
use keelback_passes::generic::Cse;
use keelback_passes::lower::{LowerCpuContext, LowerMma};
use keelback_passes::memory::NarrowAddresses;
use keelback_passes::threads::AssumeFacts;
use keelback_passes::{Decision, Instrument, Pipeline, Step};
use keelback_runtime::{Device, JitOptions, Target};

use super::Inquiry;
use super::shrink::{merge_raises, share_constants};
use crate::compilation::INFER_TYPES;
use crate::compiler::position;
use crate::program::Program;
use crate::{Options, Row, Stage, TargetDef};

/// Enough for a trial with each kind of checks, and one without.
const KEPT_PROGRAMS: usize = 3;

/// A change to the typed kernel, which shows whether its own results can be trusted.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Twist {
    None,
    /// It reports its own faults.
    Checked,
    /// The same, except for races in global memory.
    PartlyChecked,
    /// The same as `Checked`, but it does not say what the fault is, and compiles in half the time.
    Screened,
    /// Threads and blocks take each other's places, so that they run in the opposite order.
    Reversed,
    /// The threads of a block take turns at each store, as a warp's do, so that an update may be lost.
    InStep,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Trial {
    /// The optional passes of the rows before this one run.
    pub(super) optional_before: usize,
    /// Whether LLVM optimises.
    pub(super) llvm: bool,
    pub(super) twist: Twist,
}

impl Trial {
    pub(super) const REFERENCE: Trial = Trial { optional_before: 0, llvm: false, twist: Twist::None };
    pub(super) const EVERYTHING: Trial = Trial { optional_before: usize::MAX, llvm: true, twist: Twist::None };
}

/// A module on its way, which has the rows before `next` behind it.
pub(super) struct Partial {
    pub(super) module: Module,
    pub(super) resolver: Option<Box<dyn Resolver>>,
    pub(super) next: usize,
}

impl Partial {
    /// The module is past type inference, and so needs no resolver.
    pub(super) fn copy(&self) -> Partial {
        Partial { module: self.module.clone(), resolver: None, next: self.next }
    }
}

pub(super) struct Baseline {
    pub(super) typed: Partial,
    pub(super) has_fastmath: bool,
    pub(super) plain: Rc<Program>,
    pub(super) checked: Rc<Program>,
    partly_checked: OnceCell<Result<Rc<Program>>>,
    /// With the threads in other orders.
    pub(super) reordered: [Rc<Program>; 2],
}

impl Baseline {
    pub(super) fn partly_checked(&self, builder: &Builder) -> Result<Rc<Program>> {
        let trial = Trial { twist: Twist::PartlyChecked, ..Trial::REFERENCE };
        self.partly_checked.get_or_init(|| builder.program(&self.typed, trial)).clone()
    }
}

pub(super) struct Builder<'a> {
    pub(super) inquiry: &'a Inquiry<'a>,
    examined: &'a TargetDef,
    cpu: &'a TargetDef,
    pub(super) rows: Vec<Row>,
    /// The first row that the input has not been through.
    first: usize,
    /// The first row that is the CPU's.
    pub(super) lowering: usize,
    /// Whether the IR is verified after each pass that is examined.
    pub(super) verifies_each: bool,
    /// Whether the checks must allow for arguments that overlap.
    pub(super) overlaps: bool,
    pub(super) signature: Signature,
    pub(super) parameter_names: Vec<String>,
    /// What the passes have left to measurement, since facts were last assumed.
    decisions: RefCell<Vec<Decision>>,
    /// The last programs and what they were made of, as many passes change nothing.
    kept: RefCell<Vec<(String, Trial, Rc<Program>)>>,
}

impl<'a> Builder<'a> {
    pub(super) fn new(inquiry: &'a Inquiry<'a>, target: &str) -> Result<Builder<'a>> {
        let (examined, cpu) = (inquiry.compiler.target(target)?, inquiry.compiler.target("cpu")?);
        let mut rows: Vec<Row> = examined.rows.iter().filter(|row| row.is_portable).cloned().collect();
        if let Some((step, place)) = &inquiry.guest
            && let Some((at, beside)) = position(&rows, *place, &[])
        {
            rows.insert(at, Row { step: step.clone(), required: false, ..rows[beside].clone() });
        }
        let (first, lowering) = (rows.partition_point(|row| row.stage <= inquiry.from), rows.len());
        let is_lowering = |row: &&Row| !row.is_portable && (row.required || examined.name() == cpu.name());
        rows.extend(cpu.rows.iter().filter(is_lowering).cloned());

        let (module, _) = (inquiry.load)()?;
        let entry = kern::entry_function(&module).filter(|&entry| module.attr(entry, kern::KERNEL).is_some());
        let entry =
            entry.ok_or_else(|| Diagnostic::plain("the input has no kernel with a signature, so it cannot run"))?;
        let signature = kern::signature(&module, entry).expect("an entry has a signature").clone();
        let values = module.entry_block(entry).map_or(&[][..], |block| module.arguments(block));
        let has_one_each =
            values.len() == signature.arguments.len() && FunctionInfo::read(&module, entry).captures == 0;
        let name = |at: usize| values.get(at).filter(|_| has_one_each).and_then(|&value| module.name(value));
        let names = (0..signature.arguments.len()).map(|at| name(at).map_or(format!("arg{at}"), str::to_owned));
        let (parameter_names, kept, verifies_each) = (names.collect(), RefCell::default(), true);
        Ok(Builder {
            inquiry,
            examined,
            cpu,
            rows,
            first,
            lowering,
            verifies_each,
            overlaps: true,
            signature,
            parameter_names,
            decisions: RefCell::default(),
            kept,
        })
    }

    pub(super) fn name(&self) -> &'static str {
        self.examined.name()
    }

    /// The row of type inference, unless the input is past it.
    pub(super) fn typing(&self) -> Option<usize> {
        self.rows.iter().position(|row| row.step.name() == INFER_TYPES).filter(|&row| row >= self.first)
    }

    /// Makes the trials compile the variant for some launch facts, in place of any earlier one. False if the input is
    /// past the passes that would use them.
    pub(super) fn assume(&mut self, facts: Facts) -> bool {
        let Some(typing) = self.typing() else { return false };
        self.decisions.take();
        let row = Row::optional(Stage::Typed, AssumeFacts::new(facts));
        if self.rows[typing + 1].step.name() == row.step.name() {
            self.rows[typing + 1] = row;
        } else {
            self.rows.insert(typing + 1, row);
            self.lowering += 1;
        }
        true
    }

    /// The other candidates that the launcher may time, once the variant for `facts` has been through the passes.
    pub(super) fn candidates(&self, facts: &Facts) -> Vec<Facts> {
        let with = |name: &String, option: &String| facts.clone().with_choices([(name.clone(), option.clone())].into());
        let others = |it: &Decision| Vec::from_iter(it.options.iter().skip(1).map(|option| with(&it.name, option)));
        self.decisions.borrow().iter().flat_map(others).collect()
    }

    /// The trial that stops while accesses still have their indices, without which bounds cannot be checked.
    pub(super) fn with_indices(&self) -> Trial {
        let row = self.rows.iter().position(|row| row.step.name() == Step::of::<NarrowAddresses>().name());
        Trial { optional_before: row.unwrap_or(self.lowering), ..Trial::REFERENCE }
    }

    pub(super) fn optional_rows(&self) -> impl Iterator<Item = (usize, &Step)> {
        self.rows.iter().enumerate().skip(self.first).filter(|(_, row)| !row.required).map(|(at, row)| (at, &row.step))
    }

    pub(super) fn start(&self) -> Result<Partial> {
        let (module, resolver) = (self.inquiry.load)()?;
        Ok(Partial { module, resolver, next: self.first })
    }

    /// The kernel with the required passes alone.
    pub(super) fn baseline(&self) -> Result<Baseline> {
        let typed = self.advance(self.start()?, self.lowering, Trial::REFERENCE, None)?;
        let (program, module) = (|twist| self.program(&typed, Trial { twist, ..Trial::REFERENCE }), &typed.module);
        let is_fast = |op| module.attr(op, "fastmath").is_some_and(|flags| flags.to_string().contains("<fast>"));
        Ok(Baseline {
            has_fastmath: module.walk(module.root()).into_iter().any(is_fast),
            reordered: [program(Twist::Reversed)?, program(Twist::InStep)?],
            plain: program(Twist::None)?,
            checked: program(Twist::Checked)?,
            partly_checked: OnceCell::new(),
            typed,
        })
    }

    /// Runs the rows that the trial is about. If checks can follow them, those that lower for the CPU are left.
    pub(super) fn examine(
        &self,
        partial: Partial,
        trial: Trial,
        instrument: Option<&mut dyn Instrument>,
    ) -> Result<Partial> {
        let is_portable = trial.optional_before.max(partial.next) <= self.lowering;
        self.advance(partial, if is_portable { self.lowering } else { self.rows.len() }, trial, instrument)
    }

    /// Whether a trial that has been [examined](Builder::examine) runs with checks. They would keep LLVM from relying on
    /// a false promise.
    pub(super) fn can_check(&self, examined: &Partial, trial: Trial) -> bool {
        examined.next == self.lowering && !trial.llvm
    }

    /// Finishes a trial that has been [examined](Builder::examine).
    pub(super) fn program(&self, examined: &Partial, trial: Trial) -> Result<Rc<Program>> {
        let text = print(&examined.module, examined.module.root(), PrintOptions::default().numbered());
        let trial = Trial { optional_before: trial.optional_before.min(1), ..trial };
        if let Some((_, _, program)) = self.kept.borrow().iter().find(|kept| kept.1 == trial && kept.0 == text) {
            return Ok(program.clone());
        }
        let program = Rc::new(self.finish(examined.copy(), trial)?);
        let mut kept = self.kept.borrow_mut();
        kept.truncate(KEPT_PROGRAMS - 1);
        kept.insert(0, (text, trial, program.clone()));
        Ok(program)
    }

    /// Runs the trial's rows up to `end`.
    pub(super) fn advance(
        &self,
        mut partial: Partial,
        end: usize,
        trial: Trial,
        mut instrument: Option<&mut dyn Instrument>,
    ) -> Result<Partial> {
        let chosen = |range: Range<usize>| {
            let rows = range.filter(|&at| self.rows[at].required || at < trial.optional_before);
            Vec::from_iter(rows.map(|at| Row::required(self.rows[at].stage, self.rows[at].step.clone())))
        };
        let border = self.lowering.clamp(partial.next, end);
        for (target, range) in [(self.examined, partial.next..border), (self.cpu, border..end)] {
            if range.is_empty() {
                continue;
            }
            if range.start == self.lowering {
                match trial.twist {
                    Twist::None => {}
                    Twist::Checked | Twist::PartlyChecked | Twist::Screened => {
                        partial.module = self.with_checks(partial.module, trial)?
                    }
                    Twist::Reversed => reverse_positions(&mut Rewriter::new(&mut partial.module)),
                    Twist::InStep => yield_before_stores(&mut Rewriter::new(&mut partial.module)),
                }
                // A product of matrices holds fused multiply-adds too.
                partial.module = self.run_on_cpu(partial.module, Step::of::<LowerMma>())?;
                round_every_operation(&mut Rewriter::new(&mut partial.module));
            }
            // The rows of stage `ssa` are taken from the target, for the functions that type inference comes upon.
            let target = TargetDef { rows: chosen(0..self.lowering), ..target.clone() };
            let is_examined = range.start < self.lowering || trial.optional_before > self.lowering;
            let verify_each = self.verifies_each && is_examined;
            let options = Options { target: target.name().to_owned(), verify_each, ..Options::default() };
            let mut compilation = self.inquiry.compiler.start(partial.module, &options)?;
            compilation.target = &target;
            if let Some(resolver) = &mut partial.resolver {
                compilation = compilation.resolver(&mut **resolver);
            }
            if let Some(instrument) = &mut instrument {
                compilation = compilation.instrument(&mut **instrument);
            }
            let mut steps = Vec::from_iter(chosen(range).into_iter().map(|row| row.step));
            if trial.twist == Twist::Screened {
                // A check works out the address that its access does.
                let after_arrays = steps.iter().position(|step| step.name() == Step::of::<LowerCpuContext>().name());
                after_arrays.into_iter().for_each(|at| steps.insert(at, Step::of::<Cse>()));
            }
            compilation.run(&Pipeline::from_iter(steps))?;
            let mut known = self.decisions.borrow_mut();
            compilation.decisions.retain(|new| !known.contains(new));
            known.append(&mut compilation.decisions);
            partial.module = compilation.into_module();
        }
        Ok(Partial { next: end, ..partial })
    }

    fn run_on_cpu(&self, module: Module, step: Step) -> Result<Module> {
        let options = Options { target: self.cpu.name().to_owned(), verify_each: false, ..Options::default() };
        let mut compilation = self.inquiry.compiler.start(module, &options)?;
        compilation.run(&Pipeline::from_iter([step]))?;
        Ok(compilation.into_module())
    }

    fn with_checks(&self, module: Module, trial: Trial) -> Result<Module> {
        let mut checks = InsertChecks::default();
        (checks.global, checks.views) = (trial.twist != Twist::PartlyChecked, trial.optional_before == 0);
        checks.overlaps = self.overlaps;
        let mut module = self.run_on_cpu(module, Step::new(checks))?;
        if trial.twist == Twist::Screened {
            merge_raises(&mut Rewriter::new(&mut module));
        }
        share_constants(&mut Rewriter::new(&mut module));
        Ok(module)
    }

    /// Runs the rest of the trial's rows, and loads the result.
    pub(super) fn finish(&self, partial: Partial, trial: Trial) -> Result<Program> {
        let mut module = self.advance(partial, self.rows.len(), trial, None)?.module;
        share_constants(&mut Rewriter::new(&mut module));
        let options =
            Options { target: self.cpu.name().to_owned(), optimize: trial.llvm, quick: true, ..Options::default() };
        let mut compilation = self.inquiry.compiler.start(module, &options)?;
        compilation.assume_stage(Stage::Mlir);
        let artifact = compilation.artifact()?;
        let program =
            Device::open(Target::Cpu, 0).and_then(|cpu| Program::load(&artifact, cpu, &JitOptions::default()));
        program.map_err(|error| Diagnostic::plain(error.to_string()))
    }
}

/// Which multiplications are fused with additions follows the shape of the code, and would differ between trials.
fn round_every_operation(ir: &mut Rewriter) {
    for op in ir.walk(ir.root()) {
        ir.remove_attr(op, "fastmath");
        if ir.is(op, &math::FMA) {
            let [left, right, addend] = ir.first_operands(op);
            let product = ir.at(op).create(&arith::MULF, [left, right]);
            let sum = ir.create(&arith::ADDF, [product, addend]);
            ir.replace_op(op, [sum]);
        }
    }
}

fn reverse_positions(ir: &mut Rewriter) {
    let in_warps = [&kern::LANE_ID, &kern::SHUFFLE, &kern::VOTE, &kern::MATCH, &kern::WARP_BARRIER, &kern::ACTIVE_MASK];
    let keeps_threads = ir.walk(ir.root()).into_iter().any(|op| in_warps.contains(&ir.def(op)));
    for op in ir.find_all(ir.root(), &kern::POSITION) {
        let size = match ir.str_attr(op, "kind") {
            Some("block_idx") => "grid_dim",
            Some("thread_idx") if !keeps_threads => "block_dim",
            _ => continue,
        };
        let index = ir.at(op).build(&kern::POSITION).attrs_of(op).value();
        let size = ir.build(&kern::POSITION).attrs_of(op).attr("kind", size).value();
        let one = arith::int(ir, 1, keelback_ir::Type::I32);
        let last = ir.create(&arith::SUBI, [size, one]);
        let mirrored = ir.create(&arith::SUBI, [last, index]);
        ir.replace_op(op, [mirrored]);
    }
}

/// Each place where a thread may stop is costly to compile, so a long kernel gets only some.
fn yield_before_stores(ir: &mut Rewriter) {
    const MOST_YIELDS: usize = 64;
    let Some(kernel) = kern::entry_function(ir) else { return };
    let stores = ir.find_all(kernel, &kern::STORE);
    for &store in stores.iter().step_by(stores.len().div_ceil(MOST_YIELDS).max(1)) {
        ir.at(store).build(&kern::YIELD).create();
    }
}
