//! A kernel for copies between strided arrays. OpenCL's own rectangular copies take no negative or zero strides.

use smallvec::SmallVec;

use super::Accelerator;
use super::program::Program;
use crate::backend::{Allocator, LoadedKernel, LoadedModule, RawStream};
use crate::{Axis, JitOptions, LaunchConfig, Result, StridedCopy};

/// The number of axes that the kernel takes. The host loops over any more.
const KERNEL_AXES: usize = 4;
const BLOCK_SIZE: u32 = 64;

const SOURCE: &str = "// keelback-opencl 1
// kernel copy: buffer buffer 8 8 8 8 8 8 8 8 8 8 8 8 8 8
#define AXIS(n) ulong extent##n, long to_stride##n, long from_stride##n
#define STEP(n) if (rest != 0) { \\
    long index = rest % extent##n; rest /= extent##n; to += index * to_stride##n; from += index * from_stride##n; }
#define MOVE(type) if (width == sizeof(type)) *(__global type *)to = *(__global const type *)from;

__kernel void copy(__global char *to, long to_offset, __global const char *from, long from_offset,
                   ulong count, ulong width, AXIS(0), AXIS(1), AXIS(2), AXIS(3)) {
    ulong rest = get_global_id(0);
    if (rest >= count) return;
    to += to_offset;
    from += from_offset;
    STEP(0) STEP(1) STEP(2) STEP(3)
    MOVE(uchar) MOVE(ushort) MOVE(uint) MOVE(ulong) MOVE(ulong2)
}
";

pub(super) struct Copier {
    kernel: Box<dyn LoadedKernel>,
    block_size: u32,
}

impl Copier {
    pub(super) fn new(device: &'static Accelerator) -> Result<Copier> {
        let kernel = Program::build(device, SOURCE, &JitOptions::default())?.kernel("copy")?;
        let limits = device.info().limits;
        Ok(Copier { kernel, block_size: BLOCK_SIZE.min(limits.block[0]).min(limits.threads_per_block) })
    }

    /// # Safety
    /// As for [`crate::backend::Backend::copy`].
    pub(super) unsafe fn copy(&self, copy: &StridedCopy, stream: RawStream) -> Result<()> {
        let strides = copy.axes().iter().fold(0, |bits, axis| bits | axis.to_stride | axis.from_stride);
        let width = 1 << (copy.to() | copy.from() | copy.run_bytes() as u64 | strides as u64 | 16).trailing_zeros();
        let run = Axis { extent: copy.run_bytes() as u64 / width, to_stride: width as i64, from_stride: width as i64 };
        let axes: SmallVec<[Axis; 8]> = [run].iter().chain(copy.axes()).copied().filter(|it| it.extent > 1).collect();
        // SAFETY: the caller's promise.
        unsafe { self.copy_axes(copy.to(), copy.from(), width, &axes, stream) }
    }

    unsafe fn copy_axes(&self, to: u64, from: u64, width: u64, axes: &[Axis], stream: RawStream) -> Result<()> {
        if let Some((outer, inner)) = axes.split_last().filter(|_| axes.len() > KERNEL_AXES) {
            return (0..outer.extent as i64).try_for_each(|index| {
                let to = to.wrapping_add_signed(index * outer.to_stride);
                // SAFETY: these are some of the elements that the caller vouches for.
                unsafe { self.copy_axes(to, from.wrapping_add_signed(index * outer.from_stride), width, inner, stream) }
            });
        }
        let count: u64 = axes.iter().map(|axis| axis.extent).product();
        let mut slots = vec![to, from, count, width];
        slots.extend(axes.iter().flat_map(|axis| [axis.extent, axis.to_stride as u64, axis.from_stride as u64]));
        slots.resize(4 + 3 * KERNEL_AXES, 1);
        let config = LaunchConfig::new([count.div_ceil(self.block_size.into()) as u32, 1, 1], [self.block_size, 1, 1]);
        // SAFETY: the slots match the kernel, which touches only the elements that the caller vouches for.
        unsafe { self.kernel.launch(&config, stream, &slots) }
    }
}
