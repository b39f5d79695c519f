//! Streams, the copies that they carry, and events.

use crate::backend::{RawEvent, RawStream, Resource};
use crate::pool::Retired;
use crate::{Device, MemoryKind, Result, StridedCopy};

/// CUDA's explicit name for the default stream.
pub(crate) const LEGACY_STREAM: RawStream = 1;
/// CUDA's name for the calling thread's own stream.
pub(crate) const PER_THREAD_STREAM: RawStream = 2;

/// A queue of work that runs in order. On the CPU, work has finished when the call that submits it returns.
#[derive(Debug)]
pub struct Stream {
    device: Device,
    handle: RawStream,
    owned: bool,
}

impl Device {
    #[inline]
    pub fn default_stream(self) -> Stream {
        Stream { device: self, handle: 0, owned: false }
    }

    /// A stream that runs beside other streams, and in order with the default stream.
    pub fn create_stream(self) -> Result<Stream> {
        self.pool().collect_if_due()?;
        self.expect_foreign_streams()?;
        Ok(Stream { device: self, handle: self.backend().create_stream()?, owned: true })
    }

    /// A stream that something else owns. CUDA's special handles are accepted: 0 and 1 for the default stream, and 2
    /// for the calling thread's.
    ///
    /// # Safety
    /// `handle` names a stream of this device for as long as the result is used.
    #[inline]
    pub unsafe fn borrow_stream(self, handle: RawStream) -> Result<Stream> {
        // Waiting for the device would break a graph capture, and captured work does not run yet.
        if handle > LEGACY_STREAM && !self.pool().expects_unordered_work() && !self.backend().is_capturing(handle)? {
            self.expect_foreign_streams()?;
        }
        Ok(Stream { device: self, handle, owned: false })
    }

    /// Holds a handle without asking the driver about it.
    ///
    /// # Safety
    /// No work is put on the result: [`Self::borrow_stream`] gives the stream for that.
    #[doc(hidden)]
    pub unsafe fn name_stream(self, handle: RawStream) -> Stream {
        Stream { device: self, handle, owned: false }
    }

    /// Only an event with `timing` can measure time.
    pub fn create_event(self, timing: bool) -> Result<Event> {
        Ok(Event { device: self, handle: self.backend().create_event(timing)? })
    }
}

impl Stream {
    #[inline]
    pub fn device(&self) -> Device {
        self.device
    }

    /// The driver's own handle, for other libraries.
    #[inline]
    pub fn handle(&self) -> RawStream {
        self.handle
    }

    /// Whether it is the legacy default stream, under either of its handles.
    #[inline]
    pub fn is_default(&self) -> bool {
        self.handle <= LEGACY_STREAM
    }

    /// Whether both name one stream of one device.
    #[inline]
    pub fn is_same_as(&self, other: &Stream) -> bool {
        self.device == other.device && self.handle.max(LEGACY_STREAM) == other.handle.max(LEGACY_STREAM)
    }

    pub fn synchronize(&self) -> Result<()> {
        self.device.backend().synchronize_stream(self.handle)
    }

    /// Whether all its work has finished. It does not wait.
    pub fn is_idle(&self) -> Result<bool> {
        self.device.backend().stream_is_idle(self.handle)
    }

    /// Whether the stream is being recorded into a graph, so that its work does not run yet.
    pub fn is_capturing(&self) -> Result<bool> {
        self.device.backend().is_capturing(self.handle)
    }

    /// Later work on this stream waits for the work that is now on `other`. The host does not wait.
    pub fn wait_for(&self, other: &Stream) -> Result<()> {
        if self.is_same_as(other) || !other.device.is_asynchronous() {
            return Ok(());
        }
        let event = other.device.create_event(false)?;
        event.record(other)?;
        self.wait_for_event(&event)
    }

    /// Makes later work on this stream wait for the event. The host does not wait.
    pub fn wait_for_event(&self, event: &Event) -> Result<()> {
        if event.device.target() != self.device.target() {
            return event.synchronize();
        }
        self.device.backend().wait_for_event(self.handle, event.handle)
    }

    /// Runs `callback` on the host after the work now on the stream; later work waits for it. It may run on another
    /// thread, and must not call into the device.
    pub fn add_callback(&self, callback: impl FnOnce(Result<()>) + Send + 'static) -> Result<()> {
        self.device.backend().add_callback(self.handle, Box::new(callback))
    }

    /// Copies from the host to the device.
    ///
    /// # Safety
    /// Both ranges stay valid until the stream has passed the copy.
    pub unsafe fn upload(&self, to: u64, from: *const u8, size: usize) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise is the backend's.
        unsafe { self.device.backend().upload(to, from, size, self.handle) }
    }

    /// Copies from the device to the host.
    ///
    /// # Safety
    /// Both ranges stay valid until the stream has passed the copy.
    pub unsafe fn download(&self, to: *mut u8, from: u64, size: usize) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise is the backend's.
        unsafe { self.device.backend().download(to, from, size, self.handle) }
    }

    /// Sets each byte of a range on the device.
    ///
    /// # Safety
    /// The range stays valid until the stream has passed this call.
    pub unsafe fn fill(&self, to: u64, byte: u8, size: usize) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise is the backend's.
        unsafe { self.device.backend().fill(to, byte, size, self.handle) }
    }

    /// Copies within device memory. When the two sides overlap, the source is read before any of it is written.
    ///
    /// # Safety
    /// Every element of both sides stays valid until the stream has passed the copy.
    pub unsafe fn copy(&self, copy: &StridedCopy) -> Result<()> {
        if copy.size() == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise is the backend's, and a dropped scratch block outlives the work on it.
        let run = |copy| unsafe { self.device.backend().copy(copy, self.handle) };
        if !copy.may_overlap() {
            return run(copy);
        }
        let scratch = self.device.allocate(MemoryKind::Device, copy.size())?;
        let (gather, scatter) = copy.through(scratch.address());
        run(&gather)?;
        run(&scatter)
    }
}

impl Drop for Stream {
    #[inline]
    fn drop(&mut self) {
        if self.owned {
            self.device.pool().retire(Retired::Resource(Resource::Stream(self.handle)));
        }
    }
}

/// A mark in a stream. Until it is first recorded it counts as done.
#[derive(Debug)]
pub struct Event {
    device: Device,
    handle: RawEvent,
}

impl Event {
    pub fn device(&self) -> Device {
        self.device
    }

    /// The driver's own handle, for other libraries.
    pub fn handle(&self) -> RawEvent {
        self.handle
    }

    pub fn record(&self, stream: &Stream) -> Result<()> {
        self.check_device(stream.device)?;
        self.device.backend().record_event(self.handle, stream.handle)
    }

    pub fn synchronize(&self) -> Result<()> {
        self.device.backend().synchronize_event(self.handle)
    }

    pub fn is_done(&self) -> Result<bool> {
        self.device.backend().event_is_done(self.handle)
    }

    /// The time from this event to `end`. Both need timing, and must be recorded and done.
    pub fn elapsed_milliseconds(&self, end: &Event) -> Result<f32> {
        self.check_device(end.device)?;
        self.device.backend().elapsed_milliseconds(self.handle, end.handle)
    }

    fn check_device(&self, other: Device) -> Result<()> {
        if self.device == other {
            return Ok(());
        }
        Err(crate::Error::InvalidArgument(format!("an event of {:?} cannot be used on {other:?}", self.device)))
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // Events come and go on the launch path, so they skip the queue: destroying one never blocks.
        // SAFETY: targets let work that waits for an event outlive it, and the handle is not used again.
        _ = unsafe { self.device.backend().release(Resource::Event(self.handle)) };
    }
}
