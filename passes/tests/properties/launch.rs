//! Launches of random kernels, and what each of their threads does. The analyses are checked against this.

use std::rc::Rc;

use fastrand::Rng;
use keelback_ir::{Attr, Block, Module, Op};
use keelback_passes::analysis::{Affine, Dominance, Facts, Loops, Ranges};

use crate::kernels::{EXTENT, K, N, kernel};
use crate::machine::{Machine, Place, Stop, Thread, main_function};
use crate::{read, seeds, transformed};

const FUEL: usize = 1500;

/// Arguments and a shape that the kernel's facts allow.
#[derive(Debug)]
pub(crate) struct Launch {
    arguments: Vec<Attr>,
    pub(crate) threads: Vec<Thread>,
}

impl Launch {
    pub(crate) fn new(module: &Module, seed: u64) -> Launch {
        let (facts, mut rng) = (Facts::read(module, main_function(module)).unwrap(), Rng::with_seed(seed));
        let second = if facts.apart.is_empty() { [0, 8 * rng.i64(0..3)] } else { [1, 0] };
        let vectors = [[0, 0], second].map(|[object, byte]| Attr::array([object, byte, EXTENT, 8]));
        let matrix = Attr::array([2, 0, EXTENT, EXTENT, 8 * EXTENT, 8]);
        let numbers = [rng.i64(N).max(rng.i64(N)), rng.i64(K)].map(Attr::from);
        let rows = facts.range(keelback_passes::analysis::Quantity::Block(1)).most.min(2);
        let thread = |at: i64| [[at % 3, at / 3 % rows, 0], [at / 3 / rows, 0, 0], [3, rows, 1], [2, 1, 1]];
        Launch { arguments: [&vectors[..], &[matrix], &numbers].concat(), threads: (0..6 * rows).map(thread).collect() }
    }

    pub(crate) fn machine(thread: Thread) -> Machine {
        let mut machine = Machine::default();
        (machine.thread, machine.fuel) = (thread, FUEL);
        machine
    }

    pub(crate) fn run(
        &self,
        module: &Module,
        machine: &mut Machine,
        watch: &mut dyn FnMut(&Machine, Op),
    ) -> Option<Stop> {
        machine.run(module, &self.arguments, watch).err()
    }
}

/// One run of one op.
pub(crate) struct Visit {
    pub(crate) op: Op,
    /// The header of each loop around it, from the outside in, and the number of its iteration.
    pub(crate) iterations: Vec<(Block, i64)>,
    pub(crate) operands: Vec<Option<i64>>,
    pub(crate) place: Option<Place>,
}

/// A kernel in one of its two forms, with a launch and the analyses that most others are made of.
pub(crate) struct Case {
    pub(crate) module: Module,
    pub(crate) function: Op,
    pub(crate) launch: Launch,
    pub(crate) loops: Loops,
    pub(crate) affine: Rc<Affine>,
}

impl Case {
    fn new(module: Module, seed: u64) -> Case {
        let (function, launch) = (main_function(&module), Launch::new(&module, seed));
        let dominance = Rc::new(Dominance::new(&module, module.regions(function)[0]));
        let loops = Loops::new(&module, &dominance);
        let affine = Rc::new(Affine::new(Rc::new(Ranges::new(&module, function, dominance, &loops))));
        Case { module, function, launch, loops, affine }
    }

    pub(crate) fn structured(count: u64) -> impl Iterator<Item = Case> {
        seeds(count).map(|seed| Case::new(transformed(&read(&kernel(seed)), "canonicalize,cse,raise-loops"), seed))
    }

    pub(crate) fn in_both_forms(count: u64) -> impl Iterator<Item = Case> {
        let of_blocks = seeds(count).map(|seed| Case::new(transformed(&read(&kernel(seed)), "canonicalize,cse"), seed));
        of_blocks.chain(Case::structured(count))
    }

    /// Runs one thread of each block.
    pub(crate) fn watch(&self, mut watch: impl FnMut(&Machine, Op)) {
        for &thread in [self.launch.threads.first(), self.launch.threads.last()].into_iter().flatten() {
            self.launch.run(&self.module, &mut Launch::machine(thread), &mut watch);
        }
    }

    /// What a thread does, and how it ends. No thread's stores are seen, so that none races with another.
    pub(crate) fn visits(&self, thread: Thread) -> (Vec<Visit>, Option<Stop>) {
        let (module, mut machine) = (&self.module, Launch::machine(thread));
        let (mut visits, mut iterations) = (vec![], Vec::<(Block, i64)>::new());
        machine.is_read_only = true;
        let stop = self.launch.run(module, &mut machine, &mut |machine, op| {
            let block = module.block_of(op);
            iterations.retain(|&(header, _)| self.loops.around(block).any(|around| around.header == header));
            if module.previous_op(op).is_none() && self.loops.around(block).any(|around| around.header == block) {
                let last = iterations.pop_if(|last| last.0 == block);
                iterations.push((block, last.map_or(0, |last| last.1 + 1)));
            }
            let operands = module.operands(op).iter().map(|&operand| machine.integer(operand)).collect();
            visits.push(Visit { op, iterations: iterations.clone(), operands, place: machine.place(module, op) });
        });
        (visits, stop)
    }

    /// For a failure's message.
    pub(crate) fn describe(&self, ops: &[Op]) -> String {
        let mut marked = self.module.clone();
        for (number, &op) in (0i64..).zip(ops) {
            keelback_ir::Rewriter::new(&mut marked).set_attr(op, "HERE", number);
        }
        format!("{:?}\n{marked}", self.launch.arguments)
    }
}
