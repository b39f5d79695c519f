//! Loaded code and the kernels in it.

use std::sync::Arc;
use std::time::Duration;

use crate::backend::{LoadedKernel, LoadedModule};
use crate::cpu::CpuKernel;
use crate::pool::Retired;
use crate::{Device, Error, LaunchConfig, Memory, Result, Stream};

/// Compiled code for one target.
#[non_exhaustive]
pub enum Code<'a> {
    /// PTX text, a cubin or a fatbin.
    Cuda(&'a [u8]),
    /// One kernel, found under any name.
    Cpu(CpuKernel),
    /// OpenCL C, under the comments that Keelback writes to say how to launch it.
    OpenCl(&'a [u8]),
}

/// Options for the compiler in a target's driver, and for linking.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct JitOptions {
    pub max_registers: Option<u32>,
    /// 0 to 4; the default is the highest.
    pub optimization_level: Option<u32>,
    pub debug_info: bool,
    pub line_info: bool,
    /// Keep the compiler's report of registers and memory.
    pub verbose: bool,
    /// The share of the L1 cache, in percent, that kernels would like as shared memory. It is a hint, and only to CUDA.
    pub shared_memory_carveout: Option<u8>,
    /// `a` or `f`, to link for an architecture with instructions of its own, such as `sm_90a`.
    pub arch_suffix: Option<char>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelAttributes {
    pub max_threads_per_block: u32,
    pub registers_per_thread: u32,
    pub static_shared_bytes: u32,
    pub local_bytes_per_thread: u32,
    pub constant_bytes: u32,
}

struct Loaded {
    device: Device,
    /// `None` only while it is dropped.
    code: Option<Box<dyn LoadedModule>>,
}

impl Drop for Loaded {
    fn drop(&mut self) {
        if self.device.is_asynchronous() {
            self.device.pool().retire(Retired::Owned(Box::new(self.code.take())));
        }
    }
}

/// Code on a device. It stays loaded while any of its kernels or globals is held, or is running.
#[derive(Clone)]
pub struct Module(Arc<Loaded>);

impl Device {
    /// A failure to compile is [`Error::Link`], with the driver's log.
    #[doc(hidden)]
    pub fn load(self, code: Code<'_>, options: &JitOptions) -> Result<Module> {
        self.pool().collect_if_due()?;
        Ok(Module(Arc::new(Loaded { device: self, code: Some(self.backend().load(code, options)?) })))
    }
}

impl Module {
    fn code(&self) -> &dyn LoadedModule {
        self.0.code.as_deref().expect("a module's code is taken only when it is dropped")
    }

    pub fn device(&self) -> Device {
        self.0.device
    }

    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let code = self.code().kernel(name)?;
        Ok(Kernel { attributes: code.attributes(), code, device: self.device(), module: self.clone() })
    }

    /// A global variable, to read and write.
    pub fn global(&self, name: &str) -> Result<Memory> {
        Ok(Memory::borrowed(self.device(), self.code().global(name)?, Box::new(self.clone())))
    }

    /// What the driver's compiler said while loading.
    pub fn log(&self) -> &str {
        self.code().log()
    }

    /// The `CUmodule` on CUDA; zero on the CPU.
    pub fn handle(&self) -> usize {
        self.code().handle()
    }
}

pub struct Kernel {
    code: Box<dyn LoadedKernel>,
    attributes: KernelAttributes,
    device: Device,
    module: Module,
}

impl Kernel {
    /// The code that it was loaded with.
    pub fn module(&self) -> &Module {
        &self.module
    }

    pub fn attributes(&self) -> KernelAttributes {
        self.attributes
    }

    /// The `CUfunction` on CUDA; zero on the CPU.
    pub fn handle(&self) -> usize {
        self.code.handle()
    }

    /// Checks the shape and queues the kernel. On CUDA this takes no lock, and up to 256 arguments allocates nothing.
    ///
    /// # Safety
    /// `args` has one slot for each of the kernel's parameters, with the value in its low bytes, and whatever the
    /// kernel reaches through them stays valid until it has finished.
    #[inline]
    pub unsafe fn launch(&self, config: &LaunchConfig, stream: &Stream, args: &[u64]) -> Result<()> {
        self.device.info().limits.check_kernel(config, &self.attributes)?;
        if stream.device() != self.device {
            let (ours, theirs) = (self.device, stream.device());
            return Err(Error::InvalidLaunch(format!("the kernel is on {ours:?}, but the stream is on {theirs:?}")));
        }
        // SAFETY: the caller's promise is the backend's.
        unsafe { self.code.launch(config, stream.handle(), args) }
    }

    /// Launches on the default stream and waits.
    ///
    /// This runs the user's program, which is trusted as a child process would be: nothing checks the addresses that
    /// it uses, and on the CPU it shares this process's memory.
    pub fn run(&self, config: &LaunchConfig, args: &[u64]) -> Result<()> {
        let stream = self.device.default_stream();
        // SAFETY: the kernel is trusted with its arguments, and has finished before the caller can free them.
        unsafe { self.launch(config, &stream, args) }?;
        stream.synchronize()
    }

    /// As [`Kernel::run`], and gives the time between events that the device passes just before and after the kernel.
    pub fn time(&self, config: &LaunchConfig, args: &[u64]) -> Result<Duration> {
        /// How long the stream is held back at most, should queueing itself wait for it.
        const LONGEST_HOLD: Duration = Duration::from_millis(20);
        let stream = self.device.default_stream();
        let (start, end) = (self.device.create_event(true)?, self.device.create_event(true)?);
        // A GPU that waits until all is queued does not count the host's time for the launch.
        let (hold, released) = std::sync::mpsc::channel::<()>();
        if self.device.target() == crate::Target::Cuda {
            stream.add_callback(move |_| _ = released.recv_timeout(LONGEST_HOLD))?;
        }
        start.record(&stream)?;
        // SAFETY: the kernel is trusted with its arguments, and has finished before the caller can free them.
        let queued = unsafe { self.launch(config, &stream, args) }.and_then(|()| end.record(&stream));
        drop(hold);
        stream.synchronize().and(queued)?;
        end.synchronize()?;
        Ok(Duration::from_secs_f32(start.elapsed_milliseconds(&end)?.max(0.0) / 1e3))
    }

    /// How many such blocks one multiprocessor can run at once.
    pub fn active_blocks_per_multiprocessor(&self, block_size: u32, dynamic_shared_bytes: u32) -> Result<u32> {
        self.code.active_blocks_per_multiprocessor(block_size, dynamic_shared_bytes)
    }

    /// The most blocks that a cooperative launch may have.
    pub fn max_cooperative_blocks(&self, block_size: u32, dynamic_shared_bytes: u32) -> Result<u32> {
        let per_multiprocessor = self.active_blocks_per_multiprocessor(block_size, dynamic_shared_bytes)?;
        Ok(per_multiprocessor * self.device.info().multiprocessors)
    }

    /// The smallest grid, and the block size, that fill the device. A `block_size_limit` of zero is no limit.
    pub fn best_block_size(&self, dynamic_shared_bytes: u32, block_size_limit: u32) -> Result<(u32, u32)> {
        self.code.best_block_size(dynamic_shared_bytes, block_size_limit)
    }
}
