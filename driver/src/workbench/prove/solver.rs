//! Z3, as a child process.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use keelback_ir::{Diagnostic, Result};
use rustc_hash::FxHashMap;

const VARIABLE: &str = "KEELBACK_Z3";
/// What Z3 is made to print after each answer.
const END: &str = "end of answer";
/// A float remainder can take all memory.
const MOST_MEGABYTES: u32 = 2048;
/// How long past its limit Z3 may take to stop by itself.
const GRACE: Duration = Duration::from_secs(1);

/// In the running Python's environment, or else in the active one, or else on the path.
pub(crate) fn find_z3() -> Result<PathBuf> {
    if let Some(named) = std::env::var_os(VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from) {
        let missing = Diagnostic::plain(format!("{VARIABLE} names '{}', which is no file", named.display()));
        return if named.is_file() { Ok(named) } else { Err(missing) };
    }
    // Packages lie in `PREFIX/lib/pythonX.Y/site-packages`, or after `pip install --target` in the prefix itself.
    let packages = keelback_runtime::cuda::package_folders().into_iter().filter(|folder| folder.join("z3").is_dir());
    let own = packages.flat_map(|folder| [folder.ancestors().nth(3).map(Path::to_owned), Some(folder)]).flatten();
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let folders = own.chain(active).map(|prefix| prefix.join("bin")).chain(std::env::split_paths(&search_path));
    folders.map(|folder| folder.join("z3")).find(|path| path.is_absolute() && path.is_file()).ok_or_else(|| {
        Diagnostic::plain("`prove` needs the solver Z3: run `pip install 'keelback[prove]'`, or set KEELBACK_Z3 to it")
    })
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Answer {
    Impossible,
    /// With the bits of each term that was asked for. A `Bool` is 0 or 1.
    Possible(Vec<u64>),
    Unknown,
    /// The solver's complaint about the script.
    Refused(String),
}

struct Process {
    child: Child,
    lines: Receiver<String>,
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Process {
    fn start(program: &Path) -> std::io::Result<Process> {
        let mut command = Command::new(program);
        command.args(["-in", &format!("-memory:{MOST_MEGABYTES}")]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (output, (sender, lines)) = (child.stdout.take().expect("it is piped"), channel());
        std::thread::spawn(move || {
            BufReader::new(output).lines().map_while(|line| line.ok()).try_for_each(|it| sender.send(it))
        });
        Ok(Process { child, lines })
    }

    /// What the commands print. `None` if the process has died or is late.
    fn ask(&mut self, commands: &str, limit: Duration) -> Option<Vec<String>> {
        self.child.stdin.as_mut()?.write_all(format!("{commands}\n(echo \"{END}\")\n").as_bytes()).ok()?;
        let (started, mut answer) = (Instant::now(), vec![]);
        loop {
            let line = self.lines.recv_timeout(limit.saturating_add(GRACE).saturating_sub(started.elapsed())).ok()?;
            if line.trim_matches('"') == END {
                return Some(answer);
            }
            answer.push(line);
        }
    }
}

pub(crate) struct Solver {
    program: PathBuf,
    process: Option<Process>,
    /// Most rewrites ask what an earlier one did. Each answer is kept with the time that it was allowed.
    answers: FxHashMap<(String, Vec<String>), (Answer, Duration)>,
}

impl Solver {
    /// Fails unless the program answers as a solver does.
    pub(crate) fn start(program: &Path) -> Result<Solver> {
        let mut solver = Solver { program: program.to_owned(), process: None, answers: FxHashMap::default() };
        match solver.check("(assert false)", &[], Duration::from_secs(60)) {
            Answer::Impossible => Ok(solver),
            _ => Err(Diagnostic::plain(format!("'{}' does not run, or is not Z3", program.display()))),
        }
    }

    /// Whether all that `script` asserts can hold, and if so what the `wanted` terms are.
    pub(super) fn check(&mut self, script: &str, wanted: &[String], limit: Duration) -> Answer {
        let key = (script.to_owned(), wanted.to_vec());
        match self.answers.get(&key) {
            Some((answer, allowed)) if *answer != Answer::Unknown || *allowed >= limit => return answer.clone(),
            _ => {}
        }
        let answer = self.ask(script, wanted, limit).unwrap_or_else(|| {
            self.process = None;
            Answer::Unknown
        });
        self.answers.insert(key, (answer.clone(), limit));
        answer
    }

    fn ask(&mut self, script: &str, wanted: &[String], limit: Duration) -> Option<Answer> {
        if self.process.is_none() {
            self.process = Process::start(&self.program).ok();
        }
        let (process, milliseconds) = (self.process.as_mut()?, limit.as_millis().clamp(1, u32::MAX.into()));
        let lines =
            process.ask(&format!("(reset)\n(set-option :timeout {milliseconds})\n{script}\n(check-sat)"), limit)?;
        Some(match Vec::from_iter(lines.iter().map(String::as_str))[..] {
            ["unsat"] => Answer::Impossible,
            ["sat"] => {
                let commands: String = wanted.iter().map(|term| format!("(eval {term} :completion true)\n")).collect();
                let values = process.ask(&commands, limit)?.iter().map(|line| bits(line)).collect::<Option<Vec<_>>>();
                values.filter(|values| values.len() == wanted.len()).map_or(Answer::Unknown, Answer::Possible)
            }
            [first, ..] if first.starts_with("(error") && !first.contains("memory") && !first.contains("cancel") => {
                Answer::Refused(first.to_owned())
            }
            _ => Answer::Unknown,
        })
    }
}

fn bits(text: &str) -> Option<u64> {
    match text.trim().split_at_checked(2)? {
        ("#x", digits) => u64::from_str_radix(digits, 16).ok(),
        ("#b", digits) => u64::from_str_radix(digits, 2).ok(),
        _ => text.trim().parse::<bool>().ok().map(u64::from),
    }
}
