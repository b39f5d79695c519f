//! The intrinsics of `cuda`. Every target has them all, but for inline PTX.

mod atomics;
mod bits;
mod fp8;
mod half;
mod hints;
mod memory;
mod ptx;
mod threads;

use keelback_dialects::library;

use super::{Builtins, Val};

pub(super) fn define(builtins: &mut Builtins) {
    for define in [
        atomics::define,
        bits::define,
        fp8::define,
        half::define,
        hints::define,
        memory::define,
        ptx::define,
        threads::define,
    ] {
        define(builtins);
    }
    let random = Vec::from_iter(library::functions("random")).join(" ");
    builtins.add_each("cuda.random.*(*arguments)", &random, |em, call| {
        em.library(&format!("random.{}", call.name()), Val::members(&call[0]))
    });
}
