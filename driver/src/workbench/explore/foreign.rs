//! Finds the source position of each line that MLIR or LLVM has printed, and takes the line tables out of the text.

use std::sync::LazyLock;

use keelback_ir::{Loc, Span};
use regex_lite::Regex;
use rustc_hash::FxHashMap;

use super::listing::Listing;

/// An inlined location has at most this many frames, which also ends a table that refers to itself.
const MOST_FRAMES: usize = 64;

/// `language` is the extension for a file of `text`.
pub(super) fn located_lines(language: &str, text: &str, listing: &Listing) -> Vec<(String, Loc)> {
    match language {
        "mlir" => mlir(text, listing),
        "ll" => llvm(text, listing),
        _ => assembly(text, listing),
    }
}

fn point(listing: &Listing, file: &str, line: &str, column: &str) -> Option<Loc> {
    let span = Span::point(line.parse().ok().filter(|&line| line > 0)?, column.parse().unwrap_or(0));
    Some(Loc::new(listing.file_named(file)?, span))
}

/// The text of a string literal after its opening quote, and what follows the closing one. MLIR and LLVM IR write a
/// byte as two hex digits, and assembly as three octal ones.
fn string(rest: &str, radix: u32) -> Option<(String, &str)> {
    let (mut bytes, mut at) = (vec![], 0);
    let digits = if radix == 16 { 2 } else { 3 };
    loop {
        let number = || u8::from_str_radix(rest.get(at + 1..at + 1 + digits)?, radix).ok();
        let (byte, length) = match *rest.as_bytes().get(at)? {
            b'"' => return Some((String::from_utf8_lossy(&bytes).into_owned(), &rest[at + 1..])),
            b'\\' => number().map_or((*rest.as_bytes().get(at + 1)?, 2), |byte| (byte, 1 + digits)),
            byte => (byte, 1),
        };
        bytes.push(byte);
        at += length;
    }
}

fn mlir(text: &str, listing: &Listing) -> Vec<(String, Loc)> {
    static ARGUMENT_LOC: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#" loc\((#loc\d*|unknown|"([^"\\]|\\.)*":[\d: to]+)\)"#).expect("a valid pattern")
    });
    let (aliases, code): (Vec<&str>, Vec<&str>) =
        text.lines().partition(|line| line.starts_with("#loc") || line.starts_with("#di_"));
    let mut known: FxHashMap<&str, Loc> = FxHashMap::default();
    // An alias is defined after those that it uses.
    for (name, definition) in aliases.iter().filter_map(|line| line.split_once(" = loc(")) {
        let loc = mlir_loc(definition, &known, listing);
        known.insert(name, loc);
    }
    let line = |line: &str| {
        let (code, loc) = line.rsplit_once(" loc(").filter(|_| line.ends_with(')')).unwrap_or((line, ""));
        let code = if code.contains(" loc(") { ARGUMENT_LOC.replace_all(code, "") } else { code.into() };
        (code.into_owned(), mlir_loc(loc, &known, listing))
    };
    code.into_iter().map(line).collect()
}

fn mlir_loc(text: &str, known: &FxHashMap<&str, Loc>, listing: &Listing) -> Loc {
    if let Some((file, rest)) = text.strip_prefix('"').and_then(|rest| string(rest, 16))
        && let Some(position) = rest.strip_prefix(':')
    {
        let mut numbers = position.split(|letter: char| !letter.is_ascii_digit());
        return point(listing, &file, numbers.next().unwrap_or(""), numbers.next().unwrap_or("")).unwrap_or_default();
    }
    let words = text.split(|letter: char| letter != '#' && !letter.is_ascii_alphanumeric());
    let mut parts = words.filter_map(|word| known.get(word));
    let first = parts.next().cloned().unwrap_or_default();
    parts.next().filter(|_| text.starts_with("callsite")).map_or_else(|| first.clone(), |call| first.inlined_at(call))
}

fn llvm(text: &str, listing: &Listing) -> Vec<(String, Loc)> {
    let nodes: FxHashMap<&str, &str> =
        text.lines().filter(|line| line.starts_with('!')).filter_map(|line| line.split_once(" = ")).collect();
    let after = |node: &str, key: &str| Some(nodes.get(node)?.split_once(key)?.1);
    let field = |node: &str, key: &str| after(node, key)?.split([',', ')']).next();
    let frame = |node: &str| {
        let file = field(field(node, "scope: ")?, "file: ")?;
        let text = |key| Some(string(after(file, key)?, 16)?.0);
        let path = std::path::Path::new(&text("directory: \"")?).join(text("filename: \"")?);
        point(listing, path.to_str()?, field(node, "line: ")?, field(node, "column: ").unwrap_or(""))
    };
    let mut found: FxHashMap<&str, Loc> = FxHashMap::default();
    let mut lines = vec![];
    for line in text.lines().filter(|line| !line.starts_with('!')) {
        let Some((code, rest)) = line.rsplit_once(" !dbg ") else {
            lines.push((line.to_owned(), Loc::UNKNOWN));
            continue;
        };
        let (node, rest) = rest.split_at(rest.find([',', ' ']).unwrap_or(rest.len()));
        let loc = found.entry(node).or_insert_with(|| {
            let calls = std::iter::successors(Some(node), |node| field(node, "inlinedAt: ")).take(MOST_FRAMES);
            calls.filter_map(frame).reduce(|inner, call| inner.inlined_at(&call)).unwrap_or_default()
        });
        lines.push((format!("{}{rest}", code.trim_end_matches(',')), loc.clone()));
    }
    lines
}

fn assembly(text: &str, listing: &Listing) -> Vec<(String, Loc)> {
    let file = |line: &str| {
        let (number, rest) = line.trim().strip_prefix(".file")?.split_once('"')?;
        let (first, rest) = string(rest, 8)?;
        let second = rest.trim_start().strip_prefix('"').and_then(|rest| string(rest, 8));
        Some((number.trim().to_owned(), second.map_or(first.clone(), |(name, _)| format!("{first}/{name}"))))
    };
    let files: FxHashMap<String, String> = text.lines().filter_map(file).collect();
    let position = |words: &[&str]| match words {
        [file, line, column, ..] => point(listing, files.get(*file)?, line, column),
        _ => None,
    };
    let (mut lines, mut loc) = (vec![], Loc::UNKNOWN);
    for line in text.lines() {
        let words: Vec<&str> = line.split([' ', '\t', ',']).filter(|word| !word.is_empty()).collect();
        let is_marker = |word: &str| ["$L__tmp", "$L__func_", ".Ltmp", ".Lfunc_"].iter().any(|it| word.starts_with(it));
        match words[..] {
            [".loc", ..] => {
                let call =
                    words.iter().position(|&word| word == "inlined_at").and_then(|at| position(&words[at + 1..]));
                loc = position(&words[1..]).unwrap_or_default().inlined_at(&call.unwrap_or_default());
            }
            [".section", name, ..] if name.starts_with(".debug") => break,
            [".file", ..] => {}
            [label] if is_marker(label) => {}
            [first, ..] if line.starts_with(['\t', ' ']) && !first.starts_with(['.', '/', '#']) => {
                lines.push((line.to_owned(), loc.clone()));
            }
            _ => {
                if line.starts_with('}') {
                    loc = Loc::UNKNOWN;
                }
                lines.push((line.to_owned(), Loc::UNKNOWN));
            }
        }
    }
    lines
}
