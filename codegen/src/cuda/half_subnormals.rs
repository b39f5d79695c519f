//! Works around a fault of LLVM 22: told to flush float32 subnormals, it also writes `.ftz` for 16-bit floats.
//!
//! That loses each float16 below 6e-5, and for most instructions on bfloat16 it is not PTX.

/// Leaves inline PTX as its author wrote it.
pub(super) fn keep(ptx: &str) -> String {
    let (mut result, mut is_inline) = (String::with_capacity(ptx.len()), false);
    for line in ptx.lines() {
        match line.trim() {
            "// begin inline asm" => is_inline = true,
            "// end inline asm" => is_inline = false,
            _ => {}
        }
        let name = line.split_whitespace().find(|word| !word.starts_with('@')).unwrap_or_default();
        let is_on_halves = name.split('.').any(|part| matches!(part, "f16" | "f16x2" | "bf16" | "bf16x2"));
        // `ex2` on bfloat16 has no other form.
        if is_on_halves && !is_inline && !name.starts_with("ex2.") {
            result.push_str(&line.replacen(".ftz", "", 1));
        } else {
            result.push_str(line);
        }
        result.push('\n');
    }
    result
}

#[cfg(test)]
mod tests {
    use super::keep;

    #[test]
    fn only_llvms_instructions_on_halves_change() {
        let inline = "\t// begin inline asm\n\tadd.ftz.f16 %rs1, %rs2, %rs3;\n\t// end inline asm\n";
        let kept = format!("{inline}\tadd.rn.ftz.f32 \t%r1, %r2, %r3;\n\tatom.add.noftz.f16 \t%rs1, [%rd1], %rs2;\n");
        assert_eq!(
            keep(&format!("{kept}\tsetp.lt.ftz.bf16 \t%p1, %rs1, %rs2;\n")),
            format!("{kept}\tsetp.lt.bf16 \t%p1, %rs1, %rs2;\n")
        );
    }
}
