//! The names of Python and NumPy: which of them are other spellings, and which exist although kernels lack them.

/// Other spellings of modules, each with the one that builtins are registered under. They apply in this order.
const MODULE_ALIASES: &[(&str, &str)] = &[
    ("keelback", "numba"),
    ("_operator", "operator"),
    ("numba.core.types", "numba"),
    ("numba.types", "numba"),
    ("numba.misc.special", "numba"),
    ("numba.cuda", "cuda"),
    ("cuda.types", "numba"),
    ("cuda._internal.cuda_fp8", "cuda.fp8"),
    ("cuda.cache_hints", "cuda"),
    ("cuda.cpython", "numba.cpython"),
    ("cuda.misc.special", "numba"),
    ("cuda.np.unsafe", "numba.np.unsafe"),
    ("cuda.literal_unroll", "numba.literal_unroll"),
    ("cuda.np.numpy_support", "numba"),
    ("numba.np.numpy_support", "numba"),
    ("numpy.math", "math"),
    ("numpy.core.umath", "numpy"),
    ("numpy._core.umath", "numpy"),
];

/// The further names that NumPy 1 or 2 has for one object, after the name that the compiler knows it by.
const NUMPY_ALIASES: &[(&str, &[&str])] = &[
    ("arccos", &["acos"]),
    ("arccosh", &["acosh"]),
    ("arcsin", &["asin"]),
    ("arcsinh", &["asinh"]),
    ("arctan", &["atan"]),
    ("arctan2", &["atan2"]),
    ("arctanh", &["atanh"]),
    ("invert", &["bitwise_invert"]),
    ("left_shift", &["bitwise_left_shift"]),
    ("right_shift", &["bitwise_right_shift"]),
    ("power", &["pow"]),
    ("transpose", &["permute_dims"]),
    ("round", &["round_"]),
    ("prod", &["product"]),
    ("all", &["alltrue"]),
    ("any", &["sometrue"]),
    ("inf", &["Inf", "Infinity", "PINF", "infty"]),
    ("nan", &["NAN", "NaN"]),
    ("bool_", &["bool8"]),
    ("int8", &["byte"]),
    ("int64", &["long", "int0"]),
    ("uint64", &["uint0"]),
    ("float64", &["float_"]),
    ("complex64", &["singlecomplex"]),
    ("complex128", &["cfloat", "complex_"]),
];

/// The spelling of a dotted path that builtins are registered under.
pub(super) fn usual_path(path: &str) -> String {
    let path = MODULE_ALIASES.iter().fold(path.to_owned(), |path, (alias, usual)| match path.strip_prefix(alias) {
        Some(rest) if rest.is_empty() || rest.starts_with('.') => format!("{usual}{rest}"),
        _ => path,
    });
    let usual = match path.rsplit_once('.') {
        Some(("numpy", name)) => {
            NUMPY_ALIASES.iter().find(|(_, others)| others.contains(&name)).map(|(usual, _)| format!("numpy.{usual}"))
        }
        Some(("operator", name)) => operator_name(name).map(|usual| format!("operator.{usual}")),
        _ => None,
    };
    usual.unwrap_or(path)
}

/// `operator` also has each function under the name of its special method.
fn operator_name(special: &str) -> Option<&'static str> {
    let bare = special.strip_prefix("__")?.strip_suffix("__")?;
    host_names("operator").find(|name| name.trim_end_matches('_') == bare)
}

/// The names that a module has outside kernels, or that `array`, `number` or `str` has as attributes.
pub fn host_names(owner: &str) -> impl Iterator<Item = &'static str> + use<> {
    let mut sections = include_str!("host_names.txt").split("\n[").filter_map(|section| section.split_once(']'));
    sections.find(|(heading, _)| *heading == owner).into_iter().flat_map(|(_, names)| names.split_whitespace())
}
