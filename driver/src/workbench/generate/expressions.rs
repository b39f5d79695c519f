//! The grammar of expressions: what fills each kind of hole in a template.

use super::{Generator, Scope};

/// Of any integer type. In a portable kernel they are below 2**50 in size as signed numbers.
const INTEGER_LEAVES: &[&str] =
    &["$ivar", "$ivar", "$(0;1;2;3;7;32;255;-1;-5;1000;2147483647;-2147483648;4294967296)", "$ielement"];
const INTEGERS: &[&str] = &[
    "($int $(+;&;|;^) $int)",
    "($signed $(+;-) $int)",
    "($short($int) * np.int16($int))",
    "($signed $(//;%) $(1;2;3;8;10;-1;-4;-7))",
    "($int $(//;%) np.$(int8;uint8;int32)($int))",
    "($short($int) $(<<;>>) ($int & 15))",
    "$(-;~)np.$(int8;int16;uint8;uint32)($signed & 63)",
    "$(min;max)($signed, $short($int))",
    "abs($signed)",
    "$short($int)",
    "($signed if $cond else np.int32($int))",
    "($signed, $signed, 4)[$int % 3 - $(0;3)]",
    "whole($real)",
    "$ielement",
    "$icall",
];

const REAL_LEAVES: &[&str] = &[
    "$fvar",
    "$(0.5;-3.25;np.float32(0.1);np.float32(3);1e-3;0.0;-0.0)",
    "np.$(float32;float64)($known)",
    "$felement",
];
const REALS: &[&str] = &[
    "($real $(+;-;*) $real)",
    "($real $(+;-;*;/) $real)",
    "($real $(+;-;*) $int)",
    "(np.int32($int) / $(3;-7;16))",
    "np.$(float32;float64)($($real;$int))",
    "math.sqrt(abs($real))",
    "(-$real)",
    "$(least;greatest)($real, $real)",
    "sign($(least;greatest)($real * $zero, $real * $zero))",
    "$function($real)",
    "($real) ** $(2;3)",
    "($real if $cond else $real)",
    "$felement",
    "$fcall",
];

/// A variable comes first, so that no branch is decided, and left untyped, at compile time.
const COMPARISON: &str = "$var $compare $number";
const CONDITIONS: &[&str] = &[
    COMPARISON,
    "$var $compare $number $compare $number",
    "(not $var $compare $number)",
    "($var $compare $number $(and;or) $cond)",
    "($ivar + $int) & 1",
];

/// All `int64`, and free to overflow. Among few variables, they often make the shapes that peephole rules look for.
const TERMS: &[&str] = &[
    "($term $(+;-;*;&;|;^) $term)",
    "($term $(+;-;*;//;%) $term)",
    "($term $(+;-;*;&;|;^) $constant)",
    "($term $(*;//;%) $constant)",
    "($term $(*;//;%) $(2;2;4;8;16;3;-1;-2))",
    "($constant $(+;-;*;//;%) $term)",
    "($term $(*;//;%;&;|;^) $(0;1;(-1)))",
    "($term $(<<;>>) $($shift;$shift;($term & 63)))",
    "(($ivar $(+;-) $ivar1) $(+;-) $ivar1)",
    "(($term $(+;-;*;&;|;^;//;%) $constant) $(+;-;*;&;|;^;//;%) $constant)",
    "(($term $(*;//;%) $constant1) $(*;//;%) $constant1)",
    "$((($term * $factor1) $(//;//;%) $factor1);(($term // $factor1) * $factor1))",
    "(($ivar $(*;//) $ivar1) $(*;//) $ivar1)",
    "(($ivar1 $(&;|;^;*) $term) $(+;-;&;|;^) ($ivar1 $(&;|;^;*) $term))",
    "(($term $(<<;>>) $shift1) $(<<;>>) $($shift1;$shift))",
    "($ivar1 $(+;-;*;//;%;&;|;^) $ivar1)",
    "$(-;~;abs)($term)",
    "$(min;max)($term, $($term;$constant))",
    "np.int64($short($term))",
    "np.int64($short($short($term) $(+;-;*;//;%;&) $short($term)))",
    "np.int64(np.uint64($term) $(//;%;+;*) np.uint64($($term;$(2;3;8;10))))",
    "np.int64(np.uint64($term) >> np.uint64($shift))",
    "np.int64($(min;max)(np.uint64($term), np.uint64($term)))",
    "np.int64($test)",
    "np.int64($test)",
    "np.int64($test)",
    "np.int64($test)",
    "($term if $test else $($term;$constant))",
    "cuda.selp($test, $term, $term)",
    "np.int64(cuda.$(popc;clz;ffs;brev)(np.$(uint32;uint64)($term)))",
    "whole(np.$(float32;float64)($term & 1023) * 0.75)",
];
const TESTS: &[&str] = &[
    "$ivar $compare $($term;$constant)",
    "$term $compare $($term;$constant;0)",
    "$ivar1 $(+;-;*) $($constant;$ivar;1) $compare $($ivar1;0)",
    "$ivar1 $(+;-) $(1;$factor) $compare $ivar1",
    "$ivar $(+;-;*) $($constant;$ivar) $compare $($constant;0)",
    "np.uint64($term) $compare np.uint64($term)",
    "$term $(%;&) $(1;2;4;7) $(==;!=) $(0;1)",
    "(not $ivar $compare $term)",
    "($ivar $compare $term) $(&;|;^;and;or) ($ivar $compare $constant)",
];
const CONSTANT: &str = "$(0;1;1;2;2;3;4;5;7;8;16;31;32;64;255;256;1000;(-1);(-2);(-8);65535;2147483647;4294967295;\
    4294967296;4611686018427387904;9223372036854775807)";

/// The same for floats, which keep the type of their variables if no template says otherwise.
const FLOAT_TERMS: &[&str] = &[
    "($fterm $(+;-;*;/) $fterm)",
    "($fterm $(+;-;*;/) $fconstant)",
    "($fterm $(+;-;*;/) $fconstant)",
    "($fconstant $(+;-;*;/) $fterm)",
    "($fterm $(+;-;*) $funit)",
    "($fterm $(+;-;*) $funit)",
    "($fterm $(+;-;*;/) $funit)",
    "($funit $(+;-;*;/) $fterm)",
    "($fvar1 $(-;/) $fvar1)",
    "($fvar1 $(+;-;*;/) $fvar1)",
    "(($fvar $(+;-;*;/) $fvar1) $(+;-;*;/) $fvar1)",
    "(($fterm $(+;*) $fconstant) $(+;*) $fconstant)",
    "(($fvar + $fvar) + $fterm)",
    "(($fvar * $fvar) $(*;+;-) $fterm)",
    "($fvar1 * $fterm $(+;-) $fvar1 * $fterm)",
    "$(-;abs)($fterm)",
    "(-($fvar - $fterm))",
    "$(min;max)($fterm, $($fterm;$fconstant))",
    "math.$(sqrt;floor;ceil;trunc;fabs)($($fterm;$fvar1 * $fvar1))",
    "($fterm) ** $(2;3;-1;0.5)",
    "($fterm $(%;//) $fconstant)",
    "np.$(float32;float64)($fterm)",
    "np.$(float32;float64)($($ivar;np.uint64($ivar);np.int32($ivar);whole($fterm);$ftest))",
    "($fterm if $ftest else $fterm)",
    "($fvar1 if $fvar1 $compare $fvar2 else $fvar2)",
    "cuda.selp($ftest, $fvar, $fvar)",
    "$function($fterm)",
];
const FLOAT_TESTS: &[&str] = &[
    "$fvar $compare $($fterm;$fconstant)",
    "$fvar1 $compare $fvar1",
    "(not $fvar $compare $fterm)",
    "math.$(isnan;isinf;isfinite)($fterm)",
];

impl Generator {
    pub(super) fn expression(&mut self, scope: &Scope, depth: i32, kind: &str) -> String {
        let templates: &[&str] = match kind {
            "int" if depth <= 0 => return self.pick(scope, -1, INTEGER_LEAVES),
            "real" if depth <= 0 => return self.pick(scope, -1, REAL_LEAVES),
            "cond" if depth <= 0 => return self.fill(scope, -1, COMPARISON),
            "int" => return self.pick(scope, depth - 1, INTEGERS),
            "real" => return self.pick(scope, depth - 1, REALS),
            "cond" => return self.pick(scope, depth - 1, CONDITIONS),
            "term" if depth > 0 => return self.pick(scope, depth - 1, TERMS),
            "fterm" if depth > 0 => return self.pick(scope, depth - 1, FLOAT_TERMS),
            "ivar" | "term" => return self.any(&scope.integers).clone(),
            "fvar" | "fterm" => return self.any(&scope.floats).clone(),
            "var" => return self.any(scope.integers.iter().chain(&scope.floats)).clone(),
            // A hot variant makes a constant of an integer argument or an extent, and unrolling of a counter.
            "known" => return self.any(scope.integers.iter().take(2).chain(scope.integers.last())).clone(),
            "ielement" | "felement" => return self.element(scope, depth, kind == "felement"),
            "icall" | "fcall" => return self.call(scope, depth, kind == "fcall"),
            "narrow" => {
                return self.fill(
                    scope,
                    self.usual_depth(),
                    "$($short;$short;$short;$short;$short;$short;np.int32)($int)",
                );
            }
            "zero" => {
                return self.fill(scope, 0, &format!("$(0.0;-0.0;np.float32(0);np.int8({} & 1))", scope.integers[0]));
            }
            "fconstant" => {
                return self.float_constant(scope, "$(0.0;(-0.0);1.0;(-1.0);2.0;0.5;3.0;4.0;10.0;0.1;1e30;math.inf)");
            }
            "funit" => return self.float_constant(scope, "$(0.0;0.0;0.0;(-0.0);1.0;1.0;(-1.0))"),
            "test" => TESTS,
            "ftest" => FLOAT_TESTS,
            "constant" => &[CONSTANT],
            "factor" => &["$(2;3;3;4;5;10)"],
            "shift" => &["$(0;1;1;2;3;8;31;32;63)"],
            "signed" => &["np.int64($int)"],
            "short" => &["np.$(int8;int16;int32;uint8;uint16;uint32)"],
            "number" => &["$int", "$int", "$real"],
            "compare" => &["$(<;<=;>;>=;==;!=)"],
            "function" if self.inexact => &["math.$(sin;tan;atan;asinh;tanh;erf;exp;log;log1p;lgamma;cosh)"],
            "function" => &["sign"],
            _ => panic!("no expression is of the kind '{kind}'"),
        };
        self.pick(scope, depth, templates)
    }

    /// The variables of an idiom on `float32` say so by their names.
    fn float_constant(&mut self, scope: &Scope, numbers: &str) -> String {
        let number = self.fill(scope, 0, numbers);
        if scope.floats[0].starts_with("single") { format!("np.float32({number})") } else { number }
    }

    /// Of the expressions in most statements.
    pub(super) fn usual_depth(&self) -> i32 {
        2 - i32::from(self.is_standalone)
    }

    /// One that lies within `extent`, in any of the ways that an index can be written.
    pub(super) fn index(&mut self, scope: &Scope, extent: &str, depth: i32) -> String {
        let inside = format!("np.int64({}) % {extent}", if depth > 0 { "$int" } else { "$ivar" });
        self.fill(scope, depth - 1, &format!("$({inside};{inside};-1 - {inside};np.uint32({inside});0;-1)"))
    }

    fn element(&mut self, scope: &Scope, depth: i32, of_floats: bool) -> String {
        let arrays = Vec::from_iter(scope.arrays.iter().filter(|(_, (_, holds_floats))| *holds_floats == of_floats));
        if arrays.is_empty() {
            let kinds = if depth < 0 { ["ivar", "fvar"] } else { ["int", "real"] };
            return self.expression(scope, depth, kinds[usize::from(of_floats)]);
        }
        let (name, &(rank, _)) = self.any(arrays);
        let indices = Vec::from_iter((0..rank).map(|axis| self.index(scope, &format!("{name}.shape[{axis}]"), depth)));
        format!("{name}[{}]", indices.join(", "))
    }

    /// A helper returns an integer and a float.
    fn call(&mut self, scope: &Scope, depth: i32, of_floats: bool) -> String {
        if self.functions.is_empty() {
            return self.expression(scope, depth, if of_floats { "real" } else { "int" });
        }
        let (function, item) = (self.any(self.functions.clone()), usize::from(of_floats));
        function + &self.fill(scope, depth - 1, &format!("(np.$(int8;int16;int32)($int), $real)[{item}]"))
    }
}
