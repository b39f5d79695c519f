//! The processes of a compiler. Each does one job at a time, waits for the next, and ends when the program does.

use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use keelback_ir::{Diagnostic, Result};

use super::VARIABLE;
use super::wire::{Channel, GREETING, VERSION, stamp};

/// A large debug build on a network disk is slow to start.
const GREETING_TIME: Duration = Duration::from_secs(20);
/// How long one that has closed its socket is given to end by itself.
const ENDING_TIME: Duration = Duration::from_secs(5);
const MOST_IDLE: usize = 4;

/// It is never waited for, as a thread that held it at a fork is missing in the child.
static IDLE: Mutex<Vec<Process>> = Mutex::new(vec![]);

pub(super) struct Process {
    child: Child,
    pub(super) channel: Channel,
    /// Of the file as it was when the process started.
    origin: (PathBuf, Option<String>),
    /// Tells its build from all others. It is empty until the greeting has been read.
    pub(super) identity: String,
    /// The process that started it. After a fork, only that one may talk to it.
    parent: u32,
}

impl Process {
    /// An idle one, unless the file has been rebuilt since; or else a new one.
    pub(super) fn take(path: &Path) -> Result<Process> {
        let origin = (path.to_owned(), stamp(path));
        let mut found = None;
        while found.is_none()
            && let Some(mut idle) = IDLE.try_lock().ok().and_then(|mut idle| idle.pop())
        {
            if idle.parent == std::process::id() && idle.origin == origin && matches!(idle.child.try_wait(), Ok(None)) {
                found = Some(idle);
            }
        }
        found.map_or_else(|| Process::start(origin), Ok).and_then(Process::greeted).map_err(|why| {
            Diagnostic::plain(format!("{VARIABLE} names '{}', which {why}", path.display()))
                .with_category("CompilerError")
        })
    }

    /// Starts one without waiting for it. Whatever goes wrong is reported when it is taken.
    pub(super) fn start_early(path: &Path) {
        _ = Process::start((path.to_owned(), stamp(path))).map(Process::put_back);
    }

    pub(super) fn put_back(self) {
        if let Some(mut idle) = IDLE.try_lock().ok().filter(|idle| idle.len() < MOST_IDLE) {
            idle.push(self);
        }
    }

    /// The socket is its standard input, so that its passes can still print.
    fn start(origin: (PathBuf, Option<String>)) -> Result<Process, String> {
        let unstarted = |error: std::io::Error| match error.kind() {
            ErrorKind::NotFound if !origin.0.exists() => "does not exist; build it first".to_owned(),
            _ => format!("cannot be run: {error}"),
        };
        let (ours, theirs) = UnixStream::pair().map_err(unstarted)?;
        let child =
            Command::new(&origin.0).arg("serve").env_remove("KEELBACK_PASSES").stdin(OwnedFd::from(theirs)).spawn();
        let (child, channel) = (child.map_err(unstarted)?, Channel(BufReader::new(ours)));
        Ok(Process { child, channel, origin, identity: String::new(), parent: std::process::id() })
    }

    fn greeted(mut self) -> Result<Process, String> {
        if !self.identity.is_empty() {
            return Ok(self);
        }
        let (reader, mut greeting) = (&mut self.channel.0, String::new());
        _ = reader.get_ref().set_read_timeout(Some(GREETING_TIME));
        _ = reader.take(1024).read_line(&mut greeting);
        _ = reader.get_ref().set_read_timeout(None);
        let rebuild = "build it with this version of Keelback";
        match greeting.strip_prefix(GREETING).and_then(|rest| rest.split_once(' ')) {
            Some((VERSION, build)) => self.identity = format!("{build} {:?}", self.origin.1),
            Some((other, _)) => {
                return Err(format!("is of version {other}, while this package is of {VERSION}; {rebuild}"));
            }
            None => {
                let ending = self.ending().map(|status| format!(" ({status})")).unwrap_or_default();
                return Err(format!("does not answer as a compiler of version {VERSION} does{ending}; {rebuild}"));
            }
        }
        Ok(self)
    }

    /// How it has ended, for one that has stopped talking.
    pub(super) fn ending(&mut self) -> Option<ExitStatus> {
        let started = Instant::now();
        loop {
            match self.child.try_wait() {
                Ok(None) if started.elapsed() < ENDING_TIME => std::thread::sleep(Duration::from_millis(2)),
                outcome => return outcome.ok().flatten(),
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.parent == std::process::id() {
            _ = self.child.kill().and_then(|()| self.child.wait());
        }
    }
}
