//! Writes the callers of inlined lines into PTX, where profilers read them.
//!
//! LLVM's `.loc` has no `inlined_at`. So each instruction's line is swapped for the number of its whole location while
//! the PTX is printed, and the directives are then written out from those numbers.

use std::collections::HashMap;
use std::fmt::Write;

use inkwell::llvm_sys::debuginfo as di;
use inkwell::values::AsValueRef;

use super::Options;
use super::source_frames::{Frame, frames};
use crate::Error;
use crate::llvm::Unit;

/// The line that stands for the first location. No file is so long.
const FIRST_NUMBER: u32 = 1 << 30;

pub(super) fn emit_ptx(unit: &Unit<'_>, options: &Options) -> Result<String, Error> {
    // DWARF describes inlined calls itself.
    if options.emission_kind().is_none_or(|kind| kind == "Full") {
        return unit.emit_assembly();
    }
    let locations = number_locations(unit);
    Ok(write_out(&unit.emit_assembly()?, &locations))
}

fn number_locations(unit: &Unit<'_>) -> Vec<Vec<Frame>> {
    let (context, mut locations, mut stand_ins) = (unit.backend.context.raw(), vec![], HashMap::new());
    let blocks = unit.definitions().flat_map(|function| function.get_basic_blocks());
    for instruction in blocks.flat_map(|block| block.get_instructions()).map(|it| it.as_value_ref()) {
        // SAFETY: the instruction is alive, and its location is null or a `DILocation` of this context.
        unsafe {
            let location = di::LLVMInstructionGetDebugLoc(instruction);
            if location.is_null() || di::LLVMDILocationGetLine(location) == 0 {
                continue;
            }
            let stand_in = stand_ins.entry(location).or_insert_with(|| {
                let line = FIRST_NUMBER + locations.len() as u32;
                locations.push(frames(context, location));
                let (scope, caller) = (di::LLVMDILocationGetScope(location), di::LLVMDILocationGetInlinedAt(location));
                di::LLVMDIBuilderCreateDebugLocation(context, line, 0, scope, caller)
            });
            di::LLVMInstructionSetDebugLoc(instruction, *stand_in);
        }
    }
    locations
}

/// The first two numbers of a directive, of which `.file` has only one.
fn numbers(line: &str, directive: &str) -> Option<(u32, Option<u32>)> {
    let mut words = line.split_whitespace();
    words.next().filter(|word| *word == directive)?;
    Some((words.next()?.parse().ok()?, words.next().and_then(|word| word.parse().ok())))
}

fn write_out(ptx: &str, locations: &[Vec<Frame>]) -> String {
    let stands_for = |line: &str| {
        let (file, number) = numbers(line, ".loc")?;
        Some((file, locations.get(number?.checked_sub(FIRST_NUMBER)? as usize)?))
    };
    let own_files = ptx.lines().filter_map(stands_for).filter_map(|(file, frames)| Some((&*frames.last()?.file, file)));
    let mut files: HashMap<&str, u32> = own_files.collect();
    let mut last_file = ptx.lines().filter_map(|line| numbers(line, ".file")).map(|(file, _)| file).max().unwrap_or(0);
    let (mut out, mut new_files, mut strings, mut names) =
        (String::new(), String::new(), String::new(), HashMap::new());
    for line in ptx.lines() {
        let Some((_, frames)) = stands_for(line) else {
            out.extend([line, "\n"]);
            continue;
        };
        // A call's place must have had a directive of its own before another refers to it.
        let mut caller = None;
        for frame in frames {
            let file = files.entry(&frame.file).or_insert_with(|| {
                last_file += 1;
                _ = writeln!(new_files, "\t.file\t{last_file} \"{}\"", escaped(&frame.file));
                last_file
            });
            let place = format!("{file} {} {}", frame.line, frame.column);
            _ = write!(out, "\t.loc\t{place}");
            if let Some(call) = caller.replace(place) {
                let next = names.len();
                let name = names.entry(&frame.function).or_insert_with(|| {
                    let bytes: String = frame.function.bytes().map(|byte| format!("{byte},")).collect();
                    _ = writeln!(strings, "$L__inlined{next}:\n.b8 {bytes}0");
                    next
                });
                _ = write!(out, ", function_name $L__inlined{name}, inlined_at {call}");
            }
            out.push('\n');
        }
    }
    out += &new_files;
    if !strings.is_empty() {
        _ = write!(out, "\t.section\t.debug_str\n\t{{\n{strings}\t}}\n");
    }
    out
}

fn escaped(text: &str) -> String {
    let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) && !b"\"\\".contains(&byte);
    text.bytes()
        .map(|byte| if is_plain(byte) { char::from(byte).to_string() } else { format!("\\{byte:03o}") })
        .collect()
}
