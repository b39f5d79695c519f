//! What the pass that instruments a checked kernel, the functions that it calls, and the report of a fault agree on.

use keelback_ir::text::Separated;

pub const PREFIX: &str = "__keelback_check_";
pub const ENTER: &str = "__keelback_check_enter";
pub const ARGUMENT: &str = "__keelback_check_argument";
/// Takes a [`GlobalAccess`].
pub const GLOBAL: &str = "__keelback_check_global";
pub const READ: &str = "__keelback_check_read";
pub const WRITE: &str = "__keelback_check_write";
pub const UPDATE: &str = "__keelback_check_update";
/// As `READ`, for bytes that may be a record's padding and so need not have been written.
pub const COPY: &str = "__keelback_check_copy";
/// As `UPDATE`, for an exchange whose old value is dropped.
pub const REPLACE: &str = "__keelback_check_replace";
pub const ARRIVE: &str = "__keelback_check_arrive";
pub const DEPART: &str = "__keelback_check_depart";
pub const DEPART_IN_GRID: &str = "__keelback_check_depart_in_grid";
pub const ARRIVE_IN_WARP: &str = "__keelback_check_arrive_in_warp";
pub const DEPART_IN_WARP: &str = "__keelback_check_depart_in_warp";
pub const ACQUIRE: &str = "__keelback_check_acquire";

/// Marks a `kern.load` that is checked by [`COPY`].
pub const MAY_BE_PADDING: &str = "kern.may_be_padding";

/// Starts the report of a [`FaultKind::GlobalRace`].
pub const GLOBAL_RACE: &str = "global-memory race";

/// Starts the message of a `kern.raise` whose first operand is a [`Fault`]; for a race in global memory, the second
/// is the other thread's [block](pack_block). The exception's other arguments are the names of the files that a [`Site`] counts.
pub const FAULT_PLACEHOLDER: &str = "{fault}";

/// A line of a file, in 21 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site(u64);

impl Site {
    const LINE_BITS: u32 = 17;
    /// How many files can be told apart.
    pub const MOST_FILES: usize = 15;

    /// A file or a line that does not fit is left out of the report.
    pub fn new(file: usize, line: u32) -> Site {
        let line = if line >> Site::LINE_BITS == 0 { line } else { 0 };
        Site((file.min(Site::MOST_FILES) as u64) << Site::LINE_BITS | u64::from(line))
    }

    pub fn to_bits(self) -> u64 {
        self.0
    }

    pub fn from_bits(bits: u64) -> Site {
        Site(bits)
    }

    fn describe(self, files: &[&str]) -> String {
        match (files.get((self.0 >> Site::LINE_BITS) as usize), self.0 % (1 << Site::LINE_BITS)) {
            (_, 0) => "an unknown line".to_owned(),
            (Some(file), line) => format!("{file}:{line}"),
            (None, line) => format!("line {line}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    Read,
    Write,
    /// An atomic operation.
    Update,
}

/// What the compiler knows of an access that may be to global memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GlobalAccess {
    pub site: Site,
    pub kind: AccessKind,
    /// An update that is meant to be tried after a plain look at the old value, as a maximum or a compare-and-swap is.
    pub is_claim: bool,
    /// The address may be a local array's, so it counts only if it lies in an argument.
    pub may_be_local: bool,
    pub size: u8,
    /// The bytes that are tracked as one, unless the argument overlaps one with smaller cells.
    pub cell_size: u8,
    /// Its place among the calls of [`ARGUMENT`], or [`GlobalAccess::MOST_ARGUMENTS`].
    pub argument: u8,
}

impl GlobalAccess {
    pub const MOST_ARGUMENTS: u8 = 64;

    pub fn to_bits(self) -> u64 {
        let flags = self.kind as u8 | u8::from(self.is_claim) << 2 | u8::from(self.may_be_local) << 3;
        self.site.0 << 32 | u64::from(u32::from_le_bytes([flags, self.size, self.cell_size, self.argument]))
    }

    #[inline]
    pub fn from_bits(bits: u64) -> GlobalAccess {
        let [flags, size, cell_size, argument] = (bits as u32).to_le_bytes();
        let kind = match flags % 4 {
            0 => AccessKind::Read,
            1 => AccessKind::Write,
            _ => AccessKind::Update,
        };
        let (site, is_claim, may_be_local) = (Site(bits >> 32), flags & 4 != 0, flags & 8 != 0);
        GlobalAccess { site, kind, is_claim, may_be_local, size, cell_size, argument }
    }
}

/// A block's index or a grid's size: x in 32 bits, then y and z in 16 each.
pub fn pack_block([x, y, z]: [u32; 3]) -> u64 {
    u64::from(z) << 48 | u64::from(y) << 32 | u64::from(x)
}

pub fn unpack_block(bits: u64) -> [u32; 3] {
    [bits as u32, u32::from((bits >> 32) as u16), (bits >> 48) as u32]
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// Its site and thread are not reported. The site's bits say where to look for a write that came after it.
    Unwritten,
    /// Another thread waits at another barrier.
    Barrier,
    /// This thread's access, and the other's.
    Race(AccessKind, AccessKind),
    GlobalRace(AccessKind, AccessKind),
}

/// What a check found, and the other thread that has a part in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: FaultKind,
    pub thread: [u32; 3],
    pub site: Site,
}

impl Fault {
    const IS_GLOBAL: u64 = 1 << 63;

    /// Never 0, which stands for no fault.
    pub fn to_bits(self) -> u64 {
        let kind = match self.kind {
            FaultKind::Unwritten => 1,
            FaultKind::Barrier => 2,
            FaultKind::Race(ours, theirs) => 3 + 3 * ours as u64 + theirs as u64,
            FaultKind::GlobalRace(ours, theirs) => Fault::IS_GLOBAL + 3 + 3 * ours as u64 + theirs as u64,
        };
        let [x, y, z] = self.thread.map(u64::from);
        self.site.0 << 34 | z << 24 | y << 14 | x << 4 | kind
    }

    pub fn from_bits(bits: u64) -> Fault {
        let access = |number: u64| [AccessKind::Read, AccessKind::Write, AccessKind::Update][number as usize % 3];
        let kind = match bits % 16 {
            0 | 1 => FaultKind::Unwritten,
            2 => FaultKind::Barrier,
            race if bits & Fault::IS_GLOBAL != 0 => FaultKind::GlobalRace(access(race / 3 - 1), access(race)),
            race => FaultKind::Race(access(race / 3 - 1), access(race)),
        };
        Fault {
            kind,
            thread: [4, 14, 24].map(|at| (bits >> at) as u32 % 1024),
            site: Site((bits & !Fault::IS_GLOBAL) >> 34),
        }
    }

    /// `details` are the operands of the `kern.raise` after the first.
    pub fn describe(&self, files: &[&str], mut details: impl Iterator<Item = i64>) -> String {
        let verb = |kind| ["reads", "writes", "atomically updates"][kind as usize];
        let (thread, site) = (Separated(&self.thread), self.site.describe(files));
        match self.kind {
            FaultKind::Unwritten => {
                "read of unwritten shared memory: no thread of the block has set this element".into()
            }
            FaultKind::Barrier => format!("divergent barrier: thread ({thread}) waits at another barrier, at {site}"),
            FaultKind::GlobalRace(ours, theirs) => {
                let (ours, theirs, block) =
                    (verb(ours), verb(theirs), unpack_block(details.next().unwrap_or(0) as u64));
                let other = format!("thread ({thread}) of block ({})", Separated(&block));
                format!("{GLOBAL_RACE}: with nothing to order them, this thread {ours} what {other} {theirs} at {site}")
            }
            FaultKind::Race(ours, theirs) => {
                let (ours, theirs) = (verb(ours), verb(theirs));
                format!(
                    "shared-memory race: with no barrier between them, this thread {ours} what thread ({thread}) {theirs} at {site}"
                )
            }
        }
    }
}
