//! Writes a file's CHECK lines from what its commands print now.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use crate::script::{Script, Shell, regex};

/// Marks a file whose checks may be rewritten without being asked for by name.
const MARK: &str = "NOTE: `--bless` wrote the checks in this file.";

static FILECHECK: LazyLock<Regex> = LazyLock::new(|| regex(r"^(.*[^|])\|\s*FileCheck\s([^|]*)$"));
static PREFIX: LazyLock<Regex> = LazyLock::new(|| regex(r"-check-prefix(?:es)?[= ]([\w,-]+)"));
static FUNCTION: LazyLock<Regex> = LazyLock::new(|| regex(r"^\s*(?:\w+\.func\s[^@]*@|def\s+)([\w$.]+)\("));
static SPECIAL: LazyLock<Regex> = LazyLock::new(|| regex(r"%\d+\b|%[\w.$]+_[a-z]\d[a-z](?:_\d+)?\b|\[\[+|\{\{+"));

/// Whether blessing loses nothing that a person wrote.
pub(crate) fn is_generated(text: &str, script: &Script) -> bool {
    text.contains(MARK) || !text.lines().any(|line| is_check(line, &prefixes(script)))
}

/// The prefixes of each command that ends in FileCheck.
fn prefixes(script: &Script) -> Vec<&str> {
    let arguments = script.runs.iter().filter_map(|run| FILECHECK.captures(&run.command)?.get(2));
    arguments.flat_map(|arguments| prefixes_in(arguments.as_str())).collect()
}

fn prefixes_in(arguments: &str) -> Vec<&str> {
    let lists = PREFIX.captures_iter(arguments).filter_map(|found| found.get(1));
    let named: Vec<_> = lists.flat_map(|list| list.as_str().split(',')).collect();
    if named.is_empty() { vec!["CHECK"] } else { named }
}

fn is_check(line: &str, prefixes: &[&str]) -> bool {
    let comment = line.trim_start().strip_prefix("//").or(line.trim_start().strip_prefix('#'));
    let Some((directive, _)) = comment.and_then(|comment| comment.trim_start().split_once(':')) else { return false };
    let is_suffix = |rest: &str| {
        ["", "-NEXT", "-SAME", "-NOT", "-DAG", "-LABEL", "-EMPTY"].contains(&rest.trim_end_matches("{LITERAL}"))
            || rest.starts_with("-COUNT-")
    };
    prefixes.iter().any(|prefix| directive.strip_prefix(prefix).is_some_and(is_suffix))
}

/// The new text of the file.
pub(crate) fn bless(text: &str, script: &Script, shell: &Shell) -> Result<String, String> {
    let comment = if shell.file.extension().is_some_and(|extension| extension == "py") { "#" } else { "//" };
    let mut outputs: Vec<(&str, String)> = vec![];
    for run in &script.runs {
        let Some((command, arguments)) =
            FILECHECK.captures(&run.command).and_then(|found| found.get(1).zip(found.get(2)))
        else {
            shell.run(run.line, &run.command)?;
            continue;
        };
        let [prefix] = prefixes_in(arguments.as_str())[..] else {
            return Err(format!("line {}: checks can be written for only one prefix of a command", run.line));
        };
        let output = shell.run(run.line, command.as_str())?;
        match outputs.iter().find(|(known, _)| *known == prefix) {
            None => outputs.push((prefix, output)),
            Some((_, earlier)) if *earlier == output => {}
            Some(_) => {
                return Err(format!("line {}: an earlier command with prefix {prefix} prints other text", run.line));
            }
        }
    }
    if outputs.is_empty() {
        return Ok(text.to_owned());
    }

    let prefixes = prefixes(script);
    let kept: Vec<_> = text.lines().filter(|line| !is_check(line, &prefixes) && !line.contains(MARK)).collect();
    let kept = &kept[..kept.iter().rposition(|line| !line.trim().is_empty()).map_or(0, |last| last + 1)];
    let mut above = vec![String::new(); kept.len() + 1];
    let folder = format!("{}/", shell.file.parent().unwrap_or(shell.file).display());
    for (prefix, output) in &outputs {
        let mut at = 0;
        for chunk in chunks(output) {
            // A function's checks stand above it, as long as that keeps them in the order of the output.
            let name = function_name(chunk[0]);
            let found = kept[at..].iter().position(|line| name.is_some() && function_name(line) == name);
            at = found.filter(|_| comment == "//").map_or(kept.len(), |found| at + found);
            above[at] += &checks(&chunk, &format!("{comment} {prefix}"), &folder);
        }
    }
    let last_run = kept.iter().rposition(|line| line.contains("RUN:"));
    let mut out = String::new();
    for (at, line) in kept.iter().enumerate() {
        out += &format!("{}{line}\n", above[at]);
        if Some(at) == last_run {
            out += &format!("{comment} {MARK}\n");
        }
    }
    Ok(if above[kept.len()].is_empty() { out } else { format!("{out}\n{}", above[kept.len()]) })
}

fn function_name(line: &str) -> Option<&str> {
    Some(FUNCTION.captures(line)?.get(1)?.as_str())
}

/// The output's lines, cut before each function. The braces of the module around them are left out.
fn chunks(output: &str) -> Vec<Vec<&str>> {
    let (mut chunks, mut in_module, mut cut) = (Vec::<Vec<&str>>::new(), false, true);
    for line in output.lines() {
        if line == "module {" || line == "// -----" || in_module && line == "}" {
            (in_module, cut) = (line == "module {", true);
        } else if line.trim().is_empty() && cut {
            continue;
        } else if std::mem::take(&mut cut) || function_name(line).is_some() {
            chunks.push(vec![line]);
        } else if let Some(chunk) = chunks.last_mut() {
            chunk.push(line);
        }
    }
    chunks
}

/// Values with names are matched by name, and numbered or tagged ones by FileCheck's variables.
fn checks(lines: &[&str], head: &str, folder: &str) -> String {
    let (mut out, mut variables, mut adjacent) = (String::new(), HashMap::new(), false);
    let indent = |line: &str| line.len() - line.trim_start().len();
    let margin = lines.iter().filter(|line| !line.trim().is_empty()).map(|line| indent(line)).min().unwrap_or(0);
    for line in lines {
        if line.trim().is_empty() {
            adjacent = false;
            continue;
        }
        let pattern = SPECIAL.replace_all(line[margin..].trim_end(), |found: &Captures| {
            let (word, next) = (&found[0], variables.len());
            if !word.starts_with('%') {
                return format!("{{{{{}}}}}", regex_lite::escape(word));
            }
            match *variables.entry(word.to_owned()).or_insert(next) {
                number if number == next && word.contains('_') => format!("%[[V{number}:[a-zA-Z0-9_.$]+]]"),
                number if number == next => format!("%[[V{number}:[0-9]+]]"),
                number => format!("%[[V{number}]]"),
            }
        });
        let pattern = pattern.replace(folder, "{{.*}}");
        let is_label = function_name(line).is_some() && !pattern.contains("[[");
        let kind = match (std::mem::replace(&mut adjacent, true), is_label) {
            (true, _) => "-NEXT:",
            (false, true) => "-LABEL:",
            (false, false) => ":",
        };
        out += &format!("{head}{kind:7} {pattern}\n");
    }
    out
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn blessed(name: &str, text: &str, output: &str) -> Result<String, String> {
        let scratch = tempfile::tempdir().unwrap();
        std::fs::write(scratch.path().join("output"), output).unwrap();
        let search_path = std::env::var_os("PATH").unwrap();
        let file = Path::new("/some folder").join(name);
        bless(text, &Script::parse(text)?, &Shell { file: &file, scratch: scratch.path(), search_path: &search_path })
    }

    #[test]
    fn checks_stand_above_their_functions_and_replace_old_ones() {
        let text = "// RUN: cat output | FileCheck %s\n// CHECK-NOT: old\n// A comment.\nfunc.func @f() {\n}\n";
        let output = "module {\n  func.func @f() {\n    %3 = a [[1]] {{2}}\n    b %3, %x\n  }\n}\n";
        let expected = format!(
            "// RUN: cat output | FileCheck %s\n// {MARK}\n// A comment.\n\
             // CHECK-LABEL: func.func @f() {{\n\
             // CHECK-NEXT:    %[[V0:[0-9]+]] = a {{{{\\[\\[}}}}1]] {{{{\\{{\\{{}}}}2}}}}\n\
             // CHECK-NEXT:    b %[[V0]], %x\n\
             // CHECK-NEXT:  }}\nfunc.func @f() {{\n}}\n"
        );
        assert_eq!(blessed("a.mlir", text, output).unwrap(), expected);
        assert_eq!(blessed("a.mlir", &expected, output).unwrap(), expected);
        assert!(!is_generated(text, &Script::parse(text).unwrap()));
        assert!(is_generated(&expected, &Script::parse(&expected).unwrap()));
    }

    #[test]
    fn each_prefix_gets_its_own_checks_at_the_end_of_python() {
        let runs = "# RUN: cat output | FileCheck %s --check-prefix=A\n# RUN: echo %s \\\n# RUN: | FileCheck %s\n";
        let expected =
            format!("{runs}# {MARK}\nx = 1\n\n# A:       one\n# A:       two\n# CHECK:       {{{{.*}}}}a.py\n");
        assert_eq!(blessed("a.py", &format!("{runs}x = 1\n"), "one\n\ntwo\n").unwrap(), expected);
    }

    #[test]
    fn a_failing_command_writes_no_checks() {
        let error = blessed("a.mlir", "// RUN: false | cat | FileCheck %s\n", "").unwrap_err();
        assert!(error.starts_with("/some folder/a.mlir:1: exit status: 1"), "{error}");
    }
}
