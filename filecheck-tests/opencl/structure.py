# The ops of raise-loops come out as C's loops and ifs, with a flag only where C cannot jump.
# RUN: keelback compile %s --kernel search --emit opencl | FileCheck %s --check-prefix=SEARCH --implicit-check-not=exit
# RUN: keelback compile %s --kernel find --emit opencl | FileCheck %s --check-prefix=FIND --implicit-check-not=exit
# RUN: keelback compile %s --kernel leave --emit opencl | FileCheck %s --check-prefix=LEAVE --implicit-check-not=exit
# RUN: keelback compile %s --kernel halve --emit opencl | FileCheck %s --check-prefix=HALVE --implicit-check-not=exit
# RUN: keelback compile %s --kernel steps --emit opencl | FileCheck %s --check-prefix=STEPS
# RUN: keelback compile %s --kernel nested --emit opencl | FileCheck %s --check-prefix=NESTED --implicit-check-not=goto
# RUN: keelback compile %s --kernel swap --emit opencl | FileCheck %s --check-prefix=SWAP
# RUN: keelback compile %s --kernel find --target opencl --emit mlir | FileCheck %s --check-prefix=INSIDE --implicit-check-not=cf.br
# RUN: keelback compile %s --kernel search --emit loops | FileCheck %s --check-prefix=OUTSIDE
# Lowered IR that still has its blocks is raised too.
# RUN: keelback compile %s --kernel search --target opencl --emit mlir | keelback opt - --lower-loops | keelback compile - | FileCheck %s --check-prefix=BLOCKS
from numba import cuda


# SEARCH:      // kernel search_kernel: _ _ _ _ buffer 8 _ 4
# SEARCH:      __global f32 *values = (__global f32 *)(values_buffer + values_offset);
# SEARCH:      for (long [[I:[a-z_0-9]+]] = 0L; [[I]] < values_dim0; [[I]]++) {
# SEARCH:        if ({{.*}} == wanted) {
# SEARCH-NEXT:     values[[[I]]] = 0.0f;
# SEARCH-NEXT:     break;
# BLOCKS: for (long
# BLOCKS: break;
# Without exits-inside, the store follows the loop.
# OUTSIDE:     [[EXIT:%exit[_0-9]*]]{{.*}} = scf.for
# OUTSIDE-NOT: kern.store
# OUTSIDE:     arith.cmpi eq, [[EXIT]],
# OUTSIDE:     kern.store
@cuda.jit("void(float32[::1], float32)")
def search(values, wanted):
    for i in range(values.size):
        if values[i] == wanted:
            values[i] = 0
            break


# FIND:      long found = -1L;
# FIND-NEXT: for (long [[I:[a-z_0-9]+]] = 0L;
# FIND:          found = [[I]];
# FIND-NEXT:     break;
# FIND-NEXT:   }
# FIND-NEXT: }
# FIND-NEXT: values[0L] = found;
# INSIDE: [[FOUND:%[a-z_0-9]+]] = scf.for
# INSIDE: kern.store {{.*}} = [[FOUND]] :
@cuda.jit("void(int64[::1], int64)")
def find(values, wanted):
    found = -1
    for i in range(values.size):
        if values[i] == wanted:
            found = i
            break
    values[0] = found


# LEAVE:      for (
# LEAVE:        for (
# LEAVE:            return;
# LEAVE:      table[{{.*}}] = 7L;
@cuda.jit("void(int64[:, ::1])")
def leave(table):
    for i in range(table.shape[0]):
        for j in range(table.shape[1]):
            if table[i, j] < 0:
                return
    table[0, 0] = 7


# HALVE:      while ([[N:[a-z_0-9]+]] > 1L) {
# HALVE:          break;
# HALVE:      out[0L] = [[N]];
@cuda.jit("void(int64[::1], int64)")
def halve(out, n):
    while n > 1:
        if out[n] == 0:
            break
        n >>= 1
    out[0] = n


# C leaves a counter's overflow undefined, so a step that may pass the largest integer stops at the bound.
# STEPS: for (long [[I:[a-z_0-9]+]] = 0L; [[I]] < 100L; [[I]] += 3L) {
# STEPS: for (long [[J:[a-z_0-9]+]] = 0L; [[J]] < n; [[J]] = kb_next_long([[J]], n, 3L)) {
@cuda.jit("void(int64[::1], int64)")
def steps(out, n):
    for i in range(0, 100, 3):
        out[i] = 1
    for j in range(0, n, 3):
        out[0] = j


# NESTED: for (
# NESTED:   int [[FLAG:[a-z_0-9]+]] = [[RUNNING:[0-9]+]];
# NESTED:   for (
# NESTED:     [[FLAG]] =
# NESTED:     break;
# NESTED:   if ([[FLAG]] == [[RUNNING]]) {
@cuda.jit("void(int32[:, ::1])")
def nested(table):
    for i in range(table.shape[0]):
        for j in range(table.shape[1]):
            if table[i, j] < 0:
                break
        else:
            table[i, 0] = 1
        table[i, 1] += 2


# SWAP:      int [[HELD:next_[a-z_0-9]+]] = [[SECOND:[a-z_0-9]+]];
# SWAP:      [[SECOND]] = [[FIRST:[a-z_0-9]+]];
# SWAP:      [[FIRST]] = [[HELD]];
@cuda.jit("void(int32[::1], int32, int32)")
def swap(out, a, b):
    for _ in range(out.size):
        a, b = b, a
    out[0] = a
