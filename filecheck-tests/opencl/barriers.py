# Each kernel gets the cheapest of the three ways to make its threads meet.
# RUN: keelback compile %s --kernel together --emit opencl | FileCheck %s --check-prefix=TOGETHER --implicit-check-not=running --implicit-check-not=resume
# RUN: keelback compile %s --kernel early --emit opencl | FileCheck %s --check-prefix=EARLY --implicit-check-not=resume
# RUN: keelback compile %s --kernel uneven --emit opencl | FileCheck %s --check-prefix=UNEVEN --implicit-check-not="#ifndef POCL"
# RUN: keelback compile %s --kernel optional --emit opencl | FileCheck %s --check-prefix=OPTIONAL
# RUN: keelback compile %s --kernel bypass --emit opencl | FileCheck %s --check-prefix=OPTIONAL
# RUN: keelback compile %s --kernel many_loops --emit opencl | FileCheck %s --check-prefix=OPTIONAL
# RUN: keelback compile %s --kernel guarded --emit opencl | FileCheck %s --check-prefix=TOGETHER --implicit-check-not=POCL
# RUN: keelback compile %s --kernel two_exits --emit opencl | FileCheck %s --check-prefix=OPTIONAL
# RUN: keelback compile %s --kernel late_return --emit opencl | FileCheck %s --check-prefix=OPTIONAL
# RUN: keelback compile %s --kernel early_in_loop --emit opencl | FileCheck %s --check-prefix=EARLY --implicit-check-not=resume
from numba import cuda


# TOGETHER: for (
# TOGETHER:   barrier(
@cuda.jit("void(int32[::1], int64)")
def together(x, rounds):
    for _ in range(rounds):
        if cuda.threadIdx.x < x.size:
            x[cuda.threadIdx.x] += 1
        cuda.syncthreads()


# EARLY:      bool running = kb_by_thread(true);
# EARLY:        running = false;
# EARLY:      {{^}}    barrier(
# EARLY-NEXT: {{^}}    if ({{!?}}running) {
@cuda.jit("void(int32[::1])")
def early(x):
    if cuda.threadIdx.x >= x.size:
        return
    x[cuda.threadIdx.x] = 1
    cuda.syncthreads()
    x[cuda.threadIdx.x] += 1


# UNEVEN: kb_inlined bool kb_block_any(
# UNEVEN: int resume = 0;
# UNEVEN: while (true) {
# UNEVEN:   waiting_for = KB_BLOCK;
# UNEVEN:   kb_meet(kb_votes, &waiting_for);
@cuda.jit("void(int32[::1])")
def uneven(x):
    for _ in range(cuda.threadIdx.x):
        x[cuda.threadIdx.x] += 1
        cuda.syncthreads()


@cuda.jit(device=True)
def maybe(x, wanted):
    if wanted:
        cuda.syncthreads()
    x[cuda.threadIdx.x] += 1


# PoCL would copy the end of this kernel for each set of barriers, so it alone gets the general form.
# OPTIONAL:     #ifndef POCL_DEVICE_ADDRESS_BITS
# OPTIONAL-NOT: resume
# OPTIONAL:     #else
# OPTIONAL:     kb_meet(
@cuda.jit("void(int32[::1], int64)")
def optional(x, bits):
    maybe(x, bits & 1)
    maybe(x, bits & 2)
    maybe(x, bits & 4)
    maybe(x, bits & 8)
    maybe(x, bits & 16)


@cuda.jit("void(int32[::1], int64)")
def bypass(x, wanted):
    maybe(x, wanted)


@cuda.jit("void(int32[::1], int64)")
def guarded(x, rounds):
    if cuda.blockIdx.x >= rounds:
        return
    for _ in range(rounds):
        x[cuda.threadIdx.x] += 1
        cuda.syncthreads()


@cuda.jit(device=True)
def repeat(x, rounds):
    for _ in range(rounds):
        x[cuda.threadIdx.x] += 1
        cuda.syncthreads()


# No branch passes a barrier by, but each loop may not run at all.
@cuda.jit("void(int32[::1], int64)")
def many_loops(x, bits):
    repeat(x, bits & 1)
    repeat(x, bits & 2)
    repeat(x, bits & 4)
    repeat(x, bits & 8)
    repeat(x, bits & 16)
    repeat(x, bits & 32)


@cuda.jit("void(int32[::1], int64)")
def two_exits(x, rounds):
    for i in range(rounds):
        cuda.syncthreads()
        if i == x.size:
            break
        x[cuda.threadIdx.x] += 1


@cuda.jit("void(int32[::1], int64)")
def late_return(x, wanted):
    cuda.syncthreads()
    if wanted:
        return
    x[cuda.threadIdx.x] += 1
    cuda.syncthreads()


@cuda.jit("void(int32[::1])")
def early_in_loop(x):
    for i in range(cuda.threadIdx.x):
        if x[i] < 0:
            x[i] = 0
            return
    cuda.syncthreads()
    x[cuda.threadIdx.x] += 1
