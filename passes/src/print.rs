//! Passes that write what an analysis finds onto the ops, as attributes, for FileCheck tests and for the curious.

use keelback_analysis::dataflow::{self, dense};
use keelback_analysis::{
    Affine, Alias, Along, Dependences, Divergence, Facts, Loops, Ranges, Strides, UnderlyingObject, cost,
    parameter_position,
};
use keelback_dialects::scf;
use keelback_ir::text::Separated;
use keelback_ir::{Attr, Effect, Module, Op, Result, Rewriter, Traits, Value};

use crate::threads::WrittenSinceBarrier;
use crate::{Context, Pass, Step};

/// An op, and an attribute to give it.
type Notes = Vec<(Op, &'static str, Attr)>;

macro_rules! printing_passes {
    ($($(#[doc = $doc:literal])+ $pass:ident $name:literal $notes:ident;)*) => {
        $(
            crate::pass! { $(#[doc = $doc])+ pub struct $pass: $name on Function; }

            impl Pass for $pass {
                fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
                    $notes(ir, function, cx).into_iter().for_each(|(op, name, value)| ir.set_attr(op, name, value));
                    Ok(())
                }
            }
        )*

        pub(crate) fn steps() -> Vec<Step> {
            vec![$(Step::of::<$pass>()),*]
        }
    };
}

printing_passes! {
    /// Shows each loop's depth and trip count, and whether it ends early.
    PrintLoops "print-loops" loops;
    /// Shows the range of each integer result, and of each loop's induction variable.
    PrintRanges "print-ranges" ranges;
    /// Numbers the accesses, and shows the underlying object of each and the earlier ones that may alias it.
    PrintAlias "print-alias" alias;
    /// Shows each access's subscripts, and its offset in bytes, as affine forms.
    PrintAccesses "print-accesses" accesses;
    /// Numbers the accesses, and shows for each the ones that it may conflict with: in one thread, with a direction for
    /// each loop around both, and in different threads.
    PrintDependences "print-dependences" dependences;
    /// Marks the ops whose results may differ between the threads of a block, and those that only some may reach.
    PrintDivergence "print-divergence" divergence;
    /// Shows how many bytes each access moves from one lane of a warp to the next, and in each loop around it.
    PrintStrides "print-strides" strides;
    /// Shows the size of the function and of each loop in instructions, and how often a loop's body is taken to run.
    PrintCost "print-cost" costs;
    /// Shows the launch facts as they are understood.
    PrintFacts "print-facts" facts;
    /// Shows two dataflow analyses: which parameters each result is computed from, which is sparse, and what may have been
    /// written since the last barrier at each read, which is dense.
    PrintDataflow "print-dataflow" dataflows;
}

fn text(text: impl ToString) -> Attr {
    text.to_string().into()
}

fn memory_effects(module: &Module, function: Op) -> Vec<Effect> {
    module.effects_within(function).into_iter().filter(|effect| effect.memory.is_some()).collect()
}

fn numbered(effects: &[Effect]) -> Notes {
    (0i64..).zip(effects).map(|(number, effect)| (effect.op, "access", number.into())).collect()
}

fn object_name(module: &Module, object: UnderlyingObject) -> String {
    match object {
        UnderlyingObject::Argument(position, _) => format!("argument {position}"),
        UnderlyingObject::Global(global) => format!("@{}", module.symbol_name(global).unwrap_or_default()),
        UnderlyingObject::DynamicShared => "dynamic shared".into(),
        UnderlyingObject::Local(op) => module.value_text(module.result(op)),
        _ => "unknown".into(),
    }
}

fn loops(module: &Module, function: Op, cx: &mut Context) -> Notes {
    let (affine, mut notes) = (cx.analysis::<Affine>(module, function), Notes::new());
    for found in cx.analysis::<Loops>(module, function).inner_first() {
        let op = found.op.unwrap_or_else(|| scf::end(module, found.header));
        notes.push((op, "depth", (found.depth as i64).into()));
        notes.extend(affine.trip_count(module, op).map(|count| {
            let between = || text(format!("{} to {}", count.least, count.most));
            (op, "trip_count", count.exact().map_or_else(between, text))
        }));
        notes.extend(scf::early_exit(module, op).map(|_| (op, "early_exit", Attr::Unit)));
    }
    notes
}

fn ranges(module: &Module, function: Op, cx: &mut Context) -> Notes {
    let (ranges, mut notes) = (cx.analysis::<Ranges>(module, function), Notes::new());
    for op in module.walk(function).into_iter().filter(|&op| !module.has(op, Traits::CONSTANT)) {
        let integers = module.results(op).iter().filter(|&&result| Ranges::tracks(module.ty(result)));
        let known: Vec<_> = integers.map(|&result| ranges.of(module, result)).collect();
        notes.extend((!known.is_empty()).then(|| (op, "range", text(Separated(&known)))));
        notes.extend(module.induction(op).map(|it| (op, "induction", text(ranges.of(module, it.variable)))));
    }
    notes
}

fn alias(module: &Module, function: Op, cx: &mut Context) -> Notes {
    let (alias, effects) = (cx.analysis::<Alias>(module, function), memory_effects(module, function));
    let mut notes = numbered(&effects);
    for (at, effect) in effects.iter().enumerate() {
        let overlaps = (0..at).map(|earlier| (earlier, alias.overlap(module, &effects[earlier], effect)));
        let overlaps = overlaps.filter(|(_, overlap)| *overlap != keelback_analysis::Overlap::No);
        let overlaps = overlaps.map(|(earlier, overlap)| format!("{overlap:?} {earlier}").to_lowercase());
        notes.push((effect.op, "alias", Attr::array(overlaps)));
        notes.push((effect.op, "object", text(object_name(module, UnderlyingObject::of_effect(module, effect)))));
    }
    notes
}

fn accesses(module: &Module, function: Op, cx: &mut Context) -> Notes {
    let (affine, mut notes) = (cx.analysis::<Affine>(module, function), Notes::new());
    for op in module.walk(function) {
        notes.extend(affine.subscripts(module, op).map(|(array, subscripts)| {
            let subscripts = Separated(subscripts.iter().map(|subscript| affine.text(module, subscript)));
            (op, "element", text(format!("{}[{subscripts}]", module.value_text(array))))
        }));
        notes.extend(affine.address(module, op).map(|it| (op, "offset", text(affine.text(module, &it.offset())))));
    }
    notes
}

fn dependences(module: &Module, function: Op, cx: &mut Context) -> Notes {
    let (dependences, effects) = (cx.analysis::<Dependences>(module, function), memory_effects(module, function));
    let mut notes = numbered(&effects);
    for (at, first) in effects.iter().enumerate() {
        let later = || (0i64..).zip(&effects).skip(at);
        let in_thread = later().flat_map(|(number, second)| {
            let mut found = dependences.directions(module, first, second);
            // In the same iteration, an access is only itself.
            found.retain(|it| first != second || it.iter().any(|&it| it != keelback_analysis::Direction::Equal));
            found.into_iter().map(move |directions| format!("{number} ({})", Separated(&directions)))
        });
        let racing = later().filter(|(_, second)| dependences.may_conflict_between_threads(module, first, second));
        notes.push((first.op, "conflicts", Attr::array(in_thread)));
        notes.push((first.op, "threads", Attr::array(racing.map(|(number, _)| number))));
    }
    notes
}

fn divergence(module: &Module, function: Op, cx: &mut Context) -> Notes {
    let (divergence, mut notes) = (cx.analysis::<Divergence>(module, function), Notes::new());
    for op in module.walk(function).into_iter().filter(|&op| !module.has(op, Traits::TERMINATOR)) {
        notes.extend(module.results(op).iter().any(|&it| !divergence.is_uniform(it)).then_some((
            op,
            "varying",
            Attr::Unit,
        )));
        notes.extend((!divergence.is_reached_together(module.block_of(op))).then_some((op, "divergent", Attr::Unit)));
    }
    notes
}

fn strides(module: &Module, function: Op, cx: &mut Context) -> Notes {
    let (strides, mut notes) = (cx.analysis::<Strides>(module, function), Notes::new());
    for Effect { op, .. } in memory_effects(module, function) {
        let in_loops = module.loops_around(op).map(|around| text(strides.of_access(module, op, Along::Loop(around))));
        notes.push((op, "lanes", text(strides.of_access(module, op, Along::Thread(0)))));
        notes.push((op, "loops", Attr::array(in_loops.collect::<Vec<_>>().into_iter().rev())));
    }
    notes
}

fn costs(module: &Module, function: Op, cx: &mut Context) -> Notes {
    let (loops, size) =
        (cx.analysis::<Loops>(module, function), |op| (op, "size", (cost::size(module, op) as i64).into()));
    let each_loop = loops.inner_first().iter().filter_map(|found| {
        Some([size(found.op?), (found.op?, "frequency", (cost::frequency(&loops, found.header) as i64).into())])
    });
    each_loop.flatten().chain([size(function)]).collect()
}

fn facts(module: &Module, function: Op, _: &mut Context) -> Notes {
    let Some(facts) = Facts::read(module, function) else { return vec![] };
    let ranges = facts.ranges.iter().map(|(quantity, range)| format!("{quantity} is {range}"));
    let sets = [("small", &facts.small), ("no-alias", &facts.apart)];
    let sets =
        sets.into_iter().flat_map(|(word, set)| set.iter().map(move |position| format!("arg{position} is {word}")));
    vec![(function, "facts", Attr::array(ranges.chain(sets)))]
}

/// A fact has a bit for each of the first parameters that a value is computed from.
struct Parameters;

impl dataflow::Transfer for Parameters {
    type Fact = u64;

    fn unknown(&mut self, module: &Module, value: Value) -> u64 {
        parameter_position(module, value).and_then(|position| 1u64.checked_shl(position as u32)).unwrap_or(0)
    }

    fn join(&mut self, old: &u64, new: &u64) -> u64 {
        old | new
    }

    fn result(&mut self, _: &Module, _: Op, _: Value, operands: &[u64]) -> u64 {
        operands.iter().fold(0, |all, operand| all | operand)
    }
}

fn dataflows(module: &Module, function: Op, _: &mut Context) -> Notes {
    let (body, mut notes) = (module.regions(function)[0], Notes::new());
    let sparse = dataflow::solve(module, body, &mut Parameters);
    dense::solve(module, body, &WrittenSinceBarrier).for_each(module, &WrittenSinceBarrier, |op, written| {
        let from = module.results(op).iter().filter_map(|&result| sparse.fact(result)).fold(0, |all, it| all | it);
        notes.extend((from != 0).then(|| (op, "from", Attr::array((0..64i64).filter(|bit| from >> bit & 1 == 1)))));
        let names = written.iter().map(|&object| object_name(module, object));
        notes.extend(module.has(op, Traits::READS).then(|| (op, "written", Attr::array(names))));
    });
    notes
}
