//! Passes on arrays and memory. Some make it behave as the Python program says, so that the others, which make it
//! faster, may take each op at its word.

mod addresses;
mod allocations;
mod by_value;
mod dead_stores;
mod expressions;
mod forward;
mod gather;
mod lists;
mod locals;
mod mark;
mod overlaps;
mod pool;
mod waits;

pub use addresses::NarrowAddresses;
pub use allocations::PlaceArrays;
pub use dead_stores::RemoveDeadStores;
pub use expressions::{ExpandArrays, FuseArrays};
pub use forward::ForwardLoads;
pub use gather::GatherLoads;
pub use locals::SeparateLocals;
pub use mark::MarkArrays;
pub use overlaps::ResolveOverlaps;
pub use waits::FenceWaits;
