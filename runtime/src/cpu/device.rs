//! The CPU as a device.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use super::kernel::CpuCode;
use super::memory::Heap;
use crate::backend::{Allocator, Backend, Block, Callback, LoadedModule, RawEvent, RawStream, Resource};
use crate::{
    Axis, Code, Device, DeviceInfo, Error, JitOptions, Limits, MemoryKind, MemoryUsage, Result, StridedCopy, Target,
};

pub(crate) fn devices() -> &'static [Device] {
    static CPU: LazyLock<Cpu> = LazyLock::new(Cpu::new);
    static DEVICES: LazyLock<[Device; 1]> = LazyLock::new(|| [Device::new(&*CPU)]);
    &*DEVICES
}

struct Cpu {
    info: DeviceInfo,
    heap: Heap,
    allocated: AtomicUsize,
    next_handle: AtomicUsize,
    /// The events that have timing, and when each was last recorded.
    timers: Mutex<HashMap<RawEvent, Option<Instant>>>,
}

impl Cpu {
    fn new() -> Self {
        // SAFETY: `sysconf` has no preconditions.
        let total_memory = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) * libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let info = DeviceInfo {
            target: Target::Cpu,
            ordinal: 0,
            name: format!("CPU ({})", std::env::consts::ARCH),
            uuid: [0; 16],
            compute_capability: (9, 0),
            total_memory,
            multiprocessors: std::thread::available_parallelism().map_or(1, |count| count.get() as u32),
            limits: Limits::CUDA,
        };
        // The handles below 3 name CUDA's default streams.
        Self {
            info,
            heap: Heap::default(),
            allocated: AtomicUsize::new(0),
            next_handle: AtomicUsize::new(3),
            timers: Mutex::default(),
        }
    }

    fn timers(&self) -> MutexGuard<'_, HashMap<RawEvent, Option<Instant>>> {
        self.timers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// # Safety
/// As for [`Backend::copy`].
unsafe fn copy_runs(to: *mut u8, from: *const u8, run_bytes: usize, axes: &[Axis]) {
    // SAFETY: every address formed here is that of an element, and the caller says that those are valid.
    unsafe {
        let Some((outer, inner)) = axes.split_last() else { return to.copy_from_nonoverlapping(from, run_bytes) };
        let steps = (0..outer.extent as isize).map(|index| {
            (to.offset(index * outer.to_stride as isize), from.offset(index * outer.from_stride as isize))
        });
        // A constant size turns the copy into one move.
        match (inner, run_bytes) {
            ([], 4) => steps.for_each(|(to, from)| to.copy_from_nonoverlapping(from, 4)),
            ([], 8) => steps.for_each(|(to, from)| to.copy_from_nonoverlapping(from, 8)),
            _ => steps.for_each(|(to, from)| copy_runs(to, from, run_bytes, inner)),
        }
    }
}

impl Allocator for Cpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn memory_usage(&self) -> Result<MemoryUsage> {
        let total = self.info.total_memory;
        Ok(MemoryUsage { free: total.saturating_sub(self.allocated.load(Relaxed)), total })
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn is_asynchronous(&self) -> bool {
        false
    }

    fn allocate(&self, _: MemoryKind, size: usize) -> Result<Option<Block>> {
        // The system would promise more than it has, and kill the process when the pages are touched.
        let fits = size > 0 && size <= self.memory_usage()?.free;
        let Some(address) = fits.then(|| self.heap.allocate(size)).flatten() else { return Ok(None) };
        self.allocated.fetch_add(size, Relaxed);
        Ok(Some(Block { address: address as u64, host_address: Some(address), size }))
    }

    unsafe fn release(&self, resource: Resource) -> Result<()> {
        match resource {
            Resource::Allocation(_, block) => {
                self.allocated.fetch_sub(block.size, Relaxed);
                // SAFETY: `allocate` made the block, and the caller gives it up.
                unsafe { self.heap.release(block.address as usize, block.size) }
            }
            Resource::Event(event) => _ = self.timers().remove(&event),
            Resource::Registration(_) | Resource::IpcMapping(_) | Resource::Stream(_) => {}
        }
        Ok(())
    }
}

impl Backend for Cpu {
    unsafe fn register(&self, host_address: usize, size: usize) -> Result<Block> {
        Ok(Block { address: host_address as u64, host_address: Some(host_address), size })
    }

    unsafe fn upload(&self, to: u64, from: *const u8, size: usize, _: RawStream) -> Result<()> {
        // SAFETY: the caller says that both ranges are valid.
        unsafe { (to as *mut u8).copy_from(from, size) };
        Ok(())
    }

    unsafe fn download(&self, to: *mut u8, from: u64, size: usize, _: RawStream) -> Result<()> {
        // SAFETY: the caller says that both ranges are valid.
        unsafe { to.copy_from(from as *const u8, size) };
        Ok(())
    }

    unsafe fn copy(&self, copy: &StridedCopy, _: RawStream) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { copy_runs(copy.to() as *mut u8, copy.from() as *const u8, copy.run_bytes(), copy.axes()) };
        Ok(())
    }

    unsafe fn fill(&self, to: u64, byte: u8, size: usize, _: RawStream) -> Result<()> {
        // SAFETY: the caller says that the range is valid.
        unsafe { (to as *mut u8).write_bytes(byte, size) };
        Ok(())
    }

    fn create_stream(&self) -> Result<RawStream> {
        Ok(self.next_handle.fetch_add(1, Relaxed))
    }

    fn synchronize_stream(&self, _: RawStream) -> Result<()> {
        Ok(())
    }

    fn stream_is_idle(&self, _: RawStream) -> Result<bool> {
        Ok(true)
    }

    fn add_callback(&self, _: RawStream, callback: Callback) -> Result<()> {
        callback(Ok(()));
        Ok(())
    }

    fn create_event(&self, timing: bool) -> Result<RawEvent> {
        let event = self.next_handle.fetch_add(1, Relaxed);
        if timing {
            self.timers().insert(event, None);
        }
        Ok(event)
    }

    fn record_event(&self, event: RawEvent, _: RawStream) -> Result<()> {
        self.timers().entry(event).and_modify(|time| *time = Some(Instant::now()));
        Ok(())
    }

    fn wait_for_event(&self, _: RawStream, _: RawEvent) -> Result<()> {
        Ok(())
    }

    fn synchronize_event(&self, _: RawEvent) -> Result<()> {
        Ok(())
    }

    fn event_is_done(&self, _: RawEvent) -> Result<bool> {
        Ok(true)
    }

    fn elapsed_milliseconds(&self, start: RawEvent, end: RawEvent) -> Result<f32> {
        let timers = self.timers();
        let (Some(&Some(start)), Some(&Some(end))) = (timers.get(&start), timers.get(&end)) else {
            return Err(Error::InvalidArgument("both events must have timing, and have been recorded".to_owned()));
        };
        Ok((end.duration_since(start).as_secs_f32() - start.duration_since(end).as_secs_f32()) * 1e3)
    }

    fn load(&'static self, code: Code<'_>, _: &JitOptions) -> Result<Box<dyn LoadedModule>> {
        match code {
            Code::Cpu(kernel) => Ok(Box::new(CpuCode { kernel, cores: self.info.multiprocessors })),
            _ => Err(self.unsupported("code that was compiled for another target")),
        }
    }
}
