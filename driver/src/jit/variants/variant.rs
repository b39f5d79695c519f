//! One variant, from its facts to its loaded code.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use keelback_dialects::kern;
use keelback_ir::{Module, Rewriter};
use keelback_passes::Decision;
use keelback_passes::analysis::Facts;

use crate::Program;
use crate::jit::{Failure, Generated, Generator};

/// A variant that is not loaded yet.
pub(super) struct Compiled {
    facts: Facts,
    pub(super) generated: Generated,
    time: Duration,
}

impl Compiled {
    pub(super) fn new(
        module: &Module,
        facts: Facts,
        generate: impl FnOnce(Module) -> Result<Generated, Failure>,
    ) -> Result<Compiled, Failure> {
        let started = Instant::now();
        let generated = generate(with_facts(module, &facts))?;
        Ok(Compiled { facts, generated, time: started.elapsed() })
    }

    pub(super) fn load(self, generator: &Generator) -> keelback_runtime::Result<Variant> {
        let (started, program) = (Instant::now(), generator.load(&self.generated)?);
        Ok(Variant {
            facts: self.facts,
            program,
            compile_time: self.time + started.elapsed(),
            decisions: self.generated.artifact.decisions().to_vec(),
            launch_times: Mutex::default(),
            is_dropped: AtomicBool::new(false),
        })
    }
}

pub(super) fn with_facts(module: &Module, facts: &Facts) -> Module {
    let mut module = module.clone();
    let entry = kern::entry_function(&module).expect("the module has a kernel");
    facts.write(&mut Rewriter::new(&mut module), entry);
    module
}

/// The kernel's code for the launches that some facts hold for.
pub struct Variant {
    facts: Facts,
    program: Program,
    compile_time: Duration,
    decisions: Vec<Decision>,
    launch_times: Mutex<Vec<Duration>>,
    is_dropped: AtomicBool,
}

impl Variant {
    pub fn program(&self) -> &Program {
        &self.program
    }

    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    /// From typed IR to code for the device.
    pub fn compile_time(&self) -> Duration {
        self.compile_time
    }

    /// Those that its passes came to, in order.
    pub fn decisions(&self) -> &[Decision] {
        &self.decisions
    }

    /// Of each of its launches that was timed.
    pub fn launch_times(&self) -> Vec<Duration> {
        self.launch_times.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Whether it is a hot variant that no longer runs, as another is faster or it has too few registers.
    pub fn is_dropped(&self) -> bool {
        self.is_dropped.load(Relaxed)
    }

    pub(super) fn note_time(&self, milliseconds: f32) {
        let time = Duration::try_from_secs_f32(milliseconds / 1e3).unwrap_or_default();
        self.launch_times.lock().unwrap_or_else(PoisonError::into_inner).push(time);
    }

    pub(super) fn mark_dropped(&self) {
        self.is_dropped.store(true, Relaxed);
    }

    pub(super) fn local_bytes(&self) -> u32 {
        self.program.kernel().attributes().local_bytes_per_thread
    }
}
