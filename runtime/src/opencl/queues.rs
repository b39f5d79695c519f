//! A context and its command queues, ordered as CUDA's streams are: work on the default queue runs after all earlier
//! work on the others, and theirs runs after its.

use std::collections::HashMap;
use std::ptr::null;
use std::sync::{Mutex, MutexGuard};

use cl3::command_queue::{
    self as cl, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CL_QUEUE_PROFILING_ENABLE, CL_QUEUE_PROPERTIES,
};
use cl3::types::{cl_command_queue, cl_context, cl_device_id, cl_event, cl_int};

use super::api::{Mark, Named, lock};
use super::gate;
use crate::Result;
use crate::backend::RawStream;

/// Handles up to this one are CUDA's names for default streams.
const LAST_DEFAULT: RawStream = 2;

#[derive(Default)]
struct Progress {
    /// It has work that the default queue has not waited for.
    ahead: bool,
    /// How many of the default queue's commands it has waited for.
    seen: u64,
}

#[derive(Default)]
struct Order {
    default_commands: u64,
    others: HashMap<RawStream, Progress>,
    /// Our latest command on each of other libraries' queues, which may be gone by the time that we wait for it.
    borrowed: HashMap<RawStream, Mark>,
}

pub(super) struct Queues {
    context: usize,
    device: usize,
    default: usize,
    order: Mutex<Order>,
}

fn marker(queue: cl_command_queue) -> Result<Mark> {
    // SAFETY: the queue is live, and the event is new.
    let mark = unsafe { cl::enqueue_marker_with_wait_list(queue, 0, null()).map(|event| Mark::new(event)) };
    let mark = mark.named("clEnqueueMarkerWithWaitList")?;
    // Another queue may wait only for what has been flushed.
    cl::flush(queue).named("clFlush").map(|()| mark)
}

fn hold_back(queue: cl_command_queue, until: &Mark) -> Result<()> {
    // SAFETY: the queue and the event are live, and the barrier's event is new.
    let barrier = unsafe { cl::enqueue_barrier_with_wait_list(queue, 1, &until.raw()).map(|event| Mark::new(event)) };
    barrier.map(drop).named("clEnqueueBarrierWithWaitList")
}

/// Makes the next command wait for all earlier ones, as on a stream, even if the queue was made to run out of order.
fn keep_in_order(queue: cl_command_queue) -> Result<()> {
    let properties = cl::get_command_queue_info(queue, CL_QUEUE_PROPERTIES).named("clGetCommandQueueInfo")?;
    if properties.to_ulong() & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0 {
        return Ok(());
    }
    // SAFETY: the queue is live, and the barrier's event is new.
    let barrier = unsafe { cl::enqueue_barrier_with_wait_list(queue, 0, null()).map(|event| Mark::new(event)) };
    barrier.map(drop).named("clEnqueueBarrierWithWaitList")
}

impl Queues {
    /// # Safety
    /// The context holds the device, and is never released.
    pub(super) unsafe fn new(context: cl_context, device: cl_device_id) -> Result<Queues> {
        let queues = Queues { context: context as usize, device: device as usize, default: 0, order: Mutex::default() };
        Ok(Queues { default: queues.new_queue()?, ..queues })
    }

    fn new_queue(&self) -> Result<usize> {
        // SAFETY: the context holds the device.
        let queue = unsafe { cl::create_command_queue(self.context(), self.device as _, CL_QUEUE_PROFILING_ENABLE) };
        queue.map(|queue| queue as usize).named("clCreateCommandQueue")
    }

    fn order(&self) -> MutexGuard<'_, Order> {
        lock(&self.order)
    }

    pub(super) fn context(&self) -> cl_context {
        self.context as cl_context
    }

    pub(super) fn raw(&self, stream: RawStream) -> cl_command_queue {
        (if stream <= LAST_DEFAULT { self.default } else { stream }) as cl_command_queue
    }

    pub(super) fn create(&self) -> Result<RawStream> {
        self.new_queue().inspect(|&queue| _ = self.order().others.insert(queue, Progress::default()))
    }

    /// # Safety
    /// The stream is one of ours, and is not used again.
    pub(super) unsafe fn release(&self, stream: RawStream) -> Result<()> {
        self.order().others.remove(&stream);
        // SAFETY: the caller's promise.
        gate::release("clReleaseCommandQueue", move || unsafe { cl::release_command_queue(stream as _) })
    }

    /// Queues one command. `enqueue` must not block; no other thread submits while it runs, so it may set a kernel's
    /// arguments.
    ///
    /// # Safety
    /// `enqueue` gives a new event.
    pub(super) unsafe fn submit(
        &self,
        stream: RawStream,
        call: &'static str,
        enqueue: impl FnOnce(cl_command_queue) -> Result<cl_event, cl_int>,
    ) -> Result<Mark> {
        let (queue, default, mut order) = (self.raw(stream), self.raw(0), self.order());
        let Order { default_commands, others, borrowed } = &mut *order;
        if queue == default {
            for (&other, progress) in others.iter_mut().filter(|(_, progress)| progress.ahead) {
                hold_back(default, &marker(self.raw(other))?)?;
                progress.ahead = false;
            }
            *default_commands += 1;
        } else if let Some(progress) = others.get_mut(&stream) {
            if progress.seen < *default_commands {
                hold_back(queue, &marker(default)?)?;
            }
            *progress = Progress { ahead: true, seen: *default_commands };
        } else {
            keep_in_order(queue)?;
        }
        // SAFETY: the caller's promise.
        let mark = unsafe { Mark::new(enqueue(queue).named(call)?) };
        if queue != default && !others.contains_key(&stream) && borrowed.insert(stream, mark.clone()).is_none() {
            borrowed.retain(|_, latest| matches!(latest.is_done(), Ok(false)));
        }
        // Drivers may hold commands back until a flush, and work is expected to start at once.
        cl::flush(queue).named("clFlush").map(|()| mark)
    }

    /// A mark that is done when the work now on the stream is.
    pub(super) fn mark(&self, stream: RawStream) -> Result<Mark> {
        // SAFETY: the queue is live, and the event is new.
        unsafe {
            self.submit(stream, "clEnqueueMarkerWithWaitList", |q| cl::enqueue_marker_with_wait_list(q, 0, null()))
        }
    }

    /// Later work on the stream waits for `mark`, which is of this context.
    pub(super) fn wait_for(&self, stream: RawStream, mark: &Mark) -> Result<()> {
        // SAFETY: the queue and the mark are live, and the barrier's event is new.
        let barrier = unsafe {
            self.submit(stream, "clEnqueueBarrierWithWaitList", |q| {
                cl::enqueue_barrier_with_wait_list(q, 1, &mark.raw())
            })
        };
        barrier.map(drop)
    }

    /// Waits for all our work, also that on other libraries' queues.
    pub(super) fn finish_all(&self) -> Result<()> {
        let borrowed: Vec<Mark> = self.order().borrowed.values().cloned().collect();
        let outcome = borrowed.iter().try_for_each(Mark::wait);
        self.order().borrowed.retain(|_, latest| matches!(latest.is_done(), Ok(false)));
        outcome.and(self.finish(0))
    }

    /// Waits for the stream; for the default one, that is all of our own streams.
    pub(super) fn finish(&self, stream: RawStream) -> Result<()> {
        if self.raw(stream) == self.raw(0) && self.order().others.values().any(|progress| progress.ahead) {
            self.mark(stream)?;
        }
        cl::finish(self.raw(stream)).named("clFinish")
    }
}
