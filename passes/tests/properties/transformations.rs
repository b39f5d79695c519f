//! Raising, lowering, the passes on structured ops and each transformation keep what a kernel does.

use keelback_dialects::{Target, kern, scf};
use keelback_ir::{Declined, Match, Module, Op, Result, Rewriter, Type};
use keelback_passes::analysis::{Alias, UnderlyingObject};
use keelback_passes::transform::{self, SsaUpdater};
use keelback_passes::{Context, Pass, Pipeline, Services, Step, pass};

use crate::interpret::refines;
use crate::kernels::kernel;
use crate::launch::Launch;
use crate::machine::{Stop, main_function};
use crate::{read, seeds, transformed};

/// Says how many of the runs went to their end.
fn assert_same_meaning(before: &Module, after: &Module, what: &str) -> usize {
    let is_compared = |seed: &u64| {
        let launch = Launch::new(before, *seed);
        let [mut old, mut new] = [(); 2].map(|()| Launch::machine(launch.threads[*seed as usize * 2]));
        new.fuel *= 40;
        let old_end = launch.run(before, &mut old, &mut |_, _| {});
        if !matches!(old_end, None | Some(Stop::Raised)) {
            return false;
        }
        let new_end = launch.run(after, &mut new, &mut |_, _| {});
        let is_same = old_end == new_end
            && old.changes() == new.changes()
            && old.shown.len() == new.shown.len()
            && old.shown.iter().zip(&new.shown).all(|(old, new)| refines(old, new));
        assert!(is_same || new_end == Some(Stop::TooLong), "{what} ends in {new_end:?}, {launch:?}\n{before}\n{after}");
        is_same
    };
    (0..3).filter(is_compared).count()
}

/// A loop whose exit is no longer recognised would run through all its iterations, however many they are.
fn assert_exits_are_kept(module: &Module, what: &str) {
    for op in module.find_all(main_function(module), &scf::FOR) {
        let is_asked =
            |&state: &_| module.name(state).is_some_and(|name| name.starts_with("exit")) && module.is_used(state);
        let has_flag = scf::carried(module, op).iter().any(is_asked);
        assert!(!has_flag || scf::early_exit(module, op).is_some(), "{what} hides an exit\n{module}");
    }
}

fn raised(seed: u64) -> Module {
    transformed(&read(&kernel(seed)), "canonicalize,cse,raise-loops")
}

#[test]
fn raising_and_lowering_keep_the_meaning_and_leave_no_flag() {
    let (mut compared, mut counted, mut early) = (0, 0, 0);
    for seed in seeds(100) {
        let before = read(&kernel(seed));
        let structured = transformed(&before, if seed % 4 == 0 { "raise-loops" } else { "canonicalize,raise-loops" });
        let (function, lowered) = (main_function(&structured), transformed(&structured, "lower-loops"));
        assert_eq!(structured.blocks_of(function).count(), 1);
        assert_eq!(read(&structured.to_string()).to_string(), structured.to_string());
        assert!(
            !lowered.to_string().contains("scf.") && !lowered.to_string().contains("%exit"),
            "{structured}\n{lowered}"
        );
        compared += assert_same_meaning(&before, &structured, "raise-loops");
        assert_same_meaning(&before, &lowered, "raise-loops,lower-loops");
        let loops = structured.find_all(function, &scf::FOR);
        counted += loops.len();
        early += loops.iter().filter(|&&op| scf::early_exit(&structured, op).is_some()).count();
    }
    assert!(compared > 200 && counted > 200 && early > 30, "{compared} runs, {counted} counted loops, {early} exits");
}

#[test]
fn raising_and_lowering_keep_the_meaning_of_any_branches() {
    for seed in seeds(60) {
        let (before, mut rng) = (read(&crate::generate::program(seed)), fastrand::Rng::with_seed(seed));
        let arguments = Vec::from_iter(crate::generate::TYPES.iter().map(|&ty| crate::generate::number(&mut rng, ty)));
        for pipeline in ["raise-loops,inline,sccp,canonicalize,cse", "inline,raise-loops,lower-loops"] {
            crate::meaning::assert_same_meaning(&before, &transformed(&before, pipeline), &arguments);
        }
    }
}

#[test]
fn passes_keep_the_meaning_of_kernels_in_both_forms() {
    let pipelines = ["sccp,dce", "cse,canonicalize", "simplify-ranges", "forward-loads", "remove-dead-stores"];
    let mut changed = [0; 5];
    for seed in seeds(60) {
        let blocks = transformed(&read(&kernel(seed)), "canonicalize,cse");
        for before in [transformed(&blocks, "raise-loops"), blocks] {
            for (pipeline, changed) in pipelines.iter().zip(&mut changed) {
                let after = transformed(&before, pipeline);
                if after.revision() != before.revision() {
                    *changed += assert_same_meaning(&before, &after, pipeline);
                    assert_exits_are_kept(&after, pipeline);
                }
            }
        }
    }
    assert!(changed.iter().all(|&count| count > 0), "{pipelines:?} change only {changed:?} runs");
}

#[test]
fn the_loop_passes_keep_the_meaning_together() {
    let pipeline = "hoist-invariants,promote-cells,unroll-loops,batch-iterations,forward-loads,remove-dead-stores";
    for before in seeds(40).map(raised) {
        let after = transformed(&before, pipeline);
        assert_exits_are_kept(&after, pipeline);
        assert_same_meaning(&before, &transformed(&after, "lower-loops"), pipeline);
    }
}

pass! {
    /// Tries one transformation on each loop.
    struct Transform: "transform" on Function {
        /// Its name.
        how: String = String::new(),
        /// The size of a tile, or how many copies to make.
        factor: u64 = 2,
    }
}

impl Transform {
    fn apply(&self, ir: &mut Rewriter, cx: &mut Context, op: Op) -> Match {
        match &*self.how {
            "peel" => transform::peel(ir, op),
            "unroll" => transform::unroll(ir, cx, op, self.factor).map(drop),
            "unroll-fully" => transform::unroll_fully(ir, cx, op),
            "unroll-and-jam" => transform::unroll_and_jam(ir, cx, op, self.factor).map(drop),
            "interchange" => transform::interchange(ir, cx, op).map(drop),
            "strip-mine" => transform::tile(ir, cx, op, &[self.factor]).map(drop),
            "tile" => transform::tile(ir, cx, op, &[self.factor, 2]).map(drop),
            "hoist" => transform::hoist(ir, cx, op).map(drop),
            "fuse" => {
                let mut later = std::iter::successors(ir.next_op(op), |&it| ir.next_op(it));
                let next = later.find(|&it| ir.is(it, &scf::FOR)).ok_or(Declined::from("no loop follows"))?;
                transform::fuse(ir, cx, op, next)
            }
            _ => {
                let (alias, mut stores) = (Alias::new(ir, main_function(ir)), ir.find_all(op, &kern::STORE));
                stores.retain(|&store| transform::promotable_accesses(ir, &alias, op, store).is_ok());
                transform::promote(ir, cx, op, &stores)
            }
        }
    }
}

impl Pass for Transform {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        for op in transform::loops_inner_first(ir, function) {
            let revision = ir.revision();
            if !ir.is_erased(op) && ir.walk(function).len() < 400 && self.apply(ir, cx, op).is_err() {
                assert_eq!(ir.revision(), revision, "it has changed the IR, and then declined");
            }
        }
        Ok(())
    }
}

fn run_pass(module: &Module, pass: impl Pass + 'static) -> Module {
    let (mut result, pipeline) = (module.clone(), Pipeline::from_iter([Step::new(pass)]));
    let outcome = pipeline.run(&mut result, &mut Services::new(Target::CPU).verify_each(true), &mut []);
    outcome.unwrap_or_else(|error| panic!("{error}\nfrom\n{module}"));
    result
}

#[test]
fn each_transformation_keeps_the_meaning_or_changes_nothing() {
    // Those that seldom decline need fewer kernels.
    let mut transformations = [
        ("peel", 4),
        ("unroll", 4),
        ("unroll-fully", 4),
        ("strip-mine", 4),
        ("hoist", 4),
        ("unroll-and-jam", 1),
        ("interchange", 1),
        ("tile", 1),
        ("fuse", 1),
        ("promote", 1),
    ]
    .map(|(how, every)| (how, every, 0));
    for seed in seeds(200) {
        let before = raised(seed);
        for (how, _, changed) in transformations.iter_mut().filter(|it| seed % it.1 == 0) {
            let after = run_pass(&before, Transform { how: (*how).into(), factor: 2 + seed / 4 % 2 });
            if after.revision() != before.revision() {
                *changed += assert_same_meaning(&before, &after, how);
                let after = transformed(&after, "canonicalize");
                assert_exits_are_kept(&after, how);
                assert_same_meaning(&before, &transformed(&after, "lower-loops"), how);
            }
        }
    }
    assert!(transformations.iter().all(|it| it.2 > 10), "too few runs are changed: {transformations:?}");
}

pass! {
    /// Has each load of the second argument give what was last stored in that array, by way of a local array or of
    /// the SSA updater.
    struct LastStored: "last-stored" on Function {
        /// Whether to go through memory.
        in_memory: bool = false,
    }
}

impl Pass for LastStored {
    fn run(&self, ir: &mut Rewriter, function: Op, _: &mut Context) -> Result<()> {
        let entry = scf::body(ir, function);
        let (array, initial) = (ir.arguments(entry)[1], ir.arguments(entry)[3]);
        let [loads, stores] = [&kern::LOAD, &kern::STORE].map(|def| {
            let is_ours = |&op: &Op| UnderlyingObject::base(ir, ir.operand(op, 0)) == array;
            Vec::from_iter(ir.find_all(function, def).into_iter().filter(is_ours))
        });
        if self.in_memory {
            let size = keelback_dialects::arith::int(ir.at_start(entry), 1, Type::I64);
            let zero = keelback_dialects::arith::int(ir, 0, Type::I64);
            let (address, ty) =
                (ir.build(&kern::LOCAL).attr("size", 8i64).attr("alignment", 8i64).value(), ir.ty(array));
            let variable = ir.build(&kern::VIEW).operands([address, size]).result(ty).value();
            ir.build(&kern::STORE).operands([variable, zero, initial]).create();
            for op in loads.into_iter().chain(stores) {
                ir.set_operand(op, 0, variable);
                ir.set_operand(op, 1, zero);
            }
            return Ok(());
        }
        let mut updater = SsaUpdater::new(Type::I64);
        updater.define_at_start(ir, entry, initial);
        stores.iter().for_each(|&store| updater.define(ir, store, ir.operand(store, 2)));
        // Each load becomes a copy, so that those which are stored again stay valid definitions.
        let values = Vec::from_iter(loads.iter().map(|&load| updater.value_before(ir, load)));
        let copies =
            loads.iter().zip(values).map(|(&load, it)| ir.at(load).create(&keelback_dialects::arith::ORI, [it, it]));
        for (copy, load) in Vec::from_iter(copies).into_iter().zip(loads) {
            ir.replace_op(load, [copy]);
        }
        stores.into_iter().for_each(|store| ir.erase(store));
        Ok(())
    }
}

#[test]
fn the_ssa_updater_gives_what_a_variable_in_memory_would_hold() {
    for seed in seeds(60) {
        for module in [transformed(&read(&kernel(seed)), "canonicalize"), raised(seed)] {
            let [expected, found] = [true, false].map(|in_memory| run_pass(&module, LastStored { in_memory }));
            assert_same_meaning(&expected, &found, "the updater");
        }
    }
}
