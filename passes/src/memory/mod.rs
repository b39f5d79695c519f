//! Passes that make memory behave as the Python program says, so that later passes may take each op at its word.

mod by_value;
mod locals;
mod places;
mod pool;
mod waits;

pub use locals::SeparateLocals;
pub use waits::FenceWaits;
