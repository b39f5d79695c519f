# Placed passes run in the default pipeline, on the functions that the kernel calls too.
# RUN: extended compile %s --mlir-print-ir-before=lower-rotations -o %t 2>&1 | FileCheck %s
# RUN: FileCheck %s --check-prefix=PTX --implicit-check-not=vprintf < %t
from numba import cuda, uint64


@cuda.jit(device=True)
def rotate(x):
    print(x)
    return x << uint64(7) | x >> uint64(57)


@cuda.jit("void(uint64[::1], uint64)")
def scramble(values, divisor):
    for i in range(len(values)):
        values[i] = rotate(rotate(values[i])) // divisor


# CHECK: bits.rotate %{{.*}} by 14
# CHECK: warning: dividing by a variable in a loop is slow
# CHECK-NEXT: pipeline.py:
# PTX: .entry
# PTX: nounroll
