//! Status codes as errors, and handles that release themselves.

use std::sync::{Mutex, MutexGuard, PoisonError};

use cl3::error_codes::{self as codes, error_text};
use cl3::event::{CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS, CL_PROFILING_COMMAND_END};
use cl3::types::{cl_event, cl_int};

use crate::fork::ForkGuard;
use crate::{Error, Result, Target};

pub(super) static PROCESS: ForkGuard = ForkGuard::new(Target::OpenCl);

pub(super) trait Named<T> {
    /// Makes an error of a status, naming the call that gave it.
    fn named(self, call: &'static str) -> Result<T>;
}

impl<T> Named<T> for Result<T, cl_int> {
    fn named(self, call: &'static str) -> Result<T> {
        self.map_err(|status| {
            let description = match status {
                codes::CL_OUT_OF_RESOURCES => "the device ran out of resources, or a kernel faulted",
                codes::CL_MEM_OBJECT_ALLOCATION_FAILURE => "the device is out of memory",
                codes::CL_OUT_OF_HOST_MEMORY => "the host is out of memory",
                codes::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST => "earlier work on the device failed",
                codes::CL_PROFILING_INFO_NOT_AVAILABLE => "timing needs finished events, on a queue with profiling",
                _ => "the OpenCL driver refused",
            };
            let name = error_text(status).to_owned();
            Error::Driver { call, code: status.unsigned_abs(), name, description: description.to_owned() }
        })
    }
}

pub(super) fn has_status(error: &Error, statuses: &[cl_int]) -> bool {
    matches!(error, Error::Driver { code, .. } if statuses.iter().any(|status| status.unsigned_abs() == *code))
}

pub(super) fn unavailable(reason: impl Into<String>) -> Error {
    Error::Unavailable { target: Target::OpenCl, reason: reason.into() }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One reference to a `cl_event`.
pub(super) struct Mark(usize);

impl Mark {
    /// # Safety
    /// The caller owns a reference to `event`, and gives it up.
    pub(super) unsafe fn new(event: cl_event) -> Mark {
        Mark(event as usize)
    }

    pub(super) fn raw(&self) -> cl_event {
        self.0 as cl_event
    }

    pub(super) fn wait(&self) -> Result<()> {
        cl3::event::wait_for_events(&[self.raw()]).named("clWaitForEvents")
    }

    pub(super) fn is_done(&self) -> Result<bool> {
        let status = cl3::event::get_event_info(self.raw(), CL_EVENT_COMMAND_EXECUTION_STATUS);
        // A negative status is the error that ended the command.
        let status = status.map(|status| status.to_int()).and_then(|it| if it < 0 { Err(it) } else { Ok(it) });
        status.map(|status| status == CL_COMPLETE).named("clGetEventInfo")
    }

    /// When the command ended, on the device's clock.
    pub(super) fn nanoseconds(&self) -> Result<u64> {
        let time = cl3::event::get_event_profiling_info(self.raw(), CL_PROFILING_COMMAND_END);
        time.map(|time| time.to_ulong()).named("clGetEventProfilingInfo")
    }
}

impl Clone for Mark {
    fn clone(&self) -> Mark {
        // SAFETY: our own reference keeps the event.
        _ = unsafe { cl3::event::retain_event(self.raw()) };
        Mark(self.0)
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        if PROCESS.check().is_ok() {
            // SAFETY: this is our own reference.
            _ = unsafe { cl3::event::release_event(self.raw()) };
        }
    }
}
