//! Random kernels with arrays and every shape of loop, as blocks and branches. Their indices lie close together, so that
//! accesses often meet, and some of their counters lie at the ends of their types.

mod loops;

use std::fmt::Write;

use fastrand::Rng;

const VECTOR: &str = "!kern.array<int64[::1]>";
const MATRIX: &str = "!kern.array<int64[:, ::1]>";
const STRIDED: &str = "!kern.array<int64[:]>";
/// Of each axis of each array argument.
pub(crate) const EXTENT: i64 = 200;
/// The values of the two integer arguments.
pub(crate) const N: std::ops::RangeInclusive<i64> = 0..=5;
pub(crate) const K: std::ops::RangeInclusive<i64> = -2..=4;

/// A module whose `@main` takes two vectors, a matrix, `%n` and `%k`.
pub(crate) fn kernel(seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    let facts = [
        "apart = [0, 1, 2]",
        "arg3 = [0, 5], arg4 = [-2, 4]",
        &format!("arg0.dim0 = {EXTENT}, arg2.dim1 = {EXTENT}"),
        "block.x = 3",
        "block.y = 1, block.z = 1, grid.y = 1, grid.z = 1",
    ]
    .map(String::from);
    let hot = (seed % 2 == 1).then(|| "hot = 1".to_owned());
    let facts = Vec::from_iter(facts.into_iter().filter(|_| rng.u8(..4) > 0).chain(hot)).join(", ");
    let mut writer = Writer {
        is_plain: rng.bool(),
        is_regular: rng.u8(..3) == 0,
        has_variables: rng.bool(),
        has_views: rng.u8(..3) == 0,
        rng,
        out: String::new(),
        names: 0,
        scope: Scope {
            small: ["%k", "%thread", "%place", "%n"].map(String::from).into(),
            any: vec!["%k".into()],
            arrays: vec![("%a".into(), VECTOR), ("%b".into(), VECTOR), ("%m".into(), MATRIX)],
        },
        variables: ["%n", "%k"].map(String::from),
        jumps: vec![],
    };
    writer.line(format!(
        "kern.global \"tile\" shared size 4096 alignment 8
        func.func private @show(i64)
        func.func @main(%a: {VECTOR}, %b: {VECTOR}, %m: {MATRIX}, %n: i64, %k: i64)
            attributes {{kern.kernel, kern.facts = {{{facts}}}}} {{
        %tid = kern.position thread_idx x
        %bid = kern.position block_idx x
        %size = kern.position block_dim x
        %thread = arith.extsi %tid : i32 to i64
        %block = arith.extsi %bid : i32 to i64
        %threads = arith.extsi %size : i32 to i64
        %before = arith.muli %block, %threads : i64
        %place = arith.addi %before, %thread : i64
        %extent = kern.dim %a, 0"
    ));
    writer.statements(1, 0);
    writer.repeat(2);
    writer.statements(2, 2);
    for variable in writer.variables.clone() {
        writer.line(format!("call @show({variable}) : (i64) -> ()"));
    }
    writer.out + "return\n}"
}

/// The values that dominate the next op.
#[derive(Clone)]
struct Scope {
    /// Fit to go into an index or a bound.
    small: Vec<String>,
    any: Vec<String>,
    arrays: Vec<(String, &'static str)>,
}

struct Writer {
    rng: Rng,
    /// Its loops only count, load and store, as most transformations need.
    is_plain: bool,
    /// Its indices are induction variables, give or take one.
    is_regular: bool,
    has_variables: bool,
    has_views: bool,
    out: String,
    names: usize,
    scope: Scope,
    /// Each block takes these as its last arguments.
    variables: [String; 2],
    /// The blocks that `break` and `continue` may go to, from any depth.
    jumps: Vec<String>,
}

impl Writer {
    fn line(&mut self, line: String) {
        writeln!(self.out, "{line}").unwrap();
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn name(&mut self, start: &str) -> String {
        self.names += 1;
        format!("{start}{}", self.names)
    }

    fn define(&mut self, op: String) -> String {
        let name = self.name("%v");
        self.line(format!("{name} = {op}"));
        name
    }

    fn constant(&mut self, number: i64) -> String {
        self.define(format!("arith.constant {number} : i64"))
    }

    fn constant_of(&mut self, choices: &[i64]) -> String {
        let number = self.pick(choices);
        self.constant(number)
    }

    fn apply(&mut self, name: &str, a: &str, b: &str) -> String {
        self.define(format!("arith.{name} {a}, {b} : i64"))
    }

    fn apply_constant(&mut self, name: &str, a: &str, choices: &[i64]) -> String {
        let b = self.constant_of(choices);
        self.apply(name, a, &b)
    }

    /// Most often the latest, which is an induction variable.
    fn small(&mut self) -> String {
        let count = self.scope.small.len();
        self.scope.small[count - 1 - self.rng.usize(..count).min(self.rng.usize(..5))].clone()
    }

    fn value(&mut self) -> String {
        match self.rng.u8(..6) {
            0 | 1 => self.small(),
            2 if self.has_variables => self.pick(&self.variables.clone()),
            3 => self.constant_of(&[0, 1, 2, 3, -1]),
            _ => self.scope.any.iter().rev().nth(self.rng.usize(..2)).unwrap_or(&self.scope.any[0]).clone(),
        }
    }

    fn condition(&mut self) -> String {
        let (a, b) = (self.value(), if self.rng.bool() { self.value() } else { self.constant_of(&[0, 1, 2, 3]) });
        let predicate = self.pick(&["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "uge"]);
        let test = self.apply(&format!("cmpi {predicate},"), &a, &b);
        if self.rng.u8(..6) > 0 {
            return test;
        }
        let (name, other) = (self.pick(&["andi", "ori"]), self.condition());
        self.define(format!("arith.{name} {test}, {other} : i1"))
    }

    fn index(&mut self) -> String {
        let (x, y) = (self.small(), self.small());
        let sum = match self.rng.u8(..16) {
            0 | 1 => return self.constant_of(&[50, 51]),
            2 => {
                let near = self.apply_constant("subi", &x, &[0, 1, 2]);
                return self.define(format!("kern.wrap {near}, %extent"));
            }
            3 => {
                let last = self.apply_constant("subi", "%extent", &[1, 3]);
                return self.apply("subi", &last, &x);
            }
            4 => {
                let size = self.pick(&["%n", "%n", "%threads"]);
                let row = self.apply("muli", &y, size);
                return self.apply("addi", &row, &x);
            }
            5 => {
                let data = self.value();
                self.apply_constant("andi", &data, &[3])
            }
            6..9 => {
                let scaled = self.apply_constant("muli", &x, &[1, 2, -1, 4, 6]);
                self.apply("addi", &scaled, &y)
            }
            9 => self.apply_constant("shli", &x, &[1]),
            _ => x,
        };
        self.apply_constant("addi", &sum, &[50, 50, 50, 51, 49, 52])
    }

    fn element(&mut self) -> String {
        if self.is_regular {
            let mut latest = self.scope.small[self.scope.small.len() - 2..].to_vec();
            latest.rotate_left(usize::from(self.rng.u8(..8) == 0));
            let [i, j] = [0, 1].map(|at| self.apply_constant("addi", &latest[at], &[50, 50, 50, 50, 49, 51]));
            return match self.rng.u8(..8) {
                0 => format!("%a[{i}]"),
                1 => format!("%b[{j}]"),
                _ => format!("%m[{i}, {j}]"),
            };
        }
        let (array, ty) = self.pick(&self.scope.arrays.clone());
        let indices = Vec::from_iter((0..1 + usize::from(ty == MATRIX)).map(|_| self.index()));
        format!("{array}[{}]", indices.join(", "))
    }

    fn view(&mut self) {
        let (start, zero, extent) = (self.small(), self.constant(0), self.constant(EXTENT));
        let (address, ty, sizes) = match self.rng.u8(..7) {
            0 => {
                let (row, width) = (self.apply_constant("addi", &start, &[50]), self.define("kern.dim %m, 1".into()));
                (format!("kern.address %m[{row}, {zero}]"), VECTOR, width)
            }
            1 => (format!("kern.address %a[{start}]"), VECTOR, extent),
            2 => ("kern.data %a".into(), STRIDED, format!("{extent}, {}", self.constant_of(&[0, 8, 16]))),
            3 => ("kern.address_of @tile".into(), VECTOR, extent),
            4 => ("kern.local size 1600 alignment 8".into(), VECTOR, extent),
            5 => ("kern.data %m".into(), MATRIX, format!("{extent}, {}", self.constant_of(&[EXTENT, EXTENT - 1]))),
            _ => {
                let (test, other) = (self.condition(), self.pick(&self.scope.arrays.clone()));
                let first = self.scope.arrays.iter().find(|array| array.1 == other.1).unwrap().0.clone();
                let chosen = self.define(format!("arith.select {test}, {first}, {} : {}", other.0, other.1));
                return self.scope.arrays.push((chosen, other.1));
            }
        };
        let address = self.define(address);
        let view = self.define(format!("kern.view {address}[{sizes}] : {ty}"));
        self.scope.arrays.extend([(view.clone(), ty), (view, ty)]);
    }

    fn arithmetic(&mut self) {
        let (a, b) = (self.value(), self.value());
        let result = match self.rng.u8(..8) {
            0 => {
                let (ty, extension) = (self.pick(&["i8", "i32"]), self.pick(&["extsi", "extui"]));
                let narrow = self.define(format!("arith.trunci {a} : i64 to {ty}"));
                let sum = self.define(format!("arith.addi {narrow}, {narrow} : {ty}"));
                self.define(format!("arith.{extension} {sum} : {ty} to i64"))
            }
            1 => {
                let name = self.pick(&["divsi", "divui", "remsi", "remui", "floordivsi", "shli", "shrsi", "shrui"]);
                self.apply_constant(name, &a, &[1, 2, 3, 4])
            }
            2 => {
                let test = self.condition();
                self.define(format!("arith.select {test}, {a}, {b} : i64"))
            }
            _ => {
                let name =
                    self.pick(&["addi", "addi", "subi", "subi", "muli", "andi", "ori", "xori", "maxsi", "minui"]);
                self.apply(name, &a, &b)
            }
        };
        self.scope.any.push(result);
    }

    fn statements(&mut self, count: usize, depth: usize) {
        for _ in 0..count {
            match self.rng.u8(..20) {
                0..3 if depth > 0 => self.repeat(depth - 1),
                3..8 if !self.is_plain && self.names < 300 => self.branch(depth),
                8 if !self.is_plain => {
                    let value = self.value();
                    self.line(format!("call @show({value}) : (i64) -> ()"));
                }
                9..12 if self.has_views => self.view(),
                12..16 if self.has_variables => {
                    self.arithmetic();
                    let (at, value) = (self.rng.usize(..2), self.value());
                    self.variables[at] = self.apply("addi", &self.variables[at].clone(), &value);
                }
                16 => self.arithmetic(),
                _ => self.update(),
            }
        }
    }

    fn update(&mut self) {
        let (from, other) = (self.element(), self.value());
        let loaded = self.define(format!("kern.load {from} : i64"));
        let scaled = self.apply_constant("muli", &loaded, &[1, 3]);
        let sum = self.apply("addi", &scaled, &other);
        let to = if self.rng.bool() { from } else { self.element() };
        self.line(format!("kern.store {to} = {sum} : i64"));
        self.scope.any.push(loaded);
        if self.rng.u8(..5) == 0 {
            if !self.is_plain && self.rng.bool() {
                self.branch(0);
            }
            self.line(format!("kern.store {to} = {other} : i64"));
        }
    }

    fn edge(&self, block: &str) -> String {
        format!("{block}({} : i64, i64)", self.variables.join(", "))
    }

    fn start(&mut self, block: &str, counter: &str) {
        self.variables = [(); 2].map(|()| self.name("%x"));
        self.line(format!("{block}({counter}{}: i64):", self.variables.join(": i64, ")));
    }

    fn branch(&mut self, depth: usize) {
        let (test, scope) = (self.condition(), self.scope.clone());
        let [then, otherwise, join] = [(); 3].map(|()| self.name("^b"));
        self.line(format!("cf.cond_br {test}, {}, {}", self.edge(&then), self.edge(&otherwise)));
        let leaving = self.rng.usize(..3);
        for (side, block) in [then, otherwise].iter().enumerate() {
            self.start(block, "");
            let count = self.rng.usize(..2);
            self.statements(count, depth);
            let end = match self.rng.u8(..8) {
                _ if side != leaving => format!("cf.br {}", self.edge(&join)),
                0 => "kern.raise #py.exception<\"ValueError\">".into(),
                2.. if let Some(to) = self.jumps.iter().rev().nth(self.rng.usize(..5) % 3) => {
                    format!("cf.br {}", self.edge(to))
                }
                _ => "return".into(),
            };
            self.line(end);
            self.scope = scope.clone();
        }
        self.start(&join, "");
    }
}
