# Rewrites after which the CPU still gives the right results, or does for most arguments.

from keelback import cuda


# RUN: env PLANT=drop-barrier not keelback-test blame %s --kernel broadcast | FileCheck %s --check-prefix=BARRIER
# BARRIER: pattern 'drop-barrier' in pass 'drop-barrier' introduces a fault
# BARRIER-NEXT: blame-faults.py:[[# @LINE + 7]]:5
# BARRIER: shared-memory race
@cuda.jit("void(int64[::1], int64[::1])")
def broadcast(x, out):
    tile = cuda.shared.array(32, "int64")
    t = cuda.threadIdx.x
    tile[t] = x[t]
    cuda.syncthreads()
    out[t] = tile[0]


# The pattern is to blame, and not a later pass that merges the threads and so loses their updates.
# RUN: env PLANT=plain-atomic not keelback-test blame %s --kernel count --target cuda -o %t.mlir \
# RUN:   | FileCheck %s --check-prefix=ATOMIC
# RUN: env PLANT=plain-atomic keelback-test opt %t.mlir --plain-atomic | not FileCheck %t.mlir
# RUN: keelback-test opt %t.mlir | FileCheck %t.mlir
# ATOMIC: pattern 'plain-atomic' in pass 'plain-atomic' introduces a fault
# ATOMIC-NEXT: blame-faults.py:[[# @LINE + 6]]:9
# ATOMIC: global-memory race
@cuda.jit("void(int64[::1], int64[::1])")
def count(x, bins):
    i = cuda.grid(1)
    if i < x.size:
        cuda.atomic.add(bins, x[i] & 3, 1)


# RUN: env PLANT=forward-distinct not keelback-test blame %s --kernel update | FileCheck %s --check-prefix=ALIAS
# RUN: keelback-test blame %s --kernel update --target cuda | FileCheck %s --check-prefix=CLEAN
# ALIAS: pattern 'forward-distinct' in pass 'forward-distinct' changes the results
# ALIAS-NEXT: blame-faults.py:[[# @LINE + 10]]:18
# ALIAS: and y in the memory of x
# CLEAN: nothing is wrong
# CLEAN: and y in the memory of x
@cuda.jit("void(int64[::1], int64[::1], int64[::1])")
def update(x, y, out):
    i = cuda.grid(1)
    if i < x.size:
        a = x[i]
        y[i] = a + 1
        out[i] = x[i]


# RUN: env PLANT=split-barrier not keelback-test blame %s --kernel leader | FileCheck %s --check-prefix=DIVERGENT
# DIVERGENT: pattern 'split-barrier' in pass 'split-barrier' introduces a fault
# DIVERGENT: divergent barrier
# RUN: env PLANT=drop-shared-store not keelback-test blame %s --kernel leader | FileCheck %s --check-prefix=UNWRITTEN
# UNWRITTEN: pattern 'drop-shared-store' in pass 'drop-shared-store' introduces a fault
# UNWRITTEN: read of unwritten shared memory
@cuda.jit("void(int64[::1])")
def leader(out):
    cell, t = cuda.shared.array(1, "int64"), cuda.threadIdx.x
    if t == 0:
        cell[0] = 0
    cuda.syncthreads()
    out[t] = cell[0]


# RUN: env PLANT=speculate-load not keelback-test blame %s --kernel difference | FileCheck %s --check-prefix=BOUNDS
# BOUNDS: pattern 'speculate-load' in pass 'speculate-load' introduces a fault
# BOUNDS: IndexError
@cuda.jit("void(int64[::1], int64[::1])")
def difference(x, out):
    i = cuda.grid(1)
    following = x[i + 1] if i + 1 < x.size else 0
    if i < x.size:
        out[i] = following - x[i]
