//! Handing a local array from block to block as its elements. Nobody can tell if no other name for it is used afterwards.

use keelback_analysis::UnderlyingObject;
use keelback_dialects::{ArrayTy, Layout, Scalar, arith, kern};
use keelback_ir::{Attr, Block, Module, Op, Rewriter, Type, Value};

use crate::analysis::Liveness;
use crate::generic::detour;
use crate::places::{Places, views};

/// A larger array would not stay in registers, and would take longer to copy than to point at.
const MOST_ELEMENTS: usize = 32;

/// Local arrays of one shape, and the block arguments that they are passed to.
pub(super) struct Family {
    /// Results of `kern.local`, and block arguments.
    members: Places,
    /// One of the views that are passed.
    model: Op,
    alignment: i64,
}

impl Family {
    /// `None` unless each edge passes whole arrays, each once, that are not used by another name beyond it.
    pub(super) fn of(module: &Module, liveness: &Liveness, local: Op) -> Option<Family> {
        let (mut members, mut next) = (Places::from_iter([module.result(local)]), 0);
        let (mut passed_views, mut alignment) = (vec![], 1);
        while let Some(&member) = members.get_index(next) {
            next += 1;
            let (names, mut edges) = (views(module, member), vec![]);
            for &name in &names {
                for &used in module.uses(name) {
                    let Some(argument) = module.forwarded_to(used) else { continue };
                    let block = module.defining_block(argument);
                    let is_used_beyond = liveness.live_in(block).iter().any(|live| names.contains(live));
                    if is_used_beyond
                        || edges.contains(&(used.op, block))
                        || UnderlyingObject::base(module, name) != member
                    {
                        return None;
                    }
                    edges.push((used.op, block));
                    passed_views.extend(module.producer(name));
                    members.insert(argument);
                }
            }
            match module.producer(member) {
                Some(op) if module.is(op, &kern::LOCAL) => alignment = alignment.max(module.int_attr(op, "alignment")?),
                None if !module.is_entry(module.defining_block(member)) => {
                    let sources = arrivals(module, member).into_iter().map(|(.., source)| source);
                    members.extend(
                        sources.filter(|&it| !is_null(module, it)).map(|it| UnderlyingObject::base(module, it)),
                    );
                }
                _ => return None,
            }
        }
        let model = *passed_views.first()?;
        let shape = |view| (module.ty(module.result(view)), whole_extents(module, view));
        let is_uniform = shape(model).1.is_some() && passed_views.iter().all(|&view| shape(view) == shape(model));
        is_uniform.then_some(Family { members, model, alignment })
    }

    pub(super) fn members(&self) -> &Places {
        &self.members
    }

    /// Replaces each block argument by an array that its block makes, and fills with the elements that it is passed.
    pub(super) fn pass_by_value(self, ir: &mut Rewriter) {
        let extents = whole_extents(ir, self.model).expect("the family has checked it");
        let ty = ir.ty(ir.result(self.model));
        let array = ArrayTy::of(ty).expect("a view is an array");
        let pieces = pieces(array, &extents);
        let size = extents.iter().product::<i64>() * array.item_size() as i64;
        let arguments: Vec<Value> = self.members.into_iter().filter(|&it| ir.producer(it).is_none()).collect();
        for argument in arguments {
            let block = ir.defining_block(argument);
            for (branch, edge, source) in arrivals(ir, argument) {
                // The header of a counted loop must only test.
                let (branch, edge) =
                    if ir.successors(branch).len() > 1 { (detour(ir, branch, edge), 0) } else { (branch, edge) };
                for piece in &pieces {
                    let element = piece.load(ir.at(branch), source);
                    ir.append_successor_argument(branch, edge, element);
                }
            }
            let (first, branch) = ir.ops(block).next().zip(ir.last_op(block)).expect("a block has a terminator");
            let only_tests = ir.successors(branch).len() > 1
                && ir.users(argument).all(|op| op == branch || ir.block_of(op) != block);
            let home = if only_tests { ir.entry_block(ir.block_owner(block)).unwrap_or(block) } else { block };
            let local = ir.at(self.model).at_start(home).build(&kern::LOCAL);
            let data = local.attr("size", size).attr("alignment", self.alignment).value();
            let shape = constants(ir, &extents);
            let copy = ir.build(&kern::VIEW).operands([data]).operands(shape).result(ty).value();
            let elements: Vec<Value> = pieces.iter().map(|piece| ir.add_argument(block, piece.ty)).collect();
            let edges = 0..ir.successors(branch).len();
            for next in if only_tests { edges.map(|edge| detour(ir, branch, edge)).collect() } else { vec![first] } {
                pieces.iter().zip(&elements).for_each(|(piece, &element)| piece.store(ir.at(next), copy, element));
            }
            ir.inherit_name(copy, argument);
            ir.replace_all_uses(argument, copy);
            let position = position(ir, block, argument);
            ir.retain_arguments(block, |at| at != position);
        }
    }
}

fn position(module: &Module, block: Block, argument: Value) -> usize {
    module.arguments(block).iter().position(|&it| it == argument).expect("it is an argument of the block")
}

/// Each edge into the argument's block, with what it passes.
fn arrivals(module: &Module, argument: Value) -> Vec<(Op, usize, Value)> {
    let block = module.defining_block(argument);
    let (position, edges) = (position(module, block, argument), module.incoming(block).into_iter());
    edges.map(|(branch, edge)| (branch, edge, module.successor_arguments(branch, edge)[position])).collect()
}

/// What stands for the array of a variable that is unset or `None`.
fn is_null(module: &Module, place: Value) -> bool {
    let cast = module.produced_by(UnderlyingObject::base(module, place), &kern::ADDRESS_CAST);
    cast.is_some_and(|cast| module.constant_int(module.operand(cast, 0)) == Some(0))
}

/// The shape of a view that covers all of a small local array, with numbers whose bits survive a load and a store.
fn whole_extents(module: &Module, view: Op) -> Option<Vec<i64>> {
    let (&data, sizes) = module.operands(view).split_first().filter(|_| module.is(view, &kern::VIEW))?;
    let (local, array) = (module.produced_by(data, &kern::LOCAL)?, ArrayTy::of(module.ty(module.result(view)))?);
    let extent = |&size: &Value| module.constant_int(size).filter(|it| (1..=MOST_ELEMENTS as i64).contains(it));
    let extents: Vec<i64> = sizes.iter().map(extent).collect::<Option<_>>()?;
    let count = extents.iter().try_fold(1i64, |count, &extent| count.checked_mul(extent))?;
    let is_plain = array.dtype.as_scalar().is_some_and(|scalar| scalar != Scalar::Bool) && array.layout == Layout::C;
    let is_whole = || module.int_attr(local, "size") == Some(count * array.item_size() as i64);
    (is_plain && !array.readonly && count <= MOST_ELEMENTS as i64 && is_whole()).then_some(extents)
}

/// An element, or one part of a complex one.
struct Piece {
    indices: Vec<i64>,
    part: Option<i64>,
    ty: Type,
}

fn pieces(array: &ArrayTy, extents: &[i64]) -> Vec<Piece> {
    let (mut elements, parts) = (vec![vec![]], array.dtype.parts());
    for &extent in extents {
        elements = elements.iter().flat_map(|outer| (0..extent).map(move |at| [&outer[..], &[at]].concat())).collect();
    }
    let piece = |indices: &Vec<i64>, (part, &ty)| Piece {
        indices: indices.clone(),
        part: (parts.len() > 1).then_some(part),
        ty,
    };
    elements.iter().flat_map(|indices| (0..).zip(&parts).map(|part| piece(indices, part))).collect()
}

impl Piece {
    fn load(&self, ir: &mut Rewriter, array: Value) -> Value {
        if is_null(ir, array) {
            let zero = if let Type::Float(kind) = self.ty { Attr::float(0.0, kind) } else { Attr::int(0, self.ty) };
            return arith::constant(ir, zero);
        }
        let indices = constants(ir, &self.indices);
        ir.build(&kern::LOAD).operands([array]).operands(indices).optional_attr("part", self.part).value()
    }

    fn store(&self, ir: &mut Rewriter, array: Value, element: Value) {
        let indices = constants(ir, &self.indices);
        let store = ir.build(&kern::STORE).operands([array]).operands(indices).operands([element]);
        store.optional_attr("part", self.part).create();
    }
}

fn constants(ir: &mut Rewriter, numbers: &[i64]) -> Vec<Value> {
    numbers.iter().map(|&number| arith::int(ir, number, Type::I64)).collect()
}
