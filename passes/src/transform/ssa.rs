use keelback_dialects::{scf, ub};
use keelback_ir::{Block, Module, Op, Rewriter, Traits, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// Turns a variable that is set in several places into SSA values. Give it every definition, and then ask for the
/// variable's value wherever it is needed: it adds the block arguments, carried values and results that bring it there.
///
/// It works on blocks and structured ops alike. Where nothing has set the variable, it is poison. Some of what it adds
/// may be needless, which `canonicalize` removes.
pub struct SsaUpdater {
    ty: Type,
    defined: FxHashMap<Op, Value>,
    /// The structured ops that hold a definition, and the result that each has been given.
    holders: FxHashMap<Op, Option<Value>>,
    at_start: FxHashMap<Block, Value>,
    /// The blocks whose one predecessor is being asked.
    asking: FxHashSet<Block>,
}

impl SsaUpdater {
    pub fn new(ty: Type) -> SsaUpdater {
        let (defined, holders, at_start, asking) = Default::default();
        SsaUpdater { ty, defined, holders, at_start, asking }
    }

    /// The variable is `value` once `op` has run.
    pub fn define(&mut self, module: &Module, op: Op, value: Value) {
        self.defined.insert(op, value);
        self.hold(module, module.block_of(op));
    }

    /// The variable is `value` as `block` starts.
    pub fn define_at_start(&mut self, module: &Module, block: Block, value: Value) {
        self.at_start.insert(block, value);
        self.hold(module, block);
    }

    fn hold(&mut self, module: &Module, block: Block) {
        for around in module.ancestors(module.block_owner(block)).take_while(|&around| module.is_structured(around)) {
            self.holders.entry(around).or_default();
        }
    }

    /// The variable's value just before `op` runs. It leaves the rewriter's position as it is.
    pub fn value_before(&mut self, ir: &mut Rewriter, op: Op) -> Value {
        let mut earlier = std::iter::successors(ir.previous_op(op), |&op| ir.previous_op(op));
        let setter = earlier.find(|op| self.defined.contains_key(op) || self.holders.contains_key(op));
        stacker::maybe_grow(64 << 10, 1 << 20, || match setter {
            Some(setter) => self.defined.get(&setter).copied().unwrap_or_else(|| self.result_of(ir, setter)),
            None => self.value_at_start(ir, ir.block_of(op)),
        })
    }

    fn value_at_start(&mut self, ir: &mut Rewriter, block: Block) -> Value {
        if let Some(&value) = self.at_start.get(&block) {
            return value;
        }
        let (owner, edges) = (ir.block_owner(block), ir.incoming(block));
        let value = match *edges {
            [] if ir.has(owner, Traits::LOOP) && self.holders.contains_key(&owner) => {
                self.result_of(ir, owner);
                self.at_start[&block]
            }
            [] if ir.is_structured(owner) => self.value_before(ir, owner),
            [(branch, _)] if self.asking.insert(block) => self.value_before(ir, branch),
            [] => {
                let position = ir.position();
                let poison = ub::poison(ir.at_start(block), self.ty);
                ir.set_position(position);
                poison
            }
            _ => {
                let argument = ir.add_argument(block, self.ty);
                self.at_start.insert(block, argument);
                for (branch, edge) in edges {
                    let value = self.value_before(ir, branch);
                    ir.append_successor_argument(branch, edge, value);
                }
                argument
            }
        };
        *self.at_start.entry(block).or_insert(value)
    }

    /// Passes the variable through a structured op.
    fn result_of(&mut self, ir: &mut Rewriter, op: Op) -> Value {
        if let Some(result) = self.holders[&op] {
            return result;
        }
        if ir.is(op, &scf::IF) {
            scf::else_block(ir, op);
        }
        let (result, blocks) = (ir.add_result(op, self.ty), ir.blocks_of(op).collect::<Vec<_>>());
        self.holders.insert(op, Some(result));
        let is_loop = ir.has(op, Traits::LOOP);
        for &block in blocks.iter().filter(|_| is_loop) {
            let argument = ir.add_argument(block, self.ty);
            self.at_start.entry(block).or_insert(argument);
        }
        let ends: Vec<Op> = blocks.iter().map(|&block| scf::end(ir, block)).collect();
        for from in is_loop.then_some(op).into_iter().chain(ends) {
            let value = self.value_before(ir, from);
            ir.append_operand(from, value);
        }
        result
    }
}
