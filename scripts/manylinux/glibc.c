// What Debian's LLVM takes from a glibc later than 2.28. python/src/glibc.rs has arc4random, which every wheel needs.

#include <stddef.h>

#pragma GCC visibility push(hidden)

// Zero says that there may be threads, which is always safe.
char __libc_single_threaded = 0;

struct mallinfo2 {
    size_t fields[10];
};

// LLVM reads it only to add memory use to its timers' reports.
struct mallinfo2 mallinfo2(void) {
    return (struct mallinfo2){{0}};
}
