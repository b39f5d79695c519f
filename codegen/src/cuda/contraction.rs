//! Decides once which of libdevice's products are fused with sums.
//!
//! LLVM fuses only as it selects instructions. Constants are folded before that, with a rounding after each step, so a
//! function would give other bits for a constant than for the same number at run time.

use inkwell::builder::BuilderError;
use inkwell::intrinsics::Intrinsic;
use inkwell::llvm_sys::{LLVMFastMathAllowContract, LLVMOpcode, core};
use inkwell::values::{
    AnyValueEnum, AsValueRef, BasicValue, FloatValue, FunctionValue, InstructionOpcode, InstructionValue,
};

use crate::Error;
use crate::llvm::Unit;

/// libdevice is written for a compiler that fuses plain multiplies and adds; it uses intrinsics where that is unwanted.
///
/// It also works out the rounding errors of products, so one that is used as it is must be added as it is. NVIDIA's
/// compiler leaves those alone, but LLVM would fuse them.
pub(super) fn allow_contraction(function: FunctionValue<'_>, prefers_nearer: bool) {
    for instruction in function.get_basic_block_iter().flat_map(|block| block.get_instructions()) {
        let uses = std::iter::successors(instruction.get_first_use(), |used| used.get_next_use());
        // SAFETY: only instructions use an instruction, and sums and products carry fast-math flags.
        unsafe {
            let is_sum =
                |value| matches!(core::LLVMGetInstructionOpcode(value), LLVMOpcode::LLVMFAdd | LLVMOpcode::LLVMFSub);
            let in_sums: Vec<bool> = uses.map(|used| is_sum(used.get_user().as_value_ref())).collect();
            let is_shared = in_sums.contains(&true) && in_sums.contains(&false);
            let fuses = instruction.get_opcode() == InstructionOpcode::FMul
                && !is_shared
                && !(prefers_nearer && has_nearer_rival(instruction));
            if is_sum(instruction.as_value_ref()) || fuses {
                core::LLVMSetFastMathFlags(instruction.as_value_ref(), LLVMFastMathAllowContract);
            }
        }
    }
}

/// Whether the product is added, in a later block, to one that is made there.
fn has_nearer_rival(product: InstructionValue<'_>) -> bool {
    let user = product.get_first_use().and_then(|used| match used.get_user() {
        AnyValueEnum::FloatValue(value) => value.as_instruction(),
        _ => None,
    });
    let is_later_sum =
        |it: &InstructionValue| it.get_opcode() == InstructionOpcode::FAdd && it.get_parent() != product.get_parent();
    user.filter(is_later_sum).is_some_and(|sum| {
        let mut terms = sum.get_operands().flatten().filter_map(|it| it.value()?.as_instruction_value());
        terms.any(|term| term.get_opcode() == InstructionOpcode::FMul && term.get_parent() == sum.get_parent())
    })
}

/// Writes each sum of a product that may be contracted as `llvm.fma`, and forbids any further contraction.
pub(super) fn contract<'b>(unit: &Unit<'b>, function: FunctionValue<'b>) -> Result<(), Error> {
    let instructions = function.get_basic_block_iter().flat_map(|block| block.get_instructions());
    let marked: Vec<InstructionValue> = instructions.filter(|&it| may_contract(it)).collect();
    let is_sum = |it: &InstructionValue| matches!(it.get_opcode(), InstructionOpcode::FAdd | InstructionOpcode::FSub);
    let failed = |error: BuilderError| Error::Llvm(error.to_string());
    marked.iter().filter(|it| is_sum(it)).try_for_each(|&sum| fuse(unit, sum)).map_err(failed)?;
    let mut arithmetic = marked.into_iter().filter(|it| is_sum(it) || it.get_opcode() == InstructionOpcode::FMul);
    arithmetic.try_for_each(|instruction| drop_flags(unit, instruction)).map_err(failed)
}

/// LLVM's C interface can only add flags, so this makes the instruction anew.
fn drop_flags<'b>(unit: &Unit<'b>, instruction: InstructionValue<'b>) -> Result<(), BuilderError> {
    let (builder, operands) = (unit.backend.context.create_builder(), operands(instruction));
    builder.position_before(&instruction);
    let plain = builder.build_binop(instruction.get_opcode(), operands[0], operands[1], "")?;
    // SAFETY: both are floats of one type.
    unsafe { core::LLVMReplaceAllUsesWith(instruction.as_value_ref(), plain.as_value_ref()) };
    instruction.erase_from_basic_block();
    Ok(())
}

fn may_contract(instruction: InstructionValue<'_>) -> bool {
    let value = instruction.as_value_ref();
    // SAFETY: the flags are read only if it carries any.
    unsafe {
        core::LLVMCanValueUseFastMathFlags(value) != 0
            && core::LLVMGetFastMathFlags(value) & LLVMFastMathAllowContract != 0
    }
}

fn operands(instruction: InstructionValue<'_>) -> Vec<FloatValue<'_>> {
    instruction.get_operands().flatten().filter_map(|operand| operand.value()?.try_into().ok()).collect()
}

/// The product that a value is, and whether it is negated.
fn product(value: FloatValue<'_>) -> Option<(InstructionValue<'_>, bool)> {
    let instruction = value.as_instruction()?;
    match instruction.get_opcode() {
        InstructionOpcode::FNeg => product(operands(instruction)[0]).map(|(product, negated)| (product, !negated)),
        InstructionOpcode::FMul if may_contract(instruction) => Some((instruction, false)),
        _ => None,
    }
}

/// Of two products it takes the one with fewer uses, or the first. The sum is left unused.
fn fuse<'b>(unit: &Unit<'b>, sum: InstructionValue<'b>) -> Result<(), BuilderError> {
    let (terms, subtracts) = (operands(sum), sum.get_opcode() == InstructionOpcode::FSub);
    let uses = |value: FloatValue| std::iter::successors(value.get_first_use(), |used| used.get_next_use()).count();
    let products = terms.iter().enumerate().filter_map(|(position, &term)| Some((position, product(term)?)));
    let Some((position, (product, negated))) = products.min_by_key(|&(position, _)| uses(terms[position])) else {
        return Ok(());
    };
    let (builder, factors) = (unit.backend.context.create_builder(), operands(product));
    builder.position_before(&sum);
    let signed = |value, negated| if negated { builder.build_float_neg(value, "") } else { Ok(value) };
    let factor = signed(factors[0], negated != (subtracts && position == 1))?;
    let addend = signed(terms[1 - position], subtracts && position == 0)?;
    let fma = Intrinsic::find("llvm.fma").and_then(|it| it.get_declaration(&unit.module, &[factor.get_type().into()]));
    let fma = fma.expect("LLVM has it for every float");
    let fused = builder.build_call(fma, &[factor.into(), factors[1].into(), addend.into()], "")?;
    // SAFETY: both are floats of one type.
    unsafe { core::LLVMReplaceAllUsesWith(sum.as_value_ref(), fused.as_value_ref()) };
    Ok(())
}
