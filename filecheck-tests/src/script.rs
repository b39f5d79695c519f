//! The part of lit's file format that the harness reads, and the shell that runs it.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| regex(r"\b(RUN|REQUIRES|UNSUPPORTED|XFAIL|DEFINE|REDEFINE):(.*)"));
static SUBSTITUTION: LazyLock<Regex> = LazyLock::new(|| regex("%[sSpt%]"));

pub(crate) fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the expression is valid")
}

pub(crate) struct Run {
    pub(crate) line: usize,
    pub(crate) command: String,
}

#[derive(Default)]
pub(crate) struct Script {
    pub(crate) runs: Vec<Run>,
    /// The programs that must be on the path.
    pub(crate) requires: Vec<String>,
}

impl Script {
    pub(crate) fn parse(text: &str) -> Result<Script, String> {
        let lines = text.lines().flat_map(|line| line.split('\r'));
        let (mut script, mut continued) = (Script::default(), false);
        for (line, found) in (1..).zip(lines).filter_map(|(line, text)| Some((line, DIRECTIVE.captures(text)?))) {
            let rest = found[2].trim();
            match &found[1] {
                "RUN" => {
                    let command = rest.strip_suffix('\\').unwrap_or(rest);
                    match script.runs.last_mut().filter(|_| continued) {
                        Some(run) => run.command += command,
                        None => script.runs.push(Run { line, command: command.to_owned() }),
                    }
                    continued = rest.ends_with('\\');
                }
                "REQUIRES" => script.requires.extend(rest.split(',').map(|name| name.trim().to_owned())),
                other => return Err(format!("line {line}: the harness reads RUN and REQUIRES, but not {other}")),
            }
        }
        match script.runs.last() {
            None => Err("the file has no RUN line; a file that is only an input belongs in a folder 'Inputs'".into()),
            Some(run) if continued => Err(format!("line {}: the last RUN line ends in a backslash", run.line)),
            Some(_) => Ok(script),
        }
    }
}

/// Runs the commands of one file.
pub(crate) struct Shell<'a> {
    pub(crate) file: &'a Path,
    pub(crate) scratch: &'a Path,
    pub(crate) search_path: &'a OsStr,
}

impl Shell<'_> {
    /// Returns the standard output of a command that succeeds.
    pub(crate) fn run(&self, line: usize, command: &str) -> Result<String, String> {
        // Paths go in as variables, so that no character in them means anything to the shell.
        let expanded = SUBSTITUTION.replace_all(command, |found: &Captures| match &found[0] {
            "%s" => "${TEST_FILE}",
            "%t" => "${TEST_TEMP}",
            "%%" => "%",
            _ => "${TEST_FOLDER}",
        });
        let output = Command::new("bash")
            .args(["-o", "pipefail", "-c", &format!("IFS=; {expanded}")])
            .current_dir(self.scratch)
            .env("PATH", self.search_path)
            .env("TEST_FILE", self.file)
            .env("TEST_FOLDER", self.file.parent().unwrap_or(self.file))
            .env("TEST_TEMP", self.scratch.join("test.tmp"))
            .env("TMPDIR", self.scratch)
            .env("KEELBACK_CACHE", "0")
            .stdin(Stdio::null())
            .output()
            .map_err(|error| format!("cannot start bash: {error}"))?;
        let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        if output.status.success() {
            Ok(out.into_owned())
        } else {
            Err(format!("{}:{line}: {}\n$ {command}\n{out}{err}", self.file.display(), output.status))
        }
    }
}
