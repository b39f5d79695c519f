//! The verifier.
//!
//! It checks each op against its declaration and its own verifier, that definitions dominate uses, that isolated
//! regions use nothing from outside, that blocks end in one terminator, that edges pass the right types, and that
//! symbols are unique. Of an undeclared op it checks only the operands' dominance, and the attributes that a dialect declares.

use crate::rewrite::infer_results;
use crate::text::Separated;
use crate::{
    AttrKind, Block, Definition, Diagnostic, Dominance, Module, Op, Region, Result, Results, Traits, Value,
    nearest_name,
};

/// Checks `op` and all inside it.
pub fn verify(module: &Module, op: Op) -> Result<()> {
    Verifier { module, regions: vec![], seen: vec![0; module.ops.len().div_ceil(64)] }.op(op)
}

struct Verifier<'m> {
    module: &'m Module,
    /// The regions around the op being checked, outermost first.
    regions: Vec<OpenRegion>,
    /// A bit for each op, set once it has been checked.
    seen: Vec<u64>,
}

struct OpenRegion {
    region: Region,
    block: Block,
    dominance: Option<Dominance>,
    /// Its ops may stand in any order, as MLIR has it for a module and for the one block of an op that it does not know.
    is_graph: bool,
}

impl Verifier<'_> {
    fn fault(&self, op: Op, message: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::error(self.module.loc(op), format!("'{}' op {message}", self.module.def(op).name))
    }

    fn op(&mut self, op: Op) -> Result<()> {
        let module = self.module;
        // The operands of the op that verification starts at are defined outside it.
        if !self.regions.is_empty() {
            for (position, &operand) in module.all_operands(op).iter().enumerate() {
                self.operand(operand).map_err(|why| self.fault(op, format!("operand #{position} {why}")))?;
            }
        }
        declared(module, op).and_then(|()| dialect_attrs(module, op)).map_err(|why| self.fault(op, why))?;
        for &region in module.regions(op) {
            self.region(op, region)?;
        }
        Ok(())
    }

    fn operand(&self, value: Value) -> Result<(), &'static str> {
        let module = self.module;
        let (erased, block) = match module.definition(value) {
            Definition::Result(op) if module.is_erased(op) => return Err("is the result of an erased op"),
            Definition::Result(op) if !module.results(op).contains(&value) => return Err("is an erased result"),
            Definition::Result(op) => (false, module.block_of(op)),
            Definition::Argument(block) => (!module.arguments(block).contains(&value), block),
        };
        if erased || module.is_block_erased(block) {
            return Err("is an erased block argument");
        }
        let home = module.region_of(block);
        for open in self.regions.iter().rev() {
            if open.region == home {
                let reachable = open.dominance.as_ref().is_none_or(|tree| tree.is_reachable(open.block));
                let dominates = if block == open.block {
                    !reachable
                        || open.is_graph
                        || module
                            .producer(value)
                            .is_none_or(|op| self.seen[op.index() / 64] >> (op.index() % 64) & 1 == 1)
                } else {
                    open.dominance.as_ref().is_some_and(|tree| tree.dominates(block, open.block))
                };
                return if dominates { Ok(()) } else { Err("does not dominate this use") };
            }
            if module.has(module.owner(open.region), Traits::ISOLATED) {
                return Err("is defined outside the isolated region that uses it");
            }
        }
        let outermost = module.ancestors(module.owner(self.regions[0].region));
        let mut around = outermost.filter(|&op| op != module.root()).map(|op| module.region_of(module.block_of(op)));
        if around.any(|region| region == home) { Ok(()) } else { Err("does not dominate this use") }
    }

    fn edges(&self, op: Op) -> Result<(), String> {
        let module = self.module;
        for (position, &block) in module.successors(op).iter().enumerate() {
            if module.is_block_erased(block) || module.region_of(block) != module.region_of(module.block_of(op)) {
                return Err(format!("successor #{position} is not a block of this region"));
            }
            if module.is_entry(block) {
                return Err("branches to the entry block of its region".into());
            }
            let (passed, taken) = (module.successor_arguments(op, position), module.arguments(block));
            let ty = |&value| module.ty(value);
            if module.def(op).registered && !passed.iter().map(ty).eq(taken.iter().map(ty)) {
                let (passed, taken) = (Separated(module.types(passed)), Separated(module.types(taken)));
                return Err(format!("passes ({passed}) to successor #{position}, which takes ({taken})"));
            }
        }
        Ok(())
    }

    fn region(&mut self, owner: Op, region: Region) -> Result<()> {
        let module = self.module;
        let is_table = module.has(owner, Traits::SYMBOL_TABLE);
        if is_table && module.blocks(region).map(|block| module.arguments(block).len()).ne([0]) {
            return Err(self.fault(owner, "must have one block, without arguments"));
        }
        let Some(entry) = module.blocks(region).next() else { return Ok(()) };
        let several = module.next_block(entry).is_some();
        // Dominance follows edges, so they are checked first.
        for op in module.blocks(region).filter_map(|block| module.last_op(block)) {
            self.edges(op).map_err(|why| self.fault(op, why))?;
        }
        let needs_terminator = !is_table && (several || module.def(owner).registered);
        self.regions.push(OpenRegion {
            region,
            block: entry,
            dominance: several.then(|| Dominance::new(module, region)),
            is_graph: !needs_terminator,
        });
        for block in module.blocks(region) {
            self.regions.last_mut().expect("just pushed").block = block;
            for op in module.ops(block) {
                let ends = module.has(op, Traits::TERMINATOR) || !module.successors(op).is_empty();
                let is_yielded_after = module.has(op, Traits::EXITS)
                    && module.is_structured(owner)
                    && module.next_op(op) == module.last_op(block);
                if ends && module.next_op(op).is_some() && !is_yielded_after {
                    return Err(self.fault(op, "must be the last operation in its block"));
                }
                if is_table
                    && let Some(name) = module.symbol_name(op)
                    && let Some(first) = module.symbol(owner, name).filter(|&first| first != op)
                {
                    let message = format!("redefinition of symbol named '{name}'");
                    let error = Diagnostic::error(module.loc(op), message);
                    return Err(error.with_label(module.loc(first), "first defined here"));
                }
                self.op(op)?;
                self.seen[op.index() / 64] |= 1 << (op.index() % 64);
            }
            if needs_terminator && module.terminator(block).is_none() {
                return Err(match module.last_op(block) {
                    Some(last) => self.fault(last, "ends a block with no terminator"),
                    None => self.fault(owner, "has an empty block: a block needs at least a terminator"),
                });
            }
        }
        self.regions.pop();
        Ok(())
    }
}

/// Checks the attributes that are named after a dialect which lists its own.
fn dialect_attrs(module: &Module, op: Op) -> Result<(), String> {
    for (name, value) in module.attrs(op) {
        let dialect = name.split_once('.').and_then(|(dialect, _)| module.registry().dialect(dialect));
        let Some(known) = dialect.map(|dialect| dialect.op_attrs).filter(|known| !known.is_empty()) else { continue };
        let Some((attr, _)) = known.iter().find(|(attr, _)| attr.name == name) else {
            let nearest = nearest_name(name, known.iter().map(|(attr, _)| attr.name));
            let hint = nearest.map(|nearest| format!("; did you mean '{nearest}'?")).unwrap_or_default();
            return Err(format!("has the unknown attribute '{name}'{hint}"));
        };
        match attr.kind {
            kind if kind.accepts(value) => {}
            AttrKind::Word(words) => {
                return Err(format!("attribute '{name}' cannot be {value}; it is one of {}", Separated(words)));
            }
            _ => return Err(format!("attribute '{name}' cannot be {value}")),
        }
    }
    Ok(())
}

/// Checks an op against its declaration.
pub(crate) fn declared(module: &Module, op: Op) -> Result<(), String> {
    let def = module.def(op);
    if !def.registered {
        return Ok(());
    }
    let (operands, results) = (module.operands(op), module.results(op));
    let variadic = def.operands.iter().any(|(_, constraint)| constraint.variadic);
    let least = def.operands.len() - usize::from(variadic);
    if operands.len() < least || !variadic && operands.len() > least {
        let more = if variadic { " or more" } else { "" };
        return Err(format!("expected {least}{more} operands, but found {}", operands.len()));
    }
    let most_successors = if def.more_successors.is_some() { def.successors } else { usize::MAX };
    for (what, expected, found) in [
        ("successors", def.successors, module.successors(op).len().min(most_successors)),
        ("regions", def.regions, module.regions(op).len()),
    ] {
        if expected != found {
            return Err(format!("expected {expected} {what}, but found {found}"));
        }
    }
    for (position, (name, constraint)) in def.operands.iter().enumerate() {
        let range = if variadic { def.operand_range(position, operands.len()) } else { position..position + 1 };
        let mut types = operands[range].iter().map(|&value| module.ty(value));
        if let Some(ty) = types.find(|&ty| !(constraint.accepts)(ty)) {
            return Err(format!("operand '{name}' must be {}, but got '{ty}'", constraint.description));
        }
    }
    let result_types = || results.iter().map(|&value| module.ty(value));
    if def.has(Traits::SAME_TYPE) {
        let mut types = operands.iter().chain(results).map(|&value| module.ty(value));
        if let Some(first) = types.next()
            && let Some(other) = types.find(|&ty| ty != first)
        {
            return Err(format!(
                "requires the same type for all operands and results, but has '{first}' and '{other}'"
            ));
        }
    }
    if let Results::Given(constraint) = def.results {
        if !constraint.variadic && results.len() != 1 {
            return Err(format!("expected 1 result, but found {}", results.len()));
        }
        if let Some(ty) = result_types().find(|&ty| !(constraint.accepts)(ty)) {
            return Err(format!("result must be {}, but got '{ty}'", constraint.description));
        }
    } else {
        let expected =
            infer_results(def, operands, |value| Some(module.ty(value))).ok_or("has no result for these operands")?;
        if result_types().ne(expected.iter().copied()) {
            return Err(format!("must give ({}), but gives ({})", Separated(&expected), Separated(result_types())));
        }
    }
    for attr in def.attrs {
        match module.attr(op, attr.name) {
            None if attr.required => return Err(format!("requires attribute '{}'", attr.name)),
            Some(value) if !attr.kind.accepts(value) || attr.name == "sym_name" && value.as_str().is_none() => {
                return Err(format!("attribute '{}' cannot be {value}", attr.name));
            }
            _ => {}
        }
    }
    def.scalar_form.map_or(Ok(()), |scalar_form| crate::elementwise::verify(module, op, scalar_form))?;
    def.verifier.map_or(Ok(()), |verifier| verifier(module, op))
}
