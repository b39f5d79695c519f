//! One OpenCL device, with a context of its own that is made on first use.

use std::collections::HashMap;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use cl3::command_queue as cl;
use cl3::context::{CL_CONTEXT_DEVICES, CL_CONTEXT_PLATFORM};
use cl3::error_codes as codes;
use cl3::event::CL_EVENT_CONTEXT;
use cl3::memory::{self, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, CL_MEM_USE_HOST_PTR};
use cl3::types::{CL_FALSE, cl_mem};

use super::api::{Mark, Named, PROCESS, has_status, lock};
use super::buffers::{self, Buffer};
use super::gate::{self, Gate};
use super::host_memory::PAGE;
use super::program::Program;
use super::queues::Queues;
use super::strided_copy::Copier;
use super::{Description, DeviceKind, host_memory, listing};
use crate::backend::{Allocator, Backend, Block, Callback, LoadedModule, RawEvent, RawStream, Resource};
use crate::{
    Code, Device, DeviceInfo, Error, JitOptions, Limits, Memory, MemoryKind, MemoryUsage, Result, StridedCopy, Target,
};

/// A marker on an idle queue is done well within this time.
const MARKER_DELAY: Duration = Duration::from_millis(5);

struct Recording {
    timing: bool,
    mark: Option<Mark>,
}

/// The events of all devices, since a stream may wait for another device's.
static EVENTS: Mutex<Option<HashMap<RawEvent, Recording>>> = Mutex::new(None);

fn with_events<T>(work: impl FnOnce(&mut HashMap<RawEvent, Recording>) -> T) -> T {
    work(lock(&EVENTS).get_or_insert_default())
}

fn recorded(event: RawEvent) -> Result<Option<Mark>> {
    PROCESS.check().map(|()| with_events(|events| events.get(&event)?.mark.clone()))
}

/// What an OpenCL device offers beyond [`Device`]: its description, and the handles that other libraries need.
pub struct Accelerator {
    description: &'static Description,
    info: DeviceInfo,
    queues: OnceLock<Queues>,
    starting: Mutex<()>,
    allocated: AtomicUsize,
    copier: OnceLock<Copier>,
    in_place: OnceLock<bool>,
}

/// Another library's buffer, held until its address is given up.
struct Imported(u64);

impl Drop for Imported {
    fn drop(&mut self) {
        // SAFETY: `import` took this reference. The driver keeps the buffer until the work on it is over.
        _ = PROCESS.check().and_then(|()| unsafe { release_buffer(self.0) });
    }
}

/// # Safety
/// The caller owns a reference to the buffer at `address`, and gives it up.
unsafe fn release_buffer(address: u64) -> Result<()> {
    match buffers::remove(address).filter(|buffer| buffer.handle != 0) {
        // SAFETY: the caller's promise.
        Some(buffer) => unsafe { release_handle(buffer.handle) },
        None => Ok(()),
    }
}

/// # Safety
/// The caller owns a reference to the `cl_mem`, and gives it up.
pub(super) unsafe fn release_handle(buffer: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    gate::release("clReleaseMemObject", move || unsafe { memory::release_mem_object(buffer as cl_mem) })
}

fn too_many_buffers() -> Error {
    Error::InvalidArgument("there are too many OpenCL buffers".to_owned())
}

impl Accelerator {
    pub(super) fn new(description: &'static Description, ordinal: usize) -> Accelerator {
        // Launches keep to CUDA's limits too, so that what runs here runs there.
        let within = |ours: usize, cuda: u32| ours.min(cuda as usize) as u32;
        let limits = Limits {
            block: std::array::from_fn(|axis| within(description.block[axis], Limits::CUDA.block[axis])),
            threads_per_block: within(description.threads_per_block, Limits::CUDA.threads_per_block),
            shared_bytes_per_block: within(
                description.shared_bytes_per_block as usize,
                Limits::CUDA.shared_bytes_per_block,
            ),
            ..Limits::CUDA
        };
        let info = DeviceInfo {
            target: Target::OpenCl,
            ordinal,
            name: description.name.clone(),
            uuid: (description.number as u128).to_be_bytes(),
            compute_capability: (9, 0),
            total_memory: description.memory_bytes as usize,
            multiprocessors: description.compute_units,
            limits,
        };
        let (queues, copier, in_place) = Default::default();
        let (starting, allocated) = Default::default();
        Accelerator { description, info, queues, starting, allocated, copier, in_place }
    }

    pub fn of(device: Device) -> Result<&'static Accelerator> {
        match device.target() {
            Target::OpenCl => Ok(&listing::accelerators()?[device.info().ordinal]),
            target => Err(Error::Unsupported { target, feature: "calls into an OpenCL driver" }),
        }
    }

    pub fn description(&self) -> &'static Description {
        self.description
    }

    /// The `cl_context`.
    pub fn context(&self) -> Result<usize> {
        Ok(self.queues()?.context() as usize)
    }

    /// The `cl_command_queue` behind a stream's handle.
    pub fn queue(&self, stream: RawStream) -> Result<usize> {
        Ok(self.queues()?.raw(stream) as usize)
    }

    /// Makes another library's context this device's own, unless the device has one already. Fails if it then has
    /// another one.
    ///
    /// # Safety
    /// `context` is a live `cl_context`.
    pub unsafe fn share_context(&self, context: usize) -> Result<()> {
        let queues = self.start(|| {
            let devices = cl3::context::get_context_info(context as _, CL_CONTEXT_DEVICES).named("clGetContextInfo")?;
            if !devices.to_vec_intptr().contains(&(self.description.id as isize)) {
                let name = &self.info.name;
                return Err(Error::InvalidArgument(format!(
                    "the OpenCL context does not hold the device '{name}'; choose its device with KEELBACK_DEVICE"
                )));
            }
            // SAFETY: the caller's promise.
            unsafe { cl3::context::retain_context(context as _) }.named("clRetainContext").map(|()| context)
        })?;
        if queues.context() as usize == context {
            return Ok(());
        }
        Err(Error::InvalidArgument(
            "the memory belongs to another OpenCL context; make it in Keelback's (keelback.opencl.context()), or \
             share its context before Keelback first uses the device"
                .to_owned(),
        ))
    }

    /// The whole of another library's buffer, which is kept alive, and whether kernels may only read it. See
    /// [`Accelerator::share_context`].
    ///
    /// # Safety
    /// `buffer` is a live `cl_mem`.
    pub unsafe fn import(&self, buffer: usize) -> Result<(Memory, bool)> {
        let get = |name| memory::get_mem_object_info(buffer as cl_mem, name).named("clGetMemObjectInfo");
        if get(memory::CL_MEM_TYPE)?.to_uint() != memory::CL_MEM_OBJECT_BUFFER {
            return Err(Error::InvalidArgument("the OpenCL memory object is not a buffer".to_owned()));
        }
        let (context, size) = (get(memory::CL_MEM_CONTEXT)?.to_ptr(), get(memory::CL_MEM_SIZE)?.to_size());
        let is_read_only = get(memory::CL_MEM_FLAGS)?.to_ulong() & memory::CL_MEM_READ_ONLY != 0;
        // A sub-buffer is reached through its parent, so that overlaps show in the addresses, and are defined.
        let (buffer, offset) = match get(memory::CL_MEM_ASSOCIATED_MEMOBJECT)?.to_ptr() {
            0 => (buffer, 0),
            parent => (parent as usize, get(memory::CL_MEM_OFFSET)?.to_size() as u64),
        };
        let device = Device::open(Target::OpenCl, self.info.ordinal)?;
        // SAFETY: the buffer is live, and so is its context.
        unsafe {
            self.share_context(context as usize)?;
            memory::retain_mem_object(buffer as cl_mem).named("clRetainMemObject")?;
        }
        let address = buffers::add_again(self.entry(buffer, true)).ok_or_else(too_many_buffers)? + offset;
        let block = Block { address, host_address: None, size };
        Ok((Memory::borrowed(device, block, Box::new(Imported(address))), is_read_only))
    }

    /// The `cl_mem` that holds `address`, and the offset in it. The pool will not reuse that buffer, so another
    /// library may retain it for as long as it likes.
    pub fn export(&self, address: u64) -> Result<(usize, usize)> {
        buffers::mark_exported(address);
        self.locate(address).map(|(buffer, offset)| (buffer as usize, offset))
    }

    fn start(&self, context: impl FnOnce() -> Result<usize>) -> Result<&Queues> {
        PROCESS.check()?;
        if let Some(queues) = self.queues.get() {
            return Ok(queues);
        }
        let _alone = lock(&self.starting);
        match self.queues.get() {
            Some(queues) => Ok(queues),
            // SAFETY: the context holds the device, and our reference to it is never released.
            None => unsafe { Queues::new(context()? as _, self.description.id as _) }
                .map(|queues| self.queues.get_or_init(|| queues)),
        }
    }

    pub(super) fn queues(&self) -> Result<&Queues> {
        self.start(|| {
            let properties = [CL_CONTEXT_PLATFORM, self.description.platform_id as isize, 0];
            let context =
                cl3::context::create_context(&[self.description.id as _], properties.as_ptr(), None, null_mut());
            context.map(|context| context as usize).named("clCreateContext")
        })
    }

    pub(super) fn locate(&self, address: u64) -> Result<(cl_mem, usize)> {
        buffers::locate(address, self.info.ordinal)
    }

    fn shares_host_memory(&self) -> bool {
        let find_out = || self.queues().and_then(host_memory::is_used_in_place).unwrap_or(false);
        self.description.kind == DeviceKind::Cpu && *self.in_place.get_or_init(find_out)
    }

    fn entry(&self, handle: usize, reachable: bool) -> Buffer {
        Buffer { handle, device: self.info.ordinal, reachable, exported: false, on_host: None }
    }

    fn create(&self, kind: MemoryKind, size: usize) -> Result<Block> {
        let (queues, on_host) = (self.queues()?, kind != MemoryKind::Device);
        let flags = CL_MEM_READ_WRITE | if on_host { CL_MEM_ALLOC_HOST_PTR } else { 0 };
        // On a CPU, a kernel that runs a little past its array would write over this process's heap.
        let padded = Some(size + crate::cpu::SLACK_BYTES).filter(|&padded| {
            self.description.kind == super::DeviceKind::Cpu && padded as u64 <= self.description.largest_buffer_bytes
        });
        // SAFETY: no host memory is named.
        let buffer = unsafe { memory::create_buffer(queues.context(), flags, padded.unwrap_or(size), null_mut()) }
            .named("clCreateBuffer")?;
        // Device memory is only taken at its first use. Migrating the buffer would take it now, but crashes NVIDIA's
        // driver when other queues are busy.
        // SAFETY: the buffer is new, and holds `size` bytes.
        let host = on_host.then(|| unsafe { host_memory::map(queues, buffer, size) }).transpose();
        let entry = self.entry(buffer as usize, !on_host || self.shares_host_memory());
        let block = host.and_then(|host_address| {
            let entry = Buffer { on_host: host_address.map(|start| (start, size)), ..entry };
            Ok(Block { address: buffers::add(entry).ok_or_else(too_many_buffers)?, host_address, size })
        });
        // SAFETY: nothing else knows the buffer.
        let block = block.inspect_err(|_| _ = unsafe { release_handle(buffer as usize) })?;
        self.allocated.fetch_add(size, Relaxed);
        Ok(block)
    }
}

impl Allocator for Accelerator {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// OpenCL does not tell what other programs use.
    fn memory_usage(&self) -> Result<MemoryUsage> {
        let total = self.info.total_memory;
        Ok(MemoryUsage { free: total.saturating_sub(self.allocated.load(Relaxed)), total })
    }

    fn synchronize(&self) -> Result<()> {
        PROCESS.check()?;
        self.queues.get().map_or(Ok(()), Queues::finish_all)
    }

    fn is_asynchronous(&self) -> bool {
        true
    }

    fn check_usable(&self) -> Result<()> {
        PROCESS.check()
    }

    fn may_reuse(&self, block: &Block) -> bool {
        buffers::find(block.address).is_some_and(|buffer| !buffer.exported)
    }

    fn allocate(&self, kind: MemoryKind, size: usize) -> Result<Option<Block>> {
        if matches!(kind, MemoryKind::Managed { .. }) && !self.shares_host_memory() {
            return Err(buffers::unreachable_host_memory());
        }
        if size > self.memory_usage()?.free {
            return Ok(None);
        }
        let exhausted =
            [codes::CL_MEM_OBJECT_ALLOCATION_FAILURE, codes::CL_OUT_OF_RESOURCES, codes::CL_OUT_OF_HOST_MEMORY];
        match self.create(kind, size) {
            Err(error) if has_status(&error, &exhausted) => Ok(None),
            Err(error) if has_status(&error, &[codes::CL_INVALID_BUFFER_SIZE]) => Err(Error::InvalidArgument(format!(
                "cannot allocate {size} bytes: one buffer on '{}' holds at most {}",
                self.info.name, self.description.largest_buffer_bytes
            ))),
            created => created.map(Some),
        }
    }

    unsafe fn release(&self, resource: Resource) -> Result<()> {
        PROCESS.check()?;
        // SAFETY: the caller gives the resource up, and `create` mapped a host block at that address.
        unsafe {
            match resource {
                Resource::Allocation(_, block) => {
                    self.allocated.fetch_sub(block.size, Relaxed);
                    if let Some((host, buffer)) = block.host_address.zip(buffers::find(block.address)) {
                        host_memory::unmap(self.queues()?, buffer.handle as _, host)?;
                    }
                    release_buffer(block.address)
                }
                Resource::Registration(block) | Resource::IpcMapping(block) => release_buffer(block.address),
                Resource::Stream(stream) => self.queues()?.release(stream),
                Resource::Event(event) => {
                    drop(with_events(|events| events.remove(&event)));
                    Ok(())
                }
            }
        }
    }
}

impl Backend for Accelerator {
    unsafe fn register(&self, host_address: usize, size: usize) -> Result<Block> {
        let (before, mut handle) = (host_address % PAGE, 0);
        if self.shares_host_memory() {
            // Two addresses for the same bytes would pass for arrays that lie apart.
            if buffers::covers_host_memory(self.info.ordinal, host_address, size) {
                return Err(Error::InvalidArgument("part of the host memory is pinned or mapped already".to_owned()));
            }
            let (context, start) = (self.queues()?.context(), (host_address - before) as *mut _);
            // SAFETY: the caller vouches for the range, and the rest of its first page is mapped with it.
            let buffer = unsafe { memory::create_buffer(context, CL_MEM_USE_HOST_PTR, before + size, start) };
            handle = buffer.named("clCreateBuffer")? as usize;
        }
        let entry = Buffer { on_host: Some((host_address, size)), ..self.entry(handle, handle != 0) };
        let address = buffers::add(entry).ok_or_else(too_many_buffers)?;
        Ok(Block { address: address + before as u64, host_address: Some(host_address), size })
    }

    // Copies with the host wait, because callers may free pageable memory once the call returns, as they may on CUDA.

    unsafe fn upload(&self, to: u64, from: *const u8, size: usize, stream: RawStream) -> Result<()> {
        let (buffer, offset) = self.locate(to)?;
        // SAFETY: the caller vouches for both ranges.
        unsafe {
            let write = |q| cl::enqueue_write_buffer(q, buffer, CL_FALSE, offset, size, from.cast(), 0, null());
            self.queues()?.submit(stream, "clEnqueueWriteBuffer", write)?.wait()
        }
    }

    unsafe fn download(&self, to: *mut u8, from: u64, size: usize, stream: RawStream) -> Result<()> {
        let (buffer, offset) = self.locate(from)?;
        // SAFETY: the caller vouches for both ranges.
        unsafe {
            let read = |q| cl::enqueue_read_buffer(q, buffer, CL_FALSE, offset, size, to.cast(), 0, null());
            self.queues()?.submit(stream, "clEnqueueReadBuffer", read)?.wait()
        }
    }

    unsafe fn copy(&self, copy: &StridedCopy, stream: RawStream) -> Result<()> {
        if !copy.axes().is_empty() {
            if self.copier.get().is_none() {
                _ = self.copier.set(Copier::new(&listing::accelerators()?[self.info.ordinal])?);
            }
            // SAFETY: the caller's promise.
            return unsafe { self.copier.wait().copy(copy, stream) };
        }
        let ((to, to_offset), (from, from_offset)) = (self.locate(copy.to())?, self.locate(copy.from())?);
        // SAFETY: the caller vouches for both ranges.
        unsafe {
            let enqueue = |q| cl::enqueue_copy_buffer(q, from, to, from_offset, to_offset, copy.size(), 0, null());
            self.queues()?.submit(stream, "clEnqueueCopyBuffer", enqueue).map(drop)
        }
    }

    unsafe fn fill(&self, to: u64, byte: u8, size: usize, stream: RawStream) -> Result<()> {
        let ((buffer, offset), pattern) = (self.locate(to)?, [byte; 16]);
        let width = 1 << (offset | size | pattern.len()).trailing_zeros();
        // SAFETY: the caller vouches for the range, and the driver copies the pattern before it returns.
        unsafe {
            let fill = |q| cl::enqueue_fill_buffer(q, buffer, pattern.as_ptr().cast(), width, offset, size, 0, null());
            self.queues()?.submit(stream, "clEnqueueFillBuffer", fill).map(drop)
        }
    }

    fn allocate_for_reports(&self, size: usize) -> Result<Option<Block>> {
        let kind = MemoryKind::Host { portable: false, write_combined: false };
        if self.shares_host_memory() { self.allocate(kind, size) } else { Ok(None) }
    }

    fn create_stream(&self) -> Result<RawStream> {
        self.queues()?.create()
    }

    fn synchronize_stream(&self, stream: RawStream) -> Result<()> {
        self.queues()?.finish(stream)
    }

    /// OpenCL can only tell whether a command is done, so this queues a marker and gives it time to pass.
    fn stream_is_idle(&self, stream: RawStream) -> Result<bool> {
        let (mark, start) = (self.queues()?.mark(stream)?, std::time::Instant::now());
        while !mark.is_done()? && start.elapsed() < MARKER_DELAY {
            std::thread::yield_now();
        }
        mark.is_done()
    }

    fn add_callback(&self, stream: RawStream, callback: Callback) -> Result<()> {
        let queues = self.queues()?;
        let reached = queues.mark(stream)?;
        let gate = Gate::new(queues.context())?;
        queues.wait_for(stream, gate.mark())?;
        // The driver's own callbacks must not block, and this one may wait for a lock.
        std::thread::spawn(move || {
            callback(reached.wait());
            drop(gate);
        });
        Ok(())
    }

    fn create_event(&self, timing: bool) -> Result<RawEvent> {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        let event = NEXT.fetch_add(1, Relaxed);
        with_events(|events| events.insert(event, Recording { timing, mark: None }));
        Ok(event)
    }

    fn record_event(&self, event: RawEvent, stream: RawStream) -> Result<()> {
        let mark = self.queues()?.mark(stream)?;
        drop(with_events(|events| events.get_mut(&event)?.mark.replace(mark)));
        Ok(())
    }

    fn wait_for_event(&self, stream: RawStream, event: RawEvent) -> Result<()> {
        let (queues, Some(mark)) = (self.queues()?, recorded(event)?) else { return Ok(()) };
        let context = cl3::event::get_event_info(mark.raw(), CL_EVENT_CONTEXT).named("clGetEventInfo")?.to_ptr();
        // Only the host can wait for another context.
        if context == queues.context() as isize { queues.wait_for(stream, &mark) } else { mark.wait() }
    }

    fn synchronize_event(&self, event: RawEvent) -> Result<()> {
        recorded(event)?.map_or(Ok(()), |mark| mark.wait())
    }

    fn event_is_done(&self, event: RawEvent) -> Result<bool> {
        recorded(event)?.map_or(Ok(true), |mark| mark.is_done())
    }

    fn elapsed_milliseconds(&self, start: RawEvent, end: RawEvent) -> Result<f32> {
        let timed = |event| with_events(|events| events.get(&event).filter(|it| it.timing)?.mark.clone());
        let (Some(start), Some(end)) = (timed(start), timed(end)) else {
            return Err(Error::InvalidArgument("both events must have timing, and have been recorded".to_owned()));
        };
        Ok(end.nanoseconds()?.wrapping_sub(start.nanoseconds()?) as i64 as f32 / 1e6)
    }

    fn load(&'static self, code: Code<'_>, options: &JitOptions) -> Result<Box<dyn LoadedModule>> {
        match code {
            Code::OpenCl(source) => Ok(Box::new(Program::build(self, &String::from_utf8_lossy(source), options)?)),
            _ => Err(self.unsupported("code that was compiled for another target")),
        }
    }
}
