use keelback_analysis::{Affine, Alias, Along, Coordinate, Facts, LaunchShape, Quantity, Strides, parameter_position};
use keelback_dialects::{Scalar, arith, kern, scf};
use keelback_ir::{Attr, Block, Declined, Effect, Module, Op, Result, Rewriter, Traits, Type, Value};

use super::build::{
    MOST_SHARED, SharedMemory, barrier, compare, cut, divide, int, load, move_here, original_ops, plus, read, relaunch,
    repeat, runs, scaled, store, when, with_constant,
};
use super::{check_movable, cooperates, exact_grid, is_forced, rearrange};
use crate::{Context, Pass};

crate::pass! {
    /// Privatises the contended atomics of a hot kernel whose results are unused. Those on one element are combined in
    /// each thread and then in its block; those on a small array go to bins in shared memory. A block also does the work
    /// of several, so that few atomics are left. Their order was never defined, so sums of floats are regrouped.
    pub struct CombineAtomics: "combine-atomics" on Module;
}

/// How many instructions a whole GPU runs in the time of some atomics on one element, and of one among many elements.
const CONTENDED_COST: f64 = 200_000.0;
const BIN_COST: f64 = 500.0;
/// How many threads of a block gather the values of the others, before one gathers theirs.
const GATHERERS: i64 = 16;

/// Atomics that may be done in any order and grouping.
struct Group {
    array: Value,
    kind: &'static str,
    scalar: Scalar,
    place: Place,
    ops: Vec<Op>,
}

#[derive(PartialEq)]
enum Place {
    /// One element, by its indices.
    Element(Vec<i64>),
    /// Any element of an array with these extents.
    Any(Vec<i64>),
}

pub(super) struct Plan {
    facts: Facts,
    block: [i64; 3],
    grid: [i64; 3],
    groups: Vec<Group>,
    /// How many hardware blocks share the work of all.
    blocks: i64,
}

impl Pass for CombineAtomics {
    fn run(&self, ir: &mut Rewriter, module: Op, cx: &mut Context) -> Result<()> {
        rearrange(
            ir,
            module,
            cx,
            (&kern::ATOMIC, "combine-atomics", "atomics are not combined"),
            &plan,
            &|ir, function, plan| {
                plan.apply(ir, function);
                format!("atomics are combined within each of {} blocks", plan.blocks)
            },
        )
    }
}

/// The kind of atomic that joins the results of atomics like this one.
fn joining_kind(module: &Module, op: Op) -> Option<&'static str> {
    let kind = module.str_attr(op, "kind").filter(|_| module.is(op, &kern::ATOMIC))?;
    ["add", "and", "or", "xor", "max", "min"].into_iter().find(|&it| it == kind || it == "add" && kind == "sub")
}

fn constant_indices(module: &Module, op: Op) -> Option<Vec<i64>> {
    kern::indices(module, op).iter().map(|&index| module.constant_int(index)).collect()
}

/// Whether nothing in the kernel can tell when the atomic is done.
fn can_wait(module: &Module, alias: &Alias, effects: &[Effect], op: Op) -> bool {
    let array = module.operand(op, 0);
    effects.iter().filter(|effect| alias.may_reach(module, effect, array)).all(|other| {
        let is_elsewhere = || {
            constant_indices(module, op).zip(constant_indices(module, other.op)).is_some_and(|(a, b)| a != b)
                && alias.has_distinct_elements(module, array)
        };
        module.is(other.op, &kern::ATOMIC)
            && other.memory == Some(array)
            && (joining_kind(module, other.op) == joining_kind(module, op) || is_elsewhere())
    })
}

pub(super) fn plan(module: &Module, function: Op, block: [i64; 3], cx: &mut Context) -> Result<Plan, Declined> {
    let (ops, atomics) = (module.walk(function), module.find_all(function, &kern::ATOMIC));
    if atomics.len() > 256 {
        return Err("the kernel has very many".into());
    }
    check_movable(module, function)?;
    if cooperates(module, function) {
        return Err("the kernel uses shared memory or barriers itself".into());
    }
    let (affine, alias) = (cx.analysis::<Affine>(module, function), cx.analysis::<Alias>(module, function));
    let (facts, effects) = (affine.ranges().facts().clone(), module.effects_within(function));
    let (grid, threads) = (exact_grid(&facts)?, block.iter().product::<i64>());
    let all_blocks = grid.into_iter().fold(1, i64::saturating_mul);
    if all_blocks > Facts::SMALL {
        return Err("its grid is too large".into());
    }

    let mut groups: Vec<Group> = vec![];
    for op in atomics.into_iter().filter(|&op| can_wait(module, &alias, &effects, op)) {
        let Some(group) = Group::of(module, &facts, op) else { continue };
        match groups.iter_mut().find(|it| (it.array, it.kind, &it.place) == (group.array, group.kind, &group.place)) {
            Some(same) => same.ops.push(op),
            None => groups.push(group),
        }
    }

    // Several rounds of blocks even out their times. Bins are worth having if each takes several updates.
    let (busy, strides) = (facts.hot.unwrap_or(0), cx.analysis::<Strides>(module, function));
    let (most_merged, mut room) =
        ((all_blocks * threads / busy.max(threads)).max(1), MOST_SHARED.min(128 * threads + 4096));
    groups.retain(|group| {
        let updates: f64 = group.ops.iter().map(|&op| runs(module, &affine, op) * (threads * most_merged) as f64).sum();
        // In shared memory, a warp adds floats to one element lane by lane.
        let is_slow_there = |&op: &Op| strides.of_access(module, op, Along::Thread(0)).is_within(1);
        let pays = match group.bins() {
            0 => true,
            bins if bins > 64 && group.scalar.is_float() && group.ops.iter().any(is_slow_there) => false,
            bins => updates >= 8.0 * bins as f64,
        };
        let bytes = i64::from(group.scalar.bits() / 8) * if group.bins() == 0 { threads } else { group.bins() + 4 };
        let is_kept = (pays || is_forced(&facts)) && bytes <= room;
        room -= if is_kept { bytes } else { 0 };
        is_kept
    });
    if groups.is_empty() {
        return Err("none is a sum, extreme or bit operation on a small array that nothing else reaches".into());
    }
    let work: f64 =
        ops.iter().map(|&op| module.cost(op) as f64 * runs(module, &affine, op)).sum::<f64>() * threads as f64;
    let bins: i64 = groups.iter().map(Group::bins).sum();
    let merged = (((CONTENDED_COST + BIN_COST * bins as f64) / work) as i64).clamp(1, most_merged);
    Ok(Plan { facts, block, grid, groups, blocks: (all_blocks - 1) / merged + 1 })
}

impl Group {
    fn of(module: &Module, facts: &Facts, op: Op) -> Option<Group> {
        let (array, ty) = (module.operand(op, 0), kern::array_of(module, op));
        let scalar = ty.dtype.as_scalar().filter(|it| it.bits() >= 32 && !it.is_complex())?;
        let position = parameter_position(module, array)?;
        let place = match constant_indices(module, op) {
            Some(indices) => Place::Element(indices),
            None => {
                let extent = |axis| facts.range(Quantity::Extent(position, axis)).as_exact();
                let extents = (0..ty.rank).map(extent).collect::<Option<Vec<i64>>>()?;
                let size = extents.iter().fold(1, |size, &extent| extent.saturating_mul(size));
                (1..MOST_SHARED).contains(&size).then_some(Place::Any(extents))?
            }
        };
        Some(Group { array, kind: joining_kind(module, op)?, scalar, place, ops: vec![op] })
    }

    fn bins(&self) -> i64 {
        if let Place::Any(extents) = &self.place { extents.iter().product() } else { 0 }
    }

    /// The value that changes nothing, not even the sign of a zero.
    fn identity(&self, ir: &mut Rewriter) -> Value {
        let (ty, signed) = (self.scalar.ir_type(), self.scalar.is_signed());
        if let Type::Float(float) = ty {
            let number = [("max", f64::NEG_INFINITY), ("min", f64::INFINITY)].into_iter().find(|it| it.0 == self.kind);
            return arith::constant(ir, Attr::float(number.map_or(-0.0, |it| it.1), float));
        }
        let all = keelback_ir::Range::of_type(ty);
        let number = match self.kind {
            "max" if signed => all.least,
            "min" if signed => all.most,
            "min" | "and" => -1,
            _ => 0,
        };
        arith::int(ir, number, ty)
    }

    /// What an atomic of that kind leaves in place of `old`.
    fn combine(&self, ir: &mut Rewriter, kind: &str, old: Value, value: Value) -> Value {
        let (is_float, is_signed) = (self.scalar.is_float(), self.scalar.is_signed());
        let def = match kind {
            "max" | "min" if is_float => {
                let replaces = arith::cmpf(ir, if kind == "max" { "olt" } else { "ogt" }, old, value);
                return ir.create(&arith::SELECT, [replaces, value, old]);
            }
            "add" => [&arith::ADDI, &arith::ADDF][usize::from(is_float)],
            "sub" => [&arith::SUBI, &arith::SUBF][usize::from(is_float)],
            "max" => [&arith::MAXUI, &arith::MAXSI][usize::from(is_signed)],
            "min" => [&arith::MINUI, &arith::MINSI][usize::from(is_signed)],
            "and" => &arith::ANDI,
            "or" => &arith::ORI,
            _ => &arith::XORI,
        };
        ir.create(def, [old, value])
    }

    /// The one atomic that is left of a block's. There is none if they came to nothing.
    fn flush(&self, ir: &mut Rewriter, indices: &[Value], value: Value) {
        let (identity, bits) = (self.identity(ir), Type::Int(self.scalar.bits()));
        let [ours, nothing] = [value, identity].map(|number| match self.scalar.is_float() {
            true => ir.build(&arith::BITCAST).operands([number]).result(bits).value(),
            false => number,
        });
        let matters = arith::cmpi(ir, "ne", ours, nothing);
        when(ir, matters, &[], |ir| {
            ir.build(&kern::ATOMIC)
                .operands([&[self.array], indices, &[value]].concat())
                .attr("kind", self.kind)
                .create();
            vec![]
        });
    }

    /// Has the atomics in a block update a value instead, and gives what that is at the block's end.
    fn accumulate(&self, ir: &mut Rewriter, block: Block, mut value: Value) -> Value {
        for op in ir.ops(block).collect::<Vec<_>>() {
            if self.ops.contains(&op) {
                let (kind, operand) = (ir.str_attr(op, "kind").unwrap_or_default().to_owned(), ir.operands(op).last());
                let operand = *operand.expect("an atomic has a value");
                value = self.combine(ir.at(op), &kind, value, operand);
                ir.erase(op);
            } else if ir.is_structured(op) && ir.walk(op).iter().any(|inner| self.ops.contains(inner)) {
                let (is_loop, ty) = (ir.has(op, Traits::LOOP), ir.ty(value));
                if is_loop {
                    ir.append_operand(op, value);
                } else {
                    scf::else_block(ir, op);
                }
                for inner in ir.blocks_of(op).collect::<Vec<_>>() {
                    let first = if is_loop { ir.add_argument(inner, ty) } else { value };
                    let (last, end) = (self.accumulate(ir, inner, first), scf::end(ir, inner));
                    ir.append_operand(end, last);
                }
                value = ir.add_result(op, ty);
            }
        }
        value
    }

    /// Sends the atomics to bins. An index beyond the array goes to a spare bin, rather than beyond shared memory.
    fn redirect(&self, ir: &mut Rewriter, extents: &[i64], bins: Value) {
        for &op in &self.ops {
            let (operands, zero) = (ir.operands(op).to_vec(), int(ir.at(op), 0));
            let index =
                operands[1..].iter().zip(extents).fold(zero, |sum, (&index, &extent)| scaled(ir, sum, extent, index));
            let (index, spare) = (cut(ir, index, Type::I32), arith::int(ir, self.bins(), Type::I32));
            let index = ir.create(&arith::MINUI, [index, spare]);
            let index = ir.build(&arith::EXTUI).operands([index]).result(Type::I64).value();
            ir.set_operands(op, &[bins, index, operands[operands.len() - 1]]);
        }
    }
}

impl Plan {
    /// Whether no atomic of the kernel is left as it is.
    pub(super) fn covers(&self, atomics: usize) -> bool {
        self.groups.iter().map(|group| group.ops.len()).sum::<usize>() == atomics
    }

    fn apply(&self, ir: &mut Rewriter, function: Op) {
        let (positions, ops) = (ir.find_all(function, &kern::POSITION), original_ops(ir, function));
        let (mut shared, threads, zero) = (SharedMemory::new(ir, "partial"), self.block.iter().product(), int(ir, 0));
        let thread = [2, 1, 0].into_iter().fold(zero, |sum, axis| {
            let index = read(ir, Coordinate::Thread(axis));
            scaled(ir, sum, self.block[axis], index)
        });
        let length = |group: &Group| if group.bins() == 0 { threads } else { group.bins() + 1 };
        let arrays: Vec<Value> = self.groups.iter().map(|it| shared.array(ir, it.scalar, length(it))).collect();
        let both = || self.groups.iter().zip(arrays.iter().copied());
        for (group, bins) in both().filter(|(group, _)| group.bins() > 0) {
            let identity = group.identity(ir);
            repeat(ir, (thread, length(group), threads), &[], |ir, bin, _| {
                store(ir, bins, bin, identity);
                vec![]
            });
        }
        if self.groups.iter().any(|group| group.bins() > 0) {
            barrier(ir);
        }

        let identities: Vec<Value> = self.groups.iter().map(|group| group.identity(ir)).collect();
        let first = read(ir, Coordinate::Block(0));
        let each = repeat(ir, (first, self.grid.iter().product(), self.blocks), &identities, |ir, number, values| {
            self.place_block(ir, number, &positions);
            let block = move_here(ir, &ops);
            let update = |((group, bins), &value): ((&Group, Value), &Value)| match &group.place {
                Place::Element(_) => group.accumulate(ir, block, value),
                Place::Any(extents) => {
                    group.redirect(ir, extents, bins);
                    value
                }
            };
            both().zip(values).map(update).collect()
        });
        crate::transform::keep_rolled(ir, each);

        for ((_, array), value) in both().zip(ir.results(each).to_vec()).filter(|((group, _), _)| group.bins() == 0) {
            store(ir, array, thread, value);
        }
        barrier(ir);
        self.gather(ir, &arrays, thread, threads);
        relaunch(ir, function, self.facts.clone(), LaunchShape::fixed(self.block, [self.blocks, 1, 1]));
    }

    /// Has the kernel's code see the block with this number in its own grid.
    fn place_block(&self, ir: &mut Rewriter, number: Value, positions: &[Op]) {
        let [x, rest] = divide(ir, number, self.grid[0]);
        let [y, z] = divide(ir, rest, self.grid[1]);
        for &op in positions {
            let new = match Coordinate::of(ir, op) {
                Some(Coordinate::Block(axis)) => [x, y, z][axis],
                Some(Coordinate::GridSize(axis)) => int(ir, self.grid[axis]),
                _ => continue,
            };
            let (old, new) = (ir.result(op), cut(ir, new, Type::I32));
            ir.replace_all_uses(old, new);
        }
    }

    /// Adds what the block has in shared memory to the arrays.
    fn gather(&self, ir: &mut Rewriter, arrays: &[Value], thread: Value, threads: i64) {
        let gatherers = GATHERERS.min(threads);
        // Combines every so many values, from the thread's own on.
        let total = |ir: &mut Rewriter, group: &Group, array: Value, (end, step): (i64, i64)| {
            let (own, next) = (load(ir, array, thread), plus(ir, thread, step));
            let op = repeat(ir, (next, end, step), &[own], |ir, index, sum| {
                let value = load(ir, array, index);
                vec![group.combine(ir, group.kind, sum[0], value)]
            });
            ir.result(op)
        };
        let (gathers, is_first) = (compare(ir, "slt", thread, gatherers), compare(ir, "eq", thread, 0));
        for (group, &array) in self.groups.iter().zip(arrays) {
            match &group.place {
                Place::Element(_) => {
                    _ = when(ir, gathers, &[], |ir| {
                        let sum = total(ir, group, array, (threads, gatherers));
                        store(ir, array, thread, sum);
                        vec![]
                    })
                }
                Place::Any(extents) => {
                    _ = repeat(ir, (thread, group.bins(), threads), &[], |ir, bin, _| {
                        let index = |axis: usize| {
                            let outer = with_constant(ir, &arith::DIVUI, bin, extents[axis + 1..].iter().product());
                            divide(ir, outer, extents[axis])[0]
                        };
                        let indices: Vec<Value> = (0..extents.len()).map(index).collect();
                        let value = load(ir, array, bin);
                        group.flush(ir, &indices, value);
                        vec![]
                    })
                }
            }
        }
        if self.groups.iter().any(|group| group.bins() == 0) {
            barrier(ir);
        }
        for (group, &array) in self.groups.iter().zip(arrays) {
            let Place::Element(indices) = &group.place else { continue };
            when(ir, is_first, &[], |ir| {
                let sum = total(ir, group, array, (gatherers, 1));
                let indices: Vec<Value> = indices.iter().map(|&index| int(ir, index)).collect();
                group.flush(ir, &indices, sum);
                vec![]
            });
        }
    }
}
