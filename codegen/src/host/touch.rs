//! Who has read and written each address of a kernel's arguments. Nothing is forgotten, so a process has one launch.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

/// Stands for more than one party.
const SEVERAL: u64 = u64::MAX;

/// Further addresses go unwatched, so that a large launch does not exhaust memory.
const MOST_ADDRESSES: usize = 1 << 22;

/// For each address, who has read it and who has written it.
static PARTIES: Mutex<BTreeMap<u64, [Option<u64>; 2]>> = Mutex::new(BTreeMap::new());

/// 1 if another party has written what this one reads, or read what it writes.
pub(super) extern "C" fn touch(address: u64, party: u64, writes: u64) -> u64 {
    let mut parties = PARTIES.lock().unwrap_or_else(PoisonError::into_inner);
    if parties.len() >= MOST_ADDRESSES && !parties.contains_key(&address) {
        return 0;
    }
    let [readers, writers] = parties.entry(address).or_default();
    let (ours, theirs) = if writes == 1 { (writers, readers) } else { (readers, writers) };
    *ours = Some(if ours.is_some_and(|earlier| earlier != party) { SEVERAL } else { party });
    theirs.is_some_and(|other| other != party).into()
}
