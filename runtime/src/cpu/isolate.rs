//! Runs kernels that may crash or never end in child processes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// A child that is blocked uses no processor time, so it is also ended this long after that time would have run out.
const GRACE_SECONDS: u32 = 120;

static IS_CHILD: AtomicBool = AtomicBool::new(false);

/// In the child, blocks run one after another on the launching thread.
pub(super) fn is_isolated() -> bool {
    IS_CHILD.load(Relaxed)
}

/// What came of [`isolate`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Isolated {
    /// What the work returned.
    pub result: Result<Vec<u8>, Death>,
    /// Its standard output.
    pub printed: Vec<u8>,
    pub processor_time: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Death {
    OutOfTime,
    /// With words for the signal, such as "segmentation fault".
    Crashed(String),
}

/// Does `work` in a forked copy of this process, where launches on the CPU run their blocks in order.
///
/// `limit` is processor time, so a busy machine does not shorten it. Only the calling thread lives on in the copy, so
/// `work` must not need a lock that another thread may hold.
pub fn isolate(limit: Duration, work: impl FnOnce() -> Vec<u8>) -> io::Result<Isolated> {
    let (mut returned, mut printed) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let child = fork(&printed, || {
        set_time_limit(limit);
        returned.write_all(&work())
    })?;
    let (death, processor_time) = wait_for(child)?;
    let result = match death {
        None => Ok(contents(&mut returned)?),
        Some(death) => Err(death),
    };
    Ok(Isolated { result, printed: contents(&mut printed)?, processor_time })
}

/// A forked copy of this process, as for [`isolate`], that answers one line with another for as long as it lives.
#[derive(Debug)]
pub struct Worker {
    /// Until it has been waited for.
    child: Option<libc::pid_t>,
    stream: BufReader<UnixStream>,
}

impl Worker {
    /// `limit` is the processor time for each answer. What the worker prints is dropped.
    pub fn fork(limit: Duration, mut answer: impl FnMut(&str) -> String) -> io::Result<Worker> {
        let (ours, theirs) = UnixStream::pair()?;
        let child = fork(&File::create("/dev/null")?, || {
            // SAFETY: the child never drops `ours`. If it kept this open, it would outlive its parent.
            unsafe { libc::close(ours.as_raw_fd()) };
            BufReader::new(&theirs).lines().try_for_each(|question| {
                set_time_limit(limit);
                (&theirs).write_all((answer(&question?) + "\n").as_bytes())
            })
        })?;
        Ok(Worker { child: Some(child), stream: BufReader::new(ours) })
    }

    pub fn ask(&mut self, question: &str) -> Result<String, Death> {
        let mut answer = String::new();
        let asked = self.stream.get_mut().write_all(format!("{question}\n").as_bytes());
        if asked.and_then(|()| self.stream.read_line(&mut answer)).is_ok() && answer.pop() == Some('\n') {
            return Ok(answer);
        }
        Err(self.end().unwrap_or_else(|| Death::Crashed("it ended without an answer".to_owned())))
    }

    fn end(&mut self) -> Option<Death> {
        _ = self.stream.get_ref().shutdown(std::net::Shutdown::Both);
        wait_for(self.child.take()?).ok()?.0
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.end();
    }
}

/// The child does `work` with `printed` as its standard output, and ends.
fn fork(printed: &File, work: impl FnOnce() -> io::Result<()>) -> io::Result<libc::pid_t> {
    // Or the child would print what waits in the buffer once more.
    _ = io::stdout().flush();
    // SAFETY: the child never returns from here, and shares no memory with this process.
    match unsafe { libc::fork() } {
        0 => {
            become_child(printed);
            let done = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            // SAFETY: ending at once runs none of the parent's exit handlers.
            unsafe { libc::_exit(i32::from(!matches!(done, Ok(Ok(()))))) }
        }
        ..0 => Err(io::Error::last_os_error()),
        child => Ok(child),
    }
}

/// How the child died, if it did not finish, and the processor time that it took.
fn wait_for(child: libc::pid_t) -> io::Result<(Option<Death>, Duration)> {
    // SAFETY: a `rusage` is plain numbers.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    // SAFETY: the child is ours, and both places are live.
    while unsafe { libc::wait4(child, &mut status, 0, &mut usage) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    let crashed = |words: &str| Some(Death::Crashed(words.to_owned()));
    let death = match libc::WIFSIGNALED(status).then(|| libc::WTERMSIG(status)) {
        None if libc::WEXITSTATUS(status) == 0 => None,
        None => return Err(io::Error::other("the child process could not hand back its results")),
        Some(libc::SIGPROF | libc::SIGALRM) => Some(Death::OutOfTime),
        Some(libc::SIGSEGV) => crashed("segmentation fault"),
        Some(libc::SIGBUS) => crashed("bus error"),
        Some(libc::SIGFPE) => crashed("arithmetic exception"),
        Some(libc::SIGILL | libc::SIGTRAP) => crashed("illegal instruction"),
        Some(libc::SIGABRT) => crashed("aborted"),
        Some(signal) => crashed(&format!("signal {signal}")),
    };
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    Ok((death, time(usage.ru_utime) + time(usage.ru_stime)))
}

fn become_child(printed: &File) {
    IS_CHILD.store(true, Relaxed);
    // SAFETY: these calls change only the child's own settings, and their arguments are live.
    unsafe {
        for signal in [libc::SIGPROF, libc::SIGALRM, libc::SIGINT, libc::SIGSEGV, libc::SIGBUS] {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        libc::dup2(printed.as_raw_fd(), libc::STDOUT_FILENO);
    }
}

/// Ends this process once it has taken so much more processor time.
fn set_time_limit(limit: Duration) {
    let seconds = limit.as_secs().min(u64::from(u16::MAX));
    let it_value = libc::timeval { tv_sec: seconds as _, tv_usec: limit.subsec_micros().max(1) as _ };
    let timer = libc::itimerval { it_interval: libc::timeval { tv_sec: 0, tv_usec: 0 }, it_value };
    // SAFETY: as in `become_child`.
    unsafe {
        libc::setitimer(libc::ITIMER_PROF, &timer, std::ptr::null_mut());
        libc::alarm(10 * seconds as u32 + GRACE_SECONDS);
    }
}

fn contents(file: &mut File) -> io::Result<Vec<u8>> {
    let mut bytes = vec![];
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| bytes)
}
