//! The module's metadata, most of which is the lines of its instructions.

use std::collections::HashMap;
use std::fmt::Write;

use inkwell::llvm_sys::debuginfo as di;
use inkwell::llvm_sys::prelude::{LLVMContextRef, LLVMMetadataRef, LLVMValueRef};

use super::values::{joined, quoted};
use crate::cuda::source_frames::{Frame, frames};
use crate::{Error, SourcePosition};

pub(super) struct Metadata {
    context: LLVMContextRef,
    /// The text of each node, by its number.
    nodes: Vec<String>,
    unit: Option<usize>,
    /// The numbers of the subprograms and locations that have been written.
    known: HashMap<LLVMMetadataRef, usize>,
}

impl Metadata {
    pub(super) fn new(context: LLVMContextRef) -> Metadata {
        Metadata { context, nodes: vec![], unit: None, known: HashMap::new() }
    }

    fn add(&mut self, node: String) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// # Safety
    /// `function` must be a live function of the context.
    pub(super) unsafe fn of_function(&mut self, function: LLVMValueRef) -> String {
        // SAFETY: a function's subprogram is null or a scope.
        let own = unsafe {
            let scope = di::LLVMGetSubprogram(function);
            if scope.is_null() {
                return String::new();
            }
            let line = di::LLVMDISubprogramGetLine(scope);
            frames(
                self.context,
                di::LLVMDIBuilderCreateDebugLocation(self.context, line, 0, scope, std::ptr::null_mut()),
            )
        };
        format!("!dbg !{}", self.subprogram(&own[0]))
    }

    /// # Safety
    /// `instruction` must be a live instruction of the context.
    pub(super) unsafe fn of_instruction(&mut self, instruction: LLVMValueRef) -> String {
        // SAFETY: an instruction's location is null or a `DILocation`.
        unsafe { self.location(di::LLVMInstructionGetDebugLoc(instruction)) }
            .map_or_else(String::new, |number| format!(", !dbg !{number}"))
    }

    /// Tells a refusal where in the source `instruction` is.
    ///
    /// # Safety
    /// `instruction` must be a live instruction of the context.
    pub(super) unsafe fn place(&self, mut error: Error, instruction: LLVMValueRef) -> Error {
        if let Error::Inexpressible { position, .. } = &mut error {
            // SAFETY: an instruction's location is null or a `DILocation`.
            let frame = unsafe { frames(self.context, di::LLVMInstructionGetDebugLoc(instruction)) }.pop();
            *position =
                frame.map(|it| SourcePosition { file: it.file, line: it.line as usize, column: it.column as usize });
        }
        error
    }

    /// # Safety
    /// `location` must be null or a `DILocation` of the context.
    unsafe fn location(&mut self, location: LLVMMetadataRef) -> Option<usize> {
        if location.is_null() || self.known.contains_key(&location) {
            return self.known.get(&location).copied();
        }
        // SAFETY: the same holds for the location that it is inlined at.
        let (frame, caller) =
            unsafe { (frames(self.context, location).pop()?, self.location(di::LLVMDILocationGetInlinedAt(location))) };
        let (scope, Frame { line, column, .. }) = (self.subprogram(&frame), frame);
        let caller = caller.map(|caller| format!(", inlinedAt: !{caller}")).unwrap_or_default();
        let number = self.add(format!("!DILocation(line: {line}, column: {column}, scope: !{scope}{caller})"));
        Some(*self.known.entry(location).or_insert(number))
    }

    fn subprogram(&mut self, frame: &Frame) -> usize {
        if let Some(&number) = self.known.get(&frame.subprogram) {
            return number;
        }
        // The linker copies the name into PTX without escaping it.
        let path = frame.file.replace(|letter: char| letter.is_control() || "\"\\".contains(letter), "_");
        let file = self.add(format!("!DIFile(filename: {}, directory: \"\")", quoted(path.as_bytes())));
        let unit = self.unit.unwrap_or_else(|| {
            self.add(format!(
                "distinct !DICompileUnit(language: DW_LANG_C_plus_plus, file: !{file}, producer: \"Keelback\", \
                 isOptimized: true, runtimeVersion: 0, emissionKind: DebugDirectivesOnly)"
            ))
        });
        self.unit = Some(unit);
        // SAFETY: the frame was read from a live location.
        let (name, line) =
            (quoted(frame.function.as_bytes()), unsafe { di::LLVMDISubprogramGetLine(frame.subprogram) });
        let number = self.add(format!(
            "distinct !DISubprogram(name: {name}, linkageName: {name}, scope: !{file}, file: !{file}, line: {line}, \
             type: !DISubroutineType(types: !{{}}), isLocal: false, isDefinition: true, scopeLine: {line}, unit: !{unit})"
        ));
        *self.known.entry(frame.subprogram).or_insert(number)
    }

    pub(super) fn finish(mut self, annotations: &[String]) -> String {
        let annotations = annotations.iter().map(|annotation| self.add(annotation.clone())).collect();
        let version = if self.unit.is_some() { "!{i32 2, i32 0, i32 3, i32 1}" } else { "!{i32 2, i32 0}" };
        let mut lists = vec![("nvvm.annotations", annotations), ("nvvmir.version", vec![self.add(version.into())])];
        if let Some(unit) = self.unit {
            // The linker refuses modules whose flags differ, and this is NVRTC's.
            let flag = self.add("!{i32 1, !\"Debug Info Version\", i32 3}".into());
            lists.extend([("llvm.dbg.cu", vec![unit]), ("llvm.module.flags", vec![flag])]);
        }
        let mut out = String::new();
        for (name, nodes) in lists {
            _ = writeln!(out, "!{name} = !{{{}}}", joined(nodes.iter().map(|number| format!("!{number}"))));
        }
        self.nodes.iter().enumerate().for_each(|(number, node)| _ = writeln!(out, "!{number} = {node}"));
        out
    }
}
