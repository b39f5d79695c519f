//! What a target implements. The types at the top of this crate add ownership, pooling and checks to these raw calls.

use crate::{
    Code, DeviceInfo, Error, IpcHandle, JitOptions, KernelAttributes, LaunchConfig, MemoryKind, MemoryUsage, Result,
    StridedCopy,
};

/// A target's own name for a stream. Zero is the default stream.
pub(crate) type RawStream = usize;
/// A target's own name for an event.
pub(crate) type RawEvent = usize;
/// Runs on the host once a stream reaches it. Its argument is the outcome of the work before it.
pub(crate) type Callback = Box<dyn FnOnce(Result<()>) + Send>;

/// Where a block of memory is, as kernels and as the host see it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Block {
    pub address: u64,
    /// `None` when the host cannot touch the memory.
    pub host_address: Option<usize>,
    pub size: usize,
}

/// Something to hand back to a target.
#[derive(Debug)]
pub(crate) enum Resource {
    Allocation(MemoryKind, Block),
    /// From [`Backend::register`].
    Registration(Block),
    /// From [`Backend::open_ipc`].
    IpcMapping(Block),
    Stream(RawStream),
    Event(RawEvent),
}

/// The part of a [`Backend`] that the memory pool needs.
pub(crate) trait Allocator: Send + Sync {
    fn info(&self) -> &DeviceInfo;

    fn memory_usage(&self) -> Result<MemoryUsage>;

    /// Waits for all work on the device, on every stream.
    fn synchronize(&self) -> Result<()>;

    /// Whether work can still be running after the call that submitted it has returned.
    fn is_asynchronous(&self) -> bool;

    /// Fails when the calling thread must not use the device, as in a forked child.
    fn check_usable(&self) -> Result<()> {
        Ok(())
    }

    /// False for a block that another library may still hold. It is released, and never pooled.
    fn may_reuse(&self, _block: &Block) -> bool {
        true
    }

    /// `size` is not zero. Gives `None` when memory has run out.
    fn allocate(&self, kind: MemoryKind, size: usize) -> Result<Option<Block>>;

    /// # Safety
    /// No unfinished work uses the resource, and nothing uses it afterwards.
    unsafe fn release(&self, resource: Resource) -> Result<()>;
}

/// One device of a target. Any thread may call any method.
///
/// Handles must come from the same device and be live; callers in this crate see to that.
pub(crate) trait Backend: Allocator {
    /// Page-locks host memory and maps it for kernels.
    ///
    /// # Safety
    /// The range stays valid until the registration is released.
    unsafe fn register(&self, host_address: usize, size: usize) -> Result<Block>;
    /// # Safety
    /// Both ranges stay valid until the stream has passed the copy. The same holds for the other copies and `fill`.
    unsafe fn upload(&self, to: u64, from: *const u8, size: usize, stream: RawStream) -> Result<()>;
    /// # Safety
    /// See [`Backend::upload`].
    unsafe fn download(&self, to: *mut u8, from: u64, size: usize, stream: RawStream) -> Result<()>;
    /// # Safety
    /// See [`Backend::upload`]. The source and destination do not overlap.
    unsafe fn copy(&self, copy: &StridedCopy, stream: RawStream) -> Result<()>;
    /// # Safety
    /// See [`Backend::upload`].
    unsafe fn fill(&self, to: u64, byte: u8, size: usize, stream: RawStream) -> Result<()>;

    /// The new stream must be ordered with the default stream, as CUDA's blocking streams are.
    fn create_stream(&self) -> Result<RawStream>;
    fn synchronize_stream(&self, stream: RawStream) -> Result<()>;
    fn stream_is_idle(&self, stream: RawStream) -> Result<bool>;
    fn add_callback(&self, stream: RawStream, callback: Callback) -> Result<()>;

    fn create_event(&self, timing: bool) -> Result<RawEvent>;
    fn record_event(&self, event: RawEvent, stream: RawStream) -> Result<()>;
    fn wait_for_event(&self, stream: RawStream, event: RawEvent) -> Result<()>;
    fn synchronize_event(&self, event: RawEvent) -> Result<()>;
    fn event_is_done(&self, event: RawEvent) -> Result<bool>;
    fn elapsed_milliseconds(&self, start: RawEvent, end: RawEvent) -> Result<f32>;

    fn load(&'static self, code: Code<'_>, options: &JitOptions) -> Result<Box<dyn LoadedModule>>;

    /// Host memory that kernels write in place, or `None` if the device has no such thing. A stream may be capturing.
    fn allocate_for_reports(&self, size: usize) -> Result<Option<Block>> {
        self.allocate(MemoryKind::Host { portable: false, write_combined: false }, size)
    }

    /// Whether the stream is being recorded into a graph, so that its work does not run yet.
    fn is_capturing(&self, _stream: RawStream) -> Result<bool> {
        Ok(false)
    }

    /// The handle of the allocation that holds `address`, and the offset of `address` in it.
    fn export_ipc(&self, _address: u64) -> Result<(IpcHandle, usize)> {
        Err(self.unsupported("sharing device memory between processes"))
    }

    fn open_ipc(&self, _handle: &IpcHandle) -> Result<Block> {
        Err(self.unsupported("sharing device memory between processes"))
    }

    fn unsupported(&self, feature: &'static str) -> Error {
        Error::Unsupported { target: self.info().target, feature }
    }
}

/// Code on a device. Dropping it unloads the code; the runtime does so only when none of it is running.
pub(crate) trait LoadedModule: Send + Sync {
    /// The result is used only while the module lives.
    fn kernel(&self, name: &str) -> Result<Box<dyn LoadedKernel>>;
    fn global(&self, name: &str) -> Result<Block>;

    /// What the target's compiler said while loading.
    fn log(&self) -> &str {
        ""
    }

    /// The target's own handle, for other libraries; zero when it has none.
    fn handle(&self) -> usize {
        0
    }
}

pub(crate) trait LoadedKernel: Send + Sync {
    fn attributes(&self) -> KernelAttributes;
    /// `config` has been checked against the device's limits and the kernel's attributes.
    ///
    /// # Safety
    /// See [`crate::Kernel::launch`].
    unsafe fn launch(&self, config: &LaunchConfig, stream: RawStream, args: &[u64]) -> Result<()>;
    fn active_blocks_per_multiprocessor(&self, block_size: u32, dynamic_shared_bytes: u32) -> Result<u32>;
    /// The grid and block sizes that fill the device. A `block_size_limit` of zero is no limit.
    fn best_block_size(&self, dynamic_shared_bytes: u32, block_size_limit: u32) -> Result<(u32, u32)>;

    /// The target's own handle, for other libraries; zero when it has none.
    fn handle(&self) -> usize {
        0
    }
}
