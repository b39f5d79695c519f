//! A device: the entry to everything else.

use std::fmt;

use crate::backend::Backend;
use crate::pool::Pool;
use crate::{Error, Limits, PoolStatistics, Reports, Result, Target};

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DeviceInfo {
    pub target: Target,
    pub ordinal: usize,
    pub name: String,
    pub uuid: [u8; 16],
    /// Major and minor. The CPU reports the GPU generation whose features it provides.
    pub compute_capability: (u32, u32),
    pub total_memory: usize,
    pub multiprocessors: u32,
    pub limits: Limits,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUsage {
    pub free: usize,
    pub total: usize,
}

struct State {
    backend: &'static dyn Backend,
    info: &'static DeviceInfo,
    pool: Pool,
    reports: Reports,
}

/// A handle to a device. Devices last as long as the process, so it is free to copy.
#[derive(Clone, Copy)]
pub struct Device(&'static State);

impl Device {
    pub fn open(target: Target, ordinal: usize) -> Result<Device> {
        let devices = target.devices()?;
        devices.get(ordinal).copied().ok_or(Error::NoSuchDevice { target, ordinal, count: devices.len() })
    }

    /// Makes a device of a target's implementation. Call it once per device.
    pub(crate) fn new(backend: &'static dyn Backend) -> Device {
        let info = backend.info();
        Device(Box::leak(Box::new(State {
            backend,
            info,
            pool: Pool::new(backend),
            reports: Reports::new(info.target),
        })))
    }

    pub fn info(self) -> &'static DeviceInfo {
        self.0.info
    }

    pub fn target(self) -> Target {
        self.info().target
    }

    /// Whether work can still be running after the call that submitted it has returned.
    pub fn is_asynchronous(self) -> bool {
        self.backend().is_asynchronous()
    }

    /// Memory that the pool keeps for reuse counts as used.
    pub fn memory_usage(self) -> Result<MemoryUsage> {
        self.backend().memory_usage()
    }

    /// Waits for all work on the device, then releases what was dropped meanwhile.
    pub fn synchronize(self) -> Result<()> {
        self.pool().collect()
    }

    /// Like [`Device::synchronize`], and also hands the pool's spare memory back to the system.
    pub fn trim(self) -> Result<()> {
        self.pool().trim()
    }

    /// Whether enough has been dropped that a [`Device::synchronize`] is due. Allocating does that by itself; ask
    /// this to give memory back to other libraries without waiting for the next allocation.
    #[doc(hidden)]
    pub fn has_excess_memory(self) -> bool {
        self.pool().has_excess()
    }

    /// Stops anything from being released, short of running out of memory, until the matching
    /// [`Device::resume_cleanup`]. Calls nest.
    pub fn defer_cleanup(self) {
        self.pool().defer(1);
    }

    /// Ends one [`Device::defer_cleanup`].
    pub fn resume_cleanup(self) {
        self.pool().defer(-1);
    }

    /// Tells the pool that its memory may now be used on streams that it has not seen, as when an address is
    /// handed to another library. The first call may wait for the device.
    #[doc(hidden)]
    pub fn expect_foreign_streams(self) -> Result<()> {
        self.pool().expect_unordered_work()
    }

    #[doc(hidden)]
    pub fn pool_statistics(self) -> PoolStatistics {
        self.pool().statistics()
    }

    pub(crate) fn backend(self) -> &'static dyn Backend {
        self.0.backend
    }

    pub(crate) fn pool(self) -> &'static Pool {
        &self.0.pool
    }

    #[inline]
    pub(crate) fn reports(self) -> &'static Reports {
        &self.0.reports
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.target(), self.info().ordinal)
    }
}
