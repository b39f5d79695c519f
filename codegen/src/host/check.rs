//! What a checked kernel calls to learn whether its use of shared memory and barriers is sound.
//!
//! A block's threads take turns on one core, so a clock that ticks at each synchronisation orders their accesses. Each
//! piece of shared memory remembers its last write and two reads. An access is a race if it conflicts with one of
//! those that nothing has ordered before it. Where in doubt, accesses count as ordered: an alarm is never false.
//!
//! Every function takes the address of a [`Header`] in the block's shared memory.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use keelback_dialects::check::{self, AccessKind, Fault, FaultKind, Site};

use crate::llvm::Unit;

const WARP_SIZE: usize = 32;

/// Memory that is unwritten when a thread reads it may be written by one whose turn is still to come, which makes the
/// fault a race. The reader has raised by then, so its report holds a ticket for one of these places.
static LATER_WRITES: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; _];
static TICKETS: AtomicU64 = AtomicU64::new(0);

fn later_write(ticket: Site) -> &'static AtomicU64 {
    &LATER_WRITES[ticket.to_bits() as usize % LATER_WRITES.len()]
}

/// The fault that a launch of this process reported as `bits`, now that the launch has ended.
pub fn reported_fault(bits: u64) -> Fault {
    let fault = Fault::from_bits(bits);
    match later_write(fault.site).load(Relaxed) {
        race @ 1.. if fault.kind == FaultKind::Unwritten => Fault::from_bits(race),
        _ => fault,
    }
}

pub(super) fn address_of(symbol: &str) -> Option<usize> {
    let function = match symbol {
        check::ENTER => enter as *const (),
        check::LEAVE => leave as *const (),
        check::READ => read as *const (),
        check::WRITE => write as *const (),
        check::UPDATE => update as *const (),
        check::COPY => copy as *const (),
        check::REPLACE => replace as *const (),
        check::ARRIVE => arrive as *const (),
        check::DEPART => depart as *const (),
        check::ARRIVE_IN_WARP => arrive_in_warp as *const (),
        check::DEPART_IN_WARP => depart_in_warp as *const (),
        check::ACQUIRE => acquire as *const (),
        check::TOUCH => super::touch::touch as *const (),
        _ => return None,
    };
    Some(function as usize)
}

/// Most reads skip their call, so LLVM should lay the code out for that.
pub(super) fn describe_declarations(unit: &Unit<'_>) {
    if let Some(read) = unit.module.get_function(check::READ) {
        unit.set_flag(read, "cold");
    }
}

/// From the top: the clock in 32 bits, which is 0 for no access, the [`Site`], whether it was atomic, and the thread.
#[derive(Clone, Copy, Default)]
struct Access(u64);

impl Access {
    const THREAD_BITS: u32 = 10;

    fn new(clock: u32, site: u64, is_atomic: bool, thread: usize) -> Access {
        Access(u64::from(clock) << 32 | (site << 1 | u64::from(is_atomic)) << Access::THREAD_BITS | thread as u64)
    }

    fn clock(self) -> u32 {
        (self.0 >> 32) as u32
    }

    fn site(self) -> Site {
        Site::from_bits(u64::from(self.0 as u32 >> (Access::THREAD_BITS + 1)))
    }

    fn is_atomic(self) -> bool {
        self.0 >> Access::THREAD_BITS & 1 == 1
    }

    fn thread(self) -> usize {
        self.0 as usize % (1 << Access::THREAD_BITS)
    }
}

#[derive(Clone, Copy, Default)]
struct Cell {
    write: Access,
    /// The last read, and an earlier one by another thread.
    reads: [Access; 2],
}

/// Accesses from before these times are ordered before the thread's own.
#[derive(Clone, Copy, Default)]
struct Thread {
    /// Those of its warp.
    met_warp: u32,
    /// Those of any thread, as it may have taken a lock.
    acquired: u32,
    barriers: u32,
}

#[derive(Default)]
struct Block {
    size: [u32; 2],
    /// Where shared memory starts, and the logarithm of the bytes in a cell.
    start: usize,
    shift: u32,
    cells: Vec<Cell>,
    /// For each byte and one more, 1 if a cell starts there of which no further read before the next barrier could be a
    /// fault or reveal one.
    settled: Vec<u8>,
    /// Only barriers order this kernel's threads, so any write races with one of two readers.
    can_settle: bool,
    has_settled: bool,
    threads: Vec<Thread>,
    live: usize,
    clock: u32,
    /// How many barriers have opened, and when the last one did.
    opened: u32,
    opened_at: u32,
    /// The number of the barrier that is filling up, which op it is, and the first thread there.
    filling: (u32, u64, Access),
    /// For each warp, the lanes that wait for each other.
    waiting_lanes: [u32; WARP_SIZE],
    first_unwritten: Option<UnwrittenRead>,
}

#[derive(Clone, Copy)]
struct UnwrittenRead {
    cell: usize,
    kind: AccessKind,
    ticket: Site,
}

/// Whether an earlier access is concurrent with what one thread does now.
#[derive(Clone, Copy)]
struct Viewpoint {
    thread: usize,
    any_since: u32,
    met_warp: u32,
}

impl Viewpoint {
    #[inline(always)]
    fn races(self, earlier: Access) -> bool {
        earlier.clock() >= self.any_since
            && earlier.thread() != self.thread
            && (earlier.thread() / WARP_SIZE != self.thread / WARP_SIZE || earlier.clock() >= self.met_warp)
    }
}

impl Block {
    #[cold]
    fn fault(&self, kind: FaultKind, other: Access) -> u64 {
        let ([width, height], thread) = (self.size, other.thread() as u32);
        Fault { kind, thread: [thread % width, thread / width % height, thread / width / height], site: other.site() }
            .to_bits()
    }

    #[cold]
    fn unwritten(&mut self, cell: usize, kind: AccessKind, now: Access) -> u64 {
        // A write that nothing orders after it will now be seen to race.
        self.cells[cell].reads[0] = now;
        let first = self.first_unwritten.get_or_insert_with(|| {
            let ticket = Site::from_bits(TICKETS.fetch_add(1, Relaxed) % LATER_WRITES.len() as u64);
            later_write(ticket).store(0, Relaxed);
            UnwrittenRead { cell, kind, ticket }
        });
        Fault { kind: FaultKind::Unwritten, thread: [0; 3], site: first.ticket }.to_bits()
    }

    #[cold]
    fn write_after_read(&self, cell: usize, kind: AccessKind, now: Access, read: Access) -> u64 {
        if let Some(first) = self.first_unwritten.filter(|first| first.cell == cell) {
            let race = self.fault(FaultKind::Race(first.kind, kind), now);
            _ = later_write(first.ticket).compare_exchange(0, race, Relaxed, Relaxed);
        }
        self.fault(FaultKind::Race(kind, AccessKind::Read), read)
    }

    /// Records the usual access, to one cell that has not been written since the last barrier, without looking at any
    /// thread's history. False if it is not as simple as that.
    #[inline(always)]
    fn record_plain(&mut self, kind: AccessKind, thread: usize, address: usize, size: usize, site: u64) -> bool {
        let number = address.wrapping_sub(self.start) >> self.shift;
        let Some(cell) = self.cells.get_mut(number).filter(|_| size >> self.shift == 1) else { return false };
        let (now, [last, _]) = (Access::new(self.clock, site, false, thread), cell.reads);
        let is_unread = last.clock() < self.opened_at;
        match kind {
            _ if cell.write.clock() >= self.opened_at => return false,
            AccessKind::Write if is_unread => cell.write = now,
            AccessKind::Read if cell.write.clock() == 0 => return false,
            AccessKind::Read if is_unread || last.thread() == thread => cell.reads[0] = now,
            AccessKind::Read if self.can_settle => {
                let Some(mark) = self.settled.get_mut(number << self.shift) else { return false };
                (cell.reads, *mark, self.has_settled) = ([now, last], 1, true);
            }
            _ => return false,
        }
        true
    }

    /// `is_same` says whether a write leaves the bytes as they are.
    #[inline(always)]
    fn access<const USES_OLD_VALUE: bool>(
        &mut self,
        kind: AccessKind,
        thread: usize,
        address: usize,
        size: usize,
        site: u64,
        is_same: impl Fn() -> bool,
    ) -> u64 {
        let first = address.wrapping_sub(self.start) >> self.shift;
        // Anywhere else is global or local memory.
        let Some(cells) = self.cells.get_mut(first..first.wrapping_add(size >> self.shift)) else { return 0 };
        let Thread { met_warp, acquired, .. } = self.threads[thread];
        let view = Viewpoint { thread, any_since: self.opened_at.max(acquired), met_warp };
        let now = Access::new(self.clock, site, kind == AccessKind::Update, thread);
        for (number, cell) in (first..).zip(cells) {
            let Cell { write, reads } = *cell;
            if view.races(write) {
                match kind {
                    AccessKind::Update if write.is_atomic() => {}
                    // Many threads may set one flag. Each of them then reads the same, whatever the order.
                    AccessKind::Write if is_same() => {
                        cell.write = now;
                        continue;
                    }
                    _ => {
                        let theirs = if write.is_atomic() { AccessKind::Update } else { AccessKind::Write };
                        return self.fault(FaultKind::Race(kind, theirs), write);
                    }
                }
            }
            if USES_OLD_VALUE && write.clock() == 0 {
                return self.unwritten(number, kind, now);
            }
            if kind == AccessKind::Read {
                let stands_apart = |read: Access| view.races(read) && read.thread() / WARP_SIZE != thread / WARP_SIZE;
                let keeps_older = !view.races(reads[0]) || stands_apart(reads[1]);
                cell.reads = [now, reads[usize::from(keeps_older)]];
                if self.can_settle && (1..self.opened_at).contains(&write.clock()) && view.races(cell.reads[1]) {
                    (self.settled[number << self.shift], self.has_settled) = (1, true);
                }
            } else if let Some(&read) = reads.iter().find(|&&read| view.races(read)) {
                return self.write_after_read(number, kind, now, read);
            } else if kind == AccessKind::Update && !write.is_atomic() && write.clock() == now.clock() {
                // The thread's own plain write stays on record, as the atomics of others race with it.
            } else {
                cell.write = now;
            }
        }
        0
    }

    fn tick(&mut self) -> u32 {
        self.clock = self.clock.saturating_add(1);
        self.clock
    }
}

thread_local! {
    /// The blocks that this core has started and not finished, by their handles; and at 0, one to use again.
    static BLOCKS: RefCell<HashMap<usize, Box<Block>>> = RefCell::default();
}

/// Generated code reads the last three fields, to skip the reads of settled cells.
#[repr(C)]
struct Header {
    block: *mut Block,
    start: usize,
    bytes: usize,
    settled: *const u8,
}

type Handle = *mut Header;

/// # Safety
/// The block's first thread has called [`enter`] with this handle, and its last has not yet called [`leave`].
unsafe fn block<'a>(handle: Handle) -> &'a mut Block {
    // SAFETY: until then the box stays in `BLOCKS`, and only this core uses it.
    unsafe { &mut *(*handle).block }
}

/// The first thread of a block is the first to run. `size` holds the block's extents in 16 bits each, x lowest, and
/// above them 1 if only barriers order the threads.
unsafe extern "C" fn enter(handle: Handle, thread: usize, size: u64, start: usize, end: usize, shift: u64) {
    if thread == 0 {
        // SAFETY: the handle is the address of aligned bytes that are kept for this.
        unsafe { start_block(handle, size, start, end, shift) }
    }
}

#[inline(never)]
unsafe fn start_block(handle: Handle, size: u64, start: usize, end: usize, shift: u64) {
    let [width, height, depth] = [0, 16, 32].map(|at| u32::from((size >> at) as u16));
    let live = (width * height * depth) as usize;
    BLOCKS.with_borrow_mut(|blocks| {
        let Block { mut cells, mut settled, mut threads, .. } = *blocks.remove(&0).unwrap_or_default();
        cells.clear();
        cells.resize(end.saturating_sub(start) >> shift, Cell::default());
        settled.clear();
        settled.resize(end.saturating_sub(start) + 1, 0);
        threads.clear();
        threads.resize(live, Thread::default());
        let (size, shift, can_settle) = ([width, height], shift as u32, size >> 48 == 1);
        let block = Block {
            size,
            start,
            shift,
            cells,
            settled,
            can_settle,
            threads,
            live,
            clock: 1,
            opened_at: 1,
            ..Block::default()
        };
        let block = blocks.entry(handle.addr()).insert_entry(Box::new(block)).into_mut();
        let (bytes, settled) = (block.settled.len() - 1, block.settled.as_ptr());
        // SAFETY: as in `enter`.
        unsafe { handle.write(Header { block: &raw mut **block, start, bytes, settled }) };
    });
}

unsafe extern "C" fn leave(handle: Handle, _thread: usize) {
    // SAFETY: generated code calls this and the functions below between `enter` and the last `leave`.
    let block = unsafe { block(handle) };
    block.live -= 1;
    if block.live == 0 {
        BLOCKS.with_borrow_mut(|blocks| blocks.remove(&handle.addr()).and_then(|spare| blocks.insert(0, spare)));
    }
}

unsafe extern "C" fn read(handle: Handle, thread: usize, address: usize, size: usize, site: u64) -> u64 {
    // Apart, so that the usual case saves no registers.
    #[inline(never)]
    extern "C" fn in_full(block: &mut Block, thread: usize, address: usize, size: usize, site: u64) -> u64 {
        block.access::<true>(AccessKind::Read, thread, address, size, site, || false)
    }
    // SAFETY: as in `leave`.
    let block = unsafe { block(handle) };
    if block.record_plain(AccessKind::Read, thread, address, size, site) {
        return 0;
    }
    in_full(block, thread, address, size, site)
}

unsafe extern "C" fn update(handle: Handle, thread: usize, address: usize, size: usize, site: u64) -> u64 {
    // SAFETY: as in `leave`.
    unsafe { block(handle) }.access::<true>(AccessKind::Update, thread, address, size, site, || false)
}

unsafe extern "C" fn copy(handle: Handle, thread: usize, address: usize, size: usize, site: u64) -> u64 {
    // SAFETY: as in `leave`.
    unsafe { block(handle) }.access::<false>(AccessKind::Read, thread, address, size, site, || false)
}

unsafe extern "C" fn replace(handle: Handle, thread: usize, address: usize, size: usize, site: u64) -> u64 {
    // SAFETY: as in `leave`.
    unsafe { block(handle) }.access::<false>(AccessKind::Update, thread, address, size, site, || false)
}

unsafe extern "C" fn write(handle: Handle, thread: usize, at: *const u8, size: usize, site: u64, bits: u64) -> u64 {
    #[inline(never)]
    extern "C" fn in_full(block: &mut Block, thread: usize, at: *const u8, size: usize, site: u64, bits: u64) -> u64 {
        // SAFETY: it is asked only of an address in shared memory.
        let is_same = || bits.to_le_bytes().get(..size) == Some(unsafe { std::slice::from_raw_parts(at, size) });
        block.access::<false>(AccessKind::Write, thread, at.addr(), size, site, is_same)
    }
    // SAFETY: as in `leave`.
    let block = unsafe { block(handle) };
    if block.record_plain(AccessKind::Write, thread, at.addr(), size, site) {
        return 0;
    }
    in_full(block, thread, at, size, site, bits)
}

unsafe extern "C" fn arrive(handle: Handle, thread: usize, barrier: u64, site: u64) -> u64 {
    // SAFETY: as in `leave`.
    let block = unsafe { block(handle) };
    let number = block.threads[thread].barriers.wrapping_add(1);
    block.threads[thread].barriers = number;
    match block.filling {
        (filling, theirs, first) if filling == number && theirs != barrier => {
            return block.fault(FaultKind::Barrier, first);
        }
        (filling, ..) if filling == number => {}
        _ => block.filling = (number, barrier, Access::new(0, site, false, thread)),
    }
    0
}

unsafe extern "C" fn depart(handle: Handle, thread: usize) {
    // SAFETY: as in `leave`.
    let block = unsafe { block(handle) };
    if block.opened != block.threads[thread].barriers {
        (block.opened, block.opened_at) = (block.threads[thread].barriers, block.tick());
        if std::mem::take(&mut block.has_settled) {
            block.settled.fill(0);
        }
    }
}

unsafe extern "C" fn arrive_in_warp(handle: Handle, thread: usize) {
    // SAFETY: as in `leave`.
    unsafe { block(handle) }.waiting_lanes[thread / WARP_SIZE] |= 1 << (thread % WARP_SIZE);
}

/// The first lane to go on notes the time for all that waited with it.
unsafe extern "C" fn depart_in_warp(handle: Handle, thread: usize, mask: u64) {
    // SAFETY: as in `leave`.
    let block = unsafe { block(handle) };
    let (warp, own) = (thread / WARP_SIZE, 1 << (thread % WARP_SIZE));
    if block.waiting_lanes[warp] & own != 0 {
        let (lanes, now) = (block.waiting_lanes[warp] & (mask as u32 | own), block.tick());
        block.waiting_lanes[warp] &= !lanes;
        for lane in (0..WARP_SIZE).filter(|lane| lanes >> lane & 1 == 1) {
            block.threads[warp * WARP_SIZE + lane].met_warp = now;
        }
    }
}

unsafe extern "C" fn acquire(handle: Handle, thread: usize) {
    // SAFETY: as in `leave`.
    let block = unsafe { block(handle) };
    block.threads[thread].acquired = block.tick();
}
