//! Addresses for buffers.
//!
//! The rest of Keelback names memory by 64-bit addresses, and makes views by adding to them. Here the high bits of an
//! address number a buffer and the low bits are an offset into it. A kernel gets the two as separate arguments.

use std::sync::{PoisonError, RwLock};

use cl3::types::cl_mem;

use crate::{Error, Result, Target};

const OFFSET_BITS: u32 = 44;

/// Far above the host's addresses, so that one of those is never taken for a buffer's.
const FIRST_ADDRESS: u64 = 1 << 56;

#[derive(Clone, Copy)]
pub(super) struct Buffer {
    /// The `cl_mem`; zero for host memory that has none.
    pub(super) handle: usize,
    /// The ordinal of the device whose context it belongs to.
    pub(super) device: usize,
    /// False for host memory that the device would work on a copy of.
    pub(super) reachable: bool,
    /// Another library may hold it, so it must not be reused.
    pub(super) exported: bool,
    /// The address and size of the host memory that it stands for.
    pub(super) on_host: Option<(usize, usize)>,
}

struct Table {
    /// Each buffer, and how many times it has been added.
    slots: Vec<Option<(Buffer, usize)>>,
    free: Vec<usize>,
}

static TABLE: RwLock<Table> = RwLock::new(Table { slots: Vec::new(), free: Vec::new() });

fn slot_of(address: u64) -> usize {
    (address.wrapping_sub(FIRST_ADDRESS) >> OFFSET_BITS) as usize
}

fn address_of(slot: usize) -> u64 {
    FIRST_ADDRESS + ((slot as u64) << OFFSET_BITS)
}

/// Gives the buffer's address, or `None` when the addresses have run out.
pub(super) fn add(buffer: Buffer) -> Option<u64> {
    let mut table = TABLE.write().unwrap_or_else(PoisonError::into_inner);
    let slot = table.free.pop().unwrap_or(table.slots.len());
    if slot >= slot_of(i64::MAX as u64) {
        return None;
    }
    if slot == table.slots.len() {
        table.slots.push(None);
    }
    table.slots[slot] = Some((buffer, 1));
    Some(address_of(slot))
}

/// As [`add`], but a buffer that is known keeps its address, so that overlapping views of it are seen to overlap.
pub(super) fn add_again(buffer: Buffer) -> Option<u64> {
    let mut table = TABLE.write().unwrap_or_else(PoisonError::into_inner);
    for (slot, entry) in table.slots.iter_mut().enumerate() {
        if let Some((_, count)) = entry.as_mut().filter(|(known, _)| known.handle == buffer.handle) {
            *count += 1;
            return Some(address_of(slot));
        }
    }
    drop(table);
    add(buffer)
}

/// Undoes one addition.
pub(super) fn remove(address: u64) -> Option<Buffer> {
    let (mut table, slot) = (TABLE.write().unwrap_or_else(PoisonError::into_inner), slot_of(address));
    let (buffer, count) = table.slots.get_mut(slot)?.as_mut()?;
    *count -= 1;
    let buffer = *buffer;
    if *count == 0 {
        table.slots[slot] = None;
        table.free.push(slot);
    }
    Some(buffer)
}

pub(super) fn find(address: u64) -> Option<Buffer> {
    let table = TABLE.read().unwrap_or_else(PoisonError::into_inner);
    table.slots.get(slot_of(address))?.map(|(buffer, _)| buffer)
}

/// Whether a buffer of `device` stands for any of those bytes of the host's.
pub(super) fn covers_host_memory(device: usize, start: usize, size: usize) -> bool {
    let table = TABLE.read().unwrap_or_else(PoisonError::into_inner);
    let own = table.slots.iter().flatten().filter(|(buffer, _)| buffer.device == device);
    own.filter_map(|(buffer, _)| buffer.on_host).any(|(other, length)| other < start + size && start < other + length)
}

pub(super) fn mark_exported(address: u64) {
    let mut table = TABLE.write().unwrap_or_else(PoisonError::into_inner);
    if let Some(Some((buffer, _))) = table.slots.get_mut(slot_of(address)) {
        buffer.exported = true;
    }
}

/// The buffer of `device` that holds an address, and the offset in it. The address zero is the null buffer.
pub(super) fn locate(address: u64, device: usize) -> Result<(cl_mem, usize)> {
    let invalid = |problem| Err(Error::InvalidArgument(format!("the memory at {address:#x} {problem}")));
    match find(address) {
        // A view of an empty array lies a little way from zero.
        None if (address as i64).unsigned_abs() < 1 << 32 => Ok((std::ptr::null_mut(), 0)),
        None => invalid("is not in an OpenCL buffer; copy it with to_device"),
        Some(buffer) if buffer.device != device => invalid("belongs to another OpenCL device"),
        Some(Buffer { reachable: false, .. }) => Err(unreachable_host_memory()),
        Some(buffer) => Ok((buffer.handle as cl_mem, (address % (1 << OFFSET_BITS)) as usize)),
    }
}

pub(super) fn unreachable_host_memory() -> Error {
    Error::Unsupported {
        target: Target::OpenCl,
        feature: "mapped or managed memory, except on a CPU device that works in place",
    }
}
