//! Stand-ins on the device for host arrays. Those that share memory on the host share it on the device too.

use std::ops::Range;

use keelback_runtime::Stream;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

use super::dtype::as_dtype;
use super::layout::Dims;
use super::transfer::HostArray;
use super::{DeviceArray, Element, Layout, Order, host};
use crate::device;
use crate::errors::waiting;
use crate::stream::StreamArgument;

/// How hard NumPy tries to prove that interleaved arrays have no element in common.
const OVERLAP_EFFORT: u32 = 10_000;
/// Shared memory keeps its alignment up to that of the widest access.
const KEPT_ALIGNMENT: u64 = 16;

pub(super) fn intersect(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

fn is_same_view(a: &HostArray<'_>, b: &HostArray<'_>) -> bool {
    a.buffer.address == b.buffer.address && a.buffer.layout == b.buffer.layout && a.dtype.is(&b.dtype)
}

fn must_share(a: &HostArray<'_>, b: &HostArray<'_>) -> PyResult<bool> {
    if a.buffer.readonly && b.buffer.readonly || !intersect(&a.buffer.bytes(), &b.buffer.bytes()) {
        return Ok(false);
    }
    let py = a.object.py();
    let effort = [("max_work", OVERLAP_EFFORT)].into_py_dict(py)?;
    host::numpy(py)?.call_method("may_share_memory", (&a.object, &b.object), Some(&effort))?.is_truthy()
}

/// The positions of the arrays, in sets that share memory.
pub(super) fn groups(hosts: &[HostArray<'_>]) -> PyResult<Vec<Vec<usize>>> {
    let mut groups: Vec<Vec<usize>> = vec![];
    for (position, host) in hosts.iter().enumerate() {
        let mut joined = vec![position];
        for group in std::mem::take(&mut groups) {
            let shares = |found, &other: &usize| Ok::<_, PyErr>(found || must_share(host, &hosts[other])?);
            if group.iter().try_fold(false, shares)? { joined.extend(group) } else { groups.push(group) }
        }
        groups.push(joined);
    }
    Ok(groups)
}

/// From the lowest byte of any of the arrays to past the highest.
pub(super) fn bytes_of(group: &[&HostArray<'_>]) -> Range<u64> {
    let each = group.iter().map(|host| host.buffer.bytes());
    each.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end)).unwrap_or_default()
}

/// A stand-in for each array of one of the [`groups`]. With a `queue`, they get the arrays' contents.
pub(super) fn stage(group: &[&HostArray<'_>], queue: Option<&Stream>) -> PyResult<Vec<DeviceArray>> {
    let (first, py) = (group[0], group[0].object.py());
    let layout = &first.buffer.layout;
    let can_pack = layout.is_dense() || first.buffer.readonly || !layout.may_overlap_itself();
    if can_pack && group.iter().all(|other| is_same_view(first, other)) {
        let dense = first.clone().dense()?;
        let twin = dense.allocate_twin(StreamArgument(None))?;
        queue.map(|queue| dense.upload(&twin.view, queue, false)).transpose()?;
        return Ok(group.iter().map(|_| twin.sharing(py, twin.view.clone())).collect());
    }
    let bytes = bytes_of(group);
    let (lead, size) = (bytes.start % KEPT_ALIGNMENT, bytes.end - bytes.start);
    let all = Layout::contiguous(Dims::from_slice(&[(lead + size) as i64]), 1, Order::C);
    let whole = DeviceArray::allocate(all, &as_dtype("uint8".into_pyobject(py)?.as_any())?, StreamArgument(None))?;
    if let Some(queue) = queue {
        let (to, from) = (whole.view.address + lead, bytes.start);
        // SAFETY: arrays that overlap lie in one allocation, which they keep alive until the wait is over.
        waiting(py, || unsafe { queue.upload(to, from as _, size as usize) }.and_then(|()| queue.synchronize()))?;
    }
    let part = |host: &&HostArray<'_>| {
        let offset = (lead + host.buffer.address - bytes.start) as i64;
        let view = whole.view.part(offset, host.buffer.layout.clone(), Element::of(&host.dtype)?);
        Ok(DeviceArray { dtype: host.dtype.clone().unbind(), ..whole.sharing(py, view) })
    };
    group.iter().map(part).collect()
}

/// Copies of NumPy arrays on the current device, which overlap as the arrays do.
#[pyfunction]
pub(super) fn to_device_together<'py>(
    py: Python<'py>,
    arrays: Vec<Bound<'py, PyAny>>,
    stream: StreamArgument,
) -> PyResult<Vec<Bound<'py, DeviceArray>>> {
    let hosts = arrays.iter().map(|array| HostArray::of(array, None)).collect::<PyResult<Vec<_>>>()?;
    let (queue, mut placed) = (stream.on(py, device::current(py)?)?, vec![]);
    for group in groups(&hosts)? {
        let members: Vec<_> = group.iter().map(|&position| &hosts[position]).collect();
        placed.extend(group.into_iter().zip(stage(&members, Some(&queue))?));
    }
    placed.sort_by_key(|(position, _)| *position);
    let on_stream = |(_, array)| DeviceArray { stream: stream.clone_ref(py), ..array }.into_object(py);
    placed.into_iter().map(on_stream).collect()
}
