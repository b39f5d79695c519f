//! Statements and helpers that cover the language: variables, views, branches, loops, generators and local arrays.

use super::{Generator, RESULTS, Scope, Statement};

/// Of local arrays: one that can stay in registers, and one that cannot.
const LENGTHS: [usize; 2] = [3, 35];

impl Generator {
    pub(super) fn statements(&mut self, scope: &mut Scope, indent: usize, count: usize) {
        let may_nest = indent < if self.is_standalone { 3 } else { 4 };
        let groups: [(bool, &[Statement]); 4] = [
            (true, &[Self::define, Self::assign, Self::assign, Self::view, Self::store, Self::leave]),
            (may_nest, &[Self::branch, Self::repeat, Self::repeat]),
            (self.has_objects, &[Self::make_vector, Self::make_vector, Self::update_vector, Self::use_iterator]),
            (self.in_generator, &[Self::give, Self::give, Self::give]),
        ];
        let kinds: Vec<Statement> = groups.iter().filter(|group| group.0).flat_map(|group| group.1).copied().collect();
        for _ in 0..count {
            let is_idiom = !self.idioms.is_empty() && self.random.f64() < [0.7, 0.3, 0.0][indent.min(3) - 1];
            let statement = self.any(if is_idiom { self.idioms.clone() } else { kinds.clone() });
            statement(self, scope, indent);
        }
    }

    /// Up to `most` statements, or fewer in a standalone kernel.
    fn body(&mut self, scope: &mut Scope, indent: usize, most: usize) {
        let count = self.random.usize(1..=most - usize::from(self.is_standalone));
        self.statements(scope, indent, count);
    }

    /// A new local array, which often takes the place of one from an outer block, and so outlives its iteration.
    pub(super) fn make_vector(&mut self, scope: &mut Scope, indent: usize) {
        let name = self.name("vector");
        let has_older = !scope.vectors.is_empty() && self.chance("an older vector", 0.8);
        let older = has_older.then(|| self.any(scope.vectors.keys()).clone());
        let length = older.as_ref().map_or_else(|| self.any(LENGTHS), |older| scope.vectors[older]);
        match (&older, self.makers.get(&length).cloned()) {
            (Some(older), Some(maker)) if self.chance("a returned vector", 0.5) => {
                self.write(scope, indent, 0, &format!("{name} = {maker}({older}, $narrow)"));
            }
            _ => {
                let [to, from] = [(); 2].map(|()| self.index(scope, &length.to_string(), 0));
                let carried = older.as_ref().map_or(String::new(), |older| format!(" ^ {older}[{from}]"));
                self.emit(indent, &format!("{name} = new_array({length}, np.int32)"));
                self.write(scope, indent, 0, &format!("{name}[{to}] = np.int64($narrow){carried}"));
            }
        }
        if let Some(older) = older {
            let other = self.any(scope.vectors.iter().filter(|it| *it.1 == length)).0;
            let moves = format!(
                "$({older} = {name};{older}, {other} = {name}, {older};{older}, {name} = {name}, {older};\
                 {older} = {name} if $cond else {other})"
            );
            self.write(scope, indent, 1, &moves);
        }
        scope.vectors.insert(name.clone(), length);
        scope.arrays.insert(name, (1, false));
    }

    fn update_vector(&mut self, scope: &mut Scope, indent: usize) {
        if scope.vectors.is_empty() {
            return self.make_vector(scope, indent);
        }
        let (name, length) = self.any(&scope.vectors);
        let index = self.index(scope, &length.to_string(), 0);
        self.write(scope, indent, 0, &format!("{name}[{index}] ^= np.int32($narrow)"));
    }

    /// Makes one, or takes an item. Numba's `next` has no default, so they are too long to run out.
    pub(super) fn use_iterator(&mut self, scope: &mut Scope, indent: usize) {
        let [one, other] = [(); 2].map(|()| {
            let (step, length) = (self.any([1, 1, 3, -2]), self.any([1i64 << 40, 1 << 41]));
            format!("iter(range($(0;-4;np.int64($narrow)), {}, {step}))", length * step)
        });
        if !scope.iterators.is_empty() && self.chance("an iterator's item", 0.7) {
            let (name, item) = (self.any(&scope.iterators), self.name("k"));
            if self.chance("a fresh iterator", 0.25) {
                self.write(scope, indent, 0, &format!("{name} = {one}"));
            }
            self.emit(indent, &format!("{item} = next({name})"));
            scope.integers.push(item);
        } else {
            let (name, either) = (self.name("items"), format!("{one} if $cond else {other}"));
            self.write(scope, indent, 1, &format!("{name} = $({one};{either};{either})"));
            scope.iterators.push(name);
        }
    }

    fn give(&mut self, scope: &mut Scope, indent: usize) {
        self.write(scope, indent, 0, "yield np.int64($narrow)");
    }

    fn define(&mut self, scope: &mut Scope, indent: usize) {
        let (integer, float) = (self.name("k"), self.name("f"));
        self.write(scope, indent, 2, &format!("{integer}, {float} = $narrow, $real"));
        scope.assignable.extend([integer.clone(), float.clone()]);
        scope.integers.push(integer);
        scope.floats.push(float);
    }

    fn assign(&mut self, scope: &mut Scope, indent: usize) {
        let name = self.any(&scope.assignable);
        if scope.floats.contains(name) {
            self.write(scope, indent, 2, &format!("{name} $(=;+=;-=;*=) $real"));
        } else if self.chance("an update", 0.3) {
            self.write(scope, indent, 1, &format!("{name} $(+=;-=;^=) np.int8($int)"));
        } else {
            self.write(scope, indent, 0, &format!("{name} = $narrow"));
        }
    }

    fn view(&mut self, scope: &mut Scope, indent: usize) {
        if scope.arrays.is_empty() {
            return self.assign(scope, indent);
        }
        let ((source, &(rank, holds_floats)), name) = (self.any(&scope.arrays), self.name("view"));
        let mut picks = Vec::from_iter((0..rank).map(|axis| {
            let start = format!("np.int64($ivar) % {source}.shape[{axis}]");
            self.fill(scope, 0, &format!("$(:;::-1;::2;{start}:;{start}::-2;:{start} + 1;{start})"))
        }));
        if !picks.concat().contains(':') {
            picks[rank - 1] = ":".to_owned();
        }
        self.write(scope, indent, 0, &format!("{name} = {source}[{}]$(;;.T)", picks.join(", ")));
        scope.arrays.insert(name, (picks.iter().filter(|pick| pick.contains(':')).count(), holds_floats));
    }

    fn store(&mut self, scope: &mut Scope, indent: usize) {
        if self.start.is_none() {
            return self.assign(scope, indent);
        }
        let (column, place) = (self.index(scope, &RESULTS.to_string(), 1), self.index(scope, "4", 1));
        let stores = [
            format!("ints[i, {column}] $(=;^=) $signed"),
            format!("floats[i][{column}] $(=;+=) $real"),
            format!("local[{place}] = $int"),
        ];
        let store = self.any(&stores[..2 + usize::from(scope.arrays.contains_key("local"))]);
        self.write(scope, indent, 2, store);
    }

    fn result(&mut self, scope: &Scope, depth: i32) -> String {
        // CPython 3.12 copies a short `return` into each arm of a conditional in it, and Numba types the copies apart.
        self.fill(scope, depth, "result = $narrow, $real; return result")
    }

    fn leave(&mut self, scope: &mut Scope, indent: usize) {
        let mut exits = if scope.loops > 0 { vec!["break".to_owned(), "continue".to_owned()] } else { vec![] };
        if self.in_generator || self.start.is_some() && !self.is_cooperative && indent > 2 {
            exits.push("return".to_owned());
        } else if self.start.is_none() {
            exits.push(self.result(scope, 1));
        }
        if exits.is_empty() {
            return self.assign(scope, indent);
        }
        let exit = self.any(exits);
        self.write(scope, indent, 1, &format!("if $cond:\n    {exit}"));
    }

    fn branch(&mut self, scope: &mut Scope, indent: usize) {
        let (both, all) = (["if $cond:", "else:"], ["if $cond:", "elif $cond:", "else:"]);
        for head in self.any([&both[..1], &both, &all]) {
            self.write(scope, indent, self.usual_depth(), head);
            self.body(&mut scope.clone(), indent + 1, 2);
        }
    }

    fn repeat(&mut self, scope: &mut Scope, indent: usize) {
        let (mut body, counter, item) = (scope.clone(), self.name("j"), self.name("item"));
        let bound = "np.$(int64;int32;uint8)($int & 7)";
        let mut heads =
            vec![format!("for {counter} in range($({bound};-2, {bound};{bound}, -3, -2;1, 9, {bound} + 1;4)):"); 2];
        heads.push(format!("{counter} = {bound}\nwhile {counter} > 0:\n    {counter} = {counter} $(- 1;// 2)"));
        heads.extend(self.generators.iter().map(|generator| format!("for {counter} in {generator}({bound}, $real):")));
        let vectors = Vec::from_iter(scope.arrays.iter().filter(|(_, (rank, _))| *rank == 1));
        let mut has_floats = false;
        if !vectors.is_empty() {
            let (vector, &(_, holds_floats)) = self.any(vectors);
            has_floats = holds_floats;
            heads.push(format!("for {counter}, {item} in enumerate({vector}[:{bound}]):"));
            // The index needs no wrapping here, and the loads can be merged.
            heads.push(format!(
                "for {counter} in range($(;1, )min({vector}.size, $(6;19))):\n    {item} = {vector}[{counter}$(;; - 1)]"
            ));
        }
        let head = self.any(heads);
        self.write(scope, indent, 1, &head);
        if head.contains(&item) {
            if has_floats { &mut body.floats } else { &mut body.integers }.push(item);
        }
        body.integers.push(counter);
        body.loops += 1;
        if !scope.vectors.is_empty() && self.chance("a vector in a loop", 0.4) {
            self.make_vector(&mut body, indent + 1);
        }
        self.body(&mut body, indent + 1, 3);
    }

    pub(super) fn helpers(&mut self) {
        let most = 2 - usize::from(self.is_standalone);
        for _ in 0..self.random.usize(usize::from(!self.has_objects && self.is_standalone)..=most) {
            self.function();
        }
        if self.has_objects {
            if self.chance("a generator", 0.5) {
                self.generator();
            }
            let mut lengths = LENGTHS;
            self.random.shuffle(&mut lengths);
            for &length in &lengths[..self.random.usize(..=most)] {
                self.maker(length);
            }
        }
    }

    fn function(&mut self) {
        let (name, mut scope) = (self.name("helper"), Scope::of_helper());
        let decorator = if self.is_standalone && self.chance("a call", 0.3) { "called" } else { "device" };
        self.emit(0, &format!("\n@{decorator}\ndef {name}(a, b):"));
        self.body(&mut scope, 1, 2);
        let result = self.result(&scope, 2);
        self.emit(1, &result);
        self.functions.push(name);
    }

    fn generator(&mut self) {
        let (name, mut scope) = (self.name("steps"), Scope::of_helper());
        self.emit(0, &format!("\n@device\ndef {name}(a, b):"));
        self.in_generator = true;
        self.give(&mut scope, 1);
        self.statements(&mut scope, 1, 1);
        self.give(&mut scope, 1);
        self.in_generator = false;
        self.generators.push(name);
    }

    fn maker(&mut self, length: usize) {
        let (name, mut scope) = (self.name("make"), Scope::of_helper());
        scope.arrays.insert("given".to_owned(), (1, false));
        let definition = format!(
            "
@$(device;called)
def {name}(given, a):
    made, b = new_array({length}, np.int32), a / 4
    for j in range({length}):
        made[j] ^= given[j - 1] + np.int64($narrow)
    return made if $cond else $(made;given)"
        );
        self.write(&scope, 0, 1, &definition);
        self.makers.insert(length, name);
    }
}
