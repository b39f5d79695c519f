//! The shape of a launch, and the checks that every target applies to it.

use crate::{Error, KernelAttributes, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct LaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    /// All blocks are resident at once, so that the kernel may synchronize the grid.
    pub cooperative: bool,
}

impl LaunchConfig {
    pub fn new(grid: [u32; 3], block: [u32; 3]) -> Self {
        Self { grid, block, dynamic_shared_bytes: 0, cooperative: false }
    }

    /// From one to three sizes each, as a user writes them. Missing sizes are 1.
    pub fn from_sizes(grid: &[i64], block: &[i64]) -> Result<Self> {
        Ok(Self::new(three_sizes("grid", grid)?, three_sizes("block", block)?))
    }

    #[must_use]
    pub fn with_dynamic_shared_bytes(self, dynamic_shared_bytes: u32) -> Self {
        Self { dynamic_shared_bytes, ..self }
    }

    #[must_use]
    pub fn with_cooperative(self, cooperative: bool) -> Self {
        Self { cooperative, ..self }
    }

    pub fn threads_per_block(&self) -> u64 {
        product(self.block)
    }

    pub fn blocks(&self) -> u64 {
        product(self.grid)
    }
}

fn product(sizes: [u32; 3]) -> u64 {
    (u64::from(sizes[0]) * u64::from(sizes[1])).saturating_mul(u64::from(sizes[2]))
}

const AXES: [char; 3] = ['x', 'y', 'z'];

fn three_sizes(what: &str, sizes: &[i64]) -> Result<[u32; 3]> {
    if !(1..=3).contains(&sizes.len()) {
        return Err(Error::InvalidLaunch(format!("the {what} needs 1, 2 or 3 sizes, got {}", sizes.len())));
    }
    let mut result = [1; 3];
    for (axis, &size) in sizes.iter().enumerate() {
        result[axis] = u32::try_from(size).map_err(|_| {
            let fault = if size < 0 { "is negative" } else { "is too large" };
            Error::InvalidLaunch(format!("the {what} size {size} along {} {fault}", AXES[axis]))
        })?;
    }
    Ok(result)
}

/// What a device can launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub threads_per_block: u32,
    /// Static and dynamic shared memory together.
    pub shared_bytes_per_block: u32,
}

impl Limits {
    /// The limits of recent NVIDIA GPUs. The CPU keeps them, so that a launch tested there also fits a GPU.
    pub const CUDA: Limits = Limits {
        grid: [i32::MAX as u32, 65535, 65535],
        block: [1024, 1024, 64],
        threads_per_block: 1024,
        shared_bytes_per_block: 227 * 1024,
    };

    /// Checks what does not depend on the kernel, so it can be asked before compiling one.
    #[inline]
    pub fn check(&self, config: &LaunchConfig) -> Result<()> {
        for (what, sizes, limits) in [("grid", config.grid, self.grid), ("block", config.block, self.block)] {
            for axis in 0..3 {
                if sizes[axis] == 0 || sizes[axis] > limits[axis] {
                    let (size, name, limit) = (sizes[axis], AXES[axis], limits[axis]);
                    return invalid(format_args!("the {what} size along {name} is {size}; it must be 1 to {limit}"));
                }
            }
        }
        if config.threads_per_block() > self.threads_per_block.into() {
            let ([x, y, z], threads, limit) = (config.block, config.threads_per_block(), self.threads_per_block);
            return invalid(format_args!("a block of {x} x {y} x {z} has {threads} threads; the limit is {limit}"));
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn check_kernel(&self, config: &LaunchConfig, kernel: &KernelAttributes) -> Result<()> {
        self.check(config)?;
        let (threads, limit) = (config.threads_per_block(), kernel.max_threads_per_block);
        if threads > limit.into() {
            let registers = kernel.registers_per_thread;
            return invalid(format_args!(
                "the block has {threads} threads, but this kernel allows {limit}, because of its launch bounds or \
                 its {registers} registers per thread; use a smaller block, or set max_registers"
            ));
        }
        let (fixed, dynamic) = (kernel.static_shared_bytes, config.dynamic_shared_bytes);
        if u64::from(fixed) + u64::from(dynamic) > self.shared_bytes_per_block.into() {
            return invalid(format_args!(
                "the block needs {fixed} bytes of static and {dynamic} bytes of dynamic shared memory; the limit is \
                 {} in all",
                self.shared_bytes_per_block
            ));
        }
        Ok(())
    }
}

#[cold]
fn invalid(message: std::fmt::Arguments<'_>) -> Result<()> {
    Err(Error::InvalidLaunch(message.to_string()))
}
