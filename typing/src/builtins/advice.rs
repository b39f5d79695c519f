//! What to write in place of the things that newcomers try in a kernel.

use keelback_dialects::host_names;
use keelback_ir::Diagnostic;

/// The way that works, for a function that kernels lack.
pub(super) fn instead_of(path: &str) -> Option<&'static str> {
    let (module, name) = path.rsplit_once('.')?;
    Some(match module {
        "numpy.random" | "random" => {
            "make states on the host with 'create_xoroshiro128p_states(threads, seed)' from 'cuda.random', pass them \
             in, and draw with 'xoroshiro128p_uniform_float32(states, cuda.grid(1))'"
        }
        "cuda" if name == "synchronize" => "a block's threads wait for one another with 'cuda.syncthreads()'",
        "cuda" if host_names("cuda").any(|known| known == name) => "call it on the host, and pass the result in",
        _ => return None,
    })
}

pub(super) fn launch_from_kernel(function: &str) -> Diagnostic {
    Diagnostic::plain(format!("'{function}' cannot be launched from a kernel")).with_note(
        "launch it from the host, or give it @cuda.jit(device=True) and call it without a grid, to run in this thread",
    )
}

pub(super) const PRANGE: &str = "'prange' does not share out a loop in a kernel: every thread runs all of it";
pub(super) const INSTEAD_OF_PRANGE: &str =
    "give each thread its part with 'range(cuda.grid(1), n, cuda.gridsize(1))', or write 'range' if this is meant";
