//! Races in global memory, within a block and between blocks, which run on several cores at once.
//!
//! Each cell remembers a write and up to two reads. Their records are those of shared memory, except that the clock
//! shares its bits with the block's number. Only a grid's barrier orders two blocks for certain, and there all records
//! are dropped. A thread that may have taken a lock is no longer watched.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::{Arc, Mutex, PoisonError};

use keelback_dialects::check::{AccessKind, FaultKind, GlobalAccess};

use super::table::Table;
use super::{Access, Block, Viewpoint};

/// The accesses to cells of one size. Each kind has its own table, as most arrays are written and never read.
#[derive(Default)]
struct Records {
    writes: Table<AtomicU64>,
    /// A claim is kept here, marked as atomic: like a read, it races with plain writes.
    reads: Table<AtomicU64>,
    second_reads: Table<AtomicU64>,
}

/// The accesses since the grid's last barrier, by the logarithm of the size of their cells.
type Shadow = [Records; 4];

#[inline(always)]
fn recorded(table: &Table<AtomicU64>, cell: usize) -> Access {
    Access(table.peek(cell).map_or(0, |record| record.load(Acquire)))
}

/// How many barriers the grid has passed, and what has happened since.
#[derive(Default)]
pub(super) struct Launch(Mutex<(u32, Arc<Shadow>)>);

impl Launch {
    fn shadow_after(&self, barriers: u32) -> Arc<Shadow> {
        let mut latest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if latest.0 < barriers {
            *latest = (barriers, Arc::default());
        }
        latest.1.clone()
    }
}

struct Argument {
    bytes: Range<usize>,
    cell_size: u64,
    is_written: bool,
}

/// A block's part in its launch.
#[derive(Default)]
pub(super) struct Member {
    launch: Option<(Arc<Launch>, Arc<Shadow>)>,
    grid: [u32; 3],
    grid_barriers: u32,
    /// The block's number, above the bits that are left for the clock. A clock that outgrows them stands still, which
    /// makes later accesses look ordered.
    stamp: u32,
    clock_mask: u32,
    arguments: Vec<Argument>,
    exposed: u64,
    /// The block's writes that left another thread's on record, as they stored the same. It may read those back.
    repeats: HashMap<usize, Access>,
}

impl Member {
    pub(super) fn join(&mut self, launch: &Arc<Launch>, index: [u32; 3], grid: [u32; 3]) {
        self.launch.get_or_insert_with(|| (launch.clone(), launch.shadow_after(0)));
        let ([x, y, z], [width, height, depth]) = (index.map(u64::from), grid.map(u64::from));
        let last = u32::try_from(width * height * depth - 1).unwrap_or(u32::MAX);
        let clock_bits = last.leading_zeros().clamp(1, 31);
        self.stamp = ((x + width * (y + height * z)) as u32) << clock_bits;
        (self.clock_mask, self.grid, self.exposed) = ((1 << clock_bits) - 1, grid, 0);
        self.arguments.clear();
        self.repeats.clear();
    }

    pub(super) fn block_of(&self, access: Access) -> [u32; 3] {
        let (number, [width, height, _]) = (access.clock() >> self.clock_mask.count_ones(), self.grid);
        [number % width, number / width % height, number / width / height]
    }

    /// Gives a bit for each argument so far that overlaps one that is written.
    pub(super) fn add_argument(&mut self, bytes: Range<usize>, cell_size: u64, is_written: bool) -> u64 {
        let (own, mut new) = (1 << self.arguments.len(), Argument { bytes, cell_size, is_written });
        for (number, other) in self.arguments.iter_mut().enumerate() {
            if other.bytes.start < new.bytes.end && new.bytes.start < other.bytes.end {
                self.exposed |= u64::from(is_written) << number | if other.is_written { own } else { 0 };
                new.cell_size = new.cell_size.min(other.cell_size);
                other.cell_size = new.cell_size;
            }
        }
        self.arguments.push(new);
        self.exposed
    }

    pub(super) fn pass_grid_barrier(&mut self) {
        self.grid_barriers += 1;
        if let Some((launch, shadow)) = &mut self.launch {
            *shadow = launch.shadow_after(self.grid_barriers);
        }
    }
}

/// Whether an earlier access, by any block, is concurrent with what one thread does now.
#[derive(Clone, Copy)]
struct GridView {
    in_block: Viewpoint,
    stamp: u32,
    clock_mask: u32,
    /// The thread has met one that may have taken a lock.
    trusts_others: bool,
}

impl GridView {
    #[inline(always)]
    fn is_foreign(self, earlier: Access) -> bool {
        earlier.clock() & !self.clock_mask != self.stamp
    }

    #[inline(always)]
    fn races(self, earlier: Access) -> bool {
        match earlier.0 {
            0 => false,
            _ if self.is_foreign(earlier) => !self.trusts_others,
            bits => self.in_block.races(Access(bits ^ u64::from(self.stamp) << 32)),
        }
    }
}

/// The kind of a race, and the other thread's access.
type Race = (FaultKind, Access);

#[cold]
fn race(ours: AccessKind, plain: AccessKind, other: Access) -> Result<(), Race> {
    Err((FaultKind::GlobalRace(ours, if other.is_atomic() { AccessKind::Update } else { plain }), other))
}

impl Block {
    /// Records the usual access, a write to one cell that nothing has touched, without looking at any thread's history.
    /// False if it is not as simple as that.
    ///
    /// # Safety
    /// As for [`Block::access_global`].
    #[inline(always)]
    pub(super) unsafe fn record_first_write(
        &self,
        thread: usize,
        at: *mut u8,
        access: GlobalAccess,
        bits: u64,
    ) -> bool {
        let Member { launch: Some((_, shadow)), stamp, clock_mask, arguments, .. } = &self.member else { return false };
        let is_one_cell =
            arguments.get(usize::from(access.argument)).is_some_and(|it| it.cell_size == access.size.into());
        if access.kind != AccessKind::Write || !is_one_cell || self.first_acquired != 0 {
            return false;
        }
        let shift = access.size.trailing_zeros().min(3) as usize;
        let (records, number) = (&shadow[shift], at.addr() >> shift);
        let record = records.writes.get(number);
        if recorded(&records.reads, number).0 != 0 || record.load(Acquire) != 0 {
            return false;
        }
        // SAFETY: the kernel is about to write these bytes.
        unsafe { store(at, &bits.to_le_bytes()[..1 << shift]) };
        let now = Access::new(stamp | self.clock.min(*clock_mask), access.site.to_bits(), false, thread);
        record.compare_exchange(0, now.0, AcqRel, Acquire).is_ok()
    }

    /// `bits` are what a write stores.
    ///
    /// # Safety
    /// The kernel is about to make this access at `at`.
    #[inline(always)]
    pub(super) unsafe fn access_global(
        &mut self,
        thread: usize,
        at: *mut u8,
        access: GlobalAccess,
        bits: u64,
    ) -> Result<(), Race> {
        let (in_block, address, size) = (self.viewpoint(thread), at.addr(), usize::from(access.size));
        let Member { launch: Some((_, shadow)), stamp, clock_mask, arguments, repeats, .. } = &mut self.member else {
            return Ok(());
        };
        let is_shared = address.wrapping_sub(self.start) < self.settled.len() - 1;
        let is_local = access.may_be_local && !arguments.iter().any(|it| it.bytes.contains(&address));
        if is_shared || is_local || self.threads[thread].acquired != 0 {
            return Ok(());
        }
        let trusts_others = (1..self.opened_at.max(in_block.met_warp)).contains(&self.first_acquired);
        let view = GridView { in_block, stamp: *stamp, clock_mask: *clock_mask, trusts_others };
        let (kind, clock) = (access.kind, *stamp | self.clock.min(*clock_mask));
        let now = Access::new(clock, access.site.to_bits(), kind == AccessKind::Update, thread);
        let cell_size = arguments.get(usize::from(access.argument)).map_or(access.cell_size.into(), |it| it.cell_size);
        let shift = cell_size.trailing_zeros().min(3) as usize;
        let Records { writes, reads, second_reads } = &shadow[shift];
        for number in address >> shift..(address + size) >> shift {
            let start = number << shift;
            if kind == AccessKind::Read || access.is_claim {
                let write = recorded(writes, number);
                if !view.races(write) || access.is_claim && write.is_atomic() {
                    note_read(view, now, reads.get(number), || second_reads.get(number));
                } else if access.is_claim || repeats.get(&start).is_none_or(|&own| view.races(own)) {
                    return race(kind, AccessKind::Write, write);
                }
                continue;
            }
            let offset = start.saturating_sub(address);
            let value = &bits.to_le_bytes()[offset..size.min(offset + (1 << shift))];
            // SAFETY: the bytes are among those that the kernel is about to write.
            let (bytes, record) = (unsafe { at.add(offset) }, writes.get(number));
            loop {
                // Reads come first: whoever sees one then also sees the write that its thread made before it.
                let first = recorded(reads, number);
                let reads = [first, if first.0 == 0 { first } else { recorded(second_reads, number) }];
                let write = Access(record.load(Acquire));
                if view.races(write) && !(kind == AccessKind::Update && write.is_atomic()) {
                    // SAFETY: as above.
                    let holds = |(at, &byte)| unsafe { bytes.add(at).read_volatile() } == byte;
                    if kind == AccessKind::Update || write.is_atomic() || !value.iter().enumerate().all(holds) {
                        return race(kind, AccessKind::Write, write);
                    }
                    let own = repeats.entry(start).or_insert(now);
                    *own = if view.races(*own) { now } else { *own };
                    break;
                }
                let conflicts = |read: &Access| view.races(*read) && (kind == AccessKind::Write || !read.is_atomic());
                if let Some(read) = reads.into_iter().find(conflicts) {
                    return race(kind, AccessKind::Read, read);
                }
                // An update leaves on record what others can still race with: another's update, or a plain write.
                if kind == AccessKind::Update && write.0 != 0 && (view.races(write) || !write.is_atomic()) {
                    break;
                }
                if kind == AccessKind::Write {
                    // Whoever sees the record compares its own value with memory, so the value has to be there first.
                    // SAFETY: as above.
                    unsafe { store(bytes, value) };
                }
                if write.0 == now.0 || record.compare_exchange(write.0, now.0, AcqRel, Acquire).is_ok() {
                    break;
                }
            }
        }
        Ok(())
    }
}

/// Keeps the reads that most later writes would race with: two threads', and two blocks' if there are any.
#[inline(always)]
fn note_read<'a>(view: GridView, now: Access, first: &AtomicU64, second: impl FnOnce() -> &'a AtomicU64) {
    let earlier = Access(first.load(Acquire));
    if !view.races(earlier) {
        return first.store(now.0, Release);
    }
    let second = second();
    let other = Access(second.load(Acquire));
    let are_of_two_blocks = (earlier.clock() ^ other.clock()) > view.clock_mask;
    if !view.races(other) || view.is_foreign(earlier) && !are_of_two_blocks {
        second.store(now.0, Release);
    }
}

/// # Safety
/// `to` is valid for as many bytes.
#[inline(always)]
unsafe fn store(to: *mut u8, bytes: &[u8]) {
    // SAFETY: the caller's promise. A constant size turns the copy into one move.
    unsafe {
        match bytes.len() {
            4 => to.copy_from_nonoverlapping(bytes.as_ptr(), 4),
            8 => to.copy_from_nonoverlapping(bytes.as_ptr(), 8),
            size => to.copy_from_nonoverlapping(bytes.as_ptr(), size),
        }
    }
}
