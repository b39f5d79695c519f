//! Runs a compiled kernel on the CPU: blocks in parallel, each block's threads on one core.
//!
//! `abi` is the contract with generated code, `grid` hands blocks to cores, and `block` and `warp` schedule the threads
//! of kernels that were compiled to state machines. `escape` ends a block that faults or is interrupted.

mod abi;
mod block;
mod escape;
mod grid;
mod scratch;
mod warp;

use std::any::Any;
use std::ffi::c_void;
use std::sync::Arc;

/// The most threads in a block. Generated code lays out its scratch memory for this many.
const MAX_BLOCK_THREADS: u64 = 1024;

/// What one call of a kernel's entry does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Schedule {
    /// It runs a whole block, as loops over the threads.
    #[default]
    Loops,
    /// It runs one thread until that thread has to wait for others.
    StateMachines,
}

/// What the compiler decided about a kernel, and the launcher must follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuLayout {
    pub schedule: Schedule,
    /// How many 8-byte slots the arguments fill.
    pub parameter_slots: usize,
    /// Static shared memory. Dynamic shared memory follows it.
    pub shared_bytes: usize,
    /// Private working memory for a block as a whole.
    pub block_scratch_bytes: usize,
    /// Private working memory for each thread. It follows the block's.
    pub thread_scratch_bytes: usize,
    /// The kernel recurses, or calls functions that keep arrays on the stack.
    pub deep_stack: bool,
    /// The last slot is the address of a 32-bit word, and the launch ends as soon as a thread has set that.
    pub stops_at_report: bool,
}

/// Why a launch on the CPU did not finish.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ExecError {
    #[error("cannot launch a grid of {grid:?} blocks of {block:?} threads: a block has 1 to 1024 threads")]
    Shape { grid: [u32; 3], block: [u32; 3] },
    #[error("the kernel takes {expected} parameter slots, but {given} were given")]
    Arguments { expected: usize, given: usize },
    #[error("deadlock in block {block:?}: {waits}")]
    Deadlock { block: [u32; 3], waits: String },
    #[error("stack overflow in block {block:?}: the recursion is too deep, or its local arrays are too large")]
    StackOverflow { block: [u32; 3] },
    #[error("out of memory: a block needs {bytes} bytes for its shared and local arrays")]
    OutOfMemory { bytes: usize },
    #[error(
        "illegal memory access at {address:#x} in block {block:?}, most likely by an index that is out of bounds; \
         KEELBACK_CHECK=1 finds the line"
    )]
    IllegalAddress { block: [u32; 3], address: usize },
    #[error("the launch was interrupted")]
    Interrupted,
}

/// State that lasts for one launch. Each core that works on the launch does so inside a call of it.
pub type Watch = Box<dyn Fn(&mut dyn FnMut()) + Sync>;

/// A kernel in native code, ready to launch.
#[derive(Clone)]
pub struct CpuKernel {
    entry: abi::Entry,
    layout: CpuLayout,
    watch: Option<fn() -> Watch>,
    _code: Arc<dyn Any + Send + Sync>,
}

impl CpuKernel {
    /// Whoever launches it vouches that `entry` is the entry of a kernel compiled for the CPU target with this `layout`,
    /// and stays valid for as long as `code` lives.
    pub fn new(entry: *const c_void, layout: CpuLayout, code: Arc<dyn Any + Send + Sync>) -> Self {
        let entry = std::ptr::NonNull::new(entry.cast_mut()).expect("a kernel's entry is not null");
        // SAFETY: any address but null makes a valid pointer to a function that is unsafe to call.
        let entry = unsafe { std::mem::transmute::<std::ptr::NonNull<c_void>, abi::Entry>(entry) };
        Self { entry, layout, watch: None, _code: code }
    }

    /// Makes each launch start with a call of `watch`.
    #[must_use]
    pub fn watched_by(self, watch: fn() -> Watch) -> Self {
        Self { watch: Some(watch), ..self }
    }

    pub(crate) fn layout(&self) -> &CpuLayout {
        &self.layout
    }

    /// Runs the whole grid and returns when it has finished. Each parameter lies in the low bytes of its slot.
    /// It asks `interrupted` now and then, on the calling thread, whether to give up.
    ///
    /// # Safety
    /// The addresses in `args` must be valid for everything that the kernel does with them.
    pub(crate) unsafe fn launch(
        &self,
        grid: [u32; 3],
        block: [u32; 3],
        dynamic_shared_bytes: u32,
        args: &[u64],
        interrupted: &mut dyn FnMut() -> bool,
    ) -> Result<(), ExecError> {
        let volume = |sizes: [u32; 3]| sizes.iter().try_fold(1i64, |product, &size| product.checked_mul(size.into()));
        let (Some(blocks @ 1..), Some(threads @ 1..)) = (volume(grid), volume(block)) else {
            return Err(ExecError::Shape { grid, block });
        };
        if threads as u64 > MAX_BLOCK_THREADS {
            return Err(ExecError::Shape { grid, block });
        }
        if args.len() != self.layout.parameter_slots {
            return Err(ExecError::Arguments { expected: self.layout.parameter_slots, given: args.len() });
        }
        let context = abi::BlockContext::new(grid, block, dynamic_shared_bytes);
        grid::Launch::new(self, context, blocks as u64, args).run(interrupted)
    }
}

impl std::fmt::Debug for CpuKernel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CpuKernel").field("layout", &self.layout).finish_non_exhaustive()
    }
}
