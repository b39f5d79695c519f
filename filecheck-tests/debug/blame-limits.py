# What blame cannot judge, and says so.

from keelback import cuda


# RUN: keelback-test blame %s --kernel last_wins --target cpu | FileCheck %s --check-prefix=RACY
# RACY: nothing is wrong
# RACY: out: depends on the order of the threads (a race, or atomics), so other orders cannot be judged
# RUN: env PLANT=floordiv-truncates not keelback-test blame %s --kernel last_wins | FileCheck %s --check-prefix=DOUBT
# DOUBT: cannot judge: the results change at pass 'floordiv-truncates', but the kernel is racy
@cuda.jit("void(int64[::1])")
def last_wins(out):
    out[0] = -cuda.grid(1) // 5


# One thread after another gives the same in any order, but threads that run together lose updates.
# RUN: env PLANT=floordiv-truncates not keelback-test blame %s --kernel loses_updates \
# RUN:   | FileCheck %s --check-prefix=LOST
# LOST: cannot judge: {{.*}} but the kernel is racy
@cuda.jit("void(int64[::1])")
def loses_updates(out):
    out[0] += -cuda.grid(1) // 5


# The same in any order, and in step too, as one thread of each block takes part. Merging the blocks loses an update.
# RUN: not keelback-test blame %s --kernel scales --grid 2 --target cuda | FileCheck %s --check-prefix=BLOCKS
# BLOCKS: cannot judge: {{.*}} but the kernel is racy
# BLOCKS-NEXT: blame-limits.py:[[# @LINE + 6]]:{{.*}} global-memory race{{.*}} (index 0 of array 'x'
# RUN: keelback-test blame %s --kernel scales --grid 2 --target cpu | FileCheck %s --check-prefix=UNHARMED
# UNHARMED: but the kernel has a race: {{.*}}blame-limits.py:[[# @LINE + 4]]
@cuda.jit("void(float64[::1], float64)")
def scales(x, k):
    if cuda.threadIdx.x == 0:
        x[0] *= k


# A kernel that never asks for its block gets one, in which it has no race.
# RUN: env PLANT=floordiv-truncates not keelback-test blame %s --kernel one_block \
# RUN:   | FileCheck %s --check-prefix=ORDERED
@cuda.jit("void(int64[::1])")
def one_block(x):
    x[cuda.threadIdx.x] //= 5


# A barrier orders a block's threads, so this is no race and the pass gets the blame.
# RUN: env PLANT=floordiv-truncates not keelback-test blame %s --kernel hands_over \
# RUN:   | FileCheck %s --check-prefix=ORDERED
# ORDERED: pattern 'floordiv-truncates' {{.*}}changes the results
@cuda.jit("void(int64[::1], int64[::1])")
def hands_over(x, out):
    i = cuda.grid(1)
    x[i] = -i // 5
    cuda.syncthreads()
    out[i] = x[i ^ 1]


# RUN: keelback-test blame %s --kernel total --target cpu | FileCheck %s --check-prefix=SUM
# SUM: nothing is wrong
# SUM: out: rounds with the order of the threads
@cuda.jit("void(float32[::1], float32[::1])")
def total(x, out):
    i = cuda.grid(1)
    if i < x.size:
        cuda.atomic.add(out, 0, x[i] * x[i])


# RUN: not keelback-test blame %s --kernel beyond 2>&1 | FileCheck %s --check-prefix=BEYOND
# BEYOND: cannot judge: the kernel has a fault with all the arguments that were made up
# BEYOND-NEXT: blame-limits.py:[[# @LINE + 3]]:5: IndexError
@cuda.jit("void(int64[::1])")
def beyond(out):
    out[out.size] = 1


# RUN: not keelback-test blame %s --kernel helper 2>&1 | FileCheck %s --check-prefix=DEVICE
# DEVICE: the input has no kernel with a signature, so it cannot run
@cuda.jit("int64(int64)", device=True)
def helper(x):
    return x


# RUN: not keelback-test blame %s --kernel total --block 2000 2>&1 | FileCheck %s --check-prefix=BLOCK
# BLOCK: the block size along x is 2000
