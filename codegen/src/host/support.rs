//! Every function outside a kernel that its host code may call.

use std::ffi::{CStr, c_char};
use std::io::Write;

use half::{bf16, f16};
use keelback_dialects::libdevice::SYMBOL_PREFIX;

use super::libdevice::rounding::narrow_to_odd;
use super::libdevice::{self, c_function, table};

pub(super) fn address_of(symbol: &str) -> Option<usize> {
    match symbol {
        "memcpy" => Some(libc::memcpy as *const () as usize),
        "memmove" => Some(libc::memmove as *const () as usize),
        "memset" => Some(libc::memset as *const () as usize),
        "malloc" => Some(libc::malloc as *const () as usize),
        "calloc" => Some(libc::calloc as *const () as usize),
        "free" => Some(libc::free as *const () as usize),
        "memcmp" | "bcmp" => Some(libc::memcmp as *const () as usize),
        "__keelback_print" => Some(print as *const () as usize),
        _ if symbol.starts_with(keelback_dialects::check::PREFIX) => super::check::address_of(symbol),
        // Where the processor lacks an instruction, LLVM calls C's function, which libdevice has under the same name.
        _ => helpers(symbol).or_else(|| libdevice::address_of(symbol.strip_prefix(SYMBOL_PREFIX).unwrap_or(symbol))),
    }
}

// Half-precision values travel in the low bits of a floating-point register, which Rust can name only as `f32`.
table! { helpers:
    __extendhfsf2(x: f32) -> f32 = f16::from_bits(x.to_bits() as u16).to_f32();
    __extendhfdf2(x: f32) -> f64 = f16::from_bits(x.to_bits() as u16).to_f64();
    __truncsfhf2(x: f32) -> f32 = in_register(f16::from_f32(x).to_bits());
    __truncdfhf2(x: f64) -> f32 = in_register(f16::from_f32(narrow_to_odd(x)).to_bits());
    __truncsfbf2(x: f32) -> f32 = in_register(bf16::from_f32(x).to_bits());
    __truncdfbf2(x: f64) -> f32 = in_register(bf16::from_f32(narrow_to_odd(x)).to_bits());
    __powisf2(x: f32, n: i32) -> f32 = x.powi(n);
    __powidf2(x: f64, n: i32) -> f64 = x.powi(n);
    roundevenf(x: f32) -> f32 = x.round_ties_even();
    roundeven(x: f64) -> f64 = x.round_ties_even();
}

fn in_register(bits: u16) -> f32 {
    f32::from_bits(bits.into())
}

/// CUDA's `vprintf`, for the conversions that `print` uses. Each argument fills 8 bytes. A line is written whole.
unsafe extern "C" fn print(format: *const c_char, arguments: *const u64) -> i32 {
    let (mut line, mut count) = (Vec::new(), 0);
    // SAFETY: generated code passes a C string, and an argument of the right kind for each conversion in it.
    let (mut rest, mut next) = (unsafe { CStr::from_ptr(format) }.to_bytes(), || unsafe {
        count += 1;
        arguments.add(count - 1).read()
    });
    loop {
        let (text, tail) = match rest {
            [] => break,
            [b'%', b'l', b'l', b'd', tail @ ..] => ((next() as i64).to_string().into_bytes(), tail),
            [b'%', b'l', b'l', b'u', tail @ ..] => (next().to_string().into_bytes(), tail),
            [b'%', b'f', tail @ ..] => (format!("{:.6}", f64::from_bits(next())).to_lowercase().into_bytes(), tail),
            // SAFETY: as above.
            [b'%', b's', tail @ ..] => (unsafe { CStr::from_ptr(next() as *const c_char) }.to_bytes().to_vec(), tail),
            [b'%', byte @ b'%', tail @ ..] | [byte, tail @ ..] => (vec![*byte], tail),
        };
        line.extend(text);
        rest = tail;
    }
    let mut stdout = std::io::stdout().lock();
    // A kernel can do nothing about a closed pipe.
    stdout.write_all(&line).and_then(|()| stdout.flush()).map_or(-1, |()| count as i32)
}
