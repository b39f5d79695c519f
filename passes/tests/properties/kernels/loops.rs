//! The loops of a random kernel.

use super::Writer;

impl Writer {
    /// One loop, or two with the same bounds.
    pub(super) fn repeat(&mut self, depth: usize) {
        let lower = if self.rng.u8(..4) == 0 { self.small() } else { self.constant_of(&[0, 0, 0, 1]) };
        let upper = match self.rng.u8(..8) {
            0 => self.small(),
            1 => self.apply_constant("addi", &lower, &[2, 4]),
            2..5 => self.constant_of(&[1, 3, 4, 5]),
            _ => "%n".into(),
        };
        let step = match self.rng.u8(..8) {
            0 => self.apply_constant("maxsi", "%k", &[1]),
            _ => self.constant_of(&[1, 1, 1, 1, 2, 3]),
        };
        let kind = if self.rng.u8(..8) < if self.is_plain { 7 } else { 3 } { 0 } else { self.rng.u8(1..8) };
        for _ in 0..1 + usize::from(self.rng.u8(..4) == 0) {
            self.counting(depth, kind, [&lower, &upper, &step]);
        }
    }

    /// The type, the counter's start, the ops that give `%test` from `%i`, and the one that gives its next value.
    fn counter(&mut self, kind: u8, [lower, upper, step]: [&str; 3]) -> (&'static str, String, String, String) {
        let compare = |predicate: &str, bound: &str, ty| format!("%test = arith.cmpi {predicate}, %i, {bound} : {ty}");
        match kind {
            0 if self.rng.bool() => {
                ("i64", lower.into(), compare("slt", upper, "i64"), format!("kern.range_next %i, {upper}, {step}"))
            }
            0 => (
                "i64",
                lower.into(),
                compare("slt", upper, "i64"),
                format!("arith.addi %i, {step} overflow<nsw> : i64"),
            ),
            1 => {
                let test = compare(self.pick(&["sgt", "sge"]), lower, "i64");
                ("i64", upper.into(), test, format!("arith.subi %i, {step} : i64"))
            }
            2 => {
                let (zero, [rises, below, above]) = (self.constant(0), [(); 3].map(|()| self.name("%v")));
                let odd = self.apply_constant("ori", "%k", &[1]);
                let (start, stop) = if self.rng.bool() { (lower, upper) } else { (upper, lower) };
                let test = format!(
                    "{rises} = arith.cmpi sgt, {odd}, {zero} : i64
                    {below} = arith.cmpi slt, %i, {stop} : i64
                    {above} = arith.cmpi sgt, %i, {stop} : i64
                    %test = arith.select {rises}, {below}, {above} : i1"
                );
                ("i64", start.into(), test, format!("kern.range_next %i, {stop}, {odd}"))
            }
            _ => {
                let (ty, most) = self.pick(&[("i8", 127), ("i32", i32::MAX.into()), ("i64", i64::MAX)]);
                let base = self.constant_of(&[most - 5, most - 2, !most, -5, -2, 0]);
                let (predicate, zero) =
                    (self.pick(&["slt", "sle", "ult", "ult", "sgt", "sge", "ne"]), self.constant(0));
                let [lower, upper] = [lower, upper].map(|bound| self.apply("addi", bound, &base));
                let bounds = match predicate {
                    "sgt" | "sge" => [upper, lower, self.apply("subi", &zero, step)],
                    _ => [lower, upper, step.into()],
                };
                let [start, stop, step] = bounds
                    .map(|it| if ty == "i64" { it } else { self.define(format!("arith.trunci {it} : i64 to {ty}")) });
                let next = match predicate {
                    "slt" | "sgt" if ty == "i64" => format!("kern.range_next %i, {stop}, {step}"),
                    "ult" if ty == "i64" => format!("kern.range_next unsigned %i, {stop}, {step}"),
                    _ => format!("arith.addi %i, {step} : {ty}"),
                };
                (ty, start, compare(predicate, &stop, ty), next)
            }
        }
    }

    fn counting(&mut self, depth: usize, kind: u8, bounds: [&str; 3]) {
        let (ty, first, test, mut next) = self.counter(kind, bounds);
        let [header, body, latch, exhausted, exit] = [(); 5].map(|()| self.name("^b"));
        let (counter, mut goes_on, mut scope) = (self.name("%counter"), self.name("%v"), self.scope.clone());
        self.line(format!("cf.br {header}({first}, {} : {ty}, i64, i64)", self.variables.join(", ")));
        self.start(&header, &format!("{counter}: {ty}, "));
        let widen = |writer: &mut Writer, value: &str| match ty {
            "i64" => value.to_owned(),
            _ => writer.define(format!("arith.extsi {value} : {ty} to i64")),
        };
        let is_odd = |writer: &mut Writer| !writer.is_plain && writer.rng.u8(..8) == 0;
        if ty == "i64" && is_odd(self) {
            scope.any.push(counter.clone());
        }
        if is_odd(self) {
            self.update();
        }
        self.line(test.replace("%test", &goes_on).replace("%i", &counter));
        if is_odd(self) {
            let other = self.condition();
            goes_on = self.define(format!("arith.andi {goes_on}, {other} : i1"));
        }
        self.line(format!("cf.cond_br {goes_on}, {}, {}", self.edge(&body), self.edge(&exhausted)));

        self.start(&body, "");
        let wide = widen(self, &counter);
        let small = if kind < 3 {
            wide.clone()
        } else {
            let start = widen(self, &first);
            self.apply("subi", &wide, &start)
        };
        self.scope.any.push(wide);
        self.scope.small.push(small);
        self.jumps.extend([latch.clone(), exit.clone()]);
        if depth > 0 && self.rng.bool() {
            self.repeat(depth - 1);
        } else {
            let count = self.rng.usize(1..4);
            self.statements(count, depth);
        }
        self.jumps.truncate(self.jumps.len() - 2);
        self.line(format!("cf.br {}", self.edge(&latch)));
        self.start(&latch, "");
        if kind == 0 && is_odd(self) {
            // Only here is the step known to be positive.
            let (zero, stepping) = (self.constant(0), self.name("^b"));
            let is_positive = self.apply("cmpi sgt,", "%k", &zero);
            self.line(format!("cf.cond_br {is_positive}, {stepping}, {}\n{stepping}:", self.edge(&exit)));
            next = format!("arith.addi %i, {} overflow<nsw> : i64", self.apply_constant("muli", "%k", &[2]));
        }
        let next = self.define(next.replace("%i", &counter));
        self.line(format!("cf.br {header}({next}, {} : {ty}, i64, i64)", self.variables.join(", ")));

        self.scope = scope.clone();
        self.start(&exhausted, "");
        if is_odd(self) {
            self.statements(1, 0);
        }
        self.line(format!("cf.br {}", self.edge(&exit)));
        self.scope = scope;
        self.start(&exit, "");
    }
}
