//! Writes a random, well-typed kernel for a seed. It has no race and no access out of bounds, and it ends.
//!
//! A [portable](RandomKernel::portable) kernel is for comparing targets and compilers, so its results depend on nothing
//! that differs between them: no float is converted beyond an integer's range, and no signed integer overflows, which
//! Numba leaves undefined. A [standalone](RandomKernel::standalone) one is for comparing passes. It has the same
//! statements, fewer at a time, and beside them the shapes that optimisations look for.
//!
//! `template` fills the holes of a line, with the grammar in `expressions`. `language`, `idioms` and `threads` write
//! statements, `nests` writes whole kernels, and `inputs` has the parameters and their values.

mod expressions;
mod idioms;
mod inputs;
mod language;
mod nests;
mod template;
mod threads;

use fastrand::Rng;
use indexmap::{IndexMap, IndexSet};
pub use inputs::Parameter;

/// The columns of `ints` and `floats` that a statement may pick among.
const RESULTS: usize = 10;
/// A standalone kernel's have more, for [`Generator::column`].
const COLUMNS: usize = 32;
/// Those of a standalone kernel are also a square of [`SIDE`] rows.
const THREADS: usize = SIDE * SIDE;
const SIDE: usize = 16;
/// One standalone kernel in so many is a [nest](RandomKernel::nest), which takes several times as long to try.
const NEST_EVERY: u64 = 19;

const WHOLE: &str = "\n@device\ndef whole(x):\n    return np.int64(x) if -1e6 < x < 1e6 else 0\n";
const SIGN: &str = "\n@device\ndef sign(x):\n    return math.copysign(1.0, x) if x == x else 0.0\n";
const IMPORTS: &str = "import math\n\nimport numpy as np\nfrom keelback import cuda\n";
/// The names that a portable kernel leaves to its user, and what they are in a standalone one.
const TOOLKIT: [(&str, &str); 5] = [
    ("@device", "@cuda.jit(device=True)"),
    ("@called", "@cuda.jit(device=True, inline=\"never\")"),
    ("new_array(", "cuda.local.array("),
    ("least(", "min("),
    ("greatest(", "max("),
];

/// Python source, and the launch that it is written for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RandomKernel {
    pub source: String,
    pub parameters: Vec<Parameter>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Hashes of the choices that went into it.
    pub(crate) features: IndexSet<u64>,
}

impl RandomKernel {
    /// Defines the device function `thread(i, local, PARAMETERS)`, where `i` is the thread's number and `local` holds
    /// four `int32` zeros. Its user supplies `np`, `math`, `cuda`, the decorators `device` and `called`, and `new_array`,
    /// `least` and `greatest`. If `inexact`, it calls functions such as `sin`, whose last bits differ between targets.
    pub fn portable(seed: u64, inexact: bool) -> RandomKernel {
        let mut generator = Generator::new(seed, false);
        // Numba's CPU target runs the threads one after another, and numba-cuda has one buffer for all that a line makes.
        (generator.is_cooperative, generator.has_objects) = (seed.is_multiple_of(3), !seed.is_multiple_of(4));
        (generator.inexact, generator.block) = (inexact, 32);
        let (grid, parameters) = (3, inputs::portable(3 * generator.block as u64));
        generator.helpers();
        let names: Vec<&str> = parameters.iter().map(|it| it.name).collect();
        generator.emit(0, &format!("\n@device\ndef thread(i, local, {}):", names.join(", ")));
        generator.thread(&parameters);
        let source = [WHOLE, SIGN, &generator.lines.join("\n"), "\n"].concat();
        let (grid, block) = ([grid, 1, 1], [generator.block as u32, 1, 1]);
        RandomKernel { source, parameters, grid, block, features: generator.features }
    }

    /// A whole file, whose one kernel has a signature.
    pub fn standalone(seed: u64) -> RandomKernel {
        if seed == RandomKernel::next_nest(seed) {
            return RandomKernel::nest(seed);
        }
        let mut generator = Generator::new(seed, true);
        let parameters = inputs::standalone(&mut generator.random);
        let is_nest = generator.chance("a loop nest", 0.12);
        generator.is_cooperative = !is_nest && generator.chance("barriers", 0.25);
        generator.has_objects = !is_nest && generator.chance("objects", 0.12);
        generator.inexact = generator.chance("inexact functions", 0.3);
        if !is_nest && (generator.has_objects || generator.chance("helpers", 0.15)) {
            generator.helpers();
        }
        let helpers = std::mem::take(&mut generator.lines).join("\n");
        let (grid, block) = generator.place(is_nest);
        if is_nest {
            generator.small_nest(&parameters, block)
        } else {
            generator.thread(&parameters)
        }
        RandomKernel::file(generator, &helpers, (parameters, grid, block))
    }

    /// A standalone kernel that is a contraction, loops over a row or a column, or contended atomics. Its parameters are
    /// all arrays.
    pub fn nest(seed: u64) -> RandomKernel {
        let mut generator = Generator::new(seed, true);
        let nest = generator.nest();
        RandomKernel::file(generator, "", nest)
    }

    /// The first seed from this one on whose standalone kernel is a nest.
    pub(crate) fn next_nest(seed: u64) -> u64 {
        seed.saturating_add(NEST_EVERY - 1 - seed % NEST_EVERY)
    }

    fn file(generator: Generator, helpers: &str, (mut parameters, grid, block): nests::Nest) -> RandomKernel {
        let body = generator.lines.join("\n");
        let words: IndexSet<&str> = body.split(|it: char| !it.is_alphanumeric() && it != '_').collect();
        parameters.retain(|it| words.contains(it.name));
        let local = if words.contains("local") { "    local = new_array(4, np.int32)\n" } else { "" };
        let (types, names): (Vec<_>, Vec<_>) = parameters.iter().map(|it| (it.spelled_type(), it.name)).unzip();
        let head = format!("\n@cuda.jit(\"void({})\")\ndef kernel({}):\n", types.join(", "), names.join(", "));
        let text = [helpers, "\n", &head, local, &body, "\n"].concat();
        let needed = |call, definition| if text.contains(call) { definition } else { "" };
        let text = [IMPORTS, needed("whole(", WHOLE), needed("sign(", SIGN), &text].concat();
        let source = TOOLKIT.iter().fold(text, |text, (name, meaning)| text.replace(name, meaning));
        RandomKernel { source, parameters, grid, block, features: generator.features }
    }
}

/// What a statement can use.
#[derive(Clone, Default)]
struct Scope {
    integers: Vec<String>,
    floats: Vec<String>,
    /// Arrays that can be read: each one's rank, and whether it holds floats.
    arrays: IndexMap<String, (usize, bool)>,
    assignable: Vec<String>,
    loops: usize,
    /// Variables that hold a whole local array, with its length.
    vectors: IndexMap<String, usize>,
    iterators: Vec<String>,
}

impl Scope {
    /// Of a helper, whose parameters are an integer and a float.
    fn of_helper() -> Scope {
        let [a, b] = ["a", "b"].map(str::to_owned);
        Scope { integers: vec![a.clone()], floats: vec![b.clone()], assignable: vec![a, b], ..Scope::default() }
    }
}

type Statement = fn(&mut Generator, &mut Scope, usize);

#[derive(Default)]
struct Generator {
    random: Rng,
    features: IndexSet<u64>,
    is_standalone: bool,
    inexact: bool,
    /// Whether all threads reach the kernel's end, and so can meet.
    is_cooperative: bool,
    /// Whether there are generators, iterators in variables, and local arrays that outlive an iteration or a call.
    has_objects: bool,
    /// The threads in a block.
    block: usize,
    lines: Vec<String>,
    names: usize,
    columns: usize,
    functions: Vec<String>,
    generators: Vec<String>,
    /// Helpers that return a local array, by its length.
    makers: IndexMap<usize, String>,
    /// The statements that a standalone kernel has beside the language's. A few kinds at a time find more than all.
    idioms: Vec<Statement>,
    /// The number of the kernel's first line, once it is being written.
    start: Option<usize>,
    in_generator: bool,
}

impl Generator {
    fn new(seed: u64, is_standalone: bool) -> Generator {
        Generator { random: Rng::with_seed(seed), is_standalone, ..Generator::default() }
    }

    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    /// One of the result columns that no statement has had for a while.
    fn column(&mut self) -> usize {
        self.columns += 1;
        RESULTS + self.columns % (COLUMNS - RESULTS)
    }

    fn emit(&mut self, indent: usize, text: &str) {
        self.lines.extend(text.split('\n').map(|line| "    ".repeat(indent) + line));
    }

    /// Writes lines whose holes are filled with expressions of this depth.
    fn write(&mut self, scope: &Scope, indent: usize, depth: i32, template: &str) {
        let text = self.fill(scope, depth, template);
        self.emit(indent, &text);
    }

    /// The body of the kernel, or of the function that stands for it.
    fn thread(&mut self, parameters: &[Parameter]) {
        let names = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
        let (integers, floats, assignable) =
            (names(&["i", "n", "own"]), names(&["x", "mine"]), names(&["own", "mine"]));
        let mut scope = Scope { integers, floats, assignable, ..Scope::default() };
        let inputs = parameters.iter().filter(|it| it.is_input && !it.shape.is_empty());
        scope.arrays.extend(inputs.map(|it| (it.name.to_owned(), (it.shape.len(), it.holds_floats()))));
        // A local array keeps threads from being merged or vectorised.
        let has_local = !self.is_standalone || self.chance("a local array", 0.2);
        scope.arrays.extend(has_local.then(|| ("local".to_owned(), (1, false))));
        self.start = Some(self.lines.len());
        self.emit(1, "own, mine = words[i], singles[i]");
        if self.is_standalone {
            self.choose_idioms();
        }
        if self.has_objects {
            self.make_vector(&mut scope, 1);
            self.use_iterator(&mut scope, 1);
        }
        if self.is_cooperative {
            self.emit(1, &format!("tile = cuda.shared.array({}, np.int32)", self.block));
        }
        let statements = match () {
            _ if !self.is_standalone => 2..=5,
            _ if self.is_cooperative || self.has_objects => 1..=2,
            _ => 2..=4,
        };
        for _ in 0..self.random.usize(statements) {
            self.statements(&mut scope, 1, 1);
            if self.is_cooperative {
                self.exchange(&mut scope, 1);
            }
        }
        for (name, length) in &scope.vectors {
            self.emit(1, &format!("for j in range({length}):\n    ints[i, j % {RESULTS}] ^= {name}[j]"));
        }
        for name in &scope.iterators {
            self.emit(1, &format!("ints[i, 2] ^= next({name})"));
        }
        // The first of each are the launch's own.
        let skipped =
            |names: &[String], own| names.len().saturating_sub(RESULTS).max(own * usize::from(self.is_standalone));
        let (integers, floats) = (skipped(&scope.integers, 2), skipped(&scope.floats, 1));
        for (column, name) in scope.integers[integers..].iter().enumerate() {
            self.emit(1, &format!("ints[i, {column}] ^= {name}"));
        }
        for (column, name) in scope.floats[floats..].iter().enumerate() {
            self.emit(1, &format!("floats[i, {column}] += {name}"));
        }
        if has_local {
            self.emit(1, "ints[i, -1] += local[0] + local[1] + local[2] + local[3]");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::RandomKernel;

    #[test]
    fn portable_kernels_keep_their_breadth() {
        let all: String = (0..200).map(|seed| RandomKernel::portable(seed, true).source).collect();
        let constructs = "yield;next(;iter(range(;new_array(35;@called;.T\n;::-2;enumerate(;while ;elif ;continue;break;\
            return result;syncthreads_count;shfl_xor_sync;atomic.add;_is_set;math.lgamma;least(;) ** 3;whole(;np.uint16(";
        for construct in constructs.split(';') {
            assert!(all.contains(construct), "no kernel has {construct:?}");
        }
        assert!(!all.contains('$'));
    }

    #[test]
    fn a_seed_gives_one_kernel() {
        for seed in 0..200 {
            let source = RandomKernel::standalone(seed).source;
            assert_eq!(source, RandomKernel::standalone(seed).source);
            assert!(!source.contains('$'), "{source}");
        }
    }
}
