//! Races and unwritten reads in a block's shared memory. Each cell remembers its last write and two reads.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use keelback_dialects::check::{AccessKind, Fault, FaultKind, Site};

use super::{Access, Block, WARP_SIZE};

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

#[derive(Clone, Copy, Default)]
pub(super) struct Cell {
    write: Access,
    /// The last read, and an earlier one by another thread.
    reads: [Access; 2],
}

#[derive(Clone, Copy)]
pub(super) struct UnwrittenRead {
    cell: usize,
    kind: AccessKind,
    ticket: Site,
}

impl Block {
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
    pub(super) fn record_plain(
        &mut self,
        kind: AccessKind,
        thread: usize,
        address: usize,
        size: usize,
        site: u64,
    ) -> bool {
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
    pub(super) fn access<const USES_OLD_VALUE: bool>(
        &mut self,
        kind: AccessKind,
        thread: usize,
        address: usize,
        size: usize,
        site: u64,
        is_same: impl Fn() -> bool,
    ) -> u64 {
        let first = address.wrapping_sub(self.start) >> self.shift;
        let view = self.viewpoint(thread);
        // Anywhere else is global or local memory.
        let Some(cells) = self.cells.get_mut(first..first.wrapping_add(size >> self.shift)) else { return 0 };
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
}
