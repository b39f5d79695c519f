//! Records in which kernels report to the host, without a wait after each launch.
//!
//! A record starts as zeros. A kernel *claims* it by making its first 32-bit word nonzero, and then *rings the bell*: it
//! writes a nonzero word at the distance in bytes that the record's eighth word holds. Records lie in host memory that
//! kernels reach, so while no kernel has reported, looking costs one load. On a device without such memory they are
//! buffers, which are read back at waits.
//!
//! Each code has a record for each stream and host thread that launch it, so a report can go to whoever it concerns.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use crate::backend::{Block, RawStream};
use crate::fork::ForkGuard;
use crate::stream::{LEGACY_STREAM, PER_THREAD_STREAM};
use crate::{Device, Error, Memory, MemoryKind, Result, Stream};

/// The host memory is dealt out in cells. The first holds the bell.
const CELL_BYTES: usize = 64;
const CELLS: usize = 4096;
/// With more in use, a launch that needs a new record waits for the device, and frees the others.
const CELLS_BEFORE_SWEEP: usize = CELLS * 3 / 4;
const BELL_DISTANCE_OFFSET: usize = 28;

/// What the launcher needs to make sense of a record.
pub type Origin = Arc<dyn Any + Send + Sync>;

/// What a kernel left in its record.
#[non_exhaustive]
pub struct Report {
    pub bytes: Vec<u8>,
    pub origin: Origin,
}

/// What the host has just waited for, or is about to add to.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Waited<'a> {
    Device,
    Stream(&'a Stream),
    /// One launch on the stream, and nothing else.
    Launch(&'a Stream, &'a Watch),
    /// An event on the stream of this handle, which may be gone.
    Event(RawStream),
    /// Nothing, so only what can be seen at once counts.
    NotYet(&'a Stream),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Launcher {
    Host {
        stream: RawStream,
        thread: usize,
    },
    /// A graph, which may be replayed at any time and on any stream.
    Graph,
}

enum Place {
    /// At this offset in the host memory.
    Host(usize),
    Device(Arc<Memory>),
}

struct Record {
    origin: Origin,
    place: Place,
    size: usize,
    /// Whether a [`Watch`] holds it.
    held: Arc<AtomicBool>,
    /// Whether a kernel may have got it since the last wait that [`Reports`] made itself.
    is_fresh: bool,
    /// Counts the launches of all records, up to this one's latest.
    launch: u64,
    /// The streams that were made to wait for its own.
    followers: Vec<RawStream>,
}

type Key = (Launcher, u64);

#[derive(Default)]
struct State {
    records: BTreeMap<Key, Record>,
    launches: u64,
}

/// The records of one device.
pub struct Reports {
    device: OnceLock<Device>,
    /// Set by the first launch that needs a record. It is never released.
    memory: OnceLock<Option<Block>>,
    /// Keeps a bell's news while its reports wait for those whom they concern.
    has_unread: AtomicBool,
    state: Mutex<State>,
    process: ForkGuard,
}

/// A launch's hold on its record. Until it is dropped, only [`Waited::Launch`] is told of what the record holds.
pub struct Watch {
    address: u64,
    held: Arc<AtomicBool>,
}

impl Watch {
    /// For the kernel.
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.held.store(false, Release);
    }
}

/// A number that no other live thread has.
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark) as usize)
}

impl Record {
    fn cells(&self) -> usize {
        self.size.div_ceil(CELL_BYTES)
    }

    fn is_open_to(&self, waited: Waited) -> bool {
        match waited {
            Waited::Launch(_, watch) => Arc::ptr_eq(&self.held, &watch.held),
            _ => !self.held.load(Acquire),
        }
    }

    /// Whether the launcher's work comes before what follows on `waited`. The default stream and the others wait for
    /// each other, but a thread with a stream of its own has nothing to do with what other threads do on the default one.
    fn concerns(&self, launcher: Launcher, waited: Option<RawStream>) -> bool {
        let (Launcher::Host { stream, thread }, Some(waited)) = (launcher, waited) else { return true };
        let is_own = thread == this_thread();
        match waited.max(LEGACY_STREAM) {
            LEGACY_STREAM => true,
            waited if waited == stream => is_own || stream != PER_THREAD_STREAM,
            waited => is_own && stream == LEGACY_STREAM || self.followers.contains(&waited),
        }
    }
}

impl Reports {
    pub(crate) fn new(target: crate::Target) -> Reports {
        let (device, memory, has_unread, state) = Default::default();
        Reports { device, memory, has_unread, state, process: ForkGuard::new(target) }
    }

    #[inline]
    pub fn of(device: Device) -> &'static Reports {
        device.reports()
    }

    /// Whether any launch has needed a record.
    pub fn are_expected(&self) -> bool {
        self.memory.get().is_some()
    }

    /// Never held across a wait for the device.
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A word of the host memory.
    fn word(&self, offset: usize) -> &AtomicU32 {
        let start = self.memory.get().and_then(|block| block.as_ref()?.host_address);
        // SAFETY: the memory is never released, and the offsets of its records are aligned and lie within it.
        unsafe { AtomicU32::from_ptr((start.expect("the host memory is there") + offset) as *mut u32) }
    }

    /// Threads that race here waste a block each, once.
    #[cold]
    fn start(&self, device: Device) -> Result<Option<Block>> {
        let memory = device.backend().allocate_for_reports(CELLS * CELL_BYTES)?;
        if let Some(start) = memory.and_then(|block| block.host_address) {
            // SAFETY: the block is new, and of that size.
            unsafe { (start as *mut u8).write_bytes(0, CELLS * CELL_BYTES) };
        }
        self.process.check()?;
        _ = self.device.set(device);
        Ok(*self.memory.get_or_init(|| memory))
    }

    /// A record of `size` bytes for the launch that the caller is about to make. `code` tells the kernels apart.
    pub fn watch(&self, stream: &Stream, code: u64, size: usize, origin: impl FnOnce() -> Origin) -> Result<Watch> {
        let memory = self.memory.get().map_or_else(|| self.start(stream.device()), |memory| Ok(*memory))?;
        let launcher = match !stream.is_default() && stream.is_capturing()? {
            true => Launcher::Graph,
            false => Launcher::Host { stream: stream.handle().max(LEGACY_STREAM), thread: this_thread() },
        };
        let hold = |state: &mut State| {
            let record = state.records.get_mut(&(launcher, code))?;
            state.launches += 1;
            (record.is_fresh, record.launch) = (true, state.launches);
            record.held.store(launcher != Launcher::Graph, Relaxed);
            let address = match &record.place {
                Place::Host(offset) => memory?.address + *offset as u64,
                Place::Device(buffer) => buffer.address(),
            };
            Some(Watch { address, held: record.held.clone() })
        };
        if let Some(watch) = hold(&mut self.lock()) {
            return Ok(watch);
        }
        let in_use: usize = self.lock().records.values().map(Record::cells).sum();
        if in_use > CELLS_BEFORE_SWEEP && launcher != Launcher::Graph {
            self.sweep(stream.device())?;
        }
        let (origin, buffer) = (origin(), memory.is_none().then(|| zeroed_buffer(stream, size)).transpose()?);
        let mut state = self.lock();
        if !state.records.contains_key(&(launcher, code)) {
            let place = buffer.map_or_else(|| self.find_room(&state, size).map(Place::Host), Ok)?;
            let (held, followers) = Default::default();
            let record = Record { origin, place, size, held, is_fresh: true, launch: 0, followers };
            state.records.insert((launcher, code), record);
        }
        Ok(hold(&mut state).expect("the record is there"))
    }

    /// The offset of the first free cells that hold so many bytes, made ready for a kernel.
    fn find_room(&self, state: &State, size: usize) -> Result<usize> {
        let mut is_taken = [false; CELLS];
        is_taken[0] = true;
        for record in state.records.values() {
            if let Place::Host(offset) = record.place {
                is_taken[offset / CELL_BYTES..][..record.cells()].fill(true);
            }
        }
        let first = is_taken.windows(size.div_ceil(CELL_BYTES)).position(|cells| !cells.contains(&true));
        let full =
            || Error::InvalidLaunch(format!("graphs hold about {CELLS} kernels that can raise, and no more fit"));
        let offset = first.ok_or_else(full)? * CELL_BYTES;
        self.word(offset).store(0, Relaxed);
        self.word(offset + BELL_DISTANCE_OFFSET).store((offset as u32).wrapping_neg(), SeqCst);
        Ok(offset)
    }

    fn is_claimed(&self, record: &Record) -> bool {
        matches!(record.place, Place::Host(offset) if self.word(offset).load(SeqCst) != 0)
    }

    /// Frees the records that no kernel will write, and that hold nothing.
    #[cold]
    fn sweep(&self, device: Device) -> Result<()> {
        let mut state = self.lock();
        let on_host = state.records.values_mut().filter(|record| matches!(record.place, Place::Host(_)));
        on_host.for_each(|record| record.is_fresh = record.held.load(Acquire));
        drop(state);
        device.backend().synchronize()?;
        let is_spent = |(launcher, _): &Key, record: &mut Record| {
            *launcher != Launcher::Graph && !record.is_fresh && !self.is_claimed(record)
        };
        let spent: Vec<_> = self.lock().records.extract_if(.., is_spent).collect();
        // Their origins are dropped outside the lock.
        drop(spent);
        Ok(())
    }

    /// Notes that later work on `stream` waits for work on the stream of the handle `earlier`.
    pub fn follow(&self, stream: &Stream, earlier: RawStream) {
        for ((launcher, _), record) in &mut self.lock().records {
            if record.concerns(*launcher, Some(earlier)) && !record.concerns(*launcher, Some(stream.handle())) {
                record.followers.push(stream.handle());
            }
        }
    }

    /// False if [`Reports::take`] would find nothing. It takes no lock and calls no driver.
    #[inline]
    pub fn may_have_any(&self, waited: Waited) -> bool {
        match self.memory.get() {
            None => false,
            Some(None) => !matches!(waited, Waited::NotYet(_)),
            // A forked child does not inherit a driver's memory.
            Some(Some(_)) if self.process.check().is_err() && self.device.wait().is_asynchronous() => false,
            Some(Some(_)) => self.word(0).load(SeqCst) != 0 || self.has_unread.load(SeqCst),
        }
    }

    /// The oldest report that concerns what was waited for, and then those of later launches on its stream. Each is
    /// given once. If there are any, this waits for their kernels to end.
    pub fn take(&self, waited: Waited) -> Result<Vec<Report>> {
        if !self.may_have_any(waited) {
            return Ok(vec![]);
        }
        let (live, handle) = match waited {
            Waited::Device => (None, None),
            Waited::Stream(stream) | Waited::Launch(stream, _) | Waited::NotYet(stream) => {
                (Some(stream), Some(stream.handle()))
            }
            Waited::Event(handle) => (None, Some(handle)),
        };
        let suspects = self.suspects(waited, handle);
        if suspects.is_empty() || live.map_or(Ok(false), Stream::is_capturing)? {
            return Ok(vec![]);
        }
        let stream_of = |(launcher, _): &Key| match *launcher {
            Launcher::Host { stream, .. } => Some(stream),
            Launcher::Graph => None,
        };
        let own = live.filter(|it| suspects.iter().all(|key| stream_of(key) == Some(it.handle().max(LEGACY_STREAM))));
        let device = *self.device.wait();
        let ended = own.map_or_else(|| device.backend().synchronize(), Stream::synchronize);
        let (mut reports, mut first) = (vec![], None);
        for key in suspects {
            if first.is_none_or(|stream| stream == stream_of(&key))
                && let Some(report) = self.read(key, waited, own.unwrap_or(&device.default_stream()))?
            {
                first = Some(stream_of(&key));
                reports.push(report);
            }
        }
        // A fault that follows from a report comes back at the next wait.
        if reports.is_empty() { ended.map(|()| reports) } else { Ok(reports) }
    }

    /// The records that concern the stream and may hold a report, the oldest first.
    fn suspects(&self, waited: Waited, handle: Option<RawStream>) -> Vec<Key> {
        let state = self.lock();
        if self.memory.wait().is_some() {
            self.has_unread.store(true, SeqCst);
            self.word(0).store(0, SeqCst);
            self.has_unread.store(state.records.values().any(|record| self.is_claimed(record)), SeqCst);
        }
        let is_suspect = |((launcher, _), record): &(&Key, &Record)| {
            let may_hold_one = self.is_claimed(record) || matches!(record.place, Place::Device(_)) && record.is_fresh;
            may_hold_one && record.is_open_to(waited) && record.concerns(*launcher, handle)
        };
        let mut suspects: Vec<_> = state.records.iter().filter(is_suspect).collect();
        suspects.sort_by_key(|(_, record)| record.launch);
        suspects.into_iter().map(|(key, _)| *key).collect()
    }

    /// Empties a record. A buffer is read on `stream`, whose work comes after that of the record's own.
    fn read(&self, key: Key, waited: Waited, stream: &Stream) -> Result<Option<Report>> {
        let mut state = self.lock();
        let Some(record) = state.records.get_mut(&key).filter(|record| record.is_open_to(waited)) else {
            return Ok(None);
        };
        let (origin, mut bytes) = (record.origin.clone(), vec![0; record.size]);
        record.followers.clear();
        match &record.place {
            &Place::Host(start) => {
                for (offset, word) in (start..).step_by(4).zip(bytes.as_chunks_mut().0) {
                    *word = self.word(offset).load(SeqCst).to_le_bytes();
                }
                self.word(start).store(0, SeqCst);
            }
            Place::Device(_) if !record.is_fresh => {}
            Place::Device(buffer) => {
                let buffer = buffer.clone();
                record.is_fresh = false;
                drop(state);
                // SAFETY: the buffer has so many bytes, and both outlive the wait.
                unsafe { stream.download(bytes.as_mut_ptr(), buffer.address(), bytes.len()) }?;
                stream.synchronize()?;
                if bytes[..4] != [0; 4] {
                    // SAFETY: dropped memory outlives the work on it.
                    unsafe { stream.fill(buffer.address(), 0, bytes.len()) }?;
                }
            }
        }
        Ok((bytes[..4] != [0; 4]).then_some(Report { bytes, origin }))
    }
}

fn zeroed_buffer(stream: &Stream, size: usize) -> Result<Place> {
    let buffer = stream.device().allocate(MemoryKind::Device, size)?;
    // SAFETY: dropped memory outlives the work on it.
    unsafe { stream.fill(buffer.address(), 0, size) }?;
    Ok(Place::Device(Arc::new(buffer)))
}
