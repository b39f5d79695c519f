//! Reads the debug location of an LLVM instruction.

use std::path::Path;

use inkwell::llvm_sys::core;
use inkwell::llvm_sys::debuginfo::{self as di, LLVMMetadataKind};
use inkwell::llvm_sys::prelude::{LLVMContextRef, LLVMMetadataRef};

/// A place in a function of the source.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Frame {
    /// Only to tell functions apart.
    pub(super) subprogram: LLVMMetadataRef,
    pub(super) function: String,
    pub(super) file: String,
    pub(super) line: u32,
    pub(super) column: u32,
}

/// The operands of a scope's node that hold its parent and its name, for which the C API has no functions.
const PARENT: usize = 1;
const NAME: usize = 2;

/// Each call that led to `location`, outermost first, and then the location itself.
///
/// # Safety
/// `location` must be null, or a `DILocation` of the live `context`.
pub(super) unsafe fn frames(context: LLVMContextRef, mut location: LLVMMetadataRef) -> Vec<Frame> {
    // SAFETY: a location's scope is a subprogram or a lexical block, and each block lies in a subprogram.
    unsafe {
        let operand = |node, position: usize| {
            let node = core::LLVMMetadataAsValue(context, node);
            let mut operands = vec![std::ptr::null_mut(); core::LLVMGetMDNodeNumOperands(node) as usize];
            core::LLVMGetMDNodeOperands(node, operands.as_mut_ptr());
            operands[position]
        };
        let mut frames = vec![];
        while !location.is_null() {
            let mut subprogram = di::LLVMDILocationGetScope(location);
            let file = di::LLVMDIScopeGetFile(subprogram);
            while !matches!(di::LLVMGetMetadataKind(subprogram), LLVMMetadataKind::LLVMDISubprogramMetadataKind) {
                subprogram = core::LLVMValueAsMetadata(operand(subprogram, PARENT));
            }
            let folder = text(file, |length| di::LLVMDIFileGetDirectory(file, length));
            let file = Path::new(&folder).join(text(file, |length| di::LLVMDIFileGetFilename(file, length)));
            let name = operand(subprogram, NAME);
            frames.push(Frame {
                subprogram,
                function: text(name, |length| core::LLVMGetMDString(name, length)),
                file: file.to_string_lossy().into_owned(),
                line: di::LLVMDILocationGetLine(location),
                column: di::LLVMDILocationGetColumn(location),
            });
            location = di::LLVMDILocationGetInlinedAt(location);
        }
        frames.reverse();
        frames
    }
}

/// # Safety
/// Unless `owner` is null, `read` must give null or a string of the length that it writes.
unsafe fn text<T>(owner: *mut T, read: impl FnOnce(*mut u32) -> *const std::ffi::c_char) -> String {
    let mut length = 0;
    let Some(start) = (!owner.is_null()).then(|| read(&raw mut length)).filter(|start| !start.is_null()) else {
        return String::new();
    };
    // SAFETY: as the caller promises.
    String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(start.cast(), length as usize) }).into_owned()
}
