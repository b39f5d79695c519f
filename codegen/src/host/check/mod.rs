//! What a checked kernel calls to learn whether its use of memory and barriers is sound.
//!
//! A block's threads take turns on one core, so a clock that ticks at each synchronisation orders their accesses. An
//! access is a race if it conflicts with a remembered one that nothing has ordered before it. Where in doubt, accesses
//! count as ordered: an alarm is never false. `shared` and `global` remember the accesses to each kind of memory.
//!
//! Every function takes the address of a [`Header`] in the block's shared memory.

mod global;
mod shared;
mod table;

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use keelback_dialects::check::{self, AccessKind, Fault, FaultKind, GlobalAccess, Site};
pub use shared::reported_fault;

use self::global::{Launch, Member};
use self::shared::{Cell, UnwrittenRead};
use crate::llvm::Unit;

const WARP_SIZE: usize = 32;

pub(super) fn address_of(symbol: &str) -> Option<usize> {
    let function = match symbol {
        check::ENTER => enter as *const (),
        check::ARGUMENT => argument as *const (),
        check::GLOBAL => global as *const (),
        check::DEPART_IN_GRID => depart_in_grid as *const (),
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
    clock: u32,
    /// How many barriers have opened, and when the last one did.
    opened: u32,
    opened_at: u32,
    /// The number of the barrier that is filling up, which op it is, and the first thread there.
    filling: (u32, u64, Access),
    /// For each warp, the lanes that wait for each other.
    waiting_lanes: [u32; WARP_SIZE],
    first_unwritten: Option<UnwrittenRead>,
    /// When a thread first may have taken a lock, or 0.
    first_acquired: u32,
    member: Member,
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

    #[inline(always)]
    fn viewpoint(&self, thread: usize) -> Viewpoint {
        let Thread { met_warp, acquired, .. } = self.threads[thread];
        Viewpoint { thread, any_since: self.opened_at.max(acquired), met_warp }
    }

    fn tick(&mut self) -> u32 {
        self.clock = self.clock.saturating_add(1);
        self.clock
    }
}

/// One core's part in a launch.
#[derive(Default)]
struct Worker {
    launch: Arc<Launch>,
    /// By their handles. A block that has finished leaves its handle to the next.
    blocks: HashMap<usize, Box<Block>>,
}

thread_local! {
    static WORKER: RefCell<Worker> = RefCell::default();
}

/// Makes what the checks of one launch share. Each core runs its blocks inside a call of the result.
pub fn watch_launch() -> impl Fn(&mut dyn FnMut()) + Sync {
    let launch = Arc::<Launch>::default();
    move |work| {
        let outer = WORKER.replace(Worker { launch: launch.clone(), blocks: HashMap::new() });
        work();
        WORKER.set(outer);
    }
}

/// Generated code reads all fields but the first.
#[repr(C)]
struct Header {
    block: *mut Block,
    start: usize,
    bytes: usize,
    settled: *const u8,
    /// A bit for each argument that overlaps one that the kernel writes. Reads of the others need no check.
    exposed: u64,
    /// That of the other thread in the last race in global memory.
    other_block: u64,
}

type Handle = *mut Header;

/// # Safety
/// The block's first thread has called [`enter`] with this handle, and the launch has not ended.
unsafe fn block<'a>(handle: Handle) -> &'a mut Block {
    // SAFETY: until then the box stays in `WORKER`, and only this core uses it.
    unsafe { &mut *(*handle).block }
}

/// Called by the first thread of a block, which is the first to run. `shape` holds the block's extents in 16 bits each,
/// x lowest; then in 8 bits each 1 if only barriers order the threads, and the logarithm of a shared cell's size.
unsafe extern "C" fn enter(handle: Handle, shape: u64, start: usize, end: usize, index: u64, grid: u64) {
    let [width, height, depth] = [0, 16, 32].map(|at| u32::from((shape >> at) as u16));
    let (can_settle, shift) = ((shape >> 48) as u8 == 1, (shape >> 56) as u32);
    WORKER.with_borrow_mut(|Worker { launch, blocks }| {
        let block = &mut **blocks.entry(handle.addr()).or_default();
        let Block { mut cells, mut settled, mut threads, mut member, .. } = std::mem::take(block);
        cells.clear();
        cells.resize(end.saturating_sub(start) >> shift, Cell::default());
        settled.clear();
        settled.resize(end.saturating_sub(start) + 1, 0);
        threads.clear();
        threads.resize((width * height * depth) as usize, Thread::default());
        member.join(launch, check::unpack_block(index), check::unpack_block(grid));
        let (size, clock, opened_at) = ([width, height], 1, 1);
        *block = Block {
            size,
            start,
            shift,
            cells,
            settled,
            can_settle,
            threads,
            clock,
            opened_at,
            member,
            ..Block::default()
        };
        let (bytes, settled) = (block.settled.len() - 1, block.settled.as_ptr());
        // SAFETY: the handle is the address of aligned bytes that are kept for this.
        unsafe { handle.write(Header { block, start, bytes, settled, exposed: 0, other_block: 0 }) };
    });
}

/// Follows [`enter`] for each array argument in turn, with the bytes that it spans and the size of its cells.
unsafe extern "C" fn argument(handle: Handle, start: usize, end: usize, cell_size: u64, is_written: u64) {
    // SAFETY: generated code calls this and the functions below after `enter`, with its handle.
    unsafe { (*handle).exposed = block(handle).member.add_argument(start..end, cell_size, is_written == 1) }
}

unsafe extern "C" fn global(handle: Handle, thread: usize, at: *mut u8, access: u64, bits: u64) -> u64 {
    // Apart, so that the usual case saves no registers.
    #[inline(never)]
    unsafe extern "C" fn in_full(handle: Handle, thread: usize, at: *mut u8, access: u64, bits: u64) -> u64 {
        // SAFETY: as below.
        unsafe {
            let block = block(handle);
            let Err((kind, other)) = block.access_global(thread, at, GlobalAccess::from_bits(access), bits) else {
                return 0;
            };
            (*handle).other_block = check::pack_block(block.member.block_of(other));
            block.fault(kind, other)
        }
    }
    // SAFETY: as in `argument`; and the kernel is about to make this access.
    unsafe {
        let is_done = block(handle).record_first_write(thread, at, GlobalAccess::from_bits(access), bits);
        if is_done { 0 } else { in_full(handle, thread, at, access, bits) }
    }
}

unsafe extern "C" fn read(handle: Handle, thread: usize, address: usize, size: usize, site: u64) -> u64 {
    // Apart, so that the usual case saves no registers.
    #[inline(never)]
    extern "C" fn in_full(block: &mut Block, thread: usize, address: usize, size: usize, site: u64) -> u64 {
        block.access::<true>(AccessKind::Read, thread, address, size, site, || false)
    }
    // SAFETY: as in `argument`.
    let block = unsafe { block(handle) };
    if block.record_plain(AccessKind::Read, thread, address, size, site) {
        return 0;
    }
    in_full(block, thread, address, size, site)
}

unsafe extern "C" fn update(handle: Handle, thread: usize, address: usize, size: usize, site: u64) -> u64 {
    // SAFETY: as in `argument`.
    unsafe { block(handle) }.access::<true>(AccessKind::Update, thread, address, size, site, || false)
}

unsafe extern "C" fn copy(handle: Handle, thread: usize, address: usize, size: usize, site: u64) -> u64 {
    // SAFETY: as in `argument`.
    unsafe { block(handle) }.access::<false>(AccessKind::Read, thread, address, size, site, || false)
}

unsafe extern "C" fn replace(handle: Handle, thread: usize, address: usize, size: usize, site: u64) -> u64 {
    // SAFETY: as in `argument`.
    unsafe { block(handle) }.access::<false>(AccessKind::Update, thread, address, size, site, || false)
}

unsafe extern "C" fn write(handle: Handle, thread: usize, at: *const u8, size: usize, site: u64, bits: u64) -> u64 {
    #[inline(never)]
    extern "C" fn in_full(block: &mut Block, thread: usize, at: *const u8, size: usize, site: u64, bits: u64) -> u64 {
        // SAFETY: it is asked only of an address in shared memory.
        let is_same = || bits.to_le_bytes().get(..size) == Some(unsafe { std::slice::from_raw_parts(at, size) });
        block.access::<false>(AccessKind::Write, thread, at.addr(), size, site, is_same)
    }
    // SAFETY: as in `argument`.
    let block = unsafe { block(handle) };
    if block.record_plain(AccessKind::Write, thread, at.addr(), size, site) {
        return 0;
    }
    in_full(block, thread, at, size, site, bits)
}

unsafe extern "C" fn arrive(handle: Handle, thread: usize, barrier: u64, site: u64) -> u64 {
    // SAFETY: as in `argument`.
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
    // SAFETY: as in `argument`.
    let block = unsafe { block(handle) };
    if block.opened != block.threads[thread].barriers {
        (block.opened, block.opened_at) = (block.threads[thread].barriers, block.tick());
        if std::mem::take(&mut block.has_settled) {
            block.settled.fill(0);
        }
    }
}

unsafe extern "C" fn depart_in_grid(handle: Handle, thread: usize) {
    // SAFETY: as in `argument`.
    let block = unsafe { block(handle) };
    if block.opened != block.threads[thread].barriers {
        block.member.pass_grid_barrier();
    }
    // SAFETY: likewise.
    unsafe { depart(handle, thread) }
}

unsafe extern "C" fn arrive_in_warp(handle: Handle, thread: usize) {
    // SAFETY: as in `argument`.
    unsafe { block(handle) }.waiting_lanes[thread / WARP_SIZE] |= 1 << (thread % WARP_SIZE);
}

/// The first lane to go on notes the time for all that waited with it.
unsafe extern "C" fn depart_in_warp(handle: Handle, thread: usize, mask: u64) {
    // SAFETY: as in `argument`.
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
    // SAFETY: as in `argument`.
    let block = unsafe { block(handle) };
    block.threads[thread].acquired = block.tick();
    if block.first_acquired == 0 {
        block.first_acquired = block.clock;
    }
}
