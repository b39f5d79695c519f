//! Saving the arrays of the launch that a bundle holds.

use std::path::Path;

use keelback_ir::Result;

use super::npy::Npy;
use super::{Callee, Output, plain};
use crate::program::{Argument, ArrayArgument};
use crate::workbench::{Launch, Leaf, leaves};

/// Each array and record among the arguments. Those inside one tuple are numbered.
pub(super) fn outputs(folder: &Path, callee: &Callee, launch: &Launch) -> Result<Vec<Output>> {
    let (mut arguments, mut outputs) = (launch.arguments.iter(), vec![]);
    for (position, ty) in callee.info.signatures.iter().flat_map(|signature| &signature.arguments).enumerate() {
        let views = leaves(ty).into_iter().zip(&mut arguments).filter_map(|pair| match pair {
            (Leaf::Array(ty), Argument::Array(view)) => Some((ty.dtype, view.clone())),
            (Leaf::Address(ty), &Argument::Address(buffer)) => {
                let size =
                    ty.size().filter(|&size| launch.buffers.get(buffer).is_some_and(|it| it.len() as u64 == size))?;
                Some((ty, ArrayArgument::contiguous(buffer, size, &[], false)))
            }
            _ => None,
        });
        let parameter = callee.parameter(position);
        for (number, (dtype, view)) in views.enumerate() {
            let name = if ty.items().is_some() { format!("{parameter}.{number}") } else { parameter.clone() };
            let file = Npy::new(&dtype, &view.shape).filter(|_| !name.contains('/'));
            let file =
                file.ok_or_else(|| plain(format!("--save cannot write '{name}', whose elements are {dtype}")))?;
            outputs.push(Output { path: folder.join(format!("{name}.npy")), file, view });
        }
    }
    Ok(outputs)
}

/// The bytes of the view's elements, in C order. The view lies within its buffer.
pub(super) fn elements(view: &ArrayArgument, buffers: &[Vec<u8>]) -> Vec<u8> {
    let (buffer, count) = (&buffers[view.buffer], view.shape.iter().product::<u64>());
    let mut bytes = Vec::with_capacity((count * view.item_size) as usize);
    for mut position in 0..count {
        let mut offset = view.offset as i64;
        for (&extent, &stride) in view.shape.iter().zip(&view.strides).rev() {
            offset += (position % extent) as i64 * stride;
            position /= extent;
        }
        bytes.extend_from_slice(&buffer[offset as usize..][..view.item_size as usize]);
    }
    bytes
}
