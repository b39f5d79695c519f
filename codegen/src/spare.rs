//! Keeps what is costly to make from one compilation to the next.

use std::cell::Cell;
use std::sync::Mutex;

/// How many values may wait for a new thread.
const MOST_LEFT: usize = 4;

/// What threads that have ended left behind. Its lock is never waited for, as a forked child may find it held.
pub(crate) struct Left<T>(Mutex<Vec<Movable<T>>>);

struct Movable<T>(T);

// SAFETY: the caller of `Left::new` vouches for it.
unsafe impl<T> Send for Movable<T> {}

impl<T> Left<T> {
    /// # Safety
    /// A `T` must be usable on any thread once the thread that had it has ended.
    pub(crate) const unsafe fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }
}

/// One thread's idle value. It passes to a later thread, since each hot variant is compiled on a new one.
pub(crate) struct Spare<T: 'static> {
    own: Cell<Option<T>>,
    left: &'static Left<T>,
}

impl<T> Spare<T> {
    pub(crate) const fn new(left: &'static Left<T>) -> Self {
        Self { own: Cell::new(None), left }
    }

    pub(crate) fn take(&self) -> Option<T> {
        self.own.take().or_else(|| Some(self.left.0.try_lock().ok()?.pop()?.0))
    }

    pub(crate) fn put(&self, value: T) {
        self.own.set(Some(value));
    }
}

impl<T> Drop for Spare<T> {
    fn drop(&mut self) {
        if let Ok(mut left) = self.left.0.try_lock()
            && left.len() < MOST_LEFT
        {
            left.extend(self.own.take().map(Movable));
        }
    }
}
