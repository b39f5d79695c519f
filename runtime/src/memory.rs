//! Owned memory.

use std::any::Any;

use crate::backend::{Block, Resource};
use crate::pool::Retired;
use crate::{Device, Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryKind {
    /// On the device, from the pool.
    Device,
    /// Page-locked host memory, which kernels can also reach.
    Host { portable: bool, write_combined: bool },
    /// Migrates between host and device on demand.
    Managed { attach_global: bool },
}

/// Names an allocation to another process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct IpcHandle(pub [u8; 64]);

enum Origin {
    Allocated(MemoryKind),
    Registered(Box<dyn Any + Send + Sync>),
    Ipc,
    /// Lives as long as its owner, which defers its own release.
    Borrowed(#[expect(dead_code, reason = "held only to delay its drop")] Box<dyn Any + Send + Sync>),
    Nothing,
}

/// A range of memory that kernels can reach. It may be dropped while they run.
pub struct Memory {
    device: Device,
    block: Block,
    size: usize,
    origin: Origin,
}

impl Device {
    /// Uninitialized memory, aligned to 256 bytes. No bytes gives the address zero.
    pub fn allocate(self, kind: MemoryKind, size: usize) -> Result<Memory> {
        if size == 0 {
            let block = Block { address: 0, host_address: None, size };
            return Ok(Memory { device: self, block, size, origin: Origin::Nothing });
        }
        let block = self.pool().allocate(kind, size)?;
        Ok(Memory { device: self, block, size, origin: Origin::Allocated(kind) })
    }

    /// Device memory that holds a copy of `bytes`.
    pub fn upload(self, bytes: &[u8]) -> Result<Memory> {
        let memory = self.allocate(MemoryKind::Device, bytes.len())?;
        memory.write(0, bytes)?;
        Ok(memory)
    }

    /// Page-locks host memory and maps it for kernels. `owner` is dropped once that has been undone.
    ///
    /// # Safety
    /// The range is valid for as long as `owner` lives.
    pub unsafe fn register(
        self,
        host_address: usize,
        size: usize,
        owner: Box<dyn Any + Send + Sync>,
    ) -> Result<Memory> {
        // An earlier registration of the same range may still be queued.
        if self.pool_statistics().queued_items > 0 {
            self.synchronize()?;
        }
        // SAFETY: `owner` keeps the range valid, and is dropped after the registration is released.
        let block = unsafe { self.backend().register(host_address, size) }?;
        Ok(Memory { device: self, block, size, origin: Origin::Registered(owner) })
    }

    /// The handle of the allocation that holds `address`, and the offset of `address` in it.
    pub fn export_ipc(self, address: u64) -> Result<(IpcHandle, usize)> {
        self.expect_foreign_streams()?;
        self.backend().export_ipc(address)
    }

    /// Maps the whole of another process's allocation.
    pub fn open_ipc(self, handle: &IpcHandle) -> Result<Memory> {
        let block = self.backend().open_ipc(handle)?;
        Ok(Memory { device: self, block, size: block.size, origin: Origin::Ipc })
    }
}

impl Memory {
    pub(crate) fn borrowed(device: Device, block: Block, owner: Box<dyn Any + Send + Sync>) -> Memory {
        Memory { device, block, size: block.size, origin: Origin::Borrowed(owner) }
    }

    pub fn device(&self) -> Device {
        self.device
    }

    /// What a kernel takes as a pointer.
    pub fn address(&self) -> u64 {
        self.block.address
    }

    /// Where the host can touch the memory, if it can.
    pub fn host_address(&self) -> Option<usize> {
        self.block.host_address
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Copies on the default stream, and waits.
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        let (address, stream) = (self.address_of(offset, bytes.len())?, self.device.default_stream());
        // SAFETY: the range was checked, and `bytes` is borrowed until the wait is over.
        unsafe { stream.upload(address, bytes.as_ptr(), bytes.len()) }?;
        stream.synchronize()
    }

    /// Copies on the default stream, and waits. A fault in an earlier kernel is reported here.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let (address, stream) = (self.address_of(offset, bytes.len())?, self.device.default_stream());
        // SAFETY: the range was checked, and `bytes` is borrowed until the wait is over.
        unsafe { stream.download(bytes.as_mut_ptr(), address, bytes.len()) }?;
        stream.synchronize()
    }

    pub fn to_vec(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.size];
        self.read(0, &mut bytes)?;
        Ok(bytes)
    }

    /// Waits for the device and releases the memory at once, where a drop would pool it or queue it.
    pub fn release(mut self) -> Result<()> {
        let resource = match self.origin {
            Origin::Allocated(kind) => Resource::Allocation(kind, self.block),
            Origin::Registered(_) => Resource::Registration(self.block),
            Origin::Ipc => Resource::IpcMapping(self.block),
            Origin::Borrowed(_) | Origin::Nothing => return Ok(()),
        };
        self.device.backend().synchronize()?;
        let _owner = std::mem::replace(&mut self.origin, Origin::Nothing);
        // SAFETY: the device is idle, and this was the resource's only owner.
        unsafe { self.device.backend().release(resource) }
    }

    fn address_of(&self, offset: usize, length: usize) -> Result<u64> {
        match offset.checked_add(length) {
            Some(end) if end <= self.size => Ok(self.address() + offset as u64),
            _ => Err(Error::InvalidArgument(format!(
                "{length} bytes at offset {offset} do not fit in memory of {} bytes",
                self.size
            ))),
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let pool = self.device.pool();
        match std::mem::replace(&mut self.origin, Origin::Nothing) {
            Origin::Allocated(kind) => pool.retire(Retired::Resource(Resource::Allocation(kind, self.block))),
            Origin::Registered(owner) => {
                pool.retire(Retired::Resource(Resource::Registration(self.block)));
                pool.retire(Retired::Owned(owner));
            }
            Origin::Ipc => pool.retire(Retired::Resource(Resource::IpcMapping(self.block))),
            Origin::Borrowed(_) | Origin::Nothing => {}
        }
    }
}

impl std::fmt::Debug for Memory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes at {:#x} on {:?}", self.size, self.address(), self.device)
    }
}
