//! The builtins that are written in the kernel language. A resolver compiles them like any other file.

/// What the file names of library code start with. Diagnostics skip such frames.
pub const FILE_PREFIX: &str = "<keelback>/";

const SOURCES: &[(&str, &str)] = &[
    ("arrays", include_str!("arrays.py")),
    ("cmath", include_str!("cmath.py")),
    ("fp8", include_str!("fp8.py")),
    ("linalg", include_str!("linalg.py")),
    ("lists", include_str!("lists.py")),
    ("making", include_str!("making.py")),
    ("numbers", include_str!("numbers.py")),
    ("overlap", include_str!("overlap.py")),
    ("random", include_str!("random.py")),
    ("reductions", include_str!("reductions.py")),
    ("sequences", include_str!("sequences.py")),
    ("statistics", include_str!("statistics.py")),
];

/// The text of a library module, such as `cmath`. Its file name is `<keelback>/cmath.py`.
pub fn source(module: &str) -> Option<&'static str> {
    SOURCES.iter().find(|(name, _)| *name == module).map(|(_, text)| *text)
}

/// The names of the functions that a library module defines.
pub fn functions(module: &str) -> impl Iterator<Item = &'static str> {
    source(module).unwrap_or_default().lines().filter_map(|line| Some(line.strip_prefix("def ")?.split_once('(')?.0))
}
