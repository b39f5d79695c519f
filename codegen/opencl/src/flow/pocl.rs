//! What PoCL cannot build. It copies the code that follows each barrier that may be skipped, which can take hours, can
//! make all threads take the first one's branches, and crashes on some loops of such barriers. Such a kernel gets a
//! second body, with all its barriers in one plain loop.

use rustc_hash::{FxHashMap, FxHashSet};

use super::shape::Shape;
use super::{Exit, Graph, Wait};

const MOST_ORDERS: usize = 16;

pub(crate) fn overwhelms_pocl(graph: &Graph, waits: &[Wait]) -> bool {
    let stay_in_place = !waits.is_empty() && waits.iter().all(|wait| wait.is_uniform);
    let waiting = waits.iter().map(|wait| wait.node).collect();
    let shape = stay_in_place.then(|| Shape::new(graph)).flatten();
    let tests = [has_bypassed_wait, has_tangled_loop, has_many_orders];
    shape.is_some_and(|shape| tests.iter().any(|test| test(graph, &shape, &waiting)))
}

/// Whether a path that passes by a wait, or by a whole loop of them, later joins one that does not. All returns are
/// one place, but for a bare one ahead of the first wait.
fn has_bypassed_wait(graph: &Graph, shape: &Shape, waiting: &FxHashSet<usize>) -> bool {
    // For each node, the last wait or outermost loop of waits before it.
    let (mut latest, holds_wait) = (vec![None::<usize>; graph.len()], shape.loops_holding(waiting.iter().copied()));
    let mut at_returns = FxHashSet::default();
    for &node in &shape.order {
        if graph[node].only_returns() {
            let is_guard = |from: usize| {
                latest[from].is_none() && shape.level(from).is_none() && matches!(graph[from].exit, Exit::Branch(..))
            };
            at_returns.extend(shape.entrances[node].iter().filter(|&&from| !is_guard(from)).map(|&from| latest[from]));
            continue;
        }
        let mut before = shape.entrances[node].iter().map(|&from| latest[from]);
        let first = before.next().flatten();
        if before.any(|other| other != first) {
            return true;
        }
        let is_stop = shape.home[node].is_none() && (holds_wait[node] || waiting.contains(&node));
        latest[node] = if is_stop { Some(node) } else { first };
        at_returns.extend(matches!(graph[node].exit, Exit::Return).then_some(latest[node]));
    }
    at_returns.len() > 1
}

/// Whether a loop of waits has several exits, or can go round without one of its waits or inner loops of them.
fn has_tangled_loop(graph: &Graph, shape: &Shape, waiting: &FxHashSet<usize>) -> bool {
    let holds_wait = shape.loops_holding(waiting.iter().copied());
    let (mut latches, mut exits) = (vec![vec![]; graph.len()], vec![0; graph.len()]);
    for &from in &shape.order {
        for to in graph[from].successors() {
            latches[to].extend((shape.rank[to] <= shape.rank[from]).then_some(from));
            let left = shape.loops_around(from).filter(|&header| shape.loops_around(to).all(|it| it != header));
            left.for_each(|header| exits[header] += 1);
        }
    }
    let is_skippable = |node: usize, around: Option<usize>| {
        let dominates = |&latch: &usize| {
            let mut above = std::iter::successors(Some(latch), |&below| Some(shape.dominator[below]));
            above.find(|&above| shape.rank[above] <= shape.rank[node]) == Some(node)
        };
        around.is_some_and(|header| !latches[header].iter().all(dominates))
    };
    let mut loops = (0..graph.len()).filter(|&header| holds_wait[header]);
    waiting.iter().any(|&node| is_skippable(node, shape.level(node)))
        || loops.any(|header| exits[header] > 1 || is_skippable(header, shape.home[header]))
}

/// Whether the waits can follow each other in more than [`MOST_ORDERS`] orders.
fn has_many_orders(graph: &Graph, shape: &Shape, waiting: &FxHashSet<usize>) -> bool {
    // For each node, the waits that may come last before it, and in how many orders each is reached.
    let mut latest = vec![FxHashMap::default(); graph.len()];
    latest[0].insert(0, 1);
    for &node in &shape.order {
        let mut before = std::mem::take(&mut latest[node]);
        let orders = before.values().sum::<usize>();
        if orders > MOST_ORDERS {
            return true;
        }
        if waiting.contains(&node) {
            before = [(node, orders)].into_iter().collect();
        }
        for to in graph[node].successors() {
            // A loop's way back leads on to its exits.
            let is_back = shape.rank[to] <= shape.rank[node];
            let exits = graph[to].successors().filter(|&exit| is_back && shape.loops_around(exit).all(|it| it != to));
            exits.chain((!is_back).then_some(to)).for_each(|next| latest[next].extend(&before));
        }
    }
    false
}
