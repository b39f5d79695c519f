//! The shapes that optimisations of one thread's code look for: algebra, counted loops, and memory that may overlap.
//!
//! Each shows what it computes at once, in a column of its own, so that no later value can hide a wrong one.

use super::{Generator, Scope, Statement, THREADS};

/// The values that peephole rules forget are all in these arrays.
const WIDE: &str = "$(longs[i];longs[i];longs[-1 - i];longs[i ^ 1];longs[i ^ 2];np.int64(words[i]);np.int64($ivar);m)";
/// Lengths on both sides of the usual factors of unrolling, and ranges that are empty, run down or end near a limit.
const RANGES: &str = "$($(0;1;2;3;4;5;7;8;9;16;17;33);$(2;3;4;5;7;8);n;n;$few;$few;$few - 3;1, n;$few, 6;$few, $few + n;\
    0, $(n;7;10;$few), $(2;3;4);1, $(n;8;$few), $(2;3);$(n;6;$few), $(0;-1), $(-1;-1;-2;-3);-3, n, $few + 1;\
    2147483645, 2147483645 + $few;9223372036854775800, 9223372036854775800 + $few, $(1;3);np.uint32($few))";
/// From 0 to 7, and different in neighbouring threads.
const FEW: &str = "(np.int64(words[i]) & 7)";

impl Generator {
    pub(super) fn choose_idioms(&mut self) {
        let all: [(&str, Statement); 7] = [
            ("integer algebra", Self::integer_algebra),
            ("integer algebra", Self::integer_algebra),
            ("float algebra", Self::float_algebra),
            ("counted loops", Self::counted_loop),
            ("accesses", Self::accesses),
            ("sweeps", Self::sweeps),
            ("atomics", Self::atomics),
        ];
        for _ in 0..self.random.usize(1..=3) {
            let (name, idiom) = self.any(all);
            self.note(name);
            self.idioms.push(idiom);
        }
    }

    /// In a loop, the order of the values and how often each comes count too.
    pub(super) fn show(&mut self, scope: &Scope, indent: usize, depth: i32, value: &str, is_float: bool) {
        let place = format!("{}[i, {}]", if is_float { "floats" } else { "ints" }, self.column());
        let value = self.fill(scope, depth, value);
        match (scope.loops, is_float) {
            (0, _) => self.emit(indent, &format!("{place} = {value}")),
            (_, true) => self.emit(indent, &format!("{place} += {value}")),
            (_, false) => self.emit(indent, &format!("{place} = {place} * 31 + np.int64({value})")),
        }
    }

    fn integer_algebra(&mut self, scope: &mut Scope, indent: usize) {
        let (a, b) = (self.name("a"), self.name("b"));
        self.write(scope, indent, 0, &format!("{a}, {b} = {WIDE}, {WIDE}"));
        let few = Scope { integers: vec![a.clone(), a, b], loops: scope.loops, ..Scope::default() };
        // A store costs more to check than a term does, and a wrong term still shows in such a sum.
        for depth in [1, 1, 1, 2] {
            self.show(
                &few,
                indent,
                depth,
                if depth == 1 { "$term ^ $term * 8191 ^ $term * 131071" } else { "$term" },
                false,
            );
        }
    }

    fn float_algebra(&mut self, scope: &mut Scope, indent: usize) {
        let (stem, array) = self.any([("single", "singles"), ("double", "reals")]);
        let (a, b, k) = (self.name(stem), self.name(stem), self.name("a"));
        self.write(scope, indent, 0, &format!("{a}, {b}, {k} = {array}[i], {array}[$(-1 - i;i ^ 1)], longs[i]"));
        let few = Scope { integers: vec![k], floats: vec![a.clone(), a, b], loops: scope.loops, ..Scope::default() };
        for depth in [1, 1, 1, 1, 1, 2] {
            self.show(&few, indent, depth, "$fterm", true);
        }
    }

    /// It carries values whose results tell how many iterations ran, and in what order.
    fn counted_loop(&mut self, scope: &mut Scope, indent: usize) {
        let [total, sum, last, counter] = ["total", "sum", "last", "j"].map(|stem| self.name(stem));
        self.write(scope, indent, 0, &format!("{total}, {sum}, {last} = np.int64($(0;1;$ivar)), np.float32(0), -1"));
        let (mut body, inner) = (scope.clone(), indent + 1);
        let head = if self.chance("a while loop", 0.2) {
            format!("{counter} = $(-1;0;$few)\nwhile {counter} $(<;<=) $(n;5;$few):\n    {counter} += $(1;1;2;3)")
        } else {
            format!("for {counter} in range({RANGES}):")
        };
        self.write(scope, indent, 0, &head.replace("$few", FEW));
        body.integers.push(counter.clone());
        body.loops += 1;
        let at = format!("$({counter} & 63;(i + {counter}) % {THREADS})");
        let may_return = if self.is_cooperative { "break" } else { "return" };
        let test =
            format!("$(words[{at}] $(<;>) $(0;2);{counter} $(==;>) $(0;2;{FEW});{total} & 3 == 0;n > 5;own < 0)");
        let update = format!("{total} = {total} * 3 + np.int64($({counter};words[{at}];longs[{at}];n * own;1))");
        let steps = [
            update.clone(),
            format!("{sum} $(+=;+=;-=;*=) singles[{at}]$(; * x; * singles[i])"),
            format!("{last}, {total} = {total}, $({last};{last} + np.int64({counter}))"),
            format!("{last} = np.int64({counter})"),
            format!("if {counter} == $(0;1;n - 1):\n    {total} $(=;+=) 5"),
            format!("if {test}:\n    {update}\nelse:\n    {last} += 1"),
            format!("if {test}:\n    $(break;break;continue;{may_return})"),
            format!("if {test}:\n    {last} = {total} + 1\n    $(break;break;continue;{may_return})"),
            // What does not change in the loop, and is safe only where it stands.
            format!("if 0 <= n - 5:\n    {total} += words[n - 5] // n"),
            format!("for k in range($(2;3;n & 3;{counter} & 3)):\n    {update} + k"),
            format!("for k in range(4):\n    if {test}:\n        break\n    {total} += k"),
        ];
        let mut chosen = Vec::from_iter((0..self.random.usize(1..=2)).map(|_| self.any(&steps)));
        chosen.insert(self.random.usize(..=chosen.len()), &update);
        for step in chosen {
            self.write(&body, inner, 0, step);
        }
        match self.random.u8(..8) {
            0 => self.statements(&mut body, inner, 1),
            1 => self.show(&body, inner, 0, &total, false),
            2 => self.emit(indent, &format!("else:\n    {last} -= 7")),
            _ => {}
        }
        self.show(scope, indent, 0, &format!("{total} - 5 * {last}"), false);
        self.show(scope, indent, 0, &sum, true);
    }

    /// Two arrays that may be one, as templates for the thread's own element number `#`, from 0 to 6; and a value.
    fn own_memory(&mut self, scope: &Scope) -> ([String; 2], &'static str, bool) {
        match self.random.u8(..5) {
            0 | 1 => (["p", "q"].map(|array| format!("{array}[i + {THREADS} * (#)]")), "np.int64($ivar)", false),
            2 if scope.arrays.contains_key("local") => {
                (["local[(#) & 3]".to_owned(), "local[::-1][(#) & 3]".to_owned()], "np.int32($ivar)", false)
            }
            2 => (["p", "q"].map(|array| format!("{array}[i::{THREADS}][#]")), "np.int64($ivar)", false),
            _ => (["g", "h"].map(|array| format!("{array}[i, #]")), "np.float32($fvar)", true),
        }
    }

    /// Loads and stores of a few elements, with something between them that a forwarder must not overlook.
    fn accesses(&mut self, scope: &mut Scope, indent: usize) {
        let (arrays, value, is_float) = self.own_memory(scope);
        let (first, second) = (self.name("at"), self.name("at"));
        self.write(scope, indent, 0, &format!("{first}, {second} = $(0;0;1;own & 1), $(0;1;own & 1;n & 1)"));
        let place = |array: usize, at: &str| arrays[array].replace('#', at);
        let mut arrays = [0, 1];
        self.random.shuffle(&mut arrays);
        let (watched, [same, other]) = (place(arrays[0], &first), arrays);
        for _ in 0..self.random.usize(1..=2) {
            let rival =
                self.any([place(other, &first), place(other, &first), place(other, &second), place(same, &second)]);
            let (array, index) = rival.strip_suffix(']').and_then(|it| it.rsplit_once('[')).expect("it is an element");
            let is_atomic = !is_float && !array.starts_with("local");
            if self.chance("a store first", 0.5) {
                self.write(scope, indent, 0, &format!("{watched} $(=;=;+=) {value}"));
            } else {
                self.show(scope, indent, 0, &watched, is_float);
            }
            let store = format!("{rival} $(=;=;+=) {value} $(+ 1;* 2)");
            match self.random.u8(..8) {
                0 => self.write(scope, indent, 0, &format!("if $cond:\n    {store}")),
                1 => self.write(scope, indent, 0, &format!("for k in range($(n & 3;own & 1)):\n    {store}")),
                2 if is_atomic => {
                    self.write(
                        scope,
                        indent,
                        0,
                        &format!("cuda.atomic.$(add;max;exch;xor)({array}, {index}, {value})"),
                    );
                }
                3 | 4 => self.show(scope, indent, 0, &rival, is_float),
                _ => self.write(scope, indent, 0, &store),
            }
            if self.chance("a store last", 0.35) {
                self.write(scope, indent, 0, &format!("$(;if own > 0: ){watched} = {value} - 3"));
            } else {
                self.show(scope, indent, 0, &watched, is_float);
            }
        }
    }

    /// Loops over the thread's own elements, with dependences within them and between them.
    fn sweeps(&mut self, scope: &mut Scope, indent: usize) {
        let (arrays, value, _) = self.own_memory(scope);
        let range = self.fill(scope, 0, &format!("range($(6;5;4;n % 7;{FEW} % 7;1, 6;5, -1, -1;0, 6, 2))"));
        for _ in 0..self.random.usize(1..=2) {
            let counter = self.name("j");
            let mut place = |positions: &str| self.any(&arrays).replace('#', &positions.replace('#', &counter));
            let (moving, fixed) = ("$(#;#;# + 1;5 - #)", "$(0;1;n & 3)");
            let bodies = [
                format!("{} = {} $(+;*) {value}", place(moving), place(moving)),
                format!("{} += {}", place(fixed), place(moving)),
                format!("{} = {} + {counter}", place(moving), place(fixed)),
                format!("if {} > 0:\n        {} += {value}", place(moving), place(fixed)),
                format!("{} += {value}\n    if {} > 2:\n        break", place(fixed), place(moving)),
                format!("for k in range(2):\n        {} = {} * 2 + k", place("# + k"), place("# + 1 - k")),
            ];
            let body = self.any(bodies);
            self.write(scope, indent, 0, &format!("for {counter} in {range}:\n    {body}"));
        }
    }
}
