//! The compiler: dialects, passes and targets, fixed once it is built.

use std::any::Any;
use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;

use keelback_ir::text::Separated;
use keelback_ir::{Diagnostic, Dialect, Module, Pattern, Registry, Result};
use keelback_passes::generic::ExtraCanonicalizations;
use keelback_passes::{PassRegistry, Step};

use crate::compilation::RAISE_LOOPS;
use crate::{Compilation, Options, Row, Stage, TargetDef, backend, cli, upstream};

/// Holds nothing about any one kernel, so threads can share it.
pub struct Compiler {
    dialects: Arc<Registry>,
    passes: PassRegistry,
    targets: Vec<TargetDef>,
    pub(crate) shared: Arc<[Box<dyn Any + Send + Sync>]>,
    /// What was given to [`CompilerBuilder::place`] and [`CompilerBuilder::require`], and whether it is required.
    pub(crate) placed: Vec<(Step, Place, bool)>,
    /// Whether the files of `--load` have had their say.
    pub(crate) has_loaded: bool,
}

/// Where a pass or pattern goes in the default pipelines. Those given one place run in the order given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place {
    /// On `py` ops in SSA form, in the kernel and in every function that it calls.
    BeforeTyping,
    /// On typed ops, once they are inlined and canonical. `cse` and `dce` follow.
    AfterTyping,
    /// On typed ops whose loops and branches are `scf.for`, `scf.while` and `scf.if`, before any pass has changed them.
    OnLoops,
    /// On typed ops in blocks again, after all that optimises them.
    BeforeLowering,
    /// Before the first run of the pass of this name, on the targets that run it.
    Before(&'static str),
    /// After the first run of the pass of this name, on the targets that run it.
    After(&'static str),
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Place::BeforeTyping => f.write_str("before-typing"),
            Place::AfterTyping => f.write_str("after-typing"),
            Place::OnLoops => f.write_str("on-loops"),
            Place::BeforeLowering => f.write_str("before-lowering"),
            Place::Before(pass) => write!(f, "before:{pass}"),
            Place::After(pass) => write!(f, "after:{pass}"),
        }
    }
}

/// Reads `before-typing`, `after-typing`, `on-loops`, `before-lowering`, `before:PASS` or `after:PASS`.
impl std::str::FromStr for Place {
    type Err = String;

    fn from_str(text: &str) -> Result<Place, String> {
        match (text, text.split_once(':')) {
            ("before-typing", _) => Ok(Place::BeforeTyping),
            ("after-typing", _) => Ok(Place::AfterTyping),
            ("on-loops", _) => Ok(Place::OnLoops),
            ("before-lowering", _) => Ok(Place::BeforeLowering),
            (_, Some(("before", pass))) => Ok(Place::Before(keelback_ir::intern(pass))),
            (_, Some(("after", pass))) => Ok(Place::After(keelback_ir::intern(pass))),
            _ => Err(format!(
                "unknown place '{text}'; the places are before-typing, after-typing, on-loops, before-lowering, \
                 before:PASS and after:PASS"
            )),
        }
    }
}

/// Starts with all that Keelback has.
pub struct CompilerBuilder {
    dialects: Registry,
    passes: PassRegistry,
    targets: Vec<TargetDef>,
    shared: Vec<Box<dyn Any + Send + Sync>>,
    placed: Vec<(Step, Place, bool)>,
}

impl Default for Compiler {
    fn default() -> Compiler {
        Compiler::builder().build().expect("nothing is placed, so nothing is misplaced")
    }
}

impl Compiler {
    pub fn builder() -> CompilerBuilder {
        let mut passes = crate::passes::registry();
        passes.add(Step::of::<keelback_opencl::InlineAll>());
        for step in upstream::passes(&passes) {
            passes.add(step);
        }
        let (dialects, targets) = (keelback_dialects::registry(), backend::targets());
        CompilerBuilder { dialects, passes, targets, shared: vec![], placed: vec![] }
    }

    pub fn dialects(&self) -> &Arc<Registry> {
        &self.dialects
    }

    pub fn passes(&self) -> &PassRegistry {
        &self.passes
    }

    pub fn targets(&self) -> &[TargetDef] {
        &self.targets
    }

    pub fn target(&self, name: &str) -> Result<&TargetDef> {
        self.targets.iter().find(|target| target.name() == name).ok_or_else(|| {
            let names = Separated(self.targets.iter().map(TargetDef::name));
            Diagnostic::plain(format!("unknown target '{name}'; the targets are {names}"))
        })
    }

    /// The same compiler, with more passes in its pipelines.
    pub(crate) fn with_placed(&self, placed: Vec<(Step, Place, bool)>) -> Result<Compiler> {
        let (mut passes, mut targets) = (self.passes.clone(), self.targets.clone());
        let placed = [self.placed.clone(), placed].concat();
        for (number, (step, place, required)) in placed.iter().enumerate().skip(self.placed.len()) {
            passes.add(step.clone());
            let peers: Vec<_> =
                placed[..number].iter().filter(|peer| peer.1 == *place).map(|peer| peer.0.name()).collect();
            let mut found = false;
            for target in &mut targets {
                if let Some((position, beside)) = position(&target.rows, *place, &peers) {
                    let row = Row { step: step.clone(), required: *required, ..target.rows[beside].clone() };
                    let raising = target.rows.iter_mut().find(|it| it.step.name() == RAISE_LOOPS);
                    raising
                        .filter(|_| *required && row.stage == Stage::Loops)
                        .into_iter()
                        .for_each(|it| it.required = true);
                    target.rows.insert(position, row);
                    found = true;
                }
            }
            if let (false, Place::Before(name) | Place::After(name)) = (found, place) {
                let why = passes
                    .get(name)
                    .map_or_else(|error| error.message().to_owned(), |_| format!("no pipeline runs '{name}'"));
                return Err(Diagnostic::plain(format!("cannot place '{}': {why}", step.name())));
            }
        }
        Ok(Compiler { dialects: self.dialects.clone(), passes, targets, shared: self.shared.clone(), placed, ..*self })
    }

    pub(crate) fn has_interpreted_passes(&self) -> bool {
        self.passes.iter().any(|step| step.info().is_interpreted)
    }

    /// Fails unless `pass` is one that the target can do without. Says whether its pipeline has it.
    pub(crate) fn check_optional(&self, target: &TargetDef, pass: &str) -> Result<bool> {
        self.passes.get(pass)?;
        let mut rows = target.rows.iter().filter(|row| row.step.name() == pass);
        if rows.clone().any(|row| row.required) {
            let message = format!("pass '{pass}' cannot be left out, as kernels for {} need it", target.name());
            return Err(Diagnostic::plain(message));
        }
        Ok(rows.next().is_some())
    }

    /// What [`CompilerBuilder::configure`] has made of the `T`.
    pub fn shared<T: Any>(&self) -> Option<&T> {
        self.shared.iter().find_map(|value| value.downcast_ref())
    }

    /// Starts to compile `module`, which is at stage `py` and uses [`Compiler::dialects`].
    pub fn start<'a>(&'a self, module: Module, options: &'a Options) -> Result<Compilation<'a>> {
        Compilation::new(self, module, options)
    }

    /// Runs the command line, whose first word is the program's name, and returns the exit status.
    pub fn run_command(&self, arguments: impl IntoIterator<Item: Into<OsString>>) -> u8 {
        cli::run(self, arguments.into_iter().map(Into::into).collect())
    }
}

impl CompilerBuilder {
    pub fn dialect(mut self, dialect: &'static Dialect) -> Self {
        self.dialects = self.dialects.with(dialect);
        self
    }

    /// Adds a pass or pattern that runs only when it is asked for by name.
    pub fn pass(mut self, pass: impl Into<Step>) -> Self {
        self.passes.add(pass.into());
        self
    }

    /// Adds a pass or pattern to the default pipelines, as an optimisation. It can be asked for by name too.
    pub fn place(mut self, pass: impl Into<Step>, place: Place) -> Self {
        self.placed.push((pass.into(), place, false));
        self
    }

    /// As [`CompilerBuilder::place`], for a pass that must run even when optimisation is off, such as a lowering.
    pub fn require(mut self, pass: impl Into<Step>, place: Place) -> Self {
        self.placed.push((pass.into(), place, true));
        self
    }

    /// Adds a pattern to those that `canonicalize` applies.
    pub fn canonicalization(self, pattern: Pattern) -> Self {
        self.configure(|extra: &mut ExtraCanonicalizations| extra.0.push(pattern))
    }

    /// Adds a target, in place of any other of its name.
    pub fn target(mut self, target: TargetDef) -> Self {
        self.targets.retain(|known| known.name() != target.name());
        self.targets.push(target);
        self
    }

    /// Changes the `T` that passes get from `Context::shared`, such as the builtins.
    pub fn configure<T: Any + Default + Send + Sync>(mut self, change: impl FnOnce(&mut T)) -> Self {
        if !self.shared.iter().any(|value| value.is::<T>()) {
            self.shared.push(Box::new(T::default()));
        }
        change(self.shared.iter_mut().find_map(|value| value.downcast_mut()).expect("it was just added"));
        self
    }

    /// Fails if a [`Place`] names a pass that no pipeline has.
    pub fn build(self) -> Result<Compiler> {
        let CompilerBuilder { dialects, passes, targets, shared, placed } = self;
        let (dialects, shared) = (Arc::new(dialects), shared.into());
        Compiler { dialects, passes, targets, shared, placed: vec![], has_loaded: false }.with_placed(placed)
    }

    /// As [`Compiler::run_command`], for a program that can run Python. `load` adds the passes of the files of `--load`.
    pub fn run_command_loading(
        self,
        arguments: Vec<OsString>,
        load: impl FnOnce(Self, Vec<std::path::PathBuf>) -> Result<Self>,
    ) -> u8 {
        match load(self, cli::files_to_load(&arguments)).and_then(Self::build) {
            Ok(compiler) => Compiler { has_loaded: true, ..compiler }.run_command(arguments),
            Err(error) => {
                eprint!("{}", error.render(false));
                1
            }
        }
    }

    /// The whole command line, for a `main` to return.
    pub fn main(self) -> ExitCode {
        match self.build() {
            Ok(compiler) => compiler.run_command(std::env::args_os()).into(),
            Err(error) => {
                eprintln!("{error}");
                ExitCode::FAILURE
            }
        }
    }
}

/// Where a row goes, behind the `peers` that were given the same place before it, and the row whose stage it shares.
pub(crate) fn position(rows: &[Row], place: Place, peers: &[&str]) -> Option<(usize, usize)> {
    let after = |at: usize| {
        let skipped = rows[at + 1..].iter().take_while(|row| peers.contains(&row.step.name())).count();
        (at + 1 + skipped, at)
    };
    let first = |name, from| rows.iter().position(|row| row.stage >= from && row.step.name() == name);
    match place {
        Place::BeforeTyping => rows.iter().rposition(|row| row.stage <= Stage::Ssa).map(after),
        Place::AfterTyping => first("cse", Stage::Typed).map(|at| (at, at)),
        Place::OnLoops => first(RAISE_LOOPS, Stage::Loops).map(after),
        Place::BeforeLowering => rows.iter().rposition(|row| row.is_portable).map(after),
        Place::Before(name) => first(name, Stage::Py).map(|at| (at, at)),
        Place::After(name) => first(name, Stage::Py).map(after),
    }
}
