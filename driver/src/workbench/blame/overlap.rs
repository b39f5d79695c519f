//! Makes two arrays of a launch share memory, as a caller may, to find a pass that takes them to be distinct.

use keelback_ir::Result;

use super::build::{Baseline, Builder, Twist};
use super::case::{Case, CheckedRun, Ending, MARGIN, Order};
use super::compare::Output;
use crate::program::{Argument, ArrayArgument};
use crate::workbench::Launch;

const MOST_TRIES: usize = 18;
const MOST_CASES: usize = 6;

/// The cases that are like `base` but for one pair of arrays, and on which the kernel has no race or other fault.
pub(super) fn cases(builder: &Builder, baseline: &Baseline, base: &Case) -> Result<Vec<Case>> {
    if base.checks() != Twist::Checked {
        return Ok(vec![]);
    }
    let arrays = base.outputs.iter().map(|(output, _)| output).filter(|it| it.is_array && !it.view.shape.contains(&0));
    let is_written = |it: &Output| base.reference.buffers[it.view.buffer] != base.launch.buffers[it.view.buffer];
    let mut pairs = vec![];
    for moved in arrays.clone().filter(|it| is_written(it)) {
        let hosts = arrays.clone().filter(|host| host.ty == moved.ty && host.view.buffer != moved.view.buffer);
        pairs
            .extend(hosts.filter(|host| !is_written(host) || host.position < moved.position).map(|host| (host, moved)));
    }
    let tries = [0, 1, -1].into_iter().flat_map(|shift| pairs.iter().map(move |&(host, moved)| (host, moved, shift)));
    let mut found = vec![];
    for (host, moved, shift) in tries.take(MOST_TRIES) {
        let (first, second) = if shift < 0 { (moved, host) } else { (host, moved) };
        let launch = sharing(&base.launch, host, [(first, 0), (second, u64::from(shift != 0) * host.view.item_size)]);
        let checked = CheckedRun::of(builder, baseline, &launch, base.limit(Twist::Checked))?;
        if checked.race.is_some() || checked.run.ending != Ending::Finished {
            continue;
        }
        let how = if shift == 0 { "in the memory of" } else { "starting one element into" };
        let description = format!("{}, and {} {how} {}", base.description, second.name, first.name);
        let mut case = Case::new(builder, baseline, launch, checked, description)?;
        case.overlaps = true;
        found.extend(case.outputs.iter().all(|(_, order)| *order != Order::Matters).then_some(case));
        if found.len() == MOST_CASES {
            break;
        }
    }
    Ok(found)
}

/// How far the array reaches below its first element, and how many bytes it spans.
fn span(view: &ArrayArgument) -> (u64, u64) {
    let reaches = view.shape.iter().zip(&view.strides).map(|(&extent, stride)| (extent as i64 - 1) * stride);
    let below = reaches.clone().map(|reach| reach.min(0).unsigned_abs()).sum();
    (below, reaches.map(i64::unsigned_abs).sum::<u64>() + view.item_size)
}

/// Puts each array so many bytes into the memory of `host`, whose values are repeated where it is too short.
fn sharing(launch: &Launch, host: &Output, arrays: [(&Output, u64); 2]) -> Launch {
    let (mut launch, (below, bytes)) = (launch.clone(), span(&host.view));
    let (buffer, start) = (&mut launch.buffers[host.view.buffer], host.view.offset - below);
    let values = buffer[start as usize..][..bytes as usize].to_vec();
    for (array, distance) in arrays {
        let ((below, bytes), end) = (span(&array.view), buffer.len() - MARGIN);
        let missing = ((start + distance + bytes) as usize).saturating_sub(end);
        buffer.splice(end..end, values.iter().copied().cycle().skip(end - start as usize).take(missing));
        let view = ArrayArgument { buffer: host.view.buffer, offset: start + distance + below, ..array.view.clone() };
        launch.arguments[array.position] = Argument::Array(view);
    }
    launch
}
