//! Keeps ptxas from working out approximate instructions, such as `ex2.approx`, on constants.
//!
//! It does so with the host's library, whose last bits are not the GPU's. `exp(n)` would then change when a variant makes
//! a constant of `n`. So such an operand is mixed with a zero that the host could overwrite, and ptxas cannot know.

use std::collections::HashSet;

use inkwell::AddressSpace;
use inkwell::builder::BuilderError;
use inkwell::llvm_sys::core;
use inkwell::llvm_sys::prelude::LLVMValueRef;
use inkwell::module::Linkage;
use inkwell::values::{AsValueRef, BasicValueEnum, CallSiteValue, FunctionValue, InstructionValue, PointerValue};

use crate::Error;
use crate::llvm::Unit;

const ZERO: &str = "keelback_zero";
const SHARED_SPACE: u16 = 3;
const CONSTANT_SPACE: u16 = 4;

pub(super) fn hide_constants(unit: &Unit<'_>) -> Result<(), Error> {
    for function in unit.definitions() {
        let instructions = function.get_basic_block_iter().flat_map(|block| block.get_instructions());
        let instructions: Vec<InstructionValue> = instructions.collect();
        let approximations: Vec<_> = instructions.iter().filter(|&&it| called_text(it).contains(".approx")).collect();
        if approximations.is_empty() {
            continue;
        }
        let varying = varying_values(function, &instructions);
        for &call in approximations {
            for position in 0..call.get_num_operands() {
                let operand = call.get_operand(position).and_then(|operand| operand.value());
                if operand.is_some_and(|it| it.is_float_value() && !varying.contains(&it.as_value_ref())) {
                    hide(unit, call, position).map_err(|error| Error::Llvm(error.to_string()))?;
                }
            }
        }
    }
    Ok(())
}

/// The name of the function that an instruction calls, or its inline PTX.
fn called_text(instruction: InstructionValue<'_>) -> String {
    let Ok(call) = CallSiteValue::try_from(instruction) else { return String::new() };
    let mut length = 0;
    // SAFETY: the callee's kind is checked, and LLVM says how long the text is.
    unsafe {
        let callee = core::LLVMGetCalledValue(call.as_value_ref());
        let text = match core::LLVMIsAInlineAsm(callee).is_null() {
            true => core::LLVMGetValueName2(callee, &mut length),
            false => core::LLVMGetInlineAsmAsmString(callee, &mut length),
        };
        if length == 0 {
            return String::new();
        }
        String::from_utf8_lossy(std::slice::from_raw_parts(text.cast(), length)).into_owned()
    }
}

/// All that is computed from a parameter, a special register or shared memory. ptxas may find the rest to be constants,
/// as it unrolls loops.
fn varying_values(function: FunctionValue<'_>, instructions: &[InstructionValue<'_>]) -> HashSet<LLVMValueRef> {
    let reads_shared = |instruction: InstructionValue| {
        let address = instruction.get_operand(0).and_then(|operand| PointerValue::try_from(operand.value()?).ok());
        address.is_some_and(|address| address.get_type().get_address_space() == AddressSpace::from(SHARED_SPACE))
    };
    let sources = instructions.iter().filter(|&&it| called_text(it).contains(".sreg.") || reads_shared(it));
    let mut waiting: Vec<LLVMValueRef> = sources.map(AsValueRef::as_value_ref).collect();
    waiting.extend(function.get_param_iter().map(|parameter| parameter.as_value_ref()));
    let mut found = HashSet::new();
    while let Some(value) = waiting.pop() {
        if found.insert(value) {
            // SAFETY: the values are alive, and each list of uses ends in null.
            unsafe {
                let mut used = core::LLVMGetFirstUse(value);
                while !used.is_null() {
                    waiting.push(core::LLVMGetUser(used));
                    used = core::LLVMGetNextUse(used);
                }
            }
        }
    }
    found
}

fn hide<'b>(unit: &Unit<'b>, call: InstructionValue<'b>, position: u32) -> Result<(), BuilderError> {
    let context = &unit.backend.context;
    let operand = call.get_operand(position).and_then(|operand| operand.value());
    let Some(BasicValueEnum::FloatValue(operand)) = operand else { return Ok(()) };
    let bits = match operand.get_type() {
        ty if ty == context.f64_type() => context.i64_type(),
        ty if ty == context.f32_type() => context.i32_type(),
        _ => context.i16_type(),
    };
    let zero = unit.module.get_global(ZERO).unwrap_or_else(|| {
        let global = unit.module.add_global(context.i64_type(), Some(AddressSpace::from(CONSTANT_SPACE)), ZERO);
        global.set_initializer(&context.i64_type().const_zero());
        global.set_externally_initialized(true);
        global.set_linkage(Linkage::WeakAny);
        global
    });
    let builder = context.create_builder();
    builder.position_before(&call);
    let zero = builder.build_load(bits, zero.as_pointer_value(), "")?.into_int_value();
    let mixed = builder.build_or(zero, builder.build_bit_cast(operand, bits, "")?.into_int_value(), "")?;
    call.set_operand(position, builder.build_bit_cast(mixed, operand.get_type(), "")?);
    Ok(())
}
