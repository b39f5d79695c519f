//! Works around a fault of ptxas, seen in CUDA 12.9 and 13.0.
//!
//! PTX lets a store take the low bits of a wider register, and LLVM writes such stores for floats that are not aligned or
//! are cast to integers. But if a floating-point instruction made the register, ptxas converts its value to an integer.
//! A copy in between keeps the bits.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::fmt::Write;

/// The bits of a register, by the name that LLVM gives it.
fn register_bits(operand: &str) -> Option<u32> {
    match operand.trim_end_matches(|letter: char| letter.is_ascii_digit()) {
        "%rs" => Some(16),
        "%r" => Some(32),
        "%rd" => Some(64),
        _ => None,
    }
}

fn registers(operands: &str) -> impl Iterator<Item = (&str, u32)> {
    operands.split([',', '{', '}', ';', ' ', '\t']).filter_map(|word| Some((word, register_bits(word)?)))
}

/// The register that a statement sets, if its instruction has a floating-point type.
fn float_result(statement: &str) -> Option<&str> {
    let (before, _) = statement.split_once(',')?;
    let is_float = [".f16", ".bf16", ".f32", ".f64"].iter().any(|ty| before.contains(ty));
    registers(before).last().filter(|_| is_float).map(|(register, _)| register)
}

/// The line with copies of the `floats` that it stores only a part of, if there are any.
fn repaired(line: &str, is_float: impl Fn(&str) -> bool) -> Option<String> {
    let (head, values) = line.trim_start().strip_prefix("st.").and(line.split_once("], "))?;
    let stored: u32 = head.split_whitespace().next()?.rsplit('.').next()?.get(1..)?.parse().ok()?;
    let (mut copies, mut operands) = (String::new(), vec![]);
    for (number, value) in values.split(", ").enumerate() {
        let cut = registers(value).find(|&(register, bits)| bits > stored && is_float(register));
        operands.push(cut.map_or(value.to_owned(), |(register, bits)| {
            _ = write!(copies, ".reg .b{bits} %bits{number}; mov.b{bits} %bits{number}, {register}; ");
            value.replace(register, &format!("%bits{number}"))
        }));
    }
    (!copies.is_empty()).then(|| format!("\t{{ {copies}{}], {} }}", head.trim_start(), operands.join(", ")))
}

/// Registers of one name in different functions are taken for one, which at worst costs a needless copy.
pub(super) fn keep_bits(ptx: &str) -> String {
    let floats = LazyCell::new(|| ptx.split([';', '\n']).filter_map(float_result).collect::<HashSet<&str>>());
    let mut result = String::with_capacity(ptx.len());
    for line in ptx.lines() {
        result.extend([repaired(line, |register| floats.contains(register)).as_deref().unwrap_or(line), "\n"]);
    }
    result
}

#[cfg(test)]
mod tests {
    use super::keep_bits;

    #[test]
    fn only_parts_of_floats_are_copied() {
        let kept = "\tadd.f64 \t%rd3, %rd1, %rd2;\n\tst.global.b64 \t[%rd1], %rd3;\n\tst.b8 \t[%rd3], %rd30;\n";
        assert_eq!(
            keep_bits(&format!("{kept}\tst.global.v2.b32 \t[%rd1+8], {{%rd2, %rd3}};\n")),
            format!(
                "{kept}\t{{ .reg .b64 %bits1; mov.b64 %bits1, %rd3; st.global.v2.b32 \t[%rd1+8], {{%rd2, %bits1}}; }}\n"
            )
        );
    }
}
