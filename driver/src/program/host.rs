//! Running a kernel on data that lies in the host's memory.

use std::sync::PoisonError;

use keelback_runtime::{Error, Kernel, LaunchConfig, Memory, Result};

use super::{KernelError, Program};

/// One argument of [`Program::run`]. The items of a tuple are given one by one, and so are a complex number's halves.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Argument {
    /// The bits of a real number.
    Bits(u64),
    Array(ArrayArgument),
    /// The start of the buffer of this number, for a record or a pointer.
    Address(usize),
}

/// A view of one of the buffers. Several may share one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ArrayArgument {
    pub buffer: usize,
    /// Where the first element lies in the buffer, in bytes.
    pub offset: u64,
    pub item_size: u64,
    pub shape: Vec<u64>,
    /// In bytes.
    pub strides: Vec<i64>,
}

impl ArrayArgument {
    /// An array that fills its buffer, in C order or in Fortran order.
    pub fn contiguous(buffer: usize, item_size: u64, shape: &[u64], fortran: bool) -> ArrayArgument {
        let stride = |axis: usize| {
            let faster = if fortran { &shape[..axis] } else { &shape[axis + 1..] };
            faster.iter().fold(item_size, |stride, &extent| stride.wrapping_mul(extent)) as i64
        };
        let strides = (0..shape.len()).map(stride).collect();
        ArrayArgument { buffer, offset: 0, item_size, shape: shape.to_vec(), strides }
    }

    fn lies_within(&self, size: usize) -> bool {
        let reach = |(&extent, &stride): (&u64, &i64)| (i128::from(extent) - 1) * i128::from(stride);
        let reaches = self.shape.iter().zip(&self.strides).map(reach);
        let first = reaches.clone().map(|reach| reach.min(0)).fold(self.offset.into(), i128::saturating_add);
        let last = reaches.map(|reach| reach.max(0)).fold(self.offset.into(), i128::saturating_add);
        self.shape.len() == self.strides.len()
            && (self.shape.contains(&0) || first >= 0 && last <= size as i128 - i128::from(self.item_size))
    }
}

/// For buffers of these addresses and sizes.
pub(crate) fn slots(arguments: &[Argument], buffers: &[(u64, usize)]) -> Result<Vec<u64>> {
    let mut slots = vec![];
    for (number, argument) in (1..).zip(arguments) {
        let outside = || Error::InvalidArgument(format!("argument {number} does not lie within a buffer"));
        match argument {
            Argument::Bits(bits) => slots.push(*bits),
            Argument::Address(buffer) => slots.push(buffers.get(*buffer).ok_or_else(outside)?.0),
            Argument::Array(array) => {
                let buffer = buffers.get(array.buffer).filter(|(_, size)| array.lies_within(*size));
                let address = buffer.ok_or_else(outside)?.0.wrapping_add(array.offset);
                let count = array.shape.iter().fold(1u64, |count, &extent| count.wrapping_mul(extent));
                slots.extend([0, 0, count, array.item_size, address].iter().chain(&array.shape));
                slots.extend(array.strides.iter().map(|&stride| stride as u64));
            }
        }
    }
    Ok(slots)
}

type Launch<'a> = dyn FnMut(&Kernel, &LaunchConfig, &[u64]) -> Result<()> + 'a;

impl Program {
    /// Copies the buffers to the device, runs the kernel, copies them back, and gives any exception that it raised.
    pub fn run(
        &self,
        config: LaunchConfig,
        arguments: &[Argument],
        buffers: &mut [Vec<u8>],
    ) -> Result<Option<KernelError>> {
        let memories = self.upload(buffers)?;
        let raised = self.run_on(config, arguments, &memories, &mut Kernel::run)?;
        memories.iter().zip(buffers).try_for_each(|(memory, bytes)| memory.read(0, bytes))?;
        Ok(raised)
    }

    pub(crate) fn upload(&self, buffers: &[Vec<u8>]) -> Result<Vec<Memory>> {
        buffers.iter().map(|bytes| self.kernel.module().device().upload(bytes)).collect()
    }

    /// Runs the kernel by `launch`, on buffers that are on the device already.
    pub(crate) fn run_on(
        &self,
        config: LaunchConfig,
        arguments: &[Argument],
        memories: &[Memory],
        launch: &mut Launch,
    ) -> Result<Option<KernelError>> {
        let device = self.kernel.module().device();
        let mut slots = slots(arguments, &Vec::from_iter(memories.iter().map(|it| (it.address(), it.size()))))?;
        if slots.len() != self.info.slots {
            let (expected, given) = (self.info.slots, slots.len());
            return Err(Error::InvalidArgument(format!(
                "the arguments fill {given} slots, not the kernel's {expected}"
            )));
        }
        let blank = self.info.error_record_bytes().map(|size| vec![0; size]);
        let global = self.global_record.as_ref().map(|record| record.lock().unwrap_or_else(PoisonError::into_inner));
        let passed = match (&blank, &global) {
            (Some(blank), Some(global)) => global.write(0, blank).map(|()| None)?,
            _ => blank.map(|blank| device.upload(&blank)).transpose()?,
        };
        slots.extend(passed.as_ref().map(Memory::address));
        let outcome = launch(&self.kernel, &self.configure(config), &slots);
        let record = passed.as_ref().or(global.as_deref()).map(Memory::to_vec).transpose();
        let raised = record.iter().flatten().find_map(|record| KernelError::from_record(record, &self.info));
        // Threads that wait for one that has raised pass for deadlocked.
        if raised.is_none() {
            outcome.and(record)?;
        }
        Ok(raised)
    }
}
