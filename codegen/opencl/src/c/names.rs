//! Names for variables: the author's own, wherever OpenCL C allows them.

use rustc_hash::{FxHashMap, FxHashSet};

/// Keywords, predefined macros, and the built-in functions that generated code calls.
const RESERVED: &str = "
    asm auto break case complex const constant continue default defined do else enum extern false for generic global
    goto i386 if imaginary inline kernel linux local pipe private read_only read_write register restrict return signed
    sizeof static struct switch true typedef typeof uniform union unix unsigned vec_step void volatile while write_only
    kernel_exec abs acos acosh asin asinh atan atan2 atanh barrier cbrt ceil clamp clz copysign cos cosh cospi erf erfc
    exp exp10 exp2 expm1 fabs fdim floor fma fmax fmin fmod frexp hadd hypot ilogb isfinite isinf islessgreater isnan
    isordered isunordered ldexp lgamma log log10 log1p log2 logb max mem_fence min modf mul_hi nextafter popcount pow
    pown printf remainder remquo rhadd rint round rsqrt signbit sin sinh sinpi sqrt tan tanh tanpi tgamma trunc";
/// Each is reserved with any vector size after it.
const TYPES: &str = "bool char uchar short ushort int uint long ulong half float double quad ulonglong";
const PREFIXES: &str =
    "kb_ cl_ as_ abs_ atom_ atomic_ convert_ get_ native_ vload vstore unaligned_ memory_order memory_scope";
const MEMORY_TYPES: &str = "i8 i16 i32 i64 u16 f32 f64";

fn is_reserved(name: &str) -> bool {
    let listed = |list: &str, word| list.split_whitespace().any(|known| known == word);
    listed(RESERVED, name)
        || listed(MEMORY_TYPES, name)
        || listed(TYPES, name.trim_end_matches(|last: char| last.is_ascii_digit() || last == 'x'))
        || PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
        || name.len() > 4 && name.ends_with("_t")
}

#[derive(Default)]
pub(crate) struct Names {
    taken: FxHashSet<String>,
    next_number: FxHashMap<String, usize>,
    /// The type of each variable that is declared where it is first needed.
    types: FxHashMap<String, String>,
}

impl Names {
    /// A name like `wanted` that nothing else has.
    pub(crate) fn fresh(&mut self, wanted: &str) -> String {
        let plain: String = wanted.chars().map(|it| if it.is_ascii_alphanumeric() { it } else { '_' }).collect();
        let plain = plain.trim_start_matches(|first: char| first == '_' || first.is_ascii_digit());
        // Drivers define macros in capitals.
        let base = match if plain.len() > 1 { plain.to_ascii_lowercase() } else { plain.to_owned() } {
            base if base.is_empty() => "v".to_owned(),
            base if is_reserved(&base) => format!("my_{base}"),
            base => base,
        };
        let number = self.next_number.entry(base.clone()).or_default();
        loop {
            let name = if *number == 0 { base.clone() } else { format!("{base}_{number}") };
            *number += 1;
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
    }

    pub(crate) fn variable(&mut self, wanted: &str, ty: &str) -> String {
        let name = self.fresh(wanted);
        self.types.insert(name.clone(), ty.to_owned());
        name
    }

    /// A variable of the same type as another.
    pub(crate) fn spare(&mut self, like: &str) -> String {
        self.variable(&format!("next_{like}"), &self.types[like].clone())
    }

    pub(crate) fn type_of(&self, name: &str) -> Option<&str> {
        self.types.get(name).map(String::as_str)
    }
}
