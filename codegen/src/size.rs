//! How large LLVM IR is. Many of LLVM's passes take time that grows with the square or the cube of one of these.

use std::collections::{HashMap, HashSet};

use inkwell::values::InstructionOpcode;

use crate::llvm::Unit;

/// With 1,000, `instcombine` takes over a second.
const MOST_COMPARISONS: usize = 400;

/// Of all the functions of a module, as they may yet be inlined into each other.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Size {
    pub instructions: usize,
    pub blocks: usize,
    /// The sum of the squares of the blocks' lengths.
    pub squared_lengths: usize,
    /// Roughly: the blocks that a later one branches to.
    pub loops: usize,
    /// The most integer comparisons of any one value.
    comparisons: usize,
}

impl Size {
    pub(crate) fn of(unit: &Unit<'_>) -> Size {
        let (mut size, mut seen, mut headers) = (Size::default(), HashSet::new(), HashSet::new());
        let mut compared = HashMap::new();
        for block in unit.definitions().flat_map(|function| function.get_basic_block_iter()) {
            let length = block.get_instructions().count();
            size.instructions += length;
            size.blocks += 1;
            size.squared_lengths += length * length;
            for test in block.get_instructions().filter(|it| it.get_opcode() == InstructionOpcode::ICmp) {
                *compared.entry(test.get_operand(0).and_then(|left| left.value())).or_insert(0) += 1;
            }
            seen.insert(block);
            let targets = block.get_terminator().into_iter().flat_map(|branch| branch.get_operands());
            headers.extend(targets.filter_map(|operand| operand?.block()).filter(|target| seen.contains(target)));
        }
        Size { loops: headers.len(), comparisons: compared.into_values().max().unwrap_or(0), ..size }
    }

    /// LLVM's peephole pass, or a weaker one. At each use of a value, `instcombine` looks at every branch on it.
    pub(crate) fn peepholes(self) -> &'static str {
        if self.comparisons <= MOST_COMPARISONS { "instcombine<no-verify-fixpoint>" } else { "instsimplify" }
    }
}
